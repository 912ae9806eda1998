"""From a table's columns to their posterior: reading the rows, choosing a family and its model, and the checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats

from oddsmith._base.arrays import Floats
from oddsmith._base.errors import DataError, OptionError, listing, quote, warn
from oddsmith._base.options import number
from oddsmith._base.progress import note, task
from oddsmith._base.wording import amount
from oddsmith._data.columns.numbers import to_numbers
from oddsmith._data.frames import Frame
from oddsmith._data.names import find_column
from oddsmith._data.states import kind_of
from oddsmith._estimation import counts, means
from oddsmith._estimation.candidates import CANDIDATES, require_prior, require_support
from oddsmith._estimation.groups import MOST_COMPARED, GroupModel, Question
from oddsmith._estimation.posterior import ColumnPosterior
from oddsmith._estimation.ranking import FamilyScore, rank_families, rank_positive_families
from oddsmith._estimation.sample import ColumnSample, complete_rows, read_values

_SPLIT_ALARM = 0.001
"""The p-value below which arms are called uneven. Every experiment is tested, so false alarms have to be rare."""


@dataclass(frozen=True, eq=False)
class ColumnAnalysis:
    """A posterior, with the names of the columns that shaped it."""

    posterior: ColumnPosterior
    by: tuple[str, ...]
    exposure: str | None
    part: str | None = None
    """Which part of a hurdle this is, if it is one."""

    @property
    def parts(self) -> dict[str, "ColumnAnalysis"]:
        return {name: replace(self, posterior=part, part=name) for name, part in self.posterior.parts.items()}


def analyse(
    table: Frame,
    columns: Sequence[str],
    by: Sequence[str],
    question: Question,
    *,
    value: str | None,
    family: str | None,
    trials: str | float | None,
    exposure: str | None,
    control: str | None,
    allocation: Mapping[str, Any] | None,
    weights: Floats | None,
    rng: np.random.Generator,
) -> ColumnAnalysis:
    """Estimate the rate or mean of named columns. Only the shares of a Dirichlet take more than one."""
    if (trials is None and family == "binomial") or (trials is not None and family not in (None, "binomial")):
        raise OptionError("--trials and --family binomial go together; --trials takes a column or a number")
    if exposure is not None and (trials is not None or value is not None or family not in (None, "poisson")):
        raise OptionError("--exposure is for a column of counts, so it takes no --trials, --value or other --family")
    if control is not None and not by:
        raise OptionError("--control names one of the groups of --by, so it needs --by")
    if allocation is not None and not by:
        raise OptionError("--allocation gives the planned shares of the groups of --by, so it needs --by")
    positions = [find_column(name, table.names) for name in columns]
    cells = [table.cells(j) for j in positions]
    groups = [table.cells(j) for j in dict.fromkeys(find_column(name, table.names) for name in by)]
    spans = None if exposure is None else table.cells(find_column(exposure, table.names))
    for other, role in [*((each, "groups") for each in groups), (spans, "exposure")]:
        if other is not None and other.name in {column.name for column in cells}:
            raise OptionError(f"{quote(other.name)} cannot be both the column to estimate and its {role}")
    implied = "binomial" if trials is not None else "poisson" if exposure is not None else family
    values, labels, settled = read_values(cells, kind_of(table, positions[0]), implied, value)
    exposures = None if spans is None else to_numbers(spans)
    sample = complete_rows(cells, values, labels, groups, _trials_by_row(trials, table), exposures, weights)
    require_support(settled or "gaussian", sample)
    _check_groups(sample, settled)
    if control is not None:
        question = replace(question, control=sample.position_of(control, "--control"))
    if control is not None or allocation is not None:
        _check_split(sample, groups[0].name, allocation)
    _check_weights(sample)
    with task("Estimating"):
        posterior = _infer(sample, settled, family is not None, question, rng)
    return ColumnAnalysis(posterior, tuple(each.name for each in groups), None if spans is None else spans.name)


def _trials_by_row(trials: str | float | None, table: Frame) -> Floats | None:
    if isinstance(trials, str):
        return to_numbers(table.cells(find_column(trials, table.names)))
    return None if trials is None else np.full(table.n_rows, float(trials))


def _check_groups(sample: ColumnSample, family: str | None) -> None:
    if sample.n_groups > MOST_COMPARED and sample.sizes.max() <= 1 and family not in ("binomial", "poisson"):
        raise DataError(
            f"each of the {sample.n_groups:,} groups of --by has one row, so it looks like an id. "
            "If the rows are totals, add --trials COL, --exposure COL or --family poisson"
        )


def _check_weights(sample: ColumnSample) -> None:
    if (sample.weights != sample.weights.round()).any():
        warn(
            f"the weights do not look like counts: some are fractions. They make {len(sample.weights):,} rows count as "
            f"{amount(sample.size)}, which sets the width of every interval. For survey weights w, multiply each by "
            "sum(w) / sum(w^2) first, so that they add up to the effective sample size",
            kind="weights",
        )


def _planned_shares(sample: ColumnSample, allocation: Mapping[str, Any]) -> Floats:
    shares = np.zeros(sample.n_groups)
    for group, share in allocation.items():
        position = sample.position_of(group, "--allocation")
        shares[position] = number(f"the share of {quote(group)} in --allocation", share, 0, strict=True)
    if absent := [name for name, share in zip(sample.group_names, shares, strict=True) if not share]:
        raise OptionError(f"--allocation needs a share for every group, and has none for {listing(absent)}")
    return shares / shares.sum()


def _check_split(sample: ColumnSample, column: str, allocation: Mapping[str, Any] | None) -> None:
    """Warn of a sample ratio mismatch."""
    sizes = sample.sizes if sample.trials is None else sample.sums(sample.trials)
    expected = sizes.sum() * (1 / len(sizes) if allocation is None else _planned_shares(sample, allocation))
    if sample.exposure is not None and np.ptp(sizes) == 0 < np.ptp(expected):
        note("the split is not checked: every arm has as many rows, so they look like totals over the exposure")
        return
    if len(sizes) < 2 or not sizes.any() or stats.chisquare(sizes, expected).pvalue >= _SPLIT_ALARM:
        return
    noun = "rows" if sample.trials is None else "trials"
    excess = sizes / expected
    extremes = excess.argmax(), excess.argmin()
    most, fewest = (f"{quote(sample.group_names[k])} has {amount(sizes[k])}" for k in extremes)
    if allocation is None:
        finding = f"an even split than chance allows: {most} {noun} and {fewest}"
        advice = "If that was the plan, give its shares with --allocation. If not, check"
    else:
        planned = " and ".join(amount(round(expected[k])) for k in extremes)
        finding = f"the planned split than chance allows: {most} {noun} and {fewest}, against {planned}"
        advice = "Check"
    warn(
        f"the arms are further from {finding}. {advice} how they were assigned and logged before you trust the result",
        kind="split",
        column=column,
    )


def _infer(
    sample: ColumnSample, family: str | None, is_named: bool, question: Question, rng: np.random.Generator
) -> ColumnPosterior:
    """Without a family, the values are numbers and the best on held-out rows is taken."""
    ranking: list[FamilyScore] = []
    if family is None:
        if question.prior is not None:
            raise OptionError("--prior needs --family here, since each family has its own parameters")
        family, ranking = rank_families(sample, rng)
    if question.prior is not None:
        require_prior(family, question.prior)
    fits = _maximum_likelihood_fits(family, sample, required=is_named)
    parts: dict[str, ColumnPosterior] = {}
    if family == "hurdle":
        parts = _hurdle_parts(sample, question, rng)
        model = means.hurdle_model(sample, parts["conversion"].model, parts["value"].model)
    else:
        model = _model(sample, family, is_named or question.prior is not None, question)
    if question.pools(sample) and model.pooling is None:
        note("the groups are not pooled, since their rows do not show how much a group varies by chance")
    _check_spread(sample, model, question)
    _check_sign(sample, model, question.level)
    return ColumnPosterior(sample, question, family, model, fits, ranking, parts)


def _check_spread(sample: ColumnSample, model: GroupModel, question: Question) -> None:
    is_of_rows = model.belief not in ("bernoulli", "binomial", "categorical", "poisson", "geometric")
    if is_of_rows and question.prior is None and sample.n_groups > 1 and sample.sizes.max() <= 1:
        warn(
            "each group has one row, so nothing shows how much a group varies by chance, and the intervals rest on the "
            "prior alone. If the rows are totals, add --trials COL, --exposure COL or --family poisson",
            kind="fit",
            column=sample.name,
        )


def _check_sign(sample: ColumnSample, model: GroupModel, level: float) -> None:
    if model.belief != "gaussian" or sample.values.ndim > 1 or sample.n_groups > MOST_COMPARED:
        return
    lows = model.quantities[0].posterior.intervals(level, np.arange(sample.n_groups))[:, 0]
    if ((lows < 0) & (sample.sums(sample.values < 0) == 0)).any():
        warn(
            "an interval reaches below 0 though its rows do not: they are too few or too skewed for a Gaussian",
            kind="fit",
        )


def _model(sample: ColumnSample, family: str, is_named: bool, question: Question) -> GroupModel:
    match family:
        case "bernoulli":
            return counts.rate_model(family, sample, question)
        case "categorical":
            return counts.share_model(sample, question)
        case "binomial" | "poisson" | "geometric":
            return _count_model(sample, family, is_named, question)
        case "dirichlet":
            models = [_mean_model(replace(sample, values=shares), family, question) for shares in sample.values.T]
            labelled = zip(sample.labels, models, strict=True)
            quantities = [replace(model.quantities[0], label=label) for label, model in labelled]
            return replace(models[0], quantities=quantities, prior={})
        case "gaussian" if is_named:
            return means.gaussian_model(sample, question)
    return _mean_model(sample, family, question)


def _count_model(sample: ColumnSample, family: str, is_named: bool, question: Question) -> GroupModel:
    """Counts that vary more than their family allows get wider intervals, unless the user named the family."""
    ratio, is_overdispersed = counts.dispersion(family, sample)
    inflation = max(ratio, 1.0) if not is_named and (is_overdispersed or sample.spans is None) else 1.0
    if is_overdispersed:
        excess = f"the variance of {quote(sample.name)} is {ratio:,.1f} times what the {family} family allows"
        if is_named:
            warn(f"{excess}, so these intervals are too narrow", kind="fit", column=sample.name)
        else:
            note(f"{excess}, so the intervals use the variance in the data instead")
            if sample.spans is None:
                return _mean_model(sample, family, question)
    if family == "binomial":
        model = counts.rate_model(family, sample, question, inflation)
    elif family == "poisson":
        model = counts.poisson_model(sample, question, inflation)
    else:
        model = counts.geometric_model(sample, question, inflation)
    return replace(model, log_bayes_factor=None) if is_overdispersed else model


def _mean_model(sample: ColumnSample, family: str, question: Question) -> GroupModel:
    """Take the model of the mean that suits the rows' shape."""
    least = sample.values.min()
    if family == "lognormal":
        return means.lognormal_model(sample, question)
    if family == "gamma" or (least >= 0 and family != "dirichlet" and means.is_too_skewed(sample)):
        value = means.positive_model(sample.where(sample.values > 0), question)
        if least > 0:
            return value
        return means.hurdle_model(sample, counts.rate_model("bernoulli", _is_above_zero(sample), question), value)
    model = means.gaussian_model(sample, question)
    return model if family == "gaussian" else means.of_mean_only(model)


