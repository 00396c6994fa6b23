"""The choice of a lag, and how long each phase of a call may take."""

import math
import threading

import networkx as nx
import numpy as np
import pytest

import engine
from engine.jobs import pilot
from engine.jobs.planning import plan
from engine.runtime.context import Context


def torus(side):
    return nx.grid_2d_graph(side, side, periodic=True)


def two_blocks(leak):
    """Two sets of three states, each mixing in one step."""
    return np.kron([[1 - leak, leak], [leak, 1 - leak]], np.full((3, 3), 1 / 3))


CHECKERED = [(i + j) % 2 for i, j in torus(8)]
MODES = {
    "ferromagnet": (engine.Ising(torus(16), 0.6), [1] * 256),
    "antiferromagnet": (engine.Ising(torus(8), -1.0), [2 * side - 1 for side in CHECKERED]),
    "hard-core": (engine.HardCore(torus(8), 100), [1 - side for side in CHECKERED]),
    "matrix": (engine.FiniteChain(two_blocks(1e-12)), 0),
}


@pytest.mark.parametrize("name", MODES)
def test_no_estimate_is_given_from_one_of_two_modes(name):
    chain, x0 = MODES[name]
    with pytest.raises(engine.NoMeetingError, match="x0 and a distant start"):
        engine.meeting_times(chain, 100, x0=x0, lag="auto", rng=0)


def test_the_lag_outlasts_the_stay_in_a_mode():
    chain = engine.FiniteChain(two_blocks(2e-5))
    bound = engine.meeting_times(chain, 2000, x0=0, lag="auto", rng=0).tv_bound(1 - 1e-6)
    assert bound.steps_to(0.25) >= engine.exact.mixing_time(chain, x0=0) > 17_000
    assert bound.status == "estimate"


def test_the_lag_never_shrinks():
    """The runs all meet within 40 steps, in the mode where they began."""

    def log_density(x):
        return math.log(math.exp(-((x - 5) ** 2) / 2) + math.exp(-((x + 5) ** 2) / 2))

    def accept(x, proposal, threshold):
        if threshold < log_density(proposal) - log_density(x[0]):
            x[0] = proposal

    def step(x, rng, params):
        accept(x, x[0] + rng.normal(), math.log(1 - rng.random()))

    def coupled_step(x, y, rng, params):
        noise = rng.normal()
        gap = x[0] - y[0]
        shared = math.log(1 - rng.random()) <= -noise * gap - gap * gap / 2
        threshold = math.log(1 - rng.random())
        accept(y, x[0] + noise if shared else y[0] - noise, threshold)
        accept(x, x[0] + noise, threshold)

    chain = engine.CustomChain(step, coupled_step)
    times = engine.meeting_times(chain, 3000, x0=[10.0], lag="auto", rng=0)
    assert times.claim.lag >= 1000
    assert (times.tv_bound().steps_to(0.25) or math.inf) > 10_000  # the truth is about 63,000


@pytest.fixture
def impatient(monkeypatch):
    """A chain whose copies take thousands of sweeps to meet, and whose pilot waits for five."""
    monkeypatch.setattr("engine.runtime.budget.Budget.step_limit", lambda *_: 20)
    return engine.Ising(nx.complete_graph(4), 0.8)


@pytest.mark.parametrize("lag", [None, "auto"])
def test_a_large_max_steps_reaches_every_pilot(impatient, lag):
    options = {"x0": [1] * 4, "lag": lag, "rng": 0}
    with pytest.raises(engine.NoMeetingError, match="pass a larger max_steps"):
        engine.meeting_times(impatient, 10, **options)
    assert engine.meeting_times(impatient, 10, max_steps=10**12, **options).n_unmet == 0


