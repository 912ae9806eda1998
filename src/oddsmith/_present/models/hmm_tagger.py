"""The presenter of `HMMTagger`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from oddsmith._base.errors import counted
from oddsmith._base.wording import amount, percent, plain
from oddsmith._models.tagging.hmm_tagger import HMMTagger
from oddsmith._present.document import Block, TextTable
from oddsmith._present.graphs.diagram import Diagram, Edge, Node
from oddsmith._present.graphs.notation import STEPS
from oddsmith._present.models.tagger import FeaturesByTag, TaggerPresenter, iterations, strongest_transitions
from oddsmith._present.phrases import largest
from oddsmith._present.presenter import SUMMARY_ROWS

_EXAMPLE_WORDS = 6


class HMMTaggerPresenter(TaggerPresenter[HMMTagger]):
    method = "HMM tagger"
    feature_scale = "log odds that the word adds"

    @property
    def training_size(self) -> tuple[float, float]:
        return self.model._fitted.counts.sentences, float(self.model.class_counts_.sum())

    def strongest_features(self, n: int) -> FeaturesByTag:
        """Rank each tag's words by their log odds times the root of their count, as a classifier's are ranked."""
        counts = self.model._fitted.counts
        table = counts.lexicon.table.tocsc()
        by_word = table.sum(axis=1)
        by_tag = self.model.class_counts_
        found = {}
        for k, tag in enumerate(counts.tags):
            entries = slice(*table.indptr[k : k + 2])
            words = table.indices[entries]
            own = table.data[entries]
            # Half a token on each side keeps the odds of a word with only one tag finite.
            odds = (own + 0.5) / (by_word[words] - own + 0.5).clip(0.5)
            log_odds = np.log(odds * (by_tag.sum() - by_tag[k] + 0.5) / (by_tag[k] + 0.5))
            best = [i for i in largest(np.sqrt(own) * log_odds, n) if log_odds[i] > 0]
            found[tag] = [(f"“{counts.words.strings[words[i]].as_py()}”", float(log_odds[i])) for i in best]
        return found

    def _tags(self) -> list[dict[str, Any]]:
        """Return each tag with its most common words, the most common tag first."""
        counts = self.model._fitted.counts
        table = counts.lexicon.table.tocsc()
        tokens = self.model.class_counts_
        rows = []
        for k in largest(tokens, len(tokens)):
            entries = slice(*table.indptr[k : k + 2])
            words = counts.words.strings.take(table.indices[entries][largest(table.data[entries], self.top)])
            rows.append({"tag": counts.tags[k], "tokens": tokens[k], "words": words.to_pylist()})
        return rows

    def _transitions(self) -> list[dict[str, Any]]:
        return strongest_transitions(self.model.transitions_, [*self.model.classes_, None], "probability", self.top)

    def summary_table(self) -> TextTable:
        tags = self.model.classes_
        tokens = self.model.class_counts_
        rows = [(tags[k], amount(tokens[k]), percent(tokens[k] / tokens.sum())) for k in largest(tokens, SUMMARY_ROWS)]
        return TextTable.of(["tag", "tokens", "share"], rows)

    def overview(self) -> Iterator[str]:
        state = self.model._fitted
        order = "Trigram" if state.settings.order == 2 else "Bigram"
        yield f"{order} HMM tagger with {counted(len(state.tags), 'tag')}, trained on {self.training_data}"
        yield f"  {counted(len(state.counts.words), 'distinct word')}"
        if state.expected is not None:
            line = f"  Refined on untagged text with the weight of {amount(state.expected.sentences)} sentences"
            if state.convergence is not None:
                line += f"; {iterations(self.model.n_iter_, self.model.stop_reason_)}"
            yield line

    def text(self) -> Iterator[Block]:
        yield from self.overview()
        if not self.top:
            return
        tags = [
            (row["tag"], amount(row["tokens"]), " ".join(plain(word, 14) for word in row["words"][:_EXAMPLE_WORDS]))
            for row in self._tags()[: self.top]
        ]
        yield ""
        yield TextTable.of(["tag", "tokens", "most common words"], tags)
        transitions = [
            (row["from"], "(end)" if row["to"] is None else row["to"], percent(row["probability"]))
            for row in self._transitions()
        ]
        yield ""
        yield "Strongest transitions"
        yield TextTable.of(["from", "to", "probability"], transitions)

    def model_data(self) -> dict[str, Any]:
        state = self.model._fitted
        n_sentences, n_tokens = self.training_size
        return super().model_data() | {
            **vars(state.settings),
            "sentences": n_sentences,
            "tokens": n_tokens,
            "words": len(state.counts.words),
            "untagged_weight": state.expected.sentences if state.expected else 0,
            "decayed": state.decayed,
            "tags": self._tags(),
            "transitions": self._transitions(),
        }

    def diagram(self) -> Diagram:
        nodes = [Node(f"{name} {step}", hidden=name == "tag") for name in ("tag", "word") for step in STEPS]
        second_order = [(0, 2)] if self.model.order == 2 else []
        pairs = [(0, 1), (1, 2), *second_order, (0, 3), (1, 4), (2, 5)]
        return Diagram(tuple(nodes), tuple(Edge(*pair) for pair in pairs))
