"""The emission model, p(x_t | z_t = k): a `Density` for each block of columns, whether fitted or given."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from oddsmith._algorithms.lattice import ScaledScores
from oddsmith._base.arrays import Codes, Flags, Floats, Indices
from oddsmith._base.errors import DataError, OptionError, counted, listing, quote, warn
from oddsmith._base.records import require, saved
from oddsmith._data.batches import Levels, SparseNumbers
from oddsmith._data.blocks import Columns
from oddsmith._data.columns.distinct import decoded
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.columns.levels import to_levels
from oddsmith._data.frames import Frame, Matrix, Table
from oddsmith._data.labels import Label
from oddsmith._data.predictors import Past
from oddsmith._data.schema import Schema
from oddsmith._data.sequences.container import Sequences, one_column
from oddsmith._data.sequences.splitting import character_of
from oddsmith._models.hmm.distributions import VALUE, GivenDensity, SymbolDensity
from oddsmith._models.latent.emissions import Emissions, parameters_by_column, take_rows
from oddsmith._models.product import Product
from oddsmith.families import Categorical, Family
from oddsmith.families._amounts import AmountDensity, AmountFamily
from oddsmith.families._categorical import CategoricalDensity
from oddsmith.families._density import Density, log

_TYPES: dict[str, Callable[[str], Label]] = {
    "text": str,
    "character": character_of,
    "int": int,
    "float": float,
    "bool": lambda label: label in ("true", "yes"),
}
_LARGEST_SHARED_COUNT = 10_000


@dataclass(frozen=True, eq=False)
class EmissionScores:
    """log p(x_t | z_t = k) for each step and state, computed a block at a time."""

    of_rows: Callable[[slice], Floats]
    """Gives a new (n, K) array for some of the rows."""
    shape: tuple[int, int]
    """Rows, states."""
    rows: Codes | None = None
    """Each step's row, where steps with the same value share one."""
    bases: Floats | float = 0.0
    """Each step's log base measure, which is the same in every state and is left out of the scores."""

    @cached_property
    def table(self) -> Floats:
        return self.of_rows(slice(0, self.shape[0]))

    @cached_property
    def _shared(self) -> ScaledScores:
        assert self.rows is not None
        return ScaledScores.of(self.table).at(self.rows)

    def prepared(self) -> "EmissionScores":
        """Compute what all blocks share, before the threads start."""
        if self.rows is not None:
            _ = self._shared
        return self

    def on_rows(self, rows: Codes | None, n_rows: int) -> "EmissionScores":
        """Return the same scores with the steps on these rows, or if they do not match, with a row for each step."""
        if self.rows is None or (rows is not None and n_rows == self.shape[0] and np.array_equal(rows, self.rows)):
            return self
        if rows is not None:
            own = np.zeros(n_rows, np.int32)
            own[rows] = self.rows
            if np.array_equal(own[rows], self.rows):
                return EmissionScores(lambda part: self.table[own[part]], (n_rows, self.shape[1]), rows, self.bases)
        return EmissionScores(self.prepared().dense, (len(self.rows), self.shape[1]), None, self.bases)

    def clamped(self, states: Codes | None) -> "EmissionScores":
        """Rule out all but the known state of each step that has one; -1 is not known."""
        if states is None:
            return self
        n_states = self.prepared().shape[1]

        def of_rows(steps: slice) -> Floats:
            known = states[steps, None]
            return np.where((known < 0) | (known == np.arange(n_states)), self.dense(steps), -np.inf)

        return replace(self, of_rows=of_rows, shape=(len(states), n_states), rows=None)

    def dense(self, steps: slice) -> Floats:
        return self.of_rows(steps) if self.rows is None else self.table[self.rows[steps]]

    def scaled(self, steps: slice, *, shared: bool = True) -> ScaledScores:
        """Without `shared`, each step gets a row of its own."""
        if shared and self.rows is not None:
            return self._shared[steps]
        first = steps.start
        return ScaledScores.gathered(
            steps.stop - first, self.shape[1], lambda part: self.dense(slice(first + part.start, first + part.stop))
        )


