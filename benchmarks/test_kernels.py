"""Each kernel, timed through the public API."""

import networkx as nx
import numpy as np
import pytest

import engine

TORUS = nx.grid_2d_graph(32, 32, periodic=True)
P = np.random.default_rng(0).dirichlet(np.ones(50), 50)
CHAINS = {
    "hypercube-lazy": (engine.Hypercube(64), 10**5),
    "hypercube-active": (engine.Hypercube(64, "active"), 10**5),
    "metropolis": (engine.Colorings(TORUS, 17), 200),
    "heat-bath": (engine.Colorings(TORUS, 17, "heat-bath"), 200),
    "matrix": (engine.FiniteChain(P), 10**4),
}


@pytest.mark.parametrize(
    ("name", "coupling"),
    [
        (name, coupling)
        for name, (chain, _) in CHAINS.items()
        for coupling in (None, *chain.couplings)
    ],
)
def test_meeting_times(benchmark, name, coupling):
    chain, n_runs = CHAINS[name]
    starts = {"x0": engine.RANDOM, "y0": engine.RANDOM, "coupling": coupling} if coupling else {}
    engine.meeting_times(chain, 1, **starts)
    assert (
        benchmark(engine.meeting_times, chain, n_runs, rng=0, workers=1, **starts).n_runs == n_runs
    )
