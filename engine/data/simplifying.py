"""From a list of edges, a NetworkX graph or an adjacency matrix to the arrays of a simple graph."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from engine.data.arcs import Arcs, networkx_arcs
from engine.data.matrices import MAX_INDEX, distinct_labels, square_csr
from engine.data.weights import Loops, Weights, edge_keys, merged, node_biases
from engine.support.memory import require_memory

DIRECTIONS = "ignored the direction of edges"
BINARY_MODEL = (
    "this is a QUBO model, whose variables are 0 or 1 (BINARY), and not spins of -1 or 1: "
    'convert it, as with dimod\'s change_vartype("SPIN")'
)
_FOR_WALK = ContextVar("for_walk", default=False)


class GraphParts(NamedTuple):
    """The arguments of `Graph`, in order."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    labels: Sequence[Hashable]
    listed_edges: NDArray[np.int32] | None
    weights: Weights
    loops: Loops | None
    arcs: Arcs | None = None  # where the fields above lose something that a walk needs


@contextmanager
def for_walk() -> Iterator[None]:
    """Leave directions and loops out of the notices, since a random walk keeps them."""
    token = _FOR_WALK.set(True)
    try:
        yield
    finally:
        _FOR_WALK.reset(token)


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
    if DIRECTIONS in changes:
        parts = parts._replace(arcs=Arcs(tails.astype(np.int32), heads.astype(np.int32), weights))
    repeats = np.count_nonzero(tails != heads) - parts.indices.size // 2
    _report_changes(parts, changes, repeats, isinstance(weights, np.ndarray))
    return parts


def from_networkx(
    source: Any, weight: str, fallbacks: Sequence[str] = (), *, is_marked: bool = True
) -> GraphParts:
    """Simplify the `networkx_arcs` of a graph, with its `node_biases` as loops."""
    n = len(source)
    check_graph_size(n)
    arcs, weighted_loops = networkx_arcs(source, weight, fallbacks, is_marked=is_marked)
    biases = node_biases(source)
    biased = np.flatnonzero([node in biases for node in source])
    tails = np.append(arcs.tails, biased)
    heads = np.append(arcs.heads, biased)
    listed = arcs.weights
    has_weights = isinstance(listed, np.ndarray) or bool(biases) or arcs.are_parallel
    if "BINARY" in str(getattr(source, "vartype", source.graph.get("vartype"))).upper():
        listed = BINARY_MODEL
    elif has_weights and not isinstance(listed, str):
        listed = np.append(
            np.ones(len(arcs.tails)) if listed is None else listed, [*biases.values()]
        )
    parts = _simple(n, tails, heads, listed, tuple(source), weighted_loops or bool(biases))
    if arcs.one_way or arcs.are_parallel or biases:
        parts = parts._replace(arcs=arcs)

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
    if directed or isinstance(parts.weights, str):  # the two directions may differ in weight only
        parts = parts._replace(arcs=Arcs(tails, heads, weights))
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
    is_walk = _FOR_WALK.get()
    if is_walk and parts.arcs is not None and DIRECTIONS in changes:
        keys = parts.arcs.tails.astype(np.int64) << 32 | parts.arcs.heads
        repeats = np.count_nonzero(np.diff(np.sort(keys)) == 0)
    changes = [change for change in changes if not (is_walk and change == DIRECTIONS)]
    if repeats:
        how = " (the weights of parallel edges add up)" if has_weights else ""
        changes.append(f"merged {_count(repeats, 'repeated edge')}{how}")
    if parts.loops is not None and not is_walk:
        verb = "set aside" if parts.loops.weighted else "dropped"
        changes.append(f"{verb} {_count(len(parts.loops.vertices), 'loop')}")
    if changes:
        purpose = "" if is_walk else " to get a simple graph"
        warnings.warn(" and ".join(changes) + purpose, stacklevel=4)


def _count(n: Any, noun: str) -> str:
    return f"{n:,} {noun}{'s' if n > 1 else ''}"
