"""A classifier of two classes as a points scorecard."""

import math
from dataclasses import dataclass, replace
from functools import wraps
from itertools import chain, count
from typing import Any

import numpy as np
import pyarrow as pa

from oddsmith._base.arrays import Floats
from oddsmith._base.errors import DataError, OptionError, counted, listing, quote, warn
from oddsmith._base.options import whole
from oddsmith._base.progress import note
from oddsmith._data.conversion import as_frame
from oddsmith._data.labels import labels_of
from oddsmith._export.agreement import Agreement
from oddsmith._export.scorecard.axes import Attribute
from oddsmith._export.scorecard.card import CardLine, Characteristic, PointsScale, Scorecard
from oddsmith._export.scorecard.marginals import Marginals
from oddsmith._export.scorecard.monotone import made_monotone
from oddsmith._export.scorecard.shapes import Shaper, card_terms
from oddsmith._models.classification.classifier import Classifier
from oddsmith._models.classification.examples import read_labels
from oddsmith._models.classification.positive import positive_class
from oddsmith._parts.messages import capturing_messages
from oddsmith.scoring._drift import warn_of_stale_model
from oddsmith.scoring._readers import ParsedColumns

_READABLE_LINES = 1000


@dataclass(frozen=True)
class CardAgreement(Agreement):
    mean_difference: float
    typical_points: float
    """The root mean square gap between the card's scores and the model's."""
    largest_points: float

    def __str__(self) -> str:
        return (
            f"Checked on {counted(self.rows, 'row')}: the card's score is typically {self.typical_points:.1f} points "
            f"from the model's, and at most {self.largest_points:.1f}. The mean difference in probability is "
            f"{self.mean_difference:.2g}, and the largest difference is {self.largest_difference:.2g}."
        )


def build(
    model: Classifier[Any],
    *,
    base_points: float = 600,
    base_odds: float = 50,
    double_every: float = 20,
    positive: Any = None,
    steps: int = 12,
    X: Any = None,
    y: Any = None,
) -> Scorecard:
    """Return the card. Its rows and rates are counted in `X` and `y`, or else are those of training."""
    scale = PointsScale.checked(base_points, base_odds, double_every)
    if X is None and y is not None:
        raise OptionError("y needs X")
    form = model._form
    terms = card_terms(form)
    k = positive_class(form.target, model.class_counts_, positive)
    assert k is not None
    contrast = np.where(np.arange(2) == k, 1.0, -1.0)
    if not np.isfinite(form.bias).all():
        raise DataError("a scorecard needs training rows of both classes")
    marginals = Marginals.of(model, k)
    shaper = Shaper(form.schema, marginals, contrast, whole("steps", steps, 2, 50))
    everything = [Characteristic.of(shape, scale) for shape in shaper.shapes(terms)]
    if (monotone := model._fitted.monotone) is not None:
        # Points rise as the positive class becomes less likely.
        sign = 1 if monotone.order(form.target).classes[0] == k else -1
        everything = made_monotone(everything, monotone.columns, sign)
    strongest = sorted(everything, key=lambda each: -each.spread)
    shown = _named_apart([each for each in strongest if each.points.any()])
    if X is None:
        rows = float(model.class_counts_.sum())
        rate = model.class_counts_[k] / rows
        shown = [_with_training_counts(each, marginals) for each in shown]
    else:
        parsed = ParsedColumns(model._align(X), form.schema)
        rows = parsed.n_rows
        labelled, positives = _outcomes(model, k, X, y)
        rate = positives.sum() / labelled.sum() if labelled.any() else np.nan
        shown = [each.counted(each.locate(parsed), np.ones(parsed.n_rows), labelled, positives) for each in shown]
    start = scale.scores(form.bias @ contrast) + sum(each.offset for each in everything)
    rounding = abs(start - round(start))
    used = {axis.column for each in shown for axis in each.axes}
    card = Scorecard(
        positive=form.target.classes[k],
        scale=scale,
        base=CardLine(Attribute("every row", "base"), round(start), rows, rate, rounding),
        characteristics=shown,
        kinds=form.schema.kinds,
        left_out=[form.schema.names[j] for j in form.needed if j not in used],
        stepped=[each.name for each in shown if each.is_stepped],
        typical_error=math.sqrt(rounding**2 + sum(each.squared_error for each in everything)),
        is_of_training=X is None,
    )
    if card.stepped:
        warn(
            f"the card cuts the curve of {listing(card.stepped, 3)} into steps; by estimate its score is typically "
            f"{card.typical_error:.1f} points from the model's, where {scale.double_every:g} double the odds",
            kind="export",
        )
    if (n_crossed := sum(np.count_nonzero(each.points) for each in shown if len(each.axes) > 1)) > _READABLE_LINES:
        note(
            f"the card has {n_crossed:,} lines for columns that interact; for a shorter one, train with "
            "--no-pairs, or with --model best and a small --max-interactions"
        )
    if form.stale:
        warn_of_stale_model()
    return card


