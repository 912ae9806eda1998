"""Scoring one document with a few calls to NumPy, from tables that have a line for each word."""

import math
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from oddsmith._base.arrays import Floats
from oddsmith._data.columns.single_cells import spelled
from oddsmith.scoring._text_terms import NO_WORDS, BagTerm, FoundWords, TextReader, TfIdfTerm

Entries: TypeAlias = list[list[int]]
"""For each tag, the entries of a document's known words, each as often as it counts."""

_MOST_DENSE_GAINS = 1 << 23
"""A bag with more words times views times classes, which is 64 MB, keeps its sparse form and is slower."""
_REMEMBERED_LENGTHS = 1024


def document_parser(reader: TextReader) -> Callable[[Any], Entries]:
    """Return a function from a cell to the entries of the words in it that the model has."""
    look_ups = [reader.words.entries(tag).get for tag in range(len(reader.word_orders + reader.character_orders))]
    blank = [reader.find([[]]).entries.tolist()]
    find_terms = reader.tokeniser.terms

    def parse(value: Any) -> Entries:
        by_tag = []
        has_words = False
        for look_up, terms in zip(look_ups, find_terms(spelled(value)), strict=True):
            found = set(map(look_up, terms)) if reader.binary else list(map(look_up, terms))
            has_words = has_words or bool(found)
            by_tag.append([entry for entry in found if entry is not None])
        return by_tag if has_words else blank

    return parse


def document_scorer(term: BagTerm | TfIdfTerm, is_binary: bool) -> Callable[[Entries], Any]:
    """Return a function from entries to their (K,) scores or, if `is_binary`, to the log odds of the second class."""

    def classes(scores: Floats) -> Any:
        return scores[..., 1] - scores[..., 0] if is_binary else scores

    def by_the_term(by_tag: Entries) -> Any:
        entries, counts = np.unique(np.fromiter(chain(*by_tag), np.int64), return_counts=True)
        return classes(
            term.by_word(FoundWords(1, np.zeros_like(entries), entries, counts.astype(np.float64))).sum(axis=0)
        )

    if isinstance(term, TfIdfTerm):
        score = _tfidf(term, classes)
    else:
        score = _bag(term, classes) if _can_be_dense(term) else by_the_term
    return (lambda by_tag: float(score(by_tag))) if is_binary else score


def _can_be_dense(term: BagTerm) -> bool:
    is_finite = all(np.isfinite(part).all() for view in term.views for part in (view.gains, view.absent, view.floor))
    return is_finite and len(term.tags) * len(term.views) * len(term.offsets) <= _MOST_DENSE_GAINS


def _bag(term: BagTerm, classes: Callable[[Floats], Any]) -> Callable[[Entries], Any]:
    gains = np.stack([classes(term.dense_gains(view)) for view in term.views], axis=1)
    offsets = classes(term.offsets)
    kept = None if term.kept is None or term.kept.all() else term.kept.tolist()

    @lru_cache(_REMEMBERED_LENGTHS)
    def factors(length: int) -> Floats:
        """(tags, views)."""
        return np.column_stack([view.factors(np.full(term.n_tags, float(length))) for view in term.views])

    def score(by_tag: Entries) -> Any:
        total = 0.0
        length = 0
        for tag, entries in enumerate(by_tag):
            entries = entries if kept is None else [entry for entry in entries if kept[entry]]
            if entries:
                total = total + factors(len(entries))[tag].dot(np.add.reduce(gains.take(entries, axis=0)))
                length += len(entries)
        return total + offsets * (length / max(length, term.shortest, 1))

    return score


def _tfidf(term: TfIdfTerm, classes: Callable[[Floats], Any]) -> Callable[[Entries], Any]:
    weights = np.ascontiguousarray(classes(term.weights))
    offsets = classes(term.offsets)
    blank = [term.reader.words.entries(0).get(NO_WORDS)]

    def score(by_tag: Entries) -> Any:
        counts = Counter(chain(*by_tag))
        entries = np.fromiter(counts, np.intp, len(counts))
        if term.idf is None:
            features = np.fromiter(counts.values(), np.float64, len(counts))
        elif counts.total() == len(counts):
            features = term.idf.take(entries)
        else:
            features = term.idf.take(entries) * [1 + math.log(count) for count in counts.values()]
        length = math.sqrt(features.dot(features))
        shortest = 0.0 if by_tag[0] == blank else term.shortest
        scale = 1.0 if term.idf is None or not counts else max(length, shortest)
        return features.dot(weights.take(entries, axis=0)) / scale + offsets * (length / scale) ** 2

    return score
