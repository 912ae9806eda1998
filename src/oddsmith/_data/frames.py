"""Turning whatever a caller passes as `X` into a `Table` or a `Matrix`."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, issparse

from oddsmith._data.cells import Cells
from oddsmith._data.matrix import Matrix, positional_names
from oddsmith._data.partitions import is_dask
from oddsmith._data.table import Table
from oddsmith._errors import DataError, listing, quote

Frame: TypeAlias = Table | Matrix

_ACCEPTED = "a data frame, a dict of columns, an array, a sparse matrix, a list of rows or a list of strings"


def as_frame(data: Any, *, allow_empty: bool = False) -> Frame:
    """Check and wrap `X`. A list of strings is one text column; nested lists are a matrix."""
    frame = _wrap(data)
    shape = frame.n_rows, len(frame.names)
    if frame.n_rows == 0 and not allow_empty:
        raise DataError(f"there are no rows: found 0 sample(s) (shape={shape}) while a minimum of 1 is required.")
    if not frame.names:
        raise DataError(f"there are no columns: found 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    return frame


def _wrap(data: Any) -> Frame:
    if isinstance(data, Table | Matrix):
        return data
    if is_dask(data):
        raise DataError("this call needs the data in memory, not a Dask collection; call .compute() on it first")
    if issparse(data):
        return _from_sparse(data)
    if data is None or isinstance(data, str | bytes | set | frozenset) or np.isscalar(data):
        raise DataError(f"X must be {_ACCEPTED}, not a single {type(data).__name__}; put one document in a list")
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        named = all(isinstance(name, str) for name in data.columns)
        return _from_columns(data.columns, [values for _, values in data.items()], named)
    if isinstance(data, Mapping):
        return _from_columns(data.keys(), list(data.values()), named=True)
    if hasattr(data, "__arrow_c_stream__") and (hasattr(data, "columns") or hasattr(data, "schema")):
        table = pa.table(data)
        return _from_columns(table.column_names, table.columns, named=True)
    if isinstance(data, pa.Array) or hasattr(data, "__arrow_c_stream__"):
        return _one_column(data)
    if hasattr(data, "__array__"):
        return _from_array(data if isinstance(data, np.ndarray) else np.asarray(data))
    if isinstance(data, Iterable):
        return _from_rows(data if isinstance(data, list) else list(data))
    raise DataError(f"X must be {_ACCEPTED}, not {type(data).__name__}")


def _refuse_complex(dtype: np.dtype[Any]) -> None:
    if dtype.kind == "c":
        raise DataError("Complex data not supported; pass the real and imaginary parts as separate columns")


def _not_a_table(dimensions: int) -> DataError:
    return DataError(
        f"X must have rows and columns, but has {dimensions} dimension(s). Reshape your data with X.reshape(-1, 1) "
        "if it is one column, or X.reshape(1, -1) if it is one row"
    )


def _from_sparse(data: Any) -> Matrix:
    _refuse_complex(data.dtype)
    if data.ndim != 2:
        raise _not_a_table(data.ndim)
    matrix = csr_array(data, dtype=np.float64)
    try:
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise DataError(f"the sparse matrix is not valid: {error}") from error
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return Matrix(matrix)


def _from_array(array: np.ndarray[Any, Any]) -> Frame:
    _refuse_complex(array.dtype)
    if array.dtype.names and array.ndim == 1:
        return _from_columns(array.dtype.names, [array[name] for name in array.dtype.names], named=True)
    if array.ndim == 1 and array.dtype.kind in "OUST":
        return _from_rows(array.tolist())
    if array.ndim != 2:
        raise _not_a_table(array.ndim)
    if array.dtype.kind in "biuf":
        numbers = array.astype(np.float64, copy=False)
        return Matrix(np.ascontiguousarray(np.ma.filled(numbers, np.nan)))
    return _from_columns(range(array.shape[1]), list(array.T), named=False, n_rows=len(array))


def _is_row(value: object) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _from_rows(rows: list[Any]) -> Frame:
    if rows and isinstance(rows[0], Mapping) and all(isinstance(row, Mapping) for row in rows):
        names = list(dict.fromkeys(name for row in rows for name in row))
        return _from_columns(names, [[row.get(name) for row in rows] for name in names], True, len(rows))
    if not rows or not _is_row(rows[0]):
        if any(isinstance(row, Real) and row == row for row in rows[:100]) and str not in set(map(type, rows)):
            raise _not_a_table(1)
        return _one_column(rows)
    width = len(rows[0])
    for i, row in enumerate(rows):
        if not _is_row(row) or len(row) != width:
            raise DataError(f"row {i} is {quote(row)}, but row 0 has {width} values; use None for a missing one")
    if all(isinstance(value, Real) for value in rows[0]) and (array := _numeric(rows)) is not None:
        return _from_array(array)
    return _from_columns(range(width), [list(column) for column in zip(*rows, strict=True)], False, len(rows))


def _numeric(rows: list[Any]) -> np.ndarray[Any, Any] | None:
    try:
        array = np.asarray(rows)
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" else None


def _one_column(values: Any) -> Table:
    name = getattr(values, "name", None)
    if isinstance(name, str) and name:
        return _from_columns([name], [values], named=True)
    column = as_arrow(values, "text")
    is_text = pa.types.is_large_string(column.type) or pa.types.is_null(column.type)
    name = "text" if is_text else "x0"
    return Table((Cells(name, column),), len(column), named=False, declared={name: "text"} if is_text else {})


def _from_columns(labels: Iterable[Any], columns: Sequence[Any], named: bool, n_rows: int = 0) -> Table:
    names = [str(label) for label in labels] if named else positional_names(len(columns))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"more than one column is named {listing(repeated)}; give each its own name")
    cells = tuple(Cells(name, as_arrow(values, name)) for name, values in zip(names, columns, strict=True))
    n_rows = len(cells[0].values) if cells else n_rows
    for column in cells:
        if len(column.values) != n_rows:
            raise DataError(f"column {quote(column.name)} has {len(column.values)} values, but the first has {n_rows}")
    return Table(cells, n_rows, named)


def as_arrow(values: Any, name: str) -> pa.Array:
    """Return one column as a single Arrow array of a type that `Cells` allows. Mixed values become strings."""
    if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
        raise DataError(f"column {quote(name)} must be a list or array of values, not {quote(values)}")
    if isinstance(dtype := getattr(values, "dtype", None), np.dtype):
        _refuse_complex(dtype)
    try:
        array = _convert(values)
    except (pa.ArrowException, OverflowError, TypeError):
        array = _spell_out(values, name)
    except UnicodeError as error:
        raise DataError(f"column {quote(name)} has text that is not valid Unicode: {error}") from error
    if isinstance(array, pa.ChunkedArray):
        array = _plain(array, name)
        return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return _plain(array, name)


def _convert(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc"):
        return pa.chunked_array(values)
    if isinstance(values, np.ndarray) and values.dtype.kind == "U":
        values = values.tolist()
    # Naming the type spares long documents a second pass.
    is_text = isinstance(values, list) and bool(values) and isinstance(values[0], str)
    return pa.array(values, pa.large_string() if is_text else None, from_pandas=True)


def _spell_out(values: Any, name: str) -> pa.Array:
    spelled = []
    for row, value in enumerate(values):
        if _is_row(value) or isinstance(value, Mapping | set):
            raise DataError(f"column {quote(name)} has {quote(value)} in row {row}; a cell must hold a single value")
        missing = value is None or str(value) in ("nan", "<NA>", "NaT")
        spelled.append(None if missing and not isinstance(value, str) else str(value))
    return pa.array(spelled, pa.large_string())


def _plain(array: pa.Array | pa.ChunkedArray, name: str) -> Any:
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        is_text = types.is_string(kind.value_type) or types.is_string_view(kind.value_type)
        return array.cast(pa.dictionary(pa.int32(), pa.large_string())) if is_text else array
    if types.is_nested(kind):
        raise DataError(f"column {quote(name)} holds lists or records; a cell must hold a single value")
    if types.is_duration(kind):
        return pa.array(array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    simple = types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null
    if any(test(kind) for test in (*simple, types.is_date, types.is_timestamp)):
        return array
    try:
        return array.cast(pa.large_string())
    except pa.ArrowException as error:
        raise DataError(f"column {quote(name)} has values of type {kind} that cannot be read as text") from error
