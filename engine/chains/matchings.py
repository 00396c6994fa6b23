"""The chain on matchings."""

from typing import Any

import numpy as np

from engine._kernels.chains.look_back.rules import cover
from engine._kernels.chains.matchings import AddOrRemove
from engine._kernels.chains.paired_edges import PairedEdges, list_draws
from engine._kernels.chains.slides import LARGEST_DEGREE, slides, slot_counts
from engine._kernels.chains.vertex_bytes import in_bytes
from engine._kernels.chains.vertex_sets import incidence, vertex_scan
from engine._kernels.intrinsics.scalar import PACKED_PADDING
from engine._kernels.jit import call
from engine._kernels.rng.draws import Thresholds, thresholds
from engine._kernels.sites.serial import site_scan
from engine.chains import look_back
from engine.chains.base import remembered
from engine.chains.edges import EdgeChain
from engine.chains.from_the_past import Sampler
from engine.chains.occupancy import Occupancy
from engine.chains.protocols import Pairing, WorstStart
from engine.runtime.kernel import Kernel
from engine.support.arguments import Scan

# Plain sweeps draw as fast as slides while the fugacity, times the most edges that touch one edge,
# is at most this. On a graph of high degree they stall soon after.
_SLIDES_ABOVE = 2.2
# Paired edges meet about 1.5 times sooner once the fugacity, times the mean number of edges beyond
# two that touch an edge, is this. Below it, they are not worth their slower updates.
_PAIRED_ABOVE = 1.5
_SLIDE_WORK = 2.0  # for each edge of one run's sweep
_VERTEX_SETS = "the bounding chain of vertex sets"


class Matchings(EdgeChain, Occupancy):
    """A chain on the matchings of a graph, which weights each by fugacity ** (its edges).

    An update picks an edge and adds it, if it can, with probability fugacity / (1 + fugacity), and
    otherwise removes it. A state is a list of edges, or 0 or 1 for each edge in the graph's order.
    `RANDOM` is the empty matching after one sweep.

    Two copies are coupled by "identity", or for random scan by "paired", which moves an edge of one
    with an edge of the other. That is the default, except where edges seldom block each other.

    All starts are coupled by "vertex sets", for random scan only, or by "bounding", which tracks
    edges and stalls at a third of the fugacity. "look-back" goes further than vertex sets.

    Parameters
    ----------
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
    look_back_cost = 10

    def __init__(self, graph: Any, fugacity: float = 1.0, scan: Scan = "random") -> None:
        super().__init__(graph, fugacity, scan)

    def _read_state(self, name: str, value: Any) -> np.ndarray:
        state = super()._read_state(name, value)
        uses = np.bincount(self.graph.edges[state == 1].ravel(), minlength=1)
        if uses.max() > 1:
            raise ValueError(
                f"{name} is not a matching: {uses.max()} of its edges meet at vertex "
                f"{self.graph.labels[int(uses.argmax())]!r}; keep one of them"
            )
        return state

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
    def couplings(self) -> tuple[str, ...]:  # type: ignore[override]
        if self.scan != "random":  # two edges can exchange their draws only if both may be next
            return ("identity",)
        # Each edge of a cycle touches two others, and there pairing gains nothing.
        pays = self.fugacity * (self._touching().mean() - 2) > _PAIRED_ABOVE
        return ("paired", "identity") if pays else ("identity", "paired")

    @remembered
    def _touching(self) -> np.ndarray:
        """How many other edges touch each edge."""
        return self._at_sites(self.graph.degrees) - 2

    @remembered
    def pair_kernel(self, coupling: str) -> Kernel:
        if coupling == "identity":
            return super().pair_kernel(coupling)
        rule = PairedEdges(incidence(self.graph.edges), thresholds(self._p_occupy))
        return Kernel(site_scan(rule, self.state_size), update_work=2 * self.update_work)

    def single_kernel(self) -> Kernel:
        return self.pair_kernel("identity")

    def compared_kernel(self) -> Kernel:
        return self.pair_kernel("identity")

    def pairing(self, coupling: str) -> Pairing | None:
        if coupling == "identity":
            return super().pairing(coupling)
        return Pairing("monotone", exchanges=self._paired_draws)

    def _paired_draws(self, states: np.ndarray) -> np.ndarray:
        graph = incidence(self.graph.edges)
        cells = np.empty(2 * (graph.n_edges + graph.n_vertices), np.uint32)
        draws = np.empty((len(states), len(states), 2 * graph.n_edges), np.int32)
        call(list_draws, graph, states, cells, draws)
        return draws

    @property
    def worst_couplings(self) -> tuple[str, ...]:  # type: ignore[override]
        # Vertex sets need updates that clear a vertex, which a sweep over the edges lacks.
        if self.scan != "random":
            return ("bounding",)
        return ("vertex sets", "bounding", *look_back.names(self))

    def _worst_start(self, name: str) -> WorstStart:
        if name == "bounding":
            return super()._worst_start(name)
        graph = incidence(self.graph.edges)
        coin = thresholds(self._p_occupy)
        if name == look_back.NAME:
            rule, sets = cover(graph, coin.cuts[0])
            return look_back.worst_start(self, rule, sets, 2 * graph.n_edges)
        scheme = vertex_scan(graph, coin)
        return WorstStart(Kernel(in_bytes(scheme)), *self._constant_states(), _VERTEX_SETS)

    def exact_samplers(self) -> list[Sampler]:
        touching = int(self._touching().max())
        if self.fugacity * touching <= _SLIDES_ABOVE or self.graph.max_degree > LARGEST_DEGREE:
            return super().exact_samplers()
        return [_Slides(self._sweeps(), "slides")]

    @remembered
    def _slides(self) -> Kernel:
        scheme = slides(incidence(self.graph.edges), self.fugacity, slot_counts(self.graph.degrees))
        return Kernel(scheme, update_work=_SLIDE_WORK)

    def advice(self, scope: str) -> str:
        if scope != "worst":
            return super().advice(scope)
        advice = "Perfect samples reach a higher fugacity, and so may a pair: try x0, or x0 and y0."
        if self.scan == "random":
            return advice
        return f"With scan='random' the worst start reaches about 3 times the fugacity. {advice}"


class _Slides(Sampler):
    """Sweeps over the vertices, in which an edge may also slide."""

    chain: Matchings

    @property
    def worst_start(self) -> WorstStart:
        return WorstStart(self.chain._slides(), *self.chain._constant_states(), _VERTEX_SETS)
