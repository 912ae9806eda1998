"""Reading and checking the labelled rows that `train` and `compare` learn from.

The models and their libraries are imported late, so that a cluster's workers are reading by then.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from oddsmith._base.errors import OddsmithError, OptionError, listing, quote
from oddsmith._base.progress import note
from oddsmith._cli import inputs
from oddsmith._cli.flags import Reading
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.frames import Table
from oddsmith._data.schema import Schema
from oddsmith._io.tables.batches import TableParts
from oddsmith._models.classification.positive import positive_class
from oddsmith._parts.base import Parts, Whole
from oddsmith._parts.messages import CapturedMessage, capturing_messages, replay

if TYPE_CHECKING:
    from oddsmith._data.dataset import Dataset
    from oddsmith._models.assignment import Choice
    from oddsmith._models.classification.classifier import Classifier
    from oddsmith._models.classification.examples import Examples


@dataclass(frozen=True)
class Roles:
    """The columns that --target, --weight, --group and --time name."""

    target: str
    weight: str | None
    group: str | None
    time: str | None

    @property
    def given(self) -> dict[str, str]:
        return {role: name for role, name in asdict(self).items() if name is not None}


@dataclass(frozen=True)
class TrainingData:
    examples: Dataset[Examples]
    choices: dict[str, Choice]
    """What --as and --ignore say of the columns."""
    first: Table
    """The first batch, with all of its columns."""
    reading: Reading
    target: str
    groups: str | None

    @classmethod
    def read(cls, data: Sequence[str], reading: Reading, roles: Roles, *, whole: bool, keep_unlabelled: bool) -> Self:
        named = list(roles.given.values())
        tables = (
            TableParts.whole(inputs.read(data, reading, named)) if whole else inputs.read_parts(data, reading, named)
        )
        first = tables.first
        target = inputs.position(roles.target, first)
        weight = None if roles.weight is None else inputs.position(roles.weight, first)
        used = [target] if weight is None else [target, weight]
        structure = inputs.structure_options(first, roles.group, roles.time, used)
        parts: Parts[Examples]
        if keep_unlabelled:
            parts = Whole(inputs.labelled(first, target, weight, keep_unlabelled=True, **structure))
        else:
            parts = inputs.labelled_parts(tables.parts, target, weight, **structure).persisted_on_cluster()

        from oddsmith._data.dataset import Dataset

        examples = Dataset(parts)
        groups = structure.get("groups")
        choices = inputs.choices(first, reading, [first.names[j] for j in used])
        choices = {name: choice for name, choice in choices.items() if name != groups}
        inputs.check_classes(first.names[target], examples.head.labels.target.classes, examples.head.n_rows)
        return cls(examples, choices, first, reading, first.names[target], groups)

    def with_positive(self, label: str) -> Self:
        """Return the data with its positive class named, so that the model keeps it."""
        from oddsmith._data.dataset import Dataset

        # A wrong name is refused before the fit, unless a later batch might hold the class.
        if self.examples.in_memory:
            head = self.examples.head
            positive_class(head.labels.target, head.membership.totals(), label)
        return replace(self, examples=Dataset(self.examples.parts.map(partial(_with_positive, label))))

    def directions(self, increasing: list[str] | None, decreasing: list[str] | None, roles: Roles) -> dict[str, int]:
        """Return what --increasing and --decreasing say, as a classifier's `monotone`."""
        unused = {inputs.position(name, self.first): role for role, name in roles.given.items() if role != "time"}
        found: dict[str, int] = {}
        for given, direction in ((increasing, 1), (decreasing, -1)):
            for j in inputs.positions(given, self.first):
                name = self.first.names[j]
                if j in unused:
                    raise OptionError(f"column {quote(name)} cannot be monotone, since it is the --{unused[j]}")
                if found.setdefault(name, direction) != direction:
                    raise OptionError(f"column {quote(name)} cannot be both --increasing and --decreasing")
        return found

    @contextmanager
    def checking(self, model: Classifier[Any]) -> Iterator[None]:
        """Once the block has fitted the model, warn of problems in the data.

        While a cluster makes the first pass, the data is checked for the schema that its first rows suggest.
        """
        from oddsmith._models.assignment import assign

        checked: list[tuple[Schema, list[CapturedMessage]]] = []

        def check_ahead() -> None:
            with suppress(OddsmithError):
                with capturing_messages():
                    guess, _ = assign(self.examples.head.frame, self.choices or None)
                with capturing_messages() as messages:
                    inputs.check_examples(self.examples, guess, self.first, self.reading)
                checked.append((guess, messages))

        with self.examples.meanwhile(check_ahead):
            yield
        schema = model._schema
        inputs.warn_of_single_class(self.target, model._target.classes)
        for guess, messages in checked:
            if guess == schema and guess.conventions == schema.conventions:
                replay(messages)
                break
        else:
            inputs.check_examples(self.examples, schema, self.first, self.reading)
        inputs.warn_of_near_duplicates(model, self.examples.all_or_sample.frame)
        note_left_out(model, [*self.choices, *filter(None, [self.groups]), *self.first.declared])
        _note_direction(model)
        model._check_directions(self.examples)


