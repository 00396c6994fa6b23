"""Wasserstein bounds, against exact bounds and exact distances."""

import json
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import networkx as nx
import numpy as np
import pytest
from samplers import FINITE, METROPOLIS, THREE_STATES, autoregression, mean_size, on_a_grid, sampler
from scipy import stats
from support import FALSE_ALARM, margin

import engine
from engine.runtime import scheduling

MATRIX = engine.FiniteChain(THREE_STATES)
ROUTES = {
    "built-in": (MATRIX, {"x0": 0, "coupling": "independent"}, 200_000),
    "compiled": (sampler(FINITE), {"x0": [0.0]}, 200_000),
    "plain": (sampler(FINITE, compile=False), {"x0": [0.0]}, 1000),
}
SURE = {"confidence_level": 1 - FALSE_ALARM / 4, "rng": 0}  # for four times


def assert_within_margin(bound, t, exact, slack=0.0):
    np.testing.assert_array_less(
        abs(bound.estimate(t) - exact), bound.upper(t) - bound.estimate(t) + slack
    )


@pytest.mark.parametrize("route", ROUTES)
def test_three_states(route):
    chain, options, n_runs = ROUTES[route]
    bound = engine.wasserstein_bound(chain, n_runs, lag=3, **options, **SURE)
    t = [0, 2, 5, 10]
    assert_within_margin(bound, t, [1.29578512, 0.90215678, 0.47464958, 0.15878811])
    assert (bound.upper(t) > [0.88888889, 0.48888889, 0.12144889, 0.00577289]).all()
    total_variation = bound.times.tv_bound(SURE["confidence_level"])
    assert_within_margin(total_variation, t[1:], [0.59580086, 0.31118486, 0.10427952])


def test_the_discrete_metric_gives_the_total_variation_estimate():
    bound = engine.wasserstein_bound(MATRIX, 1000, x0=0, lag=2, metric="hamming", rng=0)
    t = np.arange(2, 60)
    np.testing.assert_allclose(bound.estimate(t), bound.times.tv_bound().estimate(t))


def test_an_autoregression():
    bound = engine.wasserstein_bound(autoregression(), 200_000, x0=[5.0], lag=10, **SURE)
    t = np.array([5, 10, 20, 40])
    assert_within_margin(bound, t, [2.952560, 1.743457, 0.607906, 0.073907])
    total_variation = bound.times.tv_bound(SURE["confidence_level"])
    assert total_variation.estimate(5) == 1
    assert_within_margin(total_variation, t[1:], [0.691746, 0.242389, 0.029484])
    distance = mean_size(5 * 0.9**t, 1 - np.sqrt(1 - 0.81**t))
    np.testing.assert_allclose(distance, [2.95245000, 1.74339220, 0.60788327, 0.07390441])
    # Where no run is left, the margin still covers the distance.
    late = np.arange(bound.times.values[-1], 400)
    assert (bound.upper(late) > 5 * 0.9**late).all()
    assert bound.estimate(10**9) == 0
    first = bound.steps_to(0.1)
    assert bound.upper(first - 1) > 0.1 >= bound.upper(np.arange(first, 400)).max()
    assert bound.steps_to(1e-12) is None


def test_metropolis_from_afar():
    """Figure 1 of Biswas, Jacob and Vanetti."""
    points, P, law = on_a_grid(0.5, 0.0, (-6, 13), 0.02)
    now = np.isclose(points, 10) * 1.0
    gaps = []
    for _ in range(100):
        now = now @ P
        gaps.append(now - law)
    gaps = np.array(gaps)[24::25]
    distances = 0.02 * abs(gaps.cumsum(axis=1)).sum(axis=1)
    np.testing.assert_allclose(abs(gaps).sum(axis=1) / 2, [0.964, 0.488, 0.0953, 0.0124], rtol=5e-3)
    np.testing.assert_allclose(distances, [5.32, 1.656, 0.275, 0.0345], rtol=5e-3)

    chain = sampler(METROPOLIS, 0.5)
    bound = engine.wasserstein_bound(chain, 100_000, x0=[10.0], lag=150, **SURE)
    t = [25, 50, 75, 100]
    assert (bound.upper(t) > distances).all()
    estimates = bound.times.tv_bound().estimate(t)
    np.testing.assert_allclose(estimates, [0.993, 0.594, 0.122, 0.016], atol=2 * margin(10**5))


