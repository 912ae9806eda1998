"""Free text, as a bag of words, characters and their n-grams."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from oddsmith._base.arrays import Indices
from oddsmith._base.errors import OptionError
from oddsmith._base.options import number, switch, whole
from oddsmith._base.records import saved
from oddsmith._data.batches import Bags
from oddsmith._data.blocks import Columns
from oddsmith._data.columns.cells import Cells
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.columns.levels import to_text
from oddsmith._data.conversion import as_arrow
from oddsmith._data.text.tokeniser import Tokeniser, hash_terms
from oddsmith._data.text.vocabulary import Vocabulary
from oddsmith._statistics.base import Statistics
from oddsmith._statistics.first_pass import MOST_VALUES
from oddsmith._statistics.terms import TermCounts
from oddsmith.families._multinomial import LEAST_COUNT, BagFamily
from oddsmith.scoring._readers import Lexicon
from oddsmith.scoring._text_terms import TextReader

Orders: TypeAlias = int | tuple[int, int]
LONGEST_NGRAM = 10


def _checked_orders(name: str, value: Any) -> Orders:
    if not isinstance(value, tuple | list):
        return whole(name, value, 0, LONGEST_NGRAM)
    if len(value) != 2:
        raise OptionError(f"{name} must be the longest n-gram, or a pair (shortest, longest), not {value!r}")
    shortest = whole(f"the start of {name}", value[0], 1, LONGEST_NGRAM)
    return shortest, whole(f"the end of {name}", value[1], shortest, LONGEST_NGRAM)


def _each_order(orders: Orders) -> tuple[int, ...]:
    shortest, longest = orders if isinstance(orders, tuple) else (1, orders)
    return tuple(range(shortest, longest + 1))


@saved("text")
@dataclass(frozen=True, kw_only=True, repr=False)
class Text(BagFamily):
    """A multinomial over the terms of a text column. P(term) = (count + alpha) / (total + alpha * terms).

    Words are runs of letters, digits and their marks, case-folded and in NFKC form. An emoji, or a character of an
    unspaced script such as Chinese, is a word by itself. Terms that training never saw are skipped.

    Args:
        alpha: Pseudo-counts of each term.
        complement: Whether a classifier scores each class by all the others, which suits very unequal classes.
        ngrams: The longest run of words, or (shortest, longest); 0 for no words.
        char_ngrams: The same for runs of characters; 0 for none.
        binary: Whether a term counts once in a document, however often it occurs.
        min_count: Terms with a smaller total count are ignored. They are still counted, so they can come back.
        punctuation: Whether each punctuation mark is a word too. An apostrophe between letters then stays in its word.
        pretokenized: Whether the text is already split, so that only white space separates words.
        buckets: With a number, terms are hashed into at most that many, named "#0", "#1" and so on. The model then
            stops growing with the data, but terms that share a bucket count as one, and it keeps none of their names.
    """

    ngrams: Orders = 2
    char_ngrams: Orders = 0
    binary: bool = True
    min_count: float = 0.0
    punctuation: bool = False
    pretokenized: bool = False
    buckets: int | None = None

    _kinds = (Kind.TEXT,)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            ngrams=_checked_orders("ngrams", self.ngrams),
            char_ngrams=_checked_orders("char_ngrams", self.char_ngrams),
            binary=switch("binary", self.binary),
            min_count=number("min_count", self.min_count),
            punctuation=switch("punctuation", self.punctuation),
            pretokenized=switch("pretokenized", self.pretokenized),
        )
        if not self._n_kinds:
            raise OptionError("ngrams and char_ngrams are both 0, which leaves no terms")
        if self.buckets is not None:
            self._set(buckets=whole("buckets", self.buckets, self._n_kinds, MOST_VALUES))

    def terms(self, document: str) -> dict[str, int]:
        """Return the terms that this family finds in a document, with their counts."""
        bags = self._bags(to_text(Cells("text", as_arrow([document], "text"))))
        assert bags.vocabulary is not None
        found: dict[str, int] = {}
        strings: Iterable[str] = bags.vocabulary.strings.take(bags.counts.indices).to_pylist()
        for term, count in zip(strings, bags.counts.data, strict=True):
            found[term] = found.get(term, 0) + int(count)
        return found

    @property
    def _tokeniser(self) -> Tokeniser:
        orders = _each_order(self.ngrams), _each_order(self.char_ngrams)
        return Tokeniser(*orders, self.binary, self.punctuation, self.pretokenized)

    def _bags(self, documents: pa.LargeStringArray) -> Bags:
        bags = self._tokeniser.bags(documents)
        return bags if self.buckets is None else hash_terms(bags, self.buckets, self._n_kinds, binary=self.binary)

    @property
    def _n_kinds(self) -> int:
        return len(_each_order(self.ngrams) + _each_order(self.char_ngrams))

    def _blocks(self, columns: Indices) -> list[Indices]:
        return np.split(columns, len(columns))

    def _read(self, columns: Columns) -> Bags:
        return self._bags(columns.text())

    def _reader(self, columns: Indices, statistics: TermCounts) -> TextReader:
        assert statistics.vocabulary is not None
        return self._reader_of(columns, statistics.vocabulary)

    def _reader_of(self, columns: Indices, words: Vocabulary) -> TextReader:
        return TextReader(
            columns,
            Lexicon.sharing(words),
            _each_order(self.ngrams),
            _each_order(self.char_ngrams),
            self.binary,
            self.punctuation,
            self.pretokenized,
            self.buckets,
        )

    def _suits(self, statistics: Statistics) -> bool:
        if not isinstance(statistics, TermCounts) or statistics.vocabulary is None:
            return False
        return bool((statistics.kinds < self._n_kinds).all())

    @property
    def _min_count(self) -> float:
        return max(self.min_count * (1 - 1e-9), LEAST_COUNT)
