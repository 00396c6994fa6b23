"""Heat-bath updates of two-valued sites: the Ising and hard-core models.

With `bounding`, x holds the least value that a site may have in any copy and y the greatest.
"""

import operator
from typing import NamedTuple

import numpy as np

from ..driver import Work
from ..intrinsics.simd import Vec, lane, lanes, where, zeros_like
from ..jit import method
from ..rng.draws import Thresholds
from ..rng.planes import code
from ..rng.streams import ExtraDraws
from ..sites.neighbors import Neighbors, fetch, merged
from ..sites.rule import Needs
from ..sites.site_pairs import exchanged, read, write
from .spins_in_bits import OccupyBits, SpinBits, spin_bits

_MOST_CUTS = 80  # of a draw in bits, which compares with every one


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

    def in_bits(self, n: int) -> SpinBits | None:
        if len(self.draw.cuts) > _MOST_CUTS:
            return None
        levels = np.arange(len(self.draw.cuts) + 1) * self.spacing + self.lowest
        return spin_bits(self.graph, n, self.draw.cuts, levels, self.sign, self.bounding)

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


class Occupy(TwoValued):
    """On a draw of 0 a site is occupied if no neighbor is, and otherwise it is emptied."""

    def needs(self, n: int) -> Needs:
        tables = self.graph.table.nbytes
        return Needs(np.uint8, tables=tables, own_cell_only=True, cell_by_cell=True)

    def in_bits(self, n: int) -> OccupyBits:
        return OccupyBits(self.graph, code(self.draw.cuts, np.array([1, 0]), 1), self.bounding)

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