@dataclass(frozen=True, eq=False)
class EncodedSteps:
    """A batch for each block of a product. One column of symbols, counts or amounts gets a row for each value."""

    batches: Sequence[Any]
    n_rows: int
    rows: Codes | None = None
    """Each step's row of the batches; None where they are the same."""
    times: Floats | None = None
    """How many steps have each row, if reading has counted that."""

    @classmethod
    def read(cls, product: Product, frame: Frame, past: Past | None, *, is_new: bool = False) -> "EncodedSteps":
        numbers = _small_integers(frame, frame.n_rows) if isinstance(product.blocks[0].family, Categorical) else None
        if numbers is not None:
            times = np.bincount(numbers.astype(np.int64, copy=False)).astype(np.float64)
            symbols = one_column(replace(frame.cells(0), values=pa.array(np.arange(len(times)), mask=times == 0)))
            return cls(product.read(symbols), len(times), numbers.astype(np.int32), times)
        batches = product.read(frame, past, is_new=is_new)
        batch, *others = batches
        n_steps = frame.n_rows
        if not others and isinstance(batch, Levels) and batch.codes.shape[1] == 1:
            every = np.arange(len(batch.vocabulary), dtype=np.int32)
            return cls([Levels(every[:, None], batch.vocabulary)], len(every), batch.codes[:, 0])
        is_count = not others and isinstance(batch, SparseNumbers) and batch.values.shape[1] == 1
        if is_count and (top := batch.values.data.max(initial=0)) < min(_LARGEST_SHARED_COUNT, n_steps):
            # Row 0 is the missing count.
            rows = (batch.values.toarray() + 1 - batch.missing.toarray()).astype(np.int32)[:, 0]
            values = np.arange(-1.0, top + 1)[:, None]
            return cls(
                [SparseNumbers(csr_array(np.maximum(values, 0)), csr_array((values < 0) * 1.0))], len(values), rows
            )
        is_amount = not others and isinstance(product.blocks[0].family, AmountFamily) and batch.shape[1] == 1
        # A sort pays only where the steps are scored many times.
        if is_amount and not is_new:
            amounts, places = np.unique(batch[:, 0], return_inverse=True)
            if 2 * len(amounts) < n_steps:
                return cls([amounts[:, None]], len(amounts), places.astype(np.int32))
        return cls(batches, n_steps)

    @property
    def are_symbols(self) -> bool:
        return all(isinstance(batch, Levels) for batch in self.batches)

    def totals(self, weights: Floats | None = None) -> Floats:
        """Return each row's total weight, from those of the steps."""
        if self.rows is None:
            return np.ones(self.n_rows) if weights is None else weights
        return (
            self._times.copy() if weights is None else np.bincount(self.rows, weights, self.n_rows).astype(np.float64)
        )

    @cached_property
    def _times(self) -> Floats:
        assert self.rows is not None
        return np.bincount(self.rows, minlength=self.n_rows).astype(np.float64) if self.times is None else self.times

    def take(self, steps: slice | Indices) -> list[Any]:
        return take_rows(self.batches, steps if self.rows is None else self.rows[steps].astype(np.int64))

    def scores(self, emissions: Emissions) -> EmissionScores:
        """Leave out the log base measures, since EM has no use for them."""
        n_states = emissions.statistics[0].shape[0]
        _ = emissions.densities

        def of_rows(rows: slice) -> Floats:
            out = np.zeros((rows.stop - rows.start, n_states))
            emissions.add_log_density(self.batches if len(out) == self.n_rows else take_rows(self.batches, rows), out)
            return out

        return EmissionScores(of_rows, (self.n_rows, n_states), self.rows)

    def bases(self, emissions: Emissions) -> Floats | float:
        bases = emissions.log_bases(self.batches)
        return bases[self.rows] if self.rows is not None and isinstance(bases, np.ndarray) else bases


