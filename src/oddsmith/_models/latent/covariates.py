"""Probabilities of hidden groups that depend on covariates: a mixture's shares, or the rows of an HMM's transitions.

Each of G origins (one for a mixture, the K states for an HMM) has a multinomial logit over the K groups. Its M-step is
a logistic regression in which every row counts once for each group, weighted by its expected count there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith._algorithms.lbfgs import Stop
from oddsmith._base.arrays import Flags, Floats, Indices, read_only
from oddsmith._base.errors import DataError, LimitError, counted, listing, quote, warn
from oddsmith._base.records import require, saved
from oddsmith._base.resuming import saving_loops
from oddsmith._data.frames import Frame
from oddsmith._data.predictors import Predictors
from oddsmith._data.schema import Schema
from oddsmith._kernels.softmax import normalise
from oddsmith._models.logistic.design import DesignMatrix, by_class
from oddsmith._models.logistic.solver import EncodedRows, LogisticProblem, LogisticSolution, solve
from oddsmith._parts.base import Parts, Whole
from oddsmith._parts.messages import capturing_messages
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.moments import Moments, ratio

MOST_CELLS = 100_000_000
_PRIOR_SD = 10.0
"""Of the log odds that one standard deviation, or one label, adds: finite under separation, and else of no effect."""
_L2 = 1 / (2 * _PRIOR_SD**2)
_SEPARATION = 5.0
"""Log odds for one standard deviation or label. The prior stops about here when ten rows are all of one group."""
_ITERATIONS = 3
"""Of L-BFGS in one M-step. It starts from the last, and EM needs only an improvement."""
_TOLERANCE = 1e-3
"""In standard errors."""
_FARTHEST = 1e100


@saved("covariates")
@dataclass(frozen=True, eq=False)
class Covariates:
    """The standardised terms of some columns, followed by an indicator for each column that had missing cells."""

    predictors: Predictors
    centres: Floats
    units: Floats
    """What a centred term is multiplied by: 1 / its standard deviation, 1 for a label, and 0 if it is constant."""
    gaps: tuple[int, ...]
    """The positions, among the predictors' columns, of those with missing cells in training."""

    @classmethod
    def of(cls, schema: Schema, columns: Sequence[int], rows: Parts[tuple[Frame, Floats]]) -> "Covariates":
        """Measure the columns in weighted rows."""
        predictors = Predictors.of(schema, columns, rows.map(lambda part: part[0]))
        if not predictors.n_terms:
            raise DataError(f"no covariate has more than one value: {listing(schema.names[j] for j in columns)}")
        found = rows.reduce(partial(_moments, predictors, schema), lambda parts: parts[0].merge(parts[1:]))
        values, missing = (found.reorder(half) for half in np.split(np.arange(found.shape[1]), 2))
        owners = predictors.owners
        varies = values.varies()
        if idle := [schema.names[j] for at, j in enumerate(columns) if not varies[owners == at].any()]:
            warn(f"a covariate with one value, or none, has no effect: {listing(idle)}", kind="fit", column=idle[0])
        is_label = np.array([labels is not None for labels in predictors.levels])[owners]
        spreads = np.where(is_label, 1.0, np.sqrt(ratio(values.scatter, values.weight))[0])
        gaps = np.unique(owners[missing.varies()])
        return cls(predictors, values.mean[0], ratio(varies.astype(np.float64), spreads), tuple(gaps.tolist()))

    @property
    def all_units(self) -> Floats:
        return np.append(self.units, np.ones(len(self.gaps)))

    def terms(self, schema: Schema) -> tuple[str, ...]:
        missing = (f"{schema.names[self.predictors.columns[at]]} is missing" for at in self.gaps)
        return *self.predictors.terms(schema), *missing

    def design(self, frame: Frame, schema: Schema) -> Floats:
        """Return the terms of an aligned frame. A missing cell is at the mean, and sets its indicator if it has one."""
        values = self.predictors.read(frame, schema)
        lacking = np.isnan(values)
        owners = self.predictors.owners
        indicators = np.zeros((len(values), len(self.gaps)))
        for at in np.unique(owners[lacking.any(axis=0)]).tolist():
            rows = lacking[:, np.searchsorted(owners, at)]
            name = schema.names[self.predictors.columns[at]]
            effect = "where it is taken to have its average effect"
            if at in self.gaps:
                indicators[:, self.gaps.index(at)] = rows
                effect = "and being missing has an effect of its own in the model"
            where = counted(int(rows.sum()), "row")
            warn(f"the covariate {quote(name)} is missing in {where}, {effect}", kind="missing", column=name)
        with np.errstate(over="ignore"):
            standard = (np.where(lacking, 0.0, values - self.centres) * self.units).clip(-_FARTHEST, _FARTHEST)
        return np.hstack([standard, indicators])

    def check_size(self, n_rows: int, n_groups: int, n_origins: int) -> None:
        if n_rows * n_groups * max(n_origins, len(self.all_units)) > MOST_CELLS:
            raise LimitError(
                f"covariates on {n_groups:,} hidden groups in {n_rows:,} rows need more than the limit of "
                f"{MOST_CELLS:,} numbers in memory; use fewer rows, groups or covariates"
            )

    def check(self, schema: Schema) -> None:
        self.predictors.check(schema)
        shape = (self.predictors.n_terms,)
        require(self.centres.shape == self.units.shape == shape, "the covariates' scales are wrong")
        require(np.isfinite([self.centres, self.units]).all(), "the covariates' scales are not finite")
        require(set(self.gaps) <= set(self.predictors.owners.tolist()), "a covariate with gaps does not exist")


