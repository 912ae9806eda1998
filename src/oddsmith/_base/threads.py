"""The ordered map over threads that all heavy work goes through.

Block borders depend on the data alone and results come back in order, so no result depends on the thread count.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import Context, ContextVar, copy_context
from functools import cache
from importlib import import_module
from numbers import Integral
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from oddsmith._base.errors import OptionError
from oddsmith._base.resuming import leave_scope

Item = TypeVar("Item")
Result = TypeVar("Result")

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_idle: ContextVar[threading.Semaphore | None] = ContextVar("idle", default=None)
"""Counts the threads for which the enclosing map has no item left."""


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    """Return how many threads the current call may use."""
    return _threads.get() or _cores()


@cache
def _blas_pools(*, with_scipy: bool) -> ThreadpoolController:
    """Only libraries that are loaded are found. Work that has no use for SciPy is spared its import."""
    import_module("scipy.linalg" if with_scipy else "numpy")
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread while any call is in progress.

    NumPy's and SciPy's pools spin while they wait, and beside our threads or each other that can cost twentyfold.
    """

    def __init__(self) -> None:
        self._calls = 0
        self._limits = ExitStack()
        self._held: ThreadpoolController | None = None
        self.renew_lock()

    def renew_lock(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            pools = _blas_pools(with_scipy="scipy" in sys.modules)
            if pools is not self._held:
                self._limits.enter_context(pools.limit(limits=1))
                self._held = pools
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                self._limits.close()
                self._held = None


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_serial_blas.renew_lock)


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Set the thread count within the block: None keeps the caller's, -1 is every core, -2 all but one."""
    if n_jobs is None:
        count = thread_count()
    elif isinstance(n_jobs, Integral) and n_jobs != 0:
        count = n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)
    else:
        raise OptionError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    token = _threads.set(count)
    idle_token = _idle.set(_idle.get() if n_jobs is None else None)
    try:
        with _serial_blas:
            yield
    finally:
        _idle.reset(idle_token)
        _threads.reset(token)


def blocks(length: int, size: int) -> list[slice]:
    """Cut range(length) into nearly equal slices of at most `size`; an empty range gives one empty slice."""
    count = max(1, -(-length // max(1, size)))
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def paired_blocks(length: int, size: int) -> list[slice]:
    """As `blocks`, but several come in an even number, so that neither of two threads waits for the last."""
    count = len(blocks(length, size))
    return blocks(length, -(-length // (count + count % 2)) if count > 1 else size)


def map_ordered(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return [work(item) for item in items], on threads.

    A map inside `work` runs on its own thread, and on any for which this map has no item left. So the last of five
    folds does not leave one of two cores idle.
    """
    lender = _idle.get()
    n_borrowed = 0
    while lender is not None and n_borrowed < len(items) - 1 and lender.acquire(blocking=False):
        n_borrowed += 1
    try:
        return _map_on(thread_count() + n_borrowed, work, items)
    finally:
        if lender is not None and n_borrowed:
            lender.release(n_borrowed)


def _map_on(n_threads: int, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    workers = min(n_threads, len(items))
    if workers <= 1:
        return [work(item) for item in items]

    idle = threading.Semaphore(n_threads - workers)
    results: list[Any] = [None] * len(items)
    waiting = deque(range(len(items)))
    errors = dict[int, BaseException]()

    def alone(index: int) -> None:
        _threads.set(1)
        _idle.set(idle)
        leave_scope()
        try:
            results[index] = work(items[index])
        except Exception as error:
            errors[index] = error
            waiting.clear()

    def drain(context: Context) -> None:
        with suppress(IndexError):
            while True:
                context.copy().run(alone, waiting.popleft())
        idle.release()

    def assist(context: Context) -> None:
        try:
            drain(context)
        except BaseException as interruption:
            errors[-1] = interruption
            waiting.clear()

    # A pool that outlived the call would hang in a forked child. The caller works too, which spares it a wait.
    with ExitStack() as started:
        try:
            for _ in range(workers - 1):
                other = threading.Thread(target=assist, args=[copy_context()])
                other.start()
                started.callback(other.join)
            drain(copy_context())
        finally:
            waiting.clear()
    if errors:
        raise errors[min(errors)]
    return results
