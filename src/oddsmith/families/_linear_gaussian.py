"""A Gaussian whose mean is linear in other columns and in its own earlier values, with a conjugate prior.

With y the response and x the p predictors, group k has y | x ~ Normal(intercept[k] + slopes[k] @ x, variance[k]).
The prior is `alpha` pseudo-rows with the joint moments of all rows. That is normal-inverse-gamma, centred on the
regression of all rows, with Zellner's covariance for the slopes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import gammaln

from oddsmith._base.arrays import Codes, Flags, Floats, Indices, read_only
from oddsmith._base.errors import OptionError, counted, listing, quote, warn
from oddsmith._base.options import switch, whole
from oddsmith._base.records import saved
from oddsmith._data.blocks import Columns
from oddsmith._data.predictors import ConditionalColumns, Past
from oddsmith._kernels.regression import add_lagged_terms, add_log_density
from oddsmith._statistics.conjugacy import NormalInverseGammaParams
from oddsmith._statistics.joint_moments import Scatter, diagonal, outer
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.moments import ratio
from oddsmith._statistics.regression import RegressionMoments, RegressionRows
from oddsmith.families._base import Family
from oddsmith.families._density import ColumnDensity, EvaluationGrid, ParameterPosterior, Spell, imputed_columns
from oddsmith.families._gaussian import VARIANCE_FLOOR, GaussianDensity, StudentDensity, mean_quantile, sd_quantile

MOST_LAGS = 100
_COLLINEAR = 1e-11
"""A direction with less than this share of the standardised predictors' variance has only rounding in it."""
_NO_PRIOR = 1e-100
"""The weight of the prior in a group with no rows, which has nothing else to go on."""


def _inverse_root(matrices: Floats) -> tuple[Floats, Floats]:
    """Return R with R @ R.T the pseudo-inverse, and the log determinant without the collinear directions."""
    values, vectors = np.linalg.eigh(matrices)
    kept = values > _COLLINEAR
    safe = np.where(kept, values, 1.0)
    return vectors * (kept / np.sqrt(safe))[..., None, :], np.log(safe).sum(axis=-1)


def _projected(root: Floats, vectors: Floats) -> Floats:
    return np.einsum("...ji,...j->...i", root, vectors)


def _solved(root: Floats, vectors: Floats) -> Floats:
    return np.einsum("...ij,...j->...i", root, _projected(root, vectors))


def _residual_variance(covariance: Floats, slopes: Floats) -> Floats:
    contrast = np.concatenate([np.ones((*slopes.shape[:-1], 1)), -slopes], axis=-1)
    return np.maximum((outer(contrast) * covariance).sum(axis=(-2, -1)), 0.0)


