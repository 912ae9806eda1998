"""A pytest plugin for scripts/check-bounds: the run fails unless the checks are on and every kernel was reached."""

import pkgutil
from importlib import import_module

import numba
import numpy as np
import pytest

from oddsmith import _kernels
from oddsmith._kernels.descent import end_slope


def kernels():
    for found in pkgutil.iter_modules(_kernels.__path__):
        module = import_module(f"{_kernels.__name__}.{found.name}")
        for name, value in vars(module).items():
            is_own = numba.extending.is_jitted(value) and value.py_func.__module__ == module.__name__
            if is_own and value.targetoptions.get("inline") != "always":
                yield f"{found.name}.{name}", value


def pytest_sessionfinish(session):
    problems = [f"no test reached {name}" for name, kernel in kernels() if not kernel.signatures]
    # A real kernel is given an array that is one short. As that is a view, the stray read is harmless if it is made.
    cells = np.ones(3)
    try:
        end_slope(cells, cells, cells[:2], np.empty(0))
        problems.append("a read past the end of an array went unnoticed, so the bounds checks are off")
    except IndexError:
        pass
    if problems:
        print("", *problems, sep="\n")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
