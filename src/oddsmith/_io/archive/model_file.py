"""The model file: one zip of `model.json` and `.npy` arrays. See docs/internals/model-format.md."""

import json
import os
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

import oddsmith
from oddsmith._base.errors import LimitError, OptionError, warn
from oddsmith._io.archive.codec import Fetch, Store, decode, encode
from oddsmith._io.archive.container import (
    MODEL_MANIFEST,
    MOST_UNPACKED_BYTES,
    checking_consistency,
    fits,
    newer_release,
    open_model,
    write_zip,
)
from oddsmith._io.archive.migrations import FORMAT_VERSION, Manifest
from oddsmith._io.networks.formats import is_network_file, load_network, save_network
from oddsmith._models.decisions.model import DecisionRule, RuleFit, model_and_rule, with_loaded_rule
from oddsmith._models.estimator import Estimator
from oddsmith.scoring._form import ScoringForm
from oddsmith.scoring._rules import Rule

_FOREIGN_SUFFIX = re.compile(
    r"\.(onnx|pmml|pfa|mlmodel|tflite|pb|pt|pth|h5|hdf5|keras|safetensors|pkl|pickle|joblib|skops|npy|npz|rds|mat"
    r"|json|jsonl|ya?ml|toml|csv|tsv|txt|parquet|xlsx|html?|pdf|png|svg|dot|sql|py|js|gz|bz2|xz|tar)$"
)


def _model_class(name: str) -> type[Estimator[Any]] | None:
    """Return the public model of this name. Importing it registers its records."""
    found = getattr(oddsmith, name) if name in oddsmith.__all__ else None
    return found if isinstance(found, type) and issubclass(found, Estimator) and found is not DecisionRule else None


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model, or a decision rule with its model. If the write fails, a file that was there stays whole.

    A Bayesian network is written as BIF or XMLBIF if the suffix is .bif or .xmlbif.
    """
    if is_network_file(path):
        save_network(model, path)
        return
    subject = model
    model, rule = model_and_rule(subject)
    names = [kind.__name__ for kind in type(model).__mro__ if _model_class(kind.__name__) is kind]
    if not names:
        raise OptionError(f"only oddsmith's own models can be saved, not a {type(model).__name__}")
    arrays: dict[str, NDArray[Any]] = {}

    def store(array: NDArray[Any]) -> str:
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = array
        return name

    options = _encoded_options(model.get_params(deep=False), store)
    manifest = {"format": "oddsmith", "version": FORMAT_VERSION, "model": names[0], "options": options}
    if rule is not None:
        own = {name: value for name, value in subject.get_params(deep=False).items() if name != "model"}
        manifest["rule"] = encode(rule, store)
        manifest["rule_fit"] = encode(subject._fitted.fit, store)
        manifest["rule_options"] = _encoded_options(own | {"costs": subject._given_costs}, store)
    manifest["state"] = encode(model._fitted, store)
    if hasattr(type(model), "_form"):
        # The form points at the arrays that it shares with the state, such as a vocabulary. It is read apart from
        # the state, so each can be used once more.
        shared = {id(array): name for name, array in arrays.items()}
        manifest["scoring"] = encode(model._form, lambda array: shared.pop(id(array), None) or store(array))
    text = json.dumps(manifest, separators=(",", ":"))
    if not fits(text, arrays):
        raise LimitError(f"the model is larger than the {MOST_UNPACKED_BYTES >> 30} GB that a model file may hold")
    if suffix := _FOREIGN_SUFFIX.search(str(os.fspath(path)).lower()):
        warn(
            f"{path} is written in oddsmith's own format, a zip file, and not as its suffix {suffix[0]} suggests. "
            "Only oddsmith can read it; the usual suffix is .odds",
            kind="output",
        )
    if os.fspath(path) == "-":
        warn("a model cannot go to standard output, so it is written to a file named '-'", kind="output")
    write_zip(path, MODEL_MANIFEST, text, arrays)


def _encoded_options(options: dict[str, Any], store: Store) -> dict[str, Any]:
    return {name: encode(_plain(value), store) for name, value in options.items()}


def _decoded_options(nodes: dict[str, Any], fetch: Fetch) -> dict[str, Any]:
    return {name: decode(node, Any, fetch) for name, node in nodes.items()}


def _plain(option: Any) -> Any:
    """Return an option as a value that can be saved. A generator's state is not worth keeping."""
    if isinstance(option, np.random.RandomState | np.random.Generator):
        return None
    return option.tolist() if hasattr(option, "iloc") else option


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or the command line wrote, or a BIF or XMLBIF network. No code in the file is run.

    A model that was saved with a decision rule comes back as that `DecisionRule`.
    """
    if is_network_file(path):
        return load_network(path)
    with open_model(path) as (manifest, fetch):
        model_class: Any = _model_class(manifest["model"])
        if model_class is None:
            raise newer_release(manifest, path)
        with checking_consistency(path):
            model = model_class(**_decoded_options(manifest["options"], fetch))
            model._state = _decoded_state(manifest, model_class._state_type, fetch)
            if "rule" in manifest:
                rule = decode(manifest["rule"], Rule, fetch)
                fit = decode(manifest["rule_fit"], RuleFit, fetch)
                return with_loaded_rule(model, _decoded_options(manifest["rule_options"], fetch), rule, fit)
    return model


def _decoded_state(manifest: Manifest, state_type: type, fetch: Fetch) -> Any:
    """A model compiles its own scoring form from its state. The file's is read only to refuse it if it is damaged."""
    shared: dict[str, NDArray[Any]] = {}

    def remembering(name: str) -> NDArray[Any]:
        shared[name] = fetch(name)
        return shared[name]

    state = decode(manifest["state"], state_type, remembering)
    if "scoring" in manifest:
        decode(manifest["scoring"], ScoringForm, lambda name: shared.pop(name) if name in shared else fetch(name))
    return state
