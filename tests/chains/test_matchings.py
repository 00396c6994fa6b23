"""Matchings beyond the contract."""

import naive
import networkx as nx
import numpy as np
import pytest
from cases import KITE
from support import assert_law, batch, outcomes, same_counts

import engine


def test_the_chain_is_the_lazy_toggle_of_a_uniform_edge():
    model, x = naive.matchings(KITE), (1, 0, 0, 0, 0)
    toggles = naive.evenly({model.attempt(x, e, 1 - x[e]): 1} for e in range(5))
    states = engine.Matchings(KITE).advance(batch(10**5), np.uint8([x]), 0, 1)
    assert_law(outcomes(states), naive.mix([(0.5, toggles), (0.5, {x: 1})]))


@pytest.mark.parametrize("scan", ["random", "systematic"])
def test_the_bounding_chain_of_edges_contains_every_start_under_the_same_draws(scan):
    chain = engine.Matchings(nx.petersen_graph(), 0.5, scan)
    (kernel, none, every, _), starts = chain.worst_start("bounding"), chain.list_states(1000)
    settled = 0
    for run in range(20):
        for t in np.array([1, 2, 3, 5, 10, 30]) * 15 // chain.updates_per_step:
            low, high = batch(20).only([run]).evolve(kernel, none, every, 0, t)
            states = chain.advance(batch(20).only([run] * len(starts)), starts, 0, t)
            assert ((low <= states) & (states <= high)).all()
        settled += (low == high).all()
    assert (len(starts), settled > 10) == (332, True)


def test_a_start_is_a_list_of_edges_or_a_row_of_bits():
    chain = engine.Matchings(nx.relabel_nodes(KITE, dict(enumerate("abcde"))))
    by_edges = engine.meeting_times(chain, 1000, x0=[("b", "a"), ("d", "e")], y0=[], rng=0)
    assert same_counts(
        by_edges, engine.meeting_times(chain, 1000, x0=[1, 0, 0, 0, 1], y0=[0] * 5, rng=0)
    )


@pytest.mark.parametrize(
    ("x0", "message"),
    [([(0, 1), (1, 2)], "meet at vertex 1"), ([(0, 4)], r"\(0, 4\).*not an edge")],
)
def test_what_is_not_a_matching_is_refused(x0, message):
    with pytest.raises(ValueError, match=message):
        engine.meeting_times(engine.Matchings(KITE), 1, x0=x0)


@pytest.mark.parametrize("fugacity", [0, -1, np.nan, np.inf])
def test_the_fugacity_is_positive(fugacity):
    with pytest.raises(ValueError, match="fugacity="):
        engine.Matchings(KITE, fugacity)
