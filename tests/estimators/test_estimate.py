"""The estimate of `mixing_time`, on chains with a known answer and on chains built to fool it."""

import networkx as nx
import numpy as np
import pytest
from scipy.special import expit
from support import FALSE_ALARM

import engine
from engine import exact

SURE = {"confidence_level": 1 - FALSE_ALARM, "exact": False, "rng": 0}


def torus(side):
    return nx.grid_2d_graph(side, side, periodic=True)


def by_magnetization(n, beta, sites):
    """The number of plus spins of a clique, which gets n of every `sites` updates."""
    plus = np.arange(n + 1)
    up = (n - plus) * expit(2 * beta * (2 * plus - n + 1)) / sites
    down = plus * expit(-2 * beta * (2 * plus - n - 1)) / sites
    return engine.FiniteChain(np.diag(up[:-1], 1) + np.diag(down[1:], -1) + np.diag(1 - up - down))


def assert_near(result, truth, share):
    assert result.lower <= truth <= (result.upper or truth)
    assert result.lower <= result.estimate <= (result.upper or result.estimate)
    assert result.estimate == pytest.approx(truth, rel=share)


@pytest.mark.parametrize(("eps", "share"), [(0.25, 0.1), (1e-6, 0.2)])
def test_the_hypercube(eps, share):
    chain = engine.Hypercube(300)
    assert_near(engine.mixing_time(chain, eps, **SURE), exact.mixing_time(chain, eps), share)


@pytest.mark.parametrize(("eps", "share"), [(0.25, 0.1), (1e-6, 0.2)])
def test_curie_weiss(eps, share):
    result = engine.mixing_time(engine.Ising(nx.complete_graph(60), 0.5 / 60), eps, **SURE)
    assert_near(result, exact.mixing_time(by_magnetization(60, 0.5 / 60, 60), eps, x0=60), share)


def test_a_small_slow_part_beside_a_large_fast_one():
    chain = engine.Ising(nx.disjoint_union(nx.cycle_graph(300), nx.complete_graph(8)), 0.3)
    truth = exact.mixing_time(by_magnetization(8, 0.3, 308), x0=8)  # the ring has long mixed
    assert_near(engine.mixing_time(chain, effort=0.25, **SURE), truth, 0.15)


def test_a_hub():
    chain = engine.Colorings(nx.star_graph(5), 4)
    assert_near(engine.mixing_time(chain, max_steps=5000, **SURE), exact.mixing_time(chain), 0.15)


@pytest.mark.parametrize(
    "chain",
    [
        engine.Ising(torus(8), 0.8),
        engine.HardCore(torus(8), 100),
        engine.Ising(nx.disjoint_union(torus(8), nx.complete_graph(20)), 0.25),
    ],
    ids=["ferromagnet", "hard-core", "frozen clique"],
)
def test_two_modes_give_no_estimate(chain):
    result = engine.mixing_time(chain, max_steps=100_000, **SURE)
    assert (result.lower, result.estimate, result.upper) == (100_001, None, None)
    assert "stay apart for 100,000" in str(result)


def test_colorings_that_may_be_reducible_get_no_estimate():
    """Three colors keep their winding number on a cycle, but every start that is tried has none."""
    chain = engine.Colorings(nx.cycle_graph(36), 3)
    result = engine.mixing_time(chain, max_steps=100_000, effort=0.1, **SURE)
    assert (result.estimate, result.upper, result.opposites_meet) == (None, None, None)
    assert "may be reducible" in str(result)


def test_a_rarely_entered_mode_of_a_custom_chain_gives_no_estimate():
    def step(x, rng, params):
        if rng.random() < 2e-5:
            x[0] = 1 - x[0]
        x[1] = rng.integers(3)

    result = engine.mixing_time(engine.CustomChain(step), x0=[0, 0], max_steps=20_000, **SURE)
    assert result.estimate is None


def test_with_no_upper_limit_there_is_an_estimate_and_a_meeting_time():
    result = engine.mixing_time(engine.Colorings(torus(6), 6), max_steps=50_000, **SURE)
    assert result.upper is None
    assert result.lower <= result.estimate <= result.opposites_meet
    lines = str(result).splitlines()
    assert [line.split(":")[0].strip() for line in lines[2:6]] == [
        "lower",
        "estimate",
        "upper",
        "meeting",
    ]
    assert "certified" not in lines[3]


def test_the_range_is_narrow_at_a_weak_interaction():
    result = engine.mixing_time(engine.Ising(torus(32), 0.1), rng=0)
    assert result.upper <= 1.3 * result.lower
    assert (result.lower_status, result.upper_status) == ("certified", "proven")


def test_effort_multiplies_the_runs():
    chain = engine.Hypercube(100)
    few, many = (engine.mixing_time(chain, effort=effort, **SURE) for effort in (0.05, 0.5))
    assert few._evidence.runs.lower.n_runs < many._evidence.runs.lower.n_runs / 5
    with pytest.raises(ValueError, match="effort=0"):
        engine.mixing_time(chain, effort=0)
