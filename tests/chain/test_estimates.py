"""Counts, smoothing and likelihood against direct counting and enumeration."""

import pickle
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import gammaln

import oddsmith as od

SETTINGS = [
    {"order": order, "end": end} | smoothing
    for order in (0, 1, 3)
    for end in (False, True)
    for smoothing in ({}, {"alpha": 0.5}, {"alpha": "auto"}, {"alpha": 2.0, "interpolate": True})
]


def walks(seed, n=30, gaps=0.0):
    rng = np.random.default_rng(seed)
    paths = [np.cumsum(rng.choice(3, rng.integers(1, 8), p=[0.1, 0.7, 0.2])) % 3 for _ in range(n)]
    return [[None if rng.random() < gaps else "abc"[state] for state in path] for path in paths]


def direct_counts(sequences, order, end=False):
    """Count each step after every ending of its context."""
    counts = Counter()
    for sequence in sequences:
        steps = ["^", *sequence] + ["$"] * end
        for i, length in product(range(1, len(steps)), range(order + 1)):
            if length <= i and None not in steps[i - length : i + 1]:
                counts[tuple(steps[i - length : i + 1])] += 1
    return counts


def test_m4_no_transition_crosses_a_gap_and_a_state_never_left_is_absorbing():
    chain = od.MarkovChain(alpha=0).fit([["a", "b", "end"], ["a", None, "b", "end"]])
    assert chain.states_.tolist() == ["a", "b", "end"]
    assert chain.counts_.tolist() == [[0, 1, 0], [0, 0, 2], [0, 0, 0]]
    assert chain.transitions_.tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 1]]
    assert chain.start_.tolist() == [1, 0, 0]
    assert chain.stationary().tolist() == [[0, 0, 1]]
    assert chain.log_likelihood([["a", "b", "end", "end"]]) == 0
    assert chain.sample(1, 5) == [["a", "b", "end", "end", "end"]]


def test_alofi(data):
    chain = od.MarkovChain().fit(pd.read_csv(data / "alofi_rain" / "rain.csv")["rain"])
    assert chain.counts_.tolist() == [[362, 126, 60], [136, 90, 68], [50, 79, 124]]
    np.testing.assert_allclose(chain.stationary(), [[0.5009, 0.2694, 0.2297]], atol=5e-5)


def test_a_dirichlet_prior_and_its_intervals():
    sequences = walks(0, gaps=0.1)
    counts, chain = direct_counts(sequences, 1), od.MarkovChain(alpha=0.5).fit(sequences)
    table = np.array([[counts[a, b] for b in "abc"] for a in "^abc"]) + 0.5
    np.testing.assert_allclose(np.vstack([chain.start_, chain.transitions_]), table / table.sum(1, keepdims=True))
    low, high = stats.beta.interval(0.9, table, table.sum(1, keepdims=True) - table)
    np.testing.assert_allclose(chain.interval(level=0.9), np.stack([low, high], -1)[1:])
    np.testing.assert_allclose(chain.interval("start", 0.9), np.stack([low, high], -1)[0])
    evidence = (gammaln(table) - gammaln(0.5)).sum() - (gammaln(table.sum(1)) - gammaln(1.5)).sum()
    assert chain.comparison_[0].log_evidence == pytest.approx(evidence)
    assert chain.n_parameters_ == 8


def test_without_a_prior_one_sighting_is_not_certainty():
    ends = od.MarkovChain().fit(["ab"]).interval()
    np.testing.assert_allclose(ends[0], [[0, stats.beta.ppf(0.975, 0.5, 1.5)], [stats.beta.ppf(0.025, 1.5, 0.5), 1]])
    assert ends[1].tolist() == [[0, 1], [0, 1]]
    assert od.MarkovChain(end=True).fit(["ab"]).interval()[2].tolist() == [[0, 0], [0, 0], [1, 1]]


