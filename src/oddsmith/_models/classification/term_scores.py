"""Evaluating the terms of a scoring form on a model's batches, with kernels and sparse matrices.

The formulas are those of `oddsmith.scoring`, whose plain evaluation serves where it is fast enough.
"""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from oddsmith._base.arrays import Codes, Floats, read_only
from oddsmith._base.threads import blocks
from oddsmith._data.batches import (
    Levels,
    SparseNumbers,
    Vectors,
    csr_parts,
    row_of_entry,
    sparse_rows,
    unknown_cells,
    with_values,
)
from oddsmith._kernels.counting import add_table_rows
from oddsmith._kernels.gaussian import add_log_density
from oddsmith._kernels.logistic import add_product
from oddsmith._kernels.piecewise import add_pieces
from oddsmith._statistics.moments import ratio
from oddsmith._statistics.stacked import remembered
from oddsmith._statistics.terms import TermTable
from oddsmith.families._density import ExplainableDensity, TermDensity, times
from oddsmith.scoring._explanation import difference
from oddsmith.scoring._form import PlainTerm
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
)
from oddsmith.scoring._text_terms import BagTerm, BagView, FoundWords, TfIdfTerm
from oddsmith.scoring._vector_terms import VectorTerm


@dataclass(frozen=True, eq=False)
class DensityTerm(OpaqueTerm):
    """An opaque term with the density that scores it: weight * (log density + exposure * offsets).

    A row's exposure is the sum over its known cells, or for a density of terms, that of `term_exposure`.
    """

    density: ExplainableDensity
    offsets: Floats | None = None
    """(d, K)."""
    weight: float = 1.0

    def scaled(self, weight: float) -> Self:
        return replace(self, weight=weight * self.weight)

    def _exposure(self, batch: Any) -> csr_array:
        """Return what each column or word adds to its row's exposure."""
        if not isinstance(self.density, TermDensity):
            return csr_array(1.0 - csr_array(unknown_cells(batch)).toarray())
        words = self.density.known(batch)
        lengths = np.maximum(words.sum(axis=1), np.sum(self.density.shortest))
        return with_values(words, ratio(words.data, lengths[row_of_entry(words)]))

    def _offsets(self, width: int) -> Floats:
        assert self.offsets is not None
        if isinstance(self.density, TermDensity):
            return np.broadcast_to(self.offsets.sum(axis=0), (width, self.offsets.shape[1]))
        return self.offsets

    def add_scores(self, batch: Any, out: Floats) -> None:
        scores = np.zeros_like(out)
        self.density.add_log_density(batch, scores)
        if self.offsets is not None:
            exposure = self._exposure(batch)
            scores += exposure @ self._offsets(exposure.shape[1])
        out += self.weight * scores

    def contrast(self, batch: Any, first: Codes, second: Codes) -> csr_array:
        shares = self.density.contrast(batch, first, second)
        if self.offsets is not None:
            exposure = self._exposure(batch)
            shares = shares + _sparse_contrast(exposure, self._offsets(exposure.shape[1]), first, second)
        return self.weight * shares


ModelTerm: TypeAlias = PlainTerm | DensityTerm


