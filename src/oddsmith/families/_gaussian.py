"""Independent Gaussian columns."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from oddsmith._arrays import Codes, Floats
from oddsmith._data.columns import Columns
from oddsmith._data.kinds import Kind
from oddsmith._kernels.gaussian import add_log_density
from oddsmith._options import switch
from oddsmith._records import saved
from oddsmith._statistics.base import Statistics
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.moments import Moments, ratio
from oddsmith.families._base import Family, HeldOut
from oddsmith.families._density import ColumnDensity, Landmarks, Spell

VARIANCE_FLOOR = 1e-12
"""The smallest variance of a group, as a share of its column's."""


@saved("gaussian")
@dataclass(frozen=True, kw_only=True, repr=False)
class Gaussian(Family):
    """A normal distribution for each column.

    The prior is `alpha` imaginary rows with the column's overall mean and variance, so units do not matter.
    A column that is constant is skipped.

    Args:
        alpha: The prior's weight in rows. "auto" is 0, or 1 in a calibrated model.
        tied: Whether all groups share one variance.
    """

    tied: bool = False

    _kinds = (Kind.NUMBER, Kind.DATE, Kind.FLAG)
    _textbook_alpha = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(tied=switch("tied", self.tied))

    def _read(self, columns: Columns) -> Floats:
        return columns.numbers()

    def _summarize(self, batch: Floats, membership: Membership) -> Moments:
        return Moments.of(batch, membership)

    def _suits(self, statistics: Statistics) -> bool:
        return isinstance(statistics, Moments)

    def _estimate(self, statistics: Moments) -> "GaussianDensity":
        """With a prior mean m0 and variance v0: mean = (n m + a m0) / (n + a), and likewise the variance."""
        pooled = statistics.pooled()
        live = statistics.varies()[..., None, :]
        spread = np.where(live, ratio(pooled.scatter, pooled.weight), 1.0)
        # A group with no value in a column has only the prior to go on, however light that is.
        alpha = np.where(statistics.weight > 0, self._alpha, self._alpha or 1e-100)
        weight = statistics.weight + alpha
        gap = np.where(statistics.weight > 0, statistics.mean - pooled.mean, 0.0)
        mean = np.where(statistics.weight > 0, statistics.mean - alpha / weight * gap, pooled.mean)
        scatter = statistics.scatter + alpha * (spread + statistics.weight / weight * gap**2)
        if self.tied:
            scatter, weight = scatter.sum(-2, keepdims=True), weight.sum(-2, keepdims=True)
        variance = np.maximum(scatter / weight, np.maximum(VARIANCE_FLOOR * spread, 1e-300))
        return GaussianDensity(mean, np.broadcast_to(variance, mean.shape), live.astype(np.float64), self.tied)

    def _leave_one_out(self, statistics: Moments, batch: Floats, membership: Membership) -> HeldOut:
        return HeldOut(self._estimate(without_own_row(statistics, batch, membership)).by_column(batch))


def without_own_row(moments: Moments, values: Floats, membership: Membership) -> Moments:
    """Return (n, K, d) moments: for each row, those of all the other rows."""
    rows, own = np.arange(len(values)), membership.labels
    taken = np.where(np.isnan(values), 0.0, membership.left_out[:, None])
    left = Moments(moments.weight[own], moments.mean[own], moments.scatter[own]).without(taken, values)
    stack = Moments(*(np.repeat(part[None], len(values), axis=0) for part in vars(moments).values()))
    stack.weight[rows, own], stack.mean[rows, own] = left.weight, left.mean
    stack.scatter[rows, own] = np.maximum(left.scatter, 0.0)
    return stack


@dataclass(frozen=True, eq=False)
class GaussianDensity(ColumnDensity):
    mean: Floats
    variance: Floats
    """(K, d), or (n, K, d) with a density for each row."""
    weights: Floats
    """(1, d); 0 for a constant column."""
    tied: bool
    bounds: tuple[Floats, Floats] | None = None
    """Values beyond these are scored as if they lay on them."""

    @property
    def n_parameters(self) -> int:
        return int(np.count_nonzero(self.weights)) * (len(self.mean) + (1 if self.tied else len(self.mean)))

    @property
    def weight_shape(self) -> tuple[int, int]:
        return self.mean.shape[1], 1

    def _parabola(self) -> tuple[Floats, Floats]:
        """log density = peak - curvature * (x - mean)^2."""
        return self.weights / (2 * self.variance), -0.5 * self.weights * np.log(2 * np.pi * self.variance)

    def _bounded(self, batch: Floats) -> Floats:
        values = batch.view() if self.bounds is None else batch.clip(*self.bounds)
        values.flags.writeable = False
        return values

    def add_log_density(self, batch: Floats, out: Floats) -> None:
        add_log_density(self._bounded(batch), *map(np.ascontiguousarray, (self.mean, *self._parabola())), out)

    def by_column(self, batch: Floats) -> Floats:
        curvature, peak = self._parabola()
        gap = self._bounded(batch)[:, None, :] - self.mean
        with np.errstate(over="ignore"):
            return np.where(np.isnan(gap), 0.0, peak - curvature * gap * gap).transpose(0, 2, 1)

    def tempered(self, weights: Floats) -> "GaussianDensity":
        return replace(self, weights=self.weights * weights.T)

    def landmarks(self, statistics: Moments, spell: Spell) -> Landmarks:
        pooled = statistics.pooled()
        probe = pooled.mean + np.array([[-1.0], [0.0], [1.0]]) * np.sqrt(ratio(pooled.scatter, pooled.weight))
        rows = np.repeat(pooled.weight * self.weights / 3, 3, axis=0)
        return Landmarks(probe, rows, lambda i, j: f"about {spell(j, probe[i, j])}")

    def sample(self, groups: Codes, rng: np.random.Generator) -> list[pa.Array]:
        values = rng.normal(self.mean[groups], np.sqrt(self.variance[groups]) * (self.weights > 0))
        return [pa.array(column) for column in values.T]
