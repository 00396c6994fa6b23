"""Chains with compile=False, and the budget of the quick check, whose steps they can count."""

import functools
import pickle

import numpy as np
import pytest
from samplers import autoregression
from scipy import stats
from support import assert_continuous_law, assert_law, assert_tail, same_counts

import engine

plain = functools.partial(engine.CustomChain, compile=False)
OTHER = np.random.default_rng(0)


def clipped(x, rng, params):
    x[0] = min(max(x[0] + rng.integers(3) - 1, 0), 4)


class Counted:
    """An autoregression in 49 coordinates, whose second copy may have the wrong noise."""

    def __init__(self, spread=1.0):
        self.steps = 0
        self.spread = spread

    def step(self, x, rng, params):
        self.steps += 1
        x[:] = rng.normal(x / 2)

    def coupled_step(self, x, y, rng, params):
        self.steps += 1
        x[:], other = engine.couplings.reflection(rng, x / 2, y / 2)
        y[:] = other if self.spread == 1 else y / 2 + self.spread * (other - y / 2)

    def run(self, n_runs, **options):
        chain = plain(self.step, self.coupled_step)
        return engine.meeting_times(chain, n_runs, x0=np.ones(49), lag=10, rng=0, **options)


def test_the_meeting_times_have_the_exact_law():
    times = engine.meeting_times(autoregression(compile=False), 3000, x0=[5], y0=[0], rng=0)
    assert_tail(times, {5: 0.932626, 10: 0.647662, 20: 0.240558, 40: 0.029480})


def test_replayed_draws_couple_as_they_do_when_compiled():
    matrix = engine.exact.matrix(engine.CustomChain(clipped), [0])
    tail = engine.exact.meeting_tail(matrix, range(40), (0,), (4,), coupling="monotone")
    assert_tail(engine.meeting_times(plain(clipped), 2000, x0=[0], y0=[4], rng=0), tail)


def test_a_monotone_chain_has_perfect_samples():
    draws = engine.sample(plain(clipped, bottom=[0], top=[4]), 500, rng=0)
    assert_law(draws[:, 0].tolist(), dict.fromkeys(range(5), 0.2))


def test_scipy_any_params_and_an_integer_start():
    def step(x, rng, params):
        x[0] = params["law"].rvs(random_state=rng)

    law = stats.t(3)
    draws = engine.sample(plain(step, params={"law": law}), 2000, x0=[0], steps=1, rng=0)
    assert_continuous_law(draws[:, 0], law)


def test_a_checkpoint_resumes_only_for_the_same_code(tmp_path):
    options = {"x0": [0], "y0": [4], "rng": 0}
    engine.meeting_times(plain(clipped), 20, checkpoint=tmp_path / "a.npz", **options)
    more = engine.meeting_times(plain(clipped), 50, checkpoint=tmp_path / "a.npz", **options)
    assert same_counts(more, engine.meeting_times(plain(clipped), 50, **options))
    with pytest.raises(ValueError, match="another chain"):
        engine.load(tmp_path / "a.npz", plain(clipped, params=(1,)))


def rarely_real(x, rng, params):
    x[0] = x[0] + 1 if x[0] < 100 else 0.5


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda x, rng, params: x.fill(OTHER.random()), "two results for the same draws"),
        (lambda x, rng, params: x + 1, "returns a value"),
        (lambda x, rng, params: x.fill(np.inf), "infinite or NaN"),
        (lambda x, rng: None, r"takes \(x, rng\)"),
        (rarely_real, "stores a real number in a state of integers"),
        (3, "step is a int"),
    ],
)
def test_refusals(step, cause):
    with pytest.raises(ValueError, match=cause):
        engine.sample(plain(step), 1, x0=[0], steps=200)


def test_the_quick_check_grows_with_the_job_and_can_be_skipped():
    steps = {}
    for n_runs, check in (10, False), (10, True), (1000, False), (1000, True):
        counted = Counted()
        times = counted.run(n_runs, check=check)
        steps[n_runs, check] = counted.steps
        assert ("not checked" in repr(times.tv_bound())) != check
    small, large = (steps[n_runs, True] - steps[n_runs, False] for n_runs in (10, 1000))
    assert 0 < 4 * small < large < 500_000


def test_a_small_job_still_refuses_a_wrong_coupling():
    with pytest.raises(ValueError, match="not a coupling of step"):
        Counted(spread=3).run(10)
    assert Counted(spread=3).run(10, check=False, max_steps=5).n_runs == 10


def test_a_step_that_works_on_a_copy_is_not_truncated():
    def step(x, rng, params):
        new = np.copy(x)
        new[0] = rng.normal(0, 3)
        x[:] = new

    assert_continuous_law(
        engine.sample(plain(step), 500, x0=[1], steps=1, rng=0)[:, 0], stats.norm(0, 3)
    )
    assert engine.sample(plain(clipped), 1, x0=[0], steps=1).dtype == np.int64


def test_a_change_of_params_is_seen(tmp_path):
    params = {"chance": 0.5}
    chain = plain(
        lambda x, rng, p: x.fill(0 if rng.random() < p["chance"] else x[0]), params=params
    )
    options = {"x0": [0], "y0": [1], "rng": 0, "checkpoint": tmp_path / "a.npz"}
    engine.meeting_times(chain, 10, **options)
    pickle.dumps(chain)
    params["chance"] = 0.1
    assert pickle.loads(pickle.dumps(chain)).params == params
    with pytest.raises(ValueError, match="another chain"):
        engine.meeting_times(chain, 10, **options)


def test_a_periodic_chain_gets_no_automatic_lag():
    def urn(x, rng, params):
        x[0] += -1 if rng.integers(4) < x[0] else 1

    with pytest.raises(engine.NoMeetingError, match="periodic"):
        engine.meeting_times(plain(urn), 10, x0=[0], lag="auto", max_steps=2000)
