"""`oddsmith show`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from oddsmith._cli.flags import Json, Model
from oddsmith._cli.terminal import say_json
from oddsmith._progress import note


def show(
    model: Model,
    top: Annotated[int, Option(min=0, metavar="N", help="How many lines to give each list.")] = 20,
    graph: Annotated[Path | None, Option(metavar="FILE", help="Also draw its graph, as .svg, .png or .dot.")] = None,
    as_json: Json = False,
) -> None:
    """Describe a saved model and what it has learnt.

    Example: oddsmith show churn.odds --top 30
    """
    from oddsmith._cli.views import view_of
    from oddsmith._files.archive import load

    fitted = load(model)
    if graph is not None:
        from oddsmith._drawing.drawing import draw

        draw(fitted, graph)
        note(f"drew the graph in {graph}")
    if as_json:
        say_json(view_of(fitted).as_json(fitted, top))
    else:
        view_of(fitted).say_model(fitted, top)
