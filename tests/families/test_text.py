"""The tokeniser, against a plain-Python reading of its rules."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

import oddsmith as od
from oddsmith import families as f
from oddsmith._base.threads import threads
from oddsmith._data.batches import csr_parts
from oddsmith._data.text.tokeniser import Tokeniser
from oddsmith._statistics.terms import TermTable

words = f.Text(ngrams=1, binary=False).terms


def test_t1_combining_marks_stay_in_their_word():
    assert list(words("किताब पानी")) == ["किताब", "पानी"]


def test_t2_unspaced_scripts_give_characters_and_their_pairs():
    assert list(f.Text().terms("我喜欢猫")) == ["我", "喜", "欢", "猫", "我喜", "喜欢", "欢猫"]
    assert list(words("vitamin c 5 👍")) == ["vitamin", "c", "5", "👍"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Straße STRASSE", {"strasse": 2}),
        ("café cafe\u0301 CAFÉ", {"café": 3}),
        ("ＡＢＣ１ abc1", {"abc1": 2}),
        ("ΟΔΟΣ οδος", {"οδοσ": 2}),
        ("co\u00adop a\u200bb", {"coop": 1, "a": 1, "b": 1}),
        ("👍🏽❤️❤", {"👍🏽": 1, "❤": 2}),
        ("iphone手机", {"iphone": 1, "手": 1, "机": 1}),
        ("กิน", {"กิ": 1, "น": 1}),
        ("a\x00b\x85c", {"a": 1, "b": 1, "c": 1}),
        ("", {}),
    ],
)
def test_words_are_folded_and_normalised(text, expected):
    assert words(text) == expected


def test_options():
    assert list(f.Text(ngrams=1, punctuation=True).terms("Don’t – ‘go'")) == ["don't", "-", "'", "go"]
    assert list(f.Text(ngrams=1, pretokenized=True).terms("It's so-so .\0我们")) == ["it's", "so-so", ".", "我们"]
    assert f.Text(ngrams=(2, 3)).terms("a b, c b c") == dict.fromkeys(
        ["a b", "b c", "c b", "a b c", "b c b", "c b c"], 1
    )
    assert list(f.Text(ngrams=1, punctuation=True).terms("Win $5!")) == ["win", "$", "5", "!"]
    assert list(f.Text(ngrams=0, char_ngrams=(3, 3)).terms("Né  à")) == [" né", "né ", "é à", " à "]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.text("abAB1_éÉжЖ ,.\n-", max_size=40), min_size=1, max_size=5))
def test_bags_equal_those_of_a_regular_expression(documents):
    bags = Tokeniser((1, 2), (), False, False).bags(pa.array(["skipped", *documents], pa.large_string())[1:])
    terms = bags.vocabulary.strings.to_pylist()
    for document, row in zip(documents, bags.counts.toarray(), strict=True):
        tokens = re.findall(r"\w+", unicodedata.normalize("NFKC", document).casefold())
        expected = Counter(tokens + [" ".join(tokens[i : i + 2]) for i in range(len(tokens) - 1)])
        assert {term: count for term, count in zip(terms, row, strict=True) if count} == expected


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(max_size=30))
def test_any_text_gives_valid_terms_that_case_and_form_do_not_change(text):
    family = f.Text(char_ngrams=2, punctuation=True)
    assert family.terms(text) == family.terms(unicodedata.normalize("NFD", text))


def test_a_large_corpus_is_numbered_alike_on_any_threads():
    rng = np.random.default_rng(0)
    documents = pa.array([" ".join(f"w{n}" for n in rng.zipf(1.3, 300)) for _ in range(1200)], pa.large_string())
    found = []
    for count in (1, 2, 5):
        with threads(count):
            bags = Tokeniser((1, 2), (), False, False).bags(documents)
        found.append((bags.vocabulary.strings.to_pylist(), bags.counts.indices.tolist()))
    assert found[0] == found[1] == found[2]
    assert bags.counts.sum() == 1200 * 599


def test_known_terms_are_counted_as_among_all_the_terms():
    rng = np.random.default_rng(0)
    documents = pa.array([" ".join(f"w{n}" for n in rng.zipf(1.3, 300)) for _ in range(500)], pa.large_string())
    tokeniser = Tokeniser((1, 2), (), False, False)
    everything = tokeniser.bags(documents)
    for size in (0, 5_000):
        entries = rng.permutation(len(everything.vocabulary))[:size]
        known = everything.vocabulary.take(entries)
        with threads(2):
            assert (tokeniser.bags(documents, known).counts != everything.counts[:, entries]).nnz == 0
        # A copy does not know where it was taken from, and so compares the strings.
        np.testing.assert_array_equal(known.find(everything.vocabulary), replace(known).find(everything.vocabulary))


@pytest.mark.parametrize("n_groups", [1, 2, 4, 7, 23])
@pytest.mark.parametrize("sparsest", [0.0, 1.0])
def test_a_table_of_terms_multiplies_like_a_matrix(n_groups, sparsest):
    rng = np.random.default_rng(0)
    table = rng.random((60, n_groups)) * (rng.random((60, n_groups)) < np.linspace(sparsest, 1, 60)[:, None])
    rows = rng.poisson(0.5, (9, 60)).astype(float)
    out = np.ones((9, n_groups))
    TermTable(*csr_parts(csr_array(table)), n_groups).add_product(csr_array(rows), out)
    np.testing.assert_allclose(out, 1 + rows @ table)


def test_rare_words_are_ignored():
    def fit(texts, **options):
        return od.NaiveBayes(f.Text(ngrams=1, **options), calibrate=False).fit(texts, list("aabb"))

    pruned, clean = fit(["x y q", "x", "y r", "y"], min_count=2), fit(["x y", "x", "y", "y"])
    np.testing.assert_allclose(pruned.predict_proba(["x q r", "y q"]), clean.predict_proba(["x", "y"]))
