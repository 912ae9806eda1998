"""Numbers and dates as features: standardised, as a straight line, or as a linear spline with knots at quantiles."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from oddsmith._base.arrays import Flags, Floats, Indices, read_only
from oddsmith._base.records import require, saved
from oddsmith._base.threads import map_ordered
from oddsmith._data.blocks import Columns
from oddsmith._features.encoder import Contrasts, Encoder, widest_prior
from oddsmith._kernels.logistic import clip_to_ranges
from oddsmith._statistics.binning import equal_count_borders
from oddsmith._statistics.histograms import Histograms
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.moments import Moments, ratio
from oddsmith._statistics.stacked import StackedHistograms, stacked
from oddsmith.families._density import EvaluationGrid, Spell, around_the_mean
from oddsmith.families._grid import ValueRanges
from oddsmith.scoring._readers import NumberReader
from oddsmith.scoring._terms import LinearTerm, Pieces, PiecewiseTerm

_MOST_BINS = 16
_FEWEST_ROWS = 10
"""The fewest rows between two knots."""
_MOST_CELLS = 60_000_000
"""Bins are made fewer as the sample's rows x bins nears this."""
_SLOPE_CHANGE_SCALE = 0.4
"""The prior scale of the extra rise across a bin, where that of a line's rise across a standard deviation is 1."""
_OUTLYING = 4.0
_FEWEST_AT_AN_END = 5
"""A line goes further than `_OUTLYING` standard deviations from the mean only as far as this many rows do."""


def standardised(values: Floats) -> Floats:
    """Give each column mean 0 and standard deviation 1, with missing cells at 0."""
    observed = ~np.isnan(values)
    # Subtracting each column's first value keeps a constant column at exactly 0.
    first = np.nan_to_num(values[observed.argmax(axis=0), np.arange(values.shape[1])])
    shifted = np.where(observed, values - first, 0.0)
    centred = (shifted - ratio(shifted.sum(axis=0), observed.sum(axis=0))) * observed
    return ratio(centred, centred.std(axis=0))


