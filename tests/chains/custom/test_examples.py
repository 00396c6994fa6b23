"""The example chains and the `rng` that they draw from, against exact laws."""

import itertools
import math

import numba
import numpy as np
import pytest
from engine._kernels.chains.custom.normal import gaussian
from engine._kernels.intrinsics.simd import lane, splat
from scipy import stats
from support import assert_law, assert_tail, batch, margin, outcomes, same_counts

import engine
from engine import examples
from engine.chains.custom.chain import CustomChain

RUNS = 100_000
N = 12
CYCLE = examples.lazy_cycle(N)
WALK = np.eye(N) / 2 + (np.roll(np.eye(N), 1, 1) + np.roll(np.eye(N), -1, 1)) / 4


def cycle_tail(gaps, horizon=150):
    """The gap between the copies is a simple walk, stopped at 0 and N."""
    inside = (np.eye(N - 1, k=1) + np.eye(N - 1, k=-1)) / 2
    return [(gaps[1:] @ np.linalg.matrix_power(inside, t)).sum() for t in range(horizon)]


def assert_cdf(draws, cdf):
    assert stats.kstest(draws, cdf).statistic < margin(len(draws))


def test_the_cycle_meets_as_a_gambler_is_ruined():
    times = engine.meeting_times(CYCLE, RUNS, x0=[0], y0=[5], rng=0)
    assert_tail(times, cycle_tail(np.eye(N)[5]))
    assert "if your coupling is valid" in repr(times.tv_bound())


def test_a_stationary_partner_gives_a_certified_bound():
    times = engine.meeting_times(CYCLE, RUNS, x0=[0], rng=0)
    assert_tail(times, cycle_tail(np.full(N, 1 / N)))
    assert times.tv_bound().certified


def test_a_lag_gives_an_estimate():
    times = engine.meeting_times(CYCLE, RUNS, x0=[0], lag=7, rng=0)
    assert_tail(times, cycle_tail(np.linalg.matrix_power(WALK, 7)[0]))
    assert not engine.meeting_times(CYCLE, 100, x0=[0], lag="auto", rng=0).tv_bound().certified


def test_counts_do_not_depend_on_the_workers():
    starts = {"x0": engine.RANDOM, "y0": engine.RANDOM}
    runs = [engine.meeting_times(CYCLE, 5000, rng=0, workers=k, **starts) for k in (1, 3)]
    assert same_counts(*runs)


def test_spans_in_pieces_use_fresh_draws_and_met_copies_stay_together():
    kernel, x, y = CYCLE.for_starts([0]).pair_kernel("custom"), np.array([[0]]), np.array([[2]])
    for begin, end in itertools.pairwise([0, 1, 2, 5]):
        met = (x == y)[:, 0]
        x, y = batch(RUNS).evolve(kernel, x, y, begin, end)
        assert ((x == y)[:, 0] >= met).all()
    for start, states in (0, x), (2, y):
        assert_law(states[:, 0].tolist(), dict(enumerate(np.linalg.matrix_power(WALK, 5)[start])))


def test_the_answers_bracket_the_truth():
    truth = engine.exact.mixing_time(engine.FiniteChain(WALK), 0.25, 0)
    result = engine.mixing_time(CYCLE, x0=[0], exact=False, rng=0)
    assert truth / 2 < result.lower <= truth <= result.upper
    worst = engine.mixing_time(CYCLE, exact=False, rng=0)
    assert worst.lower <= truth
    assert worst.upper is None
    band = engine.lower_bound(CYCLE, 20_000, x0=[3], rng=0)
    assert (band.values <= engine.exact.tv(engine.FiniteChain(WALK), band.t, 3)).all()


def test_contraction_counts_the_sites_that_differ():
    result = engine.contraction(CYCLE, RUNS, x0=[0], y0=[5], max_steps=100, rng=0)
    tail = cycle_tail(np.eye(N)[5], 101)
    np.testing.assert_allclose(result.mean, tail, atol=margin(RUNS) * 1.2)  # for 101 times


