"""The scoring form in a model's file says what the model predicts, by the formulas of its terms alone."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import BY_NAME, CASES, Case, categories, counts, documents, internals, names, numbers, table
from scipy.sparse import csr_array
from scipy.special import softmax

import oddsmith as od
from oddsmith import families as f
from oddsmith._io.archive.codec import decode
from oddsmith._io.archive.container import open_model
from oddsmith.scoring._form import ScoringForm
from oddsmith.scoring._readers import NumberReader
from oddsmith.scoring._terms import TrendTerm

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")

EVERY_CASE = [
    *CASES,
    Case("gaussian-auto", f.Gaussian(), numbers),
    Case("categorical-ml", f.Categorical(alpha=0), categories),
    Case("text-ml", f.Text(alpha=0), documents),
    Case("text-complement", f.Text(complement=True, buckets=64), documents),
    Case("bernoulli-threshold", f.Bernoulli(threshold=1), counts),
]
OPAQUE = ("linear", "markov", "multivariate")
INDEPENDENT = ("multivariate-diagonal", "multivariate-spherical")
CLASSIFIERS = [od.NaiveBayes, od.LogisticRegression, od.BestClassifier]


def saved_form(model, folder):
    od.save(model, folder / "m.odds")
    od.load(folder / "m.odds")
    with open_model(folder / "m.odds") as (manifest, fetch):
        return decode(manifest["scoring"], ScoringForm, fetch)


def assert_form_predicts(form, model, X):
    plain = form.probabilities(form.scores(model._align(X)))
    np.testing.assert_allclose(plain, model.predict_proba(X), atol=1e-10, rtol=0)


def entangled(n, seed):
    """Return rows whose label needs a pair, a curve, a weekday and a blank text. A larger seed spreads them wider."""
    rng = np.random.default_rng(seed)
    X = table(rng.integers(0, 2, n), rng)
    X["heat"] = rng.normal(size=n) * (1 + seed)
    X["side"] = rng.choice(["left", "right", None, *["LEFT", "middle"] * seed], n)
    X["depth"] = np.where(rng.random(n) < 0.1 * seed, np.nan, rng.normal(size=n))
    X["joined"] += pd.to_timedelta(rng.integers(0, 3000 * (1 + seed), n), "h")
    X.loc[::7, "remark"] = ""
    y = ((X["heat"] > 0) ^ (X["side"] == "left")) | (X["depth"].abs() > 1.5) | (X["joined"].dt.day_of_week == 2)
    return X, y | ((X["remark"] == "") & (rng.random(n) < 0.5))


@pytest.mark.parametrize("predictive", [False, True])
@pytest.mark.parametrize("case", EVERY_CASE, ids=names)
def test_terms_score_as_the_densities_do(case, predictive):
    X, y = case.data()
    model = case.model(predictive=predictive).fit(X, y)
    scores = np.tile(np.log(model.class_prior_), (len(y), 1))
    for (_, _, batch, _), [density] in zip(internals(model, X, y), model._fitted.predictors, strict=True):
        density.add_log_density(batch, scores)
    np.testing.assert_allclose(model.predict_proba(X), softmax(scores, axis=1), atol=1e-10)


@pytest.mark.parametrize("calibrate", [False, True])
@pytest.mark.parametrize("case", EVERY_CASE, ids=names)
def test_every_family_is_plain_or_refused_by_name(case, calibrate, tmp_path):
    model = case.model(calibrate=calibrate).fit(*case.data())
    form = saved_form(model, tmp_path)
    X, _ = case.data(30, seed=1)
    if case.name.startswith(OPAQUE) and case.name not in INDEPENDENT:
        with pytest.raises(od.OptionError, match=r"SQL cannot score '(x0|text)'.* the family [LM]"):
            form.plain_terms("SQL")
    else:
        assert_form_predicts(form, model, X)


def test_student_t_is_plain(tmp_path):
    X, y = BY_NAME["gaussian"].data()
    model = od.NaiveBayes(f.Gaussian(), calibrate=False, predictive=True).fit(X, y)
    assert_form_predicts(saved_form(model, tmp_path), model, X * [1, 1e3, 1e200])


def test_a_blend_and_its_members_are_plain_with_every_correction(tmp_path):
    blend = od.BestClassifier({"remark": "text"}).fit(*entangled(900, 0))
    kinds = {type(term).__name__.removesuffix("Term") for term in blend._form.terms}
    assert kinds >= {"Lookup", "Piecewise", "Trend", "Table", "Bag", "TfIdf"}
    X, _ = entangled(200, 1)
    for model in (blend, *blend.members_.values()):
        assert_form_predicts(saved_form(model, tmp_path), model, X)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_columns_that_say_nothing_or_are_huge_compile(kind, tmp_path):
    rng = np.random.default_rng(0)
    y = np.arange(120) % 3
    size = y + rng.normal(size=120)
    X = pd.DataFrame({"size": size, "huge": size * 1e120, "tiny": size * 1e-200, "same": 3.0, "empty": np.nan})
    X["never"] = pd.Series(pd.NaT, X.index, "datetime64[s]")
    X["one class"] = np.where(y == 0, size, np.nan)
    model = kind().fit(X, y)
    assert_form_predicts(saved_form(model, tmp_path), model, X.assign(same=4.0, empty=1.0, huge=-1e130))


def test_a_forgotten_class_compiles(tmp_path):
    X, y = BY_NAME["table"].data()
    model = od.NaiveBayes({"remark": "text"}).fit(X, y).forget(X[y == "c"], y[y == "c"])
    assert_form_predicts(saved_form(model, tmp_path), model, X)


def test_a_sparse_regression_is_plain(tmp_path):
    X, y = BY_NAME["poisson"].data()
    model = od.LogisticRegression().fit(csr_array(X), y)
    assert_form_predicts(saved_form(model, tmp_path), model, csr_array(X))


def test_a_released_file_is_compiled_as_it_loads(tmp_path):
    released = Path(__file__).parents[1] / "fixtures" / "best.odds"
    assert "scoring" not in json.loads(zipfile.ZipFile(released).read("model.json"))
    model = od.load(released)
    assert_form_predicts(saved_form(model, tmp_path), model, {name: [None] for name in model.feature_names_in_})


def test_the_file_holds_a_vocabulary_once(tmp_path):
    od.save(od.NaiveBayes(f.Text()).fit(*BY_NAME["text"].data()), tmp_path / "m.odds")
    with zipfile.ZipFile(tmp_path / "m.odds") as archive:
        assert sum(b"coffee" in archive.read(name) for name in archive.namelist()) == 1


def test_an_update_compiles_nothing():
    X, y = BY_NAME["table"].data()
    model = od.NaiveBayes({"remark": "text"}).fit(X, y)
    model.predict(X)
    assert "additive" in vars(model._fitted)
    assert "additive" not in vars(model.partial_fit(X[:5], y[:5])._fitted)


@pytest.mark.parametrize("n_classes", [3, 600])
def test_a_trend_follows_its_formula_for_few_classes_and_for_many(n_classes):
    rng = np.random.default_rng(0)
    shares, means, curvatures, peaks = rng.random((4, 2, n_classes))
    term = TrendTerm(NumberReader(np.arange(2)), *np.full((4, 2), 2.0), shares, means, curvatures, peaks)
    x = rng.normal(size=(5, 2, 1))
    behind = 2 / (1 + ((x - 2) * 2) ** 2)
    chances = softmax(peaks - curvatures * (x - means) ** 2, axis=2)
    expected = 2 * np.log((behind * chances + 0.5) / (behind * shares + 0.5))
    np.testing.assert_allclose(term.by_column(x[:, :, 0]), expected, atol=1e-12)
