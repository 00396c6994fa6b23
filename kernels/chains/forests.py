"""The clusters of a set of edges, as a forest in which each vertex's parent is no greater than it.

So a cluster's root is its least vertex. An edge is one word, with an end in each half.
"""

import numpy as np

from ..intrinsics.scalar import i64, keep_serial, load_item, no_inline, pick, scale, store_item
from ..jit import inline


def packed(edges: np.ndarray) -> np.ndarray:
    """Each row of two vertices as a word. Sorting these sorts the edges by their greater end."""
    lesser, greater = np.sort(edges).astype(np.uint64).T
    return greater << np.uint64(32) | lesser


@inline
def ends_of(edge: np.uint64) -> tuple[int, int]:
    """The two vertices of an edge."""
    return i64(edge) & 0xFFFFFFFF, i64(edge) >> 32


@inline
def separate(parents: np.ndarray, n: int) -> None:
    """Make each vertex a cluster."""
    for v in range(n):
        store_item(parents, v, v)


@inline
def unite(parents: np.ndarray, edges: np.ndarray, count: int) -> None:
    """Join the ends of the first `count` edges."""
    no_inline()
    for j in range(count):
        u, v = ends_of(load_item(edges, j))
        # Most roots are within two steps, and always taking both saves a mispredicted branch.
        a = _grandparent(parents, u)
        b = _grandparent(parents, v)
        while (i64(load_item(parents, a)) ^ a) | (i64(load_item(parents, b)) ^ b):
            a = _skip(parents, a)
            b = _skip(parents, b)
        root = pick(a < b, a, b)
        store_item(parents, a ^ b ^ root, root)
        store_item(parents, u, root)
        store_item(parents, v, root)


@inline
def flatten(parents: np.ndarray, n: int) -> None:
    """Make each vertex's parent its root."""
    for v in range(n):
        keep_serial()
        store_item(parents, v, _grandparent(parents, v))


@inline
def number(parents: np.ndarray, n: int, roots: np.ndarray) -> int:
    """List the roots in order, and return how many. Each parent becomes its root's place there."""
    count = 0
    for v in range(n):
        parent = i64(load_item(parents, v))
        store_item(roots, count, v)
        store_item(parents, v, count)
        store_item(parents, v, load_item(parents, parent))
        count += parent == v
    return count


@inline
def _grandparent(parents: np.ndarray, v: int) -> int:
    return i64(load_item(parents, i64(load_item(parents, v))))


@inline
def _skip(parents: np.ndarray, v: int) -> int:
    """Go up two steps, and halve the path for later searches."""
    above = _grandparent(parents, v)
    store_item(parents, v, above)
    return above


def color_clusters(
    edges: np.ndarray,
    bonds: np.ndarray,
    q: int,
    words: np.ndarray,
    kept: np.ndarray,
    colors: np.ndarray,
) -> None:
    """For each row of `bonds`, give every cluster the color below q of its root's random word.

    `kept` is room for a list of edges.
    """
    for i in range(len(bonds)):
        row = colors[i]
        _find_roots(edges, bonds[i], kept, row)
        for v in range(len(row)):
            row[v] = scale(words[i, row[v]], q)[0]


def measure_clusters(
    edges: np.ndarray, bonds: np.ndarray, kept: np.ndarray, work: np.ndarray, totals: np.ndarray
) -> None:
    """For each row of `bonds`, add to `totals` its open edges, clusters, and largest cluster.

    `kept` is room for a list of edges, and `work` for two numbers for each vertex.
    """
    roots = work[0]
    sizes = work[1]
    for i in range(len(bonds)):
        totals[i, 0] = _find_roots(edges, bonds[i], kept, roots)
        sizes[:] = 0
        for root in roots:
            totals[i, 1] += sizes[root] == 0
            sizes[root] += 1
            totals[i, 2] = max(totals[i, 2], sizes[root])


@inline
def _find_roots(edges: np.ndarray, is_open: np.ndarray, kept: np.ndarray, roots: np.ndarray) -> int:
    """Give each vertex the root of its cluster of open edges, and return how many are open."""
    count = 0
    for e in range(len(edges)):
        store_item(kept, count, edges[e])
        count += is_open[e] != 0
    separate(roots, len(roots))
    unite(roots, kept, count)
    flatten(roots, len(roots))
    return count
