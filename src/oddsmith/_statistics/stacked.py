"""The histograms of many columns laid end to end, so that one array operation serves them all.

Only the counts that are not 0 are held, so the work grows with the rows and not with cells times classes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from itertools import pairwise
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np

from oddsmith._base.arrays import Codes, Floats, Indices, Keys
from oddsmith._statistics.binning import equal_count_borders
from oddsmith._statistics.histograms import Histograms, cell_centres, cell_ends, cuts_between

Derivation = TypeVar("Derivation", bound=Callable[..., Any])


def remembered(derive: Derivation) -> Derivation:
    """Keep a function's result while its immutable arguments live. The result must not refer to them."""
    results: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()

    @wraps(derive)
    def recall(*arguments: Any) -> Any:
        known = results
        for argument in arguments[:-1]:
            known = known.setdefault(argument, WeakKeyDictionary())
        if arguments[-1] not in known:
            known[arguments[-1]] = derive(*arguments)
        return known[arguments[-1]]

    return cast(Derivation, recall)


def split_at(values: Any, starts: Indices) -> list[Any]:
    """Return the runs between consecutive starts."""
    return [values[start:end] for start, end in pairwise(starts.tolist())]


@dataclass(frozen=True, eq=False)
class StackedHistograms:
    """The m cells of d columns."""

    starts: Indices
    """(d + 1,) the first cell of each column."""
    shifts: Keys
    missing: Floats
    """(d, K)."""
    columns: Codes
    keys: Keys
    centres: Floats
    rows: Floats
    running: Floats
    """(m,) each cell's column, key, centre and total count, and the count of its column up to and including it."""
    cells: Codes
    groups: Codes
    counts: Floats
    """The counts that are not 0, in the order of their cells."""

    def ends(self, cells: Indices) -> tuple[Floats, Floats]:
        """Return the least and the greatest value that these cells can hold."""
        return cell_ends(self.keys[cells], self.shifts[self.columns[cells]])

    def floors(self, cells: Indices) -> Floats:
        """Return a cut just below each of these cells. That of a column's first cell means nothing."""
        return cuts_between(self.ends(cells - 1)[1], self.ends(cells)[0])

    def cuts_before(self, cells: Indices) -> list[Floats]:
        """Return each column's cuts just below these cells, which are in order. A column's first cell has none."""
        inner = cells[cells > self.starts[self.columns[cells]]]
        return split_at(self.floors(inner), inner.searchsorted(self.starts))

    def equal_count_bins(self, n_bins: Indices) -> Indices:
        """Return the first cells of each column's bins of about equal count, given how many bins it may have."""
        sizes = np.diff(self.starts)
        is_first = np.repeat(sizes <= n_bins, sizes)
        is_first[self.starts[:-1][sizes > 0]] = True
        for j in np.flatnonzero((sizes > n_bins) & (n_bins > 1)).tolist():
            own = slice(self.starts[j], self.starts[j + 1])
            is_first[own][equal_count_borders(self.rows[own], int(n_bins[j]))[:-1]] = True
        return np.flatnonzero(is_first)

    def bins_at(self, cuts: Sequence[Floats]) -> Indices:
        """Return the first cell of each bin that these cuts make, with the end of its column for an empty last one."""
        centres = split_at(self.centres, self.starts)
        inner = [own.searchsorted(at, "right") for own, at in zip(centres, cuts, strict=True)]
        sizes = np.array([len(own) for own in inner])
        return np.insert(np.concatenate(inner), sizes.cumsum() - sizes, 0) + np.repeat(self.starts[:-1], sizes + 1)

    def table(self, firsts: Indices, lines: Indices, n_lines: int) -> Floats:
        """Return an (n_lines, K) table that has, in these lines, the counts of the bins with these first cells."""
        n_groups = self.missing.shape[1]
        places = np.repeat(lines * n_groups, np.diff(firsts, append=len(self.keys))).take(self.cells)
        return self.sums(places + self.groups, self.counts, n_lines)

    def sums(self, places: Indices, values: Floats, n_lines: int) -> Floats:
        """Add up values at their places in a flattened (n_lines, K) table."""
        n_groups = self.missing.shape[1]
        return np.bincount(places, values, n_lines * n_groups).astype(np.float64, copy=False).reshape(-1, n_groups)

    @property
    def totals(self) -> Floats:
        """(d,) the count of each column's values."""
        return self._or_zero(self.running, self.starts[1:] - 1)

    @property
    def commonest(self) -> Floats:
        """(d,) the count of each column's fullest cell."""
        largest = np.zeros(len(self.shifts))
        is_filled = np.diff(self.starts) > 0
        largest[is_filled] = np.maximum.reduceat(self.rows, self.starts[:-1][is_filled])
        return largest

    def reaching(self, counts: Floats) -> Indices:
        """Return the first cells at which the columns' running counts reach (q, d) counts."""
        columns = zip(split_at(self.running, self.starts), counts.T, strict=True)
        return self.starts[:-1] + np.array([running.searchsorted(own) for running, own in columns]).T

    def quantiles(self, shares: Floats) -> Floats:
        """Return the (q, d) centres of the cells that these shares of each column reach; 0 for an empty column."""
        return self._or_zero(self.centres, self.reaching(shares[:, None] * self.totals))

    def _or_zero(self, values: Floats, cells: Indices) -> Floats:
        found = np.zeros(cells.shape)
        is_filled = np.diff(self.starts) > 0
        found[..., is_filled] = values[cells[..., is_filled]]
        return found


@remembered
def stacked(statistics: Histograms) -> StackedHistograms:
    histograms = statistics.columns
    n_groups = statistics.shape[0]
    sizes = [len(histogram.keys) for histogram in histograms]
    starts = np.cumsum([0, *sizes])
    columns = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    shifts = np.array([histogram.shift for histogram in histograms], np.uint64)
    keys = np.concatenate([histogram.keys for histogram in histograms])
    found, values = zip(*(histogram.entries() for histogram in histograms), strict=True)
    counts = np.concatenate(values)
    places = np.concatenate(found) + np.repeat(starts[:-1] * n_groups, [len(at) for at in found])
    cells = places // n_groups
    rows = np.bincount(cells, counts, len(keys)).astype(np.float64, copy=False)
    return StackedHistograms(
        starts,
        shifts,
        np.array([histogram.missing for histogram in histograms]),
        columns,
        keys,
        cell_centres(*cell_ends(keys, shifts[columns])),
        rows,
        np.concatenate([own.cumsum() for own in split_at(rows, starts)]),
        cells.astype(np.int32),
        (places - cells * n_groups).astype(np.int32),
        counts,
    )
