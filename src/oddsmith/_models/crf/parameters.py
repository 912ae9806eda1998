"""A CRF's weights: their layout in one vector, the transitions that a span scheme allows, and the fitted state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa

from oddsmith._algorithms.lattice import Potentials
from oddsmith._base.arrays import Codes, Flags, Floats, Indices
from oddsmith._base.errors import OptionError, listing, quote
from oddsmith._base.options import choice, number
from oddsmith._base.records import require, saved
from oddsmith._data.sequences.sentences import CorpusLayout, Tag, as_tags, require_tags, untagged_vocabulary
from oddsmith._data.sequences.spans import Scheme, allowed_transitions, split_tags
from oddsmith._kernels.crf_scores import score_tokens
from oddsmith._kernels.simd import SIMD_WIDTH
from oddsmith._models.crf.features import NamedFeatures, TokenFeatures
from oddsmith._models.crf.templates import TemplateFeatures

StopReason: TypeAlias = Literal["converged", "max_iter", "early", "stalled"]

_LARGEST_WEIGHT = 1e200


@saved("crf-placement")
@dataclass(frozen=True, eq=False)
class ParameterLayout:
    """The vector has a run of weights for each attribute, and then the chain: K x K transitions, K starts, K ends."""

    n_tags: int
    runs: Indices
    """Attribute a has the weights `runs[a]:runs[a + 1]`."""
    tags: Codes
    """The tag of each weight in a run, rising within it."""

    @property
    def n_pairs(self) -> int:
        return len(self.tags)

    @property
    def size(self) -> int:
        return self.n_pairs + self.n_tags * (self.n_tags + 2)

    @property
    def owners(self) -> Indices:
        """The attribute of each weight in a run."""
        return np.repeat(np.arange(len(self.runs) - 1), np.diff(self.runs))

    def chain(self, vector: Floats) -> Floats:
        """Return a (K + 2, K) view: the transitions from each tag, then the starts, then the ends."""
        return vector[self.n_pairs : self.size].reshape(-1, self.n_tags)

    def scores(self, weights: Floats, features: TokenFeatures, tokens: slice) -> Floats:
        """Return the (tokens, K) sums of weight times value."""
        out = np.empty((tokens.stop - tokens.start) * self.n_tags + SIMD_WIDTH)
        score_tokens(*features.of(tokens), self.runs, self.tags, weights, self.n_tags, out)
        return out[:-SIMD_WIDTH].reshape(-1, self.n_tags)

    def pruned(self, weights: Floats) -> tuple["ParameterLayout", Floats, Indices]:
        """Drop zeros, but for those in well-filled full runs. Return the attributes that are left as well."""
        owners = self.owners
        kept = weights[: self.n_pairs] != 0
        lengths = np.bincount(owners[kept], minlength=len(self.runs) - 1)
        full = (np.diff(self.runs) == self.n_tags) & (SIMD_WIDTH * lengths >= self.n_tags)
        kept |= full[owners]
        lengths[full] = self.n_tags
        attributes = np.flatnonzero(lengths)
        layout = ParameterLayout(self.n_tags, np.append(0, np.cumsum(lengths[attributes])), self.tags[kept])
        return layout, np.append(weights[: self.n_pairs][kept], self.chain(weights)), attributes

    def _check(self) -> None:
        runs = self.runs
        tags = self.tags
        require(runs.ndim == tags.ndim == 1 and len(runs) and self.n_tags > 0, "the weights have no layout")
        require(runs[0] == 0 and runs[-1] == len(tags) and (runs[1:] >= runs[:-1]).all(), "the runs of weights overlap")
        require(((tags >= 0) & (tags < self.n_tags)).all(), "a weight has no tag")
        require((np.diff(self.owners * self.n_tags + tags) > 0).all(), "an attribute's tags are out of order")


def allowed_chain(names: Sequence[Tag], scheme: Scheme | None) -> Flags:
    """Return which of the (K + 2, K) transitions, starts and ends may be taken."""
    parts = split_tags(names) if scheme else None
    if parts is None or scheme is None:
        return np.ones((len(names) + 2, len(names)), np.bool_)
    may_start, may_follow, may_end = allowed_transitions(parts, scheme)
    return np.vstack([may_follow, may_start, may_end])


def observed_transitions(labels: Codes, offsets: Indices, n_tags: int) -> Indices:
    """Return the flat positions in the chain of the transitions, starts and ends whose tags are given."""
    filled = offsets[1:] > offsets[:-1]
    before = np.roll(labels, 1).astype(np.int64)
    before[offsets[:-1][filled]] = n_tags
    lasts = labels[offsets[1:][filled] - 1]
    return np.append(
        (before * n_tags + labels)[(before >= 0) & (labels >= 0)], lasts[lasts >= 0] + n_tags * (n_tags + 1)
    )


def potentials(chain: Floats, allowed: Flags) -> Potentials:
    logs = np.where(allowed, chain, -np.inf)
    return Potentials(logs[-2], logs[:-2], logs[-1])


def forcing(scores: Floats, tags: Codes) -> Floats:
    """Return the scores with every other tag forbidden where a token's tag is not -1."""
    return np.where((tags[:, None] < 0) | (tags[:, None] == np.arange(scores.shape[1])), scores, -np.inf)


