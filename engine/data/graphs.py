"""Simple undirected graphs, stored as the flat arrays that the kernels read."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from engine.data.matrices import MAX_INDEX, Sparse, distinct_labels
from engine.data.weights import Arcs, Loops, Weights, merged
from engine.support.memory import require_memory

DIRECTIONS = "ignored the direction of edges"
_FOR_WALK = ContextVar("for_walk", default=False)


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """An immutable graph without loops or repeated edges, on the vertices 0..n-1.

    Build one with `Graph.from_edges`, `as_graph` or `engine.read_graph`.

    Attributes
    ----------
    indptr : ndarray of int64
    indices : ndarray of int32
        The neighbors of ``v`` are ``indices[indptr[v]:indptr[v + 1]]``, in ascending order.
    labels : sequence
        The name of each vertex in the input.

    Examples
    --------
    >>> Graph.from_edges(4, [0, 1], [1, 2])
    Graph(n_vertices=4, n_edges=2, max_degree=2)
    """

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    labels: Sequence[Hashable]
    _listed_edges: NDArray[np.int32] | None = None
    _weights: Weights = None
    _loops: Loops | None = None
    _listed_arcs: Arcs | None = None  # for a walk, if the input has directions or parallel edges

    def __post_init__(self) -> None:
        for array in (self.indptr, self.indices, self._listed_edges, self._weights):
            if isinstance(array, np.ndarray):
                _read_only(array)

    def __reduce__(self) -> tuple[Any, ...]:
        # Going through the constructor restores the read-only flags and leaves out the caches.
        return Graph, tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        return (
            f"Graph(n_vertices={self.n_vertices}, n_edges={self.n_edges}, "
            f"max_degree={self.max_degree})"
        )

    @staticmethod
    def from_edges(
        n: int,
        u: ArrayLike,
        v: ArrayLike,
        labels: Sequence[Hashable] | None = None,
        changes: Sequence[str] = (),
        weights: Weights = None,
    ) -> Graph:
        """Return the graph on 0..n-1 that joins each ``u[i]`` to ``v[i]``.

        Repeated edges are merged, edges of weight 0 are dropped, and loops are set aside, with one
        warning. It also lists `changes`, the phrases that say what the caller left out of its
        input. The weights of repeats in one direction add up, and the two directions must agree.
        """
        check_graph_size(n)
        tails, heads = _endpoints("u", u, n), _endpoints("v", v, n)
        if tails.size != heads.size:
            raise ValueError(
                f"u has {tails.size} entries and v has {heads.size}; give both ends of every edge"
            )
        if isinstance(weights, np.ndarray) and not (kept := weights != 0).all():
            changes = [*changes, f"dropped {_count((~kept).sum(), 'edge')} of weight 0"]
            tails, heads, weights = (column[kept] for column in (tails, heads, weights))
        graph = simple_graph(n, tails, heads, weights, labels, weights is not None)
        if DIRECTIONS in changes:
            arcs = Arcs(tails.astype(np.int32), heads.astype(np.int32), weights)
            graph = replace(graph, _listed_arcs=arcs)
        repeats = np.count_nonzero(tails != heads) - graph.n_edges
        report_changes(graph, changes, repeats, isinstance(weights, np.ndarray))
        return graph

    @property
    def n_vertices(self) -> int:
        """The number of vertices, isolated ones included."""
        return self.indptr.size - 1

    @property
    def n_edges(self) -> int:
        """The number of edges, each counted once."""
        return self.indices.size // 2

    @cached_property
    def degrees(self) -> NDArray[np.int64]:
        """The number of neighbors of each vertex."""
        return _read_only(np.diff(self.indptr))

    @cached_property
    def max_degree(self) -> int:
        """The largest degree."""
        return int(self.degrees.max())

    @cached_property
    def edges(self) -> NDArray[np.int32]:
        """Vertex indices, an edge a row: as in ``G.edges`` for NetworkX, else sorted with u < v."""
        if self._listed_edges is not None:
            return self._listed_edges
        tails = np.repeat(np.arange(self.n_vertices, dtype=np.int32), self.degrees)
        upper = tails < self.indices
        return _read_only(np.column_stack([tails[upper], self.indices[upper]]))

    @property
    def weights(self) -> NDArray[np.float64] | None:
        """The weight of each row of `edges`, or None if all are 1.

        Raises
        ------
        ValueError
            If the input gave an edge two weights, or one that is no number, or left it unclear
            which column holds them. Only a chain that uses weights meets this refusal.
        """
        if isinstance(self._weights, str):
            raise ValueError(self._weights)
        return self._weights

    @property
    def has_weighted_loops(self) -> bool:
        """Whether the input had loops with weights, which is how Ising files hold fields."""
        return self._loops is not None and self._loops.weighted

    @property
    def loops(self) -> NDArray[np.float64]:
        """The weight of the input's loop at each vertex, or 0. It raises as `weights` does."""
        found = np.zeros(self.n_vertices)
        if self._loops is not None:
            vertices, weights, _ = self._loops
            if isinstance(weights, str):
                raise ValueError(weights)
            found[vertices] = 1 if weights is None else weights
        return found

    def with_weights(self, weights: ArrayLike) -> Graph:
        """Return the graph with these weights for `edges`, and no loops. A 0 keeps its edge."""
        listed = np.array(weights, np.float64)
        if listed.shape != (self.n_edges,) or not np.isfinite(listed).all():
            raise ValueError(f"give each of the {self.n_edges:,} edges one finite weight")
        return Graph(self.indptr, self.indices, self.labels, self._listed_edges, listed)

    @cached_property
    def arcs(self) -> NDArray[np.intp]:
        """For each entry of `indices`: its row of `edges`, plus `n_edges` if it runs backwards."""
        first, second = self.edges.T.astype(np.int64)
        return _read_only(np.argsort(np.concatenate([first << 32 | second, second << 32 | first])))

    @cached_property
    def sides(self) -> NDArray[np.int64] | None:
        """0 or 1 for each vertex, such that every edge joins a 0 and a 1, if that can be."""
        return self.sides_across(np.ones(self.n_edges, bool))

    def sides_across(self, crossing: NDArray[np.bool]) -> NDArray[np.int64] | None:
        """Like `sides`, but exactly the marked rows of `edges` must join a 0 and a 1."""
        # In the double cover that crosses those edges, only an odd cycle joins a vertex's copies.
        n = self.n_vertices
        first, second = self.edges.T.astype(np.int64)
        ends = np.append(first, first + n), np.append(second + n * crossing, second + n * ~crossing)
        doubled = sparse.coo_array((np.ones(len(ends[0]), bool), ends), shape=(2 * n, 2 * n))
        own, other = sparse.csgraph.connected_components(doubled, directed=False)[1].reshape(2, -1)
        return None if (own == other).any() else (own > other).astype(np.int64)

    def adjacency(self) -> Sparse:
        """Return a new symmetric 0/1 adjacency matrix."""
        ones = np.ones(self.indices.size, dtype=np.int64)
        shape = (self.n_vertices, self.n_vertices)
        return sparse.csr_array((ones, self.indices.copy(), self.indptr.copy()), shape=shape)


