"""The default checks refuse slight faults in costly steps, where those would give a false bound."""

import numpy as np
import pytest

import engine
from engine.jobs.checks.marginals import Runs, schedule
from engine.jobs.checks.screening import Counts, confirmed

RATE = 0.01  # at which a fair coin is tossed again
TIMES = np.arange(1, 500)
UNTOSSED = (1 - RATE) ** TIMES  # the distance between the two starts, and twice that to the limit


def tosses(rng, rate):
    for _ in range(1000):  # draws are what make a step costly
        rng.random()
    return rng.random() < rate


def step(x, rng, params):
    if tosses(rng, RATE):
        x[0] = rng.integers(2)


def both(x, y, rng, params):
    if tosses(rng, params[0]):
        x[0] = y[0] = rng.integers(2)


def draw(rng, params):
    return np.full(1, int(rng.random() < params[1]))


def coin(coupled_rate=RATE, heads=0.5):
    return engine.CustomChain(step, both, (coupled_rate, heads), stationary=draw)


@pytest.mark.parametrize(
    ("chain", "n_runs", "y0", "truth", "cause"),
    [
        (coin(coupled_rate=4 * RATE), 100, [1], UNTOSSED, "not a coupling of step"),
        (coin(coupled_rate=4 * RATE), 100, None, UNTOSSED / 2, "not a coupling of step"),
        (coin(heads=0.35), 1000, None, UNTOSSED / 2, "a law that step preserves"),
    ],
    ids=["pair", "start", "stationary"],
)
def test_a_fault_that_gives_a_false_bound_is_refused(chain, n_runs, y0, truth, cause):
    options = {"x0": [0], "y0": y0, "rng": 0}
    bound = engine.meeting_times(chain, n_runs, check=False, **options).tv_bound()
    assert (bound.upper(TIMES) < truth).any()
    with pytest.raises(ValueError, match=cause):
        engine.meeting_times(chain, n_runs, **options)
    assert engine.meeting_times(coin(), n_runs, **options).n_unmet == 0


def test_a_call_that_chooses_its_own_runs_gets_the_whole_check():
    with pytest.raises(ValueError, match="not a coupling of step"):
        engine.mixing_time(coin(coupled_rate=4 * RATE), x0=[0], exact=False, rng=0)


def pulled(x, y, rng, params):
    """The copies of a lazy walk on a cycle take turns, but y is sometimes drawn toward x."""
    n, pull = params
    move = rng.integers(4)
    x[0] = (x[0] + (move == 0) - (move == 1)) % n
    if rng.random() < pull:
        y[0] = (y[0] + (1 if (x[0] - y[0]) % n < n // 2 else -1)) % n
    else:
        y[0] = (y[0] + (move == 2) - (move == 3)) % n


def lazy(x, rng, params):
    move = rng.integers(4)
    x[0] = (x[0] + (move == 0) - (move == 1)) % params[0]


def uniform(rng, params):
    return np.full(1, rng.integers(params[0]))


def test_a_fault_that_adds_up_over_a_long_run_is_refused():
    chain = engine.CustomChain(lazy, pulled, (1000, 0.008), stationary=uniform)
    with pytest.raises(ValueError, match=r"not a coupling of step.*after \d+,\d+ steps"):
        engine.mixing_time(chain, x0=[0], exact=False, rng=0)


@pytest.mark.parametrize("n_runs", [10**4, 10**6])
@pytest.mark.parametrize("length", [20, 10**5])
def test_a_large_job_is_tested_in_proportion_over_its_whole_length(n_runs, length):
    step_work = 10**5
    sizes = schedule(Runs(n_runs, length / 2, length), length, step_work, draw_work=0)
    assert (sizes[0][0], sizes[-1][0]) == (1, length)
    assert sizes[-1][1] >= n_runs / 16
    assert sum(steps * n for steps, n in sizes) < n_runs * length / 3


def test_the_test_of_stationary_draws_grows_with_the_job():
    small, large = (dict(schedule(Runs(n), 1024, 2000, draw_work=0)) for n in (1, 10_000))
    assert 0 < small[64] < large[64] / 2


def test_a_retest_ends_once_the_gap_has_gone():
    def counts(a, b):
        return Counts(np.array([[a], [b]]), 1000)

    asked = []

    def recount(suspects, _):
        asked.append(suspects)
        fresh = [counts(50, 50), counts(90, 10), counts(10, 90)]  # gone, reversed, and the same
        return [fresh[i] for i in suspects]

    screened = [counts(0, 300), counts(0, 200), counts(0, 100), *[counts(5, 5)] * 57]
    ((comparison, event, found),) = confirmed(screened, recount, rounds=3)
    assert asked == [[0, 1, 2], [2], [2]]
    assert (comparison, event, *found[:3]) == (2, 0, 0.01, 0.09, 3000)


def test_contraction_can_skip_the_checks():
    options = {"x0": [0], "y0": [1], "max_steps": 50, "rng": 0}
    with pytest.raises(ValueError, match="not a coupling of step"):
        engine.contraction(coin(coupled_rate=4 * RATE), 100, **options)
    assert engine.contraction(coin(coupled_rate=4 * RATE), 100, check=False, **options).rate > 0
