"""`oddsmith show`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from oddsmith._base.errors import OptionError
from oddsmith._base.progress import note
from oddsmith._cli.corpus_flags import Format
from oddsmith._cli.flags import (
    Graph,
    Html,
    Json,
    KnownTarget,
    Model,
    Positive,
    Reading,
    Weight,
    reads_sequences,
    streams_data,
)
from oddsmith._cli.help import headings


@headings({"Output": ["graph"], "Labels and weights in DATA": ["target", "weight"]})
@streams_data
@reads_sequences
def show(
    model: Model,
    data: Annotated[
        list[str] | None, Argument(metavar="[DATA]...", help="Rows for the page's scores and figures.")
    ] = None,
    top: Annotated[int, Option(min=0, metavar="N", help="The length of each list.")] = 20,
    positive: Positive = None,
    html: Html = None,
    graph: Graph = None,
    target: KnownTarget = None,
    weight: Weight = None,
    form: Format = None,
    as_json: Json = False,
    *,
    sequences: dict[str, Any],
    reading: Reading,
) -> None:
    """Describe a saved model and what it has learnt, in the terminal or as a page with figures.

    Example: oddsmith show churn.odds test.csv --html churn.html
    """
    from oddsmith._cli.adapter import Request, open_model
    from oddsmith._cli.inputs import refuse_overwriting
    from oddsmith._cli.output import emit, write_page
    from oddsmith._present.presenter import present

    request = Request.of(data or [], reading, target=target, weight=weight, format=form, **sequences)
    if data and html is None:
        raise OptionError("DATA is for the figures of --html FILE; for scores in the terminal, use oddsmith evaluate")
    if not data and (request.flags or replace(reading, jobs=None) != Reading()):
        raise OptionError("a flag says how to read DATA, but there is none; name it after MODEL")
    sources: list[str | Path] = [model, *request.data]
    refuse_overwriting(html, sources, "--html")
    adapter = open_model(model)
    if graph is not None:
        from oddsmith._present.graphs.drawing import draw

        draw(adapter.model, graph)
        note(f"drew the graph in {graph}")
    if html is not None:
        request.refuse_other_flags(adapter.read_flags, adapter.model)
        arguments = adapter.read(request).arguments if data else {}
        write_page(present(adapter.subject, **arguments, top=top, positive=positive), sources, html)
    emit(present(adapter.subject, top=top, positive=positive), sources, as_json=as_json, html=None)
