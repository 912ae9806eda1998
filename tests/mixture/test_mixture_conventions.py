"""A mixture keeps to scikit-learn's conventions."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

import oddsmith as od

AS_A_CLASSIFIER = "the check takes whatever has predict_proba for a classifier"
OTHER_STARTS = "repeated rows draw other random starts, which reach other optima"
INAPPLICABLE = {
    "check_estimator_sparse_array": AS_A_CLASSIFIER,
    "check_estimator_sparse_matrix": AS_A_CLASSIFIER,
    "check_sample_weight_equivalence_on_dense_data": OTHER_STARTS,
    "check_sample_weight_equivalence_on_sparse_data": OTHER_STARTS,
}


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
@parametrize_with_checks([od.Mixture(2, n_init=1)], expected_failed_checks=lambda _: INAPPLICABLE)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csr_matrix])
@pytest.mark.parametrize("form", ["csc", "coo", "lil", "dok", "bsr", "dia"])
def test_every_sparse_format_gives_the_same_fit(container, form):
    counts = sparse.csr_array(np.random.default_rng(0).poisson(np.repeat([[3, 0.2, 1], [0.2, 3, 1]], 20, axis=0)))
    expected = od.Mixture(2, n_init=1).fit(counts).predict_proba(counts)
    X = container(counts).asformat(form)
    np.testing.assert_allclose(od.Mixture(2, n_init=1).fit(X).predict_proba(X), expected)
