"""Reading a Parquet file, whose columns keep their types."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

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


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise DataError(f"{name} is a damaged or incomplete Parquet file ({reason}); write it again") from error


def read_parquet(data: bytes, name: str, options: ReadOptions) -> Table:
    """Return the table, with a column for each field of a struct."""
    with _reading(name):
        return _table(pq.ParquetFile(pa.BufferReader(data)).read(), name, options, 0)


def _size(group: Any) -> int:
    """Dictionaries make the stored size far less than that in memory."""
    return max(group.total_byte_size, 8 * group.num_rows * group.num_columns)


def unpacked_size(path: str, name: str) -> int:
    with _reading(name), pa.OSFile(path) as file:
        facts = pq.read_metadata(file)
        return sum(_size(facts.row_group(g)) for g in range(facts.num_row_groups))


def parquet_pieces(
    path: str, name: str, options: ReadOptions, size: int, remote: bool
) -> Iterator[Callable[[], Table]]:
    """Yield batches of about `size` bytes; for other processes, which read for themselves, whole row groups."""
    with _reading(name), pa.OSFile(path) as opened:
        file, start = pq.ParquetFile(opened, buffer_size=1 << 20, pre_buffer=False), 0
        groups = [file.metadata.row_group(g) for g in range(file.num_row_groups)]
        if remote:
            batch_of = np.cumsum([0, *map(_size, groups)])[:-1] // size
            for run in np.split(np.arange(len(groups)), np.flatnonzero(np.diff(batch_of)) + 1):
                yield partial(_read_groups, path, run.tolist(), name, options, start)
                start += sum(groups[g].num_rows for g in run)
            return
        for batch in file.iter_batches(max(1, size * file.metadata.num_rows // sum(map(_size, groups)))):
            yield partial(_table, pa.table(batch), name, options, start)
            start += len(batch)


def _read_groups(path: str, groups: list[int], name: str, options: ReadOptions, start: int) -> Table:
    if not os.path.isfile(path):
        raise DataError(f"a worker cannot find {path}; each needs it at that path")
    with _reading(name), pa.OSFile(path) as file:
        return _table(pq.ParquetFile(file).read_row_groups(groups, use_threads=False), name, options, start)


def _table(table: pa.Table, name: str, options: ReadOptions, start: int) -> Table:
    with _reading(name):
        table.validate(full=True)
        while any(pa.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        written = table.column_names
    origin = Origin((name,), None, np.arange(table.num_rows) + start + 1, "row")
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
