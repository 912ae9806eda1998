"""Weighing several sets of class scores, with weights that may not be negative.

The model is P(k | row) proportional to exp(base[k] + exposure[row] * offset[k] + scores[k, row] @ weights). The
penalised log loss is convex, and Newton's method with a non-negative least-squares step reaches its minimum in a few
iterations.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, solve, solve_triangular
from scipy.optimize import nnls

from oddsmith._base.arrays import Codes, Floats
from oddsmith._base.threads import blocks, map_ordered
from oddsmith._kernels.stacking import curvature_lines

_MOST_OFFSETS = 500
"""With more classes than this, a bounded sample has too few rows of each to tune an offset."""
_HESSIAN_CELLS = 1 << 19
_PASS_CELLS = 1 << 21
"""The scores in a thread's block: for the Hessian, and for the loss and the gradient, which do less with each."""
_FIRST_SHARES = (0.1, 0.3, 1.0)
"""Of the prior mean, tried as starts."""
_NEAR = 1e-4
"""After a step that gains less than this share of the loss, the Hessian has hardly changed and is used again."""
_MANY_WEIGHTS = 150
_MOST_PIVOTS = 20
_NEGLIGIBLE = 1e-4
"""The Hessian leaves out a row's classes that are less likely. The gradient is exact, and so is the minimum."""


@dataclass(frozen=True, eq=False)
class StackingSolution:
    weights: Floats
    offsets: Floats
    loss: float
    """The total log loss and the penalty."""
    probabilities: Floats
    """(n, K)."""