@dataclass(frozen=True, eq=False)
class Regressions:
    """Least squares on the moments of G sets of rows. Every array may have more axes in front."""

    mean: Floats
    """(G, 1 + p) of the response and the predictors. Each regression passes through its own."""
    covariance: Floats
    """(G, 1 + p, 1 + p)."""
    slopes: Floats
    """(G, p)."""
    root: Floats
    """(G, p, p) such that root @ root.T is the inverse of the predictors' covariance."""
    log_det: Floats
    """(G,) of the predictors' covariance, in the coordinates in which it was solved."""

    @classmethod
    def of(cls, mean: Floats, covariance: Floats) -> "Regressions":
        """Collinear predictors share their slope, and a constant one has none."""
        spreads = np.sqrt(np.maximum(diagonal(covariance)[..., 1:], 0.0))
        units = ratio(np.ones_like(spreads), spreads)
        root, log_det = _inverse_root(covariance[..., 1:, 1:] * outer(units))
        root = units[..., None] * root
        return cls(mean, covariance, _solved(root, covariance[..., 1:, 0]), root, log_det)

    def within(self, mean: Floats, covariance: Floats) -> "Regressions":
        """Return the regressions of subsets of these rows. Where a subset cannot tell a slope, it keeps this one's."""
        root, log_det = _inverse_root(self.root.swapaxes(-1, -2) @ covariance[..., 1:, 1:] @ self.root)
        root = self.root @ root
        unexplained = covariance[..., 1:, 0] - np.einsum("...ij,...j->...i", covariance[..., 1:, 1:], self.slopes)
        return Regressions(mean, covariance, self.slopes + _solved(root, unexplained), root, log_det)

    @property
    def variance(self) -> Floats:
        """(G,) the mean squared residual."""
        return _residual_variance(self.covariance, self.slopes)

    @property
    def rank(self) -> Indices:
        """(G,) how many slopes are free."""
        return np.count_nonzero(self.root.any(axis=-2), axis=-1)

    @property
    def unidentified(self) -> Flags:
        """(G, p) the predictors that are constant, or that follow from others."""
        resolved = diagonal(self.root @ self.root.swapaxes(-1, -2) @ self.covariance[..., 1:, 1:])
        return resolved < 1 - 1e-3

    def fitted(self, predictors: Floats) -> Floats:
        """Return the (n, G) means of the response at (n, p) predictors."""
        return self.mean[..., 0] + (self.slopes * (predictors[:, None] - self.mean[..., 1:])).sum(axis=-1)

    def distance(self, predictors: Floats) -> Floats:
        """Return the (n, G) squared Mahalanobis distances of the predictors from their mean."""
        return (_projected(self.root, predictors[:, None] - self.mean[..., 1:]) ** 2).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class LinearGaussianDensity(ColumnDensity):
    """K regressions of one column. A row that lacks the response or a predictor scores 0."""

    statistics: RegressionMoments
    pooled: Regressions
    """Of all the rows: the prior."""
    groups: Regressions
    """Of each group's rows and the prior's pseudo-rows."""
    alpha: float
    kappa: Floats
    """(K,) the weight of those rows."""
    freedom: Floats
    """(K,) the weight behind each variance, which is that of all groups if they share it."""
    variance: Floats
    """(K,) of the residuals."""
    tied: bool
    floored: bool
    predictive: bool

    @property
    def terms(self) -> tuple[str, ...]:
        return self.statistics.terms

    @property
    def slopes(self) -> Floats:
        """(K, p)."""
        return self.groups.slopes

    @property
    def intercept(self) -> Floats:
        """(K,)."""
        return self.groups.fitted(np.zeros((1, len(self.terms))))[0]

    @property
    def n_parameters(self) -> int:
        n_groups = len(self.variance)
        n_free = n_groups * (1 + int(self.pooled.rank[0])) + (1 if self.tied else n_groups)
        return n_free if self.weights.any() else 0

    @property
    def collapsed(self) -> bool:
        return self.floored

    @cached_property
    def _kernel_arguments(self) -> list[Floats]:
        curvature = self.weights / (2 * self.variance)
        peak = -self.weights * np.log(2 * np.pi * self.variance) / 2
        return [np.array(part, order="C") for part in (self.groups.mean, self.slopes, curvature, peak)]

    def add_log_density(self, batch: RegressionRows, out: Floats) -> None:
        if self.predictive:
            super().add_log_density(batch, out)
        else:
            mean, slopes, curvature, peak = self._kernel_arguments
            add_log_density(read_only(batch.values), mean, slopes, curvature, peak, out)

    def _posterior(self, mean: Floats, kappa: Floats) -> NormalInverseGammaParams:
        return NormalInverseGammaParams(mean, kappa, self.freedom / 2, self.freedom * self.variance / 2)

    def _posterior_at(self, predictors: Floats) -> NormalInverseGammaParams:
        """Return the (n, K) posteriors of the response's mean and variance."""
        return self._posterior(self.groups.fitted(predictors), self.kappa / (1 + self.groups.distance(predictors)))

    def _by_row(self, batch: RegressionRows) -> tuple[GaussianDensity, Floats]:
        """Return a normal for each row and group, and the (n, 1) responses that can be scored."""
        complete = batch.complete[:, None]
        posterior = self._posterior_at(np.where(complete, batch.values[:, 1:], self.pooled.mean[..., 0, 1:]))
        columns = NormalInverseGammaParams(*(part[..., None] for part in posterior))
        kind = StudentDensity if self.predictive else GaussianDensity
        normals = kind(None, columns, self.tied, weights=self.weights[..., None, :])
        return normals, np.asarray(batch)

    def by_column(self, batch: RegressionRows) -> Floats:
        normals, responses = self._by_row(batch)
        return normals.by_column(responses)

    def cumulants(self, batch: RegressionRows, least_alpha: float) -> Floats:
        normals, responses = self._by_row(batch)
        return normals.cumulants(responses, least_alpha)

    def grid(self, statistics: RegressionMoments, spell: Spell) -> EvaluationGrid:
        """Show the response's evidence with the predictors at their means."""
        found = super().grid(statistics.margins, spell)
        values = np.hstack([found.probe, self.pooled.mean[:, 1:].repeat(len(found.probe), axis=0)])
        return EvaluationGrid(RegressionRows(values, self.terms), found.rows, found.label)

    def log_likelihood(self) -> float:
        """Return that of the counted rows, at the estimates."""
        sets = self.statistics.sets
        gap = sets.mean - self.groups.mean
        squares = _residual_variance(sets.products + sets.weight[:, None, None] * outer(gap), self.slopes)
        deviance = sets.weight * np.log(2 * np.pi * self.variance) + squares / self.variance
        return -float(self.weights[0] * deviance.sum()) / 2

    @property
    def _prior_variance(self) -> float:
        return float(_floored(self.pooled.variance, self.pooled)[0])

    def log_prior(self) -> float:
        if not (self.alpha and self.weights.any()):
            return 0.0
        squares = _residual_variance(self.pooled.covariance + outer(self.pooled.mean - self.groups.mean), self.slopes)
        divergence = squares / self.variance - 1 + np.log(self.variance / self._prior_variance)
        return -self.alpha * float(np.maximum(divergence, 0.0).sum()) / 2

    def log_evidence(self) -> float:
        if not self.alpha:
            return -np.inf
        occam = (1 + self.pooled.rank) * np.log(self.alpha / self.kappa) - self.groups.log_det
        means = (occam - self.statistics.sets.weight * np.log(2 * np.pi)).sum() / 2
        before = self.alpha * (len(self.kappa) if self.tied else 1) / 2
        after = self.freedom / 2
        scales = before * np.log(before * self._prior_variance) - after * np.log(after * self.variance)
        variances = scales + gammaln(after) - gammaln(before)
        return float(means + (variances[0] if self.tied else variances.sum())) if self.weights.any() else 0.0

    def parameters(self, spell: Spell, most: int) -> Iterator[ParameterPosterior]:
        """A slope is named by its term, such as "price" or "lag 1"."""
        if not self.weights.any():
            return
        at_zero = self._posterior_at(np.zeros((1, len(self.terms))))
        intercept = self._posterior(at_zero.mean[0], at_zero.kappa[0])
        yield ParameterPosterior(0, "intercept", intercept.mean, partial(mean_quantile, intercept))
        inflation = np.maximum((self.groups.root**2).sum(axis=-1), 1e-300)
        for j, term in enumerate(self.terms):
            slope = self._posterior(self.slopes[:, j], self.kappa / inflation[:, j])
            name = f"slope of {term}" if term in ("intercept", "sd") else term
            yield ParameterPosterior(0, name, slope.mean, partial(mean_quantile, slope))
        yield ParameterPosterior(0, "sd", np.sqrt(self.variance), partial(sd_quantile, intercept))

    @cached_property
    def _marginal(self) -> tuple[Floats, Floats]:
        """The (K,) mean and variance of the response when the predictors are not known."""
        explained = np.einsum("ki,kij,kj->k", self.slopes, self.groups.covariance[:, 1:, 1:], self.slopes)
        return self.groups.mean[:, 0], (self.variance + np.maximum(explained, 0.0)) * (self.weights > 0)

    def moments(self) -> dict[int, tuple[Floats, Floats]]:
        return {0: self._marginal} if self.weights.any() else {}

    def sample(self, groups: Codes, rng: np.random.Generator) -> list[pa.Array]:
        return [pa.array(self._marginal_draws(groups, rng))]

    def _marginal_draws(self, groups: Codes, rng: np.random.Generator) -> Floats:
        mean, variance = self._marginal
        return rng.normal(mean[groups], np.sqrt(variance[groups]))

    def sample_given(
        self, groups: Codes, given: Floats, offsets: Indices, before: Floats, rng: np.random.Generator
    ) -> Floats:
        """Draw sequences of responses at (n, p - lags) predictors, each after the (lags,) values `before`.

        Where a predictor or a lag is not known, the draw is from the group's marginal distribution.
        """
        lags = len(before)
        values = self.intercept[groups] + np.einsum("nj,nj->n", self.slopes[groups, lags:], given)
        values += np.sqrt(self.variance * (self.weights > 0))[groups] * rng.standard_normal(len(groups))
        slopes = np.array(self.slopes[:, :lags], order="C")
        add_lagged_terms(slopes, groups, offsets, before, self._marginal_draws(groups, rng), values)
        return values

    def impute(self, batch: RegressionRows, responsibilities: Floats) -> list[pa.Array]:
        fitted = self.groups.fitted(batch.values[:, 1:])
        means = (responsibilities * np.where(np.isnan(fitted), self.groups.mean[:, 0], fitted)).sum(axis=1)
        return imputed_columns(means[:, None], np.isnan(batch.values[:, :1]) & self.statistics.sets.weight.any())

    @property
    def fits_exactly(self) -> Flags:
        """(K,) whether more rows lie on a group's line than it takes to draw one, and no others belong to it."""
        sets = self.statistics.sets
        own = self.pooled.within(sets.mean, ratio(sets.products, sets.weight[:, None, None]))
        return (own.variance <= 1e-6 * self.pooled.variance) & (sets.weight > own.rank + 1.5) & (self.weights > 0)


