"""Reading a generated mixed table from each kind of file, up to its columns of numbers and categories."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
from generated import CATEGORIES, NUMBERS, mixed_table, write_mixed_csv
from harness import Contest

from oddsmith._base.threads import map_ordered
from oddsmith._data.columns.levels import to_levels
from oddsmith._data.columns.numbers import to_numbers
from oddsmith._io.options import ReadOptions
from oddsmith._io.tables.batches import read_tables

_FOLDER = tempfile.TemporaryDirectory()
_WHOLE, _BATCH = 1 << 30, 8 << 20


def _write_quoted(path, n_rows):
    pyarrow.csv.write_csv(mixed_table(n_rows, 0), path, pyarrow.csv.WriteOptions(quoting_style="all_valid"))


def _write_json(path, n_rows):
    mixed_table(n_rows, 0).to_pandas().to_json(path, orient="records", lines=True)


def _write_workbook(path, n_rows):
    mixed_table(n_rows, 0).to_pandas().to_excel(path, index=False)


def _summary(table):
    """The columns are converted on threads, as the models do it."""
    columns = dict(zip(table.names, table.columns, strict=True))
    known = map_ordered(lambda name: np.count_nonzero(to_levels(columns[name])[0] >= 0), CATEGORIES)
    sums = map_ordered(lambda name: np.nansum(to_numbers(columns[name])), NUMBERS)
    return np.array([table.n_rows, *known, *sums])


def _ours(path, size):
    return read_tables([path], ReadOptions(), (), size).parts.reduce(_summary, sum)


def _theirs(read, path):
    frame = read(path)
    known = [np.count_nonzero(frame[name].factorize()[0] >= 0) for name in CATEGORIES]
    return np.array([len(frame), *known, *frame[NUMBERS].sum()])


def contests() -> Iterator[Contest]:
    read_lines = partial(pd.read_json, lines=True)
    read_workbook = partial(pd.read_excel, engine="calamine")
    for work, name, n_rows, write, size, read, target in [
        ("CSV of 1e6 rows", "plain.csv", 10**6, write_mixed_csv, _WHOLE, pd.read_csv, 1),
        ("quoted CSV of 1e6 rows", "quoted.csv", 10**6, _write_quoted, _WHOLE, pd.read_csv, 1),
        ("quoted CSV of 1e6 rows, in batches", "quoted.csv", 10**6, _write_quoted, _BATCH, pd.read_csv, 1),
        ("JSON Lines of 2e5 rows", "rows.jsonl", 200_000, _write_json, _WHOLE, read_lines, 0.5),
        ("workbook of 3e4 rows", "rows.xlsx", 30_000, _write_workbook, _WHOLE, read_workbook, 0.5),
    ]:
        path = Path(_FOLDER.name, name)
        if not path.exists():
            write(path, n_rows)
        ours, theirs = partial(_ours, path, size), partial(_theirs, read, path)
        yield Contest(f"Reading, {work}", "pandas", target, ours, theirs, np.testing.assert_allclose, 3)
