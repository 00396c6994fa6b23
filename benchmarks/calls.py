"""Jobs with no target: every scope, the answers built on them, the readers and the commands."""

import functools
import io
import shlex
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import engine
from benchmarks import inputs
from benchmarks.cases import TORUS
from benchmarks.inputs import graph, matrix, sized
from benchmarks.rivals import total_steps
from benchmarks.timing import Job, repeated

_QUIET = {"workers": 1, "progress": False}
_PAIR = {"x0": engine.RANDOM, "y0": engine.RANDOM}
_GRAPHS = {"small": "petersen", "large": TORUS}


def _colorings(size: str, *settings: str) -> Any:
    return engine.Colorings(graph(_GRAPHS[size]), sized(17, 5), *settings)


def _cube(size: str, walk: str) -> Any:
    return engine.Hypercube(sized(16 if size == "small" else 1000, 4), walk)


# Each takes "small" or "large".
_CHAINS: dict[str, Callable[..., Any]] = {
    "hypercube": lambda size: _cube(size, "lazy"),
    "active hypercube": lambda size: _cube(size, "active"),
    "metropolis": _colorings,
    "heat-bath": lambda size, *scan: _colorings(size, "heat-bath", *scan),
    "flip": lambda size, *scan: _colorings(size, "flip", *scan),
    "matchings": lambda size, *scan: engine.Matchings(graph(_GRAPHS[size]), 0.3, *scan),
    "hard-core": lambda size, *scan: engine.HardCore(graph(_GRAPHS[size]), 0.5, *scan),
    "ising": lambda size: engine.Ising(graph(_GRAPHS[size]), 0.2),
    "antiferromagnet": lambda size: engine.Ising(graph(_GRAPHS[size]), -0.2),
    "matrix": lambda size: engine.FiniteChain(matrix(50) if size == "small" else matrix(2000, 8)),
    "custom": lambda size: engine.examples.lazy_cycle(8 if size == "small" else 64),
}
_SCOPES: dict[str, dict[str, Any]] = {
    "worst": {},
    "pair": _PAIR,
    "start": {"x0": engine.RANDOM},
    "lag": {"x0": engine.RANDOM, "lag": 10},
}
_NO_WORST = ("flip", "custom")


@functools.cache
def _chain(name: str, size: str) -> Any:
    """Shared, so that a custom chain is compiled once."""
    return _CHAINS[name](size)


def _meeting(chain: Any, **options: Any) -> Job:
    return Job(
        lambda count, seed: total_steps(
            engine.meeting_times(chain, count, rng=seed, **_QUIET, **options)
        )
    )


def _answer(call: str, chain: Callable[[], Any], *args: Any, **options: Any) -> Job:
    """A new chain for each call, since a chain remembers its pilots and exact answers."""
    function = getattr(engine, call)
    return Job(repeated(lambda seed: function(chain(), *args, rng=seed, **_QUIET, **options)))


def _exact(call: str, build: Callable[..., Any], given: tuple[Any, ...], *args: Any) -> Job:
    return Job(repeated(lambda seed: getattr(engine.exact, call)(build(*given), *args)))


@functools.cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def _graph_file(spec: str) -> Path:
    adjacency, path = graph(spec), Path(_folder().name, "graph.col")
    edges = np.column_stack(sp.triu(adjacency).nonzero()) + 1
    header = f"p edge {adjacency.shape[0]} {len(edges)}"
    np.savetxt(path, edges, "e %d %d", header=header, comments="")
    return path


def _matrix_file(n: int) -> Path:
    np.savetxt(path := Path(_folder().name, "P.csv"), matrix(n).toarray(), delimiter=",")
    return path


def _reading(read: Callable[[Path], Any], path: Path) -> Job:
    return Job(repeated(lambda seed: read(path)))


def _command(line: str, file: Path | None = None) -> Job:
    """In this process: the cost of a new one has jobs of its own. {out} is a new folder."""
    (script,) = metadata.entry_points(group="console_scripts", name="mixing")
    main = script.load()

    def call(seed: int) -> None:
        said = io.StringIO()
        with tempfile.TemporaryDirectory() as out, redirect_stdout(said), redirect_stderr(said):
            words = [word.format(file=file, out=out, seed=seed) for word in shlex.split(line)]
            if status := main([*words, "--workers=1"]):
                raise RuntimeError(f"mixing {line} gave status {status}: {said.getvalue()}")

    return Job(repeated(call))


def _study() -> Job:
    path = Path(_folder().name, "study.toml")
    sizes = sized([16, 64, 256], [4])
    path.write_text(f'seed = 1\nruns = 1000\n[[sweep]]\nchain = "hypercube"\nn = {sizes}\n')
    return _command("study {file} --out {out}", path)


