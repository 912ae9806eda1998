"""Getting the bytes of a file or of standard input, and turning them into UTF-8."""

import codecs
import gzip
import sys
import zlib
from pathlib import Path

from oddsmith._errors import DataError, OptionError, quote

STANDARD_INPUT = "standard input"


def read_bytes(source: str | Path) -> bytes:
    """Return the content of a file, or of standard input for "-", unpacked if it is gzipped."""
    name = source_name(source)
    try:
        data = sys.stdin.buffer.read() if source == "-" or source == Path("-") else Path(source).read_bytes()
    except OSError as error:
        hint = "; download it first, as only local files are read" if "://" in name else ""
        raise DataError(f"cannot read {name}: {error.strerror or error}{hint}") from error
    try:
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{name} is a damaged or incomplete gzip file ({error}); get a fresh copy") from error


def source_name(source: str | Path) -> str:
    return STANDARD_INPUT if str(source) == "-" else str(source)


def decode(data: bytes, encoding: str, name: str) -> str:
    """Return the text without its byte-order mark."""
    try:
        text = data.decode(encoding)
    except LookupError as error:
        raise OptionError(f"--encoding {quote(encoding)} is not known; try utf-8, cp1252 or utf-16") from error
    except UnicodeError as error:
        before = data[: getattr(error, "start", 0)].decode(encoding, "replace")
        line = 1 + before.count("\n") + before.count("\r") - before.count("\r\n")
        raise DataError(
            f"line {line} of {name} is not {encoding} text; name its encoding, such as --encoding cp1252 "
            "(Western Windows) or --encoding utf-16, or save it as UTF-8"
        ) from error
    return text.removeprefix("\ufeff")


def to_utf8(data: bytes, encoding: str, name: str) -> bytes:
    """Return valid UTF-8 without a byte-order mark."""
    if encoding != "utf-8":
        data = decode(data, encoding, name).encode(errors="replace")
    elif not data.isascii():
        decode(data, encoding, name)
    if data.count(b"\0", 0, 400) > min(len(data), 400) / 4:
        raise DataError(f"line 1 of {name} is full of NUL bytes; if it is text, try --encoding utf-16-le")
    return data.removeprefix(codecs.BOM_UTF8)
