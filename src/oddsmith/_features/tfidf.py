"""Text as tf-idf features. `TfIdf` is the formula, and the models differ only in its parameters."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, eye_array

from oddsmith._base.arrays import Flags, Floats, Indices
from oddsmith._base.errors import counted, quote
from oddsmith._base.progress import note
from oddsmith._base.records import require, saved
from oddsmith._data.batches import Bags, SparseNumbers, row_of_entry, sparse_rows, take_rows, with_values
from oddsmith._data.blocks import Columns
from oddsmith._data.text.tokeniser import Tokeniser
from oddsmith._data.text.vocabulary import Vocabulary, union
from oddsmith._features.encoder import Contrasts, Encoder
from oddsmith._statistics.first_pass import TermFrequencies
from oddsmith.families import Text
from oddsmith.families._density import EvaluationGrid, Spell
from oddsmith.scoring._text_terms import NO_WORDS, TfIdfTerm

MOST_WEIGHTS = 4_000_000
"""The rarest terms are left out until terms x classes is within this."""
_NGRAM_DISCOUNT = 0.6
"""A pair of words partly repeats what its words say, and being rare would otherwise outweigh them."""
_MOST_SHOWN = 50_000
_SHORT = 0.1
"""The share of the training documents that count as short."""
_BLANK = Vocabulary.of([NO_WORDS], np.zeros(1, np.int32))
_FEWEST_BLANKS = 20
"""Fewer blank cells than this say nothing."""
_MOST_COORDINATES = 50_000
_TOKENISER = Tokeniser((1,), (), binary=False, punctuation=False)


@dataclass(frozen=True)
class TfIdf:
    """A term's weight in a document is tf * idf, where, of N documents, df have the term:

        tf = 1 - tf_shift + ln(tf_shift + count)
        idf = 1 + ln((smoothing + N) / (smoothing + df))

    A model file keeps the idf but not `tf_shift`, so a model's value of that is part of the file format.
    """

    tf_shift: float
    smoothing: float

    def idf(self, n_documents: float, document_frequencies: Floats) -> Floats:
        return 1 + np.log((self.smoothing + n_documents) / (self.smoothing + document_frequencies))

    def weigh(self, counts: csr_array, idf: Floats) -> csr_array:
        """Return the (n, V) tf-idf weights, before the rows are normalised."""
        tf = 1 - self.tf_shift + np.log(self.tf_shift + counts.data)
        return with_values(counts, tf * idf[counts.indices])


FOR_CLASSIFYING = TfIdf(tf_shift=0.0, smoothing=1.0)
"""scikit-learn's sublinear tf and smoothed idf."""
FOR_CLUSTERING = TfIdf(tf_shift=1.0, smoothing=0.0)
"""ln(1 + count) stays positive for the fractional counts that a user's own matrix may hold."""


def row_lengths(features: csr_array) -> Floats:
    return np.sqrt(with_values(features, features.data**2).sum(axis=1))


def normalised(features: csr_array, lengths: Floats) -> csr_array:
    """Divide each row by its length. A row of length 0 stays 0."""
    divisors = np.where(lengths > 0, lengths, 1.0)
    return with_values(features, features.data / np.repeat(divisors, np.diff(features.indptr)))


def _known_counts(bags: Bags, vocabulary: Vocabulary) -> csr_array:
    """Return the (n, V) counts of a vocabulary's terms, and drop the other terms."""
    assert bags.vocabulary is not None
    counts = bags.counts
    terms = vocabulary.find(bags.vocabulary).take(counts.indices)
    known = np.flatnonzero(terms >= 0)
    return sparse_rows(counts.data[known], terms[known], np.searchsorted(known, counts.indptr), len(vocabulary))


@dataclass(frozen=True, eq=False)
class EncodedDocuments:
    features: csr_array

    def __getitem__(self, rows: slice) -> "EncodedDocuments":
        return EncodedDocuments(take_rows(self.features, rows))


