"""A coupling of two matchings that moves an edge of x together with an edge of y.

The copies share the draw "add e" or "remove e", except that y exchanges the draws of two edges that
are *partners*. Partners depend on the state alone. The proof is in docs/proofs/paired-edges.md.
"""

from typing import NamedTuple

import numpy as np

from ..driver import Work
from ..intrinsics.scalar import i64, load_item, prefetch
from ..intrinsics.simd import Vec, bitmask, lane, where, zeros_like
from ..jit import inline, method
from ..rng.draws import Thresholds
from ..rng.streams import ExtraDraws
from ..sites.rule import Needs
from ..sites.site_pairs import apart, pair, read, write
from .vertex_sets import Incidence, two_at

_X_ONLY, _BOTH = 0b01, 0b11  # sets of copies, with a bit for each


class PairedEdges(NamedTuple):
    """On a draw of 0 a copy adds its edge if it can, and otherwise it removes it.

    After the edges' cells come the vertices', which hold 1 + the edge that covers each, or else 0.
    """

    graph: Incidence
    draw: Thresholds

    def needs(self, n: int) -> Needs:
        graph = self.graph
        cell = np.promote_types(np.min_scalar_type(n), np.uint16)
        return Needs(cell, cells=graph.n_vertices, tables=graph.ends.nbytes, cell_by_cell=True)

    @method
    def prefetch_site(self, v: int) -> None:
        prefetch(self.graph.ends, 2 * v)

    @method
    def prepare(self, work: Work, n: int, like: Vec) -> None:
        _cover(self.graph, work.cells, like)

    @method
    def update(self, work: Work, edge: int, value: Vec, extra: ExtraDraws) -> Vec:
        cells = work.cells
        old = read(cells, edge, value)
        partner, moves_x = _partner(self.graph, cells, edge, value)
        # Of two partners, one can move only in x and the other only in y. So the draw of the first
        # moves both, and the draw of the second moves neither.
        if partner != edge:
            if not moves_x:
                return old
            _move(self.graph, cells, partner, value)
        _move(self.graph, cells, edge, value)
        return old


def list_draws(graph: Incidence, states: np.ndarray, cells: np.ndarray, draws: np.ndarray) -> None:
    """Set `draws[i, j, d]` to the draw that y takes when x takes d, if they are states i and j.

    Draw 2e adds edge e, and 2e + 1 removes it. `cells` has room for those of `PairedEdges`.
    """
    for i in range(len(states)):
        for j in range(len(states)):
            for edge in range(graph.n_edges):
                write(cells, edge, pair(states[i, edge], states[j, edge], cells))
            _cover(graph, cells, pair(0, 0, cells))
            for draw in range(2 * graph.n_edges):
                value = draw & 1
                partner, _ = _partner(graph, cells, draw >> 1, pair(value, value, cells))
                draws[i, j, draw] = 2 * partner + value


@inline
def _cover(graph: Incidence, cells: np.ndarray, like: Vec) -> None:
    """Fill in the vertices' cells from the edges'."""
    first = graph.n_edges
    for v in range(graph.n_vertices):
        write(cells, first + v, zeros_like(like))
    for edge in range(graph.n_edges):
        for v in two_at(graph.ends, edge):
            at_v = read(cells, first + v, like)
            write(cells, first + v, where(read(cells, edge, like) == 0, at_v, edge + 1))


@inline
def _move(graph: Incidence, cells: np.ndarray, edge: int, value: Vec) -> None:
    """Let both copies add the edge if they can, on a value of 0, or else remove it."""
    u, v = two_at(graph.ends, edge)
    had = read(cells, edge, value) != 0
    other_at_u = where(had, 0, read(cells, graph.n_edges + u, value))
    other_at_v = where(had, 0, read(cells, graph.n_edges + v, value))
    has = (other_at_u | other_at_v | value) == 0
    write(cells, edge, where(has, zeros_like(value) + 1, 0))
    write(cells, graph.n_edges + u, where(has, edge + 1, other_at_u))
    write(cells, graph.n_edges + v, where(has, edge + 1, other_at_v))


