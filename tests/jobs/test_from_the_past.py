"""Perfect samples by coupling from the past."""

import dataclasses

import networkx as nx
import numpy as np
import pytest
from support import assert_law, batch, outcomes

import engine
from engine.chains.from_the_past import _by_doubling, _lengths

CUBE = engine.Hypercube(3)


def test_the_race_gives_perfect_samples_whatever_time_it_begins_from():
    P = np.array([[0.5, 0.5, 0], [0.1, 0.2, 0.7], [1, 0, 0]])
    early, drawn = engine.FiniteChain(P).exact_sampler().draw(batch(50_000), 1, 10**6)
    late, _ = engine.FiniteChain(P).exact_sampler().draw(batch(50_000), 37, 10**6)
    assert drawn.all()
    np.testing.assert_array_equal(early, late)
    assert_law(outcomes(early), {(z,): p for z, p in enumerate(np.linalg.matrix_power(P, 999)[0])})


def test_a_run_whose_partner_is_not_drawn_is_unmet(monkeypatch):
    monkeypatch.setattr("engine.jobs.pilot.cap_from", lambda _: 3)  # sweeps, for a draw
    monkeypatch.setattr("engine.jobs.pilot.step_cap", lambda *_: 10**6)
    chain = engine.Matchings(nx.path_graph(5))
    times = engine.meeting_times(chain, 2000, x0=[], rng=0)
    assert 0 < times.n_unmet < 2000


def test_coupling_from_the_past_refuses_a_kernel_that_cannot_replay():
    with pytest.raises(ValueError, match="cannot replay"):
        CUBE.exact_sampler().draw(batch(2), 1, 10)


def assert_uniform(chain, states, sites=slice(None)):
    every = outcomes(chain.list_states(1000)[:, sites])
    assert_law(outcomes(states[:, sites]), {x: every.count(x) / len(every) for x in every})


@pytest.mark.parametrize("coupling", ["reserve", "steered"])
@pytest.mark.parametrize("sites", [slice(None), [0, 2]])
@pytest.mark.parametrize("graph", [nx.path_graph(3), nx.cycle_graph(4), nx.complete_graph(3)])
def test_blocks_give_perfect_samples_even_if_most_are_too_short(graph, sites, coupling):
    chain = engine.Colorings(graph, 4)
    states, drawn = chain.exact_sampler(coupling).draw(batch(30_000), 1, 10**6, sites)
    assert drawn.all()
    assert_uniform(chain, states, sites)


def test_doubling_gives_perfect_samples_with_the_bounding_chain_that_can_replay():
    chain = engine.Colorings(nx.path_graph(3), 4)
    states, drawn = chain.exact_sampler("bounding").draw(batch(30_000), 1, 10**6)
    assert drawn.all()
    assert_uniform(chain, states)


def test_doubling_would_be_biased_with_reserve_colors_and_is_refused():
    chain = engine.Colorings(nx.complete_graph(3), 4)
    worst = chain.exact_sampler("reserve").worst_start
    with pytest.raises(ValueError, match="would be biased"):
        _by_doubling(worst, batch(2), _lengths(1, 10), slice(None))
    forced = worst._replace(kernel=dataclasses.replace(worst.kernel, replayable=True))
    # Some of the 24 colorings are 7% off, which is ten standard errors of so many draws.
    states, _ = _by_doubling(forced, batch(500_000), _lengths(1, 10**6), slice(None))
    with pytest.raises(AssertionError):
        assert_uniform(chain, states)


def test_a_cap_on_blocks_leaves_draws_unfinished_and_changes_no_other():
    chain = engine.Colorings(nx.cycle_graph(4), 4)
    capped, drawn = chain.exact_sampler().draw(batch(1000), 1, 4)
    whole, _ = chain.exact_sampler().draw(batch(1000), 1, 10**6)
    assert 0 < drawn.sum() < 1000
    np.testing.assert_array_equal(capped[drawn], whole[drawn])
