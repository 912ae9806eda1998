"""The checks of training data: which rows they look at, in what order they run, and what they say."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from oddsmith._base.arrays import Codes, Indices
from oddsmith._base.errors import counted, listing, quote, warn
from oddsmith._base.wording import whole_percent
from oddsmith._data.columns.distinct import as_strings
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.dataset import SAMPLE_ROWS, Dataset
from oddsmith._data.labels import Target, spell
from oddsmith._data.schema import Schema
from oddsmith._models.assignment import Choices, choices_by_column
from oddsmith._models.classification.checks.column_kinds import (
    is_measurement,
    predicts_as_category,
    sentinels,
    tag_list,
)
from oddsmith._models.classification.checks.leakage import (
    Duplicates,
    GroupKey,
    class_leaked_by_missingness,
    find_dependence,
    is_leak,
)
from oddsmith._models.classification.checks.sample import CheckedRows, SortedColumn, contingency, excess_chi_square
from oddsmith._models.classification.examples import Examples
from oddsmith._parts.messages import capturing_messages
from oddsmith._statistics.binning import equal_count_borders
from oddsmith.families import Binned
from oddsmith.scoring._readers import ParsedColumns

_USUAL_ROWS = 10_000
_USUAL_CELLS = 300_000
_FEWEST_ROWS = 2_000
_LEAST_SHARE = 0.05
"""The least share of the rows to sample. A smaller sample of large data would seldom hold both a row and its copy."""
_PERIODS = 12
_LEAST_DRIFT = 0.01
"""The excess of chi-square for each row. A rate that moves by five points around one half gives this."""


@dataclass(frozen=True)
class Advice:
    """Words the remedy for a warning, as a flag of the command line or as an argument in Python."""

    as_flags: bool

    def ignore(self, column: str) -> str:
        return f"--ignore {shlex.quote(column)}" if self.as_flags else f"families={ {column: 'ignore'} }"

    def category(self, column: str) -> str:
        return f"--as {shlex.quote(f'{column}=category')}" if self.as_flags else f"families={ {column: 'category'} }"

    def group(self, column: str | None) -> str:
        if column is None:
            return "--group COL" if self.as_flags else "groups="
        return f"--group {shlex.quote(column)}" if self.as_flags else f"groups={column!r}"

    def time(self, column: str) -> str:
        return f"--time {shlex.quote(column)}" if self.as_flags else f"time={column!r}"

    def missing(self, markers: list[str]) -> str:
        return f"give --missing {shlex.quote(','.join(markers))}" if self.as_flags else "put NaN in its place"

    def classes(self, target: str) -> str:
        return f"give {self.category(target)}" if self.as_flags else "give them as strings"


def check_training(
    data: Dataset[Examples], schema: Schema, families: Choices, *, as_flags: bool = False, has_classes: bool = False
) -> None:
    """Warn of whatever would make the scores too good, or the model other than what was meant.

    Args:
        as_flags: Whether to advise flags of the command line, and not arguments in Python.
        has_classes: Whether the user has said that the target's values are classes.
    """
    chosen = choices_by_column(families, data.head.frame)
    for j, choice in chosen.items():
        if isinstance(choice, Binned) and choice.cuts and schema.kinds[j] is Kind.NUMBER:
            _check_cuts(choice.cuts, j, schema, data.all_or_sample)
    _TrainingChecks(schema, {schema.names[j] for j in chosen}, has_classes, Advice(as_flags)).run(data)


def _check_cuts(cuts: Sequence[float], column: int, schema: Schema, examples: Examples) -> None:
    """Warn of cuts that part no two values, as when they are in another unit."""
    # The fit reads these cells too, and gives their warnings.
    with capturing_messages():
        numbers = ParsedColumns(schema.align(examples.frame, "the model"), schema).numbers(column)
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    if low < high and not any(low <= cut < high for cut in cuts):
        name = schema.names[column]
        is_percentage = bool(schema.conventions) and schema.conventions[column].unit == "%"
        remedy = "A percentage is read as a fraction, so write 8% or 0.08" if is_percentage else "Check their unit"
        warn(
            f"column {quote(name)} runs from {low:g} to {high:g}, so its cuts leave every value in one bin, and the "
            f"model learns nothing from them. {remedy}",
            kind="unit",
            column=name,
        )


@dataclass(frozen=True)
class _TrainingChecks:
    schema: Schema
    declared: Collection[str]
    """The columns whose kind the user gave."""
    has_classes: bool
    advice: Advice

    def _sample(self, data: Dataset[Examples], rng: np.random.Generator) -> Examples:
        usual_size = np.clip(_USUAL_CELLS // len(self.schema.names), _FEWEST_ROWS, _USUAL_ROWS)
        size = int(np.clip(_LEAST_SHARE * data.n_rows, usual_size, SAMPLE_ROWS))
        available = data.all_or_sample
        labelled = np.flatnonzero(available.labels.codes >= 0)
        return self._aligned(available.take(rng.choice(labelled, min(len(labelled), size), replace=False)))

    def run(self, data: Dataset[Examples]) -> None:
        rng = np.random.default_rng(0)
        examples = self._sample(data, rng)
        rows = CheckedRows.of(examples, self.schema, examples.n_rows / data.n_rows)
        for column in rows.used:
            if column.kind is Kind.NUMBER:
                self._check_sentinels(column, examples)
        if not self.has_classes and self._check_target(examples.labels.target, rows, data.all_or_sample.labels.target):
            return
        groups = None if examples.structure.groups is None else examples.structure.group_codes.astype(np.int64)
        key = None
        if groups is None:
            copies, key = find_dependence(rows)
            self._warn_of_dependence(copies, key, examples)
            if copies is None and key is None and not (data.in_memory or data.sample.is_whole):
                self._check_adjacent_rows(data.head, rng)
            if copies is not None and key is None:
                rows = rows.take(copies.originals)
            if key is not None:
                groups = key.groups
        # Rows of one group are no separate evidence.
        independent = np.arange(len(rows.labels)) if groups is None else np.unique(groups, return_index=True)[1]
        for column in rows.used:
            if key is not None and column.name == key.column.name:
                continue
            if column.kind is Kind.DATE and examples.structure.times is None:
                self._check_time(column.take(independent), rows.labels[independent])
            is_inferred_number = column.kind is Kind.NUMBER and column.name not in self.declared
            if not self._check_leak(column, rows.labels, groups, examples.labels.target) and is_inferred_number:
                self._check_codes(column if groups is None else column.take(independent), rows.labels[independent])

    def _aligned(self, examples: Examples) -> Examples:
        return replace(examples, frame=self.schema.align(examples.frame, "the model"))

    def _check_adjacent_rows(self, head: Examples, rng: np.random.Generator) -> None:
        """Duplicates are often adjacent, and a sample spread evenly over batches never holds adjacent rows."""
        run = self._aligned(head.take(rng.permutation(min(head.n_rows, _FEWEST_ROWS))))
        self._warn_of_dependence(*find_dependence(CheckedRows.of(run, self.schema, 1.0)), run)

    def _check_target(self, seen: Target, rows: CheckedRows, target: Target) -> bool:
        name = target.name or "y"
        classes = [spell(label) for label in seen.classes]
        count = counted(len(target.classes), "value")
        may_be_numbers = self.advice.as_flags or not isinstance(seen.classes[0], str)
        if may_be_numbers and is_measurement(classes, rows):
            message = (
                f"{quote(name)} looks like a measurement, but each of its {count} is taken for a separate class. "
                f"Cut it into bins first; if they are classes, {self.advice.classes(name)}"
            )
        elif example := tag_list(classes):
            settle = f"; if they are classes, {self.advice.classes(name)}" if self.advice.as_flags else ""
            message = (
                f"{quote(name)} looks like a list of tags, such as {quote(example)}, but each of its {count} is "
                f"taken for a separate class. Train one model for each tag{settle}"
            )
        else:
            return False
        warn(message, kind="target", column=name)
        return True

    def _warn_of_dependence(self, copies: Duplicates | None, key: GroupKey | None, examples: Examples) -> None:
        if key is not None:
            name = key.column.name
            warn(
                f"rows that share a value of {quote(name)} have the same label {whole_percent(key.agreement)} of the "
                f"time, against {whole_percent(key.chance)} for any two, so scores on shuffled rows do not hold for a "
                f"new value. Keep each value's rows in one fold with {self.advice.group(name)}",
                kind="groups",
                column=name,
            )
        # Copies share their time, and so their fold.
        if copies is not None and examples.structure.times is None:
            classes = examples.labels.target.classes
            rows = "the rows" if copies.label is None else f"the rows of {quote(classes[copies.label])}"
            name_of_key = None if key is None else key.column.name
            warn(
                f"about {min(copies.share, 0.99):.0%} of {rows} are copies of other rows, far more than chance "
                "explains, so held-out rows have been seen and their scores are too good. Remove the duplicates, or "
                f"keep them in one fold with {self.advice.group(name_of_key)}",
                kind="duplicates",
                column=name_of_key,
            )

    def _check_leak(self, column: SortedColumn, labels: Codes, groups: Indices | None, seen: Target) -> bool:
        name = quote(column.name)
        if shown := class_leaked_by_missingness(column, labels):
            state = "missing" if shown[1] else "filled in"
            finding = f"column {name} is {state} for nearly all rows of {quote(seen.classes[shown[0]])} and few others"
        elif is_leak(column, labels, groups):
            finding = f"column {name} alone all but gives the label away"
        else:
            return False
        warn(
            f"{finding}. If it is only known after the outcome, leave it out with {self.advice.ignore(column.name)}",
            kind="leak",
            column=column.name,
        )
        return True

    def _check_time(self, column: SortedColumn, labels: Codes) -> None:
        """Test the class shares across periods of equal numbers of rows."""
        is_present = ~column.is_missing
        if len(column.values) < 2:
            return
        borders = equal_count_borders(column.counts, _PERIODS)
        periods = np.repeat(np.arange(len(borders) - 1), np.diff(borders))
        table = contingency(periods[column.codes[is_present]], labels[is_present])
        [excess], [freedom] = excess_chi_square(table[None])
        if freedom and excess >= _LEAST_DRIFT * len(labels) and chdtrc(freedom, excess + freedom) < 1e-4:
            warn(
                f"the classes change with the date {quote(column.name)}, so the model leans on it, and scores on "
                f"shuffled rows do not hold for later ones. Test on later rows with {self.advice.time(column.name)}",
                kind="time",
                column=column.name,
            )

    def _check_sentinels(self, column: SortedColumn, examples: Examples) -> None:
        if not (found := sentinels(column)):
            return
        places = np.searchsorted(column.values, found)
        cells = examples.frame.cells(self.schema.names.index(column.name))
        # The flag must spell a marker as the file does.
        written = as_strings(cells.values.take([(column.codes == place).argmax() for place in places]))
        markers = [text.strip() for text in written.to_pylist()]
        share = whole_percent(column.counts[places].sum() / len(column.codes))
        warn(
            f"column {quote(column.name)} has {listing(markers)} in {share} of the rows, apart from its other numbers. "
            f"If that is a code for no value, {self.advice.missing(markers)}",
            kind="sentinel",
            column=column.name,
        )

    def _check_codes(self, column: SortedColumn, labels: Codes) -> None:
        if predicts_as_category(column, labels):
            warn(
                f"the numbers of column {quote(column.name)} look like codes: each has its own class shares, unlike "
                f"those of its neighbours. They predict better as categories, with {self.advice.category(column.name)}",
                kind="codes",
                column=column.name,
            )
