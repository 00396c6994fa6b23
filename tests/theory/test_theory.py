"""Each theorem against exact distances, its closed form, and the steps of its proof."""

import itertools
import json
import math
import pickle

import naive
import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from support import REFERENCE

from engine import Colorings, FiniteChain, Hypercube, Matchings, theory
from engine.theory import paths

DYNAMICS = "metropolis", "heat-bath"
EPSILONS = 0.9, 0.25, 0.01, 1e-6
SMALL = {
    "one vertex": (nx.empty_graph(1), 3),
    "one color": (nx.empty_graph(2), 1),
    "no edges": (nx.empty_graph(3), 2),
    "edge": (nx.path_graph(2), 3),
    "edge, many colors": (nx.path_graph(2), 5),
    "edge and isolated vertex": (nx.disjoint_union(nx.path_graph(2), nx.empty_graph(1)), 3),
    "path": (nx.path_graph(4), 4),
    "triangle": (nx.complete_graph(3), 5),
    "hub": (nx.star_graph(3), 5),
}
IRREGULAR = {
    "hub": (nx.star_graph(30), 32),
    "grid": (nx.grid_2d_graph(5, 5), 8),
    "many colors": (nx.wheel_graph(9), 60_000),
    "scale-free": (nx.barabasi_albert_graph(40, 2, seed=1), 30),
    "components": (
        nx.disjoint_union_all([nx.complete_graph(9), nx.star_graph(3), nx.empty_graph(2)]),
        17,
    ),
}


def influences(graph, q, dynamics):
    A = nx.to_numpy_array(graph)
    degrees = A.sum(axis=1)
    return (A + np.diag(degrees)) / q if dynamics == "metropolis" else A / (q - degrees)[:, None]


def dense_bound(graph, q, dynamics, t):
    n = len(graph)
    M = (1 - 1 / n) * np.eye(n) + influences(graph, q, dynamics) / n
    return min(np.linalg.matrix_power(M, t).sum(), 1)


def assert_above_exact(chain, model, horizon):
    exact, theorems = model.distances(horizon).max(axis=1), theory.proven(chain)
    assert theorems
    for theorem in theorems:
        assert (theorem.upper(np.arange(horizon + 1)) >= exact - 1e-11).all(), theorem.name


@pytest.mark.parametrize("seed", range(4))
def test_doeblin_is_above_the_exact_distance(seed):
    P = np.random.default_rng(seed).random((5, 5)) ** 4
    P[range(3), range(3)] = 0
    P /= P.sum(axis=1, keepdims=True)
    chain, model = FiniteChain(P), naive.Matrix(P)
    assert_above_exact(chain, model, 40)
    for block in 1, 2, 5:
        mass = np.linalg.matrix_power(P, block).min(axis=0).sum()
        steps = theory.doeblin(chain, 1e-3, block=block)
        assert steps == block * math.ceil(math.log(1e-3) / math.log(1 - mass))
        assert model.distances(steps)[-1].max() <= 1e-3


def test_doeblin_needs_a_state_that_all_reach():
    ring = FiniteChain((np.eye(4) + np.roll(np.eye(4), 1, axis=1)) / 2)
    assert theory.proven(ring) == []
    assert theory.doeblin(ring, 0.3, block=3) == 6
    for chain, block in (ring, 1), (FiniteChain([[0, 1], [1, 0]]), 6), (FiniteChain(np.eye(2)), 9):
        with pytest.raises(ValueError, match="reached from every state"):
            theory.doeblin(chain, block=block)


def test_doeblin_keeps_a_large_matrix_sparse():
    n = 200_000
    restart = sparse.csr_array((np.full(n, 0.1), (np.arange(n), np.zeros(n, int))), shape=(n, n))
    chain = FiniteChain(restart + 0.9 * sparse.eye_array(n))
    assert theory.doeblin(chain) == math.ceil(math.log(0.25) / math.log(0.9))
    with pytest.raises(ValueError, match="dense power"):
        theory.doeblin(chain, block=2)


def test_contraction_divides_by_the_logarithm():
    for rate, diameter, eps in itertools.product((1e-6, 0.1, 0.65), (1.5, 10), EPSILONS):
        expected = math.ceil(math.log(diameter / eps) / -math.log1p(-rate))
        assert theory.contraction(rate, diameter, eps) == expected
    assert theory.contraction(1, 5) == 1
    steps = theory.contraction(1 / 4, 4, 0.01)
    assert naive.Cube(4, "lazy").distances(steps)[-1].max() <= 0.01


