"""What the rest of the engine asks of a chain."""

import enum
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from engine import checks
from engine.batch import Batch, Kernel

T = TypeVar("T")


class NoScopeError(ValueError):
    """The chain lacks what this kind of answer needs."""


class Random(enum.Enum):
    """The type of `RANDOM`."""

    RANDOM = "random"

    def __repr__(self) -> str:
        return "engine.RANDOM"


RANDOM = Random.RANDOM
"""A start that is drawn afresh for each copy, from a law that the chain documents."""


@dataclass(frozen=True, eq=False)
class Start:
    """A checked start: a "state" (one row), a "law" (weights), "random" or "stationary".

    Or "past": an exact draw by coupling from the past, with the first and the last time to try.
    """

    kind: str
    array: np.ndarray | None = None

    @property
    def identity(self) -> tuple[str, bytes]:
        return self.kind, b"" if self.array is None else self.array.tobytes()


class Grand(NamedTuple):
    """A kernel and two starts whose meeting implies that of all starts."""

    kernel: Kernel
    x: np.ndarray
    y: np.ndarray
    method: str


def remembered(function: Callable[..., T]) -> Callable[..., T]:
    """Keep a method's result with its chain, so that tables are built once."""

    @functools.wraps(function)
    def lookup(chain: "Chain", *args: Any) -> T:
        return chain._remember((function.__qualname__, *args), lambda: function(chain, *args))

    return lookup


