"""The mutual information of all pairs of columns."""

from collections.abc import Iterator

import numpy as np
from harness import Contest
from joblib import Parallel, delayed
from sklearn.metrics import mutual_info_score

from oddsmith import information


def _from_column(columns, j):
    return [mutual_info_score(columns[j], other) for other in columns[j + 1 :]]


def contests() -> Iterator[Contest]:
    rng = np.random.default_rng(0)
    rows, width = 100_000, 100
    shared = rng.integers(0, 20, (rows, 1))
    follows = rng.random((rows, width)) < rng.random(width)
    table = np.where(follows, shared, rng.integers(0, 20, (rows, width))) % rng.integers(2, 21, width)

    def peer():
        columns = np.ascontiguousarray(table.T)
        # One task a column keeps the cost of handing arrays to the processes small.
        lines = Parallel(n_jobs=-1)(delayed(_from_column)(columns, j) for j in range(width))
        return np.concatenate(lines)

    def same(ours, theirs):
        np.testing.assert_allclose(ours[np.triu_indices(width, 1)], theirs, atol=1e-10)

    yield Contest(
        "Mutual information of all pairs, 100 columns of 1e5 rows",
        "a loop over `mutual_info_score`, on every core",
        20,
        lambda: information.pairwise_mutual_information(table, base=np.e),
        peer,
        same,
        repeats=1,
    )
