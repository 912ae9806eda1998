"""A fitted classifier: its classes, its columns and its strongest evidence."""

from collections.abc import Collection
from dataclasses import asdict
from typing import Any

import numpy as np

from oddsmith._cli.terminal import amount, fixed, percent, plain, say, say_table
from oddsmith._data.labels import spell
from oddsmith._errors import counted, listing
from oddsmith._models.naive_bayes.model import NaiveBayes
from oddsmith._progress import note

_MOST_CLASSES = 6
_MOST_COLUMNS = 60


def note_left_out(model: NaiveBayes, chosen: Collection[str]) -> None:
    """Say which columns play no part, other than by the user's own choice."""
    left_out = model.left_out_
    if ids := [name for name, reason in left_out.items() if reason == "id" and name not in chosen]:
        note(f"left out {listing(ids)} as an id; to use one, give its kind with --as COL=KIND")
    if constants := [name for name, reason in left_out.items() if reason == "constant"]:
        note(f"left out {listing(constants)} as constant or empty")


def _columns(model: NaiveBayes) -> list[dict[str, Any]]:
    families, left_out = model.families_, model.left_out_
    return [
        {
            "name": name,
            "kind": kind,
            "family": repr(families[name]) if name in families else None,
            "left_out": left_out.get(name),
            "bits": float(bits),
        }
        for (name, kind), bits in zip(model.kinds_.items(), model.feature_importances_, strict=True)
    ]


def as_json(model: NaiveBayes, top: int = 10) -> dict[str, Any]:
    return {
        "model": type(model).__name__,
        "target": model._target.name,
        "rows": int(rows) if (rows := float(model.class_counts_.sum())).is_integer() else rows,
        "classes": model.classes_,
        "class_counts": model.class_counts_,
        "calibrated": model._fitted.tuned is not None,
        "columns": _columns(model),
        "evidence": [asdict(evidence) for evidence in model.evidence(top)],
    }


def say_summary(model: NaiveBayes) -> None:
    counts, target = model.class_counts_, model._target
    title = "Calibrated naive Bayes" if model._fitted.tuned else "Textbook naive Bayes"
    say(f"{title} for {target.name or 'the label'}, from {amount(counts.sum())} row{'s' * int(counts.sum() != 1)}")
    common = np.argsort(-counts, kind="stable")[:_MOST_CLASSES]
    shares = ", ".join(f"{plain(spell(target.classes[k]), 40)} {percent(counts[k] / counts.sum())}" for k in common)
    say(f"{counted(len(counts), 'class', 'classes')}: {shares}{', ...' if len(counts) > _MOST_CLASSES else ''}")
    say()
    columns = sorted(_columns(model), key=lambda column: (column["left_out"] is not None, -column["bits"]))
    rows = [
        (c["name"], "-", "left out" + " (constant)" * (c["left_out"] == "constant"), "-")
        if c["left_out"]
        else (c["name"], c["kind"], c["family"].partition("(")[0], fixed(c["bits"]))
        for c in columns[:_MOST_COLUMNS]
    ]
    say_table(["column", "read as", "family", "evidence (bits)"], rows)
    if len(columns) > _MOST_COLUMNS:
        say(f"  and {len(columns) - _MOST_COLUMNS:,} more, which --json lists")


def say_evidence(model: NaiveBayes, top: int) -> None:
    if not top:
        return
    say()
    if not (evidence := model.evidence(top)):
        say("No value of any column tells the classes apart")
        return
    say("Strongest evidence")
    rows = [(e.column, e.value, spell(e.favours), f"{e.log_odds:+.2f}", amount(e.rows)) for e in evidence]
    say_table(["column", "value", "favours", "log odds", "rows"], rows)


def say_model(model: NaiveBayes, top: int) -> None:
    say_summary(model)
    say_evidence(model, top)
