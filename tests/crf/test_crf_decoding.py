"""Everything that a CRF predicts, against a list of all paths."""

import itertools
import re
from collections import Counter

import numpy as np
import pytest
from scipy.special import logsumexp
from seqeval.metrics.sequence_labeling import get_entities

import oddsmith as od

TAGS = {None: list("ACDFG"), "bio": ["B-X", "B-Y", "I-X", "I-Y", "O"], "bioes": ["B-X", "E-X", "I-X", "O", "S-X"]}
GRAMMARS = {None: ".*", "bio": r"(O|B-(.)(I-\2)*)*", "bioes": "(O|S-X|B-X(I-X)*E-X)*"}


class Field:
    """Random weights, as a model and as a sum over paths."""

    def __init__(self, scheme, seed, spread=1.0):
        random, self.tags, self.scheme = np.random.default_rng(seed), TAGS[scheme], scheme

        def drawn(keys):
            return {key: spread * random.normal() for key in keys}

        # One feature has a weight for every tag, and the others for some.
        self.states = drawn((f, tag) for f in "fgh" for tag in self.tags if f == "f" or random.random() < 0.5)
        self.moves, self.start, self.end = map(drawn, (itertools.product(self.tags, repeat=2), self.tags, self.tags))
        self.model = od.CRF.from_parameters(
            state_features=self.states, transition_features=self.moves, start=self.start, end=self.end, scheme=scheme
        )
        self.sentences = [[{f: random.normal() for f in "fghz"} for _ in range(n)] for n in (4, 1, 2, 3)]

    def log_chances(self, sentence, given=None):
        scores = {}
        for path in itertools.product(self.tags, repeat=len(sentence)):
            if re.fullmatch(GRAMMARS[self.scheme], "".join(path)) and obeys(path, given):
                own = zip(sentence, path, strict=True)
                scores[path] = sum(v * self.states.get((f, tag), 0) for token, tag in own for f, v in token.items())
                scores[path] += self.start[path[0]] + sum(map(self.moves.get, itertools.pairwise(path)))
                scores[path] += self.end[path[-1]]
        total = logsumexp(list(scores.values()))
        return {path: scores[path] - total for path in sorted(scores, key=scores.get, reverse=True)}


def obeys(path, given):
    return given is None or all(wanted in (None, tag) for tag, wanted in zip(path, given, strict=True))


@pytest.mark.parametrize("scheme", list(TAGS))
@pytest.mark.parametrize("spread", [1, 300])
@pytest.mark.parametrize("forcing", [False, True])
def test_paths_and_marginals_agree_with_enumeration(scheme, spread, forcing):
    field = Field(scheme, 1, spread)
    model, X = field.model, field.sentences
    forced = [[field.tags[2] if forcing and (len(s), t) == (4, 2) else None for t in range(len(s))] for s in X]
    answers = model.predict(X, forced=forced), model.predict_proba(X, forced=forced)
    ranked = model.predict_n_best(X, 700, forced=forced)
    for sentence, given, best, marginals, paths in zip(X, forced, *answers, ranked, strict=True):
        chances = {path: np.exp(log) for path, log in field.log_chances(sentence, given).items()}
        assert tuple(best) == next(iter(chances))
        assert [tuple(path) for path, _ in paths] == list(chances)
        assert [chance for _, chance in paths] == pytest.approx(list(chances.values()), abs=1e-10)
        for t, k in np.ndindex(marginals.shape):
            expected = sum(chance for path, chance in chances.items() if path[t] == field.tags[k])
            assert marginals[t, k] == pytest.approx(expected, abs=1e-10)
    assert model.predict_n_best(X, 3, forced=forced) == [paths[:3] for paths in ranked]


@pytest.mark.parametrize("scheme", ["bio", "bioes"])
@pytest.mark.parametrize("seed", range(3))
def test_a_span_has_the_probability_of_the_paths_that_hold_it(scheme, seed):
    field = Field(scheme, seed)
    for sentence, spans in zip(field.sentences, field.model.predict_spans(field.sentences), strict=True):
        logs, totals = field.log_chances(sentence), Counter()
        for path, log in logs.items():
            totals.update(dict.fromkeys(get_entities(list(path)), np.exp(log)))
        best = get_entities(list(next(iter(logs))))
        assert spans == [od.Span(kind, a, b + 1, pytest.approx(totals[kind, a, b])) for kind, a, b in best]


def test_log_probability_sums_over_open_tags():
    field = Field("bio", 0)
    sentence, logs = field.sentences[0], field.log_chances(field.sentences[0])
    possible = [["O", "B-X", "I-X", "O"], [None, None, "I-Y", None], [None] * 4]
    expected = [logsumexp([log for path, log in logs.items() if obeys(path, given)]) for given in possible]
    found = field.model.log_probability([sentence] * 5, [*possible, ["O", "I-X", "O", "O"], ["O", "new", "O", "O"]])
    assert found == pytest.approx([*expected, -np.inf, -np.inf])


def test_case_g3():
    weights = {("first", "O"): 2, ("first", "B"): 1, ("second", "I"): 3}
    model = od.CRF.from_parameters(state_features=weights, scheme="bio")
    assert model.predict_n_best([[["first"], ["second"]]], 1) == [[(["B", "I"], pytest.approx(0.729797, abs=1e-6))]]


def test_case_g4():
    model = od.CRF().fit([[{"f": 1}, {"g": 1}]], [["A", "C"]])
    marginals = model.predict_proba([[{"f": 1e4}, {"f": -1e4}]])[0]
    assert marginals == pytest.approx(np.eye(2))
    with pytest.raises(od.DataError, match="token 2 of sentence 1 has nan for the feature 'f'"):
        model.predict([[{"f": 1}, {"f": np.nan}]])


@pytest.mark.parametrize("call", ["predict", "predict_proba", "predict_n_best", "predict_spans"])
def test_impossible_forced_tags_are_placed(call):
    predict = getattr(Field("bio", 0).model, call)
    with pytest.raises(od.DataError, match="token 2 of sentence 2"):
        predict([[{}], [{}, {}]], forced=[[None], ["O", "I-X"]])
    with pytest.raises(od.DataError, match="forced to be 'Z'"):
        predict([[{}]], forced=[["Z"]])


@pytest.mark.parametrize("call", ["predict", "predict_proba", "predict_marginals", "predict_n_best", "predict_spans"])
def test_empty_sentences_keep_their_place(call):
    predict = getattr(od.CRF().fit([["a", "b"], []], [["B", "I"], []]), call)
    assert predict([]) == []
    assert len(predict([[]])) == 1
    np.testing.assert_equal(predict([[], ["a", "b"], []])[1], predict([["a", "b"]])[0])


def test_a_long_sentence_stays_normalised():
    field = Field("bioes", 0, 5)
    assert field.model.predict_proba([field.sentences[0] * 2_000])[0].sum(axis=1) == pytest.approx(1)
