"""`estimate` on experiments: controls, verdicts, revenue, exposure and partial pooling."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import oddsmith as od
from oddsmith import conjugate

ARMS = {"arm": ["A", "B", "C"], "visitors": [1000] * 3, "sales": [120, 160, 135]}


def arms(**options):
    return od.estimate(ARMS, "sales", "arm", trials="visitors", **{"control": "A"} | options)


def revenue(rng, n, conversion=0.04):
    return np.where(rng.random(n) < conversion, rng.lognormal(3.5, 1, n), 0).round(2)


@pytest.fixture(scope="module")
def draws():
    sales = np.array(ARMS["sales"])[:, None]
    return dict(zip("ABC", np.random.default_rng(0).beta(1 + sales, 1001 - sales, (3, 400_000)), strict=True))


def test_lifts_match_draws_from_the_posteriors(draws):
    found = arms()
    assert [(lift.group, lift.verdict) for lift in found.lifts] == [("B", "higher"), ("C", None)]
    for lift, pair in zip(found.lifts, found.comparisons, strict=True):
        gap = draws[lift.group] - draws["A"]
        assert (pair.higher, pair.lower) == (lift.group, "A")
        assert pair.interval == pytest.approx(np.quantile(gap, [0.025, 0.975]), abs=2e-4)
        assert lift.absolute_interval == pytest.approx(np.quantile(gap, [0.0125, 0.9875]), abs=3e-4)
        assert lift.relative_interval == pytest.approx(np.quantile(gap / draws["A"], [0.0125, 0.9875]), abs=4e-3)
    beliefs = [conjugate.BetaBinomial(1, 1).update(sales, trials=1000) for sales in (135, 120)]
    assert found.lifts[1].probability == pytest.approx(conjugate.probability_greater(*beliefs), abs=2e-5)
    assert "from 3,000 trials" in str(found)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_chance_of_being_best_and_the_loss_match_draws(draws, sign):
    best = np.max([sign * each for each in draws.values()], axis=0)
    for row in arms(lower_is_better=sign < 0).estimates:
        assert row.probability_best == pytest.approx(np.mean(sign * draws[row.group] == best), abs=2e-3)
        assert row.expected_loss == pytest.approx(np.mean(best - sign * draws[row.group]), abs=1e-4)


@pytest.mark.parametrize("control", ["A", "B", None])
def test_the_verdict_follows_the_level_and_its_interval(control):
    two = {name: values[:2] for name, values in ARMS.items()}
    turning = 2 * od.estimate(two, "sales", "arm", trials="visitors").comparisons[0].probability - 1
    for level, is_called in ((turning - 1e-5, True), (turning + 1e-5, False)):
        found = od.estimate(two, "sales", "arm", trials="visitors", control=control, level=level)
        [pair] = found.comparisons
        assert (pair.verdict == "B") == (pair.interval[0] > 0) == ("too close" not in str(found)) == is_called
        for lift in found.lifts:
            assert (np.prod(lift.relative_interval) > 0) == (np.prod(lift.absolute_interval) > 0) == is_called


def test_a_relative_lift_needs_a_control_above_zero():
    x = np.random.default_rng(0).normal([0, 1], 1, (50, 2)).ravel()
    table = {"x": x, "g": [False, True] * 50}
    assert od.estimate(table, "x", "g", control=False, family="gaussian").lifts[0].relative is None
    assert od.estimate(table, "x", "g", control=True, family="gaussian").lifts[0].relative < -0.5


def test_uneven_arms_are_reported_only_in_an_experiment():
    table = {"arm": ["A", "B"], "n": [5000, 4500], "sales": [50, 60]}
    od.estimate(table, "sales", "arm", trials="n")
    with pytest.warns(od.OddsmithWarning, match="'A' has 5,000 trials and 'B' has 4,500") as caught:
        od.estimate(table, "sales", "arm", trials="n", control="A")
    assert caught[0].message.kind == "split"


def test_a_planned_split_is_what_the_arms_are_tested_against(run):
    table = pd.DataFrame({"arm": ["old", "new"], "n": [9020, 980], "sales": [450, 60]})
    od.estimate(table, "sales", "arm", trials="n", control="old", allocation={"new": 0.1, "old": 0.9})
    table.to_csv("t.csv", index=False)
    command = "estimate", "t.csv", "--column", "sales", "--by", "arm", "--trials", "n", "--allocation"
    assert "'old' has 9,020 trials and 'new' has 980, against 8,000 and 2,000" in run(*command, "old=80%,new=20%").err
    assert "none for 'new'" in run(*command, "old=1").err
    assert "such as A=90,B=10" in run(*command, "90,10").err


def test_daily_totals_over_an_exposure_are_not_taken_for_an_even_split():
    days = pd.DataFrame({"arm": ["old", "new"] * 30, "hours": [900, 100] * 30, "clicks": [90, 11] * 30})
    plan = {"exposure": "hours", "allocation": {"old": 90, "new": 10}}
    with warnings.catch_warnings(action="error"):
        od.estimate(days, "clicks", "arm", **plan)
    with pytest.warns(od.OddsmithWarning, match="planned split"):
        od.estimate(days[1:], "clicks", "arm", **plan)


def test_totals_and_fractional_weights_are_not_taken_for_rows_in_silence():
    with pytest.warns(od.OddsmithWarning, match="each group has one row.*--trials"):
        od.estimate(ARMS, "sales", "arm")
    with pytest.warns(od.OddsmithWarning, match="make 3 rows count as 300"):
        arms(weight=[100.5, 99.5, 100], control=None)


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
@pytest.mark.parametrize(
    ("draw", "sizes", "family"),
    [
        (lambda rng, n: rng.random(n) < 0.1, [300] * 4, None),
        (lambda rng, n: rng.random(n) < 0.002, [15, 3000], None),
        (lambda rng, n: rng.lognormal(0, 2, n), [40, 760], "gamma"),
        (lambda rng, n: rng.lognormal(0, 2, n) - 5, [40, 760], "gaussian"),
        (revenue, [400] * 2, "hurdle"),
    ],
    ids=["four rates", "a tiny arm", "long-tailed", "long-tailed and signed", "mostly zero"],
)
def test_false_verdicts_stay_within_the_level(draw, sizes, family):
    """At a level of 80%, false verdicts are common enough to count in a few runs."""
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    runs = 80
    false = 0
    for _ in range(runs):
        found = od.estimate({"x": draw(rng, len(groups)), "g": groups}, "x", "g", family=family, control=0, level=0.8)
        false += any(pair.verdict for pair in found.comparisons)
        assert (found.log_bayes_factor is None) == (family is not None)
    assert false <= stats.binom.ppf(0.95, runs, 0.2)


def test_revenue_is_conversion_times_value(data):
    emails = pd.read_csv(data / "experiments" / "hillstrom.csv.gz", usecols=["segment", "spend"])
    found = od.estimate(emails, "spend", "segment", control="No E-Mail")
    assert (found.family, found.log_bayes_factor) == ("hurdle", None)
    assert [lift.verdict for lift in found.lifts] == ["higher", "higher"]
    conversion, value = ({row.group: row for row in part.estimates} for part in found.parts.values())
    for row in found.estimates:
        spend = emails["spend"][emails["segment"] == row.group]
        assert conversion[row.group].observed == pytest.approx((spend > 0).mean())
        assert value[row.group].estimate == pytest.approx(spend[spend > 0].mean())
        assert row.estimate == pytest.approx(conversion[row.group].estimate * value[row.group].estimate)
        assert np.ptp(row.interval) == pytest.approx(2 * 1.96 * stats.sem(spend), rel=0.1)
    assert found.html().count("<svg") == 3


def test_one_price_and_an_arm_with_no_buyers():
    table = {"x": [9.99] * 30 + [0] * 370, "g": ["a"] * 200 + ["b"] * 200}
    found = od.estimate(table, "x", "g", control="b")
    assert found.family == "hurdle"
    assert found.estimates[0].interval == pytest.approx(9.99 * np.array(stats.beta.interval(0.95, 31, 171)), rel=0.02)
    assert found.lifts[0].verdict == "higher"
    assert None in [row.observed for row in found.parts["value"].estimates]


def test_rates_for_an_exposure():
    table = {"claims": [3, 9, 0, 30], "years": [1.5, 2.5, 0, 5], "g": list("aabb")}
    found = od.estimate(table, "claims", "g", exposure="years", prior=(2, 1))
    assert [(row.exposure, row.observed) for row in found.estimates] == [(5, 6), (4, 3)]
    assert found.estimates[1].interval == pytest.approx(stats.gamma.interval(0.95, 14, scale=1 / 5))
    years, days = (
        od.estimate(table | {"years": np.multiply(table["years"], unit)}, "claims", "g", exposure="years")
        for unit in (1, 365)
    )
    assert years.comparisons[0].probability == pytest.approx(days.comparisons[0].probability)


def test_days_that_vary_more_than_chance_widen_a_rate():
    rng = np.random.default_rng(0)
    sales = rng.binomial(1000, rng.beta(5, 45, 200))
    [row] = od.estimate({"sales": sales}, "sales", trials=1000).estimates
    assert np.ptp(row.interval) == pytest.approx(2 * 1.96 * stats.sem(sales / 1000), rel=0.02)


def test_batters_are_pooled_by_marginal_likelihood(run, data, tmp_path):
    path = data / "experiments" / "batters.csv"
    flags = "estimate", path, "--column", "H", "--trials", "AB", "--by", "name"
    found = run(*flags, "--json", "-o", tmp_path / "all.csv").json
    totals = pd.read_csv(path).groupby("name").sum()
    best = optimize.minimize(
        lambda logs: -stats.betabinom.logpmf(totals["H"], totals["AB"], *np.exp(logs)).sum(), np.log([40, 140])
    )
    assert list(found["prior"].values()) == pytest.approx(np.exp(best.x), rel=0.005)
    assert found["prior"] == pytest.approx({"a": 45, "b": 145}, rel=0.03)
    assert found["estimates"][0]["group"] == "Betts, M"
    assert pd.read_csv(tmp_path / "all.csv")["low"].tolist() == pytest.approx(
        [row["interval"][0] for row in found["estimates"]]
    )
    assert run(*flags, "--json", "--no-pool").json["estimates"][0]["trials"] < 10


def test_pooling_allows_for_the_uncertainty_of_its_prior():
    """The oracle sums over a fine grid of both of the prior's parameters."""
    hits = np.array([2, 9, 4, 15, 6, 11, 1, 8])
    tries = np.array([20, 40, 40, 45, 30, 60, 5, 50])
    mean = np.linspace(0.02, 0.6, 120)[:, None, None]
    strength = np.geomspace(0.5, 1e6, 150)[:, None]
    a = mean * strength + hits
    total = strength + tries
    prior = 1 / (np.sqrt(strength / 40) + np.sqrt(40 / strength))
    weights = prior * stats.betabinom.pmf(hits, tries, mean * strength, (1 - mean) * strength).prod(2, keepdims=True)
    weights /= weights.sum()
    means = (weights * a / total).sum((0, 1))
    sds = np.sqrt((weights * a * (a + 1) / total / (total + 1)).sum((0, 1)) - means**2)
    rows = od.estimate({"hits": hits, "tries": tries, "g": range(8)}, "hits", "g", trials="tries").estimates
    rows = sorted(rows, key=lambda row: row.group)
    assert [row.estimate for row in rows] == pytest.approx(means, abs=0.008)
    assert [np.ptp(row.interval) / 3.92 for row in rows] == pytest.approx(sds, rel=0.08)


