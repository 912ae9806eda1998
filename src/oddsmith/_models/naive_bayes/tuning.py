"""The tuned layer: a weight for each view of each column, and an offset for each class.

It is fitted on scores that left each row out, so it learns how far each column can be trusted on new rows, and how
much the columns repeat one another.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from oddsmith._algorithms.stacking import Stacking
from oddsmith._arrays import Floats, Indices
from oddsmith._models.naive_bayes.counts import ClassCounts
from oddsmith._parallel import blocks, map_ordered
from oddsmith._records import require, saved
from oddsmith._statistics.membership import Membership
from oddsmith.families._bag import LENGTH_POWERS
from oddsmith.families._base import HeldOut, View

MOST_ROWS = 50_000
_MOST_SCORES = 16_000_000
_WIDEST = 200
"""The columns of a wider block share one weight a view."""
_FOLDS = 5
_WORST = -1e3
"""No held-out score counts as worse than this, relative to the row's best class."""


@saved("weighted_view")
@dataclass(frozen=True, eq=False)
class WeightedView:
    block: int
    view: View
    weights: Floats
    """(terms, ways of scaling with length)."""


@saved("tuned_layer")
@dataclass(frozen=True, eq=False)
class TunedLayer:
    views: tuple[WeightedView, ...]
    offsets: Floats
    n_rows: float
    """The weight of the rows that had been counted when it was tuned."""

    def check(self, counts: ClassCounts) -> None:
        require(self.offsets.shape == counts.class_weights.shape and np.isfinite(self.offsets).all(), "bad offsets")
        for weighted in self.views:
            require(0 <= weighted.block < len(counts.statistics), "a view has no statistics")
            statistics, weights = counts.statistics[weighted.block], weighted.weights
            require(weighted.view._suits(statistics), "a view does not suit its statistics")
            fits = weights.shape == weighted.view._estimate(statistics).weight_shape
            require(fits and ((weights >= 0) & (weights < 1e100)).all(), "a view's weights are wrong")


@dataclass(frozen=True)
class _Candidate:
    block: int
    view: View
    shape: tuple[int, int]
    siblings: int
    """How many views of the same block there are."""

    @property
    def is_wide(self) -> bool:
        return self.shape[0] > _WIDEST

    @property
    def n_terms(self) -> int:
        return 1 if self.is_wide else self.shape[0]


