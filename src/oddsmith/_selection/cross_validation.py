"""Cross-validation for a comparison: the rows and folds that all models share, and one model's run over them."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, indexable

from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._base.errors import DataError, OddsmithError, OptionError, counted, listing, quote, warn
from oddsmith._base.options import whole
from oddsmith._base.progress import note, task
from oddsmith._data.conversion import as_frame
from oddsmith._data.frames import Table
from oddsmith._data.labels import as_weights
from oddsmith._data.names import find_column
from oddsmith._data.partitions import warn_of_index_order
from oddsmith._models.classification.classifier import Classifier
from oddsmith._models.classification.examples import Examples, align_classes, parse_once, read_labels
from oddsmith._models.classification.folds import Split, learning_order, muted, stratified
from oddsmith._models.classification.metrics import Outcomes
from oddsmith._models.classification.risk_scores import RiskScores
from oddsmith._models.classification.risks import Risks
from oddsmith._models.classification.weights import as_cases
from oddsmith.families._density import log

MOST_FOLDS = 1000
WHY_NO_FOLDS = {
    "stratified": "no class has two rows",
    "grouped": "all rows are in one group",
    "time": "all rows have one time",
    "grouped time": "no period has a group that is new to it",
}


@dataclass(frozen=True, eq=False)
class OriginalRows:
    """The caller's own `X`, for estimators from other libraries."""

    data: Any
    n_rows: int
    rows: Indices
    """Each example's row in it."""
    columns: list[int] | None
    """The columns to learn from, if one was set aside."""

    def take(self, examples: Indices) -> Any:
        taken = _safe_indexing(indexable(self.data)[0], self.rows[examples])
        return taken if self.columns is None else _safe_indexing(taken, self.columns, axis=1)


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """The rows that models are compared on, and how they are split."""

    examples: Examples
    source: OriginalRows
    splits: list[Split]
    scheme: str
    """One of "stratified", "grouped", "time", "grouped time" and "given"."""
    units: Codes
    """Errors within a unit may be correlated, so standard errors count units: rows, groups or stretches of time."""
    positive: int | None = None
    """The class whose probabilities are also scored as risks."""

    @classmethod
    def of(
        cls, X: Any, y: Any, sample_weight: Any, folds: Any, groups: Any, time: Any, rng: np.random.Generator
    ) -> "CrossValidation":
        is_count = isinstance(folds, Number | str) or folds is None
        if time is False:
            time = None
        if time is not None and not is_count:
            raise OptionError("folds in time order cannot be given as well; choose one way to split")
        examples, source = _read(X, y, sample_weight, groups, time)
        structure = examples.structure
        if groups is not None and not structure.group_codes.any():
            name = quote(groups if isinstance(groups, str) else "groups")
            raise DataError(f"{name} puts every row in one group, so no group can be held out")
        n_folds = whole("folds", folds, 2, MOST_FOLDS) if is_count else 0
        if is_count:
            splits = structure.splits(examples.labels.codes, n_folds, rng)
        else:
            splits = _given(folds, examples, source, None if groups is None else structure.group_codes)
        if not splits:
            raise DataError(f"no row can be held out: {WHY_NO_FOLDS[structure.scheme]}")
        scheme = structure.scheme if is_count else "given"
        validation = cls(examples, source, splits, scheme, structure.units(examples.n_rows))
        validation._warn_of_untested(n_folds)
        return validation

    def by_case(self, rng: np.random.Generator) -> "CrossValidation":
        """Split a table of counts again, so that the cases of one row can be in different folds."""
        if self.scheme != "stratified":
            return self
        examples, rows = as_cases(self.examples)
        if examples is self.examples:
            return self
        splits = stratified(examples.labels.codes, len(self.splits), rng)
        source = replace(self.source, rows=self.source.rows[rows])
        return replace(self, examples=examples, source=source, splits=splits, units=examples.structure.units(len(rows)))

    @cached_property
    def truths(self) -> list[Codes]:
        """The class of each split's test rows; -1 where its training rows lack that class."""
        return [split.truth(self.examples.labels.codes) for split in self.splits]

    @cached_property
    def tested(self) -> Indices:
        return np.concatenate([split.test for split in self.splits])

    def risks(self, probabilities: Floats) -> Risks:
        """Return the tested rows' probabilities of the positive class, beside what happened."""
        examples = self.examples
        happened = examples.labels.codes[self.tested] == self.positive
        risks = Risks.of(probabilities, happened, examples.weights[self.tested], sampling=examples.sampling)
        # Given folds may test a row several times, which is no new evidence.
        is_independent = not examples.structure and np.bincount(self.tested).max() == 1
        return risks if is_independent else replace(risks, units=self.units[self.tested])

    @property
    def train_rows(self) -> int:
        return round(np.mean([len(split.train) for split in self.splits]))

    def smaller(self, shares: Iterable[float], rng: np.random.Generator) -> Iterator["CrossValidation"]:
        """Yield the same tests with shares of the training rows: nested samples, or in time order the latest rows."""
        labels = self.examples.labels.codes
        times = self.examples.structure.times
        keys = (learning_order(labels[s.train], rng) if times is None else -times[s.train] for s in self.splits)
        orders = [split.train[np.argsort(key, kind="stable")] for split, key in zip(self.splits, keys, strict=True)]
        for share in shares:
            trains = (np.sort(order[: max(1, round(share * len(order)))]) for order in orders)
            yield replace(self, splits=[Split(t, split.test) for t, split in zip(trains, self.splits, strict=True)])

    def _warn_of_untested(self, n_folds: int) -> None:
        labels = self.examples.labels.codes
        classes = self.examples.labels.target.classes
        if len(self.splits) < n_folds:
            note(f"the data allows only {counted(len(self.splits), 'fold')}, not {n_folds}")
        if self.scheme == "stratified":
            if len(lone := np.flatnonzero(np.bincount(labels) == 1)):
                note(f"a class with a single row is learnt but never tested: {listing(classes[k] for k in lone)}")
        else:
            warn_of_unlearnt_classes(self.examples, self.tested[np.concatenate(self.truths) < 0])


