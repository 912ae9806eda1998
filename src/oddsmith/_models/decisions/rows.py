"""The rows that a rule is fitted on, with probabilities from a model that has not learnt them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._base.errors import DataError, counted, listing, quote, warn
from oddsmith._base.progress import note
from oddsmith._base.threads import threads
from oddsmith._data.columns.numbers import to_numbers
from oddsmith._data.dataset import Dataset
from oddsmith._data.frames import Table
from oddsmith._data.labels import as_weights
from oddsmith._data.schema import parsed
from oddsmith._models.classification.classifier import Classifier
from oddsmith._models.classification.examples import Examples, known_classes
from oddsmith._models.classification.folds import RowStructure
from oddsmith._models.classification.out_of_fold import out_of_fold
from oddsmith._models.classification.weights import as_cases


@dataclass(frozen=True, eq=False)
class CalibrationRows:
    probabilities: Floats
    """(n, K), for the model's classes."""
    truth: Codes
    """Each row's class; -1 for one that the model does not have."""
    weights: Floats
    sampling: bool
    """Whether a row is one case whatever its weight. Otherwise its weight is a count."""
    structure: RowStructure
    is_held_out: bool = False

    @classmethod
    def scored(cls, model: Classifier[Any], examples: Examples, sampling: bool) -> "CalibrationRows":
        """Score rows that the model has not learnt."""
        with threads(model.n_jobs):
            probabilities = model._probabilities_of(*model._batches(examples.frame), None)
        return cls(probabilities, _truth(model, examples), examples.weights, sampling, examples.structure)

    @classmethod
    def held_out(
        cls, model: Classifier[Any], examples: Examples, sampling: bool, scores: tuple[Indices, Floats]
    ) -> "CalibrationRows":
        """Take rows that the model has learnt: those that could be held out, with their probabilities."""
        _warn_of_missing_structure(model, examples.structure)
        rows, probabilities = scores
        if not len(rows):
            raise DataError("no row can be held out, since there are too few rows, groups or periods; give new rows")
        truth = known_classes(examples.labels, model._target)[rows]
        return cls(probabilities, truth, examples.weights[rows], sampling, examples.structure[rows], is_held_out=True)

    @property
    def own_probabilities(self) -> Floats:
        """Each row's probability of its true class; -1, which no set reaches, where the model lacks that class."""
        return np.where(self.truth >= 0, self.probabilities[np.arange(len(self.truth)), self.truth], -1.0)

    @property
    def variance_weights(self) -> Floats:
        """What each row's variance is multiplied by in that of a weighted sum."""
        return self.weights**2 if self.sampling else self.weights

    def variance_of_sum(self, values: Floats) -> tuple[float, float]:
        """Return the variance of the weighted sum if the rows were independent, and with their groups or times."""
        residuals = values - np.average(values, weights=self.weights)
        independent = float(self.variance_weights @ residuals**2)
        if not self.structure:
            return independent, independent
        sums = np.bincount(self.structure.units(len(values)), self.weights * residuals)
        return independent, max(independent, float(sums @ sums))


def by_refitting(model: Classifier[Any], examples: Examples, n_folds: int, rng: np.random.Generator) -> CalibrationRows:
    """Return the rows that can be held out, with out-of-fold probabilities of the model's classes."""
    known_classes(examples.labels, model._target)
    examples, _ = as_cases(replace(examples, frame=parsed(model._align(examples.frame), model._schema)))
    rows, found = out_of_fold(model, examples, n_folds, rng)
    probabilities = np.zeros((len(rows), len(model.classes_)))
    probabilities[:, model._target.find(examples.labels.target.classes)] = found
    return CalibrationRows.held_out(model, examples, examples.sampling, (rows, probabilities))


def _truth(model: Classifier[Any], examples: Examples) -> Codes:
    given = examples.labels.target.classes
    places = model._target.find(given)
    truth = places[examples.labels.codes]
    if (places < 0).all():
        raise DataError(f"none of the labels {listing(given)} is among the model's classes, {listing(model.classes_)}")
    if unseen := [label for label, k in zip(given, places, strict=True) if k < 0]:
        warn(
            f"the model never saw {listing(unseen)}, the label of {counted(int((truth < 0).sum()), 'row')}; they "
            "count as errors and as not covered, and are left out of the costs",
            kind="unseen",
            column=model._target.name,
        )
    return truth


def _warn_of_missing_structure(model: Classifier[Any], structure: RowStructure) -> None:
    roles = model._target.roles
    for option, flag, had, has in (
        ("groups", "--group", roles.groups, structure.groups),
        ("time", "--time", roles.time, structure.times),
    ):
        if had and has is None:
            warn(
                f"the model was trained with {option}, but these rows are held out without, so the rule may promise "
                f"too much; give {flag} ({option}= in Python)",
                kind=option,
            )


def with_roles(model: Classifier[Any], data: Dataset[Examples], groups: Any, time: Any) -> Dataset[Examples]:
    """Give the rows groups, times and weights. Those not given come from the columns that had the role in training."""
    roles = model._target.roles
    head = data.head
    names = head.frame.names if isinstance(head.frame, Table) else ()

    def column(given: Any, in_training: str | bool, role: str) -> Any:
        if given is not None or in_training not in names:
            return given
        note(f"using {quote(in_training)} for {role}, as in training")
        return in_training

    groups = None if head.structure.groups is not None else column(groups, roles.groups, "the groups")
    time = None if head.structure.times is not None else column(time, roles.time, "the time")
    is_weighted = (head.weights != 1).any() or roles.weight in model._schema.names
    weight = None if is_weighted else column(None, roles.weight, "the weights")

    def completed(examples: Examples) -> Examples | None:
        own = examples.structure
        read = RowStructure.read(examples.frame, groups, time)
        structure = RowStructure(
            own.groups if groups is None else read.groups, own.times if time is None else read.times
        )
        examples = replace(examples, structure=structure)
        return examples if weight is None else _weighted(model, examples, weight)

    return Dataset(data.parts.map(completed))


def _weighted(model: Classifier[Any], examples: Examples, name: str) -> Examples | None:
    assert isinstance(examples.frame, Table)
    position = examples.frame.names.index(name)
    cells = model._schema.recall_other(examples.frame, position).cells(position)
    weights = as_weights(to_numbers(cells), examples.n_rows)
    return replace(examples, weights=weights).take(np.flatnonzero(weights)) if weights.any() else None
