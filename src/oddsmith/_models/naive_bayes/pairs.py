"""Two columns counted together, to correct naive Bayes where they depend on each other given the class.

A pair adds ln((count + PSEUDOCOUNT) / (expected + PSEUDOCOUNT)) to each class's score, where `expected` is the count
of its two values that independence would give. That is 0 where naive Bayes is right, and where the rows are too few to
tell. The search screens all pairs for the fall in held-out loss that each would bring.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._base.records import require, saved
from oddsmith._base.threads import blocks, map_ordered
from oddsmith._data.batches import Levels
from oddsmith._data.blocks import Columns
from oddsmith._data.frames import Frame
from oddsmith._data.names import loose
from oddsmith._data.schema import Schema
from oddsmith._data.text.vocabulary import Vocabulary
from oddsmith._kernels.pairs import pair_gain
from oddsmith._kernels.simd import SIMD_WIDTH
from oddsmith._models.product import Product
from oddsmith._statistics.base import ROUNDING, Statistics
from oddsmith._statistics.histograms import Histograms
from oddsmith._statistics.levels import LevelCounts
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.moments import ratio
from oddsmith.families._cumulants import of_log_gamma
from oddsmith.scoring._readers import BinReader, LabelReader, Lexicon
from oddsmith.scoring._terms import TableTerm

PSEUDOCOUNT = 5.0
_JOINER = "\x01"
_MOST_COLUMNS = 64
_MOST_LEVELS = 64
_MOST_STEPS = 300_000_000
"""Pairs times rows times classes: past it, only the strongest columns are tried."""
_PAIRS_PER_ROUND = 6
_LEAST_THREADED = 2_000
"""Rows times classes."""


def discretise(frame: Frame, schema: Schema, column: int, cuts: Floats | None) -> tuple[Codes, list[str]]:
    """Return a column's codes and labels: its categories, or the numbers of its bins. Missing is a label too."""
    columns = Columns(frame, schema, np.array([column]))
    if cuts is None:
        levels = columns.levels()
        return levels.codes[:, 0], [label.replace(_JOINER, " ") for label in levels.vocabulary.strings.to_pylist()]
    codes = np.searchsorted(np.append(cuts, np.inf), columns.numbers()[:, 0]).astype(np.int32)
    return codes, _bin_labels(cuts)


def _bin_labels(cuts: Floats) -> list[str]:
    return [*map(str, range(len(cuts) + 1)), ""]


def _sides(counts: LevelCounts) -> list[pa.Array]:
    """Return the first label of each counted cell, and the second."""
    halves = pc.split_pattern(counts.vocabulary.strings, _JOINER)
    return [pc.list_element(halves, side) for side in (0, 1)]


PairCuts = dict[int, Callable[[], Floats] | None]
"""The columns that may be paired, each with what finds its cut points, or None for a category."""


@saved("pair")
@dataclass(frozen=True, eq=False)
class Pair:
    columns: Indices
    cuts: tuple[Floats | None, Floats | None]
    """None for a category column."""

    def read(self, frame: Frame, schema: Schema) -> Levels:
        """Return the two columns as one, whose labels are both of theirs."""
        return next(read_pairs([self], frame, schema))

    def key(self, schema: Schema) -> tuple[object, ...]:
        """Equal for two models' pairs only if their counts can be added."""
        names = (loose(schema.names[j]) for j in self.columns)
        cuts = (None if each is None else each.tobytes() for each in self.cuts)
        return *names, *cuts

    def check(self, counts: LevelCounts, schema: Schema, n_groups: int) -> None:
        in_range = self.columns.shape == (2,) and ((self.columns >= 0) & (self.columns < len(schema.names))).all()
        require(in_range and all(cuts is None or cuts.ndim == 1 for cuts in self.cuts), "a pair's columns do not exist")
        two_labels = pc.count_substring(counts.vocabulary.strings, _JOINER).to_numpy() == 1
        require(counts.shape == (n_groups, 1) and two_labels.all(), "a pair's counts are of another size")
        for cuts, labels in zip(self.cuts, _sides(counts), strict=True):
            require(cuts is None or set(labels.to_pylist()) <= set(_bin_labels(cuts)), "a pair's bin does not exist")


