"""The bounding chain of colorings: the colors that each vertex might have, from any start.

Every copy takes the first unblocked color of a shared random sequence (Huber's coupling). Under
Metropolis dynamics it first holds if a shared integer below q is less than its number of blocked
colors. A vertex with one possible color is *settled*, and any other is *open*.

What makes it a certificate: in every copy, each vertex's color lies in that vertex's set. That is
true of full sets at the start, and `_update` keeps it true. So once no vertex is open, all copies
are equal.

Runs go side by side in vector lanes, each with sites and colors of its own.
"""

from typing import Any, NamedTuple

import numpy as np

from ...driver import DONE, UNMET, LaunchHints, Runs, Span, Work, live_runs, locate, workspace
from ...intrinsics import simd
from ...intrinsics.scalar import i64, load_item, no_inline, set_bits, store_item
from ...intrinsics.simd import Vec
from ...jit import Constant, constant, inline, method
from ...rng.draws import Uniform, uniform
from ...rng.streams import OUTCOMES, below, lesser, philox, xoroshiro
from ...sites.neighbors import Neighbors
from ...sites.site_pairs import read, write
from .couplings import NO_COLOR
from .sets_many_words import many_words
from .sets_one_word import FOUND, MAYBE, OWN, SEEN, SURE, WORD, words

_UPDATES = 256  # in one call of `advance`, which draws from one seeding
_WORDS = 3  # that an update draws: one for its vertex and who holds, and two of four colors each

# Substreams: for those words; for colors after the eighth; and for who holds, when the word
# that chose the vertex has too little left.
_BULK, _MORE_COLORS, _HOLDS = range(3)


