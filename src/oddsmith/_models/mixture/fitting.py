"""Fitting a mixture for each number of components, and choosing among them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith._algorithms.em import Fit, maximise
from oddsmith._arrays import Floats
from oddsmith._errors import DataError, counted
from oddsmith._models.latent.emissions import Emissions
from oddsmith._models.latent.starts import seeds
from oddsmith._models.mixture.components import Components, Rows
from oddsmith._models.product import Product
from oddsmith._records import saved
from oddsmith._statistics.membership import Membership

CRITERIA = ("bic", "icl", "aic", "held_out")
_NEAR = {"bic": 6.0, "icl": 6.0, "aic": 2.0}
"""A BIC within 6 of the best is less than 20 times as improbable."""
_FOLDS = 5


@saved("mixture_candidate")
@dataclass(frozen=True, slots=True)
class Candidate:
    """How one number of components did. For `bic`, `icl` and `aic` lower is better.

    Attributes:
        k: The number of components.
        log_likelihood: Of the training rows, in nats.
        n_parameters: The free parameters, p.
        bic: -2 log likelihood + p ln(rows).
        icl: BIC plus twice the entropy of the memberships, which favours components that stand apart.
        aic: -2 log likelihood + 2 p.
        held_out: The log likelihood of all rows, each scored by a fit without it; only if that is the criterion.
        converged: Whether EM did.
        collapsed: Whether a variance fell to its floor, which makes the likelihood meaningless.
        chosen: Whether this is the model.
        near_tie: Whether it was not chosen, but the data can hardly tell it from the one that was.
    """

    k: int
    log_likelihood: float
    n_parameters: int
    bic: float
    icl: float
    aic: float
    held_out: float | None
    converged: bool
    collapsed: bool
    chosen: bool = False
    near_tie: bool = False


@dataclass(frozen=True, eq=False)
class Training:
    """Rows that are read and checked, with what all their fits share."""

    pooled: Emissions
    rows: Rows

    @classmethod
    def of(cls, product: Product, batches: Sequence[Any], weights: Floats) -> "Training":
        pooled = Emissions.pooled(product, batches, weights)
        return cls(pooled, Rows(pooled.align(batches), weights))


@dataclass(frozen=True)
class Search:
    hard: bool
    n_init: int
    max_iter: int
    tol: float
    seed: int

    def fit(self, training: Training, k: int, start: Membership | None = None) -> Fit[Components]:
        """Each k has its own random stream, so its fit does not depend on which others are tried."""
        pooled, rows = training.pooled, training.rows
        if start is None:
            rng = np.random.default_rng([self.seed, k])
            rough = seeds(pooled, rows.batches, rows.weights, k, self.n_init if k > 1 else 1, rng)
            starts = (Components(*seed).step(rows, self.hard).parameters for seed in rough)
        else:
            starts = (Components(s.totals(), pooled.refitted(pooled.summarize(rows.batches, s))) for s in [start])
        return maximise(
            starts,
            lambda components: components.step(rows, self.hard),
            max_iter=self.max_iter,
            tol=self.tol,
            scale=float(rows.weights.sum()),
            description=f"Fitting {counted(k, 'component')}",
        )

    def held_out(self, training: Training, ks: Sequence[int]) -> Floats:
        """Return each row's log density under each k, from fits on the other folds."""
        rows, scores = training.rows, np.empty((len(ks), len(training.rows)))
        if len(rows) < _FOLDS:
            raise DataError(f'criterion="held_out" needs at least {_FOLDS} rows, but there are {len(rows)}')
        folds = np.random.default_rng(self.seed).permutation(len(rows)) % _FOLDS
        for fold in range(_FOLDS):
            train, test = rows[np.flatnonzero(folds != fold)], rows[np.flatnonzero(folds == fold)]
            others = Training.of(training.pooled.product, train.batches, train.weights)
            for line, k in zip(scores, ks, strict=True):
                line[folds == fold] = self.fit(others, k).parameters.log_densities(test)
        return scores

    def choose(
        self, training: Training, ks: Sequence[int], criterion: str, start: Membership | None
    ) -> tuple[Fit[Components], tuple[Candidate, ...]]:
        """Return the best fit, in its lasting order, and the table of them all. A tie goes to the smaller."""
        rows, fits, table = training.rows, [], []
        base, n_rows = training.pooled.product.log_base(rows.batches, rows.weights), float(rows.weights.sum())
        scores = self.held_out(training, ks) if criterion == "held_out" else None
        for i, k in enumerate(ks):
            fit = self.fit(training, k, start)
            components, totals = fit.parameters.ordered(rows)
            fits.append(replace(fit, parameters=components))
            total, p = totals.log_likelihood + base, components.n_parameters
            bic, aic = p * math.log(max(n_rows, 1.0)) - 2 * total, 2 * p - 2 * total
            held_out = None if scores is None else float((scores[i] * rows.weights).sum())
            icl, converged = bic + 2 * totals.entropy, fit.convergence.converged
            table.append(Candidate(k, total, p, bic, icl, aic, held_out, converged, fit.degenerate))
        losses = [getattr(line, criterion) * (1 if scores is None else -1) for line in table]
        best = min(range(len(ks)), key=lambda i: (table[i].collapsed, losses[i]))
        for i, line in enumerate(table):
            near = _NEAR[criterion] if scores is None else _standard_error(scores[i], scores[best], rows.weights)
            is_tie = i != best and line.collapsed == table[best].collapsed and losses[i] - losses[best] <= near
            table[i] = replace(line, chosen=i == best, near_tie=is_tie)
        return fits[best], tuple(table)


def _standard_error(one: Floats, other: Floats, weights: Floats) -> float:
    """Of the difference of two totals over the same rows."""
    if not (np.isfinite(one).all() and np.isfinite(other).all()):
        return 0.0
    gaps = one - other
    return math.sqrt((weights * (gaps - np.average(gaps, weights=weights)) ** 2).sum())
