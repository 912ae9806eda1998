"""The tuned layer: its probabilities against the truth of simulations."""

import numpy as np
import pytest
from scipy.optimize import minimize, nnls
from scipy.sparse import csr_array
from scipy.special import expit, log_softmax
from sklearn.metrics import log_loss

import oddsmith as od
from oddsmith import families as f
from oddsmith._algorithms.stacking import Stacking, _non_negative_minimum


def test_correlated_columns_get_their_true_probabilities():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=8000)
    signal = rng.normal(y - 0.5)
    X = signal[:, None] + rng.normal(scale=0.1, size=(len(y), 6))
    assert np.abs(od.NaiveBayes().fit(X, y).predict_proba(X)[:, 1] - expit(signal)).mean() < 0.03
    assert np.abs(od.NaiveBayes(calibrate=False).fit(X, y).predict_proba(X)[:, 1] - expit(signal)).mean() > 0.15


NOISE = {
    "numbers": lambda rng, n: rng.normal(size=(n, 10)),
    "many numbers": lambda rng, n: rng.normal(size=(n, 120)),
    "very many numbers": lambda rng, n: rng.normal(size=(n, 600)),
    "rare categories": lambda rng, n: rng.integers(80, size=(n, 5)).astype(str).astype(object) + "x",
    "text": lambda rng, n: [" ".join(f"w{i}" for i in rng.zipf(1.2, 40)) for _ in range(n)],
    "sparse counts": lambda rng, n: csr_array(rng.poisson(0.02, size=(n, 2000))),
}


@pytest.mark.parametrize("kind", NOISE)
def test_noise_is_not_mistaken_for_evidence(kind):
    losses = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        model = od.NaiveBayes().fit(NOISE[kind](rng, 200), rng.permutation(200) % 2)
        losses.append(-model.predict_log_proba(NOISE[kind](rng, 500)).mean())
    assert np.mean(losses) < np.log(2) + 0.03


@pytest.mark.parametrize("family", [None, f.Gaussian(), f.Bernoulli(threshold=0)])
def test_a_wide_table_is_learnt_and_calibrated(family):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    X = rng.normal(size=(len(y), 60)).repeat(5, axis=1) + 0.25 * (y[:, None] - 0.5)
    p = od.NaiveBayes(family).fit(X[:1000], y[:1000]).predict_proba(X[1000:])
    accuracy = (p.argmax(axis=1) == y[1000:]).mean()
    assert accuracy > 0.72
    assert p.max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)


def test_a_gap_is_evidence_only_in_the_calibrated_model():
    y = np.arange(200) % 2
    X = np.where(y, np.nan, np.random.default_rng(0).normal(size=200))[:, None]
    assert od.NaiveBayes().fit(X, y).predict_proba([[np.nan]])[0, 1] > 0.95
    assert od.NaiveBayes(calibrate=False).fit(X, y).predict_proba([[np.nan]])[0, 1] == pytest.approx(0.5)
    assert od.NaiveBayes(f.Binned(missing="skip")).fit(X, y).predict_proba([[np.nan]])[0, 1] == pytest.approx(
        0.5, abs=0.01
    )


def test_an_outlier_neither_spoils_a_column_nor_buys_certainty():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=150)
    X = rng.normal(y)[:, None]
    clean = od.NaiveBayes().fit(X, y)
    spoilt = od.NaiveBayes().fit(np.r_[X, [[1e300]]], np.r_[y, 0])
    assert log_loss(y, spoilt.predict_proba(X)) < log_loss(y, clean.predict_proba(X)) + 0.06
    assert clean.predict_proba([[1e300]]) == pytest.approx(clean.predict_proba([[X.max()]]))


def test_a_file_sorted_by_class_is_tuned_on_a_fair_sample():
    y = np.repeat([0, 1], 60_000)
    x = np.random.default_rng(0).normal(y - 0.5)
    assert np.abs(od.NaiveBayes().fit(x[:, None], y).predict_proba(x[:, None])[:, 1] - expit(x)).mean() < 0.01


def test_a_class_prior_shifts_the_log_odds_by_its_own():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 4 == 0
    X = rng.normal(y)[:, None]
    usual, even = (np.diff(od.NaiveBayes(class_prior=p).fit(X, y).predict_log_proba(X)) for p in (None, "uniform"))
    np.testing.assert_allclose(even - usual, np.log(3))


@pytest.mark.parametrize(
    ("X", "new"),
    [
        (["good film", "bad film", "good fun", "bad acting"], ["good", "bad"]),
        ([["red"], ["blue"], ["red"], ["blue"]], [["red"], ["blue"]]),
        ([[1.0], [9.0], [2.0], [8.0]], [[1.5], [8.5]]),
    ],
)
def test_a_handful_of_rows_gives_the_obvious_answer_without_certainty(X, new):
    for size in (2, 4):
        model = od.NaiveBayes().fit(X[:size], list("abab")[:size])
        assert list(model.predict(new)) == ["a", "b"]
        assert model.predict_proba(new).max() < 0.99


@pytest.mark.parametrize("sign", [-1, 1])
def test_many_weights_are_bounded_as_scipy_bounds_them(sign):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(400, 200)) + rng.normal(size=(400, 1))
    target = rng.normal(size=400) + sign * design.sum(axis=1) / 20
    found = _non_negative_minimum(design.T @ design, -design.T @ target, np.zeros(200))
    np.testing.assert_allclose(found, nnls(design, target)[0], atol=1e-9)


def test_the_solver_reaches_the_minimum_that_scipy_finds():
    rng = np.random.default_rng(0)
    labels, weights = rng.integers(3, size=200), rng.random(200)
    scores = rng.normal(size=(3, 200, 4)) + (np.arange(3)[:, None] == labels)[:, :, None] * [1, 0.5, 0, -1]
    base, mean = np.log([0.5, 0.3, 0.2]), np.full(4, 0.1)

    def objective(point):
        logits = log_softmax((scores @ point[:4]).T + base + point[4:], axis=1)
        return -weights @ logits[np.arange(200), labels] + ((point[:4] - mean) ** 2).sum() + (point[4:] ** 2).sum() / 2

    best = minimize(objective, np.zeros(7), bounds=[(0, None)] * 4 + [(None, None)] * 3, tol=1e-14).x
    solution = Stacking(scores, labels, weights, base, mean, 2 * np.eye(4)).solve()
    found = np.append(solution.weights, solution.offsets)
    np.testing.assert_allclose(found, best, atol=1e-5)
    assert found[3] == 0
