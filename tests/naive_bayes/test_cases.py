"""Small inputs that break other tools, with their right answers."""

import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array

import oddsmith as od
from oddsmith import families as f

NAN = float("nan")


def textbook(X, y, family=None):
    return od.NaiveBayes(family, calibrate=False).fit(X, list(y))


def test_n1_an_unseen_category_is_skipped():
    assert textbook([["red"], ["red"], ["blue"]], "aab").predict_proba([["green"]])[0] == pytest.approx([2 / 3, 1 / 3])


def test_n2_a_missing_number_is_skipped():
    model = textbook([[1], [3], [NAN], [5], [7]], "aaabb")
    assert model.predict_proba([[4], [NAN], [None]])[:, 0] == pytest.approx([0.6, 0.6, 0.6])


def test_n3_the_prior_counts_once_in_a_mixed_table():
    model = textbook([[1, "x"], [3, "x"], [5, "y"], [7, "y"]], "aabb")
    assert model.predict_proba([[4, "x"]])[0, 0] == pytest.approx(0.75)


@pytest.mark.parametrize("value", [5, 0.1, 1.7e9])
def test_n4_a_constant_column_says_nothing(value):
    model = textbook([[value]] * 3, "abb")
    assert model.predict_proba([[value], [200_000]]) == pytest.approx(np.array([[1 / 3, 2 / 3]] * 2))
    assert model.left_out_ == {"x0": "constant"}


def test_n5_a_wide_column_does_not_blur_a_narrow_one():
    assert textbook([[0, 0], [2, 1e7], [10, 0], [12, 1e7]], "aabb").predict_proba([[1, 5e6]])[0, 0] > 1 - 1e-12


def test_n6_a_far_value_does_not_underflow():
    model = textbook([[1], [3], [5], [7]], "aabb")
    assert model.predict([[30]]) == ["b"]
    assert np.diff(model.predict_log_proba([[30]])) == pytest.approx(104)
    assert model.explain([[30]])[0].log_odds == pytest.approx(104)


def test_n7_a_zero_count_times_log_zero_is_zero():
    model = textbook([[2, 0], [1, 1]], "ab", f.Multinomial(alpha=0))
    assert model.predict_proba([[1, 0], [1, 1]]) == pytest.approx(np.array([[2 / 3, 1 / 3], [0, 1]]))


@pytest.mark.parametrize(
    "family", [f.Multinomial(alpha=0), f.Bernoulli(alpha=0), f.Poisson(alpha=0), f.Categorical(alpha=0)]
)
def test_n7_a_row_impossible_in_every_class_gets_the_prior_and_a_warning(family):
    model = textbook([[1, 0], [1, 0], [0, 1]], "aab", family)
    with pytest.warns(od.OddsmithWarning, match="probability 0 to 1 row"):
        assert model.predict_proba([[1, 1]])[0] == pytest.approx([2 / 3, 1 / 3])
    with pytest.warns(od.OddsmithWarning):
        [explanation] = model.explain([[1, 1]])
    assert (explanation.shares, explanation.prior) == ((), pytest.approx(np.log(2)))
    assert model.log_likelihood([[1, 1]]) == -np.inf


def test_n8_bernoulli_smoothing_counts_outcomes_and_not_classes():
    model = textbook([[1], [0], [0]], "abc", f.Bernoulli())
    assert np.exp(model.log_likelihood([[1]], ["a"])) == pytest.approx(1 / 3 * 2 / 3)


def test_n9_a_long_document_does_not_underflow():
    model = textbook([[2, 0], [0, 2]], "ab", f.Multinomial())
    assert model.predict_proba([[5001, 5000]])[0, 0] == pytest.approx(0.75)
    assert model.explain([[1, 0]])[0].shares == (od.Share("x0", "1", pytest.approx(np.log(3))),)


@pytest.mark.parametrize("as_text", [True, False])
def test_n10_many_classes_need_no_rows_by_classes_array(as_text):
    rows, y = np.arange(20_000), np.arange(20_000) % 1000
    X = [f"w{i % 10}" for i in rows] if as_text else csr_array((np.ones(len(rows)), (rows, rows % 10)))
    textbook(X[:5], y[:5])
    tracemalloc.start()
    od.NaiveBayes(calibrate=False).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6


@pytest.mark.parametrize("numeric", [True, False])
def test_n11_copies_of_a_column_do_not_multiply_its_evidence(numeric):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1000)
    column = rng.normal(y)[:, None] if numeric else np.where(rng.random(1000) < 0.25 + 0.5 * y, "u", "v")[:, None]
    once = od.NaiveBayes().fit(column, y).predict_proba(column)
    copies = np.tile(column, 5)
    assert np.abs(od.NaiveBayes().fit(copies, y).predict_proba(copies) - once).max() < 0.03
    assert np.abs(textbook(copies, y).predict_proba(copies) - once).max() > 0.2
