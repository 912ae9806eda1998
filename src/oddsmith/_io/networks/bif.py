"""Reading and writing the Bayesian Interchange Format, in its published form and in that of JavaBayes."""

import itertools
import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from oddsmith._base.arrays import Floats
from oddsmith._base.errors import DataError, ModelFileError, listing, quote, warn
from oddsmith._io.networks.declarations import NetworkDeclarations, probabilities

_WORD = r"""(?:[^\s{}()\[\]|,;"/]|/(?![/*]))+"""
_TOKEN = re.compile(rf"""(?:\s+|(?P<comma>,)|//[^\n]*|/\*.*?(?:\*/|\Z))*(?P<token>"[^"\n]*"|{_WORD}|.|\Z)""", re.DOTALL)
_PROPERTY = re.compile(r'(?:[^;"]+|"[^"\n]*"|")*')
_MARKS = frozenset('{}()[]|;"')
_KEYWORDS = frozenset({"network", "variable", "probability", "property", "type", "discrete", "default", "table"})
_PORTABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*|-?[0-9]+")
"""The names that every reader takes."""


@dataclass(frozen=True)
class _Phrase:
    """What stands between two commas. In BIF each word is a name, but pgmpy writes a name with blanks in this way."""

    text: str
    words: list[str]


def _names(phrases: list[_Phrase], count: int) -> list[str]:
    """Return the phrases or their words, whichever are as many as are wanted."""
    words = [word for phrase in phrases for word in phrase.words]
    if len(phrases) == count or (len(phrases) > 1 and len(words) != count):
        return [phrase.text for phrase in phrases]
    return words


class _BifTokens:
    """The words and marks of a file, one at a time. A word in quotes keeps them until it is taken."""

    def __init__(self, text: str, source: str) -> None:
        self._text = text
        self._source = source
        self._breaks = [match.start() for match in re.finditer("\n", text)]
        self._move_to(0)

    def _move_to(self, position: int) -> None:
        found = _TOKEN.match(self._text, position)
        assert found
        self.next: str = found["token"]
        self._follows_comma = found["comma"] is not None
        self._start, self._end = found.span("token") if self.next else (position, position)

    @property
    def place(self) -> str:
        return f"line {bisect_left(self._breaks, self._start) + 1} of {self._source}"

    def unexpected(self, wanted: str) -> ModelFileError:
        found = f"found {quote(self.next)}" if self.next else "the file ends; is it truncated?"
        return ModelFileError(f"{self.place}: expected {wanted}, but {found}")

    def skip(self, token: str) -> bool:
        there = self.next.lower() == token
        if there:
            self._move_to(self._end)
        return there

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if not self.skip(token):
                raise self.unexpected(quote(token))

    def words(self) -> list[str]:
        """Take all the words up to the next mark."""
        words = []
        while self.next and self.next not in _MARKS:
            words.append(self.next.strip('"'))
            self._move_to(self._end)
        return words

    def phrases(self, *ends: str) -> list[_Phrase]:
        """Take all up to a brace, a semicolon, or one of `ends` that is not within a name's own brackets."""
        groups: list[list[tuple[int, int]]] = []
        depth = 0
        while self.next not in ("", "{", "}", ";") and (depth > 0 or self.next not in ends):
            depth += (self.next == "(") - (self.next == ")")
            if self._follows_comma or not groups:
                groups.append([])
            groups[-1].append((self._start, self._end))
            self._move_to(self._end)
        return [self._phrase(spans) for spans in groups]

    def _phrase(self, spans: list[tuple[int, int]]) -> _Phrase:
        words = [self._text[start:end].strip('"') for start, end in spans]
        return _Phrase(words[0] if len(words) == 1 else self._text[spans[0][0] : spans[-1][1]], words)

    def skip_properties(self) -> None:
        """A property is free text up to its semicolon, so the // of an address starts no comment."""
        while self.next.lower() == "property":
            found = _PROPERTY.match(self._text, self._end)
            assert found
            self._move_to(found.end())
            self.expect(";")


@dataclass(frozen=True)
class _Entry:
    """One statement of a probability block."""

    key: str | list[_Phrase]
    """The word "table" or "default", or the parents' states."""
    numbers: list[str]
    place: str


def read_bif(text: str, source: str) -> NetworkDeclarations:
    tokens = _BifTokens(text, source)
    declared = NetworkDeclarations()
    tables = []
    while tokens.next:
        place = tokens.place
        if tokens.skip("network"):
            tokens.phrases()
            tokens.expect("{")
            tokens.skip_properties()
            tokens.expect("}")
        elif tokens.skip("variable"):
            declared.declare(*_variable(tokens), place)
        elif tokens.skip("probability"):
            tables.append((_family(tokens), list(_entries(tokens)), place))
        elif not tokens.skip(";"):
            raise tokens.unexpected("a BIF block: 'network', 'variable' or 'probability'")
    for family, entries, place in tables:
        child, *parents = (name for p in family for name in ([p.text] if p.text in declared.states else p.words))
        _fill(declared.open_table(child, parents, place), child, entries, declared)
    return declared.finish(source)


