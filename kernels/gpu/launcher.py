"""The driver on an NVIDIA GPU: each thread calls `driver.run_span` on a run of its own.

Its scheme comes from `schemes.py`, and `layout.py` places its workspace. Importing this module
needs numba-cuda.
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
from ..driver import UNMET, LaunchHints, Runs, Span
from ..intrinsics.scalar import i64
from ..jit import Constant, constant
from .layout import MOST_SHARED, Pool, lay_out, own_work
from .registers import i32
from .schemes import per_thread
from .striped import WARP, rows

cuda: Any = _cuda  # type checkers see Numba's own module, which numba-cuda replaces

MOST_THREADS = 1 << 18  # if each can take many runs; they fill any card
_BLOCK = 4 * WARP  # threads, at most
_LIMITED_BLOCKS = 8  # that share the 65,536 registers of a multiprocessor, which leaves a thread 64
_LEAST_BLOCKS = 128  # a small launch is spread over the multiprocessors too
_MEMORY_SHARE = 0.5  # of what is free; the rest is left for the driver and other programs
_BINS = 1 << 14
_WATCH_SECONDS = 0.02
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


def available() -> bool:
    """Whether there is a GPU, with a driver and a compiler for it."""
    return bool(cuda.is_available() and len(cuda.gpus))


def fit(run_bytes: int, memory: float) -> int:
    """How many runs to launch at once in `memory` bytes. They are a whole number of warps."""
    if memory < WARP * run_bytes:
        raise ValueError(
            f"{WARP} runs, the fewest that a GPU takes, need {WARP * run_bytes / 1e6:,.1f} MB on "
            f"it, and it can spare {memory / 1e6:,.1f} MB: free some of its memory, or use "
            "device='cpu'"
        )
    return WARP * int(memory // (WARP * run_bytes))


def _whole_warps(threads: int) -> int:
    return threads + -threads % WARP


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
        scheme = per_thread(scheme)
        hints = getattr(scheme, "launch_hints", LaunchHints)()
        self._kernel = limited_kernel if hints.few_registers else kernel
        self.layout = lay_out(scheme.workspace(), hints.stripes or {}, hints.in_step)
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
        share = min(max(-(-len(runs) // MOST_THREADS), 1), self._scheme.max_runs)
        threads = -(-len(runs) // share)
        pool = self._allocate(_whole_warps(threads) * self.layout.main_bytes, np.uint8)
        ids, xs, ys, flag = map(self._upload, (runs, x, y, np.zeros(1, np.uint8)))
        times = self._allocate(len(runs), np.int64)
        arrays = ids, xs, ys, times, flag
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
        row_bytes = x[:1].nbytes + y[:1].nbytes
        run_bytes = 2 * runs.itemsize + (row_bytes if len(x) > 1 else 0)  # its number and its time
        size = fit(run_bytes + self.layout.main_bytes, self._memory - row_bytes)
        for lo in range(0, max(len(runs), 1), size):  # a launch of no runs compiles the kernel
            part = slice(lo, lo + size)
            starts = part if len(x) > 1 else slice(1)
            launch = self.arguments(span, runs[part], x[starts], y[starts])
            self._run(launch, stop)
            if stop[0] or not len(runs):
                return
            yield part, launch

    def _run(self, launch: Launch, stop: np.ndarray) -> None:
        blocks, block = self.grid(launch.threads)
        self._stream.synchronize()  # or the upload of the flag could undo a stop
        with self._relaying(stop, launch.stop):
            self._kernel[blocks, block, self._stream, block * self.layout.shared_bytes](launch)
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
