"""Heat-bath updates of two-valued sites: the Ising and hard-core models.

With `bounding`, x holds the least value that a site may have in any copy and y the greatest.
Each rule also has a form as logic on words, for `sites/sliced.py`.
"""

import operator
from typing import NamedTuple

import numpy as np

from ..driver import Work
from ..intrinsics.scalar import as_array, i64, load_item, load_packed, stack
from ..intrinsics.simd import Vec, lane, lanes, load, splat, store, where, zeros_like
from ..jit import constant, inline, method
from ..rng.draws import Thresholds
from ..rng.planes import BLOCK, code
from ..rng.streams import ExtraDraws
from ..sites.neighbors import Neighbors, fetch, fold_rest, merged
from ..sites.rule import Needs
from ..sites.site_pairs import exchanged, read, write
from ..sites.sliced import InBits, added

_MOST_CUTS = 80  # of a draw in bits, which compares with every one
_TOTAL_WORDS = 64  # a cell for each bit of a total


class TwoValued(NamedTuple):
    """What the rules share. The last three fields are those of `Spin`."""

    graph: Neighbors
    draw: Thresholds
    bounding: bool
    lowest: int = 0  # the level of a draw of 0
    spacing: int = 1  # of the levels: 1 or 2
    sign: int = 1

    @method
    def prefetch_site(self, v: int) -> None:
        fetch(self.graph, v)

    @method
    def prepare(self, work: Work, n: int, like: Vec) -> None:
        write(work.cells, n, zeros_like(like))


class Spin(TwoValued):
    """A spin turns up if its neighbors' sum, times the sign of beta, reaches the drawn level.

    Only a negative sign, which reverses the order of states, needs `bounding`.
    """

    def needs(self, n: int) -> Needs:
        largest = max(self.graph.largest_degree(), self.spacing - self.lowest)
        cell = np.min_scalar_type(-largest - 1)
        return Needs(cell, tables=self.graph.table.nbytes, own_cell_only=True, cell_by_cell=True)

    def in_bits(self, n: int) -> InBits | None:
        """A site's total is its draw's code, plus its offset, plus one for each neighbor that's up.

        The spin turns up unless the total is negative, or with a negative sign if it is. A spacing
        of 2 needs all degrees to be even, or all odd.
        """
        graph = self.graph
        cuts = self.draw.cuts
        if len(cuts) > _MOST_CUTS:
            return None
        levels = np.arange(len(cuts) + 1) * self.spacing + self.lowest
        width = len(graph.width)
        listed = np.concatenate([[0], np.cumsum(graph.rest < n)])[graph.starts]
        degrees = (graph.table[: n * width].reshape(n, width) < n).sum(axis=1) + np.diff(listed)
        most = int(degrees.max())
        # With k neighbors up the sum is 2k - degree. The total is half of that plus one of these.
        numbers = -levels if self.sign > 0 else levels - 1
        extreme = max((most + int(numbers.max())) // 2, ~((int(numbers.min()) - most) // 2))
        total_bits = max(extreme.bit_length() + 1, 2)
        numbers = numbers - most
        offsets = np.pad(most - degrees, (0, -n % BLOCK)).astype(np.int32)
        if self.spacing == 2:
            wanted = code(cuts, numbers // 2, total_bits)
            offsets //= 2
        else:
            wanted = code(cuts, numbers, total_bits + 1)  # the lowest bit counts halves
        offsets = offsets if offsets.any() else offsets[:0]
        return InBits(wanted, -1, self.bounding and self.sign < 0, offsets, constant(total_bits))

    @method
    def update(self, work: Work, v: int, value: Vec, extra: ExtraDraws) -> Vec:
        old = read(work.cells, v, value)
        zero = zeros_like(value)
        total = merged(self.graph, v, work.cells, operator.add, zero, zero, True)
        if self.sign < 0:
            total = 0 - (exchanged(total) if self.bounding else total)
        # value * spacing + lowest, without multiplying bytes, which is slow: the mask is 0 or -1.
        level = value + (value & (1 - self.spacing)) + self.lowest
        write(work.cells, v, where(level <= total, zero + 1, -1))
        return old

    @method
    def new_cell(self, bits: InBits, work: Work, v: int, j: int, last: Vec) -> Vec:
        """Each bit of the total is a cell, and adders are made of logic."""
        graph = self.graph
        cells = work.cells
        size = len(bits.total_bits)
        total = as_array(stack(np.uint64, _TOTAL_WORDS), 2 * size)  # registers, once loops unroll
        for b in range(size):
            mask = load_item(work.trace, len(work.trace) - (size - b) * BLOCK + j)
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
        return load(total, 2 * size - 2, 2) ^ -i64(self.sign > 0) ^ (carry & last)


class Occupy(TwoValued):
    """On a draw of 0 a site is occupied if no neighbor is, and otherwise it is emptied."""

    def needs(self, n: int) -> Needs:
        tables = self.graph.table.nbytes
        return Needs(np.uint8, tables=tables, own_cell_only=True, cell_by_cell=True)

    def in_bits(self, n: int) -> InBits:
        """The code is 1 if the site tries to be occupied."""
        return InBits(code(self.draw.cuts, np.array([1, 0]), 1), 0, self.bounding)

    @method
    def update(self, work: Work, v: int, value: Vec, extra: ExtraDraws) -> Vec:
        old = read(work.cells, v, value)
        # A single run that empties the site need not look at all its neighbors.
        tries = lanes(value) > 2 or lane(value, 0) == 0
        zero = zeros_like(value)
        near = value | merged(self.graph, v, work.cells, operator.or_, zero, zero, tries)
        # The site is surely occupied only if no neighbor may be, so each bound reads the other.
        write(work.cells, v, (exchanged(near) if self.bounding else near) ^ 1)
        return old

    @method
    def new_cell(self, bits: InBits, work: Work, v: int, j: int, last: Vec) -> Vec:
        near = fold_rest(self.graph, v, _either, zeros_like(last), work.cells, True)
        for k in range(len(self.graph.width) - 1):
            near |= _early(self.graph, work.cells, v, k, last)
        return ((near | last) ^ -1) & load_item(work.trace, j)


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
