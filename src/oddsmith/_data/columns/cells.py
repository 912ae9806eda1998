"""One column as the user gave it, and what is known of where it came from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from oddsmith._base.arrays import Indices
from oddsmith._base.records import require, saved

MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"})
"""The usual markers in text files."""
PLAIN_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
"""A pattern that Python and RE2 read alike."""

LONGEST_VECTOR = 16_384
_SAMPLE_ROWS = 2_000


def numeric_markers(markers: Iterable[str]) -> list[float]:
    """Return the markers that are numbers, such as -999. They stand for a missing value in a typed column too."""
    return [float(marker) for marker in markers if re.fullmatch(PLAIN_NUMBER, marker)]


@saved("convention")
@dataclass(frozen=True)
class Convention:
    """How a column was read in training, by flag or by inference. What is None is not known."""

    missing: tuple[str, ...] = ()
    """Markers of a missing value."""
    words: tuple[str, ...] = ()
    """Those of the usual markers that were values, as NA is for Namibia."""
    decimal: Literal[".", ","] | None = None
    decimal_is_shared: bool = False
    """Whether the file's other columns had that mark too, so that they can speak for this one in a later file."""
    unit: str | None = None
    """A unit of measure, a currency or "%"; "" for none."""
    largest: float = 1.0
    """Of percentages, the largest in size, as a fraction."""
    date_order: Literal["dmy", "mdy"] | None = None
    date_order_is_stated: bool = False
    """Whether the order holds for dotted dates too."""
    last_year: int | None = None
    """The latest year that two digits can mean."""
    placeholders: tuple[str, ...] = ()
    """Words such as "unknown" that stood among the numbers or dates. A batch may hold nothing else."""
    length: int | None = None
    """Of the column's vectors."""

    def _check(self) -> None:
        require(self.last_year is None or 100 <= self.last_year <= 9999, "a column's last year is out of range")
        require(self.length is None or 0 < self.length <= LONGEST_VECTOR, "a column's vectors have a wrong length")


@dataclass(frozen=True)
class Spelling:
    """How a source writes its values. What is None is worked out from the values, and refused if ambiguous."""

    missing: frozenset[str] = frozenset({""})
    """Trimmed cells that mean "no value" in a column of any kind."""
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    decimal_hint: Literal[".", ",", "either"] | None = None
    """What the rest of the source suggests for a column of 1.234 or 1,234. Without it only the comma is in doubt."""
    date_hint: Literal["dmy", "mdy"] | None = None
    """What earlier rows of the column showed."""
    missing_is_stated: bool = False
    """Whether the user chose the markers."""
    learnt: Convention | None = None
    """What a model remembers of the column. It yields to `decimal`, `date_order` and stated markers."""
    period: str | None = None
    """The pandas frequency, where the dates stand for periods."""
    parsed_with: Convention | None = None
    """If the values have already been parsed, the convention by which that was done."""


@dataclass(frozen=True)
class Origin:
    """Where each row came from, so that a message can point at it."""

    files: tuple[str, ...] = ()
    file_of_row: Indices | None = None
    """A position in `files` for each row; None means the first."""
    lines: Indices | None = None
    """Each row's first line (or sheet row) in its file, from 1; None where rows have only a position."""
    unit: str = "line"

    def place(self, row: int) -> str:
        """Return "line 17 of a.csv", or "row 15" (from 0) for data in memory."""
        where = f"row {row}" if self.lines is None else f"{self.unit} {self.lines[row]}"
        if not self.files:
            return where
        return f"{where} of {self.files[0 if self.file_of_row is None else self.file_of_row[row]]}"

    def take(self, rows: Indices) -> "Origin":
        if self.lines is None:
            return Origin(self.files, None, rows, "row")
        files = None if self.file_of_row is None else self.file_of_row[rows]
        return Origin(self.files, files, self.lines[rows], self.unit)


@dataclass(frozen=True)
class Cells:
    """A raw column: large strings, numbers, booleans, dates, times, a dictionary of those, or lists of numbers."""

    name: str
    values: pa.Array
    origin: Origin = field(default_factory=Origin)
    spelling: Spelling = field(default_factory=Spelling)

    def sample(self, size: int = _SAMPLE_ROWS) -> "Cells":
        """Return at most `size` cells from all along the column, to see how it is written."""
        if len(self.values) <= size:
            return self
        rows = np.linspace(0, len(self.values) - 1, size).astype(np.int64)
        return replace(self, values=self.values.take(rows), origin=self.origin.take(rows))
