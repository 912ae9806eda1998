"""Supervised discretisation: the cuts that give the labels the minimum description length.

An interval's labels cost minus their Dirichlet log evidence, under a prior of K pseudo-rows in the overall
proportions; naming its border costs the logarithm of the number of candidates.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oddsmith._base.arrays import Codes, Flags, Floats, Indices
from oddsmith._base.threads import blocks, map_ordered
from oddsmith._kernels.binning import best_partitions, find_lines, merge_runs
from oddsmith._statistics.base import ROUNDING
from oddsmith._statistics.histograms import Histograms
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.stacked import StackedHistograms, remembered, stacked

_CANDIDATES = 128
_MOST_NARROW_COLUMNS = 200
"""More columns are tuned by folds, so their cuts are found without the tables for leave-one-out."""


class _RowwiseSearch(NamedTuple):
    """The best bins, and for each row those that would be best without it."""

    is_chosen: Flags
    """(lines,) which cells begin a bin."""
    cumulative: Floats
    """(lines, K) the label counts below each cell."""
    lows: Codes
    highs: Codes
    """(lines, K) the ends of the bin that would be chosen without one row of that cell and class."""


class FoldBins(NamedTuple):
    """Bins that were chosen without some rows. Each column's last is that of its missing cells."""

    counts: Floats
    """(bins, K)."""
    starts: Indices
    """(d + 1,) each column's first bin."""
    codes: Codes
    """(n, d) the bins of those rows."""


@dataclass(frozen=True, eq=False)
class MDLPartitions:
    """The candidate cuts of d columns. The tables have a line for each cell between them, and then one for missing."""

    stack: StackedHistograms
    firsts: Indices
    """The histogram cell at which each of those cells begins."""
    lines: Indices
    starts: Indices
    """(d + 1,) each column's first line."""
    counts: Floats
    """(lines, K)."""

    @property
    @remembered
    def cuts(self) -> tuple[Floats, ...]:
        """A value equal to a cut belongs below it."""
        if len(self.starts) - 1 <= _MOST_NARROW_COLUMNS:
            is_chosen = self._rowwise.is_chosen
        else:
            bins = self._best_bins(np.zeros_like(self.counts))[2]
            is_chosen = np.diff(bins, prepend=-1) > 0
        return tuple(own.copy() for own in self.stack.cuts_before(self.firsts[is_chosen[self.lines]]))

    @property
    @remembered
    def _floors(self) -> Floats:
        floors = np.zeros(len(self.counts))
        # Blocks keep the many intermediate arrays in the cache.
        for part in blocks(len(self.firsts), 1 << 14):
            floors[self.lines[part]] = self.stack.floors(self.firsts[part])
        return floors

    @property
    @remembered
    def _rowwise(self) -> _RowwiseSearch:
        cumulative = _shifted(self.counts, self.starts)
        lows, highs = np.zeros((2, *cumulative.shape), np.int32)
        is_chosen = _search(cumulative, self.starts, np.diff(self.starts) - 1, lows, highs)
        return _RowwiseSearch(is_chosen, cumulative, lows, highs)

    def _lines_of(self, values: Floats) -> Indices:
        lines = np.empty(values.T.shape, np.int64)
        find_lines(self._floors, self.starts, values.T.copy(), lines)
        return lines.T.copy()

    def counts_without(self, values: Floats, labels: Codes) -> Floats:
        """Return the (n, d, K) counts of the bins that rows would fall in had the cuts been chosen without each."""
        _, cumulative, lows, highs = self._rowwise
        places = self._lines_of(values) * cumulative.shape[1] + labels[:, None]
        return cumulative.take(highs.take(places), axis=0) - cumulative.take(lows.take(places), axis=0)

    def without_rows(self, values: Floats, rows: Membership) -> FoldBins:
        """Choose the cuts again without these labelled rows of (n, d) values."""
        lines = self._lines_of(values)
        places = lines * rows.n_groups + rows.groups
        taken = np.bincount(places.ravel(), np.repeat(rows.left_out, lines.shape[1]), self.counts.size)
        counts, starts, bins = self._best_bins(np.asarray(taken, np.float64).reshape(self.counts.shape))
        return FoldBins(counts, starts, bins.take(lines))

    def _best_bins(self, taken: Floats) -> tuple[Floats, Indices, Codes]:
        """Return the counts of the bins that are best without `taken`, each column's first, and each line's bin."""
        counts = np.zeros_like(taken)
        run_of_line = np.empty(len(taken), np.int64)
        starts = np.zeros_like(self.starts)
        n_cells = np.zeros(len(starts) - 1, np.int64)
        merge_runs(self.counts, taken, ROUNDING, self.starts, counts, starts, run_of_line, n_cells)
        counts = counts[: starts[-1]]
        no_ends = np.empty((0, 0), np.int32)
        is_chosen = _search(_shifted(counts, starts), starts, n_cells, no_ends, no_ends)
        is_chosen[starts[:-1]] = is_chosen[starts[1:] - 1] = True
        chosen = np.flatnonzero(is_chosen)
        bin_of_run = np.repeat(np.arange(len(chosen), dtype=np.int32), np.diff(chosen, append=len(counts)))
        return np.add.reduceat(counts, chosen), chosen.searchsorted(starts), bin_of_run.take(run_of_line)


def _shifted(counts: Floats, starts: Indices) -> Floats:
    """Return each column's counts after a line of zeros, and without those of its missing cells."""
    shifted = np.roll(counts, 1, axis=0)
    shifted[starts[:-1]] = 0.0
    return shifted


def _search(cumulative: Floats, starts: Indices, n_cells: Indices, lows: Codes, highs: Codes) -> Flags:
    """Return which lines begin a bin. The tables are as for `best_partitions`."""
    is_chosen = np.zeros(len(cumulative), np.bool_)
    penalties = np.log(np.maximum(n_cells, 1))
    size = int(np.diff(starts).max())

    def search(columns: slice) -> None:
        own = starts[columns.start : columns.stop + 1]
        scratch = np.empty((size + 5, size)), np.empty(size * size)
        best_partitions(cumulative, own, penalties[columns], is_chosen, lows, highs, *scratch)

    map_ordered(search, blocks(len(n_cells), (1 << 22) // (size * size * cumulative.shape[1])))
    return is_chosen


@remembered
def mdl_partitions(statistics: Histograms) -> MDLPartitions:
    stack = stacked(statistics)
    is_short = np.diff(stack.starts) <= 2 * _CANDIDATES
    firsts = stack.equal_count_bins(np.where(is_short, 2 * _CANDIDATES, _CANDIDATES))
    starts = firsts.searchsorted(stack.starts) + np.arange(len(stack.starts))
    lines = np.arange(len(firsts)) + stack.columns[firsts]
    counts = stack.table(firsts, lines, starts[-1])
    counts[starts[1:] - 1] = stack.missing
    return MDLPartitions(stack, firsts, lines, starts, counts)
