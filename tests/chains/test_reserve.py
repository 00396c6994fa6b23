"""Reserve colors: the model is sound, the kernel is the model, and the right chains use it."""

import itertools

import naive
import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from cases import PAW
from engine._kernels.chains.colorings import reserve
from naive_reserve import Plan, stream, votes
from support import assert_law, batch, outcomes

import engine
from engine._kernels import driver

each_dynamics = pytest.mark.parametrize("dynamics", ["metropolis", "heat-bath"])
each_scan = pytest.mark.parametrize("scan", ["random", "systematic"])


def torus(side):
    return nx.grid_2d_graph(side, side, periodic=True)


def near_and_ballots(rng, q, degree, most):
    """Two lists with a set for each neighbor, of at `most` so many random colors."""
    return [
        [set(rng.integers(q, size=rng.integers(1, most + 1)).tolist()) for _ in range(degree)]
        for _ in range(2)
    ]


def assert_sound(q, near, ballots=()):
    """In every copy each unblocked color comes from one proposal, and within the bound.

    So a uniform proposal is Metropolis, and the first of a permutation that moves is heat-bath.
    """
    plan = Plan(near, ballots)
    bounds = [plan.bound(color) for color in range(q)]
    for copy in itertools.product(*near):
        taken = [plan.outcome(copy, color) for color in range(q)]
        assert sorted(c for c in taken if c is not None) == sorted(set(range(q)) - set(copy))
        for color, (colors, may_hold) in zip(taken, bounds, strict=True):
            assert may_hold if color is None else color in colors


@pytest.mark.parametrize(("q", "degree"), [(4, 3), (5, 2)])
def test_the_model_is_sound_in_every_local_state(q, degree):
    sets = [set(c) for size in range(q) for c in itertools.combinations(range(q), size + 1)]
    for near in itertools.product(sets, repeat=degree):
        assert_sound(q, near)


@pytest.mark.parametrize(("q", "degree"), [(7, 4), (10, 6)])
def test_the_model_is_sound_in_larger_states_under_any_preference(q, degree):
    rng = np.random.default_rng(0)
    for _ in range(200):
        assert_sound(q, *near_and_ballots(rng, q, degree, most=3))


@pytest.mark.parametrize(("q", "degree"), [(7, 4), (12, 9)])
def test_the_spares_are_the_most_preferred_that_can_be_matched(q, degree):
    rng = np.random.default_rng(0)
    for _ in range(200):
        plan = Plan(*near_and_ballots(rng, q, degree, most=4))
        spares = []
        for color in plan.offers:
            has = sp.csr_array([[c in colors for colors in plan.lists] for c in [*spares, color]])
            if sp.csgraph.structural_rank(has) > len(spares):
                spares.append(color)
        assert sorted(plan.spare.values()) == sorted(spares)
        assert all(color in plan.lists[u] for u, color in plan.spare.items())


def heat_bath_proposals(rule, plan, words):
    """The colors that are not sure, as they are first drawn, up to one that is no spare."""
    untried = set(range(rule.q)) - plan.sure
    while untried:
        word = next(words)
        for k in range(rule.tries):
            color = (word >> k * rule.digit_bits) % 2**rule.digit_bits
            if color in untried:
                yield color
                untried = untried - {color} if color in plan.spares else set()


def model_run(chain, rule, copy, begin):
    """Yield the sets and the real copy after each update."""
    n, q = chain.state_size, chain.q
    graph = [chain._near(v).tolist() for v in range(n)]
    sets = [set(range(q))] * n
    for t in itertools.count():
        if t % reserve.UPDATES == 0:
            words = stream(begin * chain.updates_per_step + t)
        v = t % n if chain.scan == "systematic" else next(words) * n >> 64
        plan = Plan([sets[w] for w in graph[v]], votes(graph, sets, v) if rule.steered else ())
        if chain.dynamics == "metropolis":
            proposals = [next(words) * q >> 64]
            colors, may_hold = plan.bound(proposals[0])
            sets[v] = colors | sets[v] if may_hold else colors
        else:
            proposals = list(heat_bath_proposals(rule, plan, words))
            sets[v] = set().union(*(plan.bound(color)[0] for color in proposals))
        taken = [plan.outcome([copy[w] for w in graph[v]], color) for color in proposals]
        copy[v] = next((color for color in taken if color is not None), copy[v])
        yield [sum(1 << color for color in colors) for colors in sets], copy


