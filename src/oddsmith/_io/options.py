"""What a user can say about how a file is written."""

import csv
from dataclasses import dataclass
from typing import Literal

from oddsmith._base.errors import OptionError, quote
from oddsmith._data.columns.cells import MISSING, Spelling

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}


@dataclass(frozen=True)
class ReadOptions:
    """What is None is worked out from the file."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    """One character, or its name, such as "tab". A space stands for any run of spaces and tabs."""
    header: bool | None = None
    names: tuple[str, ...] | None = None
    skip: int | None = None
    """The number of lines above the table."""
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    sheet: str | None = None
    """A worksheet's name, or its number from 1."""
    missing: tuple[str, ...] | None = None
    """Markers to use in place of the usual ones. An empty cell is always missing."""
    documents: bool = False
    """Whether the caller wants only a column of text, so that what is not clearly a table is one document a line."""
    sql: str | None = None
    """The query that chooses a database's rows."""

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            delimiter = _DELIMITER_NAMES.get(self.delimiter.lower(), self.delimiter)
            if len(delimiter) != 1 or delimiter in '"\r\n\0':
                raise OptionError(f"--delimiter takes one character, 'tab' or 'space', not {quote(delimiter)}")
            object.__setattr__(self, "delimiter", delimiter)
        if self.sql is not None and not (isinstance(self.sql, str) and self.sql.strip()):
            raise OptionError(f"--sql takes the text of a query, such as 'SELECT * FROM loans', not {quote(self.sql)}")

    def spelling(self, usual_missing: frozenset[str] = MISSING) -> Spelling:
        missing = usual_missing if self.missing is None else frozenset({"", *map(str.strip, self.missing)})
        return Spelling(missing, self.decimal, self.date_order, missing_is_stated=self.missing is not None)


def split_list(text: str) -> tuple[str, ...]:
    """Split "a, b" at its commas; double quotes protect a comma."""
    return tuple(item.strip() for item in next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [""]))
