"""The zip of one JSON manifest and `.npy` arrays that model files and checkpoints both are. It knows no model."""

import json
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from oddsmith._base.errors import ModelFileError, OddsmithError, quote, reason_of
from oddsmith._base.records import require
from oddsmith._io.archive.codec import Fetch
from oddsmith._io.archive.migrations import FORMAT_VERSION, Manifest, migrate
from oddsmith._io.atomic import atomic_write

MODEL_MANIFEST = "model.json"
MOST_UNPACKED_BYTES = 8 << 30
MOST_JSON_BYTES = 512 << 20
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, SyntaxError, OSError),
    *(tokenize.TokenError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
)
"""What the zip, JSON and array parsers, and a record's constructor, raise on bytes that they did not expect."""


def fits(text: str, arrays: Mapping[str, NDArray[Any]]) -> bool:
    size = len(text) + sum(array.nbytes + 128 for array in arrays.values())
    return len(text) <= MOST_JSON_BYTES and size <= MOST_UNPACKED_BYTES


def write_zip(
    path: str | os.PathLike[str], manifest: str, text: str, arrays: Mapping[str, NDArray[Any]], *, packed: bool = True
) -> None:
    method = zipfile.ZIP_DEFLATED if packed else zipfile.ZIP_STORED
    with atomic_write(path) as file, zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:
        with archive.open(manifest, "w") as member:
            member.write(text.encode())
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=array.nbytes > 1 << 30) as member:
                npy.write_array(member, np.ascontiguousarray(array), version=(1, 0), allow_pickle=False)


def read_text(archive: zipfile.ZipFile, manifest: str, path: str | os.PathLike[str]) -> bytes:
    """Return the JSON, unless the members declare more than a file may hold."""
    members = archive.infolist()
    size = archive.getinfo(manifest).file_size
    unpacked = sum(member.file_size for member in members)
    if unpacked > MOST_UNPACKED_BYTES or size > MOST_JSON_BYTES:
        raise ModelFileError(f"{path} unpacks to {unpacked:,} bytes, more than a model file may hold")
    # Only deflate is unpacked in bounded pieces, and only when a size is asked for.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ModelFileError(f"{path} is packed by a method other than deflate; zip it again")
    with archive.open(manifest) as member:
        return member.read(size + 1)


def read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as member:
        require(npy.read_magic(member) == (1, 0), f"{name} is not in version 1.0 of the .npy format")
        # The header is checked against the real size before it decides how much memory to take.
        shape, fortran, dtype = npy.read_array_header_1_0(member)
        is_whole = math.prod(shape) * dtype.itemsize == archive.getinfo(name).file_size - member.tell()
        require(is_whole and not fortran and dtype.kind in "biuf", f"{name} does not hold the numbers it declares")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


@contextmanager
def open_model(path: str | os.PathLike[str]) -> Iterator[tuple[Manifest, Fetch]]:
    """Yield a model file's manifest, migrated to the current format, and a function that reads each array once.

    Whatever a damaged file raises, here or within the block, becomes a `ModelFileError`.
    """
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise ModelFileError(f"cannot read the model {path}: {error.strerror}") from error
    with file:
        if file.read(2) != b"PK":
            is_table = os.fspath(path).lower().endswith((".csv", ".tsv", ".parquet", ".jsonl", ".db"))
            advice = "; it looks like data, and a command takes the model first" if is_table else ""
            raise ModelFileError(f"{path} is not an oddsmith model file{advice}")
        try:
            with zipfile.ZipFile(file) as archive:
                yield _read_manifest(archive, path), _array_reader(archive)
        except OddsmithError:
            raise
        except DAMAGE as error:
            raise ModelFileError(
                f"{path} is truncated or damaged ({reason_of(error)}); restore it or train again"
            ) from error


def _read_manifest(archive: zipfile.ZipFile, path: str | os.PathLike[str]) -> Manifest:
    has_manifest = MODEL_MANIFEST in archive.namelist()
    manifest = json.loads(read_text(archive, MODEL_MANIFEST, path)) if has_manifest else None
    if not isinstance(manifest, dict) or manifest.get("format") != "oddsmith":
        raise ModelFileError(f"{path} is a zip file, but not an oddsmith model")
    if manifest["version"] > FORMAT_VERSION:
        raise newer_release(manifest, path)
    with checking_consistency(path):
        migrate(manifest)
    return manifest


def _array_reader(archive: zipfile.ZipFile) -> Fetch:
    unread = set(archive.namelist())

    def fetch(name: str) -> NDArray[Any]:
        require(name in unread, f"the array {quote(name)} is missing or used twice")
        unread.remove(name)
        return read_array(archive, name)

    return fetch


def newer_release(manifest: Manifest, path: str | os.PathLike[str]) -> ModelFileError:
    return ModelFileError(
        f"{path} holds a {quote(manifest['model'])} in format {manifest['version']}, from a newer release than "
        f"this one, which reads format {FORMAT_VERSION}; upgrade oddsmith"
    )


@contextmanager
def checking_consistency(path: str | os.PathLike[str]) -> Iterator[None]:
    """Name the file in whatever error the checks of its records raise within the block."""
    try:
        yield
    except OddsmithError as error:
        raise ModelFileError(f"{path} is not consistent: {error}") from error
