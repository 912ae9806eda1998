"""Moving the centres: Lloyd's iterations under the EM loop, and mini-batch updates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith._algorithms.em import Convergence, Fit, Step, maximise
from oddsmith._arrays import Floats
from oddsmith._models.kmeans.points import Assignment, Points
from oddsmith._parallel import blocks
from oddsmith._progress import task
from oddsmith._resuming import Loop
from oddsmith._statistics.moments import Moments


@dataclass(frozen=True, eq=False)
class Climber:
    """Lowers the inertia of weighted points: the sum of their squared distances to their nearest centres."""

    points: Points
    weights: Floats
    mean: Floats
    """What fills the missing cells of a row that becomes a centre."""

    def without_blank_rows(self) -> "Climber":
        """A row with no observed cell is equally near every centre, and so is no use as one."""
        rows = np.flatnonzero(~self.points.blank)
        return self if len(rows) in (0, len(self.points)) else Climber(self.points[rows], self.weights[rows], self.mean)

    def lloyd(self, starts: Sequence[Floats], max_iter: int, tol: float) -> Fit[Floats]:
        """Return the best of the optima that the starts lead to."""
        # The total sum of squares would be no scale for `tol`: one far cluster can make it as large as it likes.
        scale = min(self.points.assign(start, self.weights).inertia for start in starts) if tol else 0.0
        return maximise(starts, self._step, max_iter=max_iter, tol=tol, scale=max(scale, 1e-200), short_iter=30)

    def _step(self, centres: Floats) -> Step[Floats]:
        assigned = self.points.assign(centres, self.weights)
        moved, inertia = self.moved(centres, assigned.moments, assigned), assigned.inertia
        shift = float(((moved - centres) ** 2).sum() * self.weights.sum())
        return Step(-inertia, moved, settled=shift <= 1e-18 * inertia)

    def moved(self, centres: Floats, moments: Moments, assigned: Assignment) -> Floats:
        """Return the clusters' means. A cluster with no rows takes the row that is farthest from any centre."""
        centres, squares = np.where(moments.weight > 0, moments.mean, centres), assigned.squares
        for k in np.flatnonzero(~moments.weight.any(axis=1)):
            if not (squares := squares * (self.weights > 0)).any():
                break
            centres[k] = self.points.filled(np.array([squares.argmax()]), self.mean)[0]
            squares = np.minimum(squares, self.points.distances(centres[[k]])[:, 0])
        return centres

    def update(self, centres: Floats, before: Moments) -> tuple[Floats, Moments, Assignment]:
        """One mini-batch: each centre becomes the mean of all the rows that it has been given, these included."""
        assigned = self.points.assign(centres, self.weights)
        moments = before.merge([assigned.moments])
        return self.moved(centres, moments, assigned), moments, assigned

    def mini_batch(
        self, centres: Floats, size: int, max_iter: int, tol: float, rng: np.random.Generator
    ) -> Fit[Floats]:
        """Pass over the rows in shuffled batches, until a pass no longer lowers the inertia met on the way.

        That inertia is noisy and may rise, which EM's loop would report as a fault.
        """
        moments, history, stop = Moments(*np.zeros((3, *centres.shape))), list[float](), "max_iter"
        loop = Loop()
        with task("Fitting") as advance:
            while len(history) < max_iter and stop != "converged":
                shuffled, inertia = rng.permutation(len(self.points)), 0.0
                for part in blocks(len(shuffled), size):
                    rows = np.sort(shuffled[part])
                    batch = replace(self, points=self.points[rows], weights=self.weights[rows])
                    centres, moments, assigned = batch.update(centres, moments)
                    inertia += assigned.inertia
                if tol and history and -history[-1] - inertia <= tol * inertia:
                    stop = "converged"
                history.append(-inertia)
                # Earlier passes fade, so that rows given out under worse centres do not hold the centres back.
                moments = moments.scale(0.25)
                if kept := loop.resume(inertia, centres, size, max_iter, tol):
                    centres, moments, history, stop, rng.bit_generator.state = kept
                is_last = stop == "converged" or len(history) == max_iter
                loop.reached(centres, moments, history, stop, rng.bit_generator.state, last=is_last)
                advance()
        return Fit(centres, Convergence(np.array(history), stop, 1, 1, 1), False)
