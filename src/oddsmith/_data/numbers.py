"""Reading a column as numbers, however people and spreadsheets spell them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith._arrays import Flags, Floats
from oddsmith._data.cells import Cells
from oddsmith._data.distinct import PADDING, Distinct, decoded, distinct, is_string, matches
from oddsmith._data.strays import cell_at, report_strays
from oddsmith._data.vocabulary import string_buffers
from oddsmith._errors import DataError, quote, warn

_GAP = "[ \xa0\u2009\u202f]"
_MINUS = "[-−–]"
_SIGN = "[-−–+]"
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|kr|zł|Kč|円|元)"
_INFINITE = rf"(?i)^{_SIGN}?(?:inf|infinity|∞)$"
_PLAIN = r"^[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$"
# Without a space only common units count, since 1A and 2A are more likely codes.
_MEASURED = r"^([-−+]?\d(?:[\d.,]*\d)?)(?:[ \xa0][\pL°µ][\pL/²³]{0,9}|[kcm]?m|[km]?g|lbs?|m?s|min|h|m?l|°[CF]?|[kMG]B)$"
_LIKE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"


def _pattern(point: str, group: str) -> str:
    """Return the pattern of a number with this decimal mark and this thousands mark."""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:(?:[{group}'’]|{_GAP})\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}})"
    digits = rf"(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?"
    before, after = rf"(?:{_CURRENCY}{_GAP}*)?", rf"(?:{_GAP}*(?:{_CURRENCY}|%))?"
    forms = (
        rf"{_SIGN}{_GAP}?{before}{digits}{after}",
        rf"{before}{_SIGN}?{digits}{after}",
        rf"{before}\({before}{digits}{after}\){after}",
        rf"{before}{digits}{_MINUS}",
    )
    return rf"^(?:{'|'.join(forms)})$"


_WITH_POINT = _pattern(".", ",")
_WITH_COMMA = _pattern(",", ".")
NUMBER = f"{_WITH_POINT}|{_WITH_COMMA}|{_INFINITE}"
"""An RE2 pattern for a trimmed cell that is a number under either decimal mark."""


def to_numbers(cells: Cells) -> Floats:
    """Return a float for each row, with NaN where it is missing."""
    values = decoded(cells.values)
    if pa.types.is_temporal(values.type):
        raise DataError(f"column {quote(cells.name)} should hold numbers, but it holds dates or times")
    numbers = plain_numbers(cells) if is_string(values) else _from_typed(values, cells.spelling.missing)
    if numbers is None:
        numbers = _from_spelled(cells)
    infinite = np.isinf(numbers)
    if infinite.any():
        raise DataError(
            f"column {quote(cells.name)} has the infinite value {cell_at(cells, int(infinite.argmax()))}; "
            "replace it with a finite number, or leave it empty"
        )
    return numbers


def plain_numbers(cells: Cells) -> Floats | None:
    """Return strings as numbers by one native cast, or None if any needs a closer look."""
    if cells.spelling.decimal == ",":
        return None
    text = decoded(cells.values).cast(pa.large_string())
    data, borders = string_buffers(text)
    written = data[borders[0] : borders[-1]]
    if written.min(initial=255) <= ord(" "):
        text = pc.ascii_trim_whitespace(text)
    missing = _among(text, cells.spelling.missing, highest=written.max(initial=0))
    if missing.true_count:
        text = pc.if_else(missing, None, text)
    # A cast that fails is slow, as it builds a message for every bad cell; blocks keep that short.
    try:
        blocks = [text[:256].cast(pa.float64())]
        blocks += [text[start : start + 65536].cast(pa.float64()) for start in range(256, len(text), 65536)]
    except pa.ArrowInvalid:
        return None
    if cells.spelling.decimal is None and (written == ord(".")).any() and _points_may_group(text):
        return None
    return pa.concat_arrays(blocks).to_numpy(zero_copy_only=False)


def _among(text: pa.Array, markers: frozenset[str], highest: int) -> pa.Array:
    """Return which strings are markers. A marker with a byte above the text's highest need not be looked for."""
    possible = [marker for marker in markers if max(marker.encode(), default=0) <= highest]
    return pc.equal(pc.binary_length(text), 0) if possible == [""] else pc.is_in(text, pa.array(possible, text.type))


def decimal_hint(columns: Sequence[pa.Array]) -> Literal[".", ",", "either"] | None:
    """Return the decimal mark that the number columns of one source show in their first rows, if they show one."""
    tops = [column[:500] for column in columns[:200]]
    text = pc.utf8_trim(pa.concat_arrays(tops), PADDING)
    patterns = (_WITH_POINT, _WITH_COMMA, r"\d")
    point, comma, digits = (matches(text, pattern).reshape(len(tops), len(tops[0])) for pattern in patterns)
    numeric = (point | comma).sum(axis=1) > 0.9 * digits.sum(axis=1)
    shows_point, shows_comma = (point & ~comma)[numeric].any(), (comma & ~point)[numeric].any()
    if shows_comma:
        return "either" if shows_point else ","
    return "." if shows_point else None


