"""Choosing the penalty and the features by cross-validation, along a path of warm starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar

from oddsmith._arrays import Floats, Indices
from oddsmith._data.matrix import Matrix
from oddsmith._models.examples import Examples
from oddsmith._models.logistic.design import Design, by_class
from oddsmith._models.logistic.features import Features
from oddsmith._models.logistic.folds import held_shares
from oddsmith._models.logistic.problem import Problem, Solution
from oddsmith._models.logistic.relevance import reweighted
from oddsmith._models.logistic.settings import Settings
from oddsmith._models.logistic.solver import solve
from oddsmith._parallel import map_ordered
from oddsmith._progress import task
from oddsmith._resuming import lane
from oddsmith._statistics.membership import Membership

_STRIDE = 10**0.5
_MOST_STEPS = 12
_ROUGH = 0.1
"""The tolerance of the folds' fits, in standard errors."""
_MOST_ITERATIONS = 100
_WORTHWHILE = 2e-4
"""The fall in held-out log loss for which the path goes on."""
_WORTHWHILE_IN_TEXT = 0.01
"""A further share of that loss. Text can be fitted perfectly, so its path ends in a long plain of ever slower fits."""
_PRICE_OF_FREEDOM = 2.0
"""The nats, over all rows, that a more flexible model must gain, lest it win by chance."""
_FEWEST_TO_ADAPT = 50
_FREER_TEXT = 5.0
_RATIO_POWERS = (0.5, 1.0)

HeldOut = list[tuple[Floats, Indices, Floats]]
"""For each fold, the weights of the rows it held out, those rows, and their (n, K) scores."""


@dataclass(frozen=True, eq=False)
class Trial:
    features: Features
    l2: float
    loss: float = np.nan
    """The mean held-out log loss."""
    sharpness: float = 1.0
    """What the scores are multiplied by."""
    solutions: Sequence[Solution] = ()
    scores: Sequence[Floats] = ()
    pilot_l2: float | None = None
    """If columns get their own penalties, the shared penalty of the first fit, which decides them."""


class Validation:
    """The folds of one data set, and every trial made on them."""

    def __init__(self, examples: Examples, row_weights: Floats, settings: Settings, shares: list[Floats]) -> None:
        self.examples, self.row_weights, self.settings, self.shares = examples, row_weights, settings, shares
        self.n_classes = len(examples.labels.target.classes)
        self.held = [np.flatnonzero(share) for share in shares]
        self.labels = np.concatenate([examples.labels.codes[rows] for rows in self.held])
        self.weights = np.concatenate(
            [(row_weights * share)[rows] for share, rows in zip(shares, self.held, strict=True)]
        )

    def _problem(self, features: Features, share: Floats, l2: float) -> Problem:
        labels, rest = self.examples.labels.codes, 1 - share
        spreads = features.spreads(Membership.hard(labels, self.examples.weights * rest, self.n_classes))
        return Problem(features.design, labels, self.row_weights * rest, self.n_classes, spreads, self.settings.l1, l2)

    def _loss(self, scores: Floats) -> float:
        gaps = scores - scores.max(axis=1, keepdims=True)
        losses = np.log(np.exp(gaps).sum(axis=1)) - gaps[np.arange(len(gaps)), self.labels]
        return float(np.average(losses, weights=self.weights))

    def path(self, features: Features, l2: float, starts: Sequence[Solution] = (), *, adapt: bool = False) -> Trial:
        """Weaken the penalty from `l2` while that helps, or else strengthen it, and return the best trial.

        With `adapt`, each fold first shares the penalty out among the columns by what its own start says of them.
        """

        def pose(k: int) -> Problem:
            problem = self._problem(features, self.shares[k], l2)
            return reweighted(problem, starts[k].weights, features.groups) if adapt else problem

        problems, pilot_l2 = map_ordered(pose, range(len(self.shares))), l2 if adapt else None
        tests = [features.design.take(rows) for rows in self.held]

        def attempt(l2: float, starts: Sequence[Solution]) -> Trial:
            def fold(k: int) -> tuple[Solution, Floats]:
                start = starts[k] if starts else None
                with lane(f"fold {k}"):
                    found = solve(replace(problems[k], l2=l2), start, _ROUGH, _MOST_ITERATIONS, rough=True)
                return found, by_class(tests[k].scores(found.weights), self.n_classes)

            solutions, scores = zip(*map_ordered(fold, range(len(problems))), strict=True)
            joined, sharpness = np.concatenate(scores), 1.0
            if features.has_text:
                sharpness = self._sharpness(joined)
            return Trial(features, l2, self._loss(sharpness * joined), sharpness, solutions, scores, pilot_l2)

        best = attempt(l2, starts)
        worthwhile = _WORTHWHILE + _WORTHWHILE_IN_TEXT * best.loss * features.has_text
        for stride in (1 / _STRIDE, _STRIDE):
            for _ in range(_MOST_STEPS):
                trial = attempt(best.l2 * stride, best.solutions)
                gain = best.loss - trial.loss
                best = trial if gain > worthwhile / 2 else best
                if not gain > worthwhile:
                    break
            if best.l2 != l2:
                break
        return best

    def _sharpness(self, scores: Floats) -> float:
        """A weak prior holds it near 1 where few rows were held out."""

        def cost(log_factor: float) -> float:
            return self._loss(np.exp(log_factor) * scores) + 2 * log_factor**2 / max(self.weights.sum(), 1.0)

        return float(np.exp(minimize_scalar(cost, bounds=(-1.5, 2.0), options={"xatol": 0.005}).x))

    def held_out(self, trial: Trial) -> HeldOut:
        return [
            (self.examples.weights[rows] * share[rows], rows, trial.sharpness * scores)
            for share, rows, scores in zip(self.shares, self.held, trial.scores, strict=True)
        ]


