"""Couplings of two proper colorings.

Each rule first asks only whether the drawn color is blocked in either copy. The sets of blocked
colors are built, as bit sets in `work.ints`, just when the two answers differ.
"""

from typing import Any, NamedTuple

import numpy as np

from ...driver import Work
from ...intrinsics import scalar, simd
from ...intrinsics.scalar import i64, load_item, store_item
from ...intrinsics.simd import Vec
from ...jit import inline, method
from ...rng.draws import Uniform
from ...rng.streams import ExtraDraws, draw_below, lesser
from ...sites.neighbors import Neighbors, fetch, fold, merged
from ...sites.rule import Needs
from ...sites.site_pairs import apart, pair, read, site_of, write

NO_COLOR = 0xFFFF  # or as many of its bits as a cell has
_IN_BOTH = 0b11


class ColorRule(NamedTuple):
    """What the couplings share."""

    graph: Neighbors
    draw: Uniform

    def needs(self, n: int) -> Needs:
        cell = np.min_scalar_type(self.draw.q)
        ints = 2 * set_words(self.draw.q + 1)
        tables = self.graph.table.nbytes
        return Needs(cell, ints=ints, tables=tables, own_cell_only=True, cell_by_cell=True)

    @method
    def prefetch_site(self, v: int) -> None:
        fetch(self.graph, v)

    @method
    def prepare(self, work: Work, n: int, like: Vec) -> None:
        write(work.cells, n, like | NO_COLOR)


class Metropolis(ColorRule):
    """Both copies try the same color."""

    @method
    def update(self, work: Work, v: int, color: Vec, extra: ExtraDraws) -> Vec:
        old = read(work.cells, v, color)
        write(work.cells, v, simd.where(blocked(self.graph, work.cells, v, color), old, color))
        return old


class Swap(ColorRule):
    """Jerrum's coupling: colors that are blocked in only one copy are paired with each other."""

    @method
    def update(self, work: Work, v: int, color: Vec, extra: ExtraDraws) -> Vec:
        old = read(work.cells, v, color)
        colors, stuck = swapped(self, work, v, color)
        write(work.cells, v, simd.where(stuck, old, colors))
        return old

    def for_group(self) -> "Swap":
        """The same updates, in the form that is fastest for a group of runs."""
        return SwapInLanes(*self) if self.draw.q <= np.iinfo(np.uint32).bits else self


class SwapInLanes(Swap):
    """With a set of colors in each lane, all the runs find their partners at once."""

    @method
    def update(self, work: Work, v: int, color: Vec, extra: ExtraDraws) -> Vec:
        old = read(work.cells, v, color)
        stuck = blocked(self.graph, work.cells, v, color)
        in_x, in_y = simd.halves(stuck)
        x, y = simd.halves(old)
        swaps = (in_x != in_y) & (x == y)
        if simd.bitmask(swaps):
            c = simd.halves(color)[0]
            partner = _partners(self.graph, work.cells, v, color, in_x, swaps)
            swaps &= partner != 0
            places = simd.convert(simd.popcounts(partner - 1), work.cells.dtype)
            color = simd.join(c, simd.where(swaps, places, c))
            stuck = simd.join(in_x, simd.where(swaps, in_x, in_y))
        write(work.cells, v, simd.where(stuck, old, color))
        return old


class HeatBath(ColorRule):
    """Each copy takes a uniform unblocked color, the same one as often as possible."""

    def needs(self, n: int) -> Needs:
        return super().needs(n)._replace(extra=True)

    @method
    def update(self, work: Work, v: int, color: Vec, extra: ExtraDraws) -> Vec:
        old = read(work.cells, v, color)
        c, stuck = _first_of_four(self, work, v, extra.spare)
        new = pair(c, c, work.cells)
        if scalar.rarely(stuck != 0):
            if stuck == _IN_BOTH:
                c = i64(simd.lane(color, 0))
            while stuck == _IN_BOTH:
                stuck = simd.bitmask(blocked(self.graph, work.cells, v, pair(c, c, work.cells)))
                if stuck == _IN_BOTH:
                    c, extra = draw_below(extra, self.draw.q)
            new = _maximal(self, work, v, c, extra) if stuck else pair(c, c, work.cells)
        write(work.cells, v, new)
        return old


