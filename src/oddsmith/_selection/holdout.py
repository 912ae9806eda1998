"""Honest scores for a model: the whole fit, tuning included, is repeated without the rows it is tested on."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from oddsmith._data.parsed import parsed
from oddsmith._errors import OddsmithWarning
from oddsmith._models.classifier import Classifier
from oddsmith._models.examples import Examples
from oddsmith._parallel import blocks
from oddsmith._progress import listening, task
from oddsmith._selection.folds import Split, stratified
from oddsmith._selection.metrics import Outcomes

ENOUGH_TEST_ROWS = 10_000
"""Folds stop once this many rows have been tested: accuracy is then known to within a point."""


@dataclass(frozen=True, eq=False)
class HeldOutScores:
    model: Outcomes
    baseline: Outcomes
    """Of always predicting the training rows' class frequencies."""
    n_folds: int
    """How many folds were run."""


def hold_out(model: Classifier, examples: Examples, n_folds: int, rng: np.random.Generator) -> HeldOutScores | None:
    """Cross-validate a fitted model's options and column kinds. Return None if no row can be held out."""
    known = np.flatnonzero(examples.labels.codes >= 0)
    splits = [Split(known[s.train], known[s.test]) for s in stratified(examples.labels.codes[known], n_folds, rng)]
    if not splits:
        return None
    splits = splits[: -(-ENOUGH_TEST_ROWS // len(splits[0].test))]
    scores, baselines = [], []
    # The fit on all rows has already said what there is to say about the data.
    with task("Testing on held-out rows", len(splits)) as advance, listening(None), warnings.catch_warnings():
        warnings.simplefilter("ignore", OddsmithWarning)
        examples = replace(examples, frame=parsed(examples.frame, model._schema))
        for split in splits:
            scores.append(_test(model, examples, split))
            baselines.append(_baseline(examples, split))
            advance()
    return HeldOutScores(Outcomes.joined(scores), Outcomes.joined(baselines), len(splits))


def _test(model: Classifier, examples: Examples, split: Split) -> Outcomes:
    train = examples.take(np.union1d(split.train, np.flatnonzero(examples.labels.codes < 0)))
    fitted: Any = clone(model).fit(train.frame, train.labels, train.weights)
    parts = []
    for part in blocks(len(split.test), (1 << 24) // len(fitted.classes_)):
        rows = split.test[part]
        probabilities = fitted.predict_proba(examples.frame.take(rows))
        parts.append(Outcomes.of(probabilities, examples.labels.codes[rows], examples.weights[rows]))
    return Outcomes.joined(parts)


def _baseline(examples: Examples, split: Split) -> Outcomes:
    totals = examples.membership[split.train].totals()
    return Outcomes.constant(totals / totals.sum(), examples.labels.codes[split.test], examples.weights[split.test])
