"""The runs of `vertex_sets.py` with no branch, where all degrees are small and much alike.

A vertex's set is one byte: bit 0 for "nothing", and bit k + 1 for its edge number k. Clearing a
vertex is the same as dropping each of its edges in turn. So a block of draws becomes a list of
*moves*, each of which adds or drops one edge, and a draw that does nothing leaves no move.

A move looks up each end's byte in a table. The entry holds the end's next byte for each of three
statuses of the far end (covered, perhaps free, or surely free but for this edge). It also holds
this end's own status, coded as the shift that selects one of the three bytes of the other entry.
"""

import functools
from typing import NamedTuple

import numpy as np

from ..driver import DONE, UNMET, Runs, Span, Work, locate, workspace
from ..intrinsics.scalar import i64, load_item, no_inline, set_bits, store_item, subarray
from ..intrinsics.simd import bitmask, load, splat, store, where
from ..jit import Constant, constant, inline, method
from ..rng.draws import Thresholds
from ..sites.serial import LANES, draw_block
from .vertex_sets import AddOrClear, Incidence, VertexScan, two_at

_SLOTS = 7  # the most edges that a byte has room for
_PADDING = 1.5  # the most moves that a clearing may take for each real edge, on average
_MOST_VERTICES = 1 << 20  # the moves take about 100 bytes for each
_FREE = 1
_BYTES = 256  # the length of a row of the table
_ADD, _DROP, _HOLD = 0, _SLOTS, 2 * _SLOTS  # its rows; for the first two, plus the edge's number
_COVERED, _MAY_BE_FREE, _OPEN = 8, 16, 24  # an end's status, as a shift
_APART = 128  # beside that, it marks a set with several members
_FIELDS = 4  # of a move: its two vertices, and where the row of each begins
_CHUNK = 32  # bytes that are examined at once


class Moves(NamedTuple):
    """The tables of `VertexBytes`, which it keeps in the field `rule` of `SiteScan`."""

    graph: Incidence
    draw: Thresholds
    moves: np.ndarray  # an add for each edge, then `max_degree` drops or holds for each vertex
    table: np.ndarray
    burst: Constant  # entries of `moves` that are copied at once, enough for any step


