"""Which arrows of a graph data can settle. Graphs that imply the same independencies cannot be told apart by it."""

from collections.abc import Collection, Sequence
from itertools import combinations

Arrow = tuple[int, int]
"""(parent, child)."""


def settled_arrows(parents: Sequence[Sequence[int]], known: Collection[Arrow] = ()) -> set[Arrow]:
    """Return the arrows of colliders, those `known`, and those that follow from them by Meek's first three rules."""
    arrows = {(parent, child) for child, own in enumerate(parents) for parent in own}

    def apart(a: int, b: int) -> bool:
        return (a, b) not in arrows and (b, a) not in arrows

    settled = {(a, b) for a, b in arrows if (a, b) in known or any(c != a and apart(a, c) for c in parents[b])}

    def follows(a: int, b: int) -> bool:
        into_b = [c for c in parents[b] if (c, b) in settled]
        loose = [c for c in into_b if not apart(a, c) and (a, c) not in settled and (c, a) not in settled]
        return (
            any((c, a) in settled and apart(c, b) for c in parents[a])
            or any((a, c) in settled for c in into_b)
            or any(apart(c, d) for c, d in combinations(loose, 2))
        )

    while more := {arrow for arrow in arrows - settled if follows(*arrow)}:
        settled |= more
    return settled


def structural_distance(first: Sequence[Sequence[int]], second: Sequence[Sequence[int]]) -> int:
    """Count the pairs that the two equivalence classes join differently: not at all, either way, or one way."""
    marks = []
    for parents in (first, second):
        settled = settled_arrows(parents)
        arrows = ((parent, child) for child, own in enumerate(parents) for parent in own)
        marks.append({frozenset(arrow): arrow if arrow in settled else () for arrow in arrows})
    return sum(marks[0].get(pair) != marks[1].get(pair) for pair in marks[0].keys() | marks[1].keys())
