"""Reading texts and their spans by character offsets, as Prodigy, doccano and Label Studio export."""

import json
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith._base.errors import DataError, counted, listing, quote, warn
from oddsmith._base.progress import note
from oddsmith._data.sequences.annotated_text import (
    Annotation,
    SplitTexts,
    as_annotation,
    check_range,
    parsed_annotation,
)
from oddsmith._data.sequences.sentences import CorpusLayout
from oddsmith._data.text.word_splitting import fine_borders
from oddsmith._io.sequences.conll import Corpus
from oddsmith._io.sequences.sentence_lines import WORD_KEYS, JsonObjects
from oddsmith._io.tables.grid import places
from oddsmith._io.tables.records import sample_records, split_records

_TEXT_KEYS = ("text", "data", "content", "sentence")
_SPAN_KEYS = ("spans", "label", "labels", "entities", "annotations")
_TASK_KEYS = ("annotations", "completions")
"""Where a Label Studio task keeps what people did; the second is the name before version 1."""

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_WINDOWS_LINE_END = re.compile("\r\n")
# Label Studio spells a line break inside a span's text as a backslash and an n.
_SPACING = re.compile(r"\\[nr]|\s")
_HEAD_BYTES = 1 << 18
_CHARACTERS = "characters"
_UTF16 = "UTF-16 units, in which an emoji counts as two"
_ONE_LINE_END = "characters, with a Windows line end counted as one"


@dataclass(frozen=True)
class _Example:
    position: int
    """Among the file's objects."""
    text: str
    spans: list[Annotation]
    quoted: list[Any]
    """Each span's own copy of its text, or None."""


def table_of_texts(data: bytes, name: str, keys: tuple[str | None, ...]) -> JsonObjects | None:
    """Return the rows of a CSV or TSV file that has a whole text in each. Label Studio puts its spans in a cell."""
    wanted = {key.casefold() for key in (*keys, "text") if key}
    for delimiter in ",\t;":
        head = sample_records(data[:_HEAD_BYTES], delimiter)
        names = [cell.strip() for header in head[:1] for cell in header.cells]
        column = next((j for j, own in enumerate(names) if own.casefold() in wanted), None)
        if column is None or (len(names) == 1 and not name.lower().removesuffix(".gz").endswith(".csv")):
            continue
        if {"word", "token"} & {own.casefold() for own in names}:
            return None
        texts = [row.cells[column] for row in head[1:] if len(row.cells) == len(names)]
        if 2 * sum(len(text.split()) > 1 for text in texts) < len(head):
            continue
        records = [record for record in split_records(data, delimiter) if record.filled][1:]
        if ragged := [record.line for record in records if len(record.cells) != len(names)]:
            raise DataError(
                f"the table has {counted(len(names), 'column')}, but not on {places(ragged, 'line', name)}; "
                "put quotes around a text that holds the delimiter"
            )
        rows = (zip(names, record.cells, strict=True) for record in records)
        objects = [{key: cell if key == names[column] else _spans_or_text(cell) for key, cell in row} for row in rows]
        return JsonObjects(name, objects, [record.line - 1 for record in records], "line")
    return None


def _spans_or_text(cell: str) -> Any:
    if cell.startswith("["):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


def holds_running_text(objects: JsonObjects, layout: CorpusLayout, trained: CorpusLayout) -> bool:
    """Tell objects with a text from those with a list of tokens. Some have both, and then the tags decide."""
    first = objects.records[0] if objects.records else {}
    if _is_task(first):
        return True
    lists = {key: value for key, value in first.items() if isinstance(value, list) and value}
    flat = [key for key, value in lists.items() if isinstance(value[0], str | int)]
    if layout.word in flat or not any(isinstance(value, str) for value in first.values()):
        return False
    tokens = [key for key in flat if key in (*WORD_KEYS, trained.word)]
    if layout.tagged and _span_keys(objects.records):
        has_tags = any(key not in tokens and len(lists[key]) == len(lists[own]) for key in flat for own in tokens)
        return not has_tags or (layout.tag is not None and layout.tag not in flat)
    texts = [first[key] for key in (layout.word, trained.word, *_TEXT_KEYS) if key and isinstance(first.get(key), str)]
    if not texts or layout.tagged:
        return bool(texts) and not flat
    # A list under another name holds tokens if it starts as the text does; it may also hold categories.
    has_tokens = tokens or any(texts[0].lstrip().lower().startswith(str(lists[key][0]).lower()) for key in flat)
    return trained.format == "spans" or not has_tokens


