"""Pooled colors: the model is sound, and the kernel is the model."""

import itertools

import networkx as nx
import numpy as np
import pytest
from engine._kernels.chains.colorings import pooled
from naive_reserve import stream
from support import batch

import engine
from engine._kernels import driver
from engine.support.errors import NoScopeError

each_dynamics = pytest.mark.parametrize("dynamics", ["metropolis", "heat-bath"])
each_scan = pytest.mark.parametrize("scan", ["random", "systematic"])

# Its degrees are 0, 1, 3, 63 and 64. Of the hubs, only those of degree 63 can ever be blind.
HUBS = nx.disjoint_union(nx.complete_multipartite_graph(2, 1, 62), nx.path_graph(2))
HUBS.add_node(len(HUBS))


class Plan:
    """`near` lists the neighbors' sets."""

    def __init__(self, near):
        self.sure = set().union(*(colors for colors in near if len(colors) == 1))
        unsure = [colors for colors in near if len(colors) > 1]
        self.doubtful = set().union(*unsure) - self.sure
        self.pool = set(sorted(self.doubtful)[: len(unsure)])
        self.used_up = len(unsure) == 1 and not unsure[0] & self.sure

    def outcome(self, copy, color):
        """What a copy whose neighbors have the colors `copy` takes; None if it holds."""
        blocked = sorted(self.doubtful.intersection(copy) - self.pool)
        partners = sorted(self.pool.difference(copy))[: len(blocked)]
        if color in blocked:
            return partners[blocked.index(color)]
        return None if color in copy or color in partners else color

    def bound(self, color):
        """The colors that copies may take for a proposal, and whether some may hold."""
        if color in self.sure or color in self.pool:
            return set() if color in self.sure or self.used_up else {color}, True
        return {color} | self.pool if color in self.doubtful else {color}, False


@pytest.mark.parametrize(("q", "degree"), [(4, 3), (5, 2), (6, 1)])
def test_the_model_is_sound_in_every_local_state(q, degree):
    sets = [set(c) for size in range(q) for c in itertools.combinations(range(q), size + 1)]
    for near in itertools.combinations_with_replacement(sets, degree):
        plan = Plan(near)
        bounds = [plan.bound(color) for color in range(q)]
        for copy in itertools.product(*near):
            taken = [plan.outcome(copy, color) for color in range(q)]
            assert sorted(c for c in taken if c is not None) == sorted(set(range(q)) - set(copy))
            for color, (colors, may_hold) in zip(taken, bounds, strict=True):
                assert may_hold if color is None else color in colors


def model_run(chain, copies, begin):
    """Yield the sets after each update, and move the real copies."""
    n, q = chain.state_size, chain.q
    every = set(range(q))
    sets = [every] * n
    for t in itertools.count():
        if t % pooled.UPDATES == 0:
            position = begin * chain.updates_per_step + t
            *firsts, later = (stream(position, substream) for substream in range(pooled.LANES + 1))
        word = next(firsts[t % pooled.LANES])
        if chain.scan == "systematic":
            v, color = t % n, word * q >> 64
        else:
            v, color = divmod(word * n * q >> 64, q)
        neighbors = chain._near(v)
        near = [sets[w] for w in neighbors]
        if len(near) <= min(q // pooled.AMPLE, 63) and set().union(*near) == every:
            near = [every] * len(near)
        plan = Plan(near)
        proposals = [color]
        while chain.dynamics == "heat-bath" and plan.bound(proposals[-1])[1]:
            proposals.append(next(later) * q >> 64)
        kept = sets[v] if plan.bound(proposals[-1])[1] else set()
        sets[v] = kept.union(*(plan.bound(color)[0] for color in proposals))
        for copy in copies:
            taken = [plan.outcome(copy[neighbors].tolist(), color) for color in proposals]
            copy[v] = next((color for color in taken if color is not None), copy[v])
        yield sets


def kernel_sets(kernel, x, y, begin, end):
    """The sets at the end of a span of run 0, and the states that it reports."""
    work, one, x, y = kernel.scheme.workspace(), batch(1), x.copy(), y.copy()
    span = driver.Span(one.key, begin, end, False)
    kernel.run(kernel.scheme, work, span, one.runs, x, y, np.empty(1, np.int64), one.stop)
    bits = np.unpackbits(work.cells.view(np.uint8), bitorder="little").reshape(x.size + 1, -1)
    return [set(np.flatnonzero(row).tolist()) for row in bits[:-1]], x[0], y[0]


@each_dynamics
@each_scan
@pytest.mark.parametrize(
    ("graph", "q"),
    [
        (nx.complete_graph(7), 9),
        (nx.complete_graph(7), 64),
        (HUBS, 65),
        (HUBS, 128),
        (nx.complete_graph(70), 230),
        (HUBS, 512),
    ],
)
def test_the_kernel_is_the_model_and_contains_copies(dynamics, scan, graph, q):
    chain = engine.Colorings(graph, q, dynamics, scan)
    kernel, low, high, _ = chain.worst_start("pooled")
    copies = [np.random.default_rng(k).permutation(q)[chain._base()[0]] for k in range(2)]
    model = model_run(chain, copies, -9)
    stride = 1 if scan == "systematic" else 13
    for t in range(stride, 1300 // chain.updates_per_step, stride):
        *_, sets = itertools.islice(model, stride * chain.updates_per_step)
        found, x, y = kernel_sets(kernel, low, high, -9, t - 9)
        assert found == sets
        assert x.tolist() == [min(colors) for colors in sets]
        assert (x != y).tolist() == [len(colors) > 1 for colors in sets]
        assert all(c in colors for copy in copies for c, colors in zip(copy, sets, strict=True))


@each_dynamics
@each_scan
def test_a_run_ends_when_all_sets_are_single(dynamics, scan):
    kernel, low, high, _ = engine.Colorings(HUBS, 70, dynamics, scan).worst_start("pooled")
    times = batch(100).meet(kernel, low, high, 10**5)
    assert times.min() > 0
    for t in np.unique([times - 1, times]).tolist():
        x, y = batch(100).evolve(kernel, low, high, 0, t)
        np.testing.assert_array_equal((x == y).all(axis=1), times <= t)


@each_dynamics
def test_degree_69_is_certified_with_230_colors(dynamics):
    chain = engine.Colorings(nx.complete_graph(70), 230, dynamics)
    bound = engine.meeting_times(chain, 50, rng=0).tv_bound()
    assert bound.certified
    assert bound.steps_to(0.25) is not None


def test_it_is_refused_for_perfect_samples():
    with pytest.raises(NoScopeError, match="cannot replay"):
        engine.Colorings(HUBS, 70).exact_sampler("pooled").draw(batch(1), 1, 100)
