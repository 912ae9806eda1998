"""Warnings and notes from the work on a part: captured where it runs, and passed on without repeats."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import NamedTuple, Protocol, Self

from oddsmith._base.errors import OddsmithWarning, counted, diverting, warn
from oddsmith._base.progress import Advance, listening, note

_MOST_ALIKE = 3
_SUBJECT = re.compile(r"column (?:'[^']*'|\"[^\"]*\")")
_WORD = re.compile(r"\b[a-z]{3,}?(?=s?\b)")
_PARTICULARS = re.compile(r"'[^']*'|\"[^\"]*\"|\([^)]*\)|^partition \d+: |\b(?:lines?|rows?) \d.*")


class DeferredCounts(Protocol):
    """Counts from some rows, which are worth reporting only once those of all the parts are added up."""

    def plus(self, other: Self) -> Self: ...

    def report(self) -> None: ...


class CapturedMessage(NamedTuple):
    message: str
    is_warning: bool
    kind: str = "other"
    column: str | None = None
    counts: DeferredCounts | None = None


class _Collector:
    def __init__(self) -> None:
        self.messages: list[CapturedMessage] = []

    def note(self, message: str) -> None:
        self.messages.append(CapturedMessage(message, False))

    def warn(self, warning: OddsmithWarning) -> None:
        self.messages.append(CapturedMessage(warning.message, True, warning.kind, warning.column))

    def task(self, description: str, steps: int | None) -> AbstractContextManager[Advance]:
        return nullcontext(lambda: None)


_collector: ContextVar[_Collector | None] = ContextVar("collector", default=None)


@contextmanager
def capturing_messages() -> Iterator[list[CapturedMessage]]:
    """Hold back the block's warnings, notes and progress. Unlike `warnings.catch_warnings`, this is safe on threads."""
    collector = _Collector()
    token = _collector.set(collector)
    try:
        with listening(collector), diverting(collector.warn):
            yield collector.messages
    finally:
        _collector.reset(token)


def is_capturing() -> bool:
    return _collector.get() is not None


def report_counts(counts: DeferredCounts) -> None:
    """Report counts at once or, from the work on a part, with those of their type at the end of the pass."""
    if (collector := _collector.get()) is None:
        counts.report()
    else:
        collector.messages.append(CapturedMessage("", False, counts=counts))


def _topic(message: str) -> tuple[str, ...]:
    """Return what messages share that differ only in their values, counts and places."""
    return *_SUBJECT.findall(message)[:1], *_WORD.findall(_PARTICULARS.sub("", message))[:3]


class MessageRelay:
    """Passes each message on once however many passes make it, and of those on one topic only the first few."""

    def __init__(self) -> None:
        self._seen: set[CapturedMessage] = set()
        self._topics: Counter[tuple[str, ...]] = Counter()
        self._held: dict[tuple[str, ...], list[CapturedMessage]] = {}
        self._counts: dict[type, DeferredCounts] = {}

    def receive(self, messages: Iterable[CapturedMessage]) -> None:
        for captured in messages:
            if (counts := captured.counts) is not None:
                earlier = self._counts.get(type(counts))
                self._counts[type(counts)] = counts if earlier is None else earlier.plus(counts)
            elif captured not in self._seen:
                self._seen.add(captured)
                self._topics[topic := _topic(captured.message)] += 1
                if self._topics[topic] <= _MOST_ALIKE:
                    _say(captured)
                else:
                    self._held.setdefault(topic, []).append(captured)

    def end_pass(self) -> None:
        """Say how many messages were held back in the pass that has ended, and report its counts."""
        while self._counts:
            report_counts(self._counts.pop(next(iter(self._counts))))
        held = self._held
        self._held = {}
        for *others, last in held.values():
            more = f" (and the like in {counted(len(others), 'more batch', 'more batches')})" if others else ""
            _say(last._replace(message=last.message + more))


def replay(messages: Iterable[CapturedMessage]) -> None:
    """Give messages that were held back, as they would have been given."""
    for captured in messages:
        if captured.counts is None:
            _say(captured)
        else:
            report_counts(captured.counts)


def _say(captured: CapturedMessage) -> None:
    if captured.is_warning:
        warn(captured.message, kind=captured.kind, column=captured.column)
    else:
        note(captured.message)
