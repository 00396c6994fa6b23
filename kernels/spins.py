"""Heat-bath updates of two-valued sites: the Ising and hard-core models.

With `bounding`, x holds the least value that a site may have in any copy and y the greatest.
"""

from typing import NamedTuple

import numpy as np

from kernels.cells import exchanged, read, write
from kernels.draws import Cuts
from kernels.driver import Work
from kernels.jit import inline, method
from kernels.neighbors import Neighbors, fold
from kernels.scans import Needs
from kernels.simd import Vec, where
from kernels.streams import Dice


class Spin(NamedTuple):
    """A spin turns up if its neighbors' sum, times the sign of beta, reaches the drawn level."""

    graph: Neighbors
    draw: Cuts
    lowest: int  # the level of a draw of 0
    spacing: int  # of the levels: 1 or 2
    sign: int
    bounding: bool  # needed only for a negative sign, which reverses the order of states

    def needs(self, n: int) -> Needs:
        largest = max(self.graph.largest_degree(), self.spacing - self.lowest)
        return Needs(np.min_scalar_type(-largest - 1))

    @method
    def prepare(self, work: Work, n: int, like: Vec) -> None:
        write(work.cells, n, like & 0)

    @method
    def update(self, work: Work, v: int, value: Vec, dice: Dice) -> Vec:
        old, total = read(work.cells, v, value), fold(self.graph, v, _add, value & 0, work.cells)
        if self.sign < 0:
            total = 0 - (exchanged(total) if self.bounding else total)
        level = value + (value & (1 - self.spacing)) + self.lowest  # bytes are slow to multiply
        write(work.cells, v, where(level <= total, (value & 0) + 1, -1))
        return old


class Occupy(NamedTuple):
    """On a draw of 0 a site is occupied if no neighbor is, and otherwise it is emptied."""

    graph: Neighbors
    draw: Cuts
    bounding: bool

    def needs(self, n: int) -> Needs:
        return Needs(np.uint8)

    @method
    def prepare(self, work: Work, n: int, like: Vec) -> None:
        write(work.cells, n, like & 0)

    @method
    def update(self, work: Work, v: int, value: Vec, dice: Dice) -> Vec:
        old, near = read(work.cells, v, value), fold(self.graph, v, _either, value, work.cells)
        write(work.cells, v, (exchanged(near) if self.bounding else near) ^ 1)
        return old


@inline
def _add(total: Vec, w: int, cells: np.ndarray) -> Vec:
    return total + read(cells, w, total)


@inline
def _either(total: Vec, w: int, cells: np.ndarray) -> Vec:
    return total | read(cells, w, total)
