"""The serial share of `train --dask`: the part of its time on one worker in which that worker has no task.

By Amdahl's law, no number of workers can make the command faster than one over this share.
"""

import io
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path

import numpy as np
from distributed import LocalCluster
from generated import mixed_table, write_mixed_csv
from harness import ODDSMITH, Bound, run

import oddsmith as od
from oddsmith._cli.app import main


def _in_this_process(*arguments):
    with suppress(SystemExit), redirect_stdout(io.StringIO()):
        main(list(map(str, arguments)))


def serial_percent(command, file, cluster):
    output = file.with_suffix(".odds")
    output.unlink(missing_ok=True)
    [worker] = cluster.scheduler.workers.values()
    done = threading.Event()
    times, is_idle = [time.perf_counter()], []

    def watch():
        while not done.wait(0.002):
            times.append(time.perf_counter())
            is_idle.append(not worker.processing)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    command("train", file, "--target", "outcome", "--dask", cluster.scheduler_address, "-o", output)
    done.set()
    watcher.join()
    assert output.exists()
    return 100 * np.average(is_idle, weights=np.diff(times))


def _checked(command, file, cluster):
    """The workers are warmed first, and the model must be the one that the command makes without them."""
    serial_percent(command, write_mixed_csv(file.with_name("few.csv"), 10**5), cluster)
    percent = serial_percent(command, file, cluster)
    if not file.with_name("alone.odds").exists():
        _in_this_process("train", file, "--target", "outcome", "-o", file.with_name("alone.odds"))
    rows = mixed_table(1000, seed=999)
    there, here = (od.load(file.with_name(name)).predict_proba(rows) for name in ("rows.odds", "alone.odds"))
    np.testing.assert_allclose(there, here, atol=1e-9)
    return percent


def contests() -> Iterator[Bound]:
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, **options) as cluster, tempfile.TemporaryDirectory() as folder:
        file = write_mixed_csv(Path(folder, "rows.csv"), 10**7)
        work = "`train --dask`, CSV of 1e7 rows, serial share"
        yield Bound(f"{work} after start-up", partial(_checked, _in_this_process, file, cluster), 10, "%")
        yield Bound(f"{work} of the whole command", partial(_checked, partial(run, *ODDSMITH), file, cluster), 10, "%")
