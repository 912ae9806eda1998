"""A text column as features: its terms, weighted by tf-idf or as plain counts."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, eye_array

from oddsmith._arrays import Codes, Floats, Indices
from oddsmith._data.batches import Bags, sparse_rows, take_rows
from oddsmith._data.columns import Columns
from oddsmith._data.vocabulary import Vocabulary
from oddsmith._errors import counted, quote
from oddsmith._models.logistic.encoder import Effects, Encoder
from oddsmith._progress import note
from oddsmith._records import require, saved
from oddsmith._statistics.census import TermCensus
from oddsmith.families import Text
from oddsmith.families._density import Landmarks, Spell

MOST_WEIGHTS = 4_000_000
"""The rarest terms are left out until terms x classes is within this."""
_LONGER_TERMS = 0.6
"""A pair of words partly repeats what its words say, and being rare would otherwise outweigh them."""
_MOST_SHOWN = 50_000


@dataclass(frozen=True, eq=False)
class Documents:
    features: csr_array

    def __getitem__(self, rows: slice) -> "Documents":
        return Documents(take_rows(self.features, rows))


@saved("logistic_words")
@dataclass(frozen=True, eq=False)
class Words(Encoder):
    """With `rarity`, a term's feature is (1 + ln count) * rarity, and each document is scaled to length 1."""

    family: Text
    vocabulary: Vocabulary
    rarity: Floats | None
    """(V,) 1 + ln((1 + documents) / (1 + documents with the term)), discounted for the longer n-grams."""
    typical: Floats
    """(V,) each feature's mean where the term occurs."""

    @classmethod
    def of(
        cls, column: int, name: str, family: Text, terms: TermCensus, total: float, width: int, *, tfidf: bool
    ) -> "Words":
        """`total` is the weight of all the rows, and `width` the weights a term. `typical` is left to be measured."""
        rows, kept = terms.documents, np.flatnonzero(terms.counts >= family.min_count * (1 - 1e-9))
        if len(kept) > (most := max(1, MOST_WEIGHTS // width)):
            common = kept[rows[kept] > -np.partition(-rows[kept], most)[most] * (1 + 1e-9)]
            if len(common) <= most // 10:
                kept = terms.vocabulary.by_spelling(kept)
                common = kept[np.argsort(-rows[kept].astype(np.float32), kind="stable")[:most]]
            note(f"column {quote(name)}: kept the commonest {len(common):,} of {counted(len(kept), 'term')}")
            kept = common
        # The order in which terms are met depends on how the rows are cut into parts.
        kept = terms.vocabulary.by_spelling(kept)
        vocabulary, rows, zeros = terms.vocabulary.take(kept), rows[kept], np.zeros(len(kept))
        discount = np.where(vocabulary.tags > 0, _LONGER_TERMS, 1.0)
        rarity = discount * (1 + np.log((1 + total) / (1 + rows))) if tfidf else None
        return cls(np.array([column]), zeros.astype(np.int64), zeros, rows, family, vocabulary, rarity, zeros)

    @property
    def words(self) -> Vocabulary:
        return self.vocabulary

    def read(self, columns: Columns) -> Documents:
        return self.align(self.family._read(columns))

    def align(self, batch: Bags) -> Documents:
        assert batch.vocabulary is not None
        return Documents(_features(batch, self.vocabulary.find(batch.vocabulary), len(self.vocabulary), self.rarity))

    def expand(self, batch: Documents) -> csr_array:
        return batch.features

    def landmarks(self, spell: Spell) -> Landmarks:
        terms = np.argsort(-self.rows, kind="stable")[:_MOST_SHOWN, None]
        return Landmarks(terms, self.rows[terms], lambda i, j: self.feature_name(terms[i, 0], spell))

    def at_landmarks(self, probe: Indices, weights: Floats) -> Floats:
        return self.typical[probe, None] * weights[probe]

    def feature_name(self, feature: int, spell: Spell) -> str:
        return self.vocabulary.strings[feature].as_py()

    def effects(self) -> Effects:
        sizes = self.typical * np.sqrt(self.rows)
        return Effects(eye_array(len(self.owners), format="csr"), self.owners, self.rows, sizes)

    def form(self, column: int) -> str:
        return "counts" if self.rarity is None else "tf-idf"

    def _check(self) -> None:
        super()._check()
        shape = (len(self.vocabulary),)
        require(len(self.columns) == 1 and self.owners.shape == self.typical.shape == shape, "the terms differ")
        if self.rarity is not None:
            require(self.rarity.shape == shape and np.isfinite(self.rarity).all(), "the terms' rarities are wrong")


def _features(bags: Bags, numbers: Codes, n_terms: int, rarity: Floats | None) -> csr_array:
    """`numbers` gives each of the bags' terms its feature, or -1."""
    counts = bags.counts
    terms = numbers.take(counts.indices)
    known = np.flatnonzero(terms >= 0)
    terms, values, indptr = terms[known], counts.data[known], np.searchsorted(known, counts.indptr)
    if rarity is not None:
        values = (1 + np.log(values)) * rarity[terms]
        lengths = np.sqrt(sparse_rows(values**2, terms, indptr, n_terms).sum(axis=1))
        values /= np.repeat(lengths, np.diff(indptr))
    return sparse_rows(values, terms, indptr, n_terms)


def log_count_ratios(documents: Floats) -> Floats:
    """Return how far naive Bayes would let each term move the classes apart, scaled to a typical size of 1."""
    counts = documents + 1.0
    logs = np.log(counts / counts.sum(axis=1, keepdims=True))
    sizes, rows = logs.std(axis=0), counts.sum(axis=0) - len(counts)
    typical = np.sqrt(rows @ sizes**2 / rows.sum()) if rows.any() else 0.0
    return sizes / typical if typical > 1e-12 else np.ones(len(sizes))
