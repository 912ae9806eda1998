"""Gaussian and conditional Gaussian networks, against least squares, dense normal algebra and published graphs."""

import itertools
import math

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import oddsmith as od
from oddsmith._models.network.gaussian import inference, scores
from oddsmith._models.network.gaussian.cpd import MixedRows

EDGES = [("g", "h"), ("g", "x"), ("x", "y"), ("h", "y"), ("g", "y"), ("x", "z"), ("y", "z")]
NUMBERS = ["x", "y", "z"]


def gaussian(edges=None, **options):
    return od.BayesianNetwork(edges, numbers="gaussian", **options)


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    n = 900
    g = rng.integers(3, size=n)
    h = rng.random(n) < 0.25 + 0.25 * g
    x = rng.normal(2 * g, 1 + g / 2)
    y = rng.normal(np.where(h, 1.5, -0.5) * x + 2 * g, 1)
    z = rng.normal(x - 0.7 * y, 1)
    return pd.DataFrame({"g": np.array(list("abc"))[g], "h": np.where(h, "on", "off"), "x": x, "y": y, "z": z})


@pytest.fixture(scope="module")
def net(rows):
    return gaussian(EDGES).fit(rows)


def components(net, given, do=None):
    """Return each (g, h) with its joint density with the evidence, and the conditional mean and covariance."""
    found = []
    for g, h in itertools.product("abc", ["off", "on"]):
        lines = [net.table("x")[g], net.table("y")[g, h], net.table("z")]
        for name, value in (do or {}).items():
            lines[NUMBERS.index(name)] = {"intercept": value, "slopes": {}, "sd": 0}
        total = np.linalg.inv(np.eye(3) - [[line["slopes"].get(name, 0) for name in NUMBERS] for line in lines])
        mean = total @ [line["intercept"] for line in lines]
        covariance = total @ np.diag([line["sd"] ** 2 for line in lines]) @ total.T
        weight = net.table("g")[g] * net.table("h")[g][h] * (given.get("g", g) == g) * (given.get("h", h) == h)
        for j, name in enumerate(NUMBERS):
            if name in given:
                weight *= stats.norm.pdf(given[name], mean[j], math.sqrt(covariance[j, j]))
                gain = covariance[j] / covariance[j, j]
                mean = mean + gain * (given[name] - mean[j])
                covariance = covariance - np.outer(gain, covariance[j])
        found.append((g, weight, mean, covariance))
    return [np.array(part) for part in zip(*found, strict=True)]


@pytest.mark.parametrize(
    ("given", "do"), [({}, None), ({"z": 1.0}, None), ({"y": 2.0, "h": "on"}, None), ({"z": 0.5}, {"y": 3.0})]
)
def test_answers_equal_dense_algebra(net, given, do):
    g, weights, means, covariances = components(net, given, do)
    density = weights.sum()
    weights = weights / density
    mean = weights @ means[:, 0]
    sds = np.sqrt(covariances[:, 0, 0])
    sd = math.sqrt(weights @ (sds**2 + (means[:, 0] - mean) ** 2))
    found = net.query("x", given, do=do)
    assert (found["mean"], found["sd"]) == pytest.approx((mean, sd))
    below = [weights @ stats.norm.cdf(found[key], means[:, 0], sds) for key in ("low", "median", "high")]
    assert below == pytest.approx([0.025, 0.5, 0.975])
    assert net.marginals(given, do=do)["x"] == pytest.approx(found)
    assert net.query("g", given, do=do)["b"] == pytest.approx(weights[g == "b"].sum())
    tails = np.where(g == "a", 1, stats.norm.sf(3, means[:, 0], sds))
    assert net.probability("x>3 or g=a", given, do=do) == pytest.approx(weights @ tails)
    within = weights[g == "c"] @ means[g == "c", 0] / weights[g == "c"].sum()
    assert net.conditional("x", ", ".join(["g", *(f"{k}={v}" for k, v in given.items())]), do=do)["c"][
        "mean"
    ] == pytest.approx(within)
    second = np.einsum("c,cij->ij", weights, covariances + means[:, :, None] * means[:, None])
    expected = second - np.outer(weights @ means, weights @ means)
    assert net.covariance(NUMBERS, given, do=do) == pytest.approx(expected, abs=1e-9)
    assert net.sample(4000, given=given, do=do)["x"].to_numpy().mean() == pytest.approx(mean, abs=sd / 15)
    if given and not do:
        row = pd.DataFrame([given])
        assert net.predict(row, "x") == pytest.approx([mean])
        assert net.predict_proba(row, "g")[0, 1] == pytest.approx(weights[g == "b"].sum())
        assert net.score_samples(row) == pytest.approx([math.log(density)])


