"""The Potts model."""

from typing import Any, Literal

import numpy as np

from engine.chains.base import remembered
from engine.chains.many_valued import MOST_VALUES, ManyValued
from engine.chains.pairwise import Terms
from engine.support import arguments
from engine.support.arguments import Scan


class Potts(ManyValued):
    """Dynamics for the weights exp(beta * sum of w_uv [x_u = x_v]).

    A state gives each vertex, in the graph's order, a value from 0 to q - 1; `RANDOM` draws uniform
    ones. The coupling is "identity": both copies take the same draws. For heat-bath updates with
    q > 2 those are Gumbel noise for each value, and the greatest noisy log weight wins.

    Parameters
    ----------
    q : int
        From 2 to 256. The worst start of heat-bath updates takes at most 64.
    beta : float
        Of either sign, as the weights may be. With q=2 this is `Ising` at beta / 2.
    scan : {"random", "systematic"}
    dynamics : {"heat-bath", "swendsen-wang"}
        A step of Swendsen-Wang updates every vertex.
    weight : str or None
        The edge attribute of a NetworkX graph that holds the weights; a matrix's are its entries,
        and a file's its weight column. An edge with none has the weight 1, as all have with None.
    loops : {"refuse", "drop"}
        What to do with weighted loops, or a matrix's diagonal, which may be meant as fields.

    References
    ----------
    Huber (2004), Perfect sampling using bounding chains.

    Swendsen and Wang (1987), Nonuniversal critical dynamics in Monte Carlo simulations.

    Examples
    --------
    >>> import networkx as nx
    >>> Potts(nx.petersen_graph(), 3, 0.5)
    Potts(10 vertices, 15 edges, q=3, beta=0.5)
    """

    beta: float
    kind = "Potts"
    setting_names = ("q", "beta")

    def __init__(
        self,
        graph: Any,
        q: int,
        beta: float,
        scan: Scan = "random",
        *,
        dynamics: Literal["heat-bath", "swendsen-wang"] = "heat-bath",
        weight: str | None = "weight",
        loops: Literal["refuse", "drop"] = "refuse",
    ) -> None:
        self._set_weighted_graph(graph, scan, weight, loops, {"drop": "to ignore them"})
        self._set(q=arguments.whole("q", q, low=2, high=MOST_VALUES))
        self._set_beta(beta)
        self._set_dynamics(dynamics, ("heat-bath", "swendsen-wang"))

    @remembered
    def terms(self) -> Terms:
        sites = np.broadcast_to(0.0, (self.state_size, self.q))
        kinds = np.zeros(self.graph.n_edges, np.intp)
        return Terms(sites, np.eye(self.q)[None], kinds, self.beta * self._edge_weights())

    def advice(self, scope: str) -> str:
        if scope == "worst" and self.q > 2 and self.dynamics == "heat-bath":
            return (
                "The bounding chain stalls before the chain itself is slow: pass x0, for a bound "
                "from that start, or try a beta nearer 0."
            )
        return super().advice(scope)
