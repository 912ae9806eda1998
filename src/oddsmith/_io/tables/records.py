"""Splitting delimited text into records with their line numbers, and guessing the delimiter from the first ones."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Final, NamedTuple

import pyarrow as pa

from oddsmith._base.arrays import Flags
from oddsmith._data.columns.dates import DATE
from oddsmith._data.columns.decimal_marks import NUMBER
from oddsmith._data.columns.distinct import matches
from oddsmith._data.names import loose
from oddsmith._io.validation import MAX_LINE_BYTES

NO_DELIMITER = "\x1f"
"""Stands in for the delimiter of a file with one column."""

SAMPLE_RECORDS = 200
# The comma comes last, as it loses a tie: it also turns up in numbers and in prose.
_DELIMITERS = "\t;|,"


class Record(NamedTuple):
    line: int
    cells: list[str]
    bare_quotes: bool = False
    """Whether a cell opens with a quote that does not close, so that the quote was kept as text."""

    @property
    def filled(self) -> list[str]:
        return [text for cell in self.cells if (text := cell.strip())]


def split_records(data: bytes, delimiter: str, first_line: int = 1, quoted: bool = True) -> Iterator[Record]:
    """Yield every record of UTF-8 text, blank ones too. A line that breaks the rules of quoting stands alone."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    source = io.TextIOWrapper(io.BytesIO(data), "utf-8", "replace", newline="")
    again: deque[str] = deque()
    taken: list[str] = []
    quoting: Final = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    padded_quote = re.escape(delimiter.encode()) + rb' +"[^"]'
    padded = delimiter == " " or (b'"' in data and b" " in data and re.search(padded_quote, data) is not None)

    def lines() -> Iterator[str]:
        while line := again.popleft() if again else source.readline():
            taken.append(line)
            yield line.replace("\t", " ").strip(" \r\n") + "\n" if delimiter == " " else line

    number = first_line
    while True:
        try:
            for cells in csv.reader(
                lines(), delimiter=delimiter, quoting=quoting, skipinitialspace=padded, strict=True
            ):
                yield Record(number, cells)
                number += len(taken)
                taken.clear()
            return
        except csv.Error:
            yield _split_loosely(number, taken[0].rstrip("\r\n"), delimiter)
            again.extendleft(reversed(taken[1:]))
            number += 1
            taken.clear()


def _split_loosely(number: int, line: str, delimiter: str) -> Record:
    """Split one line, allowing spaces around quoted cells, backslashes before quotes, and bare quotes."""
    mark = re.escape(delimiter)
    if delimiter == " ":
        line = line.strip()
        mark = r"\s"
    inside = r'[^"\\]*(?:(?:\\"|\\(?!")|"")[^"\\]*)*'
    pattern = rf'{mark}(?: *"({inside})" *?(?={mark}|$)|([^{mark}]*))'
    # The delimiter in front lets an empty first cell match like any other.
    found = list(re.finditer(pattern, delimiter + line))
    cells = [re.sub(r'[\\"]"', '"', match[1]) if match[2] is None else match[2] for match in found]
    bare = any((match[2] or "").lstrip().startswith('"') for match in found)
    return Record(number, list(filter(None, cells)) if delimiter == " " else cells, bare)


def are_numbers_or_dates(cells: Sequence[str]) -> Flags:
    """Return which cells are numbers or dates, as names seldom are."""
    text = pa.array([cell.strip() for cell in cells], pa.large_string())
    return matches(text, NUMBER) | matches(text, DATE)


def usual_width(records: Sequence[Record]) -> int:
    """Return the commonest number of cells. Lone cells are taken for titles if any record has more."""
    widths = Counter(len(record.cells) for record in reversed(records) if len(record.cells) > 1)
    return widths.most_common(1)[0][0] if widths else 1


