"""The quantities that describe a Markov chain, under the keys that --json prints."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from oddsmith._base.errors import DataError, LimitError, quote
from oddsmith._base.progress import note
from oddsmith._data.sequences.outcomes import CONVERSION
from oddsmith._data.sequences.splitting import spell_character
from oddsmith._data.sequences.windows import ARROW, START
from oddsmith._models.chain.analysis import absorbed
from oddsmith._models.chain.embedding import normalised
from oddsmith._models.chain.goals import credit_by_channel, effects_by_channel, stopped_share
from oddsmith._models.chain.model import MarkovChain
from oddsmith._models.chain.posterior import beta_interval
from oddsmith._present.presenter import LEVEL

_MOST_CELLS = 1_000_000
"""A larger table is left out, with a note."""
_MOST_PASSAGE_STATES = 50
_MOST_RATE_INTERVALS = 200
"""Each rate's interval takes one more pass over the visits."""
_DRAWS = 1000
Report = dict[str, Any]


@dataclass(frozen=True)
class ChainQuestions:
    """What `oddsmith chain` may ask beyond the usual report."""

    to: str | None = None
    """The state to reach. A chain with conversions has that goal by default."""
    level: float | None = None
    """Of credible intervals for the long-run quantities; None for no intervals."""
    samples: int = 0
    seed: int = 0
    removal: bool = False
    elapsed: float | None = None
    """In continuous time, the interval of the transition probabilities; by default a round one near the median."""


def state_name(states: Any) -> str:
    """Write a state, or a context of several."""
    return ARROW.join(spell_character(str(state)) for state in (states if isinstance(states, tuple) else [states]))


@contextmanager
def _if_within_limits(what: str) -> Iterator[None]:
    try:
        yield
    except LimitError as error:
        note(f"left out {what}: {error}")


def chain_report(model: MarkovChain, top: int, questions: ChainQuestions) -> Report:
    state = model._fitted
    level = questions.level or LEVEL
    options = state.options
    is_counted = not state.given
    visits = state.statistics.on_tree(False)
    own = visits.tree.place(state.tokens[:, None].astype(np.int32)).entries[:, 0]
    found: Report = {
        "model": "MarkovChain",
        "order": model.order_,
        "alpha": model.alpha_,
        "interpolate": options.interpolate,
        "end": options.end,
        "characters": state.layout.split == "",
        "n_parameters": model.n_parameters_,
        "level": level,
        "states": model.states_.tolist(),
        "start": model.start_,
    }
    if is_counted:
        found |= {"sequences": state.statistics.documents[0], "steps": visits.nodes[0, 0], "decayed": state.decayed}
        found["visits"] = visits.entries[own, 0]
    if state.durations is not None:
        found["time_in_states"] = asdict(model.time_in_states())
        found["time_column"] = state.layout.time
    if options.continuous:
        found |= _rates(model, level, questions.elapsed)
    elif is_counted:
        [fit] = (score for score in model.comparison_ if score.chosen)
        found |= {"criterion": options.criterion, "bic": fit.bic}
        found |= {"comparison": [asdict(score) for score in model.comparison_], **_training_fit(model)}
        found["commonest"] = _commonest(model, top, level)
    if questions.to is None and state.layout.conversions and CONVERSION in state.labels:
        questions = replace(questions, to=CONVERSION)
    if questions.removal:
        _add_goal(found, model, questions)
    elif questions.to is not None:
        with _if_within_limits("the probability of reaching the state"):
            _add_goal(found, model, questions)
    with _if_within_limits("the long-run quantities"):
        _add_tables(found, model)
        _add_long_run(found, model, questions)
        if questions.level is not None:
            found["intervals"] = _intervals(found, model, questions)
    if questions.samples:
        found["samples"] = model.sample(questions.samples, random_state=questions.seed)
    return found


def _training_fit(model: MarkovChain) -> dict[str, float]:
    statistics = model._fitted.statistics
    distribution = model._fitted.distribution
    scored = distribution.scored(statistics.tree.own)
    places = statistics.tree.own[np.flatnonzero(scored)]
    weights = statistics.totals[scored]
    total = float(weights @ np.log(np.divide(*distribution.posterior(places))[:, 0]))
    return {"log_likelihood": total, "perplexity": np.exp(-total / weights.sum()) if len(weights) else np.nan}


def _rates(model: MarkovChain, level: float, elapsed: float | None) -> dict[str, Any]:
    fit = model._fitted.rate_fit
    rates = model.rates_
    if elapsed is None:
        median = np.quantile(fit.panel.elapsed, 0.5, weights=fit.panel.weights, method="inverted_cdf")
        elapsed = float(f"{median:.1g}")
    total = fit.log_likelihood(rates)
    found = {
        "continuous": True,
        "rates": rates,
        "allowed": fit.allowed,
        "elapsed": elapsed,
        "transitions": model.transitions(elapsed),
        "log_likelihood": total,
        "bic": model.n_parameters_ * np.log(max(fit.panel.weights.sum(), 1.0)) - 2 * total,
    }
    if model.n_parameters_ <= _MOST_RATE_INTERVALS:
        found["rate_intervals"] = model.interval("rates", level)
    return found


