"""Couplings of two copies of a transition matrix, many runs at a time.

A rule's `move(x, y, a, b)` takes two random words to the next states. It may leave Y's as
`PENDING`; `retry` is then called with fresh words until it gives one. All runs of a cohort do each
round together, so their cache misses overlap and no branch depends on a draw.
"""

from typing import Any, NamedTuple

import numpy as np

from kernels.bits import at, highest_bit, i64, keep_apart, pick, prefetch, put
from kernels.driver import DONE, Cohort, Span, Work, workspace
from kernels.jit import inline, method
from kernels.rows import Rows, chance, extent, last_at_most, slot, successor
from kernels.simd import bitmask, load, store
from kernels.streams import philox, unit

PENDING = -1
_COHORT = 1024
_SECTION = _COHORT + 80  # not a power of two, or the sections would share cache sets
_LANES = 16
_CACHED = 1 << 18  # entries of a table that is likely to stay in the cache
_RETRIES = 64  # before the residual law is summed instead
_STEPS = 64  # in one stretch of work

# Sections of work.cells, and of work.words.
_X, _Y, _NEXT_X, _NEXT_Y, _RUN, _WAITING = range(0, 6 * _SECTION, _SECTION)
_ID, _WAITING_ID, _A, _B = range(0, 4 * _SECTION, _SECTION)


class MatrixRule(NamedTuple):
    """A matrix, with the table that its rule draws from."""

    matrix: Rows
    table: np.ndarray

    @method
    def retry(self, x: int, y: int, a: np.uint64, b: np.uint64, last: bool) -> int:
        return y

    @method
    def foresee(self, x: int, y: int, a: np.uint64, b: np.uint64) -> None:
        """Start fetching what a move with these words will read."""
        prefetch(self.table, 2 * slot(self.matrix, x, a)[0])
        prefetch(self.table, 2 * slot(self.matrix, y, b)[0])


class Independent(MatrixRule):
    """The copies move independently until they meet. The table holds aliases."""

    @method
    def move(self, x: int, y: int, a: np.uint64, b: np.uint64) -> tuple[int, int]:
        new_x = successor(self.matrix, self.table, x, a)
        return new_x, pick(x == y, new_x, successor(self.matrix, self.table, y, b))


class Monotone(MatrixRule):
    """Both copies invert their row's cumulative table at one uniform."""

    @method
    def foresee(self, x: int, y: int, a: np.uint64, b: np.uint64) -> None:
        for state in (x, y):  # the search ends near the entry that a uniform row would give
            place = slot(self.matrix, state, a)[0]
            prefetch(self.table, place)
            prefetch(self.matrix.columns, place)

    @method
    def move(self, x: int, y: int, a: np.uint64, b: np.uint64) -> tuple[int, int]:
        u = i64(a >> np.uint64(2))
        return _invert(self, x, u), _invert(self, y, u)


@inline
def _invert(rule: Monotone, x: int, u: int) -> int:
    first, size = extent(rule.matrix, x)
    return i64(at(rule.matrix.columns, last_at_most(rule.table, first, size, u)))


class Maximal(MatrixRule):
    """The copies meet with the largest probability that their rows allow. It draws by aliases."""

    @method
    def foresee(self, x: int, y: int, a: np.uint64, b: np.uint64) -> None:
        prefetch(self.table, 2 * slot(self.matrix, x, a)[0])
        prefetch(self.matrix.columns, extent(self.matrix, y)[0])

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
    z = successor(rule.matrix, rule.table, x, a)
    theirs = chance(rule.matrix, y, z)
    return z, theirs > 0 and unit(b) * chance(rule.matrix, x, z) < theirs


@inline
def _residual(matrix: Rows, x: int, y: int, u: float) -> int:
    """A draw from the excess of row y over row x. Rejection is slow when the rows nearly agree."""
    keep_apart()
    first, size = extent(matrix, y)
    total, z = 0.0, 0
    for choosing in (False, True):
        goal, total = u * total, 0.0
        for place in range(first, first + size):
            z = i64(at(matrix.columns, place))
            total += max(at(matrix.chances, place) - chance(matrix, x, z), 0.0)
            if choosing and total > goal:
                break
    return z


