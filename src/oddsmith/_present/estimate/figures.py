"""The figures on an estimate's page."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from oddsmith._base.wording import amount, amount_of
from oddsmith._estimation.comparisons import Lift
from oddsmith._estimation.posterior import ColumnPosterior, GroupEstimate
from oddsmith._present.document import Figure, Omission, PageItem
from oddsmith._present.figures import beliefs, canvas
from oddsmith._present.figures.canvas import GREY, Surface, short
from oddsmith._present.figures.rows import Row, points
from oddsmith._present.phrases import commonest

_MOST_CURVES = 6
_MOST_INTERVALS = 40
_MOST_DOTS = 600


def page_items(
    found: ColumnPosterior, shown: list[GroupEstimate], subject: str, level: str, joint_level: str
) -> Iterator[PageItem]:
    if found.question.control is not None and found.comparisons.lifts:
        caption = (
            f"Each dot is a group less the control, and its line is the {joint_level} interval. "
            "A grey one includes 0, so that group is too close to call."
        )
        yield Figure("Lift over the control", caption, lifts, found, short(f"difference in the {subject}", 3.4))
    if len(shown) > 1:
        caption = f"Each dot is an estimate, and its line is the {level} credible interval."
        yield Figure("Estimates", caption, intervals, found, shown, short(subject, 3.4))
    label = found.model.quantities[0].label
    quantity = subject if label is None else f"{found.quantity} of {label}"
    if found.model.pooling is not None:
        caption = (
            "Each group has a grey dot for its plain figure and a blue one for its estimate. Small groups scatter "
            "widely by chance, so they are drawn furthest towards the others."
        )
        yield Figure("Partial pooling", caption, shrinkage, found, short(quantity, 2.8))
    yield from _distributions(found, quantity, level)


def _distributions(found: ColumnPosterior, quantity: str, level_text: str) -> Iterator[PageItem]:
    sample = found.sample
    first = found.model.quantities[0]
    level = found.question.level
    largest = commonest(_sizes(found), _MOST_CURVES)
    groups = {(sample.group_names or ("",))[k]: k for k in largest.tolist()}
    which = f" Only the {len(groups)} largest groups are drawn." if len(groups) < sample.n_groups else ""
    priors = [] if first.prior is None else [first.prior.frozen()]
    origin = "fitted to all the groups" if found.model.pooling else "before any data"
    caption = f"The grey line is the prior, {origin}. " if priors else ""
    caption += (
        "Each coloured curve is a posterior: the narrower it is, the more certain the estimate. "
        f"The shaded part holds {level_text} of the probability.{which}"
    )
    posteriors = {name: first.posterior.frozen(k) for name, k in groups.items()}
    arguments = posteriors, priors, level, short(quantity, 5.0), not found.is_probability
    yield Figure("Prior and posterior" if priors else "Posterior", caption, beliefs.densities, *arguments)

    title = "Prediction for one more row"
    if found.family in ("bernoulli", "categorical"):
        shares = np.array([each.estimates[largest] for each in found.model.quantities])
        names = [each.label for each in found.model.quantities]
        if found.family == "bernoulli":
            shares = np.vstack([1 - shares, shares])
            names = ["any other", sample.labels[0]]
        probabilities = dict(zip(groups, shares.T, strict=True))
        yield Figure(title, f"The probability of each value.{which}", beliefs.outcomes, probabilities, names)
    elif sample.spans is not None:
        yield Omission(f"No predictive plot: it would depend on the {_size_noun(found)}.")
    elif first.predictive and (
        found.family == "geometric" or all(estimate.next_value for estimate in found.estimates_of(first, largest))
    ):
        caption = f"Single rows vary more than their mean. {level_text} should fall in the shaded part.{which}"
        predictives = {name: first.predictive.frozen(k) for name, k in groups.items()}
        yield Figure(title, caption, beliefs.next_values, predictives, level, short(sample.name, 5.0))
    else:
        yield Omission("No predictive plot: the model of the mean does not describe single rows well.")


def _sizes(found: ColumnPosterior) -> np.ndarray:
    return found.sample.sums(1.0 if found.sample.spans is None else found.sample.spans)


def _size_noun(found: ColumnPosterior) -> str:
    if found.sample.trials is not None:
        return "number of trials"
    return "number of rows" if found.sample.exposure is None else "exposure"


def _headed(rows: Sequence[tuple[str | None, Row]]) -> list[Row]:
    """Put each label above its run of rows."""
    headed = []
    heading = None
    for label, row in rows[:_MOST_INTERVALS]:
        if label != heading:
            heading = label
            headed.append(Row(short(heading)))
        headed.append(row)
    return headed


def intervals(surface: Surface, found: ColumnPosterior, shown: list[GroupEstimate], axis: str) -> Axes:
    def labelled(estimate: GroupEstimate) -> tuple[str | None, Row]:
        if estimate.group is None:
            return None, Row(short(estimate.label), estimate.estimate, span=estimate.interval)
        size = amount_of(estimate.rows, "row") if estimate.trials is None else amount_of(estimate.trials, "trial")
        if estimate.exposure is not None:
            size = f"exposure {amount(estimate.exposure)}"
        return estimate.label, Row(short(estimate.group), estimate.estimate, size, span=estimate.interval)

    ax = points(surface, _headed([labelled(estimate) for estimate in shown]), axis)
    if found.is_probability:
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    total = found.sample.n_groups * len(found.model.quantities)
    if (drawn := min(len(shown), _MOST_INTERVALS)) < total:
        canvas.remark(ax, f"{drawn} of the {total:,} estimates")
    return ax


def lifts(surface: Surface, found: ColumnPosterior, axis: str) -> Axes:
    def row(lift: Lift) -> Row:
        colour = GREY if lift.verdict is None else canvas.colour(0)
        note = "" if lift.relative is None else f"{lift.relative:+.1%} relative"
        return Row(short(lift.group), lift.absolute, note, colour, lift.absolute_interval)

    every = found.comparisons.lifts
    ax = points(surface, _headed([(lift.label, row(lift)) for lift in every]), axis, from_zero=True)
    if found.is_probability:
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    if len(every) > _MOST_INTERVALS:
        canvas.remark(ax, f"The first {_MOST_INTERVALS} of {len(every):,}")
    return ax


def shrinkage(surface: Surface, found: ColumnPosterior, axis: str) -> Axes:
    quantity = found.model.quantities[0]
    sizes = _sizes(found)
    order = np.argsort(sizes, kind="stable")[np.count_nonzero(sizes == 0) :]
    drawn = order[np.unique(np.linspace(0, len(order) - 1, _MOST_DOTS).astype(int))]
    ax = surface(canvas.WIDTH, 3.4)
    canvas.frame(ax, _size_noun(found), axis, grid="y")
    size = 5.0 if len(drawn) < 100 else 2.5
    plain = ax.plot(sizes[drawn], quantity.observed[drawn], "o", color=GREY, markersize=size, markeredgewidth=0)
    pooled = ax.plot(sizes[drawn], quantity.estimates[drawn], "D", color=canvas.colour(0), ms=0.7 * size, mew=0)
    if sizes[drawn[-1]] > 100 * sizes[drawn[0]]:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    if found.is_probability:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    some = f", for {len(drawn):,} of the {len(sizes):,} groups" if len(drawn) < len(order) else ""
    canvas.legend(ax, [(plain[0], "in the data"), (pooled[0], f"estimate{some}")])
    return ax
