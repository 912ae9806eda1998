"""Textbook values, edges and refusals of the beliefs."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from oddsmith import DataError, OddsmithWarning, OptionError
from oddsmith import conjugate as c


@pytest.mark.parametrize("offset", [0, 1e9])
def test_the_normal_inverse_gamma_at_any_offset(offset):
    prior, x = c.NormalInverseGamma(offset, 1, 2, 1), offset + np.array([1, 2, 3])
    for belief in (prior.update(x), prior.update(x[0]).update(x[1]).update(x[2])):
        assert (belief.mean - offset, belief.kappa, belief.shape, belief.scale) == (1.5, 4, 3.5, 3.5)
        assert (belief.predictive.dist.name, belief.predictive.args[0]) == ("t", 7)
        assert belief.predictive.var() == pytest.approx(1.75)
        assert belief.log_evidence == pytest.approx(-6.633660, abs=1e-6)
        assert belief.mle == (offset + 2, 2 / 3)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_one_column_of_a_wishart_is_an_inverse_gamma(offset):
    belief = c.NormalInverseWishart([offset], 1, 4, [[2]]).update(offset + np.array([[1], [2], [3]]))
    twin = c.NormalInverseGamma(offset, 1, 2, 1).update(offset + np.array([1, 2, 3]))
    assert belief.scale.item() == 7
    assert (belief.log_evidence, belief.posterior_entropy) == pytest.approx((twin.log_evidence, twin.posterior_entropy))
    assert belief.posterior_variance.variance.item() == pytest.approx(twin.posterior_variance.variance)
    assert belief.sample(3).variance.shape == (3, 1, 1)


def test_the_textbook_beta_and_gaussian():
    belief = c.BetaBernoulli(2, 3).update([1, 1, 1, 1, 0])
    assert belief.posterior.args == (6, 4)
    assert (belief.predictive.pmf(1), belief.mle, belief.map) == pytest.approx((0.6, 0.8, 5 / 8))
    law = c.NormalInverseGamma(0, 1, 1, 1).update([7, 13]).plug_in()
    assert law.cdf(10 + 1.96 * 3) - law.cdf(10 - 1.96 * 3) == pytest.approx(0.95, abs=1e-4)


@pytest.mark.parametrize(
    "values",
    [["yes", "No", None, "TRUE"], pd.Series([True, False, pd.NA, True], dtype="boolean"), (1, 0, np.nan, 1)],
)
def test_the_ways_to_write_yes_and_no(values):
    assert repr(c.BetaBernoulli().update(values)) == "BetaBernoulli(a=3.0, b=2.0)"


def test_trials_exposure_and_named_categories():
    assert c.BetaBinomial().update([3, 5, 1], trials=[10, 6, None]).posterior.args == (9, 9)
    belief = c.GammaPoisson(2, 1).update(6, exposure=3)
    assert (belief.mle, belief.log_evidence) == pytest.approx((2, stats.nbinom.logpmf(6, 2, 1 / 4)))
    assert c.DirichletCategorical({"red": 1, "blue": 2}).update(["red", "red"]).alpha.tolist() == [3, 2]
    counts = pd.DataFrame({"b": [1, 2], "a": [5, 0]})
    assert c.DirichletMultinomial(1, categories=["a", "b"]).update(counts).alpha.tolist() == [6, 4]
    with pytest.warns(OddsmithWarning, match="skipped 1 row"):
        assert c.DirichletMultinomial([1, 1]).update([[1, 2], [4, None]]).n_observations == 1


def test_edges():
    falling = c.BetaBernoulli().update([0] * 9)
    assert falling.map == 0
    assert falling.interval(method="highest-density").tolist() == [0, pytest.approx(1 - 0.05**0.1)]
    assert c.BetaBernoulli(3, 0.5).interval(method="highest-density")[1] == 1
    assert c.BetaBernoulli().interval(method="highest-density") == pytest.approx([0.025, 0.975])
    assert c.GammaPoisson(1, 1).interval(method="highest-density") == pytest.approx([0, math.log(20)])
    assert c.NormalInverseGamma(0, 1, 1, 1).posterior_variance == (math.inf, math.inf)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: c.BetaBernoulli().map, "flat"),
        (lambda: c.BetaBernoulli(0.5, 0.5).map, "both 0 and 1"),
        (lambda: c.BetaBernoulli(0.5, 0.5).interval(method="highest-density"), "not one interval"),
        (lambda: c.DirichletCategorical([0.5, 2, 2]).map, "no single mode"),
        (lambda: c.NormalInverseGamma(0, 1, 0.5, 1).posterior_mean, "no mean"),
        (lambda: c.NormalInverseGamma(0, 1, 1, 1).update([0.1] * 3).mle, "no maximum"),
        (lambda: c.NormalInverseWishart([0, 0], 1, 3, np.eye(2)).update([[1, 2], [3, 7]]).mle, "no maximum"),
        (lambda: c.NormalInverseWishart([0, 0], 1, 3, np.eye(2)).update([1, 2, 3]), "2 values"),
        (lambda: c.BetaBernoulli().update([0, 2]), "row 1 is 2"),
        (lambda: c.BetaBinomial().update([3]), "trials="),
        (lambda: c.BetaGeometric().update([0]), "from 1"),
        (lambda: c.GammaPoisson(1, 1).update([1.5]), "whole number"),
        (lambda: c.GammaPoisson(1, 1).update([np.inf]), "infinite"),
        (lambda: c.DirichletCategorical({"a": 1, "b": 1}).update(["z"]), "leaves out 'z'"),
    ],
)
def test_what_does_not_exist_or_fit_is_named(call, message):
    with pytest.raises(DataError, match=message):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: c.BetaBernoulli(0, 1),
        lambda: c.DirichletCategorical(1),
        lambda: c.DirichletCategorical(1, categories=[1, "1"]),
        lambda: c.NormalInverseGamma(np.nan, 1, 1, 1),
        lambda: c.NormalInverseWishart([0, 0], 1, 1, np.eye(2)),
        lambda: c.NormalInverseWishart([0, 0], 1, 3, [[1, 2], [2, 1]]),
    ],
)
def test_improper_priors_are_refused(call):
    with pytest.raises(OptionError):
        call()
