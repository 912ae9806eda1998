"""The forward-backward algorithm on a `lattice`, with filtering and forward-filtering backward-sampling.

Each call works on one thread, so that callers can map it over `sequence_blocks`. Nothing takes T x K x K memory.
"""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith._algorithms.lattice import NO_ROWS, Potentials, ScaledScores, checked_offsets, padded
from oddsmith._base.arrays import Codes, Flags, Floats, Indices
from oddsmith._kernels.forward_backward import PENDING, drop_padding, scaled_forward_backward
from oddsmith._kernels.log_forward_backward import draw_paths, filter_logs, smooth_logs
from oddsmith._kernels.simd import SIMD_WIDTH


@dataclass(frozen=True, eq=False)
class PathPosterior:
    """Expectations over paths, each times its sequence's weight. An impossible sequence adds nothing to them."""

    log_partition: Floats
    """(n,) log of the sum over paths of exp(score), not weighted; -inf where no path is possible."""
    marginals: Floats
    """(T, K) P(z_t = k); for evidence whose steps share rows, (V, K), summed over the steps of each row."""
    starts: Floats
    """(K,) the sum over sequences of P(z_0 = k)."""
    transitions: Floats
    """(K, K) the sum over steps of P(z_(t-1) = i, z_t = j)."""
    ends: Floats
    """(K,) the sum over sequences of P(z_last = k)."""
    in_log_space: Flags
    """(n,) the sequences for which scaled arithmetic failed its test."""
    pairs: Floats | None = None
    """(T, K, K) P(z_t = i, z_(t+1) = j), only from a lattice whose transitions vary."""


@dataclass(frozen=True, eq=False)
class FilteredStates:
    """What is known at each step without looking ahead. From an impossible step on, all is -inf."""

    log_states: Floats
    """(T, K) log P(z_t = k | steps up to t)."""
    log_steps: Floats
    """(T,) log P(step t | the steps before it), if the potentials are probabilities."""


def _scaled(potentials: Potentials, scores: Floats | ScaledScores) -> ScaledScores:
    scaled = scores if isinstance(scores, ScaledScores) else ScaledScores.of(scores)
    if scaled.n_states != potentials.n_states:
        raise IndexError("the scores and the potentials have different states")
    return scaled


def _rows(scaled: ScaledScores) -> Codes:
    return NO_ROWS if scaled.rows is None else scaled.rows


def forward_backward(
    potentials: Potentials, scores: Floats | ScaledScores, offsets: Indices, weights: Floats | None = None
) -> PathPosterior:
    """Return the log partitions, marginals and expected counts. The (T, K) log scores are left as they are."""
    found = padded_forward_backward(potentials, scores, offsets, weights)
    size = potentials.n_states
    n_rows, width = found.marginals.shape
    if width == size:
        return found
    flat = found.marginals.reshape(-1)
    drop_padding(flat, width, size)
    return replace(found, marginals=flat[: n_rows * size].reshape(n_rows, size))


def padded_forward_backward(
    potentials: Potentials, scores: Floats | ScaledScores, offsets: Indices, weights: Floats | None = None
) -> PathPosterior:
    """The same, but each row of marginals is `padded` with zeros."""
    return _sum_paths(potentials, _scaled(potentials, scores), offsets, weights, expectations=True)


def log_partition(potentials: Potentials, scores: Floats | ScaledScores, offsets: Indices) -> Floats:
    """Return the log of each sequence's sum over paths."""
    return _sum_paths(potentials, _scaled(potentials, scores), offsets, None, expectations=False).log_partition