def test_boosting_needs_its_ceiling():
    stay = (1 + 1 / math.e) / 2
    exact = naive.Matrix([[stay, 1 - stay], [1 - stay, stay]]).distances(20).max(axis=1)
    assert exact[1] == pytest.approx(1 / (2 * math.e))
    assert exact[math.floor(math.log(1 / 0.18))] > 0.18
    for eps in 0.18, *EPSILONS:
        assert theory.boosting(1, eps) == math.ceil(math.log(1 / eps))
        assert exact[theory.boosting(1, eps)] <= eps
    cube = REFERENCE["hypercube_half_lazy"]["64"]
    boosted = theory.boosting(cube["t_mix_quarter"], 1e-12, distance=0.25)
    assert cube["t_mix_1e-12"] <= boosted == 40 * cube["t_mix_quarter"]


@pytest.mark.parametrize("walk", ["lazy", "active"])
@pytest.mark.parametrize("n", range(1, 7))
def test_hypercube_bounds_are_above_the_exact_distance(n, walk):
    chain, model = Hypercube(n, walk), naive.Cube(n, walk)
    assert_above_exact(chain, model, 60)
    factor = 1 - 1 / n if walk == "lazy" else 1 - 2 / (n + 1)
    for y in model.states:
        law = model.coupled(chain.couplings[0], (0,) * n, y)
        mean = sum(p * np.not_equal(*pair).sum() for pair, p in law.items())
        assert mean == pytest.approx(factor * sum(y))


@pytest.mark.parametrize("n", [10, 64])
def test_hypercube_bounds_lie_between_the_truth_and_their_closed_forms(n):
    for function, name, scale in (
        (theory.lazy_hypercube, "hypercube_half_lazy", n),
        (theory.active_hypercube, "hypercube_hold_1_over_n_plus_1", (n + 1) / 2),
    ):
        for eps, key in (0.25, "t_mix_quarter"), (1e-12, "t_mix_1e-12"):
            truth = REFERENCE[name][str(n)][key]
            assert truth <= function(n, eps) <= math.ceil(scale * math.log(n / eps))


@pytest.mark.parametrize("dynamics", DYNAMICS)
@pytest.mark.parametrize(("graph", "q"), SMALL.values(), ids=SMALL)
def test_coloring_theorems_are_above_the_exact_distance(graph, q, dynamics):
    assert_above_exact(Colorings(graph, q, dynamics), naive.Colors(graph, q, dynamics), 80)


def test_identity_coupling_contracts_above_four_delta():
    graph, q, n = nx.path_graph(3), 9, 3
    model, factor = naive.Colors(graph, q), 1 - (q - 4 * 2) / (n * q)
    for x, y in itertools.product([(0, 1, 0), (0, 1, 2)], model.states):  # all, up to renaming
        mean = sum(p * np.not_equal(*z).sum() for z, p in model.coupled("identity", x, y).items())
        assert mean <= factor * np.not_equal(x, y).sum() + 1e-12
    expected = math.ceil(math.log(0.25 / n) / math.log(factor))
    assert theory.colorings_4delta(Colorings(graph, q)) == expected


@pytest.mark.parametrize("dynamics", DYNAMICS)
@pytest.mark.parametrize(("graph", "q"), SMALL.values(), ids=SMALL)
def test_influences_hold_for_improper_colorings_too(graph, q, dynamics):
    model, C, n = naive.Colors(graph, q, dynamics), influences(graph, q, dynamics), len(graph)
    name, worst = "swap" if dynamics == "metropolis" else "maximal", np.zeros((n, n))
    for x, w, v in itertools.product(itertools.product(range(q), repeat=n), range(n), range(n)):
        if x[w] == 0 and q > 1:  # colors can be renamed
            law = model.coupled_update(name, x, naive.changed(x, w, 1), v)
            worst[v, w] = max(worst[v, w], sum(p for (a, b), p in law.items() if a[v] != b[v]))
    np.testing.assert_allclose(worst, C, atol=1e-12)


@pytest.mark.parametrize("dynamics", DYNAMICS)
@pytest.mark.parametrize(("graph", "q"), IRREGULAR.values(), ids=IRREGULAR)
def test_path_coupling_is_its_matrix_formula_rounded_up(graph, q, dynamics):
    chain = Colorings(graph, q, dynamics)
    for eps in *EPSILONS, 1e-15:
        t = theory.path_coupling(chain, eps)
        before, at = (dense_bound(graph, q, dynamics, s) for s in (t - 1, t))
        assert at <= theory.proven(chain)[-1].upper(t) <= at * (1 + 1e-6)
        assert at <= eps < before


