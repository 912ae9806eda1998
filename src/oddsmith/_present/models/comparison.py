"""A comparison of classifiers: the ranking, the verdict, the information criteria and the learning curve."""

import math
from collections.abc import Iterator
from typing import Any

from oddsmith._base.errors import OptionError, counted
from oddsmith._base.wording import fixed, joined, percent, plain, rate
from oddsmith._present.document import Block, Figure, Omission, PageItem, Summary, TextTable
from oddsmith._present.phrases import named
from oddsmith._present.presenter import LEVEL, Presenter
from oddsmith._present.risk import RISK_TITLES, risk_cells, with_interval
from oddsmith._present.scores import SCHEMES
from oddsmith._selection.comparison import BASELINE, clear_leads, rivals
from oddsmith._selection.ranking import Comparison

_CURVE_KEYS = "name", "accuracy", "accuracy_se", "log_loss", "log_loss_se", "tied"
_METRICS = {
    "log_loss": ("Log loss on held-out rows", "It rewards accurate probabilities, and penalises confident errors."),
    "accuracy": ("Accuracy on held-out rows", "The share of rows whose class was predicted correctly."),
}


class ComparisonPresenter(Presenter[Comparison]):
    """The command line also knows the target's name, and how many rows there were in all."""

    details_title = "Scores"

    def __init__(self, *subject: Any, target: str | None = None, n_rows: int | None = None, **options: Any) -> None:
        super().__init__(*subject, **options)
        if self.X is not None:
            raise OptionError("a comparison already has its scores; leave out X")
        self._for_target = "" if target is None else f" for {plain(target, 80)}"
        self._n_rows = n_rows

    def summary(self) -> Summary:
        result = self.model
        sentences = [
            *self._opening(),
            self._verdict(),
            *self._worse(),
            f"Each model was tested on the same {counted(result.tested_rows, 'held-out row')}, "
            f"in {counted(result.n_folds, 'fold')}.",
        ]
        if result.tie_reason:
            sentences.append(f"The gaps are uncertain: {result.tie_reason}.")
        if result.best.model is not None and not result._is_imbalanced:
            baseline = "".join(
                f", against {percent(scores.accuracy)} for always predicting the most common class"
                for scores in result
                if scores.model is None
            )
            sentences.append(
                f"The first, {result.best.name}, has an accuracy of {percent(result.best.accuracy)}{baseline}."
            )
        n_models = sum(scores.model is not None for scores in result)
        return Summary(f"Comparison of {counted(n_models, 'model')}{self._for_target}", sentences, self._ranking())

    def text(self) -> Iterator[Block]:
        result = self.model
        rows = f"{result.tested_rows:,}"
        if self._n_rows is not None:
            rows = f"all {rows}" if result.tested_rows == self._n_rows else f"{rows} of the {self._n_rows:,}"
        folds = counted(result.n_folds, "fold") + SCHEMES.get(result.scheme, "")
        yield f"Held-out scores{self._for_target} on {rows} rows, in {folds}"
        if result._is_imbalanced:
            yield from (*self._risk_table(), "")
        yield self._ranking()
        yield ""
        yield self._verdict()
        yield from self._worse()
        if result.positive is not None and not result._is_imbalanced:
            yield from ("", *self._risk_table())
        yield from self._criteria()
        if len(result.curve) > 1:
            yield from self._learning_curve()

    def model_data(self) -> dict[str, Any]:
        result = self.model
        curve = [
            {"train_rows": point.train_rows, "models": [{key: r[key] for key in _CURVE_KEYS} for r in point.records()]}
            for point in result.curve
        ]
        return {
            "held_out_rows": result.tested_rows,
            "classes": result.classes,
            "positive": result.positive,
            "scheme": result.scheme,
            "folds": result.n_folds,
            "metric": result.metric,
            "best": result.best.name,
            "ties": result.ties,
            "tie_reason": result.tie_reason,
            "models": result.records(),
            "curve": curve,
            "crossing": result.crossing,
        }

    def figures(self) -> Iterator[PageItem]:
        from oddsmith._present.figures import comparison

        result = self.model
        if result._is_imbalanced:
            yield from self._risk_figures()
        for metric in sorted(_METRICS, key=lambda name: name != result.metric):
            title, caption = _METRICS[metric]
            if metric == result.metric:
                caption += (
                    " Each bar is one standard error to either side. Ties are judged on paired rows, so bars may "
                    "overlap even where one model is clearly ahead."
                )
            yield Figure(title, caption, comparison.scores, result, metric)
        if len(result.curve) > 1:
            caption = (
                "The same test with fewer training rows; the bands are one standard error. A model whose line is "
                "still improving at the right would gain from more data."
            )
            yield Figure("Would more rows help?", caption, comparison.learning_curve, result, result.metric)
        elif not result.curve:
            yield Omission("With --curve, the page would add how the scores change with the number of training rows.")

    def _risk_figures(self) -> Iterator[Figure]:
        from oddsmith._present.figures.comparison import risk_scores

        name = named(self.model.positive)
        captions = {
            "auc": f"The chance that a row of {name} ranks above another row.",
            "lift": f"How many times as common {name} is in the tenth that a model ranks highest as in all rows.",
        }
        for key, caption in captions.items():
            title = f"{RISK_TITLES[key][0].upper()}{RISK_TITLES[key][1:]} on held-out rows"
            caption += f" The bars are {LEVEL:.0%} intervals."
            yield Figure(title, caption, risk_scores, self.model, key, f"{RISK_TITLES[key]} (higher is better)")

    def _opening(self) -> Iterator[str]:
        """Where a class is rare, say first how well the leading model ranks it."""
        result = self.model
        first = next((scores for scores in result if scores.model is not None and scores._risk_scores), None)
        if result._is_imbalanced and first is not None and (scores := first._risk_scores) is not None:
            yield (
                f"For {named(result.positive)}, which is {rate(scores.rate.value)} of the rows, {first.name} has an "
                f"AUC of {with_interval(scores.auc, 2)} and a top-decile lift of {with_interval(scores.lift, 1)}."
            )

    def _risk_table(self) -> Iterator[Block]:
        scored = [(scores.name, scores._risk_scores) for scores in self.model if scores._risk_scores is not None]
        share = rate(scored[0][1].rate.value)
        name = named(self.model.positive)
        yield f"  The positive class, {name}, is {share} of these rows. The brackets hold {LEVEL:.0%} intervals."
        yield TextTable.of(["model", *RISK_TITLES.values()], [(model, *risk_cells(own)) for model, own in scored])

    def _worse(self) -> Iterator[str]:
        result = self.model
        behind = result.scores[result.scores.index(result[BASELINE]) + 1 :]
        if names := [scores.name for scores in behind if not result.difference(scores.name, BASELINE).tied]:
            yield f"By {result.metric.replace('_', ' ')}, {joined(names)} did worse than the baseline."

    def _ranking(self) -> TextTable:
        header, *rows = self.model._cells()
        return TextTable.of(header, rows)

    def _verdict(self) -> str:
        result = self.model
        metric = result.metric.replace("_", " ")
        if any(scores.model is None and scores.tied for scores in result):
            return f"No model has a clearly better {metric} than the baseline, which knows only the class frequencies."
        if result.ties:
            return f"Too close to call by {metric}: {joined([result.best.name, *result.ties])}."
        return f"Best by {metric}: {result.best.name}."

    def _criteria(self) -> Iterator[Block]:
        by_name = {scores.name: scores.criteria for scores in self.model if scores.criteria}
        rows = [
            (
                name,
                percent(criteria.leave_one_out_accuracy),
                fixed(criteria.leave_one_out_log_loss),
                *map(_large_number, (criteria.log_evidence, criteria.bic, criteria.description_length)),
            )
            for name, criteria in by_name.items()
        ]
        if rows:
            yield ""
            yield "Without folds, for the models that have a likelihood of whole rows"
            yield TextTable.of(
                ["model", "leave-one-out", "log loss", "log evidence", "BIC", "description (bits)"], rows
            )

    def _learning_curve(self) -> Iterator[Block]:
        result = self.model
        write = percent if result.metric == "accuracy" else fixed
        rows = [(s.name, *(write(getattr(point[s.name], result.metric)) for point in result.curve)) for s in result]
        yield ""
        yield f"Learning curve: {result.metric.replace('_', ' ')} by training rows"
        yield TextTable.of(["model", *(f"{point.train_rows:,}" for point in result.curve)], rows)
        pair = rivals(result)
        if pair is not None:
            yield ""
            yield self._crossing(pair[1].name)

    def _crossing(self, rival: str) -> str:
        """Say at which training sizes naive Bayes leads its best rival."""
        result = self.model
        leader = {size: "naive Bayes" if bayes_leads else rival for size, bayes_leads in clear_leads(result.curve)}
        if result.crossing:
            before, after = result.crossing
            most = result.curve[-1].train_rows
            tie = "" if most in leader else f" At {most:,} rows they are tied."
            return (
                f"The curves cross: {leader[before]} leads at {before:,} rows, and {leader[after]} at {after:,}.{tie}"
            )
        if not leader:
            return f"No clear crossing: naive Bayes and {rival} are tied at every size."
        where = f"{len(leader)} of the {len(result.curve)} sizes, and ties at the rest"
        if len(leader) == len(result.curve):
            where = "every size"
        return f"No clear crossing: {leader[min(leader)]} leads at {where}."


def _large_number(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:,.1f}"
