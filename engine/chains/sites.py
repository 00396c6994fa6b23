"""What the chains that update one site of a graph at a time have in common."""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from engine import checks
from engine.batch import Batch, Kernel
from engine.chains.base import Chain, Grand, remembered
from engine.graphs import Graph, as_graph
from kernels.draws import Cuts, cuts, uniform
from kernels.neighbors import SMALL, Neighbors, neighbors
from kernels.scans import site_scan
from kernels.sweeps import Scattered, Sweeps

Moves = Iterator[tuple[np.ndarray, np.ndarray]]

_PILOT_WORK = 60_000_000
_PILOT_SWEEPS = 500


class Stage(NamedTuple):
    """One factor of a count: the chance that a draw from `chain` succeeds at `sites`."""

    chain: "SiteChain"
    sites: list[int]


class Reduction(NamedTuple):
    """A count, as exp(log_first) times the product of its stages to the power `sign`."""

    log_first: float
    sign: int
    length: int
    stage: Callable[[int], Stage]


class SiteChain(Chain):
    """A chain whose step is the update of a random site, or a sweep over all sites in order."""

    graph: Graph
    scan: str
    _values: range  # of one site
    _counted = ""  # what `count` counts, if anything
    _layout: Neighbors | None = None  # to copy, so that subgraphs share one compiled kernel

    def _set_graph(self, graph: Any, scan: str) -> None:
        graph, scan = as_graph(graph), checks.choice("scan", scan, ("random", "systematic"))
        self._set(graph=graph, scan=scan)

    @property
    def unit(self) -> str:  # type: ignore[override]
        return "site updates" if self.scan == "random" else "sweeps"

    @property
    def _size(self) -> int:  # type: ignore[override]
        return self.graph.n_vertices

    @property
    def _step_cost(self) -> int:  # type: ignore[override]
        return 1 if self.scan == "random" else self._size

    @property
    def _update_work(self) -> float:  # type: ignore[override]
        return 4 + 2 * self.graph.n_edges / self._size

    @property
    def _patience(self) -> int:  # type: ignore[override]
        sweeps = max(int(_PILOT_WORK / (self._size * self._update_work)), _PILOT_SWEEPS)
        return sweeps * self._size // self._step_cost

    def _but(self, **changes: Any) -> Self:
        """A copy with other settings."""
        twin = copy.copy(self)
        twin._set(**changes)
        return twin

    def _opposite(self, state: np.ndarray) -> np.ndarray:
        return self._values[0] + self._values[-1] - state

    def _sampler(self) -> Self:
        # Sweeps have the same stationary law, and never wait for a site's turn.
        return self._like(scan="systematic")

    def _like(self, **settings: Any) -> Self:
        """The chain with these settings: this one, or a copy that is kept."""
        if all(getattr(self, name) == value for name, value in settings.items()):
            return self
        return self._remember(tuple(settings.items()), lambda: self._but(**settings))

    @remembered
    def _neighbors(self) -> Neighbors:
        entries = len(self.graph.indices) + 2 * self.graph.n_vertices
        checks.memory(f"the tables of {self!r}", 24 * entries)
        return neighbors(self.graph.indptr, self.graph.indices, self._layout)

    def _near(self, v: int) -> np.ndarray:
        return self.graph.indices[self.graph.indptr[v] : self.graph.indptr[v + 1]]

    def _kernel(self, rule: Any) -> Kernel:
        n, systematic, graph = self._size, self.scan == "systematic", getattr(rule, "graph", None)
        if not rule.needs(n).dice and systematic:
            return Kernel(Sweeps(rule, n))
        if not rule.needs(n).dice and graph and n <= SMALL:
            return Kernel(Scattered(rule, n, picks=uniform(n)))
        return Kernel(site_scan(rule, n, systematic=systematic, dense=bool(graph and graph.dense)))

    def _first_edge(self, wrong: np.ndarray) -> str:
        """Name the ends of the first edge that is marked, if there is one."""
        ends = [self.graph.labels[v] for v in self.graph.edges[wrong][:1].ravel().tolist()]
        return f"the neighbors {ends[0]!r} and {ends[1]!r}" if ends else ""

    def _reduction(self, rng: np.random.Generator) -> Reduction:
        """How to count the states, for a chain with `_counted`."""
        raise NotImplementedError

    def _succeeds(self, values: np.ndarray) -> np.ndarray:
        """Which draws of a stage's sites are successes."""
        raise NotImplementedError

    def _stage(self, graph: Graph, sites: list[int]) -> Stage:
        return Stage(self._sampler()._but(graph=graph, _layout=self._neighbors()), sites)

    def _describe(self, **arguments: Any) -> str:
        if self.scan != "random":
            arguments["scan"] = self.scan
        listed = "".join(f", {name}={value!r}" for name, value in arguments.items())
        sizes = f"{self.graph.n_vertices:,} vertices, {self.graph.n_edges:,} edges"
        return f"{type(self).__name__}({sizes}{listed})"

    def _states(self, limit: int) -> np.ndarray | None:
        """Every state, or None if there are too many."""
        states = np.empty((1, 0), self._dtype)
        for v in range(self._size):
            parts, count = [], 0
            for value in self._values:
                kept = states[self._fits(states, v, value)]
                parts.append(np.column_stack([kept, np.full(len(kept), value, self._dtype)]))
                if (count := count + len(kept)) > limit:
                    return None
            states = np.concatenate(parts)
            if not count:
                raise ValueError(f"{self!r} has no states: the graph has no {self._counted}")
        return states[np.lexsort(states.T[::-1])]

    @abstractmethod
    def _fits(self, states: np.ndarray, v: int, value: int) -> np.ndarray:
        """Which states, or beginnings of states, allow that value at site v."""

    def _log_weights(self, states: np.ndarray) -> np.ndarray:
        """The logarithm of each state's stationary probability, up to a constant."""
        return np.zeros(len(states))

    @abstractmethod
    def _moves(self, states: np.ndarray, v: int) -> Moves:
        """The results of updating site v, and their chances, in the order of the shared draw."""


