"""Merging naive Bayes models that were fitted apart."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oddsmith._arrays import Indices
from oddsmith._data.names import loose
from oddsmith._errors import DataError, quote
from oddsmith._models.naive_bayes.counts import ClassCounts, class_sources
from oddsmith._models.naive_bayes.layer import TunedLayer
from oddsmith._models.naive_bayes.state import State
from oddsmith._statistics.base import pick_groups

Matches = list[tuple[int, Indices]]


def merge_states(states: Sequence[State]) -> tuple[State, int]:
    """Return the merged state, and which one was largest and so gave its columns' order and its discrete choices."""
    largest = max(range(len(states)), key=lambda i: states[i].counts.n_rows)
    lead, target = states[largest], states[largest].target
    matches = [
        lead.counts.product.match(s.counts.product, f"model {largest + 1}", f"model {i + 1}")
        for i, s in enumerate(states)
    ]
    for i, state in enumerate(states):
        for what, own, leading in (
            ("calibrated", state.tuned is not None, lead.tuned is not None),
            ("posterior-predictive", state.predictive, lead.predictive),
        ):
            if own != leading:
                has, lacks = (i, largest) if own else (largest, i)
                raise DataError(f"model {has + 1} is {what}, but model {lacks + 1} is not")
        if state.target.name and target.name and loose(state.target.name) != loose(target.name):
            raise DataError(
                f"model {largest + 1} predicts {quote(target.name)}, but model {i + 1} {quote(state.target.name)}"
            )
        target = target.extended(state.target.classes)
    first, *others = (
        replace(
            s.counts,
            product=lead.counts.product,
            statistics=tuple(s.counts.statistics[b].reorder(js) for b, js in found),
        )
        for s, found in zip(states, matches, strict=True)
    )
    counts = first.merge(others, target)
    tuned = (
        None if lead.tuned is None else _averaged(lead.tuned.following(lead.target, counts, 0), states, matches, counts)
    )
    return State(counts, tuned, None, lead.predictive), largest


def _averaged(lead: TunedLayer, states: Sequence[State], matches: Sequence[Matches], counts: ClassCounts) -> TunedLayer:
    """Average the weights and offsets by row count."""
    shares = np.array([state.counts.n_rows for state in states]) / counts.n_rows
    layers = [state.tuned for state in states if state.tuned is not None]
    weights, offsets = [np.zeros_like(view.weights) for view in lead.views], np.zeros_like(lead.offsets)
    for state, layer, found, share in zip(states, layers, matches, shares, strict=True):
        # A text block has weights by n-gram order, and one column; any other has them by column.
        own = (
            v.weights[js] if len(js) == len(v.weights) else v.weights
            for b, js in found
            for v in layer.views
            if v.block == b
        )
        for total, part in zip(weights, own, strict=True):
            total += share * part
        offsets += share * pick_groups(layer.offsets, class_sources(state.target, counts.target), 0)
    return replace(
        lead,
        views=tuple(replace(view, weights=total) for view, total in zip(lead.views, weights, strict=True)),
        offsets=offsets,
        changed_rows=lead.changed_rows + counts.n_rows * (1 - shares.max()),
    )
