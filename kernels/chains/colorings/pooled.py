"""The bounding chain of colorings with pooled spare colors, for many colors and any degree.

A vertex with one possible color is *settled*, and any other is *open*. The *doubtful* colors of a
vertex are those that an open neighbor may have, and no settled one has. The lowest of them, one for
each open neighbor, are its *pool*. A copy that has another doubtful color blocked takes one from
the pool instead. The proof is in docs/proofs/pooled-colors.md.

A vertex is *blind* if it has few neighbors and they may have any color, as is usual early in a run.
It takes them all to be open with full sets, which loses little and needs no counting.

As under reserve colors, what a copy does depends on the sets. A span can be run again, or cut
short, but it cannot be run in pieces or begun further in the past.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from ...driver import DONE, UNMET, LaunchHints, Runs, Span, Work, locate, workspace
from ...intrinsics import scalar, simd
from ...intrinsics.scalar import i64, load_item, store_item
from ...intrinsics.simd import Vec
from ...jit import Constant, constant, inline, method
from ...rng.streams import OUTCOMES, below, philox, scaled, xoroshiro
from ...sites.neighbors import Neighbors, fetch, fold
from .couplings import set_words
from .sets_one_word import WORD

MOST_COLORS = 512
AMPLE = 6  # colors for each neighbor, from which a vertex may be blind
UPDATES = 1024  # in a *stretch*: one call of `advance`, which draws from one seeding
LANES = 8  # generators that draw for a stretch
_AHEAD = 4  # how many updates ahead the neighbor lists are fetched
_PROPOSALS = UPDATES + _AHEAD  # where these begin in `work.sites`

State = tuple[np.uint64, np.uint64]  # of a generator
Near: TypeAlias = tuple[Vec, Vec, int]  # open neighbors' colors, settled ones', and how many open


class Pooled(NamedTuple):
    """A vertex whose two starts differ begins with every color. No degree may reach q.

    `work.cells` has the sets, and an empty one for the padding of neighbor lists. `work.values` has
    1 for an open vertex, and `work.notes` the number of those. `work.sites` has the vertices of a
    stretch of updates, and then their first proposals.
    """

    graph: Neighbors  # it names each neighbor by the place of its set
    blind_pools: np.ndarray  # a vertex's degree if it may be blind, and otherwise `WORD`
    q: int
    metropolis: Constant
    systematic: bool
    width: Constant  # the words in a set
    generators: Constant = constant(LANES)  # that draw side by side
    max_runs: int = 1

    def workspace(self) -> Work:
        words = len(self.width)
        rows = len(self.blind_pools) + 1
        sizes = {"cells": words * rows, "values": rows, "sites": _PROPOSALS + UPDATES}
        return workspace(np.uint64, trace=words, notes=1, **sizes)

    def for_one_run(self) -> "Pooled":
        """The scheme that takes the same steps with no wide vectors."""
        return self._replace(generators=constant(1))

    def launch_hints(self) -> LaunchHints:
        return LaunchHints(stripes={"sites": 1}, in_step=True)  # all threads read the same draw

    @method
    def load(self, work: Work, runs: Runs) -> None:
        n_open = 0
        for v in range(len(self.blind_pools)):
            color = i64(load_item(runs.x, v))
            unknown = color != load_item(runs.y, v)
            _assign(self, work, v, _below(self, self.q) if unknown else _only(self, color), unknown)
            n_open += unknown
        store_item(work.notes, 0, n_open)
        store_item(runs.times, 0, UNMET if n_open else 0)

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        scalar.no_inline()
        n_open = load_item(work.notes, 0)
        last = 0 if span.until_met else -1  # the number of open vertices that ends the run
        if n_open == last:
            return DONE
        stride = len(self.blind_pools) if self.systematic else 1
        position, left = locate(span, stride, cursor)
        count = min(UPDATES, left)
        run = load_item(runs.ids, 0)
        _draw(self, work, (span.key, position, run), cursor % stride, count)
        # Heat-bath's later proposals have a generator of their own, on the next substream.
        seed = philox(span.key + LANES, position, simd.splat(run, np.uint64, 1))
        state = simd.lane(seed[0], 0), simd.lane(seed[1], 0)
        j = 0
        while j < count:
            fetch(self.graph, i64(load_item(work.sites, j + _AHEAD)))
            v = i64(load_item(work.sites, j))
            color = i64(load_item(work.sites, _PROPOSALS + j))
            n_open -= load_item(work.values, v)
            is_open, state = _update(self, work, v, color, state)
            n_open += is_open
            j += 1
            if n_open == last:
                store_item(runs.times, 0, (cursor + j - 1) // stride + 1)
                return DONE
        store_item(work.notes, 0, n_open)
        return cursor + count if count < left else DONE

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        for v in range(len(self.blind_pools)):
            colors = _set_of(self, work, v)
            j = scalar.lowest_bit(simd.bitmask(colors != 0))
            color = WORD * j + scalar.lowest_bit(simd.lane(colors, j))
            store_item(runs.x, v, color)
            # An open vertex has a greater color too, so the next one is below q.
            store_item(runs.y, v, color + load_item(work.values, v))


def pooled(
    graph: Neighbors, degrees: np.ndarray, q: int, *, metropolis: bool, systematic: bool
) -> Pooled:
    """The chain for at most `MOST_COLORS` colors."""
    words = 1 << (set_words(q) - 1).bit_length()
    dtype = np.promote_types(np.min_scalar_type(words * len(degrees)), np.uint16)
    table, rest = (lists.astype(dtype) * words for lists in (graph.table, graph.rest))
    few = degrees <= min(q // AMPLE, WORD - 1)
    blind_pools = np.where(few, degrees, WORD).astype(np.uint8)
    places = graph._replace(table=table, rest=rest)
    return Pooled(places, blind_pools, q, constant(metropolis), systematic, constant(words))


@inline
def _draw(chain: Pooled, work: Work, source: tuple[int, int, int], v: int, count: int) -> None:
    """Draw the vertices and first proposals of a stretch, which in a sweep begins at v."""
    n = len(chain.blind_pools)
    key, position, run = source
    runs = simd.splat(run, np.uint64, chain.generators)
    for first in range(0, LANES, len(chain.generators)):
        state = philox(key + first + simd.iota(runs), position, runs)
        for j in range(first, count, LANES):
            bits, state = xoroshiro(state)
            if not chain.systematic:
                sites, bits = scaled(bits, n)
                simd.store(work.sites, j, simd.convert(sites, np.uint32))
                if n * chain.q > OUTCOMES:  # too little is left of the word
                    bits, state = xoroshiro(state)
            simd.store(work.sites, _PROPOSALS + j, simd.convert(below(bits, chain.q), np.uint32))
    for j in range(count if chain.systematic else 0):
        store_item(work.sites, j, v)
        v = scalar.pick(v + 1 < n, v + 1, 0)


@inline
def _only(chain: Pooled, color: int) -> Vec:
    """The set of one color."""
    return simd.bit(color - WORD * simd.iota(chain.width))


@inline
def _below(chain: Pooled, color: int) -> Vec:
    """The set of all lower colors."""
    return simd.where(WORD * simd.iota(chain.width) <= color, _only(chain, color) - 1, 0)


@inline
def _any(colors: Vec) -> bool:
    return simd.bitmask(colors != 0) != 0


@inline
def _set_of(chain: Pooled, work: Work, v: int) -> Vec:
    return simd.load(work.cells, len(chain.width) * v, chain.width)


@inline
def _assign(chain: Pooled, work: Work, v: int, colors: Vec, is_open: bool) -> bool:
    simd.store(work.cells, len(chain.width) * v, colors)
    store_item(work.values, v, is_open)
    return is_open


@inline
def _unite(colors: Vec, place: int, work: Work) -> Vec:
    return colors | simd.load(work.cells, place, colors)


@inline
def _survey(near: Near, place: int, work: Work) -> Near:
    unsure, sure, n_open = near
    colors = simd.load(work.cells, place, sure)
    is_open = i64(load_item(work.values, place // simd.lanes(sure)))
    return unsure | (colors & -is_open), sure | (colors & ~-is_open), n_open + is_open


@inline
def _lowest(chain: Pooled, work: Work, colors: Vec, count: int) -> Vec:
    """The lowest `count` of the colors, or all if they are fewer. It takes no branch."""
    # Find the greatest color with fewer than `count` below it: first its word, then bit by bit.
    # A count of 0 comes only with no colors.
    simd.store(work.trace, 0, colors)
    j = i64(0)
    left = count
    for i in range(len(chain.width) - 1):
        count -= scalar.popcount(load_item(work.trace, i))
        j += count > 0
        left = scalar.pick(count > 0, count, left)
    word = i64(load_item(work.trace, j))
    place = i64(0)
    for k in range(6):
        further = place + (WORD // 2 >> k)
        place = scalar.pick(scalar.popcount(word & ~(-1 << further)) < left, further, place)
    return colors & _below(chain, WORD * j + place + 1)


@inline
def _update(chain: Pooled, work: Work, v: int, color: int, state: State) -> tuple[bool, State]:
    """Update v, whose first proposal is `color`, and say whether it is open."""
    proposal = _only(chain, color)
    every = _below(chain, chain.q)
    none = simd.zeros_like(every)
    maybe = fold(chain.graph, v, _unite, none, work)
    size = i64(load_item(chain.blind_pools, v))
    blind = (size < WORD) & (not _any(every & (maybe ^ -1)))
    if scalar.pick(blind, color < size, _any(proposal & maybe)):
        near = every, none, size
        if not blind:
            near = fold(chain.graph, v, _survey, (none, none, i64(0)), work)
        return _by_pool(chain, work, v, proposal, near, state)
    # The two usual cases share one path, since a branch between them would often be mispredicted.
    # The proposal is free in every copy, or it misses a blind vertex's pool: the first colors.
    pool = simd.where(simd.iota(none) == 0, none + ((1 << scalar.pick(blind, size, 0)) - 1), 0)
    return _assign(chain, work, v, proposal | pool, blind), state


@inline
def _by_pool(
    chain: Pooled, work: Work, v: int, proposal: Vec, near: Near, state: State
) -> tuple[bool, State]:
    """`_update` for any proposal."""
    unsure, sure, n_open = near
    doubtful = unsure & (sure ^ -1)
    pool = _lowest(chain, work, doubtful, n_open)
    colors = simd.zeros_like(pool)
    while _any(proposal & (sure | pool)):  # some copy may hold
        # A lone open neighbor that surely blocks a doubtful color uses up the pool in every copy.
        if n_open > 1 or _any(unsure & sure):
            colors |= proposal & pool
        if len(chain.metropolis):
            old = _set_of(chain, work, v)
            is_open = (load_item(work.values, v) != 0) | _any(colors & (old ^ -1))
            return _assign(chain, work, v, old | colors, is_open), state
        bits, state = xoroshiro(state)
        proposal = _only(chain, scalar.scale(bits, chain.q)[0])
    colors |= pool & -i64(_any(proposal & doubtful))
    return _assign(chain, work, v, colors | proposal, _any(colors)), state
