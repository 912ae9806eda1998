"""Counting the transitions of an event log, and a character language model of surnames."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from harness import DATA, Contest
from nltk.lm import Lidstone
from nltk.util import bigrams

import oddsmith as od


def contests() -> Iterator[Contest]:
    rng, n = np.random.default_rng(0), 2_000_000
    pages = np.array([f"page {i:02}" for i in range(50)])
    log = pd.DataFrame({"user": rng.integers(50_000, size=n), "page": rng.choice(pages, n), "time": rng.random(n)})

    def grouped():
        ordered = log.sort_values("time", kind="stable")
        pairs = pd.DataFrame({"from": ordered.groupby("user")["page"].shift(), "to": ordered["page"]})
        counts = pairs.groupby(["from", "to"]).size().unstack(fill_value=0)
        return counts.div(counts.sum(axis=1), axis=0).to_numpy()

    yield Contest(
        "Transitions of a shuffled log of 2e6 events",
        "pandas sort, shift and groupby",
        1,
        lambda: od.MarkovChain(case="user", state="page", time="time").fit(log).transitions_,
        grouped,
        np.testing.assert_allclose,
    )

    files = sorted((DATA / "names_by_language").glob("*.txt"))
    names = [name for path in files for name in path.read_text(encoding="utf-8").splitlines() if name]

    def language_model():
        # NLTK smooths over its vocabulary and one unknown label, so one letter is left to be that label.
        letters, model = sorted(set("".join(names))), Lidstone(0.5, 2)
        model.vocab.update(letters[1:])
        text = [list(bigrams([None, *model.vocab.lookup(list(name))])) for name in names]
        model.counts.update(text)
        return sum(np.log(model.unmasked_score(state, (before,))) for pairs in text for before, state in pairs)

    yield Contest(
        "Fit and score the letter pairs of 20,050 surnames",
        "NLTK `Lidstone`",
        10,
        lambda: od.MarkovChain(alpha=0.5).fit(names).log_likelihood(names),
        language_model,
        np.testing.assert_allclose,
        3,
    )
