"""From the command line's files and flags to tables, labels and column choices.

`predict` reads small input through this module, so the models are imported only by the functions that need them.
"""

from __future__ import annotations

import ast
import csv
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oddsmith._base.arrays import Floats
from oddsmith._base.errors import DataError, OptionError, counted, listing, quote, warn
from oddsmith._base.options import choice
from oddsmith._base.progress import note, task
from oddsmith._cli.flags import Reading
from oddsmith._data.columns.cells import Cells
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.columns.levels import near_duplicates, to_levels
from oddsmith._data.columns.numbers import to_numbers
from oddsmith._data.frames import Frame, Table
from oddsmith._data.labels import Labels, labels_of
from oddsmith._data.names import find_column, match_columns
from oddsmith._data.schema import Schema
from oddsmith._io.options import ReadOptions
from oddsmith._io.options import split_list as split_list
from oddsmith._io.tables.batches import TableParts, read_tables
from oddsmith._io.tables.reading import read_table
from oddsmith._parts.base import Parts, Whole

if TYPE_CHECKING:
    from oddsmith._data.dataset import Dataset
    from oddsmith._models.assignment import Choice
    from oddsmith._models.classification.classifier import Classifier
    from oddsmith._models.classification.examples import Examples


_ORDINAL = re.compile(r"(?P<columns>.+?)=\s*(?P<family>ordinal\s*\((?P<levels>.*)\))\s*", re.IGNORECASE | re.DOTALL)


def read(sources: Sequence[str], reading: Reading, expected: Sequence[str] = (), *, documents: bool = False) -> Table:
    """Read DATA. `expected` names help to find the header. With `documents`, plain text is one row a line."""
    refuse_dask(reading)
    with task("Reading"):
        return read_table(sources, read_options(reading, documents=documents), expected)


def refuse_dask(reading: Reading) -> None:
    if reading.dask is not None:
        raise OptionError("--dask cannot be used here: this work needs all of its data in one process")


def read_parts(
    sources: Sequence[str], reading: Reading, expected: Sequence[str] = (), *, documents: bool = False
) -> TableParts:
    """As `read`, but large data, and any with --dask, comes in batches."""
    options = read_options(reading, documents=documents)
    size = batch_bytes(reading)
    return read_tables(sources, options, expected, size, remote=reading.dask is not None)


def batch_bytes(reading: Reading) -> int:
    return int(min(reading.batch_size, 1 << 30) * (1 << 20))


def read_options(reading: Reading, *, documents: bool = False) -> ReadOptions:
    return ReadOptions(
        encoding=reading.encoding,
        delimiter=reading.delimiter,
        header=reading.header,
        names=None if reading.names is None else split_list(reading.names),
        skip=reading.skip,
        decimal=choice("--decimal", reading.decimal, (None, ".", ",")),
        date_order=choice("--date-order", reading.date_order, (None, "dmy", "mdy")),
        sheet=reading.sheet,
        sql=reading.sql,
        missing=None if reading.missing is None else split_list(reading.missing),
        documents=documents,
    )


def position(name: str, table: Table) -> int:
    """Find a column by name, or else by its position from 1."""
    is_position = name.isdecimal() and 1 <= int(name) <= len(table.names)
    return int(name) - 1 if is_position and name not in table.names else find_column(name, table.names)


def positions(given: Iterable[str] | None, table: Table) -> list[int]:
    """Find the columns of a flag that may be repeated, and may hold a list."""
    found = []
    for text in given or ():
        is_one = match_columns([text], table.names) != [None]
        found += [position(name, table) for name in ([text] if is_one else split_list(text))]
    return list(dict.fromkeys(found))


def without(table: Table, columns: Iterable[int | None]) -> Table:
    dropped = set(columns)
    return table.select([j for j in range(len(table.names)) if j not in dropped])


