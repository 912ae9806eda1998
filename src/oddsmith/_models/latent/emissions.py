"""K distributions over the rows of a table, as EM sees them: they score rows, and are refitted from memberships."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from oddsmith._arrays import Floats, Indices
from oddsmith._data.batches import Levels
from oddsmith._data.columns import Columns
from oddsmith._data.frames import Frame
from oddsmith._data.kinds import Kind
from oddsmith._data.matrix import Matrix
from oddsmith._data.schema import Schema
from oddsmith._errors import listing
from oddsmith._models.assignment import Choices, assign
from oddsmith._models.product import Product
from oddsmith._models.unseen import note_unseen
from oddsmith._progress import note
from oddsmith._records import require, saved
from oddsmith._statistics.base import Statistics
from oddsmith._statistics.joint_moments import margins_of
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.moments import ratio
from oddsmith.families import Bernoulli, Categorical, Family, Multinomial, MultivariateGaussian, Text
from oddsmith.families._base import View
from oddsmith.families._density import Density


def unlabelled_product(frame: Frame, choices: Choices) -> Product:
    """Give each column the user's family, or else the default for data with no labels."""
    numbers = MultivariateGaussian()
    is_counts = isinstance(frame, Matrix) and frame.is_sparse and not np.any(np.less(frame.values.data, 0))
    defaults: dict[Kind, Family] = {
        Kind.NUMBER: Multinomial() if is_counts else numbers,
        Kind.DATE: numbers,
        Kind.CATEGORY: Categorical(),
        Kind.FLAG: Categorical(),
        # Word pairs would count the same evidence again, and a word seen once cannot tie two rows together.
        Kind.TEXT: Text(ngrams=1, min_count=2),
    }
    schema, chosen = assign(frame, choices)
    if not is_counts and len(flags := _zero_or_one(frame, schema, chosen)):
        note(f"only 0 and 1 occur in {listing(schema.names[j] for j in flags)}, so the family there is Bernoulli")
        chosen |= dict.fromkeys(flags.tolist(), Bernoulli())
    return Product.of(schema, chosen, defaults)


def _zero_or_one(frame: Frame, schema: Schema, chosen: Collection[int]) -> Indices:
    """Return the numeric columns with just these two values, on each of which a Gaussian would put a spike."""
    columns = np.flatnonzero([kind is Kind.NUMBER and j not in chosen for j, kind in enumerate(schema.kinds)])
    # Most columns of a matrix are ruled out by its first rows. A table's cells are only read whole, as one spelling.
    for rows in (frame.take(np.arange(min(frame.n_rows, 100))), frame) if isinstance(frame, Matrix) else (frame,):
        if not len(columns):
            return columns
        values = Columns(rows, schema, columns).numbers()
        is_binary = ((values == 0) | (values == 1) | np.isnan(values)).all(axis=0)
        columns, values = columns[is_binary], values[:, is_binary]
    return columns[(values == 0).any(axis=0) & (values == 1).any(axis=0)]


def take_rows(batches: Sequence[Any], rows: slice | Indices) -> list[Any]:
    return [batch[rows] for batch in batches]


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
        everyone = Membership.hard(np.zeros(len(weights), np.int32), weights, 1)
        families = [block.family._generative for block in product.blocks]
        statistics = tuple(f._summarize_expected(b, everyone, None) for f, b in zip(families, batches, strict=True))
        return cls(product, tuple(f._latent_view(s) for f, s in zip(families, statistics, strict=True)), statistics)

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

    def spiked_columns(self) -> list[str]:
        """Return the Gaussian columns in which several rows of a group agree, so that the prior sets its variance."""
        found = []
        for block, statistics in zip(self.product.blocks, self.statistics, strict=True):
            if (margins := margins_of(statistics)) and not _shares_variances(block.family):
                pooled = margins.pooled()
                narrow = ratio(margins.scatter, margins.weight) <= 1e-12 * ratio(pooled.scatter, pooled.weight)
                found += block.columns[(narrow & (margins.weight > 1.5)).any(axis=0) & margins.varies()].tolist()
        return [self.product.schema.names[j] for j in sorted(found)]

    def gaussian(self) -> tuple[Floats, Floats]:
        """Return the (K, d) means and (K, d, d) covariances of all Gaussian columns, in the schema's order."""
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
        batches = self.product.read(frame)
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
        """Return an E-step's statistics. If these are other groups, missing cells are guessed from the rows alone."""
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


def _shares_variances(family: Family) -> bool:
    return getattr(family, "tied", False) or getattr(family, "covariance", None) in ("tied", "spherical")
