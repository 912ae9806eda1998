"""`oddsmith hmm`, and `show` and `predict` on its models."""

import io
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import oddsmith as od
from oddsmith._cli.app import main


@pytest.fixture
def series(run):
    """A model from Python of one column of numbers, saved as m.odds."""
    moves, emissions = [[0.9, 0.1], [0.2, 0.8]], [stats.norm(0, 1), stats.norm(3, 1)]
    model = od.HMM.from_parameters(transitions=moves, emissions=emissions, states=["low", "high"])
    od.save(model, "m.odds")
    return model


@pytest.fixture
def log(run):
    """Two machines' readings, interleaved, with the first rows labelled."""
    rng, lines = np.random.default_rng(0), ["machine,minute,heat,noise,mode"]
    for minute in range(60):
        for machine in "AB":
            busy = (minute // 10 + (machine == "B")) % 2
            mode = ("idle", "busy")[busy] if minute < 3 else ""
            lines.append(f"{machine},{minute},{rng.normal(6 * busy):.2f},{('hum', 'roar')[busy]},{mode}")
    Path("log.csv").write_text(text := "\n".join(lines) + "\n")
    return text


def test_earthquakes(run, data):
    path = data / "earthquakes" / "earthquakes.txt"
    fitted = run("hmm", path, "--n-states", "1..3", "-o", "q.odds", "--json")
    assert "'value' look like counts, so their family is poisson" in fitted.err
    assert (fitted.json["n_states"], fitted.json["steps"]) == (2, 107)
    assert_allclose(fitted.json["log_likelihood"], -341.8787, atol=1e-3)
    assert run("show", "q.odds", "--json").json == fitted.json
    assert "expected stay 14.0 steps" in run("show", "q.odds").out
    assert "".join(row["state"] for row in run("predict", "q.odds", path).rows).startswith("00000111")
    piped = run("predict", "q.odds", "-", "--filter", stdin=path.read_text().replace(" ", "\n")).rows
    assert_allclose(sum(float(row["log_density"]) for row in piped), fitted.json["log_likelihood"])
    assert run("predict", "q.odds", "-", "--filter", "--start", "uniform", stdin="40\n").rows[0]["state"] == "1"
    other = run("hmm", path, "--n-states", 1, "--family", "gaussian(alpha=0)", "--json").json
    assert other["columns"][0]["family"] == "Gaussian(alpha=0.0)"


def test_an_event_log_with_some_labels(run, log):
    arguments = "log.csv", "--case", "machine", "--time", "minute", "--labels", "mode", "--covariance", "tied"
    assert "jointly with 6 known states" in run("hmm", *arguments, "-o", "m.odds").out
    rows = run("predict", "m.odds", "log.csv", "--keep", "noise", "--all").rows
    assert list(rows[0]) == [
        "machine",
        "minute",
        "noise",
        "state",
        "probability",
        "probability_busy",
        "probability_idle",
    ]
    assert all((row["state"] == "busy") == (row["noise"] == "roar") for row in rows)
    filed = run("predict", "m.odds", "log.csv", "--filter").rows
    piped = run("predict", "m.odds", "-", "--filter", stdin=log).rows
    assert [list(row.values())[:3] for row in filed] == [list(row.values())[:3] for row in piped]
    assert_allclose([float(row["log_density"]) for row in piped], [float(row["log_density"]) for row in filed])
    ahead = run("predict", "m.odds", "log.csv", "--steps", 2).rows
    assert [(row["machine"], row["ahead"], row["noise_likeliest"]) for row in ahead] == [
        *(("A", step, "roar") for step in "12"),
        *(("B", step, "hum") for step in "12"),
    ]


def test_a_pipe_is_answered_before_its_next_line_is_read(series, capfd, monkeypatch):
    chunks, answered = [b"value\r", b"\n0.1\n", b"2.", b"9\n", b"\n", b"3.5", b""], []

    class Pipe(io.BytesIO):
        def read1(self, _):
            answered.append(capfd.readouterr().out)
            return chunks.pop(0)

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Pipe()))
    with pytest.raises(SystemExit):
        main(["predict", "m.odds", "-", "--filter"])
    answered.append(capfd.readouterr().out)
    assert [text.count("\n") for text in answered] == [0, 0, 2, 0, 1, 1, 0, 1]
    found = [float(line.split(",")[1]) for line in "".join(answered).splitlines()[1:]]
    assert_allclose(found, series.filter([[0.1, 2.9, None, 3.5]])[0].max(axis=1))


def test_the_lines_before_a_bad_one_are_answered(run, series):
    finished = run("predict", "m.odds", "-", "--filter", stdin="0\n1\n3\noops\ninf\n2\n")
    assert (finished.status, finished.out.count("\n")) == (1, 5)
    assert "'oops' in line 4 of standard input is not a number" in finished.err
    assert "line 5 of standard input" in finished.err


def test_a_pipe_of_whole_sequences(run, series):
    result = run("predict", "m.odds", "-", "--filter", "--json", stdin="0 3 3\n3 0\n").json["predictions"]
    assert [(row["sequence"], row["step"]) for row in result] == [(1, 1), (1, 2), (1, 3), (2, 1), (2, 2)]
    assert_allclose([row["probability"] for row in result], np.vstack(series.filter([[0, 3, 3], [3, 0]])).max(axis=1))


def test_a_given_model_is_shown(run, series):
    assert "State high: expected stay 5.0 steps" in run("show", "m.odds").out
    assert run("show", "m.odds", "--json").json["states"][1]["means"] == {"value": 3}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("hmm", "log.csv", "--n-states", "0"), 2, "--n-states"),
        (("hmm", "log.csv", "--labels", "mood"), 1, "no column 'mood'"),
        (("hmm", "log.csv", "--state", "mode", "--labels", "mode"), 2, "both"),
        (("hmm", "log.csv", "--state", "heat", "--as", "noise=text"), 2, "the observations are 'heat'"),
        (("hmm", "log.csv", "--state", "heat", "--family", "poisson"), 1, "line 2 of log.csv"),
        (("predict", "m.odds", "log.csv", "--why", 2), 2, "--why"),
        (("predict", "m.odds", "log.csv", "--start", "middle"), 2, "'low', 'high'"),
        (("predict", "m.odds", "log.csv", "--steps", 2, "--filter"), 2, "--steps"),
        (("predict", "m.odds", "-", "--filter"), 1, "empty"),
    ],
)
def test_mistakes_are_explained(run, log, series, arguments, status, message):
    finished = run(*arguments)
    assert finished.status == status
    assert message in finished.err
