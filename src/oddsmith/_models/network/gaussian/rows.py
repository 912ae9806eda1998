"""Exact answers for each row of a table, by enumerating the categories that the row leaves unknown.

Rows are (n, d) floats: the codes of categories and the values of numbers, with NaN for whatever is not known.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from oddsmith._base.arrays import Floats, Indices
from oddsmith._base.errors import LimitError, listing
from oddsmith._base.threads import blocks
from oddsmith._models.network.gaussian.conditioning import Conditioning
from oddsmith._models.network.graph import Graph
from oddsmith._statistics.contingency import equal_rows

MOST_ROW_CONFIGURATIONS = 1 << 16
_CELLS_A_BLOCK = 1 << 22


@dataclass(frozen=True, eq=False)
class _RowMixtures:
    """For n rows, a mixture over C configurations of k variables."""

    indices: Indices
    log_density: Floats
    """(n,) of each row's known cells."""
    weights: Floats
    """(n, C), which are NaN for an impossible row."""
    mean: Floats
    """(n, C, k)."""
    variance: Floats


def _mixtures(graph: Graph, rows: Floats, about: Sequence[int]) -> Iterator[_RowMixtures]:
    known = ~np.isnan(rows)
    for alike in equal_rows(np.packbits(known, axis=1).astype(np.int32)):
        seen = set(np.flatnonzero(known[alike[0]]).tolist())
        conditioning = Conditioning.of(graph, about, seen)
        categories = sorted(graph.ancestors([*about, *seen]) - graph.numeric)
        free = [j for j in categories if j not in seen]
        count = graph.cells(free)
        if count > MOST_ROW_CONFIGURATIONS:
            raise LimitError(
                f"a row lacks {listing(graph.names[j] for j in free)}, whose states combine in more than the limit of "
                f"{MOST_ROW_CONFIGURATIONS:,} ways; give it more known cells, or ask about it with query"
            )
        states = np.indices([graph.cells([j]) for j in free]).reshape(len(free), count).T
        for part in blocks(len(alike), _CELLS_A_BLOCK // (count * conditioning.cells)):
            indices = alike[part]
            values = rows[indices].repeat(count, axis=0)
            values[:, free] = np.tile(states, (len(indices), 1))
            found = conditioning.run(values)
            logs = found.log_density
            for j in categories:
                logs += graph.cpds[j].log_density(values[:, j], [values[:, p] for p in graph.parents[j]], len(values))
            logs = logs.reshape(-1, count)
            total = logsumexp(logs, axis=1)
            with np.errstate(invalid="ignore"):
                weights = np.exp(logs - total[:, None])
            shape = (*logs.shape, len(about))
            variance = np.einsum("nkr,nkr->nk", found.root, found.root)
            yield _RowMixtures(indices, total, weights, found.mean.reshape(shape), variance.reshape(shape))


def row_posteriors(graph: Graph, rows: Floats, query: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Return P(one category, or none | row), and the log density of each row."""
    probabilities = np.ones((len(rows), graph.cells(query)))
    logs = np.empty(len(rows))
    for found in _mixtures(graph, rows, query):
        logs[found.indices] = found.log_density
        if query:
            for state in range(probabilities.shape[1]):
                probabilities[found.indices, state] = (found.weights * (found.mean[..., 0] == state)).sum(axis=1)
    return probabilities, logs


def row_moments(graph: Graph, rows: Floats, target: int) -> tuple[Floats, Floats, Floats]:
    """Return the mean and standard deviation of a number given each row, and the log density of the row."""
    mean, sd, logs = np.empty((3, len(rows)))
    for found in _mixtures(graph, rows, (target,)):
        centre = (found.weights * found.mean[..., 0]).sum(axis=1)
        squares = found.variance[..., 0] + (found.mean[..., 0] - centre[:, None]) ** 2
        mean[found.indices] = centre
        sd[found.indices] = np.sqrt((found.weights * squares).sum(axis=1))
        logs[found.indices] = found.log_density
    return mean, sd, logs


def imputed_rows(graph: Graph, rows: Floats) -> tuple[Floats, Floats]:
    """Fill in each row's most probable categories, and the means of its numbers given those. Also its log density."""
    filled = rows.copy()
    logs = np.empty(len(rows))
    for found in _mixtures(graph, rows, range(len(graph.variables))):
        best = found.mean[np.arange(len(found.indices)), found.weights.argmax(axis=1)]
        possible = np.isfinite(found.log_density)
        filled[found.indices[possible]] = best[possible]
        logs[found.indices] = found.log_density
    return filled, logs