def read_annotated(objects: JsonObjects, lines: list[str], layout: CorpusLayout, trained: CorpusLayout) -> Corpus:
    """The corpus has spans and no tags yet, since those depend on how a model splits text."""
    records = objects.records
    if not records:
        raise DataError(f"{objects.name} has no words")
    word = layout.word or _text_key(_content(records[0]), trained, objects.name)
    texts = [_text(record, word, objects.place(position)) for position, record in enumerate(records)]
    positions = list(range(len(records)))
    tag = spans = None
    if layout.tagged:
        tag = layout.tag or _span_key(records, trained, objects.name)
        examples = _in_characters(_accepted(objects, texts, tag), objects)
        positions = [example.position for example in examples]
        spans = [example.spans for example in examples]
        if not any(spans):
            raise DataError(f"{objects.name} has no accepted span under {quote(tag)}; give another key with --target")
        _warn_of_disagreements(examples, objects)
    split = SplitTexts.finely([texts[position] for position in positions])
    return Corpus(
        objects.name,
        replace(layout, word=word, tag=tag, extra=()),
        split.sentences,
        None,
        lines,
        np.array(objects.rows, np.int64)[positions],
        records=[records[position] for position in positions],
        unit=objects.unit,
        split=split,
        spans=spans,
    )


def _is_task(record: dict[str, Any]) -> bool:
    return isinstance(record.get("data"), dict) and not any(key in record for key in ("text", *WORD_KEYS))


def _content(record: dict[str, Any]) -> dict[str, Any]:
    return record["data"] if _is_task(record) else record


def _text_key(content: dict[str, Any], trained: CorpusLayout, name: str) -> str:
    strings = [key for key, value in content.items() if isinstance(value, str)]
    usual = [key for own in (trained.word, *_TEXT_KEYS) for key in strings if own in (key, key.casefold())]
    found = usual[:1] or strings
    if len(found) != 1:
        advice = f"choose one of {listing(strings)} with --word" if strings else 'give each object a string "text"'
        raise DataError(f"the first object of {name} does not make clear which key holds the text; {advice}")
    return str(found[0])


def _text(record: dict[str, Any], key: str, place: str) -> str:
    text = _content(record).get(key)
    if not isinstance(text, str):
        raise DataError(f"{place} has no text under {quote(key)}; give every object the same keys")
    return text


def _span_keys(records: list[dict[str, Any]]) -> list[str]:
    firsts = ((key, value[0]) for record in records for key, value in record.items() if type(value) is list and value)
    found: dict[str, bool] = {}
    for key, item in firsts:
        found[key] = found.get(key) or (key not in WORD_KEYS and parsed_annotation(item) is not None)
    return [key for key, holds_spans in found.items() if holds_spans]


def _span_key(records: list[dict[str, Any]], trained: CorpusLayout, name: str) -> str:
    if _is_task(records[0]):
        return next((key for key in _TASK_KEYS if key in records[0]), _TASK_KEYS[0])
    keys = _span_keys(records)
    found = [key for key in (trained.tag, *_SPAN_KEYS) if key in keys][:1] or keys
    if len(found) > 1:
        raise DataError(f"{name} has spans under {listing(found)}; choose one with --target")
    if not found:
        raise DataError(
            f'{name} has texts but no spans; give each object a list such as "spans": '
            '[{"start": 0, "end": 3, "label": "PERSON"}], or lists of "tokens" and "tags"'
        )
    return str(found[0])


def _accepted(objects: JsonObjects, texts: list[str], key: str) -> list[_Example]:
    """Return the texts that somebody finished annotating, with their offsets as written."""
    examples = []
    left_out: defaultdict[str, list[int]] = defaultdict(list)
    repeated = []
    binary = []
    for position, record in enumerate(objects.records):
        place = objects.place(position)
        items = record.get(key) or []
        if not isinstance(items, list):
            raise DataError(f"{place} has no list under {quote(key)}; give each text a list of spans")
        if record.get("answer") in ("reject", "ignore"):
            left_out[f"with the answer {quote(record['answer'])}"].append(position)
            continue
        if _is_task(record):
            finished = [item for item in items if isinstance(item, dict) and not item.get("was_cancelled")]
            if not finished:
                left_out["skipped or not yet annotated"].append(position)
                continue
            if len(finished) > 1:
                repeated.append(position)
            items = _regions(finished)
        if record.get("_view_id") == "ner":
            binary.append(position)
        items = [item for item in items if not (isinstance(item, dict) and item.get("answer") in ("reject", "ignore"))]
        quoted = [item.get("text") if isinstance(item, dict) else None for item in items]
        examples.append(_Example(position, texts[position], [as_annotation(item, place) for item in items], quoted))
    for reason, positions in left_out.items():
        note(f"left out {counted(len(positions), 'text')} {reason}: {_places(objects, positions)}")
    if repeated:
        note(f"took the ground truth, or else the latest, of several annotations in {_places(objects, repeated)}")
    if binary:
        warn(
            f"the answers in {_places(objects, binary)} only say yes to a suggested span, but all other words were "
            "taken to be outside any span; annotate those texts in full, or leave them out",
            kind="reading",
        )
    return examples


