"""`compare`: which classifiers to test, testing them on the same folds, and their learning curves."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

from oddsmith._base.errors import DataError, LimitError, OddsmithError, OptionError, listing, quote, warn
from oddsmith._base.options import choice, generator, switch
from oddsmith._base.progress import note, task
from oddsmith._base.threads import threads
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.dataset import Dataset
from oddsmith._data.frames import Frame, Matrix, Table
from oddsmith._models.assignment import Choices, assign
from oddsmith._models.classification.checks.training import check_training
from oddsmith._models.classification.examples import Examples, parse_once, warn_of_odd_classes
from oddsmith._models.classification.folds import muted
from oddsmith._models.classification.metrics import METRICS
from oddsmith._models.classification.positive import positive_class
from oddsmith._models.classification.weights import WeightKind, apply_weight_kind
from oddsmith._models.logistic.model import LogisticRegression
from oddsmith._models.naive_bayes.model import NaiveBayes
from oddsmith._parts.base import Whole
from oddsmith._selection.criteria import Criteria, is_textbook, of_baseline, of_textbook
from oddsmith._selection.cross_validation import CrossValidated, CrossValidation, cross_validate
from oddsmith._selection.ranking import Comparison, ModelScores, ranked
from oddsmith.families import Multinomial, Text

_MOST_WARNINGS = 2
"""Of each model. Folds repeat a warning with other numbers in it."""
BASELINE = "baseline"
TEXTBOOK = "textbook naive Bayes"
CALIBRATED = "calibrated naive Bayes"
PAIRS = "naive Bayes with pairs"
COMPLEMENT = "complement naive Bayes"
LOGISTIC = "logistic regression"
_MOST_POINTS = 6
_FEWEST_CURVE_ROWS = 16


def compare(
    X: Any,
    y: Any,
    models: Sequence[Any] | Mapping[str, Any] | None = None,
    *,
    families: Choices = None,
    sample_weight: Any = None,
    weight_kind: WeightKind = "frequency",
    folds: Any = 5,
    groups: Any = None,
    time: Any = None,
    metric: str | None = None,
    positive: Any = None,
    criteria: bool = True,
    learning_curve: bool = False,
    keep_probabilities: bool = False,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Cross-validate classifiers on the same folds, beside a baseline that knows only the class frequencies.

    Args:
        X: The rows, in any form that the models take.
        y: Their labels.
        models: A list of estimators, or a dict of them by name. By default the variants of naive Bayes that suit the
            columns, and logistic regression. They are copied, and never changed.
        families: How the default models read the columns, as for `NaiveBayes`.
        sample_weight: How many times each row counts, in fitting and in the scores.
        weight_kind: "sampling" makes every model take them as sampling weights, as for `NaiveBayes`.
        folds: A number of folds, a scikit-learn splitter, or (train, test) pairs of row positions.
        groups: A value for each row, or the name of a column. Rows of a group are never split between training and
            testing, nor when oddsmith's own models tune themselves. A named column is not learnt from.
        time: Numbers or dates, the name of a column, or True for the order of the rows. Each fold learns from the
            past and is tested on what follows, and so is their tuning. A named column is not learnt from.
        metric: "log_loss" or "accuracy", to rank by. By default the log loss, if every model gives probabilities.
        positive: The class whose AUC, average precision, Brier score and lift are given; by default the rarer of two.
        criteria: Whether textbook models also get leave-one-out scores, evidence, BIC and description length.
        learning_curve: Whether to repeat the comparison with fewer training rows.
        keep_probabilities: Whether to return each model's held-out probabilities.
        random_state: Seeds the folds and the default models.
        n_jobs: Threads; by default every core. The scores do not depend on it.
    """
    rng = generator(random_state)
    metric = choice("metric", metric, (None, *METRICS))
    criteria = switch("criteria", criteria)
    learning_curve = switch("learning_curve", learning_curve)
    keep = switch("keep_probabilities", keep_probabilities)
    if models is not None and families is not None:
        raise OptionError("families is for the default models; give your own models their families themselves")
    given = None if models is None else named_models(models)
    with threads(n_jobs):
        validation = CrossValidation.of(X, y, sample_weight, folds, groups, time, rng)
        examples = apply_weight_kind(Dataset(Whole(validation.examples)), weight_kind)[0].head
        positive = positive_class(examples.labels.target, examples.membership.totals(), positive)
        validation = replace(validation, examples=examples, positive=positive)
        if given is None:
            validation = replace(validation, examples=parse_once(validation.examples, families))
            seed = random_state if isinstance(random_state, int) else int(rng.integers(2**31))
        # The command line has checked its rows, with advice in flags.
        if not isinstance(X, Examples) and isinstance(validation.examples.frame, Table):
            # Another library's estimator may read columns that no family can.
            with suppress(DataError):
                check_training(
                    Dataset(Whole(validation.examples)), assign(validation.examples.frame, families)[0], families
                )
        candidates = {BASELINE: None} | (given or default_models(validation.examples.frame, families, seed))
        metric = _metric(metric, candidates, validation)
        with muted() as known:
            target = validation.examples.labels.target
            warn_of_odd_classes(target.classes, validation.examples.n_rows, target.name)
        for warning in known:
            _warn_again(warning.message)
        warned = {str(warning.message) for warning in known}
        scored = _criteria(candidates, validation) if criteria else {}
        validation = validation.by_case(rng)
        results = _cross_validate_all(candidates, validation, keep, warned, may_skip=given is None)
        result = ranked(validation, candidates, results, scored, metric)
        if result.tie_reason:
            warn(result.tie_reason, kind="time" if validation.scheme == "time" else "groups")
        return _with_curve(result, validation, rng) if learning_curve else result


