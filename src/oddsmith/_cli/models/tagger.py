"""The adapter of taggers. `predict` writes the input with its tags, or a table of tokens, of spans or of paths."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith._base.errors import DataError, OptionError, listing, warn
from oddsmith._base.progress import note
from oddsmith._base.wording import plain
from oddsmith._cli.adapter import Adapter, ModelInput, Request
from oddsmith._cli.models.corpus_inputs import corpora_for, joined, joined_sentences
from oddsmith._data.columns.distinct import matches
from oddsmith._data.columns.kinds import UNSPACED
from oddsmith._data.sequences.annotated_text import SplitTexts
from oddsmith._data.sequences.sentences import FORMAT_NAMES, Sentences, Tag
from oddsmith._data.sequences.spans import split_tags_leniently
from oddsmith._io.sequences.conll import Corpus
from oddsmith._io.sequences.corpora import TOKEN_A_LINE, tagged_lines, write_lines
from oddsmith._models.tagging.tagger import Tagger

TaggerT = TypeVar("TaggerT", bound=Tagger[Any])

_TABLES = ("--marginals", "--all", "--spans", "--n-best")
_TABLE_SUFFIXES = (".csv", ".parquet")
_CLAUSE = 7
"""In a script without spaces, few words have so many characters."""


class TaggerAdapter(Adapter[TaggerT]):
    unit = "sentence"
    read_flags = ("--target", "--format")
    predict_flags = (*_TABLES, "--format", "--pretokenized", "--characters")

    def read(self, request: Request) -> ModelInput:
        corpora = corpora_for(self.model, request.data, request.reading, request.flags.get("--format"), request.target)
        sentences, tags = joined(corpora)
        if (tags.among(self.model.classes_) < 0).all():
            raise DataError(
                f"none of the tags {listing(tags.names, 3)} is among the model's {listing(self.model.classes_, 3)}; "
                "check that the text is tagged, and choose the column with --target"
            )
        return ModelInput(sentences, tags, size=len(sentences))

    def outcomes(self) -> list[Tag]:
        return self.model.classes_

    def write_text(self, request: Request, output: Path | None, raw: bool) -> bool:
        is_table = output is not None and output.name.lower().removesuffix(".gz").endswith(_TABLE_SUFFIXES)
        if is_table or any(flag in request.flags for flag in _TABLES):
            return False
        lines: list[str] = []
        for corpus in read_untagged(self.model, request):
            if lines and lines[-1].strip() and corpus.layout.format in TOKEN_A_LINE:
                lines.append("")
            lines += tagged_lines(corpus, _predictions(self.model, corpus), raw)
        if str(output or "-") == "-" and sys.stdout.isatty():
            lines = ["\t".join(map(plain, line.split("\t"))) for line in lines]
        write_lines(lines, output)
        return True

    def predict(self, request: Request) -> pa.Table:
        flags = request.flags
        chosen = [flag for flag in _TABLES if flag in flags]
        if len(chosen) > 1 and chosen != ["--marginals", "--all"]:
            raise OptionError(f"{' and '.join(chosen)} give different tables; choose one")
        corpora = read_untagged(self.model, request)
        if "--spans" in flags:
            return _span_table(self.model, corpora)
        sentences = joined_sentences(corpora)
        if "--n-best" in flags:
            return _path_table(self.model, sentences, flags["--n-best"])
        return _token_table(self.model, sentences, "--all" in flags)


def read_untagged(model: Tagger[Any], request: Request) -> list[Corpus]:
    if request.keep:
        raise OptionError("--keep is for tables; without --marginals a tagger keeps all the columns of its input")
    corpora = corpora_for(model, request.data, request.reading, request.flags.get("--format"), tagged=False)
    for corpus in corpora:
        if corpus.layout.format in ("conll", "slash", "table") and "--format" not in request.flags:
            note(f"read {corpus.name} as {FORMAT_NAMES[corpus.layout.format]}; for running text, give --format text")
    return [_tokenised(model, c, request) if c.layout.format in ("text", "spans") else c for c in corpora]


def _tokenised(model: Tagger[Any], corpus: Corpus, request: Request) -> Corpus:
    texts = corpus.lines if corpus.split is None else corpus.split.texts
    if "--pretokenized" in request.flags:
        split = SplitTexts.into(texts, [text.split() for text in texts])
        return replace(corpus, sentences=split.sentences, split=split)
    if "--characters" in request.flags:
        split = SplitTexts.into(texts, [list("".join(text.split())) for text in texts])
    else:
        split = corpus.split or model._split(texts)
    words = split.sentences.columns[0]
    lengths = pc.utf8_length(words).to_numpy()
    if 2 * lengths[(lengths >= _CLAUSE) & matches(words, UNSPACED)].sum() > lengths.sum():
        warn(
            f"{corpus.name} seems to have no spaces between its words, so whole clauses get one tag; put spaces in, "
            "or give --characters if the model was trained on characters",
            kind="reading",
        )
    return replace(corpus, sentences=split.sentences, split=split)


def _predictions(model: Tagger[Any], corpus: Corpus) -> Sequence[Sequence[Any]]:
    """Return each sentence's tags. A JSON text gets objects with offsets instead: its spans, or else its tokens."""
    split = corpus.split
    if split is None or corpus.records is None:
        return model.predict(corpus.sentences)
    found: list[list[tuple[Any, ...]]]
    if split_tags_leniently(model.classes_) is None:
        tagged = model.predict(corpus.sentences)
        found = [
            [(*split.characters(index, at, at + 1), tag, {}) for at, tag in enumerate(tags)]
            for index, tags in enumerate(tagged)
        ]
    else:
        found = [
            [(span.start, span.end, span.type, {"confidence": round(span.confidence, 6)}) for span in spans]
            for spans in model._spans_in(split)
        ]
    return [
        [
            {"start": start, "end": end, "label": label, "text": text[start:end]} | more
            for start, end, label, more in own
        ]
        for text, own in zip(split.texts, found, strict=True)
    ]


