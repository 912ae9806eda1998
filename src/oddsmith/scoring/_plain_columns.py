"""Rows held as Python values, and parsed cell by cell.

For a few rows this is quicker than Arrow. It also spares a process pandas, which PyArrow imports, if it is installed,
as soon as it converts any value.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._data.columns.cells import Origin
from oddsmith._data.columns.single_cells import CellReader, UnusualCell, is_null, spelled
from oddsmith._data.frames import Table
from oddsmith._data.schema import Schema
from oddsmith.scoring._form import ScoringForm
from oddsmith.scoring._readers import ParsedColumns

_FEW_ROWS = 100
"""From about here on, Arrow's speed for each cell makes up for what it spends on each column."""
_CELLS_OF_AN_IMPORT = 500_000
"""About as many as are parsed in the time that pandas takes to import."""
_PLAIN_TYPES = (pa.null(), pa.bool_(), pa.float64(), pa.string(), pa.large_string(), pa.date32(), pa.timestamp("s"))


def cell_readers(schema: Schema) -> list[CellReader]:
    return [CellReader(kind, schema.convention(j)) for j, kind in enumerate(schema.kinds)]


@dataclass(frozen=True, eq=False, kw_only=True)
class PlainColumns(ParsedColumns):
    """Any method may raise `UnusualCell`. The frame has no columns, and gives only the number of rows."""

    values: Sequence[Sequence[Any]]
    readers: Sequence[CellReader]

    @classmethod
    def of(cls, data: Any, form: ScoringForm, readers: Sequence[CellReader]) -> "PlainColumns":
        """Take a list of dicts, a dict of lists or an Arrow table with the model's exact names, or a list of texts."""
        names = form.schema.names
        most = _FEW_ROWS if "pandas" in sys.modules else _CELLS_OF_AN_IMPORT // len(names)
        given = _as_lists(data, form, most)
        lengths = {len(values) for values in given.values()}
        if len(lengths) != 1 or max(lengths) > most or any(names[j] not in given for j in form.needed):
            raise UnusualCell
        [n_rows] = lengths
        values = [given.get(name, [None] * n_rows) for name in names]
        if not all(map(_is_of_one_type, values)):
            raise UnusualCell
        return cls(Table((), n_rows), form.schema, values=values, readers=readers)

    def _parse_numbers(self, column: int) -> Floats:
        return np.array(list(map(self.readers[column].number, self.values[column])), np.float64)

    def _parse_vectors(self, column: int) -> Floats:
        reader = self.readers[column]
        return np.array(list(map(reader.vector, self.values[column]))).reshape(-1, reader.convention.length or 0)

    def _parse_labels(self, column: int) -> tuple[Codes, Sequence[str]]:
        code_of = {"": -1}
        labels = map(self.readers[column].label, self.values[column])
        codes = [code_of.setdefault(label, len(code_of) - 1) for label in labels]
        return np.array(codes, np.int32), list(code_of)[1:]

    def _parse_local_days(self, column: int) -> Floats:
        return np.array([self.readers[column].days(value, local=True) for value in self.values[column]], np.float64)

    def texts(self, column: int) -> list[str]:
        return list(map(spelled, self.values[column]))

    def n_missing(self, column: int) -> int:
        markers = self.readers[column].missing
        return sum(value in markers if isinstance(value, str) else is_null(value) for value in self.values[column])

    def shown(self, column: int, rows: Indices) -> list[str | None]:
        return [self.readers[column].shown(self.values[column][row]) for row in rows.tolist()]

    def place(self, column: int, row: int) -> str:
        return Origin().place(row)


def _as_lists(data: Any, form: ScoringForm, most_rows: int) -> Mapping[str, Sequence[Any]]:
    names = form.schema.names
    if isinstance(data, pa.Table) and len(data) <= most_rows:
        wanted = set(names)
        fields = [field for field in data.schema if field.name in wanted]
        if len({field.name for field in fields}) == len(fields) and all(map(_is_plain, fields)):
            return {field.name: data[field.name].to_pylist() for field in fields}
    elif isinstance(data, dict) and all(isinstance(values, list) for values in data.values()):
        return data
    elif isinstance(data, list) and len(data) <= most_rows:
        if all(isinstance(row, Mapping) for row in data):
            return {name: [row.get(name) for row in data] for name in names if any(name in row for row in data)}
        if form.only_text is not None and all(isinstance(row, str) for row in data):
            return {names[form.only_text]: data}
    raise UnusualCell


def _is_plain(field: pa.Field) -> bool:
    return not field.metadata and (field.type in _PLAIN_TYPES or pa.types.is_integer(field.type))


def _is_of_one_type(values: Sequence[Any]) -> bool:
    """Arrow turns a column of mixed types into strings, which can change what a value means."""
    types = set(map(type, values)) - {NoneType}
    return len(types) <= 1 or types == {int, float} or len({type(value) for value in values if not is_null(value)}) <= 1
