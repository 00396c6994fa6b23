"""Products of a sparse matrix with a block of columns, and the sums that are read off a block.

A block has a row for each state, and is passed flat. The matrix is passed as its three CSR arrays.
`width` is the number of columns, as a `jit.constant`.
"""

import numpy as np

from .intrinsics import scalar, simd
from .jit import Constant, inline

WIDTH = 16  # columns in a full block, whose rows are two cache lines long
SLICE = 8  # rows of the matrix that a Lanczos step takes together
_LINE = 8  # numbers in a cache line
_AHEAD = 160  # entries of the matrix between asking for a row and using it


@inline
def _row_product(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    x: int,
    source: np.ndarray,
    width: Constant,
    is_cached: bool = False,
) -> simd.Vec:
    """Row x of the matrix, times the block `source`."""
    total = simd.splat(0.0, np.float64, width)
    for k in range(scalar.load_item(indptr, x), scalar.load_item(indptr, x + 1)):
        # On a large network nearly every row misses the cache, so many are fetched at once.
        if not is_cached:
            later = scalar.load_item(indices, min(k + _AHEAD, len(indices) - 1))
            for offset in range(0, len(width), _LINE):
                scalar.prefetch(source, later * len(width) + offset)
        scalar.keep_serial()
        row = simd.load(source, scalar.load_item(indices, k) * len(width), width)
        total = simd.fma(row, scalar.load_item(data, k), total)
    return total


def multiply(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    width: Constant,
    source: np.ndarray,
    target: np.ndarray,
) -> None:
    """Set `target` to the matrix times `source`."""
    for x in range(len(indptr) - 1):
        simd.store(target, x * len(width), _row_product(indptr, indices, data, x, source, width))


def clenshaw_steps(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    width: Constant,
    bandwidth: int,
    buffers: np.ndarray,
    block: np.ndarray,
    coefficients: np.ndarray,
) -> None:
    """Take a step of Clenshaw's recurrence for each coefficient. The two buffers take turns.

    A step replaces one buffer by the matrix times the other, less itself, plus a multiple of
    `block`. No entry is further than `bandwidth` from the diagonal. So all steps pass down the rows
    together, each that far behind the last, and use the rows while they are still in the cache.
    """
    n = len(indptr) - 1
    for front in range(0, n + len(coefficients) * bandwidth, bandwidth):
        for step, coefficient in enumerate(coefficients):
            source = buffers[step % 2]
            target = buffers[1 - step % 2]
            low = front - step * bandwidth
            for x in range(max(low, 0), min(low + bandwidth, n)):
                first = x * len(width)
                total = _row_product(indptr, indices, data, x, source, width, bandwidth < n)
                total = total - simd.load(target, first, width)
                if coefficient:  # every other one is 0, unless the chain is lazy
                    total = simd.fma(simd.load(block, first, width), coefficient, total)
                simd.store(target, first, total)


@inline
def _lane_sum(vec: simd.Vec) -> float:
    total = 0.0
    for j in range(simd.lanes(vec)):
        total += simd.lane(vec, j)
    return total


def lanczos_step(
    starts: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    diagonal: np.ndarray,
    top: np.ndarray,
    vector: np.ndarray,
    older: np.ndarray,
    beta: float,
) -> tuple[float, float, float]:
    """Replace `older` by the Lanczos vector that follows `vector`, with `top` projected out.

    The matrix is its `diagonal` and the rest in sliced ELLPACK form: a slice of rows begins at each
    of `starts`, and holds the first entry of each row, then the second of each, and so on.
    Return the multiples of `vector` and of `top` that were subtracted, and the norm that was left.
    """
    zeros = simd.splat(0.0, np.float64, SLICE)
    alphas = zeros
    overlaps = zeros
    strays = zeros  # the part of `vector` along `top`, which would grow if it were left
    for i in range(len(starts) - 1):
        x = i * SLICE
        own = simd.load(vector, x, SLICE)
        total = simd.load(diagonal, x, SLICE) * own - simd.load(older, x, SLICE) * beta
        for k in range(starts[i], starts[i + 1], SLICE):
            later = min(k + _AHEAD, len(indices) - SLICE)
            for j in range(SLICE):
                scalar.prefetch(vector, scalar.load_item(indices, later + j))
            neighbors = simd.gather(vector, simd.load(indices, k, SLICE))
            total = simd.fma(neighbors, simd.load(data, k, SLICE), total)
        simd.store(older, x, total)
        alphas = simd.fma(total, own, alphas)
        overlaps = simd.fma(total, simd.load(top, x, SLICE), overlaps)
        strays = simd.fma(own, simd.load(top, x, SLICE), strays)
    alpha = _lane_sum(alphas)
    overlap = _lane_sum(overlaps) - alpha * _lane_sum(strays)
    squares = zeros
    for x in range(0, len(vector), SLICE):
        known = simd.load(vector, x, SLICE) * alpha + simd.load(top, x, SLICE) * overlap
        left = simd.load(older, x, SLICE) - known
        simd.store(older, x, left)
        squares = simd.fma(left, left, squares)
    # The squares of a shorter vector may have underflowed.
    norm = max(np.sqrt(_lane_sum(squares)), 1e-100)
    for x in range(len(vector)):
        older[x] *= 1 / norm
    return alpha, overlap, norm


