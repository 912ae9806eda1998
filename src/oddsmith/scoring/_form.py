"""A fitted classifier as data, and the plain evaluation of it. docs/internals/scoring-form.md describes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from oddsmith._base.arrays import Floats, Indices
from oddsmith._base.errors import DataError, OptionError, listing
from oddsmith._base.records import require, saved
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.frames import Frame
from oddsmith._data.labels import Target
from oddsmith._data.schema import Schema
from oddsmith.scoring._drift import TrainingSummary
from oddsmith.scoring._readers import ParsedColumns
from oddsmith.scoring._terms import (
    AmountTerm,
    BellTerm,
    LinearTerm,
    LookupTerm,
    OpaqueTerm,
    PiecewiseTerm,
    ProductTerm,
    TableTerm,
    TrendTerm,
    require_shapes,
)
from oddsmith.scoring._text_terms import BagTerm, TfIdfTerm
from oddsmith.scoring._vector_terms import VectorTerm

CellTerm: TypeAlias = (
    LookupTerm | LinearTerm | PiecewiseTerm | BellTerm | TrendTerm | AmountTerm | TableTerm | ProductTerm
)
WordTerm: TypeAlias = BagTerm | TfIdfTerm
PlainTerm: TypeAlias = CellTerm | WordTerm | VectorTerm
Reading: TypeAlias = tuple[PlainTerm, Any]


@saved("scoring_form")
@dataclass(frozen=True, eq=False)
class ScoringForm:
    """A row's score for class k is bias[k] plus its terms' scores, and the probabilities are their softmax.

    A row whose scores are all -inf gets the `prior`. Several terms may read one column.
    """

    schema: Schema
    target: Target
    bias: Floats
    prior: Floats
    """(K,) the class probabilities before any evidence."""
    unused: Indices
    """Columns that new data may lack, whose cells are then missing. Terms may still list them."""
    terms: tuple[PlainTerm | OpaqueTerm, ...]
    n_rows: float
    """The weight of the training rows."""
    stale: bool = False
    """Whether the counts have changed much since the model was tuned."""
    training: TrainingSummary | None = None
    """What new rows are checked against."""

    @property
    def needed(self) -> list[int]:
        """The columns that new data must have."""
        return self.schema.needed(set(self.unused.tolist()))

    @property
    def only_text(self) -> int | None:
        """The model's text column, if it needs no other."""
        needed = self.needed
        return needed[0] if len(needed) == 1 and self.schema.kinds[needed[0]] is Kind.TEXT else None

    @property
    def is_plain(self) -> bool:
        """Whether the terms say everything, so that the full model is not needed."""
        return not any(isinstance(term, OpaqueTerm) for term in self.terms)

    @property
    def suits_log_odds(self) -> bool:
        """Whether one score can stand for the classes: there are two, and nothing makes one impossible."""
        views = [view for term in self.terms if isinstance(term, BagTerm) for view in term.views]
        # The values are copied first, since another thread may be adding a cached property.
        fields = (field for holder in (self, *self.terms, *views) for field in list(vars(holder).values()))
        return len(self.bias) == 2 and all(np.isfinite(own).all() for own in fields if isinstance(own, np.ndarray))

    def plain_terms(self, user: str) -> Sequence[PlainTerm]:
        """Return the terms, or name the columns that `user`, such as "SQL", cannot score."""
        plain = []
        for term in self.terms:
            if isinstance(term, OpaqueTerm):
                names = listing([self.schema.names[j] for j in term.columns])
                raise OptionError(
                    f"{user} cannot score {names}, for which the model uses {term.reason}; "
                    "predict with the full model, or train with another family"
                )
            plain.append(term)
        return plain

    def exported_terms(self, user: str) -> Sequence[CellTerm | WordTerm]:
        """As `plain_terms`, for a format whose inputs are single values."""
        if vectors := [self.schema.names[j] for j in self.schema.positions(Kind.VECTOR)]:
            raise DataError(
                f"{user} cannot score the vectors in {listing(vectors)}; train without them (--ignore COL), "
                "or score with oddsmith.scoring"
            )
        return [term for term in self.plain_terms(user) if not isinstance(term, VectorTerm)]

    def scores(self, frame: Frame) -> Floats:
        """Return the (n, K) scores of a frame that is aligned with the schema."""
        return self.scores_of(self.read(ParsedColumns(frame, self.schema)), slice(0, frame.n_rows))

    def read(self, parsed: ParsedColumns) -> list[Reading]:
        """Return each term with the rows as it reads them."""
        return [(term, term.read(parsed)) for term in self.plain_terms("oddsmith.scoring")]

    def scores_of(self, readings: Sequence[Reading], rows: slice) -> Floats:
        """Return the (n, K) scores of some of the rows that were read."""
        scores = np.tile(self.bias, (rows.stop - rows.start, 1))
        for term, values in readings:
            if isinstance(term, BagTerm | TfIdfTerm):
                found = values.within(rows)
                np.add.at(scores, found.rows, term.by_word(found))
            else:
                scores += term.by_column(values[rows]).sum(axis=1)
        return scores

    def probabilities(self, scores: Floats) -> Floats:
        """Return the probabilities of (n, K) scores."""
        tops = scores.max(axis=1, keepdims=True)
        is_possible = tops > -np.inf
        shares = np.where(is_possible, np.exp(scores - np.where(is_possible, tops, 0.0)), self.prior)
        return shares / shares.sum(axis=1, keepdims=True)

    def _check(self) -> None:
        n_classes = len(self.target.classes)
        require_shapes((n_classes,), self.bias, self.prior)
        summarised = [] if self.training is None else [self.training.columns]
        for columns in (self.unused, *summarised, *(term.columns for term in self.terms)):
            in_range = ((columns >= 0) & (columns < len(self.schema.names))).all()
            require(columns.ndim == 1 and in_range, "a term's column does not exist")
        for term in self.terms:
            term.check(n_classes)
            if isinstance(term, VectorTerm):
                lengths = [self.schema.convention(j).length for j in term.columns]
                require(lengths == [len(term.origin)], "a term's vectors have another length than its column's")
