"""The `LogisticRegression` estimator, and its coefficients in the user's own units and names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from scipy.sparse import block_diag, csr_array, vstack
from scipy.special import ndtri

from oddsmith._base.arrays import Floats, Indices
from oddsmith._base.errors import DataError, LimitError, OptionError, listing, quote
from oddsmith._base.options import number, whole
from oddsmith._base.threads import threads
from oddsmith._data.dataset import Dataset
from oddsmith._data.labels import Label
from oddsmith._data.partitions import by_partition
from oddsmith._models.assignment import Choices
from oddsmith._models.cells import format_cell
from oddsmith._models.classification.classifier import Classifier
from oddsmith._models.classification.evidence import LocatedEvidence
from oddsmith._models.classification.examples import Examples
from oddsmith._models.classification.intervals import standard_draws
from oddsmith._models.classification.monotone import Directions
from oddsmith._models.classification.weights import SamplingSums, WeightKind, apply_weight_kind
from oddsmith._models.datasets import labelled_rows
from oddsmith._models.logistic import fitting, laplace
from oddsmith._models.logistic.design import by_class
from oddsmith._models.logistic.state import LogisticState
from oddsmith._models.logistic.tuning import HeldOut


@dataclass(frozen=True, slots=True)
class Coefficient:
    """What one feature adds to the log odds of one class against another, when all else stays the same.

    Attributes:
        column: The column's name; None for the intercept.
        term: Such as "per unit", "per unit, 17 to 25", "missing", "red vs blue", a word, or "intercept".
        label: The class whose odds these are.
        against: The class it is compared with.
        estimate: In nats.
        odds_ratio: exp(estimate).
        standard_error: By the Laplace approximation; None where there is none, and infinite for collinear columns.
        low: The lower end of the estimate's interval, or None.
        high: Its upper end.
        rows: How many training rows the feature bears on.
    """

    column: str | None
    term: str
    label: Label
    against: Label
    estimate: float
    odds_ratio: float
    standard_error: float | None
    low: float | None
    high: float | None
    rows: float


def feature_names(state: LogisticState) -> list[str]:
    """Name every feature by its column, followed where needed by its label, bin or term."""
    names = []
    for encoder in state.encoders:
        spell = partial(format_cell, state.schema, encoder.columns)
        for feature, j in enumerate(encoder.columns[encoder.owners].tolist()):
            detail = encoder.feature_name(feature, spell)
            names.append(f"{state.schema.names[j]}={detail}" if detail else state.schema.names[j])
    return names


def _intercept(state: LogisticState) -> csr_array:
    """The log odds where the numbers are 0, the categories at their references and the texts empty."""
    origin = np.concatenate([encoder.origin() for encoder in state.encoders])
    return csr_array(np.append(1.0, origin - state.centres)[None])


def coefficients(state: LogisticState, level: float, against: int, top: int | None) -> list[Coefficient]:
    """Return the intercepts and then the columns' coefficients; with `top`, only that many, the strongest first."""
    classes = state.target.classes
    width = state.weights.shape[1]
    others = [k for k in range(len(classes)) if k != against]
    if not others:
        return []
    identity = by_class(np.eye(width), len(classes))
    mixing = identity[:, others] - identity[:, [against]]
    contrasts = [encoder.contrasts() for encoder in state.encoders]
    matrix = vstack(
        [_intercept(state), block_diag([csr_array((0, 1)), *(own.matrix for own in contrasts)])], format="csr"
    )
    # Reported coefficient i belongs to encoder blocks[i], which is -1 for the intercept.
    blocks = np.repeat(np.arange(-1, len(contrasts)), [1, *(len(own.rows) for own in contrasts)])
    places = np.arange(len(blocks)) - np.searchsorted(blocks, blocks)
    columns = np.concatenate([[-1], *(e.columns[own.owners] for e, own in zip(state.encoders, contrasts, strict=True))])
    rows = np.concatenate([[state.class_weights.sum()], *(own.rows for own in contrasts)])
    estimates = matrix @ state.weights @ mixing
    errors = None if state.posterior is None else state.posterior.errors(matrix, mixing)
    if top is None:
        order = np.argsort(np.repeat(columns, len(others)), kind="stable")
    else:
        order = _strongest(estimates, errors, np.concatenate([own.sizes for own in contrasts]), top)
    z = float(ndtri((1 + level) / 2))

    def term(i: int) -> str:
        encoder = state.encoders[blocks[i]]
        return encoder.contrast_name(places[i], partial(format_cell, state.schema, encoder.columns))

    def coefficient(i: int, k: int) -> Coefficient:
        estimate = float(estimates[i, k])
        error = None if errors is None else float(errors[i, k])
        return Coefficient(
            column=state.schema.names[columns[i]] if i else None,
            term=term(i) if i else "intercept",
            label=classes[others[k]],
            against=classes[against],
            estimate=estimate,
            odds_ratio=float(np.exp(estimate)) if estimate < 709 else np.inf,
            standard_error=error,
            low=None if error is None else estimate - z * error,
            high=None if error is None else estimate + z * error,
            rows=float(rows[i]),
        )

    return [coefficient(i, k) for i, k in zip(*np.divmod(order, len(others)), strict=True)]


