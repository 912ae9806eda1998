"""The check that an HMM's states account for how a series depends on its past."""

from dataclasses import replace

import numpy as np

from oddsmith._base.arrays import Flags, Floats
from oddsmith._base.errors import listing, quote, warn
from oddsmith._data.blocks import Columns
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.sequences.container import Sequences
from oddsmith._models.hmm.state import HMMState
from oddsmith._models.latent.regressions import regressions
from oddsmith._parts.messages import capturing_messages
from oddsmith._statistics.moments import ratio

_MOST_STEPS = 5000
_STRONG = 0.4
"""An autocorrelation at which the steps hold less than half the information that the model credits them with."""
_STANDARD_ERRORS = 4.0


def warn_of_autocorrelation(state: HMMState, training: Sequences) -> None:
    """Warn of the numeric columns without lags whose residuals, in the first steps, follow the ones before."""
    schema = state.schema
    lagged = {schema.names[block.columns[0]] for block, _ in regressions(state.emissions.fitted) if block.lags}
    kinds = dict(zip(schema.names, schema.kinds, strict=True))
    names = [name for name in state.emissions.moments() if kinds[name] is Kind.NUMBER and name not in lagged]
    if not (names and state.convergence.converged and len(state.states) > 1):
        return
    n_steps = min(training.steps.n_rows, _MOST_STEPS)
    offsets = np.append(training.offsets[training.offsets < n_steps], n_steps)
    # The fit has given any warnings about these steps.
    with capturing_messages():
        first = Sequences(schema.align(training.steps.take(np.arange(n_steps)), "HMM"), offsets)
        position = {name: j for j, name in enumerate(schema.names)}
        numbers = Columns(first.steps, schema, np.array([position[name] for name in names])).numbers()
        values = dict(zip(names, numbers.T, strict=True))
        residuals = _standardised_residuals(state, first, values)
    follows = np.diff(first.owners) == 0
    found = {name: _autocorrelation(own, follows) for name, own in residuals.items()}
    strong = sorted((name for name in names if abs(found[name]) >= _STRONG), key=lambda name: -abs(found[name]))
    if time := next((name for name in strong if _is_evenly_spaced(values[name], follows)), None):
        warn(
            f"{quote(time)} moves by the same amount at every step, so it looks like the time, and the states are "
            f"slices of it. Give it as --time {quote(time)}, or leave it out",
            kind="fit",
            column=time,
        )
    elif strong:
        warn(
            f"within a state, {listing(strong)} still depends on the step before (the residuals' autocorrelation is "
            f"{found[strong[0]]:.2f}), so the states may be mere slices of its level, and too many. Add a lag: "
            "--lags 1, or family=LinearGaussian(lags=1)",
            kind="fit",
            column=strong[0],
        )


def _standardised_residuals(state: HMMState, sequences: Sequences, values: dict[str, Floats]) -> dict[str, Floats]:
    """Return each step's residual, averaged over its states."""
    schema = state.schema
    size = len(state.states)
    # A sample's sequences are segments, which can begin in any state.
    anywhere = replace(state, transitions=replace(state.transitions, start=np.full(size, 1 / size)))
    responsibilities = anywhere.scored(sequences).smoothed()
    moments = state.emissions.moments()
    for block, density in regressions(state.emissions.fitted):
        if not block.lags:
            fitted = density.groups.fitted(block.read(sequences.steps, schema).values[:, 1:])
            moments[schema.names[block.columns[0]]] = fitted, density.variance
    return {
        name: (responsibilities * ratio(column[:, None] - moments[name][0], np.sqrt(moments[name][1]))).sum(axis=1)
        for name, column in values.items()
    }


def _is_evenly_spaced(values: Floats, follows: Flags) -> bool:
    """Whether a column's steps are all alike, allowing for rounding as in decimal years."""
    steps = np.diff(values)[follows]
    return bool(steps[0] and np.allclose(steps, steps[0], rtol=0.02, atol=0))


def _autocorrelation(residuals: Floats, follows: Flags) -> float:
    """Return that at lag 1, over the steps that follow another; 0 if it could be chance."""
    paired = follows & np.isfinite(residuals[1:]) & np.isfinite(residuals[:-1])
    earlier = residuals[:-1][paired]
    later = residuals[1:][paired]
    found = float(ratio(earlier @ later, np.sqrt((earlier @ earlier) * (later @ later))))
    return found if abs(found) * np.sqrt(len(later)) > _STANDARD_ERRORS else 0.0
