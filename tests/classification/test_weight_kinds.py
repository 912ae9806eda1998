"""Sampling weights, and the warning for frequency weights that are no counts."""

import warnings

import numpy as np
import pandas as pd
import pytest
from row_parts import CUTS, messy, streamed
from scipy.special import expit

import oddsmith as od

CLASSIFIERS = [od.NaiveBayes, od.LogisticRegression, od.BestClassifier]


def survey(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=n_rows).round(2), "town": rng.choice(list("abcdefgh"), n_rows)})
    return X, np.where(rng.logistic(size=n_rows) < X["x"], "yes", "no"), rng.lognormal(0, 0.8, n_rows)


def textbook():
    return od.NaiveBayes(calibrate=False, weight_kind="sampling")


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_the_scale_of_sampling_weights_changes_nothing(kind, tmp_path):
    X, y, weights = survey()
    small, large = (kind(weight_kind="sampling").fit(X, y, w) for w in (weights / weights.sum(), weights * 1e5))
    od.save(large, tmp_path / "m.odds")
    loaded = od.load(tmp_path / "m.odds")
    np.testing.assert_allclose(loaded.predict_proba(X), small.predict_proba(X), atol=1e-7)
    np.testing.assert_allclose(loaded.predict_interval(X[:5]), small.predict_interval(X[:5]), atol=1e-7)
    np.testing.assert_allclose(loaded.class_counts_, 400 * np.bincount(y == "yes", weights) / weights.sum())


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_equal_sampling_weights_are_no_weights(kind):
    X, y, _ = survey()
    weighted = kind(weight_kind="sampling").fit(X, y, np.full(400, 1 / 400))
    np.testing.assert_allclose(weighted.predict_proba(X), kind().fit(X, y).predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_heavy_row_does_not_vouch_for_itself(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"town": [f"town {i}" for i in rng.integers(150, size=900)]})
    weights = np.where(rng.random(900) < 0.2, 5000, 100)
    model = kind(weight_kind="sampling").fit(X, rng.integers(2, size=900), weights)
    assert model.predict_proba(X)[:, 1].std() < 0.1


@pytest.mark.parametrize("kind", CLASSIFIERS[:2])
def test_sampling_weights_in_batches_equal_those_in_memory(kind):
    X, y, weights = messy()
    whole = kind(weight_kind="sampling").fit(X, y, 1000 * weights)
    batched = kind(weight_kind="sampling").fit(streamed(CUTS[1], X, y, weights), None)
    np.testing.assert_allclose(batched.predict_proba(X), whole.predict_proba(X), atol=1e-5)


def test_updating_merging_and_forgetting_equal_a_fit():
    X, y, weights = survey()
    first, second = ((X[rows], y[rows], 300 * weights[rows]) for rows in (slice(150), slice(150, None)))
    whole = textbook().fit(X, y, 300 * weights)
    updated = textbook().fit(*first).partial_fit(*second[:2], sample_weight=second[2])
    for model in (updated, od.merge([textbook().fit(*first), textbook().fit(*second)])):
        np.testing.assert_allclose(model.predict_interval(X[:9]), whole.predict_interval(X[:9]), atol=1e-9)
    expected = textbook().fit(*first).predict_interval(X[:9])
    np.testing.assert_allclose(updated.forget(*second).predict_interval(X[:9]), expected, atol=1e-9)
    with pytest.warns(od.OddsmithWarning, match="on one scale"):
        whole.partial_fit(X, y)
    with pytest.raises(od.DataError, match="sampling weights and others frequency"):
        od.merge([whole, od.NaiveBayes(calibrate=False).fit(X, y)])


@pytest.mark.parametrize("model", [textbook(), od.LogisticRegression(l2=0.01, weight_kind="sampling")])
def test_intervals_hold_their_level_under_sampling_weights(model):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(100):
        x = rng.integers(2, size=500)
        y = rng.random(500) < expit(x)
        model.fit({"x": np.array(["a", "b"])[x]}, y, rng.lognormal(8, 0.8, 500))
        low, high = model.predict_interval({"x": ["b"]}, 0.8)[0, 1]
        covered.append(low < expit(1) < high)
    assert 0.7 < np.mean(covered) < 0.9


def weight_warnings(X, y, weights):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        od.NaiveBayes(calibrate=False).fit(X, y, weights)
    return [each.message for each in caught if getattr(each.message, "kind", None) == "weights"]


