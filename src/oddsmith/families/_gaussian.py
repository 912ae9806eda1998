"""Independent Gaussian columns."""

from dataclasses import dataclass

import numpy as np

from oddsmith._arrays import Floats
from oddsmith._data.columns import Columns
from oddsmith._data.kinds import Kind
from oddsmith._options import switch
from oddsmith._records import saved
from oddsmith._statistics.base import Statistics
from oddsmith._statistics.conjugacy import NormalInverseGamma
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.moments import Moments, ratio
from oddsmith.families._base import Family, HeldOut
from oddsmith.families._normal import GaussianDensity, StudentDensity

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

    def _estimate(self, statistics: Moments, predictive: bool = False) -> GaussianDensity:
        pooled = statistics.pooled()
        live = statistics.varies()[..., None, :]
        spread = np.where(live, ratio(pooled.scatter, pooled.weight), 1.0)
        # A group with no value in a column has only the prior to go on, so that cannot weigh nothing.
        alpha = np.where(statistics.weight > 0, self._alpha, self._alpha or (1e-100 if self.tied else 1.0))
        prior = NormalInverseGamma(pooled.mean, alpha, alpha / 2, alpha * spread / 2)
        mean, kappa, shape, scale = prior.updated(statistics)
        if self.tied:
            shape, scale = (np.broadcast_to(part.sum(-2, keepdims=True), mean.shape) for part in (shape, scale))
        posterior = NormalInverseGamma(
            mean, kappa, shape, np.maximum(scale, shape * np.maximum(VARIANCE_FLOOR * spread, 1e-200))
        )
        kind = StudentDensity if predictive else GaussianDensity
        return kind(prior if self._alpha else None, posterior, live.astype(np.float64), self.tied)

    def _leave_one_out(
        self, statistics: Moments, batch: Floats, membership: Membership, predictive: bool = False
    ) -> HeldOut:
        return HeldOut(self._estimate(without_own_row(statistics, batch, membership), predictive).by_column(batch))


def without_own_row(moments: Moments, values: Floats, membership: Membership) -> Moments:
    """Return (n, K, d) moments: for each row, those of all the other rows."""
    rows, own = np.arange(len(values)), membership.labels
    taken = np.where(np.isnan(values), 0.0, membership.left_out[:, None])
    left = Moments(moments.weight[own], moments.mean[own], moments.scatter[own]).without(taken, values)
    stack = Moments(*(np.repeat(part[None], len(values), axis=0) for part in vars(moments).values()))
    stack.weight[rows, own], stack.mean[rows, own] = left.weight, left.mean
    stack.scatter[rows, own] = np.maximum(left.scatter, 0.0)
    return stack
