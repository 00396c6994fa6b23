"""A batch of runs, and what can be done with one: meet, evolve, follow and draw."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

import numpy as np

from engine._kernels import driver
from engine._kernels.jit import compiled
from engine._kernels.rng import streams, versions
from engine.runtime.kernel import Kernel
from engine.runtime.seeds import PILOT_KEY
from engine.runtime.summaries import Tally

LANES = driver.MOST_LANES  # the fewest runs that keep every kernel's vectors full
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
    stop: np.ndarray = field(default_factory=lambda: np.zeros(1, np.uint8))
    # An empty batch is a dry run: it compiles, and checks that so many threads have the memory.
    dry_run_threads: int = 0

    def __len__(self) -> int:
        return len(self.runs)

    def on(self, stream: Stream) -> "Batch":
        """The same runs, with the draws of another stream."""
        return replace(self, runs=self.runs & (MOST_RUNS - 1) | stream * MOST_RUNS)

    def only(self, which: np.ndarray) -> "Batch":
        """Some of the runs."""
        return replace(self, runs=self.runs[which])

    def meet(
        self, kernel: Kernel, x: np.ndarray, y: np.ndarray, max_steps: int, begin: int = 0
    ) -> np.ndarray:
        """Return each run's meeting time, or `UNMET`. The first step has the number `begin`."""
        if len(x) != len(y):
            x, y = self.spread(x), self.spread(y)
        return self._launch(kernel, driver.Span(self.key, begin, begin + max_steps, True), x, y)

    def tally(self, kernel: Kernel, x: np.ndarray, y: np.ndarray, max_steps: int) -> Tally:
        """Return the counts of the meeting times."""
        return Tally.of(self.meet(kernel, x, y, max_steps))

    def evolve(
        self, kernel: Kernel, x: np.ndarray, y: np.ndarray, begin: int, end: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return both copies after the steps numbered from `begin` up to `end`."""
        x, y = self.spread(x), self.spread(y)
        self._launch(kernel, driver.Span(self.key, begin, end, False), x, y)
        return x, y

    def follow(
        self, kernel: Kernel, x: np.ndarray, y: np.ndarray, times: np.ndarray, now: int = 0
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield both copies at each of the ascending `times`, from their states at `now`.

        They are the same two arrays each time, so a caller must copy what it wants to keep.
        """
        x, y = self.spread(x), self.spread(y)
        for begin, end in itertools.pairwise([now, *times.tolist()]):
            self._launch(kernel, driver.Span(self.key, begin, end, False), x, y)
            yield x, y

    def spread(self, states: np.ndarray) -> np.ndarray:
        """Return a copy of `states` with a row for each run."""
        copy = np.empty((len(self), states.shape[1]), states.dtype)
        copy[:] = states
        return copy

    def words(self, count: int) -> np.ndarray:
        """Return `count` random 64-bit words for each run."""
        args = self.key, self.runs, np.empty((len(self), count), np.uint64)
        compiled(streams.fill_words, *args)(*args)
        return args[-1]

    def bits(self, count: int) -> np.ndarray:
        """Return `count` fair bits for each run."""
        return np.unpackbits(self.words(-(-count // 64)).view(np.uint8), axis=1, count=count)

    def raise_if_stopped(self) -> None:
        if self.stop[0]:
            raise StoppedError

    def _launch(
        self, kernel: Kernel, span: driver.Span, x: np.ndarray, y: np.ndarray
    ) -> np.ndarray:
        if self.dry_run_threads and isinstance(kernel, Kernel):
            kernel.check_memory(self.dry_run_threads)
        times = np.empty(len(self), np.int64)
        kernel(span, self.runs, x, y, times, self.stop)
        self.raise_if_stopped()
        return times


def pilot_run() -> Batch:
    """A single run on the pilot's streams."""
    return Batch(PILOT_KEY, np.arange(1))


def streams_of(function: Callable[[Batch], Any]) -> dict[str, int]:
    """Return the version of the streams of each scheme that `function` runs on a batch."""
    recorder = _Recorder(0, np.arange(0))
    function(recorder)
    return {name: versions.VERSIONS[name] for name in sorted(recorder.names)}


@dataclass(frozen=True)
class _Recorder(Batch):
    """An empty batch that records the schemes that it is asked to run, and runs none."""

    names: set[str] = field(default_factory=set)

    def words(self, count: int) -> np.ndarray:
        self.names.add(versions.WORDS)
        return np.empty((0, count), np.uint64)

    def _launch(self, kernel: Kernel, *_: Any) -> np.ndarray:
        self.names.add(versions.name_of(kernel.scheme))
        return np.empty(0, np.int64)
