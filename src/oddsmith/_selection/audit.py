"""Finding the rows whose labels are likeliest wrong, by the probability that other rows give to each label.

If a wrong label is equally likely to be any other class, the chance that a label is wrong falls as its out-of-fold
probability rises, so that probability ranks the rows. Confident learning calls it self-confidence.
"""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._base.errors import DataError, OptionError, counted, listing, one_of_kind, quote, warn
from oddsmith._base.options import generator, whole
from oddsmith._base.progress import note, task
from oddsmith._base.threads import threads
from oddsmith._data.conversion import as_frame
from oddsmith._data.partitions import warn_of_index_order
from oddsmith._models.classification.classifier import Classifier
from oddsmith._models.classification.examples import Examples, parse_once, read_labels, warn_of_odd_classes
from oddsmith._models.classification.folds import Split, muted
from oddsmith._models.naive_bayes.model import NaiveBayes
from oddsmith._selection.cross_validation import MOST_FOLDS, WHY_NO_FOLDS
from oddsmith.scoring._explanation import ExplanationOptions, as_reason

_FEWEST_ROWS_FOR_RECALL = 20


def audit(
    X: Any,
    y: Any,
    model: Any = None,
    *,
    groups: Any = None,
    time: Any = None,
    top: int | None = None,
    why: int = 3,
    folds: int = 10,
    random_state: Any = 0,
) -> pa.Table:
    """Return the rows whose labels are likeliest wrong, with the likeliest error first.

    Each row is judged by a model that has not learnt it. The columns are row (from 0), label, suggested (the likeliest
    other class), label_probability, suggested_probability, and why_1, why_2 and so on.

    Args:
        X: The rows.
        y: Their labels.
        model: A classifier of oddsmith's, whose settings are used; by default `NaiveBayes()`.
        groups: A column's name, or a value for each row. A row is judged by the other groups alone.
        time: A column's name, numbers or dates, or True for the order of the rows. A row is judged by earlier rows.
        top: How many rows to list; by default those for which the model prefers another class.
        why: How many reasons to give a row: the cells and words that favour the suggestion over the label.
        folds: The number of folds.
        random_state: The seed of the folds.
    """
    model = NaiveBayes() if model is None else model
    if not isinstance(model, Classifier):
        raise OptionError(f"model must be NaiveBayes, LogisticRegression or BestClassifier, not {one_of_kind(model)}")
    top = None if top is None else whole("top", top)
    why = whole("why", why, 0, 100)
    warn_of_index_order(X, {"y": y, "groups": groups, "time": time})
    frame = as_frame(X)
    labels = read_labels(y, frame.n_rows)
    examples = Examples.of(frame, labels, groups=groups, time=time)
    target = examples.labels.target
    if len(target.classes) < 2:
        raise DataError(f"every row has the class {quote(target.classes[0])}, so no other can be suggested")
    warn_of_odd_classes(target.classes, examples.n_rows, target.name)
    splits = _splits(examples, whole("folds", folds, 2, MOST_FOLDS), generator(random_state))
    with threads(model.n_jobs):
        verdicts = _judge(model, examples, splits)
        _warn_of_weak_model(verdicts, examples)
        ranked = verdicts.ranked()
        n_disputed = int(verdicts.is_disputed.sum())
        note(f"the model prefers another class for {n_disputed:,} of {counted(len(ranked), 'row')}")
        listed = ranked[: n_disputed if top is None else top]
        reasons = _reasons(verdicts, examples, listed, why)
    classes = pa.array(target.classes)
    return pa.table(
        {
            "row": np.flatnonzero(labels.codes >= 0)[listed],
            "label": classes.take(examples.labels.codes[listed]),
            "suggested": classes.take(verdicts.suggested[listed]),
            "label_probability": np.exp(verdicts.label_logs[listed]),
            "suggested_probability": np.exp(verdicts.suggested_logs[listed]),
            **reasons,
        }
    )


@dataclass(frozen=True, eq=False)
class _Verdicts:
    """What the folds' models make of each row. A row that none could judge has the fold -1, and NaN logs."""

    models: list[Classifier[Any]]
    fold: Codes
    suggested: Codes
    label_logs: Floats
    suggested_logs: Floats

    @property
    def is_disputed(self) -> Any:
        return self.suggested_logs > self.label_logs

    def ranked(self) -> Indices:
        """Return the judged rows, the disputed ones first.

        No model has learnt a label that only one row has, which may be a typing error or a rare class. It is credited
        with all the probability that the suggestion leaves.
        """
        with np.errstate(divide="ignore"):
            unclaimed = np.log(-np.expm1(self.suggested_logs))
        confidence = np.where(self.label_logs == -np.inf, unclaimed, self.label_logs)
        order = np.lexsort((confidence, ~self.is_disputed))
        return order[self.fold[order] >= 0]


