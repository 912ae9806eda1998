"""Learning a network's graph by tabu search with BIC, from 20,000 rows drawn from Alarm and from Insurance."""

import logging
import sys
from collections.abc import Iterator

import pyagrum as gum
from harness import DATA, Contest
from pgmpy.estimators import HillClimbSearch

import oddsmith as od

logging.getLogger("pgmpy").setLevel(logging.ERROR)


def _pyagrum(rows):
    learner = gum.BNLearner(rows)
    learner.useScoreBIC()
    learner.useNoPrior()
    learner.useLocalSearchWithTabuList()
    return [(learner.nameFromId(parent), learner.nameFromId(child)) for parent, child in learner.learnDAG().arcs()]


def _pgmpy(rows):
    return list(HillClimbSearch(rows).estimate(scoring_method="bic-d", show_progress=False).edges())


def _contests(name):
    truth = od.load(DATA / "bif" / f"{name}.bif")
    rows = truth.sample(20_000, random_state=0).to_pandas().astype("category")

    def as_good(ours, theirs):
        graphs = {"ours": ours, "the peer's": theirs, "the true graph": truth.edges_}
        scores = {
            who: sum(od.BayesianNetwork(e).fit(rows).structure_scores(rows).values()) for who, e in graphs.items()
        }
        told = (f"{who} {scores[who]:,.0f} (distance {truth.structural_distance(graphs[who])})" for who in graphs)
        print(f"BIC on {name}: {', '.join(told)}", file=sys.stderr)
        assert scores["ours"] >= scores["the peer's"] - 1e-6

    for peer, target, search in (("pyAgrum tabu search", 1, _pyagrum), ("pgmpy `HillClimbSearch`", 20, _pgmpy)):
        yield Contest(
            f"structure search, 20,000 rows of {name}",
            peer,
            target,
            lambda: od.BayesianNetwork().fit(rows).edges_,
            lambda search=search: search(rows),
            as_good,
            repeats=3,
        )


def contests() -> Iterator[Contest]:
    for name in ("alarm", "insurance"):
        yield from _contests(name)
