"""Correlated Gaussian columns, with a normal-inverse-Wishart prior."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import pyarrow as pa

from oddsmith._base.arrays import Codes, Floats, read_only
from oddsmith._base.options import choice
from oddsmith._base.records import saved
from oddsmith._base.threads import blocks
from oddsmith._data.columns.kinds import Kind
from oddsmith._kernels.covariance import add_expected_scatter, add_joint_log_density, impute_residuals
from oddsmith._statistics.base import Statistics
from oddsmith._statistics.conjugacy import NormalInverseGammaParams, log_rising
from oddsmith._statistics.joint_moments import JointMoments, Scatter, check_size, diagonal, mirrored
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.moments import Moments, ratio
from oddsmith.families._base import Family, HeldOut, ImputationModel
from oddsmith.families._covariance import EIGENVALUE_FLOOR, CovariancePrior, GaussianEstimates, estimate_gaussians
from oddsmith.families._cumulants import of_joint_gaussian
from oddsmith.families._density import ColumnDensity, EvaluationGrid, ParameterPosterior, Spell, imputed_columns, powers
from oddsmith.families._gaussian import GaussianDensity, independent_normals

_LOG_TAU = np.log(2 * np.pi)
_FARTHEST = 1e100
"""In standard deviations."""


class _Residuals(NamedTuple):
    """The residuals of n rows under each of K Gaussians."""

    residuals: Floats
    """(n, K, d) the distances from the mean, with missing cells at their conditional mean."""
    whitened: Floats
    """(n, K, d); their squares sum to the Mahalanobis distance of the observed cells."""
    log_det: Floats
    """(n, K) of the observed cells' covariance."""
    seen: Floats
    """(n, 1) how many cells are observed."""

    @property
    def distance(self) -> Floats:
        return np.einsum("nkj,nkj->nk", self.whitened, self.whitened)


def expected_scatter(estimates: GaussianEstimates, batch: Floats, responsibilities: Floats) -> Scatter:
    """Return the moments that rows with (n, K) responsibilities are expected to have, given their observed cells."""
    n_groups, d = estimates.mean.shape
    weight = np.zeros(n_groups)
    shift = np.zeros((n_groups, d))
    products = np.zeros((n_groups, *[d + -d % 4] * 2))
    live = estimates.prior.live.astype(np.float64)
    add_expected_scatter(
        read_only(batch), responsibilities, estimates.mean, live, estimates.precision, weight, shift, products
    )
    return Scatter(weight, estimates.mean + shift, mirrored(products[:, :d, :d]) * live * live[:, None])


