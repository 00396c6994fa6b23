"""The rule for one run at a time, with a site's values in the lanes of a vector.

An update takes the value whose noise plus cost is least, which has the heat-bath law (the
Gumbel-max trick). Rounded costs nearly always decide which that is. An undecided update is repeated
in floating point, so the rounding changes no result.

The bounding chain keeps a set of values for each site, and a cell holds the set's least and
greatest member. It adds up the least and the greatest cost that each value may have in any copy. A
value stays in the set unless its least total is above the greatest total of another.
"""

from typing import NamedTuple

import numpy as np

from ...driver import Work
from ...intrinsics import scalar
from ...intrinsics.argmin import bits_by_half, first_by_half, least_by_half
from ...intrinsics.scalar import i64, load_item, store_item
from ...intrinsics.simd import (
    Vec,
    bitcast,
    halves,
    iota,
    join,
    load,
    splat,
    store,
    where,
    zeros_like,
)
from ...jit import Constant, constant, inline, method
from ...rng.draws import Bits
from ...rng.streams import ExtraDraws, lesser, philox, xoroshiro
from ...sites.neighbors import SMALL
from ...sites.rule import Needs
from ...sites.site_pairs import read, write
from .costs import GROUP, RealCosts, RoundedCosts, by_code
from .noise import Counter, Scratch, added, carve, fill_noise, greater, offsets
from .undecided import RunState, resolve

_GENERATORS = 16
_BATCH = 1024  # the most entries in a batch, unless that leaves fewer updates than generators
_NO_BATCH = 1 << 62
_MOST_CODED = 1 << 19  # entries in all the tables by code, whose rows are then counted in 16 bits


class GumbelMax(NamedTuple):
    """The Gumbel-max update, of two copies or of the bounding chain.

    A site's *code* is its set as bits, or else x * width + y. Its *message*
    over an arc is what it adds to the costs at the other end: a row for each copy or bound.
    """

    draw: Bits
    width: Constant  # q, padded to a power of two
    updates: int  # in a batch; a power of two
    rounded: RoundedCosts
    real: RealCosts
    neutral: np.ndarray  # the code of site n, in the type of all codes
    code_words: int
    one_group: Constant  # of arcs, at every site
    alike: Constant  # all arcs have one table
    coded: Constant  # the rounded tables are by code, and not by value
    shared: Constant  # they are alike and not coded, so each site keeps its one message
    bounding: Constant

    def needs(self, n: int) -> Needs:
        messages = (n + 1) * len(self.shared) * len(self.width) * self.rounded.own.itemsize // 4
        words = _offsets(len(self.width))[-1] + self.code_words + messages
        return Needs(np.uint16, ints=words + 8 - words % 8, one_site=True, few_registers=False)

    @method
    def prefetch_site(self, v: int) -> None:
        pass

    @method
    def prepare(self, work: Work, n: int, like: Vec) -> None:
        store_item(work.ints, 0, _NO_BATCH)
        store_item(_scratch(self, work.ints).codes, n, load_item(self.neutral, 0))
        for v in range(n):
            scalar.keep_serial()
            x = i64(load_item(work.cells, 2 * v))
            y = i64(load_item(work.cells, 2 * v + 1))
            code = x * len(self.width) + y
            if len(self.bounding):
                code = 0
                for c in range(x, y + 1):
                    scalar.keep_serial()
                    cost = load_item(self.real.own, v * self.real.own_stride + c)
                    code |= i64(cost < np.inf) << c
            _keep(self, work, v, code)

    @method
    def update(self, work: Work, v: int, value: Vec, extra: ExtraDraws) -> Vec:
        rounded = self.rounded
        scratch = _scratch(self, work.ints)
        q = self.real.q
        batch = extra.position & -self.updates
        if batch != load_item(work.ints, 0):
            _draw(scratch.bits, extra.key, batch, extra.run, q * self.updates)
            fill_noise(scratch.bits, scratch.noise, q, q * self.updates, i64(1), rounded.scale)
            store_item(work.ints, 0, batch)
        place = (extra.position - batch) * q
        own = load(rounded.own, v * rounded.own_stride, self.width)
        own = added(own, load(scratch.noise, place, self.width))
        totals = join(own, own)
        first = v * GROUP
        end = first + GROUP
        if not len(self.one_group):
            first = load_item(rounded.starts, v)
            end = load_item(rounded.starts, v + 1)
        while first < end:
            if not len(self.one_group):
                scalar.keep_serial()
            for k in range(GROUP):
                u = i64(load_item(rounded.heads, first + k))
                if len(self.shared):
                    message = load(scratch.totals, 2 * len(self.width) * u, totals)
                else:
                    table = 0 if len(self.alike) else i64(load_item(rounded.offsets, first + k))
                    message = _message(self, table, i64(load_item(scratch.codes, u)))
                totals = added(totals, message)
            first += GROUP
        code = _decide(self, work, v, totals, place, extra)
        old = read(work.cells, v, value)
        x, y = _ends(self, code)
        write(work.cells, v, bitcast(splat(x | y << 16, np.uint32, 1), np.uint16))
        _keep(self, work, v, code)
        return old


