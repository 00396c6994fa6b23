"""What the chains that update one site of a graph at a time have in common."""

from typing import Any

from engine import checks
from engine.batch import Kernel
from engine.chains.base import Chain, remembered
from engine.graphs import Graph, as_graph
from kernels.neighbors import Neighbors, neighbors
from kernels.scans import site_scan

_PILOT_VISITS = 250_000_000  # to neighbors: a second or so
_PILOT_SWEEPS = 500


class SiteChain(Chain):
    """A chain whose step is the update of a random site, or a sweep over all sites in order."""

    graph: Graph
    scan: str

    def _set_graph(self, graph: Any, scan: str) -> None:
        graph, scan = as_graph(graph), checks.choice("scan", scan, ("random", "systematic"))
        self._set(graph=graph, scan=scan, unit="site updates" if scan == "random" else "sweeps")

    @property
    def _size(self) -> int:  # type: ignore[override]
        return self.graph.n_vertices

    @property
    def _patience(self) -> int:  # type: ignore[override]
        visits = 4 * self._size + 2 * self.graph.n_edges
        sweeps = max(_PILOT_VISITS // visits, _PILOT_SWEEPS)
        return sweeps * self._size if self.scan == "random" else sweeps

    @remembered
    def _neighbors(self) -> Neighbors:
        return neighbors(self.graph.indptr, self.graph.indices)

    def _kernel(self, rule: Any, scan: str | None = None) -> Kernel:
        return Kernel(site_scan(rule, self._size, systematic=(scan or self.scan) == "systematic"))

    def _describe(self, **arguments: Any) -> str:
        if self.scan != "random":
            arguments["scan"] = self.scan
        listed = "".join(f", {name}={value!r}" for name, value in arguments.items())
        sizes = f"{self.graph.n_vertices:,} vertices, {self.graph.n_edges:,} edges"
        return f"{type(self).__name__}({sizes}{listed})"