def _add_goal(found: Report, model: MarkovChain, questions: ChainQuestions) -> None:
    state = model._fitted
    if questions.to is None:
        raise DataError(f"no path has a conversion in {quote(state.layout.conversions)}, so there is no credit to give")
    goal = model._goal(questions.to)
    probabilities = model.reach(questions.to)
    probability = goal.probability_from_start(probabilities)
    times = goal.times(probabilities)
    start = {"probability": probability, "time": goal.time_from_start(probabilities, times)}
    reach = {"probabilities": probabilities, "times": times, "from_start": start}
    if share := stopped_share(state, goal):
        reach["stopped"] = share
    if state.durations is not None and state.rates is None:
        reach["elapsed"] = elapsed = goal.times(probabilities, state.durations)
        start["elapsed"] = goal.time_from_start(probabilities, elapsed)
    found |= {"to": found["states"][goal.state], "reach": reach}
    if questions.removal:
        effects = effects_by_channel(model._fitted, goal, goal.removal_effects())
        credit = credit_by_channel(model._fitted, effects, probability)
        total = sum(effects.values()) or 1.0
        found["removal_effects"] = [
            {"state": channel, "effect": effect, "share": effect / total, "credit": credit[channel]}
            for channel, effect in effects.items()
        ]


def _commonest(model: MarkovChain, top: int, level: float) -> list[dict[str, Any]]:
    state = model._fitted
    counts = state.distribution.counts
    tree = state.distribution.counts.tree
    is_transition = tree.entry_nodes != 1 + START
    totals = counts.entries[:-1, 0] * counts.whole(model.order_)[tree.entry_nodes] * is_transition
    entries = np.argsort(-totals, kind="stable")[: min(top, np.count_nonzero(totals))]
    contexts = tree.contexts(tree.entry_nodes[entries], model.order_)
    tokens = tree.entry_tokens[entries]
    part, whole = (a[:, 0] for a in state.distribution.posterior(tree.place(np.column_stack([tokens, contexts]))))
    values = np.column_stack([totals[entries], part / whole, beta_interval(part, whole, level)]).tolist()
    return [
        {"from": state.context(context), "to": state.names[token]}
        | dict(zip(("count", "probability", "low", "high"), numbers, strict=True))
        for context, token, numbers in zip(contexts, tokens, values, strict=True)
    ]


def _add_tables(found: Report, model: MarkovChain) -> None:
    state = model._fitted
    chain = model._fitted.embedding
    found["contexts"] = model.contexts_
    if np.prod(chain.weights.shape) <= _MOST_CELLS:
        found.setdefault("transitions", model.transitions_)
        if not state.given:
            found["counts"] = model.counts_
    if state.rates is not None:
        found["never_left"] = [found["states"][i] for i in np.flatnonzero(state.rates.diagonal() == 0)]
    elif model.order_ and not state.distribution.alphas.any():
        left = state.distribution.counts.nodes[1 + state.tokens, 0]
        stuck = np.flatnonzero(left[: len(left) - state.options.end] == 0)
        found["never_left"] = [found["states"][i] for i in stuck]


def _add_long_run(found: Report, model: MarkovChain, questions: ChainQuestions) -> None:
    chain = model._fitted.embedding
    classes = [
        {"states": own.states, "closed": own.closed, "period": own.period} for own in model.communicating_classes()
    ]
    found |= {"classes": classes, "period": model.period()}
    if questions.to is not None:
        found["to"] = found["states"][model._position(questions.to)]
        found["passage_times"] = model.passage_times(questions.to)
    elif len(chain.newest) <= _MOST_PASSAGE_STATES:
        found["passage_times"] = model.passage_times()
    if "rates" not in found:
        found["entropy_rate"] = model.entropy_rate()
    n_closed = int(chain.classes.closed.sum())
    if n_closed * len(chain.newest) > max(_MOST_CELLS, len(chain.newest)):
        raise LimitError(f"there are {n_closed:,} closed classes; --end joins those in which sequences stop")
    found["stationary"] = model.stationary()
    if not chain.classes.closed.all():
        probabilities, times = absorbed(chain)
        start = normalised(chain.start)
        from_start = {"probabilities": (start @ probabilities)[0], "time": (start @ times)[0]}
        found["absorption"] = {"probabilities": probabilities, "times": times, "from_start": from_start}


def _intervals(found: Report, model: MarkovChain, questions: ChainQuestions) -> dict[str, Any]:
    assert questions.level is not None
    if not found["alpha"].any() and "rates" not in found:
        note("with no prior, the long-run intervals allow only the transitions seen; --alpha 0.5 allows all")
    names = ["start", "stationary", *(name for name in ("entropy_rate", "removal_effects") if name in found)]
    if "transitions" in found and "rates" not in found:
        names.append("transitions")
    if "reach" in found and not np.isfinite(found["passage_times"][found["reach"]["times"] != 0]).all():
        names += ["reach", "reach_times"]
    if "absorption" in found:
        names += ["absorption_probabilities", "absorption_times"]
    if "to" in found:
        names.append("passage_times")
    return {
        name: model.interval(name, questions.level, to=questions.to, draws=_DRAWS, random_state=questions.seed)
        for name in names
    }
