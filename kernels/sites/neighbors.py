"""A graph laid out for branch-free visits to a vertex's neighbors.

`merged(graph, v, cells, merge, none, key, needed)` combines `cell ^ key` over v's neighbors, lane
by lane. `merge` is associative and commutative, and `none` changes nothing in it. A sum with a key
of 0 counts spins; a minimum with a color as the key is 0 just where a neighbor has that color. If
the result is not `needed`, some neighbors may be left out.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..intrinsics import simd
from ..intrinsics.scalar import PACKED_PADDING, i64, keep_serial, load_item, load_packed, prefetch
from ..intrinsics.simd import Vec
from ..jit import Constant, by_site, constant, inline
from .site_pairs import GROUP, read, visited

_WIDTHS = 2, 3, 4, 6, 8, 12, 16  # each one is compiled separately
_STRIDES = 4, 16  # neighbors that one round of the loop over a list visits
SPAN = 32  # cells that one word of a dense graph's masks covers
_DENSE = 12  # cells that are masked in the time of one visit
_HALVING = 24  # what it costs to merge the lanes of a vector, in visits
SMALL = 32  # vertices, so that a byte for each fits in one vector
_MISPREDICTION = 36  # what a missed branch costs, in neighbor visits
_SPAN_LANES = 2 * SPAN  # x and y of each cell, in turn
_TABLE_WORDS = SMALL // 4  # of a small graph's masks, which hold a byte for each vertex


class Neighbors(NamedTuple):
    """The first few neighbors of each vertex in a table, and any others in lists.

    Both are padded with the vertex number n, whose cell the update rule keeps neutral. A dense or
    small graph also has its adjacency matrix, as bits; a dense one has two for each entry.
    """

    width: Constant  # its length is the table's width, and so known when compiling
    table: np.ndarray
    spills: Constant  # the lists' lengths are multiples of this; 0 if there are none
    starts: np.ndarray
    rest: np.ndarray
    dense: Constant  # masking every cell is faster than visiting the neighbors
    masks: np.ndarray  # for that, or for a graph of at most `SMALL` vertices

    def largest_degree(self) -> int:
        """The most visits that `fold` makes, padding included."""
        return len(self.width) + int(np.diff(self.starts).max())


def pad_lists(
    entries: np.ndarray, lengths: np.ndarray, sizes: Any, padding: Any, dtype: Any
) -> np.ndarray:
    """Lists of the given `lengths`, which lie end to end in `entries`, each padded to its size."""
    counts = np.column_stack([lengths, sizes - lengths]).ravel()
    is_entry = np.repeat(np.tile([True, False], len(lengths)), counts)
    padded = np.full(len(is_entry), padding).astype(dtype)
    padded[is_entry] = entries
    return padded


def neighbors(indptr: np.ndarray, indices: np.ndarray, like: Neighbors | None = None) -> Neighbors:
    """Lay out a CSR graph so that the average visit to a vertex's neighbors is cheapest.

    `like` is the layout of a graph that contains this one. If it is given, its table width is kept,
    so that the kernel compiled for it serves both.
    """
    n = len(indptr) - 1
    degrees = np.diff(indptr)
    shares = np.bincount(degrees) / n

    def cost(layout: tuple[int, int]) -> float:
        # Every vertex pays for the table. One with more neighbors also pays for whole rounds of its
        # list, and for up to two missed branches.
        width, stride = layout
        spilled = shares[width + 1 :]
        rounds = np.arange(len(spilled)) // stride + 1
        return width + spilled @ (rounds * stride + _MISPREDICTION * np.minimum(rounds, 2))

    width, stride = min(itertools.product(_WIDTHS, _STRIDES), key=cost)
    if like is not None:
        width = len(like.width)
        stride = len(like.spills) or 1
    # The largest entry is the padding n, or n - 1 if every vertex just fills its row.
    dtype = np.uint16 if n - (degrees == width).all() < 1 << 16 else np.uint32
    extra = np.maximum(degrees - width, 0)
    sizes = extra + -extra % stride
    in_table = np.arange(len(indices)) < np.repeat(indptr[:-1] + width, degrees)
    table = pad_lists(indices[in_table], degrees - extra, width, n, dtype).reshape(n, width)
    rest = pad_lists(indices[~in_table], extra, sizes, n, dtype)
    # In a sweep, vertex v - 1 has just been written, so it is read last, to hide the latency.
    rows, places = np.nonzero(table == np.arange(-1, n - 1)[:, None])
    table[rows, places] = table[rows, -1]
    table[rows, -1] = rows - 1
    spills = constant(stride if len(rest) else 0) if like is None else like.spills
    dense = like is None and n <= _DENSE * (degrees.mean() - _HALVING) and n > SMALL
    masks = _masks(indptr, indices, bool(dense))
    return Neighbors(
        constant(width),
        np.pad(table.ravel(), (0, PACKED_PADDING)),
        spills,
        np.append(0, np.cumsum(sizes)),
        np.pad(rest, (0, PACKED_PADDING)),
        constant(bool(dense)),
        masks,
    )


def _masks(indptr: np.ndarray, indices: np.ndarray, dense: bool) -> np.ndarray:
    """The adjacency matrix as bits, in 32-bit words, if the graph has use for it."""
    n = len(indptr) - 1
    if n > SMALL and not dense:
        return np.zeros(1, np.uint32)
    adjacent = np.zeros((max(n, SMALL), n + -n % SPAN), bool)
    adjacent[np.repeat(np.arange(n), np.diff(indptr)), indices] = True
    if dense:
        packed = np.packbits(adjacent, bitorder="little")
        # A cell has two lanes, so each bit is doubled, by a table from 8 bits to 16.
        bits = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little")
        doubled = np.packbits(bits.repeat(2), bitorder="little").view(np.uint16)
        return doubled[packed].view(np.uint32)
    # A small graph has a table for each group of vertices, with a byte of bits for every vertex.
    groups = adjacent.reshape(SMALL, -1, GROUP).swapaxes(0, 1)
    return np.packbits(groups, axis=2, bitorder="little").ravel().view(np.uint32)


@inline
def fetch(graph: Neighbors, v: int) -> None:
    """Start fetching the list of v's neighbors."""
    prefetch(graph.table, v * len(graph.width))
    if len(graph.spills):
        prefetch(graph.starts, v)


