"""Cross-validation folds as shares of the rows' weights, so that every fold works on the same features."""

import numpy as np

from oddsmith._arrays import Codes, Floats

N_FOLDS = 5
ENOUGH_HELD_ROWS = 4000
"""Folds after the second are left out once this many rows have been held out."""


def held_shares(labels: Codes, weights: Floats, keys: Floats) -> list[Floats]:
    """Deal each class's rows round the folds in the order of `keys`, and return the share of each row in each fold.

    If all weights are whole numbers, a row is dealt that many times, just as its copies would be.
    A class's only row is never held out.
    """
    is_repeats = (weights == np.floor(weights)).all() and weights.sum() < 2**53
    copies = weights if is_repeats else np.ones(len(weights))
    dealt = copies * (np.bincount(labels, copies)[labels] > 1)
    order = np.lexsort((keys, labels))
    ends = np.empty(len(order))
    ends[order] = dealt[order].cumsum()
    n_folds = int(min(N_FOLDS, dealt.sum(), max(2, np.ceil(N_FOLDS * ENOUGH_HELD_ROWS / copies.sum()))))
    return [(np.ceil((ends - k) / N_FOLDS) - np.ceil((ends - dealt - k) / N_FOLDS)) / copies for k in range(n_folds)]
