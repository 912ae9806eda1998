"""Guessing what kind of thing a column holds, from its values and never from their order."""

import re
from enum import StrEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith._base.arrays import Flags, Floats
from oddsmith._data.columns.cells import Cells
from oddsmith._data.columns.dates import DATE
from oddsmith._data.columns.decimal_marks import NUMBER
from oddsmith._data.columns.distinct import Distinct, are_placeholders, distinct, is_list, is_string, matches
from oddsmith._data.columns.durations import seconds_of
from oddsmith._data.columns.levels import FLAG_LABELS
from oddsmith._data.columns.numbers import plain_numbers
from oddsmith._data.columns.units import strip_units
from oddsmith._data.columns.vectors import is_usable, looks_like_vectors

# In fewer rows than this, values are all different by chance.
_FEWEST_IDS = 20
_ID_NAME = re.compile(r"(?:^|[^a-z])(?:id|uuid|guid|key|no|nr|number)\.?$|^id[^a-z]|^(?:index|row|rowid|#)$")
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_ZERO_LED = r"^\s*0\d+\s*$"


class Kind(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"
    FLAG = "flag"
    DATE = "date"
    TEXT = "text"
    ID = "id"
    VECTOR = "vector"


def infer_kind(cells: Cells) -> Kind:
    """Return the likeliest kind. Unparsable or ambiguous values are left for the parsers to report."""
    values = cells.values
    if looks_like_vectors(cells):
        return Kind.VECTOR if is_usable(cells) else Kind.ID
    if pa.types.is_dictionary(values.type) or pa.types.is_null(values.type) or is_list(values):
        return Kind.CATEGORY
    if pa.types.is_boolean(values.type):
        return Kind.FLAG
    if pa.types.is_date(values.type) or pa.types.is_timestamp(values.type):
        return Kind.DATE
    if is_string(values):
        return _kind_of_strings(cells)
    if not pa.types.is_integer(values.type) and not named_like_id(cells.name):
        return Kind.NUMBER
    return _kind_of_numbers(cells, values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _kind_of_strings(cells: Cells) -> Kind:
    numbers = plain_numbers(cells)
    if numbers is not None and not np.isnan(numbers).all() and not _has_leading_zeros(cells.values, numbers):
        return _kind_of_numbers(cells, numbers)
    everything = distinct(cells)
    column = everything.for_parsing()
    if not len(column.text):
        return Kind.CATEGORY
    if _is_flag(column):
        return Kind.FLAG
    # The patterns below take milliseconds to compile, for each column, and none matches a plain word.
    if not matches(column.text, r"(?i)\d|inf|∞").any():
        return _kind_of_words(cells.name, everything)
    if _fits(column, matches(column.text, DATE) & ~matches(column.text, r"^\d+$")):
        return Kind.DATE
    column, _ = strip_units(column)
    numeric = matches(column.text, NUMBER)
    if _fits(column, numeric):
        return _kind_of_digits(cells.name, column.keep(numeric))
    if _fits(column, ~np.isnan(seconds_of(column.text))):
        return Kind.NUMBER
    return _kind_of_words(cells.name, everything)


def _has_leading_zeros(text: pa.Array, numbers: Floats) -> bool:
    return not (numbers > np.floor(numbers)).any() and bool(matches(text, _ZERO_LED).any())


def named_like_id(name: str) -> bool:
    return _ID_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()) is not None


def _kind_of_numbers(cells: Cells, numbers: Floats) -> Kind:
    """Repeated integers that are too long for floats to tell apart are codes, such as account numbers."""
    if (np.abs(numbers) >= 2.0**53).any():
        column = distinct(cells)
        long = pc.unique(column.text.filter(matches(column.text, r"^-?[1-9]\d{15,}$")))
        if len(pc.unique(long.cast(pa.float64()))) < len(long) and 2 * len(column.text) <= column.counts.sum():
            return Kind.CATEGORY
    return _number_or_id(cells.name, numbers)


def _number_or_id(name: str, numbers: Floats) -> Kind:
    present = numbers[~np.isnan(numbers)]
    if len(present) < _FEWEST_IDS or not np.isfinite(present).all() or (present != np.floor(present)).any():
        return Kind.NUMBER
    counts_rows = present.min() in (0, 1) and present.max() - present.min() + 1 == len(present)
    if (counts_rows or named_like_id(name)) and np.diff(np.sort(present)).all():
        return Kind.ID
    return Kind.NUMBER


def _is_flag(column: Distinct) -> bool:
    if len(column.text) > 50:
        return False
    spellings = set(pc.utf8_lower(column.text).to_pylist())
    if not spellings <= FLAG_LABELS.keys():
        return False
    # Lone letters are often codes: "f" and "n" must not both become "no" unless a word backs that up.
    return any(len(spelling) > 1 for spelling in spellings) or spellings in ({"y", "n"}, {"t", "f"})


def _fits(column: Distinct, good: Flags) -> bool:
    """Return whether the other values are few enough to count as unparsable, unlike the "3+" in 0, 1, 2, 3+."""
    total = column.counts.sum()
    n_unparsable = column.counts[~good].sum()
    allowed = max(2, total * (0.2 if good.sum() > 10 else 0.05))
    return bool(2 * n_unparsable < total and n_unparsable <= allowed) or are_placeholders(~good)


def _kind_of_digits(name: str, column: Distinct) -> Kind:
    """Tell quantities from codes such as postcodes, whose zeros in front belong to them."""
    if not matches(column.text, r"^\d+$").all():
        return Kind.NUMBER
    if _number_or_id(name, column.spread(column.text.cast(pa.float64()).to_numpy())) is Kind.ID:
        return Kind.ID
    widths = pc.binary_length(column.text).to_numpy()
    zeros = widths - pc.binary_length(pc.utf8_ltrim(column.text, "0")).to_numpy()
    if not zeros.any() or widths.min() < 3 or widths.max() > widths.min():
        return Kind.NUMBER
    # Quantities padded to a fixed width vary in size, and many fall well short of that width.
    if len(np.unique(zeros)) > 1 and np.average(zeros >= 2, weights=column.counts) > 0.25:
        return Kind.NUMBER
    return Kind.ID if len(widths) >= _FEWEST_IDS and column.counts.max() == 1 else Kind.CATEGORY


def _kind_of_words(name: str, column: Distinct) -> Kind:
    total = int(column.counts.sum())
    different = len(column.text)
    variety = different / total
    if variety <= 0.5 and different <= 100:
        return Kind.CATEGORY
    words = _mean_words(column.text)
    if variety <= 0.5:
        return Kind.TEXT if words >= 5 or (words >= 3 and variety > 0.1) else Kind.CATEGORY
    if total < _FEWEST_IDS:
        return Kind.TEXT if words >= 3 or (words >= 2 and different == total > 1) else Kind.CATEGORY
    if words >= 3:
        return Kind.TEXT
    if variety >= 0.95 and named_like_id(name):
        return Kind.ID
    if words >= 1.5:
        return Kind.TEXT
    if variety < 0.95:
        return Kind.CATEGORY
    spelled = matches(column.text, r"^\pL[\p{Ll}\p{Lo}\pM'’-]*$").mean() > 0.5
    return Kind.TEXT if spelled or pc.binary_length(column.text).to_numpy().mean() > 64 else Kind.ID


def _mean_words(text: pa.Array) -> float:
    """Return the mean number of words at the start of a string; two unspaced characters make about one word."""
    start = pc.utf8_slice_codeunits(text, 0, 100)
    spaced = pc.count_substring_regex(start.filter(matches(start, r"\s")), r"\pL\S*").to_numpy()
    unspaced = pc.count_substring_regex(start.filter(matches(start, UNSPACED)), UNSPACED).to_numpy()
    return float(len(text) + (spaced - 1).sum() + np.maximum(unspaced / 2 - 1, 0).sum()) / len(text)
