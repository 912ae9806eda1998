"""Clusters on a plane, each with an ellipse."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes

from oddsmith._base.arrays import Floats, Indices
from oddsmith._base.errors import OptionError, listing
from oddsmith._data.blocks import Columns
from oddsmith._data.columns.dates import format_day
from oddsmith._data.columns.kinds import Kind
from oddsmith._data.frames import Frame
from oddsmith._data.names import find_column
from oddsmith._models.kmeans.model import KMeans
from oddsmith._models.mixture.model import Mixture
from oddsmith._present.figures import canvas
from oddsmith._present.figures.canvas import NothingToDraw, Surface, short
from oddsmith._present.graphs.diagram import INK
from oddsmith._present.phrases import commonest
from oddsmith._statistics.moments import ratio

MOST_POINTS = 2_000
_MOST_COLUMNS = 200
_MOST_ELLIPSES = 30


@dataclass(frozen=True, eq=False)
class ClusterMoments:
    """K clusters in d numeric columns."""

    columns: Indices
    shares: Floats
    means: Floats
    covariances: Floats
    """(K, d, d), or (K, d) where only the variances are known."""

    @property
    def variances(self) -> Floats:
        return self.covariances if self.covariances.ndim == 2 else np.einsum("kjj->kj", self.covariances)

    @property
    def gaps(self) -> Floats:
        return self.means - self.shares @ self.means

    def take(self, places: Indices) -> "ClusterMoments":
        covariances = self.covariances[:, places]
        covariances = covariances if covariances.ndim == 2 else covariances[:, :, places]
        return ClusterMoments(self.columns[places], self.shares, self.means[:, places], covariances)

    def most_separating(self, most: int) -> "ClusterMoments":
        """Keep the columns with the greatest share of their variance between the clusters."""
        between = self.shares @ self.gaps**2
        total = between + self.shares @ self.variances
        order = np.argsort(-ratio(between, total), kind="stable")
        return self.take(np.sort(order[total[order] > 0][:most]))


def _chosen(clusters: ClusterMoments, names: Sequence[str], wanted: Sequence[str]) -> ClusterMoments:
    own = [names[j] for j in clusters.columns]
    if isinstance(wanted, str) or len(set(wanted)) != 2:
        raise OptionError(f"columns must be two of {listing(own, 30)}")
    return clusters.take(np.array([find_column(str(name), own) for name in wanted]))


def _with_correlations(clusters: ClusterMoments, values: Floats, groups: Indices) -> ClusterMoments:
    """k-means keeps each column's spread but no correlations, so those come from the rows."""
    covariances = np.empty((*clusters.means.shape, values.shape[1]))
    for k, spread in enumerate(np.sqrt(clusters.variances)):
        gaps = np.nan_to_num(values[groups == k] - clusters.means[k])
        unit = ratio(gaps, np.sqrt((gaps**2).sum(axis=0)))
        covariances[k] = unit.T @ unit
        np.fill_diagonal(covariances[k], 1.0)
        covariances[k] *= spread * spread[:, None]
    return replace(clusters, covariances=covariances)


def _principal_components(clusters: ClusterMoments) -> tuple[Floats, list[str]]:
    """Return the (d, 2) leading principal components of the standardised columns, as the model has them."""
    total = (
        np.einsum("k,kij->ij", clusters.shares, clusters.covariances)
        + (clusters.shares * clusters.gaps.T) @ clusters.gaps
    )
    spread = np.sqrt(total.diagonal())
    sizes, axes = np.linalg.eigh(total / spread / spread[:, None])
    axes = axes[:, :-3:-1]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
    titles = [
        f"{n} component ({size / sizes.sum():.0%} of the variance)"
        for n, size in zip(("first", "second"), sizes[::-1], strict=False)
    ]
    return axes / spread[:, None], titles


def some_rows(frame: Frame) -> Frame:
    """Return as many rows as can be drawn as points."""
    if frame.n_rows <= MOST_POINTS:
        return frame
    return frame.take(np.sort(np.random.default_rng(0).choice(frame.n_rows, MOST_POINTS, replace=False)))


