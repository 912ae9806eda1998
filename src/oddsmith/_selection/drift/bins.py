"""The training distribution of a numeric or category column in bins, and its comparison with new cells."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from oddsmith._base.arrays import Flags, Floats, Indices
from oddsmith._base.wording import percent
from oddsmith._data.blocks import Columns
from oddsmith._data.columns.kinds import Kind
from oddsmith._selection.drift.results import ColumnDrift, ShareChange
from oddsmith._selection.drift.stability import TwoSamples
from oddsmith._statistics.binning import equal_count_borders
from oddsmith._statistics.levels import LevelCounts

_NUMBER_BINS = 10
_CATEGORY_BINS = 20
_WORDING = {"missing": "missing", "unseen": "a value that training never saw", "out_of_range": "out of range"}


@dataclass(frozen=True, eq=False)
class ColumnBins(ABC):
    """The last bin holds the missing cells."""

    name: str
    kind: Kind
    labels: list[str]
    shares: Floats
    """What new rows from the training distribution would have."""
    size: float
    typical: pa.Array | None
    """A cell for each bin, with dates as days. None if the shares are only bounds, which give no index."""
    unusual: Mapping[str, list[int]]
    """The bins of missing, unseen and out-of-range cells, by the field of `ColumnDrift` that reports them."""

    @abstractmethod
    def read(self, column: Columns) -> Indices:
        """Return each row's bin."""

    def count(self, bins: Indices, weights: Floats) -> Floats:
        return np.asarray(np.bincount(bins, weights, len(self.shares)), np.float64)

    def _samples(self, observed: Floats, size: float, level: float) -> TwoSamples:
        return TwoSamples(self.shares, observed, self.size, size)

    def compare(self, counts: Floats, size: float, level: float) -> ColumnDrift:
        """New rows nearly always have later dates, so a date drifts only by going missing."""
        observed = counts / counts.sum()
        samples = self._samples(observed, size, level)
        unusual = {
            field: ShareChange(_WORDING[field], float(self.shares[bins].sum()), float(observed[bins].sum()))
            for field, bins in self.unusual.items()
        }
        tested = [unusual["missing"]] if self.kind is Kind.DATE else unusual.values()
        # The range of m rows leaves out 2 / (m + 1) of new ones on average, though none of its own.
        least = 2 / (self.size + 1)
        changes = [each for each in tested if samples.has_risen(max(each.expected, least), each.observed, level)]
        bins: list[ShareChange] = []
        psi = np.nan
        if self.typical is not None:
            psi = samples.psi
            bins = shown_bins(self.labels, samples)
        if not changes and bins and self.kind is not Kind.DATE and samples.has_shifted(level):
            changes = [largest_change(bins)]
        return ColumnDrift(
            self.name,
            self.kind.value,
            psi,
            samples.chance_psi,
            drifted=bool(changes),
            change="; ".join(map(describe, changes)),
            bins=tuple(bins),
            missing=unusual["missing"],
            unseen=unusual.get("unseen"),
            out_of_range=unusual.get("out_of_range"),
        )


def shown_bins(labels: list[str], samples: TwoSamples) -> list[ShareChange]:
    bins = map(ShareChange, labels, samples.expected.tolist(), samples.observed.tolist())
    return [each for each in bins if each.expected or each.observed]


def largest_change(bins: list[ShareChange]) -> ShareChange:
    return max(bins, key=lambda each: abs(each.observed - each.expected))


def describe(change: ShareChange) -> str:
    return f"{change.name} in {percent(change.observed)} of rows, against {percent(change.expected)}"


