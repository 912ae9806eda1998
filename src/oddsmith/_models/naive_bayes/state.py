"""A fitted naive Bayes model: its additive scores, and the posterior of its parameters and scores."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from oddsmith._base.arrays import Floats
from oddsmith._base.records import require, saved
from oddsmith._data.batches import Levels
from oddsmith._data.blocks import Columns
from oddsmith._data.labels import Label, Target
from oddsmith._data.schema import Schema
from oddsmith._features.one_hot import note_unseen
from oddsmith._models.cells import format_cell
from oddsmith._models.classification.additive import Additive, ScoredBlock, block_reader
from oddsmith._models.classification.checks.drift import ColumnSummary, summarise_statistics
from oddsmith._models.classification.curves import TableConstraints
from oddsmith._models.classification.evidence import LocatedEvidence
from oddsmith._models.classification.monotone import Monotone
from oddsmith._models.classification.reference import ColumnQuantiles
from oddsmith._models.classification.weights import SamplingSums
from oddsmith._models.naive_bayes.counts import ClassCounts, class_sources
from oddsmith._models.naive_bayes.isotonic import IsotonicColumn, check_families, constrained, without_overflow
from oddsmith._models.naive_bayes.pairs import PairEvidence
from oddsmith._models.naive_bayes.terms import compile_block
from oddsmith._models.naive_bayes.tuned_layer import TunedLayer
from oddsmith._models.product import Block
from oddsmith._statistics.base import Statistics, pick_groups, require_counts
from oddsmith._statistics.terms import TermCounts
from oddsmith.families import Family, Text
from oddsmith.families._cumulants import of_log_gamma
from oddsmith.families._density import ExplainableDensity, ParameterPosterior, beta_quantile, log
from oddsmith.scoring._form import CellTerm
from oddsmith.scoring._terms import TableTerm

_JEFFREYS = 0.5
"""The pseudocount of Jeffreys' prior."""


