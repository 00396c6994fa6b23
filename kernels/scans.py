"""The scheme that runs a single-site chain one run at a time.

A *rule* is a `NamedTuple` with:

`draw`
    The value that each update draws (see `kernels.draws`).
`needs(n)`
    In Python: its `Needs` on n sites.
`prepare(work, n, like)`
    Set up whatever it keeps beyond the n cells of the state.
`update(work, v, value, dice)`
    Update site v of both copies, with `value` in both halves of a vector. Return a cell that is
    apart if any cell that it changed was apart before. Equal copies must stay equal.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from kernels.bits import at, highest_bit, keep_apart, lowest_bit, put, scale
from kernels.cells import CHUNK, apart_from, pair, write
from kernels.driver import DONE, UNMET, Span, Work, workspace
from kernels.jit import inline, method
from kernels.simd import bitmask, convert, iota, join, lane, splat, store, view
from kernels.streams import new_dice, philox, word

SITES, VALUES, SPARES, SITE_TIES, VALUE_TIES, DICE = range(6)  # pages
_UNIT = 64  # updates whose draws are made together
_BLOCK = 256  # updates between two looks at whether the copies have met


class Needs(NamedTuple):
    """What a rule asks of its scheme."""

    cell: DTypeLike = np.uint16
    cells: int = 1  # beyond one a site
    ints: int = 0
    dice: bool = False  # most updates roll dice, so draw their first word in bulk


class SiteScan(NamedTuple):
    """Updates of random sites, or sweeps in order.

    No distance is kept. After each block of updates, one site that was apart is looked at, and
    only if it is no longer apart is another sought. When there is none, the copies met at the
    block's last update of a site that was apart.
    """

    rule: Any
    n: int
    choices: int  # an update picks one of these; those from n on mean what the rule says
    surplus: int
    stride: int  # updates a step: 1 for random scan, n for sweeps
    most_steps: int  # whose updates can be counted in 62 bits
    block: int
    dice: tuple[bool, ...]  # empty unless the rule needs dice in bulk
    cohort: int = 1

    def workspace(self) -> Work:
        needs = self.rule.needs(self.n)
        return workspace(
            needs.cell,
            cells=2 * (self.n + needs.cells + CHUNK),
            trace=2 * (CHUNK + _BLOCK),
            sites=_BLOCK + 1,  # the last one holds the site that was apart
            values=_BLOCK,
            words=_BLOCK,
            ints=needs.ints,
        )

    @method
    def load(self, work: Work, x: np.ndarray, y: np.ndarray, times: np.ndarray) -> None:
        differs = False
        for v in range(self.n):
            a, b = at(x, v), at(y, v)
            put(work.cells, 2 * v, a)
            put(work.cells, 2 * v + 1, b)
            differs |= a != b
        self.rule.prepare(work, self.n, pair(0, 0, work.cells))
        times[0] = UNMET if differs else 0

    @method
    def advance(
        self, work: Work, span: Span, runs: np.ndarray, times: np.ndarray, cursor: int
    ) -> int:
        if span.until_met and times[0] == 0:
            return DONE
        run, position = runs[0], span.begin * self.stride + cursor
        left = min(span.end - span.begin, self.most_steps) * self.stride - cursor
        first = position & (_UNIT - 1)
        base, end = position - first, min(first + left, self.block)
        for offset in range(0, end, _UNIT):
            _draw(self, work, span.key, run, base + offset, offset)
        _update(self, work, span.key, run, base, first, end)
        if span.until_met and not _still_apart(work, self.n):
            times[0] = (cursor - first + _last_apart(work.trace, end)) // self.stride + 1
            return DONE
        return cursor + end - first if end - first < left else DONE

    @method
    def unload(self, work: Work, x: np.ndarray, y: np.ndarray) -> None:
        for v in range(self.n):
            x[0, v], y[0, v] = at(work.cells, 2 * v), at(work.cells, 2 * v + 1)


def site_scan(rule: Any, n: int, *, systematic: bool = False, choices: int = 0) -> SiteScan:
    """The scheme for `rule` on n sites."""
    choices = choices or n
    stride, block = n if systematic else 1, _UNIT if n <= 32 else _BLOCK
    surplus = (1 << 32) % choices
    dice = (True,) * rule.needs(n).dice
    return SiteScan(rule, n, choices, surplus, stride, (1 << 62) // stride, block, dice)


@inline
def _draw(scan: SiteScan, work: Work, key: int, run: int, position: int, offset: int) -> None:
    """Fill in the draws of `_UNIT` updates from `position` on."""
    if scan.stride > 1:
        v = position % scan.n
        for j in range(_UNIT):
            put(work.sites, offset + j, v)
            v = v + 1 if v + 1 < scan.n else 0
    else:
        a, b = philox(key + SITES, iota(16) + position, splat(run, np.uint64, 16))
        bits = view(join(a, b), np.uint32)
        sites = (convert(bits, np.uint64) * np.uint32(scan.choices)) >> 32
        store(work.sites, offset, convert(sites, np.uint32))
        ties = bitmask(bits * scan.choices < scan.surplus)
        while ties:
            j, ties = lowest_bit(ties), ties & (ties - 1)
            more = word(key + SITE_TIES, position + j, run)
            put(work.sites, offset + j, scale(more, scan.choices)[0])
    a, b = philox(key + VALUES, iota(8) + position, splat(run, np.uint64, 8))
    short = view(join(a, b), np.uint16)
    values, undecided = scan.rule.draw.decode(short)
    store(work.values, offset, values)
    ties = bitmask(undecided)
    while ties:
        j, ties = lowest_bit(ties), ties & (ties - 1)
        more = word(key + VALUE_TIES, position + j, run)
        put(work.values, offset + j, scan.rule.draw.refine(lane(short, j), more))
    if len(scan.dice):
        for j in range(0, _UNIT, 32):
            a, b = philox(key + SPARES, iota(16) + (position + j), splat(run, np.uint64, 16))
            store(work.words, offset + j, join(a, b))


@inline
def _update(scan: SiteScan, work: Work, key: int, run: int, base: int, j: int, end: int) -> None:
    keep_apart()
    while j < end:
        dice = new_dice(key + DICE, base + j, run, at(work.words, j), len(scan.dice) > 0)
        value = splat(at(work.values, j), work.cells.dtype, 2)
        before = scan.rule.update(work, np.int64(at(work.sites, j)), value, dice)
        write(work.trace, CHUNK + j, before)
        j += 1


@inline
def _still_apart(work: Work, n: int) -> bool:
    v = np.int64(at(work.sites, _BLOCK))
    for _ in range(0, n, CHUNK):
        found = apart_from(work.cells, v)
        if found and v + lowest_bit(found) < n:
            put(work.sites, _BLOCK, v)
            return True
        v = v + CHUNK if v + CHUNK < n else np.int64(0)
    return False


@inline
def _last_apart(trace: np.ndarray, end: int) -> int:
    while not apart_from(trace, end):  # update j is at CHUNK + j
        end -= CHUNK
    return end - CHUNK + highest_bit(apart_from(trace, end))
