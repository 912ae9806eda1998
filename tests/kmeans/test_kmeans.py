"""k-means against scikit-learn, brute force and its own laws."""

import itertools
import pickle
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import oddsmith as od


def blobs(n=300, d=5, k=3, spread=5.0, seed=0, missing=0.0):
    rng = np.random.default_rng(seed)
    y = rng.integers(k, size=n)
    X = spread * rng.normal(size=(k, d))[y] + rng.normal(size=(n, d))
    X[:, 1:][rng.random((n, d - 1)) < missing] = np.nan
    return X, y


def mostly_zero(missing=0.0):
    X, _ = blobs(d=9, missing=missing)
    X[:, 1:][np.random.default_rng(1).random((len(X), 8)) < 0.7] = 0
    return X


def assert_same_fit(one, other):
    np.testing.assert_allclose(one.cluster_centers_, other.cluster_centers_, atol=1e-9)
    np.testing.assert_allclose(one.inertia_, other.inertia_)


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
@parametrize_with_checks([od.KMeans(3, n_init=2), od.KMeans(range(1, 5), n_init=2, standardize=True)])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("d", "k"), [(1, 2), (3, 5), (8, 4), (17, 7)])
@pytest.mark.parametrize("weighted", [False, True])
def test_iterations_equal_scikit_learns(d, k, weighted):
    X, _ = blobs(700, d, spread=1)
    weights = np.random.default_rng(1).random(700) if weighted else None
    options = {"n_clusters": k, "init": X[:k], "n_init": 1, "max_iter": 4, "tol": 0}
    ours, theirs = (kind(**options).fit(X, sample_weight=weights) for kind in (od.KMeans, cluster.KMeans))
    assert_same_fit(ours, theirs)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-6)
    assert ours.score(X, sample_weight=weights) == pytest.approx(-ours.inertia_)
    assert (ours.n_iter_, ours.stop_reason_, ours.converged_) == (4, "max_iter", False)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_restarts_find_the_best_partition(seed, init):
    X, _ = blobs(9, 3, spread=1, seed=seed, missing=0.2)
    best = np.inf
    for labels in itertools.product([False, True], repeat=8):
        side = np.array([False, *labels])
        cells = [column[np.isfinite(column)] for part in (X[side], X[~side]) for column in part.T]
        best = min(best, sum(len(values) * values.var() for values in cells if len(values)))
    model = od.KMeans(2, init=init, n_init=100).fit(X)
    assert model.inertia_ == pytest.approx(best)
    assert model.starts_["tried"] == 100 >= model.starts_["best"] >= 1


def test_k5_more_clusters_than_different_rows():
    with pytest.warns(od.OddsmithWarning, match="only 2 of the 3 clusters"):
        model = od.KMeans(3).fit([[1], [1], [4], [4]])
    assert (model.inertia_, model.converged_) == (0, True)
    assert model.labels_.tolist() == [0, 0, 1, 1]
    assert np.isfinite(model.cluster_centers_).all()


def test_empty_clusters_take_different_far_rows():
    X = [[0], [1], [10], [10], [20]]
    model = od.KMeans(3, init=[[0], [-50], [-60]]).fit(X)
    assert sorted(model.cluster_centers_[:, 0]) == [0.5, 10, 20]


@pytest.mark.parametrize("seed", range(4))
def test_missing_cells_are_skipped_and_the_inertia_never_rises(seed):
    X, _ = blobs(spread=1, seed=seed, missing=0.3)
    model = od.KMeans(4).fit(X)
    squares = np.nansum((X[:, None] - model.cluster_centers_) ** 2, axis=2)
    np.testing.assert_allclose(model.transform(X) ** 2, squares)
    np.testing.assert_array_equal(model.labels_, squares.argmin(axis=1))
    np.testing.assert_allclose(model.cluster_centers_, [np.nanmean(X[model.labels_ == k], axis=0) for k in range(4)])
    assert (np.diff(model.history_) >= 0).all()
    assert (np.diff(model.cluster_sizes_) <= 0).all()


