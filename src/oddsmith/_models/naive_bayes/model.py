"""The `NaiveBayes` estimator."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp
from sklearn.base import clone

from oddsmith._base.arrays import Floats, Indices
from oddsmith._base.errors import DataError, OptionError, warn
from oddsmith._base.options import generator, number, switch, whole
from oddsmith._base.progress import task
from oddsmith._base.threads import map_ordered, threads
from oddsmith._data.dataset import Dataset
from oddsmith._data.frames import Frame
from oddsmith._data.labels import Label, Labels
from oddsmith._data.partitions import is_dask, summed
from oddsmith._models.assignment import Choices
from oddsmith._models.classification.classifier import Classifier
from oddsmith._models.classification.evidence import LocatedEvidence
from oddsmith._models.classification.examples import (
    Examples,
    known_classes,
    read_labels,
    sampled_by_group,
    warn_of_similar_classes,
)
from oddsmith._models.classification.folds import Split
from oddsmith._models.classification.intervals import Draws, independent_scores
from oddsmith._models.classification.monotone import Directions
from oddsmith._models.classification.reference import ColumnQuantiles
from oddsmith._models.classification.weights import SamplingSums, WeightKind, apply_weight_kind, rescaled, sampling_sums
from oddsmith._models.datasets import labelled_rows
from oddsmith._models.naive_bayes.counts import (
    ClassCounts,
    LabelledBatches,
    count_rows,
)
from oddsmith._models.naive_bayes.fitting import (
    NaiveBayesFitter,
    by_calendar_parts,
    checked_prior,
    fold_scores,
    leave_one_out,
)
from oddsmith._models.naive_bayes.state import NaiveBayesState, Parameter, evidence_errors, parameters, score_cumulants
from oddsmith._models.naive_bayes.tuning import tune
from oddsmith._models.naive_bayes.updating import PendingUpdates, merge_states
from oddsmith._models.sequence_inputs import with_sequences
from oddsmith._statistics.histograms import Histograms
from oddsmith._statistics.levels import LevelCounts
from oddsmith._statistics.membership import Membership
from oddsmith.families import Family


def _quantiles(counts: ClassCounts, data: Dataset[Examples]) -> ColumnQuantiles | None:
    blocks = zip(counts.product.blocks, counts.statistics, strict=True)
    counted = {j for block, own in blocks if isinstance(own, Histograms | LevelCounts) for j in block.columns.tolist()}
    return ColumnQuantiles.of(data.all_or_sample.frame, data.all_or_sample.weights, counts.product.schema, counted)


class NaiveBayes(Classifier[NaiveBayesState]):
    """Naive Bayes for any mix of numbers, categories, flags, dates and text, with missing cells.

    By default a small tuned layer, fitted on leave-one-out scores, weighs the columns so that the probabilities are
    calibrated even where columns repeat one another.

    Args:
        families: A family for all columns, or a dict from column names or positions (or tuples of them) to families
            or to kinds such as "category", "text" or "ignore". Other columns are inferred.
        calibrate: False gives the textbook model, with no tuned layer.
        pairs: Whether the tuned layer may join pairs of columns that depend on each other given the class.
        predictive: Whether to predict with the posterior predictive in place of the plug-in estimates.
        class_prior: Probabilities in the order of `classes_`, a dict by class, or "uniform". By default the
            frequencies in the training data.
        unlabelled_weight: Above 0, rows with no label join `fit` through EM, each with this share of its weight.
        monotone: A dict from columns to 1 or -1. As such a column rises, the probability of the positive class never
            falls (1) or never rises (-1). It suits numbers, dates, flags and `Ordinal` columns.
        positive: The class that `monotone` and the reports are about. For `monotone` it is by default the second.
        class_order: The classes from the lowest to the highest, which `monotone` needs if there are more than two.
            It then holds for the probability of each class or a higher one.
        weight_kind: "frequency" if a row's weight is how many times it was seen. "sampling" for survey or importance
            weights: their scale does not matter, and the rows count as their effective sample size.
        random_state: Seeds the sample that the layer is tuned on when the data is large.
        n_jobs: Threads; by default every core. The result does not depend on it.
    """

    _state_type = NaiveBayesState
    _state: NaiveBayesState | PendingUpdates  # type: ignore[assignment]

    def __init__(
        self,
        families: Choices = None,
        *,
        calibrate: bool = True,
        pairs: bool = True,
        predictive: bool = False,
        class_prior: Sequence[float] | Mapping[Any, float] | str | None = None,
        unlabelled_weight: float = 0.0,
        monotone: Directions = None,
        positive: Label | None = None,
        class_order: Sequence[Label] | None = None,
        weight_kind: WeightKind = "frequency",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.families = families
        self.calibrate = calibrate
        self.pairs = pairs
        self.predictive = predictive
        self.class_prior = class_prior
        self.unlabelled_weight = unlabelled_weight
        self.monotone = monotone
        self.positive = positive
        self.class_order = class_order
        self.weight_kind = weight_kind
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def _fitted(self) -> NaiveBayesState:
        state: NaiveBayesState | PendingUpdates = super()._fitted
        return state.settled if isinstance(state, PendingUpdates) else state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None) -> Self:
        """Learn from labelled rows.

        Args:
            sample_weight: A weight for each row, of the model's `weight_kind`.
            groups: A column's name, or a value for each row. Tuning holds out whole groups, so the model suits groups
                that it has not seen. A named column is not learnt from.
            time: A column's name, numbers or dates, or True for the order of the rows. Tuning learns from the past and
                tests on what follows. A named column is still learnt from.
        """
        keep = self._fitter().unlabelled_weight > 0
        if keep and is_dask(X):
            raise OptionError("unlabelled_weight needs the rows in memory; call .compute() on them, or leave it at 0")
        data = self._rows(X, y, sample_weight, groups=groups, time=time, keep_unlabelled=keep)
        state = self._first_state(data, ())
        self._check_positive(state, y)
        self._state = state
        self._check_training(data, y)
        return self

    def _fitter(self) -> NaiveBayesFitter:
        return NaiveBayesFitter(
            self.families,
            calibrate=switch("calibrate", self.calibrate),
            pairs=switch("pairs", self.pairs),
            predictive=switch("predictive", self.predictive),
            unlabelled_weight=number("unlabelled_weight", self.unlabelled_weight, 0, 1),
            shape=self._monotone_options,
            random_state=self.random_state,
        )

    def _rows(self, X: Any, y: Any, weights: Any, **options: Any) -> Dataset[Examples]:
        prepare = partial(with_sequences, choices=self.families)
        return labelled_rows(X, y, weights, prepare, **options)

    def _align(self, X: Any) -> Frame:
        return super()._align(with_sequences(X, self.families))

    def _first_state(self, data: Dataset[Examples], classes: Sequence[Label]) -> NaiveBayesState:
        with threads(self.n_jobs), task("Fitting"):
            data, sampling = apply_weight_kind(data, self.weight_kind)
            state = self._fitter().fit(data)
        target = self._monotone_options.named(state.target.extended(classes))
        if state.monotone is not None:
            state.monotone.order(target)
        prior = checked_prior(self.class_prior, target)
        return replace(
            state.with_counts(state.counts.with_classes(target), 0),
            class_prior=prior,
            sampling=sampling,
            scheme=data.head.structure.scheme,
            quantiles=_quantiles(state.counts, data),
        )

    def _cross_validate(self, examples: Examples, splits: Sequence[Split]) -> Iterator[Floats]:
        """Count the rows once, and give each fold the merged counts of its training rows."""
        # A subclass may fit in its own way, and sampling weights that are not yet scaled need a scale in each fold.
        if type(self) is not NaiveBayes or (self.weight_kind != "frequency" and not examples.sampling):
            yield from super()._cross_validate(examples, splits)
            return
        fitter = self._fitter()
        product, rows = fitter.read(examples)
        prior = checked_prior(self.class_prior, examples.labels.target)

        def finish(rows: LabelledBatches, counts: ClassCounts, train: Indices) -> NaiveBayesState:
            return replace(fitter.finish(counts, lambda: rows[train]), class_prior=prior)

        for own, read, some in by_calendar_parts(product, rows, examples, splits):
            yield from fold_scores(own, examples.labels.target, read, some, partial(finish, read))

    def _leave_one_out(self, examples: Examples) -> Floats | None:
        """Return each row's log probabilities under the textbook model of all the others; None if it is not that."""
        if self.calibrate or self.monotone is not None:
            return None
        fitter = self._fitter()
        product, rows = fitter.read(examples)
        state = fitter.finish(ClassCounts.of(product, examples, rows.batches), lambda: rows)
        return leave_one_out(replace(state, class_prior=checked_prior(self.class_prior, state.target)), rows)

    def _count(self, like: ClassCounts, data: Dataset[Examples]) -> ClassCounts:
        with threads(self.n_jobs):
            counts = count_rows(data, like.product, like.pairs)
        like.warn_of_respelled(counts)
        return counts

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, decay: float = 1.0
    ) -> Self:
        """Count more rows, which may bring new classes, categories and words. The first call is a `fit`.

        The tuned layer stays as it is until `recalibrate`.

        Args:
            classes: Classes to list in `classes_` even before they have a row.
            decay: What the weights of all earlier rows are multiplied by. Below 1, `forget` is refused afterwards.
        """
        decay = number("decay", decay, 1e-100, 1)
        data = self._rows(X, y, sample_weight)
        declared = () if classes is None else read_labels(classes).target.classes
        if not self.__sklearn_is_fitted__():
            state = self._first_state(data, declared)
            self._check_positive(state, y)
            self._state = state
            return self
        updates = PendingUpdates.of(self._state)
        if (learnt := updates.base.sampling) is not None:
            added = sampling_sums(data)
            learnt.warn_of_other_scale(added)
            sampling = SamplingSums.merged([learnt.decayed(decay), added])
            updates = PendingUpdates.of(self._fitted.at_scale_of(sampling))
            data = rescaled(data, sampling.scale)
        counts = self._count(updates.base.counts, data)
        target = updates.target.extended(counts.target.classes + declared)
        prior = updates.class_prior
        if target is not updates.target:
            prior = checked_prior(self.class_prior, target)
            if updates.base.monotone is not None:
                updates.base.monotone.order(target)
            warn_of_similar_classes(target.classes, target.name)
        with threads(self.n_jobs):
            self._state = updates.plus(counts, decay, target, prior)
        return self

    def forget(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take rows that were learnt out of the counts. If the counts do not hold them, nothing changes."""
        state = self._fitted
        data = self._rows(X, y, sample_weight)
        if state.counts.decayed:
            raise DataError("cannot forget rows after a decay, since the weight that each still has is not known")
        if state.sampling is not None:
            left = state.sampling.without(sampling_sums(data))
            state = state.at_scale_of(left)
            data = rescaled(data, left.scale)
        taken = self._count(state.counts, data)
        known_classes(Labels(np.empty(0, np.int32), taken.target), state.target)
        with threads(self.n_jobs):
            self._state = state.with_counts(state.counts.remove(taken), taken.n_rows)
        return self

    def recalibrate(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        learnt: bool | None = None,
        groups: Any = None,
        time: Any = None,
    ) -> Self:
        """Fit the tuned layer again on these rows. The counts do not change.

        Args:
            learnt: Whether the model has learnt these rows, so that each must be left out of its own score.
                By default a row is taken as learnt if the counts could hold it.
            groups: As for `fit`.
            time: As for `fit`.
        """
        state = self._fitted
        data = self._rows(X, y, sample_weight, groups=groups, time=time)
        if state.sampling is not None:
            state.sampling.warn_of_other_scale(sampling_sums(data))
            data = rescaled(data, state.sampling.scale)
        examples = sampled_by_group(data).sample.rows
        counts = state.counts
        labels = known_classes(examples.labels, state.target)
        if not counts.class_weights[labels].all():
            raise DataError("some of these rows are of a class that the model has no rows of; update it first")
        if len(examples.labels.target.classes) == 1 < np.count_nonzero(counts.class_weights):
            raise DataError("these rows are all of one class; calibrating needs a fair sample of the classes")
        membership = Membership.hard(labels, examples.weights, len(state.prior), examples.sampling)
        with threads(self.n_jobs), task("Calibrating"):
            frame = state.schema.align(examples.frame, type(self).__name__)
            batches = counts.product.read(frame)
            may_hold = (s.may_hold(batch, membership) for s, batch in zip(counts.statistics, batches, strict=True))
            is_counted = np.logical_and.reduce(list(may_hold)) if learnt is None else switch("learnt", learnt)
            if np.any(is_counted):
                examples.structure.warn_if_dropped(state.scheme)
            rows = LabelledBatches(frame, batches, membership, examples.structure)
            rng = generator(self.random_state)
            _, tuned = tune(
                counts,
                rows,
                rng,
                counted=is_counted,
                predictive=state.predictive,
                search=False,
                monotone=state.monotone,
            )
        self._state = replace(
            state, tuned=tuned, scheme=examples.structure.scheme if examples.structure else state.scheme
        )
        return self

    @classmethod
    def _merged(cls, models: Sequence["NaiveBayes"]) -> "NaiveBayes":
        state, largest = merge_states([model._fitted for model in models])
        merged = clone(models[largest])
        prior = checked_prior(merged.class_prior, state.target)
        merged._state = replace(state, class_prior=prior, quantiles=None)
        return merged

    def _score_drawer(self, batches: Sequence[Any]) -> Callable[[slice], Draws]:
        state = self._fitted
        if state.tuned is None and any(block.family.alpha == 0 for block in state.counts.product.blocks):
            warn("with alpha=0 there is no prior, so the intervals can be too narrow for rare values", kind="fit")
        return lambda rows: independent_scores(
            score_cumulants(state, [b[rows] for b in batches], rows.stop - rows.start)
        )

    def _evidence_errors(self, found: Sequence[LocatedEvidence]) -> list[float]:
        return evidence_errors(self._fitted, found)

    def parameters(self, level: float = 0.95, *, top: int = 20) -> list[Parameter]:
        """Return each class's parameters with credible intervals; of a column's many values, the `top` commonest."""
        return parameters(self._fitted, number("level", level, 0, 1, strict=True), whole("top", top))

    @property
    def log_evidence_(self) -> float:
        """ln p(rows | labels) with the parameters integrated out, in nats; -inf where `alpha=0` leaves no prior."""
        return self._fitted.counts.log_base + sum(density.log_evidence() for density in self._fitted.posteriors)

    @property
    def pairs_(self) -> list[tuple[str, ...]]:
        """The pairs of columns that the tuned layer joined."""
        return [tuple(self._schema.names[j] for j in pair.columns) for pair in self._fitted.counts.pairs]

    @property
    def tuned_rows_(self) -> float:
        """How many rows had been counted when the tuned layer was fitted; 0 without one."""
        return 0.0 if self._fitted.tuned is None else self._fitted.tuned.n_rows

    @property
    def stale_(self) -> bool:
        """Whether the counts have changed enough since the tuning that `recalibrate` is due."""
        return self._fitted.tuned is not None and self._fitted.tuned.is_stale

    @property
    def families_(self) -> dict[str, Family]:
        """The family of each column that is counted."""
        return self._fitted.counts.product.families()

    @property
    def left_out_(self) -> dict[str, str]:
        """The columns that play no part, each with the reason: "id" (or ignored) or "constant"."""
        return self._left_out(self._fitted.counts.constant)

    @property
    def class_prior_(self) -> Floats:
        """The probability of each class before any cell is seen."""
        return self._fitted.prior

    @property
    def n_parameters_(self) -> int:
        """The free parameters of the class prior and the families, without the tuned layer."""
        return len(self.class_prior_) - 1 + sum(density.n_parameters for density in self._fitted.densities)

    @summed
    def log_likelihood(self, X: Any, y: Any = None) -> float:
        """Return the total ln p(row, label), or ln p(row) without `y`, in nats. The tuned layer plays no part."""
        model = self._fitted.generative
        with threads(self.n_jobs):
            frame = self._align(X)
            batches = model.read(frame)
            labels = None if y is None else known_classes(read_labels(y, frame.n_rows), self._target)

            def block(rows: slice) -> float:
                scores = np.empty((rows.stop - rows.start, len(model.bias)))
                model.fill(batches, rows, scores)
                marginal = logsumexp(scores, axis=1)
                if labels is None:
                    return float(np.sum(marginal))
                joint = scores[np.arange(len(scores)), labels[rows]]
                return float(np.sum(np.where(labels[rows] < 0, marginal, joint)))

            total = sum(map_ordered(block, model.row_blocks(frame.n_rows)))
        return total + self._fitted.counts.product.log_base(batches, np.ones(frame.n_rows))

    def sample(self, n: int = 1, *, random_state: Any = 0) -> tuple[Any, NDArray[Any]]:
        """Draw `n` rows and their labels. The rows are an Arrow table if the columns have names."""
        rng = generator(random_state)
        state = self._fitted
        groups = rng.choice(len(state.prior), whole("n", n), p=state.prior).astype(np.int32)
        return state.counts.product.sample(state.densities, groups, rng), self.classes_[groups]
