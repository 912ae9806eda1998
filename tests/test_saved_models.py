"""A model saved by a release opens, whole, in every later one.

`fixtures` holds the files of format 1, and each later format has a folder in it. `python tests/test_saved_models.py`
adds the files that the current format lacks. A released fixture is never written again.
"""

import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import oddsmith as od
from oddsmith import families as f
from oddsmith._base.records import RECORDS
from oddsmith._io.archive.migrations import FORMAT_VERSION
from oddsmith._models.estimator import Estimator

FIXTURES = Path(__file__).with_name("fixtures")
CURRENT = FIXTURES / f"format-{FORMAT_VERSION}"
every_fixture = pytest.mark.parametrize(
    "path", sorted(FIXTURES.rglob("*.odds")), ids=lambda path: path.relative_to(FIXTURES).as_posix()
)


def _table(n=120):
    """Arithmetic, not random numbers, so that the rows are the same under any NumPy."""
    i = np.arange(n)
    k, wobble = i % 3, np.sin(i * 1.7)
    words = np.array(["tea", "milk", "jam", "rice", "猫"])
    rows = {
        "size": np.where(i % 11 == 0, np.nan, np.round(k + wobble, 1)),
        "height": np.round(2 * k + np.cos(i * 0.9), 2),
        "colour": np.array(["red", "blue", "green", None], object)[(k + (i % 7 == 0)) % 4],
        "member": wobble + k > 1,
        "joined": pd.Timestamp("2024-01-01") + pd.to_timedelta(20 * k + i % 29, "D"),
        "remark": [f"they don't want {a} or {b}!" for a, b in zip(words[k], words[i % 5], strict=True)],
        "visits": k + i % 4,
        "tries": 1 + k * (i % 2),
    }
    return pd.DataFrame(rows), np.array(["a", "b", "c"])[k]


