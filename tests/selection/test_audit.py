"""Finding wrong labels."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from sklearn.linear_model import LogisticRegression

import oddsmith as od

WRONG = [3, 50, 123, 170]


@pytest.fixture(scope="module")
def rows():
    """Three classes that `size` tells apart, with wrong labels in the rows WRONG, and the true labels."""
    rng = np.random.default_rng(0)
    truth = np.tile(np.arange(3), 60)
    given = truth.copy()
    given[WRONG] = (truth[WRONG] + 1) % 3
    names = np.array(["small", "medium", "large"])
    table = pa.table({"size": 10 * truth + rng.normal(size=180), "noise": rng.normal(size=180)})
    return table, names[given].tolist(), names[truth].tolist()


@pytest.mark.parametrize("model", [None, od.LogisticRegression(l2=0.1, bins=False)])
def test_planted_errors_come_first_with_their_true_labels(rows, model):
    table, given, truth = rows
    found = od.audit(table, given, model, top=4, folds=3).to_pylist()
    assert sorted(each["row"] for each in found) == WRONG
    for each in found:
        assert (each["label"], each["suggested"]) == (given[each["row"]], truth[each["row"]])
        assert each["why_1"].startswith("size = ")
        assert not any("(-" in (each[f"why_{rank}"] or "") for rank in (1, 2, 3))


@pytest.mark.filterwarnings("ignore:.*gives the label away")
def test_the_probabilities_are_those_of_a_model_that_has_not_learnt_the_group(rows):
    table, given, _ = rows
    groups = np.arange(180) // 90
    model = od.NaiveBayes(calibrate=False)
    found = od.audit(table, given, model, groups=groups, top=180).sort_by("row")
    for held in (0, 1):
        train, test = np.flatnonzero(groups != held), np.flatnonzero(groups == held)
        fitted = od.NaiveBayes(calibrate=False).fit(table.take(train), np.take(given, train))
        own = np.searchsorted(fitted.classes_, np.take(given, test))
        expected = fitted.predict_proba(table.take(test))[np.arange(90), own]
        np.testing.assert_allclose(found["label_probability"].take(test), expected)
        for i in set(WRONG).intersection(test.tolist()):
            [explanation] = fitted.explain(table.take([i]), against=given[i])
            assert found["why_1"][i].as_py().endswith(f"({explanation.shares[0].log_odds:+.2f})")
    assert not hasattr(model, "classes_")


def test_by_default_only_disputed_rows_are_listed_and_in_order(rows):
    table, given, _ = rows
    found = od.audit(table, given, folds=3).to_pydict()
    assert set(WRONG) <= set(found["row"])
    assert found["label_probability"] == sorted(found["label_probability"])
    assert np.all(np.less(found["label_probability"], found["suggested_probability"]))


def test_in_time_order_the_first_period_is_not_audited(rows):
    table, given, _ = rows
    with pytest.warns(od.OddsmithWarning, match="45 rows could not be audited"):
        found = od.audit(table, given, time=True, folds=3, top=180)["row"].to_pylist()
    assert sorted(found) == list(range(45, 180))
    assert sorted(found[:3]) == WRONG[1:]


def test_a_label_that_one_row_has_is_suspected(rows):
    table, _, truth = rows
    first = od.audit(table, [*truth[:8], "lrage", *truth[9:]], folds=3).to_pylist()[0]
    assert (first["row"], first["label"], first["suggested"]) == (8, "lrage", "large")


def test_an_outcome_that_cannot_be_predicted_gets_a_warning(rows):
    with pytest.warns(od.OddsmithWarning, match="'True'.*hard to predict"):
        od.audit(rows[0].select(["noise"]), np.arange(180) % 6 == 0, folds=2)


def test_what_cannot_be_audited_is_refused(rows):
    table, given, _ = rows
    with pytest.raises(od.DataError, match="every row has the class"):
        od.audit(table, ["a"] * 180)
    with pytest.raises(od.DataError, match="all rows are in one group"):
        od.audit(table, given, groups=[1] * 180)
    with pytest.raises(od.OptionError, match="model must be"):
        od.audit(table, given, LogisticRegression())


def test_the_command_counts_rows_from_one_and_past_those_without_a_label(run, rows):
    table, given, truth = rows
    keys = [f"k{row + 1:03}" for row in range(180)]
    pyarrow.csv.write_csv(pa.table({"key": keys, "class": [None, *given[1:]], "size": table["size"]}), "rows.csv")
    found = run("audit", "rows.csv", "--target", "class", "--top", 4, "--folds", 3, "--keep", "key").rows
    assert list(found[0])[:3] == ["row", "label", "suggested"]
    assert sorted((int(each["row"]), each["suggested"], each["key"]) for each in found) == [
        (row + 1, truth[row], keys[row]) for row in WRONG
    ]
