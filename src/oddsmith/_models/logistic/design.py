"""The design matrix: which features a fit uses, the priors of their weights, and the products that a fit needs.

Weights are (1 + D, C): the intercepts, then the dense features, then the sparse ones. With two classes C is 1.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from oddsmith._base.arrays import Codes, Flags, Floats, Indices, read_only
from oddsmith._base.threads import blocks, map_ordered
from oddsmith._data.batches import csr_parts, take_rows, with_values
from oddsmith._data.labels import Labels
from oddsmith._features.encoder import Encoder
from oddsmith._features.numeric import NumericEncoder
from oddsmith._features.tfidf import TextEncoder
from oddsmith._features.vectors import VectorEncoder
from oddsmith._kernels.logistic import add_dense, add_gram, add_product, loss_and_residuals, tiled_loss_and_residuals
from oddsmith.families import Binned, Family

_BLOCK_WORK = 1 << 21
"""The multiplications that repay handing a block to a thread."""
_CENTRED_CELLS = 1 << 16
_EXPANDED_CELLS = 1 << 19
_MOST_STORED_CELLS = 1 << 24


def by_class(scores: Floats, n_classes: int) -> Floats:
    """Give the last axis one entry a class, by putting the first class's 0 in front where it was left out."""
    return scores if scores.shape[-1] == n_classes else np.concatenate([np.zeros_like(scores), scores], axis=-1)


@dataclass(frozen=True, eq=False)
class LazyFeatures:
    """Dense features that would take too much room, and are made from the columns a block of rows at a time."""

    columns: Floats
    expand: Callable[[Floats], Floats]
    shape: tuple[int, int]

    def __getitem__(self, rows: slice | Indices) -> Floats:
        return read_only(self.expand(self.columns[rows]))


def _beside(first: Floats | LazyFeatures, others: Sequence[Floats]) -> Floats | LazyFeatures:
    if not isinstance(first, LazyFeatures):
        return read_only(np.hstack([first, *others]) if others else first)
    if not others:
        return first
    width = first.columns.shape[1]
    shape = first.shape[0], first.shape[1] + sum(part.shape[1] for part in others)
    return LazyFeatures(np.hstack([first.columns, *others]), partial(_expanded_first, first.expand, width), shape)


