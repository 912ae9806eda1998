"""What logistic regression adds to a classifier's document: its penalty, its coefficients and their odds ratios."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from oddsmith._base.errors import counted
from oddsmith._base.wording import decimals, fixed
from oddsmith._data.labels import spell
from oddsmith._models.logistic.model import Coefficient, LogisticRegression
from oddsmith._present.document import Block, TextTable
from oddsmith._present.graphs.diagram import Diagram, Node
from oddsmith._present.graphs.notation import column_nodes, star
from oddsmith._present.models.classifier import ClassifierPresenter
from oddsmith._present.phrases import NOT_CONVERGED
from oddsmith._present.presenter import LEVEL


class LogisticPresenter(ClassifierPresenter[LogisticRegression]):
    def method(self) -> str:
        return "Logistic regression"

    def forms(self) -> dict[str, str]:
        return self.model.forms_

    def remarks(self) -> Iterator[str]:
        if not self.model.converged_:
            yield NOT_CONVERGED

    def fit_text(self) -> Iterator[Block]:
        report = self.model._fitted.report
        strengths = [f"{name} = {value:.3g}" for name, value in (("l1", report.l1), ("l2", report.l2)) if value]
        penalty = f"Penalty {', '.join(strengths)}" if strengths else "No penalty"
        if report.validation_loss is not None:
            penalty += " (by cross-validation, varying by column)" if report.adapted else " (by cross-validation)"
        ending = "converged" if report.converged else f"NOT CONVERGED, as {report.stop_reason}"
        yield f"{penalty}; {counted(self.model.n_parameters_, 'parameter')}; {ending}"

    def findings(self) -> Iterator[Block]:
        yield from super().findings()
        if not self.top:
            return
        coefficients, is_all = self._coefficients(self.positive)
        if not coefficients:
            return
        is_binary = len(self.model.classes_) == 2
        first = coefficients[0]
        odds = f"{spell(first.label) if is_binary else 'each class'} against {spell(first.against)}"
        yield ""
        yield f"{'Coefficients' if is_all else 'Strongest coefficients'}, for the odds of {odds}"
        rows = [_coefficient_row(coefficient, is_binary) for coefficient in coefficients]
        yield TextTable.of(list(rows[0]), [list(row.values()) for row in rows])
        if any(form.startswith("tf-idf") for form in self.model.forms_.values()):
            yield "  A term's coefficient is per unit of tf-idf; the evidence above is for one typical occurrence."

    def model_data(self) -> dict[str, Any]:
        model = self.model
        return super().model_data() | {
            "l1": model._fitted.report.l1,
            "l2": model.l2_,
            "adapted": model._fitted.report.adapted,
            "sharpness": model.sharpness_,
            "n_iter": model.n_iter_,
            "converged": model.converged_,
            "stop_reason": model.stop_reason_,
            "coefficients": [asdict(coefficient) for coefficient in self._coefficients(1)[0]],
        }

    def diagram(self) -> Diagram:
        model = self.model
        ranked = sorted(zip(-model.feature_importances_, model.kinds_, strict=True), key=lambda pair: pair[0])
        left_out = model.left_out_
        columns = column_nodes([[name] for _, name in ranked if name not in left_out])
        return star(Node(model._target.name or "class"), columns, inwards=True)

    def _coefficients(self, described: int | None) -> tuple[list[Coefficient], bool]:
        """Return all the coefficients in the columns' order if they fit, or else the strongest; and which it was.

        Of two classes they are for the odds of the `described` one. The JSON has the second's, as `coef_` does.
        """
        model = self.model
        against = model.classes_[int(described == 0) if len(model.classes_) == 2 else model.class_counts_.argmax()]
        strongest = model.coefficients(LEVEL, against=against, top=self.top + 1)
        if len(strongest) > self.top:
            return strongest[: self.top], False
        if model._fitted.report.l1 and model.coef_.size > self.top:
            return strongest, False
        return model.coefficients(LEVEL, against=against), True


def _coefficient_row(coefficient: Coefficient, is_binary: bool) -> dict[str, str]:
    row = {"column": coefficient.column or "", "term": coefficient.term}
    if not is_binary:
        row["class"] = spell(coefficient.label)
    row["log odds"] = f"{coefficient.estimate:+.3g}"
    row["odds ratio"] = _odds_ratio(coefficient.estimate)
    if coefficient.low is not None and coefficient.high is not None:
        row[f"{LEVEL:.0%} interval"] = f"{_odds_ratio(coefficient.low)} to {_odds_ratio(coefficient.high)}"
    return row


def _odds_ratio(log_odds: float) -> str:
    """Keep three digits of the distance from 1, which is small for a column with small units."""
    if abs(log_odds) > 700:
        return "inf" if log_odds > 0 else "0"
    ratio = math.exp(log_odds)
    if 0 < abs(log_odds) < 0.1:
        return fixed(ratio, min(12, decimals(abs(log_odds), 2)))
    return f"{ratio:,.0f}" if 1000 <= ratio < 1e6 else f"{ratio:.3g}"
