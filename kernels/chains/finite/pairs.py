"""The scheme that runs two copies of a transition matrix, by a rule of `couplings.py`.

All runs do each round together, so their cache misses overlap and no branch depends on a draw.
"""

from typing import Any, NamedTuple

import numpy as np

from ...driver import DONE, Runs, Span, Work, workspace
from ...intrinsics.processor import fitted
from ...intrinsics.scalar import highest_bit, i64, keep_serial, load_item, no_inline, store_item
from ...intrinsics.simd import Vec, bitmask, convert, iota, lanes, load, splat, store, where
from ...jit import Constant, constant, inline, method
from ...rng.streams import philox, unit, word
from .couplings import RESIDUAL_SUBSTREAM, RETRIES, residual

_MAX_RUNS = 2048
_SECTION = _MAX_RUNS + 80  # not a power of two, or the sections would share cache sets
_LANES = 16
_TWICE = 32
_CACHED = 1 << 17  # entries of a matrix that is likely to stay in the cache
_FEW = 4  # runs, which are faster one by one
_STEPS = 64  # in one call of `advance`

# Sections of `work.cells`. The first five have an entry for each live run: its states, its index in
# `runs`, and its states before this step. The last three have one for each run whose Y is still
# pending: its place in those five, and a copy of its old states.
_X, _Y, _RUN, _OLD_X, _OLD_Y, _PLACE, _PENDING_X, _PENDING_Y = range(0, 8 * _SECTION, _SECTION)
# Sections of `work.words`: the live runs' numbers, two random words each, and the pending numbers.
_ID, _A, _B, _PENDING_ID = range(0, 4 * _SECTION, _SECTION)


class Pairs(NamedTuple):
    """Many runs in step with each other; those that meet drop out."""

    rule: Any
    width: Constant = constant(fitted(_LANES))  # runs that move as one vector
    max_runs: int = _MAX_RUNS
    min_batch: int = 256

    def workspace(self) -> Work:
        return workspace(np.uint32, cells=8 * _SECTION, words=4 * _SECTION, notes=1)

    @method
    def load(self, work: Work, runs: Runs) -> None:
        for j in range(0, len(runs.times), _LANES):
            store(work.cells, _X + j, splat(load_item(runs.x, 0), np.uint32, _LANES))
            store(work.cells, _Y + j, splat(load_item(runs.y, 0), np.uint32, _LANES))
            store(work.cells, _RUN + j, convert(iota(_LANES), np.uint32) + j)
        for j in range(1, len(runs.x)):  # if each run has a start of its own
            store_item(work.cells, _X + j, load_item(runs.x, j))
            store_item(work.cells, _Y + j, load_item(runs.y, j))

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        no_inline()
        if cursor == 0:
            for j in range(len(runs.ids)):
                store_item(work.words, _ID + j, load_item(runs.ids, j))
            work.notes[0] = len(runs.ids)
        live = work.notes[0]
        end = cursor + _STEPS
        while cursor < end:
            live = _retire(work, span.until_met, runs.times, live, cursor)
            if live == 0 or cursor == span.end - span.begin:
                return DONE
            position = span.begin + cursor
            if live > _FEW and self.rule.suits_vectors():
                _step(self.rule, work.cells, work.words, span.key, position, live, iota(self.width))
            else:
                _step(self.rule, work.cells, work.words, span.key, position, live, iota(1))
            cursor += 1
        work.notes[0] = live
        return cursor

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        for j in range(len(runs.x)):
            runs.x[j, 0] = load_item(work.cells, _X + j)
            runs.y[j, 0] = load_item(work.cells, _Y + j)


@inline
def _draw(words: np.ndarray, key: int, position: int, ids: int, count: int) -> None:
    """Two words for each of `count` runs. Philox is fastest with many rounds under way at once."""
    no_inline()
    j = 0
    while count - j > _LANES:
        _draw_vector(words, key, position, load(words, ids + j, _TWICE), j)
        j += _TWICE
    if j < count:
        _draw_vector(words, key, position, load(words, ids + j, _LANES), j)


@inline
def _draw_vector(words: np.ndarray, key: int, position: int, runs: Vec, j: int) -> None:
    a, b = philox(key, position, runs)
    store(words, _A + j, a)
    store(words, _B + j, b)


@inline
def _prefetch(rule: Any, cells: np.ndarray, words: np.ndarray, x: int, y: int, count: int) -> None:
    for j in range(count if len(rule.matrix.columns) > _CACHED else 0):
        a, b = load_item(words, _A + j), load_item(words, _B + j)
        rule.prefetch_move(i64(load_item(cells, x + j)), i64(load_item(cells, y + j)), a, b)


@inline
def _pad(cells: np.ndarray, x: int, y: int, like: Vec) -> None:
    """Put the lanes after the last run, at x and y, in state 0, where they miss no cache."""
    if lanes(like) > 1:
        store(cells, x, splat(0, np.uint32, like))
        store(cells, y, splat(0, np.uint32, like))


