"""Heat-bath updates of Potts models and of tables, in the engine and in `potts.c`."""

from typing import Any

import numpy as np
import scipy.sparse as sp

import engine
from benchmarks import inputs
from benchmarks.couplings import Coupling


def potts(spec: str, q: int, beta: float, scope: str = "worst", scan: str = "random") -> Coupling:
    """The bounding chain, or the "pair" of all zeros and all ones."""
    graph = inputs.graph(spec, tiny="torus:4")
    chain = engine.Potts(graph, q, beta, scan)
    return _coupling(chain, graph, np.zeros(q), beta * np.eye(q), scope, scan)


def table(spec: str, q: int, spread: float, scope: str = "worst", scan: str = "random") -> Coupling:
    """The same for one table that is not symmetric, with logarithms from 0 to `spread`."""
    graph = inputs.graph(spec, tiny="torus:4")
    rng = np.random.default_rng(0)
    sites = rng.uniform(0, spread, q)
    edges = rng.uniform(0, spread, (q, q))
    chain = engine.SpinSystem(graph, np.exp(sites), np.exp(edges), scan)
    return _coupling(chain, graph, sites, edges, scope, scan)


def _coupling(
    chain: Any, graph: sp.csr_array, sites: np.ndarray, edges: np.ndarray, scope: str, scan: str
) -> Coupling:
    """`sites` and `edges` are log weights. The rows of `edges` go with an edge's lower vertex."""
    n = graph.shape[0]
    q = len(sites)
    logs = np.array([edges.T, edges])
    slow = np.exp(logs.max(axis=2, keepdims=True) - logs)
    offsets = np.int32(q * q) * (inputs.rows(graph) > graph.indices)
    model = n, graph.indptr, graph.indices, offsets, np.exp(-sites), slow, q, scan == "systematic"
    if scope == "worst":
        return Coupling(chain, {}, lambda: ("clocks_worst", *model))
    x0 = np.zeros(n, np.uint8)
    return Coupling(chain, {"x0": x0, "y0": x0 + 1}, lambda: ("clocks_pair", *model, x0, x0 + 1))