def _metric(asked: str | None, models: Mapping[str, Any], validation: CrossValidation) -> str:
    without_probabilities = [
        name for name, model in models.items() if model is not None and not hasattr(model, "predict_proba")
    ]
    if without_probabilities and asked == "log_loss":
        raise OptionError(
            f"there is no log loss for {listing(without_probabilities)}, with no predict_proba; use metric='accuracy'"
        )
    if not any((truth >= 0).any() for truth in validation.truths):
        return "accuracy"
    return asked or ("accuracy" if without_probabilities else "log_loss")


def _cross_validate_all(
    models: Mapping[str, Any], validation: CrossValidation, keep: bool, warned: set[str], may_skip: bool
) -> dict[str, CrossValidated]:
    """Run each model. A default model that is past one of its limits is left out; any other failure ends the work."""
    results = {}
    for name, model in models.items():
        try:
            results[name], caught = cross_validate(name, model, validation, keep)
        except OddsmithError as error:
            if not (may_skip and isinstance(error, LimitError)):
                kind = type(error) if isinstance(error, OptionError | LimitError) else DataError
                raise kind(f"{name}: {error}") from error
            warn(f"left out {name}: {error}", kind="fit")
            continue
        # The warning of too many classes has been given once, for all the rows.
        new = [each for each in caught if str(each) not in warned and getattr(each, "kind", None) != "target"]
        for warning in new[:_MOST_WARNINGS]:
            warned.add(str(warning))
            _warn_again(warning, f"{name}: ")
    return results


def _warn_again(warning: object, prefix: str = "") -> None:
    warn(f"{prefix}{warning}", kind=getattr(warning, "kind", "other"), column=getattr(warning, "column", None))


def _criteria(models: Mapping[str, Any], validation: CrossValidation) -> dict[str, Criteria]:
    """Score the textbook models, and the baseline with the first one's families."""
    found: dict[str, Criteria] = {}
    for name, model in models.items():
        if is_textbook(model) and (validation.examples.sampling or model.weight_kind == "frequency"):
            with task(f"Scoring {name} on all rows"), muted():
                try:
                    examples = parse_once(validation.examples, model.families)
                    found[name] = of_textbook(model, examples)
                    if BASELINE not in found:
                        found[BASELINE] = of_baseline(model, examples)
                except OddsmithError:
                    continue  # Its folds will report the same fault, with its name.
    if validation.scheme not in ("stratified", "given"):
        # Leaving out one row would keep its group, or its future, in the counts.
        undefined: dict[str, Any] = {"leave_one_out_accuracy": np.nan, "leave_one_out_log_loss": np.nan}
        return {name: replace(criteria, **undefined) for name, criteria in found.items()}
    return found


