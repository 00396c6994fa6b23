"""The parts of a lower bound and an estimate."""

import math

import networkx as nx
import numpy as np
import pytest
from support import FALSE_ALARM

import engine
from engine.methods.autocorrelation import least_correlation
from engine.methods.events.decay import Decay
from engine.methods.events.experiment import Comparison


def older_runs(burn_in):
    chain = engine.Hypercube(2)
    start = chain.read_start("x0", [0, 0])
    return Comparison(chain, start, start, burn_in=burn_in)


@pytest.mark.parametrize("worst", [True, False])
@pytest.mark.parametrize("burn_in", [0, 3, 20, 200])
def test_the_distance_of_an_older_run_is_allowed_for(burn_in, worst):
    """Two states that switch slowly: the runs from both are as far apart as the theory allows."""
    t = np.arange(60)
    distance = 0.9**t / 2
    gaps = distance + 0.9 ** (t + burn_in) / 2
    least = older_runs(burn_in).least_distance(t, gaps, worst=worst)
    assert (least <= distance + 1e-15).all()
    assert (least >= gaps / 2).all()
    if worst and burn_in == 200:
        np.testing.assert_allclose(least[10:], distance[10:], rtol=1e-6)


@pytest.mark.parametrize("rho", [0.0, 0.5, 0.9])
def test_a_correlation_is_bounded_from_below(rho):
    rng = np.random.default_rng(0)
    first, other = np.where(rng.random((2, 40_000)) < 0.6, 1.0, -1.0)  # their mean is not 0
    second = np.where(rng.random(40_000) < rho, first, other)
    assert rho - 0.1 <= least_correlation(np.array([first, second]), 0.03, FALSE_ALARM) <= rho


def test_a_gap_that_is_lost_in_noise_is_continued_by_the_shift():
    t = np.arange(0, 100, 5)
    gaps = 0.5 * np.exp(-t / 10)
    sums = 1000 * np.column_stack([gaps + 0.1, np.full(len(t), 0.1), 7 * gaps, 50 * gaps**2])
    decay = Decay.fit(t, sums, 1000)
    for level in 0.25, 1e-3, 1e-9:
        assert decay.time_to(level) == pytest.approx(10 * math.log(0.5 / level))
        assert decay.at(decay.time_to(level)) == pytest.approx(level)


def test_a_gap_that_does_not_fall_gives_no_time():
    sums = np.tile([90.0, 0, 90, 90], (5, 1))
    assert Decay.fit(np.arange(5), sums, 100).time_to(0.25) > 1e12


def test_the_two_sides_of_a_graph_are_its_slowest_start():
    graph = nx.relabel_nodes(nx.cycle_graph(8), dict(enumerate([3, 0, 6, 1, 7, 4, 2, 5])))
    shuffled = nx.Graph()
    shuffled.add_nodes_from(range(8))
    shuffled.add_edges_from(graph.edges)
    assert engine.HardCore(shuffled, 3).extremes()[0].sum() == 4
    assert set(engine.Colorings(shuffled, 5).extremes()[0].flat) == {0, 1}
    assert engine.HardCore(nx.cycle_graph(7), 3).graph.sides is None
