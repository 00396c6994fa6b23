"""What matchings and independent sets have in common."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from engine._kernels.rng.draws import Thresholds, thresholds
from engine.chains.base import remembered
from engine.chains.protocols import Moves, WorstStart
from engine.chains.sites import SiteChain, with_value
from engine.chains.statistics import Statistic
from engine.runtime.batch import Batch, pilot_run
from engine.runtime.kernel import Kernel
from engine.support import arguments
from engine.support.arguments import Scan


class Occupancy(SiteChain):
    """A chain on sets of sites with no conflict, each weighted by fugacity ** (its size).

    The empty set and every single site are states, which `count` relies on at a low fugacity.
    """

    fugacity: float
    counted: str  # what the states are, as a plural noun
    setting_names = ("fugacity",)

    def __init__(self, graph: Any, fugacity: float, scan: Scan = "random") -> None:
        self._set_graph(graph, scan)
        self._set(fugacity=arguments.positive("fugacity", fugacity))

    def at_fugacity(self, fugacity: float) -> Self:
        """The chain on the same sets, with another fugacity."""
        return self._replace(fugacity=fugacity)

    @abstractmethod
    def _conflicts(self, site: int) -> np.ndarray:
        """The sites that cannot be occupied along with this one."""

    @abstractmethod
    def _rule(self, coin: Thresholds, bounding: bool) -> Any:
        """The update rule, which tries to occupy its site when the coin shows 0."""

    @property
    def _p_occupy(self) -> float:
        return self.fugacity / (1 + self.fugacity)

    @remembered
    def pair_kernel(self, coupling: str) -> Kernel:
        return self._kernel(self._rule(thresholds(self._p_occupy), False))

    def _worst_start(self, name: str) -> WorstStart:
        kernel = self._kernel(self._rule(thresholds(self._p_occupy), True))
        return WorstStart(kernel, *self._constant_states(), "the bounding chain")

    def _random(self, batch: Batch) -> np.ndarray:
        return self._sweeps().advance(batch, self._constant_states()[0], 0, 1)

    def extremes(self) -> Sequence[np.ndarray]:
        empty, _ = self._constant_states()
        return self._packed(empty), empty

    def _weight_statistics(self) -> list[Statistic]:
        return [Statistic("the size", lambda states: states.sum(axis=1), self.state_size)]

    def _annealing_stages(self) -> list[Self]:
        return [self._sweeps().at_fugacity(min(self.fugacity, 1e3) * 2**k) for k in range(1, 9)]

    def _packed(self, state: np.ndarray) -> np.ndarray:
        """The state after a sweep that occupies every site that it can."""
        return self._replace(scan="systematic", fugacity=1e300).advance(pilot_run(), state, 0, 1)

    def opposite(self, state: np.ndarray) -> np.ndarray:
        return np.zeros_like(state)

    def _allows(self, states: np.ndarray, v: int, value: int) -> np.ndarray:
        others = self._conflicts(v)
        return ~(value * states[:, others[others < states.shape[1]]]).any(axis=1)

    def moves(self, states: np.ndarray, v: int) -> Moves:
        # 1 - _p_occupy would lose its digits at a large fugacity.
        occupied = with_value(states, v, self._allows(states, v, 1))
        yield occupied, np.full(len(states), self._p_occupy)
        yield with_value(states, v, 0), np.full(len(states), 1 / (1 + self.fugacity))

    def log_weights(self, states: np.ndarray) -> np.ndarray:
        return states.sum(axis=1, dtype=np.int64) * math.log(self.fugacity)

    def advice(self, scope: str) -> str:
        if scope == "worst":
            return "A bounding chain stalls at a lower fugacity than a pair: try x0 and y0."
        return "The chain may be slow: try a lower fugacity."
