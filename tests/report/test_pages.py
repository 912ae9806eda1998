"""The pages that --html writes, and the summaries that notebooks get."""

import os
import subprocess
import sys
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
import sklearn
from documents import CLASSES, COLUMN, Document, write_odd_table
from scipy import stats
from test_saved_models import every_fixture

import oddsmith as od
from oddsmith import families as f

TARGET = "</title>kind"


@pytest.fixture
def page(run):
    def write(*arguments, **options):
        done = run(*arguments, "--html", "page.html", **options)
        assert done.status == 0, done.err
        assert "Glyph" not in done.err
        document = Document(Path("page.html").read_text("utf-8"))
        document.assert_inert()
        assert document.tags["svg"] == document.tags["figcaption"]
        return document

    return write


@pytest.fixture
def odd(run):
    return write_odd_table(Path("odd.csv").resolve())


@every_fixture
def test_every_saved_model_has_a_page_and_a_notebook_summary(page, path):
    document, model = page("show", path), od.load(path)
    assert document.tags["svg"] or "models some columns jointly" in document.prose
    assert "Model details" in document.texts["h2"]
    assert Document(model._repr_html_()).texts["strong"] == document.texts["h1"]
    assert model._repr_mimebundle_()["text/html"] == model._repr_html_()


def test_scores_on_training_rows_are_never_called_held_out(run, page, odd):
    run("train", odd, "--target", TARGET, "-o", "m.odds")
    bare = page("show", "m.odds")
    assert "With labelled rows, the page would add scores" in bare.prose
    assert "its accuracy" not in bare.prose
    own = page("show", "m.odds", odd)
    assert "not held out" in own.prose
    assert own.tags["svg"] == 8
    assert {CLASSES[0], CLASSES[1], CLASSES[2], COLUMN} <= set(own.texts["text"])
    assert str(odd.parent) not in Path("page.html").read_text("utf-8")
    other = write_odd_table("other.csv", 61)
    accuracy = run("evaluate", "m.odds", other, "--json").json["accuracy"]
    fresh = page("evaluate", "m.odds", "-", stdin=Path(other).read_text("utf-8"))
    assert f"On the 61 rows given, its accuracy is {accuracy:.1%}" in fresh.prose
    assert "fair test only if" in fresh.prose


def test_the_page_of_training_has_the_held_out_scores(run, page, odd):
    accuracy = run("train", odd, "--target", TARGET, "--json").json["accuracy"]
    document = page("train", odd, "--target", TARGET)
    assert f"On 80 held-out rows, its accuracy is {accuracy:.1%}" in document.prose
    assert "Confusion matrix" in document.texts["h2"]
    assert "No rows were held out" in page("train", odd, "--target", TARGET, "--folds", 0).prose


def test_a_page_cannot_replace_the_model_that_it_describes(run, odd):
    done = run("train", odd, "--target", TARGET, "-o", "same", "--html", "./same")
    assert (done.status, "different files" in done.err, Path("same").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("fit", "figures"),
    [
        (["cluster", "--k", "2..3"], 3),
        (["cluster", "--k", "2..3", "--method", "kmeans"], 3),
        (["chain", "--state", TARGET, "--order", "2"], 4),
        (["hmm", "--state", "$a^$", "--n-states", "2"], 5),
        (["hmm", "--state", TARGET, "--n-states", "2"], 5),
    ],
)
def test_rows_add_their_figures(run, page, odd, fit, figures):
    assert run(fit[0], odd, *fit[1:], "-o", "m.odds").status == 0
    document = page("show", "m.odds", odd)
    assert document.tags["svg"] == figures
    assert "Not on this page" not in document.texts["h2"]


def test_a_taggers_page_counts_its_confusions(run, page):
    Path("train.txt").write_text("the <script>\ncat $N$\n\n" * 7)
    Path("test.txt").write_text("the <script>\ncat <script>\n\n" * 3 + "the <script>\ncat $N$\n\n" * 2)
    run("tagger", "train.txt", "--model", "hmm", "-o", "m.odds")
    document = page("show", "m.odds", "test.txt")
    assert "tags 70.0% of the tokens correctly" in document.prose
    assert {"2", "3", "5", "<script>", "$N$"} <= set(document.texts["text"])
    assert "not held out" in page("evaluate", "m.odds", "train.txt").prose


def test_a_comparison_leads_with_its_verdict(page, odd):
    document = page("compare", odd, "--target", TARGET, "--model", "textbook", "--curve")
    assert document.texts["p"][0].startswith("Best by log loss: textbook")
    assert document.texts["title"] == [f"Comparison of 1 model for {TARGET}"]
    assert document.tags["svg"] == 3


