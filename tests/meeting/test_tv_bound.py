"""`MeetingTimes` and `TVBound`, on counts made without the simulator."""

import io
import json
import math
import pickle
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

from engine.jobs.job import Claim
from engine.meeting import confidence
from engine.meeting.result import MeetingTimes
from engine.meeting.tv_bound import TVBound

FALSE_ALARM = 1e-6  # for each statistical assertion
CLAIM = Claim(
    "worst", "a test chain", "sweeps", "the distance from every start", "a coupling", "certified"
)


def make(values, counts, n_unmet=0, max_steps=10**9, **claim):
    return MeetingTimes(
        values,
        counts,
        n_unmet,
        max_steps,
        42,
        replace(CLAIM, status="estimate" if claim.get("lag") else "certified", **claim),
    )


def geometric(n_runs, p=0.1, max_steps=10**9, rng=0, **claim):
    """Runs with P(T > t) = (1 - p)^t."""
    draws = np.random.default_rng(rng).geometric(p, n_runs)
    met = draws[draws <= max_steps]
    return make(*np.unique(met, return_counts=True), n_runs - met.size, max_steps, **claim)


def test_tail_counts_unmet_runs_for_ever():
    times = make([0, 2, 5], [1, 4, 3], n_unmet=2, max_steps=6)
    assert times.n_runs == 10
    assert times.tail([0, 1, 2, 4.9, 5, 7, np.inf]).tolist() == [0.9, 0.9, 0.5, 0.5, 0.2, 0.2, 0.2]
    assert times.tail(10**30) == 0.2
    assert times.tv_bound().upper(10**6) > 0.2
    with pytest.raises(ValueError, match="2 of 10 runs"):
        times.mean()


def test_mean_does_not_overflow():
    assert make([2**40], [2**40], max_steps=2**40).mean() == 2**40


def test_arrays_are_read_only_copies():
    values = np.array([1, 2])
    times = make(values, [3, 4])
    values[0] = 0
    assert times.values.tolist() == [1, 2]
    with pytest.raises(ValueError, match="read-only"):
        times.counts[0] = 1


@pytest.mark.parametrize(
    ("values", "counts"),
    [([2, 1], [1, 1]), ([1, 1], [1, 1]), ([-1], [1]), ([11], [1]), ([1], [0]), ([1], []), ([], [])],
)
def test_inconsistent_counts_are_refused(values, counts):
    with pytest.raises(ValueError, match="not valid"):
        make(values, counts, max_steps=10)


@pytest.mark.parametrize("t", [-1, np.nan, [1, -2], "3", None, True])
def test_bad_times_are_refused(t):
    with pytest.raises(ValueError, match="t="):
        geometric(10).tv_bound().upper(t)


@pytest.mark.parametrize("bad", [0, 1, 99, np.nan, "0.5"])
def test_bad_levels_are_refused(bad):
    with pytest.raises(ValueError, match="confidence_level="):
        geometric(10).tv_bound(bad)
    with pytest.raises(ValueError, match="eps="):
        geometric(10).tv_bound().steps_to(bad)


BOUNDS = {
    "band": geometric(5000).tv_bound(),
    "censored": geometric(5000, max_steps=20).tv_bound(),
    "extrapolated": geometric(5000).tv_bound(extrapolate=True),
    "censored and extrapolated": geometric(5000, max_steps=5).tv_bound(extrapolate=True),
    "lagged": geometric(5000, scope="start", lag=7).tv_bound(),
    "met at once": make([0], [5000]).tv_bound(extrapolate=True),
    "none met": make([], [], n_unmet=9, max_steps=10).tv_bound(extrapolate=True),
}
every_bound = pytest.mark.parametrize("bound", BOUNDS.values(), ids=BOUNDS)


@every_bound
def test_upper_falls_and_stays_positive(bound):
    t = np.append(np.arange(300), 2**62)
    upper = bound.upper(t)
    assert np.all(np.diff(upper) <= 0)
    assert np.all((upper > 0) & (upper <= 1))


