"""Logistic regression and the best model from the command line."""

from pathlib import Path

import numpy as np
import pytest


@pytest.mark.parametrize(("model", "name"), [("logistic", "LogisticRegression"), ("best", "BestClassifier")])
def test_train_show_predict_and_evaluate(run, penguins, model, name):
    trained = run(
        "train", penguins, "--target", "species", "--model", model, "--folds", 2, "-o", "m.odds", "--json"
    ).json
    assert (trained["model"], trained["rows"]) == (name, 344)
    assert trained["accuracy"] > 0.95
    assert run("show", "m.odds", "--json", "--top", 10).json["evidence"] == trained["evidence"]
    assert "Strongest evidence" in run("show", "m.odds").out
    assert run("predict", "m.odds", penguins, "--why", 1, "--interval", 0.9).rows[0]["prediction"] == "Adelie"
    assert run("evaluate", "m.odds", penguins, "--json").json["accuracy"] > 0.95


def test_odds_ratios_are_those_of_the_two_by_two_table(run):
    cells = {"yes,ill": 30, "yes,fine": 10, "no,ill": 20, "no,fine": 40}
    Path("d.csv").write_text("smokes,state\n" + "".join(f"{row}\n" * count for row, count in cells.items()))
    call = "train", "d.csv", "--target", "state", "--model", "logistic", "--l2", 0, "--folds", 0
    intercept, smokes = run(*call, "--json").json["coefficients"]
    assert (intercept["odds_ratio"], smokes["odds_ratio"]) == pytest.approx((0.5, 6), rel=1e-5)
    assert smokes["standard_error"] == pytest.approx(np.sqrt(sum(1 / count for count in cells.values())), rel=1e-5)
    assert "odds of ill against fine" in (out := run(*call).out)
    assert "yes vs no" in out


def test_separation_is_reported(run):
    Path("d.csv").write_text("x,y\n-2,0\n-1,0\n1,1\n2,1\n")
    finished = run("train", "d.csv", "--target", "y", "--model", "logistic", "--l2", 0)
    assert "no finite estimate exists" in finished.err
    assert "NOT CONVERGED" in finished.out


def test_class_weights_reach_classes_that_are_numbers(run):
    Path("d.csv").write_text("x,y\n" + "a,0\na,1\n" * 10)
    call = "train", "d.csv", "--target", "y", "--model", "logistic", "--class-weight", "1=3", "--json"
    assert run(*call).json["coefficients"][0]["odds_ratio"] == pytest.approx(3)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--l1", 1], "--l1 is for --model logistic"),
        (["--model", "best", "--no-calibrate"], "--no-calibrate is for --model naive-bayes"),
        (["--model", "logistic", "--l2", "-1"], "--l2 takes auto or a number"),
    ],
)
def test_wrong_flags_are_refused(run, penguins, flags, message):
    finished = run("train", penguins, "--target", "species", *flags)
    assert finished.status == 2
    assert message in finished.err