def add_scores(term: ModelTerm, batch: Any, out: Floats) -> None:
    """Add the rows' (n, K) scores to `out`."""
    match term:
        case LookupTerm() | TableTerm():
            add_table_rows(_values(term, batch), term.scores, out)
        case PiecewiseTerm():
            arrays = term.starts, term.cuts, term.origins, term.values, term.slopes, term.missing
            add_pieces(read_only(batch), *arrays, out)
        case LinearTerm():
            _add_lines(term, batch, out)
        case BellTerm():
            _add_bells(term, _values(term, batch), out)
        case TrendTerm():
            _add_trends(term, batch, out)
        case AmountTerm():
            _add_by_column(term, batch, out)
        case ProductTerm():
            out += batch * term.scores
        case VectorTerm():
            for rows in blocks(len(out), max(16, (1 << 17) // len(term.origin))):
                out[rows] += term.by_column(batch.values[rows])[:, 0]
        case BagTerm():
            _add_bags(term, batch.counts, out)
        case TfIdfTerm():
            add_product(*csr_parts(batch.features), term.weights, out)
            if term.offsets.any():
                out += _squares(batch.features).sum(axis=1)[:, None] * term.offsets
        case DensityTerm():
            term.add_scores(batch, out)


def term_contrast(term: ModelTerm, batch: Any, first: Codes, second: Codes) -> csr_array:
    """Return what each column or word adds to each row's log odds of its `first` class against its `second`."""
    match term:
        case DensityTerm():
            return term.contrast(batch, first, second)
        case BagTerm():
            return _contrast_bags(term, batch.counts, first, second)
        case TfIdfTerm():
            features = batch.features
            offsets = (term.offsets[first] - term.offsets[second])[row_of_entry(features)]
            linear = _sparse_contrast(features, term.weights, first, second)
            return with_values(features, linear.data + features.data**2 * offsets)
        case LinearTerm() if isinstance(batch, SparseNumbers) and not term.values.any():
            stored = _sparse_contrast(batch.values, term.slopes, first, second)
            return stored + _sparse_contrast(batch.missing, term.missing, first, second)
    scores = term.by_column(_values(term, batch))
    rows = np.arange(len(first))
    return csr_array(difference(scores[rows, :, first], scores[rows, :, second]))


def _values(term: ModelTerm, batch: Any) -> Any:
    """Return a batch as the term's reader would give it."""
    if isinstance(batch, Vectors):
        return batch.values
    if isinstance(batch, Levels):
        return batch.codes
    if isinstance(batch, SparseNumbers):
        return np.where(batch.missing.toarray() > 0, np.nan, batch.values.toarray())
    # The views of a block share its batch, and each has limits of its own.
    if isinstance(term, BellTerm | TrendTerm) and term.reader.limits is not None:
        return batch.clip(*term.reader.limits)
    return batch


def _squares(matrix: csr_array) -> csr_array:
    return with_values(matrix, matrix.data**2)


def _sparse_contrast(features: csr_array, weights: Floats, first: Codes, second: Codes) -> csr_array:
    rows = row_of_entry(features)
    gaps = weights[features.indices, first[rows]] - weights[features.indices, second[rows]]
    return with_values(features, features.data * gaps)


def _add_lines(term: LinearTerm, batch: Floats | SparseNumbers, out: Floats) -> None:
    out += term.total
    if isinstance(batch, SparseNumbers):
        # A term that reads sparse cells has its origins at 0.
        add_product(*csr_parts(batch.values), term.slopes, out)
        if batch.missing.nnz:
            out += batch.missing @ term.missing - batch.missing @ term.values
        return
    for rows in blocks(len(out), (1 << 18) // len(term.origins)):
        gaps = batch[rows] - term.origins
        if np.isnan(gaps.min(initial=0.0)):
            is_missing = np.isnan(gaps)
            gaps[is_missing] = 0.0
            out[rows] += is_missing @ (term.missing - term.values)
        out[rows] += gaps @ term.slopes


def _add_bells(term: BellTerm, numbers: Floats, out: Floats) -> None:
    if term.tails is None:
        means, curvatures, peaks = (np.ascontiguousarray(part.T) for part in (term.means, term.curvatures, term.peaks))
        add_log_density(read_only(numbers), means, curvatures, peaks, out)
    else:
        _add_by_column(term, numbers, out)


def _add_by_column(term: BellTerm | AmountTerm, numbers: Floats, out: Floats) -> None:
    for rows in blocks(len(out), (1 << 18) // (len(term.columns) * out.shape[1])):
        out[rows] += term.by_column(numbers[rows]).sum(axis=1)


def _add_trends(term: TrendTerm, numbers: Floats, out: Floats) -> None:
    if len(term.used):
        for rows in blocks(len(out), max(16, (1 << 15) // (len(term.used) * out.shape[1]))):
            out[rows] += np.einsum("kdn,d->nk", term.evidence(_values(term, numbers[rows])), term.weights[term.used])


def _weighted(term: BagTerm, counts: csr_array) -> tuple[list[Floats], Floats]:
    return term.weighted(FoundWords(counts.shape[0], row_of_entry(counts), counts.indices, counts.data))


@remembered
def _gain_table(term: BagTerm, view: BagView) -> TermTable:
    return TermTable(term.indptr, term.classes, view.gains, len(view.floor))


@remembered
def _presence_table(term: BagTerm) -> TermTable:
    return TermTable(term.indptr, term.classes, np.ones(len(term.classes)), len(term.offsets))


def _add_bags(term: BagTerm, counts: csr_array, out: Floats) -> None:
    [first, *others] = term.views
    is_plain_sum = not others and (first.weights == [1, 0, 0]).all() and term.kept is None and not term.offsets.any()
    if is_plain_sum:
        by_view = [counts]
    else:
        amounts, exposure = _weighted(term, counts)
        by_view = [with_values(counts, amount) for amount in amounts]
        out += with_values(counts, exposure).sum(axis=1)[:, None] * term.offsets
    for view, rows in zip(term.views, by_view, strict=True):
        _gain_table(term, view).add_product(rows, out)
        out += rows.sum(axis=1)[:, None] * view.floor
        if view.absent.any():
            present = with_values(rows, np.sign(rows.data))
            stored = np.zeros_like(out)
            _presence_table(term).add_product(present, stored)
            out += np.where(stored < present.sum(axis=1)[:, None], view.absent, 0.0)


def _contrast_bags(term: BagTerm, counts: csr_array, first: Codes, second: Codes) -> csr_array:
    if not counts.nnz or not len(term.classes):
        return csr_array(counts.shape)
    amounts, exposure = _weighted(term, counts)
    rows = row_of_entry(counts)
    sides = first[rows], second[rows]
    numbered = sparse_rows(np.arange(1.0, len(term.classes) + 1), term.classes, term.indptr, len(term.offsets))
    places = [numbered[counts.indices, side].astype(np.int64) - 1 for side in sides]
    shares = exposure * (term.offsets[sides[0]] - term.offsets[sides[1]])
    for view, amount in zip(term.views, amounts, strict=True):
        one, other = (
            np.where(place < 0, view.absent[side], view.gains[place]) + view.floor[side]
            for side, place in zip(sides, places, strict=True)
        )
        shares += times(amount, difference(one, other))
    return with_values(counts, shares)
