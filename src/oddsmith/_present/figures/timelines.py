"""One sequence through time: its states, and a forecast."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from oddsmith._base.arrays import Floats, Indices
from oddsmith._present.figures import canvas
from oddsmith._present.figures.canvas import GREY, NothingToDraw, Surface, short
from oddsmith._present.graphs.diagram import INK
from oddsmith._present.graphs.painting import literal
from oddsmith._present.phrases import commonest

_MOST_BANDS = 20
_MOST_LINES = 8


@dataclass(frozen=True, eq=False)
class StateTimeline:
    """The latest steps of a sequence, and a forecast."""

    names: list[str]
    length: int
    path: Indices
    """The states of the latest steps; -1 for a gap."""
    ahead: Floats
    """(steps, K)."""
    series: tuple[str, Floats, Floats, Floats] | None = None
    """A numeric column's name and latest values, and the means and standard deviations ahead."""
    is_normal: bool = False
    """Whether the column's forecast is a mixture of normals, which can be negative whatever was seen."""


def _runs(timeline: StateTimeline, state: int) -> list[tuple[float, float]]:
    """Return the start and length of each stay in a state. Steps are numbered from 1."""
    borders = np.flatnonzero(np.diff(timeline.path == state, prepend=False, append=False)).reshape(-1, 2)
    return [(timeline.length - len(timeline.path) + start + 0.5, end - start) for start, end in borders.tolist()]


def _time_axis(ax: Axes, timeline: StateTimeline, times: Sequence[str] | None) -> None:
    """`times` name the sequence's steps."""
    first = timeline.length - len(timeline.path) + 1
    ax.set_xlim(first - 0.5, timeline.length + len(timeline.ahead) + 0.5)
    ax.axvline(timeline.length + 0.5, color=INK, linewidth=0.8, linestyle=":")
    ax.annotate("forecast", (1, 1), (0, 3), "axes fraction", "offset points", ha="right", size=canvas.SMALL, color=INK)
    ax.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    ax.set_xlabel("step" if first == 1 else f"step (the last {len(timeline.path):,} of {timeline.length:,})")
    if times is not None:
        ticks = np.unique(
            np.linspace(first, timeline.length, int(np.clip(48 // (len(times[-1]) + 3), 2, 7))).round().astype(int)
        )
        ax.set_xticks(ticks, [short(times[tick - 1], 2.0) for tick in ticks], **literal())
        ax.set_xlabel(
            "steps, evenly spaced" if first == 1 else f"the last {len(timeline.path):,} of {timeline.length:,} steps"
        )


def regimes(surface: Surface, timeline: StateTimeline, times: Sequence[str] | None = None) -> Axes:
    if not len(timeline.path):
        raise NothingToDraw("the sequence has no steps")
    usage = np.bincount(timeline.path + 1, minlength=len(timeline.names) + 1)[1:] + timeline.ahead.sum(axis=0)
    ax = _state_bands(surface, timeline, usage) if timeline.series is None else _shaded_series(surface, timeline, usage)
    _time_axis(ax, timeline, times)
    return ax


def _shaded_series(surface: Surface, timeline: StateTimeline, usage: Floats) -> Axes:
    assert timeline.series is not None
    name, values, means, sds = timeline.series
    shown = [k for k in commonest(usage, len(canvas.COLOURS)) if (timeline.path == k).any()]
    colours = [
        canvas.tint(canvas.colour(k if len(usage) <= len(canvas.COLOURS) else i), 0.3) for i, k in enumerate(shown)
    ]
    labels = [timeline.names[k] for k in shown]
    ax = surface(canvas.WIDTH + 0.4, 2.9 + canvas.legend_height(labels))
    canvas.frame(ax, "", short(name))
    for k, colour in zip(shown, colours, strict=True):
        ax.broken_barh(_runs(timeline, k), (0, 1), transform=ax.get_xaxis_transform(), facecolors=colour, linewidth=0)
    past = timeline.length - np.arange(len(values))[::-1]
    future = timeline.length + 1 + np.arange(len(means))
    is_long = len(values) > 400
    ax.plot(past, values, color=INK, linewidth=0.45 if is_long else 1.0, marker="" if is_long else ".", markersize=3)
    least = -np.inf if timeline.is_normal or (values < 0).any() or (means < 0).any() else 0.0
    ax.fill_between(future, np.maximum(means - sds, least), means + sds, color=GREY, alpha=0.4, linewidth=0)
    ax.plot(future, means, "--", color=INK, linewidth=1.2, marker="." if len(future) == 1 else "")
    canvas.legend(ax, [(Patch(color=colour), label) for colour, label in zip(colours, labels, strict=True)])
    return ax


def _state_bands(surface: Surface, timeline: StateTimeline, usage: Floats) -> Axes:
    """A band for each state: filled where the sequence was in it, and ahead as thick as its probability."""
    shown = commonest(usage, _MOST_BANDS)
    ax = surface(canvas.WIDTH + 0.4, 1.0 + max(0.24 * len(shown), 1.0))
    canvas.frame(ax, grid="y")
    edges = timeline.length + 0.5 + np.arange(len(timeline.ahead) + 1)
    for y, k in enumerate(shown):
        colour = canvas.colour(k if len(usage) <= len(canvas.COLOURS) else 0)
        half = 0.4 * timeline.ahead[:, k]
        ax.broken_barh(_runs(timeline, k), (y - 0.4, 0.8), facecolors=colour, linewidth=0)
        ax.stairs(y + half, edges, baseline=y - half, fill=True, color=colour, alpha=0.55, linewidth=0)
    ax.set_yticks(range(len(shown)), [short(timeline.names[k], 1.8) for k in shown], **literal())
    ax.set_ylim(len(shown) - 0.5, -0.5)
    if len(shown) < len(usage):
        canvas.remark(ax, f"The commonest {len(shown)} of {len(usage):,} states")
    return ax


def forecast(surface: Surface, timeline: StateTimeline) -> Axes:
    shown = commonest(timeline.ahead.max(axis=0), _MOST_LINES)
    steps = 1 + np.arange(len(timeline.ahead))
    shown = shown[timeline.ahead[:, shown].max(axis=0) >= timeline.ahead.max() / 100]
    labels = [short(timeline.names[k], 1.8) for k in shown]
    ax = surface(canvas.WIDTH, 2.8 + canvas.legend_height(labels))
    which = (
        f", for the likeliest {len(shown)} of {len(timeline.names):,} states"
        if len(shown) < len(timeline.names)
        else ""
    )
    canvas.frame(ax, ("steps ahead" if timeline.length else "step") + which, "probability", grid="y")
    look: dict[str, Any] = {"marker": "." if len(steps) <= 30 else "", "clip_on": False}
    lines = [ax.plot(steps, timeline.ahead[:, k], **look, **canvas.line_style(i))[0] for i, k in enumerate(shown)]
    ax.set_ylim(0, min(1.0, 1.08 * timeline.ahead.max()))
    ax.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    canvas.legend(ax, list(zip(lines, labels, strict=True)))
    return ax
