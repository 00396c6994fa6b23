"""Perfect samples by way of the random-cluster model."""

import math

import networkx as nx
import numpy as np
import pytest
from cases_clusters import TRIANGLE, weighted
from scipy import stats
from scipy.special import logsumexp, softmax
from support import FALSE_ALARM, assert_law, batch, outcomes, same_counts

import engine
from engine import Ising, Potts, SpinSystem
from engine.chains.starts import Start
from engine.jobs.job import draw
from engine.jobs.perfect_samples import perfect_samples
from engine.runtime.batch import Batch, Stream
from engine.runtime.budget import Budget
from engine.runtime.context import Context

CRITICAL = math.log(1 + math.sqrt(2)) / 2
GAUGED = weighted((0, 1, -0.8), (1, 2, 0.5), (2, 3, -0.6), (0, 3, 0.3))
TWO_PARTS = weighted((0, 1, 1), (2, 3, 0.5), (3, 4, -1))


def torus(side):
    return nx.grid_2d_graph(side, side, periodic=True)


def kaufman_log_z(side, beta):
    """Kaufman's partition function of the Ising model on a torus of even side."""
    angles = np.pi * np.arange(2 * side) / side
    gammas = np.arccosh(np.maximum(np.cosh(2 * beta) / np.tanh(2 * beta) - np.cos(angles), 1))
    gammas[0] = 2 * beta + math.log(math.tanh(beta))  # which changes sign at the critical point
    factors = [2 * f(side * gammas[k::2] / 2) for k in (0, 1) for f in (np.cosh, np.sinh)]
    total = logsumexp(np.log(np.abs(factors)).sum(axis=1), b=np.sign(factors).prod(axis=1))
    return total - math.log(2) + side**2 / 2 * math.log(2 * math.sinh(2 * beta))


def kaufman_energy(side, beta, step=1e-6):
    rise = kaufman_log_z(side, beta + step) - kaufman_log_z(side, beta - step)
    return -rise / (2 * step) / side**2


@pytest.mark.parametrize(
    ("side", "beta", "log_z", "energy"),
    [
        (16, 0.3, 202.383232263, -0.704532671),
        (16, CRITICAL, 238.642256635, -1.453064853),
        (32, 0.3, 809.532488660, -0.704499072),
        (32, CRITICAL, 952.648079549, -1.433658466),
    ],
)
def test_draws_on_the_torus_have_kaufmans_energy(side, beta, log_z, energy):
    assert kaufman_log_z(side, beta + 1e-14) == pytest.approx(log_z, abs=1e-8)
    assert kaufman_energy(side, beta) == pytest.approx(energy, abs=1e-7)
    chain = Ising(torus(side), beta)
    draws = engine.sample(chain, 1500, rng=0)
    energies = -draws[:, chain.graph.edges].prod(axis=2).sum(axis=1) / side**2
    # By the central limit theorem, with the exact variance. At 32 and critical, this is 0.012.
    variance = (kaufman_energy(side, beta - 1e-4) - kaufman_energy(side, beta + 1e-4)) / 2e-4
    tolerance = stats.norm.isf(FALSE_ALARM / 2) * math.sqrt(variance / side**2 / len(draws))
    assert energies.mean() == pytest.approx(energy, abs=tolerance)


FERROMAGNETS = {
    "weights": Ising(TRIANGLE, 0.6),
    "a field down": Ising(TRIANGLE, 0.6, [-0.5, 0, -0.2], dynamics="metropolis"),
    "gauged signs": Ising(GAUGED, 1),
    "gauged fields": Ising(GAUGED, 1, [0.3, -0.2, -0.4, 0]),
    "a sign for each part": Ising(TWO_PARTS, 0.7, [0.3, 0.1, -0.4, 0, 0.2]),
    "fields alone": Ising(TRIANGLE, 0, [0.5, -0.5, 0]),
    "potts": Potts(TRIANGLE, 4, 1.1, dynamics="swendsen-wang"),
    "two-valued antiferromagnet": Potts(nx.cycle_graph(4), 2, -1.0),
    "tables": SpinSystem(nx.path_graph(3), [1, 2], [[3, 1], [2, 5]]),
    "potts tables": SpinSystem(nx.path_graph(3), [2, 2, 2], 2 + 3 * np.eye(3)),
}