@dataclass(frozen=True, eq=False)
class NumberBins(ColumnBins):
    """Below the training range, about ten bins of equal count, above the range, and missing."""

    edges: Floats

    @classmethod
    def of(
        cls,
        name: str,
        kind: Kind,
        values: Floats,
        shares: Floats,
        ends: tuple[float, float],
        size: float,
        spell: Callable[[float], str],
    ) -> "NumberBins":
        """Each share is of the rows above one of the rising `values` and up to the next. The rest are missing."""
        borders = equal_count_borders(shares, _NUMBER_BINS)
        edges = np.array([ends[0], *values[borders[1:-1] - 1], ends[1]])
        inner = [f"over {spell(low)} to {spell(high)}" for low, high in pairwise(edges)]
        inner[0] = spell(edges[0]) if edges[0] == edges[1] else inner[0].removeprefix("over ")
        if len(values) <= _NUMBER_BINS:
            inner = list(map(spell, values))
        running = np.append(0, shares.cumsum())
        medians = values[running[1:].searchsorted((running[borders[:-1]] + running[borders[1:]]) / 2)]
        typical = np.array([np.nan, *medians, np.nan, np.nan])
        return cls(
            name,
            kind,
            [f"below {spell(ends[0])}", *inner, f"above {spell(ends[1])}", "missing"],
            np.array([0, *np.diff(running[borders]), 0, max(0, round(1 - running[-1], 9))]),
            size,
            pa.array(typical, from_pandas=True),
            {"missing": [-1], "out_of_range": [0, -2]},
            _widened(edges),
        )

    @classmethod
    def of_bounds(
        cls, name: str, kind: Kind, ends: tuple[float, float], outside: float, missing: float, size: float
    ) -> "NumberBins":
        """For a column of which only a range is known, with the largest share that may lie `outside` it."""
        shares = np.array([0, (1 - missing) * (1 - outside), (1 - missing) * outside, missing])
        unusual = {"missing": [-1]} | ({"out_of_range": [0, -2]} if np.isfinite(ends).all() else {})
        return cls(name, kind, [], shares, size, None, unusual, np.array([np.nextafter(ends[0], -np.inf), ends[1]]))

    def read(self, column: Columns) -> Indices:
        numbers = column.numbers()[:, 0]
        return np.where(np.isnan(numbers), len(self.shares) - 1, self.edges.searchsorted(numbers))


def _widened(edges: Floats) -> Floats:
    """Keep a value on an edge in its bin, though it was stored in single precision on one side only."""
    slack = np.minimum(1e-6 * np.abs(edges), 1e-4 * (edges[-1] / 2 - edges[0] / 2))
    return np.append(np.nextafter(edges[0] - slack[0], -np.inf), edges[1:] + slack[1:])


@dataclass(frozen=True, eq=False)
class CategoryBins(ColumnBins):
    """A bin for each common label, runs of the rarer ones in alphabetical order, unseen labels, and missing."""

    levels: LevelCounts
    """Of a block of columns, of which this is number `tag`."""
    tag: int
    bin_of_entry: Indices
    """With one more at the end, for a label that has no entry."""
    own_shares: Floats
    """What the training rows themselves have, which is no unseen label."""

    @classmethod
    def of(cls, name: str, kind: Kind, levels: LevelCounts, tag: int) -> "CategoryBins":
        own = levels.vocabulary.tags == tag
        entries = levels.vocabulary.by_spelling(np.flatnonzero(own & ~levels.is_missing))
        counts = levels.counts[entries].sum(axis=1)
        strings = levels.vocabulary.strings.take(entries)
        borders = equal_count_borders(counts, _CATEGORY_BINS)
        typical = strings.take([start + counts[start:end].argmax() for start, end in pairwise(borders)]).to_pylist()
        labels = [
            label if n == 1 else f"{label} or {n - 1:,} more"
            for label, n in zip(typical, np.diff(borders).tolist(), strict=True)
        ]
        bins = np.repeat(np.arange(len(labels)), np.diff(borders))
        bin_of_entry = np.full(len(levels.vocabulary) + 1, len(labels))
        bin_of_entry[entries] = bins
        # Good and Turing: a new row has an unseen label as often as a training row has a label of its own.
        totals = np.bincount(np.where(is_singleton(counts), len(labels), bins), counts, len(labels) + 1)
        totals = np.append(totals, levels.counts[own & levels.is_missing].sum())
        return cls(
            name,
            kind,
            [*labels, "unseen", "missing"],
            totals / totals.sum(),
            float(totals.sum()),
            pa.array([*typical, None, None], pa.large_string()),
            {"missing": [-1], "unseen": [-2]},
            levels,
            tag,
            bin_of_entry,
            np.append(np.bincount(bins, counts, len(labels) + 1), totals[-1]) / totals.sum(),
        )

    def _samples(self, observed: Floats, size: float, level: float) -> TwoSamples:
        """Rows that the model has learnt lack the unseen labels of new ones, and that alone is no drift."""
        samples = super()._samples(observed, size, level)
        if observed[-2] == 0 and samples.has_shifted(level):
            return replace(samples, expected=self.own_shares)
        return samples

    def read(self, column: Columns) -> Indices:
        batch = column.levels()
        labels = batch.vocabulary
        bins = self.bin_of_entry[self.levels.find(replace(labels, tags=labels.tags + self.tag))]
        bins[np.diff(labels.offsets) == 0] = len(self.shares) - 1
        return bins[batch.codes[:, 0]]


def is_singleton(counts: Floats) -> Flags:
    """Return what was seen once. Weights make counts fractional."""
    return counts < 1.5
