"""The density that the count families share. It is linear in the count, so zeros cost nothing.

With u the count above its least value: log p(u) = u * each + (trials - slope * u) * rest + log_base(u).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from oddsmith._arrays import Codes, Floats
from oddsmith._data.batches import Tallies, with_values
from oddsmith._statistics.moments import ratio
from oddsmith._statistics.sums import Sums
from oddsmith.families._density import ColumnDensity, Landmarks, Spell, times


@dataclass(frozen=True)
class Law:
    """What differs between the count families."""

    least: int
    trials: int
    slope: int
    log_base: Callable[[Floats], Floats]
    draw: Callable[[np.random.Generator, Floats], Floats]


@dataclass(frozen=True, eq=False)
class LinearDensity(ColumnDensity):
    law: Law
    parameter: Floats
    """(K, d) the probability or rate; or (n, K, d), with a density for each row."""
    each: Floats
    rest: Floats

    @property
    def n_parameters(self) -> int:
        return self.parameter.size

    @property
    def weight_shape(self) -> tuple[int, int]:
        return self.parameter.shape[1], 1

    def _product(self, batch: Tallies, each: Floats, rest: Floats) -> Floats:
        observed = rest.sum(axis=1) - batch.missing @ rest.T
        return batch.values @ (each - self.law.slope * rest).T + self.law.trials * observed

    def add_log_density(self, batch: Tallies, out: Floats) -> None:
        never, always = np.isinf(self.each), np.isinf(self.rest)
        out += self._product(batch, np.where(never, 0.0, self.each), np.where(always, 0.0, self.rest))
        if never.any() or always.any():
            out[self._product(batch, never.astype(np.float64), always.astype(np.float64)) > 0] = -np.inf

    def log_base(self, batch: Tallies) -> Floats:
        return with_values(batch.values, self.law.log_base(batch.values.data)).sum(axis=1)

    def by_column(self, batch: Tallies) -> Floats:
        counts, observed = batch.values.toarray()[:, None, :], 1.0 - batch.missing.toarray()[:, None, :]
        others = observed * (self.law.trials - self.law.slope * counts)
        return (times(counts, self.each) + times(others, self.rest)).transpose(0, 2, 1)

    def tempered(self, weights: Floats) -> "LinearDensity":
        return replace(self, each=times(weights.T, self.each), rest=times(weights.T, self.rest))

    def landmarks(self, statistics: Sums, spell: Spell) -> Landmarks:
        """Two counts either side of the mean, with the shares of the rows that would give that mean."""
        weight = statistics.weight.sum(axis=0)
        mean = ratio(statistics.total.sum(axis=0), weight)
        top = self.law.trials if self.law.slope else np.inf
        low, high = np.maximum(np.floor(mean - np.sqrt(mean)), 0), np.minimum(np.ceil(mean + np.sqrt(mean)), top)
        share, counts = ratio(mean - low, high - low), np.stack([low, high])
        probe = Tallies(csr_array(counts), csr_array(counts.shape))
        return Landmarks(
            probe, weight * np.stack([1 - share, share]), lambda i, j: spell(j, counts[i, j] + self.law.least)
        )

    def sample(self, groups: Codes, rng: np.random.Generator) -> list[pa.Array]:
        return [pa.array(column) for column in self.law.draw(rng, self.parameter[groups]).T]