class Bounding(NamedTuple):
    """A vertex whose two starts differ begins with every color."""

    sets: Any  # how sets of colors are stored (see `sets_one_word.py`)
    n: int
    colors: Uniform
    metropolis: bool
    sweeps: Constant  # empty for random scan
    max_runs: int

    def workspace(self) -> Work:
        # `work.sites` begins with two vectors over the runs: the vertex that each is updating, and
        # how many of its vertices are open. `work.words` begins with the runs' numbers.
        width = len(self.sets.width)
        return workspace(values=2 * width, words=2 * width, **self.sets.sizes(self.max_runs))

    def for_one_run(self) -> "Bounding":
        return self._replace(sets=self.sets.for_one_run(), max_runs=1)

    def launch_hints(self) -> LaunchHints:
        stripes = {"cells": 1} if self.colors.q <= WORD else None
        return LaunchHints(self.sets.every.nbytes < 8, stripes, in_step=bool(self.sweeps))

    @method
    def load(self, work: Work, runs: Runs) -> None:
        self.sets.make_ready(work, len(runs.times))
        for slot in range(len(runs.times)):
            n_open = 0
            first = self.n * slot * (len(runs.x) > 1)
            for v in range(self.n):
                a, b = i64(load_item(runs.x, first + v)), i64(load_item(runs.y, first + v))
                self.sets.reset(work, slot, v, a, b)
                n_open += a != b
            store_item(work.sites, len(self.sets.width) + slot, n_open)
            store_item(runs.times, slot, UNMET if n_open else 0)

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        no_inline()
        width = self.sets.width
        live = live_runs(work, span, runs)
        ids = simd.load(work.words, 0, width)
        n_open = simd.load(work.sites, len(width), width)
        stride = self.n if len(self.sweeps) else 1
        position, left = locate(span, stride, cursor)
        total = cursor + left
        skipped = position & (_UPDATES - 1)
        site = position % stride if len(self.sweeps) else -1
        end = min(cursor - skipped + _UPDATES, total)
        state = philox(span.key + _BULK, position - skipped, ids)
        for _ in range(_WORDS * skipped):
            state = xoroshiro(state)[1]
        while live and cursor < end:
            choice, state = xoroshiro(state)
            early, state = xoroshiro(state)
            late, state = xoroshiro(state)
            place = span.key, span.begin * stride + cursor
            u = _choose(self, work, choice, place)
            settled, was_open = self.sets.settle(work, site, live, u, _colors(self, early)[0])
            n_open = n_open - ((was_open >> simd.convert(simd.iota(n_open), np.uint32)) & 1)
            if live != settled:
                n_open += _update(self, work, site, live ^ settled, u, (early, late), place)
            met = simd.bitmask(n_open == 0) & live if span.until_met else 0
            live ^= met
            for slot in set_bits(met):
                store_item(runs.times, slot, cursor // stride + 1)
            cursor += 1
            if len(self.sweeps):
                site = site + 1 if site + 1 < stride else 0
        simd.store(work.sites, len(width), n_open)
        return cursor if live and cursor < total else DONE

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        for slot in range(len(runs.x)):
            for v in range(self.n):
                least, most = self.sets.extremes(work, slot, v)
                store_item(runs.x, self.n * slot + v, least)
                store_item(runs.y, self.n * slot + v, most)


def bounding(
    graph: Neighbors, degrees: np.ndarray, q: int, *, metropolis: bool, systematic: bool
) -> Bounding:
    """The bounding chain, with the fastest storage for sets of q colors."""
    sets = words(q, graph, len(degrees)) if q <= WORD else many_words(q, graph, degrees)
    n = len(degrees)
    sweeps = constant(systematic)
    return Bounding(sets, n, uniform(q), metropolis, sweeps, sets.most_runs())


@inline
def _rare_philox(key: int, position: int, ids: np.ndarray, width: Constant) -> tuple[Vec, Vec]:
    """`philox`, which LLVM would otherwise move out of its branch and compute every time."""
    no_inline()
    return philox(key, position, simd.load(ids, 0, width))


@inline
def _choose(chain: Bounding, work: Work, bits: Vec, place: tuple[int, int]) -> Vec:
    """Put each run's vertex in `work.sites`, and return the integer that decides who holds."""
    q = chain.colors.q
    key, position = place
    if not len(chain.sweeps):
        simd.store(work.sites, 0, simd.convert(below(bits, chain.n), np.uint32))
    # `bits * n` wraps round to the randomness that choosing the vertex left over.
    if chain.metropolis and not len(chain.sweeps):
        if chain.n * q > OUTCOMES:
            bits = _rare_philox(key + _HOLDS, position, work.words, chain.sets.width)[0]
        else:
            bits = bits * chain.n
    u = below(bits, q) if chain.metropolis else simd.zeros_like(bits) + (q - 1)
    return simd.convert(u, work.cells.dtype)


@inline
def _size(chain: Bounding, near: np.ndarray, kind: int, like: Vec) -> Vec:
    """How many colors each run has in one of the sets of `work.trace`."""
    size = simd.zeros_like(like)
    length = chain.sets.length()
    for j in range(length):
        size += simd.popcounts(read(near, kind * length + j, like))
    return size


@inline
def _colors(chain: Bounding, bits: Vec) -> tuple[Vec, Vec, Vec, Vec]:
    """Four colors of each run's sequence, with `NO_COLOR` for a rejected draw."""
    colors, rejected = chain.colors.decode(simd.bitcast(bits, np.uint16))
    even, odd = simd.unzip(simd.where(rejected, NO_COLOR, colors))
    return simd.unzip(even) + simd.unzip(odd)


@inline
def _update(
    chain: Bounding, work: Work, site: int, live: int, u: Vec, draws: Any, place: tuple[int, int]
) -> Vec:
    """Update a vertex of each live run, and return the change in the number of open ones.

    The new set must hold the vertex's new color in every copy. The colors that are blocked in a
    copy include `SURE`, lie within `MAYBE`, and go beyond `SURE` by at most `unsure`, since an open
    neighbor has just one color in that copy. So a copy that moves takes a color outside `SURE`, and
    has found it by the time that the sequence has shown either a color outside `MAYBE`, which is
    free in all copies, or `unsure + 1` different colors outside `SURE`, which cannot all be
    blocked. The new set is the colors outside `SURE` up to that point, and also the old set if some
    copy may hold.
    """
    unsure = chain.sets.survey(work, site, live)
    near = work.trace
    length = chain.sets.length()
    least = _size(chain, near, SURE, u)
    most = _size(chain, near, MAYBE, u)
    # A copy holds if u is below its number of blocked colors, which is at least `least` and at most
    # both `most` and `least + unsure`. If all hold, no color is wanted. Under heat-bath dynamics u
    # is q - 1, and no proper coloring holds.
    wanted = simd.where(u < least, 0, lesser(unsure + 1, chain.colors.q - least))
    some_hold = u < (lesser(least + unsure, most) if chain.metropolis else least)
    # Both sets begin as `SURE`, so that its colors never count as new.
    for j in range(length):
        sure = read(near, SURE * length + j, u)
        write(near, SEEN * length + j, sure)
        write(near, FOUND * length + j, sure)
    key, position = place
    bits = draws[0]
    state = draws
    rounds = 0
    count = simd.zeros_like(u)
    going = wanted != 0
    while True:
        a, b, c, d = _colors(chain, bits)
        count, going = _try(chain, near, a, count, wanted, going)
        count, going = _try(chain, near, b, count, wanted, going)
        count, going = _try(chain, near, c, count, wanted, going)
        count, going = _try(chain, near, d, count, wanted, going)
        if not simd.bitmask(going) & live:
            break
        # The second four colors were drawn in bulk too. Later ones come from their own substream.
        bits = draws[1]
        rounds = rounds + 1
        if rounds > 1:
            if rounds == 2:
                state = _rare_philox(key + _MORE_COLORS, position, work.words, chain.sets.width)
            bits, state = xoroshiro(state)
    was_open = _size(chain, near, OWN, u) > 1
    for j in range(length):
        found = read(near, FOUND * length + j, u) ^ read(near, SURE * length + j, u)
        write(near, OWN + j, simd.where(some_hold, found | read(near, OWN + j, u), found))
    is_open = _size(chain, near, OWN, u) > 1
    one = (live >> simd.convert(simd.iota(u), np.uint32)) & 1
    chain.sets.commit(work, site, live, is_open)
    return simd.where(is_open, one, 0) - simd.where(was_open, one, 0)


@inline
def _try(
    chain: Bounding, near: np.ndarray, colors: Vec, count: Vec, wanted: Vec, going: Vec
) -> tuple[Vec, Vec]:
    """Take the next color of the sequence. Count it if it is new, and say which runs need more.

    `FOUND` follows `SEEN` only while a run is going, so no run's set depends on how long the others
    in its vector go on.
    """
    c = simd.convert(colors, near.dtype)
    length = chain.sets.length()
    if WORD * length > NO_COLOR:  # then the mark of a rejected draw would name a bit of the set
        c = simd.where(c == NO_COLOR, -1, c)
    new = free = simd.zeros_like(c)
    for j in range(length):
        one = simd.bit(c - WORD * j)  # 0 unless the color is in word j
        seen = read(near, SEEN * length + j, c)
        write(near, SEEN * length + j, seen | one)
        found = read(near, FOUND * length + j, c)
        write(near, FOUND * length + j, simd.where(going, seen | one, found))
        new = new | (one & (seen ^ -1))
        free = free | (one & (read(near, MAYBE * length + j, c) ^ -1))
    count = simd.where(new != 0, count + 1, count)
    return count, going & (count < wanted) & (free == 0)
