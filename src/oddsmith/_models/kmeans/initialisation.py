"""Random choices of rows: k-means++ seeds, swaps of a centre, and samples that stand in for large data."""

import math
from dataclasses import dataclass

import numpy as np

from oddsmith._base.arrays import Floats, Indices
from oddsmith._base.threads import blocks
from oddsmith._models.kmeans.points import Points
from oddsmith._models.latent.initialisation import draw_rows, greedy_trials, kmeans_plus_plus


@dataclass(frozen=True, eq=False)
class SeedingPool:
    """Weighted points, with an order that depends on their values alone.

    Rows are drawn by walking the cumulative weights in that order. So shuffling the rows, or repeating one in place
    of doubling its weight, changes no draw.
    """

    points: Points
    weights: Floats
    order: Indices
    mean: Floats
    """What fills the missing cells of a row that becomes a centre."""

    @classmethod
    def of(cls, points: Points, weights: Floats, mean: Floats, direction: Floats) -> "SeedingPool":
        """Order the points by their distance from a probe, which lies off the mean in a random direction."""
        spread = math.sqrt(np.average(points.distances(mean[None])[:, 0], weights=weights) / points.width)
        keys = points.distances((mean + spread * direction)[None])[:, 0]
        return cls(points, weights, np.argsort(keys), mean)

    def sample(self, size: int, rng: np.random.Generator) -> "SeedingPool":
        """Return at most `size` rows, weighted so that their sums estimate those of all rows."""
        offset = rng.random()
        if len(self.points) <= size:
            return self
        masses = self.weights / self.weights.sum()
        drawn = draw_rows(masses, (np.arange(size) + offset * (1 - 1e-9)) / size, self.order)
        firsts = np.flatnonzero(np.diff(drawn, prepend=-1))
        rows = drawn[firsts]
        times = np.diff(firsts, append=size)
        return SeedingPool(
            self.points[rows], self.weights[rows] * times / (size * masses[rows]), np.arange(len(rows)), self.mean
        )

    def plus_plus(self, n_clusters: int, rng: np.random.Generator) -> Floats:
        """Return the seeds of greedy k-means++. The first is drawn by weight alone."""

        def distances(rows: Indices) -> Floats:
            return self.points.distances_by_centre(self.points.as_centres(rows, self.mean)).T

        trials = [1] + [greedy_trials(n_clusters)] * (n_clusters - 1)
        seeds = [row for row, _ in kmeans_plus_plus(distances, self.weights, self.order, trials, rng)]
        return self.points.as_centres(np.array(seeds), self.mean)

    def swapped(self, centres: Floats, rng: np.random.Generator) -> Floats:
        """Move the centre that would be missed least to a row of the cluster that fits worst."""
        labels = np.empty(len(self.points), np.intp)
        least, second = np.empty((2, len(self.points)))
        for rows in blocks(len(labels), (1 << 20) // len(centres)):
            squares = self.points[rows].distances(centres)
            labels[rows] = squares.argmin(axis=1)
            least[rows], second[rows] = np.partition(squares, 1)[:, :2].T
        errors = np.bincount(labels, self.weights * least, len(centres))
        removal_costs = np.bincount(labels, self.weights * (second - least), len(centres))
        spare = removal_costs.argmin()
        errors[spare] = 0
        moved = centres.copy()
        masses = self.weights * least * (labels == errors.argmax())
        if masses.any():
            moved[spare] = self.points.as_centres(draw_rows(masses, rng.random(1), self.order), self.mean)[0]
        return moved

    def at_random(self, n_clusters: int, rng: np.random.Generator) -> Floats:
        """Return rows drawn by weight alone. One that is drawn twice leaves a cluster to be refilled."""
        return self.points.as_centres(draw_rows(self.weights, rng.random(n_clusters), self.order), self.mean)
