"""The Markov family in naive Bayes and in mixtures."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax
from sklearn.metrics import adjusted_rand_score

import oddsmith as od
from oddsmith import families as f

TURNS = [[0.2, 0.7, 0.1], [0.2, 0.1, 0.7]]


def rotations(n=200, seed=0, longest=12):
    """Walks round a ring, one way or the other: both classes meet each state equally often."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % 2
    steps = [rng.integers(3) + rng.choice(3, rng.integers(2, longest), p=TURNS[k]).cumsum() for k in labels]
    return [[("up", "left", "down")[step % 3] for step in own] for own in steps], labels


@pytest.mark.parametrize("end", [False, True])
def test_the_textbook_classifier_is_one_chain_a_class(end):
    (X, y), (new, _) = rotations(), rotations(20, 1)
    model = od.NaiveBayes(f.Markov(order=2, alpha=0.5, end=end), calibrate=False).fit(X, y)
    chains = [od.MarkovChain(2, alpha=0.5, end=end).fit(X[k::2]) for k in (0, 1)]
    scores = np.column_stack([chain.score_samples(new) for chain in chains])
    np.testing.assert_allclose(model.predict_proba(new), softmax(scores, axis=1))
    assert model.log_likelihood(new, [0] * 20) == pytest.approx(scores[:, 0].sum() + 20 * np.log(0.5))
    assert model.log_evidence_ == pytest.approx(sum(chain.comparison_[0].log_evidence for chain in chains))


def test_lists_arrays_strings_and_frames_are_read_alike():
    X, y = rotations()
    expected = od.NaiveBayes(f.Markov()).fit(X, y).predict_proba(X)
    for family, given in [
        (f.Markov(), ["".join(step[0] for step in own) for own in X]),
        (f.Markov(), [np.array([len(step) + (step == "down") for step in own]) for own in X]),
        (f.Markov(separator=" "), [" ".join(own) for own in X]),
        (f.Markov(), pd.Series(X, name="path")),
        ({"path": f.Markov()}, pd.DataFrame({"path": X})),
        ({"path": f.Markov()}, pl.DataFrame({"path": X})),
    ]:
        np.testing.assert_allclose(od.NaiveBayes(family).fit(given, y).predict_proba(given), expected, atol=1e-6)


def test_equally_long_lists_are_sequences_too():
    X = np.array([[0, 1, 0, 1], [0, 0, 1, 1]] * 5)
    for given in (X, X.tolist()):
        model = od.NaiveBayes(f.Markov(), calibrate=False).fit(given, ["flip", "stay"] * 5)
        assert model.predict([[1, 0, 1], [1, 1]]).tolist() == ["flip", "stay"]


@pytest.mark.parametrize("options", [{}, {"calibrate": False}, {"predictive": True}], ids=str)
def test_beside_other_columns_the_shares_add_up_and_name_transitions(options, tmp_path):
    X, y = rotations()
    table = pd.DataFrame({"path": X, "size": np.random.default_rng(0).normal(y)})
    od.save(od.NaiveBayes({"path": f.Markov(order=4)}, **options).fit(table, y), tmp_path / "m.odds")
    model, new = od.load(tmp_path / "m.odds"), {"path": [["up"] * 7 + ["left", "new"], None], "size": [0.0, 2.0]}
    first, second = model.explain(new)
    assert first.prior + sum(share.log_odds for share in first.shares) == pytest.approx(first.log_odds)
    assert "up → up → up → up → left" in {share.value for share in first.shares}
    assert {share.column for share in second.shares} == {"size"}
    low, high = np.moveaxis(model.predict_interval(new), -1, 0)
    assert ((low <= model.predict_proba(new)) & (model.predict_proba(new) <= high)).all()
    assert any("→" in evidence.value for evidence in model.evidence(50))
    assert any("→" in parameter.name for parameter in model.parameters())


def test_the_predictive_is_a_ratio_of_evidences():
    (X, y), row = rotations(20), ["up", "up", "up", "left", "up", "left"]
    model = od.NaiveBayes(f.Markov(alpha=1), calibrate=False, predictive=True)
    after = [model.fit([*X, row], [*y, k]).log_evidence_ for k in (0, 1)]
    np.testing.assert_allclose(model.fit(X, y).predict_proba([row])[0], softmax(after))


def test_update_forget_and_merge_take_lists():
    X, y = rotations()
    X[-1] = [*X[-1], "new"]

    def fit(rows):
        return od.NaiveBayes(f.Markov(order=2), calibrate=False).fit(X[rows], y[rows])

    head, tail, whole = slice(50), slice(50, None), fit(slice(None)).predict_proba(X)
    np.testing.assert_allclose(fit(head).partial_fit(X[tail], y[tail]).predict_proba(X), whole)
    np.testing.assert_allclose(od.merge([fit(tail), fit(head)]).predict_proba(X), whole)
    np.testing.assert_allclose(fit(slice(None)).forget(X[tail], y[tail]).predict_proba(X), fit(head).predict_proba(X))


def test_samples_give_the_chains_back():
    X, y = rotations(400)
    model = od.NaiveBayes(f.Markov(alpha=0, end=True), calibrate=False).fit(X, y)
    drawn, labels = model.sample(6000)
    again = od.MarkovChain(end=True).fit([own for own, k in zip(drawn, labels, strict=True) if k == 1])
    np.testing.assert_allclose(again.transitions_, od.MarkovChain(end=True).fit(X[1::2]).transitions_, atol=0.03)


def test_a_mixture_clusters_sequences(tmp_path):
    X, y = rotations(300, longest=40)
    X[0][1] = None
    model = od.Mixture(range(1, 4), f.Markov(), n_init=3).fit(X)
    assert model.n_components_ == 2
    assert adjusted_rand_score(y, model.predict(X)) > 0.8
    assert (np.diff(model.history_) > -1e-8).all()
    assert "→" in model.profiles()[0].traits[0].value
    od.save(model, tmp_path / "m.odds")
    assert od.load(tmp_path / "m.odds").score(X) == pytest.approx(model.score(X))
    one = od.Mixture(1, f.Markov(alpha=0)).fit(X)
    assert one.log_likelihood(X) == pytest.approx(od.MarkovChain().fit(X).log_likelihood(X))


def test_names_by_language(data, run):
    files = sorted((data / "names_by_language").glob("*.txt"))
    names = pd.DataFrame([(name, path.stem) for path in files for name in path.read_text().split("\n") if name])
    names = names.set_axis(["name", "language"], axis=1).drop_duplicates("name").sample(frac=1, random_state=0)
    names[:6000].to_csv("names.csv", index=False)
    names[6000:9000].to_csv("test.csv", index=False)
    scores = []
    for family in ("markov", "text(ngrams=0, char_ngrams=1)"):
        assert run("train", "names.csv", "--target", "language", "--as", f"name={family}", "-o", "m.odds").status == 0
        scores.append(run("evaluate", "m.odds", "test.csv", "--json").json["accuracy"])
    assert scores[0] > max(0.78, scores[1] + 0.08)