X, Y = _table()
KINDS = {"remark": "text"}
SEQUENCES = [list("abcabcabdab"), list("bcabdd"), list("aabca")]
SENTENCES = [["the", "dog", "runs"], ["a", "cat", "sleeps"], ["dogs", "run"]]
TAGS = [["D", "N", "V"], ["D", "N", "V"], ["N", "V"]]
CROSSED = pd.DataFrame({"door": ["open", "shut"] * 100, "heat": [0.0, 0.0, 1.0, 1.0] * 50})
EVERY_FAMILY = {
    "size": f.Gaussian(tied=True),
    "height": f.MultivariateGaussian(),
    "member": f.Bernoulli(),
    "remark": f.Text(char_ngrams=(2, 2), min_count=2, complement=True),
    "visits": f.Poisson(),
    "tries": f.Geometric(),
}
_STEPS = np.arange(400)
RIDGES = pd.DataFrame({"east": np.sin(_STEPS * 1.3), "north": np.cos(_STEPS * 0.7)})
SHAPED = X[["size", "height", "visits", "colour"]].assign(
    embedding=list(np.c_[X["height"], np.cos(_STEPS[:120]), np.sin(_STEPS[:120])])
)
SHAPES = {"colour": f.Ordinal(["red", "blue", "green"]), "height": f.Binned(cuts=[1, 3])}
AMOUNTS = pd.DataFrame({"price": np.exp(X["height"]), "wait": X["height"] + 2, "calls": X["visits"] ** 2}).assign(
    spend=lambda rows: rows["price"] * X["member"]
)
AMOUNT_FAMILIES = {
    "price": f.LogNormal(),
    "wait": f.Gamma(),
    "calls": f.NegativeBinomial(),
    "spend": f.Hurdle(f.Gamma()),
}
NUMBERS = X[["height", "visits", "tries"]]
VISITS = pd.DataFrame(
    {"who": _STEPS[:120] // 6, "when": _STEPS[:120] ** 1.2, "state": Y[_STEPS[:120] // 4 + _STEPS[:120] // 7]}
)
DIARY = pd.DataFrame(
    {
        "day": pd.date_range("2024-01-01", periods=120),
        "remark": X["remark"].where(X["member"] | (_STEPS[:120] % 9 == 0), ""),
    }
)
IS_QUIET = (DIARY["day"].dt.day_of_week >= 5) | (DIARY["remark"] == "")
DOSES = pd.DataFrame(
    {"age": 0.1, "dose": [0.9, np.nan, 5.0, -0.3], "mass": 0, "arm": ["drug", "drug", None, "placebo"]}
)
FEATURES = [[{"word": word, "length": len(word) / 4} for word in sentence] for sentence in SENTENCES]
NOTES = ["Send it to Oslo today", "Lima is far", "We left for Oslo"]
PLACES = [[(11, 15, "place")], [(0, 4, "place")], [(12, 16, "place")]]


def classes(model):
    return model.predict_proba(X[:12])


def ragged(rows):
    return np.concatenate([np.asarray(row, float).ravel() for row in rows])


def ruled(**options):
    """Return how to fit a rule, and how to ask it for its probabilities and decisions."""

    def ask(rule):
        return np.c_[rule.predict_proba(NUMBERS), [decision == "in" for decision in rule.predict(NUMBERS)]]

    return lambda: od.DecisionRule(od.NaiveBayes(), **options).fit(NUMBERS, np.where(X["member"], "in", "out")), ask


def given(emissions, sequence):
    """Return how to make an HMM from its parameters, and how to ask it about a sequence."""
    return (
        lambda: od.HMM.from_parameters(start=[0.6, 0.4], transitions=[[0.7, 0.3], [0.2, 0.8]], emissions=emissions),
        lambda model: ragged(model.predict_proba([sequence])),
    )


MODELS = {
    "naive-bayes": (lambda: od.NaiveBayes(KINDS).fit(X, Y), classes),
    "naive-bayes-families": (
        lambda: od.NaiveBayes(EVERY_FAMILY, calibrate=False, predictive=True, class_prior="uniform").fit(X, Y),
        classes,
    ),
    "naive-bayes-counts": (
        lambda: od.NaiveBayes(
            {"visits": f.Binomial(9), ("tries", "member"): f.Multinomial(), "remark": f.Markov()}
        ).fit(X.astype({"member": int}), Y),
        lambda model: model.predict_proba(X[:12].astype({"member": int})),
    ),
    "naive-bayes-pairs": (
        lambda: od.NaiveBayes().fit(CROSSED, [0, 1, 1, 0] * 50),
        lambda model: model.predict_proba(CROSSED[:4]),
    ),
    "naive-bayes-calendar": (
        lambda: od.NaiveBayes(KINDS).fit(DIARY, IS_QUIET),
        lambda model: model.predict_proba(DIARY[:12]),
    ),
    "naive-bayes-many-classes": (
        lambda: od.NaiveBayes(weight_kind="sampling").fit(_STEPS[:, None] / 7, _STEPS // 5, 1 + _STEPS % 3),
        lambda model: model.predict_proba(_STEPS[:2, None] / 7),
    ),
    "naive-bayes-gaussian": (
        lambda: od.NaiveBayes(f.Gaussian()).fit(NUMBERS, Y),
        lambda model: model.predict_proba(NUMBERS[:12]),
    ),
    "logistic-calendar": (
        lambda: od.LogisticRegression(KINDS).fit(DIARY, IS_QUIET),
        lambda model: model.predict_proba(DIARY[:12]),
    ),
    "logistic-sparse": (
        lambda: od.LogisticRegression().fit(sparse.csr_array(NUMBERS), Y),
        lambda model: model.predict_proba(sparse.csr_array(NUMBERS[:12])),
    ),
    "logistic": (lambda: od.LogisticRegression(KINDS).fit(X, Y), classes),
    "best": (lambda: od.BestClassifier(KINDS).fit(X, Y), classes),
    "best-interactions": (
        lambda: od.BestClassifier().fit(RIDGES, RIDGES["east"] * RIDGES["north"] > 0),
        lambda model: model.predict_proba(RIDGES[:12]),
    ),
    # No fit makes products of two columns now, so the later formats hold the first release's blend, saved again.
    "best-products": (lambda: od.load(FIXTURES / "best-products.odds"), lambda model: model.predict_proba(DOSES)),
    "best-shaped": (
        lambda: od.BestClassifier(SHAPES, monotone={"size": 1, "colour": 1}).fit(SHAPED, X["member"]),
        lambda model: model.predict_proba(SHAPED[:12]),
    ),
    "naive-bayes-amounts": (
        lambda: od.NaiveBayes(AMOUNT_FAMILIES).fit(AMOUNTS, Y),
        lambda model: model.predict_proba(AMOUNTS[:12]),
    ),
    "decision-rule": (
        lambda: od.DecisionRule(od.NaiveBayes(KINDS), coverage=0.9).fit(X, Y),
        lambda rule: np.c_[classes(rule), [[label in found for label in "abc"] for found in rule.predict_set(X[:12])]],
    ),
    "decision-rule-costs": ruled(miss_cost=3, positive="in"),
    "decision-rule-top": ruled(top=0.2, positive="in"),
    "decision-rule-abstaining": ruled(max_error=0.2),
    "joint-table": (
        lambda: od.JointTable().fit(X[["member", "tries"]]),
        lambda model: list(model.query("tries").values()),
    ),
    "k-means": (lambda: od.KMeans(3).fit(X[["size", "height"]]), lambda model: model.transform(X[:12])),
    "k-means-mixed": (lambda: od.KMeans(3, columns=KINDS).fit(X), lambda model: model.transform(X[:12])),
    "k-means-sparse": (
        lambda: od.KMeans(3).fit(sparse.csr_array(np.eye(6)[_STEPS % 6])),
        lambda model: model.transform(sparse.eye_array(6, format="csr")),
    ),
    "k-means-vectors": (lambda: od.KMeans(3).fit(SHAPED), lambda model: model.transform(SHAPED[:12])),
    "k-means-search": (lambda: od.KMeans(range(2, 5)).fit(NUMBERS), lambda model: model.transform(NUMBERS[:12])),
    "mixture-ordinal": (
        lambda: od.Mixture(2, {"colour": SHAPES["colour"]}, standard_errors=True).fit(X[["height", "colour"]]),
        lambda model: model.score_samples(X[["height", "colour"]][:12]),
    ),
    "mixture": (lambda: od.Mixture(2, KINDS).fit(X), lambda model: model.score_samples(X[:12])),
    "mixture-regression": (
        lambda: od.Mixture(2, f.LinearGaussian(["visits"]), covariates=["tries"]).fit(NUMBERS),
        lambda model: model.score_samples(NUMBERS[:12]),
    ),
    "markov-chain-continuous": (
        lambda: od.MarkovChain(case="who", state="state", time="when", continuous=True).fit(VISITS),
        lambda model: model.transitions(2.0),
    ),
    "hmm-autoregressive": (
        lambda: od.HMM(2, f.LinearGaussian(lags=1), transition_covariates=["visits"]).fit(X[["height", "visits"]]),
        lambda model: model.log_likelihood(X[["height", "visits"]][:12]),
    ),
    "markov-chain": (
        lambda: od.MarkovChain(order=2).fit(SEQUENCES),
        lambda model: model.log_likelihood([list("abcd")]),
    ),
    "hmm": (lambda: od.HMM(2).fit(SEQUENCES), lambda model: ragged(model.predict_proba(SEQUENCES))),
    "hmm-given-symbols": given([[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]], [0, 2, 1]),
    "hmm-given-counts": given([stats.poisson(2), stats.poisson(7)], [1, 9, 4]),
    "hmm-given-normals": given([stats.multivariate_normal([k, -k]) for k in (0, 1)], np.eye(2)),
    "hmm-tagger": (
        lambda: od.HMMTagger().fit(SENTENCES, TAGS),
        lambda model: ragged(model.predict_proba([["a", "yak", "runs"]])),
    ),
    "crf": (lambda: od.CRF().fit(SENTENCES, TAGS), lambda model: ragged(model.predict_proba([["a", "yak", "runs"]]))),
    "crf-features": (lambda: od.CRF().fit(FEATURES, TAGS), lambda model: ragged(model.predict_proba(FEATURES))),
    "crf-spans": (
        lambda: od.CRF().fit(NOTES, PLACES),
        lambda model: ragged(model.predict_proba([["Back", "to", "Lima"]])),
    ),
    "network-gaussian": (
        lambda: od.BayesianNetwork(numbers="gaussian").fit(X[["height", "visits", "member"]]),
        lambda model: list(model.query("member", given={"height": 1.5}).values()),
    ),
    "network": (
        lambda: od.BayesianNetwork().fit(X[["size", "colour", "member", "tries"]]),
        lambda model: list(model.query("colour", given={"member": True, "size": 1.5}).values()),
    ),
}


@every_fixture
def test_a_saved_model_predicts_as_it_did(path, tmp_path):
    _, ask = MODELS[path.stem]
    expected = json.loads(path.with_suffix(".json").read_text())
    model = od.load(path)
    np.testing.assert_allclose(ask(model), expected, rtol=1e-8, atol=1e-12)
    od.save(model, tmp_path / "again.odds")
    np.testing.assert_allclose(ask(od.load(tmp_path / "again.odds")), expected, rtol=1e-8, atol=1e-12)


@every_fixture
def test_a_saved_model_can_be_shown(path, run):
    assert run("show", path).status == 0
    loaded = od.load(path)
    model = loaded.model_ if isinstance(loaded, od.DecisionRule) else loaded
    assert run("show", path, "--json").json["model"] == type(model).__name__


def test_every_kind_of_model_has_a_fixture():
    public = (getattr(od, name) for name in od.__all__)
    kinds = {kind for kind in public if isinstance(kind, type) and issubclass(kind, Estimator)}
    assert {type(od.load(CURRENT / f"{name}.odds")) for name in MODELS} == kinds


def test_every_kind_of_record_is_in_a_fixture():
    found = set()
    for path in FIXTURES.rglob("*.odds"):
        od.load(path)
        with zipfile.ZipFile(path) as archive:
            found.update(re.findall(r'"record": ?"([^"]+)"', archive.read("model.json").decode()))
    ours = {name for name, record in RECORDS.items() if record.__module__.startswith("oddsmith.")}
    # Only a checkpoint holds this one, and no later release opens a checkpoint.
    assert ours - found <= {"hmm_parameters"}


if __name__ == "__main__":
    CURRENT.mkdir(exist_ok=True)
    for name, (fit, ask) in MODELS.items():
        path = CURRENT / f"{name}.odds"
        if not path.exists():
            model = fit()
            answers = np.asarray(ask(model)).tolist()
            od.save(model, path)
            path.with_suffix(".json").write_text(json.dumps(answers) + "\n")
