"""Each verb's time at ten times a usual size, over its time at that size, along one axis at a time.

The verbs run in this process, after a warm-up, since the time to start would hide their growth.
"""

import gc
import io
import os
import re
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv
from harness import Bound

from oddsmith._cli.app import main

LINEAR = 13
"""Ten, and slack for sorting and for data that outgrows the processor's cache."""
QUADRATIC = 130


def _labels(prefix, codes):
    """Spell the codes in letters: 0 is a, and 12 is bc."""
    letters = str.maketrans("0123456789", "abcdefghij")
    return np.array([prefix + str(code).translate(letters) for code in range(codes.max() + 1)])[codes]


def _table(rng, rows=5_000, columns=10, classes=3, levels=8):
    """Every other column is a category, and the first ten depend on the class `y`."""
    label = rng.permutation(rows) % classes
    table = {"y": _labels("class_", label)}
    for j in range(columns):
        effect = np.random.default_rng(j).normal(size=classes)[label] * (j < 10)
        if j % 2:
            codes = np.where(rng.random(rows) < 0.2, (3 * effect).astype(int), rng.integers(levels, size=rows))
            table[f"x{j}"] = _labels("level_", codes % levels)
        else:
            table[f"x{j}"] = rng.normal(effect).round(3)
    return table


def _events(rng, rows=20_000, columns=1, states=4, levels=20, length=50):
    """Cases of `length` steps. A hidden `state` mostly stays, and sets the `symbol` and the means of the numbers."""
    spell = np.cumsum(rng.random(rows) < 0.2)
    state = rng.integers(states, size=rows + 1)[spell]
    symbol = (state * levels // states + rng.integers(max(2, levels // states + 1), size=rows)) % levels
    table = {"case": np.arange(rows) // length, "state": _labels("S", state), "symbol": _labels("w", symbol)}
    return table | {f"x{j}": rng.normal(2 * state).round(3) for j in range(columns)}


@dataclass(frozen=True)
class Axis:
    """Commands that run in order on one kind of file, so that a later one can use the model of an earlier one."""

    make: Callable
    grows: str
    usual: int
    commands: list[str]
    fixed: dict[str, int] = field(default_factory=dict)
    most: float = LINEAR


PAGE = "--html page.html"
CLASSIFY = [
    f"train old.csv --target y -o m.odds --folds 2 {PAGE}",
    "show m.odds --json",
    "predict m.odds new.csv --why 3 -o out.csv",
    "evaluate m.odds new.csv --json",
    "drift m.odds new.csv --json",
    "decide m.odds new.csv --coverage 0.9 --fresh",
    "calibrate m.odds new.csv --fresh -o out.odds",
    "update m.odds new.csv -o both.odds",
    "forget both.odds new.csv -o out.odds",
    "merge m.odds both.odds -o out.odds",
    "export m.odds --to sql -o out.sql",
    "export m.odds --to onnx -o out.onnx",
    "audit old.csv --target y --folds 3 -o out.csv",
    "compare old.csv --target y --model textbook --model naive-bayes --folds 2",
    "train old.csv --target y --model logistic --folds 0",
    "train old.csv --target y --model best --folds 0",
]
INFORMATION = ["information old.csv --target y --json"]
# The iterations are capped, since how many a fit needs depends on the data more than on its size.
EXPLORE = [
    f"cluster old.csv -k 3 --starts 2 --max-iter 10 {PAGE}",
    "cluster old.csv -k 3 --method kmeans --starts 2 --max-iter 10 --json",
    "query old.csv 'y | x1' --json",
    "estimate old.csv --column x0 --by x1 --json",
]
NETWORK = ["network old.csv -o n.odds --json", "query n.odds 'y | x1=level_a'", "predict n.odds new.csv --target y"]
CHAIN = [f"chain old.csv --case case --state symbol --to wb -o c.odds {PAGE}", "predict c.odds new.csv"]
TAGGER = "tagger old.csv --sentence case --word symbol --tag state"
HIDDEN = [
    "hmm old.csv --case case --ignore state --n-states {states} --starts 2 --max-iter 10 -o h.odds --json",
    "predict h.odds new.csv",
    f"{TAGGER} --columns none --max-iter 10",
    f"{TAGGER} --model hmm -o t.odds",
    "evaluate t.odds new.csv",
]
AXES = [
    Axis(_table, "rows", 5_000, CLASSIFY + EXPLORE + INFORMATION + NETWORK),
    Axis(_table, "columns", 50, CLASSIFY + EXPLORE, {"rows": 1_000}),
    # These try every pair of columns.
    Axis(_table, "columns", 20, [*INFORMATION, *NETWORK, "network old.csv --gaussian"], {"rows": 1_000}, QUADRATIC),
    Axis(_table, "classes", 20, CLASSIFY + INFORMATION),
    Axis(_table, "levels", 90, CLASSIFY + EXPLORE + INFORMATION),
    Axis(_events, "rows", 20_000, CHAIN + HIDDEN, {"states": 4}),
    Axis(_events, "levels", 500, CHAIN + HIDDEN, {"states": 4}),
    # Each step of a lattice joins every state to every other.
    Axis(_events, "states", 5, HIDDEN, {"rows": 10_000, "levels": 200}, QUADRATIC),
]


def contests() -> Iterator[Bound]:
    with TemporaryDirectory() as root:
        for number, axis in enumerate(AXES):
            sizes = [_Files(Path(root, f"{number}-{size}"), axis, size) for size in (axis.usual, 10 * axis.usual)]
            for command in axis.commands:
                work = f"`{command}`, {axis.usual:,} to {10 * axis.usual:,} {axis.grows}".replace("|", r"\|")
                yield Bound(work, partial(_growth, *sizes, command), axis.most, "x")


@dataclass
class _Files:
    """An axis's files at one size. They are written on first use, as are the models that a command needs."""

    folder: Path
    axis: Axis
    size: int

    def seconds(self, command: str) -> float:
        sizes = self.axis.fixed | {self.axis.grows: self.size}
        if not self.folder.exists():
            self.folder.mkdir()
            for seed, name in enumerate(["old.csv", "new.csv"]):
                table = self.axis.make(np.random.default_rng(seed), **sizes)
                pyarrow.csv.write_csv(pa.table(table), self.folder / name)
        for model in re.findall(r"(?<!-o) (\w+\.odds)", command):
            if not (self.folder / model).exists():
                self.seconds(next(each for each in self.axis.commands if f"-o {model}" in each))
        return _seconds(self.folder, command.format(**sizes))


def _growth(usual: _Files, large: _Files, command: str) -> float:
    usual.seconds(command)
    # A larger input can reach code that has yet to be loaded, so a run that misses is made once more.
    base = usual.seconds(command)
    ratio = large.seconds(command) / base
    return ratio if ratio <= usual.axis.most else min(ratio, large.seconds(command) / base)


def _seconds(folder: Path, command: str) -> float:
    messages = io.StringIO()
    gc.collect()
    start = time.perf_counter()
    with chdir(folder), open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(messages):
        try:
            main(shlex.split(command))
        except SystemExit as stopped:
            if stopped.code:
                raise AssertionError(messages.getvalue()) from None
    return time.perf_counter() - start
