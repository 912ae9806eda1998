"""`oddsmith show`."""

from pathlib import Path

import pytest


def test_show_repeats_what_train_said(run, customers):
    trained = run("train", "customers.csv", "--target", "outcome", "--folds", 0, "-o", "m.odds", "--json").json
    shown = run("show", "m.odds", "--top", 10, "--json").json
    assert {"model", "target", "rows", "classes", "class_counts", "calibrated", "columns", "evidence"} <= set(shown)
    assert shown == {key: trained[key] for key in shown}
    assert shown["class_counts"] == [sum(row["outcome"] == label for row in customers) for label in ("left", "stayed")]


def test_evidence_shows_words_for_the_right_class(run, customer_model):
    favours = {item["value"]: item["favours"] for item in run("show", customer_model, "--json").json["evidence"]}
    assert (favours["bad"], favours["good"]) == ("left", "stayed")
    assert len(run("show", customer_model, "--top", 2, "--json").json["evidence"]) == 2
    assert "Strongest evidence" not in run("show", customer_model, "--top", 0).out


@pytest.mark.parametrize("file", ["absent.odds", "customers.csv", "cut.odds"])
def test_what_is_not_a_model_is_refused_by_name(run, customer_model, file):
    Path("cut.odds").write_bytes(Path(customer_model).read_bytes()[:-40])
    done = run("show", file)
    assert (done.status, done.out) == (1, "")
    assert file in done.err
