"""K distributions over the rows of a table: they score rows for the E-step, and are refitted in the M-step."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from oddsmith._base.arrays import Floats, Indices
from oddsmith._base.records import require, saved
from oddsmith._data.batches import Levels
from oddsmith._data.blocks import Columns
from oddsmith._data.frames import Frame
from oddsmith._data.schema import Schema
from oddsmith._features.one_hot import note_unseen
from oddsmith._models.cells import format_cell
from oddsmith._models.latent.profiles import Profile, profiles
from oddsmith._models.product import Product
from oddsmith._parts.base import Parts, Whole
from oddsmith._statistics.base import Statistics
from oddsmith._statistics.joint_moments import JointMoments
from oddsmith._statistics.membership import Membership
from oddsmith.families import Family
from oddsmith.families._base import ImputationModel, View
from oddsmith.families._density import Density


def take_rows(batches: Sequence[Any], rows: slice | Indices) -> list[Any]:
    return [batch[rows] for batch in batches]


def parameters_by_column(
    schema: Schema, blocks: Iterable[tuple[Indices, Density]], top: int
) -> dict[str, dict[str, Floats]]:
    """Return the (K,) estimates by column and name, from each density and the columns that it covers."""
    found: dict[str, dict[str, Floats]] = {}
    for columns, density in blocks:
        for one in density.parameters(partial(format_cell, schema, columns), top):
            found.setdefault(schema.names[columns[one.column]], {})[one.name] = one.estimate.copy()
    return {name: found[name] for name in schema.names if name in found}


def merged(parts: Sequence[Sequence[Statistics]]) -> tuple[Statistics, ...]:
    """Merge the statistics of several sets of rows, block by block."""
    return tuple(first.merge(rest) if rest else first for first, *rest in zip(*parts, strict=True))


@saved("emissions")
@dataclass(frozen=True, eq=False)
class Emissions:
    """The views and the statistics are one for each block of the product."""

    product: Product
    views: tuple[View, ...]
    statistics: tuple[Statistics, ...]

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def pooled(cls, product: Product, batches: Sequence[Any], weights: Floats) -> "Emissions":
        """Put all rows in one group, which fixes the priors' strengths, the vocabularies and any cuts."""
        return cls.pooled_over(product, Whole((batches, weights)))

    @classmethod
    def pooled_over(cls, product: Product, parts: Parts[tuple[Sequence[Any], Floats]]) -> "Emissions":
        """As `pooled`, for parts that are each some rows' batches and weights. It may take two passes."""
        families = [block.family._generative for block in product.blocks]

        def summarize(guides: Sequence[ImputationModel], part: tuple[Sequence[Any], Floats]) -> tuple[Statistics, ...]:
            batches, weights = part
            everyone = Membership.hard(np.zeros(len(weights), np.int32), weights, 1)
            blocks = zip(families, batches, guides, strict=True)
            return tuple(family._summarize_expected(batch, everyone, guide) for family, batch, guide in blocks)

        def combine(found: Sequence[Sequence[Statistics]]) -> tuple[Statistics, ...]:
            statistics = merged(found)
            product.check_growth(statistics)
            return statistics

        statistics = parts.reduce(partial(summarize, [None] * len(families)), combine, "Counting")
        guides = [counted if isinstance(counted, JointMoments) else None for counted in statistics]
        # Each part has imputed its missing cells from its own rows alone.
        if any(guides) and not isinstance(parts, Whole):
            statistics = parts.reduce(partial(summarize, guides), combine, "Counting")
        return cls(product, tuple(f._latent_view(s) for f, s in zip(families, statistics, strict=True)), statistics)

    def widened(self, found: "Emissions", factor: float, n_rows: int) -> "Emissions":
        """Carry groups that were found in a sample over to the `n_rows` that these pooled emissions are of.

        The groups' rows count `factor` times, and each group gains an average row, so that it knows every value.
        """
        every = np.zeros(found.statistics[0].shape[0], np.int64)
        average = [counted.scale(1 / n_rows).regroup(every) for counted in self.statistics]
        return self.refitted(merged([average, [counted.scale(factor) for counted in found.statistics]]))

    @cached_property
    def densities(self) -> list[Density]:
        return [view._estimate(counted) for view, counted in zip(self.views, self.statistics, strict=True)]

    @cached_property
    def constant(self) -> frozenset[int]:
        """The columns that have had one value at most."""
        blocks = zip(self.product.blocks, self.statistics, strict=True)
        return frozenset(np.concatenate([block.columns[~counted.varies()] for block, counted in blocks]).tolist())

    @property
    def n_parameters(self) -> int:
        return sum(density.n_parameters for density in self.densities)

    @property
    def size(self) -> int:
        return sum(counted.size for counted in self.statistics)

    @property
    def collapsed(self) -> bool:
        return any(density.collapsed for density in self.densities)

    def log_prior(self) -> float:
        """Return what EM's objective adds to the log likelihood."""
        return sum(density.log_prior() for density in self.densities)

    def shared_variances(self) -> dict[int, Floats]:
        """Return the (K,) fitted variances of the columns that share theirs with other groups or columns."""
        return {
            int(block.columns[j]): variances
            for block, density in zip(self.product.blocks, self.densities, strict=True)
            if shares_variances(block.family)
            for j, (_, variances) in density.moments().items()
        }

    def profiles(self, sizes: Floats, top: int) -> list[Profile]:
        """Describe each of the groups, whose weights are `sizes`, by up to `top` traits."""
        return profiles(self.product, self.statistics, sizes, top, self.shared_variances(), self.densities)

    def gaussian(self) -> tuple[Floats, Floats]:
        """Return the (K, d) means and (K, d, d) covariances of the Gaussian columns and the amounts, in order."""
        blocks = zip(self.product.blocks, self.densities, strict=True)
        found = [(block.columns, *both) for block, density in blocks if (both := density.mean_and_covariance())]
        if not found:
            raise AttributeError("no column is Gaussian; see parameters()")
        columns, means, covariances = zip(*found, strict=True)
        order = np.concatenate(columns).argsort()
        joined = np.array([block_diag(*parts) for parts in zip(*covariances, strict=True)])
        return np.hstack(means)[:, order], joined[:, order[:, None], order]

    def read(self, frame: Frame) -> list[Any]:
        """Read new rows from a frame that is aligned with the schema, and remark on labels never seen."""
        batches = self.product.read(frame, is_new=True)
        for block, counted, batch in zip(self.product.blocks, self.statistics, batches, strict=True):
            if isinstance(batch, Levels):
                note_unseen(Columns(frame, self.product.schema, block.columns), batch, counted.align(batch))
        return batches

    def align(self, batches: Sequence[Any]) -> list[Any]:
        return [counted.align(batch) for counted, batch in zip(self.statistics, batches, strict=True)]

    def add_log_density(self, batches: Sequence[Any], out: Floats) -> None:
        """Add the rows' log densities, less their log bases, to an (n, K) block."""
        for density, batch in zip(self.densities, self.align(batches), strict=True):
            density.add_log_density(batch, out)

    def log_bases(self, batches: Sequence[Any]) -> Floats | float:
        """Return the part of each row's log density that has no parameter in it."""
        return sum(block.family._log_base(batch) for block, batch in zip(self.product.blocks, batches, strict=True))

    def summarize(self, batches: Sequence[Any], membership: Membership) -> tuple[Statistics, ...]:
        """Return an E-step's statistics. If these are other groups, missing cells are imputed from the rows alone."""
        current = self.densities if self.statistics[0].shape[0] == membership.n_groups else [None] * len(batches)
        blocks = zip(self.product.blocks, batches, current, strict=True)
        return tuple(block.family._summarize_expected(batch, membership, density) for block, batch, density in blocks)

    def refitted(self, statistics: Sequence[Statistics]) -> "Emissions":
        """The M-step."""
        return replace(self, statistics=tuple(statistics))

    def regrouped(self, sources: Indices) -> "Emissions":
        return self.refitted([counted.regroup(sources) for counted in self.statistics])

    def check(self, n_groups: int) -> None:
        self.product.check(self.statistics, n_groups)
        require(len(self.views) == len(self.statistics), "the views and families differ")
        for block, view, counted in zip(self.product.blocks, self.views, self.statistics, strict=True):
            is_own = not isinstance(view, Family) or type(view) is type(block.family)
            require(is_own and view._suits(counted), "a view does not suit its statistics")


def shares_variances(family: Family) -> bool:
    """Return whether a variance is shared with other groups or columns, and so cannot collapse alone."""
    return getattr(family, "tied", False) or getattr(family, "covariance", None) in ("tied", "spherical")
