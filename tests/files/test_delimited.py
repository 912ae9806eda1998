"""Delimited text gives the clean table, with a note for what is left out, or an error that names the line."""

import contextlib
import csv
import gzip
import io
import itertools
import re
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import oddsmith
from oddsmith._base.errors import DataError, LimitError, OddsmithError, OptionError
from oddsmith._data.columns.numbers import to_numbers
from oddsmith._io import validation
from oddsmith._io.chunks import last_record_end
from oddsmith._io.tables import delimited

HEADER, BODY = "name,size,kind\n", "ann,1,a\nbob,2,b\ncy,3,a\n"
CLEAN = HEADER + BODY
ROWS = [["ann", "1", "a"], ["bob", "2", "b"], ["cy", "3", "a"]]


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.replace(",", delimiter) for delimiter in (",", ";", "\t", "|", " ", "   ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", ",\n")),
        HEADER + BODY.replace("\n", ",\n"),
        "\ufeff" + CLEAN.strip(),
        "sep=:\n" + CLEAN.replace(",", ":"),
        CLEAN.replace(",a", ', "a"').replace(",b", ',"b" '),
        CLEAN + "\n,,\n \n",
        pytest.param(gzip.compress(CLEAN.encode(), mtime=0), id="gzip"),
    ],
)
def test_dialects_need_no_note(read, content):
    result = read(content)
    assert (result.table.names, result.rows, result.notes) == (["name", "size", "kind"], ROWS, "")


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Report\n\n" + CLEAN, "1 line above"),
        ("Report,,\nMade by,me,\n,,\n" + CLEAN, "2 lines above"),
        ("# made on Monday, by me\n" + CLEAN, "1 line above"),
        ("who,what,\n" + CLEAN, "1 line above"),
        (HEADER + ",(cm),\n" + BODY, "units"),
        (CLEAN.replace("bob", "\nbob"), "empty line 3"),
        (CLEAN.replace("bob", HEADER + "bob"), "repeated header on line 3"),
        (CLEAN + "Total,6,\n", "line 5"),
        (CLEAN + "\nSource: a survey\n", "footer"),
        (CLEAN + "Source: our own survey,,\n", "footer"),
    ],
)
@pytest.mark.parametrize("expected", [(), ("Kind",)])
def test_what_is_left_out_gets_a_note(read, content, note, expected):
    result = read(content, expected=expected)
    assert (result.table.names, result.rows) == (["name", "size", "kind"], ROWS)
    assert note in result.notes


@pytest.mark.parametrize(
    ("content", "expected", "n_rows"),
    [
        (BODY, (), 3),
        ("a,x\nb,y\na,z\n", (), 3),
        ("ann,1,a\n", ("name", "size", "kind"), 1),
        ("ann,,\n" + BODY, ("column3",), 4),
        ("spam\twin a prize\nham\tsee you\n", ("column1",), 2),
        ("Hello, you won a prize\n", ("text",), 1),
        ("win cash\nsee you\n", ("text",), 2),
    ],
)
def test_a_file_without_a_header_keeps_its_first_row(read, content, expected, n_rows):
    result = read(content, expected=expected)
    assert (result.table.n_rows, result.table.named, result.table.names[0]) == (n_rows, False, "column1")
    assert "--no-header" in result.notes


def test_a_header_that_is_a_mere_guess_gets_a_note(read):
    assert "--no-header" in read("Abel\nAdam\nAlbert\nAllard\n").notes


@pytest.mark.parametrize("header", ["0,1,2", "2019,2020,2021"])
def test_numbered_columns_are_a_header(read, header):
    assert read(header + "\n5,3,8\n4,4,1\n").table.names == header.split(",")


def test_options_overrule_guesses(read):
    assert read(CLEAN, header=False).table.n_rows == 4
    assert read(BODY, header=True).table.names == ["ann", "1", "a"]
    assert read("x,y,z\n" + CLEAN, skip=1).lines == [3, 4, 5]
    assert read(CLEAN.replace(",", "§"), delimiter="§").rows == ROWS
    for content in (BODY, CLEAN):
        assert read(content, names=("p", "q", "r")).rows == ROWS
    with pytest.raises(DataError, match=r"2 names.*3 columns"):
        read(BODY, names=("p", "q"))
    with pytest.raises(OptionError, match="--delimiter"):
        read(CLEAN, delimiter="ab")


def test_one_column(read):
    assert read("text\nyes, please\n\nno, thanks\n", expected=["Text"]).rows == [["yes, please"], [""], ["no, thanks"]]
    assert read("price\n1,5\n2,25\n").rows == [["1,5"], ["2,25"]]
    assert read("full name\nAnn Lee\nBob Ray\nCy Fox\n").table.names == ["full name"]


@pytest.mark.parametrize("footer", ["", "The end\n"])
def test_lines_count_breaks_inside_quotes(read, footer):
    assert read('Title\n\nn,text\n1,"a\r\nb\n\nc"\n\n2,d\n' + footer).lines == [4, 9]


@pytest.mark.parametrize("cell", ['"x, ""y"""', '"x\ny"', '"x\ry"', '"x\n9,y"', '"x', '"x" y'])
def test_quotes_checked_in_runs_of_lines_give_the_same_table(read, monkeypatch, cell):
    content = '"n","text"\n' + '1,"a"\n' * 5 + f"2,{cell}\n" + '3,"b"\n' * 5
    whole = read(content)
    assert whole.rows[-5:] == [["3", "b"]] * 5
    assert whole.lines[-1] == len(content.splitlines())
    for size in (1, 7, 20):
        monkeypatch.setattr(delimited, "_CHECKED_BYTES", size)
        in_runs = read(content)
        assert (in_runs.rows, in_runs.lines, in_runs.notes) == (whole.rows, whole.lines, whole.notes)


