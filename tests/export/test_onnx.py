"""Exported ONNX graphs, run in onnxruntime and compared with the model."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
from awkward import awkward_rows, orders

import oddsmith as od
from oddsmith import families as f

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")


def scored(model, table):
    """Feed the graph as a user would, by the names and types that it declares."""
    graph = od.export(model, "onnx")
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph)
    feeds = {}
    for wanted in session.get_inputs():
        cells = table[wanted.name]
        if wanted.type == "tensor(string)":
            values = np.array(["" if cell is None else str(cell) for cell in cells.to_pylist()], object)
        elif pa.types.is_timestamp(cells.type):
            whole, rest = np.divmod(np.array(cells.cast("timestamp[ms]").cast("int64").to_pylist(), float), 86_400_000)
            values = whole + rest / 86_400_000
        else:
            values = np.array(cells.to_pylist(), float)
        feeds[wanted.name] = values[:, None]
    return session.run(["probabilities"], feeds)[0]


def assert_agrees(model, table):
    np.testing.assert_allclose(scored(model, table), model.predict_proba(table), rtol=0, atol=1e-9, equal_nan=False)


@pytest.mark.parametrize(
    ("kind", "n_classes"), [(od.NaiveBayes, 3), (od.LogisticRegression, 3), (od.BestClassifier, 2)]
)
def test_awkward_rows_get_the_models_probabilities(kind, n_classes):
    table, labels = orders(n_classes)
    model = kind().fit(table, labels)
    with np.errstate(invalid="ignore"):
        assert_agrees(model, awkward_rows(model, table, 60))
    spellings = {
        "city": ["ZÜRICH", "new   york", "Zu\u0308rich", "New\xa0York", "7.00", " O'Hare\n", "A\\B", "7.10", "NA"],
        "member": ["Y", "no", "TRUE", "0", "1.0", "", None, " f ", "?"],
    }
    others = table[:9].drop_columns(list(spellings))
    with np.errstate(invalid="ignore"):
        assert_agrees(model, pa.table({name: others[name] for name in others.column_names} | spellings))


def test_the_month_is_right_on_every_day_of_four_centuries():
    days = pd.date_range("2015-01-01", periods=8 * 365)
    model = od.NaiveBayes().fit(pd.DataFrame({"day": days}), days.month % 4)
    every_day = np.arange("1800-01-01", "2200-01-01", dtype="datetime64[D]").astype("datetime64[ms]")
    table = pa.table({"day": every_day})
    assert np.mean(model.predict(table) == pd.DatetimeIndex(every_day).month % 4) > 0.99
    assert_agrees(model, table)


@pytest.mark.parametrize(
    ("family", "predictive"),
    [
        (f.Gaussian(), False),
        (f.Gaussian(), True),
        (f.Poisson(), False),
        (f.Bernoulli(threshold=1), False),
        (f.Multinomial(), False),
        (f.Categorical(alpha=0), False),
    ],
    ids=repr,
)
def test_other_families_and_impossible_classes(family, predictive):
    rng = np.random.default_rng(0)
    labels = rng.random(60) < 0.5
    counts = rng.poisson(np.where(labels[:, None], [1, 9], [9, 1]))
    model = od.NaiveBayes(family, calibrate=False, predictive=predictive).fit(counts, labels)
    cells = [0.0, 1, 2, 9, 12, 5_000, None]
    assert_agrees(model, pa.Table.from_pylist([{"x0": first, "x1": second} for first in cells for second in cells]))


def test_a_row_that_python_refuses_gets_no_answer():
    model = od.NaiveBayes(f.Poisson(), calibrate=False).fit(pa.table({"n": [0, 1, 5, 7]}), list("aabb"))
    found = scored(model, pa.table({"n": [2, -1, np.inf]}))
    assert np.isnan(found).all(axis=1).tolist() == [False, True, True]


def test_many_categories_and_odd_names_stay_text():
    values = [f"c{code}" for code in range(2_000)] + ["a", "A", "(.*)", "back\\", "x|y", "two\nlines"]
    table = pa.table({"t0": values * 2, 'a "b"': np.arange(2 * len(values)) % 7 / 2})
    model = od.NaiveBayes({"t0": "category"}, calibrate=False).fit(table, np.arange(len(table)) % len(values) % 3)
    assert_agrees(model, table.set_column(0, "t0", [values + [f" {value.swapcase()} " for value in values]]))
    properties = {each.key: each.value for each in onnx.load_from_string(od.export(model, "onnx")).metadata_props}
    assert json.loads(properties["classes"]) == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "family", "cells"),
    [
        ("note", "text", ["good fine", "bad slow"]),
        ("path", f.Markov(), ["abc", "cba"]),
        ("probabilities", "number", [1, 2]),
    ],
)
def test_what_onnx_cannot_hold_is_refused_by_name(name, family, cells):
    model = od.NaiveBayes({name: family}, calibrate=False).fit(pa.table({name: cells * 5}), [0, 1] * 5)
    with pytest.raises(od.OddsmithError, match=f"'{name}'"):
        od.export(model, "onnx")


def test_the_command_writes_and_checks_the_graph(run, penguins, tmp_path):
    assert run("train", penguins, "--target", "species", "--folds", 0, "-o", "m.odds").status == 0
    check = run("export", "m.odds", "--to", "onnx", "-o", "m.onnx", "--check", penguins, "--json").json["check"]
    assert check["rows"] == 344
    assert check["largest_difference"] < 1e-9
    assert (tmp_path / "m.onnx").read_bytes() == od.export(od.load(tmp_path / "m.odds"), "onnx")


def test_numeric_markers_are_missing_among_numbers_and_not_among_dates(tmp_path):
    days = np.random.default_rng(0).integers(9_000, 10_100, 100)
    lines = [f"{day / 100},{np.datetime64(int(day), 'D')},{day > 9_500}" for day in days]
    (tmp_path / "a.csv").write_text("\n".join(["depth,seen,late", *lines]))
    table = od.read(tmp_path / "a.csv", missing="9999,-1e30")
    model = od.NaiveBayes(calibrate=False).fit(table.drop_columns("late"), table["late"])
    day_9999 = pa.array([9_999 * 86_400_000] * 3, pa.timestamp("ms"))
    assert_agrees(model, pa.table({"depth": [-1e30, 9_999, 95], "seen": day_9999}))
