"""The node of a number: for each configuration of its categorical parents, a regression on its numeric ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from oddsmith._base.arrays import Codes, Flags, Floats, Indices, read_only
from oddsmith._base.errors import DataError, quote, warn
from oddsmith._base.records import require, saved
from oddsmith._data.events import NumericVariable, Variable
from oddsmith._kernels.covariance import add_scatter
from oddsmith._models.network.cpd import CPD, configurations
from oddsmith._statistics.joint_moments import Scatter, mirrored
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.regression import RegressionMoments, RegressionRows
from oddsmith.families._linear_gaussian import LinearGaussian, LinearGaussianDensity


@saved("gaussian_cpd")
@dataclass(frozen=True, eq=False)
class GaussianCPD(CPD):
    """In configuration c, the variable is Normal(intercept[c] + slopes[c] @ its numeric parents, variance[c])."""

    sizes: tuple[int, ...]
    """Each parent's number of states, or 0 for a number."""
    intercept: Floats
    slopes: Floats
    variance: Floats

    @classmethod
    def fixed_at(cls, value: float) -> Self:
        """Return a root whose density at `value` is 1, so that observing that value amounts to setting it."""
        return cls((), np.array([value]), np.empty((1, 0)), np.array([1 / (2 * math.pi)]))

    @property
    def n_parameters(self) -> int:
        return self.slopes.size + 2 * len(self.variance)

    def configurations(self, parents: Sequence[np.ndarray], n: int) -> Indices:
        """Return each row's configuration, or a single one if there is no other."""
        categories = [codes for codes, size in zip(parents, self.sizes, strict=True) if size]
        return configurations(categories, [size for size in self.sizes if size], n if categories else 1)

    def moments(self, parents: Sequence[np.ndarray], n: int) -> tuple[Floats, Floats]:
        """Return the mean and the standard deviation given the parents. Either may be one number for all n rows."""
        at = self.configurations(parents, n)
        mean = self.intercept[at]
        numbers = (values for values, size in zip(parents, self.sizes, strict=True) if not size)
        for slopes, values in zip(self.slopes.T, numbers, strict=True):
            mean = mean + slopes[at] * values
        return mean, np.sqrt(self.variance[at])

    def sample(self, parents: Sequence[np.ndarray], n: int, rng: np.random.Generator) -> Floats:
        return rng.normal(*self.moments(parents, n), n)

    def log_density(self, value: float | np.ndarray, parents: Sequence[np.ndarray], n: int) -> Floats:
        mean, sd = self.moments(parents, n)
        return -(((value - mean) / sd) ** 2) / 2 - np.log(sd * math.sqrt(2 * math.pi))

    def described(self, numbers: Sequence[str]) -> list[dict[str, Any]]:
        """Return each configuration's regression as plain data. `numbers` names the numeric parents."""
        return [
            {"intercept": intercept, "slopes": dict(zip(numbers, slopes, strict=True)), "sd": math.sqrt(variance)}
            for intercept, slopes, variance in zip(
                self.intercept.tolist(), self.slopes.tolist(), self.variance.tolist(), strict=True
            )
        ]

    def factor(self) -> Floats:
        raise DataError("this needs tables of probabilities, which a Gaussian network does not have")

    def suits(self, variable: Variable, parents: Sequence[Variable]) -> bool:
        return isinstance(variable, NumericVariable) and self.sizes == tuple(map(_size, parents))

    def _check(self) -> None:
        shape = (math.prod(filter(None, self.sizes)), self.sizes.count(0))
        fits = self.slopes.shape == shape and self.intercept.shape == self.variance.shape == shape[:1]
        require(fits, "a regression has the wrong shape")
        finite = all(np.isfinite(part).all() for part in (self.intercept, self.slopes, self.variance))
        require(finite and (self.variance > 0).all(), "a regression's parameters are out of range")


def _size(variable: Variable) -> int:
    return 0 if isinstance(variable, NumericVariable) else len(variable.states)