@saved("hmm_emissions")
@dataclass(frozen=True, eq=False)
class HMMEmissions:
    """K distributions over the columns of a step."""

    fitted: Emissions | None = None
    """The fitted product of families. A model has either this or `given`."""
    types: tuple[str, ...] = ()
    """The type of each column's training values, since a fitted category keeps only their spelling."""
    given: GivenDensity | None = None
    """The density that `from_parameters` was given."""

    @property
    def source(self) -> Emissions | GivenDensity:
        source = self.fitted or self.given
        assert source is not None
        return source

    @property
    def schema(self) -> Schema:
        return self.source.schema if isinstance(self.source, GivenDensity) else self.source.product.schema

    @property
    def unused(self) -> frozenset[int]:
        """The columns that new data may lack."""
        return frozenset() if self.fitted is None else self.fitted.constant

    def families(self) -> dict[str, Family]:
        """Return the family that each column has, or would be refitted with."""
        return self.source.families() if isinstance(self.source, GivenDensity) else self.source.product.families()

    @property
    def _blocks(self) -> list[tuple[Indices, Density]]:
        """Each density, with the columns that it covers."""
        source = self.source
        if isinstance(source, GivenDensity):
            return [(np.arange(len(self.schema.names)), source)]
        return list(zip((block.columns for block in source.product.blocks), source.densities, strict=True))

    def moments(self) -> dict[str, tuple[Floats, Floats]]:
        """Return the (K,) means and variances of the numeric columns."""
        found = {int(columns[j]): both for columns, density in self._blocks for j, both in density.moments().items()}
        return {self.schema.names[j]: found[j] for j in sorted(found)}

    @property
    def normal_columns(self) -> list[str]:
        """The columns that are normal in each state."""
        blocks = (columns for columns, density in self._blocks if density.mean_and_covariance())
        names = (self.schema.names[j] for columns in blocks for j in columns)
        amounts = self.amounts()
        return [name for name in names if name not in amounts]

    def amounts(self) -> dict[str, tuple[AmountDensity, int]]:
        """Return the density of each column with a skewed family, and the column's place in it."""
        return {
            self.schema.names[column]: (density, j)
            for columns, density in self._blocks
            if isinstance(density, AmountDensity)
            for j, column in enumerate(columns)
        }

    def parameters(self, top: int) -> dict[str, dict[str, Floats]]:
        """Return (K,) values by column and name."""
        return parameters_by_column(self.schema, self._blocks, top)

    def gaussian(self) -> tuple[Floats, Floats]:
        """Return the (K, d) means and (K, d, d) covariances of the Gaussian columns, or raise AttributeError."""
        found = self.source.mean_and_covariance() if isinstance(self.source, GivenDensity) else self.source.gaussian()
        if found is None:
            raise AttributeError("the emissions are not Gaussian; see parameters()")
        return found

    def _categories(self) -> Iterator[tuple[int, list[str], Floats]]:
        """Yield each fitted categorical column, with its spelled symbols and their (V, K) probabilities."""
        for columns, density in self._blocks:
            if isinstance(density, CategoricalDensity):
                for j, column in enumerate(columns.tolist()):
                    levels = np.flatnonzero((density.column == j) & density.counts.any(axis=1))
                    yield column, density.vocabulary.strings.take(levels).to_pylist(), density.probabilities[levels]

    def _typed(self, column: int, labels: Sequence[str]) -> list[Any]:
        is_number_flag = self.schema.kinds[column] is Kind.FLAG and self.types[column] in ("int", "float")
        convert = _TYPES["bool" if is_number_flag else self.types[column]]
        return [convert(label) if label else None for label in labels]

    def symbols(self) -> dict[str, tuple[Sequence[Label], Floats]]:
        """Return the symbols of the categorical columns, and their (V, K) probabilities."""
        if isinstance(self.source, SymbolDensity):
            return {VALUE: (self.source.labels, self.source.probabilities)}
        return {self.schema.names[j]: (self._typed(j, labels), table) for j, labels, table in self._categories()}

    @property
    def reads_characters(self) -> bool:
        """Whether a string is a sequence of symbols, and not a single one."""
        if isinstance(self.source, SymbolDensity):
            return all(len(str(label)) == 1 for label in self.source.labels)
        spellings = (label for _, labels, _ in self._categories() for label in labels)
        is_one_column = self.schema.kinds == (Kind.CATEGORY,)
        return self.types == ("character",) or (is_one_column and all(len(text) == 1 for text in spellings))

    @cached_property
    def _integer_table(self) -> tuple[Floats, Flags]:
        """The log probabilities of symbols that are 0, 1, 2..., and which are known; empty for other emissions."""
        labels, table = self.symbols().get(self.schema.names[0], ((), np.empty((0, 0))))
        numbers = [label for label in labels if type(label) is int and 0 <= label <= 2 * len(labels)]
        if len(self.schema.names) > 1 or not labels or len(numbers) < len(labels):
            return np.empty((0, 0)), np.empty(0, np.bool_)
        logs = np.zeros((max(numbers) + 1, table.shape[1]))
        logs[numbers] = log(table)
        return logs, np.bincount(numbers) > 0

    def scores(self, frame: Frame, n_states: int, past: Past | None = None) -> EmissionScores:
        """Score steps that are aligned with the schema. A missing cell or an unknown symbol scores 0."""
        logs, known = self._integer_table
        numbers = _small_integers(frame, len(known)) if len(known) else None
        if numbers is not None and (known.all() or known[numbers].all()):
            return EmissionScores(lambda rows: logs[rows].copy(), (len(logs), n_states), numbers.astype(np.int32))
        if isinstance(self.source, SymbolDensity):
            return _score_symbols(self.source, frame, n_states)
        if isinstance(self.source, GivenDensity):
            return _score_numbers(self.source, frame, n_states)
        return _score_product(self.source, frame, past)

    def given_rows(self, given: Any, n_steps: int | None) -> Frame | None:
        """Return a caller's predictors and covariates as aligned steps; None if the model has none."""
        if self.fitted is not None:
            return self.fitted.product.given_rows(given, n_steps, "step")
        if given is not None:
            raise OptionError("given is for a model with predictors or covariates, and this one has none")
        return None

    def sample(self, states: Codes, rng: np.random.Generator, given: Frame | None, past: Past) -> Any:
        """Draw a step from each given state, as one sequence in the form that the training data had."""
        source = self.source
        schema = self.schema
        if isinstance(source, GivenDensity):
            arrays = source.sample(states, rng)
            if isinstance(source, SymbolDensity):
                is_mixed = len(set(map(type, source.labels))) > 1
                return np.array(source.labels, object if is_mixed else None)[arrays[0].to_numpy()]
            values = np.column_stack([array.to_numpy() for array in arrays])
            return values[:, 0] if len(arrays) == 1 else values
        product = replace(source.product, schema=replace(schema, named=True))
        table = product.sample(source.densities, states, rng, given, past)
        for j, _, _ in self._categories():
            drawn = table.column(j).combine_chunks().dictionary_encode()
            typed = pa.array(self._typed(j, drawn.dictionary.to_pylist())).take(drawn.indices)
            table = table.set_column(j, schema.names[j], typed)
        if self.types == ("character",):
            return "".join(map(str, table.column(0).to_pylist()))
        if schema.named:
            return table
        columns = [column.to_numpy() for column in table.columns]
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def check(self, n_states: int) -> None:
        """Require that loaded emissions are valid, and have this many states."""
        require((self.fitted is None) != (self.given is None), "the emissions must be either fitted or given")
        self.source.check(n_states)
        n_types = 0 if self.fitted is None else len(self.schema.names)
        require(
            len(self.types) == n_types and set(self.types) <= _TYPES.keys(), "the types of the symbols are not known"
        )
        for column, labels, _ in self._categories():
            self._typed(column, labels)


