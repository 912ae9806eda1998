"""A block of like columns, read into the form that a family asks for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from oddsmith._base.arrays import Flags, Floats, Indices, read_only
from oddsmith._base.errors import DataError, LimitError, quote
from oddsmith._base.threads import blocks, map_ordered
from oddsmith._data.batches import Levels, SparseNumbers, Vectors, with_values
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.columns.levels import to_levels, to_text
from oddsmith._data.columns.parsing import parse_column
from oddsmith._data.columns.vectors import to_vectors
from oddsmith._data.frames import Frame, Matrix
from oddsmith._data.schema import Schema
from oddsmith._data.text.vocabulary import Vocabulary
from oddsmith._kernels.gaussian import count_infinite
from oddsmith._parts.messages import CapturedMessage, capturing_messages, replay

MOST_DENSE_CELLS = 500_000_000
_THREADED_ROWS = 1 << 15
"""A column this long takes about a millisecond to parse, which repays starting a thread."""


@dataclass(frozen=True, eq=False)
class Columns:
    frame: Frame
    """Aligned with the schema."""
    schema: Schema
    positions: Indices

    def numbers(self) -> Floats:
        """Return a read-only (n, d) array, finite or NaN. Dates are days since 1970, and flags 0 or 1."""
        numbers = self.unchecked_numbers()
        flat = numbers.reshape(-1)
        if sum(map_ordered(lambda part: count_infinite(flat[part]), blocks(len(flat), 1 << 21))):
            self.refuse(csr_array(numbers), np.isinf, "a finite number; use NaN for a missing one")
        return numbers

    def unchecked_numbers(self) -> Floats:
        """As `numbers`, without the pass that looks for infinities."""
        values = self._values()
        if isinstance(values, csr_array):
            if values.shape[0] * values.shape[1] > MOST_DENSE_CELLS:
                raise LimitError(
                    f"this family needs every cell of the {values.shape[0]:,} x {values.shape[1]:,} sparse matrix, and "
                    f"the limit is {MOST_DENSE_CELLS:,}; use Multinomial, Bernoulli or Poisson, which skip zeros"
                )
            values = values.toarray()
        return read_only(values)

    def sparse_numbers(self, convert: Callable[[Floats], Floats] | None = None) -> SparseNumbers:
        """Return the numbers in sparse form. `convert` maps the dense numbers first."""
        values = self._values() if convert is None else convert(self.numbers())
        matrix = values if isinstance(values, csr_array) else csr_array(values)
        self.refuse(matrix, np.isinf, "a finite number; use NaN for a missing one")
        gaps = np.isnan(matrix.data)
        if not gaps.any():
            return SparseNumbers(matrix, csr_array(matrix.shape))
        missing = with_values(matrix, gaps.astype(np.float64)).copy()
        missing.eliminate_zeros()
        return SparseNumbers(with_values(matrix, np.where(gaps, 0.0, matrix.data)), missing)

    def levels(self) -> Levels:
        read = map_ordered(lambda j: to_levels(self.frame.cells(j), self.schema.kinds[j] is Kind.FLAG), self._list())
        codes = np.empty((self.frame.n_rows, len(read)), np.int32)
        labels: list[str] = []
        for j, (column, names) in enumerate(read):
            codes[:, j] = column + (len(labels) + 1)
            labels += ["", *names]
        tags = np.repeat(np.arange(len(read), dtype=np.int32), [len(names) + 1 for _, names in read])
        return Levels(codes, Vocabulary.of(labels, tags))

    def text(self) -> pa.LargeStringArray:
        [position] = self._list()
        return to_text(self.frame.cells(position))

    def vectors(self) -> Vectors:
        [position] = self._list()
        cells = self.frame.cells(position)
        return Vectors(
            to_vectors(self.schema.recall_column(self.name(0), cells) if cells.spelling.learnt is None else cells)
        )

    def name(self, column: int) -> str:
        return self.schema.names[self.positions[column]]

    def refuse(self, matrix: csr_array, is_bad: Callable[[Floats], Flags], wanted: str, offset: float = 0) -> None:
        """Raise an error that points at the first stored value that is bad, if there is one."""
        bad = is_bad(matrix.data)
        if bad.any():
            entry = int(bad.argmax())
            row = int(np.searchsorted(matrix.indptr, entry, "right")) - 1
            column = int(matrix.indices[entry])
            origin = self.frame.cells(self.positions[column]).origin
            where = f"column {quote(self.name(column))} has {matrix.data[entry] + offset:g} in {origin.place(row)}"
            raise DataError(f"{where}, but must hold {wanted}")

    def _list(self) -> list[int]:
        return self.positions.tolist()

    def _values(self) -> Floats | csr_array:
        if isinstance(self.frame, Matrix):
            whole = np.array_equal(self.positions, np.arange(len(self.schema.names)))
            return self.frame.values if whole else self.frame.values[:, self.positions]
        values = np.empty((len(self.positions), self.frame.n_rows))
        positions = self._list()

        def parse(j: int) -> None:
            values[j] = parse_column(self.frame.cells(positions[j]), self.schema.kinds[positions[j]])

        def parse_quietly(j: int) -> list[CapturedMessage]:
            with capturing_messages() as messages:
                parse(j)
            return messages

        if self.frame.n_rows < _THREADED_ROWS:
            for j in range(len(positions)):
                parse(j)
        else:
            # The warnings keep the order of their columns.
            for messages in map_ordered(parse_quietly, range(len(positions))):
                replay(messages)
        return values.T
