"""`oddsmith train`."""

from enum import StrEnum
from typing import Annotated, Any

from typer import Option

from oddsmith._base.errors import OptionError, quote
from oddsmith._cli.checkpoint_flags import resumable
from oddsmith._cli.flags import (
    Data,
    Group,
    Html,
    Json,
    ModelOutput,
    Positive,
    Reading,
    Seed,
    Target,
    TimeColumn,
    Weight,
    WeightKind,
    WeightKindName,
    streams_data,
)
from oddsmith._cli.help import headings

_TOP = 10


class ModelName(StrEnum):
    NAIVE_BAYES = "naive-bayes"
    LOGISTIC = "logistic"
    BEST = "best"


class TextFeatures(StrEnum):
    AUTO = "auto"
    TFIDF = "tfidf"
    RATIOS = "ratios"
    COUNTS = "counts"


_NAIVE_BAYES = ["calibrate", "predictive", "pairs", "class_prior", "unlabelled_weight"]
_LOGISTIC = ["l1", "l2", "standardize", "bins", "adaptive", "text", "class_weight", "max_iter"]


@headings(
    {
        "What to learn": ["target", "positive", "model", "weight", "weight_kind"],
        "Monotone constraints": ["increasing", "decreasing", "class_order"],
        "Validation": ["group", "time", "folds", "seed"],
        "Naive Bayes": _NAIVE_BAYES,
        "Logistic regression": _LOGISTIC,
        "Best classifier": ["max_interactions"],
    }
)
@streams_data
@resumable
def train(
    data: Data,
    target: Target,
    output: ModelOutput = None,
    model: Annotated[
        ModelName, Option(help="The kind of classifier; best chooses between the other two, or blends them.")
    ] = ModelName.NAIVE_BAYES,
    positive: Positive = None,
    increasing: Annotated[
        list[str] | None,
        Option(metavar="COL", help="As it rises, the --positive class, or else the second, never gets less likely."),
    ] = None,
    decreasing: Annotated[
        list[str] | None, Option(metavar="COL", help="As it rises, that class never gets more likely.")
    ] = None,
    class_order: Annotated[
        str | None, Option(metavar="A,B,...", help="The classes from lowest to highest, if there are more than two.")
    ] = None,
    calibrate: Annotated[
        bool | None, Option(help="Calibrate the probabilities (the default), or fit textbook naive Bayes.")
    ] = None,
    predictive: Annotated[
        bool | None, Option("--predictive", help="Use the posterior predictive in place of point estimates.")
    ] = None,
    pairs: Annotated[bool | None, Option(help="Model pairs of dependent columns jointly; on by default.")] = None,
    class_prior: Annotated[
        str | None, Option(metavar="A=P,...", help="The prior probability of each class, or uniform.")
    ] = None,
    unlabelled_weight: Annotated[
        float | None, Option(min=0, max=1, metavar="W", help="Also learn from rows with no label, at this weight.")
    ] = None,
    l1: Annotated[float | None, Option(min=0, metavar="X", help="The lasso penalty, which zeroes weights.")] = None,
    l2: Annotated[
        str | None, Option(metavar="X", help="The ridge penalty; by default auto, chosen by cross-validation.")
    ] = None,
    standardize: Annotated[
        bool | None, Option(help="Standardise numeric columns before the penalty; on by default.")
    ] = None,
    bins: Annotated[
        bool | None, Option(help="Fit a spline to each numeric column; by default only if that validates better.")
    ] = None,
    adaptive: Annotated[bool | None, Option(help="Let the penalty vary by column; on by default.")] = None,
    text: Annotated[TextFeatures | None, Option(help="How the terms of a text column are weighted.")] = None,
    class_weight: Annotated[str | None, Option(metavar="A=W,...", help="A weight for each class, or balanced.")] = None,
    max_iter: Annotated[int | None, Option(min=1, metavar="N", help="The maximum number of iterations.")] = None,
    max_interactions: Annotated[
        int | None, Option(min=0, metavar="N", help="The most tables over two or three columns; 0 forbids them.")
    ] = None,
    weight: Weight = None,
    weight_kind: WeightKind = WeightKindName.FREQUENCY,
    group: Group = None,
    time: TimeColumn = None,
    folds: Annotated[int, Option(min=0, metavar="N", help="Folds for the held-out scores; 0 skips them.")] = 5,
    seed: Seed = 0,
    html: Html = None,
    as_json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Train a classifier to predict a column, and score it on held-out rows.

    Example: oddsmith train customers.csv --target Churn -o churn.odds
    """
    if folds == 1:
        raise OptionError("--folds must be 0, or 2 or more")
    if str(output) == "-":
        raise OptionError("a model cannot go to standard output; give -o a file name")
    if class_order is not None and not (increasing or decreasing):
        raise OptionError("--class-order is for --increasing and --decreasing")
    bayes = {
        "calibrate": calibrate,
        "predictive": predictive,
        "pairs": pairs,
        "class_prior": _by_class("--class-prior", class_prior, "uniform", "yes=0.1,no=0.9"),
        "unlabelled_weight": unlabelled_weight,
    }
    logistic = {
        "l1": l1,
        "l2": _strength(l2),
        "standardize": standardize,
        "bins": bins,
        "adaptive": adaptive,
        "text": text and text.value,
        "class_weight": _by_class("--class-weight", class_weight, "balanced", "yes=5,no=1"),
        "max_iter": max_iter,
    }
    options = _given(bayes, ModelName.NAIVE_BAYES, model) | _given(logistic, ModelName.LOGISTIC, model)
    options |= _given({"max_interactions": max_interactions}, ModelName.BEST, model)
    if weight_kind is WeightKindName.SAMPLING:
        if weight is None:
            raise OptionError("--weight-kind sampling needs --weight COL")
        options["weight_kind"] = weight_kind.value

    has_naive_bayes = model is not ModelName.LOGISTIC
    if has_naive_bayes and reading.dask is None:
        from oddsmith._kernels.ahead import start_compiling_naive_bayes

        start_compiling_naive_bayes()

    from oddsmith._cli.inputs import refuse_overwriting, split_list
    from oddsmith._cli.training import Roles, TrainingData

    refuse_overwriting(output, data)
    refuse_overwriting(html, data, "--html")
    is_best = model is ModelName.BEST
    roles = Roles(target, weight, group, time)
    # Blending and semi-supervised learning hold every row's scores, so they read all of the data whatever its size.
    is_whole = is_best or bool(unlabelled_weight)
    given = TrainingData.read(data, reading, roles, whole=is_whole, keep_unlabelled=bool(unlabelled_weight))
    # A cluster's workers are reading by now, so what the later steps need is loaded at no cost in time.
    if has_naive_bayes and reading.dask is not None:
        from oddsmith._kernels.ahead import load_naive_bayes

        load_naive_bayes()

    from oddsmith._base.options import generator
    from oddsmith._cli.output import emit, save_model
    from oddsmith._present.models.classifier import present_classifier
    from oddsmith._present.training import TrainingDocument
    from oddsmith._selection.holdout import hold_out_of

    if positive is not None:
        given = given.with_positive(positive)
    if increasing or decreasing:
        options["monotone"] = given.directions(increasing, decreasing, roles)
        options["class_order"] = None if class_order is None else split_list(class_order)
    examples = given.examples
    fitted = _classifier(model)(given.choices or None, random_state=seed, **options)
    with given.checking(fitted):
        fitted.fit(examples.head if is_best else examples, None)
    presenter = present_classifier(fitted, top=_TOP, positive=positive)
    held_out = hold_out_of(fitted, examples, folds, generator(seed)) if folds else None
    save_model(fitted, output)
    document = TrainingDocument(presenter, held_out, examples.n_rows)
    emit(document, data, as_json=as_json, html=html, saved=output)


def _given(options: dict[str, Any], owner: ModelName, model: ModelName) -> dict[str, Any]:
    """Return those of one model's options that were given, and refuse them for any other model."""
    given = {name: value for name, value in options.items() if value is not None}
    if given and owner is not model:
        name, value = next(iter(given.items()))
        prefix = "--no-" if value is False else "--"
        raise OptionError(f"{prefix}{name.replace('_', '-')} is for --model {owner}, not {model}")
    return given


def _classifier(model: ModelName) -> Any:
    import oddsmith

    names = {ModelName.NAIVE_BAYES: "NaiveBayes", ModelName.LOGISTIC: "LogisticRegression"}
    return getattr(oddsmith, names.get(model, "BestClassifier"))


def _strength(text: str | None) -> float | str | None:
    from oddsmith._base.options import number

    try:
        return text if text in (None, "auto") else number("--l2", float(str(text)))
    except ValueError:
        raise OptionError(f"--l2 takes auto or a number of at least 0, not {quote(text)}") from None


def _by_class(flag: str, text: str | None, word: str, example: str) -> Any:
    if text is None or text == word:
        return text

    from oddsmith._cli.inputs import split_list

    try:
        return {label.strip(): float(share) for label, share in (item.rsplit("=", 1) for item in split_list(text))}
    except ValueError:
        raise OptionError(f"{flag} takes {word}, or a list such as {example}, not {quote(text)}") from None
