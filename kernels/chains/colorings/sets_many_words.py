"""Color sets of any size, stored for `bounding.py` as `sets_one_word.py` lays down."""

from typing import Any, NamedTuple

import numpy as np

from ...driver import Work
from ...intrinsics.scalar import i64, load_item, lowest_bit, pick, store_item
from ...intrinsics.simd import (
    Vec,
    bit,
    bitmask,
    convert,
    halves,
    iota,
    join,
    lanes,
    load,
    popcounts,
    splat,
    store,
    transposed,
    where,
)
from ...jit import Constant, constant, inline, method
from ...sites.neighbors import Neighbors, fold
from ...sites.site_pairs import read
from .couplings import NO_COLOR, set_words
from .sets_one_word import MAYBE, OWN, RESERVED, SETS, SURE, WORD

_LANES = 8
_LONGEST_PART = 4  # words
_ROOMY = 24  # colors for each neighbor
_BUDGET = 1 << 28  # bytes of rows, beyond which a cohort has fewer runs


class Rows(NamedTuple):
    """A set is several words, in *parts* that are moved as one.

    A row of `work.cells` holds, part by part, the colors that a vertex surely blocks and those that
    it may. Settled vertices share the rows of a small table, which spares the cache; the rows of
    open ones come after it. From `RESERVED` on, `work.sites` has the row of each run's vertices.
    """

    graph: Neighbors
    degrees: np.ndarray
    every: np.ndarray
    part: Constant
    several: Constant  # a set has more than one part
    roomy: Constant  # and the first color is so often free that `settle` pays
    block: Constant  # as long as a part of every run's set
    width: Constant = constant(_LANES)

    def most_runs(self) -> int:
        return min(max(_BUDGET // (2 * len(self.degrees) * self.every.nbytes), 1), len(self.width))

    def for_one_run(self) -> "Rows":
        return self._replace(width=constant(1), block=self.part)

    def sizes(self, runs: int) -> dict[str, Any]:
        words, n, width = len(self.every), len(self.degrees), len(self.width)
        cells = 2 * words * (WORD * len(self.part) + 3 + runs * n)
        if cells >> 32:
            raise ValueError(f"the color sets of {n:,} vertices need over 32 GB: use fewer colors")
        trace = (SETS * words + 3 * len(self.part)) * width
        return {
            "cell": np.uint64,
            "cells": cells,
            "trace": trace,
            "sites": RESERVED + runs * (n + 1),
        }

    @method
    def length(self) -> int:
        return len(self.every) if len(self.several) else len(self.part)

    @method
    def make_ready(self, work: Work, runs: int) -> None:
        for c in range(WORD * len(self.part)):
            one = bit(c - WORD * iota(self.part))
            store(work.cells, _settled_row(self, c), join(one, one))
        for slot in range(runs):
            store_item(work.sites, _entry(self, slot, len(self.degrees)), _open_row(self, 0, -2))

    @method
    def reset(self, work: Work, slot: int, v: int, a: int, b: int) -> None:
        row = _settled_row(self, a) if a == b else _open_row(self, slot, v)
        store_item(work.sites, _entry(self, slot, v), row)
        for j in range(0, 0 if a == b else self.length(), len(self.part)):
            store(work.cells, row + 2 * j + len(self.part), load(self.every, j, self.part))

    @method
    def extremes(self, work: Work, slot: int, v: int) -> tuple[int, int]:
        row, part = i64(load_item(work.sites, _entry(self, slot, v))), len(self.part)
        low, rest = divmod(row // (2 * part), self.length() // part)
        c = low + WORD * (self.length() - part * (rest + 1))
        return (c, c) if row < _open_row(self, 0, 0) else (i64(0), i64(1))

    @method
    def settle(self, work: Work, site: int, live: int, u: Vec, c: Vec) -> tuple[int, int]:
        done = was_open = i64(0)
        rest = live & bitmask(c != NO_COLOR) if len(self.roomy) else 0
        store(work.values, 0, join(convert(u, np.uint16), c))
        while rest:
            slot, rest = lowest_bit(rest), rest & (rest - 1)
            v, color = (
                _vertex(work, site, slot),
                i64(load_item(work.values, len(self.width) + slot)),
            )
            word = (color >> 6) + ((color >> 6) & -len(self.part)) + len(self.part)
            rows = work.sites[_entry(self, slot, 0) :]
            near = fold(self.graph, v, _unite_word, i64(0), (rows, work.cells[word:]))
            takes = (~near >> (color & 63)) & (
                load_item(work.values, slot) >= load_item(self.degrees, v)
            )
            row = i64(load_item(rows, v))
            store_item(rows, v, pick(takes, _settled_row(self, color), row))
            done |= takes << slot
            was_open |= (takes & (row >= _open_row(self, 0, 0))) << slot
        return done, was_open

    @method
    def survey(self, work: Work, site: int, live: int) -> Vec:
        near, part, width = work.trace, len(self.part), len(self.width)
        none, staged = splat(0, np.uint64, self.part), SETS * self.length() * width
        for j in range(0, self.length(), len(self.part)):
            rest, cells = live, work.cells[2 * j :]
            while rest:
                slot, rest = lowest_bit(rest), rest & (rest - 1)
                v, rows = _vertex(work, site, slot), work.sites[_entry(self, slot, 0) :]
                context = rows, cells, _open_row(self, 0, 0)
                colors, unsure = fold(self.graph, v, _unite, (join(none, none), i64(0)), context)
                store(near, staged + 2 * part * slot, colors)
                store(
                    near,
                    staged + part * (2 * width + slot),
                    load(cells, load_item(rows, v) + part, none),
                )
                store_item(work.words, width + slot, unsure)
            block = iota(self.block)
            sure, maybe = halves(transposed(load(near, staged, join(block, block)), self.width))
            own = transposed(load(near, staged + 2 * lanes(block), block), self.width)
            for kind, words in (OWN, own), (SURE, sure), (MAYBE, maybe):
                store(near, (kind * self.length() + j) * width, words)
        return load(work.words, width, self.width)

    @method
    def commit(self, work: Work, site: int, live: int, is_open: Vec) -> None:
        near, part, width = work.trace, len(self.part), len(self.width)
        staged, opens, c = SETS * self.length() * width, bitmask(is_open), iota(self.width)
        for j in range(self.length()):
            colors = read(near, OWN + j, c)
            c = where(colors != 0, popcounts(colors - 1) + WORD * j, c)
        store(work.words, width, _settled_row(self, c))
        for j in range(0, self.length(), len(self.part)):
            store(
                near, staged, transposed(load(near, OWN + j * width, iota(self.block)), self.part)
            )
            rest = live
            while rest:
                slot, rest = lowest_bit(rest), rest & (rest - 1)
                v, stays = _vertex(work, site, slot), (opens >> slot) & 1
                row = pick(stays, _open_row(self, slot, v), _open_row(self, 0, -1))
                store(work.cells, row + 2 * j + part, load(near, staged + part * slot, self.part))
                store_item(
                    work.sites,
                    _entry(self, slot, v),
                    pick(stays, row, load_item(work.words, width + slot)),
                )


@inline
def _entry(sets: Rows, slot: int, v: int) -> int:
    return RESERVED + slot * (len(sets.degrees) + 1) + v


@inline
def _settled_row(sets: Rows, c: Any) -> Any:
    """The row of {c}. Rows overlap: colors a whole part apart share the part that is not 0."""
    part = len(sets.part)
    low = c & (WORD * part - 1)
    return 2 * (low * sets.length() + (sets.length() - part) - ((c >> 6) & -part))


@inline
def _open_row(sets: Rows, slot: int, v: int) -> int:
    """Before those of the first run come an empty row, and one that is written but never read."""
    return 2 * sets.length() * (WORD * len(sets.part) + 3 + slot * len(sets.degrees) + v)


@inline
def _vertex(work: Work, site: int, slot: int) -> int:
    return site if site >= 0 else i64(load_item(work.sites, slot))


@inline
def _unite_word(colors: int, w: int, context: tuple[np.ndarray, np.ndarray]) -> int:
    rows, cells = context
    return colors | i64(load_item(cells, load_item(rows, w)))


@inline
def _unite(totals: tuple[Vec, int], w: int, context: Any) -> tuple[Vec, int]:
    (colors, unsure), (rows, cells, first_open) = totals, context
    return colors | load(cells, load_item(rows, w), colors), unsure + (
        load_item(rows, w) >= np.uint32(first_open)
    )


def rows(q: int, graph: Neighbors, degrees: np.ndarray) -> Rows:
    """The storage that serves any q."""
    words = set_words(q)
    part = min(1 << (words - 1).bit_length(), _LONGEST_PART)
    colors = np.arange(WORD * (words + -words % part)) < q
    every = np.packbits(colors, bitorder="little").view(np.uint64)
    several, roomy = words > part, words > part and q > _ROOMY * float(degrees.mean())
    flags = constant(part), constant(several), constant(roomy)
    return Rows(graph, degrees.astype(np.uint32), every, *flags, constant(part * _LANES))
