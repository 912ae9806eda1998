"""Parts that are Dask tasks. They stay where they were made, and only results travel."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, islice
from pickle import PicklingError
from typing import Any

from dask.base import compute, persist
from dask.delayed import delayed

from oddsmith._base.arrays import Floats
from oddsmith._base.errors import OddsmithError
from oddsmith._base.progress import task
from oddsmith._base.threads import threads
from oddsmith._parts.base import FAN_IN, Part, Parts, Result, no_rows, size_of
from oddsmith._parts.messages import CapturedMessage, MessageRelay, capturing_messages
from oddsmith._parts.shuffle import RoutedRows, split_range

_MOST_FETCHED = 16


@dataclass(frozen=True, eq=False)
class _TaskResult:
    """What every task gives."""

    value: Any
    messages: tuple[CapturedMessage, ...] = ()
    label: str = ""
    """Put before each message, where the rows cannot say which file they came from."""
    error: OddsmithError | None = None
    """Bad input travels as a value: raised in a task, it would fill the worker's log with a traceback."""

    def __sizeof__(self) -> int:
        """Workers spill to disk by this figure."""
        try:
            return size_of(self.value)
        except (PicklingError, AttributeError, TypeError):
            # Dask's own pickler takes more than Python's does.
            return 0


def constant(value: Any) -> Any:
    """Return a task that holds a value, which is then sent once however many tasks use it, and never looked into."""
    return delayed(partial(_itself, value))()


def _itself(value: Any) -> Any:
    return value


def _apply(work: Callable[[Any], Any], part: _TaskResult) -> _TaskResult:
    if part.value is None:
        return part
    with threads(1), capturing_messages() as messages:
        try:
            value = work(part.value)
        except OddsmithError as error:
            return replace(part, value=None, error=type(error)(part.label + str(error)))
    labelled = (captured._replace(message=part.label + captured.message) for captured in messages)
    return replace(part, value=value, messages=(*part.messages, *labelled))


def _combine(combine: Callable[[Sequence[Any]], Any], *parts: _TaskResult) -> _TaskResult:
    values = [part.value for part in parts if part.value is not None]
    messages = tuple(dict.fromkeys(captured for part in parts for captured in part.messages))
    if error := next((part.error for part in parts if part.error), None):
        return _TaskResult(None, messages, error=error)
    return (
        _apply(combine, _TaskResult(values, messages))
        if len(values) > 1
        else _TaskResult(next(iter(values), None), messages)
    )


def _partition(number: int, *pieces: Any) -> _TaskResult:
    # A bag's partition may be an iterator, which could be read only once.
    return _TaskResult(tuple(list(p) if isinstance(p, Iterator) else p for p in pieces), label=f"partition {number}: ")


def _after(start: int, part: _TaskResult) -> _TaskResult:
    return part if part.value is None else replace(part, value=(start, part.value))


def _piece(number: int, split: _TaskResult) -> _TaskResult:
    return split if split.value is None else _TaskResult(split.value[number], split.messages)


def _shuffle(tasks: Sequence[Any], targets: range, join: Any) -> list[Any]:
    if len(targets) == 1:
        return [tasks[0] if len(tasks) == 1 else delayed(_combine)(join, *tasks)]
    ranges = split_range(targets)
    shuffled = []
    splitter = constant(partial(RoutedRows.split, ranges=ranges))
    splits = [delayed(_apply)(splitter, routed) for routed in tasks]
    for number, span in enumerate(ranges):
        pieces = [delayed(_piece)(number, split) for split in splits]
        groups = [delayed(_combine)(join, *pieces[i : i + len(ranges)]) for i in range(0, len(pieces), len(ranges))]
        shuffled += _shuffle(groups, span, join)
    return shuffled


