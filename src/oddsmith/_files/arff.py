"""Reading Weka's ARFF, dense or sparse."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from oddsmith._data.cells import Cells, Origin
from oddsmith._data.table import Table
from oddsmith._errors import DataError, counted, quote, warn
from oddsmith._files.limits import check_filled_cells
from oddsmith._files.naming import column_names
from oddsmith._files.options import ReadOptions

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)")
_VALUE = re.compile(rf"""\s*+({_QUOTED}|(?!['"])[^,\t]*+) *+(?:([,\t])|%.*|$)""")
_ENTRY = re.compile(rf"""\s*+([0-9]{{1,9}})\s++({_QUOTED}|(?!['"])[^,}}]*+)\s*+([,}}])""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_KINDS = {"numeric": "number", "real": "number", "integer": "number", "string": "text", "date": "date"}


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: str
    levels: tuple[str | None, ...] = ()
    date_order: Literal["dmy", "mdy"] | None = None

    @property
    def default(self) -> str | None:
        """What a sparse row means by leaving the attribute out."""
        return "0" if self.kind == "number" else next(iter(self.levels), None)


def read_arff(text: str, name: str, options: ReadOptions) -> Table:
    """Return the table, with the kinds that the header declares."""
    stripped = (line.strip() for line in re.split(r"\r\n|\r|\n", text))
    content = [(n, line) for n, line in enumerate(stripped, 1) if n > (options.skip or 0) and line[:1] not in "%"]
    remaining = iter(content)
    attributes = _read_header(remaining, name)
    body = list(remaining)
    if any(line.startswith("{") for _, line in body):
        check_filled_cells(len(body), len(attributes), name)
    defaults = [attribute.default for attribute in attributes]
    rows = [_read_row(line, defaults, f"line {number} of {name}") for number, line in body]
    origin = Origin((name,), None, np.array([number for number, _ in body], dtype=np.int64))
    spelling = replace(options.spelling(frozenset({""})), decimal=".")
    names = column_names([attribute.name for attribute in attributes], options.names, name)
    columns, declared = [], {}
    for j, (title, attribute) in enumerate(zip(names, attributes, strict=True)):
        values = [row[j] for row in rows]
        if attribute.levels and (unknown := set(values) - {None, *attribute.levels}):
            row = next(row for row, value in enumerate(values) if value in unknown)
            warn(f"column {quote(title)} has {quote(values[row])} ({origin.place(row)}), which its @attribute lacks")
        own = replace(spelling, date_order=options.date_order or attribute.date_order)
        columns.append(Cells(title, pa.array(values, pa.large_string()), origin, own))
        # Row names are often declared as nominal, with a level for each row.
        if not 20 < 0.9 * len(rows) < len(attribute.levels) < 1.1 * len(rows):
            declared[title] = attribute.kind
    return Table(tuple(columns), len(rows), declared=declared)


def _read_header(lines: Iterator[tuple[int, str]], name: str) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for number, line in lines:
        place = f"line {number} of {name}"
        if line.lower().startswith("@data") and attributes:
            return attributes
        if declaration := _ATTRIBUTE.fullmatch(line):
            attributes.append(_read_attribute(_unquote(declaration[1]) or "", declaration[2], place))
        elif not line.lower().startswith("@relation"):
            raise DataError(f"{place} should be like '@attribute NAME TYPE', with @data after those: {quote(line)}")
    raise DataError(f"{name} has no @data line, so it is empty, cut short or not ARFF")


def _read_attribute(title: str, declared: str, place: str) -> _Attribute:
    if declared.startswith("{") and "}" in declared:
        return _Attribute(title, "category", tuple(_split(declared[1 : declared.rindex("}")], place)))
    kind = _KINDS.get(declared.split()[0].lower())
    if kind is None:
        raise DataError(f"{place} has the type {quote(declared)}; use numeric, string, date or {{a,b}} on one line")
    day, month = declared[4:].find("d"), declared[4:].find("M")
    if kind == "date" and min(day, month) >= 0:
        return _Attribute(title, kind, date_order="dmy" if day < month else "mdy")
    return _Attribute(title, kind)


def _read_row(line: str, defaults: Sequence[str | None], place: str) -> list[str | None]:
    if re.search(r",\s*\{[\d. ]+\}$", line):
        raise DataError(f"{place} ends with an instance weight, which cannot be used; remove the weights")
    if line.startswith("{"):
        return _read_sparse(line, defaults, place)
    row = _split(line, place)
    if len(row) == len(defaults) + 1 and row[-1] == "":
        row.pop()
    if len(row) != len(defaults):
        raise DataError(
            f"{place} has {counted(len(row), 'value')} for {counted(len(defaults), 'attribute')}; "
            "write ? for a missing value, and put quotes around one that holds a comma"
        )
    return row


def _read_sparse(line: str, defaults: Sequence[str | None], place: str) -> list[str | None]:
    row, position = list(defaults), 1
    if re.match(r"\{\s*\}", line):
        return row
    while (entry := _ENTRY.match(line, position)) and int(entry[1]) < len(row):
        row[int(entry[1])], position = _unquote(entry[2]), entry.end()
        if entry[3] == "}":
            return row
    raise DataError(f"{place} should go on with an index below {len(row)} and a value, not {quote(line[position:])}")


def _split(line: str, place: str) -> list[str | None]:
    values, position = [], 0
    while value := _VALUE.match(line, position):
        values.append(_unquote(value[1]))
        if not value[2]:
            return values
        position = value.end()
    raise DataError(f"{place} has a quote that does not close its value: {quote(line[position:])}")


def _unquote(token: str) -> str | None:
    if token.startswith(("'", '"')) and len(token) > 1:
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])
    token = re.split(r"\s%", token)[0].strip() if "%" in token else token.strip()
    return None if token == "?" else token
