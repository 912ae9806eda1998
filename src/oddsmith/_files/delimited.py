"""Reading CSV, TSV and the like: natively if the text is regular, record by record if it is not."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from oddsmith._data.cells import Origin, Spelling
from oddsmith._data.table import Table
from oddsmith._files.dialect import guess_delimiter, sample
from oddsmith._files.grid import Grid, gather
from oddsmith._files.header import Layout, find_layout
from oddsmith._files.limits import check_line_lengths, count_line_ends
from oddsmith._files.options import ReadOptions
from oddsmith._files.records import split_records
from oddsmith._files.tidy import tidy
from oddsmith._parallel import thread_count

_LINE_END = r"\r\n|\r|\n"
_STATED = re.compile(rb'"?sep=([^\w\r\n"])"?[,;\t]*(?:\r\n|\r|\n)', re.IGNORECASE)
HEAD_BYTES = 4 << 20


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    layout: Layout

    def spelling(self, options: ReadOptions) -> Spelling:
        # Semicolons are what spreadsheets use where the comma is the decimal mark.
        return replace(options.spelling(), decimal_hint="either" if self.delimiter == ";" else None)

    def grid(self, body: bytes, name: str, line: int, is_last: bool = True) -> Grid:
        """Return the cells of whole records that start at a line. Only the file's last can end in a footer."""
        check_line_lengths(body, name, line)
        grid = _read_natively(body, self.delimiter, self.layout.width, name, line)
        return grid or gather(split_records(body, self.delimiter, line), self.layout, name, "line", is_last)


def read_delimited(data: bytes, name: str, options: ReadOptions, expected: Sequence[str]) -> Table:
    """Return the table in UTF-8 text, with every cell as a string."""
    dialect, offset, line = find_dialect(data, name, options, expected)
    return tidy(dialect.grid(data[offset:], name, line), dialect.layout, options, dialect.spelling(options), expected)


def find_dialect(data: bytes, name: str, options: ReadOptions, expected: Sequence[str]) -> tuple[Dialect, int, int]:
    """Return how the start of a text is written, and the position and line at which its rows start."""
    check_line_lengths(data, name)
    line, delimiter = 1 + (options.skip or 0), options.delimiter
    start = _offset(data, line - 1)
    if stated := _STATED.match(data, start):
        delimiter, start, line = delimiter or stated[1].decode(), stated.end(), line + 1
    head = data[start : max(start + HEAD_BYTES, _offset(data, line + 49))]
    delimiter = delimiter or guess_delimiter(head, (*expected, *(options.names or ())))
    layout = find_layout(sample(head, delimiter, line), name, "line", options, expected)
    if layout.first_line is None:
        return Dialect(delimiter, layout), len(data), line
    return Dialect(delimiter, layout), _offset(data, layout.first_line - 1), layout.first_line


def _offset(data: bytes, lines: int) -> int:
    """Return the position after some lines."""
    ends = re.finditer(_LINE_END.encode(), data)
    return next((end.end() for count, end in enumerate(ends, 1) if count == lines), len(data)) if lines else 0


def _read_natively(body: bytes, delimiter: str, width: int, name: str, line: int) -> Grid | None:
    """Return the cells from Arrow's threaded parser, or None if the text is ragged or loosely quoted."""
    if not delimiter.isascii() or b"\0" in body:
        return None
    if delimiter == " " and (body[:1] == b" " or any(gap in body for gap in (b"  ", b"\t", b"\n ", b" \n", b" \r"))):
        return None
    quoted = b'"' in body
    columns = _parse(body, delimiter, width, quoted) if not quoted or _is_well_quoted(body, delimiter) else None
    spans_lines = quoted and columns is not None and len(columns[0]) < count_line_ends(body) + (body[-1] not in b"\r\n")
    if delimiter == "\t" and quoted and (columns is None or spans_lines) and not _quotes_often(body):
        # Many TSV files do not quote at all, and there a pair of stray quotes would swallow the lines between.
        literal = _parse(body, delimiter, width, quoted=False)
        if literal is not None:
            columns, spans_lines = literal, False
    if columns is None:
        return None
    lines = np.arange(line, line + len(columns[0]))
    if spans_lines:
        for column in columns:
            if pc.match_substring_regex(column, r"[\r\n]").true_count:
                lines[1:] += np.cumsum(pc.count_substring_regex(column, _LINE_END).to_numpy()[:-1])
    return Grid(columns, Origin((name,), None, lines))


def _quotes_often(body: bytes) -> bool:
    """Return whether most of the first lines hold a properly quoted cell."""
    lines = body[:65536].splitlines()
    return 2 * sum(re.search(rb'(?:^|\t)"[^"\t]*"(?:\t|$)', line) is not None for line in lines) > len(lines)


def _is_well_quoted(body: bytes, delimiter: str) -> bool:
    """Return whether each quote that opens a cell also closes it. Arrow would guess where one does not."""
    ends = rf"\x{ord(delimiter):02x}\r\n"
    padding = "" if delimiter == " " else " *"
    cell = rf'(?:"(?:[^"]|"")*"|{padding}(?:[^" {ends}][^{ends}]*)?)'
    offsets = pa.py_buffer(np.array([0, len(body)], dtype=np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(body)])
    return bool(pc.match_substring_regex(whole, rf"\A{cell}(?:[{ends}]{cell})*\z").true_count)


def _parse(body: bytes, delimiter: str, width: int, quoted: bool) -> list[pa.Array] | None:
    names, threaded = [str(j) for j in range(width)], thread_count() > 1
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=threaded, block_size=(4 if threaded else 16) << 20),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, quote_char=quoted and '"', newlines_in_values=quoted, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    # Joining one column at a time keeps a second copy of the whole table out of memory.
    chunked = table.columns[::-1]
    del table
    return [column.chunk(0) if (column := chunked.pop()).num_chunks == 1 else column.combine_chunks() for _ in names]
