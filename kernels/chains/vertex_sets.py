"""Bounding chains of matchings that keep, for each vertex, the set of what may cover it.

The set holds some of the vertex's edges, and perhaps "nothing". So that no degree is too large, it
is stored as a flag for each edge that some copy may have, and a cell for each vertex: x is 1 if
every copy covers the vertex, and y counts its flagged edges. The cell is apart unless the set has
one member. The proofs are in docs/proofs/vertex-sets.md.
"""

from typing import NamedTuple

import numpy as np

from ..driver import UNMET, Runs, Work
from ..intrinsics.scalar import i64, load_item, load_packed, prefetch, store_item
from ..intrinsics.simd import Vec, halves, join, lane, where
from ..jit import inline, method
from ..rng.draws import Thresholds
from ..rng.streams import ExtraDraws
from ..sites.rule import Needs
from ..sites.serial import LANES, SiteScan, site_scan
from ..sites.site_pairs import exchanged, pair, read, write


class Incidence(NamedTuple):
    """The edges at each vertex. Vertices with none are left out, and the rest numbered in order."""

    n_vertices: int
    n_edges: int
    max_degree: int
    ends: np.ndarray  # two vertices for each edge
    starts: np.ndarray  # of each vertex's entries in `links`
    links: np.ndarray  # an entry is two numbers: an edge, and its other end


def incidence(edges: np.ndarray) -> Incidence:
    """Lay out the graph whose edges are these rows."""
    _, ends, degrees = np.unique(edges.ravel(), return_inverse=True, return_counts=True)
    by_vertex = np.argsort(ends, kind="stable")
    links = np.column_stack([by_vertex // 2, ends[by_vertex ^ 1]]).ravel()
    dtype = np.uint16 if max(len(edges), len(degrees)) <= 1 << 16 else np.uint32
    return Incidence(
        n_vertices=len(degrees),
        n_edges=len(edges),
        max_degree=int(degrees.max()),
        ends=np.pad(ends, (0, 3)).astype(dtype),  # padded for `load_packed`
        starts=np.concatenate([[0], np.cumsum(degrees)]),
        links=np.pad(links, (0, 3)).astype(dtype),
    )


@inline
def two_at(table: np.ndarray, entry: int) -> tuple[int, int]:
    """An entry of `ends` or `links`."""
    return load_packed(table, 2 * entry, 0), load_packed(table, 2 * entry, 1)


class AddOrClear(NamedTuple):
    """Random scan, with removals drawn by vertex. It picks one of 2m numbers, for m edges.

    On a draw of 0, every copy adds edge number `pick // 2` if it can. Otherwise every copy drops
    the edge that covers vertex number `pick`, if there is such a vertex. The vertices' cells come
    first, and then (0, flag) for each edge. No x is above its y, so a sum of cells is apart if any
    of them is.
    """

    graph: Incidence
    draw: Thresholds

    def needs(self, n: int) -> Needs:
        graph = self.graph
        largest_sum = min(graph.max_degree * (graph.max_degree + 1), 2 * graph.n_edges)
        cell = np.promote_types(np.min_scalar_type(largest_sum), np.uint16)
        return Needs(cell, cells=graph.n_edges, tables=graph.ends.nbytes, cell_by_cell=True)

    @method
    def prefetch_site(self, v: int) -> None:
        prefetch(self.graph.ends, v & -2)

    @method
    def update(self, work: Work, pick: int, value: Vec, extra: ExtraDraws) -> Vec:
        # This is the only branch. It depends on the draws alone, so a misprediction is cheap.
        if pick < i64(lane(value, 0)) * self.graph.n_vertices:
            return _clear(self.graph, work.cells, pick, value)
        return _add(self.graph, work.cells, pick >> 1, value)


@inline
def _add(graph: Incidence, cells: np.ndarray, edge: int, value: Vec) -> Vec:
    """Try to add an edge, if the value is 0. Return the sum of the cells that its ends had."""
    u, v = two_at(graph.ends, edge)
    flag = read(cells, graph.n_vertices + edge, value)
    at_u = read(cells, u, value)
    at_v = read(cells, v, value)
    blocked, _ = halves(at_u | at_v | value)
    some_add = join(blocked, blocked) == 0
    # Where some copy may add the edge, an end without it is (0, its other edges). So one test of
    # the far end, exchanged, does two things. It counts the edge in y. And it sets x if the far end
    # has no other edge, for then each copy either takes this edge or has the near end covered.
    rest_u = at_u - flag
    rest_v = at_v - flag
    ones = pair(1, 1, cells)
    write(cells, u, where(some_add, rest_u + where(exchanged(rest_v) == 0, ones, 0), at_u))
    write(cells, v, where(some_add, rest_v + where(exchanged(rest_u) == 0, ones, 0), at_v))
    write(cells, graph.n_vertices + edge, where(some_add, pair(0, 1, cells), flag))
    return at_u + at_v


@inline
def _clear(graph: Incidence, cells: np.ndarray, u: int, like: Vec) -> Vec:
    """Drop every edge at u. Return the sum of the cells that u and its neighbors had."""
    nothing = pair(0, 0, cells)
    total = read(cells, u, like)
    write(cells, u, nothing)
    for entry in range(load_item(graph.starts, u), load_item(graph.starts, u + 1)):
        edge, w = two_at(graph.links, entry)
        flag = read(cells, graph.n_vertices + edge, like)
        at_w = read(cells, w, like)
        # If the edge was flagged, w has one fewer in y, and may now be uncovered: x becomes 0.
        write(cells, w, where(exchanged(flag) == 0, at_w - flag, 0))
        write(cells, graph.n_vertices + edge, nothing)
        total += at_w
    return total


class VertexScan(SiteScan):
    """`SiteScan` for `AddOrClear`, whose sites are vertices although a state lists edges.

    In a state, x holds edges that every copy has, and y all that some copy may have.
    """

    @method
    def load(self, work: Work, runs: Runs) -> None:
        graph = self.rule.graph
        cells = work.cells
        like = pair(0, 0, cells)
        for v in range(self.n):
            write(cells, v, like)
        differs = False
        for edge in range(graph.n_edges):
            sure = load_item(runs.x, edge)
            flag = load_item(runs.y, edge)
            write(cells, self.n + edge, pair(0, flag, cells))
            for v in two_at(graph.ends, edge):
                write(cells, v, read(cells, v, like) + pair(sure, flag, cells))
            differs |= sure != flag
        store_item(runs.times, 0, UNMET if differs else 0)

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        graph = self.rule.graph
        cells = work.cells
        for edge in range(graph.n_edges):
            flag = load_item(cells, 2 * (self.n + edge) + 1)
            alone = False  # in the set of one of its ends
            for v in two_at(graph.ends, edge):
                alone |= load_item(cells, 2 * v) == load_item(cells, 2 * v + 1)
            store_item(runs.x, edge, flag * alone)
            store_item(runs.y, edge, flag)


def vertex_scan(graph: Incidence, coin: Thresholds) -> VertexScan:
    """The scheme that runs `AddOrClear`, one run at a time."""
    scan = site_scan(AddOrClear(graph, coin), graph.n_vertices, choices=2 * graph.n_edges)
    fewest = 4 * LANES  # updates that a run on its own draws at once
    return VertexScan(*scan._replace(interleaved=(), max_runs=1, block=max(scan.block, fewest)))