@dataclass(frozen=True, eq=False)
class JointGaussianDensity(ColumnDensity):
    """The plug-in normal, or the posterior predictive Student t.

    The posterior is normal-inverse-Wishart with freedom + d - 1 degrees, so that each column has the posterior that
    `Gaussian` would give it, and a row's observed cells have a t with `freedom` degrees however many they are.
    """

    estimates: GaussianEstimates
    margins: Moments
    missing_entropy: float
    """Of the counted rows' missing cells, given the others."""
    predictive: bool
    weights: Floats = field(default_factory=lambda: np.ones(1), kw_only=True)
    """(1,): the columns are tempered together."""

    @property
    def weight(self) -> float:
        return float(self.weights[0])

    @property
    def _live(self) -> Floats:
        return self.estimates.prior.live.astype(np.float64)

    @property
    def n_parameters(self) -> int:
        d = int(self._live.sum())
        n_groups = len(self.estimates.mean)
        return n_groups * d + (1 if self.estimates.prior.tied else n_groups) * d * (d + 1) // 2

    @property
    def collapsed(self) -> bool:
        return self.estimates.floored

    def mean_and_covariance(self) -> tuple[Floats, Floats]:
        return self.estimates.mean, self.estimates.covariance * self._live * self._live[:, None]

    @cached_property
    def _kernel_arguments(self) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        estimates = self.estimates
        n_groups, d = estimates.mean.shape
        # A constant column is given the variance at which its density is 1, be it observed or not.
        stretch = np.where(estimates.prior.live, 1.0, 2 * np.pi)
        padded = np.zeros((n_groups, *[d + -d % 4] * 2))
        padded[:, :d, :d] = estimates.whitener
        peak = -(estimates.log_det + self._live.sum() * _LOG_TAU) / 2
        return estimates.mean, self._live, padded, estimates.precision * stretch, peak

    def _residuals(self, batch: Floats) -> _Residuals:
        estimates = self.estimates
        reach = _FARTHEST * np.sqrt(estimates.prior.spread)
        values = batch.clip(estimates.prior.mean - reach, estimates.prior.mean + reach)
        residuals = np.empty((len(batch), *estimates.mean.shape))
        gains = np.empty((len(batch), len(estimates.mean)))
        impute_residuals(read_only(values), estimates.mean, self._live, estimates.precision, residuals, gains)
        whitened = (residuals.swapaxes(0, 1) @ estimates.whitener.swapaxes(1, 2)).swapaxes(0, 1)
        missing = np.isnan(batch)
        log_det = estimates.log_det + missing.sum(axis=1, keepdims=True) * _LOG_TAU - 2 * gains
        return _Residuals(residuals, whitened, log_det, (~missing @ self._live)[:, None])

    def _parts(self, n_rows: int) -> list[slice]:
        return blocks(n_rows, (1 << 18) // self.estimates.mean.size)

    def _scores(self, rows: _Residuals, distance: Floats, kappa: Floats, freedom: Floats) -> tuple[Floats, Floats]:
        """Return the (n, K) log densities at the mean, and what the distance takes from them."""
        if not self.predictive:
            return -(rows.log_det + rows.seen * _LOG_TAU) / 2, distance / 2
        width = freedom * (1 + 1 / kappa)
        peak = log_rising(freedom / 2, rows.seen / 2) - (rows.log_det + rows.seen * np.log(np.pi * width)) / 2
        return peak, (freedom + rows.seen) / 2 * np.log1p(distance / width)

    def add_log_density(self, batch: Floats, out: Floats) -> None:
        if self.predictive:
            for part in self._parts(len(batch)):
                rows = self._residuals(batch[part])
                peak, penalty = self._scores(rows, rows.distance, self.estimates.kappa, self.estimates.freedom)
                out[part] += self.weight * (peak - penalty)
        elif self.weight == 1:
            add_joint_log_density(read_only(batch), *self._kernel_arguments, out)
        elif self.weight:
            scores = np.zeros_like(out)
            add_joint_log_density(read_only(batch), *self._kernel_arguments, scores)
            out += self.weight * scores

    def by_column(self, batch: Floats) -> Floats:
        """Cell j gets z[j] * (precision @ z)[j] of the distance and its own variance; correlation is split evenly."""
        rows = self._residuals(batch)
        estimates = self.estimates
        distance = rows.distance
        peak, penalty = self._scores(rows, distance, estimates.kappa, estimates.freedom)
        seen = (~np.isnan(batch) * self._live)[:, None, :]
        own = -np.log(diagonal(estimates.covariance)) / 2 * seen
        precision_residuals = (rows.whitened.swapaxes(0, 1) @ estimates.whitener).swapaxes(0, 1)
        even = ratio(peak - own.sum(axis=2), rows.seen)
        slope = ratio(penalty, distance)
        scores = own + seen * (even[..., None] - slope[..., None] * rows.residuals * precision_residuals)
        return self.weight * scores.transpose(0, 2, 1)

    def leave_one_out(self, batch: Floats, membership: Membership) -> HeldOut:
        """Take each row out of its group by a rank-one update. The prior, and other rows' imputed cells, stay fixed."""
        parts = [self._without_own_row(batch[part], membership[part]) for part in self._parts(len(batch))]
        return HeldOut(np.concatenate(parts)[:, None, :])

    def _without_own_row(self, batch: Floats, membership: Membership) -> Floats:
        rows = self._residuals(batch)
        estimates = self.estimates
        each = np.arange(len(batch))
        labels = membership.labels
        is_own = np.arange(membership.n_groups) == membership.groups
        taken = membership.left_out[:, None] * (rows.seen > 0)
        # Without a prior, a group's only row leaves nothing to score it by.
        is_only_row = is_own & (estimates.kappa - taken <= 1e-9 * estimates.kappa)
        taken = taken * ~is_only_row.any(axis=1, keepdims=True)
        kappa = estimates.kappa - taken * is_own
        freedom = estimates.freedom - taken * (is_own | estimates.prior.tied)
        stretch = estimates.kappa / kappa
        # The covariance becomes (old - loss * z z') * old freedom / freedom, with z the row's own gap.
        loss = taken * (is_own | estimates.prior.tied) * stretch[each, labels, None] / estimates.freedom
        distance = rows.distance
        cross = np.einsum("nkj,nj->nk", rows.whitened, rows.whitened[each, labels])
        kept = np.maximum(1 - loss * distance[each, labels, None], EIGENVALUE_FLOOR)
        growth = estimates.freedom / freedom
        rows = rows._replace(log_det=rows.log_det + np.log(kept) + rows.seen * np.log(growth))
        with np.errstate(over="ignore"):
            distance = stretch**2 * (distance + loss * cross * cross / kept) / growth
        peak, penalty = self._scores(rows, distance, kappa, freedom)
        return np.where(is_only_row, -np.inf, peak - penalty)

    def log_prior(self) -> float:
        estimates = self.estimates
        prior = self.estimates.prior
        if not prior.alpha:
            return 0.0
        distance = ((estimates.whitener @ (estimates.mean - prior.mean)[:, :, None]) ** 2).sum(axis=(1, 2))
        spread = (diagonal(estimates.precision) * prior.spread - 1 - np.log(prior.spread)).sum(axis=1)
        return -prior.alpha * float((distance + spread + estimates.log_det).sum()) / 2

    def log_evidence(self) -> float:
        """Exact for complete rows; with missing cells it is Cheeseman and Stutz's lower bound."""
        estimates = self.estimates
        prior = self.estimates.prior
        d = int(self._live.sum())
        if not prior.alpha:
            return -np.inf
        means = d * (np.log(prior.alpha / estimates.kappa) - (estimates.kappa - prior.alpha) * np.log(np.pi)).sum() / 2
        before = prior.alpha * (len(estimates.kappa) if prior.tied else 1)
        gammas = log_rising((before + np.arange(d)) / 2, (estimates.freedom[:, None] - before) / 2).sum(axis=1)
        first = (before + d - 1) * (np.log(prior.spread).sum() + d * np.log(before))
        covariances = (
            gammas + (first - (estimates.freedom + d - 1) * (estimates.log_det + d * np.log(estimates.freedom))) / 2
        )
        return float(means + (covariances[0] if prior.tied else covariances.sum()) + self.missing_entropy)

    def cumulants(self, batch: Floats, least_alpha: float) -> Floats:
        rows = self._residuals(batch)
        estimates = self.estimates
        found = of_joint_gaussian(estimates.kappa, estimates.freedom, rows.seen, rows.distance, rows.log_det)
        return (found * powers(np.full((1, 1), self.weight)))[:, :, None, :]

    @cached_property
    def _marginals(self) -> GaussianDensity:
        """Each column's marginal, as uncertain as its own observed cells leave it."""
        estimates = self.estimates
        kappa = np.maximum(self.margins.weight + estimates.prior.alpha, 1e-3)
        shape = (kappa.sum(axis=0) + np.zeros_like(kappa) if estimates.prior.tied else kappa) / 2
        posterior = NormalInverseGammaParams(estimates.mean, kappa, shape, shape * diagonal(estimates.covariance))
        return GaussianDensity(None, posterior, estimates.prior.tied, weights=self._live[None])

    def parameters(self, spell: Spell, most: int) -> Iterator[ParameterPosterior]:
        return self._marginals.parameters(spell, most)

    def moments(self) -> dict[int, tuple[Floats, Floats]]:
        return self._marginals.moments()

    def grid(self, statistics: JointMoments, spell: Spell) -> EvaluationGrid:
        return self._marginals.grid(statistics.margins, spell)

    def at_grid(self, probe: Floats) -> Floats:
        return self.weight * self._marginals.by_column(probe)

    def variance_at_grid(self, probe: Floats, least_alpha: float) -> Floats:
        return self.weight**2 * self._marginals.variance_at_grid(probe, least_alpha)

    def impute(self, batch: Floats, responsibilities: Floats) -> list[pa.Array]:
        means = np.empty(batch.shape)
        for part in self._parts(len(batch)):
            means[part] = np.einsum(
                "nk,nkj->nj", responsibilities[part], self._residuals(batch[part]).residuals + self.estimates.mean
            )
        return imputed_columns(means, np.isnan(batch) & self.margins.weight.any(axis=0))

    def sample(self, groups: Codes, rng: np.random.Generator) -> list[pa.Array]:
        estimates = self.estimates
        steps = rng.standard_normal((len(groups), len(self._live)))
        for group in np.unique(groups):
            steps[groups == group] = steps[groups == group] @ estimates.root[group].T
        if self.predictive:
            width = (estimates.freedom * (1 + 1 / estimates.kappa))[groups]
            steps *= np.sqrt(width / np.maximum(rng.chisquare(estimates.freedom[groups]), 1e-100))[:, None]
        return [pa.array(column) for column in (estimates.mean[groups] + steps * self._live).T]


Covariance: TypeAlias = Literal["full", "tied", "diagonal", "spherical", "auto"]


@saved("multivariate_gaussian")
@dataclass(frozen=True, kw_only=True, repr=False)
class MultivariateGaussian(Family):
    """One normal distribution over all its columns. Rows with missing cells count for the cells they have.

    The prior is `alpha` pseudo-rows with each column's overall mean and variance, and no correlation. A column that
    is constant is skipped.

    Args:
        covariance: "full" gives each group its own, "tied" one for all groups, "diagonal" no correlation, and
            "spherical" one variance a group. Only with "spherical" do the columns' units matter. With "auto" a
            mixture or an HMM chooses among the four by its criterion, and other models take "full".
        alpha: The prior's weight in rows. "auto" is 0, or 1 in a calibrated model, or 0.01 in a mixture.
    """

    covariance: Covariance = field(default="full", kw_only=False)

    _kinds = (Kind.NUMBER, Kind.DATE, Kind.FLAG)
    _textbook_alpha = 0.0
    _latent_alpha = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        choice("covariance", self.covariance, get_args(Covariance))

    @property
    def _is_joint(self) -> bool:
        return self.covariance in ("full", "tied", "auto")

    def _summarize(self, batch: Floats, membership: Membership) -> Moments | JointMoments:
        if not self._is_joint:
            return Moments.of(batch, membership)
        check_size(membership.n_groups, batch.shape[1], "groups")
        return JointMoments.of(batch, membership)

    def _summarize_expected(self, batch: Floats, membership: Membership, current: ImputationModel) -> Statistics:
        """Missing cells are imputed at once, which spares keeping statistics for each pattern of them."""
        if not self._is_joint:
            return Moments.of(batch, membership)
        n_groups = membership.n_groups
        d = batch.shape[1]
        check_size(n_groups, d, "groups")
        if isinstance(current, JointGaussianDensity):
            estimates = current.estimates
            margins = Moments.of(batch, membership) if np.isnan(batch).any() or not estimates.prior.live.all() else None
        else:
            margins = Moments.of(batch, membership)
            known = current.margins if isinstance(current, JointMoments) else margins
            estimates = CovariancePrior.of(known, 0.0, tied=False).independent(known)
        sets = expected_scatter(estimates, batch, membership.dense())
        if margins is None:
            margins = Moments(np.repeat(sets.weight[:, None], d, axis=1), sets.mean, diagonal(sets.products).copy())
        return JointMoments(margins, np.arange(n_groups), np.ones((n_groups, d), np.bool_), sets)

    def _suits(self, statistics: Statistics) -> bool:
        return isinstance(statistics, JointMoments if self._is_joint else Moments)

    def _estimate(self, statistics: Any, predictive: bool = False) -> GaussianDensity | JointGaussianDensity:
        if self._is_joint:
            return self._joint_density(statistics, predictive)
        return independent_normals(statistics, self._alpha, predictive, spherical=self.covariance == "spherical")

    def _joint_density(self, statistics: JointMoments, predictive: bool) -> JointGaussianDensity:
        estimates, entropy = estimate_gaussians(statistics, self._alpha, self.covariance == "tied")
        return JointGaussianDensity(estimates, statistics.margins, entropy, predictive)

    def _leave_one_out(
        self, statistics: Any, batch: Floats, membership: Membership, predictive: bool = False
    ) -> HeldOut:
        if self._is_joint:
            return self._joint_density(statistics, predictive).leave_one_out(batch, membership)
        return super()._leave_one_out(statistics, batch, membership, predictive)
