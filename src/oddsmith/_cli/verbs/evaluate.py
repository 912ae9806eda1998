"""`oddsmith evaluate`."""

from oddsmith._cli.flags import Data, Json, KnownTarget, Model, Reading, Weight, reads_data
from oddsmith._cli.terminal import say_json


@reads_data
def evaluate(
    model: Model,
    data: Data,
    target: KnownTarget = None,
    weight: Weight = None,
    as_json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Score a model on labelled rows: accuracy, log loss, each class, and the confusions.

    Example: oddsmith evaluate intents.odds test.csv
    """
    from oddsmith._cli import model_inputs
    from oddsmith._cli.views import scores
    from oddsmith._models.classifier import Classifier
    from oddsmith._selection.evaluation import evaluate_classifier

    fitted = model_inputs.load_as(model, Classifier, "evaluate")
    evaluation = evaluate_classifier(fitted, model_inputs.examples_for(fitted, data, reading, target, weight))
    if as_json:
        say_json(scores.evaluation_json(evaluation))
    else:
        scores.say_evaluation(evaluation)
