"""Kernels with their starts: every scheme, every rule and every class of graph.

Building a kernel takes seconds, so each rule is paired with just one or two classes of graph, and
jobs that differ only in their data share a kernel.
"""

from collections.abc import Callable
from typing import NamedTuple

import networkx as nx
import numpy as np
from cases import DENSE, SPARSE

import engine
from engine.runtime.batch import Batch, Stream
from engine.runtime.kernel import Kernel
from engine.runtime.scheduling import Resources

ONE = Resources(1)
BATCH = Batch(7, np.arange(3, 43))  # a whole warp, and part of another


def torus(*sides):
    return nx.grid_2d_graph(*sides, periodic=True)


TORUS = torus(6, 6)
SMALL = nx.petersen_graph()
SMALL_TORUS = torus(4, 4)  # runs are interleaved, or lie in lanes
LONG = torus(13, 11)  # a sweep has two blocks, and ends within a word
LARGE = torus(30, 30)  # too large for shared memory
STRIPES = np.add.outer(np.arange(600), 3 * np.arange(600)) % 50 < 20
HUB = nx.wheel_graph(40)  # one vertex has a list of neighbors beyond the table
SMALL_HUB = nx.wheel_graph(30)
GNP = nx.gnp_random_graph(125, 0.5, seed=1)  # dense
NEAR_ROWS = 0.99 / 5 + 0.01 * np.eye(5)  # rejection often gives up, and the residual is summed
WIDE_ROWS = np.random.default_rng(0).dirichlet(np.ones(200), 200)  # clocks in main memory
RING = (np.eye(40) + np.eye(40)[np.arange(1, 41) % 40] + np.eye(40)[np.arange(40) * 7 % 40]) / 3


class Job(NamedTuple):
    """`make` gives a kernel and its two starts."""

    make: Callable
    main: bool = True  # it is held to the limit on registers


def worst(chain, coupling=None, *, main=True):
    return Job(lambda: chain.worst_start(coupling)[:3], main)


def pair(chain, coupling=None, *, main=True, **changes):
    """Two random starts for each run."""

    def make():
        scheme = chain.pair_kernel(coupling or chain.couplings[0]).scheme._replace(**changes)
        x, y = (chain._random(BATCH.on(stream)) for stream in (Stream.X_START, Stream.Y_START))
        return Kernel(scheme), x, y

    return Job(make, main)


def carried(chain):
    def make():
        x = chain._random(BATCH)
        return chain.worst_start("reserve").kernel.forward, x, x.copy()

    return Job(make, main=True)


def glass(graph, scan):
    return engine.Ising(graph, 0.2, np.linspace(-1, 1, len(graph)), scan, dynamics="metropolis")