class OnCluster(Parts[Part]):
    """Every task keeps its recipe, so Dask makes again what a dead worker held."""

    is_remote = True

    def __init__(self, tasks: Sequence[Any] | Callable[[], Iterable[Any]], relay: MessageRelay | None = None) -> None:
        """`tasks` may be a function that finds them one by one, as by skimming a file. It is called on first use."""
        self._source = tasks
        self._relay = relay or MessageRelay()

    def _each_task(self) -> Iterator[Any]:
        found = []
        for part in self._source() if callable(self._source) else self._source:
            found.append(part)
            yield part
        self._source = found

    @property
    def _tasks(self) -> Sequence[Any]:
        return list(self._each_task()) if callable(self._source) else self._source

    @classmethod
    def of_stream(cls, values: Callable[[], Iterable[Any]]) -> "OnCluster[Any]":
        return cls(lambda: (constant(_TaskResult(value)) for value in values()))

    @classmethod
    def of_values(cls, values: Iterable[Any]) -> "OnCluster[Any]":
        return cls([constant(_TaskResult(value)) for value in values])

    @classmethod
    def of_partitions(cls, *columns: Sequence[Any]) -> "OnCluster[Any]":
        """Each part is a tuple, with one partition from each list of tasks."""
        return cls([delayed(_partition)(i, *pieces) for i, pieces in enumerate(zip(*columns, strict=True))])

    def _fetch(self, tasks: Sequence[Any]) -> list[Any]:
        results = compute(*tasks)
        for done in results:
            self._relay.receive(done.messages)
            if done.error:
                raise done.error
        return [done.value for done in results]

    def map(self, work: Callable[[Part], Result | None]) -> "OnCluster[Result]":
        shared = constant(work)
        apply = delayed(_apply)

        def tasks() -> Iterator[Any]:
            return (apply(shared, part) for part in self._each_task())

        return OnCluster(tasks if callable(self._source) else list(tasks()), self._relay)

    def reduce(
        self, work: Callable[[Part], Result], combine: Callable[[Sequence[Result]], Result], description: str = ""
    ) -> Result:
        return self._result(self._tree(work, combine), description)

    def begin(
        self, work: Callable[[Part], Result], combine: Callable[[Sequence[Result]], Result], description: str = ""
    ) -> Callable[[], Result]:
        # Dask would otherwise interleave all the passes that were begun within a minute.
        return partial(self._result, persist(*self._tree(work, combine), fifo_timeout=0), description)

    def _tree(self, work: Callable[[Part], Result], combine: Callable[[Sequence[Result]], Result]) -> Sequence[Any]:
        """Return the last task of a pass, or none if there are no parts."""
        level = self.map(work)._tasks
        shared = constant(combine)
        while len(level) > 1:
            level = [delayed(_combine)(shared, *level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
        return level

    def _result(self, root: Sequence[Any], description: str) -> Any:
        with task(description or "Passing over the data"):
            results = self._fetch(root)
        self._relay.end_pass()
        if not results or results[0] is None:
            raise no_rows()
        return results[0]

    def persisted(self) -> "OnCluster[Part]":
        if not callable(self._source):
            return OnCluster(persist(*self._source), self._relay)
        # The workers start on the first parts while the rest are being found.
        waiting = self._each_task()
        started: list[Any] = []
        while some := list(islice(waiting, 1 + len(started))):
            started += persist(*some)
        return OnCluster(started, self._relay)

    def persisted_on_cluster(self) -> "OnCluster[Part]":
        return self.persisted()

    def numbered(self, length: Callable[[Part], int]) -> "OnCluster[tuple[int, Part]]":
        """This takes a pass of its own, so keep the parts first."""
        starts = accumulate((n or 0 for n in self._fetch(self.map(length)._tasks)), initial=0)
        return OnCluster([delayed(_after)(n, part) for n, part in zip(starts, self._tasks, strict=False)], self._relay)

    def shuffled(self, place: Callable[[Part], tuple[Result, Floats] | None]) -> "OnCluster[Result]":
        batches = self.map(place).map(partial(RoutedRows.of, len(self._tasks)))._tasks
        shuffled: OnCluster[RoutedRows] = OnCluster(
            _shuffle(batches, range(len(batches)), constant(RoutedRows.joined)), self._relay
        )
        return shuffled.map(lambda routed: routed.rows).persisted()

    def __iter__(self) -> Iterator[Part]:
        start = 0
        count = 1
        while start < len(self._tasks):
            yield from (value for value in self._fetch(self._tasks[start : start + count]) if value is not None)
            start = start + count
            count = min(2 * count, _MOST_FETCHED)
        self._relay.end_pass()
