"""Accuracy figures that no scorecard or suite gives: python benchmarks/studies.py."""

import warnings

import numpy as np
from corpora import newsgroups
from harness import DATA
from sklearn.model_selection import KFold, cross_val_score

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


def surnames() -> None:
    """The language of a surname, by five folds. A name that is listed again keeps its first language."""
    languages: dict[str, str] = {}
    for path in sorted((DATA / "names_by_language").glob("*.txt")):
        for name in filter(None, path.read_text(encoding="utf-8").splitlines()):
            languages.setdefault(name, path.stem)
    names, labels = list(languages), list(languages.values())
    families = {"Markov(order=2)": f.Markov(order=2), "bag of characters": f.Text(ngrams=0, char_ngrams=1)}
    for name, family in families.items():
        scores = cross_val_score(od.NaiveBayes(family), names, labels, cv=KFold(shuffle=True, random_state=0))
        print(f"{len(names):,} surnames, {name}: {scores.mean():.1%} ({scores.min():.1%} to {scores.max():.1%})")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "left out", od.OddsmithWarning)
    unlabelled_rows()
    surnames()