def sample_records(data: bytes, delimiter: str, first_line: int = 1) -> list[Record]:
    """Return the first records that are not blank: fewer of them if they are long."""
    records = []
    size = 0
    for record in islice((r for r in split_records(data, delimiter, first_line) if r.filled), SAMPLE_RECORDS):
        records.append(record)
        size += sum(map(len, record.cells)) + 20 * len(record.cells)
        if size > 1 << 20 and len(records) >= 10:
            break
    return records


def guess_delimiter(data: bytes, expected: Sequence[str]) -> str:
    """Return the delimiter that splits the most lines alike, or `NO_DELIMITER` for a single column."""
    known = {loose(name) for name in expected}
    lines = sample_records(data, NO_DELIMITER)
    if not lines:
        return NO_DELIMITER
    start = "".join(cell for record in lines for cell in record.cells)
    samples = {delimiter: sample_records(data, delimiter) for delimiter in _DELIMITERS if delimiter in start}
    scores = {delimiter: _score(records, known) for delimiter, records in samples.items()}
    best = max(scores, key=scores.__getitem__, default=None)
    if best is not None and scores[best] > 0:
        return NO_DELIMITER if _is_one_column(lines, samples[best], best, known) else best
    whole = [record.cells[0] for record in lines]
    if loose(whole[0]) in known or are_numbers_or_dates(whole).mean() > 0.8:
        return NO_DELIMITER
    return " " if _is_spaced(sample_records(data, " "), known) else NO_DELIMITER


def _score(records: Sequence[Record], known: set[str]) -> float:
    """Return about the share of records that split alike, or 0 if the delimiter is only a chance character."""
    widths = Counter(len(record.cells) for record in records if len(record.cells) > 1)
    if not widths:
        return 0.0
    width, count = widths.most_common(1)[0]
    above = next(i for i, record in enumerate(records) if len(record.cells) == width)
    share = (count - sum(record.bare_quotes for record in records) / 2) / len(records)
    if any(len(record.cells) > 1 and known & set(map(loose, record.cells)) for record in records[: above + 1]):
        return 1 + share
    if len(known) > 1 and len(known) - width in (0, 1) and count == len(records):
        share += 0.1
    # Short names in the first line mark a table even if the rows below are ragged.
    headed = len(records[0].cells) > 1 and all(re.fullmatch(r"[\w.-]*", cell) for cell in records[0].cells)
    return share if headed or (count >= 0.7 * (len(records) - above) and count >= above) else 0.0


def _is_one_column(lines: Sequence[Record], records: Sequence[Record], delimiter: str, known: set[str]) -> bool:
    """Return whether the delimiter belongs to the values, as in decimal commas or sentences."""
    if any(len(record.cells) > 1 and known & set(map(loose, record.cells)) for record in records[:20]):
        return False
    first, *rest = (record.cells[0] for record in lines)
    if loose(first) in known:
        return True
    if delimiter != ",":
        return False
    if "," not in first and rest and are_numbers_or_dates(rest).all():
        return True
    in_prose = (
        not any(re.search(r",\S", line) for line in (first, *rest)) and not are_numbers_or_dates(records[0].cells).any()
    )
    return in_prose and 0 < len(known) <= 2 and len(first.split()) > len(records[0].cells)


def _is_spaced(records: Sequence[Record], known: set[str]) -> bool:
    """Return whether spaces separate columns, and not the words of one column."""
    records = [record for record in records if not record.cells[0].startswith(("#", "%"))]
    width = usual_width(records)
    even = [record.cells for record in records if len(record.cells) == width]
    if width < 2 or len(even) < 0.9 * (len(records) - 1) or len(records[0].cells) < width - 1:
        return False
    if len(even) > 1 and known & set(map(loose, records[0].cells)):
        return True
    if len(records[0].cells) == 1:
        return False
    values = are_numbers_or_dates([cell for cells in even for cell in cells]).reshape(-1, width)
    if len(even) < 3:
        return bool(values[-1].mean() >= 0.5)
    return bool(values[1:].all(axis=0).any()) or (len(set(map(tuple, even))) >= 20 and width > 3)
