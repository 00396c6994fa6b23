"""The driver on an NVIDIA GPU: each thread calls `driver.simulate` on runs of its own.

It takes them one at a time (see `gpu/twins.py`), with its workspace in shared memory if it fits.
Importing this module needs numba-cuda.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numba import cuda as _cuda
from numba import uint64
from numba.cuda.extending import overload_method  # type: ignore[attr-defined]

from .. import driver, jit
from ..driver import UNMET, Span, Work
from ..intrinsics.scalar import carved, i64
from ..jit import Constant, constant, inline
from .twins import solo

cuda: Any = _cuda  # type checkers see Numba's own module, which numba-cuda replaces

MOST_THREADS = 1 << 18
_WARP = 32
_BLOCK = 2 * _WARP  # threads, at most
_LEAST_BLOCKS = 128  # a small launch is spread over the multiprocessors too
_SHARED_BYTES = 48 << 10  # that every card lets a block have
_MOST_SHARED = 16 << 10  # bytes for a thread; with more, too few threads would run at once
_MEMORY_SHARE = 0.5  # of what is free; the rest is left for the driver and other programs
_BINS = 1 << 14
_WATCH_SECONDS = 0.02
_declared: set[str] = set()
_lock = threading.Lock()


class Part(NamedTuple):
    """Where one of the `Work` arrays lies in a pool of memory that n threads share.

    The array of thread i begins at byte `n * offset + i * stride`.
    """

    like: Any  # a number of its type
    items: int
    offset: int
    stride: int


class Launch(NamedTuple):
    """The arguments of `driver.simulate` for all threads, and how they are shared out."""

    scheme: Any
    parts: Any  # a `Work` of `Part`s
    on_chip: Constant  # each block has a pool in shared memory; else all threads use `pool`
    pool: np.ndarray
    span: Span
    runs: np.ndarray
    x: np.ndarray
    y: np.ndarray
    times: np.ndarray
    stop: np.ndarray
    n_runs: int
    threads: int


@inline
def _locate(part: Part, place: int, sharers: int) -> tuple[int, int, Any]:
    return sharers * part.offset + place * part.stride, part.items, part.like


@inline
def thread(index: int, launch: Launch, pool: np.ndarray, place: int, sharers: int) -> None:
    """Do the runs of one thread, which has that place among those that share `pool`."""
    if index >= launch.threads:
        return
    parts = launch.parts
    work = Work(
        carved(pool, *_locate(parts.cells, place, sharers)),
        carved(pool, *_locate(parts.trace, place, sharers)),
        carved(pool, *_locate(parts.sites, place, sharers)),
        carved(pool, *_locate(parts.values, place, sharers)),
        carved(pool, *_locate(parts.words, place, sharers)),
        carved(pool, *_locate(parts.ints, place, sharers)),
        carved(pool, *_locate(parts.reals, place, sharers)),
        carved(pool, *_locate(parts.notes, place, sharers)),
    )
    work.cells[:] = work.trace[:] = work.sites[:] = work.values[:] = 0
    work.words[:] = work.ints[:] = work.reals[:] = work.notes[:] = 0
    lo = launch.n_runs * index // launch.threads
    hi = launch.n_runs * (index + 1) // launch.threads
    first, last = (lo, hi) if len(launch.x) > 1 else (0, 1)
    runs = launch.runs[lo:hi]
    times = launch.times[lo:hi]
    x, y = launch.x[first:last], launch.y[first:last]
    driver.simulate(launch.scheme, work, launch.span, runs, x, y, times, launch.stop)


@cuda.jit
def kernel(launch: Launch) -> None:
    """The driver. It is compiled for each type of scheme."""
    index = cuda.grid(1)
    if len(launch.on_chip):
        pool = cuda.shared.array(0, uint64).view(np.uint8)
        thread(index, launch, pool, i64(cuda.threadIdx.x), i64(cuda.blockDim.x))
    else:
        thread(index, launch, launch.pool, index, launch.threads)


@cuda.jit
def histogram(times: np.ndarray, bins: np.ndarray) -> None:
    """Count each time from `UNMET` on in a bin of its own, and all later ones in the last."""
    for i in range(cuda.grid(1), len(times), cuda.gridsize(1)):
        cuda.atomic.add(bins, min(times[i] - UNMET, len(bins) - 1), 1)


def lay_out(work: Work) -> tuple[Any, int]:
    """The `Part` of each array, and the bytes of a pool for each of its threads."""
    parts: list[Any] = []
    offset = 0
    for array in work:
        # At an odd stride, a warp's threads find the same item in different banks of shared memory.
        unit = max(array.itemsize, 4)
        stride = (-(-array.nbytes // unit) | 1) * unit if len(array) else 0
        parts.append(Part(array.dtype.type(0), len(array), offset, stride))
        offset += stride + -stride % 8
    return Work(*parts), offset


def available() -> bool:
    """Whether there is a GPU, with a driver and a compiler for it."""
    return bool(cuda.is_available() and len(cuda.gpus))


def fit(count: int, thread_bytes: int, run_bytes: int, memory: float) -> int:
    """How many of `count` runs to launch at once in `memory` bytes."""
    if min(count, MOST_THREADS) * thread_bytes + count * run_bytes <= memory:
        return count
    if memory < thread_bytes + run_bytes:
        raise ValueError(
            f"one run needs {(thread_bytes + run_bytes) / 1e6:,.1f} MB on the GPU, which can spare "
            f"{memory / 1e6:,.1f} MB: free some of its memory, or use device='cpu'"
        )
    return int(memory // (thread_bytes + run_bytes))


def each_leaf(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` throughout nested tuples, and keep their types."""
    if not isinstance(value, tuple):
        return function(value)
    items = [each_leaf(function, item) for item in value]
    return type(value)(*items) if hasattr(value, "_fields") else tuple(items)


