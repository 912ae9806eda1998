"""`evaluate`: a model's scores, for Python."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, issparse

from oddsmith._base.arrays import Indices
from oddsmith._base.errors import DataError, OptionError, counted, one_of_kind, quote, warn
from oddsmith._base.wording import fixed, percent, rate
from oddsmith._data.conversion import as_frame
from oddsmith._data.names import find_column
from oddsmith._data.partitions import is_dask, warn_of_index_order
from oddsmith._models.classification.risks import Estimated
from oddsmith._parts.base import Whole
from oddsmith._parts.messages import capturing_messages
from oddsmith._present.decisions import segment_table
from oddsmith._present.document import Block, Document, Figure, PageItem, Section, Summary, TextTable
from oddsmith._present.phrases import named
from oddsmith._present.presenter import LEVEL, Presenter, Scores, can_evaluate, present
from oddsmith._present.renderers import notebook_html
from oddsmith._present.report import Report
from oddsmith._present.risk import with_interval
from oddsmith._selection.periods import Periods

_SEGMENT_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "rows": ("rows", "{:,}".format),
    "accuracy": ("accuracy", percent),
    "log_loss": ("log loss", fixed),
    "calibration_error": ("calibration error", percent),
    "auc": ("AUC", fixed),
    "f1": ("F1", percent),
    "log_likelihood_per_row": ("log likelihood a row", fixed),
    "inertia_per_row": ("inertia a row", fixed),
    "perplexity": ("perplexity", fixed),
}
"""The scores that the table of segments shows, of those that a model has."""
_MOST_DRAWN_SEGMENTS = 60


@dataclass(frozen=True)
class ScoresDocument(Document):
    """The text and the JSON have only the scores. The page describes the model too."""

    presenter: Presenter[Any]
    segments: Mapping[Any, Scores] | None = None

    @property
    def scores(self) -> Scores:
        assert self.presenter.scores is not None
        return self.presenter.scores

    def summary(self) -> Summary:
        return self.presenter.summary()

    def sections(self) -> Iterator[Section]:
        yield Section("Scores", self.scores.text)
        if self.segments:
            yield Section("By segment", list(self._segment_text()))

    def _lines(self) -> list[tuple[Any, Scores]]:
        lines = [("missing" if name is None else name, scores) for name, scores in (self.segments or {}).items()]
        return [*lines, ("all", self.scores)]

    def _segment_text(self) -> Iterator[Block]:
        positive = self.scores.data.get("positive")
        if positive is not None:
            yield f"Calibration and ranking of {named(positive)} in each segment, with {LEVEL:.0%} intervals"
            header = ["segment", "rows", "predicted", "observed", "AUC", "Brier score", "lift"]
            yield TextTable.of(header, [(name, *_risk_cells(scores.data)) for name, scores in self._lines()])
            yield ""
        yield self.table()
        if "rule" in self.scores.data:
            yield ""
            yield "The decision rule in each segment"
            yield segment_table([(name, scores.data["rule"]) for name, scores in self._lines()])

    def table(self) -> TextTable:
        """Return the main scores of all the data, and of each segment."""
        keys = [key for key in _SEGMENT_COLUMNS if self.scores.data.get(key) is not None]
        rows = [(name, *(_cell(scores, key) for key in keys)) for name, scores in self._lines()]
        return TextTable.of(["segment", *(_SEGMENT_COLUMNS[key][0] for key in keys)], rows)

    def data(self) -> dict[str, Any]:
        if self.segments is None:
            return self.scores.data
        segments = [
            {"segment": name if isinstance(name, int | float | None) else str(name)} | scores.data
            for name, scores in self.segments.items()
        ]
        return self.scores.data | {"by": segments}

    def figures(self) -> Iterator[PageItem]:
        positive = self.scores.data.get("positive")
        if positive is not None and 0 < len(self.segments or ()) <= _MOST_DRAWN_SEGMENTS:
            from oddsmith._present.figures.risk import segments

            caption = (
                f"The share of {named(positive)} that was observed in each segment, with its {LEVEL:.0%} interval, "
                "beside the mean probability. Where the prediction is outside the interval, it is probably off."
            )
            scores = [(name, own.data) for name, own in self._lines()]
            yield Figure("Do the probabilities hold in each segment?", caption, segments, scores, positive)
        yield from self.presenter.figures()
        yield Section(self.presenter.details_title, list(self.presenter.text()))


def _risk_cells(data: Mapping[str, Any]) -> list[str]:
    intervals = data["intervals"]
    low, high = intervals["positive_rate"]
    observed = rate(data["positive_rate"]) + ("" if np.isnan(low) else f" ({rate(low)} to {rate(high)})")
    auc = with_interval(Estimated(data["auc"], *intervals["auc"]), 2)
    return [
        f"{data['rows']:,}",
        rate(data["mean_probability"]),
        observed,
        auc,
        fixed(data["brier"], 4),
        fixed(data["lift"], 1),
    ]


def _cell(scores: Scores, key: str) -> str:
    value = scores.data.get(key)
    return "-" if value is None else _SEGMENT_COLUMNS[key][1](value)


class Evaluation(Report):
    """A model's scores on some data. Each key of `oddsmith evaluate --json` is an attribute, such as `accuracy`.

    Attributes:
        by: Each segment's value, with its own `Evaluation`; empty unless `by` was given.
    """

    by: dict[Any, "Evaluation"]
    _scores: Scores

    def __init__(self, presenter: Presenter[Any], segments: Mapping[Any, Presenter[Any]] | None = None) -> None:
        self.by = {name: Evaluation(segment) for name, segment in (segments or {}).items()}
        by_segment = None if segments is None else {name: own._scores for name, own in self.by.items()}
        document = ScoresDocument(presenter, by_segment)
        super().__init__(document)
        self._scores = document.scores
        self._table = document.table()

    def _repr_html_(self) -> str:
        return notebook_html(Summary("Scores", [], self._table))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._scores.data:
            raise AttributeError(f"there is no score {name!r}; the scores are {', '.join(self._scores.data)}")
        value = self._scores.data[name]
        return value.item() if isinstance(value, np.generic) else value

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._scores.data]


def evaluate(
    model: Any,
    X: Any,
    y: Any = None,
    by: Any = None,
    *,
    sample_weight: Any = None,
    positive: Any = None,
    groups: Any = None,
    weight_kind: str | None = None,
) -> Evaluation:
    """Score a fitted model on data, as `oddsmith evaluate` does.

    Args:
        model: Any fitted model but a joint table.
        X: Data as the model's own methods take it.
        y: The true classes, tags or hidden states, or known labels to compare clusters with. For a classifier or a
            network, it may be the name of a column of `X`.
        by: Also score each segment: the name of a column of `X`, or a value for each of its rows or sequences.
            A named column of dates is grouped by day, week, month, quarter or year.
        sample_weight: How many times each row or sequence counts.
        positive: The class whose AUC, average precision, Brier score and lift are given; by default the rarer of two.
        groups: The name of a column, or a value for each row. A classifier's intervals then allow for the rows of a
            group being alike.
        weight_kind: "frequency" or "sampling", for a classifier's intervals; by default as in training.
    """
    if X is None:
        raise OptionError("X cannot be None; for a description of the model alone, use report")
    options = {"positive": positive, "weight_kind": weight_kind}
    presenter = present(model, X, y, sample_weight, groups=groups, **options)
    if not can_evaluate(model):
        raise OptionError(f"{one_of_kind(model)} has no scores to evaluate; for a description of it, use report")
    segments = None if by is None else _segments(X, by)
    _ = presenter.scores
    return Evaluation(presenter, None if segments is None else _scored_segments(presenter, segments, groups, options))


def _scored_segments(
    whole: Presenter[Any], segments: Mapping[Any, Indices], groups: Any, options: Mapping[str, Any]
) -> dict[Any, Presenter[Any]]:
    scored = {}
    for name, rows in segments.items():
        data = (_take(part, rows) for part in (whole.X, whole.y, whole.sample_weight))
        segment = present(whole.model, *data, groups=_take(groups, rows), **options)
        try:
            # Scoring all of the data has already given its warnings.
            with capturing_messages():
                _ = segment.scores
        except DataError as error:
            warn(f"left out the segment {quote(name)}, of {counted(len(rows), 'row')}: {error}", kind="segment")
        else:
            scored[name] = segment
    return scored


def _segments(X: Any, by: Any) -> dict[Any, Indices]:
    """Return the positions of each value, in sorted order. Missing values come last, under None."""
    if is_dask(X) or is_dask(by):
        raise OptionError("by needs the data in memory; compute the Dask collection first")
    if isinstance(by, str):
        frame = as_frame(X)
        cells = frame.cells(find_column(by, frame.names))
        periods = Periods.of_dates(Whole(cells))
        by = cells.values if periods is None else pa.array([*periods.labels, None]).take(periods.locate(cells))
    else:
        warn_of_index_order(X, {"by": by})
    try:
        array = pa.array(by, from_pandas=True)
    except (pa.ArrowException, TypeError) as error:
        raise OptionError(f"by must be a column's name, or one value of one type for each row: {error}") from error
    if len(array) != _length(X):
        raise DataError(f"by has {counted(len(array), 'value')}, but X has {counted(_length(X), 'row')}")
    if pa.types.is_nested(array.type):
        raise OptionError("by must have one value for each row; to segment by several columns, join them into one")
    # Arrow would turn pandas' intervals and periods into dicts and numbers.
    values = by.tolist() if hasattr(by, "isna") else array.to_pylist()
    rows: defaultdict[Any, list[int]] = defaultdict(list)
    for row, (value, is_missing) in enumerate(zip(values, array.is_null().to_pylist(), strict=True)):
        rows[None if is_missing else value].append(row)
    return {name: np.array(rows[name]) for name in sorted(rows, key=lambda name: (name is None, name))}


def _length(X: Any) -> int:
    if isinstance(X, Mapping):
        return as_frame(X).n_rows
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def _take(data: Any, rows: Indices) -> Any:
    """Return some rows of a table, an array or a list, in the same kind of container."""
    if data is None or isinstance(data, str):
        return data
    if isinstance(data, Mapping):
        return {name: _take(column, rows) for name, column in data.items()}
    if issparse(data):
        return csr_array(data)[rows]
    if isinstance(data, list | tuple | range):
        return [data[i] for i in rows]
    return data[rows] if isinstance(data, np.ndarray) or not hasattr(data, "take") else data.take(rows)
