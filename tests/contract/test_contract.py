"""What every chain and coupling must do, checked against the laws in `naive`."""

import pickle
from collections import Counter

import naive
import numpy as np
import pytest
from cases import CASES, CUSTOM_CASES, for_cases, for_couplings, named
from cases_monotone import MONOTONE_CASES
from engine._kernels.chains.colorings import couplings as colorings
from engine._kernels.intrinsics.simd import bitmask
from engine._kernels.rng.draws import uniform
from engine._kernels.sites.lanes import Scattered
from engine._kernels.sites.serial import site_scan
from engine._kernels.sites.site_pairs import read, write
from scipy import stats
from support import (
    FALSE_ALARM,
    assert_law,
    assert_tail,
    batch,
    margin,
    outcomes,
    runs_of,
    same_counts,
)

import engine
from engine._kernels import jit
from engine.runtime.kernel import Kernel

RUNS = 100_000
REPLAYABLE = CASES + MONOTONE_CASES
each_case = for_cases(REPLAYABLE + CUSTOM_CASES)
each_coupling = for_couplings(REPLAYABLE + CUSTOM_CASES)


def assert_marginals(case, kernel):
    for t in 1, 3:
        x, y = batch(RUNS).evolve(kernel, case.row(case.x), case.row(case.y), 0, t)
        assert_law(outcomes(x), case.model.law(case.x, t))
        assert_law(outcomes(y), case.model.law(case.y, t))


@each_coupling
def test_each_copy_follows_the_chain(case, coupling):
    assert_marginals(case, case.fitted.pair_kernel(coupling))


