"""Reading a table's cells in SQL as the model reads them in Python, whether a column is typed or holds text.

A number is NULL where it is missing. It is infinite where Python would refuse the cell, or would read a spelling that
the query does not know; such a row gets no answer. A label is '' where it is missing, and NULL where it is unseen.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence

from oddsmith._base.arrays import Floats
from oddsmith._data.columns.cells import PLAIN_NUMBER, numeric_markers
from oddsmith._data.columns.dates import PARTS
from oddsmith._data.columns.durations import CLOCK_UNIT
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.columns.levels import FLAG_LABELS
from oddsmith._data.columns.numbers import largest_fraction
from oddsmith._export.sql.dialects import Dialect
from oddsmith._export.sql.expressions import among, call, case, offset, total
from oddsmith._export.sql.steps import Names, Step
from oddsmith.scoring._form import ScoringForm
from oddsmith.scoring._readers import CountReader, LabelReader, NumberReader, loose_label

_NUMBER = re.compile(PLAIN_NUMBER)
_MICROSECONDS_A_DAY = "864e8"
_TINIEST = "1e-140"
"""The square of this, times a coefficient, is still a double."""


class CellSteps:
    """The steps from the columns of `row` to what the terms score. Each method returns the name of a value."""

    def __init__(self, form: ScoringForm, dialect: Dialect, names: Names, row: str, padding: str) -> None:
        self._schema = form.schema
        self._needed = set(form.needed)
        self._dialect = dialect
        self._row = row
        self._padding = padding
        self._known: dict[Hashable, str] = {}
        self.steps = [Step(title, names) for title in ("trimmed", "parsed", "cells", "inputs")]
        self._trimmed, self._parsed, self._cells, self._inputs = self.steps
        self._numbers: list[str] = []
        self._refusals: list[str] = []

    def unreadable(self) -> str | None:
        """Return the condition under which a row gets no answer, given the cells that have been read."""
        sizes = [f"abs({number})" for number in self._numbers]
        return total([among(self._dialect.infinity, sizes), *self._refusals], "OR") if sizes else None

    def refuse_beyond(self, column: int, largest: float) -> None:
        """Give no answer where a number is larger than this in size."""
        self._refusals.append(f"abs({self.number(column)}) > {self._dialect.number(largest)}")

    def number(self, column: int) -> str:
        """Read a number, a date as days since 1970, or a flag as 0 or 1."""

        def define() -> str:
            read = {Kind.DATE: self._days, Kind.FLAG: self._flag}.get(self._schema.kinds[column], self._amount)
            self._numbers.append(self._cells.define(self._schema.names[column], read(column)))
            return self._numbers[-1]

        return self._once(("number", column), define)

    def restricted(self, reader: NumberReader | CountReader, j: int, largest: float) -> str:
        """Read a reader's j-th column for arithmetic. It is also clipped to ±`largest`, so that nothing overflows."""
        column = int(reader.columns[j])
        x = self.number(column)
        literal = self._dialect.number
        if isinstance(reader, CountReader):
            if reader.threshold is not None:
                expression = case([(f"{x} > {literal(reader.threshold)}", "1"), (f"{x} IS NOT NULL", "0")], None)
                return self._input(column, "count", expression)
            x = offset(self._dialect, x, reader.least)
            is_fraction = f" OR {x} > floor({x})" if reader.whole else ""
            self._refusals.append(f"{x} < 0 OR {x} > {literal(reader.most)}{is_fraction}")
            return self._input(column, "count", self._clipped(x, [], 0, largest))
        outside = []
        if reader.span is not None and not (reader.span[0, j] == -math.inf and reader.span[1, j] == math.inf):
            outside.append((f"{x} NOT BETWEEN {literal(reader.span[0, j])} AND {literal(reader.span[1, j])}", "NULL"))
        low, high = (-largest, largest) if reader.limits is None else reader.limits[:, j].clip(-largest, largest)
        return self._input(column, "in range", self._clipped(x, outside, low, high))

    def _clipped(self, x: str, first: list[tuple[str, str]], low: float, high: float) -> str:
        ends = [("<", self._dialect.number(low)), (">", self._dialect.number(high))]
        branches = [*first, *((f"{x} {side} {end}", end) for side, end in ends)]
        if self._dialect.refuses_underflow and low <= 0 <= high:
            branches.append((f"abs({x}) < {_TINIEST}", f"sign({x}) * {_TINIEST}"))
        return case(branches, x)

    def bin(self, column: int, cuts: Floats) -> str:
        """Read a number as a `BinReader` does."""
        x = self.number(column)
        branches = [(f"{x} <= {self._dialect.number(cut)}", str(code)) for code, cut in enumerate(cuts)]
        return self._input(column, "bin", case([(f"{x} IS NULL", str(len(cuts) + 1)), *branches], str(len(cuts))))

    def label(self, reader: LabelReader, j: int) -> str:
        """Read a reader's j-th column as one of its labels."""
        column = int(reader.columns[j])
        if reader.part is not None:
            return self._input(column, reader.part, self._calendar_part(column, reader.part))
        labels = list(reader.labels.entries(j))
        given = self._spelling(column, labels)
        string = self._dialect.string
        loose = f"lower({given})"
        if any(" " in loose_label(label) for label in labels):
            loose = self._dialect.single_spaced(loose)
        spellings = {
            spelling: label
            for label in labels
            if label and reader.find(j, f" {label}") >= 0  # The space leaves it to the loose match.
            for spelling in _lowered_spellings(label)
        }
        other = case([(string(spelling), string(label)) for spelling, label in spellings.items()], None, of=loose)
        listed = among(given, [string(label) for label in dict.fromkeys(["", *labels])])
        return self._input(column, "label", case([(listed, given)], other))

    def has_label(self, column: int, label: str) -> str:
        """Return the condition that a cell has exactly this label."""
        spellings = dict.fromkeys([label, unicodedata.normalize("NFD", label), *_typed_spellings(label)])
        return among(self._spelling(column, [label]), list(map(self._dialect.string, spellings)))

    def _once(self, key: Hashable, define: Callable[[], str]) -> str:
        if key not in self._known:
            self._known[key] = define()
        return self._known[key]

    def _defined(self, step: Step, column: int, role: str, expression: str) -> str:
        return self._once(expression, lambda: step.define(f"{self._schema.names[column]} {role}", expression))

    def _input(self, column: int, role: str, expression: str) -> str:
        return self._defined(self._inputs, column, role, expression)

    def _raw(self, column: int) -> str:
        if column not in self._needed:
            return "CAST(NULL AS TEXT)"
        return f"{self._row}.{self._dialect.identifier(self._schema.names[column])}"

    def _text(self, column: int) -> str:
        expression = f"coalesce(trim(CAST({self._raw(column)} AS TEXT), {self._padding}), '')"
        return self._defined(self._trimmed, column, "text", expression)

    def _if_marker(self, column: int, markers: Sequence[str], result: str) -> list[tuple[str, str]]:
        return [(among(self._text(column), list(map(self._dialect.string, markers))), result)] if markers else []

    def _spelling(self, column: int, labels: Sequence[str]) -> str:
        """Read a cell as `to_levels` does, as far as that can lead to one of these labels."""
        dialect = self._dialect
        convention = self._schema.convention(column)
        is_flag = self._schema.kinds[column] is Kind.FLAG
        text = self._text(column)
        branches = self._if_marker(column, [each for each in convention.missing if each not in convention.words], "''")
        if is_flag or any(map(_NUMBER.fullmatch, labels)) or "" in labels:
            branches.append((f"lower({text}) = 'nan' AND NOT {dialect.is_text(self._raw(column))}", "''"))
        if is_flag or any(map(_NUMBER.fullmatch, labels)):
            text = dialect.without_zero_fraction(text)
        if any(" " in label for label in labels):
            text = f"replace({text}, {dialect.string(chr(0xA0))}, ' ')"
        if is_flag:
            for answer in ("yes", "no"):
                words = [dialect.string(word) for word, meaning in FLAG_LABELS.items() if meaning == answer]
                branches.append((among(f"lower({text})", words), f"'{answer}'"))
        expression = case(branches, text)
        return text if expression == self._text(column) else self._defined(self._parsed, column, "value", expression)

    def _flag(self, column: int) -> str:
        answers = [("'yes'", "1"), ("'no'", "0"), ("''", "NULL")]
        return case(answers, self._dialect.infinity, of=self._spelling(column, []))

    def _or_unreadable(self, column: int, value: str) -> str:
        """Text without a digit is missing, as it is in Python."""
        has_digit = self._dialect.contains(f"CAST({self._raw(column)} AS TEXT)", "[0-9]")
        return call("coalesce", [value, case([(has_digit, self._dialect.infinity)], None)])

    def _amount(self, column: int) -> str:
        dialect = self._dialect
        convention = self._schema.convention(column)
        raw = self._raw(column)
        # PostgreSQL cannot cast a time to a number, even in a branch that is never taken.
        plain = dialect.to_number(self._text(column) if convention.unit == CLOCK_UNIT else raw)
        value = plain
        if convention.decimal == "," or convention.unit not in (None, "", CLOCK_UNIT):
            value = case([(dialect.is_text(raw), dialect.to_number(self._digits(column)))], plain)
        if convention.unit == "%":
            has_sign = dialect.contains(self._text(column), "[%]")
            is_large = f"abs({value}) > {dialect.number(largest_fraction(convention.largest))}"
            value = f"{value} / {case([(f'{has_sign} OR {is_large}', '100')], '1')}"
        branches = self._if_marker(column, convention.missing, "NULL")
        if codes := list(map(dialect.number, numeric_markers(convention.missing))):
            branches.append((among(plain, codes), "NULL"))
        return case(branches, self._or_unreadable(column, value))

    def _digits(self, column: int) -> str:
        """Read text without the unit and thousands separators that the column had in training, and with a point."""
        convention = self._schema.convention(column)
        separator = "." if convention.decimal == "," else ","
        text = self._text(column)
        digits = f"replace({text}, {self._dialect.string(convention.unit)}, '')" if convention.unit else text
        digits = f"replace(replace({digits}, '{separator}', ''), ',', '.')"
        # A separator has exactly three digits after it.
        after = ["[^0-9]", "[0-9][^0-9]", "[0-9][0-9][^0-9]", "[0-9][0-9][0-9][0-9]"]
        misplaced = [self._dialect.contains(f"({text} || ' ')", f"[{separator}]{each}") for each in after]
        return self._defined(self._parsed, column, "digits", case([(total(misplaced, "OR"), "NULL")], digits))

    def _microseconds(self, column: int, role: str, text: str) -> str:
        markers = self._if_marker(column, self._schema.convention(column).missing, "NULL")
        return self._defined(self._parsed, column, role, case(markers, self._dialect.to_microseconds(text)))

    def _days(self, column: int) -> str:
        ticks = self._microseconds(column, "microseconds", self._text(column))
        # Python adds the time of day to the whole days, and a date on a cut must be rounded in the same way.
        whole = f"floor({ticks} / {_MICROSECONDS_A_DAY})"
        days = f"{whole}\n+ ({ticks} - {whole} * {_MICROSECONDS_A_DAY}) / {_MICROSECONDS_A_DAY}"
        return case(
            self._if_marker(column, self._schema.convention(column).missing, "NULL"), self._or_unreadable(column, days)
        )

    def _calendar_part(self, column: int, part: str) -> str:
        dialect = self._dialect
        if self._schema.kinds[column] is Kind.TEXT:
            return case([(f"{self._text(column)} = ''", "''")], "'present'")
        is_missing = f"{self.number(column)} IS NULL"
        if part == "presence":
            return case([(is_missing, "''")], "'present'")
        # A typed column keeps no zone of its own, so its clock is UTC.
        text = f"trim(CAST({self._raw(column)} AS TEXT), {self._padding})"
        clock = case([(dialect.is_text(self._raw(column)), dialect.without_zone(text))], text)
        ticks = self._microseconds(column, "local time", self._defined(self._trimmed, column, "clock", clock))
        seconds = self._defined(self._cells, column, "seconds", f"floor({ticks} / 1e6 + 0.5)")
        step = {
            "hour": f"floor({seconds} / 3600) - 24 * floor({seconds} / 86400)",
            # 1970 began on a Thursday.
            "weekday": f"floor({seconds} / 86400) + 3 - 7 * floor(({seconds} + 259200) / 604800)",
            "month": f"{dialect.month(seconds)} - 1",
        }[part]
        return case([(str(at), dialect.string(label)) for at, label in enumerate(PARTS[part].labels)], "''", of=step)


