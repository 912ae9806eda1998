"""Class labels and row weights, checked and numbered."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._base.errors import DataError, LimitError, quote
from oddsmith._base.records import require, saved
from oddsmith._data.columns.cells import Cells
from oddsmith._data.columns.distinct import decoded
from oddsmith._data.columns.levels import stated_order, to_levels
from oddsmith._data.conversion import as_arrow, numpy_compatible

Label: TypeAlias = str | bool | int | float

MOST_CLASSES = 20_000
_SAMPLED_LABELS = 2_048


@saved("column_roles")
@dataclass(frozen=True)
class ColumnRoles:
    """The columns that weighted, grouped and ordered the training rows. True stands for values that had no name."""

    weight: str | bool = False
    groups: str | bool = False
    time: str | bool = False

    @classmethod
    def of(cls, weight: Any, groups: Any, time: Any) -> "ColumnRoles":
        given = weight, groups, time
        return cls(*(key if isinstance(key, str | bool) else key is not None for key in given))


@saved("target")
@dataclass(frozen=True)
class Target:
    """The sorted classes, and the column they came from."""

    classes: tuple[Label, ...]
    name: str | None = None
    position: int | None = None
    """Its place among the training file's columns, for later files without a header."""
    positive: Label | None = None
    """The class of interest, if the user named one."""
    roles: ColumnRoles = ColumnRoles()
    order: tuple[str, ...] = ()
    """The classes from the lowest to the highest, if the column's type gives an order to more than two."""

    @property
    def array(self) -> NDArray[Any]:
        return np.array(self.classes)

    def find(self, labels: Sequence[Label]) -> Codes:
        """Return each label's number, or -1. A file's "1" finds the class 1, and the other way round."""
        exact = {label: k for k, label in enumerate(self.classes)}
        if all(label in exact for label in labels):
            return np.array([exact[label] for label in labels], np.int32)
        spelled = {spell(label): k for k, label in enumerate(self.classes)}
        if isinstance(self.classes[0], bool):
            spelled |= {str(label): k for k, label in enumerate(self.classes)}
        return np.array([exact.get(label, spelled.get(spell(label), -1)) for label in labels], np.int32)

    def extended(self, labels: Sequence[Label]) -> "Target":
        """Return the classes with any new labels among them, in the type of the old ones."""
        kind = type(self.classes[0])
        new = {_converted(label, kind) for label, k in zip(labels, self.find(labels), strict=True) if k < 0}
        _check_count(len(self.classes) + len(new), self.name or "y")
        return replace(self, classes=tuple(sorted({*self.classes, *new}))) if new else self

    def _check(self) -> None:
        require(len(set(map(type, self.classes))) == 1, "the classes are missing or of mixed types")
        require(len(set(self.classes)) == len(self.classes), "a class is repeated")
        require(self.position is None or self.position >= 0, "the target's position is negative")


def spell(label: Label) -> str:
    """Return a label as a file would hold it."""
    if isinstance(label, bool):
        return str(label).lower()
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def _converted(label: Label, kind: type) -> Label:
    text = spell(label)
    if kind is str:
        return text
    if kind is bool and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if kind is not bool and text.removeprefix("-").isdecimal():
        return kind(text)
    raise DataError(f"the model's classes are of type {kind.__name__}, so {quote(label)} cannot be one")


@dataclass(frozen=True, eq=False)
class Labels:
    codes: Codes
    """Each row's place in `target.classes`; -1 where it has no label."""
    target: Target

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Indices) -> "Labels":
        """Return these rows, with only the classes that occur in them."""
        codes = self.codes[rows]
        present = np.bincount(codes + 1, minlength=len(self.target.classes) + 1)[1:] > 0
        numbers = np.append(np.cumsum(present) - 1, -1).astype(np.int32)
        classes = tuple(label for label, kept in zip(self.target.classes, present, strict=True) if kept)
        return Labels(numbers[codes], replace(self.target, classes=classes))


def labels_of(cells: Cells, position: int | None) -> Labels:
    """Read a file's target column. Its classes are the trimmed strings."""
    codes, classes = to_levels(cells)
    _check_count(len(classes), cells.name)
    return Labels(codes, Target(tuple(classes), cells.name, position, order=_class_order(cells)))


