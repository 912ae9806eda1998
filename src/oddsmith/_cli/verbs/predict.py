"""`oddsmith predict`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from oddsmith._cli.flags import Data, Json, Model, Reading, reads_data
from oddsmith._cli.terminal import say_json
from oddsmith._errors import OptionError, listing


@reads_data
def predict(
    model: Model,
    data: Data,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="CSV, TSV, Parquet or JSONL.")] = None,
    keep: Annotated[list[str] | None, Option(metavar="COL,...", help="Columns to copy to the output.")] = None,
    why: Annotated[int, Option(min=0, max=100, metavar="N", help="Give each row's N strongest reasons.")] = 0,
    against: Annotated[
        str | None, Option(metavar="CLASS", help="What --why compares with; else the runner-up.")
    ] = None,
    interval: Annotated[
        float | None, Option(metavar="LEVEL", help="Add a credible interval, such as 0.95, for parameter uncertainty.")
    ] = None,
    every_class: Annotated[bool, Option("--all", help="Add the probability of every class.")] = False,
    raw: Annotated[bool, Option("--raw", help="Do not guard text that a spreadsheet would run as a formula.")] = False,
    as_json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Write a prediction and its probability for each row, as CSV.

    Example: oddsmith predict churn.odds new.csv --keep customerID --why 3
    """
    if against is not None and not why:
        raise OptionError("--against needs --why N")

    import pyarrow as pa

    from oddsmith._cli import inputs, model_inputs
    from oddsmith._cli.views.predictions import class_predictions
    from oddsmith._files.writing import write_table
    from oddsmith._models.classifier import Classifier

    inputs.refuse_overwriting(output, [model, *data])
    fitted = model_inputs.load_as(model, Classifier, "predict")
    table = model_inputs.read_for(fitted, data, reading)
    kept = {table.names[j]: table.cells(j).values for j in inputs.positions(keep, table)}
    columns = class_predictions(fitted, model_inputs.features_for(fitted, table), every_class, why, against, interval)
    if clash := [name for name in kept if name in columns]:
        raise OptionError(f"--keep {listing(clash)} would repeat a column of the output; rename it in the data")
    result = pa.table(kept | columns)
    if output is not None or not as_json:
        write_table(result, output, raw=raw)
    if as_json:
        say_json({"rows": result.num_rows} | ({"predictions": result.to_pylist()} if output is None else {}))
