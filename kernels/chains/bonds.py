"""Heat-bath updates of the random-cluster model. The sites are the edges.

Whether an edge's ends are joined without it is found by a search from both ends by turns. So that
the search has no branch for each edge, it runs on *nodes* of four *links* each:

- A link names the node across its edge while that is open, and its own node while it is closed.
- A vertex of higher degree is a path of nodes, whose links to each other never close.
- The vertex of greatest degree, the *hub*, is one node whose edges all share one link. A side of
  the search that reaches the hub waits there for the other, so a ghost vertex costs nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from ..driver import Work
from ..intrinsics.scalar import i64, load_item, no_inline, pick, prefetch, store_item, subarray
from ..intrinsics.simd import Vec, bitmask, lane, load, zeros_like
from ..jit import inline, method
from ..rng.draws import Bits, as_words, extended
from ..rng.streams import ExtraDraws
from ..sites.rule import Needs
from ..sites.serial import SiteScan, site_scan
from ..sites.site_pairs import CHUNK, pair, read, write

_LINKS = 4
_ROW = 2 * _LINKS  # a node's links in both copies
_LAST_STAMP = 0xFFFE


class OpenOrClose(NamedTuple):
    """A uniform below both of an edge's thresholds (cuts) opens it, and one above both closes it.

    Between them it opens just if its ends are joined, or with `repels` (q < 1) just if they are
    not. With `bounding`, x holds the edges that every copy has and y those that some may have.
    """

    rows: np.ndarray  # for each edge: the places of its two links, and the top 16 bits of its cuts
    cuts: np.ndarray  # for each edge: the lower and the higher, as 64-bit words
    closed: np.ndarray  # all links, when every edge is closed
    hub: int
    repels: bool
    bounding: bool = False
    draw: Bits = Bits()

    def needs(self, n: int) -> Needs:
        nodes = len(self.closed) // _ROW
        return Needs(
            self.rows.dtype,
            cells=CHUNK + 6 * nodes + 4,
            notes=1,
            one_site=True,
            few_registers=False,
        )

    @method
    def prefetch_site(self, v: int) -> None:
        prefetch(self.rows, 4 * v)

    @method
    def prepare(self, work: Work, n: int, like: Vec) -> None:
        links = _nodes(self, work).links
        for place in range(len(links)):
            store_item(links, place, load_item(self.closed, place))
        for edge in range(n):
            cell = read(work.cells, edge, like)
            _connect(self, links, edge, lane(cell, 0) != 0, lane(cell, 1) != 0)

    @method
    def update(self, work: Work, edge: int, value: Vec, extra: ExtraDraws) -> Vec:
        old = read(work.cells, edge, value)
        bits = lane(value, 0)
        low = load_item(self.rows, 4 * edge + 2)
        high = load_item(self.rows, 4 * edge + 3)
        in_x = in_y = bits < low
        if np.uint64(i64(bits) - i64(low)) <= np.uint64(i64(high) - i64(low)):
            depends = True
            if (bits == low) | (bits == high):
                whole = extended(bits, extra.more_bits(0))
                in_x = in_y = whole < load_item(self.cuts, 2 * edge)
                depends = not in_x and whole < load_item(self.cuts, 2 * edge + 1)
            if depends:
                in_x, in_y = _decide(self, work, edge)
        _connect(self, _nodes(self, work).links, edge, in_x, in_y)
        write(work.cells, edge, pair(i64(in_x), i64(in_y), work.cells))
        return old


class _Nodes(NamedTuple):
    """The arrays of the search, which lie in `work.cells` after the edges' cells."""

    links: np.ndarray  # each node's in x, then in y
    marks: np.ndarray  # the last side of a search that reached each node
    queue: np.ndarray  # one side has the even places, and the other the odd ones


@inline
def _nodes(rule: OpenOrClose, work: Work) -> _Nodes:
    first = len(rule.cuts) + 2 * CHUNK
    count = len(rule.closed) >> 3
    like = load_item(rule.rows, 0)
    return _Nodes(
        subarray(work.cells, first, _ROW * count, like),
        subarray(work.cells, first + _ROW * count, count, like),
        subarray(work.cells, first + (_ROW + 1) * count, 2 * count + 4, like),
    )


@inline
def _connect(rule: OpenOrClose, links: np.ndarray, edge: int, in_x: bool, in_y: bool) -> None:
    """Set the links of an edge in both copies."""
    here = i64(load_item(rule.rows, 4 * edge))
    there = i64(load_item(rule.rows, 4 * edge + 1))
    u = here >> 3
    v = there >> 3
    store_item(links, here, pick(in_x, v, u))
    store_item(links, there, pick(in_x, u, v))
    store_item(links, here + _LINKS, pick(in_y, v, u))
    store_item(links, there + _LINKS, pick(in_y, u, v))