@saved("logistic_numbers")
@dataclass(frozen=True, eq=False)
class NumericEncoder(Encoder):
    """A feature is its column clipped to a range, or, where the range is NaN, whether the cell is missing.

    The first d features span whole columns. Any further range is a bin, and a column's bins make it a linear spline.
    A missing cell takes the features' means.
    """

    lows: Floats
    highs: Floats
    deviations: Floats
    """(d,) the columns' standard deviations."""
    extremes: Floats | None = None
    """(2, d) the training range, which is NaN for an empty column."""
    limits: Floats | None = None
    """(2, d) that range without its outliers. A number beyond it counts as the nearer end."""
    timelines: Indices | None = None
    """The dates that count as missing beyond the extremes. A calendar part says whether they really are."""
    ranges: ValueRanges | None = None

    @classmethod
    def of(
        cls, columns: Indices, moments: Moments, total: float, extremes: Floats | None, is_timeline: Flags
    ) -> "NumericEncoder":
        """`total` is the weight of all the rows."""
        present = moments.weight[0]
        width = len(columns)
        gaps = np.flatnonzero((present > 0) & (present < total * (1 - 1e-9)) & ~is_timeline)
        missing = total - present[gaps]
        ends = np.append(np.full(width, np.inf), np.full(len(gaps), np.nan))
        owners = np.append(np.arange(width), gaps)
        means = np.append(moments.mean[0], missing / total)
        deviations = np.sqrt(ratio(moments.scatter[0], present))
        rows = np.append(present, missing)
        return cls(
            columns, owners, means, rows, -ends, ends, deviations, extremes, extremes, np.flatnonzero(is_timeline)
        )

    def described(self, sample: Floats, weights: Floats, total: float, is_tuned: bool) -> "NumericEncoder":
        histograms = _histograms(sample, weights)
        n_bins = np.bincount(self.owners[self.is_bin], minlength=len(self.columns)).clip(1)
        ranges = ValueRanges.of(histograms, histograms.cuts_before(histograms.equal_count_bins(n_bins)))
        if not np.isclose(total, weights.sum()):
            # Only large data is sampled, and its slopes are sure enough to be followed to its ends.
            rows = ranges.rows * (total / weights.sum())
            return replace(self, ranges=replace(ranges, rows=np.where(rows < 1, rows, rows.round())))
        if self.extremes is None:
            return replace(self, ranges=ranges)
        lows, highs = _inner_ends(histograms)
        means = self.means[: len(self.columns)]
        reach = _OUTLYING * self.deviations
        limits = np.clip([np.minimum(lows, means - reach), np.maximum(highs, means + reach)], *self.extremes)
        return replace(self, ranges=ranges, limits=limits)

    def with_splines(self, values: Floats, weights: Floats, chosen: Flags) -> "NumericEncoder":
        """Return a copy in which the chosen columns are linear splines, flat beyond the range of `values`.

        The values may be a sample, with weights that stand for all the rows.
        """
        if not chosen.any():
            return self
        n_rows = max(len(weights), weights.sum())
        n_bins = min(_MOST_BINS, int(n_rows // _FEWEST_ROWS), _MOST_CELLS // (len(values) * int(chosen.sum())))
        chosen = chosen & ~np.isnan(values).all(axis=0)
        candidates = np.flatnonzero(chosen & (self.deviations > 0)) if n_bins > 1 else np.empty(0, np.int64)
        found = map_ordered(lambda j: _bins(values[:, j], weights, n_bins), candidates.tolist())
        encoder = self
        for j, (knots, means, rows) in zip(candidates, found, strict=True):
            if len(knots) > 2:
                lows = np.append(encoder.lows, knots[:-1])
                highs = np.append(encoder.highs, knots[1:])
                lows[j] = knots[0]
                highs[j] = knots[-1]
                encoder = replace(
                    encoder,
                    owners=np.append(encoder.owners, np.full(len(rows), j)),
                    means=np.append(encoder.means, means),
                    rows=np.append(encoder.rows, rows),
                    lows=lows,
                    highs=highs,
                )
        return encoder

    @cached_property
    def is_bin(self) -> Flags:
        return (np.arange(len(self.owners)) >= len(self.columns)) & ~np.isnan(self.lows)

    def prior_scales(self, standardize: bool) -> Floats:
        prior_scales = np.ones(len(self.owners))
        prior_scales[: len(self.columns)] = ratio(
            np.sign(self.deviations), self.deviations if standardize else np.ones(1)
        )
        prior_scales[self.is_bin] = _SLOPE_CHANGE_SCALE / (self.highs - self.lows)[self.is_bin]
        return prior_scales

    def widest_priors(self, sample: Floats, weights: Floats) -> Floats:
        """A column's weights rest on the rows that differ from its commonest value."""
        present = self.rows[: len(self.columns)]
        histograms = _histograms(sample, weights)
        others = np.maximum(present * (1 - ratio(histograms.commonest, histograms.totals)), 1.0)
        rows = np.where(np.isnan(self.lows), np.minimum(self.rows, present[self.owners]), others[self.owners])
        steps = np.where(self.is_bin, self.highs - self.lows, 1.0)
        steps[: len(present)] = self.deviations * np.sqrt(present / others)
        return ratio(widest_prior(rows), steps)

    @cached_property
    def _reader(self) -> NumberReader:
        if self.extremes is None or self.limits is None:
            return NumberReader(self.columns)
        everything = np.array([[-np.inf], [np.inf]])
        is_timeline = np.isin(np.arange(len(self.columns)), [] if self.timelines is None else self.timelines)
        is_empty = np.isnan(self.limits).any(axis=0)
        span = np.where(is_empty, -everything, np.where(is_timeline, self.extremes, everything))
        limits = np.where(is_timeline | is_empty, everything, self.limits)
        return NumberReader(self.columns, span if (is_timeline | is_empty).any() else None, limits)

    def read(self, columns: Columns) -> Floats:
        return self._reader.restrict(columns.numbers())

    def expand(self, batch: Floats) -> Floats:
        if len(self.owners) == len(self.columns) and not np.isnan(np.min(batch, initial=0.0)):
            return batch
        features = np.empty((len(batch), len(self.owners)))
        clip_to_ranges(read_only(batch), self.owners, self.lows, self.highs, self.means, features)
        return features

    def may_be_unknown(self, total: float) -> Flags:
        """Where training had missing cells, the model has learnt what they mean."""
        return self.rows[: len(self.columns)] >= total * (1 - 1e-9)

    def term(self, weights: Floats, offsets: Floats) -> LinearTerm | PiecewiseTerm:
        width = len(self.columns)
        gaps = np.flatnonzero(np.isnan(self.lows))
        present = offsets.copy()
        missing = np.zeros_like(offsets)
        present[self.owners[gaps]] -= self.means[gaps, None] * weights[gaps]
        missing[self.owners[gaps]] = (1 - self.means[gaps, None]) * weights[gaps]
        if not self.is_bin.any():
            return LinearTerm(self._reader, self.means[:width], present, weights[:width], missing)

        def pieces(j: int) -> Pieces:
            own = np.flatnonzero((self.owners == j) & ~np.isnan(self.lows))
            lows = self.lows[own]
            highs = self.highs[own]
            ends = np.unique([-np.inf, *lows, *highs, np.inf])
            cuts = ends[1:-1]
            origins = np.append(cuts[0], cuts) if len(cuts) else self.means[[j]]
            first = (origins[0].clip(lows, highs) - self.means[own]) @ weights[own] + present[j]
            slopes = ((lows <= ends[:-1, None]) & (ends[1:, None] <= highs)) @ weights[own]
            # Each piece starts exactly where the last one ends, so rounding cannot undo a monotone constraint.
            values = np.vstack([first, slopes[:-1] * np.diff(origins)[:, None]]).cumsum(axis=0)
            return Pieces(cuts, origins, values, slopes, missing[j])

        return PiecewiseTerm.of(self._reader, [pieces(j) for j in range(width)])

    def grid(self, spell: Spell) -> EvaluationGrid:
        if self.ranges is not None:
            return self.ranges.grid(spell)
        return self._estimated_grid(spell)

    def _estimated_grid(self, spell: Spell) -> EvaluationGrid:
        """For a file without ranges: the middle of each bin, or the mean and a standard deviation to either side."""
        width = len(self.columns)
        bins = np.flatnonzero(self.is_bin)
        gaps = np.flatnonzero(np.isnan(self.lows))
        owners = self.owners[bins]
        places = np.arange(len(bins)) - np.searchsorted(owners, owners)
        shape = max(3, places.max(initial=0) + 1) + 1, width
        probe = np.full(shape, np.nan)
        rows = np.zeros(shape)
        feature = np.full(shape, -1)
        probe[:3] = self.means[:width] + np.outer([-1, 0, 1], self.deviations)
        rows[:3] = self.rows[:width] / 3
        rows[:, owners] = 0.0
        rows[-1, self.owners[gaps]] = self.rows[gaps]
        at = places, owners
        probe[at] = (self.lows[bins] + self.highs[bins]) / 2
        rows[at] = self.rows[bins]
        feature[at] = bins

        def label(i: int, j: int) -> str:
            if feature[i, j] >= 0:
                return self.feature_name(feature[i, j], lambda _, value: spell(j, value))
            return "missing" if np.isnan(probe[i, j]) else around_the_mean(i, spell(j, self.means[j]))

        return EvaluationGrid(probe, rows, label)

    def at_grid(self, probe: Floats, weights: Floats) -> Floats:
        scores = np.zeros((len(self.columns), len(probe), weights.shape[1]))
        np.add.at(scores, self.owners, (self.expand(probe) - self.means).T[:, :, None] * weights[:, None, :])
        return scores.transpose(1, 0, 2)

    def feature_name(self, feature: int, spell: Spell) -> str:
        j = int(self.owners[feature])
        if self.is_bin[feature]:
            return f"{spell(j, self.lows[feature])} to {spell(j, self.highs[feature])}"
        return "missing" if feature >= len(self.columns) else ""

    @cached_property
    def _reported(self) -> Indices:
        """A spline has no single slope, so it is reported by its bins."""
        kept = np.ones(len(self.owners), bool)
        kept[self.owners[self.is_bin]] = False
        kept[: len(self.columns)] &= self.deviations > 0
        return np.flatnonzero(kept)[np.argsort(self.owners[kept], kind="stable")]

    def contrasts(self) -> Contrasts:
        shown = self._reported
        bins = np.flatnonzero(self.is_bin[shown])
        at = np.append(np.arange(len(shown)), bins), np.append(shown, self.owners[shown[bins]])
        matrix = csr_array((np.ones(len(at[0])), at), shape=(len(shown), len(self.owners)))
        widths = np.where(self.is_bin, self.highs - self.lows, 1.0)
        widths[: len(self.columns)] = self.deviations
        return Contrasts(matrix, self.owners[shown], self.rows[shown], (widths * np.sqrt(self.rows))[shown])

    def origin(self) -> Floats:
        return self.expand(np.zeros((1, len(self.columns))))[0]

    def contrast_name(self, contrast: int, spell: Spell) -> str:
        feature = self._reported[contrast]
        name = self.feature_name(feature, spell)
        return f"per unit, {name}" if self.is_bin[feature] else name or "per unit"

    def form(self, column: int) -> str:
        return "curve" if np.isfinite(self.lows[column]) else "line"

    def _check(self) -> None:
        super()._check()
        width = len(self.columns)
        fits = self.lows.shape == self.highs.shape == self.owners.shape and self.deviations.shape == (width,)
        require(fits and np.array_equal(self.owners[:width], np.arange(width)), "the ranges of the numbers differ")
        for ends in (self.extremes, self.limits):
            require(ends is None or ends.shape == (2, width), "the ends of the lines are of other columns")
        require(self.ranges is None or self.ranges.rows.shape[1] == width, "the value ranges are of other columns")
        if (dates := self.timelines) is not None:
            require(dates.ndim == 1 and ((dates >= 0) & (dates < width)).all(), "a timeline has no column")
        in_order = ((self.lows < self.highs) | np.isnan(self.lows)).all() and not np.isnan(self.lows[:width]).any()
        require(in_order and (np.diff(self.owners[self.is_bin]) >= 0).all(), "the bins are not in order")


def _histograms(values: Floats, weights: Floats) -> StackedHistograms:
    return stacked(Histograms.of(values, Membership.hard(np.zeros(len(weights), np.int32), weights, 1)))


def _inner_ends(histograms: StackedHistograms) -> tuple[Floats, Floats]:
    """Return each column's least and greatest values that `_FEWEST_AT_AN_END` rows reach."""
    totals = histograms.totals
    enough = np.full(len(totals), _FEWEST_AT_AN_END * (1 - 1e-9))
    is_reached = totals >= enough
    first, last = histograms.reaching(np.array([enough, totals - enough]))[:, is_reached]
    lows = np.full(len(totals), np.inf)
    highs = -lows
    lows[is_reached] = histograms.ends(first)[0]
    highs[is_reached] = histograms.ends(last)[1]
    return lows, highs


def _bins(column: Floats, weights: Floats, n_bins: int) -> tuple[Floats, Floats, Floats]:
    """Return the knots, and for each bin the mean of the column clipped to it and its rows.

    Knots are quantiles that ignore the labels. A very common value counts as one bin's worth of rows at most.
    """
    present = ~np.isnan(column)
    values, position = np.unique(column[present], return_inverse=True)
    counts = np.bincount(position, weights[present])
    places = np.unique([0, *(equal_count_borders(counts, n_bins, "cap")[1:] - 1)])
    knots = values[places]
    means = [low + np.average(values.clip(low, high) - low, weights=counts) for low, high in pairwise(knots)]
    return knots, np.array(means), np.add.reduceat(counts, places[:-1])
