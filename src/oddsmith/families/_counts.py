"""Families for flags and counts: Bernoulli, binomial, geometric and Poisson."""

from abc import abstractmethod
from dataclasses import dataclass, field

import numpy as np
from scipy.special import gammaln

from oddsmith._arrays import Floats
from oddsmith._data.batches import Tallies, with_values
from oddsmith._data.columns import Columns
from oddsmith._data.kinds import Kind
from oddsmith._options import number, whole
from oddsmith._records import saved
from oddsmith._statistics.base import ROUNDING, Statistics
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.moments import ratio
from oddsmith._statistics.sums import Sums
from oddsmith.families._base import Family, HeldOut
from oddsmith.families._density import log
from oddsmith.families._linear import Law, LinearDensity


class _Counting(Family):
    @property
    @abstractmethod
    def _law(self) -> Law: ...

    @abstractmethod
    def _posterior(self, sums: Sums, pooled: Sums) -> tuple[Floats, Floats]:
        """Return the two parameters of the Beta or Gamma posterior."""

    def _log_terms(self, first: Floats, second: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the parameter and `each` and `rest` at the mean of a Beta posterior."""
        success, failure = ratio(first, first + second), ratio(second, first + second)
        return success, log(success), log(failure)

    def _checked(self, columns: Columns, batch: Tallies, most: float, wanted: str) -> Tallies:
        columns.refuse(batch.values, lambda u: (u < 0) | (u > most) | (u != np.floor(u)), wanted, self._law.least)
        return batch

    def _summarize(self, batch: Tallies, membership: Membership) -> Sums:
        return Sums.of(batch, membership)

    def _suits(self, statistics: Statistics) -> bool:
        return isinstance(statistics, Sums)

    def _estimate(self, statistics: Sums) -> LinearDensity:
        pooled = Sums(statistics.weight.sum(-2, keepdims=True), statistics.total.sum(-2, keepdims=True))
        if self._alpha == 0:
            # A group with no value in a column has no estimate of its own.
            seen = statistics.weight > 0
            statistics = Sums(
                np.where(seen, statistics.weight, pooled.weight), np.where(seen, statistics.total, pooled.total)
            )
        parameter, *terms = self._log_terms(*self._posterior(statistics, pooled))
        # An outcome that no group allows is skipped, like any unseen value.
        each, rest = (np.where(np.isinf(term).all(-2, keepdims=True), 0.0, term) for term in terms)
        return LinearDensity(self._law, parameter, each, rest)

    def _leave_one_out(self, statistics: Sums, batch: Tallies, membership: Membership) -> HeldOut:
        taken = (np.arange(membership.n_groups) == membership.groups)[:, :, None] * membership.left_out[:, None, None]
        weight = statistics.weight - taken * (1.0 - batch.missing.toarray()[:, None, :])
        total = statistics.total - taken * batch.values.toarray()[:, None, :]
        left = Sums(weight * (weight > ROUNDING * statistics.weight), total * (total > ROUNDING * statistics.total))
        return HeldOut(self._estimate(left).by_column(batch))


class _Trials(_Counting):
    def _posterior(self, sums: Sums, pooled: Sums) -> tuple[Floats, Floats]:
        failures = self._law.trials * sums.weight - sums.total
        return sums.total + self._alpha, failures * (failures > ROUNDING * sums.total) + self._alpha


def _binomial_law(trials: int) -> Law:
    def log_choose(successes: Floats) -> Floats:
        return gammaln(trials + 1) - gammaln(successes + 1) - gammaln(trials - successes + 1)

    return Law(0, trials, 1, log_choose, lambda rng, p: np.asarray(rng.binomial(trials, p)))


@saved("bernoulli")
@dataclass(frozen=True, kw_only=True, repr=False)
class Bernoulli(_Trials):
    """A yes or no in each column: 0 and 1, booleans, or words such as "yes". P(yes) = (yeses + alpha) / (n + 2 alpha).

    Args:
        alpha: Pseudo-counts of each outcome.
        threshold: If given, any number is accepted, and those above it count as yes.
    """

    threshold: float | None = None

    _kinds = (Kind.NUMBER, Kind.FLAG)
    _tuned_alphas = (0.05, 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is not None:
            self._set(threshold=number("threshold", self.threshold, -np.inf))

    @property
    def _law(self) -> Law:
        return _binomial_law(1)

    def _read(self, columns: Columns) -> Tallies:
        if (threshold := self.threshold) is None:
            return self._checked(columns, columns.tallies(), 1, "0 or 1; Bernoulli(threshold=0) takes any number")
        if threshold < 0:
            return columns.tallies(lambda values: np.where(np.isnan(values), np.nan, values > threshold))
        batch = columns.tallies()
        return Tallies(with_values(batch.values, (batch.values.data > threshold).astype(np.float64)), batch.missing)


@saved("binomial")
@dataclass(frozen=True, kw_only=True, repr=False)
class Binomial(_Trials):
    """Successes in a fixed number of trials. p = (successes + alpha) / (n trials + 2 alpha).

    Args:
        trials: The largest possible count.
        alpha: Pseudo-counts of success and of failure.
    """

    trials: int = field(kw_only=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(trials=whole("trials", self.trials, 1, 2**53))

    @property
    def _law(self) -> Law:
        return _binomial_law(self.trials)

    def _read(self, columns: Columns) -> Tallies:
        return self._checked(columns, columns.tallies(), self.trials, f"a whole number from 0 to {self.trials}")


@saved("geometric")
@dataclass(frozen=True, kw_only=True, repr=False)
class Geometric(_Counting):
    """Trials up to and including the first success, so from 1. p = (n + alpha) / (trials + 2 alpha).

    Args:
        alpha: Pseudo-counts of success and of failure.
    """

    @property
    def _law(self) -> Law:
        return Law(1, 1, 0, np.zeros_like, lambda rng, p: np.asarray(rng.geometric(np.where(p > 0, p, 1.0))))

    def _read(self, columns: Columns) -> Tallies:
        return self._checked(columns, columns.tallies(lambda trials: trials - 1), 2**53, "a whole number from 1")

    def _posterior(self, sums: Sums, pooled: Sums) -> tuple[Floats, Floats]:
        return sums.weight + self._alpha, sums.total + self._alpha

    def _log_terms(self, first: Floats, second: Floats) -> tuple[Floats, Floats, Floats]:
        success, log_success, log_failure = super()._log_terms(first, second)
        return success, log_failure, log_success


@saved("poisson")
@dataclass(frozen=True, kw_only=True, repr=False)
class Poisson(_Counting):
    """Counts of events. rate = (events + alpha * the column's overall mean) / (n + alpha).

    Args:
        alpha: The prior's weight in rows.
    """

    @property
    def _law(self) -> Law:
        return Law(0, 1, 0, lambda counts: -gammaln(counts + 1), lambda rng, rate: np.asarray(rng.poisson(rate)))

    def _read(self, columns: Columns) -> Tallies:
        return self._checked(columns, columns.tallies(), 2**53, "a whole number from 0")

    def _posterior(self, sums: Sums, pooled: Sums) -> tuple[Floats, Floats]:
        return sums.total + self._alpha * ratio(pooled.total, pooled.weight), sums.weight + self._alpha

    def _log_terms(self, first: Floats, second: Floats) -> tuple[Floats, Floats, Floats]:
        rate = ratio(first, second)
        return rate, log(rate), -rate
