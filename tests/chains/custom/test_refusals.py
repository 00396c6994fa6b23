"""Custom chains that would give a false answer are refused, and their valid neighbors are not."""

import math
import re
import threading

import numpy as np
import pytest
from engine._kernels.driver import Span
from support import batch

import engine
from engine import CustomChain
from engine.runtime.budget import Budget

CALLS = {
    "pair": lambda c, x, y: engine.meeting_times(c, 10, x0=x, y0=y),
    "lag": lambda c, x, y: engine.meeting_times(c, 10, x0=x, lag=1),
    "auto": lambda c, x, y: engine.meeting_times(c, 10, x0=x, lag="auto"),
    "mixing_time": lambda c, x, y: engine.mixing_time(c, x0=x),
    "lower_bound": lambda c, x, y: engine.lower_bound(c, 10, x0=x, max_steps=5000),
    "contraction": lambda c, x, y: engine.contraction(c, 10, x0=x, y0=y),
    "sample": lambda c, x, y: engine.sample(c, 10, x0=x, steps=1000),
    "check_coupling": lambda c, x, y: engine.check_coupling(c, x, y),
}


def rebinds(x, rng, params):
    x = 0.9 * x + rng.normal()


def linear(x, rng, params):
    x[0] = params[0] * x[0] + (rng.integers(2) if params[1] else rng.normal())


def gamma_metropolis(x, rng, params):
    proposal = x[0] + rng.normal()
    if math.log(1 - rng.random()) < np.log(proposal) - proposal - np.log(x[0]) + x[0]:
        x[0] = proposal


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("chain", "x", "cause"),
    [
        (CustomChain(rebinds), [5.0], "rebinds its argument x"),
        (CustomChain(gamma_metropolis), [-1.0], "never moves from x0.*NaN"),
        (CustomChain(linear, params=(3.0, 0)), [5.0], "infinite or NaN"),
        (CustomChain(linear, params=(0.5, 0)), [np.inf], "x0 is not a state"),
    ],
    ids=["rebinds", "nan density", "diverges", "infinite start"],
)
def test_every_call_names_the_fault(chain, x, cause, call):
    with pytest.raises(ValueError, match=cause):
        CALLS[call](chain, x, [50.0])


def halve(v):
    v = v / 2


def halved(v):
    v /= 2
    return v


def rebinds_in_a_helper(x, rng, params):
    x[0] += 1
    halve(x)


def rebinds_y(x, y, rng, params):
    x[0] += 1
    y = y + 1


def rebinds_harmlessly(x, rng, params):
    x = x.reshape(1, 1)
    x += 1
    x = halved(x)


def test_only_a_lost_array_counts_as_rebinding():
    with pytest.raises(ValueError, match=r"rebinds its argument v(.|\n)*v = v / 2"):
        engine.sample(CustomChain(rebinds_in_a_helper), 1, x0=[1.0], steps=1)
    with pytest.raises(ValueError, match="coupled_step rebinds its argument y"):
        engine.sample(CustomChain(linear, rebinds_y, (0.5, 0)), 1, x0=[1.0], steps=1)
    assert engine.sample(CustomChain(rebinds_harmlessly), 1, x0=[2.0], steps=1) == 1.5


def rebinds_in_a_loop(x, rng, params):
    x[0] += 1
    for _ in range(3):
        x = x / 2


def rebinds_in_one_branch(x, rng, params):
    if rng.random() < 0.5:
        x = np.array([x[i] / 2 for i in range(len(x))])
    else:
        x[0] += 1


def rebinds_before_a_helper(x, rng, params):
    x = x + 1
    x = halved(x)


@pytest.mark.parametrize(
    "step", [rebinds_in_a_loop, rebinds_in_one_branch, rebinds_before_a_helper]
)
def test_a_step_that_loses_only_part_of_its_work_is_refused(step):
    with pytest.raises(ValueError, match="rebinds its argument x"):
        engine.sample(CustomChain(step), 1, x0=[1.0], steps=1)


def dies(x, rng, params):
    if x[0] > 0 and rng.random() < params[0]:
        x[0] -= 1


def both_die(x, y, rng, params):
    dies(x, rng, params)
    dies(y, rng, params)


def test_rare_moves_and_one_absorbed_copy_are_valid():
    rare = CustomChain(dies, both_die, (1e-5,))
    assert engine.meeting_times(rare, 10, x0=[1], y0=[0], rng=0).n_unmet == 0
    assert engine.meeting_times(rare, 10, x0=[1], lag=5, max_steps=10, rng=0).n_runs == 10
    check = engine.check_coupling(CustomChain(dies, both_die, (1e-7,)), [1], [1], rng=0)
    assert check.ok
    assert check.n_pairs > 0


