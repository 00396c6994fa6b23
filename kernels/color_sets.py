"""Two ways to store the color sets of `kernels.color_bounds`. Arguments are vectors over runs."""

from typing import Any, NamedTuple

import numpy as np

from kernels.bits import at, highest_bit, i64, lowest_bit, pick, popcount, put
from kernels.colorings import set_words
from kernels.driver import Work
from kernels.jit import inline, method
from kernels.neighbors import Neighbors, fold, fold_rest, fold_table
from kernels.simd import (
    Vec,
    bitmask,
    convert,
    gather,
    group_sums,
    iota,
    lane,
    lanes,
    load,
    popcounts,
    splat,
    store,
    view,
    where,
)

_NOBODY, _OPEN = 0, -1  # in the cells of `ManyWords`; a settled vertex holds its color plus one


class FewWords(NamedTuple):
    """At most 512 colors. A run takes a group of lanes, with a word of each set in each lane.

    Words have 32 bits if one is enough, and otherwise 64.

    `work.cells` holds the sets, vertex by vertex. `work.trace` holds vectors of scratch: the
    vertices, their sets, three totals over neighbors beyond the table, and the others' sets.
    """

    every: np.ndarray
    listed: int  # neighbors in the graph's table
    width: tuple[bool, ...]  # the lengths of these two are known when compiling
    group: tuple[bool, ...]

    def sizes(self, n: int) -> dict[str, Any]:
        width = len(self.width)
        return {
            "cell": self.every.dtype,
            "trace": (5 + self.listed) * width,
            "cells": (n + 1) * width,
        }

    @method
    def reset(self, work: Work, slot: int, v: int, a: int, b: int) -> None:
        colors = (
            _bit(self, splat(a, self.every.dtype, self.group))
            if a == b
            else load(self.every, 0, self.group)
        )
        store(work.cells, v * len(self.width) + slot * len(self.group), colors)

    @method
    def extremes(self, work: Work, slot: int, v: int) -> tuple[int, int]:
        """Two colors that are equal only if v is settled, with that color."""
        least, most = i64(1 << 16), i64(0)
        for j in range(len(self.group)):
            colors = i64(at(work.cells, v * len(self.width) + slot * len(self.group) + j))
            least = min(least, pick(colors, 64 * j + lowest_bit(colors), least))
            most = pick(colors, 64 * j + highest_bit(colors), most)
        return least, most

    @method
    def survey(self, graph: Neighbors, work: Work, v: Vec) -> tuple[Vec, Vec, Vec, Vec, Vec]:
        """Settled neighbors' colors and their number; all possible ones; open neighbors; {}."""
        scratch, width, none = work.trace, len(self.width), splat(0, self.every.dtype, self.group)
        store(scratch, 0, v)
        for first in range(0, len(self.width), len(self.group)):
            own, context = i64(at(scratch, first)), (self, work, first)
            store(scratch, width + first, load(work.cells, own * width + first, self.group))
            fold_table(graph, own, _list_set, i64(0), context)
            if len(graph.spills):
                spilled = fold_rest(graph, own, _count_spilled, (none, none, none), context)
                for k in range(3):
                    store(scratch, (2 + k) * width + first, spilled[k])
        nothing = splat(0, self.every.dtype, v)
        totals = nothing, nothing, nothing
        if len(graph.spills):
            totals = _scratch(work, 2, v), _scratch(work, 3, v), _scratch(work, 4, v)
        for k in range(len(graph.width)):
            totals = _count(self, totals, _scratch(work, 5 + k, v))
        sure, maybe, unsure = totals
        return sure, _size(self, sure), maybe, unsure, nothing

    @method
    def lacks(self, colors: Vec, c: Vec) -> Vec:
        return group_sums(colors & _bit(self, c), self.group) == 0

    @method
    def lacks_both(self, some: Vec, others: Vec, c: Vec) -> Vec:
        return self.lacks(some | others, c)

    @method
    def add(self, colors: Vec, c: Vec, mask: Vec) -> Vec:
        return where(mask, colors | _bit(self, c), colors)

    @method
    def exceeds(self, colors: Vec, size: Vec, mask: Vec) -> Vec:
        return mask & (_size(self, colors) > size)

    @method
    def commit(self, work: Work, v: Vec, fresh: Vec, keep: Vec) -> Vec:
        """Give v the fresh colors, and its old ones where `keep`; return the change in openness."""
        scratch, width = work.trace, len(self.width)
        old = _scratch(work, 1, v)
        new = where(keep, fresh | old, fresh)
        store(scratch, width, new)
        for first in range(0, len(self.width), len(self.group)):
            colors = load(scratch, width + first, self.group)
            store(work.cells, i64(at(scratch, first)) * width + first, colors)
        one = splat(1, np.int64, v)
        return where(_is_open(self, new), one, 0) - where(_is_open(self, old), one, 0)


