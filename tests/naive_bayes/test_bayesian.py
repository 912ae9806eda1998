"""The posterior predictive, the evidence and the intervals, against SciPy and simulation."""

import numpy as np
import pytest
from samples import BY_NAME, CASES, internals, names
from scipy import stats
from scipy.special import log_softmax, softmax

import oddsmith as od
from oddsmith import families as f
from oddsmith._statistics.membership import Membership


def bayesian(family, X, y=None):
    return od.NaiveBayes(family, calibrate=False, predictive=True).fit(X, [0] * len(X) if y is None else y)


@pytest.mark.parametrize(
    ("family", "rows", "new", "expected"),
    [
        (f.Binomial(5, alpha=2), [[1], [2]], [4], stats.betabinom(5, 5, 9).logpmf(4)),
        (f.Poisson(alpha=1), [[1], [5]], [7], stats.nbinom(9, 3 / 4).logpmf(7)),
        (f.Geometric(alpha=1), [[1], [4]], [3], stats.betanbinom(1, 3, 4).logpmf(2)),
        (
            f.Multinomial(alpha=0.5),
            [[3, 0, 1]],
            [2, 3, 1],
            stats.dirichlet_multinomial([3.5, 0.5, 1.5], 6).logpmf([2, 3, 1]),
        ),
        (f.Gaussian(alpha=1), [[1], [2], [6]], [9], stats.t(4, 3, np.sqrt(14 / 3 * (1 + 1 / 4))).logpdf(9)),
    ],
)
def test_the_predictive_agrees_with_scipy(family, rows, new, expected):
    assert bayesian(family, rows).log_likelihood([new]) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["bernoulli", "binomial", "geometric", "categorical-level", "multinomial", "text"])
def test_the_log_predictive_is_a_difference_of_two_log_evidences(name):
    case = BY_NAME[name]
    X, y = case.data()
    model = case.model(predictive=True).fit(X, y)
    for row in range(10):
        predicted = model.log_likelihood(X[[row]], y[[row]]) - np.log(
            model.class_prior_[list(model.classes_).index(y[row])]
        )
        before = model.log_evidence_
        assert model.partial_fit(X[[row]], y[[row]]).log_evidence_ - before == pytest.approx(predicted)


def test_the_evidence_under_a_prior_scaled_to_the_column_is_a_chain_of_predictives():
    values, y = np.array([1.0, 4, 2, 9, 7]), np.array([0, 0, 0, 1, 1])
    gaussian = poisson = 0.0
    for k in (0, 1):
        mean, kappa, shape, scale, events, rows = values.mean(), 2, 1, values.var(), 2 * values.mean(), 2
        for x in values[y == k]:
            gaussian += stats.t(2 * shape, mean, np.sqrt(scale / shape * (1 + 1 / kappa))).logpdf(x)
            poisson += stats.nbinom(events, rows / (rows + 1)).logpmf(x)
            scale += kappa * (x - mean) ** 2 / (2 * (kappa + 1))
            mean, kappa, shape, events, rows = (
                (kappa * mean + x) / (kappa + 1),
                kappa + 1,
                shape + 0.5,
                events + x,
                rows + 1,
            )
    assert bayesian(f.Gaussian(alpha=2), values[:, None], y).log_evidence_ == pytest.approx(gaussian)
    assert bayesian(f.Poisson(alpha=2), values[:, None], y).log_evidence_ == pytest.approx(poisson)
    assert bayesian(f.Gaussian(alpha=0), values[:, None], y).log_evidence_ == -np.inf


def test_a_tied_variance_has_the_evidence_of_one_multivariate_t():
    values, y = np.array([1.0, 4, 2, 9, 7]), np.array([0, 0, 0, 1, 1])
    spread = values.var() * (np.eye(5) + (y[:, None] == y) / 2)
    expected = stats.multivariate_t(np.full(5, values.mean()), spread, df=4).logpdf(values)
    assert bayesian(f.Gaussian(alpha=2, tied=True), values[:, None], y).log_evidence_ == pytest.approx(expected)


@pytest.mark.parametrize("case", CASES, ids=names)
def test_predictive_scores_explain_and_leave_one_out_like_any_other(case):
    X, y = case.data(30)
    for calibrate in (False, True):
        model = case.model(predictive=True, calibrate=calibrate).fit(X, y)
        for e in model.explain(X):
            assert e.prior + sum(share.log_odds for share in e.shares) == pytest.approx(e.log_odds, abs=1e-9)
    for family, statistics, batch, membership in internals(case.model().fit(X, y), X, y):
        if case.leaves_out_exactly and not isinstance(family, f.Binned):
            view = family._with_prior
            closed_form = view._leave_one_out(statistics, batch, membership, True).scores.sum(axis=1)
            for row in range(5):
                refit = view._summarize(batch, Membership.hard(membership.labels, 1.0 * (np.arange(30) != row), 3))
                scores = np.zeros((30, 3))
                view._estimate(refit, True).add_log_density(refit.align(batch), scores)
                np.testing.assert_allclose(log_softmax(closed_form[row]), log_softmax(scores[row]), atol=1e-8)