def test_interpolation_follows_its_recurrence_even_for_new_states_and_gaps():
    training, new = walks(1, gaps=0.1), [*walks(2, gaps=0.1), ["a", "z", "b", "b"]]
    counts, expected = direct_counts(training, 2, end=True), 0.0
    for sequence in new:
        steps = ["^", *sequence, "$"]
        for i in (i for i in range(1, len(steps)) if steps[i]):
            chance = 1 / 5
            for context in (tuple(steps[i - length : i]) for length in range(min(i, 2) + 1)):
                total = sum(counts[*context, state] for state in "abc$")
                chance = (counts[*context, steps[i]] + 2 * chance) / (total + 2)
            expected += np.log(chance)
    chain = od.MarkovChain(2, alpha=2, interpolate=True, end=True).fit(training)
    with pytest.warns(od.OddsmithWarning, match="never saw 'z'.*step 1 of sequence 30"):
        assert chain.log_likelihood(new) == pytest.approx(expected)


@pytest.mark.parametrize("options", [own for own in SETTINGS if not own["end"]], ids=str)
def test_likelihoods_forecasts_and_samples_are_one_law(options):
    chain, paths = od.MarkovChain(**options).fit(walks(3, 12)), [list(path) for path in product("abc", repeat=5)]
    chances = np.ones(len(paths))
    for i in range(5):
        following = chain.predict_proba([path[:i] for path in paths])
        chances *= following[np.arange(len(paths)), ["abc".index(path[i]) for path in paths]]
    assert chances.sum() == pytest.approx(1)
    likelihoods = np.exp(chain.score_samples(paths))
    if chain._fitted.options.interpolate:
        assert (likelihoods < chances).all(), "some mass is kept for new states"
    else:
        np.testing.assert_allclose(likelihoods, chances, atol=1e-14)
    margins = [[chances[[path[i] == state for path in paths]].sum() for state in "abc"] for i in range(5)]
    np.testing.assert_allclose(chain.forecast([], 5), margins, atol=1e-12)
    drawn = Counter(map(tuple, chain.sample(20_000, 5)))
    assert np.abs(np.array([drawn[tuple(path)] for path in paths]) / 20_000 - chances).max() < 0.012
    long_run = chain.forecast([], 3000)[-600:].mean(axis=0)
    if len(laws := chain.stationary()) == 1:
        np.testing.assert_allclose(laws[0], long_run, atol=1e-6)


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_merging_updating_forgetting_weights_and_saving_are_exact(options, tmp_path):
    first, second = walks(4, gaps=0.1), [*walks(5, gaps=0.1), ["d", "a"]]

    def fit(sequences, weights=None):
        return od.MarkovChain(**options).fit(sequences, sample_weight=weights)

    def same(one, other):
        assert (one.states_.tolist(), one.contexts_) == (other.states_.tolist(), other.contexts_)
        np.testing.assert_allclose(one.transitions_, other.transitions_, atol=1e-12)
        np.testing.assert_allclose(one.transitions_.sum(axis=1), 1)
        np.testing.assert_allclose(one.score_samples(first), other.score_samples(first))

    both = fit(first + second)
    same(od.merge([fit(second), fit(first)]), both)
    same(fit(first).partial_fit(second), both)
    same(fit(first + second).forget(second), fit(first))
    same(fit(first + second, [2] * 30 + [0] * 31), fit(first + first))
    same(fit(first).partial_fit(second, decay=0.5), fit(first + second, [0.5] * 30 + [1] * 31))
    od.save(both, tmp_path / "chain.odds")
    same(od.load(tmp_path / "chain.odds"), both)
    same(pickle.loads(pickle.dumps(both)), both)


@pytest.mark.parametrize("criterion", ["bic", "evidence", "held_out"])
def test_the_true_order_is_chosen(criterion):
    rng = np.random.default_rng(0)
    noise, steps = rng.choice(3, 3000, p=[0.7, 0.2, 0.1]), [0, 0]
    for push in noise:
        steps.append((steps[-1] + steps[-2] + push) % 3)
    chain = od.MarkovChain(range(6), criterion=criterion).fit(steps)
    assert chain.order_ == 2
    assert chain.comparison_[1].log_likelihood == pytest.approx(od.MarkovChain().fit(steps).log_likelihood(steps))
    np.testing.assert_allclose(chain.transitions_, od.MarkovChain(2).fit(steps).transitions_)
    assert od.MarkovChain(range(4), criterion=criterion).fit(noise).order_ == 0


