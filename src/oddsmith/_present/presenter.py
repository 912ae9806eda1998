"""The presenter: the one description of a kind of model, and of its scores on data."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from oddsmith._base.errors import OptionError, one_of_kind
from oddsmith._models.sharing import snapshot
from oddsmith._present.discovery import counterpart
from oddsmith._present.document import Block, Document, Section

if TYPE_CHECKING:
    from oddsmith._present.graphs.diagram import Diagram

ModelT = TypeVar("ModelT")

TOP = 20
LEVEL = 0.95
"""Of the intervals that documents show."""
SUMMARY_ROWS = 8
_MOST_FIGURE_ROWS = 100


@dataclass(frozen=True)
class Scores:
    """How well a model does on some data, as `oddsmith evaluate` gives it."""

    data: dict[str, Any]
    text: list[Block]


class Presenter(Document, Generic[ModelT]):
    """The document of a model, and of its scores if there is data. A subclass is found by its module's name.

    `X`, `y` and `sample_weight` are whatever the model's own methods take, or what its adapter read from files.
    `top` is the length of each list.
    """

    details_title: ClassVar[str] = "Model details"
    options: ClassVar[Collection[str]] = ()
    """The further keyword arguments that this kind of presenter takes."""

    def __init__(
        self, model: ModelT, X: Any = None, y: Any = None, sample_weight: Any = None, *, top: int = TOP
    ) -> None:
        self.model = snapshot(model)
        self.X = X
        self.y = y
        self.sample_weight = sample_weight
        self.top = top

    @abstractmethod
    def text(self) -> Iterable[Block]:
        """Return what `oddsmith show` prints of the model."""

    @abstractmethod
    def model_data(self) -> dict[str, Any]:
        """Return what `oddsmith show --json` prints of the model."""

    def evaluate(self) -> Scores | None:
        """Score the model on `X`. None means that this kind of model has no scores."""
        return None

    def segment_scores(self, column: str) -> dict[Any, Scores]:
        """Score the rows of each value of a column of `X`, which the adapter read from files."""
        raise OptionError(f"--by cannot be used with {one_of_kind(self.model)} model")

    def diagram(self) -> "Diagram | None":
        """Return the graphical model, for `draw`."""
        return None

    @cached_property
    def scores(self) -> Scores | None:
        return None if self.X is None else self.evaluate()

    @property
    def figure_rows(self) -> int:
        """How many bars or lines a figure should have."""
        return min(self.top or TOP, _MOST_FIGURE_ROWS)

    def sections(self) -> Iterator[Section]:
        if self.scores is not None:
            yield Section("Scores", self.scores.text)
        yield Section(self.details_title, list(self.text()))

    def data(self) -> dict[str, Any]:
        return self.model_data() | ({} if self.scores is None else {"scores": self.scores.data})


def presenter_type(model: object) -> type[Presenter[Any]] | None:
    return counterpart(type(model), "oddsmith._present.models", Presenter)


def can_evaluate(model: object) -> bool:
    presenter = presenter_type(model)
    return presenter is not None and presenter.evaluate is not Presenter.evaluate


def present(
    model: Any, X: Any = None, y: Any = None, sample_weight: Any = None, *, top: int = TOP, **options: Any
) -> Presenter[Any]:
    """Return the document of any model. Options that are None count as not given."""
    presenter = presenter_type(model)
    if presenter is None:
        raise OptionError(f"expected a fitted model or a comparison from oddsmith, not {one_of_kind(model)}")
    given = {name: value for name, value in options.items() if value is not None}
    if others := [name for name in given if name not in presenter.options]:
        raise OptionError(f"{' and '.join(others)} can be given only for a classifier, not for {one_of_kind(model)}")
    return presenter(model, X, y, sample_weight, top=top, **given)
