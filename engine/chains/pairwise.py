"""What the models with a term for each site and each edge have in common."""

from abc import abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from engine._kernels.chains.look_back.rules import LeastCost
from engine.chains import look_back
from engine.chains.base import remembered
from engine.chains.dynamics import Dynamics, as_costs
from engine.chains.ferromagnets import ClusterSampler
from engine.chains.from_the_past import Sampler
from engine.chains.protocols import Moves, Pairing, WorstStart
from engine.chains.sites import SiteChain, Step
from engine.chains.statistics import Statistic, energy, value_indices
from engine.chains.swendsen_wang import SwendsenWang
from engine.runtime.kernel import Kernel
from engine.support import arguments

_STRONGEST = 1e9  # beside a greater coupling, a field or a random draw would be lost to rounding


class Terms(NamedTuple):
    """The logarithm of a state's weight, as a sum. A weight of 0 is -inf.

    With a and b the indices of two values in `site_values`, vertex v adds `sites[v, a]`, and row e
    of `graph.edges` adds `strengths[e] * pairs[kinds[e], a, b]`, with a at its first end.
    """

    sites: np.ndarray
    pairs: np.ndarray
    kinds: np.ndarray
    strengths: np.ndarray


class Spins(NamedTuple):
    """Terms of two values as constant + sum of couplings s_u s_v + sum of fields s_v, s = -1, 1."""

    couplings: np.ndarray
    fields: np.ndarray
    constant: float


class Pairwise(SiteChain):
    """A model whose weight is a product over vertices and edges, with a `Dynamics` to move it."""

    dynamics = "heat-bath"

    def _set_beta(self, beta: float) -> None:
        self._set(beta=(beta := arguments.finite("beta", beta)))
        heaviest = 1 if self.weights is None else float(abs(self.weights).max(initial=0))
        if abs(beta) * heaviest > _STRONGEST:
            raise ValueError(
                f"beta={beta!r} is not valid, since beta times a weight is too large: keep it "
                f"within {_STRONGEST:.0e} of 0"
            )

    def _set_dynamics(self, dynamics: str, offered: tuple[str, ...]) -> None:
        self._set(dynamics=arguments.choice("dynamics", dynamics, offered))
        if self.dynamics == "swendsen-wang":
            SwendsenWang(self).require_valid()

    def _dynamics_setting(self) -> dict[str, Any]:
        """The default is left out. Stored fingerprints depend on that."""
        return {} if self.dynamics == "heat-bath" else {"dynamics": self.dynamics}

    # The model

    @abstractmethod
    def terms(self) -> Terms:
        """The weights of states, as the chain's documentation defines them."""

    @remembered
    def as_spins(self) -> Spins | None:
        """The same weights as an Ising model's, if there are two values and no weight is 0."""
        if len(self.site_values) != 2:
            return None
        sites, pairs, kinds, strengths = self.terms()
        if not (np.isfinite(sites).all() and np.isfinite(pairs).all()):
            return None
        basis = np.array([[1, 1], [-1, 1]]) / 2  # the mean of two terms, and half their difference
        means, fields = basis @ sites.T
        parts = (basis @ pairs @ basis.T)[kinds] * strengths[:, None, None]
        for ends, shifts in zip(self.graph.edges.T, (parts[:, 1, 0], parts[:, 0, 1]), strict=True):
            fields += np.bincount(ends, shifts, self.state_size)
        return Spins(parts[:, 1, 1], fields, float(means.sum() + parts[:, 0, 0].sum()))

    def log_weights(self, states: np.ndarray) -> np.ndarray:
        sites, pairs, kinds, strengths = self.terms()
        indices = value_indices(states, self.site_values)
        first, second = self.graph.edges.T
        # Each term's maximum is subtracted, so that a huge term does not round the others away.
        own = (sites - sites.max(axis=1, keepdims=True))[np.arange(self.state_size), indices]
        best = np.where(strengths < 0, pairs.min(axis=(1, 2))[kinds], pairs.max(axis=(1, 2))[kinds])
        shared = pairs[kinds, indices[:, first], indices[:, second]] - best
        return own.sum(axis=1) + shared @ strengths

    def _local_logs(self, states: np.ndarray, v: int) -> Any:
        """For each state and each value at v, the sum of the terms that hold v."""
        sites, pairs, kinds, strengths = self.terms()
        logs = np.tile(sites[v], (len(states), 1))
        for e, end in np.argwhere(self.graph.edges == v).tolist():
            by_other = pairs[kinds[e]] if end else pairs[kinds[e]].T
            logs += (
                strengths[e]
                * by_other[value_indices(states[:, self.graph.edges[e, 1 - end]], self.site_values)]
            )
        return logs

    def _weight_statistics(self) -> list[Statistic]:
        return [energy(self.graph.edges, self.terms(), self.site_values)]

    def _annealing_stages(self) -> list[Self]:
        if not hasattr(self, "beta") or (self.terms().strengths >= 0).all():
            return []  # the heaviest states of a ferromagnet are constant
        return [self._sweeps()._replace(beta=self.beta * 1.4**k) for k in range(1, 9)]

    def _sweeps(self) -> Self:
        return self._with_settings(scan="systematic", dynamics="heat-bath")

    def exact_samplers(self) -> list[Sampler]:
        return [*super().exact_samplers(), ClusterSampler(self)]

    def _model_advice(self, scope: str) -> str:
        return "At this temperature the chain may mix very slowly: try a beta nearer 0."

    # Its dynamics

    @abstractmethod
    def _site_dynamics(self) -> Dynamics:
        """The dynamics that updates one site at a time."""

    @property
    def _dynamics(self) -> Dynamics:
        return SwendsenWang(self) if self.dynamics == "swendsen-wang" else self._site_dynamics()

    @remembered
    def _step(self) -> Step:
        return self._dynamics.step()

    @remembered
    def pair_kernel(self, coupling: str) -> Kernel:
        return self._dynamics.pair_kernel()

    @property
    def worst_couplings(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("bounding", *(look_back.names(self) if self.dynamics == "heat-bath" else ()))

    @remembered
    def has_exact_sets(self) -> bool:
        if (spins := self.as_spins()) is None:
            return False
        # With no frustration, flipping some spins makes the model monotone.
        negative = spins.couplings < 0
        return not negative.any() or self.graph.sides_across(negative) is not None

    def _allowed_values(self) -> np.ndarray:
        """For each site and value, whether some state may have it."""
        return np.ones((self.state_size, len(self.site_values)), bool)

    def _worst_start(self, name: str) -> WorstStart:
        if name == look_back.NAME:
            self.worst_start("bounding")  # it refuses a model that may have no states
            rule = LeastCost(as_costs(self, self.terms()))
            sets = look_back.as_sets(self._allowed_values())
            return look_back.worst_start(self, rule, sets)
        return self._dynamics.worst_start()

    def pairing(self, coupling: str) -> Pairing | None:
        return self._dynamics.pairing

    def moves(self, states: np.ndarray, v: int) -> Moves:
        return self._dynamics.moves(states, v)

    def step_matrix(self, states: np.ndarray) -> np.ndarray | None:
        return self._dynamics.step_matrix(states)

    def advice(self, scope: str) -> str:
        return self._dynamics.advice(scope)

    def contrasts(self, state: np.ndarray) -> list[np.ndarray]:
        return self._dynamics.contrasts(state)
