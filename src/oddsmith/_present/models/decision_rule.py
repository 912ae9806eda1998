"""A decision rule, ahead of its classifier."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from oddsmith._base.errors import counted
from oddsmith._base.threads import blocks, threads
from oddsmith._base.wording import level, plain
from oddsmith._models.classification.examples import Examples
from oddsmith._models.decisions.model import DecisionRule, Goal, RuleFit
from oddsmith._models.decisions.results import RuleTally
from oddsmith._parts.messages import capturing_messages
from oddsmith._present import decisions
from oddsmith._present.document import Block, Caution, Document, Figure, Finding, PageItem, Section, Summary
from oddsmith._present.models.classifier import ClassifierPresenter, present_classifier
from oddsmith._present.presenter import Presenter, Scores
from oddsmith._present.scores import CUT_OFF_ADVICE
from oddsmith._selection.evaluation import Segments
from oddsmith.scoring._rules import Rule

if TYPE_CHECKING:
    from oddsmith._present.graphs.diagram import Diagram

_STALE = "The rule is stale: the model has changed since it was chosen. Fit it again with oddsmith decide."


@dataclass(frozen=True)
class RuleDocument(Document):
    """The rule alone, as `oddsmith decide` gives it."""

    rule: Rule
    fit: RuleFit
    model_summary: Summary

    def summary(self) -> Summary:
        title = f"Decision rule for {plain(self.fit.goal.target.name or 'the label', 80)}"
        return Summary(title, decisions.wording(self.rule, self.fit.goal), decisions.other_cutoffs(self.fit))

    def sections(self) -> Iterator[Section]:
        yield Section("The decision rule", list(self.text()))

    def text(self) -> Iterator[Block]:
        summary = self.summary()
        goal = self.fit.goal
        yield summary.title
        yield from _indented([*summary.sentences, *([_STALE] if self.rule.stale else [])])
        yield from decisions.cost_table(goal)
        yield ""
        yield f"Chosen on {decisions.source(self.fit)}"
        yield from _indented(decisions.verdict(goal, self.fit.tally))
        yield from decisions.result_tables(goal, self.fit.tally)
        if summary.table is not None:
            yield ""
            yield "Other cut-offs, on the same rows"
            yield summary.table

    def data(self) -> dict[str, Any]:
        goal = self.fit.goal
        return {
            "goal": goal.kind,
            "level": goal.level,
            "confidence": goal.confidence,
            "per_class": goal.per_class,
            "classes": goal.target.classes,
            "positive": None if goal.positive is None else goal.target.classes[goal.positive],
            "costs": goal.costs,
            "threshold": decisions.threshold(self.rule, goal),
            "stale": self.rule.stale,
            "rows": self.fit.n_rows,
            "out_of_fold": self.fit.scheme is not None,
            "scheme": self.fit.scheme,
            **decisions.results(goal, self.fit.tally),
        }

    def figures(self) -> Iterator[PageItem]:
        yield from self.findings()
        yield Section(None, ["", f"The model: {self.model_summary.title}. {' '.join(self.model_summary.sentences)}"])
        yield from self.curves()

    def findings(self) -> Iterator[PageItem]:
        verdict = " ".join(decisions.verdict(self.fit.goal, self.fit.tally))
        gloss = "" if self.fit.scheme is None else ": each by a model that was trained without it"
        yield Finding(f"The rule was chosen on {decisions.source(self.fit)}{gloss}. {verdict}")
        if self.rule.stale:
            yield Caution(_STALE)
        yield Caution("These figures hold while new rows are like the old. Check each new batch with oddsmith drift.")

    def curves(self) -> Iterator[Figure]:
        from oddsmith._present.figures import decisions as figures

        goal = self.fit.goal
        if not decisions.has_other_cutoffs(goal):
            return
        marked = " The orange dot is this rule, on the rows that it was chosen on."
        if goal.kind == "coverage":
            caption = "Holding the true class more often takes larger sets."
            yield Figure("Coverage and the size of the sets", caption + marked, figures.set_sizes, self.fit)
        elif goal.positive is None:
            caption = "Rows are answered from the surest down, so answering more of them brings more errors."
            caption += " The dashed line is the limit, and the gap below it allows for chance."
            yield Figure("How many rows can be answered?", caption + marked, figures.errors, self.fit)
        else:
            if decisions.cutoff_costs(self.fit) is not None:
                caption = (
                    "Rows are acted on from the likeliest down. The left end never acts, and the right end always "
                    "does. Small dips in the curve are chance, so the rule does not chase them."
                )
                yield Figure("The cost of each cut-off", caption + marked, figures.costs, self.fit)
            caption = "Acting on more rows catches more. The dashed line is what choosing rows at random would catch."
            yield Figure("What each cut-off catches", caption + marked, figures.catches, self.fit)


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


class DecisionRulePresenter(Presenter[DecisionRule]):
    options = ClassifierPresenter.options

    def __init__(self, model: DecisionRule, *data: Any, **options: Any) -> None:
        goal = model._fitted.fit.goal
        if options.get("positive") is None and goal.positive is not None:
            options["positive"] = goal.target.classes[goal.positive]
        classifier = present_classifier(model.model_, *data, **options)
        super().__init__(model, *data, top=classifier.top)
        self.classifier = classifier
        self.rule = model._rule

    @cached_property
    def rule_document(self) -> RuleDocument:
        return RuleDocument(self.rule, self.model._fitted.fit, self.classifier.summary())

    def summary(self) -> Summary:
        own = self.rule_document.model_summary
        wording = decisions.wording(self.rule, self.rule_document.fit.goal)
        return replace(own, title=f"{own.title}, with a decision rule", sentences=[*wording, *own.sentences])

    def text(self) -> Iterator[Block]:
        yield from self.classifier.text()
        yield ""
        yield from self.rule_document.text()

    def model_data(self) -> dict[str, Any]:
        return self.classifier.model_data() | {"rule": self.rule_document.data()}

    def segment_scores(self, column: str) -> dict[Any, Scores]:
        split = self.classifier.segmenter(column)
        found = self.classifier.scores_within(split)
        tallies = self._tallies(split)
        return {
            name: Scores(scores.data | {"rule": decisions.results(self._goal, tallies[name])}, scores.text)
            for name, scores in found.items()
        }

    def diagram(self) -> "Diagram | None":
        return self.classifier.diagram()

    def evaluate(self) -> Scores:
        scores = self.classifier.scores
        assert scores is not None
        self.rule.warn_if_stale()
        goal = self._goal
        text = [
            *(block for block in scores.text if block is not CUT_OFF_ADVICE),
            "",
            "The decision rule on these rows",
            *_indented([*decisions.verdict(goal, self._tally), *self._shortfall()]),
            *decisions.result_tables(goal, self._tally),
        ]
        return Scores(scores.data | {"rule": decisions.results(goal, self._tally)}, text)

    @property
    def _goal(self) -> Goal:
        """A rule that only abstains outlives the arrival of new classes."""
        return replace(self.model._fitted.fit.goal, target=self.classifier.model._target)

    def _shortfall(self) -> Iterator[str]:
        goal = self._goal
        found = decisions.results(goal, self._tally)
        if goal.level is None:
            return
        if goal.kind == "max_error" and found["error"] > goal.level:
            yield f"That is over the limit of {level(goal.level)}: by chance, or since the rows have changed."
        if goal.kind == "top" and not 2 / 3 < found["acted_on"] / goal.level < 3 / 2:
            yield f"The share acted on is far from the planned {level(goal.level)}; choose the cut-off again."
        if goal.kind == "coverage" and found["coverage"] < goal.level:
            yield f"The coverage is under {level(goal.level)}: by chance, or since the rows have changed."

    @cached_property
    def _tally(self) -> RuleTally:
        return self._tallies(None)[None]

    def _tallies(self, split: Callable[[Examples], Segments] | None) -> dict[str | None, RuleTally]:
        """Apply the rule to each segment, or without `split` to all the rows, under None."""
        model = self.classifier.model
        rule = self.rule
        costs = self._goal.costs

        def tally(examples: Examples) -> RuleTally:
            truth = model._target.find(examples.labels.target.classes)[examples.labels.codes]
            parts = []
            # The classifier's own scores give these rows' warnings.
            with threads(model.n_jobs), capturing_messages():
                batches, n_rows = model._batches(examples.frame, check=False)
                for rows in blocks(n_rows, (1 << 22) // len(model.classes_)):
                    found = model._probabilities_of([batch[rows] for batch in batches], rows.stop - rows.start, None)
                    parts.append(RuleTally.of(rule, costs, found, truth[rows], examples.weights[rows]))
            return RuleTally.merged(parts)

        def by_segment(examples: Examples) -> dict[str | None, RuleTally]:
            if split is None:
                return {None: tally(examples)}
            return {name: tally(examples.take(rows)) for name, rows in split(examples).items()}

        def merged(parts: Sequence[dict[str | None, RuleTally]]) -> dict[str | None, RuleTally]:
            names = {name for part in parts for name in part}
            return {name: RuleTally.merged([part[name] for part in parts if name in part]) for name in names}

        with capturing_messages():
            return self.classifier._examples.reduce(by_segment, merged, "Deciding")

    def figures(self) -> Iterator[PageItem]:
        yield from self.rule_document.findings()
        if self.X is not None:
            verdict = " ".join([*decisions.verdict(self._goal, self._tally), *self._shortfall()])
            n_rows = self.classifier._examples.n_rows
            yield Finding("")
            yield Finding(f"The rule was tested on the {counted(n_rows, 'row')} given. {verdict}")
        yield from self.rule_document.curves()
        yield from self.classifier.figures()
