"""The `KMeans` estimator."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from oddsmith._base.arrays import Codes, Floats
from oddsmith._base.options import whole
from oddsmith._base.threads import threads
from oddsmith._data.conversion import as_frame
from oddsmith._data.dataset import Dataset
from oddsmith._data.frames import Frame
from oddsmith._data.labels import as_weights
from oddsmith._data.partitions import by_partition, is_dask, summed
from oddsmith._models.datasets import weighted_rows
from oddsmith._models.estimator import TableEstimator
from oddsmith._models.iterative import FittedByEM
from oddsmith._models.kmeans import fitting
from oddsmith._models.kmeans.points import Points
from oddsmith._models.kmeans.search import KMeansCandidate
from oddsmith._models.kmeans.state import KMeansState, cluster_profiles, imputations
from oddsmith._models.latent.imputation import imputed
from oddsmith._models.latent.profiles import Profile


class KMeans(
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    ClusterMixin,
    FittedByEM[KMeansState],
    TableEstimator[KMeansState],
):
    """k-means for numbers, dates, categories and text, dense or sparse, with missing cells.

    A number is one coordinate, a category one for each label, and a text one for each word (tf-idf). A distance
    skips the row's missing cells. Clusters are numbered from 0, largest first, unless `init` gives the centres.

    Args:
        n_clusters: How many clusters, or a range of numbers from which the mean silhouette chooses.
        columns: A dict from column names or positions to kinds such as "category", "text" or "ignore". Other columns
            are inferred.
        standardize: Whether to measure each number and date in its standard deviations, and not in its own units.
        init: "k-means++", "random", or starting centres laid out like `cluster_centers_`.
        n_init: How many starts; given centres are one start.
        max_iter: The most passes over the rows in one start.
        tol: A start has converged when its inertia has less than this share left to fall. 0 runs every iteration.
        batch_size: With a number, the centres move after each random batch of that many rows. Not for Dask
            collections.
        random_state: Seeds the starts.
        n_jobs: Threads; by default every core. The result does not depend on it.

    Attributes:
        labels_: The cluster of each row of the last `fit` or `partial_fit`. A model file does not keep it, and a
            fit to a Dask collection does not set it: use `predict`.
    """

    _state_type = KMeansState

    def __init__(
        self,
        n_clusters: int | Sequence[int] = 8,
        *,
        columns: Mapping[Any, str] | str | None = None,
        standardize: bool = False,
        init: Any = "k-means++",
        n_init: int = 10,
        max_iter: int = 300,
        tol: float = 1e-6,
        batch_size: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.columns = columns
        self.standardize = standardize
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.batch_size = batch_size
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters. A row's weight is how many times it counts; `y` is ignored."""
        with threads(self.n_jobs):
            return self._learn(partial(fitting.fit, self), X if _is_in_parts(X) else as_frame(X), sample_weight)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Codes:
        """Fit, and return each row's cluster."""
        self.fit(X, sample_weight=sample_weight)
        return self.predict(X) if is_dask(X) else self.labels_

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Move each centre to the mean of all the rows that it has been given. The first call is a `fit`.

        That first batch fixes the number of clusters and their order, the units, the categories and the words.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, sample_weight=sample_weight)
        with threads(self.n_jobs):
            if not _is_in_parts(X):
                X = as_frame(X, allow_empty=True)
                if not as_weights(sample_weight, X.n_rows).any():
                    self.labels_ = self.predict(X)
                    return self
            return self._learn(partial(fitting.update, self._fitted), X, sample_weight)

    def _learn(self, step: Callable[..., tuple[KMeansState, Codes | None]], X: Any, sample_weight: Any) -> Self:
        data = weighted_rows(X, sample_weight)
        shown = X
        if _is_in_parts(X):
            shown = data.head.frame if data.in_memory else None
        self._state, labels = step(data, shown)
        if labels is not None:
            self.labels_ = labels
        elif hasattr(self, "labels_"):
            del self.labels_
        return self

    @property
    def _unused(self) -> set[int]:
        return self._fitted.space.unused

    def _align(self, X: Any) -> Frame:
        return self._schema.align(as_frame(X, allow_empty=True), type(self).__name__, self._unused)

    def _nearest(self, X: Any) -> tuple[Codes, Floats, Points]:
        """Return each row's cluster, its distance from that centre (NaN for a row with no cell), and the points."""
        with threads(self.n_jobs):
            frame = self._align(X)
            points = self._fitted.space.read(frame)
            assigned = fitting.assign_shown(points, self._fitted.centres, np.ones(frame.n_rows), frame)
        return assigned.labels, np.where(points.blank, np.nan, np.sqrt(assigned.squares)), points

    @by_partition
    def predict(self, X: Any) -> Codes:
        """Return each row's nearest centre. A tie goes to the first."""
        return self._nearest(X)[0]

    @by_partition
    def transform(self, X: Any) -> Floats:
        """Return the (n, K) distances to the centres, over each row's observed cells."""
        with threads(self.n_jobs):
            squares = self._fitted.space.read(self._align(X)).distances(self._fitted.centres)
        return np.sqrt(squares, out=squares)

    @summed
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of these rows, so that higher is better."""
        distances = self._nearest(X)[1]
        return -float(np.nansum(as_weights(sample_weight, len(distances)) * distances**2))

    def impute(self, X: Any) -> Any:
        """Return a copy with missing cells taken from each row's centre: its mean, or its commonest label.

        Text stays as it is. Arrays and pandas or Polars frames keep their type; other tables become Arrow tables.
        """
        frame = as_frame(X, allow_empty=True)
        aligned = self._align(frame)
        return imputed(X, frame, aligned, self._schema, imputations(self._fitted, aligned, self.predict(frame)))

    def profiles(self, top: int = 8) -> list[Profile]:
        """Describe each cluster, in the data's own units, by the `top` columns, labels and words that set it apart."""
        return cluster_profiles(self._fitted, whole("top", top))

    @property
    def n_clusters_(self) -> int:
        """How many clusters there are; of a range, the number chosen."""
        return len(self._fitted.centres)

    @property
    def _n_features_out(self) -> int:
        return self.n_clusters_

    @property
    def cluster_centers_(self) -> Floats:
        """(K, coordinates), in the data's own units. A category's coordinates are the shares of its labels."""
        space = self._fitted.space
        return space.to_user(self._fitted.centres)[:, space.user_order]

    @property
    def coordinates_(self) -> NDArray[np.object_]:
        """What the columns of `cluster_centers_` are: "age", "city=Paris" or "comment=slow"."""
        space = self._fitted.space
        columns = [space.schema.names[j] for j in space.owners]
        names = [f"{name}={label}" if label else name for name, label in zip(columns, space.labels, strict=True)]
        return np.array(names, dtype=object)[space.user_order]

    @property
    def cluster_sizes_(self) -> Floats:
        """The total weight of each cluster's rows."""
        return self._fitted.sizes.copy()

    @property
    def inertia_(self) -> float:
        """The weighted sum of the rows' squared distances to their centres. `partial_fit` adds each batch's."""
        return self._fitted.inertia

    @property
    def comparison_(self) -> list[KMeansCandidate]:
        """For each number of clusters in a range: `k`, `inertia`, `silhouette`, `chosen` and `near_tie`."""
        return list(self._fitted.candidates)

    @property
    def left_out_(self) -> dict[str, str]:
        """The columns that play no part, each with its reason: "id" (or ignored), or "constant" (or empty)."""
        return self._left_out(self._unused)


def _is_in_parts(X: Any) -> bool:
    return is_dask(X) or isinstance(X, Dataset)
