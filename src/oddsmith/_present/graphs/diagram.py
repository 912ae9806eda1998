"""A graph to be drawn: its nodes and edges, and the picture that a layout makes of them."""

import re
import textwrap
import unicodedata
from dataclasses import dataclass
from functools import cached_property

from oddsmith._base.arrays import Floats
from oddsmith._base.wording import CONTROL

FONT_SIZE = 11.0
LINE_HEIGHT = 13.0
BAR_HEIGHT = 13.0
INK, LINE, ACCENT = "#1f2933", "#52606d", "#2a6fb0"
_WRAP = 18
_LEAST_WIDTH_OF_BARS = 112.0
_MOST_LINES = 5


def text_width(text: str) -> float:
    """Return a generous guess at a line's width in points, since the viewer chooses the font."""

    def ems(character: str) -> float:
        if unicodedata.combining(character):
            return 0.0
        return 1.05 if unicodedata.east_asian_width(character) in "WF" else 0.72 if character.isupper() else 0.61

    return FONT_SIZE * sum(map(ems, text))


def shortened(text: str, width: float) -> str:
    """Cut a text to a width in points. The middle goes, since long names tend to differ at their ends."""
    if text_width(text[:200]) <= width:
        return text
    cuts = (f"{text[: kept - kept // 3]}…{text[len(text) - kept // 3 :]}" for kept in range(min(len(text), 100), 0, -1))
    return next((cut for cut in cuts if text_width(cut) <= width), "…")


@dataclass(frozen=True)
class Node:
    label: str
    hidden: bool = False
    """Observed nodes are shaded, hidden ones white."""
    is_gap: bool = False
    """It stands for nodes that are left out, and has no outline."""
    place: tuple[int, int] | None = None
    """A fixed (layer, column). Either every node has one, or none has."""
    bars: tuple[tuple[str, float], ...] = ()
    """Names and probabilities to show under the label."""
    detail: str = ""
    """One more line of text under the label."""

    @cached_property
    def lines(self) -> list[str]:
        text = CONTROL.sub(" ", self.label)
        lines = textwrap.wrap(
            re.sub(r"(?<=\w)_(?=\w)", "_\t", text), _WRAP, expand_tabs=False, replace_whitespace=False
        )
        lines = [line.replace("\t", "") for line in lines] or [""]
        if len(lines) > _MOST_LINES:
            lines = [*lines[: _MOST_LINES - 1], lines[_MOST_LINES - 1][:-1] + "…"]
        return [*lines, self.detail] if self.detail else lines

    @property
    def width(self) -> float:
        bars = [max(_LEAST_WIDTH_OF_BARS, min(0.82 * text_width(name) + 44, 160)) for name, _ in self.bars]
        return max(*bars or [self.height], max(map(text_width, self.lines)) + 20)

    @property
    def height(self) -> float:
        return 17 + LINE_HEIGHT * len(self.lines) + BAR_HEIGHT * len(self.bars)

    @property
    def fill(self) -> str:
        return "#ffffff" if self.hidden else "#f1f4f7" if self.bars else "#d3dae1"

    @property
    def rounding(self) -> int:
        return 6 if self.bars else 15

    def line_centres(self, y: float) -> list[tuple[str, float]]:
        """Return each line of the label with its height, for a node centred at `y`."""
        top = y - self.height / 2 + (6 if self.bars else 8.5)
        return [(line, top + LINE_HEIGHT * (i + 0.5)) for i, line in enumerate(self.lines)]


@dataclass(frozen=True)
class Edge:
    tail: int
    head: int
    directed: bool = True
    weight: float = 0.0
    """From 0 to 1. It widens the line."""
    label: str = ""


@dataclass(frozen=True)
class Diagram:
    """Without fixed places, the edges must have no cycle."""

    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]


@dataclass(frozen=True, eq=False)
class Stroke:
    curve: Floats
    """(1 + 3m, 2): a start, and the control points and end of m cubic curves."""
    arrow: Floats | None
    """(3, 2)."""
    width: float = 1.0
    label: tuple[float, float, str] | None = None


@dataclass(frozen=True, eq=False)
class Picture:
    """A diagram after layout."""

    nodes: tuple[Node, ...]
    centres: Floats
    strokes: list[Stroke]
    width: float
    height: float
