"""From a table's columns to variables: numbers are binned or Gaussian, dates are binned, and the rest are states."""

import contextlib
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith._base.arrays import Codes, Flags, Floats
from oddsmith._base.errors import DataError, LimitError, OptionError, counted, listing, quote, warn
from oddsmith._base.options import whole
from oddsmith._base.progress import note
from oddsmith._base.records import require, saved
from oddsmith._base.threads import map_ordered
from oddsmith._data.columns.cells import Cells
from oddsmith._data.columns.distinct import decoded, is_string
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.columns.levels import near_duplicates
from oddsmith._data.columns.parsing import parse_column
from oddsmith._data.events import NumericVariable, Variable, as_numbers, spelled
from oddsmith._data.frames import Frame
from oddsmith._data.labels import Label
from oddsmith._data.names import find_column
from oddsmith._data.states import kind_of, to_states
from oddsmith._statistics.binning import equal_count_borders

MOST_STATES = 1_000
_FEW_VALUES = 12
"""Numbers with no more different values than this, such as months or ratings, are states as they are."""
_MOST_UNASKED_STATES = 100
"""A column with more states, and under ten rows for each, is left out unless an option names it."""
_MILLISECONDS_A_DAY = 86_400_000
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9:.]+)?")
_MODERATE_INFORMATION = -math.log(1 - 0.5**2) / 2
"""The nats that two Gaussian variables share at a correlation of 0.5."""


class DefaultBins(int):
    """The default of `bins`. Unlike a number that the user gives, it is only an upper limit."""

    def for_rows(self, n: float) -> int:
        """Return the most bins at which a moderate dependence still pays for its edge.

        Between two variables of b bins, BIC charges an edge (b - 1)^2 ln(n) / 2 nats.
        """
        affordable = 1 + math.sqrt(2 * _MODERATE_INFORMATION * n / math.log(max(n, math.e)))
        return max(2, int(min(affordable, self)))


FIVE_OR_FEWER = DefaultBins(5)


@saved("ranged_variable")
@dataclass(frozen=True)
class BinnedVariable(Variable):
    """A variable whose states are bins of a number or a date. It also understands the raw values."""

    cuts: tuple[float, ...]
    """In ascending order. Each is the least value of the bin above it; dates count days."""
    is_date: bool

    @classmethod
    def at(cls, name: str, cuts: Sequence[float], is_date: bool) -> "BinnedVariable":
        written = [_cut_text(cut, is_date) for cut in cuts]
        between = (f"{low} to <{high}" for low, high in pairwise(written))
        return cls(name, (f"<{written[0]}", *between, f">={written[-1]}"), tuple(cuts), is_date)

    @property
    def plain_cuts(self) -> list[float] | list[str]:
        """The cuts as the `cuts` option takes them."""
        return [_cut_text(cut, True) for cut in self.cuts] if self.is_date else list(self.cuts)

    def codes(self, numbers: Floats) -> Codes:
        return np.where(np.isnan(numbers), -1, np.searchsorted(self.cuts, numbers, side="right")).astype(np.int32)

    def read(self, cells: Cells) -> Codes:
        """Read a column of values, of bins as `sample` and `impute` write them, or both."""
        kind = Kind.DATE if self.is_date else Kind.NUMBER
        values = decoded(cells.values)
        if not is_string(values):
            return self.codes(parse_column(cells, kind))
        labelled = pc.index_in(values, pa.array(self.states, values.type)).fill_null(-1).to_numpy()
        if labelled.max(initial=-1) >= 0:
            cells = replace(cells, values=pc.if_else(labelled >= 0, None, values))
        return np.maximum(labelled, self.codes(parse_column(cells, kind)))

    def find(self, state: object) -> int | None:
        """Return the position of a bin, named by its label or by a value in it."""
        value = as_cut_value(state, self.is_date)
        return super().find(state) if value is None else int(np.searchsorted(self.cuts, value, side="right"))

    def compared(self, sign: str, bound: str) -> Flags:
        value = as_cut_value(bound, self.is_date)
        if sign not in ("<", ">=") or value is None or value not in self.cuts:
            raise DataError(
                f"{quote(self.name)} is known only by its bin, so compare it with < or >= and one of "
                f"{listing((_cut_text(cut, self.is_date) for cut in self.cuts), 20)}, or set other --cuts"
            )
        return (np.arange(len(self.states)) <= self.cuts.index(value)) == (sign == "<")

    def _check(self) -> None:
        super()._check()
        rising = all(map(math.isfinite, self.cuts)) and all(low < high for low, high in pairwise(self.cuts))
        require(rising and len(self.states) == len(self.cuts) + 1 > 1, f"the bins of {quote(self.name)} are wrong")


def as_cut_value(given: object, is_date: bool) -> float | None:
    """Return a finite number, or a date such as 2024-01-31 in days; None for anything else."""
    text = spelled(given)
    if not is_date:
        return float(text) if as_numbers([text]) is not None and math.isfinite(float(text)) else None
    with contextlib.suppress(ValueError):
        if _DAY.fullmatch(text):
            return int(np.datetime64(text, "ms").astype(np.int64)) / _MILLISECONDS_A_DAY
    return None


