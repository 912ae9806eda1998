"""Minimising the penalised log loss: preconditioned L-BFGS, after dual coordinate ascent on wide, sparse data.

The preconditioner makes the Hessian nearly the identity, so that the columns' units do not matter.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from oddsmith._algorithms.lbfgs import Minimum, Stop, minimise
from oddsmith._base.arrays import Codes, Floats
from oddsmith._base.resuming import Loop
from oddsmith._base.threads import blocks
from oddsmith._data.batches import with_values
from oddsmith._kernels.dual import sweep
from oddsmith._kernels.logistic import add_ridge
from oddsmith._kernels.softmax import normalise
from oddsmith._models.logistic.constraints import AugmentedLagrangian, WeightConstraints
from oddsmith._models.logistic.design import DesignMatrix, by_class
from oddsmith._parts.base import Parts, Whole
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.moments import ratio

_MOST_SWEEPS = 60
_FEWEST_FEATURES = 500
"""Below this, L-BFGS alone is quick enough."""
_INTERCEPT_SHARE = 0.05
"""The intercept's variance within one sweep, as a share of that of a row's score."""
_MOST_WHITENED = 1000
_PANEL = 128
_FEWEST_SHARED = 100
"""With fewer dense features, whitening costs less than the iterations that a borrowed whitening would add."""
_GRAM_PASSES = 30
"""Whitening may cost as much as this many evaluations of the loss."""
_ROWS_A_FEATURE = 500
"""Of the sample from which the Hessian is estimated."""
_SAMPLE_ITERATIONS = 20
_JITTER = 1e-9
_LOOSE_TOLERANCE = 0.01


class ProblemSize(NamedTuple):
    """What the solver needs to know of the rows to plan its work."""

    n_dense: int
    n_entries: int
    gram_work: float
    heaviest: float
    """The largest weight of a row."""
    n_rows: int
    class_weights: Floats

    @classmethod
    def merged(cls, parts: Sequence["ProblemSize"]) -> "ProblemSize":
        n_dense, n_entries, work, heaviest, n_rows, class_weights = zip(*parts, strict=True)
        return cls(n_dense[0], sum(n_entries), sum(work), max(heaviest), sum(n_rows), added(class_weights))


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """One part of the data."""

    design: DesignMatrix
    labels: Codes
    weights: Floats
    """0 for the rows that are held out."""

    def size(self, n_classes: int) -> ProblemSize:
        design = self.design
        totals = np.bincount(self.labels, self.weights, n_classes).astype(np.float64)
        heaviest = float(self.weights.max())
        return ProblemSize(design.n_dense, design.n_entries, design.gram_work(), heaviest, design.n_rows, totals)

    def loss(self, weights: Floats) -> tuple[float, Floats]:
        return self.design.loss(weights, self.labels, self.weights)

    def probabilities(self, weights: Floats, n_classes: int) -> Floats:
        out = by_class(self.design.scores(weights), n_classes)
        normalise(out, True, np.empty(len(out)))
        return out

    def documents(self, n_classes: int, n_terms: int) -> Floats:
        """Return the (K, terms) weight of each class's rows that have each term. The terms are the last features."""
        sparse = self.design.sparse
        classes = Membership.hard(self.labels, self.weights, n_classes).by_group()
        return (classes @ with_values(sparse, np.ones(sparse.nnz)))[:, sparse.shape[1] - n_terms :].toarray()


def added(arrays: Sequence[Floats]) -> Floats:
    """Unlike `np.sum`, this stacks no copy of them all."""
    return reduce(np.add, arrays)


def _added_losses(parts: Sequence[tuple[float, Floats]]) -> tuple[float, Floats]:
    return sum(loss for loss, _ in parts), added([gradient for _, gradient in parts])