def with_value(states: np.ndarray, v: int, values: Any) -> np.ndarray:
    """A copy of `states` with site v changed."""
    changed = states.copy()
    changed[:, v] = values
    return changed


class Occupancy(SiteChain):
    """A chain on sets of sites with no conflict, each weighted by fugacity ** (its size)."""

    fugacity: float
    couplings = ("identity",)
    _dtype = np.uint8
    _values = range(2)

    def __init__(self, graph: Any, fugacity: float, scan: str = "random") -> None:
        self._set_graph(graph, scan)
        if not (fugacity := checks.finite("fugacity", fugacity)) > 0:
            raise ValueError(f"fugacity={fugacity} is not valid: pass a positive number")
        self._set(fugacity=fugacity)

    def __repr__(self) -> str:
        return self._describe(fugacity=self.fugacity)

    @abstractmethod
    def _conflicts(self, site: int) -> np.ndarray:
        """The sites that cannot be occupied along with this one."""

    @abstractmethod
    def _rule(self, coin: Cuts, bounding: bool) -> Any:
        """The update rule, which tries to occupy its site when the coin shows 0."""

    @abstractmethod
    def _on_sites(self, sites: np.ndarray) -> tuple[Graph, int]:
        """The graph with only these sites, and the place of the last of them in it."""

    def _reduction(self, rng: np.random.Generator) -> Reduction:
        order = rng.permutation(self._size)

        def stage(i: int) -> Stage:
            graph, site = self._on_sites(order[: i + 1])
            return self._stage(graph, [site])

        return Reduction(0.0, -1, self._size, stage)

    def _succeeds(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0] == 0

    @property
    def _chance(self) -> float:
        return self.fugacity / (1 + self.fugacity)

    @remembered
    def _pair(self, coupling: str) -> Kernel:
        return self._kernel(self._rule(cuts(self._chance), False))

    @remembered
    def _worst(self) -> Grand:
        empty = np.zeros((1, self._size), self._dtype)
        kernel = self._kernel(self._rule(cuts(self._chance), True))
        return Grand(kernel, empty, empty + 1, "the bounding chain")

    def _random(self, batch: Batch) -> np.ndarray:
        return self._sampler()._advance(batch, np.zeros((1, self._size), self._dtype), 0, 1)

    def _extremes(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        greedy = self._but(scan="systematic", fugacity=1e300)
        return greedy._random(batch), np.zeros((1, self._size), self._dtype)

    def _opposite(self, state: np.ndarray) -> np.ndarray:
        return np.zeros_like(state)

    def _fits(self, states: np.ndarray, v: int, value: int) -> np.ndarray:
        others = self._conflicts(v)
        return ~(value * states[:, others[others < states.shape[1]]]).any(axis=1)

    def _moves(self, states: np.ndarray, v: int) -> Moves:
        # 1 - chance would cancel at a large fugacity.
        occupied = with_value(states, v, self._fits(states, v, 1))
        yield occupied, np.full(len(states), self._chance)
        yield with_value(states, v, 0), np.full(len(states), 1 / (1 + self.fugacity))

    def _log_weights(self, states: np.ndarray) -> np.ndarray:
        return states.sum(axis=1, dtype=np.int64) * math.log(self.fugacity)

    def _advice(self, scope: str) -> str:
        if scope == "worst":
            return "A bounding chain stalls at a lower fugacity than a pair: try x0 and y0."
        return "The chain may be slow: try a lower fugacity."
