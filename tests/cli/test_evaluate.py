"""`oddsmith evaluate`."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import oddsmith as od

ADULT = "age,work,fnlwgt,education,years,marital,job,relation,race,sex,gain,loss,hours,country,income"


def test_banking_intents(run, data):
    assert run("train", data / "banking77/train.csv", "--target", "category", "--folds", 0, "-o", "m.odds").status == 0
    report = run("evaluate", "m.odds", data / "banking77/test.csv", "--json").json
    assert (report["rows"], len(report["by_class"])) == (3080, 77)
    assert report["accuracy"] > 0.83
    assert "Most common confusions" in run("evaluate", "m.odds", data / "banking77/test.csv").out


@pytest.mark.parametrize("names", [(), ("--names", ADULT)])
def test_adult_with_its_junk_line_and_final_periods(run, data, names):
    assert run("train", data / "adult/adult.data.gz", *names, "--target", 15, "--folds", 0, "-o", "m.odds").status == 0
    for flags in ((), ("--names", ADULT)):
        done = run("evaluate", "m.odds", data / "adult/adult.test.gz", *flags, "--json")
        assert (done.json["rows"], done.json["unseen_labels"]) == (16281, {})
        assert done.json["accuracy"] > 0.86
        assert "final period" in done.err


@pytest.mark.parametrize("weighted", [False, True])
def test_figures_equal_scikit_learn(run, penguins, species_model, weighted):
    table, model = pd.read_csv(penguins), od.load(species_model)
    weights = np.random.default_rng(0).uniform(0.5, 3, len(table)) if weighted else np.ones(len(table))
    table.assign(w=weights).to_csv("a.csv", index=False)
    report = run("evaluate", species_model, "a.csv", "--json", *(["--weight", "w"] if weighted else [])).json
    y, predicted, p, by = table.species, model.predict(table), model.predict_proba(table), {"sample_weight": weights}
    assert report["accuracy"] == pytest.approx(metrics.accuracy_score(y, predicted, **by))
    assert report["log_loss"] == pytest.approx(metrics.log_loss(y, p, **by))
    assert report["auc"] == pytest.approx(metrics.roc_auc_score(y, p, multi_class="ovr", **by))
    expected = metrics.precision_recall_fscore_support(y, predicted, **by)
    for key, values in zip(("precision", "recall", "f1", "support"), expected, strict=True):
        assert [scores[key] for scores in report["by_class"]] == pytest.approx(values, nan_ok=True)
    grid = pd.DataFrame(report["confusion"]).pivot(index="true", columns="predicted", values="rows")
    np.testing.assert_allclose(
        grid.reindex(columns=model.classes_).fillna(0), metrics.confusion_matrix(y, predicted, **by)
    )
    gaps = pd.Series(weights * ((y == predicted) - p.max(axis=1))).groupby(np.minimum(p.max(axis=1) * 10 // 1, 9)).sum()
    assert report["calibration_error"] == pytest.approx(gaps.abs().sum() / weights.sum())


def test_unseen_labels_are_named_and_count_as_wrong(run, customers, customer_model, write_csv):
    known = run("evaluate", customer_model, "customers.csv", "--json").json
    file = write_csv("more.csv", customers + [row | {"outcome": "paused"} for row in customers[:30]])
    report = run("evaluate", customer_model, file, "--json").json
    assert report["unseen_labels"] == {"paused": 30}
    assert report["accuracy"] == pytest.approx(known["accuracy"] * 120 / 150)
    assert report["log_loss"] == pytest.approx(known["log_loss"])
    assert "paused (30)" in run("evaluate", customer_model, file).out


def test_labels_that_are_absent_or_all_unknown_are_refused(run, customers, customer_model, write_csv):
    renamed = [{("result" if k == "outcome" else k): v for k, v in row.items()} | {"tier": "gold"} for row in customers]
    file = write_csv("a.csv", renamed)
    absent, unknown = run("evaluate", customer_model, file), run("evaluate", customer_model, file, "--target", "tier")
    assert (absent.status, unknown.status) == (1, 1)
    assert "--target" in absent.err
    assert "none of the labels" in unknown.err
    assert run("evaluate", customer_model, file, "--target", "result", "--json").json["rows"] == 120


def test_one_row_has_no_auc(run, customers, customer_model, write_csv):
    assert run("evaluate", customer_model, write_csv("a.csv", customers[:1]), "--json").json["auc"] is None
    assert "Scores on 1 row\n" in run("evaluate", customer_model, "a.csv").out


@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [False, False, True, True], [0.0, 0.0, 1.0, 1.0]])
def test_a_files_labels_find_the_classes_of_a_library_model(run, labels):
    table = pd.DataFrame({"x": [0.5, 1.5, 8.5, 9.5], "y": labels})
    od.save(od.NaiveBayes(calibrate=False).fit(table[["x"]], table.y), "m.odds")
    assert run("evaluate", "m.odds", "-", "--json", stdin=table.to_csv(index=False)).json["accuracy"] == 1


def test_scores_on_the_training_rows_and_swapped_arguments_are_pointed_out(run, penguins):
    pd.read_csv(penguins)[::2].to_csv("half.csv", index=False)
    assert run("train", "half.csv", "--target", "species", "--folds", 0, "-o", "m.odds").status == 0
    assert "look like the training rows" in run("evaluate", "m.odds", "half.csv").err
    assert "training rows" not in run("evaluate", "m.odds", penguins).err
    assert "takes the model first" in run("evaluate", "half.csv", "m.odds").err
