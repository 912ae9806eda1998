"""The kinds of term that score numbers and labels. Each docstring is the whole formula.

A term adds a score for each of K classes. Most cover d like columns at once: each column adds its own score, from
line j of the arrays. Every kind has:

- `columns`: (d,) positions in the schema;
- `read(parsed)`: the cells, as its reader gives them;
- `by_column(values)`: the (n, d, K) scores of what was read, whose sum over the columns is the term's score;
- `scaled(weight)`: the term times a weight above 0.

A score of -inf says that a class is impossible. Only a model without a prior (alpha=0) has any.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np

from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._base.records import require, saved
from oddsmith.scoring._readers import BinReader, CountReader, LabelReader, NumberReader, ParsedColumns

PRIOR_ROWS = 0.5
"""Jeffreys' prior for a Poisson count."""
LEAST_LOG_CHANCE = -100.0
_MANY_CLASSES = 500
_MOST_LISTED_CELLS = 1 << 16
STIRLING_SHIFT = 10
"""From here on, three terms of Stirling's series give ln Gamma to 1e-10."""

ReaderT = TypeVar("ReaderT", bound=NumberReader | CountReader | LabelReader)


def require_shapes(shape: tuple[int, ...], *arrays: Floats | None) -> None:
    """Refuse a loaded term whose arrays have another shape, or hold NaN."""
    for array in arrays:
        require(array is None or (array.shape == shape and not np.isnan(array).any()), "a term's arrays are wrong")


class _OneReader(Generic[ReaderT]):
    reader: ReaderT

    @property
    def columns(self) -> Indices:
        return self.reader.columns

    def read(self, parsed: ParsedColumns) -> Any:
        return self.reader.read(parsed)


@saved("lookup_term")
@dataclass(frozen=True, eq=False)
class LookupTerm(_OneReader[LabelReader]):
    """A label adds its line of `scores`, and an unseen one adds 0. A missing cell is the label ""."""

    reader: LabelReader
    scores: Floats
    """(V, K), a line for each entry of the reader's labels."""

    def by_column(self, values: Codes) -> Floats:
        return _lines(self.scores, values)

    def scaled(self, weight: float) -> Self:
        return replace(self, scores=weight * self.scores)

    def check(self, n_classes: int) -> None:
        require_shapes((self.reader.n_codes, n_classes), self.scores)


def _lines(scores: Floats, codes: Codes) -> Floats:
    """Return each code's line, and zeros for -1."""
    found = np.zeros((*codes.shape, scores.shape[1]))
    found[codes >= 0] = scores[codes[codes >= 0]]
    return found


@saved("linear_term")
@dataclass(frozen=True, eq=False)
class LinearTerm(_OneReader[NumberReader | CountReader]):
    """A number x adds value + slope * (x - origin), and a missing cell adds `missing`."""

    reader: NumberReader | CountReader
    origins: Floats
    """(d,)."""
    values: Floats
    slopes: Floats
    missing: Floats
    """(d, K), as are the values and slopes."""

    @cached_property
    def total(self) -> Floats:
        """(K,) the score of a row that lies at the origins."""
        return self.values.sum(axis=0)

    def pieces(self, j: int) -> "Pieces":
        own = slice(j, j + 1)
        return Pieces(np.zeros(0), self.origins[own], self.values[own], self.slopes[own], self.missing[j])

    def by_column(self, values: Floats) -> Floats:
        gaps = (values - self.origins)[:, :, None]
        return np.where(np.isnan(gaps), self.missing, self.values + self.slopes * gaps)

    def scaled(self, weight: float) -> Self:
        return replace(self, values=weight * self.values, slopes=weight * self.slopes, missing=weight * self.missing)

    def check(self, n_classes: int) -> None:
        require_shapes(self.columns.shape, self.origins)
        require_shapes((len(self.columns), n_classes), self.values, self.slopes, self.missing)


class Pieces(NamedTuple):
    """One column of a `PiecewiseTerm`: m cuts and m + 1 pieces."""

    cuts: Floats
    origins: Floats
    values: Floats
    slopes: Floats
    missing: Floats


