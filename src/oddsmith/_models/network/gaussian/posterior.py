"""The answer to one query: a mixture of normals, with a component for each configuration of the categories."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from oddsmith._base.arrays import Flags, Floats, Indices
from oddsmith._base.threads import blocks
from oddsmith._data.events import Event, comparisons, holds
from oddsmith._models.network.graph import Graph
from oddsmith._statistics.contingency import equal_rows

_QUANTILES = {"median": 0.5, "low": 0.025, "high": 0.975}
_CELLS_A_BLOCK = 1 << 22


@dataclass(frozen=True, eq=False)
class Posterior:
    """A mixture of n normals over k variables. A category, or a number that is known, has no variance."""

    graph: Graph
    variables: tuple[int, ...]
    weights: Floats
    """(n,), which sum to 1."""
    mean: Floats
    """(n, k)."""
    root: Floats
    """(n, k, r) such that root @ root.T is the covariance."""
    log_evidence: float
    """The log of the probability of the evidence, which is a density if it gives the value of a number."""
    samples: int = 0
    """How many components were drawn at random; 0 if the answer is exact."""

    @property
    def effective_samples(self) -> float:
        return 1 / float(self.weights @ self.weights)

    def column(self, j: int) -> Floats:
        return self.mean[:, self.variables.index(j)]

    def where(self, chosen: Flags | Indices) -> "Posterior":
        """Condition on some of the components, which must have weight."""
        weights = self.weights[chosen]
        share = float(weights.sum())
        kept = replace(self, weights=weights / share, mean=self.mean[chosen], root=self.root[chosen])
        return replace(kept, log_evidence=self.log_evidence + math.log(share))

    def groups(self, by: Sequence[int]) -> Iterator[tuple[list[int], "Posterior"]]:
        """Yield each possible configuration of some categories, and the posterior given it."""
        codes = self.mean[:, [self.variables.index(j) for j in by]].astype(np.int32)
        for members in equal_rows(codes):
            if self.weights[members].any():
                yield codes[members[0]].tolist(), self.where(members)

    def drawn(self, n: int, rng: np.random.Generator) -> "Posterior":
        """Return points in place of normals: n equally weighted ones, or one from each component that is a sample."""
        chosen = np.arange(len(self.weights)) if self.samples else rng.choice(len(self.weights), n, p=self.weights)
        points = self.mean[chosen]
        for part in blocks(len(chosen), _CELLS_A_BLOCK // max(1, self.root[0].size)):
            noise = rng.standard_normal((len(points[part]), self.root.shape[2]))
            if len(self.weights) == 1:
                points[part] += noise @ self.root[0].T
            else:
                points[part] += np.einsum("nkr,nr->nk", self.root[chosen[part]], noise)
        weights = self.weights if self.samples else np.full(n, 1 / n)
        root = np.zeros((*points.shape, 0))
        return replace(self, weights=weights, mean=points, root=root, samples=self.samples or n)

    def table(self, categories: Sequence[int]) -> tuple[Floats, Floats]:
        """Return the joint probabilities of some categories, with one axis each, and their standard errors."""
        shape = [self.graph.cells([j]) for j in categories]
        cells = np.ravel_multi_index(tuple(self.column(j).astype(np.int64) for j in categories), shape)
        p = np.bincount(cells, self.weights, math.prod(shape)).astype(np.float64)
        squares = np.bincount(cells, self.weights**2, len(p))
        variances = squares * (1 - 2 * p) + p**2 * squares.sum()
        return p.reshape(shape), self._errors(variances).reshape(shape)

    def probability(self, event: Event) -> tuple[float, float]:
        """Return the probability of an event that has at most one uncertain number, and its standard error."""
        uncertain = self.uncertain_numbers(event)
        if uncertain:
            (j,) = uncertain
            hits = self._mass(event, j)
        else:
            hits = self.holds(event).astype(np.float64)
        p = min(1.0, float(self.weights @ hits))
        return p, float(self._errors(((self.weights * (hits - p)) ** 2).sum()))

    def uncertain_numbers(self, event: Event) -> set[int]:
        return {part.variable for part in comparisons(event) if self._sd(part.variable).any()}

    def holds(self, event: Event, replacing: dict[int, float] | None = None) -> Flags:
        """Return whether an event holds at each component's mean, or with some numbers at other values."""
        cells = np.empty((len(self.weights), len(self.graph.variables)), order="F")
        cells[:, list(self.variables)] = self.mean
        for j, value in (replacing or {}).items():
            cells[:, j] = value
        return holds(event, cells)

    def summary(self, j: int) -> dict[str, float]:
        """Return a number's mean, standard deviation and median, and the ends of its central 95% interval."""
        mean = float(self.weights @ self.column(j))
        moments = {"mean": mean, "sd": math.sqrt(self.covariance([j])[0, 0])}
        return moments | {name: self._quantile(j, share) for name, share in _QUANTILES.items()}

    def standard_error(self, j: int) -> float:
        """Of a number's mean, if the components are samples."""
        values = self.column(j)
        return float(np.linalg.norm(self.weights * (values - self.weights @ values)))

    def covariance(self, numbers: Sequence[int]) -> Floats:
        at = [self.variables.index(j) for j in numbers]
        centred = self.mean[:, at] - self.weights @ self.mean[:, at]
        spread = np.concatenate([self.root[:, at], centred[..., None]], axis=2) * np.sqrt(self.weights)[:, None, None]
        return np.tensordot(spread, spread, ((0, 2), (0, 2)))

    def _sd(self, j: int) -> Floats:
        return np.linalg.norm(self.root[:, self.variables.index(j)], axis=1)

    def _errors(self, variances: Floats) -> Floats:
        """As in likelihood weighting, what was never drawn may yet be possible."""
        return np.sqrt(np.maximum(variances, min(0.5, 1 / self.effective_samples) ** 2)) * bool(self.samples)

    def _mass(self, event: Event, j: int) -> Floats:
        """Return each component's probability of the event, which is constant between the bounds that it names."""
        bounds = sorted({part.bound for part in comparisons(event) if part.variable == j})
        sd = self._sd(j)
        mass = np.zeros(len(sd))
        for low, high in pairwise([-math.inf, *bounds, math.inf]):
            start = (low - self.column(j)) / sd
            end = (high - self.column(j)) / sd
            # The lower tail keeps its digits, where 1 less the upper one would not.
            between = np.where(start > 0, ndtr(-start) - ndtr(-end), ndtr(end) - ndtr(start))
            mass += between * self.holds(event, {j: low / 2 + high / 2})
        return mass

    def _quantile(self, j: int, share: float) -> float:
        mean = self.column(j)
        sd = self._sd(j)
        own = mean + sd * ndtri(share)
        if not sd.any():
            order = np.argsort(own)
            return float(own[order[np.searchsorted(self.weights[order].cumsum(), share)]])
        if len(own) == 1:
            return float(own[0])

        def excess(value: float) -> float:
            return float(self.weights @ ndtr((value - mean) / sd)) - share

        return float(brentq(excess, (own - sd).min(), (own + sd).max(), xtol=1e-9 * sd.min(), maxiter=500))
