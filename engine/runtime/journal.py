"""A file of the chunks that a long call has finished, so that the same call can skip them.

A task is identified by its key, which is derived from the name of its part of the call, and by its
range of runs. Tasks that share both are told apart by their order, which the call's arguments fix.
"""

import collections
import contextlib
import io
import math
import pickle
import struct
import time
import zlib
from collections.abc import Callable, Generator, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from engine.runtime.seeds import PILOT_KEY
from engine.runtime.summaries import Sums, Tally
from engine.support.files import is_writable

_BYTES_A_SECOND = 2e7  # a chunk whose result is larger for its time is quicker to compute again
_LENGTH = struct.Struct("<Q")
_READABLE = {"_frombuffer", "_reconstruct", "dtype", "ndarray", "scalar", "Sums", "Tally"}

Chunk = tuple[int, Any, float]  # the number after its last run, its result, and its seconds
current: ContextVar["Journal | None"] = ContextVar("journal", default=None)


class OutOfTimeError(Exception):
    """The call has had its time. All that it finished is in the journal."""


class Journal:
    """A sequence of compressed records. A kill can only damage the last, which is dropped."""

    def __init__(self, file: BinaryIO, stamp: str, seconds: float) -> None:
        self._file = file
        self._stamp = stamp
        self._deadline = time.monotonic() + seconds
        self._seen: collections.Counter[Any] = collections.Counter()
        self._finished: dict[Any, list[Chunk]] = collections.defaultdict(list)
        file.seek(0)
        file.truncate(self._read(file.read()))

    def _read(self, content: bytes) -> int:
        """Load the leading records that are whole and have this stamp, and return their size."""
        size = 0
        with contextlib.suppress(struct.error, zlib.error, pickle.UnpicklingError):
            while True:
                begin = size + _LENGTH.size
                end = begin + _LENGTH.unpack_from(content, size)[0]
                stamp, name, chunk = _Reader(io.BytesIO(zlib.decompress(content[begin:end]))).load()
                if stamp != self._stamp:
                    break
                if isinstance(chunk[1], Sums):  # a running total, which replaces the earlier ones
                    self._finished[name].clear()
                self._finished[name].append(chunk)
                size = end
        return size

    def resume(
        self, key: int, first: int, end: int, compute: Callable[[int], Generator[Chunk]]
    ) -> Generator[Chunk]:
        """Yield a task's recorded chunks, and then record and yield those of `compute(first)`."""
        self._seen[key, first, end] += 1
        name = key, first, end, self._seen[key, first, end]
        finished = self._finished.pop(name, [])
        yield from finished
        first, recorded, _ = finished[-1] if finished else (first, None, 0)
        if finished and first == end:
            return
        is_recording = key != PILOT_KEY  # which unrelated pilots and checks share
        with contextlib.closing(compute(first)) as chunks:
            for done, result, seconds in chunks:
                if isinstance(result, Sums):  # their running total is far smaller than their blocks
                    recorded = Sums((result if recorded is None else recorded + result).total[None])
                else:
                    recorded = result
                # Once a chunk is left out, later ones are of no use.
                is_recording &= _size(recorded) <= _BYTES_A_SECOND * (seconds + 0.01)
                if is_recording:
                    self._write(name, (done, recorded, seconds))
                if time.monotonic() > self._deadline:
                    raise OutOfTimeError
                yield done, result, seconds

    def _write(self, name: Any, chunk: Chunk) -> None:
        record = zlib.compress(pickle.dumps((self._stamp, name, chunk)), 1)
        self._file.write(_LENGTH.pack(len(record)) + record)
        self._file.flush()


@contextlib.contextmanager
def kept(path: Path, stamp: str, seconds: float = math.inf) -> Iterator[None]:
    """Journal this thread's tasks at `path`, which is removed once they have given an answer.

    `stamp` must change with anything that could change the tasks. After `seconds`, they stop.
    """
    if not is_writable(path.parent):  # a finished call can still be read back
        yield
        return
    with path.open("a+b") as file:
        token = current.set(Journal(file, stamp, seconds))
        try:
            yield
        finally:
            current.reset(token)
    path.unlink(missing_ok=True)


def _size(result: Any) -> float:
    """The bytes of a summary, or infinity for anything else."""
    if isinstance(result, Sums | Tally):
        return _size(list(vars(result).values()))
    if type(result) in (list, tuple):
        return sum(map(_size, result))
    if isinstance(result, np.ndarray):
        return math.inf if result.dtype.hasobject else result.nbytes
    return 8 if isinstance(result, int | float) else math.inf


class _Reader(pickle.Unpickler):
    """Builds arrays and summaries, and runs nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        if name not in _READABLE or module.partition(".")[0] not in ("numpy", "engine"):
            raise pickle.UnpicklingError(f"{module}.{name} is no summary")
        return super().find_class(module, name)
