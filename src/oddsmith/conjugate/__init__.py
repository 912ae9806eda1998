"""Immutable beliefs about a rate, a set of shares or a Gaussian, and the ways to compare them.

>>> BetaBernoulli(1, 1).update([1, 0, 1])
BetaBernoulli(a=3.0, b=2.0)
"""

from oddsmith.conjugate._belief import Belief
from oddsmith.conjugate._beta import BetaBernoulli, BetaBinomial, BetaGeometric
from oddsmith.conjugate._comparison import bayes_factor, log_bayes_factor, probability_greater
from oddsmith.conjugate._dirichlet import DirichletCategorical, DirichletMultinomial
from oddsmith.conjugate._fitting import fit_beta, fit_chi_squared, fit_dirichlet
from oddsmith.conjugate._gamma import GammaPoisson
from oddsmith.conjugate._normal import MeanAndVariance, NormalInverseGamma
from oddsmith.conjugate._wishart import NormalInverseWishart

__all__ = [
    "Belief",
    "BetaBernoulli",
    "BetaBinomial",
    "BetaGeometric",
    "DirichletCategorical",
    "DirichletMultinomial",
    "GammaPoisson",
    "MeanAndVariance",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "bayes_factor",
    "fit_beta",
    "fit_chi_squared",
    "fit_dirichlet",
    "log_bayes_factor",
    "probability_greater",
]