def check_graph_size(n: int, n_edges: int = 0, edge_bytes: int = 64) -> None:
    """Refuse a graph past the limits, or past memory if an edge takes `edge_bytes` to build."""
    if not isinstance(n, int | np.integer) or not 1 <= n <= MAX_INDEX:
        raise ValueError(
            f"the graph has {n!r} vertices; give it at least 1 and at most {MAX_INDEX:,}"
        )
    if 2 * n_edges > MAX_INDEX:
        raise ValueError(f"the graph has {n_edges:,} edges; give it at most {MAX_INDEX // 2:,}")
    require_memory(f"a graph of {n:,} vertices", 24 * int(n) + edge_bytes * n_edges)


def simple_graph(
    n: int,
    tails: NDArray[np.int64],
    heads: NDArray[np.int64],
    weights: Weights,
    labels: Sequence[Hashable] | None,
    weighted_loops: bool,
) -> Graph:
    """Return the graph of these edges, with no notice. One sort orders and merges their arcs."""
    check_graph_size(n, tails.size // 2, edge_bytes=96)  # an edge may be listed both ways
    proper = tails != heads
    arcs = np.concatenate([(tails << 32 | heads)[proper], (heads << 32 | tails)[proper]])
    arcs.sort()
    is_first = np.ones(arcs.size, dtype=bool)
    is_first[1:] = arcs[1:] != arcs[:-1]
    arcs = arcs[is_first]
    check_graph_size(n, arcs.size // 2, edge_bytes=24)
    indptr = np.zeros(int(n) + 1, dtype=np.int64)
    np.cumsum(np.bincount(arcs >> 32, minlength=n), out=indptr[1:])
    indices = arcs.astype(np.int32)  # the low half of an arc is its head
    del arcs  # to make room for the weights
    labels = _checked_labels(labels, n)
    loops = None
    if not proper.all():
        loop_weights = merged(tails, heads, weights, labels, ~proper)
        loops = Loops(np.unique(tails[~proper]), loop_weights, weighted_loops)
    if isinstance(weights, np.ndarray) and is_first.all() and (weights == 1).all():
        weights = None  # with nothing to add up, the sort in `merged` is not needed
    weights = merged(tails, heads, weights, labels, proper)
    return Graph(indptr, indices, labels, None, weights, loops)


@contextmanager
def for_walk() -> Iterator[None]:
    """Leave directions and loops out of the notices, since a random walk keeps them."""
    token = _FOR_WALK.set(True)
    try:
        yield
    finally:
        _FOR_WALK.reset(token)


def report_changes(
    graph: Graph, changes: Sequence[str], repeats: Any = 0, has_weights: bool = False
) -> None:
    """Warn once about all that was changed to make the graph simple."""
    is_walk = _FOR_WALK.get()
    if is_walk and (arcs := graph._listed_arcs) and DIRECTIONS in changes:
        keys = arcs.tails.astype(np.int64) << 32 | arcs.heads
        repeats = np.count_nonzero(np.diff(np.sort(keys)) == 0)
    changes = [change for change in changes if not (is_walk and change == DIRECTIONS)]
    if repeats:
        how = " (the weights of parallel edges add up)" if has_weights else ""
        changes.append(f"merged {_count(repeats, 'repeated edge')}{how}")
    if graph._loops is not None and not is_walk:
        verb = "set aside" if graph._loops.weighted else "dropped"
        changes.append(f"{verb} {_count(len(graph._loops.vertices), 'loop')}")
    if changes:
        purpose = "" if is_walk else " to get a simple graph"
        warnings.warn(" and ".join(changes) + purpose, stacklevel=4)


def _count(n: Any, noun: str) -> str:
    return f"{n:,} {noun}{'s' if n > 1 else ''}"


def _endpoints(name: str, values: ArrayLike, n: int) -> NDArray[np.int64]:
    ends = np.asarray(values)
    if ends.ndim != 1 or (ends.size and ends.dtype.kind not in "iu"):
        raise ValueError(
            f"{name} has shape {ends.shape} and type {ends.dtype}; "
            "give a flat array of integer vertex indices"
        )
    outside = np.flatnonzero((ends < 0) | (ends >= n))
    if outside.size:
        i = outside[0]
        raise ValueError(f"{name}[{i}] is {ends[i]}; number the vertices from 0 to {n - 1}")
    return ends.astype(np.int64, copy=False)


def _checked_labels(labels: Sequence[Hashable] | None, n: int) -> Sequence[Hashable]:
    """Return distinct labels, as a range where they are consecutive integers."""
    if labels is None:
        return range(n)
    if isinstance(labels, range) and len(labels) == n:
        return labels
    names = distinct_labels(labels, n)
    if all(type(name) is int for name in names):
        consecutive = range(names[0], names[0] + n)
        if names == tuple(consecutive):
            return consecutive
    return names


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array
