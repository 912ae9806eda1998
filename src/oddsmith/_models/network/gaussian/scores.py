"""The local scores of a conditional Gaussian network, for the same searches that discrete networks use.

Once the scatter matrices are known, no score reads the rows again. Sweeping a child's parents out of them gives the
residual sum of squares after adding any one number, or removing any one parent, all at once.
"""

import math

import numpy as np

from oddsmith._algorithms.structure_search import MOST_SEARCHED_CELLS, Parents, StructureScorer, penalty_per_parameter
from oddsmith._base.arrays import Flags, Floats
from oddsmith._base.threads import blocks
from oddsmith._models.network.gaussian.cpd import MixedRows, with_pseudo_row
from oddsmith._statistics.contingency import Contingency
from oddsmith._statistics.joint_moments import MOST_PRODUCTS, Scatter, diagonal

_RIDGE = 1e-10
"""Added to each standardised variance, so that a column that others determine can still be a parent."""
_LEAST_VARIANCE = 100 * _RIDGE
"""Less counts as an exact fit. Otherwise more parents would gain just by sharing out the ridge."""
_ROWS_A_PARAMETER = 2
"""With fewer, a regression can come near to interpolating the rows, which BIC would reward without limit."""
_CACHED_CELLS = 1 << 24
_BLOCK_CELLS = 1 << 19
_FEW_NUMBERS = 40
"""Up to this many, their whole scatter costs little more than one family's, and it then serves every family."""


