"""Pieces that are read on a worker, whose disk may not be the command's."""

import gzip
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import oddsmith as od
from oddsmith._cli import inputs
from oddsmith._data import dataset
from oddsmith._io.options import ReadOptions
from oddsmith._io.sources import DataSource
from oddsmith._io.tables.batches import _split_file, _Splitting

TEXT = b"x,y\n" + b"1,a\n2,b\n" * 1000


def pieces_of(path, size):
    return list(_split_file(DataSource.of(path), _Splitting(ReadOptions(), (), size, remote=True))())


def n_rows(pieces):
    return sum(piece().n_rows for piece in pieces)


@pytest.mark.parametrize(
    ("size", "other"), [(2000, None), (2000, TEXT.replace(b"1", b"7")), (10**6, None), (10**6, TEXT + b"3,c\n")]
)
def test_a_file_that_is_missing_or_differs_there_is_refused(tmp_path, size, other):
    path = tmp_path / "rows.csv"
    path.write_bytes(TEXT)
    pieces = pieces_of(path, size)
    assert n_rows(pieces) == 2000
    path.unlink() if other is None else path.write_bytes(other)
    with pytest.raises(od.DataError, match=r"a worker lacks .*rows\.csv, or has another file there"):
        n_rows(pieces)


def test_packed_text_and_documents_go_along(tmp_path):
    folder = tmp_path / "data"
    for label in "ab":
        (folder / "letters" / label).mkdir(parents=True)
        (folder / "letters" / label / "one.txt").write_text("some words")
    (folder / "rows.csv.gz").write_bytes(gzip.compress(TEXT))
    packed = pieces_of(folder / "rows.csv.gz", 2000)
    documents = pieces_of(folder / "letters", 2000)
    shutil.rmtree(folder)
    assert (n_rows(packed), n_rows(documents)) == (2000, 2)


@pytest.mark.parametrize(("misleading", "n_checks"), [(False, 1), (True, 2)])
def test_checks_made_during_the_first_pass_warn_as_later_ones_do(
    run, tmp_path, cluster, monkeypatch, misleading, n_checks
):
    monkeypatch.setattr(dataset, "HEAD_ROWS", 300)
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=900)
    code = np.where(misleading & (np.arange(900) >= 350), "k", "") + rng.integers(3, 9, 900).astype(str)
    pd.DataFrame({"leak": y * 10 + rng.random(900), "code": code, "y": y}).to_csv(tmp_path / "rows.csv", index=False)
    command = "train", tmp_path / "rows.csv", "--target", "y", "--no-calibrate", "--folds", 0, "--batch-size", 0.004
    alone = run(*command)
    assert "--ignore leak" in alone.err
    calls = []
    check = inputs.check_examples
    monkeypatch.setattr(inputs, "check_examples", lambda *given: calls.append(check(*given)))
    shared = run(*command, "--dask", cluster.scheduler_address)
    assert shared.out == alone.out
    assert re.findall("warning: .*", shared.err) == re.findall("warning: .*", alone.err)
    assert len(calls) == n_checks


def test_another_version_on_the_cluster_is_pointed_out(run, penguins, cluster, monkeypatch):
    """The workers are other processes, and keep the true version."""
    monkeypatch.setattr(od, "__version__", "99.0")
    done = run(
        "train", penguins, "--target", "species", "--no-calibrate", "--folds", 0, "--dask", cluster.scheduler_address
    )
    assert done.status == 0
    assert "warning: this is oddsmith 99.0, but the cluster has" in done.err
