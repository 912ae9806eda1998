"""Reading the training rows, and the sets of features that a fit may choose between."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith._arrays import Floats, Indices
from oddsmith._data.columns import Columns
from oddsmith._data.frames import Frame
from oddsmith._data.kinds import Kind
from oddsmith._data.matrix import Matrix
from oddsmith._data.schema import Schema
from oddsmith._models.examples import Examples
from oddsmith._models.logistic.categories import Categories
from oddsmith._models.logistic.design import Design
from oddsmith._models.logistic.encoder import Encoder
from oddsmith._models.logistic.numbers import Numbers
from oddsmith._models.logistic.settings import Settings
from oddsmith._models.logistic.sparse import SparseNumbers
from oddsmith._models.logistic.words import Words, log_count_ratios
from oddsmith._statistics.membership import Membership
from oddsmith.families import Binned, Family, Markov, Text
from oddsmith.families._text import LONGEST_NGRAM

_TEXT = Text(punctuation=True)


@dataclass(frozen=True, eq=False)
class Block:
    encoder: Encoder
    batch: Any
    spreads: Floats


@dataclass(frozen=True, eq=False)
class Features:
    """Dense numbers, if there are any, come first."""

    blocks: tuple[Block, ...]
    ratio_power: float = 0.0
    """A term's spread is multiplied by this power of its log-count ratio."""
    text_factor: float = 1.0
    """And by this, since the terms share a document's length of 1 and may need larger weights than other columns."""

    @property
    def encoders(self) -> tuple[Encoder, ...]:
        return tuple(block.encoder for block in self.blocks)

    @property
    def has_text(self) -> bool:
        return any(isinstance(encoder, Words) for encoder in self.encoders)

    @cached_property
    def design(self) -> Design:
        return Design.of([block.encoder.expand(block.batch) for block in self.blocks], self.blocks[0].encoder.means)

    def spreads(self, membership: Membership) -> Floats:
        """Return every feature's spread. Those that depend on labels see only the rows of weight above 0."""
        return np.concatenate([block.spreads * self._factors(block, membership) for block in self.blocks])

    def _factors(self, block: Block, membership: Membership) -> Floats | float:
        if not isinstance(block.encoder, Words):
            return 1.0
        ratios = log_count_ratios(block.batch.features, membership) ** self.ratio_power if self.ratio_power else 1.0
        return self.text_factor * ratios

    @cached_property
    def groups(self) -> Indices:
        """Number the sets of features that share a penalty: a column's, with its bins apart from its line."""
        keys = [2 * e.columns[e.owners] + (e.is_bin if isinstance(e, Numbers) else 0) for e in self.encoders]
        return np.unique(np.concatenate(keys), return_inverse=True)[1]

    def varied(self, **changes: Any) -> "Features":
        """Return the same design with other spreads for the terms."""
        other = replace(self, **changes)
        vars(other)["design"] = self.design
        return other


def _positions(schema: Schema, *kinds: Kind) -> Indices:
    return np.flatnonzero([kind in kinds for kind in schema.kinds])


def read(examples: Examples, schema: Schema, chosen: Mapping[int, Family], settings: Settings) -> list[Features]:
    """Return the features with straight lines, with curves, or both where validation is to choose."""
    frame, weights, blocks = examples.frame, examples.weights, []
    if len(positions := _positions(schema, Kind.NUMBER, Kind.DATE)):
        blocks.append(_numbers(Columns(frame, schema, positions), weights, settings.standardize))
    if len(positions := _positions(schema, Kind.CATEGORY, Kind.FLAG)):
        levels = Columns(frame, schema, positions).levels()
        anchored = np.array([schema.kinds[j] is Kind.FLAG or settings.is_unpenalised for j in positions])
        categories = Categories.of(positions, levels, weights, anchored)
        blocks.append(Block(categories, categories.levels.align(levels), categories.spreads()))
    texts, n_classes = _positions(schema, Kind.TEXT), len(examples.labels.target.classes)
    for j in texts.tolist():
        family, width = chosen.get(j), len(texts) * (n_classes if n_classes > 2 else 1)
        column, tfidf = Columns(frame, schema, np.array([j])), settings.text != "counts"
        words, documents = Words.of(column, _terms_for(family), weights, width, tfidf)
        blocks.append(Block(words, documents, np.ones(len(words.owners))))
    first, *rest = blocks
    numbers = _shapes(first, frame, weights, chosen, settings) if isinstance(first.encoder, Numbers) else [first]
    return [Features((block, *rest), float(settings.text == "ratios")) for block in numbers]


def _numbers(columns: Columns, weights: Floats, standardize: bool) -> Block:
    if isinstance(columns.frame, Matrix) and columns.frame.is_sparse:
        sparse = SparseNumbers.of(columns.positions, tallies := columns.tallies(), weights)
        return Block(sparse, tallies, sparse.spreads(standardize))
    dense = Numbers.of(columns.positions, values := columns.numbers(), weights)
    return Block(dense, values, dense.spreads(standardize))


def _shapes(
    straight: Block, frame: Frame, weights: Floats, chosen: Mapping[int, Family], settings: Settings
) -> list[Block]:
    """A column's own family decides whether it bends, and otherwise the option `bins` does."""
    numbers, shapes = straight.encoder, {}
    assert isinstance(numbers, Numbers)
    may_choose = settings.l2 is None and not isinstance(frame, Matrix)
    for default in [settings.bins] if settings.bins is not None else [False, True] if may_choose else [False]:
        bends = [isinstance(chosen[j], Binned) if j in chosen else default for j in numbers.columns.tolist()]
        bent = numbers.bent(straight.batch, weights, np.array(bends))
        shapes[len(bent.owners)] = Block(bent, straight.batch, bent.spreads(settings.standardize))
    return list(shapes.values())


def _terms_for(family: Family | None) -> Text:
    """A chain's transitions are the runs of its states, so those are the features that stand for it."""
    if isinstance(family, Markov):
        longest = min(family.order + 1, LONGEST_NGRAM)
        return Text(ngrams=0, char_ngrams=longest) if not family.separator else Text(ngrams=longest)
    return family if isinstance(family, Text) else _TEXT
