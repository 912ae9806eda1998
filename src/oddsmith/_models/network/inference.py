"""Exact inference by variable elimination, for one query and for many rows at once.

This module prunes the network to what a query needs and checks the memory before any table is made. The elimination
itself is in `_algorithms.variable_elimination`. In rows of codes, -1 is unknown.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oddsmith._algorithms.variable_elimination import (
    MOST_BYTES,
    EliminationOrder,
    Factors,
    JunctionTree,
    Propagation,
    find_elimination_order,
)
from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._base.errors import LimitError, counted
from oddsmith._base.threads import blocks, map_ordered
from oddsmith._kernels.triangulation import HOPELESS
from oddsmith._models.joint.state import JointState
from oddsmith._models.network.evidence import NetworkEvidence, Rows
from oddsmith._models.network.gaussian import rows as gaussian_rows
from oddsmith._models.network.graph import Graph
from oddsmith._statistics.contingency import number_rows

MOST_ANSWER_CELLS = 1 << 22
_SMALL_TREE = 100_000
"""Up to this many cells, a tree that is at hand beats planning a smaller one."""
_SAMPLING_ADVICE = "Likelihood weighting needs no such tables: use approximate(), or --samples N"
_CELLS_A_PLAN = 50_000
"""Planning a tree takes about as long as a pass over this many cells."""
_CELLS_A_TASK = 1 << 21
_MOST_TASKS = 32
_CODES_A_ROUND = 1 << 22
_MOST_COUNTED_CELLS = 1 << 26
"""In EM each task has its own copy of the counts."""
_MOST_SHARED_CELLS = 1 << 23
"""Larger trees are passed one at a time, so that threads do not multiply their memory."""
_ROW_ADVICE = "Give the rows more known cells, or the network fewer edges (max_parents)"
_MOST_POSTERIOR_CELLS = 1 << 22
"""Of rows x states, in one block of predictions."""

_Block = tuple[JunctionTree, Indices]
Tables = tuple[Floats, ...]


def check_memory(order: EliminationOrder, advice: str) -> None:
    if not order.fits:
        amount = "billions of GB" if order.cells >= HOPELESS else f"{order.n_bytes / 2**30:,.1f} GB"
        raise LimitError(f"an exact answer needs {amount} of memory, and the limit is {MOST_BYTES >> 30} GB. {advice}")


def check_answer(graph: Graph, variables: tuple[int, ...]) -> None:
    cells = graph.cells(variables)
    if cells > MOST_ANSWER_CELLS or len(variables) > 32:
        size = f"{cells:,}" if cells < 10**18 else f"about 1e{math.log10(cells):.0f}"
        raise LimitError(
            f"the joint distribution of {counted(len(variables), 'variable')} has {size} cells, and the limits are "
            f"{MOST_ANSWER_CELLS:,} cells and 32 variables; ask for fewer, for each one's marginal, or for samples"
        )


class _Elimination:
    """The factors of a network and of one query's evidence."""

    def __init__(self, graph: Graph, evidence: NetworkEvidence) -> None:
        self.graph = graph
        self.evidence = evidence
        scopes = [scope for scope, _ in evidence.factors]
        tables = [table for _, table in evidence.factors]
        self.factors: Factors = graph.factors.extended(scopes, tables)
        self.row: Codes = np.full((1, len(graph.variables)), -1, np.int32)
        for j, k in evidence.states.items():
            self.row[0, j] = k

    def order(self, about: Iterable[int], query: tuple[int, ...] = ()) -> EliminationOrder:
        """Prune barren variables. All evidence stays, however unrelated, so that an impossible event is noticed."""
        d = len(self.graph.variables)
        used = sorted(self.graph.ancestors([*about, *self.evidence.variables]))
        used += range(d, d + len(self.evidence.factors))
        return find_elimination_order(self.factors, np.array(used, np.int64), self.row[0] >= 0, query)

    def run(
        self,
        order: EliminationOrder,
        advice: str = _SAMPLING_ADVICE,
        *,
        calibrate: bool = False,
        maximise: bool = False,
    ) -> Propagation:
        check_memory(order, advice)
        return Propagation(self.factors, order.tree(self.factors), self.row, calibrate, maximise)

    def log_probability(self, propagation: Propagation) -> float:
        """Refuse evidence that is impossible."""
        found = float(propagation.log_probabilities[0])
        if found == -math.inf:
            raise self.evidence.impossible()
        return min(found, 0.0) + self.evidence.log_scale


def log_probability(graph: Graph, evidence: NetworkEvidence) -> float:
    elimination = _Elimination(graph, evidence)
    return min(float(elimination.run(elimination.order(())).log_probabilities[0]), 0.0) + evidence.log_scale


def log_evidence(graph: Graph, evidence: NetworkEvidence) -> float:
    """Return the log probability of evidence that is to be conditioned on, and so must be possible."""
    found = log_probability(graph, evidence)
    if found == -math.inf:
        raise evidence.impossible()
    return found


