"""The reference pages match the source, and each verb's help shows a call that it would take."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from oddsmith._cli.app import app

VERBS = get_command(app).commands


def test_the_reference_pages_are_up_to_date():
    script = Path(__file__).parents[1] / "scripts" / "reference"
    checked = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr


@pytest.mark.parametrize("name", VERBS)
def test_the_help_has_an_example_that_parses(run, name):
    assert f"Example: oddsmith {name}" in run(name, "--help").out
    program, verb, *arguments = shlex.split(VERBS[name].help.rpartition("Example:")[2])
    assert (program, verb) == ("oddsmith", name)
    VERBS[name].make_context(name, arguments)


@pytest.mark.parametrize("name", VERBS)
def test_every_flag_is_explained(name):
    assert [flag.name for flag in VERBS[name].params if not flag.help] == []
