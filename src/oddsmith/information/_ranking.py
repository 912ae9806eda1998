"""Ranking a table's columns and words by mutual information with a target, or with each other. Amounts are in bits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from scipy.special import chdtrc, entr

from oddsmith._base.arrays import Codes, Flags, Floats, Indices
from oddsmith._base.errors import DataError, counted, listing, quote, warn
from oddsmith._base.progress import note, task
from oddsmith._base.threads import map_ordered
from oddsmith._data.batches import row_of_entry
from oddsmith._data.columns.cells import Cells
from oddsmith._data.columns.distinct import is_list
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.columns.levels import to_levels, to_text
from oddsmith._data.columns.parsing import parse_column
from oddsmith._data.frames import Table
from oddsmith._data.states import kind_of
from oddsmith._data.text.tokeniser import Tokeniser
from oddsmith._kernels.dependence import chance_information
from oddsmith._statistics.binning import discretise
from oddsmith._statistics.membership import Membership
from oddsmith.information._pairs import ROUNDING, InformationScorer, beyond_chance, xlogx_table
from oddsmith.information._refinement import refined_bins

MOST_PAIRED_COLUMNS = 1_000
MOST_PAIRED_CELLS = 20_000_000_000
"""Pairs times rows."""
REDUNDANT_SHARE = 0.75
_SIGNIFICANCE = 0.01
_BIT = math.log(2)


@dataclass(frozen=True)
class ColumnScore:
    name: str
    kind: str
    values: int
    missing: int
    entropy: float
    bits: float | None = None
    """The mutual information with the target beyond chance; for text, that of the best word."""
    uncorrected: float | None = None
    significant: bool | None = None


@dataclass(frozen=True)
class WordScore:
    column: str
    word: str
    bits: float
    rows: int
    favours: str
    significant: bool


@dataclass(frozen=True)
class PairScore:
    first: str
    second: str
    """The one with less entropy."""
    bits: float
    share: float
    """The uncertainty coefficient: the share of `second`'s entropy that `first` explains, corrected for chance."""
    redundant: bool


@dataclass(frozen=True)
class ColumnRanking:
    rows: int
    columns: list[ColumnScore]
    pairs: list[PairScore]
    """Without a target the most dependent pairs and all redundant ones; with one only the latter."""
    target: ColumnScore | None = None
    words: list[WordScore] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class _CodedColumn:
    score: ColumnScore
    codes: Codes
    """From 0, with the missing cells as one more value after the labels."""
    labels: Sequence[str]
    binned: Floats | None
    """The numbers, if different ones share a bin."""


def _read(cells: Cells, kind: Kind, bins: int) -> _CodedColumn:
    labels: Sequence[str]
    binned = None
    if kind is Kind.NUMBER or kind is Kind.DATE:
        numbers = parse_column(cells, kind)
        codes, labels, is_coarse = discretise(numbers, kind, bins)
        binned = numbers if is_coarse else None
    else:
        codes, labels = to_levels(cells, kind is Kind.FLAG)
    missing = codes < 0
    codes = np.where(missing, len(labels), codes).astype(np.int32)
    entropy = float(entr(np.bincount(codes) / len(codes)).sum()) / _BIT
    return _CodedColumn(
        ColumnScore(cells.name, kind.value, len(labels), int(missing.sum()), entropy), codes, labels, binned
    )


def _read_all(table: Table, kinds: Sequence[Kind], bins: int) -> list[_CodedColumn]:
    columns = map_ordered(lambda j: _read(table.cells(j), kinds[j], bins), range(len(kinds)))
    if binned := [column.score.name for column in columns if column.binned is not None]:
        note(f"cut {listing(binned)} into about {bins} bins of equal count; --bins changes that")
    if incomplete := [column.score.name for column in columns if column.score.missing]:
        note(f"a missing cell counts as a value of its own in {listing(incomplete)}")
    return columns


