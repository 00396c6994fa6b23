"""Colorings beyond the contract: the bounding chain, large graphs and many colors."""

import naive
import networkx as nx
import numpy as np
import pytest
from cases import PAW
from engine._kernels.chains.colorings import sets_many_words
from engine._kernels.jit import compiled
from support import assert_law, batch, outcomes

import engine
from engine._kernels import driver
from engine.runtime.kernel import Kernel

HUBS = nx.disjoint_union(nx.barabasi_albert_graph(70, 2, seed=1), nx.empty_graph(2))
each_dynamics = pytest.mark.parametrize("dynamics", ["metropolis", "heat-bath"])


def possible_colors(kernel, x, y, run, t):
    """The bounding chain's set at each vertex, as bits."""
    work, one = kernel.scheme.workspace(), batch(run + 1).only([run])
    span = driver.Span(one.key, 0, t, False)
    args = kernel.scheme, work, span, one.runs, x.copy(), y.copy(), np.empty(1, np.int64), one.stop
    compiled(driver.simulate, *args)(*args)
    return work.cells[:: kernel.scheme.max_runs][:-1]


@each_dynamics
@pytest.mark.parametrize("scan", ["random", "systematic"])
def test_from_one_coloring_the_bounding_chain_is_its_own_dynamics(dynamics, scan):
    kernel = engine.Colorings(PAW, 5, dynamics, scan).worst_start("bounding").kernel
    start = np.array([[0, 1, 2, 0]], np.uint16)
    x, y = batch(200_000).evolve(kernel, start, start, 0, 2)
    np.testing.assert_array_equal(x, y)
    assert_law(outcomes(x), naive.Colors(PAW, 5, dynamics, scan).law((0, 1, 2, 0), 2))


@each_dynamics
def test_the_bounding_chain_contains_every_start_under_the_same_draws(dynamics):
    kernel, everything, nothing, _ = engine.Colorings(PAW, 7, dynamics).worst_start("bounding")
    starts = np.array(naive.Colors(PAW, 7).states, np.uint16)
    settled = 0
    for run in range(40):
        same_draws, states = batch(run + 1).only([run] * len(starts)), starts
        for t in range(40):
            states = same_draws.evolve(kernel, states, states, t, t + 1)[0]
            seen = np.bitwise_or.reduce(1 << states.astype(np.int64))
            sets = possible_colors(kernel, everything, nothing, run, t + 1)
            assert not (seen & ~sets).any()
        settled += not (sets & (sets - 1)).any()
    assert settled >= 10


def assert_same_runs(kernel, x, y, **changes):
    other = Kernel(kernel.scheme._replace(**changes))
    times = batch(100).meet(kernel, x, y, 20_000)
    assert (times > 0).all()
    np.testing.assert_array_equal(times, batch(100).meet(other, x, y, 20_000))
    ends = [batch(20).evolve(k, x, y, 0, int(times.max()))[0] for k in (kernel, other)]
    np.testing.assert_array_equal(*ends)


@each_dynamics
@pytest.mark.parametrize(("q", "words"), [(32, 1), (64, 2), (64, 4), (50, 12)])
def test_both_storages_of_color_sets_give_the_same_runs(dynamics, q, words):
    chain = engine.Colorings(HUBS, q, dynamics)
    sets = sets_many_words.many_words(64 * words, chain._neighbors(), chain.graph.degrees)
    every = np.uint64([(1 << q) - 1] + [0] * (words - 1))
    assert_same_runs(
        *chain.worst_start("bounding")[:3], sets=sets._replace(every=every), max_runs=5
    )


@each_dynamics
def test_the_shortcut_for_many_colors_changes_no_run(dynamics):
    kernel, x, y, _ = engine.Colorings(HUBS, 300, dynamics).worst_start("bounding")
    assert kernel.scheme.sets.shortcut
    assert_same_runs(kernel, x, y, sets=kernel.scheme.sets._replace(shortcut=()))


@each_dynamics
@pytest.mark.parametrize("q", [70, 200, 600])
def test_a_hub_takes_a_uniform_free_color_from_any_word(dynamics, q):
    kernel = (
        engine.Colorings(nx.star_graph(40), q, dynamics, "systematic")
        .worst_start("bounding")
        .kernel
    )
    start = np.uint16([[q - 1, *np.random.default_rng(0).integers(q - 1, size=40)]])
    free = np.setdiff1d(range(q), start[0, 1:])
    law = dict.fromkeys(free.tolist(), 1 / (q if dynamics == "metropolis" else len(free)))
    law[q - 1] += 1 - sum(law.values())
    assert_law(batch(50_000).evolve(kernel, start, start, 0, 1)[0][:, 0].tolist(), law)


