"""The Ising and hard-core models, beyond the contract."""

import networkx as nx
import numpy as np
import pytest
from scipy.special import expit
from support import assert_law, batch

import engine

HUBS = nx.barabasi_albert_graph(50, 2, seed=1)
each_scan = pytest.mark.parametrize("scan", ["random", "systematic"])


@each_scan
@pytest.mark.parametrize(
    "build",
    [
        lambda scan: engine.Ising(HUBS, 0.15, -0.1, scan),
        lambda scan: engine.Ising(HUBS, -0.15, 0.1, scan),
        lambda scan: engine.HardCore(HUBS, 0.3, scan),
    ],
    ids=["attracting", "repelling", "hardcore"],
)
def test_the_bounding_chain_contains_other_starts_under_the_same_draws(build, scan):
    chain = build(scan)
    kernel, low, high, _ = chain.worst_start()
    starts = [chain._random(batch(200, key)) for key in range(2, 12)]
    for t in np.array([1, 2, 4, 8, 60]) * 50 // chain.updates_per_step:
        least, most = batch(200).evolve(kernel, low, high, 0, t)
        for start in starts:
            states = chain.advance(batch(200), start, 0, t)
            assert ((least <= states) & (states <= most)).all()
    assert (least == most).all()


@pytest.mark.parametrize(
    ("leaves", "up", "beta"),
    [(300, 160, 0.02), (300, 151, 0.4), (301, 0, 0.4), (40_000, 20_010, 0.01)],
)
def test_a_hub_takes_its_spin_from_the_sum_of_its_neighbors(leaves, up, beta):
    chain = engine.Ising(nx.star_graph(leaves), beta, 0.1, "systematic")
    start = [1] * (1 + up) + [-1] * (leaves - up)
    hub = engine.sample(chain, 10**7 // leaves, steps=1, x0=start, rng=0)[:, 0]
    chance = expit(2 * (beta * (2 * up - leaves) + 0.1))
    assert_law(hub.tolist(), {1: chance, -1: 1 - chance})


def test_a_chance_below_two_to_the_minus_sixteen_is_drawn_rightly():
    chain = engine.HardCore(nx.empty_graph(1000), 5e-6, "systematic")
    occupied = engine.sample(chain, 20_000, steps=1, x0=[0] * 1000, rng=0).any(axis=1)
    chance = 1 - (1 + 5e-6) ** -1000
    assert_law(occupied.tolist(), {True: chance, False: 1 - chance})


def test_adjacent_occupied_vertices_are_refused():
    with pytest.raises(ValueError, match="neighbors 1 and 2 are occupied"):
        engine.meeting_times(engine.HardCore(nx.path_graph(3), 1), 1, x0=[0, 1, 1])
