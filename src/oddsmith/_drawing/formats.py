"""A diagram as SVG, PNG or DOT. Labels stay text in each."""

import io
import warnings
from html import escape

from oddsmith._arrays import Floats
from oddsmith._drawing.diagram import FONT_SIZE, LINE_HEIGHT, Diagram, Node
from oddsmith._drawing.geometry import lay_out
from oddsmith._errors import warn

_INK, _LINE, _SHADE = "#1f2933", "#52606d", "#d3dae1"
_MOST_PIXELS = 40e6
_OTHER_SCRIPTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "PingFang SC",
    "Microsoft YaHei",
    "Arial Unicode MS",
    "Noto Sans",
)


def _fill(node: Node) -> str:
    return "#ffffff" if node.hidden else _SHADE


def _line_centres(node: Node, y: float) -> list[tuple[str, float]]:
    return [(line, y + LINE_HEIGHT * (i - (len(node.lines) - 1) / 2)) for i, line in enumerate(node.lines)]


def _pairs(points: Floats) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def as_svg(diagram: Diagram) -> bytes:
    picture = lay_out(diagram)
    width, height = f"{picture.width:.0f}", f"{picture.height:.0f}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}pt" height="{height}pt" viewBox="0 0 {width} {height}" '
        f'font-family="DejaVu Sans, Verdana, sans-serif" font-size="{FONT_SIZE:g}" text-anchor="middle">',
        '<rect width="100%" height="100%" fill="#ffffff"/>',
    ]
    for stroke in picture.strokes:
        parts.append(
            f'<path d="M {_pairs(stroke.curve[:1])} C {_pairs(stroke.curve[1:])}" fill="none" stroke="{_LINE}"/>'
        )
        if stroke.arrow is not None:
            parts.append(f'<polygon points="{_pairs(stroke.arrow)}" fill="{_LINE}"/>')
    for node, (x, y) in zip(picture.nodes, picture.centres, strict=True):
        if not node.is_gap:
            corner = f'x="{x - node.width / 2:.1f}" y="{y - node.height / 2:.1f}"'
            box = f'{corner} width="{node.width:.1f}" height="{node.height:g}"'
            parts.append(f'<rect {box} rx="15" fill="{_fill(node)}" stroke="{_INK}"/>')
        for line, centre in _line_centres(node, y + 0.35 * FONT_SIZE):
            parts.append(f'<text x="{x:.1f}" y="{centre:.1f}" fill="{_INK}">{escape(line)}</text>')
    return "\n".join([*parts, "</svg>\n"]).encode()


def as_dot(diagram: Diagram) -> bytes:
    lines = ["digraph model {", '  node [shape=box, style="rounded,filled", fontname="sans-serif"];']
    layers: dict[int, list[str]] = {}
    for i, node in enumerate(diagram.nodes):
        label = "\\n".join(line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in node.lines)
        look = 'shape=plaintext, style=""' if node.is_gap else f'fillcolor="{_fill(node)}"'
        lines.append(f'  n{i} [label="{label}", {look}];')
        if node.place is not None:
            layers.setdefault(node.place[0], []).append(f"n{i}")
    lines += [f"  {{ rank=same; {'; '.join(names)}; }}" for names in layers.values()]
    lines += [f"  n{edge.tail} -> n{edge.head}{'' if edge.directed else ' [dir=none]'};" for edge in diagram.edges]
    return "\n".join([*lines, "}\n"]).encode()


def as_png(diagram: Diagram) -> bytes:
    # Matplotlib is slow to import, and only this format needs it.
    from matplotlib import font_manager, patches
    from matplotlib.figure import Figure
    from matplotlib.path import Path

    picture = lay_out(diagram)
    figure = Figure((picture.width / 72, picture.height / 72), facecolor="white")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, picture.width), ylim=(picture.height, 0))
    axes.set_axis_off()
    fonts = ["DejaVu Sans", *(name for name in _OTHER_SCRIPTS if name in font_manager.get_font_names())]
    for stroke in picture.strokes:
        path = Path(stroke.curve, [Path.MOVETO, *[Path.CURVE4] * (len(stroke.curve) - 1)])
        axes.add_artist(patches.PathPatch(path, fill=False, edgecolor=_LINE, linewidth=1))
        if stroke.arrow is not None:
            axes.add_artist(patches.Polygon(stroke.arrow, facecolor=_LINE, linewidth=0))
    for node, (x, y) in zip(picture.nodes, picture.centres, strict=True):
        if not node.is_gap:
            box = (x - node.width / 2, y - node.height / 2), node.width, node.height, "round,pad=0,rounding_size=15"
            axes.add_artist(patches.FancyBboxPatch(*box, facecolor=_fill(node), edgecolor=_INK, linewidth=1))
        for line, centre in _line_centres(node, y + 0.35 * FONT_SIZE):
            axes.text(
                x, centre, line, ha="center", size=FONT_SIZE, family=fonts, color=_INK, parse_math=False, usetex=False
            )
    image, dpi = (
        io.BytesIO(),
        72
        * min(
            2.0, (_MOST_PIXELS / (picture.width * picture.height)) ** 0.5, 60_000 / max(picture.width, picture.height)
        ),
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.savefig(image, format="png", dpi=dpi)
    if any("Glyph" in str(warning.message) for warning in caught):
        warn("no installed font has some letters of the names, which the PNG shows as boxes; SVG keeps them")
    return image.getvalue()
