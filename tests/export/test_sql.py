"""Exported SQL, run in the three engines and compared with the model."""

import io
import sqlite3
import sys
from contextlib import closing

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from awkward import awkward_rows, orders

import oddsmith as od
from oddsmith import families as f
from oddsmith._export.sql.engines import run_in_duckdb, run_in_sqlite

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def dialect(request):
    return request.param


@pytest.fixture
def scored(dialect, request):
    """Returns the rows that a model's query gives for an Arrow table."""

    def run(model, table):
        query = od.export(model, "sql", dialect=dialect)
        if dialect != "postgres":
            return {"sqlite": run_in_sqlite, "duckdb": run_in_duckdb}[dialect](query, table)
        server = request.getfixturevalue("postgres")
        # PostgreSQL may store a short row before a long one that came first.
        server.load("data", table.append_column("place", pa.array(range(table.num_rows))))
        result = server.query(query).sort_by("place").drop_columns("place")
        return list(zip(*(column.to_pylist() for column in result.columns), strict=True))

    return run


@pytest.fixture
def agrees(scored):
    def check(model, table):
        rows = scored(model, table)
        width = table.num_columns
        found = np.array([row[width + 1 :] for row in rows], float)
        np.testing.assert_allclose(found, model.predict_proba(table), rtol=0, atol=1e-9)
        assert [row[width] for row in rows] == model.predict(table).tolist()

    return check


@pytest.fixture(
    scope="module",
    params=[(od.NaiveBayes, 2), (od.NaiveBayes, 3), (od.LogisticRegression, 3), (od.BestClassifier, 2)],
    ids=lambda case: f"{case[0].__name__}-{case[1]}",
)
def fitted(request):
    kind, n_classes = request.param
    table, labels = orders(n_classes)
    return kind().fit(table, labels), table


def test_awkward_rows_get_the_models_probabilities(fitted, agrees):
    model, table = fitted
    agrees(model, awkward_rows(model, table, 30))


def test_a_table_of_text_is_read_as_python_reads_it(fitted, agrees):
    cells = {
        "size": ["1.5", " -2e-1 ", "", "NA", "unknown", "+.5", None, "3."],
        "price": ["48", "?", "51.25", "-", "60", " ", "44", "NaN"],
        "city": ["ZÜRICH", "new   york", "Zu\u0308rich", "New\xa0York", "7.00", "\u200bO'Hare\n", "A\\B", "7.10"],
        "member": ["Y", "no", "TRUE", "0", "1.0", "", None, " f "],
        "placed": [
            *("2022-03-05", "2022-03-05 23:30", "2022-09-30T23:30:00-05:00", "2021-06-01T08:59:59.75"),
            *("2022-01-01T01:00:00Z", "", "n/a", "1969-12-31 23:00:00"),
        ],
    }
    agrees(fitted[0], pa.table(cells))


def test_a_cell_that_the_query_cannot_read_gets_no_answer(scored):
    model = od.LogisticRegression(l2=1).fit(*orders(2))
    good = {"size": "1", "price": "50", "city": "7", "member": "yes", "placed": "2022-03-05"}
    changes = [{}, {"size": "1,200"}, {"price": "$50"}, {"placed": "05/03/2022"}]
    rows = scored(model, pa.Table.from_pylist([good | change for change in changes]))
    assert None not in rows[0]
    assert [row[5:] for row in rows[1:]] == [(None, None, None)] * 3


def test_units_decimal_commas_and_markers_are_read_as_in_training(run, agrees, tmp_path):
    rng = np.random.default_rng(0)
    lines = ["fee;rate;age;region;late"]
    for fee, rate, age in rng.uniform(1, 30, (200, 3)):
        late = fee + rate + age + rng.normal(0, 5) > 45
        region = rng.choice(["north", "south"] if late else ["south", "-9"])
        lines.append(f"{fee:.0f}.{rng.integers(100, 999)},50 €;{rate:.0f},5%;{age:.0f};{region};{late}")
    (tmp_path / "fees.csv").write_text("\n".join(lines), encoding="utf-8")
    assert run("train", "fees.csv", "--target", "late", "--missing", "-9", "--folds", 0, "-o", "m.odds").status == 0
    model = od.load(tmp_path / "m.odds")
    text = {"fee": ["12.500,50 €", "900,25 €", "-9"], "rate": ["7,5%", "-9", "0,1%"], "region": ["-9", "north", ""]}
    agrees(model, pa.table(text | {"age": ["-9", "20", "3,5"]}))
    agrees(model, pa.table(text | {"fee": [12_500.5, 1.234, -9], "rate": [7.5, 20, None], "age": [-9, 20, 3]}))