@every_bound
def test_upper_is_a_band_above_the_estimate_or_the_least_of_its_powers(bound):
    t = np.arange(300)
    expected = bound.times.tv_bound().upper(t)
    assert np.all(expected >= bound.estimate(t))
    if bound.extrapolate:
        blocks = t[1:, None]
        powers = expected[blocks] ** (t // blocks)
        expected = np.minimum(expected, powers.min(axis=0))
    np.testing.assert_allclose(bound.upper(t), expected, rtol=1e-9, atol=1e-300)


@every_bound
def test_results_take_the_shape_of_t(bound):
    for curve in (bound.upper, bound.estimate):
        assert type(curve(3)) is float
        assert curve([[1, 3], [2, 0]])[0, 1] == curve(3)
        assert curve([]).shape == (0,)


@every_bound
@pytest.mark.parametrize("eps", [0.9, 0.25, 0.01, 1e-6, 1e-300])
def test_steps_to_is_the_first_time_below_eps(bound, eps):
    steps = bound.steps_to(eps)
    if steps is None:
        assert bound.upper(np.inf) > eps
    else:
        assert type(steps) is int
        assert bound.upper(steps) <= eps
        assert steps == 0 or bound.upper(steps - 1) > eps


@every_bound
def test_table_plot_and_pickle_hold_the_same_bound(bound):
    table = bound.to_pandas()
    assert list(table) == ["t", "estimate", "upper"]
    assert np.array_equal(table.upper, pickle.loads(pickle.dumps(bound)).upper(table.t))
    ax = Figure().subplots()
    assert bound.plot(ax) is ax
    t, drawn = ax.lines[0].get_data()
    assert np.array_equal(drawn, bound.upper(t))


@pytest.mark.parametrize(("max_steps", "extrapolate"), [(999, False), (6, False), (6, True)])
def test_bound_covers_the_exact_tail(max_steps, extrapolate):
    # A geometric tail is exactly multiplicative, so extrapolation has no slack to hide in.
    trials, rng, t = 300, np.random.default_rng(1), np.arange(60)
    failures = 0
    for _ in range(trials):
        bound = geometric(200, 0.3, max_steps, rng).tv_bound(0.9, extrapolate)
        failures += np.any(bound.upper(t) < 0.7**t)
    assert failures <= stats.binom.isf(FALSE_ALARM, trials, 0.1)


@pytest.mark.parametrize("eps", [1e-12, 1e-300])
def test_extrapolation_picks_the_best_block_length(eps):
    times = geometric(5000)
    band = times.tv_bound().upper(times.values)
    best = np.min(times.values * np.ceil(np.log(eps) / np.log(band)))
    assert times.tv_bound(extrapolate=True).steps_to(eps) == best
    assert times.tv_bound().steps_to(eps) is None


@pytest.mark.parametrize("scope", ["start", "pair"])
def test_extrapolation_needs_the_worst_start(scope):
    with pytest.raises(ValueError, match="worst start"):
        geometric(10, scope=scope).tv_bound(extrapolate=True)


def test_lag_estimate_is_a_sum_of_tails_with_a_normal_margin():
    times = geometric(100_000, scope="start", lag=7)
    bound = times.tv_bound()
    assert not bound.certified
    assert "not certified" in str(bound)
    assert bound.estimate(0) == 1
    assert bound.estimate(20) == pytest.approx(times.tail(20 + 7 * np.arange(100)).sum())
    J = np.maximum(0, np.ceil((np.repeat(times.values, times.counts) - 20) / 7))
    margin = stats.norm.isf(0.005) * stats.sem(J)
    assert margin < bound.upper(20) - bound.estimate(20) < 1.02 * margin
    assert bound.estimate(10**6) == 0
    assert bound.upper(10**6) > confidence.upper_limit(0, times.n_runs, 0.01)


def test_one_unmet_run_makes_the_lag_estimate_trivial():
    bound = make([1], [10**6], n_unmet=1, max_steps=10, scope="start", lag=2).tv_bound()
    assert bound.upper(10**6) == bound.estimate(10**6) == 1
    assert bound.steps_to(0.25) is None


def test_a_million_distinct_times_need_few_band_values(monkeypatch):
    sizes, band = [], confidence.band
    monkeypatch.setattr(confidence, "band", lambda k, *rest: sizes.append(k.size) or band(k, *rest))
    bound = make(np.arange(10**6), np.ones(10**6)).tv_bound(extrapolate=True)
    assert f"{bound.steps_to(0.25):,} sweeps" in str(bound)
    bound.plot(Figure().subplots())
    assert sum(sizes) < 2000


def test_results_say_what_they_bound_and_how_surely():
    times = geometric(1000, max_steps=30, caveat="if your coupling is valid")
    bound = times.tv_bound(0.9999999)
    for result in (times, bound):
        assert str(result) == repr(result)
        for words in (CLAIM.subject, "sweeps", "seed 42", f"{times.n_unmet} unmet", "is valid"):
            assert words in str(result)
    assert "99.99999% confidence" in str(bound)


@pytest.mark.parametrize("n_runs", [1, 7, 1000, 10**9])
def test_the_printed_floor_is_rounded_up(n_runs):
    bound = make([3], [n_runs]).tv_bound()
    printed = bound.summary(1e-30).partition("stops at ")[2].partition(";")[0]
    assert Fraction(printed) >= bound.upper(math.inf) > float(printed) * 0.99


def test_plots_do_not_parse_names_as_mathematics():
    name = r"$\nonsense_$.csv"
    ax = geometric(10, chain=name, unit=name, subject=name).tv_bound().plot(Figure().subplots())
    ax.figure.savefig(io.BytesIO(), format="png")
    assert name in ax.get_title()


@pytest.mark.parametrize("bad", [np.inf, np.nan, 2.5, 2.0**63, "3"])
def test_a_time_or_a_count_that_is_no_whole_number_is_refused(bad):
    for values, counts in ([bad], [1]), ([1], [bad]):
        with pytest.raises(ValueError, match="finite whole numbers"):
            make(values, counts)


@pytest.mark.parametrize("n_runs", [64, 300])
def test_a_focused_band_is_sharper_there_and_still_true(n_runs):
    """Meeting times are uniform on 1 to 1,000, and the level is low enough for misses to show."""
    rng = np.random.default_rng(0)
    misses = 0
    for _ in range(300):
        times = make(*np.unique(rng.integers(1, 1001, n_runs), return_counts=True))
        focused = TVBound(times, 0.9, focus=0.25)
        t = times.values
        misses += (focused.upper(t) < 1 - t / 1000).any()
    assert stats.binom.sf(misses - 1, 300, 0.1) > FALSE_ALARM
    assert focused.steps_to(0.25) < times.tv_bound(0.9).steps_to(0.25)


def test_results_become_plain_data():
    times = make([5, 9], [900, 100])
    plain = json.loads(json.dumps(times.to_dict(), allow_nan=False))
    assert (plain["values"], plain["counts"], plain["mean"]) == ([5, 9], [900, 100], 5.4)
    bound = json.loads(json.dumps(times.tv_bound().to_dict(), allow_nan=False))
    assert (bound["status"], bound["eps"], bound["steps"]) == ("certified", 0.25, 5)
    unmet = make([5], [10], n_unmet=90).tv_bound().to_dict(eps=0.5)
    assert (unmet["mean"], unmet["steps"], unmet["n_runs"]) == (None, None, 100)
