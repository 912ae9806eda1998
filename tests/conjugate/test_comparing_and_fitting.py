"""Comparisons of beliefs, and the maximum-likelihood fits."""

import numpy as np
import pytest
from scipy import special, stats

from oddsmith import DataError, OptionError
from oddsmith import conjugate as c


@pytest.mark.parametrize(
    ("a", "b", "x", "y"), [(1, 1, 1, 1), (3, 9, 0.5, 0.5), (5000, 1e6, 2, 300), (40, 0.5, 9, 0.5), (900, 8e3, 870, 8e3)]
)
def test_one_rate_above_another_matches_the_finite_sum(a, b, x, y):
    i = np.arange(a)
    exact = np.exp(special.betaln(x + i, b + y) - np.log(b + i) - special.betaln(1 + i, b) - special.betaln(x, y)).sum()
    assert c.probability_greater(c.BetaBernoulli(a, b), c.BetaBernoulli(x, y)) == pytest.approx(exact, abs=1e-7)
    assert c.probability_greater(c.BetaBernoulli(x, y), c.BetaBernoulli(a, b)) == pytest.approx(1 - exact, abs=1e-7)


def test_other_rates_and_means():
    gammas = c.GammaPoisson(30, 4), c.GammaPoisson(0.5, 0.1)
    assert c.probability_greater(*gammas) == pytest.approx(special.betainc(0.5, 30, 0.1 / 4.1))
    # The difference of two Cauchy variables is Cauchy, with the sum of their scales.
    cauchy = c.NormalInverseGamma(1e9 + 1, 1, 0.5, 0.5), c.NormalInverseGamma(1e9, 1, 0.5, 2)
    assert c.probability_greater(*cauchy) == pytest.approx(stats.cauchy.cdf(1 / 3))
    assert c.probability_greater(cauchy[0], 1e9) == pytest.approx(0.75)
    shares = c.DirichletCategorical({"a": 2, "b": 0.5, "c": 0.5}), c.DirichletCategorical({"b": 1, "a": 1})
    assert c.probability_greater(*shares, component="a") == pytest.approx(2 / 3)
    wishart = c.NormalInverseWishart([0, 1], 1, 2, np.eye(2))
    assert c.probability_greater(wishart, 0, component=1) == pytest.approx(0.75)
    for pair in (shares, (gammas[0], c.BetaBernoulli()), (wishart, 0)):
        with pytest.raises(OptionError):
            c.probability_greater(*pair)
    with pytest.raises(DataError, match="too close to a bound"):
        c.probability_greater(c.BetaBernoulli(5, 0.01), c.BetaBernoulli(9, 0.01))


def test_bayes_factors():
    prior = c.BetaBernoulli()
    heads, tails = prior.update([1, 1, 1]), prior.update([0, 0, 0])
    assert c.bayes_factor(heads, 0.5) == pytest.approx((1 / 4) / (1 / 8))
    assert c.bayes_factor([heads, tails], heads.update([0, 0, 0])) == pytest.approx((1 / 16) / (1 / 140))
    assert c.bayes_factor(c.DirichletCategorical([1, 1, 1]).update([0, 0]), [1 / 3] * 3) == pytest.approx(9 / 6)
    assert c.bayes_factor(c.GammaPoisson(1, 1).update(0), 1) == pytest.approx(np.e / 2)
    assert c.bayes_factor(prior.update(1, sample_weight=1e6), 0.5) == np.inf
    for other in (tails, heads.update(1)):
        with pytest.raises(DataError, match="same observations"):
            c.bayes_factor(heads, other)
    with pytest.raises(OptionError, match="density"):
        c.bayes_factor(heads, c.NormalInverseGamma(0, 1, 1, 1).update([1, 1, 1]))


@pytest.mark.parametrize(("a", "b"), [(2, 5), (0.2, 0.4), (4000, 9000), (0.05, 30), (2, 1e6)])
def test_a_fitted_beta_is_at_least_as_likely_as_scipys(a, b):
    x = np.random.default_rng(0).beta(a, b, 400)
    fitted = c.fit_beta([*x, None])
    assert fitted.args == pytest.approx((a, b), rel=0.35)
    assert fitted.logpdf(x).sum() >= stats.beta.logpdf(x, *stats.beta.fit(x, a, b, floc=0, fscale=1)).sum() - 1e-5


def test_fitted_dirichlet_and_chi_squared():
    rng = np.random.default_rng(0)
    rows, weights = rng.dirichlet([0.4, 3, 12], 300), rng.integers(0, 3, 300)
    alpha, repeated = c.fit_dirichlet(rows, sample_weight=weights).alpha, np.repeat(rows, weights, axis=0).T
    for step in np.vstack([np.eye(3), -np.eye(3)]) * 1e-4:
        assert stats.dirichlet.logpdf(repeated, alpha + step).sum() < stats.dirichlet.logpdf(repeated, alpha).sum()
    x = rng.chisquare(4.5, 300)
    assert c.fit_chi_squared(x).args[0] == pytest.approx(stats.chi2.fit(x, floc=0, fscale=1)[0], rel=1e-3)


@pytest.mark.parametrize(
    ("fit", "values", "message"),
    [
        (c.fit_beta, [0.2, 1], "row 1"),
        (c.fit_beta, [0.3, 0.3], "all the same"),
        (c.fit_dirichlet, [[0.2, 0.3], [0.5, 0.5]], "sum in row 0"),
        (c.fit_dirichlet, [], "nothing to fit"),
        (c.fit_chi_squared, [0, 1], "above 0"),
    ],
)
def test_fits_that_do_not_exist(fit, values, message):
    with pytest.raises(DataError, match=message):
        fit(values)
