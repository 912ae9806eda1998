"""Fitting a model for each number of states, and choosing among them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith._algorithms.em import Convergence, Fit, Step, maximise
from oddsmith._arrays import Codes, Floats, Indices
from oddsmith._data.batches import Levels
from oddsmith._errors import counted, listing, warn
from oddsmith._models.hmm.baum_welch import Parameters, Training
from oddsmith._models.hmm.dynamics import Structure
from oddsmith._models.hmm.known import Known
from oddsmith._models.hmm.learnt import Learnt, symbol_types
from oddsmith._models.hmm.starts import starting_points
from oddsmith._models.hmm.state import Candidate, Report, State
from oddsmith._progress import note

_NEAR = {"bic": 6.0, "aic": 2.0}
"""A BIC within 6 of the best is less than 20 times as improbable."""
_EMPTY = 0.5
"""A state with less than this share of an average step's weight has no step of its own."""


@dataclass(frozen=True, eq=False)
class Search:
    training: Training
    criterion: str
    n_init: int
    max_iter: int
    tol: float
    seed: int

    def _climb(
        self, starts: Iterable[Parameters], structure: Structure, known: Codes | None, max_iter: int
    ) -> Fit[Parameters]:
        def step(parameters: Parameters) -> Step[Parameters]:
            return self.training.step(parameters, structure, known)

        description = f"Fitting {counted(len(structure.starts), 'state')}"
        return maximise(
            starts, step, max_iter=max_iter, tol=self.tol, scale=self.training.weight, description=description
        )

    def _from_scratch(self, structure: Structure, known: Codes | None) -> Fit[Parameters]:
        """Each k has its own random stream, so its fit does not depend on which others are tried."""
        training, rng = self.training, np.random.default_rng([self.seed, len(structure.starts)])
        starts = starting_points(training, structure, known, self.n_init, rng)
        # The other families' priors follow all the data, so only after one step can objectives be compared.
        if known is not None or not all(isinstance(batch, Levels) for batch in training.steps.batches):
            starts = (training.step(start, structure, known).parameters for start in starts)
        return self._climb(starts, structure, known, self.max_iter)

    def _from_model(self, init: State, structure: Structure, known: Codes | None) -> Fit[Parameters]:
        """The first E-step is the given model's own, whose emissions need not be of these families."""
        training, dynamics = self.training, init.dynamics
        frame = init.schema.align(training.sequences.steps, "init", init.emitter.unused)
        dynamics = replace(structure, alpha=0.0).estimate(dynamics.start, dynamics.transitions)
        scores = init.emitter.scores(frame).on_rows(training.steps.rows, training.steps.n_rows)
        passes = training.passes(dynamics, scores, known)
        first, after = training.refit(passes, training.pooled, structure)
        first += float((training.weights * passes.bases()).sum()) - self._base()
        if self.max_iter == 1:
            return Fit(after, Convergence(np.array([first]), "max_iter", 1, 1, 1), after.emissions.collapsed)
        fit = self._climb([after], structure, known, self.max_iter - 1)
        return replace(fit, convergence=replace(fit.convergence, history=np.append(first, fit.convergence.history)))

    def _base(self) -> float:
        training = self.training
        bases = training.steps.bases(training.pooled)
        return float((np.repeat(training.weights, training.sequences.lengths) * bases).sum()) if np.ndim(bases) else 0.0

    def choose(self, options: Sequence[tuple[Structure, Known]], init: State | None) -> State:
        """Return the best of the fits, with the table of them all. A tie goes to the smaller."""
        training, base, fits, table = self.training, self._base(), [], []
        for structure, known in options:
            codes = known.codes
            fit = self._from_scratch(structure, codes) if init is None else self._from_model(init, structure, codes)
            found = fit.parameters
            passes = training.passes(found.dynamics, training.steps.scores(found.emissions), codes)
            total = float((training.weights * passes.log_likelihoods()).sum()) + base
            p = structure.n_parameters + found.emissions.n_parameters
            bic, aic = p * math.log(max(training.weight, 1.0)) - 2 * total, 2 * p - 2 * total
            fits.append(fit)
            table.append(Candidate(len(known.states), total, p, bic, aic, fit.convergence.converged, fit.degenerate))
        losses = [getattr(line, self.criterion) for line in table]
        best = min(range(len(table)), key=lambda i: (table[i].collapsed, losses[i]))
        for i, line in enumerate(table):
            is_near = line.collapsed == table[best].collapsed and losses[i] - losses[best] <= _NEAR[self.criterion]
            table[i] = replace(line, chosen=i == best, near_tie=i != best and is_near)

        (structure, known), found, convergence = options[best], fits[best].parameters, fits[best].convergence
        if found.sizes is None:
            found = training.step(found, structure, known.codes).parameters
        assert found.sizes is not None
        learnt, order = Learnt(found.emissions, symbol_types(training.sequences)), np.arange(len(known.states))
        if init is None and known.codes is None and structure.is_symmetric:
            order = _natural_order(learnt, found.sizes)
        convergence = replace(convergence, history=convergence.history + base)
        counts = len(training.sequences), training.n_steps, 0 if known.codes is None else int((known.codes >= 0).sum())
        report = Report(convergence, self.criterion, tuple(table), found.sizes[order], *counts)
        learnt = replace(learnt, emissions=found.emissions.regrouped(order))
        return State(known.states, found.dynamics.reordered(order), learnt, report)


