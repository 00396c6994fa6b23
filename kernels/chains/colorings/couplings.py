"""Couplings of two proper colorings.

Each rule first asks only whether the drawn color is blocked in either copy. The sets of blocked
colors are built, as bit sets in `work.ints`, just when the two answers differ.
"""

from typing import Any, NamedTuple

import numpy as np

from ...driver import Work
from ...intrinsics.scalar import (
    i64,
    keep_serial,
    load_item,
    lowest_bit,
    pick,
    popcount,
    rarely,
    set_bits,
    store_item,
)
from ...intrinsics.simd import (
    Vec,
    bitmask,
    convert,
    halves,
    join,
    lane,
    lanes,
    load,
    splat,
    store,
    view,
    where,
    with_lane,
)
from ...jit import inline, method
from ...rng.draws import Uniform
from ...rng.streams import Dice, lesser, roll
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
    def expect(self, v: int) -> None:
        fetch(self.graph, v)

    @method
    def prepare(self, work: Work, n: int, like: Vec) -> None:
        write(work.cells, n, like | NO_COLOR)


class Metropolis(ColorRule):
    """Both copies try the same color."""

    @method
    def update(self, work: Work, v: int, color: Vec, dice: Dice) -> Vec:
        old = read(work.cells, v, color)
        write(work.cells, v, where(blocked(self.graph, work.cells, v, color), old, color))
        return old


class Swap(ColorRule):
    """Jerrum's coupling: colors that are blocked in only one copy are paired with each other."""

    @method
    def update(self, work: Work, v: int, color: Vec, dice: Dice) -> Vec:
        old = read(work.cells, v, color)
        colors, stuck = swapped(self, work, v, color)
        write(work.cells, v, where(stuck, old, colors))
        return old


class HeatBath(ColorRule):
    """Each copy takes a uniform unblocked color, the same one as often as possible."""

    def needs(self, n: int) -> Needs:
        return super().needs(n)._replace(dice=True)

    @method
    def update(self, work: Work, v: int, color: Vec, dice: Dice) -> Vec:
        old = read(work.cells, v, color)
        c, stuck = _first_of_four(self, work, v, dice.spare)
        new = pair(c, c, work.cells)
        if rarely(stuck != 0):
            if stuck == _IN_BOTH:
                c = i64(lane(color, 0))
            while stuck == _IN_BOTH:
                stuck = bitmask(blocked(self.graph, work.cells, v, pair(c, c, work.cells)))
                if stuck == _IN_BOTH:
                    c, dice = roll(dice, self.draw.q)
            new = _maximal(self, work, v, c, dice) if stuck else pair(c, c, work.cells)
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
    cell = lane(view(load(cells, 2 * w, 2), np.uint32), 0)
    return lesser(gap, view(splat(cell, np.uint32, 4), np.uint16) ^ colors)


@inline
def _first_of_four(rule: HeatBath, work: Work, v: int, bits: np.uint64) -> tuple[int, int]:
    """The first of a word's four colors that is free in some copy, and where it is blocked.

    Trying them at once spares a branch that would often be mispredicted.
    """
    # Each color fills two lanes, for x and y, and so has two bits in `stuck`.
    shorts = convert(view(splat(bits, np.uint64, 1), np.uint16), np.uint32)
    colors, rejected = rule.draw.decode(view(shorts | (shorts << 16), np.uint16))
    gaps = fold(rule.graph, v, _nearest_of_four, colors | NO_COLOR, (work.cells, colors))
    stuck = bitmask((gaps == 0) | rejected)
    # The first pair of bits that are not both set, or else the last pair.
    first = lowest_bit(~(stuck & (stuck >> 1)) & 0b01010101 | 0b01000000)
    return i64(lane(colors, first)), (stuck >> first) & _IN_BOTH


@inline
def swapped(rule: Any, work: Work, v: int, color: Vec) -> tuple[Vec, Vec]:
    """The colors that the two copies try under Jerrum's coupling, and whether each is blocked."""
    stuck = blocked(rule.graph, work.cells, v, color)
    runs = lanes(color) // 2
    in_x, in_y = halves(stuck)
    for run in set_bits(bitmask(in_x != in_y) & ~apart(read(work.cells, v, color))):
        c = i64(lane(color, run))
        side = (bitmask(in_y) >> run) & 1
        _survey(rule, work, site_of(v, run), run, runs)
        # The k-th color blocked only in one copy is paired with the k-th only in the other.
        partner = _nth_only(work.ints, 1 - side, _rank_only(work.ints, side, c))
        if partner >= 0:  # then it is blocked in Y just if c is in X
            color = with_lane(color, runs + run, partner)
            stuck = with_lane(stuck, runs + run, side == 0)
    return color, stuck


@inline
def _maximal(rule: HeatBath, work: Work, v: int, c: int, dice: Dice) -> Vec:
    """Finish a heat-bath update whose color `c` is free in just one copy.

    The copy with more free colors draws one. The other copy follows if it can, and otherwise
    draws from what is left of its own law.
    """
    q = rule.draw.q
    sets = work.ints
    _survey(rule, work, v, i64(0), i64(1))
    free_x = free_y = common = 64 * (len(sets) // 2)
    for j in range(0, len(sets), 2):
        keep_serial()
        free_x -= popcount(load_item(sets, j))
        free_y -= popcount(load_item(sets, j + 1))
        common -= popcount(load_item(sets, j) | load_item(sets, j + 1))
    wide = i64(free_y > free_x)
    many = max(free_x, free_y)
    few = min(free_x, free_y)
    while _has(sets, wide, c):
        c, dice = roll(dice, q)
    other = c
    if _has(sets, 1 - wide, c):
        # Following gave each common color 1 / many, where 1 / few is due. What is left has mass
        # (many - common) / many, of which the copy's own colors take (few - common) / few.
        share, dice = roll(dice, few * (many - common))
        if share < (few - common) * many:
            other = _nth_only(sets, wide, share // many)
        else:
            while _has(sets, 0, other) | _has(sets, 1, other):
                other, dice = roll(dice, q)
    return pair(pick(wide, other, c), pick(wide, c, other), work.cells)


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
    x, y = load(work.cells, 2 * w * runs + run, 1), load(work.cells, (2 * w + 1) * runs + run, 1)
    return sets | (1 << (convert(join(x, y), np.int64) & 63))  # no color becomes 63


@inline
def _survey(rule: Any, work: Work, v: int, run: int, runs: int) -> None:
    """Put word j of a copy's blocked colors at 2j + side. Colors from q on count as blocked."""
    if len(work.ints) == 2:
        beyond = splat(-1 << rule.draw.q, np.int64, 2)
        store(work.ints, 0, fold(rule.graph, v, _mark_in_registers, beyond, (work, run, runs)))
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
    rank = popcount(_only(sets, side, c >> 6) & ~(-1 << (c & 63)))
    for j in range(c >> 6):
        keep_serial()
        rank += popcount(_only(sets, side, j))
    return rank


@inline
def _nth_only(sets: np.ndarray, side: int, rank: int) -> int:
    """The color of that rank among those blocked in this copy only, or -1."""
    for j in range(len(sets) // 2):
        colors = _only(sets, side, j)
        if rank < popcount(colors):
            for _ in range(rank):
                colors &= colors - 1
            return 64 * j + lowest_bit(colors)
        rank -= popcount(colors)
    return -1