JOBS = {
    "cube-worst": worst(engine.Hypercube(64)),
    "cube-active-worst": worst(engine.Hypercube(21, "active")),
    "cube-lazy": Job(lambda: _cube("lazy")),
    "cube-active": Job(lambda: _cube("active")),
    "matrix-worst": worst(engine.FiniteChain(DENSE)),
    "matrix-worst-sparse": worst(engine.FiniteChain(RING)),
    "matrix-worst-large": worst(engine.FiniteChain(WIDE_ROWS)),
    "matrix-maximal": pair(engine.FiniteChain(DENSE)),
    "matrix-residual": pair(engine.FiniteChain(NEAR_ROWS)),
    "matrix-sparse": pair(engine.FiniteChain(SPARSE)),
    "matrix-sieved": pair(engine.FiniteChain(STRIPES / STRIPES.sum(axis=1, keepdims=True))),
    "matrix-independent": pair(engine.FiniteChain(DENSE), "independent"),
    "matrix-monotone": pair(engine.FiniteChain(DENSE), "monotone"),
    "ising": worst(engine.Ising(TORUS, 0.2)),
    "ising-antiferromagnet": worst(engine.Ising(torus(7, 7), -0.15)),
    "ising-redraws": pair(engine.Ising(TORUS, 0.2), surplus=1 << 30),  # of every fourth site
    "ising-large": worst(engine.Ising(LARGE, 0.02)),
    "ising-large-sweeps": worst(engine.Ising(LARGE, 0.2, scan="systematic")),
    "ising-dense": worst(engine.Ising(GNP, 0.005)),
    "ising-sliced": worst(engine.Ising(LONG, 0.2, scan="systematic")),
    "ising-sweeps": worst(engine.Ising(TORUS, 0.2, scan="systematic")),
    "fields": pair(glass(TORUS, "random"), main=False),
    "fields-sweeps": pair(glass(LONG, "systematic"), main=False),
    "hardcore-small-hub": worst(engine.HardCore(SMALL_HUB, 0.5)),
    "hardcore-dense-sweeps": worst(engine.HardCore(GNP, 0.01, scan="systematic")),
    "colorings-dense": pair(engine.Colorings(GNP, 400), "identity"),
    "colorings-swap": pair(engine.Colorings(TORUS, 17)),
    "colorings-swap-small": pair(engine.Colorings(SMALL, 13)),
    "heat-bath": pair(engine.Colorings(TORUS, 17, "heat-bath")),
    "heat-bath-small": pair(engine.Colorings(SMALL_TORUS, 100, "heat-bath")),
    "heat-bath-sweeps": pair(engine.Colorings(LONG, 9, "heat-bath", scan="systematic")),
    "flip-hub": pair(engine.Colorings(HUB, 100, "flip")),
    "bounding": worst(engine.Colorings(TORUS, 17), "bounding"),
    "bounding-heat-bath": worst(engine.Colorings(TORUS, 17, "heat-bath"), "bounding"),
    "bounding-large-sweeps": worst(engine.Colorings(LARGE, 20, scan="systematic"), "bounding"),
    "bounding-q60-hub": worst(engine.Colorings(SMALL_HUB, 60), "bounding", main=False),
    "bounding-q1000-hub": worst(engine.Colorings(HUB, 1000), "bounding", main=False),
    "reserve": worst(engine.Colorings(TORUS, 9), "reserve"),
    "reserve-sweeps": worst(engine.Colorings(TORUS, 8, "heat-bath", scan="systematic"), "reserve"),
    "reserve-steered": worst(engine.Colorings(TORUS, 7, "heat-bath"), "steered"),
    "reserve-edgeless": worst(engine.Colorings(nx.empty_graph(20), 3), "reserve"),
    "reserve-degree-7": worst(engine.Colorings(nx.complete_graph(8), 15), "steered"),
    "reserve-hub": worst(engine.Colorings(HUB, 60), "reserve", main=False),
    "reserve-forward": carried(engine.Colorings(TORUS, 9)),
    "pooled-hub": worst(engine.Colorings(HUB, 100, "heat-bath"), "pooled", main=False),
    "matchings": pair(engine.Matchings(TORUS, 0.3)),
    "matchings-paired": pair(engine.Matchings(TORUS, 1.0)),
    "matchings-worst": worst(engine.Matchings(TORUS, 0.3)),
    "matchings-slides": Job(lambda: engine.Matchings(TORUS).exact_sampler().worst_start[:3], True),
    "potts": worst(engine.Potts(TORUS, 3, 0.4), main=False),
    "potts-sweeps": worst(engine.Potts(LONG, 3, 0.4, "systematic"), main=False),
    "bonds": worst(engine.RandomCluster(TORUS, 0.5, 2), main=False),
    "clusters": pair(engine.Potts(TORUS, 3, 0.4, dynamics="swendsen-wang"), main=False),
    "clusters-worst": worst(engine.Potts(TORUS, 3, 0.4, dynamics="swendsen-wang"), main=False),
}


def _cube(walk):
    chain = engine.Hypercube(40, walk)
    x = chain._random(BATCH)
    return chain.single_kernel(), x, x[::-1].copy()


def counts(job, resources, n_runs, max_steps, first=0):
    tally = resources.total(job.task(7, max_steps), n_runs, first=first)
    return tally.values.tolist(), tally.counts.tolist(), tally.n_unmet


def assert_same_counts(job, n_runs, max_steps=10**6, first=0):
    found = counts(job, Resources(device="cuda"), n_runs, max_steps, first)
    assert found == counts(job, ONE, n_runs, max_steps, first)
    return found
