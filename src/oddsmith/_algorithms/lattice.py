"""The lattice of paths through K states that HMMs and CRFs share, in the padded layout that its kernels read.

A path's log score is start[z_0] + the sum of scores[t, z_t] + the sum of transitions[z_(t-1), z_t] + end[z_last].
Sequence s has the steps from offsets[s] up to offsets[s + 1]; an empty one has a single path, of log score 0.
`forward_backward` sums over the paths, and `viterbi` finds the best.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._base.errors import DataError
from oddsmith._base.threads import blocks, map_ordered
from oddsmith._kernels.forward_backward import FLOOR, exponentiate
from oddsmith._kernels.simd import SIMD_WIDTH

NO_ROWS = np.empty(0, np.int32)
_CELLS = 1 << 17
_MIXING = 1e-20
"""With no potential below this, no backward value can be large enough to make the floor matter."""


def padded(n_rows: int, n_states: int, fill: float | None = None) -> Floats:
    """Return an array with room for the states in whole registers, that starts on a cache line."""
    width = -(-n_states // SIMD_WIDTH) * SIMD_WIDTH
    room = np.empty(n_rows * width + 8) if fill is None else np.full(n_rows * width + 8, fill)
    skip = -room.ctypes.data % 64 // 8
    return room[skip : skip + n_rows * width].reshape(n_rows, width)


class Potentials:
    """Log scores of a path's first state (K,), of each transition (K, K) and of its last state (K,); -inf forbids.

    They need not be normalised. Build them once for all the blocks of an iteration; threads may share them.
    """

    def __init__(self, start: Floats, transitions: Floats, end: Floats | None = None) -> None:
        self.n_states = len(start)
        parts = [transitions, start, np.zeros(self.n_states) if end is None else end]
        tops = np.array([part.max() for part in parts])
        if not (tops < np.inf).all():
            raise DataError("a start, transition or end score is NaN or infinite")
        self.tops = np.where(tops > -np.inf, tops, 0.0)
        """What was taken from the transitions, the start and the end, so that the largest of each is 0."""
        transitions, self.log_start, self.log_end = (part - top for part, top in zip(parts, self.tops, strict=True))
        self.logs = self._stacked(*parts, fill=-np.inf)
        self.log_into = np.ascontiguousarray(transitions.T)
        self.into = np.exp(self.log_into)
        shifted = transitions, self.log_start, self.log_end
        scaled = [np.where(part > -np.inf, np.maximum(np.exp(part), FLOOR), 0.0) for part in shifted]
        self.scaled = self._stacked(*scaled, fill=0.0)
        self.mixing = all(part.min() > _MIXING for part in scaled)

    def _stacked(self, *parts: Floats, fill: float) -> Floats:
        transitions, start, end = parts
        size = self.n_states
        width = padded(0, size).shape[1]
        stack = padded(2 * width + 2, size, fill)
        stack[:size, :size] = transitions
        stack[width : width + size, :size] = transitions.T
        stack[-2:, :size] = (start, end)
        return stack

    def shift(self, lengths: Indices) -> Floats:
        """Return what was taken from the score of every path of each length."""
        return np.where(lengths > 0, self.tops[0] * (lengths - 1) + self.tops[1] + self.tops[2], 0.0)


@dataclass(frozen=True, eq=False)
class ScaledScores:
    """The scores of the steps, exponentiated without loss. Steps that score alike may share a row."""

    table: Floats
    tops: Floats
    n_states: int
    rows: Codes | None = None

    @classmethod
    def of(cls, scores: Floats) -> "ScaledScores":
        return cls.gathered(len(scores), scores.shape[1], scores.__getitem__)

    @classmethod
    def gathered(cls, n_rows: int, n_states: int, score: Callable[[slice], Floats]) -> "ScaledScores":
        """Ask for the log scores a few rows at a time, so that they never take room all at once."""
        table = padded(n_rows, n_states)
        tops = np.empty(n_rows)

        def fill(rows: slice) -> None:
            exponentiate(np.require(score(rows), np.float64, ["C", "W"]), table[rows], tops[rows])

        map_ordered(fill, blocks(n_rows, max(_CELLS // n_states, 1024)))
        return cls._checked(table, tops, n_states)

    @classmethod
    def in_place(cls, table: Floats, n_states: int) -> "ScaledScores":
        """Take over a `padded` array that has the log scores in its first columns."""
        tops = np.empty(len(table))
        exponentiate(np.empty((0, n_states)), table, tops)
        return cls._checked(table, tops, n_states)

    @classmethod
    def _checked(cls, table: Floats, tops: Floats, n_states: int) -> "ScaledScores":
        if np.isnan(tops).any():
            raise DataError(f"the score of step {np.isnan(tops).argmax()} is NaN or infinite")
        return cls(table, tops, n_states)

    def at(self, rows: Codes) -> "ScaledScores":
        """Return the evidence of steps that each have the scores of one of these rows."""
        return replace(self, rows=checked_rows(rows, len(self.table)))

    def __len__(self) -> int:
        return len(self.table if self.rows is None else self.rows)

    def __getitem__(self, steps: slice) -> "ScaledScores":
        if self.rows is None:
            return replace(self, table=self.table[steps], tops=self.tops[steps])
        return replace(self, rows=self.rows[steps])


def checked_rows(rows: Codes, n_rows: int) -> Codes:
    rows = np.require(rows, np.int32, ["C", "W"])
    # Read as unsigned, a negative row is a huge one, so one pass finds both.
    if len(rows) and rows.view(np.uint32).max() >= n_rows:
        raise IndexError("a step's row is not in the table")
    return rows


def checked_offsets(offsets: Indices, n_steps: int) -> Indices:
    if offsets[0] != 0 or offsets[-1] != n_steps or (offsets[1:] < offsets[:-1]).any():
        raise IndexError("the offsets do not run from 0 to the number of steps")
    return np.require(offsets, np.int64, ["C", "W"])


@dataclass(frozen=True, eq=False)
class SequenceBlock:
    """Some consecutive sequences."""

    sequences: slice
    steps: slice
    offsets: Indices
    """Counted from the first of these steps."""


def sequence_blocks(offsets: Indices, size: int) -> list[SequenceBlock]:
    """Cut sequences into blocks of about `size` steps, for threads. No sequence is split."""
    marks = [block.start for block in blocks(int(offsets[-1]), size)[1:]]
    cuts = np.unique([0, *np.searchsorted(offsets, marks), len(offsets) - 1]).tolist()
    return [
        SequenceBlock(slice(a, b), slice(int(offsets[a]), int(offsets[b])), offsets[a : b + 1] - offsets[a])
        for a, b in pairwise(cuts)
    ]
