"""Writing for people: results to standard output, notes and progress to standard error.

Everything goes through `plain`, so that a user's text is never read as markup or as a terminal's control codes.
"""

import json
import math
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from oddsmith._progress import Advance, listening

if TYPE_CHECKING:
    from rich.progress import Progress

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMERIC = re.compile(r"[-+±<>]?(?:[\d,.]+(?:e[-+]?\d+)?|inf)(?:%| s)?|-|")
_WIDEST_CELL = 60


def plain(value: object, width: int | None = None) -> str:
    """Return a value as one line of harmless text, cut to a width if given."""
    text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(value))
    return text if width is None or len(text) <= width else text[: width - 1] + "…"


def say(line: str = "") -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(plain(line).encode(encoding, "backslashreplace").decode(encoding))


def say_error(message: str) -> None:
    print(f"error: {plain(message)}", file=sys.stderr)


def say_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns: numbers to the right, text to the left."""
    from rich.cells import cell_len

    lines = [[plain(cell, _WIDEST_CELL) for cell in row] for row in (header, *rows)]
    columns = []
    for cells in zip(*lines, strict=True):
        width, numeric = max(map(cell_len, cells)), all(_NUMERIC.fullmatch(cell) for cell in cells[1:])
        gaps = [" " * (width - cell_len(cell)) for cell in cells]
        columns.append([gap + cell if numeric else cell + gap for cell, gap in zip(cells, gaps, strict=True)])
    for cells in zip(*columns, strict=True):
        say(("  " + "  ".join(cells)).rstrip())


def say_json(result: dict[str, Any]) -> None:
    """Print one JSON object. JSON has no NaN or infinity, so those become null."""
    print(json.dumps(_finite(result), indent=2, allow_nan=False))


def _finite(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def percent(share: float) -> str:
    return "-" if math.isnan(share) else f"{share:.1%}"


def fixed(value: float, digits: int = 3) -> str:
    return "-" if math.isnan(value) else f"{value:.{digits}f}"


def amount(count: float) -> str:
    """Write a count of rows, which weights can make fractional."""
    return f"{count:,.0f}" if count >= 100 or count == round(count) else f"{count:.3g}"


class _Reporter:
    """Prints each note once, and shows progress bars on a terminal."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._bars: Progress | None = None

    def note(self, message: str, label: str = "note") -> None:
        if message not in self._said:
            self._said.add(message)
            print(f"{label}: {plain(message)}", file=sys.stderr, flush=True)

    @contextmanager
    def task(self, description: str, steps: int | None) -> Iterator[Advance]:
        if not sys.stderr.isatty():
            yield lambda: None
            return
        outermost = self._bars is None
        bars = self._bars = self._bars or _start_bars()
        bar = bars.add_task(plain(description), total=steps)
        try:
            yield lambda: bars.advance(bar)
        finally:
            bars.remove_task(bar)
            if outermost:
                self._bars = None
                bars.stop()


def _start_bars() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bars = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bars.start()
    return bars


@contextmanager
def reporting() -> Iterator[None]:
    """Show the library's notes, warnings and progress within the block."""
    from oddsmith._errors import OddsmithWarning

    reporter = _Reporter()
    with listening(reporter), warnings.catch_warnings():
        warnings.simplefilter("always", OddsmithWarning)
        warnings.showwarning = lambda message, *_, **__: reporter.note(str(message), "warning")
        yield
