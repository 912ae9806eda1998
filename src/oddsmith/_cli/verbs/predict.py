"""`oddsmith predict`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from oddsmith._cli.flags import Data, Json, Model, Reading, reads_data
from oddsmith._cli.terminal import say_json
from oddsmith._errors import OptionError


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
    every: Annotated[bool, Option("--all", help="Add a column for every class or cluster.")] = False,
    fill: Annotated[bool, Option("--fill", help="With clusters, add the columns, missing cells filled in.")] = False,
    raw: Annotated[bool, Option("--raw", help="Do not guard text that a spreadsheet would run as a formula.")] = False,
    as_json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Write each row's class or cluster, and how sure that is, as CSV.

    Example: oddsmith predict churn.odds new.csv --keep customerID --why 3
    """
    if against is not None and not why:
        raise OptionError("--against needs --why N")

    from oddsmith._cli import inputs, model_inputs
    from oddsmith._cli.predicting import Request
    from oddsmith._cli.views import predictor_of
    from oddsmith._files.writing import write_table
    from oddsmith._models.estimator import Estimator

    inputs.refuse_overwriting(output, [model, *data])
    fitted = model_inputs.load_as(model, Estimator, "predict")
    flags = {"--why": why or None, "--against": against, "--interval": interval, "--all": every, "--fill": fill}
    given = {flag: value for flag, value in flags.items() if value is not None and value is not False}
    request, predictor = Request(data, reading, keep or (), given), predictor_of(fitted)
    request.refuse_other_flags(predictor.PREDICT_FLAGS, type(fitted).__name__)
    result = predictor.predict(fitted, request)
    if output is not None or not as_json:
        write_table(result, output, raw=raw)
    if as_json:
        say_json({"rows": result.num_rows} | ({"predictions": result.to_pylist()} if output is None else {}))
