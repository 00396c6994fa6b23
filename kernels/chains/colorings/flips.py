"""Vigoda's flip dynamics: exchanging two colors on a small two-colored component."""

from ...driver import Work
from ...intrinsics.scalar import i64, load_item, rarely, store_item
from ...intrinsics.simd import Vec, bitmask, lane, where
from ...jit import inline, method
from ...rng.streams import ExtraDraws, draw_below
from ...sites.neighbors import fold
from ...sites.rule import Needs
from ...sites.site_pairs import apart, read, write
from .couplings import ColorRule, blocked, swapped

# A component of k vertices is flipped with probability NUMERATORS[k - 1] / OUT_OF.
OUT_OF = 2520
NUMERATORS = (2520, 390, 140, 60, 24, 5)
_ROOM = len(NUMERATORS) + 1  # for one copy's component, in `work.notes`


class Flip(ColorRule):
    """Both copies try the same color."""

    def needs(self, n: int) -> Needs:
        return super().needs(n)._replace(own_cell_only=False, extra=True, notes=2 * _ROOM)

    @method
    def update(self, work: Work, v: int, color: Vec, extra: ExtraDraws) -> Vec:
        return _flip(self, work, v, color, blocked(self.graph, work.cells, v, color), extra)


class SwapFlip(Flip):
    """The copies try the colors of Jerrum's coupling."""

    @method
    def update(self, work: Work, v: int, color: Vec, extra: ExtraDraws) -> Vec:
        colors, stuck = swapped(self, work, v, color)
        return _flip(self, work, v, colors, stuck, extra)


@inline
def _flip(rule: Flip, work: Work, v: int, colors: Vec, stuck: Vec, extra: ExtraDraws) -> Vec:
    cells = work.cells
    members = work.notes
    u = draw_below(extra, OUT_OF)[0]
    old = touched = read(cells, v, colors)
    # A vertex whose new color is free is a component by itself, which always flips. Any other is in
    # one of two or more, which u may already rule out. LLVM would make two tests into two branches,
    # each mispredicted more often than this one.
    if not rarely(u + OUT_OF * (bitmask(stuck) == 0) < NUMERATORS[1]):
        write(cells, v, where(stuck, old, colors))
        return old
    # The probabilities fall with the size, so u allows all components up to some size.
    largest = 0
    for prob in NUMERATORS:
        largest += u < prob
    sizes = (
        _component(rule, work, v, i64(0), i64(lane(colors, 0)), largest),
        _component(rule, work, v, i64(1), i64(lane(colors, 1)), largest),
    )
    for side in range(2):
        for i in range(sizes[side]):
            cell = read(cells, i64(load_item(members, side * _ROOM + i)), colors)
            touched = cell if apart(cell) else touched
    for side in range(2):
        for i in range(sizes[side]):
            place = 2 * i64(load_item(members, side * _ROOM + i)) + side
            # A member has color a or b, and XOR with a ^ b exchanges those.
            store_item(cells, place, load_item(cells, place) ^ lane(old ^ colors, side))
    return touched


@inline
def _component(rule: Flip, work: Work, v: int, side: int, c: int, largest: int) -> int:
    """List v's component in its own color and c, and return its size, or 0 if it is too large."""
    store_item(work.notes, side * _ROOM, v)
    size = i64(1)
    searched = 0
    context = (work, side, i64(load_item(work.cells, 2 * v + side)), c)
    while searched < size <= largest:
        member = i64(load_item(work.notes, side * _ROOM + searched))
        size = fold(rule.graph, member, _join, size, context)
        searched = searched + 1
    return size if size <= largest else 0


@inline
def _join(size: int, w: int, context: tuple[Work, int, int, int]) -> int:
    work, side, a, b = context
    color = load_item(work.cells, 2 * w + side)
    if size > len(NUMERATORS) or (color != a and color != b):
        return size
    for i in range(size):
        if load_item(work.notes, side * _ROOM + i) == w:
            return size
    store_item(work.notes, side * _ROOM + size, w)
    return size + 1
