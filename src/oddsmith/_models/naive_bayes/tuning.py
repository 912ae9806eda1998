"""Fitting the tuned layer, by stacking on held-out scores.

A penalised multinomial regression on the scores of each view of each column learns how far each column can be trusted
on new rows, and how much the columns repeat one another.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from oddsmith._algorithms.stacking import Stacking, StackingSolution
from oddsmith._base.arrays import Flags, Floats
from oddsmith._base.threads import blocks, map_ordered
from oddsmith._models.classification.folds import design_effect
from oddsmith._models.classification.monotone import Monotone
from oddsmith._models.classification.reference import HeldOutScores
from oddsmith._models.naive_bayes.counts import ClassCounts, LabelledBatches
from oddsmith._models.naive_bayes.held_out import (
    CandidateView,
    FoldScoring,
    LeaveOneOutScoring,
    candidate_views,
    constrain,
    held_out_scoring,
)
from oddsmith._models.naive_bayes.pairs import PairSearch, pairable_columns
from oddsmith._models.naive_bayes.tuned_layer import TunedLayer, WeightedView, blank_texts, cell_exposure, term_exposure
from oddsmith._statistics.moments import ratio
from oddsmith.families._base import HeldOut
from oddsmith.families._density import log
from oddsmith.scoring._text_terms import LENGTH_POWERS, length_scales

MOST_ROWS = 50_000
_MOST_SCORES = 16_000_000
_FEWEST_ROWS = 30
_PAIR_ROUNDS = 3
_CORRECTION_PRECISION = 4.0
_OFFSET_ROWS = 20.0
"""The offsets are held to 0 as by this many rows, spread over the classes. With a tenth of that, a view that only
shifts the common value keeps its weight beside an offset that undoes it, and the two part at a rare value."""
_IMPOSSIBLE_SCORE = -1e3
"""What an impossible class scores, relative to the row's best."""
_SHORT_SHARE = 0.04999
"""The weights say little of texts that are shorter than all but this share of the sample's."""


