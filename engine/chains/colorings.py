"""Glauber dynamics on proper colorings."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from engine._kernels.chains.colorings import couplings as colorings
from engine._kernels.chains.colorings import flips, greedy, pooled, reserve
from engine._kernels.chains.colorings.bounding import bounding
from engine._kernels.chains.colorings.reserve_update import make_rule
from engine._kernels.chains.look_back.rules import Recolor
from engine._kernels.rng.draws import uniform
from engine.chains import look_back
from engine.chains.base import remembered
from engine.chains.forest_colorings import ForestSampler
from engine.chains.from_the_past import Sampler
from engine.chains.protocols import Moves, Pairing, WorstStart
from engine.chains.sites import SiteChain, with_value
from engine.chains.starts import vector_state
from engine.data.graphs import Graph
from engine.runtime.batch import Batch
from engine.runtime.kernel import Kernel
from engine.support import arguments
from engine.support.arguments import Scan
from engine.support.errors import NoScopeError

_RULES: dict[str, dict[str, Any]] = {
    "metropolis": {"swap": colorings.Swap, "identity": colorings.Metropolis},
    "heat-bath": {"maximal": colorings.HeatBath},
    "flip": {"swap": flips.SwapFlip, "identity": flips.Flip},
}
_METHODS = {
    "bounding": "the bounding chain",
    "pooled": "the bounding chain with pooled spare colors",
    "reserve": "the bounding chain with reserve colors",
    "steered": "the bounding chain with steered reserve colors",
}
_RESERVE_WORK = {"reserve": 3, "steered": 4}  # an update costs as much as so many of a pair
_AMPLE_COLORS = 6  # times the degree: with so many, reserve colors hardly help heat-bath


class Colorings(SiteChain):
    """A chain on the proper colorings of a graph, whose stationary law is uniform.

    A state gives each vertex, in the graph's order, a color from 0 to q-1. `RANDOM` is a greedy
    coloring after one heat-bath sweep.

    Parameters
    ----------
    q : int
        The number of colors, at most 65,535.
    dynamics : {"metropolis", "heat-bath", "flip"}
        Metropolis tries a uniform color and holds if a neighbor has it; its couplings are "swap"
        and "identity". Heat-bath takes a uniform unblocked color; its coupling is "maximal".
        Vigoda's flip dynamics exchanges two colors on a small component; it has the couplings of
        Metropolis, and no bound from the worst start. The other two couple all starts by
        "reserve", "steered", "pooled", "bounding" or "look-back" (see docs/chains.md).
    scan : {"random", "systematic"}

    References
    ----------
    Jerrum (1995), A very simple algorithm for estimating the number of k-colorings of a low-degree
    graph.

    Vigoda (2000), Improved bounds for sampling colorings.

    Huber (2004), Perfect sampling using bounding chains.

    Examples
    --------
    >>> import networkx as nx
    >>> Colorings(nx.petersen_graph(), q=13)
    Colorings(10 vertices, 15 edges, q=13, dynamics='metropolis')
    """

    q: int
    dynamics: str
    kind = "Colorings"
    setting_names = ("q", "dynamics")
    state_dtype = np.uint16
    look_back_cost = 100

    def __init__(
        self,
        graph: Any,
        q: int,
        dynamics: Literal["metropolis", "heat-bath", "flip"] = "metropolis",
        scan: Scan = "random",
    ) -> None:
        self._set_graph(graph, scan)
        q = arguments.whole("q", q, low=2 if self.graph.n_edges else 1, high=colorings.NO_COLOR)
        dynamics = arguments.choice("dynamics", dynamics, _RULES)
        self._set(q=q, dynamics=dynamics, site_values=range(q))

    @property
    def couplings(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(_RULES[self.dynamics])

    @property
    def worst_couplings(self) -> tuple[str, ...]:  # type: ignore[override]
        if self.dynamics == "flip":
            return ()
        degree = self.graph.max_degree
        names = ["bounding"]
        can_pool = degree < self.q <= pooled.MOST_COLORS
        if self.q > reserve.MOST_COLORS or degree > reserve.MOST_NEIGHBORS:
            return ("pooled", *names) if can_pool else tuple(names)
        ample = self.dynamics == "heat-bath" and self.q >= _AMPLE_COLORS * degree
        names.insert(len(names) if ample else 0, "reserve")
        if degree <= reserve.MOST_VOTERS:  # steering takes time, and pays only with few colors
            names.insert(0 if self.q < 2 * degree else len(names), "steered")
        if can_pool:
            names.append("pooled")
        return (*names, *look_back.names(self))

    def _sweeps(self) -> Self:
        return self._with_settings(dynamics="heat-bath", scan="systematic")

    def exact_samplers(self) -> list[Sampler]:
        # Huber's bounding chain is the fastest, from a little above where it stalls. The curve
        # fits that point on regular graphs: 12 colors at degree 4, and 30 at degree 8.
        sweeps = self._sweeps()
        degree = self.graph.max_degree
        if 6 * self.q >= degree * (degree + 14) or "reserve" not in sweeps.worst_couplings:
            return [Sampler(sweeps, "bounding")]
        return [*super().exact_samplers(), ForestSampler(sweeps)]

    def _read_state(self, name: str, value: Any) -> np.ndarray:
        colors = vector_state(
            name, value, self.graph.labels, range(self.q), f"a color from 0 to {self.q - 1}"
        )
        if clash := self._first_edge(np.equal(*colors[self.graph.edges].T)):
            raise ValueError(
                f"{name} is not a proper coloring: {clash} have the same color; recolor one, "
                "or pass engine.RANDOM"
            )
        return colors

    @remembered
    def _greedy(self) -> greedy.Greedy:
        return greedy.smallest_last(self.graph.indptr, self.graph.indices)

    def _base(self, remedy: str = "raise q, or pass a proper coloring as the start") -> np.ndarray:
        """The greedy coloring as a state. If it needs over q colors, the error gives `remedy`."""
        colors = self._greedy().colors
        if colors.max() >= self.q:
            raise NoScopeError(
                f"no proper coloring with q={self.q} was found (a greedy one needs "
                f"{colors.max() + 1} colors): {remedy}"
            )
        return colors.astype(self.state_dtype)[None]

    def _random(self, batch: Batch) -> np.ndarray:
        # From one coloring the bounding chain is the chain itself.
        kernel = self._sweeps().worst_start("bounding").kernel
        return batch.evolve(kernel, self._base(), self._base(), 0, 1)[0]

    def extremes(self) -> Sequence[np.ndarray]:
        sides = self.graph.sides if self.q > 1 else None
        fewest = self._base() if sides is None else sides.astype(self.state_dtype)[None]
        return fewest, self.opposite(fewest)

    def on_subgraph(self, edges: np.ndarray) -> Self:
        """Heat-bath sweeps on the same vertices, with only these edges."""
        graph = Graph.from_edges(self.state_size, *edges.T)
        return self._sweeps()._replace(graph=graph, _layout=self._neighbors())

    def require_convergence(self) -> None:
        if self.q < (enough := self._greedy().degeneracy + 2):
            raise ValueError(
                f"with q={self.q} the chain may be reducible, and runs that stay in one class of "
                f"colorings would look mixed to an estimate: use q >= {enough} (the degeneracy + 2)"
            )

    @remembered
    def pair_kernel(self, coupling: str) -> Kernel:
        return self._kernel(_RULES[self.dynamics][coupling](self._neighbors(), uniform(self.q)))

    def require_worst_start(self) -> None:
        if self.dynamics == "flip":
            raise NoScopeError(
                "flip dynamics has no bounding chain, so no bound from the worst start: "
                "call meeting_times(chain, n_runs, x0=...) for one start, with lag='auto' if q is "
                "too small for perfect samples"
            )

    def _worst_start(self, name: str) -> WorstStart:
        if self.q <= self.graph.max_degree:  # or else a greedy coloring cannot fail
            self._base("there may be none, and no bounding chain can coalesce; raise q")
        if name == look_back.NAME:
            graph = self.graph
            metropolis = self.dynamics == "metropolis"
            steered = "steered" in self.worst_couplings
            rule = Recolor(
                self.q, metropolis, steered, graph.indptr, graph.indices, graph.max_degree
            )
            sets = look_back.as_sets(np.ones((self.state_size, self.q), bool))
            return look_back.worst_start(self, rule, sets)
        if name in ("reserve", "steered"):
            kernel = self._reserve_kernel(name)
        else:
            scheme = (bounding if name == "bounding" else pooled.pooled)(
                self._neighbors(),
                self.graph.degrees,
                self.q,
                metropolis=self.dynamics == "metropolis",
                systematic=self.scan == "systematic",
            )
            kernel = Kernel(scheme, replayable=name == "bounding", update_work=self.update_work)
        return WorstStart(kernel, *self._constant_states(), _METHODS[name])

    def _reserve_kernel(self, name: str) -> Kernel:
        rule = make_rule(self.q, self.dynamics == "metropolis", steered=name == "steered")
        systematic = self.scan == "systematic"
        scheme = reserve.reserve(rule, self.graph.indptr, self.graph.indices, systematic)
        work = _RESERVE_WORK[name] * self.update_work
        forward = Kernel(scheme.with_copy(), replayable=False, update_work=work)
        in_groups = None if systematic else scheme.in_groups
        return Kernel(
            scheme, replayable=False, update_work=work, forward=forward, in_groups=in_groups
        )

    def list_states(self, limit: int) -> np.ndarray | None:
        states = super().list_states(limit)
        if states is not None and not len(states):
            raise ValueError(f"{self!r} has no states: the graph has no proper colorings; raise q")
        return states

    def _allows(self, states: np.ndarray, v: int, value: int) -> np.ndarray:
        near = self._near(v)
        return (states[:, near[near < states.shape[1]]] != value).all(axis=1)

    def _flips(self, states: np.ndarray, v: int) -> Moves:
        adjacency = self.graph.adjacency().toarray().astype(np.float32)
        own = states[:, [v]]
        by_size = np.array([0, *flips.NUMERATORS, 0]) / flips.OUT_OF
        for color in range(self.q):
            either = (states == own) | (states == color)
            members = np.arange(self.state_size) == v
            for _ in flips.NUMERATORS:
                members = either & (members | (members @ adjacency > 0))
            probabilities = by_size[members.sum(axis=1).clip(max=len(by_size) - 1)]
            yield (
                np.where(members & (probabilities > 0)[:, None], states ^ own ^ color, states),
                probabilities / self.q,
            )
            yield states, (1 - probabilities) / self.q

    def pairing(self, coupling: str) -> Pairing | None:
        return {
            "identity": Pairing("monotone"),
            "swap": Pairing("monotone", self.partners),
            "maximal": Pairing("maximal"),
        }.get(coupling)

    def moves(self, states: np.ndarray, v: int) -> Moves:
        return self._flips(states, v) if self.dynamics == "flip" else self._recolorings(states, v)

    def _recolorings(self, states: np.ndarray, v: int) -> Moves:
        choices: Any = np.full(len(states), self.q)
        if self.dynamics == "heat-bath":
            choices = sum(self._allows(states, v, color).astype(int) for color in range(self.q))
        for color in range(self.q):
            free = self._allows(states, v, color)
            probabilities = (free if self.dynamics == "heat-bath" else 1) / choices
            yield with_value(states, v, np.where(free, color, states[:, v])), probabilities

    def partners(self, x: np.ndarray, y: np.ndarray, v: int) -> np.ndarray:
        """For each of x's moves at v, the move of y that goes with it under the swap coupling."""
        partners = np.arange(self.q)
        in_x = x[self._near(v)]
        in_y = y[self._near(v)]
        if x[v] == y[v]:
            for a, b in zip(np.setdiff1d(in_x, in_y), np.setdiff1d(in_y, in_x), strict=False):
                partners[a] = b
                partners[b] = a
        return (2 * partners[:, None] + [0, 1]).ravel() if self.dynamics == "flip" else partners

    def advice(self, scope: str) -> str:
        more = f"more colors (q={self.q}, largest degree {self.graph.max_degree})"
        if scope == "worst":
            needs = "about twice as many colors as the degree"
            if self.worst_couplings == ("pooled", "bounding"):
                needs = "about three times as many colors as the degree"
            elif "reserve" not in self.worst_couplings:
                needs = f"far more colors than a pair does, beyond {pooled.MOST_COLORS} colors"
                needs += " or with no more colors than the degree"
            return f"A bounding chain needs {needs}: try x0 and y0, or {more}."
        return f"The chain may be frozen or slow: try {more}."
