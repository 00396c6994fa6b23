"""Weights, fields and Metropolis updates."""

import itertools

import naive
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from cases import GLASS, GLASS_FIELDS
from support import assert_law, batch, outcomes

import engine
from engine.runtime.kernel import Kernel

SCANS = "random", "systematic"
DYNAMICS = "heat-bath", "metropolis"


@pytest.mark.parametrize(
    ("dynamics", "scan", "times"),
    [
        ("heat-bath", "random", [13, 54]),
        ("heat-bath", "systematic", [2, 7]),
        ("metropolis", "random", [18, 75]),
        ("metropolis", "systematic", [3, 12]),
    ],
)
def test_reference_mixing_times(dynamics, scan, times):
    chain = engine.Ising(GLASS, 1, GLASS_FIELDS, scan, dynamics=dynamics)
    assert [engine.exact.mixing_time(chain, eps) for eps in (0.25, 0.01)] == times


def test_weights_come_from_graphs_and_matrices_unless_they_are_ignored():
    heavy = nx.cycle_graph(6)
    nx.set_edge_attributes(heavy, 5, "weight")
    matrix = nx.to_numpy_array(heavy)
    for graph in heavy, matrix, pd.DataFrame(matrix), nx.to_scipy_sparse_array(heavy):
        assert engine.exact.mixing_time(engine.Ising(graph, 0.3)) == 849
        assert engine.exact.mixing_time(engine.Ising(graph, 0.3, weight=None)) == 15
    assert repr(engine.Ising(heavy, 0.3)).startswith("Ising(6 vertices, 6 edges of weight 5,")


@pytest.mark.parametrize("scan", SCANS)
@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_the_bounding_chain_holds_every_start(dynamics, scan):
    chain = engine.Ising(GLASS, 1, GLASS_FIELDS, scan, dynamics=dynamics)
    runs = batch(3000)
    for steps in 1, 2, 5, 20:
        low, high = runs.evolve(*chain.worst_start()[:3], 0, steps)
        for start in itertools.product((-1, 1), repeat=4):
            x = chain.advance(runs, np.array([start], np.int8), 0, steps)
            assert ((low <= x) & (x <= high)).all()


@pytest.mark.parametrize("scan", SCANS)
@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_rounded_fields_decide_just_as_real_ones_do(dynamics, scan):
    rng = np.random.default_rng(0)
    graph = nx.gnm_random_graph(20, 50, seed=0)
    nx.set_edge_attributes(
        graph, dict(zip(graph.edges, rng.normal(size=50), strict=True)), "weight"
    )
    chain = engine.Ising(graph, 0.4, rng.normal(size=20) ** 5, scan, dynamics=dynamics)
    kernel, low, high, _ = chain.worst_start()
    rule = kernel.scheme.rule
    limits = np.iinfo(rule.weights.dtype)
    ends = np.tile(np.array([limits.min, limits.max], limits.dtype), len(rule.ends))
    all_ties = rule._replace(ends=ends.view(rule.ends.dtype))
    slow = Kernel(kernel.scheme._replace(rule=all_ties))
    steps = 2000 // chain.updates_per_step
    runs = batch(300)
    for begin in range(0, steps, steps // 10):
        end = begin + steps // 10
        expected = runs.evolve(slow, low, high, begin, end)
        low, high = runs.evolve(kernel, low, high, begin, end)
        np.testing.assert_array_equal((low, high), expected)


def test_a_strong_edge_beside_weak_ones_keeps_the_law():
    graph = nx.Graph()
    graph.add_weighted_edges_from([(0, 1, 150), (1, 2, -0.01), (2, 3, 0.7), (0, 3, -0.2)])
    fields = -149.7, 0, 0.3, -60
    chain = engine.Ising(graph, 1, fields)
    assert chain.pair_kernel("identity").scheme.rule.weights.dtype == np.int32
    draws = engine.sample(chain, 100_000, steps=5, x0=1, rng=0)
    assert_law(outcomes(draws), naive.Spins(graph, 1, fields).law((1, 1, 1, 1), 5))


def test_fields_are_read_by_label_and_checked():
    graph = nx.path_graph("abc")
    by_label = engine.Ising(graph, 0.1, pd.Series({"c": 3, "a": 1, "b": 2}))
    assert by_label.field.tolist() == [1, 2, 3]
    assert (
        engine.Ising(graph, 0.1, [2, 2, 2]).fingerprint()
        == engine.Ising(graph, 0.1, 2).fingerprint()
    )
    for field, message in (
        ([1, 2], r"field has shape \(2,\): pass 3 numbers"),
        ([1, np.nan, 2], r"field\[1\]=nan is not valid"),
        ({"a": 1, "b": 2}, "has no value for 'c'"),
        ("strong", "field has no array of numbers"),
        ([1e308, 1e308, 0], "too large"),
    ):
        with pytest.raises(ValueError, match=message):
            engine.Ising(graph, 0.1, field)


def test_a_saved_result_keeps_weights_fields_and_dynamics(tmp_path):
    chain = engine.Ising(GLASS, 1, GLASS_FIELDS, dynamics="metropolis")
    engine.meeting_times(chain, 100, rng=0).save(tmp_path / "glass.npz")
    more = engine.load(tmp_path / "glass.npz").extend(100)
    whole = engine.meeting_times(chain, 200, rng=0)
    assert (more.values.tolist(), more.counts.tolist()) == (
        whole.values.tolist(),
        whole.counts.tolist(),
    )
    unweighted = engine.Ising(GLASS, 1, GLASS_FIELDS, dynamics="metropolis", weight=None)
    with pytest.raises(ValueError, match="another chain"):
        engine.load(tmp_path / "glass.npz", unweighted)


def test_a_pinned_spin_hides_no_other_term():
    laws = [
        engine.exact.stationary(engine.Ising(nx.path_graph(3), 0.5, [pin, 0.3, 0]))
        for pin in (100, 1e17)
    ]
    np.testing.assert_allclose(*laws, atol=1e-15)


def test_couplings_that_rounding_would_falsify_are_refused():
    with pytest.raises(ValueError, match="beta times a weight is too large"):
        engine.Ising(nx.path_graph(3), 1e17, [0, 1, 0])
    for beta in -1e17, 1e308:  # with equal couplings and fields too
        with pytest.raises(ValueError, match="beta times a weight is too large"):
            engine.Ising(nx.cycle_graph(3), beta, 0.3)
    with pytest.raises(ValueError, match="a field is too large"):
        engine.Ising(nx.cycle_graph(3), 1, 1e308)
    with pytest.raises(engine.exact.TooLargeError, match="so extreme"):
        engine.exact.stationary(engine.Ising(nx.cycle_graph(3), -1e9, 0.3))
