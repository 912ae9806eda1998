"""A CSV or TSV file with a token a row, in which a column says what sentence each token belongs to."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby, islice

import numpy as np
import pyarrow as pa

from oddsmith._base.errors import DataError, OptionError, counted, listing, quote, warn
from oddsmith._data.sequences.sentences import CorpusLayout, Sentences
from oddsmith._io.sequences.conll import Corpus, column_tags
from oddsmith._io.tables.grid import places
from oddsmith._io.tables.writing import escaped_formula

_DELIMITERS = "\t,;|"
_HEAD_LINES = 500
_WORD_NAMES = ("word", "token", "form", "text")
_TAG_NAMES = ("tag", "label", "nertag", "ner", "entity", "bio", "iob", "chunk", "upo", "postag", "po")
"""As `_plain` writes them, so without a final s."""
_SENTENCE_NAME = re.compile("(sentence|sent|utterance|sequence|seq)(id|idx|index|no|nr|num|number)?")
_DOCUMENT_NAME = re.compile("(document|doc|paragraph|file)(id|idx|index|no|nr|num|number|name)?")


@dataclass(frozen=True)
class _Head:
    """The first rows of a table."""

    delimiter: str
    names: list[str] | None
    rows: list[list[str]]

    @property
    def width(self) -> int:
        return len(self.rows[0])

    def title(self, column: int) -> str:
        return (self.names and self.names[column]) or str(column + 1)

    def find(self, choice: str | None) -> int | None:
        """Return the column that has a name, or a number from 1."""
        names = [name.casefold() for name in self.names or ()]
        if choice and choice.casefold() in names:
            return names.index(choice.casefold())
        is_number = re.fullmatch("[0-9]{1,6}", choice or "") and 1 <= int(choice or 0) <= self.width
        return int(choice or 0) - 1 if is_number else None

    def named(self, pattern: str | re.Pattern[str]) -> list[int]:
        return [column for column, name in enumerate(self.names or ()) if re.fullmatch(pattern, _plain(name))]

    def holds_ids(self, column: int) -> bool:
        """Whether a column numbers runs of rows, as sentence ids do. Only a run's first row need have its number."""
        cells = [row[column].strip() for row in self.rows]
        runs = [cell for cell, _ in groupby(filter(None, cells))]
        are_numbered = bool(cells[0]) and all(re.search(r"\d", cell) for cell in runs)
        # Numbered tags have runs too, and come back. So may ids, but they are told apart by standing first.
        are_distinct = len(set(runs)) == len(runs) <= 0.75 * len(cells)
        return are_numbered and (are_distinct or (column == 0 and len(runs) <= 0.4 * len(cells)))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold()).removesuffix("s")


def _cells(line: str, delimiter: str, width: int | None = None) -> list[str]:
    """Quotes protect a cell only where that gives a whole row, since a quotation mark is also a word."""
    if '"' in line:
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=delimiter, strict=True))
            if width in (None, len(cells)):
                return cells
    return line.split(delimiter)


def _head(lines: list[str], layout: CorpusLayout) -> _Head | None:
    filled = list(islice((line for line in lines if line.strip(_DELIMITERS[:3] + " ")), _HEAD_LINES))
    for delimiter in _DELIMITERS if filled else "":
        first = _cells(filled[0], delimiter)
        rows = [row for line in filled[1:] if len(row := _cells(line, delimiter, len(first))) == len(first)]
        if len(first) < 2 or not rows or len(rows) < 0.75 * (len(filled) - 1):
            continue
        headed = _Head(delimiter, [cell.strip() for cell in first], rows)
        has_ids = any(re.search(r"\d", cell) for cell in first[:1]) or (bool(first[0]) and first[0] == rows[0][0])
        is_named = headed.named("|".join(_WORD_NAMES)) or (layout.word in first and not str(layout.word).isdecimal())
        is_header = not has_ids and (is_named or headed.holds_ids(0))
        return headed if is_header else _Head(delimiter, None, [first, *rows])
    return None


def is_token_table(lines: list[str], suffix: str, layout: CorpusLayout, trained: CorpusLayout) -> bool:
    """Tell a table from CoNLL columns and from running text, by its header or by a first column of sentence ids."""
    head = _head(lines, layout)
    if head is None:
        return False
    has_words = bool(head.named("|".join(_WORD_NAMES)))
    if layout.sentence or (suffix == ".csv" and head.delimiter != "\t" and (layout.tagged or has_words)):
        return True
    if has_words and head.named(_SENTENCE_NAME):
        return True
    has_breaks = any(not line.strip() for line in "\n".join(lines[:_HEAD_LINES]).strip().split("\n"))
    if head.names is None and (trained.format == "conll" or (layout.word and has_breaks)):
        return False
    is_wide_enough = head.width >= 3 if layout.tagged else has_words or trained.format == "table"
    return is_wide_enough and any(map(head.holds_ids, range(head.width if has_words else 1)))


