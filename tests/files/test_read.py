"""`od.read` gives a typed table, and a model fitted on it equals one that the command trained on the file."""

import subprocess
import sys

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import oddsmith as od
from oddsmith._io.tables.reading import read_table

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
FLAGS = {"missing": "-999,NA", "date_order": "dmy", "kinds": {"zone": "category"}}
HEADER = ";amount;rate;day;seen;zone;member;checked;count;y"


@pytest.fixture
def loans(tmp_path):
    rng = np.random.default_rng(0)
    lines = [HEADER]
    for i in range(240):
        bad = rng.random() < 0.4
        cells = [
            i,
            "-999" if i % 17 == 3 else f"{rng.integers(1, 5) + 3 * bad}.{rng.integers(100, 999)},50 €",
            f"{rng.integers(1, 40) + 10 * bad},5%",
            f"{rng.integers(1, 12):02}/{rng.integers(1, 6) + 5 * bad:02}/2021",
            f"2021-03-04T{rng.integers(0, 12) + 9 * bad:02}:00:00+02:00",
            f"0{rng.integers(1, 4) + bad}",
            "Yes" if rng.random() < 0.3 + 0.4 * bad else "No",
            "TRUE" if i % 3 else "FALSE",
            "NA" if i == 5 else rng.poisson(2 + bad),
            "bad" if bad else "good",
        ]
        lines.append(";".join(map(str, cells)))
    (tmp_path / "loans.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return tmp_path / "loans.csv"


@pytest.fixture
def later(tmp_path):
    """Every cell here needs something that training showed."""
    row = "0;1.250;45;03/04/2021;2021-03-04T20:00:00+02:00;02;Yes;TRUE;-999;bad"
    (tmp_path / "later.csv").write_text(f"{HEADER}\n{row}\n{row}\n")
    return tmp_path / "later.csv"


def fitted(table, model_class=od.NaiveBayes):
    return model_class(random_state=0).fit(table.drop_columns("y"), table["y"])


def test_columns_get_their_types(tmp_path):
    (tmp_path / "a.csv").write_text(
        'n,price,rate,day,town,ok,skip\n1,"$1,200.50",5%,31/01/2020, Oslo,true,a\nNA,$3,7.5%,01/02/2020,?,false,b\n'
    )
    table = od.read(tmp_path / "a.csv", ignore="skip")
    assert table.drop_columns("day").to_pydict() == {
        "n": [1, None],
        "price": [1200.5, 3.0],
        "rate": [0.05, 0.075],
        "town": ["Oslo", None],
        "ok": [True, False],
    }
    frame = table.to_pandas()
    assert list(frame["day"].dt.month) == [1, 2]
    assert frame["town"].dtype == "category"
    assert pl.from_arrow(table).dtypes[:2] == [pl.Int64, pl.Float64]


@pytest.mark.parametrize(("name", "model_class"), [("naive-bayes", od.NaiveBayes), ("logistic", od.LogisticRegression)])
def test_a_model_of_the_table_equals_the_commands(run, loans, later, tmp_path, name, model_class):
    flags = ["--missing=-999,NA", "--date-order", "dmy", "--as", "zone=category", "--folds", "0", "--seed", "0"]
    output = tmp_path / "m.odds"
    result = run("train", loans, "--target", "y", "--model", name, "-o", output, *flags)
    assert "'column1' as a saved index" in result.err
    table = od.read(loans, **FLAGS)
    command = od.load(output)
    model = fitted(table, model_class)
    assert model.kinds_ == command.kinds_
    assert model._schema.conventions == command._schema.conventions
    assert model._target.name == "y"
    for rows in (table, read_table([later])):
        np.testing.assert_allclose(model.predict_proba(rows), command.predict_proba(rows), atol=1e-9)


def test_a_later_file_is_read_as_its_model_was_trained(loans, later):
    model = fitted(od.read(loans, **FLAGS))
    with pytest.raises(od.DataError, match="--decimal"):
        od.read(later)
    table = od.read(later, model=model)
    row = table.to_pylist()[0]
    assert (row["amount"], row["rate"], row["day"].month, row["zone"], row["count"]) == (1250, 0.45, 4, "02", None)
    np.testing.assert_allclose(model.predict_proba(table), model.predict_proba(read_table([later])), atol=1e-12)


def test_a_parsed_percentage_is_not_divided_again(tmp_path):
    (tmp_path / "a.csv").write_text("rate,y\n" + "".join(f"{i}.5%,{'ab'[i > 20]}\n" for i in range(40)))
    (tmp_path / "b.csv").write_text("rate\n250%\n")
    model = fitted(od.read(tmp_path / "a.csv"))
    assert list(model.predict(od.read(tmp_path / "b.csv"))) == ["b"]


def test_another_currency_is_pointed_out(tmp_path):
    (tmp_path / "a.csv").write_text("fee,y\n" + "".join(f"${i}.5,{'ab'[i > 20]}\n" for i in range(40)))
    (tmp_path / "b.csv").write_text("fee\n£3\n", encoding="utf-8")
    with pytest.warns(od.OddsmithWarning, match="'£'.*'\\$'"):
        fitted(od.read(tmp_path / "a.csv")).predict(od.read(tmp_path / "b.csv"))


def test_columns_without_a_header_match_by_position(tmp_path):
    (tmp_path / "a.csv").write_text("".join(f"{i}.5,{'ab'[i > 20]}\n" for i in range(40)))
    table = od.read(tmp_path / "a.csv", header=False)
    model = od.NaiveBayes().fit(table.select([0]), table[1])
    assert list(model.predict({"size": [1.0, 38.0]})) == ["a", "b"]


@pytest.mark.parametrize(
    "flags",
    [{"kinds": {"y": "poisson"}}, {"kinds": ["y"]}, {"ignore": ["z"]}, {"missing": 3}, {"skip": -1}, {"model": "m"}],
    ids=str,
)
def test_a_bad_option_is_refused(loans, flags):
    with pytest.raises(od.OddsmithError):
        od.read(loans, **FLAGS | flags)


def test_damaged_metadata_is_refused():
    table = pa.table([[1.0, 2.0]], schema=pa.schema([pa.field("x", pa.float64(), metadata={"oddsmith": "{}"})]))
    with pytest.raises(od.DataError, match="metadata"):
        od.NaiveBayes().fit(table, ["a", "b"])


def test_wide_polars_integers_are_weights():
    model = od.NaiveBayes().fit({"x": ["u", "v"]}, ["a", "b"], sample_weight=pl.Series([3, 1], dtype=pl.Int128))
    same = od.NaiveBayes().fit({"x": ["u", "v"]}, ["a", "b"], sample_weight=[3, 1])
    np.testing.assert_array_equal(model.predict_proba({"x": ["u"]}), same.predict_proba({"x": ["u"]}))


def test_a_file_and_a_saved_schema_are_read_without_the_heavy_libraries(loans, tmp_path):
    """PyArrow imports pandas by itself wherever that is installed, so the libraries are hidden here."""
    od.save(fitted(od.read(loans, **FLAGS)), tmp_path / "m.odds")
    program = """
import sys

class Absent:
    def find_spec(self, name, *_):
        if name in ("numba", "scipy", "sklearn", "pandas"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent())
from oddsmith._data.columns.parsing import parse_column
from oddsmith._data.schema import Schema
from oddsmith._io.archive.codec import decode
from oddsmith._io.archive.container import open_model
from oddsmith._io.archive.migrations import _records
from oddsmith._io.tables.reading import read_table

with open_model(sys.argv[1]) as (manifest, fetch):
    schema = decode(next(_records(manifest, "schema")), Schema, fetch)
table = schema.align(read_table([sys.argv[2]]), "model")
print(parse_column(table.cells(1), schema.kinds[1])[3])
"""
    result = subprocess.run([sys.executable, "-c", program, tmp_path / "m.odds", loans], capture_output=True, text=True)
    assert result.stdout == "nan\n", result.stderr


@pytest.mark.parametrize("verb", [["network"], ["compare", "--target", "y", "--model", "textbook"]], ids=str)
def test_a_saved_index_is_mentioned_once(run, verb):
    lines = "".join(f"{row},{'ab'[row % 2]},{'cd'[row % 3 > 0]}\n" for row in range(30))
    assert run(*verb, "-", stdin=",x,y\n" + lines).err.count("left out 'column1'") == 1


def test_a_saved_index_is_no_second_column_to_estimate(run):
    assert run("estimate", "-", "--json", stdin=",mass\n0,3.5\n1,4.5\n2,4.0\n").json["column"] == "mass"