def _expanded_first(expand: Callable[[Floats], Floats], width: int, columns: Floats) -> Floats:
    return np.hstack([expand(columns[:, :width]), columns[:, width:]])


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    dense: Floats | LazyFeatures
    """(n, d), perhaps the user's own array: `centres` is subtracted on the fly."""
    centres: Floats
    sparse: csr_array

    @classmethod
    def of(cls, parts: Sequence[Floats | LazyFeatures | csr_array], centres: Floats) -> "DesignMatrix":
        """Join blocks of features, with the dense ones first. Only the very first has `centres`, or is lazy."""
        n_rows = parts[0].shape[0]
        sparse = [part for part in parts if isinstance(part, csr_array)]
        first, *vectors = [part for part in parts if not isinstance(part, csr_array)] or [np.empty((n_rows, 0))]
        centres = np.pad(centres[: first.shape[1]], (0, sum(part.shape[1] for part in vectors)))
        dense = _beside(first, [part[:] for part in vectors])
        sparse = sparse or [csr_array((n_rows, 0))]
        joined = hstack(sparse, format="csr") if len(sparse) > 1 else sparse[0]
        return cls(dense, centres, joined)

    @property
    def n_rows(self) -> int:
        return self.dense.shape[0]

    @property
    def n_dense(self) -> int:
        """How many coefficients of a class belong to the intercept and the dense features."""
        return 1 + self.dense.shape[1]

    @property
    def n_coefficients(self) -> int:
        return self.n_dense + self.sparse.shape[1]

    @property
    def n_entries(self) -> int:
        return self.n_rows * self.n_dense + self.sparse.nnz

    @cached_property
    def by_row(self) -> tuple[Indices, Codes, Floats]:
        return csr_parts(self.sparse)

    @cached_property
    def _by_feature(self) -> tuple[Indices, Codes, Floats]:
        return csr_parts(self.sparse.T.tocsr())

    def prepared(self) -> "DesignMatrix":
        """Return it with the transpose made, so that it is stored too and not made again in each pass."""
        _ = self._by_feature
        return self

    @cached_property
    def squares(self) -> csr_array:
        return with_values(self.sparse, self.sparse.data**2)

    def take(self, rows: slice | Indices) -> "DesignMatrix":
        return DesignMatrix.of([self.dense[rows], take_rows(self.sparse, rows)], self.centres)

    def _row_blocks(self, width: int) -> list[slice]:
        work = (self.n_entries + 20 * self.n_rows) * width
        size = -(-self.n_rows // min(64, 1 + work // _BLOCK_WORK))
        is_made = isinstance(self.dense, LazyFeatures)
        return blocks(self.n_rows, min(size, _EXPANDED_CELLS // self.n_dense) if is_made else size)

    def _start_scores(self, weights: Floats, rows: slice, out: Floats) -> None:
        out[:] = weights[0]
        if self.sparse.nnz:
            indptr, indices, values = self.by_row
            add_product(indptr[rows.start :], indices, values, weights[self.n_dense :], out)

    def scores(self, weights: Floats) -> Floats:
        out = np.empty((self.n_rows, weights.shape[1]))
        slopes = weights[1 : self.n_dense].T.copy()

        def block(rows: slice) -> None:
            self._start_scores(weights, rows, out[rows])
            add_dense(self.dense[rows], self.centres, slopes, out[rows])

        map_ordered(block, self._row_blocks(weights.shape[1]))
        return out

    def loss(self, weights: Floats, labels: Codes, row_weights: Floats) -> tuple[float, Floats]:
        """Return the weighted sum of -ln P(label | row), and its gradient."""
        residuals = np.empty((self.n_rows, weights.shape[1]))
        slopes = weights[1 : self.n_dense].T.copy()
        loss_of = tiled_loss_and_residuals if len(slopes) > 1 else loss_and_residuals

        def block(rows: slice) -> tuple[float, Floats]:
            part = np.zeros((len(slopes), self.n_dense))
            own = residuals[rows]
            self._start_scores(weights, rows, own)
            arguments = self.dense[rows], self.centres, slopes, labels[rows], row_weights[rows]
            return loss_of(*arguments, own, part), part

        losses, parts = zip(*map_ordered(block, self._row_blocks(len(slopes))), strict=True)
        gradient = np.zeros(weights.shape)
        gradient[: self.n_dense] = np.sum(parts, axis=0).T
        self.add_sparse_sums(residuals, gradient[self.n_dense :])
        return sum(losses), gradient

    def add_sparse_sums(self, residuals: Floats, out: Floats) -> None:
        """Add sparse.T @ residuals. Each thread takes its own features, so none needs a copy of the result."""
        if self.sparse.nnz:
            indptr, rows, values = self._by_feature
            count = min(16, 1 + len(values) * out.shape[1] // _BLOCK_WORK)
            borders = [0, *np.searchsorted(indptr, np.arange(1, count) * (len(values) / count)), len(out)]
            map_ordered(
                lambda b: add_product(indptr[borders[b] :], rows, values, residuals, out[borders[b] : borders[b + 1]]),
                range(count),
            )

    def _centred(self, rows: slice | Indices) -> Floats:
        dense = self.dense[rows]
        block = np.empty((len(dense), self.n_dense))
        block[:, 0] = 1.0
        np.subtract(dense, self.centres, out=block[:, 1:])
        return block

    def diagonal(self, row_weights: Floats) -> Floats:
        """Return the diagonal of `gram`."""
        parts = blocks(self.n_rows, max(256, _CENTRED_CELLS // self.n_dense))
        dense = sum(row_weights[rows] @ self._centred(rows) ** 2 for rows in parts)
        return np.append(dense, row_weights @ self.squares)

    def gram(self, row_weights: Floats, *, dense_only: bool = False) -> Floats:
        """Return X.T @ diag(row_weights) @ X for weights of at least 0, where X has the intercept's ones in front."""
        head = self.n_dense
        size = self.n_dense if dense_only else self.n_coefficients

        def share(all_rows: slice) -> Floats:
            half = np.zeros((size, size))
            counted = all_rows.start + np.flatnonzero(row_weights[all_rows])
            # With fewer rows than features, adding a block's product would cost as much as making it.
            for part in blocks(len(counted), max(2 * head, _CENTRED_CELLS // head)) if len(counted) else ():
                rows = counted[part]
                block = self._centred(rows)
                roots = np.sqrt(row_weights[rows, None])
                block *= roots
                half[:head, :head] += block.T @ block / 2
                if size > head:
                    half[head:, :head] += take_rows(self.sparse, rows).T @ (block * roots)
            if size > head:
                indptr, indices, values = self.by_row
                corner = np.zeros((size - head, size - head))
                add_gram(indptr[all_rows.start :], indices, values, row_weights[all_rows], corner)
                half[head:, head:] = corner
            return half

        count = min(8, 1 + self.n_entries // _BLOCK_WORK)
        half = np.sum(map_ordered(share, blocks(self.n_rows, -(-self.n_rows // count))), axis=0)
        return half + half.T

    def gram_work(self) -> float:
        """Return about how many multiplications `gram` takes, counting eight of those in matrix products as one."""
        lengths = np.diff(self.sparse.indptr).astype(np.float64)
        return self.n_rows * self.n_dense**2 / 16 + self.sparse.nnz * self.n_dense + float(lengths @ lengths) / 2


@dataclass(frozen=True, eq=False)
class ParsedRows:
    """Some training rows, with their own classes, labels and terms."""

    batches: Sequence[Any]
    """The numbers, each vector, the categories, the labels with their own encoders, and each text."""
    labels: Labels
    weights: Floats

    def take(self, rows: Indices) -> "ParsedRows":
        return ParsedRows([batch[rows] for batch in self.batches], self.labels.take(rows), self.weights[rows])


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """The encoders of a fit, and the priors of their weights. Numbers come first, then vectors, and texts last."""

    encoders: tuple[Encoder, ...]
    standardize: bool
    ratio_power: float = 0.0
    """A term's prior scale is multiplied by this power of its log-count ratio."""
    text_factor: float = 1.0
    """And by this, since the terms share a document's length of 1 and may need larger weights than other columns."""
    widest_priors: Floats | None = None
    """(D,) the largest prior standard deviation of each weight, however weak the penalty."""

    @property
    def n_terms(self) -> int:
        return sum(len(encoder.owners) for encoder in self.encoders if isinstance(encoder, TextEncoder))

    @property
    def has_text(self) -> bool:
        return isinstance(self.encoders[-1], TextEncoder)

    def design(self, rows: ParsedRows, n_rows: int = 0) -> DesignMatrix:
        """If these are among `n_rows` rows whose bins would take much room, the bins are not stored."""

        def block(encoder: Encoder, batch: Any) -> Floats | LazyFeatures | csr_array:
            width = len(encoder.owners)
            if isinstance(encoder, NumericEncoder) and encoder.is_bin.any() and n_rows * width > _MOST_STORED_CELLS:
                return LazyFeatures(batch, encoder.expand, (len(batch), width))
            return encoder.expand(encoder.align(batch))

        return DesignMatrix.of(
            [block(*pair) for pair in zip(self.encoders, rows.batches, strict=True)], self.encoders[0].means
        )

    @cached_property
    def base_scales(self) -> Floats:
        return np.concatenate([encoder.prior_scales(self.standardize) for encoder in self.encoders])

    @property
    def uses_ratios(self) -> bool:
        return self.has_text and self.ratio_power > 0

    def prior_scales(self, documents: Floats | None) -> Floats:
        """If it `uses_ratios`, it needs the (K, terms) weight of each class's documents with each term."""
        factors = np.full(self.n_terms, self.text_factor)
        if documents is not None:
            for terms in self._texts():
                factors[terms] *= log_count_ratios(documents[:, terms]) ** self.ratio_power
        return self.base_scales * np.append(np.ones(len(self.base_scales) - len(factors)), factors)

    def bounded(self, sample: ParsedRows) -> "FeatureSet":
        """Return a copy with priors no wider than the rows allow."""
        pairs = zip(self.encoders, sample.batches, strict=True)
        widest = [encoder.widest_priors(batch, sample.weights) for encoder, batch in pairs]
        return replace(self, widest_priors=np.concatenate(widest))

    def narrowed(self, prior_scales: Floats, l2: float) -> Floats:
        """Cap the prior scales at `widest_priors`. A weight's prior standard deviation is its scale / sqrt(2 * l2)."""
        return (
            prior_scales
            if self.widest_priors is None
            else np.minimum(prior_scales, self.widest_priors * np.sqrt(2 * l2))
        )

    def with_wider_vectors(self, factor: float) -> "FeatureSet | None":
        """Multiply the tuned vectors' prior scales. Return None if there are none, or no other columns beside them."""
        encoders = [
            replace(e, spread=factor * e.spread) if isinstance(e, VectorEncoder) and e.spread else e
            for e in self.encoders
        ]
        n_changed = sum(new is not e for new, e in zip(encoders, self.encoders, strict=True))
        return replace(self, encoders=tuple(encoders)) if 0 < n_changed < len(encoders) else None

    def _texts(self) -> Iterator[slice]:
        """Yield each text column's place among the terms."""
        start = 0
        for encoder in self.encoders:
            if isinstance(encoder, TextEncoder):
                yield slice(start, start + len(encoder.owners))
                start += len(encoder.owners)

    def measured(self, sums: Floats) -> "FeatureSet":
        """Return a copy with the terms' typical values, from each one's weighted sum over the rows."""
        places = self._texts()
        encoders = (
            replace(e, typical=sums[next(places)] / e.rows) if isinstance(e, TextEncoder) else e for e in self.encoders
        )
        return replace(self, encoders=tuple(encoders))

    def described(self, sample: ParsedRows, total: float, is_tuned: bool) -> "FeatureSet":
        """Return a copy with the numbers' ranges and the texts' lengths. `total` is the weight of all the rows."""
        pairs = zip(self.encoders, sample.batches, strict=True)
        return replace(self, encoders=tuple(e.described(batch, sample.weights, total, is_tuned) for e, batch in pairs))

    @cached_property
    def groups(self) -> Indices:
        """Number the sets of features that share a penalty: a column's, with its bins and calendar parts apart."""
        n_keys = 1 + len(self.encoders)
        keys = [
            n_keys * e.columns[e.owners] + (e.is_bin if isinstance(e, NumericEncoder) else 1 + place)
            for place, e in enumerate(self.encoders)
        ]
        return np.unique(np.concatenate(keys), return_inverse=True)[1]

    @property
    def constant(self) -> Indices:
        """The columns that never varied."""
        owners = np.concatenate([e.columns[e.owners] for e in self.encoders])
        return np.setdiff1d(np.concatenate([e.columns for e in self.encoders]), owners[self.base_scales > 0])

    def spline_choices(self, chosen: Mapping[int, Family], defaults: Sequence[bool]) -> list[Flags]:
        """Return which numbers are splines, under each default. A family that the user chose overrides the default."""
        numbers = self.encoders[0]
        if not isinstance(numbers, NumericEncoder):
            return []
        columns = numbers.columns.tolist()
        return [np.array([isinstance(chosen[j], Binned) if j in chosen else d for j in columns]) for d in defaults]

    def candidates(self, spline_choices: Sequence[Flags], sample: ParsedRows) -> list["FeatureSet"]:
        """Return the distinct feature sets that these choices give. The sample's weights stand for all the rows."""
        numbers, *rest = self.encoders
        if not isinstance(numbers, NumericEncoder):
            return [self]
        splined = (numbers.with_splines(sample.batches[0], sample.weights, chosen) for chosen in spline_choices)
        by_width = {len(encoder.owners): encoder for encoder in splined}
        return [replace(self, encoders=(encoder, *rest)) for encoder in by_width.values()]


def log_count_ratios(documents: Floats) -> Floats:
    """Return how far naive Bayes would let each term move the classes apart, scaled to a typical size of 1."""
    counts = documents + 1.0
    logs = np.log(counts / counts.sum(axis=1, keepdims=True))
    sizes = logs.std(axis=0)
    rows = counts.sum(axis=0) - len(counts)
    typical = np.sqrt(rows @ sizes**2 / rows.sum()) if rows.any() else 0.0
    return sizes / typical if typical > 1e-12 else np.ones(len(sizes))
