"""Scoring one row in microseconds: each term of a form becomes a closure over Python lists and dicts.

A call to NumPy costs as much as ten look-ups, so with two classes a score is one float, the log odds of the second.
With more it is an array of K. The same arithmetic serves both. No source code is generated.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np

from oddsmith._base.arrays import Floats
from oddsmith._data.columns.dates import PARTS
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.columns.single_cells import EXACT, CellReader, UnusualCell, spelled
from oddsmith.scoring._batch import is_correction
from oddsmith.scoring._form import PlainTerm, ScoringForm
from oddsmith.scoring._one_document import document_parser, document_scorer
from oddsmith.scoring._plain_columns import cell_readers
from oddsmith.scoring._readers import BinReader, CountReader, LabelReader, NumberReader
from oddsmith.scoring._terms import (
    LEAST_LOG_CHANCE,
    PRIOR_ROWS,
    AmountTerm,
    BellTerm,
    LabelFactor,
    LinearTerm,
    LookupTerm,
    Pieces,
    PiecewiseTerm,
    ProductTerm,
    RampFactor,
    TableTerm,
    TrendTerm,
)
from oddsmith.scoring._text_terms import BagTerm, FoundWords, TextReader, TfIdfTerm
from oddsmith.scoring._vector_terms import VectorTerm

Score: TypeAlias = Any
"""A float, or an array of K."""
Values: TypeAlias = list[Any]
"""A row's cells, parsed. Each way in which a column is read has a slot of its own."""
Way: TypeAlias = str | TextReader
"""How a column is read: as a "number", as a "label", as a "vector", as one of the calendar's `PARTS`, or as words."""

_REMEMBERED_LABELS = 4096


