"""A batch of runs, and the three things that can be done with one: meet, evolve and draw."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from engine.runtime.kernel import Kernel
from engine.runtime.seeds import PILOT_KEY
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


@dataclass(frozen=True)
class Batch:
    """Some runs of a job. States go in and out as arrays with a row a run, or one row for all."""

    key: int
    runs: np.ndarray
    stop: np.ndarray
    dry_run_threads: int = (
        0  # for an empty batch that only compiles and checks: the threads to come
    )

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
        if self.dry_run_threads and isinstance(kernel, Kernel):
            kernel.check_memory(self.dry_run_threads)
        times = np.empty(len(self), np.int64)
        kernel(span, self.runs, x, y, times, self.stop)
        if self.stop[0]:
            raise StoppedError
        return times


def pilot_run() -> Batch:
    """A single run on the pilot's streams."""
    return Batch(PILOT_KEY, np.arange(1), np.zeros(1, np.uint8))
