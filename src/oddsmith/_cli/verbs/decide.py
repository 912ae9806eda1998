"""`oddsmith decide`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from oddsmith._base.errors import DataError, OptionError, one_of_kind
from oddsmith._base.progress import note
from oddsmith._cli.flags import (
    Data,
    Html,
    Json,
    KnownTarget,
    Learnt,
    Model,
    Positive,
    Reading,
    Seed,
    Weight,
    WeightKindName,
    streams_data,
)
from oddsmith._cli.help import headings

_GOALS = ["miss_cost", "costs", "top", "max_error", "coverage"]


@headings(
    {
        "The goal (give one)": _GOALS,
        "Details of the goal": ["positive", "abstain_cost", "confidence", "per_class"],
        "The rows in DATA": ["target", "weight", "weight_kind", "learnt", "group", "time", "folds", "seed"],
    }
)
@streams_data
def decide(
    model: Model,
    data: Data,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Save the model with its rule; it may be MODEL.")
    ] = None,
    miss_cost: Annotated[
        float | None, Option(metavar="X", help="The cost of missing a positive row, where a false alarm costs 1.")
    ] = None,
    costs: Annotated[
        str | None, Option(metavar="FILE", help="A table of costs: true classes down, decisions across.")
    ] = None,
    top: Annotated[float | None, Option(metavar="SHARE", help="Act on this share of the rows, such as 0.1.")] = None,
    max_error: Annotated[
        float | None, Option(metavar="P", help="Abstain, so that at most this share of the answers is wrong.")
    ] = None,
    coverage: Annotated[
        float | None, Option(metavar="P", help="Give sets of classes that hold the true one this often.")
    ] = None,
    positive: Positive = None,
    abstain_cost: Annotated[
        float | None, Option(metavar="X", help="The cost of asking a person. Without other costs, an error costs 1.")
    ] = None,
    confidence: Annotated[
        float | None, Option(metavar="P", help="The probability that --max-error holds; by default 0.95.")
    ] = None,
    per_class: Annotated[bool, Option("--per-class", help="Make --coverage hold within each class.")] = False,
    target: KnownTarget = None,
    weight: Weight = None,
    weight_kind: Annotated[
        WeightKindName | None, Option(help="Whether the weights are counts or survey weights; as in training.")
    ] = None,
    learnt: Learnt = None,
    group: Annotated[str | None, Option(metavar="COL", help="The rows' groups; by default as in training.")] = None,
    time: Annotated[str | None, Option(metavar="COL", help="The rows' times; by default as in training.")] = None,
    folds: Annotated[int, Option(min=2, metavar="N", help="Folds for scoring the training rows.")] = 5,
    seed: Seed = 0,
    html: Html = None,
    as_json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Turn a classifier's probabilities into decisions, by costs, capacity or a guaranteed error rate.

    Example: oddsmith decide loans.odds loans.csv --miss-cost 10 -o loans.odds
    """
    from oddsmith._base.options import number

    shares = {"--top": top, "--max-error": max_error, "--coverage": coverage}
    given = [
        flag for flag, value in {"--miss-cost": miss_cost, "--costs": costs, **shares}.items() if value is not None
    ]
    if len(given) > 1 or (not given and abstain_cost is None):
        found = f", not {' and '.join(given)}" if given else ""
        raise OptionError(f"give one of --miss-cost, --costs, --top, --max-error and --coverage{found}")
    for flag, is_given, is_suited, partner in (
        ("--abstain-cost", abstain_cost is not None, not shares.keys() & given, "--miss-cost or --costs"),
        ("--confidence", confidence is not None, max_error is not None, "--max-error"),
        ("--per-class", per_class, coverage is not None, "--coverage"),
    ):
        if is_given and not is_suited:
            raise OptionError(f"{flag} goes with {partner}")
    for flag, share in (shares | {"--confidence": confidence}).items():
        if share is not None:
            number(flag, share, 0, 1, strict=True)
    if str(output) == "-":
        raise OptionError("a model cannot go to standard output; give -o a file name")

    from contextlib import nullcontext

    from oddsmith._cli.adapter import Request, adapter_of
    from oddsmith._cli.costs import read_costs
    from oddsmith._cli.inputs import refuse_overwriting
    from oddsmith._cli.output import emit, save_model
    from oddsmith._io.archive.model_file import load
    from oddsmith._io.atomic import locked
    from oddsmith._models.classification.classifier import Classifier
    from oddsmith._models.decisions.model import DecisionRule
    from oddsmith._present.models.decision_rule import DecisionRulePresenter

    sources = [*data, *filter(None, [costs])]
    refuse_overwriting(output, sources)
    refuse_overwriting(html, [model, *sources], "--html")
    with nullcontext() if output is None else locked(output):
        adapter = adapter_of(load(model))
        classifier = adapter.model
        if not isinstance(classifier, Classifier):
            raise DataError(f"{model} holds {one_of_kind(classifier)}, but decide works on classifiers only")
        rule = DecisionRule(
            classifier,
            None if costs is None else read_costs(costs, classifier._target),
            max_error,
            coverage,
            miss_cost=miss_cost,
            abstain_cost=abstain_cost,
            top=top,
            positive=positive,
            confidence=0.95 if confidence is None else confidence,
            per_class=per_class,
            weight_kind=None if weight_kind is None else weight_kind.value,
            folds=folds,
            random_state=seed,
        )
        rows = adapter.read(Request.of(data, reading, target=target, weight=weight)).X
        rule.fit(rows, None, learnt=learnt, groups=group, time=time)
        if adapter.rule is not None and output is not None:
            note("this rule takes the place of the one that the model had")
        save_model(rule, output)
    emit(DecisionRulePresenter(rule).rule_document, [model, *data], as_json=as_json, html=html, saved=output)
