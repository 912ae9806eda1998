"""Learning curves: the training sizes to try, and where naive Bayes and the other models change places."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from oddsmith._models.naive_bayes.model import NaiveBayes
from oddsmith._selection.ranking import Comparison, ModelScores

_MOST_POINTS = 6
_FEWEST_ROWS = 16


def training_shares(train_rows: int, n_classes: int) -> list[float]:
    """Return shares below 1 that rise by equal factors of about two or more, from a few rows of each class."""
    least = max(_FEWEST_ROWS, 4 * n_classes) / train_rows
    count = min(_MOST_POINTS, round(-np.log2(least)))
    return np.geomspace(least, 1, count + 1)[:-1].tolist() if count > 0 else []


def rivals(point: Comparison) -> tuple[ModelScores, ModelScores] | None:
    """Return the best naive Bayes model and the best of the others, leaving the baseline aside."""
    generative = [scores for scores in point if _is_naive_bayes(scores.model)]
    others = [scores for scores in point if scores.model is not None and scores not in generative]
    return (generative[0], others[0]) if generative and others else None


def clear_leads(curve: Sequence[Comparison]) -> list[tuple[int, bool]]:
    """Return the training sizes at which one side is clearly ahead, and whether that side is naive Bayes."""
    leads = []
    for point in curve:
        if (pair := rivals(point)) and not point.difference(pair[0].name, pair[1].name).tied:
            leads.append((point.train_rows, point.scores.index(pair[0]) < point.scores.index(pair[1])))
    return leads


def crossing(curve: Sequence[Comparison]) -> tuple[int, int] | None:
    """Return the sizes between which the clear lead last changes sides."""
    changes = [(before, after) for (before, was), (after, now) in pairwise(clear_leads(curve)) if was != now]
    return changes[-1] if changes else None


def _is_naive_bayes(model: object) -> bool:
    if steps := getattr(model, "steps", None):
        return _is_naive_bayes(steps[-1][1])
    return isinstance(model, NaiveBayes) or type(model).__module__ == "sklearn.naive_bayes"
