"""Each coupling twice: as a call of the engine, and in C, from the same starts."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

import engine
from benchmarks import by_hand, inputs, native
from benchmarks.inputs import sized


@dataclass
class Coupling:
    chain: Any
    options: dict[str, Any]
    c_call: Callable[[], tuple[Any, ...]]  # the name and arguments; lazy, as it may need a compiler
    same_law: bool = True  # False: a tighter bounding chain may finish in fewer steps

    def in_engine(self, count: int, seed: int, workers: int = 1) -> Any:
        options = self.options
        if not options:  # C has the usual coupling of all starts, so no pilot may choose another
            options = {"coupling": self.chain.worst_couplings[0]}
        return engine.meeting_times(
            self.chain, count, rng=seed, workers=workers, progress=False, **options
        )

    def in_c(self, count: int, seed: int) -> int:
        """Return the sum of `count` meeting times."""
        return native.call(*self._c_call, count, seed)

    @functools.cached_property
    def _c_call(self) -> tuple[Any, ...]:
        return self.c_call()


def _csr(array: sp.csr_array) -> tuple[int, np.ndarray, np.ndarray]:
    return array.shape[0], array.indptr, array.indices


def hypercube(n: int, walk: str = "lazy") -> Coupling:
    n, name = sized(n, 4), "hypercube" if walk == "lazy" else "active_hypercube"
    return Coupling(engine.Hypercube(n, walk), {}, lambda: (name, n))


def coloring(spec: str, q: int, rule: str = "identity", scan: str = "random") -> Coupling:
    """A pair under "identity", "swap", "maximal" (heat-bath) or "flip" (with swaps)."""
    graph, q = inputs.graph(spec), sized(q, 5)
    x0 = inputs.greedy_coloring(graph).astype(np.uint8 if rule == "identity" else np.uint16)
    y0 = q - 1 - x0
    dynamics = {"maximal": "heat-bath", "flip": "flip"}.get(rule, "metropolis")
    options = {"x0": x0, "y0": y0, "coupling": "swap" if rule == "flip" else rule}
    if rule == "identity":
        c_call = "coloring", *_csr(graph), q, x0, y0, scan == "systematic"
    else:
        c_call = f"coloring_{rule}", *_csr(graph), q, x0, y0
    return Coupling(engine.Colorings(graph, q, dynamics, scan), options, lambda: c_call)


def coloring_worst(spec: str, q: int, dynamics: str = "metropolis") -> Coupling:
    """The default coupling of all starts, beside Huber's bounding chain in C."""
    graph, q, metropolis = inputs.graph(spec), sized(q, 5), dynamics == "metropolis"
    if metropolis and q < 64:
        c_call = "coloring_worst", *_csr(graph), q
    else:
        c_call = "coloring_bounding", *_csr(graph), q, metropolis
    chain = engine.Colorings(graph, q, dynamics)
    return Coupling(chain, {}, lambda: c_call, same_law=False)


def coloring_reserve(spec: str, q: int, dynamics: str, name: str = "reserve") -> Coupling:
    """The worst start under "reserve" or "steered"."""
    graph = inputs.graph(spec)
    c_call = "coloring_reserve", *_csr(graph), q, dynamics == "metropolis", name == "steered"
    return Coupling(engine.Colorings(graph, q, dynamics), {"coupling": name}, lambda: c_call)


def ising(spec: str, beta: float, scan: str = "random") -> Coupling:
    """On a regular graph."""
    graph = inputs.graph(spec, tiny="torus:4")
    degree = graph.indptr[1]
    up = 1 / (1 + np.exp(-2 * beta * (2 * np.arange(degree + 1) - degree)))
    c_call = "ising", *_csr(graph), (up * 2.0**64).astype(np.uint64), scan == "systematic"
    return Coupling(engine.Ising(graph, beta, scan=scan), {}, lambda: c_call)


def spin_glass(spec: str, beta: float, scan: str = "random", signs: bool = False) -> Coupling:
    """The bounding chain, with normal weights or just their signs."""
    graph = inputs.weighted(spec, signs=signs)
    c_call = "spin_glass", *_csr(graph), beta * graph.data, scan == "systematic"
    return Coupling(engine.Ising(graph, beta, scan=scan), {}, lambda: c_call)


def _add_below(fugacity: float) -> int:
    return int(fugacity / (1 + fugacity) * 2**64)


def hardcore(spec: str, fugacity: float) -> Coupling:
    graph = inputs.graph(spec)
    c_call = "hardcore", *_csr(graph), _add_below(fugacity)
    return Coupling(engine.HardCore(graph, fugacity), {}, lambda: c_call)


def matchings(spec: str, fugacity: float) -> Coupling:
    graph = inputs.graph(spec).sorted_indices()
    back = np.argsort(graph.indices, kind="stable").astype(np.int32)
    c_call = "matchings", *_csr(graph), back, _add_below(fugacity)
    return Coupling(engine.Matchings(graph, fugacity), {}, lambda: c_call)


def finite(rule: str, n: int, per_row: int | None = None, banded: bool = False) -> Coupling:
    """States 0 and 1 under a named coupling, or every state under "race"."""
    P = inputs.matrix(n, per_row, banded)
    n, starts, columns = _csr(P)

    def c_call() -> tuple[Any, ...]:
        if rule == "race":
            return "finite_race", n, starts, columns, 1 / P.data
        if rule == "monotone":
            mass = (P.data * 2.0**62).astype(np.int64)
            before = np.cumsum(mass) - mass  # it wraps round, but differences stay exact
            before -= np.repeat(before[starts[:-1]], np.diff(starts))
            return "finite_monotone", starts, columns, before, 0, 1
        aliases = np.empty((P.nnz, 2), np.uint64)
        native.call("build_alias", n, starts, columns, P.data, aliases)
        if rule == "maximal":
            return "finite_maximal", n, starts, columns, P.data, aliases, 0, 1
        return "finite_chain", starts, aliases, 0, 1

    options = {} if rule == "race" else {"x0": 0, "y0": 1, "coupling": rule}
    return Coupling(engine.FiniteChain(P), options, c_call)


def lazy_cycle(n: int) -> Coupling:
    n = sized(n, 8)
    starts = {"x0": [0], "y0": [n // 2]}
    return Coupling(engine.examples.lazy_cycle(n), starts, lambda: ("lazy_cycle", n))


def random_to_top(n: int) -> Coupling:
    n = sized(n, 4)
    starts = {"x0": np.arange(n), "y0": np.arange(n)[::-1], "coupling": "replay"}
    return Coupling(engine.examples.random_to_top(n), starts, lambda: ("random_to_top", n))


def metropolis(dimension: int, scale: float, start: float) -> Coupling:
    starts = {"x0": np.full(dimension, start), "y0": np.full(dimension, -start)}
    chain = by_hand.metropolis(dimension, scale)
    return Coupling(chain, starts, lambda: ("metropolis", dimension, scale, start))
