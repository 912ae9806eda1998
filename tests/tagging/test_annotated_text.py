"""Text with spans by character offsets, and tables of tokens, as other programs export them."""

import csv
import io
import json
import random
from pathlib import Path

import pytest

import oddsmith as od
from oddsmith._data.sequences.annotated_text import SplitTexts, tags_of_spans

TEXTS = ["Ada Lee's firm is  Rome-based.", "We met\nBo in New York, twice.", "Nothing here."]
SPANS = [[(0, 7, "PER"), (19, 23, "LOC")], [(7, 9, "PER"), (13, 21, "LOC")], []]


def prodigy(text, spans, answer="accept"):
    tokens = [{"text": text, "start": 0, "end": len(text), "id": 0, "ws": False}]
    marked = [{"start": start, "end": end, "token_start": 0, "label": kind} for start, end, kind in spans]
    return {"text": text, "_input_hash": 1, "tokens": tokens, "answer": answer} | ({"spans": marked} if spans else {})


def doccano(text, spans):
    return {"id": 1, "text": text, "label": spans, "Comments": []}


def doccano_relations(text, spans):
    marked = [{"id": 1, "label": kind, "start_offset": start, "end_offset": end} for start, end, kind in spans]
    return {"id": 1, "text": text, "entities": marked, "relations": []}


def regions(text, spans):
    return [{"start": start, "end": end, "text": text[start:end], "labels": [kind]} for start, end, kind in spans]


def label_studio(text, spans):
    result = [{"type": "labels", "value": region} for region in regions(text, spans)]
    result += [{"type": "choices", "value": {"choices": ["fine"]}}, {"type": "relation", "from_id": "a"}]
    return {"id": 1, "annotations": [{"result": result, "was_cancelled": False}], "data": {"review": text}}


def label_studio_min(text, spans):
    return {"text": text, "id": 1, "created_at": "2024-01-01", "ner": regions(text, spans)}


def saved(records, name="a.jsonl"):
    content = json.dumps(records, indent=1) if name.endswith(".json") else "\n".join(map(json.dumps, records))
    Path(name).write_text(content)
    return name


def tagged(text, spans, like=()):
    split = SplitTexts.finely([text])
    tags = tags_of_spans(split, [spans], like=like).lists()[0]
    return " ".join(f"{word}/{tag}" for word, tag in zip(split.sentences.words()[0], tags, strict=True))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
@pytest.mark.parametrize("export", [prodigy, doccano, doccano_relations, label_studio, label_studio_min])
def test_every_export_gives_the_same_spans(export, name):
    records = list(map(export, TEXTS, SPANS))
    assert od.read_tagged(saved(records, name)) == (TEXTS, SPANS)
    assert od.read_tagged(saved(records[::-1], name)) == (TEXTS[::-1], SPANS[::-1])


@pytest.mark.parametrize("model", ["hmm", "crf"])
def test_training_scoring_and_predicting(run, model):
    records = [*map(prodigy, TEXTS * 3, SPANS * 3), prodigy("Bad one", [(0, 3, "BAD")], "reject")]
    trained = run("tagger", saved(records), "--model", model, "--dev", "a.jsonl", "-o", "m.odds")
    assert "left out 1 text with the answer 'reject': line 10 of a.jsonl" in trained.err
    assert run("evaluate", "m.odds", saved(list(map(label_studio, TEXTS, SPANS)), "b.json"), "--json").json["f1"] == 1
    rows = run("predict", "m.odds", "-", "--spans", stdin=f"\n  {TEXTS[0]}\n").rows
    found = [(row["sentence"], row["text"], row["start"], row["end"]) for row in rows]
    assert found == [("2", "Ada Lee", "2", "9"), ("2", "Rome", "21", "25")]
    Path("out.jsonl").write_text(run("predict", "m.odds", saved([{"text": text} for text in TEXTS])).out)
    assert od.read_tagged("out.jsonl") == (TEXTS, SPANS)


def test_update_and_forget(run):
    run("tagger", saved(list(map(doccano, TEXTS, SPANS))), "--model", "hmm", "-o", "m.odds")
    other = saved([label_studio("Acme sells", [(0, 4, "ORG")])], "b.json")
    assert "B-ORG" in run("update", "m.odds", other, "--json").json["classes"]
    assert "B-ORG" not in run("forget", "m.odds", other, "--json").json["classes"]


@pytest.mark.parametrize("kind", [od.HMMTagger, od.CRF])
def test_texts_and_spans_from_python(kind):
    od.save(kind().fit(TEXTS * 3, SPANS * 3), "m.odds")
    model = od.load("m.odds")
    assert [[(span.start, span.end, span.type) for span in own] for own in model.predict_spans(TEXTS)] == SPANS
    assert model.score(TEXTS, model.predict_spans(TEXTS)) == od.evaluate(model, TEXTS, SPANS).f1 == 1
    with pytest.raises(od.DataError, match=r"text 1 \(index 0\) has a span 'X' from 0 to 9"):
        kind().fit(["short"], [[(0, 9, "X")]])


