"""From a list of edges, a NetworkX graph or an adjacency matrix to the arrays of a simple graph."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from engine.data.matrices import MAX_INDEX, distinct_labels, square_csr
from engine.data.weights import Loops, Weights, attribute_weights, edge_keys, merged, node_biases
from engine.support.memory import require_memory

DIRECTIONS = "ignored the direction of edges"
BINARY_MODEL = (
    "this is a QUBO model, whose variables are 0 or 1 (BINARY), and not spins of -1 or 1: "
    'convert it, as with dimod\'s change_vartype("SPIN")'
)


class GraphParts(NamedTuple):
    """The arguments of `Graph`, in order."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    labels: Sequence[Hashable]
    listed_edges: NDArray[np.int32] | None
    weights: Weights
    loops: Loops | None


def check_graph_size(n: int, n_edges: int = 0, edge_bytes: int = 64) -> None:
    """Refuse a graph past the limits, or past memory if an edge takes `edge_bytes` to build."""
    if not isinstance(n, int | np.integer) or not 1 <= n <= MAX_INDEX:
        raise ValueError(
            f"the graph has {n!r} vertices; give it at least 1 and at most {MAX_INDEX:,}"
        )
    if 2 * n_edges > MAX_INDEX:
        raise ValueError(f"the graph has {n_edges:,} edges; give it at most {MAX_INDEX // 2:,}")
    require_memory(f"a graph of {n:,} vertices", 24 * int(n) + edge_bytes * n_edges)


def from_edges(
    n: int,
    u: ArrayLike,
    v: ArrayLike,
    labels: Sequence[Hashable] | None,
    changes: Sequence[str],
    weights: Weights,
) -> GraphParts:
    """Simplify a list of edges, as `Graph.from_edges` describes."""
    check_graph_size(n)
    tails, heads = _endpoints("u", u, n), _endpoints("v", v, n)
    if tails.size != heads.size:
        raise ValueError(
            f"u has {tails.size} entries and v has {heads.size}; give both ends of every edge"
        )
    if isinstance(weights, np.ndarray) and not (kept := weights != 0).all():
        changes = [*changes, f"dropped {_count(np.count_nonzero(~kept), 'edge')} of weight 0"]
        tails, heads, weights = (column[kept] for column in (tails, heads, weights))
    parts = _simple(n, tails, heads, weights, labels, weights is not None)
    repeats = np.count_nonzero(tails != heads) - parts.indices.size // 2
    _report_changes(parts, changes, repeats, isinstance(weights, np.ndarray))
    return parts


def from_networkx(
    source: Any, weight: str, fallbacks: Sequence[str] = (), *, is_marked: bool = True
) -> GraphParts:
    """Simplify a NetworkX graph, with `attribute_weights` and with `node_biases` as loops.

    The edges of a multigraph count 1 each if they have no weights. But if it comes from a file that
    is not marked as a multigraph (`is_marked`), such repeats are copies of one edge.
    """
    n = len(source)
    check_graph_size(n)
    index = {node: i for i, node in enumerate(source)}
    defaults = source.graph.get("edge_default")  # GraphML's
    attributes = [defaults | data if defaults else data for _, _, data in source.edges(data=True)]
    listed, key = attribute_weights(attributes, weight, fallbacks)
    biases = node_biases(source)
    pairs = [*source.edges(), *zip(biases, biases, strict=True)]
    ends = np.fromiter((index[end] for pair in pairs for end in pair), dtype=np.int64)
    tails, heads = ends[0::2], ends[1::2]
    loops = np.flatnonzero(tails == heads)
    weighted_loops = bool(biases) or any(attributes[i].get(key, 0) != 0 for i in loops)
    has_weights = key is not None or bool(biases) or (source.is_multigraph() and is_marked)
    if "BINARY" in str(getattr(source, "vartype", source.graph.get("vartype"))).upper():
        listed = BINARY_MODEL
    elif isinstance(listed, np.ndarray):
        listed = np.append(listed, list(biases.values())) if has_weights else None
    parts = _simple(n, tails, heads, listed, tuple(index), weighted_loops)

    # Put the edges, and their weights, in NetworkX's order.
    proper = np.column_stack([tails, heads])[tails != heads]
    first = np.unique(edge_keys(*proper.T), return_index=True)[1]
    order = np.argsort(first)
    edges = proper[first[order]].astype(np.int32)
    weights = parts.weights[order] if isinstance(parts.weights, np.ndarray) else parts.weights
    changes = [DIRECTIONS] if source.is_directed() else []
    _report_changes(parts, changes, len(proper) - len(edges), has_weights)
    return parts._replace(listed_edges=edges, weights=weights)


def from_adjacency(
    matrix: Any, labels: Sequence[Hashable] | None = None, changes: Sequence[str] = ()
) -> GraphParts:
    """Simplify an adjacency matrix, with `changes` as in `Graph.from_edges`."""
    if not (sparse.issparse(matrix) or np.iterable(matrix)):
        raise ValueError(
            f"graph={matrix!r} is not a graph; pass a NetworkX graph, an adjacency matrix "
            "or the result of engine.read_graph(path)"
        )
    adjacency, labels, _ = square_csr(matrix, labels, "the adjacency matrix", signed=True)
    tails, heads = np.array(adjacency.tocoo(copy=False).coords, np.int64)
    weights = adjacency.data if (adjacency.data != 1).any() else None
    parts = _simple(adjacency.shape[0], tails, heads, weights, labels, weights is not None)
    directed = np.count_nonzero(tails != heads) != parts.indices.size
    _report_changes(parts, [*changes, DIRECTIONS] if directed else changes)
    return parts


def _simple(
    n: int,
    tails: NDArray[np.int64],
    heads: NDArray[np.int64],
    weights: Weights,
    labels: Sequence[Hashable] | None,
    weighted_loops: bool,
) -> GraphParts:
    """Pack each arc into one integer, so that one sort orders the rows and exposes repeats."""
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
    return GraphParts(indptr, indices, labels, None, weights, loops)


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


def _report_changes(
    parts: GraphParts, changes: Sequence[str], repeats: Any = 0, has_weights: bool = False
) -> None:
    """Warn once about all that was changed to make the graph simple."""
    changes = list(changes)
    if repeats:
        how = " (the weights of parallel edges add up)" if has_weights else ""
        changes.append(f"merged {_count(repeats, 'repeated edge')}{how}")
    if parts.loops is not None:
        verb = "set aside" if parts.loops.weighted else "dropped"
        changes.append(f"{verb} {_count(len(parts.loops.vertices), 'loop')}")
    if changes:
        warnings.warn(f"{' and '.join(changes)} to get a simple graph", stacklevel=4)


def _count(n: Any, noun: str) -> str:
    return f"{n:,} {noun}{'s' if n > 1 else ''}"
