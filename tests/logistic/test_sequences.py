"""A column of sequences in logistic regression."""

import numpy as np

import oddsmith as od
from oddsmith import families as f


def test_a_markov_column_enters_as_runs_of_characters():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    steps = np.where(y, 1, -1)[:, None] * rng.choice([0, 1], (300, 20), p=[0.3, 0.7])
    walks = ["".join("abc"[state] for state in row) for row in steps.cumsum(axis=1) % 3]
    assert od.LogisticRegression(f.Markov()).fit(walks[:200], y[:200]).score(walks[200:], y[200:]) > 0.95