def _note_direction(model: Classifier[Any]) -> None:
    """The reports are about the rarer class unless one is named, and the constraints about the second."""
    monotone = model._fitted.monotone
    target = model._target
    if monotone is None or monotone.class_order is not None or len(target.classes) != 2:
        return
    if target.positive is None and positive_class(target, model.class_counts_) == 0:
        first, second = map(quote, target.classes)
        note(f"the constraints are on the probability of {second}; if you meant {first}, add --positive {first}")


def _with_positive(label: str, examples: Examples) -> Examples:
    target = replace(examples.labels.target, positive=label)
    return replace(examples, labels=replace(examples.labels, target=target))


def note_left_out(model: Any, chosen: Collection[str]) -> None:
    """Say which columns a model left out, other than by the user's own choice."""
    left_out = model.left_out_
    if ids := [name for name, reason in left_out.items() if reason == "id" and name not in chosen]:
        note(f"left out {listing(ids)} as an id; to use one, give its kind with --as COL=KIND")
    if constants := [name for name, reason in left_out.items() if reason == "constant"]:
        note(f"left out {listing(constants)} as constant or empty")


@dataclass(frozen=True)
class ComparisonData:
    """All of the rows, checked once and before any model is fitted."""

    examples: Examples
    features: Table
    """The columns that have no role."""
    choices: dict[str, Choice] | None
    target: str
    groups: str | None
    time: str | bool
    """A column, or whether the rows are in time order."""

    @classmethod
    def read(cls, data: Sequence[str], reading: Reading, roles: Roles, *, in_order: bool) -> Self:
        table = inputs.read(data, reading, list(roles.given.values()))
        places = {role: inputs.position(name, table) for role, name in roles.given.items()}
        if len(set(places.values())) < len(places):
            raise OptionError(f"{' and '.join(f'--{role}' for role in places)} must name different columns")
        names = {role: table.names[j] for role, j in places.items()}
        examples = inputs.labelled(table, places["target"], places.get("weight"))
        inputs.check_classes(names["target"], examples.labels.target.classes, examples.n_rows)
        inputs.warn_of_single_class(names["target"], examples.labels.target.classes)
        choices = inputs.choices(table, reading, list(names.values())) or None
        features = inputs.without(table, places.values())
        found = cls(examples, features, choices, names["target"], names.get("group"), names.get("time", in_order))
        if features.names:
            found._check(table, reading)
        return found

    def _check(self, table: Table, reading: Reading) -> None:
        from oddsmith._data.dataset import Dataset
        from oddsmith._models.assignment import assign
        from oddsmith._models.classification.folds import RowStructure

        schema, _ = assign(self.features, self.choices)
        kinds = zip(schema.names, schema.kinds, strict=True)
        said = {*(self.choices or ()), *table.indexes}
        if ids := [name for name, kind in kinds if kind is Kind.ID and name not in said]:
            note(f"left out {listing(ids)} as an id or an unnamed column; to use one, give its kind with --as COL=KIND")
        frame = self.examples.frame
        assert isinstance(frame, Table)
        features = frame.select([frame.names.index(name) for name in schema.names])
        checked = replace(self.examples, frame=features, structure=RowStructure.read(frame, self.groups, self.time))
        inputs.check_examples(Dataset(Whole(checked)), schema, table, reading)
