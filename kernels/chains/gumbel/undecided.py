"""An update that rounded costs leave undecided, in floating point.

Both copies and both bounds add their terms in one order, and rounding keeps order. So the set of
the bounding chain holds the value that any copy takes.
"""

from typing import NamedTuple

import numpy as np

from ...intrinsics import scalar
from ...intrinsics.scalar import i64, load_item, store_item
from ...intrinsics.simd import Vec, fma, join, lane, resized, splat
from ...jit import inline
from ...rng.streams import word
from .costs import RealCosts
from .noise import Counter, Scratch, exact, place_of


class RunState(NamedTuple):
    """Where one run's state is."""

    cells: np.ndarray  # only the low byte of a value counts
    runs: int  # in a cell
    slot: int
    set_stride: int  # from one site's set to the next, among the codes; 0 for two copies


@inline
def resolve(
    real: RealCosts, scratch: Scratch, state: RunState, counter: Counter, v: int, row: int
) -> tuple[int, int, int]:
    """Return the new values of both copies, and the new set. Only marked values can win.

    `row` is that of the update's first value in its batch.
    """
    scalar.no_inline()
    x = y = 0
    first = second = np.inf
    for c in range(real.q):
        low = high = np.inf
        own = load_item(real.own, v * real.own_stride + c)
        if load_item(scratch.marks, c) and own < np.inf:
            bits = np.uint64(load_item(scratch.bits, place_of(row + c, state.slot, state.runs)))
            more = word(counter.key + 1 + c, counter.position, counter.run)
            noise = exact(splat(bits << np.uint64(32) | more >> np.uint64(32), np.uint64, 1))
            totals = _with_arcs(real, scratch.codes, state, v, c, resized(noise + own, 2))
            low = lane(totals, 0)
            high = lane(totals, 1)
        store_item(scratch.lows, c, low)
        if low < first:
            first = low
            x = c
        if high < second:
            second = high
            y = c
    members = 0
    for c in range(real.q if state.set_stride else 0):
        scalar.keep_serial()
        low = load_item(scratch.lows, c)
        members |= i64(low <= second and low < np.inf) << c
    return x, y, members or 1  # it is empty only in a lane that holds no run


@inline
def _with_arcs(
    real: RealCosts, sets: np.ndarray, state: RunState, v: int, c: int, totals: Vec
) -> Vec:
    """Add the cost of c on each arc of v: in both copies, or the least and the greatest."""
    q = real.q
    for arc in range(load_item(real.starts, v), load_item(real.starts, v + 1)):
        scalar.keep_serial()
        u = i64(load_item(real.heads, arc))
        column = load_item(real.kinds, arc) * q * q + c
        x = i64(load_item(state.cells, 2 * u * state.runs + state.slot)) & 0xFF
        y = i64(load_item(state.cells, (2 * u + 1) * state.runs + state.slot)) & 0xFF
        low = load_item(real.tables, column + q * x)
        high = load_item(real.tables, column + q * y)
        members = i64(load_item(sets, u * state.set_stride + state.slot)) if state.set_stride else 0
        for b in scalar.set_bits(members):
            cost = load_item(real.tables, column + q * b)
            low = min(low, cost)
            high = max(high, cost)
        costs = join(splat(low, np.float64, 1), splat(high, np.float64, 1))
        totals = fma(costs, load_item(real.strengths, arc), totals)
    return totals
