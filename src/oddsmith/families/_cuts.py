"""Choosing where to cut a numeric column, from its histogram of labels."""

import numpy as np

from oddsmith._arrays import Floats, Indices
from oddsmith._kernels.binning import best_partition
from oddsmith._statistics.histograms import Histogram

_CANDIDATES = 128
_NUDGE = 0.5 + 1e-6
"""A cut lies just past halfway between two values, so that rounding never decides a value that is halfway."""


def quantile_borders(histogram: Histogram, parts: int) -> Indices:
    """Return cell borders, with both ends, that make about equal parts. A very common value gets its own part."""
    sizes = histogram.counts.sum(axis=1)
    if len(sizes) <= parts:
        return np.arange(len(sizes) + 1)
    step = sizes.sum() / parts * (1 - 1e-9)
    after = np.searchsorted(sizes.cumsum(), step * np.arange(1, parts)) + 1
    return np.unique(np.concatenate([[0, len(sizes)], after, np.flatnonzero(sizes >= step)]))


def cuts_at(histogram: Histogram, borders: Indices) -> Floats:
    """Return a number between the cells on either side of each inner border."""
    inner = borders[1:-1]
    below, above = histogram.highs[inner - 1], histogram.lows[inner]
    cuts = below * (1 - _NUDGE) + above * _NUDGE
    return np.where((below <= cuts) & (cuts < above), cuts, below)


def evidence_cuts(histogram: Histogram) -> Floats:
    """Return the cuts that describe the labels most briefly. A value equal to a cut belongs below it.

    An interval's labels cost minus their Dirichlet log evidence, under a prior of K pseudo-rows in the overall
    proportions; naming its border costs the logarithm of the number of candidates.
    """
    counts = histogram.counts[:, histogram.counts.any(axis=0)]
    if min(counts.shape) < 2:
        return np.empty(0)
    borders = quantile_borders(histogram, 2 * _CANDIDATES if len(counts) <= 2 * _CANDIDATES else _CANDIDATES)
    cumulative = np.ascontiguousarray(np.pad(counts.cumsum(axis=0), ((1, 0), (0, 0)))[borders])
    prior = cumulative[-1] * (counts.shape[1] / cumulative[-1].sum())
    previous = np.zeros(len(borders), np.int64)
    best_partition(cumulative, prior, float(np.log(len(borders) - 1)), previous)
    chosen = [len(borders) - 1]
    while chosen[-1] > 0:
        chosen.append(int(previous[chosen[-1]]))
    return cuts_at(histogram, borders[chosen[::-1]])
