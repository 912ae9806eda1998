"""Forward-backward in scaled arithmetic, with a test of whether underflow affected the result.

Rows are padded with zeros to a width W that is a multiple of four. No positive number may fall below `FLOOR`, so a
zero is a true zero and the sum over paths can only come out too large. The excess is the mass that the floor added
times the backward value where it was added. The backward pass bounds it, and marks the sequence unsafe if it matters.
"""

import math
from typing import Any

import numpy as np

from oddsmith._base.arrays import Codes, Flags, Floats, Indices
from oddsmith._kernels.compiler import inlined, kernel
from oddsmith._kernels.simd import (
    add,
    address,
    advance,
    as_exponent,
    broadcast,
    broadcast_lane,
    horizontal_sum,
    load,
    maximum,
    multiply,
    multiply_add,
    store,
    where_greater,
)

FLOOR = 1e-90
"""A product of three such numbers does not underflow."""
PENDING = 32
"""How many steps are gathered before their transitions are counted, as one product of matrices."""

_LOG_FLOOR = math.log(FLOOR)
_DRIFT = 1e8
"""How far a forward row's sum may drift from 1 before it is rescaled."""
_LARGEST_BACKWARD = 1e60
"""Below this the floor adds less than FLOOR * _DRIFT * 1e60 = 1e-22 of the total at each step."""
_NEGLIGIBLE = 1e-120
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ROUNDER = 1.5 * 2.0**52 + 1023
"""Adding this leaves a rounded number, plus the exponent's bias, in the lowest bits."""


@kernel
def exponentiate(scores: Floats, table: Floats, tops: Floats) -> None:
    """Write each row's largest score, and exp(score - largest); below the floor, that negative difference itself.

    If the (T, K) `scores` have no rows, they are in the first K columns of the table already.
    """
    n_states = scores.shape[1]
    width = table.shape[1]
    out = address(table)
    infinity = broadcast(np.inf)
    for first in range(0, len(table), 64):
        last = min(first + 64, len(table))
        for t in range(first, min(last, len(scores))):
            for k in range(n_states):
                out[t * width + k] = scores[t, k]
        for k in range(n_states, width):
            for t in range(first, last):
                out[t * width + k] = -np.inf
        for t in range(first, last):
            row = advance(out, t * width)
            largest = broadcast(-np.inf)
            for k in range(0, width, 4):
                # NaN counts as infinity.
                largest = maximum(where_greater(infinity, load(row, k), load(row, k), infinity), largest)
            low = maximum(broadcast_lane(largest, 0), broadcast_lane(largest, 1))
            largest = maximum(low, maximum(broadcast_lane(largest, 2), broadcast_lane(largest, 3)))
            top = horizontal_sum(multiply(largest, broadcast(0.25)))
            tops[t] = top if top < np.inf else np.nan
            for k in range(0, width, 4):
                store(row, k, multiply_add(largest, broadcast(-1.0), load(row, k)))
        for at in range(first * width, last * width, 4):
            gap = load(out, at)
            rounded = multiply_add(gap, broadcast(1 / math.log(2)), broadcast(_ROUNDER))
            rest = multiply_add(add(rounded, broadcast(-_ROUNDER)), broadcast(-math.log(2)), gap)
            series = broadcast(0.0)
            for coefficient in _TAYLOR:
                series = multiply_add(series, rest, broadcast(coefficient))
            small = where_greater(gap, broadcast(-np.inf), gap, broadcast(0.0))
            store(out, at, where_greater(gap, broadcast(_LOG_FLOOR), multiply(series, as_exponent(rounded)), small))


@inlined
def _twelve(factor: float, row: Any, at: int, sums: Any) -> Any:
    """Return three registers of sums, plus a factor times twelve numbers of a row."""
    x = broadcast(factor)
    a, b, c = sums
    return (
        multiply_add(x, load(row, at), a),
        multiply_add(x, load(row, at + 4), b),
        multiply_add(x, load(row, at + 8), c),
    )