def test_reversed_decks_meet_when_all_cards_but_one_are_picked():
    n = 6
    chain = examples.random_to_top(n)
    times = engine.meeting_times(chain, RUNS, x0=range(n), y0=range(n)[::-1], rng=0)
    picked = np.diag(np.arange(n + 1) / n) + np.diag(1 - np.arange(n) / n, k=1)
    assert_tail(times, [np.linalg.matrix_power(picked, t)[0, : n - 1].sum() for t in range(60)])
    decks = chain.for_starts()._random(batch(RUNS))
    assert_law(outcomes(decks), dict.fromkeys(itertools.permutations(range(n)), 1 / 720))
    with pytest.raises(IndexError, match="out of range"):
        engine.meeting_times(chain, 10, x0=[0] * n)


@pytest.mark.parametrize("dimension", [1, 2])
def test_metropolis_keeps_its_target_and_meets_as_often_as_it_should(dimension):
    chain, origin = examples.metropolis(dimension, scale=1.5), [0] * dimension
    shaped, far = chain.for_starts(), np.full(dimension, 2 / math.sqrt(dimension))
    x, y = shaped._random(batch(RUNS, 2)), shaped._random(batch(RUNS, 3))
    for states in batch(RUNS).evolve(shaped.pair_kernel("automatic: maximal"), x, y, 0, 4):
        assert_cdf((states**2).sum(axis=1), stats.chi2(dimension).cdf)
        assert_cdf(states[:, 0], stats.norm.cdf)
    z, width = np.linspace(-12, 12, 100_001, retstep=True)
    proposed = np.minimum(stats.norm.pdf(z, 0, 1.5), stats.norm.pdf(z, 2, 1.5))
    chance = (proposed * np.exp(-(z**2) / 2)).sum() * width  # the copy at 0 is the choosier
    chance /= math.hypot(1, 1.5) ** (dimension - 1)  # the other directions
    times = batch(RUNS).meet(shaped.pair_kernel("automatic: maximal"), 0 * far[None], far[None], 1)
    assert np.mean(times == 1) == pytest.approx(chance, abs=margin(RUNS))
    assert engine.contraction(chain, 10, x0=origin, y0=far, rng=0).mean[0] == pytest.approx(2)


def log_logistic(x):
    return -2 * np.log(np.cosh(x / 2)).sum()


def logistic_gradient(x):
    return -np.tanh(x / 2)


@pytest.mark.parametrize(
    "chain",
    [
        examples.metropolis(2, 2.0, log_logistic),
        examples.mala(2, 2.0, log_logistic, logistic_gradient),
        examples.hmc(2, 1.5, log_logistic, logistic_gradient, n_leapfrog=2),
    ],
    ids=["metropolis", "mala", "hmc"],
)
def test_a_sampler_reaches_the_law_of_its_log_density_and_meets(chain):
    times = engine.meeting_times(chain, 200, x0=[3.0, 3.0], lag=100, rng=0)
    assert times.n_unmet == 0
    assert chain.for_starts().direct_draw() is None
    draws = engine.sample(chain, 20_000, x0=[3.0, 3.0], steps=80, rng=0)
    assert_cdf(draws[:, 0], stats.logistic.cdf)


def test_the_normal_quantiles_match_scipy():
    words = np.random.default_rng(0).integers(1 << 64, size=6400, dtype=np.uint64)
    words >>= np.arange(6400, dtype=np.uint64) % np.uint64(64)
    quantile = numba.njit(lambda word: lane(gaussian(splat(word, np.uint64, 1)), 0))
    expected = stats.norm.isf(((words >> 12) + 0.5) * 2.0**-53) * np.where(words & 1, -1, 1)
    np.testing.assert_allclose([quantile(word) for word in words], expected, rtol=1e-13)


@pytest.mark.parametrize("n", [1, 3, 3 << 26, 3 << 30, 3 << 61])
def test_draws_have_their_laws_and_are_independent(n):
    def draws(rng, params):
        for _ in range(rng.integers(200)):  # to reach every place in the buffer
            rng.integers(2)
        k = rng.integers(params[0])
        return np.array([k % 3, k / params[0], rng.random(), rng.normal(), rng.normal()])

    chain = CustomChain(lambda x, rng, params: None, params=(n,), initial=draws)
    rest, share, u, a, b = chain.program.draw("initial", batch(RUNS)).T
    assert_law(rest.tolist(), dict.fromkeys(range(min(n, 3)), 1 / min(n, 3)))
    assert_cdf((share + u / n), stats.uniform.cdf)
    assert_cdf((a + b + stats.norm.ppf(u)) / math.sqrt(3), stats.norm.cdf)
