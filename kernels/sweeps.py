"""The scheme that sweeps many runs at once, one in each vector lane.

In a sweep every run visits the same site, so runs can share vectors and stay independent. When a
run ends, the next one takes its lane. The rules are those of `kernels.scans` that roll no dice.
"""

from typing import Any, NamedTuple

import numpy as np

from kernels.bits import at, i64, keep_apart, lowest_bit, put
from kernels.cells import exchanged, read, write
from kernels.driver import DONE, Cohort, Span, Work, workspace
from kernels.jit import inline, method
from kernels.scans import VALUE_TIES, VALUES
from kernels.simd import (
    Vec,
    bitmask,
    convert,
    halves,
    iota,
    join,
    lane,
    load,
    splat,
    store,
    unzip,
    view,
    where,
)
from kernels.streams import new_dice, philox, word, xoroshiro

_LANES = 32
_CELL = 2 * _LANES
_UPDATES = 128  # whose draws are made together
_RAW = _LANES * _UPDATES  # where undecided bits wait in work.values
_STRETCH = 4096  # updates in one stretch of work

# Sections of work.words, with an entry for each lane; and entries of work.notes.
_ID, _PLACE, _SWEEPS, _POSITION = range(0, 4 * _LANES, _LANES)
_LIVE, _TAKEN = range(2)


class Sweeps(NamedTuple):
    """Sweeps over n sites in order. The cursor is the next site, plus one."""

    rule: Any
    n: int
    cohort: int = 1 << 16
    grain: int = _LANES

    def workspace(self) -> Work:
        needs = self.rule.needs(self.n)
        return workspace(
            needs.cell,
            cells=_CELL * (self.n + needs.cells),
            values=_RAW + 4 * _LANES,
            words=4 * _LANES,
            ints=needs.ints,
            notes=2,
        )

    @method
    def load(self, work: Work, cohort: Cohort) -> None:
        work.notes[_LIVE] = work.notes[_TAKEN] = 0

    @method
    def advance(self, work: Work, span: Span, cohort: Cohort, cursor: int) -> int:
        v, done = max(cursor - 1, 0), 0
        while done < _STRETCH:
            if v == 0 and not _change_runs(self, work, span, cohort):
                return DONE
            count = min(_UPDATES, self.n - v)
            positions = (load(work.words, _SWEEPS, _LANES) + span.begin) * self.n + v
            store(work.words, _POSITION, positions)
            _draw(self.rule.draw, work, span.key, count)
            _update(self.rule, work, v, count)
            v, done = v + count, done + count
            if v == self.n:
                store(work.words, _SWEEPS, load(work.words, _SWEEPS, _LANES) + 1)
                v = 0
        return v + 1

    @method
    def unload(self, work: Work, cohort: Cohort) -> None:
        pass  # each run is written out as it ends


@inline
def _change_runs(scheme: Sweeps, work: Work, span: Span, cohort: Cohort) -> bool:
    """Between sweeps: retire runs that have ended, start others, and say whether any is left."""
    words, live = work.words, work.notes[_LIVE]
    while True:
        ended = live & bitmask(load(words, _SWEEPS, _LANES) == span.end - span.begin)
        met = _met(scheme, work, live) if span.until_met else 0
        if ended and not span.until_met:
            _copy(scheme, work, cohort, ended, False)
        live &= ~(ended | met)
        while met:
            slot, met = lowest_bit(met), met & (met - 1)
            put(cohort.times, at(words, _PLACE + slot), at(words, _SWEEPS + slot))
        free, fresh = ~live & ((1 << _LANES) - 1), 0
        while free and work.notes[_TAKEN] < len(cohort.runs):
            slot, place = lowest_bit(free), work.notes[_TAKEN]
            put(words, _ID + slot, at(cohort.runs, place))
            put(words, _PLACE + slot, place)
            put(words, _SWEEPS + slot, 0)
            free, fresh, work.notes[_TAKEN] = free & (free - 1), fresh | (1 << slot), place + 1
        work.notes[_LIVE] = live = live | fresh
        if not fresh:
            return live != 0
        _start(scheme, work, cohort, fresh)


