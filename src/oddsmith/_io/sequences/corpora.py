"""Reading a corpus in any supported format, detected from its name and first lines, and writing it back with tags."""

import gzip
import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from oddsmith._base.errors import DataError, OptionError, counted, quote, warn
from oddsmith._base.options import choice, whole
from oddsmith._data.sequences.annotated_text import SplitTexts, tags_of_spans
from oddsmith._data.sequences.sentences import FORMAT_NAMES, CorpusFormatName, CorpusLayout, Tag
from oddsmith._data.sequences.spans import mistyped_tags
from oddsmith._io.atomic import atomic_write
from oddsmith._io.chunks import chunks, last_line_end
from oddsmith._io.sequences.annotation_exports import holds_running_text, read_annotated, table_of_texts
from oddsmith._io.sequences.conll import (
    CONLLU_COLUMNS,
    Corpus,
    column_number,
    is_surely_token,
    read_conll,
    read_conllu,
    split_columns,
)
from oddsmith._io.sequences.sentence_lines import json_objects, read_json_sentences, read_slashed, read_text
from oddsmith._io.sequences.token_tables import is_token_table, read_token_table, with_predictions
from oddsmith._io.sources import DataSource, source_name, to_utf8
from oddsmith._io.validation import check_line_lengths, refuse_binary

_READERS = {"conllu": read_conllu, "conll": read_conll, "slash": read_slashed, "text": read_text}
TOKEN_A_LINE = ("conll", "conllu", "table")
_SUFFIXES: dict[str, CorpusFormatName] = {".conllu": "conllu", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
_COLUMN_SUFFIXES = (".conll", ".tsv", ".bio", ".iob", ".iob2", ".bmes")
_CONLLU_TOKEN = re.compile(r"\d+([-.]\d+)?(\t[^\t]*){9}")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_BLOCK = 16 << 20
_HEAD_LINES = 2_000
_MOST_TAGS_NAMED = 8
_ANY = CorpusLayout()


def read_tagged(
    path: str | os.PathLike[str],
    *,
    format: CorpusFormatName | None = None,
    word: str | int | None = None,
    target: str | int | None = None,
    sentence: str | int | None = None,
    encoding: str = "utf-8",
    skip: int = 0,
) -> tuple[list[Any], list[list[Any]]]:
    """Read a file as `oddsmith tagger` does, and return the `X` and `y` that a tagger takes.

    Annotated text gives the texts and, for each, its (start, end, type) spans by character offsets. Every other format
    gives each sentence's words and tags.

    Args:
        path: The file, which may be gzipped.
        format: "conllu", "conll", "slash", "jsonl", "spans" or "table"; guessed by default.
        word: The column of the words, or the key of the text: a name, or a number from 1.
        target: The column of the tags, or the key of the spans.
        sentence: A table's column of sentence ids.
        encoding: The text encoding, such as "cp1252".
        skip: The number of lines to skip at the top.
    """
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"path must be a file's name, not a {type(path).__name__}")
    word, target, sentence = (None if own is None else str(own) for own in (word, target, sentence))
    form: Any = choice("format", format, (None, *FORMAT_NAMES))
    layout = CorpusLayout(form, word, target, (), sentence=sentence)
    corpus = read_corpus(os.fspath(path), layout, encoding=encoding, skip=whole("skip", skip))
    if corpus.split is not None and corpus.spans is not None:
        return list(corpus.split.texts), corpus.spans
    assert corpus.tags is not None
    return corpus.sentences.words(), corpus.tags.lists()


def read_corpus(
    source: str | Path,
    layout: CorpusLayout = _ANY,
    *,
    trained: CorpusLayout | None = None,
    encoding: str = "utf-8",
    skip: int = 0,
) -> Corpus:
    """Read a file, or standard input for "-". In the format that a model was `trained` on, its columns are used.

    Annotated text has spans in place of tags, until `with_span_tags`.
    """
    name = source_name(source)
    # In chunks, so that an endless line is refused before it is all in memory.
    data = b"".join(chunk.data for chunk in chunks(DataSource.of(source).blocks(_BLOCK), _BLOCK, last_line_end, name))
    refuse_binary(data, name)
    data = to_utf8(data, encoding, name)
    check_line_lengths(data, name)
    # str.splitlines would also break at characters that can stand inside a word.
    lines = data.decode().replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")
    lines[:skip] = [""] * min(skip, len(lines))
    trained = trained or _ANY
    texts = None
    if layout.format in (None, "spans", "table") and not skip and not _JSON_START.match("".join(lines[:3])):
        texts = table_of_texts(data, name, (layout.word, trained.word if trained.format == "spans" else None))
    layout = replace(layout, format="spans" if texts else layout.format or _format_of(lines, name, layout, trained))
    if layout.sentence and layout.format != "table":
        raise OptionError(f"--sentence is for tables, but {name} was read as {FORMAT_NAMES[layout.format or 'text']}")
    corpus = read_annotated(texts, lines, layout, trained) if texts else _read_lines(lines, name, layout, trained)
    _check(corpus, layout)
    if layout.tagged and corpus.tags is not None:
        _name_mistyped_tags(corpus)
    return corpus


