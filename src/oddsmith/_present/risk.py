"""What documents say of the positive class: its scores with their intervals, and the figures of its risk."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from oddsmith._base.errors import counted
from oddsmith._base.wording import fixed, rate
from oddsmith._data.frames import Frame
from oddsmith._models.classification.classifier import Classifier
from oddsmith._models.classification.risk_scores import RISK_SCORES, PositiveScores, RiskScores
from oddsmith._models.classification.risks import Estimated, Risks
from oddsmith._present.document import Block, Figure, Omission, PageItem, Section, TextTable
from oddsmith._present.phrases import named
from oddsmith._present.presenter import LEVEL

_MOST_CURVES = 24
RISK_TITLES = {
    "auc": "AUC",
    "average_precision": "average precision",
    "brier": "Brier score",
    "lift": "top-decile lift",
}
_DIGITS = {"auc": 3, "average_precision": 3, "brier": 4, "lift": 2}


def risk_data(positive: PositiveScores | None) -> dict[str, Any]:
    """Return the keys that the positive class adds to a JSON object; all are None if there is no such class."""
    if positive is None:
        return dict.fromkeys(
            ["positive", "positive_rate", "mean_probability", *RISK_SCORES, "baseline_brier", "intervals"]
        )
    scores = positive.model
    return {
        "positive": positive.label,
        "positive_rate": scores.rate.value,
        "mean_probability": scores.mean_probability,
        **scores.values(),
        "baseline_brier": positive.baseline.brier.value,
        "intervals": scores.intervals() | {"positive_rate": (scores.rate.low, scores.rate.high)},
    }


def risk_text(positive: PositiveScores) -> Iterator[Block]:
    scores = positive.model
    yield (
        f"  The positive class, {named(positive.label)}, is {rate(scores.rate.value)} of these rows; "
        f"the model expected {rate(scores.mean_probability)}."
    )
    yield TextTable.of(["", "model", f"{LEVEL:.0%} interval", "baseline"], _score_rows(positive))


def _score_rows(positive: PositiveScores) -> Iterator[list[str]]:
    for name in RISK_SCORES:
        own, baseline = (getattr(scores, name) for scores in (positive.model, positive.baseline))
        digits = _DIGITS[name]
        yield [RISK_TITLES[name], fixed(own.value, digits), _ends(own, digits), fixed(baseline.value, digits)]


def _ends(score: Estimated, digits: int) -> str:
    return "-" if math.isnan(score.low) else f"{score.low:.{digits}f} to {score.high:.{digits}f}"


def with_interval(score: Estimated, digits: int) -> str:
    return fixed(score.value, digits) + ("" if math.isnan(score.low) else f" ({_ends(score, digits)})")


def risk_cells(scores: RiskScores) -> Iterable[str]:
    """Return the four scores with their intervals, short enough for one row of a table."""
    return (with_interval(getattr(scores, name), _DIGITS[name] - 1) for name in RISK_SCORES)


def ranking_sentence(positive: PositiveScores, rows: str) -> str | None:
    """Say how well the model ranks some `rows`, if they have both outcomes."""
    scores = positive.model
    if math.isnan(scores.auc.value):
        return None
    name = named(positive.label)
    interval = "" if math.isnan(scores.auc.low) else f" ({LEVEL:.0%} interval {_ends(scores.auc, 2)})"
    return (
        f"On {rows}, of which {rate(scores.rate.value)} are {name}, the model has an AUC of {scores.auc.value:.2f}"
        f"{interval} and a top-decile lift of {scores.lift.value:.1f}: the tenth that it ranks highest holds "
        f"{scores.lift.value / 10:.0%} of all the rows that are {name}."
    )


def score_table(positive: PositiveScores) -> Section:
    """Return the scores for the top of a page, each with its meaning."""
    name = named(positive.label)
    meanings = [
        f"The chance that a row of {name} ranks above another row. 1 is perfect.",
        f"The share of {name} among the rows flagged, averaged over cut-offs. 1 is perfect.",
        "The mean squared error of the probabilities. 0 is perfect.",
        f"How many times as common {name} is in the top tenth as in all rows.",
    ]
    rows = [
        [title, value, interval.replace(" ", "\N{NO-BREAK SPACE}"), baseline, meaning]
        for (title, value, interval, baseline), meaning in zip(_score_rows(positive), meanings, strict=True)
    ]
    table = TextTable.of(["score", "model", f"{LEVEL:.0%} interval", "baseline", "meaning"], rows)
    return Section(None, ["", table, "The baseline gives every row the same probability: the share in training."])


def gains_figure(positive: PositiveScores) -> Figure:
    from oddsmith._present.figures.risk import gains

    name = named(positive.label)
    caption = (
        f"Take the rows in order, from the highest probability of {name}. The curve shows how much of {name} has been "
        "found at each point. The dashed line is picking rows at random, and the dotted line is a perfect ranking."
    )
    return Figure(f"Gains: how much of {name} is in the top rows?", caption, gains, positive)


def curve_figures(model: Classifier[Any], frame: Frame, risks: Risks, positive: PositiveScores) -> Iterator[PageItem]:
    """`risks` has one entry for each row of `frame`."""
    from oddsmith._present.figures.risk import curves
    from oddsmith._selection.risk_curves import curved_columns, risk_curves

    columns = curved_columns(model, frame)
    if not columns:
        return
    name = named(positive.label)
    caption = (
        f"The strongest column comes first. Dots are the share of {name} that was observed, with {LEVEL:.0%} "
        "intervals, and the blue line is what the model predicted for the same rows. The dashed line changes only "
        "this column and leaves the others as they are (partial dependence): where it is flat, the model takes the "
        "trend from other columns. Grey bars show where the rows lie. Where categories are many, those of like "
        "risk are pooled: “A +3” is A and three more."
    )
    found = risk_curves(model, frame, risks, positive.number, columns[:_MOST_CURVES])
    yield Figure(f"The risk of {name} by each column", caption, curves, found, model._schema, positive.label)
    if len(columns) > _MOST_CURVES:
        yield Omission(f"The curves of risk leave out the {counted(len(columns) - _MOST_CURVES, 'weakest column')}.")
