"""The scores of a CRF's tags as sparse sums of weights, and the gradient of those sums.

Token t has the entries `borders[t]:borders[t + 1]` of `attributes`, in which -1 is unknown, and of `values`, which is
empty if all are 1. Attribute a has the run `runs[a]:runs[a + 1]` of the weights, and of `tags`, which rise within it.
A full run, with all K tags, is read in whole registers, so SIMD_WIDTH - 1 further numbers must follow the last run.

Training scores the same tokens many times, so it precomputes their `WeightIndices`. Token t then reads the full runs
that begin at `starts[borders[t]:borders[t + 1]]`. Other runs are taken apart: the weight `places[i]` goes to the flat
score `cells[i]`. `factors` and `scales` are the values that multiply the two kinds, or empty if all are 1. No loop then
has a length that depends on an attribute, which makes it three times as fast. These scores are in the lattice's layout,
with each token's row padded to W, a whole number of registers. A full run may be padded likewise.
"""

from typing import Any

import numpy as np

from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._kernels.compiler import inlined, kernel
from oddsmith._kernels.simd import SIMD_WIDTH, address, advance, broadcast, load, multiply_add, prefetch, store

_U = np.uint64
_AHEAD = 12
_PANEL = 6 * SIMD_WIDTH
"""The tags whose scores are summed together, in registers."""
WeightIndices = tuple[Indices, Codes, Floats, Codes, Codes, Floats]


@inlined
def _widest(borders: Indices) -> int:
    widest = 0
    for t in range(len(borders) - 1):
        widest = max(widest, borders[t + 1] - borders[t])
    return widest


@kernel
def score_tokens(
    borders: Indices,
    attributes: Codes,
    values: Floats,
    runs: Indices,
    tags: Codes,
    weights: Floats,
    size: int,
    out: Floats,
) -> None:
    """Write the flat (T, size) scores. `out` has SIMD_WIDTH spare numbers."""
    room = _widest(borders) + 1
    full = np.empty(room, np.int64)
    short = np.empty(room, np.int64)
    factors = np.empty(room)
    source = address(weights)
    target = address(out)
    valued = len(values) > 0
    for t in range(len(borders) - 1):
        n_full = n_short = 0
        for e in range(borders[t], borders[t + 1]):
            a = attributes[_U(e)]
            if a >= 0:
                # Both lists get the entry and one keeps it, because a branch here could not be predicted.
                is_full = runs[_U(a + 1)] - runs[_U(a)] == size
                full[_U(n_full)] = runs[_U(a)]
                factors[_U(n_full)] = values[_U(e)] if valued else 1.0
                short[_U(n_short)] = e
                n_full = n_full + is_full
                n_short = n_short + (not is_full)
        for k in range(0, size, SIMD_WIDTH):
            total = broadcast(0.0)
            for i in range(n_full):
                total = multiply_add(load(source, full[i] + k), broadcast(factors[i]), total)
            store(target, t * size + k, total)
        for i in range(n_short):
            a = attributes[_U(short[i])]
            value = values[_U(short[i])] if valued else 1.0
            j = runs[_U(a)]
            end = runs[_U(a + 1)]
            while j < end:
                out[_U(t * size + tags[_U(j)])] += value * weights[_U(j)]
                j += 1