def test_a_row_with_no_cell_is_pointed_out():
    with pytest.warns(od.OddsmithWarning, match="1 row with no usable cell.*row 2"):
        model = od.KMeans(2).fit([[0], [1], [None], [9]])
    assert model.labels_.tolist() == [0, 0, 0, 1]
    assert model.cluster_centers_.tolist() == [[0.5], [9]]


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"init": "random"}])
def test_weights_are_repeats_and_the_order_of_rows_is_nothing(options):
    X, _ = blobs(80, spread=0.5, missing=0.1)
    rng = np.random.default_rng(0)
    weights = rng.integers(4, size=80)
    model = od.KMeans(5, n_init=1, **options)
    weighted = od.KMeans(5, n_init=1, **options).fit(X, sample_weight=weights)
    assert_same_fit(weighted, model.fit(rng.permutation(X.repeat(weights, axis=0))))
    np.testing.assert_array_equal(weighted.labels_, model.predict(X))


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"batch_size": 50}])
def test_sparse_equals_dense(missing, options):
    X = mostly_zero(missing)
    dense, thin = (od.KMeans(4, n_init=2, **options).fit(data) for data in (X, sparse.csc_array(X)))
    assert_same_fit(dense, thin)
    np.testing.assert_allclose(thin.transform(X), dense.transform(sparse.coo_array(X)), atol=1e-6)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_large_offset_changes_nothing(form):
    X = mostly_zero()
    shift = np.eye(9)[0] * 1.7e9
    plain, far = od.KMeans(4).fit(form(X)), od.KMeans(4).fit(form(X + shift))
    np.testing.assert_array_equal(plain.labels_, far.labels_)
    assert far.inertia_ == pytest.approx(plain.inertia_)


def test_one_far_row_does_not_end_the_fit_early():
    X, _ = blobs(spread=0.3)
    model = od.KMeans(5).fit(np.vstack([X, np.full(5, 1e9)]))
    np.testing.assert_allclose(model.cluster_centers_[:4], [X[model.labels_[:-1] == k].mean(axis=0) for k in range(4)])


def test_standardised_centres_are_in_the_users_units():
    X, _ = blobs(missing=0.1)
    mean, sd = np.nanmean(X, axis=0), np.nanstd(X, axis=0)
    by_hand = od.KMeans(3).fit((X - mean) / sd)
    units = np.array([1e-6, 1, 1e6, 3, 1])
    model = od.KMeans(3, standardize=True).fit(np.c_[X * units, np.full(300, 7.1), np.full(300, np.nan)])
    np.testing.assert_array_equal(model.labels_, by_hand.labels_)
    np.testing.assert_allclose(model.cluster_centers_[:, :5], (by_hand.cluster_centers_ * sd + mean) * units)
    np.testing.assert_array_equal(model.cluster_centers_[:, 5:], [[7.1, np.nan]] * 3)
    assert model.left_out_ == {"x5": "constant", "x6": "constant"}
    np.testing.assert_allclose(model.transform(np.c_[X * units, X[:, :2]]), by_hand.transform((X - mean) / sd))


def test_categories_are_indicators(penguins):
    table = pd.read_csv(penguins)[["island", "bill_length_mm", "sex"]]
    sexes = pd.get_dummies(table["sex"], dtype=float).mask(table["sex"].isna(), axis=0)
    by_hand = np.c_[pd.get_dummies(table["island"], dtype=float), table["bill_length_mm"], sexes]
    model = od.KMeans(4).fit(table)
    assert_same_fit(model, od.KMeans(4).fit(by_hand))
    assert model.coordinates_.tolist()[2:5] == ["island=Torgersen", "bill_length_mm", "sex=female"]
    unseen, unknown = (table[:3].assign(island=island) for island in ("Atlantis", None))
    np.testing.assert_allclose(model.transform(unseen), model.transform(unknown))


