"""Labelled, weighted rows: what a classifier learns from."""

import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any
from zlib import crc32

import numpy as np
from sklearn.exceptions import DataConversionWarning

from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._base.errors import DataError, counted, listing, warn
from oddsmith._data.columns.levels import near_duplicates
from oddsmith._data.conversion import as_frame
from oddsmith._data.dataset import Dataset, RowSample, join_frames
from oddsmith._data.frames import Frame
from oddsmith._data.labels import ColumnRoles, Label, Labels, Target, as_labels, as_weights, spell
from oddsmith._data.schema import parsed
from oddsmith._models.assignment import Choices, assign
from oddsmith._models.classification.folds import RowStructure, design_effect, without_groups
from oddsmith._statistics.membership import Membership

_FEWEST_GROUPS = 500
"""If fewer whole groups than this would fit in the sample, it takes part of each group instead."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Every row has a weight above 0, and unless `keep_unlabelled` was asked for a label. Every class has a row."""

    frame: Frame
    labels: Labels
    weights: Floats
    structure: RowStructure = field(default_factory=RowStructure)
    sampling: bool = False
    """Whether a row is one case whatever its weight, and so is held out whole. Otherwise its weight is a count."""
    weight_name: str | None = None

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> "Examples":
        """Check the input. Rows without a label are left out with a warning, and rows of weight 0 without one."""
        frame = as_frame(X)
        labels = read_labels(y, frame.n_rows)
        if not (labels.codes >= 0).any():
            raise DataError("no row has a label: every value of the target is missing or NaN")
        if (examples := cls.some(frame, labels, sample_weight, **options)) is None:
            raise DataError("every sample_weight is zero, which leaves no rows")
        return examples

    @classmethod
    def some(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        keep_unlabelled: bool = False,
        weight_name: str | None = None,
    ) -> "Examples | None":
        """As `of`, for a part of the data, which may be left with no labelled row."""
        frame = as_frame(X)
        labels = read_labels(y, frame.n_rows)
        weights = as_weights(sample_weight, frame.n_rows)
        if len(unlabelled := np.flatnonzero(labels.codes < 0)) and not keep_unlabelled:
            place = frame.cells(0).origin.place(int(unlabelled[0]))
            warn(f"left out {counted(len(unlabelled), 'row')} with no label; the first is {place}", kind="missing")
            weights[unlabelled] = 0.0
        if not ((weights > 0) & (labels.codes >= 0)).any():
            return None
        if hasattr(sample_weight, "iloc") and type(getattr(sample_weight, "name", None)) is str:
            weight_name = sample_weight.name
        labels = Labels(labels.codes, replace(labels.target, roles=ColumnRoles.of(weight_name, groups, time)))
        examples = cls(without_groups(frame, groups), labels, weights, weight_name=weight_name)
        rows = None if weights.all() else np.flatnonzero(weights)
        structure = RowStructure.read(frame, groups, time, rows)
        return replace(examples if rows is None else examples.take(rows), structure=structure)

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        target = all_classes([part.labels.target for part in parts])
        labels = Labels(np.concatenate([known_classes(part.labels, target) for part in parts]), target)
        return replace(
            parts[0],
            frame=join_frames([part.frame for part in parts]),
            labels=labels,
            weights=np.concatenate([part.weights for part in parts]),
            structure=RowStructure.joined([part.structure for part in parts]),
        )

    @property
    def n_rows(self) -> int:
        return len(self.weights)

    @property
    def membership(self) -> Membership:
        return Membership.hard(self.labels.codes, self.weights, len(self.labels.target.classes), self.sampling)

    @property
    def effective_size(self) -> float:
        """How many independent rows these are worth, by how far the rows of a group or period share their class."""
        total = float(self.weights.sum())
        size = total if self.sampling else max(self.n_rows, total)
        if not self.structure:
            return size
        is_commonest = self.labels.codes == self.membership.totals().argmax()
        residuals = self.weights * (is_commonest - np.average(is_commonest, weights=self.weights))
        return size / design_effect(residuals, self.structure.units(self.n_rows))

    def take(self, rows: Indices) -> "Examples":
        return replace(
            self,
            frame=self.frame.take(rows),
            labels=self.labels.take(rows),
            weights=self.weights[rows],
            structure=self.structure[rows],
        )


