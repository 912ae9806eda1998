"""The presenter of an HMM: how its size was chosen, each state's profile and duration, and the transitions."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from oddsmith._base.arrays import Floats
from oddsmith._base.errors import DataError, counted
from oddsmith._base.options import whole
from oddsmith._base.wording import fixed, percent, plain
from oddsmith._data.blocks import Columns
from oddsmith._data.columns.durations import CLOCK_UNIT
from oddsmith._data.labels import Target, spell
from oddsmith._data.names import find_column
from oddsmith._data.sequences.container import Sequences
from oddsmith._models.hmm.distributions import ScipyDensity
from oddsmith._models.hmm.inputs import one_sequence, training_parts
from oddsmith._models.hmm.model import HMM
from oddsmith._models.latent.profiles import Profile, Trait
from oddsmith._models.latent.regressions import regressions
from oddsmith._parts.base import Parts
from oddsmith._parts.messages import capturing_messages
from oddsmith._present.document import Block, PageItem, Summary, TextTable
from oddsmith._present.graphs.diagram import Diagram, Edge, Node
from oddsmith._present.graphs.notation import STEPS
from oddsmith._present.models.clusters import choice_sentences, traits_line, trial_remarks
from oddsmith._present.models.coefficients import (
    dependence_sentences,
    odds_ratio_text,
    regression_data,
    regression_text,
)
from oddsmith._present.models.sequences import (
    STEPS_AHEAD,
    SequencePresenter,
    SequenceScores,
    forecast_figure,
    with_same_decimals,
)
from oddsmith._present.models.uncertainty import errors_text, stability_sentences, uncertainty_data
from oddsmith._present.phrases import NOT_CONVERGED, largest, named
from oddsmith._present.presenter import SUMMARY_ROWS
from oddsmith.families import Hurdle

if TYPE_CHECKING:
    from oddsmith._present.figures.groups import SizeSearch
    from oddsmith._present.figures.timelines import StateTimeline
    from oddsmith._present.figures.transitions import TransitionTable

_MOST_STATES = 100
_WIDEST_MATRIX = 10
_MOST_NAMES = 12
_MOST_DRAWN_STEPS = 3_000
_FOR_EVER = 1e15


class HMMPresenter(SequencePresenter[HMM]):
    """`y`, if it is given, holds known states to compare the Viterbi paths with."""

    smoothing_flag = "--alpha above 0"

    @property
    def _title(self) -> str:
        return f"Hidden Markov model with {counted(self.model.n_states_, 'state')}"

    def summary(self) -> Summary:
        model = self.model
        report = model._fitted.report
        names = [spell(name) for name in model._fitted.states]
        stays = ["never left" if stay > _FOR_EVER else f"{stay:,.1f} steps" for stay in model.expected_stay_]
        sentences = ["At each step the sequence is in a hidden state, which sets the distribution of what is observed."]
        if report is None:
            table = TextTable.of(["state", "expected stay"], list(zip(names, stays, strict=True))[:SUMMARY_ROWS])
            return Summary(self._title, [*sentences, "Its probabilities were given, not learnt."], table)
        sentences.append(f"Fitted to {counted(report.n_steps, 'step')} in {counted(report.n_sequences, 'sequence')}.")
        sentences += choice_sentences(model.comparison_, "states")
        state = model._fitted
        sentences += dependence_sentences(state.emissions.fitted, state.transitions.logits, "state", "transitions")
        shares = model.shares_
        if len(names) > 1:
            k = int(shares.argmax())
            lasts = "is never left" if model.expected_stay_[k] > _FOR_EVER else f"on average a visit lasts {stays[k]}"
            sentences.append(
                f"The commonest state, {named(names[k])}, has {percent(shares[k])} of the steps, and {lasts}."
            )
        if not model.converged_:
            sentences.append(NOT_CONVERGED)
        sentences += stability_sentences(report.stability, "state")
        profiles = self._profiles(3)[:SUMMARY_ROWS]
        rows = [(names[k], percent(shares[k]), stays[k], traits_line(profile)) for k, profile in enumerate(profiles)]
        return Summary(
            self._title, sentences, TextTable.of(["state", "share", "expected stay", "what sets it apart"], rows)
        )

    def model_data(self) -> dict[str, Any]:
        model = self.model
        report = model._fitted.report
        moments = model._fitted.emissions.moments()
        left_out = model.left_out_
        families = {name: repr(family) for name, family in model.families_.items()}
        states = [
            {
                "state": name,
                "expected_stay": stay,
                "means": {column: mean[k] for column, (mean, _) in moments.items()},
                "sds": {column: np.sqrt(variance[k]) for column, (_, variance) in moments.items()},
                "symbols": self._likeliest_symbols(k),
            }
            for k, (name, stay) in enumerate(zip(model._fitted.states, model.expected_stay_, strict=True))
        ]
        result = {
            "model": "HMM",
            "n_states": model.n_states_,
            "n_parameters": model.n_parameters_,
            "columns": [
                {"name": name, "kind": kind, "family": families.get(name), "left_out": left_out.get(name)}
                for name, kind in model.kinds_.items()
            ],
            "start": model.start_,
            "transitions": model.transitions_,
            "states": states,
        }
        if report is None:
            return result
        for state, profile in zip(states, model.profiles(self.top), strict=True):
            state |= {"share": profile.share, "traits": [asdict(trait) for trait in profile.traits]}
        result |= regression_data(model._fitted.emissions.fitted)
        if odds_ratios := model.odds_ratios():
            result["odds_ratios"] = odds_ratios
        return result | {
            "sequences": report.n_sequences,
            "steps": report.n_steps,
            "known_steps": report.n_known,
            "log_likelihood": model.log_likelihood_,
            "criterion": report.criterion,
            "converged": model.converged_,
            "n_iter": model.n_iter_,
            "starts": model.starts_,
            "comparison": [asdict(candidate) for candidate in model.comparison_],
            **uncertainty_data(report.errors, report.stability, model._fitted.states),
        }

    def _likeliest_symbols(self, state: int) -> dict[str, dict[str, float]]:
        found = {}
        for name, (labels, table) in self.model._fitted.emissions.symbols().items():
            likeliest = largest(table[:, state], self.top)
            found[name] = {
                "missing" if labels[v] is None else str(labels[v]): float(table[v, state]) for v in likeliest
            }
        return found

    def _profiles(self, top: int) -> list[Profile]:
        """Return the profiles, with each fitted mean and standard deviation written to the same decimal place."""
        moments = self.model._fitted.emissions.moments()
        schema = self.model._fitted.schema
        kinds = self.model.kinds_
        is_clock = {name: schema.convention(j).unit == CLOCK_UNIT for j, name in enumerate(schema.names)}

        def rewritten(trait: Trait, k: int) -> Trait:
            is_number = kinds[trait.column] == "number" and not is_clock[trait.column]
            if not (is_number and trait.spread and trait.column in moments) or not re.search(" ± (?!0 )", trait.text):
                return trait
            sd, mean, overall = with_same_decimals(np.sqrt(moments[trait.column][1][k]), trait.estimate, trait.overall)
            return replace(trait, text=f"{mean} ± {sd} (overall {overall})")

        return [
            replace(profile, traits=tuple(rewritten(trait, profile.component) for trait in profile.traits))
            for profile in self.model.profiles(top)
        ]

    def text(self) -> Iterator[Block]:
        model = self.model
        report = model._fitted.report
        if report is None:
            yield f"{self._title}, from given parameters"
        else:
            yield f"{self._title}, from {counted(report.n_steps, 'step')} in {counted(report.n_sequences, 'sequence')}"
            yield from self._columns_by_family()
            yield self._fit_line()
            yield from self._comparison()
        profiles = [] if report is None else self._profiles(self.top)
        for k, (name, stay) in enumerate(zip(model._fitted.states[:_MOST_STATES], model.expected_stay_, strict=False)):
            share = f"{percent(profiles[k].share)} of steps; " if profiles else ""
            duration = "never left" if stay > _FOR_EVER else f"expected stay {stay:,.1f} steps"
            yield ""
            yield f"State {plain(name, 40)}: {share}{duration}"
            if lines := self._state_lines(k, profiles[k].traits if profiles else ()):
                yield TextTable.pairs((plain(column, 40), text) for column, text in lines.items())
        if model.n_states_ > _MOST_STATES:
            yield ""
            yield f"and {counted(model.n_states_ - _MOST_STATES, 'more state')}, which --json lists"
        state = model._fitted
        names = [plain(name, 20) for name in state.states]
        yield from regression_text(state.emissions.fitted, "state", names)
        if model.n_states_ > 1:
            yield ""
            yield from self._transitions()
        title = "Odds ratios of each transition, against staying in the state"
        yield from odds_ratio_text(state.transitions.logits, state.schema, title, "{origin} to {group}", names)
        if report is not None:
            yield from errors_text(report.errors, "state", names)
            for sentence in stability_sentences(report.stability, "state"):
                yield ""
                yield sentence

    def _columns_by_family(self) -> Iterator[str]:
        left_out = self.model.left_out_
        by_family = defaultdict(list)
        for name, family in self.model.families_.items():
            if name not in left_out:
                heading = type(family).__name__.removeprefix("Multivariate")
                if isinstance(family, Hurdle):
                    heading += f"({type(family.family).__name__})"
                by_family[heading].append(name)
        fitted = self.model._fitted.emissions.fitted
        if fitted is not None and (given := fitted.product.conditioned_on):
            by_family["given"] = [fitted.product.schema.names[j] for j in given]
        if left_out:
            by_family["left out"] = list(left_out)
        for heading, names in by_family.items():
            more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
            yield f"  {heading}: {', '.join(plain(name, 40) for name in names[:_MOST_NAMES])}{more}"

    def _fit_line(self) -> str:
        model = self.model
        report = model._fitted.fit
        line = f"Log likelihood {model.log_likelihood_:,.4f} with {counted(model.n_parameters_, 'parameter')}"
        if form := report.chosen.covariance:
            line += f" and {form} covariance"
        if report.n_known:
            line += f", jointly with {counted(report.n_known, 'known state')}"
        if report.n_known < report.n_steps and model.n_states_ > 1:
            line += (
                f"; {'converged' if model.converged_ else 'not converged'} after {counted(model.n_iter_, 'iteration')}"
            )
        starts = model.starts_
        if starts["tried"] > 1:
            line += f"; {starts['best']} of {starts['tried']} starts reached this optimum"
        return line

    def _comparison(self) -> Iterator[Block]:
        candidates = self.model.comparison_
        if len(candidates) == 1:
            return
        rows = []
        for c in candidates:
            remarks = trial_remarks(c)
            rows.append(
                (c.k, f"{c.n_parameters:,}", f"{c.log_likelihood:,.4f}", f"{c.bic:,.1f}", f"{c.aic:,.1f}", remarks)
            )
        yield ""
        yield f"Choosing the number of states by {self.model._fitted.fit.criterion.upper()} (lower is better)"
        yield TextTable.of(["states", "parameters", "log likelihood", "BIC", "AIC", ""], rows)
        if ties := [str(c.k) for c in candidates if c.near_tie]:
            yield f"  The data supports {' or '.join(ties)} about as well; --n-states N fits another."

    def _state_lines(self, state: int, traits: Sequence[Trait]) -> dict[str, str]:
        """Return a line for each of the columns that most set the state apart."""
        emissions = self.model._fitted.emissions
        lines = {}
        words = defaultdict(list)
        for trait in traits:
            if trait.kind == "term" and trait.value is not None:
                words[trait.column].append(plain(trait.value, 30))
            lines[trait.column] = "words: " + ", ".join(words[trait.column]) if trait.column in words else trait.text
        if emissions.given is not None:
            family = f" ({emissions.given.names[state]})" if isinstance(emissions.given, ScipyDensity) else ""
            for name, (means, variances) in emissions.moments().items():
                sd, mean = with_same_decimals(np.sqrt(variances[state]), means[state])
                lines[name] = f"{mean} ± {sd}{family}"
        if len(emissions.schema.names) == 1:
            for name, symbols in self._likeliest_symbols(state).items():
                shown = [(symbol, p) for symbol, p in symbols.items() if p >= max(symbols.values()) / 200]
                lines[name] = ", ".join(f"{plain(s, 30) if s.strip() else repr(s)} {percent(p)}" for s, p in shown)
        return {name: text for name, text in lines.items() if text}

    def _transitions(self) -> Iterator[Block]:
        model = self.model
        names = [plain(name, 20) for name in model._fitted.states]
        rows = zip(["(start)", *names[:_MOST_STATES]], [model.start_, *model.transitions_], strict=False)
        if len(names) <= _WIDEST_MATRIX:
            average = "" if model._fitted.transitions.logits is None else ", on average over the covariates"
            yield f"Transitions, from the row's state to the column's{average}"
            yield TextTable.of(["", *names], [(name, *map(_probability, row)) for name, row in rows])
            return

        def likeliest(row: Floats) -> str:
            return ", ".join(f"{names[j]} ({percent(row[j])})" for j in largest(row, 3) if row[j])

        yield "The likeliest transitions"
        yield TextTable.of(["from", "to"], [(name, likeliest(row)) for name, row in rows])

    def parts(self) -> Parts[Sequences]:
        return training_parts(self.X, self.y, self.sample_weight)

    def scorer(self) -> Callable[[Sequences], SequenceScores]:
        return partial(_score, self.model)

    @property
    def is_discrete(self) -> bool:
        return not self.model._fitted.emissions.moments()

    @property
    def _state_labels(self) -> list[str]:
        from oddsmith._present.figures.canvas import short

        return [short(name, 1.6) if isinstance(name, str) else f"state {name}" for name in self.model._fitted.states]

    def group_profiles(self, top: int) -> tuple[list[Profile], list[str]]:
        from oddsmith._present.figures.canvas import NothingToDraw

        if self.model._fitted.report is None:
            raise NothingToDraw("a model built from parameters has no training data to describe")
        return self._profiles(top), self._state_labels

    def size_search(self) -> "SizeSearch | None":
        from oddsmith._present.figures.groups import SizeSearch

        report = self.model._fitted.report
        if report is None or len(report.comparison) < 2:
            return None
        return SizeSearch("number of states", report.criterion, [c.k for c in report.comparison], report.comparison)

    def transition_table(self) -> "TransitionTable":
        from oddsmith._present.figures.transitions import TransitionTable

        model = self.model
        names = self._state_labels
        shares = np.ones(len(names)) if model._fitted.report is None else model.shares_
        return TransitionTable(csr_array(model.transitions_), names, names, np.arange(len(names)), shares, shares)

    def timeline(self, sequence: Any, steps: int, column: str | None = None) -> "StateTimeline":
        from oddsmith._present.figures.timelines import StateTimeline

        state = self.model._fitted
        read = one_sequence(sequence, state.emissions)
        path = state.scored(read).viterbi()[0][-_MOST_DRAWN_STEPS:]
        future = self.model.tracker(sequence)._forecast(whole("steps", steps, 1), None)
        moments = state.emissions.moments()
        if column is not None and not moments:
            raise DataError("column must name a column of numbers, and the model has none")
        series = None
        is_normal = False
        if names := list(moments):
            name = max(names, key=lambda own: _contrast(*moments[own]))
            if column is not None:
                name = names[find_column(str(column), names)]
            values = Columns(read.steps, state.schema, np.array([state.schema.names.index(name)])).numbers()
            series = name, values[-_MOST_DRAWN_STEPS:, 0], future.means[name], future.sds[name]
            is_normal = name in future._normals
        return StateTimeline(
            self._state_labels, read.steps.n_rows, path.astype(np.int64), future.states, series, is_normal
        )

    def figures(self) -> Iterator[PageItem]:
        from oddsmith._present.figures import groups

        sequence = self.shown_sequence
        if sequence is None:
            timeline = self.timeline((), STEPS_AHEAD)
        else:
            ahead = max(STEPS_AHEAD, min(sequence.steps.n_rows, _MOST_DRAWN_STEPS) // 20)
            # This is one sequence, and any warning about it was given with the counts of them all.
            with capturing_messages():
                timeline = self.timeline(sequence, ahead)
        yield self.states_figure(timeline, "likeliest state")
        if self.model._fitted.report is not None:
            yield groups.profiles_figure("state", "steps", *self.group_profiles(groups.TRAITS))
        yield from self.transition_figures()
        yield forecast_figure(timeline)
        if search := self.size_search():
            yield groups.criterion_figure("How many states?", search)

    def diagram(self) -> Diagram:
        nodes = [Node(f"state {step}", hidden=True, place=(0, i)) for i, step in enumerate(STEPS)]
        nodes += [Node(f"observed {step}", place=(1, i)) for i, step in enumerate(STEPS)]
        pairs = [(0, 1), (1, 2), (0, 3), (1, 4), (2, 5)]
        if any(block.lags for block, _ in regressions(self.model._fitted.emissions.fitted)):
            pairs += [(3, 4), (4, 5)]
        return Diagram(tuple(nodes), tuple(Edge(*pair) for pair in pairs))


def _score(model: HMM, part: Sequences) -> SequenceScores:
    scored = model._scored(part)
    scores = SequenceScores(scored.log_likelihoods(), scored.n_observed())
    if part.labels is None:
        return scores
    indices = Target(model._fitted.states).find(part.labels.target.classes)
    is_right = np.append(indices, -1)[part.labels.codes] == scored.viterbi()[0]
    weights = np.repeat(part.weights, part.lengths) * (part.labels.codes >= 0)
    return scores._replace(n_right=float(weights @ is_right), n_known=float(weights.sum()))


def _contrast(means: Floats, variances: Floats) -> float:
    """Return how much a column differs between the states, in level or in spread."""
    if not (np.isfinite(variances) & (variances > 0)).all():
        return 0.0
    return float(np.log(means.var() + variances.mean()) - np.log(variances).mean())


def _probability(p: float) -> str:
    """Keep what is rare apart from what is impossible."""
    if p in (0, 1):
        return f"{p:g}"
    return "<0.001" if p < 0.0005 else ">0.999" if p > 0.9995 else fixed(p)
