"""Splits runs into chunks, spreads them over workers, and shows progress."""

import contextlib
import functools
import math
import operator
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numba
import numpy as np

from engine.runtime import executors, gpu, journal
from engine.runtime.batch import Batch
from engine.runtime.seeds import PILOT_KEY
from engine.support import arguments, machine
from engine.support.memory import require_memory
from engine.support.progress import Progress

R = TypeVar("R")

_NUMBA_THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_SECONDS = 0.1  # that a chunk should take
_SHORTEST = 0.02  # as a share of that; shorter chunks cost more to hand out than they save
_REMOTE_STRETCH = 8  # chunks that are sent away, or to a GPU, are this much longer
BACKLOG = 3  # chunks or cases in flight for each worker
# An adaptive Dask cluster grows only while each worker has over 5 seconds of work in sight.
_DASK_BACKLOG = 20
_MOST_WORKERS = 1 << 16
_MOST_RUNS = 1 << 16  # in one chunk
_COPIES = 8  # bytes that a chunk holds for each value of a state, about
_MOST_VALUES = 1 << 22  # in all the states of one chunk


@dataclass(frozen=True)
class Task(Generic[R]):
    """Work whose result for a run depends only on the key and the run's number.

    Derive the key from a name, with `Context.key` or `pilot_key`: a journal identifies tasks by it.
    """

    function: Callable[[Batch], R]
    key: int
    min_batch: int = 1  # chunks are multiples of this many runs, which a kernel makes together
    values_per_run: int = 1  # held in memory while a chunk runs

    def __call__(self, first: int, end: int, stop: np.ndarray) -> tuple[R, float]:
        began = time.perf_counter()
        result = self.function(Batch(self.key, np.arange(first, end), stop))
        return result, time.perf_counter() - began


@dataclass(frozen=True)
class Resources:
    """Where runs are done. No result depends on it."""

    workers: int | None = None
    executor: Any = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        if self.workers is not None:
            workers = arguments.whole("workers", self.workers, low=1, high=_MOST_WORKERS)
            object.__setattr__(self, "workers", workers)
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise ValueError(
                f"executor={self.executor!r} is not valid: pass a dask.distributed.Client or a "
                "concurrent.futures executor"
            )
        if arguments.choice("device", self.device, ("cpu", "cuda")) == "cuda":
            if self.executor is not None:
                raise ValueError("executor would be ignored with device='cuda': pass one of them")
            gpu.require()

    def size(self) -> int:
        """How many chunks can run at once."""
        if self.device == "cuda":
            return 1
        if self.executor is None:
            return self.workers or min(_NUMBA_THREADS, machine.cores())
        return self.workers or executors.size(self.executor)

    def local(self) -> "Resources":
        """This machine's threads, for work too short to send away."""
        return Resources(self.workers if self.executor is None else None)

    def total(self, task: Task[R], end: int, label: str = "runs", first: int = 0) -> R:
        """Add up the summaries of runs `first` up to `end`, in order.

        A summary is anything with `+`: a `Tally`, an array of counts, or a list, which is joined.
        Real numbers go in `Sums`, so that no total depends on the chunks.
        """
        with contextlib.closing(self.chunks(task, end, first, label)) as chunks:
            return functools.reduce(operator.add, chunks)

    def chunks(self, task: Task[R], end: int, first: int = 0, label: str = "runs") -> Generator[R]:
        """Yield the results of runs `first` up to `end`, chunk by chunk and in order."""
        with contextlib.closing(self.timed_chunks(task, end, first, label)) as timed:
            for result, _ in timed:
                yield result

    def timed_chunks(
        self, task: Task[R], end: int, first: int = 0, label: str = "runs"
    ) -> Generator[tuple[R, float]]:
        """Yield each chunk's result with the seconds that it took."""
        compute = functools.partial(self._compute, task, end, label)
        kept = journal.current.get()
        chunks = compute(first) if kept is None else kept.resume(task.key, first, end, compute)
        with contextlib.closing(chunks):
            for _, result, seconds in chunks:
                yield result, seconds

    def _compute(self, task: Task[R], end: int, label: str, first: int) -> Generator[journal.Chunk]:
        """Each chunk's time sets the size of later ones. With no rate yet, they are minimal."""
        on_gpu = self.device == "cuda"
        stretch = _REMOTE_STRETCH if on_gpu or self.executor is not None else 1
        length = stretch * _SECONDS
        most = max(min(stretch**2 * _MOST_RUNS, _MOST_VALUES // task.values_per_run), 1)
        backlog = 1 if on_gpu else _DASK_BACKLOG if executors.is_dask(self.executor) else BACKLOG
        rate = 0.0  # runs a second
        size = 0
        shortest = math.inf
        done = submitted = first
        pending: deque[tuple[int, Callable[[], tuple[R, float]]]] = deque()
        with Progress(None, label, end, first) as bar, self._pool(task) as submit:
            while done < end:
                workers = self.size()  # a cluster may grow
                while submitted < end and len(pending) < (backlog * workers if rate else workers):
                    left = end - submitted
                    if on_gpu:
                        count = gpu.chunk_size(task.values_per_run, rate, shortest, length)
                    else:  # chunks shrink towards the end, so that the workers finish together
                        share = max(left // (2 * workers), int(rate * length * _SHORTEST))
                        count = max(min(size, share, most), 1)
                    count = min(count + -count % task.min_batch, left)
                    pending.append((count, submit(submitted, submitted + count)))
                    submitted += count
                count, wait = pending.popleft()
                result, seconds = wait()
                rate = count / max(seconds, 1e-6)
                size = min(int(rate * length), 256 * count)
                shortest = min(shortest, seconds)
                done += count
                bar.update(count)
                yield done, result, seconds

    def _pool(self, task: Task[Any]) -> contextlib.AbstractContextManager[executors.Submit]:
        if self.device == "cuda":
            task = replace(task, function=gpu.on_gpu(task.function))
        if self.executor is None:
            return _threads(task, self.size())
        return executors.pool(self.executor, task, self.size())


def on_pilot(function: Callable[[Batch], R], n_runs: int = 1) -> R:
    """Call `function` on one batch of the pilot's runs, in a thread that Ctrl-C can stop."""

    def call(batch: Batch) -> Any:
        return function(batch) if len(batch) else None

    (result,) = Resources(1).chunks(Task(call, PILOT_KEY, n_runs), n_runs, label="checking")
    return result


@contextlib.contextmanager
def _threads(task: Task[Any], workers: int) -> Iterator[executors.Submit]:
    stop = np.zeros(1, np.uint8)
    n_values = workers * task.min_batch * task.values_per_run
    require_memory("the states of the runs", n_values * _COPIES)
    # An empty batch compiles on this thread, where Ctrl-C can reach it.
    with Progress(None, "preparing"):
        task.function(Batch(task.key, np.arange(0), stop, dry_run_threads=workers))
    with ThreadPoolExecutor(workers) as pool:
        try:
            yield lambda first, end: functools.partial(
                executors.result_of, pool.submit(task, first, end, stop)
            )
        finally:
            stop[0] = 1
            pool.shutdown(cancel_futures=True)
