"""The updates of `spins.py` as logic on words, for `sites/sliced.py`."""

from typing import NamedTuple

import numpy as np

from ..intrinsics.scalar import as_array, load_item, load_packed, stack
from ..intrinsics.simd import Vec, load, splat, store, zeros_like
from ..jit import Constant, constant, inline, method
from ..rng.planes import BLOCK, Code, code
from ..sites.neighbors import Neighbors, fold_rest
from ..sites.site_pairs import exchanged
from ..sites.sliced import added

_TOTAL_WORDS = 64  # a cell for each bit of a total


class SpinBits(NamedTuple):
    """A site's total is its draw's code, plus its offset, plus one for each neighbor that is up.

    Each bit of the total is a cell, and adders are made of logic. The spin turns up unless the
    total is negative, or with a negative beta if it is.
    """

    graph: Neighbors
    code: Code
    total_bits: Constant  # the highest bits of the code; one more below them counts halves
    offsets: np.ndarray  # empty if they are all alike, and so part of the code
    flip: int  # -1 if the spin is up where the total's sign bit is clear, else 0
    bounding: bool
    low: int = -1

    @method
    def new_cell(self, cells: np.ndarray, v: int, masks: np.ndarray, j: int, last: Vec) -> Vec:
        graph = self.graph
        size = len(self.total_bits)
        total = as_array(stack(np.uint64, _TOTAL_WORDS), 2 * size)  # registers, once loops unroll
        for b in range(size):
            mask = load_item(masks, len(masks) - (size - b) * BLOCK + j)
            store(total, 2 * b, splat(mask, np.uint64, 2))
        if len(graph.spills):
            for start in range(load_item(graph.starts, v), load_item(graph.starts, v + 1), 4):
                _add_four(
                    total,
                    load(cells, 2 * load_packed(graph.rest, start, 0), 2),
                    load(cells, 2 * load_packed(graph.rest, start, 1), 2),
                    load(cells, 2 * load_packed(graph.rest, start, 2), 2),
                    load(cells, 2 * load_packed(graph.rest, start, 3), 2),
                )
        for four in range((len(graph.width) + 2) // 4):
            _add_four(
                total,
                _early(graph, cells, v, 4 * four, last),
                _early(graph, cells, v, 4 * four + 1, last),
                _early(graph, cells, v, 4 * four + 2, last),
                _early(graph, cells, v, 4 * four + 3, last),
            )
        # The last neighbor is ready late, so it is not added. It changes only the sign of a -1.
        carry = load(total, 0, 2)
        for b in range(1, size - 1):
            carry &= load(total, 2 * b, 2)
        cell = load(total, 2 * size - 2, 2) ^ self.flip ^ (carry & last)
        return exchanged(cell) if self.bounding else cell


def spin_bits(
    graph: Neighbors, n: int, cuts: np.ndarray, levels: np.ndarray, sign: int, bounding: bool
) -> SpinBits:
    """The rule that turns a spin up if `sign` times its neighbors' sum reaches `levels[value]`.

    The levels go up in steps of 1, or of 2 if all degrees are even or all are odd.
    """
    width = len(graph.width)
    listed = np.concatenate([[0], np.cumsum(graph.rest < n)])[graph.starts]
    degrees = (graph.table[: n * width].reshape(n, width) < n).sum(axis=1) + np.diff(listed)
    most = int(degrees.max())
    # With k neighbors up the sum is 2k - degree. The total is half of that plus one of these.
    numbers = -levels if sign > 0 else levels - 1
    extreme = max((most + int(numbers.max())) // 2, ~((int(numbers.min()) - most) // 2))
    total_bits = max(extreme.bit_length() + 1, 2)
    numbers = numbers - most
    offsets = np.pad(most - degrees, (0, -n % BLOCK)).astype(np.int32)
    if levels[1] - levels[0] == 2:
        wanted = code(cuts, numbers // 2, total_bits)
        offsets //= 2
    else:
        wanted = code(cuts, numbers, total_bits + 1)
    offsets = offsets if offsets.any() else offsets[:0]
    return SpinBits(
        graph, wanted, constant(total_bits), offsets, -(sign > 0), bounding and sign < 0
    )


class OccupyBits(NamedTuple):
    """The code is 1 if the site tries to be occupied."""

    graph: Neighbors
    code: Code
    bounding: bool
    offsets: np.ndarray = np.zeros(0, np.int32)
    low: int = 0

    @method
    def new_cell(self, cells: np.ndarray, v: int, masks: np.ndarray, j: int, last: Vec) -> Vec:
        near = fold_rest(self.graph, v, _either, zeros_like(last), cells, True)
        for k in range(len(self.graph.width) - 1):
            near |= _early(self.graph, cells, v, k, last)
        near |= last
        free = (exchanged(near) if self.bounding else near) ^ -1
        return free & load_item(masks, j)


@inline
def _add_four(total: np.ndarray, a: Vec, b: Vec, c: Vec, d: Vec) -> None:
    ones, first_two = added(load(total, 0, 2), a, b)
    ones, second_two = added(ones, c, d)
    twos, carry = added(load(total, 2, 2), first_two, second_two)
    store(total, 0, ones)
    store(total, 2, twos)
    for k in range(2, len(total) // 2):
        old = load(total, 2 * k, 2)
        store(total, 2 * k, old ^ carry)
        carry = old & carry


@inline
def _early(graph: Neighbors, cells: np.ndarray, v: int, j: int, like: Vec) -> Vec:
    """The cell of entry j in v's row of the table, or 0 from the last entry on."""
    if j >= len(graph.width) - 1:
        return zeros_like(like)
    return load(cells, 2 * load_packed(graph.table, v * len(graph.width), j), 2)


@inline
def _either(near: Vec, w: int, cells: np.ndarray) -> Vec:
    return near | load(cells, 2 * w, 2)