def test_a_start_that_is_never_left_gives_no_estimate_and_passes_no_check():
    chain = CustomChain(dies, both_die, (0.5,), initial=lambda rng, params: np.full(1, 3))
    with pytest.raises(ValueError, match="never moved from x0"):
        engine.meeting_times(chain, 10, x0=[0], lag=5)
    with pytest.raises(ValueError, match="no pair to test"):
        engine.check_coupling(chain, [0], [0])
    with pytest.raises(ValueError, match=r"never moved from x0.*in place.*absorbing.*log density"):
        engine.sample(CustomChain(dies, both_die, (0.0,)), 1, x0=[3], steps=5)


@pytest.mark.parametrize("coin", [0, 1])
def test_integers_that_wrap_around_do_not_meet(coin):
    def doubles(x, rng, params):
        x[0] = 16 * x[0] + params[0] * rng.integers(2)

    with pytest.raises(ValueError, match="overflow"):
        engine.meeting_times(CustomChain(doubles, params=(coin,)), 10, x0=[1], y0=[3])


DISCRETE, DEGENERATE, HIDDEN, DENSITY, TURNS, WALL = range(6)


def contracting(x, rng, params):
    if params[0] == DISCRETE:
        x[0] = x[0] / 2 + rng.integers(2)
        x[1] = x[1] / 2 + rng.integers(2)
    elif params[0] == DEGENERATE:
        noise = rng.standard_normal()
        x[0] = x[0] / 2 + noise
        x[1] = x[1] / 2 + noise
    elif params[0] == HIDDEN:  # one coordinate merges by rounding, long before the other truly does
        x[0] = x[0] / 2 + rng.integers(2)
        if rng.integers(2000) == 0:
            x[1] = rng.random()
    elif params[0] == DENSITY:
        x[:] = rng.normal(x / 2, 1.0)
    elif params[0] == TURNS:
        x[:] = (x + (0.1234567 if rng.random() < 0.5 else 0.31)) % 1
    else:
        x *= 0.5 * rng.integers(2)


APART = {"x0": [1.0, 0.1], "y0": [0.3, 0.2], "rng": 0}


@pytest.mark.parametrize("coupling", ["automatic", "replay"])
@pytest.mark.parametrize("kind", [DISCRETE, DEGENERATE, HIDDEN])
def test_a_meeting_by_rounding_is_never_certified(kind, coupling):
    chain = CustomChain(contracting, params=(kind,))
    with pytest.raises(ValueError, match=r"real numbers are rounded.*wasserstein_bound"):
        engine.meeting_times(chain, 100, coupling=coupling, **APART)
    unchecked = engine.meeting_times(chain, 10, coupling=coupling, check=False, **APART)
    assert "rounding (not checked" in unchecked.claim.caveat


def test_a_meeting_by_rounding_gives_no_estimate():
    def stationary(rng, params):
        return np.full(2, rng.normal(0, (4 / 3) ** 0.5))

    def step(x, rng, params):
        noise = rng.standard_normal()
        for i in range(2):
            x[i] = x[i] / 2 + noise

    result = engine.mixing_time(CustomChain(step, stationary=stationary), x0=[1.0, 0.0], rng=0)
    assert (result.upper, result.estimate) == (None, None)
    assert "round" in result.estimate_method


@pytest.mark.parametrize("compiled", [True, False])
def test_noise_with_a_density_must_truly_meet_too(compiled):
    chain = CustomChain(contracting, params=(DENSITY,), compile=compiled)
    options = {"x0": [1.0, 0.1], "coupling": "replay", "rng": 0}
    with pytest.raises(ValueError, match="rounded"):
        engine.meeting_times(chain, 10, lag=5, **options)
    # Such a meeting harms no mean and no distance.
    assert engine.unbiased(chain, 10, k=100, m=100, lag=5, **options).n_runs == 10
    assert engine.wasserstein_bound(chain, 10, lag=5, **options) is not None
    assert engine.contraction(chain, 10, y0=[0.3, 0.2], **options).rate > 0


def test_a_true_meeting_from_a_tiny_gap_counts():
    tiny = {"x0": [1.0, 1.0], "y0": [1 + 1e-15, 1 + 1e-15], "rng": 0}
    maximal = engine.meeting_times(CustomChain(contracting, params=(DENSITY,)), 100, **tiny)
    assert maximal.n_unmet == 0
    assert not maximal.claim.caveat
    assert engine.meeting_times(CustomChain(contracting, params=(WALL,)), 100, **tiny).n_unmet == 0


def test_a_range_has_no_upper_bound_from_rounding_and_says_why_it_is_not_exact():
    def diagonal(rng, params):
        return np.full(2, rng.normal() * math.sqrt(4 / 3))

    chain = CustomChain(contracting, params=(DEGENERATE,), stationary=diagonal)
    found = engine.mixing_time(chain, x0=[1.0, 0.0], effort=0.1, rng=0)
    assert found.upper is None
    assert "real numbers are rounded" in found.upper_method
    assert found.lower > 10
    assert re.search("exact: +no, since .*too many states", repr(found))


def test_a_chain_that_no_rule_couples_gets_advice_from_every_call():
    chain = CustomChain(contracting, params=(TURNS,), initial=lambda rng, params: rng.random(2))
    options = {"x0": [0.1, 0.2], "max_steps": 1000, "rng": 0}
    for call in engine.meeting_times, engine.unbiased:
        with pytest.raises(engine.NoMeetingError, match="spelt in a way that no rule couples"):
            call(chain, 10, lag="auto", **options)


