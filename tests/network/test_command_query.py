"""`query`, `show`, `predict` and `evaluate` on a network."""

from pathlib import Path

import pytest

import oddsmith as od


@pytest.fixture
def asia(data):
    return data / "bif" / "asia.bif"


@pytest.mark.parametrize(
    "question", ["lung | smoke=yes, xray=yes", "lung, tub | dysp", "lung=yes or tub=yes | smoke, xray=no", "dysp=no"]
)
def test_a_network_answers_as_its_joint_table_does(run, asia, question):
    net = od.load(asia)
    od.save(net.marginal(list(net.states_)), "joint.odds")
    ours, joint = (run("query", model, question).out for model in (asia, "joint.odds"))
    assert ours.startswith(joint)


def test_marginals_explanations_soft_evidence_and_sampling(run, asia):
    net = od.load(asia)
    lung = net.query("lung", {"smoke": "yes", "xray": {"yes": 0.8, "no": 0.2}})["yes"]
    asked = "query", asia, "* | smoke=yes", "--soft", "xray=no:.2, yes:.8"
    assert run(*asked, "--json").json["marginals"]["lung"][0]["probability"] == pytest.approx(lung)
    sampled = run(*asked, "--samples", 20_000, "--json").json["marginals"]["lung"][0]
    assert abs(sampled["probability"] - lung) < 4 * sampled["standard_error"]
    best = run("query", asia, "* | xray=yes", "--most-probable", "--json").json
    assert best["most_probable"] | {"xray": "yes"} == net.most_probable("xray=yes")
    assert best["probability"] == pytest.approx(net.probability(best["most_probable"], "xray=yes"))
    for question in ("*", "lung", "lung, tub", "lung=yes"):
        assert "standard error" in run("query", asia, question, "--samples", 1000).out
    assert "are d-separated" in run("query", asia, "tub, smoke", "--test").out
    assert "not d-separated" in run("query", asia, "tub, smoke | dysp=yes", "--test").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lungs"], "no variable 'lungs'. Did you mean 'lung'"),
        (["lung | smoke=often"], "'yes', 'no'"),
        (["xray | lung=yes, either=no"], "impossible"),
        (["* | smoke"], "needs a state"),
        (["lung", "--soft", "xray=yes"], "xray=yes:0.8"),
        (["lung", "--soft", "xray=yes:1"], "'no' too"),
        (["lung=yes", "--most-probable"], "variables or *"),
    ],
)
def test_mistakes_get_a_message(run, asia, arguments, message):
    done = run("query", asia, *arguments)
    assert done.status in (1, 2)
    assert message in done.err


def test_show_and_draw(run, asia):
    done = run("show", asia, "--graph", "g.dot")
    assert "18 free parameters, where the full joint table has 255" in done.out
    assert "P(dysp | bronc, either)" in done.out
    assert Path("g.dot").read_text().count("->") == 8
    assert run("show", asia, "--json").json["variables"][0]["marginal"] == pytest.approx([0.01, 0.99])


def test_predict_fill_and_evaluate(run, penguins):
    learnt = run("network", penguins, "-o", "n.odds", "--json").json
    rows = run("predict", "n.odds", penguins, "--target", "sex", "--keep", "sex", "--all").rows
    assert float(rows[0]["probability_male"]) + float(rows[0]["probability_female"]) == pytest.approx(1)
    hits = [row["sex"] == row["prediction"] for row in rows if row["sex"] in ("male", "female")]
    scores = run("evaluate", "n.odds", penguins, "--target", "sex", "--json").json
    assert (scores["rows"], scores["accuracy"]) == (len(hits), pytest.approx(sum(hits) / len(hits)))
    total = run("evaluate", "n.odds", penguins, "--json").json["log_likelihood"]
    assert total == pytest.approx(learnt["log_likelihood"])
    assert sum(float(row["log_probability"]) for row in run("predict", "n.odds", penguins).rows) == pytest.approx(total)
    filled = run("predict", "n.odds", penguins, "--fill").rows
    assert filled[0]["body_mass_g"] == "3750"
    assert filled[3]["body_mass_g"] in learnt["states"]["body_mass_g"]
    assert {row["sex"] for row in filled} == {"male", "female"}
