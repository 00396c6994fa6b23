"""The rule for sweeps, with a run in each lane. It makes the same race as `rule.py`.

Vectors of runs cannot look up tables. So each column of a table is a staircase: the least cost, and
a *step* up to each greater one, which counts if the neighbor's value is among those that cost as
much. A Potts model has one step.

Each site has a cell of two sets of values: those of the two copies, or the bounding chain's set
twice. In the first a step counts if it does for all members, and in the second if for any.
"""

from typing import Any, NamedTuple

import numpy as np

from ...driver import MOST_LANES, Work
from ...intrinsics.scalar import i64, keep_serial, load_item, set_bits, store_item
from ...intrinsics.simd import (
    Vec,
    bit,
    bitmask,
    halves,
    join,
    lane,
    lanes,
    load,
    popcounts,
    splat,
    store,
    unzip,
    view,
    where,
    with_lane,
    zeros_like,
)
from ...jit import by_site, inline, method
from ...rng.draws import Bits
from ...rng.streams import lesser, philox, xoroshiro
from ...sites.lanes import _ID, _POSITION
from ...sites.rule import DICE, Needs
from ...sites.site_pairs import read, write
from .batches import Parts, Stream, added, carve, fill_rings, offsets, place_of
from .costs import RealCosts, RoundedCosts
from .ties import Seat, settle

_MOST_VALUES = 16  # a set has 16 bits
_MOST_STEPS = 32  # in a table; with more, one run at a time is faster
_BATCH = 4  # updates
_SEEDED = 128  # updates that draw from one seeding
_CURRENT = 0x100  # on both values of a cell whose sets are up to date; a start lacks it


class SweptClocks(NamedTuple):
    """The rule. Step k of value c in a table is number `offset + c * height + k`."""

    draw: Bits
    real: RealCosts
    floors: np.ndarray  # for each site and value, its own cost and the least of each arc
    allowed: np.ndarray  # each site's set of values
    offsets: np.ndarray  # of each arc's table
    height: int
    steps: np.ndarray
    costly: np.ndarray  # for each step, the set of the neighbor's values for which it counts
    scale: float
    slack: int
    bounding: bool

    def needs(self, n: int) -> Needs:
        ints = _offsets()[-1] + (n + _MOST_VALUES) * MOST_LANES // 2
        return Needs(np.uint16, ints=ints, few_registers=False)

    @method
    def expect(self, v: int) -> None:
        pass

    @method
    def prepare(self, work: Work, n: int, like: Vec) -> None:
        # Other lanes may be in the middle of their runs, and their sets hold more than their cells.
        codes = _parts(self, work.ints).codes
        for v in range(n):
            cell = read(work.cells, v, like)
            sets = bit(cell & 0xFF)
            if self.bounding:
                least, greatest = halves(sets)
                between = (2 * greatest - least) & load_item(self.allowed, v)
                between = where(between == 0, 1, between)  # in a lane that holds no run
                sets = join(between, between)
            write(codes, v, where(cell < _CURRENT, sets, read(codes, v, like)))

    @method
    def update(self, work: Work, v: int, value: Vec, dice: Any) -> Vec:
        parts = _parts(self, work.ints)
        q = self.real.q
        half = halves(value)[0]
        key, positions, runs = _streams(dice[1], dice, half)
        if v % _BATCH == 0:
            _draw(work.ints, parts, q, self.scale, v % _SEEDED == 0, key, positions, runs)
        row = v % _BATCH * q
        least = zeros_like(value) - 1
        for c in range(q):
            drawn = unzip(load(parts.rings, place_of(row + c, 0, lanes(half)), value))[0]
            totals = _totals(self, parts.codes, v, c, drawn)
            write(parts.totals, c, totals)
            least = lesser(least, totals)
        sets, near, ties = _decide(self, parts.totals, least)
        for slot in set_bits(ties):
            for c in range(q):
                keep_serial()
                store_item(parts.marks, c, lane(near, slot) >> c & 1)
            seat = Seat(work.cells, lanes(half), slot, lanes(value) * self.bounding)
            stream = Stream(key, i64(lane(positions, slot)), i64(lane(runs, slot)))
            x, y, members = settle(self.real, parts, seat, stream, v, row)
            sets = with_lane(sets, slot, members if self.bounding else 1 << x)
            sets = with_lane(sets, lanes(half) + slot, members if self.bounding else 1 << y)
        write(parts.codes, v, sets)
        old = read(work.cells, v, value)
        write(work.cells, v, _ends(sets) | _CURRENT)
        return old


