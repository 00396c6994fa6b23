"""Dobrushin's bound for heat-bath updates of a pairwise model.

Let C[v, u] bound the total variation by which changing site u can move the law of an update of v.
Under the maximal coupling of each update, the probabilities b that two copies differ at each site
obey b_v <= sum of C[v, u] b_u just after v is updated, and the distance is at most their sum.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from engine.chains.base import remembered
from engine.chains.pairwise import Pairwise, Spins, Terms
from engine.data.graphs import Graph
from engine.theory import paths

_ROUNDING = 1e-12  # relative to the terms that an influence is computed from
_MAX_DIFFERENCES = 2e8  # between entries of tables


@remembered
def curve(chain: Pairwise) -> paths.Mixture | paths.GeometricTail | None:
    """Return the bound as a function of t, or None if it is not shown to decay."""
    graph = chain.graph
    spins = chain.as_spins()
    with np.errstate(over="ignore", invalid="ignore"):
        by_arc = _of_tables(graph, chain.terms()) if spins is None else _of_spins(graph, spins)
    if by_arc is None or not (by_arc < 1).all():
        return None
    shape = graph.n_vertices, graph.n_vertices
    C = sparse.csr_array((by_arc, graph.indices, graph.indptr), shape=shape)
    # C has at least the spectral radius of this symmetric matrix, which Rayleigh quotients bound.
    lesser = C.minimum(C.T)

    def diverges(b: np.ndarray, following: np.ndarray) -> bool:
        return b @ (lesser @ b) >= b @ b

    if chain.scan == "random":
        return paths.random_scan(graph, C.dot, diverges)
    earlier = sparse.eye_array(graph.n_vertices, format="csr") - sparse.tril(C, format="csr")
    later = sparse.triu(C, format="csr")

    def sweep(b: np.ndarray) -> Any:
        return sparse.linalg.spsolve_triangular(earlier, later @ b, unit_diagonal=True)

    roundings = 2 * graph.n_edges + 16 * graph.n_vertices
    return paths.powers(graph, sweep, diverges, 1.0, roundings)


def _of_spins(graph: Graph, spins: Spins) -> np.ndarray:
    """Each arc's influence. It is largest where the field and other neighbors nearly cancel."""
    strengths = np.tile(abs(spins.couplings), 2)[graph.arcs]
    tails = np.repeat(np.arange(graph.n_vertices), graph.degrees)
    totals = np.bincount(tails, strengths, graph.n_vertices)[tails]
    fields = abs(spins.fields)[tails]
    slack = _ROUNDING * (1 + abs(spins.constant) / graph.n_vertices + fields + totals)
    nearest = np.maximum(fields - (totals - strengths) - slack * (1 + graph.max_degree), 0)
    return expit(2 * (strengths - nearest)) - expit(-2 * (strengths + nearest)) + slack


def _of_tables(graph: Graph, terms: Terms) -> np.ndarray | None:
    """tanh(D/4) for a table's largest log cross-ratio D, or None if a table forbids a pair."""
    sites, pairs, kinds, strengths = terms
    q = sites.shape[1]
    allowed = np.isfinite(sites)
    if (len(pairs) if allowed.all() else len(kinds)) * q**3 > _MAX_DIFFERENCES:
        return None
    if not allowed.all():  # values that a site never takes do not count
        first, second = allowed[graph.edges.T]
        pairs = np.where(first[:, :, None] & second[:, None, :], pairs[kinds], np.nan)
        kinds = np.arange(len(kinds))
    if np.isinf(pairs).any():
        return None
    largest = np.zeros(len(pairs))
    for row in pairs.swapaxes(0, 1):
        differences = pairs - row[:, None]
        spreads = np.fmax.reduce(differences, axis=2) - np.fmin.reduce(differences, axis=2)
        largest = np.fmax(largest, np.fmax.reduce(spreads, axis=1))
    largest += _ROUNDING * (1 + np.fmax.reduce(abs(pairs), axis=(1, 2)))
    return np.tile(np.tanh(abs(strengths) * largest[kinds] / 4), 2)[graph.arcs]
