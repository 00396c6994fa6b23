"""Potts models and spin systems: their arguments, states, zeros and exact answers."""

import itertools
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from cases_potts import WITH_ZERO, Tables, race, tables
from scipy.special import logsumexp
from support import assert_law, batch, log_weights, outcomes, same_counts

import engine
from engine import Potts, SpinSystem
from engine.chains import constraints
from engine.exact.pairs import race_joint

EDGES = [(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)]
DIAMOND = nx.Graph(EDGES)
PATH = nx.path_graph(3)
REDUCIBLE = [[1, 2, 0], [1, 1, 3], [2, 0, 1]]


def diamond(table, scan="random"):
    return SpinSystem(DIAMOND, [1, 2, 3], dict.fromkeys(EDGES, table), scan)


def colorings(graph, q):
    return SpinSystem(graph, np.ones(q), 1 - np.eye(q))


def log_z(chain):
    return logsumexp(log_weights(chain, chain.list_states(10**4)))


@pytest.mark.parametrize(
    ("build", "expected", "times"),
    [
        (lambda scan: Potts(DIAMOND, 3, 1.0, scan), 6.874675540, [21, 80, 3, 10]),
        (lambda scan: diamond(WITH_ZERO, scan), 8.151909873, [35, 125, 5, 17]),
    ],
)
def test_reference_values(build, expected, times):
    assert log_z(build("random")) == pytest.approx(expected, abs=1e-9)
    settings = itertools.product(("random", "systematic"), (0.25, 0.01))
    assert [engine.exact.mixing_time(build(scan), eps) for scan, eps in settings] == times


def test_a_reducible_model_gets_no_bound_estimate_or_draw():
    chain = diamond(REDUCIBLE)
    assert log_z(chain) == pytest.approx(7.856319571, abs=1e-9)
    with pytest.raises(ValueError, match="closed"):
        engine.exact.mixing_time(chain)
    with pytest.raises(ValueError, match="may be reducible"):
        engine.meeting_times(chain, 10, x0=0, lag=5)
    with pytest.raises(ValueError, match="no perfect samples"):
        engine.sample(chain, 10, max_steps=2000)
    assert (batch(100).meet(*chain.worst_start()[:3], 5000) == -1).all()


def test_two_values_are_the_ising_model():
    weighted = nx.Graph([(0, 1, {"weight": -2}), (1, 2), (0, 2)])
    potts = engine.exact.law(Potts(weighted, 2, 0.8), 3, x0=1)
    ising = engine.exact.law(engine.Ising(weighted, 0.4), 3, x0=1)
    assert potts == pytest.approx(ising, abs=1e-15)


@pytest.mark.parametrize("first", [[1, 2], [0, 2]], ids=["positive", "evidence"])
def test_two_valued_tables_are_drawn_exactly(first):
    edges = {(0, 1): [[1, 3], [2, 1]], (2, 1): [[4, 1], [2, 3]], (0, 2): [[2, 1], [1, 2]]}
    case = tables("", [first, [3, 1], [1, 1]], edges, None, None)
    case.chain.require_convergence()
    law = dict(zip(case.model.states, case.model.pi, strict=True))
    assert_law(outcomes(engine.sample(case.chain, 50_000, rng=0)), law)


def test_the_exact_law_of_a_race_is_the_plain_one():
    rng = np.random.default_rng(0)
    weights = rng.integers(0, 4, (2, 300, 4)) + np.eye(4)[rng.integers(4, size=(2, 300))]
    mu, nu = weights / weights.sum(axis=2, keepdims=True)
    for joint, p, r in zip(race_joint(mu, nu), mu, nu, strict=True):
        plain = race(tuple(p), tuple(r))
        expected = [[plain.get((i, j), 0) for j in range(4)] for i in range(4)]
        np.testing.assert_allclose(joint, expected, atol=1e-13)


