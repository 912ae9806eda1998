"""A transition matrix, as a heat map, as a diagram, and as the probabilities that it gives over time."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.sparse import csr_array, diags_array

from oddsmith._base.arrays import Floats, Indices
from oddsmith._base.wording import whole_percent
from oddsmith._present.figures import canvas
from oddsmith._present.figures.canvas import Surface, remark
from oddsmith._present.figures.graphs import graph
from oddsmith._present.figures.grid import heat_map
from oddsmith._present.graphs.diagram import Diagram, Edge, Node
from oddsmith._present.graphs.ring import lay_out_ring
from oddsmith._present.phrases import commonest
from oddsmith._statistics.moments import ratio

_MOST_EDGES = 14
_MOST_LINES = 8
_FAINTEST_EDGE = 0.05
_ALL_EDGES = 4
"""With up to this many states every possible transition is drawn."""


@dataclass(frozen=True, eq=False)
class TransitionTable:
    """The (contexts, states) probabilities of the next step, with how common each context and state is."""

    table: csr_array
    contexts: list[str]
    states: list[str]
    newest: Indices
    """Each context's last state."""
    visits: Floats
    arrivals: Floats


def transitions(surface: Surface, chain: TransitionTable, top: int) -> Axes:
    across = commonest(chain.arrivals, top)
    down = across if chain.contexts == chain.states else commonest(chain.visits, top)
    table = chain.table[down][:, across].toarray()
    names = [chain.contexts[i] for i in down], [chain.states[j] for j in across]
    unit = "%" if len(across) <= 10 else ""
    titles = "from", "to" if unit else "to (in percent)"
    ax = heat_map(surface, table, lambda i, j: whole_percent(table[i, j]).removesuffix("%") + unit, *names, titles)
    if table.shape != chain.table.shape:
        remark(ax, f"The commonest {len(down)} of {len(chain.contexts):,} {'states' if down is across else 'contexts'}")
    return ax


def _first_order(chain: TransitionTable) -> csr_array:
    """Pool the contexts that end in the same state, each by how often it occurred."""
    if chain.contexts == chain.states:
        return chain.table
    size = len(chain.newest)
    pooled = (
        csr_array((chain.visits + 1e-9, (chain.newest, np.arange(size))), shape=(len(chain.states), size)) @ chain.table
    )
    return diags_array(ratio(np.ones(len(chain.states)), pooled.sum(axis=1))) @ pooled


def _ring_order(flows: Floats) -> list[int]:
    """Start at the state that is left most and entered least, and follow the heaviest flow."""
    order = [int((flows.sum(axis=1) - flows.sum(axis=0)).argmax())]
    while left := [k for k in range(len(flows)) if k not in order]:
        order.append(max(left, key=lambda k: flows[order[-1], k] + 1e-3 * flows[order, k].sum()))
    return order


def transition_diagram(surface: Surface, chain: TransitionTable, top: int) -> Axes:
    shown = commonest(chain.arrivals, top)
    matrix = _first_order(chain)[shown][:, shown].toarray()
    stays = matrix.diagonal()
    leaving = matrix * (1 - np.eye(len(shown)))
    order = list(range(len(shown))) if len(shown) <= 3 else _ring_order(leaving * chain.arrivals[shown, None])
    shown = shown[order]
    stays = stays[order]
    leaving = leaving[np.ix_(order, order)]
    drawn = leaving > 0
    if len(shown) > _ALL_EDGES:
        ranked = np.argsort(-leaving, axis=None, kind="stable").argsort().reshape(leaving.shape)
        drawn &= ((ranked < _MOST_EDGES) & (leaving >= _FAINTEST_EDGE)) | (
            leaving == leaving.max(axis=1, keepdims=True)
        )
    nodes = (Node(chain.states[k], bars=(("stays", stay),)) for k, stay in zip(shown, stays, strict=True))
    edges = (
        Edge(i, j, weight=leaving[i, j], label=whole_percent(leaving[i, j])) for i, j in np.argwhere(drawn).tolist()
    )
    cuts = []
    if len(shown) < len(chain.states):
        cuts.append(f"the commonest {len(shown)} of {len(chain.states):,} states")
    if (leaving[~drawn] > 0).any():
        cuts.append("the likeliest transitions")
    if chain.contexts != chain.states:
        cuts.append("one step of memory")
    note = "Only " + "; ".join(cuts) if cuts else ""
    return graph(surface, lay_out_ring(Diagram(tuple(nodes), tuple(edges))), note)


def occupancy(surface: Surface, times: Floats, probabilities: Floats, states: list[str], axis: str) -> Axes:
    """Draw the (times, states) probabilities of a chain in continuous time."""
    shown = commonest(probabilities.max(axis=0), _MOST_LINES)
    labels = [canvas.short(states[k], 1.8) for k in shown]
    ax = surface(canvas.WIDTH, 2.8 + canvas.legend_height(labels))
    which = f", for the likeliest {len(shown)} of {len(states):,} states" if len(shown) < len(states) else ""
    canvas.frame(ax, axis + which, "probability", grid="y")
    lines = [ax.plot(times, probabilities[:, k], clip_on=False, **canvas.line_style(i))[0] for i, k in enumerate(shown)]
    ax.set_xlim(0, times[-1])
    ax.set_ylim(0, min(1.0, 1.08 * probabilities.max()))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    canvas.legend(ax, list(zip(lines, labels, strict=True)))
    return ax
