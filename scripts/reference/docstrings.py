"""Turning docstrings into Markdown."""

import ast
import inspect
import re
import textwrap
from functools import cache
from itertools import pairwise


def prose(text):
    """Return text on one line, escaped so that P(a | b) or 2 * x * y stays as it is, in a table too."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"(\*|<(?=[a-zA-Z/])|\](?=\())", r"\\\1", part) for part in parts[::2]]
    return "`".join(parts).replace("|", r"\|")


def table(headings, rows):
    """Return a table, or nothing if there are no rows."""
    if rows and not any(row[-1] for row in rows):
        headings, rows = headings[:-1], [row[:-1] for row in rows]
    lines = [f"| {' | '.join(map(prose, row))} |" for row in rows]
    return "\n".join([f"| {' | '.join(headings)} |", "|---" * len(headings) + "|", *lines]) if lines else ""


def parse(subject, headings=("Args:", "Attributes:")):
    """Return a docstring's paragraphs, and by name its entries under these headings."""
    text = inspect.getdoc(subject) or ""
    # A dataclass or named tuple without a docstring is given its signature as one.
    if inspect.isclass(subject) and re.match(r"\w+\(.*\)$", text):
        text = ""
    paragraphs, entries = [], {}
    for block in filter(None, text.split("\n\n")):
        heading, _, body = block.partition("\n")
        if heading in headings:
            entries |= dict(re.findall(r"^(\S[^:]*): (.*(?:\n .*)*)", textwrap.dedent(body), re.MULTILINE))
        elif heading not in ("Args:", "Attributes:"):
            paragraphs.append(block)
    return paragraphs, entries


def paragraph(block):
    """Return a paragraph as Markdown. An indented one is a formula or an example."""
    return f"```text\n{textwrap.dedent(block)}\n```" if block.startswith((" ", ">>>")) else prose(block)


@cache
def field_notes(kind):
    """Return what a class and its bases say of their fields, in a docstring or in a string below the field."""
    notes = {}
    for base in reversed(own_bases(kind)):
        notes |= parse(base)[1]
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(base))).body
        for field, below in pairwise(definition.body):
            if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr):
                notes[field.target.id] = below.value.value
    return notes


def own_bases(kind):
    return [base for base in kind.__mro__ if base.__module__.startswith("oddsmith")]
