"""Held-out scores of each view of each column, from which the tuned layer is fitted.

A sample of rows is scored as if those rows had not been counted: by leave-one-out, or by folds where the rows have
groups or times.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from oddsmith._base.arrays import Flags, Floats, Indices
from oddsmith._base.threads import blocks, map_ordered
from oddsmith._models.classification.folds import Split
from oddsmith._models.classification.monotone import Monotone
from oddsmith._models.naive_bayes.counts import ClassCounts, LabelledBatches
from oddsmith._models.naive_bayes.isotonic import IsotonicColumn, constrained
from oddsmith._models.naive_bayes.pairs import PairEvidence, read_pairs
from oddsmith._parts.messages import capturing_messages
from oddsmith._statistics.base import NotCounted, Statistics
from oddsmith._statistics.histograms import CutHistograms, Histograms
from oddsmith._statistics.levels import LevelCounts
from oddsmith._statistics.membership import Membership
from oddsmith.families._base import HeldOut, View
from oddsmith.families._binned import Bins
from oddsmith.scoring._readers import ParsedColumns

_MOST_SEPARATE_WEIGHTS = 200
"""The columns of a wider block share one weight a view."""
_FOLDS = 5


@dataclass(frozen=True)
class CandidateView:
    """A view of one block of columns, for which weights are to be fitted."""

    block: int
    view: View
    shape: tuple[int, int]
    """Of its weights: (terms, ways of scaling with length)."""
    siblings: int
    """How many views of the same block there are."""

    @property
    def is_wide(self) -> bool:
        return self.shape[0] > _MOST_SEPARATE_WEIGHTS

    @property
    def n_terms(self) -> int:
        return 1 if self.is_wide else self.shape[0]

    @property
    def n_weights(self) -> int:
        return self.n_terms * self.shape[1]


def candidate_views(counts: ClassCounts) -> list[CandidateView]:
    blocks_and_counts = zip(counts.product.blocks, counts.statistics, strict=True)
    by_block = [block.family._views(statistics) for block, statistics in blocks_and_counts]

    def candidate(b: int, view: View) -> CandidateView:
        return CandidateView(b, view, view._estimate(counts.statistics[b]).weight_shape, len(by_block[b]))

    return map_ordered(lambda job: candidate(*job), [(b, view) for b, views in enumerate(by_block) for view in views])


@dataclass(frozen=True, eq=False)
class LeaveOneOutScoring:
    """Independent rows, each scored by the counts of all the others."""

    counts: ClassCounts
    rows: LabelledBatches
    counted: Membership
    """The rows' labels, with weight 0 for a row that is not in the counts."""
    predictive: bool

    def view_scores(self, candidates: Sequence[CandidateView], rng: np.random.Generator) -> list[HeldOut]:
        statistics = self.counts.statistics
        aligned = [counted.align(batch) for counted, batch in zip(statistics, self.rows.batches, strict=True)]
        refitted = {c.block for c in candidates if c.is_wide and not isinstance(statistics[c.block], Histograms)}
        wide = {b: self._by_folds(b, rng) for b in sorted(refitted)}

        def leave_one_out(c: CandidateView, rows: slice) -> HeldOut:
            held = c.view._leave_one_out(
                statistics[c.block], aligned[c.block][rows], self.counted[rows], self.predictive
            )
            return HeldOut(np.ones((1, c.shape[0])) @ held.scores) if c.is_wide else held

        jobs: list[list[Callable[[], HeldOut]]] = []
        orders: dict[int, Indices] = {}
        for i, c in enumerate(candidates):
            own = statistics[c.block]
            has_learnt_cuts = isinstance(own, Histograms) and not isinstance(own, CutHistograms)
            if c.block in wide:
                jobs.append([])
            elif c.is_wide and has_learnt_cuts and isinstance(c.view, Bins):
                folds = self._partition(rng)
                orders[i] = np.concatenate(folds).argsort()
                jobs.append([partial(self._fold_of_bins, c.view, c.block, fold) for fold in folds])
            else:
                jobs.append([partial(leave_one_out, c, rows) for rows in _row_blocks(c, self.counted)])
        done = iter(map_ordered(lambda job: job(), [job for parts in jobs for job in parts]))
        found = [
            _joined([next(done) for _ in parts]) if parts else wide[c.block].pop(0)
            for c, parts in zip(candidates, jobs, strict=True)
        ]
        return [HeldOut(held.scores[orders[i]]) if i in orders else held for i, held in enumerate(found)]

    def _fold_of_bins(self, view: Bins, block: int, fold: Indices) -> HeldOut:
        statistics = self.counts.statistics[block]
        assert isinstance(statistics, Histograms)
        return view.summed_without(statistics, self.rows.batches[block][fold], self.counted[fold])

    def _partition(self, rng: np.random.Generator) -> list[Indices]:
        n_rows = len(self.counted)
        return np.array_split(rng.permutation(n_rows), min(_FOLDS, n_rows))

    def pair_scores(self, counts: ClassCounts) -> list[Floats]:
        """Return the (n, K) scores of each of these counts' pairs."""
        pairs = zip(read_pairs(counts.pairs, self.rows.frame, counts.product.schema), counts.pair_counts, strict=True)
        return [PairEvidence(counted).leave_one_out(counted.align(levels), self.counted) for levels, counted in pairs]

    def folds(self, block: int, rng: np.random.Generator) -> Iterator[tuple[Statistics, Indices]]:
        """Yield a block's statistics without some of the rows, and those rows."""
        family = self.counts.product.blocks[block].family
        batch = self.rows.batches[block]
        n_rows = len(self.counted)
        n_groups = self.counted.n_groups
        for fold in self._partition(rng):
            taken = Membership.hard(self.counted.labels[fold], self.counted.left_out[fold], n_groups)
            try:
                statistics = self.counts.statistics[block].remove(family._summarize(batch[fold], taken))
            except NotCounted:
                # Moments cannot give back a huge outlier; the sample's other rows stand in for the counts.
                others = np.setdiff1d(np.arange(n_rows), fold)
                statistics = family._summarize(batch[others], self.counted[others])
            yield statistics, fold

    def _by_folds(self, block: int, rng: np.random.Generator) -> list[HeldOut]:
        """Score a wide block by folds, which unlike leave-one-out costs nothing for the zeros of a sparse matrix."""
        family = self.counts.product.blocks[block].family
        batch = self.rows.batches[block]
        totals: list[Floats] = []
        for statistics, fold in self.folds(block, rng):
            for v, view in enumerate(family._views(statistics)):
                if v == len(totals):
                    totals.append(np.zeros((len(self.counted), 1, self.counted.n_groups)))
                totals[v][fold] = _summed(view, statistics, statistics.align(batch[fold]), len(fold), self.predictive)
        return [HeldOut(total) for total in totals]


