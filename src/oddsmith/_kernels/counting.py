"""Counting coded cells by group, and scoring them from tables. A code of -1 is skipped."""

import numpy as np

from oddsmith._arrays import Codes, Floats, Indices
from oddsmith._kernels.compiler import kernel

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
def add_entries(indptr: Indices, columns: Codes, values: Floats, groups: Codes, shares: Floats, sums: Floats) -> None:
    """sums[j, groups[i, m]] += shares[i, m] * (sparse rows)[i, j]."""
    for i in range(len(indptr) - 1):
        for entry in range(indptr[i], indptr[i + 1]):
            column, value = _U(columns[_U(entry)]), values[_U(entry)]
            for m in range(groups.shape[1]):
                sums[column, _U(groups[i, m])] += shares[i, m] * value


@kernel
def add_table_rows(codes: Codes, table: Floats, out: Floats) -> None:
    """out[i] += the sum over j of table[codes[i, j]]."""
    for i in range(codes.shape[0]):
        for j in range(codes.shape[1]):
            if codes[i, j] >= 0:
                level = _U(codes[i, j])
                for k in range(table.shape[1]):
                    out[i, k] += table[level, k]
