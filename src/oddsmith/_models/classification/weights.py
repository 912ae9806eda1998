"""What a row's weight means: how many times it was seen, or how much of a population it stands for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from oddsmith._base.arrays import Codes, Flags, Floats, Indices
from oddsmith._base.errors import DataError, quote, warn
from oddsmith._base.options import choice
from oddsmith._base.records import require, saved
from oddsmith._data.columns.distinct import distinct
from oddsmith._data.columns.kinds import Kind, infer_kind
from oddsmith._data.dataset import Dataset
from oddsmith._data.frames import Frame, Matrix, Table
from oddsmith._models.classification.examples import Examples

WeightKind: TypeAlias = Literal["frequency", "sampling"]

_KEPT_BITS = 44
_OTHER_SCALE = 10.0
"""Mean weights that differ by more than this factor were probably scaled apart."""
_HEAVY = 10
_FEWEST_HEAVY_ROWS = 50
_FEWEST_PARTS = 10_000
_PARTS_OF_A_ROW = 10
_MOST_PARTS = 1_000_000
"""A table of counts is divided into so many parts for each row, within these bounds, or into its cases if fewer."""


@saved("sampling_weights")
@dataclass(frozen=True)
class SamplingSums:
    """The sums of sampling weights w, as the user gave them.

    A model counts a row `scale` * w times, so that its counts add up to Kish's effective sample size,
    (sum of w)^2 / (sum of w^2).
    """

    n_rows: int
    total: float
    squares: float

    @classmethod
    def of(cls, examples: Examples) -> "SamplingSums":
        weights = examples.weights[examples.labels.codes >= 0]
        return cls(len(weights), float(weights.sum()), float(np.square(weights).sum()))

    @classmethod
    def merged(cls, parts: Sequence["SamplingSums"]) -> "SamplingSums":
        return cls(sum(p.n_rows for p in parts), sum(p.total for p in parts), sum(p.squares for p in parts))

    @property
    def scale(self) -> float:
        if not self.squares > 0:
            raise DataError("the sampling weights are too small to be squared; multiply them all by a large number")
        return self.total / self.squares

    @property
    def effective_size(self) -> float:
        return self.total * self.scale

    def decayed(self, factor: float) -> "SamplingSums":
        return SamplingSums(self.n_rows, self.total * factor, self.squares * factor**2)

    def without(self, other: "SamplingSums") -> "SamplingSums":
        left = SamplingSums(self.n_rows - other.n_rows, self.total - other.total, self.squares - other.squares)
        if min(left.n_rows, left.total, left.squares) <= 0:
            raise DataError(
                "cannot forget these rows: they are as many, or weigh as much, as all that the model learnt. "
                "Only some of its rows, with the same weights, can be forgotten; nothing was changed"
            )
        return left

    def warn_of_other_scale(self, other: "SamplingSums") -> None:
        own = self.total / self.n_rows
        others = other.total / other.n_rows
        if max(own, others) > _OTHER_SCALE * min(own, others):
            warn(
                f"sampling weights that average {others:.3g} are joined with ones that average {own:.3g}, so the "
                "lighter rows count for little; give all the rows their weights on one scale",
                kind="weights",
            )

    def _check(self) -> None:
        require(self.n_rows > 0 and 0 < self.total < np.inf and 0 < self.squares < np.inf, "bad sampling weights")


def apply_weight_kind(data: Dataset[Examples], weight_kind: Any) -> tuple[Dataset[Examples], SamplingSums | None]:
    """Return the rows with the weights that a model counts, and the sums of sampling weights, which take a pass."""
    if choice("weight_kind", weight_kind, ("frequency", "sampling")) == "frequency":
        _warn_of_odd_counts(data.head)
        return data, None
    sampling = sampling_sums(data)
    return rescaled(data, sampling.scale), sampling


def sampling_sums(data: Dataset[Examples]) -> SamplingSums:
    return data.reduce(SamplingSums.of, SamplingSums.merged, "Adding the weights")


def rescaled(data: Dataset[Examples], scale: float) -> Dataset[Examples]:
    return Dataset(data.parts.map(partial(_rescaled, scale)))


def _rescaled(scale: float, examples: Examples) -> Examples:
    # The last bits depend on the weights' own scale, and would tip ties such as those of a weighted quantile.
    fractions, exponents = np.frexp(examples.weights * scale)
    weights = np.ldexp(np.round(fractions * 2.0**_KEPT_BITS), exponents - _KEPT_BITS)
    return replace(examples, weights=weights, sampling=True)


def _warn_of_odd_counts(examples: Examples) -> None:
    weights = examples.weights
    if (weights == 1).all():
        return
    if (weights != np.round(weights)).any():
        reason = "they sum to 1" if abs(weights.sum() - 1) < 0.01 else "some are fractions"
    elif _is_survey(examples):
        reason = f"they average {weights.mean():,.0f}, on rows that look like single cases"
    else:
        return
    name = examples.weight_name
    subject = f"the weights in {quote(name)}" if name else "the weights"
    warn(
        f"{subject} do not look like counts: {reason}. Each is taken as the "
        "number of times that its row was seen, which sets how sure the model is. For survey or importance weights, "
        "use --weight-kind sampling (weight_kind='sampling' in Python)",
        kind="weights",
        column=name,
    )


def _is_survey(examples: Examples) -> bool:
    """Whether most weights are large, and yet the rows are no table of counts.

    Such a table lists a pattern of cells about once for each class, and a pattern that was seen often has several.
    """
    if np.median(examples.weights) < _HEAVY:
        return False
    examples = examples.take(np.flatnonzero(examples.labels.codes >= 0))
    totals = examples.membership.totals()
    # So many independent cases would seldom all be of one class.
    is_heavy = (examples.weights >= _HEAVY) & ((totals.max() / totals.sum()) ** examples.weights < 0.05)
    if is_heavy.sum() < _FEWEST_HEAVY_ROWS:
        return False
    is_mixed, n_cells = _mixed_patterns(examples)
    return bool(is_mixed[is_heavy].mean() < 0.5 or n_cells < examples.n_rows / 2)


def as_cases(examples: Examples) -> tuple[Examples, Indices]:
    """Divide the rows of a table of counts among copies that can go to different folds. Also return each one's row.

    If such a row were held out whole, its pattern would be learnt with the other classes alone, and always be missed.
    Other rows are returned as they are, since a model could recognise the copy of a single case.
    """
    rows = np.arange(examples.n_rows)
    if not _is_table_of_counts(examples):
        return examples, rows
    weights = examples.weights
    n_parts = np.clip(_PARTS_OF_A_ROW * len(rows), _FEWEST_PARTS, _MOST_PARTS)
    parts = np.ceil(weights * min(1.0, n_parts / weights.sum())).astype(np.intp)
    rows = np.repeat(rows, parts)
    place = np.arange(len(rows)) - (np.cumsum(parts) - parts)[rows]
    each, spare = np.divmod(weights, parts)
    frame = examples.frame
    if not isinstance(frame, Matrix):
        # Once repeated, an id would pass for a category that gives away the class.
        frame = replace(frame, declared={**frame.declared, **dict.fromkeys(_ids(frame), Kind.ID)})
    return replace(replace(examples, frame=frame).take(rows), weights=each[rows] + (place < spare[rows])), rows


def _is_table_of_counts(examples: Examples) -> bool:
    weights = examples.weights
    if examples.sampling or examples.structure or weights.max() <= 1 or (weights != np.round(weights)).any():
        return False
    examples = examples.take(np.flatnonzero(examples.labels.codes >= 0))
    is_mixed, n_cells = _mixed_patterns(examples)
    return bool(np.average(is_mixed, weights=examples.weights) >= 0.5 and n_cells >= examples.n_rows / 2)


def _mixed_patterns(examples: Examples) -> tuple[Flags, int]:
    """Return whether each row's pattern of cells occurs with several classes, and how many pairs of the two occur."""
    n_classes = len(examples.labels.target.classes)
    patterns = _patterns(examples.frame)
    cells = np.unique(patterns.astype(np.int64) * n_classes + examples.labels.codes)
    return np.bincount(cells // n_classes)[patterns] > 1, len(cells)


def _ids(table: Table) -> set[str]:
    return {cells.name for cells in table.columns if (table.declared.get(cells.name) or infer_kind(cells)) == Kind.ID}


def _patterns(frame: Frame) -> Codes:
    """Number the rows so that those with equal cells, ids aside, have equal numbers."""
    rng = np.random.default_rng(0)
    if isinstance(frame, Matrix):
        direction = rng.random(len(frame.names))
        keys: Floats = frame.values @ direction if frame.is_sparse else np.nansum(frame.values * direction, axis=1)
    else:
        keys = np.zeros(frame.n_rows)
        ids = _ids(frame)
        for cells in frame.columns:
            if cells.name not in ids:
                column = distinct(cells)
                keys += rng.random(len(column.text) + 1)[column.codes]
    return np.unique(keys, return_inverse=True)[1].astype(np.int32)