def warn_of_odd_classes(classes: Sequence[Label], n_rows: int, column: str | None = None) -> None:
    """Warn of classes that are spelled nearly alike, or are too many. `column` is the target's name."""
    warn_of_similar_classes(classes, column)
    if 20 < n_rows < 2 * len(classes):
        message = f"there are {len(classes):,} classes in {n_rows:,} rows; is the target an id or a number?"
        warn(message, kind="target", column=column)


def all_classes(targets: Sequence[Target]) -> Target:
    """Return the classes that any part of the data has."""
    return targets[0].extended([label for target in targets[1:] for label in target.classes])


def warn_of_similar_classes(classes: Sequence[Label], column: str | None) -> None:
    for group in near_duplicates(map(spell, classes))[:5]:
        warn(
            f"the classes {listing(group)} differ only by letter case, spacing or a final period. "
            "They are kept apart; if they mean the same, spell them alike",
            kind="spelling",
            column=column,
        )


def known_classes(labels: Labels, target: Target) -> Codes:
    """Return each row's class among a model's own, or -1 where it has no label."""
    numbers = target.find(labels.target.classes)
    if unknown := [label for label, k in zip(labels.target.classes, numbers, strict=True) if k < 0]:
        raise DataError(f"the model has no class {listing(unknown)}; its classes are {listing(target.classes)}")
    return np.append(numbers, np.int32(-1))[labels.codes]


def read_labels(y: Any, n_rows: int | None = None) -> Labels:
    if y is None:
        raise DataError("this model requires y to be passed, but the target y is None")
    is_nested = isinstance(y, list) and bool(y) and isinstance(y[0], list) and len(y[0]) == 1
    if is_nested or tuple(getattr(y, "shape", ()))[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected; it was read as one label a row"
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        y = np.asarray(y, dtype=object if is_nested else None)[:, 0]
    labels = as_labels(y)
    if n_rows not in (None, len(labels)):
        raise DataError(f"X has {counted(n_rows or 0, 'row')}, but y has {counted(len(labels), 'label')}")
    return labels


def sampled_by_group(data: Dataset[Examples]) -> Dataset[Examples]:
    """Return the same data, with a sample of whole groups if it has groups. That takes one more pass.

    A sample of single rows would thin every group. It would hide how much a group's rows repeat one another, and what
    was tuned on it would trust the rows too much.
    """
    if data.head.structure.groups is None or data.sample.is_whole:
        return data
    size = len(data.sample.numbers)
    share = max(size / data.n_rows, _FEWEST_GROUPS / (int(data.sample.rows.structure.group_codes.max()) + 1))
    if share >= 1:
        return data

    def some(part: tuple[int, Examples]) -> RowSample[Examples]:
        start, examples = part
        rows = np.flatnonzero(_group_hashes(examples) < share)
        return RowSample(examples.take(rows), start + rows, examples.n_rows)

    def joined(samples: Sequence[RowSample[Examples]]) -> RowSample[Examples]:
        return RowSample.joined(samples, size)

    resampled = copy(data)
    resampled._sample = joined([data.parts.numbered(lambda rows: rows.n_rows).reduce(some, joined, "Sampling groups")])
    return resampled


def _group_hashes(examples: Examples) -> Floats:
    """Return a number from 0 to 1 for each row, which depends on its group's label alone."""
    assert examples.structure.groups is not None
    groups = examples.structure.groups.dictionary_encode()
    lots = np.array([crc32(label.encode()) for label in groups.dictionary.to_pylist()]) / 2**32
    return lots[groups.indices.to_numpy()]


def parse_once(examples: Examples, families: Choices) -> Examples:
    """Decide the columns' kinds on all the rows, so that every fold reads them alike and none parses them again."""
    return replace(examples, frame=parsed(examples.frame, assign(examples.frame, families)[0]))


def align_classes(logs: Floats, classes: Sequence[Any], target: Target) -> Floats:
    """Return (n, K) log probabilities with a column for each of the target's classes; -inf for those not learnt."""
    places = target.find(classes)
    if (places < 0).any():
        unknown = listing((label for label, place in zip(classes, places, strict=True) if place < 0), 3)
        raise DataError(f"it predicted {unknown}, but the classes are {listing(target.classes)}; is it a classifier?")
    aligned = np.full((len(logs), len(target.classes)), -np.inf)
    aligned[:, places] = logs
    return aligned