def _variable(tokens: _BifTokens) -> tuple[str, list[str]]:
    name = " ".join(phrase.text for phrase in tokens.phrases())
    tokens.expect("{")
    tokens.skip_properties()
    tokens.expect("type", "discrete", "[")
    place = tokens.place
    size = " ".join(tokens.words())
    tokens.expect("]", "{")
    states = _names(tokens.phrases(), int(size) if re.fullmatch("[0-9]{1,9}", size) else 0)
    tokens.expect("}")
    tokens.skip(";")
    tokens.skip_properties()
    tokens.expect("}")
    if size.lstrip("0") != str(len(states)):
        raise ModelFileError(
            f"{place}: {quote(name)} declares {quote(size)} states but lists {len(states)}: {listing(states)}. "
            "Put commas between the states, and double quotes around one that holds a comma"
        )
    return name, states


def _family(tokens: _BifTokens) -> list[_Phrase]:
    tokens.expect("(")
    if not (names := tokens.phrases("|", ")")):
        raise tokens.unexpected("a variable's name")
    if tokens.skip("|"):
        names += tokens.phrases(")")
    tokens.expect(")", "{")
    return names


def _entries(tokens: _BifTokens) -> Iterator[_Entry]:
    tokens.skip_properties()
    while not tokens.skip("}"):
        place = tokens.place
        key: str | list[_Phrase] = tokens.next.lower()
        if tokens.skip("("):
            key = tokens.phrases(")")
            tokens.expect(")")
        elif not (tokens.skip("table") or tokens.skip("default")):
            raise tokens.unexpected("'table', 'default', the parents' states in brackets, or '}'")
        yield _Entry(key, tokens.words(), place)
        tokens.expect(";")
        tokens.skip_properties()


def _fill(table: Floats, child: str, entries: list[_Entry], declared: NetworkDeclarations) -> None:
    parents = declared.parents[child]
    width = table.shape[-1]
    default = None
    codes = [{state: k for k, state in enumerate(declared.states[parent])} for parent in parents]
    for entry in entries:
        if entry.key == "default":
            default = probabilities(entry.numbers, width, child, entry.place)
            continue
        line = table if isinstance(entry.key, str) else table[_line(entry.key, entry.place, parents, codes)]
        if not np.isnan(line).all():
            raise ModelFileError(f"{entry.place}: these probabilities of {quote(child)} were already given")
        # In a whole table the variable's own state changes slowest, and the last parent's fastest.
        line[...] = probabilities(entry.numbers, line.size, child, entry.place).reshape(width, -1).T.reshape(line.shape)
    if (gaps := np.isnan(table[..., 0])).any():
        if default is None:
            first = np.unravel_index(gaps.argmax(), gaps.shape)
            states = [f"{parent}={declared.states[parent][k]}" for parent, k in zip(parents, first, strict=True)]
            given = f" given {listing(states)}" if parents else ""
            raise ModelFileError(f"{declared.places[child]}: {quote(child)} has no probabilities{given}")
        table[gaps] = default


def _line(key: list[_Phrase], place: str, parents: tuple[str, ...], codes: list[dict[str, int]]) -> tuple[int, ...]:
    states = _names(key, len(parents))
    if len(states) != len(parents):
        raise ModelFileError(f"{place}: expected one state for each parent ({listing(parents) or 'none'})")
    for state, parent, known in zip(states, parents, codes, strict=True):
        if state not in known:
            raise ModelFileError(
                f"{place}: {quote(parent)} has no state {quote(state)}; its states are {listing(known, 20)}"
            )
    return tuple(known[state] for state, known in zip(states, codes, strict=True))


def write_bif(declared: NetworkDeclarations) -> str:
    """Return text that `read_bif` reads back exactly, or refuse."""
    names = dict.fromkeys(itertools.chain(declared.states, *declared.states.values()))
    if unfit := [name for name in names if re.search(r'["\n\r]', name)]:
        raise DataError(f"BIF cannot hold the double quote or line break in {listing(unfit)}; save as .xmlbif or .odds")
    if odd := [name for name in names if name.lower() in _KEYWORDS or not _PORTABLE.fullmatch(name)]:
        warn(
            f"other programs may not read names such as {listing(odd, 3)} from BIF; they do from .xmlbif", kind="output"
        )
    lines = ["network unknown {", "}"]
    states = {name: [_written(state) for state in own] for name, own in declared.states.items()}
    for name, own in states.items():
        lines += [f"variable {_written(name)} {{", f"  type discrete [ {len(own)} ] {{ {', '.join(own)} }};", "}"]
    for name, table in declared.tables.items():
        parents = declared.parents[name]
        given = f" | {', '.join(map(_written, parents))}" if parents else ""
        lines.append(f"probability ( {_written(name)}{given} ) {{")
        keys = itertools.product(*(states[parent] for parent in parents))
        for key, row in zip(keys, table.reshape(-1, table.shape[-1]).tolist(), strict=True):
            lines.append(f"  {'(' + ', '.join(key) + ')' if parents else 'table'} {', '.join(map(repr, row))};")
        lines.append("}")
    return "\n".join(lines) + "\n"


def _written(name: str) -> str:
    return name if re.fullmatch(_WORD, name) else f'"{name}"'