@saved("naive_bayes")
@dataclass(frozen=True, eq=False)
class NaiveBayesState:
    """The counts and the tuned layer, from which everything else is derived on first use."""

    counts: ClassCounts
    tuned: TunedLayer | None
    class_prior: Floats | None
    """The user's; None takes the frequencies."""
    predictive: bool
    sampling: SamplingSums | None = None
    """The sums of the rows' weights, if those are sampling weights."""
    scheme: str = "stratified"
    """How rows were held out to tune the layer, as `RowStructure.scheme`."""
    quantiles: ColumnQuantiles | None = None
    monotone: Monotone | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def schema(self) -> Schema:
        return self.counts.product.schema

    @property
    def target(self) -> Target:
        return self.counts.target

    @property
    def class_weights(self) -> Floats:
        return self.counts.class_weights

    @property
    def prior(self) -> Floats:
        weights = self.class_weights if self.class_prior is None else self.class_prior
        return weights / weights.sum()

    def with_counts(self, counts: ClassCounts, changed_rows: float) -> "NaiveBayesState":
        """Return the state after rows of this weight were added or forgotten. A new class gets no prior of its own."""
        tuned = None if self.tuned is None else self.tuned.for_counts(self.target, counts, changed_rows)
        sources = class_sources(self.target, counts.target)
        prior = None if self.class_prior is None else pick_groups(self.class_prior, sources, 0)
        quantiles = None if changed_rows else self.quantiles
        return replace(self, counts=counts, tuned=tuned, class_prior=prior, quantiles=quantiles)

    def at_scale_of(self, sampling: SamplingSums) -> "NaiveBayesState":
        """Return the state with its rows counted as they are among all those whose weights have these sums."""
        assert self.sampling is not None
        counts = self.counts.scale(sampling.scale / self.sampling.scale)
        return replace(self, counts=replace(counts, decayed=self.counts.decayed), sampling=sampling)

    def column_summaries(self) -> Iterator[ColumnSummary]:
        for block, statistics in zip(self.counts.product.blocks, self.counts.statistics, strict=True):
            yield from summarise_statistics(block.columns, statistics)

    def _estimated(self, families: Iterable[Family]) -> list[ExplainableDensity]:
        return [
            f._estimate(counted, self.predictive) for f, counted in zip(families, self.counts.statistics, strict=True)
        ]

    @property
    def views(self) -> list[Family]:
        """The families as the textbook model reads them."""
        return [block.family._with_prior if self.predictive else block.family for block in self.counts.product.blocks]

    @cached_property
    def posteriors(self) -> list[ExplainableDensity]:
        """Each block's density under a proper prior, unless the user asked for none."""
        return self._estimated(view._generative._with_prior for view in self.views)

    @cached_property
    def densities(self) -> list[ExplainableDensity]:
        """Each block's textbook density."""
        return self._estimated(view._generative for view in self.views)

    @cached_property
    def pair_evidence(self) -> list[PairEvidence]:
        return [] if self.tuned is None else list(map(PairEvidence, self.counts.pair_counts, self.tuned.pair_weights))

    @cached_property
    def predictors(self) -> list[list[ExplainableDensity]]:
        """The densities that predict, for each block."""
        if self.tuned is None:
            return [[density] for density in self._estimated(self.views)]
        predictors: list[list[ExplainableDensity]] = [[] for _ in self.counts.statistics]
        for weighted in self.tuned.views:
            # A block's first view gives its evaluation grid, whatever its weight.
            if weighted.weights.any() or not predictors[weighted.block]:
                predictors[weighted.block].append(
                    weighted.density(self.counts.statistics[weighted.block], self.predictive)
                )
        return predictors

    @cached_property
    def generative(self) -> Additive:
        """Scores that are log P(class, row), less the row's log base."""
        return self._additive(0.0, [self._block(b, [density], None) for b, density in enumerate(self.densities)])

    @cached_property
    def additive(self) -> Additive:
        tuned = self.tuned
        offsets = [tuned.column_offsets(b) if tuned else None for b in range(len(self.predictors))]
        blocks = [self._block(b, own, offsets[b]) for b, own in enumerate(self.predictors)]
        pairs = [evidence.term(pair) for evidence, pair in zip(self.pair_evidence, self.counts.pairs, strict=True)]
        blocks += map(ScoredBlock.correction, pairs)
        blocks += [ScoredBlock.correction(blank.term()) for blank in (tuned.blanks if tuned else ())]
        free = self._additive(tuned.bias if tuned else 0.0, blocks)
        return free if self.monotone is None else self._constrained(self.monotone, free, offsets, pairs)

    def _isotonic(self, monotone: Monotone, number: int) -> dict[int, IsotonicColumn]:
        """Return the evidence of a block's monotone columns, by their places in it."""
        block = self.counts.product.blocks[number]
        statistics = self.counts.statistics[number]
        if not (columns := constrained(block, monotone)):
            return {}
        if self.tuned is None:
            views = [(self.predictors[number][0], np.ones(len(block.columns)))]
        else:
            own = (weighted for weighted in self.tuned.views if weighted.block == number)
            views = [(each.view._estimate(statistics, self.predictive), each.weights[:, 0]) for each in own]
        order = monotone.order(self.target)
        return {
            place: IsotonicColumn.total(
                [(IsotonicColumn.of(block, statistics, view, column, order), weights[place]) for view, weights in views]
            )
            for place, column in columns.items()
        }

    def _constrained(
        self, monotone: Monotone, free: Additive, offsets: Sequence[Floats | None], pairs: Sequence[TableTerm]
    ) -> Additive:
        """Take the monotone columns and their pairs out of the blocks, and add terms that obey the constraints.

        Every block keeps its place and its reader, since the intervals need the batches of the counts.
        """
        blocks = list(free.blocks)
        terms: list[CellTerm] = []
        curves = {}
        for number, own in enumerate(offsets):
            if columns := self._isotonic(monotone, number):
                blocks[number] = self._block_without(number, columns, own)
            for place, each in columns.items():
                curves[each.column.column] = each.curve
                terms.append((each if own is None else each.with_offsets(own[place])).term)
        table_constraints = TableConstraints(monotone, self.target, curves)
        for number, (pair, counted) in enumerate(zip(pairs, self.counts.pair_counts, strict=True), len(offsets)):
            if monotone.binds(pair.columns):
                blocks[number] = replace(blocks[number], compile=list)
                terms.append(table_constraints.made_monotone(pair, counted.counts.sum(axis=1)))
        blocks += map(ScoredBlock.correction, [*terms, *table_constraints.shifts()])
        return replace(free, blocks=blocks, spare=table_constraints.spare)

    def _block_without(self, number: int, columns: Mapping[int, IsotonicColumn], offsets: Floats | None) -> ScoredBlock:
        """Return a block that scores none of its monotone columns, but shows their evidence on its grid."""
        densities = self.predictors[number]
        is_free = np.ones((len(self.counts.product.blocks[number].columns), 1))
        is_free[list(columns)] = 0.0
        masked = [density.tempered(is_free) for density in densities]
        block = self._block(number, masked, None if offsets is None else offsets * is_free)

        def at_grid(probe: Any) -> Floats:
            scores = np.sum([density.at_grid(probe) for density in masked], axis=0)
            for place, each in columns.items():
                scores[:, place] = each.at_grid(probe, place)
            return scores

        return replace(
            block,
            compile=lambda: [without_overflow(term, list(columns)) for term in block.terms],
            grid=partial(densities[0].grid, self.counts.statistics[number]),
            at_grid=at_grid,
        )

    def _block(self, number: int, densities: Sequence[ExplainableDensity], offsets: Floats | None) -> ScoredBlock:
        block = self.counts.product.blocks[number]
        statistics = self.counts.statistics[number]
        return ScoredBlock(
            block.columns,
            block_reader(block.columns, partial(_read, block, statistics)),
            partial(compile_block, block, statistics, densities, offsets, self.predictive),
            partial(densities[0].grid, statistics),
            lambda probe: np.sum([density.at_grid(probe) for density in densities], axis=0),
            statistics.vocabulary if isinstance(statistics, TermCounts) else None,
        )

    def _additive(self, offsets: Floats | float, blocks: Sequence[ScoredBlock]) -> Additive:
        n_rows = float(self.class_weights.sum())
        return Additive(self.schema, log(self.prior) + offsets, blocks, self.prior, n_rows, self.counts.constant)

    def _check(self) -> None:
        require(self.class_weights.any(), "no rows were counted")
        if self.class_prior is not None:
            require_counts(self.class_prior, self.class_weights.shape, "the class priors")
            require(self.class_prior.any(), "the class priors are all zero")
        require(self.tuned is not None or not self.counts.pairs, "pairs were counted for no tuned layer")
        if self.tuned is not None:
            self.tuned.check(self.counts)
        if self.monotone is not None:
            self.monotone.check(self.schema, self.target)
            check_families(self.counts.product, self.monotone)