def _jobs_of_size(size: str) -> dict[str, Callable[[], Job]]:
    def by_size(small: Any, large: Any) -> Any:
        return small if size == "small" else large

    def scope_job(name: str, scope: str) -> Job:
        return _meeting(_chain(name, size), **_SCOPES[scope])

    def answer(call: str, name: str, *args: Any, **options: Any) -> Callable[[], Job]:
        build = functools.partial(_chain if name == "custom" else _chain.__wrapped__, name, size)
        return lambda: _answer(call, build, *args, **options)

    def counting(build: Callable[..., Any], *args: Any) -> Job:
        adjacency = graph(by_size("petersen", "torus:6x6"))
        return _answer("count", lambda: build(adjacency, *args), sized(0.2, 0.5))

    n, q, runs = by_size(50, 1000), sized(17, 5), sized(by_size(1000, 100), 20)
    spec, counted = sized(_GRAPHS[size], "path:3"), sized(by_size("petersen", "grid:5x5"), "path:3")
    cube, seeded = sized(by_size(16, 10_000), 4), "--seed {seed}"
    finite = engine.FiniteChain
    jobs = {
        f"scope: {name}, {scope}": functools.partial(scope_job, name, scope)
        for name in _CHAINS
        for scope in _SCOPES
        if scope != "worst" or name not in _NO_WORST
    }
    for name in "hypercube", "metropolis", "matchings", "ising", "matrix":
        jobs[f"mixing_time: {name}"] = answer("mixing_time", name)
    for name in "hypercube", "metropolis", "matchings", "hard-core", "ising", "matrix", "custom":
        jobs[f"sample: {name}"] = answer("sample", name, runs)
    jobs |= {
        "contraction: metropolis": answer("contraction", "metropolis", runs, **_PAIR),
        "relaxation_time: ising": answer("relaxation_time", "ising"),
        "unbiased: matrix": answer("unbiased", "matrix", runs, x0=0),
        "wasserstein_bound: matrix": answer("wasserstein_bound", "matrix", runs, x0=0),
        "lower_bound: ising": answer("lower_bound", "ising", runs),
        "count: colorings": lambda: counting(engine.Colorings, q),
        "count: matchings": lambda: counting(engine.Matchings, 0.3),
        "count: hard-core": lambda: counting(engine.HardCore, 0.5),
        "exact: tv": lambda: _exact("tv", finite, (matrix(n),), 10),
        "exact: mixing_time": lambda: _exact("mixing_time", finite, (matrix(n, 8),)),
        "exact: stationary": lambda: _exact("stationary", finite, (matrix(n, 8),)),
        "exact: hypercube": lambda: _exact("mixing_time", engine.Hypercube, (min(cube, 1000),)),
        "exact: matrix": lambda: _exact(
            "matrix", engine.Colorings, (graph(by_size("path:3", "path:6")), 5)
        ),
        "read: graph": lambda: _reading(
            engine.read_graph, _graph_file(by_size("petersen", "torus:300x300"))
        ),
        "read: matrix": lambda: _reading(engine.read_matrix, _matrix_file(by_size(50, 500))),
        "command: bound hypercube": lambda: _command(f"bound hypercube {cube} {seeded}"),
        "command: bound colorings": lambda: _command(
            f"bound colorings {{file}} -q {q} --runs {runs} {seeded}", _graph_file(spec)
        ),
        "command: bound matrix": lambda: _command(
            f"bound matrix {{file}} --runs {runs} --json {seeded}", _matrix_file(by_size(50, 300))
        ),
        "command: time": lambda: _command(f"time ising {spec} --beta 0.2 {seeded}"),
        "command: sample": lambda: _command(
            f"sample hardcore {spec} --fugacity 0.5 -n {runs} {seeded}"
        ),
        "command: count": lambda: _command(f"count matchings {counted} --rel-error 0.3 {seeded}"),
    }
    return {f"{name}, {size}": job for name, job in jobs.items()}


def _lazy_path() -> Any:
    moves = graph("path:1000") / 4
    return moves + sp.diags(1 - moves.sum(axis=1))


def _large_ising() -> Any:
    return engine.Ising(graph("torus:316x316"), 0.2)


def _on_torus(call: str, kind: Any, setting: float, *args: Any, **options: Any) -> Job:
    adjacency = graph("torus:32x32")
    return _answer(call, lambda: kind(adjacency, setting), *args, **options)


def _sweeps(name: str, **starts: Any) -> Job:
    return _meeting(_CHAINS[name]("large", "systematic"), **starts)


JOBS: dict[str, Callable[[], Job]] = {
    **_jobs_of_size("small"),
    **({} if inputs.TINY else _jobs_of_size("large")),
    "scope: flip, identity": lambda: _meeting(
        _chain("flip", "large"), coupling="identity", **_PAIR
    ),
    "scope: metropolis, bounding": lambda: _meeting(
        _chain("metropolis", "large"), coupling="bounding"
    ),
    "sweeps: heat-bath, worst": lambda: _sweeps("heat-bath"),
    "sweeps: heat-bath, pair": lambda: _sweeps("heat-bath", **_PAIR),
    "sweeps: flip, pair": lambda: _sweeps("flip", **_PAIR),
    "sweeps: matchings, worst": lambda: _sweeps("matchings"),
    "sweeps: hard-core, worst": lambda: _sweeps("hard-core"),
    "sample: matchings, slides": lambda: _answer(
        "sample", lambda: engine.Matchings(graph("torus:8x8"), 2), sized(500, 20)
    ),
    "command: study": _study,
    "exact: path of 1,000": lambda: _exact("mixing_time", engine.FiniteChain, (_lazy_path(),)),
    "count: colorings, 1e3 vertices": lambda: _on_torus("count", engine.Colorings, 17),
    "count: hard-core, 1e3 vertices": lambda: _on_torus("count", engine.HardCore, 1),
    "wasserstein_bound: ising": lambda: _on_torus(
        "wasserstein_bound", engine.Ising, 0.2, 100, x0=1
    ),
    "wasserstein_bound: ising, unwatched": lambda: _on_torus(
        "meeting_times", engine.Ising, 0.2, 100, x0=1, lag="auto"
    ),
    "check_coupling: ising": lambda: _on_torus("check_coupling", engine.Ising, 0.2, 1, -1),
    "lower_bound: hypercube": lambda: _answer(
        "lower_bound", lambda: engine.Hypercube(sized(100_000, 4)), sized(1000, 20)
    ),
    "command: sample, wide rows": lambda: _command(
        f"sample hypercube {sized(1000, 4)} -n {sized(10_000, 20)} --seed {{seed}}"
    ),
    "mixing_time: ising, 1e5 vertices": lambda: _answer("mixing_time", _large_ising),
}
