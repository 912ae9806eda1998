"""Coarse keys for numbers, and the best partition of a row of cells."""

import math

import numpy as np

from oddsmith._base.arrays import Codes, Flags, Floats, Indices, Keys
from oddsmith._kernels.compiler import inlined, kernel

NO_KEY = np.uint64(0xFFFFFFFFFFFFFFFF)
_MIX = np.uint64(0x9E3779B97F4A7C15)
_ONE = np.uint64(1)
_TIE = 1e-9
_U = np.uint64


@inlined
def _slot(table: Keys, key: np.uint64) -> np.uint64:
    mask = np.uint64(len(table) - 1)
    at = ((key ^ key >> np.uint64(32)) * _MIX >> np.uint64(40)) & mask
    while table[at] != NO_KEY and table[at] != key:
        at = (at + _ONE) & mask
    return at


@kernel
def coarsen(keys: Keys, most: int, table: Keys, slots: Codes) -> int:
    """Return the fewest low bits to drop so that at most `most` distinct keys are left.

    The shortened keys are left in the hash table `table`, and each key's slot in `slots` (-1 for NO_KEY).
    """
    shift, size = 0, 0
    kept = np.empty(most + 1, np.uint64)
    for at in range(len(table)):
        table[at] = NO_KEY
    for i in range(len(keys)):
        if keys[i] == NO_KEY:
            continue
        key = keys[i] >> np.uint64(shift)
        slot = _slot(table, key)
        if table[slot] == NO_KEY:
            table[slot] = kept[size] = key
            size += 1
        while size > most:
            shift += 1
            for at in range(len(table)):
                table[at] = NO_KEY
            before, size = size, 0
            for at in range(before):
                key = kept[at] >> _ONE
                slot = _slot(table, key)
                if table[slot] == NO_KEY:
                    table[slot] = kept[size] = key
                    size += 1
    for i in range(len(keys)):
        slots[i] = -1 if keys[i] == NO_KEY else np.int64(_slot(table, keys[i] >> np.uint64(shift)))
    return shift


@kernel
def find_lines(floors: Floats, starts: Indices, values: Floats, lines: Indices) -> None:
    """Find, for (d, n) values, the last of its column's lines whose floor lies below each, or else the first.

    A column's last line is for NaN alone.
    """
    for j in range(values.shape[0]):
        missing = starts[j + 1] - 1
        size = missing - starts[j]
        for i in range(values.shape[1]):
            lines[j, i] = starts[j]
        # All the values take each step of the bisection together, so that none waits for its last comparison.
        while size > 1:
            half = size >> 1
            for i in range(values.shape[1]):
                # The sign bit serves for a comparison, which would become a branch. Adding 0 turns -0 into 0.
                gap = np.float64(floors[_U(lines[j, i] + half)] - values[j, i] + 0.0)
                lines[j, i] += half & (gap.view(np.int64) >> 63)
            size -= half
        for i in range(values.shape[1]):
            lines[j, i] = missing if np.isnan(values[j, i]) else lines[j, i]


@kernel
def merge_runs(
    counts: Floats,
    taken: Floats,
    rounding: float,
    starts: Indices,
    runs: Floats,
    run_starts: Indices,
    run_of_line: Indices,
    n_filled: Indices,
) -> None:
    """Add `counts - taken` to `runs`, joining neighbouring cells that hold one and the same class, or none.

    The evidence is convex along such a run, so no best cut lies inside it. Each column's last line stays apart, and
    `n_filled` gets how many of its others have any rows.
    """
    run = -1
    for j in range(len(starts) - 1):
        run_starts[j] = run + 1
        last = starts[j + 1] - 1
        previous = -1
        for line in range(starts[j], last + 1):
            n_classes = only = 0
            for k in range(counts.shape[1]):
                is_present = counts[_U(line), k] - taken[_U(line), k] > rounding * counts[_U(line), k]
                n_classes += is_present
                only += k * is_present
            is_filled = n_classes > 0
            run += (line == starts[j]) | (line == last) | (n_classes > 1) | (is_filled & (only != previous))
            previous = -1 if n_classes > 1 else only if is_filled else previous
            n_filled[j] += is_filled & (line < last)
            run_of_line[_U(line)] = run
            for k in range(counts.shape[1]):
                left = counts[_U(line), k] - taken[_U(line), k]
                runs[_U(run), k] += left * (left > rounding * counts[_U(line), k])
    run_starts[len(starts) - 1] = run + 1