def test_a_model_of_tokens_keeps_its_tokens_and_its_scheme():
    model = od.HMMTagger().fit([["Jean-Luc", "left", "."]] * 3, [["U-PER", "O", "O"]] * 3)
    model.partial_fit(["Jean-Luc left."], [[(0, 8, "PER")]])
    assert model.classes_ == ["O", "U-PER"]
    assert [(span.start, span.end) for span in model.predict_spans([" Jean-Luc left."])[0]] == [(1, 9)]


def test_tokens_of_any_script():
    text = "cafe\u0301, हिन्दी 北京 👍🏽x1"
    assert SplitTexts.finely([text, "", "a"]).sentences.words() == [
        ["cafe\u0301", ",", "हिन्दी", "北", "京", "👍🏽", "x1"],
        [],
        ["a"],
    ]


def test_white_space_at_a_span_s_edges_and_repeated_spans_change_nothing():
    assert tagged("in New York now", [(2, 12, "L"), (3, 11, "L")]) == "in/O New/B-L York/I-L now/O"


@pytest.mark.parametrize(
    ("spans", "tags", "message"),
    [
        ([(3, 6, "L"), (3, 14, "P")], "in/O New/B-P Yorkers/I-P", "left out 1 span that overlapped .* 'New' as 'L'"),
        ([(3, 11, "L")], "in/O New/B-L Yorkers/I-L", "widened 1 span .* 'New York' to 'New Yorkers' in text 1"),
        ([(2, 3, "L")], "in/O New/O Yorkers/O", "no token inside: 2 to 3"),
    ],
)
def test_spans_that_tags_cannot_hold_are_reported(spans, tags, message):
    with pytest.warns(od.OddsmithWarning, match=message):
        assert tagged("in New Yorkers", spans) == tags


@pytest.mark.parametrize(
    "length", [len, lambda text: len(text.encode("utf-16-le")) // 2, lambda text: len(text.replace("\r\n", "\n"))]
)
def test_the_unit_of_the_offsets_is_found(length):
    rng = random.Random(0)
    texts, spans, records = [], [], []
    for _ in range(60):
        front = "".join(rng.choices(["😀", "😀 ", "a ", "word ", "\r\n"], k=4))
        name = rng.choice(["Bo", "Ada Lee", "I"])
        texts.append(f"{front}{name} a b")
        spans.append([(len(front), len(front + name), "PER")])
        records.append(doccano(texts[-1], [(length(front), length(front + name), "PER")]))
    assert od.read_tagged(saved(records)) == (texts, spans)


def test_label_studio_s_unfinished_repeated_and_misquoted_tasks():
    tasks = [label_studio("Bo ran", [(0, 2, "PER")]) for _ in range(4)]
    tasks[0]["annotations"] = []
    tasks[1]["annotations"][0]["was_cancelled"] = True
    tasks[2]["annotations"][0]["ground_truth"] = True
    tasks[2]["annotations"].append({"result": []})
    tasks[3]["data"]["review"] = "So Bo ran"
    with pytest.warns(od.OddsmithWarning, match="left out item 4 of a.json, where a span's offsets"):
        assert od.read_tagged(saved(tasks, "a.json")) == (["Bo ran"], [[(0, 2, "PER")]])


def test_copies_of_a_text_that_disagree_are_reported():
    with pytest.warns(od.OddsmithWarning, match="comes back with other spans in line 2"):
        od.read_tagged(saved([doccano(TEXTS[0], [span]) for span in SPANS[0]]))


def test_a_model_of_parts_of_speech_gives_each_token_its_offsets(run):
    run("tagger", "-", "--model", "hmm", "-o", "m.odds", stdin="Bo/N ran/V ./P\n")
    found = run("predict", "m.odds", "-", stdin='{"text": " Bo ran.", "topics": ["sport"]}').json["prediction"]
    assert [(own["start"], own["end"], own["label"]) for own in found] == [(1, 3, "N"), (4, 7, "V"), (7, 8, "P")]


def test_lists_of_tokens_and_tags_win_over_spans():
    record = doccano("Bo ran", [(0, 2, "PER")]) | {"tokens": ["Bo", "ran"], "tags": ["N", "V"]}
    assert od.read_tagged(saved([record])) == ([["Bo", "ran"]], [["N", "V"]])
    assert od.read_tagged("a.jsonl", target="label") == (["Bo ran"], [[(0, 2, "PER")]])


def test_a_table_with_a_text_a_row(run):
    with open("a.csv", "w", newline="") as file:
        cells = [json.dumps(regions(*pair)) if pair[1] else "" for pair in zip(TEXTS, SPANS, strict=True)]
        csv.writer(file).writerows([("label", "text"), *zip(cells, TEXTS, strict=True)])
    assert od.read_tagged("a.csv") == (TEXTS, SPANS)
    run("tagger", "a.csv", "--model", "hmm", "-o", "m.odds")
    last = run("predict", "m.odds", "a.csv", "--spans").rows[-1]
    assert (last["sentence"], last["start"], last["end"]) == ("2", "13", "21")


WORDS = [["Bo", "said", '"', "NA", ",", '""'], ["1", "#", "Total"], ["word", "two"]]
TAGS = [["N", "V", "Q", "N", ",", "Q"], ["C", "S", "N"], ["N", "C"]]


def table(header, delimiter, first_only=False):
    rows = [header] if header else []
    for number, (words, tags) in enumerate(zip(WORDS, TAGS, strict=True), 1):
        ids = [f"Sentence: {number}"] + [""] * len(words) if first_only else [str(number)] * len(words)
        rows += zip(ids, words, tags, strict=False)
    if delimiter == "\t":
        return "".join("\t".join(row) + "\n" for row in rows)
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter).writerows(rows)
    return written.getvalue()


