"""`oddsmith network`."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from oddsmith._base.errors import DataError, OptionError
from oddsmith._base.progress import note
from oddsmith._cli.checkpoint_flags import resumable
from oddsmith._cli.flags import Data, Graph, Html, Json, Reading, Seed, Weight, streams_data
from oddsmith._cli.help import headings
from oddsmith._cli.terminal import say


class SearchMethod(StrEnum):
    TABU = "tabu"
    HILL_CLIMB = "hill-climb"
    CHOW_LIU = "chow-liu"
    TAN = "tan"


class StructureCriterion(StrEnum):
    BIC = "bic"
    MDL = "mdl"
    AIC = "aic"
    BDEU = "bdeu"
    K2 = "k2"


def _bins_or_default(context: Context, bins: int) -> int:
    """Tell the default from a 5 that was typed, since only the default adapts to the sample."""
    from oddsmith._models.network.discretisation import FIVE_OR_FEWER

    source = context.get_parameter_source("bins")
    return FIVE_OR_FEWER if source and source.name == "DEFAULT" else bins


@headings(
    {
        "Graph": ["edges", "search", "criterion", "target", "require", "forbid", "max_parents", "bootstrap"],
        "Variables": ["gaussian", "hidden", "bins", "cuts"],
        "Tables": ["alpha", "max_iter", "weight", "seed"],
        "Output": ["graph", "top"],
    }
)
@streams_data
@resumable
def network(
    data: Data,
    edges: Annotated[
        str | None, Option(metavar="FILE", help="Use this graph: lines of 'a -> b', or another network's file.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Save it here, as .odds, .bif or .xmlbif.")
    ] = None,
    search: Annotated[SearchMethod, Option(help="How to learn the graph.")] = SearchMethod.TABU,
    criterion: Annotated[
        StructureCriterion, Option(help="The score that the search maximises.")
    ] = StructureCriterion.BIC,
    target: Annotated[str | None, Option(metavar="COL", help="The class for tan, or the root for chow-liu.")] = None,
    require: Annotated[list[str] | None, Option(metavar="'A -> B'", help="An edge that the graph must have.")] = None,
    forbid: Annotated[
        list[str] | None, Option(metavar="'A -> B'", help="An edge that the graph must not have. * is any column.")
    ] = None,
    max_parents: Annotated[int | None, Option(min=0, metavar="N", help="Maximum parents per variable.")] = None,
    bootstrap: Annotated[int, Option(min=0, metavar="N", help="Bootstrap resamples for edge confidence.")] = 0,
    gaussian: Annotated[bool, Option("--gaussian", help="Model numbers by linear regressions, with no bins.")] = False,
    hidden: Annotated[
        list[str] | None, Option(metavar="NAME=STATES", help="A hidden variable: one in --edges with no column.")
    ] = None,
    bins: Annotated[
        int,
        Option(
            min=2,
            max=1000,
            metavar="N",
            callback=_bins_or_default,
            help="Bins for each number or date column. The default is lowered for few rows.",
        ),
    ] = 5,
    cuts: Annotated[list[str] | None, Option(metavar="COL=A,B", help="Cut this column at these values.")] = None,
    alpha: Annotated[float, Option(min=0, metavar="N", help="Pseudo-counts in each cell of the tables.")] = 1.0,
    max_iter: Annotated[int, Option(min=1, metavar="N", help="Maximum iterations of EM.")] = 1000,
    weight: Weight = None,
    graph: Graph = None,
    top: Annotated[int, Option(min=0, metavar="N", help="How many edges to list.")] = 50,
    seed: Seed = 0,
    as_json: Json = False,
    html: Html = None,
    *,
    reading: Reading,
) -> None:
    """Learn a Bayesian network: which columns depend on which, and how.

    Example: oddsmith network titanic.csv --forbid "* -> Sex" -o titanic.odds --graph titanic.svg
    """
    from oddsmith._cli import inputs
    from oddsmith._cli.models import bayesian_network as network_inputs
    from oddsmith._cli.output import emit
    from oddsmith._io.archive.model_file import save
    from oddsmith._models.network.discretisation import FIVE_OR_FEWER
    from oddsmith._models.network.model import BayesianNetwork
    from oddsmith._present.models.bayesian_network import BayesianNetworkPresenter, LearntNetworkDocument

    if edges == "-" and "-" in data:
        raise OptionError("standard input cannot hold both the data and the edges")
    inputs.refuse_overwriting(output, data)
    inputs.refuse_overwriting(graph, data, "--graph")
    inputs.refuse_overwriting(html, data, "--html")
    given = network_inputs.given_graph(edges)
    table, rows = network_inputs.rows_to_learn(data, reading, weight)
    if len(table.names) == 1 and given.edges is None:
        raise DataError("a network needs two columns or more; if there are more, try --delimiter")
    if gaussian and bins is not FIVE_OR_FEWER:
        note("with --gaussian, --bins does not cut numbers; to cut one of them, give --cuts COL=A,B")
    own_cuts = given.cuts | network_inputs.cuts_of(cuts, table)
    model = BayesianNetwork(
        given.edges,
        search=search.value,
        criterion=criterion.value,
        target=None if target is None else table.names[inputs.position(target, table)],
        required=network_inputs.edges_of("--require", require),
        forbidden=network_inputs.edges_of("--forbid", forbid),
        max_parents=max_parents,
        n_bootstrap=bootstrap,
        hidden=given.hidden | network_inputs.hidden_of(hidden) or None,
        states=given.states or None,
        numbers="gaussian" if gaussian or given.gaussian else "bins",
        bins=bins,
        cuts=own_cuts or None,
        alpha=alpha,
        max_iter=max_iter,
        random_state=seed,
    ).fit(rows)
    if output is not None:
        save(model, output)
    if graph is not None:
        from oddsmith._present.graphs.drawing import draw

        draw(model, graph)
        note(f"drew the graph in {graph}")
    document = LearntNetworkDocument(BayesianNetworkPresenter(model, top=top), rows.n_rows)
    emit(document, data, as_json=as_json, html=html)
    if output is not None and not as_json:
        strengths = model.edge_strengths_
        question = "*"
        if strengths:
            parent, child = max(strengths, key=strengths.__getitem__)
            value = "" if model.states_[parent] else f"={model.query([parent])['high']:.3g}"
            question = f"{child} | {parent}{value}"
        say()
        say(f"Saved {output}. Try: {shlex.join(['oddsmith', 'query', str(output), question])}")
