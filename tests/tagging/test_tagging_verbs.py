"""The verbs on files of sentences."""

import json
from pathlib import Path

import pytest

SLASHED = "the/B-NP dog/I-NP runs/O ./O\nthe/B-NP cat/I-NP runs/O ./O\n"
COLUMNS = "the D B-NP\n# S I-NP\nruns V O\n\nthe D B-NP\ncat N I-NP\nruns V O\n"


def conllu(tag):
    tokens = [("1-2", "#_", "_"), ("1", "#", tag), ("2", "_", tag), ("3", "a b", tag), ("3.1", "gone", "_")]
    return "# text = x\n" + "".join(f"{i}\t{w}\tlemma\tU\t{t}\t_\t0\t_\t_\tk=v\n" for i, w, t in tokens) + "\n"


def test_case_g2_and_the_round_trip(run):
    trained = run("tagger", "-", "--model", "hmm", "--target", "xpos", "-o", "m.odds", "--json", stdin=conllu("X")).json
    assert trained["tags"] == [{"tag": "X", "tokens": 3, "words": ["#", "_", "a b"]}]
    assert run("predict", "m.odds", "-", stdin=conllu("_")).out == conllu("X")


@pytest.mark.parametrize("model", ["hmm", "crf"])
def test_every_answer_of_both_models(run, model):
    Path("a.txt").write_text(SLASHED * 3)
    assert run("tagger", "a.txt", "--model", model, "--dev", "a.txt", "-o", "m.odds", "--json").json["f1"] == 1

    def predict(*flags, text="the yak runs.\n"):
        return run("predict", "m.odds", "-", *flags, stdin=text)

    assert predict().out == "the/B-NP yak/I-NP runs/O ./O\n"
    assert predict(text=SLASHED).out == SLASHED
    assert predict(text="the\tx\nyak\ty\n").out == "the\tx\tB-NP\nyak\ty\tI-NP\n"
    assert json.loads(predict(text='{"tokens": ["the", "yak"]}').out)["prediction"] == ["B-NP", "I-NP"]
    assert [row["text"] for row in predict("--spans").rows] == ["the yak"]
    assert [row["rank"] for row in predict("--n-best", 2).rows] == ["1", "2"]
    assert [row["word"] for row in predict("--marginals", "--pretokenized").rows] == ["the", "yak", "runs."]
    assert "P(O)" in predict("--all").rows[0]
    scores = run("evaluate", "m.odds", "-", "--json", stdin="the/B-NP yak/O runs/O\n").json
    assert (scores["known_accuracy"], scores["unknown_accuracy"], scores["f1"]) == (1, 0, 0)
    assert "Strongest transitions" in run("show", "m.odds").out


def test_extra_columns_are_required_again(run):
    assert run("tagger", "-", "-o", "m.odds", stdin=COLUMNS).status == 0
    assert run("predict", "m.odds", "-", stdin="the D\nyak N\n").out == "the D B-NP\nyak N I-NP\n"
    assert "1 more column" in run("predict", "m.odds", "-", "--format", "text", stdin="the yak runs").err


def test_update_forget_merge_and_refine(run):
    Path("a.txt").write_text(SLASHED)
    for name in "mn":
        assert run("tagger", "a.txt", "--model", "hmm", "--untagged", "a.txt", "-o", f"{name}.odds").status == 0
    assert "4 sentences" in run("update", "m.odds", "-", stdin=COLUMNS).out
    assert run("merge", "m.odds", "n.odds", "-o", "both.odds", "--json").json["total_rows"] == 6
    assert run("forget", "both.odds", "a.txt", "--json").json["total_rows"] == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COLUMNS + "runs O\n", "line 8 of standard input, in sentence 2"),
        ('{"tokens": ["a", "b"], "tags": ["A"]}', "line 1 of standard input has 2 words but 1"),
        (SLASHED + "oops\n", "line 3"),
        ("Only some text.\nAnd some more of it.\n", "has no tags"),
        ("", "has no words"),
    ],
)
def test_bad_files_are_named(run, text, message):
    finished = run("tagger", "-", stdin=text)
    assert finished.status == 1
    assert message in finished.err


def test_the_options_of_a_crf_reach_the_saved_model(run):
    Path("a.txt").write_text(SLASHED * 3 + "a/_ dog/I-NP\n")
    flags = "--template", "suffix2[0]", "--template", "bias", "--l1", 0.1, "--algorithm", "sgd", "--max-iter", 2
    assert run("tagger", "a.txt", *flags, "--scheme", "none", "-o", "m.odds").status == 0
    shown = run("show", "m.odds", "--json").json
    assert (shown["templates"], shown["scheme"], shown["n_iter"]) == (["suffix2[0]", "bias"], None, 2)
    assert (shown["classes"], shown["tokens"]) == (["B-NP", "I-NP", "O"], 26)
    assert "update does not work on" in run("update", "m.odds", "a.txt").err
    assert run("tagger", "a.txt", "--template", "stem[0]").status == 2
