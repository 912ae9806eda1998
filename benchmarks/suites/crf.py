"""Chunking CoNLL-2000 with a CRF, from the usual 19 templates of words and parts of speech."""

import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pycrfsuite
from harness import DATA, Contest

import oddsmith as od
from oddsmith._io.sequences.corpora import read_corpus

# Each is a column, the first position, and how many tokens are joined.
WINDOWS = [
    *((0, first, 1) for first in range(-2, 3)),
    *((0, first, 2) for first in (-1, 0)),
    *((1, first, width) for width in (1, 2, 3) for first in range(-2, 4 - width)),
]
TEMPLATES = ["|".join(f"column{j}[{first + i}]" for i in range(width)) for j, first, width in WINDOWS]
PEERS_LOSS = 12_887.91
"""Where CRFsuite stops, rounded down. Each run checks ours against the peer's own figure."""


def _part(name: str):
    corpus = read_corpus(DATA / "conll2000" / name)
    tokens = list(zip(*(column.to_pylist() for column in corpus.sentences.columns), strict=True))
    return corpus.sentences.split(tokens), corpus.tags.lists()


def _attributes(sentence):
    """The same features as lists of strings, the form that the peer reads fastest. It has no start and end weights."""
    columns = [("<s>", "<s>", *column, "</s>", "</s>") for column in zip(*sentence, strict=True)]
    joined = {
        (j, width): list(map("|".join, zip(*(columns[j][i:] for i in range(width)), strict=False)))
        for j, width in ((0, 1), (0, 2), (1, 1), (1, 2), (1, 3))
    }
    rows = [
        [prefix + text for text in joined[j, width][first + 2 : first + 2 + len(sentence)]]
        for prefix, (j, first, width) in zip("abcdefghijklmnopqrs", WINDOWS, strict=True)
    ]
    tokens = list(map(list, zip(*rows, strict=True)))
    tokens[0].append("START")
    tokens[-1].append("END")
    return tokens


def contests() -> Iterator[Contest]:
    (sentences, tags), (new_sentences, _) = _part("train.txt.gz"), _part("test.txt")
    folder = tempfile.TemporaryDirectory()

    def fit(**stopping):
        options = {"all_possible_states": False, "all_possible_transitions": False, "scheme": None}
        return od.CRF(TEMPLATES, l2=1, **options, **stopping).fit(sentences, tags)

    # The two stop by different rules, so ours is timed up to its first iteration that is as low as the peer's last.
    @cache
    def n_iterations():
        return 1 + int(np.count_nonzero(fit(tol=1e-6).history_ > PEERS_LOSS))

    def ours():
        return fit(tol=0, max_iter=n_iterations())

    def theirs():
        trainer = pycrfsuite.Trainer("lbfgs", {"c1": 0, "c2": 1}, verbose=False)
        for sentence, own in zip(sentences, tags, strict=True):
            trainer.append(_attributes(sentence), own)
        trainer.train(str(Path(folder.name, "peer")))
        return trainer.logparser.last_iteration["loss"]

    def as_low(model, loss):
        assert loss * (1 - 1e-3) < model.history_[-1] <= loss

    work = "CRF, sentences to model, 211,727 tokens"
    yield Contest(work, "python-crfsuite", 10, ours, theirs, as_low, 1, no_more_memory=True)

    def same_tags(found, other):
        # The two stop at slightly different weights.
        assert np.mean(np.concatenate(found) == np.concatenate(other)) > 0.999

    if not Path(folder.name, "peer").exists():
        theirs()
    model, tagger = ours(), pycrfsuite.Tagger()
    tagger.open(str(Path(folder.name, "peer")))
    yield Contest(
        "CRF, words to tags, 47,377 tokens",
        "python-crfsuite",
        10,
        lambda: model.predict(new_sentences),
        lambda: [tagger.tag(_attributes(sentence)) for sentence in new_sentences],
        same_tags,
        7,
    )