@wraps(build, assigned=())
def write(model: Classifier[Any], **options: Any) -> pa.Table:
    """Return the card's lines. It has the signature of `build`, against which `export` checks the options."""
    return build(model, **options).table()


def measure(card: Scorecard, model: Classifier[Any], X: Any) -> CardAgreement:
    """Add up each row's points, and compare them with the model."""
    frame = model._align(X)
    if not frame.n_rows:
        raise DataError("there are no rows to check the export on")
    k = model._target.classes.index(card.positive)
    logs = model.predict_log_proba(frame)
    with capturing_messages():
        scores = card.scores(ParsedColumns(frame, model._schema))
    gaps = np.abs(scores - card.scale.scores(logs[:, k] - logs[:, 1 - k]))
    differences = np.abs(card.scale.probabilities(scores) - np.exp(logs[:, k]))
    found = differences.max(), differences.mean(), np.sqrt(np.mean(gaps**2)), gaps.max()
    return CardAgreement("scorecard", frame.n_rows, *map(float, found))


def _named_apart(characteristics: list[Characteristic]) -> list[Characteristic]:
    """A blend may cross the same two columns twice, at different cuts."""
    named: dict[str, Characteristic] = {}
    for each in characteristics:
        names = chain([each.name], (f"{each.name} ({number})" for number in count(2)))
        name = next(name for name in names if name not in named)
        named[name] = replace(each, name=name)
    return list(named.values())


def _with_training_counts(characteristic: Characteristic, marginals: Marginals) -> Characteristic:
    axis, *others = characteristic.axes
    marginal = marginals.along(axis)
    if others or marginal is None or not marginal.is_counted:
        return characteristic
    rows = marginal.weights
    outcomes = (0 * rows, 0 * rows) if marginal.positives is None else (rows, marginal.positives)
    return characteristic.counted(axis.locate(marginal.cells), rows, *outcomes)


def _outcomes(model: Classifier[Any], positive: int, X: Any, y: Any) -> tuple[Floats, Floats]:
    """Return for each row whether it has a label, and whether that is the positive class."""
    frame = as_frame(X, allow_empty=True)
    if y is None or not frame.n_rows:
        return np.zeros(frame.n_rows), np.zeros(frame.n_rows)
    if isinstance(y, str):
        if y not in frame.names:
            raise DataError(f"X has no column {quote(y)} with the true labels")
        y = labels_of(frame.cells(frame.names.index(y)), None)
    labels = read_labels(y, frame.n_rows)
    classes = model._target.find(labels.target.classes) if labels.target.classes else np.zeros(0, np.int32)
    if unseen := [label for label, k in zip(labels.target.classes, classes, strict=True) if k < 0]:
        message = f"the model never saw {listing(unseen)}, so the rows with such a label are left out of the rates"
        warn(message, kind="unseen", column=model._target.name)
    truth = np.append(classes, -1)[labels.codes]
    return (truth >= 0).astype(float), (truth == positive).astype(float)
