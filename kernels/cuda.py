"""The driver on an NVIDIA GPU: each thread calls `driver.simulate` on some of the runs.

Importing this module needs numba-cuda.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numba import cuda as _cuda
from numba.cuda.extending import overload_method  # type: ignore[attr-defined]

from kernels import driver, jit
from kernels.driver import Span, Work
from kernels.jit import inline

cuda: Any = _cuda  # type checkers see Numba's own module, which numba-cuda replaces

MOST_THREADS = 1 << 16
_MOST_LANES = 32  # no scheme's vectors hold more runs
_BLOCK = 64  # threads, at most
_LEAST_BLOCKS = 128  # a small launch is spread over the multiprocessors too
_MEMORY_SHARE = 0.5  # of what is free; the rest is left for spilled registers and other programs
_WATCH_SECONDS = 0.02
_declared: set[str] = set()
_lock = threading.Lock()


class Launch(NamedTuple):
    """The arguments of `driver.simulate` for all threads, and how they are shared out."""

    scheme: Any
    work: Work
    span: Span
    runs: np.ndarray
    x: np.ndarray
    y: np.ndarray
    times: np.ndarray
    stop: np.ndarray
    n_runs: int
    threads: int


@inline
def thread(index: int, launch: Launch) -> None:
    """Do the runs of one thread."""
    if index >= launch.threads:
        return
    lo, hi = launch.n_runs * index // launch.threads, launch.n_runs * (index + 1) // launch.threads
    first, last = (lo, hi) if len(launch.x) > 1 else (0, 1)
    own = driver.share(launch.work, index, launch.threads)
    own.cells[:] = own.trace[:] = own.sites[:] = own.values[:] = 0
    own.words[:] = own.ints[:] = own.reals[:] = own.notes[:] = 0
    runs, times = launch.runs[lo:hi], launch.times[lo:hi]
    x, y = launch.x[first:last], launch.y[first:last]
    driver.simulate(launch.scheme, own, launch.span, runs, x, y, times, launch.stop)


@cuda.jit
def kernel(launch: Launch) -> None:
    """The one CUDA kernel. It is compiled for each type of scheme."""
    thread(cuda.grid(1), launch)


def available() -> bool:
    """Whether there is a GPU, with a driver and a compiler for it."""
    return bool(cuda.is_available() and len(cuda.gpus))


def fit(count: int, lanes: int, thread_bytes: int, run_bytes: int, memory: float) -> int:
    """How many of `count` runs to launch at once in `memory` bytes, with `lanes` to a thread."""
    if min(-(-count // lanes), MOST_THREADS) * thread_bytes + count * run_bytes <= memory:
        return count
    if memory < thread_bytes + run_bytes:
        raise ValueError(
            f"one run needs {(thread_bytes + run_bytes) / 1e6:,.1f} MB on the GPU, which can spare "
            f"{memory / 1e6:,.1f} MB: free some of its memory, or use device='cpu'"
        )
    full_threads = int(memory // (thread_bytes + lanes * run_bytes))
    return full_threads * lanes or int((memory - thread_bytes) // run_bytes)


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
        self._gpu, self._lanes = cuda.gpus[0], min(scheme.cohort, _MOST_LANES)
        self._work = [(len(array), array.dtype) for array in scheme.workspace()]
        with self._gpu:
            self._stream, self._side_stream = cuda.stream(), cuda.stream()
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
        thread_bytes = sum(length * dtype.itemsize for length, dtype in self._work)
        row_bytes = x[:1].nbytes + y[:1].nbytes
        run_bytes = runs.itemsize + times.itemsize + (row_bytes if len(x) > 1 else 0)
        memory = self._memory - row_bytes
        size = fit(max(len(runs), 1), self._lanes, thread_bytes, run_bytes, memory)
        with self._gpu:
            for lo in range(0, max(len(runs), 1), size):  # a launch of no runs compiles the kernel
                if stop[0]:
                    return
                part = slice(lo, lo + size)
                rows = part if len(x) > 1 else slice(1)
                self._launch(span, runs[part], x[rows], y[rows], times[part], stop)

    def arguments(self, span: Span, runs: np.ndarray, x: np.ndarray, y: np.ndarray) -> Launch:
        """Allocate and upload what one launch needs."""
        threads = min(max(-(-len(runs) // self._lanes), 1), MOST_THREADS)
        work = Work(*(self._allocate(length * threads, dtype) for length, dtype in self._work))
        ids, xs, ys, flag = map(self._upload, (runs, x, y, np.zeros(1, np.uint8)))
        times = self._allocate(len(runs), np.dtype(np.int64))
        return Launch(self._scheme, work, span, ids, xs, ys, times, flag, len(runs), threads)

    def _launch(
        self,
        span: Span,
        runs: np.ndarray,
        x: np.ndarray,
        y: np.ndarray,
        times: np.ndarray,
        stop: np.ndarray,
    ) -> None:
        launch: Any = self.arguments(span, runs, x, y)
        block = min(-(-launch.threads // _LEAST_BLOCKS), _BLOCK)
        blocks = max(-(-launch.threads // block), _LEAST_BLOCKS)
        self._stream.synchronize()  # or the upload of the flag could undo a stop
        with self._relaying(stop, launch.stop):
            kernel[blocks, block, self._stream](launch)
            self._stream.synchronize()
        if len(runs):
            results = [(launch.times, times)] if span.until_met else [(launch.x, x), (launch.y, y)]
            for source, target in results:
                source.copy_to_host(target, stream=self._stream)
            self._stream.synchronize()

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
    def _allocate(self, length: int, dtype: np.dtype) -> Any:
        return cuda.device_array(max(length, 1), dtype, stream=self._stream)

    def _upload(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        # Copying also clears a stride of 0, with which the array would not be typed as contiguous.
        array = value.copy() if value.size else np.zeros((1, *value.shape[1:]), value.dtype)
        return cuda.to_device(array, stream=self._stream)


def _free_memory() -> float:
    return cuda.current_context().get_memory_info().free


def _declare_methods() -> None:
    with _lock:
        for name in jit.METHODS.keys() - _declared:
            jit.declare(jit.METHODS[name], overload_method, jit_options={"forceinline": True})
            _declared.add(name)
