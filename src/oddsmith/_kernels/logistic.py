"""The loss and gradient of logistic regression.

Scores are (n, C). With two classes C is 1, and the score is that of the second class against the first.
"""

import numpy as np

from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._kernels.compiler import kernel, vector_kernel
from oddsmith._kernels.simd import SIMD_WIDTH, address, exp, load, store

_TILE_ROWS = 96
_FEWEST_TILE_ROWS = 32
_SMALL_PRODUCT = 1200
"""OpenBLAS makes a product with up to this many cells without copying its factors, which saves a third of the time."""


@vector_kernel
def add_product(indptr: Indices, indices: Codes, values: Floats, table: Floats, out: Floats) -> None:
    """Add some rows of a CSR matrix times a table to `out`."""
    width = table.shape[1]
    for i in range(len(out)):
        if width == 1:
            total = 0.0
            for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                total += values[entry] * table[np.uint32(indices[entry]), 0]
            out[i, 0] += total
        else:
            for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                j, value = np.uint32(indices[entry]), values[entry]
                for k in range(width):
                    out[i, k] += value * table[j, k]


@kernel
def clip_to_ranges(values: Floats, owners: Indices, lows: Floats, highs: Floats, fills: Floats, out: Floats) -> None:
    """Feature f is column owners[f] clipped to its range, or its fill if missing; with a NaN range, whether missing."""
    for i in range(len(values)):
        for f in range(len(owners)):
            out[i, f] = values[i, np.uint64(owners[f])]
        for f in range(len(owners)):
            x, low, high, fill = out[i, f], lows[f], highs[f], fills[f]
            clipped = low if x < low else x
            clipped = high if clipped > high else clipped
            out[i, f] = (clipped if x == x else fill) if low == low else (0.0 if x == x else 1.0)


@vector_kernel
def add_dense(dense: Floats, centres: Floats, slopes: Floats, scores: Floats) -> None:
    """Add (dense - centres) @ slopes.T to the scores."""
    for i in range(len(dense)):
        for k in range(len(slopes)):
            total = 0.0
            for j in range(len(centres)):
                total += (dense[i, j] - centres[j]) * slopes[k, j]
            scores[i, k] += total


@vector_kernel
def loss_and_residuals(
    dense: Floats, centres: Floats, slopes: Floats, labels: Codes, weights: Floats, scores: Floats, gradient: Floats
) -> float:
    """For two classes: do `add_dense`, turn the scores into residuals, and return the loss, all in one pass.

    A residual is weight * (probability - label). `gradient` is (C, 1 + d), and gains that of the intercepts and slopes.
    """
    loss = 0.0
    row = np.empty(len(centres))
    for i in range(len(dense)):
        if weights[i] == 0:
            scores[i, 0] = 0.0
            continue
        score = scores[i, 0]
        for j in range(len(row)):
            row[j] = dense[i, j] - centres[j]
            score += row[j] * slopes[0, j]
        margin = score if labels[i] else -score
        small = np.exp(-abs(margin))
        wrong = weights[i] * (small if margin > 0 else 1.0) / (1 + small)
        residual = -wrong if labels[i] else wrong
        loss += weights[i] * (np.log1p(small) + max(-margin, 0.0))
        scores[i, 0] = residual
        gradient[0, 0] += residual
        for j in range(len(row)):
            gradient[0, j + 1] += residual * row[j]
    return loss


@vector_kernel
def tiled_loss_and_residuals(
    dense: Floats, centres: Floats, slopes: Floats, labels: Codes, weights: Floats, scores: Floats, gradient: Floats
) -> float:
    """Do as `loss_and_residuals` does for more classes, by matrix products on tiles of rows.

    A tile's scores are (K, rows), so that the loops over them are long whatever K is.
    """
    n_classes = len(slopes)
    size = _SMALL_PRODUCT // n_classes // 8 * 8
    size = size if _FEWEST_TILE_ROWS <= size < _TILE_ROWS else _TILE_ROWS
    tile = np.zeros((size, len(centres)))
    rows = np.empty(size, np.uint64)
    own = np.zeros((n_classes, size))
    sums = np.zeros(slopes.shape)
    tops = np.empty(size)
    gaps = np.empty(size)
    others = np.empty(size)
    factors = np.empty(size)
    loss = 0.0
    count = 0
    for i in range(len(dense)):
        if weights[i] == 0:
            for k in range(n_classes):
                scores[i, k] = 0.0
        else:
            for j in range(len(centres)):
                tile[count, j] = dense[i, j] - centres[j]
            rows[count] = i
            count += 1
        if count < size and (count == 0 or i < len(dense) - 1):
            continue

        if len(centres):
            np.dot(slopes, tile.T, own)
        for r in range(count):
            for k in range(n_classes):
                own[k, r] = scores[rows[r], k] + (own[k, r] if len(centres) else 0.0)
        for r in range(size):
            tops[r] = -np.inf
            others[r] = 0.0
            factors[r] = 0.0
        for k in range(n_classes):
            for r in range(size):
                tops[r] = own[k, r] if own[k, r] > tops[r] else tops[r]
        for r in range(count):
            gaps[r] = own[labels[rows[r]], r] - tops[r]
        for k in range(n_classes):
            for r in range(size):
                own[k, r] -= tops[r]
        for at in range(0, own.size, SIMD_WIDTH):
            store(address(own), at, exp(load(address(own), at)))

        # Summing the other classes keeps the digits that 1 - p would lose.
        for r in range(count):
            factors[r] = own[labels[rows[r]], r]
            own[labels[rows[r]], r] = 0.0
        for k in range(n_classes):
            for r in range(size):
                others[r] += own[k, r]
        for r in range(count):
            total = others[r] + factors[r]
            loss += weights[rows[r]] * (np.log1p(others[r]) if gaps[r] == 0 else np.log(total) - gaps[r])
            own[labels[rows[r]], r] = -others[r]
            factors[r] = weights[rows[r]] / total
        for k in range(n_classes):
            total = 0.0
            for r in range(size):
                own[k, r] = own[k, r] * factors[r] if r < count else 0.0
                total += own[k, r]
            gradient[k, 0] += total
        for r in range(count):
            for k in range(n_classes):
                scores[rows[r], k] = own[k, r]
        if len(centres):
            np.dot(own, tile, sums)
        for k in range(n_classes):
            for j in range(len(centres)):
                gradient[k, j + 1] += sums[k, j]
        count = 0
    return loss


@vector_kernel
def add_ridge(weights: Floats, l2_strengths: Floats, units: Floats, gradient: Floats) -> float:
    """Return sum(l2_strengths * weights^2); add its gradient, and then multiply each row of it by its unit."""
    penalty = 0.0
    for j in range(len(weights)):
        for k in range(weights.shape[1]):
            pull = l2_strengths[j] * weights[j, k]
            penalty += pull * weights[j, k]
            gradient[j, k] = (gradient[j, k] + 2 * pull) * units[j]
    return penalty


@vector_kernel
def add_gram(indptr: Indices, indices: Codes, values: Floats, weights: Floats, out: Floats) -> None:
    """Add the weighted outer products of CSR rows to `out`, for S + S.T to complete."""
    for i in range(len(weights)):
        for first in range(indptr[i], indptr[i + 1]):
            j, share = np.uint32(indices[first]), weights[i] * values[first]
            out[j, j] += share * values[first] / 2
            for second in range(np.uint64(first + 1), np.uint64(indptr[i + 1])):
                out[j, np.uint32(indices[second])] += share * values[second]