def kernel_run(kernel, x, y, begin, end):
    """The sets as bits, and the state x, at the end of a span of run 0."""
    work, one, x = kernel.scheme.workspace(), batch(1), x.copy()
    span = driver.Span(one.key, begin, end, False)
    kernel.run(kernel.scheme, work, span, one.runs, x, y.copy(), np.empty(1, np.int64), one.stop)
    apart = kernel.scheme.max_runs if kernel.scheme.systematic else 1
    return work.cells[::apart][: x.size].astype(np.uint64).tolist(), x[0].tolist()


@each_dynamics
@each_scan
@pytest.mark.parametrize(
    ("graph", "q", "name"),
    [
        (torus(4), 7, "steered"),
        (torus(4), 8, "reserve"),
        (nx.complete_graph(8), 15, "steered"),
        (nx.disjoint_union(nx.gnm_random_graph(12, 24, seed=1), nx.empty_graph(1)), 8, "reserve"),
        (nx.complete_graph(17), 33, "reserve"),
        (nx.complete_bipartite_graph(63, 2), 64, "reserve"),
    ],
)
def test_the_kernel_is_the_model(dynamics, scan, graph, q, name):
    chain = engine.Colorings(graph, q, dynamics, scan)
    kernel, low, high, _ = chain.worst_start(name)
    start = chain._base()
    model = model_run(chain, kernel.scheme.rule, start[0].tolist(), -9)
    for t in range(1, 400 // chain.updates_per_step):
        *_, (sets, copy) = itertools.islice(model, chain.updates_per_step)
        assert kernel_run(kernel, low, high, -9, t - 9)[0] == sets
        assert kernel_run(kernel.forward, start, start, -9, t - 9) == (sets, copy)


@each_dynamics
@each_scan
@pytest.mark.parametrize(
    ("degree", "q", "name"),
    [
        (4, 6, "steered"),
        (4, 7, "reserve"),
        (4, 28, "reserve"),
        (4, 32, "reserve"),
        (4, 60, "reserve"),
        (6, 11, "steered"),
        (9, 17, "reserve"),
        (17, 34, "reserve"),
    ],
)
def test_runs_in_lanes_are_those_taken_one_at_a_time(dynamics, scan, degree, q, name):
    graph = nx.random_regular_graph(degree, 30, seed=q)
    graph.remove_edges_from([*graph.edges(0), *list(graph.edges)[::9]])
    chain = engine.Colorings(graph, q, dynamics, scan)
    kernel, low, high, _ = chain.worst_start(name)
    steps = 3000 // chain.updates_per_step
    runs = batch(70)
    alone = [runs.only([i]) for i in range(len(runs))]
    times = [one.meet(kernel, low, high, steps)[0] for one in alone]
    np.testing.assert_array_equal(runs.meet(kernel, low, high, steps), times)
    x = runs.evolve(kernel.forward, chain._base(), chain._base(), 0, steps)[0]
    y = np.where(np.arange(30) % 3, (x + 1) % q, x).astype(x.dtype)
    for each, end in itertools.product([kernel, kernel.forward], [steps // 30, steps // 5]):
        states = [one.evolve(each, x[[i]], y[[i]], -2, end) for i, one in enumerate(alone)]
        np.testing.assert_array_equal(runs.evolve(each, x, y, -2, end), np.hstack(states))


@each_dynamics
@each_scan
@pytest.mark.parametrize("name", ["reserve", "steered"])
class TestRealCopies:
    def test_they_follow_the_chain(self, dynamics, scan, name):
        forward = engine.Colorings(PAW, 5, dynamics, scan).worst_start(name).kernel.forward
        start = np.uint16([[0, 1, 2, 0]])
        t = 6 if scan == "random" else 2
        x, _ = batch(50_000).evolve(forward, start, start, 0, t)
        assert_law(outcomes(x), naive.Colors(PAW, 5, dynamics, scan).law((0, 1, 2, 0), t))

    def test_every_start_is_in_the_sets_and_has_met_at_the_reported_step(
        self, dynamics, scan, name
    ):
        chain = engine.Colorings(PAW, 5, dynamics, scan)
        kernel, low, high, _ = chain.worst_start(name)
        starts = chain.list_states(1000)
        for begin in range(0, 5000, 1000):
            for end in range(begin + 1, begin + 20):
                copies, _ = (
                    batch(1)
                    .only([0] * len(starts))
                    .evolve(kernel.forward, starts, starts, begin, end)
                )
                seen = np.bitwise_or.reduce(1 << copies.astype(np.int64))
                assert not (seen & ~np.array(kernel_run(kernel, low, high, begin, end)[0])).any()
        times = batch(100).meet(kernel, low, high, 10**4)
        assert times.min() > 0
        for t in np.unique([times - 1, times]).tolist():
            x, y = batch(100).evolve(kernel, low, high, 0, t)
            np.testing.assert_array_equal((x == y).all(axis=1), times <= t)


@each_dynamics
@pytest.mark.parametrize(
    ("graph", "q"), [(torus(10), 7), (torus(11), 8), (nx.random_regular_graph(4, 100, seed=0), 8)]
)
def test_the_worst_start_is_certified_with_few_colors(dynamics, graph, q):
    bound = engine.meeting_times(engine.Colorings(graph, q, dynamics), 50, rng=0).tv_bound()
    assert bound.certified
    assert bound.steps_to(0.25) is not None


def test_degree_16_is_drawn_with_33_colors():
    chain = engine.Colorings(nx.random_regular_graph(16, 60, seed=0), 33)
    ends = engine.sample(chain, 20, rng=0)[:, chain.graph.edges]
    assert (ends[..., 0] != ends[..., 1]).all()


@pytest.mark.parametrize(
    ("graph", "q", "dynamics", "worst", "draws"),
    [
        (torus(4), 7, "metropolis", "steered", "steered"),
        (torus(4), 8, "heat-bath", "reserve", "reserve"),
        (torus(4), 12, "heat-bath", "reserve", "bounding"),
        (torus(4), 24, "heat-bath", "bounding", "bounding"),
        (torus(4), 64, "metropolis", "reserve", "bounding"),
        (torus(4), 65, "metropolis", "pooled", "bounding"),
        (nx.star_graph(64), 65, "heat-bath", "pooled", "bounding"),
        (torus(4), 513, "metropolis", "bounding", "bounding"),
        (nx.star_graph(5), 64, "metropolis", "reserve", "bounding"),
        (nx.star_graph(5), 20, "heat-bath", "reserve", "bounding"),
        (nx.star_graph(8), 15, "metropolis", "reserve", "reserve"),
        (nx.star_graph(64), 64, "metropolis", "bounding", "bounding"),
    ],
)
def test_the_defaults(graph, q, dynamics, worst, draws):
    chain = engine.Colorings(graph, q, dynamics)
    assert (chain.worst_couplings[0], chain.exact_sampler().name) == (worst, draws)


def test_a_coupling_of_all_starts_can_be_named(tmp_path):
    chain = engine.Colorings(PAW, 9)
    options = {"rng": 0, "checkpoint": tmp_path / "times.npz"}
    times = engine.meeting_times(chain, 10, coupling="bounding", **options)
    assert times.claim.method == "the bounding chain"
    assert engine.meeting_times(chain, 20, coupling="bounding", **options).n_runs == 20
    with pytest.raises(ValueError, match="other starts or coupling"):
        engine.meeting_times(chain, 30, coupling="reserve", **options)
    with pytest.raises(ValueError, match=r"'swap' is no coupling of all starts.*'reserve'"):
        engine.meeting_times(chain, 10, coupling="swap")
    with pytest.raises(ValueError, match="'reserve' is no coupling of all starts"):
        engine.meeting_times(engine.Colorings(PAW, 65), 10, coupling="reserve")
