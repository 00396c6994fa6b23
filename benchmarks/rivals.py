"""Jobs that are judged beside something else: C, another package, or a second thread."""

import functools
import importlib.util
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import scipy.sparse as sp

import engine
from benchmarks import inputs, machine, native, yardstick
from benchmarks.cases import CASES, TORUS, Case
from benchmarks.inputs import TINY, sized
from benchmarks.timing import SECONDS, Job, Row, Run, calibrated, in_turn

WRONG_MEAN = "WRONG MEAN"
_NO_COMPILER = "there is no C compiler"


def total_steps(times: Any) -> int:
    return int(times.values @ times.counts)


def _beside_c(case: Case) -> Job:
    coupling, target = case.build(), f"{case.target}x"

    def judge() -> Row:
        if native.COMPILER is None:
            return Row("", target, None, _NO_COMPILER)
        found = yardstick.measure(coupling)
        if not found.agree:
            return Row(WRONG_MEAN, target, False, f"{found.relative_mean:.4f} of C's")
        detail = f"{found.steps_per_second:.3g} steps/s; C {found.c_steps_per_second:.3g}"
        return Row(f"{found.ratio:.2f}x C", target, found.ratio >= case.target, detail)

    return Job(lambda count, seed: total_steps(coupling.in_engine(count, seed)), judge)


def _threads(name: str) -> Job:
    coupling = CASES[name].build()
    two = functools.partial(coupling.in_engine, workers=2)

    def two_in_c(count: int, seed: int) -> None:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(coupling.in_c, [count // 2] * 2, [seed, seed + 100]))

    def judge() -> Row:
        if native.COMPILER is None:
            return Row("", "90%", None, _NO_COMPILER)
        if machine.threads() < 2 and not TINY:
            return Row("", "90%", None, "there is one core")
        two(1, 0)
        coupling.in_c(0, 0)
        count = 2 * calibrated(coupling.in_engine, SECONDS)
        c_count = 2 * calibrated(coupling.in_c, SECONDS)
        rounds = in_turn(
            (coupling.in_engine, count), (two, count), (coupling.in_c, c_count), (two_in_c, c_count)
        )
        seconds = np.array([[took for _, took in column] for column in rounds])
        gain, c_gain = np.median(seconds[::2] / seconds[1::2], axis=1)
        detail = f"the engine gains {gain:.2f}x, and C {c_gain:.2f}x"
        return Row(f"{gain / c_gain:.0%}", "90%", gain / c_gain >= 0.9, detail)

    return Job(lambda count, seed: total_steps(two(count, seed)), judge)


def _beside_package(
    package: str, target: int, chain: Any, x0: Any, steps: int, build: Callable[[], Run]
) -> Job:
    """Single copies, `steps` updates each. `build` returns the same in the other package."""

    def run(count: int, seed: int) -> int:
        engine.sample(chain, count, steps=steps, x0=x0, rng=seed, workers=1, progress=False)
        return count * steps

    def judge() -> Row:
        if importlib.util.find_spec(package) is None:
            return Row("", f"{target}x", None, f"{package} is not installed")
        runs = run, build()
        for each in runs:
            each(1, 0)
        counted = [(each, calibrated(each, SECONDS)) for each in runs]
        ours, theirs = (
            np.array([1e9 * took / (count * steps) for _, took in column])
            for (_, count), column in zip(counted, in_turn(*counted), strict=True)
        )
        ratio = np.median(theirs / ours)
        detail = f"{np.median(ours):.2f} ns an update, against {np.median(theirs):.0f}"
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
        else:  # a Potts model in which equal neighbors have no weight
            potts = "PottsMetropolisState" if dynamics == "metropolis" else "PottsGlauberState"
            state = getattr(models, potts)(graph, -1000 * np.eye(q), s=start)
        return lambda count, seed: state.iterate_async(niter=count * steps)

    return _beside_package("graph_tool", 20, chain, x0, steps, build)


JOBS: dict[str, Callable[[], Job]] = {
    **{name: functools.partial(_beside_c, case) for name, case in CASES.items()},
    "graph-tool: metropolis coloring": lambda: _graph_tool("metropolis"),
    "graph-tool: heat-bath coloring": lambda: _graph_tool("heat-bath"),
    "graph-tool: ising": lambda: _graph_tool("ising"),
    "quantecon: dense 50": lambda: _quantecon(50),
    "quantecon: dense 1000": lambda: _quantecon(1000),
    "quantecon: sparse 100000": lambda: _quantecon(100_000, 8),
    "two threads: hypercube": lambda: _threads("core: hypercube 64"),
    "two threads: coloring": lambda: _threads("core: coloring torus 32x32"),
    "two threads: matrix": lambda: _threads("core: finite dense 50"),
}
