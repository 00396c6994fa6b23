"""The ratio bound and Dobrushin's contraction, against exact distances and reference values."""

import itertools
import math
import pickle

import naive
import networkx as nx
import numpy as np
import pytest
from scipy.linalg import expm

from engine import HardCore, Hypercube, Ising, theory
from engine.data.simplifying import as_graph
from engine.theory import ratios, site_classes

TORUS = as_graph(nx.grid_2d_graph(32, 32, periodic=True))
LOPSIDED = nx.Graph([(0, 1), (1, 2), (2, 0), (2, 3), (3, 4)])
LOPSIDED.add_node(5)
SMALL = {
    "one vertex": nx.empty_graph(1),
    "no edges": nx.empty_graph(3),
    "edge": nx.path_graph(2),
    "path": nx.path_graph(5),
    "hub": nx.star_graph(4),
    "complete": nx.complete_graph(4),
    "lopsided": LOPSIDED,
}


def assert_above_exact(chain, model):
    """All theorems hold at every step, and decay no faster than the chain does."""
    n = chain.state_size
    times = np.arange(40 * n)
    exact = model.distances(times[-1]).max(axis=1)
    second = np.sort(np.linalg.eigvals(model.P).real)[-2]
    theorems = theory.proven(chain)
    assert [each.name for each in theorems[:2]] == ["Dobrushin's contraction", "the ratio bound"]
    for theorem in theorems:
        upper = theorem.upper(times)
        assert (upper >= exact - 1e-11).all(), theorem.name
        assert (np.diff(upper) <= 0).all()
        late = theorem.steps_to(1e-100)
        # With no edges the rates are equal, but for rounding.
        assert theorem.upper(late + 1) >= second * theorem.upper(late) * (1 - 1e-12)


def sweeps(peaks, eps=0.25):
    return next(s / 2 for s, peak in peaks if peak <= math.log1p(4 * eps**2))


def ising_peaks(classes, beta, field):
    recursion = ratios.IsingRatios(classes, beta, field)
    return recursion.peaks(recursion.start(), 0.01, 5000)


@pytest.mark.parametrize(("beta", "field"), [(0.15, 0), (-0.12, 0.4), (0.05, -1)])
@pytest.mark.parametrize("graph", SMALL.values(), ids=SMALL)
def test_ising_bounds_are_above_the_exact_distance(graph, beta, field):
    assert_above_exact(Ising(graph, beta, field), naive.Spins(graph, beta, field))


@pytest.mark.parametrize("fugacity", [0.001, 0.1, 0.3])
@pytest.mark.parametrize("graph", SMALL.values(), ids=SMALL)
def test_hard_core_bounds_are_above_the_exact_distance(graph, fugacity):
    assert_above_exact(HardCore(graph, fugacity), naive.Packing(graph, fugacity))


@pytest.mark.parametrize("merge", [site_classes.site_classes, site_classes.by_degree])
def test_peaks_are_above_the_exact_return_probabilities(merge):
    model = naive.Spins(LOPSIDED, -0.15, 0.2)
    generator = len(LOPSIDED) * (model.P - np.eye(len(model.P)))
    peaks = list(itertools.islice(ising_peaks(merge(as_graph(LOPSIDED)), 0.15, 0.2), 0, 1200, 100))
    assert len(peaks) == 12
    for s, peak in peaks:
        assert np.log(expm(s * generator).diagonal() / model.pi).max() <= peak


def test_a_class_has_neighbors_no_better_than_any_member():
    graph = as_graph(nx.gnm_random_graph(60, 90, seed=0))
    classes = site_classes.by_degree(graph)
    members = np.searchsorted(classes.degrees, graph.degrees)
    assert (np.bincount(members) == classes.sizes).all()
    for values in np.random.default_rng(0).normal(size=(10, len(classes.degrees))):
        listed = classes.table(values)[classes.neighbors]
        for v, near in enumerate(np.split(graph.indices, graph.indptr[1:-1])):
            worst = np.sort(listed[classes.owners == members[v]])
            assert (np.sort(values[members[near]]) <= worst).all()


@pytest.mark.parametrize(
    ("graph", "beta", "field", "expected"),
    [
        (TORUS, 0, 0, 4.241),
        (TORUS, 0.1, 0, 6.966),
        (TORUS, -0.15, 0, 10.421),
        (TORUS, 0.2, 0, 22.736),
        (TORUS, 0.1, 0.3, 7.951),
        (TORUS, 0.1, -1, 9.886),
        (nx.path_graph(100), 0.3, 0, 6.871),
        (nx.star_graph(20), 0.1, 0, 5.731),
        (nx.star_graph(20), 0.05, 0.2, 3.251),
    ],
)
def test_reference_values_for_ising(graph, beta, field, expected):
    chain = Ising(graph, beta, field)
    n = chain.state_size
    assert theory.ratio_bound(chain) / n == pytest.approx(expected, abs=0.01 + 1 / n)


