"""The regression of each cluster, as a line against one predictor."""

import numpy as np
from matplotlib.axes import Axes

from oddsmith._base.arrays import Floats
from oddsmith._data.columns.dates import format_day
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.frames import Frame
from oddsmith._models.mixture.model import Mixture
from oddsmith._models.product import Block
from oddsmith._parts.messages import capturing_messages
from oddsmith._present.figures import canvas
from oddsmith._present.figures.canvas import Surface, short
from oddsmith._present.figures.projection import some_rows
from oddsmith._present.phrases import commonest
from oddsmith._statistics.joint_moments import diagonal
from oddsmith.families._linear_gaussian import LinearGaussianDensity

_MOST_LINES = 10
_REACH = 2.0
"""A line spans this many of its cluster's standard deviations of the predictor, on each side of the mean."""


def regression_lines(
    surface: Surface, model: Mixture, block: Block, density: LinearGaussianDensity, rows: tuple[Frame, int] | None
) -> Axes:
    """Draw against the predictor that moves the response most. Points are partial residuals, if there are others."""
    schema = model._schema
    centre = density.pooled.mean[0, 1:]
    j = int((model.weights_ @ density.slopes**2 * diagonal(density.pooled.covariance)[0, 1:]).argmax())
    term = density.terms[j]
    ax = surface(5.4, 4.0)
    canvas.frame(ax, short(term, 3.4), short(schema.names[block.columns[0]], 3.0))
    remarks = ["other predictors at their means"] if len(density.terms) > 1 else []

    def at(x: Floats) -> Floats:
        """Return the (n, K) lines at these values of the predictor."""
        return density.groups.fitted(np.where(np.arange(len(centre)) == j, x[:, None], centre))

    reach = _REACH * np.sqrt(diagonal(density.groups.covariance)[:, 1 + j].clip(0))
    ends = density.groups.mean[:, 1 + j, None] + reach[:, None] * [-1, 1]
    if rows is not None:
        frame = some_rows(rows[0])
        # Any warning would count only the rows that are drawn.
        with capturing_messages():
            batch = block.read(model._align(frame), schema)
            groups = model.predict(frame)[batch.complete]
        values = batch.values[batch.complete]
        x = values[:, 1 + j]
        heights = values[:, :1] - density.groups.fitted(values[:, 1:]) + at(x)
        for k in np.unique(groups).tolist():
            own = groups == k
            marker = canvas.MARKERS[k % len(canvas.MARKERS)]
            ax.plot(x[own], heights[own, k], marker, color=canvas.colour(k), ms=3.2, markeredgewidth=0, alpha=0.45)
            ends[k] = x[own].min(), x[own].max()
        if len(groups) < rows[1]:
            remarks.append(f"{len(groups):,} of the {rows[1]:,} rows")
    largest = commonest(model.weights_, _MOST_LINES).tolist()
    if len(largest) < len(ends):
        remarks.append(f"lines for the largest {len(largest)} clusters")
    lines = [(ax.plot(ends[k], at(ends[k])[:, k], **canvas.line_style(k))[0], f"cluster {k}") for k in largest]
    canvas.legend(ax, lines)
    if remarks:
        ax.set_xlabel(f"{ax.get_xlabel()}\n({'; '.join(remarks)})", size=canvas.SMALL)
    if term in schema.names and schema.kinds[schema.names.index(term)] is Kind.DATE:
        ax.xaxis.set_major_formatter(lambda day, _: format_day(round(day)))
        ax.locator_params("x", nbins=4)
    return ax