@each_coupling
def test_the_joint_step_is_the_named_coupling(case, coupling):
    kernel = case.fitted.pair_kernel(coupling)
    states = case.model.states
    picks = np.random.default_rng(0).integers(len(states), size=(4, 2))
    for key, (x, y) in enumerate([(case.x, case.y), *((states[i], states[j]) for i, j in picks)]):
        pairs = batch(RUNS // 2, key).evolve(kernel, case.row(x), case.row(y), 0, 1)
        assert_law(outcomes(*pairs), case.model.coupled(coupling, x, y))


@pytest.mark.parametrize(
    "name",
    [
        "cube-active-3",
        "paw-heat-bath",
        "path-metropolis",
        "path-heat-bath-systematic",
        "hardcore-random",
        "ising--0.5-random",
    ],
)
def test_runs_that_go_alone_as_on_a_large_graph_have_the_exact_law(name):
    case = named(name)
    coupling = case.couplings[0]
    scheme = case.fitted.pair_kernel(coupling).scheme
    if isinstance(scheme, Scattered):
        scheme = site_scan(scheme.rule, scheme.n)
    alone = Kernel(scheme._replace(interleaved=(), max_runs=1, block=64))
    assert_marginals(case, alone)
    times = batch(RUNS).meet(alone, case.row(case.x), case.row(case.y), 10**6)
    tail = case.model.tail(coupling, {(case.x, case.y): 1}, 70)
    assert [(times > t).mean() for t in range(71)] == pytest.approx(tail, abs=margin(RUNS))


@each_case
def test_a_single_copy_follows_the_chain(case):
    states = case.fitted.advance(batch(RUNS), case.row(case.x), 0, 4)
    assert_law(outcomes(states), case.model.law(case.x, 4))


@each_coupling
def test_meeting_times_have_the_exact_law(case, coupling):
    starts = {"x0": case.start(case.x), "y0": case.start(case.y)}
    times = engine.meeting_times(case.chain, RUNS, coupling=coupling, rng=0, **starts)
    assert times.scope == "pair"
    assert_tail(times, case.model.tail(coupling, {(case.x, case.y): 1}, case.horizon))


@for_couplings(REPLAYABLE)  # it replays the runs, a step at a time
def test_copies_meet_at_the_reported_step_and_stay_together(case, coupling):
    kernel = case.fitted.pair_kernel(coupling)
    assert kernel.replayable
    runs = batch(300)
    x, y = case.row(case.x), case.row(case.y)
    times = runs.meet(kernel, x, y, 100)
    for t in range(100):
        x, y = runs.evolve(kernel, x, y, t, t + 1)
        np.testing.assert_array_equal((x == y).all(axis=1), (times >= 0) & (times <= t + 1))


@each_case
def test_equal_starts_have_met(case):
    times = engine.meeting_times(case.chain, 40, x0=case.start(case.x), y0=case.start(case.x))
    assert (times.values.tolist(), times.n_unmet) == ([0], 0)


@pytest.mark.parametrize(
    ("case", "coupling"),
    [
        pytest.param(case, coupling, id=f"{case.name}-{coupling}")
        for case in REPLAYABLE
        for coupling in (None, "look-back")
        if case.has_worst and coupling in (None, *getattr(case.chain, "worst_couplings", ()))
    ],
)
def test_the_worst_tail_is_never_below_the_distance_between_two_starts(case, coupling):
    n_runs = RUNS // 5 if coupling else RUNS
    times = engine.meeting_times(case.chain, n_runs, coupling=coupling, rng=0)
    bound = times.tv_bound(1 - FALSE_ALARM)
    power = np.eye(len(case.model.P))
    for t in range(case.horizon):
        farthest = max(abs(power - row).sum(axis=1).max() / 2 for row in power)
        assert times.tail(t) >= farthest - margin(n_runs)
        assert bound.upper(t) >= farthest - 1e-12
        power = power @ case.model.P
    assert (times.scope, bound.certified) == ("worst", True)
    assert bound.steps_to(0.25) is not None


@each_case
def test_samples_are_stationary(case):
    draws = engine.sample(case.chain, RUNS, rng=0).reshape(RUNS, -1)
    law = dict(zip(case.model.states, case.model.pi.round(14), strict=True))
    assert_law(outcomes(draws), law)
    counts = Counter(outcomes(draws))
    possible = [x for x in law if law[x]]
    seen = [counts[x] for x in possible]
    expected = [RUNS * law[x] for x in possible]
    assert stats.chisquare(seen, expected).pvalue > FALSE_ALARM


@each_case
def test_samples_after_some_steps_follow_the_chain(case):
    draws = engine.sample(case.chain, RUNS, steps=2, x0=case.start(case.x), rng=0)
    assert_law(outcomes(draws.reshape(RUNS, -1)), case.model.law(case.x, 2))


@each_case
def test_the_start_scope_couples_with_an_exact_partner(case):
    options = {"x0": case.start(case.x), "coupling": case.couplings[0]}
    times = engine.meeting_times(case.chain, RUNS, rng=0, **options)
    pairs = {
        (case.x, y): chance for y, chance in zip(case.model.states, case.model.pi, strict=True)
    }
    assert_tail(times, case.model.tail(case.couplings[0], pairs, case.horizon))
    assert (times.scope, times.tv_bound().certified) == ("start", True)


@each_case
def test_a_lag_couples_with_a_copy_that_is_ahead(case):
    options = {"x0": case.start(case.x), "coupling": case.couplings[0]}
    times = engine.meeting_times(case.chain, RUNS, lag=3, rng=0, **options)
    pairs = {(x, case.x): chance for x, chance in case.model.law(case.x, 3).items()}
    assert_tail(times, case.model.tail(case.couplings[0], pairs, case.horizon))
    assert (times.scope, times.tv_bound().certified) == ("start", False)


@each_case
def test_the_estimate_with_an_automatic_lag_is_above_the_distance(case):
    times = engine.meeting_times(case.chain, RUNS // 5, x0=case.start(case.x), lag="auto", rng=0)
    exact = case.model.distances(case.horizon)[:, case.model.states.index(case.x)]
    assert (times.tv_bound(1 - FALSE_ALARM).upper(range(len(exact))) >= np.minimum(exact, 1)).all()


@each_case
@pytest.mark.parametrize("given", [False, True])
def test_the_lower_band_is_below_the_distance(case, given):
    x0 = case.start(case.x) if given else None
    band = engine.lower_bound(case.chain, 20_000, x0=x0, confidence_level=1 - FALSE_ALARM, rng=0)
    exact = case.model.distances(100)
    exact = exact[:, case.model.states.index(case.x)] if given else exact.max(axis=1)
    assert (band.lower(range(101)) <= exact).all()
    assert band.lower(0) > 0.4


@each_case
@pytest.mark.parametrize("given", [False, True])
def test_the_range_holds_the_mixing_time_with_the_exact_route_off(case, given):
    options = {"x0": case.start(case.x) if given else None, "confidence_level": 1 - FALSE_ALARM}
    options["effort"] = 0.25
    result = engine.mixing_time(case.chain, 0.2, exact=False, rng=0, **options)
    exact = case.model.distances(300)
    exact = exact[:, case.model.states.index(case.x)] if given else exact.max(axis=1)
    truth = np.argmax(exact <= 0.2)
    assert not result.exact
    assert 1 <= result.lower <= truth
    # Times are whole numbers, so a distance within the runs' noise of eps may count as either side.
    noise = 0 if result.lower_status == "proven" else margin(runs_of(result))
    earliest, latest = (np.argmax(exact <= 0.2 + sign * noise) for sign in (1, -1))
    assert min(0.85 * truth, earliest) <= result.estimate <= max(1.15 * truth, latest)
    assert result.upper >= truth if case.has_worst or given else result.upper is None
    computed = engine.mixing_time(case.chain, 0.2, rng=0, **options)
    assert (computed.lower, computed.upper, computed.exact) == (truth, truth, True)
    assert engine.exact.mixing_time(case.chain, 0.2, computed.slowest_start) == truth
    assert engine.exact.mixing_time(case.chain, 0.2, result.slowest_start) <= truth


@each_coupling
def test_the_mean_distance_follows_the_coupling(case, coupling):
    starts = {"x0": case.start(case.x), "y0": case.start(case.y)}
    result = engine.contraction(case.chain, RUNS, coupling=coupling, max_steps=3, rng=0, **starts)
    law = {(case.x, case.y): 1}
    for mean in result.mean:
        exact = sum(chance * np.not_equal(x, y).sum() for (x, y), chance in law.items())
        assert mean == pytest.approx(exact, abs=len(case.x) * margin(RUNS))
        law = naive.then(law, lambda pair: case.model.coupled(coupling, *pair))


@each_case
def test_counts_depend_on_the_seed_alone(case):
    options = {"x0": engine.RANDOM, "y0": case.start(case.y), "max_steps": case.horizon}
    one = engine.meeting_times(case.chain, 5000, rng=7, workers=1, **options)
    copy = pickle.loads(pickle.dumps(case.chain))
    assert same_counts(one, engine.meeting_times(copy, 5000, rng=7, workers=3, **options))
    assert not same_counts(one, engine.meeting_times(copy, 5000, rng=8, **options))


def times_of_each_run(case, runs):
    x, y = case.row(case.x), case.row(case.y)
    yield runs.meet(*case.fitted.meeting(case.couplings[0], x, y), 10**4)
    if case.has_worst:
        yield runs.meet(*case.fitted.worst_start()[:3], 10**4)


@each_case
def test_a_run_does_not_depend_on_the_runs_beside_it(case):
    some = np.random.default_rng(0).permutation(1500)[:70]
    whole = times_of_each_run(case, batch(1500))
    part = times_of_each_run(case, batch(1500).only(some))
    for every, few in zip(whole, part, strict=True):
        np.testing.assert_array_equal(every[some], few)


@each_case
def test_runs_are_independent(case):
    gaps = 1, 2, 8, 16, 32
    for times in times_of_each_run(case, batch(64_000)):
        for gap in gaps:  # disjoint pairs of runs, this far apart
            slow = (times > np.median(times)).reshape(-1, 2, gap)
            table = stats.contingency.crosstab(slow[:, 0].ravel(), slow[:, 1].ravel()).count
            assert stats.fisher_exact(table).pvalue > FALSE_ALARM / (2 * len(gaps))


class Timid(colorings.ColorRule):
    """Not a coupling: both copies hold when either is blocked."""

    @jit.method
    def update(self, work, v, color, extra):
        old = read(work.cells, v, color)
        if not bitmask(colorings.blocked(self.graph, work.cells, v, color)):
            write(work.cells, v, color)
        return old


def test_a_broken_coupling_fails():
    case = named("path-metropolis")
    broken = Kernel(site_scan(Timid(case.chain._neighbors(), uniform(5)), 3), portable=False)
    with pytest.raises(AssertionError):
        assert_marginals(case, broken)


@each_coupling
def test_the_naive_coupling_is_one(case, coupling):
    joint = case.model.coupled(coupling, case.x, case.y)
    for side, start in enumerate((case.x, case.y)):
        marginal = naive.mix((chance, {pair[side]: 1}) for pair, chance in joint.items())
        assert marginal == pytest.approx(case.model.step(start))