@inline
def fold(graph: Neighbors, v: int, visit: Callable[..., Any], total: Any, context: Any) -> Any:
    """Apply `total = visit(total, w, context)` to each neighbor w of v, and to the padding."""
    return fold_rest(graph, v, visit, fold_table(graph, v, visit, total, context), context, True)


@inline
def fold_table(
    graph: Neighbors, v: int, visit: Callable[..., Any], total: Any, context: Any
) -> Any:
    """The part of `fold` that is in the table."""
    for k in range(len(graph.width)):
        total = visit(total, load_packed(graph.table, v * len(graph.width), k), context)
    return total


@inline
def fold_rest(
    graph: Neighbors, v: int, visit: Callable[..., Any], total: Any, context: Any, needed: bool
) -> Any:
    """The part of `fold` that is not, if it is `needed`."""
    if len(graph.spills):
        first = load_item(graph.starts, v)
        # If it is not needed, the list ends where it begins, which takes no branch.
        end = load_item(graph.starts, v + i64(needed))
        while first < end:
            keep_serial()
            for k in range(len(graph.spills)):
                total = visit(total, load_packed(graph.rest, first, k), context)
            first += len(graph.spills)
    return total


@inline
def _merge_cell(total: Vec, w: int, context: tuple[np.ndarray, Any, Vec]) -> Vec:
    cells, merge, key = context
    return merge(total, read(cells, w, key) ^ key)


@inline
def _merged_one(
    graph: Neighbors, v: int, cells: np.ndarray, merge: Any, none: Vec, key: Vec, needed: bool
) -> Vec:
    """`merged` for a site that all lanes share."""
    if not len(graph.dense) or simd.lanes(key) > 2:
        context = cells, merge, key
        total = fold_table(graph, v, _merge_cell, none, context)
        return fold_rest(graph, v, _merge_cell, total, context, needed)
    # One run on a dense graph: read all its cells, `SPAN` at a time, and let row v of the adjacency
    # matrix mask out those that are not neighbors.
    wide = simd.resized(none, _SPAN_LANES)
    keys = simd.resized(key, _SPAN_LANES)
    words = -(-(len(graph.starts) - 1) // SPAN)
    for j in range(words):
        low = simd.as_mask(simd.load(graph.masks, 2 * (v * words + j), 1))
        high = simd.as_mask(simd.load(graph.masks, 2 * (v * words + j) + 1, 1))
        wide = simd.where(simd.join(low, high), merge(wide, read(cells, j, keys) ^ keys), wide)
    # Five halvings leave one cell. Lanes of x stay even and lanes of y odd, so they never mix.
    eight = _halved(merge, _halved(merge, _halved(merge, wide)))
    return simd.resized(_halved(merge, _halved(merge, eight)), key)


@inline
def _halved(merge: Any, total: Vec) -> Vec:
    low, high = simd.halves(total)
    return merge(low, high)


@inline
def _merged_each(
    graph: Neighbors, v: Vec, cells: np.ndarray, merge: Any, none: Vec, key: Vec, needed: bool
) -> Vec:
    """`merged` for a site in each lane, on a small graph.

    Every vertex is visited, and counts in the lanes whose site is adjacent to it. For each group
    of vertices, a lane looks up a byte with a bit for each of them.
    """
    # Two totals alternate, so that a merge does not depend on the one just before.
    even = odd = none
    for first in range(0, visited(cells, key), GROUP):
        table = simd.load(graph.masks, first // GROUP * _TABLE_WORDS, _TABLE_WORDS)
        adjacent = simd.lookup(simd.bitcast(table, np.uint8), simd.halves(v)[0])
        for k in range(GROUP):
            near = simd.join(adjacent, adjacent) & (1 << k) != 0
            more = _merge_cell(even, first + k, (cells, merge, key))
            even, odd = odd, simd.where(near, more, even)
    return merge(even, odd)


merged = by_site(_merged_one, _merged_each)
