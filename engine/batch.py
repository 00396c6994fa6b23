"""A batch of runs, and the three things that can be done with one: meet, evolve and draw."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np

from engine import checks
from kernels import driver, streams
from kernels.jit import compiled

LANES = 32  # the fewest runs that keep every kernel's vectors full
MOST_RUNS = 1 << 48  # the bits above a run's number name its stream


class Stream(IntEnum):
    """The independent streams of one run."""

    MAIN = 0
    X_START = 1
    Y_START = 2
    LAG = 3


class StoppedError(Exception):
    """The batch was told to stop, so what it computed is incomplete."""


def seed_from(rng: Any) -> int:
    """Return the seed that reproduces a call: `rng` itself if it is an integer."""
    if np.isscalar(rng):
        return checks.whole("rng", rng, high=1 << 256)
    try:
        return int(np.random.default_rng(rng).integers(1 << 53))  # exact in JSON readers too
    except (TypeError, ValueError):
        raise ValueError(f"rng={rng!r} is not valid: pass a seed or a NumPy generator") from None


def key_from(seed: int, *part: int) -> int:
    """Return the generator's key for a seed, or for a numbered part of its job."""
    return int(np.random.SeedSequence(seed, spawn_key=part).generate_state(2).view(np.int64)[0])


class Kernel:
    """A scheme (see `kernels.driver`) with its compiled driver."""

    def __init__(self, scheme: Any, *, cache: bool = True) -> None:
        self.scheme, self._cache = scheme, cache
        self._function: Any = None

    @property
    def grain(self) -> int:
        """The fewest runs that keep it busy."""
        return getattr(self.scheme, "grain", self.scheme.cohort)

    def check_memory(self, threads: int) -> None:
        """Refuse a workspace that so many threads cannot have. Its pages are not touched."""
        try:
            size = sum(array.nbytes for array in self.scheme.workspace())
        except MemoryError as error:
            size = getattr(error, "_total_size", math.inf)
        checks.memory(f"the runs of {threads} threads (see workers=)", size * threads)

    def __call__(self, *args: Any) -> None:
        args = self.scheme, self.scheme.workspace(), *args
        if self._function is None:
            self._function = compiled(driver.simulate, *args, cache=self._cache)
        self._function(*args)


@dataclass(frozen=True)
class Batch:
    """Some runs of a job. States go in and out as arrays with a row a run, or one row for all."""

    key: int
    runs: np.ndarray
    stop: np.ndarray
    rehearses: int = 0  # for an empty batch that only compiles and checks: the threads to come

    def __len__(self) -> int:
        return len(self.runs)

    def on(self, stream: Stream) -> "Batch":
        """The same runs, with the draws of another stream."""
        return replace(self, runs=self.runs & (MOST_RUNS - 1) | stream * MOST_RUNS)

    def only(self, which: np.ndarray) -> "Batch":
        """Some of the runs."""
        return replace(self, runs=self.runs[which])

    def meet(self, kernel: Kernel, x: np.ndarray, y: np.ndarray, max_steps: int) -> np.ndarray:
        """Return each run's meeting time, or `UNMET`."""
        if len(x) != len(y):
            x, y = self.spread(x), self.spread(y)
        return self._launch(kernel, driver.Span(self.key, 0, max_steps, True), x, y)

    def evolve(
        self, kernel: Kernel, x: np.ndarray, y: np.ndarray, begin: int, end: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return both copies after the steps numbered from `begin` up to `end`."""
        x, y = self.spread(x), self.spread(y)
        self._launch(kernel, driver.Span(self.key, begin, end, False), x, y)
        return x, y

    def spread(self, states: np.ndarray) -> np.ndarray:
        """Return a copy of `states` with a row for each run."""
        return np.broadcast_to(states, (len(self), states.shape[1])).copy()

    def words(self, count: int) -> np.ndarray:
        """Return `count` random 64-bit words for each run."""
        args = self.key, self.runs, np.empty((len(self), count), np.uint64)
        compiled(streams.fill_words, *args)(*args)
        return args[-1]

    def bits(self, count: int) -> np.ndarray:
        """Return `count` fair bits for each run."""
        return np.unpackbits(self.words(-(-count // 64)).view(np.uint8), axis=1, count=count)

    def _launch(
        self, kernel: Kernel, span: driver.Span, x: np.ndarray, y: np.ndarray
    ) -> np.ndarray:
        if self.rehearses and isinstance(kernel, Kernel):
            kernel.check_memory(self.rehearses)
        times = np.empty(len(self), np.int64)
        kernel(span, self.runs, x, y, times, self.stop)
        if self.stop[0]:
            raise StoppedError
        return times
