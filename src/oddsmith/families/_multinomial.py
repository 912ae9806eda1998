"""Counts over a fixed set of columns, such as a bag of words that the user made."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from oddsmith._arrays import Floats
from oddsmith._data.batches import Bags, with_values
from oddsmith._data.columns import Columns
from oddsmith._records import saved
from oddsmith._statistics.base import Statistics
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.terms import TermCounts
from oddsmith.families._bag import ONCE, BagDensity
from oddsmith.families._base import Family, HeldOut
from oddsmith.families._urn import bag_density


@saved("multinomial")
@dataclass(frozen=True, kw_only=True, repr=False)
class Multinomial(Family):
    """One distribution over all its columns, dense or sparse. P(column) = (count + alpha) / (total + alpha * columns).

    Fractional counts, such as tf-idf, are accepted. A missing cell counts as 0.

    Args:
        alpha: Pseudo-counts of each column.
    """

    _tuned_alphas = (0.05, 1.0)

    def _read(self, columns: Columns) -> Bags:
        counts = columns.tallies().values
        columns.refuse(counts, lambda values: (values < 0) | (values > 1e100), "a count of 0 or more")
        return Bags(counts, None)

    def _summarize(self, batch: Bags, membership: Membership) -> TermCounts:
        return TermCounts.of(batch, membership)

    def _log_base(self, batch: Bags) -> Floats:
        """The multinomial coefficient."""
        counts = batch.counts.data
        repeated = np.flatnonzero(counts != 1)
        repeats = np.zeros_like(counts)
        repeats[repeated] = gammaln(counts[repeated] + 1)
        return gammaln(batch.counts.sum(axis=1) + 1) - with_values(batch.counts, repeats).sum(axis=1)

    def _suits(self, statistics: Statistics) -> bool:
        return isinstance(statistics, TermCounts) and statistics.vocabulary is None

    def _estimate(self, statistics: TermCounts, predictive: bool = False) -> BagDensity:
        # Without a prior, a column that no group ever counted is skipped, like any unseen value.
        return bag_density(BagDensity(statistics, self._alpha, -1.0 if self._alpha else ONCE, 1), predictive)

    def _leave_one_out(
        self, statistics: TermCounts, batch: Bags, membership: Membership, predictive: bool = False
    ) -> HeldOut:
        return self._estimate(statistics, predictive).leave_one_out(batch, membership)