@pytest.mark.parametrize(
    "family", [f.Gaussian(), f.Poisson(), f.Multinomial(), f.Categorical(alpha=0)], ids=lambda f: type(f).__name__
)
def test_other_families_and_impossible_classes(family, agrees):
    rng = np.random.default_rng(0)
    labels = rng.random(60) < 0.5
    model = od.NaiveBayes(family, calibrate=False).fit(rng.poisson(np.where(labels[:, None], [1, 9], [9, 1])), labels)
    cells = [0.0, 1, 2, 9, 12, 5_000, None]
    agrees(model, pa.Table.from_pylist([{"x0": first, "x1": second} for first in cells for second in cells]))


def test_wide_tables_many_categories_and_many_classes(agrees, dialect):
    rng = np.random.default_rng(0)
    codes = np.arange(4_000) % 2_000
    many_values = pa.table({"code": pa.array([f"c{code}" for code in codes]).dictionary_encode()})
    agrees(
        od.NaiveBayes(calibrate=False).fit(many_values, codes % 3 == 0),
        many_values.cast(pa.schema({"code": pa.string()}))[::40],
    )
    # DuckDB has no limit on columns, and takes seconds to plan thousands of them.
    for n_columns, n_classes in [(200, 2 if dialect == "duckdb" else 9), (2, 130)]:
        labels = np.arange(4 * n_classes) % n_classes
        table = pa.table({f"x{j}": rng.normal(labels / 30) for j in range(n_columns)})
        agrees(od.NaiveBayes(f.Gaussian(), calibrate=False).fit(table, labels), table[:5])


def test_names_and_values_stay_text(agrees):
    names = ['a"; DROP TABLE data; --', "two\nlines", "input_row", "padding", "total", "é" * 30, "value", "%s {0} $1 ?"]
    values = ["'); DROP TABLE data; --", "a", "A", "back\\", "\x1b[2J", "two\nlines", "/*"]
    rng = np.random.default_rng(0)
    table = pa.table({name: rng.choice(values, 80) for name in names})
    model = od.NaiveBayes(f.Categorical(), calibrate=False).fit(table, rng.choice(values, 80))
    agrees(model, table)
    assert "\x1b[2J'" not in od.export(model, "sql")


def test_added_columns_get_names_that_the_engine_can_tell_apart():
    table = pa.table({"Prediction": [0.5, 1.5, 2.5, 3.5] * 5})
    model = od.NaiveBayes(calibrate=False).fit(table, ["a", "A", "x" * 70 + "1", "x" * 70 + "2"] * 5)
    with pytest.warns(od.OddsmithWarning, match="uses 'prediction_2', 'probability_a_2'"):
        od.export(model, "sql", dialect="duckdb")
    with pytest.warns(od.OddsmithWarning, match="too long"):
        assert f'"probability_{"x" * 49}_2"' in od.export(model, "sql", dialect="postgres")


@pytest.mark.parametrize(("table", "quoted"), [("cells", "cells"), ("my table", '"my table"'), ('"a.b"', '"a.b"')])
def test_the_query_is_a_view_that_keeps_the_tables_columns(table, quoted):
    model = od.NaiveBayes(calibrate=False).fit(pa.table({"x": [1.5, 2.5, 8.5, 9.5]}), ["low", "low", "high", "high"])
    for dialect, connect in {"sqlite": sqlite3.connect, "duckdb": duckdb.connect}.items():
        with closing(connect(":memory:")) as database:
            database.execute(f"CREATE TABLE {quoted} AS SELECT 7 AS id, 9.5 AS X, 'kept' AS total")
            database.execute(f"CREATE VIEW v AS {od.export(model, 'sql', dialect=dialect, table=table)}")
            result = database.execute("SELECT * FROM v")
            names = [column[0] for column in result.description]
            assert names == ["id", "X", "total", "prediction", "probability_high", "probability_low"]
            assert result.fetchone()[:4] == (7, 9.5, "kept", "high")


@pytest.fixture(scope="module")
def rules():
    x = np.random.default_rng(0).normal(size=(2, 900))
    table = pa.table({"x": x[0]})
    labels = np.searchsorted([-0.5, 0.5], x[0] + 0.4 * x[1])
    model = od.NaiveBayes(f.Gaussian(), calibrate=False).fit(table[:300], labels[:300])
    goals = [
        {"costs": [[0, 1, 1], [4, 0, 1], [9, 2, 0]]},
        {"costs": 1 - np.eye(3), "abstain_cost": 0.3},
        {"max_error": 0.2},
        {"coverage": 0.9},
        {"top": 0.2, "positive": 1},
    ]
    return [od.DecisionRule(model, **goal).fit(table[300:], labels[300:]) for goal in goals]