@inline
def _states(cells: np.ndarray, place: int, like: Vec) -> Vec:
    return convert(load(cells, place, like), np.uint64)


@inline
def _defer(cells: np.ndarray, count: int, j: int, x: Vec, y: Vec, pending: Vec) -> int:
    """Add some of the runs from place j on to the `count` that are pending."""
    bits = bitmask(pending)
    if bits or lanes(x) == 1:
        store(cells, _OLD_X + j, convert(x, np.uint32))
        store(cells, _OLD_Y + j, convert(y, np.uint32))
        for k in range(lanes(x)):
            # Always write, but count only if pending: that takes no branch.
            store_item(cells, _PLACE + count, j + k)
            count += (bits >> k) & 1
    return count


@inline
def _step(
    rule: Any, cells: np.ndarray, words: np.ndarray, key: int, position: int, live: int, like: Vec
) -> None:
    """Move every live run once, as many at a time as `like` has lanes."""
    _draw(words, key, position, i64(_ID), live)
    _prefetch(rule, cells, words, i64(_X), i64(_Y), live)
    _pad(cells, _X + live, _Y + live, like)
    count = substream = i64(0)
    for j in range(0, live, lanes(like)):
        x = _states(cells, _X + j, like)
        y = _states(cells, _Y + j, like)
        a, b = load(words, _A + j, like), load(words, _B + j, like)
        new_x, new_y, pending = rule.move(x, y, a, b)
        store(cells, _X + j, convert(new_x, np.uint32))
        store(cells, _Y + j, convert(new_y, np.uint32))
        count = _defer(cells, count, j, x, y, pending)
    while count and load_item(cells, _PLACE + count - 1) >= live:  # a lane that holds no run
        count -= 1
    while count and substream < RETRIES:
        substream += 1
        count = _retry(rule, cells, words, key + substream, position, count, like)
    for i in range(count):
        j = i64(load_item(cells, _PLACE + i))
        u = unit(word(key + RESIDUAL_SUBSTREAM, position, i64(load_item(words, _ID + j))))
        z = residual(rule, i64(load_item(cells, _OLD_X + j)), i64(load_item(cells, _OLD_Y + j)), u)
        store_item(cells, _Y + j, z)


@inline
def _retry(
    rule: Any, cells: np.ndarray, words: np.ndarray, key: int, position: int, count: int, like: Vec
) -> int:
    """Try again for the runs that are pending, and return how many still are."""
    for i in range(count):
        keep_serial()
        j = i64(load_item(cells, _PLACE + i))
        store_item(cells, _PENDING_X + i, load_item(cells, _OLD_X + j))
        store_item(cells, _PENDING_Y + i, load_item(cells, _OLD_Y + j))
        store_item(words, _PENDING_ID + i, load_item(words, _ID + j))
    _draw(words, key, position, i64(_PENDING_ID), count)
    _prefetch(rule, cells, words, i64(_PENDING_Y), i64(_PENDING_X), count)
    _pad(cells, _PENDING_X + count, _PENDING_Y + count, like)
    for i in range(0, count, lanes(like)):
        x = _states(cells, _PENDING_X + i, like)
        y = _states(cells, _PENDING_Y + i, like)
        z, pending = rule.retry(x, y, load(words, _A + i, like), load(words, _B + i, like))
        # The copies of the old states now give way to Y's draw, and to a 1 if it was rejected.
        store(cells, _PENDING_Y + i, convert(z, np.uint32))
        store(cells, _PENDING_X + i, where(pending, splat(1, np.uint32, like), 0))
    left = 0
    for i in range(count):
        j = load_item(cells, _PLACE + i)
        store_item(cells, _Y + j, load_item(cells, _PENDING_Y + i))
        store_item(cells, _PLACE + left, j)
        left += load_item(cells, _PENDING_X + i)
    return left


@inline
def _retire(work: Work, until_met: bool, times: np.ndarray, live: int, t: int) -> int:
    """Record the runs that met at time t, and move the last live runs into their places."""
    cells = work.cells
    # From the end backwards, so that the run which fills a place is known not to have met.
    for first in range((live - 1) & -64 if until_met else -1, -1, -64):
        met = bitmask(load(cells, _X + first, 64) == load(cells, _Y + first, 64))
        if live - first < 64:
            met &= ~(-1 << (live - first))
        while met:
            j = first + highest_bit(met)
            live = live - 1
            met ^= 1 << (j - first)
            store_item(times, load_item(cells, _RUN + j), t)
            for part in (_X, _Y, _RUN):
                store_item(cells, part + j, load_item(cells, part + live))
            store_item(work.words, _ID + j, load_item(work.words, _ID + live))
    return live
