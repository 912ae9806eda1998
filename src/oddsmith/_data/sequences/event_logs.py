"""Gathering the rows of an event log into sequences by case and time, also where the log comes in parts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith._base.arrays import Flags, Floats, Indices
from oddsmith._base.errors import DataError, OptionError, counted, quote, warn
from oddsmith._base.records import require, saved
from oddsmith._data.columns.cells import Cells, Convention
from oddsmith._data.columns.dates import DATE, to_days
from oddsmith._data.columns.decimal_marks import NUMBER
from oddsmith._data.columns.distinct import captured_numbers, decoded, distinct, is_string, matches, utf8_buffers
from oddsmith._data.columns.levels import plain_labels, to_levels
from oddsmith._data.columns.numbers import to_numbers
from oddsmith._data.frames import Table
from oddsmith._data.joining import join_tables
from oddsmith._data.sequences.container import Clock, Sequences, TimeUnit, offsets_of
from oddsmith._kernels.interning import hash_strings
from oddsmith._parts.base import Parts

NO_CASE = "they belong to no case"
_CLOCK = r"^(?P<hours>\d+):(?P<minutes>\d\d)(?::(?P<seconds>\d\d(?:\.\d+)?))?$"


@saved("sequence_layout")
@dataclass(frozen=True)
class SequenceLayout:
    """How a model's training file held its sequences, so that later files are read alike."""

    case: str | None = None
    columns: tuple[str, ...] = ()
    """The columns that make up a step; none for a sequence a line."""
    time: str | None = None
    split: str | None = None
    """What separated the steps within a line or a cell; "" for characters."""
    missing: tuple[str, ...] | None = field(default=None, compare=False)
    """The markers of missing values that the user chose."""
    time_convention: Convention | None = field(default=None, compare=False)
    wide: bool = False
    """Whether each row is a sequence, with a step in each of `columns`."""
    step: float | None = None
    """The interval of a regular series whose absent steps are gaps."""
    conversions: str | None = None
    failures: str | None = None
    """The columns that count how often each sequence ended in either way."""

    @property
    def by_row(self) -> bool:
        """Whether a row of a table is a whole sequence, and not one step."""
        return self.wide or self.split is not None

    def _check(self) -> None:
        require(self.step is None or 0 < self.step < np.inf, "the length of a step is not positive")
        require(self.split is None or len(self.columns) <= 1, "the steps are cut from several columns")


def from_events(
    table: Table, columns: Sequence[int], case: int | None = None, time: int | None = None, *, whole: bool = True
) -> Sequences:
    """Return a sequence for each case, or else for each file, in order of first appearance. Ties keep file order.

    Without `whole` the table is only some of a log, so it is no mistake if none of its rows can be used.
    """
    if case is not None and (case == time or case in columns):
        raise OptionError(f"{quote(table.names[case])} names the cases, so it cannot be the state or the time too")
    owners, ids = _files(table.cells(0), table.n_rows) if case is None else _cases(table.cells(case))
    usable = owners >= 0
    if case is not None:
        report_absent(table.cells(case), ~usable, NO_CASE, whole)
    if time is not None:
        times, unit, keys = _times(table.cells(time))
        report_absent(table.cells(time), usable & np.isnan(times), "they have no place in their sequence", whole)
        usable &= ~np.isnan(times)
    rows = np.flatnonzero(usable)
    if ids is not None:
        owners, ids = _by_first_appearance(owners, ids, rows)
    if time is not None:
        rows = _sorted_by_time(rows, keys if len(rows) == len(keys) else keys[rows])
    rows = _sorted_by(rows, owners[rows])
    clock = None if time is None else Clock(table.names[time], unit, times[rows])
    lengths = np.bincount(owners[rows], minlength=1 if ids is None else len(ids))
    steps = table.select(columns)
    if ids is not None:
        ids = ids.filter(lengths > 0)
        lengths = lengths[lengths > 0]
    if np.array_equal(rows, np.arange(table.n_rows)):
        return Sequences(steps, offsets_of(lengths), ids=ids, clock=clock)
    return Sequences(steps.take(rows), offsets_of(lengths), ids=ids, rows=rows, clock=clock)


