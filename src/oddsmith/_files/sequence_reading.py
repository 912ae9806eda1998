"""Reading files that hold sequences: as lines or FASTA where they are such, and else as one table."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from oddsmith._data.joining import join_tables
from oddsmith._data.sequences import Sequences, offsets_of
from oddsmith._data.table import Table
from oddsmith._errors import DataError, OptionError, counted
from oddsmith._files.delimited import read_delimited
from oddsmith._files.fasta import is_fasta, read_fasta
from oddsmith._files.options import ReadOptions
from oddsmith._files.reading import is_delimited, read_data, read_table
from oddsmith._files.sequence_lines import guess_separator, holds_lines, read_sequence_lines
from oddsmith._files.sources import read_bytes, source_name, to_utf8
from oddsmith._progress import note


def read_sequence_files(
    sources: Sequence[str], options: ReadOptions, expected: Sequence[str], lines: bool | None, split: str | None
) -> Sequences | Table:
    """Return sequences, or a table to gather them from. `lines` and `split` are worked out where they are None."""
    if not sources:
        raise OptionError("name a file to read, or - for standard input")
    parts = [_read_one(source, options, expected, lines, split) for source in sources]
    names = [source_name(source) for source in sources]
    tables = [part for part in parts if isinstance(part, Table)]
    if len(tables) == len(parts):
        return join_tables(tables, names)
    if tables:
        table, other = (names[[isinstance(part, Table) for part in parts].index(kind)] for kind in (True, False))
        raise DataError(f"{table} seems to be a table, but {other} a sequence a line; give --table or --lines")
    return _joined([part for part in parts if isinstance(part, Sequences)], names)


def _read_one(
    source: str, options: ReadOptions, expected: Sequence[str], lines: bool | None, split: str | None
) -> Sequences | Table:
    if lines is False or (source != "-" and os.path.isdir(source)):
        return read_table([source], options, expected)
    name, data = source_name(source), read_bytes(source)
    if not data or not is_delimited(data, name):
        return read_data(data, name, options, expected)
    text = to_utf8(data, options.encoding, name)
    if is_fasta(text):
        return read_fasta(text, name, options)
    if lines is None:
        is_csv = Path(name.lower().removesuffix(".gz")).suffix in (".csv", ".tsv")
        has_names = options.header or options.names or _starts_with(text, expected)
        if has_names or not (holds_lines(text, options, is_csv) or (split is not None and not is_csv)):
            return read_delimited(text, name, options, expected)
    if split is None:
        split = guess_separator(text, options)
        if split == " " and len(words := text.split(None, 1)) == 1 and words[0].isalpha() and not expected:
            split = ""
    sequences = read_sequence_lines(text, name, options, split)
    if lines is None:
        steps = "" if split else " of characters"
        note(f"read {name} as {counted(len(sequences), 'sequence')}{steps}, one a line; if it is a table, give --table")
    return sequences


def _starts_with(text: bytes, names: Sequence[str]) -> bool:
    first = text[:65536].lstrip().split(b"\n", 1)[0].decode(errors="ignore").casefold()
    return bool(names) and all(name.casefold() in first for name in names)


def _joined(parts: Sequence[Sequences], names: Sequence[str]) -> Sequences:
    if len(parts) == 1:
        return parts[0]
    if len({part.characters for part in parts}) > 1:
        raise DataError("some files hold characters and others separate states; give --characters or --split")
    steps = join_tables([part.steps for part in parts if isinstance(part.steps, Table)], names)
    ids = [f"{name}:{own}" for part, name in zip(parts, names, strict=True) for own in part.ids or ()]
    offsets = offsets_of(np.concatenate([part.lengths for part in parts]))
    return Sequences(steps, offsets, parts[0].characters, pa.array(ids, pa.large_string()))
