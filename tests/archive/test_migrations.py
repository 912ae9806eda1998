"""Older model files are rewritten, a version at a time, before they are decoded."""

import json
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest

import oddsmith as od
from oddsmith._io.archive import migrations

FIXTURES = Path(__file__).parents[1] / "fixtures"


def manifest_of(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"))


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.odds")), ids=lambda path: path.stem)
def test_a_released_file_is_saved_again_in_the_current_format(path, tmp_path):
    od.save(od.load(path), tmp_path / "again.odds")
    assert manifest_of(tmp_path / "again.odds")["version"] == migrations.FORMAT_VERSION


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
@pytest.mark.parametrize("name", ["naive-bayes", "logistic", "best"])
def test_a_released_model_keeps_its_century(name):
    model = od.load(FIXTURES / f"{name}.odds")
    row = {column: [None] for column in model.feature_names_in_}
    short, late, early = (
        model.predict_proba(row | {"joined": [day]}) for day in ("15.03.68", "2068-03-15", "1968-03-15")
    )
    np.testing.assert_array_equal(short, late)
    assert not np.allclose(short, early)


def test_migrations_run_in_order(monkeypatch):
    def rename(manifest):
        for convention in migrations._records(manifest, "convention"):
            convention["final_year"] = convention.pop("last_year")

    monkeypatch.setitem(migrations.MIGRATIONS, migrations.FORMAT_VERSION, rename)
    manifest = manifest_of(FIXTURES / "logistic.odds")
    migrations.migrate(manifest)
    assert manifest["version"] == migrations.FORMAT_VERSION + 1
    assert manifest["state"]["schema"]["conventions"][0]["final_year"] == 2068


@pytest.mark.parametrize("version", [0, 1.5])
def test_a_version_that_never_existed_is_refused(version):
    with pytest.raises(od.ModelFileError, match="never existed"):
        migrations.migrate({"version": version})


def test_a_suffix_that_promises_another_format_is_pointed_out(tmp_path):
    model = od.load(FIXTURES / "k-means.odds")
    with pytest.warns(od.OddsmithWarning, match=r"own format.*\.onnx"):
        od.save(model, tmp_path / "m.ONNX")
    assert type(od.load(tmp_path / "m.ONNX")) is od.KMeans
    with warnings.catch_warnings(action="error"):
        for name in ("m.odds", "m.zip", "m.v2", "m"):
            od.save(model, tmp_path / name)


def test_a_renamed_field_is_renamed_in_its_own_records_only():
    manifest = {"state": [{"record": "pair", "a": 1, "b": {"record": "other", "a": 2}}]}
    migrations._rename_fields(manifest, [("pair", "a", "b"), ("pair", "b", "c")])
    assert manifest == {"state": [{"record": "pair", "b": 1, "c": {"record": "other", "a": 2}}]}


def test_a_model_saved_to_a_dash_says_where_it_went(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.warns(od.OddsmithWarning, match="a file named '-'"):
        od.save(od.load(FIXTURES / "k-means.odds"), "-")
    assert isinstance(od.load(tmp_path / "-"), od.KMeans)
