"""Any finite chain, from its transition matrix."""

import contextlib
import functools
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse

from engine._kernels.chains.finite import couplings, race, tables
from engine._kernels.chains.finite.lookup import lookup_table
from engine._kernels.chains.finite.pairs import Pairs
from engine.chains.base import Record, remembered
from engine.chains.protocols import HasWorstStart, WorstStart
from engine.chains.starts import RANDOM, Start
from engine.chains.statistics import Statistic
from engine.data import ergodicity
from engine.data.balance import Balance, detailed_balance
from engine.data.matrices import transition_matrix
from engine.data.stationary_law import law_and_error
from engine.distributions import as_distribution
from engine.runtime.batch import Batch
from engine.runtime.kernel import Kernel
from engine.support import arguments
from engine.support.errors import TooLargeError
from engine.support.memory import require_memory

_LOOKUP_WORK = 10  # of an entry that the race reads
_EARLY = 16  # steps, which show what a start favors


class FiniteChain(HasWorstStart):
    """The chain with transition matrix P.

    A state is a label, or a row index where there are no labels. A start may also be a vector of
    probabilities, or a Series or dict of them by state; `RANDOM` is uniform. The couplings are
    "maximal", "independent" and "monotone" (one shared uniform).

    Parameters
    ----------
    P : array, SciPy sparse matrix or DataFrame
        Each row sums to 1. A sparse matrix is never made dense.
    labels : sequence, optional
        The names of the states. A DataFrame brings its own.

    Attributes
    ----------
    P : scipy.sparse.csr_array
    labels : tuple or None
        The states in the order of the rows of `P`, if they have names.
    n_states : int

    Examples
    --------
    >>> FiniteChain([[0.9, 0.1], [0.5, 0.5]], labels=["dry", "wet"])
    FiniteChain(2 states, 4 transitions)
    """

    P: Any
    labels: tuple[Any, ...] | None
    n_states: int
    kind = "FiniteChain"
    unit = "steps"
    couplings = ("maximal", "independent", "monotone")
    worst_couplings = ("race",)
    state_size = 1
    state_dtype = np.int32

    def __init__(self, P: Any, labels: Any = None) -> None:
        self._set_matrix(*transition_matrix(P, labels))

    def _set_matrix(self, P: Any, labels: tuple[Any, ...] | None) -> None:
        for array in P.data, P.indices, P.indptr:
            array.setflags(write=False)
        n = P.shape[0]
        work = 4 + P.nnz // n // 8  # a row is searched a vector at a time
        self._set(P=P, labels=labels, n_states=n, update_work=2.0 * work)

    def __repr__(self) -> str:
        return f"FiniteChain({self.n_states:,} states, {self.P.nnz:,} transitions)"

    def to_record(self) -> Record:
        arrays = {"indptr": self.P.indptr, "indices": self.P.indices, "data": self.P.data}
        return Record({"labels": self.labels}, arrays)

    @classmethod
    def from_record(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        n = len(arrays["indptr"]) - 1
        P = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape=(n, n))
        P.check_format()
        return cls(P, settings["labels"])

    @property
    def scale(self) -> tuple[int, str]:
        return self.n_states, "states"

    @property
    def sweep_steps(self) -> int:
        return 1 + self.n_states // 5  # copies that meet only by chance take about n steps

    @remembered
    def _places(self) -> dict[Any, int]:
        return {label: place for place, label in enumerate(self.labels or ())}

    def read_start(self, name: str, value: Any) -> Start:
        is_label = False
        with contextlib.suppress(TypeError):  # it cannot be hashed
            is_label = value in self._places()
        if value is RANDOM or is_label or not np.iterable(value) or isinstance(value, str):
            return super().read_start(name, value)
        return Start("law", as_distribution(name, value, self.labels or range(self.n_states)))

    def _read_state(self, name: str, value: Any) -> np.ndarray:
        if self.labels is None:
            return np.array([arguments.whole(name, value, high=self.n_states - 1)])
        if value not in self._places():
            raise ValueError(
                f"{name}={value!r} is not a state: pass a label such as {self.labels[0]!r}"
            )
        return np.array([self._places()[value]])

    def draw(self, start: Start, batch: Batch) -> np.ndarray:
        if start.kind == "law" and start.array is not None:
            return self._from_law(start.array, batch)
        return super().draw(start, batch)

    def _from_law(self, law: np.ndarray, batch: Batch) -> np.ndarray:
        # Integer sums are exact, so a state of probability 0 is never drawn.
        ends = np.cumsum(np.rint(law * 2.0**62).astype(np.uint64))
        last = np.searchsorted(ends, ends[-1])
        return np.searchsorted(ends[:last], batch.words(1) >> 2, "right").astype(self.state_dtype)

    def _random(self, batch: Batch) -> np.ndarray:
        return (batch.words(1) % self.n_states).astype(self.state_dtype)

    def as_samples(self, states: np.ndarray) -> np.ndarray:
        if self.labels is None:
            return states[:, 0]
        return np.fromiter(self.labels, object, self.n_states)[states[:, 0]]

    def as_values(self, states: np.ndarray) -> np.ndarray:
        return super().as_values(states) if self.labels is None else self._values()[states]

    @remembered
    def _values(self) -> np.ndarray:
        labels = self.labels or ()
        if all(isinstance(label, Real) for label in labels):
            return np.array(labels) + np.int64(0)
        return np.fromiter(labels, object, self.n_states)

    def label(self, state: np.ndarray) -> Any:
        return int(state[0]) if self.labels is None else self.labels[state[0]]

    @remembered
    def balance(self) -> Balance | None:
        """The stationary law by detailed balance, if the chain is irreducible and reversible."""
        return detailed_balance(self.P)

    @remembered
    def law_and_error(self) -> tuple[np.ndarray, float]:
        """The stationary law, and a bound on its L1 error."""
        return law_and_error(self.P)

    @remembered
    def require_convergence(self) -> None:
        ergodicity.require_convergent(self.P, self.labels)

    @remembered
    def direct_draw(self) -> Start | None:
        self.require_convergence()
        with contextlib.suppress(TooLargeError):
            return Start("law", self.law_and_error()[0])
        return None

    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        # Any starts and statistics give valid lower bounds. One far from the busiest state is good.
        busiest = int(_visits(self.P, np.ones(self.n_states)).argmax())
        first = np.array([[_ranks(self.P.T, busiest).argmax()]], self.state_dtype)
        return first, self.opposite(first)

    def opposite(self, state: np.ndarray) -> np.ndarray:
        return np.array([[_ranks(self.P, state.item()).argmax()]], self.state_dtype)

    def slow_starts(self, steps: int, work: float) -> list[np.ndarray]:
        ends = _slowest_mode_ends(self.P, min(4 * steps, int(work / self.P.nnz)))
        return [*self.extremes(), *np.array(ends, self.state_dtype).reshape(-1, 1, 1)]

    def statistics(self, origin: np.ndarray) -> list[Statistic]:
        nearness = functools.partial(_look_up, _ranks(self.P, origin.item()))
        return [Statistic("how near the start a state is", nearness, 10)]

    @remembered
    def _rows(self) -> tables.Rows:
        require_memory(f"the tables of {self!r}", 45 * self.P.nnz + 8 * self.n_states)
        return tables.rows(self.P.indptr, self.P.indices, self.P.data)

    @remembered
    def _aliases(self) -> tables.Aliases:
        return tables.alias_table(self._rows())

    @remembered
    def pair_kernel(self, coupling: str) -> Kernel:
        rows = self._rows()
        if coupling == "monotone":
            return Kernel(Pairs(couplings.Monotone(rows, tables.cumulative_table(rows))))
        if coupling == "independent":
            return Kernel(Pairs(couplings.Independent(rows, self._aliases())))
        return Kernel(Pairs(couplings.Maximal(rows, self._aliases(), lookup_table(rows))))

    def single_kernel(self) -> Kernel:
        return self.pair_kernel("independent")

    def _worst_start(self, name: str) -> WorstStart:
        self.require_convergence()
        unused = np.zeros((1, 1), self.state_dtype)
        return WorstStart(Kernel(race.race(self._rows())), unused, unused, "the exponential race")

    def worst_start_meter(self) -> tuple[Kernel, int]:
        # A step of the race costs as many entries as the copies that are left have in their rows.
        scheme = self.worst_start().kernel.scheme._replace(metered=True)
        return Kernel(scheme, update_work=_LOOKUP_WORK), self.P.nnz

    def advice(self, scope: str) -> str:
        if scope == "worst":
            return (
                "The chain may mix slowly, or its rows seldom overlap: mixing_time has other "
                "methods, which a larger effort takes further."
            )
        return (
            "The starts may lie in different closed classes or phases; or try coupling='maximal'."
        )


