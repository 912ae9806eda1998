"""Naive Bayes on Dask collections equals naive Bayes in memory."""

import os
from pathlib import Path

import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import oddsmith as od
from oddsmith import families as f

pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture(scope="module")
def birds(penguins):
    table = pd.read_csv(penguins)
    return table.assign(weight=1.0 + np.arange(len(table)) % 3)


def split(table):
    return table.drop(columns=["species", "weight"]), table["species"], table["weight"]


@pytest.mark.parametrize("n_parts", [1, 3, 11])
def test_a_frame_gives_the_same_model_however_it_is_cut(birds, n_parts):
    (X, y, weights), (far_X, far_y, far_weights) = split(birds), split(dd.from_pandas(birds, n_parts))
    here, there = od.NaiveBayes().fit(X, y, weights), od.NaiveBayes().fit(far_X, far_y, far_weights)
    np.testing.assert_allclose(there.predict_proba(X), here.predict_proba(X), atol=1e-7)


def test_answers_are_lazy_and_in_order(birds):
    (X, y, weights), (far_X, far_y, far_weights) = split(birds), split(dd.from_pandas(birds, 4))
    model = od.NaiveBayes().fit(X, y)
    assert isinstance(model.predict(far_X), da.Array)
    np.testing.assert_array_equal(model.predict(far_X).compute(), model.predict(X))
    np.testing.assert_allclose(model.predict_proba(far_X).compute(), model.predict_proba(X))
    reasons = model.explain(far_X, top=1).compute(), model.explain(X, top=1)
    assert all(there.shares[0].value == here.shares[0].value for there, here in zip(*reasons, strict=True))
    assert model.log_likelihood(far_X, far_y) == pytest.approx(model.log_likelihood(X, y))
    assert model.score(far_X, far_y, far_weights) == pytest.approx(model.score(X, y, weights))


def test_an_array_may_be_cut_both_ways_and_its_labels_be_in_memory():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 500)
    X = 1e9 + rng.normal(y[:, None], size=(500, 4))
    here = od.NaiveBayes(f.Gaussian(alpha=0), calibrate=False).fit(X, y)
    for labels in (y, da.from_array(y, 77)):
        there = od.NaiveBayes(f.Gaussian(alpha=0), calibrate=False).fit(da.from_array(X, (120, 3)), labels)
        np.testing.assert_allclose(there.predict_proba(X), here.predict_proba(X), atol=1e-5)


def test_a_bag_of_documents_whose_words_and_classes_differ_by_partition():
    rng = np.random.default_rng(0)
    y = np.repeat(["ham", "spam"], 60).tolist()
    texts = [" ".join(f"w{rng.integers(i // 4, i // 4 + 15)}" for _ in range(8)) for i in range(120)]
    here = od.NaiveBayes().fit(texts, y)
    there = od.NaiveBayes().fit(db.from_sequence(texts, npartitions=5), db.from_sequence(y, npartitions=5))
    np.testing.assert_allclose(there.predict_proba(texts), here.predict_proba(texts), atol=1e-7)


def test_updating_and_forgetting_with_empty_partitions(birds):
    (X, y, _), far = split(birds), dd.from_pandas(birds, 6)
    far_X, far_y, _ = split(far[far["species"] == "Gentoo"])
    model = od.NaiveBayes().fit(X, y)
    before = model.class_counts_
    np.testing.assert_array_equal(model.partial_fit(far_X, far_y).class_counts_, before * [1, 1, 2])
    np.testing.assert_array_equal(model.forget(far_X, far_y).class_counts_, before)


def test_collections_that_do_not_match_are_refused(birds):
    X, y, _ = split(birds)
    with pytest.raises(od.DataError, match="3 partitions, but y has 2"):
        od.NaiveBayes().fit(dd.from_pandas(X, 3), dd.from_pandas(y, 2))
    with pytest.raises(od.DataError, match="344 rows, but y has 343"):
        od.NaiveBayes().fit(dd.from_pandas(X, 3), y[1:])
    with pytest.raises(od.DataError, match="X is not"):
        od.NaiveBayes().fit(X, dd.from_pandas(y, 2))


def test_a_worker_that_dies_in_mid_fit_changes_nothing(birds, client, tmp_path):
    def die_once(rows, flag=str(tmp_path / "died")):
        if 200 in rows.index and not Path(flag).exists():
            Path(flag).touch()
            os._exit(1)
        return rows

    X, y, _ = split(birds)
    far = dd.from_pandas(birds, 8)
    far_X, far_y, _ = split(far.map_partitions(die_once, meta=far._meta))
    there = od.NaiveBayes().fit(far_X, far_y)
    client.wait_for_workers(2)
    assert (tmp_path / "died").exists()
    np.testing.assert_allclose(there.predict_proba(X), od.NaiveBayes().fit(X, y).predict_proba(X), atol=1e-7)
