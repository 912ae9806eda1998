"""A graph to be drawn, before it has any positions."""

import re
import textwrap
import unicodedata
from dataclasses import dataclass
from functools import cached_property

FONT_SIZE = 11.0
LINE_HEIGHT = 13.0
_WRAP = 18
_MOST_LINES = 5
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def text_width(text: str) -> float:
    """Return a generous guess at a line's width in points, since the viewer chooses the font."""

    def ems(character: str) -> float:
        if unicodedata.combining(character):
            return 0.0
        return 1.05 if unicodedata.east_asian_width(character) in "WF" else 0.72 if character.isupper() else 0.61

    return FONT_SIZE * sum(map(ems, text))


@dataclass(frozen=True)
class Node:
    label: str
    hidden: bool = False
    """Observed nodes are shaded, hidden ones white."""
    is_gap: bool = False
    """It stands for nodes that are left out, and has no outline."""
    place: tuple[int, int] | None = None
    """A fixed (layer, column). Either every node has one, or none has."""

    @cached_property
    def lines(self) -> list[str]:
        text = _UNPRINTABLE.sub(" ", self.label)
        lines = textwrap.wrap(
            re.sub(r"(?<=\w)_(?=\w)", "_\t", text), _WRAP, expand_tabs=False, replace_whitespace=False
        )
        lines = [line.replace("\t", "") for line in lines] or [""]
        return lines if len(lines) <= _MOST_LINES else [*lines[: _MOST_LINES - 1], lines[_MOST_LINES - 1][:-1] + "…"]

    @property
    def width(self) -> float:
        return max(self.height, max(map(text_width, self.lines)) + 20)

    @property
    def height(self) -> float:
        return 17 + LINE_HEIGHT * len(self.lines)


@dataclass(frozen=True)
class Edge:
    tail: int
    head: int
    directed: bool = True


@dataclass(frozen=True)
class Diagram:
    """Without fixed places, the edges must have no cycle."""

    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