class Resident:
    """A scheme whose tables are on the first visible GPU. Call it like `driver.simulate`."""

    def __init__(self, scheme: Any) -> None:
        _declare_methods()
        scheme = solo(scheme)
        self._parts, size = lay_out(scheme.workspace())
        # Each thread's bytes are either in shared memory or in the card's main memory.
        self._shared_bytes = size if size <= _MOST_SHARED else 0
        self._main_bytes = size - self._shared_bytes
        self._gpu = cuda.gpus[0]
        with self._gpu:
            self._stream = cuda.stream()
            self._side_stream = cuda.stream()
            self._scheme = each_leaf(self._upload, scheme)
            self._memory = _MEMORY_SHARE * _free_memory()

    def __call__(
        self,
        span: Span,
        runs: np.ndarray,
        x: np.ndarray,
        y: np.ndarray,
        times: np.ndarray,
        stop: np.ndarray,
    ) -> None:
        with self._gpu:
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
        with self._gpu:
            return [self._count(launch) for _, launch in self._launches(span, runs, x, y, stop)]

    def arguments(self, span: Span, runs: np.ndarray, x: np.ndarray, y: np.ndarray) -> Launch:
        """Allocate and upload what one launch needs."""
        threads = min(max(len(runs), 1), MOST_THREADS)
        on_chip = constant(self._shared_bytes > 0)
        pool = self._allocate(threads * self._main_bytes, np.uint8)
        ids, xs, ys, flag = map(self._upload, (runs, x, y, np.zeros(1, np.uint8)))
        times = self._allocate(len(runs), np.int64)
        arrays = ids, xs, ys, times, flag
        return Launch(self._scheme, self._parts, on_chip, pool, span, *arrays, len(runs), threads)

    def grid(self, threads: int) -> tuple[int, int]:
        """The number of blocks for so many threads, and the size of each."""
        block = min(-(-threads // _LEAST_BLOCKS), _BLOCK)
        block = min(block, _SHARED_BYTES // max(self._shared_bytes, 1))
        if block > _WARP:
            block -= block % _WARP
        return max(-(-threads // block), _LEAST_BLOCKS), block

    def _launches(
        self, span: Span, runs: np.ndarray, x: np.ndarray, y: np.ndarray, stop: np.ndarray
    ) -> Iterator[tuple[slice, Any]]:
        """Do as many runs at a time as fit, and yield which they are with their finished launch."""
        row_bytes = x[:1].nbytes + y[:1].nbytes
        run_bytes = 2 * runs.itemsize + (row_bytes if len(x) > 1 else 0)  # its number and its time
        size = fit(max(len(runs), 1), self._main_bytes, run_bytes, self._memory - row_bytes)
        for lo in range(0, max(len(runs), 1), size):  # a launch of no runs compiles the kernel
            part = slice(lo, lo + size)
            rows = part if len(x) > 1 else slice(1)
            launch = self.arguments(span, runs[part], x[rows], y[rows])
            self._run(launch, stop)
            if stop[0] or not len(runs):
                return
            yield part, launch

    def _run(self, launch: Launch, stop: np.ndarray) -> None:
        blocks, block = self.grid(launch.threads)
        self._stream.synchronize()  # or the upload of the flag could undo a stop
        with self._relaying(stop, launch.stop):
            kernel[blocks, block, self._stream, block * self._shared_bytes](launch)
            self._stream.synchronize()

    def _count(self, launch: Any) -> tuple[np.ndarray, np.ndarray]:
        bins = self._upload(np.zeros(_BINS, np.int32))
        histogram[_LEAST_BLOCKS, _BLOCK, self._stream](launch.times, bins)
        counts = bins.copy_to_host(stream=self._stream)
        self._stream.synchronize()
        if counts[-1]:  # runs that long cost far more than counting them here
            return np.unique(launch.times.copy_to_host(), return_counts=True)
        used = np.flatnonzero(counts)
        return used + UNMET, counts[used].astype(np.int64)

    @contextmanager
    def _relaying(self, stop: np.ndarray, flag: Any) -> Iterator[None]:
        """Copy `stop`, once it is set, to the flag that a running kernel polls."""
        ended = threading.Event()

        def watch() -> None:
            while not stop[0]:
                if ended.wait(_WATCH_SECONDS):
                    return
            with self._gpu:
                flag.copy_to_device(stop, stream=self._side_stream)
                self._side_stream.synchronize()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()

    # No device array is empty: the launcher cannot pass a null pointer.
    def _allocate(self, length: int, dtype: type) -> Any:
        return cuda.device_array(max(length, 1), dtype, stream=self._stream)

    def _upload(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        if not value.size:
            value = np.zeros((1, *value.shape[1:]), value.dtype)
        # Reshaping clears a stride of 0, with which the array would not be typed as contiguous.
        return cuda.to_device(value.ravel().reshape(value.shape), stream=self._stream)


def _free_memory() -> float:
    return cuda.current_context().get_memory_info().free


def _declare_methods() -> None:
    with _lock:
        for name in jit.METHODS.keys() - _declared:
            jit.declare(jit.METHODS[name], overload_method, jit_options={"forceinline": True})
            _declared.add(name)