def as_labels(y: Any) -> Labels:
    """Read `y`, keeping its own values as the classes."""
    if isinstance(y, Labels):
        return y
    # A column of an Arrow table has its name only as a private attribute.
    name = getattr(y, "_name" if isinstance(y, pa.ChunkedArray) else "name", None)
    if not hasattr(y, "__len__") or not hasattr(y, "__getitem__"):
        y = np.asarray(y) if hasattr(y, "__array__") else y
    if getattr(y, "ndim", 1) != 1 or isinstance(y, str) or not hasattr(y, "__len__"):
        raise DataError(f"y should be a 1d array with one label a row, not {quote(y)}")
    cells = Cells("y", as_arrow(y, "y"))
    values = decoded(cells.values)
    if pa.types.is_temporal(values.type) or pa.types.is_decimal(values.type):
        raise DataError(f"Unknown label type: {values.type}; labels must be strings, whole numbers or booleans")
    if pa.types.is_null(values.type) or pa.types.is_floating(values.type):
        values = _whole_numbers(values)
    codes, classes = _consecutive_codes(values) or _sorted_codes(values, name or "y")
    return Labels(codes, Target(classes, name if isinstance(name, str) and name else None, order=_class_order(cells)))


def _sorted_codes(values: pa.Array, name: str) -> tuple[Codes, tuple[Label, ...]]:
    encoded = values.dictionary_encode()
    _check_count(len(encoded.dictionary), name)
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    rank = np.append(np.argsort(order), -1).astype(np.int32)
    found = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    return rank.take(found.to_numpy()), tuple(encoded.dictionary.take(order).to_pylist())


def _consecutive_codes(values: pa.Array) -> tuple[Codes, tuple[Label, ...]] | None:
    """Labels such as 0, 1, 2 need no hashing, if a sample shows every number from the least to the greatest."""
    if not pa.types.is_integer(values.type) or values.null_count or not len(values):
        return None
    numbers = values.to_numpy()
    classes = np.unique(numbers[:: 1 + len(numbers) // _SAMPLED_LABELS])
    if int(numbers.max()) - int(numbers.min()) != len(classes) - 1:
        return None
    # Numbers beyond 32 bits wrap around alike, so their differences are right.
    codes = numbers.astype(np.int32)
    codes -= classes[:1].astype(np.int32)
    return codes, tuple(classes.tolist())


def _class_order(cells: Cells) -> tuple[str, ...]:
    order = stated_order(cells)
    return tuple(order) if len(order) > 2 else ()


def _whole_numbers(values: pa.Array) -> pa.Array:
    numbers = values.cast(pa.float64()).to_numpy(zero_copy_only=False) + 0.0
    bad = np.isinf(numbers) | (np.abs(numbers - np.round(np.nan_to_num(numbers))) > 0)
    if bad.any():
        row = int(bad.argmax())
        raise DataError(
            f"Unknown label type: continuous. Row {row} has the label {numbers[row]}, but a classifier needs classes; "
            "cut the values into bins first"
        )
    return pa.array(numbers, from_pandas=True)


def _check_count(count: int, name: str) -> None:
    if count > MOST_CLASSES:
        raise LimitError(
            f"{quote(name)} has {count:,} different values, and the limit is {MOST_CLASSES:,} classes. "
            "Is it an id or a measurement, and the target another column?"
        )


def as_weights(weights: Any, n_rows: int) -> Floats:
    """Return a finite, non-negative weight for each row."""
    try:
        checked = np.array(1.0 if weights is None else numpy_compatible(weights), np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"sample_weight must hold numbers: {error}") from error
    if checked.ndim == 0:
        checked = np.full(n_rows, checked)
    if checked.shape != (n_rows,):
        raise DataError(f"sample_weight has the shape {checked.shape}, but there are {n_rows} rows")
    if weights is not None and (bad := ~((checked >= 0) & (checked < 1e100))).any():
        row = int(bad.argmax())
        raise DataError(f"sample_weight is {checked[row]} in row {row}; weights must be finite and not negative")
    return checked
