"""Counting coded cells by group, and scoring them from tables. A code of -1 is skipped."""

import math

import numpy as np

from oddsmith._arrays import Codes, Floats, Indices
from oddsmith._kernels.compiler import inlined, kernel

_U = np.uint64


@kernel
def add_counts(codes: Codes, groups: Codes, shares: Floats, counts: Floats) -> None:
    """counts[codes[i, j], groups[i, m]] += shares[i, m]."""
    for i in range(codes.shape[0]):
        for j in range(codes.shape[1]):
            if codes[i, j] >= 0:
                for m in range(groups.shape[1]):
                    counts[_U(codes[i, j]), _U(groups[i, m])] += shares[i, m]


@kernel
def add_table_rows(codes: Codes, table: Floats, out: Floats) -> None:
    """out[i] += the sum over j of table[codes[i, j]]."""
    for i in range(codes.shape[0]):
        for j in range(codes.shape[1]):
            if codes[i, j] >= 0:
                level = _U(codes[i, j])
                for k in range(table.shape[1]):
                    out[i, k] += table[level, k]


@kernel
def add_sparse_product(
    indptr: Indices, terms: Codes, values: Floats, table_indptr: Indices, groups: Codes, table: Floats, out: Floats
) -> None:
    """out += (sparse rows) @ (sparse table, with sorted groups in each line)."""
    width = out.shape[1]
    for i in range(len(indptr) - 1):
        for entry in range(indptr[i], indptr[i + 1]):
            term, value = _U(terms[_U(entry)]), values[_U(entry)]
            first, last = table_indptr[term], table_indptr[term + _U(1)]
            if last - first == width:
                for k in range(width):
                    out[i, k] += value * table[_U(first + k)]
            else:
                for at in range(first, last):
                    out[i, _U(groups[_U(at)])] += value * table[_U(at)]


@inlined
def _urn_gain(count: float, alpha: float, repeats: float) -> float:
    """What having seen a term `count` times adds to the log probability of drawing it `repeats` times from an urn."""
    seen = math.lgamma(count + alpha + repeats) - math.lgamma(count + alpha)
    return seen - math.lgamma(alpha + repeats) + math.lgamma(alpha)


@kernel
def add_urn_product(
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
    """Add each entry's factor times its urn gain, which for a single draw is in `gains`."""
    for i in range(len(indptr) - 1):
        for entry in range(indptr[i], indptr[i + 1]):
            if factors[entry] != 0:
                for at in range(table_indptr[terms[entry]], table_indptr[terms[entry] + 1]):
                    gain = gains[at] if values[entry] == 1 else _urn_gain(counts[at], alpha, values[entry])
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
    urn: bool,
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
            for at in range(first, last):
                k = groups[_U(at)]
                count = counts[_U(at)] if k != own[i] else max(counts[_U(at)] - taken, 0.0)
                if urn and value != 1:
                    scores[i, kind, _U(k)] += _urn_gain(count, alpha, value)
                else:
                    scores[i, kind, _U(k)] += value * (gains[_U(at)] if k != own[i] else np.log1p(count / alpha))
