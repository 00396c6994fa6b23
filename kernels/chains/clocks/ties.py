"""An update that rounded costs leave undecided, in floating point.

Both copies and both bounds add their terms in one order, and rounding keeps order. So the set of
the bounding chain holds the value that any copy takes.
"""

from typing import NamedTuple

import numpy as np

from ...intrinsics.scalar import (
    i64,
    keep_serial,
    load_item,
    no_inline,
    set_bits,
    store_item,
)
from ...intrinsics.simd import Vec, fma, join, lane, resized, splat
from ...jit import inline
from ...rng.streams import word
from . import rings
from .batches import Parts, Stream, place_of
from .costs import RealCosts


class Seat(NamedTuple):
    """Where one run's state is."""

    cells: np.ndarray  # only the low byte of a value counts
    runs: int  # in a cell
    slot: int
    set_stride: int  # from one site's set to the next, among the codes; 0 for two copies


@inline
def settle(
    real: RealCosts, parts: Parts, seat: Seat, stream: Stream, v: int, row: int
) -> tuple[int, int, int]:
    """Return the new values of both copies, and the new set. Only marked values can win.

    `row` is that of the update's first ring in its batch.
    """
    no_inline()
    x = y = 0
    first = second = np.inf
    for c in range(real.q):
        low = high = np.inf
        own = load_item(real.own, v * real.own_stride + c)
        if load_item(parts.marks, c) and own < np.inf:
            bits = np.uint64(load_item(parts.bits, place_of(row + c, seat.slot, seat.runs)))
            more = word(stream.key + 1 + c, stream.position, stream.run)
            ring = rings.exact(splat(bits << np.uint64(32) | more >> np.uint64(32), np.uint64, 1))
            totals = _with_arcs(real, parts.codes, seat, v, c, resized(ring + own, 2))
            low = lane(totals, 0)
            high = lane(totals, 1)
        store_item(parts.lows, c, low)
        if low < first:
            first = low
            x = c
        if high < second:
            second = high
            y = c
    members = 0
    for c in range(real.q if seat.set_stride else 0):
        keep_serial()
        low = load_item(parts.lows, c)
        members |= i64(low <= second and low < np.inf) << c
    return x, y, members or 1  # it is empty only in a lane that holds no run


@inline
def _with_arcs(real: RealCosts, sets: np.ndarray, seat: Seat, v: int, c: int, totals: Vec) -> Vec:
    """Add the cost of c on each arc of v: in both copies, or the least and the greatest."""
    q = real.q
    for arc in range(load_item(real.starts, v), load_item(real.starts, v + 1)):
        keep_serial()
        u = i64(load_item(real.heads, arc))
        column = load_item(real.kinds, arc) * q * q + c
        x = i64(load_item(seat.cells, 2 * u * seat.runs + seat.slot)) & 0xFF
        y = i64(load_item(seat.cells, (2 * u + 1) * seat.runs + seat.slot)) & 0xFF
        low = load_item(real.tables, column + q * x)
        high = load_item(real.tables, column + q * y)
        members = i64(load_item(sets, u * seat.set_stride + seat.slot)) if seat.set_stride else 0
        for b in set_bits(members):
            cost = load_item(real.tables, column + q * b)
            low = min(low, cost)
            high = max(high, cost)
        costs = join(splat(low, np.float64, 1), splat(high, np.float64, 1))
        totals = fma(costs, load_item(real.strengths, arc), totals)
    return totals