def with_span_tags(
    corpus: Corpus, splitter: Callable[[Sequence[str]], SplitTexts] | None = None, like: Sequence[Tag] = ()
) -> Corpus:
    """Split annotated text as a model does, and turn any spans into tags `like` the model's."""
    if corpus.split is None:
        return corpus
    split = corpus.split if splitter is None else splitter(corpus.split.texts)
    corpus = replace(corpus, split=split, sentences=split.sentences)
    if corpus.spans is None:
        return corpus

    def place(text: int) -> str:
        return f"{corpus.unit} {corpus.rows[text] + 1:,} of {corpus.name}"

    corpus = replace(corpus, tags=tags_of_spans(split, corpus.spans, place, like))
    _name_mistyped_tags(corpus)
    return corpus


def _read_lines(lines: list[str], name: str, layout: CorpusLayout, trained: CorpusLayout) -> Corpus:
    if layout.format == "table":
        return read_token_table(lines, name, layout, trained)
    if layout.format not in ("jsonl", "spans"):
        return _READERS[layout.format or "text"](lines, name, _as_trained(layout, trained, lines))
    objects = json_objects(lines, name)
    if layout.format == "spans" or holds_running_text(objects, layout, trained):
        return read_annotated(objects, lines, replace(layout, format="spans"), trained)
    return read_json_sentences(objects, lines, _as_trained(layout, trained, lines))


def _as_trained(layout: CorpusLayout, trained: CorpusLayout, lines: list[str]) -> CorpusLayout:
    if trained.format != layout.format:
        return layout
    word = layout.word or trained.word
    tag = layout.tag or trained.tag
    if layout.format == "conll" and not layout.tag and tag and tag.isdecimal() and int(tag) > _width(_head(lines)):
        tag = None
    return replace(layout, word=word, tag=tag, extra=trained.extra if layout.extra is None else layout.extra)


def _head(lines: list[str]) -> list[str]:
    return list(islice(filter(is_surely_token, lines), _HEAD_LINES))


def _width(head: list[str]) -> int:
    return max((len(split_columns(line, "\t" if "\t" in line else " ")) for line in head), default=0)


def _format_of(lines: list[str], name: str, layout: CorpusLayout, trained: CorpusLayout) -> CorpusFormatName:
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    head = _head(lines)
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    if not head:
        return "text"
    if _CONLLU_TOKEN.fullmatch(head[0]):
        return "conllu"
    if _JSON_START.match("".join(head[:3])):
        return "jsonl"
    if is_token_table(lines, suffix, layout, trained):
        return "table"
    if suffix in _COLUMN_SUFFIXES or sum("\t" in line.strip() for line in head) > 0.9 * len(head):
        return "conll"
    tokens = [token for line in head for token in line.split()]
    if sum("/" in token[1:-1] for token in tokens) > 0.8 * len(tokens) and (layout.tagged or len(tokens) > 1):
        return "slash"
    return "conll" if _is_in_columns(lines, head, layout, trained) else "text"


def _is_in_columns(lines: list[str], head: list[str], layout: CorpusLayout, trained: CorpusLayout) -> bool:
    """Tell space-separated columns from short sentences that happen to be equally long."""
    widths = [len(split_columns(line, " ")) for line in head]
    usual = max(set(widths), key=widths.count)
    if widths.count(usual) < (0.75 if layout.tagged else 0.98) * len(widths):
        return False
    if layout.tagged or (layout.width or 1) > 1 or layout.word:
        return True
    paragraphs = re.split(r"\n\s*\n", "\n".join(lines[:_HEAD_LINES]).strip())
    has_breaks = len(paragraphs) > 1 and len(head) >= 2 * len(paragraphs)
    if usual == 1:
        # Lines in a script without spaces are sentences, and they are longer than words.
        return has_breaks and sum(map(len, head)) < 12 * len(head)
    last_cells = {line.split()[-1] for line in head}
    as_trained = trained.format == "conll" and trained.tag == str(usual)
    return (has_breaks and (as_trained or len(head) >= 8)) or (len(head) >= 8 and 2 * len(last_cells) < len(head))


