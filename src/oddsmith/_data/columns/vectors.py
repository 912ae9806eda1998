"""Reading a column whose cells are lists of numbers of one length, such as embeddings."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith._base.arrays import Floats, Indices
from oddsmith._base.errors import DataError, LimitError, counted, quote, warn
from oddsmith._data.columns.cells import LONGEST_VECTOR, MISSING, PLAIN_NUMBER, Cells
from oddsmith._data.columns.distinct import PADDING, as_strings, cell_at, is_list, is_string, matches

_LARGEST = 1e100
_GAP = r"(?i:nan|null|none)"
_ITEM = rf"(?:{PLAIN_NUMBER}|{_GAP})"
_BRACKETED = rf"^\[\s*{_ITEM}(?:[\s,]+{_ITEM})+\s*\]$"
_SPACED = rf"^{_ITEM}(?: +{_ITEM}){{3,}}$"
_USUAL_SHARE = 0.9
"""If this share of a column's lists of fractions have one length, the others are mistakes."""


def _present_text(cells: Cells) -> pa.Array:
    text = pc.utf8_trim(as_strings(cells.values), PADDING)
    return pc.if_else(pc.is_in(text, pa.array(MISSING | cells.spelling.missing, text.type)), None, text)


def _lists(cells: Cells) -> pa.Array:
    """Return lists of numbers or of their spellings. In text, brackets are optional, and so are commas."""
    if is_list(cells.values):
        return cells.values
    text = _present_text(cells)
    spaced = pc.replace_substring(text, ",", " ")
    if cells.spelling.decimal == ",":
        spaced = pc.if_else(matches(text, r"^[\[({]"), spaced, pc.replace_substring(text, ",", "."))
    inner = pc.utf8_trim(spaced, f"[](){{}}{PADDING}")
    return pc.ascii_split_whitespace(pc.if_else(pc.equal(inner, ""), None, inner))


def _lengths(lists: pa.Array) -> Indices:
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)


def _commonest(lengths: Indices) -> int:
    different, counts = np.unique(lengths[lengths > 0], return_counts=True)
    return int(different[counts.argmax()]) if len(counts) else 0


def have_one_length(cells: Cells) -> bool:
    lengths = _lengths(_lists(cells))
    return bool(np.isin(lengths, [0, _commonest(lengths)]).all())


def looks_like_vectors(cells: Cells) -> bool:
    """Return whether a column has lists of numbers, or text that spells them. Intervals such as [0, 5] repeat."""
    if is_list(cells.values):
        return bool(_lengths(cells.values).any())
    if not is_string(cells.values):
        return False
    # The first cells rule out most columns, at less cost than compiling a pattern.
    first = {cell.strip() for cell in cells.values[:8].to_pylist() if cell} - MISSING - cells.spelling.missing
    if any(cell[0] != "[" and cell.count(" ") < 3 for cell in first):
        return False
    if not len(text := _present_text(cells.sample(200)).drop_null()):
        return False
    has_fractions = matches(text, r"\.").mean() > 0.5
    is_listed = matches(text, _BRACKETED) | (matches(text, _SPACED) & has_fractions)
    if not is_listed.all():
        return False
    lengths = _lengths(_lists(cells))
    length = _commonest(lengths)
    is_regular = np.mean(lengths[lengths > 0] == length) >= (_USUAL_SHARE if has_fractions else 1)
    return bool(is_regular and (length > 2 or 2 * len(text.unique()) > len(text)))


def is_usable(cells: Cells) -> bool:
    """Return whether the lists have one length. If not, a file's column is to be left out, and any other is refused."""
    lengths = _lengths(_lists(cells))
    length = _commonest(lengths)
    if not len(odd := np.flatnonzero((lengths > 0) & (lengths != length))):
        return True
    problem = (
        f"{counted(lengths[odd[0]], 'number')} in {cells.origin.place(int(odd[0]))}, but {length:,} in other rows; "
        "a cell must hold a single value, or a vector of the same length as the others"
    )
    if not (cells.origin.files or is_string(cells.values)):
        raise DataError(f"column {quote(cells.name)} has {problem}")
    warn(f"left out column {quote(cells.name)}, which has {problem}", kind="reading", column=cells.name)
    return False


def vector_length(cells: Cells) -> int:
    """Return the length of a training column's vectors."""
    length = _commonest(_lengths(_lists(cells.sample()))) or _commonest(_lengths(_lists(cells)))
    if not length:
        raise DataError(f"column {quote(cells.name)} is to hold vectors, but is empty; leave it out")
    if length > LONGEST_VECTOR:
        raise LimitError(
            f"column {quote(cells.name)} has vectors of {length:,} numbers, and the limit is {LONGEST_VECTOR:,}; "
            "reduce them first, as with PCA"
        )
    return length


def to_vectors(cells: Cells) -> Floats:
    """Return (n, length) numbers. A missing vector is all NaN: a null, an empty list, or one with a gap in it."""
    learnt = cells.spelling.learnt
    length = learnt.length if learnt and learnt.length else vector_length(cells)
    lists = _lists(cells)
    lengths = _lengths(lists)
    if len(odd := np.flatnonzero((lengths > 0) & (lengths != length))):
        raise DataError(
            f"column {quote(cells.name)} has {counted(lengths[odd[0]], 'value')} in {cells.origin.place(int(odd[0]))}, "
            f"but its vectors have {length:,} numbers; make them all in the same way"
        )
    rows = np.flatnonzero(lengths)
    numbers = _numbers(cells, lists.flatten(), rows, length).reshape(len(rows), length)
    if len(rows) < len(lengths):
        vectors = np.full((len(lengths), length), np.nan)
        vectors[rows] = numbers
    else:
        vectors = numbers
    if not -_LARGEST < numbers.min(initial=0.0) <= numbers.max(initial=0.0) < _LARGEST:
        vectors = _without_gaps(cells, vectors)
    vectors.flags.writeable = False
    return vectors


def _numbers(cells: Cells, items: pa.Array, rows: Indices, length: int) -> Floats:
    try:
        return items.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        if (is_word := ~matches(items, f"^{_ITEM}$")).any():
            cell = cell_at(cells, int(rows[is_word.argmax() // length]))
            raise DataError(f"column {quote(cells.name)} should hold vectors of numbers, but has {cell}") from None
        return pc.if_else(matches(items, _GAP), None, items).cast(pa.float64()).to_numpy(zero_copy_only=False)


def _without_gaps(cells: Cells, vectors: Floats) -> Floats:
    if (is_huge := (np.abs(vectors) >= _LARGEST).any(axis=1)).any():
        place = cells.origin.place(int(is_huge.argmax()))
        raise DataError(
            f"column {quote(cells.name)} has an infinite or huge number in {place}; use NaN if it is missing"
        )
    gaps = np.isnan(vectors)
    if len(partial := np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1))):
        warn(
            f"column {quote(cells.name)} has {counted(len(partial), 'vector')} with some numbers missing (see "
            f"{cells.origin.place(int(partial[0]))}); such a vector is read as missing",
            kind="reading",
            column=cells.name,
        )
    return np.where(gaps.any(axis=1, keepdims=True), np.nan, vectors)


def as_lists(vectors: Floats) -> pa.Array:
    """Return (n, length) numbers as a column, with a null for each missing vector."""
    offsets = np.arange(len(vectors) + 1) * vectors.shape[1]
    return pa.LargeListArray.from_arrays(offsets, vectors.ravel(), mask=pa.array(np.isnan(vectors[:, 0])))
