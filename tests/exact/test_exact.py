import math

import mpmath
import naive
import networkx as nx
import numpy as np
import pytest
from cases import DENSE, SPARSE, each_case, each_coupling
from scipy import sparse
from support import REFERENCE

import engine
from engine import FiniteChain, Hypercube, exact
from engine.chains.protocols import Enumerable
from engine.exact import cube, powers
from engine.exact.choice import exact_model

CUBES = {"lazy": "hypercube_half_lazy", "active": "hypercube_hold_1_over_n_plus_1"}


def clusters(n, leak):
    """Two clusters, for which d(t) = (1 - 2 leak)^t / 2 once each has mixed within."""
    blocks = np.random.default_rng(0).dirichlet(np.ones(n), (2, n))
    inside = np.block([[blocks[0], 0 * blocks[0]], [0 * blocks[0], blocks[1]]])
    return FiniteChain((1 - leak) * inside + leak * np.roll(inside, n, axis=0))


@each_case
def test_matrix_law_and_stationary(case):
    finite, model = exact.matrix(case.chain), case.model
    rows = [case.chain.read_start("x0", x).array for x in finite.labels or range(finite.n_states)]
    places = {case.row(x).tobytes(): i for i, x in enumerate(model.states)}
    order = [places[row.tobytes()] for row in rows]
    np.testing.assert_allclose(finite.P.toarray(), model.P[order][:, order], atol=1e-15)
    np.testing.assert_allclose(exact.stationary(case.chain), model.pi[order], atol=1e-10)
    for t in 0, 3, 1000:
        law = np.array([*model.law(case.x, t).values()])[order]
        np.testing.assert_allclose(exact.law(case.chain, t, case.start(case.x)), law, atol=1e-12)


@each_case
@pytest.mark.parametrize("dense_work", [0, powers.WORK])
def test_tv_and_mixing_time(case, dense_work, monkeypatch):
    monkeypatch.setattr(powers, "WORK", dense_work)
    table, times = case.model.distances(300), np.array([[7, 0], [100, 7]])
    from_x = table[:, case.model.states.index(case.x)]
    for x0, curve in (None, table.max(axis=1)), (case.start(case.x), from_x):
        np.testing.assert_allclose(exact.tv(case.chain, times, x0), curve[times], atol=1e-10)
        for eps in 0.9871, 0.2513, 0.0123:
            assert exact.mixing_time(case.chain, eps, x0) == np.flatnonzero(curve <= eps)[0]


@pytest.mark.parametrize("walk", CUBES)
@pytest.mark.parametrize("n", [10, 64])
def test_hypercube_reference(walk, n):
    chain, known = Hypercube(n, walk), REFERENCE[CUBES[walk]][str(n)]
    times = [int(t) for t in known["tv"]]
    np.testing.assert_allclose(exact.tv(chain, times), [*known["tv"].values()], rtol=1e-8)
    assert exact.mixing_time(chain) == known["t_mix_quarter"]
    assert exact.mixing_time(chain, 1e-12) == known["t_mix_1e-12"]


@pytest.mark.parametrize("walk", CUBES)
def test_matrix_route_near_the_float_floor(walk):
    chain = exact.matrix(Hypercube(10, walk))
    assert exact.mixing_time(chain, 1e-12) == REFERENCE[CUBES[walk]]["10"]["t_mix_1e-12"]


@pytest.mark.parametrize("walk", CUBES)
@pytest.mark.parametrize("n", [1, 2, 3, 301, 2000])
def test_hypercube_series_matches_stepping(walk, n):
    series, stepped = cube.HammingLaw(Hypercube(n, walk)), cube.HammingLaw(Hypercube(n, walk))
    stepped.series_start, times = 10**9, [series.series_start + i for i in (0, 1, n + 1, 4 * n)]
    np.testing.assert_allclose(series.distances(times), stepped.distances(times), atol=1e-11)


def test_large_hypercube():
    assert exact.mixing_time(Hypercube(100_000)) == 620_699
    assert exact.tv(Hypercube(100_000), 5, engine.RANDOM) == 0


@pytest.mark.parametrize(("n", "leak"), [(1, 1e-9), (1, 1e-11), (20, 1e-9), (150, 3e-9)])
def test_very_slow_chains(n, leak):
    chain, rate = clusters(n, leak), math.log1p(-2 * leak)
    for x0 in None, 0:
        assert exact.mixing_time(chain, x0=x0) == math.ceil(math.log(0.5) / rate)
    assert exact.tv(chain, 10**9) == pytest.approx(math.exp(1e9 * rate) / 2, abs=1e-13)


@pytest.mark.parametrize("seed", range(12))
def test_stiff_chains_against_high_precision(seed):
    rng = np.random.default_rng(seed)
    rates = 10.0 ** rng.uniform(-13, -0.7, (4, 4)) * (1 - np.eye(4))
    chain = FiniteChain(rates + np.diag(1 - rates.sum(axis=1)))
    with mpmath.workdps(60):
        P = mpmath.matrix(rates)
        P += mpmath.eye(4) - mpmath.diag(P * mpmath.ones(4, 1))
        limit = P ** (1 << 60)
        for eps in 0.25, 1e-12:
            t = exact.mixing_time(chain, eps)
            before, after = (mpmath.mnorm(P**s - limit, "inf") / 2 for s in (t - 1, t))
            assert after <= eps < before


