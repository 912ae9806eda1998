"""The multivariate Gaussian against SciPy, closed forms and direct maximisation."""

import numpy as np
import pytest
from samples import BY_NAME, assert_same_predictions, internals
from scipy import optimize, stats
from scipy.special import log_softmax, softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import oddsmith as od
from oddsmith import families as f
from oddsmith._statistics.membership import Membership


def cloud(n, d, holes=0.0, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    X = rng.normal(size=(n, d)) @ (np.eye(d) + rng.normal(size=(d, d)) / 2) * (1 + y[:, None] / 2) + y[:, None]
    return np.where(rng.random(X.shape) < holes, np.nan, X), y


def bayes(family, **options):
    return od.NaiveBayes(family, **({"calibrate": False} | options))


def marginal(row, mean, covariance):
    seen = ~np.isnan(row)
    return stats.multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)]).logpdf(row[seen]) if seen.any() else 0


@pytest.mark.parametrize("d", [1, 2, 4, 7, 13])
def test_a_row_has_the_density_of_its_observed_cells(d):
    X, _ = cloud(300, d, 0.25)
    X[0] = np.nan
    model = od.Mixture(2, n_init=1, max_iter=5, tol=0).fit(X)
    parts = [[marginal(row, m, c) for m, c in zip(model.means_, model.covariances_, strict=True)] for row in X[::5]]
    np.testing.assert_allclose(model.score_samples(X)[::5], np.log(np.exp(parts) @ model.weights_), atol=1e-9)
    np.testing.assert_allclose(model.predict_proba(X)[::5], softmax(parts + np.log(model.weights_), axis=1), atol=1e-9)


def test_incomplete_rows_give_the_maximum_of_their_likelihood():
    X, _ = cloud(60, 3, 0.25)
    seen = ~np.isnan(X)
    patterns = [(p, X[(seen == p).all(axis=1)][:, p]) for p in np.unique(seen, axis=0) if p.any()]

    def loss(theta):
        root = np.zeros((3, 3))
        root[np.tril_indices(3)] = theta[3:]
        full = root @ root.T
        return -sum(
            stats.multivariate_normal.logpdf(rows, theta[:3][p], full[np.ix_(p, p)]).sum() for p, rows in patterns
        )

    best, family = -optimize.minimize(loss, [0, 0, 0, 1, 0, 1, 0, 0, 1]).fun, f.MultivariateGaussian(alpha=0)
    assert od.Mixture(1, family, tol=1e-10).fit(X).log_likelihood_ == pytest.approx(best, abs=1e-6)
    assert bayes(family).fit(X, np.zeros(60)).log_likelihood(X) == pytest.approx(best, abs=1e-6)


def test_tied_classes_are_linear_discriminant_analysis():
    X, y = cloud(200, 4)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y).predict_proba(X)
    np.testing.assert_allclose(bayes(f.MultivariateGaussian("tied")).fit(X, y).predict_proba(X), expected, atol=1e-9)


def beliefs(X, y, alpha):
    prior = od.conjugate.NormalInverseWishart(X.mean(0), alpha, alpha + X.shape[1] - 1, alpha * np.diag(X.var(0)))
    return [prior.update(X[y == k]) for k in (0, 1)]


def test_the_predictive_and_the_evidence_are_those_of_the_conjugate_belief():
    X, y = cloud(30, 3)
    model, known = bayes(f.MultivariateGaussian(alpha=2), predictive=True).fit(X, y), beliefs(X, y, 2)
    assert model.log_evidence_ == pytest.approx(sum(belief.log_evidence for belief in known))
    students = [belief.predictive for belief in known]
    np.testing.assert_allclose(model.predict_proba(X), softmax([t.logpdf(X) for t in students], axis=0).T, atol=1e-10)
    shorter = [stats.multivariate_t(t.loc[1:], t.shape[1:, 1:], t.df).logpdf(X[:, 1:]) for t in students]
    np.testing.assert_allclose(model.predict_proba(X * [np.nan, 1, 1]), softmax(shorter, axis=0).T, atol=1e-10)


