"""Hypercube walks against their exact meeting-time laws."""

import numpy as np
import pytest
from scipy import stats
from support import REFERENCE, assert_tail

import engine


@pytest.mark.parametrize("n", [10, 64])
def test_the_lazy_walk_collects_coupons(n):
    times = engine.meeting_times(engine.Hypercube(n), 2_000_000, rng=0)
    assert_tail(times, REFERENCE["coupon_collector"][str(n)]["tail"])


@pytest.mark.parametrize("n", [10, 64])
def test_the_active_walk_is_slowest_from_the_largest_odd_distance(n):
    chain, exact = engine.Hypercube(n, "active"), REFERENCE["hypercube_cyclic_coupling"][str(n)]
    assert_tail(engine.meeting_times(chain, 10**6, rng=0), exact[f"distance_{n - 1}"]["tail"])
    opposite = engine.meeting_times(chain, 10**6, x0=[0] * n, y0=[1] * n, rng=0)
    assert_tail(opposite, exact[f"distance_{n}"]["tail"])


@pytest.mark.parametrize(("walk", "tail"), [("lazy", [1, 0]), ("active", [1, 0])])
def test_one_dimension(walk, tail):
    assert_tail(engine.meeting_times(engine.Hypercube(1, walk), 1000, rng=0), tail)


def test_a_large_dimension():
    n = 10_000
    steps = (n * (np.log(n) + np.array([-1, 0, 1, 2]))).astype(int)
    missed = np.arange(1, 60)[:, None]  # inclusion-exclusion over the coordinates not yet hit
    terms = np.cumprod((n + 1 - missed) / missed, axis=0) * (1 - missed / n) ** steps
    tail = (-((-1.0) ** missed) * terms).sum(axis=0)
    assert_tail(
        engine.meeting_times(engine.Hypercube(n), 20_000, rng=0),
        dict(zip(steps, tail, strict=True)),
    )


def test_random_starts_differ_in_a_binomial_number_of_bits():
    times = engine.meeting_times(
        engine.Hypercube(3), 10**5, x0=engine.RANDOM, y0=engine.RANDOM, rng=0
    )
    chances = stats.binom.pmf(range(4), 3, 0.5)
    assert_tail(times, [1 - chances[0], 1 - chances[0] - chances[1] / 3])


def test_extrapolation_stays_above_the_true_mixing_time():
    bound = engine.meeting_times(engine.Hypercube(64), 10**6, rng=0).tv_bound(extrapolate=True)
    exact = REFERENCE["hypercube_half_lazy"]["64"]["t_mix_1e-12"]
    assert exact <= bound.steps_to(1e-12) <= 2 * exact
