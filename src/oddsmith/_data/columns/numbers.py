"""Reading a column as numbers, however people and spreadsheets spell them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith._base.arrays import Flags, Floats
from oddsmith._base.errors import DataError, counted, diverting, quote, warn
from oddsmith._data.columns.arrow_types import as_ordinals
from oddsmith._data.columns.cells import PLAIN_NUMBER, Cells, Convention, Spelling, numeric_markers
from oddsmith._data.columns.decimal_marks import (
    INFINITE,
    MINUS,
    DecimalMark,
    guessed_mark,
    mark_votes,
    possible_marks,
    recalled_mark,
)
from oddsmith._data.columns.distinct import (
    Distinct,
    cell_at,
    decoded,
    distinct,
    is_string,
    matches,
    report_unparsable,
    utf8_buffers,
)
from oddsmith._data.columns.durations import CLOCK_UNIT, to_seconds
from oddsmith._data.columns.units import CURRENCY, GAP, Amounts, strip_units

_PLAIN = f"^{PLAIN_NUMBER}$"
_LIKE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
_FEW_ROWS = 200
"""Enough to show that a column is of plain numbers, and few enough to cost nothing in a wide table."""


def to_numbers(cells: Cells) -> Floats:
    """Return a float for each row, with NaN where it is missing."""
    cells = as_ordinals(cells)
    values = decoded(cells.values)
    if pa.types.is_temporal(values.type):
        raise DataError(f"column {quote(cells.name)} should hold numbers, but it holds dates or times")
    learnt = cells.spelling.learnt or Convention()
    numbers = plain_numbers(cells) if is_string(values) else _from_typed(values, cells.spelling.missing)
    if numbers is None:
        numbers = _from_strings(cells, learnt)
    elif learnt.unit == "%" and not _were_percentages(cells):
        numbers = _as_fractions(cells, numbers, learnt.largest)
    elif learnt.unit == CLOCK_UNIT and is_string(values) and not np.isnan(numbers).all():
        _warn_of_seconds(cells, numbers, "times", "plain numbers")
    infinite = np.isinf(numbers)
    if infinite.any():
        raise DataError(
            f"column {quote(cells.name)} has the infinite value {cell_at(cells, int(infinite.argmax()))}; "
            "replace it with a finite number, or leave it empty"
        )
    return numbers


def _were_percentages(cells: Cells) -> bool:
    """Return whether the cells were parsed from percentages, and so are known to be fractions."""
    return cells.spelling.parsed_with is not None and cells.spelling.parsed_with.unit == "%"


def plain_numbers(cells: Cells) -> Floats | None:
    """Return strings as numbers by one native cast, or None if any needs a closer look."""
    if cells.spelling.decimal == ",":
        return None
    text = decoded(cells.values).cast(pa.large_string())
    data, borders = utf8_buffers(text)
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
    if not _has_decimal_points(cells.spelling) and (written == ord(".")).any() and _points_may_group(text):
        return None
    return pa.concat_arrays(blocks).to_numpy(zero_copy_only=False)


def _has_decimal_points(spelling: Spelling) -> bool:
    """Return whether that was stated, or was so in training and nothing in the source speaks against it."""
    is_recalled = spelling.learnt is not None and spelling.learnt.decimal == "."
    return spelling.decimal == "." or (is_recalled and spelling.decimal_hint in (None, "."))


def _among(text: pa.Array, markers: frozenset[str], highest: int) -> pa.Array:
    """Return which strings are markers. A marker with a byte above the text's highest need not be looked for."""
    possible = [marker for marker in markers if max(marker.encode(), default=0) <= highest]
    return pc.equal(pc.binary_length(text), 0) if possible == [""] else pc.is_in(text, pa.array(possible, text.type))