def test_documents_group_by_their_words():
    rng = np.random.default_rng(0)
    topics = [["goal", "match", "team", "the", "a"], ["vote", "law", "party", "the", "a"]]
    y = rng.integers(2, size=60)
    model = od.KMeans(range(1, 5)).fit([" ".join(rng.choice(topics[k], 12)) + f" u{i}" for i, k in enumerate(y)])
    assert adjusted_rand_score(y, model.labels_) == 1
    assert len(model.coordinates_) == 8
    assert model.predict(["Team goal", "a new LAW"]).tolist() == [model.labels_[y == k][0] for k in range(2)]


def test_a_range_is_chosen_by_the_silhouette():
    X, _ = blobs(k=4, d=10)
    model = od.KMeans(range(1, 8)).fit(X)
    assert model.n_clusters_ == 4
    assert [c.k for c in model.comparison_ if c.chosen or c.near_tie] == [4]
    for candidate in model.comparison_[1:]:
        alone = od.KMeans(candidate.k).fit(X)
        assert candidate.inertia == pytest.approx(alone.inertia_)
        assert candidate.silhouette == pytest.approx(silhouette_score(X, alone.labels_))


@pytest.mark.parametrize("d", [1, 2, 10])
def test_one_cloud_is_one_cluster(d):
    X, _ = blobs(d=d, k=1)
    assert od.KMeans(range(1, 6)).fit(X).n_clusters_ == 1


def test_sizes_that_score_alike_are_near_ties():
    X, _ = blobs(d=10, k=1)
    assert any(c.near_tie for c in od.KMeans(range(2, 6)).fit(X).comparison_)


def test_large_data_keeps_a_tiny_far_cluster_whatever_the_threads():
    X, y = blobs(100_000, 4, spread=10)
    X[:2], y[:2] = 2000, 3
    one, two = (od.KMeans(4, n_init=2, n_jobs=jobs).fit(X) for jobs in (1, 2))
    np.testing.assert_array_equal(one.cluster_centers_, two.cluster_centers_)
    assert adjusted_rand_score(y, one.labels_) == 1
    assert one.history_[-1] == pytest.approx(-one.inertia_)


def test_mini_batches_come_near_the_full_fit():
    X, _ = blobs(5000, k=6, spread=2, missing=0.1)
    full, quick = (od.KMeans(6, init=np.nan_to_num(X[:6]), batch_size=size).fit(X) for size in (None, 200))
    assert quick.converged_
    assert quick.inertia_ < 1.01 * full.inertia_


def test_partial_fit_keeps_running_means():
    X, _ = blobs(spread=20, missing=0.1)
    weights = np.random.default_rng(0).random(300)
    model = od.KMeans(3)
    for rows in np.split(np.arange(300), [100, 101, 101, 250]):
        model.partial_fit(X[rows], sample_weight=weights[rows])
    whole = od.KMeans(3).fit(X, sample_weight=weights)
    np.testing.assert_allclose(np.sort(model.cluster_centers_, axis=0), np.sort(whole.cluster_centers_, axis=0))
    assert model.cluster_sizes_.sum() == pytest.approx(weights.sum())


def test_saving_and_pickling_change_nothing(penguins, tmp_path):
    table = pd.read_csv(penguins)
    table["note"] = table["species"] + " seen on " + table["island"]
    for X, model in (
        (table, od.KMeans(range(2, 5), columns={"note": "text"}, standardize=True)),
        (sparse.csr_array(mostly_zero(0.1)), od.KMeans(2, init=np.eye(9)[:2])),
    ):
        od.save(model.fit(X), tmp_path / "m.odds")
        for copy in (od.load(tmp_path / "m.odds"), pickle.loads(pickle.dumps(model))):
            np.testing.assert_array_equal(copy.transform(X), model.transform(X))
            assert copy.comparison_ == model.comparison_


