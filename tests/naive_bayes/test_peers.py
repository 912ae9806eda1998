"""Agreement with scikit-learn, and with published figures."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from samples import BY_NAME
from sklearn import naive_bayes
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import oddsmith as od
from oddsmith import families as f

RNG = np.random.default_rng(0)
Y = RNG.integers(4, size=500)
COUNTS = RNG.poisson(0.5 + (Y[:, None] == np.arange(7)))


@pytest.mark.parametrize(
    ("family", "peer", "X"),
    [
        (f.Gaussian(alpha=0), naive_bayes.GaussianNB(var_smoothing=0), RNG.normal(COUNTS, 1 + Y[:, None])),
        (f.Multinomial(alpha=0.3), naive_bayes.MultinomialNB(alpha=0.3), np.c_[COUNTS, 0 * Y]),
        (f.Multinomial(), naive_bayes.MultinomialNB(), COUNTS * 0.37),
        (f.Bernoulli(alpha=2), naive_bayes.BernoulliNB(alpha=2), COUNTS > 0),
        (f.Bernoulli(threshold=1), naive_bayes.BernoulliNB(binarize=1), COUNTS),
        (f.Categorical(), naive_bayes.CategoricalNB(), COUNTS.clip(max=3)),
    ],
)
@pytest.mark.parametrize("weights", [None, RNG.random(500) * 3])
def test_textbook_mode_equals_scikit_learn(family, peer, X, weights):
    ours = od.NaiveBayes(family, calibrate=False).fit(X, Y, sample_weight=weights)
    theirs = peer.fit(X, Y, sample_weight=weights)
    np.testing.assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-9, rtol=0)


@pytest.mark.parametrize(("ngrams", "binary"), [(1, False), (2, True), (3, False)])
def test_text_equals_a_vectoriser_and_multinomial_naive_bayes(ngrams, binary):
    (texts, y), (new, _) = BY_NAME["text"].data(200), BY_NAME["text"].data(200, seed=1)
    ours = od.NaiveBayes(f.Text(ngrams=ngrams, binary=binary, alpha=1), calibrate=False).fit(texts, y)
    vectoriser = CountVectorizer(token_pattern=r"\w+", ngram_range=(1, ngrams), binary=binary)
    theirs = make_pipeline(vectoriser, naive_bayes.MultinomialNB()).fit(texts, y)
    np.testing.assert_allclose(ours.predict_log_proba(new), theirs.predict_log_proba(new), atol=1e-9, rtol=0)


def test_a_class_prior_equals_scikit_learns():
    theirs = naive_bayes.MultinomialNB(class_prior=[0.1, 0.2, 0.3, 0.4]).fit(COUNTS, Y)
    for prior in ([0.1, 0.2, 0.3, 0.4], {3: 0.4, 2: 0.3, 1: 0.2, 0: 0.1}):
        ours = od.NaiveBayes(f.Multinomial(), calibrate=False, class_prior=prior).fit(COUNTS, Y)
        np.testing.assert_allclose(ours.predict_proba(COUNTS), theirs.predict_proba(COUNTS), atol=1e-9)


@parametrize_with_checks([od.NaiveBayes(), od.NaiveBayes(calibrate=False)])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_it_works_in_a_pipeline_and_a_grid_search():
    texts, y = BY_NAME["text"].data(200)
    grid = {"naivebayes__families": [f.Multinomial(alpha=1e4), f.Multinomial(alpha=1)]}
    pipeline = make_pipeline(CountVectorizer(), od.NaiveBayes(calibrate=False))
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3).fit(texts, y)
    assert search.best_params_ == {"naivebayes__families": f.Multinomial(alpha=1)}
    X, y = BY_NAME["table"].data(200)
    assert cross_val_score(od.NaiveBayes(), pd.DataFrame(X), y, cv=3).min() > 0.75


def _corpus(data, name):
    if name == "movie_reviews_2k":
        with gzip.open(data / name / "reviews.jsonl.gz", "rt", encoding="utf-8") as lines:
            rows = [(row["text"], row["label"]) for row in map(json.loads, lines)]
    else:
        files = sorted((data / name).iterdir())
        rows = [
            (line.decode("cp1252", "replace"), p.name) for p in files for line in p.read_bytes().split(b"\n") if line
        ]
    return [text for text, _ in rows], [label for _, label in rows]


@pytest.mark.parametrize(
    ("name", "published"),
    [("rt_polarity", (77.9, 79.0)), ("subjectivity", (92.6, 93.6)), ("movie_reviews_2k", (83.45, 85.85))],
)
def test_wang_and_mannings_figures_are_reproduced_within_a_point(data, name, published):
    texts, labels = _corpus(data, name)
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    for ngrams, figure in enumerate(published, 1):
        model = od.NaiveBayes(f.Text(ngrams=ngrams, alpha=1, pretokenized=True), calibrate=False)
        assert 100 * cross_val_score(model, texts, labels, cv=folds).mean() == pytest.approx(figure, abs=1)
