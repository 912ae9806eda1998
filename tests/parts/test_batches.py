"""Files read in batches give the model, the predictions and the messages that they give when read whole."""

import gzip
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

import oddsmith as od
from oddsmith._data import dataset

TINY = ("--batch-size", 0.004)
N = 900


@pytest.fixture(scope="module")
def table():
    """Sorted by class, with cells that need quotes, and a category and dates that settle only in some batches."""
    rng = np.random.default_rng(0)
    label = np.sort(rng.integers(0, 3, N))
    words = np.array(["tea", 'a "big" café', "jam,\nplease", "more milk", "none at all"])
    return pd.DataFrame(
        {
            "size": np.where(rng.random(N) < 0.1, np.nan, rng.normal(label).round(3)),
            "town": np.array(["Zürich", "Oslo", "Lima", "Pune"])[label + rng.integers(0, 2, N)],
            "day": [f"{25 if i < 5 else 1 + i % 12:02}/{1 + (k + i % 3):02}/2024" for i, k in enumerate(label)],
            "remark": [" and ".join(words[(k + rng.integers(0, 3, 3)) % 5]) for k in label],
            "kind": np.array(["a", "b", "c"])[label],
        }
    )


def trained(run, *arguments, **options):
    finished = run("train", *arguments, "--target", "kind", "--as", "remark=text", "-o", "m.odds", "--json", **options)
    assert finished.json["rows"] == N
    rows = run("predict", "m.odds", "clean.csv", "--all").rows
    return np.array([[float(cell) for cell in list(row.values())[1:]] for row in rows])


def write_folder(table, folder):
    for kind, rows in table.groupby("kind"):
        (folder / f"kind={kind}").mkdir(parents=True)
        part = pa.Table.from_pandas(rows.drop(columns="kind"), preserve_index=False)
        pyarrow.parquet.write_table(part, folder / f"kind={kind}" / "part.parquet", row_group_size=70)


def write_shards(table, folder):
    folder.mkdir()
    for k, start in enumerate(range(0, N, 400)):
        table[start : start + 400][table.columns[:: -1 if k else 1]].to_csv(folder / f"{k}.csv", index=False)


FORMS = {
    "t.csv": (lambda table, path: table.to_csv(path, index=False), ()),
    "t.csv.gz": (lambda table, path: path.write_bytes(gzip.compress(table.to_csv(index=False).encode())), ()),
    "excel.csv": (
        lambda table, path: path.write_bytes(
            ("Orders\r\n\r\n" + table.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")).encode("cp1252")
        ),
        ("--encoding", "cp1252"),
    ),
    "wide.tsv": (lambda t, path: t.to_csv(path, index=False, sep="\t", encoding="utf-16"), ("--encoding", "utf-16")),
    "t.jsonl": (lambda table, path: table.to_json(path, orient="records", lines=True), ()),
    "parquet": (write_folder, ()),
    "shards": (write_shards, ()),
}


@pytest.fixture
def whole(run, table):
    table.to_csv("clean.csv", index=False)
    return trained(run, "clean.csv", "--folds", 0)


@pytest.mark.parametrize("name", FORMS)
def test_batches_give_the_model_of_the_whole(run, table, whole, name, tmp_path):
    write, flags = FORMS[name]
    write(table, tmp_path / name)
    np.testing.assert_allclose(trained(run, name, *flags, *TINY, "--folds", 0), whole, atol=2e-6)


def test_standard_input_comes_in_batches(run, table, whole):
    np.testing.assert_allclose(trained(run, "-", *TINY, stdin=table.to_csv(index=False)), whole, atol=2e-6)


def test_every_verb_runs_on_a_cluster(run, table, whole, cluster):
    remote = ("--dask", cluster.scheduler_address, "--batch-size", 0.02)
    np.testing.assert_allclose(trained(run, "clean.csv", *remote), whole, atol=2e-6)
    assert run("predict", "m.odds", "clean.csv", *remote).out == run("predict", "m.odds", "clean.csv").out
    there, here = (run("evaluate", "m.odds", "clean.csv", "--json", *flags).json for flags in (remote, ()))
    assert there["log_loss"] == pytest.approx(here["log_loss"])
    assert run("update", "m.odds", "clean.csv", *remote, "--json").status == 0
    assert od.load("m.odds").class_counts_.sum() == 2 * N


def test_predictions_and_scores_do_not_depend_on_the_batches(run, whole):
    asked = ("predict", "m.odds", "clean.csv", "--keep", "town", "--why", 2)
    assert run(*asked, *TINY).out == run(*asked).out
    parts, once = (run("evaluate", "m.odds", "clean.csv", "--json", *flags).json for flags in (TINY, ()))
    for key in ("rows", "accuracy", "log_loss", "calibration_error", "auc"):
        assert parts[key] == pytest.approx(once[key])


def test_updating_in_batches_can_be_forgotten_whole(run, whole):
    before = run("predict", "m.odds", "clean.csv").out
    assert run("update", "m.odds", "clean.csv", *TINY).status == 0
    assert od.load("m.odds").class_counts_.sum() == 2 * N
    assert run("forget", "m.odds", "clean.csv").status == 0
    assert run("predict", "m.odds", "clean.csv").out == before


def test_a_late_cell_that_does_not_fit_is_reported_with_its_line(run, table, monkeypatch):
    monkeypatch.setattr(dataset, "HEAD_ROWS", 200)
    rows = table[["size", "town", "kind"]].astype(object)
    rows.loc[850, "size"] = "large"
    rows.to_csv("late.csv", index=False)
    finished = run("train", "late.csv", "--target", "kind", "--batch-size", 0.001)
    assert "'large'" in finished.err
    assert "line 852" in finished.err


def test_a_column_that_is_empty_at_first_is_still_used(run, table, monkeypatch):
    monkeypatch.setattr(dataset, "HEAD_ROWS", 200)
    rows = table[["size", "town", "kind"]].assign(size=table["size"].where(table.index >= 500))
    rows.to_csv("late.csv", index=False)
    parts, once = (
        run("train", "late.csv", "--target", "kind", "--json", *f).json for f in (("--batch-size", 0.001), ())
    )
    assert json.dumps(parts["columns"][0]).count("number")
    assert parts["log_loss"] == pytest.approx(once["log_loss"], rel=0.05)


def test_past_the_sample_every_row_is_counted_and_the_scores_are_honest(run, monkeypatch):
    monkeypatch.setattr(dataset, "SAMPLE_ROWS", 3000)
    rng = np.random.default_rng(1)
    left, right = rng.integers(0, 2, (2, 12_000))
    rows = pd.DataFrame({"left": np.array(["x", "y"])[left], "right": np.array(["p", "q"])[right]})
    rows.assign(kind=left ^ right ^ (rng.random(12_000) < 0.1)).sort_values("kind").to_csv("xor.csv", index=False)
    report = run("train", "xor.csv", "--target", "kind", "--batch-size", 0.01, "-o", "xor.odds", "--json").json
    assert report["rows"] == od.load("xor.odds").class_counts_.sum() == 12_000
    assert report["accuracy"] == pytest.approx(0.9, abs=0.04)
    assert od.load("xor.odds").predict_proba(rows[:50]).max(axis=1) == pytest.approx(0.9, abs=0.02)