def posterior(graph: Graph, variables: tuple[int, ...], evidence: NetworkEvidence) -> tuple[Floats, float]:
    """Return P(variables | evidence), with one axis each, and ln P(evidence)."""
    check_answer(graph, variables)
    elimination = _Elimination(graph, evidence.with_free(graph, variables))
    propagation = elimination.run(elimination.order(variables, variables))
    shape = [graph.cells([j]) for j in variables]
    return propagation.posterior.reshape(shape), elimination.log_probability(propagation)


def marginals(graph: Graph, evidence: NetworkEvidence) -> tuple[list[Floats], float]:
    """Return each variable's distribution given the evidence, and ln P(evidence)."""
    elimination = _Elimination(graph, evidence)
    every = range(len(graph.variables))
    order = graph.full_elimination_order
    if evidence.factors or (evidence.states and order.cells > _SMALL_TREE):
        order = elimination.order(every)
    orders = [order]
    if order.cells > _SMALL_TREE * len(every) or not order.fits:
        # Each childless variable's ancestors make a tree of their own, and these can be far smaller even together.
        separate = [elimination.order([j]) for j in every if not graph.children[j]]
        orders = separate if not order.fits or sum(own.cells for own in separate) < order.cells else orders
    check_memory(max(orders, key=lambda own: own.n_bytes), _SAMPLING_ADVICE)
    found = {j: (np.arange(graph.cells([j])) == k).astype(np.float64) for j, k in evidence.states.items()}
    for own in orders:
        propagation = elimination.run(own, calibrate=True)
        log_p_evidence = elimination.log_probability(propagation)
        found |= {j: probabilities[0] / probabilities.sum() for j, probabilities in propagation.marginals().items()}
        del propagation
    return [found[j] for j in every], log_p_evidence


def most_probable(graph: Graph, evidence: NetworkEvidence) -> tuple[list[int], float, float]:
    """Return the most probable explanation (MPE), ln P(those | evidence) and ln P(evidence)."""
    elimination = _Elimination(graph, evidence)
    advice = "Observe more variables, or name the few whose likeliest states you need"
    propagation = elimination.run(elimination.order(range(len(graph.variables))), advice, maximise=True)
    best = elimination.log_probability(propagation)
    states = propagation.likeliest()[0].tolist()
    del propagation
    log_p_evidence = log_evidence(graph, evidence)
    return states, min(0.0, best - log_p_evidence), log_p_evidence


def draw_ancestors(graph: Graph, evidence: NetworkEvidence, n: int, rng: np.random.Generator) -> tuple[Codes, set[int]]:
    """Return (d, n) codes with exact draws of the evidence variables and their ancestors, and which those are."""
    elimination = _Elimination(graph, evidence)
    propagation = elimination.run(elimination.order(()), calibrate=True)
    elimination.log_probability(propagation)
    return propagation.draw(n, rng), graph.ancestors(evidence.variables)


