"""Training a CRF: its optimum against finite differences and CRFsuite, and its options."""

import pickle

import numpy as np
import pytest
import sklearn_crfsuite
from seqeval.metrics import f1_score
from sklearn.model_selection import GridSearchCV

import oddsmith as od

WORDS = {"B-X": ["the", "a", "Some"], "I-X": ["dog", "cat", "run", "Some"], "O": ["run", "ran", ".", "a"]}


def corpus(n, seed=0):
    random, tags = np.random.default_rng(seed), []
    for _ in range(n):
        chunks = random.integers(0, 4, random.integers(1, 4))
        tags.append([tag for size in chunks for tag in (["B-X", "I-X", "I-X"][:size] or ["O"])])
    return [[str(random.choice(WORDS[tag])) for tag in own] for own in tags], tags


def featured(sentences):
    return [
        [
            {
                "bias": 1.0,
                "word": word,
                "title": word.istitle(),
                "length": len(word) / 4,
                "letters": set(word),
                "ends": [word[0], word[-1], word[0]],
                "before": {"word": words[t - 1], "place": t} if t else {},
                **({"START": 1} if t == 0 else {}),
                **({"END": 1} if t == len(words) - 1 else {}),
            }
            for t, word in enumerate(words)
        ]
        for words in sentences
    ]


@pytest.mark.parametrize(("l1", "partly"), [(0, False), (0, True), (0.4, False)])
def test_finite_differences_vanish_at_the_optimum(l1, partly):
    words, y = corpus(12)
    X = [[{"word": word, "length": len(word) - 2.5} for word in sentence] for sentence in words]
    y = [[None if partly and t % 3 == 1 else tag for t, tag in enumerate(tags)] for tags in y]
    model = od.CRF(l1=l1, l2=0.3, all_possible_states=True, tol=1e-13).fit(X, y)
    tags, names = model.classes_, {name for name, _ in model.state_features_}
    weights = {
        "state_features": {(name, tag): 0.0 for name in names for tag in tags} | model.state_features_,
        "transition_features": {(a, b): 0.0 for a in tags for b in tags} | model.transition_features_,
        "start": dict(zip(tags, np.nan_to_num(model.start_, neginf=0), strict=True)),
        "end": dict(zip(tags, model.end_, strict=True)),
    }

    def loss(changed):
        flat = np.array([weight for table in changed.values() for weight in table.values()])
        logs = od.CRF.from_parameters(**changed, scheme="bio").log_probability(X, y)
        return l1 * np.abs(flat).sum() + 0.3 * np.square(flat).sum() - logs.sum()

    lowest = loss(weights)
    assert model.history_[-1] == pytest.approx(lowest)
    assert (np.diff(model.history_) <= 0).all()
    assert (0 in weights["state_features"].values()) == bool(l1)
    for part, table in weights.items():
        for key, weight in table.items():
            low, high = (loss(weights | {part: table | {key: weight + step}}) for step in (-1e-5, 1e-5))
            assert min(low, high) > lowest - 1e-9
            assert weight == 0 or abs(high - low) / 2e-5 < 1e-4


@pytest.mark.parametrize(("l1", "every"), [(0, False), (0, True), (0.2, False)])
def test_feature_dicts_give_the_model_of_crfsuite(l1, every):
    words, y = corpus(40)
    X, new = featured(words), featured([*corpus(10, 1)[0], ["unheard", "of"]])
    shared = {"all_possible_states": every, "all_possible_transitions": every}
    peer = sklearn_crfsuite.CRF(c1=l1, c2=0.5, epsilon=1e-9, delta=1e-12, **shared).fit(X, y)
    # The peer has no start and end weights, so it needs two features in their place.
    for sentence in X:
        del sentence[0]["START"], sentence[-1]["END"]
    model = od.CRF(l1=l1, l2=0.5, tol=1e-12, scheme=None, **shared).fit(X, y)
    assert model.history_[-1] == pytest.approx(peer.training_log_.last_iteration["loss"], abs=1e-4)
    theirs = {key: weight for key, weight in peer.state_features_.items() if key[0] not in ("START", "END")}
    assert model.state_features_ == pytest.approx(theirs, abs=2e-3)
    assert model.transition_features_ == pytest.approx(peer.transition_features_, abs=2e-3)
    moved = od.CRF.from_parameters(state_features=peer.state_features_, transition_features=peer.transition_features_)
    for ours in (model, moved):
        assert ours.predict(new) == [list(tags) for tags in peer.predict(new)]
        assert ours.predict_marginals_single(new[0]) == [
            pytest.approx(token, abs=2e-3) for token in peer.predict_marginals_single(new[0])
        ]


