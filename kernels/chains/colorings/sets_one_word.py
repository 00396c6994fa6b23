"""How `bounding.py` asks for its color sets, and a storage for sets of one word.

Each run's vertex is `site`, or if that is negative its entry of `work.sites`. `live` has a bit for
each run that goes on. Beside the short methods of `Words`, a storage has these:

`settle(work, site, live, u, c)`
    A shortcut, which may do nothing: give color c to vertices where every copy would take it.
    Return a bit for each run where it did, and one for each of these whose vertex was open.
`survey(work, site, live)`
    Fill in the sets `OWN`, `SURE` and `MAYBE`, and return the numbers of open neighbors.
`commit(work, site, live, is_open)`
    Give the vertices the sets in `OWN`.
"""

from typing import Any, NamedTuple

import numpy as np

from ...driver import Work
from ...intrinsics.scalar import highest_bit, i64, load_item, lowest_bit, set_bits, store_item
from ...intrinsics.simd import Vec, load, splat, store, where, zeros_like
from ...jit import Constant, constant, inline, method
from ...rng.streams import lesser
from ...sites.neighbors import Neighbors, fold, fold_rest, fold_table
from ...sites.site_pairs import read, write

# `work.trace` begins with these sets, each word a vector over the runs: the colors of the vertex,
# of its settled neighbors, and of all its neighbors; and two for scratch.
OWN, SURE, MAYBE, SEEN, FOUND, SETS = range(6)

WORD = 64
RESERVED = 32  # entries of work.sites that are the scheme's


class Words(NamedTuple):
    """A set is one word. `work.cells` holds a vector over the runs for each vertex."""

    graph: Neighbors
    n: int
    every: np.ndarray  # the set of all colors, in the narrowest word that holds it
    width: Constant = constant(16)  # its length is known when compiling

    def most_runs(self) -> int:
        return len(self.width)

    def for_one_run(self) -> "Words":
        return self._replace(width=constant(1))

    def sizes(self, runs: int) -> dict[str, Any]:
        trace = (SETS + len(self.graph.width)) * len(self.width)
        cells = (self.n + 1) * len(self.width)
        return {"cell": self.every.dtype, "cells": cells, "trace": trace, "sites": RESERVED}

    @method
    def length(self) -> int:
        """The number of words in a set."""
        return 1

    @method
    def make_ready(self, work: Work, runs: int) -> None:
        """Set up whatever a block of runs shares."""

    @method
    def reset(self, work: Work, slot: int, v: int, a: int, b: int) -> None:
        colors = 1 << a if a == b else i64(load_item(self.every, 0))
        store_item(work.cells, v * len(self.width) + slot, colors)

    @method
    def extremes(self, work: Work, slot: int, v: int) -> tuple[int, int]:
        """Two colors that are equal only if v is settled, with that color."""
        colors = i64(load_item(work.cells, v * len(self.width) + slot))
        return lowest_bit(colors), highest_bit(colors)

    @method
    def settle(self, work: Work, site: int, live: int, u: Vec, c: Vec) -> tuple[int, int]:
        return i64(0), i64(0)

    @method
    def survey(self, work: Work, site: int, live: int) -> Vec:
        graph = self.graph
        near = work.trace
        none = splat(0, work.cells.dtype, self.width)
        totals = none, none, none
        if site >= 0:
            write(near, OWN, read(work.cells, site, none))
            totals = fold(graph, site, _count_at, totals, (self, work, i64(0)))
        else:
            # Each run has its own vertex, so its neighbors' sets are first copied to its lane. Then
            # all runs are counted at once.
            for slot in set_bits(live):
                _collect(self, work, slot, i64(load_item(work.sites, slot)))
            if len(graph.spills):
                totals = read(near, SURE, none), read(near, MAYBE, none), read(near, SEEN, none)
            for k in range(len(graph.width)):
                totals = _count(totals, read(near, SETS + k, none))
        write(near, SURE, totals[0])
        write(near, MAYBE, totals[1])
        return totals[2]

    @method
    def commit(self, work: Work, site: int, live: int, is_open: Vec) -> None:
        if site >= 0:
            write(work.cells, site, load(work.trace, OWN, self.width))
        for slot in set_bits(live if site < 0 else 0):
            place = i64(load_item(work.sites, slot)) * len(self.width) + slot
            store_item(work.cells, place, load_item(work.trace, OWN + slot))


@inline
def _count(totals: tuple[Vec, Vec, Vec], colors: Vec) -> tuple[Vec, Vec, Vec]:
    """Add a neighbor's colors to the sets `SURE` and `MAYBE`, and to the number of open ones."""
    sure, maybe, unsure = totals
    is_open = (colors & (colors - 1)) != 0  # more than one bit is set
    return where(is_open, sure, sure | colors), maybe | colors, where(is_open, unsure + 1, unsure)


@inline
def _count_at(totals: Any, w: int, context: tuple[Words, Work, int]) -> Any:
    sets, work, slot = context
    sure, maybe, unsure = _count(totals, load(work.cells, w * len(sets.width) + slot, totals[0]))
    # Open neighbors cannot block more than WORD colors, and the cap keeps the count from wrapping.
    return sure, maybe, lesser(unsure, zeros_like(unsure) | WORD)


@inline
def _list(vector: int, w: int, context: tuple[Words, Work, int]) -> int:
    """Copy one run's set of w to its lane of a vector in `work.trace`, and name the next vector."""
    sets, work, slot = context
    colors = load_item(work.cells, w * len(sets.width) + slot)
    store_item(work.trace, vector * len(sets.width) + slot, colors)
    return vector + 1


@inline
def _collect(sets: Words, work: Work, slot: int, v: int) -> None:
    """Copy the sets of v and of its neighbors in the table to one lane, and total the others."""
    context = sets, work, slot
    _list(i64(OWN), v, context)
    fold_table(sets.graph, v, _list, i64(SETS), context)
    if len(sets.graph.spills):
        none = splat(0, work.cells.dtype, 1)
        totals = fold_rest(sets.graph, v, _count_at, (none, none, none), context, True)
        for k in range(3):
            store(work.trace, (SURE + k) * len(sets.width) + slot, totals[k])


def words(q: int, graph: Neighbors, n: int) -> Words:
    """The storage for at most `WORD` colors on n vertices."""
    word = np.promote_types(np.min_scalar_type((1 << q) - 1), np.uint16)
    return Words(graph, n, np.array([(1 << q) - 1], word))
