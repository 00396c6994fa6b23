"""The driver on an NVIDIA GPU: each thread calls `driver.run_span` on a run of its own.

Its scheme comes from `schemes.py`, and `layout.py` places its workspace. Importing this module
needs numba-cuda.
"""

import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import uint64
from numba.cuda.extending import overload_method  # type: ignore[attr-defined]

from .. import driver, jit
from ..driver import UNMET, LaunchHints, Runs, Span
from ..intrinsics.scalar import i64
from ..jit import Constant, constant
from .card import ALIGNMENT, Card, cuda
from .deferred import Deferred
from .layout import MOST_SHARED, WARP, Pool, lay_out, own_work
from .registers import i32, rows
from .schemes import per_thread

MOST_THREADS = 1 << 18  # if each can take many runs; they fill any card
_BLOCK = 4 * WARP  # threads, at most
_LIMITED_BLOCKS = 8  # that share the 65,536 registers of a multiprocessor, which leaves a thread 64
_LEAST_BLOCKS = 128  # a small launch is spread over the multiprocessors too
LEAST_RUNS = _LEAST_BLOCKS * WARP  # fewer would take about as long
_BINS = 1 << 14
_declared: set[str] = set()
_lock = threading.Lock()


class Launch(NamedTuple):
    """The arguments of `driver.simulate` for all threads, and how they are shared out."""

    scheme: Any
    parts: Any  # a `Work` of `Placement`s
    pool: np.ndarray  # for the parts that are in main memory
    span: Span
    runs: np.ndarray
    x: np.ndarray
    y: np.ndarray
    times: np.ndarray
    stop: np.ndarray
    threads: int
    share: int  # the runs of each thread
    single: Constant  # the scheme takes one run at a time, so its loops over runs are compiled away


def _thread(launch: Launch) -> None:
    """Do the runs that belong to this thread."""
    index = i64(cuda.grid(1))
    if index >= launch.threads:
        return
    on_chip = cuda.shared.array(0, uint64).view(np.uint8)
    shared = Pool(on_chip, i64(cuda.threadIdx.x), i64(cuda.blockDim.x))
    main = Pool(launch.pool, index, (launch.threads + WARP - 1) & -WARP)
    lo = index if len(launch.single) else index * launch.share
    count = 1 if len(launch.single) else i32(min(launch.share, len(launch.runs) - lo))
    first, starts = (lo, count) if len(launch.x) > 1 else (0, 1)
    runs = Runs(
        rows(launch.runs, lo, count),
        rows(launch.times, lo, count),
        rows(launch.x, first, starts),
        rows(launch.y, first, starts),
    )
    work = own_work(launch.parts, shared, main)
    driver.run_span(launch.scheme, work, launch.span, runs, launch.stop)


# Each is compiled for each type of scheme.
kernel = cuda.jit(_thread)
limited_kernel = cuda.jit(launch_bounds=(_BLOCK, _LIMITED_BLOCKS))(_thread)


@cuda.jit
def histogram(times: np.ndarray, bins: np.ndarray) -> None:
    """Count each time from `UNMET` on in a bin of its own, and all later ones in the last."""
    for i in range(cuda.grid(1), len(times), cuda.gridsize(1)):
        cuda.atomic.add(bins, min(times[i] - UNMET, len(bins) - 1), 1)


@cuda.jit
def tile(source: np.ndarray, target: np.ndarray) -> None:
    """Fill `target` with copies of `source`."""
    for i in range(cuda.grid(1), len(target), cuda.gridsize(1)):
        target[i] = source[i % len(source)]


def _whole_warps(threads: int) -> int:
    return threads + -threads % WARP


