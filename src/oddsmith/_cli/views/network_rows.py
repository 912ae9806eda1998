"""What `predict` and `evaluate` do with a Bayesian network and a table of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith._arrays import Floats
from oddsmith._cli import inputs
from oddsmith._cli.flags import Reading
from oddsmith._cli.network_inputs import weighted_rows
from oddsmith._cli.predicting import Request, beside
from oddsmith._cli.terminal import amount, say, say_json
from oddsmith._cli.views import scores
from oddsmith._data.distinct import as_strings
from oddsmith._data.events import spelled
from oddsmith._data.table import Table
from oddsmith._errors import DataError, OptionError, counted, listing, quote, warn
from oddsmith._models.network import rows
from oddsmith._models.network.model import BayesianNetwork
from oddsmith._progress import note, task
from oddsmith._selection.evaluation import Evaluation
from oddsmith._selection.metrics import ClassScores, Outcomes, areas_under_curves

PREDICT_FLAGS = ("--target", "--all", "--fill")


def _read(
    model: BayesianNetwork, data: Sequence[str], reading: Reading, weight: str | None = None
) -> tuple[Table, Floats | None]:
    if reading.kinds:
        note("--as has no effect here: the model reads each column as it did in training")
    return weighted_rows(data, reading, weight, model._fitted.schema.names)


def predict(model: BayesianNetwork, request: Request) -> pa.Table:
    flags, (table, _) = request.flags, _read(model, request.data, request.reading)
    kept, table = request.kept(table), inputs.without(table, inputs.positions(request.reading.ignore, table))
    target = flags.get("--target", None if "--fill" in flags else model.target)
    if target is None and "--all" in flags:
        raise OptionError("--all needs --target COL")
    with task("Predicting"):
        if "--fill" in flags:
            if target is not None:
                raise OptionError("--fill fills every column, so it takes no --target")
            return beside(kept, _filled(model, table))
        if target is None:
            note("this is how likely each row is; --target COL predicts a column, and --fill fills the missing cells")
            return beside(kept, {"log_probability": pa.array(model.score_samples(table))})
        variable, shares = model._graph.variables[model._target(target)], model.predict_proba(table, target)
    columns = {"probability": shares.max(axis=1)}
    if "--all" in flags:
        columns |= {f"probability_{spelled(state)}": shares[:, k] for k, state in enumerate(variable.states)}
    numbers = {name: pa.array(values, mask=np.isnan(values)) for name, values in columns.items()}
    return beside(kept, {"prediction": rows.as_column(variable, rows.likeliest(shares))} | numbers)


def _filled(model: BayesianNetwork, table: Table) -> dict[str, pa.Array]:
    """Cells that have a value stay as they were written, so that a number is not replaced by its range."""
    filled, columns = model.impute(table), {}
    for j, at in enumerate(rows.columns_of(model._fitted, table)):
        name = model._graph.names[j]
        columns[name] = filled[name].combine_chunks()
        if at is not None:
            missing = rows.codes_of(model._fitted, j, table.cells(at)) == -1
            columns[name] = pc.if_else(missing, as_strings(columns[name]), as_strings(table.cells(at).values))
    return columns


def evaluate(
    model: BayesianNetwork, data: Sequence[str], reading: Reading, target: str | None, weight: str | None, as_json: bool
) -> None:
    """Score the predictions of one column, or with no target the likelihood of whole rows."""
    table, weights = _read(model, data, reading, weight)
    table = inputs.without(table, inputs.positions(reading.ignore, table))
    if (target := target or model.target) is not None:
        evaluation = _predictions(model, table, model._target(target), weights)
        say_json(scores.evaluation_json(evaluation)) if as_json else scores.say_evaluation(evaluation)
        return
    weights = np.ones(table.n_rows) if weights is None else weights
    logs, weights = model.score_samples(table)[weights > 0], weights[weights > 0]
    if not len(weights):
        raise DataError("every weight is zero, which leaves no rows")
    total = float(weights @ logs)
    report: dict[str, Any] = {"rows": table.n_rows, "log_likelihood": total, "log_loss": -total / weights.sum()}
    if as_json:
        say_json(report | {"impossible_rows": int(np.isinf(logs).sum())})
        return
    say(f"Log likelihood of {amount(weights.sum())} rows: {total:,.1f} nats, or {-report['log_loss']:.4f} a row")
    say("For the accuracy of one column's predictions, add --target COL")


def _predictions(model: BayesianNetwork, table: Table, j: int, weights: Floats | None) -> Evaluation:
    variable, at = model._graph.variables[j], rows.columns_of(model._fitted, table)[j]
    if at is None:
        raise DataError(f"the data has no column {quote(variable.name)}; its columns are {listing(table.names, 30)}")
    truth, shares = rows.codes_of(model._fitted, j, table.cells(at)), model.predict_proba(table, variable.name)
    weights = np.ones(table.n_rows) if weights is None else weights
    if not (scored := (truth >= 0) & ~np.isnan(shares[:, 0]) & (weights > 0)).any():
        raise DataError(f"no row can be scored; {quote(variable.name)} has the states {listing(variable.states)}")
    if lost := int((~scored & (weights > 0)).sum()):
        warn(f"left out {counted(lost, 'row')} with no known state of {quote(variable.name)}, or no prediction")
    truth, shares, weights = truth[scored], shares[scored], weights[scored]
    prior = np.array(list(model.query([variable.name]).values()))
    outcomes, baseline = Outcomes.of(shares, truth, weights), Outcomes.constant(prior, truth, weights)
    by_class = ClassScores.of(outcomes, areas_under_curves(shares, outcomes.truth, outcomes.weights))
    return Evaluation(variable.states, outcomes, baseline, by_class, {}, len(shares))
