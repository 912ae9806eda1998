"""Choosing between classifiers and their blend, from held-out log probabilities.

A blend is P(k | row) proportional to prior[k] * exp(offset[k]) * product over members of (P_m(k | row) / prior[k])^w_m.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from oddsmith._algorithms.stacking import Stacking
from oddsmith._arrays import Codes, Flags, Floats
from oddsmith._selection.metrics import LEAST_PROBABILITY, Outcomes

_FOLDS = 5
_PRECISION = 10.0


@dataclass(frozen=True, eq=False)
class Verdict:
    weights: Floats
    offsets: Floats
    losses: Floats
    """The held-out log loss of each member, and then of the blend."""


def choose(members: Sequence[Floats], labels: Codes, row_weights: Floats, prior: Floats) -> Verdict:
    """Return the blend, unless a member alone has a lower loss than the blend has on rows it was not fitted to."""
    base, count = np.log(prior), len(members)
    logs = [log_softmax(np.maximum(log_softmax(m, axis=1), np.log(LEAST_PROBABILITY)), axis=1) for m in members]
    scores = np.stack([(member - base).T for member in logs], axis=2)

    def fit(rows: Flags) -> tuple[Floats, Floats]:
        mean, precision = np.full(count, 1 / count), _PRECISION * np.eye(count)
        found = Stacking(scores[:, rows], labels[rows], row_weights[rows], base, mean, precision).solve()
        return found.weights, found.offsets

    fold, blended = np.arange(len(labels)) % _FOLDS, np.empty_like(logs[0])
    for k in range(_FOLDS):
        weights, offsets = fit(fold != k)
        blended[fold == k] = log_softmax((scores[:, fold == k] @ weights).T + base + offsets, axis=1)
    losses = np.array([Outcomes.of_logs(each, labels, row_weights).log_loss for each in (*logs, blended)])
    if (winner := int(losses.argmin())) < count:
        return Verdict(np.eye(count)[winner], np.zeros(len(prior)), losses)
    return Verdict(*fit(fold >= 0), losses)
