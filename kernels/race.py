"""A coupling of all starts of a transition matrix at once: the exponential race.

At each step every state z gets a clock E_z ~ Exp(1), and a copy at x moves to the z with the least
E_z / P(x, z). Copies in the same state are merged.
"""

from typing import NamedTuple

import numpy as np

from kernels.bits import at, i64, lowest_bit, put
from kernels.driver import DONE, UNMET, Cohort, Span, Work, workspace
from kernels.jit import inline, method
from kernels.rows import Rows, extent
from kernels.simd import (
    Vec,
    bitmask,
    convert,
    gather,
    iota,
    lane,
    load,
    smallest,
    splat,
    store,
    where,
)
from kernels.streams import exponential, philox

_LANES = 8
_ENTRIES = 1 << 16  # raced in one stretch of work


class Race(NamedTuple):
    """Starts are ignored. The states written out are equal only if all copies have merged."""

    matrix: Rows
    inverses: np.ndarray  # 1 / P(x, z), entry by entry
    n: int
    cohort: int = 1

    def workspace(self) -> Work:
        # cells: the occupied states, then a mark for each state; ints: their number and entries
        return workspace(cells=2 * self.n + 1, reals=self.n + 2 * _LANES, ints=2)

    @method
    def load(self, work: Work, cohort: Cohort) -> None:
        times = cohort.times
        for state in range(self.n):
            put(work.cells, state, state)
        work.ints[0], work.ints[1] = self.n, self.matrix.starts[self.n]
        times[0] = UNMET if self.n > 1 else 0

    @method
    def advance(self, work: Work, span: Span, cohort: Cohort, cursor: int) -> int:
        runs, times = cohort.runs, cohort.times
        live, entries, done = work.ints[0], work.ints[1], 0
        while cursor < span.end - span.begin and (live > 1 or not span.until_met):
            if done > _ENTRIES:
                work.ints[0], work.ints[1] = live, entries
                return cursor
            done += entries
            live, entries = _step(self, work, span.key, span.begin + cursor, runs[0], live, entries)
            cursor += 1
        work.ints[0] = live
        times[0] = cursor if live == 1 else UNMET
        return DONE

    @method
    def unload(self, work: Work, cohort: Cohort) -> None:
        x, y = cohort.x, cohort.y
        x[0, 0], y[0, 0] = work.cells[0], work.cells[work.ints[0] - 1]


def race(matrix: Rows) -> Race:
    """The race on a matrix."""
    with np.errstate(divide="ignore", over="ignore"):
        return Race(matrix, 1 / matrix.chances, len(matrix.starts) - 1)


@inline
def _clock_words(key: int, position: int, run: int, states: Vec) -> tuple[Vec, Vec]:
    """The words of the two states that differ from each of `states` at most in bit 3."""
    return philox((states & ~_LANES) + key, position, splat(run, np.uint64, states))


@inline
def _step(
    race: Race, work: Work, key: int, position: int, run: int, live: int, entries: int
) -> tuple[int, int]:
    cells, clocks, marks, matrix = work.cells, work.reals, race.n + 1, race.matrix
    tabled = 2 * entries >= race.n  # else most clocks would go unread
    for z in range(0, race.n if tabled else 0, 2 * _LANES):
        a, b = _clock_words(key, position, run, iota(_LANES) + z)
        store(clocks, z, exponential(a))
        store(clocks, z + _LANES, exponential(b))
    kept = entries = 0
    for i in range(live):
        first, size = extent(matrix, i64(at(cells, i)))
        best, winners = splat(np.inf, np.float64, _LANES), iota(_LANES)
        for j in range(0, size, _LANES):
            states = convert(load(matrix.columns, first + j, _LANES), np.uint64)
            if size == race.n:
                clock = load(clocks, j, _LANES)
            elif tabled:
                clock = gather(clocks, states)
            else:
                a, b = _clock_words(key, position, run, states)
                clock = exponential(where((states & _LANES) == 0, a, b))
            score = clock * load(race.inverses, first + j, _LANES)
            ahead = (score < best) & (iota(_LANES) < size - j)
            best, winners = where(ahead, score, best), where(ahead, states, winners)
        z = i64(lane(winners, lowest_bit(bitmask(best == smallest(best)))))
        new = 1 - at(cells, marks + z)
        put(cells, marks + z, 1)
        put(cells, kept, z)
        kept, entries = kept + new, entries + new * extent(matrix, z)[1]
    for i in range(kept):
        put(cells, marks + at(cells, i), 0)
    return kept, entries