@saved("piecewise_term")
@dataclass(frozen=True, eq=False)
class PiecewiseTerm(_OneReader[NumberReader]):
    """Steps, or a linear spline. A number x lies in piece p, where p of its column's cuts are less than x.

    So a value on a cut belongs below it, and the first and last pieces have no end.
    It adds value[p] + slope[p] * (x - origin[p]), and a missing cell adds `missing`. Steps have slopes of 0.
    """

    reader: NumberReader
    starts: Indices
    """(d + 1,) where each column's cuts begin. Its pieces begin at starts[j] + j."""
    cuts: Floats
    """(C,), rising within a column."""
    origins: Floats
    """(C + d,)."""
    values: Floats
    slopes: Floats
    """(C + d, K), as are the values."""
    missing: Floats
    """(d, K)."""

    @classmethod
    def of(cls, reader: NumberReader, columns: list[Pieces]) -> Self:
        cuts, origins, values, slopes, missing = zip(*columns, strict=True)
        starts = np.cumsum([0, *map(len, cuts)])
        join = np.concatenate
        return cls(reader, starts, join(cuts), join(origins), join(values), join(slopes), np.stack(missing))

    def pieces(self, j: int) -> Pieces:
        first, last = self.starts[j : j + 2]
        own = slice(first + j, last + j + 1)
        return Pieces(self.cuts[first:last], self.origins[own], self.values[own], self.slopes[own], self.missing[j])

    def by_column(self, values: Floats) -> Floats:
        at = np.empty(values.shape, np.int64)
        for j in range(values.shape[1]):
            at[:, j] = self.starts[j] + j + np.searchsorted(self.pieces(j).cuts, values[:, j])
        gaps = (values - self.origins[at])[:, :, None]
        return np.where(np.isnan(gaps), self.missing, self.values[at] + self.slopes[at] * gaps)

    def scaled(self, weight: float) -> Self:
        return replace(self, values=weight * self.values, slopes=weight * self.slopes, missing=weight * self.missing)

    def check(self, n_classes: int) -> None:
        d = len(self.columns)
        require(self.starts.shape == (d + 1,) and self.starts[0] == 0, "a term's cuts are of other columns")
        require((np.diff(self.starts) >= 0).all(), "a term's cuts are of other columns")
        n_cuts = int(self.starts[-1])
        require_shapes((n_cuts,), self.cuts)
        require_shapes((n_cuts + d,), self.origins)
        require_shapes((n_cuts + d, n_classes), self.values, self.slopes)
        require_shapes((d, n_classes), self.missing)


@saved("bell_term")
@dataclass(frozen=True, eq=False)
class BellTerm(_OneReader[NumberReader]):
    """The log of a normal or Student t density. With q = curvature * (x - mean)^2, a number x adds

        peak - q                    without tails,
        peak - tail * ln(1 + q)     with them.

    A missing cell adds 0.
    """

    reader: NumberReader
    means: Floats
    curvatures: Floats
    peaks: Floats
    tails: Floats | None = None
    """(d, K), as are the others."""

    def by_column(self, values: Floats) -> Floats:
        gaps = values[:, :, None] - self.means
        with np.errstate(over="ignore"):
            if self.tails is None:
                falls = self.curvatures * gaps * gaps
            else:
                falls = 2 * self.tails * np.log(np.hypot(1.0, np.sqrt(self.curvatures) * gaps))
        return np.where(np.isnan(gaps), 0.0, self.peaks - falls)

    def scaled(self, weight: float) -> Self:
        if self.tails is None:
            return replace(self, peaks=weight * self.peaks, curvatures=weight * self.curvatures)
        return replace(self, peaks=weight * self.peaks, tails=weight * self.tails)

    def check(self, n_classes: int) -> None:
        require_shapes((len(self.columns), n_classes), self.means, self.curvatures, self.peaks, self.tails)


