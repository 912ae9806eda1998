"""Compiling kernels before they are called, for the argument types that `signatures.json` lists.

Numba compiles on one thread, so further cores take further processes. These work from the end of a list while their
parent works from its start, and the two meet through the cache. A helper that fails costs only the time it would save.
"""

import atexit
import gc
import json
import os
import pkgutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from numba import types

from oddsmith._base.errors import DataError
from oddsmith._base.progress import listening, task
from oddsmith._base.threads import thread_count
from oddsmith._kernels.cache import KernelCache, folders

SIGNATURES = Path(__file__).with_name("signatures.json")
"""Written by scripts/record_signatures.py. The group "naive_bayes" is about in the order of `train`'s calls."""

_MOST_HELPERS = 7
"""Each takes about 250 MB."""


def kernels() -> dict[str, Any]:
    """Return every kernel, by its module and name."""
    found = {}
    for file in pkgutil.iter_modules([str(SIGNATURES.parent)]):
        module = import_module(f"{__package__}.{file.name}")
        for name, value in vars(module).items():
            if isinstance(getattr(value, "_cache", None), KernelCache) and value.__module__ == module.__name__:
                found[f"{file.name}.{name}"] = value
    return found


def spelling(kind: Any) -> Any:
    """Return a Numba type as JSON: "int64", "float64 2 C" for an array, with "readonly" after it, or a list."""
    if isinstance(kind, types.BaseTuple):
        return [spelling(member) for member in kind]
    if isinstance(kind, types.Array):
        return f"{kind.dtype} {kind.ndim} {kind.layout}" + ("" if kind.mutable else " readonly")
    return str(kind)


def _type(spelt: Any) -> Any:
    if isinstance(spelt, list):
        return types.Tuple([_type(member) for member in spelt])
    name, *array = spelt.split()
    others = {"bool": types.boolean, "NumPyRandomGeneratorType": types.NumPyRandomGeneratorType(name)}
    scalar = others[name] if name in others else getattr(types, name)
    return types.Array(scalar, int(array[0]), array[1], readonly="readonly" in array) if array else scalar


@dataclass(frozen=True)
class Overload:
    """A kernel for one list of argument types."""

    name: str
    arguments: list[Any]

    @property
    def kernel(self) -> Any:
        return pkgutil.resolve_name(f"{__package__}.{self.name.replace('.', ':')}")

    @property
    def signature(self) -> tuple[Any, ...]:
        return tuple(map(_type, self.arguments))

    @property
    def is_cached(self) -> bool:
        return bool(self.kernel._cache.holds(self.signature, self.kernel.targetctx))

    def compile(self) -> None:
        self.kernel.compile(self.signature)


def listed(*groups: str) -> list[Overload]:
    """Return the overloads of these groups, or else of all."""
    by_group = json.loads(SIGNATURES.read_text("utf-8"))
    return [Overload(*entry) for group in groups or by_group for entry in by_group[group]]


def _start_helper(overloads: Sequence[Overload]) -> subprocess.Popen[bytes]:
    """Start a process that compiles these, from last to first."""
    wanted = [json.dumps([overload.name, overload.arguments]) for overload in reversed(overloads)]
    # -P keeps the working folder's files from being imported.
    command = [sys.executable, "-P", "-m", __name__, *wanted]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _stop(helper: subprocess.Popen[bytes]) -> None:
    helper.kill()
    helper.wait()


def _can_save() -> bool:
    nearest = (next(filter(os.path.exists, (path, *path.absolute().parents))) for path in folders())
    return any(os.path.isdir(path) and os.access(path, os.W_OK) for path in nearest)


def start_compiling_naive_bayes() -> None:
    """On a first run, compile the default classifier's kernels on another core while this process imports and reads."""
    overloads = listed("naive_bayes")
    if thread_count() > 1 and not overloads[-1].is_cached and _can_save():
        atexit.register(_stop, _start_helper(overloads))


def load_naive_bayes() -> None:
    """Load the default classifier's kernels while there is time to spare, or on a first run start compiling them."""
    start_compiling_naive_bayes()
    for overload in listed("naive_bayes"):
        if overload.is_cached:
            overload.compile()


def fill_cache(overloads: Sequence[Overload]) -> int:
    """Compile whichever of these the cache lacks or holds damaged, and return how many it lacked."""
    missing = [overload for overload in overloads if not overload.is_cached]
    refusal = f"compiled code cannot be saved in {folders()[0]}; set NUMBA_CACHE_DIR to a writable folder with room"
    if missing and not _can_save():
        raise DataError(refusal)
    n_helpers = min(thread_count() - 1, len(missing) // 4, _MOST_HELPERS)
    with task("Compiling", len(overloads)) as advance, listening(None), ExitStack() as helpers:
        for number in range(n_helpers):
            helpers.callback(_stop, _start_helper(missing[number::n_helpers]))
        for overload in overloads:
            overload.compile()
            if not overload.is_cached:
                raise DataError(refusal)
            advance()
    return len(missing)


if __name__ == "__main__":
    gc.set_threshold(100_000)
    for _entry in sys.argv[1:]:
        Overload(*json.loads(_entry)).compile()
