"""The graph's inputs, and how it reads them as the model reads cells. Each result is an (n, 1) tensor."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import reduce
from operator import add

import numpy as np

from oddsmith._base.arrays import Floats
from oddsmith._base.errors import DataError, quote, warn
from oddsmith._data.columns.cells import numeric_markers
from oddsmith._data.columns.dates import PARTS
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.columns.levels import FLAG_LABELS
from oddsmith._export.onnx.graph import OUTPUT, GraphBuilder, Tensor
from oddsmith.scoring._form import ScoringForm
from oddsmith.scoring._readers import BinReader, CountReader, LabelReader, NumberReader, loose_label

_DESCRIPTIONS = {
    Kind.NUMBER: "A number, or NaN for missing",
    Kind.DATE: "Days since 1970-01-01, with the time as a fraction, or NaN for missing",
    Kind.FLAG: "Yes or no, true or false, 1 or 0, or an empty string for missing",
}
_SPACE = r"[\s\v\pZ]"
_MOST_PATTERN_CHARACTERS = 200_000
"""RE2 refuses a pattern whose program passes 8 MB."""
_LAST_SECOND = 1e15


def input_columns(form: ScoringForm) -> list[int]:
    """A model that uses no column still needs one, to tell the number of rows."""
    return form.needed or [0]


def is_numeric(kind: Kind) -> bool:
    return kind in (Kind.NUMBER, Kind.DATE)


class GraphInputs:
    def __init__(self, form: ScoringForm, graph: GraphBuilder) -> None:
        self._schema = form.schema
        self._inputs: dict[int, Tensor] = {}
        self._numbers: dict[int, Tensor] = {}
        self._labels: dict[tuple[int, tuple[str, ...], bool], Tensor] = {}
        self.refusals: list[Tensor] = []
        """Each is true in the rows that Python would refuse."""
        for column in input_columns(form):
            name = self._schema.names[column]
            kind = self._schema.kinds[column]
            if name == OUTPUT:
                raise DataError(f"column {quote(name)} has the name of the graph's output; rename it and train again")
            description = _DESCRIPTIONS.get(kind, "A category, or an empty string for missing")
            self._inputs[column] = graph.input(name, not is_numeric(kind), description)
        self.zeros = next(iter(self._inputs.values())).op("Shape").op("ConstantOfShape").as_double()

    def number(self, column: int) -> Tensor:
        """Read a number, a date, or a flag as 0 or 1. A missing cell is NaN."""
        if column not in self._inputs:
            return self.zeros + np.nan
        if column not in self._numbers:
            x = self._inputs[column]
            if self._schema.kinds[column] is Kind.NUMBER:
                for marker in numeric_markers(self._schema.convention(column).missing):
                    x = x.op("Equal", marker).where(np.nan, x)
            elif self._schema.kinds[column] is not Kind.DATE:
                x = self.label(column, ["no", "yes", ""]).lines_of([0, 1, np.nan, np.inf])
            self.refusals.append(x.op("Abs") > np.finfo(np.float64).max)
            self._numbers[column] = x
        return self._numbers[column]

    def restricted(self, reader: NumberReader | CountReader, j: int) -> Tensor:
        """Read a reader's j-th column."""
        x = self.number(int(reader.columns[j]))
        if isinstance(reader, CountReader):
            if reader.threshold is not None:
                return x.is_nan().where(np.nan, (x > reader.threshold).as_double())
            x = x - reader.least
            is_outside = (x < 0) | (x > reader.most)
            self.refusals.append(is_outside | (x > x.op("Floor")) if reader.whole else is_outside)
            return x
        if reader.span is not None:
            x = ((x < reader.span[0, j]) | (x > reader.span[1, j])).where(np.nan, x)
        return x if reader.limits is None else clipped(x, *reader.limits[:, j])

    def code(self, reader: LabelReader | BinReader, j: int) -> Tensor:
        """Read a reader's j-th column as its bin, or as its label's place among that column's; -1 is unseen."""
        column = int(reader.columns[j])
        if isinstance(reader, BinReader):
            x = self.number(column)
            return x.is_nan().where(len(reader.cuts) + 1, n_cuts_below(x, reader.cuts))
        labels = list(reader.labels.entries(j))
        if reader.part is None:
            return self.label(column, labels)
        places = [labels.index(label) if label in labels else -1 for label in (*PARTS[reader.part].labels, "")]
        days = self.number(column)
        seconds = clipped(days * 86_400, -_LAST_SECOND, _LAST_SECOND).op("Round")
        return days.is_nan().where(-1, self._calendar_step(seconds, reader.part)).lines_of(places)

    def _calendar_step(self, seconds: Tensor, part: str) -> Tensor:
        if part == "presence":
            return self.zeros
        if part == "hour":
            return seconds // 3600 % 24
        days = seconds // 86_400
        # 1970 began on a Thursday.
        return (days + 3) % 7 if part == "weekday" else _month(days)

    def label(self, column: int, labels: list[str], *, any_case: bool = True) -> Tensor:
        """Return the place of a cell's label among `labels`, or -1. A missing cell has the label ""."""
        missing = labels.index("") if "" in labels else -1
        if column not in self._inputs or not labels:
            return self.zeros + missing
        if is_numeric(self._schema.kinds[column]):
            raise DataError(f"ONNX cannot read column {quote(self._schema.names[column])} both as numbers and labels")
        key = column, tuple(labels), any_case
        if key not in self._labels:
            convention = self._schema.convention(column)
            markers = [marker for marker in convention.missing if marker not in convention.words]
            is_missing = _matches(self._inputs[column], map(_literal, ["", *markers]))
            self._labels[key] = is_missing.where(missing, self._present_label(column, labels, any_case))
        return self._labels[key]

    def _present_label(self, column: int, labels: list[str], any_case: bool) -> Tensor:
        cells = self._inputs[column]
        exact = cells.encode({label: place for place, label in enumerate(labels)})
        patterns = _spellings(labels, any_case, self._schema.kinds[column] is Kind.FLAG)
        if sum(map(len, patterns.values())) > _MOST_PATTERN_CHARACTERS:
            name = self._schema.names[column]
            warn(
                f"column {quote(name)} has so many labels that the graph knows them only as they are spelled in the "
                "model, and not in another letter case or with other spacing",
                kind="export",
                column=name,
            )
            return exact
        return (exact < 0).where(_matching_place(cells, patterns), exact) if patterns else exact


