"""Cutting UTF-8 text into words, characters and n-grams, each a span of one buffer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from oddsmith._base.arrays import Bytes, Codes, Flags, Indices
from oddsmith._kernels.character_roles import APOSTROPHE, IGNORED, LETTER, MARK, SPACE, SYMBOL, UNSPACED
from oddsmith._kernels.compiler import inlined, kernel

BLOCK = 64
"""The bytes that are classified or copied at once. A buffer of words ends with this many spare."""

_WINDOW = 1 << 13
"""The bytes that are folded at a time, so that they stay in the first-level cache."""
_U = np.uint64
_ONE = np.uint64(1)
_BLANK = ord(" ")
_BYTES = ir.VectorType(ir.IntType(8), BLOCK)


def _block_at(context: Any, builder: Any, kind: Any, array: Any, position: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [position]), _BYTES.as_pointer())


def _define_matches(typing_context: Any, data: Any, position: Any, byte: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = builder.load(_block_at(context, builder, data, *arguments[:2]), align=1)
        first = builder.insert_element(ir.Constant(_BYTES, None), arguments[2], ir.IntType(32)(0))
        wanted = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), BLOCK), None))
        return builder.bitcast(builder.icmp_unsigned("==", block, wanted), ir.IntType(BLOCK))

    return types.uint64(data, types.int64, types.uint8), generate


def _define_copy(typing_context: Any, source: Any, start: Any, target: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = builder.load(_block_at(context, builder, source, *arguments[:2]), align=1)
        builder.store(block, _block_at(context, builder, target, *arguments[2:]), align=1)
        return context.get_dummy_value()

    return types.void(source, types.int64, target, types.int64), generate


def _define_lowest_bit(typing_context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.uint64), generate


_lowest_bit: Callable[..., int] = intrinsic(_define_lowest_bit)
_matches: Callable[..., Any] = intrinsic(_define_matches)
"""A bit for each byte of a block, from the lowest, that says whether it is the given one."""
_copy_block: Callable[..., None] = intrinsic(_define_copy)


@inlined
def _decode(text: Bytes, at: int) -> tuple[int, int]:
    """The code point at a position of valid UTF-8, and its width in bytes."""
    lead = int(np.int64(text[_U(at)]))
    if lead < 0x80:
        return lead, 1
    width = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    point = lead & (0xFF >> (width + 1))
    for b in range(1, width):
        point = point << 6 | (text[_U(at + b)] & 0x3F)
    return point, width


@kernel
def mark_points(text: Bytes, start: int, end: int, seen: Flags) -> None:
    """Flag each code point that occurs."""
    while start < end:
        point, width = _decode(text, start)
        seen[point] = True
        start += width


@inlined
def _fold_ascii(text: Bytes, punctuation_role: int, out: Bytes) -> None:
    """Write an ASCII LETTER in lower case, an ASCII SPACE as a blank, and any other byte as 0.

    Comparisons vectorise, where a table would not.
    """
    is_kept = punctuation_role == LETTER
    replacement = np.uint8(_BLANK if punctuation_role == SPACE else 0)
    for i in range(len(text)):
        byte = text[i]
        is_upper = np.uint8(byte - 65) < 26
        is_word = is_upper | (np.uint8(byte - 97) < 26) | (np.uint8(byte - 48) < 10) | (byte == 95)
        folded = np.uint8(byte | 32) if is_upper else byte
        folded = folded if is_word | is_kept else replacement
        folded = np.uint8(_BLANK) if (byte <= _BLANK) | (byte == 127) else folded
        out[i] = folded if byte < 128 else np.uint8(0)


@inlined
def _copy_words(
    plain: Bytes,
    at: int,
    letters: Any,
    in_word: bool,
    out: Bytes,
    size: int,
    starts: Indices,
    ends: Indices,
    count: int,
) -> tuple[int, int]:
    """Copy the runs of bytes from `at` that the bits of `letters` mark, and return the new `size` and `count`.

    A whole block is copied for each, because a branch on its length could not be predicted.
    """
    firsts = letters & ~(letters << _ONE)
    afters = ~letters & (letters << _ONE)
    if in_word and letters & _ONE:
        _copy_block(plain, at, out, size)
        size += _lowest_bit(afters)
        ends[_U(count - 1)] = size
        firsts &= firsts - _ONE
        afters &= afters - _ONE
    while firsts:
        first = _lowest_bit(firsts)
        out[_U(size)] = _BLANK
        _copy_block(plain, at + first, out, size + 1)
        starts[_U(count)] = size + 1
        size += 1 + _lowest_bit(afters) - first
        ends[_U(count)] = size
        count += 1
        firsts &= firsts - _ONE
        afters &= afters - _ONE
    return size, count


@kernel
def split_words(
    text: Bytes, borders: Indices, roles: Bytes, out: Bytes, starts: Indices, ends: Indices, rows: Indices
) -> None:
    """Copy each document's tokens to `out`, one space apart, so that a run of tokens is a span too.

    Document d is `text[borders[d]:borders[d + 1]]`, and its tokens are numbers `rows[d]` to `rows[d + 1]`. Neighbours
    in an unspaced script get no space.
    """
    size, count = 0, 0
    # `plain` holds the folded text from `origin` on.
    plain = np.empty(_WINDOW + BLOCK, np.uint8)
    origin = -_WINDOW
    rows[0] = 0
    for document in range(len(borders) - 1):
        at, end = borders[document], borders[document + 1]
        last = SPACE
        while at < end:
            if at + BLOCK > origin + _WINDOW:
                origin = at
                _fold_ascii(text[at : at + _WINDOW], roles[ord(".")], plain)
            here = at - origin
            if plain[_U(here)] != 0:
                # The block's last bit is left free, to mark where its last word ends.
                stops = _matches(plain, here, 0) | _ONE << _U(min(end - at, BLOCK - 1))
                width = _lowest_bit(stops)
                letters = ~_matches(plain, here, _BLANK) & ((_ONE << _U(width)) - _ONE)
                size, count = _copy_words(plain, here, letters, last == LETTER, out, size, starts, ends, count)
                at += width
                last = SPACE if plain[_U(here + width - 1)] == _BLANK else LETTER
                continue
            point, width = _decode(text, at)
            role = roles[_U(point)]
            if role == APOSTROPHE:
                inside = last == LETTER and at + 1 < end and roles[_U(_decode(text, at + 1)[0])] == LETTER
                role = MARK if inside else SYMBOL
            if role == SPACE:
                last = SPACE
            if role in (SPACE, IGNORED):
                at += width
                continue
            if not ((role == MARK and last != SPACE) or (role == LETTER and last == LETTER)):
                if not (role == UNSPACED and last == UNSPACED):
                    out[_U(size)] = _BLANK
                    size += 1
                starts[_U(count)] = size
                count += 1
                last = LETTER if role == MARK else role
            for _ in range(width):
                out[_U(size)] = text[_U(at)]
                size += 1
                at += 1
            ends[_U(count - 1)] = size
        rows[document + 1] = count
    out[size] = _BLANK


@kernel
def split_characters(
    text: Bytes,
    word_starts: Indices,
    word_ends: Indices,
    word_rows: Indices,
    starts: Indices,
    ends: Indices,
    rows: Indices,
) -> None:
    """List the characters of each document that `split_words` wrote, with the space at either end."""
    count = 0
    rows[0] = 0
    for document in range(len(word_rows) - 1):
        if word_rows[document] < word_rows[document + 1]:
            at, end = word_starts[word_rows[document]] - 1, word_ends[word_rows[document + 1] - 1] + 1
            while at < end:
                starts[count] = at
                at += _decode(text, at)[1]
                ends[count] = at
                count += 1
        rows[document + 1] = count


@kernel
def join_ngrams(
    unit_starts: Indices,
    unit_ends: Indices,
    unit_rows: Indices,
    order: int,
    starts: Indices,
    ends: Indices,
    rows: Indices,
) -> None:
    """List every run of `order` units that stays within a document."""
    count = 0
    rows[0] = 0
    for document in range(len(unit_rows) - 1):
        for first in range(unit_rows[document], unit_rows[document + 1] - order + 1):
            starts[_U(count)] = unit_starts[_U(first)]
            ends[_U(count)] = unit_ends[_U(first + order - 1)]
            count += 1
        rows[document + 1] = count


@kernel
def tally(
    terms: Codes, rows: Indices, times: Codes, binary: bool, indptr: Indices, indices: Codes, counts: Codes
) -> None:
    """Write each document's distinct terms as a sparse row of their counts, or with `binary` of ones.

    `rows` has a line of borders for each kind of term. A term of -1 is skipped.
    `times` has a zero for each term and one more, and is left so.
    """
    size = 0
    indptr[0] = 0
    for document in range(rows.shape[1] - 1):
        first = size
        times[0] = 1
        for kind in range(rows.shape[0]):
            for i in range(rows[kind, document], rows[kind, document + 1]):
                term = terms[_U(i)]
                before = times[_U(term + 1)]
                indices[_U(size)] = term
                size += before == 0
                times[_U(term + 1)] = before + 1
        for at in range(first, size):
            term = indices[_U(at)]
            counts[_U(at)] = 1 if binary else times[_U(term + 1)]
            times[_U(term + 1)] = 0
        indptr[document + 1] = size
    times[0] = 0