def test_a_rule_adds_its_decision_or_its_set(rules, scored):
    table = pa.table({"x": np.linspace(-3, 3, 61)})
    for rule in rules:
        expected = rule.predict(table).tolist()
        if rule.coverage:
            expected = ["|".join(map(str, sorted(members))) for members in rule.predict_set(table)]
        assert len(set(expected)) > 2
        assert [row[2] for row in scored(rule, table)] == expected


def test_what_sql_cannot_hold_is_refused_by_name():
    table = pa.table({"note": ["good fine", "bad slow"] * 5, "a": [1.5, 2.5] * 5, "A": [3.5, 0.5] * 5})
    with pytest.raises(od.DataError, match="cannot score the text in 'note'"):
        od.export(od.NaiveBayes({"note": "text"}, calibrate=False).fit(table.select([0, 1]), [0, 1] * 5), "sql")
    model = od.NaiveBayes(calibrate=False).fit(table, [0, 1] * 5)
    with pytest.raises(od.DataError, match="SQLite cannot tell the columns 'a', 'A' apart"):
        od.export(model, "sql")
    for options, message in [
        ({"dialect": "oracle"}, "one of"),
        ({"table": ""}, "a name"),
        ({"tabel": "t"}, "no option"),
    ]:
        with pytest.raises(od.OptionError, match=message):
            od.export(model, "sql", **options)
    with pytest.raises(od.NotFittedError):
        od.export(od.NaiveBayes(), "sql")


@pytest.fixture
def birds(run, penguins):
    assert run("train", penguins, "--target", "species", "--folds", 0, "-o", "m.odds").status == 0
    return od.read(penguins)


def test_the_command_prints_only_the_query_and_checks_it(run, birds, penguins, tmp_path):
    done = run("export", "m.odds", "--to", "sql", "--dialect", "duckdb", "--from", "birds", "--check", penguins)
    assert done.out == od.export(od.load(tmp_path / "m.odds"), "sql", dialect="duckdb", table="birds")
    assert "Checked on 344 rows in DuckDB" in done.err
    refused = run("export", "m.odds", "--to", "sql", "--dialect", "postgres", "--check", penguins)
    assert refused.status == 2
    assert "postgresql:// address" in refused.err


def test_a_printed_query_is_utf_8_in_a_pipe_and_harmless_on_a_terminal(run, tmp_path, monkeypatch):
    model = od.NaiveBayes(calibrate=False).fit({"city\x1b[31m": ["Zürich", "Łódź"] * 5}, ["a", "b"] * 5)
    od.save(model, tmp_path / "m.odds")
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252", "backslashreplace")
    monkeypatch.setattr(sys, "stdout", stream)
    run("export", "m.odds", "--to", "sql", "-o", "-")
    assert stream.buffer.getvalue().decode() == od.export(model, "sql")

    start = stream.buffer.tell()
    monkeypatch.setattr(stream, "isatty", lambda: True)
    run("export", "m.odds", "--to", "sql")
    shown = stream.buffer.getvalue()[start:]
    assert rb"city\x1b[31m" in shown
    assert b"\x1b" not in shown


def test_a_database_is_checked_where_it_is(run, birds, postgres, tmp_path):
    postgres.load("birds", birds)
    command = "export", "m.odds", "--to", "sql", "--from", "birds", "-o", "m.sql", "--json", "--check"
    check = run(*command, postgres.address, "--dialect", "postgres", "--sql", "select * from birds limit 9;").json[
        "check"
    ]
    assert check == {"engine": "PostgreSQL", "rows": 9, "largest_difference": pytest.approx(0, abs=1e-9)}

    with closing(sqlite3.connect(tmp_path / "birds.db")) as database, database:
        birds.to_pandas().to_sql("birds", database)
        database.execute("UPDATE birds SET body_mass_g = '3,750' WHERE rowid = 2")
    result = run(*command, "birds.db").json
    assert result["check"]["largest_difference"] == 1
    assert any("on 1 row" in each["message"] and "no answer" in each["message"] for each in result["warnings"])


def test_a_missing_extra_says_how_to_install_it(run, birds, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("oddsmith._export.sql")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    done = run("export", "m.odds", "--to", "sql")
    assert done.status == 1
    assert "needs the package sqlglot" in done.err


def test_the_command_names_the_default_table(run):
    od.save(od.NaiveBayes(calibrate=False).fit({"x": [0.0, 1.0, 2.0, 4.0]}, list("aabb")), "m.odds")
    assert "a table named 'data'" in run("export", "m.odds", "--to", "sql").err
    assert "--from" not in run("export", "m.odds", "--to", "sql", "--from", "loans").err
