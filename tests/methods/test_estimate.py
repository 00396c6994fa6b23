"""The estimate of `mixing_time`, on chains with a known answer and on chains built to fool it."""

import itertools
import math

import networkx as nx
import numpy as np
import pytest
from scipy import special, stats
from scipy.special import expit
from support import FALSE_ALARM, runs_of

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
    assert [line.split(":")[0].strip() for line in lines[2:7]] == [
        "lower",
        "estimate",
        "upper",
        "slowest",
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
    assert runs_of(few) < runs_of(many) / 5
    with pytest.raises(ValueError, match="effort=0"):
        engine.mixing_time(chain, effort=0)
    with pytest.raises(ValueError, match="at most 10,000"):
        engine.mixing_time(chain, effort=1e9)


# The agreement with the start is blind from these starts, or the slow start is no extreme one.

QUICK = SURE | {"effort": 0.25}


def test_a_random_start_is_seen_by_the_order_parameter():
    law = stats.binom.pmf(np.arange(41), 40, 0.5)
    truth = exact.mixing_time(by_magnetization(40, 0.03, 40), x0=law)
    chain = engine.Ising(nx.complete_graph(40), 0.03)
    assert_near(engine.mixing_time(chain, x0=engine.RANDOM, **SURE), truth, 0.25)


@pytest.mark.parametrize(
    "chain",
    [
        engine.Ising(torus(3), 0.3),
        engine.Potts(nx.wheel_graph(7), 3, 0.6),
        engine.RandomCluster(nx.wheel_graph(7), 0.55, 3),
    ],
    ids=repr,
)
def test_a_random_start_is_seen_by_the_weight(chain):
    truth = exact.mixing_time(exact.matrix(chain), 0.1, x0=engine.RANDOM)  # both are uniform
    assert_near(engine.mixing_time(chain, 0.1, x0=engine.RANDOM, **QUICK), truth, 0.25)


def test_a_checkerboard_is_followed_until_order_has_grown():
    chain = engine.Ising(torus(4), 0.4)
    board = [1 - 2 * ((i + j) % 2) for i, j in torus(4)]
    assert_near(
        engine.mixing_time(chain, x0=board, **QUICK), exact.mixing_time(chain, x0=board), 0.25
    )


def test_a_metastable_start_gives_no_estimate():
    chain = engine.Potts(nx.complete_graph(40), 10, 7 / 40)
    result = engine.mixing_time(chain, x0=[v % 10 for v in range(40)], max_steps=2000, **QUICK)
    assert result.estimate is None
    assert "apart" in result.estimate_method


@pytest.mark.parametrize("side", [12, 20, 32])
def test_a_start_in_one_of_two_modes_gives_no_estimate(side):
    result = engine.mixing_time(engine.Ising(torus(side), 0.6), x0=1, effort=0.03, rng=0)
    assert result.estimate is None
    assert result.lower > 100 * side**2


def test_a_start_in_the_only_heavy_mode_keeps_its_estimate():
    chain = engine.Ising(nx.complete_graph(30), 0.08, field=0.2)
    result = engine.mixing_time(chain, 0.1, x0=1, max_steps=20_000, **QUICK)
    assert result.estimate <= result.upper < 100


def test_a_start_that_looks_stationary_gives_no_estimate():
    result = engine.mixing_time(engine.Hypercube(30), x0=engine.RANDOM, **QUICK)
    assert (result.lower, result.estimate) == (None, None)
    assert "no difference above 0.25 was seen" in str(result)


def test_each_part_of_a_graph_is_tried_filled():
    chain = engine.HardCore(nx.complete_multipartite_graph(1, 1, 6, 30), 1)
    # The 6 must all empty, and then the first vertex to fill is nearly always one of the 30.
    size = np.arange(7)
    up = np.append(0, (6 - size[1:-1]) / 76)
    down = size[1:] / 76
    emptying = np.diag(up, 1) + np.diag(down, -1)
    emptying += np.diag(1 - emptying.sum(axis=1))
    at_least = exact.mixing_time(engine.FiniteChain(emptying), x0=6)
    result = engine.mixing_time(chain, **QUICK)
    assert at_least * 0.9 <= result.estimate <= at_least * 1.4
    assert result.slowest_start == (0, 0) + (1,) * 6 + (0,) * 30


def test_annealing_finds_the_ground_state_of_a_triangular_lattice():
    graph = torus(9)
    graph.add_edges_from(((i, j), ((i + 1) % 9, (j + 1) % 9)) for i, j in torus(9))
    result = engine.mixing_time(engine.HardCore(graph, 3), **QUICK)
    assert sum(result.slowest_start) == 27


def test_a_slow_dimer_among_many_sets_the_relaxation_time():
    graph = nx.Graph((2 * i, 2 * i + 1, {"weight": 0.5 if i else 1.2}) for i in range(100))
    result = engine.relaxation_time(engine.Ising(graph, 1), **QUICK)
    assert_near(result, 200 / (1 - math.tanh(1.2)), 0.25)


# A user's chain has neither an energy nor slow starts of its own.


def test_a_shuffle_is_seen_from_any_deck():
    chain = engine.examples.random_to_top(20)
    # The cards that were never picked lie at the bottom in their first order.
    unpicked = np.eye(21)[20]
    for truth in itertools.count():  # noqa: B007
        ordered = np.cumsum(unpicked * special.factorial(np.arange(21)))[1:]  # by the final run
        at_least = 1 / special.factorial(np.arange(1, 21))
        if (at_least - np.append(at_least[1:], 0)) @ abs(ordered - 1) / 2 <= 0.25:
            break
        unpicked += np.diff(unpicked * np.arange(21) / 20, append=0)
    assert_near(engine.mixing_time(chain, **QUICK), truth, 0.25)


def riffle(deck, rng, params):
    before = deck.copy()
    cut = 0
    for _ in deck:
        cut += rng.integers(2)
    left, right = 0, cut
    for place in range(len(deck)):
        from_left = rng.random() * (len(deck) - place) < cut - left
        deck[place] = before[left if from_left else right]
        left += from_left
        right += not from_left


def test_a_riffle_gets_a_lower_bound_but_no_estimate_while_copies_never_meet():
    result = engine.mixing_time(engine.CustomChain(riffle), x0=range(52), max_steps=200, **QUICK)
    assert 5 <= result.lower <= 8  # Bayer and Diaconis
    assert result.estimate is None


def east(x, rng, params):
    site = rng.integers(len(x))
    value = rng.random() < 1 / 3
    if site == 0 or x[site - 1]:
        x[site] = value


def coins(rng, params):
    return (rng.random(params[0]) < 1 / 3).astype(np.int64)


def test_a_custom_chain_whose_starts_differ_gives_no_estimate_for_all_of_them():
    chain = engine.CustomChain(east, params=(20,), initial=coins, stationary=coins)
    result = engine.mixing_time(chain, **QUICK)
    assert result.estimate is None
    assert "slowest_start" in result.estimate_method
    assert result.lower <= engine.mixing_time(chain, x0=result.slowest_start, **QUICK).upper


def test_an_estimate_with_no_perfect_samples_states_its_assumption():
    def step(x, rng, params):
        x[0] = rng.normal(10 * np.sign(x[0]), 1.0)

    result = engine.mixing_time(engine.CustomChain(step), x0=[10.0], **QUICK)
    assert "(estimate, if the runs reach every mode)" in str(result)


def test_a_skewed_statistic_is_cut_where_the_laws_cross():
    result = engine.mixing_time(engine.Ising(nx.complete_graph(40), 0.03), 0.9, **SURE)
    assert_near(result, exact.mixing_time(by_magnetization(40, 0.03, 40), 0.9, x0=40), 0.25)


def test_an_older_partner_outlives_a_slow_part_of_its_own_start():
    def step(x, rng, params):
        site = rng.integers(len(x))
        value = rng.integers(2)
        if site or rng.random() < 0.02:
            x[site] = value

    result = engine.mixing_time(engine.CustomChain(step), x0=[0] * 50, **QUICK)
    assert_near(result, 2500 * math.log(2), 0.25)


def test_real_valued_copies_need_only_come_close():
    def step(x, rng, params):
        x[0] = 0.9 * x[0] + math.sqrt(0.19) * rng.normal()

    chain = engine.CustomChain(step, stationary=lambda rng, params: np.full(1, rng.normal()))
    t = np.arange(1, 100)[:, None]
    points = np.linspace(-8, 12, 20_001)
    laws = stats.norm.pdf(points, 5 * 0.9**t, np.sqrt(1 - 0.81**t))
    distances = abs(laws - stats.norm.pdf(points)).sum(axis=1) * 1e-3 / 2
    assert_near(
        engine.mixing_time(chain, x0=[5.0], **QUICK), 1 + np.argmax(distances <= 0.25), 0.25
    )


def test_the_starts_of_a_cycle_are_alike_and_the_estimate_says_what_it_assumes():
    chain = engine.examples.lazy_cycle(60)
    result = engine.mixing_time(chain, **QUICK)
    assert_near(result, exact.mixing_time(chain), 0.25)
    assert "if no start that was not tried is slower" in result.caveat
