"""The one loop that runs every chain.

A *scheme* is a `NamedTuple` of plain arrays that advances a block of `Runs`, two copies each:

`max_runs`
    The most runs that it takes at once. An optional `min_batch` gives the fewest that keep it busy.
`workspace()`
    In Python: the `Work` arrays that it needs.
`load(work, runs)`
    Copy the starts into the workspace.
`advance(work, span, runs, cursor)`
    Work for a short time, since the stop flag is read only between calls. The cursor records the
    progress and starts at 0. Return the next one, or `DONE`.
`unload(work, runs)`
    Write out the states, when the span is run to its end.
`for_one_run()`, `launch_hints()`
    Optional, for a GPU: the same scheme with no wide vectors, and its `LaunchHints`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .intrinsics.scalar import highest_bit, load_item, poll, section, store_item
from .jit import inline

DONE = -1  # as a cursor
UNMET = -1  # as a meeting time
MOST_LANES = 32  # the most runs that any scheme puts in one vector


class Span(NamedTuple):
    """Which steps to take.

    For the built-in chains a step's draws depend only on the key, the run and the step's number, so
    a span may be run in pieces, or begun further in the past.
    """

    key: int
    begin: int
    end: int
    until_met: bool  # stop each run when its copies meet, and time that; else keep the states


class Runs(NamedTuple):
    """Some runs' numbers, meeting times and states. A run's index among them is its *slot*."""

    ids: np.ndarray
    times: np.ndarray
    x: np.ndarray  # a row for each run, or one row for all
    y: np.ndarray


class Work(NamedTuple):
    """Scratch arrays of one thread. Each scheme says what it keeps in them."""

    cells: np.ndarray
    trace: np.ndarray
    sites: np.ndarray
    values: np.ndarray
    words: np.ndarray
    ints: np.ndarray
    reals: np.ndarray
    notes: np.ndarray  # the scheme's own bookkeeping


class LaunchHints(NamedTuple):
    """What a GPU's launcher may assume about a scheme. The defaults are always safe."""

    few_registers: bool = False  # so a limit on them lets more threads run, and costs nothing
    stripes: dict[str, int] | None = None  # `Work` arrays that may be striped: items read as one
    in_step: bool = False  # the threads of a warp read the same items of those arrays


def workspace(cell: DTypeLike = np.int32, **sizes: int) -> Work:
    """Zeroed `Work` arrays of the given sizes; `cell` is the type of `cells` and `trace`."""
    dtypes = cell, cell, np.uint32, np.uint16, np.uint64, np.int64, np.float64, np.int64
    fields = zip(Work._fields, dtypes, strict=True)
    lengths = [sizes.get(name, 0) * np.dtype(dtype).itemsize for name, dtype in fields]
    arena = np.zeros(sum(lengths) + 64 * (len(lengths) + 2), np.uint8)
    offset = -arena.ctypes.data % 64  # vectors must not straddle cache lines
    arrays = []
    for length, dtype in zip(lengths, dtypes, strict=True):
        arrays.append(arena[offset : offset + length].view(dtype))
        offset += length + -length % 64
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
def locate(span: Span, stride: int, cursor: int) -> tuple[int, int]:
    """The number of the update at `cursor`, and how many are left, if a step is `stride` updates.

    A span is cut short after at least 2**61 updates, so that their count cannot overflow.
    """
    steps = min(span.end - span.begin, 1 << (61 - highest_bit(stride)))
    return span.begin * stride + cursor, steps * stride - cursor


@inline
def live_runs(work: Work, span: Span, runs: Runs) -> int:
    """A bit for each run that goes on. It also copies the runs' numbers to `work.words`."""
    live = 0
    for slot in range(len(runs.times)):
        store_item(work.words, slot, load_item(runs.ids, slot))
        live |= ((load_item(runs.times, slot) == UNMET) | (not span.until_met)) << slot
    return live


@inline
def simulate(
    scheme: Any,
    work: Work,
    span: Span,
    ids: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    times: np.ndarray,
    stop: np.ndarray,
) -> None:
    """Run a span, filling `times` or updating `x` and `y`. Returns early once `stop[0]` is set."""
    for lo in range(0, len(ids), scheme.max_runs):
        hi = min(lo + scheme.max_runs, len(ids))
        first, last = (lo, hi) if len(x) > 1 else (0, 1)
        runs = Runs(ids[lo:hi], times[lo:hi], x[first:last], y[first:last])
        if not run_span(scheme, work, span, runs, stop):
            return


@inline
def run_span(scheme: Any, work: Work, span: Span, runs: Runs, stop: np.ndarray) -> bool:
    """Run the span for one block of runs, and say whether it ended before `stop[0]` was set."""
    for slot in range(len(runs.times)):
        store_item(runs.times, slot, UNMET)
    scheme.load(work, runs)
    cursor = 0
    while cursor != DONE:
        if poll(stop):
            return False
        cursor = scheme.advance(work, span, runs, cursor)
    if not span.until_met:
        scheme.unload(work, runs)
    return True
