"""The exact layer of naive Bayes: each family's statistics, by class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith._arrays import Floats, Indices
from oddsmith._data.labels import Target
from oddsmith._errors import DataError, quote
from oddsmith._models.examples import Examples
from oddsmith._models.product import Product
from oddsmith._records import require, saved
from oddsmith._statistics.base import NotCounted, Statistics, pick_groups, require_counts, subtract


def class_sources(old: Target, new: Target) -> Indices:
    """Return each new class's place among the old, or -1."""
    sources, places = np.full(len(new.classes), -1), new.find(old.classes)
    sources[places[places >= 0]] = np.flatnonzero(places >= 0)
    return sources


@saved("class_counts")
@dataclass(frozen=True, eq=False)
class ClassCounts:
    product: Product
    target: Target
    class_weights: Floats
    statistics: tuple[Statistics, ...]
    """One for each block of the product."""
    log_base: float
    """The part of the rows' log likelihood that has no parameter in it."""
    decayed: bool = False

    @classmethod
    def of(cls, product: Product, examples: Examples, batches: Sequence[Any]) -> "ClassCounts":
        membership = examples.membership
        statistics, log_base = product.summarize(batches, membership), product.log_base(batches, examples.weights)
        return cls(product, examples.labels.target, membership.totals(), statistics, log_base)

    @property
    def n_rows(self) -> float:
        return float(self.class_weights.sum())

    @property
    def size(self) -> int:
        return sum(statistics.size for statistics in self.statistics)

    @cached_property
    def constant(self) -> frozenset[int]:
        """The columns that are counted, but have had one value at most."""
        blocks = zip(self.product.blocks, self.statistics, strict=True)
        return frozenset(np.concatenate([block.columns[~counted.varies()] for block, counted in blocks]).tolist())

    def with_classes(self, target: Target) -> "ClassCounts":
        if target.classes == self.target.classes:
            return replace(self, target=target)
        sources = class_sources(self.target, target)
        statistics = tuple(counted.regroup(sources) for counted in self.statistics)
        return replace(
            self, target=target, class_weights=pick_groups(self.class_weights, sources, 0), statistics=statistics
        )

    def scale(self, factor: float) -> "ClassCounts":
        if factor == 1:
            return self
        statistics = tuple(counted.scale(factor) for counted in self.statistics)
        return ClassCounts(
            self.product, self.target, self.class_weights * factor, statistics, self.log_base * factor, True
        )

    def merge(self, others: Sequence["ClassCounts"], target: Target) -> "ClassCounts":
        """Add counts of the same product. `target` has the classes of them all."""
        parts = [part.with_classes(target) for part in (self, *others)]
        statistics = tuple(first.merge(rest) for first, *rest in zip(*(part.statistics for part in parts), strict=True))
        weights, log_base = np.sum([part.class_weights for part in parts], axis=0), sum(part.log_base for part in parts)
        return ClassCounts(self.product, target, weights, statistics, log_base, any(part.decayed for part in parts))

    def remove(self, other: "ClassCounts") -> "ClassCounts":
        """Take away counts of the same product and known classes. A class whose last row goes, goes too."""
        other, classes, statistics = other.with_classes(self.target), self.target.classes, []
        try:
            weights = subtract(self.class_weights, other.class_weights, lambda k: NotCounted(0, k, "that many rows"))
        except NotCounted as short:
            raise _not_counted(short.what, classes[short.group], None) from None
        if not weights.any():
            raise DataError("cannot forget every row, since no model would be left; delete it instead")
        for block, counted, taken in zip(self.product.blocks, self.statistics, other.statistics, strict=True):
            try:
                statistics.append(counted.remove(taken))
            except NotCounted as short:
                column = self.product.schema.names[block.columns[short.column]]
                raise _not_counted(short.what, classes[short.group], column) from None
        left = ClassCounts(self.product, self.target, weights, tuple(statistics), self.log_base - other.log_base)
        kept = tuple(label for k, label in enumerate(classes) if weights[k] or not other.class_weights[k])
        return left.with_classes(replace(self.target, classes=kept))

    def _check(self) -> None:
        require_counts(self.class_weights, (len(self.target.classes),), "the class counts")
        require(np.isfinite(self.log_base), "the log base is not finite")
        self.product.check(self.statistics, len(self.class_weights))


def _not_counted(what: str, label: object, column: str | None) -> DataError:
    where = "" if column is None else f" in column {quote(column)}"
    return DataError(
        f"cannot forget these rows: for the class {quote(label)} the model has not counted {what}{where}. "
        "Only rows that it learnt, with the same labels and weights, can be forgotten; nothing was changed"
    )
