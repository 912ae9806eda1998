"""Logistic regression: the time to come within 2e-5 of the least objective, on sparse and on dense data.

Each side runs at about the loosest tolerance that gets there. The scikit-learn solver was the fastest
of lbfgs, newton-cg, sag and saga on the sparse problem, and of lbfgs, newton-cg and newton-cholesky on the dense one.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from corpora import newsgroups
from harness import Contest
from scipy.special import expit, log_softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import oddsmith as od

GAP = 2e-5


def contests() -> Iterator[Contest]:
    yield _sparse()
    yield from _dense()


def _objective(model, X, y, l2: float) -> float:
    scores = X @ np.atleast_2d(model.coef_).T + model.intercept_
    scores = np.column_stack([np.zeros(len(y)), scores]) if scores.shape[1] == 1 else scores
    return l2 * np.sum(model.coef_**2) - log_softmax(scores, axis=1)[np.arange(len(y)), y].sum()


def _both_reach_the_minimum(X, y, l2: float):
    @cache
    def least() -> float:
        return _objective(od.LogisticRegression(l2=l2, standardize=False).fit(X, y), X, y, l2)

    def same(ours, theirs):
        for model in (ours, theirs):
            assert -1e-9 < _objective(model, X, y, l2) / least() - 1 < GAP

    return same


def _sparse_data():
    texts, labels = newsgroups("train")
    return TfidfVectorizer().fit_transform(texts), np.unique(labels, return_inverse=True)[1]


def _dense_data():
    """Columns that share five factors, as measured columns tend to."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_000_000, 50))
    X += rng.standard_normal((len(X), 5)) @ rng.normal(0, 0.5, (5, 50))
    return X, (rng.random(len(X)) < expit(X @ rng.normal(0, 0.2, 50) - 0.5)).astype(int)


def _sparse() -> Contest:
    (X, y), l2 = _sparse_data(), 0.05
    return Contest(
        "20 Newsgroups tf-idf, 20 classes, to the same objective",
        "`LogisticRegression`, sag",
        2,
        lambda: od.LogisticRegression(l2=l2, standardize=False, tol=0.1).fit(X, y),
        lambda: LogisticRegression(C=1 / (2 * l2), solver="sag", tol=1e-3, random_state=0).fit(X, y),
        _both_reach_the_minimum(X, y, l2),
        repeats=2,
    )


def _dense() -> Iterator[Contest]:
    from glum import GeneralizedLinearRegressor

    (X, y), l2 = _dense_data(), 0.5
    work, same = "Dense 1e6 x 50, to the same objective", _both_reach_the_minimum(X, y, l2)

    def ours():
        return od.LogisticRegression(l2=l2, standardize=False, tol=10).fit(X, y)

    def scikit_learn():
        return LogisticRegression(C=1 / (2 * l2), tol=1e-3).fit(X, y)

    def glum():
        alpha = 2 * l2 / len(y)
        return GeneralizedLinearRegressor(family="binomial", alpha=alpha, l1_ratio=0, gradient_tol=1e-2).fit(X, y)

    yield Contest(work, "`LogisticRegression`, lbfgs", 1, ours, scikit_learn, same, repeats=3)
    yield Contest(work, "glum", 1, ours, glum, same, repeats=2)