def _splits(examples: Examples, n_folds: int, rng: np.random.Generator) -> list[Split]:
    """Return splits that test each row whose class they learn, and each row that has a class to itself."""
    labels = examples.labels.codes
    structure = examples.structure
    is_lone = np.bincount(labels)[labels] == 1
    found = structure.splits(labels, n_folds, rng)
    if found and not structure:
        found[0] = Split(found[0].train[~is_lone[found[0].train]], np.union1d(found[0].test, np.flatnonzero(is_lone)))
    splits = [Split(split.train, split.test[(split.truth(labels) >= 0) | is_lone[split.test]]) for split in found]
    splits = [split for split in splits if len(split.test) and np.ptp(labels[split.train])]
    if not splits:
        reason = "the rows to learn from have only one class" if found else WHY_NO_FOLDS[structure.scheme]
        raise DataError(f"no row can be held out: {reason}")
    if untested := examples.n_rows - sum(len(split.test) for split in splits):
        others = {"stratified": "other rows", "grouped": "other groups", "time": "earlier rows"}
        warn(
            f"{counted(untested, 'row')} could not be audited, as there are too few "
            f"{others.get(structure.scheme, 'earlier rows of other groups')} to learn their class from",
            kind="time" if structure.times is not None else "groups" if structure else "target",
        )
    return splits


def _judge(model: Classifier[Any], examples: Examples, splits: list[Split]) -> _Verdicts:
    fitted_folds = model._fold_models(parse_once(examples, model.families), splits)
    models = []
    fold = np.full(examples.n_rows, -1, np.int32)
    suggested = np.zeros(examples.n_rows, np.int32)
    label_logs = np.full(examples.n_rows, np.nan)
    suggested_logs = np.full(examples.n_rows, np.nan)
    with task("Auditing", len(splits)) as advance, muted():
        for number, (split, (fitted, logs)) in enumerate(zip(splits, fitted_folds, strict=True)):
            own = np.arange(len(logs)), examples.labels.codes[split.test]
            label_logs[split.test] = logs[own]
            logs[own] = -np.inf
            suggested[split.test] = logs.argmax(axis=1)
            suggested_logs[split.test] = logs.max(axis=1)
            fold[split.test] = number
            models.append(fitted)
            advance()
    return _Verdicts(models, fold, suggested, label_logs, suggested_logs)


def _warn_of_weak_model(verdicts: _Verdicts, examples: Examples) -> None:
    target = examples.labels.target
    judged = np.bincount(examples.labels.codes, verdicts.fold >= 0)
    disputed = np.bincount(examples.labels.codes, verdicts.is_disputed)
    if len(missed := np.flatnonzero((2 * disputed > judged) & (judged >= _FEWEST_ROWS_FOR_RECALL))):
        warn(
            f"the model disputes most rows labelled {listing(target.classes[k] for k in missed)}, so these are more "
            "likely hard to predict than wrong",
            kind="target",
            column=target.name,
        )


def _reasons(verdicts: _Verdicts, examples: Examples, listed: Indices, why: int) -> dict[str, pa.Array]:
    """Return what made each disputed row's model prefer its suggestion. Only that model has not learnt the row."""
    reasons: dict[int, list[str]] = {}
    disputed = listed[verdicts.is_disputed[listed]] if why else listed[:0]
    classes = examples.labels.target.classes
    with muted():
        for fold in np.unique(verdicts.fold[disputed]).tolist():
            rows = disputed[verdicts.fold[disputed] == fold]
            model = verdicts.models[fold]
            labels = model._target.find(classes)[examples.labels.codes[rows]]
            options = ExplanationOptions(None, labels, why, only_favourable=True)
            explanations = chain.from_iterable(model._explained(examples.frame.take(rows), options))
            for row, explanation in zip(rows.tolist(), explanations, strict=True):
                reasons[row] = [as_reason(share, model._schema) for share in explanation.shares]
    padded = [[*reasons.get(row, ()), *[None] * why] for row in listed.tolist()]
    return {f"why_{rank + 1}": pa.array([own[rank] for own in padded], pa.large_string()) for rank in range(why)}