def read_pairs(pairs: Sequence[Pair], frame: Frame, schema: Schema) -> Iterator[Levels]:
    """Yield what each pair's `read` gives. A column in several of them is parsed once."""
    known: dict[tuple[int, bytes | None], tuple[Codes, list[str]]] = {}

    def side(column: int, cuts: Floats | None) -> tuple[Codes, list[str]]:
        key = column, None if cuts is None else cuts.tobytes()
        if key not in known:
            known[key] = discretise(frame, schema, column, cuts)
        return known[key]

    for pair in pairs:
        (first, names), (second, others) = map(side, pair.columns.tolist(), pair.cuts)
        encoded = pa.array(first.astype(np.int64) * len(others) + second).dictionary_encode()
        labels = [names[n // len(others)] + _JOINER + others[n % len(others)] for n in encoded.dictionary.to_pylist()]
        yield Levels(encoded.indices.to_numpy()[:, None].copy(), Vocabulary.of(labels, np.zeros(len(labels), np.int32)))


@dataclass(frozen=True, eq=False)
class PairEvidence:
    """The scores that follow from a pair's counts."""

    statistics: LevelCounts
    weight: float = 1.0

    @cached_property
    def _tables(self) -> Floats:
        """(3, V + 1, K): each cell's count and those of its two values. The code -1 finds a last line of zeros."""
        counts = self.statistics.counts
        tables = [counts]
        for labels in _sides(self.statistics):
            values = labels.dictionary_encode().indices.to_numpy()
            margin = np.zeros_like(counts)
            np.add.at(margin, values, counts)
            tables.append(margin[values])
        return np.pad(np.stack(tables), ((0, 0), (0, 1), (0, 0)))

    def _scores(self, tables: Floats, totals: Floats) -> Floats:
        counts, first, second = tables
        return self.weight * np.log((counts + PSEUDOCOUNT) / (ratio(first * second, totals) + PSEUDOCOUNT))

    @cached_property
    def scores(self) -> Floats:
        """(V + 1, K), with a last line of zeros."""
        return self._scores(self._tables, self.statistics.counts.sum(axis=0))

    def leave_one_out(self, batch: Levels, membership: Membership) -> Floats:
        """A row changes only the score of its own class, unless it was alone in its cell."""
        cells = batch.codes[:, 0].astype(np.int64) % len(self.scores)
        labels = membership.labels
        taken = membership.left_out
        before = self._tables.reshape(3, -1).take(cells * membership.n_groups + labels, axis=1)
        left = before - taken
        left *= left > ROUNDING * before
        totals = self.statistics.counts.sum(axis=0).take(labels)
        scores = self.scores.take(cells, axis=0)
        scores[np.arange(len(cells)), labels] = self._scores(left, np.maximum(totals - taken, 0.0))
        n_classes = np.count_nonzero(self._tables[0], axis=1).take(cells)
        scores[n_classes - (before[0] > 0) + (left[0] > 0) == 0] = 0.0
        return scores

    def variance(self, codes: Codes) -> Floats:
        """Return the (n, K) variances of the scores of (n, 1) cells, as the term reads them."""
        return of_log_gamma(self._tables[0] + PSEUDOCOUNT, self.weight)[1][codes[:, 0]] * (codes >= 0)

    def term(self, pair: Pair) -> TableTerm:
        axes: list[LabelReader | BinReader] = []
        keys = []
        for column, cuts, labels in zip(pair.columns[:, None], pair.cuts, _sides(self.statistics), strict=True):
            names = labels.unique().to_pylist() if cuts is None else _bin_labels(cuts)
            axes.append(LabelReader(column, Lexicon.of(names)) if cuts is None else BinReader(column, cuts))
            keys.append(pc.index_in(labels, pa.array(names, labels.type)).to_numpy())
        return TableTerm(tuple(axes), np.column_stack(keys), self.scores[:-1])


@dataclass(frozen=True, eq=False)
class _DiscreteColumn:
    position: int
    cuts: Floats | None
    codes: Codes
    size: int


class PairSearch:
    """A greedy search for the pairs of columns that would lower the held-out loss."""

    def __init__(
        self, schema: Schema, eligible: PairCuts, frame: Frame, membership: Membership, strengths: Floats
    ) -> None:
        """`frame` and `membership` hold the tuning sample; `strengths` ranks the columns."""
        most = min(_MOST_COLUMNS, int(np.sqrt(2 * _MOST_STEPS / (len(membership) * membership.n_groups))))
        columns = []
        strongest_first = sorted(eligible, key=lambda j: -round(float(strengths[j]), 9))
        for j in sorted(strongest_first[:most]):
            find_cuts = eligible[j]
            cuts = None if find_cuts is None else find_cuts()
            codes, labels = discretise(frame, schema, j, cuts)
            columns.append(_DiscreteColumn(j, cuts, np.array(codes, np.int32), len(labels)))
        self._membership = membership
        self._untried = list(combinations(columns, 2))
        self.threshold = 5.0 + float(np.log(max(len(self._untried), 1)))
        """The nats that a pair must save: the best of many useless ones saves about the logarithm of their number."""

    def next_pairs(self, probabilities: Floats) -> list[Pair]:
        """Return the few untried pairs that promise most, given the model's (n, K) held-out probabilities."""
        labels = self._membership.labels.copy()
        weights = self._membership.weights.copy()
        n_groups = probabilities.shape[1]
        left_out = self._membership.left_out
        wrong = np.zeros((len(labels), n_groups + -n_groups % SIMD_WIDTH))
        wrong[:, :n_groups] = probabilities
        wrong[np.arange(len(labels)), labels] = 0.0

        def gain(first: _DiscreteColumn, second: _DiscreteColumn) -> float:
            rows = np.zeros((first.size, n_groups))
            columns = np.zeros((second.size, n_groups))
            counts = np.zeros((first.size, second.size, n_groups))
            totals = np.zeros(n_groups)
            return pair_gain(
                first.codes,
                second.codes,
                labels,
                weights,
                left_out,
                wrong,
                PSEUDOCOUNT,
                counts,
                rows,
                columns,
                totals,
            )

        # On few rows a pair takes less time than handing the interpreter's lock to another thread.
        size = 32 if probabilities.size > _LEAST_THREADED else len(self._untried)
        parts = map_ordered(
            lambda part: [gain(*pair) for pair in self._untried[part]], blocks(len(self._untried), size)
        )
        gains = np.round(np.concatenate(parts), 6)
        best = [i for i in np.argsort(-gains, kind="stable")[:_PAIRS_PER_ROUND] if gains[i] > self.threshold]
        chosen = [self._untried[i] for i in best]
        # A pair that promises little now will not promise much once others have been added.
        self._untried = [
            pair for i, pair in enumerate(self._untried) if i not in best and gains[i] > self.threshold / 4
        ]
        return [Pair(np.array([a.position, b.position]), (a.cuts, b.cuts)) for a, b in chosen]


def pairable_columns(product: Product, tables: Sequence[Statistics], n_rows: float) -> PairCuts:
    """Return the binned columns with coarse cut points, and the categories with few levels."""
    eligible: PairCuts = {}
    n_bins = 4 if n_rows < 5000 else 8
    for block, statistics in zip(product.blocks, tables, strict=True):
        if isinstance(statistics, Histograms):
            given = getattr(block.family, "cuts", None)
            cuts = (partial(np.array, given) if given else partial(h.quantile_cuts, n_bins) for h in statistics.columns)
            eligible |= dict(zip(block.columns.tolist(), cuts, strict=True))
        elif isinstance(statistics, LevelCounts):
            few = np.bincount(statistics.vocabulary.tags, minlength=len(block.columns)) <= _MOST_LEVELS
            eligible |= dict.fromkeys(block.columns[few].tolist())
        if getattr(block.family, "missing", None) == "skip":
            eligible = {j: cuts for j, cuts in eligible.items() if j not in block.columns}
    return eligible
