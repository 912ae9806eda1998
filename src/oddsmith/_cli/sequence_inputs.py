"""From the command line's files and flags to sequences."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from oddsmith._cli import inputs
from oddsmith._cli.flags import Reading
from oddsmith._cli.sequence_flags import SequenceFlags
from oddsmith._data.dates import DATE, to_days
from oddsmith._data.distinct import as_strings, matches
from oddsmith._data.event_logs import Layout, from_cells, from_events
from oddsmith._data.names import loose, match_columns
from oddsmith._data.sequences import Sequences
from oddsmith._data.table import Table
from oddsmith._errors import DataError, OptionError, listing, quote, warn
from oddsmith._files.sequence_reading import read_sequence_files
from oddsmith._progress import task

_CASE_NAME = re.compile(r"(?:case|session|user|customer|patient|subject|trace|sequence|visit)(?:id)?|case:.*|id")


@dataclass(frozen=True, eq=False)
class SequenceInput:
    sequences: Sequences
    layout: Layout
    """For the model to keep."""
    table: Table | None = None
    """Every column of the source, if it is a table."""

    def per_step(self, keep: Sequence[str], results: dict[str, pa.Array]) -> pa.Table:
        """Return a row for each step in file order: what identifies it, the columns of --keep, and `results`.

        `results` hold an entry for each step, in the order of `sequences.steps`.
        """
        sequences, order = self.sequences, self.sequences.file_order
        columns: dict[str, pa.Array] = {}
        if self.table is None or self.layout.split is not None:
            owners = sequences.owners
            ids = pa.array(owners + 1) if sequences.ids is None else sequences.ids.take(owners)
            columns = {"sequence": ids, "step": pa.array(np.arange(len(owners)) - sequences.offsets[owners] + 1)}
        if self.table is not None:
            rows = order if sequences.rows is None else sequences.rows
            names = [name for name in (self.layout.case, self.layout.time) if name and not columns]
            for j in inputs.positions([*names, *keep], self.table):
                columns[self.table.names[j]] = self.table.cells(j).values.take(rows)
        elif keep:
            raise OptionError("--keep needs a table, but this file holds a sequence a line or FASTA")
        if clash := [name for name in columns if name in results]:
            raise OptionError(f"{listing(clash)} would repeat a column of the output; rename it in the data")
        return pa.table(columns | results).take(order)


def read_sequences(
    sources: Sequence[str],
    reading: Reading,
    flags: SequenceFlags,
    *,
    trained: Layout | None = None,
    columns: bool = False,
    roles: Sequence[str] = (),
) -> SequenceInput:
    """Read DATA. With `columns` a step may have several. What the flags leave open follows `trained`.

    Columns named in `roles` serve the caller in another way, and are no part of a step.
    """
    if flags.characters and flags.split is not None:
        raise OptionError("give either --characters or --split")
    known = trained or Layout()
    split = "" if flags.characters else {"tab": "\t", "space": " "}.get(flags.split or "", flags.split)
    given = [name for name in (flags.case, flags.time, *(flags.state or ()), *roles) if name]
    if given and flags.lines:
        raise OptionError("--lines reads a sequence a line, so there are no columns to name")
    expected = [name for name in given or (known.case, known.time, *known.columns) if name]
    lines = False if given or reading.ignore else flags.lines
    if split is None and known.split == "":
        split = ""
    with task("Reading"):
        read = read_sequence_files(sources, inputs.read_options(reading), expected, lines, split)
    if isinstance(read, Sequences):
        result = SequenceInput(read, Layout(split="" if read.characters else split))
    else:
        result = _from_table(read, reading, flags, known, known.split if split is None else split, columns, roles)
    if not result.sequences.steps.n_rows:
        raise DataError(f"there are no steps in {', '.join(sources)}")
    return result


def _from_table(
    table: Table,
    reading: Reading,
    flags: SequenceFlags,
    known: Layout,
    split: str | None,
    columns: bool,
    roles: Sequence[str],
) -> SequenceInput:
    case, time = _role(table, flags.case, known.case, "--case"), _role(table, flags.time, known.time, "--time")
    steps = inputs.positions(flags.state, table)
    if not steps and known.columns and None not in (found := match_columns(known.columns, table.names)):
        steps = [j for j in found if j is not None]
    if not steps:
        taken = {case, time, *inputs.positions([*(reading.ignore or ()), *roles], table)}
        steps = [j for j in range(len(table.names)) if j not in taken]
    if not steps:
        raise DataError(f"no column is left for the steps; the columns are {listing(table.names, 30)}")
    if len(steps) > 1 and (split is not None or not columns):
        raise OptionError(
            f"name the column of states with --state; it could be {listing(table.names[j] for j in steps)}"
            ". If each line is a whole sequence, give --lines"
        )
    case_name, time_name = (None if j is None else table.names[j] for j in (case, time))
    layout = Layout(case_name, tuple(table.names[j] for j in steps), time_name, split)
    if split is not None:
        if time is not None:
            raise OptionError("--time cannot be used where a cell holds a whole sequence")
        ids = None if case is None else as_strings(table.cells(case).values)
        return SequenceInput(from_cells(table.cells(steps[0]), split, ids), layout, table)
    sequences = from_events(table, steps, case, time)
    if case is None:
        _point_out_cases(table)
    if time is None:
        _point_out_times(table, sequences)
    return SequenceInput(sequences, layout, table)


def _role(table: Table, given: str | None, known: str | None, flag: str) -> int | None:
    if given is not None:
        return inputs.position(given, table)
    [found] = match_columns([known], table.names) if known else [None]
    if known and found is None:
        effect = "the rows are one sequence" if flag == "--case" else "the rows keep their order"
        warn(f"the data has no column {quote(known)}, which was the {flag} of training, so {effect}")
    return found


def _point_out_cases(table: Table) -> None:
    for j, name in enumerate(table.names if len(table.names) > 1 else ()):
        if _CASE_NAME.fullmatch(loose(name)) and 1 < len(table.cells(j).values.unique()) < table.n_rows:
            warn(f"all rows are read as one sequence; if {quote(name)} says whose each is, give --case {name}")
            return


def _point_out_times(table: Table, sequences: Sequences) -> None:
    """Warn if the first column of dates shows that the rows are not in the order of time."""
    for cells in table.columns:
        sample = as_strings(cells.values[:100])
        if not len(sample) or (matches(sample, DATE) & ~matches(sample, r"^\d+$")).mean() < 0.9:
            continue
        try:
            days = to_days(
                cells if sequences.rows is None else replace(cells, values=cells.values.take(sequences.rows))
            )
        except DataError:
            continue
        if ((np.diff(days) < 0) & (np.diff(sequences.owners) == 0)).any():
            warn(
                f"the rows are taken in file order, which is not that of {quote(cells.name)}; give --time {cells.name}"
            )
        return
