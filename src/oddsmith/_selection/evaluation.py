"""Scoring a fitted classifier on labelled rows."""

from dataclasses import dataclass

import numpy as np

from oddsmith._data.labels import Label
from oddsmith._errors import DataError, counted, listing, warn
from oddsmith._models.classifier import Classifier
from oddsmith._models.examples import Examples
from oddsmith._selection.metrics import ClassScores, Outcomes


@dataclass(frozen=True, eq=False)
class Evaluation:
    classes: tuple[Label, ...]
    outcomes: Outcomes
    baseline: Outcomes
    by_class: ClassScores
    unseen: dict[Label, int]
    """The labels that the model never saw, with their numbers of rows."""

    @property
    def auc(self) -> float:
        """The mean over classes of each against the rest."""
        defined = self.by_class.auc[~np.isnan(self.by_class.auc)]
        return float(defined.mean()) if len(defined) else np.nan


def evaluate_classifier(model: Classifier, examples: Examples) -> Evaluation:
    classes, given = model._target.classes, examples.labels.target.classes
    numbers, sizes = model._target.find(given), np.bincount(examples.labels.codes)
    unseen = {label: int(size) for label, size, k in zip(given, sizes, numbers, strict=True) if k < 0}
    if len(unseen) == len(given):
        raise DataError(f"none of the labels {listing(given)} is among the model's classes, {listing(classes)}")
    if unseen:
        warn(
            f"the model never saw {listing(unseen, 20)}, the label of {counted(sum(unseen.values()), 'row')}; "
            "they count as wrong, and are left out of the log loss"
        )
    truth, probabilities = numbers[examples.labels.codes], model.predict_proba(examples.frame)
    outcomes = Outcomes.of(probabilities, truth, examples.weights)
    baseline = Outcomes.constant(model._additive.prior, truth, examples.weights)
    return Evaluation(classes, outcomes, baseline, ClassScores.of(outcomes, probabilities), unseen)
