"""Questions to a network, against the full joint table, closed forms and pyAgrum."""

import itertools
import math

import numpy as np
import pytest

import oddsmith as od


def random_network(seed, d=6, zeros=0.15):
    """Return a network, and its joint distribution by the chain rule."""
    rng, names = np.random.default_rng(seed), [f"v{j}" for j in range(d)]
    states = {name: ["a", "b", "c"][: rng.integers(1 if name == "v3" else 2, 4)] for name in names}
    parents = {
        name: [p for p in rng.permutation(names[:j]).tolist() if rng.random() < 0.5] for j, name in enumerate(names)
    }

    def line(name):
        masses = rng.dirichlet([1] * len(states[name])) * (rng.random(len(states[name])) > zeros)
        masses[rng.integers(len(masses))] += 0.1
        return dict(zip(states[name], masses / masses.sum(), strict=True))

    lines = {name: {key: line(name) for key in itertools.product(*map(states.get, parents[name]))} for name in names}
    joint = {}
    for cell in itertools.product(*states.values()):
        row = dict(zip(names, cell, strict=True))
        joint[cell] = math.prod(lines[name][tuple(map(row.get, parents[name]))][row[name]] for name in names)
    tables = {name: lines[name] if parents[name] else lines[name][()] for name in rng.permutation(names).tolist()}
    net = od.BayesianNetwork.from_tables([(p, name) for name in names for p in parents[name]], tables)
    return net, od.JointTable.from_probabilities(joint, states)


def coin(p):
    return {0: 1 - p, 1: p}


def chain(n, flip):
    tables = {"x0": coin(0)} | {f"x{j}": {0: coin(flip), 1: coin(1 - flip)} for j in range(1, n)}
    return od.BayesianNetwork.from_tables([(f"x{j - 1}", f"x{j}") for j in range(1, n)], tables)


def star(likelihoods):
    tables = {f"c{j}": {0: coin(a), 1: coin(b)} for j, (a, b) in enumerate(likelihoods)}
    net = od.BayesianNetwork.from_tables([("root", name) for name in tables], tables | {"root": coin(0.5)})
    return net, dict.fromkeys(tables, 1)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("given", [None, "v5=a", "v1=b, v4!=a", "v0=a or not (v2=b, v5=a)", "not (v0=a or v4=b), v2=a"])
def test_every_answer_equals_the_full_joint(seed, given):
    net, joint = random_network(seed)
    if given and not joint.probability(given):
        with pytest.raises(od.DataError, match="impossible"):
            net.query("v3", given)
        return
    for asked in ("v2", ["v5", "v0"], ["v1", "v3", "v4"]):
        assert net.query(asked, given) == pytest.approx(joint.query(asked, given))
    for name, shares in net.marginals(given).items():
        assert shares == pytest.approx(joint.query(name, given))
    for event in ("v5=b", "v1=a, v2=b", "v0=b or v4=a", "v1=a, v1=b"):
        assert net.log_probability(event, given) == pytest.approx(joint.log_probability(event, given))
    best = max(joint.query(list(joint.states_), given).values())
    assert net.probability(net.most_probable(given), given) == pytest.approx(best)
    assert net.marginal(["v0", "v5"], given).entropy() == pytest.approx(joint.entropy(["v0", "v5"], given))


def test_a_conditional_table_is_the_variables_own():
    net, joint = random_network(1, zeros=0)
    parents = [parent for parent, child in net.edges_ if child == "v5"]
    for key, line in net.conditional("v5", parents).items():
        assert line == pytest.approx(net.table("v5")[key])
    again = od.BayesianNetwork.from_tables(net.edges_, {name: net.table(name) for name in net.states_})
    assert again.query(["v4", "v5"]) == pytest.approx(joint.query(["v4", "v5"]))


def test_soft_evidence_is_an_observed_child():
    net, joint = random_network(2, zeros=0)
    likelihoods = dict(zip(net.states_["v4"], (0.8, 0.1, 0.3), strict=False))
    wider = joint.extend("seen", {state: coin(p) for state, p in likelihoods.items()}, given="v4")
    soft = {"v4": {state: 5 * p for state, p in reversed(likelihoods.items())}, "v1": "a"}
    assert net.query("v5", soft) == pytest.approx(wider.query("v5", "seen=1, v1=a"))
    assert net.marginals(soft)["v4"] == pytest.approx(wider.query("v4", "seen=1, v1=a"))
    assert net.probability(soft) == pytest.approx(5 * wider.probability("seen=1, v1=a"))


