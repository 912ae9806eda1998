"""Drift: its index against the definition, its false alarms in simulation, and the shifts that it must find."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array
from scipy.stats import chi2_contingency, norm

import oddsmith as od
from oddsmith._selection.drift.stability import TwoSamples

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")

FIXTURES = Path(__file__).parents[1] / "fixtures"
WORDS = np.array([f"w{i}x" for i in range(20_000)])


def loans(n, seed, bad=0.25):
    """Rows whose classes always look the same, whatever the share of `bad`."""
    rng = np.random.default_rng(seed)
    y = rng.random(n) < bad
    X = pd.DataFrame(
        {
            "income": np.exp(rng.normal(10 - 0.6 * y, 0.4)),
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.normal(45 - 4 * y, 10).round()),
            "noise": rng.normal(size=n),
            "region": np.where(rng.random(n) < 0.3 + 0.3 * y, "north", rng.choice(["south", "east"], n)),
            "employer": np.char.add("firm ", rng.zipf(1.5, n).astype(str)),
        }
    )
    return X, np.where(y, "bad", "good")


def messages(n, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    ranks = rng.zipf(1.3, (n, 12)) % (len(WORDS) - 3)
    ranks[:, :2] += y[:, None]
    return pd.DataFrame({"text": [" ".join(row) for row in WORDS[ranks]]}), y


def column(result, name):
    return next(each for each in result.columns if each["name"] == name)


def drifted(result):
    return {each["name"] for each in result.columns if each["drifted"]}


@pytest.fixture(scope="module", params=[od.NaiveBayes, od.LogisticRegression, od.BestClassifier])
def model(request):
    return request.param({"employer": "category"}).fit(*loans(2_000, 0))


@pytest.fixture(scope="module")
def bayes():
    return od.NaiveBayes({"employer": "category"}).fit(*loans(2_000, 0))


def test_the_test_is_the_likelihood_ratio_test():
    table = np.array([[30, 50, 20, 1], [20, 10, 25, 5]])
    samples = TwoSamples(*(table / table.sum(axis=1, keepdims=True)), *table.sum(axis=1))
    assert samples.p_value == pytest.approx(chi2_contingency(table, lambda_="log-likelihood").pvalue)


def test_the_index_of_a_category_follows_its_definition(model):
    X, _ = loans(1_000, 1, bad=0.9)
    before = loans(2_000, 0)[0].region.value_counts(normalize=True)
    after = X.region.value_counts(normalize=True)
    assert column(od.drift(model, X), "region")["psi"] == pytest.approx(
        ((after - before) * np.log(after / before)).sum()
    )


def test_the_index_of_a_shifted_normal_is_that_of_its_deciles(model):
    X, _ = loans(5_000, 1)
    result = od.drift(model, X.assign(noise=X.noise + 0.5))
    after = np.diff(norm.cdf(norm.ppf(np.linspace(0, 1, 11)) - 0.5))
    assert column(result, "noise")["psi"] == pytest.approx(np.sum((after - 0.1) * np.log(after / 0.1)), abs=0.05)
    assert drifted(result) == {"noise"}
    assert not result.score["drifted"]


def test_few_files_from_the_training_distribution_are_flagged(model):
    sizes = [60] * 36 + [3_000] * 4
    assert sum(od.drift(model, loans(n, seed)[0]).drifted for seed, n in enumerate(sizes, 1)) <= 2


def test_new_rows_are_expected_beyond_the_range_of_few_training_rows():
    rng = np.random.default_rng(0)
    new = rng.normal(size=(1_500, 5))
    models = (od.NaiveBayes().fit(rng.normal(size=(60, 5)), np.arange(60) % 2) for _ in range(30))
    changes = [each["change"] for model in models for each in od.drift(model, new).columns]
    assert sum("out of range" in change for change in changes) <= 1


def test_a_large_file_is_not_flagged_for_a_trivial_shift(bayes):
    X, _ = loans(40_000, 1)
    assert not od.drift(bayes, X.assign(age=X.age + 1)).drifted


def test_scores_that_take_few_values_raise_no_alarm():
    for seed in range(3):
        X, y = loans(4_300, seed)
        model = od.LogisticRegression().fit(X[["region"]][:300], y[:300])
        assert not od.drift(model, X[["region"]][300:]).drifted


def test_a_changed_unit_is_found_in_sixty_rows_and_ranked_above_an_idle_column(model):
    X, _ = loans(60, 1)
    with pytest.warns(od.OddsmithWarning, match="column 'income' has drifted: out of range in 100.0%"):
        result = od.drift(model, X.assign(income=X.income / 1000, noise=X.noise + 3))
    assert drifted(result) == {"income", "noise"}
    assert result.columns[0]["name"] == "income"
    assert result.class_shares_fit is False
    assert result.score["drifted"]


def test_impact_is_the_mean_change_that_undoing_the_shift_makes():
    X, y = loans(2_000, 0)
    X = X.assign(region=np.where(X.region == "north", "north", "south")).drop(columns="employer")
    model = od.NaiveBayes().fit(X, y)
    north, south = (model.predict_proba(X.assign(region=region))[:, 0] for region in ("north", "south"))
    expected = np.mean(X.region == "south") * np.abs(north - south).mean()
    assert column(od.drift(model, X.assign(region="north")), "region")["impact"] == pytest.approx(expected)


def test_new_labels_and_missing_cells_are_counted(model):
    X, _ = loans(500, 1)
    X.loc[:99, "region"] = "west"
    X.loc[:249, "age"] = np.nan
    result = od.drift(model, X)
    assert drifted(result) == {"region", "age"}
    assert column(result, "region")["unseen"] == pytest.approx(0.2)
    assert column(result, "age")["missing"] == pytest.approx(X.age.isna().mean())
    employer = column(result, "employer")
    assert employer["expected_unseen"] == pytest.approx(employer["unseen"], abs=0.03)
    assert employer["expected_unseen"] > 0.03


def test_class_shares_maximise_the_likelihood_and_find_the_truth(model):
    X, y = loans(4_000, 1, bad=0.6)
    result = od.drift(model, X)
    ratios = model.predict_proba(X) / (model.class_counts_ / 2_000)
    best = minimize_scalar(lambda p: -np.log(ratios @ [p, 1 - p]).sum(), bounds=(0, 1))
    assert result.class_shares["bad"] == pytest.approx(best.x, abs=1e-3)
    assert abs(result.class_shares["bad"] - np.mean(y == "bad")) < 3 * result.class_share_errors["bad"] < 0.08
    assert result.class_shares_fit
    assert "assumes" in str(result)


def test_scores_that_no_mix_of_the_classes_explains_are_said_to_contradict_the_estimate(bayes):
    X, _ = loans(3_000, 1)
    result = od.drift(bayes, X.assign(income=np.nan))
    assert result.class_shares_fit is False
    assert "contradict" in str(result)


def test_class_weights_do_not_bias_the_class_shares():
    model = od.LogisticRegression({"employer": "ignore"}, class_weight="balanced").fit(*loans(2_000, 0))
    assert od.drift(model, loans(3_000, 1)[0]).class_shares["bad"] == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize("kind", [od.NaiveBayes, od.LogisticRegression])
@pytest.mark.parametrize("min_count", [0, 3])
def test_the_expected_share_of_unknown_words_is_that_of_new_documents(kind, min_count):
    model = kind(od.families.Text(ngrams=1, min_count=min_count)).fit(*messages(600, 0))
    X, _ = messages(1_500, 1)
    result = od.drift(model, X)
    [text] = result.columns
    assert not result.drifted
    assert text["unknown_words"] > 0.1
    assert text["expected_unknown_words"] == pytest.approx(text["unknown_words"], abs=0.03)
    X.loc[:199, "text"] += " refund"
    [text] = od.drift(model, X).columns
    assert text["drifted"]
    assert text["rising_terms"][0] == {"name": "refund", "expected": 0, "observed": pytest.approx(200 / 1_500)}
    assert od.drift(model, X.assign(text="")).columns[0]["drifted"]


def test_a_weight_of_two_is_a_repeated_row(bayes):
    X, _ = loans(300, 1)
    weights = np.arange(300) % 3
    weighted = od.drift(bayes, X, sample_weight=weights)
    repeated = od.drift(bayes, X.loc[X.index.repeat(weights)])
    assert column(weighted, "income")["psi"] == pytest.approx(column(repeated, "income")["psi"], abs=0.01)
    assert weighted.class_shares == pytest.approx(repeated.class_shares)


def test_the_reference_follows_updates_or_says_that_it_cannot():
    first, (X, y) = loans(1_000, 0), loans(1_000, 1)
    X = X.assign(noise=X.noise + 3)
    fit = od.NaiveBayes({"employer": "ignore", "age": od.families.Gaussian()}).fit
    whole = column(od.drift(fit(pd.concat([first[0], X]), np.append(first[1], y)), X), "noise")["psi"]
    before = column(od.drift(fit(*first), X), "noise")["psi"]
    model = fit(*first).partial_fit(X, y)
    result = od.drift(model, X)
    assert column(result, "noise")["psi"] == pytest.approx(whole)
    assert result.score is None
    assert column(result, "age")["psi"] is None
    assert len(result.notes) == 2
    assert od.drift(model.recalibrate(X, y), X).score is not None
    assert column(od.drift(model.forget(X, y), X), "noise")["psi"] == pytest.approx(before)


@pytest.mark.parametrize("kind", [od.NaiveBayes, od.LogisticRegression])
def test_matrices_are_compared_by_position_and_sparse_ones_by_their_score(kind):
    rng = np.random.default_rng(0)
    X = rng.poisson(1.0, (1_200, 4)).astype(float)
    y = X[:, 0] + rng.normal(size=1_200) > 1
    assert drifted(od.drift(kind().fit(X[:600], y[:600]), X[600:] * [1, 1, 5, 1])) == {"x2"}
    result = od.drift(kind().fit(csr_array(X[:600]), y[:600]), csr_array(X[600:] * [5, 1, 1, 1]))
    assert result.columns == []
    assert result.score["drifted"]


@pytest.mark.parametrize("name", ["naive-bayes", "naive-bayes-families", "naive-bayes-pairs", "logistic", "best"])
def test_released_model_files_are_compared_as_far_as_they_can_be(name):
    model = od.load(FIXTURES / f"{name}.odds")
    result = od.drift(model, {name: [None] * 200 for name in model.feature_names_in_})
    assert result.drifted
    assert result.score is None
    assert "earlier release" in str(result)


@pytest.mark.parametrize(
    ("step", "unit", "first"),
    [("2h", "week", "2024-01-01"), ("12h", "month", "2024-01"), ("5min", "day", "2024-01-01")],
)
def test_dates_are_grouped_by_a_period_that_suits_them(bayes, step, unit, first):
    result = od.drift(bayes, loans(1_200, 1)[0], by=pd.date_range("2024-01-01", periods=1_200, freq=step))
    assert (result.period, result.by[0]["period"]) == (unit, first)
    assert sum(each["rows"] for each in result.by) == 1_200


def test_bad_input_is_refused(bayes):
    X, _ = loans(300, 1)
    with pytest.raises(od.OddsmithError, match="more than 200 groups"):
        od.drift(bayes, X, by="income")
    with pytest.raises(od.OddsmithError, match="by has 2 values"):
        od.drift(bayes, X, by=[1, 2])
    with pytest.raises(od.OddsmithError, match="no rows"):
        od.drift(bayes, X[:0])
    with pytest.raises(od.OddsmithError, match="needs a classifier"):
        od.drift(od.KMeans(2), X)


def test_the_command_gives_periods_a_page_and_a_status_alike_in_batches(run, bayes):
    X, _ = loans(1_500, 1)
    X["batch"] = np.repeat(["9", "10", "<b>"], 500)
    X[:1_000].to_csv("same.csv", index=False)
    X.loc[1_000:, "income"] *= 100
    X.to_csv("new.csv", index=False)
    od.save(bayes, "m.odds")
    assert run("drift", "m.odds", "same.csv", "--strict").status == 0
    assert run("drift", "m.odds", "new.csv", "--strict").status == 1
    command = "drift", "m.odds", "new.csv", "--by", "batch", "--json"
    whole = json.loads(run(*command, "--html", "page.html").out)
    batched = json.loads(run(*command, "--batch-size", "0.01").out)
    assert {each["period"]: each["drifted"] for each in whole["by"]} == {"9": False, "10": False, "<b>": True}
    assert ("drift", "income") in [(each["kind"], each["column"]) for each in whole["warnings"]]
    for key in ("psi", "impact"):
        assert [each[key] for each in batched["columns"]] == pytest.approx([each[key] for each in whole["columns"]])
    assert batched["class_shares"] == pytest.approx(whole["class_shares"])
    page = Path("page.html").read_text()
    assert "Stability by batch" in page
    assert "<b>" not in page


def test_the_later_flights_have_drifted_and_held_out_early_ones_have_not(data):
    flights = pd.read_csv(data / "flights" / "flights.csv.gz")
    early = flights[:6_000].sample(frac=1, random_state=0)
    model = od.NaiveBayes().fit(early[:4_000].drop(columns="late"), early.late[:4_000])
    assert not od.drift(model, early[4_000:]).drifted
    assert "flight" in drifted(od.drift(model, flights[-4_000:]))


@pytest.mark.parametrize("trend", [0.0, 1.5])
def test_a_trend_in_later_dates_is_not_taken_for_a_change_of_the_classes(trend):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=2400, freq="D"), "x": rng.normal(size=2400)})
    y = X["x"] + trend * np.linspace(-0.5, 0.5, 2400) + rng.logistic(size=2400) > 0
    result = od.drift(od.LogisticRegression().fit(X[:2000], y[:2000]), X[2000:], by="day")
    assert any("mislead" in note for note in result.notes) is bool(trend)
    assert result.class_shares_fit is not bool(trend)


def test_the_training_rows_have_not_drifted_though_they_lack_unseen_values():
    X, y = messages(600, 0)
    X["sender"] = [f"person {k}" for k in np.random.default_rng(0).integers(500, size=600)]
    model = od.NaiveBayes({"sender": "category"}, calibrate=False).fit(X, y)
    assert not od.drift(model, X).drifted
    assert column(od.drift(model, X.assign(sender=X["sender"][0])), "sender")["drifted"]
