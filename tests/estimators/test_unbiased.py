"""Unbiased estimates, against exact means, variances and costs."""

import itertools
import json
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest
from engine._kernels.chains.custom.walks import Window, weight
from samplers import FINITE, REFLECTED, THREE_STATES, autoregression, sampler
from scipy import stats
from support import FALSE_ALARM, assert_mean, assert_near, assert_tail, margin

import engine
from engine.runtime import scheduling

pytestmark = pytest.mark.filterwarnings("ignore:.*of the runs met after k")

MATRIX = engine.FiniteChain(THREE_STATES)
ROUTES = {
    "built-in": (MATRIX, {"x0": 0, "coupling": "independent"}, 400_000),
    "compiled": (sampler(FINITE), {"x0": [0.0]}, 400_000),
    "plain": (sampler(FINITE, compile=False), {"x0": [0.0]}, 400),
}
# (k, m, lag), the variance of an estimate, its mean cost, and the coverage of 95% from 100 runs
TABLE = [
    ((0, 0, 1), 38.65980827, 3.04946187, 0.89),
    ((2, 10, 1), 15.85496440, 11.16937044, 0.92),
    ((2, 10, 3), 6.33639190, 12.73834097, 0.95),
    ((1, 2, 5), 6.20931469, 10.47851706, 0.95),
    ((14, 140, 14), 0.11643191, 142.93198129, 0.95),
]
PUMPS = [
    *(0.07029197, 0.15441683, 0.10406131, 0.12300234, 0.62771053, 0.61438555),
    *(0.82730235, 0.82730235, 1.29852985, 1.84012038, 2.47304907),
]


def square(x, params):
    return x[0] ** 2


def test_a_weight_counts_the_times_that_it_corrects():
    for k, m, lag, s in itertools.product(range(4), range(3, 8), range(1, 10), range(30)):
        count = sum((s - t) % lag == 0 for t in range(k, min(m, s) + 1))
        assert weight(s, Window(k, m, lag, 1, 0)) == count


@pytest.mark.parametrize("route", ["built-in", "compiled"])
@pytest.mark.parametrize(("times", "variance", "cost", "coverage"), TABLE)
def test_three_states(route, times, variance, cost, coverage):
    chain, options, n_runs = ROUTES[route]
    k, m, lag = times
    found = engine.unbiased(chain, n_runs, h=square, k=k, m=m, lag=lag, rng=0, **options)
    assert_near(found.mean, 14 / 9, found.standard_error)
    assert_mean((found.values - 14 / 9) ** 2, variance)
    assert_near(found.cost, cost, 10 / n_runs**0.5)  # a cost's deviation is below 10
    assert found.inefficiency == pytest.approx(found.cost * found.values.var(ddof=1))
    groups = found.values.reshape(-1, 100)
    covered = abs(groups.mean(axis=1) - 14 / 9) <= stats.t.isf(0.025, 99) * stats.sem(groups, 1)
    # The reference is itself from 1,000 intervals.
    assert_near(covered.mean(), coverage, (0.1 / 1000 + 0.1 / len(groups)) ** 0.5)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("times", [(2, 10, 4, 2), (0, 0, 3, 3), (3, 3, 9, 1), (6, 6, 2, 1)])
def test_any_window_is_unbiased(route, times):
    chain, options, n_runs = ROUTES[route]
    named = dict(zip(("k", "m", "lag", "thin"), times, strict=True))
    found = engine.unbiased(chain, n_runs, h=square, rng=0, **named, **options)
    assert_near(found.mean, 14 / 9, found.standard_error)


def test_the_pilot_takes_a_quantile_under_a_long_lag():
    found = engine.unbiased(MATRIX, 100_000, x0=0, h=square, coupling="independent", rng=0)
    assert (found.lag, found.m, found.thin) == (found.k, 10 * found.k, 1)
    tail = engine.exact.meeting_tail(MATRIX, [found.k, found.k - 2], 0, coupling="independent")
    assert stats.binom.cdf(11, 1032, tail[0]) > FALSE_ALARM  # the runs beyond it are few
    assert stats.binom.sf(9, 1032, tail[1]) > FALSE_ALARM
    assert 1 < found.inefficiency / 14.86145405 < 1.3
    low, high = found.interval(0.95)
    assert high - found.mean == pytest.approx(1.96 * found.standard_error, rel=1e-3)
    assert low < found.mean < high
    assert (found.status, "certified" in repr(found)) == ("estimate", False)


def test_the_pumps():
    chain, start = engine.examples.pumps(), np.ones(11)
    found = engine.unbiased(chain, 100_000, x0=start, k=7, m=70, lag=1, rng=0)
    assert_near(found.mean, PUMPS, found.standard_error)
    assert found.values[:, 10].var() == pytest.approx(0.01518, rel=0.05)  # the reference's digits
    assert found.cost == pytest.approx(71.93, abs=0.03)
    times = engine.meeting_times(chain, 100_000, x0=start, lag=1, rng=0)
    tail = 1 - np.cumsum([0, 0.3569, 0.4477, 0.1342, 0.0419])
    np.testing.assert_allclose(times.tail(range(5)), tail, atol=margin(10**5) + margin(10**6))