@inlined
def _vector_matrix(weights: Any, count: int, matrix: Any, width: int, out: Any) -> None:
    """out = the sum over i < count of weights[i] * matrix[i], for an even count."""
    j = 0
    zero = broadcast(0.0)
    while j + 24 <= width and width - j != 32:
        low = high = odd_low = odd_high = zero, zero, zero
        row = advance(matrix, j)
        for i in range(0, count, 2):
            low = _twelve(weights[i], row, 0, low)
            high = _twelve(weights[i], row, 12, high)
            odd_low = _twelve(weights[i + 1], row, width, odd_low)
            odd_high = _twelve(weights[i + 1], row, width + 12, odd_high)
            row = advance(row, 2 * width)
        for k in range(3):
            store(out, j + 4 * k, add(low[k], odd_low[k]))
            store(out, j + 12 + 4 * k, add(high[k], odd_high[k]))
        j += 24
    while j + 16 <= width:
        a = b = c = d = e = f = g = h = zero
        for i in range(0, count, 2):
            x = broadcast(weights[i])
            row = advance(matrix, i * width + j)
            a, b = multiply_add(x, load(row, 0), a), multiply_add(x, load(row, 4), b)
            c, d = multiply_add(x, load(row, 8), c), multiply_add(x, load(row, 12), d)
            x = broadcast(weights[i + 1])
            row = advance(row, width)
            e, f = multiply_add(x, load(row, 0), e), multiply_add(x, load(row, 4), f)
            g, h = multiply_add(x, load(row, 8), g), multiply_add(x, load(row, 12), h)
        store(out, j, add(a, e))
        store(out, j + 4, add(b, f))
        store(out, j + 8, add(c, g))
        store(out, j + 12, add(d, h))
        j += 16
    while j < width:
        # Two registers take no longer than one, so a last single one is just done twice.
        other = min(j + 4, width - 4)
        a = b = e = f = zero
        i = 0
        while i < count:
            x = broadcast(weights[i])
            row = advance(matrix, i * width)
            a, b = multiply_add(x, load(row, j), a), multiply_add(x, load(row, other), b)
            x = broadcast(weights[i + 1])
            row = advance(row, width)
            e, f = multiply_add(x, load(row, j), e), multiply_add(x, load(row, other), f)
            i += 2
        store(out, j, add(a, e))
        store(out, other, add(b, f))
        j += 8


@inlined
def _vector_matrix_four(weights: Any, matrix: Any, factors: Any) -> Any:
    """The same for one register, without the trip through memory that would be most of a step's time.

    The result is times `factors`, which go into the matrix, since that need not wait for the step before.
    """
    low = multiply(broadcast_lane(weights, 0), multiply(load(matrix, 0), factors))
    high = multiply(broadcast_lane(weights, 2), multiply(load(matrix, 8), factors))
    low = multiply_add(broadcast_lane(weights, 1), multiply(load(matrix, 4), factors), low)
    high = multiply_add(broadcast_lane(weights, 3), multiply(load(matrix, 12), factors), high)
    return add(low, high)


@inlined
def _add_outer_products(sources: Any, targets: Any, count: int, width: int, out: Any) -> None:
    """out += the sum over i < count of the outer product of sources[i] and targets[i], in tiles of 4 rows by 8."""
    for k in range(0, width, 4):
        for j in range(0, width, 8):
            other = min(j + 4, width - 4)
            tile = advance(out, k * width)
            a, b = load(tile, j), load(tile, other)
            c, d = load(tile, width + j), load(tile, width + other)
            e, f = load(tile, 2 * width + j), load(tile, 2 * width + other)
            g, h = load(tile, 3 * width + j), load(tile, 3 * width + other)
            for i in range(count):
                low, high = load(targets, i * width + j), load(targets, i * width + other)
                source = advance(sources, i * width + k)
                a, b = multiply_add(broadcast(source[0]), low, a), multiply_add(broadcast(source[0]), high, b)
                c, d = multiply_add(broadcast(source[1]), low, c), multiply_add(broadcast(source[1]), high, d)
                e, f = multiply_add(broadcast(source[2]), low, e), multiply_add(broadcast(source[2]), high, f)
                g, h = multiply_add(broadcast(source[3]), low, g), multiply_add(broadcast(source[3]), high, h)
            for row, (low, high) in enumerate(((a, b), (c, d), (e, f), (g, h))):
                store(tile, row * width + j, low)
                store(tile, row * width + other, high)


