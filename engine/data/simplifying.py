"""From a NetworkX graph or an adjacency matrix to a simple graph, or to the matrix of a walk."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from engine.data.graphs import DIRECTIONS, Graph, check_graph_size, report_changes, simple_graph
from engine.data.matrices import Sparse, square_csr
from engine.data.weights import Arcs, as_number, attribute_weights, edge_keys

BINARY_MODEL = (
    "this is a QUBO model, whose variables are 0 or 1 (BINARY), and not spins of -1 or 1: "
    'convert it, as with dimod\'s change_vartype("SPIN")'
)


def as_graph(obj: Any, weight: str = "weight") -> Graph:
    """Return a `Graph` for a Graph, a NetworkX graph, or a sparse or dense adjacency matrix.

    Node order is kept. The weights are a matrix's entries, or NetworkX's edge attribute `weight`
    (1 where it is missing); a weight of 0 is no edge. Directed input is symmetrised, repeated
    edges are merged and loops are set aside, with one warning. A node's attribute ``bias``, in
    which dimod keeps its field, counts as a loop of that weight.
    """
    if hasattr(obj, "is_multigraph"):
        return from_networkx(obj, weight)
    _refuse_mistakes(obj, weight)
    return obj if isinstance(obj, Graph) else from_adjacency(obj)


def as_adjacency(obj: Any, weight: str | None) -> tuple[Sparse, Sequence[Hashable]]:
    """Return a new matrix of positive weights, and its labels, for what `as_graph` takes.

    Directions and loops are kept. If `weight` is None, every edge has the weight 1.
    """
    arcs = None
    labels: Sequence[Hashable] = ()
    if hasattr(obj, "is_multigraph"):
        labels = tuple(obj)
        arcs, _ = _networkx_arcs(obj, weight or "weight")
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


def from_networkx(
    source: Any, weight: str, fallbacks: Sequence[str] = (), *, is_marked: bool = True
) -> Graph:
    """Simplify the `_networkx_arcs` of a graph, with its `_node_biases` as loops."""
    arcs, weighted_loops = _networkx_arcs(source, weight, fallbacks, is_marked)
    biases = _node_biases(source)
    tails, heads = (np.append(ends, np.fromiter(biases, np.int64)) for ends in arcs[:2])
    listed = arcs.weights
    has_weights = isinstance(listed, np.ndarray) or bool(biases) or arcs.are_parallel
    if "BINARY" in str(getattr(source, "vartype", source.graph.get("vartype"))).upper():
        listed = BINARY_MODEL
    elif has_weights and not isinstance(listed, str):
        listed = np.r_[np.ones(len(arcs.tails)) if listed is None else listed, [*biases.values()]]
    weighted_loops |= bool(biases)
    graph = simple_graph(len(source), tails, heads, listed, tuple(source), weighted_loops)

    # Put the edges, and their weights, in NetworkX's order.
    proper = np.column_stack([tails, heads])[tails != heads]
    first = np.unique(edge_keys(*proper.T), return_index=True)[1]
    order = np.argsort(first)
    edges = proper[first[order]].astype(np.int32)
    weights = graph._weights[order] if isinstance(graph._weights, np.ndarray) else graph._weights
    kept_arcs = arcs if arcs.one_way or arcs.are_parallel or biases else None
    graph = replace(graph, _listed_edges=edges, _weights=weights, _listed_arcs=kept_arcs)
    changes = [DIRECTIONS] if source.is_directed() else []
    report_changes(graph, changes, len(proper) - len(edges), has_weights)
    return graph


def from_adjacency(
    matrix: Any, labels: Sequence[Hashable] | None = None, changes: Sequence[str] = ()
) -> Graph:
    """Simplify an adjacency matrix, with `changes` as in `Graph.from_edges`."""
    if not (sparse.issparse(matrix) or np.iterable(matrix)):
        raise ValueError(
            f"graph={matrix!r} is not a graph; pass a NetworkX graph, an adjacency matrix "
            "or the result of engine.read_graph(path)"
        )
    adjacency, labels, _ = square_csr(matrix, labels, "the adjacency matrix", signed=True)
    tails, heads = np.array(adjacency.tocoo(copy=False).coords, np.int64)
    weights = adjacency.data if (adjacency.data != 1).any() else None
    graph = simple_graph(adjacency.shape[0], tails, heads, weights, labels, weights is not None)
    directed = np.count_nonzero(tails != heads) != graph.indices.size
    if directed or isinstance(graph._weights, str):  # the two directions may differ in weight
        graph = replace(graph, _listed_arcs=Arcs(tails, heads, weights))
    report_changes(graph, [*changes, DIRECTIONS] if directed else changes)
    return graph


def _networkx_arcs(
    source: Any, weight: str, fallbacks: Sequence[str] = (), is_marked: bool = True
) -> tuple[Arcs, bool]:
    """Return a NetworkX graph's edges, and whether any of its loops is given a weight.

    The edges of a multigraph count 1 each if they have no weights. But if it comes from a file that
    is not marked as a multigraph (`is_marked`), such repeats are copies of one edge.
    """
    check_graph_size(len(source))
    index = {node: i for i, node in enumerate(source)}
    defaults = source.graph.get("edge_default")  # GraphML's
    attributes = [defaults | data if defaults else data for _, _, data in source.edges(data=True)]
    weights, key = attribute_weights(attributes, weight, fallbacks)
    ends = np.fromiter((index[end] for pair in source.edges() for end in pair), dtype=np.int64)
    tails, heads = ends[0::2], ends[1::2]
    listed = None if key is None and not isinstance(weights, str) else weights
    arcs = Arcs(tails, heads, listed, source.is_directed(), source.is_multigraph() and is_marked)
    return arcs, any(attributes[i].get(key, 0) != 0 for i in np.flatnonzero(tails == heads))


def _node_biases(source: Any) -> dict[int, float]:
    """The nodes' attribute ``bias``, in which dimod keeps fields, by index, where it is not 0."""
    defaults = source.graph.get("node_default", {})  # GraphML's
    return {
        v: as_number(value)
        for v, data in enumerate(source.nodes.values())
        for key, value in (defaults | data).items()
        # A word is no field.
        if str(key).lower() == "bias" and not str(value).isalpha() and as_number(value) != 0
    }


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
