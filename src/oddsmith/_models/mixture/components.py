"""A mixture's parameters, with the E-step and the M-step, which take the rows a block at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np

from oddsmith._algorithms.em import EMStep
from oddsmith._base.arrays import Floats, Indices
from oddsmith._base.records import require, saved
from oddsmith._base.threads import blocks, map_ordered, paired_blocks
from oddsmith._kernels.softmax import share_out
from oddsmith._models.latent.covariates import CovariateCounts, CovariateLogits
from oddsmith._models.latent.emissions import Emissions, merged, take_rows
from oddsmith._models.latent.splitting import halving
from oddsmith._parts.base import Parts
from oddsmith._statistics.base import Statistics, require_counts
from oddsmith._statistics.membership import Membership
from oddsmith.families._density import log

Result = TypeVar("Result")

_BLOCK_CELLS = 1 << 17
_LARGEST_BLOCK_CELLS = 1 << 23
_WAVE = 32
"""How many blocks' results are held before they are merged."""


@dataclass(frozen=True, eq=False)
class MixtureRows:
    """The batches of a product's blocks, and each row's weight."""

    batches: Sequence[Any]
    weights: Floats
    design: Floats | None = None
    """The terms of the covariates, if the components' shares have any."""

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: slice | Indices) -> "MixtureRows":
        if isinstance(rows, slice) and rows == slice(0, len(self)):
            return self
        design = None if self.design is None else self.design[rows]
        return MixtureRows(take_rows(self.batches, rows), self.weights[rows], design)


class PosteriorTotals(NamedTuple):
    log_likelihood: float
    entropy: float
    """Of the rows' responsibilities, summed."""
    n_rows: int
    sizes: Floats
    positions: Floats
    """(K,) the sum of the rows' numbers, each times its weight in the component."""

    @classmethod
    def joined(cls, parts: Sequence["PosteriorTotals"]) -> "PosteriorTotals":
        starts = accumulate((part.n_rows for part in parts), initial=0)
        moved = (p._replace(positions=p.positions + n * p.sizes) for p, n in zip(parts, starts, strict=False))
        return cls._make(map(sum, zip(*moved, strict=True)))


class _ExpectedStatistics(NamedTuple):
    """The outcome of an E-step on some rows."""

    objective: float
    sizes: Floats
    statistics: Sequence[Statistics]
    by_row: Sequence[CovariateCounts]
    """Where the shares have covariates, each row's responsibilities."""


def _added(parts: Sequence[_ExpectedStatistics]) -> _ExpectedStatistics:
    objectives, sizes, statistics, by_row = zip(*parts, strict=True)
    every_row = [own for part in by_row for own in part]
    return _ExpectedStatistics(sum(objectives), np.sum(sizes, axis=0), merged(statistics), every_row)


