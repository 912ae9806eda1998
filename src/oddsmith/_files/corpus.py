"""Sentences as read from a file, with what is needed to write them back."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from oddsmith._arrays import Indices
from oddsmith._data.sentences import Sentences, Tags

Format: TypeAlias = Literal["conllu", "conll", "slash", "jsonl", "text"]

FORMAT_NAMES = {
    "conllu": "CoNLL-U",
    "conll": "CoNLL columns",
    "slash": "word/tag lines",
    "jsonl": "JSON Lines",
    "text": "plain text",
}


@dataclass(frozen=True)
class Layout:
    """Where a file keeps its words and tags. What is None is worked out from the file."""

    format: Format | None = None
    word: str | None = None
    """A column's number from 1, a CoNLL-U column's name, or a JSON key. So are the next two."""
    tag: str | None = None
    extra: tuple[str, ...] | None = None
    """The columns that a model reads beside the word."""
    width: int | None = None
    """How many columns the model reads, the word included, if that is settled."""
    tagged: bool = True
    """Whether the file must have tags."""


@dataclass(frozen=True, eq=False)
class Corpus:
    name: str
    layout: Layout
    """With the format and the columns as they were found."""
    sentences: Sentences
    tags: Tags | None
    lines: list[str]
    """The whole file."""
    rows: Indices
    """The position in `lines` of each token, in the column formats, and otherwise of each sentence."""
    separator: str = "\t"
    records: list[dict[str, Any]] | None = None
    """Each sentence's JSON object."""