def read_token_table(lines: list[str], name: str, layout: CorpusLayout, trained: CorpusLayout) -> Corpus:
    """A sentence ends where its id or its document changes, or at a blank row. An empty id continues the sentence."""
    head = _head(lines, layout)
    if head is None:
        raise DataError(f"{name} is not a table; give each token a row with its sentence, word and tag")
    layout = _with_columns(head, layout, trained, name)
    rows = [row for row, line in enumerate(lines) if line.strip(head.delimiter + " ")]
    header = rows.pop(0) if head.names else None
    rows = [row for row in rows if header is None or lines[row] != lines[header]]
    width = head.width
    # A lone quotation mark shows that a TSV file has no quoting, so that "" is a word too.
    is_bare = head.delimiter == "\t" and any('"' in line.split("\t") for line in lines if '"' in line)
    cells = [lines[row].split("\t") if is_bare else _cells(lines[row], head.delimiter, width) for row in rows]
    for row, own in zip(rows, cells, strict=True):
        if len(own) != width:
            raise DataError(
                f"line {row + 1:,} of {name} has {counted(len(own), 'cell')} ({quote(lines[row])}), but the table has "
                f"{width}; put quotes around a word that holds the delimiter, and keep each token on one line"
            )

    def column(choice: str) -> list[str]:
        j = _position(head, choice, name)
        return [own[j].strip(" ") for own in cells]

    line_numbers = np.array(rows, np.int64)
    is_first = np.diff(line_numbers, prepend=-2) > 1
    if is_first.all() and layout.sentence:
        # Python's csv module on Windows can leave a blank line after every row.
        is_first[1:] = False
    elif not layout.sentence and is_first.sum() == 1 < len(rows):
        raise DataError(
            f"nothing in {name} shows where a sentence ends; name the column of sentence ids 'sentence', "
            "or give it to oddsmith tagger with --sentence"
        )
    documents = [head.title(j) for j in head.named(_DOCUMENT_NAME)]
    keys = [_filled_down(column(choice)) for choice in filter(None, (layout.sentence, *documents))]
    ids = list(zip(*keys, strict=True))
    is_new = np.array([at == 0 or ids[at] != ids[at - 1] for at in range(len(ids))], np.bool_)
    if ids:
        is_first |= is_new
        _warn_of_returning_ids([ids[at] for at in np.flatnonzero(is_new)], line_numbers[is_new].tolist(), name)
    offsets = np.append(np.flatnonzero(is_first), len(rows))
    columns = [column(choice) for choice in (layout.word or "1", *(layout.extra or ()))]
    if empty := [row + 1 for row, word in zip(rows, columns[0], strict=True) if not word]:
        warn(f"there is no word on {places(empty, 'line', name)}; it was read as an empty token", kind="reading")
    sentences = Sentences(tuple(pa.array(values, pa.large_string()) for values in columns), offsets)
    tags = column_tags(column(layout.tag), offsets, layout) if layout.tag else None
    return Corpus(name, layout, sentences, tags, lines, line_numbers, head.delimiter, header=header)


def with_predictions(corpus: Corpus, tags: Sequence[str], raw: bool) -> list[str]:
    """Return the lines with one more column. Unless `raw` is set, a cell that would run as a formula is escaped."""
    lines = list(corpus.lines)
    delimiter = corpus.separator
    added = dict(zip(corpus.rows.tolist(), tags, strict=True))
    if corpus.header is not None:
        added[corpus.header] = "prediction"
    endings = {tag: delimiter + _as_line([tag], delimiter) for tag in set(added.values())}
    for row, tag in added.items():
        cells = [*_cells(lines[row], delimiter), tag]
        escaped = cells if raw else list(map(escaped_formula, cells))
        if escaped == cells:
            lines[row] += endings[tag]
        else:
            lines[row] = _as_line(escaped, delimiter)
    return lines


def _as_line(cells: Sequence[str], delimiter: str) -> str:
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter, lineterminator="").writerow(cells)
    return written.getvalue()


def _position(head: _Head, choice: str, name: str) -> int:
    column = head.find(choice)
    if column is None:
        names = f"one of {listing(head.names)}, or " if head.names else ""
        raise OptionError(f"{name} has no column {quote(choice)}; give {names}a number from 1 to {head.width}")
    return column


def _with_columns(head: _Head, layout: CorpusLayout, trained: CorpusLayout, name: str) -> CorpusLayout:
    """Fill in the columns that were left open: as in training, or else by their names, or else by their order."""
    if trained.format != "table":
        trained = CorpusLayout()
    extra = (trained.extra or ()) if layout.extra is None else layout.extra
    chosen = [layout.word, layout.sentence, layout.tag, *extra]
    taken = {_position(head, choice, name) for choice in chosen if choice}

    def choose(given: str | None, remembered: str | None, likely: Sequence[int]) -> str | None:
        if given:
            return head.title(_position(head, given, name))
        is_alike = remembered is not None and remembered.isdecimal() == (head.names is None)
        candidates = (head.find(remembered) if is_alike else None, *likely)
        column = next((j for j in candidates if j is not None and j not in taken), None)
        if column is None:
            return None
        taken.add(column)
        return head.title(column)

    columns = range(head.width)
    words = [j for own in _WORD_NAMES for j in head.named(own)]
    tags = [j for own in _TAG_NAMES for j in head.named(own)]
    numbered = [j for j in (columns if words else columns[:1]) if j not in words + tags and head.holds_ids(j)]
    sentence = choose(layout.sentence, trained.sentence, head.named(_SENTENCE_NAME) + numbered)
    unnumbered = [j for j in columns if not all(row[j].isdecimal() for row in head.rows)]
    word = choose(layout.word, trained.word, [*words, *unnumbered, *columns])
    tag = choose(layout.tag, trained.tag, [*tags, *reversed(columns)]) if layout.tagged else None
    extra = tuple(head.title(_position(head, choice, name)) for choice in extra)
    return replace(layout, sentence=sentence, word=word, tag=tag, extra=extra)


def _filled_down(cells: list[str]) -> list[str]:
    last = ""
    return [last := cell or last for cell in cells]


def _warn_of_returning_ids(ids: list[tuple[str, ...]], rows: list[int], name: str) -> None:
    firsts = dict(zip(reversed(ids), reversed(rows), strict=True))
    if again := [row + 1 for own, row in zip(ids, rows, strict=True) if firsts[own] != row]:
        warn(
            f"an earlier sentence's id comes back on {places(again, 'line', name)}, and starts a new sentence; "
            "if the rows are out of order, sort them",
            kind="reading",
        )