@dataclass(frozen=True, eq=False)
class MixedRows:
    """Rows of categories and numbers. Unlike those of a `Contingency`, equal rows are not joined."""

    cells: Codes
    """(n, d) with -1 for a missing category. A number always has its variable's only state, 0."""
    numbers: dict[int, Floats]
    """The (n,) values of each numeric variable, with NaN for a missing one."""
    weights: Floats
    sizes: tuple[int, ...]

    @property
    def total(self) -> float:
        return float(self.weights.sum())

    def where(self, chosen: Flags | Indices) -> "MixedRows":
        numbers = {j: values[chosen] for j, values in self.numbers.items()}
        return MixedRows(self.cells[chosen], numbers, self.weights[chosen], self.sizes)

    def moments(self, numbers: Sequence[int], categories: Sequence[int]) -> RegressionMoments:
        """Return the moments of some numbers in each configuration of some categories, where all of them are known."""
        sizes = [self.sizes[j] for j in categories]
        known = (self.cells[:, list(categories)] >= 0).all(axis=1)
        groups = configurations([self.cells[:, j] for j in categories], sizes, len(self.weights))
        membership = Membership.hard((groups * known).astype(np.int32), self.weights * known, math.prod(sizes))
        values = np.column_stack([self.numbers[j] for j in numbers])
        return RegressionMoments.of(RegressionRows(values, ("",) * (len(numbers) - 1)), membership)

    def scatter_with_each(self, numbers: Sequence[int], categories: Sequence[int], extras: Sequence[int]) -> Scatter:
        """Return the (configurations, extras) scatters of complete rows, as each extra category joins the others.

        The extras have one number of states.
        """
        sizes = [self.sizes[j] for j in categories]
        n_states = self.sizes[extras[0]]
        shared = configurations([self.cells[:, j] for j in categories], sizes, len(self.weights))
        groups = (n_states * shared[:, None] + self.cells[:, list(extras)]) * len(extras) + np.arange(len(extras))
        shape = math.prod(sizes) * n_states, len(extras), len(numbers), len(numbers)
        weight, mean, products = (np.zeros((shape[0] * shape[1], *shape[2:end])) for end in (2, 3, 4))
        values = read_only(np.column_stack([self.numbers[j] for j in numbers]))
        weights = self.weights[:, None].repeat(len(extras), axis=1)
        add_scatter(values, groups.astype(np.int32, order="C"), weights, weight, mean, products)
        return Scatter(weight.reshape(shape[:2]), mean.reshape(shape[:3]), mirrored(products).reshape(shape))


def with_pseudo_row(sets: Scatter) -> Scatter:
    """Give each configuration one more row's worth of the scatter within configurations, about its own mean.

    A rare configuration then has a usable variance and slopes, while a lone one keeps exactly its least squares. The
    scatter of all rows would not do, since it includes the distances between the configurations.
    """
    occurs = sets.weight > 0
    within = sets.products.sum(axis=0) / sets.weight.sum(axis=0)[..., None, None]
    return Scatter(sets.weight + occurs, sets.mean, sets.products + occurs[..., None, None] * within)


def _regressions(sets: Scatter) -> LinearGaussianDensity:
    terms = ("",) * (sets.mean.shape[1] - 1)
    density = LinearGaussian(alpha=0)._estimate(RegressionMoments(with_pseudo_row(sets), terms))
    return replace(density, statistics=RegressionMoments(sets, terms))


