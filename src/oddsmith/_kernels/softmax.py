"""Turning rows of log scores into probabilities without overflow or underflow."""

import numpy as np

from oddsmith._arrays import Floats
from oddsmith._kernels.compiler import kernel


@kernel
def normalise(scores: Floats, exponentiate: bool, log_totals: Floats) -> None:
    """Replace each row by its probabilities, or their logarithms, and write its log-sum-exp.

    A row whose scores are all -inf is left alone, with a log total of -inf.
    """
    for i in range(scores.shape[0]):
        top, total = -np.inf, 0.0
        for k in range(scores.shape[1]):
            top = max(top, scores[i, k])
        log_totals[i] = top
        if top == -np.inf:
            continue
        for k in range(scores.shape[1]):
            gap = scores[i, k] - top
            share = np.exp(gap)
            total += share
            scores[i, k] = share if exponentiate else gap
        scale, log_total = 1.0 / total, np.log(total)
        for k in range(scores.shape[1]):
            scores[i, k] = scores[i, k] * scale if exponentiate else scores[i, k] - log_total
        log_totals[i] += log_total
