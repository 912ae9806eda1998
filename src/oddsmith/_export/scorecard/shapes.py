"""A model's terms, gathered by column and evaluated finely, beside the attributes that a card gives them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from oddsmith._base.arrays import Floats, Indices
from oddsmith._base.errors import LimitError, OptionError, listing, quote
from oddsmith._base.threads import blocks
from oddsmith._data.columns.dates import PARTS
from oddsmith._data.columns.durations import CLOCK_UNIT
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.schema import Schema
from oddsmith._export.scorecard.axes import Axis, LabelAxis, RangeAxis
from oddsmith._export.scorecard.marginals import Marginal, Marginals
from oddsmith._export.scorecard.steps import best_cuts, rounded_cuts
from oddsmith._models.cells import format_cell
from oddsmith.scoring._form import CellTerm, ScoringForm
from oddsmith.scoring._readers import BinReader, CountReader, LabelReader
from oddsmith.scoring._terms import (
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
from oddsmith.scoring._text_terms import BagTerm, TfIdfTerm

MOST_COLUMNS = 500
MOST_CELLS = 20_000
"""Of a table over several columns."""
_MOST_LOG_ODDS = 1e6
_RAMP_RANGES = 4
"""A product of two numbers then takes 16 lines."""
_RAMP_POINTS = 200
_TRACE = 1e-12
"""The share of a value that no training row had, so that every attribute has a mean."""
_FLAG_NUMBERS = {"no": 0.0, "yes": 1.0, "": np.nan}
_NumberTerm: TypeAlias = LinearTerm | PiecewiseTerm | BellTerm | TrendTerm | AmountTerm


@dataclass(frozen=True, eq=False)
class Probes:
    """The m values of one column at which the model is evaluated."""

    axis: Axis
    attributes: Indices
    shares: Floats


@dataclass(frozen=True, eq=False)
class Shape:
    """What one column, or a cross of several, adds to the log odds of the positive class."""

    probes: tuple[Probes, ...]
    log_odds: Floats
    """(m_1, m_2, ...) at every combination of the probes."""


def card_terms(form: ScoringForm) -> list[CellTerm]:
    """Return the terms, or refuse a model that no card can hold."""
    if len(form.target.classes) != 2:
        classes = listing(form.target.classes)
        raise OptionError(f"a scorecard needs two classes, but the model has {len(form.target.classes)}: {classes}")
    terms = []
    for term in form.exported_terms("a scorecard"):
        if isinstance(term, BagTerm | TfIdfTerm):
            names = listing([form.schema.names[j] for j in term.columns])
            raise OptionError(
                f"a scorecard cannot hold {names}, which the model scores as text or as counts of words; "
                "leave that out of training with --ignore, or read it as another kind with --as"
            )
        terms.append(term)
    if len(form.needed) > MOST_COLUMNS:
        raise LimitError(f"a scorecard holds up to {MOST_COLUMNS} columns, but the model uses {len(form.needed):,}")
    return terms


@dataclass(frozen=True, eq=False)
class Shaper:
    schema: Schema
    marginals: Marginals
    contrast: Floats
    """(2,) 1 for the positive class, and -1 for the other."""
    steps: int

    def shapes(self, terms: Sequence[CellTerm]) -> Iterator[Shape]:
        curves = self._curves([term for term in terms if isinstance(term, _NumberTerm)])
        lookups: dict[tuple[int, str | None], list[tuple[LookupTerm, int]]] = defaultdict(list)
        products: dict[tuple[int, ...], list[ProductTerm]] = defaultdict(list)
        for term in terms:
            if isinstance(term, LookupTerm):
                for place, j in enumerate(term.columns.tolist()):
                    lookups[j, term.reader.part].append((term, place))
            elif isinstance(term, ProductTerm):
                products[tuple(sorted(term.columns.tolist()))].append(term)
            elif isinstance(term, TableTerm):
                yield self._table(term, curves)
        for j, curve in curves.items():
            if self.schema.kinds[j] is Kind.FLAG:
                yield self._labels(j, None, lookups.pop((j, None), []), curve.log_odds)
            else:
                yield self._steps(j, curve)
        for (j, part), own in lookups.items():
            yield self._labels(j, part, own)
        yield from map(self._products, products.values())

    def _curves(self, terms: Sequence[_NumberTerm]) -> dict[int, "_Curve"]:
        """Sum the terms of each number. A term scores all its columns at once, so they share one padded grid."""
        jumps: dict[int, list[float]] = {j: [] for term in terms for j in term.columns.tolist()}
        for term in terms:
            for place, j in enumerate(term.columns.tolist()):
                if isinstance(term, PiecewiseTerm):
                    jumps[j] += _jumps(term.pieces(place)).tolist()
                elif isinstance(term.reader, CountReader) and term.reader.threshold is not None:
                    jumps[j].append(term.reader.threshold)
        curves = {j: self._blank_curve(j, np.unique(own)) for j, own in jumps.items()}
        for term in terms:
            own = [curves[j] for j in term.columns.tolist()]
            grid = np.full((max(len(curve.values) for curve in own), len(own)), np.nan)
            for place, curve in enumerate(own):
                grid[: len(curve.values), place] = curve.values
            read = term.reader.counts(grid) if isinstance(term.reader, CountReader) else term.reader.restrict(grid)
            log_odds = np.vstack([self._log_odds(term.by_column(read[rows])) for rows in blocks(len(grid), 256)])
            for place, curve in enumerate(own):
                curve.log_odds[:] += log_odds[: len(curve.values), place]
        return curves

    def _blank_curve(self, column: int, jumps: Floats) -> "_Curve":
        if self.schema.kinds[column] is Kind.FLAG:
            return _Curve(np.array(list(_FLAG_NUMBERS.values())), np.ones(3), jumps, np.zeros(3))
        marginal = self._numbers(column)
        # A step of the model in which no training row lies still needs a probe.
        inside = np.append(jumps, np.nextafter(jumps[-1], np.inf) if len(jumps) else 0.0)
        is_empty = np.bincount(np.searchsorted(jumps, marginal.cells[:-1]), minlength=len(inside)) == 0
        values = np.append(marginal.cells, inside[is_empty])
        shares = _shares(np.append(marginal.weights, np.zeros(is_empty.sum())))
        order = values.argsort()
        return _Curve(values[order], shares[order], jumps, np.zeros(len(values)))

    def _steps(self, column: int, curve: "_Curve") -> Shape:
        self._require_finite([column], curve.log_odds)
        if column not in self.marginals.numbers and np.ptp(curve.log_odds[:-1]) > 1e-9:
            raise OptionError(
                f"a scorecard cannot hold {quote(self.schema.names[column])}: the model does not know its range, so "
                "there is nowhere to cut it; train on a table, and not on a sparse matrix"
            )
        values = curve.values[:-1]
        kept = self._rounded(column, curve.jumps, values)
        axis = self._range_axis(column, best_cuts(values, curve.shares[:-1], curve.log_odds[:-1], kept, self.steps))
        return Shape((Probes(axis, axis.locate(curve.values), curve.shares),), curve.log_odds)

    def _labels(
        self, column: int, part: str | None, lookups: list[tuple[LookupTerm, int]], as_number: Floats | None = None
    ) -> Shape:
        """`as_number` is what a flag adds where it is read as 0 or 1."""
        if as_number is not None:
            labels = list(_FLAG_NUMBERS)
        elif part is not None:
            labels = [*PARTS[part].labels, ""]
        else:
            known = {label for term, place in lookups for label in term.reader.labels.entries(place)}
            levels = self.marginals.order_of(column)
            labels = [*levels, *sorted(known - {"", *levels}, key=_natural_order), ""]
        log_odds = np.zeros(len(labels) + 1) if as_number is None else np.append(as_number, as_number[-1])
        for term, place in lookups:
            entries = np.array([[*(term.reader.find(place, label) for label in labels), -1]], np.int32)
            log_odds += self._log_odds(term.by_column(entries))[0]
        self._require_finite([column], log_odds)
        return Shape((self._exact_probes(self._label_axis(column, labels, part)),), log_odds)

    def _table(self, term: TableTerm, curves: Mapping[int, "_Curve"]) -> Shape:
        axes = [self._table_axis(reader, curves) for reader in term.axes]
        sizes = [len(axis) for axis in axes]
        if np.prod(sizes, dtype=float) > MOST_CELLS:
            names = listing([axis.name for axis in axes])
            raise LimitError(f"a scorecard cannot hold the table of {names}, which has more than {MOST_CELLS:,} cells")
        log_odds = np.zeros(sizes)
        log_odds[tuple(term.keys.T)] = self._log_odds(term.scores)
        self._require_finite(term.columns.tolist(), log_odds)
        return Shape(tuple(map(self._exact_probes, axes)), log_odds)

    def _table_axis(self, reader: LabelReader | BinReader, curves: Mapping[int, "_Curve"]) -> Axis:
        [j] = reader.columns.tolist()
        if isinstance(reader, LabelReader):
            return self._label_axis(j, reader.labels.strings.to_pylist(), reader.part)
        cuts = self._rounded(j, reader.cuts, self._numbers(j).cells[:-1]).tolist()
        if (curve := curves.get(j)) is not None:
            # Where the column's own curve jumps too, the two must go on stepping together.
            moved = dict(zip(curve.jumps.tolist(), self._rounded(j, curve.jumps, curve.values[:-1]), strict=True))
            cuts = sorted(map(moved.get, reader.cuts.tolist(), cuts))
        return self._range_axis(j, np.array(cuts))

    def _products(self, terms: list[ProductTerm]) -> Shape:
        """Sum the products of one pair of columns."""
        firsts, seconds = zip(*(sorted(term.factors, key=lambda factor: factor.column) for term in terms), strict=True)
        first, first_heights = self._factors(firsts)
        second, second_heights = self._factors(seconds)
        weights = self._log_odds(np.array([term.scores for term in terms]))
        return Shape((first, second), (first_heights.T * weights) @ second_heights)

    def _factors(self, factors: Sequence[RampFactor | LabelFactor]) -> tuple[Probes, Floats]:
        """Return the probes of one column, and the (factors, m) heights of its factors there."""
        j = factors[0].column
        if indicators := [factor for factor in factors if isinstance(factor, LabelFactor)]:
            labels = sorted({factor.label for factor in indicators}, key=_natural_order)
            heights = [[(label == factor.label) - factor.centre for label in (*labels, None)] for factor in indicators]
            return self._exact_probes(self._label_axis(j, labels, None)), np.array(heights)
        marginal = self._numbers(j)
        shares = _shares(marginal.weights)
        running = shares[:-1].cumsum()
        levels = (np.arange(_RAMP_POINTS) + 0.5) / _RAMP_POINTS * running[-1]
        values, counts = np.unique(marginal.cells[running.searchsorted(levels)], return_counts=True)
        present = counts / _RAMP_POINTS * running[-1]
        ramps = np.array([np.interp(values, f.knots, f.heights) for f in factors if isinstance(f, RampFactor)])
        axis = self._range_axis(j, best_cuts(values, present, ramps[0], np.zeros(0), min(self.steps, _RAMP_RANGES)))
        probes = Probes(axis, axis.locate(np.append(values, np.nan)), np.append(present, shares[-1]))
        return probes, np.pad(ramps, ((0, 0), (0, 1)))

    def _exact_probes(self, axis: Axis) -> Probes:
        """Return one probe for each attribute."""
        marginal = self.marginals.along(axis)
        weights = np.ones(len(axis))
        if marginal is not None:
            weights = np.bincount(axis.locate(marginal.cells), marginal.weights, len(axis)).astype(float)
        return Probes(axis, np.arange(len(axis)), _shares(weights))

    def _numbers(self, column: int) -> Marginal:
        return self.marginals.numbers.get(column) or Marginal(np.array([-1.0, 0.0, 1.0, np.nan]), np.ones(4))

    def _rounded(self, column: int, cuts: Floats, values: Floats) -> Floats:
        """Only counts show that no training row lies between a cut and its round number."""
        return rounded_cuts(cuts, values) if self._numbers(column).is_counted else cuts

    def _range_axis(self, column: int, cuts: Floats) -> RangeAxis:
        has_fractions = bool((self._numbers(column).cells[:-1] % 1).any())
        return RangeAxis(column, self.schema.names[column], cuts, partial(_spell, self.schema, column, has_fractions))

    def _label_axis(self, column: int, labels: Sequence[str], part: str | None) -> LabelAxis:
        name = self.schema.names[column]
        return LabelAxis(column, name if part is None else f"{name} ({part})", labels, part)

    def _log_odds(self, scores: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            return scores @ self.contrast

    def _require_finite(self, columns: list[int], log_odds: Floats) -> None:
        if not (np.abs(log_odds) < _MOST_LOG_ODDS).all():
            raise OptionError(
                f"a scorecard cannot hold {listing([self.schema.names[j] for j in columns])}, where a value rules "
                "out a class and so is worth endless points; train with alpha above 0, or with another family"
            )


@dataclass(frozen=True, eq=False)
class _Curve:
    values: Floats
    """Rising, and then NaN."""
    shares: Floats
    jumps: Floats
    """The cuts of the model's own steps."""
    log_odds: Floats


