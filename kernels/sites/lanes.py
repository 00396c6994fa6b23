"""The schemes that update many runs at once, one in each vector lane (see `many_runs.py`).

In a sweep every run visits the same site, so runs can share vectors and stay independent. On a
small graph they can even with random sites of their own, since it costs little to visit every cell.
The rules are those of `sites/rule.py` that need no extra draws, except for `more_bits`.
"""

from typing import Any, NamedTuple

import numpy as np

from ..driver import DONE, MOST_LANES, Runs, Span, Work, workspace
from ..intrinsics import simd
from ..intrinsics.scalar import i64, load_item, no_inline, rarely, set_bits, store_item
from ..intrinsics.simd import Vec
from ..jit import inline, method
from ..rng.planes import traded
from ..rng.streams import lesser, philox, word, xoroshiro
from . import many_runs
from .many_runs import ID, LIVE, MET_AT, POSITION, ROW, STEPS, Slots, change_runs
from .rule import EXTRA_DRAWS, SITE_REDRAWS, VALUE_REDRAWS, VALUES
from .site_pairs import GROUP, NOWHERE, apart, exchanged, read, write

_LANES = MOST_LANES
_QUARTER = _LANES // 4
_CELL = 2 * _LANES
BLOCK = 16  # updates of random sites that draw from one seeding

_CHECKED = 32  # sites that are compared before asking whether any run may still have met
_TILE = 256  # cells that stay in the cache while every lane is copied

# `work.values` holds a block's values, then its sites, then bits that left a draw undecided.
_SITES = BLOCK * _LANES
_RAW = 2 * BLOCK * _LANES


class Lanes(Slots):
    """The layout of the states, which the schemes share."""

    def workspace(self) -> Work:
        needs = self.rule.needs(self.n)
        return workspace(
            needs.cell,
            cells=_CELL * (self.n + -self.n % GROUP + needs.cells),
            values=_RAW + 4 * _LANES,
            words=many_runs.WORDS,
            ints=needs.ints,
            notes=many_runs.NOTES,
        )

    @method
    def start_runs(self, work: Work, runs: Runs, slots: int) -> None:
        cells = work.cells
        if len(runs.x) > 1:
            _copy(self, work, runs, slots, True)
        else:
            chosen = (slots >> simd.iota(_LANES)) & 1 == 1
            for v in range(self.n):
                x = simd.splat(load_item(runs.x, v), cells.dtype, _LANES)
                y = simd.splat(load_item(runs.y, v), cells.dtype, _LANES)
                old = simd.load(cells, v * _CELL, _CELL)
                write(cells, v, simd.where(simd.join(chosen, chosen), simd.join(x, y), old))
        self.rule.prepare(work, self.n, simd.splat(0, cells.dtype, _CELL))

    @method
    def write_runs(self, work: Work, runs: Runs, slots: int) -> None:
        _copy(self, work, runs, slots, False)

    @method
    def runs_that_agree(self, work: Work, slots: int) -> int:
        like = simd.splat(0, work.cells.dtype, _CELL)
        for first in range(0, self.n, _CHECKED):
            differences = like
            for v in range(first, min(first + _CHECKED, self.n)):
                cell = read(work.cells, v, like)
                differences |= cell ^ exchanged(cell)
            slots &= ~simd.bitmask(simd.halves(differences)[0] != 0)
            if not slots:
                break
        return slots


class Sweeps(Lanes):
    """Sweeps over n sites in order. Draws are made between updates, to hide their latency."""

    @method
    def update_block(self, work: Work, key: int, first: int, count: int) -> None:
        no_inline()
        state = _seed(work, key)
        for j in range(0, count, 4):
            state = _draw_values(self.rule.draw, work, state, key + VALUE_REDRAWS, j, i64(0))
            for k in range(min(count - j, 4)):
                v = many_runs.site_to_update(self, work, first + j + k)
                old = _update(self.rule, work, v, k * _LANES, key, j + k)
                many_runs.record_apart(self, work, first + j + k, apart(old))