class VertexBytes(VertexScan):
    """`work.cells` has the sets, and `work.trace` says which moves found one that was apart.

    The draws in `work.sites` and `work.values` are replaced by each step's first move and number of
    moves. The block's list of moves is in `work.ints`, seen as items of the moves' own type.
    """

    def workspace(self) -> Work:
        listed = self.block * self.rule.graph.max_degree + len(self.rule.burst)
        sizes = {"cells": self.n + _CHUNK, "trace": listed, "ints": _FIELDS * listed // 2}
        return workspace(
            np.uint8, sites=self.block, values=self.block, words=LANES, notes=1, **sizes
        )

    def for_one_run(self) -> VertexScan:
        """The scheme that takes the same steps with no lists."""
        return VertexScan(*self._replace(rule=AddOrClear(self.rule.graph, self.rule.draw)))

    @method
    def load(self, work: Work, runs: Runs) -> None:
        for v in range(self.n):
            store_item(work.cells, v, _FREE)
        differs = False
        for edge in range(self.rule.graph.n_edges):
            sure = i64(load_item(runs.x, edge))
            flag = i64(load_item(runs.y, edge))
            for side in range(2):
                v, own = _end(self.rule, edge, side)
                store_item(work.cells, v, (load_item(work.cells, v) | flag * own) & ~sure)
            differs |= sure != flag
        store_item(runs.times, 0, UNMET if differs else 0)

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        if span.until_met and load_item(runs.times, 0) != UNMET:
            return DONE
        position, left = locate(span, 1, cursor)
        first = position & (self.block - 1)
        end = min(first + left, self.block)
        store_item(work.words, 0, load_item(runs.ids, 0))
        draw_block(self, work, span.key, position - first, end)
        moves = subarray(work.ints, 0, 2 * len(work.ints), load_item(self.rule.moves, 0))
        count = _list_moves(self, work, moves, first, end)
        _make_moves(self, work, moves, count)
        if span.until_met and not _any_apart(work, self.n):
            store_item(runs.times, 0, cursor - first + _last_apart(work, end, count) + 1)
            return DONE
        return cursor + end - first if end - first < left else DONE

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        for edge in range(self.rule.graph.n_edges):
            u, at_u = _end(self.rule, edge, 0)
            v, at_v = _end(self.rule, edge, 1)
            alone = (load_item(work.cells, u) == at_u) | (load_item(work.cells, v) == at_v)
            store_item(runs.x, edge, alone)
            store_item(runs.y, edge, (load_item(work.cells, u) & at_u) != 0)


def in_bytes(scan: VertexScan) -> VertexScan:
    """The fastest scheme that gives the runs of `scan`."""
    graph = scan.rule.graph
    n, m, degree = graph.n_vertices, graph.n_edges, graph.max_degree
    if degree > _SLOTS or n * degree > _PADDING * 2 * m or n > _MOST_VERTICES:
        return scan
    ends = graph.ends[: 2 * m].astype(np.int64)
    slots = np.empty(2 * m, np.int64)  # the number of each edge at each of its ends
    by_vertex = np.argsort(ends, kind="stable")
    slots[by_vertex] = np.arange(2 * m) - graph.starts[ends[by_vertex]]
    kind = np.uint16 if n <= 1 << 16 else np.uint32
    moves: np.ndarray = np.zeros((m + n * degree, _FIELDS), kind)
    moves[:m] = np.hstack([ends.reshape(m, 2), (_ADD + slots.reshape(m, 2)) * _BYTES])
    moves[m:, :2] = np.arange(n).repeat(degree)[:, None]
    moves[m:, 2:] = _HOLD * _BYTES
    drops = m + ends * degree + slots
    moves[drops] = moves[:m].repeat(2, axis=0)
    moves[drops, 2:] += (_DROP - _ADD) * _BYTES
    burst = _FIELDS * (4 if degree <= 4 else 8)
    padded = np.pad(moves.ravel(), (0, burst))
    rule = Moves(graph, scan.rule.draw, padded, _table(), constant(burst))
    return VertexBytes(*scan._replace(rule=rule))


@functools.cache
def _table() -> np.ndarray:
    """The rule of docs/proofs/vertex-sets.md, for one end of one edge."""
    old = np.arange(_BYTES)
    own = 2 << np.arange(_SLOTS)[:, None]
    free = old & _FREE != 0
    status = np.where(old & ~own == _FREE, _OPEN, np.where(free, _MAY_BE_FREE, _COVERED))
    perhaps = np.where(free, old | own, old)
    adds = status | old << _COVERED | perhaps << _MAY_BE_FREE | (perhaps & ~_FREE) << _OPEN
    # The other moves take no notice of the far end, whose status is always `_COVERED`.
    drops = _COVERED | np.where(old & own, old ^ own | _FREE, old) << _COVERED
    holds = _COVERED | old << _COVERED
    apart = np.where(old & (old - 1), _APART, 0)
    return (np.vstack([adds, drops, holds]) | apart).astype(np.uint32).ravel()


@inline
def _end(rule: Moves, edge: int, side: int) -> tuple[int, int]:
    """An end of an edge, and the edge's bit there."""
    row = i64(load_item(rule.moves, _FIELDS * edge + 2 + side))
    return two_at(rule.graph.ends, edge)[side], 2 << (row // _BYTES - _ADD)


@inline
def _list_moves(scan: VertexScan, work: Work, moves: np.ndarray, first: int, end: int) -> int:
    """List the moves of steps `first` to `end` of the block, and return their number."""
    no_inline()
    graph = scan.rule.graph
    for j in range(0, end, LANES):
        picks = load(work.sites, j, LANES)
        adds = load(work.values, j, LANES) == 0
        clears = picks < graph.n_vertices
        drops = where(clears, picks * graph.max_degree + graph.n_edges, 0)
        counts = where(clears, splat(graph.max_degree, np.uint16, LANES), 0)
        store(work.sites, j, where(adds, picks >> 1, drops) * _FIELDS)
        store(work.values, j, where(adds, 1, counts))
    # Each step writes a full burst, and the next step writes over what it did not need.
    count = 0
    for base in range(first & -64, end, 64):
        steps = bitmask(load(work.values, base, 64) != 0)  # those that have moves
        steps &= -1 << max(first - base, 0) & ~(-2 << min(end - base - 1, 63))
        for k in set_bits(steps):
            j = base + k
            burst = load(scan.rule.moves, load_item(work.sites, j), scan.rule.burst)
            store(moves, _FIELDS * count, burst)
            count += load_item(work.values, j)
    return count


@inline
def _make_moves(scan: VertexScan, work: Work, moves: np.ndarray, count: int) -> None:
    no_inline()
    table = scan.rule.table
    for j in range(count):
        move = _FIELDS * j
        u = load_item(moves, move)
        v = load_item(moves, move + 1)
        for_u = load_item(table, load_item(moves, move + 2) | load_item(work.cells, u))
        for_v = load_item(table, load_item(moves, move + 3) | load_item(work.cells, v))
        store_item(work.cells, u, for_u >> (for_v & 63))
        store_item(work.cells, v, for_v >> (for_u & 63))
        store_item(work.trace, j, for_u | for_v)


@inline
def _any_apart(work: Work, n: int) -> bool:
    """Whether any set has several members. The search begins where the last one ended."""
    v = load_item(work.notes, 0)
    for _ in range(0, n, _CHUNK):
        sets = load(work.cells, v, _CHUNK)
        if bitmask((sets & (sets - 1)) != 0):
            store_item(work.notes, 0, v)
            return True
        v = v + _CHUNK if v + _CHUNK < n else i64(0)
    return False


@inline
def _last_apart(work: Work, end: int, count: int) -> int:
    """The last step of the block that found a set with several members. There must be one."""
    place = count - 1
    while not load_item(work.trace, place) & _APART:
        place -= 1
    while count > place:
        end -= 1
        count -= load_item(work.values, end)
    return end
