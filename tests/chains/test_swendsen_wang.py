"""Swendsen-Wang dynamics, beyond the contract suite."""

import math

import networkx as nx
import numpy as np
import pytest
from cases_clusters import CLUSTER_CASES, FRUSTRATED, PAW, TRIANGLE
from scipy import stats
from support import FALSE_ALARM, assert_law, batch, same_counts

import engine
from engine import Ising, Potts, exact

SW = {"dynamics": "swendsen-wang"}
CRITICAL = math.log(1 + math.sqrt(2)) / 2
SURE = {"confidence_level": 1 - FALSE_ALARM, "rng": 0, "exact": False, "effort": 0.2}


def torus(side):
    return nx.grid_2d_graph(side, side, periodic=True)


def test_the_reference_values():
    chain = Potts(nx.diamond_graph(), 3, 1, **SW)
    assert [exact.mixing_time(chain, eps) for eps in (0.25, 0.01)] == [3, 9]


@pytest.mark.parametrize("case", CLUSTER_CASES[2:], ids=lambda case: case.name)
def test_the_exact_matrix_is_the_naive_one(case):
    np.testing.assert_allclose(exact.matrix(case.chain).P.toarray(), case.model.P, rtol=1e-12)
    np.testing.assert_allclose(exact.stationary(case.chain), case.model.pi, atol=1e-10)


@pytest.mark.parametrize(
    "chain", [Potts(PAW, 3, 0.9, **SW), Ising(nx.wheel_graph(7), 0.2, **SW)], ids=["potts", "ising"]
)
def test_the_bounding_chain_contains_every_start(chain):
    kernel, least, greatest, _ = chain.worst_start()
    runs = batch(400)
    times = runs.meet(kernel, least, greatest, 100)
    for steps in 1, 2, 3, 6:
        low, high = runs.evolve(kernel, least, greatest, 0, steps)
        np.testing.assert_array_equal((low == high).all(axis=1), (times > 0) & (times <= steps))
        for state in chain.list_states(200):
            copy = chain.advance(runs, state[None], 0, steps)
            assert ((low <= copy) & (copy <= high)).all()
    assert 0.1 < (low == high).all(axis=1).mean() < 1


def test_unfrustrated_signs_have_the_worst_start_of_a_ferromagnet():
    chains = [Ising(nx.cycle_graph(6), beta, **SW) for beta in (0.4, -0.4)]
    assert same_counts(*(engine.meeting_times(chain, 1000, rng=0) for chain in chains))
    ours, theirs = (exact.tv(chain, range(6)) for chain in chains)
    np.testing.assert_allclose(ours, theirs)


def test_steps_on_a_large_graph_keep_kaufmans_energy():
    """Both copies, from perfect samples, with more draws a step than one seeding gives."""
    chain = Ising(nx.disjoint_union(torus(32), torus(32)), 0.3, **SW)
    x, y = engine.sample(chain, 2000, rng=0).astype(np.int8).reshape(2, 1000, -1)
    for states in batch(1000).evolve(chain.pair_kernel("identity"), x, y, 0, 3):
        energies = -states[:, chain.graph.edges].prod(axis=2).sum(axis=1) / 2048
        assert stats.ttest_1samp(energies, -0.704499072).pvalue > FALSE_ALARM / 2


def test_chances_finer_than_sixteen_bits_are_kept():
    """The first vertex always turns up, and so does its neighbor just if the edge is kept."""
    graph = nx.Graph([(2 * i, 2 * i + 1) for i in range(1000)])
    chain = Ising(graph, 1e-5, [60, -30] * 1000, **SW)
    states = chain.advance(batch(5000), np.ones((1, 2000), np.int8), 0, 1)
    none = math.exp(-2e-5 * 1000)
    assert_law((states[:, 1::2] > 0).any(axis=1).tolist(), {False: none, True: 1 - none})


def test_a_graph_with_no_edges_mixes_in_one_step():
    chain = Potts(nx.empty_graph(3), 3, 1.0, **SW)
    assert exact.mixing_time(chain) == 1
    assert engine.meeting_times(chain, 100, rng=0).values.tolist() == [1]


@pytest.mark.parametrize("beta", [0.2, 0.9 * CRITICAL, CRITICAL, 1])
def test_pairs_meet_at_every_temperature(beta):
    chain = Ising(torus(32), beta, **SW)
    assert engine.meeting_times(chain, 10, x0=1, y0=engine.RANDOM, rng=0).n_unmet == 0


@pytest.mark.parametrize("beta", [0.25, 0.6])
def test_the_ranges_hold_the_exact_times(beta):
    chain = Ising(torus(3), beta, **SW)
    truth = exact.mixing_time(chain, 0.1)
    result = engine.mixing_time(chain, 0.1, **SURE)
    assert result.lower <= truth <= (result.upper or math.inf)
    assert abs(result.estimate - truth) <= 1
    slowest = 1 / exact.spectral_gap(chain)
    relaxation = engine.relaxation_time(chain, **SURE)
    assert relaxation.lower <= slowest <= (relaxation.upper or math.inf)
    assert relaxation.estimate == pytest.approx(slowest, rel=0.25)


def test_no_bound_of_another_kernel_is_borrowed():
    assert engine.theory.proven(Ising(torus(8), 0.05, **SW)) == []
    result = engine.mixing_time(Ising(torus(8), CRITICAL, **SW), **SURE)
    assert (result.upper, result.unit) == (None, "cluster updates")
    assert "pass x0" in result.upper_method
    assert 1 < result.lower <= result.estimate < result.opposites_meet


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Potts(PAW, 3, -0.5, **SW), "at least 0"),
        (lambda: Potts(FRUSTRATED, 3, 0.5, **SW), "at least 0"),
        (lambda: Ising(PAW, 0.5, scan="systematic", **SW), "would be ignored"),
        (lambda: engine.meeting_times(Ising(PAW, 0.5, 0.1, **SW), 9), "no coupling of all starts"),
        (lambda: engine.meeting_times(Ising(TRIANGLE, -1, **SW), 9), "no coupling of all starts"),
        (lambda: engine.meeting_times(Potts(PAW, 65, 0.5, **SW), 9), "at most 64 values"),
        (lambda: exact.mixing_time(Ising(nx.complete_graph(8), 0.1, **SW)), "at most 22 edges"),
        (lambda: exact.mixing_time(Ising(PAW, 0.1, 100, **SW)), "fields are so strong"),
    ],
)
def test_what_is_unsound_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
