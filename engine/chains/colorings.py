"""Glauber dynamics on proper colorings."""

from typing import Any

import numpy as np

from engine import checks
from engine.batch import Batch, Kernel
from engine.chains.base import Grand, NoScopeError, remembered, vector_state
from engine.chains.sites import Moves, SiteChain, with_value
from kernels import color_sets, colorings, greedy
from kernels.color_bounds import Bounding
from kernels.draws import uniform

_RULES: dict[str, dict[str, Any]] = {
    "metropolis": {"swap": colorings.Swap, "identity": colorings.Metropolis},
    "heat-bath": {"maximal": colorings.HeatBath},
}


class Colorings(SiteChain):
    """A chain on the proper colorings of a graph, whose stationary law is uniform.

    A state gives each vertex, in the graph's order, a color from 0 to q-1. `RANDOM` is a greedy
    coloring after one heat-bath sweep.

    Parameters
    ----------
    graph : NetworkX graph, sparse adjacency matrix or the result of `read_graph`
    q : int
        The number of colors, at most 65,535.
    dynamics : {"metropolis", "heat-bath"}
        Metropolis tries a uniform color and holds if a neighbor has it; its couplings are "swap"
        and "identity". Heat-bath takes a uniform unblocked color; its coupling is "maximal".
    scan : {"random", "systematic"}
        A step updates one uniform vertex, or every vertex in order.

    Examples
    --------
    >>> import networkx as nx
    >>> Colorings(nx.petersen_graph(), q=13)
    Colorings(10 vertices, 15 edges, q=13, dynamics='metropolis')
    """

    q: int
    dynamics: str
    _dtype = np.uint16

    def __init__(
        self, graph: Any, q: int, dynamics: str = "metropolis", scan: str = "random"
    ) -> None:
        self._set_graph(graph, scan)
        q = checks.whole("q", q, low=2 if self.graph.n_edges else 1, high=colorings.NO_COLOR)
        dynamics = checks.choice("dynamics", dynamics, _RULES)
        self._set(q=q, dynamics=dynamics, _values=range(q))

    @property
    def couplings(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(_RULES[self.dynamics])

    def __repr__(self) -> str:
        return self._describe(q=self.q, dynamics=self.dynamics)

    def _state(self, name: str, value: Any) -> np.ndarray:
        colors = vector_state(
            name, value, self._size, range(self.q), f"a color from 0 to {self.q - 1}"
        )
        ends = colors[self.graph.edges]
        if len(clashes := self.graph.edges[ends[:, 0] == ends[:, 1]]):
            (u, v), labels = clashes[0], self.graph.labels
            raise ValueError(
                f"{name} is not a proper coloring: the neighbors {labels[u]!r} and {labels[v]!r} "
                f"both have color {colors[u]}; recolor one, or pass engine.RANDOM"
            )
        return colors

    @remembered
    def _greedy(self) -> tuple[np.ndarray, int]:
        """A coloring with few colors, and the graph's degeneracy."""
        return greedy.smallest_last(self.graph.indptr, self.graph.indices)

    def _base(self) -> np.ndarray:
        colors = self._greedy()[0]
        if colors.max() >= self.q:
            raise NoScopeError(
                f"no proper coloring with q={self.q} was found (a greedy one needs "
                f"{colors.max() + 1} colors): raise q, or pass a proper coloring as the start"
            )
        return colors.astype(self._dtype)[None]

    def _random(self, batch: Batch) -> np.ndarray:
        return self._sampler()._advance(batch, self._base(), 0, 1)

    def _extremes(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        return self._base(), self.q - 1 - self._base()

    @remembered
    def _sampler(self) -> "Colorings":
        return self._but(dynamics="heat-bath", scan="systematic")

    def _require_convergence(self) -> None:
        if self.q < (enough := self._greedy()[1] + 2):
            raise ValueError(
                f"with q={self.q} the chain may be reducible, and a frozen coloring would look "
                f"mixed to an L-lag estimate: use q >= {enough} (the degeneracy plus 2), or no lag"
            )

    @remembered
    def _pair(self, coupling: str) -> Kernel:
        return self._kernel(_RULES[self.dynamics][coupling](self._neighbors(), uniform(self.q)))

    @remembered
    def _worst(self) -> Grand:
        graph, n, metropolis = self._neighbors(), self._size, self.dynamics == "metropolis"
        palette = color_sets.palette(self.q, graph)
        scheme = Bounding(
            graph, palette, n, self.q, metropolis, self._step_cost, len(palette.width)
        )
        least = np.zeros((1, n), self._dtype)
        return Grand(Kernel(scheme), least, least + (self.q - 1), "the bounding chain")

    def _fits(self, states: np.ndarray, v: int, value: int) -> np.ndarray:
        near = self._near(v)
        return (states[:, near[near < states.shape[1]]] != value).all(axis=1)

    def _moves(self, states: np.ndarray, v: int) -> Moves:
        free = np.array([self._fits(states, v, color) for color in range(self.q)])
        chances = free / free.sum(axis=0) if self.dynamics == "heat-bath" else 0 * free + 1 / self.q
        for color in range(self.q):
            yield with_value(states, v, np.where(free[color], color, states[:, v])), chances[color]

    def _partners(self, x: np.ndarray, y: np.ndarray, v: int) -> np.ndarray:
        """For each color that x tries at v, the one that y tries under the swap coupling."""
        partners, in_x, in_y = np.arange(self.q), x[self._near(v)], y[self._near(v)]
        if x[v] == y[v]:
            for a, b in zip(np.setdiff1d(in_x, in_y), np.setdiff1d(in_y, in_x), strict=False):
                partners[a], partners[b] = b, a
        return partners

    def _advice(self, scope: str) -> str:
        more = f"more colors (q={self.q}, largest degree {self.graph.max_degree})"
        if scope == "worst":
            return f"A bounding chain needs more colors than a pair does: try x0 and y0, or {more}."
        return f"The chain may be frozen or slow: try {more}."
