"""One-hot encoding of categories and flags."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from oddsmith._base.arrays import Codes, Flags, Floats, Indices
from oddsmith._base.records import require, saved
from oddsmith._data.batches import Levels, SparseNumbers, sparse_rows
from oddsmith._data.blocks import Columns
from oddsmith._data.columns.kinds import Kind
from oddsmith._features.encoder import Contrasts, Encoder, widest_prior
from oddsmith._statistics.levels import LevelCounts
from oddsmith.families._categorical import commonest_levels
from oddsmith.families._dates import CalendarPart
from oddsmith.families._density import EvaluationGrid, Spell
from oddsmith.scoring._batch import note_unseen_labels
from oddsmith.scoring._readers import LabelReader, Lexicon
from oddsmith.scoring._terms import LookupTerm

_RAREST_REFERENCE = 0.02


def note_unseen(columns: Columns, batch: Levels, aligned: Levels) -> None:
    """Remark on the labels that a model had not seen, and so skipped."""
    if columns.schema.kinds[columns.positions[0]] is Kind.DATE:
        # A calendar part that was skipped leaves the rest of the date in use.
        return
    unseen = batch.codes[aligned.codes < 0]
    unseen = unseen[np.diff(batch.vocabulary.offsets)[unseen] > 0]
    tags = batch.vocabulary.tags[unseen]
    for column in np.unique(tags):
        entries = unseen[tags == column]
        labels = batch.vocabulary.strings.take(np.unique(entries)).to_pylist()
        note_unseen_labels(columns.name(column), len(entries), labels)


def one_hot(features: Codes | Indices, width: int) -> csr_array:
    """Return the (n, width) matrix with a 1 at each of a row's (n, d) feature numbers. A negative number is skipped."""
    if features.min(initial=0) >= 0:
        columns = features.ravel()
        indptr = np.arange(len(features) + 1) * features.shape[1]
    else:
        is_known = features >= 0
        columns = features[is_known]
        indptr = np.append(0, is_known.sum(axis=1).cumsum())
    return sparse_rows(np.ones(len(columns)), columns, indptr, width)


def _read_levels(columns: Columns, seen: LevelCounts) -> Levels:
    """Read new cells as the labels of training, and remark on any others."""
    batch = columns.levels()
    aligned = seen.align(batch)
    note_unseen(columns, batch, aligned)
    return aligned


@saved("logistic_categories")
@dataclass(frozen=True, eq=False)
class OneHotEncoder(Encoder):
    """One indicator for each label, with missing as one more. An unseen label counts as its column's average."""

    levels: LevelCounts
    references: Indices
    """(d,) the label that each column's others are reported against: "no", or else the commonest."""
    anchored: Flags
    """(d,) whether the reference's weight is held at 0."""

    @classmethod
    def of(cls, columns: Indices, levels: LevelCounts, total: float, anchored: Flags) -> "OneHotEncoder":
        """`total` is the weight of all the rows."""
        owners = levels.vocabulary.tags.astype(np.int64)
        rows = levels.counts[:, 0].copy()
        is_no = np.array([label == "no" for label in levels.vocabulary.strings.to_pylist()])
        order = np.lexsort((-rows, levels.is_missing, ~is_no, owners))
        references = order[np.searchsorted(owners[order], np.arange(len(columns)))]
        return cls(columns, owners, rows / total, rows, levels, references, anchored | ~levels.varies())

    def prior_scales(self, standardize: bool) -> Floats:
        prior_scales = np.ones(len(self.owners))
        prior_scales[self.references[self.anchored]] = 0.0
        return prior_scales

    def widest_priors(self, sample: Levels, weights: Floats) -> Floats:
        others = np.bincount(self.owners, self.rows)[self.owners] - self.rows
        return widest_prior(np.minimum(self.rows, others.clip(0)))

    def align(self, batch: Levels) -> Levels:
        return self.levels.align(batch)

    def read(self, columns: Columns) -> Levels:
        return _read_levels(columns, self.levels)

    @cached_property
    def _feature_table(self) -> csr_array:
        """The features of each label, and then of each column's unseen label."""
        size = len(self.owners)
        averages = csr_array((self.means, (self.owners, np.arange(size))), shape=(len(self.columns), size))
        return vstack([eye_array(size), averages], format="csr")

    def _slots(self, codes: Codes) -> Codes:
        return np.where(codes < 0, len(self.owners) + np.arange(codes.shape[1], dtype=np.int32), codes)

    def expand(self, batch: Levels) -> csr_array:
        codes = batch.codes
        if codes.min(initial=0) >= 0:
            return one_hot(codes, len(self.owners))
        return one_hot(self._slots(codes), self._feature_table.shape[0]) @ self._feature_table

    def may_be_unknown(self, total: float) -> Flags:
        return np.ones(len(self.columns), bool)

    @property
    def _reader(self) -> LabelReader:
        return LabelReader(self.columns, Lexicon.sharing(self.levels.vocabulary))

    def term(self, weights: Floats, offsets: Floats) -> LookupTerm:
        scores, averages = np.split(self._feature_table @ weights, [len(self.owners)])
        return LookupTerm(self._reader, scores + (offsets - averages)[self.owners])

    def grid(self, spell: Spell) -> EvaluationGrid:
        codes = commonest_levels(self.rows, self.owners, len(self.columns))
        return EvaluationGrid(
            codes, np.append(self.rows, 0.0)[codes], lambda i, j: self.feature_name(codes[i, j], spell)
        )

    def at_grid(self, probe: Codes, weights: Floats) -> Floats:
        scores = self._feature_table @ weights
        return scores[self._slots(probe)] - scores[len(self.owners) :]

    def feature_name(self, feature: int, spell: Spell) -> str:
        return self.levels.vocabulary.strings[feature].as_py() or "missing"

    @cached_property
    def _has_reference(self) -> Flags:
        """A rare reference would put its own noise into every coefficient, so then each label stands alone."""
        return self.anchored | (self.means[self.references] >= _RAREST_REFERENCE)

    @cached_property
    def _reported(self) -> Indices:
        return np.setdiff1d(np.arange(len(self.owners)), self.references[self._has_reference])

    def contrasts(self) -> Contrasts:
        shown = self._reported
        each = eye_array(len(self.owners), format="csr")
        owners = self.owners[shown]
        rows = self.rows[shown]
        references = each[self.references[owners]] * self._has_reference[owners, None]
        return Contrasts(csr_array(each[shown] - references), owners, rows, np.sqrt(rows))

    def origin(self) -> Floats:
        return np.bincount(self.references[self._has_reference], minlength=len(self.owners)).astype(np.float64)

    def contrast_name(self, contrast: int, spell: Spell) -> str:
        level = self._reported[contrast]
        name = self.feature_name(level, spell)
        j = self.owners[level]
        return f"{name} vs {self.feature_name(self.references[j], spell)}" if self._has_reference[j] else name

    def form(self, column: int) -> str:
        return "indicators"

    def _check(self) -> None:
        super()._check()
        fits = np.array_equal(self.levels.vocabulary.tags, self.owners) and self.levels.n_columns == len(self.columns)
        in_range = ((self.references >= 0) & (self.references < len(self.owners))).all()
        require(
            fits and in_range and self.references.shape == self.anchored.shape == self.columns.shape,
            "the labels and features differ",
        )