class Pairs(NamedTuple):
    """A cohort of runs in step with each other; those that meet drop out."""

    rule: Any
    cohort: int = _COHORT
    grain: int = 256

    def workspace(self) -> Work:
        return workspace(cells=6 * _SECTION, words=4 * _SECTION, notes=1)

    @method
    def load(self, work: Work, cohort: Cohort) -> None:
        x, y, times = cohort.x, cohort.y, cohort.times
        for j in range(len(times)):
            put(work.cells, _NEXT_X + j, at(x, j if len(x) > 1 else 0))
            put(work.cells, _NEXT_Y + j, at(y, j if len(y) > 1 else 0))
            put(work.cells, _RUN + j, j)

    @method
    def advance(self, work: Work, span: Span, cohort: Cohort, cursor: int) -> int:
        runs, times = cohort.runs, cohort.times
        if cursor == 0:
            for j in range(len(runs)):
                put(work.words, _ID + j, at(runs, j))
            work.notes[0] = len(runs)
        live, end = work.notes[0], cursor + _STEPS
        while cursor < end:
            live = _retire(work, span.until_met, times, live, cursor)
            if live == 0 or cursor == span.end - span.begin:
                return DONE
            _step(self.rule, work.cells, work.words, span.key, span.begin + cursor, live)
            cursor += 1
        work.notes[0] = live
        return cursor

    @method
    def unload(self, work: Work, cohort: Cohort) -> None:
        x, y = cohort.x, cohort.y
        for j in range(len(x)):
            x[j, 0], y[j, 0] = at(work.cells, _X + j), at(work.cells, _Y + j)


@inline
def _draw(words: np.ndarray, key: int, position: int, ids: int, count: int) -> None:
    for j in range(0, count, _LANES):
        a, b = philox(key, position, load(words, ids + j, _LANES))
        store(words, _A + j, a)
        store(words, _B + j, b)


@inline
def _step(
    rule: Any, cells: np.ndarray, words: np.ndarray, key: int, position: int, live: int
) -> None:
    keep_apart()
    _draw(words, key, position, i64(_ID), live)
    waiting = page = 0
    far = len(rule.table) > _CACHED
    for j in range(live if far else 0):
        rule.foresee(
            i64(at(cells, _X + j)), i64(at(cells, _Y + j)), at(words, _A + j), at(words, _B + j)
        )
    for j in range(live):
        x, y = i64(at(cells, _X + j)), i64(at(cells, _Y + j))
        x, y = rule.move(x, y, at(words, _A + j), at(words, _B + j))
        put(cells, _NEXT_X + j, x)
        put(cells, _NEXT_Y + j, y)
        put(cells, _WAITING + waiting, j)
        waiting += y == PENDING
    while waiting:
        count, waiting, page = waiting, 0, page + 1
        for i in range(count):
            put(words, _WAITING_ID + i, at(words, _ID + at(cells, _WAITING + i)))
        _draw(words, key + page, position, i64(_WAITING_ID), count)
        for i in range(count if far else 0):
            j = i64(at(cells, _WAITING + i))
            rule.foresee(
                i64(at(cells, _Y + j)), i64(at(cells, _X + j)), at(words, _A + i), at(words, _B + i)
            )
        for i in range(count):
            j = i64(at(cells, _WAITING + i))
            x, y = i64(at(cells, _X + j)), i64(at(cells, _Y + j))
            y = rule.retry(x, y, at(words, _A + i), at(words, _B + i), page > _RETRIES)
            put(cells, _NEXT_Y + j, y)
            put(cells, _WAITING + waiting, j)
            waiting += y == PENDING


@inline
def _retire(work: Work, until_met: bool, times: np.ndarray, live: int, t: int) -> int:
    """Take up the next states, and fill the place of each run that met at time t with the last."""
    cells = work.cells
    for first in range((live - 1) & -64, -1, -64):
        x, y = load(cells, _NEXT_X + first, 64), load(cells, _NEXT_Y + first, 64)
        store(cells, _X + first, x)
        store(cells, _Y + first, y)
        met = bitmask(x == y) if until_met else 0
        if live - first < 64:
            met &= ~(-1 << (live - first))
        while met:
            j, live = first + highest_bit(met), live - 1
            met ^= 1 << (j - first)
            put(times, at(cells, _RUN + j), t)
            for part in (_X, _Y, _RUN):
                put(cells, part + j, at(cells, part + live))
            put(work.words, _ID + j, at(work.words, _ID + live))
    return live