@pytest.mark.parametrize(
    ("draw", "options"),
    [
        (lambda rng, truth, n: rng.binomial(n, truth), {"trials": "n"}),
        (lambda rng, truth, n: rng.poisson(n * truth), {"exposure": "n"}),
        (lambda rng, truth, n: rng.normal(truth, 0.2), {"family": "gaussian"}),
        (lambda rng, truth, n: rng.gamma(2, truth / 2), {"family": "gamma"}),
        (lambda rng, truth, n: rng.geometric(truth) * 1.0, {"family": "geometric"}),
    ],
)
def test_pooled_intervals_cover_and_beat_the_plain_figures(draw, options):
    rng = np.random.default_rng(0)
    truth = rng.beta(10, 30, 600)
    groups = np.repeat(np.arange(600), rng.integers(2, 20, 600))
    n = rng.integers(1, 10, len(groups))
    found = od.estimate({"x": draw(rng, truth[groups], n), "n": n, "g": groups}, "x", "g", **options)
    table = found.table().to_pandas()
    truth = truth[table["group"].astype(int)] ** (-1 if found.family == "geometric" else 1)
    assert np.mean((table["low"] < truth) & (truth < table["high"])) == pytest.approx(0.95, abs=0.025)
    assert np.mean((table["estimate"] - truth) ** 2) < 0.8 * np.mean((table["observed"] - truth) ** 2)
    assert "The prior was fitted to the 600 groups" in str(found)


