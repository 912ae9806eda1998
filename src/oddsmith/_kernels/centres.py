"""Squared distances from rows to centres, and the sums that move the centres. NaN is missing.

Differences are taken before squaring, since |x|^2 - 2 x.c + |c|^2 loses everything at a large offset.
`assign_screened` does use that form, but only to rule centres out, and with a bound on its error.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oddsmith._base.arrays import Codes, Floats, Indices
from oddsmith._kernels.compiler import inlined, kernel, vector_kernel
from oddsmith._kernels.simd import (
    SIMD_WIDTH,
    add,
    address,
    advance,
    broadcast,
    horizontal_sum,
    load,
    multiply,
    multiply_add,
    prefetch,
    store,
    store_singles,
    transposed,
    where_greater,
)

Singles: TypeAlias = NDArray[np.float32]

_TILE = 128
"""Rows are transposed in tiles of this many, so that the inner loop is long and contiguous whatever d and K are."""
_STRIDE = _TILE + 8
"""Columns a power of two apart would compete for the same lines of the cache."""
_SCREENED_ROWS = 128
_SCREENED_CENTRES = 128
"""The rows and centres of one product of matrices, which then stays in the second-level cache."""
_SINGLES_A_LINE = 16
"""The rows of a product are padded to a multiple of this, so that none of its loads straddles two cache lines."""
_FARTHEST = 1e12
"""The largest squared length that is screened, in units in which the longest centre has length 1."""
_ROUNDING = 1 + 1e-9
_LINE = 8
_AHEAD = 512
"""The numbers in a line of the cache, and how many numbers ahead to fetch."""


@inlined
def _transpose(tile: Floats, columns: Floats) -> bool:
    """Fill `columns`, and return whether a cell is missing."""
    has_missing = False
    for i in range(tile.shape[0]):
        for j in range(tile.shape[1]):
            columns[j, i] = tile[i, j]
            has_missing |= tile[i, j] != tile[i, j]
    return has_missing


@inlined
def _two_distances(
    columns: Floats, count: int, has_missing: bool, p: Floats, q: Floats, to_p: Floats, to_q: Floats
) -> None:
    """Add the squared distances to two centres, which share each load of a cell."""
    j = 0
    while not has_missing and j + 4 <= len(p):
        x0, x1, x2, x3 = columns[j], columns[j + 1], columns[j + 2], columns[j + 3]
        p0, p1, p2, p3 = p[j], p[j + 1], p[j + 2], p[j + 3]
        q0, q1, q2, q3 = q[j], q[j + 1], q[j + 2], q[j + 3]
        for i in range(count):
            a, b, c, d = x0[i], x1[i], x2[i], x3[i]
            to_p[i] += (a - p0) ** 2 + (b - p1) ** 2 + (c - p2) ** 2 + (d - p3) ** 2
            to_q[i] += (a - q0) ** 2 + (b - q1) ** 2 + (c - q2) ** 2 + (d - q3) ** 2
        j += 4
    while j < len(p):
        cells, sums_p, sums_q = advance(address(columns), j * _STRIDE), address(to_p), address(to_q)
        zero, below, from_p, from_q = broadcast(0.0), broadcast(-np.inf), broadcast(-p[j]), broadcast(-q[j])
        # Left to itself the compiler branches on each cell. Rows past `count` are spare, and never read.
        for i in range(0, count, SIMD_WIDTH):
            x = load(cells, i)
            u, v = where_greater(x, below, add(x, from_p), zero), where_greater(x, below, add(x, from_q), zero)
            store(sums_p, i, multiply_add(u, u, load(sums_p, i)))
            store(sums_q, i, multiply_add(v, v, load(sums_q, i)))
        j += 1


@inlined
def _add_row(row: Any, width: int, weight: float, centre: Any, sums: Any) -> None:
    """Add a row to one centre's (3, d) sums. All three are pointers."""
    zero, below = broadcast(0.0), broadcast(-np.inf)
    for j in range(0, width - 3, 4):
        gap = multiply_add(load(centre, j), broadcast(-1.0), load(row, j))
        share, gap = where_greater(gap, below, broadcast(weight), zero), where_greater(gap, below, gap, zero)
        store(sums, j, add(load(sums, j), share))
        store(sums, width + j, multiply_add(share, gap, load(sums, width + j)))
        store(sums, 2 * width + j, multiply_add(multiply(share, gap), gap, load(sums, 2 * width + j)))
    for j in range(width - width % 4, width):
        x = row[j] - centre[j]
        if x == x:
            sums[j] += weight
            sums[width + j] += weight * x
            sums[2 * width + j] += weight * x * x