def _moments(predictors: Predictors, schema: Schema, part: tuple[Frame, Floats]) -> Moments:
    """Return the moments of the terms, and then of whether each is missing."""
    frame, weights = part
    # Reading the rows for the fit will give any warnings.
    with capturing_messages():
        values = predictors.read(schema.align(frame, "the model"), schema)
    both = read_only(np.hstack([values, np.isnan(values)]))
    return Moments.of(both, Membership.hard(np.zeros(len(weights), np.int32), weights, 1))


class CovariateCounts(NamedTuple):
    """What the M-step needs of some rows."""

    design: Floats
    """(n, terms)."""
    counts: Floats
    """(n, G, K) the expected count of each origin and group."""


@saved("covariate_logits")
@dataclass(frozen=True, eq=False)
class CovariateLogits:
    covariates: Covariates
    weights: Floats
    """(G, 1 + terms, K), with the intercepts first."""
    allowed: Flags
    """(G, K) where the probability may be above 0."""

    @classmethod
    def constant(cls, covariates: Covariates, probabilities: Floats, allowed: Flags) -> "CovariateLogits":
        """Return logits that give these (G, K) probabilities, whatever the covariates."""
        weights = np.zeros((len(allowed), 1 + len(covariates.all_units), allowed.shape[1]))
        weights[:, 0] = np.log(np.maximum(probabilities, 1e-30))
        return cls(covariates, weights, allowed)

    @property
    def n_slopes(self) -> int:
        return int(np.count_nonzero(self.covariates.all_units) * (self.allowed.sum() - len(self.allowed)))

    def log_probabilities(self, design: Floats) -> Floats:
        """Return (n, G, K)."""
        n_origins, n_groups = self.allowed.shape
        self.covariates.check_size(len(design), n_groups, n_origins)
        scores = design @ np.hstack(list(self.weights[:, 1:]))
        scores += np.where(self.allowed, self.weights[:, 0], -np.inf).ravel()
        normalise(scores.reshape(-1, n_groups), False, np.empty(len(design) * n_origins))
        return scores.reshape(len(design), n_origins, n_groups)

    @property
    def at_the_means(self) -> Floats:
        """(G, K) the probabilities where every covariate is at its mean."""
        return np.exp(self.log_probabilities(np.zeros((1, self.weights.shape[1] - 1)))[0])

    def log_prior(self) -> float:
        return -_L2 * float((self.weights[:, 1:] ** 2).sum())

    def refitted(self, parts: Sequence[CovariateCounts]) -> "CovariateLogits":
        """The M-step, which starts from these weights."""
        design, counts = map(np.concatenate, zip(*parts, strict=True))
        weights = self.weights.copy()
        for origin, allowed in enumerate(self.allowed):
            own = counts[:, origin][:, allowed]
            if allowed.sum() > 1 and own.sum() > 1e-9:
                weights[origin][:, allowed] = self._improved(weights[origin][:, allowed], design, own)
        return replace(self, weights=weights)

    def _improved(self, weights: Floats, design: Floats, counts: Floats) -> Floats:
        n_rows, n_classes = counts.shape
        matrix = DesignMatrix.of([np.tile(design, (n_classes, 1))], np.zeros(design.shape[1]))
        rows = EncodedRows(matrix, np.arange(n_classes, dtype=np.int32).repeat(n_rows), counts.T.ravel())
        problem = LogisticProblem.of(Whole(rows), n_classes, np.sign(self.covariates.all_units), 0.0, _L2)
        # With two classes the solver keeps only the second's weights against the first's.
        start = weights[:, 1:] - weights[:, :1] if n_classes == 2 else np.ascontiguousarray(weights)
        # A checkpoint holds EM's state, which is all that this short run depends on.
        with saving_loops(None):
            found = solve(problem, LogisticSolution(start, np.empty(0), Stop.ITERATIONS, 0), _TOLERANCE, _ITERATIONS)
        return by_class(found.weights, n_classes)

    def after_newton_step(self, design: Floats, counts: Floats) -> "CovariateLogits":
        """An M-step that is smooth in the (n, G, K) counts, and from near the optimum is exact to the second order."""
        terms = np.column_stack([np.ones(len(design)), design])
        n_groups = self.allowed.shape[1]
        prior = np.repeat(2 * _L2 * (np.arange(terms.shape[1]) > 0), n_groups)
        same_group = np.tile(np.eye(n_groups), (terms.shape[1], terms.shape[1]))
        weights = self.weights.copy()
        for origin, shares in enumerate(np.exp(self.log_probabilities(design)).swapaxes(0, 1)):
            totals = counts[:, origin].sum(axis=1, keepdims=True)
            gradient = (terms.T @ (counts[:, origin] - totals * shares)).ravel() - prior * weights[origin].ravel()
            products = (terms[:, :, None] * shares[:, None]).reshape(len(terms), -1)
            weighted = (totals * products).T
            curvature = (weighted @ terms).repeat(n_groups, axis=1) * same_group - weighted @ products + np.diag(prior)
            weights[origin] += np.linalg.lstsq(curvature, gradient, rcond=1e-11)[0].reshape(-1, n_groups)
        return replace(self, weights=weights)

    def divided(self, origins: Indices, groups: Indices, shares: Floats) -> "CovariateLogits":
        """Return logits in which each new group has its share of the probability of the group that it comes from."""
        logits = self.reordered(origins, groups)
        weights = logits.weights.copy()
        weights[:, 0] += np.log(shares)
        return replace(logits, weights=weights)

    def reordered(self, origins: Indices, groups: Indices) -> "CovariateLogits":
        return replace(self, weights=self.weights[origins][:, :, groups], allowed=self.allowed[origins][:, groups])

    @property
    def references(self) -> Indices:
        """(G,) the group that odds are against: an origin's own number, or else the first that it allows."""
        own = np.arange(len(self.allowed))
        return np.where(self.allowed[own, own], own, self.allowed.argmax(axis=1))

    @property
    def _contrasts(self) -> Floats:
        """(terms, G, K) the log odds that one standardised unit adds; NaN for a group that is not allowed."""
        slopes = self.weights[:, 1:].swapaxes(0, 1)
        against = np.take_along_axis(slopes, self.references[None, :, None], axis=2)
        return np.where(self.allowed, slopes - against, np.nan)

    def log_odds_ratios(self) -> Floats:
        """Return the (terms, G, K) log odds that one unit of each term adds."""
        return self._contrasts * self.covariates.all_units[:, None, None]

    def odds_ratios(self, schema: Schema) -> dict[str, Floats]:
        with np.errstate(over="ignore"):
            return dict(zip(self.covariates.terms(schema), np.exp(self.log_odds_ratios()), strict=True))

    def warn_of_separation(self, schema: Schema, outcome: str) -> None:
        decides = [(np.abs(own) > _SEPARATION).any() for own in self._contrasts]
        if terms := [term for term, own in zip(self.covariates.terms(schema), decides, strict=True) if own]:
            warn(
                f"{outcome} follows almost exactly from {listing(terms)}, so the direction of its odds ratio can be "
                "trusted, but not its size",
                kind="fit",
            )

    def check(self, schema: Schema, n_origins: int, n_groups: int) -> None:
        self.covariates.check(schema)
        shape = (n_origins, 1 + len(self.covariates.all_units), n_groups)
        require(self.weights.shape == shape and (np.abs(self.weights) < 1e100).all(), "the logits' weights are wrong")
        fits = self.allowed.shape == (n_origins, n_groups)
        require(fits and self.allowed.any(axis=1).all(), "the logits' allowed groups are wrong")