@dataclass(frozen=True, eq=False)
class Stacking:
    scores: Floats
    """(K, n, C)."""
    labels: Codes
    row_weights: Floats
    base: Floats
    """(K,) the log prior."""
    prior_mean: Floats
    prior_precision: Floats
    """(C,) and (C, C): a Gaussian prior on the weights."""
    exposure: Floats | float = 1.0
    """(n,) how much of the offsets each row gets."""
    offset_precision: float = 1.0

    def solve(self, start: StackingSolution | None = None) -> StackingSolution:
        n_groups, _, n_weights = self.scores.shape
        point = np.zeros(n_weights + (n_groups if n_groups <= _MOST_OFFSETS else 0))
        if start is None:
            point, loss, probabilities = self._first_point(point)
        else:
            point = np.append(start.weights, start.offsets)[: len(point)]
            loss, probabilities = self._loss(point)
        hessian = None
        gain = np.inf
        for _ in range(50):
            gradient = self._gradient(point, probabilities)
            if hessian is None:
                hessian = self._hessian(len(point), probabilities)
            step = self._step(point, gradient, hessian)
            last_gain = gain
            gain = -float(gradient @ step)
            size = 1.0
            if gain < 1e-9 * max(loss, 1.0):
                point = point + step
                break
            # Backtrack until the Armijo condition holds.
            tried = self._loss(point + step)
            while tried[0] > loss - 1e-4 * size * gain and size > 1e-10:
                size /= 2
                tried = self._loss(point + size * step)
            point = point + size * step
            loss, probabilities = tried
            if size < 1 or gain > min(_NEAR * loss, last_gain / 30):
                hessian = None
        weights = np.where(point[:n_weights] > 1e-12 * point[:n_weights].max(), point[:n_weights], 0.0)
        return StackingSolution(weights, self._offsets(point), loss, probabilities.T.copy())

    def _first_point(self, zeros: Floats) -> tuple[Floats, float, Floats]:
        """Go from 0 towards the prior mean while the loss falls, and return the point, its loss and its probabilities.

        That saves one or two of Newton's steps, and the dearest: at 0 every class is possible in every row.
        """
        best = zeros, *self._loss(zeros)
        for share in _FIRST_SHARES:
            point = zeros.copy()
            point[: len(self.prior_mean)] = share * np.maximum(self.prior_mean, 0.0)
            loss, probabilities = self._loss(point)
            if not loss < best[1]:
                break
            best = point, loss, probabilities
        return best

    def _offsets(self, point: Floats) -> Floats:
        offsets = point[self.scores.shape[2] :]
        return offsets if len(offsets) else np.zeros(len(self.base))

    def _blocks(self, cells: int) -> list[slice]:
        n_groups, n_rows, n_weights = self.scores.shape
        return blocks(n_rows, max(64, cells // (n_groups * n_weights)))

    @cached_property
    def _exposures(self) -> Floats:
        return np.full(len(self.labels), self.exposure, np.float64)

    def _loss(self, point: Floats) -> tuple[float, Floats]:
        weights = point[: self.scores.shape[2]]
        offsets = self._offsets(point)
        probabilities = np.empty(self.scores.shape[:2])

        def block(rows: slice) -> float:
            logits = self.scores[:, rows] @ weights
            logits += self.base[:, None] + offsets[:, None] * self._exposures[rows]
            logits -= logits.max(axis=0)
            odds = np.exp(logits)
            totals = odds.sum(axis=0)
            np.divide(odds, totals, out=probabilities[:, rows])
            return float(self.row_weights[rows] @ (np.log(totals) - logits[self.labels[rows], np.arange(len(totals))]))

        loss = sum(map_ordered(block, self._blocks(_PASS_CELLS)))
        gap = weights - self.prior_mean
        penalty = gap @ self.prior_precision @ gap + self.offset_precision * offsets @ offsets
        return float(loss + penalty / 2), probabilities

    def _gradient(self, point: Floats, probabilities: Floats) -> Floats:
        n_weights = self.scores.shape[2]

        def block(rows: slice) -> Floats:
            w = self.row_weights[rows]
            residuals = probabilities[:, rows] * w
            residuals[self.labels[rows], np.arange(len(w))] -= w
            of_weights = np.matmul(residuals[:, None], self.scores[:, rows]).sum(axis=0)
            return np.append(of_weights, residuals @ self._exposures[rows])

        slope: Floats = np.sum(map_ordered(block, self._blocks(_PASS_CELLS)), axis=0)[: len(point)]
        slope[:n_weights] += self.prior_precision @ (point[:n_weights] - self.prior_mean)
        slope[n_weights:] += self.offset_precision * point[n_weights:]
        return slope

    def _hessian(self, size: int, probabilities: Floats) -> Floats:
        n_groups, _, n_weights = self.scores.shape
        scores = np.ascontiguousarray(self.scores)
        exposure = self._exposures

        def block(rows: slice) -> tuple[Floats, Floats, Floats]:
            w = np.array(self.row_weights[rows], np.float64)
            p = probabilities[:, rows].T.copy()
            p *= p > min(_NEGLIGIBLE, 0.1 / n_groups)
            p /= p.sum(axis=1, keepdims=True)
            lines = np.empty((p.size, n_weights))
            cross = np.zeros((n_groups, n_weights))
            lines = lines[: curvature_lines(scores, p, w, exposure[rows], rows.start, lines, cross)]
            if size == n_weights:
                return lines.T @ lines, cross[:0], np.empty((0, 0))
            weighted = p * (w * exposure[rows] ** 2)[:, None]
            return lines.T @ lines, cross, np.diag(weighted.sum(axis=0) * (1 + 1e-12)) - weighted.T @ p

        parts = map_ordered(block, self._blocks(_HESSIAN_CELLS))
        curvature, cross, of_offsets = (np.sum(terms, axis=0) for terms in zip(*parts, strict=True))
        of_offsets += self.offset_precision * np.eye(len(of_offsets))
        return np.block([[curvature + self.prior_precision, cross.T], [cross, of_offsets]])

    def _step(self, point: Floats, gradient: Floats, hessian: Floats) -> Floats:
        """Minimise the quadratic model: the free offsets are eliminated, and the weights bounded."""
        n = self.scores.shape[2]
        eliminated = solve(hessian[n:, n:], np.column_stack([hessian[n:, :n], gradient[n:]]), assume_a="pos")
        curvature = hessian[:n, :n] - hessian[:n, n:] @ eliminated[:, :n]
        slope = gradient[:n] - hessian[:n, n:] @ eliminated[:, n]
        scale = np.sqrt(np.diag(hessian)[:n])
        curvature = curvature / np.outer(scale, scale) + 1e-10 * np.eye(n)
        step = _non_negative_minimum(curvature, slope / scale, point[:n] * scale) / scale - point[:n]
        return np.concatenate([step, -eliminated[:, n] - eliminated[:, :n] @ step])


def _non_negative_minimum(curvature: Floats, slope: Floats, start: Floats) -> Floats:
    """Return the x >= 0 that minimises a quadratic with this curvature, and with this slope at `start`.

    Lawson and Hanson's method frees one weight at a time, which is slow for many. Block principal pivoting frees or
    bounds all the wrong ones at once, and needs a few solves, though in rare cases it cycles.
    """
    if len(start) >= _MANY_WEIGHTS:
        pull = curvature @ start - slope
        is_free = start > slope
        for _ in range(_MOST_PIVOTS):
            found = np.zeros(len(start))
            found[is_free] = cho_solve(cho_factor(curvature[np.ix_(is_free, is_free)]), pull[is_free])
            is_wrong = np.where(is_free, found < 0, curvature @ found < pull)
            if not is_wrong.any():
                return found
            is_free ^= is_wrong
    root = cholesky(curvature)
    target = root @ start - solve_triangular(root, slope, trans="T")
    return np.asarray(nnls(root, target, maxiter=100 * len(start))[0])