@saved("trend_term")
@dataclass(frozen=True, eq=False)
class TrendTerm(_OneReader[NumberReader]):
    """Normal densities divide the rows behind a number x among the classes, which bounds its evidence.

        behind = rows / (1 + ((x - centre) * scale)^2)
        log[k] = peak[k] - curvature[k] * (x - mean[k])^2
        chance[k] = exp(max(log[k] - the largest log, -100)), divided by the sum of these over k
        score[k] = weight * ln((behind * chance[k] + 0.5) / (behind * share[k] + 0.5))

    A missing cell adds 0. The reader's limits are finite, so nothing overflows. Many columns have a weight of 0.
    """

    reader: NumberReader
    weights: Floats
    rows: Floats
    centres: Floats
    scales: Floats
    """(d,), as are those above."""
    shares: Floats
    means: Floats
    curvatures: Floats
    peaks: Floats
    """(d, K), as are those from `shares` on."""

    @cached_property
    def used(self) -> Indices:
        """The places of the columns that have a weight."""
        return np.flatnonzero(self.weights)

    @property
    def _order(self) -> Literal["C", "F"]:
        """The layout of a (K, used, n) array in which the longer axis, of the rows or of the classes, is contiguous."""
        return "F" if self.means.shape[1] >= _MANY_CLASSES else "C"

    @cached_property
    def _parameters(self) -> list[Floats]:
        """Those of the used columns, as (K or 1, used, 1)."""
        parts = self.rows, self.centres, self.scales, self.shares, self.means, self.curvatures, self.peaks
        return [np.atleast_2d(part[self.used].T)[:, :, None].copy(self._order) for part in parts]

    def evidence(self, values: Floats) -> Floats:
        """Return the (K, used, n) scores before their weights. One large array is changed in place, for speed."""
        rows, centres, scales, shares, means, curvatures, peaks = self._parameters
        x = np.ascontiguousarray(values.T[self.used])
        is_missing = np.isnan(x)
        np.copyto(x, centres[0], where=is_missing)
        behind = rows * ~is_missing / (1 + ((x - centres) * scales) ** 2)
        work = np.subtract(x, means, order=self._order)
        work *= work
        work *= -curvatures
        work += peaks
        work -= work.max(axis=0)
        np.exp(np.maximum(work, LEAST_LOG_CHANCE, out=work), out=work)
        work *= behind / work.sum(axis=0)
        work += PRIOR_ROWS
        expected = np.multiply(shares, behind, order=self._order)
        expected += PRIOR_ROWS
        work /= expected
        return np.log(work, out=work)

    def by_column(self, values: Floats) -> Floats:
        scores = np.zeros((*values.shape, self.means.shape[1]))
        scores[:, self.used] = self.evidence(values).T * self.weights[self.used, None]
        return scores

    def scaled(self, weight: float) -> Self:
        return replace(self, weights=weight * self.weights)

    def check(self, n_classes: int) -> None:
        require_shapes(self.columns.shape, self.weights, self.rows, self.centres, self.scales)
        require_shapes((len(self.columns), n_classes), self.shares, self.means, self.curvatures, self.peaks)


def stirling_tail(z: Any) -> Any:
    """Return ln Gamma(z) - (z - 1/2) ln z + z - ln(2 pi) / 2, for z from `STIRLING_SHIFT`."""
    square = z * z
    return (1 / 12 - (1 / 360 - 1 / 1260 / square) / square) / z


def log_rising_factorial(size: Floats, x: Floats) -> Floats:
    """Return ln[Gamma(size + x) / Gamma(size)], with no cancellation where the size is large."""
    w = size + STIRLING_SHIFT
    steps = 1 + x / size
    for i in range(1, STIRLING_SHIFT):
        steps *= 1 + x / (size + i)
    shifted = (w - 0.5) * np.log1p(x / w) + x * (np.log(w + x) - 1) + (stirling_tail(w + x) - stirling_tail(w))
    return np.asarray(shifted - np.log(steps))


@saved("amount_term")
@dataclass(frozen=True, eq=False)
class AmountTerm(_OneReader[CountReader]):
    """The log of a lognormal, gamma or negative binomial density, with or without a hurdle.

    The number 0 adds `zeros`, and a missing cell adds 0. Any other is clipped to the limits. With u = ln x - centre,
    it adds

        value + slope * x + power * u - curvature * u^2 + size_weight * ln[Gamma(size + x) / Gamma(size)].

    Without `sizes` there is no last part.
    """

    reader: CountReader
    limits: Floats
    """(2, d), finite and above 0."""
    zeros: Floats
    values: Floats
    slopes: Floats
    centres: Floats
    powers: Floats
    curvatures: Floats
    sizes: Floats | None = None
    size_weights: Floats | None = None
    """(d, K), as are those from `zeros` on."""

    def by_column(self, values: Floats) -> Floats:
        cells = values[:, :, None]
        x = values.clip(*self.limits)[:, :, None]
        u = np.log(x) - self.centres
        with np.errstate(over="ignore"):
            scores = self.values + self.slopes * x + (self.powers - self.curvatures * u) * u
        if self.sizes is not None and self.size_weights is not None:
            scores += self.size_weights * log_rising_factorial(self.sizes, x)
        return np.where(cells == 0, self.zeros, np.where(np.isnan(cells), 0.0, scores))

    def scaled(self, weight: float | Floats) -> Self:
        names = "zeros", "values", "slopes", "powers", "curvatures", "size_weights"
        scaled: dict[str, Any] = {name: weight * own for name in names if (own := getattr(self, name)) is not None}
        return replace(self, **scaled)

    def check(self, n_classes: int) -> None:
        d = len(self.columns)
        require_shapes((2, d), self.limits)
        require((self.limits > 0).all() and np.isfinite(self.limits).all(), "a term's limits are wrong")
        arrays = self.zeros, self.values, self.slopes, self.centres, self.powers, self.curvatures
        require_shapes((d, n_classes), *arrays, self.sizes, self.size_weights)
        has_sizes = self.sizes is not None and (self.sizes > 0).all() and self.size_weights is not None
        require(self.sizes is None or has_sizes, "a term's sizes are wrong")


