"""Autoregressive HMMs against statsmodels, enumeration and simulation."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import oddsmith as od
from oddsmith import families as f

pytestmark = pytest.mark.filterwarnings("ignore:'y' has gaps")


@pytest.fixture(scope="module")
def series():
    rng = np.random.default_rng(0)
    x, y, state = rng.normal(size=600), np.zeros(600), 0
    for t in range(2, 600):
        state ^= int(rng.random() < 0.06)
        y[t] = 2 * state + (0.6, 0.2)[state] * y[t - 1] + 0.2 * y[t - 2] + x[t] + rng.normal(0, (0.4, 1.0)[state])
    return pd.DataFrame({"x": x, "y": y})


@pytest.fixture(scope="module")
def model(series):
    return od.HMM(2, f.LinearGaussian("x", lags=2), n_init=2).fit(series)


def test_the_likelihood_is_the_sum_over_paths_and_lags_stay_within_a_sequence(model, series):
    found = model.parameters()["y"]

    def by_enumeration(steps):
        y = steps["y"]
        means = found["intercept"] + np.c_[y.shift(1), y.shift(2), steps["x"]] @ [
            found[t] for t in ("lag 1", "lag 2", "x")
        ]
        scores = np.nan_to_num(stats.norm.logpdf(y.to_numpy()[:, None], means, found["sd"]))
        paths = np.array(list(itertools.product([0, 1], repeat=len(y))))
        moves = np.log(model.transitions_)[paths[:, :-1], paths[:, 1:]].sum(axis=1)
        return logsumexp(moves + scores[np.arange(len(y)), paths].sum(axis=1), b=model.start_[paths[:, 0]])

    gapped = series[30:39].copy()
    gapped.loc[33, "y"] = np.nan
    sequences = [series[10:16], series[20:21], gapped]
    np.testing.assert_allclose(model.score_samples(sequences), list(map(by_enumeration, sequences)), atol=1e-9)


def test_a_tracker_remembers_the_lags_however_the_steps_arrive(model, series):
    steps = series[:12].copy()
    steps.loc[[4, 10], "y"] = np.nan
    tracker = model.tracker()
    found = np.vstack([tracker.update(steps[a:b]) for a, b in itertools.pairwise([0, 1, 2, 5, 5, 11, 12])])
    np.testing.assert_allclose(found, model.filter(steps)[0], atol=1e-12)
    future = {"x": [0.0, 1.0]}
    np.testing.assert_allclose(
        tracker.forecast(2, given=future).sds["y"], model.forecast(steps, 2, given=future).sds["y"]
    )


def test_forecasts_have_the_moments_and_the_coverage_of_simulated_paths(model, series):
    future = {"x": np.linspace(-1, 2, 8)}
    forecast = model.forecast(series, 8, given=future)
    drawn = np.array([own["y"] for own in model.sample(4000, after=series, given=future)[0]])
    np.testing.assert_allclose(drawn.mean(axis=0), forecast.means["y"], atol=0.06)
    np.testing.assert_allclose(drawn.std(axis=0), forecast.sds["y"], rtol=0.06)
    low, high = forecast.interval(0.9)["y"].T
    np.testing.assert_allclose(((low < drawn) & (drawn < high)).mean(axis=0), 0.9, atol=0.015)


def test_a_forecast_from_a_gap_is_a_longer_one_from_before_it(model, series):
    gapped = series[:50].copy()
    gapped.loc[47:, "y"] = np.nan
    near = model.forecast(gapped, 2, given=series[50:52])
    far = model.forecast(series[:47], 5, given=series[47:52])
    np.testing.assert_allclose([near.means["y"], near.sds["y"]], [far.means["y"][3:], far.sds["y"][3:]])


def test_a_forecast_without_the_predictors_is_wider_and_says_so(model, series):
    with pytest.warns(od.OddsmithWarning, match="coming values of 'x'"):
        blind = model.forecast(series)
    assert blind.sds["y"] ** 2 == pytest.approx(model.forecast(series, given={"x": [0.0]}).sds["y"] ** 2 + 1, abs=0.3)


def test_the_commands_filter_a_pipe_and_forecast_planned_rows(run, model, series):
    od.save(model, "m.odds")
    streamed = run("predict", "m.odds", "-", "--filter", "--all", stdin=series[:9].to_csv(index=False)).rows
    np.testing.assert_allclose(
        [float(row["probability_1"]) for row in streamed], model.filter(series[:9])[0][:, 1], atol=1e-5
    )
    series[:43].assign(y=series["y"][:40]).to_csv("plan.csv", index=False)
    rows = run("predict", "m.odds", "plan.csv", "--steps", 3, "--interval", 0.8).rows
    expected = model.forecast(series[:40], 3, given=series[40:43]).interval(0.8)["y"]
    np.testing.assert_allclose([[float(row["y_low"]), float(row["y_high"])] for row in rows], expected, rtol=1e-5)
    assert "3 steps to come" in run("predict", "m.odds", "plan.csv", "--steps", 4).err


def test_the_federal_funds_rate_needs_a_lag_and_then_matches_statsmodels(run, data):
    flags = "hmm", data / "regimes" / "fedfunds.csv", "--time", "date", "--n-states", 2, "--json"
    assert any("--lags 1" in own["message"] for own in run(*flags, "--starts", 1).json["warnings"])
    found = run(*flags, "--lags", 1, "--covariance", "tied").json
    assert found["warnings"] == []
    # statsmodels has -264.711 with a stationary start; a learnt start is worth a little more.
    assert -264.711 < found["log_likelihood"] < -263
    np.testing.assert_allclose(sorted(found["regressions"][0]["slopes"]["lag 1"]), [0.763, 1.061], atol=0.005)


def test_a_column_of_years_is_taken_for_the_time_and_not_given_a_lag():
    series = {"year": np.arange(1871.0, 1971), "flow": np.random.default_rng(0).normal(size=100)}
    with pytest.warns(od.OddsmithWarning, match="'year' moves by the same amount.*--time 'year'") as caught:
        od.HMM(2, n_init=1).fit(series)
    assert not any("--lags" in str(warning.message) for warning in caught)
