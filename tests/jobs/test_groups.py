"""Runs that share their sites in groups: each is a true run, and the band allows for the rest."""

import networkx as nx
import numpy as np
import pytest
from engine._kernels.chains.colorings.couplings import Swap
from scipy import stats
from support import FALSE_ALARM, assert_near

import engine
from engine.jobs.groups import Groups, ranked
from engine.runtime.batch import Batch
from engine.runtime.kernel import Kernel

RING = nx.cycle_graph(50)
HUBS = nx.barabasi_albert_graph(60, 2, seed=1)
STRIPES = np.arange(50) % 2
JOBS = {
    "spins in bits": (engine.Ising(HUBS, 0.2), {}),
    "hard-core in bits": (engine.HardCore(RING, 1.0), {"x0": STRIPES}),
    "colors in lanes": (engine.Colorings(RING, 6), {"x0": STRIPES, "y0": STRIPES + 2}),
    "reserve colors": (engine.Colorings(RING, 6), {}),
}


def assert_shares(groups, t, tail):
    """Shares lie in [0, 1], so Hoeffding's bound holds, whatever a group's runs have in common."""
    shares = groups.histogram(t) @ np.linspace(0, 1, groups.size + 1) / groups.n_groups
    margin = np.sqrt(np.log(2 * len(t) / FALSE_ALARM) / (2 * groups.n_groups))
    np.testing.assert_array_less(abs(shares - tail), margin)


@pytest.mark.parametrize("name", JOBS)
def test_grouped_runs_have_the_tail_of_independent_ones(name):
    chain, starts = JOBS[name]
    alone = engine.meeting_times(chain, 40_000, rng=0, **starts)
    grouped = engine.meeting_times(chain, 200_000, grouped=True, rng=1, **starts)
    assert (alone.grouped, grouped.grouped) == (False, True)
    t = np.quantile(np.repeat(alone.values, alone.counts), [0.1, 0.5, 0.75, 0.95]).astype(int)
    tail = alone.tail(t)
    errors = [grouped._groups.standard_error(each) for each in t]
    assert_near(grouped.tail(t), tail, np.hypot(errors, np.sqrt(tail * (1 - tail) / 40_000)))


def test_meeting_times_in_a_group_are_exact_to_the_step():
    chain = engine.Ising(nx.path_graph(3), 0.5)
    starts = {"x0": [1, 1, 1], "y0": [-1, -1, -1]}
    times = engine.meeting_times(chain, 32 * 30_000, grouped=True, max_steps=12, rng=0, **starts)
    t = np.arange(13)
    assert_shares(times._groups, t, engine.exact.meeting_tail(chain, t, **starts))
    assert (times.values[0], times.values[-1]) == (3, 12)
    assert times.n_unmet == times.n_apart(12) > 0


def test_the_band_has_its_coverage_where_a_group_is_all_alike():
    """With no interaction, the copies meet when the last site is picked."""
    n = 50
    chain = engine.Ising(nx.cycle_graph(n), 0.0)
    t = np.arange(1000)
    unseen = np.eye(1, n + 1, n)[0]  # the law of the number of sites that were never picked
    tail = []
    for _ in t:
        tail.append(1 - unseen[0])
        picked = unseen * np.arange(n + 1) / n
        unseen = unseen - picked + np.roll(picked, -1)
    misses = 0
    trials, alpha = 60, 0.3
    steps = []
    for seed in range(trials):
        times = engine.meeting_times(chain, 64 * 300, grouped=True, rng=seed, workers=1)
        assert not (times.counts % 64).any()
        bound = times.tv_bound(1 - alpha)
        misses += (bound.upper(t[::5]) < np.array(tail)[::5] - 1e-12).any()
        steps.append((bound.steps_to(0.25), bound.standard_error(0.25)))
    assert stats.binom.sf(misses - 1, trials, alpha) > FALSE_ALARM
    # The standard error is that of 300 groups. That of 19,200 runs would be eight times less.
    found, errors = np.transpose(steps)
    assert 0.5 < found.std() / errors.mean() < 2


@pytest.mark.parametrize("n_groups", [0, 1, 40, 5000])
def test_the_band_is_above_the_share_and_falls(n_groups):
    rng = np.random.default_rng(0)
    times = np.where(
        rng.random(32 * n_groups + 5) < 0.01, -1, rng.geometric(0.1, 32 * n_groups + 5)
    )
    groups = Groups(32, ranked(times, 32))
    t = np.arange(100)
    apart = ((times > t[:, None]) | (times < 0))[:, :-5].reshape(100, n_groups, 32).sum(axis=2)
    expected = [np.bincount(row, minlength=33) for row in apart]
    np.testing.assert_array_equal(groups.histogram(t), expected)
    band = groups.band(t, 0.01)
    assert (np.diff(band) <= 0).all()
    assert (band * 32 * n_groups >= apart.sum(axis=1)).all()
    assert (band[-1] < 0.015) == (n_groups == 5000)


@pytest.mark.parametrize("name", ["hard-core in bits", "reserve colors"])
def test_a_grouped_result_saves_extends_and_resumes(name, tmp_path):
    chain, starts = JOBS[name]
    options = {"grouped": True, "rng": 3, **starts}
    whole = engine.meeting_times(chain, 1000, workers=3, **options)
    path = tmp_path / "part.npz"
    part = engine.meeting_times(chain, 300, checkpoint=path, workers=1, **options)
    assert "grouped by" in repr(part)
    extended = engine.load(path).extend(700)
    resumed = engine.meeting_times(chain, 1000, checkpoint=path, **options)
    for times in extended, resumed, engine.load(path):
        assert times.to_dict() == whole.to_dict()
        assert times.tv_bound().to_pandas().equals(whole.tv_bound().to_pandas())
    with pytest.raises(ValueError, match="grouped=True"):
        engine.meeting_times(chain, 2000, checkpoint=path, rng=3, **starts)


def test_runs_that_cannot_share_sites_stay_independent():
    assert not engine.meeting_times(engine.Hypercube(8), 100, grouped=True).grouped
    chain, _ = JOBS["hard-core in bits"]
    assert not engine.meeting_times(chain, 100, x0=STRIPES, lag=5, grouped=True).grouped


@pytest.mark.parametrize("q", [14, 32])
def test_a_group_swaps_the_colors_that_one_run_would(q):
    chain = engine.Colorings(nx.wheel_graph(7), q)
    in_lanes = chain.pair_kernel("swap").grouped
    sweeps = in_lanes.scheme.sweeps
    run_by_run = in_lanes.scheme._replace(sweeps=sweeps._replace(rule=Swap(*sweeps.rule)))
    x = np.arange(7, dtype=chain.state_dtype)[None]
    y = q - 1 - x
    times = [
        Batch(0, np.arange(3200)).meet(kernel, x, y, 10_000)
        for kernel in (in_lanes, Kernel(run_by_run))
    ]
    np.testing.assert_array_equal(*times)