def test_min_freq_drops_rare_pairs():
    X, y = [[["often"]]] * 2 + [[["often", "once"]]], [["A"], ["A"], ["C"]]
    assert list(od.CRF(min_freq=2, all_possible_states=False).fit(X, y).state_features_) == [("often", "A")]


def test_vectors_are_features_named_by_position():
    y = corpus(20)[1]
    arrays = [np.random.default_rng(i).normal(size=(len(tags), 3)) for i, tags in enumerate(y)]
    dicts = [[{str(j): value for j, value in enumerate(row)} for row in array] for array in arrays]
    expected = od.CRF().fit(dicts, y).state_features_
    assert od.CRF().fit(arrays, y).state_features_ == pytest.approx(expected)
    inside = od.CRF().fit([[{"v": row} for row in array] for array in arrays], y)
    assert inside.state_features_ == pytest.approx({(f"v:{name}", tag): w for (name, tag), w in expected.items()})
    with pytest.raises(od.DataError, match="token 1 of sentence 1 has 2 numbers"):
        inside.predict([[{"v": [1.0, 2.0]}]])


@pytest.mark.parametrize("l1", [0, 0.5])
def test_sgd_comes_near_the_optimum(l1):
    X, y = corpus(300)
    exact, online = (od.CRF(l1=l1, algorithm=name).fit(X, y) for name in ("lbfgs", "sgd"))
    weights = online._fitted.weights
    loss = l1 * np.abs(weights).sum() + online.l2 * np.square(weights).sum() - online.log_probability(X, y).sum()
    assert exact.history_[-1] < loss < 1.2 * exact.history_[-1]
    assert online.score(*corpus(100, 1)) > exact.score(*corpus(100, 1)) - 0.02


@pytest.mark.parametrize("algorithm", ["lbfgs", "sgd"])
def test_early_stopping_keeps_the_best_weights(algorithm):
    X_dev, y_dev = corpus(40, 1)
    model = od.CRF(algorithm=algorithm, patience=2, tol=0, max_iter=99).fit(*corpus(60), X_dev, y_dev)
    assert (model.stop_reason_, model.n_iter_) == ("early", model.dev_scores_.argmax() + 3)
    assert f1_score(y_dev, model.predict(X_dev)) == pytest.approx(model.dev_scores_.max())