def _sorted_by_time(rows: Indices, keys: NDArray[Any]) -> Indices:
    """Sort stably. An unstable sort is vectorised, so it is faster even if ties must be put back in order."""
    if (keys[1:] >= keys[:-1]).all():
        return rows
    order = np.argsort(keys)
    ordered = keys[order]
    if not (is_later := ordered[1:] != ordered[:-1]).all():
        order = np.sort(offsets_of(is_later) * len(rows) + order) % len(rows)
    return rows[order]


def _sorted_by(rows: Indices, keys: Indices) -> Indices:
    """Sort stably. With its position in each key, the vectorised sort of plain numbers does so several times faster."""
    return rows[np.sort(keys * len(rows) + np.arange(len(rows))) % max(len(rows), 1)]


def _files(cells: Cells, n_rows: int) -> tuple[Indices, pa.Array | None]:
    origin = cells.origin
    if origin.file_of_row is None or len(origin.files) < 2:
        return np.zeros(n_rows, np.int64), None
    return origin.file_of_row, pa.array(origin.files, pa.large_string())


def _cases(cells: Cells) -> tuple[Indices, pa.Array]:
    codes, labels = to_levels(cells)
    return codes.astype(np.int64), pa.array(labels, pa.large_string())


def _by_first_appearance(owners: Indices, ids: pa.Array, rows: Indices) -> tuple[Indices, pa.Array]:
    """Renumber the sequences in the order of their first appearance in these rows."""
    first = np.full(len(ids), len(owners))
    first[owners[rows[::-1]]] = rows[::-1]
    order = np.argsort(first)
    return np.append(np.argsort(order), -1)[owners], ids.take(order)


def report_absent(cells: Cells, absent: Flags, reason: str, whole: bool) -> None:
    if whole and len(absent) and absent.all():
        raise DataError(f"column {quote(cells.name)} is empty in every row; choose another")
    if absent.any():
        warn(
            f"left out {counted(int(absent.sum()), 'row')} with no {quote(cells.name)}, the first in "
            f"{cells.origin.place(int(absent.argmax()))}: {reason}",
            kind="missing",
            column=cells.name,
        )


def _times(cells: Cells) -> tuple[Floats, TimeUnit, NDArray[Any]]:
    """Return each row's time, its unit, and keys to sort by: a float cannot tell apart nanoseconds since 1970."""
    values = decoded(cells.values)
    if pa.types.is_timestamp(values.type):
        return to_days(cells), "days", values.cast(pa.int64()).fill_null(0).to_numpy()
    if pa.types.is_integer(values.type):
        return *_whole_times(values), values.fill_null(0).to_numpy()
    if not is_string(values):
        return _days_or_numbers(cells, pa.types.is_date(values.type))
    column = distinct(cells).for_parsing()
    if matches(column.text, r"^\d{1,19}$").all():
        keys = column.text.cast(pa.uint64()).to_numpy()
        times, unit = _whole_times(column.text)
        return column.spread(times), unit, np.append(keys, np.uint64(0))[column.codes]
    if matches(column.text, _CLOCK).all():
        parts = pc.extract_regex(column.text, _CLOCK)
        hours, minutes, seconds = (captured_numbers(parts, name) for name in ("hours", "minutes", "seconds"))
        times = column.spread(3600 * hours + 60 * minutes + seconds)
        return times, "seconds", times
    sample = column.text[:1000]
    dates = matches(sample, DATE).mean()
    numbers = matches(sample, NUMBER).mean()
    if max(dates, numbers) < 0.5:
        raise DataError(
            f"column {quote(cells.name)} has values such as {quote(sample[0].as_py())}, which are neither dates nor "
            "numbers, so it cannot order the steps; leave the time out to keep the order of the rows"
        )
    return _days_or_numbers(cells, dates > numbers)