@inline
def set_words(q: int) -> int:
    """The length of a bit set of q colors."""
    return (q + 63) >> 6


@inline
def blocked(graph: Neighbors, cells: np.ndarray, v: int, color: Vec) -> Vec:
    """The lanes in which a neighbor of v has that lane's color."""
    return merged(graph, v, cells, lesser, color | NO_COLOR, color, True) == 0


@inline
def _nearest_of_four(gap: Vec, w: int, context: tuple[np.ndarray, Vec]) -> Vec:
    cells, colors = context
    cell = simd.lane(simd.bitcast(simd.load(cells, 2 * w, 2), np.uint32), 0)
    return lesser(gap, simd.bitcast(simd.splat(cell, np.uint32, 4), np.uint16) ^ colors)


@inline
def _first_of_four(rule: HeatBath, work: Work, v: int, bits: np.uint64) -> tuple[int, int]:
    """The first of a word's four colors that is free in some copy, and where it is blocked.

    Trying them at once spares a branch that would often be mispredicted.
    """
    # Each color fills two lanes, for x and y, and so has two bits in `stuck`.
    shorts = simd.convert(simd.bitcast(simd.splat(bits, np.uint64, 1), np.uint16), np.uint32)
    colors, rejected = rule.draw.decode(simd.bitcast(shorts | (shorts << 16), np.uint16))
    gaps = fold(rule.graph, v, _nearest_of_four, colors | NO_COLOR, (work.cells, colors))
    stuck = simd.bitmask((gaps == 0) | rejected)
    # The first pair of bits that are not both set, or else the last pair.
    first = scalar.lowest_bit(~(stuck & (stuck >> 1)) & 0b01010101 | 0b01000000)
    return i64(simd.lane(colors, first)), (stuck >> first) & _IN_BOTH


@inline
def swapped(rule: Any, work: Work, v: int, color: Vec) -> tuple[Vec, Vec]:
    """The colors that the two copies try under Jerrum's coupling, and whether each is blocked."""
    stuck = blocked(rule.graph, work.cells, v, color)
    runs = simd.lanes(color) // 2
    in_x, in_y = simd.halves(stuck)
    for run in scalar.set_bits(simd.bitmask(in_x != in_y) & ~apart(read(work.cells, v, color))):
        c = i64(simd.lane(color, run))
        side = (simd.bitmask(in_y) >> run) & 1
        _survey(rule, work, site_of(v, run), run, runs)
        # The k-th color blocked only in one copy is paired with the k-th only in the other.
        partner = _nth_only(work.ints, 1 - side, _rank_only(work.ints, side, c))
        if partner >= 0:  # then it is blocked in Y just if c is in X
            color = simd.with_lane(color, runs + run, partner)
            stuck = simd.with_lane(stuck, runs + run, side == 0)
    return color, stuck


@inline
def _partners(
    graph: Neighbors, cells: np.ndarray, v: int, color: Vec, in_x: Vec, swaps: Vec
) -> Vec:
    """For the runs that swap, the set of just the color that `swapped` finds, or the empty set."""
    tried = simd.bit(simd.convert(color, np.uint32))
    near_x, near_y = simd.halves(
        fold(graph, v, _mark_lanes, simd.zeros_like(tried), (cells, color))
    )
    own = simd.where(in_x, near_x, near_y)
    lower = simd.where(swaps, (near_x ^ near_y) & own & (simd.halves(tried)[0] - 1), 0)
    others = (near_x | near_y) ^ own
    while simd.bitmask(lower != 0):
        others = simd.where(lower != 0, others & (others - 1), others)
        lower &= lower - 1
    return others & (0 - others)


@inline
def _mark_lanes(sets: Vec, w: int, context: tuple[np.ndarray, Vec]) -> Vec:
    cells, like = context
    return sets | simd.bit(simd.convert(read(cells, w, like), np.uint32))


