"""`count` for the models with weights: ln Z, summed and simulated."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from scipy.special import logsumexp
from support import FALSE_ALARM, log_weights

import engine
from engine import Potts, SpinSystem
from engine.estimators import count
from engine.estimators.partition import elimination, interval, paths

SURE = 1 - FALSE_ALARM
EDGES = [(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)]
KITE = nx.Graph(EDGES)
SIGNED = nx.Graph()
SIGNED.add_weighted_edges_from(
    (*e, j) for e, j in zip(EDGES, [0.5, -0.3, 0.8, 0.4, -0.6], strict=True)
)
FIELDS = [0.2, 0, -0.1, 0.3]
GRID = nx.grid_2d_graph(4, 5, periodic=True)
CRITICAL = math.log(1 + math.sqrt(2)) / 2


def tables(rows):
    return SpinSystem(KITE, [1, 2, 3], dict.fromkeys(EDGES, rows))


def random_system(graph, q, seed, *, spread=0.3, site_zeros=0.0, edge_zeros=0.0):
    """Value 0 keeps positive weights, so that some state is feasible."""
    rng = np.random.default_rng(seed)
    sites = np.exp(rng.normal(size=(len(graph), q)))
    edges = np.exp(rng.normal(1, spread, (graph.number_of_edges(), q, q)))
    sites[:, 1:] *= rng.random(sites[:, 1:].shape) >= site_zeros
    edges[:, 1:, 1:] *= rng.random(edges[:, 1:, 1:].shape) >= edge_zeros
    return SpinSystem(graph, sites, edges)


def enumerated(chain):
    states = np.array(list(itertools.product(chain.site_values, repeat=chain.state_size)))
    return logsumexp(log_weights(chain, states))


def torus(side):
    return nx.grid_2d_graph(side, side, periodic=True)


@pytest.fixture
def no_sums(monkeypatch):
    monkeypatch.setattr(count, "summed", lambda chain: None)


def assert_holds(chain, truth, rel_error):
    result = engine.count(chain, rel_error, confidence_level=SURE, rng=0)
    assert result.log_low < truth < result.log_high
    assert result.log_high - result.log_low <= 2 * math.atanh(rel_error)
    assert (result.status, result.on_target) == ("certified", True)


REFERENCE = [
    (engine.Ising(SIGNED, 1, FIELDS), 3.434426857),
    (engine.Ising(SIGNED, 1, FIELDS, "systematic", dynamics="metropolis"), 3.434426857),
    (Potts(KITE, 3, 1), 6.874675540),
    (Potts(KITE, 3, 1, dynamics="swendsen-wang"), 6.874675540),
    (tables([[1, 2, 1], [1, 1, 3], [2, 0, 1]]), 8.151909873),
    (tables([[1, 2, 0], [1, 1, 3], [2, 0, 1]]), 7.856319571),
]


@pytest.mark.parametrize(("chain", "truth"), REFERENCE, ids=str)
def test_small_models_are_summed(chain, truth):
    result = engine.count(chain)
    assert result.log_estimate == pytest.approx(truth, abs=1e-9)
    assert result.log_low < enumerated(chain) < result.log_high < result.log_low + 1e-11
    assert f"ln Z:     {truth:.9f}\n" in str(result)
    assert str(result).endswith("status:   exact")


@pytest.mark.parametrize("seed", range(12))
def test_sums_agree_with_listing_every_state(seed):
    graph = nx.gnp_random_graph(7, seed / 11, seed)
    chain = random_system(graph, 2 + seed % 3, seed, spread=9, site_zeros=0.4, edge_zeros=0.3)
    assert engine.count(chain).log_estimate == pytest.approx(enumerated(chain), rel=1e-13)


def test_a_long_cold_cycle_is_summed_and_printed():
    result = engine.count(engine.Ising(nx.cycle_graph(3000), 1000))
    assert result.log_low < 3e6 + math.log(2) < result.log_high
    assert "ln Z:     3000000.69" in str(result)


def test_a_wide_graph_is_not_summed():
    assert elimination.summed(engine.Ising(nx.complete_graph(26), 0.1)) is None


@pytest.mark.parametrize(("chain", "truth"), REFERENCE[1:4:2], ids=str)
def test_draws_give_the_reference_values(no_sums, chain, truth):
    assert_holds(chain, truth, 0.05)


@pytest.mark.parametrize(
    "chain",
    [
        engine.Ising(GRID, 0.0, 0.3),
        engine.Ising(GRID, 1.5, 0.02),
        engine.Ising(GRID, 0.3, [1e4, -700, *[0.1] * 18]),
        Potts(GRID, 2, -0.5),
        random_system(GRID, 2, 0, site_zeros=0.3),
        random_system(GRID, 3, 1, site_zeros=0.3),
        random_system(GRID, 3, 2, edge_zeros=0.1),
        SpinSystem(GRID, [1, 0.5, 0], [[1, 1, 1], [1, 0, 1], [1, 1, 1]]),
        SpinSystem(GRID, [1, 2, 0], [[3, 2, 0], [1, 2, 0], [0, 0, 0]]),
    ],
    ids=str,
)
def test_draws_agree_with_sums(no_sums, chain):
    assert_holds(chain, elimination.summed(chain)[0], 0.25)


def test_the_torus_has_kaufmans_value():
    assert_holds(engine.Ising(torus(16), 0.3), 202.383232263, 0.2)


def test_the_critical_torus_has_kaufmans_value():
    assert_holds(engine.Ising(torus(16), CRITICAL), 238.642256635, 0.7)


@pytest.mark.parametrize("edge_zeros", [0, 0.5])
@pytest.mark.parametrize("q", [2, 3])
def test_a_path_joins_a_known_total_to_the_model(q, edge_zeros):
    chain = random_system(KITE, q, 3, spread=2, site_zeros=0.3, edge_zeros=edge_zeros)
    places = np.array(list(itertools.product(range(q), repeat=4)))
    path = paths.path_to(chain, 1e-3)
    for each in [path, path.fitted(np.arange(4 * q).reshape(4, q))][: 1 + path.can_be_fitted]:
        stage = each.stage(0.0)
        first = log_weights(stage, np.array(stage.site_values)[places])
        gain = logsumexp(first + each.energies(places)) - logsumexp(first)
        least, most = each.known
        assert least - 1e-12 <= enumerated(chain) - gain <= most + 1e-12 <= least + 1.01e-3


def test_the_result_depends_on_the_seed_alone(no_sums, monkeypatch):
    chain = engine.Ising(SIGNED, 1, FIELDS)
    first = engine.count(chain, rng=1, workers=1)
    monkeypatch.setattr(interval, "_HELD_VALUES", 1)
    with ThreadPoolExecutor(3) as executor:
        assert engine.count(chain, rng=1, executor=executor) == first
    assert engine.count(chain, rng=2).log_estimate != first.log_estimate


def test_a_plan_that_misses_is_followed_by_a_better_one(no_sums, monkeypatch):
    real = interval._survey

    def blind(*args):
        survey = real(*args)
        return replace(survey, spreads=survey.spreads / 100)

    monkeypatch.setattr(interval, "_survey", blind)
    chain = engine.Ising(GRID, 0.3)
    assert_holds(chain, elimination.summed(chain)[0], 0.2)
    monkeypatch.setattr(interval, "_SHARES", (1,))
    result = engine.count(chain, rng=0)
    assert result.log_high - result.log_low > 2 * math.atanh(0.1)
    assert "wider than rel_error asked" in str(result)


def test_printed_limits_are_rounded_outwards():
    result = count.Count(-55.25304, -55.34011, -55.16049, 0.99, "Z", "a model", 1000, 7)
    assert str(result).splitlines()[1:4] == [
        "  ln Z:     about -55.253, between -55.341 and -55.160",
        "  log10 Z:  about -23.9961, between -24.0340 and -23.9558",
        "  status:   certified with 99% confidence",
    ]


def test_a_long_job_is_announced(no_sums, monkeypatch, capsys):
    monkeypatch.setattr(count, "_LONG_SECONDS", 0)
    engine.count(engine.Ising(SIGNED, 0.1))
    assert "will take about" in capsys.readouterr().err


def test_a_cold_spin_glass_is_refused():
    graph = torus(16)
    signs = np.random.default_rng(0).choice([-1, 1], graph.number_of_edges())
    nx.set_edge_attributes(graph, dict(zip(graph.edges, signs, strict=True)), "weight")
    with pytest.raises(engine.NoMeetingError, match="too large to sum exactly"):
        engine.count(engine.Ising(graph, 1), max_steps=300)


def test_terms_that_would_overflow_are_refused():
    with pytest.raises(ValueError, match="too large"):
        engine.count(engine.Ising(KITE, 1, 1e200))
    assert engine.count(engine.Ising(KITE, 1, 1e100)).log_estimate == pytest.approx(4e100)


def test_too_many_values_for_perfect_samples_are_refused():
    with pytest.raises(ValueError, match=r"too large to sum exactly.*64 values"):
        engine.count(Potts(torus(6), 100, -0.1))


def test_an_endless_job_is_refused(no_sums):
    with pytest.raises(ValueError, match=r"rel_error needs .* raise it"):
        engine.count(engine.Ising(SIGNED, 0.3), 1e-9)


def test_a_penalty_too_large_for_a_float_bars_no_value(no_sums):
    edges = {(0, leaf): [[1e-100, 1e-100], [1, 1]] for leaf in range(1, 5)}
    edges[5, 6] = [[1, 1], [1, 0]]
    chain = SpinSystem(nx.Graph(list(edges)), [1, 1], edges)
    assert_holds(chain, math.log(2**4 * 3), 0.5)


def test_a_graph_with_no_edges(no_sums):
    assert_holds(engine.Ising(nx.empty_graph(5), 0.3, 0.1), 5 * math.log(2 * math.cosh(0.1)), 0.1)
