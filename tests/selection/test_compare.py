"""The scores of a comparison, against scikit-learn, SciPy, statsmodels' formula and brute force."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import linear_model, metrics
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import KFold, LeaveOneOut, RepeatedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import oddsmith as od
from oddsmith import families as f

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=150)
X = RNG.normal(size=(150, 3)) + Y[:, None] * [1.0, 0.5, 0.0]
FOLDS = KFold(5, shuffle=True, random_state=0)
GAUSSIAN = od.NaiveBayes(f.Gaussian(alpha=0), calibrate=False)
PLAIN = od.LogisticRegression(l2=0.5, standardize=False)
TEXTS = [" ".join(RNG.choice([f"w{j}" for j in range(4 * k, 4 * k + 30)], 6)) for k in Y]


def losses(model):
    return -np.log(cross_val_predict(model, X, Y, cv=FOLDS, method="predict_proba")[np.arange(150), Y])


def test_scores_and_paired_differences_equal_the_textbook_ones():
    result = od.compare(X, Y, {"nb": GAUSSIAN, "lr": PLAIN}, folds=FOLDS)
    first, second = losses(GaussianNB(var_smoothing=0)), losses(linear_model.LogisticRegression(tol=1e-10))
    assert (result["nb"].log_loss, result["nb"].log_loss_se) == pytest.approx((first.mean(), stats.sem(first)))
    assert result["nb"].accuracy == pytest.approx(
        metrics.accuracy_score(Y, cross_val_predict(GaussianNB(), X, Y, cv=FOLDS))
    )
    gap = result.difference("nb", "lr")
    assert (gap.mean, gap.standard_error) == pytest.approx(
        ((first - second).mean(), stats.sem(first - second)), abs=1e-3
    )
    assert gap.tied == (stats.ttest_rel(first, second).pvalue > 0.05)
    assert result.scores[-1].name == "baseline"
    assert not result["baseline"].tied
    assert result["baseline"].gap == pytest.approx(result["baseline"].log_loss - result.best.log_loss)


def test_repeating_the_folds_does_not_shrink_the_standard_error():
    once = od.compare(X, Y, {"nb": GAUSSIAN})["nb"]
    often = od.compare(X, Y, {"nb": GAUSSIAN}, folds=RepeatedKFold(n_repeats=9, random_state=0))["nb"]
    assert often.log_loss_se == pytest.approx(once.log_loss_se, rel=0.1)


def test_copies_within_a_group_do_not_shrink_the_standard_error():
    once = od.compare(X, Y, {"nb": GAUSSIAN}, groups=np.arange(150))["nb"]
    rows = np.repeat(np.arange(150), 9)
    assert od.compare(X[rows], Y[rows], {"nb": GAUSSIAN}, groups=rows)["nb"].log_loss_se == pytest.approx(
        once.log_loss_se
    )


def test_two_groups_that_agree_do_not_make_a_score_certain():
    twice = np.tile(np.arange(150), 2)
    scores = od.compare(X[twice], Y[twice], {"nb": GAUSSIAN}, groups=np.repeat([0, 1], 150))["nb"]
    assert scores.accuracy_se == pytest.approx(np.sqrt(scores.accuracy * (1 - scores.accuracy) / 300))


def test_a_weight_counts_like_repeated_rows():
    weights, models = np.arange(150) % 3 + 1, {"nb": GAUSSIAN, "peer": make_pipeline(GaussianNB())}
    rows, fold = np.repeat(np.arange(150), weights), np.arange(150) % 5

    def folds(numbers):
        return [(np.flatnonzero(numbers != k), np.flatnonzero(numbers == k)) for k in range(5)]

    weighted = od.compare(X, Y, models, folds=folds(fold), sample_weight=weights)
    repeated = od.compare(X[rows], Y[rows], models, folds=folds(fold[rows]))
    for scores in repeated:
        twin = weighted[scores.name]
        assert (twin.accuracy, twin.log_loss) == pytest.approx((scores.accuracy, scores.log_loss))
    assert weighted["nb"].criteria.bic == pytest.approx(repeated["nb"].criteria.bic)


@pytest.mark.parametrize("model", [od.NaiveBayes(calibrate=False), od.NaiveBayes(), PLAIN, GaussianNB()], ids=repr)
def test_v1_a_class_missing_from_a_fold_keeps_its_column(model):
    with pytest.warns(od.OddsmithWarning) as caught:
        result = od.compare(X[:6], list("aabbcc"), {"m": model}, folds=KFold(3), keep_probabilities=True)
    assert "no row to learn from" in str(caught[0].message)
    probabilities = result["m"].probabilities
    assert result.classes == ("a", "b", "c")
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert not probabilities[np.arange(6), [0, 0, 1, 1, 2, 2]].any()
    assert result["m"].accuracy == 0


def test_merged_folds_of_text_equal_a_refitted_pipeline():
    ours = od.NaiveBayes(f.Text(ngrams=1, binary=False, alpha=1), calibrate=False)
    result = od.compare(TEXTS, Y, [ours, make_pipeline(CountVectorizer(), MultinomialNB())], keep_probabilities=True)
    np.testing.assert_allclose(result["NaiveBayes"].probabilities, result["Pipeline"].probabilities, atol=1e-6)
    assert len(result.ties) == 1


def test_criteria_equal_brute_force():
    result = od.compare(X, Y, {"nb": GAUSSIAN, "tuned": od.NaiveBayes()})
    refitted = od.compare(X, Y, {"nb": GaussianNB(var_smoothing=0)}, folds=LeaveOneOut())
    for name in ("nb", "baseline"):
        assert result[name].criteria.leave_one_out_log_loss == pytest.approx(refitted[name].log_loss)
        assert result[name].criteria.leave_one_out_accuracy == pytest.approx(refitted[name].accuracy)
    of_labels = np.log(np.bincount(Y)[Y] / 150).sum()
    by_class = sum(stats.norm(X[k == Y].mean(0), X[k == Y].std(0)).logpdf(X[k == Y]).sum() for k in range(3))
    pooled = stats.norm(X.mean(0), X.std(0)).logpdf(X).sum()
    assert result["nb"].criteria.bic == pytest.approx(20 * np.log(150) - 2 * (by_class + of_labels))
    assert result["baseline"].criteria.bic == pytest.approx(8 * np.log(150) - 2 * (pooled + of_labels))
    assert np.isnan(result["nb"].criteria.log_evidence)
    assert result["tuned"].criteria is None


def test_the_description_length_is_that_of_coding_one_row_after_another():
    colours, labels = list("rrgbrgbbgr"), list("aabbabbaab")
    bits = evidence = 0.0
    for i, (colour, label) in enumerate(zip(colours, labels, strict=True)):
        alike = [c for c, k in zip(colours[:i], labels[:i], strict=True) if k == label]
        chance = (alike.count(colour) + 1) / (len(alike) + 3)
        evidence += np.log(chance)
        bits -= np.log2(chance * (len(alike) + 1) / (i + 2))
    criteria = od.compare({"colour": colours}, labels, [od.NaiveBayes(calibrate=False)])["NaiveBayes"].criteria
    assert (criteria.log_evidence, criteria.description_length) == pytest.approx((evidence, bits))


@pytest.mark.parametrize(
    ("rows", "extra"),
    [
        (X, "naive Bayes with pairs"),
        (TEXTS, "complement naive Bayes"),
        (sparse.csr_array(np.abs(X).round()), "complement naive Bayes"),
    ],
    ids=["numbers", "text", "counts"],
)
def test_the_default_models_suit_the_data(rows, extra):
    result = od.compare(rows, Y, folds=2)
    usual = {"baseline", "textbook naive Bayes", "calibrated naive Bayes", "logistic regression"}
    assert set(pd.DataFrame(result.records()).name) == usual | {extra}
    assert [scores.log_loss for scores in result] == sorted(scores.log_loss for scores in result)
    assert extra in repr(result)


def test_threads_change_nothing_and_models_are_left_unfitted():
    models = [od.NaiveBayes(), od.NaiveBayes(calibrate=False)]
    one, two = (od.compare(X, Y, models, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert [(s.name, s.log_loss) for s in one] == [(s.name, s.log_loss) for s in two]
    assert "NaiveBayes(calibrate=False)" in one
    assert not any(hasattr(model, "classes_") for model in models)


def test_a_model_without_probabilities_is_ranked_by_accuracy():
    result = od.compare(pd.DataFrame(X), Y, [LinearSVC(), GAUSSIAN], folds=FOLDS)
    assert result.metric == "accuracy"
    assert np.isnan(result["LinearSVC"].log_loss)
    assert result["LinearSVC"].accuracy == pytest.approx((cross_val_predict(LinearSVC(), X, Y, cv=FOLDS) == Y).mean())


def test_the_curve_shows_naive_bayes_ahead_at_first_and_behind_in_the_end():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4000)
    rows = rng.normal(size=(4000, 40)) + 0.3 * y[:, None]
    rows[:, :2] += 3 * rng.normal(size=(4000, 1))
    rows[:, 0] += 2 * y
    models = {"nb": od.NaiveBayes(calibrate=False), "lr": od.LogisticRegression(l2=0.01)}
    result = od.compare(rows, y, models, learning_curve=True, folds=3)
    sizes = [point.train_rows for point in result.curve]
    assert sizes == sorted(sizes)
    assert (sizes[0], sizes[-1]) == (16, result.train_rows)
    before, after = (result.curve[sizes.index(size)] for size in result.crossing)
    assert (before.best.name, after.best.name) == ("nb", "lr")


def test_a_size_that_a_model_cannot_fit_is_left_off_the_curve():
    with pytest.warns(od.OddsmithWarning, match="no point at 16 rows"):
        result = od.compare(X, Y, [KNeighborsClassifier(20)], learning_curve=True)
    assert result.curve[0].train_rows > 20


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([], {}, "empty"),
        ([od.NaiveBayes], {}, r"write NaiveBayes\(\)"),
        (["logistic"], {}, "not a classifier"),
        ({"baseline": GAUSSIAN}, {}, "taken"),
        ([GAUSSIAN], {"families": "category"}, "default models"),
        ([LinearSVC()], {"metric": "log_loss"}, "no predict_proba"),
        ([MultinomialNB()], {}, "MultinomialNB: fold 1 raised ValueError"),
        ([linear_model.Ridge()], {}, "not a classifier"),
        ({"mine": od.NaiveBayes(f.Poisson(), calibrate=False)}, {}, "mine: column"),
    ],
)
def test_bad_models_are_refused_by_name(models, options, message):
    with pytest.raises(od.OddsmithError, match=message):
        od.compare(X, Y, models, **options)


def test_labels_that_leave_nothing_to_compare_are_refused():
    with pytest.raises(od.DataError, match="every row has the class"):
        od.compare(X, ["a"] * 150)
    with pytest.raises(od.DataError, match="no class has two rows"):
        od.compare(X[:3], list("abc"))
