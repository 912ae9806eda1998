"""Distinct strings with stable numbers: words, n-grams and category labels.

Each entry has a tag, such as its column or n-gram order. Equal strings with different tags are different entries.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, repeat
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith._base.arrays import Bytes, Codes, Indices, Keys
from oddsmith._base.errors import LimitError
from oddsmith._base.records import require, saved
from oddsmith._data.columns.distinct import utf8_buffers
from oddsmith._kernels.interning import PADDING, fill_cache, find_cached, probe, rehash

MOST_ENTRIES = 200_000_000
_MOST_GROWING_LINES = 1 << 15
_MOST_FIXED_LINES = 1 << 17
"""The sizes of a cache that were fastest on 20 Newsgroups. A line has 16 bytes."""
_FEW_ENTRIES = 500
"""A dict finds this many in some tens of microseconds, so a first run on a table need not compile the index."""


@saved("vocabulary")
@dataclass(frozen=True, eq=False)
class Vocabulary:
    data: Bytes
    """UTF-8, and eight spare bytes (PADDING)."""
    offsets: Indices
    """Where each entry starts in `data`, and where the last one ends."""
    tags: Codes
    """Each entry's column, or its n-gram order."""

    @classmethod
    def of(cls, strings: Sequence[str] | pa.LargeStringArray, tags: Codes) -> "Vocabulary":
        """Build one from entries that are known to be distinct."""
        text, borders = utf8_buffers(pa.array(strings, pa.large_string()))
        data = np.concatenate([text[borders[0] : borders[-1]], np.zeros(PADDING, np.uint8)])
        return cls(data, borders - borders[0], np.array(tags, np.int32))

    def __len__(self) -> int:
        return len(self.tags)

    def __getstate__(self) -> dict[str, Any]:
        return {"data": self.data, "offsets": self.offsets, "tags": self.tags}

    @property
    def strings(self) -> pa.LargeStringArray:
        return pa.LargeStringArray.from_buffers(len(self), pa.py_buffer(self.offsets), pa.py_buffer(self.data))

    @cached_property
    def _index(self) -> "Interner":
        index = Interner()
        require(np.array_equal(index.add_all(self), np.arange(len(self))), "a vocabulary repeats an entry")
        return index

    @cached_property
    def finder(self) -> "TermFinder":
        """It adds nothing, so threads can share it. Terms are numbered as they were met, so the first are common."""
        cache = _empty_cache(4 * len(self), _MOST_FIXED_LINES)
        tags = self.tags[: 2 * len(cache)]
        text = np.pad(self.data[: self.offsets[len(tags)]], (0, 2 * PADDING))
        for tag in np.unique(tags)[::-1].tolist():
            entries = np.flatnonzero(tags == tag)[::-1]
            fill_cache(cache, text, self.offsets[entries], self.offsets[entries + 1], tag, entries.astype(np.int32))
        return TermFinder(self._index, cache, add=False)

    @cached_property
    def _entries(self) -> list[tuple[int, bytes]]:
        text = self.data.tobytes()
        spans = pairwise(self.offsets.tolist())
        return [(tag, text[start:end]) for tag, (start, end) in zip(self.tags.tolist(), spans, strict=True)]

    @cached_property
    def _numbers(self) -> dict[tuple[int, bytes], int]:
        numbers = {entry: number for number, entry in enumerate(self._entries)}
        require(len(numbers) == len(self), "a vocabulary repeats an entry")
        return numbers

    @cached_property
    def _taken_from(self) -> "WeakKeyDictionary[Vocabulary, Indices]":
        """These entries' numbers in the vocabulary that they were taken from, which spares `find` the index."""
        return WeakKeyDictionary()

    def find(self, other: "Vocabulary") -> Codes:
        """Return the number here of each of `other`'s entries, or -1."""
        if other is self:
            return np.arange(len(self), dtype=np.int32)
        if (entries := self._taken_from.get(other)) is not None:
            numbers = np.full(len(other), -1, np.int32)
            numbers[entries] = np.arange(len(self))
            return numbers
        if max(len(self), len(other)) <= _FEW_ENTRIES:
            return np.fromiter(map(self._numbers.get, other._entries, repeat(-1)), np.int32, len(other))
        return self._index.probe(other.data, other.offsets[:-1], other.offsets[1:], other.tags, add=False)

    def take(self, entries: Indices) -> "Vocabulary":
        taken = Vocabulary.of(self.strings.take(entries), self.tags[entries])
        taken._taken_from[self] = entries
        return taken

    def by_spelling(self, entries: Indices) -> Indices:
        """Return these entries sorted by tag and then by string."""
        keys = pa.table({"tag": self.tags[entries], "string": self.strings.take(entries)})
        return entries[pc.sort_indices(keys, [("tag", "ascending"), ("string", "ascending")]).to_numpy()]

    def _check(self) -> None:
        offsets = self.offsets
        require(
            self.data.ndim == self.tags.ndim == 1 and offsets.shape == (len(self) + 1,), "a vocabulary's sizes differ"
        )
        fits = offsets[0] == 0 and offsets[-1] + PADDING == len(self.data) and (offsets[1:] >= offsets[:-1]).all()
        require(fits and (self.tags >= 0).all(), "a vocabulary's offsets or tags are out of range")
        self.strings.validate(full=True)


