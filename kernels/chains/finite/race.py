"""A coupling of all starts of a transition matrix at once: the exponential race.

At each step every state z gets a clock E_z ~ Exp(1), and a copy at x moves to the z with the least
E_z / P(x, z). Copies in the same state are merged.
"""

from typing import NamedTuple

import numpy as np

from ...driver import DONE, UNMET, Runs, Span, Work, workspace
from ...intrinsics import simd
from ...intrinsics.argmin import smallest
from ...intrinsics.scalar import i64, load_item, lowest_bit, prefetch, store_item
from ...intrinsics.simd import Vec
from ...jit import inline, method
from ...rng.streams import exponential, lesser, philox
from .tables import Rows, extent

_LANES = 8
_TWICE = 16
_WIDE = 32  # blocks of Philox at once
_STRETCH = 1 << 16  # entries raced in one call of `advance`
LIVE, ENTRIES = range(2)  # the number of occupied states, and of the entries in their rows


class Race(NamedTuple):
    """Starts are ignored. The states written out are equal only if all copies have merged."""

    matrix: Rows
    inverses: np.ndarray  # 1 / P(x, z), entry by entry
    n: int
    metered: bool = False  # count time in entries raced, not in steps, to measure a run's cost
    max_runs: int = 1

    def workspace(self) -> Work:
        # cells: the occupied states; values: a mark for each state; ints: see `LIVE` and `ENTRIES`
        room = self.n + 2 * _WIDE + _LANES
        return workspace(cells=self.n, values=self.n, sites=room, reals=room, ints=2)

    @method
    def load(self, work: Work, runs: Runs) -> None:
        for state in range(self.n):
            store_item(work.cells, state, state)
        work.ints[LIVE] = self.n
        work.ints[ENTRIES] = self.matrix.starts[self.n]
        runs.times[0] = UNMET if self.n > 1 else 0

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        live = work.ints[LIVE]
        entries = work.ints[ENTRIES]
        done = 0
        while cursor < span.end - span.begin and (live > 1 or not span.until_met):
            if done > _STRETCH:
                work.ints[LIVE] = live
                work.ints[ENTRIES] = entries
                return cursor
            done += entries
            length = entries if self.metered else 1
            run = runs.ids[0]
            live, entries = _step(self, work, span.key, span.begin + cursor, run, live, entries)
            cursor += length
        work.ints[LIVE] = live
        runs.times[0] = cursor if live == 1 else UNMET
        return DONE

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        store_item(runs.x, 0, load_item(work.cells, 0))
        store_item(runs.y, 0, load_item(work.cells, work.ints[LIVE] - 1))


def race(matrix: Rows) -> Race:
    """The race on a matrix."""
    with np.errstate(divide="ignore", over="ignore"):
        return Race(matrix, 1 / matrix.probs, len(matrix.starts) - 1)


@inline
def _clock_words(key: int, position: int, run: int, states: Vec) -> tuple[Vec, Vec]:
    """The words of the two states that differ from each of `states` at most in bit 3.

    The state takes the position's place in Philox's counter, so the step selects the substream.
    Thus a state has the same clock in `_draw_all` and in `_draw_some`.
    """
    return philox(key + position, states & ~_LANES, simd.splat(run, np.uint64, states))


@inline
def _draw_all(race: Race, clocks: np.ndarray, key: int, position: int, run: int) -> None:
    """The clock of each state."""
    # Each block of Philox serves two states, so the first eight of every sixteen are enough.
    firsts = (simd.iota(_WIDE) & -_LANES) + simd.iota(_WIDE)
    z = 0
    while race.n - z > _TWICE:
        a, b = _clock_words(key, position, run, firsts + z)
        _interleave(clocks, z, simd.halves(a)[0], simd.halves(b)[0])
        _interleave(clocks, z + _WIDE, simd.halves(a)[1], simd.halves(b)[1])
        z += 2 * _WIDE
    for rest in range(z, race.n, _TWICE):
        a, b = _clock_words(key, position, run, simd.iota(_LANES) + rest)
        simd.store(clocks, rest, simd.bitcast(simd.join(a, b), np.float64))
    _to_clocks(clocks, race.n)


