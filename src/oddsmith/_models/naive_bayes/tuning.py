"""Fitting the tuned layer.

It is fitted on scores that left each row out, so it learns how far each column can be trusted on new rows, and how
much the columns repeat one another.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from oddsmith._algorithms.stacking import Stacking
from oddsmith._arrays import Flags, Floats
from oddsmith._models.naive_bayes.counts import ClassCounts
from oddsmith._models.naive_bayes.held_out import Candidate, Sample
from oddsmith._models.naive_bayes.layer import TunedLayer, WeightedView
from oddsmith._statistics.membership import Membership
from oddsmith.families._bag import LENGTH_POWERS
from oddsmith.families._density import log

MOST_ROWS = 50_000
_MOST_SCORES = 16_000_000
_FEWEST_ROWS = 30
_WORST = -1e3
"""No held-out score counts as worse than this, relative to the row's best class."""


def tune(
    counts: ClassCounts,
    batches: Sequence[Any],
    membership: Membership,
    counted: Flags | bool,
    predictive: bool,
    rng: np.random.Generator,
) -> TunedLayer:
    """Fit the layer on a bounded sample of labelled rows. `counted` says which of them are in the counts."""
    candidates = []
    for b, (block, statistics) in enumerate(zip(counts.product.blocks, counts.statistics, strict=True)):
        views = block.family._views(statistics)
        candidates += [Candidate(b, view, view._estimate(statistics).weight_shape, len(views)) for view in views]
    borders = np.cumsum([0, *(c.n_terms * c.shape[1] for c in candidates)])
    size = min(MOST_ROWS, max(200, _MOST_SCORES // (membership.n_groups * borders[-1])))
    rows = np.arange(len(membership)) if len(membership) <= size else np.sort(rng.choice(len(membership), size, False))
    sample = membership[rows]
    scores, means, precisions = np.empty((sample.n_groups, len(rows), borders[-1])), [], []
    inside = Membership.hard(membership.labels, membership.weights * counted, sample.n_groups)[rows]
    chosen = batches if len(rows) == len(membership) else [batch[rows] for batch in batches]
    held_out = Sample(counts, chosen, inside, predictive).scores(candidates, rng)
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
    base = log(counts.class_weights / counts.n_rows)
    problem = Stacking(scores, sample.labels, sample.weights, base, np.concatenate(means), block_diag(*precisions))
    weights, offsets = problem.solve()
    weighted = (
        WeightedView(c.block, c.view, np.broadcast_to(part.reshape(c.shape[1], -1).T, c.shape).copy())
        for c, part in zip(candidates, np.split(weights, borders[1:-1]), strict=True)
    )
    provisional = bool(counts.n_rows < _FEWEST_ROWS or np.count_nonzero(counts.class_weights) < 2)
    return TunedLayer(tuple(weighted), offsets, counts.n_rows, provisional)


def _prior(candidate: Candidate, typical: float, crowding: float) -> tuple[Floats, Floats]:
    """Return the mean and precision of the prior on one view's weights.

    All the views of a column together are expected to weigh a half. A view's columns are drawn towards their common
    weight, the more so the fewer rows there are for each weight: a noise column that was lucky must not stand out.
    """
    n, shared = candidate.n_terms, candidate.siblings * candidate.shape[1]
    average = np.full((n, n), 1 / n)
    precision = 3.0 * crowding * (np.eye(n) - average) + 2.0 * average / n
    return np.full(n, 0.5 * typical / shared), precision * shared / typical**2