@dataclass(frozen=True, eq=False)
class FoldScoring:
    """Rows in groups or in time, each scored by counts of other groups or of earlier rows.

    The counts are made afresh from the sample: taking it out of the model's would leave its groups' other rows in.
    """

    counts: ClassCounts
    sample: LabelledBatches
    splits: Sequence[Split]
    rows: LabelledBatches
    """The test rows, split after split."""
    predictive: bool

    def view_scores(self, candidates: Sequence[CandidateView], rng: np.random.Generator) -> list[HeldOut]:
        def score(split: Split) -> list[HeldOut]:
            membership = self.sample.membership
            uncounted = Membership.hard(membership.labels[split.test], np.zeros(len(split.test)), membership.n_groups)
            found = []
            for b, (block, batch) in enumerate(zip(self.counts.product.blocks, self.sample.batches, strict=True)):
                statistics = block.family._summarize(batch[split.train], membership[split.train])
                test = statistics.align(batch[split.test])
                for c, view in zip(
                    (c for c in candidates if c.block == b), block.family._views(statistics), strict=True
                ):
                    if c.is_wide:
                        found.append(HeldOut(_summed(view, statistics, test, len(uncounted), self.predictive)))
                    else:
                        held_out = partial(view._leave_one_out, statistics, predictive=self.predictive)
                        found.append(_joined([held_out(test[r], uncounted[r]) for r in _row_blocks(c, uncounted)]))
            return found

        return [_joined(parts) for parts in zip(*map_ordered(score, self.splits), strict=True)]

    def pair_scores(self, counts: ClassCounts) -> list[Floats]:
        """Return the (n, K) scores of each of these counts' pairs."""
        membership = self.sample.membership

        def score(levels: Any, split: Split) -> Floats:
            counted = LevelCounts.of(levels[split.train], membership[split.train])
            return PairEvidence(counted).scores[counted.align(levels[split.test]).codes[:, 0]]

        pairs = read_pairs(counts.pairs, self.sample.frame, counts.product.schema)
        return [np.concatenate([score(levels, split) for split in self.splits]) for levels in pairs]

    def folds(self, block: int, rng: np.random.Generator) -> Iterator[tuple[Statistics, Indices]]:
        """Yield a block's statistics for each split, and the places of its test rows among `rows`."""
        family = self.counts.product.blocks[block].family
        ends = np.cumsum([len(split.test) for split in self.splits])
        for split, end in zip(self.splits, ends, strict=True):
            statistics = family._summarize(self.sample.batches[block][split.train], self.sample.membership[split.train])
            yield statistics, np.arange(end - len(split.test), end)


