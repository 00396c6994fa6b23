"""The graphs and matrices that are timed. With BENCH_TINY=1, each has a tiny stand-in.

They are built without the engine, so that every revision is given the same input.
"""

import functools
import os
from typing import TypeVar

import networkx as nx
import numpy as np
import scipy.sparse as sp

T = TypeVar("T")
TINY = os.environ.get("BENCH_TINY") == "1"


def sized(full: T, tiny: T) -> T:
    return tiny if TINY else full


def _torus(*sides: int) -> sp.sparray:
    places = np.arange(np.prod(sides)).reshape(sides)
    heads = np.concatenate([np.roll(places, 1, axis).ravel() for axis in range(len(sides))])
    tails = np.tile(places.ravel(), len(sides))
    arcs = sp.csr_array((np.ones(heads.size, np.int64), (tails, heads)))
    return arcs + arcs.T


_FAMILIES = {
    "torus": _torus,
    "path": nx.path_graph,
    "petersen": nx.petersen_graph,
    "regular": functools.partial(nx.random_regular_graph, seed=1),
    "gnm": functools.partial(nx.gnm_random_graph, seed=1),
    "hubs": functools.partial(nx.barabasi_albert_graph, seed=1),
    "small-world": functools.partial(nx.watts_strogatz_graph, p=0.1, seed=1),
    "geometric": lambda n, degree: nx.random_geometric_graph(
        n, (degree / n / np.pi) ** 0.5, seed=1
    ),
    "honeycomb": functools.partial(nx.hexagonal_lattice_graph, periodic=True),
}


@functools.lru_cache(2)
def graph(spec: str, tiny: str = "path:3") -> sp.csr_array:
    """Return the adjacency matrix of a graph such as "torus:32x32" or "regular:16x1000"."""
    family, _, sizes = sized(spec, tiny).partition(":")
    built = _FAMILIES[family](*(int(size) for size in sizes.split("x") if size))
    return _narrow(nx.to_scipy_sparse_array(built) if isinstance(built, nx.Graph) else built)


def weighted(spec: str, *, signs: bool = False) -> sp.csr_array:
    """Return a graph with standard normal weights, or just their signs."""
    upper = sp.triu(graph(spec, tiny="torus:4"), format="csr").astype(float)
    weights = np.random.default_rng(0).normal(size=upper.nnz)
    upper.data = np.sign(weights) if signs else weights
    return _narrow(upper + upper.T)


def rows(adjacency: sp.csr_array) -> np.ndarray:
    """Return the row of each stored entry."""
    return np.repeat(np.arange(adjacency.shape[0]), np.diff(adjacency.indptr))


def edges(adjacency: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return the edges, sorted and with the lower end first, and the edge of each stored entry."""
    ends = np.sort(np.column_stack([rows(adjacency), adjacency.indices]))
    listed, edge_of = np.unique(ends, axis=0, return_inverse=True)
    return listed.astype(np.int32), edge_of.ravel().astype(np.int32)


def greedy_coloring(adjacency: sp.csr_array) -> np.ndarray:
    """Give each vertex its least free color, largest degree first."""
    starts, neighbors = adjacency.indptr.tolist(), adjacency.indices.tolist()
    colors = [-1] * adjacency.shape[0]
    for v in np.argsort(-np.diff(starts), kind="stable").tolist():
        near, color = [colors[w] for w in neighbors[starts[v] : starts[v + 1]]], 0
        while color in near:
            color += 1
        colors[v] = color
    return np.array(colors)


@functools.lru_cache(2)
def matrix(n: int, per_row: int | None = None, banded: bool = False) -> sp.csr_array:
    """Return a random transition matrix: dense, or with about `per_row` entries a row."""
    n, per_row = sized((n, per_row), (19, 3) if per_row else (4, None))
    rng = np.random.default_rng(n)
    if per_row is None:
        weights = sp.csr_array(rng.random((n, n)) ** 4)
    else:
        rows, columns = np.repeat(np.arange(n), per_row), rng.integers(0, n, n * per_row)
        columns[::per_row] = (np.arange(n) + 1) % n  # a cycle keeps it irreducible
        if banded:
            columns = (rows + np.tile(np.arange(per_row) - per_row // 2, n)) % n
        weights = sp.csr_array((rng.random(rows.size), (rows, columns)), shape=(n, n))
    return _narrow(sp.diags(1 / weights.sum(axis=1)) @ weights)


def _narrow(array: sp.sparray) -> sp.csr_array:
    """Sorted rows with 32-bit indices, as the C code reads them."""
    array = sp.csr_array(array).sorted_indices()
    indices = array.indices.astype(np.int32), array.indptr.astype(np.int32)
    return sp.csr_array((array.data, *indices), shape=array.shape)