class RowScorer:
    """Scores ordinary rows. It leaves any row that needs a warning or an error to the scorer of tables."""

    def __init__(self, form: ScoringForm) -> None:
        terms = form.plain_terms("oddsmith.scoring")
        self._classes = form.target.classes
        self._names = form.schema.names
        self._needed = frozenset(self._names[j] for j in form.needed)
        self._readers = cell_readers(form.schema)
        self._is_binary = form.suits_log_odds
        self._slots: dict[tuple[int, Way], int] = {}
        self._bias = self._scores(form.bias)
        self._parts = [self._compiled(term) for term in terms]
        self._evidence = [test for term in terms if not is_correction(term, form) for test in self._tests(term)]
        self._cells = [(self._names[column], *self._parser(column, way)) for column, way in self._slots]

    def probabilities(self, row: Mapping[str, Any]) -> dict[Any, float]:
        """Return each class's probability, or raise `UnusualCell`."""
        if not row.keys() >= self._needed:
            raise UnusualCell
        cell = row.get
        values = []
        try:
            for name, is_number, parse in self._cells:
                value = cell(name)
                is_ready = is_number and (type(value) is float or type(value) is int) and -EXACT < value < EXACT
                values.append(value if is_ready else parse(value))
        except TypeError as error:
            raise UnusualCell from error
        for is_known in self._evidence:
            if is_known(values):
                break
        else:
            raise UnusualCell
        total = self._bias
        for part in self._parts:
            total = total + part(values)
        return self._from_log_odds(total) if self._is_binary else self._from_scores(total.tolist())

    def _from_log_odds(self, log_odds: float) -> dict[Any, float]:
        if not math.isfinite(log_odds):
            raise UnusualCell
        odds = math.exp(-abs(log_odds))
        high = 1 / (1 + odds)
        first, second = self._classes
        return {first: odds * high, second: high} if log_odds > 0 else {first: high, second: odds * high}

    def _from_scores(self, scores: list[float]) -> dict[Any, float]:
        top = max(scores)
        if top == -math.inf:
            raise UnusualCell
        shares = [math.exp(score - top) for score in scores]
        total = sum(shares)
        return {label: share / total for label, share in zip(self._classes, shares, strict=True)}

    def _scores(self, scores: Floats) -> Score:
        """Return (K,) as one score, and (m, K) as a list of them."""
        if self._is_binary:
            return (scores[..., 1] - scores[..., 0]).tolist()
        return scores if scores.ndim == 1 else list(scores)

    def _slot(self, column: int, way: Way) -> int:
        return self._slots.setdefault((int(column), way), len(self._slots))

    def _parser(self, column: int, way: Way) -> tuple[bool, Callable[[Any], Any]]:
        """Return whether a Python number needs no parsing, and what parses any other value."""
        reader = self._readers[column]
        if isinstance(way, TextReader):
            return False, document_parser(way)
        if way == "number":
            return reader.takes_numbers_as_they_are, reader.number
        if way == "vector":
            return False, reader.vector
        if way == "label":
            return False, lru_cache(_REMEMBERED_LABELS, typed=True)(reader.label)
        return False, partial(_calendar_label, reader, way)

    def _compiled(self, term: PlainTerm) -> Callable[[Values], Score]:
        match term:
            case LookupTerm():
                return self._lookup(term)
            case PiecewiseTerm(reader=reader) | LinearTerm(reader=NumberReader() as reader):
                return self._piecewise(reader, list(map(term.pieces, range(len(term.columns)))))
            case TrendTerm() if self._is_binary:
                return self._binary_trend(term)
            case VectorTerm():
                slot = self._slot(term.columns[0], "vector")
                return lambda values: self._scores(term.by_column(values[slot][None])[0, 0])
            case TableTerm():
                return self._table(term)
            case ProductTerm():
                first, second = map(self._factor, term.factors)
                score = self._scores(term.scores)
                return lambda values: first(values) * second(values) * score
            case TfIdfTerm(reader=TextReader() as words) | BagTerm(reader=TextReader() as words):
                slot = self._slot(term.columns[0], words)
                score_document = document_scorer(term, self._is_binary)
                return lambda values: score_document(values[slot])
        return self._by_numpy(term)

    def _tests(self, term: PlainTerm) -> list[Callable[[Values], bool]]:
        """Return, for each of a term's columns, a test that passes only if the model knows the cell."""
        assert not isinstance(term, TableTerm | ProductTerm)
        if isinstance(term, VectorTerm):
            vector = self._slot(term.columns[0], "vector")
            is_needed = self._names[term.columns[0]] in self._needed
            return [lambda values: is_needed and not math.isnan(values[vector][0])]
        reader = term.reader

        def test(j: int) -> Callable[[Values], bool]:
            column = reader.columns[j]
            if isinstance(reader, TextReader):
                slot = self._slot(column, reader)
                return lambda values: any(values[slot])
            if isinstance(reader, LabelReader):
                slot = self._slot(column, reader.part or "label")
                return lambda values: values[slot] != "" and reader.find(j, values[slot]) >= 0
            slot = self._slot(column, "number")
            low, high = _ends(reader.span, j) if isinstance(reader, NumberReader) else (1e-300, math.inf)
            return lambda values: low <= values[slot] <= high

        return [test(j) for j, column in enumerate(reader.columns) if self._names[column] in self._needed]

    def _lookup(self, term: LookupTerm) -> Callable[[Values], Score]:
        reader = term.reader
        # An unseen label's entry is -1, and so finds the last line.
        lines = [*self._scores(term.scores), 0.0]
        slots = [self._slot(column, reader.part or "label") for column in term.columns]
        columns = [(j, slot, reader.labels.entries(j)) for j, slot in enumerate(slots)]

        def score(values: Values) -> Score:
            total = 0.0
            for j, slot, entries in columns:
                entry = entries.get(values[slot])
                total = total + lines[reader.find(j, values[slot]) if entry is None else entry]
            return total

        return score

    def _piecewise(self, reader: NumberReader, pieces: list[Pieces]) -> Callable[[Values], Score]:
        columns: list[tuple[Any, ...]] = [
            (
                self._slot(column, "number"),
                *_ends(reader.span, j),
                *_ends(reader.limits, j),
                own.cuts.tolist(),
                self._scores(own.values),
                self._scores(own.slopes) if own.slopes.any() else None,
                own.origins.tolist(),
                self._scores(own.missing),
            )
            for j, (column, own) in enumerate(zip(reader.columns, pieces, strict=True))
            if own.values.any() or own.slopes.any() or own.missing.any()
        ]

        def score(values: Values) -> Score:
            total = 0.0
            for slot, first, last, low, high, cuts, heights, slopes, origins, missing in columns:
                x = values[slot]
                if not first <= x <= last:
                    total = total + missing
                    continue
                x = low if x < low else high if x > high else x
                piece = bisect_left(cuts, x)
                total = total + heights[piece]
                if slopes:
                    total = total + slopes[piece] * (x - origins[piece])
            return total

        return score

    def _binary_trend(self, term: TrendTerm) -> Callable[[Values], float]:
        by_column = term.weights, term.rows, term.centres, term.scales
        numbers = np.column_stack([*by_column, term.shares, term.means, term.curvatures, term.peaks @ [-1.0, 1.0]])
        reader = term.reader
        columns: list[tuple[Any, ...]] = [
            (
                self._slot(term.columns[j], "number"),
                *_ends(reader.span, j),
                *_ends(reader.limits, j),
                numbers[j].tolist(),
            )
            for j in np.flatnonzero(term.weights).tolist()
        ]

        def score(values: Values) -> float:
            total = 0.0
            for slot, first, last, low, high, own in columns:
                x = values[slot]
                if not first <= x <= last:
                    continue
                x = low if x < low else high if x > high else x
                weight, rows, centre, scale, share0, share1, mean0, mean1, curvature0, curvature1, peak = own
                distance = (x - centre) * scale
                behind = rows / (1 + distance * distance)
                log_odds = peak - curvature1 * (x - mean1) * (x - mean1) + curvature0 * (x - mean0) * (x - mean0)
                if log_odds > -LEAST_LOG_CHANCE or log_odds < LEAST_LOG_CHANCE:
                    log_odds = math.copysign(LEAST_LOG_CHANCE, log_odds)
                odds = math.exp(log_odds)
                count0 = behind / (1 + odds)
                observed = (count0 * odds + PRIOR_ROWS) / (count0 + PRIOR_ROWS)
                total += weight * math.log(observed * (behind * share0 + PRIOR_ROWS) / (behind * share1 + PRIOR_ROWS))
            return total

        return score

    def _table(self, term: TableTerm) -> Callable[[Values], Score]:
        lines = dict(zip(map(tuple, term.keys.tolist()), self._scores(term.scores), strict=True))
        axes = list(map(self._axis, term.axes))
        return lambda values: lines.get(tuple([axis(values) for axis in axes]), 0.0)

    def _axis(self, reader: LabelReader | BinReader) -> Callable[[Values], int]:
        if isinstance(reader, LabelReader):
            slot = self._slot(reader.columns[0], reader.part or "label")
            return lambda values: reader.find(0, values[slot])
        slot = self._slot(reader.columns[0], "number")
        cuts = reader.cuts.tolist()
        return lambda values: len(cuts) + 1 if math.isnan(values[slot]) else bisect_left(cuts, values[slot])

    def _factor(self, factor: RampFactor | LabelFactor) -> Callable[[Values], float]:
        if isinstance(factor, LabelFactor):
            slot = self._slot(factor.column, "label")
            return lambda values: (values[slot] == factor.label) - factor.centre
        slot = self._slot(factor.column, "number")
        knots = factor.knots.tolist()
        heights = factor.heights.tolist()

        def ramp(values: Values) -> float:
            x = values[slot]
            if not knots[0] < x < knots[-1]:
                return 0.0 if math.isnan(x) else heights[0] if x <= knots[0] else heights[-1]
            end = bisect_left(knots, x)
            return heights[end] - (heights[end] - heights[end - 1]) * (knots[end] - x) / (knots[end] - knots[end - 1])

        return ramp

    def _by_numpy(self, term: LinearTerm | BellTerm | TrendTerm | AmountTerm | BagTerm) -> Callable[[Values], Score]:
        """Leave the arithmetic to the term itself, at some tens of microseconds for all of its columns."""
        reader = term.reader
        assert not isinstance(reader, TextReader)
        slots = [self._slot(column, "number") for column in term.columns]

        def score(values: Values) -> Score:
            cells = np.array([[values[slot] for slot in slots]], np.float64)
            cells = reader.restrict(cells) if isinstance(reader, NumberReader) else _counts(reader, cells)
            scores = (
                term.by_word(FoundWords.of_counts(cells)) if isinstance(term, BagTerm) else term.by_column(cells)[0]
            )
            return self._scores(scores.sum(axis=0))

        return score


def _counts(reader: CountReader, cells: Floats) -> Floats:
    counts = reader.counts(cells)
    if reader.is_bad(counts).any():
        raise UnusualCell
    return counts


def _ends(ranges: Floats | None, j: int) -> list[float]:
    return [-math.inf, math.inf] if ranges is None else ranges[:, j].tolist()


def _calendar_label(reader: CellReader, part: str, value: Any) -> str:
    if reader.kind is Kind.TEXT:
        step = 0 if spelled(value).strip() else -1
    else:
        step = int(PARTS[part].locate(np.array([reader.days(value, local=True)]))[1][0])
    return "" if step < 0 else PARTS[part].labels[step]
