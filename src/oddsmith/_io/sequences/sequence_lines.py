"""Reading text that holds a sequence a line, and telling such text from a table."""

import csv
import json
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from oddsmith._base.errors import DataError
from oddsmith._data.columns.cells import PLAIN_NUMBER, Cells, Origin
from oddsmith._data.sequences.cells import from_cells
from oddsmith._data.sequences.container import STEP, Sequences, offsets_of, one_column
from oddsmith._io.options import ReadOptions

_SAMPLE_LINES = 200
SAMPLE_BYTES = 1 << 20
_NUMBER = re.compile(PLAIN_NUMBER)
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+(?:[eE][-+]?\d+)?")
_JSON_LIST = re.compile(rb'\s*\[\s*(?:["\d\[\]-]|null|true|false)')


def _sample(data: bytes, options: ReadOptions) -> list[str]:
    lines = data[:SAMPLE_BYTES].decode(errors="ignore").splitlines()[options.skip or 0 :]
    return [line.strip() for line in lines if line.strip() and not line.startswith("#")][:_SAMPLE_LINES]


def guess_separator(data: bytes, options: ReadOptions) -> str:
    """Return the mark that most lines hold, or else a space."""
    if options.delimiter:
        return options.delimiter
    lines = _sample(data, options)
    marks = ("\t", "->", "→", ";", "|", ",", " > ")
    return next((mark for mark in marks if 2 * sum(mark in line for line in lines) >= max(1, len(lines))), " ")


def holds_json(data: bytes) -> bool:
    return _JSON_LIST.match(data) is not None


def holds_lines(data: bytes, options: ReadOptions, is_csv: bool) -> bool:
    """Return whether the text is a sequence a line rather than a table or a single column."""
    if holds_json(data):
        return True
    lines = _sample(data, options)
    separator = guess_separator(data, options)
    if len(lines) < 2:
        return bool(lines)
    if separator in ("->", "→", " > "):
        return not any(_has_header(_cells(lines, mark)) for mark in ",;\t" if mark in lines[0])
    rows = _cells(lines, separator)
    widths = Counter(map(len, rows))
    width, count = widths.most_common(1)[0]
    if max(widths) == 1 or (is_csv and separator == " ") or all(map(_FRACTION.fullmatch, lines[1:])):
        return False
    if count < 0.8 * len(rows):
        # A table whose short rows lack their last cells is ragged too.
        return not (_has_header(rows) and len(rows[0]) >= max(widths) and len(rows) > 5)
    even = [row for row in rows if len(row) == width]
    if width == 1 or _has_header(even):
        return False
    measured = any(_FRACTION.fullmatch(cell) for row in even for cell in row)
    return _share_states(even) and not (measured and width < len(even))


def _cells(lines: Sequence[str], separator: str) -> list[list[str]]:
    if separator == " " or max(map(len, lines)) >= csv.field_size_limit():
        return [line.split(separator.strip(" ") or None) for line in lines]
    return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator)]


def _has_header(rows: Sequence[list[str]]) -> bool:
    names = [cell for cell in rows[0] if cell]
    below = {cell for row in rows[1:] for cell in row}
    return len(set(names)) == len(names) and below.isdisjoint(names) and not any(map(_NUMBER.fullmatch, names))


def _share_states(rows: Sequence[list[str]]) -> bool:
    """Return whether neighbouring columns hold the same values, as the steps of sequences do."""
    columns = [set(column) for column in zip(*rows, strict=True)]
    shared = [not left.isdisjoint(right) for left, right in pairwise(columns)]
    return len(columns) > len(rows) or sum(shared) >= 0.8 * len(shared)


def read_sequence_lines(
    data: bytes, name: str, options: ReadOptions, split: str, is_json: bool, first_line: int = 1
) -> Sequences:
    """Return a sequence for each line that is not blank or a comment. Its id is its line number."""
    skip = max(0, (options.skip or 0) + bool(options.header) + 1 - first_line)
    lines = data.splitlines()[skip:]
    kept = [i for i, line in enumerate(lines) if line.strip() and not (split and line.startswith(b"# "))]
    lines = [lines[i] for i in kept]
    numbers = np.array(kept, np.int64) + skip + first_line
    origin = Origin((name,), None, numbers)
    ids = pa.array(numbers).cast(pa.large_string())
    if is_json:
        rows = [_json_list(line, origin.place(i)) for i, line in enumerate(lines)]
    elif len(split) == 1 and split != " " and b'"' in data:
        rows = [_quoted_list(line, split, origin, i) for i, line in enumerate(lines)]
    else:
        spelling = options.spelling() if split else options.spelling(frozenset({""}))
        return from_cells(Cells(STEP, pa.array(lines, pa.large_string()), origin, spelling), split, ids)
    offsets = offsets_of([len(row) for row in rows])
    owners = np.repeat(np.arange(len(rows)), np.diff(offsets))
    values = pa.array([cell for row in rows for cell in row], pa.large_string())
    return Sequences(one_column(Cells(STEP, values, origin.take(owners), options.spelling())), offsets, False, ids)


def _quoted_list(line: bytes, split: str, origin: Origin, row: int) -> list[str | None]:
    try:
        cells = next(csv.reader([line.decode()], delimiter=split))
    except csv.Error as error:
        place = origin.place(row)
        raise DataError(f"{place} cannot be split into states ({error}); check that each quote is closed") from error
    while cells and not cells[-1].strip():
        cells.pop()
    return [*cells]


def _json_list(line: bytes, place: str) -> list[str | None]:
    try:
        steps = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{place} is not a JSON list of states ({error}); write one list a line") from error
    if not isinstance(steps, list) or any(isinstance(step, list | dict) for step in steps):
        raise DataError(f"{place} is not a flat JSON list of states; write one list a line")
    return [step if isinstance(step, str | None) else json.dumps(step) for step in steps]
