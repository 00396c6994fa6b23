"""Any pairwise model, from tables of weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from engine.chains.base import remembered
from engine.chains.many_valued import MOST_VALUES, ManyValued
from engine.chains.pairwise import Terms
from engine.chains.sites import labelled_edges
from engine.chains.starts import by_label
from engine.data.graphs import Graph
from engine.support.arguments import Scan
from engine.support.memory import require_memory


class SpinSystem(ManyValued):
    """Heat-bath dynamics for the weights prod of site_v[x_v] * prod of edge_uv[x_u, x_v].

    A state gives each vertex, in the graph's order, a value from 0 to q - 1, and must have a
    positive weight. `RANDOM` draws uniform values among those that each vertex can take; if zeros
    on edges forbid some of those states, it is one sweep from `feasible_state()`. The coupling is
    "identity": both copies take the same draws, as in `Potts`.

    Parameters
    ----------
    graph : NetworkX graph, sparse adjacency matrix or the result of `read_graph`
        Its own weights are not used.
    site_weights : q numbers, or a row of them for each vertex
        The rows are in the graph's order, or in a dict by label. They may differ in length: a
        vertex never takes a value beyond its row. q is at most 256, or 64 for the worst start.
    edge_weights : a q by q table, or one for each edge
        The tables are in the order of `graph.edges`, or in a dict by pair of labels. A table has a
        row for each value of the end that is named first. No weight is negative, but any may be 0.
    scan : {"random", "systematic"}

    Raises
    ------
    ValueError
        If every state is found to have the weight 0.

    Examples
    --------
    >>> import networkx as nx
    >>> chain = SpinSystem(nx.path_graph(3), [1, 2], [[1, 1], [1, 0]])
    >>> chain
    SpinSystem(3 vertices, 2 edges, site_weights=1 to 2, edge_weights=0 to 1)
    >>> chain.feasible_state().tolist()
    [0, 0, 0]
    """

    site_weights: np.ndarray  # of shape (q,) or (n, q)
    edge_weights: np.ndarray  # of shape (q, q) or (m, q, q)
    kind = "SpinSystem"
    setting_names = ("site_weights", "edge_weights")

    def __init__(
        self, graph: Any, site_weights: Any, edge_weights: Any, scan: Scan = "random"
    ) -> None:
        self._set_graph(graph, scan)
        sites, sizes = _site_tables(self.graph, site_weights)
        edges = _edge_tables(self.graph, edge_weights, sizes)
        if sites.shape[-1] == 1:  # a second value of weight 0 saves a special case in the kernels
            sites = np.pad(sites, [(0, 0), (0, 1)])
            edges = np.pad(edges, [(0, 0), (0, 1), (0, 1)])
        self._set(q=sites.shape[-1], site_weights=_merged(sites), edge_weights=_merged(edges))
        self._require_states()

    @remembered
    def terms(self) -> Terms:
        with np.errstate(divide="ignore"):
            sites = np.broadcast_to(np.log(self.site_weights), (self.state_size, self.q))
            pairs = np.log(self.edge_weights).reshape(-1, self.q, self.q)
        m = self.graph.n_edges
        kinds = np.zeros(m, np.intp) if len(pairs) == 1 else np.arange(m)
        return Terms(sites, pairs, kinds, np.ones(m))

    def advice(self, scope: str) -> str:
        if not self._converges():
            return "With these zeros in edge_weights the chain may be reducible, and never mix."
        if scope == "worst" and self._destination() is None:
            return (
                "The bounding chain stalls where neighbors may bar every value, however fast the "
                "chain is: pass x0 and lag='auto' for an estimate, or use Colorings if it fits."
            )
        return "The chain may mix very slowly: try edge weights that are more nearly equal."


def _merged(tables: np.ndarray) -> np.ndarray:
    """The tables, read-only. Equal ones become a single one."""
    tables = tables[0].copy() if (tables == tables[0]).all() else tables
    tables.flags.writeable = False
    return tables


def _site_tables(graph: Graph, given: Any) -> tuple[np.ndarray, np.ndarray]:
    """One row or n of them, and each vertex's number of values."""
    n = graph.n_vertices
    if hasattr(given, "iloc") and given.ndim == 2:  # a DataFrame's rows have labels
        given = dict(zip(given.index, given.to_numpy(), strict=True))
    if isinstance(given, Mapping):
        given = by_label("site_weights", given, graph.labels)
    elif (whole := _numbers(given)) is not None and whole.ndim == 1:
        given = np.broadcast_to(whole, (n, len(whole)))
    wanted = f"a weight for each value, or a row of them for each of the {n:,} vertices"
    rows, shapes = _listed("site_weights", given, 1, n, wanted)
    sizes = shapes[:, 0]
    if not 1 <= sizes.max() <= MOST_VALUES:
        raise ValueError(
            f"site_weights gives a vertex {sizes.max():,} values: give it 1 to {MOST_VALUES}"
        )
    return _stacked("site_weights", rows, (sizes.max(),)), sizes


