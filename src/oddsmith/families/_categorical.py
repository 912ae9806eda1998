"""Columns of labels, with a Dirichlet prior. Bins share their density of smoothed frequencies."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
import pyarrow as pa

from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._base.options import choice
from oddsmith._base.records import saved
from oddsmith._data.batches import Levels
from oddsmith._data.blocks import Columns
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.text.vocabulary import Vocabulary
from oddsmith._kernels.counting import add_table_rows
from oddsmith._statistics.base import ROUNDING, Statistics
from oddsmith._statistics.conjugacy import log_rising
from oddsmith._statistics.levels import LevelCounts
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.moments import ratio
from oddsmith.families._base import Family, HeldOut, View
from oddsmith.families._cumulants import LIGHTEST_PRIOR, of_log_gamma
from oddsmith.families._density import (
    ColumnDensity,
    EvaluationGrid,
    ParameterPosterior,
    Spell,
    beta_quantile,
    draw,
    log,
    log_ratio,
    powers,
    times,
)
from oddsmith.scoring._readers import LabelReader, Lexicon
from oddsmith.scoring._terms import PRIOR_ROWS, LookupTerm

Missing: TypeAlias = Literal["auto", "skip", "level"]
MISSING_CHOICES: tuple[Missing, ...] = ("auto", "skip", "level")


@dataclass(frozen=True, eq=False)
class LevelDensity(ColumnDensity):
    """P(level | k) = (count + alpha) / (the column's count + alpha * its levels). A level never counted is skipped."""

    counts: Floats
    """(V, K), the levels of all columns stacked."""
    column: Codes
    """(V,) each level's column."""
    alpha: float
    shrunk: bool = field(default=False, kw_only=True)
    """Whether a level scores its count against the expected one, with `alpha` added to both, and not its frequency."""

    @abstractmethod
    def codes(self, batch: Any) -> Codes:
        """Return the (n, d) level of each cell, or -1."""

    @cached_property
    def n_levels(self) -> Floats:
        return np.bincount(self.column, self.counts.any(axis=1), len(self.weights)).astype(np.float64)

    @cached_property
    def totals(self) -> Floats:
        """(d, K)."""
        totals = np.zeros((len(self.weights), self.counts.shape[1]))
        np.add.at(totals, self.column, self.counts)
        return totals

    def _smoothed(self, counts: Floats, totals: Floats, n_levels: Floats) -> Floats:
        if self.alpha > 0:
            return ratio(counts + self.alpha, totals + self.alpha * n_levels[..., None])
        # A group with no value in a column has no frequencies of its own.
        pooled = ratio(counts.sum(-1, keepdims=True), totals.sum(-1, keepdims=True))
        return np.where(totals > 0, ratio(counts, totals), pooled)

    def _scores(self, counts: Floats, totals: Floats, n_levels: Floats) -> Floats:
        if not self.shrunk:
            return log(self._smoothed(counts, totals, n_levels))
        expected = totals * ratio(_over_groups(counts), _over_groups(totals))
        return log_ratio(counts, expected, self.alpha)

    @cached_property
    def probabilities(self) -> Floats:
        smoothed = self._smoothed(self.counts, self.totals[self.column], self.n_levels[self.column])
        return smoothed * self.counts.any(axis=1, keepdims=True)

    @cached_property
    def _log_table(self) -> Floats:
        """With a last line of zeros, which the code -1 finds."""
        weights = (self.weights[self.column] * self.counts.any(axis=1))[:, None]
        scores = self._scores(self.counts, self.totals[self.column], self.n_levels[self.column])
        return np.vstack([times(weights, scores), np.zeros(self.counts.shape[1])])

    @property
    def n_parameters(self) -> int:
        return int(np.maximum(self.n_levels - 1, 0).sum()) * self.counts.shape[1]

    def add_log_density(self, batch: Any, out: Floats) -> None:
        add_table_rows(self.codes(batch), self._log_table, out)

    def by_column(self, batch: Any) -> Floats:
        return self._log_table[self.codes(batch)]

    def counts_at(self, codes: Codes) -> Floats:
        return np.pad(self.counts, ((0, 1), (0, 0))).take(codes, axis=0)

    def leave_one_out(self, before: Floats, membership: Membership) -> HeldOut:
        """Score rows from the (n, d, K) counts of their levels."""
        rows = np.arange(len(before))
        own = membership.labels
        taken = membership.left_out[:, None]
        counts = before.copy()
        totals = np.repeat(self.totals[None], len(before), axis=0)
        for table in (counts, totals):
            whole = table[rows, :, own]
            left = whole - taken
            table[rows, :, own] = left * (left > ROUNDING * whole)
        scores = self._scores(counts, totals, self.n_levels)
        # A level that only this row has would be unseen, and so skipped.
        scores[_over_groups(counts)[..., 0] == 0] = 0.0
        return HeldOut(scores)

    def log_prior(self) -> float:
        if not self.alpha:
            return 0.0
        seen = self.counts.any(axis=1)
        return self.alpha * float(np.log(self.probabilities[seen] * self.n_levels[self.column[seen], None]).sum())

    @property
    def log_outcomes(self) -> float:
        return float(np.log(np.maximum(self.n_levels, 1)).sum())

    def log_evidence(self) -> float:
        if not self.alpha:
            return -np.inf
        strength = self.alpha * np.maximum(self.n_levels, 1)[:, None]
        return float(log_rising(self.alpha, self.counts).sum() - log_rising(strength, self.totals).sum())

    def cumulants(self, batch: Any, least_alpha: float) -> Floats:
        alpha = max(self.alpha, least_alpha, LIGHTEST_PRIOR)
        codes = self.codes(batch)
        used, position = np.unique(codes, return_inverse=True)
        table = np.zeros((3, len(used), self.counts.shape[1]))
        levels = used[used >= 0]
        columns = self.column[levels]
        whole = of_log_gamma(self.totals[columns] + alpha * self.n_levels[columns, None])
        weights = self.weights[columns, None] * self.counts[levels].any(axis=1, keepdims=True)
        table[:, used >= 0] = (of_log_gamma(self.counts[levels] + alpha) - whole) * powers(weights)
        return table[:, position.reshape(codes.shape)]

    @abstractmethod
    def level_name(self, level: int, spell: Spell) -> str:
        """Return a level as it is shown to people."""

    def parameters(self, spell: Spell, most: int) -> Iterator[ParameterPosterior]:
        sizes = self.counts.sum(axis=1)
        for j in np.flatnonzero(self.n_levels > 1).tolist():
            levels = np.flatnonzero((self.column == j) & (sizes > 0))
            for level in np.sort(levels[np.argsort(-sizes[levels], kind="stable")[:most]]).tolist():
                own = self.counts[level] + self.alpha
                others = np.maximum(self.totals[j] + self.alpha * self.n_levels[j] - own, 0.0)
                name = f"P({self.level_name(level, spell)})"
                yield ParameterPosterior(j, name, self.probabilities[level], beta_quantile(own, others))


def _over_groups(counts: Floats) -> Floats:
    """Sum over the last axis and keep it. `sum` is several times slower on so short an axis."""
    return np.einsum("...k->...", counts)[..., None]


_MOST_SHOWN = 100


def commonest_levels(rows: Floats, columns: Codes | Indices, n_columns: int) -> Codes:
    """Return (m, d) each column's commonest levels, padded with -1, given each level's rows and column."""
    order = np.lexsort((-rows, columns))
    ranks = np.arange(len(order)) - np.searchsorted(columns[order], columns[order])
    shown = order[ranks < _MOST_SHOWN]
    ranks = ranks[ranks < _MOST_SHOWN]
    codes = np.full((ranks.max(initial=0) + 1, n_columns), -1, np.int32)
    codes[ranks, columns[shown]] = shown
    return codes


@saved("categorical")
@dataclass(frozen=True, kw_only=True, repr=False)
class Categorical(Family):
    """One of several labels in each column. P(label) = (count + alpha) / (n + alpha * labels).

    A label that training never saw is skipped.

    Args:
        alpha: Pseudo-counts of each label.
        missing: "skip" ignores a missing cell, and "level" learns from it as from one more label.
            "auto" is "level" in a calibrated model, and "skip" otherwise.
    """

    missing: Missing = "auto"

    _kinds: ClassVar[tuple[Kind, ...]] = (Kind.CATEGORY, Kind.FLAG)
    _statistics = LevelCounts

    def __post_init__(self) -> None:
        super().__post_init__()
        choice("missing", self.missing, MISSING_CHOICES)

    def _read(self, columns: Columns) -> Levels:
        return columns.levels()

    def _reader(self, columns: Indices, statistics: LevelCounts) -> LabelReader:
        return LabelReader(columns, Lexicon.sharing(statistics.vocabulary))

    def _estimate(self, statistics: LevelCounts, predictive: bool = False) -> "CategoricalDensity":
        counts = statistics.counts if self.missing == "level" else statistics.counts * ~statistics.is_missing[:, None]
        vocabulary = statistics.vocabulary
        return CategoricalDensity(
            counts, vocabulary.tags, self._alpha, vocabulary, weights=np.ones(statistics.n_columns)
        )

    def _leave_one_out(
        self, statistics: LevelCounts, batch: Levels, membership: Membership, predictive: bool = False
    ) -> HeldOut:
        density = self._estimate(statistics)
        return density.leave_one_out(density.counts_at(batch.codes), membership)

    def _views(self, statistics: LevelCounts) -> Sequence[View]:
        own = replace(self, missing="level") if self.missing == "auto" else self
        return [ShrunkLevels(replace(own, alpha=PRIOR_ROWS)) if self.alpha == "auto" else own]


@saved("shrunk_levels")
@dataclass(frozen=True)
class ShrunkLevels(View):
    """Labels whose evidence is bounded by the rows that have them."""

    family: Categorical

    def _estimate(self, statistics: LevelCounts, predictive: bool = False) -> "CategoricalDensity":
        return replace(self.family._estimate(statistics), shrunk=True)

    def _leave_one_out(
        self, statistics: LevelCounts, batch: Levels, membership: Membership, predictive: bool = False
    ) -> HeldOut:
        density = self._estimate(statistics)
        return density.leave_one_out(density.counts_at(batch.codes), membership)

    def _suits(self, statistics: Statistics) -> bool:
        return self.family._alpha > 0 and self.family._suits(statistics)


@dataclass(frozen=True, eq=False)
class CategoricalDensity(LevelDensity):
    vocabulary: Vocabulary

    def codes(self, batch: Levels) -> Codes:
        return batch.codes

    def term(self, reader: LabelReader) -> LookupTerm:
        return LookupTerm(reader, self._log_table[:-1])

    def level_name(self, level: int, spell: Spell) -> str:
        return self.vocabulary.strings[level].as_py() or "missing"

    def grid(self, statistics: LevelCounts, spell: Spell) -> EvaluationGrid:
        rows = statistics.counts.sum(axis=1)
        codes = commonest_levels(rows, self.column, len(self.weights))
        probe = Levels(codes, self.vocabulary)
        return EvaluationGrid(probe, np.append(rows, 0.0)[codes], lambda i, j: self.level_name(codes[i, j], spell))

    def impute(self, batch: Levels, responsibilities: Floats) -> list[pa.Array]:
        """The most probable label."""
        missing = (np.diff(batch.vocabulary.offsets) == 0)[batch.codes]
        columns = []
        for j, is_missing in enumerate(missing.T):
            levels = np.flatnonzero((self.column == j) & (np.diff(self.vocabulary.offsets) > 0))
            best = np.zeros(len(is_missing), np.int64)
            if len(levels):
                best[is_missing] = levels[(responsibilities[is_missing] @ self.probabilities[levels].T).argmax(axis=1)]
            columns.append(self.vocabulary.strings.take(pa.array(best, mask=~is_missing | (len(levels) == 0))))
        return columns

    def sample(self, groups: Codes, rng: np.random.Generator) -> list[pa.Array]:
        columns = []
        for j, n_levels in enumerate(self.n_levels):
            levels = np.flatnonzero(self.column == j)
            drawn = np.zeros(len(groups), np.int64)
            if n_levels:
                drawn = levels[draw(self.probabilities[levels], groups, rng)]
            missing = (np.diff(self.vocabulary.offsets)[drawn] == 0) | (n_levels == 0)
            columns.append(self.vocabulary.strings.take(pa.array(drawn, mask=missing)))
        return columns
