"""Writing an estimate to as many digits as are known."""

import math
from collections.abc import Sequence

from oddsmith._base.wording import decimals
from oddsmith._estimation.comparisons import Interval

_LAST_YEAR = 2200


def known(interval: Interval, *values: float, percent: bool, unit: str = "%", sign: str = "") -> list[str]:
    """Write values to about two digits of the interval's width."""
    factor = 100 if percent else 1
    unit = unit if percent else ""
    width = factor * (interval[1] - interval[0])
    digits = decimals(width, 2) if 0 < width < math.inf else 0
    if digits > 9 or width > 1e15:
        return [f"{factor * value:{sign}.6g}{unit}" for value in values]
    # Rates always get a decimal, but a wide relative lift has no use for one.
    digits = max(digits, int(percent and not sign))
    return [f"{factor * value:{sign}z{separator(values)}.{digits}f}{unit}" for value in values]


def difference(value: float, interval: Interval, *, percent: bool, unit: str = "", sign: str = "") -> list[str]:
    """Write a difference and its two ends, with the digits to show on which side of 0 each end is."""
    width = interval[1] - interval[0]
    nearest = min(map(abs, interval))
    scale = max(min(width, 19 * nearest), width / 1000)
    return known((0.0, scale), value, *interval, percent=percent, unit=unit, sign=sign)


def separator(values: Sequence[float]) -> str:
    """Return the thousands separator, or none for values that could be years."""
    return "" if all(value < _LAST_YEAR for value in map(abs, values)) else ","


def chance(probability: float) -> str:
    return ">99.9%" if probability > 0.999 else "<0.1%" if probability < 0.001 else f"{probability:.1%}"


def significant(value: float, digits: int) -> str:
    return f"{value:,.0f}" if 10**digits - 1 <= abs(value) < 1e15 else f"{value:.{digits}g}"


def parameters(values: dict[str, float]) -> str:
    return ", ".join(f"{name} {significant(value, 5)}" for name, value in values.items())