@pytest.mark.parametrize("prepare", [list, featured])
def test_threads_saving_and_pickling_change_nothing(prepare, tmp_path):
    words, y = corpus(1_500)
    X = prepare(words)
    model, other = (od.CRF(max_iter=5, n_jobs=n).fit(X, y) for n in (1, 3))
    expected = np.concatenate(model.predict_proba(X))
    od.save(model, tmp_path / "m.odds")
    for twin in (other, od.load(tmp_path / "m.odds"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(np.concatenate(twin.predict_proba(X)), expected)
        assert twin.top_features(2) == model.top_features(2)


def test_case_g1():
    model = od.CRF().fit([["the", "dog", "runs"], ["the", "cat", "runs"]], [["D", "N", "V"]] * 2)
    assert model.predict_single(["the", "yak", "runs"]) == ["D", "N", "V"]


def test_one_tag_and_whole_numbers():
    assert od.CRF().fit([["a"]], [[7]]).predict_marginals([["b"]]) == [[{7: 1.0}]]


def test_rules_are_enforced_only_if_the_training_tags_obey_them():
    assert od.CRF().fit([["a", "b"]], [["B-X", "E-X"]]).scheme_ == "bioes"
    X, y = [["a", "b"], ["c"]], [["B-X", "I-X"], ["I-X"]]
    assert od.CRF().fit(X, y).predict(X) == y
    with pytest.raises(od.DataError, match="token 1 of sentence 2 breaks the BIO rules"):
        od.CRF(scheme="bio").fit(X, y)


def test_open_tags_that_no_path_can_fill():
    X, y = [["a", "b"], ["c"], ["d", "e", "f"]], [["B-X", "E-X"], ["O"], ["B-X", None, "O"]]
    assert od.CRF(scheme="bioes").fit(X, y).predict(X)[2] == ["B-X", "E-X", "O"]
    y[2] = ["B-X", None, "E-X"]
    assert od.CRF().fit(X, y).scheme_ is None
    with pytest.raises(od.DataError, match="sentence 3"):
        od.CRF(scheme="bioes").fit(X, y)


def test_scikit_learn_can_tune_it():
    with pytest.warns(od.OddsmithWarning, match="ignores the words"):
        assert GridSearchCV(od.CRF(), {"l1": [1e3, 0]}, cv=2).fit(*corpus(30)).best_params_ == {"l1": 0}


@pytest.mark.parametrize(
    ("options", "X", "y", "message"),
    [
        ({}, [["a"], ["b", "c"]], [["A"], ["A"]], r"sentence 2 \(index 1\) has 2 words but 1 tag"),
        ({}, ["a b"], [["A", "C"]], "split text into tokens"),
        ({}, [], [], "nothing to learn"),
        ({}, [["a"]], [[None]], "nothing to learn"),
        ({}, [["a", None]], [["A", "C"]], "token 2 of sentence 1"),
        ({}, [[("a", "x"), ("b",)]], [["A", "C"]], "token 2 of sentence 1"),
        ({}, [[{"f": 1}, "b"]], [["A", "C"]], "token 2 of sentence 1"),
        ({}, [[{"f": None}]], [["A"]], "None for the feature 'f'"),
        ({"templates": ["word[0]"]}, [[{"f": 1}]], [["A"]], "leave templates out"),
        ({"templates": ["column1[0]"]}, [["a"]], [["A"]], "more columns"),
        ({"templates": ["stem[0]"]}, [["a"]], [["A"]], "not a template"),
        ({"l2": -1}, [["a"]], [["A"]], "l2"),
        ({"algorithm": "arow"}, [["a"]], [["A"]], "algorithm"),
        ({"scheme": "bio"}, [["a"]], [["A"]], "scheme"),
    ],
)
def test_bad_input_is_named(options, X, y, message):
    with pytest.raises(od.OddsmithError, match=message):
        od.CRF(**options).fit(X, y)


@pytest.mark.parametrize("n_tags", [3, 22, 45])
def test_bundled_templates_train_as_the_same_features_in_dicts_do(n_tags):
    """A word settles its affixes, so templates are summed in bundles. Features with values never are."""
    random = np.random.default_rng(0)
    words = [[f"{k % 3}w{k}" for k in random.zipf(1.5, 6) % 90] for _ in range(60)]
    y = [[(int(word[2:]) + int(random.integers(n_tags))) % n_tags for word in sentence] for sentence in words]
    dicts = [[{"word": word, "prefix": word[0], "suffix": word[-1]} for word in sentence] for sentence in words]
    bundled = od.CRF(["word[0]", "prefix1[0]", "suffix1[0]"], tol=1e-10).fit(words, y)
    plain = od.CRF(tol=1e-10).fit(dicts, y)
    assert bundled.history_[-1] == pytest.approx(plain.history_[-1], rel=1e-8)
    assert bundled.history_[-1] == pytest.approx(
        bundled.l2 * np.square(bundled._fitted.weights).sum() - bundled.log_probability(words, y).sum()
    )