def _token_table(model: Tagger[Any], sentences: Sentences, with_all_tags: bool) -> pa.Table:
    decoder = model._decoder(sentences)
    tags = model.classes_
    best = decoder.best()
    marginals = decoder.marginals().round(6)
    owners = sentences.owners
    columns = {
        "sentence": owners + 1,
        "token": np.arange(len(best)) - sentences.offsets[owners] + 1,
        "word": sentences.columns[0],
        "prediction": pa.array(tags).take(best),
        "probability": marginals[np.arange(len(best)), best],
    }
    return pa.table(columns | {f"P({tag})": marginals[:, k] for k, tag in enumerate(tags) if with_all_tags})


def _span_table(model: Tagger[Any], corpora: list[Corpus]) -> pa.Table:
    """A file of tokens has no original text, so its offsets count into the tokens with a space between each two."""
    rows = []
    n_before = 0
    for corpus in corpora:
        split = corpus.split
        if split is None:
            words = corpus.sentences.words()
            split = SplitTexts.into([" ".join(sentence) for sentence in words], words)
        for index, spans in enumerate(model.predict_spans(corpus.sentences)):
            for span in spans:
                start, end = split.characters(index, span.start, span.end)
                tokens = n_before + index + 1, span.start + 1, span.end
                rows.append((*tokens, split.texts[index][start:end], span.type, round(span.confidence, 6), start, end))
        n_before += len(corpus.sentences)
    return _table(("sentence", "first", "last", "text", "type", "confidence", "start", "end"), rows)


def _path_table(model: Tagger[Any], sentences: Sentences, n: int) -> pa.Table:
    found = zip(sentences.words(), model.predict_n_best(sentences, n), strict=True)
    rows = [
        (number, rank, float(f"{probability:.6g}"), " ".join(f"{w}/{tag}" for w, tag in zip(words, tags, strict=True)))
        for number, (words, paths) in enumerate(found, 1)
        for rank, (tags, probability) in enumerate(paths, 1)
        if words
    ]
    return _table(("sentence", "rank", "probability", "prediction"), rows)


def _table(names: tuple[str, ...], rows: list[Any]) -> pa.Table:
    return pa.table({name: [row[j] for row in rows] for j, name in enumerate(names)})