@dataclass(frozen=True, eq=False)
class LogisticProblem:
    """The weighted log loss, plus l1 * |w / s| + l2 * (w / s)^2 summed over weights w with prior scales s."""

    parts: Parts[EncodedRows]
    size: ProblemSize
    prior_scales: Floats
    """(D,) the relative prior standard deviation of each feature's weight. 0 holds the weight at 0."""
    l1: float
    l2: float
    constraints: WeightConstraints | None = None

    @classmethod
    def of(
        cls,
        parts: Parts[EncodedRows],
        n_classes: int,
        prior_scales: Floats,
        l1: float,
        l2: float,
        constraints: WeightConstraints | None = None,
    ) -> "LogisticProblem":
        size = parts.reduce(partial(EncodedRows.size, n_classes=n_classes), ProblemSize.merged)
        return cls(parts, size, prior_scales, l1, l2, constraints)

    def over(self, parts: Parts[EncodedRows]) -> "LogisticProblem":
        """Return the same problem on other rows."""
        return LogisticProblem.of(parts, self.n_classes, self.prior_scales, self.l1, self.l2, self.constraints)

    @property
    def in_memory(self) -> EncodedRows | None:
        """All the rows, if they are in memory."""
        return self.parts.value if isinstance(self.parts, Whole) else None

    def loss(self, weights: Floats) -> tuple[float, Floats]:
        """One pass: return the loss without the penalty, and its gradient."""
        loss, gradient = self.parts.reduce(partial(EncodedRows.loss, weights=weights), _added_losses)
        # An array that comes from a worker may be read-only.
        return loss, np.require(gradient, requirements="W")

    def total(self, work: Callable[[EncodedRows], Floats]) -> Floats:
        """One pass: return the sum over the parts."""
        return self.parts.reduce(work, added)

    @property
    def n_classes(self) -> int:
        return len(self.size.class_weights)

    @property
    def n_coefficients(self) -> int:
        return 1 + len(self.prior_scales)

    @property
    def width(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    @cached_property
    def free(self) -> Floats:
        """(1 + D,) 1 for the coefficients that are not held at 0."""
        return np.append(1.0, self.prior_scales > 0)

    @cached_property
    def inverse_scales(self) -> Floats:
        """(1 + D,) 1 / prior scale, and 0 for the intercepts."""
        return np.append(0.0, ratio(np.ones(len(self.prior_scales)), self.prior_scales))

    @cached_property
    def l2_strengths(self) -> Floats:
        return self.l2 * self.inverse_scales**2

    def null_weights(self) -> Floats:
        """Return the weights that predict the class frequencies."""
        totals = self.size.class_weights
        logs = np.log(np.maximum(totals / totals.sum(), 1e-30))
        weights = np.zeros((self.n_coefficients, self.width))
        weights[0] = logs[1] - logs[0] if self.n_classes == 2 else logs - logs.mean()
        return weights


@dataclass(frozen=True, eq=False)
class LogisticSolution:
    weights: Floats
    history: Floats
    """The objective at the start and after each iteration of L-BFGS."""
    stop: Stop
    n_iter: int
    dual_start: Floats | None = None
    """From dual ascent, (n, K) residuals divided by l2: the warm start for a weaker penalty."""
    multipliers: Floats | None = None
    """(m, K - 1) the Lagrange multipliers of the constraints."""


def suits_dual_ascent(problem: LogisticProblem) -> bool:
    """On wide sparse data, ten passes of dual ascent get as far as a hundred of L-BFGS. The rows must be in memory."""
    size = problem.size
    is_wide = size.n_dense == 1 and problem.n_coefficients > max(_FEWEST_FEATURES, size.n_rows / 20)
    return is_wide and problem.l1 == 0 and problem.l2 > 0 and problem.constraints is None


def dual_ascent(
    problem: LogisticProblem, in_memory: EncodedRows, dual_start: Floats | None, tol: float, max_iter: int
) -> LogisticSolution:
    """Run dual coordinate ascent until the gradient should be within `tol`, or L-BFGS should take over.

    The intercept has no penalty, which the dual cannot express. So it gets one that is centred anew after each sweep.
    """
    design = in_memory.design
    row_weights = in_memory.weights
    first = problem.n_classes - problem.width
    rows = np.flatnonzero(row_weights)
    rng = np.random.default_rng(0)
    variances = np.append(0.0, problem.prior_scales**2 / (2 * problem.l2))
    # How far a change in a row's dual variables moves its score.
    reach = design.squares @ variances[1:]
    variances[0] = _INTERCEPT_SHARE * np.average(reach, weights=row_weights) + 1 / row_weights.sum()
    reach = row_weights * (reach + variances[0])
    indicators = np.eye(problem.n_classes)[in_memory.labels]
    weights = problem.null_weights()
    duals = indicators.copy()
    if dual_start is not None:
        duals -= dual_start * np.minimum(problem.l2, 1 / np.abs(dual_start).max(axis=1, keepdims=True).clip(1e-300))
        design.add_sparse_sums(
            np.ascontiguousarray((row_weights[:, None] * (indicators - duals))[:, first:]), weights[1:]
        )
        weights[1:] *= variances[1:, None]
    stop = Stop.ITERATIONS
    negligible = 0.0
    n_iter = 0
    loop = Loop()
    while n_iter < min(max_iter, _MOST_SWEEPS):
        order = rng.permutation(rows)
        n_iter += 1
        gaps, variance_sum = sweep(*design.by_row, order, row_weights, reach, variances, negligible, duals, weights)
        if kept := loop.resume(weights, tol, max_iter):
            duals[:], weights[:], gaps, variance_sum, n_iter, rng.bit_generator.state = kept
        is_near = gaps <= tol**2 * variance_sum
        is_last = is_near or n_iter == min(max_iter, _MOST_SWEEPS)
        loop.reached(duals, weights, gaps, variance_sum, n_iter, rng.bit_generator.state, last=is_last)
        if is_near:
            stop = Stop.GRADIENT
            break
        negligible = 1e-3 * gaps / row_weights.sum()
        weights[0] += variances[0] * (row_weights @ (indicators - duals))[first:]
    if not np.isfinite(weights).all():
        return LogisticSolution(problem.null_weights(), np.empty(0), Stop.STALLED, n_iter)
    return LogisticSolution(weights, np.empty(0), stop, n_iter, (indicators - duals) / problem.l2)


@dataclass(frozen=True, eq=False)
class Preconditioner:
    """weights = units * (whitening @ coordinates), where `whitening` acts on the first coefficients only.

    A step of 1 is then about one standard error.
    """

    units: Floats
    whitening: Floats
    """Upper triangular. Its products are taken in panels, which skip most of the zeros."""

    def whiten(self, coordinates: Floats) -> None:
        """Multiply the first coordinates by `whitening`, in place."""
        size = len(self.whitening)
        for rows in blocks(size, _PANEL):
            coordinates[rows] = self.whitening[rows, rows.start :] @ coordinates[rows.start : size]

    def whiten_gradient(self, gradient: Floats) -> None:
        """Multiply the first rows by the transpose of `whitening`, in place."""
        for rows in reversed(blocks(len(self.whitening), _PANEL)):
            gradient[rows] = self.whitening[: rows.stop, rows].T @ gradient[: rows.stop]


def _curvature(weights: Floats, n_classes: int, size: int, rows: EncodedRows) -> Floats:
    """Return the Gram matrix of the first `size` coefficients, flattened, followed by the diagonal for all of them.

    A row counts by its second derivative, averaged over the directions in which its scores matter.
    """
    p = rows.probabilities(weights, n_classes)
    design = rows.design
    curvatures = rows.weights * np.maximum((p * (1 - p)).sum(axis=1) / max(2, n_classes - 1), 1e-16)
    gram = design.gram(curvatures, dense_only=size < design.n_coefficients) if size else np.empty((0, 0))
    return np.append(gram, gram.diagonal() if size == design.n_coefficients else design.diagonal(curvatures))


def _sampled(problem: LogisticProblem) -> LogisticProblem:
    """Return a share of the rows that has about their curvature, if many are in memory and no feature is rare."""
    stride = problem.size.n_rows // (_ROWS_A_FEATURE * problem.n_coefficients)
    in_memory = problem.in_memory
    if in_memory is None or in_memory.design.sparse.nnz or stride < 2:
        return problem
    design = in_memory.design
    # The golden ratio spreads a sample evenly, and falls in step with no period in the rows.
    rows = np.sort(np.arange(design.n_rows // stride) * 0.6180339887498949 % 1 * design.n_rows).astype(np.int64)
    part = design.take(rows)
    row_weights = in_memory.weights[rows]
    varies = np.ptp(part.dense[np.flatnonzero(row_weights)], axis=0) > 0 if row_weights.any() else False
    if not np.all(varies | (problem.prior_scales[: design.n_dense - 1] == 0)):
        return problem
    return problem.over(Whole(EncodedRows(part, in_memory.labels[rows], row_weights * stride)))


def _triangular_inverse(upper: Floats) -> Floats:
    """Invert by halves, since SciPy's LAPACK holds the GIL, and would keep the other folds waiting."""
    if len(upper) <= _PANEL:
        return np.asarray(lapack.dtrtri(upper)[0])
    half = len(upper) // 2
    first = _triangular_inverse(upper[:half, :half])
    second = _triangular_inverse(upper[half:, half:])
    return np.block([[first, -first @ upper[:half, half:] @ second], [np.zeros((len(second), half)), second]])


def _preconditioner(problem: LogisticProblem, weights: Floats) -> Preconditioner:
    problem_size = problem.size
    n_coefficients = problem.n_coefficients
    pass_work = max(problem_size.n_entries * problem.width, 1e5)
    is_cheap = problem_size.gram_work + n_coefficients**3 / 20 < _GRAM_PASSES * pass_work
    size = n_coefficients if is_cheap and n_coefficients <= _MOST_WHITENED else problem_size.n_dense
    # Whitening would spoil the corners at 0 that make an L1 fit sparse.
    size = 0 if problem.l1 or size > _MOST_WHITENED else size
    flat, diagonal = np.split(problem.total(partial(_curvature, weights, problem.n_classes, size)), [size**2])
    gram = flat.reshape(size, size)
    units = ratio(problem.free, np.sqrt(diagonal + 2 * problem.l2_strengths))
    if len(gram):
        gram = gram * units[:size] * units[:size, None]
        np.fill_diagonal(gram, 1 + _JITTER)
        try:
            gram = _triangular_inverse(np.asarray(np.linalg.cholesky(gram).T, np.float64))
        except np.linalg.LinAlgError:
            gram = np.eye(size)
    return Preconditioner(units, gram)


def costly_preconditioner(problem: LogisticProblem, weights: Floats) -> Preconditioner | None:
    """Return the preconditioner, if it costs so much that problems on nearly the same rows had better share it."""
    return _preconditioner(_sampled(problem), weights) if problem.size.n_dense >= _FEWEST_SHARED else None


def variances(problem: LogisticProblem, weights: Floats) -> Floats:
    """Return roughly the posterior variance of each feature's weights."""
    preconditioner = _preconditioner(_sampled(problem), weights)
    sizes = preconditioner.units**2
    sizes[: len(preconditioner.whitening)] *= np.square(preconditioner.whitening).sum(axis=1)
    return sizes


def _descend(
    problem: LogisticProblem,
    preconditioner: Preconditioner,
    lagrangian: AugmentedLagrangian | None,
    weights: Floats,
    tol: float,
    max_iter: int,
) -> tuple[Floats, Minimum]:
    units = preconditioner.units[:, None]

    def to_weights(flat: Floats) -> Floats:
        moved = flat.reshape(weights.shape).copy()
        preconditioner.whiten(moved)
        moved *= units
        return moved if problem.l1 else np.add(moved, weights, out=moved)

    def objective(flat: Floats) -> tuple[float, Floats]:
        trial = to_weights(flat)
        loss, gradient = problem.loss(trial)
        if lagrangian is not None:
            loss += lagrangian.add(trial, gradient)
        loss += add_ridge(trial, problem.l2_strengths, preconditioner.units, gradient)
        preconditioner.whiten_gradient(gradient)
        return loss, gradient.reshape(-1)

    start = ratio(weights, units).reshape(-1) if problem.l1 else np.zeros(weights.size)
    l1 = np.repeat(problem.l1 * problem.inverse_scales * preconditioner.units, problem.width) if problem.l1 else 0.0
    memory = 20 if weights.size < 1 << 16 else 8
    found = minimise(objective, start, l1=l1, max_iter=max_iter, tol=0, gradient_tol=tol, memory=memory, first_step=1.0)
    return to_weights(found.weights), found


def solve(
    problem: LogisticProblem,
    start: LogisticSolution | None,
    tol: float,
    max_iter: int,
    *,
    rough: bool = False,
    borrowed: Preconditioner | None = None,
) -> LogisticSolution:
    """Minimise until the gradient is within `tol` standard errors of 0.

    The curvature is measured again every so often, and once more to confirm the end unless the fit may be `rough`.
    A `borrowed` preconditioner stands for the first measurement.
    """
    weights = problem.null_weights() if start is None else start.weights
    dual_start = None
    n_iter = 0
    if problem.n_classes == 1:
        return LogisticSolution(weights, np.zeros(1), Stop.GRADIENT, 0)
    tol *= min(1.0, float(np.sqrt(problem.size.heaviest)))
    in_memory = problem.in_memory
    if in_memory is not None and suits_dual_ascent(problem):
        dual_start = None if start is None else start.dual_start
        near = dual_ascent(problem, in_memory, dual_start, tol if rough else tol / 10, max_iter // 2)
        if rough and near.stop is Stop.GRADIENT:
            return near
        weights = near.weights
        dual_start = near.dual_start
        n_iter = near.n_iter
    elif suits_dual_ascent(problem) and tol >= _LOOSE_TOLERANCE:
        # Dual ascent would have ended well within a loose tolerance, and a fit in parts should be as precise.
        tol /= 10
    sample = _sampled(problem)
    multipliers = None if start is None else start.multipliers
    if start is None and sample is not problem and problem.l2 > 0:
        weights = solve(sample, None, 1.0, _SAMPLE_ITERATIONS, rough=True).weights
    history: list[float] = []
    iterations_per_round = 8 if start is None and dual_start is None else 20
    while True:
        # Slow progress may mean that the sample lacks rows that matter.
        preconditioner = borrowed or _preconditioner(sample if n_iter < _SAMPLE_ITERATIONS else problem, weights)
        borrowed = None
        if len(preconditioner.whitening) < len(weights):
            iterations_per_round = max(iterations_per_round, 30)
        lagrangian = None
        if problem.constraints is not None:
            lagrangian = AugmentedLagrangian(
                problem.constraints, multipliers, preconditioner.units, preconditioner.whitening
            )
        most = min(iterations_per_round, max_iter - n_iter)
        weights, found = _descend(problem, preconditioner, lagrangian, weights, tol, most)
        violation = 0.0
        if lagrangian is not None:
            multipliers, violation = lagrangian.next_multipliers(weights)
        history += (found.history[1:] if history else found.history).tolist()
        is_feasible = violation <= tol
        # A round that only moves the multipliers counts too, so that the rounds come to an end.
        n_iter += found.n_iter or not is_feasible
        iterations_per_round = iterations_per_round * 3 // 2
        if n_iter >= max_iter or (is_feasible and (found.n_iter == 0 or (rough and found.converged))):
            break
    if problem.constraints is not None and multipliers is not None and not rough:
        weights = problem.constraints.enforced(weights, multipliers > 0)
    stop = found.stop if is_feasible else Stop.ITERATIONS
    return LogisticSolution(weights, np.minimum.accumulate(history), stop, n_iter, dual_start, multipliers)
