"""The initialisation of EM: a short run of k-means on a sample, or the responsibilities that the user gives."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._base.errors import DataError, OptionError
from oddsmith._data.batches import Bags, Levels, SparseNumbers, Vectors, unknown_cells
from oddsmith._features.numeric import standardised
from oddsmith._features.one_hot import one_hot
from oddsmith._features.tfidf import FOR_CLUSTERING, normalised, row_lengths
from oddsmith._models.latent.emissions import Emissions, merged, take_rows
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.moments import ratio
from oddsmith._statistics.regression import RegressionRows
from oddsmith.families._linear_gaussian import residual_features

_SAMPLE = 4000
_ROWS_A_GROUP = 30
_LLOYD_STEPS = 10
_WIDEST_DENSE = 128
_SAME_POINT = 1e-9
"""A squared distance that is only rounding."""


@dataclass(frozen=True, eq=False)
class _Block:
    """One block's rows, scaled so that two rows differ by about the same in each column."""

    values: Floats | csr_array
    spherical: bool = False
    """Whether only direction counts, as for documents. A plain mean of many would be near them all."""

    def centres(self, members: Floats) -> Floats:
        means = (self.values.T @ ratio(members, members.sum(axis=0))).T
        return ratio(means, np.linalg.norm(means, axis=1, keepdims=True)) if self.spherical else means

    def distances(self, members: Floats) -> Floats:
        """Return squared distances to the centres of (n, m) weighted members, less each row's own squared length."""
        centres = self.centres(members)
        return (centres**2).sum(axis=1) - 2 * (self.values @ centres.T)


def _as_features(batch: Any) -> _Block | None:
    if isinstance(batch, np.ndarray):
        return _Block(standardised(batch))
    if isinstance(batch, Vectors):
        return _Block(standardised(batch.values))
    if isinstance(batch, RegressionRows):
        return _Block(standardised(residual_features(batch)))
    if isinstance(batch, Bags):
        return _Block(_as_tfidf(batch.counts), spherical=True)
    if isinstance(batch, Levels):
        matrix = one_hot(np.where(unknown_cells(batch), -1, batch.codes), len(batch.vocabulary))
    elif isinstance(batch, SparseNumbers):
        # A count's square root has about the same variance whatever its mean.
        matrix = batch.values.sqrt()
    else:
        return None
    return _Block(matrix.toarray() if matrix.shape[1] <= _WIDEST_DENSE else matrix)


def _as_tfidf(counts: csr_array) -> csr_array:
    """A term of one document links it to no other, and gets no weight."""
    frequencies = np.bincount(counts.indices, counts.data > 0, counts.shape[1])
    idf = FOR_CLUSTERING.idf(counts.shape[0], np.maximum(frequencies, 1.0)) * (frequencies > 1)
    features = FOR_CLUSTERING.weigh(counts, idf)
    return normalised(features, row_lengths(features))


def draw_rows(masses: Floats, levels: Floats, order: Indices) -> Indices:
    """Return the rows at these quantiles, from 0 to below 1, of the masses taken in `order`."""
    cumulative = masses[order].cumsum()
    return order[np.searchsorted(cumulative / cumulative[-1], levels, "right")]


def greedy_trials(n_clusters: int) -> int:
    """Return how many candidates greedy k-means++ draws for a seed, as Arthur and Vassilvitskii suggest."""
    return 2 + int(math.log(n_clusters))


def kmeans_plus_plus(
    distances: Callable[[Indices], Floats],
    weights: Floats,
    order: Indices,
    trials: Sequence[int],
    rng: np.random.Generator,
    *,
    by_distance: bool = True,
) -> Iterator[tuple[int, Floats]]:
    """Yield each seed's row, and every row's squared distance to its nearest seed so far.

    Candidates are drawn by weight times that distance, and the one that lowers the inertia most becomes the seed.

    Args:
        distances: From m rows to the (n, m) squared distances of all rows from them.
        weights: (n,) the rows' weights.
        order: The order in which draws walk through the rows.
        trials: The number of candidates for each seed.
        rng: Makes the draws.
        by_distance: If not, candidates are drawn by weight alone from the rows that differ from every seed.
    """
    nearest = np.full(len(weights), np.inf)
    for k, n_trials in enumerate(trials):
        masses = weights * (nearest if by_distance and k else nearest > _SAME_POINT)
        candidates = draw_rows(masses if masses.any() else weights, rng.random(n_trials), order)
        after = np.minimum(np.ascontiguousarray(distances(candidates).T), nearest)
        inertias = np.einsum("i,ji->j", weights, after)
        # The first of a tie wins, whatever the rounding.
        best = int((inertias <= inertias.min() * (1 + 1e-10)).argmax())
        nearest = after[best]
        yield int(candidates[best]), nearest


