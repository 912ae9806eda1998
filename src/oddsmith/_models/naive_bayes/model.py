"""The `NaiveBayes` estimator."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from oddsmith._arrays import Floats
from oddsmith._data.frames import Frame
from oddsmith._data.kinds import Kind
from oddsmith._data.labels import Target
from oddsmith._data.matrix import Matrix
from oddsmith._errors import DataError, OptionError, counted, listing
from oddsmith._models.assignment import Choices, assign
from oddsmith._models.classifier import Classifier
from oddsmith._models.examples import Examples, read_labels
from oddsmith._models.naive_bayes.counts import ClassCounts
from oddsmith._models.naive_bayes.state import State
from oddsmith._models.naive_bayes.tuning import tune
from oddsmith._models.product import Product
from oddsmith._options import generator, switch, whole
from oddsmith._parallel import map_ordered, threads
from oddsmith._progress import task
from oddsmith.families import Binned, Categorical, Family, Gaussian, Multinomial, Text


class NaiveBayes(Classifier):
    """Naive Bayes for any mix of numbers, categories, flags, dates and text, with missing cells.

    By default a small tuned layer, fitted on leave-one-out scores, weighs the columns so that the probabilities are
    calibrated even where columns repeat one another.

    Args:
        families: A family for all columns, or a dict from column names or positions (or tuples of them) to families
            or to kinds such as "category", "text" or "ignore". Other columns are inferred.
        calibrate: False gives the textbook model, with no tuned layer.
        class_prior: Probabilities in the order of `classes_`, a dict by class, or "uniform". By default the
            frequencies in the training data.
        random_state: Seeds the sample that the layer is tuned on when the data is large.
        n_jobs: Threads; by default every core. The result does not depend on it.
    """

    _state_type = State
    _fitted: State

    def __init__(
        self,
        families: Choices = None,
        *,
        calibrate: bool = True,
        class_prior: Sequence[float] | Mapping[Any, float] | str | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.families = families
        self.calibrate = calibrate
        self.class_prior = class_prior
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from labelled rows. A row's weight is how many times it counts."""
        calibrate, rng = switch("calibrate", self.calibrate), generator(self.random_state)
        with threads(self.n_jobs), task("Fitting", 3) as advance:
            examples = Examples.of(X, y, sample_weight)
            examples.point_out_odd_classes()
            target, membership = examples.labels.target, examples.membership
            prior = _checked_prior(self.class_prior, target)
            product = Product.of(*assign(examples.frame, self.families), _default_families(examples.frame, calibrate))
            batches = product.read(examples.frame)
            advance()
            counts = ClassCounts(product, target, membership.totals(), product.summarize(batches, membership))
            advance()
            self._state = State(counts, tune(counts, batches, membership, rng) if calibrate else None, prior)
        return self

    @property
    def families_(self) -> dict[str, Family]:
        """The family of each column that is counted."""
        return self._fitted.counts.product.families()

    @property
    def left_out_(self) -> dict[str, str]:
        """The columns that play no part, each with the reason: "id" (or ignored) or "constant"."""
        names, constant = self._schema.names, self._fitted.counts.constant
        reasons = (
            "id" if kind is Kind.ID else j in constant and "constant" for j, kind in enumerate(self._schema.kinds)
        )
        return {name: reason for name, reason in zip(names, reasons, strict=True) if reason}

    @property
    def class_prior_(self) -> Floats:
        """The probability of each class before any cell is seen."""
        return self._fitted.prior

    @property
    def n_parameters_(self) -> int:
        """The free parameters of the class prior and the families, without the tuned layer."""
        return len(self.class_prior_) - 1 + sum(density.n_parameters for density in self._fitted.densities)

    def log_likelihood(self, X: Any, y: Any = None) -> float:
        """Return the total ln p(row, label), or ln p(row) without `y`, in nats. The tuned layer plays no part."""
        model = self._fitted.generative
        with threads(self.n_jobs):
            frame = self._align(X)
            batches, labels = model.read(frame), None if y is None else self._known_labels(y, frame.n_rows)

            def block(rows: slice) -> float:
                scores = np.empty((rows.stop - rows.start, len(model.bias)))
                model.fill(batches, rows, scores)
                either = logsumexp(scores, axis=1)
                own = either if labels is None else scores[np.arange(len(scores)), labels[rows]]
                return float(np.sum(own if labels is None else np.where(labels[rows] < 0, either, own)))

            total = sum(map_ordered(block, model.row_blocks(frame.n_rows)))
        return total + sum(float(np.sum(d.log_base(b))) for d, b in zip(self._fitted.densities, batches, strict=True))

    def _known_labels(self, y: Any, n_rows: int) -> NDArray[np.int32]:
        labels = read_labels(y)
        if len(labels) != n_rows:
            raise DataError(f"X has {counted(n_rows, 'row')}, but y has {counted(len(labels), 'label')}")
        numbers = self._target.find(labels.target.classes)
        if unknown := [label for label, k in zip(labels.target.classes, numbers, strict=True) if k < 0]:
            raise DataError(f"the model has no class {listing(unknown)}")
        return np.append(numbers, np.int32(-1))[labels.codes]

    def sample(self, n: int = 1, *, random_state: Any = 0) -> tuple[Any, NDArray[Any]]:
        """Draw `n` rows and their labels. The rows are an Arrow table if the columns have names."""
        rng, state = generator(random_state), self._fitted
        groups = rng.choice(len(state.prior), whole("n", n), p=state.prior).astype(np.int32)
        return state.counts.product.sample(state.densities, groups, rng), self.classes_[groups]


def _default_families(frame: Frame, calibrate: bool) -> dict[Kind, Family]:
    numbers: Family = Binned() if calibrate else Gaussian()
    is_counts = isinstance(frame, Matrix) and frame.is_sparse and not (frame.values.data < 0).any()
    return {
        Kind.NUMBER: Multinomial() if is_counts else numbers,
        Kind.DATE: numbers,
        Kind.CATEGORY: Categorical(),
        Kind.FLAG: Categorical(),
        Kind.TEXT: Text(punctuation=calibrate),
    }


def _checked_prior(prior: Any, target: Target) -> Floats | None:
    classes = target.classes
    if prior is None:
        return None
    if isinstance(prior, str) and prior == "uniform":
        return np.full(len(classes), 1 / len(classes))
    if isinstance(prior, Mapping):
        given = dict(zip(target.find(list(prior)).tolist(), prior.values(), strict=True))
        if absent := [label for k, label in enumerate(classes) if k not in given]:
            raise OptionError(f"class_prior has no probability for {listing(absent)}")
        total, prior = list(prior.values()), [given[k] for k in range(len(classes))]
    else:
        total = prior
    try:
        values, is_whole = np.array(prior, np.float64), abs(np.sum(total) - 1) < 1e-6
    except (TypeError, ValueError):
        raise OptionError(f"class_prior must be probabilities, a dict of them or 'uniform', not {prior!r}") from None
    if values.shape != (len(classes),) or not ((values >= 0).all() and values.any() and is_whole):
        raise OptionError(f"class_prior must have a probability for each of {listing(classes)}, and sum to 1")
    return values
