"""What any collection of parts can do, and the plain case of one part in memory."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Generic, TypeVar

from oddsmith._base.arrays import Floats
from oddsmith._base.errors import DataError

Part = TypeVar("Part")
Result = TypeVar("Result")

FAN_IN = 4
"""How many neighbouring results are combined at once. The tree depends on the number of parts alone."""


class Parts(ABC, Generic[Part]):
    """An ordered collection that can be passed over again and again, and need not fit in memory.

    Work may run in another process, so it must pickle, hold no data but its parameters, and change nothing. Work that
    returns None leaves its part empty, and empty parts are skipped. Warnings and notes reach the caller, each once.
    """

    is_remote = False
    """Whether the work is done by others, so that the caller only waits for it."""

    @abstractmethod
    def map(self, work: Callable[[Part], Result | None]) -> "Parts[Result]":
        """Return the results as parts. Unless they are `persisted`, the work is done again on each pass."""

    @abstractmethod
    def reduce(
        self, work: Callable[[Part], Result], combine: Callable[[Sequence[Result]], Result], description: str = ""
    ) -> Result:
        """Make one pass. `combine` gets two or more results of neighbours, in order. A description shows progress."""

    def begin(
        self, work: Callable[[Part], Result], combine: Callable[[Sequence[Result]], Result], description: str = ""
    ) -> Callable[[], Result]:
        """As `reduce`, but return a function that gives the result. Only remote parts are worked on before its call."""
        return partial(self.reduce, work, combine, description)

    @abstractmethod
    def persisted(self) -> "Parts[Part]":
        """Return the same parts, made once and stored for many passes: in memory, on disk or on the workers."""

    def persisted_on_cluster(self) -> "Parts[Part]":
        """Return the parts for a few passes: persisted on a cluster, which has room, but read again from files here."""
        return self

    @abstractmethod
    def numbered(self, length: Callable[[Part], int]) -> "Parts[tuple[int, Part]]":
        """Return each part after the total length of those before it."""

    @abstractmethod
    def shuffled(self, place: Callable[[Part], tuple[Result, Floats] | None]) -> "Parts[Result]":
        """Return the rows in as many new parts, stored. This alone moves the data: to disk, or between workers.

        `place` gives rows that have `take` and `joined`, and for each a key from 0 to 1. The new partitions are equal
        ranges of keys, in order, so rows with one key share a partition. Within it the rows keep their order.
        """

    @abstractmethod
    def __iter__(self) -> Iterator[Part]:
        """Bring the parts here, in order and a few at a time."""

    @cached_property
    def first(self) -> Part:
        for part in self:
            return part
        raise no_rows()


def no_rows() -> DataError:
    return DataError("there are no rows to use: every part of the data is empty, or has no label or no weight")


@dataclass(frozen=True, eq=False)
class Whole(Parts[Part]):
    """Data in memory. Work is done at once, and may use every thread."""

    value: Part

    def map(self, work: Callable[[Part], Result | None]) -> "Whole[Result]":
        if (result := work(self.value)) is None:
            raise no_rows()
        return Whole(result)

    def reduce(
        self, work: Callable[[Part], Result], combine: Callable[[Sequence[Result]], Result], description: str = ""
    ) -> Result:
        return work(self.value)

    def persisted(self) -> "Whole[Part]":
        return self

    def numbered(self, length: Callable[[Part], int]) -> "Whole[tuple[int, Part]]":
        return Whole((0, self.value))

    def shuffled(self, place: Callable[[Part], tuple[Result, Floats] | None]) -> "Whole[Result]":
        return self.map(place).map(lambda placed: placed[0])

    def __iter__(self) -> Iterator[Part]:
        yield self.value


def size_of(value: object) -> int:
    """Return about the bytes that a value holds, without copying its arrays."""
    buffers: list[pickle.PickleBuffer] = []
    return len(pickle.dumps(value, 5, buffer_callback=buffers.append)) + sum(memoryview(b).nbytes for b in buffers)
