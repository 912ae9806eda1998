"""Moments and log densities of independent Gaussian columns. NaN is missing."""

from typing import Any

import numpy as np

from oddsmith._base.arrays import Codes, Floats
from oddsmith._kernels.compiler import inlined, kernel, vector_kernel
from oddsmith._kernels.simd import (
    SIMD_WIDTH,
    add,
    address,
    advance,
    broadcast,
    horizontal_sum,
    load,
    multiply,
    multiply_add,
    prefetch,
    store,
    transpose,
)

_LINE = 8
"""The numbers in a line of the cache."""
_AHEAD = 512
"""How many numbers ahead to fetch: a page, at whose end the processor's own fetching stops."""
_SPARE = 8
"""Lines of a tile that lay a power of two apart would compete for the same sets of the cache."""


@vector_kernel
def count_infinite(values: Floats) -> int:
    """Four parts are read side by side, since one stream alone leaves much of the memory's bandwidth unused."""
    size = len(values) // 4
    a, b, c, d = values[:size], values[size : 2 * size], values[2 * size : 3 * size], values[3 * size :]
    count = 0
    for i in range(size):
        count += (abs(a[i]) == np.inf) + (abs(b[i]) == np.inf) + (abs(c[i]) == np.inf) + (abs(d[i]) == np.inf)
    for i in range(size, len(d)):
        count += abs(d[i]) == np.inf
    return count


@inlined
def _weighted_gaps(values: Floats, responsibilities: Floats, count: int, origin: float) -> tuple[float, float]:
    """Return the weighted sums of the gaps from the origin, and of their squares."""
    first, second = 0.0, 0.0
    for i in range(count):
        gap = values[i] - origin
        weighted = responsibilities[i] * gap
        first += weighted
        second += weighted * gap
    return first, second


@inlined
def _is_complete(row: Any, width: int) -> bool:
    """A sum that overflows both ways is NaN too, which only sends the row the slower way."""
    sums = broadcast(0.0)
    for j in range(0, width - SIMD_WIDTH + 1, SIMD_WIDTH):
        sums = add(sums, load(row, j))
    total = horizontal_sum(sums)
    for j in range(width - width % SIMD_WIDTH, width):
        total += row[j]
    return total == total


@inlined
def _add_complete_row(row: Any, width: int, before: float, part: float, mean: Any, scatter: Any) -> None:
    """Welford's update where every column has the weight `before`, and the row is `part` of the new weight."""
    for j in range(0, width - SIMD_WIDTH + 1, SIMD_WIDTH):
        centre = load(mean, j)
        gaps = multiply_add(centre, broadcast(-1.0), load(row, j))
        store(mean, j, add(centre, multiply(broadcast(part), gaps)))
        store(scatter, j, add(load(scatter, j), multiply(multiply(broadcast(before * part), gaps), gaps)))
    for j in range(width - width % SIMD_WIDTH, width):
        gap = row[j] - mean[j]
        mean[j] += part * gap
        scatter[j] += before * part * gap * gap


@kernel
def add_moments(
    values: Floats, groups: Codes, responsibilities: Floats, weight: Floats, mean: Floats, scatter: Floats
) -> None:
    """Welford's update of (K, d) moments, from zeros: row i counts `responsibilities[i, m]` times in `groups[i, m]`.

    Until a group meets a missing cell its columns have one weight, `common`, and a row needs only one division.
    """
    width = values.shape[1]
    common = np.zeros(len(weight))
    for i in range(values.shape[0]):
        for j in range(0, width, _LINE):
            prefetch(values, i * width + j + _AHEAD)
        row = advance(address(values), i * width)
        is_complete = _is_complete(row, width)
        for m in range(groups.shape[1]):
            k, share = int(groups[i, m]), responsibilities[i, m]
            if share > 0 and is_complete and common[k] >= 0:
                means, scatters = advance(address(mean), k * width), advance(address(scatter), k * width)
                _add_complete_row(row, width, common[k], share / (common[k] + share), means, scatters)
                common[k] += share
            elif share > 0:
                if common[k] >= 0:
                    for j in range(width):
                        weight[k, j] = common[k]
                    common[k] = -1.0
                for j in range(values.shape[1]):
                    x, before, centre = values[i, j], weight[k, j], mean[k, j]
                    added = share if x == x else 0.0
                    gap = x - centre if x == x else 0.0
                    part = added / (before + share)
                    weight[k, j] = before + added
                    mean[k, j] = centre + part * gap
                    scatter[k, j] += before * part * gap * gap
    for k in range(len(common)):
        if common[k] >= 0:
            for j in range(width):
                weight[k, j] = common[k]


