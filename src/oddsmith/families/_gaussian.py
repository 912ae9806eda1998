"""Independent Gaussian columns, with a normal-inverse-gamma prior."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from scipy.special import gammainccinv, gammaln, stdtrit

from oddsmith._base.arrays import Codes, Flags, Floats, read_only
from oddsmith._base.options import switch
from oddsmith._base.records import saved
from oddsmith._data.columns.kinds import Kind
from oddsmith._kernels.gaussian import add_log_density
from oddsmith._kernels.trends import held_out_ratios
from oddsmith._statistics.base import Statistics
from oddsmith._statistics.conjugacy import NormalInverseGammaParams, log_rising
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.moments import Moments, ratio
from oddsmith.families._base import Family, HeldOut, View
from oddsmith.families._cumulants import of_gaussian, of_log_gamma
from oddsmith.families._density import ColumnDensity, ParameterPosterior, Spell, imputed_columns, log_ratio, powers
from oddsmith.scoring._readers import NumberReader
from oddsmith.scoring._terms import LEAST_LOG_CHANCE, PRIOR_ROWS, BellTerm, TrendTerm


@dataclass(frozen=True, eq=False)
class GaussianDensity(ColumnDensity):
    """The plug-in normal. Its `weights` are (1, d), with 0 for a constant column."""

    prior: NormalInverseGammaParams | None
    posterior: NormalInverseGammaParams
    """(K, d), or (n, K, d) with a density for each row."""
    tied: bool
    bounds: tuple[Floats, Floats] | None = None
    """Values beyond these are scored as if they lay on them."""
    spherical: bool = False
    floored: bool = False
    known: Flags | bool = True
    """(1, d) which columns had any value."""

    @property
    def mean(self) -> Floats:
        return self.posterior.mean

    @property
    def variance(self) -> Floats:
        """The inverse of the posterior mean of the precision: that of the rows and the prior's pseudo-rows."""
        return self.posterior.scale / self.posterior.shape

    @property
    def n_parameters(self) -> int:
        d = int(np.count_nonzero(self.weights))
        n_groups = len(self.mean)
        return d * n_groups + (min(d, 1) if self.spherical else d) * (1 if self.tied else n_groups)

    @property
    def collapsed(self) -> bool:
        return self.floored

    def mean_and_covariance(self) -> tuple[Floats, Floats]:
        return self.mean, (self.variance * (self.weights > 0))[:, :, None] * np.eye(self.mean.shape[1])

    def moments(self) -> dict[int, tuple[Floats, Floats]]:
        return {j: (self.mean[:, j], self.variance[:, j]) for j in np.flatnonzero(self.weights[0]).tolist()}

    @cached_property
    def _parabola(self) -> tuple[Floats, Floats]:
        """log density = peak - curvature * (x - mean)^2."""
        return self.weights / (2 * self.variance), -0.5 * self.weights * np.log(2 * np.pi * self.variance)

    def _bounded(self, batch: Floats) -> Floats:
        return read_only(batch if self.bounds is None else batch.clip(*self.bounds))

    def add_log_density(self, batch: Floats, out: Floats) -> None:
        mean, curvature, peak = map(np.ascontiguousarray, (self.mean, *self._parabola))
        add_log_density(self._bounded(batch), mean, curvature, peak, out)

    def by_column(self, batch: Floats) -> Floats:
        curvature, peak = self._parabola
        gap = self._bounded(batch)[:, None, :] - self.mean
        with np.errstate(over="ignore"):
            return np.where(np.isnan(gap), 0.0, peak - curvature * gap * gap).transpose(0, 2, 1)

    def _limited(self, reader: NumberReader) -> NumberReader:
        return reader if self.bounds is None else replace(reader, limits=np.array(self.bounds))

    def term(self, reader: NumberReader) -> BellTerm | TrendTerm:
        return BellTerm(self._limited(reader), *_by_column(self.mean, *self._parabola))

    def sample(self, groups: Codes, rng: np.random.Generator) -> list[pa.Array]:
        values = rng.normal(self.mean[groups], np.sqrt(self.variance[groups]) * (self.weights > 0))
        return [pa.array(column) for column in values.T]

    def impute(self, batch: Floats, responsibilities: Floats) -> list[pa.Array]:
        return imputed_columns(responsibilities @ self.mean, np.isnan(batch) & self.known)

    def log_prior(self) -> float:
        if (prior := self.prior) is None:
            return 0.0
        narrowing = prior.scale / prior.shape / self.variance
        divergence = narrowing - 1 - np.log(narrowing) + (self.mean - prior.mean) ** 2 / self.variance
        return -float((prior.kappa * divergence * (self.weights > 0)).sum()) / 2

    def log_evidence(self) -> float:
        if self.prior is None:
            return -np.inf
        prior, after = self.prior, self.posterior
        rows = after.kappa - prior.kappa
        means = (np.log(prior.kappa / after.kappa) - rows * np.log(2 * np.pi)).sum(axis=0) / 2
        shape, scale = (part.sum(axis=0, keepdims=True) if self.tied else part for part in (prior.shape, prior.scale))
        live = self.weights > 0
        if self.spherical and live.any():
            shape, scale = ((part * live).sum(axis=1, keepdims=True) for part in (shape, scale))
        variances = shape * np.log(scale) - gammaln(shape) + gammaln(after.shape) - after.shape * np.log(after.scale)
        if self.spherical:
            variances /= max(np.count_nonzero(self.weights), 1)
        return float((means + (variances[0] if self.tied else variances.sum(axis=0))) @ (self.weights[0] > 0))

    def cumulants(self, batch: Floats, least_alpha: float) -> Floats:
        values = self._bounded(batch)[:, None, :]
        cumulants = of_gaussian(self.posterior, np.where(np.isnan(values), self.mean, values))
        return (cumulants * powers(self.weights * ~np.isnan(values))).transpose(0, 1, 3, 2)

    def parameters(self, spell: Spell, most: int) -> Iterator[ParameterPosterior]:
        for j in np.flatnonzero(self.weights[0]).tolist():
            column = NormalInverseGammaParams(*(part[:, j] for part in self.posterior))
            yield ParameterPosterior(j, "mean", column.mean, partial(mean_quantile, column))
            yield ParameterPosterior(j, "sd", np.sqrt(self.variance[:, j]), partial(sd_quantile, column))


