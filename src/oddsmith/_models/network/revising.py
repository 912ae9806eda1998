"""Adding rows to a network, taking rows out and merging networks. The graph and the ranges stay as they are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oddsmith._arrays import Floats
from oddsmith._data.events import Variable
from oddsmith._data.frames import Frame
from oddsmith._errors import DataError, listing, quote
from oddsmith._models.network.columns import recode, widened
from oddsmith._models.network.counts import Counts
from oddsmith._models.network.fitting import as_rows
from oddsmith._models.network.graph import check_size
from oddsmith._models.network.parameters import Estimation
from oddsmith._models.network.ranges import Ranged
from oddsmith._models.network.state import Learning, Network
from oddsmith._statistics.contingency import Contingency


def learning_of(network: Network) -> Learning:
    if network.learning is None:
        raise DataError(
            "this network was given its probabilities and holds no counts of rows (BIF files keep none); "
            "fit it to data, and save it as .odds"
        )
    return network.learning


def read_rows(network: Network, frame: Frame, weights: Floats, *, closed: bool) -> tuple[list[Variable], Contingency]:
    """Read rows as the network's own were read. Unless `closed`, the variables returned have any new states."""
    known, stated = network.graph.variables, network.learning.source.stated if network.learning else ()
    schema = network.schema
    frame, places = schema.align(frame, "BayesianNetwork"), {name: at for at, name in enumerate(schema.names)}
    variables, codes = list(known), [np.full(frame.n_rows, -1, np.int32)] * len(known)
    for j, variable in enumerate(known):
        if (at := places.get(variable.name)) is not None:
            cells = replace(frame.cells(at), name=variable.name)
            variables[j], codes[j] = recode(cells, variable, schema.kinds[at], closed=closed or j in stated)
    return variables, as_rows(codes, weights, variables)


def _recounted(counts: Counts, old: Sequence[Variable], new: Sequence[Variable]) -> Counts:
    """Move counts to other lists of states, by name."""
    check_size(new, counts.parents)
    places = [np.array([to.find(state) or 0 for state in own.states]) for own, to in zip(old, new, strict=True)]
    return counts.moved(places, [len(variable.states) for variable in new])


def updated(network: Network, frame: Frame, weights: Floats, decay: float, estimation: Estimation) -> Network:
    learning = learning_of(network)
    variables, rows = read_rows(network, frame, weights, closed=False)
    counts = _recounted(learning.counts, network.graph.variables, variables).scale(decay)
    counts = counts.merge(Counts.of(rows, counts.parents))
    return estimation.network(variables, counts, learning.source, learning.decayed or decay < 1)


def without(network: Network, frame: Frame, weights: Floats, estimation: Estimation) -> Network:
    learning = learning_of(network)
    if learning.decayed:
        raise DataError("cannot forget rows after a decay, since the weight that each still has is not known")
    known, rows = read_rows(network, frame, weights, closed=True)
    counts = learning.counts.remove(Counts.of(rows, learning.counts.parents))
    if not counts.total:
        raise DataError("forgetting these rows would leave none")
    variables = list(known)
    for j, variable in enumerate(known):
        if j not in learning.source.stated and not isinstance(variable, Ranged) and (kept := counts.occurring(j)).any():
            variables[j] = replace(variable, states=tuple(variable.states[k] for k in np.flatnonzero(kept)))
    return estimation.network(variables, _recounted(counts, known, variables), learning.source)


def merged(networks: Sequence[Network], estimation: Estimation) -> Network:
    first, learnings = networks[0], [learning_of(network) for network in networks]
    orders = [_matching_order(first, network, number) for number, network in enumerate(networks, 1)]
    owns = [[network.graph.variables[j] for j in order] for network, order in zip(networks, orders, strict=True)]
    variables = owns[0]
    for own in owns[1:]:
        variables = [widened(known, more.states) for known, more in zip(variables, own, strict=True)]
    counts = _recounted(learnings[0].counts, owns[0], variables)
    for learning, order, own in list(zip(learnings, orders, owns, strict=True))[1:]:
        counts = counts.merge(_recounted(learning.counts.reordered(order), own, variables))
    return estimation.network(variables, counts, learnings[0].source, any(own.decayed for own in learnings))


def _edges(network: Network) -> set[str]:
    names = network.graph.names
    return {f"{names[parent]} -> {names[j]}" for j, own in enumerate(network.graph.parents) for parent in own}


def _matching_order(first: Network, other: Network, number: int) -> list[int]:
    """Return where the other network has each variable of the first, if the two can be merged."""
    places = {variable.name: j for j, variable in enumerate(other.graph.variables)}
    advice = "Learn the others with the first one's edges_ and cuts_, or with --edges FIRST_MODEL"
    if odd := sorted(places.keys() ^ {variable.name for variable in first.graph.variables}):
        raise DataError(f"only one of models 1 and {number} has the variables {listing(odd)}")
    if first.hidden or other.hidden:
        own, theirs = ({network.graph.variables[j] for j in network.hidden} for network in (first, other))
        if own != theirs:
            raise DataError(f"models 1 and {number} do not have the same hidden variables and states")
    if odd := sorted(_edges(first) ^ _edges(other)):
        raise DataError(f"only one of models 1 and {number} has the edges {listing(odd, 3)}. {advice}")
    for variable in first.graph.variables:
        partner = other.graph.variables[places[variable.name]]
        if (isinstance(variable, Ranged) or isinstance(partner, Ranged)) and variable != partner:
            raise DataError(f"models 1 and {number} cut {quote(variable.name)} into different ranges. {advice}")
    return [places[variable.name] for variable in first.graph.variables]