@pytest.mark.parametrize("first_only", [False, True])
@pytest.mark.parametrize("header", [None, ("Sentence #", "Word", "Tag"), ("satz", "wort", "art")])
@pytest.mark.parametrize(("name", "delimiter"), [("a.tsv", "\t"), ("a.csv", ","), ("a.txt", ";")])
def test_tables_of_tokens(name, delimiter, header, first_only):
    Path(name).write_bytes(table(header, delimiter, first_only).encode())
    assert od.read_tagged(name) == (WORDS, TAGS)


@pytest.mark.parametrize(
    "content",
    [
        ",tag,doc_id,sentence_id,pos,token\n0,N,a,0,x,Bo\n1,V,a,0,x,ran\n2,N,b,0,x,Al\n",
        "word,tag\nBo,N\nran,V\n,\nAl,N\n",
        "sentence,word,tag\r\r\n1,Bo,N\r\r\n1,ran,V\r\r\n2,Al,N\r\r\n",
        "1\tBo\tN\n2\tran\tV\n\n1\tAl\tN\n",
    ],
)
def test_other_ways_to_end_a_sentence(content):
    Path("a.csv").write_bytes(content.encode())
    assert od.read_tagged("a.csv") == ([["Bo", "ran"], ["Al"]], [["N", "V"], ["N"]])


def test_the_verbs_on_a_table(run):
    content = table(("id", "word", "tag"), ",")
    trained = run("tagger", "-", "--model", "hmm", "--sentence", "id", "-o", "m.odds", stdin=content)
    assert "sentence ids in 'id', words in 'word', tags in 'tag'" in trained.err
    assert run("evaluate", "m.odds", "-", "--json", stdin=table(None, "\t")).json["sentences"] == 3
    rows = run("predict", "m.odds", "-", stdin=content).rows
    assert [row["prediction"] for row in rows] == [tag for tags in TAGS for tag in tags]
    assert "comes back on line 13" in run("update", "m.odds", "-", stdin=content + "1,Bo,N\n").err


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "Bo", "label": [[0, 2, "X"]]}\n{"text": "Al", "label": [[0, 5, "X"]]}', "line 2 .* 5"),
        ("a.jsonl", '{"text": "Bo", "label": [[0, 2, "X"], [0, 2]]}', "line 1 of a.jsonl has the span"),
        ("a.jsonl", '{"text": "Bo", "label": [[0, 2, "X"]]}\n{"label": []}', "line 2 of a.jsonl has no text"),
        ("a.jsonl", '{"text": "Bo", "label": []}', "has texts but no spans"),
        ("a.csv", "word,tag\nBo,N\nran,V\n", "--sentence"),
        ("a.csv", "sentence,word,tag\n" + "1,Bo,N\n" * 5 + "1,,,P\n", "line 7 of a.csv has 4 cells"),
    ],
)
def test_bad_files_are_named(name, content, message):
    Path(name).write_text(content)
    with pytest.raises(od.DataError, match=message):
        od.read_tagged(name)


def test_a_table_that_is_written_back_runs_no_formula(run):
    words = ["=1+1", '=HYPERLINK("a","b")', "-3", "plain"]
    with open("tokens.csv", "w", newline="") as file:
        csv.writer(file).writerows([["sentence", "word", "tag"], *([1, word, "@N"] for word in words)])
    run("tagger", "tokens.csv", "--model", "hmm", "-o", "m.odds")
    rows = run("predict", "m.odds", "tokens.csv").rows
    assert [row["word"] for row in rows] == ["'=1+1", '\'=HYPERLINK("a","b")', "-3", "plain"]
    assert {row["prediction"] for row in rows} == {"'@N"}
    assert [row["word"] for row in run("predict", "m.odds", "tokens.csv", "--raw").rows] == words