@inline
def _met(scheme: Sweeps, work: Work, candidates: int) -> int:
    like = splat(0, work.cells.dtype, _CELL)
    for first in range(0, scheme.n, 32):
        differences = like
        for v in range(first, min(first + 32, scheme.n)):
            cell = read(work.cells, v, like)
            differences |= cell ^ exchanged(cell)
        candidates &= ~bitmask(halves(differences)[0] != 0)
        if not candidates:
            break
    return candidates


@inline
def _start(scheme: Sweeps, work: Work, cohort: Cohort, fresh: int) -> None:
    cells = work.cells
    if len(cohort.x) > 1:
        _copy(scheme, work, cohort, fresh, True)
    else:
        chosen = (fresh >> iota(_LANES)) & 1 == 1
        for v in range(scheme.n):
            x, y = (
                splat(at(cohort.x, v), cells.dtype, _LANES),
                splat(at(cohort.y, v), cells.dtype, _LANES),
            )
            write(cells, v, where(join(chosen, chosen), join(x, y), load(cells, v * _CELL, _CELL)))
    scheme.rule.prepare(work, scheme.n, splat(0, cells.dtype, _CELL))


@inline
def _copy(scheme: Sweeps, work: Work, cohort: Cohort, slots: int, inward: bool) -> None:
    """Move the states of some lanes from the cohort's rows, or to them."""
    for first in range(0, scheme.n, 256):  # a tile of cells stays in the cache for every lane
        rest = slots
        while rest:
            slot, rest = lowest_bit(rest), rest & (rest - 1)
            row = i64(at(work.words, _PLACE + slot)) * scheme.n
            for v in range(first, min(first + 256, scheme.n)):
                if inward:
                    put(work.cells, v * _CELL + slot, at(cohort.x, row + v))
                    put(work.cells, v * _CELL + _LANES + slot, at(cohort.y, row + v))
                else:
                    put(cohort.x, row + v, at(work.cells, v * _CELL + slot))
                    put(cohort.y, row + v, at(work.cells, v * _CELL + _LANES + slot))


@inline
def _draw(draw: Any, work: Work, key: int, count: int) -> None:
    """Fill in the values of `count` updates, from each lane's position on."""
    keep_apart()
    state = philox(key + VALUES, load(work.words, _POSITION, _LANES), load(work.words, _ID, _LANES))
    for j in range(0, count, 4):
        bits, state = xoroshiro(state)
        even, odd = unzip(view(bits, np.uint16))
        (a, b), (c, d) = unzip(even), unzip(odd)
        ties = _decode(draw, work, j, a) | _decode(draw, work, j + 1, b)
        if bitmask(ties | _decode(draw, work, j + 2, c) | _decode(draw, work, j + 3, d)):
            store(work.values, _RAW, join(join(a, b), join(c, d)))
            _break_ties(draw, work.values, work.words, key, j)


@inline
def _decode(draw: Any, work: Work, j: int, bits: Vec) -> Vec:
    values, undecided = draw.decode(bits)
    store(work.values, j * _LANES, values)
    return undecided


@inline
def _break_ties(draw: Any, values: np.ndarray, words: np.ndarray, key: int, first: int) -> None:
    keep_apart()
    for j in range(first, first + 4):
        bits = load(values, _RAW + (j - first) * _LANES, _LANES)
        ties = bitmask(draw.decode(bits)[1])
        while ties:
            slot, ties = lowest_bit(ties), ties & (ties - 1)
            position, run = i64(at(words, _POSITION + slot)) + j, i64(at(words, _ID + slot))
            more = word(key + VALUE_TIES, position, run)
            put(values, j * _LANES + slot, draw.refine(lane(bits, slot), more))


@inline
def _update(rule: Any, work: Work, v: int, count: int) -> None:
    keep_apart()
    no_dice = new_dice(i64(0), i64(0), i64(0), np.uint64(0), np.uint64(0), False)
    for j in range(count):
        values = convert(load(work.values, j * _LANES, _LANES), work.cells.dtype)
        rule.update(work, v + j, join(values, values), no_dice)
