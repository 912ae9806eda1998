"""The tokeniser: documents in, a sparse bag of terms and its vocabulary out.

Text is normalised (NFKC and case folding), split into words, joined into n-grams, and optionally hashed into buckets.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from oddsmith._base.arrays import Bytes, Codes, Indices
from oddsmith._base.threads import blocks, map_ordered, thread_count
from oddsmith._data.batches import Bags, sparse_rows
from oddsmith._data.columns.distinct import utf8_buffers
from oddsmith._data.text.characters import fold, role_of
from oddsmith._data.text.vocabulary import TermFinder, Vocabulary
from oddsmith._kernels import tokens
from oddsmith._kernels.interning import hash_strings

_CHUNK_BYTES = 3 << 17
"""Bytes of text handled at a time: few enough for the spans to stay in the cache, and enough to repay the calls."""


class _Spans(NamedTuple):
    starts: Indices
    ends: Indices
    rows: Indices
    """Document d has spans rows[d] to rows[d + 1]."""

    @classmethod
    def empty(cls, size: int, documents: int) -> "_Spans":
        return cls(np.empty(size, np.int64), np.empty(size, np.int64), np.empty(documents + 1, np.int64))


class _CountedChunk(NamedTuple):
    first: int
    """The number of its first document."""
    indptr: Indices
    terms: Codes
    counts: Codes


def _chunk_edges(borders: Indices) -> list[int]:
    """Return the documents at which chunks of about equal bytes begin, and the number of documents."""
    chunks = 1 + int(borders[-1] - borders[0]) // _CHUNK_BYTES
    cuts = np.searchsorted(borders, np.linspace(borders[0], borders[-1], chunks + 1)[1:-1])
    return [0, *sorted(set(cuts.tolist()) - {0, len(borders) - 1}), len(borders) - 1]


@dataclass(frozen=True)
class Tokeniser:
    """A term's tag is its position in `word_orders + character_orders`."""

    word_orders: tuple[int, ...]
    character_orders: tuple[int, ...]
    binary: bool
    punctuation: bool
    pretokenized: bool = False

    def bags(self, documents: pa.LargeStringArray, known: Vocabulary | None = None) -> Bags:
        """Count the terms of each document, or only those that are `known`. A missing document has none."""
        filled = documents.fill_null("") if documents.null_count else documents
        borders = utf8_buffers(filled)[1]
        chunks = list(pairwise(_chunk_edges(borders)))
        workers = min(thread_count(), len(chunks))
        if known is not None:
            # No term gets a new number, so each thread takes whichever chunk is next.
            waiting = deque([*chunks, *[None] * workers])
            read = map_ordered(
                lambda finder: self._read(filled, iter(waiting.popleft, None), finder), [known.finder] * workers
            )
            in_order = sorted(chain(*read), key=lambda chunk: chunk.first)
            return Bags(_stacked([(chunk, None) for chunk in in_order], len(known)), known)
        # Terms are numbered as the chunks first meet them, whichever thread a chunk goes to.
        assigned = [chunks[len(chunks) * w // workers : len(chunks) * (w + 1) // workers] for w in range(workers)]
        finders = [TermFinder.growing(int(borders[-1] - borders[0])) for _ in assigned]
        read = map_ordered(lambda w: self._read(filled, assigned[w], finders[w]), range(workers))
        joint, *others = (finder.interner for finder in finders)
        numbers = [None, *(joint.add_all(other.vocabulary()) for other in others)]
        done = [(chunk, own) for counted, own in zip(read, numbers, strict=True) for chunk in counted]
        return Bags(_stacked(done, joint.size), joint.vocabulary())

    def _read(
        self, documents: pa.LargeStringArray, chunks: Iterable[tuple[int, int]], finder: TermFinder
    ) -> list[_CountedChunk]:
        done: list[_CountedChunk] = []
        times = np.zeros(0, np.int32)
        for first, last in chunks:
            buffer, kinds = self._spans(documents[first:last])
            found = []
            rows = []
            size = 0
            for tag, spans in enumerate(kinds):
                count = spans.rows[-1]
                found.append(finder.probe(buffer, spans.starts[:count], spans.ends[:count], tag))
                rows.append(spans.rows + size)
                size += count
            if len(times) <= finder.interner.size:
                times = np.zeros(finder.interner.size + 1 + len(times), np.int32)
            indptr = np.empty(last - first + 1, np.int64)
            terms = np.empty(size, np.int32)
            counts = np.empty(size, np.int32)
            tokens.tally(np.concatenate(found), np.array(rows), times, bool(self.binary), indptr, terms, counts)
            done.append(_CountedChunk(first, indptr, terms[: indptr[-1]], counts[: indptr[-1]]))
        return done

    def _spans(self, chunk: pa.LargeStringArray) -> tuple[Bytes, list[_Spans]]:
        folded, roles = prepare(chunk, self.punctuation, self.pretokenized)
        text, borders = utf8_buffers(folded)
        size = int(borders[-1] - borders[0])
        documents = len(borders) - 1
        buffer = np.empty(2 * size + 1 + tokens.BLOCK, np.uint8)
        words = _Spans.empty(size, documents)
        tokens.split_words(text, borders, roles, buffer, *words)
        kinds = [_ngrams(words, order) for order in self.word_orders]
        if self.character_orders:
            characters = _Spans.empty(2 * size + documents, documents)
            tokens.split_characters(buffer, *words, *characters)
            kinds += [_ngrams(characters, order) for order in self.character_orders]
        return buffer, kinds


def _ngrams(units: _Spans, order: int) -> _Spans:
    if order == 1:
        return units
    joined = _Spans.empty(units.rows[-1], len(units.rows) - 1)
    tokens.join_ngrams(*units, order, *joined)
    return joined


def _stacked(chunks: list[tuple[_CountedChunk, Codes | None]], n_terms: int) -> csr_array:
    """Join the rows of chunks, each of which may come with new numbers for its terms."""
    firsts = np.cumsum([0, *(len(chunk.terms) for chunk, _ in chunks)])
    terms = np.empty(firsts[-1], np.int32)
    counts = np.empty(firsts[-1])

    def place(part: slice) -> None:
        for (chunk, numbers), first in zip(chunks[part], firsts[part], strict=True):
            entries = slice(first, first + len(chunk.terms))
            terms[entries] = chunk.terms if numbers is None else numbers.take(chunk.terms)
            counts[entries] = chunk.counts

    map_ordered(place, blocks(len(chunks), 16))
    ends = [chunk.indptr[1:] + first for (chunk, _), first in zip(chunks, firsts[:-1], strict=True)]
    return sparse_rows(counts, terms, np.concatenate([[0], *ends]), n_terms)


@cache
def _ascii_roles(punctuation: bool, pretokenized: bool) -> Bytes:
    return np.array([role_of(point, punctuation, pretokenized) for point in range(128)], np.uint8)


def prepare(documents: pa.LargeStringArray, punctuation: bool, pretokenized: bool) -> tuple[pa.LargeStringArray, Bytes]:
    """Return the documents folded beyond ASCII, and a table of roles that covers their code points."""
    ascii_roles = _ascii_roles(punctuation, pretokenized)
    text, borders = utf8_buffers(documents)
    text = text[borders[0] : borders[-1]]
    if text.max(initial=0) < 128:
        return documents, ascii_roles
    # Arrow's test for ASCII reads a byte at a time.
    beyond = pa.array(np.diff(np.flatnonzero(text >= 128).searchsorted(borders - borders[0])) > 0)
    folded = pa.array([fold(own) for own in documents.filter(beyond).to_pylist()], pa.large_string())
    text, borders = utf8_buffers(folded)
    # Only a character of four bytes lies beyond the basic plane.
    seen = np.zeros(0x110000 if text.max(initial=0) >= 0xF0 else 0x10000, np.bool_)
    tokens.mark_points(text, borders[0], borders[-1], seen)
    points = 128 + np.flatnonzero(seen[128:])
    roles = np.zeros(points.max(initial=127) + 1, np.uint8)
    roles[:128] = ascii_roles
    roles[points] = [role_of(point, punctuation, pretokenized) for point in points.tolist()]
    return pc.replace_with_mask(documents, beyond, folded), roles


def hash_terms(bags: Bags, n_buckets: int, n_tags: int, *, binary: bool) -> Bags:
    """Replace each term by its bucket, spelled "#17". Each tag has an equal share of the buckets to itself."""
    terms = bags.vocabulary
    counts = bags.counts
    assert terms is not None
    hashes = np.empty(len(terms), np.uint64)
    hash_strings(terms.data, terms.offsets, hashes)
    buckets = hashes.astype(np.int64) % (n_buckets // n_tags) * n_tags + terms.tags
    _, firsts, places = np.unique(buckets, return_index=True, return_inverse=True)
    # Like terms, buckets are numbered as they are first met.
    order = np.argsort(firsts)
    numbers = np.argsort(order)[places]
    firsts = firsts[order]
    joined = sparse_rows(counts.data.copy(), numbers[counts.indices], counts.indptr.copy(), len(firsts))
    joined.sum_duplicates()
    if binary:
        joined.data[:] = 1.0
    names = pc.utf8_replace_slice(pa.array(buckets[firsts]).cast(pa.large_string()), 0, 0, "#")
    return Bags(joined, Vocabulary.of(names, terms.tags[firsts]))