def test_ties_count_as_reached():
    assert exact.mixing_time(FiniteChain([[0.75, 0.25], [0.25, 0.75]])) == 1
    assert exact.mixing_time(FiniteChain([[0.9, 0.1], [0.1, 0.9]]), 0.32) == 2
    assert exact.mixing_time(Hypercube(2)) == 1
    assert exact.mixing_time(Hypercube(2), 0.75) == 0


def test_a_start_may_be_a_law():
    chain = FiniteChain(DENSE)
    assert exact.mixing_time(chain, 1e-9, exact.stationary(chain)) == 0
    np.testing.assert_allclose(exact.law(chain, 1, engine.RANDOM), DENSE.mean(axis=0))


@each_coupling
def test_meeting_tail(case, coupling):
    x, y = case.start(case.x), case.start(case.y)
    if case.name.startswith("swendsen-wang"):
        with pytest.raises(exact.TooLargeError, match="joint law"):
            exact.meeting_tail(case.chain, range(5), x, y, coupling=coupling)
        return
    tail = exact.meeting_tail(case.chain, range(5), x, y, coupling=coupling)
    np.testing.assert_allclose(
        tail, case.model.tail(coupling, {(case.x, case.y): 1}, 4), atol=1e-12
    )


@pytest.mark.parametrize("chain", [Hypercube(6), Hypercube(6, "active"), FiniteChain(SPARSE)])
def test_a_stationary_partner_bounds_the_distance(chain):
    x0 = [0] * 6 if isinstance(chain, Hypercube) else 3
    tail, distance = exact.meeting_tail(chain, range(30), x0), exact.tv(chain, range(30), x0)
    assert tail[0] == pytest.approx(distance[0])
    assert (tail >= distance - 1e-12).all()


def test_a_coupling_is_not_known_by_its_name_alone():
    class Unpaired(engine.Ising):
        pairing = Enumerable.pairing

    chain = Unpaired(nx.path_graph(2), 0.3)
    with pytest.raises(exact.TooLargeError, match="coupling='identity' is not known"):
        exact.meeting_tail(chain, 1, [1, 1], [-1, -1])


@pytest.mark.parametrize(
    ("build", "largest"),
    [
        (Hypercube, 20_000),
        (lambda n: FiniteChain(np.eye(n)), 256),
        (lambda n: engine.Ising(nx.path_graph(n), 0.3), 8),
    ],
)
def test_which_models_are_small(build, largest):
    assert exact_model(build(largest)).is_small
    assert not exact_model(build(largest + 1)).is_small


def test_disagreement_of_different_chains():
    other, law = DENSE[::-1], {(0, 0): 1}
    rows = [[dict(enumerate(row)) for row in P] for P in (DENSE, other)]
    for t in range(5):
        found = exact.disagreement(FiniteChain(DENSE), FiniteChain(other), t, 0)
        assert found == pytest.approx(sum(p for (x, y), p in law.items() if x != y))
        law = naive.then(law, lambda pair: naive.maximal(rows[0][pair[0]], rows[1][pair[1]]))


@each_case
def test_reversibility_and_gap(case):
    P, flows = case.model.P, case.model.pi[:, None] * case.model.P
    assert exact.is_reversible(case.chain) == np.allclose(flows, flows.T)
    second = np.sort(np.abs(np.linalg.eigvals(P)))[-2]
    assert exact.spectral_gap(case.chain) == pytest.approx(1 - second)


def test_gap_of_a_large_reversible_chain():
    assert exact.spectral_gap(exact.matrix(Hypercube(11))) == pytest.approx(1 / 11)


def test_structure():
    frozen = engine.Colorings(nx.complete_graph(3), 3)
    assert not exact.is_irreducible(frozen)
    assert len(exact.closed_classes(frozen)) == 6
    ring = FiniteChain(np.roll(np.eye(3), 1, 1))
    assert (exact.is_irreducible(ring), exact.period(ring)) == (True, 3)
    assert exact.spectral_gap(ring) == 0
    assert exact.tv(ring, 10**15) == pytest.approx(2 / 3)
    with pytest.raises(ValueError, match="periodic"):
        exact.mixing_time(ring)
    with pytest.raises(ValueError, match="closed classes"):
        exact.tv(frozen, 1)


def test_refusals():
    torus = engine.Colorings(nx.grid_2d_graph(32, 32, periodic=True), 17)
    ring = sparse.eye_array(50_000, format="csr")
    ring = FiniteChain((ring + ring[np.roll(np.arange(50_000), 1)]) / 2)
    for call in (
        lambda: exact.mixing_time(torus),
        lambda: exact.matrix(Hypercube(40)),
        lambda: exact.tv(ring, 10**9, 0),
        lambda: exact.tv(ring, 10),
        lambda: exact.mixing_time(clusters(1, 1e-17)),
        lambda: exact.spectral_gap(clusters(3, 1e-17)),
        lambda: exact.tv(engine.Colorings(nx.path_graph(3), 4), 1, engine.RANDOM),
    ):
        with pytest.raises(exact.TooLargeError, match="no exact answer"):
            call()
    with pytest.raises(ValueError, match="pass a chain"):
        exact.mixing_time(DENSE)
