"""`report`, `evaluate` and `explain_table`: what the command line gives, from Python."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from documents import Document
from scipy.sparse import csr_array
from sklearn.metrics import accuracy_score, log_loss
from test_model_laws import every_model
from test_saved_models import FIXTURES, every_fixture

import oddsmith as od
from oddsmith._present.presenter import can_evaluate


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    kind = rng.integers(0, 2, 150)
    return pd.DataFrame(
        {
            "size": rng.normal(kind, 1).round(2),
            "region": rng.choice(["north", "south", "east"], 150),
            "kind": np.array(["cat", "dog"])[kind],
        }
    )


@pytest.fixture(scope="module")
def model(rows):
    return od.NaiveBayes(calibrate=False).fit(rows[["size", "region"]], rows.kind)


@every_fixture
def test_a_report_is_what_show_prints(run, path):
    report = od.report(od.load(path))
    assert f"{report}\n" == run("show", path).out
    assert json.loads(json.dumps(report.json())) | {"warnings": []} == run("show", path, "--json").json


@every_model(lambda subject: can_evaluate(subject.model))
def test_the_segments_of_any_model_are_scored_as_if_alone(subject):
    half = len(subject.data[0]) // 2
    scores = od.evaluate(subject.fitted, *subject.data, by=["first"] * half + ["second"] * half)
    alone = od.evaluate(subject.fitted, *subject.rows(range(half)))
    assert scores.by["first"].json() == alone.json()
    assert scores.rows == scores.by["first"].rows + scores.by["second"].rows
    assert od.report(subject.fitted, *subject.data).json()["scores"].items() <= scores.json().items()


def test_the_attributes_are_the_commands_keys(run, model, rows):
    od.save(model, "m.odds")
    rows.to_csv("rows.csv", index=False)
    printed = run("evaluate", "m.odds", "rows.csv", "--json").json
    scores = od.evaluate(model, rows, "kind")
    assert scores.json() | {"warnings": []} == printed
    assert (scores.accuracy, scores.auc, scores.by) == (printed["accuracy"], printed["auc"], {})
    assert f"{scores}\n" == run("evaluate", "m.odds", "rows.csv").out
    with pytest.raises(AttributeError, match="log_loss"):
        _ = scores.loss


@pytest.mark.parametrize("form", [lambda X: X, pa.Table.from_pandas, lambda X: X.to_dict("list")])
def test_segments_agree_with_scikit_learn(model, rows, form):
    weights = np.arange(len(rows)) % 3 + 1.0
    scores = od.evaluate(model, form(rows[["size", "region"]]), rows.kind, "region", sample_weight=weights)
    assert list(scores.by) == ["east", "north", "south"]
    for region, own in rows.groupby("region"):
        X, weight = own[["size", "region"]], {"sample_weight": weights[own.index]}
        assert scores.by[region].accuracy == pytest.approx(accuracy_score(own.kind, model.predict(X), **weight))
        assert scores.by[region].log_loss == pytest.approx(log_loss(own.kind, model.predict_proba(X), **weight))
    assert [segment["segment"] for segment in scores.json()["by"]] == list(scores.by)
    assert "south" in str(scores)
    assert "south" in Document(scores._repr_html_()).texts["td"]


def test_rows_with_no_segment_are_a_segment_of_their_own():
    X, y = csr_array(np.eye(2)[[0, 1] * 6]), [0, 1] * 6
    scores = od.evaluate(od.NaiveBayes(calibrate=False).fit(X, y), X, y, by=[2.0, np.nan, 1.0] * 4)
    assert {name: segment.rows for name, segment in scores.by.items()} == {1.0: 4, 2.0: 4, None: 4}


def test_segments_may_be_intervals(model, rows):
    bands = pd.cut(rows["size"], [-10, 0, 10])
    scores = od.evaluate(model, rows, by=bands)
    assert {band: segment.rows for band, segment in scores.by.items()} == bands.value_counts().to_dict()
    assert [segment["segment"] for segment in scores.json()["by"]] == ["(-10, 0]", "(0, 10]"]


def test_a_segment_that_cannot_be_scored_is_named(model, rows):
    labels = rows.kind.where(rows.region != "east", "fox")
    with pytest.warns(od.OddsmithWarning) as given:
        scores = od.evaluate(model, rows[["size", "region"]], labels, by="region")
    assert list(scores.by) == ["north", "south"]
    assert [warning.message.kind for warning in given] == ["unseen", "segment"]


def test_wrong_calls_are_refused_at_once(model, rows, tmp_path):
    with pytest.raises(od.NotFittedError):
        od.report(od.NaiveBayes())
    with pytest.raises(od.OptionError, match="expected a fitted model"):
        od.report("m.odds")
    with pytest.raises(od.OptionError, match="no scores"):
        od.evaluate(od.load(FIXTURES / "joint-table.odds"), rows)
    with pytest.raises(od.OptionError, match="need the true classes"):
        od.evaluate(model, rows[["size", "region"]])
    with pytest.raises(od.DataError, match="by has 2 values"):
        od.evaluate(model, rows, "kind", by=[1, 2])
    with pytest.raises(od.OptionError, match=r"\.html, \.json or \.txt"):
        od.report(model).save(tmp_path / "report.pdf")


def test_a_report_is_saved_as_its_suffix_says(model, tmp_path):
    report = od.report(model)
    for suffix in ("html", "json", "txt"):
        report.save(tmp_path / f"r.{suffix}")
    page = Document((tmp_path / "r.html").read_text("utf-8"))
    page.assert_inert()
    assert page.texts["h1"] == Document(report._repr_html_()).texts["strong"] == ["Textbook naive Bayes for kind"]
    assert json.loads((tmp_path / "r.json").read_text()) == report.json()
    assert (tmp_path / "r.txt").read_text("utf-8") == f"{report}\n"


def test_a_report_does_not_follow_later_updates(rows):
    model = od.NaiveBayes(calibrate=False).fit(rows[["size"]], rows.kind)
    report = od.report(model)
    model.partial_fit(rows[["size"]], rows.kind)
    assert (report.json()["rows"], od.report(model).json()["rows"]) == (150, 300)


def test_only_a_page_needs_matplotlib():
    program = (
        "import sys, oddsmith as od\n"
        "for path in sys.argv[1:]:\n"
        "    report = od.report(od.load(path))\n"
        "    str(report), report.json(), report._repr_html_()\n"
        "sys.exit('matplotlib' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program, *FIXTURES.rglob("*.odds")], check=False).returncode == 0


@pytest.mark.parametrize("top", [None, 1])
def test_the_lines_of_a_row_sum_to_its_log_odds(model, rows, top):
    X = rows[["size", "region"]]
    table = model.explain_table(X, top=top).to_pandas()
    logs = np.sort(model.predict_log_proba(X), axis=1)
    np.testing.assert_allclose(table.groupby("row").log_odds.sum(), logs[:, 1] - logs[:, 0], atol=1e-9)
    assert list(table.groupby("row").prediction.first()) == list(model.predict(X))
    assert set(table.source) == {"prior", "evidence"} | ({"rest"} if top else set())
    assert model.explain_table(X[:0]).num_rows == 0