def number_convention(cells: Cells) -> Convention:
    """Return the decimal mark and the unit of a training column. Most columns show both in a sample."""
    spelling = cells.spelling
    if not is_string(decoded(cells.values[:0])):
        return Convention(unit="")
    few = cells.sample(_FEW_ROWS)
    plain = plain_numbers(few)
    is_plain = plain is not None and not np.isnan(plain).all()
    if is_plain and _has_marks(few):
        decimal: DecimalMark | None = "."
    else:
        decimal = spelling.decimal or _mark_shown(few) or _mark_of_column(cells)
    convention = Convention(unit="") if is_plain else _unit_convention(cells, decimal)
    return replace(convention, decimal=decimal, decimal_is_shared=decimal == (spelling.decimal_hint or "."))


def _unit_convention(cells: Cells, decimal: DecimalMark | None) -> Convention:
    column = distinct(cells.sample()).for_parsing()
    if not len(column.text):
        column = distinct(cells).for_parsing()
    with diverting(lambda _: None):
        if to_seconds(cells, column) is not None:
            return Convention(unit=CLOCK_UNIT)
    amounts = Amounts.of(column)
    unit = amounts.main_unit() if len(column.text) else None
    if unit == "%":
        point, comma = possible_marks(amounts.column)
        sizes = np.abs(_converted(amounts.column, point, comma & ~(point & (decimal != ","))))
        return Convention(unit=unit, largest=float(sizes[amounts.having("%") & np.isfinite(sizes)].max(initial=0)))
    if unit and not matches(pa.array([unit]), f"^{CURRENCY}$").any():
        warn(
            f"column {quote(cells.name)} was read as numbers, without the unit {quote(unit)}",
            kind="unit",
            column=cells.name,
        )
    return Convention(unit=unit)


def _has_marks(cells: Cells) -> bool:
    data, borders = utf8_buffers(decoded(cells.values).cast(pa.large_string()))
    written = data[borders[0] : borders[-1]]
    return bool((written == ord(".")).any() or (written == ord(",")).any())


def _digits(cells: Cells) -> Distinct:
    return strip_units(distinct(cells).for_parsing())[0]


def _mark_shown(cells: Cells) -> DecimalMark | None:
    """Return the decimal mark if the cells themselves leave no doubt of it."""
    if not _has_marks(cells):
        return None
    column = _digits(cells)
    for_point, for_comma = mark_votes(column, *possible_marks(column))
    return None if for_point == for_comma else "." if for_point > for_comma else ","


def _mark_of_column(cells: Cells) -> DecimalMark | None:
    """Return the mark that reading the whole column would take, or None if that is refused or has no ground."""
    if not _has_marks(cells):
        return None if cells.spelling.decimal_hint == "either" else cells.spelling.decimal_hint
    if plain_numbers(cells) is not None:
        return "."
    column = _digits(cells)
    try:
        return guessed_mark(cells, column, *possible_marks(column))
    except DataError:
        return None


def _points_may_group(text: pa.Array) -> bool:
    """Return whether some strings are like 1.234, and no other has a point."""
    for part in (text[:256], text):
        pointed = part.filter(pc.match_substring(part, "."))
        if not matches(pointed, _LIKE_THOUSANDS).all():
            return False
    return len(pointed) > 0


def _from_typed(values: pa.Array, missing: frozenset[str]) -> Floats:
    if pa.types.is_decimal(values.type):
        # Arrow's direct cast can miss the nearest float by one unit.
        values = values.cast(pa.large_string())
    numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    codes = numeric_markers(missing)
    return np.where(np.isin(numbers, codes), np.nan, numbers) if codes else numbers