def _edge_tables(graph: Graph, given: Any, sizes: np.ndarray) -> np.ndarray:
    """One table or m of them."""
    q = int(sizes.max())
    m = graph.n_edges
    if isinstance(given, Mapping):
        given = _by_edge(graph, given)
    elif (whole := _numbers(given)) is not None and whole.shape == (q, q):
        return _stacked("edge_weights", whole[None], (q, q))
    shared = f"one {q} by {q} table, since site_weights has {q} values"
    wanted = f"{shared}, or a table for each of the {m:,} edges"
    tables, shapes = _listed("edge_weights", given, 2, m, wanted)
    if not m:
        return np.ones((1, q, q))
    wrong = (shapes != sizes[graph.edges]).any(axis=1) & (shapes != q).any(axis=1)
    if wrong.any():
        e = wrong.argmax()
        height, width = sizes[graph.edges[e]]
        raise ValueError(
            f"edge_weights has a table of shape {tables[e].shape} for the edge "
            f"{labelled_edges(graph)[e]!r}: give it {height} rows and {width} columns, one for "
            "each value of its first and its second end"
        )
    return _stacked("edge_weights", tables, (q, q))


def _by_edge(graph: Graph, given: Mapping[Any, Any]) -> list[Any]:
    """The tables of a dict in the order of the edges, with rows for each one's first end."""
    rest = dict(given)
    tables = []
    for edge in labelled_edges(graph):
        keys = [key for key in (edge, edge[::-1]) if key in rest]
        found = [_numbers(rest.pop(key)) for key in keys]
        if not found or found[0] is None or found[-1] is None:
            raise ValueError(
                f"edge_weights has no table of numbers for the edge {edge!r}: give each edge one"
            )
        if len(found) == 2 and not np.array_equal(found[0], found[-1].T):
            raise ValueError(
                f"edge_weights has tables for {edge!r} and {edge[::-1]!r}, and one is not the "
                "transpose of the other: keep one, or multiply them"
            )
        tables.append(found[0] if keys[0] == edge else found[0].T)
    if rest:
        raise ValueError(
            f"edge_weights has the key {next(iter(rest))!r}, which names no edge: remove it, or "
            "add the edge to the graph"
        )
    return tables


def _numbers(value: Any) -> np.ndarray | None:
    """`value` as an array, if it is a rectangular one of real numbers."""
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" else None


def _listed(name: str, given: Any, ndim: int, count: int, wanted: str) -> tuple[Any, np.ndarray]:
    """`count` arrays of `ndim` dimensions, as one array if they are alike, and their shapes."""
    if (whole := _numbers(given)) is not None:
        if whole.shape[:1] != (count,) or (count and whole.ndim != ndim + 1):
            raise ValueError(f"{name} has shape {whole.shape}: pass {wanted}")
        return whole, np.tile(whole.shape[1:], (count, 1))
    parts = [_numbers(part) for part in given] if np.iterable(given) else [None]
    shapes = [part.shape for part in parts if part is not None and part.ndim == ndim]
    if not len(shapes) == len(parts) == count:
        raise ValueError(f"{name} has entries of the wrong number, shape or type: pass {wanted}")
    return parts, np.array(shapes)


def _stacked(name: str, tables: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A new array of these tables, each padded to `shape`, with its entries checked."""
    require_memory(name, 32 * len(tables) * int(np.prod(shape)))
    stack = np.zeros((len(tables), *shape))
    if isinstance(tables, np.ndarray):
        stack[tuple(map(slice, tables.shape))] = tables
    else:
        for padded, table in zip(stack, tables, strict=True):
            padded[tuple(map(slice, table.shape))] = table
    if not (valid := np.isfinite(stack) & (stack >= 0)).all():
        raise ValueError(
            f"{name} holds {stack.flat[valid.argmin()]:g}: each weight must be finite and at "
            "least 0. If these are logarithms, pass their exponentials"
        )
    return stack
