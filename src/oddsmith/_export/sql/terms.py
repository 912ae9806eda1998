"""Each kind of term as SQL. The formulas are those of `oddsmith.scoring`."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from oddsmith._base.arrays import Codes, Floats
from oddsmith._base.errors import DataError, listing
from oddsmith._export.sql.cells import CellSteps
from oddsmith._export.sql.dialects import Dialect
from oddsmith._export.sql.expressions import case, extreme, indented, line, offset, total
from oddsmith._export.sql.steps import Names, Step
from oddsmith.scoring._form import CellTerm, ScoringForm
from oddsmith.scoring._readers import BinReader, CountReader, LabelReader, NumberReader
from oddsmith.scoring._terms import (
    LEAST_LOG_CHANCE,
    PRIOR_ROWS,
    STIRLING_SHIFT,
    AmountTerm,
    BellTerm,
    LabelFactor,
    LinearTerm,
    LookupTerm,
    PiecewiseTerm,
    ProductTerm,
    RampFactor,
    TableTerm,
    TrendTerm,
    stirling_tail,
)
from oddsmith.scoring._text_terms import BagTerm, TextReader, TfIdfTerm

Part = tuple[CellTerm | BagTerm, int]
"""A term, and which of its like columns is meant. That is 0 for a term that scores its columns together."""

_LARGEST = 1e290
_LARGEST_SQUARED = 1e140
"""Numbers are clipped to these before they are multiplied or squared, since PostgreSQL makes overflow an error."""


def parts_by_columns(form: ScoringForm) -> dict[tuple[int, ...], list[Part]]:
    """Return the parts that score each column, and then those of each set of columns. Text is refused."""
    parts: dict[tuple[int, ...], list[Part]] = defaultdict(list)
    texts = []
    for term in form.exported_terms("SQL"):
        columns = term.columns.tolist()
        if isinstance(term, TfIdfTerm) or (isinstance(term, BagTerm) and isinstance(term.reader, TextReader)):
            texts += [form.schema.names[j] for j in columns if j in form.needed]
        elif isinstance(term, TableTerm | ProductTerm | BagTerm):
            parts[tuple(columns)].append((term, 0))
        else:
            for j, column in enumerate(columns):
                if not isinstance(term, TrendTerm) or term.weights[j]:
                    parts[column,].append((term, j))
    if texts:
        raise DataError(
            f"SQL cannot score the text in {listing(dict.fromkeys(texts))}; train without it (--ignore COL), "
            "or score with oddsmith.scoring"
        )
    return dict(sorted(parts.items(), key=lambda item: (len(item[0]), item[0])))


class TermSteps:
    """Writes a part's score for each class, or with `log_odds` only the second class's less the first's."""

    def __init__(self, form: ScoringForm, dialect: Dialect, names: Names, cells: CellSteps, log_odds: bool) -> None:
        self._columns = form.schema.names
        self._dialect = dialect
        self._cells = cells
        self._log_odds = log_odds
        self.steps = [Step("summaries", names), Step("normalisers", names)]
        self._summaries, self._normalisers = self.steps

    def scores(self, part: Part) -> list[str]:
        """Return the expressions, or none if the part never adds anything."""
        term, j = part
        match term:
            case LookupTerm():
                entries = np.array(list(term.reader.labels.entries(j).values()), np.int32)
                return self._table([(term.reader, j)], entries[:, None], term.scores[entries])
            case TableTerm():
                return self._table([(axis, 0) for axis in term.axes], term.keys, term.scores)
            case LinearTerm() | PiecewiseTerm():
                return self._piecewise(term, j)
            case BellTerm():
                return self._bell(term, j)
            case AmountTerm():
                return self._amount(term, j)
            case TrendTerm():
                return self._trend(term, j)
            case ProductTerm():
                product = " * ".join(map(self._factor, term.factors))
                return [f"{self._dialect.number(score)} * {product}" for score in self._by_score(term.scores)]
            case BagTerm():
                return self._counts(term)

    def _by_score(self, values: Floats) -> Floats:
        """Turn (..., K) coefficients into a line for each score."""
        by_class = np.moveaxis(values, -1, 0)
        return by_class[1:] - by_class[:1] if self._log_odds else by_class

    def _unless_missing(self, x: str, by_class: list[str]) -> list[str]:
        scores = [f"({by_class[1]})\n  - ({by_class[0]})"] if self._log_odds else by_class
        return [case([(f"{x} IS NULL", "0")], score) for score in scores]

    def _table(self, axes: Sequence[tuple[LabelReader | BinReader, int]], keys: Codes, scores: Floats) -> list[str]:
        by_score = self._by_score(scores)
        if not by_score.any():
            return []
        inputs = []
        literals = []
        for (axis, j), codes in zip(axes, keys.T.tolist(), strict=True):
            if isinstance(axis, LabelReader):
                inputs.append(self._cells.label(axis, j))
                labels = {entry: self._dialect.string(label) for label, entry in axis.labels.entries(j).items()}
                literals.append([labels[code] for code in codes])
            else:
                inputs.append(self._cells.bin(int(axis.columns[0]), axis.cuts))
                literals.append(list(map(str, codes)))

        def branch(depth: int, lines: list[int], values: Floats) -> str:
            if depth == len(axes):
                return self._dialect.number(values[lines[0]])
            by_key = defaultdict(list)
            for at in lines:
                by_key[literals[depth][at]].append(at)
            branches = [(key, branch(depth + 1, own, values)) for key, own in by_key.items()]
            return case(branches, self._dialect.double(0), of=inputs[depth])

        return [branch(0, np.flatnonzero(values).tolist(), values) for values in by_score]

    def _piecewise(self, term: LinearTerm | PiecewiseTerm, j: int) -> list[str]:
        reader = term.reader
        cuts, origins, *by_class = term.pieces(j)
        values, slopes, missing = map(self._by_score, by_class)
        if not (values.any() or slopes.any() or missing.any()):
            return []
        if isinstance(reader, NumberReader) and reader.span is None and reader.limits is None and not slopes.any():
            x = self._cells.number(int(reader.columns[j]))
        else:
            x = self._cells.restricted(reader, j, _LARGEST)
        return [self._pieces(x, cuts, origins, *own) for own in zip(values, slopes, missing, strict=True)]

    def _pieces(self, x: str, cuts: Floats, origins: Floats, values: Floats, slopes: Floats, missing: float) -> str:
        dialect = self._dialect
        lines = [line(dialect, x, *piece) for piece in zip(origins, values, slopes, strict=True)]
        branches = [
            (f"{x} <= {dialect.number(cut)}", lines[p]) for p, cut in enumerate(cuts) if lines[p] != lines[p + 1]
        ]
        return case([(f"{x} IS NULL", dialect.double(missing)), *branches], lines[-1])

    def _fall(self, x: str, mean: float, curvature: float) -> str:
        gap = offset(self._dialect, x, mean)
        return f"{self._dialect.number(curvature)} * {gap} * {gap}"

    def _bell(self, term: BellTerm, j: int) -> list[str]:
        number = self._dialect.number
        if not term.curvatures[j].any() and not self._by_score(term.peaks[j]).any():
            return []
        x = self._cells.restricted(term.reader, j, _LARGEST_SQUARED if term.tails is None else np.inf)
        if term.tails is None and term.reader.limits is None:
            self._cells.refuse_beyond(int(term.columns[j]), _LARGEST_SQUARED)
        logs = []
        for k, (mean, curvature) in enumerate(zip(term.means[j], term.curvatures[j], strict=True)):
            fall = self._fall(x, mean, curvature) if curvature else "0"
            if term.tails is not None and curvature:
                far = f"abs({x}) > {number(_LARGEST_SQUARED)}", f"{number(np.log(curvature))} + 2 * ln(abs({x}))"
                fall = f"{number(term.tails[j, k])} * {case([far], f'ln(1 + {fall})')}"
            logs.append(f"{number(term.peaks[j, k])} - {fall}")
        return self._unless_missing(x, logs)

    def _amount(self, term: AmountTerm, j: int) -> list[str]:
        dialect = self._dialect
        number = dialect.double
        name = self._columns[term.columns[j]]
        cell = self._cells.restricted(term.reader, j, term.reader.most)
        low, high = map(number, term.limits[:, j].clip(1 / _LARGEST_SQUARED))
        x = self._summaries.define(f"{name} amount", case([(f"{cell} < {low}", low), (f"{cell} > {high}", high)], cell))
        log = self._normalisers.define(f"{name} logarithm", f"ln({x})")
        scores = []
        for k, centre in enumerate(term.centres[j]):
            parts = [line(dialect, x, 0.0, term.values[j, k], term.slopes[j, k])]
            if term.powers[j, k] or term.curvatures[j, k]:
                u = offset(dialect, log, centre)
                parts.append(f"({line(dialect, log, centre, term.powers[j, k], -term.curvatures[j, k])}) * {u}")
            if term.sizes is not None and term.size_weights is not None:
                parts.append(f"{number(term.size_weights[j, k])} * ({self._log_rising_factorial(term.sizes[j, k], x)})")
            scores.append(case([(f"{cell} = 0", number(term.zeros[j, k]))], " + ".join(parts)))
        return self._unless_missing(cell, scores)

    def _log_rising_factorial(self, size: float, x: str) -> str:
        number = self._dialect.double
        w = size + STIRLING_SHIFT
        z = f"({number(w)} + {x})"
        steps = " * ".join(f"(1 + {x} / {number(size + i)})" for i in range(STIRLING_SHIFT))
        tail = f"({number(1 / 12)} - ({number(1 / 360)} - {number(1 / 1260)} / {z} / {z}) / {z} / {z}) / {z}"
        stirling = f"{number(w - 0.5)} * ln({z} / {number(w)}) + {x} * (ln{z} - 1)"
        return f"{stirling}\n  + {tail} - {number(stirling_tail(w))}\n  - ln({steps})"

    def _trend(self, term: TrendTerm, j: int) -> list[str]:
        dialect = self._dialect
        number = dialect.number
        name = self._columns[term.columns[j]]
        x = self._cells.restricted(term.reader, j, _LARGEST_SQUARED)
        bells = zip(term.peaks[j], term.means[j], term.curvatures[j], strict=True)
        logs = [f"{number(peak)} - {self._fall(x, mean, curvature)}" for peak, mean, curvature in bells]
        top = self._summaries.define(f"{name} top density", extreme(dialect.greatest, logs))
        spread = self._fall(x, term.centres[j], term.scales[j] ** 2)
        behind = self._summaries.define(f"{name} rows", f"{number(term.rows[j])} / (1 + {spread})")
        chances = [f"exp({dialect.greatest}({log} - {top}, {number(LEAST_LOG_CHANCE)}))" for log in logs]
        normaliser = self._normalisers.define(f"{name} total density", total(chances))
        scores = [
            f"{number(term.weights[j])} * ln(\n  ({behind} * {chance} / {normaliser} + {number(PRIOR_ROWS)})\n"
            f"  / ({behind} * {number(share)} + {number(PRIOR_ROWS)}))"
            for chance, share in zip(chances, term.shares[j], strict=True)
        ]
        return self._unless_missing(x, scores)

    def _factor(self, factor: RampFactor | LabelFactor) -> str:
        if isinstance(factor, LabelFactor):
            has_label = self._cells.has_label(factor.column, factor.label)
            return case([(has_label, self._dialect.number(1 - factor.centre))], self._dialect.double(-factor.centre))
        knots = factor.knots
        heights = factor.heights
        x = self._cells.restricted(NumberReader(np.array([factor.column]), limits=knots[[0, -1], None]), 0, _LARGEST)
        return self._pieces(x, knots[1:-1], knots[:-1], heights[:-1], np.diff(heights) / np.diff(knots), 0)

    def _counts(self, term: BagTerm) -> list[str]:
        """A multinomial over columns of counts."""
        assert isinstance(term.reader, CountReader)
        dialect = self._dialect
        number = dialect.number
        kept = range(len(term.columns)) if term.kept is None else np.flatnonzero(term.kept).tolist()
        counts = {j: self._cells.restricted(term.reader, j, _LARGEST) for j in kept}
        if not counts:
            return []
        length = self._summaries.define("total count", total([f"coalesce({count}, 0)" for count in counts.values()]))
        exposure = f"{length} / {dialect.greatest}({length}, {dialect.double(max(term.shortest, 1e-300))})"
        by_class = [[f"{number(weight)} * ({exposure})"] for weight in term.offsets]
        for view in term.views:
            size = f"(1 + {dialect.greatest}({length}, {dialect.double(view.shortest[0])}))"
            whole, root, mean = map(number, view.weights[0])
            factor = self._normalisers.define("count weight", f"{whole} + {root} / sqrt({size}) + {mean} / {size}")
            for parts, own in zip(by_class, term.dense_gains(view).T, strict=True):
                shares = [case([(f"{x} > 0", f"{number(own[j])} * {x}")], "0") for j, x in counts.items()]
                parts.append(case([(f"{factor} > 0", f"{factor} * ({indented(total(shares))})")], "0"))
        return self._unless_missing(length, list(map(total, by_class)))
