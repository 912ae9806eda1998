"""What is minimised: the weighted log loss, plus l1 * |w / spread| + l2 * (w / spread)^2 over the features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith._algorithms.lbfgs import Stop
from oddsmith._arrays import Codes, Floats
from oddsmith._kernels.softmax import normalise
from oddsmith._models.logistic.design import Design, by_class
from oddsmith._statistics.moments import ratio


@dataclass(frozen=True, eq=False)
class Problem:
    design: Design
    labels: Codes
    row_weights: Floats
    """0 for the rows that are held out."""
    n_classes: int
    spreads: Floats
    """(D,) how large each feature's weight is expected to be. A spread of 0 holds the weight at 0."""
    l1: float
    l2: float

    @property
    def width(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    @cached_property
    def free(self) -> Floats:
        """(1 + D,) 1 for the lines of weights that may move."""
        return np.append(1.0, self.spreads > 0)

    @cached_property
    def tightness(self) -> Floats:
        """(1 + D,) 1 / spread, and 0 for the intercepts."""
        return np.append(0.0, ratio(np.ones(len(self.spreads)), self.spreads))

    @cached_property
    def stiffness(self) -> Floats:
        return self.l2 * self.tightness**2

    def intercepts_alone(self) -> Floats:
        """Return the weights that predict the class frequencies."""
        totals = np.bincount(self.labels, self.row_weights, self.n_classes)
        logs = np.log(np.maximum(totals / totals.sum(), 1e-30))
        weights = np.zeros((self.design.n_lines, self.width))
        weights[0] = logs[1] - logs[0] if self.n_classes == 2 else logs - logs.mean()
        return weights


def probabilities(scores: Floats, n_classes: int) -> Floats:
    """Return (n, K) probabilities, perhaps in the memory of the scores."""
    out = by_class(scores, n_classes)
    normalise(out, True, np.empty(len(out)))
    return out


@dataclass(frozen=True, eq=False)
class Solution:
    weights: Floats
    history: Floats
    """The objective at the start and after each iteration of L-BFGS."""
    stop: Stop
    n_iter: int
    pulls: Floats | None = None
    """From dual ascent, (n, K) residuals divided by l2: the warm start for a weaker penalty."""