@inlined
def _add_complete_row(row: Any, width: int, weight: float, centre: Any, sums: Any) -> None:
    """As `_add_row` for a row with no missing cell, but leave its weight to be added to all the columns later."""
    for j in range(0, width - 3, 4):
        gap = multiply_add(load(centre, j), broadcast(-1.0), load(row, j))
        weighted = multiply(broadcast(weight), gap)
        store(sums, width + j, add(load(sums, width + j), weighted))
        store(sums, 2 * width + j, multiply_add(weighted, gap, load(sums, 2 * width + j)))
    for j in range(width - width % 4, width):
        x = row[j] - centre[j]
        sums[width + j] += weight * x
        sums[2 * width + j] += weight * x * x


@vector_kernel
def add_distances(values: Floats, centres: Floats, out: Floats) -> None:
    """out[i, k] += the sum over observed j of (values[i, j] - centres[k, j])^2."""
    columns, to_p, to_q = np.zeros((values.shape[1], _STRIDE)), np.zeros(_TILE), np.zeros(_TILE)
    for first in range(0, len(values), _TILE):
        count = min(_TILE, len(values) - first)
        has_missing, part = _transpose(values[first : first + count], columns), out[first : first + count]
        for k in range(0, len(centres), 2):
            other = min(k + 1, len(centres) - 1)
            for i in range(count):
                to_p[i], to_q[i] = part[i, k], part[i, other]
            _two_distances(columns, count, has_missing, centres[k], centres[other], to_p, to_q)
            for i in range(count):
                part[i, k], part[i, other] = to_p[i], to_q[i]


@inlined
def _distance(row: Any, centre: Any, width: int) -> float:
    """Return the squared distance between two pointers' numbers, which is NaN if a cell is missing."""
    low = high = broadcast(0.0)
    paired = width - width % (2 * SIMD_WIDTH)
    for j in range(0, paired, 2 * SIMD_WIDTH):
        u = multiply_add(load(centre, j), broadcast(-1.0), load(row, j))
        v = multiply_add(load(centre, j + SIMD_WIDTH), broadcast(-1.0), load(row, j + SIMD_WIDTH))
        low, high = multiply_add(u, u, low), multiply_add(v, v, high)
    total: float = horizontal_sum(add(low, high))
    while paired < width:
        total += (row[paired] - centre[paired]) ** 2
        paired += 1
    return total


@inlined
def _three_distances(row: Any, p: Any, q: Any, r: Any, width: int) -> tuple[float, float, float]:
    """As `_distance`, to three centres, which share each load of the row and do not wait for each other's sums."""
    to_p = to_q = to_r = broadcast(0.0)
    minus = broadcast(-1.0)
    whole = width - width % SIMD_WIDTH
    for j in range(0, whole, SIMD_WIDTH):
        x = load(row, j)
        u = multiply_add(load(p, j), minus, x)
        v = multiply_add(load(q, j), minus, x)
        w = multiply_add(load(r, j), minus, x)
        to_p, to_q, to_r = multiply_add(u, u, to_p), multiply_add(v, v, to_q), multiply_add(w, w, to_r)
    a, b, c = horizontal_sum(to_p), horizontal_sum(to_q), horizontal_sum(to_r)
    for j in range(whole, width):
        a += (row[j] - p[j]) ** 2
        b += (row[j] - q[j]) ** 2
        c += (row[j] - r[j]) ** 2
    return a, b, c


