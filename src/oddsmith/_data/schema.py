"""The columns that a model was fitted on, and how new data is lined up with them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from oddsmith._base.arrays import Indices
from oddsmith._base.errors import DataError, listing, quote, warn
from oddsmith._base.records import require, saved
from oddsmith._base.threads import map_ordered
from oddsmith._data.columns.arrow_types import as_ordinals
from oddsmith._data.columns.cells import Cells, Convention
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.columns.parsing import apply_convention, learn_convention, parse_cells
from oddsmith._data.columns.units import is_same_unit
from oddsmith._data.frames import Frame, Matrix, Table
from oddsmith._data.names import match_columns


@saved("schema")
@dataclass(frozen=True)
class Schema:
    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
    named: bool
    """Whether the names are the user's. Where either side has none, columns match by position."""
    conventions: tuple[Convention, ...] = field(default=(), compare=False)
    """How each column was read in training; none for a matrix."""
    periods_are_dates: bool = field(default=False, compare=False)
    """Whether a pandas period that is a category is known by its start, and not by its ordinal."""

    @classmethod
    def of(cls, frame: Frame, kinds: Sequence[Kind]) -> "Schema":
        """Return the schema of training data whose columns have these kinds."""
        columns = range(len(kinds) if isinstance(frame, Table) else 0)
        conventions = map_ordered(lambda j: learn_convention(frame.cells(j), kinds[j]), columns)
        return cls(tuple(frame.names), tuple(kinds), frame.named, tuple(conventions), periods_are_dates=True)

    def positions(self, *kinds: Kind) -> Indices:
        """Return the columns of these kinds."""
        return np.flatnonzero([kind in kinds for kind in self.kinds])

    def convention(self, column: int) -> Convention:
        return self.conventions[column] if self.conventions else Convention()

    def needed(self, unused: Collection[int]) -> list[int]:
        """Return the columns that new data must have."""
        return [j for j, kind in enumerate(self.kinds) if kind is not Kind.ID and j not in unused]

    def align(self, frame: Frame, model: str, unused: Collection[int] = ()) -> Frame:
        """Return these columns in this order, to be read as in training. Ids and `unused` columns may be absent."""
        return self.recall(self._matched(frame, model, unused))

    def recall(self, frame: Frame) -> Frame:
        """Return a frame that has just these columns, to be read as in training."""
        if isinstance(frame, Matrix):
            return frame
        return replace(frame, columns=tuple(map(self._recalled, range(len(self.names)), frame.columns)))

    def recall_column(self, name: str, cells: Cells) -> Cells:
        """Return cells to be read as the column of this name was in training, if there was one."""
        return self._recalled(self._position_of[name], cells) if name in self._position_of else cells

    def _recalled(self, column: int, cells: Cells) -> Cells:
        if not self.periods_are_dates and self.kinds[column] is not Kind.DATE:
            cells = as_ordinals(cells)
        return apply_convention(cells, self.conventions[column]) if self.conventions else cells

    @cached_property
    def _position_of(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    def recall_other(self, table: Table, column: int, words: Sequence[str] = ()) -> Table:
        """Give a target or weight column the markers and decimal mark that the model's own columns agree on.

        `words` are values that it had in training, and so are no markers.
        """
        used = [own for own, kind in zip(self.conventions, self.kinds, strict=False) if kind is not Kind.ID]
        missing = set.intersection(*(set(own.missing) for own in used)) if used else set()
        marks = {own.decimal for own in used} - {None}
        shared = Convention(tuple(missing), tuple(words), marks.pop() if len(marks) == 1 else None)
        return with_convention(table, column, shared)

    def remark_on_units(self, other: "Schema", this: str, that: str) -> None:
        """Warn of the columns that two models, which are to be merged, learnt in different units."""
        for name, own, at in zip(self.names, self.conventions, match_columns(self.names, other.names), strict=False):
            unit = None if at is None else other.convention(at).unit
            if own.unit is None or unit is None or is_same_unit(own.unit, unit):
                continue
            if (own.unit and unit) or "%" in (own.unit, unit):
                first, second = (f"in {quote(each)}" if each else "without a unit" for each in (own.unit, unit))
                message = f"column {quote(name)} is {first} in {this}, but {second} in {that}; nothing was converted"
                warn(message, kind="unit", column=name)

    def _matched(self, frame: Frame, model: str, unused: Collection[int]) -> Frame:
        if isinstance(frame, Matrix) or not frame.named:
            return self._by_position(frame, model, unused)
        positions = match_columns(self.names, frame.names)
        if not self.named and None in positions:
            return self._by_position(frame, model, unused)
        if None in positions and (absent := [j for j in self.needed(unused) if positions[j] is None]):
            raise DataError(
                f"the data lacks {listing(self.names[j] for j in absent)}, which the model uses; its columns are "
                f"{listing(frame.names, 30)}. Add an empty column for values that are not known"
            )
        return self._arrange(frame, positions)

    def _by_position(self, frame: Frame, model: str, unused: Collection[int]) -> Frame:
        width = len(frame.names)
        if width == len(self.names):
            return frame
        if isinstance(frame, Table) and self.named:
            # A list of strings serves a model that uses one text column of a wider table.
            needed = self.needed(unused)
            if width == 1 == len(needed):
                return self._arrange(frame, [0 if j in needed else None for j in range(len(self.names))])
        names = f": {listing(self.names)}" if self.named else ""
        raise DataError(f"X has {width} features, but {model} is expecting {len(self.names)} features as input{names}")

    def _arrange(self, table: Table, positions: list[int | None]) -> Table:
        columns = (
            Cells(name, pa.nulls(table.n_rows)) if at is None else table.columns[at]
            for name, at in zip(self.names, positions, strict=True)
        )
        return replace(table, columns=tuple(columns))

    def _check(self) -> None:
        require(len(self.names) == len(self.kinds) == len(set(self.names)) > 0, "the columns and their kinds differ")
        require(len(self.conventions) in (0, len(self.names)), "the columns and their conventions differ")


def with_convention(table: Table, column: int, convention: Convention) -> Table:
    """As `recall`, for one column of a table."""
    columns = list(table.columns)
    columns[column] = apply_convention(columns[column], convention)
    return replace(table, columns=tuple(columns))


def parsed(frame: Frame, schema: Schema) -> Frame:
    """Return an aligned frame with typed cells and declared kinds, so that every subset is read the same way."""
    if isinstance(frame, Matrix):
        return frame
    recalled = map(schema.recall(frame).cells, range(len(frame.names)))
    columns = tuple(parse_cells(cells, kind) for cells, kind in zip(recalled, schema.kinds, strict=True))
    return replace(frame, columns=columns, declared=dict(zip(frame.names, schema.kinds, strict=True)))
