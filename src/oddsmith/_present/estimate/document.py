"""The text and the JSON of an estimate."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith._base.errors import counted
from oddsmith._base.wording import amount, amount_of, decimals, fixed, is_figure, joined, plain
from oddsmith._base.wording import level as level_text
from oddsmith._estimation.analysis import ColumnAnalysis
from oddsmith._estimation.comparisons import MOST_COMPARED_LABELS, GroupComparison, Interval, Lift
from oddsmith._estimation.groups import MOST_COMPARED
from oddsmith._estimation.posterior import ColumnPosterior, GroupEstimate
from oddsmith._present.document import Block, Document, PageItem, Section, Summary, TextTable
from oddsmith._present.estimate.numbers import chance, difference, known, parameters, separator, significant

_MOST_SENTENCES = 10
_MOST_ROWS = 30
_ROWS_AT_EACH_END = 8
_NOTABLE_ZEROS = 0.05
_PRIOR_NAMES = {
    "bernoulli": "Beta",
    "binomial": "Beta",
    "geometric": "Beta",
    "poisson": "Gamma",
    "gaussian": "Normal",
    "gamma": "InverseGamma",
}
_BASES = {
    "gaussian": "the intervals are those of a gaussian mean",
    "gamma": "the intervals come from the rows' own mean and variance, and allow for the long tail",
    "hurdle": "the intervals are those of the share above 0 times the mean above 0",
}


class EstimateDocument(Document):
    def __init__(self, analysis: ColumnAnalysis) -> None:
        self.analysis = analysis
        self.posterior = analysis.posterior
        self.sample = analysis.posterior.sample
        self.question = analysis.posterior.question
        self.by = ", ".join(analysis.by) or None
        self.control = None if self.question.control is None else self.sample.group_names[self.question.control]
        self.level_text = level_text(self.question.level)
        self.parts = {name: EstimateDocument(part) for name, part in analysis.parts.items()}

    @property
    def subject(self) -> str:
        name = self.sample.name
        if self.analysis.part == "conversion":
            return f"share of rows with {name} above 0"
        if self.analysis.part == "value":
            return f"mean of {name} where it is above 0"
        if self.posterior.family == "bernoulli":
            return f"rate of {name} = {self.sample.labels[0]}"
        if self.posterior.family == "binomial":
            return f"rate of {name} per trial"
        if self.analysis.exposure is not None:
            return f"rate of {name} per unit of {self.analysis.exposure}"
        return f"share of each {name}" if self.posterior.quantity == "share" else f"mean of {name}"

    @property
    def title(self) -> str:
        return f"The {self.subject} by {joined(list(self.analysis.by))}" if self.by else f"The {self.subject}"

    @property
    def joint_level_text(self) -> str:
        level = self.posterior.comparisons.level
        digits_below_one = max(3, decimals(max(1 - level, 1e-15), 2))
        return self.level_text if level == self.question.level else f"{100 * level:.{digits_below_one}g}%"

    def summary(self) -> Summary:
        return Summary(plain(self.title, 160), [], self._table())

    def data(self) -> dict[str, Any]:
        found = self.posterior
        return {
            "column": self.sample.name,
            "value": self.sample.labels[0] if found.family == "bernoulli" else None,
            "by": self.by,
            "control": self.control,
            "rows": self.sample.size,
            "level": self.question.level,
            "simultaneous_level": found.comparisons.level,
            "family": found.family,
            "quantity": found.quantity,
            "prior": found.model.prior,
            "pooling": found.model.pooling and asdict(found.model.pooling),
            "belief": found.model.belief,
            "estimates": [vars(estimate) for estimate in found.estimates],
            "comparisons": [vars(pair) for pair in found.comparisons.pairs],
            "lifts": [vars(lift) for lift in found.comparisons.lifts],
            "log_bayes_factor": found.log_bayes_factor,
            "fits": found.fits,
            "ranking": [vars(score) for score in found.ranking],
            "parts": {name: part.data() for name, part in self.parts.items()},
        }

    def sections(self) -> Iterator[Section]:
        yield Section(None, [*self._estimates(), *self._comparisons()])
        if self.parts and self.parts["conversion"].sample.mean <= 1 - _NOTABLE_ZEROS:
            yield Section("Conversion and value", list(self._parts()))
        yield Section("Method", list(self._method()))

    def figures(self) -> Iterator[PageItem]:
        from oddsmith._present.estimate.figures import page_items

        return page_items(self.posterior, self.shown, self.subject, self.level_text, self.joint_level_text)

    @cached_property
    def shown(self) -> list[GroupEstimate]:
        """Of many groups, the highest, the lowest and the control."""
        shown = []
        for quantity in self.posterior.model.quantities[:MOST_COMPARED_LABELS]:
            order = quantity.highest()
            if len(order) > _MOST_ROWS:
                places = np.arange(len(order))
                is_end = np.minimum(places, places[::-1]) < _ROWS_AT_EACH_END
                order = order[is_end | (order == self.question.control)]
            shown += self.posterior.estimates_of(quantity, order)
        return shown

    def _numbers(self, interval: Interval, *values: float, unit: str = "%") -> list[str]:
        return known(interval, *values, percent=self.posterior.is_probability, unit=unit)

    def _source(self) -> str:
        rows = amount_of(self.sample.size, "row")
        if self.sample.spans is None:
            return rows
        total = float(self.sample.weights @ self.sample.spans)
        if self.sample.trials is None:
            return f"a total exposure of {amount(total)} in {rows}"
        return amount_of(total, "trial")

    def _estimates(self) -> Iterator[Block]:
        if len(self.shown) > 1 or self.by is not None:
            yield f"{self.title}, from {self._source()}:"
            yield self._table()
            if self.sample.n_groups > _MOST_ROWS:
                yield (
                    f"These are the {_ROWS_AT_EACH_END} highest and the {_ROWS_AT_EACH_END} lowest of "
                    f"{self.sample.n_groups:,} groups. -o FILE and --json list them all."
                )
            if hidden := self.posterior.model.quantities[MOST_COMPARED_LABELS:]:
                yield f"  and {counted(len(hidden), 'more value')}, which --json lists"
            return
        [only] = self.shown
        middle, low, high = self._numbers(only.interval, only.estimate, *only.interval)
        seen = f", in which it was {self._observed(only, only.interval)}" if _is_shrunk(only) else ""
        yield f"{self.title} is about {middle}, from {self._source()}{seen}."
        yield f"With {self.level_text} probability it is between {low} and {high}."
        if only.next_value:
            low, high = self._range(only.next_value)
            yield f"A single new row should fall between {low} and {high}, {self.level_text} of the time."

    def _observed(self, estimate: GroupEstimate, scale: Interval) -> str:
        return "-" if estimate.observed is None else self._numbers(scale, estimate.observed)[0]

    def _range(self, ends: Interval) -> list[str]:
        if self.posterior.model.belief == "poisson":
            return [f"{end:{separator(ends)}.0f}" for end in ends]
        return self._numbers(ends, *ends)

    def _table(self) -> TextTable:
        found = self.posterior
        narrowest = min((estimate.interval for estimate in self.shown), key=lambda ends: ends[1] - ends[0])
        shows_observed = any(map(_is_shrunk, self.shown))
        is_experiment = self.control is not None

        def cells(estimate: GroupEstimate) -> list[str]:
            scale = estimate.interval if found.is_probability else narrowest
            middle, low, high = self._numbers(scale, estimate.estimate, *estimate.interval)
            count = estimate.rows * (estimate.observed or 0) if found.quantity == "share" else estimate.rows
            span = estimate.exposure if estimate.trials is None else estimate.trials
            best = estimate.probability_best if is_experiment and self.analysis.part is None else None
            loss = None if best is None else estimate.expected_loss
            return [
                estimate.label or "",
                estimate.group or "",
                amount(round(count if span is None else span, 6)),
                self._observed(estimate, scale) if shows_observed else "",
                middle,
                f"{low} to {high}",
                " to ".join(self._range(estimate.next_value)) if estimate.next_value and not is_experiment else "",
                "" if best is None else chance(best),
                "" if loss is None else self._numbers(narrowest, loss, unit="")[0],
            ]

        size = "trials" if self.sample.trials is not None else self.analysis.exposure or "rows"
        intervals = f"{self.level_text} interval", f"{self.level_text} of single rows"
        standings = "chance best", "expected loss" + (", points" if found.is_probability else "")
        header = ["", self.by, size, "in the data", found.quantity, *intervals, *standings]
        return _without_empty_columns(header, [cells(estimate) for estimate in self.shown])

    def _comparisons(self) -> Iterator[Block]:
        found = self.posterior
        if self.sample.n_groups > 1:
            yield ""
        yield from self._neighbours() if self.control is None else self._against_control()
        if found.log_bayes_factor is not None:
            yield from _bayes_factor(found, found.log_bayes_factor)

    def _neighbours(self) -> Iterator[Block]:
        if self.posterior.model.pooling is None:
            pairs = self.posterior.comparisons.pairs
        else:
            yield "The groups are partially pooled: the less data one has, the more it is drawn towards the others."
            pairs = [pair for pair in self.posterior.comparisons.pairs if pair.verdict is not None]
        yield from map(self._comparison, pairs[:_MOST_SENTENCES])
        if hidden := pairs[_MOST_SENTENCES:]:
            yield f"--json lists {counted(len(hidden), 'more comparison')}."
        if pairs:
            yield from self._multiplicity()
        if pairs and self.sample.n_groups > 2:
            yield "Only neighbours are compared. To compare every group with one of them, add --control GROUP."

    def _multiplicity(self) -> Iterator[str]:
        if self.posterior.comparisons.level != self.question.level:
            yield (
                f"The comparisons have {self.joint_level_text} intervals, "
                f"so that all of them hold together with probability {self.level_text}."
            )

    def _name(self, group: str | None) -> str:
        return f"{self.by} {group}" if is_figure(str(group)) else str(group)

    def _comparison(self, pair: GroupComparison) -> str:
        ends = pair.simultaneous_interval
        gap, low, high = difference(pair.difference, ends, percent=self.posterior.is_probability)
        sure = chance(pair.probability).replace(">", "over ")
        label = "" if pair.label is None else f"{pair.label}: "
        unit = " points" if self.posterior.is_probability else ""
        higher = self._name(pair.higher)
        lower = self._name(pair.lower)
        if pair.verdict == pair.higher:
            claim = f"{higher} is higher than {lower}"
        elif pair.verdict == pair.lower:
            claim = f"{higher} has the higher estimate but is clearly lower than {lower}; it is higher"
        else:
            claim = f"{higher} and {lower} are too close to call; {higher} is higher"
        interval = f"{self.joint_level_text}: {low} to {high}"
        return f"{label}{claim} with probability {sure}, by about {gap}{unit} ({interval})."

    def _against_control(self) -> Iterator[Block]:
        lifts = self.posterior.comparisons.lifts
        if not lifts:
            return
        yield f"Against the control, {self._name(self.control)}:"
        yield self._lift_table(lifts[:_MOST_ROWS])
        if len(lifts) > _MOST_ROWS:
            which = "the best " if self.sample.n_groups > MOST_COMPARED else ""
            yield f"--json lists {which}{len(lifts):,} of these comparisons."
        yield from self._multiplicity()
        if rated := [estimate for estimate in self.shown if estimate.probability_best is not None]:
            best = max(rated, key=lambda estimate: estimate.probability_best or 0)
            end = "lowest" if self.question.lower_is_better else "highest"
            sure = chance(best.probability_best or 0).replace(">", "over ")
            yield f"{self._name(best.group)} has the greatest chance of being the best, meaning the {end}: {sure}."
            if best.expected_loss is not None:
                yield "A group's expected loss is how far it falls short of the best, on average."

    def _lift_table(self, lifts: Sequence[Lift]) -> TextTable:
        def cells(lift: Lift) -> list[str]:
            ends = lift.absolute_interval
            absolute, low, high = difference(lift.absolute, ends, percent=self.posterior.is_probability, sign="+")
            relative = ["", ""]
            if lift.relative is not None and lift.relative_interval is not None:
                ends = lift.relative_interval
                middle, *both = difference(lift.relative, ends, percent=True, unit="%", sign="+")
                relative = [middle, " to ".join(both)]
            verdict = "" if self.analysis.part else lift.verdict or "too close to call"
            return [
                lift.label or "",
                lift.group,
                absolute,
                f"{low} to {high}",
                *relative,
                chance(lift.probability),
                verdict,
            ]

        interval = f"{self.joint_level_text} interval"
        absolute = "lift, points" if self.posterior.is_probability else "lift"
        header = ["", self.by, absolute, interval, "relative", interval, "chance higher", "verdict"]
        return _without_empty_columns(header, [cells(lift) for lift in lifts])

    def _parts(self) -> Iterator[Block]:
        """The parts get no verdicts, since three tries at one would make more false ones than the level allows."""
        zeros = 1 - self.parts["conversion"].sample.mean
        yield f"{zeros:.1%} of the rows are 0, so the mean is estimated as conversion times value."
        for part in self.parts.values():
            yield ""
            yield from part._estimates()
            if lifts := part.posterior.comparisons.lifts if self.control is not None else []:
                yield f"Against the control, {self._name(self.control)}:"
                yield part._lift_table(lifts[:_MOST_ROWS])

    def _method(self) -> Iterator[Block]:
        found = self.posterior
        if len(found.ranking) > 1:
            rows = [
                [
                    s.family,
                    fixed(s.log_likelihood),
                    f"{fixed(s.behind)} ± {fixed(s.standard_error)}" if s.behind else "",
                ]
                for s in found.ranking
            ]
            yield "Families, by mean log likelihood on held-out rows (higher is better):"
            yield TextTable.of(["family", "log likelihood", "behind the best"], rows)
            if found.ranking[0].behind:
                yield f"The {found.family} family fits about as well as the best, and is preferred."
        for fit in found.fits[:_MOST_SENTENCES]:
            where = "" if fit["group"] is None else f" for {fit['group']}"
            yield f"Maximum-likelihood {found.family}{where}: {parameters(fit['parameters'])}"
        if hidden := found.fits[_MOST_SENTENCES:]:
            yield f"--json lists {counted(len(hidden), 'more fit')}."
        family = found.family
        if self.parts:
            family += f", with {self.parts['value'].posterior.family} values above 0"
        elif found.model.belief != family or family == "gamma":
            family += f"; {_BASES[found.model.belief]}"
        prior = f" Prior: {parameters(found.model.prior)}." if found.model.prior and not found.model.pooling else ""
        yield f"Family: {family}.{prior} Rows are assumed to be independent."
        for document in self.parts.values() or [self]:
            yield from document._pooling()

    def _pooling(self) -> Iterator[str]:
        model = self.posterior.model
        if model.pooling is None:
            return
        unit = "rows" if self.sample.trials is None else "trials"
        if self.analysis.exposure is not None:
            unit = f"units of {self.analysis.exposure}"
        worth, least, most = (significant(size, 3) for size in (model.pooling.worth, *model.pooling.interval))
        whose = f" for the {self.analysis.part}" if self.analysis.part else ""
        yield f"The prior{whose} was fitted to the {self.sample.n_groups:,} groups{self._fitted_prior()}."
        yield (
            f"It is worth {worth} {unit} ({self.level_text}: {least} to {most}), and the intervals allow for that "
            "uncertainty. --no-pool estimates each group by itself."
        )

    def _fitted_prior(self) -> str:
        model = self.posterior.model
        prior = model.quantities[0].prior
        if prior is None or len(model.quantities) > 1:
            return ""
        low, high = prior.intervals(self.question.level, np.zeros(1, np.intp))[0].tolist()
        ends = " and ".join(self._numbers((low, high), low, high))
        name = _PRIOR_NAMES[model.belief]
        values = (prior.loc, prior.parameters["scale"]) if model.belief == "gaussian" else model.prior.values()
        written = ", ".join(significant(value, 3).replace(",", "") for value in values)
        return f". It is {name}({written}), which puts {self.level_text} of them between {ends}"


def _without_empty_columns(header: Sequence[object], rows: list[list[str]]) -> TextTable:
    used = [j for j in range(len(header)) if any(row[j] for row in rows)]
    return TextTable.of([header[j] for j in used], [[row[j] for j in used] for row in rows])


def _bayes_factor(found: ColumnPosterior, log_factor: float) -> Iterator[str]:
    size = abs(log_factor)
    has_spread = found.family in ("gaussian", "lognormal") and found.model.pooling is None
    differ = "the groups differ in mean or spread" if has_spread else "the groups differ"
    if size < math.log(3):
        yield f"Bayes factor: the data are about as likely whether or not {differ}."
    else:
        digits = 1 if size < math.log(10) else 0
        times = "over a million" if size > math.log(1e6) else f"{math.exp(size):,.{digits}f}"
        cases = f"{differ} than if they are alike" if log_factor > 0 else "the groups are alike than if they differ"
        yield f"Bayes factor: the data are {times} times more likely if {cases}."
    if log_factor < math.log(3) and any(pair.verdict is not None for pair in found.comparisons.pairs):
        yield "The Bayes factor tests for any difference at all; under a wide prior it counts a small one as none."


def _is_shrunk(estimate: GroupEstimate) -> bool:
    """Return whether the prior moved the estimate enough that a reader would look for the plain figure."""
    low, high = estimate.interval
    return estimate.observed is not None and abs(estimate.observed - estimate.estimate) > 0.05 * (high - low)
