"""Weights, means and centred sums of squares of numeric columns. Raw squares would fail at a large offset."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddsmith._base.arrays import Flags, Floats, Indices
from oddsmith._base.errors import MagnitudeError
from oddsmith._base.records import require, saved
from oddsmith._base.threads import blocks, map_ordered
from oddsmith._kernels.gaussian import add_moments, add_soft_moments
from oddsmith._statistics.base import NotCounted, Statistics, pick_groups, require_counts, subtract
from oddsmith._statistics.membership import Membership

_EPSILON = 4 * np.finfo(np.float64).eps


def ratio(top: Floats, bottom: Floats) -> Floats:
    """Return top / bottom, with 0 where bottom is 0."""
    return top / np.where(bottom == 0, np.inf, bottom)


@saved("moments")
@dataclass(frozen=True, eq=False)
class Moments(Statistics):
    """Arrays of (K, d), or of (n, K, d) for a stack of leave-one-out moments."""

    weight: Floats
    mean: Floats
    scatter: Floats
    """The weighted sum of squares about the mean."""

    @classmethod
    def of(cls, values: Floats, membership: Membership) -> "Moments":
        def block(rows: slice) -> Moments:
            weight, mean, scatter = np.zeros((3, membership.n_groups, values.shape[1]))
            own = np.ascontiguousarray(values[rows], np.float64)
            if membership.is_soft:
                add_soft_moments(own, membership.responsibilities[rows], weight, mean, scatter)
            else:
                add_moments(own, membership.groups[rows], membership.responsibilities[rows], weight, mean, scatter)
            return cls(weight, mean, scatter)

        size = max((1 << 21) // values.shape[1], 64 * membership.n_groups)
        first, *others = map_ordered(block, blocks(len(values), size))
        with np.errstate(over="ignore", invalid="ignore"):
            moments = first.merge(others)
            if not ((moments.pooled().scatter < 1e280).all() and (np.abs(moments.mean) < 1e140).all()):
                raise MagnitudeError("some values are too large to square (beyond about 1e140); rescale them")
        return moments

    @property
    def shape(self) -> tuple[int, int]:
        return self.weight.shape[0], self.weight.shape[1]

    @property
    def size(self) -> int:
        return self.weight.size

    def merge(self, others: Sequence[Self]) -> "Moments":
        if not others:
            return self
        stacked = (np.stack([getattr(part, name) for part in (self, *others)]) for name in vars(self))
        return Moments(*stacked)._sum(axis=0, keep=False)

    def pooled(self) -> "Moments":
        """Return the moments of all groups together, as one group."""
        return self if self.weight.shape[-2] == 1 else self._sum(axis=-2, keep=True)

    def _sum(self, axis: int, keep: bool) -> "Moments":
        weight = self.weight.sum(axis, keepdims=True)
        # Measuring from the heaviest part keeps a constant column's mean exact, and its scatter zero.
        origin = np.take_along_axis(self.mean, self.weight.argmax(axis, keepdims=True), axis)
        mean = origin + ratio((self.weight * (self.mean - origin)).sum(axis, keepdims=True), weight)
        gap = np.where(self.weight > 0, self.mean - mean, 0.0)
        scatter = (self.scatter + self.weight * gap**2).sum(axis, keepdims=True)
        return Moments(*(part if keep else part.squeeze(axis) for part in (weight, mean, scatter)))

    def without(self, weight: Floats, mean: Floats, scatter: Floats | float = 0.0) -> "Moments":
        """Undo a merge by broadcasting, unchecked. A scatter within rounding of zero becomes zero."""
        left = self.weight - weight
        left = np.where(left > _EPSILON * self.weight, left, 0.0)
        gap = np.where(weight > 0, self.mean - mean, 0.0)
        step = ratio(weight * gap, left)
        remaining = self.scatter - scatter - self.weight * step * gap
        noise = _EPSILON * (self.scatter + self.weight * np.abs(step * self.mean))
        kept = (np.abs(remaining) > noise) & (left > 0)
        return Moments(left, np.where(left > 0, self.mean + step, 0.0), np.where(kept, remaining, 0.0))

    def without_each_row(self, values: Floats, membership: Membership) -> "Moments":
        """Return (n, K, d) moments: for each labelled row, those of all the other rows."""
        rows = np.arange(len(values))
        own = membership.labels
        taken = np.where(np.isnan(values), 0.0, membership.left_out[:, None])
        left = Moments(self.weight[own], self.mean[own], self.scatter[own]).without(taken, values)
        stack = Moments(*(np.repeat(part[None], len(values), axis=0) for part in vars(self).values()))
        stack.weight[rows, own] = left.weight
        stack.mean[rows, own] = left.mean
        stack.scatter[rows, own] = np.maximum(left.scatter, 0.0)
        return stack

    def remove(self, other: Self) -> "Moments":
        weight = subtract(self.weight, other.weight, lambda k, j: NotCounted(j, k, "that many values"))
        left = self.without(np.where(weight > 0, other.weight, self.weight), other.mean, other.scatter)
        slack = 1e-9 * self.scatter + 1e3 * _EPSILON * self.weight * np.abs(self.mean * (self.mean - other.mean))
        elsewhere = np.abs(self.mean - other.mean) > 1e-9 * (np.abs(self.mean) + np.sqrt(self.scatter))
        differs = elsewhere | (np.abs(self.scatter - other.scatter) > slack + 1e-6 * self.scatter)
        _refuse((left.scatter < -slack) | ((weight == 0) & (other.weight > 0) & differs), "those values")
        # What is left carries the rounding of what was there, which a huge outlier makes larger than the data.
        mean = np.where(np.abs(left.mean) <= _EPSILON * np.abs(self.mean), 0.0, left.mean)
        left = Moments(left.weight, mean, np.maximum(left.scatter, 0.0))
        pooled = left.pooled()
        scale = pooled.scatter + 1e-4 * pooled.weight * pooled.mean**2 * (pooled.scatter <= 1e-20 * self.scatter)
        lost = (weight > 0) & (other.weight > 0) & (scale > 0) & (_EPSILON * self.scatter > 1e-6 * scale)
        _refuse(lost, "the other values precisely enough to outlast removing such an outlier")
        return left

    def scale(self, factor: float) -> "Moments":
        return Moments(self.weight * factor, self.mean, self.scatter * factor)

    def regroup(self, sources: Indices) -> "Moments":
        return Moments(*(pick_groups(part, sources, 0) for part in (self.weight, self.mean, self.scatter)))

    def reorder(self, sources: Indices) -> "Moments":
        return Moments(self.weight[:, sources], self.mean[:, sources], self.scatter[:, sources])

    def varies(self) -> Flags:
        pooled = self.pooled()
        return (pooled.scatter > pooled.weight * (_EPSILON * pooled.mean) ** 2)[..., 0, :]

    def _check(self) -> None:
        require(self.mean.ndim == 2 and np.isfinite(self.mean).all(), "the means are not a finite table")
        require_counts(self.weight, self.mean.shape, "the weights")
        require_counts(self.scatter, self.mean.shape, "the sums of squares")


def _refuse(bad: Flags, what: str) -> None:
    if bad.any():
        group, column = np.argwhere(bad)[0]
        raise NotCounted(int(column), int(group), what)
