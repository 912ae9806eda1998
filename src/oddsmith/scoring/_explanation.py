"""Splitting the log odds of a prediction into the shares of columns and words."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._base.errors import OptionError, listing, quote
from oddsmith._base.options import whole
from oddsmith._base.progress import task
from oddsmith._base.threads import blocks
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.labels import Label, Target
from oddsmith._data.schema import Schema
from oddsmith._parts.messages import capturing_messages
from oddsmith.scoring._drift import warn_of_impossible_rows
from oddsmith.scoring._readers import ParsedColumns

_NOISE = 1e-13
_TIE_DIGITS = 10
"""Shares that agree to this many decimals are listed by column and word, and not by their rounding errors."""


@dataclass(frozen=True, slots=True)
class Share:
    """What one cell, or one term of a text cell, adds to the log odds.

    Attributes:
        column: The column's name.
        value: The cell as text, or the term; None for a missing cell.
        log_odds: In nats. Above 0 it favours the class that is explained.
    """

    column: str
    value: str | None
    log_odds: float


@dataclass(frozen=True, slots=True)
class Explanation:
    """Why a row got its prediction: `log_odds = prior + sum of the shares + rest`.

    Attributes:
        prediction: The most probable class.
        probability: Its probability.
        against: The class that it is compared with.
        log_odds: ln P(prediction | row) - ln P(against | row).
        prior: The log odds before any cell is seen.
        shares: The cells and terms that moved them, largest in size first.
        rest: The sum of the shares that are not listed.
        toward: The class that was asked about, if any. It takes the prediction's place in `log_odds`, and only the
            shares that favour it are listed.
    """

    prediction: Label
    probability: float
    against: Label
    log_odds: float
    prior: float
    shares: tuple[Share, ...]
    rest: float
    toward: Label | None = None


def as_reason(share: Share, schema: Schema) -> str:
    """Return a share as a cell of output, such as "grade = E (+1.20)"."""
    if share.value is None:
        cell = "is missing"
    elif schema.kinds[schema.names.index(share.column)] is Kind.TEXT:
        cell = f"has '{share.value}'"
    else:
        cell = f"= {share.value}"
    return f"{share.column} {cell} ({share.log_odds:+.2f})"


@dataclass(frozen=True)
class ExplanationOptions:
    """The checked options of `explain`, with the classes as numbers."""

    toward: int | None
    against: int | Codes | None
    """One class, or one for each row. None and -1 stand for a row's runner-up."""
    top: int | None
    only_favourable: bool

    @classmethod
    def of(cls, target: Target, toward: Label | None, against: Label | None, top: int | None) -> Self:
        first = _class_number(target, toward)
        second = _class_number(target, against)
        if first is not None and first == second:
            raise OptionError(f"the class {quote(toward)} cannot be compared with itself; name another to compare with")
        return cls(first, second, None if top is None else whole("top", top), first is not None)


class RowContrasts(NamedTuple):
    """Feature `features[i]` adds `values[i]` to the log odds of row `rows[i]`. They are sorted by row and feature.

    The features are the d columns, and then the `words`.
    """

    rows: Indices
    features: NDArray[np.integer[Any]]
    values: Floats
    words: Sequence[tuple[int, str]]
    """Each one's column and spelling, sorted."""


