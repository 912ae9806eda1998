"""What the presenters of Markov chains and HMMs share: scores on sequences, and figures of states over time."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from oddsmith._base.arrays import Floats
from oddsmith._base.errors import DataError, counted
from oddsmith._base.wording import decimals, fixed, percent, plain
from oddsmith._data.columns.distinct import as_strings
from oddsmith._data.sequences.container import Sequences
from oddsmith._models.cells import format_value
from oddsmith._models.sequence_inputs import totalled
from oddsmith._parts.base import Parts
from oddsmith._present.document import Block, Figure, Omission, PageItem, Section
from oddsmith._present.presenter import Presenter, Scores

if TYPE_CHECKING:
    from oddsmith._present.figures.groups import SizeSearch
    from oddsmith._present.figures.timelines import StateTimeline
    from oddsmith._present.figures.transitions import TransitionTable

SequenceModelT = TypeVar("SequenceModelT")
STEPS_AHEAD = 20
_DIAGRAM_STATES = 8


class _NoStepToScore(DataError):
    """The data can be drawn, but it has no likelihood."""


class SequenceScores(NamedTuple):
    """The scores of one part of the data."""

    log_likelihoods: Floats
    n_scored: Floats
    """The steps of each sequence that count in its likelihood."""
    n_right: float = 0.0
    """The weight of the known states that lie on the Viterbi paths."""
    n_known: float = 0.0


class _Longest(NamedTuple):
    """The longest sequence of some parts, and how many they hold."""

    sequence: Sequences
    name: str
    among: int

    @classmethod
    def of(cls, part: Sequences) -> "_Longest":
        longest = int(part.lengths.argmax())
        name = str(longest + 1) if part.ids is None else plain(part.ids[longest].as_py(), 40)
        return cls(part.take(np.array([longest])), name, len(part))

    @classmethod
    def merge(cls, parts: Sequence["_Longest"]) -> "_Longest":
        longest = max(parts, key=lambda part: part.sequence.steps.n_rows)
        return longest._replace(among=sum(part.among for part in parts))


class SequencePresenter(Presenter[SequenceModelT]):
    smoothing_flag: ClassVar[str]
    """What makes unseen transitions possible."""

    @abstractmethod
    def parts(self) -> Parts[Sequences]:
        """Return `X`, with its weights and any known states."""

    @abstractmethod
    def scorer(self) -> Callable[[Sequences], SequenceScores]:
        """Return a function that scores one part, and that can be sent to a worker."""

    @property
    def is_discrete(self) -> bool:
        """Whether the likelihood is a probability. A density has units, so it has no meaningful perplexity."""
        return True

    @abstractmethod
    def transition_table(self) -> "TransitionTable": ...

    @abstractmethod
    def timeline(self, sequence: Any, steps: int, column: str | None = None) -> "StateTimeline":
        """Return one sequence's latest states, and a forecast of `steps` more."""

    @abstractmethod
    def size_search(self) -> "SizeSearch | None":
        """Return the orders or numbers of states that were compared, if several were."""

    def sections(self) -> Iterator[Section]:
        try:
            yield from super().sections()
        except _NoStepToScore as reason:
            # The rest of a page needs no scores.
            yield Section("Scores", [f"None, since {reason}."])
            yield Section(self.details_title, list(self.text()))

    def evaluate(self) -> Scores:
        totals = totalled(self.parts(), partial(_totals, self.scorer()))
        n_steps, n_sequences, n_impossible, total, n_scored, n_right, n_known = totals
        if not n_scored:
            raise _NoStepToScore(
                "there is no step to score: all are missing or new to the model, or have a weight of zero"
            )
        with np.errstate(over="ignore"):
            perplexity = np.exp(-total / n_scored) if self.is_discrete else None
        data = {
            "rows": int(n_steps),
            "sequences": int(n_sequences),
            "impossible_sequences": int(n_impossible),
            "log_likelihood": total,
            "log_loss": -total / n_scored,
            "perplexity": perplexity,
        }
        if n_known:
            data["accuracy"] = n_right / n_known
        return Scores(data, list(self._score_lines(data)))

    def _score_lines(self, scores: dict[str, Any]) -> Iterator[Block]:
        yield f"{counted(scores['rows'], 'step')} in {counted(scores['sequences'], 'sequence')}"
        if impossible := scores["impossible_sequences"]:
            yield f"{counted(impossible, 'sequence')} cannot come from this model: the log likelihood is -infinity."
            yield f"Train with {self.smoothing_flag} to allow transitions that were never seen."
            return
        yield f"Log likelihood: {scores['log_likelihood']:,.4f} nats, or {-scores['log_loss']:.4f} per step"
        if scores["perplexity"] is not None:
            yield f"Perplexity: {fixed(scores['perplexity'], 2)}"
        if "accuracy" in scores:
            yield f"Accuracy: {percent(scores['accuracy'])} of the known states lie on the likeliest paths"

    @cached_property
    def _longest(self) -> _Longest | None:
        return None if self.X is None else self.parts().reduce(_Longest.of, _Longest.merge)

    @property
    def shown_sequence(self) -> Sequences | None:
        """The sequence that the figures draw: the longest of `X`."""
        return None if self._longest is None else self._longest.sequence

    def states_figure(self, timeline: "StateTimeline", mark: str) -> PageItem:
        from oddsmith._present.figures.timelines import regimes

        longest = self._longest
        if longest is None:
            return Omission.without_data("a sequence", "its states over time, and a forecast from its end")
        title = "States over time"
        if longest.among > 1:
            title += f" in sequence {longest.name}, the longest of {longest.among:,}"
        if timeline.series is None:
            caption = f"Each mark is the {mark} at that step. After the dotted line, a band's width is its probability."
        else:
            caption = (
                "Colours show the likeliest states. After the dotted line is the forecast, with one standard deviation "
                "on either side."
            )
        times = longest.sequence.times
        labels = None if times is None else [text or "" for text in as_strings(times).to_pylist()]
        return Figure(title, caption, regimes, timeline, labels)

    def transition_figures(self) -> Iterator[Figure]:
        from oddsmith._present.figures.transitions import transition_diagram, transitions

        table = self.transition_table()
        caption = "An edge shows the probability of that transition, and a state's bar the probability of staying."
        yield Figure("Where each state leads", caption, transition_diagram, table, _DIAGRAM_STATES)
        caption = "From the row's state to the column's. Darker is likelier, and an empty cell has probability 0."
        yield Figure("The transitions as a table", caption, transitions, table, self.figure_rows)


def _totals(score: Callable[[Sequences], SequenceScores], part: Sequences) -> list[float]:
    scores = score(part)
    weights = part.weights
    logs = np.where(weights > 0, scores.log_likelihoods, 0.0)
    sizes = part.steps.n_rows, len(part), np.isinf(logs).sum()
    return [*sizes, float(weights @ logs), float(weights @ scores.n_scored), scores.n_right, scores.n_known]


def forecast_figure(timeline: "StateTimeline") -> Figure:
    from oddsmith._present.figures.timelines import forecast

    title = "What comes next" if timeline.length else "How a sequence unfolds"
    origin = "after that sequence" if timeline.length else "from the start"
    caption = (
        f"The probability of each state at each step {origin}. Where the lines level off, the past no longer matters."
    )
    return Figure(title, caption, forecast, timeline)


def with_same_decimals(value: float, *others: float) -> list[str]:
    """Write numbers to the same decimal place: that of the value's third significant digit, or fourth if above 1."""
    scale = abs(value)
    if not 1e-4 <= scale < 1e15:
        return [format_value(number) for number in (value, *others)]
    places = max(0, decimals(scale, 4 if scale >= 1 else 3))
    return [f"{number:,.{places}f}" for number in (value, *others)]