@kernel
def _add_log_rising(
    running: Floats, size: int, prior: float, sign: float, gain: Floats, table: Floats, whole: Indices
) -> None:
    """gain[a, b] += sign * (lgamma(prior + running[b] - running[a]) - lgamma(prior)), for a < b.

    Whole counts are looked up in a table, if that takes fewer calls of lgamma. `table` and `whole` are scratch space.
    """
    empty = math.lgamma(prior)
    is_tabled = 2 * running[size - 1] < size * size
    for b in range(size):
        whole[b] = np.int64(min(running[b], size * size))
        is_tabled &= running[b] == whole[b]
    if is_tabled:
        for count in range(int(running[size - 1]) + 1):
            if count % 16 == 0:
                table[count] = sign * (math.lgamma(count + prior) - empty)
            else:
                # A logarithm is several times cheaper, and so few steps add little rounding.
                table[count] = table[count - 1] + sign * np.log(count - 1 + prior)
    for a in range(size - 1):
        below = running[a]
        if is_tabled:
            whole_below = whole[a]
            for b in range(a + 1, size):
                gain[_U(a), _U(b)] += table[_U(whole[_U(b)] - whole_below)]
        else:
            for b in range(a + 1, size):
                if running[b] > below:
                    gain[a, b] += sign * (math.lgamma(running[b] - below + prior) - empty)


@kernel
def best_partitions(
    cumulative: Floats,
    starts: Indices,
    penalties: Floats,
    is_chosen: Flags,
    lows: Codes,
    highs: Codes,
    gain: Floats,
    table: Floats,
) -> None:
    """Choose each column's intervals of cells to maximise the labels' Dirichlet evidence, less a penalty for each.

    A column has the m + 1 lines of `cumulative` from its start: 0 and its cells' label counts, which are made running
    counts here. before[b] = max over a < b of before[a] + gain[a, b], and `is_chosen` marks the best intervals' starts.
    Taking one row of class k out of cell i changes only the interval that holds i, so the same tables give the
    interval that would then be chosen, from line `lows[i, k]` to `highs[i, k]`, unless those are empty.

    `gain` (m + 6, m + 1) and `table` ((m + 1)^2,) are scratch space.
    """
    n_groups = cumulative.shape[1]
    rows, before, after, line, ends = gain[-1], gain[-2], gain[-3], gain[-4], gain[-5]
    whole = np.empty(gain.shape[1], np.int64)
    for j in range(len(starts) - 1):
        first = starts[j]
        size = starts[j + 1] - first
        if size < 2:
            continue
        last = first + size - 1
        rows[0] = 0.0
        for b in range(1, size):
            rows[b] = 0.0
            for k in range(n_groups):
                cumulative[first + b, k] += cumulative[first + b - 1, k]
                rows[b] += cumulative[first + b, k]
        strength = 0.0
        for k in range(n_groups):
            strength += cumulative[last, k] > 0
        if strength == 0:
            continue
        per_row = strength / rows[size - 1]

        penalty = penalties[j]
        for a in range(size):
            for b in range(a + 1, size):
                gain[_U(a), _U(b)] = -penalty
        _add_log_rising(rows, size, strength, -1.0, gain, table, whole)
        least_prior = strength
        for k in range(n_groups):
            for b in range(size):
                line[b] = cumulative[first + b, k]
            prior = max(cumulative[last, k] * per_row, 1e-300)
            if cumulative[last, k] > 0:
                least_prior = min(least_prior, prior)
                _add_log_rising(line, size, prior, 1.0, gain, table, whole)

        for b in range(size):
            before[b] = -np.inf if b else 0.0
        for a in range(size - 1):
            reached = before[a]
            for b in range(a + 1, size):
                before[_U(b)] = max(before[_U(b)], reached + gain[_U(a), _U(b)])
        # Of the starts that tie, the earliest is taken.
        b = size - 1
        while b > 0:
            a = 0
            while a < b - 1 and before[a] + gain[a, b] < before[b] - _TIE:
                a += 1
            is_chosen[first + a] = True
            b = a
        if len(lows) == 0:
            continue

        # Leaving a row out adds between 0 and `reach` to a score, so only intervals that near the best can win.
        # Those are moved to the front of their line of `gain`, with their ends in `table`, and `ends` says how many.
        reach = np.log((rows[size - 1] + strength) / least_prior)
        least = before[size - 1] - reach - 1e-3 - 1e-12 * abs(before[size - 1])
        after[size - 1] = 0.0
        for a in range(size - 2, -1, -1):
            needed = least - before[a]
            most = -np.inf
            found = 0
            for b in range(size - 1, a, -1):
                score = gain[_U(a), _U(b)] + after[_U(b)]
                if score >= needed:
                    most = max(most, score)
                    line[found] = before[a] + score
                    table[a * size + found] = b
                    found += 1
            for at in range(found):
                gain[a, at] = line[at]
            after[a] = most
            ends[a] = found

        best = line
        for k in range(n_groups):
            prior = max(cumulative[last, k] * per_row, 1e-300)
            for i in range(size):
                best[i] = -np.inf
            for a in range(size - 1):
                running = -np.inf
                end = 0
                for at in range(int(ends[a])):
                    b = int(table[a * size + at])
                    own = max(cumulative[first + b, k] - cumulative[first + a, k] - 1, 0.0) + prior
                    score = gain[a, at] - np.log(own / (max(rows[b] - rows[a] - 1, 0.0) + strength))
                    if score > running + _TIE:
                        running = score
                        end = b
                    for i in range(int(table[a * size + at + 1]) if at + 1 < ends[a] else a, b):
                        if running > best[_U(i)] + _TIE:
                            best[i] = running
                            lows[first + i, k] = first + a
                            highs[first + i, k] = first + end