def test_what_has_no_exact_answer_is_sampled_and_says_so(net, monkeypatch):
    exact = net.query("x", {"z": 1.0})
    with pytest.warns(od.OddsmithWarning, match="samples") as caught:
        bounded = net.query("g", "x>3")["c"]
    assert caught[0].message.kind == "sampled"
    assert bounded == pytest.approx(net.probability("x>3, g=c") / net.probability("x>3"), abs=0.01)
    monkeypatch.setattr(inference, "MOST_EXACT_CELLS", 20)
    with pytest.warns(od.OddsmithWarning, match="1,000 samples"):
        assert net.query("x", {"z": 1.0}) == pytest.approx(exact, abs=0.3)
    with pytest.warns(od.OddsmithWarning, match="1,000 samples"):
        assert net.marginals({"z": 1.0})["x"] == pytest.approx(exact, abs=0.3)


def test_the_search_finds_the_graph_whatever_the_units(rows):
    learnt = gaussian().fit(rows)
    assert learnt.structural_distance(EDGES) == 0
    with pytest.warns(od.OddsmithWarning, match="rules out any effect of 'z' on 'h'"):
        learnt.query("h", do={"z": 1})
    moved = gaussian().fit(rows.assign(x=rows.x * 1e-6, y=rows.y * 1e3 + 1e10))
    assert moved.edges_ == learnt.edges_
    assert moved.query("z", {"y": 1e10, "x": 1e-6}) == pytest.approx(learnt.query("z", {"y": 0, "x": 1}), abs=1e-5)


def test_marks_gives_the_published_graph_and_least_squares(data):
    marks = pd.read_csv(data / "marks" / "marks.csv")
    net = gaussian().fit(marks)
    published = ["MECH-VECT", "MECH-ALG", "VECT-ALG", "ALG-ANL", "ALG-STAT", "ANL-STAT"]
    assert set(map(frozenset, net.edges_)) == {frozenset(link.split("-")) for link in published}
    assert net.log_likelihood_ == pytest.approx(net.log_likelihood(marks))
    assert sum(net.structure_scores(marks).values()) == pytest.approx(-net.bic_ / 2)
    line = stats.linregress(marks.ALG, marks.STAT)
    assert net.query("STAT", {"ALG": 70})["mean"] == pytest.approx(line.intercept + 70 * line.slope)
    assert net.information_gain("STAT")["ALG"] == pytest.approx(-math.log2(1 - line.rvalue**2) / 2)


@pytest.mark.parametrize("parents", [(), (1, 2), (1, 51)])
def test_the_gains_in_a_wide_table_are_differences_of_scores(parents):
    rng = np.random.default_rng(0)
    sizes = (1,) * 50 + (2, 3, 3, 3, 9)
    cells = rng.integers(np.minimum(sizes, 8), size=(300, 55)).astype(np.int32)
    numbers = {j: rng.normal(cells[:, 52], j + 1) for j in range(50)}
    scorer = scores.GaussianScorer(MixedRows(cells, numbers, rng.uniform(0.5, 2, 300), sizes), "bic")
    gains = scorer.gains(0, parents, np.ones(55, bool))
    expected = [scorer.score(0, tuple(sorted({*parents} ^ {j}))) - scorer.score(0, parents) for j in range(1, 55)]
    np.testing.assert_allclose(gains[1:], expected, atol=1e-6)


def test_sachs_by_hill_climbing_and_by_tabu_search(data):
    cells = np.log(pd.read_csv(data / "sachs" / "sachs.csv.gz"))
    known = set(map(frozenset, pd.read_csv(data / "sachs" / "sachs_truth.csv").to_numpy()))
    climbed = gaussian(search="hill-climb").fit(cells)
    assert len(climbed.edges_) <= 37
    assert len(known & set(map(frozenset, climbed.edges_))) >= 17
    assert gaussian().fit(cells).bic_ < climbed.bic_


def test_sampled_information_gain_is_near_the_exact_one(net):
    with pytest.warns(od.OddsmithWarning, match="information gain"):
        gains = net.information_gain("g", {"x": 2.0, "y": 3.0})
    exact = net.marginal(["g", "h"], {"x": 2.0, "y": 3.0}).mutual_information("g", "h")
    assert gains == pytest.approx({"h": exact, "z": 0}, abs=0.01)


