"""The list of methods: one error probability, one budget, and the best of their figures."""

import functools

import networkx as nx
import numpy as np
import pytest
from scipy import stats
from support import FALSE_ALARM

import engine
from engine import methods
from engine.methods.base import Figure, Finding
from engine.results import Status
from engine.runtime.batch import Batch
from engine.runtime.budget import PILOT_SHARE, PILOT_WORK, Budget


def test_each_bound_misses_no_more_often_than_its_share_allows():
    """Both bounds are sharp for two states, so a share that is too large shows as misses."""
    chain = engine.FiniteChain([[0.999, 0.001], [0.001, 0.999]])
    truth = engine.exact.mixing_time(chain, x0=0)
    options = {"x0": 0, "exact": False, "confidence_level": 0.4, "effort": 0.005, "workers": 1}
    results = [engine.mixing_time(chain, rng=seed, **options) for seed in range(100)]
    share = 0.6 / 3  # all starts, one start, and events
    most = stats.binom.isf(FALSE_ALARM / 2, len(results), share)
    assert sum(result.lower > truth for result in results) <= most
    assert 0 < sum(result.upper < truth for result in results) <= most


def test_a_new_method_shares_the_error_probability_and_has_its_own_seed(monkeypatch):
    calls = []

    def method(question, context, known):
        def plan(alpha, context):
            calls.append((alpha, context.seed))
            return Finding(upper=Figure(50 + len(calls), Status.CERTIFIED, "a guess"))

        return plan

    monkeypatch.setattr(methods, "METHODS", {"first": method, "second": method})
    result = engine.mixing_time(engine.Hypercube(8), confidence_level=0.9, rng=0)
    (first, seed), (second, other) = calls
    assert (first, second) == pytest.approx((0.05, 0.05))
    assert seed != other
    assert (result.lower, result.upper, result.upper_method) == (None, 51, "a guess")


def test_an_estimate_is_never_below_another_methods_lower_bound():
    low = Finding(Figure(3, Status.CERTIFIED, "a"), Figure(4, Status.ESTIMATE, "a"))
    best = methods.best([low, Finding(lower=Figure(9, Status.PROVEN, "b"))])
    assert (best.lower.method, best.estimate.value, best.estimate.status) == ("b", 9, "estimate")


@pytest.fixture
def spent(monkeypatch):
    """The updates of all runs, while methods are planned and while their plans are run."""
    updates = {"pilots": 0, "runs": 0}
    stage = ["pilots"]
    launch = Batch._launch

    def counting(self, kernel, span, x, y):
        times = launch(self, kernel, span, x, y)
        until_meeting = span[3]
        updates[stage[0]] += np.where(
            until_meeting & (times >= 0), times, span.end - span.begin
        ).sum()
        return times

    def run(plan, *args):
        stage[0] = "runs"
        return plan(*args)

    def watched(method):
        def planned(*args):
            outcome = method(*args)
            return functools.partial(run, outcome) if callable(outcome) else outcome

        return planned

    monkeypatch.setattr(Batch, "_launch", counting)
    monkeypatch.setattr(methods, "METHODS", {k: watched(v) for k, v in methods.METHODS.items()})
    return updates


@pytest.mark.parametrize("side", [12, 100])
def test_pilots_take_at_most_their_share_of_a_call_that_succeeds(spent, side):
    chain = engine.HardCore(nx.grid_2d_graph(side, side, periodic=True), 1)
    assert engine.mixing_time(chain, effort=0.25, rng=0, workers=1).estimate
    assert 0 < spent["pilots"] <= PILOT_SHARE * sum(spent.values())


def test_a_call_that_finds_no_upper_bound_ends_within_the_budget(spent):
    chain = engine.Ising(nx.grid_2d_graph(12, 12, periodic=True), 0.9)
    result = engine.mixing_time(chain, effort=0.02, rng=0, workers=1)
    assert (result.estimate, result.upper) == (None, None)
    assert chain.work(sum(spent.values())) <= 2 * 0.02 * PILOT_WORK / PILOT_SHARE


def test_runs_follow_their_cost_and_the_curve_and_never_vanish():
    budget = Budget()
    assert budget.n_runs(8e6, 0.99, 0.5) == pytest.approx(budget.n_runs(1e6, 0.99, 0.5) / 4, abs=1)
    assert budget.n_runs(1e6, 0.99, 0.1) < budget.n_runs(1e6, 0.99, 0.5)
    assert budget.n_runs(1e5, 0.99, 0.01, tail=0.01) >= 100 / 0.01
    assert budget.n_runs(1e15, 0.99) == 2 * budget.fewest_runs(0.99) < budget.n_runs(1e15, 1 - 1e-9)


def test_a_useless_theorem_does_not_hide_the_bound_from_the_slowest_start():
    chain = engine.Matchings(nx.grid_2d_graph(16, 16, periodic=True), 3.5)
    result = engine.mixing_time(chain, effort=0.2, rng=0)
    assert result.upper_status == "proven"
    assert result.lower <= result.slowest_start_upper < result.upper / 100