def equal_count_cuts(numbers: Floats, kind: Kind, bins: int) -> list[float]:
    """Return cuts that leave about equally many rows in each bin, each as short to write as its gap allows."""
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    borders = equal_count_borders(counts, bins, "refill")
    gaps = [(float(values[at - 1]), float(values[at])) for at in borders[1:-1]]
    if kind is Kind.DATE:
        return sorted(
            {math.floor(high) + 0.0 if math.floor(high) > low else _to_millisecond(high) for low, high in gaps}
        )
    return [_shortest_between(low, high) for low, high in gaps]


def _to_millisecond(days: float) -> float:
    return round(days * _MILLISECONDS_A_DAY) / _MILLISECONDS_A_DAY


def _shortest_between(low: float, high: float) -> float:
    """Return the number with the fewest digits that is above `low` and at most `high`."""
    for digits in range(1, 17):
        for value in (high, low / 2 + high / 2):
            rounded = float(f"{value:.{digits}g}")
            if low < rounded <= high:
                return rounded
    return high


def _cut_text(cut: float, is_date: bool) -> str:
    if not is_date:
        return spelled(cut)
    return str(np.datetime64(round(cut * _MILLISECONDS_A_DAY), "ms")).removesuffix(".000").removesuffix("T00:00:00")


@dataclass(frozen=True, eq=False)
class VariableColumn:
    variable: Variable
    kind: Kind
    codes: Codes
    numbers: Floats | None = None
    """Those of a `NumericVariable`."""


