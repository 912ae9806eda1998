"""Checks of the options that users pass. Each returns the value as a plain Python type."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from oddsmith._base.errors import OptionError

Choice = TypeVar("Choice")


def number(name: str, value: Any, low: float = 0.0, high: float = math.inf, *, strict: bool = False) -> float:
    """Check a finite number from `low` to `high`; with `strict` the ends are excluded."""
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(checked := float(value)):  # noqa: SIM102
        if low < checked < high or (not strict and checked in (low, high)):
            return checked
    if high < math.inf:
        wanted = f" between {low:g} and {high:g}"
    else:
        wanted = "" if low == -math.inf else f" above {low:g}" if strict else f" of at least {low:g}"
    raise OptionError(f"{name} must be a number{wanted}, not {value!r}")


def whole(name: str, value: Any, low: int = 0, high: int | None = None) -> int:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if is_whole and low <= value and (high is None or value <= high):
        return int(value)
    wanted = f"of at least {low}" if high is None else f"from {low} to {high}"
    raise OptionError(f"{name} must be a whole number {wanted}, not {value!r}")


def switch(name: str, value: Any) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise OptionError(f"{name} must be True or False, not {value!r}")


def choice(name: str, value: Any, choices: Sequence[Choice]) -> Choice:
    for candidate in choices:
        if isinstance(value, str | type(None)) and value == candidate:
            return candidate
    raise OptionError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def generator(random_state: Any) -> "np.random.Generator":  # Quoted, so that numpy.random is imported on use.
    """Return a random generator from a seed, a generator, a `RandomState` or None."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise OptionError(f"random_state must be a whole number of at least 0, not {random_state!r}") from error