def test_any_way_of_counting_the_rows_gives_one_network(rows, net, tmp_path):
    early = rows.g != "a"
    others = rows[~early][rows.columns[::-1]]
    od.save(net, tmp_path / "n.odds")
    doubled = pd.concat([rows, rows[:100]])
    pairs = [
        (gaussian(EDGES).fit(rows[early]).partial_fit(rows[~early]), net),
        (od.merge([gaussian(EDGES).fit(rows[early]), gaussian(EDGES).fit(others)]), net),
        (gaussian(EDGES).fit(doubled).forget(rows[:100]), net),
        (gaussian(EDGES).fit(dd.from_pandas(rows, npartitions=3)), net),
        (od.load(tmp_path / "n.odds"), net),
        (gaussian(EDGES).fit(rows, sample_weight=1 + (rows.index < 100)), gaussian(EDGES).fit(doubled)),
    ]
    for first, second in pairs:
        assert first.score_samples(rows[:50]) == pytest.approx(second.score_samples(rows[:50]))


def test_missing_cells_are_left_out_of_their_own_regressions_only(rows, net):
    gapped = rows.assign(y=rows.y.mask(rows.index % 3 == 0))
    with pytest.warns(od.OddsmithWarning, match="600 of 900"):
        learnt = gaussian(EDGES).fit(gapped)
    assert learnt.table("x") == net.table("x")
    assert learnt.table("z")["slopes"] == pytest.approx(gaussian(EDGES).fit(gapped.dropna()).table("z")["slopes"])
    assert net.impute(gapped[:1])["y"].to_pylist() == pytest.approx(net.predict(rows[:1], "y"))
    with pytest.raises(od.DataError, match="only 0 of 900"):
        gaussian().fit(gapped.assign(x=rows.x.where(gapped.y.isna())))


def test_distant_rare_and_exact_groups_give_no_nonsense():
    rng = np.random.default_rng(1)
    g = np.repeat(["near", "far", "lone"], [100, 100, 1])
    x, y = rng.normal(size=(2, 201))
    net = gaussian([("g", "x")]).fit(pd.DataFrame({"g": g, "x": x + 1e6 * (g == "far")}))
    assert [0.6 < line["sd"] < 1.2 for line in net.table("x").values()] == [True] * 3
    with pytest.warns(od.OddsmithWarning, match="follows exactly"):
        net = gaussian().fit(pd.DataFrame({"x": x, "y": y, "total": x + y, "noise": rng.normal(size=201)}))
    assert not net.markov_blanket("noise")
    assert net.query("y", {"x": 0.5, "total": 2})["mean"] == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net, rows: gaussian([("x", "g")]).fit(rows), "cannot be a parent"),
        (lambda net, rows: gaussian(criterion="k2").fit(rows), "bic or aic"),
        (lambda net, rows: gaussian([("k", "x")], hidden={"k": 2}).fit(rows), "hidden"),
        (lambda net, rows: net.query("x", {"y": "high"}), "takes one number"),
        (lambda net, rows: net.query("x", "y"), "give it a value"),
        (lambda net, rows: net.query("x", do="y>2"), "one state"),
        (lambda net, rows: net.query(["x", "g"]), "either numbers or categories"),
        (lambda net, rows: net.query("x", "y>1e6"), "none of"),
        (lambda net, rows: net.probability("x=1"), "probability 0"),
        (lambda net, rows: net.predict_proba(rows, "x"), "needs categories"),
        (lambda net, rows: od.merge([net, od.BayesianNetwork(EDGES).fit(rows)]), "Gaussian number"),
    ],
)
def test_mistakes_are_named(net, rows, call, message):
    with pytest.raises(od.OddsmithError, match=message):
        call(net, rows)


def test_the_commands_agree_with_python(run, rows, net):
    rows.to_csv("rows.csv", index=False)
    learnt = run("network", "rows.csv", "--gaussian", "-o", "n.odds", "--json").json
    assert learnt["regressions"][-1]["slopes"] == pytest.approx(net.table("z")["slopes"])
    found = run("query", "n.odds", "z | do(y=2), g=a", "--json").json
    assert found["mean"] == pytest.approx(net.query("z", "g=a", do={"y": 2})["mean"])
    assert [w["kind"] for w in run("query", "n.odds", "z | x=900", "--json").json["warnings"]] == ["range"]
    predicted = np.array(
        [float(row["prediction"]) for row in run("predict", "n.odds", "rows.csv", "--target", "y").rows]
    )
    assert predicted == pytest.approx(net.predict(rows, "y"))
    scores = run("evaluate", "n.odds", "rows.csv", "--target", "y", "--json").json
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean((predicted - rows.y) ** 2)))
    assert scores["coverage"] == pytest.approx(0.95, abs=0.02)
    assert "as .odds" in run("network", "rows.csv", "--gaussian", "-o", "n.bif").err
