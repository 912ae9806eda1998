"""Fits on two single-threaded Dask workers, beside the same fits on one. The client and scheduler share their cores."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster, wait
from generated import mixed_table, write_mixed_csv
from harness import Contest

import oddsmith as od
from oddsmith._cli.app import main

ROWS = 312_500
"""In a partition."""


def _partition(seed):
    return mixed_table(ROWS, seed).to_pandas()


def _train(file, cluster):
    output, address = file.with_suffix(".odds"), cluster.scheduler_address
    output.unlink(missing_ok=True)
    with suppress(SystemExit), redirect_stdout(io.StringIO()):
        main(["train", str(file), "--target", "outcome", "--dask", address, "-o", str(output)])
    return od.load(output)


def _held(client, n_rows):
    table = client.persist(dd.from_map(_partition, range(n_rows // ROWS), meta=_partition(0)[:0]))
    with client.as_current():
        wait(table)
    return client, table


def _naive_bayes(client, table):
    with client.as_current():
        return od.NaiveBayes().fit(table.drop(columns="outcome"), table["outcome"])


def _same(first, second):
    rows = mixed_table(1000, seed=999)
    np.testing.assert_allclose(first.predict_proba(rows), second.predict_proba(rows), atol=1e-9)


def contests() -> Iterator[Contest]:
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    peer = "the same on one worker"
    with LocalCluster(n_workers=2, **options) as two, LocalCluster(n_workers=1, **options) as one:
        with tempfile.TemporaryDirectory() as folder:
            train = partial(_train, write_mixed_csv(Path(folder, "rows.csv"), 10**7))
            work = "`train --dask` on two workers, CSV of 1e7 rows"
            yield Contest(work, peer, 1.6, partial(train, two), partial(train, one), _same, 3)
        with Client(two, set_as_default=False) as pair, Client(one, set_as_default=False) as single:
            fits = (partial(_naive_bayes, *_held(client, 10**7)) for client in (pair, single))
            yield Contest("Naive Bayes on two workers that hold 1e7 rows", peer, 1.6, *fits, _same, 3)
