"""Matchings beyond the contract."""

import itertools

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


@pytest.mark.parametrize(
    "graph", [nx.wheel_graph(6), nx.relabel_nodes(nx.cycle_graph(8), lambda v: 3 * v % 8)]
)
def test_paired_draws_are_exchanged_as_in_the_plain_model_and_so_keep_each_law(graph):
    ordered = nx.empty_graph(len(graph))
    ordered.add_edges_from(graph.edges)
    chain, model = engine.Matchings(ordered), naive.matchings(ordered)
    states = chain.list_states(100)
    draws = chain.pairing("paired").exchanges(states)
    assert (np.sort(draws) == np.arange(draws.shape[2])).all()
    for (i, x), (j, y) in itertools.product(enumerate(map(tuple, states.tolist())), repeat=2):
        found = {(d // 2, 1 - d % 2): e // 2 for d, e in enumerate(draws[i, j].tolist()) if d != e}
        assert found == model.partners(x, y)


@pytest.mark.parametrize("leaves", [0, 40])  # which changes the scheme's layout
def test_paired_runs_have_the_joint_law_of_the_plain_model(leaves):
    graph = nx.wheel_graph(7)
    graph.add_edges_from((0, 7 + leaf) for leaf in range(leaves))
    chain, model = engine.Matchings(graph, 1.5), naive.matchings(graph, 1.5)
    starts = [[(1, 2), (3, 4)], [(2, 3), (4, 5)]]
    x, y = (chain.read_start("x0", start).array for start in starts)
    law = {(tuple(x[0].tolist()), tuple(y[0].tolist())): 1}
    law = naive.then(
        model.coupled("paired", *next(iter(law))), lambda z: model.coupled("paired", *z)
    )
    ends = batch(10**5).evolve(chain.pair_kernel("paired"), x, y, 0, 2)
    assert_law(outcomes(np.hstack(ends)), {a + b: chance for (a, b), chance in law.items()})


def test_edges_are_paired_by_default_where_they_often_block_each_other():
    torus = nx.grid_2d_graph(8, 8, periodic=True)
    assert engine.Matchings(torus, 0.3).couplings == ("identity", "paired")
    assert engine.Matchings(torus, 3, "systematic").couplings == ("identity",)
    chain = engine.Matchings(torus, 3)
    assert chain.single_kernel() is chain.compared_kernel() is chain.pair_kernel("identity")
    paired, identity = (
        engine.meeting_times(chain, 200, x0=chain.extremes()[0][0], coupling=name, rng=0)
        for name in (None, "identity")
    )
    assert "paired" in paired.claim.method
    assert 2 * paired.mean() < identity.mean()