def test_every_way_to_write_the_tables_gives_one_chain():
    graph = nx.Graph([("a", "b"), ("b", "c")])
    sites = [[1, 2], [1, 2, 3], [4]]
    left = np.array([[1, 2, 3], [4, 5, 6]])
    right = np.array([[7], [8], [9]])
    padded = [[1, 2, 0], [1, 2, 3], [4, 0, 0]]
    chains = [
        SpinSystem(graph, sites, [left, right]),
        SpinSystem(graph, {"c": [4], "a": [1, 2], "b": [1, 2, 3]}, [left, right]),
        SpinSystem(graph, sites, {("c", "b"): right.T, ("a", "b"): left, ("b", "a"): left.T}),
        SpinSystem(
            graph,
            pd.DataFrame(padded[::-1], index=list("cba")),
            np.array([np.pad(left, [(0, 1), (0, 0)]), np.pad(right, [(0, 0), (0, 2)])]),
        ),
    ]
    assert len({chain.fingerprint() for chain in chains}) == 1
    states = chains[0].list_states(100)
    assert states.tolist() == [[a, b, 0] for a in range(2) for b in range(3)]
    expected = [(a + 1) * (b + 1) * 4 * left[a, b] * right[b, 0] for a, b, _ in states]
    assert np.exp(log_weights(chains[0], states)) == pytest.approx(expected)


@pytest.mark.parametrize("edges", [[], {}, np.ones((3, 3)), np.empty((0, 3, 3))])
def test_a_graph_with_no_edges(edges):
    chain = SpinSystem(nx.empty_graph(2), [[1, 3], [1, 1, 2]], edges)
    law = {(a, b): (1, 3)[a] * (1, 1, 2)[b] / 16 for a in range(2) for b in range(3)}
    assert_law(outcomes(engine.sample(chain, 20_000, rng=0)), law)
    assert len(chain.extremes()) > 1


ONES = np.ones((2, 2))