def gumbel_max(real: RealCosts, rounded: RoundedCosts, bounding: bool) -> GumbelMax:
    """The rule for these costs. A bounding chain takes at most 64 values."""
    q = real.q
    width = rounded.width
    tables = len(rounded.tables) // (q * width)
    codes = 1 << q if bounding else q * width
    coded = tables * codes * 2 * width <= _MOST_CODED
    # On a small graph the copies may meet before a long batch is used up.
    updates = max(min(_BATCH // q, 8 * len(real.starts)), _GENERATORS)
    large = len(real.starts) > SMALL + 1  # all small graphs share one compiled kernel
    alike = large and tables == 2
    # With no offsets to read, the code of site n reaches past the first table into the zeros.
    neutral = np.array([1 + codes * (alike and coded)], "u8" if bounding and q > 16 else "u2")
    return GumbelMax(
        Bits(),
        constant(width),
        1 << (updates.bit_length() - 1),
        by_code(rounded, q, bounding) if coded else rounded,
        real,
        neutral,
        8 * (len(real.starts) * neutral.itemsize // 64 + 1),
        constant(large and bool((np.diff(rounded.starts) == GROUP).all())),
        constant(alike),
        constant(coded),
        constant(alike and not coded),
        constant(bounding),
    )


@inline
def _offsets(width: int) -> tuple[int, int, int, int, int]:
    """Where the scratch arrays begin. Word 0 holds the position of the current batch."""
    return offsets(8, max(_BATCH, _GENERATORS * width), width)


@inline
def _scratch(rule: GumbelMax, ints: np.ndarray) -> Scratch:
    return carve(ints, _offsets(len(rule.width)), rule.code_words, rule.rounded.own, rule.neutral)


@inline
def _draw(bits: np.ndarray, key: int, position: int, run: int, count: int) -> None:
    """The bits of the batch at `position`. It needs no other, so a span may begin anywhere."""
    scalar.no_inline()
    state = philox(key, iota(_GENERATORS) + position, splat(run, np.uint64, _GENERATORS))
    for place in range(0, count, 2 * _GENERATORS):
        words, state = xoroshiro(state)
        store(bits, place, bitcast(words, np.uint32))


@inline
def _ends(rule: GumbelMax, code: int) -> tuple[int, int]:
    """What a cell holds."""
    if len(rule.bounding):
        return scalar.lowest_bit(code), scalar.highest_bit(code)
    return code >> scalar.lowest_bit(len(rule.width)), code & (len(rule.width) - 1)


@inline
def _message(rule: GumbelMax, table: int, code: int) -> Vec:
    """The costs in both copies, or the least and the greatest ones over a set."""
    tables = rule.rounded.tables
    width = len(rule.width)
    x, y = _ends(rule, code)
    if len(rule.coded):
        return load(tables, (table + code) * 2 * width, rule.width + rule.width)
    first = load(tables, (table + x) * width, rule.width)
    last = load(tables, (table + y) * width, rule.width)
    if not len(rule.bounding):
        return join(first, last)
    low = lesser(first, last)
    high = greater(first, last)
    for b in scalar.set_bits(code & (code - 1) & ~(1 << y)):  # the members between x and y
        row = load(tables, (table + b) * width, rule.width)
        low = lesser(low, row)
        high = greater(high, row)
    return join(low, high)


@inline
def _keep(rule: GumbelMax, work: Work, v: int, code: int) -> None:
    scratch = _scratch(rule, work.ints)
    store_item(scratch.codes, v, code)
    if len(rule.shared):
        store(scratch.totals, 2 * len(rule.width) * v, _message(rule, 0, code))


@inline
def _decide(rule: GumbelMax, work: Work, v: int, totals: Vec, place: int, extra: ExtraDraws) -> int:
    """The site's new code."""
    slack = zeros_like(totals) + rule.rounded.slack
    least = least_by_half(totals)
    if len(rule.bounding):
        bar = halves(least)[1]
        least = join(bar, bar)
    near = totals <= added(least, slack)
    if len(rule.bounding):
        maybe, leaders = bits_by_half(near)
        sure = bits_by_half(added(totals, slack) < least)[0]
        # If just one upper total is near their minimum, it is the minimum, so its value stays.
        if not (leaders & (leaders - 1)) | (maybe & ~(sure | leaders)):
            return maybe
    else:
        x, y, count = first_by_half(near)
        if count == 2:
            return x * len(rule.width) + y
    scratch = _scratch(rule, work.ints)
    first, second = halves(where(near, zeros_like(totals) + 1, 0))
    store(scratch.marks, 0, first | second)
    run_state = RunState(work.cells, 1, 0, len(rule.bounding))
    counter = Counter(extra.key, extra.position, extra.run)
    x, y, members = resolve(rule.real, scratch, run_state, counter, v, place)
    return members if len(rule.bounding) else x * len(rule.width) + y
