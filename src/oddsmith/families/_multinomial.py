"""Counts over a set of terms, with a Dirichlet prior: the densities that count matrices and text share."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from scipy.special import gammaln

from oddsmith._base.arrays import Codes, Flags, Floats, Indices
from oddsmith._base.options import switch
from oddsmith._base.records import saved
from oddsmith._data.batches import Bags, csr_parts, row_of_entry, sparse_rows, take_rows, with_values
from oddsmith._data.blocks import Columns
from oddsmith._kernels.bags import (
    COMPLEMENT,
    PLUG_IN,
    PREDICTIVE,
    add_dirichlet_multinomial,
    leave_terms_out,
)
from oddsmith._statistics.base import Statistics
from oddsmith._statistics.conjugacy import log_rising
from oddsmith._statistics.membership import Membership
from oddsmith._statistics.moments import ratio
from oddsmith._statistics.terms import TermCounts, TermTable
from oddsmith.families._base import Family, HeldOut, View
from oddsmith.families._cumulants import LIGHTEST_PRIOR, of_log_gamma
from oddsmith.families._density import (
    EvaluationGrid,
    ParameterPosterior,
    Spell,
    TermDensity,
    beta_quantile,
    log,
    times,
)
from oddsmith.scoring._readers import CountReader
from oddsmith.scoring._text_terms import LENGTH_POWERS, BagTerm, BagView, TextReader

LEAST_COUNT = 1e-13
"""The least total count that is more than rounding."""
_MOST_SHOWN_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class MultinomialDensity(TermDensity):
    """The plug-in multinomial, over a sparse table of term counts.

    log P(term | k) = gain[term, k] + floor[k], where gain = log(1 + count / alpha) is zero wherever the count is.
    """

    statistics: TermCounts
    alpha: float
    least: float
    """Terms with a smaller total count are not in the vocabulary."""
    n_kinds: int

    scoring: ClassVar[int] = PLUG_IN

    @cached_property
    def in_vocabulary(self) -> Flags:
        return self.statistics.totals >= self.least

    @cached_property
    def sizes(self) -> Floats:
        """(K,) the count of all the terms in the vocabulary."""
        return self.statistics.table.T @ self.in_vocabulary.astype(np.float64)

    @cached_property
    def gains(self) -> Floats:
        return np.log1p(self.statistics.counts / self.alpha) if self.alpha else np.log(self.statistics.counts)

    @cached_property
    def floor(self) -> Floats:
        if self.alpha:
            return -np.log(np.maximum(self.sizes / self.alpha + self.in_vocabulary.sum(), 1.0))
        # Without a prior, a group with no terms at all is uniform.
        return -np.log(np.where(self.sizes > 0, self.sizes, max(int(self.in_vocabulary.sum()), 1)))

    def _per_term(self, sizes: Floats, n_terms: Floats | float, lengths: Floats) -> Floats:
        """Return what each term of a row costs beside its gain: minus the floor, for other counts than these."""
        return np.log(np.maximum(sizes / self.alpha + n_terms, 1.0))

    @property
    def n_parameters(self) -> int:
        return max(int(self.in_vocabulary.sum()) - 1, 0) * len(self.sizes)

    @property
    def weight_shape(self) -> tuple[int, int]:
        return self.n_kinds, len(LENGTH_POWERS)

    def known(self, batch: Bags) -> csr_array:
        rows = batch.counts
        if self.least <= LEAST_COUNT and self.alpha:
            return rows
        return with_values(rows, rows.data * self.in_vocabulary.take(rows.indices))

    def _scaled(self, batch: Bags) -> csr_array:
        """Return the counts of the terms in the vocabulary, times their row's factor."""
        rows = self.known(batch)
        if self.weights is None:
            return rows
        cells = row_of_entry(rows) * self.n_kinds + self.statistics.kinds.take(rows.indices)
        lengths = np.bincount(cells, rows.data, rows.shape[0] * self.n_kinds).reshape(-1, self.n_kinds)
        return with_values(rows, rows.data * self._factors(lengths.astype(np.float64)).take(cells))

    @cached_property
    def _gain_table(self) -> TermTable:
        return TermTable(self.statistics.indptr, self.statistics.groups, self.gains, len(self.sizes))

    @cached_property
    def _presence_table(self) -> TermTable:
        return TermTable(self.statistics.indptr, self.statistics.groups, np.ones_like(self.gains), len(self.sizes))

    def add_log_density(self, batch: Bags, out: Floats) -> None:
        rows = self._scaled(batch)
        self._gain_table.add_product(rows, out)
        out += rows.sum(axis=1)[:, None] * self.floor
        if self.alpha == 0:
            present = with_values(rows, np.sign(rows.data))
            known = np.zeros_like(out)
            self._presence_table.add_product(present, known)
            out[(known < present.sum(axis=1)[:, None]) & (self.sizes > 0)] = -np.inf

    def log_prior(self) -> float:
        n_terms = int(self.in_vocabulary.sum())
        if not self.alpha or not n_terms:
            return 0.0
        gains = self.gains
        if not self.in_vocabulary.all():
            gains = gains[np.repeat(self.in_vocabulary, np.diff(self.statistics.indptr))]
        return self.alpha * float(gains.sum() + n_terms * (self.floor + np.log(n_terms)).sum())

    def log_evidence(self) -> float:
        if not self.alpha:
            return -np.inf
        kept = self.statistics.counts[self.in_vocabulary[row_of_entry(self.statistics.table)]]
        strength = self.alpha * max(int(self.in_vocabulary.sum()), 1)
        return float(log_rising(self.alpha, kept).sum() - log_rising(strength, self.sizes).sum())

    def cumulants(self, batch: Bags, least_alpha: float) -> Floats:
        alpha = max(self.alpha, least_alpha, LIGHTEST_PRIOR)
        rows = self._scaled(batch)
        used, position = np.unique(rows.indices, return_inverse=True)
        table = self.statistics.table[used]
        unseen = of_log_gamma(np.asarray(alpha))
        cumulants = -of_log_gamma(self.sizes + alpha * self.in_vocabulary.sum(), rows.sum(axis=1)[:, None])
        for power, (out, seen) in enumerate(zip(cumulants, of_log_gamma(table.data + alpha), strict=True)):
            raised = sparse_rows(rows.data ** (power + 1), position, rows.indptr, len(used))
            TermTable(*csr_parts(with_values(table, seen - unseen[power])), len(self.sizes)).add_product(raised, out)
            out += raised.sum(axis=1)[:, None] * unseen[power]
        return cumulants[:, :, None]

    def parameters(self, spell: Spell, most: int) -> Iterator[ParameterPosterior]:
        statistics = self.statistics
        strength = self.sizes + self.alpha * self.in_vocabulary.sum()
        kept = np.flatnonzero(self.in_vocabulary)
        vocabulary = statistics.vocabulary
        if vocabulary is not None:
            kept = kept[np.argsort(-statistics.totals[kept], kind="stable")[:most]]
        for term in kept.tolist():
            own = take_rows(statistics.table, slice(term, term + 1)).toarray()[0] + self.alpha
            column, name = (term, "share") if vocabulary is None else (0, f"P({vocabulary.strings[term].as_py()})")
            yield ParameterPosterior(
                column, name, ratio(own, strength), beta_quantile(own, np.maximum(strength - own, 0.0))
            )

    def _log_probability(self, counts: Floats, terms: Indices, groups: Codes | slice) -> Floats:
        if self.alpha:
            return np.log1p(counts / self.alpha) + self.floor[groups]
        return np.where(self.sizes[groups] > 0, log(counts), 0.0) + self.floor[groups]

    def term(self, reader: TextReader | CountReader) -> BagTerm | None:
        view = BagView(
            self.gains,
            absent=np.where((self.sizes > 0) & (self.alpha == 0), -np.inf, 0.0),
            floor=self.floor,
            weights=np.tile(1.0 * (LENGTH_POWERS == 0), (self.n_kinds, 1)) if self.weights is None else self.weights,
            shortest=self.shortest + np.zeros(self.n_kinds),
        )
        kept = None if self.in_vocabulary.all() else self.in_vocabulary
        return BagTerm(reader, kept, self.statistics.indptr, self.statistics.groups, (view,), np.zeros_like(self.floor))

    def leave_one_out(self, batch: Bags, membership: Membership) -> HeldOut:
        # Without a prior, a tiny one stands in: what would be impossible scores about -460.
        statistics = self.statistics
        n_rows, n_groups = (len(membership), membership.n_groups)
        density = self if self.alpha else replace(self, alpha=1e-200)
        scores = np.zeros((n_rows, self.n_kinds, n_groups))
        lengths = np.zeros((n_rows, self.n_kinds))
        removed = np.zeros((n_rows, n_groups))
        vanished = np.zeros(n_rows)
        rows = *csr_parts(batch.counts), membership.labels.copy(), membership.left_out
        table = statistics.indptr, statistics.groups, statistics.counts, density.gains
        rules = statistics.totals, statistics.kinds, self.least, density.alpha, self.scoring
        arguments = *rows, *table, *rules, scores, lengths, removed, vanished
        leave_terms_out(*arguments)
        sizes = np.where(self.sizes - removed > LEAST_COUNT * self.sizes, self.sizes - removed, 0.0)
        cost = density._per_term(
            sizes, self.in_vocabulary.sum() - vanished[:, None], lengths.sum(axis=1, keepdims=True)
        )
        return HeldOut(scores - lengths[:, :, None] * cost[:, None, :], lengths)

    def grid(self, statistics: TermCounts, spell: Spell) -> EvaluationGrid:
        totals = statistics.totals * self.in_vocabulary
        vocabulary = statistics.vocabulary
        if vocabulary is None:
            return EvaluationGrid(np.arange(len(totals))[None, :], totals[None, :], lambda i, j: "each count")
        terms = np.argsort(-totals, kind="stable")[: max(1, _MOST_SHOWN_CELLS // len(self.sizes)), None]
        return EvaluationGrid(terms, totals[terms], lambda i, j: vocabulary.strings[terms[i, 0]].as_py())

    def at_grid(self, probe: Indices) -> Floats:
        """The evidence of one more occurrence, in a document of average length."""
        terms = probe.ravel()
        logs = self._log_probability(self.statistics.table[terms].toarray(), terms[:, None], slice(None))
        return times(self._average_factors(terms), logs).reshape(*probe.shape, len(self.sizes))

    def variance_at_grid(self, probe: Indices, least_alpha: float) -> Floats:
        terms = probe.ravel()
        alpha = max(self.alpha, least_alpha)
        variances = self._log_variances(self.statistics.table[terms].toarray(), terms[:, None], alpha)
        return (self._average_factors(terms) ** 2 * variances).reshape(*probe.shape, len(self.sizes))

    def _average_factors(self, terms: Indices) -> Floats:
        statistics = self.statistics
        totals = np.bincount(statistics.kinds, statistics.totals * self.in_vocabulary, self.n_kinds)
        return self._factors(totals / statistics.documents.sum())[statistics.kinds[terms], None]

    def _log_variances(self, counts: Floats, terms: Indices, alpha: float) -> Floats:
        return of_log_gamma(counts + alpha)[1] - of_log_gamma(self.sizes + alpha * self.in_vocabulary.sum())[1]

    def sample(self, groups: Codes, rng: np.random.Generator) -> list[pa.Array]:
        """Draw terms of the first kind, with Poisson lengths that have the group's mean."""
        terms = np.flatnonzero(self.in_vocabulary & (self.statistics.kinds == 0))
        table = self.statistics.table[terms].tocsc()
        drawn = [terms[:0]] * len(groups)
        lengths = rng.poisson(ratio(table.sum(axis=0), self.statistics.documents)[groups])
        for group in np.unique(groups[lengths > 0]):
            rows = np.flatnonzero(groups == group)
            shares = table[:, [group]].toarray()[:, 0] + self.alpha
            picks = rng.choice(terms, lengths[rows].sum(), p=shares / shares.sum())
            for row, picked in zip(rows, np.split(picks, lengths[rows].cumsum()[:-1]), strict=True):
                drawn[row] = picked
        if (vocabulary := self.statistics.vocabulary) is not None:
            return [pa.array([" ".join(vocabulary.strings.take(row).to_pylist()) for row in drawn], pa.large_string())]
        counts = np.array([np.bincount(row, minlength=len(self.in_vocabulary)) for row in drawn]).reshape(
            -1, len(self.in_vocabulary)
        )
        return [pa.array(column) for column in counts.T]


@dataclass(frozen=True, eq=False)
class DirichletMultinomialDensity(MultinomialDensity):
    """The posterior predictive, in which a term that occurs becomes likelier to occur again. It needs alpha above 0.

    With c the counts, x the row, L its length and N = sum(c) + alpha V:
    log p = sum over terms of log_rising(c + alpha, x) - log_rising(N, L).
    In an explanation, the terms share the normaliser in proportion to their counts.
    """

    scoring = PREDICTIVE

    def _per_term(self, sizes: Floats, n_terms: Floats | float, lengths: Floats) -> Floats:
        strength = np.maximum(sizes + self.alpha * n_terms, 1e-300)
        return ratio(log_rising(strength, lengths), lengths) - np.log(self.alpha)

    def term(self, reader: TextReader | CountReader) -> None:
        """A repeated term's score is not linear in its count."""

    def _parts(self, batch: Bags) -> tuple[csr_array, Floats, Floats]:
        """Return the kept counts, each one's factor, and the (n, K) cost of each counted term."""
        rows = with_values(batch.counts, batch.counts.data * self.in_vocabulary.take(batch.counts.indices))
        cost = self._per_term(self.sizes, float(self.in_vocabulary.sum()), rows.sum(axis=1)[:, None])
        return rows, ratio(self._scaled(batch).data, rows.data), cost

    def add_log_density(self, batch: Bags, out: Floats) -> None:
        rows, factors, cost = self._parts(batch)
        table = self.statistics
        add_dirichlet_multinomial(
            *csr_parts(rows), factors, table.indptr, table.groups, table.counts, self.gains, self.alpha, out
        )
        unseen = log_rising(self.alpha, rows.data) - rows.data * np.log(self.alpha)
        out += with_values(rows, factors * unseen).sum(axis=1)[:, None]
        out -= with_values(rows, factors * rows.data).sum(axis=1)[:, None] * cost

    def contrast(self, batch: Bags, first: Codes, second: Codes) -> csr_array:
        rows, factors, cost = self._parts(batch)
        if not rows.nnz:
            return rows
        owners = row_of_entry(rows)
        table = self.statistics.table
        one, other = (
            log_rising(table[rows.indices, k[owners]] + self.alpha, rows.data) - rows.data * cost[owners, k[owners]]
            for k in (first, second)
        )
        return with_values(rows, factors * (one - other))


@dataclass(frozen=True, eq=False)
class ComplementScorer(MultinomialDensity):
    """Complement naive Bayes: a class scores by how badly the terms fit all the other classes together.

    Small classes then rest on as many counts as large ones. With T a term's total count and N the total of all terms,
    -log P(term | not k) = -log(1 - count / (T + alpha)) + log(N - N_k + alpha V), and a constant for the term.
    It is not a distribution, so it gives only scores and explanations. It needs alpha above 0.
    """

    scoring = COMPLEMENT

    def _gain(self, counts: Floats, terms: Indices) -> Floats:
        totals = self.statistics.totals[terms]
        return np.log((totals + self.alpha) / (np.maximum(totals - counts, 0.0) + self.alpha))

    @cached_property
    def gains(self) -> Floats:
        return self._gain(self.statistics.counts, row_of_entry(self.statistics.table))

    @cached_property
    def floor(self) -> Floats:
        return -self._per_term(self.sizes, float(self.in_vocabulary.sum()), np.ones(1))

    def _per_term(self, sizes: Floats, n_terms: Floats | float, lengths: Floats) -> Floats:
        others = np.maximum(sizes.sum(axis=-1, keepdims=True) - sizes, 0.0)
        return -np.log(np.maximum(others + self.alpha * n_terms, 1e-300))

    def _log_probability(self, counts: Floats, terms: Indices, groups: Codes | slice) -> Floats:
        return self._gain(counts, terms) + self.floor[groups]

    def _log_variances(self, counts: Floats, terms: Indices, alpha: float) -> Floats:
        return of_log_gamma(self.statistics.totals[terms] - counts + alpha)[1]

    def cumulants(self, batch: Bags, least_alpha: float) -> Floats:
        """A class's score varies only through its own counts; the spread is put around the score itself."""
        rows = self._scaled(batch)
        statistics = self.statistics
        cumulants = np.zeros((3, rows.shape[0], len(self.sizes)))
        self.add_log_density(batch, cumulants[0])
        totals = statistics.totals[row_of_entry(statistics.table)] + max(self.alpha, least_alpha)
        variances = of_log_gamma(totals - statistics.counts)[1] - of_log_gamma(totals)[1]
        cumulants[1] = (rows.power(2) @ with_values(statistics.table, variances)).toarray()
        return cumulants[:, :, None]


@dataclass(frozen=True, kw_only=True, repr=False)
class BagFamily(Family):
    """What `Multinomial` and `Text` share."""

    complement: bool = False

    _statistics = TermCounts
    _tuned_alphas = (0.05, 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(complement=switch("complement", self.complement))

    @property
    @abstractmethod
    def _min_count(self) -> float:
        """The smallest total count of a term in the vocabulary."""

    @property
    def _n_kinds(self) -> int:
        return 1

    @property
    def _generative(self) -> Family:
        return replace(self, complement=False)

    def _estimate(self, statistics: TermCounts, predictive: bool = False) -> MultinomialDensity:
        if not (self.complement or predictive):
            return MultinomialDensity(statistics, self._alpha, self._min_count, self._n_kinds)
        # Without a prior, a tiny one stands in.
        kind = ComplementScorer if self.complement else DirichletMultinomialDensity
        return kind(statistics, self._alpha or 1e-200, self._min_count, self._n_kinds)

    def _leave_one_out(
        self, statistics: TermCounts, batch: Bags, membership: Membership, predictive: bool = False
    ) -> HeldOut:
        return self._estimate(statistics, predictive).leave_one_out(batch, membership)

    def _views(self, statistics: TermCounts) -> Sequence[View]:
        """The complement is weighed beside the usual reading, and not in its place."""
        return [*Family._views(self._generative, statistics), *([self._with_prior] if self.complement else [])]


@saved("multinomial")
@dataclass(frozen=True, kw_only=True, repr=False)
class Multinomial(BagFamily):
    """One distribution over all its columns, dense or sparse. P(column) = (count + alpha) / (total + alpha * columns).

    Fractional counts, such as tf-idf, are accepted. A missing cell counts as 0.

    Args:
        alpha: Pseudo-counts of each column.
        complement: Whether a classifier scores each class by all the others, which suits very unequal classes.
    """

    def _read(self, columns: Columns) -> Bags:
        reader = self._reader(columns.positions, None)
        counts = columns.sparse_numbers().values
        columns.refuse(counts, reader.is_bad, reader.wanted)
        return Bags(counts, None)

    def _reader(self, columns: Indices, statistics: TermCounts | None) -> CountReader:
        return CountReader(columns, least=0, most=1e100, whole=False, wanted="a count of 0 or more")

    def _log_base(self, batch: Bags) -> Floats:
        """The multinomial coefficient."""
        counts = batch.counts.data
        repeated = np.flatnonzero(counts != 1)
        repeats = np.zeros_like(counts)
        repeats[repeated] = gammaln(counts[repeated] + 1)
        return gammaln(batch.counts.sum(axis=1) + 1) - with_values(batch.counts, repeats).sum(axis=1)

    def _suits(self, statistics: Statistics) -> bool:
        return isinstance(statistics, TermCounts) and statistics.vocabulary is None

    @property
    def _min_count(self) -> float:
        # Without a prior, a column that no group ever counted is skipped, like any unseen value.
        return -1.0 if self._alpha else LEAST_COUNT
