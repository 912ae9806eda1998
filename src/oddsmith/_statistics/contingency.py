"""A table of weights over several discrete variables that stores only the cells that occur."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddsmith._base.arrays import Codes, Flags, Floats, Indices
from oddsmith._base.errors import LimitError

Axes = Sequence[int]

MOST_CODES = 500_000_000
"""Rows or cells, times variables."""
_ROUNDING = 1e-14


def check_row_limit(rows: int, width: int) -> None:
    if rows * width > MOST_CODES:
        raise LimitError(f"{rows:,} rows of {width:,} variables are past the limit of {MOST_CODES:,} values; use fewer")


def number_rows(codes: Codes) -> tuple[Indices, int]:
    """Give equal rows of codes (-1 or more) equal numbers, from 0 and in sorted order. Also return how many."""
    keys = np.zeros(len(codes), np.int64)
    span = 1
    for column in codes.T:
        size = int(column.max(initial=-1)) + 2
        if span * size >= 2**62:
            keys, span = _ranks(keys, span)
        keys = keys * size + column + 1
        span = span * size
    return _ranks(keys, span)


def equal_rows(codes: Codes) -> list[Indices]:
    """Return the positions of each set of equal rows, with the sets in sorted order."""
    numbers, _ = number_rows(codes)
    return np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1])


def _ranks(keys: Indices, span: int) -> tuple[Indices, int]:
    if span <= 4 * len(keys):
        seen = np.cumsum(np.bincount(keys, minlength=span) > 0)
        return seen[keys] - 1, int(seen[-1])
    different, ranks = np.unique(keys, return_inverse=True)
    return ranks, len(different)


@dataclass(frozen=True, eq=False)
class Contingency:
    cells: Codes
    """(m, d), all different. The measures need every code to be 0 or more."""
    weights: Floats
    """(m,), all above 0."""
    sizes: tuple[int, ...]
    """How many states each variable has, whether or not they occur."""

    @classmethod
    def of(cls, codes: Codes, weights: Floats, sizes: Sequence[int]) -> "Contingency":
        """Add up the weights of equal rows. The cells come out sorted."""
        numbers, count = number_rows(codes)
        example = np.empty(count, np.int64)
        example[numbers] = np.arange(len(codes))
        sums = np.bincount(numbers, weights, count).astype(np.float64)
        return cls(codes[example[sums > 0]], sums[sums > 0], tuple(sizes))

    @property
    def total(self) -> float:
        return float(self.weights.sum())

    def where(self, chosen: Flags | Indices) -> "Contingency":
        return Contingency(self.cells[chosen], self.weights[chosen], self.sizes)

    def margin(self, axes: Axes) -> "Contingency":
        return Contingency.of(self.cells[:, list(axes)], self.weights, [self.sizes[axis] for axis in axes])

    def margin_at_cells(self, axes: Axes) -> Floats:
        """Return, for each cell, the weight of all cells that agree with it on these variables."""
        numbers, _ = number_rows(self.cells[:, list(axes)])
        return np.bincount(numbers, self.weights).astype(np.float64)[numbers]

    def entropy(self, axes: Axes, given: Axes = ()) -> float:
        """Return H(axes | given) in nats."""
        surprise = np.log(self.margin_at_cells(given)) - np.log(self.margin_at_cells([*axes, *given]))
        return float(self.weights / self.total @ surprise)

    def log_lift(self, first: Axes, second: Axes, given: Axes = ()) -> Floats:
        """Return ln P(a, b | c) - ln P(a | c) - ln P(b | c) at each cell, with mere rounding made exactly 0."""
        both = self.margin_at_cells([*first, *second, *given]) / self.margin_at_cells([*first, *given])
        lift = np.log(both) - np.log(self.margin_at_cells([*second, *given]) / self.margin_at_cells(given))
        return np.where(np.abs(lift) < _ROUNDING, 0.0, lift)

    def information(self, first: Axes, second: Axes, given: Axes = ()) -> float:
        """Return I(first; second | given) in nats."""
        return max(0.0, float(self.weights / self.total @ self.log_lift(first, second, given)))