def column_norms(block: np.ndarray, scales: np.ndarray, width: Constant, norms: np.ndarray) -> None:
    """Write three rows: each column's L1 norm, largest modulus, and L2 norm with scaled rows."""
    total = simd.splat(0.0, np.float64, width)
    largest = total
    squares = total
    for x in range(len(scales)):
        row = simd.load(block, x * len(width), width)
        row = simd.where(row < 0.0, 0.0 - row, row)
        total = total + row
        largest = simd.where(row <= largest, largest, row)
        scaled = row * scales[x]
        squares = simd.fma(scaled, scaled, squares)
    simd.store(norms, 0, total)
    simd.store(norms, len(width), largest)
    simd.store(norms, 2 * len(width), simd.sqrt(squares))


@inline
def _size(row: simd.Vec) -> float:
    """Half the geometric mean of 16 moduli. For Cauchy numbers, that estimates half their scale."""
    product = 1.0
    for j in range(WIDTH):
        product *= simd.lane(row, j)
    return np.sqrt(np.sqrt(np.sqrt(np.sqrt(abs(product))))) / 2


def row_sizes(block: np.ndarray, sizes: np.ndarray) -> None:
    """Write the size of each row of a full block."""
    for x in range(len(sizes)):
        sizes[x] = _size(simd.load(block, x * WIDTH, WIDTH))


def try_anchor(
    block: np.ndarray,
    weights: np.ndarray,
    anchors: np.ndarray,
    new: int,
    pairs: np.ndarray,
    shares: np.ndarray,
    misfits: np.ndarray,
) -> None:
    """Fit each row of a full block by a mixture of its nearer anchor and the `new` one.

    `anchors` is a small block. Row x has the anchors `pairs[x]`, with the nearer first, and
    `shares[x]` of the second. The fit is by least squares, with `weights` for the columns. It is
    kept if it lowers the row's misfit, which is the size of what is left.
    """
    for x in range(len(misfits)):
        old = pairs[x, 0]
        origin = simd.load(anchors, old * WIDTH, WIDTH)
        row = simd.load(block, x * WIDTH, WIDTH) - origin
        direction = simd.load(anchors, new * WIDTH, WIDTH) - origin
        weighted = direction * simd.load(weights, 0, WIDTH)
        share = _lane_sum(weighted * row) / (_lane_sum(weighted * direction) + 1e-300)
        share = min(max(share, 0.0), 1.0)
        misfit = _size(row - direction * share)
        if misfit < misfits[x]:
            misfits[x] = misfit
            pairs[x, 0] = old if share <= 0.5 else new
            pairs[x, 1] = new if share <= 0.5 else old
            shares[x] = min(share, 1 - share)


@inline
def _mixture(rows: np.ndarray, first: int, second: int, share: float) -> simd.Vec:
    origin = simd.load(rows, first * WIDTH, WIDTH)
    return simd.fma(simd.load(rows, second * WIDTH, WIDTH) - origin, share, origin)


@inline
def _count_within(row: simd.Vec, radius: simd.Vec) -> int:
    return scalar.popcount(simd.bitmask((row <= radius) & (0.0 - row <= radius)))


def count_near(
    block: np.ndarray,
    radius: np.ndarray,
    anchors: np.ndarray,
    radii: np.ndarray,
    pairs: np.ndarray,
    shares: np.ndarray,
    counts: np.ndarray,
) -> None:
    """For each row of a full block: count its entries that are near 0, and near its mixture.

    `radius` is a row, for the first count. `anchors` and their `radii` are small blocks, which are
    mixed alike for the second.
    """
    for x in range(len(shares)):
        row = simd.load(block, x * WIDTH, WIDTH)
        counts[0, x] += _count_within(row, simd.load(radius, 0, WIDTH))
        rest = row - _mixture(anchors, pairs[x, 0], pairs[x, 1], shares[x])
        counts[1, x] += _count_within(rest, _mixture(radii, pairs[x, 0], pairs[x, 1], shares[x]))