def constrain(
    held_out: Sequence[HeldOut],
    candidates: Sequence[CandidateView],
    scoring: LeaveOneOutScoring | FoldScoring,
    monotone: Monotone,
    rng: np.random.Generator,
) -> None:
    """Replace the monotone columns' scores by those of their isotonic views, which have no leave-one-out formula.

    The columns of a wide block share one weight, which a few of them would hardly move.
    """
    counts = scoring.counts
    order = monotone.order(counts.target)
    parsed = ParsedColumns(scoring.rows.frame, counts.product.schema)
    for b, block in enumerate(counts.product.blocks):
        own = [held for c, held in zip(candidates, held_out, strict=True) if c.block == b and not c.is_wide]
        columns = constrained(block, monotone)
        if not (own and columns):
            continue
        # The rows were read once already, so their warnings would be repeats.
        with capturing_messages():
            values = {place: column.values(parsed) for place, column in columns.items()}
        for statistics, fold in scoring.folds(b, rng):
            for view, held in zip(block.family._views(statistics), own, strict=True):
                density = view._estimate(statistics, scoring.predictive)
                for place, column in columns.items():
                    rows = fold[~np.isnan(values[place][fold])]
                    curve = IsotonicColumn.of(block, statistics, density, column, order).curve
                    held.scores[rows, place] = order.scores(curve.at(values[place][rows]))


def held_out_scoring(
    counts: ClassCounts,
    rows: LabelledBatches,
    counted: Flags | bool,
    most: int,
    predictive: bool,
    rng: np.random.Generator,
) -> LeaveOneOutScoring | FoldScoring:
    """Choose at most `most` rows, and the way to score them. `counted` says which rows are in the counts."""
    membership = rows.membership
    is_dependent = rows.structure and np.any(counted)
    if is_dependent and (splits := rows.structure.tuning_splits(membership.labels, _FOLDS, rng)):
        tested = np.concatenate([split.test for split in splits])
        chosen = tested[_sample_rows(len(tested), most, rng)]
        splits = [Split(s.train, test) for s in splits if len(test := s.test[np.isin(s.test, chosen)])]
        return FoldScoring(counts, rows, splits, rows[chosen], predictive)
    chosen = _sample_rows(len(membership), most, rng)
    in_counts = Membership.hard(membership.labels, membership.weights * counted, membership.n_groups, membership.whole)
    return LeaveOneOutScoring(counts, rows if len(membership) <= most else rows[chosen], in_counts[chosen], predictive)


def _sample_rows(n_rows: int, most: int, rng: np.random.Generator) -> Indices:
    return np.arange(n_rows) if n_rows <= most else np.sort(rng.choice(n_rows, most, replace=False))


def _row_blocks(candidate: CandidateView, rows: Membership) -> list[slice]:
    return blocks(len(rows), (1 << 19) // (candidate.shape[0] * rows.n_groups))


def _summed(view: View, statistics: Statistics, batch: Any, n_rows: int, predictive: bool) -> Floats:
    """Return the (n, 1, K) scores of all a block's columns together."""
    scores = np.zeros((n_rows, statistics.shape[0]))
    view._estimate(statistics, predictive).add_log_density(batch, scores)
    return scores[:, None]


def _joined(parts: Sequence[HeldOut]) -> HeldOut:
    if len(parts) == 1:
        return parts[0]
    lengths = [part.lengths for part in parts if part.lengths is not None]
    return HeldOut(np.concatenate([part.scores for part in parts]), np.concatenate(lengths) if lengths else None)
