"""The scheme that sweeps many runs at once, one in each vector lane.

In a sweep every run visits the same site, so runs can share vectors and stay independent. It takes
the rules of `kernels.scans` that roll no dice.
"""

from typing import Any, NamedTuple

import numpy as np

from kernels.bits import at, i64, keep_apart, lowest_bit, put
from kernels.cells import apart, read, write
from kernels.driver import DONE, UNMET, Span, Work, workspace
from kernels.jit import inline, method
from kernels.scans import VALUE_TIES, VALUES
from kernels.simd import Vec, bitmask, convert, join, lane, load, splat, store, unzip, view
from kernels.streams import new_dice, philox, word

_LANES = 32
_CELL = 2 * _LANES
_GROUP = 8  # updates served by one block of the generator
_UPDATES = 128  # whose draws are made together
_STRETCH = 4096  # updates in one stretch of work


class Sweeps(NamedTuple):
    """Sweeps over n sites in order."""

    rule: Any
    n: int
    cohort: int = _LANES

    def workspace(self) -> Work:
        needs = self.rule.needs(self.n)
        cells, values = _CELL * (self.n + needs.cells), _LANES * (_UPDATES + _GROUP)
        return workspace(needs.cell, cells=cells, values=values, words=_LANES, ints=needs.ints)

    @method
    def load(self, work: Work, x: np.ndarray, y: np.ndarray, times: np.ndarray) -> None:
        cells = work.cells
        for v in range(self.n):
            first = splat(at(x, v), cells.dtype, _LANES), splat(at(y, v), cells.dtype, _LANES)
            write(cells, v, join(first[0], first[1]))
            for slot in range(1, len(x)):
                put(cells, v * _CELL + slot, at(x, slot * self.n + v))
                put(cells, v * _CELL + _LANES + slot, at(y, slot * self.n + v))
        self.rule.prepare(work, self.n, splat(0, cells.dtype, _CELL))
        _record(self, work, times, i64(0))

    @method
    def advance(
        self, work: Work, span: Span, runs: np.ndarray, times: np.ndarray, cursor: int
    ) -> int:
        live = False
        for slot in range(len(runs)):
            put(work.words, slot, at(runs, slot))
            live |= (at(times, slot) == UNMET) | (not span.until_met)
        total, pause = min(span.end - span.begin, (1 << 62) // self.n) * self.n, cursor + _STRETCH
        sweep, v = divmod(cursor, self.n)
        while live and cursor < min(total, pause):
            position, count = span.begin * self.n + cursor, min(_UPDATES, self.n - v)
            skipped = position & (_GROUP - 1)
            _draw(self.rule.draw, work, span.key, position - skipped, skipped + count)
            _update(self.rule, work, v, skipped, count)
            cursor, v = cursor + count, v + count
            if v == self.n:
                sweep, v = sweep + 1, i64(0)
                live = not span.until_met or _record(self, work, times, sweep)
        return cursor if live and cursor < total else DONE

    @method
    def unload(self, work: Work, x: np.ndarray, y: np.ndarray) -> None:
        for v in range(self.n):
            for slot in range(len(x)):
                put(x, slot * self.n + v, at(work.cells, v * _CELL + slot))
                put(y, slot * self.n + v, at(work.cells, v * _CELL + _LANES + slot))


@inline
def _record(scheme: Sweeps, work: Work, times: np.ndarray, sweep: int) -> bool:
    """Note the runs that have met by this sweep, and say whether any is left."""
    live = 0
    for slot in range(len(times)):
        live |= (at(times, slot) == UNMET) << slot
    met, v = live, 0
    while met and v < scheme.n:
        met &= ~apart(read(work.cells, v, splat(0, work.cells.dtype, _CELL)))
        v += 1
    left = live != met
    while met:
        put(times, lowest_bit(met), sweep)
        met &= met - 1
    return left


@inline
def _draw(draw: Any, work: Work, key: int, position: int, count: int) -> None:
    """Fill in the values of `count` updates from `position` on, in whole groups."""
    keep_apart()
    for group in range(0, count, _GROUP):
        words = philox(key + VALUES, position + group, load(work.words, 0, _LANES))
        for half in range(2):
            pairs = unzip(view(words[half], np.uint32))
            for k in range(2):
                even, odd = unzip(view(pairs[k], np.uint16))
                _decode(draw, work, key, position, group + 4 * half + 2 * k, even)
                _decode(draw, work, key, position, group + 4 * half + 2 * k + 1, odd)


@inline
def _decode(draw: Any, work: Work, key: int, position: int, j: int, bits: Vec) -> None:
    values, undecided = draw.decode(bits)
    store(work.values, j * _LANES, values)
    ties = bitmask(undecided)
    while ties:
        slot, ties = lowest_bit(ties), ties & (ties - 1)
        more = word(key + VALUE_TIES, position + j, i64(at(work.words, slot)))
        put(work.values, j * _LANES + slot, draw.refine(lane(bits, slot), more))


@inline
def _update(rule: Any, work: Work, v: int, first: int, count: int) -> None:
    keep_apart()
    no_dice = new_dice(i64(0), i64(0), i64(0), np.uint64(0), False)
    for j in range(count):
        values = convert(load(work.values, (first + j) * _LANES, _LANES), work.cells.dtype)
        rule.update(work, v + j, join(values, values), no_dice)