class GaussianScorer:
    """Scores in nats on complete rows, as those of `StructureScorer`, which serves for the categories."""

    def __init__(self, rows: MixedRows, criterion: str) -> None:
        self.total = rows.total
        self._rows = rows
        self._tables = StructureScorer(Contingency.of(rows.cells, rows.weights, rows.sizes), criterion)
        self._penalty = penalty_per_parameter(criterion, self.total)
        self._numeric = list(rows.numbers)
        self._place = {j: k for k, j in enumerate(self._numeric)}
        self._categories_by_size: dict[int, list[int]] = {}
        for j, size in enumerate(rows.sizes):
            if j not in rows.numbers and size > 1:
                self._categories_by_size.setdefault(size, []).append(j)
        variances = diagonal(rows.moments(self._numeric, ()).sets.products)[0] / self.total
        self._varies = variances > 0
        self._units = np.sqrt(np.where(self._varies, variances, 1.0))
        self._scatters: dict[Parents, tuple[Floats, Floats]] = {}
        self._scores: dict[tuple[int, Parents], float] = {}
        self._changes: dict[tuple[int, Parents], Floats] = {}

    def score(self, child: int, parents: Parents) -> float:
        if child not in self._place:
            return self._tables.score(child, parents)
        if (child, parents) not in self._scores:
            numbers, categories = self._split(parents)
            if categories and categories not in self._scatters and len(self._numeric) > _FEW_NUMBERS:
                weights, covariances = self._covariances([*numbers, child], categories)
            else:
                weights, covariances = self._of_all_numbers(categories)
                family = np.array([self._place[j] for j in (*numbers, child)])
                covariances = covariances[:, family[:, None], family]
            variances = np.linalg.cholesky(covariances)[:, -1, -1:] ** 2
            score = self._penalised(child, weights, variances, len(numbers), categories)
            self._scores[child, parents] = float(score[0])
        return self._scores[child, parents]

    def gains(self, child: int, parents: Parents, wanted: Flags) -> Floats:
        """Return what each wanted variable gains by joining the parents or leaving them; -inf for the others."""
        if child not in self._place:
            return self._tables.gains(child, parents, wanted)
        if (child, parents) not in self._changes:
            self._changes[child, parents] = self._scores_after_each_change(child, parents)
        return np.where(wanted, self._changes[child, parents] - self.score(child, parents), -np.inf)

    def _scores_after_each_change(self, child: int, parents: Parents) -> Floats:
        scores = np.full(len(self._rows.sizes), -np.inf)
        numbers, categories = self._split(parents)
        if not self._varies[self._place[child]]:
            return scores
        for j in categories:
            scores[j] = self.score(child, tuple(p for p in parents if p != j))
        for alike in self._categories_by_size.values():
            extras = [j for j in alike if j not in parents]
            if extras and self._has_room(len(numbers), (*categories, extras[0])):
                scores[extras] = self._scores_with_each(child, parents, extras)
        weights, covariances = self._of_all_numbers(categories)
        y = self._place[child]
        x = np.array([self._place[j] for j in numbers], np.int64)
        # With L L^T the parents' covariance, the rows of `explained` are L^-1 times their covariances with all numbers.
        inverse_root = np.linalg.inv(np.linalg.cholesky(covariances[:, x[:, None], x]))
        explained = inverse_root @ covariances[:, x]
        left = np.maximum(diagonal(covariances) - (explained**2).sum(axis=1), _RIDGE)
        if self._has_room(len(numbers) + 1, categories):
            shared = covariances[:, y] - (explained[:, :, y, None] * explained).sum(axis=1)
            after_adding = left[:, y, None] - shared**2 / left
            scores[self._numeric] = self._penalised(child, weights, after_adding, len(numbers) + 1, categories)
        slopes = (inverse_root * explained[:, :, y, None]).sum(axis=1)
        after_removing = left[:, y, None] + slopes**2 / (inverse_root**2).sum(axis=1)
        scores[list(numbers)] = self._penalised(child, weights, after_removing, len(numbers) - 1, categories)
        return scores

    def _scores_with_each(self, child: int, parents: Parents, extras: list[int]) -> list[float]:
        """Return the score as each of some categories, which have one number of states, joins the parents."""
        if len(self._numeric) <= _FEW_NUMBERS:
            return [self.score(child, tuple(sorted((*parents, j)))) for j in extras]
        numbers, categories = self._split(parents)
        family = [*numbers, child]
        widened = *categories, extras[0]
        scores = []
        for part in blocks(len(extras), _BLOCK_CELLS // (len(self._rows.weights) * len(family))):
            sets = self._rows.scatter_with_each(family, categories, extras[part])
            variances = np.linalg.cholesky(self._standardised(sets, family))[..., -1, -1] ** 2
            scores += self._penalised(child, sets.weight, variances, len(numbers), widened).tolist()
        return scores

    def _split(self, parents: Parents) -> tuple[Parents, Parents]:
        return tuple(j for j in parents if j in self._place), tuple(j for j in parents if j not in self._place)

    def _n_configurations(self, categories: Parents) -> int:
        return math.prod(self._rows.sizes[j] for j in categories)

    def _has_room(self, n_numbers: int, categories: Parents) -> bool:
        n = self._n_configurations(categories)
        most_parameters = min(self.total / _ROWS_A_PARAMETER, MOST_SEARCHED_CELLS)
        return n * (n_numbers + 2) <= most_parameters and n * len(self._numeric) ** 2 <= MOST_PRODUCTS

    def _of_all_numbers(self, categories: Parents) -> tuple[Floats, Floats]:
        if categories not in self._scatters:
            if sum(covariances.size for _, covariances in self._scatters.values()) > _CACHED_CELLS:
                self._scatters.clear()
            self._scatters[categories] = self._covariances(self._numeric, categories)
        return self._scatters[categories]

    def _covariances(self, numbers: list[int], categories: Parents) -> tuple[Floats, Floats]:
        """Return the (c, 1) weights of the configurations that occur, and their covariances of standardised numbers."""
        sets = self._rows.moments(numbers, categories).sets
        sets = sets[sets.weight > 0]
        return sets.weight[:, None], self._standardised(sets, numbers)

    def _standardised(self, sets: Scatter, numbers: list[int]) -> Floats:
        smoothed = with_pseudo_row(sets)
        units = self._units[[self._place[j] for j in numbers]]
        covariances = smoothed.products / np.maximum(smoothed.weight, 1.0)[..., None, None] / units / units[:, None]
        return covariances + _RIDGE * np.eye(len(numbers))

    def _penalised(self, child: int, weights: Floats, variances: Floats, n_numbers: int, categories: Parents) -> Floats:
        """Return the score of each column of (configurations, m) standardised residual variances."""
        constant = self.total * (math.log(2 * math.pi * math.e) / 2 + math.log(self._units[self._place[child]]))
        penalty = self._penalty * self._n_configurations(categories) * (n_numbers + 2)
        return -(weights * np.log(np.maximum(variances, _LEAST_VARIANCE))).sum(axis=0) / 2 - constant - penalty
