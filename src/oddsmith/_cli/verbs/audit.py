"""`oddsmith audit`."""

from typing import Annotated

from typer import Option

from oddsmith._base.errors import OptionError, quote
from oddsmith._cli.flags import Data, Group, Json, Keep, Raw, Reading, Seed, TableOutput, Target, TimeColumn, reads_data
from oddsmith._cli.help import headings
from oddsmith._cli.verbs.train import ModelName, _classifier


@headings(
    {
        "What to audit": ["target", "model"],
        "Validation": ["group", "time", "folds", "seed"],
        "Output": ["output", "keep", "why", "raw"],
    }
)
@reads_data
def audit(
    data: Data,
    target: Target,
    model: Annotated[ModelName, Option(help="The classifier that judges the labels.")] = ModelName.NAIVE_BAYES,
    group: Group = None,
    time: TimeColumn = None,
    folds: Annotated[int, Option(min=2, max=1000, metavar="N", help="The number of folds.")] = 10,
    seed: Seed = 0,
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="How many rows to list; by default all that the model disputes.")
    ] = None,
    output: TableOutput = None,
    keep: Keep = None,
    why: Annotated[int, Option(min=0, max=100, metavar="N", help="Give N reasons for each suggestion.")] = 3,
    raw: Raw = False,
    as_json: Json = False,
    *,
    reading: Reading,
) -> None:
    """List the rows whose labels are likeliest wrong, with a suggested label and the reasons, as CSV.

    Example: oddsmith audit tickets.csv --target queue --top 50 --keep text
    """
    import pyarrow as pa

    import oddsmith
    from oddsmith._cli import inputs
    from oddsmith._cli.terminal import say_json
    from oddsmith._data.labels import labels_of
    from oddsmith._io.tables.writing import json_rows, write_table

    inputs.refuse_overwriting(output, data)
    table = inputs.read(data, reading, [name for name in (target, group, time) if name is not None])
    position = inputs.position(target, table)
    kept = inputs.positions(keep, table)
    structure = inputs.structure_options(table, group, time, [position])
    features = inputs.without(table, [position])
    labels = labels_of(table.cells(position), position)
    inputs.check_classes(table.names[position], labels.target.classes, table.n_rows)
    choices = inputs.choices(table, reading, [table.names[position]])
    choices.pop(structure.get("groups", ""), None)
    classifier = _classifier(model)(choices or None, random_state=seed)
    found = oddsmith.audit(features, labels, classifier, top=top, why=why, folds=folds, random_state=seed, **structure)
    rows = found["row"].to_numpy()
    found = found.set_column(0, "row", pa.array(rows + 1))
    for j in kept:
        if table.names[j] in found.column_names:
            raise OptionError(f"--keep {quote(table.names[j])} would repeat a column of the output")
        found = found.append_column(table.names[j], table.cells(j).values.take(rows))
    if as_json and output is None:
        say_json({"rows": found.num_rows, "suspects": json_rows(found)})
        return
    write_table(found, output, raw=raw)
    if as_json:
        say_json({"rows": found.num_rows})
