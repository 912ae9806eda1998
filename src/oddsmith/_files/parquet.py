"""Reading a Parquet file, whose columns keep their types."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from oddsmith._data.cells import Cells, Origin
from oddsmith._data.table import Table
from oddsmith._errors import DataError, listing, warn
from oddsmith._files.naming import column_names
from oddsmith._files.options import ReadOptions

_AS_THEY_ARE = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal,
    pa.types.is_boolean,
    pa.types.is_date,
    pa.types.is_timestamp,
    pa.types.is_null,
)


def read_parquet(data: bytes, name: str, options: ReadOptions) -> Table:
    """Return the table, with a column for each field of a struct."""
    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read()
        table.validate(full=True)
        while any(pa.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        written = table.column_names
    except (pa.ArrowException, OSError, UnicodeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise DataError(f"{name} is a damaged or incomplete Parquet file ({reason}); write it again") from error
    origin = Origin((name,), None, np.arange(1, table.num_rows + 1), "row")
    # Parquet has nulls of its own, so "NA" in it is a word.
    spelling = options.spelling(frozenset({""}))
    columns, unusable = [], []
    for title, column in zip(column_names(written, options.names, name), table.columns, strict=True):
        values = _plain(column)
        if values is None:
            unusable.append(title)
        else:
            columns.append(Cells(title, values, origin, spelling))
    if unusable:
        warn(f"left out {listing(unusable)} of {name}: lists, maps and raw bytes cannot be used")
    indexes = {cells.name: "id" for cells in columns if cells.name.startswith("__index_level_")}
    return Table(tuple(columns), table.num_rows, declared=indexes)


def _plain(column: pa.ChunkedArray) -> pa.Array | None:
    """Return one array of a type that the parsers take, or None if there is none."""
    if any(is_type(column.type) for is_type in _AS_THEY_ARE):
        return column.combine_chunks()
    if pa.types.is_duration(column.type):
        per_second = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[column.type.unit]
        return pa.array(column.cast(pa.int64()).to_numpy() / per_second)
    try:
        text = column.cast(pa.large_string()).combine_chunks()
    except pa.ArrowException:
        return None
    return text.dictionary_encode() if pa.types.is_dictionary(column.type) else text
