"""A goal's results in terms of the fitted sequences: those that stop short of it, and each channel's credit."""

from typing import Any

import numpy as np

from oddsmith._algorithms.hitting_times import leading_to
from oddsmith._base.arrays import Floats
from oddsmith._base.errors import DataError, quote, warn
from oddsmith._base.wording import whole_percent
from oddsmith._data.sequences.outcomes import CONVERSION, FAILURE
from oddsmith._data.sequences.windows import END
from oddsmith._models.chain.reach import GoalState
from oddsmith._models.chain.state import ChainState

_FEW_STOPS = 0.05
"""A smaller share of sequences may simply be unfinished."""


def stopped_share(state: ChainState, goal: GoalState) -> float:
    """Return the share of the sequences that stop where they could reach the goal, or 0 if too few do to matter.

    Without an end, a sequence that gave up is taken to go on, and so to get there in the end.
    """
    if state.given or state.options.end or state.options.continuous or state.statistics.documents[0] <= 1:
        return 0.0
    if CONVERSION in state.labels:
        return 0.0
    chain = goal.chain
    on_the_way = np.unique(chain.newest[leading_to(chain.transitions, chain.newest == goal.state)])
    counts = state.statistics.on_tree(True)
    endings = np.column_stack([np.full(len(on_the_way), END), state.tokens[on_the_way]]).astype(np.int32)
    share = counts.entries[counts.tree.place(endings).entries[:, 1], 0].sum() / state.statistics.documents[0]
    return float(share) if share > _FEW_STOPS else 0.0


def warn_of_stops(state: ChainState, goal: GoalState) -> None:
    if share := stopped_share(state, goal):
        warn(
            f"{whole_percent(share)} of the sequences stop where they could still reach "
            f"{quote(state.labels[goal.state])}, and the chain takes them to go on for ever. If they have "
            "finished, give --end (end=True)",
            kind="fit",
        )


def effects_by_channel(state: ChainState, goal: GoalState, effects: Floats) -> dict[Any, float]:
    """Return the removal effects by name, largest first, without the goal, the end and the failure."""
    if np.isnan(effects).any():
        raise DataError(f"no sequence can reach {quote(state.labels[goal.state])}, so there is nothing to lose")
    return {
        state.names[state.tokens[k]]: float(effects[k])
        for k in np.argsort(-effects, kind="stable").tolist()
        if k != goal.state and state.tokens[k] != END and state.labels[k] != FAILURE
    }


def credit_by_channel(state: ChainState, effects: dict[Any, float], probability: float) -> dict[Any, float]:
    each = probability * float(state.statistics.documents[0]) / (sum(effects.values()) or 1.0)
    return {channel: effect * each for channel, effect in effects.items()}
