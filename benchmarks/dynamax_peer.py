"""Baum-Welch on dynamax's smoother, run as a program of its own so that JAX may live in another environment.

It loads a problem from the .npz file named on the command line, compiles, prints "ready", and then answers each line
of standard input, a number of iterations, with the fitted transitions as JSON. dynamax's `CategoricalHMM` spends
nearly all its time on one-hot vectors of the symbols, so this gathers and scatters them instead, in the peer's favour.
"""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import hmm_smoother

problem = dict(np.load(sys.argv[1]))


@jax.jit
def step(start, moves, table, symbols):
    found = jax.vmap(lambda logs: hmm_smoother(start, moves, logs))(jnp.log(table).T[symbols])
    tallies = jnp.zeros(table.T.shape).at[symbols].add(found.smoothed_probs).T
    counts = found.smoothed_probs[:, 0].sum(0), found.trans_probs.sum(0), tallies
    return [part / part.sum(-1, keepdims=True) for part in counts]


def fit(iterations):
    *parameters, symbols = (jnp.array(problem[name]) for name in ("start", "moves", "table", "symbols"))
    for _ in range(iterations):
        parameters = step(*parameters, symbols)
    return parameters[1].tolist()


fit(1)
print("ready", flush=True)
for line in sys.stdin:
    print(json.dumps(fit(int(line))), flush=True)
