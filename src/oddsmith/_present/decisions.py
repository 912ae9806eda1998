"""What is said of a decision rule: its wording, its results on labelled rows, and the other cut-offs."""

from collections.abc import Callable, Iterator
from itertools import combinations, groupby, pairwise
from typing import Any

import numpy as np
from scipy.special import expit

from oddsmith._base.arrays import Floats
from oddsmith._base.errors import counted
from oddsmith._base.wording import amount, level, percent, plain
from oddsmith._data.labels import spell
from oddsmith._models.decisions.model import Goal, RuleFit
from oddsmith._models.decisions.results import RuleTally
from oddsmith._present.document import Block, TextTable
from oddsmith._present.phrases import named
from oddsmith._statistics.moments import ratio
from oddsmith.scoring._rules import ABSTAIN, AbstentionRule, CostRule, CutoffRule, Rule, SetRule

_MOST_CLASSES = 12
_SHARES_ACTED_ON = 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5
_SHARES_ANSWERED = 0.5, 0.6, 0.7, 0.8, 0.9, 1.0
_COVERAGES = 0.8, 0.9, 0.95, 0.98, 0.99


def probability(value: float) -> str:
    """Write a cut-off with enough digits to tell it from 0 and from 1."""
    distance = min(value, 1 - value)
    digits = 1 if distance <= 0 else int(np.clip(np.floor(-np.log10(distance)), 1, 12))
    return f"{value:.{digits}%}"


