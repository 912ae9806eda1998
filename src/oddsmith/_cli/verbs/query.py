"""`oddsmith query`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from oddsmith._cli.flags import Json, ModelOutput, Reading, Weight, reads_data
from oddsmith._cli.terminal import say_json
from oddsmith._errors import OptionError
from oddsmith._progress import note

if TYPE_CHECKING:
    from oddsmith._models.joint.model import JointTable


@reads_data
def query(
    sources: Annotated[list[str], Argument(metavar="MODEL|DATA...", help="A saved table, or files to count.")],
    question: Annotated[str, Argument(metavar="QUERY", help='Such as "color | shape=triangle, size>2".')],
    test: Annotated[bool, Option("--test", help="Test whether the two variables asked for are independent.")] = False,
    keep_missing: Annotated[bool, Option("--keep-missing", help="Count missing cells as the state (missing).")] = False,
    weight: Weight = None,
    output: ModelOutput = None,
    top: Annotated[int, Option(min=1, metavar="N", help="How many lines to list.")] = 40,
    as_json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Ask for a probability or a distribution, given what is known.

    Before the bar go variables or an event, and after it the condition. Events use = != < <= > >=, and, or, not
    and brackets.

    Example: oddsmith query titanic.csv "Survived | Sex=female, Age<18"
    """
    from oddsmith._cli import inputs
    from oddsmith._cli.model_inputs import load_as
    from oddsmith._cli.views import answers
    from oddsmith._data.queries import Side, parse_query
    from oddsmith._files.archive import save
    from oddsmith._models.joint.model import JointTable

    inputs.refuse_overwriting(output, sources)
    if len(sources) == 1 and _is_model(Path(sources[0])):
        if keep_missing or weight or reading.ignore or reading.kinds:
            raise OptionError(
                "--keep-missing, --weight, --ignore and --as apply to data; a saved table is already counted"
            )
        table = load_as(Path(sources[0]), JointTable, "query")
    else:
        table = _count(sources, reading, weight, keep_missing, None if output else question)
    asked, given = parse_query(question, table._fitted.variables)
    table._disjoint(asked, given)
    if test and len(asked.variables) != 2:
        raise OptionError('--test needs two variables before the bar, as in "a, b" or "a, b | c"')
    answer, tests = answers.as_json(table._fitted, asked, given), []
    if test:
        first, second = (Side((j,)) for j in asked.variables)
        tests = [table.test_independence(first, second, given, method=method) for method in ("g", "chi-squared")]
    if output is not None:
        save(table, output)
        note(f"saved {output}")
    if as_json:
        say_json(answer | answers.tests_json(tests))
        return
    answers.say_answer(answer, top)
    if tests:
        answers.say_tests(tests)


def _is_model(path: Path) -> bool:
    """Tell a model from data, of which a workbook is a zip file too."""
    import zipfile

    if path.suffix == ".odds" or not path.is_file():
        return path.suffix == ".odds"
    try:
        with zipfile.ZipFile(path) as archive:
            return "model.json" in archive.namelist()
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return False


def _count(
    sources: list[str], reading: Reading, weight: str | None, keep_missing: bool, question: str | None
) -> "JointTable":
    """Count the rows. Columns that the question cannot be about are left empty, so that they cost nothing."""
    import pyarrow as pa

    from oddsmith._cli import inputs
    from oddsmith._cli.variables import with_choices
    from oddsmith._data.names import loose
    from oddsmith._models.joint.model import JointTable

    table, weights = inputs.read(sources, reading, [weight] if weight else []), None
    roles = [] if weight is None else [table.names[inputs.position(weight, table)]]
    table = with_choices(table, reading, roles)
    if roles:
        cells = table.cells(column := table.names.index(roles[0]))
        table, weights = inputs.without(table, [column]), inputs.weights_of(cells)
    if question is not None:
        unquoted, empty = str.maketrans("", "", "'\""), pa.nulls(table.n_rows)
        text = loose(question.translate(unquoted))
        columns = (c if loose(c.name.translate(unquoted)) in text else replace(c, values=empty) for c in table.columns)
        table = replace(table, columns=tuple(columns))
    return JointTable(missing="state" if keep_missing else "skip").fit(table, sample_weight=weights)
