"""How models and results are shown, as text and as JSON."""

from importlib import import_module
from typing import Any

_BY_MODEL = {
    "BestClassifier": "classifier",
    "JointTable": "joint_model",
    "KMeans": "clusters",
    "LogisticRegression": "classifier",
    "Mixture": "clusters",
    "NaiveBayes": "naive_bayes",
}


def view_of(model: object) -> Any:
    """Return the module that shows a model: it has `as_json(model, top)` and `say_model(model, top)`."""
    return import_module(f"{__name__}.{_BY_MODEL[type(model).__name__]}")
