"""Every model has all of its pieces. A failure here says which one a new model lacks."""

import inspect
import json
import pkgutil
import zipfile
from importlib import import_module
from pathlib import Path

import pytest
from test_model_laws import SUBJECTS

import oddsmith as od
from oddsmith import _models
from oddsmith._cli.adapter import Adapter, adapter_of
from oddsmith._models.estimator import Estimator
from oddsmith._present.presenter import can_evaluate, presenter_type

TESTS = Path(__file__).parent


def find_models():
    """Return the estimators that the source defines and that have a state, whether or not they are exported."""
    modules = [import_module(found.name) for found in pkgutil.walk_packages(_models.__path__, "oddsmith._models.")]
    classes = {value for module in modules for value in vars(module).values() if inspect.isclass(value)}
    models = [kind for kind in classes if issubclass(kind, Estimator) and "_state_type" in vars(kind)]
    return sorted(models, key=lambda kind: kind.__name__)


MODELS = find_models()
every_model = pytest.mark.parametrize("kind", MODELS, ids=lambda kind: kind.__name__)


def test_the_models_are_those_that_are_exported():
    public = (getattr(od, name) for name in od.__all__)
    exported = {kind for kind in public if inspect.isclass(kind) and issubclass(kind, Estimator)}
    # A decision rule wraps a classifier, whose file, adapter and laws it shares.
    assert set(MODELS) == exported - {od.DecisionRule}, "export the model in oddsmith/__init__.py"


@every_model
def test_it_has_a_presenter(kind):
    presenter = presenter_type(object.__new__(kind))
    assert presenter is not None, "add a module in _present/models, named after the model"
    assert not inspect.isabstract(presenter)


@every_model
def test_its_adapter_reads_data_if_it_has_scores_or_predictions(kind):
    model = object.__new__(kind)
    adapter = type(adapter_of(model))
    advice = "add a module in _cli/models, named after the model"
    assert adapter.read is not Adapter.read or not can_evaluate(model), advice
    assert adapter.predict is not Adapter.predict or not hasattr(kind, "predict"), advice


@every_model
def test_a_verb_makes_it(kind):
    snapshots = [json.loads(path.read_text()) for path in (TESTS / "cli" / "snapshots").glob("*.json")]
    made = {output.get("model") for snapshot in snapshots for output in snapshot.values()}
    assert kind.__name__ in made, "add a verb in _cli/verbs, and its commands to tests/cli/test_json_snapshots.py"


@every_model
def test_it_has_a_saved_fixture(kind):
    saved = set()
    for path in (TESTS / "fixtures").rglob("*.odds"):
        with zipfile.ZipFile(path) as archive:
            saved.add(json.loads(archive.read("model.json"))["model"])
    assert kind.__name__ in saved, "add the model to tests/test_saved_models.py, and run that file as a script"


@every_model
def test_the_laws_are_run_on_it(kind):
    assert kind in {type(subject.model) for subject in SUBJECTS}, "add the model to tests/test_model_laws.py"
