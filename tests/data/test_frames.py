"""What callers pass as `X` or `y` becomes a frame or labels, or is refused with its cause."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

import oddsmith as od
from oddsmith._data.columns.cells import Cells, Spelling
from oddsmith._data.columns.levels import to_levels
from oddsmith._data.conversion import as_frame
from oddsmith._data.dataset import join_frames
from oddsmith._data.frames import Table
from oddsmith._data.joining import join_tables
from oddsmith._data.labels import as_labels, as_weights
from oddsmith._data.names import match_columns
from oddsmith._data.text.word_splitting import split_words


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (object(), "must be a data frame"),
        (csr_array((np.ones(1), [5], [0, 1]), shape=(1, 2)), "not valid"),
        ({"a": [1, 2], "b": 3}, "must be a list"),
        (pa.table([[1], [2]], names=["a", "a"]), "more than one column"),
        ({"a": [1, "x", [2]]}, "single value"),
    ],
    ids=["object", "sparse", "scalar", "repeated", "nested"],
)
def test_what_is_no_table_is_refused(X, cause):
    with pytest.raises(od.DataError, match=cause):
        as_frame(X)


def test_labels_and_weights_of_the_wrong_type_are_refused():
    with pytest.raises(od.DataError, match="1d array"):
        as_labels(np.ones((2, 2)))
    with pytest.raises(od.DataError, match="Unknown label type"):
        as_labels(np.array(["2020-01-01"], "datetime64[D]"))
    with pytest.raises(od.DataError, match="must hold numbers"):
        as_weights(["heavy"], 1)


@pytest.mark.parametrize(
    "labels",
    [
        np.arange(-128, 128, dtype=np.int8),
        np.array([2**63 + 1, 2**63, 2**63 - 1], np.uint64),
        np.array([2**31, 2**31 - 1]),
        np.array([0, 2**32 + 1]),
        np.insert(np.arange(9_000) % 2 * 2, 1, 1),
        np.insert(np.arange(9_000) % 2, 1, -1),
    ],
)
def test_integer_labels_are_numbered_in_order(labels):
    classes, codes = np.unique(labels, return_inverse=True)
    found = as_labels(labels)
    assert found.target.classes == tuple(classes.tolist())
    np.testing.assert_array_equal(found.codes, codes)


def test_a_name_that_fits_two_columns_is_refused():
    with pytest.raises(od.DataError, match="could be any"):
        match_columns(["ab"], ["A B", "a_b"])


def test_a_matrix_and_a_table_join_by_position():
    joined = join_frames([as_frame(np.array([[1.0, 2.0]])), as_frame({"a": [3.0], "b": [4.0]})])
    assert {cells.name: cells.values.to_pylist() for cells in joined.columns} == {"a": [1, 3], "b": [2, 4]}
    with pytest.raises(od.DataError, match="different numbers of columns"):
        join_frames([as_frame(np.ones((1, 2))), as_frame(np.ones((1, 3)))])


def test_joined_files_keep_their_own_markers():
    values = pa.array(["NA"], pa.large_string())
    tables = [Table((Cells("a", values, spelling=Spelling(frozenset(own))),), 1) for own in ({"", "NA"}, {""})]
    codes, labels = to_levels(join_tables(tables, ["a.csv", "b.parquet"]).cells(0))
    assert (codes.tolist(), labels) == ([-1, 0], ["NA"])


def test_running_text_is_split_into_the_words_that_a_tagger_knows():
    def knows(words):
        return np.isin(words.to_pylist(), ["n't", "l'", "etc."])

    assert split_words([["don't", "l'eau", "(etc.)"]], knows) == [["do", "n't", "l'", "eau", "(", "etc.", ")"]]
