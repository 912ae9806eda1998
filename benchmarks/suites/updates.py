"""Learning 20 Newsgroups in batches of 100."""

import copy
from collections.abc import Iterator

import numpy as np
import pandas as pd
from corpora import WORDS, newsgroups
from harness import Contest
from river import feature_extraction, naive_bayes

import oddsmith as od
from oddsmith import families as f


def contests() -> Iterator[Contest]:
    (texts, labels), (new_texts, _) = newsgroups("train"), newsgroups("test")
    order = np.random.default_rng(0).permutation(len(texts))
    batches = [([texts[i] for i in rows], labels[rows]) for rows in np.split(order, range(100, len(order), 100))]

    def empty():
        return od.NaiveBayes(f.Text(ngrams=1, binary=False, alpha=1), calibrate=False)

    def learn(model, some):
        for batch in some:
            model.partial_fit(*batch)
        return model

    def ours():
        model = learn(empty(), batches)
        # Predicting merges whatever batches are still waiting, so that none of the work is left out of the time.
        model.predict(new_texts[:1])
        return model

    def river(many: bool):
        words = feature_extraction.BagOfWords(strip_accents=False, tokenizer_pattern=WORDS)
        model = naive_bayes.MultinomialNB(alpha=1)
        for batch, classes in batches:
            if many:
                model.learn_many(words.transform_many(pd.Series(batch)), pd.Series(classes))
            else:
                for text, label in zip(batch, classes.tolist(), strict=True):
                    model.learn_one(words.transform_one(text), label)
        return words, model

    def same(model, theirs):
        # river also scores the words that it never saw, so the answers are compared on rows that both have learnt.
        words, peer = theirs
        assert (
            np.mean(model.predict(texts[::50]) == [peer.predict_one(words.transform_one(t)) for t in texts[::50]])
            > 0.99
        )

    peer = "river `BagOfWords` + `MultinomialNB`, `learn_one`"
    yield Contest("20 Newsgroups in batches of 100", peer, 10, ours, lambda: river(many=False), same, 3)

    small, large = (empty().fit(texts[::step], labels[::step]) for step in (10, 1))

    def grew_alike(one, other):
        added = one.class_counts_ - large.class_counts_, other.class_counts_ - small.class_counts_
        assert (added[0] == added[1]).all()

    yield Contest(
        "500 more rows into a model of 11,314",
        "the same into a model a tenth the size",
        0.8,
        lambda: learn(copy.copy(large), batches[:5]),
        lambda: learn(copy.copy(small), batches[:5]),
        grew_alike,
    )
