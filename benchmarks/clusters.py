"""The couplings of the cluster chains, at multiples of the square lattice's critical beta."""

import math

import numpy as np

import engine
from benchmarks import inputs
from benchmarks.couplings import Coupling


def _beta(q: float, of_critical: float) -> float:
    return of_critical * math.log(1 + math.sqrt(q))


def random_cluster(spec: str, q: float, of_critical: float = 1.0) -> Coupling:
    """The worst start, for q >= 1."""
    p = -math.expm1(-_beta(q, of_critical))
    graph = inputs.graph(spec)
    edges, edge_of = inputs.edges(graph)
    model = graph.shape[0], graph.indptr, graph.indices, edge_of, edges, p, float(q)
    return Coupling(engine.RandomCluster(graph, p, q), {}, lambda: ("random_cluster", *model))


def swendsen_wang(spec: str, q: int, of_critical: float = 1.0) -> Coupling:
    """An ordered start beside a disordered one."""
    beta = _beta(q, of_critical)
    graph = inputs.graph(spec)
    chain = engine.Potts(graph, q, beta, dynamics="swendsen-wang")
    edges, _ = inputs.edges(graph)
    x0 = np.zeros(graph.shape[0], np.uint8)
    y0 = np.random.default_rng(0).integers(q, size=len(x0), dtype=np.uint8)
    c_call = "swendsen_wang", len(x0), len(edges), edges, -math.expm1(-beta), q, x0, y0
    return Coupling(chain, {"x0": x0, "y0": y0}, lambda: c_call)
