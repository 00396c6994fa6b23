"""Couplings of two copies of a transition matrix, many runs at a time.

A rule's `move(x, y, a, b)` takes two random words to the next states. It may leave Y's as `PENDING`;
`retry` is then called with fresh words until it gives one. All runs of a cohort do each round
together, so their cache misses overlap and no branch depends on a draw.
"""

from typing import Any, NamedTuple

import numpy as np

from kernels.bits import at, keep_apart, pick, put
from kernels.driver import DONE, UNMET, Span, Work, workspace
from kernels.jit import inline, method
from kernels.rows import Rows, chance, extent, last_at_most, successor
from kernels.simd import load, store
from kernels.streams import philox, unit

PENDING = -1
_COHORT = 256
_LANES = 16
_RETRIES = 64  # before the residual law is summed instead
_STEPS = 64  # in one stretch of work

# Sections of work.cells, and of work.words.
_X, _Y, _NEXT_X, _NEXT_Y, _RUN, _WAITING = range(0, 6 * _COHORT, _COHORT)
_ID, _WAITING_ID, _A, _B = range(0, 4 * _COHORT, _COHORT)


@method
def retry(self: Any, x: int, y: int, a: np.uint64, b: np.uint64, last: bool) -> int:
    return y


class Independent(NamedTuple):
    """The copies move independently until they meet."""

    matrix: Rows
    aliases: np.ndarray
    retry = retry

    @method
    def move(self, x: int, y: int, a: np.uint64, b: np.uint64) -> tuple[int, int]:
        new_x = successor(self.matrix, self.aliases, x, a)
        return new_x, pick(x == y, new_x, successor(self.matrix, self.aliases, y, b))


class Monotone(NamedTuple):
    """Both copies invert their row's distribution function at one uniform."""

    matrix: Rows
    before: np.ndarray
    retry = retry

    @method
    def move(self, x: int, y: int, a: np.uint64, b: np.uint64) -> tuple[int, int]:
        u = np.int64(a >> np.uint64(2))
        return _invert(self, x, u), _invert(self, y, u)


@inline
def _invert(rule: Monotone, x: int, u: int) -> int:
    first, size = extent(rule.matrix, x)
    return np.int64(at(rule.matrix.columns, last_at_most(rule.before, first, size, u)))


class Maximal(NamedTuple):
    """The copies meet with the largest probability that their two rows allow."""

    matrix: Rows
    aliases: np.ndarray

    @method
    def move(self, x: int, y: int, a: np.uint64, b: np.uint64) -> tuple[int, int]:
        z, shared = _propose(self, x, y, a, b)
        return z, pick(shared, z, PENDING)

    @method
    def retry(self, x: int, y: int, a: np.uint64, b: np.uint64, last: bool) -> int:
        if last:
            return _residual(self.matrix, x, y, unit(a))
        z, shared = _propose(self, y, x, a, b)
        return pick(shared, PENDING, z)


@inline
def _propose(rule: Maximal, x: int, y: int, a: np.uint64, b: np.uint64) -> tuple[int, bool]:
    """A draw from row x, and whether it falls in the mass that row y shares."""
    z = successor(rule.matrix, rule.aliases, x, a)
    return z, unit(b) * chance(rule.matrix, x, z) < chance(rule.matrix, y, z)


@inline
def _residual(matrix: Rows, x: int, y: int, u: float) -> int:
    """A draw from the excess of row y over row x. Rejection is slow when the rows nearly agree."""
    keep_apart()
    first, size = extent(matrix, y)
    total, z = 0.0, 0
    for choosing in (False, True):
        goal, total = u * total, 0.0
        for place in range(first, first + size):
            z = np.int64(at(matrix.columns, place))
            total += max(at(matrix.chances, place) - chance(matrix, x, z), 0.0)
            if choosing and total > goal:
                break
    return z


class Pairs(NamedTuple):
    """A cohort of runs in step with each other; those that meet drop out."""

    rule: Any
    cohort: int = _COHORT

    def workspace(self) -> Work:
        return workspace(cells=6 * _COHORT, words=4 * _COHORT, ints=1)

    @method
    def load(self, work: Work, x: np.ndarray, y: np.ndarray, times: np.ndarray) -> None:
        for j in range(len(times)):
            put(work.cells, _NEXT_X + j, at(x, j if len(x) > 1 else 0))
            put(work.cells, _NEXT_Y + j, at(y, j if len(y) > 1 else 0))
            put(work.cells, _RUN + j, j)

    @method
    def advance(
        self, work: Work, span: Span, runs: np.ndarray, times: np.ndarray, cursor: int
    ) -> int:
        live = work.ints[0] if cursor else _retire(work, span, runs, times, len(runs), cursor)
        end = min(cursor + _STEPS, span.end - span.begin)
        while live and cursor < end:
            _step(self.rule, work, span.key, span.begin + cursor, live)
            cursor += 1
            live = _retire(work, span, runs, times, live, cursor)
        work.ints[0] = live
        return cursor if live and cursor < span.end - span.begin else DONE

    @method
    def unload(self, work: Work, x: np.ndarray, y: np.ndarray) -> None:
        for j in range(len(x)):
            x[j, 0], y[j, 0] = at(work.cells, _X + j), at(work.cells, _Y + j)


@inline
def _draw(words: np.ndarray, key: int, position: int, ids: int, count: int) -> None:
    keep_apart()
    for j in range(0, count, _LANES):
        a, b = philox(key, position, load(words, ids + j, _LANES))
        store(words, _A + j, a)
        store(words, _B + j, b)


@inline
def _step(rule: Any, work: Work, key: int, position: int, live: int) -> None:
    keep_apart()
    cells, words, waiting = work.cells, work.words, 0
    _draw(words, key, position, np.int64(_ID), live)
    for j in range(live):
        x, y = np.int64(at(cells, _X + j)), np.int64(at(cells, _Y + j))
        x, y = rule.move(x, y, at(words, _A + j), at(words, _B + j))
        put(cells, _NEXT_X + j, x)
        put(cells, _NEXT_Y + j, y)
        put(cells, _WAITING + waiting, j)
        waiting += y == PENDING
    page = 0
    while waiting:
        count, waiting, page = waiting, 0, page + 1
        for i in range(count):
            put(words, _WAITING_ID + i, at(words, _ID + at(cells, _WAITING + i)))
        _draw(words, key + page, position, np.int64(_WAITING_ID), count)
        for i in range(count):
            j = np.int64(at(cells, _WAITING + i))
            x, y = np.int64(at(cells, _X + j)), np.int64(at(cells, _Y + j))
            y = rule.retry(x, y, at(words, _A + i), at(words, _B + i), page > _RETRIES)
            put(cells, _NEXT_Y + j, y)
            put(cells, _WAITING + waiting, j)
            waiting += y == PENDING


@inline
def _retire(work: Work, span: Span, runs: np.ndarray, times: np.ndarray, live: int, t: int) -> int:
    """Take up the next states, and close the gaps left by runs that met at time t."""
    keep_apart()
    cells, kept = work.cells, 0
    for j in range(live):
        x, y, run = at(cells, _NEXT_X + j), at(cells, _NEXT_Y + j), at(cells, _RUN + j)
        put(cells, _X + kept, x)
        put(cells, _Y + kept, y)
        put(cells, _RUN + kept, run)
        put(work.words, _ID + kept, at(runs, run))
        met = (x == y) & span.until_met
        put(times, run, pick(met, t, UNMET))
        kept += not met
    return kept
