"""Simple undirected graphs, stored as the flat arrays that the kernels read."""

from __future__ import annotations

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from engine.data.arcs import Arcs, networkx_arcs
from engine.data.matrices import Sparse, square_csr
from engine.data.simplifying import check_graph_size, from_adjacency, from_edges, from_networkx
from engine.data.weights import Loops, Weights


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
        edges = self.indptr, self.indices, self.labels, self._listed_edges
        return Graph, (*edges, self._weights, self._loops, self._listed_arcs)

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
        return Graph(*from_edges(n, u, v, labels, changes, weights))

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


def as_graph(obj: Any, weight: str = "weight") -> Graph:
    """Return a `Graph` for a Graph, a NetworkX graph, or a sparse or dense adjacency matrix.

    Node order is kept. The weights are a matrix's entries, or NetworkX's edge attribute `weight`
    (1 where it is missing); a weight of 0 is no edge. Directed input is symmetrised, repeated
    edges are merged and loops are set aside, with one warning. A node's attribute ``bias``, in
    which dimod keeps its field, counts as a loop of that weight.
    """
    if hasattr(obj, "is_multigraph"):
        return Graph(*from_networkx(obj, weight))
    _refuse_mistakes(obj, weight)
    return obj if isinstance(obj, Graph) else Graph(*from_adjacency(obj))


def as_adjacency(obj: Any, weight: str | None) -> tuple[Sparse, Sequence[Hashable]]:
    """Return a new matrix of positive weights, and its labels, for what `as_graph` takes.

    Directions and loops are kept. If `weight` is None, every edge has the weight 1.
    """
    arcs = None
    labels: Sequence[Hashable] = ()
    if hasattr(obj, "is_multigraph"):
        check_graph_size(len(obj))
        labels = tuple(obj)
        arcs, _ = networkx_arcs(obj, weight or "weight")
    else:
        _refuse_mistakes(obj, weight or "weight")
    if isinstance(obj, Graph):
        labels = obj.labels
        arcs = obj._listed_arcs or _undirected_arcs(obj)
    if arcs is not None:
        obj = (arcs if weight else arcs._replace(weights=None)).matrix(len(labels))
    matrix, names, _ = square_csr(obj, None, "the adjacency matrix", signed=True)
    labels = labels or names or range(matrix.shape[0])
    if weight is None and arcs is None:
        matrix.data[:] = 1
    if matrix.data.min(initial=0) < 0:
        tail, head = (labels[ends[matrix.data.argmin()]] for ends in matrix.tocoo().coords)
        raise ValueError(
            f"the edge from {tail!r} to {head!r} has the negative weight {matrix.data.min():g}; "
            "correct it, or pass weight=None to give every edge the weight 1"
        )
    return matrix, labels


def _undirected_arcs(graph: Graph) -> Arcs:
    """A graph's edges and then its loops."""
    loops = np.zeros(0, np.int32) if graph._loops is None else graph._loops.vertices
    tails, heads = (np.append(ends, loops) for ends in graph.edges.T)
    try:
        weights = np.ones(graph.n_edges) if graph.weights is None else graph.weights
        return Arcs(tails, heads, np.append(weights, graph.loops[loops]), one_way=False)
    except ValueError as error:  # it is raised again if the weights are used
        return Arcs(tails, heads, f"{error}; if edges lead one way, pass directed=True", False)


def _refuse_mistakes(obj: Any, weight: str) -> None:
    """Refuse what is often passed in place of a `Graph` or an adjacency matrix."""
    if weight != "weight":
        raise ValueError(
            f"weight={weight!r} names an edge attribute, which only a NetworkX graph has; leave "
            "it out to take a matrix's entries, and for a file pass it to read_graph"
        )
    if isinstance(obj, str | os.PathLike):
        raise ValueError(
            f"graph={obj!r} is a name, not a graph; read a file with engine.read_graph(path)"
        )
    if hasattr(obj, "iloc") and {"source", "target"} <= set(obj.axes[-1]) - set(obj.index):
        raise ValueError(
            "the DataFrame lists edges, and is no adjacency matrix; "
            "pass networkx.from_pandas_edgelist(frame, edge_attr=True)"
        )


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array
