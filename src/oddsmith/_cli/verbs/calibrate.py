"""`oddsmith calibrate`."""

from dataclasses import replace

from oddsmith._base.errors import counted
from oddsmith._cli.flags import (
    Data,
    Group,
    InPlace,
    Json,
    KnownTarget,
    Learnt,
    Model,
    Reading,
    TimeColumn,
    Weight,
    streams_data,
)


@streams_data
def calibrate(
    model: Model,
    data: Data,
    output: InPlace = None,
    target: KnownTarget = None,
    weight: Weight = None,
    group: Group = None,
    time: TimeColumn = None,
    learnt: Learnt = None,
    as_json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Refit the tuned layer that calibrates a saved naive Bayes model.

    Example: oddsmith calibrate churn.odds recent.csv
    """
    from oddsmith._cli.adapter import Request
    from oddsmith._cli.editing import editing, say_change
    from oddsmith._data.dataset import Dataset
    from oddsmith._models.classification.examples import Examples
    from oddsmith._models.classification.folds import RowStructure

    def with_structure(examples: Examples) -> Examples:
        return replace(examples, structure=RowStructure.read(examples.frame, group, time))

    request = Request.of(data, reading, target=target, weight=weight)
    with editing(model, output, request, "recalibrate", "calibrate") as (adapter, given):
        rows = given.X if group is None and time is None else Dataset(given.X.parts.map(with_structure))
        adapter.model.recalibrate(rows, None, learnt=learnt)
    say_change(f"Calibrated on {counted(rows.n_rows, 'row')}", adapter, output or model, rows.n_rows, as_json)
