"""What the chains that update one site of a graph at a time have in common."""

import copy
from abc import abstractmethod
from typing import Any, Self

import numpy as np

from engine.chains.base import Chain, remembered
from engine.chains.protocols import Moves, Reduction, Stage
from engine.data.graphs import Graph, as_graph
from engine.runtime.kernel import Kernel
from engine.support import arguments
from engine.support.memory import require_memory
from kernels.draws import uniform
from kernels.neighbors import SMALL, Neighbors, neighbors
from kernels.scans import site_scan
from kernels.sweeps import Scattered, Sweeps

_PILOT_WORK = 60_000_000
_PILOT_SWEEPS = 500


class SiteChain(Chain):
    """A chain whose step is the update of a random site, or a sweep over all sites in order."""

    graph: Graph
    scan: str
    site_values: range  # of one site
    counted = ""  # what `count` counts, if anything
    _layout: Neighbors | None = None  # to copy, so that subgraphs share one compiled kernel

    def _set_graph(self, graph: Any, scan: str) -> None:
        graph, scan = as_graph(graph), arguments.choice("scan", scan, ("random", "systematic"))
        self._set(graph=graph, scan=scan)

    @property
    def unit(self) -> str:  # type: ignore[override]
        return "site updates" if self.scan == "random" else "sweeps"

    @property
    def state_size(self) -> int:  # type: ignore[override]
        return self.graph.n_vertices

    @property
    def updates_per_step(self) -> int:  # type: ignore[override]
        return 1 if self.scan == "random" else self.state_size

    @property
    def update_work(self) -> float:  # type: ignore[override]
        return 4 + 2 * self.graph.n_edges / self.state_size

    @property
    def pilot_max_steps(self) -> int:  # type: ignore[override]
        sweeps = max(int(_PILOT_WORK / (self.state_size * self.update_work)), _PILOT_SWEEPS)
        return sweeps * self.state_size // self.updates_per_step

    def _replace(self, **changes: Any) -> Self:
        """A copy with other settings."""
        twin = copy.copy(self)
        twin._set(**changes)
        return twin

    def opposite(self, state: np.ndarray) -> np.ndarray:
        return self.site_values[0] + self.site_values[-1] - state

    def sampler(self) -> Self:
        # Sweeps have the same stationary law, and never wait for a site's turn.
        return self._with_settings(scan="systematic")

    def _with_settings(self, **settings: Any) -> Self:
        """The chain with these settings: this one, or a copy that is kept."""
        if all(getattr(self, name) == value for name, value in settings.items()):
            return self
        return self.remember(tuple(settings.items()), lambda: self._replace(**settings))

    @remembered
    def _neighbors(self) -> Neighbors:
        entries = len(self.graph.indices) + 2 * self.graph.n_vertices
        require_memory(f"the tables of {self!r}", 24 * entries)
        return neighbors(self.graph.indptr, self.graph.indices, self._layout)

    def _near(self, v: int) -> np.ndarray:
        return self.graph.indices[self.graph.indptr[v] : self.graph.indptr[v + 1]]

    def _kernel(self, rule: Any) -> Kernel:
        n, systematic, graph = (
            self.state_size,
            self.scan == "systematic",
            getattr(rule, "graph", None),
        )
        if not rule.needs(n).dice and systematic:
            return Kernel(Sweeps(rule, n))
        if not rule.needs(n).dice and graph and n <= SMALL:
            return Kernel(Scattered(rule, n, picks=uniform(n)))
        return Kernel(site_scan(rule, n, systematic=systematic, dense=bool(graph and graph.dense)))

    def _first_edge(self, wrong: np.ndarray) -> str:
        """Name the ends of the first edge that is marked, if there is one."""
        ends = [self.graph.labels[v] for v in self.graph.edges[wrong][:1].ravel().tolist()]
        return f"the neighbors {ends[0]!r} and {ends[1]!r}" if ends else ""

    def reduction(self, rng: np.random.Generator) -> Reduction:
        """How to count the states, for a chain with `counted`."""
        raise NotImplementedError

    def succeeds(self, values: np.ndarray) -> np.ndarray:
        """Which draws of a stage's sites are successes."""
        raise NotImplementedError

    def _stage(self, graph: Graph, sites: list[int]) -> Stage:
        return Stage(self.sampler()._replace(graph=graph, _layout=self._neighbors()), sites)

    def _describe(self, **arguments: Any) -> str:
        if self.scan != "random":
            arguments["scan"] = self.scan
        listed = "".join(f", {name}={value!r}" for name, value in arguments.items())
        sizes = f"{self.graph.n_vertices:,} vertices, {self.graph.n_edges:,} edges"
        return f"{type(self).__name__}({sizes}{listed})"

    def list_states(self, limit: int) -> np.ndarray | None:
        """Every state, or None if there are too many."""
        states = np.empty((1, 0), self.state_dtype)
        for v in range(self.state_size):
            parts, count = [], 0
            for value in self.site_values:
                kept = states[self._allows(states, v, value)]
                parts.append(np.column_stack([kept, np.full(len(kept), value, self.state_dtype)]))
                if (count := count + len(kept)) > limit:
                    return None
            states = np.concatenate(parts)
            if not count:
                raise ValueError(f"{self!r} has no states: the graph has no {self.counted}")
        return states[np.lexsort(states.T[::-1])]

    @abstractmethod
    def _allows(self, states: np.ndarray, v: int, value: int) -> np.ndarray:
        """Which states, or beginnings of states, allow that value at site v."""

    def log_weights(self, states: np.ndarray) -> np.ndarray:
        """The logarithm of each state's stationary probability, up to a constant."""
        return np.zeros(len(states))

    @abstractmethod
    def moves(self, states: np.ndarray, v: int) -> Moves:
        """The results of updating site v, and their chances, in the order of the shared draw."""


def with_value(states: np.ndarray, v: int, values: Any) -> np.ndarray:
    """A copy of `states` with site v changed."""
    changed = states.copy()
    changed[:, v] = values
    return changed