def _floored(variance: Floats, pooled: Regressions) -> Floats:
    return np.maximum(variance, np.maximum(VARIANCE_FLOOR * pooled.covariance[..., 0, 0], 1e-200))


@saved("linear_gaussian")
@dataclass(frozen=True, kw_only=True, repr=False)
class LinearGaussian(Family):
    """A regression for each group: a normal whose mean is linear in other columns and in its own earlier values.

    In a mixture or an HMM, a given column is not modelled unless it has a family of its own. A row that lacks a
    predictor says nothing about the response, so the first `lags` steps of a sequence are only conditioned on.

    Args:
        given: The names or positions of the predictors: numbers, dates, flags or categories.
        lags: How many of the column's own earlier values are predictors too. Only an HMM has them.
        tied: Whether all groups share one variance of the residuals.
        alpha: The prior's weight in rows, which follow the regression of all the data. "auto" is 0, or 1 in a
            calibrated model, or 0.01 in a mixture or an HMM.
    """

    given: tuple[str | int, ...] = field(default=(), kw_only=False)
    lags: int = 0
    tied: bool = False

    _statistics = RegressionMoments
    _textbook_alpha = 0.0
    _latent_alpha = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            given=column_keys("given", self.given),
            lags=whole("lags", self.lags, 0, MOST_LAGS),
            tied=switch("tied", self.tied),
        )

    def _blocks(self, columns: Indices) -> list[Indices]:
        return list(columns[:, None])

    def _read(self, columns: Columns) -> RegressionRows:
        assert isinstance(columns, ConditionalColumns)
        response = columns.numbers()
        past = columns.past or Past(np.array([0, len(response)]))
        lagged = past.lagged(int(columns.positions[0]), response[:, 0], self.lags)
        given = columns.given.read(columns.frame, columns.schema)
        _warn_of_unusable(columns, past, ~np.isnan(response[:, 0]), lagged, given)
        terms = (*(f"lag {lag + 1}" for lag in range(self.lags)), *columns.given.terms(columns.schema))
        return RegressionRows(np.hstack([response, lagged, given]), terms)

    def _estimate(self, statistics: RegressionMoments, predictive: bool = False) -> LinearGaussianDensity:
        sets = statistics.sets
        pooled = Regressions.of(*statistics.pooled())
        live = pooled.covariance[..., 0, 0] > 0
        pseudo_rows = np.where(sets.weight > 0, self._alpha, self._alpha or (_NO_PRIOR if self.tied else 1.0))
        kappa = sets.weight + pseudo_rows
        groups = pooled.within(*_with_prior(sets, pooled, pseudo_rows / kappa, kappa))
        freedom = kappa
        variance = groups.variance
        if self.tied:
            freedom = np.broadcast_to(kappa.sum(axis=-1, keepdims=True), kappa.shape)
            variance = (kappa * variance).sum(axis=-1, keepdims=True) / freedom
        kept = np.where(live, _floored(variance, pooled), 1.0)
        floored = bool(((kept > variance) & live).any())
        estimates = statistics, pooled, groups, self._alpha, kappa, freedom, kept
        return LinearGaussianDensity(*estimates, self.tied, floored, predictive, weights=live.astype(np.float64))


