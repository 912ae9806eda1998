"""From labelled rows and options to a fitted state, with a truthful account of how the fit ended."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from oddsmith._algorithms.lbfgs import Stop
from oddsmith._arrays import Floats, Indices
from oddsmith._data.schema import Schema
from oddsmith._errors import LimitError, counted, listing, warn
from oddsmith._models.examples import Examples
from oddsmith._models.logistic import features, laplace
from oddsmith._models.logistic.problem import Problem
from oddsmith._models.logistic.relevance import reweighted
from oddsmith._models.logistic.separation import runaway
from oddsmith._models.logistic.settings import Settings
from oddsmith._models.logistic.solver import solve
from oddsmith._models.logistic.state import Report, State
from oddsmith._models.logistic.tuning import HeldOut, Trial, tune
from oddsmith._progress import task
from oddsmith.families import Family

MOST_WEIGHTS = 100_000_000
MOST_SCORES = 500_000_000


def fit(
    examples: Examples,
    schema: Schema,
    chosen: Mapping[int, Family],
    settings: Settings,
    class_factors: Floats,
    rng: np.random.Generator,
) -> tuple[State, HeldOut]:
    """Return the state, and the held-out scores if there was validation."""
    labels, n_classes = examples.labels.codes, len(class_factors)
    row_weights = examples.weights * class_factors[labels]
    shapes = features.read(examples, schema, chosen, settings)
    _check_size(len(labels), sum(len(encoder.owners) for encoder in shapes[-1].encoders), n_classes)
    if settings.l2 is None:
        trial, held_out = tune(shapes, examples, row_weights, settings, rng)
    else:
        trial, held_out = Trial(shapes[0], settings.l2), []
    spreads = trial.features.spreads(examples.membership)
    problem = Problem(trial.features.design, labels, row_weights, n_classes, spreads, settings.l1, trial.l2)
    with task("Fitting"):
        start = replace(trial.solutions[0], pulls=None) if trial.solutions else None
        if trial.pilot_l2 is not None:
            pilot = replace(problem, l2=trial.pilot_l2)
            first = solve(pilot, start, 0.01, settings.max_iter, rough=True)
            problem = replace(reweighted(pilot, first.weights, trial.features.groups), l2=trial.l2)
        found = solve(problem, start, settings.tolerance(len(spreads) * problem.width), settings.max_iter)
        direction = runaway(problem, found) if settings.is_unpenalised else None
        precision = laplace.precision(problem, found.weights) if direction is None else None
    separated = direction is not None
    report = Report(
        l1=settings.l1,
        l2=trial.l2,
        validation_loss=trial.loss if held_out else None,
        adapted=trial.pilot_l2 is not None or trial.features.text_factor != 1,
        sharpness=trial.sharpness,
        ratio_power=trial.features.ratio_power if trial.features.has_text else 0.0,
        n_iter=found.n_iter,
        converged=found.stop is Stop.GRADIENT and not separated,
        separated=separated,
        stop_reason="no finite estimate exists" if separated else found.stop.value,
        history=found.history,
    )
    state = State(
        schema,
        examples.labels.target,
        examples.membership.totals(),
        trial.features.encoders,
        found.weights * trial.sharpness,
        _constant(trial.features),
        None if precision is None else precision / trial.sharpness**2,
        report,
    )
    if direction is not None:
        _warn_of_separation(state, problem, direction)
    elif not report.converged and settings.tol != 0:
        warn(
            f"the fit did not converge: it stopped after {counted(found.n_iter, 'iteration')} because "
            f"{report.stop_reason}. Raise max_iter, tol or the penalty"
        )
    elif settings.is_unpenalised:
        _warn_of_collinearity(state)
    return state, held_out


def _check_size(n_rows: int, n_features: int, n_classes: int) -> None:
    for count, noun, most in ((n_features, "feature", MOST_WEIGHTS), (n_rows, "row", MOST_SCORES)):
        if n_classes > 2 and count * n_classes > most:
            raise LimitError(
                f"{counted(count, noun)} times {n_classes:,} classes is past the limit of {most:,} for logistic "
                "regression; use fewer, or naive Bayes"
            )


def _constant(used: features.Features) -> Indices:
    idle = []
    for block in used.blocks:
        moving = np.bincount(block.encoder.owners, block.spreads > 0, len(block.encoder.columns))
        idle.append(block.encoder.columns[moving == 0])
    return np.concatenate(idle)


def _warn_of_separation(state: State, problem: Problem, direction: Floats) -> None:
    sizes = np.sqrt(problem.design.diagonal(problem.row_weights)[1:]) * np.abs(direction[1:]).max(axis=1)
    by_column = np.bincount(state.feature_columns, sizes)
    names = [state.schema.names[j] for j in np.argsort(-by_column) if by_column[j] > 0.01 * by_column.max()]
    warn(
        f"no finite estimate exists: some or all rows are perfectly separated by {listing(names)}, so the weights "
        "grow without limit and their sizes mean nothing. Give l2 a value above 0, or leave it at 'auto'"
    )


def _warn_of_collinearity(state: State) -> None:
    if state.posterior is None or len(state.class_weights) == 1:
        return
    flat, units = state.posterior.flat[1:], np.sqrt(state.posterior.root[1:] ** 2).sum(axis=(1, 2))
    # Adding the same to every class changes nothing, and is no fault of the data.
    open_ended = np.abs(flat if flat.shape[1] == 1 else flat - flat[:, :1]).sum(axis=(1, 2)) > 1e-5 * units
    if open_ended.any():
        names = listing(state.schema.names[j] for j in np.unique(state.feature_columns[open_ended]))
        warn(f"the columns {names} are collinear, so their separate coefficients mean nothing; drop one, or set l2")
