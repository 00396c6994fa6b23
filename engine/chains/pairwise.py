"""What the models with a term for each site and each edge have in common."""

from abc import abstractmethod
from typing import Any, NamedTuple, Self, cast

import numpy as np
from scipy.special import softmax

from engine._kernels.chains.gumbel.costs import RealCosts, real_costs
from engine._kernels.chains.local_fields import local_fields
from engine._kernels.chains.look_back.rules import LeastCost
from engine._kernels.statistics import energies
from engine.chains import look_back
from engine.chains.base import remembered
from engine.chains.clusters import ClusterSampler, SwendsenWang
from engine.chains.from_the_past import Sampler
from engine.chains.protocols import Moves, Pairing, WorstStart
from engine.chains.sites import SiteChain, Step, with_value
from engine.chains.statistics import Statistic, value_indices
from engine.data.simplifying import as_graph
from engine.runtime.kernel import Kernel
from engine.support import arguments
from engine.support.memory import require_memory

_STRONGEST = 1e9  # beside a greater coupling, a field or a random draw would be lost to rounding
_IGNORE = "weight=None (the option --ignore-weights, or ignore_weights = true in a study)"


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
    """A model whose weight is a product over vertices and edges.

    It updates single sites, or hands its steps to `SwendsenWang`. The kernels here are for a model
    that has `as_spins`, and `ManyValued` has those for the others.
    """

    dynamics = "heat-bath"

    def _set_weighted_graph(
        self, graph: Any, scan: str, weight: str | None, loops: str, remedies: dict[str, str]
    ) -> None:
        """`remedies` says what each value of `loops` other than "refuse" would do."""
        arguments.choice("loops", loops, ("refuse", *remedies))
        if not isinstance(weight, str | None):
            raise ValueError(f"weight={weight!r} is not valid: pass an attribute's name, or None")
        self._set_graph(graph if weight is None else as_graph(graph, weight), scan)
        try:
            self._set(weight=weight, weights=None if weight is None else self.graph.weights)
        except ValueError as error:
            raise ValueError(f"{error}, or ignore all weights with {_IGNORE}") from None
        if weight is not None and loops == "refuse" and self.graph.has_weighted_loops:
            offers = (f'loops="{name}" (--loops {name}) {does}' for name, does in remedies.items())
            raise ValueError(
                "the graph has loops with weights (entries on the diagonal, or nodes with a "
                f"'bias'), which is how Ising files hold fields: pass {', or '.join(offers)}"
            )

    def _edge_weights(self) -> np.ndarray:
        return np.ones(self.graph.n_edges) if self.weights is None else self.weights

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
        self._clusters()  # it refuses a model that it does not fit

    def _clusters(self) -> SwendsenWang | None:
        """The dynamics, unless it updates single sites."""
        return SwendsenWang(self) if self.dynamics == "swendsen-wang" else None

    def _settings(self) -> dict[str, Any]:
        """The default dynamics is left out. Stored fingerprints depend on that."""
        dynamics = {} if self.dynamics == "heat-bath" else {"dynamics": self.dynamics}
        return super()._settings() | dynamics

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
        indices = value_indices(states, self.site_values)
        logs = np.tile(sites[v], (len(states), 1))
        for e, end in np.argwhere(self.graph.edges == v).tolist():
            by_other = pairs[kinds[e]] if end else pairs[kinds[e]].T
            logs += strengths[e] * by_other[indices[:, self.graph.edges[e, 1 - end]]]
        return logs

    def _weight_statistics(self) -> list[Statistic]:
        work = 4 * self.graph.n_edges + 2 * self.state_size
        return [Statistic("the energy", self._energies, work)]

    def _energies(self, states: np.ndarray) -> np.ndarray:
        """The log weight of each state, and the sum of the squares of its local energies."""
        return energies(value_indices(states, self.site_values), self.graph.edges, *self.terms())

    def _annealing_stages(self) -> list[Self]:
        if not hasattr(self, "beta") or (self.terms().strengths >= 0).all():
            return []  # the heaviest states of a ferromagnet are constant
        return [self._sweeps()._replace(beta=self.beta * 1.4**k) for k in range(1, 9)]

    def _sweeps(self) -> Self:
        return self._with_settings(scan="systematic", dynamics="heat-bath")

    def exact_samplers(self) -> list[Sampler]:
        return [*super().exact_samplers(), ClusterSampler(self)]

    # Its dynamics

    @remembered
    def _step(self) -> Step:
        return clusters.step() if (clusters := self._clusters()) else super()._step()

    @remembered
    def pair_kernel(self, coupling: str) -> Kernel:
        clusters = self._clusters()
        return clusters.pair_kernel() if clusters else self._site_kernel(bounding=False)

    def _site_kernel(self, *, bounding: bool) -> Kernel:
        """Updates of two values, by one shared uniform that gives the greater if it is small."""
        graph = self.graph
        couplings, fields, _ = cast(Spins, self.as_spins())
        by_arc = np.tile(couplings, 2)[graph.arcs]
        least = self.site_values[0]
        metropolis = self.dynamics == "metropolis"
        rule = local_fields(graph.indptr, graph.indices, by_arc, fields, least, metropolis)
        return self._kernel(rule._replace(bounding=bounding))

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

    def _costs(self, terms: Terms) -> RealCosts:
        """These terms as kernels take them. Their zeros must be those of the model."""
        graph = self.graph
        sites, pairs, kinds, strengths = terms
        require_memory(f"the tables of {self!r}", 100 * pairs.size + 160 * graph.n_edges)
        sites = np.where(self._allowed_values(), sites, -np.inf)
        # An arc's table has a row for each value of its head.
        pairs = np.concatenate([pairs.swapaxes(1, 2), pairs])
        kinds = np.append(kinds, kinds + len(terms.pairs))[graph.arcs]
        strengths = np.tile(strengths, 2)[graph.arcs]
        return real_costs(graph.indptr, graph.indices, sites, pairs, kinds, strengths)

    def _worst_start(self, name: str) -> WorstStart:
        if name == look_back.NAME:
            self.worst_start("bounding")  # it refuses a model that may have no states
            rule = LeastCost(self._costs(self.terms()))
            return look_back.worst_start(self, rule, look_back.as_sets(self._allowed_values()))
        return clusters.worst_start() if (clusters := self._clusters()) else self._site_bounds()

    def _site_bounds(self) -> WorstStart:
        """The usual coupling of all starts, for updates of single sites."""
        ends = self._constant_states()
        if (cast(Spins, self.as_spins()).couplings < 0).any():
            return WorstStart(self._site_kernel(bounding=True), *ends, "the bounding chain")
        names = "all spins up and all down" if self.site_values[0] else "all zeros and all ones"
        return WorstStart(self.pair_kernel("identity"), *ends, f"the monotone coupling of {names}")

    def pairing(self, coupling: str) -> Pairing | None:
        return None if self._clusters() else Pairing("monotone" if self.as_spins() else "race")

    def moves(self, states: np.ndarray, v: int) -> Moves:
        """The heat-bath update, from the greatest value down."""
        logs = self._local_logs(states, v)
        law = softmax(logs, axis=1)
        for index, value in reversed(list(enumerate(self.site_values))):
            possible = np.isfinite(logs[:, index])
            yield with_value(states, v, np.where(possible, value, states[:, v])), law[:, index]

    def step_matrix(self, states: np.ndarray) -> np.ndarray | None:
        return clusters.step_matrix(states) if (clusters := self._clusters()) else None

    def contrasts(self, state: np.ndarray) -> list[np.ndarray]:
        return clusters.contrasts(state) if (clusters := self._clusters()) else []

    def advice(self, scope: str) -> str:
        if clusters := self._clusters():
            return clusters.advice(scope)
        return "At this temperature the chain may mix very slowly: try a beta nearer 0."
