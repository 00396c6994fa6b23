"""Color sets of any size, for `bounding.py`, with the methods that `sets_one_word.py` lists."""

from typing import Any, NamedTuple

import numpy as np

from ...driver import Work
from ...intrinsics import simd
from ...intrinsics.scalar import i64, load_item, pick, set_bits, store_item
from ...intrinsics.simd import Vec
from ...jit import Constant, constant, inline, method
from ...sites.neighbors import Neighbors, fold
from ...sites.site_pairs import read
from .couplings import NO_COLOR, set_words
from .sets_one_word import MAYBE, OWN, RESERVED, SETS, SURE, WORD

_LANES = 8
_LONGEST_PART = 4  # words
_SHORTCUT_RATIO = 24  # colors for each neighbor, above which `settle` pays
_EXTRA_ROWS = 3  # between the table and the first run's rows: see `_open_row`
_EMPTY = -2
_UNREAD = -1
_BUDGET = 1 << 28  # bytes of rows, beyond which fewer runs are taken at once


class ManyWords(NamedTuple):
    """A set is several words, in *parts* that are moved as one.

    A row of `work.cells` holds, part by part, the colors that a vertex surely blocks and those that
    it may. Settled vertices share the rows of a small table, which spares the cache; the rows of
    open ones come after it. From `RESERVED` on, `work.sites` has the row of each run's vertices.
    """

    graph: Neighbors
    degrees: np.ndarray
    every: np.ndarray  # the set of all colors
    part: Constant  # the words in a part
    several: Constant  # a set has more than one part
    shortcut: (
        Constant  # use `settle`: sets are long, and the first color drawn is nearly always free
    )
    block: Constant  # the words in a part, times the lanes
    width: Constant = constant(_LANES)

    def most_runs(self) -> int:
        return min(max(_BUDGET // (2 * len(self.degrees) * self.every.nbytes), 1), len(self.width))

    def for_one_run(self) -> "ManyWords":
        return self._replace(width=constant(1), block=self.part)

    def sizes(self, runs: int) -> dict[str, Any]:
        words = len(self.every)
        n = len(self.degrees)
        width = len(self.width)
        cells = 2 * words * (WORD * len(self.part) + _EXTRA_ROWS + runs * n)
        if cells >> 32:
            raise ValueError(f"the color sets of {n:,} vertices need over 32 GB: use fewer colors")
        trace = (SETS * words + 3 * len(self.part)) * width
        sites = RESERVED + runs * (n + 1)
        return {"cell": np.uint64, "cells": cells, "trace": trace, "sites": sites}

    @method
    def length(self) -> int:
        return len(self.every) if len(self.several) else len(self.part)

    @method
    def make_ready(self, work: Work, runs: int) -> None:
        for c in range(WORD * len(self.part)):
            one = simd.bit(c - WORD * simd.iota(self.part))
            simd.store(work.cells, _settled_row(self, c), simd.join(one, one))
        for slot in range(runs):
            padding = _entry(self, slot, len(self.degrees))
            store_item(work.sites, padding, _open_row(self, 0, _EMPTY))

    @method
    def reset(self, work: Work, slot: int, v: int, a: int, b: int) -> None:
        row = _settled_row(self, a) if a == b else _open_row(self, slot, v)
        store_item(work.sites, _entry(self, slot, v), row)
        for j in range(0, 0 if a == b else self.length(), len(self.part)):
            colors = simd.load(self.every, j, self.part)
            simd.store(work.cells, row + 2 * j + len(self.part), colors)

    @method
    def extremes(self, work: Work, slot: int, v: int) -> tuple[int, int]:
        row = i64(load_item(work.sites, _entry(self, slot, v)))
        part = len(self.part)
        # This inverts `_settled_row`. For an open vertex, any two different colors will do.
        low, rest = divmod(row // (2 * part), self.length() // part)
        c = low + WORD * (self.length() - part * (rest + 1))
        return (c, c) if row < _open_row(self, 0, 0) else (i64(0), i64(1))

    @method
    def settle(self, work: Work, site: int, live: int, u: Vec, c: Vec) -> tuple[int, int]:
        done = was_open = i64(0)
        simd.store(work.values, 0, simd.join(simd.convert(u, np.uint16), c))
        for slot in set_bits(live & simd.bitmask(c != NO_COLOR) if len(self.shortcut) else 0):
            v = _vertex(work, site, slot)
            color = i64(load_item(work.values, len(self.width) + slot))
            # The word of a row that says whether the vertex may have this color.
            word = (color >> 6) + ((color >> 6) & -len(self.part)) + len(self.part)
            rows = work.sites[_entry(self, slot, 0) :]
            near = fold(self.graph, v, _unite_word, i64(0), (rows, work.cells[word:]))
            # Every copy takes it if no neighbor may have it, and u is too large for any to hold.
            none_holds = load_item(work.values, slot) >= load_item(self.degrees, v)
            takes = (~near >> (color & 63)) & none_holds
            row = i64(load_item(rows, v))
            store_item(rows, v, pick(takes, _settled_row(self, color), row))
            done |= takes << slot
            was_open |= (takes & (row >= _open_row(self, 0, 0))) << slot
        return done, was_open

    @method
    def survey(self, work: Work, site: int, live: int) -> Vec:
        near = work.trace
        part = len(self.part)
        width = len(self.width)
        none = simd.splat(0, np.uint64, self.part)
        staged = SETS * self.length() * width
        for j in range(0, self.length(), len(self.part)):
            cells = work.cells[2 * j :]
            for slot in set_bits(live):
                v = _vertex(work, site, slot)
                rows = work.sites[_entry(self, slot, 0) :]
                context = rows, cells, _open_row(self, 0, 0)
                empty = simd.join(none, none), i64(0)
                colors, unsure = fold(self.graph, v, _unite, empty, context)
                simd.store(near, staged + 2 * part * slot, colors)
                own_part = simd.load(cells, load_item(rows, v) + part, none)
                simd.store(near, staged + part * (2 * width + slot), own_part)
                store_item(work.words, width + slot, unsure)
            # The parts were staged run by run. Transposing gives a vector over runs for each word.
            block = simd.iota(self.block)
            by_run = simd.load(near, staged, simd.join(block, block))
            sure, maybe = simd.halves(simd.transposed(by_run, self.width))
            own_by_run = simd.load(near, staged + 2 * simd.lanes(block), block)
            own = simd.transposed(own_by_run, self.width)
            for kind, words in (OWN, own), (SURE, sure), (MAYBE, maybe):
                simd.store(near, (kind * self.length() + j) * width, words)
        return simd.load(work.words, width, self.width)

    @method
    def commit(self, work: Work, site: int, live: int, is_open: Vec) -> None:
        near = work.trace
        part = len(self.part)
        width = len(self.width)
        staged = SETS * self.length() * width
        opens = simd.bitmask(is_open)
        # A settled vertex has one bit, and `colors - 1` has as many bits as lie below it.
        c = simd.iota(self.width)
        for j in range(self.length()):
            colors = read(near, OWN + j, c)
            c = simd.where(colors != 0, simd.popcounts(colors - 1) + WORD * j, c)
        simd.store(work.words, width, _settled_row(self, c))
        for j in range(0, self.length(), len(self.part)):
            by_word = simd.load(near, OWN + j * width, simd.iota(self.block))
            simd.store(near, staged, simd.transposed(by_word, self.part))
            for slot in set_bits(live):
                v = _vertex(work, site, slot)
                stays = (opens >> slot) & 1
                row = pick(stays, _open_row(self, slot, v), _open_row(self, 0, _UNREAD))
                own_part = simd.load(near, staged + part * slot, self.part)
                simd.store(work.cells, row + 2 * j + part, own_part)
                settled = load_item(work.words, width + slot)
                store_item(work.sites, _entry(self, slot, v), pick(stays, row, settled))


@inline
def _entry(sets: ManyWords, slot: int, v: int) -> int:
    """Where `work.sites` says which row a run's vertex has. Vertex n pads neighbor lists."""
    return RESERVED + slot * (len(sets.degrees) + 1) + v


@inline
def _settled_row(sets: ManyWords, c: Any) -> Any:
    """Where the row of a vertex that is settled on color c begins.

    Such a row is 0 but for one part, so rows can overlap. For each bit of a part, the table has a
    row of zeros that ends in a part with that bit. Color c begins so far into that row that the bit
    falls in c's own part, and runs on into the zeros of the next row.
    """
    part = len(sets.part)
    low = c & (WORD * part - 1)
    return 2 * (low * sets.length() + (sets.length() - part) - ((c >> 6) & -part))


@inline
def _open_row(sets: ManyWords, slot: int, v: int) -> int:
    """Where the row of a run's vertex v begins, while v is open.

    Three rows lie between the table and those of slot 0. The first is zeros for the table's last
    row to run on into. Vertex `_EMPTY` has no colors, and stands for the padding of neighbor lists.
    Vertex `_UNREAD` takes the writes that `commit` does not need, which spares a branch.
    """
    return 2 * sets.length() * (WORD * len(sets.part) + _EXTRA_ROWS + slot * len(sets.degrees) + v)


@inline
def _vertex(work: Work, site: int, slot: int) -> int:
    return site if site >= 0 else i64(load_item(work.sites, slot))


@inline
def _unite_word(colors: int, w: int, context: tuple[np.ndarray, np.ndarray]) -> int:
    rows, cells = context
    return colors | i64(load_item(cells, load_item(rows, w)))


@inline
def _unite(totals: tuple[Vec, int], w: int, context: Any) -> tuple[Vec, int]:
    colors, unsure = totals
    rows, cells, first_open = context
    row = load_item(rows, w)
    return colors | simd.load(cells, row, colors), unsure + (row >= np.uint32(first_open))


def many_words(q: int, graph: Neighbors, degrees: np.ndarray) -> ManyWords:
    """The storage that serves any q."""
    words = set_words(q)
    part = min(1 << (words - 1).bit_length(), _LONGEST_PART)
    colors = np.arange(WORD * (words + -words % part)) < q
    every = np.packbits(colors, bitorder="little").view(np.uint64)
    several = words > part
    shortcut = several and q > _SHORTCUT_RATIO * float(degrees.mean())
    flags = constant(part), constant(several), constant(shortcut)
    return ManyWords(graph, degrees.astype(np.uint32), every, *flags, constant(part * _LANES))
