"""Columns as arrays, and their levels' vocabularies, are the same whichever way their size has them made."""

import warnings

import numpy as np
import pytest

from oddsmith._base.threads import threads
from oddsmith._data import blocks
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.conversion import as_frame
from oddsmith._data.schema import Schema
from oddsmith._data.text import vocabulary


@pytest.mark.parametrize("threaded_rows", [1, 10**6])
def test_numbers_are_parsed_with_their_warnings_in_order(monkeypatch, threaded_rows):
    monkeypatch.setattr(blocks, "_THREADED_ROWS", threaded_rows)
    frame = as_frame({name: ["oops", *map(str, range(j, j + 20))] for j, name in enumerate("abcdef")})
    columns = blocks.Columns(frame, Schema.of(frame, [Kind.NUMBER] * 6), np.arange(6))
    with warnings.catch_warnings(record=True) as caught, threads(3):
        warnings.simplefilter("always")
        numbers = columns.unchecked_numbers()
    np.testing.assert_array_equal(numbers, np.vstack([np.full(6, np.nan), np.arange(20)[:, None] + np.arange(6)]))
    assert [warning.message.column for warning in caught] == list("abcdef")


@pytest.mark.parametrize("few_entries", [0, 100])
def test_an_entry_is_found_by_its_spelling_and_its_tag(monkeypatch, few_entries):
    monkeypatch.setattr(vocabulary, "_FEW_ENTRIES", few_entries)
    known = vocabulary.Vocabulary.of(["", "é", "a", "a"], np.array([0, 0, 0, 1]))
    asked = vocabulary.Vocabulary.of(["a", "", "é", "ab", "", "a"], np.array([1, 1, 0, 0, 0, 0]))
    assert known.find(asked).tolist() == [3, -1, 1, -1, 0, 2]
