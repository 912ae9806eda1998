"""Forecasts from an HMM: the states ahead, and the distribution of what will be observed in them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from oddsmith._base.arrays import Flags, Floats
from oddsmith._base.errors import LimitError
from oddsmith._base.options import number
from oddsmith._data.labels import Label
from oddsmith._models.hmm.emissions import HMMEmissions
from oddsmith._models.latent.regressions import regressions
from oddsmith.families._amounts import SMALLEST, AmountDensity
from oddsmith.families._density import times

MOST_FORECAST_CELLS = 50_000_000
MOST_NORMALS = 32
"""In the forecast of a column with lags. With only one for each state, a 90% interval held 93% of simulated paths."""
_BISECTIONS = 50


class NormalMixtures(NamedTuple):
    """A mixture of m normals for each of n steps. Every array broadcasts to (n, m)."""

    weights: Floats
    means: Floats
    variances: Floats

    def quantile(self, level: float) -> Floats:
        """Bisect, since a mixture's quantile lies between those of its components."""
        weights, means, sds = np.broadcast_arrays(self.weights, self.means, np.sqrt(self.variances))
        with np.errstate(invalid="ignore", divide="ignore"):
            own = means + ndtri(level) * sds
            low = own.min(axis=1, where=weights > 0, initial=np.inf)
            high = own.max(axis=1, where=weights > 0, initial=-np.inf)
            for _ in range(_BISECTIONS):
                middle = (low + high) / 2
                is_below = times(weights, ndtr((middle[:, None] - means) / sds)).sum(axis=1) < level
                low = np.where(is_below, middle, low)
                high = np.where(is_below, high, middle)
            return (low + high) / 2


class AmountMixtures(NamedTuple):
    """For each of n steps, a mixture of the K distributions that a density has for one of its columns."""

    weights: Floats
    density: AmountDensity
    column: int

    def quantile(self, level: float) -> Floats:
        """Bisect the logarithm, from the smallest amount up to Cantelli's bound."""

        def reaches(values: Floats) -> Flags:
            return np.einsum("nk,kn->n", self.weights, self.density.cdf(values[None])[:, self.column]) >= level

        bounds = self.density.mean + np.sqrt(self.density.variance * level / (1 - level))
        low = np.full(len(self.weights), np.log(SMALLEST))
        high = np.full(len(self.weights), np.log(bounds[:, self.column].max() + 1))
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_above = reaches(np.exp(middle))
            low = np.where(is_above, low, middle)
            high = np.where(is_above, middle, high)
        found = np.where(reaches(np.zeros_like(high)), 0.0, np.exp(high))
        return found.round() if self.density.is_discrete else found


@dataclass(frozen=True, eq=False)
class Forecast:
    """What the next steps hold, given those so far. Row 0 is the very next. A single column's name is "value".

    Attributes:
        states: (steps, K) the probability of each state.
        means: (steps,) the expected value of each column of numbers, counts or flags.
        sds: (steps,) the standard deviation about it, which allows for not knowing the state.
        probabilities: (steps,) the probability of each symbol, for each column of symbols.
    """

    states: Floats
    means: dict[str, Floats]
    sds: dict[str, Floats]
    probabilities: dict[str, dict[Label, Floats]]
    _normals: dict[str, NormalMixtures] = field(default_factory=dict, repr=False)
    _amounts: dict[str, AmountMixtures] = field(default_factory=dict, repr=False)

    def interval(self, level: float = 0.95) -> dict[str, Floats]:
        """Return the (steps, 2) ends of a central prediction interval, for each Gaussian, amount or regression.

        It takes the fitted parameters as known. With lags it is exact for two steps, and then very nearly so.
        """
        tail = (1 - number("level", level, 0.0, 1.0, strict=True)) / 2
        return {
            name: np.column_stack([mixtures.quantile(tail), mixtures.quantile(1 - tail)])
            for name, mixtures in (self._normals | self._amounts).items()
        }


def check_forecast_size(n_rows: int, n_states: int, emissions: HMMEmissions) -> None:
    n_normals = MOST_NORMALS * sum(block.lags > 0 for block, _ in regressions(emissions.fitted))
    if (
        n_rows * (n_states + n_normals + sum(len(table) for _, table in emissions.symbols().values()))
        > MOST_FORECAST_CELLS
    ):
        raise LimitError(f"a forecast may hold at most {MOST_FORECAST_CELLS:,} numbers; ask for fewer steps")


def states_ahead(transitions: Floats, first: Floats) -> Floats:
    """Return the probabilities of the states at n steps, from (..., K) those of the first and (n, K, K) transitions."""
    states = np.empty((len(transitions), *first.shape))
    for row, matrix in zip(states, transitions, strict=True):
        row[:] = first
        first = first @ matrix
    return states


def forecast_from(
    emissions: HMMEmissions, states: Floats, conditional: Mapping[str, NormalMixtures] | None = None
) -> Forecast:
    """Return the observations that go with (n, K) probabilities of the states.

    `conditional` has the distributions of the columns that depend on more than the state.
    """
    moments = emissions.moments()
    normals = {name: NormalMixtures(states, *moments[name]) for name in emissions.normal_columns if name in moments}
    normals |= conditional or {}
    means = {}
    sds = {}
    for name, own in moments.items():
        weights, mean, variance = normals.get(name, (states, *own))
        with np.errstate(over="ignore", invalid="ignore"):
            means[name] = times(weights, mean).sum(axis=1)
            sds[name] = np.sqrt(times(weights, variance + (mean - means[name][:, None]) ** 2).sum(axis=1))
    symbols = emissions.symbols()
    tables = {name: dict(zip(labels, table @ states.T, strict=True)) for name, (labels, table) in symbols.items()}
    amounts = {name: AmountMixtures(states, *own) for name, own in emissions.amounts().items() if name in moments}
    return Forecast(states, means, sds, tables, normals, amounts)
