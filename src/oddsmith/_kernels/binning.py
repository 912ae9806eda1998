"""Coarse keys for numbers, and the best partition of a row of cells."""

import math

import numpy as np

from oddsmith._arrays import Codes, Floats, Indices, Keys
from oddsmith._kernels.compiler import inlined, kernel

NO_KEY = np.uint64(0xFFFFFFFFFFFFFFFF)
_MIX = np.uint64(0x9E3779B97F4A7C15)
_ONE = np.uint64(1)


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
def best_partition(cumulative: Floats, prior: Floats, penalty: float, previous: Indices) -> None:
    """Choose intervals of cells that maximise the labels' Dirichlet evidence, less `penalty` an interval.

    `cumulative` (m + 1, K) holds running label counts. best[b] = max over a < b of best[a] + evidence(a, b) - penalty,
    and `previous[b]` is the best a.
    """
    best = np.empty(len(cumulative))
    empty = np.empty(len(prior))
    best[0], strength = 0.0, 0.0
    for k in range(len(prior)):
        strength += prior[k]
        empty[k] = math.lgamma(prior[k])
    for b in range(1, len(cumulative)):
        best[b] = -np.inf
        for a in range(b):
            score, size = best[a] - penalty + math.lgamma(strength), 0.0
            for k in range(len(prior)):
                count = cumulative[b, k] - cumulative[a, k]
                if count > 0:
                    score += math.lgamma(count + prior[k]) - empty[k]
                    size += count
            score -= math.lgamma(size + strength)
            if score > best[b] + 1e-9:
                best[b], previous[b] = score, a