def _plan_tasks(graph: Graph, rows: Codes, about: Iterable[int], query: tuple[int, ...] = ()) -> list[list[_Block]]:
    """Divide the rows among tasks. One tree serves all, unless one for each pattern of unknown cells is cheaper."""
    known = rows >= 0
    wanted = list(about)

    def plan(indices: Indices | slice) -> EliminationOrder:
        own = known[indices]
        used = sorted(graph.ancestors([*wanted, *np.flatnonzero(own.any(axis=0)).tolist()]))
        return find_elimination_order(
            graph.factors, np.array(used, np.int64), np.asarray(own.all(axis=0)), query, len(own)
        )

    shared = plan(slice(None))
    groups = [(shared, np.arange(len(rows)))]
    if shared.cells * len(rows) > 100 * _CELLS_A_PLAN:
        patterns, count = number_rows(np.packbits(known, axis=1).astype(np.int32))
        if count > 1 and (shared.cells * len(rows) > count * _CELLS_A_PLAN or not shared.fits):
            groups = []
            for indices in np.split(np.argsort(patterns, kind="stable"), np.bincount(patterns).cumsum()[:-1]):
                groups.append((min(plan(indices), shared, key=lambda order: order.cells), indices))
                check_memory(groups[-1][0], _ROW_ADVICE)
    found: list[_Block] = []
    for order, indices in groups:
        check_memory(order, _ROW_ADVICE)
        tree = order.tree(graph.factors)
        found += [(tree, indices[part]) for part in blocks(len(indices), tree.rows_a_block)]
    if max(order.cells for order, _ in groups) > _MOST_SHARED_CELLS:
        return [found]
    work = sum((order.cells + len(order.used)) * len(indices) for order, indices in groups)
    n_tasks = int(max(1, min(_MOST_TASKS, work // _CELLS_A_TASK, _MOST_COUNTED_CELLS // len(graph.factors.values))))
    return [found[part] for part in blocks(len(found), -(-len(found) // n_tasks))]


def _for_each_block(
    graph: Graph,
    rows: Codes,
    about: Sequence[int],
    query: tuple[int, ...],
    work: Callable[[JunctionTree, Indices], None],
) -> None:
    """Plan for some rows at a time, since each may need a tree of its own."""

    def run(start: int, task: Sequence[_Block]) -> None:
        for tree, indices in task:
            work(tree, start + indices)

    for part in blocks(len(rows), _CODES_A_ROUND // len(graph.variables)):
        map_ordered(partial(run, part.start), _plan_tasks(graph, rows[part], about, query))


def row_log_probabilities(graph: Graph, rows: Rows) -> Floats:
    """Return ln P(the known cells) of each row."""
    return row_posteriors(graph, rows, ())[1]


def row_posteriors(graph: Graph, rows: Rows, query: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Return P(query | row), which is NaN for an impossible row, and ln P(row). No row may know a query variable."""
    if graph.numeric:
        return gaussian_rows.row_posteriors(graph, rows, query)
    probabilities = np.empty((len(rows), graph.cells(query)))
    log_p = np.empty(len(rows))

    def work(tree: JunctionTree, indices: Indices) -> None:
        propagation = Propagation(graph.factors, tree, rows[indices])
        probabilities[indices] = propagation.posterior
        log_p[indices] = propagation.log_probabilities

    _for_each_block(graph, rows, query, query, work)
    probabilities[np.isinf(log_p)] = np.nan
    return probabilities, np.minimum(log_p, 0.0)


def posterior_blocks(graph: Graph, rows: Rows, target: int) -> Iterator[tuple[slice, Floats, Floats]]:
    """Yield blocks of rows, each with its `row_posteriors`, so that rows x states is never held."""
    for block in blocks(len(rows), _MOST_POSTERIOR_CELLS // graph.cells([target])):
        yield block, *row_posteriors(graph, rows[block], (target,))


def most_probable_states(graph: Graph, rows: Rows, target: int) -> tuple[Codes, Floats, Floats]:
    """Return each row's most probable state of `target` (-1 if impossible), its probability, and ln P(row)."""
    states = np.empty(len(rows), np.int32)
    probabilities = np.empty(len(rows))
    log_p = np.empty(len(rows))
    for block, posteriors, block_log_p in posterior_blocks(graph, rows, target):
        states[block] = np.where(np.isinf(block_log_p), -1, posteriors.argmax(axis=1))
        probabilities[block] = posteriors.max(axis=1)
        log_p[block] = block_log_p
    return states, probabilities, log_p


def most_probable_rows(graph: Graph, rows: Rows) -> tuple[Rows, Floats]:
    """Return each row's most probable completion and its log probability. An impossible row stays as it is."""
    if graph.numeric:
        return gaussian_rows.imputed_rows(graph, rows)
    filled = np.empty_like(rows)
    log_p = np.empty(len(rows))

    def work(tree: JunctionTree, indices: Indices) -> None:
        propagation = Propagation(graph.factors, tree, rows[indices], maximise=True)
        filled[indices] = propagation.likeliest()
        log_p[indices] = propagation.log_probabilities

    _for_each_block(graph, rows, range(len(graph.variables)), (), work)
    return np.where(np.isinf(log_p)[:, None], rows, filled), log_p


def e_step(graph: Graph, rows: Codes, weights: Floats) -> Callable[[Tables], tuple[Tables, float]]:
    """Return EM's E-step: from tables for this graph, to the rows' expected counts and their log likelihood."""
    tasks = _plan_tasks(graph, rows, range(len(graph.variables)))

    def count(factors: Factors, task: Sequence[_Block]) -> tuple[Floats, float]:
        counts = np.zeros(len(factors.values))
        total = 0.0
        for tree, indices in task:
            propagation = Propagation(factors, tree, rows[indices], calibrate=True)
            propagation.count(weights[indices], counts)
            total += float(weights[indices] @ propagation.log_probabilities)
        return counts, total

    def expect(tables: Tables) -> tuple[Tables, float]:
        factors = replace(graph.factors, values=np.concatenate([table.ravel() for table in tables]))
        counts, totals = zip(*map_ordered(lambda task: count(factors, task), tasks), strict=True)
        parts = np.split(sum(counts[1:], counts[0]), factors.offsets[1:-1])
        return tuple(part.reshape(table.shape) for part, table in zip(parts, tables, strict=True)), sum(totals)

    return expect


def by_states(graph: Graph, variables: tuple[int, ...], values: Floats, shown: Floats | None = None) -> dict[Any, Any]:
    """Return {state: value} for a lone variable, or else {(states): value} where `shown`, or the value, is not 0."""
    if len(variables) == 1:
        return dict(zip(graph.variables[variables[0]].states, values.tolist(), strict=True))
    cells = np.flatnonzero(values if shown is None else shown)
    codes = np.unravel_index(cells, [graph.cells([j]) for j in variables])
    states = ([graph.variables[j].states[k] for k in own.tolist()] for j, own in zip(variables, codes, strict=True))
    return dict(zip(zip(*states, strict=True), values.ravel()[cells].tolist(), strict=True))


def as_joint(graph: Graph, variables: tuple[int, ...], probabilities: Floats) -> JointState:
    cells = np.ascontiguousarray(np.argwhere(probabilities > 0), np.int32)
    return JointState(tuple(graph.variables[j] for j in variables), cells, probabilities[probabilities > 0], False)
