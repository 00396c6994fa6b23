"""The one loop that runs every chain.

A *scheme* is a `NamedTuple` of plain arrays that advances a cohort of runs, two copies each:

`cohort`
    How many runs it holds at once.
`workspace()`
    In Python: the `Work` arrays that it needs.
`load(work, x, y, times)`
    Take the starts, a row a run or one row for all; set the time of equal starts to 0.
`advance(work, span, runs, times, cursor)`
    Do a short stretch of work. The cursor starts at 0; return the next one, or `DONE`.
`unload(work, x, y)`
    Write out the states, when the span is run to its end.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from kernels.bits import poll, section
from kernels.jit import inline

DONE = -1
UNMET = -1


class Span(NamedTuple):
    """Which steps to take. A step's draws depend only on the key, the run and its number."""

    key: int
    begin: int
    end: int
    until_met: bool  # stop each run when its copies meet, and time that; else keep the states


class Work(NamedTuple):
    """Scratch arrays of one thread."""

    cells: np.ndarray
    trace: np.ndarray
    sites: np.ndarray
    values: np.ndarray
    words: np.ndarray
    ints: np.ndarray
    reals: np.ndarray
    notes: np.ndarray  # the scheme's own bookkeeping


def workspace(cell: DTypeLike = np.int32, **sizes: int) -> Work:
    """Zeroed `Work` arrays of the given sizes; `cell` is the type of `cells` and `trace`."""
    dtypes = cell, cell, np.uint32, np.uint16, np.uint64, np.int64, np.float64, np.int64
    fields = zip(Work._fields, dtypes, strict=True)
    lengths = [sizes.get(name, 0) * np.dtype(dtype).itemsize for name, dtype in fields]
    arena = np.zeros(sum(lengths) + 64 * (len(lengths) + 2), np.uint8)
    offset, arrays = 0, []
    for length, dtype in zip(lengths, dtypes, strict=True):
        offset += -(arena.ctypes.data + offset) % 64  # vectors must not straddle cache lines
        arrays.append(arena[offset : offset + length].view(dtype))
        offset += length
    return Work(*arrays)


@inline
def share(work: Work, index: int, count: int) -> Work:
    """One of `count` equal shares of each array."""
    return Work(
        section(work.cells, index, count),
        section(work.trace, index, count),
        section(work.sites, index, count),
        section(work.values, index, count),
        section(work.words, index, count),
        section(work.ints, index, count),
        section(work.reals, index, count),
        section(work.notes, index, count),
    )


@inline
def simulate(
    scheme: Any,
    work: Work,
    span: Span,
    runs: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    times: np.ndarray,
    stop: np.ndarray,
) -> None:
    """Run a span, filling `times` or updating `x` and `y`. Returns early once `stop[0]` is set."""
    for lo in range(0, len(runs), scheme.cohort):
        hi = min(lo + scheme.cohort, len(runs))
        for run in range(lo, hi):
            times[run] = UNMET
        first, last = (lo, hi) if len(x) > 1 else (0, 1)
        scheme.load(work, x[first:last], y[first:last], times[lo:hi])
        cursor = 0
        while cursor != DONE:
            if poll(stop):
                return
            cursor = scheme.advance(work, span, runs[lo:hi], times[lo:hi], cursor)
        if not span.until_met:
            scheme.unload(work, x[lo:hi], y[lo:hi])