def tune(counts: ClassCounts, batches: Sequence[Any], membership: Membership, rng: np.random.Generator) -> TunedLayer:
    """Fit the layer on a bounded sample of the rows that were counted."""
    candidates = []
    for b, (block, statistics) in enumerate(zip(counts.product.blocks, counts.statistics, strict=True)):
        views = block.family._views(statistics)
        candidates += [_Candidate(b, view, view._estimate(statistics).weight_shape, len(views)) for view in views]
    borders = np.cumsum([0, *(c.n_terms * c.shape[1] for c in candidates)])
    size = min(MOST_ROWS, max(200, _MOST_SCORES // (membership.n_groups * borders[-1])))
    rows = np.arange(len(membership)) if len(membership) <= size else np.sort(rng.choice(len(membership), size, False))
    sample = membership[rows]
    scores, means, precisions = np.empty((sample.n_groups, len(rows), borders[-1])), [], []
    held_out = _held_out(counts, candidates, batches, membership, rows, rng)
    crowding = 1 + (10 * borders[-1] / sample.weights.sum()) ** 2
    for candidate, first, held in zip(candidates, borders, held_out, strict=False):
        best = held.scores.max(axis=2, keepdims=True)
        relative = np.subtract(held.scores, best, out=np.zeros_like(held.scores), where=best > -np.inf)
        relative = np.where(np.isinf(relative), _WORST, np.maximum(relative, -1e12)).transpose(2, 0, 1)
        for power in LENGTH_POWERS[: candidate.shape[1]]:
            lengths = np.zeros((len(rows), candidate.n_terms)) if held.lengths is None else held.lengths
            scores[:, :, first : first + candidate.n_terms] = relative * (1 + lengths) ** -power
            typical = (1 + np.average(lengths.mean(axis=1), weights=sample.weights)) ** power
            mean, precision = _prior(candidate, typical, crowding)
            means.append(mean)
            precisions.append(precision)
            first += candidate.n_terms
    base = np.log(counts.class_weights / counts.class_weights.sum())
    problem = Stacking(scores, sample.labels, sample.weights, base, np.concatenate(means), block_diag(*precisions))
    weights, offsets = problem.solve()
    weighted = (
        WeightedView(c.block, c.view, np.broadcast_to(part.reshape(c.shape[1], -1).T, c.shape).copy())
        for c, part in zip(candidates, np.split(weights, borders[1:-1]), strict=True)
    )
    return TunedLayer(tuple(weighted), offsets, float(counts.class_weights.sum()))


def _prior(candidate: _Candidate, typical: float, crowding: float) -> tuple[Floats, Floats]:
    """Return the mean and precision of the prior on one view's weights.

    All the views of a column together are expected to weigh a half. A view's columns are drawn towards their common
    weight, the more so the fewer rows there are for each weight: a noise column that was lucky must not stand out.
    """
    n, shared = candidate.n_terms, candidate.siblings * candidate.shape[1]
    average = np.full((n, n), 1 / n)
    precision = 3.0 * crowding * (np.eye(n) - average) + 2.0 * average / n
    return np.full(n, 0.5 * typical / shared), precision * shared / typical**2


def _held_out(
    counts: ClassCounts,
    candidates: Sequence[_Candidate],
    batches: Sequence[Any],
    membership: Membership,
    rows: Indices,
    rng: np.random.Generator,
) -> list[HeldOut]:
    """Return each candidate's scores of the sampled rows."""
    everything = len(rows) == len(membership)
    wide = {
        b: _cross_fitted(counts, b, batches[b], membership, rows, rng)
        for b in {c.block for c in candidates if c.is_wide}
    }
    aligned = [
        s.align(batch if everything else batch[rows]) for s, batch in zip(counts.statistics, batches, strict=True)
    ]
    sample = membership[rows]

    def score(candidate: _Candidate, part: slice) -> HeldOut:
        return candidate.view._leave_one_out(
            counts.statistics[candidate.block], aligned[candidate.block][part], sample[part]
        )

    jobs = [
        []
        if c.is_wide
        else [partial(score, c, part) for part in blocks(len(rows), (1 << 19) // (c.n_terms * sample.n_groups))]
        for c in candidates
    ]
    done = iter(map_ordered(lambda job: job(), [job for some in jobs for job in some]))
    return [
        wide[c.block].pop(0) if c.is_wide else _joined([next(done) for _ in some])
        for c, some in zip(candidates, jobs, strict=True)
    ]


def _joined(parts: Sequence[HeldOut]) -> HeldOut:
    lengths = [part.lengths for part in parts if part.lengths is not None]
    return HeldOut(np.concatenate([part.scores for part in parts]), np.concatenate(lengths) if lengths else None)


def _cross_fitted(
    counts: ClassCounts, block: int, batch: Any, membership: Membership, rows: Indices, rng: np.random.Generator
) -> list[HeldOut]:
    """Score a wide block by folds, which unlike leave-one-out costs nothing for the zeros of a sparse matrix."""
    family, totals = counts.product.blocks[block].family, []
    for fold in np.array_split(rng.permutation(len(rows)), min(_FOLDS, len(rows))):
        weights = membership.weights.copy()
        weights[rows[fold]] -= membership.left_out[rows[fold]]
        statistics = family._summarize(batch, Membership.hard(membership.labels, weights, membership.n_groups))
        held = statistics.align(batch[rows[fold]])
        for v, view in enumerate(family._views(statistics)):
            if v == len(totals):
                totals.append(np.zeros((len(rows), 1, membership.n_groups)))
            scores = np.zeros((len(fold), membership.n_groups))
            view._estimate(statistics).add_log_density(held, scores)
            totals[v][fold, 0] = scores
    return [HeldOut(total) for total in totals]