def _natural_order(learnt: Learnt, sizes: Floats) -> Indices:
    """By the first numeric column's mean, or its spread if that differs more; without one, from the commonest down."""
    for mean, variance in learnt.moments().values():
        return np.argsort(mean if np.ptp(mean) >= np.ptp(np.sqrt(variance)) else variance, kind="stable")
    return np.argsort(-sizes, kind="stable")


def point_out_doubts(state: State, tol: float) -> None:
    """Keep a fit from passing for more than it is."""
    report, size = state.fit, len(state.states)
    assert isinstance(state.emitter, Learnt)
    emissions, table = state.emitter.emissions, report.comparison
    report.convergence.warn_if_unfinished("Baum-Welch", tol)
    if len(table) > 1 and table[-1].chosen:
        note(f"the best number of states, {size}, is the largest that was tried; more may fit better")
    if unfinished := [str(line.k) for line in table if not (line.converged or line.chosen)]:
        note(f"the fits with {', '.join(unfinished)} states had not converged, and could still improve")
    if emissions.collapsed:
        warn(
            "a variance fell to its floor, so the likelihood is not to be trusted: a state has too few different "
            "values, or a column follows from the others. Use alpha above 0 in the family, or fewer states or columns"
        )
    width, n_empty = len(state.schema.names), int((report.sizes / report.sizes.sum() * report.n_steps < _EMPTY).sum())
    if report.n_sequences == 1 and not state.schema.named and width > report.n_steps:
        warn(
            f"X was read as one sequence of {counted(report.n_steps, 'step')} with {width:,} columns. If each row is a "
            "sequence, pass list(X)"
        )
    if size == 1 or (report.n_known == report.n_steps and not n_empty):
        return
    if emissions.n_parameters == 0:
        warn("the observations never vary, so nothing tells the states apart")
    elif n_empty:
        warn(f"{n_empty} of the {size} states got no steps; ask for fewer")
    elif report.n_steps == report.n_sequences:
        warn(
            "every sequence has one step, so no transition was seen. If the rows are the steps of one sequence, "
            "pass them as a 2-D array or a data frame, or inside another list"
        )
    elif report.chosen.n_parameters > report.n_steps * width:
        parameters, steps = counted(report.chosen.n_parameters, "parameter"), counted(report.n_steps, "step")
        warn(f"the model has {parameters} for {steps}, so it says little about new data; use fewer states")
    if not emissions.collapsed and (spiked := emissions.spiked_columns()):
        warn(
            f"a state has just one value of {listing(spiked)}, which a Gaussian rewards out of all proportion, so the "
            "states may only follow repeated values. Give such a column the family categorical or poisson"
        )
