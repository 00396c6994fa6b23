"""What every chain offers the rest of the engine. `protocols.py` has what only some do."""

import functools
import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from engine.chains.starts import RANDOM, Start
from engine.chains.statistics import Statistic
from engine.runtime.batch import Batch
from engine.runtime.budget import Budget
from engine.runtime.kernel import Kernel
from engine.support import arguments

T = TypeVar("T")
_LONG_STATE = 8192  # numbers, which take longer to compare than a call from Python does
KINDS: dict[str, type["Chain"]] = {}  # each class of chain, by the name that saved results give


class Record(NamedTuple):
    """All that a chain's runs depend on, and its `labels`. A chain that is code has no settings."""

    settings: dict[str, Any] | None  # plain values, for JSON
    arrays: dict[str, np.ndarray]

    def fingerprint(self, kind: str) -> str:
        """A hash that identifies a chain. It omits the labels, since no run depends on them."""
        settings = self.settings or {}
        unlabelled = {name: value for name, value in settings.items() if name != "labels"}
        digest = hashlib.sha256(json.dumps([kind, unlabelled]).encode())
        for array in self.arrays.values():
            digest.update(array.astype("<f8" if array.dtype.kind == "f" else "<i8").tobytes())
        return digest.hexdigest()


def remembered(function: Callable[..., T]) -> Callable[..., T]:
    """Keep a method's result with its chain, so that tables are built once."""

    @functools.wraps(function)
    def lookup(chain: "Chain", *args: Any) -> T:
        return chain.remember((function.__qualname__, *args), lambda: function(chain, *args))

    return lookup


