"""`oddsmith estimate`."""

from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from oddsmith._base.errors import OptionError, counted, listing, quote
from oddsmith._base.progress import note
from oddsmith._cli.flags import Data, Html, Json, Reading, Seed, Weight, reads_data
from oddsmith._cli.help import headings

if TYPE_CHECKING:
    from oddsmith._data.frames import Table


class FamilyName(StrEnum):
    BERNOULLI = "bernoulli"
    BINOMIAL = "binomial"
    CATEGORICAL = "categorical"
    POISSON = "poisson"
    GEOMETRIC = "geometric"
    GAUSSIAN = "gaussian"
    LOGNORMAL = "lognormal"
    GAMMA = "gamma"
    NEGATIVE_BINOMIAL = "negative-binomial"
    HURDLE = "hurdle"
    BETA = "beta"
    CHI_SQUARED = "chi-squared"
    DIRICHLET = "dirichlet"


@headings(
    {
        "Question": [
            "column",
            "by",
            "control",
            "allocation",
            "lower_is_better",
            "value",
            "trials",
            "exposure",
            "weight",
        ],
        "Model": ["family", "prior", "no_pool", "level", "seed"],
    }
)
@reads_data
def estimate(
    data: Data,
    column: Annotated[str | None, Option(metavar="COL", help="The column to estimate, if there are several.")] = None,
    by: Annotated[
        list[str] | None, Option(metavar="COL,...", help="Compare the groups in one column, or in several together.")
    ] = None,
    control: Annotated[str | None, Option(metavar="GROUP", help="Compare every other group with this one.")] = None,
    allocation: Annotated[
        list[str] | None,
        Option(metavar="GROUP=SHARE,...", help="The split that was planned, such as A=90,B=10. By default it is even."),
    ] = None,
    lower_is_better: Annotated[
        bool, Option("--lower-is-better", help="The best group is the lowest, as for churn or waiting time.")
    ] = False,
    value: Annotated[str | None, Option(metavar="LABEL", help="Estimate the rate of this one value.")] = None,
    family: Annotated[
        FamilyName | None, Option(help="The distribution. By default, the best on held-out rows.")
    ] = None,
    prior: Annotated[str | None, Option(metavar="A,B,...", help="The prior's parameters, such as 2,8.")] = None,
    trials: Annotated[
        str | None, Option(metavar="COL|N", help="The number of trials, if the column counts successes.")
    ] = None,
    exposure: Annotated[
        str | None, Option(metavar="COL", help="The time or size that each row's count of events covers.")
    ] = None,
    no_pool: Annotated[
        bool, Option("--no-pool", help="Estimate each group by itself. By default eight or more share a fitted prior.")
    ] = False,
    level: Annotated[float, Option(metavar="P", help="The level of the intervals and the verdicts.")] = 0.95,
    weight: Weight = None,
    seed: Seed = 0,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write every estimate to this CSV, TSV, Parquet or JSONL file."),
    ] = None,
    html: Html = None,
    as_json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Estimate a rate or a mean with a credible interval, and compare groups.

    Example: oddsmith estimate customers.csv --column Churn --by Contract
    """
    from oddsmith._base.options import generator, number
    from oddsmith._cli import inputs
    from oddsmith._cli.output import emit
    from oddsmith._estimation.analysis import analyse
    from oddsmith._estimation.groups import Question
    from oddsmith._io.tables.writing import write_table
    from oddsmith._present.estimate.document import EstimateDocument

    inputs.refuse_overwriting(html, data, "--html")
    inputs.refuse_overwriting(output, data)
    question = Question(number("--level", level, 0, 1, strict=True), _prior(prior), not no_pool, lower_is_better)
    named = [name for text in (column, *(by or ())) for name in inputs.split_list(text or "")]
    table = inputs.read(data, reading, [name for name in (*named, weight, exposure) if name])
    groups = [table.names[j] for j in inputs.positions(by, table)]
    roles = {name: inputs.position(name, table) for name in (*groups, weight, exposure) if name is not None}
    exposure = None if exposure is None else table.names[roles[exposure]]
    weights = None if weight is None else inputs.weights_of(table.cells(roles[weight]))
    table, columns = _columns(table, column, [*roles.values(), *inputs.positions(reading.ignore, table)])
    # A number here is a number of trials, never a column's position.
    is_number = trials is not None and trials.isdecimal() and trials not in table.names
    analysis = analyse(
        _with_kind(table, columns[0], reading),
        columns,
        groups,
        question,
        value=value,
        family=None if family is None else family.value,
        trials=float(trials) if trials and is_number else trials,
        exposure=exposure,
        control=control,
        allocation=dict(_share(text) for given in allocation for text in inputs.split_list(given))
        if allocation
        else None,
        weights=weights,
        rng=generator(seed),
    )
    if output is not None:
        note(f"wrote {counted(write_table(analysis.posterior.table(), output), 'estimate')} to {output}")
    emit(EstimateDocument(analysis), data, as_json=as_json, html=html)


def _prior(text: str | None) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        raise OptionError(f"--prior takes numbers with commas between, such as 2,8, not {quote(text)}") from None


def _share(text: str) -> tuple[str, float]:
    group, sign, share = text.rpartition("=")
    with suppress(ValueError):
        if sign:
            return group, float(share.strip().removesuffix("%"))
    raise OptionError(f"--allocation takes each group with its share, such as A=90,B=10, not {quote(text)}")


def _columns(table: "Table", wanted: str | None, taken: list[int]) -> tuple["Table", list[str]]:
    """Return the table and the names of the columns to estimate. A single line of values becomes one column."""
    import pyarrow as pa

    from oddsmith._cli import inputs
    from oddsmith._data.columns.cells import Cells
    from oddsmith._data.columns.distinct import as_strings

    is_line = table.n_rows == 1 and len(table.names) > 1 and table.names[0] == "column1" and not taken
    if wanted is not None:
        chosen = inputs.positions([wanted], table)
        if not chosen or set(chosen) & set(taken):
            raise OptionError("--column must name a column that is not also --by, --weight, --exposure or ignored")
        if is_line:
            note("the data is a single line; leave out --column to take all its values as one column")
        return table, [table.names[j] for j in chosen]
    if is_line:
        note(f"the data is a single line, so its {len(table.names):,} values were taken as one column")
        values = pa.concat_arrays([as_strings(cells.values) for cells in table.columns])
        line = Cells("the values", values, spelling=table.cells(0).spelling)
        # The other columns stay, since flags may name them.
        return replace(table, columns=(line, *table.columns), n_rows=len(values)), [line.name]
    left = [name for name in inputs.without(table, taken).names if name not in table.indexes]
    if len(left) != 1:
        raise OptionError(f"say which column to estimate with --column; there are {listing(table.names, 30)}")
    return table, left


def _with_kind(table: "Table", column: str, reading: Reading) -> "Table":
    """Return the table with the column's kind declared, if --as gives one."""
    from oddsmith._cli import inputs
    from oddsmith._data.columns.kinds import Kind

    stated = inputs.choices(table, reading).get(column)
    if stated is None:
        return table
    if not isinstance(stated, str) or stated.lower() not in set(Kind):
        raise OptionError("here --as takes number, category or flag; choose a family with --family")
    return replace(table, declared={**table.declared, column: stated.lower()})