def test_metropolis_needs_no_coupled_step_for_an_unbiased_mean():
    chain = CustomChain(gamma_metropolis)
    low, high = engine.unbiased(chain, 1000, x0=[1.0], rng=0).interval(1 - 1e-6)
    assert low < 2 < high


def test_draws_and_statistics_must_be_numbers():
    chain = CustomChain(linear, params=(0.5, 0), initial=lambda rng, params: np.full(1, np.inf))
    with pytest.raises(ValueError, match=r"initial returned .* infinite"):
        engine.sample(chain, 1, steps=1)
    chain = CustomChain(linear, params=(0.5, 0), statistic=lambda x, params: np.sqrt(x[0]))
    with pytest.raises(ValueError, match="statistic returned NaN"):
        engine.lower_bound(chain, 10, x0=[1.0])


def clipped(x, rng, params):
    if rng.random() < params[1]:
        x[0] = min(max(x[0] + 2 * rng.integers(2) - 1, 0), 40)


def below(rng, params):
    return np.full(1, rng.integers(params[0]))


@pytest.mark.parametrize(("n", "rate"), [(10, 1.0), (40, 1.0), (10, 1e-3)])
def test_a_law_that_steps_change_is_not_stationary(n, rate):
    chain = CustomChain(clipped, params=(n, rate), stationary=below)
    for call in (
        lambda: engine.meeting_times(chain, 10, x0=[0]),
        lambda: engine.mixing_time(chain, x0=[0]),
        lambda: engine.lower_bound(chain, 10),
        lambda: engine.sample(chain, 10),
    ):
        with pytest.raises(ValueError, match="not draw from a law that step preserves: the chance"):
            call()


def test_the_true_stationary_law_is_accepted():
    chain = CustomChain(clipped, params=(41, 1.0), stationary=below)
    assert engine.meeting_times(chain, 1000, x0=[0], rng=0).tv_bound().steps_to(0.25) >= 319


def test_rng_takes_numpys_arguments():
    def step(x, rng, params):
        if params[0]:
            x[0] = rng.integers(1, 5) + rng.integers(low=-3, high=0)
            x[1] = rng.normal(1.0, 2.0) + rng.normal(scale=3) + rng.standard_normal()
            x[2] = rng.uniform(2, 6) + rng.uniform(high=2.0) + rng.uniform()
        else:
            x[0] = 1 + rng.integers(4) + rng.integers(3) - 3
            x[1] = 1 + 2 * rng.normal() + 3 * rng.normal() + rng.normal()
            x[2] = 2 + 4 * rng.random() + 2 * rng.random() + rng.random()

    chains = [CustomChain(step, params=(named,)) for named in (0, 1)]
    plain, named = (engine.sample(c, 100, x0=[0, 0, 0], steps=1, rng=0) for c in chains)
    assert (plain == named).all()


def too_many(x, rng, params):
    x[0] = rng.random(1, 2, 3)


def of_a_list(x, rng, params):
    x[:] = rng.normal([0.0], 1.0)


@pytest.mark.parametrize("step", [too_many, of_a_list])
def test_other_draws_are_told_what_rng_offers(step):
    with pytest.raises(ValueError, match="rng offers random, integers"):
        engine.sample(CustomChain(step), 1, x0=[0.0], steps=1)


def laborious(x, rng, params):
    for _ in range(params[0]):
        x[0] = rng.random()


def test_a_step_that_draws_much_gets_fewer_pilot_steps():
    cheap, costly = (CustomChain(laborious, params=(n,)).for_starts([0.0]) for n in (1, 10_000))
    assert cheap.step_limit(Budget()) == 250_000_000
    assert costly.step_limit(Budget()) <= 125_000


def test_a_step_that_creates_arrays_is_charged_for_them():
    def copying(x, rng, params):
        x[0] = rng.random()
        for _ in range(params[0]):
            x[:] = np.sort(x)

    cheap, costly = (CustomChain(copying, params=(n,)).for_starts(np.zeros(8)) for n in (0, 2))
    assert cheap.step_limit(Budget()) == 250_000_000
    assert costly.step_limit(Budget()) <= 25_000_000


def test_a_slow_step_is_stopped_before_the_next():
    chain = CustomChain(laborious, params=(10**7,)).for_starts([0.0])
    kernel = chain.single_kernel()
    runs = batch(1)
    x = np.zeros((1, 1))
    runs.evolve(kernel, x, x, 0, 0)
    work = kernel.scheme.workspace()
    threading.Timer(0.01, runs.stop.fill, [1]).start()
    span = Span(0, 0, 512, False)
    kernel.run(kernel.scheme, work, span, runs.runs, x, x.copy(), np.zeros(1, int), runs.stop)
    assert work.notes[0] < 512 * 2 * 10**7  # the words that all the steps would draw
