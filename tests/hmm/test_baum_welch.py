"""Training with no labels, all of them and some, against hmmlearn, counting and published optima."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hmmlearn import hmm as peer
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone

import oddsmith as od
from oddsmith import families as f

START, MOVES = np.array([0.6, 0.3, 0.1]), np.array([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.2, 0.1, 0.7]])
MEANS = np.array([[0.0, 0], [3, 1], [-1, 4]])
TABLE = np.array([[0.7, 0.1, 0.1, 0.1], [0.1, 0.6, 0.2, 0.1], [0.05, 0.05, 0.2, 0.7]])
SYMBOLS = od.HMM.from_parameters(start=START, transitions=MOVES, emissions=TABLE)
COUNTS = od.HMM.from_parameters(start=START, transitions=MOVES, emissions=[stats.poisson(m) for m in (1, 5, 12)])
ROWS = od.HMM.from_parameters(start=START, transitions=MOVES, emissions=[stats.multivariate_normal(m) for m in MEANS])


def drawn(model, lengths=(1, 40, 150, 7, 102)):
    whole = model.sample(len(lengths), max(lengths))
    return ([sequence[:n] for sequence, n in zip(part, lengths, strict=True)] for part in whole)


def mixed(length=200):
    rng, states = np.random.default_rng(0), SYMBOLS.sample(1, length)[1][0]
    table = pd.DataFrame(
        {
            "day": pd.date_range("2020-01-01", periods=length),
            "level": rng.normal(states * 3),
            "load": rng.normal(states, 1 + states),
            "calls": rng.poisson(1 + 4 * states),
            "mood": np.array(["calm", "busy", "wild"])[(states + (rng.random(length) < 0.2)) % 3],
            "alarm": rng.random(length) < 0.1 + 0.4 * states,
        }
    )
    for name in ("level", "load", "calls", "mood"):
        table[name] = table[name].mask(rng.random(length) < 0.1)
    return table, states


def never_falls(model):
    return (np.diff(model.history_) > -1e-8).all() and model.stop_reason_ != "fell"


@pytest.mark.parametrize("kind", ["symbols", "counts", "full", "tied", "diagonal", "spherical"])
def test_iterations_equal_hmmlearns(kind):
    options = {"n_components": 3, "n_iter": 4, "tol": -np.inf, "init_params": ""}
    if kind == "symbols":
        init, family, theirs = SYMBOLS, f.Categorical(alpha=0), peer.CategoricalHMM(**options)
        theirs.emissionprob_ = TABLE
    elif kind == "counts":
        init, family, theirs = COUNTS, f.Poisson(alpha=0), peer.PoissonHMM(**options)
        theirs.lambdas_ = np.array([[1.0], [5], [12]])
    else:
        init, family = ROWS, f.MultivariateGaussian(kind, alpha=0)
        theirs = peer.GaussianHMM(covariance_type=kind.removesuffix("onal"), covars_prior=0, **options)
        units = {"full": [np.eye(2)] * 3, "tied": np.eye(2), "diagonal": np.ones((3, 2)), "spherical": np.ones(3)}
        theirs.means_, theirs.covars_ = MEANS, np.array(units[kind])
    X, _ = drawn(init)
    flat, lengths = np.concatenate(X).reshape(300, -1), [len(x) for x in X]
    theirs.startprob_, theirs.transmat_ = START, MOVES
    theirs.fit(flat, lengths)
    ours = od.HMM(family=family, max_iter=4, tol=0).fit(X, init=init)
    assert_allclose(ours.history_, theirs.monitor_.history)
    assert_allclose(ours.transitions_, theirs.transmat_)
    assert_allclose(ours.start_, theirs.startprob_, atol=1e-12)
    assert_allclose([ours.log_likelihood_, ours.log_likelihood(X)], theirs.score(flat, lengths))
    assert_array_equal(np.concatenate(ours.predict(X)), theirs.predict(flat, lengths))
    assert_allclose(np.vstack(ours.predict_proba(X)), theirs.predict_proba(flat, lengths), atol=1e-9)
    assert ours.n_parameters_ == sum(theirs._get_n_fit_scalars_per_param().values())


@pytest.mark.parametrize("seed", range(20))
def test_earthquakes_reach_the_published_optima(data, seed):
    counts = np.loadtxt(data / "earthquakes" / "earthquakes.txt", dtype=int)
    model = od.HMM(range(1, 4), f.Poisson(alpha=0), random_state=seed).fit([counts])
    assert_allclose([c.log_likelihood for c in model.comparison_], [-391.9189, -341.8787, -328.5275], atol=1e-4)
    assert model.n_states_ == 2
    assert_allclose(model.parameters()["value"]["rate"], [15.42, 26.02], atol=0.01)


def test_returns_reach_the_best_known_optima(data):
    model = od.HMM([2, 3]).fit(pd.read_csv(data / "sp500" / "returns_1990s.csv"))
    assert_allclose([c.log_likelihood for c in model.comparison_], [-3492.99, -3444.97], atol=0.01)


def test_units_do_not_matter():
    series = np.random.default_rng(0).normal(size=200) * np.repeat([0.005, 0.02], 100)
    small, large = od.HMM(2).fit([series]), od.HMM(2).fit([series * 1000])
    assert_allclose(np.sqrt(small.covariances_.ravel()), [0.005, 0.02], rtol=0.15)
    assert_allclose(large.covariances_, small.covariances_ * 1e6, rtol=1e-6)
    assert_allclose(large.predict_proba([series * 1000])[0], small.predict_proba([series])[0], atol=1e-6)


def test_a_state_met_only_at_the_end_has_a_valid_row():
    model = od.HMM(family=f.Categorical(alpha=0)).fit([list("xyxz")], [["a", "b", "a", "end"]])
    assert model.states_.tolist() == ["a", "b", "end"]
    assert_allclose(model.transitions_, [[0, 0.5, 0.5], [1, 0, 0], [1 / 3] * 3])
    assert model.predict(["xz"])[0].tolist() == ["a", "end"]


@pytest.mark.parametrize("family", [None, f.Gaussian(alpha=0), f.Categorical(alpha=0)])
def test_a_constant_series_gives_a_finite_fit(family):
    with pytest.warns(od.OddsmithWarning, match="never vary"):
        model = od.HMM(2, family).fit([[5.0] * 50])
    assert np.isfinite(model.log_likelihood([[5.0] * 3]))
    assert_allclose(model.transitions_.sum(1), 1)


@pytest.mark.parametrize("alpha", [0, 2])
def test_known_states_are_counted(alpha):
    X, y = drawn(SYMBOLS)
    model, moves, table = (
        od.HMM(family=f.Categorical(alpha=0), alpha=alpha).fit(X, y),
        np.zeros((3, 3)),
        np.zeros((4, 3)),
    )
    for symbols, states in zip(X, y, strict=True):
        np.add.at(moves, (states[:-1], states[1:]), 1)
        np.add.at(table, (symbols, states), 1)
    assert_allclose(model.transitions_, (moves + alpha) / (moves + alpha).sum(1, keepdims=True))
    assert_allclose(list(model.parameters()["value"].values()), table / table.sum(0))
    assert_allclose(model.log_likelihood_, model.log_likelihood(X, y))
    assert model.converged_


def test_a_few_labels_name_the_states_and_the_rest_is_learnt():
    X, y = drawn(ROWS)
    names = np.array(["z", "y", "x"], object)
    some = [None, None, np.where((np.arange(150) % 8 == 0) & (y[2] < 2), names[y[2]], None), None, None]
    model = od.HMM(3).fit(X, some)
    assert model.states_.tolist() == ["y", "z", "hidden 1"]
    assert_allclose(model.means_, [np.vstack(X)[np.concatenate(y) == k].mean(0) for k in (1, 0, 2)], atol=0.15)
    assert never_falls(model)


def test_structural_zeros_stay():
    rng = np.random.default_rng(0)
    X = [rng.normal(np.repeat([4, 0, 4], rng.integers(20, 400, 3))) for _ in range(8)]
    model = od.HMM(3, allowed="left-to-right", alpha=1).fit(X)
    assert_array_equal(model.transitions_ > 0, [[1, 1, 0], [0, 1, 1], [0, 0, 1]])
    assert_array_equal(model.start_, [1, 0, 0])
    assert_allclose(model.means_.ravel(), [4, 0, 4], atol=0.1)
    assert model.n_parameters_ == 2 + 6
    assert never_falls(model)
    emissions = [stats.norm(m, 2) for m in (3, 1, 3)]
    given = od.HMM.from_parameters(
        start=[1, 0, 0], transitions=np.triu(np.ones((3, 3))) / [[3], [2], [1]], emissions=emissions
    )
    assert not np.tril(given.fit(X).transitions_, -1).any()
    assert_allclose(given.means_, model.means_, atol=0.01)


def test_mixed_columns_with_gaps(tmp_path):
    table, states = mixed()
    model = od.HMM(3, {"calls": "poisson"}, alpha=0.5, start="uniform", n_init=3).fit(table)
    assert model.left_out_ == {"day": "id"}
    assert (model.predict(table)[0] == states).mean() > 0.9
    assert never_falls(model)
    assert_allclose(model.log_likelihood(table.drop(columns="day")), model.log_likelihood_)
    assert_allclose(model.start_, 1 / 3)
    forecast = model.forecast(table, 300)
    assert_allclose(forecast.means["calls"][-1], table["calls"].mean(), rtol=0.1)
    assert_allclose(forecast.probabilities["alarm"][True][-1], table["alarm"].mean(), atol=0.05)
    assert np.isfinite(model.log_likelihood(model.sample(2, 20)[0]))
    od.save(model, tmp_path / "m.odds")
    for twin in (od.load(tmp_path / "m.odds"), pickle.loads(pickle.dumps(model)), clone(model).fit(table)):
        assert_array_equal(twin.predict_proba(table)[0], model.predict_proba(table)[0])


@pytest.mark.parametrize("source", [SYMBOLS, COUNTS, ROWS])
def test_a_weight_is_a_repeat(source):
    X, _ = drawn(source)
    weighted = od.HMM(max_iter=3, tol=0).fit(X, sample_weight=[1, 2, 0, 1, 1], init=source)
    repeated = od.HMM(max_iter=3, tol=0).fit([X[0], X[1], [], X[1], X[3], X[4]], init=source)
    assert_allclose(weighted.history_, repeated.history_)
    assert_allclose(weighted.transitions_, repeated.transitions_)


@pytest.mark.parametrize("source", [SYMBOLS, ROWS])
def test_threads_change_nothing(source):
    X = np.split(source.sample(1, 120_000)[0][0], [10, 100_000, 110_000])
    one, two = (od.HMM(max_iter=2, tol=0, n_jobs=n).fit(X, init=source) for n in (1, 2))
    assert_array_equal(one.history_, two.history_)
    assert_allclose(one.transitions_, MOVES, atol=0.02)


def test_symbols_are_learnt_from_scratch_and_keep_their_type():
    X, _ = drawn(SYMBOLS, [2000])
    model = od.HMM(3, n_init=4, tol=1e-5).fit(X)
    assert model.log_likelihood_ > SYMBOLS.log_likelihood(X)
    assert never_falls(model)
    assert set(model.sample()[0][0].tolist()) == {0, 1, 2, 3}
    with pytest.warns(od.OddsmithWarning, match="never seen '9'"):
        assert_allclose(model.log_likelihood([[0, 9, 1]]), model.log_likelihood([[0, None, 1]]))
    assert set(od.HMM(1).fit(["to be", "or not"]).sample(1, 200)[0][0]) == set("to bern")


@pytest.mark.parametrize(
    ("values", "family"),
    [
        (lambda rng: rng.poisson(rng.choice([2, 15], 300)), f.Poisson),
        (lambda rng: rng.poisson(0.7, 20_000), f.Poisson),
        (lambda rng: rng.integers(1, 7, 300), f.Categorical),
        (lambda rng: rng.choice([200, 301, 404, 500], 300), f.Categorical),
        (lambda rng: rng.normal(900, 8, 300).round(), f.MultivariateGaussian),
        (lambda rng: rng.normal(0, 5000, 300).round(), f.MultivariateGaussian),
    ],
)
def test_whole_numbers_are_judged_by_their_histogram(values, family):
    assert type(od.HMM(1).fit(values(np.random.default_rng(0))).families_["value"]) is family


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"n_states": 0}, {}, "n_states"),
        ({"n_states": 5}, {}, "only 4"),
        ({"allowed": [[1, 1], [0, 0]]}, {}, "no transition from state 1"),
        ({"allowed": "upwards"}, {}, "left-to-right"),
        ({"start": [1, 1]}, {}, "sum to 1"),
        ({}, {"y": [[0, 1]]}, "sequence 0 has 4 steps, but y gives it 2"),
        ({"n_states": 2}, {"y": [[0, 1, -1, 0]]}, "None, not -1"),
        ({"allowed": "left-to-right"}, {"y": [[0, 1, 0, 1]]}, "step 2 of sequence 0 is impossible"),
        ({}, {"sample_weight": [0]}, "no steps"),
        ({"n_states": 2}, {"init": COUNTS}, "3 states"),
        ({"family": f.Poisson()}, {}, "whole number"),
    ],
)
def test_wrong_calls_are_refused(options, arguments, message):
    with pytest.raises(od.OddsmithError, match=message):
        od.HMM(**options).fit([[0.5, 1.5, 0.1, 3.0]], **arguments)


def test_rows_and_sequences_that_may_be_confused_are_pointed_out():
    rows = np.random.default_rng(0).integers(3, size=(5, 40))
    with pytest.warns(od.OddsmithWarning, match=r"pass list\(X\)"):
        od.HMM(1, f.Categorical()).fit(rows)
    with pytest.raises(od.OddsmithError, match="inside another list"):
        ROWS.predict([[0, 1], [2, 3]])
