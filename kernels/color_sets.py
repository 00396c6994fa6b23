"""The bounding chain of colorings: the colors that each vertex might have, from any start.

Every copy takes the first unblocked color of a shared random sequence (Huber's coupling). Under
Metropolis dynamics it first holds if the drawn value is below its number of blocked colors. A
*settled* vertex has one possible color, held in its cell; the cell of an *open* one is apart.
A vertex whose two starts differ begins with every color.
"""

from typing import Any, NamedTuple

import numpy as np

from kernels.bits import at, highest_bit, lowest_bit, pick, popcount, put
from kernels.cells import apart, pair, read, write
from kernels.colorings import NO_COLOR, set_words
from kernels.draws import Uniform
from kernels.driver import Work
from kernels.jit import inline, method
from kernels.neighbors import Neighbors, fold
from kernels.scans import Needs
from kernels.simd import Vec, bitmask, lane, load, popcounts, running_or
from kernels.streams import Dice, below, roll, strides

_GLANCE = 8
_OPEN_FLAG = -1 << 63


class Bounding(NamedTuple):
    graph: Neighbors
    draw: Uniform
    palette: Any  # how sets of colors are stored
    metropolis: bool

    def needs(self, n: int) -> Needs:
        return Needs(ints=self.palette.storage(n), dice=True)

    @method
    def prepare(self, work: Work, n: int, like: Vec) -> None:
        write(work.cells, n, pair(NO_COLOR, NO_COLOR, work.cells))
        for v in range(n):
            self.palette.reset(work, v, read(work.cells, v, like))

    @method
    def update(self, work: Work, v: int, value: Vec, dice: Dice) -> Vec:
        q, palette, old = self.draw.q, self.palette, read(work.cells, v, value)
        sure, least, maybe, unsure, fresh = palette.survey(self.graph, work, v)
        fresh, complete = palette.glance(dice, q, sure, maybe, unsure, fresh)
        if not complete:
            # The open neighbors can block at most `unsure` colors between them.
            taken = 0
            while taken <= unsure and least + taken < q:
                c, dice = roll(dice, q)
                if not (palette.has(sure, c) | palette.has(fresh, c)):
                    fresh, taken = palette.add(fresh, c), taken + 1
                    if not palette.has(maybe, c):
                        break
        u = pick(self.metropolis, lane(value, 0), q - 1)
        some_hold = palette.exceeds(maybe, u, self.metropolis & (u < least + unsure))
        palette.commit(work, v, fresh, u < least, some_hold)
        return old


@inline
def _merge_word(total: tuple[int, int, int], w: int, sets: np.ndarray) -> tuple[int, int, int]:
    colors = at(sets, w)
    is_open = colors >> 63
    return total[0] | (colors & ~is_open), total[1] | colors, total[2] - is_open


class OneWord(NamedTuple):
    """Sets of at most 63 colors, each an integer whose sign bit marks an open vertex."""

    every: int
    strides: np.ndarray

    def storage(self, n: int) -> int:
        return n + 1

    @method
    def reset(self, work: Work, v: int, cell: Vec) -> None:
        settled = 1 << (np.int64(lane(cell, 0)) & 63)
        put(work.ints, v, pick(apart(cell), self.every | _OPEN_FLAG, settled))

    @method
    def survey(self, graph: Neighbors, work: Work, v: int) -> tuple[int, int, int, int, int]:
        """Settled neighbors' colors and their number; all possible ones; open neighbors; {}."""
        zero = np.int64(0)
        sure, maybe, unsure = fold(graph, v, _merge_word, (zero, zero, zero), work.ints)
        return sure, popcount(sure), maybe & self.every, unsure, zero

    @method
    def glance(
        self, dice: Dice, q: int, sure: int, maybe: int, unsure: int, fresh: int
    ) -> tuple[int, bool]:
        """The new set and True, if the first few rolls decide it. This saves the loop's branches."""
        seen = running_or(1 << below(load(self.strides, 0, _GLANCE) * dice.bits, q)) & ~sure
        stops = bitmask(((seen & ~maybe) != 0) | (popcounts(seen) > unsure))
        return pick(stops, lane(seen, lowest_bit(stops) & (_GLANCE - 1)), 0), stops != 0

    @method
    def has(self, colors: int, c: int) -> bool:
        return (colors >> c) & 1 == 1

    @method
    def add(self, colors: int, c: int) -> int:
        return colors | (1 << c)

    @method
    def exceeds(self, colors: int, size: int, needed: bool) -> bool:
        return needed & (popcount(colors) > size)

    @method
    def commit(self, work: Work, v: int, fresh: int, all_hold: bool, some_hold: bool) -> None:
        kept = pick(all_hold | some_hold, at(work.ints, v) & self.every, 0)
        colors = kept | pick(all_hold, 0, fresh)
        others = colors & (colors - 1)
        put(work.ints, v, colors | (-others & _OPEN_FLAG))
        put(work.cells, 2 * v, lowest_bit(colors))
        put(work.cells, 2 * v + 1, highest_bit(colors))


