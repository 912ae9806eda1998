"""The model file: one zip of `model.json` and `.npy` arrays. docs/model-format.md describes it."""

import json
import math
import os
import zipfile
import zlib
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

import oddsmith
from oddsmith._errors import LimitError, ModelFileError, OddsmithError, OptionError, quote
from oddsmith._files.atomic import atomic_write
from oddsmith._files.codec import decode, encode
from oddsmith._models.estimator import Estimator
from oddsmith._records import require

FORMAT_VERSION = 1
MOST_UNPACKED_BYTES = 8 << 30
_MOST_JSON_BYTES = 512 << 20
_MANIFEST = "model.json"
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, SyntaxError, OSError),
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
)
"""What the zip, JSON and array parsers, and a record's constructor, raise on bytes that they did not expect."""


def _model_class(name: str) -> type[Estimator] | None:
    """Return the public model of this name. Importing it registers its records."""
    found = getattr(oddsmith, name) if name in oddsmith.__all__ else None
    return found if isinstance(found, type) and issubclass(found, Estimator) else None


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file. If the write fails, a file that was there stays whole."""
    names = [kind.__name__ for kind in type(model).__mro__ if _model_class(kind.__name__) is kind]
    if not names:
        raise OptionError(f"only oddsmith's own models can be saved, not a {type(model).__name__}")
    arrays: dict[str, NDArray[Any]] = {}

    def store(array: NDArray[Any]) -> str:
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = array
        return name

    options = {name: encode(_plain(value), store) for name, value in model.get_params(deep=False).items()}
    manifest = {"format": "oddsmith", "version": FORMAT_VERSION, "model": names[0], "options": options}
    text = json.dumps(manifest | {"state": encode(model._fitted, store)}, separators=(",", ":"))
    if len(text) > _MOST_JSON_BYTES or len(text) + sum(a.nbytes + 128 for a in arrays.values()) > MOST_UNPACKED_BYTES:
        raise LimitError(f"the model is larger than the {MOST_UNPACKED_BYTES >> 30} GB that a model file may hold")
    with atomic_write(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(_MANIFEST, "w") as member:
            member.write(text.encode())
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=array.nbytes > 1 << 30) as member:
                npy.write_array(member, np.ascontiguousarray(array), version=(1, 0), allow_pickle=False)


def _plain(option: Any) -> Any:
    """Return an option as a value that can be saved. A generator's state is not worth keeping."""
    if isinstance(option, np.random.RandomState | np.random.Generator):
        return None
    return option.tolist() if hasattr(option, "iloc") else option


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or the command line wrote. No code in the file is run."""
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise ModelFileError(f"cannot read the model {path}: {error.strerror}") from error
    with file:
        if file.read(2) != b"PK":
            raise ModelFileError(f"{path} is not an oddsmith model file")
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = _manifest(archive, path)
                return _restore(archive, manifest, path)
        except OddsmithError:
            raise
        except _DAMAGE as error:
            raise ModelFileError(f"{path} is truncated or damaged ({error}); restore it or train again") from error


def _manifest(archive: zipfile.ZipFile, path: str | os.PathLike[str]) -> dict[str, Any]:
    if _MANIFEST not in archive.namelist():
        raise ModelFileError(f"{path} is a zip file, but not an oddsmith model")
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > MOST_UNPACKED_BYTES or archive.getinfo(_MANIFEST).file_size > _MOST_JSON_BYTES:
        raise ModelFileError(f"{path} unpacks to {unpacked:,} bytes, more than a model file may hold")
    manifest = json.loads(archive.read(_MANIFEST))
    if not isinstance(manifest, dict) or manifest.get("format") != "oddsmith":
        raise ModelFileError(f"{path} is a zip file, but not an oddsmith model")
    if manifest["version"] > FORMAT_VERSION or _model_class(manifest["model"]) is None:
        raise ModelFileError(
            f"{path} holds a {quote(manifest['model'])} in format {manifest['version']}, from a newer release than "
            f"this one, which reads format {FORMAT_VERSION}; upgrade oddsmith"
        )
    return manifest


def _restore(archive: zipfile.ZipFile, manifest: dict[str, Any], path: str | os.PathLike[str]) -> Estimator:
    unread = set(archive.namelist())

    def fetch(name: str) -> NDArray[Any]:
        require(name in unread, f"the array {quote(name)} is missing or used twice")
        unread.remove(name)
        with archive.open(name) as member:
            require(npy.read_magic(member) == (1, 0), f"{name} is not in version 1.0 of the .npy format")
            # The header is checked against the real size before it decides how much memory to take.
            shape, fortran, dtype = npy.read_array_header_1_0(member)
            fits = math.prod(shape) * dtype.itemsize == archive.getinfo(name).file_size - member.tell()
            require(fits and not fortran and dtype.kind in "biuf", f"{name} does not hold the numbers it declares")
            member.seek(0)
            return npy.read_array(member, allow_pickle=False)

    try:
        require(manifest["version"] == FORMAT_VERSION, "its format version never existed")
        kind: Any = _model_class(manifest["model"])
        model = kind(**{name: decode(node, Any, fetch) for name, node in manifest["options"].items()})
        model._state = decode(manifest["state"], kind._state_type, fetch)
    except OddsmithError as error:
        raise ModelFileError(f"{path} is not consistent: {error}") from error
    return model
