"""The columns that `predict` writes for a classifier."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from oddsmith._cli.predicting import Request, beside
from oddsmith._data.labels import spell
from oddsmith._data.table import Table
from oddsmith._models.classifier import Classifier
from oddsmith._models.explanation import Share
from oddsmith._options import number
from oddsmith._progress import note, task

PREDICT_FLAGS = ("--all", "--why", "--against", "--interval")


def predict(model: Classifier, request: Request) -> Iterator[pa.Table]:
    flags = request.flags
    wanted = "--all" in flags, flags.get("--why", 0), flags.get("--against"), flags.get("--interval")
    return request.answer_rows(model, lambda table, kept: beside(kept, _columns(model, table, *wanted)))


def _columns(
    model: Classifier, table: Table, every_class: bool, why: int, against: str | None, level: float | None
) -> dict[str, pa.Array]:
    with task("Predicting"):
        probabilities = model.predict_proba(table)
    best, classes = probabilities.argmax(axis=1), model._target.classes
    columns = {
        "prediction": pa.array(classes).take(best),
        "probability": pa.array(probabilities[np.arange(len(best)), best]),
    }
    if level is not None:
        with task("Finding intervals"):
            bounds = model.predict_interval(table, number("--interval", level, 0, 1, strict=True))
        note("the intervals cover the uncertainty of the parameters only, not a wrong model or changed data")
        columns["low"], columns["high"] = (pa.array(bounds[np.arange(len(best)), best, end]) for end in (0, 1))
    if every_class:
        for k, label in enumerate(classes):
            columns[f"probability_{spell(label)}"] = pa.array(probabilities[:, k])
            if level is not None:
                columns |= {f"{end}_{spell(label)}": pa.array(bounds[:, k, i]) for i, end in enumerate(("low", "high"))}
    if why:
        explanations = model.explain(table, against=against, top=why)
        columns["against"] = pa.array([e.against for e in explanations], columns["prediction"].type)
        kinds = model.kinds_
        for rank in range(why):
            reasons = [_reason(e.shares[rank], kinds) if rank < len(e.shares) else None for e in explanations]
            columns[f"why_{rank + 1}"] = pa.array(reasons, pa.large_string())
    return columns


def _reason(share: Share, kinds: dict[str, str]) -> str:
    if share.value is None:
        cell = "is missing"
    else:
        cell = f"has '{share.value}'" if kinds[share.column] == "text" else f"= {share.value}"
    return f"{share.column} {cell} ({share.log_odds:+.2f})"
