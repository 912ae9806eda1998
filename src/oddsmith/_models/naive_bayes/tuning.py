"""Fitting the tuned layer.

It is fitted on scores that left each row out, so it learns how far each column can be trusted on new rows, and how
much the columns repeat one another.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from oddsmith._algorithms.stacking import Stacking
from oddsmith._arrays import Flags, Floats, Indices
from oddsmith._data.frames import Frame
from oddsmith._models.naive_bayes.counts import ClassCounts
from oddsmith._models.naive_bayes.held_out import Candidate, Sample
from oddsmith._models.naive_bayes.layer import TunedLayer, WeightedView
from oddsmith._models.naive_bayes.pair_search import PairSearch
from oddsmith._models.naive_bayes.pairs import PairScorer, read_pairs
from oddsmith._statistics.membership import Membership
from oddsmith.families._bag import LENGTH_POWERS
from oddsmith.families._base import HeldOut
from oddsmith.families._density import log

MOST_ROWS = 50_000
_MOST_SCORES = 16_000_000
_FEWEST_ROWS = 30
_PAIR_ROUNDS = 3
_PAIR_PRECISION = 4.0
_WORST = -1e3
"""What an impossible class scores, relative to the row's best."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Labelled rows, as an aligned frame and as each block's batch."""

    frame: Frame
    batches: Sequence[Any]
    membership: Membership

    def __getitem__(self, rows: Indices) -> "Rows":
        return Rows(self.frame.take(rows), [batch[rows] for batch in self.batches], self.membership[rows])


def tune(
    counts: ClassCounts,
    rows: Rows,
    rng: np.random.Generator,
    *,
    counted: Flags | bool,
    predictive: bool,
    search: bool,
    recount: Callable[[ClassCounts], ClassCounts] | None = None,
) -> tuple[ClassCounts, TunedLayer]:
    """Fit the layer on a bounded sample of the rows, and return it with the counts.

    `counted` says which rows are in the counts. With `search` pairs are added, counted from these rows: unless those
    are all there are, `recount` must count them again from all.
    """
    candidates = []
    for b, (block, statistics) in enumerate(zip(counts.product.blocks, counts.statistics, strict=True)):
        views = block.family._views(statistics)
        candidates += [Candidate(b, view, view._estimate(statistics).weight_shape, len(views)) for view in views]
    borders = np.cumsum([0, *(c.n_terms * c.shape[1] for c in candidates)])
    n_rows, n_groups = len(rows.membership), rows.membership.n_groups
    size = min(MOST_ROWS, max(200, _MOST_SCORES // (n_groups * borders[-1])))
    chosen = np.arange(n_rows) if n_rows <= size else np.sort(rng.choice(n_rows, size, replace=False))
    sample = rows if n_rows <= size else rows[chosen]
    inside = Membership.hard(rows.membership.labels, rows.membership.weights * counted, n_groups)[chosen]
    held_out = Sample(counts, sample.batches, inside, predictive).scores(candidates, rng)
    plain = _problem(counts, candidates, held_out, sample.membership)
    solution = _with_pairs(plain, counts, sample.frame, inside).solve()
    if search:
        strengths = _strengths(counts, candidates, plain.scores, solution.weights)
        finder = PairSearch(counts, sample.frame, sample.membership, strengths)
        for _ in range(_PAIR_ROUNDS):
            if not (pairs := finder.next_pairs(solution.probabilities)):
                break
            wider = counts.with_pairs(pairs, rows.frame, rows.membership)
            start = replace(solution, weights=np.append(solution.weights, np.zeros(len(pairs))))
            tried = _with_pairs(plain, wider, sample.frame, inside).solve(start)
            if tried.loss > solution.loss - finder.threshold:
                break
            used = tried.weights[borders[-1] :] > 0
            counts = wider.keeping_pairs(np.flatnonzero(used).tolist())
            solution = replace(
                tried, weights=np.append(tried.weights[: borders[-1]], tried.weights[borders[-1] :][used])
            )
        if recount and counts.pairs:
            counts = recount(counts)
            solution = _with_pairs(plain, counts, sample.frame, inside).solve(solution)
    *parts, pair_weights = np.split(solution.weights, borders[1:])
    weighted = (
        WeightedView(c.block, c.view, np.broadcast_to(part.reshape(c.shape[1], -1).T, c.shape).copy())
        for c, part in zip(candidates, parts, strict=True)
    )
    provisional = bool(counts.n_rows < _FEWEST_ROWS or np.count_nonzero(counts.class_weights) < 2)
    return counts, TunedLayer(tuple(weighted), pair_weights, solution.offsets, counts.n_rows, provisional)


def _problem(
    counts: ClassCounts, candidates: Sequence[Candidate], held_out: Sequence[HeldOut], rows: Membership
) -> Stacking:
    width = sum(c.n_terms * c.shape[1] for c in candidates)
    scores, means, precisions, first = np.empty((rows.n_groups, len(rows), width)), [], [], 0
    crowding = 1 + (10 * width / rows.weights.sum()) ** 2
    for candidate, held in zip(candidates, held_out, strict=True):
        by_class = np.ascontiguousarray(held.scores.transpose(2, 0, 1))
        best = by_class.max(axis=0)
        relative = np.subtract(by_class, best, out=np.zeros_like(by_class), where=best > -np.inf)
        relative = np.where(np.isinf(relative), _WORST, np.maximum(relative, -1e12))
        lengths = np.zeros((len(rows), 1)) if held.lengths is None else held.lengths
        for power in LENGTH_POWERS[: candidate.shape[1]]:
            scores[:, :, first : first + candidate.n_terms] = relative * (1 + lengths) ** -power
            typical = (1 + np.average(lengths.mean(axis=1), weights=rows.weights)) ** power
            mean, precision = _prior(candidate, typical, crowding)
            means.append(mean)
            precisions.append(precision)
            first += candidate.n_terms
    base = log(counts.class_weights / counts.n_rows)
    return Stacking(scores, rows.labels, rows.weights, base, np.concatenate(means), block_diag(*precisions))


def _prior(candidate: Candidate, typical: float, crowding: float) -> tuple[Floats, Floats]:
    """Return the mean and precision of the prior on one view's weights.

    All the views of a column together are expected to weigh a half. A view's columns are drawn towards their common
    weight, the more so the fewer rows there are for each weight: a noise column that was lucky must not stand out.
    """
    n, shared = candidate.n_terms, candidate.siblings * candidate.shape[1]
    average = np.full((n, n), 1 / n)
    precision = 3.0 * crowding * (np.eye(n) - average) + 2.0 * average / n
    return np.full(n, 0.5 * typical / shared), precision * shared / typical**2


def _with_pairs(problem: Stacking, counts: ClassCounts, frame: Frame, inside: Membership) -> Stacking:
    if not counts.pairs:
        return problem
    scores = [
        PairScorer(counted).leave_one_out(counted.align(levels), inside).T[:, :, None]
        for levels, counted in zip(
            read_pairs(counts.pairs, frame, counts.product.schema), counts.pair_counts, strict=True
        )
    ]
    return replace(
        problem,
        scores=np.concatenate([problem.scores, *scores], axis=2),
        prior_mean=np.append(problem.prior_mean, np.zeros(len(scores))),
        prior_precision=block_diag(problem.prior_precision, _PAIR_PRECISION * np.eye(len(scores))),
    )


def _strengths(counts: ClassCounts, candidates: Sequence[Candidate], scores: Floats, weights: Floats) -> Floats:
    """Return how much each column that has weights of its own moves the scores."""
    strengths, first = np.zeros(len(counts.product.schema.names)), 0
    sizes = -scores.mean(axis=(0, 1)) * weights[: scores.shape[2]]
    for candidate in candidates:
        columns = counts.product.blocks[candidate.block].columns
        if candidate.n_terms == len(columns):
            strengths[columns] += sizes[first : first + len(columns)]
        first += candidate.n_terms * candidate.shape[1]
    return strengths
