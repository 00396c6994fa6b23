"""Jobs that time what surrounds the runs: a new process, a small call, a large chain's tables."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import psutil

import engine
from benchmarks import inputs
from benchmarks.cases import CASES
from benchmarks.inputs import TINY, sized
from benchmarks.rivals import total_steps
from benchmarks.timing import ROUNDS, Job, Row, peak_bytes, repeated, timed

_GROWTH = 1.5  # in bytes an entry, when the input grows fourfold, that still counts as linear


def _median_seconds(call: Callable[[int], Any], rounds: int) -> float:
    return statistics.median(timed(call, seed)[1] for seed in range(rounds))


def _new_process(arguments: str, cold: bool = False) -> Job:
    @contextlib.contextmanager
    def started(seed: int) -> Iterator[psutil.Popen]:
        command = [sys.executable, "-m", "engine", *arguments.split(), f"--seed={seed}"]
        with tempfile.TemporaryDirectory() as empty:
            environment = os.environ | ({"NUMBA_CACHE_DIR": empty} if cold else {})
            with psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
                yield process
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)

    def call(seed: int) -> None:
        with started(seed):
            pass

    def peak() -> int:
        # Polled, because on Linux a child's ru_maxrss starts from its parent's.
        most = 0
        with started(0) as process, contextlib.suppress(psutil.NoSuchProcess):
            while process.poll() is None:
                most = max(most, process.memory_info().rss)
                time.sleep(0.005)
        return most

    def judge() -> Row:
        if not cold:
            call(0)
        seconds, limit = _median_seconds(call, 1 if cold else ROUNDS), 10 if cold else 1.5
        return Row(f"{seconds:.2f} s", f"{limit} s", seconds <= limit, f"`mixing {arguments}`")

    return Job(repeated(call), judge, peak)


def _small_call(name: str) -> Job:
    coupling = CASES[name].build()

    def call(seed: int) -> Any:
        return engine.meeting_times(coupling.chain, 100, rng=seed, **coupling.options)

    def judge() -> Row:
        detail = f"100 runs, {total_steps(call(0)):,} steps"
        seconds = _median_seconds(call, sized(201, 1))
        return Row(f"{1e3 * seconds:.2f} ms", "2 ms", seconds <= 0.002, detail)

    return Job(repeated(call), judge)


def _building(source: Callable[[int], Any], chain: Callable[[Any], Any], **starts: Any) -> Job:
    """Build a chain on `source(1)` and take one step. `source(2)` is a quarter of the size."""
    large = source(1)

    def call(seed: int, given: Any = large) -> None:
        engine.meeting_times(chain(given), 1, max_steps=1, rng=seed, workers=1, **starts)

    def judge() -> Row:
        small = source(2)
        call(0, small)  # compiles
        seconds = _median_seconds(call, ROUNDS)
        full, quarter = (peak_bytes(call, 0, given) / given.nnz for given in (large, small))
        detail = f"{full:.0f} bytes a nonzero; {quarter:.0f} at a quarter of the size"
        met = seconds <= 3 and full <= _GROWTH * quarter
        return Row(f"{seconds:.2f} s", "3 s, linear memory", met, detail)

    return Job(repeated(call), judge)


def _lattice(shrink: int) -> Any:
    return inputs.graph(f"torus:{1000 // shrink}x{1000 // shrink}")


def _sparse(shrink: int) -> Any:
    return inputs.matrix(10**6 // shrink**2, 10)


_RANDOM_PAIR = {"x0": engine.RANDOM, "y0": engine.RANDOM}
_CUBE, _COLORS = "bound hypercube 64 --runs 1000", "bound colorings petersen -q 13 --runs 1000"

JOBS: dict[str, Callable[[], Job]] = {
    "new process: hypercube, warm": lambda: _new_process(_CUBE),
    "new process: colorings, warm": lambda: _new_process(_COLORS),
    "new process: hypercube, cold": lambda: _new_process(_CUBE, cold=True),
    "new process: colorings, cold": lambda: _new_process(_COLORS, cold=True),
    "repeated call: hypercube": lambda: _small_call("core: hypercube 64"),
    "repeated call: coloring": lambda: _small_call("core: coloring petersen"),
    "repeated call: matrix": lambda: _small_call("default: maximal dense 50"),
    "building: colorings, 1e6 vertices": lambda: _building(
        _lattice, lambda graph: engine.Colorings(graph, sized(17, 5))
    ),
    "building: coloring pair, 1e6 vertices": lambda: _building(
        _lattice, lambda graph: engine.Colorings(graph, sized(17, 5)), **_RANDOM_PAIR
    ),
    "building: ising, 1e6 vertices": lambda: _building(
        _lattice, lambda graph: engine.Ising(graph, 0.3)
    ),
    "building: matchings, 1e6 vertices": lambda: _building(_lattice, engine.Matchings),
    "building: matrix pair, 1e7 nonzeros": lambda: _building(
        _sparse, engine.FiniteChain, x0=0, y0=1
    ),
    "building: matrix race, 1e7 nonzeros": lambda: _building(_sparse, engine.FiniteChain),
}
if TINY:  # neither a new process nor the compiler has a tiny size: one of them will do
    for _name in [name for name in JOBS if name.startswith("new process")][1:]:
        del JOBS[_name]
