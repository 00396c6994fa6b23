"""Splits runs into chunks, spreads them over workers, and shows progress."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numba
import numpy as np

from engine import checks
from engine.batch import Batch
from engine.progress import Progress

R = TypeVar("R")

_CORES: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_SECONDS = 0.1  # a chunk's length, aimed for
_LEAST_SECONDS = 0.002  # shorter chunks cost more to hand out than they save
_MOST_RUNS = 1 << 18
_MOST_VALUES = 1 << 22  # of states, in one chunk


@dataclass(frozen=True)
class Task(Generic[R]):
    """Work whose result for a run depends only on the key and the run's number."""

    function: Callable[[Batch], R]
    key: int
    grain: int = 1  # runs that cost no more than one
    values_per_run: int = 1  # held in memory while a chunk runs

    def __call__(self, first: int, end: int, stop: np.ndarray) -> tuple[R, float]:
        began = time.perf_counter()
        result = self.function(Batch(self.key, np.arange(first, end), stop))
        return result, time.perf_counter() - began


@dataclass(frozen=True)
class Resources:
    """Where runs are done. No result depends on it."""

    workers: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        given = _CORES if self.workers is None else self.workers
        object.__setattr__(self, "workers", checks.whole("workers", given, low=1, high=4096))
        if self.progress not in (None, True, False):
            raise ValueError(f"progress={self.progress!r} is not valid: pass True, False or None")

    def quiet(self) -> "Resources":
        """The same resources, with no progress bar."""
        return replace(self, progress=False)

    def chunks(self, task: Task[R], end: int, first: int = 0, label: str = "runs") -> Iterator[R]:
        """Yield the results of runs `first` up to `end`, chunk by chunk and in order."""
        return (result for result, _ in self.timed_chunks(task, end, first, label))

    def timed_chunks(
        self, task: Task[R], end: int, first: int = 0, label: str = "runs"
    ) -> Iterator[tuple[R, float]]:
        """Yield each chunk's result with the seconds that it took."""
        stop, workers = np.zeros(1, np.uint8), self.workers or 1
        task(0, 0, stop)  # compiles on this thread, where Ctrl-C can reach it
        most = max(min(_MOST_RUNS, _MOST_VALUES // task.values_per_run), 1)
        size, rate = task.grain, 0.0
        pending: deque[tuple[int, Any]] = deque()
        with ExitStack() as stack:
            bar = stack.enter_context(Progress(self.progress, label, end, first))
            pool = stack.enter_context(ThreadPoolExecutor(workers))
            stack.callback(stop.fill, 1)
            done = submitted = first
            while done < end:
                while submitted < end and len(pending) < (2 * workers if rate else workers):
                    share = max((end - submitted) // (2 * workers), int(rate * _LEAST_SECONDS))
                    count = -(-max(min(size, share, most), 1) // task.grain) * task.grain
                    count = min(count, end - submitted)
                    pending.append((count, pool.submit(task, submitted, submitted + count, stop)))
                    submitted += count
                count, future = pending.popleft()
                result, seconds = future.result()
                rate = count / max(seconds, 1e-6)
                size, done = min(int(rate * _SECONDS), 256 * count), done + count
                bar.update(count)
                yield result, seconds
