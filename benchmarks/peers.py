"""One update of one copy, a sparse product or a spectral gap, beside another package's."""

import functools
import importlib.util
import math
import warnings
from collections.abc import Callable
from typing import Any

import networkx as nx
import numpy as np
import scipy.sparse as sp

import engine
from benchmarks import inputs
from benchmarks.cases import TORUS
from benchmarks.inputs import sized
from benchmarks.timing import SECONDS, Job, Row, Run, calibrated, in_turn, repeated

_SWEEPS = 100


def _beside_package(
    package: str,
    target: int,
    chain: Any,
    x0: Any,
    steps: int,
    build: Callable[[], Run],
    copies: int = 1,
    updates_per_step: int = 1,
) -> Job:
    """Single copies, `steps` steps each. `build` returns the same in the other package.

    A count stands for so many groups of `copies`.
    """
    updates = copies * steps * updates_per_step

    def run(count: int, seed: int) -> int:
        engine.sample(
            chain, count * copies, steps=steps, x0=x0, rng=seed, workers=1, progress=False
        )
        return count * updates

    return _beside(package, target, run, build, updates)


def _beside(
    package: str,
    target: int,
    run: Run,
    build: Callable[[], Run],
    updates: int,
    unit: str = "an update",
) -> Job:
    """`run` beside what `build` returns. A count stands for so many `updates`."""

    def judge() -> Row:
        if importlib.util.find_spec(package) is None:
            return Row("", f"{target}x", None, f"{package} is not installed")
        runs = run, build()
        for each in runs:
            each(1, 0)
        counted = [(each, calibrated(each, SECONDS)) for each in runs]
        ours, theirs = (
            np.array([1e9 * took / (count * updates) for _, took in column])
            for (_, count), column in zip(counted, in_turn(*counted), strict=True)
        )
        ratio = np.median(theirs / ours)
        detail = f"{np.median(ours):.2f} ns {unit}, against {np.median(theirs):.3g}"
        return Row(f"{ratio:.1f}x", f"{target}x", ratio >= target, detail)

    return Job(run, judge)


def _quantecon(n: int, per_row: int | None = None) -> Job:
    P, steps = inputs.matrix(n, per_row), sized(1000, 5)

    def build() -> Run:
        from quantecon import MarkovChain

        chain = MarkovChain(sp.csr_matrix(P) if per_row else P.toarray())
        return lambda count, seed: chain.simulate_indices(steps + 1, 0, count, seed)

    return _beside_package("quantecon", 5, engine.FiniteChain(P), 0, steps, build)


def _graph_tool(dynamics: str) -> Job:
    adjacency, q, beta, steps = inputs.graph(TORUS), sized(17, 5), 0.3, sized(100_000, 5)
    if dynamics == "ising":
        chain, x0 = engine.Ising(adjacency, beta), np.ones(adjacency.shape[0], int)
    elif dynamics == "potts":
        chain, x0 = engine.Potts(adjacency, 3, 2 * beta), np.zeros(adjacency.shape[0], int)
    else:
        chain, x0 = engine.Colorings(adjacency, q, dynamics), inputs.greedy_coloring(adjacency)

    def build() -> Run:
        with warnings.catch_warnings(action="ignore"):  # about drawing, which is not used
            import graph_tool.dynamics

        graph, models = graph_tool.Graph(directed=False), graph_tool.dynamics
        graph.add_edge_list(np.column_stack(sp.triu(adjacency).nonzero()))
        start = graph.new_vp("int32_t", vals=x0)
        if dynamics == "ising":
            state = models.IsingGlauberState(graph, beta=beta, s=start)
        elif dynamics == "potts":  # its Metropolis updates are faster than its heat-bath ones
            state = models.PottsMetropolisState(graph, 2 * beta * np.eye(3), s=start)
        else:  # a Potts model in which equal neighbors have no weight
            potts = "PottsMetropolisState" if dynamics == "metropolis" else "PottsGlauberState"
            state = getattr(models, potts)(graph, -1000 * np.eye(q), s=start)
        return lambda count, seed: state.iterate_async(niter=count * steps)

    return _beside_package("graph_tool", 5 if dynamics == "potts" else 20, chain, x0, steps, build)


def _dwave() -> Job:
    """Metropolis updates of random sites of a spin glass."""
    weights = inputs.weighted(TORUS, signs=True)
    n = weights.shape[0]
    beta = 0.3
    sweeps = sized(_SWEEPS, 1)

    def build() -> Run:
        import dimod
        from dwave.samplers import SimulatedAnnealingSampler

        model = dimod.BQM(-sp.triu(weights).toarray(), "SPIN")
        schedule = {"beta_schedule_type": "custom", "beta_schedule": [beta] * sweeps}
        sample = SimulatedAnnealingSampler().sample
        return lambda count, seed: sample(
            model, num_reads=count, seed=seed, randomize_order=True, **schedule
        )

    chain = engine.Ising(weights, beta, dynamics="metropolis")
    return _beside_package("dwave", 5, chain, 1, n * sweeps, build)