@pytest.mark.parametrize("seed", range(4))
def test_d_separation_is_independence_in_a_generic_network(seed):
    net, joint = random_network(seed, d=5, zeros=0)
    names = [name for name, states in net.states_.items() if len(states) > 1]
    for a, b in itertools.combinations(names, 2):
        rest = [name for name in names if name not in (a, b)]
        for given in (list(c) for n in range(4) for c in itertools.combinations(rest, n)):
            if net.d_separated(a, b, given) or len(names) == 5:
                assert net.d_separated(a, b, given) == joint.independent(a, b, given)
    assert all(joint.independent(*statement) for statement in net.independencies())
    for a, b in itertools.permutations(net.states_, 2):
        assert (b in net.markov_blanket(a)) != net.d_separated(a, b, [n for n in net.states_ if n not in (a, b)])


def test_the_formula_and_the_parameter_counts():
    net = chain(3, 0.1)
    assert (net.formula(), net.n_parameters_, net.n_joint_parameters_) == ("P(x0) P(x1 | x0) P(x2 | x1)", 5, 7)


def test_b1_pruning_does_not_hide_impossible_evidence():
    tables = {"A": coin(0.5), "B": {0: coin(0), 1: coin(1)}, "C": {0: coin(0.2), 1: coin(0.7)}}
    net, given = od.BayesianNetwork.from_tables([("A", "B"), ("B", "C")], tables), {"A": 0, "B": 1}
    assert net.log_probability(given) == -math.inf
    for ask in (net.query, net.approximate):
        with pytest.raises(od.DataError, match="impossible"):
            ask("C", given=given)
    for ask in (net.marginals, net.most_probable, net.sample):
        with pytest.raises(od.DataError, match="impossible"):
            ask(given=given)


def test_b2_tiny_evidence_is_not_impossible():
    net, given = star([(1e-5, 2e-5), (2e-5, 1e-5)] * 35)
    assert net.query("root", given) == pytest.approx(coin(0.5))
    assert net.log_probability(given) == pytest.approx(-781.644631)


def test_a_state_that_underflows_can_come_back():
    net, given = star([(0.5, 5e-9)] * 100 + [(5e-9, 0.5)] * 100 + [(0.1, 0.3)])
    assert net.query("root", given) == pytest.approx(coin(0.75))
    assert net.marginals(given)["root"] == pytest.approx(coin(0.75))
    assert net.most_probable(given)["root"] == 1
    assert np.mean(net.sample(2000, given=given)["root"]) == pytest.approx(0.75, abs=0.04)


def test_b3_a_long_chain():
    assert chain(100, 0.01).query("x99")[0] == pytest.approx(0.567663, abs=1e-6)


def test_b4_a_huge_joint_is_refused_with_its_size():
    net = chain(40, 0.1)
    with pytest.raises(od.LimitError, match="1,099,511,627,776 cells"):
        net.query(list(net.states_))


def test_a_dense_network_is_refused_and_then_sampled():
    pairs, same = list(itertools.combinations(range(34), 2)), {(0, 0): 0.51, (0, 1): 0.5, (1, 0): 0.5, (1, 1): 0.51}
    tables = {f"r{j}": coin(0.3) for j in range(34)}
    tables |= {f"c{a}_{b}": {key: coin(p) for key, p in same.items()} for a, b in pairs}
    net = od.BayesianNetwork.from_tables([(f"r{j}", f"c{a}_{b}") for a, b in pairs for j in (a, b)], tables)
    given = {f"c{a}_{b}": 1 for a, b in pairs}
    with pytest.raises(od.LimitError, match=r"GB.*approximate"):
        net.query("r0", given)
    masses = [math.comb(34, k) * 0.3**k * 0.7 ** (34 - k) * 1.02 ** (-k * (34 - k)) for k in range(35)]
    found = net.approximate("r0", given, n_samples=5000)
    assert abs(found.probabilities[1] - np.average(range(35), weights=masses) / 34) < 4 * found.standard_errors[1]
    assert net.marginals()["c0_1"][1] == pytest.approx(0.5058)