@inline
def _interleave(clocks: np.ndarray, z: int, a: Vec, b: Vec) -> None:
    """Put the words of 32 states in their order."""
    for k in range(2):
        words = simd.join(simd.halves(a)[k], simd.halves(b)[k])
        simd.store(clocks, z + k * _TWICE, simd.bitcast(words, np.float64))


@inline
def _to_clocks(clocks: np.ndarray, count: int) -> None:
    """Turn random words into clocks, in place."""
    for j in range(0, count, _TWICE):
        simd.store(clocks, j, exponential(simd.bitcast(simd.load(clocks, j, _TWICE), np.uint64)))


@inline
def _draw_some(race: Race, work: Work, key: int, position: int, run: int, live: int) -> None:
    """The clock of each entry in the occupied rows."""
    count = 0
    for i in range(live):
        first, size = extent(race.matrix, i64(load_item(work.cells, i)))
        prefetch(race.inverses, first + size - 1)
        for j in range(0, size, _LANES):
            prefetch(race.inverses, first + j)
            simd.store(work.sites, count + j, simd.load(race.matrix.columns, first + j, _LANES))
        count += size
    j = 0
    while count - j > _TWICE:
        _own_words(work.reals, j, key, position, run, simd.load(work.sites, j, _WIDE))
        j += _WIDE
    for rest in range(j, count, _TWICE):
        _own_words(work.reals, rest, key, position, run, simd.load(work.sites, rest, _TWICE))
    _to_clocks(work.reals, count)


@inline
def _own_words(clocks: np.ndarray, j: int, key: int, position: int, run: int, states: Vec) -> None:
    """Put the words of some states at j and on."""
    wide = simd.convert(states, np.uint64)
    a, b = _clock_words(key, position, run, wide)
    simd.store(clocks, j, simd.bitcast(simd.where((wide & _LANES) == 0, a, b), np.float64))


@inline
def _scores(race: Race, clocks: np.ndarray, own: int, first: int, j: int) -> Vec:
    """The scores of a row from entry j on. Its clocks lie from `own` on, or else by state."""
    if own >= 0:
        return simd.load(clocks, own + j, _LANES) * simd.load(race.inverses, first + j, _LANES)
    states = simd.convert(simd.load(race.matrix.columns, first + j, _LANES), np.uint64)
    return simd.gather(clocks, states) * simd.load(race.inverses, first + j, _LANES)


@inline
def _winner(race: Race, clocks: np.ndarray, own: int, first: int, size: int) -> int:
    """The state with the least score in a row. Each lane keeps its best, and where that was."""
    best = simd.where(simd.iota(_LANES) < size, _scores(race, clocks, own, first, i64(0)), np.inf)
    places = simd.zeros_like(simd.iota(_LANES))
    for step in range(_LANES, size, _LANES):
        j = min(step, size - _LANES)  # the last vector overlaps the one before
        scores = _scores(race, clocks, own, first, j)
        places = simd.where(scores < best, j, places)
        best = lesser(scores, best)
    k = lowest_bit(simd.bitmask(best == smallest(best)))
    return i64(load_item(race.matrix.columns, first + i64(simd.lane(places, k)) + k))


@inline
def _step(
    race: Race, work: Work, key: int, position: int, run: int, live: int, entries: int
) -> tuple[int, int]:
    """Move the `live` occupied states. Return how many are left, and the entries in their rows."""
    cells = work.cells
    matrix = race.matrix
    tabled = 2 * entries >= race.n  # else most clocks would go unread
    if tabled:
        _draw_all(race, work.reals, key, position, run)
    else:
        _draw_some(race, work, key, position, run, live)
    count = 0
    for i in range(live):
        first, size = extent(matrix, i64(load_item(cells, i)))
        # Clocks that lie by state are in the order of a full row. Other rows must gather theirs.
        own = (0 if size == race.n else -1) if tabled else count
        store_item(cells, i, _winner(race, work.reals, own, first, size))
        count += size
    return merge_copies(matrix, work, live)


@inline
def merge_copies(matrix: Rows, work: Work, live: int) -> tuple[int, int]:
    """Drop repeats from the first `live` cells. Return how many are left, and their rows' size."""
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
    return kept, entries
