"""The training distribution of a text column's words, and its comparison with new documents."""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith._base.arrays import Flags, Floats
from oddsmith._base.errors import quote
from oddsmith._base.wording import percent
from oddsmith._data.batches import Bags, with_values
from oddsmith._data.blocks import Columns
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.text.vocabulary import Vocabulary, union
from oddsmith._selection.drift.bins import describe, is_singleton
from oddsmith._selection.drift.results import ColumnDrift, ShareChange
from oddsmith._selection.drift.stability import LEAST_CHANGE, TwoSamples
from oddsmith.families import Text

_COMMON_WORDS = 100
_FEWEST_DOCUMENTS = 20
"""A rarer word is among the commonest by luck, and would seem to fall in any new sample."""
_LEAST_UNKNOWN = 0.02
"""The least rise in the share of unknown words that counts. It must also be half of the usual share."""
_SHOWN_TERMS = 10


@dataclass(frozen=True, eq=False)
class WordCounts:
    """The words of new documents. Those of several batches add up."""

    words: Vocabulary
    documents: Floats
    """(V,) the weight of the documents with each word."""
    total: float
    blank: float
    squares: float
    """The sum of the squares of each document's weight times its number of different words."""

    def __add__(self, other: "WordCounts") -> "WordCounts":
        words, places = union([self.words, other.words])
        documents = np.zeros(len(words))
        np.add.at(documents, np.concatenate(places), np.append(self.documents, other.documents))
        return WordCounts(
            words, documents, self.total + other.total, self.blank + other.blank, self.squares + other.squares
        )


@dataclass(frozen=True, eq=False)
class WordReference:
    """Only a family's first kind of term is compared, which is single words unless the user chose otherwise."""

    name: str
    family: Text
    vocabulary: Vocabulary
    documents: Floats
    """(V,) the training documents with each word; 0 for other terms."""
    size: float
    dropped: float
    """The same total for the words that the model did not keep; NaN if that is not known."""
    counts_repeats: bool = False
    """Whether `documents` counts every occurrence. It is then only an upper bound, which can show a rise alone."""

    def read(self, column: Columns) -> Bags:
        return self.family._read(column)

    def count(self, bags: Bags, weights: Floats) -> WordCounts:
        assert bags.vocabulary is not None
        is_word = bags.vocabulary.tags == 0
        present = with_values(bags.counts, is_word[bags.counts.indices].astype(np.float64))
        documents = weights @ present
        lengths = weights * present.sum(axis=1)
        seen = np.flatnonzero(documents)
        blank = weights[lengths == 0].sum()
        return WordCounts(bags.vocabulary.take(seen), documents[seen], weights.sum(), blank, float(lengths @ lengths))

    def compare(self, counts: WordCounts, size: float, level: float) -> ColumnDrift:
        missing = ShareChange("missing", np.nan, counts.blank / counts.total)
        entries = self.vocabulary.find(counts.words)
        is_known = entries >= 0
        known = np.zeros(len(self.documents))
        known[entries[is_known]] = counts.documents[is_known]
        rows = TwoSamples(np.ones(1), np.ones(1), self.size, size)
        rising, moved = self._moved_words(counts, known, rows, level)
        changes = [describe(replace(each, name=quote(each.name))) for each in moved[:1]]
        if not counts.squares:
            return ColumnDrift(self.name, Kind.TEXT.value, np.nan, np.nan, bool(moved), "".join(changes), (), missing)
        # A document's words come together, so it is one draw, and the longer ones count for more.
        rows = replace(rows, observed_size=counts.documents.sum() ** 2 / counts.squares)
        unknown = self._unknown_words(counts.documents[~is_known].sum() / counts.documents.sum())
        if rows.has_risen(unknown.expected, unknown.observed, level, max(_LEAST_UNKNOWN, unknown.expected / 2)):
            changes.append(f"{percent(unknown.observed)} of words are unknown, against {percent(unknown.expected)}")
        samples = self._binned(known, unknown, rows)
        # Documents that the model has learnt have no unknown words but the dropped ones, and that alone is no drift.
        own_unknown = self.dropped / (self.documents.sum() + self.dropped)
        if samples is not None and samples.has_shifted(level) and unknown.observed <= own_unknown + 1e-9:
            samples = self._binned(known, replace(unknown, expected=own_unknown), rows)
        if not changes and samples is not None and samples.has_shifted(level):
            changes.append("the common words have other frequencies")
        return ColumnDrift(
            self.name,
            Kind.TEXT.value,
            np.nan if samples is None else samples.psi,
            np.nan if samples is None else samples.chance_psi,
            drifted=bool(changes),
            change="; ".join(changes),
            missing=missing,
            unknown_words=unknown,
            rising_terms=tuple(rising),
        )

    def _unknown_words(self, observed: float) -> ShareChange:
        """Good and Turing: a word of one training document would have been unknown without that document."""
        once = self.documents[is_singleton(self.documents)].sum()
        expected = (once + self.dropped) / (self.documents.sum() + self.dropped)
        return ShareChange("unknown", np.nan if self.counts_repeats else float(expected), float(observed))

    def _binned(self, known: Floats, unknown: ShareChange, rows: TwoSamples) -> TwoSamples | None:
        """The bins are the commonest words, all the other known words, and the unknown ones."""
        if np.isnan(unknown.expected):
            return None
        common = np.argsort(-self.documents, kind="stable")[:_COMMON_WORDS]
        common = common[self.documents[common] >= _FEWEST_DOCUMENTS]

        def shares(of_common: Floats, of_unknown: float) -> Floats:
            return np.array([*of_common, max(0.0, 1 - of_common.sum() - of_unknown), of_unknown])

        expected = shares(self.documents[common] / (self.documents.sum() + self.dropped), unknown.expected)
        observed = shares(known[common] / (known.sum() or 1.0) * (1 - unknown.observed), unknown.observed)
        return replace(rows, expected=expected, observed=observed)

    def _moved_words(
        self, counts: WordCounts, known: Floats, rows: TwoSamples, level: float
    ) -> tuple[list[ShareChange], list[ShareChange]]:
        """Return the words whose shares of the documents rose most surely, and those that doubled or halved."""
        entries = self.vocabulary.find(counts.words)
        vanished = np.flatnonzero((known == 0) & (self.documents >= LEAST_CHANGE * self.size))
        expected = np.append(self.documents, 0)[np.append(entries, vanished)] / self.size
        observed = np.append(counts.documents / counts.total, np.zeros(len(vanished)))
        samples = rows.of_shares(expected, observed)
        order = np.argsort(-samples.statistic.round(9), kind="stable")
        has_risen = observed > expected
        is_large = np.abs(observed - expected) >= np.maximum(LEAST_CHANGE, np.minimum(expected, observed))
        is_sure = samples.p_value < level / max(1, len(expected))
        has_moved = is_large & is_sure & (has_risen | (not self.counts_repeats))

        def listed(chosen: Flags) -> list[ShareChange]:
            return [
                ShareChange(word(i), float(expected[i]), float(observed[i]))
                for i in order[chosen[order]][:_SHOWN_TERMS].tolist()
            ]

        def word(i: int) -> str:
            found = counts.words.strings[i] if i < len(entries) else self.vocabulary.strings[vanished[i - len(entries)]]
            return str(found.as_py())

        return listed(has_risen), listed(has_moved)
