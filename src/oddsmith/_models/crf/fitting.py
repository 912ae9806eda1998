"""From sentences and tags to a fitted state, with early stopping on a development set."""

from collections.abc import Callable
from typing import Any

import numpy as np

from oddsmith._arrays import Flags, Floats
from oddsmith._data.sentences import Sentences, Tags, as_tags, flatten, from_tokens
from oddsmith._data.spans import split_tags
from oddsmith._errors import DataError, LimitError, OptionError, counted, warn
from oddsmith._models.crf import trainers
from oddsmith._models.crf.decoder import FieldDecoder
from oddsmith._models.crf.features import Features
from oddsmith._models.crf.named import Named
from oddsmith._models.crf.placement import Placement
from oddsmith._models.crf.problem import Problem
from oddsmith._models.crf.rules import allowed_chain, choose_scheme
from oddsmith._models.crf.settings import Settings
from oddsmith._models.crf.state import State
from oddsmith._models.crf.templated import Templated
from oddsmith._models.crf.templates import resolve
from oddsmith._models.tagging.scoring import score_tags
from oddsmith._progress import note, task

MOST_TAGS = 2_000


def _learn_attributes(X: Any, y: Any, templates: Any) -> tuple[Templated | Named, Features, Tags]:
    if not isinstance(X, Sentences):
        tokens, offsets = flatten(X)
        first = tokens[0] if tokens else ""
        if _are_features(first, templates):
            tags = _checked_tags(y, offsets)
            _question_lists(tokens)
            return *Named.learn(tokens, offsets), tags
        X = from_tokens(tokens, offsets)
    tags = _checked_tags(y, X.offsets)
    source, features = Templated.learn(resolve(templates, len(X.columns)), X)
    for column in source.columns:
        strings, codes = X.distinct(column)
        same = column and 1 < len(strings) == len(tags.names) and set(strings.to_pylist()) == set(tags.names)
        if same and np.array_equal(codes, tags.among(strings.to_pylist())):
            warn(f"column {column} of the tokens holds the tags themselves, so the model will just copy it; drop it")
    return source, features, tags


def _are_features(token: Any, templates: Any) -> bool:
    """A tuple is a word and its columns, and so is a list if templates are named."""
    if templates is None:
        return hasattr(token, "__iter__") and not isinstance(token, str | bytes | tuple)
    if isinstance(token, dict | set | np.ndarray):
        raise OptionError("templates apply to words and columns, but these tokens are features; leave templates out")
    return False


def _question_lists(tokens: list[Any]) -> None:
    sample = tokens[:: 1 + len(tokens) // 200]
    if all(type(token) is list and token and isinstance(token[0], str) for token in sample):
        valued = sum(any(sign in str(name) for name in token for sign in "=:_") for token in sample)
        if len(tokens) > 100 and len(set(map(len, sample))) == 1 and 2 * valued < len(sample):
            warn(
                "each token is a list, which is read as a bag of features; if it is a word and its columns, "
                "make it a tuple or pass templates='default'"
            )


def _checked_tags(y: Any, offsets: Any) -> Tags:
    tags = as_tags(y, offsets)
    if not tags.names:
        raise DataError("no token has a tag, so there is nothing to learn from")
    if len(tags.names) > MOST_TAGS:
        raise LimitError(
            f"there are {len(tags.names):,} different tags, and a CRF takes at most {MOST_TAGS:,}; "
            "merge rare tags, or use the HMM tagger"
        )
    return tags


class _EarlyStop:
    """Scores the development set after each iteration, and keeps the weights of the last best score."""

    def __init__(
        self, source: Templated | Named, X: Any, y: Any, tags: Tags, placement: Placement, allowed: Flags
    ) -> None:
        try:
            self._features = source.read(X)
            self._truth = as_tags(y, self._features.offsets)
        except DataError as error:
            raise DataError(f"in the development set, {error}") from error
        known = self._truth.among(tags.names)
        if not (known >= 0).any():
            raise DataError("no token of the development set has one of the training tags, so it can decide nothing")
        self._by_spans = split_tags(tags.names) is not None and (known != -1).all()
        self._names, self._placement, self._allowed = tags.names, placement, allowed
        self.memo: trainers.Memo = {"truth": known, "scores": (), "weights": ()}

    def waited(self, weights: Floats) -> int:
        """Score these weights, and return for how many iterations the best score has stood."""
        decoder = FieldDecoder(self._features, self._placement, weights, self._allowed)
        result = score_tags(self._truth, Tags(self._names, decoder.best(), decoder.offsets))
        score = result.f1 if self._by_spans and result.f1 is not None else result.accuracy
        scores = self.memo["scores"] = (*self.memo["scores"], score)
        if score == (best := max(scores)):
            self.memo["weights"] = weights
        return len(scores) - 1 - scores.index(best) if best else 0


def _without_untagged(features: Features, tags: Tags) -> tuple[Features, Tags]:
    """Leave out the sentences that say nothing about the weights."""
    given = np.diff(np.append(0, np.cumsum(tags.codes >= 0))[tags.offsets])
    if not (untagged := int(((given == 0) & (np.diff(tags.offsets) > 0)).sum())):
        return features, tags
    note(f"left out {counted(untagged, 'sentence')} without any tag, from which a CRF learns nothing")
    return features.take(np.flatnonzero(given)), tags.take(np.flatnonzero(given))


def fit(
    X: Any, y: Any, dev: tuple[Any, Any] | None, templates: Any, settings: Settings, rng: np.random.Generator
) -> State:
    source, features, tags = _learn_attributes(X, y, templates)
    if not len(source):
        warn("the tokens have no features, so the model knows only which tags follow which")
    scheme = choose_scheme(settings.scheme, tags)
    allowed = allowed_chain(tags.names, scheme)
    features, tags = _without_untagged(features, tags)
    problem = Problem.of(features, len(source), tags.codes, allowed, settings)
    early = None if dev is None else _EarlyStop(source, *dev, tags, problem.placement, allowed)
    memo: trainers.Memo = early.memo if early else {"scores": (), "weights": ()}
    memo["patience"] = settings.patience
    with task("Training the CRF") as advance:

        def watch(weights: Callable[[], Floats]) -> bool:
            advance()
            return early is not None and early.waited(weights()) >= settings.patience

        if settings.algorithm == "sgd":
            trained = trainers.by_sgd(problem, settings, watch, memo, rng)
        else:
            trained = trainers.by_lbfgs(problem, settings, watch, memo)
    if trained.stop == "max_iter" and settings.algorithm == "lbfgs" and not settings.is_capped and settings.tol:
        warn(f"the CRF had not converged after {settings.max_iter:,} iterations; raise l2 or max_iter")
    placement, weights, kept = problem.placement.pruned(memo["weights"] if len(memo["weights"]) else trained.weights)
    if len(source) and not len(kept) and settings.l1 and len(tags.names) > 1:
        warn(f"l1={settings.l1:g} sets the weight of every feature to 0, so the model ignores the words; lower it")
    source, scores = source.take(kept), np.array(memo["scores"], np.float64)
    sizes = int(np.count_nonzero(np.diff(tags.offsets))), features.n_tokens
    templated, named = (source, None) if isinstance(source, Templated) else (None, source)
    return State(
        tags.names, scheme, templated, named, placement, weights, trained.history, scores, trained.stop, *sizes
    )