def choices(table: Table, reading: Reading, roles: Sequence[str] = ()) -> dict[str, Choice]:
    """Return what --ignore and --as say, by column name. Columns with other `roles` are not described."""
    chosen: dict[str, Choice] = {}
    for text in reading.kinds or ():
        names, kind = _split_assignment(text)
        chosen |= {table.names[j]: kind_or_family(kind) for j in positions([names], table)}
    ignored = [table.names[j] for j in positions(reading.ignore, table)]
    if clash := [name for name in ignored if name in roles]:
        raise OptionError(f"{listing(clash)} cannot be both used and ignored")
    if indexes := [name for name in table.indexes if name in table.names and name not in (*chosen, *ignored, *roles)]:
        note(f"left out {listing(indexes)} as a saved index; to use it, give its kind with --as COL=KIND")
    return {name: kind for name, kind in (chosen | dict.fromkeys(ignored, "ignore")).items() if name not in roles}


def _split_assignment(text: str) -> tuple[str, str]:
    head = text[: text.rindex("(")] if text.rstrip().endswith(")") and "(" in text else text
    if ordinal := _ORDINAL.fullmatch(text):
        return ordinal["columns"], ordinal["family"]
    if "=" not in head:
        raise OptionError(f"--as takes COL=KIND, such as zip=category, not {quote(text)}")
    return text[: head.rindex("=")], text[head.rindex("=") + 1 :].strip()


