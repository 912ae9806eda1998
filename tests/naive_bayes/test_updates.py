"""Updating, forgetting, merging and recalibrating, against one fit on the resulting rows."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from samples import BY_NAME, CASES, assert_same_predictions, names, take

import oddsmith as od
from oddsmith import families as f
from oddsmith._statistics.histograms import Histograms
from oddsmith._statistics.membership import Membership

every_case = pytest.mark.parametrize("case", CASES, ids=names)
TABLE = BY_NAME["table"]


def textbook(family=None, **options):
    return od.NaiveBayes(family, calibrate=False, **options)


def assert_same_counts(one, other, X):
    assert_same_predictions(one, other, X, 1e-8)
    assert one.n_parameters_ == other.n_parameters_
    assert one.log_evidence_ == pytest.approx(other.log_evidence_)
    assert one.class_counts_ == pytest.approx(other.class_counts_)


def saved_bytes(model, folder):
    od.save(model, folder / "m.odds")
    return (folder / "m.odds").read_bytes()


@every_case
def test_any_batching_and_order_equals_one_fit(case):
    X, y = case.data()
    weights = np.random.default_rng(0).random(len(y)) + 0.5
    whole = case.model().fit(X, y, weights)
    for order in (np.argsort(y)[::-1], np.random.default_rng(0).permutation(len(y))):
        model = case.model()
        for rows in np.split(order, [6, 7, 8, 30, 31, 60]):
            model.partial_fit(take(X, rows), y[rows], sample_weight=weights[rows])
        assert_same_counts(pickle.loads(pickle.dumps(model)), whole, X)


@every_case
def test_forgetting_equals_never_having_learnt(case):
    X, y = case.data()
    gone = (y == "b") | (np.arange(len(y)) % 4 == 0)
    model = case.model().fit(X, y).forget(take(X, gone), y[gone])
    assert_same_counts(model, case.model().fit(take(X, ~gone), y[~gone]), X)


@every_case
def test_merging_equals_one_fit_and_changes_neither_part(case, tmp_path):
    X, y = case.data()
    parts = [case.model().fit(take(X, rows), y[rows]) for rows in np.split(np.argsort(y), [20, 70])]
    before = [saved_bytes(part, tmp_path) for part in parts]
    assert_same_counts(od.merge(parts), case.model().fit(X, y), X)
    assert [saved_bytes(part, tmp_path) for part in parts] == before


@every_case
def test_decay_equals_lighter_rows_and_ends_forgetting(case):
    X, y = case.data()
    model = case.model()
    for rows in np.split(np.arange(90), 3):
        model.partial_fit(take(X, rows), y[rows], decay=0.5)
    assert_same_counts(model, case.model().fit(X, y, np.repeat([0.25, 0.5, 1], 30)), X)
    for decayed in (model, od.merge([case.model().fit(X, y), model])):
        with pytest.raises(od.DataError, match="after a decay"):
            decayed.forget(take(X, [89]), y[[89]])


def test_u1_one_row_an_update():
    model = textbook()
    for value, label in [(1, "a"), (1, "a"), (4, "b"), (6, "b")]:
        model.partial_fit([[value]], [label])
    assert model.predict([[5]]) == ["b"]
    assert_same_predictions(model, textbook().fit([[1], [1], [4], [6]], list("aabb")), [[5], [1], [2]])


def test_a_calibrated_model_that_starts_from_one_row_still_learns():
    X, y = BY_NAME["gaussian"].data(300)
    model = od.NaiveBayes()
    for row in range(len(y)):
        model.partial_fit(X[[row]], y[[row]])
    assert model.stale_
    assert model.score(X, y) > od.NaiveBayes().fit(X, y).score(X, y) - 0.06


def test_u2_a_new_class_category_and_word():
    X = pd.DataFrame({"colour": ["red", "blue", "green"], "note": ["hot tea", "cold tea", "iced coffee"]})
    model = textbook({"note": "text"}).fit(X[:2], ["b", "c"]).partial_fit(X[2:], ["a"])
    assert_same_counts(model, textbook({"note": "text"}).fit(X, ["b", "c", "a"]), X)


def test_a_column_that_was_constant_comes_to_life():
    X, y = np.array([[1, 0], [2, 0], [1, 5], [2, 9.0], [2, 7]]), list("ababb")
    assert_same_counts(textbook().fit(X[:2], y[:2]).partial_fit(X[2:], y[2:]), textbook().fit(X, y), X)


def test_classes_can_be_declared_before_they_have_rows():
    for calibrate in (False, True):
        model = od.NaiveBayes(calibrate=calibrate).partial_fit([[1.0], [2.0]], ["b", "b"], classes=["a", "b", "c"])
        assert model.predict_proba([[1.5]]).tolist() == [[0, 1, 0]]
        assert model.predict_interval([[1.5]])[0].tolist() == [[0, 0], [1, 1], [0, 0]]


@pytest.mark.parametrize(
    ("family", "learnt", "forgotten", "label", "message"),
    [
        (None, ["tea", "tea", "milk"], ["coffee"], "a", "class 'a' the model has not counted 'coffee'"),
        (None, ["tea", "tea", "milk"], ["milk"], "a", "'milk' that often in column 'text'"),
        (None, ["tea", "tea", "milk"], ["tea"], "z", "no class 'z'"),
        (None, ["tea", "tea", "milk"], ["tea"] * 3, "a", "that many rows"),
        (None, [["red"], ["red"], ["blue"]], [["green"]], "a", "'green' that often in column 'x0'"),
        (f.Gaussian(), [[1], [3], [5]], [[100]], "a", "those values"),
        (f.Gaussian(), [[1], [3], [5]], [[4]], "b", "those values"),
        (f.Binned(), [[1], [3], [5]], [[2]], "a", "the value 2"),
        (f.Poisson(), [[1], [3], [5]], [[9]], "a", "counts that large"),
        (f.Multinomial(), [[1, 0], [3, 0], [5, 1]], [[0, 1]], "a", "column 'x1'"),
    ],
)
def test_u3_forgetting_what_was_not_learnt_changes_nothing(family, learnt, forgotten, label, message, tmp_path):
    model = textbook(family).fit(learnt, list("aab"))
    before = saved_bytes(model, tmp_path)
    with pytest.raises(od.DataError, match=message):
        model.forget(forgotten, [label] * len(forgotten))
    assert saved_bytes(model, tmp_path) == before


def test_a_huge_outlier_is_refused_by_moments_and_forgotten_by_bins():
    X, y = [[1], [2], [3], [1e10], [5], [7]], list("aaaabb")
    with pytest.raises(od.DataError, match="outlier"):
        textbook(f.Gaussian()).fit(X, y).forget([[1e10]], ["a"])
    assert od.NaiveBayes().fit(X, y).forget([[1e10]], ["a"]).class_counts_.tolist() == [3, 2]


@pytest.mark.parametrize("rest", [0, 1, 1.7e9])
def test_forgetting_may_leave_a_constant_column(rest):
    model = textbook().fit([[rest], [rest], [rest + 5], [rest]], list("aaab")).forget([[rest + 5]], ["a"])
    assert model.predict_proba([[rest + 3]])[0] == pytest.approx([2 / 3, 1 / 3])


def test_u4_a_forgotten_word_leaves_the_file(tmp_path):
    for calibrate in (False, True):
        model = od.NaiveBayes(calibrate=calibrate).fit(["hot tea", "cold milk"], ["a", "b"])
        size = model.n_parameters_
        assert model.partial_fit(["secret diagnosis"], ["a"]).n_parameters_ > size
        assert model.forget(["secret diagnosis"], ["a"]).n_parameters_ == size
        assert b"secret" not in pickle.dumps(model)


def test_a_failed_update_changes_nothing(tmp_path):
    X, y = TABLE.data()
    model = od.NaiveBayes().fit(X, y)
    before = saved_bytes(model, tmp_path)
    for bad in (X.drop(columns="size"), X.assign(size=np.inf), X.assign(joined="soon")):
        with pytest.raises(od.DataError):
            model.partial_fit(bad, ["new"] * len(X))
    assert saved_bytes(model, tmp_path) == before


def test_a_copy_does_not_share_later_updates():
    X, y = TABLE.data()
    model = TABLE.model().fit(X[:80], y[:80]).partial_fit(X[80:85], y[80:85])
    twin = copy.copy(model)
    model.partial_fit(X[85:], y[85:])
    assert (twin.class_counts_.sum(), model.class_counts_.sum()) == (85, 90)


def test_fine_histograms_merge_exactly_past_their_cap():
    values = np.random.default_rng(0).lognormal(size=(30_000, 1)) - 1
    membership = Membership.hard(np.arange(30_000) % 2, np.ones(30_000), 2)
    first, *others = (
        Histograms.of(values[rows], membership[rows]) for rows in np.split(np.arange(30_000), [10, 3000, 9000])
    )
    [merged], [whole] = first.merge(others).columns, Histograms.of(values, membership).columns
    assert merged.shift == whole.shift > 0
    np.testing.assert_array_equal(merged.keys, whole.keys)
    np.testing.assert_array_equal(merged.counts, whole.counts)


def test_the_tuned_layer_is_frozen_until_it_is_refitted():
    X, y = TABLE.data(400)
    model = od.NaiveBayes().fit(X[:100], y[:100])
    first = copy.deepcopy(model)
    assert not model.partial_fit(X[100:120], y[100:120]).stale_
    assert_same_predictions(model.forget(X[100:120], y[100:120]), first, X)
    assert model.partial_fit(X[100:], y[100:]).stale_
    assert model.tuned_rows_ == 100
    model.recalibrate(X, y)
    assert (model.stale_, model.tuned_rows_) == (False, 400)
    assert_same_predictions(model, od.NaiveBayes().fit(X, y), X, 1e-7)
    assert model.partial_fit(X[:1], ["new"]).stale_


def test_recalibrating_tells_learnt_rows_from_fresh_ones():
    rng = np.random.default_rng(0)
    texts, y = [" ".join(f"w{i}" for i in rng.zipf(1.2, 30)) for _ in range(900)], rng.integers(2, size=900)
    model = od.NaiveBayes().fit(texts[:300], y[:300])
    mixed = copy.copy(model).recalibrate(texts[:600], y[:600])
    assert -mixed.predict_log_proba(texts[600:]).mean() < np.log(2) + 0.02
    told_wrongly = copy.copy(model).recalibrate(texts[:300], y[:300], learnt=False)
    assert -told_wrongly.predict_log_proba(texts[600:]).mean() > np.log(2) + 0.02


@pytest.mark.parametrize("calibrate", [False, True])
def test_merged_columns_match_by_name(calibrate):
    X, y = TABLE.data(300)
    X = X.assign(shade=X["colour"].shift(), height=X["size"].shift())
    first = od.NaiveBayes(calibrate=calibrate).fit(X[:200], y[:200])
    turned = X[200:][X.columns[::-1]].rename(columns=str.upper)
    straight, reordered = (
        od.merge([od.NaiveBayes(calibrate=calibrate).fit(part, y[200:]), first]) for part in (X[200:], turned)
    )
    assert_same_predictions(straight, reordered, X, 1e-6)


def test_a_merge_averages_the_tuned_weights_by_rows():
    X, y = BY_NAME["text"].data(300)
    parts = [od.NaiveBayes().fit(X[rows], y[rows]) for rows in (slice(100), slice(100, None))]
    small, large, merged = (model._fitted.tuned for model in (*parts, od.merge(parts)))
    np.testing.assert_allclose(merged.views[0].weights, (small.views[0].weights + 2 * large.views[0].weights) / 3)
    np.testing.assert_allclose(merged.offsets, (small.offsets + 2 * large.offsets) / 3)


@pytest.mark.parametrize(
    ("options", "columns", "message"),
    [
        ({}, ["size", "colour", "remark"], "only model 1 has 'member', 'joined'"),
        ({"families": {"remark": f.Text(ngrams=1)}}, None, r"'remark' is Text\(\) in model 1, but Text\(ngrams=1\)"),
        ({"families": {"remark": "text", "size": "category"}}, None, "'size' is number in model 1, but category"),
        ({"predictive": True}, None, "model 2 is posterior-predictive"),
    ],
)
def test_models_that_differ_are_not_merged(options, columns, message):
    X, y = TABLE.data()
    other = TABLE.model().set_params(**options).fit(X[columns or X.columns], y)
    with pytest.raises(od.DataError, match=message):
        od.merge([TABLE.model().fit(X, y), other])


def test_a_respelled_category_is_pointed_out():
    with pytest.warns(od.OddsmithWarning, match="'RED', counted apart from the model's 'red'"):
        textbook().fit([["red"], ["blue"]], [0, 1]).partial_fit([["RED"]], [0])


def test_labels_from_a_file_join_numeric_classes():
    model = textbook().fit([[1], [2]], [1, 10]).partial_fit([[3], [4]], ["10", "2"])
    assert (model.classes_.tolist(), model.class_counts_.tolist()) == ([1, 2, 10], [1, 1, 2])
    with pytest.raises(od.DataError, match="of type int"):
        model.partial_fit([[3]], ["ten"])
