"""Reading a column as dates and times, counted in days since 1970 UTC."""

import calendar
import re
from datetime import date, datetime, timedelta
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith._arrays import Floats
from oddsmith._data.cells import Cells
from oddsmith._data.distinct import Distinct, decoded, distinct, is_string, matches
from oddsmith._data.strays import cell_at, report_strays
from oddsmith._errors import DataError, quote

_EPOCH = datetime(1970, 1, 1)
_TICKS_A_DAY = {"s": 86_400, "ms": 86_400_000, "us": 86_400_000_000, "ns": 86_400_000_000_000}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ZONE_HOURS = {
    "": 0,
    "z": 0,
    "ut": 0,
    "utc": 0,
    "gmt": 0,
    "bst": 1,
    "cet": 1,
    "cest": 2,
    "eet": 2,
    "eest": 3,
    "jst": 9,
    "est": -5,
    "edt": -4,
    "cst": -6,
    "cdt": -5,
    "mst": -7,
    "mdt": -6,
    "pst": -8,
    "pdt": -7,
}

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_YEAR = r"(?:\d{4}|\d\d)"
_ORDINAL = r"\d\d?(?:st|nd|rd|th)?"
_DAY_FORMS = (
    r"\d{4}[-/.] ?\d\d?[-/.] ?\d\d?",
    r"\d{4}[年년] ?\d\d?[月월] ?\d\d?[日일]",
    rf"\d\d?[-/]\d\d?[-/]{_YEAR}",
    # A short year needs two-digit fields here, or version 1.2.10 would be a date.
    r"\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d",
    rf"{_ORDINAL}(?: of)?[-/. ]*{_MONTH}[-/., ]*{_YEAR}",
    rf"{_MONTH}[-/. ]+{_ORDINAL}[-/., ]+{_YEAR}",
    rf"\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?",
    rf"{_MONTH}[-/., ]+\d{{4}}",
    r"[12]\d{3}[-/](?:0[1-9]|1[0-2])",
    r"[12]\d{3}[01]\d[0-3]\d",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}[.,]* +)?"
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?(?:[ \x{202f}]?(?P<half>[ap])\.?m\.?)?"
_ZONE = rf"(?P<zone>(?:utc|gmt)?[-+]\d\d?(?::?\d\d)?|{'|'.join(filter(None, _ZONE_HOURS))})"
DATE = rf"(?i)^{_WEEKDAY}(?P<day>{'|'.join(_DAY_FORMS)})(?:(?:T|,? +(?:at )?){_CLOCK}(?: ?{_ZONE})?)?$"
"""An RE2 pattern for a trimmed cell that has the shape of a date."""


def to_days(cells: Cells) -> Floats:
    """Return days since 1970 UTC for each row, with NaN where it is missing. Times without a zone count as UTC."""
    values = decoded(cells.values)
    if pa.types.is_date(values.type) or pa.types.is_timestamp(values.type):
        return _from_typed(values)
    if is_string(values) and (days := _from_iso(values, cells.spelling.missing)) is not None:
        return days
    column = distinct(cells).for_parsing()
    parts = pc.extract_regex(column.text, DATE)
    days = _calendar_days(cells, column, pc.struct_field(parts, "day")) + _clock_seconds(parts) / 86_400
    report_strays(cells, column, np.isnan(days), "date")
    return column.spread(days)


def format_day(days: float) -> str:
    """Return "2024-03-01", or "2024-03-01 14:30:00" if there is a time of day."""
    try:
        moment = _EPOCH + timedelta(seconds=round(days * 86_400))
    except (OverflowError, ValueError):
        return f"{days:g} days from 1970"
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def _from_typed(values: pa.Array) -> Floats:
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    ticks = values.cast(pa.int64())
    per_day = _TICKS_A_DAY[values.type.unit]
    whole, rest = np.divmod(ticks.fill_null(0).to_numpy(), per_day)
    return np.where(ticks.is_null().to_numpy(zero_copy_only=False), np.nan, whole + rest / per_day)


def _from_iso(text: pa.Array, missing: frozenset[str]) -> Floats | None:
    """Return ISO 8601 strings as days by one native cast, or None if any needs a closer look."""
    text = pc.if_else(pc.is_in(text, pa.array(missing, text.type)), None, text)
    for zone in (None, "UTC"):
        try:
            text[:256].cast(pa.timestamp("us", zone))
            return _from_typed(text.cast(pa.timestamp("us", zone)))
        except pa.ArrowInvalid:
            continue
    return None


def date_order_shown(cells: Cells) -> Literal["dmy", "mdy"] | None:
    """Return whether a column of dates shows that the day or the month comes first."""
    if not is_string(cells.values) or not matches(cells.values[:200], r"\d[-/]\d\d?[-/]\d\d").any():
        return None
    text = pc.struct_field(pc.extract_regex(distinct(cells).text, DATE), "day")
    _, _, day_first, month_first = _both_readings(text)
    return None if day_first == month_first else "dmy" if day_first else "mdy"


