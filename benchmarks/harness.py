"""Timing oddsmith beside a peer in one run, and measuring the memory that each takes."""

import gc
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
ODDSMITH = (sys.executable, "-m", "oddsmith")
_RUNNING: list[psutil.Process] = []


@dataclass(frozen=True)
class Contest:
    """One piece of work, done by both sides from the same input and with every core.

    `same` gets both results and raises AssertionError unless they are the same answer.
    """

    work: str
    peer: str
    target: float
    """The least speed ratio, peer's time over ours."""
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    same: Callable[[Any, Any], None]
    repeats: int = 5
    no_more_memory: bool = False
    """Whether our peak must also be within the peer's."""


@dataclass(frozen=True)
class Bound:
    """A figure of our own that has a limit, and no peer."""

    work: str
    measure: Callable[[], float]
    most: float
    unit: str


def _seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    gc.collect()
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def peak_megabytes(work: Callable[[], Any]) -> float:
    """Return how far resident memory rises during the work, here and in programs that it starts."""
    process, done = psutil.Process(), threading.Event()
    gc.collect()
    samples = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.001):
            with suppress(psutil.NoSuchProcess):
                samples.append(sum(p.memory_info().rss for p in (process, *_RUNNING)))

    watcher = threading.Thread(target=watch)
    watcher.start()
    result = work()
    samples.append(process.memory_info().rss)
    done.set()
    watcher.join()
    del result
    return (max(samples) - samples[0]) / 1e6


def run(*command: Any) -> str:
    """Run a program to its end, and return its output."""
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    _RUNNING.append(process)
    output, errors = process.communicate()
    _RUNNING.clear()
    assert process.returncode == 0, errors
    return output


def _memory_in_new_process(suite: str, index: int, side: str) -> float:
    # Allocators that hand freed memory straight back keep one measurement from hiding in what an earlier step freed.
    settings = {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_TRIM_THRESHOLD_": "0", "ARROW_DEFAULT_MEMORY_POOL": "system"}
    command = [sys.executable, str(Path(__file__).parent), suite, "--measure", str(index), side]
    return json.loads(subprocess.run(command, env=os.environ | settings, capture_output=True, check=True).stdout)


def _row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def report(suite: str, index: int, contest: Contest | Bound, memory: bool) -> bool:
    """Print a table row with the best time of each side, and return whether the target is met."""
    if isinstance(contest, Bound):
        figure = float(contest.measure())
        verdict = f"at most {contest.most:,g}{contest.unit}" + " MISSED" * (figure > contest.most)
        _row(contest.work, "", f"{float(f'{figure:.3g}'):,g}{contest.unit}", "", "", verdict, "", "")
        return figure <= contest.most
    contest.ours()  # Compiles, or loads the compiled code.
    ours, theirs = [], []
    for _ in range(contest.repeats):
        ours.append(_seconds(contest.ours))
        theirs.append(_seconds(contest.theirs))
        contest.same(ours[-1][1], theirs[-1][1])
        ours[-1], theirs[-1] = (ours[-1][0], None), (theirs[-1][0], None)
    best, peer_best = min(t for t, _ in ours), min(t for t, _ in theirs)
    ratio = peer_best / best
    peaks = [_memory_in_new_process(suite, index, side) for side in ("ours", "theirs")] if memory else []
    is_met = ratio >= contest.target and not (peaks and contest.no_more_memory and peaks[0] > peaks[1])
    verdict = f"{contest.target:.3g}x" + ", in no more memory" * contest.no_more_memory + " MISSED" * (not is_met)
    sizes = [f"{peak:,.0f} MB" for peak in peaks] or ["", ""]
    _row(contest.work, contest.peer, f"{best:.3f} s", f"{peer_best:.3f} s", f"{ratio:.3g}x", verdict, *sizes)
    return is_met
