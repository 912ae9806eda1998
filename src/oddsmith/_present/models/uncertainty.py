"""How sure a mixture or an HMM is: its standard errors, and whether it depends on the seed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from oddsmith._base.errors import counted
from oddsmith._base.wording import decimals, plain
from oddsmith._data.labels import Label
from oddsmith._models.latent.intervals import ParameterErrors, intervals
from oddsmith._models.latent.stability import Stability
from oddsmith._present.document import Block, TextTable
from oddsmith._present.presenter import LEVEL

_MOST_ACROSS = 8
_MOST_ROWS = 24


def uncertainty_data(
    errors: Sequence[ParameterErrors] | None, stability: Stability | None, groups: Sequence[Label]
) -> dict[str, Any]:
    return {
        "stability": stability and asdict(stability) | {"is_stable": stability.is_stable},
        "intervals": None if errors is None else [asdict(one) for one in intervals(errors, groups, LEVEL)],
    }


def stability_sentences(stability: Stability | None, group: str) -> list[str]:
    return [f"{doubt[0].upper()}{doubt[1:]}." for doubt in stability._doubts(group)] if stability else []


def errors_text(errors: Sequence[ParameterErrors] | None, group: str, names: Sequence[str]) -> Iterator[Block]:
    """Yield a table with a row for each parameter, and a column for each group."""
    if not errors:
        return
    shown = errors[:_MOST_ROWS]
    rows = [
        (
            one.name if one.column is None else f"{plain(one.column, 30)}: {one.name}",
            *map(_with_error, one.estimates[:_MOST_ACROSS].tolist(), one.errors.tolist()),
        )
        for one in shown
    ]
    yield ""
    yield "Parameters, with standard errors in brackets"
    headings = [f"{group} {name}" for name in names[:_MOST_ACROSS]]
    yield TextTable.of(["parameter", *headings], [(plain(name, 60), *cells) for name, *cells in rows])
    if any("(" not in cell for _, *cells in rows for cell in cells):
        yield "  A value has no standard error if it is fixed, is at its boundary, or is not identified by the data."
    if more := len(errors) * len(names) - len(shown) * len(headings):
        yield f"  and {counted(more, 'more value')}, which --json lists"


def _with_error(estimate: float, error: float) -> str:
    """Write both to the place of the error's second digit."""
    if not math.isfinite(estimate):
        return ""
    if not 0 < error < math.inf:
        return f"{estimate:.3f}" if abs(estimate) <= 1 else f"{estimate:.4g}"
    places = decimals(error, 2)
    if not -9 < places < 9:
        return f"{estimate:.4g} ({error:.2g})"
    return f"{estimate:z,.{max(places, 0)}f} ({error:,.{max(places, 0)}f})"
