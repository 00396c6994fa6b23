"""The rule for sweeps, with a run in each lane. Its update is that of `rule.py`.

Vectors of runs cannot look up tables. So each column of a table is a staircase: the least cost, and
a *step* up to each greater one, which counts if the neighbor's value is among those that cost as
much. A Potts model has one step.

Each site has a cell of two sets of values: those of the two copies, or the bounding chain's set
twice. In the first a step counts if it does for all members, and in the second if for any.
"""

from typing import Any, NamedTuple

import numpy as np

from ...driver import MOST_LANES, Work
from ...intrinsics import simd
from ...intrinsics.scalar import i64, keep_serial, load_item, set_bits, store_item
from ...intrinsics.simd import Vec
from ...jit import by_site, inline, method
from ...rng.draws import Bits
from ...rng.streams import lesser, philox, xoroshiro
from ...sites.lanes import ID, POSITION
from ...sites.rule import EXTRA_DRAWS, Needs
from ...sites.site_pairs import read, write
from .costs import RealCosts, RoundedCosts
from .noise import Counter, Scratch, added, carve, fill_noise, offsets, place_of
from .undecided import RunState, resolve

_MOST_VALUES = 16  # a set has 16 bits
_MOST_STEPS = 32  # in a table; with more, one run at a time is faster
_BATCH = 4  # updates
_SEEDED = 128  # updates that draw from one seeding
_CURRENT = 0x100  # flags a cell whose sets are up to date, unlike those of a new start


class SweptGumbelMax(NamedTuple):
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
    def prepare(self, work: Work, n: int, like: Vec) -> None:
        # Other lanes may be in the middle of their runs, and their sets hold more than their cells.
        codes = _scratch(self, work.ints).codes
        for v in range(n):
            cell = read(work.cells, v, like)
            sets = simd.bit(cell & 0xFF)
            if self.bounding:
                least, greatest = simd.halves(sets)
                between = (2 * greatest - least) & load_item(self.allowed, v)
                between = simd.where(between == 0, 1, between)  # in a lane that holds no run
                sets = simd.join(between, between)
            write(codes, v, simd.where(cell < _CURRENT, sets, read(codes, v, like)))

    @method
    def update(self, work: Work, v: int, value: Vec, extra: Any) -> Vec:
        scratch = _scratch(self, work.ints)
        q = self.real.q
        half = simd.halves(value)[0]
        width = simd.lanes(half)
        key, positions, runs = _streams(extra[1], extra, half)
        if v % _BATCH == 0:
            _draw(work.ints, scratch, q, self.scale, v % _SEEDED == 0, key, positions, runs)
        row = v % _BATCH * q
        least = simd.zeros_like(value) - 1
        for c in range(q):
            drawn = simd.unzip(simd.load(scratch.noise, place_of(row + c, 0, width), value))[0]
            totals = _totals(self, scratch.codes, v, c, drawn)
            write(scratch.totals, c, totals)
            least = lesser(least, totals)
        sets, near, undecided = _decide(self, scratch.totals, least)
        for slot in set_bits(undecided):
            for c in range(q):
                keep_serial()
                store_item(scratch.marks, c, simd.lane(near, slot) >> c & 1)
            run_state = RunState(work.cells, width, slot, 2 * width * self.bounding)
            counter = Counter(key, i64(simd.lane(positions, slot)), i64(simd.lane(runs, slot)))
            x, y, members = resolve(self.real, scratch, run_state, counter, v, row)
            sets = simd.with_lane(sets, slot, members if self.bounding else 1 << x)
            sets = simd.with_lane(sets, width + slot, members if self.bounding else 1 << y)
        write(scratch.codes, v, sets)
        old = read(work.cells, v, value)
        write(work.cells, v, _ends(sets) | _CURRENT)
        return old


