"""The `KMeans` estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from oddsmith._arrays import Codes, Floats
from oddsmith._data.dataset import Dataset
from oddsmith._data.frames import Frame, as_frame
from oddsmith._data.kinds import Kind
from oddsmith._data.labels import as_weights
from oddsmith._data.matrix import Matrix
from oddsmith._data.partitions import by_partition, is_dask, summed
from oddsmith._data.schema import Schema
from oddsmith._data.table import Table
from oddsmith._errors import LimitError, OptionError, counted, quote, warn
from oddsmith._models.assignment import assign
from oddsmith._models.datasets import Weighted, opening, weighted_rows
from oddsmith._models.estimator import TableEstimator
from oddsmith._models.iterative import FittedByEM
from oddsmith._models.kmeans.clouds import Cloud, Clusters
from oddsmith._models.kmeans.describing import cluster_profiles, guesses
from oddsmith._models.kmeans.iterations import Climber
from oddsmith._models.kmeans.layout import MODEL
from oddsmith._models.kmeans.points import Assignment, Points
from oddsmith._models.kmeans.search import Search
from oddsmith._models.kmeans.silhouettes import Candidate
from oddsmith._models.kmeans.space import Space
from oddsmith._models.kmeans.state import State
from oddsmith._models.latent.filling import filled
from oddsmith._models.latent.profiles import Profile
from oddsmith._models.latent.sizes import sizes_to_try
from oddsmith._options import choice, generator, number, switch, whole
from oddsmith._parallel import threads
from oddsmith._progress import note

MOST_CLUSTERS = 100_000
MOST_CENTRE_CELLS = 50_000_000


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, FittedByEM, TableEstimator):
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

    _state_type = State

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
        standardize = switch("standardize", self.standardize)
        with threads(self.n_jobs):
            X = X if is_dask(X) or isinstance(X, Dataset) else as_frame(X)
            data = weighted_rows(X, sample_weight)
            if self.batch_size is not None and not data.in_memory:
                raise OptionError("batch_size shuffles all the rows, so it needs them in memory; leave it out")
            space, parts = Space.learn(data, self._new_schema(opening(data)), standardize)
            climber = Climber.of(parts, space.origin)
            search = self._search(space, climber)
            fit, candidates = search.best(self._sizes(climber))
            found = self._give_out(X, data, space, climber, fit.parameters)
        sizes, inertia = climber.sizes(found), found.inertia
        fit.convergence.warn_if_unfinished("k-means", search.tol)
        if (filled := np.count_nonzero(sizes)) < len(sizes):
            reason = "the fit stopped early" if inertia else "there are no more different rows than that"
            warn(f"only {filled:,} of the {len(sizes):,} clusters got any rows, since {reason}")
        if len(candidates) > 1 and candidates[-1].chosen:
            note(f"the best number of clusters, {len(sizes)}, is the largest that was tried; more may do better")
        self._state = State(
            space, fit.parameters, found.moments, sizes, inertia, standardize, fit.convergence, candidates
        )
        return self

    def _give_out(self, X: Any, data: Dataset[Weighted], space: Space, climber: Climber, centres: Floats) -> Clusters:
        """Make the last pass of a fit, which for rows in memory also sets `labels_`."""
        vars(self).pop("labels_", None)
        if not data.in_memory:
            if climber.n_blank:
                warn(f"put {counted(climber.n_blank, 'row')} with no usable cell in the first cluster")
            return climber.clusters(centres, sized=True)
        cloud, frame = climber.parts.first, data.head.frame if isinstance(X, Dataset) else X
        if frame.n_rows == data.n_rows:
            assigned = _assign(cloud.points, centres, cloud.weights, frame)
            self.labels_ = assigned.labels
            return cloud.summary(assigned, sized=True)
        # Rows of weight 0 get a label too.
        points = space.read(space.schema.align(frame, MODEL, space.unused))
        self.labels_ = _assign(points, centres, np.ones(frame.n_rows), frame).labels
        return climber.clusters(centres, sized=True)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Codes:
        """Fit, and return each row's cluster."""
        self.fit(X, sample_weight=sample_weight)
        return self.predict(X) if is_dask(X) else self.labels_

    def _new_schema(self, frame: Frame) -> Schema:
        schema, families = assign(frame, self.columns)
        if families:
            j, family = next(iter(families.items()))
            raise OptionError(
                f"k-means has no families, so {quote(schema.names[j])} cannot be {family!r}; "
                "give it a kind: number, category, flag, date, text or ignore"
            )
        return schema

    def _sizes(self, climber: Climber) -> list[int]:
        sizes = sizes_to_try("n_clusters", self.n_clusters, climber.n_rows, MOST_CLUSTERS)
        if sizes[-1] * len(climber.mean) > MOST_CENTRE_CELLS:
            raise LimitError(
                f"{sizes[-1]:,} centres of {len(climber.mean):,} coordinates are more than the limit of "
                f"{MOST_CENTRE_CELLS:,} numbers; use fewer clusters, or leave out columns with many different values"
            )
        return sizes

    def _search(self, space: Space, climber: Climber) -> Search:
        return Search(
            climber,
            space.user_order,
            choice("init", self.init, ("k-means++", "random")) if isinstance(self.init, str) else self._given(space),
            whole("n_init", self.n_init, 1, 10_000),
            whole("max_iter", self.max_iter, 1),
            number("tol", self.tol),
            None if self.batch_size is None else whole("batch_size", self.batch_size, 1),
            int(generator(self.random_state).integers(2**63)),
        )

    def _given(self, space: Space) -> Floats:
        shape = whole("n_clusters, when init gives the centres,", self.n_clusters, 1), len(space.factor)
        try:
            centres = np.array(self.init, np.float64)
        except (TypeError, ValueError):
            centres = np.empty(0)
        if centres.shape != shape or not np.isfinite(centres := space.from_user(centres)).all():
            raise OptionError(f"init must be 'k-means++', 'random', or finite centres of the shape {shape}")
        return centres

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Move each centre to the mean of all the rows that it has been given. The first call is a `fit`.

        That first batch fixes the number of clusters and their order, the units, the categories and the words.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, sample_weight=sample_weight)
        state, space, unused = self._fitted, self._fitted.space, self._unused
        with threads(self.n_jobs):
            X = X if is_dask(X) or isinstance(X, Dataset) else as_frame(X, allow_empty=True)
            if isinstance(X, Matrix | Table) and not as_weights(sample_weight, X.n_rows).any():
                self.labels_ = self.predict(X)
                return self
            data = weighted_rows(X, sample_weight)
            parts = data.parts.map(lambda r: Cloud(space.read(space.schema.align(r.frame, MODEL, unused)), r.weights))
            climber = Climber.of(parts.kept(), space.origin)
            centres, moments, given = climber.update(state.centres, state.moments)
            inertia = state.inertia + self._give_out(X, data, space, climber, centres).inertia
        sizes = state.sizes + climber.sizes(given)
        self._state = replace(state, centres=centres, moments=moments, sizes=sizes, inertia=inertia)
        return self

    @property
    def _unused(self) -> set[int]:
        return self._fitted.space.unused

    def _align(self, X: Any) -> Frame:
        return self._schema.align(as_frame(X, allow_empty=True), type(self).__name__, self._unused)

    def _nearest(self, X: Any) -> tuple[Codes, Floats]:
        """Return each row's cluster and its distance from that centre, which is NaN for a row with no cell."""
        with threads(self.n_jobs):
            frame = self._align(X)
            points = self._fitted.space.read(frame)
            assigned = _assign(points, self._fitted.centres, np.ones(frame.n_rows), frame)
        return assigned.labels, np.where(points.blank, np.nan, np.sqrt(assigned.squares))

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
        return filled(X, frame, aligned, self._schema, guesses(self._fitted, aligned, self.predict(frame)))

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
        names = [
            space.schema.names[j] + (label and f"={label}") for j, label in zip(space.owners, space.labels, strict=True)
        ]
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
    def comparison_(self) -> list[Candidate]:
        """For each number of clusters in a range: `k`, `inertia`, `silhouette`, `chosen` and `near_tie`."""
        return list(self._fitted.candidates)

    @property
    def left_out_(self) -> dict[str, str]:
        """The columns that play no part, each with its reason: "id" (or ignored), or "constant" (or empty)."""
        names, kinds = self._schema.names, self._schema.kinds
        return {names[j]: "id" if kinds[j] is Kind.ID else "constant" for j in sorted(self._unused)}


def _assign(points: Points, centres: Floats, weights: Floats, frame: Frame) -> Assignment:
    """Give out rows whose clusters the user will see, and point out those that give no ground for one."""
    if len(blank := np.flatnonzero(points.blank)):
        place = frame.cells(0).origin.place(int(blank[0]))
        warn(f"put {counted(len(blank), 'row')} with no usable cell in the first cluster; the first is {place}")
    return points.assign(centres, weights)