def union(vocabularies: Sequence[Vocabulary]) -> tuple[Vocabulary, list[Codes]]:
    """Return all entries in order of first appearance, and each vocabulary's new numbers."""
    first = vocabularies[0]
    if all(other is first for other in vocabularies):
        return first, [first.find(first)] * len(vocabularies)
    interner = Interner()
    numbers = [interner.add_all(vocabulary) for vocabulary in vocabularies]
    return interner.vocabulary(), numbers


def _grown(array: NDArray[Any], used: int, needed: int) -> NDArray[Any]:
    if needed <= len(array):
        return array
    larger = np.zeros(max(needed, 2 * len(array)), array.dtype)
    larger[:used] = array[:used]
    return larger


class Interner:
    """A vocabulary while it grows."""

    def __init__(self) -> None:
        self.size = 0
        self._slots = np.zeros(16, np.uint64)
        self._data = np.zeros(PADDING, np.uint8)
        self._offsets = np.zeros(1, np.int64)
        self._tags = np.zeros(0, np.int32)

    def probe(self, text: Bytes, starts: Indices, ends: Indices, tags: Codes, *, add: bool) -> Codes:
        """Return the number of each span of `text`, which ends with PADDING spare bytes."""
        if add:
            self._make_room(len(starts), int(ends.sum() - starts.sum()))
        found = np.empty(len(starts), np.int32)
        table = self._slots, self._data, self._offsets, self._tags
        self.size = probe(*table, self.size, text, starts, ends, tags, add, found)
        return found

    def add_all(self, other: Vocabulary) -> Codes:
        return self.probe(other.data, other.offsets[:-1], other.offsets[1:], other.tags, add=True)

    def vocabulary(self) -> Vocabulary:
        offsets = self._offsets[: self.size + 1].copy()
        return Vocabulary(self._data[: offsets[-1] + PADDING].copy(), offsets, self._tags[: self.size].copy())

    def _make_room(self, entries: int, size: int) -> None:
        if self.size > MOST_ENTRIES:
            raise LimitError(f"there are more than {MOST_ENTRIES:,} distinct terms; use shorter n-grams")
        used = int(self._offsets[self.size])
        self._data = _grown(self._data, used, used + size + PADDING)
        self._offsets = _grown(self._offsets, self.size + 1, self.size + entries + 1)
        self._tags = _grown(self._tags, self.size, self.size + entries)
        needed = 3 * (self.size + entries) // 2 + 1
        if needed > len(self._slots):
            old = self._slots
            self._slots = np.zeros(1 << needed.bit_length(), np.uint64)
            rehash(old, self._slots)


def _empty_cache(wanted: int, most: int) -> Keys:
    return np.zeros((min(1 << wanted.bit_length(), most), 2), np.uint64)


@dataclass(frozen=True, eq=False)
class TermFinder:
    """An interner behind a cache of short terms, which is faster on running text."""

    interner: Interner
    cache: Keys
    add: bool

    @classmethod
    def growing(cls, n_bytes: int) -> "TermFinder":
        """Return an empty one, for one thread to add the terms of this much text."""
        return cls(Interner(), _empty_cache(n_bytes // 16, _MOST_GROWING_LINES), add=True)

    def probe(self, text: Bytes, starts: Indices, ends: Indices, tag: int) -> Codes:
        """Return the number of each span of `text`, which ends with twice PADDING spare bytes. No span is empty."""
        found = np.empty(len(starts), np.int32)
        misses = np.empty(len(starts), np.int64)
        misses = misses[: find_cached(self.cache, text, starts, ends, tag, found, misses)]
        spans = text, starts.take(misses), ends.take(misses)
        found[misses] = entries = self.interner.probe(*spans, np.full(len(misses), tag, np.int32), add=self.add)
        if self.add:
            fill_cache(self.cache, *spans, tag, entries)
        return found
