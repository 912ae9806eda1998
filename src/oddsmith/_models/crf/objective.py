"""What training minimises: -log P(the tags that are given | the tokens), summed over sentences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith._algorithms.forward_backward import padded_forward_backward
from oddsmith._algorithms.lattice import Potentials, ScaledScores, SequenceBlock, padded, sequence_blocks
from oddsmith._base.arrays import Codes, Flags, Floats, Indices
from oddsmith._base.errors import LimitError
from oddsmith._base.threads import blocks, map_ordered, thread_count
from oddsmith._kernels.crf_scores import WeightIndices, gather_scores, precompute_indices, scatter_errors
from oddsmith._models.crf.bundles import Bundles
from oddsmith._models.crf.features import TokenFeatures
from oddsmith._models.crf.parameters import ParameterLayout, forcing, observed_transitions, potentials
from oddsmith._parts.base import Parts

_BATCH_CELLS = 1 << 18
_FEWEST_BATCH_TOKENS = 2048
"""Each batch has a fixed cost in Python. With 22 tags, batches of 2,048 tokens were a quarter slower than of 8,192."""
_MOST_CELLS = 1 << 28
_MOST_SINGLES = 3
"""To bound memory, precomputed indices are cached only if they list at most this many single weights an entry."""


@dataclass(frozen=True, eq=False)
class Objective:
    features: TokenFeatures
    labels: Codes
    """Each token's tag, or -1 where it is not given."""
    layout: ParameterLayout
    allowed: Flags
    """(K + 2, K) the transitions, starts and ends that the scheme permits."""

    def potentials(self, weights: Floats) -> Potentials:
        return potentials(self.layout.chain(weights), self.allowed)

    def batches(self, size: int) -> list["Minibatch"]:
        return self._batches(size, self.features, self.layout.runs)

    def _batches(self, size: int, features: TokenFeatures, runs: Indices) -> list["Minibatch"]:
        return [Minibatch(self, block, features, runs) for block in sequence_blocks(features.offsets, size)]

    @cached_property
    def _bundled(self) -> tuple[Bundles, list[list["Minibatch"]]]:
        """The bundles, and their batches in groups for threads. A group must be large enough to pay for its gradient.

        On CoNLL-2000, clearing and adding the gradients of eight groups took a sixth of the time. This rule gives four.
        """
        bundles, features = Bundles.of(self.features, self.layout)
        n_tokens = features.n_tokens
        n_tags = self.layout.n_tags
        work = 10 * len(self.features.attributes) + n_tokens * n_tags * (n_tags + 20) // 2
        count = 1 << min(6, max(1, work // (60 * int(bundles.runs[-1])))).bit_length()
        in_group = max(1, math.ceil(n_tokens * n_tags / (count * _BATCH_CELLS)))
        size = max(_FEWEST_BATCH_TOKENS, math.ceil(n_tokens / (count * in_group)))
        batches = self._batches(size, features, bundles.runs)
        return bundles, [batches[part] for part in blocks(len(batches), math.ceil(len(batches) / count))]

    def loss(self, weights: Floats) -> tuple[float, Floats]:
        """Return the loss, without penalties, and its gradient."""
        chain = self.potentials(weights)
        bundles, groups = self._bundled
        extended = bundles.extended(weights)

        def add_up(batches: list[Minibatch]) -> tuple[float, Floats]:
            gradient = bundles.empty()
            gradient.fill(0.0)
            return sum(batch.add_gradient(self, extended, chain, gradient) for batch in batches), gradient

        loss = 0.0
        total = None
        # In waves, so that there are only as many gradients at a time as threads. They are added in a fixed order.
        for first in range(0, len(groups), thread_count()):
            for part, gradient in map_ordered(add_up, groups[first : first + thread_count()]):
                loss = loss + part
                total = gradient if total is None else np.add(total, gradient, out=total)
        assert total is not None
        return loss, bundles.folded(total)


def total_loss(objectives: Parts[Objective], weights: Floats) -> tuple[float, Floats]:
    """Return `Objective.loss` over all the parts of a corpus."""
    loss, gradient = objectives.reduce(lambda objective: objective.loss(weights), _added)
    # An array from another process may be read-only.
    return loss, np.require(gradient, requirements="W")


def _added(results: Sequence[tuple[float, Floats]]) -> tuple[float, Floats]:
    losses, gradients = zip(*results, strict=True)
    return sum(losses), sum(gradients[1:], gradients[0])


class Minibatch:
    """Some consecutive sentences of an objective."""

    def __init__(self, objective: Objective, block: SequenceBlock, features: TokenFeatures, runs: Indices) -> None:
        self.block = block
        self._features = features
        self._runs = runs
        self.labels = objective.labels[block.steps]
        n_tags = objective.layout.n_tags
        if len(self.labels) * n_tags > _MOST_CELLS:
            raise LimitError(
                f"a sentence of {np.diff(block.offsets).max():,} tokens is too long to train on with {n_tags:,} tags; "
                "split the text into sentences"
            )
        self.is_partial = bool((self.labels < 0).any())
        self.cells = np.arange(len(self.labels)) * padded(0, n_tags).shape[1] + self.labels
        self.transitions, self.counts = np.unique(
            observed_transitions(self.labels, block.offsets, n_tags), return_counts=True
        )
        self._cached_indices: WeightIndices | None = None

    def _indices(self, objective: Objective) -> WeightIndices:
        if self._cached_indices:
            return self._cached_indices
        layout = objective.layout
        edges, attributes, values = self._features.of(self.block.steps)
        indices = precompute_indices(edges, attributes, values, self._runs, layout.tags, layout.n_tags)
        if len(indices[3]) <= _MOST_SINGLES * (edges[-1] - edges[0]):
            self._cached_indices = indices
            # Bundled features are a copy, which is freed when the last batch lets go of it.
            del self._features
        return indices

    def add_gradient(self, objective: Objective, weights: Floats, chain: Potentials, gradient: Floats) -> float:
        """Add the expected features less those expected given the tags, and return log Z - log Z(tags)."""
        layout = objective.layout
        block = self.block
        indices = self._indices(objective)
        n_tags = layout.n_tags
        scores = padded(len(self.labels), n_tags)
        gather_scores(*indices, weights, scores)
        if self.is_partial:
            given = padded_forward_backward(chain, forcing(scores[:, :n_tags], self.labels), block.offsets)
            log_given = given.log_partition.sum()
        else:
            log_given = scores.take(self.cells).sum() + layout.chain(weights).take(self.transitions) @ self.counts
        expected = padded_forward_backward(chain, ScaledScores.in_place(scores, n_tags), block.offsets)
        errors = expected.marginals
        transitions = np.vstack([expected.transitions, expected.starts, expected.ends])
        if self.is_partial:
            errors -= given.marginals
            transitions -= np.vstack([given.transitions, given.starts, given.ends])
        else:
            errors.reshape(-1)[self.cells] -= 1
            transitions.reshape(-1)[self.transitions] -= self.counts
        scatter_errors(*indices, errors, gradient)
        layout.chain(gradient)[:] += transitions
        return float(expected.log_partition.sum() - log_given)
