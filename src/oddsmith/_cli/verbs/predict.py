"""`oddsmith predict`."""

from typing import Annotated, Any

from typer import Option

from oddsmith._base.errors import OptionError
from oddsmith._cli.corpus_flags import Format
from oddsmith._cli.flags import Data, Json, Keep, Model, Raw, Reading, TableOutput, reads_sequences, streams_data
from oddsmith._cli.help import headings
from oddsmith._cli.terminal import say_json


@headings(
    {
        "Output": ["output", "keep", "every", "raw"],
        "Classifiers": ["why", "toward", "against", "interval"],
        "Clusters and networks": ["target", "fill"],
        "Markov chains and HMMs": ["online", "steps", "each_step", "start"],
        "Taggers": ["marginals", "spans", "n_best", "pretokenized"],
    }
)
@streams_data
@reads_sequences
def predict(
    model: Model,
    data: Data,
    output: TableOutput = None,
    keep: Keep = None,
    why: Annotated[int, Option(min=0, max=100, metavar="N", help="Give each row's N strongest reasons.")] = 0,
    toward: Annotated[
        str | None, Option("--for", metavar="CLASS", help="With --why, give only what pushed a row toward this class.")
    ] = None,
    against: Annotated[
        str | None, Option(metavar="CLASS", help="The class that --why compares with; by default the runner-up.")
    ] = None,
    interval: Annotated[
        float | None, Option(metavar="LEVEL", help="Add a credible interval, such as 0.95, for parameter uncertainty.")
    ] = None,
    every: Annotated[bool, Option("--all", help="Add a column for every class, cluster or state.")] = False,
    target: Annotated[str | None, Option(metavar="COL", help="The network variable to predict.")] = None,
    fill: Annotated[bool, Option("--fill", help="Impute the missing cells.")] = False,
    online: Annotated[
        bool, Option("--filter", help="Estimate each hidden state from the steps so far. Answers a pipe line by line.")
    ] = False,
    steps: Annotated[int | None, Option(min=1, metavar="N", help="Forecast N steps past each sequence.")] = None,
    each_step: Annotated[bool, Option("--each-step", help="Give a chain's probability of each step.")] = False,
    start: Annotated[str | None, Option(metavar="STATE", help="The first hidden state, or uniform.")] = None,
    marginals: Annotated[bool, Option("--marginals", help="Give each token's tag and its probability.")] = False,
    spans: Annotated[bool, Option("--spans", help="Give each span and its probability.")] = False,
    n_best: Annotated[int | None, Option(min=1, metavar="N", help="Give the N most likely tag sequences.")] = None,
    form: Format = None,
    pretokenized: Annotated[bool, Option("--pretokenized", help="Split text into tokens at spaces only.")] = False,
    raw: Raw = False,
    as_json: Json = False,
    *,
    sequences: dict[str, Any],
    reading: Reading,
) -> None:
    """Predict each row's class, cluster or state with its probability, as CSV; or tag sentences.

    Example: oddsmith predict churn.odds new.csv --keep customerID --why 3
    """
    for flag, label in (("--for", toward), ("--against", against)):
        if label is not None and not why:
            raise OptionError(f"{flag} needs --why N")

    import pyarrow as pa

    from oddsmith._cli.adapter import Request, open_model
    from oddsmith._cli.inputs import refuse_overwriting
    from oddsmith._cli.models.scorer import open_scorer
    from oddsmith._io.tables.writing import json_rows, write_table

    request = Request.of(
        data,
        reading,
        keep or (),
        why=why or None,
        **{"for": toward},
        against=against,
        interval=interval,
        all=every,
        fill=fill,
        target=target,
        filter=online,
        steps=steps,
        start=start,
        each_step=each_step,
        **sequences,
        marginals=marginals,
        spans=spans,
        n_best=n_best,
        format=form,
        pretokenized=pretokenized,
    )
    refuse_overwriting(output, [model, *data])
    adapter = open_scorer(model, request) or open_model(model)
    request.refuse_other_flags(adapter.predict_flags, adapter.model)
    if not as_json and adapter.write_text(request, output, raw):
        return
    result = adapter.predict(request)
    if as_json and output is None:
        parts = [result] if isinstance(result, pa.Table) else result
        rows = [row for part in parts for row in json_rows(part)]
        say_json({"rows": len(rows), "predictions": rows})
        return
    n_rows = write_table(result, output, raw=raw)
    if as_json:
        say_json({"rows": n_rows})
