"""`export`, and the formats that it can write.

A format is a module of this package, whose `write(model, **options)` returns the export. For SQL and ONNX,
`check(model, X, **options)` runs it on the rows and returns an `Agreement`; a scorecard has `measure`.
"""

import inspect
from importlib import import_module
from types import ModuleType
from typing import Any

from oddsmith._base.errors import DataError, OptionError, listing, one_of_kind, warn
from oddsmith._base.options import choice
from oddsmith._export.agreement import needing
from oddsmith._models.classification.classifier import Classifier
from oddsmith._models.decisions.model import model_and_rule

FORMATS = ("sql", "onnx", "scorecard")


def export(model: Any, format: str = "sql", **options: Any) -> Any:
    """Return a fitted classifier in a format that runs without oddsmith.

    What a format cannot hold, such as a column of text in SQL, is refused with the column's name.

    Args:
        model: A `NaiveBayes`, `LogisticRegression` or `BestClassifier`, or a `DecisionRule` around one.
        format: "sql" gives one SELECT as a string, "onnx" gives bytes, and "scorecard" an Arrow table.
        options: For SQL, `dialect` is "sqlite", "duckdb" or "postgres", and `table` names the table to score.
            A scorecard gives `base_points` (600) at odds of `base_odds` (50) to 1 against the class `positive`, and
            `double_every` (20) more for twice the odds. It cuts a curve into at most `steps` (12) ranges. Its rows
            and observed rates are counted in `X` and `y`, or else are those of training.
    """
    writer = format_for(model, format)
    _, *known = inspect.signature(writer.write).parameters
    if unknown := [name for name in options if name not in known]:
        takes = f"it takes {listing(known)}" if known else "it takes none"
        raise OptionError(f"the format {format!r} has no option {listing(unknown)}; {takes}")
    return writer.write(subject_for(model, format), **options)


def subject_for(subject: Any, format: str) -> Any:
    """Return what a format's functions take. Only SQL holds a decision rule; the others get its classifier."""
    model, rule = model_and_rule(subject)
    if rule is None or format == "sql":
        return subject
    remedy = "; the command oddsmith export gives its cut-offs in points" if format == "scorecard" else ""
    warn(f"the format {format} holds the model's probabilities, but not its decision rule{remedy}", kind="export")
    return model


def format_for(model: Any, format: str) -> ModuleType:
    """Return the module of a format, once it is clear that the model can be exported."""
    name = choice("format", format, FORMATS)
    if not isinstance(model_and_rule(model)[0], Classifier):
        raise DataError(f"only a classifier can be exported, not {one_of_kind(model)}")
    with needing(f"exporting to {name}", "pip install onnx sqlglot"):
        return import_module(f"oddsmith._export.{name}")
