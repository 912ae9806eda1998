"""The `HMM` estimator."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from oddsmith._algorithms.stationary import stationary_distributions
from oddsmith._base.arrays import Codes, Floats
from oddsmith._base.errors import DataError, LimitError, OptionError, warn
from oddsmith._base.options import choice, generator, number, whole
from oddsmith._base.threads import threads
from oddsmith._data.frames import Frame
from oddsmith._data.labels import Label, as_labels
from oddsmith._data.predictors import Past
from oddsmith._data.sampled_kinds import with_late_kinds
from oddsmith._data.sequences.container import Sequences
from oddsmith._models.assignment import Choices
from oddsmith._models.conditioning import conditional_product, positions
from oddsmith._models.estimator import TableEstimator
from oddsmith._models.hmm.baum_welch import CRITERIA, HMMCandidate, fit_hmm
from oddsmith._models.hmm.distributions import as_density
from oddsmith._models.hmm.emissions import HMMEmissions
from oddsmith._models.hmm.forecasting import Forecast
from oddsmith._models.hmm.inference import ScoredSequences
from oddsmith._models.hmm.initialisation import HMMFirstPass
from oddsmith._models.hmm.inputs import (
    aligned,
    default_product,
    one_sequence,
    state_names,
    training_parts,
)
from oddsmith._models.hmm.residuals import warn_of_autocorrelation
from oddsmith._models.hmm.state import HMMState
from oddsmith._models.hmm.tracker import Tracker
from oddsmith._models.hmm.transitions import HMMTransitions, TransitionConstraints, as_probabilities
from oddsmith._models.iterative import FittedByEM
from oddsmith._models.latent.covariates import Covariates
from oddsmith._models.latent.intervals import ParameterInterval, Wanted, as_wanted, intervals
from oddsmith._models.latent.profiles import Profile
from oddsmith._models.latent.search import MOST_GROUPS, EMSearch, sizes_to_try
from oddsmith._models.latent.stability import Stability
from oddsmith._models.sequence_inputs import by_sequence, computed, totalled
from oddsmith._parts.base import Parts
from oddsmith.families import Family
from oddsmith.families._linear_gaussian import column_keys

MOST_SAMPLED_STEPS = 100_000_000


class HMM(FittedByEM[HMMState], TableEstimator[HMMState]):
    """A hidden Markov model for sequences of symbols, counts, numbers or mixed rows, with gaps, fitted by Baum-Welch.

    `X` is a list of sequences of any lengths: lists, arrays, data frames, or strings of characters. A single array,
    data frame or flat list of numbers is one sequence. Answers are lists with one entry a sequence. A Dask bag of
    sequences stays on the workers. Every fitted array is in the order of `states_`.

    Args:
        n_states: How many states; a range or a list chooses among them. By default those of `y` or `init`, or else 2.
        family: A family for all columns, or a dict from column names or positions to families or kinds. Other columns
            are inferred: numbers share one Gaussian, unless a table's column is clearly skewed or often 0, and a
            single column of whole numbers is judged by its histogram.
        transition_covariates: The names or positions of columns whose values at one step affect the transition to the
            next, through a multinomial logit for each state. They are not modelled unless they are given a family.
        allowed: (K, K), false where a transition is to stay 0; or "left-to-right", in which a sequence starts in
            state 0 and each step stays or goes on to the next state.
        start: "learn", or probabilities of the first state to hold fixed: "uniform", or K numbers.
        alpha: Pseudo-counts of each allowed start and transition. The emissions have their family's.
        criterion: What chooses the number of states: "bic" or "aic".
        standard_errors: Whether to find them, for `intervals`. It costs about three iterations for each parameter.
            "auto" finds them if that is quick.
        n_init: How many starts. All get a short run, and the best third, at least three, go on to the end. In a range,
            each number also starts from a split of the one before.
        max_iter: The most iterations of one start.
        tol: A run stops when it expects to gain less than this many nats a step. 0 runs every iteration.
        random_state: Seeds the starts.
        n_jobs: Threads; by default every core. The result does not depend on it.
    """

    _state_type = HMMState
    _steps_have_columns = True

    def __init__(
        self,
        n_states: int | Iterable[int] | None = None,
        family: Choices = None,
        *,
        transition_covariates: Sequence[str | int] | None = None,
        allowed: Any = None,
        start: Any = "learn",
        alpha: float = 0.0,
        criterion: str = "bic",
        n_init: int = 10,
        max_iter: int = 1000,
        tol: float = 1e-7,
        random_state: Any = 0,
        n_jobs: int | None = None,
        standard_errors: Wanted = False,
    ) -> None:
        self.n_states = n_states
        self.family = family
        self.transition_covariates = transition_covariates
        self.allowed = allowed
        self.start = start
        self.alpha = alpha
        self.criterion = criterion
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.standard_errors = standard_errors

    @classmethod
    def from_parameters(
        cls, *, start: Any = None, transitions: Any, emissions: Any, states: Sequence[Label] | None = None
    ) -> Self:
        """Return a model that is ready to use. Its `fit` starts from these parameters, and keeps their zeros.

        Args:
            start: (K,) probabilities of the first state; by default all alike.
            transitions: (K, K), with rows that sum to 1.
            emissions: One for each state: a {symbol: probability} dict, or a frozen `scipy.stats` distribution of
                one number, or `multivariate_normal`. A (K, V) array has the symbols 0 to V - 1.
            states: Their names; by default 0 to K - 1.
        """
        size = len(transitions) if hasattr(transitions, "__len__") else 0
        if not 1 <= size <= MOST_GROUPS:
            raise OptionError(f"transitions must be a square table of 1 to {MOST_GROUPS:,} states")
        first = as_probabilities("start", np.full(size, 1 / size) if start is None else start, (size,))
        chain = HMMTransitions(first, as_probabilities("transitions", transitions, (size, size)))
        labels = as_labels(np.arange(size) if states is None else states)
        if not len(labels.target.classes) == len(labels) == size:
            raise OptionError(f"states must be {size} different names")
        model = cls(size)
        names = tuple(labels.target.classes[k] for k in labels.codes)
        model._state = HMMState(names, chain, HMMEmissions(given=as_density(emissions, size)))
        return model

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, init: "HMM | None" = None) -> Self:
        """Learn the states. A sequence's weight is how many times it counts.

        Args:
            y: The known states, a list for each sequence. None stands for a step, or a sequence, that has none.
            init: A model whose parameters are the one start. Its zeros stay, and `history_` opens with its likelihood.
        """
        criterion = choice("criterion", self.criterion, CRITERIA)
        alpha = number("alpha", self.alpha, 0.0, 1e100)
        wanted = as_wanted(self.standard_errors)
        search = EMSearch.of("state", self.n_init, self.max_iter, self.tol, self.random_state)
        if not isinstance(init, HMM | None):
            raise OptionError(f"init must be an HMM, such as HMM.from_parameters gives, not a {type(init).__name__}")
        origin = None if init is None else init._fitted
        if origin is None and self.__sklearn_is_fitted__() and self._state.report is None:
            origin = self._state
        begins_anywhere = isinstance(self.start, str) and not isinstance(self.allowed, str)
        with threads(self.n_jobs):
            data = HMMFirstPass(training_parts(X, y, sample_weight), may_cut=begins_anywhere)
            candidates = [self._candidate(k, alpha, data.classes, origin) for k in self._sizes(data, origin)]
            choices = self._family(origin, data.all_or_sample)
            first = with_late_kinds(data.all_or_sample.steps, data.frames)
            columns = positions(column_keys("transition_covariates", self.transition_covariates), first)
            assemble = partial(default_product, first, data.weighted_steps, data.frames)
            product = conditional_product(first, data.frames, choices, assemble, covariates=columns, has_order=True)
            covariates = Covariates.of(product.schema, columns, data.departures) if columns else None
            start = None if origin is None else (origin.transitions, origin.emissions)
            state = HMMState(*fit_hmm(data, product, candidates, search, criterion, start, covariates, wanted))
            warn_of_autocorrelation(state, data.all_or_sample)
        self._state = state
        return self

    def _frames(self, X: Any) -> Parts[Frame]:
        return training_parts(X, None, None).map(lambda part: part.steps)

    def _candidate(
        self, k: int, alpha: float, classes: Sequence[Label], origin: HMMState | None
    ) -> tuple[TransitionConstraints, Sequence[Label]]:
        constraints = TransitionConstraints.of(k, self.allowed, self.start, alpha)
        if origin is None:
            return constraints, state_names(classes, k)
        return constraints.within(origin.transitions), state_names(classes, k, origin.states)

    def _sizes(self, data: HMMFirstPass, origin: HMMState | None) -> list[int]:
        n_labels = len(data.classes)
        implied = len(origin.states) if origin else n_labels or 2
        sizes = sizes_to_try("n_states", implied if self.n_states is None else self.n_states, data.n_steps)
        if origin and sizes != [implied]:
            raise OptionError(f"n_states is {self.n_states!r}, but the starting parameters have {implied} states")
        return [size for size in sizes if size >= n_labels] or sizes[-1:]

    def _family(self, origin: HMMState | None, sequences: Sequences) -> Choices:
        if self.family is not None or origin is None:
            return self.family
        frame = origin.schema.align(sequences.steps, "init", origin.emissions.unused)
        families = origin.emissions.families()
        present = set(sequences.steps.names)
        found = zip(frame.names, origin.schema.names, strict=True)
        return {name: families[own] for name, own in found if own in families and name in present}

    @property
    def states_(self) -> NDArray[Any]:
        """The labels of `y`, or else numbers from 0 in the order of the first numeric column's mean or spread."""
        return np.array(self._fitted.states)

    @property
    def n_states_(self) -> int:
        """How many states there are; of a range, the number chosen."""
        return len(self._fitted.states)

    @property
    def start_(self) -> Floats:
        """(K,) the probabilities of a sequence's first state."""
        return self._fitted.transitions.start.copy()

    @property
    def transitions_(self) -> Floats:
        """(K, K) from the row's state to the column's. With covariates, the average over the training steps."""
        return self._fitted.transitions.matrix.copy()

    @property
    def expected_stay_(self) -> Floats:
        """(K,) how many steps a visit lasts on average; infinite for a state that is never left.

        EM only approaches a probability of 0, so a state that training left less than a tenth of a time counts too.
        """
        exits = self.transitions_
        np.fill_diagonal(exits, 0.0)
        with np.errstate(divide="ignore", over="ignore"):
            stays = 1 / exits.sum(axis=1)
        if (report := self._fitted.report) is not None:
            steps = np.maximum(report.sizes, report.n_steps * self.shares_)
            stays[stays > np.maximum(10 * steps, report.n_steps)] = np.inf
        return stays

    @property
    def shares_(self) -> Floats:
        """(K,) each state's share of the training steps."""
        sizes = self._fitted.fit.sizes
        return sizes / sizes.sum()

    @property
    def means_(self) -> Floats:
        """(K, d) for the d columns that are Gaussian or amounts, in the data's order."""
        return self._fitted.emissions.gaussian()[0]

    @property
    def covariances_(self) -> Floats:
        """(K, d, d) for the same columns, whatever the covariance type."""
        return self._fitted.emissions.gaussian()[1]

    @property
    def comparison_(self) -> list[HMMCandidate]:
        """The criteria of each number of states that was tried, with near ties marked."""
        return list(self._fitted.fit.comparison)

    @property
    def log_likelihood_(self) -> float:
        """The weighted total over the training sequences, jointly with their known states, in nats."""
        return self._fitted.fit.chosen.log_likelihood

    @property
    def n_parameters_(self) -> int:
        """The free parameters of the start, the transitions and the emissions."""
        state = self._fitted
        if state.report is not None:
            return state.report.chosen.n_parameters
        chain = np.count_nonzero(self.start_) - 1 + np.count_nonzero(self.transitions_) - self.n_states_
        return int(chain) + state.emissions.source.n_parameters

    @property
    def families_(self) -> dict[str, Family]:
        """The family of each column that is counted."""
        return self._fitted.emissions.families()

    @property
    def left_out_(self) -> dict[str, str]:
        """The columns that play no part, each with the reason: "id" (or ignored, or a date) or "constant"."""
        return self._left_out(self._fitted.emissions.unused)

    def odds_ratios(self) -> dict[str, Floats]:
        """Return, for each term of the covariates, the (K, K) factor that one unit of it applies to the odds.

        The odds are those of going from the row's state to the column's, against staying. A transition that is not
        allowed has NaN, and where staying is not allowed, the first transition that is takes its place.
        """
        logits = self._fitted.transitions.logits
        return {} if logits is None else logits.odds_ratios(self._schema)

    def transitions_at(self, given: Any) -> Floats:
        """Return the (n, K, K) transitions that follow steps with the covariates in the n rows of a table."""
        state = self._fitted
        if state.transitions.logits is None:
            raise OptionError("this model has no transition_covariates, so its transitions are always transitions_")
        assert state.emissions.fitted is not None
        columns = state.transitions.logits.covariates.predictors.columns
        logs = state.transitions.log_steps(state.emissions.fitted.product.aligned_columns(given, columns), state.schema)
        assert logs is not None
        return np.exp(logs)

    def stationary(self) -> Floats:
        """Return the (closed classes, K) stationary distribution of each closed class."""
        return stationary_distributions(csr_array(self.transitions_)).toarray()

    def parameters(self, *, top: int = 20) -> dict[str, dict[str, Floats]]:
        """Return the emissions' (K,) values by column and name, such as "sd", "rate" or "P(a)"; of many, the `top`."""
        return self._fitted.emissions.parameters(whole("top", top))

    def intervals(self, level: float = 0.95) -> list[ParameterInterval]:
        """Return the chain's and the emissions' parameters with confidence intervals. It needs `standard_errors`."""
        state = self._fitted
        return intervals(None if state.report is None else state.report.errors, state.states, level)

    @property
    def stability_(self) -> Stability | None:
        """Whether another seed might give another number of states, or other states; None after one start."""
        return self._fitted.fit.stability

    def profiles(self, top: int = 8) -> list[Profile]:
        """Describe each state by the `top` columns, labels and terms that most set it apart in the training data."""
        state = self._fitted
        emissions = state.emissions.fitted
        if emissions is None:
            raise DataError("a model built from parameters has no training data to describe; see parameters()")
        return emissions.profiles(state.fit.sizes, whole("top", top))

    def _scored(self, X: Any, y: Any = None) -> ScoredSequences:
        state = self._fitted
        return state.scored(aligned(X, state.emissions), y)

    def _named(self, states: Codes) -> NDArray[Any]:
        names = self.states_
        is_numbered = names.dtype.kind == "i" and np.array_equal(names, np.arange(len(names)))
        return states if is_numbered else names.take(states)

    def _across(self, X: Any, y: Any, answer: Callable[..., Any]) -> Any:
        """A Dask frame or series is one sequence, which has to be in one place."""
        return answer(*computed(X) if y is None else computed(X, y))

    @by_sequence
    def score_samples(self, X: Any, y: Any = None) -> Floats:
        """Return each sequence's log likelihood in nats, jointly with any known states; -inf if it is impossible."""
        with threads(self.n_jobs):
            return self._scored(X, y).log_likelihoods()

    def _totals(self, X: Any, y: Any) -> list[float]:
        """Return the log likelihood and the steps."""

        def of_part(part: Sequences) -> tuple[float, int]:
            return self.score_samples(part, part.labels).sum(), part.steps.n_rows

        return totalled(training_parts(X, y, None), of_part)

    def log_likelihood(self, X: Any, y: Any = None) -> float:
        """Return the total of `score_samples`."""
        return self._totals(X, y)[0]

    def score(self, X: Any, y: Any = None) -> float:
        """Return the log likelihood of an average step."""
        total, n_steps = self._totals(X, y)
        if not n_steps:
            raise DataError("there are no steps to score")
        return total / n_steps

    @by_sequence
    def predict(self, X: Any, y: Any = None) -> list[NDArray[Any]]:
        """Return each sequence's likeliest path of states (Viterbi), through the known ones if `y` gives any."""
        with threads(self.n_jobs):
            scored = self._scored(X, y)
            return scored.sequences.split(self._named(scored.viterbi()[0]))

    @by_sequence
    def predict_proba(self, X: Any, y: Any = None) -> list[Floats]:
        """Return each sequence's (T, K) probabilities of the states, given all of its steps (smoothing)."""
        with threads(self.n_jobs):
            scored = self._scored(X, y)
            return scored.sequences.split(scored.smoothed())

    @by_sequence
    def filter(self, X: Any) -> list[Floats]:
        """Return each sequence's (T, K) probabilities of the states, each given only the steps up to its own."""
        with threads(self.n_jobs):
            scored = self._scored(X)
            logs = scored.filtered().log_states
        return scored.sequences.split(np.exp(logs, out=logs))

    def tracker(self, sequence: Any = ()) -> Tracker:
        """Return a filter that has taken these steps, and takes further ones as they come."""
        tracker = Tracker(self._fitted)
        with threads(self.n_jobs):
            tracker.update(sequence)
        return tracker

    def forecast(self, sequence: Any = (), steps: int = 1, *, given: Any = None) -> Forecast:
        """Return the probabilities of the states, and the expected observations, in the steps after one sequence.

        Args:
            given: A table of the model's predictors and covariates, with a row for each of those steps.
        """
        return self.tracker(sequence).forecast(steps, given=given)

    def sample(
        self, n: int = 1, length: int | None = None, *, after: Any = (), given: Any = None, random_state: Any = 0
    ) -> tuple[list[Any], list[NDArray[Any]]]:
        """Draw `n` sequences and their states, in the forms that `fit` takes as `X` and `y`.

        Args:
            length: The steps of each; by default the training mean, or 100 for given parameters.
            after: A sequence that each is to continue.
            given: A table of the model's predictors and covariates, with a row for each step. Every sequence has these.
        """
        rng = generator(random_state)
        state = self._fitted
        report = self._fitted.report
        usual = 100 if report is None else round(report.n_steps / report.n_sequences)
        frame = state.emissions.given_rows(given, None if length is None else whole("length", length))
        length = whole("length", usual if length is None else length) if frame is None else frame.n_rows
        if whole("n", n) * max(length, 1) > MOST_SAMPLED_STEPS:
            raise LimitError(f"a sample may have at most {MOST_SAMPLED_STEPS:,} steps in all; ask for fewer")
        tracker = self.tracker(after)
        if any(np.isnan(lags).any() for lags in tracker._before.values()):
            warn(
                "the sequence to continue lacks some of its last values, so a step whose lags are not known is drawn "
                "from its state alone; end the sequence before the gap",
                kind="missing",
            )
        log_steps = None if frame is None else state.transitions.log_steps(frame, state.schema)
        paths = state.transitions.sample_paths(np.exp(tracker._log_next), n, length, rng, log_steps)
        repeated = None if frame is None else frame.take(np.tile(np.arange(length), n))
        drawn = state.emissions.sample(paths.ravel(), rng, repeated, Past(np.arange(n + 1) * length, tracker._before))
        return [drawn[i * length : (i + 1) * length] for i in range(n)], list(self._named(paths))

    def sample_paths(self, sequence: Any, n: int = 1, *, random_state: Any = 0) -> NDArray[Any]:
        """Draw (n, T) paths of states for one sequence, each as often as its posterior probability says."""
        with threads(self.n_jobs):
            scored = self._fitted.scored(one_sequence(sequence, self._fitted.emissions))
            length = scored.sequences.steps.n_rows
            if whole("n", n) * length > MOST_SAMPLED_STEPS:
                raise LimitError(f"the paths may have at most {MOST_SAMPLED_STEPS:,} steps in all; ask for fewer")
            scored.refuse_impossible(scored.log_likelihoods())
            return self._named(scored.sample_paths(n, generator(random_state)))
