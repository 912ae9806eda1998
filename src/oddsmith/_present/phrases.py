"""Pieces of sentences that several presenters use."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oddsmith._base.arrays import Floats, Indices
from oddsmith._base.wording import decimals, joined, plain
from oddsmith._data.labels import spell

NOT_CONVERGED = "The fit stopped before it converged, so its estimates may be inaccurate."


def named(value: Any) -> str:
    """Write a user's name for a sentence, in quotes unless it is one word."""
    text = plain(spell(value), 60)
    return text if re.fullmatch(r"\w[\w-]*", text) and not text.isdecimal() else f"“{text}”"


def listed(names: Iterable[Any], most: int = 3) -> str:
    """Write "a, b, c and 5 more"."""
    written = list(map(named, names))
    return joined(written if len(written) <= most + 1 else [*written[:most], f"{len(written) - most:,} more"])


def information_unit(bits: ArrayLike) -> tuple[str, float]:
    """Return the unit to write some amounts in, and how many of it make a bit. A rare class has few bits in all."""
    return ("bits", 1.0) if np.max(bits) >= 0.1 else ("millibits", 1000.0)


def information(bits: float, per_bit: float) -> str:
    """Write an amount in that unit, and keep a little apart from nothing."""
    digits = 3 if per_bit == 1 else 2
    if bits < 1e-9:
        return "0"
    return f"<{10**-digits}" if bits * per_bit < 10**-digits else f"{bits * per_bit:.{digits}f}"


def beside_spread(value: float, sd: float) -> str:
    """Write a measurement to the decimal place that shows three digits of its standard deviation."""
    if not 1e-6 < sd < 1e12:
        return f"{value:.6g}"
    return f"{value:z,.{max(0, decimals(sd, 3))}f}"


def largest(sizes: ArrayLike, most: int) -> list[int]:
    """Return the positions of the largest sizes, largest first."""
    return np.argsort(-np.asarray(sizes), kind="stable")[:most].tolist()


def commonest(weights: Floats, most: int) -> Indices:
    """Return the positions of the largest weights, in their own order."""
    return np.array(sorted(largest(weights, most)), np.int64)
