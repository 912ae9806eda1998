"""How a function becomes a kernel."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.caching import FunctionCache

from oddsmith._progress import note

Function = TypeVar("Function", bound=Callable[..., Any])


class _OptionalCache(FunctionCache):
    """A full disk, or a cache that another user owns, costs only the time to compile."""

    def load_overload(self, *arguments: Any) -> Any:
        with contextlib.suppress(OSError):
            return super().load_overload(*arguments)
        return None

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(*arguments)


def _compiled(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # Where no folder is writable there is no cache, and each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _OptionalCache(function)
    return dispatcher


def kernel(function: Function) -> Function:
    """Compile on first use, keeping the order of floating-point operations."""
    return _compiled(function)


def vector_kernel(function: Function) -> Function:
    """Compile on first use, and let sums be reordered so that they vectorise. NaN and infinity still work."""
    return _compiled(function, fastmath={"contract", "reassoc", "nsz"})


def inlined(function: Function) -> Function:
    """Compile into each calling kernel."""
    return numba.njit(inline="always", error_model="numpy")(function)


class _Announcer(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith(__package__):
            note("compiling the fast loops for this machine; later runs reuse them")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