def _thrml() -> Job:
    """Heat-bath sweeps of a spin glass, in 64 copies."""
    weights = inputs.weighted(TORUS, signs=True)
    n = weights.shape[0]
    beta = 0.3
    chain = engine.Ising(weights, beta, scan="systematic")
    sweeps = sized(_SWEEPS, 1)
    copies = 64

    def build() -> Run:
        import jax
        import thrml
        from thrml.models import IsingEBM, IsingSamplingProgram

        nodes = [thrml.SpinNode() for _ in range(n)]
        upper = sp.triu(weights, format="coo")
        edges = [(nodes[u], nodes[v]) for u, v in zip(upper.row, upper.col, strict=True)]
        terms = np.zeros(n), upper.data, beta
        model = IsingEBM(nodes, edges, *map(jax.numpy.array, terms))
        sides = [sorted(side) for side in nx.bipartite.sets(nx.Graph(weights))]
        blocks = [thrml.Block([nodes[v] for v in side]) for side in sides]
        program = IsingSamplingProgram(model, blocks, [])
        start = [jax.numpy.ones(len(side), bool) for side in sides]
        schedule = thrml.SamplingSchedule(sweeps, 1, 1)
        sample = jax.jit(
            jax.vmap(lambda key: thrml.sample_states(key, program, schedule, start, [], blocks))
        )

        def run(count: int, seed: int) -> None:
            for keys in jax.random.split(jax.random.key(seed), (count, copies)):
                jax.block_until_ready(sample(keys))

        return run

    return _beside_package("thrml", 5, chain, 1, sweeps, build, copies, updates_per_step=n)


def _mcising() -> Job:
    """Swendsen-Wang at the critical point."""
    beta = math.log(1 + math.sqrt(2)) / 2
    graph = inputs.graph(TORUS)
    n = graph.shape[0]
    chain = engine.Ising(graph, beta, dynamics="swendsen-wang")
    sweeps = sized(_SWEEPS, 1)

    def build() -> Run:
        from mcising import IsingSimulation

        side = math.isqrt(n)
        simulation = IsingSimulation(side, 1.0, 0.0, 0.0, 0.0, 0, "swendsen_wang")
        return lambda count, seed: simulation.sweep(count * sweeps, temperature=1 / beta)

    return _beside_package("mcising", 2, chain, 1, sweeps, build, updates_per_step=n)


def _block_product(spec: str) -> Job:
    """Steps of 16 functions. No public call does that alone, so this job names a private module."""
    from engine.exact import blocks

    walk = engine.RandomWalk(inputs.graph(spec))
    values = np.random.default_rng(0).random((walk.n_states, blocks.WIDTH))
    block = blocks.Block(0, values, np.zeros(blocks.WIDTH))
    propagator = blocks.Propagator(walk, on_laws=False, tolerance=0)
    steps = sized(50, 1)

    def theirs(seed: int) -> None:
        moved = values
        for _ in range(steps):
            moved = walk.P @ moved

    ours = repeated(lambda seed: propagator.advance(block, steps))
    return _beside("scipy", 3, ours, lambda: repeated(theirs), steps * walk.P.nnz, "an entry")


def _gap(spec: str) -> Job:
    """The relaxation time. `eigsh` is asked for a range as wide as ours, or for six digits."""
    walk = engine.RandomWalk(inputs.graph(spec))

    def ours(seed: int) -> Any:
        return engine.relaxation_time(walk, rng=seed, workers=1, progress=False)

    def build() -> Run:
        symmetric = walk.P.multiply(walk.P.T).sqrt()
        found = ours(0)
        tolerance = max(found.upper / found.lower - 1, 1e-6) / found.lower
        options = {"k": 2, "which": "LA", "tol": tolerance, "return_eigenvectors": False}
        return repeated(lambda seed: sp.linalg.eigsh(symmetric, **options))

    return _beside("scipy", 3, repeated(ours), build, walk.P.nnz, "an entry")


_NETWORKS = "regular:3x100000", "hubs:100000x3", "torus:100x100"
JOBS: dict[str, Callable[[], Job]] = {
    "graph-tool: metropolis coloring": lambda: _graph_tool("metropolis"),
    "graph-tool: heat-bath coloring": lambda: _graph_tool("heat-bath"),
    "graph-tool: ising": lambda: _graph_tool("ising"),
    "quantecon: dense 50": lambda: _quantecon(50),
    "quantecon: dense 1000": lambda: _quantecon(1000),
    "quantecon: sparse 100000": lambda: _quantecon(100_000, 8),
    "graph-tool: potts": lambda: _graph_tool("potts"),
    "dwave-samplers: spin glass": _dwave,
    "thrml: spin glass sweeps": _thrml,
    "mcising: swendsen-wang": _mcising,
    **{f"scipy: product {spec}": functools.partial(_block_product, spec) for spec in _NETWORKS},
    **{f"scipy: eigsh {spec}": functools.partial(_gap, spec) for spec in _NETWORKS},
}
