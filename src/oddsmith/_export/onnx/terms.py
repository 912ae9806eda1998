"""Each kind of term as ONNX operators that give (n, K) scores. The formulas are those of `oddsmith.scoring`."""

from collections.abc import Iterator

import numpy as np

from oddsmith._base.arrays import Floats
from oddsmith._export.onnx.graph import Tensor
from oddsmith._export.onnx.inputs import GraphInputs, clipped, n_cuts_below
from oddsmith.scoring._form import CellTerm
from oddsmith.scoring._readers import CountReader, LabelReader
from oddsmith.scoring._terms import (
    LEAST_LOG_CHANCE,
    PRIOR_ROWS,
    STIRLING_SHIFT,
    AmountTerm,
    BellTerm,
    LabelFactor,
    LinearTerm,
    LookupTerm,
    Pieces,
    PiecewiseTerm,
    ProductTerm,
    RampFactor,
    TableTerm,
    TrendTerm,
    stirling_tail,
)
from oddsmith.scoring._text_terms import BagTerm


def scores_of(term: CellTerm | BagTerm, inputs: GraphInputs) -> Iterator[Tensor]:
    """Yield the parts whose sum is the term's score."""
    match term:
        case TableTerm():
            yield _table(term, inputs)
        case ProductTerm():
            first, second = (_factor(factor, inputs) for factor in term.factors)
            yield first * second * term.scores
        case BagTerm():
            yield from _counts(term, inputs)
        case LookupTerm():
            for j in range(len(term.columns)):
                entries = list(term.reader.labels.entries(j).values())
                yield inputs.code(term.reader, j).lines_of(np.pad(term.scores[entries], ((0, 1), (0, 0))))
        case LinearTerm():
            for j, origin in enumerate(term.origins):
                x = inputs.restricted(term.reader, j)
                yield x.is_nan().where(term.missing[j], term.values[j] + term.slopes[j] * (x - origin))
        case PiecewiseTerm():
            for j in range(len(term.columns)):
                yield _piecewise(term.pieces(j), inputs.restricted(term.reader, j))
        case BellTerm():
            for j in range(len(term.columns)):
                yield _bell(term, j, inputs.restricted(term.reader, j))
        case AmountTerm():
            for j in range(len(term.columns)):
                yield _amount(term, j, inputs.restricted(term.reader, j))
        case TrendTerm():
            for j in np.flatnonzero(term.weights).tolist():
                yield _trend(term, j, inputs.restricted(term.reader, j))


def _piecewise(pieces: Pieces, x: Tensor) -> Tensor:
    piece = n_cuts_below(x, pieces.cuts)
    scores = piece.lines_of(pieces.values)
    if pieces.slopes.any():
        scores = scores + piece.lines_of(pieces.slopes) * (x - piece.lines_of(pieces.origins))
    return x.is_nan().where(pieces.missing, scores)


def _bell(term: BellTerm, j: int, x: Tensor) -> Tensor:
    gaps = x - term.means[j]
    if term.tails is None:
        falls = term.curvatures[j] * gaps * gaps
    else:
        # ln(1 + z^2) = 2 ln(m) + ln((1 / m)^2 + (z / m)^2), which with m = max(1, |z|) cannot overflow.
        z = np.sqrt(term.curvatures[j]) * gaps
        m = z.op("Abs").op("Max", 1)
        falls = term.tails[j] * (2 * m.op("Log") + (_square(1 / m) + _square(z / m)).op("Log"))
    return x.is_nan().where(0, term.peaks[j] - falls)


def _amount(term: AmountTerm, j: int, cell: Tensor) -> Tensor:
    x = clipped(cell, *term.limits[:, j])
    u = x.op("Log") - term.centres[j]
    scores = term.values[j] + term.slopes[j] * x + (term.powers[j] - term.curvatures[j] * u) * u
    if term.sizes is not None and term.size_weights is not None:
        scores = scores + term.size_weights[j] * _log_rising_factorial(term.sizes[j], x)
    return cell.is_nan().where(0, (cell > 0).where(scores, term.zeros[j]))


def _log_rising_factorial(size: Floats, x: Tensor) -> Tensor:
    w = size + STIRLING_SHIFT
    steps = 1 + x / size
    for i in range(1, STIRLING_SHIFT):
        steps = steps * (1 + x / (size + i))
    stirling = (w - 0.5) * (1 + x / w).op("Log") + x * ((w + x).op("Log") - 1)
    tails: Tensor = stirling_tail(w + x) - stirling_tail(w)
    return stirling + tails - steps.op("Log")


def _square(x: Tensor) -> Tensor:
    return x * x


def _trend(term: TrendTerm, j: int, x: Tensor) -> Tensor:
    behind = term.rows[j] / (1 + _square((x - term.centres[j]) * term.scales[j]))
    logs = term.peaks[j] - term.curvatures[j] * _square(x - term.means[j])
    chances = (logs - logs.row_maxima()).op("Max", LEAST_LOG_CHANCE).op("Exp")
    observed = behind * chances / chances.row_sums()
    expected = behind * term.shares[j]
    return x.is_nan().where(0, term.weights[j] * ((observed + PRIOR_ROWS) / (expected + PRIOR_ROWS)).op("Log"))


def _table(term: TableTerm, inputs: GraphInputs) -> Tensor:
    if not len(term.keys):
        return inputs.zeros
    # The cells are numbered with a place for the unseen label on each axis.
    cell = inputs.zeros
    keys = np.zeros(len(term.keys), np.int64)
    for axis, codes in zip(term.axes, term.keys.T, strict=True):
        code = inputs.code(axis, 0)
        if isinstance(axis, LabelReader):
            code = code.lines_of([*axis.labels.entries(0).values(), -1])
        cell = cell * (axis.n_codes + 1) + code + 1
        keys = keys * (axis.n_codes + 1) + codes + 1
    line_of = {key: line for line, key in enumerate(keys.tolist())}
    return cell.encode(line_of).lines_of(np.pad(term.scores, ((0, 1), (0, 0))))


def _factor(factor: RampFactor | LabelFactor, inputs: GraphInputs) -> Tensor:
    if isinstance(factor, LabelFactor):
        place = inputs.label(factor.column, [factor.label], any_case=False)
        return place.lines_of([1 - factor.centre, -factor.centre])
    knots = factor.knots
    slopes = np.diff(factor.heights) / np.diff(knots)
    pieces = Pieces(knots[1:-1], knots[:-1], factor.heights[:-1], slopes, np.zeros(1))
    return _piecewise(pieces, clipped(inputs.number(factor.column), knots[0], knots[-1]))


def _counts(term: BagTerm, inputs: GraphInputs) -> Iterator[Tensor]:
    """A multinomial over columns of counts."""
    assert isinstance(term.reader, CountReader)
    first, *others = (inputs.restricted(term.reader, j) for j in range(len(term.columns)))
    cells = first.op("Concat", *others, axis=1)
    counts = cells.is_nan().where(0, cells) * (1 if term.kept is None else term.kept)
    length = counts.row_sums()
    yield term.offsets * (length / length.op("Max", max(term.shortest, 1e-300)))
    for view in term.views:
        size = 1 + length.op("Max", view.shortest[0])
        whole, root, mean = view.weights[0]
        amounts = counts * (whole + root / size.op("Sqrt") + mean / size)
        gains = term.dense_gains(view)
        is_impossible = np.isneginf(gains)
        scores = amounts.op("MatMul", np.where(is_impossible, 0, gains))
        yield (amounts.op("MatMul", is_impossible) > 0).where(-np.inf, scores) if is_impossible.any() else scores