@pytest.mark.parametrize(("covariance", "tied"), [("full", False), ("tied", True), ("spherical", False)])
def test_with_one_column_it_is_the_plain_gaussian(covariance, tied):
    X, y = cloud(30, 1, 0.1)
    joint = bayes(f.MultivariateGaussian(covariance, alpha=2), predictive=True).fit(X, y)
    plain = bayes(f.Gaussian(alpha=2, tied=tied), predictive=True).fit(X, y)
    assert_same_predictions(joint, plain, X)
    assert joint.log_evidence_ == pytest.approx(plain.log_evidence_)
    assert [p.low for p in joint.parameters()] == pytest.approx([p.low for p in plain.parameters()])


def test_the_spherical_evidence_is_that_of_one_variance_and_a_mean_for_each_column():
    X, _ = cloud(12, 2)
    model, gaps = bayes(f.MultivariateGaussian("spherical", alpha=3)).fit(X, np.zeros(12)), X - X.mean(0)
    shape = X.var(0).mean() * np.kron(np.eye(2), np.eye(12) + 1 / 3)
    assert model.log_evidence_ == pytest.approx(stats.multivariate_t(shape=shape, df=6).logpdf(gaps.T.ravel()))


def test_the_cumulants_are_those_of_draws_from_the_posterior():
    X, y = cloud(24, 3)
    row, draws = X[:1] * [1, np.nan, 1], beliefs(X, y, 2)[0].sample(60_000, random_state=0)
    gaps, covariances = (row - draws.mean)[:, ::2], draws.variance[:, ::2, ::2]
    distances = (gaps * np.linalg.solve(covariances, gaps[..., None])[..., 0]).sum(axis=1)
    scores = -(distances + np.linalg.slogdet(2 * np.pi * covariances)[1]) / 2
    [density] = bayes(f.MultivariateGaussian(alpha=2)).fit(X, y)._state.posteriors
    expected = [stats.kstat(scores, order) for order in (1, 2, 3)]
    np.testing.assert_allclose(density.cumulants(row, 0)[:, 0, 0, 0], expected, rtol=0.06)


@pytest.mark.parametrize("name", ["multivariate-gaps", "multivariate-tied-gaps"])
def test_leave_one_out_with_gaps_is_much_nearer_a_refit_than_the_fit_is(name):
    X, y = BY_NAME[name].data(40)
    [(family, statistics, batch, membership)] = internals(BY_NAME[name].model().fit(X, y), X, y)
    refits, fitted = np.zeros((2, 12, 3))
    for row in range(12):
        others = family._summarize(batch, Membership.hard(membership.labels, np.arange(40) != row, 3))
        family._estimate(others).add_log_density(batch[row : row + 1], refits[row : row + 1])
    family._estimate(statistics).add_log_density(batch[:12], fitted)
    held_out = family._leave_one_out(statistics, batch, membership).scores[:12, 0]
    near, far = (np.abs(log_softmax(s, axis=1) - log_softmax(refits, axis=1)).mean() for s in (held_out, fitted))
    assert near < far / 3


def test_a_constant_or_empty_column_changes_nothing():
    X, y = cloud(80, 3, 0.15)
    wider = np.column_stack([np.where(np.arange(80) % 7, 0.1, np.nan), X, np.full(80, np.nan)])
    new = wider + np.array([5, 0, 0, 0, 0])
    for predictive in (False, True):
        plain, padded = (bayes(f.MultivariateGaussian(alpha=1), predictive=predictive).fit(Z, y) for Z in (X, wider))
        assert padded.log_likelihood(new) == pytest.approx(plain.log_likelihood(X))
        assert padded.log_evidence_ == pytest.approx(plain.log_evidence_)
    plain, padded = (od.Mixture(2).fit(Z, init=y) for Z in (X, wider))
    np.testing.assert_allclose(padded.history_, plain.history_)
    assert (padded.left_out_, padded.n_parameters_) == ({"x0": "constant", "x4": "constant"}, 19)


def test_rows_with_other_gaps_cannot_be_forgotten():
    X, y = cloud(80, 3)
    with pytest.raises(od.DataError, match="same cells missing in column 'x1'"):
        bayes(f.MultivariateGaussian()).fit(X, y).forget(X[:1] * [1, np.nan, 1], y[:1])


def test_too_many_covariances_are_refused():
    with pytest.raises(od.LimitError, match="diagonal"):
        od.Mixture(2).fit(np.random.default_rng(0).normal(size=(5, 6000)))
    with pytest.raises(od.OptionError, match="'spherical'"):
        f.MultivariateGaussian("diag")