@pytest.mark.parametrize("name", FERROMAGNETS)
def test_colored_clusters_have_the_stationary_law(name):
    chain = FERROMAGNETS[name]
    start = Start.from_past(1, 1000, "clusters")  # many draws must go back again
    draws, drawn = draw(chain, start, batch(100_000), Stream.X_START)
    states = chain.list_states(1000)
    assert drawn.all()
    assert chain.exact_sampler("clusters").applies()
    law = dict(zip(outcomes(states), softmax(chain.log_weights(states)), strict=True))
    assert_law(outcomes(draws), law)


@pytest.mark.parametrize(
    "chain",
    [
        Ising(TRIANGLE, -0.6),
        Ising(TRIANGLE, 0.6, [0.5, 0, -0.2]),
        Ising(GAUGED, 1, 0.3),
        Potts(nx.cycle_graph(4), 3, -1.0),
        SpinSystem(nx.path_graph(3), [1, 2, 2], 2 + 3 * np.eye(3)),
        SpinSystem(nx.path_graph(3), [1, 1, 1], [[3, 1, 2], [1, 3, 1], [2, 1, 3]]),
        SpinSystem(nx.path_graph(3), [1, 1], [[1, 1], [1, 0]]),
    ],
)
def test_what_is_no_ferromagnet_has_no_such_draws(chain):
    assert not chain.exact_sampler("clusters").applies()


def test_a_draw_does_not_depend_on_how_far_back_its_tries_go():
    chain = Ising(torus(6), CRITICAL, 0.01)
    starts = Start.from_past(1, 1000, "clusters"), Start.from_past(50, 1000, "clusters")
    near, far = (draw(chain, start, batch(200), Stream.X_START)[0] for start in starts)
    np.testing.assert_array_equal(near, far)


@pytest.mark.parametrize(
    ("beta", "way"), [(0.3, "bounding"), (0.39, "bounding"), (0.6, "clusters")]
)
def test_the_faster_way_is_found_with_short_pilots(monkeypatch, beta, way):
    lengths = []
    launch = Batch._launch

    def record(self, kernel, span, x, y):
        if x.dtype == np.int8:
            lengths.append(span.end)
        return launch(self, kernel, span, x, y)

    monkeypatch.setattr(Batch, "_launch", record)
    chain = Ising(torus(32), beta)
    assert perfect_samples(chain, Context()).sampler == way
    assert 0 < max(lengths) < chain.exact_sampler().chain.step_limit(Budget()) / 20


def test_more_values_than_the_bounding_chain_takes_can_be_drawn():
    draws = engine.sample(Potts(nx.path_graph(2), 100, 4.0), 20_000, rng=0)
    alike = math.exp(4) / (math.exp(4) + 99)
    assert_law((draws[:, 0] == draws[:, 1]).tolist(), {True: alike, False: 1 - alike})
    assert_law(draws[:, 1].tolist(), dict.fromkeys(range(100), 0.01))


def test_a_cold_start_is_certified_and_can_be_extended(tmp_path):
    chain = Ising(torus(8), 0.8, dynamics="swendsen-wang")
    times = engine.meeting_times(chain, 200, x0=1, rng=0)
    assert (times._job.starts[1].sampler, times.tv_bound().certified) == ("clusters", True)
    times.save(tmp_path / "cold.npz")
    longer = engine.load(tmp_path / "cold.npz").extend(200)
    assert same_counts(longer, engine.meeting_times(chain, 400, x0=1, rng=0))


def test_a_start_in_one_of_two_modes_is_shown_to_be_slow():
    result = engine.mixing_time(Ising(torus(8), 0.8), x0=1, max_steps=20_000, rng=0)
    assert (result.lower, result.estimate, result.upper) == (20_001, None, None)
