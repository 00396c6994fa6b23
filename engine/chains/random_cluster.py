"""The random-cluster model."""

from typing import Any

import numpy as np
from scipy.special import xlog1py, xlogy

from engine._kernels.chains.bonds import OpenOrClose, bond_scan, open_or_close
from engine._kernels.chains.forests import measure_clusters, packed
from engine._kernels.jit import call
from engine.chains.base import remembered
from engine.chains.edges import EdgeChain
from engine.chains.protocols import Moves, WorstStart
from engine.chains.sites import Step, with_value
from engine.chains.starts import real_vector
from engine.chains.statistics import Statistic
from engine.runtime.batch import Batch
from engine.runtime.kernel import Kernel
from engine.support import arguments
from engine.support.arguments import Scan
from engine.support.memory import require_memory

_PLAIN_WORK = 5  # of an update that needs no search
_SEARCH_WORK = 300  # about that of a search at a critical point


class RandomCluster(EdgeChain):
    """Heat-bath dynamics for the weights q^clusters * product of p_e if e is open, else 1 - p_e.

    An update opens its edge with probability p if its ends are joined without it, and otherwise
    with probability p / (p + q (1 - p)). A state is 0 or 1 for each edge in the graph's order, a
    dict by edge, or a list of the open edges; `RANDOM` tosses a fair coin for each. The coupling
    is "identity": both copies take the same draws. The graph's weights are not used.

    Parameters
    ----------
    p : float, or one for each edge
        From 0 to 1: a sequence in the graph's order, or a dict or a Series by edge.
    q : float
        Any positive number. With 1, this is bond percolation.
    scan : {"random", "systematic"}
        A step updates one uniform edge, or every edge in order.

    References
    ----------
    Propp and Wilson (1996), Exact sampling with coupled Markov chains and applications to
    statistical mechanics.

    Examples
    --------
    >>> import networkx as nx
    >>> RandomCluster(nx.petersen_graph(), 0.5, 2)
    RandomCluster(10 vertices, 15 edges, p=0.5, q=2.0)
    """

    p: Any  # a float, or an array if the edges differ
    q: float
    kind = "RandomCluster"
    setting_names = ("p", "q")

    def __init__(self, graph: Any, p: Any, q: float, scan: Scan = "random") -> None:
        self._set_graph(graph, scan)
        p = real_vector("p", p, self._edge_labels("p", p))
        if (wrong := np.extract((p < 0) | (p > 1), p)).size:
            raise ValueError(f"p={wrong[0]} is not valid: pass probabilities from 0 to 1")
        self._set(p=p, q=arguments.positive("q", q))

    @remembered
    def _step(self) -> Step:
        joined, apart = self._p_open()
        searches = float(abs(joined - apart).mean())  # the share of updates that need one
        return super()._step()._replace(update_work=_PLAIN_WORK + _SEARCH_WORK * searches)

    def _p_open(self) -> tuple[np.ndarray, np.ndarray]:
        """The probability that each edge opens if its ends are joined without it, and if not."""
        p = np.broadcast_to(self.p, self.state_size)
        return p, p / (p + self.q * (1 - p))

    # States

    def _random(self, batch: Batch) -> np.ndarray:
        return batch.bits(self.state_size)

    def _weight_statistics(self) -> list[Statistic]:
        return [Statistic("the clusters", self._clusters, 6 * self.state_size)]

    def _clusters(self, states: np.ndarray) -> np.ndarray:
        """The number of open edges, the number of their clusters, and the size of the largest."""
        linked = self.graph.degrees > 0  # any other vertex is always a cluster of its own
        edges = packed((np.cumsum(linked, dtype=np.int32) - 1)[self.graph.edges])
        totals = np.tile([0, np.sum(~linked), 0], (len(states), 1))
        room = np.empty_like(edges), np.empty((2, linked.sum()), np.uint32)
        call(measure_clusters, edges, states, *room, totals)
        return totals

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        empty, full = self._constant_states()
        return (empty, full) if np.mean(self._p_open()) > 0.5 else (full, empty)

    # Running

    @remembered
    def _rule(self) -> OpenOrClose:
        graph = self.graph
        require_memory(f"the tables of {self!r}", 200 * graph.n_edges + 64 * graph.n_vertices)
        low, high = np.sort(self._p_open(), axis=0)
        return open_or_close(graph.edges, graph.degrees, low, high, repels=self.q < 1)

    def _kernel(self, rule: Any) -> Kernel:
        return Kernel(bond_scan(rule, systematic=self.scan == "systematic"))

    @remembered
    def pair_kernel(self, coupling: str) -> Kernel:
        return self._kernel(self._rule())

    def _worst_start(self, name: str) -> WorstStart:
        monotone = "the monotone coupling of all edges open and all closed"
        method = "the bounding chain" if self.q < 1 else monotone
        kernel = self._kernel(self._rule()._replace(bounding=True))
        return WorstStart(kernel, *self._constant_states(), method)

    def advice(self, scope: str) -> str:
        if self.q < 1:
            return "At a small q the bounding chain stalls before a pair does: try x0 and y0."
        return "At a large q the chain is very slow near its critical point: try another p."

    # Exact answers

    def moves(self, states: np.ndarray, v: int) -> Moves:
        p = self._p_open()[0][v]
        without, within = (self._clusters(with_value(states, v, value))[:, 1] for value in (0, 1))
        closing = (1 - p) * np.where(without == within, 1, self.q)
        yield with_value(states, v, p > 0), p / (p + closing)
        yield with_value(states, v, p == 1), closing / (p + closing)

    def log_weights(self, states: np.ndarray) -> np.ndarray:
        edges = xlogy(states.astype(float), self.p) + xlog1py(1.0 - states, -self.p)
        return edges.sum(axis=1) + self._clusters(states)[:, 1] * np.log(self.q)