def _initial_labels(
    blocks: Sequence[_Block], weights: Floats, n_groups: int, rng: np.random.Generator, *, greedy: bool
) -> Codes:
    """Run greedy k-means++ and a few of Lloyd's iterations; or, for variety, group the rows around random ones."""
    n_rows = len(weights)
    if not blocks:
        return rng.integers(n_groups, size=n_rows, dtype=np.int32)
    rows = np.arange(n_rows)
    lengths = np.sum([(block.values * block.values).sum(axis=1) for block in blocks], axis=0)

    def to_centres(members: Floats) -> Floats:
        return np.maximum(sum(block.distances(members) for block in blocks) + lengths[:, None], 0.0)

    def to_rows(chosen: Indices) -> Floats:
        return to_centres((rows[:, None] == chosen).astype(np.float64))

    labels = np.zeros(n_rows, np.int32)
    previous = np.full(n_rows, np.inf)
    trials = [greedy_trials(n_groups) if greedy else 1] * n_groups
    for k, (_, nearest) in enumerate(kmeans_plus_plus(to_rows, weights, rows, trials, rng, by_distance=greedy)):
        labels[nearest < previous] = k
        previous = nearest
    for _ in range(_LLOYD_STEPS if greedy or any(block.spherical for block in blocks) else 0):
        members = Membership.hard(labels, weights, n_groups).dense()
        closest = np.where(members.any(axis=0), to_centres(members), np.inf).argmin(axis=1).astype(np.int32)
        if np.array_equal(closest, labels):
            break
        labels = closest
    return labels


def initial_emissions(
    pooled: Emissions, batches: Sequence[Any], weights: Floats, n_groups: int, count: int, rng: np.random.Generator
) -> Iterator[tuple[Floats, Emissions]]:
    """Yield `count` starts for EM, each the sizes and the emissions of the groups of a short k-means.

    Each group also gets one average row, so that none is empty and no value is impossible in it. The priors then differ
    a little from those of the whole data: take one EM step before comparing objectives.
    """
    total = float(weights.sum())
    size = max(_SAMPLE, _ROWS_A_GROUP * n_groups)
    average = [s.scale(1 / len(weights)).regroup(np.zeros(n_groups, np.int64)) for s in pooled.statistics]
    average_weight = total / len(weights)
    if len(weights) > size:
        rows = np.sort(rng.choice(len(weights), size, replace=False))
        batches = take_rows(batches, rows)
        weights = weights[rows] * (total / weights[rows].sum())
    scaled = (block.family._for_distances(batch) for block, batch in zip(pooled.product.blocks, batches, strict=True))
    blocks = [block for block in map(_as_features, scaled) if block is not None]
    for attempt in range(count):
        labels = _initial_labels(blocks, weights, n_groups, rng, greedy=attempt % 2 == 0)
        membership = Membership.hard(labels, weights, n_groups)
        statistics = merged([average, pooled.summarize(batches, membership)])
        yield membership.totals() + average_weight, pooled.refitted(statistics)


def given_membership(init: Any, weights: Floats, sizes: Sequence[int]) -> Membership:
    """Return the membership that labels from 0, or (n, K) responsibilities, describe."""
    if len(sizes) > 1:
        raise OptionError("init fixes the number of groups; give one number, not a range")
    n_rows = len(weights)
    k = sizes[0]
    wanted = f"init must be {n_rows:,} whole numbers from 0 to {k - 1}, or {n_rows:,} x {k} memberships that sum to 1"
    try:
        given = np.asarray(init, np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(wanted) from error
    if given.shape == (n_rows,) and ((given >= 0) & (given < k) & (given == np.floor(given))).all():
        membership = Membership.hard(given.astype(np.int32), weights, k)
    elif given.shape == (n_rows, k) and (given >= 0).all() and (np.abs(given.sum(axis=1) - 1) < 1e-6).all():
        membership = Membership.soft(given * weights[:, None])
    else:
        raise DataError(wanted)
    totals = membership.totals()
    if not totals.all():
        raise DataError(f"init puts no row in group {totals.argmin()}, which could then never get one")
    return membership
