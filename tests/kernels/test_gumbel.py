"""Gumbel-max updates: rounding changes nothing, and the sets hold every start."""

import networkx as nx
import numpy as np
import pytest
from cases_potts import POTTS_CASES
from engine._kernels.chains.gumbel import noise
from engine._kernels.chains.gumbel.costs import rounded_costs
from engine._kernels.chains.gumbel.rule import gumbel_max
from engine._kernels.intrinsics.simd import convert, load, store
from engine._kernels.jit import compiled
from engine._kernels.sites.serial import site_scan
from scipy import stats
from scipy.special import softmax
from support import FALSE_ALARM, assert_law, batch

from engine import Potts, SpinSystem
from engine.runtime.kernel import Kernel

TORUS = nx.grid_2d_graph(6, 6, periodic=True)
WHEEL = nx.wheel_graph(20)
HUBS = nx.barabasi_albert_graph(60, 2, seed=0)


def both_forms(words, scale, rough, exact):
    for i in range(0, len(words), 4):
        some = load(words, i, 4)
        store(rough, i, noise.rough(convert(some >> 32, np.uint32), scale))
        store(exact, i, noise.exact(some))


@pytest.mark.parametrize("scale", [300.0, 2.0**16])
def test_rough_noise_is_within_its_error(scale):
    small = np.geomspace(2.0**40, 2.0**63, 200_000).astype(np.uint64)
    uniform = np.random.default_rng(0).integers(1 << 64, size=10**6, dtype=np.uint64)
    words = np.concatenate([small, ~small, uniform])
    args = words, scale, np.empty(len(words), np.int32), np.empty(len(words))
    compiled(both_forms, *args, cache=False)(*args)
    rough, exact = args[2:]
    truth = np.log(-np.log(((words >> 12) + 0.5) * 2.0**-52))
    np.testing.assert_allclose(exact, truth, rtol=0, atol=1e-14)
    ordinary = noise.rarity((words >> 32).astype(np.uint32)) < noise.ORDINARY
    errors = (rough + 0.5 - (truth - noise.LOWEST) * scale)[ordinary]
    assert abs(errors).max() < 0.5 + noise.ERROR * scale
    assert (
        0 <= rough[ordinary].min() < rough[ordinary].max() < (noise.HIGHEST - noise.LOWEST) * scale
    )


def random_tables(graph, q, spread, each=True):
    rng = np.random.default_rng(0)
    sites = np.exp(rng.normal(size=(len(graph), q))) * (rng.random((len(graph), q)) < 0.9)
    sites[:, 1] = 1
    shape = (graph.number_of_edges(), q, q) if each else (q, q)
    return SpinSystem(graph, sites, np.exp(spread * rng.normal(size=shape)))


# Between them they take each way to find a message, and each type of cost and code.
RACES = {
    "small-pair": lambda: (random_tables(WHEEL, 4, 0.5), False),
    "small-sets": lambda: (random_tables(WHEEL, 4, 0.2), True),
    "swept-pair": lambda: (random_tables(HUBS, 5, 0.5).exact_sampler().chain, False),
    "swept-sets": lambda: (random_tables(HUBS, 6, 0.1).exact_sampler().chain, True),
    "alike-sets": lambda: (Potts(TORUS, 10, 1.0), True),
    "shared-sets": lambda: (Potts(HUBS, 64, 1.2), True),
    "wide-pair": lambda: (random_tables(HUBS, 256, 10.0, each=False), False),
}


def launch(name):
    chain, bounding = RACES[name]()
    if bounding:
        return chain.worst_start()[:3]
    return chain.pair_kernel("identity"), *chain.extremes()[:2]


@pytest.mark.parametrize("name", RACES)
def test_rounding_changes_no_run(name):
    kernel, x, y = launch(name)
    rule = kernel.scheme.rule
    if name.startswith("swept"):
        rule = rule._replace(slack=0xFFFF)
        spans = (-1, 0), (-5, 7)
    else:
        rule = rule._replace(rounded=rule.rounded._replace(slack=-1))  # the greatest, once unsigned
        spans = (-150, -60), (-300, 400)
    all_undecided = Kernel(kernel.scheme._replace(rule=rule))
    runs = batch(2000 // rule.real.q)
    for span in spans:
        np.testing.assert_array_equal(
            *(runs.evolve(k, x, y, *span) for k in (kernel, all_undecided))
        )


def test_lanes_that_hold_no_run_change_none():
    kernel, x, y = launch("swept-sets")
    times = batch(100).meet(kernel, x, y, 1000)
    assert times.min() > 0
    np.testing.assert_array_equal(batch(3).meet(kernel, x, y, 1000), times[:3])


def test_both_rules_give_one_law():
    chain = random_tables(WHEEL, 4, 0.2).exact_sampler().chain
    in_lanes, x, y, _ = chain.worst_start()
    real = in_lanes.scheme.rule.real
    alone = Kernel(
        site_scan(gumbel_max(real, rounded_costs(real), True), len(WHEEL), systematic=True)
    )
    times = [np.sort(batch(3000).meet(kernel, x, y, 1000)) for kernel in (in_lanes, alone)]
    assert times[0][0] > 0
    assert stats.ks_2samp(*times).pvalue > FALSE_ALARM


def test_an_update_of_many_values_has_the_heat_bath_law():
    chain = RACES["wide-pair"]()[0]._replace(scan="systematic")
    x = chain.extremes()[0]
    law = dict(enumerate(softmax(chain._local_logs(x, 0)[0])))
    assert_law(chain.advance(batch(5000), x, 0, 1)[:, 0].tolist(), law)


@pytest.mark.parametrize("case", POTTS_CASES, ids=lambda case: case.name)
def test_the_bounding_chain_holds_every_start(case):
    runs = batch(2000)
    kernel, low, high, _ = case.chain.worst_start()
    met = []
    for steps in 1, 2, 4, 12:
        least, greatest = runs.evolve(kernel, low, high, -steps, 0)
        met.append((least == greatest).all(axis=1).mean())
        for start in case.model.states:
            x = case.chain.advance(runs, case.row(start), -steps, 0)
            assert ((least <= x) & (x <= greatest)).all()
    assert met[0] < met[-1]
    assert met[-1] > 0.3
