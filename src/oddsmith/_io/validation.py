"""Refusing a file before it is parsed: one that is past a size limit, or in a known format that is not text.

Each limit is far above real use. A binary file is named by its first bytes, so that its encoding is not blamed.
"""

import io
import re
import zipfile

import numpy as np

from oddsmith._base.errors import DataError, LimitError, listing
from oddsmith._base.threads import blocks

MAX_COLUMNS = 100_000
MAX_LINE_BYTES = 64 << 20
"""For a line of delimited text, and for a document in a folder."""
MAX_FILLED_CELLS = 200_000_000
"""Rows times columns, where a file leaves cells out and the reader fills them in."""

SQLITE_SIGNATURE = b"SQLite format 3\0"

_UNPACK = "unpack it first, as only gzip is unpacked here"
_EXPORT = "export its table as CSV or Parquet"
_NO_DATA = "check that this is the file that you meant"
_SIGNATURES = (
    (SQLITE_SIGNATURE, "an SQLite database", "it can be read only as a table, and not packed or from a pipe"),
    (rb".{8}DUCK.\0\0\0", "a DuckDB database", _EXPORT),
    (rb"\0\x01\0\0Standard (?:Jet|ACE) DB", "an Access database", _EXPORT),
    (rb"ARROW1\0\0|FEA1\0", "a Feather (Arrow IPC) file", _EXPORT),
    (rb"\xff{4}...\0", "an Arrow IPC stream", _EXPORT),
    (rb"Obj\x01", "an Avro file", _EXPORT),
    (rb"ORC.{0,32}\0", "an ORC file", _EXPORT),
    (rb"\x89HDF\r\n", "an HDF5 file", _EXPORT),
    (rb"\x93NUMPY", "a NumPy array", _EXPORT),
    (rb"\x80[\x02\x03][c}\]]|\x80[\x04\x05]\x95", "a Python pickle", _EXPORT),
    (rb"(?:RDX[23]\n)?X\n\0\0\0[\x02\x03]", "an R data file", _EXPORT),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", _EXPORT),
    (rb"\$FL[23]@\(#\)", "an SPSS file", _EXPORT),
    (rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0", "a Stata file", _EXPORT),
    (rb"\0{12}\xc2\xea\x81\x60", "a SAS file", _EXPORT),
    (rb"PAR1[\x15\0]", "a Parquet file", "it can be read only as a table"),
    (rb"\xd0\xcf\x11\xe0", "a Microsoft Office file", "save it as text"),
    (rb"PK(?:\x03\x04|\x05\x06)", "a zip archive", _UNPACK),
    (rb"BZh[1-9]1AY&SY", "packed with bzip2 (bz2)", _UNPACK),
    (rb"\xfd7zXZ\0", "packed with xz", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "packed with Zstandard (zstd)", _UNPACK),
    (rb"\x04\x22\x4d\x18", "packed with LZ4", _UNPACK),
    (rb"7z\xbc\xaf\x27\x1c", "a 7z archive", _UNPACK),
    (rb"Rar!\x1a\x07", "a RAR archive", _UNPACK),
    (rb".{257}ustar(?:  )?\0", "a tar archive", _UNPACK),
    (rb"%PDF-\d", "a PDF document", "take the table or the text out of it first"),
    (rb"\x89PNG\r\n|\xff\xd8\xff", "a picture", _NO_DATA),
)


def check_columns(count: int, name: str) -> None:
    if count > MAX_COLUMNS:
        raise LimitError(
            f"{name} has {count:,} columns, and the limit is {MAX_COLUMNS:,}; check that each row is on its own line"
        )


def check_filled_cells(rows: int, columns: int, name: str) -> None:
    check_columns(columns, name)
    if rows * columns > MAX_FILLED_CELLS:
        raise LimitError(
            f"{name} would fill {rows:,} rows of {columns:,} columns, and the limit for a sparse file is "
            f"{MAX_FILLED_CELLS:,} cells; use fewer columns, or pass a sparse matrix from Python"
        )


def check_line_lengths(data: bytes, name: str, line: int = 1) -> None:
    """Refuse an overlong line, jumping from one far line end to the next."""
    start = 0
    while len(data) - start > MAX_LINE_BYTES:
        stop = start + MAX_LINE_BYTES + 1
        end = data.rfind(b"\n", start, stop)
        end = max(end, data.rfind(b"\r", max(start, end), stop))
        if end < 0:
            raise LimitError(
                f"line {count_line_ends(data[:start]) + line} of {name} is longer than the limit of "
                f"{MAX_LINE_BYTES >> 20} MiB; check that each row is on its own line"
            )
        start = end + 1


def count_line_ends(data: bytes) -> int:
    text = np.frombuffer(data, np.uint8)
    # A block's flags stay in the processor's cache.
    feeds = sum(int(np.count_nonzero(text[part] == ord("\n"))) for part in blocks(len(text), 1 << 18))
    return feeds + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)


def refuse_binary(start: bytes, name: str) -> None:
    """Raise an error that names the format, if the content starts as a known one that is not text."""
    for signature, what, advice in _SIGNATURES:
        if re.match(signature, start, re.DOTALL):
            raise DataError(f"{name} is {what}, and not a text file; {advice}")


def refuse_archive(data: bytes, name: str) -> None:
    """Raise an error for a zip archive that is no workbook. A damaged one is left to the workbook's reader."""
    try:
        members = zipfile.ZipFile(io.BytesIO(data)).namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return
    if "model.json" in members:
        raise DataError(f"{name} is a saved model, where a file of data is wanted; check the order of the arguments")
    if not any(member.lower().startswith(("xl/", "xl\\", "content.xml")) for member in members):
        raise DataError(f"{name} is a zip archive of {listing(members, 3)}, and not a workbook; {_UNPACK}")
