"""Writing a file so that a failure leaves the old one whole."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from oddsmith._errors import OddsmithError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Yield a file that replaces `path` only if the block ends well. Devices and pipes are written directly."""
    try:
        with open(path, "wb") if _is_stream(Path(path)) else _replacing(Path(os.path.realpath(path))) as file:
            yield file
    except BrokenPipeError:
        # A reader that has seen enough is no fault to report.
        raise
    except OSError as error:
        hint = "create its folder first" if error.errno == errno.ENOENT else "fix that, or choose another place"
        raise OddsmithError(f"cannot write {path}: {error.strerror or error}; {hint}") from error


def _is_stream(path: Path) -> bool:
    # These lead to an ordinary file when output is redirected, and the shell would lose track of a replaced one.
    is_descriptor = path.as_posix().startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/"))
    return is_descriptor or (path.exists() and not path.is_file())


@contextmanager
def _replacing(target: Path) -> Iterator[IO[bytes]]:
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is read-only")
    temporary = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.tmp")
    try:
        with open(temporary, "xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
