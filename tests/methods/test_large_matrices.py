"""The sketch and the Lanczos iteration, against dense powers and eigenvalues."""

import math
import pickle
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
from scipy import sparse, stats
from support import FALSE_ALARM, assert_continuous_law, batch

import engine
from engine import FiniteChain, exact
from engine._kernels import jit, sketching
from engine.exact import blocks
from engine.exact.lanczos import Lanczos
from engine.methods.matrices import laws, sketch
from engine.runtime.scheduling import Resources


def walk(graph, hold=0.5):
    adjacency = nx.to_scipy_sparse_array(graph, dtype=float)
    moves = sparse.diags_array((1 - hold) / adjacency.sum(axis=1)) @ adjacency
    return FiniteChain(moves + hold * sparse.eye_array(len(graph)))


def one_trap(n=200):
    """An expander with one vertex that holds the walk."""
    graph = nx.random_regular_graph(4, n, seed=1)
    graph.add_edge(0, 0, weight=60)
    return walk(graph)


def nearly_periodic(n=40, leak=0.02):
    """Two one-way cycles, of lengths n and n + 1, that seldom hold or lead to each other."""
    P = np.zeros((2 * n + 1, 2 * n + 1))
    for first, size in (0, n), (n, n + 1):
        P[first + np.arange(size), first + np.arange(1, size + 1) % size] = 1
    P = (1 - 10 * leak) * P + 10 * leak * np.eye(len(P))
    P[[0, n]] *= 1 - leak
    P[[0, n], [n, 0]] += leak
    return FiniteChain(P)


def tiny_weights(n=150, ratio=0.1):
    """A walk that drifts to 0. Its least stationary weight is about ratio^n."""
    P = np.diag(np.full(n - 1, 0.4 * ratio), 1) + np.diag(np.full(n - 1, 0.4), -1)
    return FiniteChain(P + np.diag(1 - P.sum(axis=1)))


def two_wells(n=120):
    """Metropolis with a barrier, and with steep walls at which the weights are 1e-35."""
    energy = 3 * (np.linspace(-2.5, 2.5, n) ** 2 - 1) ** 2
    P = np.diag(np.minimum(1, np.exp(-np.diff(energy))) / 2, 1)
    P += np.diag(np.minimum(1, np.exp(np.diff(energy))) / 2, -1)
    return FiniteChain(P + np.diag(1 - P.sum(axis=1)))


def four_wells(side=24):
    """Metropolis on a grid. A start between two wells soon has a mixture of their laws."""
    x = np.linspace(-1.5, 1.5, side)
    energy = np.add.outer(3 * (x**2 - 1) ** 2 + x / 5, 3 * (x**2 - 1) ** 2).ravel()
    adjacency = nx.to_numpy_array(nx.grid_2d_graph(side, side))
    P = adjacency * np.minimum(1, np.exp(energy[:, None] - energy)) / 5
    return FiniteChain(P + np.diag(1 - P.sum(axis=1)))


def nearly_bipartite():
    return walk(nx.grid_2d_graph(10, 12, periodic=True), hold=0.01)


def torus():
    return walk(nx.grid_2d_graph(15, 15, periodic=True))


REVERSIBLE = [one_trap, tiny_weights, two_wells, nearly_bipartite, torus]
HARD = [*REVERSIBLE, nearly_periodic]


def assert_rare(misses, trials, alpha):
    assert stats.binom.sf(misses - 1, trials, alpha) > FALSE_ALARM


@pytest.mark.parametrize("build", HARD)
@pytest.mark.parametrize("eps", [0.25, 0.6, 1e-5])
def test_the_range_holds_the_mixing_time(build, eps):
    chain = build()
    truth = exact.mixing_time(chain, eps)
    result = engine.mixing_time(
        chain, eps, exact=False, effort=0.25, confidence_level=1 - FALSE_ALARM, rng=0
    )
    assert (result.lower_status, result.upper_status) == ("proven", "certified")
    assert 0.95 * truth <= result.lower <= truth <= result.upper <= 4 * truth
    assert exact.mixing_time(chain, eps, result.slowest_start) >= result.lower