def test_the_published_cost_for_two_modes():
    chain = sampler(REFLECTED, 2.0, 4.0, (3.0, 2.0))
    found = engine.unbiased(chain, 5000, x0=engine.RANDOM, h=square, k=500, m=2000, lag=500, rng=0)
    assert_near(found.cost, 2068.7, np.hypot(0.5, 110 / 5000**0.5))
    assert_near(found.mean, 17, found.standard_error)


def test_reflected_copies_meet_as_the_closed_form_says():
    times = engine.meeting_times(autoregression(), 100_000, x0=[5.0], y0=[0.0], rng=0)
    assert_tail(times, {5: 0.932626, 10: 0.647662, 20: 0.240558, 40: 0.029480})


@pytest.mark.parametrize("scan", ["random", "systematic"])
def test_a_spin_system_is_looked_at_about_once_a_sweep(scan):
    chain = engine.Ising(nx.cycle_graph(6), 0.4, 0.2, scan)
    found = engine.unbiased(chain, 4000, x0=-1, rng=0)
    states = np.array(engine.exact.matrix(chain).labels)
    assert found.thin == (6 if scan == "random" else 1)
    assert_near(found.mean, engine.exact.stationary(chain) @ states, found.standard_error)


def test_labels_reach_h_and_one_that_cannot_be_compiled_still_runs():
    chain = engine.FiniteChain([[0.9, 0.1], [0.4, 0.6]], labels=["dry", "wet"])
    rain = {"dry": 0, "wet": 10}
    found = engine.unbiased(chain, 500, x0="dry", h=lambda x: rain[x[0]], rng=0)
    assert_near(found.mean, 2, found.standard_error)
    with pytest.raises(ValueError, match="'dry' has no mean"):
        engine.unbiased(chain, 10, x0="dry")
    numbered = engine.FiniteChain(chain.P, labels=[10, 0])
    found = engine.unbiased(numbered, 500, x0=10, rng=0)
    assert_near(found.mean, 8, found.standard_error)


def test_h_may_give_a_tuple_or_a_matrix():
    def mixed(x, params):
        return x[0], x[0] > 0

    found = engine.unbiased(autoregression(), 1000, x0=[5.0], h=mixed, rng=0)
    assert_near(found.mean, [0, 0.5], found.standard_error)
    found = engine.unbiased(engine.Hypercube(2), 1000, x0=0, h=lambda x: np.outer(x, x), rng=0)
    assert_near(found.mean, [[0.5, 0.25], [0.25, 0.5]], found.standard_error)


@pytest.mark.parametrize("route", ROUTES)
def test_no_estimate_depends_on_the_chunks(route, monkeypatch):
    chain, options, _ = ROUTES[route]
    options = {"h": square, "k": 2, "m": 10, "lag": 3, "rng": 0, **options}
    whole = engine.unbiased(chain, 50, workers=1, **options)
    monkeypatch.setattr("engine.jobs.walks.LaggedRuns.min_batch", 1)
    monkeypatch.setattr(scheduling, "_MOST_RUNS", 3)
    parts = engine.unbiased(chain, 60, workers=2, **options)
    np.testing.assert_array_equal(parts.values[:50], whole.values)


def test_memory_does_not_grow_with_a_run():
    def peak(m):
        tracemalloc.start()
        engine.unbiased(autoregression(), 2, x0=[5.0], h=square, k=100, m=m, lag=1, rng=0)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    engine.unbiased(autoregression(), 2, x0=[5.0], h=square, k=100, m=100, lag=1, rng=0)
    assert peak(10**6) < peak(10**3) + 10**6


@pytest.mark.parametrize("route", ROUTES)
def test_an_unmet_run_is_an_error(route):
    chain, options, _ = ROUTES[route]
    with pytest.raises(engine.NoMeetingError, match="would bias the mean"):
        engine.unbiased(chain, 400, h=square, k=0, m=5, lag=3, max_steps=2, rng=0, **options)


def test_late_meetings_are_warned_of():
    with pytest.warns(UserWarning, match="met after k=0"):
        engine.unbiased(MATRIX, 100, x0=0, h=square, k=0, m=5, lag=3, rng=0)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"k": 5, "m": 4}, "k=5 is above m=4"),
        ({"lag": 0}, "lag=0"),
        ({"lag": None}, "lag=None"),
        ({"k": "long"}, "k='long'"),
        ({"k": 3, "thin": 2}, "multiple of thin=2"),
        ({"x0": None}, "x0 is None"),
        ({"n_runs": 1}, "n_runs=1"),
        ({"h": 3}, "h is a int"),
        ({"h": lambda x: "a"}, "h returned 'a'"),
        ({"h": lambda x: [np.nan, 1, 1][x[0]]}, "NaN or an infinity"),
        ({"h": lambda x: np.ones(x[0] + 1)}, "different lengths"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(ValueError, match=cause):
        engine.unbiased(MATRIX, **{"n_runs": 100, "x0": 0, "rng": 0, **options})


def test_the_result_is_plain_data():
    with ThreadPoolExecutor(1) as pool:
        result = engine.unbiased(engine.Hypercube(2), 50, x0=0, rng=0, executor=pool)
    written = json.loads(json.dumps(pickle.loads(pickle.dumps(result)).to_dict()))
    assert (written["mean"], written["status"]) == (result.mean.tolist(), "estimate")
