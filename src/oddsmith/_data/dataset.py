"""Rows in parts, with the two bounded views that a fit needs of them: the first rows, and an evenly spread sample."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from oddsmith._base.arrays import Indices
from oddsmith._base.errors import DataError, listing
from oddsmith._data.frames import Frame, Matrix, Table
from oddsmith._data.joining import join_tables
from oddsmith._parts.base import Parts, Result, Whole, no_rows, size_of

HEAD_ROWS = 100_000
SAMPLE_ROWS = 60_000
_FEWEST_ROWS = 3_000
_MOST_BYTES = 128 << 20
"""Of the head, and of the sample. Long rows make both shorter."""
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_SLACK = 200
"""Of the first n keys, the number below a bound is within 3 ln n of what its share would give."""


class Batch(Protocol):
    """Some rows, or sequences, with whatever goes with each."""

    @property
    def n_rows(self) -> int: ...

    def take(self, rows: Indices) -> Self: ...

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self: ...


Rows = TypeVar("Rows", bound=Batch)


def _keys(numbers: Indices) -> NDArray[np.uint64]:
    """Multiples of the golden ratio: the rows with the lowest are spread evenly, and in step with no period."""
    return numbers.astype(np.uint64) * _GOLDEN


def _lowest(numbers: Indices, count: int) -> Indices:
    """Return the places, in order, of the rows with the lowest keys."""
    return np.sort(np.argsort(_keys(numbers), kind="stable")[:count])


@dataclass(frozen=True, eq=False)
class RowSample(Generic[Rows]):
    """Rows from all along the data, in their order. Which they are does not depend on how it is cut into parts."""

    rows: Rows
    numbers: Indices
    """Each one's place in the data."""
    n_rows: int
    """In the data."""

    @property
    def is_whole(self) -> bool:
        return len(self.numbers) == self.n_rows

    @cached_property
    def main(self) -> Indices:
        """The places in `rows` of those to learn from: all of small data, and else five sixths."""
        return _lowest(self.numbers, self.n_rows if self.is_whole else len(self.numbers) * 5 // 6)

    @property
    def spare(self) -> Indices:
        """The others, to test on."""
        return np.delete(np.arange(len(self.numbers)), self.main)

    @classmethod
    def of(cls, start: int, rows: Rows, size: int) -> "RowSample[Rows]":
        """Return the rows of a part that can still be in the sample, given how many rows come before it."""
        end = start + rows.n_rows
        numbers = np.arange(start, end)
        if end > size:
            numbers = numbers[_keys(numbers) <= np.uint64(min(((size + _SLACK) << 64) // end, 2**64 - 1))]
            numbers = numbers[_lowest(numbers, size)]
        return cls(rows if len(numbers) == rows.n_rows else rows.take(numbers - start), numbers, rows.n_rows)

    @classmethod
    def joined(cls, samples: Sequence["RowSample[Rows]"], size: int) -> "RowSample[Rows]":
        filled = [sample for sample in samples if len(sample.numbers)] or samples[:1]
        rows = filled[0].rows.joined([s.rows for s in filled])
        numbers = np.concatenate([s.numbers for s in filled])
        if len(numbers) > size:
            kept = _lowest(numbers, size)
            rows = rows.take(kept)
            numbers = numbers[kept]
        return cls(rows, numbers, sum(sample.n_rows for sample in samples))


class Dataset(Generic[Rows]):
    def __init__(self, parts: Parts[Rows]) -> None:
        """No part may be without rows."""
        self.parts = parts.persisted_on_cluster()
        self._sample: RowSample[Rows] | None = None
        self._on_sample: tuple[Callable[[], object], ...] = ()

    @property
    def in_memory(self) -> bool:
        return isinstance(self.parts, Whole)

    def _rows_within_bytes(self, rows: Rows, most: int) -> int:
        if rows.n_rows <= _FEWEST_ROWS:
            return most
        # Coarse steps, so that the way the rows are stored seldom matters.
        each = size_of(rows.take(np.arange(_FEWEST_ROWS))) / _FEWEST_ROWS
        return max(_FEWEST_ROWS, most >> max(0, int(np.ceil(np.log2(most * each / _MOST_BYTES)))))

    @cached_property
    def head(self) -> Rows:
        """The first rows, from which the columns' kinds are fixed; of data in memory, all of it."""
        if self.in_memory:
            return self.parts.first
        taken: list[Rows] = []
        n_rows = n_bytes = 0
        for rows in self.parts.map(_first_rows):
            taken.append(rows)
            n_rows = n_rows + rows.n_rows
            n_bytes = n_bytes + size_of(rows)
            if n_rows >= HEAD_ROWS or (n_bytes >= _MOST_BYTES and n_rows > _FEWEST_ROWS):
                break
        if not taken:
            raise no_rows()
        return _first_rows(taken[0].joined(taken))

    def reduce(
        self, work: Callable[[Rows], Result], combine: Callable[[Sequence[Result]], Result], description: str = ""
    ) -> Result:
        """Make a pass as `Parts.reduce` does, and draw the sample on the way."""
        if self._sample is not None or self.in_memory:
            return self.parts.reduce(work, combine, description)
        if not (self._on_sample and self.parts.is_remote):
            return self._begin_sampling(work, combine, description)()
        # A cluster takes passes in the order in which they were begun.
        finish_sampling = self._begin_sampling(_n_rows, _total, "Sampling")
        finish = self.parts.begin(work, combine, description)
        finish_sampling()
        for call in self._on_sample:
            call()
        return finish()

    @contextmanager
    def meanwhile(self, on_sample: Callable[[], object]) -> Iterator[None]:
        """If a cluster draws the sample within the block, have it do so first, and call this during the pass itself."""
        former = self._on_sample
        self._on_sample = (on_sample, *former)
        try:
            yield
        finally:
            self._on_sample = former

    def _begin_sampling(
        self, work: Callable[[Rows], Result], combine: Callable[[Sequence[Result]], Result], description: str
    ) -> Callable[[], Result]:
        size = self._rows_within_bytes(self.head, SAMPLE_ROWS)

        def both(part: tuple[int, Rows]) -> tuple[Result, RowSample[Rows]]:
            return work(part[1]), RowSample.of(*part, size)

        def joined(pairs: Sequence[tuple[Result, RowSample[Rows]]]) -> tuple[Result, RowSample[Rows]]:
            return combine([result for result, _ in pairs]), RowSample.joined([sample for _, sample in pairs], size)

        finish_both = self.parts.numbered(_n_rows).begin(both, joined, description)

        def finish() -> Result:
            result, self._sample = finish_both()
            return result

        return finish

    @property
    def sample(self) -> RowSample[Rows]:
        """At most `SAMPLE_ROWS` rows. It takes a pass, unless `reduce` has made one."""
        if self._sample is None:
            self._begin_sampling(_n_rows, _total, "Sampling")()
        assert self._sample is not None
        return self._sample

    @property
    def all_or_sample(self) -> Rows:
        """All the rows if they are in memory, and else the sample."""
        return self.head if self.in_memory else self.sample.rows

    def held_if_small(self) -> "Dataset[Rows]":
        """Return the data in memory if the sample is all of it, which spares an iterative fit its passes."""
        return self if self.in_memory or not self.sample.is_whole else Dataset(Whole(self.sample.rows))

    @property
    def n_rows(self) -> int:
        return self.head.n_rows if self.in_memory else self.sample.n_rows


def _n_rows(rows: Any) -> int:
    return rows.n_rows


def _total(counts: Sequence[int]) -> int:
    return sum(counts)


def _first_rows(rows: Rows) -> Rows:
    return rows if rows.n_rows <= HEAD_ROWS else rows.take(np.arange(HEAD_ROWS))


def join_frames(frames: Sequence[Frame]) -> Frame:
    """Return the rows of parts of one data set."""
    matrices = [frame for frame in frames if isinstance(frame, Matrix)]
    if len(matrices) < len(frames):
        tables = [f if isinstance(f, Table) else _as_table(f) for f in frames]
        return join_tables(tables, ["the first part", *["a later part"] * (len(frames) - 1)])
    widths = {len(matrix.names) for matrix in matrices}
    if len(widths) > 1:
        raise DataError(f"the parts of the data have different numbers of columns: {listing(sorted(widths))}")
    values = [matrix.values for matrix in matrices]
    return Matrix(csr_array(vstack(values, "csr")) if matrices[0].is_sparse else np.concatenate(values))


def _as_table(matrix: Matrix) -> Table:
    return Table(tuple(map(matrix.cells, range(len(matrix.names)))), matrix.n_rows, named=False)