def _with_curve(result: Comparison, validation: CrossValidation, rng: np.random.Generator) -> Comparison:
    shares = training_shares(validation.train_rows, len(result.classes))
    points = []
    if not shares:
        note(f"{validation.train_rows} training rows are too few for a learning curve")
    models = {scores.name: scores.model for scores in result}
    with task("Learning curve", len(shares)) as advance:
        for smaller in validation.smaller(shares, rng):
            try:
                results = {name: cross_validate(name, model, smaller, False)[0] for name, model in models.items()}
            except OddsmithError as error:
                warn(f"the learning curve has no point at {smaller.train_rows:,} rows: {error}", kind="fit")
            else:
                points.append(ranked(smaller, models, results, {}, result.metric))
            advance()
    return replace(result, curve=(*points, result), crossing=crossing([*points, result]))


def default_models(frame: Frame, families: Choices, seed: int) -> dict[str, Any]:
    """Return the variants of naive Bayes that apply to these columns, and logistic regression."""
    schema, chosen = assign(frame, families)
    models: dict[str, Any] = {
        TEXTBOOK: NaiveBayes(families, calibrate=False),
        CALIBRATED: NaiveBayes(families, pairs=False, random_state=seed),
    }
    if isinstance(frame, Matrix) and frame.is_sparse:
        if families is None and not (np.asarray(frame.values.data) < 0).any():
            models[COMPLEMENT] = NaiveBayes(Multinomial(complement=True), random_state=seed)
    else:
        if sum(kind not in (Kind.TEXT, Kind.ID) for kind in schema.kinds) > 1:
            models[PAIRS] = NaiveBayes(families, pairs=True, random_state=seed)
        if texts := [j for j, kind in enumerate(schema.kinds) if kind is Kind.TEXT and j not in chosen]:
            kinds = {j: kind.value for j, kind in enumerate(schema.kinds)}
            by_column = kinds | chosen | dict.fromkeys(texts, Text(complement=True))
            named = {schema.names[j] if schema.named else j: choice for j, choice in by_column.items()}
            models[COMPLEMENT] = NaiveBayes(named, pairs=False, random_state=seed)
    return models | {LOGISTIC: LogisticRegression(families, random_state=seed)}


def named_models(models: Any) -> dict[str, Any]:
    """Check the caller's estimators. Those in a list go by their class, and by their options where that is shared."""
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    else:
        models = list(models) if isinstance(models, list | tuple) and not hasattr(models, "fit") else [models]
        classes = Counter(map(type, models))
        named = {}
        for number, model in enumerate(models, 1):
            name = type(model).__name__ if classes[type(model)] == 1 else " ".join(repr(model).split())
            named[name if name not in named and len(name) <= 60 else f"{type(model).__name__} {number}"] = model
    for model in named.values():
        if isinstance(model, type):
            raise OptionError(f"models must be estimators, not classes; write {model.__name__}()")
        is_whole = all(hasattr(model, method) for method in ("fit", "predict", "get_params"))
        if not is_whole or (isinstance(model, BaseEstimator) and is_regressor(model)):
            raise OptionError(f"{quote(model)} is not a classifier with fit, predict and get_params")
    if not named:
        raise OptionError("models is empty; leave it out to compare the usual ones")
    if BASELINE in named:
        raise OptionError(f"the name {BASELINE!r} is taken by the class frequencies; give that model another")
    return named


def training_shares(train_rows: int, n_classes: int) -> list[float]:
    """Return shares below 1 that rise by equal factors of about two or more, from a few rows of each class."""
    least = max(_FEWEST_CURVE_ROWS, 4 * n_classes) / train_rows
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
