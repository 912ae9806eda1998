"""Write the list of argument types that `oddsmith compile` compiles for. Run scripts/test first.

It adds the types in the cache of compiled code, and drops those that no longer compile.
"""

import inspect
import io
import json
import tempfile
from contextlib import redirect_stdout, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numba.core.errors import TypingError

from oddsmith._cli.app import main
from oddsmith._kernels.ahead import SIGNATURES, kernels, listed, spelling
from oddsmith._kernels.cache import KernelCache


def called_by_train(public):
    """Return the kernels and types that the default `train` uses on numbers and categories, in order."""
    names = {id(kernel._cache): name for name, kernel in public.items()}
    called = []
    load = KernelCache.load_overload

    def recording(cache, signature, context):
        if id(cache) in names:
            called.append((names[id(cache)], signature))
        return load(cache, signature, context)

    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=2000)
    shared = rng.normal(labels)
    columns = {f"x{j}": rng.normal(shared).round(2) for j in range(3)}
    columns |= {"kind": np.array(list("abcd"))[labels + rng.integers(3, size=2000)], "y": labels}
    KernelCache.load_overload = recording
    with tempfile.TemporaryDirectory() as folder, suppress(SystemExit), redirect_stdout(io.StringIO()):
        pyarrow.csv.write_csv(pa.table(columns), Path(folder, "rows.csv"))
        main(["train", f"{folder}/rows.csv", "--target", "y", "--jobs", "1", "-o", f"{folder}/model.odds"])
    return called


def compiles(kernel, signature):
    with suppress(TypingError):
        return kernel.compile(signature)


def line(name, signature):
    return json.dumps([name, [spelling(kind) for kind in signature]])


# A private kernel is compiled into those that call it, and so is any overload for a literal.
public = {name: kernel for name, kernel in kernels().items() if "._" not in name}
first = [line(*entry) for entry in called_by_train(public)]
# The helper starts from the end. Were the slowest left in the middle, both processes would compile them.
slowest = "trends.held_out_ratios", "pairs.pair_gain"
first.sort(key=lambda entry: [name in entry for name in slowest])
others = set()
for name, kernel in public.items():
    n_arguments = len(inspect.signature(kernel.py_func).parameters)
    former = {old.signature for old in listed() if old.name == name and len(old.arguments) == n_arguments}
    # A kernel that the cache lacks altogether has not been run since it changed, and is taken on trust.
    cached = kernel._cache.signatures()
    kept = {signature for signature in former - cached if not cached or compiles(kernel, signature)}
    others |= {line(name, signature) for signature in cached | kept}
groups = {"naive_bayes": first, "others": sorted(others - set(first))}
bodies = {group: ",\n".join(entry for entry in lines if "Literal" not in entry) for group, lines in groups.items()}
SIGNATURES.write_text("{\n" + ",\n".join(f'"{group}": [\n{body}\n]' for group, body in bodies.items()) + "\n}\n")
