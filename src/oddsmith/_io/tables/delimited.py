"""Reading CSV, TSV and the like: by Arrow if the text is regular, and record by record if it is not."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from oddsmith._base.arrays import Indices
from oddsmith._base.threads import map_ordered, thread_count
from oddsmith._data.columns.arrow_types import combined
from oddsmith._data.columns.cells import Origin, Spelling
from oddsmith._data.frames import Table
from oddsmith._io.options import ReadOptions
from oddsmith._io.tables.grid import Grid, grid_to_table, records_to_grid
from oddsmith._io.tables.header import TableLayout, find_layout
from oddsmith._io.tables.records import guess_delimiter, sample_records, split_records
from oddsmith._io.validation import check_line_lengths

_LINE_END = r"\r\n|\r|\n"
_STATED = re.compile(rb'"?sep=([^\w\r\n"])"?[,;\t]*(?:\r\n|\r|\n)', re.IGNORECASE)
_QUOTED_TSV_CELL = re.compile(rb'(?:^|\t)"[^"\t]*"(?:\t|$)')
HEAD_BYTES = 4 << 20
_CHECKED_BYTES = 2 << 20
"""About how much text a thread checks the quotes of at a time."""


@dataclass(frozen=True)
class CsvDialect:
    delimiter: str
    layout: TableLayout

    def spelling(self, options: ReadOptions) -> Spelling:
        # Semicolons are what spreadsheets use where the comma is the decimal mark.
        return replace(options.spelling(), decimal_hint="either" if self.delimiter == ";" else None)

    def grid(self, data: bytes, name: str, line: int, is_last: bool = True, start: int = 0) -> Grid:
        """Return the cells of the whole records from `start`, which is on `line`. Only the last can end in a footer."""
        check_line_lengths(data, name, line)
        delimiter = self.delimiter
        width = self.layout.width
        quoted = data.find(b'"', start) >= 0 and not (delimiter == "\t" and _quotes_are_text(data[start:], width))
        if _suits_arrow(data, start, delimiter):
            has_breaks = quoted and not _are_well_quoted(_runs_of_lines(data, start), delimiter, line_breaks=False)
            body = pa.py_buffer(data)[start:]
            is_regular = not has_breaks or _are_well_quoted([body], delimiter)
            if is_regular and (columns := _parse(body, delimiter, width, quoted, has_breaks)) is not None:
                return Grid(columns, Origin((name,), None, _first_lines(columns, line, has_breaks)))
        records = split_records(data[start:], delimiter, line, quoted)
        return records_to_grid(records, self.layout, name, "line", is_last)


def read_delimited(data: bytes, name: str, options: ReadOptions, expected: Sequence[str]) -> Table:
    """Return the table in UTF-8 text, with every cell as a string."""
    dialect, offset, line = find_dialect(data, name, options, expected)
    grid = dialect.grid(data, name, line, start=offset)
    return grid_to_table(grid, dialect.layout, options, dialect.spelling(options), expected)


def find_dialect(data: bytes, name: str, options: ReadOptions, expected: Sequence[str]) -> tuple[CsvDialect, int, int]:
    """Return how the start of a text is written, and the position and line at which its rows start."""
    check_line_lengths(data, name)
    line = 1 + (options.skip or 0)
    delimiter = options.delimiter
    start = _offset(data, line - 1)
    if stated := _STATED.match(data, start):
        delimiter = delimiter or stated[1].decode()
        start = stated.end()
        line = line + 1
    head = data[start : max(start + HEAD_BYTES, _offset(data, line + 49))]
    delimiter = delimiter or guess_delimiter(head, (*expected, *(options.names or ())))
    layout = find_layout(sample_records(head, delimiter, line), name, "line", options, expected)
    if layout.first_line is None:
        return CsvDialect(delimiter, layout), len(data), line
    return CsvDialect(delimiter, layout), _offset(data, layout.first_line - 1), layout.first_line


def _offset(data: bytes, lines: int) -> int:
    """Return the position after some lines."""
    ends = re.finditer(_LINE_END.encode(), data)
    return next((end.end() for count, end in enumerate(ends, 1) if count == lines), len(data)) if lines else 0


def _quotes_are_text(body: bytes, width: int) -> bool:
    """Return whether a TSV was written without quoting, so that two stray quotes must not join the lines between.

    Then few lines have a quoted cell, a line with a quote is a whole row, and some line breaks the rules of quoting.
    """
    first_lines = body[:65536].splitlines()
    if 2 * sum(_QUOTED_TSV_CELL.search(line) is not None for line in first_lines) > len(first_lines):
        return False
    line_end = b"\n" if b"\n" in body else b"\r"
    lines = []
    end = 0
    while (quote := body.find(b'"', end)) >= 0:
        start = body.rfind(line_end, 0, quote) + 1
        end = body.find(line_end, quote) + 1 or len(body)
        lines.append(body[start:end])
        if lines[-1].count(b"\t") != width - 1:
            return False
    return bool(pc.match_substring_regex(pa.array(lines, pa.large_binary()), _quoting("\t")).false_count)


def _suits_arrow(data: bytes, start: int, delimiter: str) -> bool:
    """Return whether Arrow would find the cells that `split_records` does, if the quotes are in order."""
    if not delimiter.isascii() or data.find(b"\0", start) >= 0:
        return False
    gaps = (b"  ", b"\t", b"\n ", b" \n", b" \r")
    return delimiter != " " or not (data.startswith(b" ", start) or any(data.find(gap, start) >= 0 for gap in gaps))


def _runs_of_lines(data: bytes, start: int) -> list[pa.Buffer]:
    runs = []
    while start < len(data):
        end = data.find(b"\n", start + _CHECKED_BYTES) + 1 or len(data)
        runs.append(pa.py_buffer(data)[start:end])
        start = end
    return runs


def _quoting(delimiter: str, line_breaks: bool = True) -> str:
    """Return the pattern of text in which each quote that opens a cell also closes it."""
    ends = rf"\x{ord(delimiter):02x}\r\n"
    padding = "" if delimiter == " " else " *"
    inside = '[^"]' if line_breaks else r'[^"\r\n]'
    cell = rf'(?:"(?:{inside}|"")*"|{padding}(?:[^" {ends}][^{ends}]*)?)'
    return rf"\A{cell}(?:[{ends}]{cell})*\z"


def _are_well_quoted(texts: Sequence[pa.Buffer], delimiter: str, line_breaks: bool = True) -> bool:
    """Arrow would guess where a quote does not close its cell. Without `line_breaks`, no cell may hold one."""

    def matches(text: pa.Buffer) -> bool:
        offsets = pa.py_buffer(np.array([0, len(text)], dtype=np.int64))
        whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, text])
        return not pc.match_substring_regex(whole, _quoting(delimiter, line_breaks)).false_count

    return all(map_ordered(matches, texts))


def _first_lines(columns: Sequence[pa.Array], line: int, has_breaks: bool) -> Indices:
    """Return the line on which each row starts, counting the line breaks inside quoted cells."""
    lines = np.arange(line, line + len(columns[0]))
    for column in columns if has_breaks else ():
        if pc.match_substring_regex(column, r"[\r\n]").true_count:
            lines[1:] += np.cumsum(pc.count_substring_regex(column, _LINE_END).to_numpy()[:-1])
    return lines


def _parse(body: pa.Buffer, delimiter: str, width: int, quoted: bool, has_breaks: bool) -> list[pa.Array] | None:
    """Return the columns from Arrow's threaded parser, or None if the rows are ragged."""
    names = [str(j) for j in range(width)]
    threaded = thread_count() > 1
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=threaded, block_size=(4 if threaded else 16) << 20),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, quote_char=quoted and '"', newlines_in_values=has_breaks, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    # Letting each column go once it is joined keeps a second copy of the whole table out of memory.
    chunked = dict(enumerate(table.columns))
    del table
    return map_ordered(lambda j: combined(chunked.pop(j)), range(width))