def warn_of_unlearnt_classes(examples: Examples, rows: Indices) -> None:
    """Warn of tested rows whose class had no training row."""
    if len(rows):
        classes = (examples.labels.target.classes[k] for k in np.unique(examples.labels.codes[rows]))
        warn(
            f"in {counted(len(rows), 'tested row')} the class had no row to learn from ({listing(classes)}); "
            "they count as wrong, and are left out of the log loss",
            kind="unseen",
            column=examples.labels.target.name,
        )


def _read(X: Any, y: Any, sample_weight: Any, groups: Any, time: Any) -> tuple[Examples, OriginalRows]:
    """`X` may be `Examples`, as from the command line. A column that groups or orders the rows is not learnt from."""
    warn_of_index_order(X, {"y": y, "sample_weight": sample_weight, "groups": groups, "time": time})
    weight_name = None
    if isinstance(X, Examples):
        y = X.labels
        sample_weight = X.weights
        weight_name = X.weight_name
        X = X.frame
    data = list(X) if isinstance(X, Iterator) else X
    frame = as_frame(data)
    labels = read_labels(y, frame.n_rows)
    rows = np.flatnonzero((labels.codes >= 0) & (as_weights(sample_weight, frame.n_rows) > 0))
    examples = Examples.of(frame, labels, sample_weight, groups=groups, time=time)
    examples = replace(examples, weight_name=weight_name or examples.weight_name)
    columns = None
    names = [key for key in (groups, time) if isinstance(key, str)]
    if names and isinstance(examples.frame, Table):
        positions = [find_column(name, frame.names) for name in names]
        if not (columns := [j for j in range(len(frame.names)) if j not in positions]):
            raise DataError(f"no column is left to learn from besides {listing(names)}")
        examples = replace(examples, frame=examples.frame.select(columns))
    if len(examples.labels.target.classes) < 2:
        raise DataError(f"every row has the class {quote(examples.labels.target.classes[0])}, so no model can differ")
    return examples, OriginalRows(data, frame.n_rows, rows, columns)


def _given(folds: Any, examples: Examples, source: OriginalRows, groups: Codes | None) -> list[Split]:
    """Check a splitter's folds, or pairs of the caller's row positions."""
    n_rows = len(source.rows)
    places = np.full(source.n_rows, -1)
    places[source.rows] = np.arange(n_rows)
    try:
        if hasattr(folds, "split"):
            places = np.arange(n_rows)
            folds = folds.split(np.empty((n_rows, 1)), examples.labels.codes, groups)
        pairs = [(np.asarray(train), np.asarray(test)) for train, test in folds]
    except (TypeError, ValueError) as error:
        raise OptionError(f"folds must be a number, a splitter, or (train, test) pairs of rows: {error}") from error
    splits = []
    for number, pair in enumerate(pairs, 1):
        for rows in pair:
            if rows.ndim != 1 or rows.dtype.kind not in "iu" or not ((rows >= 0) & (rows < len(places))).all():
                raise OptionError(f"fold {number} must hold two lists of row positions from 0 to {len(places) - 1}")
        train, test = (np.sort(kept[kept >= 0], kind="stable") for kept in (places[rows] for rows in pair))
        if not len(train) or not len(test):
            raise OptionError(f"fold {number} has no rows to {'test' if len(train) else 'learn from'}")
        if np.bincount(np.concatenate([train, test])).max() > 1:
            raise OptionError(f"fold {number} lists a row twice; a row is either learnt from or tested, once")
        splits.append(Split(train, test))
    if not splits:
        raise OptionError("folds is empty; a generator of folds can be used only once")
    return splits