def by_column(option: str, given: Any, frame: Frame) -> dict[int, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise OptionError(f"{option} must be a dict by column name, not {quote(given)}")
    return {find_column(str(name), frame.names): value for name, value in (given or {}).items()}


def read_columns(
    frame: Frame,
    bins: int | None,
    cuts: Mapping[int, Any],
    stated: Mapping[int, Variable],
    needed: Collection[int],
    gaussian: bool,
) -> tuple[list[VariableColumn], dict[str, str]]:
    """Return the columns that serve as variables, and why each of the others does not."""

    def read(j: int) -> VariableColumn | str:
        cells = frame.cells(j)
        kind = kind_of(frame, j)
        if j in stated:
            return VariableColumn(stated[j], Kind.CATEGORY, recode(cells, stated[j], Kind.CATEGORY))
        if j in cuts:
            return _binned_as_asked(cells, Kind.DATE if kind is Kind.DATE else Kind.NUMBER, cuts[j])
        if gaussian and kind is Kind.NUMBER and (column := _unbinned(cells)):
            return column
        asked = j in needed or cells.name in getattr(frame, "declared", {})
        return _inferred(cells, kind, bins, asked, j in needed)

    found = map_ordered(read, range(len(frame.names)))
    left_out = {name: why for name, why in zip(frame.names, found, strict=True) if isinstance(why, str)}
    columns = [column for column in found if isinstance(column, VariableColumn)]
    # A saved index has had a note of its own.
    unsaid = {name: why for name, why in left_out.items() if name not in getattr(frame, "indexes", ())}
    for why in dict.fromkeys(unsaid.values()):
        note(f"left out {listing(name for name in unsaid if unsaid[name] == why)}: {why}")
    if not columns:
        raise DataError(f"no column can serve as a variable; {quote(frame.names[0])} is {left_out[frame.names[0]]}")
    if binned := [column.variable.name for column in columns if isinstance(column.variable, BinnedVariable)]:
        reason = "" if gaussian else ", since a network's variables are discrete unless it is --gaussian"
        note(f"cut {listing(binned)} into bins{reason}")
    for column in columns:
        _warn_of_near_duplicates(column.variable)
    return columns, left_out


def _warn_of_near_duplicates(variable: Variable) -> Variable:
    if alike := near_duplicates(map(spelled, variable.states)):
        warn(
            f"in column {quote(variable.name)}, {listing(alike[0])} are kept apart, though nearly alike",
            kind="spelling",
            column=variable.name,
        )
    return variable


def _unbinned(cells: Cells) -> VariableColumn | None:
    """Return a Gaussian variable, or None for a column of two values or fewer, which a category describes exactly."""
    numbers = parse_column(cells, Kind.NUMBER)
    n_values = len(np.unique(numbers[~np.isnan(numbers)]))
    if n_values <= 2:
        return None
    if n_values <= _FEW_VALUES < len(numbers) / 2:
        note(
            f"{quote(cells.name)} has only {n_values} values, but is taken as Gaussian; "
            "--as COL=category makes it a category"
        )
    return VariableColumn(NumericVariable(cells.name), Kind.NUMBER, np.zeros(len(numbers), np.int32), numbers)


def _inferred(cells: Cells, kind: Kind, bins: int | None, declared: bool, needed: bool) -> VariableColumn | str:
    if kind in (Kind.ID, Kind.TEXT) and not needed:
        return "an id" if kind is Kind.ID else "free text"
    if bins is not None and kind in (Kind.NUMBER, Kind.DATE):
        numbers = parse_column(cells, kind)
        if len(np.unique(numbers[~np.isnan(numbers)])) > max(bins, _FEW_VALUES):
            return _binned(cells, kind, numbers, equal_count_cuts(numbers, kind, bins))
    codes, states = to_states(cells, kind)
    if not states:
        if needed:
            raise DataError(f"{quote(cells.name)} is missing in every row; drop the column and declare it as hidden")
        return "missing in every row"
    if len(states) > max(_MOST_UNASKED_STATES, min(MOST_STATES, (codes >= 0).sum() / 10)) and not declared:
        return "too many different values for the rows"
    return VariableColumn(check_states(Variable(cells.name, states)), kind, codes)


def _binned_as_asked(cells: Cells, kind: Kind, cuts: Any) -> VariableColumn:
    numbers = parse_column(cells, kind)
    option = f"the cuts of {quote(cells.name)}"
    if isinstance(cuts, str) or not hasattr(cuts, "__iter__"):
        return _binned(cells, kind, numbers, equal_count_cuts(numbers, kind, whole(option, cuts, 2, MOST_STATES)))
    given = list(cuts)
    values = (as_cut_value(value, kind is Kind.DATE) for value in given)
    cuts = [cut for cut in values if cut is not None]
    if not 0 < len(cuts) == len(given) < MOST_STATES or any(low >= high for low, high in pairwise(cuts)):
        what = "dates such as 2024-01-31" if kind is Kind.DATE else "finite numbers"
        raise OptionError(f"{option} must be a count, or ascending {what} to cut at, not {quote(given)}")
    return _binned(cells, kind, numbers, cuts)


def _binned(cells: Cells, kind: Kind, numbers: Floats, cuts: list[float]) -> VariableColumn:
    if not cuts:
        raise DataError(f"{quote(cells.name)} has too few different values to be cut into bins")
    variable = BinnedVariable.at(cells.name, cuts, kind is Kind.DATE)
    return VariableColumn(variable, kind, variable.codes(numbers))


def check_states(variable: Variable) -> Variable:
    if len(variable.states) > MOST_STATES:
        raise LimitError(
            f"{quote(variable.name)} has {counted(len(variable.states), 'state')}, and the limit is {MOST_STATES:,}; "
            "cut it into bins, or leave it out"
        )
    return variable


def recode(cells: Cells, variable: Variable, kind: Kind) -> Codes:
    """Read a column as a known variable, which must have each of its values."""
    if isinstance(variable, BinnedVariable):
        return variable.read(cells)
    codes, written = to_states(cells, kind)
    states = respelled(variable, written)
    found = [variable.find(state) for state in states]
    if None in found:
        place = cells.origin.place(int((codes == found.index(None)).argmax()))
        raise DataError(
            f"{quote(variable.name)} has no state {quote(states[found.index(None)])}, which is in {place}; its states "
            f"are {listing(variable.states, 20)}"
        )
    return np.array([*found, -1], np.int32)[codes]


def respelled(variable: Variable, states: Sequence[Label]) -> list[Label]:
    """Read a state that is a known one but for spacing or a final period as that one, unless the rows use both."""
    given = set(map(spelled, states))
    renamed = dict[str, str]()
    if unknown := {spelled(state) for state in states if variable.find(state) is None}:
        for group in near_duplicates([*map(spelled, variable.states), *sorted(unknown)]):
            old = [text for text in group if text not in unknown]
            if len(old) == 1 and old[0] not in given:
                renamed |= dict.fromkeys(group[1:], old[0])
    if renamed:
        known = listing(dict.fromkeys(renamed.values()))
        warn(
            f"in column {quote(variable.name)}, {listing(renamed)} were read as the nearly equal states {known}",
            kind="spelling",
            column=variable.name,
        )
    return [renamed.get(spelled(state), state) for state in states]


def widened(variable: Variable, states: Sequence[Label]) -> Variable:
    """Return the variable with these states too, in the order that reading all of them at once would give."""
    taken = set(map(spelled, states))
    own = [spelled(state) for state in variable.states]
    # "YES" is another spelling of a known "yes", unless the same rows use both.
    positions = map(variable.find, states)
    new = [
        state
        for state, k in zip(states, positions, strict=True)
        if k is None or (own[k] != spelled(state) and own[k] in taken)
    ]
    if new:
        note(f"{quote(variable.name)} gains the states {listing(new)}")
    return with_states(variable, new)


def with_states(variable: Variable, states: Sequence[Label]) -> Variable:
    """Return the variable with those of the states that it does not have in just that spelling."""
    own = set(map(spelled, variable.states))
    new = [state for state in states if spelled(state) not in own]
    if not new:
        return variable
    every: list[Any] = [*variable.states, *new]
    numbers = as_numbers(every)
    if numbers is None or isinstance(variable.states[0], str):
        every = [spelled(state) for state in every]
    else:
        every = [
            state if not isinstance(state, str) else int(state) if state.isdigit() else float(state) for state in every
        ]
    order = sorted(range(len(every)), key=every.__getitem__ if numbers is None else numbers.__getitem__)
    return _warn_of_near_duplicates(check_states(replace(variable, states=tuple(every[k] for k in order))))