@inline
def _decide(rule: OpenOrClose, work: Work, edge: int) -> tuple[bool, bool]:
    """Whether each copy opens an edge whose draw lies between its cuts."""
    _connect(rule, _nodes(rule, work).links, edge, False, False)
    u = i64(load_item(rule.rows, 4 * edge)) >> 3
    v = i64(load_item(rule.rows, 4 * edge + 1)) >> 3
    in_x = in_y = False
    for copy in range(2):
        in_y, alike = _search(rule, work, u, v, copy)
        in_x = in_x if copy else in_y
        if alike | (rule.bounding & in_y):  # then a search of y would find the same
            break
    # If q < 1, an edge is likelier in the copy with fewer edges, so the bounds trade places.
    if rule.repels & rule.bounding:
        in_x, in_y = in_y, in_x
    return in_x != rule.repels, in_y != rule.repels


@inline
def _search(rule: OpenOrClose, work: Work, u: int, v: int, copy: int) -> tuple[bool, bool]:
    """Whether two nodes are joined in a copy, and whether both copies have the links it read."""
    links, marks, queue = _nodes(rule, work)
    stamp = load_item(work.notes, 0) + 2  # marks u's side, and stamp + 1 marks v's
    if stamp > _LAST_STAMP:
        stamp = _forget(marks)
    store_item(work.notes, 0, stamp)
    store_item(marks, u, stamp)
    store_item(marks, v, stamp + 1)
    store_item(queue, 0, u)
    store_item(queue, 1, v)
    u_head, v_head, u_tail, v_tail = 0, 1, 2, 3
    differences = zeros_like(load(links, 0, _LINKS))
    while True:
        u = i64(load_item(queue, u_head))
        v = i64(load_item(queue, v_head))
        differences = differences | _difference(links, u) | _difference(links, v)
        u_tail, u_meets = _expand(links, _ROW * u + _LINKS * copy, marks, stamp, queue, u_tail)
        v_tail, v_meets = _expand(links, _ROW * v + _LINKS * copy, marks, stamp + 1, queue, v_tail)
        joined = u_meets | v_meets
        u_head += 2
        v_head += 2
        if joined | (u_head == u_tail) | (v_head == v_tail):
            at_hub = i64(load_item(marks, rule.hub))
            u_ends = (u_head == u_tail) & (at_hub != stamp)
            v_ends = (v_head == v_tail) & (at_hub != stamp + 1)
            if joined | u_ends | v_ends:
                return joined, bitmask(differences != 0) == 0
            # The side that holds the hub waits, by reading its last node again.
            u_head -= 2 * (u_head == u_tail)
            v_head -= 2 * (v_head == v_tail)


@inline
def _forget(marks: np.ndarray) -> int:
    """Clear the marks, and return the first stamp."""
    no_inline()
    for node in range(len(marks)):
        store_item(marks, node, 0)
    return 2


@inline
def _difference(links: np.ndarray, node: int) -> Vec:
    return load(links, _ROW * node, _LINKS) ^ load(links, _ROW * node + _LINKS, _LINKS)


@inline
def _expand(
    links: np.ndarray, first: int, marks: np.ndarray, stamp: int, queue: np.ndarray, tail: int
) -> tuple[int, bool]:
    """Queue a node's new neighbors. Return the new tail, and whether the other side has any."""
    meets = False
    for k in range(_LINKS):
        node = i64(load_item(links, first + k))
        mark = i64(load_item(marks, node))
        store_item(marks, node, stamp)
        store_item(queue, tail, node)
        tail += 2 * (mark != stamp)
        meets |= mark == stamp ^ 1
    return tail, meets


def open_or_close(
    edges: np.ndarray, degrees: np.ndarray, low: np.ndarray, high: np.ndarray, repels: bool
) -> OpenOrClose:
    """The rule for edges whose probabilities of opening are `low` and `high`."""
    hub = int(degrees.argmax())
    counts = np.maximum((degrees - 1) // 2, 1)  # of each vertex's nodes
    counts[hub] = 1
    firsts = np.cumsum(counts) - counts
    nodes = int(counts.sum())
    dtype: Any = np.uint16 if _ROW * nodes <= 1 << 16 else np.uint32

    # Along a vertex's path, link 3 leads on and link 0 back. Its edges take the rest in order.
    ends = edges.ravel()
    ranks = np.empty(len(ends), np.int64)
    ranks[np.argsort(ends, kind="stable")] = np.arange(len(ends))
    ranks -= (np.cumsum(degrees) - degrees)[ends]
    ranks[ends == hub] = 0
    steps = np.clip((ranks - 1) // 2, 0, counts[ends] - 1)
    places = _ROW * (firsts[ends] + steps) + ranks - 2 * steps
    closed = np.repeat(np.arange(nodes, dtype=dtype), _ROW).reshape(nodes, 2, _LINKS)
    later = np.delete(np.arange(nodes), firsts)
    closed[later, :, 0] -= 1
    closed[later - 1, :, 3] += 1

    cuts = as_words(np.column_stack([low, high]))
    rows = np.column_stack([places.reshape(-1, 2).astype(dtype), (cuts >> 48).astype(dtype)])
    return OpenOrClose(rows.ravel(), cuts.ravel(), closed.ravel(), int(firsts[hub]), repels)


def bond_scan(rule: OpenOrClose, *, systematic: bool) -> SiteScan:
    """The scheme for the rule. Runs are not interleaved, as their searches branch differently."""
    scan = site_scan(rule, len(rule.cuts) // 2, systematic=systematic)
    return scan._replace(interleaved=(), max_runs=1)
