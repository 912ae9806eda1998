"""Minimising a smooth convex loss plus an L1 penalty: L-BFGS, which becomes OWL-QN when there is such a penalty."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeAlias, TypeVar

import numpy as np

from oddsmith._base.arrays import Floats
from oddsmith._base.errors import DataError
from oddsmith._base.resuming import Loop
from oddsmith._base.threads import blocks, map_ordered
from oddsmith._kernels import descent

Result = TypeVar("Result")
Objective: TypeAlias = Callable[[Floats], tuple[float, Floats]]
"""From weights, which it must neither change nor keep, to the loss and a new array that holds its gradient."""

BLOCK = 1 << 17
ARMIJO = 1e-4
"""The share of the predicted fall that a step must achieve."""
ROUNDING = 1e-13
"""Relative changes of a summed loss that are smaller than this may be noise."""
MOST_TRIALS = 40
PATIENCE = 5


class Stop(Enum):
    """Why the search ended. Each value completes the sentence "It stopped because ..."."""

    GRADIENT = "the gradient vanished"
    PLATEAU = "the loss stopped falling"
    ITERATIONS = "it reached max_iter"
    CALLBACK = "it was told to stop early"
    STALLED = "no step lowered the loss any further"


@dataclass(frozen=True, eq=False)
class Minimum:
    weights: Floats
    history: Floats
    """The penalised loss at the start and after each iteration."""
    stop: Stop
    n_evaluations: int

    @property
    def loss(self) -> float:
        return float(self.history[-1])

    @property
    def n_iter(self) -> int:
        return len(self.history) - 1

    @property
    def converged(self) -> bool:
        return self.stop in (Stop.GRADIENT, Stop.PLATEAU)


def _by_block(size: int, kernel: Callable[..., Result], *arguments: object) -> list[Result]:
    if size <= BLOCK:
        return [kernel(*arguments, 0, size)]
    return map_ordered(lambda part: kernel(*arguments, part.start, part.stop), blocks(size, BLOCK))


class _InverseHessian:
    """The last few steps and changes of gradient, in single precision, with their inner products in double."""

    def __init__(self, size: int, memory: int) -> None:
        self.size = size
        self.memory = memory
        self.pairs = np.empty((2 * memory, size), np.float32)
        self.products = np.zeros((2 * memory, memory))
        self.order: list[int] = []
        self.scale = 0.0

    def record(self, before: Floats, after: Floats, old_gradient: Floats, gradient: Floats, sparse: bool) -> None:
        slot = self.order.pop(0) if len(self.order) == self.memory else len(self.order)
        pair = self.pairs[2 * slot : 2 * slot + 2]
        _by_block(self.size, descent.record, before, after, old_gradient, gradient, sparse, pair)
        self.order.append(slot)

    def write_direction(self, slope: Floats, out: Floats) -> None:
        """Write the quasi-Newton direction. Call it once after each `record`."""
        pairs = self.pairs[: 2 * len(self.order)]
        coefficients = np.empty(0)
        if self.order:
            slot = self.order[-1]
            with_slope, with_y = sum(
                _by_block(self.size, descent.project, pairs, 2 * slot + 1, slope), np.zeros((2, 1))
            )
            self.products[: len(pairs), slot] = with_y
            self.products[2 * slot + 1, : len(self.order)] = with_y[1::2]
            sy, yy = with_y[2 * slot : 2 * slot + 2]
            if 0 < sy < np.inf and 0 < yy < np.inf:
                self.scale = sy / yy
                coefficients = descent.two_loop(self.products, with_slope, np.array(self.order, np.int64), self.scale)
            else:
                # The loss is flat or concave along the last step, so a longer one is due.
                self.order = []
                self.scale = 4 * self.scale
        _by_block(self.size, descent.combine, pairs[: len(coefficients)], coefficients, -self.scale, slope, out)


class _LineSearch:
    """The current point, and the backtracking line search that moves it."""

    def __init__(self, objective: Objective, start: Floats, l1: Floats, memory: int) -> None:
        self.objective = objective
        self.l1 = l1
        self.size = len(start)
        self.x = np.array(start, np.float64)
        self.trial = np.empty(self.size)
        self.direction = np.empty(self.size)
        self.curvature = _InverseHessian(self.size, memory)
        self.subgradient = np.empty(len(l1))
        self.loss, self.gradient = self._evaluate()
        self.n_evaluations = 1
        if not (np.isfinite(self.loss) and np.isfinite(self.gradient).all()):
            raise DataError("the loss is not finite at the starting weights; look for huge values or weights")

    def _evaluate(self) -> tuple[float, Floats]:
        loss, gradient = self.objective(self.x)
        return loss + (float((self.l1 * np.abs(self.x)).sum()) if len(self.l1) else 0.0), gradient

    def state(self, *, ended: bool) -> tuple[Any, ...]:
        """Return what `restore` takes. A search that has ended needs no curvature."""
        own = self.curvature
        order = [] if ended else self.curvature.order
        return self.x, self.loss, self.n_evaluations, own.pairs[: 2 * len(order)], own.products, order, own.scale

    def restore(self, state: tuple[Any, ...]) -> float:
        """Go to a saved point, and return the loss that is found there."""
        own = self.curvature
        self.x[:], self.loss, self.n_evaluations, pairs, own.products[:], own.order, own.scale = state
        own.pairs[: len(pairs)] = pairs
        loss, self.gradient = self._evaluate()
        return loss

    @property
    def slope(self) -> Floats:
        return self.subgradient if len(self.l1) else self.gradient

    def measure(self) -> float:
        """Bring `slope` up to date, and return its largest magnitude."""
        return max(_by_block(self.size, descent.pseudo_gradient, self.x, self.gradient, self.l1, self.subgradient))

    def move(self) -> bool:
        """Take one step, and return whether any could be found."""
        self.curvature.write_direction(self.slope, self.direction)
        step = 1.0
        for _ in range(MOST_TRIALS):
            arguments = self.x, self.direction, step, self.slope, self.l1, self.trial
            predicted, penalty = sum(_by_block(self.size, descent.advance, *arguments), np.zeros(2))
            if not predicted < 0:
                step /= 2
                continue
            loss, gradient = self.objective(self.trial)
            self.n_evaluations += 1
            change = loss + penalty - self.loss
            if abs(change) <= ROUNDING * abs(self.loss) and step > 1e-4:
                # The slopes at the two ends still tell what the losses no longer can.
                change = (predicted + descent.end_slope(self.x, self.trial, gradient, self.l1)) / 2
            if -np.inf < change <= ARMIJO * predicted:
                self.curvature.record(self.x, self.trial, self.gradient, gradient, bool(len(self.l1)))
                self.x, self.trial = self.trial, self.x
                self.loss = min(self.loss, float(loss + penalty))
                self.gradient = gradient
                return True
            # The lowest point of the parabola through both losses and the first slope.
            step *= min(0.5, max(0.1, predicted / (2 * (predicted - change)))) if np.isfinite(change) else 0.1
        return False


def minimise(
    objective: Objective,
    start: Floats,
    *,
    l1: float | Floats = 0.0,
    max_iter: int = 1000,
    tol: float = 1e-6,
    gradient_tol: float = 0.0,
    memory: int = 8,
    first_step: float | None = None,
    callback: Callable[[Floats, float], bool | None] | None = None,
    memo: dict[str, Any] | None = None,
) -> Minimum:
    """Minimise objective(w) + sum(l1 * |w|). For n weights it holds (32 + 8 * memory) * n bytes, 16 * n more with L1.

    Args:
        objective: The smooth part, with any L2 penalty in it.
        start: The first weights, which are not changed.
        l1: One strength, or one for each weight.
        max_iter: The most iterations.
        tol: Stop when `PATIENCE` iterations together lower the loss by less than this share of it; 0 never does.
        gradient_tol: Stop when no part of the (sub)gradient is larger than this.
        memory: How many past steps shape the next.
        first_step: The inverse curvature to assume at first. By default the first step has length 1.
        callback: Gets the weights, which it must copy to keep, and the loss after each iteration. True stops.
        memo: What the callback remembers. A checkpoint holds it, and the numbers that it has at first must match.
    """
    strengths = np.ascontiguousarray(np.full(len(start), l1), np.float64) if np.any(l1) else np.empty(0)
    search = _LineSearch(objective, start, strengths, memory)
    history = [search.loss]
    norm = search.measure() if len(start) else 0.0
    search.curvature.scale = first_step or (1 / float(np.sqrt(np.square(search.slope).sum())) if norm else 1.0)
    stop = None
    loop = Loop()
    memo = {} if memo is None else memo
    if kept := loop.resume(search.loss, search.x, strengths, max_iter, tol, gradient_tol, memory, *memo.values()):
        loop.confirm(search.restore(kept[0]), search.loss)
        history = kept[1]
        norm = search.measure() if len(start) else 0.0
        stop = kept[2] and Stop(kept[2])
        memo.update(kept[3])
    while stop is None:
        if norm <= gradient_tol:
            stop = Stop.GRADIENT
        elif len(history) > PATIENCE and history[-1 - PATIENCE] - history[-1] < tol * abs(history[-1]):
            stop = Stop.PLATEAU
        elif len(history) > max_iter:
            stop = Stop.ITERATIONS
        elif search.move():
            history.append(search.loss)
            norm = search.measure()
            stop = Stop.CALLBACK if callback and callback(search.x, search.loss) else None
        elif search.curvature.order:
            search.curvature.order.clear()
        else:
            # If even the plain gradient promises less than the tolerance, this is the minimum up to rounding.
            promised = search.curvature.scale * np.square(search.slope).sum()
            stop = Stop.PLATEAU if promised < tol * abs(search.loss) else Stop.STALLED
        if stop is None:
            loop.reached(search.state(ended=False), history, stop, memo)
    loop.reached(search.state(ended=True), history, stop, memo, last=True)
    return Minimum(search.x, np.array(history), stop, search.n_evaluations)
