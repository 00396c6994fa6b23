"""The chain on matchings."""

from typing import Any, Self

import numpy as np

from engine._kernels.chains.matchings import AddOrRemove
from engine._kernels.chains.slides import LARGEST_DEGREE, slides, slot_counts
from engine._kernels.chains.vertex_bytes import in_bytes
from engine._kernels.chains.vertex_sets import incidence, vertex_scan
from engine._kernels.intrinsics.scalar import PACKED_PADDING
from engine._kernels.rng.draws import Thresholds, thresholds
from engine.chains.base import remembered
from engine.chains.occupancy import Occupancy
from engine.chains.protocols import WorstStart
from engine.chains.starts import is_keyed, vector_state
from engine.runtime.kernel import Kernel

# While the edges that touch any one edge weigh no more than this, plain sweeps draw as fast as
# slides. On a graph of high degree they stall soon after.
_LIGHT_RIVALS = 2.2
_SLIDE_WORK = 2.0  # for each edge of one run's sweep


class Matchings(Occupancy):
    """A chain on the matchings of a graph, which weights each by fugacity ** (its edges).

    An update picks an edge and adds it, if it can, with probability fugacity / (1 + fugacity), and
    otherwise removes it. A state is a list of edges, or 0 or 1 for each edge in the graph's order.
    `RANDOM` is the empty matching after one sweep. The coupling is "identity". All starts are
    coupled by "vertex sets", for random scan only, or by "bounding", which tracks edges and stalls
    at a third of the fugacity.

    Parameters
    ----------
    graph : NetworkX graph, sparse adjacency matrix or the result of `read_graph`
    fugacity : float
    scan : {"random", "systematic"}
        A step updates one uniform edge, or every edge in order.

    Examples
    --------
    >>> import networkx as nx
    >>> Matchings(nx.petersen_graph())
    Matchings(10 vertices, 15 edges, fugacity=1.0)
    """

    kind = "Matchings"
    counted = "matchings"
    _sliding = False  # set in a sampler, whose worst start is then that of the chain with slides

    def __init__(self, graph: Any, fugacity: float = 1.0, scan: str = "random") -> None:
        super().__init__(graph, fugacity, scan)
        if not self.graph.n_edges:
            raise ValueError("the graph has no edges, so the chain has no moves: add an edge")

    @property
    def unit(self) -> str:  # type: ignore[override]
        return "edge updates" if self.scan == "random" else "sweeps"

    @property
    def state_size(self) -> int:  # type: ignore[override]
        return self.graph.n_edges

    @remembered
    def _places(self) -> dict[frozenset[Any], int]:
        labels = self.graph.labels
        edges = enumerate(self.graph.edges.tolist())
        return {frozenset((labels[u], labels[v])): place for place, (u, v) in edges}

    def _place(self, name: str, edge: Any) -> int:
        """The place of an edge in the graph's order, whichever end comes first."""
        try:
            return self._places()[frozenset(() if isinstance(edge, str) else edge)]
        except (KeyError, TypeError):
            raise ValueError(
                f"{name} holds {edge!r}, which is not an edge: pass a list of pairs of neighbors"
            ) from None

    def _read_state(self, name: str, value: Any) -> np.ndarray:
        what = "0 or 1 (or pass a list of edges)"
        items = list(value) if np.iterable(value) else value
        sites: Any = self.state_size
        if is_keyed(value) and items:
            edges = [edge for edge, _ in value.items()]
            places = [self._place(name, edge) for edge in edges]
            # Each edge goes by the name that the user gave it, which may be the reversed one.
            sites = list(self.label(np.ones(self.state_size)))
            for place, edge in zip(places, edges, strict=True):
                sites[place] = edge
        elif isinstance(items, list) and all(map(np.iterable, items)):
            value = np.zeros(self.state_size, np.int64)
            value[[self._place(name, edge) for edge in items]] = 1
        state = vector_state(name, value, sites, range(2), what)
        uses = np.bincount(self.graph.edges[state == 1].ravel(), minlength=1)
        if uses.max() > 1:
            raise ValueError(
                f"{name} is not a matching: {uses.max()} of its edges meet at vertex "
                f"{self.graph.labels[int(uses.argmax())]!r}; keep one of them"
            )
        return state

    def _at_sites(self, by_vertex: np.ndarray) -> np.ndarray:
        return by_vertex[self.graph.edges].sum(axis=1)

    def label(self, state: np.ndarray) -> Any:
        labels = self.graph.labels
        return tuple((labels[u], labels[v]) for u, v in self.graph.edges[state == 1].tolist())

    def _conflicts(self, site: int) -> np.ndarray:
        touching = np.isin(self.graph.edges, self.graph.edges[site]).any(axis=1)
        return np.setdiff1d(np.flatnonzero(touching), site)

    def _rule(self, coin: Thresholds, bounding: bool) -> Any:
        graph = self.graph
        dtype = np.uint16 if graph.n_edges + graph.n_vertices <= 1 << 16 else np.uint32
        ends = np.pad(
            graph.edges.ravel().astype(np.int64) + graph.n_edges, (0, PACKED_PADDING)
        ).astype(dtype)
        return AddOrRemove(ends, graph.n_vertices, graph.max_degree, coin, bounding)

    @property
    def worst_couplings(self) -> tuple[str, ...]:  # type: ignore[override]
        if self.scan == "random":
            return "vertex sets", "bounding"
        # A sweep over the edges cannot clear a vertex.
        return ("slides", "bounding") if self._sliding else ("bounding",)

    def _worst_start(self, name: str) -> WorstStart:
        if name == "bounding":
            return super()._worst_start(name)
        graph = incidence(self.graph.edges)
        if name == "slides":
            slots = slot_counts(self.graph.degrees)
            kernel = Kernel(slides(graph, self.fugacity, slots), update_work=_SLIDE_WORK)
        else:
            kernel = Kernel(in_bytes(vertex_scan(graph, thresholds(self._chance))))
        empty = np.zeros((1, self.state_size), self.state_dtype)
        return WorstStart(kernel, empty, empty + 1, "the bounding chain of vertex sets")

    @remembered
    def _most_rivals(self) -> int:
        """The most edges that touch any one edge."""
        return int(self.graph.degrees[self.graph.edges].sum(axis=1).max()) - 2

    def sampler(self) -> Self:
        crowded = self.fugacity * self._most_rivals() > _LIGHT_RIVALS
        sliding = crowded and self.graph.max_degree <= LARGEST_DEGREE
        return self._with_settings(scan="systematic", _sliding=sliding)

    def advice(self, scope: str) -> str:
        if scope != "worst":
            return super().advice(scope)
        advice = "Exact draws reach a higher fugacity, and so may a pair: try x0, or x0 and y0."
        if self.scan == "random":
            return advice
        return f"With scan='random' the worst start reaches about 3 times the fugacity. {advice}"