@saved("table_term")
@dataclass(frozen=True, eq=False)
class TableTerm:
    """A table over two or more columns, each read as a code by its axis.

    A row whose codes are line i of `keys` adds line i of `scores`. Any other row adds 0, as one with an unseen label
    does. In an explanation the columns share the score equally.
    """

    axes: tuple[LabelReader | BinReader, ...]
    """Each reads one column."""
    keys: Codes
    """(m, axes), with no line twice."""
    scores: Floats
    """(m, K)."""

    @property
    def columns(self) -> Indices:
        return np.concatenate([axis.columns for axis in self.axes])

    def _flat(self, codes: Codes) -> Indices:
        """Number the cells of the table, in which an unseen label has a place of its own."""
        return np.asarray(np.ravel_multi_index(tuple(codes.T + 1), [axis.n_codes + 1 for axis in self.axes]))

    def read(self, parsed: ParsedColumns) -> Codes:
        """Return (n, 1) lines of `keys`, or -1."""
        cells = self._flat(np.hstack([axis.read(parsed) for axis in self.axes]))
        if (every_line := self._every_line) is not None:
            return every_line[cells, None]
        return np.array([self._line_of.get(cell, -1) for cell in cells.tolist()], np.int32)[:, None]

    @cached_property
    def _line_of(self) -> dict[int, int]:
        return {cell: line for line, cell in enumerate(self._flat(self.keys).tolist())}

    @cached_property
    def _every_line(self) -> Codes | None:
        """The line of each cell, unless the cells are too many to list."""
        n_cells = math.prod(axis.n_codes + 1 for axis in self.axes)
        if n_cells > _MOST_LISTED_CELLS:
            return None
        lines = np.full(n_cells, -1, np.int32)
        lines[self._flat(self.keys)] = np.arange(len(self.keys))
        return lines

    def by_column(self, values: Codes) -> Floats:
        return _lines(self.scores, values).repeat(len(self.axes), axis=1) / len(self.axes)

    def scaled(self, weight: float) -> Self:
        return replace(self, scores=weight * self.scores)

    def check(self, n_classes: int) -> None:
        require(all(axis.columns.shape == (1,) for axis in self.axes), "a table's axis is not one column")
        sizes = [axis.n_codes for axis in self.axes]
        fits = self.keys.shape[1:] == (len(sizes),) and ((self.keys >= 0) & (self.keys < sizes)).all()
        require(fits, "a table's keys are wrong")
        require_shapes((len(self.keys), n_classes), self.scores)


@saved("ramp_factor")
@dataclass(frozen=True, eq=False)
class RampFactor:
    """A number interpolated linearly between the knots' heights, and flat beyond the end knots; 0 if it is missing."""

    column: int
    knots: Floats
    heights: Floats

    def read(self, parsed: ParsedColumns) -> Floats:
        return np.nan_to_num(np.interp(parsed.numbers(self.column), self.knots, self.heights))

    def _check(self) -> None:
        require(len(self.knots) > 1, "a ramp has too few knots")
        require_shapes((len(self.knots),), self.knots, self.heights)


@saved("label_factor")
@dataclass(frozen=True, eq=False)
class LabelFactor:
    """1 - centre if the cell has exactly this label, and otherwise -centre. A missing cell has the label ""."""

    column: int
    label: str
    centre: float

    def read(self, parsed: ParsedColumns) -> Floats:
        codes, labels = parsed.levels(self.column)
        return np.array([label == self.label for label in labels])[codes] - self.centre


@saved("product_term")
@dataclass(frozen=True, eq=False)
class ProductTerm:
    """The product of two factors, times `scores`. In an explanation the two columns share it equally."""

    factors: tuple[RampFactor | LabelFactor, RampFactor | LabelFactor]
    scores: Floats
    """(K,)."""

    @property
    def columns(self) -> Indices:
        return np.array([factor.column for factor in self.factors])

    def read(self, parsed: ParsedColumns) -> Floats:
        """Return the (n, 1) products."""
        first, second = self.factors
        return (first.read(parsed) * second.read(parsed))[:, None]

    def by_column(self, values: Floats) -> Floats:
        return values.repeat(2, axis=1)[:, :, None] * (self.scores / 2)

    def scaled(self, weight: float) -> Self:
        return replace(self, scores=weight * self.scores)

    def check(self, n_classes: int) -> None:
        require_shapes((n_classes,), self.scores)


@saved("opaque_term")
@dataclass(frozen=True, eq=False)
class OpaqueTerm:
    """Stands for scores that no kind of term can hold. Only the full model can compute them."""

    columns: Indices
    reason: str
    """What scores the columns, such as "a Markov chain"."""

    def check(self, n_classes: int) -> None:
        """It has no arrays of scores."""
