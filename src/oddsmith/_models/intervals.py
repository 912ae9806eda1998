"""Credible intervals of class probabilities, from the cumulants of the class scores."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from oddsmith._arrays import Floats
from oddsmith._parallel import blocks, map_ordered
from oddsmith._statistics.moments import ratio

_DRAWS = 1024
_MOST_SKEW = 3.0


@cache
def standard_draws(dimensions: int) -> Floats:
    """Return (dimensions, draws) evenly spread standard normal points, the same for every row and every call."""
    return ndtri(qmc.Sobol(dimensions, seed=0).random(_DRAWS).clip(1e-9, 1 - 1e-9)).T.copy()


def independent_scores(cumulants: Floats) -> Floats:
    """Return (n, K, draws) scores with these (3, n, K) cumulants, by the Wilson-Hilferty cube of a normal."""
    mean, variance, third = cumulants[..., None]
    spread = np.sqrt(np.maximum(variance, 0.0))
    bend = ratio(third, spread**3).clip(-_MOST_SKEW, _MOST_SKEW) / 6
    shifted = standard_draws(mean.shape[1]) - bend
    bent = bend * shifted
    return mean + spread * shifted * (1 + bent * (1 + bent / 3))


def intervals(probabilities: Floats, draw: Callable[[slice], Floats], level: float, width: int) -> Floats:
    """Return (n, K, 2) equal-tailed intervals, stretched if need be to hold the predicted probability.

    `draw` gives the drawn scores of some rows, and needs about `width` numbers for each class of a row.
    """
    out = np.empty((*probabilities.shape, 2))
    ranks = [int((1 - level) / 2 * _DRAWS), _DRAWS - 1 - int((1 - level) / 2 * _DRAWS)]

    def block(rows: slice) -> None:
        scores = draw(rows)
        shares = np.exp(scores - np.maximum(scores.max(axis=1, keepdims=True), -1e300))
        shares = ratio(shares, shares.sum(axis=1, keepdims=True))
        shares.sort(axis=2)
        out[rows] = shares[:, :, ranks]

    map_ordered(block, blocks(len(out), (1 << 20) // (probabilities.shape[1] * max(_DRAWS, 8 * width))))
    np.minimum(out[:, :, 0], probabilities, out=out[:, :, 0])
    np.maximum(out[:, :, 1], probabilities, out=out[:, :, 1])
    return out