@dataclass(frozen=True, eq=False)
class CrossValidated:
    """One model's outcomes over all the folds."""

    outcomes: Outcomes
    """For `CrossValidation.tested`. The losses are NaN for a model that gives no probabilities."""
    seconds: float
    probabilities: Floats | None
    risk_scores: RiskScores | None
    """Of the positive class, if there is one and the model gives probabilities."""


def cross_validate(
    name: str, model: Any, validation: CrossValidation, keep_probabilities: bool
) -> tuple[CrossValidated, list[Warning]]:
    """Test a model, or the class frequencies for None, on every fold. Also return what it warned of."""
    examples = validation.examples
    parts = []
    of_positive = []
    has_probabilities = model is None or hasattr(model, "predict_proba")
    shape = validation.source.n_rows, len(examples.labels.target.classes)
    totals = np.zeros(shape) if keep_probabilities and has_probabilities else None
    if model is None:
        folds = _frequencies(validation)
    elif isinstance(model, Classifier):
        folds = model._cross_validate(parse_once(examples, model.families), validation.splits)
    else:
        folds = _external_folds(model, validation)
    start = time.perf_counter()
    with task(f"Testing {name}", len(validation.splits)) as advance, muted() as caught:
        for split, truth, logs in zip(validation.splits, validation.truths, folds, strict=True):
            parts.append(Outcomes.of_logs(logs, truth, examples.weights[split.test]))
            of_positive.append(np.exp(logs[:, validation.positive or 0]))
            if totals is not None:
                np.add.at(totals, validation.source.rows[split.test], np.exp(logs))
            advance()
    seconds = (time.perf_counter() - start) / len(validation.splits)
    outcomes = Outcomes.joined(parts)
    if not has_probabilities:
        outcomes = replace(outcomes, losses=np.full(len(outcomes.losses), np.nan))
    if totals is not None:
        tests = np.bincount(validation.source.rows[validation.tested], minlength=len(totals))
        totals /= np.where(tests > 0, tests, np.nan)[:, None]
    risk_scores = None
    if validation.positive is not None and has_probabilities:
        score = RiskScores.of_baseline if model is None else RiskScores.of
        risk_scores = score(validation.risks(np.concatenate(of_positive).clip(max=1)))
    # The comparison judges the weights once, on all the rows.
    found = {str(each.message): each.message for each in caught if isinstance(each.message, Warning)}
    kept = [warning for warning in found.values() if getattr(warning, "kind", None) != "weights"]
    return CrossValidated(outcomes, seconds, totals, risk_scores), kept


def _frequencies(validation: CrossValidation) -> Iterator[Floats]:
    labels = validation.examples.labels
    weights = validation.examples.weights
    for split in validation.splits:
        totals = np.bincount(labels.codes[split.train], weights[split.train], len(labels.target.classes))
        yield np.broadcast_to(log(totals / totals.sum()), (len(split.test), len(totals)))


def _external_folds(model: Any, validation: CrossValidation) -> Iterator[Floats]:
    """Give another library's estimator the caller's own rows. Without probabilities, its prediction counts as sure."""
    examples = validation.examples
    target = validation.examples.labels.target
    labels = target.array[examples.labels.codes]
    is_weighted = (examples.weights != 1).any()
    for number, split in enumerate(validation.splits, 1):
        try:
            fitted = clone(model)
            rows = validation.source.take(split.test)
            options = {_weight_option(fitted): examples.weights[split.train]} if is_weighted else {}
            fitted.fit(validation.source.take(split.train), labels[split.train], **options)
            if hasattr(fitted, "predict_proba"):
                classes = np.asarray(fitted.classes_)
                shares = np.asarray(fitted.predict_proba(rows), np.float64)
            else:
                classes, predicted = np.unique(np.ravel(fitted.predict(rows)), return_inverse=True)
                shares = np.eye(len(classes))[predicted]
        except (OddsmithError, MemoryError):
            raise
        except Exception as error:
            raise DataError(f"fold {number} raised {type(error).__name__}: {error}") from error
        fits = shares.shape == (len(split.test), len(classes))
        if not (fits and (shares >= 0).all() and np.allclose(shares.sum(axis=1), 1, atol=1e-3)):
            raise DataError(f"in fold {number}, predict_proba did not give each row probabilities that sum to 1")
        yield align_classes(log(shares), classes.tolist(), target)


def _weight_option(model: Any) -> str:
    """A pipeline takes its last step's weights under that step's name."""
    if steps := getattr(model, "steps", None):
        return f"{steps[-1][0]}__{_weight_option(steps[-1][1])}"
    return "sample_weight"
