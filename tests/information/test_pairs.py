"""All pairs at once, against scikit-learn and against enumeration of shuffles."""

import math
from itertools import permutations

import numpy as np
import pytest
from sklearn.metrics import mutual_info_score
from sklearn.metrics.cluster import contingency_matrix, expected_mutual_information

from oddsmith import OddsmithWarning
from oddsmith.information import pairwise_mutual_information as pairwise


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_small_and_large_tables_agree_with_scikit_learn():
    table = np.random.default_rng(0).integers(0, [1, 2, 7, 400, 500], (1500, 5))
    table[:, 4] = np.where(table[:, 1], table[:, 3], table[:, 4])
    expected = np.array([[mutual_info_score(a, b) for a in table.T] for b in table.T])
    np.testing.assert_allclose(pairwise(table, base=math.e), expected, atol=1e-10)
    assert np.array_equal(pairwise(table, n_jobs=1), pairwise(table, n_jobs=3))
    corrected = pairwise(table, base=math.e, corrected=True)
    for a, b in [(1, 2), (1, 4), (3, 4)]:
        chance = expected_mutual_information(contingency_matrix(table[:, a], table[:, b], sparse=True), len(table))
        assert corrected[a, b] == pytest.approx(max(0, expected[a, b] - chance), abs=1e-9)


def test_the_correction_is_the_mean_over_all_shuffles():
    x, y = [0, 0, 1, 1, 2], [0, 0, 1, 1, 1]
    chance = np.mean([mutual_info_score(x, shuffled) for shuffled in set(permutations(y))])
    scores = pairwise((x, y, range(5)), base=math.e, corrected=True)
    assert scores[0, 1] == pytest.approx(mutual_info_score(x, y) - chance)
    assert scores[2].tolist() == [0, 0, pytest.approx(math.log(5))]


def test_each_pair_uses_its_own_known_rows():
    with pytest.warns(OddsmithWarning, match="'a', 'c'"):
        scores = pairwise({"a": [0, 1, None], "b": [0, 1, 1], "c": [None, None, 1]})
    assert scores[0, 1] == pytest.approx(1)
    assert math.isnan(scores[0, 2])