@kernel
def add_few_distances(values: Floats, centres: Floats, out: Floats) -> None:
    """As `add_distances`, for too few centres to pay for transposing wide rows."""
    width = values.shape[1]
    last = len(centres) - 1
    for i in range(len(values)):
        for j in range(0, width, _LINE):
            prefetch(values, i * width + j + _AHEAD)
        row = advance(address(values), i * width)
        for k in range(0, len(centres), 3):
            p = advance(address(centres), k * width)
            q = advance(address(centres), min(k + 1, last) * width)
            r = advance(address(centres), min(k + 2, last) * width)
            a, b, c = _three_distances(row, p, q, r, width)
            if a + b + c != a + b + c:
                a = b = c = 0.0
                for j in range(width):
                    u, v, w = row[j] - p[j], row[j] - q[j], row[j] - r[j]
                    a += u * u if u == u else 0.0
                    b += v * v if v == v else 0.0
                    c += w * w if w == w else 0.0
            out[i, k] += a
            if k + 1 <= last:
                out[i, k + 1] += b
            if k + 2 <= last:
                out[i, k + 2] += c


@vector_kernel
def assign(
    values: Floats, weights: Floats, centres: Floats, rest: Floats, labels: Codes, least: Floats, sums: Floats
) -> None:
    """Find each row's nearest centre and squared distance, and add the row to that centre's sums.

    `rest` is empty, or holds the (n, K) squared distances in the other coordinates. A tie goes to the first centre.
    `sums` is empty or (K, 3, d): the observed cells' weight, and their first and second moments about the centre.
    """
    columns, to_p, to_q = np.zeros((values.shape[1], _STRIDE)), np.zeros(_TILE), np.zeros(_TILE)
    nearest, width = np.empty(_TILE, np.uint64), values.shape[1]
    for first in range(0, len(values), _TILE):
        count = min(_TILE, len(values) - first)
        tile, best = values[first : first + count], least[first : first + count]
        has_missing = _transpose(tile, columns)
        for i in range(count):
            best[i], nearest[i] = np.inf, 0
        for k in range(0, len(centres), 2):
            other = min(k + 1, len(centres) - 1)
            if len(rest):
                for i in range(count):
                    to_p[i], to_q[i] = rest[first + i, k], rest[first + i, other]
            else:
                for i in range(count):
                    to_p[i], to_q[i] = 0.0, 0.0
            _two_distances(columns, count, has_missing, centres[k], centres[other], to_p, to_q)
            for i in range(count):
                p, q, low, label = to_p[i], to_q[i], best[i], nearest[i]
                label = np.uint64(k) if p < low else label
                low = p if p < low else low
                nearest[i] = np.uint64(other) if q < low else label
                best[i] = q if q < low else low
        for i in range(count):
            row, own = first + i, int(np.int64(nearest[i]))
            labels[row] = own
            if len(sums):
                cells, centre = advance(address(values), row * width), advance(address(centres), own * width)
                _add_row(cells, width, weights[row], centre, advance(address(sums), 3 * own * width))


