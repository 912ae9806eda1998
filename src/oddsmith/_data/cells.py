"""One column as the user gave it, and what is known of where it came from."""

from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa

from oddsmith._arrays import Indices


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
    """A raw column: large strings, numbers, booleans, dates or timestamps, or a dictionary of those."""

    name: str
    values: pa.Array
    origin: Origin = field(default_factory=Origin)
    spelling: Spelling = field(default_factory=Spelling)
