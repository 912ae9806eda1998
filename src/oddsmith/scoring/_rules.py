"""Decision rules as data, and their application to (n, K) class probabilities."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from oddsmith._base.arrays import Floats, Indices
from oddsmith._base.errors import warn
from oddsmith._base.records import require, saved
from oddsmith._data.labels import Label, spell

ABSTAIN = -1
SET_SEPARATOR = "|"


@dataclass(frozen=True, eq=False, kw_only=True)
class Rule(ABC):
    """Among equally good classes, every rule takes the first."""

    stale: bool = False
    """Whether the model has changed since the rule was fitted."""

    @abstractmethod
    def decide(self, probabilities: Floats) -> Indices:
        """Return each row's class, or `ABSTAIN`."""

    @abstractmethod
    def suits(self, n_classes: int) -> bool:
        """Return whether a loaded rule can belong to a model of so many classes."""

    def sets(self, probabilities: Floats) -> NDArray[np.bool_]:
        """Return (n, K): whether each class is in each row's set. Abstaining rules out no class."""
        decisions = self.decide(probabilities)[:, None]
        return (decisions == np.arange(probabilities.shape[1])) | (decisions == ABSTAIN)

    @property
    def column_name(self) -> str:
        return "decision"

    def column(self, probabilities: Floats, classes: Sequence[Label]) -> pa.Array:
        """Return what `predict` writes under `column_name`: the class, or null where the rule abstains."""
        decisions = self.decide(probabilities)
        return pa.array(classes).take(pa.array(decisions, mask=decisions == ABSTAIN))

    def warn_if_stale(self) -> None:
        if self.stale:
            warn(
                "the decision rule is stale: the model has changed since it was fitted, so what it promised may not "
                "hold. Fit it again with oddsmith decide, or DecisionRule.fit() in Python",
                kind="stale",
            )


@saved("cost_rule")
@dataclass(frozen=True, eq=False, kw_only=True)
class CostRule(Rule):
    """Take the decision d with the least expected cost: the sum over classes k of p[k] ** power * costs[k, d]."""

    costs: Floats
    """(K, K), or (K, K + 1) where the last decision is to abstain."""
    power: float = 1.0

    def decide(self, probabilities: Floats) -> Indices:
        decisions = (probabilities**self.power @ self.costs).argmin(axis=1)
        return np.where(decisions < len(self.costs), decisions, ABSTAIN)

    def suits(self, n_classes: int) -> bool:
        return self.costs.shape in ((n_classes, n_classes), (n_classes, n_classes + 1))

    def _check(self) -> None:
        require(np.isfinite(self.costs).all() and 0 < self.power < np.inf, "a rule's costs are not finite")


@saved("cutoff_rule")
@dataclass(frozen=True, eq=False, kw_only=True)
class CutoffRule(Rule):
    """Take the class `positive` where its probability is at least `threshold`, and else the likeliest other class."""

    positive: int
    threshold: float

    def decide(self, probabilities: Floats) -> Indices:
        scores = probabilities.copy()
        scores[:, self.positive] = np.where(scores[:, self.positive] >= self.threshold, np.inf, -np.inf)
        return scores.argmax(axis=1)

    def suits(self, n_classes: int) -> bool:
        return 0 <= self.positive < n_classes

    def _check(self) -> None:
        _require_probabilities(self.threshold)


@saved("abstention_rule")
@dataclass(frozen=True, eq=False, kw_only=True)
class AbstentionRule(Rule):
    """Take the likeliest class where its probability is at least `threshold`, and else abstain."""

    threshold: float

    def decide(self, probabilities: Floats) -> Indices:
        return np.where(probabilities.max(axis=1) >= self.threshold, probabilities.argmax(axis=1), ABSTAIN)

    def suits(self, n_classes: int) -> bool:
        return True

    def _check(self) -> None:
        _require_probabilities(self.threshold)


@saved("set_rule")
@dataclass(frozen=True, eq=False, kw_only=True)
class SetRule(Rule):
    """A row's set has each class k whose probability is at least thresholds[k]. Only a set of one is a decision."""

    thresholds: Floats

    def sets(self, probabilities: Floats) -> NDArray[np.bool_]:
        return probabilities >= self.thresholds

    def decide(self, probabilities: Floats) -> Indices:
        members = self.sets(probabilities)
        return np.where(members.sum(axis=1) == 1, members.argmax(axis=1), ABSTAIN)

    def suits(self, n_classes: int) -> bool:
        return self.thresholds.shape == (n_classes,)

    @property
    def column_name(self) -> str:
        return "set"

    def column(self, probabilities: Floats, classes: Sequence[Label]) -> pa.Array:
        """Return each set's classes in their own order, joined by `SET_SEPARATOR`. An empty set is ""."""
        names = np.array([spell(label) for label in classes], dtype=object)
        return pa.array([SET_SEPARATOR.join(names[members]) for members in self.sets(probabilities)], pa.string())

    def _check(self) -> None:
        _require_probabilities(self.thresholds)


def _require_probabilities(thresholds: float | Floats) -> None:
    require(np.all((thresholds >= 0) & (thresholds <= 1)), "a rule's threshold is not a probability")
