"""The Ising model."""

import math
from typing import Any, Literal

import numpy as np
from scipy.special import expit

from engine._kernels.chains.spins import Spin
from engine._kernels.rng.draws import thresholds
from engine.chains.base import remembered
from engine.chains.pairwise import Pairwise, Spins, Terms
from engine.chains.protocols import Moves
from engine.chains.sites import with_value
from engine.chains.starts import real_vector, vector_state
from engine.runtime.batch import Batch, pilot_run
from engine.runtime.kernel import Kernel
from engine.support.arguments import Scan

_SATURATED = 23  # a local field beyond this decides a spin, to within 2**-64
_MOST_LEVELS = 65_000  # thresholds in a table
_STRONGEST_FIELD = 1e100  # so that neither a sum of terms nor its square overflows
_SIGNS = np.array([-1.0, 1.0])
_LOOPS = {
    "field": "to add beta times each to its vertex's field, if the variables are -1 or 1",
    "drop": "to ignore them",
}


class Ising(Pairwise):
    """Dynamics for the weights exp(beta * sum of w_uv s_u s_v + sum of field_v s_v).

    A state gives each vertex, in the graph's order, the spin -1 or 1; `RANDOM` draws fair ones.
    The coupling is "identity": both copies take the same draws.

    Parameters
    ----------
    beta : float
        Of either sign, as the weights may be.
    field : float, or one for each vertex
        A sequence in the graph's order, or a dict or a Series by label.
    scan : {"random", "systematic"}
    dynamics : {"heat-bath", "metropolis", "swendsen-wang"}
        Metropolis proposes a uniform spin, which may be the present one: always proposing a flip
        gives a chain that need not converge. A step of Swendsen-Wang updates every vertex.
    weight : str or None
        The edge attribute of a NetworkX graph that holds the weights; a matrix's are its entries,
        and a file's its weight column. An edge with none has the weight 1, as all have with None.
    loops : {"refuse", "field", "drop"}
        What to do with weighted loops, or a matrix's diagonal. "field" adds beta times each to its
        vertex's field.

    References
    ----------
    Propp and Wilson (1996), Exact sampling with coupled Markov chains and applications to
    statistical mechanics.

    Swendsen and Wang (1987), Nonuniversal critical dynamics in Monte Carlo simulations.

    Examples
    --------
    >>> import networkx as nx
    >>> Ising(nx.petersen_graph(), 0.3)
    Ising(10 vertices, 15 edges, beta=0.3, field=0.0)
    >>> Ising(nx.Graph([(0, 1, {"weight": -2}), (1, 2)]), 0.3, [0.1, 0, 0])
    Ising(3 vertices, 2 edges of weight -2 to 1, beta=0.3, field=0 to 0.1)
    """

    beta: float
    field: Any  # a float, or an array if the fields differ
    kind = "Ising"
    setting_names = ("beta", "field")
    state_dtype = np.int8
    site_values = range(-1, 2, 2)

    def __init__(
        self,
        graph: Any,
        beta: float,
        field: Any = 0.0,
        scan: Scan = "random",
        *,
        dynamics: Literal["heat-bath", "metropolis", "swendsen-wang"] = "heat-bath",
        weight: str | None = "weight",
        loops: Literal["refuse", "field", "drop"] = "refuse",
    ) -> None:
        self._set_weighted_graph(graph, scan, weight, loops, _LOOPS)
        self._set_beta(beta)
        field = real_vector("field", field, self.graph.labels)
        if loops == "field":
            if weight is None:
                raise ValueError(
                    'loops="field" needs the weights that weight=None ignores: pass one'
                )
            field = real_vector("field", field + self.beta * self.graph.loops, self.graph.labels)
        self._set(field=field)
        if np.abs(self.field).max() > _STRONGEST_FIELD:
            raise ValueError(f"a field is too large: keep it within {_STRONGEST_FIELD}")
        self._set_dynamics(dynamics, ("heat-bath", "metropolis", "swendsen-wang"))

    @remembered
    def terms(self) -> Terms:
        fields = np.broadcast_to(self.field, self.state_size)
        kinds = np.zeros(self.graph.n_edges, np.intp)
        strengths = self.beta * self._edge_weights()
        return Terms(np.outer(fields, _SIGNS), np.outer(_SIGNS, _SIGNS)[None], kinds, strengths)

    @remembered
    def as_spins(self) -> Spins:
        fields = np.broadcast_to(self.field, self.state_size)
        return Spins(self.beta * self._edge_weights(), fields, 0.0)

    @property
    def common_coupling(self) -> float | None:
        """The coupling of every edge, if all edges are alike and so are all vertices."""
        weights = np.ones(1) if self.weights is None or not len(self.weights) else self.weights
        if np.ndim(self.field) or np.ptp(weights):
            return None
        return self.beta * float(weights[0])

    def _read_state(self, name: str, value: Any) -> np.ndarray:
        return vector_state(name, value, self.graph.labels, self.site_values, "-1 or 1")

    def _random(self, batch: Batch) -> np.ndarray:
        return 2 * batch.bits(self.state_size).view(self.state_dtype) - 1

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        couplings, fields, _ = self.as_spins()
        signs = np.ones(self.state_size, self.state_dtype)
        frustrated = False
        if (couplings < 0).any():  # a ground state is slower to leave than equal spins
            sides = self.graph.sides_across(couplings < 0)
            frustrated = sides is None
            signs = signs if sides is None else (1 - 2 * sides).astype(self.state_dtype)
        spins = (-signs if fields @ signs > 0 else signs)[None]
        if frustrated:
            scaled = self.graph.with_weights(couplings / abs(couplings).max())
            quench = Ising(scaled, 1e3, scan="systematic")
            spins = quench.advance(pilot_run(), spins, 0, 4)
        return spins, -spins

    def slow_starts(self, steps: int, work: float) -> list[np.ndarray]:
        first, flipped, *others = super().slow_starts(steps, work)
        # With no field, a state and its flip are equally slow.
        return [first, flipped, *others] if np.any(self.field) else [first, *others]

    def _site_kernel(self, *, bounding: bool) -> Kernel:
        """With equal couplings and fields, heat-bath needs only the sum of the neighbors' spins."""
        coupling = self.common_coupling if self.dynamics == "heat-bath" else None
        if coupling is None or len(sums := self._sums(coupling)) > _MOST_LEVELS:
            return super()._site_kernel(bounding=bounding)
        sign = -1 if coupling < 0 else 1
        draw = thresholds(expit(2 * (abs(coupling) * np.array(sums) + self.field)))
        return self._kernel(Spin(self._neighbors(), draw, bounding, sums.start, sums.step, sign))

    def _sums(self, coupling: float) -> range:
        """The sums of neighbors that need a threshold of their own."""
        graph = self.graph
        largest = graph.max_degree
        decisive = _SATURATED + abs(self.field)
        if abs(coupling) * largest > decisive:
            largest -= (largest - math.ceil(decisive / abs(coupling))) // 2 * 2
        return range(-largest, largest + 1, 1 if np.ptp(graph.degrees % 2) else 2)

    def moves(self, states: np.ndarray, v: int) -> Moves:
        return self._flips(states, v) if self.dynamics == "metropolis" else super().moves(states, v)

    def _flips(self, states: np.ndarray, v: int) -> Moves:
        """The Metropolis update. The proposal is uniform, so half of them hold."""
        down, up = self._local_logs(states, v).T
        flips = np.exp(np.minimum(states[:, v] * (down - up), 0)) / 2
        yield with_value(states, v, 1), np.where(states[:, v] < 0, flips, 1 - flips)
        yield with_value(states, v, -1), np.where(states[:, v] > 0, flips, 1 - flips)
