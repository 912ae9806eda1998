"""The training sequences, a sample of them, and the starting points that Baum-Welch takes from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import cycle, islice

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from oddsmith._base.arrays import Codes, Flags, Floats, Indices
from oddsmith._base.errors import DataError
from oddsmith._base.records import saved
from oddsmith._data.frames import Frame
from oddsmith._data.labels import Label
from oddsmith._data.predictors import Past
from oddsmith._data.sequences.container import Sequences, all_classes, offsets_of, one_column
from oddsmith._models.hmm.emissions import EncodedSteps
from oddsmith._models.hmm.inputs import known_states
from oddsmith._models.hmm.transitions import HMMTransitions, TransitionConstraints
from oddsmith._models.latent.covariates import Covariates
from oddsmith._models.latent.emissions import Emissions, merged
from oddsmith._models.latent.initialisation import initial_emissions
from oddsmith._models.product import Product
from oddsmith._parts.base import Parts, Whole
from oddsmith._statistics.base import Statistics
from oddsmith._statistics.membership import Membership

SAMPLE_STEPS = 250_000
SEGMENT_STEPS = 1000
"""A longer sequence is sampled in segments of this many steps."""
_STRIDES = np.uint64(0x9E3779B97F4A7C15), np.uint64(0x6A09E667F3BCC909)
"""Multipliers from the golden ratio and the root of 2, whose multiples are evenly spread and not periodic."""
_CLUSTERED_STEPS = 20_000
_SHORTEST_WINDOW = 5
_LONGEST_WINDOW = 1000


@dataclass(frozen=True, eq=False)
class _Segments:
    sequences: Sequences
    """Each segment is a sequence here, with the sort key of the one that it was cut from."""
    ranks: Indices
    """Each segment's position in its sequence."""

    @classmethod
    def of(cls, sequences: Sequences, longest: int) -> "_Segments":
        assert sequences.sort_keys is not None
        counts = -(-sequences.lengths // longest)
        owners = np.repeat(np.arange(len(counts)), counts)
        ranks = np.arange(len(owners)) - offsets_of(counts)[owners]
        return cls(_with_starts(sequences, owners, sequences.offsets[owners] + ranks * longest), ranks)

    def _are_labelled(self) -> Flags:
        if (labels := self.sequences.labels) is None:
            return np.zeros(len(self.ranks), np.bool_)
        return np.logical_or.reduceat(labels.codes >= 0, self.sequences.offsets[:-1])

    def thinned(self, n_steps: int) -> "_Segments":
        """Keep, in the data's order, those with the lowest hashes that fill `n_steps`, and as many with labels."""
        sort_keys = self.sequences.sort_keys
        assert sort_keys is not None
        hashes: NDArray[np.uint64] = sort_keys.astype(np.uint64) * _STRIDES[0]
        order = np.argsort(hashes + self.ranks.astype(np.uint64) * _STRIDES[1])
        lengths = self.sequences.lengths[order]
        labelled = self._are_labelled()[order]
        before = np.where(labelled, (lengths * labelled).cumsum(), (lengths * ~labelled).cumsum()) - lengths
        kept = order[before < n_steps]
        kept = kept[np.lexsort((self.ranks[kept], sort_keys[kept]))]
        return _Segments(self.sequences.take(kept), self.ranks[kept])

    def rejoined(self) -> Sequences:
        """Return the whole sequences, given that every segment was kept."""
        firsts = np.flatnonzero(self.ranks == 0)
        return _with_starts(self.sequences, firsts, self.sequences.offsets[firsts])


def _with_starts(sequences: Sequences, sources: Indices, starts: Indices) -> Sequences:
    """Divide the same steps at other places. Each new sequence takes the name, weight and key of its source."""
    assert sequences.sort_keys is not None
    return replace(
        sequences,
        offsets=np.append(starts, sequences.offsets[-1]),
        ids=sequences.names.take(sources),
        sample_weight=sequences.weights[sources],
        sort_keys=sequences.sort_keys[sources],
    )


@dataclass(frozen=True, eq=False)
class _PartSample:
    n_steps: int
    classes: tuple[Label, ...]
    sample: _Segments


def _classes(sequences: Sequences) -> tuple[Label, ...]:
    return () if sequences.labels is None else sequences.labels.target.classes


def _sample_part(size: int, longest: int, part: tuple[int, Sequences]) -> _PartSample:
    start, sequences = part
    if sequences.sort_keys is None:
        sequences = replace(sequences, sort_keys=start + np.arange(len(sequences)))
    return _PartSample(sequences.steps.n_rows, _classes(sequences), _Segments.of(sequences, longest).thinned(size))


def _merge_samples(size: int, parts: Sequence[_PartSample]) -> _PartSample:
    sequences = Sequences.joined([part.sample.sequences for part in parts])
    sample = _Segments(sequences, np.concatenate([part.sample.ranks for part in parts])).thinned(size)
    return _PartSample(sum(part.n_steps for part in parts), all_classes(part.classes for part in parts), sample)


class HMMFirstPass:
    """The size, known states and a sample of the training data. The sample is the same for any partitioning."""

    def __init__(self, parts: Parts[Sequences], *, may_cut: bool) -> None:
        """`may_cut` says whether a sequence could begin in any state, and so at any of its steps."""
        if isinstance(parts, Whole) and not (parts.value.weights * parts.value.lengths).any():
            raise DataError("there are no steps to learn from: every sequence is empty or has a weight of zero")
        self.parts = parts.map(Sequences.non_empty).persisted_on_cluster()
        self._longest = SEGMENT_STEPS if may_cut else 2**62
        if not self.in_memory and self.sample is None:
            # Data this small is cheaper to hold in memory than to read in every iteration.
            self.parts = Whole(self._first_pass.sample.rejoined())

    @property
    def in_memory(self) -> bool:
        return isinstance(self.parts, Whole)

    @cached_property
    def _first_pass(self) -> _PartSample:
        numbered = self.parts.numbered(len)
        return numbered.reduce(
            partial(_sample_part, SAMPLE_STEPS, self._longest), partial(_merge_samples, SAMPLE_STEPS), "Sampling"
        )

    @property
    def n_steps(self) -> int:
        return self.parts.first.steps.n_rows if self.in_memory else self._first_pass.n_steps

    @property
    def classes(self) -> tuple[Label, ...]:
        """The states that are known of any step."""
        return _classes(self.parts.first) if self.in_memory else self._first_pass.classes

    @property
    def sample(self) -> Sequences | None:
        """None if it would be all of the data."""
        if self.in_memory and self.n_steps <= SAMPLE_STEPS:
            return None
        sequences = self._first_pass.sample.sequences
        return sequences if sequences.steps.n_rows < self.n_steps else None

    def weighted_steps(self) -> tuple[Frame, Floats]:
        """Return the steps of the sample, or else all of them, with their weights."""
        sequences = self.sample or self.all_or_sample
        return sequences.steps, np.repeat(sequences.weights, sequences.lengths)

    @property
    def all_or_sample(self) -> Sequences:
        """All the sequences if they are in memory, and else the sample."""
        return self.parts.first if self.in_memory else self._first_pass.sample.sequences

    @property
    def frames(self) -> Parts[Frame]:
        return self.parts.map(lambda sequences: sequences.steps)

    @property
    def departures(self) -> Parts[tuple[Frame, Floats]]:
        """The steps, each weighted by how often a transition leaves from it."""
        return self.parts.map(_departures)


def _departures(sequences: Sequences) -> tuple[Frame, Floats]:
    weights = np.repeat(sequences.weights, sequences.lengths)
    weights[sequences.offsets[1:] - 1] = 0.0
    return sequences.steps, weights


@saved("hmm_parameters")
@dataclass(frozen=True, eq=False)
class HMMParameters:
    transitions: HMMTransitions
    emissions: Emissions
    sizes: Floats | None = None
    """(K,) the expected steps in each state, by the E-step that gave these parameters."""


@dataclass(frozen=True, eq=False)
class EncodedSequences:
    """One part of the training sequences, with its steps in the form that the families read."""

    steps: EncodedSteps
    sequences: Sequences
    design: Floats | None
    """The terms of the transitions' covariates."""

    @classmethod
    def read(
        cls, product: Product, covariates: Covariates | None, with_cells: bool, sequences: Sequences
    ) -> "EncodedSequences":
        frame = product.schema.align(sequences.steps, "HMM")
        steps = EncodedSteps.read(product, frame, Past(sequences.offsets))
        design = None if covariates is None else covariates.design(frame, product.schema)
        sequences = replace(sequences, sample_weight=sequences.weights)
        if not with_cells:
            # Messages need only the places that the cells came from.
            places = replace(sequences.steps.cells(0), values=pa.nulls(sequences.steps.n_rows))
            sequences = replace(sequences, steps=one_column(places), rows=None)
        return cls(steps, sequences, design)

    def row_weights(self) -> Floats:
        weights = self.sequences.weights
        return self.steps.totals(None if (weights == 1).all() else np.repeat(weights, self.sequences.lengths))


@dataclass(frozen=True, eq=False)
class HMMTrainingSet:
    """What all the fits to one set of sequences share."""

    pooled: Emissions
    parts: Parts[EncodedSequences]
    n_sequences: int
    n_steps: int
    n_known: int
    weight: float
    """Of all the steps."""
    log_base: float
    """The part of the log likelihood that has no parameter in it."""
    covariates: Covariates | None

    @classmethod
    def of(
        cls, product: Product, batches: Parts[Sequences], covariates: Covariates | None, *, with_cells: bool = False
    ) -> "HMMTrainingSet":
        """Read the sequences once. `with_cells` keeps the raw cells too, for another model to read."""
        parts = batches.map(partial(EncodedSequences.read, product, covariates, with_cells)).persisted()
        pooled = Emissions.pooled_over(product, parts.map(lambda part: (part.steps.batches, part.row_weights())))
        # With several parts each keeps its own vocabulary, so that none holds or sends a copy of the whole one.
        if isinstance(parts, Whole):
            steps = parts.value.steps
            parts = Whole(replace(parts.value, steps=replace(steps, batches=pooled.align(steps.batches))))
        *counts, weight, log_base = parts.reduce(partial(_totals, product), partial(np.sum, axis=0)).tolist()
        n_sequences, n_steps, n_known = map(int, counts)
        return cls(pooled, parts, n_sequences, n_steps, n_known, weight, log_base, covariates)

    def under(self, product: Product) -> "HMMTrainingSet":
        """Return the same sequences under another form of covariance."""
        if product is self.pooled.product:
            return self
        weighted = self.parts.map(lambda part: (part.steps.batches, part.row_weights()))
        return replace(self, pooled=Emissions.pooled_over(product, weighted))


def _totals(product: Product, part: EncodedSequences) -> Floats:
    sequences = part.sequences
    lengths = sequences.lengths
    n_known = 0 if sequences.labels is None else np.count_nonzero(sequences.labels.codes >= 0)
    log_base = product.log_base(part.steps.batches, part.row_weights())
    return np.array([len(lengths), lengths.sum(), n_known, sequences.weights @ lengths, log_base])


def initial_parameters(
    training: HMMTrainingSet,
    constraints: TransitionConstraints,
    states: Sequence[Label],
    count: int,
    rng: np.random.Generator,
) -> Iterator[HMMParameters]:
    """Yield up to `count` starts from sequences in memory. In none is any step or allowed transition impossible.

    States may differ in their values or only in how long they last, so several strategies take turns.
    """
    part = training.parts.first
    size = len(states)
    initialiser = _Initialiser(training, constraints, rng)
    if part.steps.are_symbols and part.steps.rows is not None:
        strategies = [initialiser.random_responsibilities(), initialiser.random_windows()]
    else:
        strategies = [initialiser.clustered(count), initialiser.random_windows()]
    if constraints.only_advances:
        strategies = [initialiser.segmented(), strategies[0], initialiser.segmented(at_random=True)]
    starts = (next(strategy) for strategy in cycle(strategies))
    known = known_states(part.sequences.labels, states)
    if known is None:
        yield from islice(starts, count if size > 1 else 1)
        return
    steps = np.flatnonzero(known >= 0)
    labelled = initialiser.statistics_of(steps, known[steps])
    unlabelled = np.bincount(known[steps], minlength=size) == 0
    if not unlabelled.any():
        count = 1 if len(steps) == len(known) else min(count, 3)
    for start in islice(starts, count):
        others = start.emissions.regrouped(np.where(unlabelled, np.arange(size), -1)).statistics
        yield HMMParameters(start.transitions, initialiser.smoothed(merged([labelled, others]), 1.0))


def start_from_sample(
    found: HMMParameters, sample: HMMTrainingSet, training: HMMTrainingSet, constraints: TransitionConstraints
) -> HMMParameters:
    """Return a start for all the sequences from a fit to their sample, smoothed to allow for what the sample lacked."""
    fitted = found.transitions
    size = len(constraints.starts)
    # The sample's sequences are segments, which show little of how a whole one begins.
    transitions = constraints.estimate(fitted.start + 1 / size, (fitted.matrix * sample.n_steps + 1) / size)
    transitions = replace(transitions, logits=fitted.logits)
    factor = training.weight / sample.weight
    return HMMParameters(transitions, training.pooled.widened(found.emissions, factor, training.n_steps))


class _Initialiser:
    def __init__(self, training: HMMTrainingSet, constraints: TransitionConstraints, rng: np.random.Generator) -> None:
        self.training = training
        self.constraints = constraints
        self.rng = rng
        self.steps = training.parts.first.steps
        self.offsets = training.parts.first.sequences.offsets
        self.size = len(constraints.starts)

    def statistics_of(self, steps: Indices, states: Codes) -> Sequence[Statistics]:
        membership = Membership.hard(states, np.ones(len(steps)), self.size)
        return self.training.pooled.summarize(self.steps.take(steps), membership)

    def smoothed(self, statistics: Sequence[Statistics], rows: float) -> Emissions:
        """Add `rows` average steps to each state, so that no observation is impossible."""
        pooled = self.training.pooled
        every = np.zeros(self.size, np.int64)
        average = [counted.scale(rows / self.training.weight).regroup(every) for counted in pooled.statistics]
        return pooled.refitted(merged([average, statistics]))

    def transitions(self, stay: float, uneven: bool = False) -> HMMTransitions:
        """`stay` is the part of each row that is reserved for staying in the state."""
        allowed = self.constraints.allowed
        matrix = allowed * (self.rng.exponential(size=allowed.shape) + 0.05 if uneven else 1.0)
        matrix = (1 - stay) * matrix / matrix.sum(axis=1, keepdims=True) + stay * np.eye(self.size)
        return self.constraints.estimate(np.ones(self.size), matrix * self.training.weight)

    def _sample(self) -> Indices:
        n_steps = self.training.n_steps
        size = max(_CLUSTERED_STEPS, 30 * self.size)
        return np.arange(n_steps) if n_steps <= size else np.sort(self.rng.choice(n_steps, size, replace=False))

    def clustered(self, count: int) -> Iterator[HMMParameters]:
        """Cluster the steps as if they had no order."""
        steps = self._sample()
        weights = np.full(len(steps), self.training.weight / len(steps))
        clusterings = initial_emissions(
            self.training.pooled, self.steps.take(steps), weights, self.size, count, self.rng
        )
        for (_, emissions), stay in zip(clusterings, cycle([0.5, 0.8, 0.0]), strict=False):
            yield HMMParameters(self.transitions(stay), emissions)

    def random_windows(self) -> Iterator[HMMParameters]:
        """Fit each state to one random window of the data, with sticky transitions."""
        n_steps = self.training.n_steps
        states = np.arange(self.size, dtype=np.int32)
        longest = min(max(n_steps / (2 * self.size), _SHORTEST_WINDOW), _LONGEST_WINDOW)
        while True:
            length = min(round(_SHORTEST_WINDOW * (longest / _SHORTEST_WINDOW) ** self.rng.random()), n_steps)
            firsts = self.rng.choice(n_steps - length + 1, self.size, replace=n_steps - length < self.size)
            statistics = self.statistics_of((firsts[:, None] + np.arange(length)).ravel(), states.repeat(length))
            yield HMMParameters(self.transitions(0.9), self.smoothed(statistics, length / 4))

    def random_responsibilities(self) -> Iterator[HMMParameters]:
        """Divide each symbol among the states at random, since symbols have no distance to cluster by."""
        steps = self.steps
        pooled = self.training.pooled
        times = steps.totals() * (self.training.weight / self.training.n_steps)
        for stay in cycle([0.0, 0.5]):
            draws = self.rng.exponential(size=(steps.n_rows, self.size)) + 0.01
            membership = Membership.soft(draws * (times / draws.sum(axis=1))[:, None])
            yield HMMParameters(
                self.transitions(stay, uneven=True), pooled.refitted(pooled.summarize(steps.batches, membership))
            )

    def segmented(self, at_random: bool = False) -> Iterator[HMMParameters]:
        """Cut every sequence into K consecutive segments: equal ones first, and then random ones."""
        steps = self._sample()
        offsets = self.offsets
        owners = np.searchsorted(offsets, steps, "right") - 1
        progress = (steps - offsets[owners] + 0.5) / np.diff(offsets)[owners]
        stay = max(0.0, 1 - 2 * self.size * self.training.n_sequences / self.training.n_steps)
        while True:
            cuts = np.sort(self.rng.random(self.size - 1)) if at_random else np.arange(1, self.size) / self.size
            statistics = self.statistics_of(steps, np.searchsorted(cuts, progress).astype(np.int32))
            at_random = True
            yield HMMParameters(self.transitions(stay), self.smoothed(statistics, 1.0))
