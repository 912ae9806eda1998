"""Reading one Python value as its column was read in training, in about a microsecond.

The usual spellings, which need no warning, are read here. Any other is left to the column readers.
"""

import math
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith._base.arrays import Floats
from oddsmith._data.columns.cells import Convention, numeric_markers
from oddsmith._data.columns.distinct import MARKERS, PADDING
from oddsmith._data.columns.durations import CLOCK_UNIT
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.columns.levels import FLAG_LABELS, label_of

_MARKER = re.compile(MARKERS)
_PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)?", re.ASCII)
_AMOUNT = r"(?P<before>[$€£]?)(?P<digits>-?(?:\d+|[1-9]\d{0,2}(?:[G]\d{3})+)(?:[M]\d+)?)(?P<after>%| ?€|)"
_AMOUNTS = {
    mark: re.compile(_AMOUNT.replace("[G]", f"[{group}]").replace("[M]", f"[{mark}]"), re.ASCII)
    for mark, group in (".,", ",.")
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[-+]\d\d:[0-5]\d)?)?", re.ASCII)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})", re.ASCII)
_SURROGATE = re.compile("[\ud800-\udfff]")
_EPOCH = datetime(1970, 1, 1)
_DAY = timedelta(days=1)
_LONGEST_NUMBER = 100
EXACT = 2**53
"""Whole numbers below this size are the same as floats."""


class UnusualCell(Exception):
    """Only the column readers can tell what this value means, or what to say of it."""


@dataclass(frozen=True)
class CellReader:
    """Reads the values of one of a model's columns, or raises `UnusualCell`."""

    kind: Kind
    convention: Convention

    @cached_property
    def missing(self) -> frozenset[str]:
        return frozenset({"", *self.convention.missing}).difference(self.convention.words)

    @cached_property
    def _missing_numbers(self) -> frozenset[float]:
        return frozenset(numeric_markers(self.missing))

    @cached_property
    def takes_numbers_as_they_are(self) -> bool:
        """Whether `number` gives back every finite float."""
        return self.kind is Kind.NUMBER and self.convention.unit != "%" and not self._missing_numbers

    def number(self, value: Any) -> float:
        """Return a number, a flag as 0 or 1, or a date as days since 1970 UTC; NaN if it is missing."""
        if self.kind is Kind.DATE:
            return self.days(value, local=False)
        if is_null(value):
            return math.nan
        if self.kind is Kind.FLAG:
            found = {"no": 0.0, "yes": 1.0, "": math.nan}.get(self.label(value))
        else:
            found = self._written_number(value.strip(" ")) if isinstance(value, str) else self._typed_number(value)
        if found is None:
            raise UnusualCell
        return found

    def _typed_number(self, value: Any) -> float | None:
        if not isinstance(value, int | float | np.integer | np.floating) or not -EXACT < value < EXACT:
            return None
        number = float(value)
        if number in self._missing_numbers:
            return math.nan
        may_be_points = self.convention.unit == "%" and abs(number) > self.convention.largest
        return None if may_be_points else number

    def _written_number(self, text: str) -> float | None:
        unit = self.convention.unit
        mark = self.convention.decimal
        if text in self.missing or _MARKER.fullmatch(text):
            return math.nan
        if len(text) > _LONGEST_NUMBER or unit == CLOCK_UNIT:
            return None
        if unit != "%" and _PLAIN.fullmatch(text) and (mark != "," or "." not in text):
            return float(text)
        amount = _AMOUNTS[mark or "."].fullmatch(text)
        if amount is None or amount["before"] + amount["after"].strip() != unit:
            return None
        digits = amount["digits"]
        if mark is None and ("," in digits or "." in digits):
            return None
        digits = digits.replace(".", "").replace(",", ".") if mark == "," else digits.replace(",", "")
        return float(digits) / (100 if unit == "%" else 1)

    def days(self, value: Any, *, local: bool) -> float:
        """Return days since 1970 UTC, or with `local` by the time's own clock; NaN if it is missing."""
        if is_null(value) or (isinstance(value, str) and (value in self.missing or _MARKER.fullmatch(value))):
            return math.nan
        try:
            moment = self._moment(value)
        except ValueError as error:
            raise UnusualCell from error
        is_zoned = moment.tzinfo is not None and not local
        elapsed = moment - _EPOCH.replace(tzinfo=UTC) if is_zoned else moment.replace(tzinfo=None) - _EPOCH
        return elapsed.days + elapsed % _DAY / _DAY

    def _moment(self, value: Any) -> datetime:
        if type(value) is datetime:
            return value
        if type(value) is date:
            return datetime(value.year, value.month, value.day)
        if not isinstance(value, str):
            raise UnusualCell
        if _ISO.fullmatch(value):
            return datetime.fromisoformat(value)
        order = self.convention.date_order
        if (fields := _YEAR_LAST.fullmatch(value)) and (order == "dmy" or (order == "mdy" and fields[2] != ".")):
            day, month = fields.group(1, 3) if order == "dmy" else fields.group(3, 1)
            return datetime(int(fields[4]), int(month), int(day))
        raise UnusualCell

    def vector(self, value: Any) -> Floats:
        """Return a list or array of numbers as floats, which are all NaN if it is missing."""
        if is_null(value):
            return np.full(self.convention.length or 0, np.nan)
        try:
            numbers = np.asarray(value)
        except ValueError as error:
            raise UnusualCell from error
        if numbers.dtype.kind not in "iuf" or numbers.shape != (self.convention.length,):
            raise UnusualCell
        floats = numbers.astype(np.float64, copy=False)
        if not np.abs(floats).max() < EXACT:
            raise UnusualCell
        return floats

    def label(self, value: Any) -> str:
        """Return a category's label, which is "" if it is missing."""
        text = spelled(value).strip(PADDING)
        if is_null(value) or text in self.missing:
            return ""
        label = label_of(text)
        return FLAG_LABELS.get(label.lower(), label) if self.kind is Kind.FLAG else label

    def shown(self, value: Any) -> str | None:
        """Return the value as an explanation gives it, which is None if it is missing."""
        text = spelled(value).strip()
        return text if text and text not in self.missing else None


def is_null(value: Any) -> bool:
    return value is None or (isinstance(value, float | np.floating) and value != value)


def spelled(value: Any) -> str:
    """Return a value as `as_strings` would, but "" for a null."""
    if isinstance(value, str) and (value.isascii() or not _SURROGATE.search(value)):
        return value
    if is_null(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer) or type(value) is date:
        return str(value)
    if type(value) is datetime and value.tzinfo is None and not value.microsecond:
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float) and value.is_integer() and abs(value) < EXACT:
        return str(int(value))
    # Beyond these sizes, Arrow and Python do not agree on when to write an exponent.
    if isinstance(value, float) and 1e-4 <= abs(value) < 1e9:
        return str(float(value))
    raise UnusualCell
