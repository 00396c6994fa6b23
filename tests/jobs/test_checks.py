"""The default checks refuse slight faults in costly steps, where those would give a false bound."""

import numpy as np
import pytest

import engine
from engine.chains.starts import Start
from engine.jobs.checks import stationarity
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


def test_the_test_of_stationary_draws_grows_with_the_job():
    chain = coin().for_starts([0])
    small, large, unknown = (
        dict(stationarity.sizes_for(chain, Start("stationary"), n_runs))
        for n_runs in (1, 10_000, None)
    )
    assert large == unknown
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
