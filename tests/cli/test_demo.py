"""`oddsmith demo`."""

from pathlib import Path


def test_the_demo_trains_explains_and_leaves_no_files(run, tmp_path):
    done = run("demo")
    assert done.status == 0
    assert all(part in done.out for part in ("CC0", "Held-out scores", "Strongest evidence", "A new penguin"))
    assert not list(tmp_path.iterdir())


def test_the_readme_shows_what_it_prints(run):
    readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    shown = readme.split("```text\n")[1].partition("```")[0].splitlines()
    assert set(shown) - set(run("demo").out.splitlines()) == {"  ..."}


def test_its_shares_add_up_to_the_total(run):
    lines = run("demo").out.partition("log odds of")[2].partition("\n\n")[0].splitlines()[1:]
    *shares, total = (float(line.split()[-1]) for line in lines)
    assert abs(sum(shares) - total) <= 0.005 * len(lines)


def test_its_model_can_be_saved_and_used(run, penguins):
    assert run("demo", "-o", "m.odds").status == 0
    assert run("evaluate", "m.odds", penguins, "--json").json["accuracy"] > 0.95