@pytest.mark.parametrize(
    ("build", "beta", "expected"),
    [
        (lambda: 1 - np.eye(1000), 0.0005, 8.551),
        (lambda: nx.grid_2d_graph(32, 32), 0.1, 6.896),
        (lambda: nx.gnm_random_graph(1000, 2000, seed=1), 0.08, 7.076),
    ],
    ids=["complete", "open grid", "random"],
)
def test_reference_values_on_large_graphs_lose_little_to_longer_steps(build, beta, expected):
    chain = Ising(build(), beta)
    assert expected - 0.01 <= theory.ratio_bound(chain) / chain.state_size <= 1.015 * expected


def test_the_gap_takes_over_at_small_distances():
    peaks = ising_peaks(site_classes.site_classes(TORUS), 0.1, 0)
    assert next(peaks) == pytest.approx((0.01, 512 * (5.67518 + 0.4)), rel=1e-6)
    assert sweeps(peaks, 0.01) == pytest.approx(12.226, abs=0.01)
    chain = Ising(TORUS, 0.1)
    steps = [theory.ratio_bound(chain, eps) / 1024 for eps in (0.01, 1e-6, 1e-200)]
    assert 12.1 < steps[0] <= 12.226
    assert 27.3 < steps[1] <= 27.551
    gap = 1 - 2 * math.tanh(0.2)
    assert steps[2] - steps[1] == pytest.approx(math.log(1e194) / gap, rel=1e-3)


@pytest.mark.parametrize(
    ("fugacity", "half", "whole"), [(0.1, 7.501, 7.986), (0.2, 13.191, 14.036)]
)
def test_reference_values_for_hard_core(fugacity, half, whole):
    assert theory.ratio_bound(HardCore(TORUS, fugacity)) / 1024 == pytest.approx(half, abs=0.01)
    assert sweeps(ratios.hard_core_peaks(1024, 4, 1024, fugacity)) == pytest.approx(whole, abs=0.01)


def test_a_large_grid_is_merged_and_stays_near_its_torus():
    grid = Ising(nx.grid_2d_graph(64, 64), 0.1)
    torus = Ising(nx.grid_2d_graph(64, 64, periodic=True), 0.1)
    assert site_classes.site_classes(grid.graph).sizes.tolist() == [4, 4 * 62, 62**2]
    assert theory.ratio_bound(grid) == pytest.approx(theory.ratio_bound(torus), rel=0.02)


def test_a_step_that_is_too_long_is_shortened():
    classes = site_classes.site_classes(as_graph(nx.gnm_random_graph(100, 200, seed=1)))
    recursion = ratios.IsingRatios(classes, 0.12, 0)
    times, peaks = np.array(list(recursion.peaks(recursion.start(), 0.12, 400))).T
    assert len(times) < 401
    assert peaks[-1] < 0.25


def test_dobrushin_answers_where_a_hub_stops_the_recursion():
    chain = Ising(nx.disjoint_union(nx.cycle_graph(200), nx.star_graph(30)), 0.06)
    gap = 1 - math.sqrt(30 * math.tanh(0.06) * math.tanh(0.12) / 2)  # that of the star
    sweeps = min(theorem.steps_to(0.25) for theorem in theory.proven(chain)) / 231
    assert sweeps <= math.log(4 * 231 * 1000) / gap


def test_the_bound_holds_when_its_work_is_cut_short(monkeypatch):
    monkeypatch.setattr(ratios, "_WORK", 20_000)
    assert_above_exact(Ising(LOPSIDED, 0.15), naive.Spins(LOPSIDED, 0.15))


def test_dobrushin_reaches_further_than_the_ratio_bound():
    for chain in Ising(TORUS, 0.1, 2), Ising(TORUS, 0.21):
        theorem, _ = theory.proven(chain)
        with pytest.raises(ValueError, match="does not reach"):
            theory.ratio_bound(chain)
    gap = 1 - 2 * math.tanh(0.42)
    assert theorem.steps_to(0.25) == math.ceil(math.log(0.25 / 1024) / math.log1p(-gap / 1024))


@pytest.mark.parametrize("size", [1e-320, 1e-30, 30, 1e30, 1e308])
def test_extreme_settings_give_a_curve_or_nothing(size):
    edge = nx.path_graph(2)
    beta = min(size, 1e9)  # the largest that Ising takes
    field = min(size, 1e100)
    chains = Ising(edge, beta), Ising(edge, 0.1, field), HardCore(nx.empty_graph(2), size)
    theorems = [theorem for chain in chains for theorem in theory.proven(chain)]
    assert theorems
    for theorem in pickle.loads(pickle.dumps(theorems)):
        assert theorem.upper(0) == 1
        assert 0 < theorem.upper(10**30) <= theorem.upper(3) <= 1


@pytest.mark.parametrize(
    ("chain", "cause"),
    [
        (Ising(TORUS, 0.28), "weak enough"),
        (HardCore(TORUS, 1 / 3), "weak enough"),
        (Ising(TORUS, 0.1, scan="systematic"), "random scan"),
        (Hypercube(3), "Ising or an engine.HardCore"),
    ],
)
def test_the_ratio_bound_refuses_outside_its_assumptions(chain, cause):
    with pytest.raises(ValueError, match=cause):
        theory.ratio_bound(chain)


def test_a_large_hub_does_not_overflow_the_hard_core_recursion():
    # From all leaves occupied, hundreds still are after one sweep.
    assert theory.ratio_bound(HardCore(nx.star_graph(1000), 5e-4)) > 1001
