"""The hard-core model."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from engine._kernels.chains.colorings import greedy
from engine._kernels.chains.spins import Occupy
from engine._kernels.rng.draws import Thresholds
from engine.chains.occupancy import Occupancy
from engine.chains.starts import vector_state

_PARTS = 4  # classes of a greedy coloring, which are tried as starts


class HardCore(Occupancy):
    """A chain on the independent sets of a graph, which weights each by fugacity ** (its size).

    An update picks a vertex and occupies it, if no neighbor is occupied, with probability
    fugacity / (1 + fugacity), and otherwise empties it. A state is 0 or 1 for each vertex in the
    graph's order. `RANDOM` is the empty set after one sweep. The coupling is "identity".

    Parameters
    ----------
    scan : {"random", "systematic"}

    Examples
    --------
    >>> import networkx as nx
    >>> HardCore(nx.petersen_graph(), 0.5)
    HardCore(10 vertices, 15 edges, fugacity=0.5)
    """

    kind = "HardCore"
    counted = "independent sets"

    def _read_state(self, name: str, value: Any) -> np.ndarray:
        state = vector_state(name, value, self.graph.labels, self.site_values, "0 or 1")
        if clash := self._first_edge(np.logical_and(*state[self.graph.edges].T)):
            raise ValueError(f"{name} is not an independent set: {clash} are occupied; empty one")
        return state

    def extremes(self) -> Sequence[np.ndarray]:
        packed, empty = super().extremes()
        if (sides := self.graph.sides) is not None:
            packed = self._packed(sides.astype(self.state_dtype)[None])
        return packed, empty, self.opposite(packed)

    def slow_starts(self, steps: int, work: float) -> list[np.ndarray]:
        # A filled part of the graph can keep a heavier part out for very long.
        colors = greedy.smallest_last(self.graph.indptr, self.graph.indices).colors
        largest = np.argsort(-np.bincount(colors), kind="stable")[:_PARTS]
        parts = (colors == largest[:, None]).astype(self.state_dtype)
        return [*super().slow_starts(steps, work), *(self._packed(part[None]) for part in parts)]

    def _annealing_stages(self) -> list[Self]:
        return super()._annealing_stages() if self.graph.sides is None else []

    def opposite(self, state: np.ndarray) -> np.ndarray:
        """A greedy independent set that prefers the vertices which `state` leaves empty."""
        return self._packed(1 - state)

    def _conflicts(self, site: int) -> np.ndarray:
        return self._near(site)

    def _rule(self, coin: Thresholds, bounding: bool) -> Any:
        return Occupy(self._neighbors(), coin, bounding)
