"""Ruling out most centres cheaply, so that few exact distances are needed to find a row's nearest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddsmith._base.arrays import Codes, Floats
from oddsmith._kernels.centres import Singles, assign_screened

_FEWEST_CENTRES = 16
_FEWEST_COLUMNS = 8
"""Below these, measuring every distance is about as fast, and there is less to compile."""
_SHORTEST = 1e-100
_LONGEST = 1e100
"""Lengths between these can be squared with no loss."""


@dataclass(frozen=True, eq=False)
class Screen:
    """Centres in the form that `assign_screened` describes, with each row's label and clearance."""

    centres: Floats
    origin: Floats
    scale: float
    table: Singles
    norms: Singles
    clearances: Floats
    labels: Codes

    @staticmethod
    def pays(centres: Floats) -> bool:
        if len(centres) < _FEWEST_CENTRES or centres.shape[1] < _FEWEST_COLUMNS:
            return False
        return bool(np.abs(centres).max() < _LONGEST and np.abs(centres - centres[0]).max() > _SHORTEST)

    @classmethod
    def of(cls, centres: Floats, n_rows: int, earlier: Sequence["Screen"]) -> "Screen":
        """Start from the last of the `earlier` screens of the same rows, if it had as many centres."""
        origin = centres.mean(axis=0)
        scale = 1 / _longest(centres - origin)
        scaled = (centres - origin) * scale
        table = (-2 * scaled).astype(np.float32)
        norms = np.square(scaled).sum(axis=1).astype(np.float32)
        if not earlier or (last := earlier[-1]).centres.shape != centres.shape:
            return cls(centres, origin, scale, table, norms, np.zeros(n_rows), np.zeros(n_rows, np.int32))
        places = {centre.tobytes(): k for k, centre in enumerate(centres)}
        renumbered = np.array([places.get(centre.tobytes(), -1) for centre in last.centres], np.int32)
        if renumbered.min() >= 0 and len(np.unique(renumbered)) == len(centres):
            # They are the same centres in another order, as at the end of a fit.
            return cls(centres, origin, scale, table, norms, last.clearances.copy(), renumbered[last.labels])
        # No centre has come nearer to a row by more than it moved.
        clearances = last.clearances - _longest(centres - last.centres)
        return cls(centres, origin, scale, table, norms, clearances, last.labels.copy())

    def assign(self, values: Floats, weights: Floats, rows: slice, squares: Floats, sums: Floats) -> None:
        """Update the labels of some rows, write their squared distances, and add them to `sums`."""
        centres = self.centres, self.origin, self.scale, self.table, self.norms
        results = self.clearances[rows], self.labels[rows], squares[rows], sums
        assign_screened(values[rows], weights[rows], *centres, *results)


def _longest(vectors: Floats) -> float:
    return float(np.linalg.norm(vectors, axis=1).max())
