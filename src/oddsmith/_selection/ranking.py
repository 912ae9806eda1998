"""The result of a comparison: models in order, with their scores and the gaps between them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oddsmith._base.arrays import Codes, Floats
from oddsmith._base.display import html_of
from oddsmith._base.errors import OptionError, listing, quote
from oddsmith._base.options import choice
from oddsmith._base.wording import fixed
from oddsmith._data.labels import Label
from oddsmith._models.classification.metrics import (
    METRICS,
    NEGLIGIBLE,
    Difference,
    Outcomes,
    count_units,
    critical_value,
    mean_score,
    paired,
)
from oddsmith._models.classification.risk_scores import RISK_SCORES, RiskScores
from oddsmith._selection.criteria import Criteria
from oddsmith._selection.cross_validation import CrossValidated, CrossValidation

_SEEMINGLY_CLEAR = 2.5
"""A reader expects a gap of this many standard errors to be no tie."""


@dataclass(frozen=True, eq=False)
class ModelScores:
    """One model's cross-validated scores, each with its standard error.

    Attributes:
        name: Its name in the table.
        model: The estimator as it was given, not fitted; None for the baseline.
        accuracy: A fraction.
        log_loss: Mean nats a row; NaN for a model that gives no probabilities.
        gap: How far it is behind the best model in the comparison's metric, paired by row.
        tied: Whether that gap could be chance, or is negligible. True for the best model itself.
        seconds: The mean time to fit and score one fold.
        criteria: For textbook naive Bayes and the baseline, the scores that need no folds.
        probabilities: With `keep_probabilities`, the (n, K) held-out probabilities; NaN for a row never tested.
        auc: Of the comparison's positive class. This and the next three are NaN if it has none.
        average_precision: The mean precision at the ranks of that class's rows.
        brier: The mean squared error of its probability.
        lift: How many times as common it is in the top tenth of the rows as in all.
        intervals: The 95% interval of each of those four, by its name.
    """

    name: str
    model: Any
    accuracy: float
    accuracy_se: float
    log_loss: float
    log_loss_se: float
    gap: float
    gap_se: float
    tied: bool
    seconds: float
    criteria: Criteria | None
    probabilities: Floats | None = field(repr=False)
    _outcomes: Outcomes = field(repr=False)
    auc: float = math.nan
    average_precision: float = math.nan
    brier: float = math.nan
    lift: float = math.nan
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    _risk_scores: RiskScores | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Models tested on the same folds. Index it by a model's name, iterate over it from best to worst, or print it.

    Attributes:
        scores: One entry a model, the best first.
        metric: What they are ranked by: "log_loss" or "accuracy".
        classes: The classes, in the order of the probabilities' columns.
        scheme: How the rows were split: "stratified", "grouped", "time", "grouped time" or "given".
        n_folds: How many folds were run.
        tested_rows: How many different rows were tested.
        train_rows: How many rows a fold learnt from, on average.
        curve: With `learning_curve`, the same comparison at rising `train_rows`, up to this one's.
        crossing: The two `train_rows` between which the lead passes between naive Bayes and the other models, if
            each is clearly ahead somewhere on the curve.
        positive: The class that the AUC, average precision, Brier score and lift are of, if there is one.
    """

    scores: tuple[ModelScores, ...]
    metric: str
    classes: tuple[Label, ...]
    scheme: str
    n_folds: int
    tested_rows: int
    train_rows: int
    _units: Codes
    curve: tuple["Comparison", ...] = ()
    crossing: tuple[int, int] | None = None
    positive: Label | None = None

    @property
    def best(self) -> ModelScores:
        """The scores of the model that ranks first."""
        return self.scores[0]

    @property
    def ties(self) -> list[str]:
        """The other models that are tied with the best."""
        return [scores.name for scores in self.scores[1:] if scores.tied]

    @property
    def tie_reason(self) -> str | None:
        """Why a gap of several standard errors is a tie, if that is because there are too few periods or groups."""
        ties = [self[name] for name in self.ties if self[name].gap > NEGLIGIBLE]
        n_units = count_units(self.best._outcomes, self.metric, self._units)
        if not ties or n_units == self.tested_rows:
            return None
        noun = "period" if self.scheme == "time" else "group"
        if n_units < 2:
            return f"only one {noun} was tested, so no gap has a standard error, and each is called a tie"
        widest = max(ties, key=lambda scores: scores.gap / scores.gap_se)
        if widest.gap < _SEEMINGLY_CLEAR * widest.gap_se:
            return None
        return (
            f"{widest.name} is behind by {widest.gap / widest.gap_se:.1f} standard errors, but is called a tie: only "
            f"{n_units} {noun}s were tested, which can agree by luck, so a gap needs {critical_value(n_units):.1f} "
            f"standard errors. More {noun}s would settle it"
        )

    def __iter__(self) -> Iterator[ModelScores]:
        return iter(self.scores)

    def __len__(self) -> int:
        return len(self.scores)

    def __contains__(self, name: object) -> bool:
        return any(scores.name == name for scores in self.scores)

    def __getitem__(self, name: str) -> ModelScores:
        for scores in self.scores:
            if scores.name == name:
                return scores
        raise OptionError(f"there is no model {quote(name)}; the models are {listing((s.name for s in self), 30)}")

    def difference(self, first: str, second: str, *, metric: str | None = None) -> Difference:
        """Return the first model's score less the second's, paired by row. The metric is by default the ranking's."""
        metric = choice("metric", metric, (None, *METRICS)) or self.metric
        return paired(self[first]._outcomes, self[second]._outcomes, metric, self._units)

    def records(self) -> list[dict[str, Any]]:
        """Return a dict of plain values for each model, ready for a data frame."""
        keys = "name", "accuracy", "accuracy_se", "log_loss", "log_loss_se", "gap", "gap_se", "tied", "seconds"
        return [
            {key: getattr(scores, key) for key in keys}
            | {key: getattr(scores, key) for key in (*RISK_SCORES, "intervals")}
            | {key: getattr(scores.criteria, key, None) for key in Criteria.__dataclass_fields__}
            for scores in self.scores
        ]

    def _cells(self) -> list[list[str]]:
        """Return the table as text, with its header first."""
        gap = ".1%" if self.metric == "accuracy" else ".3f"
        rows = [["model", "accuracy", "s.e.", "log loss", "s.e.", "behind by", "s.e.", "fit time", ""]]
        for s in self.scores:
            gaps = (math.nan, math.nan) if s is self.best else (s.gap, s.gap_se)
            figures = (s.accuracy, s.accuracy_se, s.log_loss, s.log_loss_se, *gaps)
            forms = ".1%", ".1%", ".3f", ".3f", gap, gap
            cells = ["-" if math.isnan(x) else format(x, form) for x, form in zip(figures, forms, strict=True)]
            verdict = "tie" if s.tied and self.ties else "best" if s is self.best else ""
            rows.append([s.name, *cells, f"{s.seconds:.2f} s", verdict])
        return rows

    @property
    def _is_imbalanced(self) -> bool:
        return any(s._risk_scores is not None and s._risk_scores.is_imbalanced for s in self.scores)

    def _risk_cells(self) -> list[list[str]]:
        return [["AUC", "lift"], *([fixed(s.auc), fixed(s.lift, 1)] for s in self.scores)]

    def _repr_html_(self) -> str | None:
        return html_of(self)

    def __repr__(self) -> str:
        rows = self._cells()
        if self._is_imbalanced:
            for row, cells in zip(rows, self._risk_cells(), strict=True):
                row[1:1] = cells
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
        return "\n".join("  ".join(line).rstrip() for line in lines)