def _both_readings(text: pa.Array, stated: bool = False) -> tuple[Floats, Floats, bool, bool]:
    """Return the days if the day comes first and if the month does, and whether any date shows that it is so."""
    encoded = text.fill_null("").dictionary_encode()
    spellings, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    day_first, month_first = np.array([_readings(spelling) for spelling in spellings]).reshape(-1, 2)[codes].T
    # Nobody who writes dates with dots puts the month first, so they say nothing about the other dates.
    dotted = np.array(["." in spelling for spelling in spellings], dtype=bool)[codes] & ~np.isnan(day_first)
    month_first = np.where(dotted & ~np.isnan(month_first) & (not stated), day_first, month_first)
    shows_day_first = (np.isnan(month_first) & ~np.isnan(day_first) & ~dotted).any()
    return day_first, month_first, bool(shows_day_first), bool((np.isnan(day_first) & ~np.isnan(month_first)).any())


def _calendar_days(cells: Cells, column: Distinct, text: pa.Array) -> Floats:
    """Return the day of each string, taking the order of day and month from the whole column."""
    order, hint = cells.spelling.date_order, cells.spelling.date_hint
    day_first, month_first, shows_day_first, shows_month_first = _both_readings(text, order is not None)
    if order is not None:
        return day_first if order == "dmy" else month_first
    shows_day_first, shows_month_first = shows_day_first or hint == "dmy", shows_month_first or hint == "mdy"
    doubtful = np.abs(day_first - month_first) > 0
    if shows_day_first == shows_month_first and doubtful.any():
        raise DataError(
            f"column {quote(cells.name)} has {cell_at(cells, int(column.rows(doubtful)[0]))}, where the day or the "
            "month could come first; say which with --date-order dmy or --date-order mdy"
        )
    usual, other = (day_first, month_first) if shows_day_first else (month_first, day_first)
    return np.where(np.isnan(usual), other, usual)


def _readings(text: str) -> tuple[float, float]:
    """Return the day meant if the day comes first, and if the month does; NaN where there is no such day."""
    fields = re.findall(r"\d+", text)
    if not fields:
        return np.nan, np.nan
    named = [number for number, name in enumerate(_MONTHS, 1) if name in text.casefold()]
    if named:
        year, day = (*fields, "1")[:2] if len(fields[0]) == 4 else fields[::-1]
        return (_day(year, named[0], int(day)),) * 2
    if len(fields) == 1:
        fields = [text[:4], text[4:6], text[6:]]
    if len(fields[0]) == 4:
        year, month, day = (*fields, "1")[:3]
        return (_day(year, int(month), int(day)),) * 2
    first, second, year = fields
    return _day(year, int(second), int(first)), _day(year, int(first), int(second))


def _day(year: str, month: int, day: int) -> float:
    # Two-digit years run from 1969 to 2068, as in POSIX.
    number = int(year) if len(year) == 4 else 1969 + (int(year) - 69) % 100
    if number < 1 or not 1 <= month <= 12 or not 1 <= day <= calendar.monthrange(number, month)[1]:
        return np.nan
    return float((date(number, month, day) - _EPOCH.date()).days)


def _clock_seconds(parts: pa.StructArray) -> Floats:
    """Return the seconds from midnight UTC, or NaN for a time that no clock shows."""
    hour, minute, second = (_clock_field(pc.struct_field(parts, name)) for name in ("hour", "minute", "second"))
    half = pc.utf8_lower(pc.struct_field(parts, "half").fill_null(""))
    morning, afternoon = (pc.equal(half, letter).to_numpy(zero_copy_only=False) for letter in "ap")
    hour = hour + 12 * (afternoon & (hour < 12)) - 12 * (morning & (hour == 12))
    zones = pc.struct_field(parts, "zone").fill_null("").dictionary_encode()
    offsets = np.array([_zone_seconds(zone) for zone in zones.dictionary.to_pylist()])[zones.indices.to_numpy()]
    seconds = 3600 * hour + 60 * minute + second
    return np.where((seconds <= 86_400) & (minute < 60) & (second < 61), seconds - offsets, np.nan)


def _clock_field(text: pa.Array) -> Floats:
    return pc.utf8_lpad(pc.replace_substring(text.fill_null(""), ",", "."), 1, "0").cast(pa.float64()).to_numpy()


def _zone_seconds(zone: str) -> float:
    if offset := re.search(r"([-+])(\d\d?):?(\d\d)?$", zone):
        sign, hours, minutes = offset.groups("0")
        return float(f"{sign}1") * (3600 * int(hours) + 60 * int(minutes))
    return 3600.0 * _ZONE_HOURS[zone.casefold()]
