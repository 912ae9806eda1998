"""The exact layer of naive Bayes: each family's statistics, by class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith._arrays import Floats
from oddsmith._data.labels import Target
from oddsmith._models.product import Product
from oddsmith._records import saved
from oddsmith._statistics.base import Statistics, require_counts


@saved("class_counts")
@dataclass(frozen=True, eq=False)
class ClassCounts:
    product: Product
    target: Target
    class_weights: Floats
    statistics: tuple[Statistics, ...]
    """One for each block of the product."""

    @cached_property
    def constant(self) -> frozenset[int]:
        """The columns that are counted, but have had one value at most."""
        blocks = zip(self.product.blocks, self.statistics, strict=True)
        return frozenset(np.concatenate([block.columns[~counted.varies()] for block, counted in blocks]).tolist())

    def _check(self) -> None:
        require_counts(self.class_weights, (len(self.target.classes),), "the class counts")
        self.product.check(self.statistics, len(self.class_weights))
