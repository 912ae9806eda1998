"""Writing a table of results as CSV, TSV, Parquet or JSON."""

import gzip
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith._base.errors import DataError, OptionError
from oddsmith._data.columns.distinct import as_strings, decoded, is_string, matches
from oddsmith._io.atomic import atomic_write

_BATCH_ROWS = 65_536
_FORMULA = r"^(?:[\t\r]|\s*[-+=@＝＋－＠])"
_HARMLESS = r"^ *[-+](?:(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?%?)? *$"
_CONTROL = "[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


def write_table(table: pa.Table | Iterable[pa.Table], destination: Path | None, *, raw: bool = False) -> int:
    """Write CSV to standard output, or to a file the format that its suffix names, and return the number of rows.

    A table may come in parts, each written as soon as it is ready. In CSV and TSV, text that a spreadsheet would run
    as a formula gets an apostrophe in front unless `raw` is set.
    """
    sizes: list[int] = []

    def parts() -> Iterator[pa.Table]:
        for part in [table] if isinstance(table, pa.Table) else table:
            sizes.append(part.num_rows)
            yield part

    if destination is None or str(destination) == "-":
        sys.stdout.flush()
        for lines in _delimited(parts(), ",", raw, sys.stdout.isatty()):
            sys.stdout.buffer.write(lines)
            sys.stdout.buffer.flush()
        return sum(sizes)
    packed = destination.suffix.lower() == ".gz"
    suffix = Path(destination.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".ods", ".arff"):
        raise OptionError(f"cannot write {destination}: use .csv, which spreadsheets open, or .tsv, .parquet or .jsonl")
    with atomic_write(destination) as file, gzip.GzipFile("", "wb", 6, file, 0) if packed else nullcontext(file) as out:
        objects = (rows for part in parts() for rows in _objects(part))
        if suffix == ".parquet":
            _write_parquet(parts(), out)
        elif suffix in (".jsonl", ".ndjson"):
            out.writelines(_joined(rows, "\n") + b"\n" for rows in objects)
        elif suffix == ".json":
            out.write(b"[\n")
            for i, rows in enumerate(objects):
                if i:
                    out.write(b",\n")
                out.write(_joined(rows, ",\n"))
            out.write(b"\n]\n")
        else:
            out.writelines(_delimited(parts(), "\t" if suffix in (".tsv", ".tab") else ",", raw, file.isatty()))
    return sum(sizes)


def escaped_formula(cell: str) -> str:
    """Return one cell as `write_table` would escape it."""
    return f"'{cell}" if re.match(_FORMULA, cell) and not re.match(_HARMLESS, cell) else cell


def json_rows(table: pa.Table) -> list[dict[str, Any]]:
    """Return the rows with values that JSON has. Dates and times are text."""
    columns = [_json_column(decoded(column.combine_chunks())) for column in table.columns]
    return [dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True)]


def _json_column(values: pa.Array) -> list[Any]:
    if pa.types.is_decimal(values.type):
        return [text and json.loads(text) for text in as_strings(values).to_pylist()]
    return (as_strings(values) if pa.types.is_temporal(values.type) else values).to_pylist()


def _write_parquet(parts: Iterator[pa.Table], out: Any) -> None:
    import pyarrow.parquet

    first = next(parts, pa.table({}))
    with pyarrow.parquet.ParquetWriter(out, first.schema) as writer:
        for part in chain([first], parts):
            try:
                writer.write_table(part.cast(first.schema))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise DataError(f"a column changes its type between the inputs ({error}); write CSV") from error


def _batches(table: pa.Table) -> Iterator[list[pa.Array]]:
    return ([decoded(column) for column in batch.columns] for batch in table.to_batches(_BATCH_ROWS) if len(batch))


def _string(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def _joined(text: pa.Array, between: str) -> bytes:
    together = pa.LargeListArray.from_arrays([0, len(text)], text)
    return pc.binary_join(together, _string(between))[0].as_buffer().to_pybytes()


def _wrapped(before: str, text: pa.Array, after: str = "") -> pa.Array:
    return pc.binary_join_element_wise(_string(before), text, _string(after), _string(""))


def _delimited(parts: Iterable[pa.Table], delimiter: str, raw: bool, terminal: bool) -> Iterator[bytes]:
    """Yield the header and then batches of lines. Arrow's own writer would quote every string."""
    for count, table in enumerate(parts):
        # Some spreadsheets also split at semicolons and tabs, and most readers skip a line with one empty cell.
        needs_quotes = rf'["\r\n;\t{delimiter}]' + ("|^$" if table.num_columns == 1 else "")
        if not count:
            header = _cells(pa.array(table.column_names, pa.large_string()), needs_quotes, raw, terminal)
            yield _joined(header, delimiter) + b"\n"
        for columns in _batches(table):
            cells = [_cells(column, needs_quotes, raw, terminal) for column in columns]
            yield _joined(pc.binary_join_element_wise(*cells, _string(delimiter)), "\n") + b"\n"


def _cells(values: pa.Array, needs_quotes: str, raw: bool, terminal: bool) -> pa.Array:
    text = as_strings(values).fill_null("")
    if is_string(values):
        if terminal and matches(text, _CONTROL).any():
            shown = [re.sub(_CONTROL, lambda found: ascii(found[0])[1:-1], cell) for cell in text.to_pylist()]
            text = pa.array(shown, pa.large_string())
        if not raw and (risky := matches(text, _FORMULA)).any():
            text = pc.if_else(risky & ~matches(text, _HARMLESS), _wrapped("'", text), text)
    quoted = matches(text, needs_quotes)
    if not quoted.any():
        return text
    return pc.if_else(quoted, _wrapped('"', pc.replace_substring(text, '"', '""'), '"'), text)


def _objects(table: pa.Table) -> Iterator[pa.Array]:
    """Yield batches of rows as JSON objects."""
    keys = [json.dumps(name, ensure_ascii=False) + ": " for name in table.column_names]
    for columns in _batches(table):
        members = [_wrapped(key, _json_values(column)) for key, column in zip(keys, columns, strict=True)]
        yield _wrapped("{", pc.binary_join_element_wise(*members, _string(", ")), "}")


def _json_values(values: pa.Array) -> pa.Array:
    text = as_strings(values)
    if pa.types.is_floating(values.type):
        text = pc.if_else(np.isfinite(values.to_numpy(zero_copy_only=False)), text, None)
    elif is_string(values) or pa.types.is_temporal(values.type):
        encoded = text.dictionary_encode()
        spelled = [json.dumps(cell, ensure_ascii=False) for cell in encoded.dictionary.to_pylist()]
        text = pa.array(spelled, pa.large_string()).take(encoded.indices)
    return text.fill_null("null")