def _look_up(table: np.ndarray, states: np.ndarray) -> np.ndarray:
    return table[states[:, 0]]


def _ranks(P: Any, origin: int) -> np.ndarray:
    """Rank the states by hops from `origin`, and then by how much it favors them early on."""
    hops = sparse.csgraph.dijkstra(P.copy(), indices=origin, unweighted=True)
    favor = _visits(P, np.arange(P.shape[0]) == origin) / _visits(P, np.ones(P.shape[0]))
    return np.lexsort((-favor, hops)).argsort()


def _slowest_mode_ends(P: Any, steps: int) -> tuple[int, int]:
    """Return the states at which the slowest eigenfunction is least and greatest, about.

    This is power iteration on the lazy chain, until the two states settle or `steps` run out.
    """
    f = np.random.default_rng(0).standard_normal(P.shape[0])
    ends = -1, -1
    for step in range(1, steps):
        f += P @ f
        if step % _EARLY == 0:
            f = (f - f.mean()) / (np.ptp(f) or 1)
        if step >= _EARLY**2 and step.bit_count() == 1:  # a power of 2
            earlier = ends
            ends = int(f.argmin()), int(f.argmax())
            if ends == earlier:
                break
    return int(f.argmin()), int(f.argmax())


def _visits(P: Any, weights: np.ndarray) -> np.ndarray:
    total = weights = weights.astype(float)
    for _ in range(_EARLY):
        weights = weights @ P
        total = total + weights
    return total
