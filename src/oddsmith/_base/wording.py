"""Writing names and numbers for people, alike in the terminal, in figures and on pages."""

import math
import re

CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_NUMERIC = re.compile(r"[-+±<>]?(?:[\d,.]+(?:e[-+]?\d+)?|inf)(?:%| s)?|-|")


def plain(value: object, width: int | None = None) -> str:
    """Return a value as one line of harmless text, cut to a width if given."""
    text = CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(value))
    return text if width is None or len(text) <= width else text[: width - 1] + "…"


def is_figure(cell: str) -> bool:
    """Return whether a table's cell is a number, or stands for a missing one."""
    return bool(_NUMERIC.fullmatch(cell))


def decimals(scale: float, digits: int) -> int:
    """Return how many decimal places show `digits` significant digits of a number above 0. It may be negative."""
    return digits - 1 - math.floor(math.log10(scale))


def percent(share: float, digits: int = 1) -> str:
    return "-" if math.isnan(share) else f"{share:.{digits}%}"


def rate(share: float) -> str:
    """Write a share that may be far below 1%."""
    return percent(share, decimals(100 * share, 2) if 1e-9 < share < 0.01 else 1)


def level(share: float) -> str:
    """Write a share that a user chose, with all of its digits: 5% or 99.95%."""
    return f"{100 * share:.10g}%"


def whole_percent(share: float) -> str:
    """Keep what is rare apart from what cannot happen, and what is usual from what is certain."""
    return "<1%" if 0 < share <= 0.005 else ">99%" if 0.995 <= share < 1 - 1e-12 else f"{share:.0%}"


def fixed(value: float, digits: int = 3) -> str:
    return "-" if math.isnan(value) else f"{value:.{digits}f}"


def amount(count: float) -> str:
    """Write a count of rows, which weights can make fractional."""
    return f"{count:,.0f}" if count >= 100 or count == round(count) else f"{count:.3g}"


def amount_of(count: float, noun: str) -> str:
    written = amount(round(count, 6))
    return f"{written} {noun}" if written == "1" else f"{written} {noun}s"


def joined(words: list[str]) -> str:
    """Return "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
