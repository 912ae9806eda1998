"""The adapter: what the verbs that take any saved model need to know about each kind of model."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import pyarrow as pa

from oddsmith._base.errors import DataError, OptionError, one_of_kind
from oddsmith._cli import inputs
from oddsmith._cli.flags import Reading
from oddsmith._cli.sequence_flags import SequenceFlags
from oddsmith._data.frames import Table
from oddsmith._present.discovery import counterpart
from oddsmith.scoring._rules import Rule

ModelT = TypeVar("ModelT")
Predictions: TypeAlias = pa.Table | Iterable[pa.Table]
"""The output of `predict`, whole or in parts as they are ready."""


@dataclass(frozen=True)
class Request:
    """DATA, and the flags that say how to read it and what to write."""

    data: Sequence[str]
    reading: Reading
    flags: Mapping[str, Any]
    """The flags that suit only some models and that the user gave, by their spelling, such as "--why"."""
    keep: Sequence[str] = ()

    @classmethod
    def of(cls, data: Sequence[str], reading: Reading, keep: Sequence[str] = (), **options: Any) -> "Request":
        """Take the options by their flags' names, such as `n_best` for --n-best."""
        if options.get("lines") is False:
            options["table"] = True
        given = {name: value for name, value in options.items() if value is not None and value is not False}
        return cls(data, reading, {f"--{name.replace('_', '-')}": value for name, value in given.items()}, keep)

    @property
    def target(self) -> str | None:
        return self.flags.get("--target")

    @property
    def weight(self) -> str | None:
        return self.flags.get("--weight")

    @property
    def sequence_flags(self) -> SequenceFlags:
        given = self.flags.get
        lines = False if given("--table") else given("--lines")
        return SequenceFlags(
            given("--case"), given("--state"), given("--time"), lines, given("--split"), given("--characters", False)
        )

    def kept(self, table: Table) -> dict[str, pa.Array]:
        """Return the columns of --keep, as they were read."""
        return {table.names[j]: table.cells(j).values for j in inputs.positions(self.keep, table)}

    def refuse_other_flags(self, allowed: Collection[str], model: object) -> None:
        if others := [flag for flag in self.flags if flag not in allowed]:
            takes = f", which takes {', '.join(allowed)}" if allowed else ""
            raise OptionError(f"{' and '.join(others)} cannot be used with {one_of_kind(model)} model{takes}")


@dataclass(frozen=True)
class ModelInput:
    """DATA as the Python API takes it."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    size: int | None = None
    """The number of rows, sequences or sentences. None means `X.n_rows`, which may be known only after a pass."""

    @property
    def arguments(self) -> dict[str, Any]:
        weights = {} if self.sample_weight is None else {"sample_weight": self.sample_weight}
        return {"X": self.X, "y": self.y} | weights

    def count(self) -> int:
        return int(self.X.n_rows) if self.size is None else self.size


class Adapter(Generic[ModelT]):
    """A subclass is found by its module's name, and overrides what its kind of model can do."""

    unit: ClassVar[str] = "row"
    """What `update`, `forget` and `merge` count."""
    read_flags: ClassVar[Sequence[str]] = ()
    """The flags of `Request` that show, evaluate, update, forget and calibrate allow."""
    predict_flags: ClassVar[Sequence[str]] = ()

    def __init__(self, subject: Any, model: ModelT, rule: Rule | None) -> None:
        self.subject = subject
        """What the file holds: the model, or a decision rule around it."""
        self.model = model
        self.rule = rule

    def read(self, request: Request) -> ModelInput:
        """Read DATA for the model's presenter, in `show` and `evaluate`."""
        raise OptionError(f"{one_of_kind(self.model)} has no scores or figures that use data; leave out DATA")

    def read_for_update(self, request: Request) -> ModelInput:
        """Read DATA for `partial_fit`, `forget` and `recalibrate`."""
        return self.read(request)

    def predict(self, request: Request) -> Predictions:
        raise DataError(f"the file holds {one_of_kind(self.model)}, which predict does not work on")

    def write_text(self, request: Request, output: Path | None, raw: bool) -> bool:
        """Write the predictions in the input's own format, if that suits the request, and return whether it did."""
        return False

    def totals(self) -> dict[str, Any] | None:
        """Return the JSON of `update`, `forget` and `merge`, with "total_rows". None means that they do not apply."""
        return None

    def outcomes(self) -> Sequence[Any]:
        """Return the classes, tags or states, so that `update` can name new ones."""
        return ()


def adapter_of(subject: Any) -> Adapter[Any]:
    from oddsmith._models.decisions.model import model_and_rule

    model, rule = model_and_rule(subject)
    adapter: type[Adapter[Any]] = counterpart(type(model), "oddsmith._cli.models", Adapter) or Adapter
    return adapter(subject, model, rule)


def load_as(path: Path, kind: type[ModelT], verb: str) -> ModelT:
    model = open_model(path).model
    if not isinstance(model, kind):
        raise DataError(f"{path} holds {one_of_kind(model)}, which {verb} does not work on")
    return model


def open_model(path: Path) -> Adapter[Any]:
    """Load a model to use, not to save again. --jobs decides its threads, whatever it was saved with."""
    from oddsmith._io.archive.model_file import load

    adapter = adapter_of(load(path))
    adapter.model.n_jobs = None
    return adapter