@saved("components")
@dataclass(frozen=True, eq=False)
class Components:
    sizes: Floats
    """(K,) the weight of the rows in each."""
    emissions: Emissions
    logits: CovariateLogits | None = None
    """How a row's prior probabilities depend on its covariates. Without them they are `weights`."""

    @property
    def weights(self) -> Floats:
        return self.sizes / self.sizes.sum()

    @property
    def n_parameters(self) -> int:
        n_slopes = 0 if self.logits is None else self.logits.n_slopes
        return len(self.sizes) - 1 + n_slopes + self.emissions.n_parameters

    def log_shares(self, design: Floats | None, n_rows: int) -> Floats:
        """Return the (n, K) log prior probabilities of the components, in a new array."""
        if self.logits is None or design is None:
            return np.repeat(log(self.weights)[None], n_rows, axis=0)
        return self.logits.log_probabilities(design)[:, 0]

    def _map_blocks(
        self, work: Callable[[slice, MixtureRows, Floats], Result], rows: MixtureRows
    ) -> Iterator[list[Result]]:
        """Call `work` with each block's place, rows and (n, K) log joint densities, less the log bases."""
        emissions = self.emissions

        def block(place: slice) -> Result:
            part = rows[place]
            scores = self.log_shares(part.design, len(part))
            emissions.add_log_density(part.batches, scores)
            return work(place, part, scores)

        # Each block has statistics of its own, which must cost less than its scores. Asking for the densities' sizes
        # also has them estimated before the threads start.
        cells = min(max(_BLOCK_CELLS, emissions.size, emissions.n_parameters), _LARGEST_BLOCK_CELLS)
        places = paired_blocks(len(rows), cells // len(self.sizes))
        for wave in blocks(len(places), _WAVE):
            yield map_ordered(block, places[wave])

    def step(self, parts: Parts[MixtureRows], hard: bool = False) -> EMStep["Components"]:
        """One iteration of EM: an E-step over all the rows, and the M-step."""
        found = parts.reduce(partial(self._e_step, hard), _added)
        after = Components(found.sizes, self.emissions.refitted(found.statistics))
        objective = self.log_prior() + found.objective
        if self.logits is not None:
            after = replace(after, logits=self.logits.refitted(found.by_row))
        return EMStep(objective, after, degenerate=after.emissions.collapsed)

    def _e_step(self, hard: bool, rows: MixtureRows) -> _ExpectedStatistics:
        """Summarise each block's responsibilities at once, so that no n x K table is ever held."""

        def summarize(_: slice, part: MixtureRows, scores: Floats) -> _ExpectedStatistics:
            if hard:
                membership = Membership.hard(scores.argmax(axis=1).astype(np.int32), part.weights, len(self.sizes))
                log_totals = scores.max(axis=1)
            else:
                log_totals = np.empty(len(part))
                share_out(scores, part.weights, log_totals)
                membership = Membership.soft(scores)
            statistics = self.emissions.summarize(part.batches, membership)
            by_row = [] if part.design is None else [CovariateCounts(part.design, membership.dense()[:, None])]
            return _ExpectedStatistics(_weighted_sum(part.weights, log_totals), membership.totals(), statistics, by_row)

        found: list[_ExpectedStatistics] = []
        for wave in self._map_blocks(summarize, rows):
            found = [_added([*found, *wave])]
        return found[0]

    def posterior(self, rows: MixtureRows, take: Callable[[slice, Floats, Floats], Result]) -> list[Result]:
        """Call `take` with each block's place, (n, K) responsibilities and log densities less the log bases.

        A row that is impossible in every component gets the components' weights.
        """

        def block(place: slice, part: MixtureRows, scores: Floats) -> Result:
            log_totals = np.empty(len(part))
            share_out(scores, np.ones(len(part)), log_totals)
            scores[log_totals == -np.inf] = self.weights
            return take(place, scores, log_totals)

        return [result for wave in self._map_blocks(block, rows) for result in wave]

    def responsibilities(self, rows: MixtureRows) -> Floats:
        """Return all the (n, K) responsibilities, each times its row's weight."""
        return np.concatenate(self.posterior(rows, lambda place, found, _: found * rows.weights[place, None]))

    def divided(self, component: int, emissions: Emissions) -> "Components":
        """Give half of a component's share to a new one. The emissions have both."""
        sources, shares = halving(len(self.sizes), component)
        logits = None if self.logits is None else self.logits.divided(np.zeros(1, np.int64), sources, shares)
        return Components(self.sizes[sources] * shares, emissions, logits)

    def log_prior(self) -> float:
        return self.emissions.log_prior() + (0.0 if self.logits is None else self.logits.log_prior())

    def log_densities(self, rows: MixtureRows) -> Floats:
        found = np.concatenate(self.posterior(rows, lambda place, responsibilities, log_totals: log_totals))
        return found + self.emissions.log_bases(rows.batches)

    def ordered(self, parts: Parts[MixtureRows]) -> tuple["Components", PosteriorTotals]:
        """Put the largest first, and of equals the one whose rows come first. The totals lack the log bases."""
        totals = parts.reduce(self._totals, PosteriorTotals.joined)
        order = np.lexsort((totals.positions, -self.weights.round(9)))
        logits = None if self.logits is None else self.logits.reordered(np.zeros(1, np.int64), order)
        return Components(self.sizes[order], self.emissions.regrouped(order), logits), totals

    def _totals(self, rows: MixtureRows) -> PosteriorTotals:
        def total(place: slice, responsibilities: Floats, log_totals: Floats) -> PosteriorTotals:
            weights = rows.weights[place]
            logs = np.log(np.maximum(responsibilities, np.finfo(np.float64).tiny))
            entropy = 0.0 - _weighted_sum(weights, np.einsum("nk,nk->n", responsibilities, logs))
            sizes, positions = (
                np.einsum("n,nk->k", w, responsibilities) for w in (weights, weights * np.arange(len(weights)))
            )
            return PosteriorTotals(_weighted_sum(weights, log_totals), entropy, len(weights), sizes, positions)

        return PosteriorTotals.joined(self.posterior(rows, total))

    def _check(self) -> None:
        require_counts(self.sizes, (self.sizes.size,), "the components' sizes")
        require(self.sizes.any(), "no rows were counted")
        self.emissions.check(len(self.sizes))
        if self.logits is not None:
            self.logits.check(self.emissions.product.schema, 1, len(self.sizes))


def _weighted_sum(weights: Floats, values: Floats) -> float:
    """BLAS would start threads of its own, and its sum would depend on how many."""
    return float(np.einsum("n,n->", weights, values))
