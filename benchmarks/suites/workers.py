"""Fits on two single-threaded Dask workers, beside the same fits on one. The data is already on the workers."""

from collections.abc import Iterator

import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster, wait
from generated import mixed_table
from harness import Contest

import oddsmith as od

N_PARTITIONS, ROWS = 32, 312_500


def _partition(seed):
    return mixed_table(ROWS, seed).to_pandas()


def _fitter(client):
    with client.as_current():
        table = client.persist(dd.from_map(_partition, range(N_PARTITIONS), meta=_partition(0)[:0]))
        wait(table)

    def fit():
        with client.as_current():
            return od.NaiveBayes().fit(table.drop(columns="outcome"), table["outcome"])

    fit()
    return fit


def _same(first, second):
    rows = mixed_table(1000, seed=999).drop_columns("outcome")
    np.testing.assert_allclose(first.predict_proba(rows), second.predict_proba(rows), atol=1e-9)


def contests() -> Iterator[Contest]:
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, **options) as two,
        LocalCluster(n_workers=1, **options) as one,
        Client(two, set_as_default=False) as pair,
        Client(one, set_as_default=False) as single,
    ):
        work = "Naive Bayes on two Dask workers, mixed table of 1e7 rows"
        yield Contest(work, "the same on one worker", 1.6, _fitter(pair), _fitter(single), _same, 3)
