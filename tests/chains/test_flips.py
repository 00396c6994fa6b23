"""Flip dynamics for colorings, beyond the contract."""

import naive
import networkx as nx
import numpy as np
import pytest
from support import assert_law, batch, outcomes

import engine

HUBS = nx.barabasi_albert_graph(50, 2, seed=1)


@pytest.mark.parametrize("coupling", ["swap", "identity"])
def test_flips_of_every_size_have_their_chance(coupling):
    graph = nx.path_graph(14)
    x, y = (0, 1, 0, 1, 0, 1, 0, 2, 1, 2, 1, 2, 0, 2), (0, 1, 0, 1, 0, 2, 0, 2, 0, 2, 1, 2, 1, 0)
    kernel = engine.Colorings(graph, 3, "flip").pair_kernel(coupling)
    pairs = batch(500_000).evolve(kernel, np.uint16([x]), np.uint16([y]), 0, 1)
    assert_law(outcomes(*pairs), naive.Flips(graph, 3).coupled(coupling, x, y))


def test_flip_dynamics_names_the_call_that_works():
    with pytest.raises(ValueError, match="x0="):
        engine.meeting_times(engine.Colorings(HUBS, 30, "flip"), 10)


def test_flips_offer_no_coupling_of_all_starts_but_have_perfect_samples():
    chain = engine.Colorings(nx.path_graph(3), 5, "flip")
    assert chain.worst_couplings == ()
    for coupling in None, "reserve":
        with pytest.raises(ValueError, match="flip dynamics has no bounding chain"):
            engine.meeting_times(chain, 10, coupling=coupling)
    assert engine.sample(chain, 2, rng=0).shape == (2, 3)
