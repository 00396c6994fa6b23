"""The bounding chain of colorings: the colors that each vertex might have, from any start.

Every copy takes the first unblocked color of a shared random sequence (Huber's coupling). Under
Metropolis dynamics it first holds if a shared integer below q is less than its number of blocked
colors. A vertex with one possible color is *settled*, and any other is *open*.

Runs go side by side in vector lanes, each with sites and colors of its own.
"""

from typing import Any, NamedTuple

import numpy as np

from kernels.bits import at, i64, keep_apart, lowest_bit, put
from kernels.draws import Uniform
from kernels.driver import DONE, UNMET, Cohort, Span, Work, workspace
from kernels.jit import inline, method
from kernels.neighbors import Neighbors
from kernels.simd import Vec, bitmask, convert, load, splat, store, where
from kernels.streams import OUTCOMES, below, lesser, philox, xoroshiro

_UPDATES = 64  # in one stretch of work, which draws from one seeding


class Bounding(NamedTuple):
    """A vertex whose two starts differ begins with every color."""

    graph: Neighbors
    palette: Any  # how sets of colors are stored (see `kernels.color_sets`)
    n: int
    colors: Uniform
    metropolis: bool
    stride: int  # updates a step: 1 for random scan, n for sweeps
    cohort: int

    def workspace(self) -> Work:
        width = len(self.palette.width)
        return workspace(notes=width, words=width, **self.palette.sizes(self.n))

    @method
    def load(self, work: Work, cohort: Cohort) -> None:
        x, y, times = cohort.x, cohort.y, cohort.times
        for slot in range(len(times)):
            n_open, first = 0, self.n * slot * (len(x) > 1)
            for v in range(self.n):
                a, b = i64(at(x, first + v)), i64(at(y, first + v))
                self.palette.reset(work, slot, v, a, b)
                n_open += a != b
            group = self.palette.group
            store(work.notes, slot * len(group), splat(n_open, np.int64, group))
            put(times, slot, UNMET if n_open else 0)

    @method
    def advance(self, work: Work, span: Span, cohort: Cohort, cursor: int) -> int:
        runs, times = cohort.runs, cohort.times
        keep_apart()
        live, group = 0, self.palette.group  # a run's numbers are repeated in each of its lanes
        for slot in range(len(runs)):
            store(work.words, slot * len(group), splat(at(runs, slot), np.uint64, group))
            live |= ((at(times, slot) == UNMET) | (not span.until_met)) << (slot * len(group))
        ids, n_open = (
            load(work.words, 0, self.palette.width),
            load(work.notes, 0, self.palette.width),
        )
        total = min(span.end - span.begin, (1 << 62) // self.stride) * self.stride
        position = span.begin * self.stride + cursor
        skipped = position & (_UPDATES - 1)
        end, state = (
            min(cursor - skipped + _UPDATES, total),
            philox(span.key, position - skipped, ids),
        )
        for _ in range(3 * skipped):
            state = xoroshiro(state)[1]
        while live and cursor < end:
            position = span.begin * self.stride + cursor
            choice, state = xoroshiro(state)
            early, state = xoroshiro(state)
            late, state = xoroshiro(state)
            v, u = _choose(self, choice, span.key, position, ids)
            n_open += _update(self, work, v, u, (early, late), span.key, position, ids)
            met = bitmask(n_open == 0) & live if span.until_met else 0
            live ^= met
            while met:
                put(times, lowest_bit(met) // len(group), cursor // self.stride + 1)
                met &= met - 1
            cursor += 1
        store(work.notes, 0, n_open)
        return cursor if live and cursor < total else DONE

    @method
    def unload(self, work: Work, cohort: Cohort) -> None:
        x, y = cohort.x, cohort.y
        for slot in range(len(x)):
            for v in range(self.n):
                x[slot, v], y[slot, v] = self.palette.extremes(work, slot, v)


@inline
def _seldom(key: int, position: int, ids: Vec) -> tuple[Vec, Vec]:
    """`philox`, which LLVM would otherwise move out of its branch and compute every time."""
    keep_apart()
    return philox(key, position, ids)


@inline
def _choose(chain: Bounding, bits: Vec, key: int, position: int, ids: Vec) -> tuple[Vec, Vec]:
    """The vertex, and the integer below q that decides who holds."""
    q, v = chain.colors.q, splat(position % chain.n if chain.stride > 1 else 0, np.uint64, ids)
    if chain.stride == 1:
        v, bits = below(bits, chain.n), bits * chain.n
        if chain.metropolis and chain.n * q > OUTCOMES:
            bits = _seldom(key + 2, position, ids)[0]
    u = below(bits, q) if chain.metropolis else splat(q - 1, np.uint64, ids)
    return convert(v, chain.palette.every.dtype), convert(u, chain.palette.every.dtype)


@inline
def _update(
    chain: Bounding, work: Work, v: Vec, u: Vec, words: Any, key: int, position: int, ids: Vec
) -> Vec:
    """Update one vertex in each run, and return the change in the number of open ones."""
    palette, q = chain.palette, chain.colors.q
    # Every copy has the `sure` colors blocked, none has any outside `maybe`, and the open
    # neighbors block at most `unsure` more.
    sure, least, maybe, unsure, fresh = palette.survey(chain.graph, work, v)
    wanted = where(u < least, 0, lesser(unsure + 1, q - least))
    bits, state, rolls = words[0], words, 0
    while bitmask(wanted != 0):
        if rolls == 4:
            bits = words[1]
        elif rolls & 3 == 0 and rolls > 4:
            bits, state = xoroshiro(state if rolls > 8 else _seldom(key + 1, position, ids))
        short, rejected = chain.colors.decode(convert(bits, np.uint16))
        c, bits, rolls = convert(short, palette.every.dtype), bits >> 16, rolls + 1
        new = (where(rejected, 0, wanted) != 0) & palette.lacks_both(sure, fresh, c)
        fresh = palette.add(fresh, c, new)
        wanted = where(new, where(palette.lacks(maybe, c), 0, wanted - 1), wanted)
    some_hold = u < (least + unsure if chain.metropolis else least)
    return palette.commit(work, v, fresh, palette.exceeds(maybe, u, some_hold))
