"""`oddsmith forget`."""

from oddsmith._cli.flags import Data, InPlace, Json, KnownTarget, Model, Reading, Weight, reads_data
from oddsmith._errors import counted


@reads_data
def forget(
    model: Model,
    data: Data,
    output: InPlace = None,
    target: KnownTarget = None,
    weight: Weight = None,
    as_json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Take rows that it learnt out of a saved model.

    Example: oddsmith forget churn.odds withdrawn.csv
    """
    from oddsmith._cli.editing import editing, say_change
    from oddsmith._cli.views import view_of

    with editing(model, output, data, "forget", "forget") as fitted:
        n_rows, arguments = view_of(fitted).rows_for(fitted, data, reading, target, weight)
        fitted.forget(**arguments)
    say_change(f"Forgot {counted(n_rows, 'row')}", fitted, output or model, n_rows, as_json)