def _strongest(estimates: Floats, errors: Floats | None, sizes: Floats, top: int) -> Indices:
    """Return flat indices by z-score, or without errors by the size of the effect. The intercepts are left out."""
    slopes = np.abs(estimates[1:])
    strength = slopes * sizes[:, None] if errors is None else slopes / errors[1:].clip(1e-300)
    strength[sizes == 0] = 0.0
    order = np.argsort(-strength, axis=None, kind="stable")
    return estimates.shape[1] + order[: min(top, np.count_nonzero(strength))]


class LogisticRegression(Classifier[LogisticState]):
    """Binary or multinomial logistic regression for any mix of numbers, categories, flags, dates and text.

    It minimises the summed log loss plus l1 * |w| + l2 * |w|^2, so scikit-learn's C is 1 / (2 * l2).

    Args:
        families: How to read the columns, as for `NaiveBayes`: one kind or family, or a dict of them by column.
            `Text(...)` sets the tokeniser, `Binned()` asks for a linear spline, and `Gaussian()` for a line.
            `Markov(order=n)` gives runs of up to n + 1 characters, or of words if it has a separator.
        l1: The strength of the penalty that sets weights to exactly 0.
        l2: The strength of the penalty that shrinks them. "auto" chooses it by cross-validation, on a sample of
            at most 60,000 rows.
        standardize: Whether a number's weight is penalised per standard deviation instead of per unit.
            Either way, coefficients are reported per unit.
        bins: Whether each number gets a linear spline with knots at quantiles. "auto" lets cross-validation decide
            for a table when `l2` is "auto", and is otherwise False.
        adaptive: Whether, when `l2` is "auto", a table's columns may each get their own share of the penalty.
        text: "tfidf"; "ratios", which also scales each term by its naive-Bayes log-count ratio; or plain "counts".
            "auto" lets cross-validation weigh the ratios when `l2` is "auto", and is otherwise "tfidf".
        class_weight: A dict from classes to what their rows' weights are multiplied by, or "balanced".
        max_iter: The most iterations of the final fit.
        tol: The fit ends when the gradient is within this many standard errors of 0. "auto" is 1e-5, or 0.1 for
            over 10,000 weights when `l2` is "auto".
        monotone: A dict from columns to 1 or -1. As such a column rises, the probability of the positive class never
            falls (1) or never rises (-1). It suits numbers, dates, flags and `Ordinal` columns.
        positive: The class that `monotone` and the reports are about. For `monotone` it is by default the second.
        class_order: The classes from the lowest to the highest, which `monotone` needs if there are more than two.
            It then holds for the probability of each class or a higher one.
        weight_kind: "frequency" if a row's weight is how many times it was seen. "sampling" for survey or importance
            weights: their scale does not matter, and the rows count as their effective sample size.
        random_state: Seeds the folds.
        n_jobs: Threads; by default every core. The result does not depend on it.
    """

    _state_type = LogisticState

    def __init__(
        self,
        families: Choices = None,
        *,
        l1: float = 0.0,
        l2: float | Literal["auto"] = "auto",
        standardize: bool = True,
        bins: bool | Literal["auto"] = "auto",
        adaptive: bool = True,
        text: Literal["auto", "tfidf", "ratios", "counts"] = "auto",
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        max_iter: int = 2000,
        tol: float | Literal["auto"] = "auto",
        monotone: Directions = None,
        positive: Label | None = None,
        class_order: Sequence[Label] | None = None,
        weight_kind: WeightKind = "frequency",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.families = families
        self.l1 = l1
        self.l2 = l2
        self.standardize = standardize
        self.bins = bins
        self.adaptive = adaptive
        self.text = text
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.tol = tol
        self.monotone = monotone
        self.positive = positive
        self.class_order = class_order
        self.weight_kind = weight_kind
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None) -> Self:
        """Learn from labelled rows.

        Args:
            sample_weight: A weight for each row, of the model's `weight_kind`.
            groups: A column's name, or a value for each row. Tuning holds out whole groups, so the model suits groups
                that it has not seen. A named column is not learnt from.
            time: A column's name, numbers or dates, or True for the order of the rows. Tuning learns from the past and
                tests on what follows. A named column is still learnt from.
        """
        with threads(self.n_jobs):
            rows = labelled_rows(X, y, sample_weight, groups=groups, time=time)
            data, sampling = apply_weight_kind(rows, self.weight_kind)
            state, _ = fitting.fit(self, data)
        self._check_positive(state, y)
        self._state = replace(state, sampling=sampling)
        self._check_training(data, y)
        return self

    def _fit_held_out(self, data: Dataset[Examples], sampling: SamplingSums | None) -> HeldOut:
        """Fit to rows from `apply_weight_kind`, and return the scores of the folds that chose the penalty."""
        with threads(self.n_jobs):
            state, held_out = fitting.fit(self, data, on_sample=False)
        self._state = replace(state, sampling=sampling)
        return held_out

    @by_partition
    def decision_function(self, X: Any) -> Floats:
        """Return the (n, K) scores whose softmax is `predict_proba`; with two classes, the second one's log odds."""
        with threads(self.n_jobs):
            frame = self._align(X)
            scores = np.empty((frame.n_rows, len(self._target.classes)))
            self._additive.fill(self._additive.read(frame), slice(None), scores)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _score_drawer(self, batches: Sequence[Any]) -> Callable[[slice], Floats]:
        state = self._fitted
        if (posterior := state.posterior) is None:
            raise self._why_no_intervals()

        def draw(rows: slice) -> Floats:
            features = state.features([batch[rows] for batch in batches], rows.stop - rows.start)
            noise = posterior.score_roots(features) @ standard_draws(state.weights.shape[1])
            scores = np.empty((features.shape[0], len(state.class_weights)))
            state.additive.fill(batches, rows, scores)
            return scores[:, :, None] + by_class(noise.transpose(0, 2, 1), scores.shape[1]).transpose(0, 2, 1)

        return draw

    def _evidence_errors(self, found: Sequence[LocatedEvidence]) -> list[float]:
        return [self._fitted.evidence_error(evidence) for evidence in found]

    def _why_no_intervals(self) -> Exception:
        state = self._fitted
        if state.report.separated:
            return DataError("there are no intervals, since no finite estimate exists; fit with l2 above 0")
        if state.report.l1:
            return OptionError("there are no intervals with an L1 penalty, whose posterior is far from Gaussian at 0")
        return LimitError(
            f"this model of {state.weights.size:,} weights is too large for intervals, which need at most "
            f"{laplace.MOST_WEIGHTS:,}, and fewer with very many rows and classes; naive Bayes has them at any size"
        )

    def coefficients(
        self, level: float = 0.95, *, against: Label | None = None, top: int | None = None
    ) -> list[Coefficient]:
        """Return the coefficients and odds ratios in the columns' own units, with intervals where there are any.

        Args:
            level: The probability that each interval holds.
            against: The class that the others are compared with; by default the first.
            top: Return only this many, the best supported first. By default all, in the order of the columns.
        """
        state = self._fitted
        level = number("level", level, 0, 1, strict=True)
        label = against.item() if isinstance(against, np.generic) else against
        reference = 0 if label is None else int(state.target.find([label])[0])
        if reference < 0:
            raise OptionError(
                f"there is no class {quote(against)}; the classes are {listing(state.target.classes, 30)}"
            )
        return coefficients(state, level, reference, None if top is None else whole("top", top))

    @property
    def coef_(self) -> Floats:
        """(K, D) each feature's weight, in its own units; (1, D) with two classes. `coef_names_` names the features."""
        return self._fitted.weights[1:].T.copy()

    @property
    def coef_names_(self) -> list[str]:
        """The features: a column's name, or "column=label", "column=term", "column=low to high", "column=missing"."""
        return feature_names(self._fitted)

    @property
    def intercept_(self) -> Floats:
        """(K,) the scores where every feature is 0; (1,) with two classes."""
        return self._fitted.weights[0] - self._fitted.centres @ self._fitted.weights[1:]

    @property
    def l2_(self) -> float:
        """The L2 strength that was used."""
        return self._fitted.report.l2

    @property
    def sharpness_(self) -> float:
        """The inverse temperature that multiplied the weights. It is 1 unless there is text and `l2` is "auto"."""
        return self._fitted.report.sharpness

    @property
    def forms_(self) -> dict[str, str]:
        """How each column enters the model.

        A form is "line", "curve", "steps", "indicators", "vector", "counts", "tf-idf" or "tf-idf with ratios".
        """
        state = self._fitted
        # A date's first encoder is its timeline; the later ones are its calendar parts.
        forms = {j: e.form(place) for e in state.encoders[::-1] for place, j in enumerate(e.columns.tolist())}
        ratios = {"tf-idf": "tf-idf with ratios"} if state.report.ratio_power else {}
        return {state.schema.names[j]: ratios.get(form, form) for j, form in sorted(forms.items())}

    @property
    def left_out_(self) -> dict[str, str]:
        """The columns that play no part, each with the reason: "id" (or ignored) or "constant"."""
        return self._left_out(self._additive.unused)

    @property
    def n_parameters_(self) -> int:
        """The free weights and intercepts, not counting those that are exactly 0 in every class."""
        return (1 + int(self._fitted.weights[1:].any(axis=1).sum())) * (len(self._target.classes) - 1)

    @property
    def n_iter_(self) -> int:
        """How many iterations the final fit took."""
        return self._fitted.report.n_iter

    @property
    def converged_(self) -> bool:
        """Whether the weights are at a finite minimum. If not, `stop_reason_` says why."""
        return self._fitted.report.converged

    @property
    def stop_reason_(self) -> str:
        """Why the fit ended, in words."""
        return self._fitted.report.stop_reason

    @property
    def history_(self) -> Floats:
        """The penalised loss at the start of L-BFGS and after each of its iterations."""
        return self._fitted.report.history.copy()