def _lowered_spellings(label: str) -> list[str]:
    """Return what lower() may make of the ways to write a label. In some engines it changes only ASCII letters."""
    if label.isascii():
        return [loose_label(label), *_typed_spellings(label)]
    spaced = " ".join(label.split())
    cased = [spaced, spaced.casefold(), spaced.lower(), spaced.upper(), spaced.title(), spaced.capitalize()]
    composed = [unicodedata.normalize(form, each) for each in cased for form in ("NFC", "NFD")]
    return [lowered for each in composed for lowered in (each.lower(), each.encode().lower().decode())]


def _typed_spellings(label: str) -> list[str]:
    """Return the other ways in which the engines write the boolean, float or timestamp that has this label."""
    if label in ("false", "true"):
        return ["1" if label == "true" else "0"]
    if re.fullmatch(r"\d{4}-\d\d-\d\d", label):
        return [f"{label} 00:00:00"]
    if not _NUMBER.fullmatch(label) or (len(label) < 16 and not re.search(r"e|^-?0\.0000", label)):
        return []
    value = float(label)
    if value.is_integer() and abs(value) < 2**63 and str(int(value)) != label:
        return []
    return [repr(value), f"{value:.15g}", re.sub(r"^(-?\d)e", r"\1.0e", f"{value:.15g}")]
