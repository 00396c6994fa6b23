"""Two ways to store the color sets of `kernels.color_bounds`. Arguments are vectors over runs."""

from typing import Any, NamedTuple

import numpy as np

from kernels.bits import at, highest_bit, i64, lowest_bit, pick, popcount, put
from kernels.colorings import set_words
from kernels.driver import Work
from kernels.jit import inline, method
from kernels.neighbors import Neighbors, fold
from kernels.simd import Vec, bitmask, gather, lane, load, popcounts, splat, store, view, where

_LANES = 16
_NOBODY, _OPEN = 0, -1  # in the cells of `ManyWords`; a settled vertex holds its color plus one


class OneWord(NamedTuple):
    """At most 64 colors: a set is a word, and `_LANES` runs are held.

    `work.ints` holds the sets, vertex by vertex. `work.cells` holds vectors of scratch: the
    vertices, their numbers of neighbors, their own sets, and then their neighbors' sets.
    """

    every: int
    most_neighbors: int
    width: tuple[bool, ...] = (True,) * _LANES

    def sizes(self, n: int) -> dict[str, Any]:
        return {
            "cell": np.uint64,
            "cells": (3 + self.most_neighbors) * _LANES,
            "ints": (n + 1) * _LANES,
        }

    @method
    def reset(self, work: Work, slot: int, v: int, a: int, b: int) -> None:
        put(work.ints, v * _LANES + slot, 1 << a if a == b else self.every)

    @method
    def extremes(self, work: Work, slot: int, v: int) -> tuple[int, int]:
        """Two colors that are equal only if v is settled, with that color."""
        colors = at(work.ints, v * _LANES + slot)
        return lowest_bit(colors), highest_bit(colors)

    @method
    def survey(self, graph: Neighbors, work: Work, v: Vec) -> tuple[Vec, Vec, Vec, Vec, Vec]:
        """Settled neighbors' colors and their number; all possible ones; open neighbors; {}."""
        scratch, longest = work.cells, 0
        store(scratch, 0, v)
        for slot in range(_LANES):
            own = i64(at(scratch, slot))
            put(scratch, 2 * _LANES + slot, at(work.ints, own * _LANES + slot))
            count = fold(graph, own, _list_set, i64(0), (work, slot))
            if len(graph.spills):
                put(scratch, _LANES + slot, count)
            longest = max(longest, count)
        sure = maybe = unsure = nothing = splat(0, np.uint64, v)
        for k in range(longest):
            colors = load(scratch, (3 + k) * _LANES, v)
            if len(graph.spills):
                colors = where(load(scratch, _LANES, v) > k, colors, 0)
            sure, maybe = sure | where(_is_open(colors), 0, colors), maybe | colors
            unsure = where(_is_open(colors), unsure + 1, unsure)
        return sure, popcounts(sure), maybe, unsure, nothing

    @method
    def lacks(self, colors: Vec, c: Vec) -> Vec:
        return colors & (1 << c) == 0

    @method
    def add(self, colors: Vec, c: Vec, mask: Vec) -> Vec:
        return where(mask, colors | (1 << c), colors)

    @method
    def exceeds(self, colors: Vec, size: Vec, mask: Vec) -> Vec:
        return mask & (popcounts(colors) > size)

    @method
    def commit(self, work: Work, v: Vec, fresh: Vec, keep: Vec) -> Vec:
        """Give v the fresh colors, and its old ones where `keep`; return the change in openness."""
        scratch = work.cells
        old = load(scratch, 2 * _LANES, v)
        new = where(keep, fresh | old, fresh)
        store(scratch, 2 * _LANES, new)
        for slot in range(_LANES):
            put(
                work.ints,
                i64(at(scratch, slot)) * _LANES + slot,
                at(scratch, 2 * _LANES + slot),
            )
        one = splat(1, np.int64, v)
        return where(_is_open(new), one, 0) - where(_is_open(old), one, 0)


@inline
def _is_open(colors: Vec) -> Vec:
    return colors & (colors - 1) != 0


@inline
def _list_set(count: int, w: int, context: tuple[Work, int]) -> int:
    work, slot = context
    put(work.cells, (3 + count) * _LANES + slot, at(work.ints, w * _LANES + slot))
    return count + 1


class _Row(NamedTuple):
    """A set of colors, as words from `first` on."""

    words: np.ndarray
    first: int
    least: int  # of the colors added one by one
    most: int