def kind_or_family(text: str) -> Choice:
    """Return a kind's name as it is, or build a family from text such as "binomial(trials=10)"."""
    if "(" not in text:
        return text
    # A name such as log-normal is no name in Python.
    python = re.sub(r"^(?:\s*hurdle\s*\()?[\sa-z-]+", lambda name: name[0].replace("-", ""), text, flags=re.IGNORECASE)
    try:
        return _family(ast.parse(_as_python(python), mode="eval").body)
    except OptionError:
        raise
    except (SyntaxError, ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
        example = "such as text(ngrams=1), binomial(trials=10) or hurdle(gamma)"
        raise OptionError(f"{quote(text)} is not a family with options, {example}: {error}") from error


def _family(node: Any) -> Any:
    """Build a family from its name or its call, whose arguments are literals or families."""
    from oddsmith import families

    def argument(value: ast.expr) -> Any:
        return _family(value) if isinstance(value, ast.Call | ast.Name) else ast.literal_eval(value)

    known = {name.lower(): getattr(families, name) for name in families.__all__ if name != "Family"}
    call: Any = ast.Call(node, [], []) if isinstance(node, ast.Name) else node
    options = {keyword.arg: argument(keyword.value) for keyword in call.keywords}
    return known[call.func.id.lower().replace("_", "")](*map(argument, call.args), **options)


def _as_python(text: str) -> str:
    """Turn "binned(18, 65)" or "ordinal(low, very high, alpha=2)" into Python. Text with a list is Python already."""
    if cuts := re.fullmatch(r"(?i)binned\s*\(([^=\[\]]*\d[^=\[\]]*)\)", text):
        return f"binned(cuts={[cut.strip() for cut in cuts[1].split(',')]!r})"
    ordinal = _ORDINAL.fullmatch(f"_={text}")
    if ordinal is None or re.fullmatch(r"\s*(?:levels\s*=.*|\[.*\]\s*(?:,\s*\w+\s*=.*)?)?", ordinal["levels"]):
        return text
    quotes = "'" if re.search(r"(?:^|,)\s*'", ordinal["levels"]) else '"'
    items = next(csv.reader([" ".join(ordinal["levels"].splitlines())], quotechar=quotes, skipinitialspace=True))
    options = [re.fullmatch(r"(alpha|missing)\s*=\s*['\"]?(.*?)['\"]?\s*", item) for item in items]
    levels = [item for item, option in zip(items, options, strict=True) if not option]
    written = [f"{o[1]}={o[2]!r}" if o[2].isalpha() else o[0] for o in options if o]
    return f"ordinal({', '.join([repr(levels or None), *written])})"


def weights_of(cells: Cells) -> Floats:
    weights = to_numbers(cells)
    if (bad := ~(weights >= 0)).any():
        place = cells.origin.place(int(bad.argmax()))
        raise DataError(f"the weight {quote(cells.name)} is missing or negative in {place}")
    return weights


def labelled(table: Table, target: int, weight: int | None, **options: Any) -> Examples:
    """Split a table into examples: its other columns, its labels and its weights. `options` are `Examples.some`'s."""
    from oddsmith._models.classification.examples import Examples

    if not table.n_rows:
        raise DataError(f"there are no rows below the column names in {', '.join(table.cells(target).origin.files)}")
    name = None if weight is None else table.names[weight]
    return Examples.of(*_split(table, target, weight), weight_name=name, **options)


def labelled_parts(parts: Parts[Table], target: int, weight: int | None, **options: Any) -> Parts[Examples]:
    if isinstance(parts, Whole):
        return Whole(labelled(parts.value, target, weight, **options))

    def some(table: Table) -> Examples | None:
        from oddsmith._models.classification.examples import Examples

        name = None if weight is None else table.names[weight]
        return Examples.some(*_split(table, target, weight), weight_name=name, **options)

    return parts.map(some)


def structure_options(table: Table, group: str | None, time: str | None, roles: Sequence[int]) -> dict[str, str]:
    """Return what --group and --time name, as options of `labelled`. `roles` are the target's and weight's columns."""
    places = {option: position(name, table) for option, name in (("groups", group), ("time", time)) if name is not None}
    if len({*places.values(), *roles}) < len(places) + len(set(roles)):
        raise OptionError("--group and --time must each name a column of its own, and not the target or the weight")
    return {option: table.names[j] for option, j in places.items()}


def _split(table: Table, target: int, weight: int | None) -> tuple[Table, Labels, Floats | None]:
    if target == weight:
        raise OptionError("the target cannot be the weight too")
    weights = None if weight is None else weights_of(table.cells(weight))
    features = without(table, [target, weight])
    if not features.names:
        raise DataError(f"{quote(table.names[target])} is the only column; if there are more, try --delimiter")
    return features, labels_of(table.cells(target), target - (weight is not None and weight < target)), weights


def warn_of_near_duplicates(model: Classifier[Any], frame: Frame) -> None:
    """Warn, once a column, of categories in the rows just learnt that are probably one value spelled two ways."""
    aligned = model._align(frame)
    for j, kind in enumerate(model._schema.kinds):
        if kind not in (Kind.CATEGORY, Kind.FLAG):
            continue
        cells = aligned.cells(j)
        codes, labels = to_levels(cells, flag=kind is Kind.FLAG)
        if not (groups := near_duplicates(labels)):
            continue
        rows = min(((codes == labels.index(label)).nonzero()[0] for label in groups[0]), key=len)
        more = f", as do {counted(len(groups) - 1, 'more group')}" if len(groups) > 1 else ""
        warn(
            f"in column {quote(cells.name)}, {listing(groups[0])} differ only by letter case, spacing or a final "
            f"period (see {cells.origin.place(int(rows[0]))}){more}. They are kept apart; if they mean the same, "
            "spell them alike",
            kind="spelling",
            column=cells.name,
        )


def refuse_overwriting(output: Path | None, inputs: Iterable[str | Path], flag: str = "-o") -> None:
    """Stop before any work if the output would replace an input, or has no folder to go in."""
    if output is None:
        return
    if output.is_dir() or not output.parent.is_dir():
        raise DataError(
            f"cannot write {output}: " + ("it is a folder" if output.is_dir() else "its folder does not exist")
        )
    if output.is_file() and any(os.path.exists(path) and output.samefile(path) for path in inputs):
        raise OptionError(f"{output} is also an input, and would be lost; choose another name for {flag}")


def check_classes(target: str, classes: Sequence[object], n_rows: int) -> None:
    """Refuse a target that cannot be a class. The first rows are enough to tell."""
    if 50 <= n_rows < 1.1 * len(classes):
        raise DataError(
            f"nearly every row has its own value of {quote(target)}, so it is an id or a measurement, not a class"
        )


def check_examples(data: Dataset[Examples], schema: Schema, table: Table, reading: Reading) -> None:
    """Run the checks of training data, with advice in flags. `table` is the start of the data, with its target."""
    from oddsmith._models.classification.checks.training import check_training

    target = data.head.labels.target
    chosen = choices(table, reading)
    families = {name: choice for name, choice in chosen.items() if name in schema.names}
    with task("Checking the data"):
        check_training(data, schema, families, as_flags=True, has_classes=target.name in chosen)


def warn_of_single_class(target: str, classes: Sequence[object]) -> None:
    if len(classes) == 1:
        warn(
            f"every row has the class {quote(classes[0])}, so the model will predict nothing else",
            kind="target",
            column=target,
        )
