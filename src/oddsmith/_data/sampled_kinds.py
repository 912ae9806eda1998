"""The kinds of the columns of data in parts, inferred from its first rows and from a sample of all of them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

import numpy as np

from oddsmith._base.errors import DataError
from oddsmith._base.progress import note
from oddsmith._base.threads import map_ordered
from oddsmith._data.columns.cells import Cells
from oddsmith._data.columns.distinct import distinct
from oddsmith._data.columns.kinds import Kind, infer_kind
from oddsmith._data.dataset import Dataset, join_frames
from oddsmith._data.frames import Frame, Table
from oddsmith._data.schema import Schema
from oddsmith._parts.base import Parts, Whole
from oddsmith._parts.messages import capturing_messages

Result = TypeVar("Result")


def head_and_sample(data: Dataset[Any]) -> Frame:
    """Return the first rows and the sample's later ones, with the kinds that they show declared."""
    head: Frame = data.head.frame
    if data.in_memory or not isinstance(head, Table):
        return head
    sample = data.sample
    if sample.n_rows == head.n_rows:
        return head
    later = sample.rows.frame.take(np.flatnonzero(sample.numbers >= head.n_rows))
    seen = join_frames([head, later])
    assert isinstance(seen, Table)
    sampled = join_frames([head.take(np.arange(0)), sample.rows.frame])
    undecided = [j for j, name in enumerate(head.names) if name not in head.declared and not _is_empty(seen.cells(j))]
    kinds = map_ordered(lambda j: _kind(head.cells(j), sampled.cells(j), seen.cells(j)).value, undecided)
    declared = {**head.declared, **{head.names[j]: kind for j, kind in zip(undecided, kinds, strict=True)}}
    return with_late_kinds(replace(seen, declared=declared), data.parts.map(lambda rows: rows.frame))


def _kind(head: Cells, sample: Cells, both: Cells) -> Kind:
    """Shares of values are judged on the sample. Whether values recur is judged on all the rows at hand."""
    kind = Kind.ID if _is_empty(sample) else infer_kind(sample)
    if kind in (Kind.ID, Kind.TEXT):
        return infer_kind(both)
    # Integers that count the rows have gaps in a sample.
    if kind is Kind.NUMBER and infer_kind(head) is Kind.ID and distinct(both).counts.max() == 1:
        return Kind.ID
    return kind


def in_one_pass(data: Dataset[Any], schema_of: Callable[[Frame], Schema], work: Callable[[Frame], Result]) -> Result:
    """Return `work(head_and_sample(data))`, where the work makes a pass, with no extra pass for the sample if possible.

    The work is tried with the kinds that the first rows show, and draws the sample. If that shows others, it is redone.
    """
    head = data.head.frame
    if not isinstance(head, Table):
        return work(head)
    if any(cells.name not in head.declared and _is_empty(cells) for cells in head.columns):
        return work(head_and_sample(data))

    def quietly(frame: Frame) -> Schema:
        with capturing_messages():
            return schema_of(frame)

    @cache
    def sampled() -> tuple[Frame, Schema]:
        frame = head_and_sample(data)
        return frame, quietly(frame)

    guess = None
    try:
        guess = quietly(head)
        with data.meanwhile(sampled):
            result = work(replace(head, declared=dict(zip(head.names, guess.kinds, strict=True))))
    except DataError:
        frame, schema = sampled()
        if schema == guess and schema.conventions == guess.conventions:
            raise
    else:
        frame, schema = sampled()
        if schema == guess:
            return result
    note("the first rows gave a wrong idea of how to read a column, so the data is read again")
    return work(frame)


def with_late_kinds(frame: Frame, every: Parts[Frame]) -> Frame:
    """A column that is empty in `frame` would say nothing, so a pass looks for first values to declare its kind."""
    if isinstance(every, Whole) or not isinstance(frame, Table):
        return frame
    empty = [j for j, cells in enumerate(frame.columns) if cells.name not in frame.declared and _is_empty(cells)]
    if not empty:
        return frame

    def kinds(rows: Frame) -> dict[str, str]:
        columns = (rows.cells(j) for j in empty if j < len(rows.names))
        return {cells.name: infer_kind(cells).value for cells in columns if not _is_empty(cells)}

    found = every.reduce(
        kinds, lambda parts: {k: v for part in parts[::-1] for k, v in part.items()}, "Inferring column kinds"
    )
    return replace(frame, declared={**frame.declared, **found})


def _is_empty(cells: Cells) -> bool:
    return all(not len(distinct(replace(cells, values=values)).text) for values in (cells.values[:64], cells.values))
