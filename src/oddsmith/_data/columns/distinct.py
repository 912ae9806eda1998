"""The distinct values of a column, so that each is parsed once, and the report of those that cannot be parsed."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith._base.arrays import Bytes, Codes, Flags, Floats, Indices
from oddsmith._base.errors import DataError, counted, quote, warn
from oddsmith._data.columns.cells import Cells

PADDING = " \0\t\r\n\v\f\x85\xa0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff"
# Missing among numbers and dates only: in a category column "None" and "-" are answers.
MARKERS = r"(?i)^(?:[-–—.?]*|#?n[/.]?a\.?|<na>|-?nan|nat|null|\(null\)|\\n|nil|none)$"
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)}


@dataclass(frozen=True)
class Distinct:
    """A column as codes into trimmed strings. Two strings can be equal if they differed in padding."""

    text: pa.LargeStringArray
    codes: Codes
    counts: Indices

    def spread(self, values: Floats) -> Floats:
        """Return a value for each row, given one for each string."""
        return np.append(values, np.nan)[self.codes]

    def rows(self, chosen: Flags) -> Indices:
        """Return the rows that hold one of the chosen strings."""
        return np.flatnonzero(np.append(chosen, False)[self.codes])

    def keep(self, chosen: Flags) -> "Distinct":
        """Return the column with the other strings made missing."""
        if chosen.all():
            return self
        moved = np.append(np.where(chosen, np.cumsum(chosen) - 1, -1), -1).astype(np.int32)
        return Distinct(self.text.filter(chosen), moved[self.codes], self.counts[chosen])

    def for_parsing(self) -> "Distinct":
        """Return the column with "-", "None", "n/a" and the like made missing, and full-width digits made plain."""
        wide = matches(self.text, "[０-９]")
        column = self
        if wide.any():
            plain = pa.array([text.translate(_NARROW) for text in self.text.filter(wide).to_pylist()], self.text.type)
            column = Distinct(pc.replace_with_mask(self.text, wide, plain), self.codes, self.counts)
        return column.keep(~matches(column.text, MARKERS))


def distinct(cells: Cells) -> Distinct:
    """Return the values that occur and are not missing, as strings."""
    values = as_strings(cells.values) if is_list(cells.values) else cells.values
    if pa.types.is_null(values.type) or pa.types.is_float16(values.type):
        values = values.cast(pa.float32())
    if not pa.types.is_dictionary(values.type):
        values = values.dictionary_encode()
    codes = values.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    text = pc.utf8_trim(as_strings(values.dictionary), PADDING)
    counts = np.bincount(codes + 1, minlength=len(text) + 1)[1:]
    missing = pc.or_(text.is_null(), pc.is_in(text, pa.array(cells.spelling.missing, pa.large_string())))
    return Distinct(text, codes, counts).keep((counts > 0) & ~missing.to_numpy(zero_copy_only=False))


def decoded(values: pa.Array) -> pa.Array:
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def is_string(values: pa.Array) -> bool:
    return pa.types.is_large_string(values.type) or pa.types.is_string(values.type)


def is_list(values: pa.Array) -> bool:
    return pa.types.is_large_list(values.type)


def as_strings(values: pa.Array) -> pa.LargeStringArray:
    """Return typed values as a file would spell them, with NaN as null."""
    values = decoded(values)
    if is_list(values):
        return _spelled_lists(values)
    text = values.cast(pa.large_string())
    if pa.types.is_floating(values.type):
        numbers = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
        # Arrow spells 12345678901.0 with an exponent, which would not equal the same integer.
        whole = (np.abs(numbers) < 2**63) & (numbers == np.floor(numbers))
        integers = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.large_string())
        return pc.if_else(np.isnan(numbers), None, pc.if_else(whole, integers, text))
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring_regex(text, r"(?: 00:00:00)?(?:\.0+)?$", "", max_replacements=1)
    return text


def _spelled_lists(lists: pa.LargeListArray) -> pa.LargeStringArray:
    """Spell them as JSON does."""
    before, between, after, nothing = pa.array(["[", ", ", "]", ""], pa.large_string())
    offsets = np.append(0, pc.list_value_length(lists).fill_null(0).to_numpy().cumsum())
    items = pa.LargeListArray.from_arrays(offsets, as_strings(lists.flatten()).fill_null("null"), mask=lists.is_null())
    return pc.binary_join_element_wise(before, pc.binary_join(items, between), after, nothing)


def matches(text: pa.Array, pattern: str) -> Flags:
    """Return which strings hold a match of an RE2 pattern."""
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def cell_at(cells: Cells, row: int) -> str:
    """Return "'abc' (line 17 of a.csv)" for a message."""
    return f"{quote(str(cells.values[row].as_py()).strip())} ({cells.origin.place(row)})"


def are_placeholders(unparsable: Flags) -> bool:
    """Return whether the unparsable values are a few words among many values, as "refused" is among incomes."""
    return bool(unparsable.sum() <= 3 and (~unparsable).sum() > 10)


def placeholders_of(cells: Cells) -> tuple[str, ...]:
    """Return the words in a sample of a column of numbers or dates, if there are only a few."""
    if not is_string(decoded(cells.values[:0])):
        return ()
    sample = cells.sample()
    written = decoded(sample.values)
    if set(written.filter(~matches(written, r"\d")).to_pylist()) <= cells.spelling.missing:
        return ()
    text = distinct(sample).for_parsing().text
    is_word = ~matches(text, r"\d")
    return tuple(sorted(pc.unique(text.filter(is_word)).to_pylist())) if are_placeholders(is_word) else ()


def _were_in_training(cells: Cells, column: Distinct, unparsable: Flags) -> bool:
    learnt = cells.spelling.learnt
    return learnt is not None and set(column.text.filter(unparsable).to_pylist()) <= set(learnt.placeholders)


def report_unparsable(cells: Cells, column: Distinct, unparsable: Flags, noun: str) -> None:
    """Warn that the chosen strings count as missing, or raise an error if they make up most of the column."""
    if not unparsable.any():
        return
    rows = column.rows(unparsable)
    total = int(column.counts.sum())
    examples = ", ".join(cell_at(cells, row) for row in rows[:3].tolist())
    if len(rows) > 3:
        examples += f" and {len(rows) - 3:,} more"
    if 2 * len(rows) > total and not are_placeholders(unparsable) and not _were_in_training(cells, column, unparsable):
        raise DataError(
            f"column {quote(cells.name)} should hold {noun}s, but {len(rows):,} of its {counted(total, 'value')} "
            f"cannot be read as such: {examples}. Correct them, or train with --as COLUMN=category"
        )
    what = f"1 value that is not a {noun}" if len(rows) == 1 else f"{len(rows):,} values that are not {noun}s"
    warn(f"column {quote(cells.name)} has {what}, read as missing: {examples}", kind="reading", column=cells.name)


def utf8_buffers(strings: pa.LargeStringArray) -> tuple[Bytes, Indices]:
    """Return read-only views of an Arrow array's UTF-8 bytes and of the borders of its strings."""
    _, offsets, data = strings.buffers()
    borders = np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset)
    text = np.frombuffer(data or b"", np.uint8)
    text.flags.writeable = borders.flags.writeable = False
    return text, borders


def captured_numbers(parts: pa.StructArray, group: str) -> Floats:
    """Return the numbers that a group of an RE2 pattern captured, with either decimal mark, and 0 for no match."""
    text = pc.replace_substring(pc.struct_field(parts, group).fill_null(""), ",", ".")
    return pc.utf8_lpad(text, 1, "0").cast(pa.float64()).to_numpy()
