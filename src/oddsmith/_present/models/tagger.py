"""What the presenters of the CRF and the HMM tagger share: their scores on tagged sentences, and their figures."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from oddsmith._base.arrays import Floats
from oddsmith._base.errors import OptionError, counted, listing, warn
from oddsmith._base.threads import threads
from oddsmith._base.wording import amount_of, fixed, percent
from oddsmith._data.sequences.sentences import Tag
from oddsmith._models.tagging.metrics import TagScores, evaluate_tagger
from oddsmith._models.tagging.tagger import Tagger
from oddsmith._present.document import Block, Caution, Figure, Finding, Omission, PageItem, Summary, TextTable
from oddsmith._present.phrases import listed
from oddsmith._present.presenter import LEVEL, Presenter, Scores
from oddsmith._present.scores import confusion_figure, held_out_caution

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from oddsmith._present.figures.canvas import Surface
    from oddsmith._present.figures.scoring import Confusions

TaggerT = TypeVar("TaggerT", bound=Tagger[Any])
FeaturesByTag = dict[Tag, list[tuple[str, float]]]

_MOST_ROWS = 60
_MOST_CONFUSIONS = 10
_MOST_TAGS_DRAWN = 50
_STOP_REASONS = {
    "converged": "converged",
    "max_iter": "reached the iteration limit",
    "early": "the development score stopped improving",
    "stalled": "no further improvement within rounding error",
    "fell": "no further improvement within rounding error",
}


class TaggerPresenter(Presenter[TaggerT]):
    method: ClassVar[str]
    feature_scale: ClassVar[str]
    """What the numbers of `strongest_features` are."""

    @property
    @abstractmethod
    def training_size(self) -> tuple[float, float]:
        """The numbers of sentences and of tokens."""

    @abstractmethod
    def overview(self) -> Iterator[str]:
        """Return the first lines of the text, which are all that `oddsmith tagger` prints of the model."""

    @abstractmethod
    def summary_table(self) -> TextTable: ...

    @abstractmethod
    def strongest_features(self, n: int) -> FeaturesByTag: ...

    def summary(self) -> Summary:
        tags = self.model.classes_
        sentences = [f"Trained on {self.training_data} to tag each word as one of {listed(tags, 8)}."]
        return Summary(f"{self.method} with {counted(len(tags), 'tag')}", sentences, self.summary_table())

    @property
    def training_data(self) -> str:
        n_sentences, n_tokens = self.training_size
        return f"{amount_of(n_sentences, 'sentence')} ({amount_of(n_tokens, 'token')})"

    def model_data(self) -> dict[str, Any]:
        model = self.model
        data = {"model": type(model).__name__, "classes": model.classes_}
        # An HMM tagger has iterations only after `refine`.
        keys = "n_parameters", "n_iter", "converged", "stop_reason"
        return data | {key: getattr(model, f"{key}_", None) for key in keys}

    @cached_property
    def _evaluation(self) -> tuple[TagScores, dict[str, Any]]:
        if self.sample_weight is not None:
            raise OptionError("sample_weight cannot be used with a tagger")
        with threads(self.model.n_jobs):
            return evaluate_tagger(self.model, self.X, self.y)

    def evaluate(self) -> Scores:
        _, data = self._evaluation
        if unseen := data["unseen_labels"]:
            tokens = counted(sum(unseen.values()), "token")
            warn(f"the model never saw the tags {listing(unseen)}, of {tokens}", kind="unseen")
        return Scores(data, [*overall_scores(data, "Scores"), *_detailed_scores(data)])

    def confusions(self) -> "Confusions":
        from oddsmith._present.figures.scoring import Confusions

        scores, _ = self._evaluation
        tagged = scores.truth >= 0
        weights = np.ones(tagged.sum())
        return Confusions(scores.by_tag.names, scores.truth[tagged], scores.predicted[tagged], weights, ("tag", "tags"))

    def draw_evidence(self, surface: "Surface", level: float = LEVEL, top: int | None = None) -> "Axes":
        """Every tag gets a bar before any gets a second. A tagger's features have no intervals."""
        from oddsmith._present.figures.canvas import NothingToDraw, short
        from oddsmith._present.figures.rows import Row, bars

        top = top or self.top
        by_tag = self.strongest_features(top)
        ranked = sorted(
            (rank, -size, k, name) for k, own in enumerate(by_tag.values()) for rank, (name, size) in enumerate(own)
        )
        if not ranked:
            raise NothingToDraw("no feature favours any tag")
        tags = list(by_tag)
        shown = sorted(ranked[:top], key=lambda bar: (bar[2], bar[0]))
        rows = [Row(short(name, 2.8), -size, f"for {short(tags[k], 1.4)}") for _, size, k, name in shown]
        return bars(surface, rows, self.feature_scale)

    def figures(self) -> Iterator[PageItem]:
        if self.scores is None:
            yield Caution("This page shows what the model learnt, not how well it tags.")
            yield Omission.without_data("tagged sentences", "scores and a confusion matrix")
        else:
            data = self.scores.data
            yield Finding(_finding(data))
            yield held_out_caution("sentences", (data["sentences"], data["tokens"]) == self.training_size)
            yield confusion_figure(self.confusions(), "tokens")
        caption = (
            "The strongest features for each tag. A value of 0.7 doubles the tag's odds, other things being equal."
        )
        n_bars = max(self.figure_rows, min(len(self.model.classes_), _MOST_TAGS_DRAWN))
        yield Figure("The strongest features", caption, self.draw_evidence, LEVEL, n_bars)