class Scattered(Lanes):
    """Updates of random sites on a small graph, for a rule that changes only its site's cell."""

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        no_inline()
        for _ in range(many_runs.STRETCH // BLOCK):
            if not change_runs(self, work, span, runs):
                return DONE
            _scatter(self, work, span)
        return cursor


class _LaneDraws(NamedTuple):
    """Stands in for `ExtraDraws`, for a vector of runs."""

    key: int
    words: np.ndarray
    offset: int  # from each lane's position

    @method
    def more_bits(self, slot: int) -> np.uint64:
        position = i64(load_item(self.words, POSITION + slot)) + self.offset
        return word(self.key + EXTRA_DRAWS, position, i64(load_item(self.words, ID + slot)))


@inline
def _scatter(scheme: Scattered, work: Work, span: Span) -> None:
    """Take each run to the end of its block of updates, or of the span."""
    words = work.words
    key = span.key
    steps = simd.load(words, STEPS, _LANES)
    # Blocks begin at multiples of BLOCK, so a run skips the updates that lie before its step.
    skipped = (steps + span.begin) & (BLOCK - 1)
    count = lesser(BLOCK - skipped, span.end - span.begin - steps)
    count = simd.where((work.notes[LIVE] >> simd.iota(_LANES)) & 1 == 1, count, 0)
    simd.store(words, POSITION, steps + span.begin - skipped)
    first = simd.convert(skipped, np.uint8)
    size = simd.convert(count, np.uint8)
    state = _seed(work, key)
    last = first
    for j in range(0, BLOCK, 4):
        if not simd.bitmask(first + size > j):
            break
        state = _draw_values(scheme.rule.draw, work, state, key + VALUE_REDRAWS, j, j * _LANES)
        state = _draw_values(scheme.picks, work, state, key + SITE_REDRAWS, j, _SITES + j * _LANES)
    for j in range(BLOCK):
        v = simd.convert(simd.load(work.values, _SITES + j * _LANES, _LANES), np.uint8)
        # These bytes are unsigned, so `j - first` wraps round to a large number if j is skipped.
        v = simd.where(j - first < size, v, NOWHERE)
        if simd.bitmask(v != NOWHERE):
            x, y = simd.halves(_update(scheme.rule, work, simd.join(v, v), j * _LANES, key, j))
            last = simd.where(x != y, j + 1, last)
    simd.store(words, STEPS, steps + count)
    simd.store(words, MET_AT, steps + simd.convert(last - first, np.uint64))


@inline
def _copy(scheme: Lanes, work: Work, runs: Runs, slots: int, inward: bool) -> None:
    """Move the states of some lanes from their rows in `runs` if `inward`, or else to them."""
    for first in range(0, scheme.n, _TILE):
        for slot in set_bits(slots):
            row = i64(load_item(work.words, ROW + slot)) * scheme.n
            for v in range(first, min(first + _TILE, scheme.n)):
                if inward:
                    store_item(work.cells, v * _CELL + slot, load_item(runs.x, row + v))
                    store_item(work.cells, v * _CELL + _LANES + slot, load_item(runs.y, row + v))
                else:
                    store_item(runs.x, row + v, load_item(work.cells, v * _CELL + slot))
                    store_item(runs.y, row + v, load_item(work.cells, v * _CELL + _LANES + slot))


@inline
def _seed(work: Work, key: int) -> tuple[Vec, Vec]:
    """The generators of lanes 0, 4, 8 and so on, then those of 1, 5, 9, for `_draw_values`."""
    positions = simd.transposed(simd.load(work.words, POSITION, _LANES), _QUARTER)
    ids = simd.transposed(simd.load(work.words, ID, _LANES), _QUARTER)
    return philox(key + VALUES, positions, ids)


@inline
def _draw_values(draw: Any, work: Work, state: Any, key: int, j: int, place: int) -> Any:
    """Put the values of four updates from number j on at `place`. Redraws use `key`."""
    bits, state = xoroshiro(state)
    # Each run's word has 16 bits for each of four updates. Four words trade these until each has
    # one update of four runs, so that nothing moves from one 64-bit lane to another.
    low, high = simd.halves(bits)
    low, high = traded(low, high, 32, 0x00000000FFFFFFFF)
    a, b = simd.halves(low)
    a, b = traded(a, b, 16, 0x0000FFFF0000FFFF)
    c, d = simd.halves(high)
    c, d = traded(c, d, 16, 0x0000FFFF0000FFFF)
    undecided = _decode(draw, work, a, place, 0) | _decode(draw, work, b, place, 1)
    undecided |= _decode(draw, work, c, place, 2) | _decode(draw, work, d, place, 3)
    if rarely(simd.bitmask(undecided) != 0):
        _refine(draw, work.values, work.words, key, j, place)
    return state


@inline
def _decode(draw: Any, work: Work, words: Vec, place: int, k: int) -> Vec:
    bits = simd.bitcast(words, np.uint16)
    values, undecided = draw.decode(bits)
    simd.store(work.values, place + k * _LANES, values)
    simd.store(work.values, _RAW + k * _LANES, bits)
    return undecided


@inline
def _refine(
    draw: Any, values: np.ndarray, words: np.ndarray, key: int, first: int, place: int
) -> None:
    no_inline()
    for k in range(4):
        bits = simd.load(values, _RAW + k * _LANES, _LANES)
        for slot in set_bits(simd.bitmask(draw.decode(bits)[1])):
            position = i64(load_item(words, POSITION + slot)) + first + k
            run = i64(load_item(words, ID + slot))
            value = draw.refine(simd.lane(bits, slot), word(key, position, run))
            store_item(values, place + k * _LANES + slot, value)


@inline
def _update(rule: Any, work: Work, v: Any, place: int, key: int, j: int) -> Vec:
    values = simd.convert(simd.load(work.values, place, _LANES), work.cells.dtype)
    return rule.update(work, v, simd.join(values, values), _LaneDraws(key, work.words, j))
