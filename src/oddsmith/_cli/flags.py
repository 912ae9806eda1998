"""The arguments and flags that several verbs share."""

import functools
import inspect
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, fields
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from oddsmith._cli.sequence_flags import Case, Characters, Lines, Split, State, Time

Data = Annotated[
    list[str], Argument(metavar="DATA...", help="Files, folders or postgresql:// addresses; - is standard input.")
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Html = Annotated[Path | None, Option("--html", metavar="FILE", help="Also write a self-contained page with figures.")]
ModelOutput = Annotated[Path | None, Option("--output", "-o", metavar="MODEL", help="Save the model here.")]
InPlace = Annotated[
    Path | None, Option("--output", "-o", metavar="MODEL", help="Save the result here, and leave MODEL unchanged.")
]
Target = Annotated[str, Option(metavar="COL", help="The column to predict: its name, or its position from 1.")]
KnownTarget = Annotated[
    str | None, Option(metavar="COL", help="The column of true labels; by default the training target.")
]
Positive = Annotated[
    str | None, Option(metavar="CLASS", help="The class of interest, such as a default; by default the rarer of two.")
]
Weight = Annotated[str | None, Option(metavar="COL", help="A column that says how many times each row counts.")]
Group = Annotated[str | None, Option(metavar="COL", help="Keep rows with the same value of this column in one fold.")]
TimeColumn = Annotated[
    str | None, Option(metavar="COL", help="Validate in time order: train on earlier rows, test on later ones.")
]
TableOutput = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Write to this CSV, TSV, Parquet or JSONL file.")
]
Keep = Annotated[list[str] | None, Option(metavar="COL,...", help="Columns to copy to the output.")]
Raw = Annotated[bool, Option("--raw", help="Do not escape text that a spreadsheet would run as a formula.")]
Graph = Annotated[Path | None, Option(metavar="FILE", help="Also draw its graph, as .svg, .png or .dot.")]
Learnt = Annotated[
    bool | None, Option("--learnt/--fresh", help="Whether the model was trained on these rows; detected by default.")
]
Seed = Annotated[int, Option(min=0, metavar="N", help="The random seed.")]


class WeightKindName(StrEnum):
    FREQUENCY = "frequency"
    SAMPLING = "sampling"


WeightKind = Annotated[WeightKindName, Option(help="Whether the weights are counts, or survey weights of any scale.")]


@dataclass(frozen=True)
class Reading:
    """How to read DATA. docs/reference/reading.md explains each flag."""

    encoding: Annotated[str, Option(metavar="NAME", help="The text encoding, such as cp1252.")] = "utf-8"
    delimiter: Annotated[str | None, Option(metavar="CHAR", help="The cell separator; detected by default.")] = None
    header: Annotated[bool | None, Option("--header/--no-header", help="Whether there is a header row.")] = None
    names: Annotated[str | None, Option(metavar="A,B", help="Names for the columns.")] = None
    skip: Annotated[int | None, Option(min=0, metavar="N", help="Lines to skip at the top.")] = None
    decimal: Annotated[str | None, Option(metavar=".|,", help="The decimal mark.")] = None
    date_order: Annotated[
        str | None, Option(metavar="dmy|mdy", help="Whether 01/02/2024 has the day or the month first.")
    ] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None
    sql: Annotated[str | None, Option(metavar="QUERY", help="The SELECT that chooses a database's rows.")] = None
    missing: Annotated[str | None, Option(metavar="A,B", help="The values that mean a cell is missing.")] = None
    ignore: Annotated[list[str] | None, Option(metavar="COL,...", help="Columns to leave out.")] = None
    kinds: Annotated[
        list[str] | None,
        Option(
            "--as", metavar="COL=KIND", help="Read a column as number, category, flag, date, text, vector or a family."
        ),
    ] = None
    jobs: Annotated[
        int | None, Option(min=1, metavar="N", help="The number of threads; by default one for each core.")
    ] = None
    batch_size: Annotated[
        float,
        Option(
            min=0.001, metavar="MB", help="Batch size in MB. Files up to four times this size are read in one piece."
        ),
    ] = 8.0
    dask: Annotated[
        str | None,
        Option(metavar="local|ADDRESS", help="Run on Dask, in local processes or on the cluster at this address."),
    ] = None


def reads_data(verb: Callable[..., None]) -> Callable[..., None]:
    """Give a verb the reading flags, gathered into its keyword argument `reading`."""
    return _with_reading(verb, without=("batch_size", "dask"))


def streams_data(verb: Callable[..., None]) -> Callable[..., None]:
    """As `reads_data`, for a verb that can also take its data in batches, here or on Dask."""
    return _with_reading(verb, without=())


def shares_work(verb: Callable[..., None]) -> Callable[..., None]:
    """As `reads_data`, for a verb that reads its data whole but can share the work on it out to Dask."""
    return _with_reading(verb, without=("batch_size",))


def _with_reading(verb: Callable[..., None], without: tuple[str, ...]) -> Callable[..., None]:
    shared = {field.name: (field.type, field.default) for field in fields(Reading) if field.name not in without}

    def command(**arguments: Any) -> None:
        from oddsmith._base.threads import threads
        from oddsmith._parts.connecting import connected

        reading = Reading(**{name: arguments.pop(name) for name in shared})
        with threads(reading.jobs), nullcontext() if reading.dask is None else connected(reading.dask):
            verb(**arguments, reading=reading)

    return wrapping(verb, command, shared, supplies="reading")


def reads_sequences(verb: Callable[..., None]) -> Callable[..., None]:
    """Give a verb that takes any saved model the flags for sequences, gathered into its argument `sequences`."""
    flags = {
        "case": (Case, None),
        "state": (State, None),
        "time": (Time, None),
        "lines": (Lines, None),
        "split": (Split, None),
        "characters": (Characters, False),
    }

    def command(**arguments: Any) -> None:
        sequences = {name: arguments.pop(name) for name in flags}
        verb(**arguments, sequences=sequences)

    return wrapping(verb, command, flags, supplies="sequences")


def wrapping(
    verb: Callable[..., None],
    command: Callable[..., None],
    flags: Mapping[str, tuple[Any, Any]],
    supplies: str | None = None,
) -> Callable[..., None]:
    """Make `command` look to Typer like `verb` with more flags, each given as (annotation, default).

    `supplies` names a parameter of the verb that the command fills in itself.
    """
    parameters = [parameter for parameter in inspect.signature(verb).parameters.values() if parameter.name != supplies]
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        for name, (annotation, default) in flags.items()
    ]
    functools.update_wrapper(command, verb)
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