class _Row(NamedTuple):
    """A set of colors, as words from `first` on."""

    words: np.ndarray
    first: int
    least: int  # of the colors added one by one
    most: int


@inline
def _empty(words: np.ndarray, first: int) -> _Row:
    return _Row(words, first, np.int64(NO_COLOR), np.int64(0))


@inline
def _merge_row(total: tuple[int, int], w: int, context: Any) -> tuple[int, int]:
    palette, work, sure, maybe = context
    least, unsure = total
    c, sets = np.int64(at(work.cells, 2 * w)), work.ints
    if c != at(work.cells, 2 * w + 1):
        for j in range(palette.size):
            put(sets, maybe.first + j, at(sets, maybe.first + j) | at(sets, palette.row(w) + j))
        unsure += 1
    elif c != NO_COLOR:
        least += not palette.has(sure, c)
        palette.add(sure, c)
        palette.add(maybe, c)
    return least, unsure


class ManyWords(NamedTuple):
    """Sets of any number of colors: three scratch rows, then a row for each vertex while open."""

    size: int
    last: int  # the last word of the full set

    def storage(self, n: int) -> int:
        return self.row(n)

    @method
    def row(self, v: int) -> int:
        return (3 + v) * self.size

    @method
    def reset(self, work: Work, v: int, cell: Vec) -> None:
        for j in range(self.size):
            put(work.ints, self.row(v) + j, pick(j + 1 < self.size, -1, self.last))

    @method
    def survey(self, graph: Neighbors, work: Work, v: int) -> tuple[_Row, int, _Row, int, _Row]:
        sets, zero = work.ints, np.int64(0)
        for j in range(self.row(zero)):
            put(sets, j, 0)
        sure, maybe = _empty(sets, zero), _empty(sets, self.size)
        least, unsure = fold(graph, v, _merge_row, (zero, zero), (self, work, sure, maybe))
        return sure, least, maybe, unsure, _empty(sets, 2 * self.size)

    @method
    def glance(
        self, dice: Dice, q: int, sure: _Row, maybe: _Row, unsure: int, fresh: _Row
    ) -> tuple[_Row, bool]:
        first, dice = roll(dice, q)
        c = pick(self.has(sure, first), roll(dice, q)[0], first)
        return (fresh, False) if self.has(maybe, c) else (self.add(fresh, c), True)

    @method
    def has(self, colors: _Row, c: int) -> bool:
        return (at(colors.words, colors.first + (c >> 6)) >> (c & 63)) & 1 == 1

    @method
    def add(self, colors: _Row, c: int) -> _Row:
        place = colors.first + (c >> 6)
        put(colors.words, place, at(colors.words, place) | (1 << (c & 63)))
        return _Row(colors.words, colors.first, min(colors.least, c), max(colors.most, c))

    @method
    def exceeds(self, colors: _Row, size: int, needed: bool) -> bool:
        count = 0
        for j in range(self.size if needed else 0):
            count += popcount(at(colors.words, colors.first + j))
        return count > size

    @method
    def commit(self, work: Work, v: int, fresh: _Row, all_hold: bool, some_hold: bool) -> None:
        if all_hold:
            return
        sets, x, y = work.ints, np.int64(at(work.cells, 2 * v)), at(work.cells, 2 * v + 1)
        if some_hold and x == y:
            fresh = self.add(fresh, x)
        stays_open = some_hold and x != y
        if stays_open or fresh.least != fresh.most:
            for j in range(self.size):
                before = pick(stays_open, at(sets, self.row(v) + j), 0)
                put(sets, self.row(v) + j, at(sets, fresh.first + j) | before)
        if not stays_open:
            write(work.cells, v, pair(fresh.least, fresh.most, work.cells))


def palette(q: int) -> OneWord | ManyWords:
    """The fastest storage for sets of q colors."""
    if q < 64:
        return OneWord((1 << q) - 1, strides(q, _GLANCE))
    return ManyWords(set_words(q), (1 << q % 64) - 1 if q % 64 else -1)