def cost(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def mean_cost(value: float) -> str:
    return f"{value:,.2f}" if abs(value) >= 1 else f"{value:.3f}" if abs(value) >= 0.01 else f"{value:.3g}"


def bands(rule: CostRule, positive: int) -> list[tuple[float, int]]:
    """For two classes, return each stretch of the positive class's probability: where it starts, and its decision."""
    edges = {0.0, 1.0}
    for first, second in combinations(rule.costs.T, 2):
        gaps = first - second
        if np.sign(gaps[0]) * np.sign(gaps[1]) < 0:
            edges.add(float(expit((np.log(abs(gaps[1 - positive])) - np.log(abs(gaps[positive]))) / rule.power)))
    starts, middles = np.array([(low, (low + high) / 2) for low, high in pairwise(sorted(edges))]).T
    decisions = rule.decide(np.column_stack([middles, 1 - middles])[:, [positive, 1 - positive]])
    return [next(same) for _, same in groupby(zip(starts.tolist(), decisions.tolist(), strict=True), lambda b: b[1])]


def threshold(rule: Rule, goal: Goal) -> float | None:
    """Return the one probability at which the decision changes, if the rule has just one."""
    if isinstance(rule, CutoffRule | AbstentionRule):
        return rule.threshold
    if isinstance(rule, SetRule):
        return None if goal.per_class else float(rule.thresholds[0])
    assert isinstance(rule, CostRule)
    found = [] if goal.positive is None else bands(rule, goal.positive)
    return found[1][0] if len(found) == 2 else None


def wording(rule: Rule, goal: Goal) -> list[str]:
    """Return the sentences that say what the rule does, and why."""
    if isinstance(rule, CostRule):
        return _cost_wording(rule, goal)
    assert goal.level is not None
    if isinstance(rule, CutoffRule):
        name = named(goal.target.classes[rule.positive])
        return [
            f"Decide {name} where its probability is at least {probability(rule.threshold)}.",
            f"That takes the top {level(goal.level)} of rows like those that the rule was chosen on.",
        ]
    if isinstance(rule, AbstentionRule):
        assert goal.confidence is not None
        return [
            f"Answer where the likeliest class has a probability of at least {probability(rule.threshold)}, and "
            "otherwise abstain."
            if rule.threshold
            else "Answer every row with its likeliest class.",
            f"With {level(goal.confidence)} confidence, at most {level(goal.level)} of the answers are wrong.",
        ]
    cutoff = threshold(rule, goal)
    needed = "reaches that class's own cut-off" if cutoff is None else f"is at least {probability(cutoff)}"
    whose = "of the rows of each class" if goal.per_class else "of rows"
    return [
        f"A row's set has every class whose probability {needed}.",
        f"On average, the set holds the true class for at least {level(goal.level)} {whose}.",
    ]


def _cost_wording(rule: CostRule, goal: Goal) -> list[str]:
    assert goal.costs is not None
    classes = goal.target.classes
    asking = [f"Abstaining costs {cost(goal.costs[0, -1])}."] if goal.costs.shape[1] > len(classes) else []
    if goal.positive is None:
        return ["Take the decision with the least expected cost.", *asking]

    def action(decision: int) -> str:
        return "abstain" if decision == ABSTAIN else f"decide {named(classes[decision])}"

    name = named(classes[goal.positive])
    (_, lowest), *higher = bands(rule, goal.positive)
    steps = [f"{action(decision)} where the probability of {name} is over {probability(p)}" for p, decision in higher]
    sentence = ", ".join([*reversed(steps), f"and otherwise {action(lowest)}"]) if steps else f"always {action(lowest)}"
    sentences = [f"{sentence[0].upper()}{sentence[1:]}."]
    if not goal.costs.diagonal().any():
        miss = goal.costs[goal.positive, 1 - goal.positive]
        false_alarm = goal.costs[1 - goal.positive, goal.positive]
        sentences.append(f"Missing a row that is {name} costs {cost(miss)}, and a false alarm {cost(false_alarm)}.")
    return [*sentences, *asking]


def cost_table(goal: Goal) -> Iterator[Block]:
    """Yield the costs, unless the wording gives them or they are too many."""
    if goal.costs is None or len(goal.costs) > _MOST_CLASSES:
        return
    if goal.positive is None or goal.costs.diagonal().any():
        names = [plain(spell(label), 14) for label in goal.target.classes]
        rows = [(name, *map(cost, row[: len(names)])) for name, row in zip(names, goal.costs, strict=True)]
        yield ""
        yield "Costs: true classes down, decisions across"
        yield TextTable.of(["", *names], rows)


def results(goal: Goal, tally: RuleTally) -> dict[str, Any]:
    """Return the JSON of what a rule did. Shares are of the rows' weight."""
    total = tally.rows.sum()
    answered = tally.decided[:-1].sum()
    data: dict[str, Any] = {
        "answered": answered / total,
        "error": max(0.0, 1 - tally.right.sum() / answered) if answered else np.nan,
    }
    if goal.costs is not None:
        known = tally.rows[:-1]
        always = known @ goal.costs / known.sum()
        data["cost"] = tally.cost / known.sum()
        data["cost_of_always"] = dict(zip(map(spell, goal.target.classes), always.tolist(), strict=False))
        data["cost_of_abstaining"] = always[-1] if len(always) > len(known) else None
    if (k := goal.positive) is not None:
        data["acted_on"] = tally.decided[k] / total
        data["precision"] = _share(tally.right[k], tally.decided[k])
        data["recall"] = _share(tally.right[k], tally.rows[k])
    if goal.kind == "coverage":
        data["coverage"] = tally.covered.sum() / total
        data["set_size"] = tally.set_sizes @ np.arange(len(tally.set_sizes)) / total
        data["empty"] = tally.set_sizes[0] / total
    names = "rows", "decided", "right", "abstained", "covered"
    data["by_class"] = [
        {"class": label} | {name: getattr(tally, name)[k] for name in names}
        for k, label in enumerate(goal.target.classes)
    ]
    return data


def _share(part: float, whole: float) -> float:
    return part / whole if whole else np.nan


def verdict(goal: Goal, tally: RuleTally) -> Iterator[str]:
    """Yield the results as sentences."""
    data = results(goal, tally)
    if goal.kind == "coverage":
        yield f"The sets hold the true class for {percent(data['coverage'])} of rows."
        yield (
            f"They have {data['set_size']:.2f} classes on average: {percent(data['answered'])} have just one, and "
            f"{percent(data['empty'])} are empty."
        )
    elif goal.kind == "max_error" or tally.decided[-1] or goal.positive is None:
        wrong = f", and {percent(data['error'])} of those answers are wrong" if data["answered"] else ""
        yield f"It answers {percent(data['answered'])} of the rows{wrong}."
    if goal.positive is not None:
        name = named(goal.target.classes[goal.positive])
        base_rate = tally.rows[goal.positive] / tally.rows.sum()
        caught = f", which catches {percent(data['recall'])} of those that are {name}" if base_rate else ""
        yield f"It decides {name} for {percent(data['acted_on'])} of the rows{caught}."
        if data["acted_on"]:
            yield f"Of the rows so decided, {percent(data['precision'])} are {name}; of all rows, {percent(base_rate)}."
    if goal.costs is not None:
        policy, least = min(_policies(goal, data), key=lambda pair: pair[1])
        own = mean_cost(data["cost"])
        yield f"It costs {own} a row, against {mean_cost(least)} for the best policy without a model ({policy})."
        if data["cost"] >= least - 1e-9 * abs(least):
            yield "At these costs, the model does no better than that policy."


def _policies(goal: Goal, data: dict[str, Any]) -> list[tuple[str, float]]:
    """Return the cheapest ways to decide without the model."""
    always = zip(goal.target.classes, data["cost_of_always"].values(), strict=False)
    policies = sorted(((f"always {named(label)}", value) for label, value in always), key=lambda pair: pair[1])[:3]
    abstaining = data["cost_of_abstaining"]
    return policies if abstaining is None else [*policies, ("always abstain", abstaining)]


def result_tables(goal: Goal, tally: RuleTally) -> Iterator[Block]:
    """Yield the costs beside those of fixed policies, and what became of each class's rows."""
    if goal.costs is not None:
        data = results(goal, tally)
        policies = [("this rule", data["cost"]), *_policies(goal, data)]
        yield ""
        yield TextTable.of(["policy", "cost a row"], [(name, mean_cost(value)) for name, value in policies])
    answered = tally.rows - tally.abstained
    if goal.kind == "coverage":
        columns = {"covered": ratio(tally.covered, tally.rows)}
    else:
        columns = {
            "right": ratio(tally.right, tally.rows),
            "wrong": ratio((answered - tally.right).clip(0), tally.rows),
        }
        if tally.abstained.any():
            columns["abstained"] = ratio(tally.abstained, tally.rows)
    shown = np.flatnonzero(tally.rows[:-1])
    yield ""
    if len(shown) > _MOST_CLASSES:
        badness = -columns["covered"] if goal.kind == "coverage" else columns["wrong"]
        shown = shown[np.argsort(-badness[shown], kind="stable")[: _MOST_CLASSES // 2]]
        yield "The classes that fare worst (--json has them all)"
    rows = [
        (spell(goal.target.classes[k]), amount(tally.rows[k]), *(percent(shares[k]) for shares in columns.values()))
        for k in shown
    ]
    yield TextTable.of(["true class", "rows", *columns], rows)


def segment_table(segments: list[tuple[Any, dict[str, Any]]]) -> TextTable:
    """Set the `results` of several segments side by side."""
    columns: dict[str, tuple[str, Callable[[float], str]]] = {
        "acted_on": ("acted on", percent),
        "precision": ("precision", percent),
        "recall": ("recall", percent),
        "coverage": ("covered", percent),
        "set_size": ("mean size", "{:.2f}".format),
        "answered": ("answered", percent),
        "error": ("wrong", percent),
        "cost": ("cost a row", mean_cost),
    }
    if all(data["answered"] > 1 - 1e-9 for _, data in segments):
        del columns["answered"]
    shown = {key: column for key, column in columns.items() if key in segments[0][1]}
    rows = [(name, *(write(data[key]) for key, (_, write) in shown.items())) for name, data in segments]
    return TextTable.of(["segment", *(title for title, _ in shown.values())], rows)


def cutoff_costs(fit: RuleFit) -> Floats | None:
    """Return the mean cost at each of the trade-off's thresholds, for two classes and no abstaining."""
    costs = fit.goal.costs
    k = fit.goal.positive
    if costs is None or k is None or costs.shape != (2, 2) or fit.tally.rows[-1]:
        return None
    shares = fit.tally.rows[:2] / fit.tally.rows.sum()
    changes = costs[:, k] - costs[:, 1 - k]
    curve = fit.tradeoff
    return shares @ costs[:, 1 - k] + curve.hits * changes[k] + (curve.taken - curve.hits) * changes[1 - k]


def has_other_cutoffs(goal: Goal) -> bool:
    """Whether the rule is one point on the trade-off's curve. With a cut-off for each class, it is not."""
    return not goal.per_class and (goal.costs is None or goal.positive is not None)


def other_cutoffs(fit: RuleFit) -> TextTable | None:
    if not has_other_cutoffs(fit.goal):
        return None
    curve = fit.tradeoff
    precision = curve.hits / curve.taken
    columns = {"cut-off": list(map(probability, curve.thresholds))}
    if fit.goal.kind == "coverage":
        places = _nearest(curve.hits, _COVERAGES)
        columns |= {"covered": list(map(percent, curve.hits)), "mean size": [f"{size:.2f}" for size in curve.taken]}
    elif fit.goal.positive is None:
        places = _nearest(curve.taken, _SHARES_ANSWERED)
        columns |= {"answered": list(map(percent, curve.taken)), "wrong": list(map(percent, (1 - precision).clip(0)))}
    else:
        places = _nearest(curve.taken, _SHARES_ACTED_ON)
        base_rate = fit.tally.rows[fit.goal.positive] / fit.tally.rows.sum()
        columns["acted on"] = list(map(percent, curve.taken))
        columns["precision"] = list(map(percent, precision))
        columns["recall"] = [percent(_share(hits, base_rate)) for hits in curve.hits]
        if (costs := cutoff_costs(fit)) is not None:
            columns["cost a row"] = list(map(mean_cost, costs))
    return TextTable.of(list(columns), ([cells[i] for cells in columns.values()] for i in places))


def _nearest(values: Floats, wanted: tuple[float, ...]) -> list[int]:
    return sorted({int(np.abs(values - value).argmin()) for value in wanted})


def source(fit: RuleFit) -> str:
    """Say which rows the rule was chosen on."""
    if fit.scheme is None:
        return f"{counted(fit.n_rows, 'row')}, taken as new to the model"
    how = {"grouped": " by whole groups", "time": " in time order", "grouped time": " by new groups in time order"}
    return f"{counted(fit.n_rows, 'training row')}, scored out of fold{how.get(fit.scheme, '')}"