@inlined
def _aligned_singles(count: int) -> Singles:
    room = np.empty(count + _SINGLES_A_LINE, np.float32)
    return room[-np.int64(room.ctypes.data) // 4 % _SINGLES_A_LINE :]


@kernel
def _narrow(values: Floats, rows: Indices, origin: Floats, scale: float, out: Singles, norms: Floats) -> None:
    """Write a multiple of four rows, in the units of the screen, as the columns of `out`; and their squared lengths.

    BLAS multiplies small matrices in this layout without copying them first.
    """
    width, count = out.shape
    whole = width - width % SIMD_WIDTH
    cells = address(values)
    factor = broadcast(scale)
    for i in range(0, count, SIMD_WIDTH):
        p, q, r, s = rows[i] * width, rows[i + 1] * width, rows[i + 2] * width, rows[i + 3] * width
        low = high = broadcast(0.0)
        for j in range(0, whole, SIMD_WIDTH):
            shift = multiply(load(address(origin), j), broadcast(-1.0))
            a, b, c, d = transposed(
                multiply(add(load(cells, p + j), shift), factor),
                multiply(add(load(cells, q + j), shift), factor),
                multiply(add(load(cells, r + j), shift), factor),
                multiply(add(load(cells, s + j), shift), factor),
            )
            store_singles(out, j * count + i, a)
            store_singles(out, (j + 1) * count + i, b)
            store_singles(out, (j + 2) * count + i, c)
            store_singles(out, (j + 3) * count + i, d)
            low = multiply_add(a, a, multiply_add(b, b, low))
            high = multiply_add(c, c, multiply_add(d, d, high))
        store(address(norms), i, add(low, high))
    for j in range(whole, width):
        for i in range(count):
            x = (values[rows[i], j] - origin[j]) * scale
            out[j, i] = x
            norms[i] += x * x


@vector_kernel
def _keep_two_least(
    products: Singles, norms: Singles, first: int, nearest: Codes, best: Singles, second: Singles
) -> None:
    """Update each row's two least scores with (centres, rows) products, whose centres are numbered from `first`."""
    for k in range(products.shape[0]):
        norm, label = norms[first + k], np.int32(first + k)
        for i in range(products.shape[1]):
            score, low, runner_up, own = products[k, i] + norm, best[i], second[i], nearest[i]
            beaten = low if score < low else score
            second[i] = beaten if beaten < runner_up else runner_up
            nearest[i] = label if score < low else own
            best[i] = score if score < low else low


@kernel
def assign_screened(
    values: Floats,
    weights: Floats,
    centres: Floats,
    origin: Floats,
    scale: float,
    table: Singles,
    norms: Singles,
    clearances: Floats,
    labels: Codes,
    least: Floats,
    sums: Floats,
) -> None:
    """Give the result of `assign` for dense rows, with two shortcuts for many centres.

    A row keeps its label if it is nearer to that centre than its clearance, a lower bound on its distance to all the
    others (Hamerly, 2010). The rest are scored in single precision, and get new clearances. Those whose two best scores
    are closer than rounding could explain, or that have missing cells, go to `assign`.

    Args:
        values: (n, d).
        weights: (n,).
        centres: (K, d).
        origin: (d,) the screen sees x as (x - origin) * scale.
        scale: Such that no centre is then longer than 1.
        table: (K, d) -2 times the centres in those units.
        norms: (K,) their squared lengths.
        clearances: (n,) 0 where the label is not known. They are updated.
        labels: (n,) updated too.
        least: (n,) receives the squared distances.
        sums: As in `assign`.
    """
    width = values.shape[1]
    size = min(_SCREENED_ROWS, len(values) + -len(values) % _SINGLES_A_LINE)
    queue = np.empty(size, np.int64)
    narrow = _aligned_singles(width * size)
    squares = np.empty(size)
    products = _aligned_singles(_SCREENED_CENTRES * size)
    best, second = np.empty(size, np.float32), np.empty(size, np.float32)
    nearest = np.empty(size, np.int32)
    doubtful = np.empty((size, width))
    # Unlike NumPy's arrays, those made here are aligned to a register.
    centres = centres.copy()
    totals = np.zeros(sums.shape)
    common = np.zeros(len(centres))
    no_weights, no_rest, no_sums = np.empty(0), np.empty((0, 0)), np.empty((0, 0, 0))
    for first in range(0, len(values), _SCREENED_ROWS):
        last = min(first + size, len(values))
        n_queued = 0
        for row in range(first, last):
            own = advance(address(centres), labels[row] * width)
            least[row] = _distance(advance(address(values), row * width), own, width)
            queue[n_queued] = row
            n_queued += not np.sqrt(least[row]) * _ROUNDING < clearances[row]

        n_padded = n_queued + -n_queued % _SINGLES_A_LINE
        for i in range(n_queued, n_padded):
            queue[i] = first
        columns = narrow[: width * n_padded].reshape(width, n_padded)
        _narrow(values, queue, origin, scale, columns, squares)
        for i in range(n_padded):
            best[i], second[i], nearest[i] = np.inf, np.inf, 0
        for k in range(0, len(centres) if n_queued else 0, _SCREENED_CENTRES):
            some = table[k : k + _SCREENED_CENTRES]
            scores = products[: len(some) * n_padded].reshape(len(some), n_padded)
            np.dot(some, columns, scores)
            _keep_two_least(scores, norms, k, nearest, best, second)

        n_doubtful = 0
        for i in range(n_queued):
            row = queue[i]
            # Rounding both factors and summing d products loses at most (d + 2) * 2^-24 of 2 |x| |c|.
            error = (width + 8) * 2.0**-23 * (1 + np.sqrt(squares[i]))
            if squares[i] < _FARTHEST and second[i] - 3 * error > best[i]:
                clearances[row] = np.sqrt(max(squares[i] + second[i] - 2 * error, 0.0)) / (scale * _ROUNDING)
                if labels[row] != nearest[i]:
                    labels[row] = nearest[i]
                    own = advance(address(centres), labels[row] * width)
                    least[row] = _distance(advance(address(values), row * width), own, width)
            else:
                clearances[row] = 0.0
                queue[n_doubtful] = row
                for j in range(width):
                    doubtful[n_doubtful, j] = values[row, j]
                n_doubtful += 1
        if n_doubtful:
            assign(doubtful[:n_doubtful], no_weights, centres, no_rest, nearest, squares, no_sums)
        for i in range(n_doubtful):
            labels[queue[i]], least[queue[i]] = nearest[i], squares[i]

        for row in range(first, last):
            # The next rows arrive from memory while these are summed.
            for j in range(0, width, _LINE):
                prefetch(values, (row + size) * width + j)
            cells, own = advance(address(values), row * width), advance(address(centres), labels[row] * width)
            own_sums = advance(address(totals), 3 * labels[row] * width)
            # Only a complete row has a clearance.
            if clearances[row] > 0:
                _add_complete_row(cells, width, weights[row], own, own_sums)
                common[labels[row]] += weights[row]
            else:
                _add_row(cells, width, weights[row], own, own_sums)
    for k in range(len(centres)):
        for j in range(width):
            totals[k, 0, j] += common[k]
            for moment in range(3):
                sums[k, moment, j] += totals[k, moment, j]


@vector_kernel
def add_products(indptr: Indices, columns: Codes, values: Floats, table: Floats, out: Floats) -> None:
    """out += CSR rows @ table, four entries at a time so that their loads from the table overlap."""
    for i in range(len(out)):
        at, end = indptr[i], indptr[i + 1]
        while at + 4 <= end:
            a, b = np.uint64(columns[at]), np.uint64(columns[at + 1])
            c, d = np.uint64(columns[at + 2]), np.uint64(columns[at + 3])
            p, q, r, s = values[at], values[at + 1], values[at + 2], values[at + 3]
            for k in range(out.shape[1]):
                out[i, k] += p * table[a, k] + q * table[b, k] + r * table[c, k] + s * table[d, k]
            at += 4
        for entry in range(at, end):
            a, p = np.uint64(columns[entry]), values[entry]
            for k in range(out.shape[1]):
                out[i, k] += p * table[a, k]


@kernel
def add_sparse(indptr: Indices, columns: Codes, values: Floats, labels: Codes, weights: Floats, sums: Floats) -> None:
    """Add the stored cells of CSR rows, and their squares, to the (K, V, 2) sums of their clusters."""
    for i in range(len(labels)):
        own, weight = sums[labels[i]], weights[i]
        for entry in range(indptr[i], indptr[i + 1]):
            j, x = np.uint64(columns[entry]), values[entry]
            own[j, 0] += weight * x
            own[j, 1] += weight * x * x