@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_path_coupling_stays_above_its_formula_when_cut_short(dynamics, monkeypatch):
    monkeypatch.setattr(paths, "_MAX_TERMS", 3)
    graph, times = nx.grid_2d_graph(5, 5), [0, 1, 2, 3, 300, 1000, 5000]
    upper = theory.proven(Colorings(graph, 9, dynamics))[-1].upper(times)
    assert (upper >= [dense_bound(graph, 9, dynamics, t) for t in times]).all()
    assert upper[-1] < 1e-6


@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_path_coupling_applies_just_above_the_largest_eigenvalue(dynamics):
    for graph in filter(nx.number_of_edges, nx.graph_atlas_g()[3::25]):
        top = np.linalg.eigvalsh(influences(graph, 1, "metropolis"))[-1]
        q = math.floor(top + 1e-9)
        assert theory.path_coupling(Colorings(graph, q + 1, dynamics)) > 0
        with pytest.raises(ValueError, match="largest eigenvalue"):
            theory.path_coupling(Colorings(graph, q, dynamics))


@pytest.mark.parametrize(
    ("dynamics", "q", "choices"), [("metropolis", 13, 13), ("heat-bath", 9, 5)]
)
def test_path_coupling_on_a_regular_graph_is_the_two_delta_theorem(dynamics, q, choices):
    chain = Colorings(nx.grid_2d_graph(32, 32, periodic=True), q, dynamics)
    expected = math.ceil(math.log(0.25 / 1024) / math.log1p(-(q - 8) / (1024 * choices)))
    assert theory.path_coupling(chain) == theory.colorings_2delta(chain) == expected


def test_theorems_take_arrays_and_survive_pickling():
    for theorem in pickle.loads(pickle.dumps(theory.proven(Colorings(nx.star_graph(3), 13)))):
        values = theorem.upper(np.arange(3000).reshape(2, -1))
        assert values.shape == (2, 1500)
        assert values[0, 0] == 1
        assert values[0, 70] == theorem.upper(70)
        assert (np.diff(values.ravel()) <= 0).all()
        assert theorem.upper([]).shape == (0,)
        assert 0 < theorem.upper(10**30) < 1e-300
        assert theorem.steps_to(0.1) == np.argmax(values.ravel() <= 0.1)


def test_proven_lists_only_what_applies():
    star = nx.star_graph(3)
    assert [len(theory.proven(Colorings(star, q))) for q in (4, 5, 6, 7, 12, 13)] == [
        0,
        1,
        1,
        2,
        2,
        3,
    ]
    assert theory.proven(Colorings(star, 13, scan="systematic")) == theory.proven(None) == []
    (slow,) = theory.proven(FiniteChain([[1, 1e-30], [1e-30, 1]]))
    assert slow.steps_to(0.25) is None


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (theory.contraction, (0, 10), "rate=0"),
        (theory.contraction, (1.5, 10), "rate=1.5"),
        (theory.contraction, (0.1, 0.5), "diameter=0.5"),
        (theory.contraction, (1e-30, 10), "does not reach"),
        (theory.boosting, (0, 0.1), "steps=0"),
        (lambda: theory.boosting(5, 0.1, distance=0.5), (), "distance=0.5"),
        (theory.lazy_hypercube, (0,), "n=0"),
        (theory.active_hypercube, (4, 1), "eps=1"),
        (theory.doeblin, (Hypercube(3),), "FiniteChain"),
        (theory.path_coupling, (Hypercube(3),), "Colorings"),
        (theory.colorings_4delta, (Colorings(nx.cycle_graph(5), 8),), "q=8"),
        (theory.colorings_2delta, (Colorings(nx.cycle_graph(5), 4),), "q=4"),
        (theory.path_coupling, (Colorings(nx.cycle_graph(5), 9, scan="systematic"),), "scan"),
    ],
)
def test_theorems_refuse_outside_their_assumptions(function, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        function(*arguments)


def test_a_theorem_gives_its_curve_as_plain_data():
    theorem = theory.proven(Colorings(nx.star_graph(5), 11))[-1]
    data = json.loads(json.dumps(theorem.to_dict(), allow_nan=False))
    assert data == theorem.to_dict()
    assert data["name"] == theorem.name
    assert data["times"][1] == theorem.steps_to(0.25)
    assert data["upper"] == theorem.upper(data["times"]).tolist()
    [slow] = theory.proven(Matchings(nx.petersen_graph(), 1e9))
    assert slow.to_dict() == {"name": slow.name, "times": [], "upper": []}
