"""A shuffled sample of the training rows with each column sorted, and the measures of association on it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from oddsmith._base.arrays import Codes, Flags, Floats, Indices
from oddsmith._base.errors import DataError
from oddsmith._base.threads import map_ordered
from oddsmith._data.columns.cells import Cells
from oddsmith._data.columns.distinct import distinct, utf8_buffers
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.columns.parsing import parse_column
from oddsmith._data.columns.vectors import to_vectors
from oddsmith._data.schema import Schema
from oddsmith._models.classification.examples import Examples
from oddsmith._parts.messages import capturing_messages

ORDERLY = 0.7
"""Over more than 20 values in no order, a correlation passes this less than once in 1,000 times."""
_MOST_CLASSES = 10
"""The commonest classes are told apart, and the rest are taken as one."""
_LONGEST_MARKER = 100
"""A text of more bytes than this is not taken for a way to write "missing"."""


@dataclass(frozen=True, eq=False)
class SortedColumn:
    name: str
    kind: Kind
    order: Indices
    """The rows by value, with the missing ones last. Equal values are in an order that owes nothing to the labels."""
    codes: Indices
    """Each row's place in `values`; `len(values)` where it is missing."""
    values: Floats
    """The different numbers or days in order. For other kinds they are arbitrary."""

    @classmethod
    def of(cls, name: str, kind: Kind, numbers: Floats) -> "SortedColumn":
        order = np.argsort(numbers)
        present = numbers[order[: np.count_nonzero(~np.isnan(numbers))]]
        is_first = np.ones(len(present), np.bool_)
        is_first[1:] = present[1:] != present[:-1]
        codes = np.full(len(numbers), np.count_nonzero(is_first))
        codes[order[: len(present)]] = np.cumsum(is_first) - 1
        return cls(name, kind, order, codes, present[is_first])

    def take(self, rows: Indices) -> "SortedColumn":
        return SortedColumn.of(self.name, self.kind, np.append(self.values, np.nan)[self.codes[rows]])

    @cached_property
    def counts(self) -> Indices:
        """The rows of each value."""
        return np.bincount(self.codes, minlength=len(self.values) + 1)[:-1]

    @property
    def is_missing(self) -> Flags:
        return self.codes == len(self.values)

    @cached_property
    def tied(self) -> Flags:
        """(n - 1,) whether each row in `order` has the value of the next, or both have none."""
        return np.diff(self.codes[self.order]) == 0

    def differing(self, other: Indices | Codes) -> Flags:
        """Return (n - 1,) whether each row in `order` and the next differ in something else, such as their label."""
        arranged = other[self.order]
        return arranged[1:] != arranged[:-1]


@dataclass(frozen=True, eq=False)
class CheckedRows:
    columns: tuple[SortedColumn, ...]
    """With those that the model leaves out, whose kind is `Kind.ID`."""
    labels: Codes
    share: float
    """Of all the rows, and so the chance that a row's copy is in the sample too."""

    @classmethod
    def of(cls, examples: Examples, schema: Schema, share: float) -> "CheckedRows":
        def column(j: int) -> SortedColumn | None:
            numbers = numbers_of(examples.frame.cells(j), schema.kinds[j])
            return None if numbers is None else SortedColumn.of(schema.names[j], schema.kinds[j], numbers)

        columns = map_ordered(column, range(len(schema.names)))
        return cls(tuple(filter(None, columns)), examples.labels.codes, share)

    def take(self, rows: Indices) -> "CheckedRows":
        return replace(self, columns=tuple(column.take(rows) for column in self.columns), labels=self.labels[rows])

    @property
    def used(self) -> list[SortedColumn]:
        return [column for column in self.columns if column.kind is not Kind.ID]


def gini(labels: Indices | Codes) -> float:
    """Return the Gini impurity: the chance that two rows drawn at random differ."""
    return float(1 - np.square(np.bincount(labels) / len(labels)).sum()) if len(labels) else 0.0


def numbers_of(cells: Cells, kind: Kind) -> Floats | None:
    """Return numbers and dates as they are, and a number for each of any other values. Missing cells are NaN.

    The model's own reading reports on the cells, so this says nothing, and gives None for what it cannot read.
    """
    if kind is Kind.TEXT and pa.types.is_large_string(cells.values.type):
        rows = _possible_repeats(cells.values)
        numbers = len(rows) + np.arange(len(cells.values), dtype=np.float64)
        codes = distinct(replace(cells, values=cells.values.take(rows))).codes
        numbers[rows] = np.where(codes < 0, np.nan, codes)
        return numbers
    if kind not in (Kind.NUMBER, Kind.DATE, Kind.VECTOR):
        codes = distinct(cells).codes
        return np.where(codes < 0, np.nan, codes)
    try:
        with capturing_messages():
            return _fingerprints(to_vectors(cells)) if kind is Kind.VECTOR else parse_column(cells, kind)
    except DataError:
        return None


def _possible_repeats(documents: pa.LargeStringArray) -> Indices:
    """Return the rows that may be missing or equal to another. A few bytes tell most long documents apart."""
    text, borders = utf8_buffers(documents)
    lengths = np.diff(borders)
    is_long = (lengths > _LONGEST_MARKER) & documents.is_valid().to_numpy(zero_copy_only=False)
    places = borders[:-1][is_long, None] + lengths[is_long, None] * np.arange(1, 9) // 9
    keys = text[places].view(np.int64)[:, 0] ^ lengths[is_long]
    _, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
    is_possible = ~is_long
    is_possible[is_long] = counts[codes] > 1
    return np.flatnonzero(is_possible)


def _fingerprints(vectors: Floats) -> Floats:
    """Return a number that only equal vectors share. A matrix product could round equal rows differently."""
    return (vectors * np.random.default_rng(0).standard_normal(vectors.shape[1])).sum(axis=1)


def correlation(first: Floats, second: Floats | Indices) -> float:
    spread = first.std() * second.std()
    return float(np.mean((first - first.mean()) * (second - second.mean())) / spread) if spread else 0.0


def has_smooth_frequencies(counts: Indices) -> bool:
    """Return whether neighbouring values are about as common, as those of a quantity are and codes need not be."""
    return correlation(np.log1p(counts[1:]), np.log1p(counts[:-1])) > ORDERLY


def contingency(codes: Indices, labels: Codes) -> Floats:
    """Return the (values, classes) counts."""
    ranks = np.argsort(np.argsort(-np.bincount(labels), kind="stable")).clip(max=_MOST_CLASSES)
    shape = codes.max() + 1, ranks.max() + 1
    return np.bincount(codes * shape[1] + ranks[labels], minlength=shape[0] * shape[1]).reshape(shape).astype(float)


def excess_chi_square(tables: Floats) -> tuple[Floats, Floats]:
    """Return for each of a stack of tables the statistic less its mean under independence, and that mean."""
    by_value = tables.sum(axis=2, keepdims=True)
    by_class = tables.sum(axis=1, keepdims=True)
    totals = tables.sum(axis=(1, 2))
    statistics = totals * ((tables**2 / np.maximum(by_value * by_class, 1)).sum(axis=(1, 2)) - 1)
    freedom = (np.count_nonzero(by_value, axis=(1, 2)) - 1) * (np.count_nonzero(by_class, axis=(1, 2)) - 1)
    # With the margins fixed, the mean is exactly n / (n - 1) times the degrees of freedom, however sparse the table.
    means = freedom * totals / np.maximum(totals - 1, 1)
    return statistics - means, means
