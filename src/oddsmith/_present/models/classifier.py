"""What every classifier shows: its classes, its columns, its strongest evidence, and its scores on labelled rows."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from oddsmith._base.arrays import Floats
from oddsmith._base.errors import OptionError, counted
from oddsmith._base.options import choice
from oddsmith._base.progress import note
from oddsmith._base.wording import amount, amount_of, joined, percent, plain, whole_percent
from oddsmith._data.columns.cells import Cells
from oddsmith._data.columns.levels import to_levels
from oddsmith._data.conversion import as_frame
from oddsmith._data.dataset import Dataset
from oddsmith._data.frames import Table
from oddsmith._data.labels import Label, labels_of, spell
from oddsmith._data.names import find_column
from oddsmith._data.schema import Schema
from oddsmith._models.classification.classifier import Classifier
from oddsmith._models.classification.evidence import Evidence
from oddsmith._models.classification.examples import Examples
from oddsmith._models.classification.folds import RowStructure
from oddsmith._models.classification.positive import positive_class
from oddsmith._models.datasets import labelled_rows
from oddsmith._present.document import Block, Caution, Figure, Omission, PageItem, Summary, TextTable
from oddsmith._present.phrases import information, information_unit, largest, listed, named
from oddsmith._present.presenter import LEVEL, SUMMARY_ROWS, TOP, Presenter, Scores, present
from oddsmith._present.risk import curve_figures
from oddsmith._present.scores import BesideBaseline, class_scores, confusion_figure, held_out_caution
from oddsmith._selection.evaluation import ClassEvaluation, Segments, evaluate_classifier, evaluate_segments
from oddsmith._selection.periods import Periods

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from oddsmith._present.figures.canvas import Surface
    from oddsmith._present.figures.scoring import Confusions, ScoredRows

ClassifierT = TypeVar("ClassifierT", bound=Classifier[Any])

_MOST_CLASSES = 6
_MOST_COLUMNS = 60
_WATERFALL_BARS = 10


class ClassifierPresenter(Presenter[ClassifierT]):
    treatment_header: ClassVar[str] = "enters as"
    options = ("positive", "groups", "weight_kind")

    def __init__(
        self, *subject: Any, positive: Any = None, groups: Any = None, weight_kind: Any = None, **options: Any
    ) -> None:
        """`groups` and `weight_kind` describe the rows of `X`, and change only the intervals."""
        super().__init__(*subject, **options)
        self.positive = positive_class(self.model._target, self.model.class_counts_, positive)
        self._groups = groups
        self._weight_kind = choice("weight_kind", weight_kind, (None, "frequency", "sampling"))

    @abstractmethod
    def method(self) -> str:
        """Return the name of the method, for titles."""

    @abstractmethod
    def fit_text(self) -> Iterable[Block]:
        """Return the lines that say how the fit went."""

    def families(self) -> dict[str, Any]:
        """Return the family of each column that naive Bayes uses."""
        return {}

    def forms(self) -> dict[str, str]:
        """Return how each column enters a logistic regression."""
        return {}

    def remarks(self) -> Iterable[str]:
        """Return more sentences for the summary."""
        return ()

    def evidence_model(self) -> tuple[Classifier[Any], str | None]:
        """Return the model whose evidence is shown, and its name if it is one of several members."""
        return self.model, None

    @property
    def title(self) -> str:
        return f"{self.method()} for {plain(self.model._target.name or 'the label', 80)}"

    def summary(self) -> Summary:
        model = self.model
        counts = model.class_counts_
        used = self._used_columns()
        columns = f"the column {listed(used)}" if len(used) == 1 else counted(len(used), "column")
        classes = model._target.classes
        shares = joined([f"{named(classes[k])} ({percent(counts[k] / counts.sum())})" for k in largest(counts, 3)])
        sentences = [
            *([] if self.X is None else BesideBaseline.of(self._evaluation).opening()),
            f"Trained on {amount_of(counts.sum(), 'row')} and {columns} "
            f"to predict {counted(len(counts), 'class', 'classes')}.",
            f"The most common are {shares}." if len(counts) > 3 else f"Those rows were {shares}.",
        ]
        bits = model.feature_importances_
        strongest = [model._schema.names[j] for j in largest(bits, min(3, max(len(used) - 1, 0))) if bits[j] > 1e-9]
        if strongest:
            sentences.append(f"The strongest evidence is in {listed(strongest)}.")
        return Summary(
            self.title,
            [*sentences, *self._constraints(), *self.remarks()],
            _evidence_table(model.evidence(SUMMARY_ROWS)),
        )

    def _constraints(self) -> Iterator[str]:
        """Yield a sentence for the increasing columns, and one for the decreasing."""
        order = self._class_order
        if order is None or len(order) < 2:
            return
        ladder = " < ".join(map(named, order))
        subject = named(order[-1]) if len(order) == 2 else f"each class or a higher one ({ladder})"
        for direction, verb in ((1, "falls"), (-1, "rises")):
            if names := [named(name) for name, way in self.model.monotone_.items() if way == direction]:
                shown = names if len(names) <= _MOST_COLUMNS else [*names[:_MOST_COLUMNS], "other columns"]
                rise = "rises" if len(names) == 1 else "rise"
                yield f"By constraint, the probability of {subject} never {verb} as {joined(shown)} {rise}."

    @property
    def _class_order(self) -> list[Label] | None:
        """The classes from the lowest to the highest, if there are monotone constraints."""
        monotone = self.model._fitted.monotone
        target = self.model._target
        return None if monotone is None else [target.classes[k] for k in monotone.order(target).classes]

    def text(self) -> Iterator[Block]:
        yield from self.overview()
        yield from self.findings()

    def overview(self) -> Iterator[Block]:
        """Yield the rows, the classes, the fit and the columns."""
        counts = self.model.class_counts_
        classes = self.model._target.classes
        yield f"{self.title}, from {amount_of(counts.sum(), 'row')}"
        sampling = self.model._fitted.sampling
        if sampling is not None:
            yield f"Their sampling weights give an effective sample size of {amount(round(sampling.effective_size, 6))}"
        common = largest(counts, _MOST_CLASSES)
        shares = [f"{plain(spell(classes[k]), 40)} {percent(counts[k] / counts.sum())}" for k in common]
        if len(counts) > _MOST_CLASSES:
            shares.append("...")
        yield f"{counted(len(counts), 'class', 'classes')}: {', '.join(shares)}"
        yield from self.fit_text()
        yield from (sentence.removesuffix(".") for sentence in self._constraints())
        yield ""
        columns = sorted(self._columns(), key=lambda column: (column["left_out"] is not None, -column["bits"]))
        bits = np.array([column["bits"] for column in columns])
        unit, per_bit = information_unit(bits)
        header = ["column", "read as", self.treatment_header, f"evidence ({unit})", "share"]
        yield TextTable.of(header, (_column_row(column, per_bit, bits.sum()) for column in columns[:_MOST_COLUMNS]))
        if len(columns) > _MOST_COLUMNS:
            yield f"  and {len(columns) - _MOST_COLUMNS:,} more, which --json lists"

    def findings(self) -> Iterator[Block]:
        """Yield the lists whose length is `top`."""
        if not self.top:
            return
        yield ""
        evidence = self.model.evidence(self.top)
        if not evidence:
            has_vectors = "vector" in self.model.kinds_.values()
            yield "A vector has no values to list" if has_vectors else "No value of any column tells the classes apart"
            return
        _, member = self.evidence_model()
        yield "Strongest evidence" if member is None else f"Strongest evidence (of {member})"
        yield _evidence_table(evidence)

    def model_data(self) -> dict[str, Any]:
        model = self.model
        sampling = model._fitted.sampling
        rows = float(model.class_counts_.sum() if sampling is None else sampling.n_rows)
        return {
            "model": type(model).__name__,
            "target": model._target.name,
            "rows": int(rows) if rows.is_integer() else rows,
            "effective_rows": None if sampling is None else sampling.effective_size,
            "classes": model.classes_,
            "class_counts": model.class_counts_,
            "columns": self._columns(),
            **({"monotone": model.monotone_, "class_order": self._class_order} if model.monotone_ else {}),
            "evidence": [asdict(evidence) for evidence in model.evidence(self.top)],
        }

    def _used_columns(self) -> list[str]:
        left_out = self.model.left_out_
        return [name for name in self.model._schema.names if name not in left_out]

    def _columns(self) -> list[dict[str, Any]]:
        families = self.families()
        forms = self.forms()
        left_out = self.model.left_out_
        return [
            {
                "name": name,
                "kind": kind,
                "family": repr(families[name]) if name in families else None,
                "form": forms.get(name),
                "left_out": left_out.get(name),
                "bits": float(bits),
            }
            for (name, kind), bits in zip(self.model.kinds_.items(), self.model.feature_importances_, strict=True)
        ]

    @cached_property
    def _examples(self) -> Dataset[Examples]:
        """The weights are of the kind that the model was trained with, unless another was given."""
        sampling = self._weight_kind == "sampling" if self._weight_kind else self.model._fitted.sampling is not None
        # A named column stays among the columns, since the model may use it.
        column = self._groups if isinstance(self._groups, str) else None
        data = self._labelled_rows(self._groups if column is None else None)
        return Dataset(data.parts.map(partial(_described, column, sampling))) if column or sampling else data

    def _labelled_rows(self, groups: Any) -> Dataset[Examples]:
        """`y` may name a column of `X`, and by default it is the training target, as on the command line."""
        if isinstance(self.X, Dataset) or not isinstance(self.y, str | None):
            return labelled_rows(self.X, self.y, self.sample_weight, groups=groups)
        name = self.model._target.name if self.y is None else self.y
        table = as_frame(self.X)
        if name is None or not isinstance(table, Table) or (self.y is None and name not in table.names):
            raise OptionError("scores need the true classes: give them as y, or as y the name of their column in X")
        target = find_column(name, table.names)
        features = table.select([j for j in range(len(table.names)) if j != target])
        return labelled_rows(features, labels_of(table.cells(target), target), self.sample_weight, groups=groups)

    @cached_property
    def _evaluation(self) -> ClassEvaluation:
        return evaluate_classifier(self.model, self._examples, self.positive)

    @property
    def _looks_like_training(self) -> bool:
        """A model keeps no rows, so this only says that each class has as many as in training."""
        outcomes = self._evaluation.outcomes
        known = outcomes.truth >= 0
        counts = np.bincount(outcomes.truth[known], outcomes.weights[known], len(self.model.class_counts_))
        if self.model._fitted.sampling is not None:
            counts = counts * self._evaluation.n_rows / counts.sum()
        return np.allclose(counts, self.model.class_counts_, rtol=1e-9)

    def evaluate(self) -> Scores:
        if self._looks_like_training:
            note("these look like the training rows, since the class counts are the same; expect worse on new rows")
        return class_scores(self._evaluation)

    def segment_scores(self, column: str) -> dict[Any, Scores]:
        return self.scores_within(self.segmenter(column))

    def segmenter(self, column: str) -> Callable[[Examples], Segments]:
        """Return what splits any part of the rows by a column's values, or by the periods of its dates."""
        if column == self._examples.head.labels.target.name:
            raise OptionError("--by cannot be the target; the scores of each class are always given")
        read = partial(_cells, self.model._schema, column)
        return partial(_segments, read, Periods.of_dates(self._examples.parts.map(read)))

    def scores_within(self, split: Callable[[Examples], Segments]) -> dict[Any, Scores]:
        found = evaluate_segments(self.model, self._examples, self.positive, split)
        return {name: class_scores(found[name]) for name in sorted(found, key=_segment_order)}

    def scored_rows(self) -> "ScoredRows":
        from oddsmith._present.figures.scoring import ScoredRows

        return ScoredRows.of(self.model, self._evaluation, self._examples.all_or_sample)

    def confusions(self) -> "Confusions":
        from oddsmith._present.figures.scoring import Confusions

        return Confusions.of_rows(self.model._target.classes, self._evaluation.outcomes)

    def draw_evidence(self, surface: "Surface", level: float) -> "Axes":
        from oddsmith._present.figures.evidence import evidence

        return evidence(surface, self.evidence_model()[0], self.top, level)

    def figures(self) -> Iterator[PageItem]:
        if self.X is None:
            yield Caution("This page shows what the model learnt, not how well it predicts.")
            additions = "scores, gains, calibration, curves of risk, confusions, ROC and precision-recall curves"
            yield Omission.without_data("labelled rows", f"{additions}, and one prediction")
            yield from self.evidence_figures()
            return
        scored = self.scored_rows()
        evaluation = self._evaluation
        shown = BesideBaseline.of(evaluation)
        yield from shown.findings()
        yield from self._cautions(scored)
        yield from shown.figures(scored.predictions(), len(evaluation.classes))
        yield from self.evidence_figures()
        if (positive := evaluation.positive) is not None:
            yield from curve_figures(self.model, scored.rows.frame, scored.risks(positive.number), positive)
        yield self._prediction_figure(scored)
        yield confusion_figure(self.confusions(), "rows", shown.is_imbalanced)
        yield from _threshold_figures(scored)

    def _cautions(self, scored: "ScoredRows") -> Iterator[Caution]:
        yield held_out_caution("rows", is_training=self._looks_like_training)
        if scored.rows.n_rows < self._evaluation.n_rows:
            yield Caution(f"Some figures use a fair sample of {scored.rows.n_rows:,} rows.")

    def evidence_figures(self) -> Iterator[Figure]:
        from oddsmith._present.figures import evidence

        if len(self._used_columns()) > 1:
            yield Figure(
                "Which columns matter",
                "How far each column moves the probabilities of an average row, and its share of the total. Correlated "
                "columns may share the credit, so a short bar need not mean that a column is unrelated to the class.",
                evidence.importances,
                self.model,
                self.figure_rows,
            )
        source, member = self.evidence_model()
        caption = (
            "The values and words that are both informative and common, each with the class that it favours. Adding "
            f"0.7 to the log odds doubles the odds. The lines are approximate {LEVEL:.0%} intervals."
        )
        if member is not None:
            caption += f" They come from {member}, which has the larger weight in the blend."
        yield Figure("The strongest evidence", caption, evidence.evidence, source, self.figure_rows, LEVEL)

    def _prediction_figure(self, scored: "ScoredRows") -> Figure:
        from oddsmith._present.figures.evidence import waterfall

        positive = self._evaluation.positive
        if positive is None or len(self.model.classes_) > 2 or not positive.model.is_imbalanced:
            row = _at_quantile(scored.outcomes.confidence, 0.5)
            towards = None
            which = "The row with the median confidence"
            sides = "favour the prediction, and bars to the left the runner-up"
        else:
            row = _at_quantile(scored.probabilities[:, positive.number], 0.95)
            towards = positive.label
            which = f"A row in the middle of the tenth that is likeliest to be {named(towards)}"
            sides = f"make {named(towards)} more likely, and bars to the left less"
        [explanation] = self.model.explain(scored.rows.frame.take(np.array([row])))
        labels = scored.rows.labels
        truth = labels.target.classes[labels.codes[row]]
        caption = (
            f"{which}; its true class is {named(truth)}. Each bar starts where the last one ended. "
            f"Bars to the right {sides}."
        )
        return Figure("One prediction, step by step", caption, waterfall, explanation, _WATERFALL_BARS, towards)


