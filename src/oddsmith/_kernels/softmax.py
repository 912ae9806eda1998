"""Turning rows of log scores into probabilities without overflow or underflow."""

import math

import numpy as np

from oddsmith._base.arrays import Floats, Indices
from oddsmith._kernels.compiler import inlined, kernel, vector_kernel
from oddsmith._kernels.simd import transpose

_TAYLOR = tuple(1 / math.factorial(power) for power in range(13))
_LEAST = -600.0
"""A smaller log share becomes 0, which keeps products with it clear of the slow subnormal numbers."""
_SPARE = 8
"""Lines of a tile that lay a power of two apart would compete for the same sets of the cache."""
FARTHEST_NORMAL = 6.0
"""No standard normal draw may be larger in size."""


@kernel
def normalise(scores: Floats, exponentiate: bool, log_totals: Floats) -> None:
    """Replace each row by its probabilities, or their logarithms, and write its log-sum-exp.

    A row whose scores are all -inf is left alone, with a log total of -inf.
    """
    for i in range(scores.shape[0]):
        top = -np.inf
        total = 0.0
        for k in range(scores.shape[1]):
            top = max(top, scores[i, k])
        log_totals[i] = top
        if top == -np.inf:
            continue
        for k in range(scores.shape[1]):
            gap = scores[i, k] - top
            share = np.exp(gap)
            total += share
            scores[i, k] = share if exponentiate else gap
        scale = 1.0 / total
        log_total = np.log(total)
        for k in range(scores.shape[1]):
            scores[i, k] = scores[i, k] * scale if exponentiate else scores[i, k] - log_total
        log_totals[i] += log_total


@inlined
def _exponentiate(values: Floats, tops: Floats, count: int, bits: Indices, scales: Floats, totals: Floats) -> None:
    """Replace values by exp(values - tops) and add them to `totals`. `scales` is `bits` seen as numbers.

    exp(x) = 2^n * exp(x - n ln 2) is written out, since the library's does not vectorise.
    """
    c0, c1, c2, c3, c4, c5, c6, c7, c8, c9, c10, c11, c12 = _TAYLOR
    for i in range(count):
        x = values[i] - tops[i]
        x = x if x > _LEAST else _LEAST
        n = np.floor(x * (1 / math.log(2)) + 0.5)
        r = x - n * math.log(2)
        square = r * r
        even = c0 + square * (c2 + square * (c4 + square * (c6 + square * (c8 + square * (c10 + square * c12)))))
        odd = c1 + square * (c3 + square * (c5 + square * (c7 + square * (c9 + square * c11))))
        bits[i] = (np.int64(np.int32(n)) + 1023) << 52
        values[i] = even + r * odd if x > _LEAST else 0.0
    for i in range(count):
        values[i] *= scales[i]
        totals[i] += values[i]


@vector_kernel
def share_out(scores: Floats, weights: Floats, log_totals: Floats) -> None:
    """Split each row's weight in proportion to exp(scores), in place, and write the row's log-sum-exp.

    A row whose scores are all -inf gets zeros, and a log total of -inf.
    """
    size = 128
    width = scores.shape[1]
    by_group = np.empty((width, size + _SPARE))
    tops = np.empty(size)
    totals = np.empty(size)
    bits = np.empty(size, np.int64)
    scales = bits.view(np.float64)
    for first in range(0, scores.shape[0], size):
        tile = scores[first : first + size]
        own = weights[first : first + size]
        out = log_totals[first : first + size]
        count = len(tile)
        tops[:] = -np.inf
        totals[:] = 0.0
        transpose(tile, count, width, by_group)
        for k in range(width):
            for i in range(count):
                tops[i] = by_group[k, i] if by_group[k, i] > tops[i] else tops[i]
        for k in range(width):
            _exponentiate(by_group[k], tops, count, bits, scales, totals)
        for i in range(count):
            out[i] = tops[i] + np.log(totals[i])
        for i in range(count):
            totals[i] = own[i] / totals[i] if totals[i] > 0 else 0.0
        for k in range(width):
            for i in range(count):
                by_group[k, i] *= totals[i]
        transpose(by_group, width, count, tile)


@inlined
def _skewed(mean: float, spread: float, skew: float, normal: float) -> float:
    shifted = normal - skew
    skewed = skew * shifted
    return mean + spread * shifted * (1 + skewed * (1 + skewed / 3))


@vector_kernel
def drawn_probabilities(
    mean: Floats, spread: Floats, skew: Floats, normals: Floats, chosen: Indices, out: Floats
) -> None:
    """Write (n, draws) probabilities of each row's chosen class, when the (n, K) scores are independent.

    A score is the Wilson-Hilferty cube of its class's (K, draws) `normals`, and rises with them. So a class whose
    highest draw is far below the chosen one's lowest adds nothing that a double could hold, and is skipped.
    """
    size = normals.shape[1]
    own = np.empty(size)
    line = np.empty(size)
    totals = np.empty(size)
    bits = np.empty(size, np.int64)
    scales = bits.view(np.float64)
    for i in range(len(chosen)):
        c = chosen[i]
        if mean[i, c] == -np.inf:
            out[i] = 0.0
            continue
        for d in range(size):
            own[d] = _skewed(mean[i, c], spread[i, c], skew[i, c], normals[c, d])
        floor = own.min() - 45.0
        totals[:] = 0.0
        for k in range(mean.shape[1]):
            centre = mean[i, k]
            width = spread[i, k]
            skewness = skew[i, k]
            if _skewed(centre, width, skewness, FARTHEST_NORMAL) > floor:
                for d in range(size):
                    score = _skewed(centre, width, skewness, normals[k, d])
                    line[d] = score if score < own[d] - _LEAST else own[d] - _LEAST
                _exponentiate(line, own, size, bits, scales, totals)
        for d in range(size):
            out[i, d] = 1.0 / totals[d]