@each_dynamics
@pytest.mark.parametrize("q", [65, 250, 65_535])
def test_with_many_colors_a_meeting_of_the_bounding_chain_is_one_of_all_starts(dynamics, q):
    chain, runs = engine.Colorings(HUBS, q, dynamics), batch(20)
    kernel, x, y, _ = chain.worst_start("bounding")
    t = int(np.median(runs.meet(kernel, x, y, 10**5)))
    low, high = runs.evolve(kernel, x, y, 0, t)
    for key in range(3):
        start = chain._random(batch(20, key))
        states = runs.evolve(kernel, start, start, 0, t)[0]
        np.testing.assert_array_equal(states[low == high], low[low == high])
    assert 5 <= (low == high).all(axis=1).sum() < 20


@pytest.mark.parametrize(
    ("dynamics", "coupling"),
    [("metropolis", "identity"), ("metropolis", "swap"), ("heat-bath", "maximal")],
)
class TestLargerGraphs:
    def test_a_hub_with_colors_in_several_words(self, dynamics, coupling):
        graph, rng = nx.star_graph(40), np.random.default_rng(0)
        x, y = ((69, *rng.integers(69, size=40).tolist()) for _ in "xy")
        chain, model = engine.Colorings(graph, 70, dynamics), naive.Colors(graph, 70, dynamics)
        ends = batch(2_000_000 // 4).evolve(
            chain.pair_kernel(coupling), *np.uint16([[x], [y]]), 0, 1
        )
        law = model.coupled(coupling, x, y)
        at_hub = naive.mix((p, {((a[0],), (b[0],)): 1}) for (a, b), p in law.items())
        assert_law(outcomes(ends[0][:, :1], ends[1][:, :1]), at_hub)

    def test_meeting_times_are_exact_and_colorings_stay_proper(self, dynamics, coupling):
        chain = engine.Colorings(HUBS, 30, dynamics)
        kernel, x, y = (
            chain.pair_kernel(coupling),
            chain._random(batch(40, 2)),
            chain._random(batch(40, 3)),
        )
        for run, t in enumerate(batch(40).meet(kernel, x, y, 10**6)):
            one = batch(40).only([run])
            before = one.evolve(kernel, x[[run]], y[[run]], 0, t - 1)
            after = one.evolve(kernel, *before, t - 1, t)
            assert not np.array_equal(*before)
            np.testing.assert_array_equal(*(chain._read_state("x", state[0]) for state in after))


@pytest.mark.parametrize("n", [1, 40])
def test_colors_are_uniform_where_sixteen_bits_are_not_enough(n):
    q = 40_000  # a bare multiply-shift would favor 25,536 of them two to one
    chain, start = engine.Colorings(nx.empty_graph(n), q), np.zeros((1, n), np.uint16)
    colors = chain.advance(batch(100_000 // n), start, 0, 30 * n).ravel()
    favored = np.bincount(np.arange(1 << 16) * q >> 16) == 2
    assert_law(favored[colors].tolist(), {True: favored.mean(), False: 1 - favored.mean()})


@pytest.mark.parametrize("seed", range(3))
def test_the_greedy_coloring_is_proper_and_within_the_degeneracy(seed):
    graph = nx.gnm_random_graph(60, 300, seed=seed)
    colors, degeneracy, _ = engine.Colorings(graph, 50)._greedy()
    assert degeneracy == max(nx.core_number(graph).values()) >= colors.max()
    assert all(colors[u] != colors[v] for u, v in graph.edges)


@pytest.mark.parametrize("options", [{}, {"x0": [0, 1, 2], "y0": [1, 2, 0]}])
def test_a_frozen_chain_gives_no_bound(options):
    chain = engine.Colorings(nx.complete_graph(3), 3)
    with pytest.raises(engine.NoMeetingError, match="more colors"):
        engine.meeting_times(chain, 10**9, **options)
    times = engine.meeting_times(chain, 100, max_steps=1000, **options)
    assert (times.n_unmet, times.tv_bound().steps_to(0.25)) == (100, None)


def test_an_improper_start_names_the_edge():
    chain = engine.Colorings(nx.Graph([("a", "b"), ("b", "c")]), 5)
    with pytest.raises(ValueError, match="'b' and 'c' have the same color"):
        engine.meeting_times(chain, 1, x0=[0, 1, 1], y0=[0, 1, 2])