def rank_columns(table: Table, target: str | None, bins: int, top: int) -> ColumnRanking:
    """Rank the columns by mutual information with the target, or without one by entropy. Ids are left out."""
    if lists := [cells.name for cells in table.columns if is_list(cells.values)]:
        note(f"left out {listing(lists)}: a vector has no one value to count")
        table = table.select([j for j, name in enumerate(table.names) if name not in lists])
    if unused := [name for name in table.names if table.declared.get(name) == "id" and name != target]:
        # Whoever read the table has already remarked on a saved index.
        if ids := [name for name in unused if name not in table.indexes]:
            note(f"left out {listing(ids)} as an id or unnamed column; to use one, give its kind with --as COL=KIND")
        table = table.select([j for j, name in enumerate(table.names) if name not in unused])
    if not table.n_rows or not table.names:
        raise DataError("there are no rows" if table.names else "no column is left to measure")
    if target is not None and len(table.names) == 1:
        raise DataError(f"{quote(target)} is the only column; if there are more, try --delimiter")
    with task("Measuring"):
        kinds = map_ordered(lambda j: kind_of(table, j), range(len(table.names)))
        if target is None:
            return _by_entropy(table, kinds, bins, top)
        return _by_mutual_information(table, kinds, table.names.index(target), bins, top)


def _by_entropy(table: Table, kinds: Sequence[Kind], bins: int, top: int) -> ColumnRanking:
    """Return each column's entropy, highest first, and the most dependent pairs."""
    columns = sorted(_read_all(table, kinds, bins), key=lambda column: -column.score.entropy)
    return ColumnRanking(table.n_rows, [column.score for column in columns], _pairs(columns, top))


def _by_mutual_information(table: Table, kinds: Sequence[Kind], target: int, bins: int, top: int) -> ColumnRanking:
    """Return the columns and the `top` words by mutual information with the target, and the redundant pairs."""
    table = _with_target(table, _read(table.cells(target), kinds[target], bins))
    columns = _read_all(table, kinds, bins)
    outcome = columns.pop(target)

    def refined(column: _CodedColumn) -> Codes:
        return column.codes if column.binned is None else refined_bins(column.binned, column.codes, outcome.codes)

    codes = np.stack([outcome.codes, *map_ordered(refined, columns)])
    scores = InformationScorer(codes, chance=True).from_column(0)[1:]
    ranked = []
    words = []
    for column, score in zip(columns, scores, strict=True):
        name = column.score.name
        bits = float(beyond_chance(score)) / _BIT
        significant = bool(is_significant(score, table.n_rows))
        scored = replace(column.score, bits=bits, uncorrected=max(0.0, score[0]) / _BIT, significant=significant)
        if column.score.kind == Kind.TEXT:
            found = _words(table.cells(table.names.index(name)), outcome, max(top, 1))
            # The best of many words looks good by chance, so it counts only if it is significant.
            best = next((word.bits for word in found if word.significant), 0.0)
            scored = replace(scored, bits=best, uncorrected=None, significant=best > 0)
            words += found
        ranked.append(replace(column, score=scored))
    ranked.sort(key=lambda column: -(column.score.bits or 0.0))
    words.sort(key=lambda word: -word.bits)
    return ColumnRanking(
        table.n_rows, [column.score for column in ranked], _pairs(ranked, 0), outcome.score, words[:top]
    )


def _with_target(table: Table, outcome: _CodedColumn) -> Table:
    """Return the rows that have a target, or refuse one that is constant or an id."""
    name = quote(outcome.score.name)
    known = outcome.codes < len(outcome.labels)
    if len(outcome.labels) < 2:
        raise DataError(f"{name} is constant or empty, so there is nothing to tell about it; choose another target")
    if 20 <= known.sum() < 1.1 * len(outcome.labels):
        raise DataError(
            f"nearly every row has its own value of {name}, so it is an id or a text; choose another target"
        )
    if known.all():
        return table
    place = table.cells(0).origin.place(int(known.argmin()))
    warn(f"left out {counted(outcome.score.missing, 'row')} with no {name}; the first is {place}", kind="missing")
    return table.take(np.flatnonzero(known))


def _words(cells: Cells, outcome: _CodedColumn, top: int) -> list[WordScore]:
    best = _score_words(to_text(cells), outcome.codes, top)
    return [
        WordScore(cells.name, word, float(nats) / _BIT, int(rows), outcome.labels[favours], bool(significant))
        for word, nats, rows, favours, significant in zip(
            best.words, best.nats, best.rows, best.favours, best.significant, strict=True
        )
    ]


