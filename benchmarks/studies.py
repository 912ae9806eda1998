"""Accuracy figures that no scorecard or suite gives: python benchmarks/studies.py."""

import warnings

import numpy as np
from corpora import newsgroups

import oddsmith as od
from oddsmith import families as f


def unlabelled_rows(labels_a_class: int = 10, draws: int = 3) -> None:
    """What the unlabelled training rows of 20 Newsgroups do to test accuracy."""
    (texts, labels), (new_texts, new_labels) = newsgroups("train"), newsgroups("test")
    models = {
        "labelled rows alone": od.NaiveBayes(),
        "labelled rows alone, single words": od.NaiveBayes(f.Text(ngrams=1)),
        "unlabelled_weight=0.1": od.NaiveBayes(unlabelled_weight=0.1),
        "unlabelled_weight=1": od.NaiveBayes(unlabelled_weight=1),
    }
    for name, model in models.items():
        scores = []
        for rng in map(np.random.default_rng, range(draws)):
            kept = [rng.choice(np.flatnonzero(labels == k), labels_a_class, replace=False) for k in np.unique(labels)]
            few = np.where(np.isin(np.arange(len(labels)), kept), labels.astype(object), None)
            scores.append(model.fit(texts, few).score(new_texts, new_labels))
        print(f"{name}: {np.mean(scores):.1%} ({min(scores):.1%} to {max(scores):.1%})", flush=True)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "left out", od.OddsmithWarning)
    unlabelled_rows()