def swept_gumbel_max(
    real: RealCosts, rounded: RoundedCosts, bounding: bool
) -> SweptGumbelMax | None:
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
    return SweptGumbelMax(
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
    """Where the scratch arrays begin. The states of the generators come before them."""
    return offsets(2 * MOST_LANES, _BATCH * _MOST_VALUES * MOST_LANES, _MOST_VALUES)


@inline
def _scratch(rule: SweptGumbelMax, ints: np.ndarray) -> Scratch:
    return carve(ints, _offsets(), len(rule.allowed) * MOST_LANES // 2, rule.floors, rule.allowed)


@inline
def _one_stream(v: int, extra: Any, like: Vec) -> tuple[int, Vec, Vec]:
    """The key, and each lane's position and run, from the `ExtraDraws` of a GPU's thread."""
    positions = simd.splat(extra.position, np.uint64, like)
    return extra.key, positions, simd.splat(extra.run, np.uint64, like)


@inline
def _lane_streams(v: np.ndarray, extra: Any, like: Vec) -> tuple[int, Vec, Vec]:
    """The same under `Sweeps`. `v` is `extra[1]`, whose type selects this version."""
    positions = simd.load(extra.words, POSITION, like) + extra.offset
    return extra.key + EXTRA_DRAWS, positions, simd.load(extra.words, ID, like)


_streams = by_site(_one_stream, _lane_streams)


@inline
def _draw(
    ints: np.ndarray,
    scratch: Scratch,
    q: int,
    scale: float,
    seed: bool,
    key: int,
    positions: Vec,
    runs: Vec,
) -> None:
    """Draw the next batch, from the generators that `ints` keeps."""
    count = simd.lanes(runs)
    state = simd.halves(simd.bitcast(simd.load(ints, 0, simd.join(runs, runs)), np.uint64))
    if seed:
        state = philox(key, positions, runs)
    for row in range(0, _BATCH * q, 2):
        words, state = xoroshiro(state)
        simd.store(scratch.bits, row * count, simd.bitcast(words, np.uint32))
    simd.store(ints, 0, simd.join(state[0], state[1]))
    fill_noise(scratch.bits, scratch.noise, q, _BATCH * q, count, scale)


@inline
def _totals(rule: SweptGumbelMax, codes: np.ndarray, v: int, c: int, drawn: Vec) -> Vec:
    """The noise plus the cost of value c."""
    real = rule.real
    zeros = simd.zeros_like(drawn)
    low = high = added(drawn, zeros + load_item(rule.floors, v * real.q + c))
    for arc in range(load_item(real.starts, v), load_item(real.starts, v + 1)):
        u = i64(load_item(real.heads, arc))
        first, second = simd.halves(read(codes, u, simd.join(low, high)))
        place = load_item(rule.offsets, arc) + c * rule.height
        end = place + rule.height
        while True:
            keep_serial()
            step = zeros + load_item(rule.steps, place)
            costly = zeros + load_item(rule.costly, place)
            low = added(low, simd.where(first & (costly ^ -1) == 0, step, 0))
            high = added(high, simd.where(second & costly == 0, 0, step))
            place += 1
            if place == end:
                break
    return simd.join(low, high)


@inline
def _decide(rule: SweptGumbelMax, totals: np.ndarray, least: Vec) -> tuple[Vec, Vec, int]:
    """The new sets, the values that may win, and a bit for each lane that is undecided."""
    if rule.bounding:
        least = simd.join(simd.halves(least)[1], simd.halves(least)[1])
    slack = simd.zeros_like(least) + rule.slack
    bar = added(least, slack)
    surely = simd.halves(least - lesser(least, slack))[0]
    near = simd.zeros_like(least)
    sure = simd.zeros_like(surely)
    for c in range(rule.real.q - 1, -1, -1):
        each = read(totals, c, least)
        near = near + near - simd.where(each <= bar, simd.zeros_like(near) - 1, 0)
        sure = sure + sure - simd.where(simd.halves(each)[0] < surely, simd.zeros_like(sure) - 1, 0)
    x, y = simd.halves(near)
    if rule.bounding:  # as in `rule.py`
        return simd.join(x, x), x, simd.bitmask((y & (y - 1)) | (x & ((sure | y) ^ -1)) != 0)
    return near, x | y, simd.bitmask((x & (x - 1)) | (y & (y - 1)) != 0)


@inline
def _ends(sets: Vec) -> Vec:
    """The least member of the first set, and the greatest of the second."""
    first, second = simd.halves(sets)
    for reach in 1, 2, 4, 8:
        second |= second >> reach
    return simd.popcounts(simd.join((first - 1) & (first ^ -1), second >> 1))