@pytest.mark.parametrize(
    ("sites", "edges", "words"),
    [
        ([[1, 1]] * 2, ONES, r"site_weights has shape \(2, 2\).* each of the 3 vertices"),
        ("ab", ONES, "site_weights has entries of the wrong"),
        ([], ONES, "gives a vertex 0 values"),
        (np.ones(257), ONES, "257 values: give it 1 to 256"),
        ([1, -1], ONES, "site_weights holds -1.*exponentials"),
        ({0: [1, 1], 1: [1, 1]}, ONES, "no value for 2"),
        ([1, 1], [[1, np.nan], [1, 1]], "edge_weights holds nan"),
        ([1, 1, 1], ONES, r"edge_weights has shape \(2, 2\): pass one 3 by 3"),
        ([1, 1], [ONES] * 3, "each of the 2 edges"),
        ([1, 1], [ONES, np.ones((2, 3))], r"shape \(2, 3\) for the edge \(1, 2\)"),
        ([1, 1], {(0, 1): ONES}, r"no table of numbers for the edge \(1, 2\)"),
        ([1, 1], dict.fromkeys([(0, 1), (1, 2), (0, 2)], ONES), r"\(0, 2\), which names no edge"),
        ([1, 1], {(0, 1): ONES, (1, 0): 2 * ONES, (1, 2): ONES}, "not the transpose"),
        ([[1, 1], [0, 0], [1, 1]], ONES, "no feasible state.*vertex 1 has no value"),
        ([[1, 0], [1, 1], [0, 1]], np.eye(2), "no feasible state"),
    ],
)
def test_bad_tables_are_refused(sites, edges, words):
    with pytest.raises(ValueError, match=words):
        SpinSystem(PATH, sites, edges)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Potts(PATH, 1, 0.5), "q=1 is not valid"),
        (lambda: Potts(PATH, 257, 0.5), "at most 256"),
        (lambda: Potts(PATH, 3, 1e10), "beta=1.* is not valid"),
        (lambda: Potts(PATH, 3, 0.5, dynamics="metropolis"), "'heat-bath', 'swendsen-wang'"),
        (lambda: Potts(PATH, 65, 0.5).worst_start(), "at most 64 values"),
        (lambda: Potts(PATH, 3, 0.5).read_start("x0", 3), "from 0 to 2"),
        (lambda: colorings(PATH, 3).read_start("x0", [0, 1, 1]), "neighbors 1 and 2"),
        (lambda: SpinSystem(PATH, [1, 0], ONES).read_start("x0", [0, 0, 1]), "at vertex 2"),
        (lambda: colorings(nx.cycle_graph(101), 2), "no feasible state"),
        (lambda: colorings(nx.mycielski_graph(4), 3), "no feasible state"),
    ],
)
def test_bad_arguments_are_refused(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_a_search_that_gives_up_leaves_pairs_but_no_worst_start(monkeypatch):
    monkeypatch.setattr(constraints, "_SEARCH_WORK", 10)
    chain = colorings(nx.complete_graph(5), 4)
    for call in chain.feasible_state, chain.worst_start, chain.extremes:
        with pytest.raises(ValueError, match="found no feasible state"):
            call()


def random_zeros(rng):
    graph = nx.gnm_random_graph(4, rng.integers(2, 7), seed=int(rng.integers(10**6)))
    sites = rng.integers(1, 4, (4, 3)) * (rng.random((4, 3)) < 0.9)
    share = rng.uniform(0.4, 1)
    edges = {e: rng.integers(1, 4, (3, 3)) * (rng.random((3, 3)) < share) for e in graph.edges}
    return graph, sites, edges


def test_what_is_said_of_zeros_is_true_of_the_listed_states():
    rng = np.random.default_rng(0)
    verdicts = []
    for _ in range(100):
        graph, sites, edges = random_zeros(rng)
        model = Tables(graph, sites, edges, "random")
        if not model.states:
            verdicts.append("empty")
            with pytest.raises(ValueError, match="no feasible state"):
                SpinSystem(graph, sites, edges)
            continue
        chain = SpinSystem(graph, sites, edges)
        assert outcomes(chain.list_states(100)) == model.states
        drawn = chain._random(batch(5))
        starts = [chain.feasible_state()[None], drawn, chain.opposite(drawn[:1]), *chain.extremes()]
        assert set(outcomes(np.concatenate(starts))) <= set(model.states)
        verdicts.append(chain._converges())
        assert nx.is_connected(nx.Graph(model.P)) or not chain._converges()
    assert set(verdicts) == {"empty", True, False}


def test_convergence_is_known_for_hard_cores_and_enough_colors():
    torus = nx.grid_2d_graph(5, 5, periodic=True)
    SpinSystem(torus, [1, 5], [[1, 1], [1, 0]]).require_convergence()
    colorings(torus, 6).require_convergence()
    with pytest.raises(ValueError, match="may be reducible"):
        colorings(torus, 5).require_convergence()


def test_a_random_start_is_uniform_on_the_values_of_each_vertex():
    chain = SpinSystem(nx.path_graph(2), [[1, 0, 5], [1, 2, 3]], np.ones((3, 3)))
    law = dict.fromkeys(itertools.product((0, 2), range(3)), 1 / 6)
    assert_law(outcomes(chain._random(batch(20_000))), law)


def test_the_first_extreme_is_a_ground_state():
    ring = nx.cycle_graph(8)
    for beta, agreements in (2.0, 8), (-2.0, 0):
        (state,) = Potts(ring, 3, beta).extremes()[0]
        assert (state == np.roll(state, 1)).sum() == agreements


@pytest.mark.parametrize("chain", [Potts(DIAMOND, 3, -0.5), diamond(WITH_ZERO)], ids=repr)
def test_saved_and_pickled_chains_give_the_same_runs(chain, tmp_path):
    times = engine.meeting_times(chain, 500, rng=0)
    times.save(tmp_path / "times.npz")
    loaded = engine.load(tmp_path / "times.npz")
    assert same_counts(loaded.extend(100), engine.meeting_times(chain, 600, rng=0))
    twin = pickle.loads(pickle.dumps(chain))
    assert same_counts(times, engine.meeting_times(twin, 500, rng=0))


def test_a_start_of_a_reducible_model_says_that_it_has_no_perfect_samples():
    chain = engine.SpinSystem(nx.cycle_graph(3), [1, 1, 1], 1 - np.eye(3))
    result = engine.mixing_time(chain, x0=[0, 1, 2], exact=False, effort=0.1, rng=0)
    assert result.upper is None
    assert "no perfect samples" in result.upper_method