def _log_densities(density: Density, batch: NDArray[Any], n_states: int) -> Floats:
    out = np.zeros((len(batch), n_states))
    density.add_log_density(batch, out)
    return out


def _score_symbols(density: SymbolDensity, frame: Frame, n_states: int) -> EmissionScores:
    codes, names = to_levels(frame.cells(0))
    # Row 0 is the missing symbol.
    rows = codes + 1
    batch = np.array([-1, *(density.indices.get(name, -1) for name in names)])
    if (unseen := batch[1:] < 0).any():
        _warn_of_unseen(VALUE, pa.array(names), np.bincount(rows)[1:] * unseen)
    return EmissionScores(lambda part: _log_densities(density, batch[part], n_states), (len(batch), n_states), rows)


def _score_numbers(density: GivenDensity, frame: Frame, n_states: int) -> EmissionScores:
    values = Columns(frame, density.schema, np.arange(len(density.schema.names))).numbers()

    def of_rows(rows: slice) -> Floats:
        logs = _log_densities(density, values[rows], n_states)
        if not logs.max(initial=0.0) < np.inf:
            row = rows.start + int((logs < np.inf).all(axis=1).argmin())
            place = frame.cells(0).origin.place(row)
            raise DataError(f"an emission's density is not finite at {values[row, 0]:g}, the value in {place}")
        return logs

    return EmissionScores(of_rows, (len(values), n_states))


