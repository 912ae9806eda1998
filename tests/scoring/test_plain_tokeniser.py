"""The plain tokeniser finds the terms that the kernels find."""

import itertools
import random
import sys

import pyarrow as pa
import pytest

from oddsmith._data.text.plain_tokeniser import PlainTokeniser
from oddsmith._data.text.tokeniser import Tokeniser, hash_terms

AWKWARD = "aZ9_ '’-.$\t\0\x7féİẞǅﬁ㎆Ⅻ①中文のカｶไทย้한مرहि\u0301\u200b\u200d\u00ad\ufe0f\u3000😀👍🏽\U000e0fff“—"


def scrambled(alphabet, count):
    rng = random.Random(0)
    return ["".join(rng.choices(alphabet, k=rng.randrange(12))) for _ in range(count)]


def assert_same_terms(documents, *options, buckets=None):
    bags = Tokeniser(*options).bags(pa.array(documents, pa.large_string()))
    if buckets:
        bags = hash_terms(bags, buckets, len(options[0] + options[1]), binary=options[2])
    entries = list(zip(bags.vocabulary.tags.tolist(), bags.vocabulary.strings.to_pylist(), strict=True))
    terms, counts = bags.counts.indices.tolist(), bags.counts.data.tolist()
    plain = PlainTokeniser(*options, buckets)
    for document, (start, end) in zip(documents, itertools.pairwise(bags.counts.indptr), strict=True):
        found = {(tag, term): n for tag, own in enumerate(plain.counts(document)) for term, n in own.items()}
        assert found == {entries[terms[i]]: counts[i] for i in range(start, end)}, ascii(document)


@pytest.mark.parametrize("switches", list(itertools.product([False, True], repeat=3)))
@pytest.mark.parametrize(("orders", "buckets"), [(((1, 2, 3), (1, 4)), None), (((), (2,)), None), (((2,), (3,)), 11)])
def test_every_option(switches, orders, buckets):
    documents = scrambled(AWKWARD, 400) + scrambled("aB' .", 60) + scrambled(list(map(chr, range(128))), 100)
    assert_same_terms(documents, *orders, *switches, buckets=buckets)


@pytest.mark.parametrize(("punctuation", "pretokenized"), [(False, False), (True, False), (False, True)])
def test_words_that_cross_the_blocks_of_the_kernel(punctuation, pretokenized):
    tails = "", " ", "b", " b", "'b", "é", "\u00adb", "中"
    documents = [" " * (size % 3) + "A" * size + tail for size in range(58, 132) for tail in tails]
    assert_same_terms(documents, (1, 2), (), False, punctuation, pretokenized)


def test_every_script():
    points = [*range(0xD800), *range(0xE000, 0x20000), *range(0x20000, sys.maxunicode, 257)]
    documents = ["".join(map(chr, points[start : start + 100])) for start in range(0, len(points), 100)]
    assert_same_terms(documents, (1, 2), (), False, True, False)


def test_words_that_share_their_first_bytes_in_a_corpus_long_enough_to_be_cached():
    words = ["a" * length + last for length in range(20) for last in ("", "b", "q", "é")]
    rng = random.Random(1)
    documents = [" ".join(rng.choices(words, k=300)) for _ in range(250)]
    assert_same_terms(documents, (1, 2), (1,), False, False, False)