@saved("node_moments")
@dataclass(frozen=True, eq=False)
class NodeMoments:
    """The sufficient statistics of a `GaussianCPD`, from the rows that have the variable and all of its parents."""

    child: int
    categories: tuple[int, ...]
    """The parents whose configurations are the groups, in ascending order."""
    numbers: tuple[int, ...]
    """The parents that are predictors, in ascending order."""
    moments: RegressionMoments

    @classmethod
    def of(cls, rows: MixedRows, child: int, parents: Sequence[int]) -> Self:
        categories = tuple(j for j in parents if j not in rows.numbers)
        numbers = tuple(j for j in parents if j in rows.numbers)
        return cls(child, categories, numbers, rows.moments((child, *numbers), categories))

    @property
    def parents(self) -> tuple[int, ...]:
        return tuple(sorted((*self.categories, *self.numbers)))

    @property
    def weight(self) -> float:
        return float(self.moments.sets.weight.sum())

    @property
    def mean_and_sd(self) -> tuple[float, float]:
        """Of the variable in all the rows."""
        mean, covariance = self.moments.pooled()
        return float(mean[0, 0]), math.sqrt(covariance[0, 0, 0])

    def scale(self, factor: float) -> Self:
        return replace(self, moments=self.moments.scale(factor))

    def merge(self, other: Self) -> Self:
        return replace(self, moments=self.moments.merge([other.moments]))

    def remove(self, other: Self) -> Self:
        return replace(self, moments=self.moments.remove(other.moments))

    def recoded(self, new_codes: Sequence[Indices], sizes: Sequence[int]) -> Self:
        """Return the moments with state k of variable j at `new_codes[j][k]`."""
        shape = [sizes[j] for j in self.categories]
        grid = [axis.ravel() for axis in np.meshgrid(*(new_codes[j] for j in self.categories), indexing="ij")]
        sets = self.moments.sets
        moved = sets.summed(configurations(grid, shape, len(sets.weight)), math.prod(shape))
        return replace(self, moments=replace(self.moments, sets=moved))

    def renumbered(self, place: Indices, sizes: Sequence[int]) -> "NodeMoments":
        """Return the moments of the same node in a network that has variable j at `place[j]`."""
        categories = place[list(self.categories)]
        numbers = place[list(self.numbers)]
        sets = self.moments.sets
        groups = np.arange(len(sets.weight)).reshape([sizes[j] for j in self.categories])
        sets = sets[groups.transpose(np.argsort(categories)).ravel()]
        columns = np.append(0, 1 + np.argsort(numbers))
        sets = Scatter(sets.weight, sets.mean[:, columns], sets.products[:, columns[:, None], columns])
        parents = (tuple(sorted(own.tolist())) for own in (categories, numbers))
        return NodeMoments(int(place[self.child]), next(parents), next(parents), replace(self.moments, sets=sets))

    def estimate(self, variables: Sequence[Variable]) -> tuple[GaussianCPD, float, tuple[float, ...]]:
        """Return the CPD, the log likelihood of the rows, and the bits that each parent adds to the others."""
        name = quote(variables[self.child].name)
        if not self.weight:
            raise DataError(f"no row has both {name} and all of its parents; give it fewer")
        if not self.moments.varies().all():
            raise DataError(f"{name} has only one value in the rows that have all of its parents; give it fewer")
        density = _regressions(self.moments.sets)
        if density.collapsed:
            warn(
                f"{name} follows exactly from its parents, so the network's densities and likelihood mean little; "
                "leave out a column that is computed from others",
                kind="fit",
                column=variables[self.child].name,
            )
        sizes = tuple(_size(variables[j]) for j in self.parents)
        cpd = GaussianCPD(sizes, density.intercept, np.ascontiguousarray(density.slopes), density.variance)
        log_likelihood = density.log_likelihood()
        losses = (log_likelihood - _regressions(self._without(j, variables)).log_likelihood() for j in self.parents)
        return cpd, log_likelihood, tuple(max(0.0, loss) / (self.weight * math.log(2)) for loss in losses)

    def _without(self, parent: int, variables: Sequence[Variable]) -> Scatter:
        sets = self.moments.sets
        if parent in self.numbers:
            kept = np.delete(np.arange(1 + len(self.numbers)), 1 + self.numbers.index(parent))
            return Scatter(sets.weight, sets.mean[:, kept], sets.products[:, kept[:, None], kept])
        shape = [len(variables[j].states) for j in self.categories]
        others = [1 if j == parent else size for j, size in zip(self.categories, shape, strict=True)]
        targets = np.broadcast_to(np.arange(math.prod(others)).reshape(others), shape)
        return sets.summed(targets.ravel(), math.prod(others))
