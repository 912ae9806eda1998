"""The command line's side of an HMM: reading its files, and writing each step's state or a forecast."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from oddsmith._algorithms.forward_backward import FilteredStates
from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._base.errors import DataError, OptionError, counted, listing, quote
from oddsmith._base.options import number
from oddsmith._base.progress import note
from oddsmith._cli.adapter import Adapter, ModelInput, Predictions, Request
from oddsmith._cli.inputs import refuse_dask
from oddsmith._cli.models.sequence_files import SequenceFilePart, SequenceFiles, read_sequences
from oddsmith._cli.models.sequence_stream import StreamedLines, streamed_lines
from oddsmith._cli.predicting import beside
from oddsmith._cli.sequence_flags import SEQUENCE_FLAGS
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.columns.levels import to_levels
from oddsmith._data.frames import Frame
from oddsmith._data.sequences.container import Sequences
from oddsmith._data.sequences.event_logs import SequenceLayout
from oddsmith._models.hmm.forecasting import Forecast, NormalMixtures, check_forecast_size, forecast_from, states_ahead
from oddsmith._models.hmm.inference import ScoredSequences
from oddsmith._models.hmm.inputs import aligned
from oddsmith._models.hmm.model import HMM
from oddsmith._models.hmm.state import HMMState
from oddsmith._models.hmm.tracker import Tracker
from oddsmith._models.latent.regressions import regressions

_OPENING_STEPS = 200
"""Later steps say next to nothing about the first state."""
_CHECKED_SEQUENCES = 100
_LEVEL = 0.95
"""Of the prediction intervals that a regression gets without --interval."""


class HMMAdapter(Adapter[HMM]):
    unit = "sequence"
    read_flags = (*SEQUENCE_FLAGS, "--target", "--weight")
    predict_flags = (*SEQUENCE_FLAGS, "--all", "--filter", "--steps", "--start", "--interval")

    def _read_files(self, request: Request, **options: Any) -> SequenceFiles:
        layout = _layout(self.model._fitted)
        return read_sequences(
            request.data, request.reading, request.sequence_flags, trained=layout, columns=True, **options
        )

    def read(self, request: Request) -> ModelInput:
        files = self._read_files(request, roles=[name for name in (request.target, request.weight) if name])
        return ModelInput(files.sequences(request.weight, request.target, with_times=True))

    def predict(self, request: Request) -> Predictions:
        flags = request.flags
        if "--steps" in flags and ("--filter" in flags or request.keep):
            raise OptionError("--steps writes the steps to come, so it goes with neither --filter nor --keep")
        if "--interval" in flags:
            number("--interval", flags["--interval"], 0.0, 1.0, strict=True)
            if "--steps" not in flags:
                raise OptionError("for an HMM, --interval is that of a forecast, so it needs --steps N")
        if request.reading.kinds:
            note("--as has no effect here: the model reads each column as it did in training")
        state = self.model._fitted
        if "--start" in flags:
            state = _starting_in(state, flags["--start"])
        if "--filter" in flags and list(request.data) == ["-"]:
            refuse_dask(request.reading)
            numeric = [kind is Kind.NUMBER for kind in state.schema.kinds]
            if "--start" not in flags and _has_learnt_one_start(state):
                _note_start(state)
            return _filter_stream(state, streamed_lines(request, _layout(state), numeric), "--all" in flags)
        files = self._read_files(request, keep=request.keep)
        return files.answered(partial(_predictions, state, request), each_step="--steps" not in flags)


def _layout(state: HMMState) -> SequenceLayout:
    """A model from Python has only its column names to go by."""
    schema = state.schema
    layout = state.layout or SequenceLayout(columns=schema.names if schema.named else ())
    return replace(layout, split="") if state.emissions.types == ("character",) else layout


def _starting_in(state: HMMState, start: str) -> HMMState:
    """Return the model with the start probabilities that --start asks for."""
    names = [str(name) for name in state.states]
    if start != "uniform" and start not in names:
        raise OptionError(f"--start takes uniform or one of the states {listing(names)}, not {quote(start)}")
    first = np.eye(len(names))[names.index(start)] if start in names else np.full(len(names), 1 / len(names))
    return replace(state, transitions=replace(state.transitions, start=first))


def _has_learnt_one_start(state: HMMState) -> bool:
    """Whether the first state is all but certain only because training had a single sequence."""
    transitions = state.transitions
    from_one_sequence = state.report is not None and state.report.n_sequences == 1
    return bool(from_one_sequence and transitions.start.max() > 0.99 and np.tril(transitions.matrix, -1).any())


def _starts_elsewhere(scored: ScoredSequences) -> bool:
    """Whether the opening steps of any sequence, under a uniform start, favour another first state than the model."""
    transitions = scored.transitions
    uniform = replace(transitions, start=np.full(transitions.n_states, 1 / transitions.n_states))
    anywhere = replace(scored, transitions=uniform)
    for sequence in np.flatnonzero(scored.sequences.lengths[:_CHECKED_SEQUENCES]).tolist():
        posterior = anywhere.posterior(scored.block(sequence, _OPENING_STEPS), shared=False)
        if posterior.marginals[0].argmax() != transitions.start.argmax():
            return True
    return False


def _note_start(state: HMMState) -> None:
    note(
        f"a sequence is assumed to begin in state {state.states[state.transitions.start.argmax()]}, as the one "
        "training sequence did; if this data begins at another time, give --start uniform"
    )


def _predictions(state: HMMState, request: Request, part: SequenceFilePart) -> pa.Table:
    flags = request.flags
    every = "--all" in flags
    sequences = aligned(part.sequences, state.emissions)
    if "--steps" in flags:
        forecast = (_conditional_forecast if state.is_conditional else _forecast)(state, sequences, flags["--steps"])
        return _forecast_rows(state, part, forecast, flags["--steps"], every, flags.get("--interval"))
    scored = state.scored(sequences)
    if "--start" not in flags and _has_learnt_one_start(state) and _starts_elsewhere(scored):
        _note_start(state)
    if "--filter" in flags:
        found = scored.filtered()
        return part.per_step(request.keep, _filtered(state, found.log_states, found.log_steps, every))
    return part.per_step(request.keep, _columns(state, scored.viterbi()[0], scored.smoothed(), every))


def _columns(state: HMMState, chosen: Codes, probabilities: Floats, every: bool) -> dict[str, pa.Array]:
    columns = {
        "state": pa.array(state.states).take(chosen),
        "probability": pa.array(probabilities[np.arange(len(chosen)), chosen]),
    }
    return columns | {
        f"probability_{name}": pa.array(probabilities[:, k]) for k, name in enumerate(state.states) if every
    }


def _filtered(state: HMMState, log_states: Floats, log_steps: Floats, every: bool) -> dict[str, pa.Array]:
    columns = _columns(state, log_states.argmax(axis=1).astype(np.int32), np.exp(log_states), every)
    return columns | {"log_density": pa.array(log_steps.round(12) + 0.0)}


def _step_taker(state: HMMState, frame: Frame, where: str) -> Callable[[Tracker, Indices], FilteredStates]:
    """Return what gives a tracker some of the rows. Steps that depend only on their state are all scored at once."""
    if state.is_conditional:
        return lambda tracker, rows: tracker._take_steps(frame.take(rows), where)
    scores = state.emissions.scores(frame, len(state.states))
    table = scores.dense(slice(0, frame.n_rows))
    bases = np.broadcast_to(scores.bases, frame.n_rows)
    return lambda tracker, rows: tracker._take(table[rows], bases[rows], where)


def _filter_stream(state: HMMState, pipe: Iterator[StreamedLines], every: bool) -> Iterator[pa.Table]:
    """Answer lines as they come, with a filter for each case. Lines before a bad one are answered first."""
    trackers: dict[str | None, Tracker] = {}

    def answer(lines: StreamedLines) -> pa.Table:
        frame = state.schema.align(lines.steps, "HMM", state.emissions.unused)
        take = _step_taker(state, frame, f" ({lines.place})")
        log_states = np.empty((frame.n_rows, len(state.states)))
        log_steps = np.empty(frame.n_rows)
        numbers = np.empty(frame.n_rows, np.int64)
        updated = {}
        for case, rows in lines.by_case().items():
            tracker = copy(trackers.get(case)) or Tracker(state)
            updated[case] = tracker
            numbers[rows] = tracker.n_steps + 1 + np.arange(len(rows))
            found = take(tracker, np.array(rows))
            log_states[rows] = found.log_states
            log_steps[rows] = found.log_steps
        if not lines.whole_sequences:
            trackers.update(updated)
        counter = {"step": pa.array(numbers)} if lines.is_numbered else {}
        return beside(lines.shown | counter, _filtered(state, log_states, log_steps, every))

    for lines in pipe:
        yield from lines.answered(answer)


def _forecast(state: HMMState, sequences: Sequences, steps: int) -> Forecast:
    """Return the steps after each sequence, end to end."""
    size = len(state.states)
    check_forecast_size(steps * len(sequences), size, state.emissions)
    matrix = state.transitions.matrix
    lasts = np.exp(state.scored(sequences).filtered().log_states[sequences.offsets[1:] - 1]) @ matrix
    firsts = np.where(sequences.lengths[:, None] > 0, lasts, state.transitions.start)
    ahead = states_ahead(np.broadcast_to(matrix, (steps, size, size)), firsts)
    return forecast_from(state.emissions, ahead.transpose(1, 0, 2).reshape(-1, size))


def _conditional_forecast(state: HMMState, sequences: Sequences, steps: int) -> Forecast:
    """As `_forecast`. Rows at the end of a sequence that have only the given columns are the steps to forecast."""
    assert state.emissions.fitted is not None
    check_forecast_size(steps * len(sequences), len(state.states), state.emissions)
    product = state.emissions.fitted.product
    frame = sequences.steps
    is_planned = np.full(frame.n_rows, bool(product.conditioned_on))
    if product.conditioned_on:
        for j in np.concatenate([block.columns for block in product.blocks]).tolist():
            is_planned &= to_levels(frame.cells(j))[0] < 0
    found = []
    for sequence, rows in enumerate(sequences.split(np.arange(frame.n_rows))):
        n_planned = int(np.append(is_planned[rows][::-1], False).argmin())
        if 0 < n_planned < steps:
            raise DataError(
                f"{sequences.name(sequence)} ends with the given columns of {counted(n_planned, 'step')} to come, but "
                f"--steps is {steps:,}; add a row for each step, or forecast fewer"
            )
        past, future = np.split(rows, [len(rows) - n_planned])
        tracker = Tracker(state)
        tracker._take_steps(frame.take(past), f" of {sequences.name(sequence)}")
        found.append(tracker._forecast(steps, frame.take(future[:steps])) if n_planned else tracker.forecast(steps))
    normals = {
        name: NormalMixtures(
            *map(np.vstack, zip(*(np.broadcast_arrays(*own._normals[name]) for own in found), strict=True))
        )
        for name in found[0]._normals
    }
    return forecast_from(state.emissions, np.vstack([own.states for own in found]), normals)


def _intervals(state: HMMState, forecast: Forecast, level: float | None) -> dict[str, Floats]:
    if level is not None and not (forecast._normals or forecast._amounts):
        raise OptionError("--interval needs a Gaussian column, an amount or a regression, and the model has none")
    if level is None and not any(regressions(state.emissions.fitted)):
        return {}
    return forecast.interval(level or _LEVEL)


def _forecast_rows(
    state: HMMState, read: SequenceFilePart, forecast: Forecast, steps: int, every: bool, level: float | None
) -> pa.Table:
    sequences = read.sequences
    probabilities = forecast.states
    intervals = _intervals(state, forecast, level)
    owners = np.arange(len(sequences)).repeat(steps)
    ids = pa.array(owners + 1) if sequences.ids is None else sequences.ids.take(owners)
    columns = {"ahead": pa.array(np.tile(np.arange(1, steps + 1), len(sequences)))}
    columns |= _columns(state, probabilities.argmax(axis=1).astype(np.int32), probabilities, every)
    for name, means in forecast.means.items():
        columns |= {f"{name}_mean": pa.array(means), f"{name}_sd": pa.array(forecast.sds[name])}
        if name in intervals:
            columns |= {f"{name}_low": pa.array(intervals[name][:, 0]), f"{name}_high": pa.array(intervals[name][:, 1])}
    for name, symbols in forecast.probabilities.items():
        if symbols:
            table = np.array(list(symbols.values()))
            columns[f"{name}_likeliest"] = _spelled(list(symbols)).take(table.argmax(axis=0))
            columns[f"{name}_probability"] = pa.array(table.max(axis=0))
    return beside({read.layout.case or "sequence": ids}, columns)


def _spelled(symbols: Sequence[object]) -> pa.Array:
    return pa.array([None if symbol is None else str(symbol) for symbol in symbols], pa.large_string())
