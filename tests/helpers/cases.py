"""The small chains of the contract suite, each beside its naive model."""

import naive
import networkx as nx
import numpy as np
import pytest
from case import Case
from cases_clusters import CLUSTER_CASES
from cases_potts import POTTS_CASES
from scipy import sparse

import engine

PAW = nx.Graph([(0, 1), (1, 2), (2, 0), (2, 3)])
KITE = nx.Graph([(0, 1), (0, 2), (1, 2), (2, 3), (3, 4)])
PATH = nx.path_graph(3)
WITH_LONER = nx.disjoint_union(PATH, nx.empty_graph(1))
GLASS = nx.Graph()
GLASS.add_weighted_edges_from([(0, 1, 0.5), (1, 2, -0.3), (2, 3, 0.8), (3, 0, 0.4), (0, 2, -0.6)])
GLASS_FIELDS = 0.2, 0, -0.1, 0.3
DENSE = np.array([[5, 1, 3, 1], [1, 1, 7, 1], [2, 4, 3, 1], [1, 1, 1, 7]]) / 10
# A lazy drift round a cycle, entered from a transient state; long enough for untabled clocks.
SPARSE = np.pad(
    0.3 * np.eye(18) + 0.5 * np.roll(np.eye(18), 1, 1) + 0.2 * np.roll(np.eye(18), 7, 1), (0, 1)
)
SPARSE[18, [3, 18]] = 0.5


def cube(walk, y):
    n = len(y)
    return Case(
        f"cube-{walk}-{sum(y)}", engine.Hypercube(n, walk), naive.Cube(n, walk), (0,) * n, y
    )


def colors(name, graph, q, x, y, **options):
    name = "-".join([name, *options.values()])
    chain, model = engine.Colorings(graph, q, **options), naive.Colors(graph, q, **options)
    return Case(name, chain, model, x, y, 6 if "scan" in options else 30)


def matchings(fugacity, scan):
    chain, model = engine.Matchings(KITE, fugacity, scan), naive.matchings(KITE, fugacity, scan)
    horizon = 30 if scan == "random" else 8
    return Case(f"matchings-{scan}", chain, model, (1, 0, 0, 0, 1), (0, 1, 0, 0, 0), horizon)


def hardcore(fugacity, scan):
    chain, model = engine.HardCore(KITE, fugacity, scan), naive.Packing(KITE, fugacity, scan)
    horizon = 30 if scan == "random" else 8
    return Case(f"hardcore-{scan}", chain, model, (1, 0, 0, 1, 0), (0, 0, 1, 0, 1), horizon)


def ising(graph, beta, field, scan):
    chain, model = engine.Ising(graph, beta, field, scan), naive.Spins(graph, beta, field, scan)
    horizon = 30 if scan == "random" else 8
    return Case(f"ising-{beta}-{scan}", chain, model, (1, 1, -1, 1), (-1, 1, 1, -1), horizon)


def glass(dynamics, scan):
    chain = engine.Ising(GLASS, 1, GLASS_FIELDS, scan, dynamics=dynamics)
    model = naive.Spins(GLASS, 1, GLASS_FIELDS, scan, dynamics)
    horizon = 30 if scan == "random" else 8
    return Case(f"glass-{dynamics}-{scan}", chain, model, (1, 1, -1, 1), (-1, 1, 1, -1), horizon)


def flip(scan):
    chain, model = engine.Colorings(PATH, 4, "flip", scan), naive.Flips(PATH, 4, "flip", scan)
    horizon = 20 if scan == "random" else 3
    return Case(f"flip-{scan}", chain, model, (0, 1, 0), (2, 1, 3), horizon, has_worst=False)


CASES = [
    cube("lazy", (1, 0, 1, 1)),
    cube("active", (1, 0, 1, 1)),
    cube("active", (1, 1, 1, 1)),
    Case("dense", engine.FiniteChain(DENSE), naive.Matrix(DENSE), (0,), (3,), 12),
    Case("sparse", engine.FiniteChain(sparse.csr_array(SPARSE)), naive.Matrix(SPARSE), (18,), (9,)),
    colors("paw", PAW, 4, (0, 1, 2, 3), (3, 0, 2, 0), dynamics="heat-bath"),
    colors("path", PATH, 5, (0, 1, 0), (2, 1, 3), dynamics="metropolis"),
    colors("loner", WITH_LONER, 4, (0, 1, 0, 0), (2, 1, 3, 1), dynamics="heat-bath"),
    colors("path", PATH, 5, (0, 1, 0), (2, 1, 3), scan="systematic"),
    colors("path", PATH, 4, (0, 1, 0), (2, 1, 3), dynamics="heat-bath", scan="systematic"),
    matchings(1.0, "random"),
    matchings(0.7, "systematic"),
    hardcore(1.5, "random"),
    hardcore(0.8, "systematic"),
    ising(PAW, 0.4, 0.1, "random"),
    ising(PAW, -0.5, 0.2, "random"),
    ising(nx.cycle_graph(4), 0.3, 0.0, "systematic"),
    ising(PAW, -0.3, -0.2, "systematic"),
    glass("metropolis", "random"),
    glass("heat-bath", "systematic"),
    flip("random"),
    flip("systematic"),
    *POTTS_CASES,
    *CLUSTER_CASES,
]


def refresh_a_bit(x, rng, params):
    site = rng.integers(len(x))
    x[site] = rng.integers(2)


def fair_bits(rng, params):
    return np.array([rng.integers(2), rng.integers(2), rng.integers(2)])


# These have no worst start and no saved record, and cannot replay a step.
CUSTOM_CASES = [
    Case(
        "custom-cycle", engine.examples.lazy_cycle(7), naive.Cycle(7), (0,), (3,), has_worst=False
    ),
    Case(
        "custom-replay",
        engine.CustomChain(refresh_a_bit, initial=fair_bits, stationary=fair_bits),
        naive.Cube(3, "lazy"),
        (0, 0, 0),
        (1, 0, 1),
        has_worst=False,
    ),
]


def named(name):
    [case] = [case for case in CASES if case.name == name]
    return case


def for_cases(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def for_couplings(cases):
    pairs = [
        pytest.param(case, coupling, id=f"{case.name}-{coupling}")
        for case in cases
        for coupling in case.couplings
    ]
    return pytest.mark.parametrize(("case", "coupling"), pairs)


each_case = for_cases(CASES)
each_coupling = for_couplings(CASES)