@kernel
def precompute_indices(
    edges: Indices, attributes: Codes, values: Floats, runs: Indices, tags: Codes, size: int
) -> WeightIndices:
    """Return borders, starts, factors, cells, places and scales for the tokens whose entries `edges` divides."""
    n_full = 0
    n_single = 0
    valued = len(values) > 0
    width = -(-size // SIMD_WIDTH) * SIMD_WIDTH
    for a in attributes[edges[0] : edges[-1]]:
        length = runs[a + 1] - runs[a] if a >= 0 else 0
        n_full = n_full + (length >= size)
        n_single = n_single + length * (length < size)
    borders = np.zeros(len(edges), np.int64)
    starts = np.empty(n_full, np.int32)
    factors = np.empty(n_full * valued)
    cells = np.empty(n_single, np.int32)
    places = np.empty(n_single, np.int32)
    scales = np.empty(n_single * valued)
    n_full = n_single = 0
    for t in range(len(edges) - 1):
        for e in range(edges[t], edges[t + 1]):
            a = attributes[e]
            if a >= 0 and runs[a + 1] - runs[a] >= size:
                starts[n_full] = runs[a]
                if valued:
                    factors[n_full] = values[e]
                n_full += 1
            elif a >= 0:
                for j in range(runs[a], runs[a + 1]):
                    cells[n_single] = t * width + tags[j]
                    places[n_single] = j
                    if valued:
                        scales[n_single] = values[e]
                    n_single += 1
        borders[t + 1] = n_full
    return borders, starts, factors, cells, places, scales


@inlined
def _fetch_ahead(numbers: Floats, starts: Codes, i: int, k: int) -> None:
    """Start to read the panel of a later run. Most are not in the cache, and tokens are too short to hide the wait."""
    first = starts[_U(min(i + _AHEAD, len(starts) - 1))] + k
    prefetch(numbers, first)
    prefetch(numbers, first + 8)
    prefetch(numbers, first + 16)


@inlined
def _plus(total: Any, run: Any, at: int, factor: Any, length: int) -> Any:
    """Add a register of a run, times a factor, unless the run ends before it."""
    return multiply_add(load(run, at), factor, total) if at < length else total


@kernel
def gather_scores(
    borders: Indices,
    starts: Codes,
    factors: Floats,
    cells: Codes,
    places: Codes,
    scales: Floats,
    weights: Floats,
    out: Floats,
) -> None:
    """Write the (T, W) scores, with arbitrary numbers in the padding."""
    source = address(weights)
    target = address(out)
    width = out.shape[1]
    valued = len(factors) > 0
    for k in range(0, width, _PANEL):
        left = width - k
        for t in range(len(borders) - 1):
            a = b = c = d = e = f = broadcast(0.0)
            for i in range(borders[t], borders[t + 1]):
                _fetch_ahead(weights, starts, i, k)
                run = advance(source, starts[_U(i)] + k)
                factor = broadcast(factors[_U(i)] if valued else 1.0)
                a = _plus(a, run, 0, factor, left)
                b = _plus(b, run, 4, factor, left)
                c = _plus(c, run, 8, factor, left)
                d = _plus(d, run, 12, factor, left)
                e = _plus(e, run, 16, factor, left)
                f = _plus(f, run, 20, factor, left)
            row = advance(target, t * width + k)
            for j, total in ((0, a), (4, b), (8, c), (12, d), (16, e), (20, f)):
                if j < left:
                    store(row, j, total)
    flat = out.reshape(-1)
    for i in range(len(cells)):
        flat[_U(cells[i])] += weights[_U(places[i])] * (scales[i] if len(scales) else 1.0)


@inlined
def _add(errors: Any, run: Any, at: int, factor: Any, length: int) -> None:
    """Add a register, times a factor, to a run, unless the run ends before it."""
    if at < length:
        store(run, at, multiply_add(errors, factor, load(run, at)))


@kernel
def scatter_errors(
    borders: Indices,
    starts: Codes,
    factors: Floats,
    cells: Codes,
    places: Codes,
    scales: Floats,
    errors: Floats,
    gradient: Floats,
) -> None:
    """Add the (T, W) errors, whose padding is 0, to the weights that made the scores."""
    source = address(errors)
    target = address(gradient)
    width = errors.shape[1]
    valued = len(factors) > 0
    for k in range(0, width, _PANEL):
        left = width - k
        for t in range(len(borders) - 1):
            row = advance(source, t * width + k)
            a = load(row, 0)
            b = load(row, min(4, left - 4))
            c = load(row, min(8, left - 4))
            d = load(row, min(12, left - 4))
            e = load(row, min(16, left - 4))
            f = load(row, min(20, left - 4))
            for i in range(borders[t], borders[t + 1]):
                _fetch_ahead(gradient, starts, i, k)
                run = advance(target, starts[_U(i)] + k)
                factor = broadcast(factors[_U(i)] if valued else 1.0)
                _add(a, run, 0, factor, left)
                _add(b, run, 4, factor, left)
                _add(c, run, 8, factor, left)
                _add(d, run, 12, factor, left)
                _add(e, run, 16, factor, left)
                _add(f, run, 20, factor, left)
    flat = errors.reshape(-1)
    for i in range(len(cells)):
        gradient[_U(places[i])] += flat[_U(cells[i])] * (scales[i] if len(scales) else 1.0)
