"""The forms that X and y may take, and the errors for those they may not."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import BY_NAME, assert_same_predictions

import oddsmith as od
from oddsmith import families as f

X, Y = BY_NAME["table"].data(150)


@pytest.fixture(scope="module")
def model():
    return od.NaiveBayes().fit(X, Y)


def test_kinds_are_inferred_and_ids_and_constants_left_out():
    wider = X.assign(customer_id=[f"C-{i:05}" for i in range(len(X))], country="FR", empty=np.nan)
    fitted = od.NaiveBayes().fit(wider, Y)
    kinds = {"size": "number", "colour": "category", "member": "flag", "joined": "date", "remark": "text"}
    assert fitted.kinds_.items() >= kinds.items()
    assert fitted.left_out_ == {"customer_id": "id", "country": "constant", "empty": "constant"}
    np.testing.assert_allclose(fitted.predict_proba(X), fitted.predict_proba(wider), atol=1e-12)


def test_kinds_and_families_can_be_chosen_by_name_or_position():
    fitted = od.NaiveBayes({"SIZE": f.Gaussian(), 1: "ignore", ("member",): "bernoulli"}).fit(X, Y)
    assert fitted.families_ == {
        "size": f.Gaussian(),
        "member": f.Bernoulli(),
        "joined": f.Binned(),
        "remark": f.Text(punctuation=True),
    }


@pytest.mark.parametrize(
    "convert",
    [
        pa.Table.from_pandas,
        pl.from_pandas,
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype({"colour": "category"}),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype(str),
        lambda frame: pa.concat_tables([pa.table(frame[:70]), pa.table(frame[70:])]),
    ],
)
def test_every_kind_of_table_gives_the_same_model(model, convert):
    other = od.NaiveBayes().fit(convert(X), Y)
    np.testing.assert_allclose(other.predict_proba(X), model.predict_proba(convert(X)), atol=1e-9)


def test_columns_match_by_name_whatever_their_order_case_or_company(model):
    shuffled = X[X.columns[::-1]].rename(columns=lambda name: f" {name.upper()}").assign(extra=1)
    shuffled[" COLOUR"] = shuffled[" COLOUR"].str.upper()
    np.testing.assert_array_equal(model.predict_proba(shuffled), model.predict_proba(X))
    np.testing.assert_array_equal(model.predict_proba(X.to_numpy()), model.predict_proba(X))
    with pytest.raises(od.DataError, match="lacks 'size'"):
        model.predict(X.drop(columns="size"))


def test_one_text_column_may_be_a_list_an_array_or_a_series():
    texts, y = BY_NAME["text"].data()
    fitted = od.NaiveBayes().fit(list(texts), y)
    for form in (
        texts,
        tuple(texts),
        texts.astype(str),
        pd.Series(texts),
        pl.Series(list(texts)),
        pa.array(texts),
        iter(texts),
    ):
        np.testing.assert_array_equal(fitted.predict_proba(form), fitted.predict_proba(list(texts)))
    assert np.ptp(fitted.predict_proba([None, "", np.nan, "unheard"]), axis=0).max() == 0


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-1, 7], [0.0, 2.0]])
def test_labels_keep_their_type(labels, tmp_path):
    od.save(od.NaiveBayes().fit([[0], [1], [9], [10]], np.repeat(labels, 2)), tmp_path / "m.odds")
    predicted = od.load(tmp_path / "m.odds").predict([[0], [10]]).tolist()
    assert (predicted, type(predicted[0])) == (labels, type(labels[0]))


def test_one_class_has_probability_one():
    fitted = od.NaiveBayes().fit(X, ["only"] * len(X))
    assert (fitted.predict_proba(X) == 1).all()
    assert (fitted.explain(X[:1])[0].shares, fitted.evidence()) == ((), [])


def test_no_rows_give_no_predictions(model):
    assert model.predict_proba(X[:0]).shape == (0, 3)
    assert model.explain(X[:0]) == []


def test_rows_without_a_label_are_left_out_with_a_warning():
    y = Y.astype(object)
    y[[3, 4]] = None, np.nan
    with pytest.warns(od.OddsmithWarning, match="2 rows with no label; the first is row 3"):
        fitted = od.NaiveBayes().fit(X, y)
    assert_same_predictions(fitted, od.NaiveBayes().fit(X.drop(index=[3, 4]), np.delete(Y, [3, 4])), X)


def test_classes_that_differ_only_in_spelling_are_pointed_out():
    with pytest.warns(od.OddsmithWarning, match=r"'Yes', 'yes\.' differ only"):
        od.NaiveBayes().fit([[1], [2], [3]], ["Yes", "yes.", "no"])


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, ([[1], [2]], ["a"]), "2 rows, but y has 1 label"),
        ({}, ([[1, 2], [3]], "ab"), "row 1"),
        ({}, ("one document", ["a"]), "put one document in a list"),
        ({}, ("loans.csv", ["a"]), "read a file with od.read"),
        ({}, ([1, 2], [0, 1]), "Reshape your data"),
        ({}, ([], []), "no rows"),
        ({}, ([[1], [2]], [0.5, 1.0]), "continuous"),
        ({}, ([[1], [2]], [0, 1], [1, -1]), "row 1"),
        ({}, ([[1], [2]], [0, 1], [1, np.nan]), "row 1"),
        ({}, ({"a": [[[1]], [[2]]]}, [0, 1]), "single value"),
        ({}, (["ok", "\ud800"], [0, 1]), "not valid Unicode"),
        ({}, (np.zeros((30_000, 1)), np.arange(30_000)), "limit is 20,000 classes"),
        ({"families": {"sise": "number"}}, (X, Y), "Did you mean 'size'"),
        ({"families": {"size": "numbre"}}, (X, Y), "not a kind or a family"),
        ({"families": f.Gaussian}, (X, Y), r"write Gaussian\(\)"),
        ({"families": f.Gaussian()}, (X, Y), "colour"),
        ({"families": f.Gaussian()}, ([[1e200], [-1e200]], [0, 0]), "rescale"),
        ({"families": "ignore"}, (X, Y), "no column is left"),
        ({"class_prior": [0.5, 0.5]}, (X, Y), "class_prior"),
        ({"class_prior": {"a": 1.0}}, (X, Y), "'b', 'c'"),
        ({"n_jobs": 0}, (X, Y), "n_jobs"),
    ],
)
def test_bad_input_gets_an_error_that_names_the_cause(options, arguments, message):
    with pytest.raises(od.OddsmithError, match=message):
        od.NaiveBayes(**options).fit(*arguments)


def test_an_unfitted_model_says_so():
    with pytest.raises(od.NotFittedError, match="call fit first"):
        od.NaiveBayes().predict(X)


def _fit_many_rows(queue):
    queue.put(od.NaiveBayes(n_jobs=2).fit(*BY_NAME["table"].data(2000)).predict_proba(X))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_it_works_from_several_threads_after_pickling_and_after_a_fork():
    fitted = od.NaiveBayes(n_jobs=2).fit(*BY_NAME["table"].data(2000))
    expected = fitted.predict_proba(X)
    with ThreadPoolExecutor(4) as pool:
        assert all((p == expected).all() for p in pool.map(pickle.loads(pickle.dumps(fitted)).predict_proba, [X] * 8))
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    context.Process(target=_fit_many_rows, args=(queue,), daemon=True).start()
    np.testing.assert_array_equal(queue.get(timeout=120), expected)


@pytest.mark.parametrize("others", [0.0, np.nan, -np.inf])
@pytest.mark.parametrize("column", [1, 4])
def test_a_gaussian_fit_names_an_infinite_cell(others, column):
    X = np.random.default_rng(0).normal(size=(40, 5))
    X[7, column] = np.inf
    X[9, column] = others
    with pytest.raises(od.OddsmithError, match=rf"{column}.* has inf in row 7, but must hold a finite number"):
        od.NaiveBayes("gaussian", calibrate=False).fit(X, np.arange(40) % 2)
