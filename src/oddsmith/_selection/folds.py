"""Splitting rows into those a model learns from and those it is tested on."""

from dataclasses import dataclass

import numpy as np

from oddsmith._arrays import Codes, Indices


@dataclass(frozen=True, eq=False)
class Split:
    train: Indices
    test: Indices


def stratified(labels: Codes, n_folds: int, rng: np.random.Generator) -> list[Split]:
    """Deal each class's shuffled rows round the folds. A class's only row is never tested: it could not be learnt."""
    order = rng.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    order = order[np.bincount(labels)[labels[order]] > 1]
    fold = np.full(len(labels), -1)
    fold[order] = np.arange(len(order)) % n_folds
    return [Split(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(min(n_folds, len(order)))]
