"""Named variables, and events over them built with and, or and not. No model is involved."""

import difflib
import math
import operator
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from oddsmith._base.arrays import Codes, Flags, Floats
from oddsmith._base.errors import DataError, OptionError, listing, quote
from oddsmith._base.records import require, saved
from oddsmith._data.columns.cells import PLAIN_NUMBER
from oddsmith._data.columns.levels import FLAG_LABELS
from oddsmith._data.labels import Label
from oddsmith._data.names import find_column

MISSING_STATE = "(missing)"
COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_NUMBER = re.compile(PLAIN_NUMBER)
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9:.]+)?")


def spelled(state: object) -> str:
    """Return a state as a query writes it: True is "true", and 2.0 is "2"."""
    if isinstance(state, bool | np.bool_):
        return str(state).lower()
    if isinstance(state, float | np.floating) and state.is_integer() and abs(float(state)) < 2**63:
        return str(int(state))
    return unicodedata.normalize("NFC", str(state)).strip()


def as_numbers(states: Sequence[object]) -> Floats | None:
    """Return the states as numbers, or None unless all of them are."""
    if all(isinstance(state, int | float) or _NUMBER.fullmatch(str(state)) for state in states):
        return np.array(states, np.float64)
    return None


@saved("variable")
@dataclass(frozen=True)
class Variable:
    name: str
    states: tuple[Label, ...]

    @cached_property
    def numbers(self) -> Floats | None:
        return as_numbers(self.states)

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {spelled(state): k for k, state in enumerate(self.states)}

    @cached_property
    def _relaxed(self) -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        for text, k in self._exact.items():
            found[_relax(text)] = None if _relax(text) in found else k
        return found

    def find(self, state: object) -> int | None:
        """Return a state's position. Letter case and the spelling of a number or a yes count only to break a tie."""
        text = spelled(state)
        return self._exact[text] if text in self._exact else self._relaxed.get(_relax(text))

    def code(self, state: object) -> int:
        """Return the position of a state that must exist."""
        position = self.find(state)
        if position is None:
            raise DataError(f"{quote(self.name)} has no state {quote(state)}; its states are {listing(self.states)}")
        return position

    def column(self, codes: Codes) -> pa.Array:
        """Return the states of these codes as a column, with nulls for -1 and for the state "(missing)"."""
        states: list[Any] = [None if state == MISSING_STATE else state for state in self.states]
        try:
            values = pa.array(states)
        except (pa.ArrowException, OverflowError):
            values = pa.array([None if state is None else spelled(state) for state in states])
        return values.take(pa.array(codes, mask=codes < 0))

    def among(self, states: Iterable[object]) -> Flags:
        """Return which states are these. A number that never occurs is merely impossible; a word is a mistake."""
        chosen = np.zeros(len(self.states), np.bool_)
        for state in states:
            if (k := self.find(state)) is not None:
                chosen[k] = True
            elif self.numbers is None or not _NUMBER.fullmatch(spelled(state)):
                close = difflib.get_close_matches(spelled(state), list(self._exact)[:10_000], n=1)
                hint = f" Did you mean {quote(close[0])}?" if close else ""
                known = f"Its states are {listing(self._exact, 20)}" if self.states else "It is missing in every row"
                raise DataError(f"{quote(self.name)} has no state {quote(state)}.{hint} {known}")
        return chosen

    def compared(self, sign: str, bound: str) -> Flags:
        """Return which states are below or above a number, or a date such as 2024-01-31."""
        if self.numbers is not None and _NUMBER.fullmatch(bound):
            return COMPARISONS[sign](self.numbers, float(bound))
        if all(_DATE.fullmatch(text) for text in (bound, *self._exact)):
            try:
                limit = np.datetime64(bound)
                # Cut to the bound's own unit, so that "<= a day" takes in the whole of that day.
                return COMPARISONS[sign](np.array(list(self._exact), "datetime64").astype(limit.dtype), limit)
            except ValueError as error:
                raise DataError(f"{quote(self.name)} cannot be compared with {quote(bound)}: {error}") from error
        raise DataError(
            f"{quote(self.name)} {sign} {quote(bound)} needs numbers, or dates such as 2024-01-31, on both sides; "
            f"the states are {listing(self._exact)}. Use = to name a state"
        )

    def _check(self) -> None:
        require(len(self._exact) == len(self.states), f"{quote(self.name)} repeats a state")