@pytest.mark.parametrize(
    ("flags", "figures"),
    [
        (["--column", "sex", "--value", "male", "--prior", "2,8"], 2),
        (["--column", "body_mass_g", "--family", "gaussian", "--by", "sex"], 3),
        (["--column", "island", "--by", "sex"], 3),
        (["--column", "flipper_length_mm", "--family", "poisson"], 2),
        (["--column", "flipper_length_mm", "--family", "geometric"], 2),
        (["--column", "flipper_length_mm", "--trials", "300"], 1),
        (["--column", "bill_depth_mm", "--family", "chi-squared"], 1),
    ],
)
def test_an_estimate_says_what_the_terminal_says(run, page, penguins, flags, figures):
    document = page("estimate", penguins, *flags)
    assert document.texts["p"][0] == run("estimate", penguins, *flags).out.splitlines()[0]
    assert document.tags["svg"] == figures


def test_figures_of_streamed_rows_say_that_they_show_a_sample(run, page, odd, monkeypatch):
    run("train", odd, "--target", TARGET, "-o", "m.odds")
    run("cluster", odd, "--k", "2", "--method", "kmeans", "-o", "k.odds")
    large = write_odd_table("large.csv", 900)
    accuracy = run("evaluate", "m.odds", large, "--json").json["accuracy"]
    monkeypatch.setattr("oddsmith._data.dataset.SAMPLE_ROWS", 300)
    document = page("show", "m.odds", large, "--batch-size", "0.02")
    assert f"On the 900 rows given, its accuracy is {accuracy:.1%}" in document.prose
    assert "a fair sample of 300 rows" in document.prose
    assert "Showing 300 of the 900 rows" in page("show", "k.odds", large, "--batch-size", "0.02").texts["text"]


def test_warnings_travel_with_the_page(page, penguins):
    document = page("estimate", penguins, "--column", "body_mass_g", "--family", "poisson")
    assert "these intervals are too narrow" in document.prose


@pytest.mark.parametrize(
    "build",
    [
        lambda: od.NaiveBayes().fit({"x": [1.0, 2.0], "z": ["a", "b"]}, ["a", "a"]),
        lambda: od.NaiveBayes(f.Categorical(alpha=0), calibrate=False).fit({"x": ["a", "b"]}, ["a", "b"]),
        lambda: od.KMeans(1).fit({"x": [1.0, 2.0, 4.0]}),
        lambda: od.Mixture(2, n_init=1).fit(dict.fromkeys("xyz", ("a", "b") * 5)),
        lambda: od.MarkovChain(0).fit(["aaa"]),
        lambda: od.MarkovChain.from_parameters(np.full((30, 30), 1 / 30)),
        lambda: od.HMM.from_parameters(transitions=np.eye(2), emissions=[stats.cauchy(0), stats.cauchy(3)]),
        lambda: od.BayesianNetwork([]).fit({"x": ["a", "b"]}),
        lambda: od.JointTable().fit({"x": ["a", "b"]}),
    ],
)
def test_degenerate_models_still_get_a_page(page, build):
    od.save(build(), "m.odds")
    assert page("show", "m.odds").texts["h1"]


def test_a_page_does_not_depend_on_matplotlibs_settings(page, penguins):
    arguments = "estimate", penguins, "--column", "sex", "--value", "male"
    page(*arguments)
    first = Path("page.html").read_bytes()
    with mpl.rc_context({"text.usetex": True, "font.size": 30, "figure.facecolor": "black", "figure.dpi": 300}):
        page(*arguments)
    assert Path("page.html").read_bytes() == first


def test_a_failure_leaves_the_old_page_and_the_inputs_alone(run, monkeypatch):
    od.save(od.JointTable().fit({"x": ["a", "b"]}), "m.odds")
    Path("page.html").write_text("old")
    for arguments, status, message in [
        (["rows.csv"], 2, "DATA is for the figures"),
        (["--target", "x"], 2, "but there is none"),
        (["rows.csv", "--html", "page.html"], 2, "leave out DATA"),
        (["--html", "m.odds"], 2, "another name for --html"),
        (["--html", "nowhere/page.html"], 1, "folder does not exist"),
    ]:
        done = run("show", "m.odds", *arguments)
        assert (done.status, message in done.err) == (status, True)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in run("show", "m.odds", "--html", "page.html").err
    assert Path("page.html").read_text() == "old"
    assert sorted(os.listdir()) == ["m.odds", "page.html"]


def test_notebooks_get_text_as_text_and_scikit_learns_diagram_before_a_fit():
    model = od.NaiveBayes(calibrate=False)
    assert "sk-" in model._repr_html_()
    summary = Document(model.fit({COLUMN: CLASSES * 3}, CLASSES * 3)._repr_html_())
    summary.assert_inert()
    assert {COLUMN, CLASSES[0]} <= set(summary.texts["td"])
    assert "textbook" in od.compare({"x": CLASSES * 5}, CLASSES * 5, {"textbook": model})._repr_html_()
    with sklearn.config_context(display="text"):
        assert list(model._repr_mimebundle_()) == ["text/plain"]


def test_a_notebook_summary_needs_no_matplotlib():
    program = (
        "import sys, oddsmith; model = oddsmith.MarkovChain.from_parameters([[1.0]]);"
        "assert 'jinja2' not in sys.modules; model._repr_html_(); assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
