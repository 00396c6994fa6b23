"""What a Cauchy sketch reads off a block of 16 columns, laid out as in `products`."""

import numpy as np

from .intrinsics import scalar, simd
from .jit import inline
from .products import WIDTH, lane_sum


@inline
def _size(row: simd.Vec) -> float:
    """Half the geometric mean of 16 moduli. For Cauchy numbers, that estimates half their scale."""
    product = 1.0
    for j in range(WIDTH):
        product *= simd.lane(row, j)
    return np.sqrt(np.sqrt(np.sqrt(np.sqrt(abs(product))))) / 2


def row_sizes(block: np.ndarray, sizes: np.ndarray) -> None:
    """Write the size of each row."""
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
    """Fit each row by a mixture of its nearer anchor and the `new` one.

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
        share = lane_sum(weighted * row) / (lane_sum(weighted * direction) + 1e-300)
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
    """For each row: count its entries that are near 0, and near its mixture.

    `radius` is a row, for the first count. `anchors` and their `radii` are small blocks, which are
    mixed alike for the second.
    """
    for x in range(len(shares)):
        row = simd.load(block, x * WIDTH, WIDTH)
        counts[0, x] += _count_within(row, simd.load(radius, 0, WIDTH))
        rest = row - _mixture(anchors, pairs[x, 0], pairs[x, 1], shares[x])
        counts[1, x] += _count_within(rest, _mixture(radii, pairs[x, 0], pairs[x, 1], shares[x]))
