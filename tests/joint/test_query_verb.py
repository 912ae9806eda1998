"""`oddsmith query` against pandas."""

import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats


@pytest.fixture(scope="module")
def frame(penguins):
    return pd.read_csv(penguins)


def shares(answer):
    return {cell["states"][0]: cell["probability"] for cell in answer["distribution"] if cell["probability"]}


def test_a_distribution(run, penguins, frame):
    finished = run("query", penguins, "species | Body Mass G>=4000, not sex=male", "--json")
    rows = frame[(frame.body_mass_g >= 4000) & (frame.sex == "female")]
    assert shares(finished.json) == approx(rows.species.value_counts(normalize=True).to_dict())
    assert finished.json["rows"] == len(rows)
    assert "left out 11 rows" in finished.err


def test_an_event_and_missing_cells_as_a_state(run, penguins):
    assert run("query", penguins, "sex=(missing)", "--keep-missing", "--json").json["probability"] == approx(11 / 344)
    assert run("query", penguins, "species=Gentoo | island=Dream").out.startswith(
        "P(species=Gentoo | island=Dream) = 0.0"
    )


def test_groups(run, penguins, frame):
    groups = run("query", penguins, "body_mass_g | species", "--json").json["groups"]
    assert {g["given"][0]: g["mean"] for g in groups} == approx(frame.groupby("species").body_mass_g.mean().to_dict())
    assert "rarer ones" in run("query", penguins, "body_mass_g | species").out


def test_independence(run, penguins, frame):
    _, pearson = run("query", penguins, "species, sex", "--test", "--json").json["tests"]
    assert pearson["p_value"] == approx(stats.chi2_contingency(pd.crosstab(frame.species, frame.sex)).pvalue)


def test_weights(run):
    answer = run("query", "-", "a", "--weight", "n", "--json", stdin="a,n\nx,3\ny,1\n").json
    assert shares(answer) == {"x": 0.75, "y": 0.25}


def test_a_saved_table(run, penguins):
    assert run("query", penguins, "year", "-o", "table").status == 0
    assert run("query", "table", "species | sex=male").out == run("query", penguins, "species | sex=male").out


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["sex | species=Gentoo, island=Dream"], 1, "impossible"),
        (["specie"], 1, "Did you mean 'species'"),
        (["sex | sex"], 1, "twice"),
        (["sex", "--test"], 2, "two variables"),
    ],
)
def test_refusals(run, penguins, arguments, status, words):
    finished = run("query", penguins, *arguments)
    assert finished.status == status
    assert words in finished.err
