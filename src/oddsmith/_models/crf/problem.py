"""What training minimises: -log P(the tags that are given | the tokens), summed over sentences."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith._algorithms.lattice import forward_backward
from oddsmith._algorithms.lattice_inputs import Potentials, Span, spans
from oddsmith._arrays import Codes, Flags, Floats, Indices
from oddsmith._errors import LimitError
from oddsmith._kernels.field import count_pairs, tally_attributes
from oddsmith._kernels.lanes import LANES
from oddsmith._kernels.routes import gather_scores, lay_routes, scatter_errors
from oddsmith._models.crf.features import Features
from oddsmith._models.crf.placement import Placement
from oddsmith._models.crf.rules import forcing, potentials
from oddsmith._models.crf.settings import Settings
from oddsmith._parallel import blocks, map_ordered, thread_count

MOST_WEIGHTS = 200_000_000
COMMON = 1.0
"""An attribute is common if it occurs this many times for each tag that there is."""
_PIECE = 2048
_MOST_CELLS = 1 << 28
_MOST_SINGLES = 3
"""Routes are kept only if they list at most this many single weights for each entry, which bounds their memory."""


def _moves(truth: Codes, offsets: Indices, n_tags: int) -> Indices:
    """Return the flat positions in the chain of the transitions, starts and ends whose tags are given."""
    filled = offsets[1:] > offsets[:-1]
    before = np.roll(truth, 1).astype(np.int64)
    before[offsets[:-1][filled]] = n_tags
    lasts = truth[offsets[1:][filled] - 1]
    return np.append((before * n_tags + truth)[(before >= 0) & (truth >= 0)], lasts[lasts >= 0] + n_tags * (n_tags + 1))


@dataclass(frozen=True, eq=False)
class Problem:
    features: Features
    truth: Codes
    """Each token's tag, or -1 where it is not given."""
    placement: Placement
    allowed: Flags
    """(K + 2, K) the moves of the chain that the scheme permits."""
    free: Flags
    """Which weights may leave 0."""
    seen: Codes
    """How often each weight's attribute and tag, or its move, occur in the training data."""
    counts: Indices
    """How often each attribute occurs."""
    magnitudes: Floats
    """The root mean square of each attribute's values, or 1 if those are all 0."""

    @classmethod
    def of(cls, features: Features, n_attributes: int, truth: Codes, allowed: Flags, settings: Settings) -> "Problem":
        n_tags = allowed.shape[1]
        counts, squares = np.zeros(n_attributes, np.int64), np.zeros(n_attributes)
        tally_attributes(features.attributes, features.values, counts, squares)
        found = Placement(
            n_tags, *(pairs := count_pairs(features.borders, features.attributes, truth, counts, n_tags))[:2]
        )
        kept = pairs[2] >= settings.min_freq
        owners, tags, times = found.owners[kept], found.tags[kept], pairs[2][kept]
        lengths, common = np.bincount(owners, minlength=n_attributes), counts >= COMMON * n_tags
        is_open = (counts >= settings.min_freq) & (common if settings.all_states == "auto" else settings.all_states)
        # A full run is the faster to read, so a well-filled one is stored whole even if some weights must stay 0.
        full = is_open | (common & (LANES * lengths >= n_tags))
        runs = np.append(0, np.cumsum(np.where(full, n_tags, lengths)))
        if runs[-1] > MOST_WEIGHTS:
            raise LimitError(
                f"the model would have {runs[-1]:,} weights, and the limit is {MOST_WEIGHTS:,}; "
                "set all_possible_states=False, raise min_freq or use fewer features"
            )
        ranks = np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
        places = runs[owners] + np.where(full[owners], tags, ranks)
        placement = Placement(
            n_tags, runs, (np.arange(runs[-1]) - np.repeat(runs[:-1], np.diff(runs))).astype(np.int32)
        )
        placement.tags[places] = tags
        seen = np.zeros(placement.size, np.int32)
        seen[places] = times
        seen[placement.n_pairs :] = moves = np.bincount(_moves(truth, features.offsets, n_tags), minlength=allowed.size)
        free = seen > 0
        free[: placement.n_pairs] |= np.repeat(is_open, np.diff(runs))
        free[placement.n_pairs :] = allowed.reshape(-1) & (
            settings.all_transitions | (moves >= max(settings.min_freq, 1))
        )
        magnitudes = np.where(squares > 0, np.sqrt(squares / np.maximum(counts, 1)), 1.0)
        return cls(features, truth, placement, allowed, free, seen, counts, magnitudes)

    def potentials(self, weights: Floats) -> Potentials:
        return potentials(self.placement.chain(weights), self.allowed)

    def pieces(self, size: int) -> list["Piece"]:
        return [Piece(self, span) for span in spans(self.features.offsets, size)]

    @cached_property
    def _shares(self) -> list[list["Piece"]]:
        """The pieces, in groups that each have a gradient of their own, and so must be worth adding one up."""
        pieces, n_tags = self.pieces(_PIECE), self.placement.n_tags
        work = 10 * len(self.features.attributes) + self.features.n_tokens * n_tags * (n_tags + 20) // 2
        count = 1 << min(6, max(1, work // (20 * self.placement.size))).bit_length()
        return [pieces[part] for part in blocks(len(pieces), -(-len(pieces) // count))]

    def loss(self, weights: Floats) -> tuple[float, Floats]:
        """Return the loss, without penalties, and its gradient."""
        chain = self.potentials(weights)

        def add_up(pieces: list[Piece]) -> tuple[float, Floats]:
            gradient = np.zeros(len(weights))
            return sum(piece.add_gradient(self, weights, chain, gradient) for piece in pieces), gradient

        loss, total = 0.0, None
        # In waves, so that there are only as many gradients at a time as threads. They are added in a fixed order.
        for first in range(0, len(self._shares), thread_count()):
            for part, gradient in map_ordered(add_up, self._shares[first : first + thread_count()]):
                loss, total = loss + part, gradient if total is None else np.add(total, gradient, out=total)
        assert total is not None
        return loss, total


class Piece:
    """Some consecutive sentences of a problem."""

    def __init__(self, problem: Problem, span: Span) -> None:
        self.span, self.truth, n_tags = span, problem.truth[span.steps], problem.placement.n_tags
        if len(self.truth) * n_tags > _MOST_CELLS:
            raise LimitError(
                f"a sentence of {np.diff(span.offsets).max():,} tokens is too long to train on with {n_tags:,} tags; "
                "split the text into sentences"
            )
        self.is_partial = bool((self.truth < 0).any())
        self.cells = np.arange(len(self.truth)) * n_tags + self.truth
        self.moves, self.times = np.unique(_moves(self.truth, span.offsets, n_tags), return_counts=True)
        self._kept: tuple[Any, ...] | None = None

    def _routes(self, problem: Problem) -> tuple[Any, ...]:
        if self._kept:
            return self._kept
        placement, (edges, *entries) = problem.placement, problem.features.of(self.span.steps)
        routes = lay_routes(edges, *entries, placement.runs, placement.tags, placement.n_tags)
        if len(routes[3]) <= _MOST_SINGLES * (edges[-1] - edges[0]):
            self._kept = routes
        return routes

    def add_gradient(self, problem: Problem, weights: Floats, chain: Potentials, gradient: Floats) -> float:
        """Add the expected features less those expected given the tags, and return log Z - log Z(tags)."""
        placement, span, routes = problem.placement, self.span, self._routes(problem)
        n_tags = placement.n_tags
        gather_scores(*routes, weights, n_tags, flat := np.empty(len(self.truth) * n_tags + LANES))
        scores = flat[:-LANES].reshape(-1, n_tags)
        every = forward_backward(chain, scores, span.offsets)
        errors, moves = every.marginals, np.vstack([every.transitions, every.starts, every.ends])
        if self.is_partial:
            given = forward_backward(chain, forcing(scores, self.truth), span.offsets)
            errors -= given.marginals
            moves -= np.vstack([given.transitions, given.starts, given.ends])
            log_given = given.log_partition.sum()
        else:
            errors.reshape(-1)[self.cells] -= 1
            moves.reshape(-1)[self.moves] -= self.times
            log_given = scores.take(self.cells).sum() + (placement.chain(weights).take(self.moves) * self.times).sum()
        scatter_errors(*routes, errors.reshape(-1), n_tags, np.zeros(n_tags + 2 * LANES), gradient)
        placement.chain(gradient)[:] += moves
        return float(every.log_partition.sum() - log_given)