@inline
def _free_in(graph: Incidence, cells: np.ndarray, v: int, like: Vec) -> int:
    """The copies in which no edge covers v."""
    return i64(bitmask(read(cells, graph.n_edges + v, like) == 0))


@inline
def _partner(graph: Incidence, cells: np.ndarray, edge: int, value: Vec) -> tuple[int, bool]:
    """The edge's partner under this value, or else itself; and if it has one, whether it is x's."""
    u, v = two_at(graph.ends, edge)
    old = read(cells, edge, value)
    blocked = read(cells, graph.n_edges + u, value) | read(cells, graph.n_edges + v, value) | value
    # Most draws leave here, by a branch that the processor predicts.
    if not apart(where(blocked == 0, 1, old)):
        return edge, False
    if lane(value, 0):
        copy = i64(lane(old, 1))
        return _removed_with(graph, cells, edge, copy), copy == 0
    at_u = _free_in(graph, cells, u, value)
    at_v = _free_in(graph, cells, v, value)
    if max(at_u, at_v) != _BOTH:
        return edge, False
    center = u if at_u == _BOTH else v
    addable = at_u & at_v
    return _added_with(graph, cells, edge, center, addable, value), addable == _X_ONLY


@inline
def _added_with(
    graph: Incidence, cells: np.ndarray, edge: int, center: int, addable: int, like: Vec
) -> int:
    """The k-th edge at `center` that only one copy can add goes with the other copy's k-th."""
    first = load_item(graph.starts, center)
    rank = 0
    entry = first
    while two_at(graph.links, entry)[0] != edge:
        rank += _free_in(graph, cells, two_at(graph.links, entry)[1], like) == addable
        entry += 1
    for entry in range(first, load_item(graph.starts, center + 1)):
        partner, w = two_at(graph.links, entry)
        rank -= _free_in(graph, cells, w, like) == _BOTH - addable
        if rank < 0:
            return partner
    return edge


@inline
def _removed_with(graph: Incidence, cells: np.ndarray, edge: int, copy: int) -> int:
    """The edges of an alternating path or cycle go in twos, counted from its origin.

    The origin is the lower end of a path, or the lowest vertex of a cycle. `copy` has the edge.
    """
    u, v = two_at(graph.ends, edge)
    beyond_u, steps_u = _walk(graph, cells, edge, u, copy)
    beyond_v, steps_v = _walk(graph, cells, edge, v, copy)
    # After an odd number of edges from the origin, the partner is the one before; else the next.
    is_at_u = steps_u % 2 == 1 if beyond_u <= beyond_v else steps_v % 2 == 0
    partner = _edge_at(graph, cells, u if is_at_u else v, 1 - copy)
    return edge if partner < 0 else partner


@inline
def _walk(graph: Incidence, cells: np.ndarray, edge: int, v: int, copy: int) -> tuple[int, int]:
    """Leave the edge at its end v, and follow edges of the two copies in turn.

    Return the end of the path, or the lowest vertex of the cycle, and how many edges lead there.
    """
    steps = 0
    lowest = (v, steps)
    while True:
        copy = 1 - copy
        onward = _edge_at(graph, cells, v, copy)
        if onward < 0:
            return v, steps
        if onward == edge:
            return lowest
        a, b = two_at(graph.ends, onward)
        v = a + b - v
        steps += 1
        if v < lowest[0]:
            lowest = (v, steps)


@inline
def _edge_at(graph: Incidence, cells: np.ndarray, v: int, copy: int) -> int:
    """The edge that covers v in x (copy 0) or in y (copy 1), or -1."""
    return i64(load_item(cells, 2 * (graph.n_edges + v) + copy)) - 1
