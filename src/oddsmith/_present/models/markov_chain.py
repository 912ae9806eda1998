"""The presenter of a Markov chain: its order, transitions, states and long-run behaviour."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.sparse import csr_array

from oddsmith._base.arrays import Floats
from oddsmith._base.errors import OptionError, counted, listing
from oddsmith._base.wording import amount, amount_of, fixed, level, percent
from oddsmith._data.sequences.container import Sequences
from oddsmith._data.sequences.outcomes import CONVERSION, FAILURE
from oddsmith._data.sequences.windows import ARROW
from oddsmith._models.chain.embedding import counts_after, normalised
from oddsmith._models.chain.model import MarkovChain
from oddsmith._models.chain.scoring import score_sequences, step_tokens
from oddsmith._models.chain.state import ChainState
from oddsmith._parts.base import Parts
from oddsmith._present.document import Block, Figure, PageItem, Summary, TextTable
from oddsmith._present.graphs.diagram import Diagram, Edge, Node
from oddsmith._present.models import chain_times
from oddsmith._present.models.chain_goal import goal_blocks, goal_figures, goal_proviso, goal_sentences
from oddsmith._present.models.chain_report import ChainQuestions, Report, chain_report, state_name
from oddsmith._present.models.sequences import (
    STEPS_AHEAD,
    SequencePresenter,
    SequenceScores,
    forecast_figure,
    with_same_decimals,
)
from oddsmith._present.phrases import commonest, largest, named
from oddsmith._present.presenter import SUMMARY_ROWS

if TYPE_CHECKING:
    from oddsmith._present.figures.groups import SizeSearch
    from oddsmith._present.figures.timelines import StateTimeline
    from oddsmith._present.figures.transitions import TransitionTable

_WIDEST_MATRIX = 8
_MOST_DISTRIBUTIONS = 4
_CRITERIA = {"bic": "BIC", "evidence": "log evidence", "held_out": "held-out log likelihood"}
_MOST_DRAWN_STEPS = 200
_MANY_SEQUENCES = 20
"""With this many, where sequences stop is worth a remark."""


class MarkovChainPresenter(SequencePresenter[MarkovChain]):
    smoothing_flag = "--alpha auto"
    questions = ChainQuestions()

    @classmethod
    def answering(cls, model: MarkovChain, questions: ChainQuestions, top: int) -> Self:
        presenter = cls(model, top=top)
        presenter.questions = questions
        return presenter

    @cached_property
    def _report(self) -> Report:
        return chain_report(self.model, self.top, self.questions)

    @cached_property
    def _counts(self) -> csr_array:
        state = self.model._fitted
        return counts_after(state.distribution, state.embedding.contexts)[:, state.tokens]

    def model_data(self) -> dict[str, Any]:
        return self._report

    def summary(self) -> Summary:
        model = self.model
        state = model._fitted
        if state.rates is not None:
            found = self._report
            title = f"Markov chain in continuous time over {counted(len(found['states']), 'state')}"
            sentences = [*chain_times.rate_sentences(found), *goal_sentences(found)]
            return Summary(title, sentences, chain_times.rates_table(found, SUMMARY_ROWS))
        order = model.order_
        memory = {0: "no earlier step", 1: "the one before it"}.get(order, f"the {order} before it")
        sentences = [f"Each step depends on {memory}."]
        table = normalised(state.embedding.weights).tocoo()
        if state.given:
            sentences.append("Its probabilities were given, not learnt.")
            weights = table.data
        else:
            steps = amount_of(state.statistics.on_tree(False).nodes[0, 0], "step")
            sentences.insert(0, f"Fitted to {steps} in {amount_of(state.statistics.documents[0], 'sequence')}.")
            weights = self._counts[table.row, table.col]
        contexts = model.contexts_
        states = model.states_.tolist()
        rows = [
            (ARROW.join(map(str, contexts[table.row[i]])), str(states[table.col[i]]), percent(table.data[i]))
            for i in largest(weights, SUMMARY_ROWS)
            if weights[i] and order
        ]
        changes = [row for row in rows if row[0] != row[1]]
        if changes and not state.given:
            before, after, probability = changes[0]
            sentences.append(
                f"The commonest change is from {named(before)} to {named(after)}, which follows it {probability} of "
                "the time."
            )
        if self.questions.to is not None or state.layout.conversions:
            sentences += goal_sentences(self._report)
        title = f"Markov chain of order {order} over {counted(len(states) - state.options.end, 'state')}"
        return Summary(title, sentences, TextTable.of(["from", "to", "probability"], rows))

    def text(self) -> Iterator[Block]:
        found = self._report
        yield from chain_times.rates_heading(found) if "rates" in found else _heading(found)
        if len(found.get("comparison", ())) > 1:
            yield from _orders(found)
        if self.top:
            yield from chain_times.rate_blocks(found, self.top) if "rates" in found else _transitions(found)
            yield from _states(found, self.top)
            yield from chain_times.time_blocks(found, self.top)
        if "classes" in found:
            yield from _long_run(found, self.top)
        yield from goal_blocks(found, self.top)
        if "samples" in found:
            yield ""
            yield "Samples"
            separator = "" if found["characters"] else ARROW
            for steps in found["samples"]:
                yield "  " + separator.join(map(str, steps))

    def parts(self) -> Parts[Sequences]:
        return self.model._reader.parts(self.X, self.sample_weight)

    def scorer(self) -> Callable[[Sequences], SequenceScores]:
        return partial(_score, self.model._fitted)

    @property
    def _state_labels(self) -> list[str]:
        return [state_name(state) for state in self.model.states_.tolist()]

    def size_search(self) -> "SizeSearch | None":
        from oddsmith._present.figures.groups import SizeSearch

        state = self.model._fitted
        if state.given or len(state.options.orders) < 2:
            return None
        return SizeSearch("order", state.options.criterion, state.options.orders, state.comparison)

    def transition_table(self) -> "TransitionTable":
        from oddsmith._present.figures.canvas import short
        from oddsmith._present.figures.transitions import TransitionTable

        model = self.model
        table = normalised(model._fitted.stepwise.embedding.weights)
        states = self._state_labels
        newest = model._fitted.embedding.newest
        if model._fitted.given:
            return TransitionTable(table, states, states, newest, np.ones(len(states)), np.ones(len(states)))
        contexts = states
        if model.order_ > 1:
            contexts = [ARROW.join(short(state_name(step), 1.8 / len(own)) for step in own) for own in model.contexts_]
        counts = self._counts
        visits = counts.sum(axis=1)
        arrivals = np.maximum(counts.sum(axis=0), np.bincount(newest, visits, len(states)))
        return TransitionTable(table, contexts, states, newest, visits, arrivals)

    def timeline(self, sequence: Any, steps: int, column: str | None = None) -> "StateTimeline":
        from oddsmith._present.figures.timelines import StateTimeline

        if column is not None:
            raise OptionError("column cannot be used with a MarkovChain, whose steps are its states")
        state = self.model._fitted
        read = self.model._one_sequence(sequence)
        tokens = step_tokens(state, read, quietly=True)
        indices = {token: k for k, token in enumerate(state.tokens.tolist())}
        path = np.array([indices.get(token, -1) for token in tokens[-_MOST_DRAWN_STEPS:].tolist()], np.int64)
        return StateTimeline(self._state_labels, len(tokens), path, self.model.forecast(read, steps))

    def figures(self) -> Iterator[PageItem]:
        from oddsmith._present.figures.groups import criterion_figure

        found = self._report
        yield from goal_figures(found, self.figure_rows)
        yield from chain_times.time_figures(found, self.figure_rows)
        if "rates" in found:
            yield from self._continuous_figures()
            return
        sequence = self.shown_sequence
        timeline = self.timeline(() if sequence is None else sequence, STEPS_AHEAD)
        yield self.states_figure(timeline, "state")
        yield from self.transition_figures()
        # After a whole sequence there is little but its end left to forecast.
        yield forecast_figure(self.timeline((), STEPS_AHEAD) if self.model._fitted.options.end else timeline)
        if search := self.size_search():
            yield criterion_figure("Which order?", search)

    def _continuous_figures(self) -> Iterator[Figure]:
        from oddsmith._present.figures.transitions import transitions

        found = self._report
        yield chain_times.occupancy_figure(found)
        table = replace(self.transition_table(), table=csr_array(found["transitions"]))
        title = f"The state after {chain_times.in_time(found, found['elapsed'])}"
        caption = "From the row's state to the column's, by any route. Darker is likelier."
        yield Figure(title, caption, transitions, table, self.figure_rows)

    def diagram(self) -> Diagram:
        """Each state depends on the `order` before it."""
        order = self.model.order_
        shown = max(3, order + 1)
        labels = [f"state t−{back}" if back else "state t" for back in range(shown - 1, -1, -1)]
        nodes = (Node(label, place=(0, i) if order <= 1 else None) for i, label in enumerate(labels))
        edges = (Edge(i, j) for j in range(shown) for i in range(max(0, j - order), j))
        return Diagram(tuple(nodes), tuple(edges))


def _score(state: ChainState, part: Sequences) -> SequenceScores:
    scores = score_sequences(state, part)
    return SequenceScores(scores.totals, scores.n_scored)


def _ignores_stops(found: Report) -> bool:
    """Whether many sequences stop, and the chain has no state for that."""
    return not found["end"] and CONVERSION not in found["states"] and found.get("sequences", 0) >= _MANY_SEQUENCES


def _heading(found: Report) -> Iterator[Block]:
    title = f"Markov chain of order {found['order']} over {counted(len(found['states']) - found['end'], 'state')}"
    if found["end"]:
        title += " and an end"
    if "steps" not in found:
        yield f"{title}, made from parameters"
        return
    yield f"{title}, from {amount_of(found['steps'], 'step')} in {amount_of(found['sequences'], 'sequence')}"
    alphas = found["alpha"]
    prior = f"A prior of {alphas[0]:g} for each transition" if alphas.any() else "Maximum likelihood"
    if found["interpolate"]:
        prior = f"Interpolated, with {', '.join(f'{alpha:g}' for alpha in alphas)} pseudo-counts by context length"
    yield (
        f"{prior}: log likelihood {found['log_likelihood']:,.1f}, perplexity {fixed(found['perplexity'], 2)}, "
        f"{counted(found['n_parameters'], 'parameter')}"
    )
    if found["decayed"]:
        yield "Older sequences have decayed, so they count for less and cannot be forgotten."


def _orders(found: Report) -> Iterator[Block]:
    yield ""
    yield f"The order was chosen by {_CRITERIA[found['criterion']]}"
    keys = "log_likelihood", "bic", "log_evidence", "held_out"
    yield TextTable.of(
        ["order", "parameters", "log likelihood", "BIC", "log evidence", "held out", ""],
        (
            [s["order"], f"{s['n_parameters']:,}", *(f"{s[key]:,.1f}" for key in keys), "chosen" if s["chosen"] else ""]
            for s in found["comparison"]
        ),
    )
    if found["order"] == found["comparison"][-1]["order"]:
        yield "That is the highest order tried; a higher one may fit better."


def _transitions(found: Report) -> Iterator[Block]:
    if "transitions" in found and found["order"] and max(found["transitions"].shape) <= _WIDEST_MATRIX:
        yield ""
        yield "Transitions, from each row to each column"
        lines = zip(found["contexts"], found["transitions"], strict=True)
        yield TextTable.of(
            ["", *map(state_name, found["states"])], ([state_name(own), *map(fixed, row)] for own, row in lines)
        )
    if found.get("commonest") and found["order"]:
        yield ""
        yield (
            "Commonest transitions, given that the sequence goes on"
            if _ignores_stops(found)
            else "Commonest transitions"
        )
        yield TextTable.of(
            ["from", "to", "count", "probability", f"{level(found['level'])} interval"],
            (
                [
                    state_name(t["from"]),
                    state_name(t["to"]),
                    amount(t["count"]),
                    fixed(t["probability"]),
                    f"{fixed(t['low'])} to {fixed(t['high'])}",
                ]
                for t in found["commonest"]
            ),
        )


def _probabilities(*values: float) -> list[str]:
    return [fixed(value) for value in values]


def _cells(values: Floats, intervals: Floats | None, write: Callable[..., list[str]]) -> list[str]:
    """Write each value, followed by its interval if there are any."""
    if intervals is None:
        return ["-" if np.isnan(value) else write(value)[0] for value in values]
    pairs = zip(values, intervals, strict=True)
    return ["-" if np.isnan(value) else "{} ({} to {})".format(*write(value, *ends)) for value, ends in pairs]


def _states(found: Report, top: int) -> Iterator[Block]:
    n = len(found["states"]) - found["end"]
    intervals = found.get("intervals", {})
    shown = largest(found["visits"][:n], top) if "visits" in found else list(range(min(n, top)))
    columns = {"state": [state_name(found["states"][i]) for i in shown]}

    def add(title: str, values: Floats, bounds: Floats | None, write: Callable[..., list[str]]) -> None:
        columns[title] = _cells(values[shown], None if bounds is None else bounds[shown], write)

    if "visits" in found:
        columns["visits" if "rates" in found else "steps"] = [amount(visits) for visits in found["visits"][shown]]
    if "rates" in found:
        columns["mean stay"] = chain_times.stay_cells(found, shown)
    add("start", found["start"], intervals.get("start"), _probabilities)
    stationary = found.get("stationary", ())
    spread_out = [c for c, distribution in enumerate(stationary) if 0 < distribution[:n].max() < 1]
    for c in spread_out[:_MOST_DISTRIBUTIONS]:
        bounds = intervals["stationary"][c] if intervals else None
        add("long run" if len(stationary) == 1 else f"long run {c + 1}", stationary[c], bounds, _probabilities)
    if found["order"] <= 1 and "absorption" in found:
        title = "time left" if "rates" in found else "steps left"
        add(title, found["absorption"]["times"], intervals.get("absorption_times"), _hitting_writer(found))
    if found["order"] <= 1:
        columns |= _goal_columns(found, shown)
    yield ""
    yield "States" if n <= top else f"{top:,} of the {n:,} states"
    yield TextTable.of(list(columns), zip(*columns.values(), strict=True))
    if found["order"] > 1 and "reach" in found and "contexts" in found:
        columns = _goal_columns(found, list(range(min(top, len(found["contexts"])))))
        yield ""
        yield TextTable.of(
            ["context", *columns], zip(map(state_name, found["contexts"]), *columns.values(), strict=False)
        )


def _hitting_writer(found: Report) -> Callable[..., list[str]]:
    return partial(_times, found) if "rates" in found else with_same_decimals


def _times(found: Report, *values: float) -> list[str]:
    return [chain_times.time_cell(found, value) for value in values]


def _goal_columns(found: Report, shown: list[int]) -> dict[str, list[str]]:
    """Where the goal is always reached, its hitting times say all, and give the time to return too."""
    if "reach" not in found:
        return {}
    reach = found["reach"]
    goal = state_name(found["to"])
    unit = "time" if "rates" in found else "steps"

    def cells(values: Floats, key: str, write: Callable[..., list[str]]) -> list[str]:
        bounds = found.get("intervals", {}).get(key)
        return _cells(values[shown], None if bounds is None else bounds[shown], write)

    is_sure = "passage_times" in found and np.isfinite(found["passage_times"][shown]).all()
    if is_sure:
        columns = {f"{unit} to {goal}": cells(found["passage_times"], "passage_times", _hitting_writer(found))}
    else:
        columns = {
            f"reaches {goal}{goal_proviso(found)}": cells(reach["probabilities"], "reach", _probabilities),
            f"{unit} if it does": cells(reach["times"], "reach_times", _hitting_writer(found)),
        }
    if "elapsed" in reach:
        columns[f"time to {goal}" if is_sure else "time if it does"] = _times(found, *reach["elapsed"][shown])
    return columns


def _long_run(found: Report, top: int) -> Iterator[Block]:
    closed = [own for own in found["classes"] if own["closed"]]
    unit = "context" if found["order"] > 1 else "state"
    yield ""
    # Above order 1, the contexts that hold the start are always left behind, which is not worth reporting.
    is_simple = len(closed) == 1 and (
        len(found["classes"]) == 1 or (found["order"] > 1 and len(closed[0]["states"]) > 1)
    )
    if is_simple:
        cycle = f"has period {found['period']}" if found["period"] > 1 else "is not periodic"
        every = "Every state leads to every other"
        if found["order"] > 1:
            every = f"All paths settle into one class of {counted(len(closed[0]['states']), 'context')}"
        yield f"{every}, and the chain {cycle}."
    else:
        classes = counted(len(closed), "closed class", "closed classes")
        n_transient = sum(len(own["states"]) for own in found["classes"] if not own["closed"])
        yield f"{classes}, and {counted(n_transient, 'transient ' + unit)}"
    if top and not is_simple:
        probabilities = (
            found.get("absorption", {}).get("from_start", {}).get("probabilities", np.full(len(closed), np.nan))
        )
        yield TextTable.of(
            ["class", "period", "probability from the start", f"{unit}s"],
            (
                [
                    c + 1,
                    closed[c]["period"],
                    fixed(probabilities[c]),
                    ", ".join(map(state_name, closed[c]["states"][:30])),
                ]
                for c in commonest(probabilities, top)
            ),
        )
    if "absorption" in found and not is_simple:
        taken = chain_times.in_steps(found, found["absorption"]["from_start"]["time"])
        yield f"On average a sequence takes {taken} to enter one."
    if stuck := [state for state in found.get("never_left", ()) if state not in (CONVERSION, FAILURE)]:
        subject = f"{listing(stuck, 5)} {'is' if len(stuck) == 1 else 'are'} never left"
        yield f"{subject}." if "rates" in found else f"{subject}, and so taken as absorbing; see --end and --alpha."
    # A chain whose closed classes are single states stops in them.
    has_ends = found["end"] or all(len(own["states"]) == 1 for own in closed)
    if "entropy_rate" in found and not has_ends:
        ends = found.get("intervals", {}).get("entropy_rate")
        interval = "" if ends is None else f" ({fixed(ends[0])} to {fixed(ends[1])})"
        yield f"Entropy rate: {fixed(found['entropy_rate'])}{interval} bits per step"
    if _ignores_stops(found) and "rates" not in found:
        yield "The long run assumes that sequences never stop; --end learns where they stop."
