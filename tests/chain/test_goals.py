"""Reaching a state, removal effects and credit, against brute force and the reference values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import oddsmith as od
from oddsmith._algorithms import hitting_times, removal_effects

given = od.MarkovChain.from_parameters
PATHS = pd.DataFrame({"path": ["a > b", "b", "c > a > c", "a"], "won": [2, 1, 1, 0], "lost": [1, 3, 0, 2]})
COUNTED = {"state": "path", "split": ">", "conversions": "won", "failures": "lost"}


def first_arrivals(matrix, targets, steps=600):
    """Return the (steps, states) probabilities of first being in `targets` after each number of steps."""
    found = [1.0 * targets]
    for _ in range(steps):
        found.append(matrix @ found[-1] * ~targets)
    return np.array(found)


@pytest.mark.parametrize("seed", range(6))
def test_reach_and_its_time_are_sums_over_paths(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.uniform(0.5, 1, (7, 7)) * (rng.random((7, 7)) < 0.3) + np.eye(7)[rng.integers(7, size=7)]
    matrix[6] = np.eye(7)[6]
    matrix[:, 6] += 0.3
    matrix /= matrix.sum(axis=1, keepdims=True)
    arrivals = first_arrivals(matrix, np.arange(7) == 2)
    reach = arrivals.sum(axis=0)
    assert_allclose(given(matrix).reach(2), reach, atol=1e-12)
    times = np.arange(len(arrivals)) @ arrivals / np.where(reach > 0, reach, np.nan)
    assert_allclose(given(matrix).reach_times(2), times)


@pytest.mark.parametrize("by_inverse", [True, False])
@pytest.mark.parametrize("order", [1, 2])
def test_a_removal_effect_is_the_loss_when_a_state_leads_nowhere(order, by_inverse, monkeypatch):
    if not by_inverse:
        monkeypatch.setattr(removal_effects, "DENSE_STATES", 0)
    rng = np.random.default_rng(order)
    paths = [rng.choice(["a", "b", "c", "pay"], rng.integers(1, 6)).tolist() for _ in range(60)]
    chain = od.MarkovChain(order, end=True).fit(paths)
    embedding = chain._fitted.embedding
    newest = chain.states_[embedding.newest]
    start = embedding.start.toarray()[0]

    def paying(removed):
        matrix = embedding.transitions.toarray() * (newest != removed)[:, None]
        return start @ first_arrivals(matrix, newest == "pay").sum(axis=0)

    effects = chain.removal_effects("pay")
    assert effects == pytest.approx({state: 1 - paying(state) / paying(None) for state in "abc"})
    assert list(effects.values()) == sorted(effects.values(), reverse=True)
    assert sum(chain.credit("pay").values()) == pytest.approx(paying(None))


def test_a_cycle_that_is_almost_never_left_keeps_its_effects():
    leak = 1e-15
    chain = given([[0, 1, 0, 0], [1 - 2 * leak, 0, leak, leak], [0, 0, 1, 0], [0, 0, 0, 1]], start=[0, 1, 0, 0])
    assert chain.removal_effects(2) == pytest.approx({0: 1, 1: 1, 3: 0})


def test_brief_iteration_is_used_only_where_it_is_right(monkeypatch):
    rng = np.random.default_rng(0)
    n = 400
    matrix = sparse.random_array((n, n), density=0.03, rng=rng).toarray()
    matrix[:, -2:] = 0.2 * rng.random((n, 2))
    matrix[-2:] = np.eye(n)[-2:]
    matrix /= matrix.sum(axis=1, keepdims=True)
    exact = given(matrix).reach_times(n - 1)
    monkeypatch.setattr(hitting_times, "DENSE_STATES", 4)
    with monkeypatch.context() as patch:
        patch.delattr(hitting_times, "censor")
        assert_allclose(given(matrix).reach_times(n - 1), exact, rtol=1e-7)
    slow = given([[0, 1, 0, 0], [0, 0, 1, 0], [1 - 1e-15, 0, 0, 1e-15], [0, 0, 0, 1]])
    assert slow.absorption().times[0] == pytest.approx(3e15)


def test_counted_paths_equal_a_log_of_each_journey(run):
    journeys = [(row.path.split(" > "), won) for row in PATHS.itertuples() for won in [1] * row.won + [0] * row.lost]
    expected = od.MarkovChain().fit([[*steps, "(conversion)" if won else "(failure)"] for steps, won in journeys])
    chain = od.MarkovChain(**COUNTED).fit(PATHS)
    assert_allclose(chain.counts_, expected.counts_)
    assert sum(chain.credit().values()) == pytest.approx(4)
    assert chain.predict(["c > a > b"]).tolist() == ["(failure)"]
    rows = [
        (user, step, "yes" if won and i == len(steps) - 1 else "no")
        for user, (steps, won) in enumerate(journeys)
        for i, step in enumerate(steps)
    ]
    pd.DataFrame(rows, columns=["user", "channel", "sale"]).to_csv("log.csv", index=False)
    found = run("chain", "log.csv", "--case", "user", "--conversions", "sale", "--removal", "--json", "-o", "m.odds")
    assert {own["state"]: own["effect"] for own in found.json["removal_effects"]} == pytest.approx(
        chain.removal_effects()
    )
    run("update", "m.odds", "log.csv")
    assert_allclose(od.load("m.odds").counts_, 2 * expected.counts_)
    assert len(run("predict", "m.odds", "log.csv").rows) == len(journeys)


@pytest.mark.parametrize("order", [1, 3])
def test_paths_end_after_their_mean_length_at_any_order(order):
    found = od.report(od.MarkovChain(order, **COUNTED).fit(PATHS)).json()
    assert found["absorption"]["from_start"]["time"] == pytest.approx(1.5)


@pytest.mark.parametrize("options", [{"alpha": 1e-4}, {"alpha": 1e-4, "interpolate": True, "order": 2}])
def test_smoothing_does_not_let_failures_convert_later(options):
    assert sum(od.MarkovChain(**COUNTED, **options).fit(PATHS).credit().values()) == pytest.approx(4, abs=0.01)


def test_the_reference_removal_effects(run, data):
    flags = "--state", "path", "--split", ">", "--conversions", "total_conversions", "--failures", "total_null"
    found = run("chain", data / "attribution" / "paths.csv.gz", *flags, "--removal", "--json").json
    effects = {own["state"]: round(own["effect"], 3) for own in found["removal_effects"][:3]}
    assert effects == {"alpha": 0.558, "iota": 0.406, "eta": 0.349}
    assert sum(own["credit"] for own in found["removal_effects"]) == pytest.approx(19_785)


def test_a_funnel_gives_a_chance_and_a_time_in_place_of_infinity(run):
    Path("v.csv").write_text("user,page,minute\n1,home,0\n1,cart,2\n1,pay,12\n2,home,0\n2,cart,4\n3,home,0\n4,home,7\n")
    arguments = "chain", "v.csv", "--case", "user", "--time", "minute", "--to", "pay"
    assert "give --end" in run(*arguments).err
    done = run(*arguments, "--end", "--removal")
    assert "inf" not in done.out
    assert "ever reaching pay is 25.0%. On average, those that get there take 2 steps and 13 minutes." in done.out


def test_paths_that_were_not_split_are_not_one_long_journey(run):
    PATHS.to_csv("p.csv", index=False)
    assert '--split ">"' in run("chain", "p.csv", "--state", "path", "--conversions", "won").err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--removal"], "needs a goal"),
        (["--failures", "lost"], "needs --conversions"),
        (["--conversions", "bad"], "missing or negative in line 3"),
        (["--conversions", "none", "--removal"], "no path has a conversion"),
        (["--to", "z", "--removal"], "there is no state 'z'"),
    ],
)
def test_questions_that_have_no_answer(run, flags, message):
    PATHS.assign(bad=[1, None, 1, 1], none=0).to_csv("p.csv", index=False)
    assert message in run("chain", "p.csv", "--state", "path", "--split", ">", *flags).err


def test_a_report_on_sequences_that_stop_short_says_what_its_chance_assumes(run):
    Path("visits.txt").write_text("home cart pay\nhome cart\nhome\nhome cart\n")
    asked = "chain", "visits.txt", "--to", "pay", "--removal"
    assert run(*asked, "--json").json["reach"]["stopped"] == 0.75
    text = " ".join(run(*asked).out.split())
    assert "75% of the sequences stop where they could still reach" in text
    assert "From the start" not in text
    ended = run(*asked, "--end", "--json").json["reach"]
    assert "stopped" not in ended
    assert ended["from_start"]["probability"] == pytest.approx(0.25)
