"""Common subexpressions of a CRF's scores: attributes that always come together are summed once, not at each token.

A word settles its prefixes and its shape, and a trigram of tags settles its bigrams. Such a set is a bundle. The sum of
its weights is a row of a table that follows the weights, and a token reads that row as if it were one full run.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from oddsmith._algorithms.lattice import padded
from oddsmith._base.arrays import Codes, Flags, Floats, Indices
from oddsmith._kernels.crf_scores import WeightIndices, gather_scores, precompute_indices, scatter_errors
from oddsmith._kernels.crf_training import count_attributes
from oddsmith._models.crf.features import ALL_ONES, TokenFeatures
from oddsmith._models.crf.parameters import ParameterLayout

_FEWEST_TOKENS = 10
"""A row of the table costs about as much as it saves on this many tokens."""
_LEAST_SAVING = 0.5
"""The entries that a group of templates must spare the average token."""
_SAMPLE = 1024


@dataclass(frozen=True, eq=False)
class Bundles:
    runs: Indices
    """Those of the attributes; then one that no token has, which holds the chain; then a padded row for each bundle."""
    members: WeightIndices
    """What makes up each row of the table."""
    layout: ParameterLayout

    @classmethod
    def of(cls, features: TokenFeatures, layout: ParameterLayout) -> tuple["Bundles", TokenFeatures]:
        """Return the bundles, and the tokens with bundles in place of their members.

        They are sought only where each token has one entry for each template, without a value.
        """
        n_attributes = len(layout.runs) - 1
        lengths = np.diff(features.borders)
        members = [np.empty(0, np.int32)]
        sizes = [0]
        if not len(features.values) and lengths.min() == lengths.max() > 1:
            table = features.attributes.reshape(len(lengths), -1)
            bundled = table.copy()
            # With many tags a row is long, so it needs more tokens. That keeps the table in proportion to the corpus.
            examples = _examples(table, n_attributes, max(_FEWEST_TOKENS, layout.n_tags // 2))
            for head, group in _groups(table, examples):
                own = table[:, group]
                example = examples[table[:, head]]
                tokens = np.flatnonzero((example >= 0) & (own == own[example]).all(axis=1))
                distinct, numbers = np.unique(example[tokens], return_inverse=True)
                bundled[np.ix_(tokens, group)] = -1
                bundled[tokens, head] = n_attributes + len(sizes) + numbers
                members.append(own[distinct].reshape(-1))
                sizes += [len(group)] * len(distinct)
            features = replace(features, attributes=bundled.reshape(-1))
        width = padded(0, layout.n_tags).shape[1]
        first = -(-layout.size // width) * width
        indices = precompute_indices(
            np.cumsum(sizes), np.concatenate(members), ALL_ONES, layout.runs, layout.tags, layout.n_tags
        )
        return cls(np.append(layout.runs, first + width * np.arange(len(sizes))), indices, layout), features

    def empty(self) -> Floats:
        """Return room for the weights and the table, whose rows are aligned with the cache's lines."""
        n_tags = self.layout.n_tags
        return padded(self.runs[-1] // padded(0, n_tags).shape[1], n_tags).reshape(-1)

    def _table(self, extended: Floats) -> Floats:
        return extended[self.runs[len(self.layout.runs)] :].reshape(-1, padded(0, self.layout.n_tags).shape[1])

    def extended(self, weights: Floats) -> Floats:
        """Return the weights, followed by the table."""
        extended = self.empty()
        extended[: len(weights)] = weights
        gather_scores(*self.members, weights, self._table(extended))
        return extended

    def folded(self, gradient: Floats) -> Floats:
        """Add the gradient of the table to that of its members, in place, and return the gradient of the weights."""
        scatter_errors(*self.members, self._table(gradient), gradient)
        return gradient[: self.layout.size]


def _examples(table: Codes, n_attributes: int, fewest: int) -> Codes:
    """Return a token that has each attribute, or -1 if fewer than `fewest` do. The attribute -1 comes last."""
    counts = np.zeros(n_attributes + 1, np.int64)
    count_attributes(table.reshape(-1), ALL_ONES, counts, np.zeros(n_attributes))
    examples = np.empty(n_attributes + 1, np.int32)
    examples[table] = np.arange(len(table), dtype=np.int32)[:, None]
    examples[counts < fewest] = -1
    return examples


def _groups(table: Codes, examples: Codes) -> Iterator[tuple[int, Indices]]:
    """Yield disjoint groups of templates, each with the one that seems to settle it, greedily by the entries saved."""
    sample = table[:: 1 + len(table) // _SAMPLE]
    is_common = examples[sample] >= 0
    settles: Flags = np.array(
        [
            (sample == table[examples[own]])[common].all(axis=0)
            for own, common in zip(sample.T, is_common.T, strict=True)
        ]
    )
    while True:
        savings = settles.diagonal() * is_common.mean(axis=0) * (settles.sum(axis=1) - 1)
        head = int(savings.argmax())
        if savings[head] < _LEAST_SAVING:
            return
        group = np.flatnonzero(settles[head])
        settles[:, group] = False
        yield head, group
