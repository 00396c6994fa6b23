"""What the chains that update one site of a graph at a time have in common."""

import copy
import functools
from typing import Any, NamedTuple, Self

import numpy as np

from engine._kernels.sites.choice import group_scheme, scheme_for
from engine._kernels.sites.lanes import Sweeps
from engine._kernels.sites.neighbors import Neighbors, neighbors
from engine._kernels.sites.sliced import Sliced
from engine._kernels.statistics import weighted_matches
from engine.chains.base import Record, remembered
from engine.chains.from_the_past import Sampler
from engine.chains.protocols import Enumerable, HasWorstStart, Pairing
from engine.chains.statistics import Statistic, order_parameter
from engine.data.graphs import Graph
from engine.data.simplifying import as_graph
from engine.runtime.batch import LANES, Batch, pilot_run
from engine.runtime.kernel import Kernel
from engine.runtime.seeds import pilot_key
from engine.support import arguments
from engine.support.memory import require_memory

_SWEEP_WORK = 2  # updating all the runs in a vector or a word costs this many single updates
_ARGUMENT = "argument_"  # in a record, the prefix of a setting that is an array


class Step(NamedTuple):
    """What one step of a chain is, and what it costs."""

    unit: str
    updates: int
    update_work: float


class SiteChain(HasWorstStart, Enumerable):
    """A chain whose step is the update of a random site, or a sweep over all sites in order."""

    graph: Graph
    setting_names: tuple[str, ...]  # the constructor's arguments, other than the graph and the scan
    site_name = "site"
    couplings: tuple[str, ...] = ("identity",)
    state_dtype: Any = np.uint8
    site_values = range(2)
    weights: np.ndarray | None = None  # of the edges, if the chain uses them and not all are 1
    _layout: Neighbors | None = None  # a larger graph's, so that its subgraphs share a kernel

    def _set_graph(self, graph: Any, scan: str) -> None:
        self._set(graph=as_graph(graph))
        self._set(scan=arguments.choice("scan", scan, ("random", "systematic")))

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.setting_names}

    def __repr__(self) -> str:
        settings = self._settings() | ({} if self.scan == "random" else {"scan": self.scan})
        listed = "".join(f", {name}={_shown(value)}" for name, value in settings.items())
        sizes = f"{self.graph.n_vertices:,} vertices, {self.graph.n_edges:,} edges"
        weights = "" if self.weights is None else f" of weight {_shown(self.weights)}"
        return f"{type(self).__name__}({sizes}{weights}{listed})"

    def to_record(self) -> Record:
        graph = self.graph
        settings = self._settings()
        arrays = {"edges": graph.edges}
        if self.weights is not None:
            arrays["weights"] = self.weights
        for name in [name for name, value in settings.items() if isinstance(value, np.ndarray)]:
            arrays[_ARGUMENT + name] = settings.pop(name)
        shared = {"scan": self.scan, "n_vertices": graph.n_vertices, "labels": graph.labels}
        return Record(settings | shared, arrays)

    @classmethod
    def from_record(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        rest = dict(settings)
        for name in [name for name in arrays if name.startswith(_ARGUMENT)]:
            rest[name.removeprefix(_ARGUMENT)] = arrays[name]
        edges = arrays["edges"]
        checked = Graph.from_edges(rest.pop("n_vertices"), edges[:, 0], edges[:, 1])
        graph = Graph(checked.indptr, checked.indices, rest.pop("labels"), edges)
        rest["graph"] = graph.with_weights(arrays["weights"]) if "weights" in arrays else graph
        return cls(**rest)

    @property
    def state_size(self) -> int:  # type: ignore[override]
        return self.graph.n_vertices

    @property
    def unit(self) -> str:  # type: ignore[override]
        return self._step().unit

    @property
    def updates_per_step(self) -> int:  # type: ignore[override]
        return self._step().updates

    @property
    def update_work(self) -> float:  # type: ignore[override]
        return self._step().update_work

    def _step(self) -> Step:
        visits = 2 * self.graph.n_edges / self.state_size
        work = 4 + min(visits, 24 + self.state_size / 24)  # a dense graph is read in vectors
        if self.graph.max_degree > 2 * visits + 4:
            work += 20  # the processor cannot predict where a list of neighbors ends
        if self.state_size > 1 << 16:
            work += 16  # the graph is too large for the faster caches
        if self.scan == "random":
            return Step(f"{self.site_name} updates", 1, work)
        return Step("sweeps", self.state_size, work)

    def _replace(self, **changes: Any) -> Self:
        """A copy with other settings."""
        changed = copy.copy(self)
        changed._set(**changes)
        if "graph" not in changes:
            changed.memory["tables"] = self.remember("tables", dict)
        return changed

    def _constant_states(self) -> tuple[np.ndarray, np.ndarray]:
        """The least value at every site, and the greatest."""
        least = np.full((1, self.state_size), self.site_values[0], self.state_dtype)
        return least, np.full_like(least, self.site_values[-1])

    def opposite(self, state: np.ndarray) -> np.ndarray:
        return self.site_values[0] + self.site_values[-1] - state

    @property
    def reversible(self) -> bool:  # type: ignore[override]
        return self.scan == "random"

    def statistics(self, origin: np.ndarray) -> list[Statistic]:
        order = order_parameter(self._ordered_state(), self.site_values)
        return [self._agreement(origin), *self._weight_statistics(), order]

    def _weight_statistics(self) -> list[Statistic]:
        """What the log weight of a state is made of, unless all states weigh the same."""
        return []

    @remembered
    def _ordered_state(self) -> np.ndarray:
        return self.extremes()[0]

    def slow_starts(self, steps: int, work: float) -> list[np.ndarray]:
        # Near a first-order transition, disorder is as slow to leave as order.
        starts = [*self.extremes(), self._random(pilot_run())]
        if stages := self._annealing_stages():
            sweeps = int(work / stages[0].work(4))
            batch = Batch(pilot_key("annealing"), np.arange(min(max(sweeps // 16, 1), LANES)))
            each = max(sweeps // len(stages), 1)
            states = starts[0]
            for number, stage in enumerate(stages):
                states = stage.advance(batch, states, number * each, (number + 1) * each)
            (weight,) = self._weight_statistics()
            starts.append(states[[weight(states)[:, 0].argmax()]])
        return starts

    def _annealing_stages(self) -> list[Self]:
        """Ever colder systematic scans, if the `extremes` may miss the heaviest states."""
        return []

    def _agreement(self, origin: np.ndarray) -> Statistic:
        """Weighted counts of the sites that agree with `origin`."""
        (own,) = origin
        if len(self.site_values) == 2:  # the two values may be forgotten at different rates
            counts = [(own, own == value) for value in np.unique(own)]
        else:  # a site is also slow to take the value that a neighbor began with
            beside = own.copy()
            beside[self.graph.edges] = own[self.graph.edges[:, ::-1]]
            counts = [(own, np.ones(len(own))), (beside, np.ones(len(own)))]
        profiles = self._profiles()
        patterns = np.array([pattern for pattern, _ in counts for _ in profiles])
        weights = np.array([sites * each for _, sites in counts for each in profiles], np.uint8)
        count = functools.partial(weighted_matches, patterns=patterns, weights=weights)
        return Statistic("the agreement with the start", count, patterns.size / 8)

    @remembered
    def _profiles(self) -> list[np.ndarray]:
        """Weights from 0 to 255 for the sites: equal, by degree, and by the neighbors' degrees."""
        degrees = self.graph.degrees.astype(float)
        by_vertex = [degrees, self.graph.adjacency() @ degrees]
        by_site = map(self._at_sites, by_vertex)
        uneven = [np.rint(255 * each / each.max()) for each in by_site if np.ptp(each)]
        return [np.ones(self.state_size), *uneven]

    def _at_sites(self, by_vertex: np.ndarray) -> np.ndarray:
        """A number for each site, from one for each vertex."""
        return by_vertex

    def _sweeps(self) -> Self:
        """The systematic scan with this stationary law. It coalesces sooner than random scan."""
        return self._with_settings(scan="systematic")

    def exact_samplers(self) -> list[Sampler]:
        sweeps = self._sweeps()
        return [Sampler(sweeps, sweeps.worst_couplings[0])]

    def _with_settings(self, **settings: Any) -> Self:
        """The chain with these settings: this one, or a copy that is kept."""
        if all(getattr(self, name) == value for name, value in settings.items()):
            return self
        return self.remember(tuple(settings.items()), lambda: self._replace(**settings))

    def _neighbors(self) -> Neighbors:
        tables: dict[str, Neighbors] = self.remember("tables", dict)  # shared with its copies
        if not tables:
            entries = len(self.graph.indices) + 2 * self.graph.n_vertices
            require_memory(f"the tables of {self!r}", 24 * entries)
            tables["neighbors"] = neighbors(self.graph.indptr, self.graph.indices, self._layout)
        return tables["neighbors"]

    def _near(self, v: int) -> np.ndarray:
        return self.graph.indices[self.graph.indptr[v] : self.graph.indptr[v + 1]]

    def _kernel(self, rule: Any) -> Kernel:
        scheme = scheme_for(rule, self.state_size, systematic=self.scan == "systematic")
        if isinstance(scheme, Sweeps | Sliced):
            return Kernel(scheme, update_work=_SWEEP_WORK * self.update_work / scheme.min_batch)
        if self.scan == "systematic":
            return Kernel(scheme)
        return Kernel(scheme, in_groups=functools.partial(group_scheme, rule, self.state_size))

    def _first_edge(self, wrong: np.ndarray) -> str:
        """Name the ends of the first edge that is marked, if there is one."""
        ends = [self.graph.labels[v] for v in self.graph.edges[wrong][:1].ravel().tolist()]
        return f"the neighbors {ends[0]!r} and {ends[1]!r}" if ends else ""

    def pairing(self, coupling: str) -> Pairing | None:
        return Pairing("monotone") if coupling == "identity" else None

    def list_states(self, limit: int) -> np.ndarray | None:
        states = np.empty((1, 0), self.state_dtype)
        for v in range(self.state_size):
            parts = []
            count = 0
            for value in self.site_values:
                kept = states[self._allows(states, v, value)]
                parts.append(np.column_stack([kept, np.full(len(kept), value, self.state_dtype)]))
                if (count := count + len(kept)) > limit:
                    return None
            states = np.concatenate(parts)
        return states[np.lexsort(states.T[::-1])]

    def _allows(self, states: np.ndarray, v: int, value: int) -> np.ndarray:
        """Which states, or beginnings of states, allow that value at site v."""
        return np.ones(len(states), bool)


def _shown(value: Any) -> str:
    """A setting as text. Of an array, that is its range."""
    if not isinstance(value, np.ndarray):
        return repr(value)
    if not value.size:
        return "[]"
    return " to ".join(dict.fromkeys(f"{end:.6g}" for end in (value.min(), value.max())))


def labelled_edges(graph: Graph) -> list[tuple[Any, Any]]:
    """The edges of a graph, as pairs of labels."""
    return [(graph.labels[u], graph.labels[v]) for u, v in graph.edges.tolist()]


def with_value(states: np.ndarray, v: int, values: Any) -> np.ndarray:
    """A copy of `states` with site v changed."""
    changed = states.copy()
    changed[:, v] = values
    return changed
