"""Systematic scans of large graphs."""

import networkx as nx
import numpy as np
import pytest
from support import batch

import engine


@pytest.mark.parametrize("coupling", ["swap", "identity"])
def test_sweeps_longer_than_a_stretch_of_work_meet_when_they_say(coupling):
    chain = engine.Colorings(nx.cycle_graph(4501), 9, scan="systematic")
    kernel = chain.pair_kernel(coupling)
    runs = batch(40)
    x, y = chain._random(batch(40, 2)), chain._random(batch(40, 3))
    times = runs.meet(kernel, x, y, 1000)
    for t in range(times.max()):
        x, y = runs.evolve(kernel, x, y, t, t + 1)
        np.testing.assert_array_equal((x == y).all(axis=1), times <= t + 1)
    chain._read_state("x", x[-1])