def _sum_paths(
    potentials: Potentials, scaled: ScaledScores, offsets: Indices, weights: Floats | None, expectations: bool
) -> PathPosterior:
    offsets = checked_offsets(offsets, len(scaled))
    size = potentials.n_states
    lengths = np.diff(offsets)
    width = scaled.table.shape[1]
    weights = np.ones(len(lengths)) if weights is None else np.array(weights, np.float64).reshape(len(lengths))
    longest = int(lengths.max(initial=0))
    keep = expectations and scaled.rows is None
    lattice = padded(len(scaled) if keep else longest, size)
    log_totals = np.empty(len(lengths))
    unsafe = np.zeros(len(lengths), np.bool_)
    backward = expectations or not potentials.mixing
    model = potentials.scaled, size, None if width == SIMD_WIDTH else width
    inputs = *model, scaled.table, scaled.tops, _rows(scaled), offsets, weights, backward, keep
    for _ in range(2):
        counts = padded(width + 2, size, 0.0)
        row_marginals = padded(len(scaled.table) if expectations and not keep else 0, size, 0.0)
        scratch = padded(2 * PENDING + 1, size)
        scaled_forward_backward(*inputs, lattice, np.empty(longest), scratch, counts, row_marginals, log_totals, unsafe)
        if not (expectations and unsafe.any()):
            break
    transitions = counts[:size, :size] * potentials.scaled[:size, :size]
    starts, ends = counts[width:, :size]

    for s in np.flatnonzero(unsafe):
        steps = slice(offsets[s], offsets[s + 1])
        own = scaled[steps]
        logs = lattice[steps] if keep else lattice[: lengths[s]]
        log_steps = _filter(potentials, own, np.array([0, len(own)]), logs)
        last, log_end = _last_step(potentials, logs)
        log_totals[s] = log_steps.sum() + log_end
        if expectations:
            smooth_logs(potentials.log_into, potentials.into, last * weights[s], logs, transitions)
            starts += logs[0, :size]
            ends += logs[-1, :size]
            if own.rows is not None:
                np.add.at(row_marginals, own.rows, logs)

    marginals = lattice if keep else row_marginals
    return PathPosterior(log_totals + potentials.shift(lengths), marginals, starts, transitions, ends, unsafe)


def _filter(potentials: Potentials, scaled: ScaledScores, offsets: Indices, logs: Floats) -> Floats:
    log_steps = np.empty(len(scaled))
    rows = _rows(scaled)
    filter_logs(
        potentials.log_start, potentials.log_into, potentials.into, scaled.table, rows, offsets, logs, log_steps
    )
    log_steps += scaled.tops if scaled.rows is None else scaled.tops[rows]
    return log_steps


def _last_step(potentials: Potentials, logs: Floats) -> tuple[Floats, float]:
    """Return the marginals of the last step of a possible sequence, and the log of what the end multiplies it by."""
    ending = logs[-1, : potentials.n_states] + potentials.log_end
    probabilities = np.exp(ending - ending.max())
    return probabilities / probabilities.sum(), ending.max() + np.log(probabilities.sum())


def filter_states(potentials: Potentials, scores: Floats | ScaledScores, offsets: Indices) -> FilteredStates:
    """Return the filtered states, in which the end plays no part. To resume, start from the next step's prior."""
    scaled = _scaled(potentials, scores)
    offsets = checked_offsets(offsets, len(scaled))
    logs = np.empty((len(scaled), potentials.n_states))
    log_steps = _filter(potentials, scaled, offsets, logs) + potentials.tops[0]
    log_steps[offsets[:-1][np.diff(offsets) > 0]] += potentials.tops[1] - potentials.tops[0]
    return FilteredStates(logs, log_steps)


def first_unreachable_step(potentials: Potentials, scores: Floats | ScaledScores) -> int:
    """Return the first step of one impossible sequence that no path reaches; its last, if only the end forbids."""
    dead = filter_states(potentials, scores, np.array([0, len(scores)])).log_steps == -np.inf
    return int(dead.argmax()) if dead.any() else len(dead) - 1


def sample_paths(
    potentials: Potentials, scores: Floats | ScaledScores, n_paths: int, rng: np.random.Generator
) -> Codes:
    """Draw (n_paths, T) paths of one sequence in proportion to exp(score); all -1 if it is impossible."""
    logs = filter_states(potentials, scores, np.array([0, len(scores)])).log_states
    paths = np.full((n_paths, len(logs)), -1, np.int32)
    if len(logs) and (logs[-1] + potentials.log_end).max() > -np.inf:
        paths[:, -1] = rng.choice(potentials.n_states, n_paths, p=_last_step(potentials, logs)[0])
        draw_paths(potentials.log_into, potentials.into, logs, rng.random(paths.shape), paths)
    return paths