def _at_quantile(values: Floats, share: float) -> int:
    return int(np.argsort(values, kind="stable")[int(share * len(values))])


def _threshold_figures(scored: "ScoredRows") -> Iterator[Figure]:
    from oddsmith._present.figures import scoring

    yield Figure(
        "ROC curve",
        "Each point is a threshold on the class's probability. Curves nearer the top left are better, and the "
        "dashed line is random guessing. AUC is the area under the curve.",
        scoring.roc,
        scored,
    )
    yield Figure(
        "Precision and recall",
        "Finding more of a class's rows (recall) usually means that fewer of the flagged rows are right "
        "(precision). AP is the average precision.",
        scoring.precision_recall,
        scored,
    )


def _described(groups: str | None, sampling: bool, examples: Examples) -> Examples:
    structure = examples.structure if groups is None else RowStructure.read(examples.frame, groups, None)
    return replace(examples, structure=structure, sampling=sampling)


def _cells(schema: Schema, column: str, examples: Examples) -> Cells:
    cells = examples.frame.cells(find_column(column, examples.frame.names))
    return schema.recall_column(cells.name, cells)


def _segments(read: Callable[[Examples], Cells], periods: Periods | None, examples: Examples) -> Segments:
    cells = read(examples)
    if periods is None:
        codes, labels = to_levels(cells)
    else:
        labels = list(periods.labels)
        places = periods.locate(cells)
        codes = np.where(places < len(labels), places, -1).astype(np.int32)
    order = np.argsort(codes, kind="stable")
    present, starts = np.unique(codes[order], return_index=True)
    parts = np.split(order, starts[1:])
    return {None if code < 0 else labels[code]: rows for code, rows in zip(present.tolist(), parts, strict=True)}