@saved("logistic_words")
@dataclass(frozen=True, eq=False)
class TextEncoder(Encoder):
    """One text column as tf-idf, with each document scaled to length 1; or, without `idf`, as plain counts."""

    family: Text
    vocabulary: Vocabulary
    idf: Floats | None
    """(V,) discounted for the longer n-grams."""
    typical: Floats
    """(V,) each feature's mean where the term occurs."""
    shortest: float = 0.0
    """A new document is scaled as if it had at least this length, so that a few words are weak evidence."""

    @classmethod
    def of(
        cls, column: int, name: str, family: Text, terms: TermFrequencies, total: float, width: int, *, tfidf: bool
    ) -> "TextEncoder":
        """`total` is the weight of all the rows, and `width` the weights a term. `typical` is left to be measured."""
        rows = terms.documents
        kept = np.flatnonzero(terms.counts >= family.min_count * (1 - 1e-9))
        kept = kept[(_BLANK.find(terms.vocabulary)[kept] < 0) | (rows[kept] >= _FEWEST_BLANKS)]
        most = max(1, MOST_WEIGHTS // width)
        if len(kept) > most:
            common = kept[rows[kept] > -np.partition(-rows[kept], most)[most] * (1 + 1e-9)]
            if len(common) <= most // 10:
                kept = terms.vocabulary.by_spelling(kept)
                common = kept[np.argsort(-rows[kept].astype(np.float32), kind="stable")[:most]]
            note(f"column {quote(name)}: kept the commonest {len(common):,} of {counted(len(kept), 'term')}")
            kept = common
        # The order in which terms are met depends on how the rows are cut into parts.
        kept = terms.vocabulary.by_spelling(kept)
        vocabulary = terms.vocabulary.take(kept)
        rows = rows[kept]
        zeros = np.zeros(len(kept))
        discount = np.where(vocabulary.tags > 0, _NGRAM_DISCOUNT, 1.0)
        idf = discount * FOR_CLASSIFYING.idf(total, rows) if tfidf else None
        return cls(np.array([column]), zeros.astype(np.int64), zeros, rows, family, vocabulary, idf, zeros)

    @property
    def words(self) -> Vocabulary:
        return self.vocabulary

    def read(self, columns: Columns) -> EncodedDocuments:
        return self.align(with_blanks(self.family._read(columns)))

    def align(self, batch: Bags) -> EncodedDocuments:
        features = self._unscaled(batch)
        if self.idf is not None:
            is_blank = np.zeros(features.shape[0], bool)
            blank = self.vocabulary.find(_BLANK)[0]
            if blank >= 0:
                is_blank[row_of_entry(features)[features.indices == blank]] = True
            lengths = np.maximum(row_lengths(features), np.where(is_blank, 0.0, self.shortest))
            features = normalised(features, lengths)
        return EncodedDocuments(features)

    def _unscaled(self, bags: Bags) -> csr_array:
        counts = _known_counts(bags, self.vocabulary)
        return counts if self.idf is None else FOR_CLASSIFYING.weigh(counts, self.idf)

    def described(self, sample: Bags, weights: Floats, total: float, is_tuned: bool) -> "TextEncoder":
        if not is_tuned or self.idf is None:
            return self
        # A new document would not know the terms that only one document has.
        is_shared = (self.rows > 1) & (_BLANK.find(self.vocabulary) < 0)
        features = self._unscaled(sample)
        lengths = row_lengths(with_values(features, features.data * is_shared[features.indices]))
        worded = lengths > 0
        if not worded.any():
            return self
        shortest = np.quantile(lengths[worded], _SHORT, weights=weights[worded], method="inverted_cdf")
        return replace(self, shortest=float(shortest))

    def may_be_unknown(self, total: float) -> Flags:
        return np.array([self.idf is not None])

    def term(self, weights: Floats, offsets: Floats) -> TfIdfTerm:
        reader = replace(self.family._reader_of(self.columns, self.vocabulary), marks_blanks=True)
        return TfIdfTerm(reader, self.idf, self.shortest, weights, offsets[0])

    def known_at_grid(self, probe: Indices) -> Floats:
        return self.typical[probe, None] ** 2

    def expand(self, batch: EncodedDocuments) -> csr_array:
        return batch.features

    def grid(self, spell: Spell) -> EvaluationGrid:
        terms = np.argsort(-self.rows, kind="stable")[:_MOST_SHOWN, None]
        return EvaluationGrid(terms, self.rows[terms], lambda i, j: self.feature_name(terms[i, 0], spell))

    def at_grid(self, probe: Indices, weights: Floats) -> Floats:
        return self.typical[probe, None] * weights[probe]

    def feature_name(self, feature: int, spell: Spell) -> str:
        return self.vocabulary.strings[feature].as_py()

    def contrasts(self) -> Contrasts:
        sizes = self.typical * np.sqrt(self.rows)
        return Contrasts(eye_array(len(self.owners), format="csr"), self.owners, self.rows, sizes)

    def form(self, column: int) -> str:
        return "counts" if self.idf is None else "tf-idf"

    def _check(self) -> None:
        super()._check()
        shape = (len(self.vocabulary),)
        require(len(self.columns) == 1 and self.owners.shape == self.typical.shape == shape, "the terms differ")
        require(0 <= self.shortest < np.inf, "the shortest length is wrong")
        if self.idf is not None:
            require(self.idf.shape == shape and np.isfinite(self.idf).all(), "the terms' idf is wrong")


def with_blanks(bags: Bags) -> Bags:
    """Give each cell without words a term of its own, which tells it from a cell whose words are unknown."""
    assert bags.vocabulary is not None
    counts = bags.counts
    is_blank = np.diff(counts.indptr) == 0
    if not is_blank.any():
        return bags
    vocabulary, (_, [blank]) = union([bags.vocabulary, _BLANK])
    at = counts.indptr[:-1][is_blank]
    indptr = counts.indptr + np.append(0, is_blank.cumsum())
    filled = sparse_rows(np.insert(counts.data, at, 1), np.insert(counts.indices, at, blank), indptr, len(vocabulary))
    return Bags(filled, vocabulary)


@saved("word_weights")
@dataclass(frozen=True, eq=False)
class TextCoordinates:
    """One text column as tf-idf, with each document scaled to length 1. A document with no known word is missing."""

    columns: Indices
    words: Vocabulary
    idf: Floats

    @staticmethod
    def count(columns: Columns, weights: Floats) -> TermFrequencies:
        return TermFrequencies.of(_TOKENISER.bags(columns.text()), weights)

    @classmethod
    def learn(cls, column: int, terms: TermFrequencies, weight: float, lightest: float) -> "TextCoordinates":
        """Keep the commonest words. One that a single document has links it to no other, so it goes if others stay."""
        documents = terms.documents
        shared = (terms.n_documents > 1) | (documents > max(1, lightest))
        kept = np.flatnonzero(shared) if shared.any() else np.arange(len(shared))
        spelled = np.array(terms.vocabulary.strings.take(kept).to_pylist(), dtype=object)
        # Breaking ties by spelling keeps the coordinates from depending on the order of the rows.
        kept = kept[np.argsort(spelled)]
        kept = kept[np.argsort(-documents[kept], kind="stable")[:_MOST_COORDINATES]]
        return cls(np.array([column]), terms.vocabulary.take(kept), FOR_CLUSTERING.idf(weight, documents[kept]))

    @property
    def cell_of(self) -> Indices:
        return np.zeros(len(self.words), np.int64)

    @property
    def labels(self) -> list[str]:
        return self.words.strings.to_pylist()

    def read(self, columns: Columns) -> SparseNumbers:
        counts = _TOKENISER.bags(columns.text(), self.words).counts
        features = FOR_CLUSTERING.weigh(counts, self.idf)
        lengths = row_lengths(features)
        return SparseNumbers(normalised(features, lengths), csr_array(lengths[:, None] == 0, dtype=np.float64))

    def _check(self) -> None:
        fits = self.columns.shape == (1,) and self.idf.shape == (len(self.words),) and len(self.words)
        require(fits and ((self.idf > 0) & (self.idf < 1e3)).all(), "the words and their weights differ")