@saved("logistic_calendar")
@dataclass(frozen=True, eq=False)
class CalendarEncoder(OneHotEncoder):
    """One calendar part of one date column."""

    family: CalendarPart

    @classmethod
    def of_part(cls, column: int, family: CalendarPart, levels: LevelCounts, total: float) -> "CalendarEncoder":
        plain = OneHotEncoder.of(np.array([column]), levels, total, np.array([family.part == "presence"]))
        return cls(**vars(plain), family=family)

    def read(self, columns: Columns) -> Levels:
        return self.align(self.family._read(columns))

    @property
    def _reader(self) -> LabelReader:
        return self.family._reader(self.columns, self.levels)

    def form(self, column: int) -> str:
        return self.family.part


@saved("indicators")
@dataclass(frozen=True, eq=False)
class OneHotCoordinates:
    """Category columns: a coordinate of 0 or 1 for each label.

    Two different labels are then as far apart, in squared distance, as two standardised numbers are on average.
    """

    columns: Indices
    seen: LevelCounts

    @classmethod
    def learn(cls, columns: Indices, seen: LevelCounts) -> "OneHotCoordinates":
        """Leave out the columns that have no label."""
        tags = seen.vocabulary.tags
        filled = np.unique(tags[~seen.is_missing])
        entries = np.flatnonzero(np.isin(tags, filled))
        labels = replace(seen.vocabulary.take(entries), tags=np.searchsorted(filled, tags[entries]).astype(np.int32))
        return cls(columns[filled], LevelCounts(labels, seen.counts[entries], len(filled)))

    @property
    def cell_of(self) -> Indices:
        return self.seen.vocabulary.tags[~self.seen.is_missing].astype(np.int64)

    @property
    def labels(self) -> list[str]:
        return self.seen.vocabulary.strings.filter(~self.seen.is_missing).to_pylist()

    def read(self, columns: Columns) -> SparseNumbers:
        is_label = ~self.seen.is_missing
        coordinate_of_label = np.where(is_label, np.cumsum(is_label) - 1, -1)
        coordinates = np.append(coordinate_of_label, -1)[_read_levels(columns, self.seen).codes]
        return SparseNumbers(one_hot(coordinates, int(is_label.sum())), csr_array(coordinates < 0, dtype=np.float64))

    def _check(self) -> None:
        cells = self.cell_of
        in_order = (np.diff(cells) >= 0).all() and np.array_equal(np.unique(cells), np.arange(len(self.columns)))
        require(in_order and self.seen.n_columns == len(self.columns), "the categories and their columns differ")