def test_stray_quotes_swallow_no_lines(read):
    assert read('n\ttext\n1\t"so\n2\tit is\n3\t5"\n').rows == [["1", '"so'], ["2", "it is"], ["3", '5"']]
    result = read('n,text\n1,"so\n2,"a, b"\n3,"say \\"hi\\""\n')
    assert result.rows == [["1", '"so'], ["2", "a, b"], ["3", 'say "hi"']]
    assert "line 2" in result.notes


def test_stray_quotes_in_a_ragged_tsv_swallow_no_lines(read):
    result = read('n\ttext\tkind\n1\t"so\ta\n2\tit is\n3\t5"\tb\n')
    assert result.rows == [["1", '"so', "a"], ["2", "it is", ""], ["3", '5"', "b"]]


def test_a_tsv_that_seldom_needs_quotes_keeps_their_meaning(read):
    plain = "0\tplain\n" * 9
    assert read(f'n\ttext\n{plain}1\t"two\nlines"\n').rows[-1] == ["1", "two\nlines"]
    assert read(f'n\ttext\n{plain}1\t"a ""b"""\n').rows[-1] == ["1", 'a "b"']


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(st.lists(st.text('a ,"\r\n', max_size=4), min_size=2, max_size=2), min_size=1, max_size=5),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(", "),
)
def test_batches_are_cut_where_the_csv_module_ended_a_row(rows, quoting, delimiter):
    assume(delimiter == "," or quoting == csv.QUOTE_ALL)
    content = io.StringIO()
    writer = csv.writer(content, quoting=quoting, delimiter=delimiter)
    ends = [0, *itertools.accumulate(map(writer.writerow, rows))]
    data = content.getvalue().encode()
    for size in range(len(data) + 1):
        assert last_record_end(delimiter, data[:size]) == max(end for end in ends if end <= size)


def test_a_long_quoted_text_is_cut_outside_its_quotes():
    row = b'1,"two\nlines, ""quoted""","x"\n'
    for size in range(len(row)):
        assert last_record_end(",", row * 5000 + row[:size]) == 5000 * len(row)


def test_no_regular_expression_is_possessive():
    """Python matches those wrongly before 3.11.5."""
    possessive = re.compile(r"(?:[\]). ]|\\\w)[*+?]\+|\(\?>")
    assert possessive.search(r'(?:[^"]|"")*+')
    sources = Path(oddsmith.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if possessive.search(path.read_text(encoding="utf-8"))] == []


def test_ragged_rows(read):
    for row in ("bob,2,b,extra", "bob"):
        with pytest.raises(DataError, match=r"line 3 of .* where the table has 3"):
            read(CLEAN.replace("bob,2,b", row))
    result = read(CLEAN.replace("bob,2,b", "bob,2"))
    assert result.rows[1] == ["bob", "2", ""]
    assert "line 3" in result.notes


def test_every_column_gets_its_own_name(read):
    result = read(",a,a,a_2\n1,2,3,4\n")
    assert result.table.names == ["column1", "a", "a_3", "a_2"]
    assert "'a_3'" in result.notes
    assert read('"x" "y"\n"1" 5 6\n"2" 7 8\n', expected=["y"]).table.names == ["column1", "x", "y"]


def test_other_columns_settle_the_decimal_mark(read):
    assert to_numbers(read("a;b\n1.234;2,5\n").table.columns[0])[0] == 1234
    assert to_numbers(read("a;b\n1.234;2.5\n").table.columns[0])[0] == 1.234
    with pytest.raises(DataError, match="--decimal"):
        to_numbers(read("a;b\n1.234;2\n").table.columns[0])


def test_another_encoding_must_be_named(read):
    content = CLEAN.replace("bob", "bø").encode("cp1252")
    with pytest.raises(DataError, match=r"line 3 .*--encoding"):
        read(content)
    assert read(content, encoding="cp1252").rows[1][0] == "bø"
    assert read(CLEAN.encode("utf-16"), encoding="utf-16").rows == ROWS
    with pytest.raises(DataError, match="--encoding"):
        read(CLEAN.encode("utf-16-le"))


def test_limits(read, monkeypatch):
    with pytest.raises(LimitError, match="columns"):
        read("a," * validation.MAX_COLUMNS + "a\n")
    monkeypatch.setattr(validation, "MAX_LINE_BYTES", 100)
    with pytest.raises(LimitError, match="line 5"):
        read(CLEAN + "x" * 101)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.text('aé ,;"\t\r\n', max_size=6), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_comes_back(read, texts, delimiter):
    # A quoted cell with a row's worth of tabs on each line cannot be told from two rows with stray quotes.
    assume(delimiter != "\t" or all(text.count("\t") < 2 for text in texts))
    rows = [[str(n), text, "x"] for n, text in enumerate(texts)]
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter).writerows([["n", "text", "kind"], *rows])
    assert read(content.getvalue(), expected=["kind"]).rows == rows


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text('a1 ,;"#\t\r\n\0\xa0', max_size=30), st.sampled_from([None, True, False]))
def test_any_text_gives_a_table_or_a_clear_error(read, content, header):
    with contextlib.suppress(OddsmithError):
        result = read(content, header=header)
        assert len(result.rows) == len(result.lines) == result.table.n_rows