def test_weights_that_are_no_counts_get_a_warning():
    X, y, weights = survey()
    for odd, reason in [(weights, "fractions"), (weights / weights.sum(), "sum to 1"), (weights * 1e4 // 1, "average")]:
        [warning] = weight_warnings(X, y, pd.Series(odd, name="w"))
        assert reason in warning.message
        assert "--weight-kind sampling" in warning.message
        assert warning.column == "w"
    assert weight_warnings(X[["town"]], y, weights * 1e4 // 1)


@pytest.mark.parametrize(("n_cases", "rate"), [(2000, 0.3), (200_000, 0.3), (200_000, 0.002)])
def test_a_table_of_counts_gets_none(n_cases, rate):
    rng = np.random.default_rng(0)
    cases = pd.DataFrame(rng.binomial(8, 0.4, (n_cases, 3)), columns=list("abc"))
    cases["y"] = rng.random(n_cases) < rate * cases["a"] / 3
    table = cases.value_counts().reset_index()
    assert not weight_warnings(table[list("abc")], table["y"], table["count"])


def test_compare_takes_sampling_weights():
    X, y, weights = survey()
    small, large = (od.compare(X, y, sample_weight=weights * c, weight_kind="sampling", folds=2) for c in (1e-3, 1e4))
    for scores in small:
        assert large[scores.name].log_loss == pytest.approx(scores.log_loss)
    assert small["textbook naive Bayes"].criteria.bic == pytest.approx(large["textbook naive Bayes"].criteria.bic)


def test_the_commands_report_real_rows(run):
    X, y, weights = survey()
    X.assign(y=y, w=weights / weights.sum()).to_csv("t.csv", index=False)
    flags = "t.csv", "--target", "y", "--weight", "w"
    for verb in (("train", "--model", "best", "--folds", 0), ("compare", "--folds", 2)):
        assert run(*verb, *flags).err.count("the weights in 'w' do not look like counts") == 1
    assert "counts" not in run("compare", *flags, "--model", "textbook", "--weight-kind", "sampling").err
    trained = run("train", *flags, "--weight-kind", "sampling", "-o", "m.odds")
    assert "from 400 rows" in trained.out
    assert f"effective sample size of {weights.sum() ** 2 / (weights**2).sum():.0f}" in trained.out
    assert run("update", "m.odds", *flags, "--json").json["total_rows"] == 800


def admissions(scale=1):
    """A table of counts with an id, in which only the department bears on the outcome."""
    rates = {"a": 0.7, "b": 0.6, "c": 0.35, "d": 0.3, "e": 0.2, "f": 0.1}
    rows = [
        (department, sex, outcome, round(200 * share) * scale)
        for department, rate in rates.items()
        for sex in "fm"
        for outcome, share in (("in", rate), ("out", 1 - rate))
    ]
    table = pd.DataFrame(rows, columns=["department", "sex", "outcome", "n"]).assign(row_id=range(1, 25))
    return table, np.mean([max(rate, 1 - rate) for rate in rates.values()])


@pytest.mark.parametrize("scale", [1, 1000])
def test_the_cases_of_a_table_of_counts_are_held_out_apart(run, scale):
    table, best_accuracy = admissions(scale)
    table.to_csv("counts.csv", index=False)
    trained = run("train", "counts.csv", "--target", "outcome", "--weight", "n", "-o", "m.odds", "--json").json
    assert trained["accuracy"] == pytest.approx(best_accuracy, abs=0.005)
    assert (trained["rows"], trained["held_out_rows"], trained["warnings"]) == (24, 24, [])
    decided = run("decide", "m.odds", "counts.csv", "--miss-cost", 1)
    assert f"It costs {1 - best_accuracy:.3f} a row" in decided.out


def test_a_comparison_divides_a_table_of_counts_without_learning_its_ids():
    table, best_accuracy = admissions()
    X = table.drop(columns=["outcome", "n"]).assign(day=pd.Timestamp("2024-01-01"), vector=[[1.0, 2.0]] * 24)
    models = {"m": od.NaiveBayes({"vector": "ignore"}, calibrate=False)}
    result = od.compare(X, table["outcome"], models, sample_weight=table["n"], keep_probabilities=True)
    assert result["m"].accuracy == pytest.approx(best_accuracy, abs=0.005)
    assert result.tested_rows == 24
    np.testing.assert_allclose(result["m"].probabilities[::4, 0], [0.7, 0.6, 0.35, 0.3, 0.2, 0.1], atol=0.02)


def test_a_single_case_with_a_whole_weight_is_held_out_whole():
    rng = np.random.default_rng(0)
    X = {"town": [f"town {k}" for k in range(200)]}
    models = {"m": od.NaiveBayes({"town": "category"}, calibrate=False)}
    assert od.compare(X, rng.integers(2, size=200), models, sample_weight=np.full(200, 4))["m"].accuracy < 0.6