@pytest.mark.parametrize("call", ["perfect samples", "lag", "sample", "range", "lower bound"])
def test_a_small_max_steps_reaches_every_pilot(monkeypatch, call):
    chain = engine.Ising(torus(15), -0.6)  # frustrated, so it has no draws through clusters
    lengths = []
    launch = engine.runtime.batch.Batch._launch

    def record(self, kernel, span, x, y):
        lengths.append(span.end - span.begin)
        return launch(self, kernel, span, x, y)

    monkeypatch.setattr(pilot, "SLIGHT_WORK", 1)
    monkeypatch.setattr(engine.runtime.batch.Batch, "_launch", record)
    calls = {
        "perfect samples": lambda: engine.meeting_times(chain, 1, x0=engine.RANDOM, max_steps=9),
        "lag": lambda: engine.meeting_times(chain, 1, x0=[1] * 225, lag="auto", max_steps=9),
        "sample": lambda: engine.sample(chain, 1, max_steps=9),
        "range": lambda: engine.mixing_time(chain, x0=[1] * 225, max_steps=9),
        "lower bound": lambda: engine.lower_bound(chain, 1, max_steps=9),
    }
    if call in ("range", "lower bound"):
        calls[call]()
    else:
        with pytest.raises(engine.NoMeetingError):
            calls[call]()
    assert 0 < max(lengths) <= 9


def test_the_work_of_a_run_counts_degrees_and_perfect_samples():
    def work(graph, x0=None):
        job = plan(engine.Ising(graph, 1e-3), Context(), x0)
        slowest = pilot.trial(job, Context()).values[-1]
        return pilot.work(job, Context()) / slowest

    assert work(nx.complete_graph(40)) > 4 * work(nx.cycle_graph(40))
    assert work(nx.cycle_graph(40), engine.RANDOM) > work(nx.cycle_graph(40))


@pytest.mark.parametrize("call", [engine.mixing_time, engine.count])
def test_no_steps_at_all_are_refused(call):
    with pytest.raises(ValueError, match="max_steps=0"):
        call(engine.Matchings(nx.petersen_graph()), max_steps=0)


@pytest.mark.parametrize(
    "call",
    [
        engine.mixing_time,
        engine.exact.spectral_gap,
        lambda chain: engine.meeting_times(chain, 10),
        lambda chain: engine.sample(chain, 10),
    ],
)
def test_a_graph_with_no_coloring_is_refused(call):
    with pytest.raises(ValueError, match="no proper coloring"):
        call(engine.Colorings(nx.complete_graph(4), 3))


def test_the_race_is_budgeted_by_the_copies_that_are_left(monkeypatch):
    monkeypatch.setattr(pilot, "PILOT_WORK", 10**6)
    sticky = np.eye(200) * (1 - 1e-4) + np.roll(np.eye(200), 1, axis=1) * 1e-4
    with pytest.raises(engine.NoMeetingError, match="after 100,000 look-ups"):
        engine.meeting_times(engine.FiniteChain(sticky), 10)
    at_once = engine.FiniteChain(np.full((200, 200), 1 / 200))
    assert pilot.work(plan(at_once, Context()), Context()) == 200 * 200


def test_a_larger_max_steps_lifts_the_budget_of_the_race(monkeypatch):
    monkeypatch.setattr(pilot, "PILOT_WORK", 10**4)
    sticky = np.eye(20) * 0.99 + np.roll(np.eye(20), 1, axis=1) * 0.01
    job = plan(engine.FiniteChain(sticky), Context())
    with pytest.raises(engine.NoMeetingError, match="look-ups"):
        pilot.work(job, Context())
    assert pilot.work(job, Context().limited(10**12)) > 1000


def test_a_pilot_waits_for_only_one_run_that_does_not_meet(monkeypatch):
    steps = []
    launch = engine.runtime.batch.Batch._launch

    def record(self, kernel, span, x, y):
        steps.append(len(self) * (span.end - span.begin))
        return launch(self, kernel, span, x, y)

    chain = engine.Ising(torus(8), 2.0)
    job = plan(chain, Context(), x0=1, y0=engine.RANDOM)
    monkeypatch.setattr(engine.runtime.batch.Batch, "_launch", record)
    assert pilot.attempt(job, Context.of(0, 1, None), 10**6) is None
    assert sum(steps) <= 16 * 10**6  # half of what all 32 runs would take


def test_a_pilot_that_fails_leaves_no_thread_behind():
    job = plan(engine.FiniteChain(np.eye(2)), Context(), x0=0, y0=1)
    before = set(threading.enumerate())
    with pytest.raises(engine.NoMeetingError) as kept:  # as a notebook keeps its last error
        pilot.trial(job, Context().limited(10))
    assert set(threading.enumerate()) <= before, kept