def test_the_errors_of_likelihood_weighting_are_the_real_ones():
    net, joint = random_network(0, zeros=0)
    runs = [net.approximate("v0=a", "v5=a, v4!=b", n_samples=2000, random_state=seed) for seed in range(100)]
    truth = joint.probability("v0=a", "v5=a, v4!=b")
    assert np.std([(r.probabilities[True] - truth) / r.standard_errors[True] for r in runs]) == pytest.approx(
        1, abs=0.2
    )
    assert np.mean([r.log_evidence for r in runs]) == pytest.approx(joint.log_probability("v5=a, v4!=b"), abs=0.02)
    answers = [net.set_params(n_jobs=n).approximate(["v0", "v1"], "v5=a") for n in (1, 2)]
    assert answers[0] == answers[1]
    assert answers[0].probabilities == pytest.approx(joint.query(["v0", "v1"], "v5=a"), abs=0.01)


@pytest.mark.parametrize("given", [None, "v4=a", "v1=a or v2=b"])
def test_samples_follow_the_distribution(given):
    net, joint = random_network(5)
    names = list(joint.states_)
    drawn, truth = od.JointTable().fit(net.sample(50_000, given=given)).query(names), joint.query(names, given)
    assert drawn.keys() <= truth.keys()
    assert all(abs(drawn.get(cell, 0) - p) < 5 * math.sqrt(p / 50_000) + 1e-4 for cell, p in truth.items())


@pytest.mark.parametrize(
    ("edges", "change", "message"),
    [
        ([("b", "a")], {}, "cycle"),
        ([("z", "b")], {}, "'z', which has no table; there are 'a', 'b'"),
        ([], {"b": {0: coin(0.1), 1: {0: 0.5, 1: 0.6}}}, "'b' given 'a=1' sum to 1.1"),
        ([], {"b": {0: coin(0.1)}}, "no probabilities given 'a=1'"),
        ([], {"b": {0: coin(0.1), 2: coin(0.1)}}, "table of 'b' at 2: 'a' has no state '2'; its states are '0', '1'"),
        ([], {"b": {0: coin(0.1), 1: {0: 1}}}, "needs a number for '1'"),
        ([], {"b": coin(0.1)}, "states of 'a'"),
        ([], {"a": {0: -0.5, 1: 1.5}}, "from 0 to 1"),
    ],
)
def test_bad_tables_are_pointed_at(edges, change, message):
    with pytest.raises(od.OddsmithError, match=message):
        od.BayesianNetwork.from_tables([("a", "b"), *edges], {"a": coin(0.5), "b": {0: coin(0), 1: coin(1)}} | change)


@pytest.mark.parametrize("name", ["alarm", "andes", "asia", "child", "hepar2", "insurance", "munin1", "pigs", "sachs"])
def test_published_networks_agree_with_pyagrum(data, tmp_path, name):
    gum = pytest.importorskip("pyagrum")
    net, rng = od.load(data / "bif" / f"{name}.bif"), np.random.default_rng(0)
    # pyAgrum cannot read the state names of child.bif.
    path = tmp_path / "n.bifxml" if name == "child" else data / "bif" / f"{name}.bif"
    od.save(net, tmp_path / "n.bifxml")
    theirs = gum.loadBN(str(path))
    for row in net.sample(3 if name == "munin1" else 10).to_pylist():
        target, *seen = rng.choice(list(row), 3 if name == "munin1" else 6, replace=False).tolist()
        given, engine = {key: row[key] for key in seen}, gum.LazyPropagation(theirs)
        engine.setNumberOfThreads(1)
        engine.setEvidence(given)
        engine.addTarget(target)
        assert list(net.query(target, given).values()) == pytest.approx(engine.posterior(target).tolist(), abs=1e-6)
        assert net.probability(given) == pytest.approx(engine.evidenceProbability(), rel=1e-5)
    if name != "munin1":
        assert net.marginals(given)[target] == pytest.approx(net.query(target, given))