@inline
def _bit(palette: FewWords, c: Vec) -> Vec:
    if len(palette.group) == 1:
        return 1 << c
    return where(
        c >> 6 == convert(iota(c), palette.every.dtype) & (len(palette.group) - 1), 1 << (c & 63), 0
    )


@inline
def _size(palette: FewWords, colors: Vec) -> Vec:
    return group_sums(popcounts(colors), palette.group)


@inline
def _is_open(palette: FewWords, colors: Vec) -> Vec:
    return colors & (colors - 1) != 0 if len(palette.group) == 1 else _size(palette, colors) > 1


@inline
def _scratch(work: Work, number: int, like: Vec) -> Vec:
    return load(work.trace, number * lanes(like), like)


@inline
def _count(palette: FewWords, totals: tuple[Vec, Vec, Vec], colors: Vec) -> tuple[Vec, Vec, Vec]:
    (sure, maybe, unsure), is_open = totals, _is_open(palette, colors)
    return where(is_open, sure, sure | colors), maybe | colors, where(is_open, unsure + 1, unsure)


@inline
def _count_spilled(totals: Any, w: int, context: tuple[FewWords, Work, int]) -> Any:
    palette, work, first = context
    colors = load(work.cells, w * len(palette.width) + first, palette.group)
    return _count(palette, totals, colors)


@inline
def _list_set(count: int, w: int, context: tuple[FewWords, Work, int]) -> int:
    palette, work, first = context
    width = len(palette.width)
    store(
        work.trace, (5 + count) * width + first, load(work.cells, w * width + first, palette.group)
    )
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
    every: np.ndarray
    width: tuple[bool, ...] = (True,)
    group: tuple[bool, ...] = (True,)

    def sizes(self, n: int) -> dict[str, Any]:
        return {"cells": n + 1, "ints": self.row(n)}

    @method
    def row(self, v: int) -> int:
        return (3 + v) * self.size

    @method
    def reset(self, work: Work, slot: int, v: int, a: int, b: int) -> None:
        put(work.cells, v, a + 1 if a == b else _OPEN)
        for j in range(self.size):
            put(work.ints, self.row(v) + j, at(self.every, j))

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
    def lacks_both(self, some: _Row, others: _Row, c: Vec) -> Vec:
        return self.lacks(some, c) & self.lacks(others, c)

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


def palette(q: int, graph: Neighbors) -> FewWords | ManyWords:
    """The fastest storage for sets of q colors."""
    if q > 512:
        return ManyWords(set_words(q), full_set(q, set_words(q)))
    size = 1 << (set_words(q) - 1).bit_length()
    every = full_set(q, size).astype(np.uint32 if q <= 32 else np.uint64)
    return FewWords(every, len(graph.width), (True,) * (16 if size == 1 else 32), (True,) * size)


def full_set(q: int, size: int) -> np.ndarray:
    """All q colors, in `size` words."""
    return np.packbits(np.arange(64 * size) < q, bitorder="little").view(np.uint64)
