"""Converting whatever a caller passes as `X` to a `Table` or a `Matrix`."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa

from oddsmith._base.arrays import Floats
from oddsmith._base.errors import DataError, listing, quote
from oddsmith._base.threads import blocks, map_ordered
from oddsmith._data.columns.arrow_types import period_of, to_plain_array
from oddsmith._data.columns.cells import Cells, Spelling
from oddsmith._data.columns.distinct import is_list
from oddsmith._data.frames import Frame, Matrix, Table, positional_names
from oddsmith._data.names import indexes_by_name
from oddsmith._data.partitions import is_dask
from oddsmith._data.typed_tables import with_recorded_reading

_WIDE_INTEGERS = ("Int128", "UInt128")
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
    # Whoever passes a library's object has imported that library, so none is imported here.
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(data):
        return _from_sparse(data, sparse)
    if data is None or isinstance(data, str | bytes | set | frozenset) or np.isscalar(data):
        advice = "put one document in a list, or read a file with od.read"
        raise DataError(f"X must be {_ACCEPTED}, not a single {type(data).__name__}; {advice}")
    pandas = sys.modules.get("pandas")
    polars = sys.modules.get("polars")
    if pandas and isinstance(data, pandas.DataFrame):
        return _from_columns(data.columns, [values for _, values in data.items()], _are_names(list(data.columns)))
    if polars and isinstance(data, polars.DataFrame | polars.LazyFrame):
        data = data.collect() if isinstance(data, polars.LazyFrame) else data
        return _from_columns(data.columns, data.get_columns(), named=True)
    if isinstance(data, Mapping):
        is_one_row = bool(data) and not any(map(_is_column, data.values()))
        return _from_rows([data]) if is_one_row else _from_columns(data.keys(), list(data.values()), named=True)
    if hasattr(data, "__arrow_c_stream__") and (hasattr(data, "columns") or hasattr(data, "schema")):
        return _from_arrow(pa.table(data))
    if isinstance(data, pa.Array) or hasattr(data, "__arrow_c_stream__"):
        return _one_column(data)
    if hasattr(data, "__array__"):
        return _from_array(data if isinstance(data, np.ndarray) else np.asarray(data))
    if isinstance(data, Iterable):
        return _from_rows(data if isinstance(data, list) else list(data))
    raise DataError(f"X must be {_ACCEPTED}, not {type(data).__name__}")


def _are_names(labels: list[Any]) -> bool:
    """Return whether a frame's labels name its columns. Integers such as 0, 1, 2 only count them."""
    if all(isinstance(label, Integral) for label in labels):
        return min(labels, default=0) > len(labels) == len(set(labels))
    return all(isinstance(label, str) for label in labels) or len(set(map(str, labels))) == len(labels)


def _is_column(values: Any) -> bool:
    return hasattr(values, "__len__") and not isinstance(values, str | bytes) and getattr(values, "ndim", 1) > 0


def _from_arrow(table: pa.Table) -> Table:
    indexes = indexes_by_name(table.column_names, table.schema)
    cells = [_as_cells(column, field) for column, field in zip(table.columns, table.schema, strict=True)]
    return with_recorded_reading(_table(cells, named=True).with_indexes(indexes), table.schema)


def _refuse_complex(dtype: np.dtype[Any]) -> None:
    if dtype.kind == "c":
        raise DataError("Complex data not supported; pass the real and imaginary parts as separate columns")


def _not_a_table(dimensions: int) -> DataError:
    return DataError(
        f"X must have rows and columns, but has {dimensions} dimension(s). Reshape your data with X.reshape(-1, 1) "
        "if it is one column, or X.reshape(1, -1) if it is one row"
    )


def _from_sparse(data: Any, sparse: ModuleType) -> Matrix:
    _refuse_complex(data.dtype)
    if data.ndim != 2:
        raise _not_a_table(data.ndim)
    matrix = sparse.csr_array(data, dtype=np.float64)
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
        return Matrix(_as_doubles(array))
    return _from_columns(range(array.shape[1]), list(array.T), named=False, n_rows=len(array))


