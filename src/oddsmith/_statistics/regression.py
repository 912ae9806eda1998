"""The joint moments of a response and its predictors, which are all that a linear regression needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from oddsmith._base.arrays import Flags, Floats, Indices, read_only
from oddsmith._base.errors import LimitError, MagnitudeError
from oddsmith._base.records import require, saved
from oddsmith._kernels.covariance import add_expected_scatter, add_scatter
from oddsmith._statistics.base import NotCounted, Statistics, pick_groups, subtract
from oddsmith._statistics.joint_moments import MOST_PRODUCTS, Scatter, diagonal, mirrored, outer
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.moments import Moments, ratio


@dataclass(frozen=True, eq=False)
class RegressionRows:
    """A batch of one response and p predictors."""

    values: Floats
    """(n, 1 + p) with the response first. NaN is missing."""
    terms: tuple[str, ...]
    """The predictors' names."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Indices) -> "RegressionRows":
        return RegressionRows(self.values[rows], self.terms)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        """As an array it is the block's one column, with NaN wherever the row cannot be scored."""
        return np.where(self.complete[:, None], self.values[:, :1], np.nan)

    @property
    def complete(self) -> Flags:
        return ~np.isnan(np.einsum("nj->n", self.values))


def _scatter(rows: RegressionRows, membership: Membership) -> Scatter:
    n_groups = membership.n_groups
    d = rows.values.shape[1]
    complete = rows.complete
    weights = membership.responsibilities
    if not complete.all():
        weights = weights.copy()
        weights[np.flatnonzero(~complete)] = 0.0
    weight = np.zeros(n_groups)
    mean = np.zeros((n_groups, d))
    if not (membership.is_soft and complete.any()):
        products = np.zeros((n_groups, d, d))
        add_scatter(read_only(rows.values), membership.groups, weights, weight, mean, products)
        return Scatter(weight, mean, mirrored(products))
    # Measuring from a row keeps a constant column's mean exact, and its scatter zero.
    origin = np.tile(rows.values[complete.argmax()], (n_groups, 1))
    products = np.zeros((n_groups, *[d + -d % 4] * 2))
    precision = np.tile(np.eye(d), (n_groups, 1, 1))
    add_expected_scatter(read_only(rows.values), weights, origin, np.ones(d), precision, weight, mean, products)
    return Scatter(weight, origin + mean, mirrored(products[:, :d, :d]))


@saved("regression_moments")
@dataclass(frozen=True, eq=False)
class RegressionMoments(Statistics):
    """Of the rows that have the response and every predictor. The block has one column, the response."""

    sets: Scatter
    """One for each group, with the response first. For leave-one-out its arrays are (n, K, ...)."""
    terms: tuple[str, ...]

    @classmethod
    def of(cls, rows: RegressionRows, membership: Membership) -> "RegressionMoments":
        if membership.n_groups * rows.values.shape[1] ** 2 > MOST_PRODUCTS:
            raise LimitError(
                f"{membership.n_groups:,} regressions on {len(rows.terms):,} terms need more than the limit of "
                f"{MOST_PRODUCTS:,} numbers; use fewer of either"
            )
        sets = _scatter(rows, membership)
        if not ((np.abs(sets.products) < 1e280).all() and (np.abs(sets.mean) < 1e140).all()):
            raise MagnitudeError("some values are too large to square (beyond about 1e140); rescale them")
        return cls(sets, rows.terms)

    @property
    def every_margin(self) -> Moments:
        """Of the response and of each predictor."""
        sets = self.sets
        weight = np.broadcast_to(sets.weight[..., None], sets.mean.shape)
        return Moments(weight, sets.mean, np.maximum(diagonal(sets.products), 0.0))

    @property
    def margins(self) -> Moments:
        """Of the response."""
        return self.every_margin.reorder(np.zeros(1, np.int64))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.sets.weight), 1

    @property
    def size(self) -> int:
        return self.sets.products.size

    def merge(self, others: Sequence[Self]) -> "RegressionMoments":
        sets = self.sets
        for other in others:
            sets = sets.plus(other.sets)
        return replace(self, sets=sets)

    def remove(self, other: Self) -> "RegressionMoments":
        try:
            margins = self.every_margin.remove(other.every_margin)
        except NotCounted as error:
            raise NotCounted(0, error.group, error.what) from None
        weight = subtract(self.sets.weight, other.sets.weight, lambda k: NotCounted(0, k, "that many rows"))
        varies = outer(margins.scatter > 0)
        return replace(self, sets=Scatter(weight, margins.mean, self.sets.minus(other.sets, weight).products * varies))

    def without_each_row(self, rows: RegressionRows, membership: Membership) -> "RegressionMoments":
        """Return a stack with, for each labelled row, the moments of all the other rows."""
        each = np.arange(len(rows))
        own = membership.labels
        complete = rows.complete
        had = self.sets[own.astype(np.int64)]
        row = Scatter(membership.left_out * complete, np.nan_to_num(rows.values), np.zeros_like(had.products))
        weight = had.weight - row.weight
        weight[weight <= 1e-12 * had.weight] = 0.0
        left = had.minus(row, weight)
        stack = Scatter(*(np.repeat(part[None], len(rows), axis=0) for part in vars(self.sets).values()))
        stack.weight[each, own] = weight
        stack.mean[each, own] = left.mean
        # What is left of a scatter that was all this row's is only rounding.
        varies = (diagonal(left.products) > 1e-12 * diagonal(had.products)) & (weight[:, None] > 0)
        stack.products[each, own] = left.products * outer(varies)
        return replace(self, sets=stack)

    def pooled(self) -> tuple[Floats, Floats]:
        """Return the (..., 1, d) mean and the (..., 1, d, d) covariance of all groups' rows together."""
        sets = self.sets
        margins = self.every_margin.pooled()
        between = sets.weight[..., None, None] * outer(sets.mean - margins.mean)
        products = (sets.products + between).sum(axis=-3, keepdims=True)
        return margins.mean, ratio(products, margins.weight[..., None]) * outer(margins.varies()[..., None, :])

    def scale(self, factor: float) -> "RegressionMoments":
        return replace(self, sets=Scatter(self.sets.weight * factor, self.sets.mean, self.sets.products * factor))

    def regroup(self, sources: Indices) -> "RegressionMoments":
        return replace(self, sets=Scatter(*(pick_groups(part, sources, 0) for part in vars(self.sets).values())))

    def reorder(self, sources: Indices) -> "RegressionMoments":
        return self

    def varies(self) -> Flags:
        return self.margins.varies()

    def _check(self) -> None:
        require(self.sets.mean.shape[1] == 1 + len(self.terms), "a regression's terms and moments differ")