def _with_prior(sets: Scatter, pooled: Regressions, share: Floats, kappa: Floats) -> tuple[Floats, Floats]:
    """Return the mean and covariance of each group's rows and pseudo-rows, of which the latter have this share."""
    gap = np.where(sets.weight[..., None] > 0, sets.mean - pooled.mean, 0.0)
    share = share[..., None]
    prior = share[..., None] * (pooled.covariance + (1 - share[..., None]) * outer(gap))
    return pooled.mean + (1 - share) * gap, sets.products / kappa[..., None, None] + prior


def residual_features(rows: RegressionRows) -> Floats:
    """Return how each row pulls on the regression of them all: on its intercept, its spread and each slope.

    Rows that pull alike belong to one line, even where lines cross. The result has NaN for an incomplete row.
    """
    everyone = Membership.hard(np.zeros(len(rows), np.int32), np.ones(len(rows)), 1)
    pooled = Regressions.of(*RegressionMoments.of(rows, everyone).pooled())
    residuals = rows.values[:, :1] - pooled.fitted(rows.values[:, 1:])
    return np.hstack([residuals, np.abs(residuals), residuals * (rows.values[:, 1:] - pooled.mean[:, 1:])])


def column_keys(option: str, value: Any) -> tuple[str | int, ...]:
    """Check an option that names columns: None, one name or position, or several."""
    is_several = hasattr(value, "__iter__") and not isinstance(value, str)
    keys = () if value is None else tuple(value) if is_several else (value,)
    if not all(isinstance(key, str | Integral) and not isinstance(key, bool) for key in keys):
        raise OptionError(f"{option} must be the names or positions of columns in X, not {quote(value)}")
    return tuple(dict.fromkeys(str(key) if isinstance(key, str) else int(key) for key in keys))


def _warn_of_unusable(columns: ConditionalColumns, past: Past, observed: Flags, lagged: Floats, given: Floats) -> None:
    """Warn of the responses that cannot be scored, apart from those at the start of a sequence."""
    name = columns.name(0)
    lacking = np.isnan(given) & observed[:, None]
    if lacking.any():
        owners = np.unique(columns.given.owners[lacking.any(axis=0)])
        names = [columns.schema.names[columns.given.columns[at]] for at in owners]
        warn(
            f"{quote(name)} counts for nothing in {counted(int(lacking.any(axis=1).sum()), 'row')} where a column "
            f"that it depends on is missing: {listing(names)}",
            kind="missing",
            column=names[0],
        )
    if lagged.size and not observed.all():
        steps = np.arange(len(observed)) - past.offsets[:-1].repeat(np.diff(past.offsets))
        if n_lost := np.count_nonzero(observed & np.isnan(lagged).any(axis=1) & (steps >= lagged.shape[1])):
            warn(
                f"{quote(name)} has gaps, so in {counted(int(n_lost), 'step')} after one it lacks a lag, and is only "
                "used to predict the next steps",
                kind="missing",
                column=name,
            )
