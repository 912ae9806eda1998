"""`DecisionRule`."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from oddsmith._base.arrays import Floats
from oddsmith._base.errors import DataError, OptionError, counted, listing, one_of_kind, quote
from oddsmith._base.options import choice, generator, number, switch, whole
from oddsmith._base.progress import note
from oddsmith._base.records import require, saved
from oddsmith._data.dataset import Dataset
from oddsmith._data.labels import Label, Target
from oddsmith._data.partitions import by_partition
from oddsmith._models.classification.classifier import Classifier
from oddsmith._models.classification.examples import Examples
from oddsmith._models.classification.positive import positive_class
from oddsmith._models.classification.weights import WeightKind, apply_weight_kind
from oddsmith._models.datasets import labelled_rows
from oddsmith._models.decisions.costs import cost_matrix, least_cost, top_share
from oddsmith._models.decisions.guarantees import bounded_error, conformal_sets
from oddsmith._models.decisions.overlap import by_forgetting, has_counted, is_training_data
from oddsmith._models.decisions.results import RuleTally, Tradeoff
from oddsmith._models.decisions.rows import CalibrationRows, by_refitting, with_roles
from oddsmith._models.estimator import Estimator
from oddsmith._models.sharing import snapshot
from oddsmith.scoring._drift import warn_of_stale_model
from oddsmith.scoring._rules import AbstentionRule, Rule


@saved("rule_goal")
@dataclass(frozen=True, eq=False)
class Goal:
    """What a rule is for: its options, checked against the model's classes."""

    kind: Literal["costs", "top", "max_error", "coverage"]
    target: Target
    level: float | None = None
    """The share, the error or the coverage."""
    costs: Floats | None = None
    """(K, K), or (K, K + 1) with the cost of abstaining."""
    positive: int | None = None
    confidence: float | None = None
    per_class: bool = False

    def rule(self, rows: CalibrationRows) -> Rule:
        if self.costs is not None:
            return least_cost(self.costs, rows, self.target)
        assert self.level is not None
        if self.positive is not None:
            return top_share(self.level, self.positive, rows)
        if self.confidence is not None:
            return bounded_error(self.level, self.confidence, rows)
        return conformal_sets(self.level, self.per_class, rows, self.target)

    def _check(self) -> None:
        size = len(self.target.classes)
        needed: dict[str, list[Any]] = {
            "costs": [self.costs],
            "top": [self.level, self.positive],
            "max_error": [self.level, self.confidence],
        }
        require(all(part is not None for part in needed.get(self.kind, [self.level])), "a rule's goal is not whole")
        require(self.costs is None or self.costs.shape in ((size, size), (size, size + 1)), "a rule lacks costs")
        require(self.positive is None or 0 <= self.positive < size, "a rule's positive class is not the model's")


@saved("rule_fit")
@dataclass(frozen=True, eq=False)
class RuleFit:
    """How a rule was chosen, and what it did to the rows that it was chosen on."""

    goal: Goal
    n_rows: int
    scheme: Literal["stratified", "grouped", "time", "grouped time"] | None
    """How the rows were held out; None if they were new to the model."""
    tally: RuleTally
    tradeoff: Tradeoff

    def _check(self) -> None:
        require(len(self.tally.rows) == len(self.goal.target.classes) + 1, "a rule's tally is of other classes")


@dataclass(frozen=True, eq=False)
class RuleState:
    rule: Rule
    fit: RuleFit
    model: Classifier[Any]
    model_state: object
    """The model's state when the rule was fitted or loaded. Every fit or update replaces it."""