def test_two_modes_take_about_1800_steps_and_are_bounded_by_2001():
    points, P, law = on_a_grid(1.0, 4.0, (-10, 16), 0.1)
    start = stats.norm.pdf(points, 10) * 0.1
    distance = abs(start @ np.linalg.matrix_power(P, 1800) - law).sum() / 2
    assert distance == pytest.approx(0.25, abs=0.01)
    chain = sampler(METROPOLIS, 1.0, 4.0, (10.0, 1.0))
    times = engine.meeting_times(chain, 1000, x0=engine.RANDOM, lag=18_000, rng=0)
    assert_within_margin(times.tv_bound(1 - FALSE_ALARM), 2001, 0.25)


def test_each_metric_and_a_function():
    def estimate(metric):
        chain = engine.Ising(1 - np.eye(3), 0.2)
        return engine.wasserstein_bound(chain, 100, x0=1, metric=metric, rng=0).estimate(range(9))

    sites = estimate("hamming")
    np.testing.assert_allclose(estimate("l1"), 2 * sites)
    np.testing.assert_allclose(estimate(lambda x, y: abs(x - y).sum() / 2), sites)
    assert (estimate("euclidean") >= 2 * sites / math.sqrt(3)).all()
    assert estimate("euclidean")[0] < 2 * sites[0]


RING = nx.cycle_graph(34)


@pytest.mark.parametrize(
    ("chain", "metric", "options"),
    [
        (engine.Ising(RING, 0.2), "euclidean", {"lag": 300}),
        (engine.Ising(RING, 0.2), "hamming", {"lag": 7}),
        (engine.Ising(RING, 0.2), "l1", {"lag": 7, "max_steps": 50}),
        (engine.Hypercube(5), "euclidean", {"lag": 3}),
    ],
    ids=str,
)
def test_a_running_distance_is_the_one_that_is_measured_afresh(chain, metric, options, monkeypatch):
    def run():
        options.update(x0=engine.RANDOM, metric=metric, rng=0)
        return engine.wasserstein_bound(chain, 40, **options)

    running = run()
    monkeypatch.setattr("engine.jobs.walks.can_watch", lambda scheme: False)
    assert running.to_dict() == run().to_dict()


@pytest.mark.parametrize("route", ["built-in", "compiled"])
def test_no_bound_depends_on_the_chunks_or_the_length_of_the_rows(route, monkeypatch):
    chain, options, _ = ROUTES[route]
    whole = engine.wasserstein_bound(chain, 1000, lag=3, rng=0, workers=1, **options)
    monkeypatch.setattr("engine.jobs.walks.LaggedRuns.min_batch", 32)
    monkeypatch.setattr("engine.estimators.wasserstein._SHORTEST_ROW", 1)
    monkeypatch.setattr(scheduling, "_MOST_RUNS", 3)
    parts = engine.wasserstein_bound(chain, 1000, lag=3, rng=0, workers=2, **options)
    np.testing.assert_array_equal(parts.upper(range(50)), whole.upper(range(50)))


def test_an_unmet_run_leaves_no_bound():
    bound = engine.wasserstein_bound(MATRIX, 1000, x0=0, lag=3, max_steps=2, rng=0)
    assert (bound.estimate(100), bound.upper(0), bound.steps_to(5)) == (math.inf, math.inf, None)
    assert "not established: raise max_steps" in repr(bound)


def test_it_prints_and_plots_as_an_estimate():
    matplotlib.use("Agg")
    bound = engine.wasserstein_bound(MATRIX, 1000, x0=0, rng=0)
    assert "an estimate, not certified" in repr(bound)
    ax = bound.plot()
    t, upper = ax.lines[0].get_data()
    np.testing.assert_array_equal(upper, bound.upper(t))
    assert "not certified" in ax.get_title()


@pytest.mark.parametrize(
    ("metric", "cause"),
    [
        ("l2", "metric='l2' is not valid"),
        ("l1", "no l1 distance"),
        (lambda x, y: -1, "a negative number"),
    ],
)
def test_refusals(metric, cause):
    chain = engine.FiniteChain(THREE_STATES, labels=list("abc"))
    with pytest.raises(ValueError, match=cause):
        engine.wasserstein_bound(chain, 100, x0="a", metric=metric, rng=0)


@pytest.mark.parametrize("max_steps", [None, 1])
def test_the_result_is_plain_data(max_steps):
    with ThreadPoolExecutor(1) as pool:
        options = {"x0": 0, "lag": 5, "metric": "hamming", "max_steps": max_steps, "rng": 0}
        bound = engine.wasserstein_bound(engine.Hypercube(8), 100, executor=pool, **options)
    written = json.loads(json.dumps(pickle.loads(pickle.dumps(bound)).to_dict(), allow_nan=False))
    assert (written["lag"], written["status"], written["times"]["n_runs"]) == (5, "estimate", 100)
    assert written["upper"][0] == (None if max_steps else bound.upper(0))
