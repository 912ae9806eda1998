"""Turning rows of log scores into probabilities without overflow or underflow."""

import math

import numpy as np

from oddsmith._arrays import Floats, Indices
from oddsmith._kernels.compiler import inlined, kernel, vector_kernel

_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_LEAST = -600.0
"""A smaller log share becomes 0, which keeps products with it clear of the slow subnormal numbers."""


@kernel
def normalise(scores: Floats, exponentiate: bool, log_totals: Floats) -> None:
    """Replace each row by its probabilities, or their logarithms, and write its log-sum-exp.

    A row whose scores are all -inf is left alone, with a log total of -inf.
    """
    for i in range(scores.shape[0]):
        top, total = -np.inf, 0.0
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
        scale, log_total = 1.0 / total, np.log(total)
        for k in range(scores.shape[1]):
            scores[i, k] = scores[i, k] * scale if exponentiate else scores[i, k] - log_total
        log_totals[i] += log_total


@inlined
def _exponentiate(values: Floats, bits: Indices) -> None:
    """exp(x) = 2^n * exp(x - n ln 2) for x <= 0, written out since the library's does not vectorise."""
    for i in range(len(values)):
        x = values[i] if values[i] > _LEAST else _LEAST
        n = np.floor(x * (1 / math.log(2)) + 0.5)
        rest, total = x - n * math.log(2), 0.0
        for coefficient in _TAYLOR:
            total = total * rest + coefficient
        bits[i] = (np.int64(np.int32(n)) + 1023) << 52
        values[i] = total if x > _LEAST else 0.0
    scales = bits.view(np.float64)
    for i in range(len(values)):
        values[i] *= scales[i]


@vector_kernel
def share_out(scores: Floats, weights: Floats, log_totals: Floats) -> None:
    """Split each row's weight in proportion to exp(scores), in place, and write the row's log-sum-exp.

    A row whose scores are all -inf gets zeros, and a log total of -inf.
    """
    width = scores.shape[1]
    size = max(1, 2048 // width)
    bits = np.empty(size * width, np.int64)
    for first in range(0, scores.shape[0], size):
        tile, tops, own = scores[first : first + size], log_totals[first : first + size], weights[first : first + size]
        for i in range(len(tile)):
            top = tile[i, 0]
            for k in range(1, width):
                top = tile[i, k] if tile[i, k] > top else top
            tops[i] = top
            for k in range(width):
                tile[i, k] -= top
        _exponentiate(tile.reshape(-1), bits)
        for i in range(len(tile)):
            total = 0.0
            for k in range(width):
                total += tile[i, k]
            scale = own[i] / total if total > 0 else 0.0
            for k in range(width):
                tile[i, k] *= scale
            tops[i] += np.log(total)