def tune(
    counts: ClassCounts,
    rows: LabelledBatches,
    rng: np.random.Generator,
    *,
    counted: Flags | bool,
    predictive: bool,
    search: bool,
    monotone: Monotone | None,
    recount: Callable[[ClassCounts], ClassCounts] | None = None,
) -> tuple[ClassCounts, TunedLayer]:
    """Fit the layer on a bounded sample of the rows, and return it with the counts.

    `counted` says which rows are in the counts. With `search` pairs are added, counted from these rows: unless those
    are all there are, `recount` must count them again from all.
    """
    candidates = candidate_views(counts)
    borders = np.cumsum([0, *(c.n_weights for c in candidates)])
    most = min(MOST_ROWS, max(200, _MOST_SCORES // (rows.membership.n_groups * borders[-1])))
    scoring = held_out_scoring(counts, rows, counted, most, predictive, rng)
    sample = scoring.rows
    held_out = scoring.view_scores(candidates, rng)
    if monotone is not None:
        constrain(held_out, candidates, scoring, monotone, rng)
    shortest = [_shortest(held.lengths, sample.membership.weights) for held in held_out]
    problem = _stacking_problem(counts, candidates, held_out, shortest, sample)
    solution = _with_corrections(problem, scoring.pair_scores(counts)).solve()
    is_recounted = False
    if search:
        strengths = _strengths(counts, candidates, problem, solution)
        counts, solution = _add_pairs(counts, rows, scoring, problem, solution, strengths)
        if recount and counts.pairs:
            counts = recount(counts)
            is_recounted = True

    shares = _offset_shares(_strengths(counts, candidates, problem, solution))
    exposure = _exposure(counts, candidates, held_out, shortest, sample, shares)
    blanks = blank_texts(sample.frame, counts.product.schema, sample.membership)
    if is_recounted or blanks or not np.allclose(exposure, 1.0):
        corrections = [*scoring.pair_scores(counts), *(scores for _, scores in blanks)]
        start = replace(solution, weights=np.append(solution.weights, np.zeros(len(blanks))))
        solution = _with_corrections(replace(problem, exposure=exposure), corrections).solve(start)

    *parts, pair_weights, blank_weights = np.split(solution.weights, [*borders[1:], borders[-1] + len(counts.pairs)])
    views = tuple(
        WeightedView(c.block, c.view, np.broadcast_to(part.reshape(c.shape[1], -1).T, c.shape).copy(), lengths)
        for c, part, lengths in zip(candidates, parts, shortest, strict=True)
    )
    provisional = bool(counts.n_rows < _FEWEST_ROWS or np.count_nonzero(counts.class_weights) < 2)
    kept = tuple(blank.weighted(weight) for (blank, _), weight in zip(blanks, blank_weights, strict=True) if weight)
    scores = HeldOutScores.of(solution.probabilities, sample.membership.weights)
    layer = TunedLayer(
        views,
        pair_weights,
        solution.offsets,
        counts.n_rows,
        provisional,
        offset_shares=shares,
        blanks=kept,
        held_out=scores,
    )
    return counts, layer


def _add_pairs(
    counts: ClassCounts,
    rows: LabelledBatches,
    scoring: LeaveOneOutScoring | FoldScoring,
    problem: Stacking,
    solution: StackingSolution,
    strengths: Sequence[Floats],
) -> tuple[ClassCounts, StackingSolution]:
    """Add a few pairs of columns a round, while they lower the held-out loss by more than chance would."""
    schema = counts.product.schema
    by_column = np.zeros(len(schema.names))
    for block, own in zip(counts.product.blocks, strengths, strict=True):
        by_column[block.columns] += own
    pairable = pairable_columns(counts.product, counts.statistics, counts.n_rows)
    eligible = {j: cuts for j, cuts in pairable.items() if j not in counts.constant}
    search = PairSearch(schema, eligible, scoring.rows.frame, scoring.rows.membership, by_column)
    for _ in range(_PAIR_ROUNDS):
        if not (pairs := search.next_pairs(solution.probabilities)):
            break
        wider = counts.with_pairs(pairs, rows.frame, rows.membership)
        start = replace(solution, weights=np.append(solution.weights, np.zeros(len(pairs))))
        tried = _with_corrections(problem, scoring.pair_scores(wider)).solve(start)
        if tried.loss > solution.loss - search.threshold:
            break
        view_weights, pair_weights = np.split(tried.weights, [len(problem.prior_mean)])
        used = pair_weights > 0
        counts = wider.keeping_pairs(np.flatnonzero(used).tolist())
        solution = replace(tried, weights=np.append(view_weights, pair_weights[used]))
    return counts, solution


def _shortest(lengths: Floats | None, weights: Floats) -> Floats | None:
    """Return, for each kind of term, how many a short text has. Rows with none at all are no texts."""
    if lengths is None:
        return None
    is_text = lengths.any(axis=1)
    if not is_text.any():
        return np.zeros(lengths.shape[1])
    order = np.argsort(lengths[is_text], axis=0)
    running = weights[is_text][order].cumsum(axis=0)
    kinds = np.arange(lengths.shape[1])
    return lengths[is_text][order[(running < _SHORT_SHARE * running[-1]).sum(axis=0), kinds], kinds]


def _stacking_problem(
    counts: ClassCounts,
    candidates: Sequence[CandidateView],
    held_out: Sequence[HeldOut],
    shortest: Sequence[Floats | None],
    sample: LabelledBatches,
) -> Stacking:
    """Return the regression of the labels on the views' held-out scores, with its Gaussian prior."""
    rows = sample.membership
    width = sum(c.n_weights for c in candidates)
    scores = np.empty((rows.n_groups, len(rows), width))
    priors = []
    first = 0
    for candidate, held, least in zip(candidates, held_out, shortest, strict=True):
        lengths = np.zeros((len(rows), 1)) if held.lengths is None else held.lengths
        scales = None if held.lengths is None else length_scales(lengths, 0.0 if least is None else least)
        own = scores[:, :, first : first + candidate.n_weights]
        size = (1 << 16) // (candidate.n_terms * rows.n_groups)
        map_ordered(partial(_fill_relative, own, held.scores, scales), blocks(len(rows), size))
        for power in LENGTH_POWERS[: candidate.shape[1]]:
            priors.append((candidate, (1 + np.average(lengths.mean(axis=1), weights=rows.weights)) ** power))
        first += candidate.n_weights
    base = log(counts.class_weights / counts.n_rows)
    mean = np.concatenate([_prior_mean(*prior) for prior in priors])
    weights = rows.weights / _design_effect(sample, base, (scores @ mean).T) if sample.structure else rows.weights
    shrinkage = 1 + (10 * width / weights.sum()) ** 2
    precision = block_diag(*(_prior_precision(*prior, shrinkage) for prior in priors))
    offset_precision = max(1.0, _OFFSET_ROWS / rows.n_groups)
    return Stacking(scores, rows.labels, weights, base, mean, precision, offset_precision=offset_precision)


def _fill_relative(out: Floats, scores: Floats, scales: Floats | None, rows: slice) -> None:
    """Write (n, terms, K) scores, less each term's best, into (K, n, weights) `out`: once for each way of scaling."""
    relative = scores[rows].transpose(2, 0, 1).copy()
    best = relative.max(axis=0)
    with np.errstate(invalid="ignore"):
        relative -= best
    if not relative.min(initial=0.0) >= -1e12:
        relative = np.where(np.isinf(relative), _IMPOSSIBLE_SCORE, np.maximum(relative, -1e12))
        relative[:, ~(best > -np.inf)] = 0.0
    n_terms = relative.shape[2]
    for p in range(out.shape[2] // n_terms):
        out[:, rows, p * n_terms : (p + 1) * n_terms] = relative if scales is None else relative * scales[rows, :, p]


def _design_effect(sample: LabelledBatches, base: Floats, evidence: Floats) -> float:
    """Return the design effect of the groups or periods on a weight for the rows' (n, K) evidence."""
    rows = sample.membership
    expected = (softmax(base + evidence, axis=1) * evidence).sum(axis=1)
    slopes = rows.weights * (evidence[np.arange(len(rows)), rows.labels] - expected)
    return design_effect(slopes - slopes.mean(), sample.structure.units(len(rows)))


def _prior_mean(candidate: CandidateView, typical: float) -> Floats:
    """All the views of a column together are expected to weigh a half, at the `typical` scale of a text's length."""
    return np.full(candidate.n_terms, 0.5 * typical / (candidate.siblings * candidate.shape[1]))


def _prior_precision(candidate: CandidateView, typical: float, shrinkage: float) -> Floats:
    """A view's columns are drawn towards their common weight, the more so the fewer rows there are for each weight.

    A noise column that was lucky must not stand out.
    """
    n = candidate.n_terms
    shared = candidate.siblings * candidate.shape[1]
    average = np.full((n, n), 1 / n)
    return (3.0 * shrinkage * (np.eye(n) - average) + 2.0 * average / n) * shared / typical**2


def _with_corrections(problem: Stacking, scores: Sequence[Floats]) -> Stacking:
    """Add (n, K) scores, such as those of pairs, whose weights are expected to be 0."""
    if not scores:
        return problem
    n_groups, n_rows, width = problem.scores.shape
    joined = np.empty((n_groups, n_rows, width + len(scores)))

    def fill(rows: slice) -> None:
        joined[:, rows, :width] = problem.scores[:, rows]
        joined[:, rows, width:] = np.array([each[rows] for each in scores]).T

    map_ordered(fill, blocks(n_rows, (1 << 20) // (n_groups * joined.shape[2])))
    return replace(
        problem,
        scores=joined,
        prior_mean=np.append(problem.prior_mean, np.zeros(len(scores))),
        prior_precision=block_diag(problem.prior_precision, _CORRECTION_PRECISION * np.eye(len(scores))),
    )


def _strengths(
    counts: ClassCounts, candidates: Sequence[CandidateView], problem: Stacking, solution: StackingSolution
) -> list[Floats]:
    """Return how much each column of each block moves the scores. Columns that share a weight share this too."""
    strengths = [np.zeros(len(block.columns)) for block in counts.product.blocks]
    first = 0
    gaps = -problem.row_weights @ problem.scores.mean(axis=0) / problem.row_weights.sum()
    sizes = gaps * solution.weights[: len(gaps)]
    for candidate in candidates:
        own = sizes[first : first + candidate.n_weights]
        total = strengths[candidate.block]
        is_by_column = candidate.shape == (len(total), 1) == (len(own), 1)
        total += own if is_by_column else own.sum() / len(total)
        first += len(own)
    return strengths


def _offset_shares(strengths: Sequence[Floats]) -> tuple[Floats, ...]:
    total = np.sum([sizes.sum() for sizes in strengths])
    return tuple(ratio(np.maximum(sizes, 0.0), total) for sizes in strengths)


def _exposure(
    counts: ClassCounts,
    candidates: Sequence[CandidateView],
    held_out: Sequence[HeldOut],
    shortest: Sequence[Floats | None],
    sample: LabelledBatches,
    shares: Sequence[Floats],
) -> Floats:
    """Return how much of the offsets each row gets. A block's first view says how long its texts are."""
    exposure = np.zeros(len(sample.membership))
    for block, own in enumerate(shares):
        first = [candidate.block for candidate in candidates].index(block)
        lengths = held_out[first].lengths
        least = shortest[first]
        if lengths is None or least is None:
            exposure += cell_exposure(counts.statistics[block].align(sample.batches[block]), own)
        else:
            exposure += own.sum() * term_exposure(lengths.sum(axis=1), least.sum())
    return exposure