@pytest.mark.parametrize("build", [one_trap, nearly_periodic, tiny_weights, nearly_bipartite])
def test_the_sketch_has_its_coverage_with_nothing_computed(build):
    """The hardest case: one grid time, at which the slowest start is only just beyond eps."""
    chain = build()
    t = exact.mixing_time(chain, 0.3)
    eps = exact.tv(chain, t) * (1 - 1e-6)
    n_states = chain.n_states
    distances = [exact.tv(chain, t, x) for x in range(n_states)]
    anchors = np.argsort(distances)[[0, n_states // 4]]
    pairs = np.tile(np.array([0, 1], np.uint8), (n_states, 1))
    law = exact.stationary(chain)
    propagator = blocks.Propagator(chain, False, 1e-6)
    followed = laws.Laws(propagator, laws.Center(law, math.inf, 1e-12), eps, t, math.inf)
    design = sketch.Sketch(
        propagator,
        followed,
        sketch.Anchors(anchors, pairs, np.full(n_states, 0.3), 1.0, t, ""),
        {t: np.take(distances, anchors)},
    )
    alpha, trials = 0.3, 200
    cleared = [design.clear(1, 0, alpha, key, Resources(1))[0] for key in range(trials)]
    assert_rare(cleared.count(t), trials, alpha)


@pytest.mark.parametrize("build", [one_trap, nearly_periodic, tiny_weights, torus, four_wells])
def test_coverage_over_many_seeds(build):
    chain = build()
    truth = exact.mixing_time(chain)
    options = {"exact": False, "effort": 0.1, "confidence_level": 0.7, "workers": 1}
    results = [engine.mixing_time(chain, rng=seed, **options) for seed in range(25)]
    assert max(result.lower for result in results) <= truth
    assert_rare(sum(result.upper < truth for result in results), len(results), 0.3)


def test_starts_between_wells_are_mixtures_of_anchors():
    chain = four_wells()
    law = exact.stationary(chain)
    anchors = sketch.find_anchors(blocks.Propagator(chain, False, 1e-6), law, 0.25, 0, math.inf)
    rows = np.linalg.matrix_power(chain.P.toarray(), anchors.t)
    nearer, farther = rows[anchors.states[anchors.pairs.T]]
    mixtures = nearer + anchors.shares[:, None] * (farther - nearer)
    to_nearest = np.abs(rows[:, None] - rows[anchors.states]).sum(axis=2).min(axis=1)
    assert np.abs(rows - mixtures).sum(axis=1).mean() < to_nearest.mean() / 2


def test_the_counts_of_a_sketch_are_those_of_its_definition():
    rng = np.random.default_rng(0)
    block = rng.standard_cauchy((200, 16))
    radii = rng.normal(1, 1, (5, 16))
    radius = rng.normal(1, 1, 16)
    pairs = rng.integers(5, size=(200, 2), dtype=np.uint8)
    shares = rng.random(200)
    counts = np.ones((2, 200), np.uint16)
    tests = radius, block[:5].ravel(), radii.ravel(), pairs, shares
    jit.call(sketching.count_near, block.ravel(), *tests, counts)
    weights = (1 - shares[:, None]) * np.eye(5)[pairs[:, 0]] + shares[:, None] * np.eye(5)[
        pairs[:, 1]
    ]
    within = np.abs(block) <= radius, np.abs(block - weights @ block[:5]) <= weights @ radii
    np.testing.assert_array_equal(counts, 1 + np.sum(within, axis=2))


def test_an_entry_of_the_sketch_is_cauchy_with_twice_the_distance_as_its_scale():
    chain = one_trap(20)
    propagator = blocks.Propagator(chain, False, 1e-9)
    law = exact.stationary(chain)
    entries = [
        propagator.advance(sketch.cauchy_block(batch(1, key), law), 60).values[0]
        for key in range(400)
    ]
    assert_continuous_law(np.ravel(entries), stats.cauchy(scale=2 * exact.tv(chain, 60, 0)))


@pytest.mark.parametrize("hold", [Fraction(1, 2), Fraction(1, 8)])
@pytest.mark.parametrize("on_laws", [False, True])
@pytest.mark.parametrize("tolerance", [0, 1e-3, 1e-20])
def test_the_error_of_a_block_is_within_its_bound(hold, on_laws, tolerance):
    """Against integers, on a chain whose weights span 1e-16."""
    n, steps = 20, 1500
    up, down = int(64 * (1 - hold) / 8), int(64 * (1 - hold) * 7 / 8)
    counts = np.diag([up] * (n - 1), 1) + np.diag([down] * (n - 1), -1)
    counts += np.diag(64 - counts.sum(axis=1))
    first = np.random.default_rng(0).integers(-99, 99, (n, 1))
    truth = first.astype(object)
    for _ in range(steps):
        truth = (counts.T if on_laws else counts).astype(object) @ truth
    propagator = blocks.Propagator(FiniteChain(counts / 64), on_laws, tolerance)
    block = propagator.advance(blocks.Block(0, first.astype(float), np.zeros(1)), steps)
    pairs = zip(block.values[:, 0], truth[:, 0], strict=True)
    errors = [abs(Fraction(value) - Fraction(true, 64**steps)) for value, true in pairs]
    assert (sum if on_laws else max)(errors) <= block.error[0] < 1e-5 + 1e3 * tolerance
    assert (block.work < steps * blocks.product_work(propagator.chain, 1)) == bool(tolerance)


@pytest.mark.parametrize("hold", [0.5, 0.1])
@pytest.mark.parametrize("on_laws", [False, True])
@pytest.mark.parametrize("width", [1, blocks.WIDTH])
def test_a_jump_in_a_band_is_that_of_plain_steps(hold, on_laws, width):
    """The vertices of a grid are shuffled, so the band has to be found."""
    rng = np.random.default_rng(0)
    grid = nx.to_scipy_sparse_array(nx.grid_2d_graph(70, 77))
    order = rng.permutation(grid.shape[0])
    chain = engine.RandomWalk(grid[order][:, order], laziness=hold)
    jumping = blocks.Propagator(chain, on_laws, 1e-12)
    assert jumping.expansion.bandwidth < 100
    first = blocks.Block(1, rng.random((chain.n_states, width)), np.zeros(width))
    for t in 300, 333, 401:
        jumped = jumping.advance(first, t)
        stepped = blocks.Propagator(chain, on_laws, 0).advance(first, t)
        assert jumped.work < stepped.work / 2
        np.testing.assert_allclose(jumped.values, stepped.values, rtol=0, atol=1e-11)


@pytest.mark.parametrize("build", REVERSIBLE)
def test_lanczos_has_its_coverage_after_few_steps_and_many(build):
    chain = build()
    modulus = 1 - exact.spectral_gap(chain)
    alpha, trials = 0.2, 30
    misses = 0
    for seed in range(trials):
        lanczos = Lanczos(chain.P, chain.balance().law, blocks.accuracy(chain), seed)
        uppers = []
        for max_steps in 4, 16, 3 * chain.n_states:  # the last loses all orthogonality
            lanczos.run(alpha, 0, max_steps)
            uppers.append(lanczos.upper(alpha))
        misses += min(uppers) < modulus
        assert modulus - 1e-7 < lanczos.lower(uppers[-1]) <= modulus + 1e-14
        assert uppers[-1] < modulus + 1e-7
    assert_rare(misses, trials, alpha)


def test_the_relaxation_time_of_a_large_torus():
    side = 120
    truth = 4 / (1 - math.cos(2 * math.pi / side))
    chain = walk(nx.grid_2d_graph(side, side, periodic=True))
    rough = engine.relaxation_time(chain, exact=False, effort=0.05, rng=0)
    assert rough.lower <= truth <= rough.upper <= 1.01 * rough.lower
    assert (rough.lower_status, rough.upper_status) == ("proven", "certified")
    result = engine.relaxation_time(chain, rng=0)
    assert result.exact
    assert result.upper == pytest.approx(truth, rel=1e-6)


@pytest.fixture(scope="module")
def hidden_clique():
    """A clique on one edge is slower to leave than the end of a path, which is further away."""
    graph = nx.disjoint_union(nx.random_regular_graph(3, 9000, seed=1), nx.complete_graph(12))
    nx.add_path(graph, [0, 9000])
    nx.add_path(graph, [1, *range(9012, 9016)])
    return walk(graph)


def test_a_large_matrix_has_a_tight_range_on_any_workers(hidden_clique):
    result = engine.mixing_time(hidden_clique, effort=0.2, rng=0, workers=1)
    truth = exact.mixing_time(hidden_clique, x0=9005)
    assert (result.lower, result.estimate, result.upper) == (truth, truth, truth)
    assert 9001 <= result.slowest_start <= 9011
    with ProcessPoolExecutor(2) as pool:
        for where in {"workers": 3}, {"executor": pool}:
            again = engine.mixing_time(hidden_clique, effort=0.2, rng=0, **where)
            assert again.to_dict() == result.to_dict()
    lines = {line.get_label(): line for line in pickle.loads(pickle.dumps(result)).plot().lines}
    t, drawn = lines["exact, from the slowest start"].get_data()
    np.testing.assert_allclose(drawn, exact.tv(hidden_clique, t, result.slowest_start), atol=1e-5)


def test_a_large_matrix_is_exact_from_one_start_and_if_it_mixes_fast(hidden_clique):
    result = engine.mixing_time(hidden_clique, x0=9015)
    assert (result.exact, result.upper) == (True, exact.mixing_time(hidden_clique, x0=9015))
    cube = exact.matrix(engine.Hypercube(13))
    result = engine.mixing_time(cube)
    assert (result.exact, result.upper) == (True, exact.mixing_time(engine.Hypercube(13)))


def test_a_chain_that_is_too_slow_gets_the_bounds_of_its_gap_and_advice():
    n = 1500
    result = engine.mixing_time(walk(nx.cycle_graph(n)), exact=False, effort=0.008, rng=0)
    rate = -math.log((1 + math.cos(2 * math.pi / n)) / 2)
    assert result.estimate is None
    assert result.lower == pytest.approx(math.log(2) / rate, rel=0.1)
    assert 1 <= result.upper / (math.log(2 * math.sqrt(n)) / rate) <= 1.1
    assert "effort" in result.upper_method


def test_detailed_balance_gives_the_law_of_a_large_matrix():
    graph = nx.barabasi_albert_graph(6000, 3, seed=1)
    degrees = np.array([degree for _, degree in graph.degree])
    np.testing.assert_allclose(exact.stationary(walk(graph)), degrees / degrees.sum(), rtol=1e-13)
    balance = tiny_weights(1000).balance()
    assert balance.log_least == pytest.approx(999 * math.log(0.1) + math.log(0.9))
    assert nearly_periodic().balance() is None


@pytest.mark.parametrize("hold", [0.001, 0.5])
def test_lanczos_goes_on_when_few_eigenvalues_differ(hold):
    """A star has the eigenvalues 1, hold and 2 hold - 1."""
    chain = walk(nx.star_graph(2500), hold)
    truth = 1 / (1 - max(hold, 1 - 2 * hold))
    assert 1 / exact.spectral_gap(chain) == pytest.approx(truth, rel=1e-6)
    result = engine.relaxation_time(chain, exact=False, rng=0)
    assert result.lower <= truth <= result.upper <= 1.01 * result.lower
    assert engine.relaxation_time(FiniteChain([[1.0]]), exact=False).lower == 1


def test_a_plateau_just_below_eps_is_bounded():
    graph = nx.disjoint_union(*(nx.random_regular_graph(4, 100, seed=seed) for seed in (1, 2)))
    graph.add_edge(0, 100, weight=1e-9)
    chain = walk(graph)
    result = engine.mixing_time(chain, 0.6, exact=False, effort=0.02, rng=0)
    assert result.lower <= exact.mixing_time(chain, 0.6) <= result.upper < 100


@pytest.mark.parametrize("eps", [1e-10, 1e-11, 1e-12, 1e-13])
def test_the_gap_takes_over_where_rounding_stops_the_sketch(eps):
    chain = one_trap()
    result = engine.mixing_time(chain, eps, exact=False, effort=0.1, rng=0)
    assert result.lower <= exact.mixing_time(chain, eps) <= result.upper < 1.5 * result.lower


def test_a_slow_chain_that_is_not_reversible_has_its_law_solved_for():
    chain = nearly_periodic(leak=0.002)
    center = laws.center_of(chain, 0.25, must_be_proven=False, max_work=1e5)
    assert center.error < 1e-9