@saved("numeric_variable")
@dataclass(frozen=True)
class NumericVariable(Variable):
    """A number that is not cut into bins. It has a single state, so that it adds nothing to a table of categories."""

    states: tuple[Label, ...] = ("number",)

    def code(self, state: object) -> int:
        raise DataError(f"{quote(self.name)} is a number, and has no states such as {quote(state)}")

    def comparison(self, position: int, sign: str, bound: object) -> "Compared":
        if sign == "!=":
            raise point_comparison(self.name)
        text = spelled(bound)
        if not (_NUMBER.fullmatch(text) and math.fabs(float(text)) < 1e140):
            raise DataError(f"{quote(self.name)} takes one number below 1e140 in size, not {quote(bound)}")
        return Compared(position, sign if sign in COMPARISONS else "=", float(text))

    def _check(self) -> None:
        require(len(self.states) == 1, f"the number {quote(self.name)} has states")


def point_comparison(name: str) -> DataError:
    return DataError(
        f"{quote(name)} is a number, so any one value has probability 0 and can only be plain evidence, after the bar; "
        "compare it with < or >"
    )


def checked_variable(name: Any, states: Any) -> Variable:
    """Return a variable with the states that a user listed."""
    if isinstance(states, str) or not hasattr(states, "__iter__"):
        raise OptionError(f"the states of {quote(name)} must be a list, not {quote(states)}")
    plain: list[Label] = [state.item() if isinstance(state, np.generic) else state for state in states]
    if odd := [state for state in plain if not isinstance(state, str | int | float) or state != state]:
        raise DataError(f"{quote(name)} has the state {quote(odd[0])}; states are strings, numbers or booleans")
    if len(set(map(spelled, plain))) < len(plain) or len(set(plain)) < len(plain):
        raise DataError(f"{quote(name)} has the same state twice among {listing(plain)}")
    return Variable(str(name), tuple(plain))


def _relax(text: str) -> str:
    if _NUMBER.fullmatch(text):
        # Long whole numbers are ids, which a float would round into each other.
        text = spelled(float(text)) if len(text) < 16 or not text.isdigit() else text
    text = " ".join(text.casefold().split())
    return FLAG_LABELS.get(text, text) if len(text) > 1 or text.isdigit() else text


Variables: TypeAlias = Sequence[Variable]


def find_variable(name: object, variables: Variables) -> int:
    text = str(name)
    names = [variable.name for variable in variables]
    return names.index(text) if text in names else find_column(text, names, "variable")


@dataclass(frozen=True, eq=False)
class Among:
    """The variable at this position takes one of the chosen states."""

    variable: int
    chosen: Flags


@dataclass(frozen=True)
class Compared:
    """The `NumericVariable` at this position is below, above or equal to a bound."""

    variable: int
    sign: str
    bound: float


@dataclass(frozen=True)
class Not:
    part: "Event"


@dataclass(frozen=True)
class And:
    """With no parts, the event that always holds."""

    parts: tuple["Event", ...] = ()


@dataclass(frozen=True)
class Or:
    parts: tuple["Event", ...]


Event: TypeAlias = Among | Compared | Not | And | Or


def mentioned(event: Event) -> list[int]:
    """Return the positions of the variables that an event is about."""
    if isinstance(event, Among | Compared):
        return [event.variable]
    parts = [event.part] if isinstance(event, Not) else event.parts
    return list(dict.fromkeys(variable for part in parts for variable in mentioned(part)))


def comparisons(event: Event) -> Iterator[Compared]:
    if isinstance(event, Compared):
        yield event
    elif not isinstance(event, Among):
        for part in [event.part] if isinstance(event, Not) else event.parts:
            yield from comparisons(part)


def holds(event: Event, cells: Codes | Floats) -> Flags:
    """Return in which of the (m, d) cells an event holds. The variables it mentions must not be missing there."""
    if isinstance(event, Among):
        return event.chosen[cells[:, event.variable].astype(np.int32, copy=False)]
    if isinstance(event, Compared):
        return COMPARISONS[event.sign](cells[:, event.variable], event.bound)
    if isinstance(event, Not):
        return ~holds(event.part, cells)
    join, start = (operator.and_, True) if isinstance(event, And) else (operator.or_, False)
    return reduce(join, (holds(part, cells) for part in event.parts), np.full(len(cells), start))


def from_mapping(values: Mapping[Any, Any], variables: Variables) -> And:
    """Return the event that each named variable has its state, or one of a list or set of states."""
    parts: list[Event] = []
    for name, wanted in values.items():
        j = find_variable(name, variables)
        variable = variables[j]
        if isinstance(variable, NumericVariable):
            parts.append(variable.comparison(j, "=", wanted))
            continue
        several = isinstance(wanted, list | tuple | set | frozenset | range | np.ndarray)
        parts.append(Among(j, variable.among(wanted if several else [wanted])))
    return And(tuple(parts))
