"""The document of a classifier that has just been trained: the model, and its scores on held-out rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from oddsmith._base.errors import counted
from oddsmith._models.classification.risks import Risks
from oddsmith._present.document import Block, Caution, Document, PageItem, Section, Summary
from oddsmith._present.models.classifier import ClassifierPresenter
from oddsmith._present.risk import curve_figures, risk_data
from oddsmith._present.scores import SCHEMES, BesideBaseline, confusion_figure
from oddsmith._selection.holdout import HeldOutOutcomes


@dataclass(frozen=True)
class TrainingDocument(Document):
    presenter: ClassifierPresenter[Any]
    held_out: HeldOutOutcomes | str | None
    """The scores, or the reason that there are none, or None if none were asked for."""
    n_rows: int

    def summary(self) -> Summary:
        summary = self.presenter.summary()
        if not isinstance(self.held_out, HeldOutOutcomes):
            return summary
        return replace(summary, sentences=[*_beside_baseline(self.held_out).opening(), *summary.sentences])

    def sections(self) -> Iterator[Section]:
        yield Section("Model details", [*self.presenter.overview(), *self._scores(), *self.presenter.findings()])

    def _scores(self) -> Iterator[Block]:
        scores = self.held_out
        if scores is None:
            return
        yield ""
        if isinstance(scores, str):
            yield f"No held-out scores: {scores}"
            return
        tested = scores.n_rows
        share = f"all {tested:,}" if tested == self.n_rows else f"{tested:,} of the {self.n_rows:,}"
        scheme = SCHEMES[scores.scheme] or " of shuffled rows"
        yield f"Held-out scores on {share} rows, in {counted(scores.n_folds, 'fold')}{scheme}"
        yield from _beside_baseline(scores).text()

    def data(self) -> dict[str, Any]:
        data = self.presenter.model_data() | {"rows": self.n_rows}
        scores = self.held_out
        if not isinstance(scores, HeldOutOutcomes):
            missing = dict.fromkeys(["accuracy", "log_loss", "calibration_error", "baseline", "scheme"])
            return data | missing | risk_data(None) | {"held_out_rows": 0}
        return {
            **data,
            **_beside_baseline(scores).data(),
            "scheme": scores.scheme,
            "held_out_rows": scores.n_rows,
        }

    def figures(self) -> Iterator[PageItem]:
        from oddsmith._present.figures.scoring import Confusions

        scores = self.held_out
        if not isinstance(scores, HeldOutOutcomes):
            yield Caution("No rows were held out, so this page shows what the model learnt, not how well it predicts.")
            yield from self.presenter.evidence_figures()
            return
        model = self.presenter.model
        classes = model._target.classes
        shown = _beside_baseline(scores)
        yield from shown.findings()
        predictions = Risks.of_predictions(scores.model, sampling=model._fitted.sampling is not None)
        yield from shown.figures(predictions.within(scores.rows.structure), len(classes))
        yield from self.presenter.evidence_figures()
        if scores.positive is not None:
            yield from curve_figures(model, scores.rows.frame, scores.positive.risks, scores.positive)
        yield confusion_figure(Confusions.of_rows(classes, scores.model), "held-out rows", shown.is_imbalanced)


def _beside_baseline(scores: HeldOutOutcomes) -> BesideBaseline:
    rows = counted(scores.n_rows, "held-out row")
    return BesideBaseline(scores.model, scores.baseline, scores.positive, scores.effective_size, rows)