def _score_product(emissions: Emissions, frame: Frame, past: Past | None) -> EmissionScores:
    product = emissions.product
    steps = EncodedSteps.read(product, frame, past, is_new=True)
    for block, statistics, batch in zip(product.blocks, emissions.statistics, steps.batches, strict=True):
        if not isinstance(batch, Levels):
            continue
        labels = batch.vocabulary
        entries = statistics.align(Levels(np.arange(len(labels), dtype=np.int32), labels)).codes
        if (unseen := (entries < 0) & (np.diff(labels.offsets) > 0)).any():
            cell_weights = steps.totals().repeat(batch.codes.shape[1])
            times = np.bincount(batch.codes.ravel(), cell_weights, len(labels)) * unseen
            for j in np.unique(labels.tags[unseen]):
                _warn_of_unseen(product.schema.names[block.columns[j]], labels.strings, times * (labels.tags == j))
    return replace(steps.scores(emissions), bases=steps.bases(emissions))


def _small_integers(frame: Frame, limit: int) -> NDArray[Any] | None:
    """Return a single column that holds only whole numbers from 0 to below `limit`, which can serve as row numbers."""
    if not isinstance(frame, Table) or len(frame.names) > 1 or not frame.n_rows:
        return None
    values = frame.cells(0).values
    if not pa.types.is_integer(values.type) or values.null_count:
        return None
    numbers = values.to_numpy()
    return numbers if numbers.min() >= 0 and numbers.max() < limit else None


def _warn_of_unseen(column: str, labels: pa.Array, times: NDArray[Any]) -> None:
    """Warn of the symbols that the model does not know, given how many `times` each occurs."""
    if times.any():
        warn(
            f"the model has never seen {listing(labels.filter(times > 0).to_pylist(), 3)} as {quote(column)}, so that "
            f"counts as missing in {counted(int(times.sum()), 'step')}",
            kind="unseen",
            column=column,
        )


def symbol_types(sequences: Sequences) -> tuple[str, ...]:
    """Return the type of each column's values."""
    frame = sequences.steps
    if isinstance(frame, Matrix) or sequences.characters:
        return ("character" if sequences.characters else "float",) * len(frame.names)
    tests = {"int": pa.types.is_integer, "float": pa.types.is_floating, "bool": pa.types.is_boolean}
    kinds = (decoded(cells.values[:0]).type for cells in frame.columns)
    return tuple(next((name for name, test in tests.items() if test(kind)), "text") for kind in kinds)
