"""Rows as points with dense and sparse coordinates: their distances to centres, and their moments by cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from oddsmith._base.arrays import Codes, Flags, Floats, Indices
from oddsmith._base.errors import MagnitudeError
from oddsmith._base.threads import blocks, map_ordered, paired_blocks
from oddsmith._data.batches import SparseNumbers, csr_parts, with_values
from oddsmith._kernels.centres import add_distances, add_few_distances, add_products, add_sparse, assign
from oddsmith._models.kmeans.screening import Screen
from oddsmith._statistics.base import ROUNDING
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.moments import Moments, ratio

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_SEEDING_CELLS = 1 << 18
_MOST_UNTRANSPOSED = 8
"""Up to this many centres, and one for every eight columns, distances are faster a row at a time."""


@dataclass(frozen=True, eq=False)
class ClusterAssignment:
    labels: Codes
    squares: Floats
    """Each row's squared distance to its centre."""
    inertia: float
    """Their weighted sum."""
    moments: Moments
    """(K, coordinates), of each cluster's observed cells."""


@dataclass(frozen=True, eq=False)
class Points:
    """A centre has the d dense coordinates and then the V sparse ones. Distances skip a row's missing cells."""

    dense: Floats
    sparse: SparseNumbers
    """(n, V) values, and (n, G) missing cells. One cell, such as a category, may span several coordinates."""
    cell_of: Indices
    """(V,) which of the G cells each sparse coordinate belongs to; in rising order."""

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: slice | Indices) -> "Points":
        dense = self.dense[rows]
        dense.flags.writeable = False
        return replace(self, dense=dense, sparse=self.sparse[rows])

    @property
    def width(self) -> int:
        return self.dense.shape[1] + len(self.cell_of)

    @cached_property
    def blank(self) -> Flags:
        """Which rows have no observed cell."""
        missing = self.sparse.missing
        blank = np.diff(missing.indptr) == missing.shape[1]
        if self.dense.shape[1]:
            blank &= np.isnan(self.dense[:, 0])
            blank[blank] = np.isnan(self.dense[blank]).all(axis=1)
        return blank

    def as_centres(self, rows: Indices, mean: Floats) -> Floats:
        """Return some rows as centres, with `mean` in their missing cells."""
        values = self.dense[rows]
        if len(self.cell_of):
            part = self.sparse[rows]
            sparse = np.where(part.missing.toarray()[:, self.cell_of], np.nan, part.values.toarray())
            values = np.hstack([values, sparse])
        return np.where(np.isnan(values), mean, values)

    def distances(self, centres: Floats) -> Floats:
        """Return the (n, K) squared distances."""
        dense, rest = self._split(centres)
        out = np.zeros((len(self), len(centres)))
        add = _adder(dense)

        def block(rows: slice) -> None:
            if len(self.cell_of):
                out[rows] = rest(rows)
            add(self.dense[rows], dense, out[rows])
            _finite(out[rows])

        map_ordered(block, self._blocks(len(centres)))
        return out

    def distances_by_centre(self, centres: Floats) -> Floats:
        """Return the transpose of `distances`, contiguous.

        Seeding waits for this once a seed, so the threads also transpose, and one that starts late gets small blocks.
        """
        if len(self.cell_of):
            return self.distances(centres).T.copy()
        out = np.empty((len(centres), len(self)))
        dense = np.array(centres, order="C")
        add = _adder(dense)

        def block(rows: slice) -> None:
            squares = np.zeros((rows.stop - rows.start, len(centres)))
            add(self.dense[rows], dense, squares)
            out[:, rows] = _finite(squares).T

        map_ordered(block, blocks(len(self), _SEEDING_CELLS // self.width))
        return out

    def assign(self, centres: Floats, weights: Floats) -> ClusterAssignment:
        """Assign each row to its nearest centre, and summarise the clusters in the same pass."""
        dense, rest = self._split(centres)
        is_screened = not len(self.cell_of) and Screen.pays(centres)
        screen = Screen.of(dense, len(self), self._screens) if is_screened else None
        labels = np.empty(len(self), np.int32) if screen is None else screen.labels
        squares = np.empty(len(self))

        def block(rows: slice) -> tuple[Floats, float]:
            sums = np.zeros((len(centres), 3, dense.shape[1]))
            if screen is None:
                assign(self.dense[rows], weights[rows], dense, rest(rows), labels[rows], squares[rows], sums)
            else:
                screen.assign(self.dense, weights, rows, squares, sums)
            # A BLAS product would start threads of its own, and round in a way that depends on their number.
            return sums, float(np.einsum("i,i->", weights[rows], _finite(squares[rows])))

        sums, inertias = zip(*map_ordered(block, self._blocks(len(centres))), strict=True)
        if screen is not None:
            self._screens[:] = [screen]
        weight, first, second = np.sum(sums, axis=0).transpose(1, 0, 2)
        moments = _moments(weight, first, second, dense)
        if len(self.cell_of):
            moments = side_by_side(moments, self.sparse_moments(labels, weights, len(centres)))
        return ClusterAssignment(labels, squares, sum(inertias), moments)

    def sparse_moments(self, labels: Codes, weights: Floats, n_clusters: int) -> Moments:
        sums, absent = (np.zeros((n_clusters, part.shape[1], 2)) for part in (self.sparse.values, self.sparse.missing))
        add_sparse(*csr_parts(self.sparse.values), labels, weights, sums)
        add_sparse(*csr_parts(self.sparse.missing), labels, weights, absent)
        sizes = Membership.hard(labels, weights, n_clusters).totals()[:, None]
        weight = sizes - absent[..., 0]
        weight *= weight > ROUNDING * sizes
        return _moments(weight[:, self.cell_of], sums[..., 0], _finite(sums[..., 1]), 0.0)

    def _blocks(self, n_clusters: int) -> list[slice]:
        """Sparse distances take (rows, K) memory a block; dense ones take none."""
        if len(self.cell_of):
            return blocks(len(self), max(256, (1 << 18) // n_clusters))
        return paired_blocks(len(self), max(min(1 << 16, (3 << 18) // max(self.width, 1)), 32 * n_clusters))

    @cached_property
    def _screens(self) -> list[Screen]:
        """The screen of the last assignment, if it had one. It makes the next faster, and changes no label."""
        return []

    @cached_property
    def _sparse_norms(self) -> Floats:
        values = self.sparse.values
        with np.errstate(over="ignore"):
            return _finite(with_values(values, values.data**2).sum(axis=1))

    def _split(self, centres: Floats) -> tuple[Floats, Callable[[slice], Floats]]:
        """Return the centres' dense part, and a function from rows to their squared distances in the sparse part."""
        dense = np.array(centres[:, : self.dense.shape[1]], order="C")
        if not len(self.cell_of):
            return dense, lambda rows: np.empty((0, 0))
        sparse = np.array(centres[:, dense.shape[1] :].T, order="C")
        row_norms = self._sparse_norms
        by_cell = sparse**2
        if self.sparse.missing.shape[1] < len(self.cell_of):
            by_cell = np.add.reduceat(by_cell, np.flatnonzero(np.diff(self.cell_of, prepend=-1)))
        norms = by_cell.sum(axis=0)
        cross = -2 * sparse

        def rest(rows: slice) -> Floats:
            part = self.sparse[rows]
            both = row_norms[rows, None] + norms
            squares = both.copy()
            add_products(*csr_parts(part.values), cross, squares)
            if part.missing.nnz:
                squares -= part.missing @ by_cell
            # A row that lies on a centre must be at 0, and not at the rounding of the expanded square.
            squares[squares < 1e-14 * both] = 0.0
            return squares

        return dense, rest


def _adder(centres: Floats) -> Callable[[Floats, Floats, Floats], None]:
    return add_few_distances if len(centres) <= min(_MOST_UNTRANSPOSED, centres.shape[1] // 8) else add_distances


def _moments(weight: Floats, first: Floats, second: Floats, origin: Floats | float) -> Moments:
    shift = ratio(first, weight)
    return Moments(weight, np.where(weight > 0, origin + shift, 0.0), np.maximum(second - shift * first, 0.0))


def side_by_side(left: Moments, right: Moments) -> Moments:
    """Return the moments of the same clusters over both sets of coordinates."""
    return Moments(*(np.hstack(pair) for pair in zip(vars(left).values(), vars(right).values(), strict=True)))


def _finite(squares: Floats) -> Floats:
    if squares.size and not squares.max() < np.inf:
        raise MagnitudeError("some values are too large to square (beyond about 1e150); rescale them")
    return squares


class ClusterSums(NamedTuple):
    """The sufficient statistics of an assignment, which merge across parts of the data."""

    inertia: float
    moments: Moments
    sizes: Floats | None
    """(K,) the weight of each cluster's rows, if it was asked for."""

    @classmethod
    def merged(cls, parts: Sequence["ClusterSums"]) -> "ClusterSums":
        inertias, (moments, *others), sizes = zip(*parts, strict=True)
        return cls(sum(inertias), moments.merge(others), None if sizes[0] is None else np.sum(sizes, axis=0))


@dataclass(frozen=True, eq=False)
class WeightedPoints:
    """One part of the data."""

    points: Points
    weights: Floats

    def __getitem__(self, rows: Indices) -> "WeightedPoints":
        return WeightedPoints(self.points[rows], self.weights[rows])

    @classmethod
    def joined(cls, parts: Sequence["WeightedPoints"]) -> "WeightedPoints":
        points = [part.points for part in parts]
        dense = np.concatenate([own.dense for own in points])
        dense.flags.writeable = False
        values, missing = (
            csr_array(vstack([getattr(own.sparse, name) for own in points], "csr")) for name in ("values", "missing")
        )
        weights = np.concatenate([part.weights for part in parts])
        return cls(Points(dense, SparseNumbers(values, missing), points[0].cell_of), weights)

    def moments(self) -> Moments:
        """Of all the points as one cluster."""
        points = self.points
        everyone = Membership.hard(np.zeros(len(self.weights), np.int32), self.weights, 1)
        has_sparse = len(points.cell_of)
        if has_sparse:
            sparse = points.sparse_moments(everyone.labels, self.weights, 1)
        else:
            sparse = Moments(*np.empty((3, 1, 0)))
        return side_by_side(Moments.of(points.dense, everyone), sparse) if points.dense.shape[1] else sparse

    def row_counts(self) -> Floats:
        """Return the number and the weight of the rows that have a cell, and below them those of the blank rows."""
        blank = self.points.blank
        of_observed = self.weights[~blank] if blank.any() else self.weights
        return np.array([(np.count_nonzero(weights), weights.sum()) for weights in (of_observed, self.weights[blank])])

    def without_blank_rows(self) -> "WeightedPoints":
        return WeightedPoints(self.points, self.weights * ~self.points.blank)

    def summary(self, assigned: ClusterAssignment, sized: bool) -> ClusterSums:
        if not sized:
            return ClusterSums(assigned.inertia, assigned.moments, None)
        sizes = np.bincount(assigned.labels, self.weights, assigned.moments.shape[0])
        return ClusterSums(assigned.inertia, assigned.moments, sizes.astype(np.float64))

    def farthest(self, centres: Floats, count: int) -> "WeightedPoints":
        """Return the rows that are farthest from any centre, in their order."""
        squares = self.points.assign(centres, self.weights).squares * (self.weights > 0)
        return self[np.sort(np.argsort(-squares, kind="stable")[:count])]

    def sum_of_squares(self, mean: Floats) -> float:
        """Return the weighted sum of squared distances from the mean."""
        return float(np.einsum("i,ij->", self.weights, self.points.distances(mean[None])))

    def importance_sample(
        self, start: int, offset: int, mean: Floats, by_weight: float, by_square: float
    ) -> "WeightedPoints":
        """Keep a row with the chance weight * (by_weight + by_square * squared distance from the mean).

        Those kept are weighted to stand for the others. The draw depends only on a row's number, counted from `start`.
        """
        chances = np.minimum(self.weights * (by_weight + by_square * self.points.distances(mean[None])[:, 0]), 1.0)
        levels = np.arange(start + offset, start + offset + len(chances), dtype=np.uint64) * _GOLDEN
        rows = np.flatnonzero(levels * 2.0**-64 < chances)
        return WeightedPoints(self.points[rows], self.weights[rows] / chances[rows])
