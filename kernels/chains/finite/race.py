"""A coupling of all starts of a transition matrix at once: the exponential race.

At each step every state z gets a clock E_z ~ Exp(1), and a copy at x moves to the z with the least
E_z / P(x, z). Copies in the same state are merged.
"""

from typing import NamedTuple

import numpy as np

from ...driver import DONE, UNMET, LaunchHints, Runs, Span, Work, workspace
from ...intrinsics import simd
from ...intrinsics.argmin import smallest
from ...intrinsics.scalar import i64, load_item, lowest_bit, prefetch, store_item
from ...intrinsics.simd import Vec
from ...jit import Constant, constant, inline, method
from ...rng.streams import exponential, lesser, philox
from .tables import Rows, extent

_PAIRED = 8  # states that differ in this bit alone take the two words of one Philox block
_LIVE, _ENTRIES = range(2)  # the number of occupied states, and of the entries in their rows


class Race(NamedTuple):
    """Starts are ignored. The states written out are equal only if all copies have merged."""

    matrix: Rows
    inverses: np.ndarray  # 1 / P(x, z), entry by entry
    n: int
    metered: bool = False  # count time in entries raced, not in steps, to measure a run's cost
    width: Constant = constant(_PAIRED)  # entries of a row that race as one vector
    batch: Constant = constant(2 * _PAIRED)  # entries whose clocks are drawn as one vector
    max_runs: int = 1

    def workspace(self) -> Work:
        # cells: the occupied states; values: a mark for each state; reals: the clocks
        return workspace(cells=self.n, values=self.n, reals=self.n + len(self.batch) - 1, ints=2)

    def for_one_run(self) -> "Race":
        return self._replace(width=constant(1), batch=constant(1))

    def launch_hints(self) -> LaunchHints:
        return LaunchHints(True, {"cells": 1, "values": 1, "reals": 1}, in_step=True)

    @method
    def load(self, work: Work, runs: Runs) -> None:
        for state in range(self.n):
            store_item(work.cells, state, state)
        work.ints[_LIVE] = self.n
        work.ints[_ENTRIES] = self.matrix.starts[self.n]

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        live = work.ints[_LIVE]
        entries = work.ints[_ENTRIES]
        if cursor >= span.end - span.begin or (live == 1 and span.until_met):
            store_item(runs.times, 0, cursor if live == 1 else UNMET)
            return DONE
        # The state takes the position's place in Philox's counter, so the step is the substream.
        key = span.key + span.begin + cursor
        by_state = 2 * entries >= self.n  # else most clocks would go unread
        if by_state:
            _draw_by_state(self, work.reals, key, load_item(runs.ids, 0))
        else:
            _draw_by_entry(self, work, key, load_item(runs.ids, 0), live)
        count = 0
        for i in range(live):
            first, size = extent(self.matrix, i64(load_item(work.cells, i)))
            # Clocks by state are in the order of a full row. Other rows must gather theirs.
            own = (0 if size == self.n else -1) if by_state else count
            store_item(work.cells, i, _winner(self, work.reals, own, first, size))
            count += size
        _merge_copies(self.matrix, work, live)
        return cursor + (entries if self.metered else 1)

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        store_item(runs.x, 0, load_item(work.cells, 0))
        store_item(runs.y, 0, load_item(work.cells, work.ints[_LIVE] - 1))


def race(matrix: Rows) -> Race:
    """The race on a matrix."""
    with np.errstate(divide="ignore", over="ignore"):
        return Race(matrix, 1 / matrix.probs, len(matrix.starts) - 1)


@inline
def _draw_by_state(race: Race, clocks: np.ndarray, key: int, run: int) -> None:
    """The clock of each state. A block of Philox serves two of them."""
    runs = simd.splat(run, np.uint64, race.width)
    for group in range(0, race.n, 2 * _PAIRED):
        for z in range(group, min(group + _PAIRED, race.n), len(race.width)):
            a, b = philox(key, simd.iota(race.width) + z, runs)
            simd.store(clocks, z, exponential(a))
            if z + _PAIRED < race.n:
                simd.store(clocks, z + _PAIRED, exponential(b))


@inline
def _draw_by_entry(race: Race, work: Work, key: int, run: int, live: int) -> None:
    """The clock of each entry in the occupied rows. Each place first holds the entry's state."""
    count = 0
    for i in range(live):
        first, size = extent(race.matrix, i64(load_item(work.cells, i)))
        prefetch(race.inverses, first + size - 1)
        for j in range(0, size, len(race.width)):
            prefetch(race.inverses, first + j)
            simd.store(work.reals, count + j, _states(race, first + j))
        count += size
    for j in range(0, count, len(race.batch)):
        states = simd.bitcast(simd.load(work.reals, j, race.batch), np.uint64)
        a, b = philox(key, states & ~_PAIRED, simd.splat(run, np.uint64, states))
        simd.store(work.reals, j, exponential(simd.where((states & _PAIRED) == 0, a, b)))


@inline
def _states(race: Race, entry: int) -> Vec:
    """The columns of the entries from this one on."""
    return simd.convert(simd.load(race.matrix.columns, entry, race.width), np.uint64)


@inline
def _scores(race: Race, clocks: np.ndarray, own: int, first: int, j: int) -> Vec:
    """The scores of a row from entry j on. Its clocks lie from `own` on, or else by state."""
    inverses = simd.load(race.inverses, first + j, race.width)
    if own >= 0:
        return simd.load(clocks, own + j, race.width) * inverses
    return simd.gather(clocks, _states(race, first + j)) * inverses


@inline
def _winner(race: Race, clocks: np.ndarray, own: int, first: int, size: int) -> int:
    """The state with the least score in a row. Each lane keeps its best, and where that was."""
    lanes = simd.iota(race.width)
    best = simd.where(lanes < size, _scores(race, clocks, own, first, i64(0)), np.inf)
    places = simd.zeros_like(lanes)
    for step in range(len(race.width), size, len(race.width)):
        j = min(step, size - len(race.width))  # the last vector overlaps the one before
        scores = _scores(race, clocks, own, first, j)
        places = simd.where(scores < best, j, places)
        best = lesser(scores, best)
    k = lowest_bit(simd.bitmask(best == smallest(best)))
    return i64(load_item(race.matrix.columns, first + i64(simd.lane(places, k)) + k))


@inline
def _merge_copies(matrix: Rows, work: Work, live: int) -> None:
    """Drop repeats from the first `live` cells, and count those that are left."""
    kept = entries = 0
    for i in range(live):
        z = i64(load_item(work.cells, i))
        new = 1 - i64(load_item(work.values, z))
        store_item(work.values, z, 1)
        store_item(work.cells, kept, z)
        kept += new
        entries += new * extent(matrix, z)[1]
    for i in range(kept):
        store_item(work.values, load_item(work.cells, i), 0)
    work.ints[_LIVE] = kept
    work.ints[_ENTRIES] = entries