@vector_kernel
def add_soft_moments(values: Floats, responsibilities: Floats, weight: Floats, mean: Floats, scatter: Floats) -> None:
    """The same for (n, K) responsibilities: each transposed tile is summed apart, and merged by Chan's formula."""
    size = 256
    columns, by_group = np.empty((values.shape[1], size + _SPARE)), np.empty((responsibilities.shape[1], size + _SPARE))
    masked, seen, totals = np.empty(size), np.empty(size), np.empty(responsibilities.shape[1])
    for first in range(0, values.shape[0], size):
        count = min(size, values.shape[0] - first)
        transpose(values[first : first + count], count, len(columns), columns)
        transpose(responsibilities[first : first + count], count, len(by_group), by_group)
        for k in range(responsibilities.shape[1]):
            added = 0.0
            for i in range(count):
                added += by_group[k, i]
            totals[k] = added
        for j in range(values.shape[1]):
            x, n_seen = columns[j], 0.0
            for i in range(count):
                seen[i] = 1.0 if x[i] == x[i] else 0.0
                x[i] = x[i] if x[i] == x[i] else 0.0
                n_seen += seen[i]
            for k in range(responsibilities.shape[1]):
                own, added = by_group[k], totals[k]
                if n_seen < count:
                    added = 0.0
                    for i in range(count):
                        masked[i] = own[i] * seen[i]
                        added += masked[i]
                    own = masked
                if added > 0:
                    # Measuring from a value that counts keeps a constant column's mean exact.
                    before = weight[k, j]
                    origin = mean[k, j] if before > 1e-3 * added else x[own[:count].argmax()]
                    offset, squares = _weighted_gaps(x, own, count, origin)
                    centre, excess = origin + offset / added, offset * (offset / added)
                    if excess > 0.5 * squares:
                        # The origin was far off, and taking the excess from the squares would cancel their digits.
                        squares, excess = _weighted_gaps(x, own, count, centre)[1], 0.0
                    gap, part = centre - mean[k, j], added / (before + added)
                    scatter[k, j] += squares - excess + before * part * gap * gap
                    mean[k, j] = mean[k, j] + part * gap if part < 0.5 else centre - before / (before + added) * gap
                    weight[k, j] += added


@vector_kernel
def add_log_density(values: Floats, mean: Floats, curvature: Floats, peak: Floats, out: Floats) -> None:
    """out[i, k] += the sum over observed j of peak[k, j] - curvature[k, j] * (values[i, j] - mean[k, j])^2."""
    size = 128
    columns = np.empty((values.shape[1], size + _SPARE))
    total = np.empty(size)
    # Rows are transposed in small tiles, so that the inner loop is long and contiguous whatever d and K are.
    for first in range(0, values.shape[0], size):
        count = min(size, values.shape[0] - first)
        transpose(values[first : first + count], count, len(columns), columns)
        gaps = False
        for j in range(len(columns)):
            for i in range(count):
                gaps |= columns[j, i] != columns[j, i]
        for k in range(mean.shape[0]):
            for i in range(count):
                total[i] = 0.0
            j = 0
            while not gaps and j + 4 <= values.shape[1]:
                top = peak[k, j] + peak[k, j + 1] + peak[k, j + 2] + peak[k, j + 3]
                m0, m1, m2, m3 = mean[k, j], mean[k, j + 1], mean[k, j + 2], mean[k, j + 3]
                c0, c1, c2, c3 = curvature[k, j], curvature[k, j + 1], curvature[k, j + 2], curvature[k, j + 3]
                x0, x1, x2, x3 = columns[j], columns[j + 1], columns[j + 2], columns[j + 3]
                for i in range(count):
                    a, b, c, d = x0[i] - m0, x1[i] - m1, x2[i] - m2, x3[i] - m3
                    total[i] += top - c0 * a * a - c1 * b * b - c2 * c * c - c3 * d * d
                j += 4
            while j < values.shape[1]:
                top, m0, c0, x0 = peak[k, j], mean[k, j], curvature[k, j], columns[j]
                for i in range(count):
                    a = x0[i] - m0
                    total[i] += top - c0 * a * a if a == a else 0.0
                j += 1
            for i in range(count):
                out[first + i, k] += total[i]
