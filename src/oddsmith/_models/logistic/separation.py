"""Telling whether the maximum-likelihood weights are infinite."""

from dataclasses import replace

import numpy as np

from oddsmith._arrays import Floats
from oddsmith._models.logistic.design import by_class
from oddsmith._models.logistic.problem import Problem, Solution
from oddsmith._models.logistic.solver import solve

_MOST_ITERATIONS = 300


def _margins(problem: Problem, weights: Floats) -> Floats:
    """Return (n, K) how far each row's own class is ahead of each other one, and infinity for itself."""
    scores, own = (
        by_class(problem.design.scores(weights), problem.n_classes),
        (np.arange(len(problem.labels)), problem.labels),
    )
    margins = scores[own][:, None] - scores
    margins[own] = np.inf
    return margins


def runaway(problem: Problem, solution: Solution) -> Floats | None:
    """Return a direction in which the weights of an unpenalised fit can grow for ever, if there is one.

    Weights that get every row right are such a direction. Otherwise the fit is taken further: near a true minimum
    nothing moves, while under separation some rows gain margin without end and none loses any.
    """
    if problem.n_classes == 1:
        return None
    margins = _margins(problem, solution.weights)
    if margins.min() > 1e-6:
        return solution.weights
    largest = margins[np.isfinite(margins)].max()
    if largest < 5:
        return None
    problem = replace(problem, row_weights=problem.row_weights / problem.row_weights.mean())
    # Starting from shrunken weights leaves room to grow, however tight the first tolerance was.
    near = solve(problem, replace(solution, weights=solution.weights * min(1.0, 5 / largest)), 1e-3, _MOST_ITERATIONS)
    direction = solve(problem, near, 1e-6, _MOST_ITERATIONS).weights - near.weights
    gains = _margins(problem, direction)
    most = gains[np.isfinite(gains)].max()
    return direction if most > 1 and gains.min() > -0.01 * most else None