def _read(block: Block, statistics: Statistics, columns: Columns) -> Any:
    family = block.family
    if isinstance(family, Text) and isinstance(statistics, TermCounts) and family.buckets is None:
        return family._tokeniser.bags(columns.text(), statistics.vocabulary)
    batch = block.read(columns.frame, columns.schema)
    aligned = statistics.align(batch)
    if isinstance(batch, Levels):
        note_unseen(columns, batch, aligned)
    return aligned


@dataclass(frozen=True, slots=True)
class Parameter:
    """One parameter of one class, with an equal-tailed credible interval.

    Attributes:
        column: The column's name; None for the class's own probability.
        name: Such as "mean", "rate" or "P(red)".
        label: The class.
    """

    column: str | None
    name: str
    label: Label
    estimate: float
    low: float
    high: float


def parameters(
    state: NaiveBayesState, level: float, most: int, columns: Sequence[int] | None = None
) -> list[Parameter]:
    """Return the class prior's parameters, and those of some columns or of all."""
    found: list[tuple[str | None, ParameterPosterior]] = []
    if state.class_prior is None:
        others = state.counts.n_rows - state.class_weights
        found.append((None, ParameterPosterior(0, "prior", state.prior, beta_quantile(state.class_weights, others))))
    wanted = None if columns is None else set(columns)
    for block, density in zip(state.counts.product.blocks, state.posteriors, strict=True):
        for posterior in density.parameters(partial(format_cell, state.schema, block.columns), most):
            if wanted is None or block.columns[posterior.column] in wanted:
                found.append((state.schema.names[block.columns[posterior.column]], posterior))
    return [
        Parameter(column, p.name, label, *figures)
        for column, p in found
        for label, figures in zip(
            state.target.classes,
            np.column_stack([p.estimate, p.quantile((1 - level) / 2), p.quantile((1 + level) / 2)]).tolist(),
            strict=True,
        )
    ]


def score_cumulants(state: NaiveBayesState, batches: Sequence[Any], n_rows: int) -> Floats:
    """Return the (3, n, K) cumulants of the class scores. Classes and columns are independent under the posterior."""
    total = np.zeros((3, n_rows, len(state.prior)))
    if state.class_prior is None:
        total += of_log_gamma(state.class_weights)[:, None] * (state.class_weights > 0)
    total[0] += log(state.prior if state.class_prior is not None else np.sign(state.class_weights))
    if state.tuned is None and state.monotone is None:
        for view, posterior, [predictor], batch in zip(
            state.views, state.posteriors, state.predictors, batches, strict=True
        ):
            total += (posterior if view == view._generative else predictor).cumulants(batch, 0.0).sum(axis=2)
        return total
    # Tuned weights are no likelihood, so the spread is put around the prediction itself. The tuned priors are too
    # light to say what an unseen value could hide, and the views of a column move together: their spreads add.
    state.additive.fill(batches, slice(None), total[0])
    for densities, batch in zip(state.predictors, batches, strict=False):
        spreads = sum(np.sqrt(np.maximum(density.cumulants(batch, _JEFFREYS)[1], 0.0)) for density in densities)
        total[1] += np.sum(spreads**2, axis=1)
    for pair, batch in zip(state.pair_evidence, batches[len(state.predictors) :], strict=False):
        total[1] += pair.variance(batch)
    return total


def evidence_errors(state: NaiveBayesState, found: Sequence[LocatedEvidence]) -> list[float]:
    """Return the standard error of each one's log odds.

    Classes are independent under the posterior, but the views of a column move together, so their spreads add.
    """
    probes = {each.block: each.probe for each in found}

    @cache
    def spreads(block: int) -> Floats:
        variances = (density.variance_at_grid(probes[block], _JEFFREYS) for density in state.predictors[block])
        return np.sum([np.sqrt(np.maximum(variance, 0.0)) for variance in variances], axis=0)

    return [float(np.linalg.norm(each.gradient * spreads(each.block)[each.place])) for each in found]
