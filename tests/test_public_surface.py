"""The names, arguments and flags that programs may rely on.

A released line of `public_surface.txt` may gain arguments, but never lose or change one. After a deliberate addition,
write the file again with `python tests/test_public_surface.py`.
"""

import inspect
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import get_args

from typer.main import get_command

import oddsmith
from oddsmith._cli.app import app

SNAPSHOT = Path(__file__).with_name("public_surface.txt")
MODULES = (oddsmith, oddsmith.conjugate, oddsmith.families, oddsmith.information)


def _arguments(function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name not in ("self", "cls")]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def _fields(value):
    """A record that is handed out but not exported promises its fields, and not its type."""
    returned = getattr(getattr(value, "fget", value), "__annotations__", {}).get("return")
    records = [kind for kind in (returned, *get_args(returned)) if is_dataclass(kind)]
    private = [kind for kind in records if not any(kind.__name__ in module.__all__ for module in MODULES)]
    return "".join(f" -> {{{', '.join(field.name for field in fields(kind))}}}" for kind in private)


def _members(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("oddsmith")]
    # scikit-learn adds its own set_..._request methods to each estimator.
    found = {m for base in ours for m in (*vars(base), *vars(base).get("__annotations__", ()))}
    for member in sorted(m for m in found if not m.startswith("_") and not m.endswith("_request")):
        value = getattr(kind, member, None)
        yield f"{name}.{member}{_arguments(value) if inspect.isroutine(value) else ''}{_fields(value)}"


def _names(module):
    for short in sorted(module.__all__):
        value, name = getattr(module, short), f"{module.__name__}.{short}"
        if inspect.ismodule(value):
            yield from _names(value)
        elif inspect.isclass(value) and issubclass(value, BaseException):
            yield f"{name}: {', '.join(base.__name__ for base in value.__bases__)}"
        else:
            yield name + _arguments(value)
            yield from _members(name, value) if inspect.isclass(value) else ()


def _flags():
    for verb, command in sorted(get_command(app).commands.items()):
        for parameter in command.params:
            default = "required" if parameter.required else getattr(parameter.default, "value", parameter.default)
            yield f"oddsmith {verb} {'/'.join([*parameter.opts, *parameter.secondary_opts])} [{default}]"


def surface():
    return [*_names(oddsmith), *_flags()]


def test_the_public_surface_is_as_promised():
    assert surface() == SNAPSHOT.read_text(encoding="utf-8").splitlines()


def test_every_module_without_an_underscore_is_declared():
    found = {path.stem for path in Path(oddsmith.__file__).parent.iterdir() if path.is_dir() or path.suffix == ".py"}
    assert {name for name in found if not name.startswith("_")} <= set(oddsmith.__all__)


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(surface()) + "\n", encoding="utf-8")
