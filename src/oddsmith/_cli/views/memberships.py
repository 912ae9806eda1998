"""The columns that `predict` writes for a mixture or k-means."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from oddsmith._arrays import Flags
from oddsmith._cli.predicting import Request, beside
from oddsmith._data.cells import Cells
from oddsmith._data.columns import parse
from oddsmith._data.kinds import Kind
from oddsmith._data.levels import to_levels
from oddsmith._data.table import Table
from oddsmith._errors import counted, listing
from oddsmith._progress import note, task

PREDICT_FLAGS = ("--all", "--fill")


def predict(model: Any, request: Request) -> Iterator[pa.Table]:
    return request.answer_rows(model, partial(_answer, model, request))


def _answer(model: Any, request: Request, table: Table, kept: dict[str, pa.Array]) -> pa.Table:
    with task("Predicting"):
        results = _ANSWERS[type(model).__name__](model, table, "--all" in request.flags)
        if "--fill" in request.flags:
            columns, record = _filled(model, table)
            results["filled"] = record
            if clash := [name for name in columns if name in results]:
                note(f"the data's {listing(clash)} is written with _filled after it, since the output has that name")
            results |= {f"{name}_filled" if name in clash else name: values for name, values in columns.items()}
            kept = {name: values for name, values in kept.items() if name not in columns}
    return beside(kept, results)


def _of_mixture(model: Any, table: Table, every: bool) -> dict[str, pa.Array]:
    shares = model.predict_proba(table)
    columns = {
        "cluster": pa.array(shares.argmax(axis=1)),
        "probability": pa.array(shares.max(axis=1)),
        "log_density": pa.array(model.score_samples(table)),
    }
    return columns | {f"probability_{k}": pa.array(column) for k, column in enumerate(shares.T) if every}


def _of_kmeans(model: Any, table: Table, every: bool) -> dict[str, pa.Array]:
    clusters, distances = model._nearest(table)
    blank = np.isnan(distances)
    columns = {"cluster": pa.array(clusters), "distance": pa.array(distances, mask=blank)}
    if every:
        columns |= {f"distance_{k}": pa.array(column, mask=blank) for k, column in enumerate(model.transform(table).T)}
    return columns


_ANSWERS: dict[str, Callable[[Any, Table, bool], dict[str, pa.Array]]] = {"Mixture": _of_mixture, "KMeans": _of_kmeans}


def _filled(model: Any, table: Table) -> tuple[dict[str, pa.Array], pa.Array]:
    """Return the model's columns with guesses in their missing cells, and for each row the names of those cells."""
    schema, aligned, complete = model._schema, model._align(table), model.impute(table)
    columns, record, n_cells = {}, np.full(table.n_rows, "", dtype=object), 0
    for cells, own_name, kind in zip(aligned.columns, schema.names, schema.kinds, strict=True):
        if kind is Kind.ID or cells.name not in complete.column_names:
            continue
        name = cells.name if table.named or not schema.named else own_name
        columns[name] = complete[cells.name].combine_chunks()
        if kind is not Kind.TEXT:
            guessed = _missing(cells, kind) & ~_missing(Cells(name, columns[name], spelling=cells.spelling), kind)
            record[guessed] = [f"{names}, {name}" if names else name for names in record[guessed]]
            n_cells += int(guessed.sum())
    note(f"filled in {counted(n_cells, 'cell')}; they are the model's best guesses, and vary less than real values")
    return columns, pa.array(record, pa.large_string())


def _missing(cells: Cells, kind: Kind) -> Flags:
    return np.isnan(parse(cells, kind)) if kind in (Kind.NUMBER, Kind.DATE) else to_levels(cells)[0] < 0
