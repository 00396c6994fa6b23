"""The spectral gap of matchings, against exact gaps and distances."""

import math

import naive
import networkx as nx
import numpy as np
import pytest

from engine import Matchings, theory
from engine.theory import matchings

FUGACITIES = 0.01, 0.3, 1, 2.5, 30
SMALL = {
    "edge": nx.path_graph(2),
    "edge and isolated vertices": nx.disjoint_union(nx.path_graph(2), nx.empty_graph(3)),
    "path": nx.path_graph(6),
    "square": nx.cycle_graph(4),
    "hexagon": nx.cycle_graph(6),
    "hub": nx.star_graph(5),
    "complete": nx.complete_graph(4),
    "ladder": nx.ladder_graph(3),
    "lollipop": nx.lollipop_graph(3, 3),
}


@pytest.mark.parametrize("graph", SMALL.values(), ids=SMALL)
def test_the_gap_and_its_curve_hold_against_exact_values(graph):
    for fugacity in FUGACITIES:
        chain = Matchings(graph, fugacity)
        model = naive.matchings(graph, fugacity)
        second = np.sort(np.linalg.eigvals(model.P).real)[-2]
        assert matchings.gap(chain.graph.max_degree, fugacity) <= chain.state_size * (1 - second)
        (theorem,) = theory.proven(chain)
        upper = theorem.upper(np.arange(301))
        assert (upper >= model.distances(300).max(axis=1) - 1e-11).all()
        assert (np.diff(upper) <= 0).all()


@pytest.mark.parametrize("graph", SMALL.values(), ids=SMALL)
def test_an_edge_influences_the_others_by_at_most_one_plus_twice_r(graph):
    branching = max(max(degree for _, degree in graph.degree) - 1, 1)
    states = np.array(naive.matchings(graph).states)
    for fugacity in FUGACITIES:
        weights = fugacity ** states.sum(axis=1)
        both = (states.T * weights / weights.sum()) @ states
        influences = abs(both / both.diagonal()[:, None] - both.diagonal())
        assert influences.sum(axis=1).max() <= 1 + 2 * math.sqrt(1 + fugacity * branching)


@pytest.mark.parametrize(("fugacity", "sweeps"), [(1, 9700), (2, 482_000), (4, 7.6e7)])
def test_reference_values_on_a_torus(fugacity, sweeps):
    chain = Matchings(nx.grid_2d_graph(32, 32, periodic=True), fugacity)
    assert theory.matchings_gap(chain) / 2048 == pytest.approx(sweeps, rel=0.01)


def test_extreme_fugacities_give_a_curve():
    graph = nx.complete_graph(4)
    assert matchings.gap(3, 1e-320) == 1
    assert theory.matchings_gap(Matchings(graph, 1e-320)) > 0
    for fugacity in 1e4, 1e99, 1e308:
        (theorem,) = theory.proven(Matchings(graph, fugacity))
        assert theorem.upper(10**30) == 1


def test_the_gap_is_for_random_scan():
    with pytest.raises(ValueError, match="random scan"):
        theory.matchings_gap(Matchings(nx.path_graph(3), scan="systematic"))
