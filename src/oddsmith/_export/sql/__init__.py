"""A classifier as a SELECT for SQLite, DuckDB or PostgreSQL."""

import csv
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from oddsmith._base.errors import OptionError, listing, quote, warn
from oddsmith._base.options import choice
from oddsmith._base.progress import note
from oddsmith._data.columns.distinct import decoded
from oddsmith._data.columns.durations import CLOCK_UNIT
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.columns.numbers import largest_fraction
from oddsmith._data.columns.parsing import parse_cells
from oddsmith._data.frames import Frame, Table
from oddsmith._export.agreement import Agreement
from oddsmith._export.sql import engines
from oddsmith._export.sql.dialects import DIALECTS, Dialect
from oddsmith._export.sql.query import ScoringQuery, scoring_query
from oddsmith._models.decisions.model import model_and_rule
from oddsmith._parts.messages import capturing_messages
from oddsmith.scoring._drift import warn_of_stale_model
from oddsmith.scoring._form import ScoringForm

TOLERANCE = 1e-9
_LONG_QUERY = 1_000_000
"""In characters. Such a query takes seconds to plan, and nobody can read it."""


def write(subject: Any, *, dialect: str = "sqlite", table: str = engines.TABLE) -> str:
    """Return the query for a classifier or a decision rule."""
    model, rule = model_and_rule(subject)
    query = _query(subject, dialect, table)
    _warn_of_spellings(model._form)
    if renamed := [pair for pair in query.added if pair[0] != pair[1]]:
        wanted, given = zip(*renamed, strict=True)
        warn(f"the names {listing(wanted)} are taken or too long, so the query uses {listing(given)}", kind="export")
    if len(query.text) > _LONG_QUERY:
        note(
            f"the query is {len(query.text) / 1e6:.1f} MB long, so a database will be slow to plan it; a model with "
            "fewer interactions or categories gives a shorter one, and ONNX holds this one compactly"
        )
    if model._form.stale:
        warn_of_stale_model()
    if rule is not None:
        rule.warn_if_stale()
    return query.text


def check(subject: Any, X: Any, *, dialect: str = "sqlite", table: str = engines.TABLE) -> Agreement:
    """Run the query on a copy of the rows in memory, in which numbers and dates are typed as a database has them."""
    engine = _dialect(dialect)
    if engine.name not in engines.RUNNERS:
        raise OptionError(
            f"checking SQL for {engine.title} needs a server: give --check a postgresql:// address, "
            "and name the rows with --from TABLE or --sql QUERY"
        )
    model, _ = model_and_rule(subject)
    frame = model._align(X)
    expected = model.predict_proba(frame)
    rows = engines.RUNNERS[engine.name](_query(subject, dialect, engines.TABLE).text, _typed(model._form, frame))
    n_classes = expected.shape[1]
    found = np.array([row[-n_classes:] for row in rows], np.float64).reshape(-1, n_classes)
    return Agreement.of(engine.title, found, expected, frame, TOLERANCE)


def query_over(subject: Any, rows: str | None, *, dialect: str = "sqlite", table: str = engines.TABLE) -> str:
    """Return the query over the result of the SELECT `rows`, or if that is None over the table."""
    if rows is None:
        return _query(subject, dialect, table).text
    model, rule = model_and_rule(subject)
    return scoring_query(model._form, rule, _dialect(dialect), f"(\n{rows}\n)").text


def check_result(subject: Any, result: Table, *, dialect: str = "sqlite", table: str = engines.TABLE) -> Agreement:
    """Compare the probabilities in what a database gave for the query with the model's, on the cells beside them."""
    model, _ = model_and_rule(subject)
    expected = model.predict_proba(result)
    columns = result.columns[-expected.shape[1] :]
    found = np.column_stack([cells.values.cast(pa.float64()).to_numpy(zero_copy_only=False) for cells in columns])
    return Agreement.of(_dialect(dialect).title, found, expected, result, TOLERANCE)


def _dialect(name: str) -> Dialect:
    return DIALECTS[choice("dialect", name, tuple(DIALECTS))]


def _query(subject: Any, dialect: str, table: str) -> ScoringQuery:
    model, rule = model_and_rule(subject)
    engine = _dialect(dialect)
    path = _path_of(table)
    return scoring_query(model._form, rule, engine, ".".join(map(engine.identifier, path)), path[-1])


def _path_of(table: object) -> list[str]:
    """Split SCHEMA.TABLE at its dots. A name that holds a dot stands in double quotes."""
    path = next(csv.reader([table], delimiter=".")) if isinstance(table, str) and table.isprintable() else []
    if not (path and all(path)):
        raise OptionError(f"the table must be a name such as loans or sales.loans, not {quote(table)}")
    return path


def _warn_of_spellings(form: ScoringForm) -> None:
    """Say where the training data was written in a way that the query cannot read, or could read in two ways."""
    for j in form.needed:
        name = form.schema.names[j]
        convention = form.schema.convention(j)
        if convention.unit == "%":
            how = f"a number without the sign as a percentage if it is above {largest_fraction(convention.largest):g}"
            how += ", and else as a fraction"
        elif convention.unit == CLOCK_UNIT:
            how = "only numbers of seconds, and gives no answer for a time such as 21:31"
        elif convention.date_order is not None:
            how = "only typed dates and ISO 8601 text such as 2024-03-01, and gives no answer for other spellings"
        else:
            continue
        warn(f"in column {quote(name)}, the query reads {how}", kind="export", column=name)


def _typed(form: ScoringForm, frame: Frame) -> pa.Table:
    columns = {}
    for j in form.needed or [0]:
        cells = frame.cells(j)
        if form.schema.kinds[j] in (Kind.NUMBER, Kind.DATE):
            # The model has already warned of what it could not parse.
            with capturing_messages():
                cells = parse_cells(replace(cells, values=decoded(cells.values)), form.schema.kinds[j])
        columns[form.schema.names[j]] = decoded(cells.values)
    return pa.table(columns)
