"""Exact draws by coupling from the past."""

import networkx as nx
import numpy as np
import pytest
from support import assert_law, batch, outcomes

import engine
from engine.jobs.from_the_past import from_the_past

CUBE = engine.Hypercube(3)


def test_the_race_gives_exact_draws_whatever_time_it_begins_from():
    P = np.array([[0.5, 0.5, 0], [0.1, 0.2, 0.7], [1, 0, 0]])
    early, drawn = from_the_past(engine.FiniteChain(P), batch(50_000), 1, 10**6)
    late, _ = from_the_past(engine.FiniteChain(P), batch(50_000), 37, 10**6)
    assert drawn.all()
    np.testing.assert_array_equal(early, late)
    assert_law(outcomes(early), {(z,): p for z, p in enumerate(np.linalg.matrix_power(P, 999)[0])})


def test_a_run_whose_partner_is_not_drawn_is_unmet(monkeypatch):
    caps = {"sweeps": 3, "edge updates": 10**6}
    monkeypatch.setattr("engine.jobs.pilot.step_cap", lambda job, *_: caps[job.chain.unit])
    chain = engine.Matchings(nx.path_graph(5))
    times = engine.meeting_times(chain, 2000, x0=[], rng=0)
    assert 0 < times.n_unmet < 2000


def test_coupling_from_the_past_refuses_a_kernel_that_cannot_replay():
    with pytest.raises(ValueError, match="cannot replay"):
        from_the_past(CUBE, batch(2), 1, 10)
