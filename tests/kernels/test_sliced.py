"""Sweeps of two-valued sites in the bits of words."""

from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
from engine._kernels.chains.spins import Occupy
from engine._kernels.gpu.schemes import per_thread
from engine._kernels.rng.draws import thresholds
from engine._kernels.rng.planes import PLANES, events
from engine._kernels.sites.sliced import Sliced, sliced
from support import assert_law, assert_near, batch, outcomes

import engine
from engine.runtime.batch import Batch
from engine.runtime.kernel import Kernel

GRID = nx.grid_2d_graph(35, 31)  # a second seeding and tile, which end within a block
GRID.add_edges_from(((17, 15), (i, 0)) for i in range(9))  # a list of neighbors beyond the table
TORUS = nx.grid_2d_graph(9, 9, periodic=True)
EVEN = nx.disjoint_union_all([TORUS, nx.cycle_graph(5), nx.empty_graph(1)])
PAW = nx.Graph([(0, 1), (1, 2), (2, 0), (2, 3)])
STAR = nx.star_graph(4)
COPIES = 18  # of a small graph, side by side. `GRID` follows, so that one kernel serves all tests.

CHAINS = {
    "ferromagnet": lambda graph: engine.Ising(graph, 0.25, 0.1, "systematic"),
    "antiferromagnet": lambda graph: engine.Ising(graph, -0.25, -0.2, "systematic"),
    "hard-core": lambda graph: engine.HardCore(graph, 0.6, "systematic"),
}


@pytest.mark.parametrize("probs", [[0.5], [1e-17, 0.3, 0.3, 1], np.linspace(0.01, 0.97, 33)])
def test_heads_and_tails_add_up_to_each_probability(probs):
    cuts = thresholds(probs).cuts.tolist()
    heads, tails, _ = events(np.array(cuts, np.uint64), np.arange(len(cuts)))
    undecided = (1 << PLANES) - int(heads[-1])
    assert undecided > 0
    wanted = [*cuts, 1 << 64]
    for head, tail, cut in zip(heads.tolist(), tails.tolist(), wanted, strict=True):
        prob = (head + undecided * Fraction(tail, 1 << 62)) / (1 << PLANES)
        assert abs(prob - Fraction(cut, 1 << 64)) < 2.0**-64


def often_undecided(chain):
    """The hard-core kernel, with a draw of 0 that always needs more bits, as 1 in 25 does."""
    probs = np.arange(1, 161) * 0.999 / (1 << PLANES)
    rule = Occupy(chain._neighbors(), thresholds(probs[0]), False)
    bits = rule.in_bits(chain.state_size)
    wanted = bits.code._replace(events=events(thresholds(probs).cuts, np.arange(1)))
    return Kernel(sliced(rule, bits._replace(code=wanted), chain.state_size)), probs[0]


def test_redraws_have_the_right_law_at_every_site_of_a_block_and_are_independent():
    chain = engine.HardCore(nx.disjoint_union(nx.empty_graph(1280), GRID), 1)
    chain._set(_layout=CHAINS["hard-core"](GRID)._neighbors())
    kernel, prob = often_undecided(chain)
    empty = np.zeros((1, chain.state_size), np.uint8)
    blocks = batch(10_000).evolve(kernel, empty, empty, 0, 1)[0][:, :1280].reshape(-1, 64)
    assert_near(blocks.mean(), prob, np.sqrt(prob / blocks.size))
    assert_near(blocks.mean(axis=0), prob, np.sqrt(prob / len(blocks)))
    none, one = (1 - prob) ** 64, 64 * prob * (1 - prob) ** 63
    assert_law(np.minimum(blocks.sum(axis=1), 2).tolist(), {0: none, 1: one, 2: 1 - none - one})


@pytest.mark.parametrize("name", CHAINS)
def test_a_sweep_has_the_exact_law_and_perfect_samples_are_stationary(name):
    small = CHAINS[name](nx.disjoint_union(PAW, STAR))
    chain = CHAINS[name](nx.disjoint_union_all([PAW, STAR] * COPIES + [GRID]))
    sites = COPIES * small.state_size
    assert isinstance(chain.worst_start().kernel.scheme, Sliced)
    states = small.list_states(1000)
    start = np.append(np.tile(states[-1], COPIES), np.full(len(GRID), states.min()))[None]
    moved = chain.advance(batch(10_000), start, 0, 1)[:, :sites].reshape(-1, small.state_size)
    law = {tuple(states[-1].tolist()): 1.0}
    for v in range(small.state_size):
        before, law = law, {}
        for after, probs in small.moves(np.array([*before], small.state_dtype), v):
            for state, prob in zip(outcomes(after), probs * [*before.values()], strict=True):
                law[state] = law.get(state, 0) + prob
    assert_law(outcomes(moved), law)
    weights = np.exp(small.log_weights(states))
    draws = engine.sample(chain, 5000, rng=0)[:, :sites].reshape(-1, small.state_size)
    assert_law(outcomes(draws), dict(zip(outcomes(states), weights / weights.sum(), strict=True)))


@pytest.mark.parametrize("name", CHAINS)
def test_bits_give_the_runs_that_the_rule_gives_one_at_a_time(name):
    chain = CHAINS[name](GRID)
    runs = Batch(5, np.arange(900, 0, -6))
    pair = chain.pair_kernel("identity"), chain._random(runs), chain._random(batch(150, 2))
    for kernel, x, y in pair, chain.worst_start()[:3]:
        assert isinstance(kernel.scheme, Sliced)
        kernels = kernel, Kernel(per_thread(kernel.scheme))
        times = runs.meet(kernel, x, y, 1000)
        assert len(set(times)) > 1
        for cap in 1000, int(np.median(times)), 0:
            np.testing.assert_array_equal(*(runs.meet(each, x, y, cap) for each in kernels))
        for span in (0, 0), (-3, 2):
            np.testing.assert_array_equal(*(runs.evolve(each, x, y, *span) for each in kernels))
    assert not runs.meet(kernel, x, x, 5).any()


@pytest.mark.parametrize("beta", [0.3, -0.3, 0, 30])  # the last leaves out the outer thresholds
@pytest.mark.parametrize("graph", [TORUS, EVEN], ids=["regular", "even degrees"])
def test_so_they_do_when_all_degrees_are_even(graph, beta):
    chain = engine.Ising(graph, beta, 0.2, "systematic")
    kernel = chain.pair_kernel("identity")
    x, y = chain._random(batch(70, 2)), chain._random(batch(70, 3))
    ends = [
        batch(70).evolve(each, x, y, 0, 3) for each in (kernel, Kernel(per_thread(kernel.scheme)))
    ]
    np.testing.assert_array_equal(*ends)
