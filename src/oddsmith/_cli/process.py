"""The command line as the whole of a process: its signals, its standard streams and its exit.

Only the standard library is imported here, so that Ctrl-C is handled before the slow imports begin.
"""

import atexit
import ctypes
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any, TextIO


class _Output(io.FileIO):
    """Standard output. It fails once, and then discards what is still buffered, which would fail again at exit."""

    before_writing: Callable[[], None] = staticmethod(lambda: None)

    def write(self, data: Any) -> int:
        self.before_writing()
        try:
            return super().write(data)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            raise OSError(error.errno, error.strerror, "standard output") from None


class _Messages(io.FileIO):
    """Standard error. A note that cannot be shown is no reason to stop the work."""

    def write(self, data: Any) -> int:
        with suppress(OSError):
            return super().write(data)
        return len(data)


def _text(raw: io.FileIO, like: TextIO | None, *, by_line: bool) -> TextIO:
    encoding = like.encoding if like else "utf-8"
    return io.TextIOWrapper(io.BufferedWriter(raw), encoding, "backslashreplace", line_buffering=by_line)


def _open_streams() -> _Output:
    # The next file to be opened would take a closed stream's descriptor. One that is read-only still refuses writes.
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdin = sys.stdin or open(0, closefd=False)  # noqa: SIM115
    output = _Output(1, "w", closefd=False)
    sys.stdout = _text(output, sys.stdout, by_line=os.isatty(1))
    sys.stderr = _text(_Messages(2, "w", closefd=False), sys.stderr, by_line=True)
    return output


class _WithoutPandas:
    """Hides pandas. PyArrow and scikit-learn import it wherever it is installed, which doubles a small prediction."""

    def find_spec(self, name: str, *_: object) -> None:
        # Dask's own thread may import it for its version, and would warn that the workers have another.
        is_for_dask = "distributed" in sys.modules and threading.current_thread() is not threading.main_thread()
        if name == "pandas" and not is_for_dask:
            raise ModuleNotFoundError("No module named 'pandas'", name=name)


class _Deferred(ModuleType):
    """Stands in for a module until something in it is used. Python 3.11's `LazyLoader` is not safe on threads."""

    _lock = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        # `inspect` asks every module for its file.
        if name == "__file__":
            raise AttributeError(name)
        with self._lock:
            if sys.modules.get(self.__name__) is self:
                del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def _keep_freed_memory() -> None:
    """glibc hands large arrays back as they are freed, and faulting the next ones in is a fifth of a small fit."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(mmap_threshold, 16 << 20)
        mallopt(trim_threshold, 64 << 20)


def program() -> None:
    """Run the command line, and end the process with its status."""
    status: int | None = None

    def stop(number: int, _: object) -> None:
        """Before the verb there is nothing to undo, and after it the outcome stands."""
        os._exit(128 + number if status is None else status)

    def leave() -> None:
        """Skip the interpreter's teardown, in which a thread of Arrow's that frees a Python buffer aborts the process.

        See https://github.com/apache/arrow/issues/34314. This runs after the exit functions of all the libraries.
        """
        if status is not None:
            os._exit(status)

    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, stop)
    atexit.register(leave)
    output = _open_streams()
    # Searching the libraries' objects for garbage is a fifth of a short run.
    gc.set_threshold(10_000, 10, 100)
    _keep_freed_memory()
    # Every verb holds BLAS to one thread, so a pool would only take time to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.argv[1:2] in (["predict"], ["train"], ["demo"]):
        sys.meta_path.insert(0, _WithoutPandas())
    # scikit-learn imports it, which is a quarter of all the time in imports, and few verbs use it.
    sys.modules.setdefault("scipy.stats", _Deferred("scipy.stats"))

    from oddsmith._cli.app import main
    from oddsmith._cli.terminal import end_waiting

    output.before_writing = end_waiting
    try:
        main()
    except SystemExit as stopped:
        status = int(stopped.code or 0)
        if status > 128:
            # A cluster that was stopped while it started fails in its exit function.
            sys.unraisablehook = lambda _: None
        raise