def _whole_times(values: pa.Array) -> tuple[Floats, TimeUnit]:
    """Whole numbers that all spell dates, as 20240131 and 202401 do, would jump at the end of each month or year."""
    numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    known = ~np.isnan(numbers)
    for scale in (1, 100):
        if known.any() and 1900_00_00 < scale * numbers[known].min() <= scale * numbers[known].max() < 2100_00_00:
            years, rest = np.divmod(scale * numbers[known].astype(np.int64) + (scale > 1), 10_000)
            months, days = np.divmod(rest, 100)
            if ((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all():
                firsts = (12 * (years - 1970) + months - 1).astype("datetime64[M]").astype("datetime64[D]")
                times = numbers.copy()
                times[known] = firsts.astype(np.int64) + days - 1
                return times, "days"
    return numbers, ""


def _days_or_numbers(cells: Cells, are_dates: bool) -> tuple[Floats, TimeUnit, Floats]:
    times = to_days(cells) if are_dates else to_numbers(cells)
    return times, "days" if are_dates else "", times


@dataclass(frozen=True, eq=False)
class NumberedRows:
    table: Table
    numbers: Indices
    """Each row's place in all the data, ascending."""

    def take(self, rows: Indices) -> "NumberedRows":
        return NumberedRows(self.table.take(rows), self.numbers[rows])

    @classmethod
    def joined(cls, parts: Sequence["NumberedRows"]) -> "NumberedRows":
        table = join_tables([part.table for part in parts], ["another part"] * len(parts))
        return cls(table, np.concatenate([part.numbers for part in parts]))


def numbered_rows(tables: Parts[Table]) -> Parts[NumberedRows]:
    return tables.numbered(lambda table: table.n_rows).map(
        lambda part: NumberedRows(part[1], part[0] + np.arange(part[1].n_rows))
    )


def by_case(
    tables: Parts[Table], case: int | None, needed: Collection[int | None], files: Sequence[str] = ()
) -> Parts[NumberedRows]:
    """Return parts that each hold whole cases, or with no `case` whole files. Columns not `needed` are emptied."""

    def place(rows: NumberedRows) -> tuple[NumberedRows, Floats] | None:
        table = rows.table
        places = _keys_of_files(table.cells(0), files) if case is None else _keys_of_cases(table.cells(case))
        # Dictionary columns are decoded, or each partition would get a copy of the whole dictionary.
        columns = (
            replace(cells, values=decoded(cells.values) if j in needed else pa.nulls(table.n_rows))
            for j, cells in enumerate(table.columns)
        )
        rows = replace(rows, table=replace(table, columns=tuple(columns)))
        kept = np.flatnonzero(places >= 0)
        if not len(kept):
            return None
        return (rows if len(kept) == table.n_rows else rows.take(kept)), places[kept]

    return numbered_rows(tables.persisted_on_cluster()).shuffled(place)


def _keys_of_cases(cells: Cells) -> Floats:
    """Return shuffle keys in [0, 1) from a hash of the case, or -1 for a row with none."""
    column = distinct(cells)
    report_absent(cells, column.codes < 0, NO_CASE, whole=False)
    hashes = np.empty(len(column.text), np.uint64)
    hash_strings(*utf8_buffers(plain_labels(column.text)), hashes)
    return np.append(hashes / 2.0**32, -1.0)[column.codes]


def _keys_of_files(cells: Cells, files: Sequence[str]) -> Floats:
    """Return the same shuffle key for all rows, since a part comes from one file."""
    own = cells.origin.files[:1]
    return np.full(len(cells.values), (files.index(own[0]) + 0.5) / len(files) if own and own[0] in files else 0.0)
