"""Scoring a sample of rows by each view, as if those rows had not been counted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from oddsmith._arrays import Floats
from oddsmith._models.naive_bayes.counts import ClassCounts
from oddsmith._parallel import blocks, map_ordered
from oddsmith._statistics.base import NotCounted
from oddsmith._statistics.membership import Membership
from oddsmith.families._base import HeldOut, View

_WIDEST = 200
"""The columns of a wider block share one weight a view."""
_FOLDS = 5


@dataclass(frozen=True)
class Candidate:
    block: int
    view: View
    shape: tuple[int, int]
    siblings: int
    """How many views of the same block there are."""

    @property
    def is_wide(self) -> bool:
        return self.shape[0] > _WIDEST

    @property
    def n_terms(self) -> int:
        return 1 if self.is_wide else self.shape[0]


@dataclass(frozen=True, eq=False)
class Sample:
    counts: ClassCounts
    batches: Sequence[Any]
    counted: Membership
    """The rows' labels, with weight 0 for a row that is not in the counts."""
    predictive: bool

    def scores(self, candidates: Sequence[Candidate], rng: np.random.Generator) -> list[HeldOut]:
        statistics = self.counts.statistics
        wide = {b: self._by_folds(b, rng) for b in sorted({c.block for c in candidates if c.is_wide})}
        aligned = [counted.align(batch) for counted, batch in zip(statistics, self.batches, strict=True)]

        def score(c: Candidate, rows: slice) -> HeldOut:
            return c.view._leave_one_out(
                statistics[c.block], aligned[c.block][rows], self.counted[rows], self.predictive
            )

        def parts(c: Candidate) -> list[slice]:
            return [] if c.is_wide else blocks(len(self.counted), (1 << 19) // (c.n_terms * self.counted.n_groups))

        done = iter(map_ordered(lambda job: job(), [partial(score, c, rows) for c in candidates for rows in parts(c)]))
        return [wide[c.block].pop(0) if c.is_wide else _joined([next(done) for _ in parts(c)]) for c in candidates]

    def _by_folds(self, block: int, rng: np.random.Generator) -> list[HeldOut]:
        """Score a wide block by folds, which unlike leave-one-out costs nothing for the zeros of a sparse matrix."""
        family, batch, n_groups = self.counts.product.blocks[block].family, self.batches[block], self.counted.n_groups
        n_rows = len(self.counted)
        totals: list[Floats] = []
        for fold in np.array_split(rng.permutation(n_rows), min(_FOLDS, n_rows)):
            taken = Membership.hard(self.counted.labels[fold], self.counted.left_out[fold], n_groups)
            try:
                statistics = self.counts.statistics[block].remove(family._summarize(batch[fold], taken))
            except NotCounted:
                # Moments cannot give back a huge outlier; the sample's other rows stand in for the counts.
                others = np.setdiff1d(np.arange(n_rows), fold)
                statistics = family._summarize(batch[others], self.counted[others])
            for v, view in enumerate(family._views(statistics)):
                if v == len(totals):
                    totals.append(np.zeros((n_rows, 1, n_groups)))
                scores = np.zeros((len(fold), n_groups))
                view._estimate(statistics, self.predictive).add_log_density(statistics.align(batch[fold]), scores)
                totals[v][fold, 0] = scores
        return [HeldOut(total) for total in totals]


def _joined(parts: Sequence[HeldOut]) -> HeldOut:
    lengths = [part.lengths for part in parts if part.lengths is not None]
    return HeldOut(np.concatenate([part.scores for part in parts]), np.concatenate(lengths) if lengths else None)
