"""Held-out scores for a model: the whole fit, tuning included, is repeated without the rows it is tested on."""

import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import clone

from oddsmith._base.arrays import Codes, Floats
from oddsmith._base.errors import DataError, OddsmithWarning
from oddsmith._base.progress import listening, note, task
from oddsmith._base.resuming import loop_scope
from oddsmith._base.threads import blocks, map_ordered, thread_count
from oddsmith._data.dataset import Dataset
from oddsmith._data.labels import Target
from oddsmith._data.schema import parsed
from oddsmith._models.blend.model import BestClassifier
from oddsmith._models.classification.classifier import Classifier
from oddsmith._models.classification.examples import Examples, known_classes
from oddsmith._models.classification.folds import Split, design_effect, muted
from oddsmith._models.classification.metrics import Outcomes
from oddsmith._models.classification.positive import positive_class
from oddsmith._models.classification.risk_scores import PositiveScores
from oddsmith._models.classification.risks import Risks
from oddsmith._models.classification.weights import SamplingSums, as_cases
from oddsmith._parts.base import size_of
from oddsmith._parts.messages import capturing_messages
from oddsmith._selection.cross_validation import WHY_NO_FOLDS, warn_of_unlearnt_classes
from oddsmith._statistics.base import pick_groups

ENOUGH_TEST_ROWS = 10_000
"""Folds stop once this many rows have been tested: accuracy is then known to within a point."""

_BLOCK_SCORES = 1 << 22
_SMALL_BYTES = 16 << 20
"""Of the rows, times the classes. A smaller fit uses threads poorly and needs little memory, so folds run at once."""


@dataclass(frozen=True, eq=False)
class _Tested:
    """Some held-out rows, as a model and the class prior predicted them."""

    model: Outcomes
    baseline: Outcomes
    risks: Floats
    prior_risks: Floats
    """Both are of the positive class, and 0 where no such class was learnt."""

    @classmethod
    def of(cls, probabilities: Floats, prior: Floats, truth: Codes, weights: Floats, positive: int | None) -> "_Tested":
        outcomes = Outcomes.of(probabilities, truth, weights), Outcomes.constant(prior, truth, weights)
        if positive is None:
            return cls(*outcomes, np.zeros(len(truth)), np.zeros(len(truth)))
        return cls(*outcomes, probabilities[:, positive].copy(), np.full(len(truth), prior[positive]))


@dataclass(frozen=True, eq=False)
class HeldOutOutcomes:
    model: Outcomes
    baseline: Outcomes
    """Of always predicting the training rows' class frequencies."""
    n_folds: int
    """How many folds were run."""
    scheme: str
    """As `RowStructure.scheme`."""
    effective_size: float
    """How many independent rows the tested ones are worth, in telling the model from the baseline."""
    rows: Examples
    """The tested rows, in the order of the outcomes."""
    positive: PositiveScores | None
    n_rows: int
    """How many of the data's rows were tested. One of a table of counts is tested in several parts."""

    @classmethod
    def of(
        cls, fitted: Classifier[Any], parts: list[_Tested], n_folds: int, rows: Examples, n_rows: int
    ) -> "HeldOutOutcomes":
        model = Outcomes.joined([part.model for part in parts])
        baseline = Outcomes.joined([part.baseline for part in parts])
        sampling = fitted._fitted.sampling is not None
        weights = model.weights * (model.truth >= 0)
        gains = baseline.losses - model.losses
        terms = weights * (gains - np.average(gains, weights=weights))
        size = SamplingSums.of(rows).effective_size if sampling else rows.n_rows
        size /= design_effect(terms, rows.structure.units(rows.n_rows))
        scores = None
        if (positive := positive_class(fitted._target, fitted.class_counts_)) is not None:
            happened = known_classes(rows.labels, fitted._target) == positive
            risks = Risks.of(np.concatenate([part.risks for part in parts]), happened, model.weights, sampling=sampling)
            prior = np.concatenate([part.prior_risks for part in parts])
            scores = PositiveScores.of(fitted._target.classes, positive, risks.within(rows.structure), prior)
        return cls(model, baseline, n_folds, rows.structure.scheme, size, rows, scores, n_rows)


def _positive_among(model: Classifier[Any], target: Target) -> int | None:
    """Return the place of the model's positive class among the classes of some of its rows, which may lack it."""
    own = positive_class(model._target, model.class_counts_)
    place = -1 if own is None else int(target.find([model._target.classes[own]])[0])
    return None if place < 0 else place


