"""Splits runs into chunks, spreads them over workers, and shows progress."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numba
import numpy as np

from engine import checks
from engine.batch import Batch

R = TypeVar("R")

_CORES: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_SECONDS = 0.1  # a chunk's length, aimed for
_LEAST_SECONDS = 0.002  # shorter chunks cost more to hand out than they save
_MOST_RUNS = 1 << 18
_MOST_VALUES = 1 << 22  # of states, in one chunk
_QUIET_SECONDS = 1.0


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

    def chunks(self, task: Task[R], end: int, first: int = 0, label: str = "runs") -> Iterator[R]:
        """Yield the results of runs `first` up to `end`, chunk by chunk and in order."""
        stop, workers = np.zeros(1, np.uint8), self.workers or 1
        task(0, 0, stop)  # compiles on this thread, where Ctrl-C can reach it
        most = max(min(_MOST_RUNS, _MOST_VALUES // task.values_per_run), 1)
        size, rate, bar, began = task.grain, 0.0, None, time.perf_counter()
        pending: deque[tuple[int, Any]] = deque()
        with ExitStack() as stack:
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
                if bar is not None:
                    bar.update(count)
                elif self._shows_bar() and time.perf_counter() - began > _QUIET_SECONDS:
                    from tqdm import tqdm

                    bar = tqdm(
                        desc=label, total=end, initial=done, unit="", unit_scale=True, leave=False
                    )
                    stack.enter_context(bar)
                yield result

    def _shows_bar(self) -> bool:
        if self.progress is None:
            return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        return self.progress
