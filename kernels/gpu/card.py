"""The first visible GPU: its streams, and one pool of memory that all launches of a job reuse.

Importing this module needs numba-cuda.
"""

import functools
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba import cuda as _cuda
from numpy.typing import DTypeLike

cuda: Any = _cuda  # type checkers see Numba's own module, which numba-cuda replaces

ALIGNMENT = 256  # bytes, as for the driver's own allocations
_MEMORY_SHARE = 0.5  # of what is free; the rest is left for tables, the driver and other programs
_WATCH_SECONDS = 0.02


def capability() -> tuple[int, int] | None:
    """The card's compute capability, or None if there is no card with a driver and a compiler."""
    return cuda.gpus[0].compute_capability if cuda.is_available() and len(cuda.gpus) else None


class Card:
    """Use its methods inside `with card.gpu`. Their copies go in order on `stream`."""

    def __init__(self) -> None:
        self.gpu = cuda.gpus[0]
        with self.gpu:
            self.stream = cuda.stream()
            self._side_stream = cuda.stream()
        self._taken = 0  # bytes of the pool

    @functools.cached_property
    def pool(self) -> Any:
        """Bytes for the runs. They are allocated on first use, after the first tables."""
        free = cuda.current_context().get_memory_info().free
        return cuda.device_array(int(_MEMORY_SHARE * free), np.uint8, stream=self.stream)

    def clear(self) -> None:
        """Let later arrays take the place of all that are in the pool."""
        self._taken = 0

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        """An array in the pool. It has at least one row, since a launch takes no null pointer."""
        shape = max(shape[0], 1), *shape[1:]
        first = self._taken + -self._taken % ALIGNMENT
        self._taken = first + math.prod(shape) * np.dtype(dtype).itemsize
        return self.pool[first : self._taken].view(dtype).reshape(shape)

    def upload(self, array: np.ndarray) -> Any:
        """A copy in the pool."""
        copy = self.empty(array.shape, array.dtype)
        copy.copy_to_device(_contiguous(array), stream=self.stream)
        return copy

    def keep(self, value: Any) -> Any:
        """A copy of an array outside the pool. Any other value is returned as it is."""
        if not isinstance(value, np.ndarray):
            return value
        return cuda.to_device(_contiguous(value), stream=self.stream)

    @contextmanager
    def relaying(self, stop: np.ndarray, flag: Any) -> Iterator[None]:
        """Copy `stop`, once it is set, to the flag that a running kernel polls."""
        ended = threading.Event()

        def watch() -> None:
            while not stop[0]:
                if ended.wait(_WATCH_SECONDS):
                    return
            with self.gpu:
                flag.copy_to_device(stop, stream=self._side_stream)
                self._side_stream.synchronize()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()


def _contiguous(array: np.ndarray) -> np.ndarray:
    """The array in C order, or a row of zeros if it is empty."""
    if not array.size:
        return np.zeros((1, *array.shape[1:]), array.dtype)
    # Reshaping clears a stride of 0, with which the array would not be typed as contiguous.
    return array.ravel().reshape(array.shape)