def hold_out(
    model: Classifier[Any], examples: Examples, n_folds: int, rng: np.random.Generator
) -> HeldOutOutcomes | str:
    """Cross-validate a fitted model's options and column kinds. If no row can be held out, return the reason."""
    with muted():
        examples = replace(examples, frame=parsed(examples.frame, model._schema))
    origins = np.arange(examples.n_rows)
    if model._fitted.sampling is None:
        examples, origins = as_cases(examples)
    known = np.flatnonzero(examples.labels.codes >= 0)
    labels = examples.labels.codes[known]
    if not (splits := examples.structure[known].splits(labels, n_folds, rng)):
        return WHY_NO_FOLDS[examples.structure.scheme]
    if examples.structure.times is not None:
        splits.reverse()  # The latest periods are most like what is to come.
    splits = splits[: math.ceil(ENOUGH_TEST_ROWS / len(splits[0].test))]
    truths = [split.truth(labels) for split in splits]
    splits = [Split(known[split.train], known[split.test]) for split in splits]
    tested = np.concatenate([split.test for split in splits])
    is_unlearnt = np.concatenate(truths) < 0
    if is_unlearnt.all():
        return "no held-out row is of a class that the other rows have"
    warn_of_unlearnt_classes(examples, tested[is_unlearnt])
    parts: list[_Tested] = []
    # The fit on all rows has already given the warnings about the data.
    with task("Testing on held-out rows", len(splits)) as advance, listening(None), warnings.catch_warnings():
        warnings.simplefilter("ignore", OddsmithWarning)
        is_small = size_of(examples) * len(examples.labels.target.classes) <= _SMALL_BYTES
        # A blend's fit changes the warning filters, which all threads share.
        at_once = thread_count() if is_small and not isinstance(model, BestClassifier) else 1

        def test(fold: int) -> list[_Tested]:
            with loop_scope(f"fold {fold}"):
                found = list(_test(model, examples, splits[fold], truths[fold]))
            advance()
            return found

        for some in blocks(len(splits), at_once):
            parts += chain.from_iterable(map_ordered(test, range(len(splits))[some]))
    return HeldOutOutcomes.of(model, parts, len(splits), examples.take(tested), len(np.unique(origins[tested])))


def hold_out_of(
    model: Classifier[Any], data: Dataset[Examples], n_folds: int, rng: np.random.Generator
) -> HeldOutOutcomes | str:
    """As `hold_out`, with no further pass over data that is not in memory."""
    if data.in_memory or data.sample.is_whole:
        return hold_out(model, data.all_or_sample, n_folds, rng)
    with suppress(DataError):
        # A forgotten row would leave its group, and its future, in the counts.
        if hasattr(model, "forget") and not data.head.structure:
            return _by_forgetting(model, data.sample.rows.take(data.sample.spare))
    note(
        f"the held-out scores are of fits to a fair sample of {data.sample.rows.n_rows:,} rows; "
        "the model, which learnt from all the rows, should do at least as well"
    )
    return hold_out(model, data.sample.rows, n_folds, rng)


def _by_forgetting(model: Any, test: Examples) -> HeldOutOutcomes:
    """Take rows that the tuned layer never saw out of a copy's counts, and test on those."""
    with task("Testing on held-out rows"), capturing_messages():
        rest = copy(model).forget(test.frame, test.labels, test.weights)
        truth = known_classes(test.labels, rest._target)
        prior = rest.class_counts_ / rest.class_counts_.sum()
        positive = _positive_among(model, rest._target)
        parts = []
        for part in blocks(test.n_rows, _BLOCK_SCORES // len(rest.classes_)):
            probabilities = rest.predict_proba(test.frame.take(np.arange(part.start, part.stop)))
            parts.append(_Tested.of(probabilities, prior, truth[part], test.weights[part], positive))
    return HeldOutOutcomes.of(model, parts, 1, test, test.n_rows)


def _test(model: Classifier[Any], examples: Examples, split: Split, truth: Codes) -> Iterator[_Tested]:
    train = examples.take(np.union1d(split.train, np.flatnonzero(examples.labels.codes < 0)))
    fitted: Any = clone(model).fit(train, None)
    target = examples.labels.target
    totals = examples.membership[split.train].totals()
    positive = _positive_among(model, target)
    sources = np.full(len(target.classes), -1)
    sources[target.find(fitted._target.classes)] = np.arange(len(fitted._target.classes))
    for part in blocks(len(split.test), _BLOCK_SCORES // len(target.classes)):
        rows = split.test[part]
        probabilities = pick_groups(fitted.predict_proba(examples.frame.take(rows)), sources, 1)
        yield _Tested.of(probabilities, totals / totals.sum(), truth[part], examples.weights[rows], positive)
