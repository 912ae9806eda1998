"""Reading probabilities and moments off the cells that a question has selected."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from oddsmith._data.events import Event, holds
from oddsmith._models.joint.state import Joint
from oddsmith._statistics.contingency import Axes, Contingency, number_rows


def share(table: Contingency, event: Event) -> float:
    return min(1.0, float(table.weights[holds(event, table.cells)].sum()) / table.total)


def _key(joint: Joint, axes: Axes, codes: list[int]) -> Any:
    states = tuple(joint.variables[j].states[k] for j, k in zip(axes, codes, strict=True))
    return states[0] if len(axes) == 1 else states


def distribution(joint: Joint, table: Contingency, axes: Axes, *, zeros: bool = True) -> dict[Any, float]:
    """Return {state: p}, with `zeros` for every state of a lone variable, or {(states): p} for the cells that occur."""
    margin = table.margin(axes)
    shares = (margin.weights / margin.total).tolist()
    empty = dict.fromkeys(joint.variables[axes[0]].states, 0.0) if zeros and len(axes) == 1 else {}
    return empty | {_key(joint, axes, codes): p for codes, p in zip(margin.cells.tolist(), shares, strict=True)}


def strata(joint: Joint, table: Contingency, given: Axes) -> Iterator[tuple[Any, Contingency]]:
    """Yield the states of `given` that occur, each with its own cells."""
    numbers, _ = number_rows(table.cells[:, list(given)])
    for rows in np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1]):
        yield _key(joint, given, table.cells[rows[0], list(given)].tolist()), table.where(rows)


def distributions(joint: Joint, table: Contingency, axes: Axes, given: Axes) -> dict[Any, dict[Any, float]]:
    return {key: distribution(joint, part, axes) for key, part in strata(joint, table, given)}


def moments(joint: Joint, table: Contingency, variable: int) -> tuple[float, float] | None:
    """Return the mean and the variance, or None unless the variable is numeric."""
    if (numbers := joint.variables[variable].numbers) is None:
        return None
    values, shares = numbers[table.cells[:, variable]], table.weights / table.total
    with np.errstate(over="ignore", invalid="ignore"):
        centred = values - values[0]
        shift = shares @ centred
        return float(values[0] + shift), float(shares @ (centred - shift) ** 2)