def _from_strings(cells: Cells, learnt: Convention) -> Floats:
    stated = cells.spelling.decimal
    written = distinct(cells).for_parsing()
    if (seconds := to_seconds(cells, written)) is not None:
        if learnt.unit not in (None, CLOCK_UNIT):
            _warn_of_seconds(cells, seconds, "plain numbers", "times")
        return seconds
    expected = _unit_convention(cells, stated) if learnt.unit is None else learnt
    amounts = Amounts.of(written)
    column = amounts.without_measures(expected.unit or "")
    point, comma = possible_marks(column)
    decimal = stated or recalled_mark(cells, column, point, comma) or guessed_mark(cells, column, point, comma)
    if decimal == ".":
        comma &= ~point & (stated is None)
    else:
        point &= ~comma & (stated is None)
    numbers = _converted(column, point, comma)
    report_unparsable(cells, column, np.isnan(numbers), "number")
    amounts.report(cells, point | comma, expected.unit or "")
    if point.any() and comma.any():
        odd = cell_at(cells, int(column.rows(comma if decimal == "." else point)[0]))
        message = f"column {quote(cells.name)} mixes decimal points and commas, as in {odd}; both were read as decimals"
        warn(message, kind="reading", column=cells.name)
    if expected.unit != "%":
        return column.spread(numbers)
    bare = column.spread(np.where(amounts.having(""), numbers, np.nan))
    return np.where(np.isnan(bare), column.spread(numbers), _as_fractions(cells, bare, expected.largest))


def _warn_of_seconds(cells: Cells, seconds: Floats, trained: str, found: str) -> None:
    first = cell_at(cells, int(np.isnan(seconds).argmin()))
    message = f"column {quote(cells.name)} had {trained} in training, but has {found} such as {first}, read as seconds"
    warn(message, kind="unit", column=cells.name)


def largest_fraction(largest: float) -> float:
    """A fraction may be twice the largest percentage that was seen, but a bare 1 is likelier to be 1% than 100%."""
    return max(largest, min(2 * largest, 0.999))


def _as_fractions(cells: Cells, bare: Floats, largest: float) -> Floats:
    """Return the numbers that lack the sign in a column of percentages, where 45 and 0.45 can both mean 45%."""
    rows = np.flatnonzero(np.abs(bare) > 0)
    too_large = np.abs(bare[rows]) > largest_fraction(largest)
    are_points = 2 * too_large.sum() >= len(rows)
    if len(rows) and (are_points or is_string(decoded(cells.values[:0]))):
        row = int(rows[too_large.argmax()])
        meant = bare[row] if are_points else 100 * bare[row]
        warn(
            f"column {quote(cells.name)} is in '%', but has {counted(len(rows), 'value')} with no unit, read as "
            f"{'percentages' if are_points else 'fractions'}: {cell_at(cells, row)} as {meant:g}%",
            kind="unit",
            column=cells.name,
        )
    return bare / 100 if are_points else bare


def _converted(column: Distinct, point: Flags, comma: Flags) -> Floats:
    numbers = np.where(matches(column.text, INFINITE), np.inf, np.nan)
    numbers[point] = _convert(column.text.filter(point), ".", ",")
    numbers[comma] = _convert(column.text.filter(comma), ",", ".")
    return numbers


def _convert(text: pa.Array, point: str, group: str) -> Floats:
    """Return the values of strings that match the pattern for these marks."""
    digits = pc.replace_substring(pc.replace_substring(text, group, ""), point, ".")
    decorated = ~matches(digits, _PLAIN)
    scale = np.ones(len(text))
    if decorated.any():
        chosen = digits.filter(decorated)
        negative = matches(chosen, rf"^\D*(?:{MINUS}|\()|{MINUS}$")
        scale[decorated] = np.where(negative, -1, 1) * np.where(matches(chosen, "%"), 100, 1)
        digits = pc.replace_with_mask(digits, decorated, _undecorated(chosen))
    return digits.cast(pa.float64()).to_numpy(zero_copy_only=False) / scale


def _undecorated(text: pa.Array) -> pa.Array:
    """Return numbers without what stands around their digits, and without gaps or apostrophes between them."""
    data, borders = utf8_buffers(text)
    written = data[borders[0] : borders[-1]]
    others = set(written[(written < ord("0")) | (written > ord("9"))].tobytes().decode())
    text = pc.utf8_ltrim(pc.utf8_rtrim(text, "".join(others)), "".join(others - {"."}))
    for separator in others.intersection(f"{GAP[1:-1]}'’"):
        text = pc.replace_substring(text, separator, "")
    return text
