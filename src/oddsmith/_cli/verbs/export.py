"""`oddsmith export`."""

import sys
from dataclasses import asdict, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from oddsmith._base.errors import OptionError
from oddsmith._cli.flags import Html, Json, Model, Positive, Reading, reads_data
from oddsmith._cli.help import headings

if TYPE_CHECKING:
    from oddsmith._export.agreement import Agreement


class ExportFormat(StrEnum):
    SQL = "sql"
    ONNX = "onnx"
    SCORECARD = "scorecard"


class DialectName(StrEnum):
    SQLITE = "sqlite"
    DUCKDB = "duckdb"
    POSTGRES = "postgres"


@headings({"SQL": ["dialect", "table"], "Scorecard": ["base_points", "base_odds", "double_every", "positive", "steps"]})
@reads_data
def export(
    model: Model,
    to: Annotated[ExportFormat, Option(help="The format to write.")],
    check: Annotated[
        list[str] | None, Option(metavar="DATA", help="Run the export on these rows, and compare it with the model.")
    ] = None,
    dialect: Annotated[DialectName | None, Option(help="The database engine; by default sqlite.")] = None,
    table: Annotated[
        str | None, Option("--from", metavar="TABLE", help="The table to score, or SCHEMA.TABLE; by default data.")
    ] = None,
    base_points: Annotated[
        float | None, Option(metavar="N", help="The score at the base odds; by default 600.")
    ] = None,
    base_odds: Annotated[
        float | None, Option(metavar="N", help="The odds against the positive class at that score; by default 50.")
    ] = None,
    double_every: Annotated[
        float | None, Option(metavar="N", help="The points that double the odds; by default 20.")
    ] = None,
    positive: Positive = None,
    steps: Annotated[
        int | None, Option(metavar="N", help="The most ranges that a curve is cut into; by default 12.")
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write to this file.")] = None,
    html: Html = None,
    as_json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Write a classifier as SQL, ONNX or a scorecard, to use it without oddsmith.

    Example: oddsmith export loans.odds --to sql --dialect postgres --from loans -o score.sql
    """
    from oddsmith._base.progress import note
    from oddsmith._cli.adapter import open_model
    from oddsmith._cli.inputs import read, refuse_overwriting
    from oddsmith._cli.model_inputs import features_for
    from oddsmith._cli.terminal import say, say_json
    from oddsmith._export.formats import format_for, subject_for
    from oddsmith._io.atomic import atomic_write
    from oddsmith._io.databases.snapshots import engine_of

    sql_flags = {"--dialect": ("dialect", dialect), "--from": ("table", table)}
    card_flags = {
        "--base-points": ("base_points", base_points),
        "--base-odds": ("base_odds", base_odds),
        "--double-every": ("double_every", double_every),
        "--positive": ("positive", positive),
        "--steps": ("steps", steps),
        "--html": ("html", html),
    }
    options = _options_of(to, {ExportFormat.SQL: sql_flags, ExportFormat.SCORECARD: card_flags})
    if str(output) == "-":
        output = None
    if to is ExportFormat.ONNX and output is None:
        raise OptionError("an ONNX model is a binary file; name it with -o FILE, such as -o model.onnx")
    refuse_overwriting(output, [model, *(check or ())])
    adapter = open_model(model)
    writer = format_for(adapter.model, to)
    if to is ExportFormat.SCORECARD:
        _export_scorecard(adapter.subject, model, check or [], reading, output, as_json, **options)
        return
    subject = subject_for(adapter.subject, to)
    exported = writer.write(subject, **options)
    if to is ExportFormat.SQL and table is None:
        note("the query scores a table named 'data'; name your own with --from TABLE")
    result: dict[str, Any] = {"format": to}
    agreement = None
    if check:
        if to is ExportFormat.SQL and all(engine_of(name) == options.get("dialect", "sqlite") for name in check):
            agreement = _checked_in_database(subject, check, reading, options)
        else:
            rows = features_for(adapter.model, read(check, reading, adapter.model._schema.names))
            agreement = writer.check(subject, rows, **options)
        result["check"] = asdict(agreement)
    if output is not None:
        with atomic_write(output) as file:
            file.write(exported.encode() if isinstance(exported, str) else exported)
    if as_json:
        say_json(result if output else result | {to: exported})
    elif output is None:
        _print_query(exported)
        if agreement:
            print(agreement, file=sys.stderr)
    else:
        if agreement:
            say(str(agreement))
        say(f"Saved {output}")


def _print_query(query: str) -> None:
    """SQL has no escapes for a name, so a terminal is shown ours. Anything else gets UTF-8, whatever the locale."""
    from oddsmith._cli.terminal import say_blocks

    if sys.stdout.isatty():
        say_blocks(query.removesuffix("\n").split("\n"))
    else:
        sys.stdout.buffer.write(query.encode())


def _export_scorecard(
    subject: Any,
    model: Path,
    data: list[str],
    reading: Reading,
    output: Path | None,
    as_json: bool,
    html: Path | None = None,
    **options: Any,
) -> None:
    """Write the lines to a file, or unless there is a page to standard output, and say how to read them."""
    from oddsmith._base.progress import note
    from oddsmith._cli.inputs import read, refuse_overwriting
    from oddsmith._cli.model_inputs import features_for, target_position
    from oddsmith._cli.output import write_page
    from oddsmith._cli.terminal import say, say_json
    from oddsmith._data.labels import labels_of
    from oddsmith._export import scorecard
    from oddsmith._export.scorecard.decisions import CardDecisions
    from oddsmith._io.tables.writing import json_rows, write_table
    from oddsmith._models.decisions.model import model_and_rule
    from oddsmith._present.scorecard import ScorecardDocument

    classifier, rule = model_and_rule(subject)
    refuse_overwriting(html, [model, *data], "--html")
    if output is not None and (output == html or output.suffix.lower() in (".html", ".htm")):
        raise OptionError(f"-o writes the card as a table, such as card.csv; for a page, give only --html {output}")
    rows = labels = None
    if data:
        table = read(data, reading, classifier._schema.names)
        target = target_position(classifier, table)
        rows = features_for(classifier, table)
        labels = None if target is None else labels_of(table.cells(target), target)
    card = scorecard.build(classifier, X=rows, y=labels, **options)
    agreement = None if rows is None else scorecard.measure(card, classifier, rows)
    decisions = None if rule is None else CardDecisions.of(card, rule, classifier, rows)
    document = ScorecardDocument(card, agreement, decisions)
    is_printed = output is None and html is None
    if html is not None:
        write_page(document, [model, *data], html)
    if output is not None or (is_printed and not as_json):
        write_table(card.table(), output)
    if as_json:
        result = {"format": ExportFormat.SCORECARD, **document.data()}
        if agreement:
            result["check"] = asdict(agreement)
        say_json(result if output else result | {"scorecard": json_rows(card.table())})
        return
    for line in (*document.summary().sentences, *document.remarks()):
        (note if is_printed else say)(line)
    if output is not None:
        say(f"Saved {output}")


def _checked_in_database(subject: Any, data: list[str], reading: Reading, options: dict[str, Any]) -> "Agreement":
    """Run the query in the database that holds the rows, so that it meets the columns' own types."""
    from oddsmith._cli.inputs import read
    from oddsmith._export import sql
    from oddsmith._io.databases.snapshots import without_final_semicolon

    query = sql.query_over(subject, reading.sql and without_final_semicolon(reading.sql), **options)
    return sql.check_result(subject, read(data, replace(reading, sql=query)), **options)


def _options_of(wanted: ExportFormat, flags: dict[ExportFormat, dict[str, tuple[str, Any]]]) -> dict[str, Any]:
    """Return the options that were given for a format. `flags` gives each flag's name in Python and its value."""
    for owner, own in flags.items():
        given = [flag for flag, (_, value) in own.items() if value is not None]
        if given and owner is not wanted:
            raise OptionError(f"{' and '.join(given)} can be used only with --to {owner}")
    return {name: value for name, value in flags.get(wanted, {}).values() if value is not None}