class ManyWords(NamedTuple):
    """Any number of colors, for one run: three scratch rows, then a row for each open vertex."""

    size: int
    last: int  # the last word of the full set
    width: tuple[bool, ...] = (True,)

    def sizes(self, n: int) -> dict[str, Any]:
        return {"cells": n + 1, "ints": self.row(n)}

    @method
    def row(self, v: int) -> int:
        return (3 + v) * self.size

    @method
    def reset(self, work: Work, slot: int, v: int, a: int, b: int) -> None:
        put(work.cells, v, a + 1 if a == b else _OPEN)
        for j in range(self.size):
            put(work.ints, self.row(v) + j, pick(j + 1 < self.size, -1, self.last))

    @method
    def extremes(self, work: Work, slot: int, v: int) -> tuple[int, int]:
        c = at(work.cells, v) - 1
        return pick(c < 0, 0, c), pick(c < 0, 1, c)

    @method
    def survey(self, graph: Neighbors, work: Work, v: Vec) -> tuple[_Row, Vec, _Row, Vec, _Row]:
        sets, zero = work.ints, i64(0)
        for j in range(self.row(zero)):
            put(sets, j, 0)
        sure, maybe, fresh = (
            _empty(sets, zero),
            _empty(sets, self.size),
            _empty(sets, 2 * self.size),
        )
        least, unsure = fold(graph, i64(lane(v, 0)), _merge, (zero, zero), (self, work))
        return sure, splat(least, np.uint64, v), maybe, splat(unsure, np.uint64, v), fresh

    @method
    def lacks(self, colors: _Row, c: Vec) -> Vec:
        return view(gather(colors.words, (c >> 6) + colors.first), np.uint64) & (1 << (c & 63)) == 0

    @method
    def add(self, colors: _Row, c: Vec, mask: Vec) -> _Row:
        return _with(colors, i64(lane(c, 0))) if bitmask(mask) else colors

    @method
    def exceeds(self, colors: _Row, size: Vec, mask: Vec) -> Vec:
        count = 0
        for j in range(self.size if bitmask(mask) else 0):
            count += popcount(at(colors.words, colors.first + j))
        return size < count

    @method
    def commit(self, work: Work, v: Vec, fresh: _Row, keep: Vec) -> Vec:
        sets, own = work.ints, i64(lane(v, 0))
        was_open = at(work.cells, own) == _OPEN
        if bitmask(keep) and not was_open:
            fresh = _with(fresh, at(work.cells, own) - 1)
        stays_open = was_open and bitmask(keep) != 0
        is_open = stays_open or fresh.least != fresh.most
        for j in range(self.size if is_open else 0):
            before = pick(stays_open, at(sets, self.row(own) + j), 0)
            put(sets, self.row(own) + j, at(sets, fresh.first + j) | before)
        put(work.cells, own, _OPEN if is_open else fresh.least + 1)
        return splat(i64(is_open) - i64(was_open), np.int64, v)


@inline
def _empty(words: np.ndarray, first: int) -> _Row:
    return _Row(words, first, i64(1 << 16), i64(0))


@inline
def _with(colors: _Row, c: int) -> _Row:
    place = colors.first + (c >> 6)
    put(colors.words, place, at(colors.words, place) | (1 << (c & 63)))
    return _Row(colors.words, colors.first, min(colors.least, c), max(colors.most, c))


@inline
def _merge(total: tuple[int, int], w: int, context: tuple[ManyWords, Work]) -> tuple[int, int]:
    (least, unsure), (palette, work) = total, context
    cell, sets = i64(at(work.cells, w)), work.ints
    if cell == _OPEN:
        for j in range(palette.size):
            put(sets, palette.size + j, at(sets, palette.size + j) | at(sets, palette.row(w) + j))
        unsure += 1
    elif cell != _NOBODY:
        c = cell - 1
        least += 1 - ((at(sets, c >> 6) >> (c & 63)) & 1)
        _with(_empty(sets, i64(0)), c)
        _with(_empty(sets, palette.size), c)
    return least, unsure


def palette(q: int, graph: Neighbors) -> OneWord | ManyWords:
    """The fastest storage for sets of q colors."""
    last = (1 << q % 64) - 1 if q % 64 else -1
    if q <= 64:
        return OneWord(last, graph.largest_degree())
    return ManyWords(set_words(q), last)