def _rows(model: Mixture | KMeans, frame: Frame, columns: Indices) -> tuple[Floats, Indices]:
    frame = some_rows(frame)
    values = Columns(model._align(frame), model._schema, columns).numbers()
    return values, model.predict(frame).astype(np.int64)


def projection(
    surface: Surface,
    model: Mixture | KMeans,
    clusters: ClusterMoments,
    rows: tuple[Frame, int] | None,
    columns: Sequence[str] | None,
    level: float,
) -> Axes:
    """`rows` has those at hand, and the number of all that they stand for."""
    schema = model._schema

    if columns is not None:
        clusters = _chosen(clusters, schema.names, columns)
    else:
        has_correlations = rows is not None or clusters.covariances.ndim == 3
        clusters = clusters.most_separating(_MOST_COLUMNS if has_correlations else 2)
    if len(clusters.columns) < 2:
        raise NothingToDraw("a projection needs two columns of numbers that vary")
    values = np.empty((0, len(clusters.columns)))
    groups = np.empty(0, np.int64)
    n_rows = 0
    if rows is not None:
        values, groups = _rows(model, rows[0], clusters.columns)
        n_rows = rows[1]
    largest = commonest(clusters.shares, _MOST_ELLIPSES)
    if clusters.covariances.ndim == 2:
        clusters = _with_correlations(clusters, values, groups)
    axes = np.eye(2)
    origin = np.zeros(2)
    titles = [short(schema.names[j], 3.4) for j in clusters.columns[:2]]
    if len(clusters.columns) > 2:
        axes, titles = _principal_components(clusters)
        origin = clusters.shares @ clusters.means
    ax = surface(5.4, 4.4)
    canvas.frame(ax, *titles)
    complete = ~np.isnan(values).any(axis=1)
    places = (values[complete] - origin) @ axes
    groups = groups[complete]
    for k in np.unique(groups):
        marker = canvas.MARKERS[k % len(canvas.MARKERS)]
        ax.plot(*places[groups == k].T, marker, color=canvas.colour(k), markersize=3.2, markeredgewidth=0, alpha=0.55)
    for k in largest:
        _ellipse(ax, k, (clusters.means[k] - origin) @ axes, axes.T @ clusters.covariances[k] @ axes, level)
    for axis, j in zip((ax.xaxis, ax.yaxis), clusters.columns, strict=False):
        if len(clusters.columns) == 2 and schema.kinds[j] is Kind.DATE:
            axis.set_major_formatter(lambda day, _: format_day(round(day)))
            ax.locator_params(nbins=4)
    cuts = []
    if len(groups) < n_rows:
        cuts.append(f"{len(groups):,} of the {n_rows:,} rows")
    if len(largest) < len(clusters.shares):
        cuts.append(f"the largest {len(largest)} of {len(clusters.shares):,} clusters")
    if cuts:
        canvas.remark(ax, "Showing " + ", and ".join(cuts))
    return ax


def _ellipse(ax: Axes, k: int, centre: Floats, covariance: Floats, level: float) -> None:
    """A Gaussian in two dimensions has `level` of its mass within a Mahalanobis distance of sqrt(-2 ln(1 - level))."""
    sizes, directions = np.linalg.eigh(covariance)
    angles = np.linspace(0, 2 * np.pi, 91)
    circle = np.sqrt(-2 * np.log1p(-level)) * np.array([np.cos(angles), np.sin(angles)])
    x, y = centre[:, None] + directions * np.sqrt(sizes.clip(0)) @ circle
    ax.fill(x, y, facecolor=(canvas.colour(k), 0.07), edgecolor=canvas.colour(k), linewidth=1.4, zorder=3)
    box = {"boxstyle": "circle,pad=0.25", "facecolor": "white", "edgecolor": canvas.colour(k)}
    ax.text(
        centre[0],
        centre[1],
        str(k),
        ha="center",
        va="center_baseline",
        size=canvas.SMALL,
        color=INK,
        bbox=box,
        zorder=4,
    )