@inlined
def _has_tiny(value: Any, bound: float) -> bool:
    """Return whether a number is above 0 and below the bound. The next step need not wait for a branch on this."""
    return bool(horizontal_sum(where_greater(broadcast(bound), value, value, broadcast(0.0))) > 0)


@inlined
def _emission(row: Any, j: int) -> Any:
    stored = load(row, j)
    return where_greater(broadcast(0.0), stored, broadcast(FLOOR), stored)


@kernel
def scaled_forward_backward(
    potentials: Floats,
    n_states: int,
    wide: int | None,
    table: Floats,
    tops: Floats,
    rows: Codes,
    offsets: Indices,
    weights: Floats,
    backward: bool,
    keep: bool,
    lattice: Floats,
    scales: Floats,
    scratch: Floats,
    counts: Floats,
    row_marginals: Floats,
    log_totals: Floats,
    unsafe: Flags,
) -> None:
    """Sum over the paths of each sequence that is not marked unsafe. If it marks one, the counts are invalid.

    Args:
        potentials: (2W + 2, W) transitions, their transpose, start and end, each at most 1.
        n_states: K.
        wide: W, or None for 4, which is compiled separately.
        table: (V, W) from `exponentiate`.
        tops: (V,) likewise.
        rows: (T,) each step's row of the table; if empty, step t has row t.
        offsets: (n + 1,) the borders of the sequences.
        weights: (n,) by which marginals and counts are multiplied.
        backward: Whether to go beyond the untested forward pass.
        keep: Whether `lattice` has a row for every step, and is to be left holding the marginals.
        lattice: (T, W), or (longest, W).
        scales: (longest,).
        scratch: (2 * PENDING + 1, W).
        counts: (W + 2, W) gains the expected transitions, each over its potential, then the starts and the ends.
        row_marginals: (V, W) gains the marginals by row of the table, unless it is empty.
        log_totals: (n,) receives the logarithm of each sum.
        unsafe: (n,).
    """
    width = 4 if wide is None else wide
    even = n_states + n_states % 2
    zero = broadcast(0.0)
    transitions = address(potentials)
    evidence = address(table)
    transition_counts = address(counts)
    transposed = advance(transitions, width * width)
    start = advance(transitions, 2 * width * width)
    end = advance(start, width)
    sources = address(scratch)
    targets = advance(sources, PENDING * width)
    beta = advance(sources, 2 * PENDING * width)
    pending = 0
    # With four states, the transitions are counted in registers.
    from_0 = from_1 = from_2 = from_3 = zero
    for s in range(len(offsets) - 1):
        first = offsets[s]
        length = offsets[s + 1] - offsets[s]
        log_totals[s] = 0.0
        if unsafe[s] or length == 0:
            continue
        alphas = advance(address(lattice), first * width if keep else 0)

        # alpha[t] = (alpha[t - 1] @ transitions) * emission[t] * scales[t]
        log_total = 0.0
        mass = 1.0
        alpha = alphas
        value = zero
        for t in range(length):
            row = rows[first + t] if len(rows) else first + t
            alpha = advance(alphas, t * width)
            emitted = advance(evidence, row * width)
            if t and wide is None:
                value = _vector_matrix_four(value, transitions, _emission(emitted, 0))
            elif wide is None:
                value = multiply(load(start, 0), _emission(emitted, 0))
            elif t:
                _vector_matrix(advance(alpha, -width), even, transitions, width, alpha)
            else:
                for j in range(0, width, 4):
                    store(alpha, j, load(start, j))
            sums = zero
            j = 0
            while j < width:
                if wide is not None:
                    value = multiply(load(alpha, j), _emission(emitted, j))
                if wide is not None or _has_tiny(value, FLOOR):
                    value = where_greater(value, zero, maximum(value, broadcast(FLOOR)), zero)
                store(alpha, j, value)
                sums = add(sums, value)
                j = j + 4
            mass = horizontal_sum(sums)
            scales[t] = 1.0
            log_total += tops[row]
            if not 1 / _DRIFT < mass < _DRIFT:
                if mass == 0:
                    break
                scales[t] = 1 / mass
                log_total += math.log(mass)
                for j in range(0, width, 4):
                    value = multiply(load(alpha, j), broadcast(scales[t]))
                    store(alpha, j, value)
        mass = 0.0
        for k in range(n_states):
            mass += alpha[k] * end[k]
        log_totals[s] = log_total + math.log(mass) if mass > 0 else -np.inf
        if mass == 0 and keep:
            for j in range(0, length * width, 4):
                store(alphas, j, zero)
        if mass == 0 or not backward:
            continue

        # beta[t - 1] = transitions @ (beta[t] * emission[t] * scales[t]), and the marginal is alpha[t] * beta[t].
        weight = broadcast(weights[s])
        unsafe[s] = mass * _LARGEST_BACKWARD < 1
        for k in range(width):
            beta[k] = end[k] / mass
            counts[width + 1, k] += weights[s] * alpha[k] * beta[k]
        behind = carried = load(beta, 0)
        for t in range(length - 1, -1, -1):
            row = rows[first + t] if len(rows) else first + t
            alpha = advance(alphas, t * width)
            emitted = advance(evidence, row * width)
            scale = broadcast(scales[t])
            sums = zero
            j = 0
            source = advance(sources, pending * width)
            target = advance(targets, pending * width)
            while j < width:
                reached = load(alpha, j)
                if wide is not None:
                    behind = load(beta, j)
                value = where_greater(reached, zero, behind, zero)
                sums = add(sums, value)
                carried = multiply(behind, where_greater(reached, zero, multiply(_emission(emitted, j), scale), zero))
                if wide is not None or _has_tiny(carried, _NEGLIGIBLE):
                    carried = where_greater(carried, broadcast(_NEGLIGIBLE), carried, zero)
                if wide is not None:
                    store(target, j, carried)
                marginal = multiply(multiply(reached, value), weight)
                store(alpha, j, marginal)
                if len(row_marginals):
                    row_total = advance(address(row_marginals), row * width)
                    store(row_total, j, add(load(row_total, j), marginal))
                if t:
                    store(source, j, multiply(load(alpha, j - width), weight))
                else:
                    store(
                        transition_counts, width * width + j, add(load(transition_counts, width * width + j), marginal)
                    )
                j += 4
            if not horizontal_sum(sums) * max(scales[t], 1.0) < _LARGEST_BACKWARD:
                unsafe[s] = True
                break
            if t and wide is None:
                behind = _vector_matrix_four(carried, transposed, broadcast(1.0))
                from_0 = multiply_add(broadcast(source[0]), carried, from_0)
                from_1 = multiply_add(broadcast(source[1]), carried, from_1)
                from_2 = multiply_add(broadcast(source[2]), carried, from_2)
                from_3 = multiply_add(broadcast(source[3]), carried, from_3)
            elif t:
                _vector_matrix(target, even, transposed, width, beta)
                pending += 1
            if pending == PENDING:
                _add_outer_products(sources, targets, PENDING, width, transition_counts)
                pending = 0
    if wide is None:
        for k, counted in enumerate((from_0, from_1, from_2, from_3)):
            store(transition_counts, 4 * k, add(load(transition_counts, 4 * k), counted))
    for i in range(pending):
        for k in range(n_states):
            for j in range(0, width, 4):
                moved = multiply(broadcast(sources[i * width + k]), load(targets, i * width + j))
                store(transition_counts, k * width + j, add(load(transition_counts, k * width + j), moved))


@kernel
def drop_padding(flat: Floats, width: int, n_states: int) -> None:
    """Move rows of `width` numbers together, in place, keeping the first `n_states` of each."""
    numbers = address(flat)
    for t in range(1, len(flat) // width):
        for k in range(n_states):
            numbers[t * n_states + k] = numbers[t * width + k]