class Chain(ABC):
    """A Markov chain. Chains are immutable and can be pickled.

    Attributes
    ----------
    unit : str
        What one step is, as a plural noun.
    couplings : tuple of str
        The names that `coupling=` accepts, the default first.
    """

    unit: str
    couplings: tuple[str, ...]
    _size: int  # numbers in a state
    _dtype: Any  # of a state, in kernels
    _patience: int  # the steps that a pilot run may take
    _step_cost = 1  # updates in a step
    _update_work = 8.0  # of one update of two copies
    _caveat = ""  # what a bound from its couplings assumes
    _draw_caveat = ""  # what a bound that uses its stationary draws assumes
    _statistic_name = "the number of sites that differ from the start"
    _memory: dict[Any, Any]

    def _set(self, **fields: Any) -> None:
        vars(self).update(fields, _memory=vars(self).get("_memory", {}))

    def __setattr__(self, name: str, value: object = None) -> None:
        raise AttributeError(f"chains are immutable: build a new {type(self).__name__} instead")

    __delattr__ = __setattr__

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_memory": {}}

    def _remember(self, key: Any, compute: Callable[[], T]) -> T:
        if key not in self._memory:
            self._memory[key] = compute()
        return self._memory[key]

    def _for_starts(self, *starts: Any) -> "Chain":
        """The chain to run from these starts, which may set the shape of its states."""
        return self

    def _coupling(self, name: object) -> str:
        return (
            self.couplings[0] if name is None else checks.choice("coupling", name, self.couplings)
        )

    def _start(self, name: str, value: Any) -> Start:
        if value is RANDOM:
            return Start("random")
        return Start("state", self._state(name, value).astype(self._dtype)[None])

    def _draw(self, start: Start, batch: Batch) -> np.ndarray:
        """The start of each run, or one row for all."""
        return self._random(batch) if start.array is None else start.array.copy()

    def _meet(
        self, coupling: str, batch: Batch, x: np.ndarray, y: np.ndarray, max_steps: int
    ) -> np.ndarray:
        return batch.meet(self._pair(coupling), x, y, max_steps)

    def _advance(self, batch: Batch, x: np.ndarray, begin: int, end: int) -> np.ndarray:
        """One copy, after the steps numbered from `begin` up to `end`."""
        return batch.evolve(self._single(), x, x, begin, end)[0]

    def _single(self) -> Kernel:
        """The fastest kernel whose first copy follows the chain from equal starts."""
        return self._pair(self.couplings[-1])

    def _sampler(self) -> "Chain":
        """A chain with this stationary law, whose `_worst` moves each state by the draws alone."""
        return self

    def _work(self, steps: float) -> float:
        """The work of that many steps of two copies.

        Work is counted in visits to a neighbor or an entry, which take about a nanosecond. Budgets
        are amounts of work, so that no result depends on the clock.
        """
        return steps * self._step_cost * self._update_work

    def _draw_work(self, start: Start) -> float:
        """The work of drawing a start."""
        if start.kind == "past" and start.array is not None:
            return self._sampler()._work(start.array[0])
        return 0.0

    def _meter(self) -> tuple[Kernel, int] | None:
        """For a worst start whose steps differ in cost: the same runs timed in work, and a cap."""
        return None

    def _opposite(self, state: np.ndarray) -> np.ndarray:
        """A state far from this one, if the chain knows of any."""
        return state

    def _direct_draw(self, advice: str) -> Start | None:
        """The stationary start, if it needs no coupling from the past."""
        return None

    def _require_convergence(self) -> None:
        """Refuse a chain that may not converge from every start."""
        return

    def _vet(self, x0: Start, y0: Start, coupling: str, max_steps: int | None) -> None:
        """Refuse a coupling that is seen to be wrong."""
        return

    def _label(self, state: np.ndarray) -> Any:
        """A kernel's state as users write it, hashable."""
        return tuple(state.tolist())

    def _as_samples(self, states: np.ndarray) -> np.ndarray:
        """Rows of states, as `sample` returns them."""
        return states

    def _distance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.count_nonzero(x != y, axis=1)

    def _statistic(self, origin: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A function of states that tells copies started at `origin` from stationary ones."""
        return functools.partial(self._distance, origin)

    def _advice(self, scope: str) -> str:
        """What to try when the copies do not meet."""
        return ""

    @abstractmethod
    def _state(self, name: str, value: Any) -> np.ndarray:
        """Check a user's state, and return it as kernels hold it."""

    @abstractmethod
    def _random(self, batch: Batch) -> np.ndarray:
        """A draw of `RANDOM` for each run."""

    @abstractmethod
    def _extremes(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Two distant states, the first of them slow to mix from. The batch is one run."""

    @abstractmethod
    def _pair(self, coupling: str) -> Kernel:
        """The kernel of a named coupling."""

    @abstractmethod
    def _worst(self) -> Grand:
        """The coupling of all starts; a `NoScopeError` if the chain has none."""


def is_keyed(value: Any) -> bool:
    """Whether `value` has labels of its own, as a dict or a Series has."""
    return hasattr(value, "items")


def vector_state(
    name: str, value: Any, sites: Sequence[Hashable] | int, allowed: range, what: str
) -> np.ndarray:
    """Check that `value` gives each site a number from `allowed`, which `what` puts in words.

    `sites` are the sites' labels, or their number. A dict or a Series is read by label.
    """
    labels = range(sites) if isinstance(sites, int) else sites
    size, keyed = len(labels), is_keyed(value)
    if keyed:
        value = _by_label(name, value, labels)
    try:
        state = np.asarray(value)
    except ValueError:
        state = np.empty(0)
    if state.shape != (size,) or state.dtype.kind not in "biuf":
        found = f"shape {state.shape}" if state.dtype.kind in "biuf" else "no array of numbers"
        raise ValueError(
            f"{name} has {found}: pass {size:,} numbers, each {what}, or engine.RANDOM"
        )
    if not (valid := np.isin(state, allowed)).all():
        place = int(valid.argmin())
        key = labels[place] if keyed else place
        raise ValueError(f"{name}[{key!r}]={state[place]} is not valid: each entry must be {what}")
    return state.astype(np.int64)


def _by_label(name: str, value: Any, labels: Sequence[Hashable]) -> list[Any]:
    """The values of a dict or a Series, in the order of `labels`."""
    given = dict(value.items())
    known = set(labels)
    faults = [f"has the key {key!r}, which names no site" for key in given if key not in known]
    faults += [f"has no value for {label!r}" for label in labels if label not in given]
    if faults or len(value) != len(labels):
        raise ValueError(
            f"{name} {faults[0] if faults else 'repeats a key'}: give one value for each label, "
            f"such as {labels[0]!r}, or pass a list in the chain's order"
        )
    return [given[label] for label in labels]
