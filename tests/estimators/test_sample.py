"""`sample`, beyond the contract."""

import networkx as nx
import numpy as np
import pytest
from cases import KITE

import engine

PETERSEN, GRID = nx.petersen_graph(), nx.grid_2d_graph(4, 4)


def test_where_perfect_samples_fail_the_error_offers_steps():
    chain = engine.Matchings(nx.grid_2d_graph(12, 12, periodic=True), 100)
    with pytest.raises(engine.NoMeetingError, match="steps="):
        engine.sample(chain, 5)
    assert engine.sample(chain, 5, steps=100).shape == (5, 288)


def test_a_slow_run_is_never_dropped():
    with pytest.raises(engine.NoMeetingError, match="would bias"):
        engine.sample(engine.Matchings(KITE), 1000, max_steps=3, rng=0)


def test_more_draws_begin_with_the_same_ones():
    few, many = (engine.sample(engine.Matchings(GRID), n, rng=0) for n in (7, 500))
    np.testing.assert_array_equal(few, many[:7])


def test_check_false_skips_the_test_of_a_stationary_law():
    def step(x, rng, params):
        x[0] = rng.integers(4)

    def stationary(rng, params):
        return np.zeros(1, np.int64)

    chain = engine.CustomChain(step, stationary=stationary, bottom=0, top=3, compile=False)
    with pytest.raises(ValueError, match="stationary"):
        engine.sample(chain, 1000, rng=0)
    assert not engine.sample(chain, 1000, check=False, rng=0).any()
