"""Answers from the cells that a query has selected: distributions, moments, independence, likelihood and samples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import chdtrc

from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._base.errors import DataError, counted, warn
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.events import MISSING_STATE, Event, Variable, holds, spelled
from oddsmith._data.frames import Frame
from oddsmith._data.schema import Schema
from oddsmith._data.states import kind_of, to_states
from oddsmith._models.joint.state import JointState
from oddsmith._statistics.contingency import Axes, Contingency, equal_rows, number_rows


def event_probability(table: Contingency, event: Event) -> float:
    return min(1.0, float(table.weights[holds(event, table.cells)].sum()) / table.total)


def _key(joint: JointState, axes: Axes, codes: list[int]) -> Any:
    states = tuple(joint.variables[j].states[k] for j, k in zip(axes, codes, strict=True))
    return states[0] if len(axes) == 1 else states


def distribution(joint: JointState, table: Contingency, axes: Axes, *, zeros: bool = True) -> dict[Any, float]:
    """Return {state: p}, with `zeros` for every state of a lone variable, or {(states): p} for the cells that occur."""
    margin = table.margin(axes)
    probabilities = (margin.weights / margin.total).tolist()
    empty = dict.fromkeys(joint.variables[axes[0]].states, 0.0) if zeros and len(axes) == 1 else {}
    return empty | {_key(joint, axes, codes): p for codes, p in zip(margin.cells.tolist(), probabilities, strict=True)}


def strata(joint: JointState, table: Contingency, given: Axes) -> Iterator[tuple[Any, Contingency]]:
    """Yield the states of `given` that occur, each with its own cells."""
    for rows in equal_rows(table.cells[:, list(given)]):
        yield _key(joint, given, table.cells[rows[0], list(given)].tolist()), table.where(rows)


def distributions(joint: JointState, table: Contingency, axes: Axes, given: Axes) -> dict[Any, dict[Any, float]]:
    return {key: distribution(joint, part, axes) for key, part in strata(joint, table, given)}


def moments(joint: JointState, table: Contingency, variable: int) -> tuple[float, float] | None:
    """Return the mean and the variance, or None unless the variable is numeric."""
    if (numbers := joint.variables[variable].numbers) is None:
        return None
    values = numbers[table.cells[:, variable]]
    probabilities = table.weights / table.total
    with np.errstate(over="ignore", invalid="ignore"):
        centred = values - values[0]
        shift = probabilities @ centred
        return float(values[0] + shift), float(probabilities @ (centred - shift) ** 2)


@dataclass(frozen=True)
class IndependenceTest:
    """The result of `JointTable.test_independence`. A small `p_value` speaks against independence."""

    method: str
    statistic: float
    degrees_of_freedom: int
    """The sum over the strata of (rows - 1)(columns - 1), counting only the states that occur in each."""
    p_value: float
    smallest_expected: float
    """The least count expected in a cell. Below 5 the p-value is rough."""


def _by_stratum(table: Contingency, axes: Axes, given: Axes) -> tuple[Indices, Floats, Floats]:
    """Return for each state of `given` how many states of `axes` occur, their least weight, and their total."""
    margin = table.margin([*given, *axes])
    strata, count = number_rows(margin.cells[:, : len(given)])
    starts = np.searchsorted(strata, np.arange(count))
    return np.bincount(strata), np.minimum.reduceat(margin.weights, starts), np.add.reduceat(margin.weights, starts)


def is_independent(table: Contingency, first: Axes, second: Axes, given: Axes, tolerance: float) -> bool:
    """Return whether P(a, b | c) = P(a | c) P(b | c) to a relative tolerance, also in the cells that do not occur."""
    possible = _by_stratum(table, first, given)[0] @ _by_stratum(table, second, given)[0]
    is_full = len(table.margin([*first, *second, *given]).weights) == possible
    return bool(is_full and np.abs(table.log_lift(first, second, given)).max() <= tolerance)


def independence_test(table: Contingency, first: Axes, second: Axes, given: Axes, method: str) -> IndependenceTest:
    """Return the G-test or Pearson's chi-squared test, summed over the strata of `given`."""
    rows, least_row, total = _by_stratum(table, first, given)
    columns, least_column, _ = _by_stratum(table, second, given)
    lift = table.log_lift(first, second, given)
    # Pearson's sum of (O - E)^2 / E equals the sum of O (O / E - 1), in which empty cells have no part.
    statistic = max(0.0, float(table.weights @ (2 * lift if method == "g" else np.expm1(lift))))
    freedom = (rows - 1) * (columns - 1)
    p_value = float(chdtrc(freedom.sum(), statistic)) if freedom.any() else 1.0
    expected = least_row * least_column / total
    smallest = float((expected[freedom > 0] if freedom.any() else expected).min())
    return IndependenceTest(method, statistic, int(freedom.sum()), p_value, smallest)


def _codes(frame: Frame, column: int, variable: Variable) -> Codes:
    """Return a column in the table's own codes, with one past the last for a state that it does not have."""
    is_words = variable.numbers is None and all(not spelled(state)[:1].isdigit() for state in variable.states)
    codes, states = to_states(frame.cells(column), Kind.CATEGORY if is_words else kind_of(frame, column))
    found = [len(variable.states) if k is None else k for k in map(variable.find, states)]
    missing = variable.states.index(MISSING_STATE) if MISSING_STATE in variable.states else -1
    return np.array([*found, missing], np.int32)[codes]


def log_likelihood(joint: JointState, frame: Frame) -> float:
    """Return the sum of ln P(the row's known cells), each from the table's rows in which those are known."""
    names = tuple(variable.name for variable in joint.variables)
    schema = Schema(names, (Kind.CATEGORY,) * len(names), joint.named)
    if (own := joint.schema) is not None:
        schema = replace(schema, conventions=own.conventions, periods_are_dates=own.periods_are_dates)
    frame = schema.align(frame, "JointTable")
    codes = np.column_stack([_codes(frame, j, variable) for j, variable in enumerate(joint.variables)])
    logs = np.empty(len(codes))
    for rows in equal_rows((codes < 0).astype(np.int32)):
        axes = np.flatnonzero(codes[rows[0]] >= 0)
        table = joint.table.where(joint.cells[:, axes].min(axis=1, initial=0) == 0)
        if not len(table.weights):
            place = frame.cells(0).origin.place(int(rows[0]))
            raise DataError(f"the table has no row in which all the variables of {place} are known; use fewer columns")
        numbers, count = number_rows(np.concatenate([table.cells[:, axes], codes[rows][:, axes]]))
        probabilities = np.bincount(numbers[: -len(rows)], table.weights, count) / table.total
        with np.errstate(divide="ignore"):
            logs[rows] = np.log(probabilities[numbers[-len(rows) :]])
    impossible = np.flatnonzero(np.isinf(logs))
    if len(impossible):
        place = frame.cells(0).origin.place(int(impossible[0]))
        warn(f"the table gives probability 0 to {counted(len(impossible), 'row')}; the first is {place}", kind="unseen")
    return float(logs.sum())


def draw(joint: JointState, table: Contingency, n: int, rng: np.random.Generator) -> pa.Table:
    cells = table.cells[rng.choice(len(table.weights), n, p=table.weights / table.total)]
    columns = zip(joint.variables, cells.T, strict=True)
    return pa.table({v.name: v.column(codes) for v, codes in columns})
