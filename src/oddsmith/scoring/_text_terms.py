"""The kinds of term that score a bag of words: naive Bayes's sum of counts, and a logistic regression's tf-idf.

In place of `by_column` they have `by_word`, which gives the (m, K) scores of the m words that were found.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from oddsmith._base.arrays import Codes, Flags, Floats, Indices
from oddsmith._base.records import require, saved
from oddsmith._data.text.plain_tokeniser import PlainTokeniser
from oddsmith.scoring._readers import CountReader, Lexicon, ParsedColumns
from oddsmith.scoring._terms import require_shapes

LENGTH_POWERS = np.array([0.0, 0.5, 1.0])
"""A document of L terms has its score scaled by a mix of (1 + L) ** -power, since its words are not independent."""
NO_WORDS = "(no words)"

TokenCounts = Sequence[Mapping[str, float]]
"""For each tag, how often each word or n-gram occurs in one document."""


def length_scales(lengths: Floats, shortest: Floats | float) -> Floats:
    """Return the (..., kinds, powers) ways of scaling the scores of (..., kinds) terms."""
    return (1 + np.maximum(lengths, shortest)[..., None]) ** -LENGTH_POWERS


class FoundWords(NamedTuple):
    """Row `rows[i]` has the word `entries[i]`, `counts[i]` times. The rows ascend, and none has a word twice."""

    n_rows: int
    rows: Indices
    entries: Indices
    counts: Floats

    @classmethod
    def of_counts(cls, counts: Floats) -> Self:
        """Take the columns of an (n, d) array as words. A missing cell counts as 0."""
        rows, entries = np.nonzero(counts > 0)
        return cls(len(counts), rows, entries, counts[rows, entries])

    def within(self, rows: slice) -> "FoundWords":
        """Return the words of some rows, which are numbered from 0 again."""
        own = slice(*np.searchsorted(self.rows, [rows.start, rows.stop]))
        return FoundWords(rows.stop - rows.start, self.rows[own] - rows.start, self.entries[own], self.counts[own])


@saved("text_reader")
@dataclass(frozen=True, eq=False)
class TextReader:
    """Reads one text as counts of the entries of `words`, and skips any other word. A missing cell has no words.

    The options are those of the tokeniser, and a word's tag is its place in `word_orders + character_orders`.
    With `buckets`, words are first replaced as by `hash_terms`.
    """

    columns: Indices
    """(1,)."""
    words: Lexicon
    word_orders: tuple[int, ...]
    character_orders: tuple[int, ...]
    binary: bool
    punctuation: bool
    pretokenized: bool
    buckets: int | None
    marks_blanks: bool = False
    """Whether a cell without any word, known or not, has the word `NO_WORDS` once, with the tag 0."""

    @cached_property
    def tokeniser(self) -> PlainTokeniser:
        switches = self.binary, self.punctuation, self.pretokenized
        return PlainTokeniser(self.word_orders, self.character_orders, *switches, self.buckets)

    def read(self, parsed: ParsedColumns) -> FoundWords:
        return self.find([self.tokeniser.counts(text) for text in parsed.texts(int(self.columns[0]))])

    def find(self, documents: Sequence[TokenCounts]) -> FoundWords:
        """Look up documents that have been tokenised."""
        blank = [{NO_WORDS: 1.0}] if self.marks_blanks else []
        by_tag = [self.words.entries(tag) for tag in range(len(self.word_orders + self.character_orders))]
        found = [
            (row, by_tag[tag][word], count)
            for row, document in enumerate(documents)
            for tag, words in enumerate(document if any(document) else blank)
            for word, count in words.items()
            if word in by_tag[tag]
        ]
        rows, entries, counts = np.array(found, np.float64).reshape(-1, 3).T
        return FoundWords(len(documents), rows.astype(np.int64), entries.astype(np.int64), counts)

    def _check(self) -> None:
        n_tags = len(self.word_orders + self.character_orders)
        fits = self.columns.shape == (1,) and ((self.words.tags >= 0) & (self.words.tags < n_tags)).all()
        require(fits and n_tags and min(self.word_orders + self.character_orders) > 0, "a text's n-grams are wrong")
        require(self.buckets is None or self.buckets >= n_tags, "a text has too few buckets")


@saved("bag_view")
@dataclass(frozen=True, eq=False)
class BagView:
    """One way to score the words of a `BagTerm`, such as one amount of smoothing."""

    gains: Floats
    """One for each stored (word, class)."""
    absent: Floats
    """(K,) the gain of a (word, class) that is not stored: 0, or -inf without a prior."""
    floor: Floats
    """(K,)."""
    weights: Floats
    """(tags, 3)."""
    shortest: Floats
    """(tags,)."""

    def factors(self, lengths: Floats) -> Floats:
        """Return the factors of (n, tags) lengths."""
        sizes = 1 + np.maximum(lengths, self.shortest)
        return self.weights[:, 0] + self.weights[:, 1] / np.sqrt(sizes) + self.weights[:, 2] / sizes


@saved("bag_term")
@dataclass(frozen=True, eq=False)
class BagTerm:
    """Counts of words, or of the columns of a `CountReader`, which all have the tag 0 and count 0 where missing.

    Words that are not `kept` are dropped. Let L[t] be a row's total count of the words with tag t, and L their sum.
    For each view, a word with tag t adds count * factor[t] * (gain[word, k] + floor[k]), where 0 * -inf is 0 and

        factor[t] = w[t, 0] + w[t, 1] / sqrt(m) + w[t, 2] / m,   m = 1 + max(L[t], the view's shortest[t]).

    It also adds count * offsets[k] / max(L, shortest).
    """

    reader: TextReader | CountReader
    kept: Flags | None
    """(V,); None keeps all."""
    indptr: Indices
    """(V + 1,). A word's stored gains are indptr[word] to indptr[word + 1]."""
    classes: Codes
    """The class of each stored gain."""
    views: tuple[BagView, ...]
    offsets: Floats
    """(K,)."""
    shortest: float = 0.0

    @property
    def columns(self) -> Indices:
        return self.reader.columns

    @cached_property
    def tags(self) -> Codes:
        """(V,)."""
        return self.reader.words.tags if isinstance(self.reader, TextReader) else np.zeros(len(self.columns), np.int32)

    @property
    def n_tags(self) -> int:
        return len(self.views[0].weights)

    def read(self, parsed: ParsedColumns) -> FoundWords:
        found = self.reader.read(parsed)
        return found if isinstance(found, FoundWords) else FoundWords.of_counts(found)

    def dense_gains(self, view: BagView) -> Floats:
        """Return the (V, K) gain plus floor of every word, stored or not."""
        gains = np.tile(view.absent, (len(self.tags), 1))
        gains[np.arange(len(gains)).repeat(np.diff(self.indptr)), self.classes] = view.gains
        return gains + view.floor

    def weighted(self, found: FoundWords) -> tuple[list[Floats], Floats]:
        """Return each found word's count * factor in each view, and its count / max(L, shortest)."""
        counts = found.counts if self.kept is None else found.counts * self.kept[found.entries]
        cells = found.rows * self.n_tags + self.tags.take(found.entries)
        lengths = np.bincount(cells, counts, found.n_rows * self.n_tags).astype(np.float64).reshape(-1, self.n_tags)
        exposure = 1 / np.maximum(lengths.sum(axis=1), max(self.shortest, 1e-300))
        return [counts * view.factors(lengths).take(cells) for view in self.views], counts * exposure[found.rows]

    def by_word(self, found: FoundWords) -> Floats:
        amounts, exposure = self.weighted(found)
        scores = exposure[:, None] * self.offsets
        firsts = self.indptr[found.entries]
        sizes = self.indptr[found.entries + 1] - firsts
        words = np.repeat(np.arange(len(sizes)), sizes)
        stored = np.arange(len(words)) + (firsts - sizes.cumsum() + sizes)[words]
        for view, amount in zip(self.views, amounts, strict=True):
            gains = np.tile(view.absent, (len(sizes), 1))
            gains[words, self.classes[stored]] = view.gains[stored]
            scores += amount[:, None] * np.where(amount[:, None] > 0, gains + view.floor, 0.0)
        return scores

    def scaled(self, weight: float) -> Self:
        views = tuple(replace(view, weights=weight * view.weights) for view in self.views)
        return replace(self, views=views, offsets=weight * self.offsets)

    def check(self, n_classes: int) -> None:
        fits = self.indptr.shape == (len(self.tags) + 1,) and self.classes.shape == (self.indptr[-1],)
        require(fits and self.indptr[0] == 0 and (np.diff(self.indptr) >= 0).all(), "a bag's table is wrong")
        require(((self.classes >= 0) & (self.classes < n_classes)).all(), "a bag's class does not exist")
        require(self.views and (self.tags < self.n_tags).all(), "a bag's views are wrong")
        require(self.kept is None or self.kept.shape == self.tags.shape, "a bag keeps other words")
        for view in self.views:
            require_shapes(self.classes.shape, view.gains)
            require_shapes((n_classes,), view.absent, view.floor, self.offsets)
            require_shapes((self.n_tags, len(LENGTH_POWERS)), view.weights)
            require_shapes((self.n_tags,), view.shortest)


@saved("tfidf_term")
@dataclass(frozen=True, eq=False)
class TfIdfTerm:
    """A word with the feature f adds f * weights[word, k] + f^2 * offsets[k]. Without `idf`, f is its count.

    With `idf`, let u = (1 + ln count) * idf[word]. Then f = u / max(the root of the row's sum of u^2, shortest),
    but 1 for the word `NO_WORDS`.
    """

    reader: TextReader
    idf: Floats | None
    """(V,)."""
    shortest: float
    weights: Floats
    """(V, K)."""
    offsets: Floats
    """(K,)."""

    @property
    def columns(self) -> Indices:
        return self.reader.columns

    def read(self, parsed: ParsedColumns) -> FoundWords:
        return self.reader.read(parsed)

    def by_word(self, found: FoundWords) -> Floats:
        features = found.counts
        if self.idf is not None:
            features = (1 + np.log(features)) * self.idf[found.entries]
            lengths = np.sqrt(np.bincount(found.rows, features**2))[found.rows]
            is_blank = found.entries == self.reader.words.entries(0).get(NO_WORDS, -1)
            features = features / np.maximum(lengths, np.where(is_blank, 0.0, self.shortest))
        return features[:, None] * (self.weights[found.entries] + features[:, None] * self.offsets)

    def scaled(self, weight: float) -> Self:
        return replace(self, weights=weight * self.weights, offsets=weight * self.offsets)

    def check(self, n_classes: int) -> None:
        require_shapes((len(self.reader.words),), self.idf)
        require_shapes((len(self.reader.words), n_classes), self.weights)
        require_shapes((n_classes,), self.offsets)
