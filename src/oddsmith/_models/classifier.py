"""The calls that every classifier has, built on its additive scores."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from oddsmith._arrays import Floats
from oddsmith._data.frames import Frame, as_frame
from oddsmith._data.labels import Label, Target, as_weights
from oddsmith._data.partitions import as_parts, by_partition, is_dask
from oddsmith._errors import OptionError, listing, quote
from oddsmith._models.additive import Additive
from oddsmith._models.estimator import TableEstimator
from oddsmith._models.evidence import Evidence, importances, strongest
from oddsmith._models.explanation import Explanation, explain
from oddsmith._models.intervals import intervals
from oddsmith._options import number, whole
from oddsmith._parallel import threads


class Classifier(ClassifierMixin, TableEstimator):
    """Its state has `schema`, `target`, `class_weights` and `additive`."""

    n_jobs: int | None

    @property
    def _additive(self) -> Additive:
        return self._fitted.additive

    @property
    def _target(self) -> Target:
        return self._fitted.target

    @property
    def classes_(self) -> NDArray[Any]:
        """The sorted classes, in the order of `predict_proba`'s columns."""
        return self._target.array

    @property
    def class_counts_(self) -> Floats:
        """The total weight of the training rows of each class."""
        return self._fitted.class_weights.copy()

    @property
    def feature_importances_(self) -> Floats:
        """For each column, the bits by which it alone moves the class probabilities, averaged over training rows."""
        return importances(self._additive)

    def _align(self, X: Any) -> Frame:
        return self._schema.align(as_frame(X, allow_empty=True), type(self).__name__, self._additive.unused)

    def _probabilities(self, X: Any, *, log: bool) -> Floats:
        with threads(self.n_jobs):
            frame = self._align(X)
            return self._additive.probabilities(self._additive.read(frame), frame.n_rows, log=log)

    @by_partition
    def predict_proba(self, X: Any) -> Floats:
        """Return the (n, K) probabilities of the classes."""
        return self._probabilities(X, log=False)

    @by_partition
    def predict_log_proba(self, X: Any) -> Floats:
        """Return the natural logarithms of `predict_proba`, without its underflow."""
        return self._probabilities(X, log=True)

    @by_partition
    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's most probable class. A tie goes to the first in `classes_`."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy: the weighted share of rows whose class is predicted."""
        if not is_dask(X):
            return super().score(X, y, sample_weight)

        def tally(part: tuple[Any, ...]) -> Floats:
            weights = as_weights(part[2], len(part[1]))
            return np.array([self.score(*part) if weights.any() else 0.0, 1.0]) * weights.sum()

        right, total = as_parts(X, y=y, sample_weight=sample_weight).reduce(tally, lambda parts: np.sum(parts, axis=0))
        return float(right / total)

    @by_partition
    def predict_interval(self, X: Any, level: float = 0.95) -> Floats:
        """Return (n, K, 2) credible intervals of the probabilities, wide where the evidence rests on few rows.

        They cover the uncertainty of the parameters only: not a wrong model, nor data that has changed.
        """
        level = number("level", level, 0, 1, strict=True)
        with threads(self.n_jobs):
            frame = self._align(X)
            batches = self._additive.read(frame)
            probabilities = self._additive.probabilities(batches, frame.n_rows, log=False)
            return intervals(probabilities, self._score_drawer(batches), level, len(frame.names))

    def _score_drawer(self, batches: Sequence[Any]) -> Callable[[slice], Floats]:
        """Return a function from rows to their (n, K, draws) scores under the posterior."""
        raise NotImplementedError

    @by_partition
    def explain(self, X: Any, *, against: Label | None = None, top: int | None = None) -> list[Explanation]:
        """Split each row's log odds into the shares of its cells and words.

        Args:
            X: The rows.
            against: The class to compare the prediction with; by default each row's runner-up.
            top: How many shares to list for a row; by default all.
        """
        classes, rival = self._target.classes, None
        if against is not None:
            rival = int(self._target.find([against.item() if isinstance(against, np.generic) else against])[0])
            if rival < 0:
                raise OptionError(f"there is no class {quote(against)}; the classes are {listing(classes, 30)}")
        with threads(self.n_jobs):
            return explain(self._additive, self._align(X), classes, rival, None if top is None else whole("top", top))

    def evidence(self, top: int = 20) -> list[Evidence]:
        """Return the values and words that matter most: those that are both telling and common."""
        return strongest(self._additive, self._target.classes, whole("top", top))
