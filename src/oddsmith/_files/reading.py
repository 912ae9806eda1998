"""Reading files of any supported format into one table of raw columns."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from oddsmith._data.joining import join_tables
from oddsmith._data.table import Table
from oddsmith._errors import DataError, OptionError
from oddsmith._files.arff import read_arff
from oddsmith._files.delimited import read_delimited
from oddsmith._files.folder import read_folder
from oddsmith._files.jsonlines import read_json
from oddsmith._files.lines import is_plain_text, read_lines
from oddsmith._files.options import ReadOptions
from oddsmith._files.sources import decode, read_bytes, source_name, to_utf8

__all__ = ["ReadOptions", "read_table"]

_DEFAULTS = ReadOptions()
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*+(?:\[\s*+)?\{\s*+"')
_ARFF_START = re.compile(rb"(?i)(?:\xef\xbb\xbf)?(?:\s|%[^\r\n]*+)*+@relation")


def read_table(sources: Sequence[str | Path], options: ReadOptions = _DEFAULTS, expected: Sequence[str] = ()) -> Table:
    """Return the rows of all sources, in order. "-" is standard input.

    `expected` holds column names that the caller knows of. They help to find the header, and need not be there.
    The table can have no rows, but has at least one column.
    """
    if not sources:
        raise OptionError("name a file to read, or - for standard input")
    tables: list[Table] = []
    for source in sources:
        table = _read_one(source, options, (*expected, *(tables[0].names if tables else ())))
        if not table.columns:
            raise DataError(f"{source_name(source)} has no columns that can be used")
        tables.append(table)
    return join_tables(tables, [source_name(source) for source in sources])


def _read_one(source: str | Path, options: ReadOptions, expected: Sequence[str]) -> Table:
    if str(source) != "-" and os.path.isdir(source):
        return read_folder(Path(source), options)
    return read_data(read_bytes(source), source_name(source), options, expected)


def is_delimited(data: bytes, name: str) -> bool:
    """Return whether the content is plain text: not Parquet, a workbook, JSON records or ARFF."""
    is_binary = data.startswith((b"PAR1", *_WORKBOOK_SIGNATURES)) or name.lower().endswith((".parquet", ".arff"))
    return not (is_binary or _JSON_START.match(data) or _ARFF_START.match(data))


def read_data(data: bytes, name: str, options: ReadOptions, expected: Sequence[str]) -> Table:
    """Return the table in the content of one file."""
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    if not data:
        raise DataError(f"{name} is empty")
    # These two readers are imported late, so that reading a CSV does not wait for their libraries.
    if suffix == ".parquet" or (data.startswith(b"PAR1") and data.endswith(b"PAR1")):
        from oddsmith._files.parquet import read_parquet

        return read_parquet(data, name, options)
    if data.startswith(_WORKBOOK_SIGNATURES):
        from oddsmith._files.workbook import read_workbook

        return read_workbook(data, name, options, expected)
    if suffix in (".json", ".jsonl", ".ndjson") or (options.delimiter is None and _JSON_START.match(data)):
        return read_json(decode(data, options.encoding, name), name, options)
    if suffix == ".arff" or _ARFF_START.match(data):
        return read_arff(decode(data, options.encoding, name), name, options)
    data = to_utf8(data, options.encoding, name)
    said_to_be_table = suffix in (".csv", ".tsv") or options.delimiter or options.names
    if options.documents and not said_to_be_table and is_plain_text(data, expected):
        return read_lines(data, name, options)
    return read_delimited(data, name, options, expected)