def _first_l2(features: Features, examples: Examples) -> float:
    """Return the penalty whose prior gives a row's score a variance of 2."""
    design, spreads = features.design, features.spreads(examples.membership)
    variance = design.diagonal(examples.weights)[1:] @ spreads**2 / examples.weights.sum()
    return float(variance / 4) or 1.0


def _keys(design: Design, spreads: Floats, rng: np.random.Generator) -> Floats:
    """Return a number that shuffles the rows but is equal for equal rows, so that their order decides nothing."""
    direction = np.append(0.0, rng.standard_normal(len(spreads)) * spreads)[:, None]
    scores = design.scores(direction)[:, 0]
    return (scores - scores.min()) / (np.ptp(scores) or 1.0) * 99_991.5 % 1


def tune(
    shapes: Sequence[Features], examples: Examples, row_weights: Floats, settings: Settings, rng: np.random.Generator
) -> tuple[Trial, HeldOut]:
    """Return the best trial and its held-out scores. Rows too few to validate get the simplest features."""
    plain, l2 = shapes[0], _first_l2(shapes[0], examples)
    keys = _keys(plain.design, np.concatenate([block.spreads for block in plain.blocks]), rng)
    shares = held_shares(examples.labels.codes, examples.weights, keys)
    if not shares or len(examples.labels.target.classes) == 1:
        return Trial(plain, l2), []
    validation = Validation(examples, row_weights, settings, shares)
    n_rows = max(len(keys), examples.weights.sum())
    margin = _WORTHWHILE + _PRICE_OF_FREEDOM / n_rows

    def better(best: Trial, trial: Trial, by: float) -> Trial:
        advance()
        return trial if trial.loss < best.loss - by else best

    with task("Choosing the penalty") as advance:
        best = validation.path(plain, l2)
        for features in shapes[1:]:
            best = better(best, validation.path(features, best.l2), margin)
        if not plain.has_text:
            is_table = not isinstance(examples.frame, Matrix)
            if settings.adaptive and is_table and not settings.l1 and n_rows >= _FEWEST_TO_ADAPT:
                best = better(best, validation.path(best.features, best.l2, best.solutions, adapt=True), margin)
            return best, validation.held_out(best)
        if settings.adaptive and not all(encoder.words is not None for encoder in plain.encoders):
            best = better(best, validation.path(best.features.varied(text_factor=_FREER_TEXT), best.l2), margin)
        for power in _RATIO_POWERS if settings.text == "auto" else ():
            best = better(best, validation.path(best.features.varied(ratio_power=power), best.l2, best.solutions), 0.0)
            if best.features.ratio_power != power:
                break
    return best, validation.held_out(best)