def test_pooled_shares_sum_to_one_and_alike_groups_get_no_verdict():
    rng = np.random.default_rng(0)
    found = od.estimate({"x": rng.choice(list("abc"), 1200), "g": np.arange(1200) % 12}, "x", "g", control=0)
    assert found.table().to_pandas().groupby("group")["estimate"].sum().tolist() == pytest.approx([1] * 12)
    assert found.log_bayes_factor < 0
    assert not any(lift.verdict for lift in found.lifts)


def test_pooling_keeps_its_digits_at_any_scale():
    rng = np.random.default_rng(0)
    alike = od.estimate({"x": rng.binomial(10**11, 0.01, 10), "g": range(10)}, "x", "g", trials=10**11)
    assert -3 < alike.log_bayes_factor < 1
    groups = np.arange(200) % 10
    x = rng.normal(groups, 1)
    near, far = (od.estimate({"x": x + shift, "g": groups}, "x", "g").table()["low"].to_numpy() for shift in (0, 1e12))
    assert far - 1e12 == pytest.approx(near, abs=0.01)


def test_several_columns_of_groups(run, penguins):
    flags = "estimate", penguins, "--column", "body_mass_g", "--control", "adelie,female", "--json"
    found = run(*flags, "--by", "species,sex").json
    assert found == run(*flags, "--by", "species", "--by", "sex").json
    means = pd.read_csv(penguins).groupby(["species", "sex"])["body_mass_g"].mean()
    assert {row["group"]: row["observed"] for row in found["estimates"]} == pytest.approx(
        {" / ".join(key): mean for key, mean in means.items()}
    )
    assert (found["control"], len(found["lifts"])) == ("Adelie / female", 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control": "A"}, "needs --by"),
        ({"by": "g", "control": "Z"}, "not one of the groups: 'a', 'b'"),
        ({"exposure": "n", "trials": 5}, "takes no --trials"),
        ({"exposure": "x"}, "its exposure"),
        ({"exposure": "n"}, "has 3 in an exposure of 0"),
        ({"family": "lognormal"}, "use hurdle"),
        ({"family": "hurdle", "prior": (1, 1)}, "takes no --prior"),
        ({"family": "poisson", "prior": (1, 0)}, "rate must be a number above 0"),
        ({"pool": "no"}, "True or False"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(od.OddsmithError, match=message):
        od.estimate({"x": [0, 3], "n": [1, 0], "g": ["a", "b"]}, "x", **options)