def iterations(n_iter: int, stop_reason: str) -> str:
    return f"{counted(n_iter, 'iteration')}: {_STOP_REASONS[stop_reason]}"


def strongest_transitions(values: Floats, names: Sequence[Tag | None], key: str, top: int) -> list[dict[str, Any]]:
    order = np.argsort(-values, axis=None, kind="stable")[:top]
    pairs = zip(*np.unravel_index(order, values.shape), strict=True)
    return [{"from": names[a], "to": names[b], key: values[a, b]} for a, b in pairs if np.isfinite(values[a, b])]


def overall_scores(data: dict[str, Any], title: str) -> Iterator[Block]:
    yield f"{title} on {counted(data['sentences'], 'sentence')}"
    rows = [("all words", data["rows"], data["accuracy"])]
    rows += [(f"{kind} words", data[f"{kind}_tokens"], data[f"{kind}_accuracy"]) for kind in ("known", "unknown")]
    yield TextTable.of(["", "tokens", "accuracy"], [(name, f"{n:,}", percent(share, 2)) for name, n, share in rows])
    yield f"  Log loss {fixed(data['log_loss'])} per token"
    if untagged := data["tokens"] - data["rows"]:
        yield f"  Not scored: {counted(untagged, 'token')} without a tag"
    if data["f1"] is not None:
        precision, recall, f1 = (percent(data[key], 2) for key in ("precision", "recall", "f1"))
        yield f"  {counted(data['spans'], 'span')}: precision {precision}, recall {recall}, F1 {f1}"


def _detailed_scores(data: dict[str, Any]) -> Iterator[Block]:
    key, unit = ("type", "spans") if data["by_type"] else ("tag", "tokens")
    rows = [
        (row[key], f"{row['support']:,}", *(percent(row[name], 2) for name in ("precision", "recall", "f1")))
        for row in data[f"by_{key}"]
    ]
    yield ""
    yield TextTable.of([key, unit, "precision", "recall", "F1"], rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        yield f"  --json has the other {len(rows) - _MOST_ROWS:,}"
    if data["confusion"]:
        yield ""
        yield "Most common confusions (--json has them all)"
        worst = [(row["true"], row["predicted"], f"{row['rows']:,}") for row in data["confusion"][:_MOST_CONFUSIONS]]
        yield TextTable.of(["true", "predicted", "tokens"], worst)


def _finding(data: dict[str, Any]) -> str:
    text = f"On the {counted(data['sentences'], 'sentence')} given, it tags "
    text += f"{percent(data['accuracy'])} of the tokens correctly"
    if data["unknown_tokens"]:
        text += f", and {percent(data['unknown_accuracy'])} of the unknown words"
    if data["f1"] is not None:
        text += f". Its F1 on whole spans is {percent(data['f1'])}"
    return f"{text}."