def _pairs(columns: list[_CodedColumn], top: int) -> list[PairScore]:
    """Return the `top` pairs that are significantly dependent and every redundant pair, most bits first."""
    columns = [
        column for column in columns if column.score.entropy > 0 and column.score.kind not in (Kind.TEXT, Kind.ID)
    ]
    if len(columns) < 2:
        return []
    n_rows = len(columns[0].codes)
    most = min(MOST_PAIRED_COLUMNS, math.isqrt(2 * MOST_PAIRED_CELLS // n_rows))
    if len(columns) > most:
        warn(f"only the top {most:,} of {len(columns):,} columns were compared in pairs; --ignore picks others")
        columns = columns[:most]
    scores = InformationScorer(np.stack([column.codes for column in columns]), chance=True).all()
    first, second = np.triu_indices(len(columns))
    # A column that nearly identifies each row predicts every coarser one, but makes none of them redundant.
    fine = np.array([2 * column.score.values > n_rows for column in columns])
    keep = (
        (first != second) & (fine[first] == fine[second]) & is_significant(scores, n_rows, len(scores) - len(columns))
    )
    first = first[keep]
    second = second[keep]
    scores = scores[keep]
    nats = beyond_chance(scores)
    shares = (nats / (scores[:, 2:].min(axis=1) - scores[:, 1])).clip(0, 1)
    order = np.argsort(-nats, kind="stable")
    pairs = []
    for k in order[(np.arange(len(order)) < top) | (shares[order] >= REDUNDANT_SHARE)]:
        informer, informed = (first[k], second[k]) if scores[k, 2] >= scores[k, 3] - 1e-9 else (second[k], first[k])
        names = columns[informer].score.name, columns[informed].score.name
        pairs.append(PairScore(*names, float(nats[k]) / _BIT, float(shares[k]), bool(shares[k] >= REDUNDANT_SHARE)))
    return pairs


def is_significant(scores: Floats, n_rows: int, tried: int = 1) -> Flags:
    """Return which scores chance would rarely give, even as the best of `tried`.

    G = 2n I is taken as chi-squared with its exact mean under shuffling as the degrees of freedom. The usual count
    of cells would be far off for sparse tables.
    """
    statistic, mean = (2 * n_rows * scores[..., k].clip(ROUNDING) for k in (0, 1))
    return (beyond_chance(scores) > 0) & (chdtrc(mean, statistic) * tried < _SIGNIFICANCE)


@dataclass(frozen=True, eq=False)
class _WordInformation:
    """The best words, best first."""

    words: list[str]
    nats: Floats
    significant: Flags
    rows: Indices
    favours: Codes
    """The class that adds most to the word's divergence from the overall shares."""


def _score_words(documents: pa.LargeStringArray, labels: Codes, top: int) -> _WordInformation:
    bags = Tokeniser((1,), (), binary=True, punctuation=False).bags(documents)
    assert bags.vocabulary is not None
    n = len(labels)
    classes = np.bincount(labels)
    xlogx = xlogx_table(n)
    table = (Membership.hard(labels, np.ones(n), len(classes)).by_group() @ bags.counts).T.tocsr()
    word = row_of_entry(table)
    present = table.data.astype(np.int64)
    of_class = classes[table.indices]
    rows = np.bincount(word, present, table.shape[0]).astype(np.int64)
    # A class that never has the word adds nothing to n I, so the stored cells are enough.
    cells = np.bincount(word, xlogx[present] + xlogx[of_class - present] - xlogx[of_class], len(rows))
    different, which = np.unique(rows, return_inverse=True)
    chance = np.array([chance_information(np.array([count, n - count]), classes, xlogx) for count in different])
    scores = np.column_stack([(cells + xlogx[n] - xlogx[rows] - xlogx[n - rows]) / n, chance[which]])
    nats = beyond_chance(scores)
    best = np.argsort(-nats, kind="stable")[: min(top, np.count_nonzero(nats))]
    divergence = present * np.log(present * n / (rows[word] * of_class))
    spans = [slice(table.indptr[w], table.indptr[w + 1]) for w in best]
    favours = np.array([table.indices[span][divergence[span].argmax()] for span in spans], np.int32)
    words = bags.vocabulary.strings.take(best).to_pylist()
    return _WordInformation(words, nats[best], is_significant(scores[best], n, len(rows)), rows[best], favours)
