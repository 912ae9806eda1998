"""A model's document in Python: `report`, and the summary that a notebook shows."""

import json
import os
from pathlib import Path
from typing import Any

from oddsmith._base.errors import OptionError
from oddsmith._base.options import whole
from oddsmith._io.atomic import atomic_write
from oddsmith._present import renderers
from oddsmith._present.document import Document
from oddsmith._present.presenter import TOP, present, presenter_type


class Report:
    """A description of a model or a result. `str()` gives the text, and a notebook shows its summary."""

    def __init__(self, document: Document) -> None:
        self._document = document

    def __str__(self) -> str:
        return "\n".join(renderers.text_lines(renderers.blocks_of(self._document)))

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return renderers.notebook_html(self._document.summary())

    def json(self) -> dict[str, Any]:
        """Return what `--json` prints, as a dict of plain values. NaN and infinity become None."""
        return renderers.json_value(self._document.data())

    def html(self) -> str:
        """Return a self-contained page with figures, as `--html` writes it."""
        return renderers.page_html(self._document)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page, the JSON or the text, as `path` ends in .html, .json or .txt."""
        match Path(path).suffix.lower():
            case ".html" | ".htm":
                content = self.html()
            case ".json":
                content = json.dumps(self.json(), indent=2) + "\n"
            case ".txt":
                content = f"{self}\n"
            case _:
                raise OptionError(f"cannot tell the format of {os.fspath(path)}; end its name in .html, .json or .txt")
        with atomic_write(path) as file:
            file.write(content.encode())


def report(
    model: Any, X: Any = None, y: Any = None, *, sample_weight: Any = None, top: int = TOP, positive: Any = None
) -> Report:
    """Describe a fitted model, or the result of `compare`, as `oddsmith show` does.

    Args:
        model: Any fitted model. Later updates to it do not change the report.
        X: Data as the model's own methods take it. It adds scores, and figures that need data.
        y: The true labels, if the model predicts any.
        sample_weight: How many times each row or sequence counts.
        top: The length of each list.
        positive: A classifier's class of interest; by default the rarer of two.
    """
    if X is None and (y is not None or sample_weight is not None):
        raise OptionError("y and sample_weight need X")
    presenter = present(model, X, y, sample_weight, top=whole("top", top, 0), positive=positive)
    # Errors come now, and not when the report is first shown.
    presenter.summary()
    _ = presenter.scores
    return Report(presenter)


def summary_html(subject: object) -> str | None:
    """Return what a notebook shows of a fitted model or a comparison; None for anything with no presenter."""
    return None if presenter_type(subject) is None else renderers.notebook_html(present(subject).summary())
