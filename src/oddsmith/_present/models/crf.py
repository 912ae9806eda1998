"""The presenter of `CRF`."""

from collections.abc import Iterator
from typing import Any

from oddsmith._base.errors import counted
from oddsmith._base.wording import fixed
from oddsmith._models.crf.model import CRF
from oddsmith._present.document import Block, TextTable
from oddsmith._present.graphs.diagram import Diagram, Edge, Node
from oddsmith._present.graphs.notation import STEPS
from oddsmith._present.models.tagger import FeaturesByTag, TaggerPresenter, iterations, strongest_transitions
from oddsmith._present.presenter import SUMMARY_ROWS


class CRFPresenter(TaggerPresenter[CRF]):
    method = "CRF"
    feature_scale = "weight"

    @property
    def training_size(self) -> tuple[float, float]:
        state = self.model._fitted
        return state.n_sentences, state.n_tokens

    def strongest_features(self, n: int) -> FeaturesByTag:
        return self.model.top_features(n) if n else {}

    def _features(self, n: int) -> list[dict[str, Any]]:
        by_tag = self.strongest_features(n)
        return [{"tag": tag, "feature": name, "weight": weight} for tag in by_tag for name, weight in by_tag[tag]]

    def _feature_table(self, heading: str, per_tag: int, n_rows: int) -> TextTable:
        best = sorted(self._features(per_tag), key=lambda row: -row["weight"])[:n_rows]
        return TextTable.of(
            ["tag", heading, "weight"], [(row["tag"], row["feature"], fixed(row["weight"])) for row in best]
        )

    def _transitions(self) -> list[dict[str, Any]]:
        return strongest_transitions(self.model.transitions_, self.model.classes_, "weight", self.top)

    def summary_table(self) -> TextTable:
        return self._feature_table("strongest feature", 1, SUMMARY_ROWS)

    def overview(self) -> Iterator[str]:
        model = self.model
        yield f"CRF with {counted(len(model.classes_), 'tag')}, trained on {self.training_data}"
        size = counted(model.n_parameters_, "weight")
        if model.templates_:
            size += f" from {counted(len(model.templates_), 'template')}"
        if model.scheme_:
            size += f"; {model.scheme_.upper()} rules are enforced"
        yield f"  {size}"
        if model.n_iter_:
            yield f"  Stopped after {iterations(model.n_iter_, model.stop_reason_)}"

    def text(self) -> Iterator[Block]:
        yield from self.overview()
        if not self.top:
            return
        yield ""
        yield "Strongest features"
        yield self._feature_table("feature", self.top, self.top)
        yield ""
        yield "Strongest transitions"
        rows = [(row["from"], row["to"], fixed(row["weight"])) for row in self._transitions()]
        yield TextTable.of(["from", "to", "weight"], rows)

    def model_data(self) -> dict[str, Any]:
        n_sentences, n_tokens = self.training_size
        return super().model_data() | {
            "sentences": n_sentences,
            "tokens": n_tokens,
            "scheme": self.model.scheme_,
            "templates": self.model.templates_,
            "features": self._features(self.top),
            "transitions": self._transitions(),
        }

    def diagram(self) -> Diagram:
        """A tag's features may look at any word, so the whole sentence is one observed node."""
        tags = [Node(f"tag {step}", hidden=True, place=(0, i)) for i, step in enumerate(STEPS)]
        pairs = [(0, 1), (1, 2), (0, 3), (1, 3), (2, 3)]
        return Diagram((*tags, Node("sentence", place=(1, 1))), tuple(Edge(*pair, directed=False) for pair in pairs))
