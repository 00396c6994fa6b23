"""Products of a sparse matrix with a block of columns, and the norms of the columns.

A block has a row for each state, and is passed flat. The matrix is passed as its three CSR arrays.
`width` is the number of columns, as a `jit.constant`.
"""

import numpy as np

from .intrinsics import scalar, simd
from .jit import Constant, inline

WIDTH = 16  # columns in a full block, whose rows are two cache lines long
SLICE = 16  # rows of the matrix that a Lanczos step takes together
_LINE = 8  # numbers in a cache line
_CACHED = 1 << 19  # numbers that stay in the cache, and need not be asked for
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
def lane_sum(vec: simd.Vec) -> float:
    """The sum of the lanes, added in order."""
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
            if len(vector) > _CACHED:
                later = min(k + _AHEAD, len(indices) - SLICE)
                for j in range(SLICE):
                    scalar.prefetch(vector, scalar.load_item(indices, later + j))
            neighbors = simd.gather(vector, simd.load(indices, k, SLICE))
            total = simd.fma(neighbors, simd.load(data, k, SLICE), total)
        simd.store(older, x, total)
        alphas = simd.fma(total, own, alphas)
        overlaps = simd.fma(total, simd.load(top, x, SLICE), overlaps)
        strays = simd.fma(own, simd.load(top, x, SLICE), strays)
    alpha = lane_sum(alphas)
    overlap = lane_sum(overlaps) - alpha * lane_sum(strays)
    squares = zeros
    for x in range(0, len(vector), SLICE):
        known = simd.load(vector, x, SLICE) * alpha + simd.load(top, x, SLICE) * overlap
        left = simd.load(older, x, SLICE) - known
        simd.store(older, x, left)
        squares = simd.fma(left, left, squares)
    # The squares of a shorter vector may have underflowed.
    norm = max(np.sqrt(lane_sum(squares)), 1e-100)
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
