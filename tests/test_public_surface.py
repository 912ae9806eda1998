"""The names, arguments and flags that programs may rely on.

Each `fixtures/released_surface*.txt` is what one release offered, and is never rewritten. Each line must still hold,
though it may gain optional arguments or fields. `public_surface.txt` is the whole of today's surface, so that no name
becomes public by accident. After a deliberate addition, write it again with `python tests/test_public_surface.py`.
"""

import ast
import inspect
import re
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import get_args

import pytest
from typer.main import get_command

import oddsmith
from oddsmith._cli.app import app

SNAPSHOT = Path(__file__).with_name("public_surface.txt")
RELEASED = sorted(Path(__file__).with_name("fixtures").glob("released_surface*.txt"))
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


def _parsed(line):
    """Split a line into its name, its arguments and its result's fields. A flag or an exception is all name."""
    name, arguments, result = re.fullmatch(r"([\w.]+|.*?)(\(.*\))?(?: -> \{(.*)\})?", line).groups()
    return name, arguments, set(result.split(", ") if result else ())


def _signature(arguments):
    """Return the positional and the keyword-only arguments as (name, default), and the names of the starred ones."""
    found = ast.parse(f"def f{arguments.replace('<factory>', '...')}: pass").body[0].args

    def paired(names, defaults):
        padded = [None] * (len(names) - len(defaults)) + defaults
        return [(name.arg, default and ast.unparse(default)) for name, default in zip(names, padded, strict=True)]

    starred = [star and star.arg for star in (found.vararg, found.kwarg)]
    return paired(found.args, found.defaults), paired(found.kwonlyargs, found.kw_defaults), starred


def _takes_the_same_calls(released, current):
    if released is None or current is None:
        return released == current
    old_positional, old_keywords, old_starred = _signature(released)
    positional, keywords, starred = _signature(current)
    old = {*old_positional, *old_keywords}
    new = {*positional, *keywords}
    is_in_place = positional[: len(old_positional)] == old_positional and starred == old_starred
    return is_in_place and old <= new and all(default is not None for _, default in new - old)


def broken(released, current):
    """Return the released lines that the current ones do not keep."""
    by_name = {name: rest for name, *rest in map(_parsed, current)}

    def holds(name, arguments, result):
        return name in by_name and _takes_the_same_calls(arguments, by_name[name][0]) and result <= by_name[name][1]

    return [line for line in released if not holds(*_parsed(line))]


@pytest.mark.parametrize("release", RELEASED, ids=lambda path: path.stem)
def test_every_released_line_still_holds(release):
    assert broken(release.read_text(encoding="utf-8").splitlines(), surface()) == []


@pytest.mark.parametrize(
    ("released", "current", "holds"),
    [
        ("m.f(a, *, b=1)", "m.f(a, c=2, *, d=3, b=1)", True),
        ("m.f(a, b=1)", "m.f(a, c=2, b=1)", False),
        ("m.f(a, b=1)", "m.f(a, *, b=1)", False),
        ("m.f(a, *, b=1)", "m.f(a, *, b=2)", False),
        ("m.f(a, *, b=1)", "m.f(a)", False),
        ("m.f(a)", "m.f(b)", False),
        ("m.f(a)", "m.f(a, *, b)", False),
        ("m.f(*a)", "m.f()", False),
        ("m.f()", "m.f", False),
        ("m.f", "m.g", False),
        ("m.f -> {a, b}", "m.f -> {a, b, c}", True),
        ("m.f -> {a, b}", "m.f -> {a}", False),
        ("m.Error: ValueError", "m.Error: Exception", False),
        ("oddsmith show --top [20]", "oddsmith show --top [10]", False),
    ],
)
def test_only_optional_additions_keep_a_line(released, current, holds):
    assert broken([released], [current]) == ([] if holds else [released])


def test_the_public_surface_is_deliberate():
    assert surface() == SNAPSHOT.read_text(encoding="utf-8").splitlines()


def test_every_module_without_an_underscore_is_declared():
    found = {path.stem for path in Path(oddsmith.__file__).parent.iterdir() if path.is_dir() or path.suffix == ".py"}
    assert {name for name in found if not name.startswith("_")} <= set(oddsmith.__all__)


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(surface()) + "\n", encoding="utf-8")
