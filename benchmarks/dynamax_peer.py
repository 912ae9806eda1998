"""Baum-Welch by dynamax, run as a program of its own so that JAX may live in another environment.

It loads a problem from the .npz file named on the command line, compiles, prints "ready", and then answers each line
of standard input with a fit: the transitions, as JSON.
"""

import json
import sys

import jax
import numpy as np
from dynamax.hidden_markov_model import CategoricalHMM

problem = np.load(sys.argv[1])
n_states, n_symbols = problem["table"].shape
flat = {f"{part}_concentration": 1.0 + 1e-6 for part in ("initial_probs", "transition_matrix", "emission_prior")}
model = CategoricalHMM(n_states, 1, n_symbols, **flat)
start, properties = model.initialize(
    initial_probs=jax.numpy.array(problem["start"]),
    transition_matrix=jax.numpy.array(problem["moves"]),
    emission_probs=jax.numpy.array(problem["table"][:, None, :]),
)


# This is the step of `fit_em`, which would compile it anew in every call.
@jax.jit
def step(parameters, symbols):
    statistics, _ = jax.vmap(lambda sequence: model.e_step(parameters, sequence))(symbols)
    state = model.initialize_m_step_state(parameters, properties)
    return model.m_step(parameters, properties, statistics, state)[0]


def fit(iterations):
    parameters, symbols = start, jax.numpy.array(problem["symbols"][..., None])
    for _ in range(iterations):
        parameters = step(parameters, symbols)
    return parameters.transitions.transition_matrix.tolist()


fit(2)
print("ready", flush=True)
for line in sys.stdin:
    print(json.dumps(fit(int(line))), flush=True)