def _name_mistyped_tags(corpus: Corpus) -> None:
    tags = corpus.tags
    assert tags is not None
    counts = np.bincount(tags.codes[tags.codes >= 0], minlength=len(tags.names))
    mistyped = mistyped_tags(tags.names, counts)
    if not mistyped:
        return
    described = []
    for code in mistyped[:_MOST_TAGS_NAMED]:
        token = int((tags.codes == code).argmax())
        by_token = corpus.layout.format in TOKEN_A_LINE
        row = corpus.rows[token if by_token else np.searchsorted(tags.offsets, token, side="right") - 1]
        place = f"{corpus.unit} {row + 1:,}"
        described.append(f"{quote(tags.names[code])} ({counted(counts[code], 'token')}, from {place})")
    if len(mistyped) > _MOST_TAGS_NAMED:
        described.append(f"and {len(mistyped) - _MOST_TAGS_NAMED:,} more")
    warn(
        f"the tags of {corpus.name} mark spans, but these seem mistyped: {', '.join(described)}; correct them",
        kind="spelling",
    )


def _check(corpus: Corpus, asked: CorpusLayout) -> None:
    name = corpus.name
    kind = FORMAT_NAMES[corpus.layout.format or "text"]
    width = len(corpus.sentences.columns)
    if not corpus.sentences.offsets[-1]:
        raise DataError(f"{name} has no words")
    if asked.tagged and corpus.spans is None and (corpus.tags is None or not corpus.tags.names):
        raise DataError(
            f"{name}, read as {kind}, has no tags; give --format if it is something else, or --target for another "
            "column. Tags are read from CoNLL columns, CoNLL-U, tables, word/tag lines and JSON"
        )
    if asked.width is not None and width != asked.width:
        raise DataError(
            f"the model reads the word and {counted(asked.width - 1, 'more column')}, but {name}, read as {kind}, "
            f"gives {width - 1}; give it columns as in training, or train on the words alone with --columns none"
        )


def tagged_lines(corpus: Corpus, tags: Sequence[Sequence[Any]], raw: bool) -> list[str]:
    """CoNLL-U gets its tag column filled, other columns a new last one, JSON a key "prediction", and text word/tag."""
    layout = corpus.layout
    if corpus.records is not None:
        objects = (record | {"prediction": found} for record, found in zip(corpus.records, tags, strict=True))
        return [json.dumps(item, ensure_ascii=False).encode(errors="backslashreplace").decode() for item in objects]
    lines = list(corpus.lines)
    rows = corpus.rows.tolist()
    if layout.format in ("slash", "text"):
        words = corpus.sentences.words()
        for row, sentence, found in zip(rows, words, tags, strict=True):
            lines[row] = " ".join(f"{word}/{tag}" for word, tag in zip(sentence, found, strict=True))
        return lines
    flat = [str(tag) for sentence in tags for tag in sentence]
    if layout.format == "table":
        return with_predictions(corpus, flat, raw)
    if layout.format == "conll":
        for row, tag in zip(rows, flat, strict=True):
            lines[row] = lines[row].rstrip(" ") + corpus.separator + tag
        return lines
    column = column_number(layout.tag or "upos", layout, len(CONLLU_COLUMNS), corpus.name)
    for row, tag in zip(rows, flat, strict=True):
        fields = lines[row].split("\t")
        fields[column] = tag
        lines[row] = "\t".join(fields)
    return lines


def write_lines(lines: Sequence[str], destination: Path | None) -> None:
    """Write UTF-8 to standard output or to a file, which is compressed if its name ends in .gz."""
    data = "".join(line + "\n" for line in lines).encode()
    if destination is None or str(destination) == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        return
    with atomic_write(destination) as file:
        file.write(gzip.compress(data, 6, mtime=0) if destination.suffix.lower() == ".gz" else data)
