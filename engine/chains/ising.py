"""The Ising model."""

import math
from typing import Any

import numpy as np
from scipy.special import expit

from engine._kernels.chains.spins import Spin
from engine._kernels.rng.draws import thresholds
from engine.chains.base import remembered
from engine.chains.protocols import Moves, Pairing, WorstStart
from engine.chains.sites import SiteChain, with_value
from engine.chains.starts import vector_state
from engine.data.graphs import as_graph
from engine.runtime.batch import Batch, pilot_run
from engine.runtime.kernel import Kernel
from engine.support import arguments

_SATURATED = 23  # a local field beyond this decides a spin, to within 2**-64
_MOST_LEVELS = 65_000
_IGNORE = "weight=None (the option --ignore-weights, or ignore_weights = true in a study)"


class Ising(SiteChain):
    """Heat-bath dynamics for the weights exp(beta * sum of s_u s_v + field * sum of s_v).

    A state gives each vertex, in the graph's order, the spin -1 or 1; `RANDOM` draws fair ones.
    The coupling is "identity": one shared uniform.

    Parameters
    ----------
    graph : NetworkX graph, sparse adjacency matrix or the result of `read_graph`
    beta : float
        Of either sign.
    field : float
    scan : {"random", "systematic"}
        A step updates one uniform vertex, or every vertex in order.
    weight : str or None
        The edge attribute of a NetworkX graph that holds the weights; a matrix's are its entries,
        and a file's its weight column. Weights other than 1 are refused, and None ignores them.

    Examples
    --------
    >>> import networkx as nx
    >>> Ising(nx.petersen_graph(), 0.3)
    Ising(10 vertices, 15 edges, beta=0.3, field=0.0)
    """

    beta: float
    field: float
    weight: str | None
    couplings = ("identity",)
    state_dtype = np.int8
    site_values = range(-1, 2, 2)

    def __init__(
        self,
        graph: Any,
        beta: float,
        field: float = 0.0,
        scan: str = "random",
        *,
        weight: str | None = "weight",
    ) -> None:
        if not isinstance(weight, str | None):
            raise ValueError(f"weight={weight!r} is not valid: pass an attribute's name, or None")
        self._set_graph(graph if weight is None else as_graph(graph, weight), scan)
        self._set(beta=arguments.finite("beta", beta), field=arguments.finite("field", field))
        self._set(weight=weight)
        if weight is not None:
            self._require_unit_weights()
        if len(self._sums()) > _MOST_LEVELS:
            raise ValueError(
                f"beta={beta} is too weak for a vertex of degree {self.graph.max_degree:,}: "
                f"at most {_MOST_LEVELS:,} sums of neighbors can have different effects"
            )

    def _require_unit_weights(self) -> None:
        try:
            weights = self.graph.weights
        except ValueError as error:
            raise ValueError(f"{error}, or ignore all weights with {_IGNORE}") from None
        if weights is None:
            return
        low, high = float(weights.min()), float(weights.max())
        if low == high:
            raise ValueError(
                f"every edge has the weight {low:.15g}, and Ising takes only the weight 1: "
                f"for the same model, pass beta={self.beta * low:.15g} and {_IGNORE}"
            )
        raise ValueError(
            f"the edges have weights from {low:.15g} to {high:.15g}, and Ising takes only the "
            f"weight 1: for another model, in which every edge has that weight, pass {_IGNORE}"
        )

    def _settings(self) -> dict[str, Any]:
        return {"beta": self.beta, "field": self.field}

    def _read_state(self, name: str, value: Any) -> np.ndarray:
        return vector_state(name, value, self.graph.labels, self.site_values, "-1 or 1")

    def _random(self, batch: Batch) -> np.ndarray:
        return 2 * batch.bits(self.state_size).view(self.state_dtype) - 1

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        spins = np.full((1, self.state_size), -1 if self.field > 0 else 1, self.state_dtype)
        if self.beta < 0:  # a ground state is slower to leave than equal spins
            if (sides := self.graph.sides) is not None:
                spins = spins * (1 - 2 * sides).astype(self.state_dtype)
            spins = self._replace(beta=-1e3, field=0.0, scan="systematic").advance(
                pilot_run(), spins, 0, 4
            )
        return spins, -spins

    def _sums(self) -> range:
        """The sums of neighbors that need a threshold of their own."""
        reach = self.graph.max_degree
        parities = self.graph.degrees % 2
        if abs(self.beta) * reach > _SATURATED + abs(self.field):
            reach -= (reach - math.ceil((_SATURATED + abs(self.field)) / abs(self.beta))) // 2 * 2
        return range(-reach, reach + 1, 1 if np.ptp(parities) else 2)

    @remembered
    def _rule(self, bounding: bool) -> Kernel:
        sums = self._sums()
        sign = -1 if self.beta < 0 else 1
        draw = thresholds(expit(2 * (abs(self.beta) * np.array(sums) + self.field)))
        return self._kernel(Spin(self._neighbors(), draw, bounding, sums.start, sums.step, sign))

    def pair_kernel(self, coupling: str) -> Kernel:
        return self._rule(False)

    def _worst_start(self, name: str) -> WorstStart:
        up = np.ones((1, self.state_size), self.state_dtype)
        method = (
            "the bounding chain"
            if self.beta < 0
            else "the monotone coupling of all spins up and all down"
        )
        return WorstStart(self._rule(self.beta < 0), -up, up, method)

    def _allows(self, states: np.ndarray, v: int, value: int) -> np.ndarray:
        return np.ones(len(states), bool)

    def pairing(self, coupling: str) -> Pairing | None:
        return Pairing("monotone") if coupling == "identity" else None

    def moves(self, states: np.ndarray, v: int) -> Moves:
        pull = 2 * (self.beta * states[:, self._near(v)].sum(axis=1) + self.field)
        yield with_value(states, v, 1), expit(pull)
        yield with_value(states, v, -1), expit(-pull)

    def log_weights(self, states: np.ndarray) -> np.ndarray:
        first, second = self.graph.edges.T
        agreement = (states[:, first] * states[:, second]).sum(axis=1)
        return self.beta * agreement + self.field * states.sum(axis=1)

    def advice(self, scope: str) -> str:
        return "At this temperature the chain may mix very slowly: try a beta nearer 0."
