"""Exact queries of published networks: single ones with five observations, and a table of evidence."""

import logging
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyagrum as gum
from harness import DATA, Contest
from pgmpy.inference import VariableElimination
from pgmpy.readwrite import BIFReader

import oddsmith as od

logging.getLogger("pgmpy").setLevel(logging.ERROR)

_QUERIES = 100


def _same(ours, theirs):
    np.testing.assert_allclose(np.concatenate(ours), np.concatenate(theirs), atol=1e-6)


def _ours(net, questions):
    return [list(net.query(target, given).values()) for target, given in questions]


def _pyagrum(engine, questions):
    answers = []
    for target, given in questions:
        engine.setEvidence(given)
        engine.setTargets({target})
        answers.append(engine.posterior(target).tolist())
    return answers


def _pgmpy(engine, questions):
    return [engine.query([target], given, show_progress=False).values for target, given in questions]


def _single(name):
    path, rng, questions = DATA / "bif" / f"{name}.bif", np.random.default_rng(0), []
    net = od.load(path)
    for row in net.sample(_QUERIES).to_pylist():
        target, *seen = rng.choice(list(row), 6, replace=False).tolist()
        questions.append((target, {key: row[key] for key in seen}))
    peers = (
        ("pyAgrum `LazyPropagation`", 1, partial(_pyagrum, gum.LazyPropagation(gum.loadBN(str(path))))),
        ("pgmpy `VariableElimination`", 3, partial(_pgmpy, VariableElimination(BIFReader(str(path)).get_model()))),
    )
    for peer, target, answer in peers:
        work = f"{_QUERIES} queries of {name} with five observations"
        yield Contest(work, peer, target, partial(_ours, net, questions), partial(answer, questions), _same, repeats=3)


def _table(n_columns):
    path, target = DATA / "bif" / "alarm.bif", "HYPOVOLEMIA"
    net, engine = od.load(path), gum.LazyPropagation(gum.loadBN(str(path)))
    rows = net.sample(10_000).to_pandas().drop(columns=target).sample(n_columns, axis=1, random_state=0)
    records = rows.to_dict("records")
    engine.addTarget(target)

    def one_by_one():
        answers = []
        for record in records:
            engine.updateEvidence(record)
            answers.append(engine.posterior(target).tolist())
        return answers

    work = f"10,000 rows of evidence on {n_columns} of alarm's variables"
    return Contest(work, "pyAgrum `LazyPropagation`", 10, lambda: net.predict_proba(rows, target), one_by_one, _same, 2)


def contests() -> Iterator[Contest]:
    for name in ("alarm", "hepar2", "andes", "pigs"):
        yield from _single(name)
    yield from map(_table, (5, 16, 36))
