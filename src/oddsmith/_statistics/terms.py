"""How often each term occurred in each group. Most terms occur in few groups, so the table is sparse."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import coo_array, csr_array

from oddsmith._base.arrays import Codes, Flags, Floats, Indices
from oddsmith._base.errors import quote
from oddsmith._base.records import require, saved
from oddsmith._base.threads import blocks, map_ordered
from oddsmith._data.batches import Bags, csr_parts, row_of_entry, sparse_rows
from oddsmith._data.text.vocabulary import Vocabulary, union
from oddsmith._kernels.bags import add_sparse_product, count_by_group, join_columns
from oddsmith._kernels.counting import add_entries
from oddsmith._statistics.base import (
    ROUNDING,
    NotCounted,
    Statistics,
    count_table,
    pick_groups,
    require_counts,
    subtract,
)
from oddsmith._statistics.membership import Membership


class TermTable:
    """A sparse (V, K) table with sorted lines, laid out for multiplying rows of terms by it.

    Most of a text is terms that many groups have. Their lines are held dense too, and added with SIMD.
    """

    def __init__(self, indptr: Indices, groups: Codes, values: Floats, n_groups: int) -> None:
        self._sparse = indptr, groups, values
        common = np.flatnonzero(np.diff(indptr) > max(1, n_groups // 5))
        self._dense_line = np.full(len(indptr) - 1, -1, np.int32)
        self._dense_line[common] = np.arange(len(common))
        if len(values) == len(common) * n_groups == len(self._dense_line) * n_groups:
            self._dense = values.reshape(-1, n_groups)
        else:
            self._dense = sparse_rows(values, groups, indptr, n_groups)[common].toarray()

    def add_product(self, rows: csr_array, out: Floats) -> None:
        add_sparse_product(*csr_parts(rows), *self._sparse, self._dense_line, self._dense, out)


@saved("term_counts")
@dataclass(frozen=True, eq=False)
class TermCounts(Statistics):
    vocabulary: Vocabulary | None
    """The terms that occurred in one text column; None where the terms are the columns of a matrix."""
    indptr: Indices
    groups: Codes
    counts: Floats
    """With `indptr` and `groups`, a (V, K) CSR table with sorted lines and no zeros."""
    documents: Floats
    """(K,) the rows counted."""

    @classmethod
    def of(cls, batch: Bags, membership: Membership) -> "TermCounts":
        if membership.is_soft:
            table = count_table(batch.counts.shape[1], membership.n_groups)
            add_entries(*csr_parts(batch.counts), membership.groups, membership.responsibilities, table)
            return cls._build(batch.vocabulary, csr_array(table), membership.totals())
        order = np.argsort(membership.labels, kind="stable")
        members = order, membership.labels[order], membership.weights[order]
        rows = csr_parts(batch.counts)
        width = batch.counts.shape[1]
        sizes = np.zeros(membership.n_groups, np.int64)
        terms = np.empty(batch.counts.nnz, np.int32)
        counts = np.empty(batch.counts.nnz)
        count_by_group(*rows, *members, np.zeros(width), sizes, terms, counts)
        borders = np.append(0, sizes.cumsum())
        by_group = sparse_rows(counts[: borders[-1]], terms[: borders[-1]], borders, width)
        return cls._build(batch.vocabulary, by_group.T.tocsr(), membership.totals())

    @classmethod
    def _build(cls, vocabulary: Vocabulary | None, table: csr_array, documents: Floats) -> "TermCounts":
        table.sum_duplicates()
        if not table.data.all():
            table.eliminate_zeros()
        indptr, groups, counts = csr_parts(table)
        if vocabulary is not None and not (is_seen := indptr[1:] > indptr[:-1]).all():
            seen = np.flatnonzero(is_seen)
            vocabulary = vocabulary.take(seen)
            indptr = np.append(indptr[seen], indptr[-1])
        return cls(vocabulary, indptr, groups, counts, documents)

    @property
    def table(self) -> csr_array:
        return sparse_rows(self.counts, self.groups, self.indptr, len(self.documents))

    @property
    def n_terms(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def totals(self) -> Floats:
        """(V,) each term's count over all groups."""
        return self.table @ np.ones(len(self.documents))

    @property
    def kinds(self) -> Codes:
        """(V,) each term's n-gram order, as a number from 0."""
        return np.zeros(self.n_terms, np.int32) if self.vocabulary is None else self.vocabulary.tags

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.documents), self.n_terms if self.vocabulary is None else 1

    @property
    def size(self) -> int:
        return len(self.counts) + self.n_terms

    def merge(self, others: Sequence[Self]) -> "TermCounts":
        if not others:
            return self
        parts = [self, *others]
        vocabulary = None
        numbers = [np.arange(self.n_terms, dtype=np.int32)] * len(parts)
        if vocabularies := [part.vocabulary for part in parts if part.vocabulary is not None]:
            vocabulary, numbers = union(vocabularies)
        terms = np.concatenate([np.repeat(n, np.diff(part.indptr)) for n, part in zip(numbers, parts, strict=True)])
        entries = np.concatenate([p.counts for p in parts]), (terms, np.concatenate([p.groups for p in parts]))
        table = coo_array(entries, shape=(self.n_terms if vocabulary is None else len(vocabulary), self.shape[0]))
        return self._build(vocabulary, table.tocsr(), sum((o.documents for o in others), self.documents))

    def remove(self, other: Self) -> "TermCounts":
        terms = row_of_entry(other.table)

        def shortfall(entry: int) -> NotCounted:
            term = int(terms[entry])
            group = int(other.groups[entry])
            if other.vocabulary is None:
                return NotCounted(term, group, "counts that large")
            return NotCounted(0, group, f"{quote(other.vocabulary.strings[term].as_py())} that often")

        wanted = self._find(other.vocabulary)[terms].astype(np.int64) * self.shape[0] + other.groups
        cells = np.append(row_of_entry(self.table) * self.shape[0] + self.groups, np.iinfo(np.int64).max)
        at = np.searchsorted(cells, wanted)
        counts = np.append(self.counts, 0.0)
        counts[at] = subtract(np.where(cells[at] == wanted, counts[at], 0.0), other.counts, shortfall)
        documents = subtract(self.documents, other.documents, lambda k: NotCounted(0, k, "that many rows"))
        orphans = (counts[:-1] > 0) & (documents[self.groups] == 0)
        if orphans.any():
            raise NotCounted(0, int(self.groups[orphans.argmax()]), "those rows")
        table = sparse_rows(counts[:-1], self.groups.copy(), self.indptr.copy(), self.shape[0])
        return self._build(self.vocabulary, table, documents)

    def scale(self, factor: float) -> "TermCounts":
        return self._build(self.vocabulary, self.table * factor, self.documents * factor)

    def regroup(self, sources: Indices) -> "TermCounts":
        return self.join_groups(sources[None])

    def join_groups(self, sources: Indices) -> "TermCounts":
        new_group = np.full(self.shape[0], -1, np.int32)
        new_group[sources[sources >= 0]] = np.nonzero(sources >= 0)[1]
        indptr = np.empty_like(self.indptr)
        groups = np.empty_like(self.groups)
        counts = np.empty_like(self.counts)
        join_columns(self.indptr, self.groups, self.counts, new_group, indptr, groups, counts)
        table = sparse_rows(counts[: indptr[-1]], groups[: indptr[-1]], indptr, sources.shape[1])
        return self._build(self.vocabulary, table, pick_groups(self.documents, sources, 0).sum(axis=0))

    def reorder(self, sources: Indices) -> "TermCounts":
        return self if self.vocabulary is not None else self._build(None, self.table[sources], self.documents)

    def may_hold(self, batch: Bags, membership: Membership) -> Flags:
        rows = batch.counts
        owners = row_of_entry(rows)
        terms = self._find(batch.vocabulary)[rows.indices]
        known = terms >= 0
        counts = np.zeros(len(terms))
        if known.any():
            counts[known] = self.table[terms[known], membership.labels[owners[known]]]
        short = counts < rows.data * membership.left_out[owners] * (1 - ROUNDING)
        return np.bincount(owners[short], minlength=len(membership)) == 0

    def varies(self) -> Flags:
        return np.full(self.shape[1], self.n_terms > 0)

    def _find(self, terms: Vocabulary | None) -> Codes:
        if self.vocabulary is None or terms is None:
            return np.arange(self.n_terms, dtype=np.int32)
        return self.vocabulary.find(terms)

    def align(self, batch: Bags) -> Bags:
        """An unseen term becomes a stored zero, which spares the rows a compaction."""
        if batch.vocabulary is self.vocabulary:
            return batch
        rows = batch.counts
        if self.n_terms == 0:
            return Bags(csr_array((rows.shape[0], 0)), self.vocabulary)
        numbers = self._find(batch.vocabulary)
        terms = np.empty(rows.nnz, np.int32)
        counts = np.empty(rows.nnz)

        def renumber(entries: slice) -> None:
            found = numbers.take(rows.indices[entries])
            np.multiply(rows.data[entries], found >= 0, out=counts[entries])
            np.maximum(found, 0, out=terms[entries])

        map_ordered(renumber, blocks(rows.nnz, 1 << 17))
        return Bags(sparse_rows(counts, terms, rows.indptr, self.n_terms), self.vocabulary)

    def _check(self) -> None:
        require(self.documents.ndim == self.groups.ndim == self.indptr.ndim == 1, "the term counts are not flat")
        require(self.vocabulary is None or len(self.vocabulary) == self.n_terms, "the terms and their counts differ")
        require(self.n_terms >= 0 and self.indptr[0] == 0 and self.indptr[-1] == len(self.groups), "bad term offsets")
        in_range = ((self.groups >= 0) & (self.groups < len(self.documents))).all()
        require(in_range and (self.indptr[1:] >= self.indptr[:-1]).all(), "a term count is out of range")
        require_counts(self.counts, self.groups.shape, "the term counts")
        require_counts(self.documents, self.documents.shape, "the document counts")
        require(self.table.has_canonical_format and self.counts.all(), "the term counts are not sorted or hold zeros")
