"""Heat-bath dynamics on matchings. The sites are the edges."""

from typing import NamedTuple

import numpy as np

from ..driver import Work
from ..intrinsics.scalar import i64, load_item, load_packed, prefetch
from ..intrinsics.simd import Vec, where, zeros_like
from ..jit import method
from ..rng.draws import Thresholds
from ..rng.streams import ExtraDraws
from ..sites.rule import Needs
from ..sites.site_pairs import exchanged, read, write


class AddOrRemove(NamedTuple):
    """On a draw of 0 both copies add the edge if they can, and otherwise they remove it.

    After the edges' cells come the vertices', which count the edges at each. With `bounding`, x
    holds the edges that every copy has and y those that some may have, so each looks at the other.
    """

    ends: np.ndarray  # the cells of each edge's two vertices
    n_vertices: int
    max_degree: int
    draw: Thresholds
    bounding: bool

    def needs(self, n: int) -> Needs:
        cell = np.min_scalar_type(self.max_degree)
        return Needs(
            cell, cells=self.n_vertices, tables=self.ends.nbytes, one_site=True, cell_by_cell=True
        )

    @method
    def prefetch_site(self, v: int) -> None:
        prefetch(self.ends, 2 * v)

    @method
    def prepare(self, work: Work, n: int, like: Vec) -> None:
        cells = work.cells
        for v in range(n, n + self.n_vertices):
            write(cells, v, zeros_like(like))
        for end in range(2 * n):
            v = i64(load_item(self.ends, end))
            write(cells, v, read(cells, v, like) + read(cells, end >> 1, like))

    @method
    def update(self, work: Work, edge: int, value: Vec, extra: ExtraDraws) -> Vec:
        cells = work.cells
        u = load_packed(self.ends, 2 * edge, 0)
        v = load_packed(self.ends, 2 * edge, 1)
        old = read(cells, edge, value)
        # The other edges at each end. The edge is added if there are none, and the draw is 0.
        at_u = read(cells, u, value) - old
        at_v = read(cells, v, value) - old
        others = exchanged(at_u | at_v) if self.bounding else at_u | at_v
        new = where((others | value) == 0, zeros_like(value) + 1, 0)
        write(cells, edge, new)
        write(cells, u, at_u + new)
        write(cells, v, at_v + new)
        return old
