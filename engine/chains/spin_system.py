"""Any pairwise model, from tables of weights."""

from typing import Any

import numpy as np

from engine.chains.base import remembered
from engine.chains.many_valued import ManyValued
from engine.chains.pairwise import Terms
from engine.chains.tables import read_tables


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
        A step updates one uniform vertex, or every vertex in order.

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

    def __init__(
        self, graph: Any, site_weights: Any, edge_weights: Any, scan: str = "random"
    ) -> None:
        self._set_graph(graph, scan)
        sites, edges = read_tables(self.graph, site_weights, edge_weights)
        self._set(q=sites.shape[-1], site_weights=sites, edge_weights=edges)
        self._require_states()

    def _settings(self) -> dict[str, Any]:
        return {"site_weights": self.site_weights, "edge_weights": self.edge_weights}

    def _log_tables(self) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(divide="ignore"):
            return np.log(self.site_weights), np.log(self.edge_weights)

    @remembered
    def terms(self) -> Terms:
        sites, pairs = self._log_tables()
        sites = np.broadcast_to(sites, (self.state_size, self.q))
        pairs = pairs.reshape(-1, self.q, self.q)
        m = self.graph.n_edges
        kinds = np.zeros(m, np.intp) if len(pairs) == 1 else np.arange(m)
        return Terms(sites, pairs, kinds, np.ones(m))

    def _model_advice(self, scope: str) -> str:
        if not self._converges():
            return "With these zeros in edge_weights the chain may be reducible, and never mix."
        if scope == "worst" and self._destination() is None:
            return (
                "The bounding chain stalls where neighbors may bar every value, however fast the "
                "chain is: pass x0 and lag='auto' for an estimate, or use Colorings if it fits."
            )
        return "The chain may mix very slowly: try edge weights that are more nearly equal."
