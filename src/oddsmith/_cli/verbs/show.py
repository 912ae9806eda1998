"""`oddsmith show`."""

from typing import Annotated

from typer import Option

from oddsmith._cli.flags import Json, Model
from oddsmith._cli.terminal import say_json


def show(
    model: Model,
    top: Annotated[int, Option(min=0, metavar="N", help="How many pieces of evidence to list.")] = 20,
    as_json: Json = False,
) -> None:
    """Describe a saved model: its columns, its classes and what it has learnt.

    Example: oddsmith show churn.odds --top 30
    """
    from oddsmith._cli.views import classifier
    from oddsmith._files.archive import load

    fitted = load(model)
    if as_json:
        say_json(classifier.as_json(fitted, top))
    else:
        classifier.say_summary(fitted)
        classifier.say_evidence(fitted, top)