def _jumps(pieces: Pieces) -> Floats:
    """Return the cuts of steps, or those at which a line breaks."""
    if not pieces.slopes.any():
        return pieces.cuts
    below, above = (
        pieces.values[side] + pieces.slopes[side] * (pieces.cuts - pieces.origins[side])[:, None]
        for side in (slice(-1), slice(1, None))
    )
    return pieces.cuts[(np.abs(above - below) > 1e-6).any(axis=1)]


def _shares(weights: Floats) -> Floats:
    return weights / (weights.sum() or 1.0) + _TRACE


def _natural_order(label: str) -> tuple[list[Any], str]:
    """Put "2 years" before "10 years"."""
    pieces = re.split(r"([0-9]{1,18})", label.casefold())
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], label


def _spell(schema: Schema, column: int, has_fractions: bool, cut: float) -> str:
    """Write a cut with all of its digits, since a value on it must be found on the right side."""
    unit = schema.convention(column).unit
    if schema.kinds[column] is Kind.DATE or unit == CLOCK_UNIT:
        text = format_cell(schema, np.array([column]), 0, cut)
        return f"{text} 00:00:00" if unit != CLOCK_UNIT and has_fractions and cut.is_integer() else text
    return f"{100 * cut:,.14g}%" if unit == "%" else f"{cut:,.15g}"