def clipped(x: Tensor, low: float, high: float) -> Tensor:
    """Clip, and keep NaN, which engines' own Clip need not do."""
    return (x < low).where(low, (x > high).where(high, x))


def n_cuts_below(x: Tensor, cuts: Floats) -> Tensor:
    return (x > np.append(cuts, np.inf)).as_double().row_sums()


def _month(days: Tensor) -> Tensor:
    """Return the month, from 0. Years are counted from 1 March, so that a leap day ends one, in eras of 400."""
    day_of_era = (days + 719_468) % 146_097
    year = (day_of_era - day_of_era // 1460 + day_of_era // 36_524 - day_of_era // 146_096) // 365
    day_of_year = day_of_era - (365 * year + year // 4 - year // 100)
    return ((5 * day_of_year + 2) // 153 + 2) % 12


def _literal(text: str) -> str:
    """Return the RE2 pattern that matches only this text."""
    return "".join(each if each.isalnum() else rf"\x{{{ord(each):x}}}" for each in text)


def _spellings(labels: list[str], any_case: bool, is_flag: bool) -> dict[int, str]:
    """Return for each label's place the pattern of the cells that the model reads as that label."""
    by_loose_label: dict[str, list[int]] = {}
    for place, label in enumerate(labels):
        if label:
            by_loose_label.setdefault(loose_label(label), []).append(place)
    patterns = {}
    for loose, places in by_loose_label.items():
        for place in places:
            label = labels[place]
            if is_flag and label in FLAG_LABELS.values():
                words = [word for word, meaning in FLAG_LABELS.items() if meaning == label]
                patterns[place] = f"(?i:{'|'.join(map(_with_zero_fraction, words))})"
            elif any_case and len(places) == 1:
                forms = map(_with_any_spacing, _unicode_forms(label, loose))
                patterns[place] = f"(?i:{'|'.join(forms)})"
            else:
                forms = map(_with_zero_fraction, _unicode_forms(label))
                patterns[place] = "|".join(forms).replace(_literal(" "), r"[ \x{a0}]")
    return patterns


def _unicode_forms(*texts: str) -> Iterable[str]:
    return dict.fromkeys(unicodedata.normalize(form, text) for text in texts for form in ("NFC", "NFD"))


def _with_any_spacing(text: str) -> str:
    words = text.split()
    return _with_zero_fraction(text) if len(words) == 1 else f"{_SPACE}+".join(map(_literal, words))


def _with_zero_fraction(text: str) -> str:
    return _literal(text) + (r"(?:\.0+)?" if re.fullmatch(r"-?(?:0|[1-9][0-9]*)", text) else "")


def _matches(cells: Tensor, patterns: Iterable[str]) -> Tensor:
    return cells.op("RegexFullMatch", pattern=f"{_SPACE}*(?:{'|'.join(patterns)}){_SPACE}*")


def _matching_place(cells: Tensor, patterns: Mapping[int, str]) -> Tensor:
    """Return the place whose pattern a cell matches, or -1.

    ONNX has no operator that trims a string or, without a locale, folds its case. One match for each binary digit of
    place + 1 does both.
    """
    digits = [1 << bit for bit in range((max(patterns) + 1).bit_length())]
    by_digit = {digit: [own for place, own in patterns.items() if (place + 1) & digit] for digit in digits}
    return reduce(add, (_matches(cells, own).as_double() * digit for digit, own in by_digit.items() if own)) - 1