@dataclass(frozen=True, eq=False)
class Explainer:
    """Explains rows that a classifier has read, from its scores and contrasts for a block of them."""

    parsed: ParsedColumns
    classes: Sequence[Label]
    bias: Floats
    prior: Floats
    scores: Callable[[slice], Floats]
    contrasts: Callable[[slice, Codes, Codes], RowContrasts]
    """From rows, and for each the class that is explained and the class that it is compared with."""

    def blocks(self, options: ExplanationOptions) -> Iterator[list[Explanation]]:
        """Explain the rows, a block at a time."""
        cells = len(self.bias) * len(self.parsed.schema.names)
        parts = blocks(self.parsed.n_rows, min(4096, (1 << 21) // cells))
        with task("Explaining", len(parts)) as advance:
            for rows in parts:
                yield self._block(rows, options)
                advance()

    def _block(self, rows: slice, options: ExplanationOptions) -> list[Explanation]:
        scores = self.scores(rows)
        each = np.arange(len(scores))
        # Only a row that is impossible in every class has a share of -inf, and it gets the prior alone.
        possible = scores.max(axis=1) > -np.inf
        warn_of_impossible_rows(rows.start + np.flatnonzero(~possible))
        with np.errstate(divide="ignore"):
            scores[~possible] = np.log(self.prior)
        best = scores.argmax(axis=1).astype(np.int32)
        first = best if options.toward is None else np.full_like(best, options.toward)
        named = np.broadcast_to(-1 if options.against is None else options.against, self.parsed.n_rows)[rows]
        second = np.where(named < 0, _runners_up(scores, first), named).astype(np.int32)
        probability = 1 / np.exp(scores - scores[each, best, None]).sum(axis=1)
        log_odds = difference(scores[each, first], scores[each, second])
        prior = np.where(possible, difference(self.bias[first], self.bias[second]), log_odds)
        contrasts = self.contrasts(rows, first, second)
        owners, _, values, _ = contrasts
        order = np.lexsort((-np.minimum(np.abs(values), 1e290).round(_TIE_DIGITS), owners))
        order = order[(np.abs(values[order]) > _NOISE) & possible[owners[order]]]
        shown = values[order] > 0 if options.only_favourable else np.ones(len(order), bool)
        if options.top is not None:
            candidates = owners[order[shown]]
            shown[shown.copy()] = np.arange(len(candidates)) - np.searchsorted(candidates, candidates) < options.top
        rest = np.bincount(owners[order[~shown]], values[order[~shown]], len(each))
        order = order[shown]
        shares = self._shares(contrasts, order, rows.start)
        borders = np.searchsorted(owners[order], np.arange(len(each) + 1)).tolist()
        classes = self.classes
        toward = None if options.toward is None else classes[options.toward]
        listed = [tuple(shares[start:stop]) for start, stop in pairwise(borders)]
        return [
            Explanation(classes[best[i]], p, classes[second[i]], odds, start, listed[i], left, toward)
            for i, (p, odds, start, left) in enumerate(np.column_stack([probability, log_odds, prior, rest]).tolist())
        ]

    def _cells(self, column: int, rows: Indices) -> list[str | None]:
        if self.parsed.schema.kinds[column] is not Kind.VECTOR:
            return self.parsed.shown(column, rows)
        # Reading the rows for their scores has given the warnings.
        with capturing_messages():
            vectors = self.parsed.vectors(column)
        more = ", ..." if vectors.shape[1] > 2 else ""
        starts = (", ".join(f"{number:.3g}" for number in start) for start in vectors[rows, :2].tolist())
        return [None if start.startswith("nan") else f"[{start}{more}]" for start in starts]

    def _shares(self, contrasts: RowContrasts, chosen: Indices, first_row: int) -> list[Share]:
        names = self.parsed.schema.names
        rows = first_row + contrasts.rows[chosen]
        columns = contrasts.features[chosen]
        texts = np.empty(len(chosen), object)
        is_word = columns >= len(names)
        order = np.argsort(columns, kind="stable")
        borders = np.searchsorted(columns[order], np.arange(len(names) + 1))
        for column in np.flatnonzero(np.diff(borders)).tolist():
            own = order[borders[column] : borders[column + 1]]
            texts[own] = self._cells(column, rows[own])
        words = [contrasts.words[word] for word in (columns[is_word] - len(names)).tolist()]
        columns[is_word] = [column for column, _ in words]
        texts[is_word] = [spelling for _, spelling in words]
        values = contrasts.values[chosen].tolist()
        return [Share(names[j], *rest) for j, *rest in zip(columns.tolist(), texts, values, strict=True)]


def difference(first: Floats, second: Floats) -> Floats:
    """Return first - second, where a value that is impossible in both favours neither."""
    return np.subtract(first, second, out=np.zeros(np.broadcast(first, second).shape), where=first != second)


def _runners_up(scores: Floats, first: Codes) -> Codes:
    """Return each row's likeliest class other than `first`, even if it is impossible; a lone class is its own."""
    others = np.maximum(scores, np.finfo(np.float64).min)
    others[np.arange(len(first)), first] = -np.inf
    return others.argmax(axis=1).astype(np.int32)


def _class_number(target: Target, label: Label | None) -> int | None:
    """Return the number of a class that the user has named, if any."""
    if label is None:
        return None
    number = int(target.find([label.item() if isinstance(label, np.generic) else label])[0])
    if number < 0:
        raise OptionError(f"there is no class {quote(label)}; the classes are {listing(target.classes, 30)}")
    return number