def _segment_order(name: str | None) -> tuple[int, float, str]:
    """Numbers come first, by their value, then words, then the missing cells."""
    if name is None:
        return 2, 0.0, ""
    return (0, float(name), name) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", name) else (1, 0.0, name)


def present_classifier(model: Classifier[Any], *data: Any, top: int = TOP, **options: Any) -> ClassifierPresenter[Any]:
    presenter = present(model, *data, top=top, **options)
    assert isinstance(presenter, ClassifierPresenter)
    return presenter


def _evidence_table(evidence: list[Evidence]) -> TextTable:
    rows = [(e.column, e.value, spell(e.favours), f"{e.log_odds:+.2f}", amount(e.rows)) for e in evidence]
    return TextTable.of(["column", "value", "favours", "log odds", "rows"], rows)


def _column_row(column: dict[str, Any], per_bit: float, all_bits: float) -> tuple[str, ...]:
    if column["left_out"]:
        reason = "left out (constant)" if column["left_out"] == "constant" else "left out"
        return column["name"], "-", reason, "-", "-"
    treatment = ", ".join(part.partition("(")[0] for part in (column["family"], column["form"]) if part)
    bits = column["bits"] if column["bits"] > 1e-9 else 0.0
    share = whole_percent(bits / all_bits if bits else 0.0)
    return column["name"], column["kind"], treatment, information(bits, per_bit), share
