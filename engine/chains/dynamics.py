"""The ways in which a pairwise model moves. `swendsen_wang.py` has the one that moves clusters."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy.special import softmax

from engine._kernels.chains.color_sets import MOST_IN_SET
from engine._kernels.chains.gumbel.costs import RealCosts, real_costs, rounded_costs
from engine._kernels.chains.gumbel.rule import gumbel_max
from engine._kernels.chains.gumbel.swept import swept_gumbel_max
from engine._kernels.chains.local_fields import local_fields
from engine._kernels.sites.lanes import Sweeps
from engine._kernels.sites.serial import site_scan
from engine.chains.protocols import Moves, Pairing, WorstStart
from engine.chains.sites import SiteChain, Step, with_value
from engine.runtime.kernel import Kernel
from engine.support.errors import NoScopeError
from engine.support.memory import require_memory

if TYPE_CHECKING:
    from engine.chains.many_valued import ManyValued
    from engine.chains.pairwise import Pairwise, Spins, Terms

_EXACT_WORK = 40  # for each value, of an update that is decided in full precision


class Dynamics(ABC):
    """The moves of `model`, which hands these methods of a chain on to its dynamics.

    The defaults are those of heat-bath updates of single sites.
    """

    pairing: Pairing | None = None

    def __init__(self, model: Pairwise) -> None:
        self.model = model

    @abstractmethod
    def pair_kernel(self) -> Kernel:
        """The kernel of two copies that take the same draws."""

    @abstractmethod
    def worst_start(self) -> WorstStart:
        """The coupling of all starts."""

    def step(self) -> Step:
        return SiteChain._step(self.model)

    def moves(self, states: np.ndarray, v: int) -> Moves:
        """The heat-bath update, from the greatest value down."""
        logs = self.model._local_logs(states, v)
        law = softmax(logs, axis=1)
        for index, value in reversed(list(enumerate(self.model.site_values))):
            possible = np.isfinite(logs[:, index])
            yield with_value(states, v, np.where(possible, value, states[:, v])), law[:, index]

    def step_matrix(self, states: np.ndarray) -> np.ndarray | None:
        return None

    def contrasts(self, state: np.ndarray) -> list[np.ndarray]:
        return []

    def advice(self, scope: str) -> str:
        return self.model._model_advice(scope)


class TwoValued(Dynamics):
    """Heat-bath updates of two values, by one shared uniform that gives the greater if small."""

    pairing = Pairing("monotone")
    metropolis = False

    @property
    def spins(self) -> Spins:
        return cast("Spins", self.model.as_spins())

    def _kernel(self, *, bounding: bool) -> Kernel:
        graph = self.model.graph
        couplings = np.tile(self.spins.couplings, 2)[graph.arcs]
        least = self.model.site_values[0]
        fields = self.spins.fields
        rule = local_fields(graph.indptr, graph.indices, couplings, fields, least, self.metropolis)
        return self.model._kernel(rule._replace(bounding=bounding))

    def pair_kernel(self) -> Kernel:
        return self._kernel(bounding=False)

    def worst_start(self) -> WorstStart:
        model = self.model
        ends = model._constant_states()
        if (self.spins.couplings < 0).any():
            return WorstStart(self._kernel(bounding=True), *ends, "the bounding chain")
        names = "all spins up and all down" if model.site_values[0] else "all zeros and all ones"
        return WorstStart(model.pair_kernel("identity"), *ends, f"the monotone coupling of {names}")


class Metropolis(TwoValued):
    """Metropolis updates of the spins -1 and 1. The proposal is uniform, so half of them hold."""

    metropolis = True

    def moves(self, states: np.ndarray, v: int) -> Moves:
        down, up = self.model._local_logs(states, v).T
        flips = np.exp(np.minimum(states[:, v] * (down - up), 0)) / 2
        yield with_value(states, v, 1), np.where(states[:, v] < 0, flips, 1 - flips)
        yield with_value(states, v, -1), np.where(states[:, v] > 0, flips, 1 - flips)


class GumbelMax(Dynamics):
    """Heat-bath updates of any number of values, by the Gumbel-max trick with shared noise."""

    model: ManyValued
    pairing = Pairing("race")

    def kernel(self, terms: Terms, *, bounding: bool) -> Kernel:
        """The kernel for these terms, whose zeros must be those of the model."""
        model = self.model
        graph = model.graph
        costs = as_costs(model, terms)
        rounded = rounded_costs(costs)
        n = model.state_size
        systematic = model.scan == "systematic"
        degree = 2 * graph.n_edges / n
        if systematic and (swept := swept_gumbel_max(costs, rounded, bounding)) is not None:
            scheme: Any = Sweeps(swept, n)
            work = model.q * (1 + degree * swept.height / 16)
        else:
            scheme = site_scan(gumbel_max(costs, rounded, bounding), n, systematic=systematic)
            work = 4 + model.q + degree * (1 + model.q / 16)
        # If the neighbors' sets can forbid every value, the rounded costs decide few updates.
        if bounding and model._destination() is None:
            work += model.q * (_EXACT_WORK + degree * model.q)
        return Kernel(scheme, update_work=work)

    def pair_kernel(self) -> Kernel:
        return self.kernel(self.model.terms(), bounding=False)

    def worst_start(self) -> WorstStart:
        model = self.model
        if model.q > MOST_IN_SET:
            raise NoScopeError(
                f"the bounding chain of heat-bath updates takes at most {MOST_IN_SET} values, and "
                f"q={model.q}: pass x0, with y0 for a pair, lag='auto' for an estimate, or steps= "
                "for approximate draws"
            )
        model.feasible_state()  # refuses a model with no states, whose sets could still coalesce
        allowed = model._constraints().allowed
        least = allowed.argmax(axis=1).astype(model.state_dtype)[None]
        greatest = (model.q - 1 - allowed[:, ::-1].argmax(axis=1)).astype(model.state_dtype)[None]
        kernel = self.kernel(model.terms(), bounding=True)
        return WorstStart(kernel, least, greatest, "the bounding chain")


def as_costs(model: Pairwise, terms: Terms) -> RealCosts:
    """These terms as kernels take them. Their zeros must be those of the model."""
    graph = model.graph
    sites, pairs, kinds, strengths = terms
    require_memory(f"the tables of {model!r}", 100 * pairs.size + 160 * graph.n_edges)
    sites = np.where(model._allowed_values(), sites, -np.inf)
    # An arc's table has a row for each value of its head.
    pairs = np.concatenate([pairs.swapaxes(1, 2), pairs])
    kinds = np.append(kinds, kinds + len(terms.pairs))[graph.arcs]
    strengths = np.tile(strengths, 2)[graph.arcs]
    return real_costs(graph.indptr, graph.indices, sites, pairs, kinds, strengths)