@saved("crf")
@dataclass(frozen=True, eq=False)
class CRFState:
    tags: tuple[Tag, ...]
    scheme: Scheme | None
    templated: TemplateFeatures | None
    named: NamedFeatures | None
    """Exactly one of these two makes the attributes."""
    parameter_layout: ParameterLayout
    weights: Floats
    history: Floats
    dev_scores: Floats
    stop: StopReason
    n_sentences: int
    n_tokens: int
    layout: CorpusLayout | None = None
    """Where the training file kept its words and tags, if the command line read one."""

    @property
    def source(self) -> TemplateFeatures | NamedFeatures:
        source = self.named if self.templated is None else self.templated
        assert source is not None
        return source

    @cached_property
    def allowed(self) -> Flags:
        return allowed_chain(self.tags, self.scheme)

    @property
    def chain(self) -> Floats:
        """The (K + 2, K) weights of transitions, starts and ends, with -inf where the scheme forbids."""
        return np.where(self.allowed, self.parameter_layout.chain(self.weights), -np.inf)

    def _check(self) -> None:
        require_tags(self.tags)
        require((self.templated is None) != (self.named is None), "the attributes are missing or given twice")
        layout = self.parameter_layout
        parts = split_tags(self.tags)
        require(self.scheme is None or (parts and parts.scheme == self.scheme), "the tags do not fit the scheme")
        sizes = layout.n_tags, len(layout.runs) - 1, self.weights.shape
        require(sizes == (len(self.tags), len(self.source), (layout.size,)), "the weights do not fit the attributes")
        require((np.abs(self.weights) <= _LARGEST_WEIGHT).all(), "a weight is not finite")
        require(self.history.ndim == self.dev_scores.ndim == 1, "the history of the training is not a list")


def _checked(name: str, table: Any, paired: bool) -> dict[Any, float]:
    table = {} if table is None else table
    if not isinstance(table, Mapping) or (paired and any(type(key) is not tuple or len(key) != 2 for key in table)):
        raise OptionError(f"{name} must be a dict from {'pairs' if paired else 'tags'} to weights, not {quote(table)}")
    return {key: number(f"{name}[{key!r}]", weight, -1e100, 1e100) for key, weight in table.items()}


def from_weights(state_features: Any, transition_features: Any, start: Any, end: Any, scheme: Any) -> CRFState:
    """Return the state with these weights, and 0 for all others."""
    pairs = _checked("state_features", state_features, True)
    transitions = _checked("transition_features", transition_features, True)
    starts = _checked("start", start, False)
    ends = _checked("end", end, False)
    tags = as_tags(
        [[*(tag for _, tag in pairs), *(tag for transition in transitions for tag in transition), *starts, *ends]]
    )
    if not tags.names or tags.codes.min() < 0 or not all(isinstance(name, str) for name, _ in pairs):
        raise OptionError("the weights must name some tags, and state_features is keyed by (feature name, tag)")
    parts = split_tags(tags.names)
    scheme = choice("scheme", scheme, ["bio", "bioes", None])
    if scheme and not (parts and parts.scheme == scheme):
        raise OptionError(f"the tags {listing(tags.names)} are not those of scheme={scheme!r}")
    size = len(tags.names)
    numbers = {tag: k for k, tag in enumerate(tags.names)}
    chain = np.zeros((size + 2, size))
    for (before, after), weight in transitions.items():
        chain[numbers[before], numbers[after]] = weight
    for row, table in zip(chain[size:], (starts, ends), strict=True):
        row[[numbers[tag] for tag in table]] = list(table.values())
    keys = sorted(pairs)
    encoded = pa.array([name for name, _ in keys], pa.large_string()).dictionary_encode()
    runs = np.searchsorted(np.array(encoded.indices), np.arange(len(encoded.dictionary) + 1))
    layout = ParameterLayout(size, runs, np.array([numbers[tag] for _, tag in keys], np.int32))
    named = NamedFeatures(untagged_vocabulary(encoded.dictionary), ())
    weights = np.append([pairs[key] for key in keys], chain)
    return CRFState(tags.names, scheme, None, named, layout, weights, np.empty(0), np.empty(0), "converged", 0, 0)