def _as_doubles(array: Any) -> Floats:
    """Return a 2-D array as contiguous doubles, with NaN where it is masked. Any copy is made on threads."""
    if np.ma.isMaskedArray(array):
        array = np.ma.filled(array.astype(np.float64), np.nan)
    if array.dtype == np.float64 and array.flags.c_contiguous:
        return np.asarray(array)
    numbers = np.empty(array.shape)
    parts = blocks(len(array), (1 << 21) // max(array.shape[1], 1))
    map_ordered(lambda rows: np.copyto(numbers[rows], array[rows]), parts)
    return numbers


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
    converted = (_converted(values, name) for name, values in zip(names, columns, strict=True))
    cells = [_as_cells(array, pa.field(name, array.type)) for name, array in zip(names, converted, strict=True)]
    return _table(cells, named, n_rows).with_indexes(indexes_by_name(names))


def _table(cells: Sequence[Cells], named: bool, n_rows: int = 0) -> Table:
    if repeated := [name for name, count in Counter(column.name for column in cells).items() if count > 1]:
        raise DataError(f"more than one column is named {listing(repeated)}; give each its own name")
    n_rows = len(cells[0].values) if cells else n_rows
    for column in cells:
        if len(column.values) != n_rows:
            raise DataError(f"column {quote(column.name)} has {len(column.values)} values, but the first has {n_rows}")
    return Table(tuple(cells), n_rows, named)


def as_arrow(values: Any, name: str) -> pa.Array:
    """Return one column as a single Arrow array of a type that `Cells` allows. Mixed values become strings."""
    array = _converted(values, name)
    if is_list(column := _as_cells(array, pa.field(name, array.type)).values):
        raise DataError(f"column {quote(name)} holds lists or records; a cell must hold a single value")
    return column


def numpy_compatible(values: Any) -> Any:
    """Return Polars data with its 128-bit integers, which NumPy lacks, as floats. Anything else stays as it is."""
    polars = sys.modules.get("polars")
    if polars and isinstance(values, polars.DataFrame):
        return values.with_columns(map(numpy_compatible, values.get_columns()))
    is_wide = polars and isinstance(values, polars.Series) and str(values.dtype) in _WIDE_INTEGERS
    return values.cast(float) if is_wide else values


def _as_cells(column: pa.Array | pa.ChunkedArray, field: pa.Field) -> Cells:
    if (values := to_plain_array(column, field)) is not None:
        return Cells(field.name, values, spelling=Spelling(period=period_of(field)))
    if pa.types.is_nested(getattr(field.type, "storage_type", field.type)):
        raise DataError(
            f"column {quote(field.name)} holds lists or records; a cell must hold a single value, or a list of numbers"
        )
    raise DataError(f"column {quote(field.name)} has values of type {field.type} that cannot be read as text")


def _converted(values: Any, name: str) -> pa.Array | pa.ChunkedArray:
    if not _is_column(values):
        raise DataError(f"column {quote(name)} must be a list or array of values, not {quote(values)}")
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype):
        _refuse_complex(dtype)
    try:
        return _convert(values)
    except (pa.ArrowException, OverflowError, TypeError):
        return _spell_out(values, name)
    except UnicodeError as error:
        raise DataError(f"column {quote(name)} has text that is not valid Unicode: {error}") from error


def _convert(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if hasattr(values, "sparse"):
        values = values.sparse.to_dense()
    if hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc"):
        # Polars hands Arrow the addresses of Python objects, and integers of a width that it lacks.
        if str(getattr(values, "dtype", "")) not in ("Object", *_WIDE_INTEGERS):
            return pa.chunked_array(values)
        values = values.to_list()
    if isinstance(values, np.ndarray) and values.dtype.kind == "U":
        values = values.tolist()
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.dtype.kind in "iuf" and values.shape[1]:
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    # Naming the type spares long documents a second pass.
    is_text = isinstance(values, list) and bool(values) and isinstance(values[0], str)
    array = pa.array(values, pa.large_string() if is_text else None, from_pandas=True)
    if pa.types.is_list(array.type) and any(isinstance(value, set) for value in values):
        raise TypeError("a set has no order, and so is no vector")
    return array


def _mixed_vectors(values: Any) -> pa.Array | None:
    """Arrow wants all of a column's arrays to have one type of number."""
    if not any(map(_is_row, values)):
        return None
    try:
        rows = [np.asarray(value, np.float64) if _is_row(value) else value for value in values]
        return pa.array(rows, pa.large_list(pa.float64()), from_pandas=True)
    except (pa.ArrowException, ValueError, TypeError, OverflowError):
        return None


def _spell_out(values: Any, name: str) -> pa.Array:
    if (vectors := _mixed_vectors(values)) is not None:
        return vectors
    spelled = []
    for row, value in enumerate(values):
        if _is_row(value) or isinstance(value, Mapping | set):
            raise DataError(f"column {quote(name)} has {quote(value)} in row {row}; a cell must hold a single value")
        missing = value is None or str(value) in ("nan", "<NA>", "NaT")
        spelled.append(None if missing and not isinstance(value, str) else str(value))
    return pa.array(spelled, pa.large_string())
