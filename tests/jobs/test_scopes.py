"""A scope that cannot be had is refused, with the call that works."""

import networkx as nx
import numpy as np
import pytest

import engine


@pytest.mark.parametrize(
    ("chain", "x0", "message"),
    [
        (engine.Colorings(nx.complete_graph(3), 3), [0, 1, 2], "may be reducible"),
        (engine.FiniteChain(np.eye(2)), 0, "closed classes"),
    ],
)
def test_a_lag_is_refused_where_the_chain_may_be_reducible(chain, x0, message):
    with pytest.raises(ValueError, match=message):
        engine.meeting_times(chain, 10, x0=x0, lag=5)


def test_where_there_are_no_perfect_samples_the_error_offers_a_lag():
    chain = engine.Matchings(nx.grid_2d_graph(12, 12, periodic=True), 100)
    with pytest.raises(engine.NoMeetingError, match="lag='auto'"):
        engine.meeting_times(chain, 10, x0=[], max_steps=100_000)


def test_where_the_bounding_chain_stalls_the_error_gives_the_proven_bound():
    with pytest.raises(engine.NoMeetingError, match=r"With no simulation, .* gives 0.25 within"):
        engine.meeting_times(engine.Colorings(nx.complete_graph(8), 15), 10, coupling="bounding")