def ranked(
    validation: CrossValidation,
    models: Mapping[str, Any],
    results: Mapping[str, CrossValidated],
    criteria: Mapping[str, Criteria],
    metric: str,
) -> Comparison:
    """Put the models in order. Of two with the same score, the earlier in `results` comes first."""
    units = validation.units[validation.tested]
    means = {name: {m: mean_score(result.outcomes, m, units) for m in METRICS} for name, result in results.items()}
    sign = -1 if metric == "accuracy" else 1
    names = sorted(results, key=lambda name: sign * means[name][metric][0])
    scores = []
    for name in names:
        result = results[name]
        gap = paired(result.outcomes, results[names[0]].outcomes, metric, units)
        accuracy, accuracy_se = means[name]["accuracy"]
        log_loss, log_loss_se = means[name]["log_loss"]
        risk: dict[str, Any] = {}
        if result.risk_scores is not None:
            risk = {**result.risk_scores.values(), "intervals": result.risk_scores.intervals()}
        scores.append(
            ModelScores(
                name,
                models[name],
                accuracy,
                accuracy_se,
                log_loss,
                log_loss_se,
                gap=abs(gap.mean),
                gap_se=gap.standard_error,
                tied=gap.tied,
                seconds=result.seconds,
                criteria=criteria.get(name),
                probabilities=result.probabilities,
                _outcomes=result.outcomes,
                _risk_scores=result.risk_scores,
                **risk,
            )
        )
    classes = validation.examples.labels.target.classes
    return Comparison(
        tuple(scores),
        metric,
        classes,
        validation.scheme,
        n_folds=len(validation.splits),
        tested_rows=int(np.count_nonzero(np.bincount(validation.source.rows[validation.tested]))),
        train_rows=validation.train_rows,
        _units=units,
        positive=None if validation.positive is None else classes[validation.positive],
    )
