"""The `Mixture` estimator."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import DensityMixin

from oddsmith._base.arrays import Floats, Indices
from oddsmith._base.errors import OptionError, counted, warn
from oddsmith._base.options import choice, generator, whole
from oddsmith._base.threads import threads
from oddsmith._data.conversion import as_frame
from oddsmith._data.frames import Frame
from oddsmith._data.labels import as_weights
from oddsmith._data.partitions import by_partition, summed
from oddsmith._models.assignment import Choices
from oddsmith._models.datasets import WeightedRows, weighted_rows
from oddsmith._models.estimator import TableEstimator
from oddsmith._models.iterative import FittedByEM
from oddsmith._models.latent.emissions import parameters_by_column
from oddsmith._models.latent.imputation import imputed
from oddsmith._models.latent.initialisation import given_membership
from oddsmith._models.latent.intervals import ParameterInterval, Wanted, as_wanted, intervals
from oddsmith._models.latent.profiles import Profile
from oddsmith._models.latent.search import EMSearch, sizes_to_try
from oddsmith._models.latent.stability import Stability
from oddsmith._models.mixture.components import Components, MixtureRows, Result
from oddsmith._models.mixture.fitting import diagnose, fit_mixture
from oddsmith._models.mixture.state import CRITERIA, MixtureCandidate, MixtureState
from oddsmith._models.sequence_inputs import with_sequences
from oddsmith._statistics.membership import Membership
from oddsmith.families import Family
from oddsmith.families._linear_gaussian import column_keys


class Mixture(DensityMixin, FittedByEM[MixtureState], TableEstimator[MixtureState]):
    """A mixture for any mix of numbers, categories, flags, dates, counts and text, with missing cells, fitted by EM.

    By default the numbers and dates share one Gaussian with a full covariance, and the other columns are independent
    within a component. A table's column that is clearly skewed, or often 0, gets a family that fits it better.
    Components are numbered from the largest down.

    Args:
        n_components: How many components; a range or a list chooses among them.
        family: A family for all columns, or a dict from column names or positions (or tuples of them) to families
            or to kinds such as "category", "text" or "ignore". Other columns are inferred.
        covariates: The names or positions of columns that affect a row's prior probability of each component, through
            a multinomial logit. They are not modelled unless they are given a family.
        criterion: What chooses: "bic", "icl", "aic", or "held_out" for the likelihood in five-fold cross-validation.
        assignment: "soft" shares each row among the components while fitting; "hard" gives it to the likeliest.
        standard_errors: Whether to find them, for `intervals`. It costs about three iterations for each parameter.
            "auto" finds them if that is quick.
        n_init: How many starts. All get a short run, and the best third, at least three, go on to the end. In a range,
            each number also starts from a split of the one before.
        max_iter: The most iterations of one start.
        tol: EM stops when it expects to gain less than this many nats a row. 0 runs every iteration.
        random_state: Seeds the starts and the folds.
        n_jobs: Threads; by default every core. The result does not depend on it.
    """

    _state_type = MixtureState

    def __init__(
        self,
        n_components: int | Iterable[int] = 2,
        family: Choices = None,
        *,
        covariates: Sequence[str | int] | None = None,
        criterion: str = "bic",
        assignment: str = "soft",
        n_init: int = 10,
        max_iter: int = 1000,
        tol: float = 1e-6,
        random_state: Any = 0,
        n_jobs: int | None = None,
        standard_errors: Wanted = False,
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.covariates = covariates
        self.criterion = criterion
        self.assignment = assignment
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.standard_errors = standard_errors

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, init: Any = None) -> Self:
        """Find the components. `y` is ignored, and a row's weight is how many times it counts.

        Args:
            init: Each row's component, from 0, or (n, K) responsibilities: the one start to use. Not for Dask.
        """
        criterion = choice("criterion", self.criterion, CRITERIA)
        hard = choice("assignment", self.assignment, ("soft", "hard")) == "hard"
        wanted = as_wanted(self.standard_errors)
        search = EMSearch.of("component", self.n_init, self.max_iter, self.tol, self.random_state)
        covariates = column_keys("covariates", self.covariates)
        with threads(self.n_jobs):
            data = weighted_rows(X, sample_weight, partial(with_sequences, choices=self.family))
            if init is not None and not data.in_memory:
                raise OptionError("init has a value for every row, so it needs the rows in memory; leave it out")
            data = data.held_if_small()
            ks = sizes_to_try("n_components", self.n_components, data.n_rows)
            membership = None if init is None else _given(init, sample_weight, data.head, ks)
            state = fit_mixture(
                data,
                self.family,
                ks,
                search,
                criterion,
                membership,
                hard=hard,
                covariates=covariates,
                standard_errors=wanted,
            )
        diagnose(state, search, data.n_rows)
        self._state = state
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Indices:
        """Fit, and return each row's likeliest component."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    @property
    def _components(self) -> Components:
        return self._fitted.components

    @property
    def _unused(self) -> frozenset[int]:
        return self._components.emissions.constant

    def _align(self, X: Any) -> Frame:
        frame = as_frame(with_sequences(X, self.family), allow_empty=True)
        return self._schema.align(frame, type(self).__name__, self._unused)

    def _rows(self, X: Any) -> MixtureRows:
        frame = self._align(X)
        return MixtureRows(self._components.emissions.read(frame), np.ones(frame.n_rows), self._design(frame))

    def _design(self, frame: Frame | None) -> Floats | None:
        logits = self._components.logits
        return None if logits is None or frame is None else logits.covariates.design(frame, self._schema)

    def _map_responsibilities(self, rows: MixtureRows, take: Callable[[slice, Floats], Result]) -> list[Result]:
        def block(place: slice, responsibilities: Floats, log_totals: Floats) -> tuple[Result, Indices]:
            return take(place, responsibilities), place.start + np.flatnonzero(log_totals == -np.inf)

        results, lost = zip(*self._components.posterior(rows, block), strict=True)
        impossible = np.concatenate(lost)
        if len(impossible):
            warn(
                f"every component gives probability 0 to {counted(len(impossible), 'row')} (the first is row "
                f"{impossible[0]}), which got the components' weights instead; alpha above 0 avoids this",
                kind="unseen",
            )
        return list(results)

    @by_partition
    def predict_proba(self, X: Any) -> Floats:
        """Return the (n, K) responsibilities: the probability that each row came from each component."""
        with threads(self.n_jobs):
            rows = self._rows(X)
            out = np.empty((len(rows), self.n_components_))
            self._map_responsibilities(rows, out.__setitem__)
        return out

    @by_partition
    def predict(self, X: Any) -> Indices:
        """Return each row's likeliest component."""
        with threads(self.n_jobs):
            return np.concatenate(
                self._map_responsibilities(self._rows(X), lambda _, responsibilities: responsibilities.argmax(axis=1))
            )

    @by_partition
    def score_samples(self, X: Any) -> Floats:
        """Return the log density of each row's observed cells, in nats. The lowest are the anomalies."""
        with threads(self.n_jobs):
            return self._components.log_densities(self._rows(X))

    @summed
    def log_likelihood(self, X: Any) -> float:
        """Return the total of `score_samples`."""
        return float(self.score_samples(X).sum())

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean of `score_samples`."""
        total, n_rows = self._total_and_count(X)
        return float(total / n_rows)

    @summed
    def _total_and_count(self, X: Any) -> Floats:
        scores = self.score_samples(as_frame(with_sequences(X, self.family)))
        return np.array([scores.sum(), len(scores)])

    def impute(self, X: Any) -> Any:
        """Return a copy with missing cells filled in from the rest of their row.

        A number or a date gets its expected value, a count that value rounded, and a category its likeliest label.
        Text stays as it is. Arrays and pandas or Polars frames keep their type; other tables become Arrow tables.
        """
        frame = as_frame(with_sequences(X, self.family), allow_empty=True)
        emissions = self._components.emissions

        def impute_block(place: slice, responsibilities: Floats) -> dict[int, pa.Array]:
            blocks = zip(emissions.product.blocks, emissions.densities, rows[place].batches, strict=True)
            found = (
                zip(b.columns.tolist(), density.impute(batch, responsibilities), strict=False)
                for b, density, batch in blocks
            )
            return {j: values for columns in found for j, values in columns}

        with threads(self.n_jobs):
            rows = self._rows(frame)
            parts = self._map_responsibilities(rows, impute_block)
        imputations = {j: pa.concat_arrays([part[j] for part in parts]) for j in parts[0]}
        needed = {j: values for j, values in imputations.items() if values.null_count < len(values)}
        return imputed(X, frame, self._align(frame), self._schema, needed)

    def sample(self, n: int = 1, *, given: Any = None, random_state: Any = 0) -> tuple[Any, Indices]:
        """Draw `n` rows and their components. The rows are an Arrow table if the columns have names.

        Args:
            given: A table of the model's predictors and covariates. A row is drawn for each of its rows.
        """
        rng = generator(random_state)
        emissions = self._components.emissions
        frame = emissions.product.given_rows(given, None if whole("n", n) == 1 else n, "draw")
        if (design := self._design(frame)) is None:
            groups = rng.choice(self.n_components_, n if frame is None else frame.n_rows, p=self.weights_)
        else:
            logs = self._components.log_shares(design, len(design))
            groups = (logs + rng.gumbel(size=logs.shape)).argmax(axis=1)
        return emissions.product.sample(emissions.densities, groups.astype(np.int32), rng, frame), groups

    def odds_ratios(self) -> dict[str, Floats]:
        """Return, for each term of the covariates, the (K,) factor that one unit of it applies to the odds.

        The odds are those of each component against component 0, the largest.
        """
        logits = self._components.logits
        return {} if logits is None else {term: own[0] for term, own in logits.odds_ratios(self._schema).items()}

    def weights_at(self, given: Any) -> Floats:
        """Return the (n, K) shares of the components among rows with the covariates in the n rows of a table."""
        logits = self._components.logits
        if logits is None:
            raise OptionError("this model has no covariates, so its shares are always weights_")
        frame = self._fitted.product.aligned_columns(given, logits.covariates.predictors.columns)
        return np.exp(self._components.log_shares(self._design(frame), frame.n_rows))

    def profiles(self, top: int = 8) -> list[Profile]:
        """Describe each component by the `top` columns, labels and terms that most set it apart."""
        return self._components.emissions.profiles(self._components.sizes, whole("top", top))

    def parameters(self, *, top: int = 20) -> dict[str, dict[str, Floats]]:
        """Return the (K,) estimates by column and name, such as "sd", "rate" or "P(red)"; of many values, the `top`."""
        emissions = self._components.emissions
        columns = (block.columns for block in emissions.product.blocks)
        return parameters_by_column(self._schema, zip(columns, emissions.densities, strict=True), whole("top", top))

    def intervals(self, level: float = 0.95) -> list[ParameterInterval]:
        """Return the shares, odds ratios and `parameters` with confidence intervals. It needs `standard_errors`."""
        return intervals(self._fitted.errors, range(self.n_components_), level)

    @property
    def stability_(self) -> Stability | None:
        """Whether another seed might give another number of components, or other components; None after one start."""
        return self._fitted.stability

    @property
    def means_(self) -> Floats:
        """(K, d) for the d columns that are Gaussian or amounts, in the data's order. Dates are days since 1970."""
        return self._components.emissions.gaussian()[0]

    @property
    def covariances_(self) -> Floats:
        """(K, d, d) for the same columns, whatever the covariance type."""
        return self._components.emissions.gaussian()[1]

    @property
    def n_components_(self) -> int:
        """How many components there are; of a range, the number chosen."""
        return len(self._components.sizes)

    @property
    def weights_(self) -> Floats:
        """Each component's share of the rows."""
        return self._components.weights

    @property
    def comparison_(self) -> list[MixtureCandidate]:
        """The criteria of each number of components that was tried, with near ties marked."""
        return list(self._fitted.comparison)

    @property
    def log_likelihood_(self) -> float:
        """The weighted total over the training rows, in nats."""
        return self._fitted.chosen.log_likelihood

    @property
    def n_parameters_(self) -> int:
        """The free parameters of the weights and the families."""
        return self._components.n_parameters

    @property
    def families_(self) -> dict[str, Family]:
        """The family of each column that is counted."""
        return self._fitted.product.families()

    @property
    def left_out_(self) -> dict[str, str]:
        """The columns that play no part, each with the reason: "id" (or ignored) or "constant"."""
        return self._left_out(self._unused)


def _given(init: Any, sample_weight: Any, rows: WeightedRows, ks: Sequence[int]) -> Membership:
    """`init` also covers the rows of weight 0, which `rows` lacks."""
    is_one_each = np.ndim(sample_weight) == 1
    weights = as_weights(sample_weight, len(sample_weight)) if is_one_each else rows.weights
    return given_membership(init, weights, ks)[np.flatnonzero(weights)]