def test_only_the_contexts_seen_are_stored():
    text = "".join(np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxyz "), 2000))
    chain = od.MarkovChain(30).fit(text)
    assert chain._fitted.statistics.n_terms == 2001
    assert chain.sample(1, 2000) == [list(text)]


def test_an_end_state_gives_the_mean_length():
    sequences = walks(6, 200)
    chain, mean = od.MarkovChain(end=True).fit(sequences), np.mean([len(own) for own in sequences])
    assert chain.states_.tolist() == ["a", "b", "c", "(end)"]
    assert chain.start_ @ chain.absorption().times == pytest.approx(mean)
    assert chain.start_ @ chain.passage_times("(end)") == pytest.approx(mean)
    assert np.mean([len(own) for own in chain.sample(5000)]) == pytest.approx(mean, rel=0.05)


@pytest.mark.parametrize(
    "states", [[2, 10, 33], [-1.5, 0.25, 3.0], [False, True], ['"', "(end)", "(start)", "a → b", "→"]], ids=str
)
def test_states_keep_their_names_and_types(states):
    chain = od.MarkovChain().fit([states * 2])
    assert chain.states_.tolist() == states
    assert chain.sample(1, len(states)) == [states]
    assert chain.predict([states[:1]]).tolist() == states[1:2]


def test_a_space_is_a_character():
    assert od.MarkovChain().fit(["a b\tc", "é a"]).states_.tolist() == ["\t", " ", "a", "b", "c", "é"]


def test_a_new_state_is_impossible_without_a_prior_and_a_gap_with_one():
    with pytest.warns(od.OddsmithWarning, match="impossible"):
        assert od.MarkovChain().fit(["abab"]).perplexity(["abz"]) == np.inf
    chain = od.MarkovChain(alpha=1).fit(["abab"])
    with pytest.warns(od.OddsmithWarning, match="gap"):
        assert chain.log_likelihood(["abzab"]) == chain.log_likelihood([["a", "b", None, "a", "b"]])


def test_bad_input_is_refused_and_changes_nothing():
    chain = od.MarkovChain().fit(["abab", "bb"])
    for call, message in [
        (lambda: chain.forget(["aa"]), "'a → a' that often"),
        (lambda: chain.forget(["abab", "bb"]), "every sequence"),
        (lambda: chain.fit([]), "no sequences"),
        (lambda: chain.fit([[None, None]]), "no state"),
        (lambda: chain.fit(["ab", ["a"]]), "unlike the others"),
        (lambda: chain.fit([[(1, 2), (2, 3)]]), "single state"),
        (lambda: chain.fit(["ab"], sample_weight=[1, 2]), "sample_weight"),
        (lambda: chain.passage_times("z"), "no state 'z'"),
        (lambda: od.merge([chain, od.MarkovChain(2).fit(["ab"])]), "train them alike"),
        (lambda: od.MarkovChain(-1).fit(["ab"]), "order"),
        (lambda: od.MarkovChain(interpolate=True).fit(["ab"]), "alpha='auto'"),
        (lambda: od.MarkovChain.from_parameters([[0.5, 0.4], [0, 1]]), "row 0 of transitions sums to 0.9"),
        (lambda: od.MarkovChain.from_parameters([[np.nan]]), "not a probability"),
        (lambda: od.MarkovChain.from_parameters(np.eye(2), states="aa"), "different names"),
        (lambda: od.MarkovChain.from_parameters(np.eye(2)).partial_fit([[0]]), "no counts"),
    ]:
        with pytest.raises(od.OddsmithError, match=message):
            call()
    assert chain.counts_.tolist() == [[0, 2], [1, 1]]


def test_a_flat_list_of_words_is_pointed_out():
    with pytest.warns(od.OddsmithWarning, match="put the list inside another"):
        od.MarkovChain().fit(["sun", "rain", "sun", "sun"])
