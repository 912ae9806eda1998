"""k-means is the mixture of round Gaussians in the limit of hard assignment."""

import numpy as np
import pytest
from scipy.special import softmax

import oddsmith as od
from oddsmith import families as f

ROUND = f.MultivariateGaussian("spherical", alpha=0)


def quarter_turns(rows):
    """Four turned copies, so that four turned clusters have one weight and one variance, as k-means assumes."""
    turn = np.array([[0.0, -1.0], [1.0, 0.0]])
    return np.vstack([rows @ np.linalg.matrix_power(turn, times) for times in range(4)])


def by_first_coordinate(centres):
    return centres[centres[:, 0].argsort()]


@pytest.mark.parametrize("seed", range(3))
def test_hard_spherical_em_takes_the_steps_of_k_means(seed):
    X = quarter_turns(np.random.default_rng(seed).normal([2, 1], 1, (200, 2)))
    start = quarter_turns(np.array([[1.0, -0.3]]))
    labels = ((X[:, None] - start) ** 2).sum(axis=2).argmin(axis=1)
    for steps in (1, 2, 30):
        # Reading the starting labels is an M-step of its own.
        kmeans = od.KMeans(4, init=start, max_iter=steps + 1, tol=0).fit(X)
        mixture = od.Mixture(4, ROUND, assignment="hard", max_iter=steps, tol=0).fit(X, init=labels)
        np.testing.assert_allclose(by_first_coordinate(mixture.means_), by_first_coordinate(kmeans.cluster_centers_))
    np.testing.assert_allclose(mixture.means_[mixture.predict(X)], kmeans.cluster_centers_[kmeans.labels_])
    np.testing.assert_allclose(mixture.covariances_[:, 0, 0], kmeans.inertia_ / X.size)


def test_soft_steps_tend_to_a_k_means_step_as_the_variance_shrinks():
    rng = np.random.default_rng(0)
    X, prior = rng.normal(size=(200, 3)), np.array([0.7, 0.2, 0.1])
    X[3:, 1:][rng.random((197, 2)) < 0.1] = np.nan
    hard = od.KMeans(3, init=X[:3], max_iter=1, tol=0).fit(X).cluster_centers_
    squares, gaps = np.nansum((X[:, None] - X[:3]) ** 2, axis=2), []
    for variance in (1, 1e-2, 1e-6):
        shares = softmax(np.log(prior) - squares / (2 * variance), axis=1)
        means = [od.Mixture(1, ROUND).fit(X, sample_weight=own).means_[0] for own in shares.T]
        gaps.append(np.abs(means - hard).max())
    assert gaps[0] > 0.1 > gaps[1] > 1e-9 > gaps[2]
