"""`oddsmith train`."""

import re
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Any

from typer import Option

from oddsmith._cli.flags import Data, Json, ModelOutput, Reading, Seed, Target, Weight, reads_data
from oddsmith._cli.terminal import say, say_json
from oddsmith._errors import DataError, OptionError, quote, warn
from oddsmith._progress import note, task


class ModelName(StrEnum):
    NAIVE_BAYES = "naive-bayes"


@reads_data
def train(
    data: Data,
    target: Target,
    output: ModelOutput = None,
    model: Annotated[ModelName, Option(help="The kind of classifier.")] = ModelName.NAIVE_BAYES,
    calibrate: Annotated[bool, Option(help="Without it, naive Bayes is the textbook model.")] = True,
    predictive: Annotated[bool, Option("--predictive", help="Use naive Bayes's posterior predictive.")] = False,
    pairs: Annotated[bool, Option(help="Let naive Bayes join columns that depend on each other.")] = True,
    class_prior: Annotated[str | None, Option(metavar="A=P,...", help="Class probabilities, or uniform.")] = None,
    weight: Weight = None,
    folds: Annotated[int, Option(min=0, metavar="N", help="Folds for the held-out scores; 0 skips them.")] = 5,
    seed: Seed = 0,
    as_json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Learn to predict a column, and test the result on held-out rows.

    Example: oddsmith train customers.csv --target Churn -o churn.odds
    """
    if folds == 1:
        raise OptionError("--folds must be 0, or 2 or more")
    if str(output) == "-":
        raise OptionError("a model cannot go to standard output; give -o a file name")

    from oddsmith._cli import inputs
    from oddsmith._cli.views import classifier, scores
    from oddsmith._files.archive import save
    from oddsmith._models.naive_bayes.model import NaiveBayes
    from oddsmith._options import generator
    from oddsmith._selection.holdout import hold_out

    inputs.refuse_overwriting(output, data)
    table = inputs.read(data, reading, [name for name in (target, weight) if name])
    roles = [inputs.position(name, table) for name in (target, weight) if name is not None]
    examples = inputs.labelled(table, roles[0], None if weight is None else roles[1])
    _check_classes(table.names[roles[0]], examples.labels.target.classes, examples.frame.n_rows)
    chosen = inputs.choices(table, reading, [table.names[j] for j in roles])
    fitted = NaiveBayes(
        chosen or None,
        calibrate=calibrate,
        predictive=predictive,
        pairs=pairs,
        class_prior=_prior(class_prior),
        random_state=seed,
    )
    fitted.fit(examples.frame, examples.labels, examples.weights)
    inputs.point_out_near_duplicates(fitted, examples.frame)
    classifier.note_left_out(fitted, [*chosen, *table.declared])
    held_out = hold_out(fitted, examples, folds, generator(seed)) if folds else None
    if output is not None:
        with task("Saving"):
            save(fitted, output)
    else:
        note("the model was not saved; add -o MODEL to keep it")
    if as_json:
        say_json(classifier.as_json(fitted) | {"rows": examples.frame.n_rows} | scores.held_out_json(held_out))
        return
    classifier.say_summary(fitted)
    if folds:
        scores.say_held_out(held_out, examples.frame.n_rows)
    classifier.say_evidence(fitted, 10)
    if output is not None:
        say()
        say(f"Saved {output}")


def _check_classes(target: str, classes: Sequence[object], n_rows: int) -> None:
    name = quote(target)
    if 50 <= n_rows < 1.1 * len(classes):
        raise DataError(f"nearly every row has its own value of {name}, so it is an id or a measurement, not a class")
    if len(classes) == 1:
        warn(f"every row has the class {quote(classes[0])}, so the model will predict nothing else")
    # Only a warning, since codes such as 250.01 are classes.
    if sum(re.fullmatch(r"-?\d*[.,]\d+", str(label)) is not None for label in classes) > 20:
        warn(f"{name} looks like a measurement, but each of its {len(classes):,} values is taken for a separate class")


def _prior(text: str | None) -> Any:
    from oddsmith._cli.inputs import split_list

    if text is None or text == "uniform":
        return text
    try:
        return {label.strip(): float(share) for label, share in (item.rsplit("=", 1) for item in split_list(text))}
    except ValueError:
        raise OptionError(f"--class-prior takes uniform, or a list such as yes=0.1,no=0.9, not {quote(text)}") from None
