"""The ways in which files hold sequences, and the verbs that work on a chain."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oddsmith as od

LOG = """who,what,when,note
b,pay,2024-01-03,x
a,cart,2024-01-02,y
b,home,2024-01-01,x
,home,2024-01-01,x
a,home,2024-01-01,x
b,cart,2024-01-01,z
a,,2024-01-03,x
a,pay,2024-01-04,w
"""
ROLES = "--case", "who", "--state", "what", "--time", "when"


def moves(report):
    table = zip(report["contexts"], report["counts"], strict=True)
    return {(own[0], to): n for own, row in table for to, n in zip(report["states"], row, strict=True) if n}


def test_an_event_log_in_any_order(run):
    done = run("chain", "-", *ROLES, "--json", stdin=LOG)
    assert moves(done.json) == {("home", "cart"): 2, ("cart", "pay"): 1}
    assert "left out 1 row with no 'who', the first in line 5" in done.err


def test_an_event_log_in_python(data):
    log = pd.read_csv(data / "sepsis_event_log" / "sepsis.csv")
    with pytest.warns(od.OddsmithWarning, match="24 rows with no 'case_id'"):
        chain = od.MarkovChain(case="case_id", state="activity", time="timestamp").fit(log)
    log = log.dropna(subset="case_id").sort_values("timestamp", kind="stable")
    table = pd.crosstab(log.groupby("case_id")["activity"].shift(), log["activity"])
    assert (chain.counts_ == table.reindex(chain.states_, columns=chain.states_, fill_value=0).to_numpy()).all()


@pytest.mark.parametrize(
    "times", [("9", "10"), ("9:05", "10:00"), ("1700000000000000001", "1700000000000000002"), ("31/1/2024", "1/2/2024")]
)
def test_times_are_not_sorted_as_text(run, times):
    text = f"t,s\n{times[1]},late\n{times[0]},early\n"
    assert moves(run("chain", "-", "--time", "t", "--json", stdin=text).json) == {("early", "late"): 1}


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("a.txt", "a b a\nb b\n", ()),
        ("a.txt", "# visits\na b a\n\nb b\n", ()),
        ("a.csv", "a,b,a\nb,b,\n", ()),
        ("a.csv", '"a","b","a"\n"b","b"\n', ()),
        ("a.txt", "a -> b -> a\nb -> b\n", ()),
        ("a.txt", "a b a NA b b\n", ()),
        ("a.txt", "aba\nbb\n", ("--characters",)),
        ("a.jsonl", '["a", "b", "a"]\n["b", "b", null]\n', ()),
        ("a.csv", "state\na\nb\na\n\nb\nb\n", ()),
        ("a.txt", "a\nb\na\n\nb\nb\n", ()),
        ("a.csv", "id,path\n1,a>b>a\n2,b>b\n", ("--state", "path", "--split", ">")),
        ("a.csv", "id,word\n1,aba\n2,bb\n", ("--state", "word", "--characters")),
        (
            "a.jsonl",
            "".join(f'{{"c": {c}, "s": "{s}"}}\n' for c, s in zip("12121", "abbba", strict=True)),
            ("--case", "c"),
        ),
    ],
)
def test_layouts(run, name, text, flags):
    Path(name).write_text(text)
    assert moves(run("chain", name, *flags, "-o", "m.odds", "--json").json) == {
        ("a", "b"): 1,
        ("b", "a"): 1,
        ("b", "b"): 1,
    }
    assert run("update", "m.odds", name).status == 0
    assert set(moves(run("show", "m.odds", "--json").json).values()) == {2}


def test_fasta(run, data):
    found = run("chain", "-", "--json", stdin=">one x\nAC\nGnT\n>two\nTA\n").json
    assert moves(found) == {("A", "C"): 1, ("C", "G"): 1, ("T", "A"): 1}
    assert run("chain", data / "lambda_phage" / "lambda_virus.fa", "--json").json["steps"] == 48_502


def test_no_transition_joins_two_files(run):
    for name, text in [("1.csv", "s\na\nb\n"), ("2.csv", "s\nb\na\n")]:
        Path(name).write_text(text)
    assert moves(run("chain", "1.csv", "2.csv", "--json").json) == {("a", "b"): 1, ("b", "a"): 1}


def test_forgotten_roles_are_pointed_out(run):
    text = "user,page,day\n1,a,2024-01-02\n1,b,2024-01-01\n2,a,2024-01-03\n"
    assert "name the column of states with --state" in run("chain", "-", stdin=text).err
    warnings = run("chain", "-", "--state", "page", stdin=text).err
    assert "give --case user" in warnings
    assert "give --time day" in warnings


def test_predict(run):
    Path("log.csv").write_text(LOG)
    run("chain", "log.csv", *ROLES, "-o", "m.odds")
    rows = run("predict", "m.odds", "log.csv", "--each-step", "--keep", "note").rows
    assert [row["note"] + row["observed"] for row in rows] == ["xpay", "ycart", "xhome", "xhome", "zcart", "x", "wpay"]
    assert [row["observed_probability"] for row in rows] == ["1"] * 5 + [""] * 2
    running = "who,what,when\nc,home,1\nd,home,1\nd,cart,2\n"
    rows = run("predict", "m.odds", "-", "--all", "--interval", 0.9, stdin=running).rows
    assert [(row["who"], row["prediction"], row["probability_pay"]) for row in rows] == [
        ("c", "cart", "0"),
        ("d", "pay", "1"),
    ]
    rows = run("predict", "m.odds", "-", "--steps", 2, stdin=running).rows
    assert [row["prediction"] for row in rows] == ["cart", "pay", "pay", "pay"]
    assert run("predict", "m.odds", "-", stdin="home\n").rows[0]["prediction"] == "cart"


def test_update_forget_and_merge(run):
    for name, text in [("1", "a b a\nb b\n"), ("2", "c a\na c c\n")]:
        Path(name).write_text(text)
        run("chain", name, "--end", "-o", f"{name}.odds")
    both, first = (run("chain", *names, "--end", "--json").json for names in ("12", "1"))
    assert "4 sequences" in run("merge", "1.odds", "2.odds", "-o", "m.odds").out
    assert moves(run("show", "m.odds", "--json").json) == moves(both)
    assert "Forgot 2 sequences" in run("forget", "m.odds", "2", "--lines").out
    assert moves(run("show", "m.odds", "--json").json) == moves(first)
    assert run("forget", "m.odds", "2").status == 1


def test_weights(run):
    text = "path,n\na b,3\nb a,1\n"
    found = run("chain", "-", "--split", " ", "--weight", "n", "--json", stdin=text).json
    assert moves(found) == {("a", "b"): 3, ("b", "a"): 1}


@pytest.mark.parametrize("order", ["0", "1", "2", "0..2"])
@pytest.mark.parametrize("flags", [(), ("--end",), ("--alpha", "auto"), ("--alpha", 1, "--end", "--top", 0)], ids=str)
@pytest.mark.parametrize("text", ["a\n", "a b a c\nb b\nd\n"])
def test_every_report_prints(run, order, flags, text):
    done = run("chain", "-", "--order", order, *flags, "--to", "a", "--sample", 2, stdin=text)
    assert done.status == 0, done.err
    assert "nan" not in done.out


def test_a_given_chain_is_shown(run):
    od.save(od.MarkovChain.from_parameters([[1, 0, 0], [0.25, 0.5, 0.25], [0, 0, 1]]), "m.odds")
    assert "2 closed classes" in run("show", "m.odds").out
    assert np.array_equal(run("show", "m.odds", "--json").json["absorption"]["times"], [0, 2, 0])


WIDE = "id,w1,w2,w3,w4\np1,a,b,b,\np2,,a,,b\np3,b,a,a,a\np4,,,,\np5,a,,,\n"


@pytest.mark.parametrize("flags", [(), ("--ignore", "id"), ("--case", "id"), ("--state", "w1,w2,w3,w4")])
def test_a_wide_table_has_a_sequence_in_each_row(run, flags):
    Path("w.csv").write_text(WIDE)
    found = run("chain", "w.csv", "--wide", "--end", *flags, "-o", "m.odds", "--json").json
    ends = {("a", "(end)"): 2, ("b", "(end)"): 2}
    assert moves(found) == {("a", "a"): 2, ("a", "b"): 1, ("b", "a"): 1, ("b", "b"): 1} | ends
    assert [row["steps"] for row in run("predict", "m.odds", "w.csv", "--keep", "w1").rows] == list("34401")


def test_a_wide_frame_keeps_its_numbers_and_points_out_other_columns():
    frame = pd.DataFrame({"id": [7, 8], "t1": [1, 2], "t2": [2, None], "t3": [1, 1]})
    chain = od.MarkovChain(case="id", wide=True).fit(frame)
    assert (chain.states_.tolist(), chain.counts_.tolist()) == ([1, 2], [[0, 1], [1, 0]])
    with pytest.warns(od.OddsmithWarning, match="hardly any value of 'id'"):
        od.MarkovChain(wide=True).fit(frame)


def test_a_long_line_with_an_open_quote_is_refused_in_words(run, request):
    # The limit belongs to the process, and reading other files raises it.
    before = csv.field_size_limit(100)
    request.addfinalizer(lambda: csv.field_size_limit(before))
    Path("q.txt").write_text('a,b,a\na,"b,' + "a,b," * 40)
    done = run("chain", "q.txt", "--lines", "--split", ",")
    assert "line 2" in done.err
    assert "each quote is closed" in done.err