def without_unit(column: Distinct) -> tuple[Distinct, str]:
    """Return the column without the one unit that follows most of its numbers, and that unit or ""."""
    measured = matches(column.text, _MEASURED)
    if 2 * column.counts[measured].sum() <= column.counts.sum():
        return column, ""
    units = pc.unique(pc.replace_substring_regex(column.text.filter(measured), r"^.*\d[ \xa0]?", ""))
    if len(units) > 1:
        return column, ""
    return replace(column, text=pc.replace_substring_regex(column.text, _MEASURED, r"\1")), units[0].as_py()


def _points_may_group(text: pa.Array) -> bool:
    """Return whether some strings are like 1.234, and no other has a point."""
    for part in (text[:256], text):
        if not matches(pointed := part.filter(pc.match_substring(part, ".")), _LIKE_THOUSANDS).all():
            return False
    return len(pointed) > 0


def _from_typed(values: pa.Array, missing: frozenset[str]) -> Floats:
    if pa.types.is_decimal(values.type):
        # Arrow's direct cast can miss the nearest float by one unit.
        values = values.cast(pa.large_string())
    numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    codes = [float(marker) for marker in missing if re.match(_PLAIN, marker)]
    return np.where(np.isin(numbers, codes), np.nan, numbers) if codes else numbers


def _from_spelled(cells: Cells) -> Floats:
    column, unit = without_unit(distinct(cells).for_parsing())
    point, comma = matches(column.text, _WITH_POINT), matches(column.text, _WITH_COMMA)
    decimal = cells.spelling.decimal or _decimal_mark(cells, column, point, comma)
    if decimal == ".":
        comma &= ~point & (cells.spelling.decimal is None)
    else:
        point &= ~comma & (cells.spelling.decimal is None)
    numbers = np.where(matches(column.text, _INFINITE), np.inf, np.nan)
    numbers[point] = _convert(column.text.filter(point), ".", ",")
    numbers[comma] = _convert(column.text.filter(comma), ",", ".")
    report_strays(cells, column, np.isnan(numbers), "number")
    if unit:
        warn(f"column {quote(cells.name)} was read as numbers, without the unit {quote(unit)}")
    if point.any() and comma.any():
        odd = cell_at(cells, int(column.rows(comma if decimal == "." else point)[0]))
        warn(f"column {quote(cells.name)} mixes decimal points and commas, as in {odd}; both were read as decimals")
    percent = matches(column.text, "%") & (point | comma)
    bare = (point | comma) & ~percent & (np.abs(numbers) > 1)
    if percent.any() and bare.any():
        first, second = (cell_at(cells, int(column.rows(chosen)[0])) for chosen in (percent, bare))
        warn(f"column {quote(cells.name)} mixes {first} with {second}; only values with % were divided by 100")
    return column.spread(numbers)


def _decimal_mark(cells: Cells, column: Distinct, point: Flags, comma: Flags) -> str:
    """Return the mark that most of the column shows, else the one that its source suggests."""
    for_point, for_comma = column.counts[point & ~comma].sum(), column.counts[comma & ~point].sum()
    if for_point != for_comma:
        return "." if for_point > for_comma else ","
    hint = cells.spelling.decimal_hint
    if hint == "." or hint == ",":
        return hint
    doubtful = point & comma & matches(column.text, ",")
    pointed = point & comma & matches(column.text, r"\.")
    # A program that wrote 3.750 for 3.75 would have written 950.000, not 950.
    padded = (pointed & matches(column.text, r"0\D*$")).any() and (point & matches(column.text, r"^\D*\d{3}\D*$")).any()
    if hint == "either" or padded:
        doubtful |= pointed
    if doubtful.any():
        raise DataError(
            f"column {quote(cells.name)} has {cell_at(cells, int(column.rows(doubtful)[0]))}, where the mark could "
            "set off thousands or decimals; say which is the decimal mark with --decimal . or --decimal ,"
        )
    return "."


def _convert(text: pa.Array, point: str, group: str) -> Floats:
    """Return the values of strings that match the pattern for these marks."""
    digits = pc.replace_substring(pc.replace_substring(text, group, ""), point, ".")
    dressed = ~matches(digits, _PLAIN)
    scale = np.ones(len(text))
    if dressed.any():
        chosen = digits.filter(dressed)
        negative = matches(chosen, rf"^\D*(?:{_MINUS}|\()|{_MINUS}$")
        scale[dressed] = np.where(negative, -1, 1) * np.where(matches(chosen, "%"), 100, 1)
        bare = pc.replace_substring_regex(chosen, r"^[^\d.]*([\d.](?:.*\d)?)\D*$", r"\1")
        digits = pc.replace_with_mask(digits, dressed, pc.replace_substring_regex(bare, f"{_GAP}|['’]", ""))
    return digits.cast(pa.float64()).to_numpy(zero_copy_only=False) / scale