def swept_clocks(real: RealCosts, rounded: RoundedCosts, bounding: bool) -> SweptClocks | None:
    """The rule, if these costs suit it."""
    q = real.q
    n = len(real.starts) - 1
    if q > _MOST_VALUES or rounded.own.dtype != np.uint16:
        return None
    width = rounded.width
    columns = rounded.tables.reshape(-1, q, width)[:, :, :q].swapaxes(1, 2)
    levels = np.sort(columns)
    steps = np.diff(levels)
    height = max(int(np.count_nonzero(steps, axis=2).max()), 1)
    if q * height > _MOST_STEPS:
        return None
    kept = np.argsort(steps == 0, kind="stable")[:, :, :height]
    tops = np.take_along_axis(levels, kept + 1, axis=2)
    bits = 1 << np.arange(q, dtype=np.uint16)
    tables = rounded.offsets[rounded.heads < n] // q
    floors = np.zeros((n, q)) + rounded.own.reshape(-1, width)[:, :q]
    np.add.at(floors, np.repeat(np.arange(n), np.diff(real.starts)), levels[tables, :, 0])
    return SweptClocks(
        Bits(),
        real,
        floors.clip(max=0xFFFF).astype(np.uint16).ravel(),
        np.resize(np.isfinite(real.own).reshape(-1, q) @ bits, n),
        tables * (q * height),
        height,
        np.take_along_axis(steps, kept, axis=2).ravel(),
        ((columns[:, :, None] >= tops[..., None]) @ bits).ravel(),
        rounded.scale,
        rounded.slack,
        bounding,
    )


@inline
def _offsets() -> tuple[int, int, int, int, int]:
    """The parts follow the states of the generators."""
    return offsets(2 * MOST_LANES, _BATCH * _MOST_VALUES * MOST_LANES, _MOST_VALUES)


@inline
def _parts(rule: SweptClocks, ints: np.ndarray) -> Parts:
    return carve(ints, _offsets(), len(rule.allowed) * MOST_LANES // 2, rule.floors, rule.allowed)


@inline
def _one_stream(v: int, dice: Any, like: Vec) -> tuple[int, Vec, Vec]:
    """The key, and each lane's position and run, from the `Dice` of a GPU's thread."""
    return dice.key, splat(dice.position, np.uint64, like), splat(dice.run, np.uint64, like)


@inline
def _lane_streams(v: np.ndarray, dice: Any, like: Vec) -> tuple[int, Vec, Vec]:
    """The same from the dice of `Sweeps`, whose second field is no number."""
    positions = load(dice.words, _POSITION, like) + dice.offset
    return dice.key + DICE, positions, load(dice.words, _ID, like)


_streams = by_site(_one_stream, _lane_streams)


@inline
def _draw(
    ints: np.ndarray,
    parts: Parts,
    q: int,
    scale: float,
    seed: bool,
    key: int,
    positions: Vec,
    runs: Vec,
) -> None:
    """Draw the next batch, from the generators that `ints` keeps."""
    count = lanes(runs)
    state = view(load(ints, 0, runs), np.uint64), view(load(ints, count, runs), np.uint64)
    if seed:
        state = philox(key, positions, runs)
    for row in range(0, _BATCH * q, 2):
        words, state = xoroshiro(state)
        store(parts.bits, row * count, view(words, np.uint32))
    store(ints, 0, join(state[0], state[1]))
    fill_rings(parts.bits, parts.rings, q, _BATCH * q, count, scale)


@inline
def _totals(rule: SweptClocks, codes: np.ndarray, v: int, c: int, drawn: Vec) -> Vec:
    """The ring and the cost of value c."""
    real = rule.real
    zeros = zeros_like(drawn)
    low = high = added(drawn, zeros + load_item(rule.floors, v * real.q + c))
    for arc in range(load_item(real.starts, v), load_item(real.starts, v + 1)):
        first, second = halves(read(codes, i64(load_item(real.heads, arc)), join(low, high)))
        place = load_item(rule.offsets, arc) + c * rule.height
        end = place + rule.height
        while True:
            keep_serial()
            step = zeros + load_item(rule.steps, place)
            costly = zeros + load_item(rule.costly, place)
            low = added(low, where(first & (costly ^ -1) == 0, step, 0))
            high = added(high, where(second & costly == 0, 0, step))
            place += 1
            if place == end:
                break
    return join(low, high)


@inline
def _decide(rule: SweptClocks, totals: np.ndarray, least: Vec) -> tuple[Vec, Vec, int]:
    """The new sets, the values that may win, and a bit for each lane that has a tie."""
    if rule.bounding:
        least = join(halves(least)[1], halves(least)[1])
    slack = zeros_like(least) + rule.slack
    bar = added(least, slack)
    surely = halves(least - lesser(least, slack))[0]
    near = zeros_like(least)
    sure = zeros_like(surely)
    for c in range(rule.real.q - 1, -1, -1):
        each = read(totals, c, least)
        near = near + near - where(each <= bar, zeros_like(near) - 1, 0)
        sure = sure + sure - where(halves(each)[0] < surely, zeros_like(sure) - 1, 0)
    x, y = halves(near)
    if rule.bounding:  # as in `rule.py`
        return join(x, x), x, bitmask((y & (y - 1)) | (x & ((sure | y) ^ -1)) != 0)
    return near, x | y, bitmask((x & (x - 1)) | (y & (y - 1)) != 0)


@inline
def _ends(sets: Vec) -> Vec:
    """The least member of the first set, and the greatest of the second."""
    first, second = halves(sets)
    for reach in 1, 2, 4, 8:
        second |= second >> reach
    return popcounts(join((first - 1) & (first ^ -1), second >> 1))
