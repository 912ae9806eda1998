"""One iteration of Baum-Welch over training sequences that are read and checked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from oddsmith._algorithms.em import Step
from oddsmith._algorithms.lattice import forward_backward
from oddsmith._algorithms.lattice_inputs import Span
from oddsmith._arrays import Codes, Floats
from oddsmith._data.sequences import Sequences
from oddsmith._errors import DataError
from oddsmith._models.hmm.dynamics import Dynamics, Structure
from oddsmith._models.hmm.emitter import Scores
from oddsmith._models.hmm.learnt import Steps
from oddsmith._models.hmm.passes import BLOCK_CELLS, Passes, held_to
from oddsmith._models.latent.emissions import Emissions, merged
from oddsmith._models.product import Product
from oddsmith._parallel import blocks, map_ordered
from oddsmith._records import saved
from oddsmith._statistics.base import Statistics
from oddsmith._statistics.membership import Membership

_LARGEST_BLOCK_CELLS = 1 << 23


@saved("hmm_parameters")
@dataclass(frozen=True, eq=False)
class Parameters:
    dynamics: Dynamics
    emissions: Emissions
    sizes: Floats | None = None
    """(K,) the expected steps in each state, by the E-step that gave these parameters."""


class _Expected(NamedTuple):
    """What an E-step finds in some sequences."""

    log_likelihoods: Floats
    starts: Floats
    moves: Floats
    sizes: Floats
    statistics: Sequence[Statistics]
    """Empty where steps share rows."""
    tallies: Floats | float
    """(V, K) the expected steps of each row and state, where they do."""


def _together(parts: Sequence[_Expected]) -> _Expected:
    likelihoods, starts, moves, sizes, statistics, tallies = zip(*parts, strict=True)
    counts = np.sum(starts, axis=0), np.sum(moves, axis=0), np.sum(sizes, axis=0)
    return _Expected(np.concatenate(likelihoods), *counts, merged(statistics), sum(tallies))


@dataclass(frozen=True, eq=False)
class Training:
    """What all the fits to one set of sequences share."""

    pooled: Emissions
    steps: Steps
    sequences: Sequences
    weights: Floats
    """One a sequence."""

    @classmethod
    def of(cls, product: Product, sequences: Sequences, weights: Floats) -> "Training":
        steps = Steps.read(product, sequences.steps)
        totals = steps.totals(None if (weights == 1).all() else np.repeat(weights, sequences.lengths))
        pooled = Emissions.pooled(product, steps.batches, totals)
        return cls(pooled, replace(steps, batches=pooled.align(steps.batches)), sequences, weights)

    @property
    def n_steps(self) -> int:
        return self.sequences.steps.n_rows

    @property
    def weight(self) -> float:
        return float((self.weights * self.sequences.lengths).sum())

    def passes(self, dynamics: Dynamics, scores: Scores, known: Codes | None) -> Passes:
        return Passes(dynamics, held_to(scores, known, self.n_steps), self.sequences)

    def step(self, parameters: Parameters, structure: Structure, known: Codes | None) -> Step[Parameters]:
        dynamics, emissions = parameters.dynamics, parameters.emissions
        passes = self.passes(dynamics, self.steps.scores(emissions), known)
        total, after = self.refit(passes, emissions, structure)
        objective = total + emissions.log_prior() + structure.log_prior(dynamics)
        return Step(objective, after, degenerate=after.emissions.collapsed)

    def refit(self, passes: Passes, emissions: Emissions, structure: Structure) -> tuple[float, Parameters]:
        """Return the log likelihood by these passes, less its bases, and the parameters that improve on it.

        Each block is summarised as soon as it is smoothed, so only a single long sequence takes T x K room.
        """
        is_shared = passes.scores.rows is not None

        def expect(span: Span) -> _Expected:
            evidence, weights = passes.scores.evidence(span.steps), self.weights[span.sequences]
            found = forward_backward(passes.dynamics.potentials, evidence, span.offsets, weights)
            del evidence
            counts = found.log_partition, found.starts, found.transitions, found.starts + found.transitions.sum(axis=0)
            if is_shared:
                return _Expected(*counts, (), found.marginals)

            def summarize(part: slice) -> Sequence[Statistics]:
                batches = self.steps.take(slice(span.steps.start + part.start, span.steps.start + part.stop))
                return emissions.summarize(batches, Membership.soft(found.marginals[part]))

            parts = blocks(len(found.marginals), 2 * cells // len(found.starts))
            return _Expected(*counts, merged(map_ordered(summarize, parts)), 0.0)

        # Each block has statistics of its own, which must cost less than its scores.
        cells, so_far = min(max(BLOCK_CELLS, emissions.size), _LARGEST_BLOCK_CELLS), list[_Expected]()
        for wave in passes.waves(expect, cells):
            so_far = [_together([*so_far, *wave])]
        [found] = so_far
        if (lost := found.log_likelihoods == -np.inf).any():
            raise DataError(
                f"{passes.dead_end(int(lost.argmax()))} is impossible: the known states, the allowed starts and "
                "transitions, and any starting parameters leave no state for it. Correct one of them"
            )
        statistics = found.statistics
        if isinstance(found.tallies, np.ndarray):
            statistics = emissions.summarize(self.steps.batches, Membership.soft(found.tallies))
        after = Parameters(structure.estimate(found.starts, found.moves), emissions.refitted(statistics), found.sizes)
        return float((self.weights * found.log_likelihoods).sum()), after
