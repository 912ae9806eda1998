"""Ten-fold validation of textbook naive Bayes, whose folds come from merged counts."""

from collections.abc import Iterator

import numpy as np
from corpora import adult, newsgroups
from harness import Contest
from sklearn.model_selection import KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB

import oddsmith as od
from oddsmith import families as f


def contests() -> Iterator[Contest]:
    words = od.NaiveBayes(f.Text(ngrams=1, binary=False, alpha=1), calibrate=False)
    yield from _ten_folds("20 Newsgroups", words, *newsgroups("train"))
    yield from _ten_folds("Adult", od.NaiveBayes(calibrate=False), *adult("data"))
    yield _gaussian()


def _ten_folds(name, model, rows, labels) -> Iterator[Contest]:
    splits = list(KFold(10, shuffle=True, random_state=0).split(labels))

    def validate():
        return od.compare(rows, labels, {"model": model}, folds=splits, criteria=False)["model"].accuracy

    def refit():
        scores = cross_val_score(model, rows, labels, cv=splits)
        return np.average(scores, weights=[len(test) for _, test in splits])

    def three_fits():
        for _ in range(3):
            model.fit(rows, labels)

    refitted = refit()
    yield Contest(f"{name}, ten folds", "three of our fits", 1, validate, three_fits, lambda a, _: _same(a, refitted))
    yield Contest(f"{name}, ten folds", "`cross_val_score` on our model", 3, validate, refit, _same)


def _gaussian() -> Contest:
    """On a dense array, scoring the rows once already costs more than three fits, so the peer is the yardstick."""
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=200_000)
    values = rng.standard_normal((len(labels), 50)) + rng.normal(scale=0.3, size=(10, 50))[labels]
    model, splits = od.NaiveBayes(f.Gaussian(alpha=0), calibrate=False), list(KFold(10).split(labels))
    return Contest(
        "Gaussian, 2e5 x 50, ten folds",
        "`cross_val_score` on `GaussianNB`",
        10,
        lambda: od.compare(values, labels, [model], folds=splits, criteria=False).best.accuracy,
        lambda: cross_val_score(GaussianNB(var_smoothing=0), values, labels, cv=splits).mean(),
        _same,
        2,
    )


def _same(accuracy, peer_accuracy) -> None:
    assert abs(accuracy - peer_accuracy) < 1e-9
