"""From labelled rows and options to a fitted naive Bayes model.

Rows without a label join through EM. Cross-validation needs no refit: the rows are read and counted once, and each fold
merges the counts that it keeps.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import log_softmax

from oddsmith._algorithms.em import EMStep, maximise
from oddsmith._base.arrays import Floats, Indices
from oddsmith._base.errors import MagnitudeError, OptionError, listing, warn
from oddsmith._base.options import generator
from oddsmith._base.progress import task
from oddsmith._base.threads import blocks, map_ordered, thread_count
from oddsmith._data.blocks import Columns
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.dataset import Dataset
from oddsmith._data.frames import Frame, Matrix
from oddsmith._data.labels import Target
from oddsmith._data.sampled_kinds import in_one_pass
from oddsmith._data.schema import Schema
from oddsmith._models.assignment import Choices, assign
from oddsmith._models.classification.calendar import useful_parts
from oddsmith._models.classification.examples import Examples, sampled_by_group, warn_of_odd_classes
from oddsmith._models.classification.folds import Split
from oddsmith._models.classification.monotone import Monotone, MonotoneOptions
from oddsmith._models.conditioning import conditional_product
from oddsmith._models.latent.emissions import Emissions, merged
from oddsmith._models.mixture.components import Components
from oddsmith._models.mixture.components import MixtureRows as MixtureRows
from oddsmith._models.naive_bayes.counts import (
    ClassCounts,
    LabelledBatches,
    count_rows,
    tuning_rows,
    with_pairs_recounted,
)
from oddsmith._models.naive_bayes.isotonic import check_families
from oddsmith._models.naive_bayes.state import NaiveBayesState
from oddsmith._models.naive_bayes.tuning import tune
from oddsmith._models.product import Block, Product
from oddsmith._parts.base import Whole
from oddsmith._statistics.base import Statistics
from oddsmith._statistics.membership import Membership
from oddsmith.families import Binned, Categorical, Family, Gaussian, Multinomial, Text
from oddsmith.families._dates import CalendarPart, Timeline
from oddsmith.families._density import log
from oddsmith.families._multinomial import BagFamily
from oddsmith.scoring._readers import ParsedColumns

_EM_ITERATIONS = 200
_EM_TOLERANCE = 0.01
"""EM stops once an iteration gains fewer nats a row than this."""


@dataclass(frozen=True)
class NaiveBayesFitter:
    """The checked options of a `NaiveBayes`, and the fit that they describe."""

    families: Choices
    calibrate: bool
    pairs: bool
    predictive: bool
    unlabelled_weight: float
    shape: MonotoneOptions
    random_state: Any

    def _schema(self, frame: Frame) -> Schema:
        return assign(frame, self.families)[0]

    def _product(self, data: Dataset[Examples], frame: Frame, all_labelled: bool = True) -> Product:
        assemble = partial(self._independent_product, frame, all_labelled)
        frames = data.parts.map(lambda examples: examples.frame)
        product = conditional_product(frame, frames, self.families, assemble, models_predictors=True)
        return with_calendar_parts(product, data)

    def _independent_product(self, frame: Frame, all_labelled: bool, choices: Choices) -> Product:
        schema, chosen = assign(frame, choices)
        defaults = _default_families(frame, self.calibrate, all_labelled)
        # Neither calendar parts nor a timeline, which forgets dates beyond its range, can be monotone.
        dates = {j: defaults[Kind.NUMBER] for j in self.shape.columns(schema, chosen) if schema.kinds[j] is Kind.DATE}
        return Product.of(schema, dates | chosen, defaults)

    def _monotone(self, counts: ClassCounts) -> Monotone | None:
        if self.shape.directions is None:
            return None
        families = {j: block.family for block in counts.product.blocks for j in block.columns.tolist()}
        monotone = self.shape.resolved(counts.product.schema, families, counts.target)
        if monotone is not None:
            check_families(counts.product, monotone)
        return monotone

    def read(self, examples: Examples, *, to_count: bool = False) -> tuple[Product, LabelledBatches]:
        """Rows that `_count` gets next need no pass for infinite numbers, since their moments will show any."""
        all_labelled = bool((examples.labels.codes >= 0).all())
        product = self._product(Dataset(Whole(examples)), examples.frame, all_labelled)
        frame = product.schema.recall(examples.frame)
        if to_count and all_labelled and all(type(block.family) is Gaussian for block in product.blocks):
            batches = [Columns(frame, product.schema, block.columns).unchecked_numbers() for block in product.blocks]
        else:
            batches = product.read(frame)
        return product, LabelledBatches(frame, batches, examples.membership, examples.structure)

    def finish(
        self,
        counts: ClassCounts,
        rows: Callable[[], LabelledBatches],
        recount: Callable[[ClassCounts], ClassCounts] | None = None,
        search: bool = True,
    ) -> NaiveBayesState:
        """Return the model of these counts, tuned on rows that they hold. `recount` is as for `tune`."""
        monotone = self._monotone(counts)
        if not self.calibrate:
            return NaiveBayesState(counts, None, None, self.predictive, monotone=monotone)
        rng = generator(self.random_state)
        search = search and self.pairs
        with task("Tuning"):
            counts, tuned = tune(
                counts,
                rows(),
                rng,
                counted=True,
                predictive=self.predictive,
                search=search,
                monotone=monotone,
                recount=recount,
            )
        return NaiveBayesState(counts, tuned, None, self.predictive, monotone=monotone)

    def fit(self, data: Dataset[Examples]) -> NaiveBayesState:
        if self.calibrate:
            data = sampled_by_group(data)
        all_rows = None
        if data.in_memory:
            target = data.head.labels.target
            warn_of_odd_classes(target.classes, data.n_rows, target.name)
            # Rows in memory are read once, for counting and for tuning.
            product, all_rows = self.read(data.head, to_count=True)
            labelled = np.flatnonzero(data.head.labels.codes >= 0)
            if len(labelled) < data.n_rows:
                counts = _count_by_em(product, target, all_rows, self.unlabelled_weight)
                return self.finish(counts, partial(all_rows.__getitem__, labelled), search=False)
            counts = _count(product, data.head, all_rows)
        else:
            counts = in_one_pass(data, self._schema, lambda frame: count_rows(data, self._product(data, frame)))
            warn_of_odd_classes(counts.target.classes, data.n_rows, counts.target.name)
        is_sampled = self.calibrate and not data.sample.is_whole
        recount = partial(with_pairs_recounted, data) if is_sampled else None
        return self.finish(counts, partial(tuning_rows, data, counts, all_rows), recount)


def _count(product: Product, examples: Examples, rows: LabelledBatches) -> ClassCounts:
    try:
        return ClassCounts.of(product, examples, rows.batches)
    except MagnitudeError:
        # If the cause is an infinite cell, this says where it is.
        product.read(rows.frame)
        raise


def _default_families(frame: Frame, calibrate: bool, all_labelled: bool) -> dict[Kind, Family]:
    """With rows that lack a label, bins and word pairs are too free: they would keep EM where it starts."""
    numbers: Family = Binned() if calibrate and all_labelled else Gaussian()
    is_counts = isinstance(frame, Matrix) and isinstance(frame.values, csr_array) and not (frame.values.data < 0).any()
    return {
        Kind.NUMBER: Multinomial() if is_counts else numbers,
        Kind.DATE: Timeline() if calibrate and all_labelled else numbers,
        Kind.CATEGORY: Categorical(),
        Kind.FLAG: Categorical(),
        Kind.TEXT: Text(punctuation=calibrate) if all_labelled else Text(ngrams=1),
    }


def checked_prior(prior: Any, target: Target) -> Floats | None:
    """Return a probability for each class, or None for the frequencies. A dict may name classes yet to come."""
    classes = target.classes
    if prior is None:
        return None
    if isinstance(prior, str) and prior == "uniform":
        return np.full(len(classes), 1 / len(classes))
    if isinstance(prior, Mapping):
        given = dict(zip(target.find(list(prior)).tolist(), prior.values(), strict=True))
        if absent := [label for k, label in enumerate(classes) if k not in given]:
            raise OptionError(f"class_prior has no probability for {listing(absent)}")
        total = list(prior.values())
        prior = [given[k] for k in range(len(classes))]
    else:
        total = prior
    try:
        values = np.array(prior, np.float64)
        sums_to_one = abs(np.sum(total) - 1) < 1e-6
    except (TypeError, ValueError):
        raise OptionError(f"class_prior must be probabilities, a dict of them or 'uniform', not {prior!r}") from None
    if values.shape != (len(classes),) or not ((values >= 0).all() and values.any() and sums_to_one):
        raise OptionError(f"class_prior must have a probability for each of {listing(classes)}, and sum to 1")
    return values


def with_calendar_parts(product: Product, data: Dataset[Examples]) -> Product:
    """Return the product with the calendar parts that are useful on these rows, in place of any that it had."""
    own = [block for block in product.blocks if not isinstance(block.family, CalendarPart)]
    parts = useful_parts(data, product.schema, timeline_columns(product))
    return replace(product, blocks=(*own, *(Block(part, np.array([j])) for j, part in parts)))


def by_calendar_parts(
    product: Product, rows: LabelledBatches, examples: Examples, splits: Sequence[Split]
) -> Iterator[tuple[Product, LabelledBatches, Sequence[Split]]]:
    """Yield the runs of splits whose training rows choose the same parts, with their product and the rows for it."""
    if not timeline_columns(product):
        yield product, rows, splits
        return
    products = [with_calendar_parts(product, Dataset(Whole(examples.take(split.train)))) for split in splits]
    n_shared = sum(not isinstance(block.family, CalendarPart) for block in product.blocks)
    keys = [[(block.family, *block.columns) for block in own.blocks[n_shared:]] for own in products]
    for _, run in groupby(range(len(splits)), keys.__getitem__):
        places = list(run)
        own = products[places[0]]
        parts = replace(own, blocks=own.blocks[n_shared:]).read(rows.frame)
        yield own, replace(rows, batches=[*rows.batches[:n_shared], *parts]), [splits[i] for i in places]


def timeline_columns(product: Product) -> list[int]:
    return [j for block in product.blocks if isinstance(block.family, Timeline) for j in block.columns.tolist()]


def _for_em(family: Family, unlabelled_weight: float) -> Family:
    """Return the family with less smoothing, and without the words that occur once.

    A prior on every word would outweigh a small class's own counts, and the largest class would take every row.
    """
    if isinstance(family, BagFamily) and family.alpha == "auto":
        family = replace(family, alpha=0.01 * unlabelled_weight)
    # A word of one document ties it to no other, and only holds it in the class where it first fell.
    if isinstance(family, Text):
        family = replace(family, min_count=max(family.min_count, 2 * unlabelled_weight))
    return family


def _count_by_em(product: Product, target: Target, rows: LabelledBatches, unlabelled_weight: float) -> ClassCounts:
    """Return the counts at the optimum that EM reaches from the labelled rows. A label of -1 is missing."""
    is_labelled = rows.membership.labels >= 0
    known, hidden = (rows[np.flatnonzero(chosen)] for chosen in (is_labelled, ~is_labelled))
    unlabelled = MixtureRows(hidden.batches, hidden.membership.weights * unlabelled_weight)
    weights = rows.membership.weights * np.where(is_labelled, 1.0, unlabelled_weight)
    labels = known.membership
    sizes = known.membership.totals()
    blocks = tuple(replace(block, family=_for_em(block.family, unlabelled_weight)) for block in product.blocks)
    pooled = Emissions.pooled(replace(product, blocks=blocks), rows.batches, weights)

    def step(current: Components) -> EMStep[Components]:
        expected = current.step(Whole(unlabelled))
        scores = np.tile(log(current.weights), (len(labels), 1))
        current.emissions.add_log_density(known.batches, scores)
        objective = expected.objective + float(np.sum(labels.weights * scores[np.arange(len(labels)), labels.labels]))
        statistics = merged(
            [expected.parameters.emissions.statistics, current.emissions.summarize(known.batches, labels)]
        )
        return EMStep(objective, Components(sizes + expected.parameters.sizes, pooled.refitted(statistics)))

    # The first step brings in the values that only unlabelled rows have, so its objective is of another model.
    start = step(Components(sizes, pooled.refitted(pooled.summarize(known.batches, labels)))).parameters
    fit = maximise([start], step, max_iter=_EM_ITERATIONS, tol=_EM_TOLERANCE, scale=float(weights.sum()))
    fit.convergence.warn_if_unfinished("EM on the unlabelled rows", _EM_TOLERANCE)

    def summarize(place: slice, responsibilities: Floats, _: Floats) -> tuple[Floats, Sequence[Statistics]]:
        membership = Membership.soft(responsibilities * unlabelled.weights[place, None])
        return membership.totals(), product.summarize(unlabelled[place].batches, membership)

    totals, parts = zip(*fit.parameters.posterior(unlabelled, summarize), strict=True)
    if np.abs(sum(totals) / np.sum(totals) - sizes / sizes.sum()).sum() > 1:
        warn(
            "the unlabelled rows fell into the classes in very different proportions from the labelled ones, "
            "so they may do harm; check on held-out rows, and try a smaller alpha",
            kind="fit",
        )
    statistics = merged([product.summarize(known.batches, labels), *parts])
    return ClassCounts(product, target, sizes + sum(totals), statistics, product.log_base(rows.batches, weights))


def fold_scores(
    product: Product,
    target: Target,
    rows: LabelledBatches,
    splits: Sequence[Split],
    finish: Callable[[ClassCounts, Indices], NaiveBayesState],
) -> Iterator[Floats]:
    """Yield each test set's (n, K) log probabilities. `finish` makes a model of a training set's counts."""
    membership = rows.membership
    n_classes = len(target.classes)
    # Rows that the same training sets hold form one piece.
    piece = np.zeros(len(membership), np.int64)
    for split in splits:
        piece *= 2
        piece[split.train] += 1
        piece = (np.cumsum(np.bincount(piece) > 0) - 1)[piece]
    n_pieces = int(piece.max()) + 1
    # A class's pieces are neighbours, so that sparse counts join without sorting.
    cells = (membership.labels * n_pieces + piece).astype(np.int32)
    fine = Membership.hard(cells, membership.weights, n_classes * n_pieces)
    pieces = product.summarize(rows.batches, fine)
    weights = fine.totals().reshape(n_classes, n_pieces).T

    def score(split: Split) -> Floats:
        train = split.train
        test = split.test
        kept = np.flatnonzero(np.bincount(piece[train], minlength=n_pieces))
        sources = kept[:, None] + n_pieces * np.arange(n_classes)
        statistics = tuple(counted.join_groups(sources) for counted in pieces)
        state = finish(ClassCounts(product, target, weights[kept].sum(axis=0), statistics, 0.0), train)
        batches = [counted.align(batch[test]) for counted, batch in zip(statistics, rows.batches, strict=True)]
        if corrections := state.additive.blocks[len(batches) :]:
            parsed = ParsedColumns(rows.frame.take(test), product.schema)
            batches += [block.read(parsed) for block in corrections]
        return state.additive.probabilities(batches, len(test), log=True)

    for some in blocks(len(splits), thread_count()):
        yield from map_ordered(score, splits[some])


def leave_one_out(state: NaiveBayesState, rows: LabelledBatches) -> Floats:
    """Return the (n, K) log probabilities of each counted row under a textbook model fitted without it."""
    counts = state.counts
    n_classes = len(state.prior)

    def block(part: slice) -> Floats:
        membership = rows.membership[part]
        own = (np.arange(n_classes) == membership.groups) * membership.left_out[:, None]
        if state.class_prior is None:
            prior = log(np.maximum(counts.class_weights - own, 0))
        else:
            prior = np.broadcast_to(log(state.prior), own.shape)
        scores = prior.copy()
        for view, statistics, batch in zip(state.views, counts.statistics, aligned, strict=True):
            scores += view._leave_one_out(statistics, batch[part], membership, state.predictive).scores.sum(axis=1)
        return log_softmax(np.where(scores.max(axis=1, keepdims=True) > -np.inf, scores, prior), axis=1)

    aligned = [statistics.align(batch) for statistics, batch in zip(counts.statistics, rows.batches, strict=True)]
    width = sum(density.weight_shape[0] for density in state.densities)
    return np.concatenate(map_ordered(block, blocks(len(rows.membership), (1 << 19) // (n_classes * width))))