class Chain(ABC):
    """A Markov chain. Chains are immutable and can be pickled.

    The two attributes below are for users. The other members are for the engine, and may change.

    Attributes
    ----------
    unit : str
        What one step is, as a plural noun.
    couplings : tuple of str
        The names that `coupling=` accepts, the default first.
    """

    unit: str
    couplings: tuple[str, ...]
    kind: str  # its name in fingerprints, saved results and study files, so it must never change
    state_size: int  # numbers in a state
    state_dtype: Any  # of a state, in kernels
    updates_per_step = 1
    update_work = 8.0  # see `work`
    reversible = False  # whether that is known with no computation
    partner_coupling: str | None = None  # a default that holds only beside a stationary partner
    coupling_caveat = ""  # what a bound from its couplings assumes
    draw_caveat = ""  # what a bound that uses its stationary draws assumes
    knows_slow_starts = True  # whether the slowest start is likely to be among `slow_starts`
    memory: dict[Any, Any]  # a cache of tables, kernels and the results of pilots

    def __init_subclass__(cls) -> None:
        """List the class in `KINDS`. One that states no `kind` of its own goes by its name."""
        if "kind" not in vars(cls):
            cls.kind = cls.__name__
        KINDS.setdefault(cls.kind, cls)

    def _set(self, **fields: Any) -> None:
        vars(self).update(fields, memory=vars(self).get("memory", {}))

    def __setattr__(self, name: str, value: object = None) -> None:
        raise AttributeError(f"chains are immutable: build a new {type(self).__name__} instead")

    __delattr__ = __setattr__

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "memory": {}}

    def remember(self, key: Any, compute: Callable[[], T]) -> T:
        if key not in self.memory:
            self.memory[key] = compute()
        return self.memory[key]

    # Saving

    @abstractmethod
    def to_record(self) -> Record:
        """What a saved result holds of the chain."""

    @classmethod
    def from_record(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        """Build the chain again, checking all that was stored."""
        return cls(**settings)

    @remembered
    def fingerprint(self) -> str:
        return self.to_record().fingerprint(self.kind)

    # States

    @property
    def scale(self) -> tuple[int, str]:
        """The size that a study plots against, and what it counts."""
        return self.state_size, "sites"

    def for_starts(self, *starts: Any, check: bool = True) -> "Chain":
        """The chain to run from these starts. A custom chain learns its states' shape here."""
        return self

    def read_start(self, name: str, value: Any) -> Start:
        """Check the start that a user passed as the argument `name`."""
        if value is RANDOM:
            return Start("random")
        return Start("state", self._read_state(name, value).astype(self.state_dtype)[None])

    def draw(self, start: Start, batch: Batch) -> np.ndarray:
        """The start of each run, or one row for all."""
        return self._random(batch) if start.array is None else start.array.copy()

    @abstractmethod
    def _read_state(self, name: str, value: Any) -> np.ndarray:
        """Check a user's state, and return it as kernels hold it."""

    @abstractmethod
    def _random(self, batch: Batch) -> np.ndarray:
        """A draw of `RANDOM` for each run."""

    @abstractmethod
    def extremes(self) -> Sequence[np.ndarray]:
        """Two or more distant states, the first of them likely to be slowest to mix from."""

    def opposite(self, state: np.ndarray) -> np.ndarray:
        """A state far from this one, if the chain knows of any."""
        return state

    def contrasts(self, state: np.ndarray) -> list[np.ndarray]:
        """States that stay unlike this one, if one step makes it alike with its `opposite`."""
        return []

    def direct_draw(self) -> Start | None:
        """The stationary start, if the chain can draw it with no coupling from the past."""
        return None

    def label(self, state: np.ndarray) -> Any:
        """A kernel's state as users write it, hashable."""
        return tuple(state.tolist())

    def as_samples(self, states: np.ndarray) -> np.ndarray:
        """Rows of states, as `sample` returns them."""
        return states

    def as_values(self, states: np.ndarray) -> np.ndarray:
        """Rows of states as a user's function sees them: 64-bit numbers, or else objects."""
        return states if states.dtype.kind == "f" else states.astype(np.int64, copy=False)

    def distance(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        # Both ways are several times faster than `count_nonzero` along an axis.
        if x.shape[1] > _LONG_STATE:
            rows = zip(*np.broadcast_arrays(x, y), strict=True)
            return np.array([np.count_nonzero(a != b) for a, b in rows], np.int64)
        return np.bitwise_count(np.packbits(x != y, axis=1)).sum(axis=1, dtype=np.int64)

    def statistics(self, origin: np.ndarray) -> list[Statistic]:
        """What may tell runs that began at `origin` from stationary ones."""
        distance = functools.partial(self.distance, origin)
        return [Statistic("the distance from the start", distance, self.state_size)]

    def slow_starts(self, steps: int, work: float) -> list[np.ndarray]:
        """States that may be slowest to mix from, found with about `work`.

        `steps` is about the mixing time from the first of the `extremes`.
        """
        return list(self.extremes())

    # Running

    def choose_coupling(self, name: object) -> str:
        if name is None:
            return self.couplings[0]
        return arguments.choice("coupling", name, self.couplings)

    def tuned_coupling(self, name: str, pairs: Callable[[Batch], Any], limit: int) -> str:
        """The name of a coupling with all its settings, if a pilot must choose some.

        The pilot starts from `pairs(batch)`, and waits no longer than a run of `limit` steps.
        """
        return name

    def caveat_of(self, coupling: str) -> str:
        """What a bound from this coupling assumes."""
        return self.coupling_caveat

    @abstractmethod
    def pair_kernel(self, coupling: str) -> Kernel:
        """The kernel of a named coupling."""

    def single_kernel(self) -> Kernel:
        """The fastest kernel whose first copy follows the chain from equal starts."""
        return self.pair_kernel(self.couplings[-1])

    def compared_kernel(self) -> Kernel:
        """The kernel for runs that compare two copies, which need not meet."""
        return self.pair_kernel(self.couplings[0])

    def meeting(
        self, coupling: str, x: np.ndarray, y: np.ndarray
    ) -> tuple[Kernel, np.ndarray, np.ndarray]:
        """The fastest kernel that gives the meeting time of x and y, and the starts it takes."""
        return self.pair_kernel(coupling), x, y

    def advance(self, batch: Batch, x: np.ndarray, begin: int, end: int) -> np.ndarray:
        """One copy, after the steps numbered from `begin` up to `end`."""
        return batch.evolve(self.single_kernel(), x, x, begin, end)[0]

    def work(self, steps: float, kernel: Kernel | None = None) -> float:
        """The work (see `runtime/budget.py`) of that many steps of two copies, or of a kernel."""
        update_work = (kernel and kernel.update_work) or self.update_work
        return steps * self.updates_per_step * update_work

    @property
    def sweep_steps(self) -> int:
        """The steps in which each part of a state is updated about once."""
        return max(self.state_size // self.updates_per_step, 1)

    def step_limit(self, budget: Budget, n_runs: int = 1) -> int:
        """The steps that the budget allows to a pilot of so many pairs."""
        return budget.step_limit(self.work(1), self.sweep_steps, n_runs)

    def draw_work(self, start: Start) -> float:
        """The work of `draw` for one run, or 0 if that is negligible."""
        return 0.0

    def require_convergence(self) -> None:
        """Refuse a chain that may not converge from every start."""
        return

    def advice(self, scope: str) -> str:
        """What to try when the copies do not meet."""
        return ""


def as_chain(chain: Any, *starts: Any, check: bool = True) -> Chain:
    """Refuse what is not a chain, and fit a chain to the user's starts, if any.

    Without `check`, the tests of a custom chain's code are skipped, and its caveats say so.
    """
    if not isinstance(chain, Chain):
        raise ValueError(
            f"chain is a {type(chain).__name__}: pass a chain, such as engine.FiniteChain(P) or "
            "engine.Colorings(graph, q)"
        )
    return chain.for_starts(*(start for start in starts if start is not None), check=check)