def _by_column(*parts: Floats) -> list[Floats]:
    """Return (K, d) parameters as a term's (d, K) arrays."""
    return [np.ascontiguousarray(part.T) for part in parts]


def mean_quantile(posterior: NormalInverseGammaParams, level: float) -> Floats:
    spread = np.sqrt(posterior.scale / (posterior.shape * posterior.kappa))
    return posterior.mean + spread * stdtrit(2 * posterior.shape, level)


def sd_quantile(posterior: NormalInverseGammaParams, level: float) -> Floats:
    return np.sqrt(posterior.scale / np.maximum(gammainccinv(posterior.shape, level), 1e-100))


class StudentDensity(GaussianDensity):
    """The posterior predictive: Student's t."""

    def by_column(self, batch: Floats) -> Floats:
        freedom, centre, spread = self.posterior.predictive()
        distance = np.abs(self._bounded(batch)[:, None, :] - centre) / np.sqrt(freedom * spread)
        peak = log_rising(freedom / 2, 0.5) - np.log(np.pi * freedom * spread) / 2
        scores = self.weights * (peak - (freedom + 1) * np.log(np.hypot(1.0, distance)))
        return np.where(np.isnan(distance), 0.0, scores).transpose(0, 2, 1)

    def add_log_density(self, batch: Floats, out: Floats) -> None:
        ColumnDensity.add_log_density(self, batch, out)

    def term(self, reader: NumberReader) -> BellTerm:
        freedom, centre, spread = self.posterior.predictive()
        peak = log_rising(freedom / 2, 0.5) - np.log(np.pi * freedom * spread) / 2
        parts = centre, 1 / (freedom * spread), self.weights * peak, self.weights * (freedom + 1) / 2
        return BellTerm(self._limited(reader), *_by_column(*parts))

    def sample(self, groups: Codes, rng: np.random.Generator) -> list[pa.Array]:
        freedom, centre, spread = (part[groups] for part in self.posterior.predictive())
        values = centre + np.sqrt(spread) * rng.standard_t(freedom) * (self.weights > 0)
        return [pa.array(column) for column in values.T]


