"""A GPU against one CPU core, in whole calls of `meeting_times`: `python -m benchmarks.gpu`."""

import argparse
import time

import networkx as nx
import numpy as np

import engine

PAIR = {"x0": engine.RANDOM, "y0": engine.RANDOM}


def torus(side):
    return nx.grid_2d_graph(side, side, periodic=True)


def matrix(n):
    weights = np.random.default_rng(0).random((n, n)) ** 3
    return engine.FiniteChain(0.9 * np.eye(n) + 0.1 * weights / weights.sum(1, keepdims=True))


def colorings(side, *dynamics):
    """Two fixed colorings of a torus that differ everywhere."""
    board = np.indices((side, side)).sum(0).ravel() % 2
    return engine.Colorings(torus(side), 17, *dynamics), {"x0": board, "y0": board + 2}


JOBS = {
    "cube": lambda: (engine.Hypercube(1024), {}),
    "cube-64": lambda: (engine.Hypercube(64), {}),
    "cube-lag": lambda: (engine.Hypercube(64), {"x0": [0] * 64, "lag": 300}),
    "colorings-worst": lambda: (engine.Colorings(torus(16), 17), {"coupling": "bounding"}),
    "colorings-reserve": lambda: (engine.Colorings(torus(16), 17), {}),
    "colorings-pair": lambda: colorings(16),
    "colorings-random": lambda: (engine.Colorings(torus(16), 17), PAIR),
    "heat-bath-pair": lambda: colorings(16, "heat-bath"),
    "ising": lambda: (engine.Ising(torus(16), 0.3), {}),
    "ising-64": lambda: (engine.Ising(torus(64), 0.2), {}),
    "ising-sweeps": lambda: (engine.Ising(torus(16), 0.3, scan="systematic"), {}),
    "ising-petersen": lambda: (engine.Ising(nx.petersen_graph(), 0.4), {}),
    "ising-dense": lambda: (engine.Ising(nx.gnp_random_graph(125, 0.5, seed=1), 0.01), {}),
    "hardcore": lambda: (engine.HardCore(torus(16), 1.0), {}),
    "matchings": lambda: (engine.Matchings(torus(12), 0.5), {}),
    "matrix-pair": lambda: (matrix(100), {"x0": 0, "y0": 1}),
    "matrix-worst": lambda: (matrix(100), {}),
}


def timed(chain, options, n_runs, device):
    began = time.perf_counter()
    times = engine.meeting_times(
        chain, n_runs, max_steps=10**7, rng=0, workers=1, device=device, progress=False, **options
    )
    return times, time.perf_counter() - began


def runs_a_second(chain, options, device, seconds):
    """The rate of the first call that lasts `seconds`, after one that compiles."""
    n_runs = 64
    timed(chain, options, n_runs, device)
    while (took := timed(chain, options, n_runs, device)[1]) < seconds:
        n_runs = int(n_runs * min(1.5 * seconds / took, 32))
    return n_runs / took


def row(name, seconds):
    chain, options = JOBS[name]()
    on_cpu, on_gpu = (timed(chain, options, 1000, device)[0] for device in ("cpu", "cuda"))
    np.testing.assert_array_equal(on_gpu.values, on_cpu.values)
    np.testing.assert_array_equal(on_gpu.counts, on_cpu.counts)
    cpu, gpu = (runs_a_second(chain, options, device, seconds) for device in ("cpu", "cuda"))
    return f"| {name} | {cpu:,.0f} | {gpu:,.0f} | {gpu / cpu:.0f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--seconds", type=float, default=1.0, help="of each timed call, at least")
    args = parser.parse_args()
    print("| Job | Runs a second, one core | Runs a second, GPU | Ratio |\n|---|--:|--:|--:|")
    for name in args.jobs:
        print(row(name, args.seconds), flush=True)


if __name__ == "__main__":
    main()
