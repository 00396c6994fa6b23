"""The random-cluster model, beyond the contract suite."""

import itertools
import math

import networkx as nx
import numpy as np
import pytest
from cases_clusters import CHANCES, PAW, Bonds
from engine._kernels.gpu.schemes import per_thread
from support import assert_law, batch, outcomes

import engine
from engine import RandomCluster, exact
from engine.data.graphs import Graph
from engine.runtime.kernel import Kernel


def kite():
    """A square with a diagonal, whose edges are in the order of the reference values."""
    edges = np.array([(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)], np.int32)
    graph = Graph.from_edges(4, *edges.T)
    return Graph(graph.indptr, graph.indices, graph.labels, edges)


@pytest.mark.parametrize(("scan", "times"), [("random", [10, 32]), ("systematic", [2, 3])])
def test_the_reference_values(scan, times):
    chain = RandomCluster(kite(), 1 - math.exp(-1), 3, scan)
    assert [exact.mixing_time(chain, eps) for eps in (0.25, 0.01)] == times
    log_z = np.logaddexp.reduce(chain.log_weights(chain.list_states(32)))
    assert log_z == pytest.approx(1.874675540, abs=1e-9)


@pytest.mark.parametrize("q", [0.3, 1, 6])
@pytest.mark.parametrize("scan", ["random", "systematic"])
def test_the_exact_matrix_is_the_naive_one(q, scan):
    chain = RandomCluster(PAW, CHANCES, q, scan)
    model = Bonds(PAW, CHANCES, q, scan)
    np.testing.assert_allclose(exact.matrix(chain).P.toarray(), model.P, atol=1e-14)
    np.testing.assert_allclose(exact.stationary(chain), model.pi, atol=1e-10)


def decided(chain, state):
    """A sweep in which being joined opens an edge if q > 1, and closes it otherwise."""
    edges = chain.graph.edges.tolist()
    graph = nx.empty_graph(itertools.chain(*edges))
    graph.add_edges_from(itertools.compress(edges, state))
    for u, v in edges:
        graph.remove_edges_from([(u, v)])
        if nx.has_path(graph, u, v) == (chain.q > 1):
            graph.add_edge(u, v)
    return [graph.has_edge(u, v) for u, v in edges]


GRAPHS = {  # each with the share of its edges that are open
    "torus": (nx.grid_2d_graph(12, 12, periodic=True), 0.5),
    "hubs": (nx.barabasi_albert_graph(80, 3, seed=0), 0.25),
    "wheel": (nx.wheel_graph(40), 0.4),
    "clique": (nx.complete_graph(14), 0.15),
    "wide indices": (nx.disjoint_union(nx.empty_graph(9000), nx.wheel_graph(30)), 0.5),
}


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize(("p", "q"), [(1 - 1e-12, 1e24), (1e-12, 1e-24)])
def test_the_search_finds_what_is_joined(name, p, q):
    graph, density = GRAPHS[name]
    chain = RandomCluster(graph, p, q, "systematic")
    rng = np.random.default_rng(0)
    x = (rng.random((10, chain.state_size)) < density).astype(np.uint8)
    y = x ^ (rng.random(x.shape) < 0.05)
    rows = np.arange(400) % 10  # so many that the search's stamps run out, and begin again
    ends = batch(400).evolve(chain.pair_kernel("identity"), x[rows], y[rows], 0, 1)
    for starts, states in zip((x, y), ends, strict=True):
        np.testing.assert_array_equal(states, np.array([decided(chain, s) for s in starts])[rows])


@pytest.mark.parametrize("q", [0.2, 4])
@pytest.mark.parametrize("scan", ["random", "systematic"])
def test_the_bounds_contain_every_start(q, scan):
    chain = RandomCluster(nx.complete_graph(4), 0.5, q, scan)
    kernel, empty, full, _ = chain.worst_start()
    runs = batch(300)
    for steps in 1, 2, 10:
        low, high = runs.evolve(kernel, empty, full, 0, steps)
        for state in chain.list_states(64):
            copy = chain.advance(runs, state[None], 0, steps)
            assert ((low <= copy) & (copy <= high)).all()
    assert (low == high).all(axis=1).any()


def test_chances_finer_than_sixteen_bits_are_kept():
    chain = RandomCluster(nx.path_graph(1001), 3e-5, 4, "systematic")
    states = chain.advance(batch(20_000), np.zeros((1, 1000), np.uint8), 0, 1)
    chance = 3e-5 / (3e-5 + 4 * (1 - 3e-5))
    none = (1 - chance) ** 1000
    assert_law(states.any(axis=1).tolist(), {False: none, True: 1 - none})


def test_edges_may_be_always_open_or_always_closed():
    chances = [1, 0.5, 0.5, 0]
    model = Bonds(PAW, chances, 2)
    weights = np.array([model.weight(x) for x in model.states])
    chain = RandomCluster(PAW, chances, 2)
    np.testing.assert_allclose(exact.stationary(chain), weights / weights.sum())
    draws = engine.sample(chain, 20_000, rng=0)
    assert_law(outcomes(draws), dict(zip(model.states, weights / weights.sum(), strict=True)))
    assert 0 < exact.mixing_time(chain) <= engine.mixing_time(chain, exact=False, effort=0.1).upper


def test_a_thread_of_a_gpu_gives_the_same_runs():
    kernel, x, y, _ = RandomCluster(nx.wheel_graph(20), 0.5, 3).worst_start()
    twin = Kernel(per_thread(kernel.scheme))
    np.testing.assert_array_equal(*(batch(200).meet(each, x, y, 10**5) for each in (kernel, twin)))


def test_edges_are_named_by_either_end():
    graph = nx.path_graph("abc")
    chain = RandomCluster(graph, {("b", "a"): 0.2, ("b", "c"): 0.7}, 2)
    assert chain.p.tolist() == [0.2, 0.7]
    assert repr(chain) == "RandomCluster(3 vertices, 2 edges, p=0.2 to 0.7, q=2.0)"
    for start in [0, 1], [("c", "b")], {("a", "b"): 0, ("c", "b"): 1}:
        assert chain.read_start("x0", start).array.tolist() == [[0, 1]]
    assert chain.read_start("x0", []).array.tolist() == [[0, 0]]
    with pytest.raises(ValueError, match=r"\('a', 'c'\), which is not an edge"):
        chain.read_start("x0", [("a", "c")])


@pytest.mark.parametrize(
    ("graph", "p", "q", "message"),
    [
        (PAW, 1.5, 2, "p=1.5 is not valid"),
        (PAW, [0.5, -0.1, 0.5, 0.5], 2, "p=-0.1 is not valid"),
        (PAW, [0.5] * 3, 2, "pass 4 numbers"),
        (PAW, 0.5, 0, "q=0"),
        (PAW, 0.5, math.inf, "q=inf"),
        (nx.empty_graph(3), 0.5, 2, "no edges"),
    ],
)
def test_bad_arguments_are_refused(graph, p, q, message):
    with pytest.raises(ValueError, match=message):
        RandomCluster(graph, p, q)


def test_a_saved_result_can_be_extended(tmp_path):
    chain = RandomCluster(PAW, CHANCES, 2.5)
    engine.meeting_times(chain, 100, x0=1, rng=0).save(tmp_path / "bonds.npz")
    longer = engine.load(tmp_path / "bonds.npz").extend(100)
    assert longer.counts.tolist() == engine.meeting_times(chain, 200, x0=1, rng=0).counts.tolist()