_FARTHEST = 1e9
"""Standard deviations from the mean. No row is behind such a value, and a farther one could overflow."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ShrunkGaussianDensity(GaussianDensity):
    """Shrunk evidence (see `log_ratio`): the normals divide the rows behind a value among the classes.

    Behind a value that is z standard deviations from the mean of n rows are n / (1 + z^2) of them. No more can lie
    that far out (Cantelli's inequality), and in a column of two values exactly so many have it.
    It gives scores, and is not a distribution.
    """

    statistics: Moments

    @classmethod
    def of(cls, normals: GaussianDensity, moments: Moments) -> "ShrunkGaussianDensity":
        return cls(**{field.name: getattr(normals, field.name) for field in fields(normals)}, statistics=moments)

    @cached_property
    def _parameters(self) -> list[Floats]:
        """Each is (K or 1, d, n or 1), so that the long axis of the rows comes last."""
        pooled = self.statistics.pooled()
        deviation = np.sqrt(ratio(pooled.scatter, pooled.weight))
        shares = ratio(self.statistics.weight, pooled.weight)
        peak = np.log(np.maximum(shares, 1e-300)) - np.log(self.variance) / 2
        parts = pooled.weight, pooled.mean, deviation, shares, self.mean, peak, 0.5 / self.variance
        return [part[:, :, None] if part.ndim == 2 else part.transpose(1, 2, 0).copy() for part in parts]

    def _counts(self, batch: Floats) -> tuple[Floats, Floats]:
        """Return the (K, d, n) observed and expected rows of each class. A missing cell has none of either."""
        n_rows, centre, deviation, shares, mean, peak, curvature = self._parameters
        values = np.ascontiguousarray(self._bounded(batch).T)
        reach = _FARTHEST * deviation
        held = np.fmin(np.fmax(values, centre - reach), centre + reach)
        behind = n_rows * ~np.isnan(values) / (1 + ratio(held - centre, deviation) ** 2)
        logs = peak - curvature * (held - mean) ** 2
        chances = np.exp(np.maximum(logs - logs.max(axis=0), LEAST_LOG_CHANCE))
        return chances * (behind / chances.sum(axis=0)), shares * behind

    def by_column(self, batch: Floats) -> Floats:
        return log_ratio(*self._counts(batch)).T * self.weights.swapaxes(-1, -2)

    def add_log_density(self, batch: Floats, out: Floats) -> None:
        ColumnDensity.add_log_density(self, batch, out)

    def term(self, reader: NumberReader) -> TrendTerm:
        n_rows, centre, deviation, shares, mean, peak, curvature = (part[:, :, 0] for part in self._parameters)
        ends = np.array([[-np.inf], [np.inf]]) if self.bounds is None else np.array(self.bounds)
        limits = np.clip(ends, centre - _FARTHEST * deviation, centre + _FARTHEST * deviation)
        return TrendTerm(
            replace(reader, limits=limits),
            self.weights[0],
            n_rows[0],
            centre[0],
            ratio(np.ones_like(deviation), deviation)[0],
            *_by_column(shares, mean, curvature, peak),
        )

    def cumulants(self, batch: Floats, least_alpha: float) -> Floats:
        """The spread is that of the normals, up to that of the count. It is put around the score itself."""
        observed = self._counts(batch)[0].T
        with np.errstate(over="ignore", invalid="ignore"):
            of_normals = super().cumulants(batch, least_alpha)[1]
        variance = np.fmin(of_normals, of_log_gamma(observed + PRIOR_ROWS)[1] * self.weights.T**2)
        return np.stack([self.by_column(batch), variance, np.zeros_like(variance)])


VARIANCE_FLOOR = 1e-12
"""The smallest variance of a group, as a share of its column's."""


@saved("gaussian")
@dataclass(frozen=True, kw_only=True, repr=False)
class Gaussian(Family):
    """A normal distribution for each column.

    The prior is `alpha` pseudo-rows with the column's overall mean and variance, so units do not matter.
    A column that is constant is skipped.

    Args:
        alpha: The prior's weight in rows. "auto" is 0, or 1 in a calibrated model, or 0.01 in a mixture.
        tied: Whether all groups share one variance.
    """

    tied: bool = False

    _kinds = (Kind.NUMBER, Kind.DATE, Kind.FLAG)
    _textbook_alpha = 0.0
    _latent_alpha = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(tied=switch("tied", self.tied))

    def _estimate(self, statistics: Moments, predictive: bool = False) -> GaussianDensity:
        return independent_normals(statistics, self._alpha, predictive, tied=self.tied)

    def _views(self, statistics: Moments) -> Sequence[View]:
        return [ShrunkGaussian(self.tied)] if self.alpha == "auto" else [self]


@saved("shrunk_gaussian")
@dataclass(frozen=True)
class ShrunkGaussian(View):
    """Normals whose evidence is bounded by the rows behind each value."""

    tied: bool

    def _estimate(self, statistics: Moments, predictive: bool = False) -> GaussianDensity:
        return ShrunkGaussianDensity.of(independent_normals(statistics, 1.0, False, tied=self.tied), statistics)

    def _leave_one_out(
        self, statistics: Moments, batch: Floats, membership: Membership, predictive: bool = False
    ) -> HeldOut:
        return self.held_out(statistics, batch, batch, membership)

    def held_out(self, moments: Moments, counted: Floats, values: Floats, membership: Membership) -> HeldOut:
        """Score (n, d) values, each by the moments that are left without its row, which had the `counted` values."""
        ratios = np.empty((*values.shape, membership.n_groups))
        held_out_ratios(
            np.array([moments.weight.T, moments.mean.T, moments.scatter.T], order="C"),
            np.array([counted, values], order="C"),
            membership.labels.copy(),
            membership.left_out,
            self.tied,
            (PRIOR_ROWS, VARIANCE_FLOOR, _FARTHEST),
            np.empty((3, membership.n_groups)),
            ratios,
        )
        return HeldOut(np.log(ratios, out=ratios))

    def _suits(self, statistics: Statistics) -> bool:
        return isinstance(statistics, Moments)


def independent_normals(
    moments: Moments, alpha: float, predictive: bool, *, tied: bool = False, spherical: bool = False
) -> GaussianDensity:
    """Estimate a normal for each group and column. `tied` shares a variance among groups, `spherical` among columns."""
    pooled = moments.pooled()
    live = pooled.varies()[..., None, :]
    spread = np.where(live, ratio(pooled.scatter, pooled.weight), 1.0)
    # A group with no value in a column has only the prior to go on, so that cannot weigh nothing.
    rows = np.where(moments.weight > 0, alpha, alpha or (1e-100 if tied or spherical else 1.0))
    prior = NormalInverseGammaParams(pooled.mean, rows, rows / 2, rows * spread / 2)
    mean, kappa, shape, scale = prior.updated(moments)
    if tied:
        shape, scale = (np.broadcast_to(part.sum(-2, keepdims=True), mean.shape) for part in (shape, scale))
    if spherical:
        shape, scale = (np.where(live, (part * live).sum(-1, keepdims=True), part) for part in (shape, scale))
        spread = np.where(live, (spread * live).max(-1, keepdims=True), 1.0)
    floor = shape * np.maximum(VARIANCE_FLOOR * spread, 1e-200)
    posterior = NormalInverseGammaParams(mean, kappa, shape, np.maximum(scale, floor))
    kind = StudentDensity if predictive else GaussianDensity
    floored = bool(((scale < floor) & live).any())
    known = pooled.weight > 0
    return kind(
        prior if alpha else None, posterior, tied, None, spherical, floored, known, weights=live.astype(np.float64)
    )