def _is_above_zero(sample: ColumnSample) -> ColumnSample:
    return replace(sample, values=(sample.values > 0).astype(float), labels=("above 0",))


def _hurdle_parts(sample: ColumnSample, question: Question, rng: np.random.Generator) -> dict[str, ColumnPosterior]:
    if not sample.values.any():
        raise DataError(f"{quote(sample.name)} is always 0, so only its rate can be estimated; leave out --family")
    converted = _is_above_zero(sample)
    positive = sample.where(sample.values > 0)
    family, ranking = rank_positive_families(positive, rng)
    value = (means.lognormal_model if family == "lognormal" else means.positive_model)(positive, question)
    conversion = counts.rate_model("bernoulli", converted, question)
    return {
        "conversion": ColumnPosterior(converted, question, "bernoulli", conversion),
        "value": ColumnPosterior(positive, question, family, value, ranking=ranking),
    }


def _maximum_likelihood_fits(family: str, sample: ColumnSample, required: bool) -> list[dict[str, Any]]:
    fit = CANDIDATES[family].fit
    if fit is None or sample.n_groups > MOST_COMPARED:
        return []
    fits = []
    for group, name in zip(sample.by_group(), sample.group_names or [None], strict=True):
        try:
            distribution = fit(group.values, sample_weight=group.weights)
        except DataError as error:
            message = f"no {family} distribution fits {quote(name or group.name)}: {error}"
            if required and sample.n_groups == 1:
                raise DataError(message) from error
            warn(message, kind="fit")
            continue
        keys = {"beta": ("a", "b"), "chi-squared": ("df",)}.get(family, group.labels)
        values = distribution.alpha.tolist() if family == "dirichlet" else distribution.args
        fits.append({"group": name, "parameters": dict(zip(keys, values, strict=True))})
    return fits
