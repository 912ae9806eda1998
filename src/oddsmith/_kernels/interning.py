"""An open-addressing hash table of tagged byte strings.

Entry i is `data[offsets[i]:offsets[i + 1]]` with `tags[i]`. A slot holds the top half of the entry's hash above
i + 1, or 0 when empty. Strings are read eight bytes at a time, so every byte buffer ends with PADDING spare bytes.

Most of a text is a few short words, so a direct-mapped cache may stand before the table. Each of its lines is two
words: a string's first eight bytes; and its next three, a byte for its length and tag, and its entry.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from oddsmith._base.arrays import Bytes, Codes, Indices, Keys
from oddsmith._kernels.compiler import inlined, kernel
from oddsmith._kernels.simd import prefetch

PADDING = 8
_LONGEST_CACHED = 11
_AHEAD = 32
_MIX = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_LOW = np.uint64(0xFFFFFFFF)
_FIRST_BYTES = np.array([(1 << 8 * min(max(count, 0), 8)) - 1 for count in range(-8, 17)], np.uint64)
"""Item 8 + n keeps the first n bytes of a word."""
_ALL = np.uint64(0xFFFFFFFFFFFFFFFF)
_ONE = np.uint64(1)

_FNV_OFFSET = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)


def _define_load(typing_context: Any, data: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        address = builder.bitcast(builder.gep(array.data, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(data, types.int64), generate


_load_eight = intrinsic(_define_load)


@inlined
def _word(data: Bytes, position: int, end: int) -> Any:
    """The next eight bytes, little-endian, with those from `end` on cleared. Needs position < end."""
    return _load_eight(data, position) & (_ALL >> np.uint64(8 * max(0, 8 - (end - position))))


@inlined
def _hash(text: Bytes, start: int, end: int, tag: int) -> Any:
    state = (np.uint64(tag) << _HALF | np.uint64(end - start)) * _MIX
    while start < end:
        state = (state ^ _word(text, start, end)) * _MIX
        state ^= state >> _HALF
        start += 8
    return (state * _MIX) >> _HALF


@inlined
def _cache_key(cache: Keys, text: Bytes, start: int, end: int, tag: int) -> tuple[Any, Any, Any]:
    """Return a span's line of the cache, and its two words without the entry. Needs a tag below 21."""
    length = np.uint64(min(end - start, _LONGEST_CACHED + 1))
    low = _load_eight(text, start) & _FIRST_BYTES[length + np.uint64(8)]
    high = (_load_eight(text, start + 8) & _FIRST_BYTES[length]) << np.uint64(8) & _LOW
    high |= length + np.uint64(tag * (_LONGEST_CACHED + 1))
    mixed = (high * _MIX ^ low) * _MIX
    return (mixed >> np.uint64(40)) & np.uint64(len(cache) - 1), low, high


@kernel
def find_cached(
    cache: Keys, text: Bytes, starts: Indices, ends: Indices, tag: int, found: Codes, misses: Indices
) -> int:
    """Write the entries of the spans that are in the cache, list the others, and return how many those are.

    `cache` is (a power of two, 2). No span is empty, and `text` ends with twice PADDING spare bytes.
    """
    n_misses = 0
    for i in range(len(starts)):
        line, low, high = _cache_key(cache, text, starts[i], ends[i], tag)
        value = cache[line, 1]
        # Both outcomes are written, because a branch here could not be predicted.
        found[i] = value >> _HALF
        misses[np.uint64(n_misses)] = i
        n_misses += (cache[line, 0] ^ low) | ((value & _LOW) ^ high) != 0
    return n_misses


@kernel
def fill_cache(cache: Keys, text: Bytes, starts: Indices, ends: Indices, tag: int, entries: Codes) -> None:
    """Keep the entry of each span that is short enough, in place of whatever had its line."""
    for i in range(len(starts)):
        if ends[i] - starts[i] <= _LONGEST_CACHED:
            line, low, high = _cache_key(cache, text, starts[i], ends[i], tag)
            cache[line, 0] = low
            cache[line, 1] = np.uint64(np.uint32(entries[i])) << _HALF | high


@kernel
def probe(
    slots: Keys,
    data: Bytes,
    offsets: Indices,
    tags: Codes,
    size: int,
    text: Bytes,
    starts: Indices,
    ends: Indices,
    span_tags: Codes,
    add: bool,
    found: Codes,
) -> int:
    """Write each span's entry into `found`, and return the new size.

    An unknown span gets -1, or with `add` a new entry; the caller has made room for every span.
    """
    mask, count = np.uint64(len(slots) - 1), len(starts)
    # The hashes wait in `found`, so that the slots of later spans, and then their entries, can be fetched early.
    for i in range(count):
        found[i] = _hash(text, starts[i], ends[i], span_tags[i])
    for i in range(count):
        if i + _AHEAD < count:
            prefetch(slots, np.uint32(found[i + _AHEAD]) & mask)
            soon = slots[np.uint32(found[i + _AHEAD // 2]) & mask] & _LOW
            prefetch(offsets, soon - _ONE)
            prefetch(tags, soon - _ONE)
            prefetch(data, offsets[slots[np.uint32(found[i + _AHEAD // 4]) & mask] & _LOW] - 1)
        start, end, tag = starts[i], ends[i], span_tags[i]
        length, hashed = end - start, np.uint64(np.uint32(found[i]))
        at = hashed & mask
        entry = -1
        while entry < 0 and slots[at] != 0:
            if slots[at] >> _HALF == hashed:
                other = (slots[at] & _LOW) - _ONE
                first, last = offsets[other], offsets[other + _ONE]
                if last - first == length and tags[other] == tag:
                    done = 0
                    while done < length and _word(text, start + done, end) == _word(data, first + done, last):
                        done += 8
                    if done >= length:
                        entry = np.int64(other)  # type: ignore[assignment]
            if entry < 0:
                at = (at + _ONE) & mask
        if entry < 0 and add:
            entry = size
            size += 1
            slots[at] = hashed << _HALF | np.uint64(size)
            first = offsets[entry]
            for b in range(length):
                data[np.uint64(first + b)] = text[np.uint64(start + b)]
            offsets[size] = first + length
            tags[entry] = tag
        found[i] = entry
    return size


@kernel
def rehash(old: Keys, slots: Keys) -> None:
    """Move every used slot into a larger, empty table."""
    mask = np.uint64(len(slots) - 1)
    for i in range(len(old)):
        if old[i] != 0:
            at = (old[i] >> _HALF) & mask
            while slots[at] != 0:
                at = (at + _ONE) & mask
            slots[at] = old[i]


@kernel
def hash_strings(data: Bytes, offsets: Indices, out: Keys) -> None:
    """64-bit FNV-1a, folded and multiplied so that the 32 bits which are kept depend on every byte.

    This hash must never change, since saved models hold the buckets that it chose.
    """
    for i in range(len(out)):
        state = _FNV_OFFSET
        for at in range(offsets[i], offsets[i + 1]):
            state = (state ^ np.uint64(data[at])) * _FNV_PRIME
        out[i] = ((state ^ (state >> _HALF)) * _MIX) >> _HALF
