"""Reading rows for a saved model of a table, and matching their columns to the model's."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa

from oddsmith._base.errors import DataError, counted, listing
from oddsmith._base.progress import note
from oddsmith._cli.flags import Reading
from oddsmith._cli.inputs import positions, read_parts, without
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.frames import Table
from oddsmith._data.labels import Target
from oddsmith._data.names import match_columns
from oddsmith._io.tables.batches import TableParts
from oddsmith.scoring import Scorer

if TYPE_CHECKING:
    from oddsmith._models.estimator import TableEstimator

TableModel: TypeAlias = "TableEstimator[Any] | Scorer"


def read_for(
    model: TableModel, sources: Sequence[str], reading: Reading, also: Sequence[str] = (), *, labelled: bool = False
) -> TableParts:
    """Read rows with the model's columns in mind. Unless `labelled`, plain text is one row a line for a text model."""
    documents = not labelled and _only_text_column(model) is not None
    schema = model._schema
    target = _target(model)
    if reading.kinds:
        note("--as has no effect here: the model reads each column as it did in training")
    names = [name for name, kind in zip(schema.names, schema.kinds, strict=True) if kind is not Kind.ID]
    expected = [*names, *([target.name] if target.name else []), *also]
    tables = read_parts(sources, reading, expected, documents=documents)
    ignored = positions(reading.ignore, tables.first)
    if not ignored:
        return tables
    has_enough_left = len(tables.first.names) - len(ignored) >= len(schema.names)
    can_drop = has_enough_left and not schema.named and target.position is None
    change = partial(without if can_drop else _emptied, columns=ignored)
    return TableParts(tables.parts.map(change), change(tables.first))


def _emptied(table: Table, columns: Sequence[int]) -> Table:
    """Ignored columns stay in place, so that the others keep their positions."""
    cells = (replace(c, values=pa.nulls(table.n_rows)) if j in columns else c for j, c in enumerate(table.columns))
    return replace(table, columns=tuple(cells))


def _target(model: TableModel) -> Target:
    return getattr(model, "_target", Target(()))


def _needed(model: Any) -> list[int]:
    return model._schema.needed(set(model._additive.unused if hasattr(model, "_additive") else model._unused))


def _only_text_column(model: TableModel) -> int | None:
    """Return the position of the model's text column, if it uses no other."""
    needed = _needed(model)
    return needed[0] if len(needed) == 1 and model._schema.kinds[needed[0]] is Kind.TEXT else None


def target_position(model: TableModel, table: Table) -> int | None:
    """Find the training target among a table's columns: by name, or without names by its place."""
    target = _target(model)
    if target.name and table.named and (found := match_columns([target.name], table.names)[0]) is not None:
        return found
    by_place = not (table.named and model._schema.named) and len(table.names) == len(model._schema.names) + 1
    return target.position if by_place and (target.position or 0) < len(table.names) else None


def features_for(model: TableModel, table: Table) -> Table:
    return aligned(model, without(table, [target_position(model, table)]))


def aligned(model: TableModel, table: Table) -> Table:
    """Give a text model its documents whatever their column is called, and check a match by position."""
    schema = model._schema
    if not table.columns:
        needed = listing(schema.names[j] for j in _needed(model))
        raise DataError(f"the data has only the target column, and lacks {needed}, which the model uses")
    found = match_columns(schema.names, table.names) if table.named else [None] * len(schema.names)
    text = _only_text_column(model)
    if text is not None and found[text] is None:
        documents = [cells for cells in table.columns if table.declared.get(cells.name) == Kind.TEXT]
        if len(table.columns) == 1 and not (table.named and schema.named):
            documents = list(table.columns)
        if len(documents) == 1:
            empty = replace(documents[0], values=pa.nulls(table.n_rows))
            columns = (replace(documents[0] if j == text else empty, name=name) for j, name in enumerate(schema.names))
            return Table(tuple(columns), table.n_rows)
    by_position = not table.named or (not schema.named and None in found)
    if by_position and len(table.names) != len(schema.names) and not len(table.names) == 1 == len(_needed(model)):
        besides = " besides the target" if _target(model).classes else ""
        raise DataError(
            f"the model takes {counted(len(schema.names), 'column')}{besides} ({listing(schema.names)}), "
            f"but the data has {len(table.names)}. Without names on both sides, columns match by position; "
            + ("name the data's with --names" if schema.named else "give just those, in that order")
        )
    if by_position and table.named:
        pairs = [f"{given} as {own}" for given, own in zip(table.names, schema.names, strict=False)]
        note(f"the model was trained without column names, so they match by position: {listing(pairs, 3)}")
    return table