def _regions(annotations: list[dict[str, Any]]) -> list[Any]:
    """Return the spans of a Label Studio task, one for each label, without its choices and relations."""
    chosen = max(reversed(annotations), key=lambda own: (bool(own.get("ground_truth")), str(own.get("updated_at", ""))))
    results = chosen.get("result")
    values = [own.get("value") for own in results if isinstance(own, dict)] if isinstance(results, list) else []
    regions = [value for value in values if isinstance(value, dict) and isinstance(value.get("labels"), list)]
    return [region | {"label": label} for region in regions for label in region["labels"]]


def _warn_of_disagreements(examples: list[_Example], objects: JsonObjects) -> None:
    """A pass for each label, or for each person, leaves copies of a text that contradict each other."""
    firsts = {example.text: set(example.spans) for example in reversed(examples)}
    if again := [example.position for example in examples if set(example.spans) != firsts[example.text]]:
        warn(
            f"an earlier text comes back with other spans in {_places(objects, again)}; each copy counts as it is, "
            "so merge them if each has only some of the labels",
            kind="duplicates",
        )


def _places(objects: JsonObjects, positions: list[int]) -> str:
    return places([objects.rows[position] + 1 for position in positions], objects.unit, objects.name)


def _in_characters(examples: list[_Example], objects: JsonObjects) -> list[_Example]:
    """Convert offsets that a browser counted. No export says how it counts, so the spans have to show it.

    Each text takes the unit under which its spans fit best. A tie goes to the unit that fits the whole file best.
    """
    readings = [_readings(example) for example in examples]
    misfits = [{unit: _misfits(own) for unit, own in found.items()} if len(found) > 1 else {} for found in readings]
    gains: Counter[str] = Counter()
    for counts in misfits:
        gains.update({unit: counts[_CHARACTERS] - count for unit, count in counts.items()})
    kept = []
    converted: defaultdict[str, list[int]] = defaultdict(list)
    misquoted = []
    for found, counts in zip(readings, misfits, strict=True):
        unit = min(found, key=lambda unit: (counts.get(unit, 0), -gains[unit]))
        example = found[unit]
        if any(_is_misquoted(example.text, *pair) for pair in zip(example.spans, example.quoted, strict=True)):
            misquoted.append(example.position)
            continue
        for span in example.spans:
            check_range(span, example.text, objects.place(example.position))
        if unit != _CHARACTERS:
            converted[unit].append(example.position)
        kept.append(example)
    for unit, positions in converted.items():
        note(f"read the offsets in {_places(objects, positions)} as {unit}")
    if misquoted:
        warn(
            f"left out {_places(objects, misquoted)}, where a span's offsets do not point at the text that it quotes; "
            "check that the texts were not changed after they were annotated",
            kind="reading",
        )
    return kept


def _readings(example: _Example) -> dict[str, _Example]:
    """Return the example under each unit that gives its spans other places."""
    readings = {_CHARACTERS: example}
    for unit, pattern, step in ((_UTF16, _ASTRAL, -1), (_ONE_LINE_END, _WINDOWS_LINE_END, 1)):
        # Where each match lies in that unit. An offset moves by `step` for every match before it.
        marks = [match.start() - step * n for n, match in enumerate(pattern.finditer(example.text))]
        if marks:
            spans = [
                (start + step * bisect_left(marks, start), end + step * bisect_left(marks, end), kind)
                for start, end, kind in example.spans
            ]
            if spans != example.spans:
                readings[unit] = replace(example, spans=spans)
    return readings


def _misfits(example: _Example) -> int:
    """Count the span ends that are not those of a token. A span that cannot be right counts as three."""
    starts, ends = (set(borders.tolist()) for borders in fine_borders(example.text))
    return sum(
        3
        if span[1] > len(example.text) or _is_misquoted(example.text, span, quoted)
        else (span[0] not in starts) + (span[1] not in ends)
        for span, quoted in zip(example.spans, example.quoted, strict=True)
    )


def _is_misquoted(text: str, span: Annotation, quoted: Any) -> bool:
    found = text[span[0] : span[1]]
    return isinstance(quoted, str) and found != quoted and _SPACING.sub("", found) != _SPACING.sub("", quoted)