def each_leaf(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` throughout nested tuples, and keep their types."""
    if not isinstance(value, tuple):
        return function(value)
    items = [each_leaf(function, item) for item in value]
    return type(value)(*items) if hasattr(value, "_fields") else tuple(items)


class Resident:
    """A scheme whose tables are on a card. Call it like `driver.simulate`.

    When meeting times are wanted, either start may be one row for all runs, or `Deferred`.
    """

    def __init__(self, scheme: Any, card: Card) -> None:
        _declare_methods()
        scheme = per_thread(scheme)
        hints = getattr(scheme, "launch_hints", LaunchHints)()
        self._kernel = limited_kernel if hints.few_registers else kernel
        self.layout = lay_out(scheme.workspace(), hints.stripes or {}, hints.in_step)
        self._card = card
        self._stream = card.stream
        with card.gpu:
            self._scheme = each_leaf(card.keep, scheme)
            self._bins = card.keep(np.zeros(_BINS, np.int32))

    def __call__(
        self,
        span: Span,
        runs: np.ndarray,
        x: np.ndarray,
        y: np.ndarray,
        times: np.ndarray,
        stop: np.ndarray,
    ) -> None:
        with self._card.gpu:
            for part, launch in self._launches(span, runs, x, y, stop):
                if span.until_met:
                    launch.times.copy_to_host(times[part], stream=self._stream)
                else:
                    launch.x.copy_to_host(x[part], stream=self._stream)
                    launch.y.copy_to_host(y[part], stream=self._stream)
                self._stream.synchronize()

    def count(
        self, span: Span, runs: np.ndarray, x: np.ndarray, y: np.ndarray, stop: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """The distinct meeting times of each launch, ascending, and their counts."""
        with self._card.gpu:
            return [self._count(launch) for _, launch in self._launches(span, runs, x, y, stop)]

    def arguments(self, span: Span, runs: np.ndarray, x: Any, y: Any) -> Launch:
        """Put in the pool what one launch needs, besides the starts that are there."""
        share = min(max(-(-len(runs) // MOST_THREADS), 1), self._scheme.max_runs)
        threads = -(-len(runs) // share)
        pool = self._card.empty((_whole_warps(threads) * self.layout.main_bytes,), np.uint8)
        ids, flag = map(self._card.upload, (runs, np.zeros(1, np.uint8)))
        times = self._card.empty(runs.shape, np.int64)
        arrays = ids, x, y, times, flag
        single = constant(self._scheme.max_runs == 1)
        parts = self.layout.parts
        return Launch(self._scheme, parts, pool, span, *arrays, threads, share, single)

    def grid(self, threads: int) -> tuple[int, int]:
        """The number of blocks for so many threads, and the size of each, in whole warps."""
        fitting = WARP * (MOST_SHARED // max(self.layout.shared_bytes, 1))
        block = min(_whole_warps(max(threads // _LEAST_BLOCKS, 1)), fitting, _BLOCK)
        return max(-(-threads // block), _LEAST_BLOCKS), block

    def _launches(
        self, span: Span, runs: np.ndarray, x: np.ndarray, y: np.ndarray, stop: np.ndarray
    ) -> Iterator[tuple[slice, Any]]:
        """Do as many runs at a time as fit, and yield which they are with their finished launch."""
        fixed = self._bytes(0, span, x, y)
        warp_bytes = self._bytes(WARP, span, x, y) - fixed
        spare = max(self._card.pool.size - fixed, 0)
        if spare < warp_bytes:
            raise ValueError(
                f"{WARP} runs, the fewest that a GPU takes, need {warp_bytes / 1e6:,.1f} MB on it, "
                f"and it can spare {spare / 1e6:,.1f} MB: free some of its memory, or use "
                "device='cpu'"
            )
        size = WARP * (spare // warp_bytes)
        for lo in range(0, max(len(runs), 1), size):  # a launch of no runs compiles the kernel
            part = slice(lo, lo + size)
            self._card.clear()
            launch = self._run(span, runs, x, y, part, stop)
            if stop[0] or not len(runs):
                return
            yield part, launch

    def _bytes(self, count: int, span: Span, x: Any, y: Any) -> int:
        """The most that `_run` takes of the pool, for so many runs in whole warps."""
        row = x.shape[1] * x.dtype.itemsize
        n_rows = 2 if _shares_starts(span, x, y) else 2 + 2 * count
        padding = len(Launch._fields) * ALIGNMENT
        number_and_time = 2 * np.dtype(np.int64).itemsize
        total = count * (number_and_time + self.layout.main_bytes) + n_rows * row + padding
        for start in (x,) if y is x else (x, y):
            if isinstance(start, Deferred):
                total += start.resident._bytes(count, start.span, *start.starts)
        return total

    def _run(
        self, span: Span, runs: np.ndarray, x: Any, y: Any, part: slice, stop: np.ndarray
    ) -> Launch:
        """Run the span for a part of the runs, and leave the results in the pool."""
        runs = runs[part]
        xs = self._place(x, part, stop)
        ys = xs if y is x else self._place(y, part, stop)
        if not _shares_starts(span, x, y):
            xs = xs if len(xs) == len(runs) else self._spread(xs, len(runs))
            ys = ys if len(ys) == len(runs) and y is not x else self._spread(ys, len(runs))
        launch = self.arguments(span, runs, xs, ys)
        blocks, block = self.grid(launch.threads)
        self._stream.synchronize()  # or the upload of the flag could undo a stop
        with self._card.relaying(stop, launch.stop):
            self._kernel[blocks, block, self._stream, block * self.layout.shared_bytes](launch)
            self._stream.synchronize()
        return launch

    def _place(self, start: Any, part: slice, stop: np.ndarray) -> Any:
        """The starts of a part of the runs, or one row for all, in the pool."""
        if not isinstance(start, Deferred):
            return self._card.upload(start[part] if len(start) > 1 else start)
        launch = start.resident._run(start.span, start.runs, *start.starts, part, stop)
        return (launch.x, launch.y)[start.side]

    def _spread(self, states: Any, count: int) -> Any:
        """A copy of states in the pool, with a row for each of so many runs."""
        copy = self._card.empty((count, states.shape[1]), states.dtype)
        source, target = (each.reshape(each.size).view(np.uint8) for each in (states, copy))
        tile[self.grid(min(copy.size, MOST_THREADS))[0], _BLOCK, self._stream](source, target)
        return copy

    def _count(self, launch: Any) -> tuple[np.ndarray, np.ndarray]:
        self._bins.copy_to_device(np.zeros(_BINS, np.int32), stream=self._stream)
        histogram[_LEAST_BLOCKS, _BLOCK, self._stream](launch.times, self._bins)
        counts = self._bins.copy_to_host(stream=self._stream)
        self._stream.synchronize()
        if counts[-1]:  # runs that long cost far more than counting them here
            return np.unique(launch.times.copy_to_host(), return_counts=True)
        used = np.flatnonzero(counts)
        return used + UNMET, counts[used].astype(np.int64)


def _shares_starts(span: Span, x: Any, y: Any) -> bool:
    """Whether all runs can read the same two rows, since none is written."""
    return span.until_met and all(isinstance(each, np.ndarray) and len(each) < 2 for each in (x, y))


def _declare_methods() -> None:
    with _lock:
        for name in jit.METHODS.keys() - _declared:
            jit.declare(jit.METHODS[name], overload_method, jit_options={"forceinline": True})
            _declared.add(name)