def _categories(rng, y):
    p = rng.dirichlet(np.ones(3), (2, 2))
    draw = lambda k: [rng.choice(3, p=p[k, j]) for j in range(2)]  # noqa: E731
    new = draw(rng.integers(2))
    return f.Categorical(), [draw(k) for k in y], new, np.log(p[:, [0, 1], new]).sum(axis=1)


def _words(rng, y):
    p = rng.dirichlet(np.ones(6), 2)
    new = rng.multinomial(4, p[0])
    return f.Multinomial(), rng.multinomial(3, p[y]), new, np.log(p) @ new


def _successes(rng, y):
    p = rng.random((2, 2))
    new = rng.binomial(3, p[0])
    return f.Binomial(3), rng.binomial(3, p[y]), new, stats.binom.logpmf(new, 3, p).sum(axis=1)


def _events(rng, y):
    rate = rng.gamma(1, 4, (2, 2))
    new = rng.poisson(rate[0])
    return f.Poisson(), rng.poisson(rate[y]), new, stats.poisson.logpmf(new, rate).sum(axis=1)


def _measurements(rng, y):
    sd = rng.gamma(2, 1 / 2, (2, 2)) ** -0.5
    mean = rng.normal(0, sd)
    new = rng.normal(mean[0], sd[0])
    return f.Gaussian(), rng.normal(mean[y], sd[y]), new, stats.norm.logpdf(new, mean, sd).sum(axis=1)


@pytest.mark.parametrize("world", [_categories, _words, _successes, _events, _measurements])
def test_intervals_cover_the_true_probability_95_times_in_100(world):
    rng, y, covered = np.random.default_rng(0), np.arange(40) % 2, []
    for _ in range(600):
        family, X, _, log_densities = drawn = world(rng, y)
        model = od.NaiveBayes(family, calibrate=False, class_prior="uniform").fit(np.array(X), y)
        low, high = model.predict_interval(np.array([drawn[2]]))[0, 0]
        truth = softmax(log_densities)[0]
        covered.append(low - 1e-12 <= truth <= high + 1e-12)
    print(world.__name__, np.mean(covered))
    assert 0.93 <= np.mean(covered) <= 0.97


def test_with_no_evidence_the_interval_is_the_beta_of_the_class_counts():
    model = od.NaiveBayes(calibrate=False).fit(np.arange(10.0)[:, None], [0] * 3 + [1] * 7)
    assert model.predict_interval([[np.nan]], 0.9)[0, 0] == pytest.approx(stats.beta(3, 7).interval(0.9), abs=0.01)


@pytest.mark.parametrize("case", CASES, ids=names)
@pytest.mark.parametrize("calibrate", [False, True])
@pytest.mark.filterwarnings("ignore:with alpha=0")
def test_intervals_hold_the_prediction_and_narrow_with_more_rows(case, calibrate):
    new, widths = case.data(30, seed=1)[0], []
    for n in (30, 3000):
        model = case.model(calibrate=calibrate).fit(*case.data(n))
        bounds, p = model.predict_interval(new), model.predict_proba(new)
        assert ((bounds[..., 0] >= 0) & (bounds[..., 0] <= p) & (p <= bounds[..., 1]) & (bounds[..., 1] <= 1)).all()
        np.testing.assert_allclose(model.predict_interval(new[3:5]), bounds[3:5], atol=1e-9)
        widths.append(np.ptp(bounds, axis=2).mean())
    assert widths[1] < widths[0] / 2


def test_a_rare_value_has_a_wider_interval_than_a_common_one():
    X, y = [["common"]] * 300 + [["other"]] * 300 + [["rare"]] * 3, [0, 0, 1] * 100 + [0, 1, 1] * 100 + [0, 0, 1]
    common, rare = np.ptp(od.NaiveBayes().fit(X, y).predict_interval([["common"], ["rare"]])[:, 0], axis=1)
    assert common < 0.15 < 0.5 < rare


def test_parameters_have_the_intervals_of_their_posteriors():
    X = {"colour": ["red", "red", "blue", "blue"], "size": [1.0, 2, 6, 7], "visits": [0, 3, 4, 1]}
    model = od.NaiveBayes({"visits": f.Poisson()}, calibrate=False).fit(X, list("aaab"))
    found = {(p.column, p.name): (p.estimate, p.low, p.high) for p in model.parameters(0.9) if p.label == "a"}
    scatter = 14 + 6.5 + 3 / 4
    posteriors = {
        (None, "prior"): stats.beta(3, 1),
        ("colour", "P(red)"): stats.beta(3, 2),
        ("visits", "rate"): stats.gamma(9, scale=1 / 4),
        ("size", "mean"): stats.t(4, 3.25, np.sqrt(scatter / 16)),
    }
    for key, posterior in posteriors.items():
        assert found[key] == pytest.approx((posterior.mean(), *posterior.interval(0.9)))
    assert found["size", "sd"][1:] == pytest.approx(np.sqrt(stats.invgamma(2, scale=scatter / 2).interval(0.9)))
