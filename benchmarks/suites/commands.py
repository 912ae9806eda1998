"""Whole commands on a generated mixed CSV, each in a new process: large training, and a small prediction."""

import io
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import pandas as pd
from generated import mixed_table, write_mixed_csv
from harness import ODDSMITH, Bound, Contest, peak_megabytes, run

import oddsmith as od

PEER = (sys.executable, Path(__file__).parents[1] / "table_peer.py")
SMALL, LARGE = 10**6, 10**7
_FOLDER = tempfile.TemporaryDirectory()
OURS, THEIRS = Path(_FOLDER.name, "ours.odds"), Path(_FOLDER.name, "theirs.pickle")


@cache
def _file(n_rows):
    return write_mixed_csv(Path(_FOLDER.name, f"{n_rows}.csv"), n_rows)


def _train(n_rows):
    return run(*ODDSMITH, "train", _file(n_rows), "--target", "outcome", "-o", OURS)


def _train_peer(n_rows):
    return run(*PEER, "train", _file(n_rows), "outcome", THEIRS)


@cache
def _peak(n_rows):
    _train(1000)
    _file(n_rows)
    return peak_megabytes(partial(_train, n_rows))


def _seconds(n_rows):
    times = []
    for _ in range(3):
        began = time.perf_counter()
        _train(n_rows)
        times.append(time.perf_counter() - began)
    return min(times)


def _as_accurate(*_):
    """The models differ, since ours is tuned and joins columns: it must do no worse on new rows."""
    rows = mixed_table(20_000, seed=999).to_pandas()
    labels = rows.pop("outcome")
    assert od.load(OURS).score(rows, labels) >= pd.read_pickle(THEIRS).score(rows, labels) - 0.002


def _mostly_agree(ours, theirs):
    first, second = (pd.read_csv(io.StringIO(text))["prediction"] for text in (ours, theirs))
    assert (first == second).mean() > 0.8


def contests() -> Iterator[Contest | Bound]:
    yield Bound("`train`, CSV of 1e7 rows, peak of the whole process", partial(_peak, LARGE), 1000, " MB")
    yield Bound("`train`, peak at 1e7 rows over peak at 1e6", lambda: _peak(LARGE) / _peak(SMALL), 1.3, "x")
    yield Bound("`train`, time at 1e7 rows over time at 1e6", lambda: _seconds(LARGE) / _seconds(SMALL), 11, "x")
    _file(LARGE)
    peer = "pandas, `KBinsDiscretizer`, `OrdinalEncoder`, `CategoricalNB`"
    work = "`train`, CSV of 1e7 rows to saved model"
    yield Contest(work, peer, 5, partial(_train, LARGE), partial(_train_peer, LARGE), _as_accurate, 2)
    _train(20_000)
    _train_peer(20_000)
    yield Contest(
        "`predict`, CSV of 1,000 rows, warm",
        "a script that loads that pipeline's pickle",
        1 / 1.5,
        partial(run, *ODDSMITH, "predict", OURS, _file(1000)),
        partial(run, *PEER, "predict", THEIRS, _file(1000)),
        _mostly_agree,
        7,
    )
