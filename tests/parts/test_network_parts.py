"""A Bayesian network from Dask frames and from batches equals one from memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import oddsmith as od

EDGES = [("a", "b"), ("a", "x"), ("b", "n")]
CUTS = {"x": [0.0, 1.0]}


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr("oddsmith._data.dataset.SAMPLE_ROWS", 150)


@pytest.fixture(scope="module")
def table():
    """Sorted by `a`. One row each has the states "Low" and 10, and the first rows have no `b`."""
    random = np.random.default_rng(0)
    a = np.sort(random.integers(0, 3, 600))
    b = np.where(random.random(600) < 0.2 + 0.3 * a, "high", "low").astype(object)
    n = random.integers(0, 2, 600) + 2 * (b == "high")
    b[:60], b[333], n[501] = None, "Low", 10
    columns = {"a": np.array(list("pqr"))[a], "b": b, "n": n, "x": random.normal(a).round(3)}
    return pd.DataFrame(columns | {"weight": np.arange(600) % 4 + 0.5})


def split(table):
    return table.drop(columns="weight"), None, table["weight"]


def assert_same(there, here):
    assert (there.states_, there.edges_, there.n_rows_) == (here.states_, here.edges_, here.n_rows_)
    assert there.log_likelihood_ == pytest.approx(here.log_likelihood_, rel=1e-12)
    for ours, theirs in zip(there._graph.tables, here._graph.tables, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


pytestmark = pytest.mark.filterwarnings("ignore:.*nearly alike")


@pytest.mark.parametrize(("n_parts", "hidden"), [(1, None), (3, {"h": 2}), (11, None)])
def test_a_frame_gives_the_same_tables_however_it_is_cut(client, table, n_parts, hidden):
    def fitted(rows):
        edges = EDGES + [("h", "n"), ("h", "x")] * bool(hidden)
        return od.BayesianNetwork(edges, cuts=CUTS, hidden=hidden, n_init=2, max_iter=5, tol=0).fit(*split(rows))

    here = fitted(table)
    assert here.states_["b"] == ("Low", "high", "low")
    assert here.states_["n"] == (0, 1, 2, 3, 10)
    assert_same(fitted(dd.from_pandas(table, n_parts)), here)


def test_updating_forgetting_and_answers(client, table):
    old, new, far = table[:200], table[200:], dd.from_pandas(table[200:], 3)
    here, there = (od.BayesianNetwork(EDGES, cuts=CUTS).fit(*split(old)) for _ in range(2))
    assert_same(there.partial_fit(*split(far)), here.partial_fit(*split(new)))
    np.testing.assert_allclose(there.predict_proba(far, "a").compute(), here.predict_proba(new, "a"))
    np.testing.assert_array_equal(there.predict(far, "a").compute(), here.predict(new, "a"))
    assert there.score(far) == pytest.approx(here.score(new))
    assert_same(there.forget(*split(far)), here.forget(*split(new)))


def test_the_graph_and_ranges_come_from_one_sample_however_the_file_is_cut(run, cluster, table):
    table.to_csv("t.csv", index=False)
    for k, flags in enumerate([("--batch-size", 0.001), ("--batch-size", 0.005, "--dask", cluster.scheduler_address)]):
        finished = run("network", "t.csv", "--weight", "weight", "-o", f"{k}.odds", *flags)
        assert "and the graph, are chosen on a fair sample of 150 rows; the tables count all 600" in finished.err
    assert run("network", "t.csv", "--weight", "weight", "--edges", "0.odds", "-o", "2.odds").status == 0
    streamed, shared, whole = (od.load(f"{k}.odds") for k in range(3))
    assert {"b", "n"} in map(set, streamed.edges_)
    assert_same(shared, streamed)
    assert_same(streamed, whole)


def test_the_verbs_give_the_same_in_batches(run, table):
    table.to_csv("t.csv", index=False)
    assert run("network", "t.csv", "--ignore", "weight", "-o", "m.odds").status == 0

    def both(verb, *flags):
        return [run(verb, "m.odds", "t.csv", *flags, *more) for more in ((), ("--batch-size", 0.001))]

    for flags in (("--target", "a"), ("--fill",), ()):
        whole, streamed = (pd.DataFrame(done.json["predictions"]) for done in both("predict", "--json", *flags))
        pd.testing.assert_frame_equal(streamed, whole)
    for flags in (("--target", "b"), ()):
        whole, streamed = (done.json for done in both("evaluate", "--weight", "weight", "--json", *flags))
        assert (streamed["rows"], streamed["log_loss"]) == (whole["rows"], pytest.approx(whole["log_loss"]))
    assert [done.json["total_rows"] for done in both("update", "--json")] == [1200, 1800]
    assert [done.json["total_rows"] for done in both("forget", "--json")] == [1200, 600]


def test_a_late_value_that_is_not_a_number_is_placed(run, table):
    table.astype({"x": object}).assign(x=lambda rows: rows.x.mask(rows.index == 555, "oops")).to_csv(
        "t.csv", index=False
    )
    finished = run("network", "t.csv", "--batch-size", 0.001)
    assert "line 557" in finished.err
