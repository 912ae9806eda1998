"""Screening every pair of discrete columns for what it would add to a classifier."""

import numpy as np

from oddsmith._base.arrays import Codes, Floats
from oddsmith._kernels.compiler import kernel
from oddsmith._kernels.simd import SIMD_WIDTH, add, address, broadcast, horizontal_sum, load, multiply, multiply_add


@kernel
def pair_gain(
    first: Codes,
    second: Codes,
    labels: Codes,
    weights: Floats,
    left_out: Floats,
    wrong: Floats,
    prior: float,
    counts: Floats,
    rows: Floats,
    columns: Floats,
    totals: Floats,
) -> float:
    """Return the fall in log loss that one Newton step on the pair's leave-one-out score would bring.

    The score is ln((count + prior) / (expected + prior)). `counts` (A, B, K) and its three margins come zeroed.
    `wrong` holds each row's probabilities, with 0 for its own class, and padded with zeros to a multiple of four.
    """
    n_groups = len(totals)
    width = wrong.shape[1]
    for i in range(len(labels)):
        counts[np.uint32(first[i]), np.uint32(second[i]), np.uint32(labels[i])] += weights[i]
    for a in range(counts.shape[0]):
        for b in range(counts.shape[1]):
            for k in range(n_groups):
                rows[a, k] += counts[a, b, k]
                columns[b, k] += counts[a, b, k]
                totals[k] += counts[a, b, k]
    table = np.zeros((counts.shape[0], counts.shape[1], width))
    for a in range(counts.shape[0]):
        for b in range(counts.shape[1]):
            for k in range(n_groups):
                expected = rows[a, k] * columns[b, k] / max(totals[k], 1e-300)
                table[a, b, k] = np.log((counts[a, b, k] + prior) / (expected + prior))
    # Most rows of a cell and class leave out the same weight, and so have the same score.
    last_taken = np.full(counts.shape, -1.0)
    last_score = np.empty(counts.shape)
    slope = 0.0
    curvature = 1e-9
    for i in range(len(labels)):
        p = np.uint32(first[i])
        q = np.uint32(second[i])
        own = np.uint32(labels[i])
        taken = left_out[i]
        if taken != last_taken[p, q, own]:
            expected = (rows[p, own] - taken) * (columns[q, own] - taken) / max(totals[own] - taken, 1e-9)
            last_score[p, q, own] = np.log((counts[p, q, own] - taken + prior) / (expected + prior))
            last_taken[p, q, own] = taken
        less_own = broadcast(-last_score[p, q, own])
        cell = (first[i] * table.shape[1] + second[i]) * width
        means = squares = broadcast(0.0)
        for k in range(0, width, SIMD_WIDTH):
            gaps = add(load(address(table), cell + k), less_own)
            weighted = multiply(load(address(wrong), i * width + k), gaps)
            means = add(means, weighted)
            squares = multiply_add(weighted, gaps, squares)
        mean = horizontal_sum(means)
        slope -= weights[i] * mean
        curvature += weights[i] * (horizontal_sum(squares) - mean * mean)
    # A weight above 1 would say more than the counts do, so the step stops there.
    step = min(max(slope, 0.0) / curvature, 1.0)
    return step * (slope - step * curvature / 2)