@inline
def _maximal(rule: HeatBath, work: Work, v: int, c: int, extra: ExtraDraws) -> Vec:
    """Finish a heat-bath update whose color `c` is free in just one copy.

    The copy with more free colors draws one. The other copy follows if it can, and otherwise
    draws from what is left of its own law.
    """
    q = rule.draw.q
    sets = work.ints
    _survey(rule, work, v, i64(0), i64(1))
    free_x = free_y = common = 64 * (len(sets) // 2)
    for j in range(0, len(sets), 2):
        scalar.keep_serial()
        free_x -= scalar.popcount(load_item(sets, j))
        free_y -= scalar.popcount(load_item(sets, j + 1))
        common -= scalar.popcount(load_item(sets, j) | load_item(sets, j + 1))
    wide = i64(free_y > free_x)
    many = max(free_x, free_y)
    few = min(free_x, free_y)
    while _has(sets, wide, c):
        c, extra = draw_below(extra, q)
    other = c
    if _has(sets, 1 - wide, c):
        # Following gave each common color 1 / many, where 1 / few is due. What is left has mass
        # (many - common) / many, of which the copy's own colors take (few - common) / few.
        share, extra = draw_below(extra, few * (many - common))
        if share < (few - common) * many:
            other = _nth_only(sets, wide, share // many)
        else:
            while _has(sets, 0, other) | _has(sets, 1, other):
                other, extra = draw_below(extra, q)
    return pair(scalar.pick(wide, other, c), scalar.pick(wide, c, other), work.cells)


@inline
def _mark(q: int, w: int, context: tuple[Work, int, int]) -> int:
    work, run, runs = context
    for side in range(2):
        c = min(i64(load_item(work.cells, (2 * w + side) * runs + run)), q)
        place = 2 * (c >> 6) + side
        store_item(work.ints, place, load_item(work.ints, place) | (1 << (c & 63)))
    return q


@inline
def _mark_in_registers(sets: Vec, w: int, context: tuple[Work, int, int]) -> Vec:
    work, run, runs = context
    x = simd.load(work.cells, 2 * w * runs + run, 1)
    y = simd.load(work.cells, (2 * w + 1) * runs + run, 1)
    return sets | (1 << (simd.convert(simd.join(x, y), np.int64) & 63))  # no color becomes 63


@inline
def _survey(rule: Any, work: Work, v: int, run: int, runs: int) -> None:
    """Put word j of a copy's blocked colors at 2j + side. Colors from q on count as blocked."""
    if len(work.ints) == 2:
        beyond = simd.splat(-1 << rule.draw.q, np.int64, 2)
        simd.store(work.ints, 0, fold(rule.graph, v, _mark_in_registers, beyond, (work, run, runs)))
        return
    for j in range(len(work.ints) - 2):
        store_item(work.ints, j, 0)
    work.ints[-1] = work.ints[-2] = -1 << (rule.draw.q & 63)
    fold(rule.graph, v, _mark, rule.draw.q, (work, run, runs))


@inline
def _has(sets: np.ndarray, side: int, c: int) -> bool:
    return (load_item(sets, 2 * (c >> 6) + side) >> (c & 63)) & 1 == 1


@inline
def _only(sets: np.ndarray, side: int, j: int) -> int:
    return load_item(sets, 2 * j + side) & ~load_item(sets, 2 * j + 1 - side)


@inline
def _rank_only(sets: np.ndarray, side: int, c: int) -> int:
    """How many colors below c are blocked in this copy only."""
    rank = scalar.popcount(_only(sets, side, c >> 6) & ~(-1 << (c & 63)))
    for j in range(c >> 6):
        scalar.keep_serial()
        rank += scalar.popcount(_only(sets, side, j))
    return rank


@inline
def _nth_only(sets: np.ndarray, side: int, rank: int) -> int:
    """The color of that rank among those blocked in this copy only, or -1."""
    for j in range(len(sets) // 2):
        colors = _only(sets, side, j)
        if rank < scalar.popcount(colors):
            for _ in range(rank):
                colors &= colors - 1
            return 64 * j + scalar.lowest_bit(colors)
        rank -= scalar.popcount(colors)
    return -1