class DecisionRule(Estimator[RuleState]):
    """Turns a classifier's probabilities into decisions. Give one goal: costs, `top`, `max_error` or `coverage`.

    Args:
        model: A classifier. If it is not fitted, `fit` trains a copy on the same rows.
        costs: (K, K), true class by decision, in the order of `classes_`. A gain is a negative cost.
        max_error: Abstain, so that at most this share of the answered rows is wrong.
        coverage: Give each row a set of classes, which holds its true class with at least this probability.
        miss_cost: For two classes, the cost of missing a positive row, where a false alarm costs 1.
        abstain_cost: The cost of asking a person. Without other costs, any error costs 1.
        top: Act on this share of the rows: those likeliest to be positive.
        positive: The class to act on; by default the rarer of two.
        confidence: The probability with which `max_error` holds.
        per_class: Whether `coverage` must hold within each class.
        weight_kind: "frequency" or "sampling"; by default the model's.
        folds: How many folds score rows that the model has learnt.
        random_state: The seed of the folds.
    """

    def __init__(
        self,
        model: Any,
        costs: Any = None,
        max_error: float | None = None,
        coverage: float | None = None,
        *,
        miss_cost: float | None = None,
        abstain_cost: float | None = None,
        top: float | None = None,
        positive: Label | None = None,
        confidence: float = 0.95,
        per_class: bool = False,
        weight_kind: WeightKind | None = None,
        folds: int = 5,
        random_state: Any = 0,
    ) -> None:
        self.model = model
        self.costs = costs
        self.max_error = max_error
        self.coverage = coverage
        self.miss_cost = miss_cost
        self.abstain_cost = abstain_cost
        self.top = top
        self.positive = positive
        self.confidence = confidence
        self.per_class = per_class
        self.weight_kind = weight_kind
        self.folds = folds
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        learnt: bool | None = None,
        groups: Any = None,
        time: Any = None,
    ) -> Self:
        """Choose the rule on labelled rows that are like those it will meet. The model does not change.

        Args:
            learnt: Whether the model was trained on these rows, so that they need out-of-fold scores. By default
                they are taken as learnt if each class has as many rows as in training, or if naive Bayes has counted
                their rare words or values.
            groups: As for the model's `fit`; by default the column that the model was trained with.
            time: Likewise.
        """
        model = self.model.model_ if isinstance(self.model, DecisionRule) else self.model
        if not isinstance(model, Classifier):
            raise OptionError(f"a decision rule needs one of oddsmith's classifiers, not {one_of_kind(model)}")
        if not model.__sklearn_is_fitted__():
            model = clone(model).fit(X, y, sample_weight, groups=groups, time=time)
            learnt = True
        fixed = snapshot(model)
        goal = self._goal(fixed)
        data = with_roles(fixed, labelled_rows(X, y, sample_weight, groups=groups, time=time), groups, time)
        rows = self._rows(fixed, data, None if learnt is None else switch("learnt", learnt))
        rule = goal.rule(rows)
        weights = rows.weights / rows.weights.mean() if rows.sampling else rows.weights
        tally = RuleTally.of(rule, goal.costs, rows.probabilities, rows.truth, weights)
        scheme: Any = rows.structure.scheme if rows.is_held_out else None
        fit = RuleFit(goal, len(weights), scheme, tally, Tradeoff.of(rule, goal.positive, rows))
        self._state = RuleState(rule, fit, model, fixed._state)
        return self

    def _rows(self, model: Classifier[Any], data: Dataset[Examples], learnt: bool | None) -> CalibrationRows:
        n_folds = whole("folds", self.folds, 2, 1000)
        weight_kind = choice("weight_kind", self.weight_kind, (None, "frequency", "sampling"))
        is_whole = learnt is not False and is_training_data(model, data)
        counted_data, sums = apply_weight_kind(
            data, weight_kind or ("sampling" if model._fitted.sampling else "frequency")
        )
        examples = counted_data.all_or_sample
        if examples.n_rows < data.n_rows:
            note(f"the rule is chosen on a fair sample of {examples.n_rows:,} rows")
        if not (is_whole or has_counted(model, examples) if learnt is None else learnt):
            return CalibrationRows.scored(model, examples, sums is not None)
        if getattr(model, "stale_", False):
            warn_of_stale_model()
        rng = generator(self.random_state)
        scores = None if is_whole else by_forgetting(model, data.all_or_sample, n_folds, rng)
        if scores is None:
            return by_refitting(model, examples, n_folds, rng)
        return CalibrationRows.held_out(model, examples, sums is not None, scores)

    def _goal(self, model: Classifier[Any]) -> Goal:
        target = model._target
        if len(target.classes) < 2:
            raise DataError(f"the model has only the class {quote(target.classes[0])}, so there is nothing to decide")
        given = [
            name for name in ("costs", "miss_cost", "top", "max_error", "coverage") if vars(self)[name] is not None
        ]
        if len(given) > 1 or not (given or self.abstain_cost is not None):
            found = f", not {' and '.join(given)}" if given else ""
            raise OptionError(f"give one of costs, miss_cost, top, max_error and coverage{found}")
        kind = given[0] if given else "costs"
        if self.abstain_cost is not None and kind not in ("costs", "miss_cost"):
            raise OptionError(f"abstain_cost goes with costs or miss_cost, not with {kind}")
        if switch("per_class", self.per_class) and kind != "coverage":
            raise OptionError(f"per_class goes with coverage, not with {kind}")
        positive = positive_class(target, model.class_counts_, self.positive)
        if kind in ("costs", "miss_cost"):
            costs = self._costs(target, positive)
            return Goal("costs", target, costs=costs, positive=positive if len(costs) == 2 else None)
        level = number(kind, vars(self)[kind], 0, 1, strict=True)
        if kind == "max_error":
            return Goal("max_error", target, level, confidence=number("confidence", self.confidence, 0, 1, strict=True))
        if kind == "coverage":
            return Goal("coverage", target, level, per_class=bool(self.per_class))
        if positive is None:
            raise OptionError(f"name the class to act on with --positive (positive=): {listing(target.classes)}")
        return Goal("top", target, level, positive=positive)

    def _costs(self, target: Target, positive: int | None) -> Floats:
        n_classes = len(target.classes)
        costs = 1 - np.eye(n_classes) if self.costs is None else cost_matrix(self.costs, target)
        if self.miss_cost is not None:
            if positive is None or n_classes > 2:
                raise OptionError(
                    f"the cost of a miss is for two classes, but the model has {counted(n_classes, 'class', 'classes')}"
                    "; give a matrix of costs"
                )
            costs[positive, 1 - positive] = number("miss_cost", self.miss_cost, strict=True)
        if self.abstain_cost is None:
            return costs
        return np.column_stack([costs, np.full(n_classes, number("abstain_cost", self.abstain_cost, -np.inf))])

    @property
    def model_(self) -> Any:
        """The fitted classifier. It is the one that was given, so an update to it makes the rule stale."""
        return self._fitted.model

    @property
    def classes_(self) -> NDArray[Any]:
        """The model's classes."""
        return self._fitted.model.classes_

    @property
    def stale_(self) -> bool:
        """Whether the model has changed since the rule was fitted."""
        state = self._fitted
        return state.rule.stale or state.model._state is not state.model_state

    @property
    def _given_costs(self) -> Floats | None:
        """The option `costs` as plain numbers, in the order of the classes."""
        return None if self.costs is None else cost_matrix(self.costs, self._fitted.fit.goal.target)

    @property
    def _applies(self) -> bool:
        """Whether the rule still has a meaning: an update may have added classes that it says nothing of."""
        state = self._fitted
        return isinstance(state.rule, AbstentionRule) or state.model._target.classes == state.fit.goal.target.classes

    @property
    def _rule(self) -> Rule:
        if not self._applies:
            raise DataError("the model's classes have changed since the decision rule was fitted; fit the rule again")
        return replace(self._fitted.rule, stale=self.stale_)

    def predict_proba(self, X: Any) -> Floats:
        """Return the model's (n, K) probabilities."""
        return self._fitted.model.predict_proba(X)

    @by_partition
    def predict(self, X: Any) -> NDArray[np.object_]:
        """Return each row's decision, or None where the rule abstains. With `coverage`, only a set of one decides."""
        rule = self._rule
        rule.warn_if_stale()
        return np.array([*self._fitted.model._target.classes, None], dtype=object)[rule.decide(self.predict_proba(X))]

    @by_partition
    def predict_set(self, X: Any) -> list[set[Label]]:
        """Return each row's set of classes. Without `coverage`: the decision, or all classes if it abstains."""
        rule = self._rule
        rule.warn_if_stale()
        classes = np.array(self._fitted.model._target.classes, dtype=object)
        return [set(classes[members]) for members in rule.sets(self.predict_proba(X))]


def model_and_rule(subject: Any) -> tuple[Any, Rule | None]:
    """Return a decision rule's classifier and the rule as data, or any other model and None."""
    return (subject.model_, subject._rule) if isinstance(subject, DecisionRule) else (subject, None)


def with_loaded_rule(model: Any, options: dict[str, Any], rule: Rule, fit: RuleFit) -> DecisionRule:
    """Rebuild a decision rule from the parts of a model file."""
    require(isinstance(model, Classifier) and rule.suits(len(model.classes_)), "the rule is not for this model")
    loaded = DecisionRule(model, **options)
    loaded._state = RuleState(rule, fit, model, model._state)
    require(loaded._applies, "the rule is for other classes")
    return loaded
