"""Scoring sparse rows of terms against a sparse table of counts by group."""

import math

import numpy as np

from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._kernels.compiler import inlined, kernel
from oddsmith._kernels.simd import SIMD_WIDTH, add, address, advance, broadcast, load, multiply, prefetch, store

_U = np.uint64
_AHEAD = 16
PLUG_IN, PREDICTIVE, COMPLEMENT = range(3)


@kernel
def add_sparse_product(
    indptr: Indices,
    terms: Codes,
    values: Floats,
    table_indptr: Indices,
    groups: Codes,
    table: Floats,
    dense_line: Codes,
    dense: Floats,
    out: Floats,
) -> None:
    """out += (sparse rows) @ (sparse table). Unless `dense_line[term]` is -1, it is the term's line in `dense` too.

    No product is fused with its sum, so that all the groups round alike and a tie stays one.
    """
    width = out.shape[1]
    for i in range(len(indptr) - 1):
        sums = advance(address(out), i * width)
        for entry in range(indptr[i], indptr[i + 1]):
            if entry + _AHEAD < len(terms):
                prefetch(dense_line, terms[_U(entry + _AHEAD)])
                prefetch(table_indptr, terms[_U(entry + _AHEAD)])
                soon = _U(terms[_U(entry + _AHEAD // 2)])
                first = table_indptr[soon] * (dense_line[soon] < 0)
                prefetch(groups, first)
                prefetch(table, first)
                prefetch(dense, dense_line[soon] * width)
                prefetch(dense, dense_line[soon] * width + width // 2)
                prefetch(dense, dense_line[soon] * width + width - 1)
            term, value = _U(terms[_U(entry)]), values[_U(entry)]
            if dense_line[term] >= 0:
                line = advance(address(dense), dense_line[term] * width)
                for k in range(0, width - SIMD_WIDTH + 1, SIMD_WIDTH):
                    store(sums, k, add(load(sums, k), multiply(broadcast(value), load(line, k))))
                for k in range(width - width % SIMD_WIDTH, width):
                    sums[k] += value * line[k]
            else:
                for at in range(table_indptr[term], table_indptr[term + _U(1)]):
                    out[i, _U(groups[_U(at)])] += value * table[_U(at)]


@inlined
def _predictive_gain(count: float, alpha: float, repeats: float) -> float:
    """What a term's `count` adds to the Dirichlet-multinomial log probability of `repeats` more occurrences."""
    seen = math.lgamma(count + alpha + repeats) - math.lgamma(count + alpha)
    return seen - math.lgamma(alpha + repeats) + math.lgamma(alpha)


@kernel
def add_dirichlet_multinomial(
    indptr: Indices,
    terms: Codes,
    values: Floats,
    factors: Floats,
    table_indptr: Indices,
    groups: Codes,
    counts: Floats,
    gains: Floats,
    alpha: float,
    out: Floats,
) -> None:
    """Add each entry's factor times its predictive gain, which for a single occurrence is in `gains`."""
    for i in range(len(indptr) - 1):
        for entry in range(indptr[i], indptr[i + 1]):
            if factors[entry] != 0:
                for at in range(table_indptr[terms[entry]], table_indptr[terms[entry] + 1]):
                    gain = gains[at] if values[entry] == 1 else _predictive_gain(counts[at], alpha, values[entry])
                    out[i, groups[at]] += factors[entry] * gain


@kernel
def leave_terms_out(
    indptr: Indices,
    terms: Codes,
    values: Floats,
    own: Codes,
    left_out: Floats,
    table_indptr: Indices,
    groups: Codes,
    counts: Floats,
    gains: Floats,
    totals: Floats,
    kinds: Codes,
    least: float,
    alpha: float,
    scoring: int,
    scores: Floats,
    lengths: Floats,
    removed: Floats,
    vanished: Floats,
) -> None:
    """Score each row's terms with `left_out[i]` of the row taken from its own group.

    `gains` is log(1 + counts / alpha). A term whose total falls below `least` leaves the vocabulary: it is counted in
    `vanished[i]`, and its counts in `removed[i]` (n, K). The others add to `scores` (n, kinds, K) and `lengths`.
    """
    for i in range(len(indptr) - 1):
        for entry in range(indptr[i], indptr[i + 1]):
            if entry + _AHEAD < len(terms):
                later, soon = terms[_U(entry + _AHEAD)], table_indptr[_U(terms[_U(entry + _AHEAD // 2)])]
                prefetch(table_indptr, later)
                prefetch(totals, later)
                prefetch(kinds, later)
                prefetch(groups, soon)
                prefetch(counts, soon)
                prefetch(gains, soon)
            term, value = _U(terms[entry]), values[entry]
            if totals[term] < least:
                continue
            taken, kind = left_out[i] * value, _U(kinds[term])
            first, last = table_indptr[term], table_indptr[term + _U(1)]
            if totals[term] - taken < least:
                vanished[i] += 1
                for at in range(first, last):
                    removed[i, groups[at]] += counts[at]
                continue
            lengths[i, kind] += value
            removed[i, own[i]] += taken
            if scoring == PLUG_IN or (scoring == PREDICTIVE and value == 1):
                mine, count = own[i], 0.0
                for at in range(first, last):
                    k = groups[_U(at)]
                    scores[i, kind, _U(k)] += value * gains[_U(at)] * (k != mine)
                    count += counts[_U(at)] * (k == mine)
                scores[i, kind, _U(mine)] += value * np.log(1 + max(count - taken, 0.0) / alpha)
                continue
            for at in range(first, last):
                k = groups[_U(at)]
                count = counts[_U(at)] if k != own[i] else max(counts[_U(at)] - taken, 0.0)
                if scoring == COMPLEMENT:
                    total = totals[term] - taken
                    scores[i, kind, _U(k)] += value * np.log((total + alpha) / (max(total - count, 0.0) + alpha))
                else:
                    scores[i, kind, _U(k)] += _predictive_gain(count, alpha, value)


@kernel
def join_columns(
    indptr: Indices,
    groups: Codes,
    counts: Floats,
    new_group: Codes,
    out_indptr: Indices,
    out_groups: Codes,
    out: Floats,
) -> None:
    """Renumber the columns of a table by `new_group` (-1 drops one), and add up neighbours that become the same.

    Nothing branches on an entry, since that could not be predicted.
    """
    size = 0
    out_indptr[0] = 0
    for term in range(len(indptr) - 1):
        last = -1
        for at in range(indptr[term], indptr[term + 1]):
            k = new_group[_U(groups[_U(at)])]
            out_groups[_U(size)] = k
            out[_U(size)] = 0.0
            size += (k >= 0) & (k != last)
            out[_U(size - (k >= 0))] += counts[_U(at)]
            last = k if k >= 0 else last
        out_indptr[term + 1] = size


@kernel
def count_by_group(
    indptr: Indices,
    terms: Codes,
    values: Floats,
    order: Indices,
    groups: Codes,
    weights: Floats,
    line: Floats,
    sizes: Indices,
    out_terms: Codes,
    out_counts: Floats,
) -> None:
    """Sum sparse rows into a (V, K) table, a group at a time, and write each group's number of entries in `sizes`.

    Row `order[m]` counts `weights[m]` times in `groups[m]`, and the groups ascend. `line` is V zeros to work in. A
    term whose sum passes through 0 is listed again, with a count of 0.
    """
    first = size = 0
    for m in range(len(order)):
        weight = weights[m]
        if weight != 0:
            for entry in range(indptr[order[m]], indptr[order[m] + 1]):
                term = terms[_U(entry)]
                before = line[_U(term)]
                out_terms[_U(size)] = term
                size += before == 0
                line[_U(term)] = before + weight * values[_U(entry)]
        if size > first and (m + 1 == len(order) or groups[m + 1] != groups[m]):
            for at in range(first, size):
                out_counts[_U(at)] = line[_U(out_terms[_U(at)])]
                line[_U(out_terms[_U(at)])] = 0.0
            sizes[groups[m]] = size - first
            first = size
