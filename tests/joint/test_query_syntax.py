"""The query syntax, checked without any model against Python's own logic."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddsmith import DataError, OddsmithError
from oddsmith._data.events import Variable, holds
from oddsmith._data.queries import parse_query

VARIABLES = [
    Variable("n", (1, 2, 10)),
    Variable("age (years)", ("(0, 5]", "(5, 9]", ">=9")),
    Variable("note", ("fish", "fish and chips", "a|b", 'say "or"')),
    Variable("e", ("Yes", "No")),
    Variable("day", ("2024-01-31 12:00:00", "2024-02-01")),
]
CELLS = np.array(list(product(*(range(len(v.states)) for v in VARIABLES))))


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("n=1 or n=2 and e=yes", lambda n, a, d, e, t: n == 0 or (n == 1 and e == 0)),
        ("(n=1 OR n=2) and not e=true", lambda n, a, d, e, t: n < 2 and e == 1),
        ("not (n>=2, e!=No)", lambda n, a, d, e, t: not (n >= 1 and e == 0)),
        ("n == 2.0 or n=7", lambda n, a, d, e, t: n == 1),
        ("age (years)=(0, 5], n<10", lambda n, a, d, e, t: a == 0 and n < 2),
        ("(age (years)=>=9)", lambda n, a, d, e, t: a == 2),
        ("note=fish and chips and n=1", lambda n, a, d, e, t: d == 1 and n == 0),
        ("note=fish and n=1", lambda n, a, d, e, t: d == 0 and n == 0),
        ("""'note'="say ""or\"\"" or note=a|b""", lambda n, a, d, e, t: d >= 2),
        ("day<=2024-01-31", lambda n, a, d, e, t: t == 0),
    ],
)
def test_events(text, truth):
    asked, known = parse_query(f"P({text} | {text})", VARIABLES)
    expected = [truth(*cell) for cell in CELLS]
    assert holds(asked.event, CELLS).tolist() == holds(known.event, CELLS).tolist() == expected


def test_variables_on_both_sides():
    asked, known = parse_query("N, age (years) | e, note=fish", VARIABLES)
    assert (asked.variables, known.variables, len(known.event.parts)) == ((0, 1), (3,), 1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "a variable"),
        ("n |", "a variable"),
        ("n=", "a state"),
        ("(n=1", "closing bracket"),
        ("n | e=yes | n=1", "the end"),
        ("n, e=yes", "mixes"),
        ("note>3", "needs numbers"),
        ("day>2024-13-01", "cannot be compared"),
        ("note=fsh", "Did you mean 'fish'"),
        ("(" * 500, "deep"),
    ],
)
def test_mistakes(text, words):
    with pytest.raises(DataError, match=words):
        parse_query(text, VARIABLES)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.sampled_from([*"ne=<!(),|'\"1 \n", "yes", "day", " or ", "not "]), max_size=10))
def test_any_text_is_parsed_or_refused(parts):
    try:
        asked, _ = parse_query("".join(parts), VARIABLES)
    except OddsmithError:
        return
    assert len(holds(asked.event, CELLS)) == len(CELLS)
