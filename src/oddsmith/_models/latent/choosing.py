"""Choosing how many hidden groups to keep, from a fit of each number."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

NEAR = {"bic": 6.0, "icl": 6.0, "aic": 2.0}
"""A BIC within 6 of the best is less than 20 times as improbable."""


@dataclass(frozen=True, slots=True)
class Trial:
    """How one number of groups did. For `bic` and `aic` lower is better.

    Attributes:
        k: The number of components or states.
        log_likelihood: Of the training data, with any known states, in nats.
        n_parameters: The free parameters, p.
        bic: -2 log likelihood + p ln(rows or steps).
        aic: -2 log likelihood + 2 p.
        converged: Whether EM did.
        collapsed: Whether a variance fell to its floor, which makes the likelihood meaningless.
        chosen: Whether this is the model.
        near_tie: Whether it was not chosen, but the data can hardly tell it from the one that was.
    """

    k: int
    log_likelihood: float
    n_parameters: int
    bic: float
    aic: float
    converged: bool
    collapsed: bool
    chosen: bool = False
    near_tie: bool = False


Line = TypeVar("Line", bound=Trial)


def bic_and_aic(log_likelihood: float, n_parameters: int, n: float) -> tuple[float, float]:
    return n_parameters * math.log(max(n, 1.0)) - 2 * log_likelihood, 2 * n_parameters - 2 * log_likelihood


def marked(
    table: Sequence[Line], losses: Sequence[float], near: Callable[[int, int], float]
) -> tuple[int, tuple[Line, ...]]:
    """Return the best line's place, and the lines with `chosen` and `near_tie` set.

    A tie goes to the earlier, and a fit that `collapsed` loses to any other. `near(i, best)` is the margin of a tie.
    """
    best = min(range(len(table)), key=lambda i: (table[i].collapsed, losses[i]))

    def is_tie(i: int) -> bool:
        return i != best and table[i].collapsed == table[best].collapsed and losses[i] - losses[best] <= near(i, best)

    return best, tuple(replace(line, chosen=i == best, near_tie=is_tie(i)) for i, line in enumerate(table))