def test_a_file_whose_centres_do_not_fit_is_refused(tmp_path):
    model = od.KMeans(2).fit(blobs()[0])
    model._state = replace(model._state, centres=model._state.centres[:, :3])
    od.save(model, tmp_path / "m.odds")
    with pytest.raises(od.ModelFileError, match="wrong shape"):
        od.load(tmp_path / "m.odds")


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"n_clusters": 0}, [[1]], "n_clusters"),
        ({"n_clusters": range(0)}, [[1]], "n_clusters"),
        ({"n_clusters": range(1, 10**12)}, [[1]], "n_clusters"),
        ({"n_clusters": 3}, [[1], [2]], "2 rows"),
        ({"n_clusters": 1, "init": [[1, 2]]}, [[1]], r"shape \(1, 1\)"),
        ({"n_clusters": 1, "init": "best"}, [[1]], "init"),
        ({"n_clusters": 1, "batch_size": 0}, [[1]], "batch_size"),
        ({"n_clusters": 1, "columns": "poisson"}, [[1]], "no families"),
        ({"n_clusters": 1}, [[np.inf]], "finite"),
        ({"n_clusters": 1}, [[1e200], [0]], "too large"),
        ({"n_clusters": 1}, [[np.nan]], "every cell"),
        ({"n_clusters": 1}, {"a": [None, None]}, "every cell"),
        ({"n_clusters": 1}, ["", "..."], "every cell"),
    ],
)
def test_bad_input_is_explained(options, X, message):
    with pytest.raises(od.OddsmithError, match=message):
        od.KMeans(**options).fit(X)


def test_a_value_too_large_to_square_gets_no_cluster():
    with pytest.raises(od.DataError, match="too large"):
        od.KMeans(2).fit([[0], [1]]).predict([[1e200]])


def test_only_an_unfinished_fit_warns():
    X, _ = blobs(spread=0)
    with pytest.warns(od.OddsmithWarning, match="still improving"):
        od.KMeans(6, max_iter=2).fit(X)
    with warnings.catch_warnings(action="error"):
        od.KMeans(6).fit(X)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_missing_numbers_are_filled_from_the_centre(form):
    X = mostly_zero(0.2)
    model = od.KMeans(3, standardize=True).fit(form(X))
    complete = sparse.csr_array(model.impute(form(X))).toarray()
    np.testing.assert_allclose(complete, np.where(np.isnan(X), model.cluster_centers_[model.labels_], X))


def test_profiles_and_filled_labels_agree_with_pandas(penguins):
    table = pd.read_csv(penguins).drop(columns=["species", "year"])
    model = od.KMeans(5, standardize=True).fit(table)
    complete = model.impute(table)
    for profile, (_, rows) in zip(model.profiles(), table.groupby(model.labels_), strict=True):
        assert (profile.rows, len(profile.traits)) == (len(rows), 6)
        for trait in profile.traits:
            cells = rows[trait.column].dropna()
            assert trait.estimate == pytest.approx((cells if trait.kind == "mean" else cells == trait.value).mean())
            assert trait.spread is None or trait.spread == pytest.approx(cells.std(ddof=0))
        assert set(complete["sex"][rows.index[rows["sex"].isna()]]) <= set(rows["sex"].mode())


def test_spare_centres_are_no_near_tie():
    model = od.KMeans(range(1, 5)).fit([[1], [1], [4], [4]])
    assert [c.k for c in model.comparison_ if c.chosen or c.near_tie] == [2]


@pytest.mark.parametrize("seed", range(4))
def test_every_cluster_of_a_grid_gets_one_centre(seed):
    rng, grid = np.random.default_rng(seed), 6.0 * np.indices((10, 10)).reshape(2, -1).T
    model = od.KMeans(100, n_init=4, random_state=seed).fit(grid.repeat(30, axis=0) + rng.normal(size=(3000, 2)))
    assert len(set(model.predict(grid))) == 100
