"""A classifier as one SELECT, which keeps a table's columns and adds the answers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from oddsmith._base.errors import DataError, LimitError, listing
from oddsmith._data.labels import spell
from oddsmith._export.sql.answers import AnswerSteps
from oddsmith._export.sql.cells import CellSteps
from oddsmith._export.sql.dialects import LINE_BREAK_IN_NAME, Dialect, DuckDB, SQLite
from oddsmith._export.sql.expressions import GROUP_SIZE, call, case, groups_of, indented, total
from oddsmith._export.sql.steps import Names, Step, chained, select
from oddsmith._export.sql.terms import Part, TermSteps, parts_by_columns
from oddsmith.scoring._form import ScoringForm
from oddsmith.scoring._rules import Rule

MOST_CLASSES = 500
_MOST_VALUES = 1_600
"""In one step. PostgreSQL allows 1,664 columns, and SQLite 2,000."""
_VALUES_A_COLUMN = 20
"""More than the steps need to read any one column."""


@dataclass(frozen=True)
class ScoringQuery:
    text: str
    added: list[tuple[str, str]]
    """The usual and the actual name of each added column. The probabilities are the last."""


def scoring_query(form: ScoringForm, rule: Rule | None, dialect: Dialect, source: str, table: str = "") -> ScoringQuery:
    """Return the query over `source`, which is a quoted table or a query in brackets. `table` is the table's name."""
    _check_limits(form, dialect)
    columns = [*form.schema.names, *filter(None, [form.target.name])]
    titles = Names(dialect, [table])
    row = Names(dialect, columns).new("input_row")
    source = f"{source} AS {row}"
    names = Names(dialect, [row])
    # DuckDB passes the whole row from step to step. The other engines run the steps beside each row, and refer to it.
    carried = [row] if isinstance(dialect, DuckDB) else []
    first = Step("constants", names, carried)
    padding = first.define("padding", dialect.padding())
    log_odds = form.suits_log_odds
    steps, scores = _score_steps(form, dialect, names, row, padding, carried, log_odds)
    answers = AnswerSteps(form, rule, dialect, names, carried)
    wanted, results = zip(*answers.results(scores, log_odds), strict=True)
    steps = [first, *steps, *answers.steps]

    added = list(map(Names(dialect, columns).new, wanted))
    quoted = list(map(dialect.identifier, added))
    named = [f"{result} AS {name}" for result, name in zip(results, quoted, strict=True)]
    if isinstance(dialect, DuckDB):
        text = chained(steps, source, [f"{row}.*", *named], titles, materialised=False)
    elif isinstance(dialect, SQLite):
        text = _joined_through_json(chained(steps, None, [_packed(results)], titles, True), source, row, quoted)
    else:
        inner = indented("\n" + chained(steps, None, named, titles, materialised=True))
        text = select([f"{row}.*", "answers.*"], f"{source}\nCROSS JOIN LATERAL ({inner}\n) AS answers")
    return ScoringQuery(text.replace(LINE_BREAK_IN_NAME, "\n") + "\n", list(zip(wanted, added, strict=True)))


def _check_limits(form: ScoringForm, dialect: Dialect) -> None:
    if len(form.bias) > MOST_CLASSES:
        raise LimitError(
            f"SQL can give a column to at most {MOST_CLASSES} classes, but the model has {len(form.bias):,}"
        )
    alike = defaultdict(list)
    for j in form.needed:
        name = form.schema.names[j]
        if not name or "\0" in name:
            raise DataError(f"no column in SQL can have the name {listing([name])}; rename it and train again")
        alike[dialect.identity(name)].append(name)
    for group in alike.values():
        if len(group) > 1:
            raise DataError(
                f"{dialect.title} cannot tell the columns {listing(group)} apart; rename one and train again"
            )


def _score_steps(
    form: ScoringForm, dialect: Dialect, names: Names, row: str, padding: str, carried: list[str], log_odds: bool
) -> tuple[list[Step], list[str]]:
    """Return the steps that add up the terms, and the names of the scores.

    A model with more terms than a step can hold is scored in rounds, each of which adds to the scores of the last.
    """
    classes = list(map(spell, form.target.classes))
    roles = ["log odds"] if log_odds else [f"score for {name}" for name in classes]
    scores = list(map(dialect.double, form.bias[1:] - form.bias[:1] if log_odds else form.bias))
    waiting: list[tuple[tuple[int, ...], list[Part]]] = list(parts_by_columns(form).items())[::-1]
    steps: list[Step] = []
    while waiting or not steps:
        cells = CellSteps(form, dialect, names, row, padding)
        writer = TermSteps(form, dialect, names, cells, log_odds)
        terms = Step("terms", names)
        own = [*cells.steps, *writer.steps, terms]
        summands = [[score] for score in scores]
        room = _MOST_VALUES - len(roles) - 3
        while waiting and (
            not terms.values or _width(own) + len(roles) + _VALUES_A_COLUMN * len(waiting[-1][0]) <= room
        ):
            columns, parts = waiting.pop()
            subject = " by ".join(form.schema.names[j] for j in columns) if len(columns) < 4 else "counts"
            by_score = zip(*filter(None, map(writer.scores, parts)), strict=True)
            for summand, role, expressions in zip(summands, roles, by_score, strict=False):
                summand.append(terms.define(f"{subject}: {role}", total(expressions)))
            if _width(own) > room:
                raise LimitError(
                    f"SQL cannot score so many columns together: {listing(form.schema.names[j] for j in columns)}"
                )
        if unreadable := cells.unreadable():
            guard = terms.define("null if unreadable", case([(unreadable, "NULL")], "0"))
            summands = [[*summand, guard] for summand in summands]
        step = Step("scores", names, [*carried, padding] if waiting else carried)
        scores = [step.define(role, total(summand)) for role, summand in zip(roles, summands, strict=True)]
        steps += [*own, step]
    return steps, scores


def _width(steps: Sequence[Step]) -> int:
    return sum(len(step.values) for step in steps)


def _packed(results: Sequence[str]) -> str:
    return call("json_array", [call("json_array", [call("json_array", group) for group in groups_of(results)])])


def _joined_through_json(inner: str, source: str, row: str, names: Sequence[str]) -> str:
    """SQLite has no lateral join, but a table-valued function may refer to the row. This one returns its argument."""
    places = (divmod(at, GROUP_SIZE) for at in range(len(names)))
    results = [
        f"json_extract(answers.value, '$[{i}][{j}]') AS {name}" for (i, j), name in zip(places, names, strict=True)
    ]
    body = indented("\n" + inner)
    return select([f"{row}.*", *results], f"{source}\nCROSS JOIN json_each(({body}\n)) AS answers")
