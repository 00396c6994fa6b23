"""The scheme that runs a single-site chain one update at a time.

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

from kernels.bits import at, highest_bit, i64, keep_apart, lowest_bit, put, scale
from kernels.cells import CHUNK, apart_from, pair, write
from kernels.driver import DONE, UNMET, Cohort, Span, Work, share, workspace
from kernels.jit import inline, method
from kernels.simd import bitmask, convert, iota, join, lane, splat, store, view
from kernels.streams import new_dice, philox, word

SITES, VALUES, SPARES, SITE_TIES, VALUE_TIES, DICE = range(6)  # pages
_UNIT = 64  # updates whose draws are made together
_CROWD = 32
_BLOCK = 256  # updates between two looks at whether the copies have met


class Needs(NamedTuple):
    """What a rule asks of its scheme."""

    cell: DTypeLike  # the narrowest type that will do
    cells: int = 1  # beyond one a site
    ints: int = 0
    notes: int = 0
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
    dice: tuple[bool, ...]  # empty unless the rule needs dice in bulk
    crowd: tuple[bool, ...]  # empty unless several runs take turns
    cohort: int

    def workspace(self) -> Work:
        needs, block = self.rule.needs(self.n), _block(self)
        sizes = {
            "cells": 2 * (self.n + needs.cells + CHUNK),
            "trace": 2 * (CHUNK + block),
            "sites": block + CHUNK,
            "values": block + 2 * CHUNK,
            "words": (block + 8) * len(self.dice) or 1,
            "ints": needs.ints,
            "notes": needs.notes + 1,
        }
        cell = np.dtype(needs.cell)  # a pair of bytes is slow to move in and out of a vector
        return workspace(
            f"{cell.kind}{max(cell.itemsize, 2)}",
            **{name: size * self.cohort for name, size in sizes.items()},
        )

    @method
    def load(self, work: Work, cohort: Cohort) -> None:
        x, y, times = cohort.x, cohort.y, cohort.times
        for slot in range(len(times)):
            own, differs, first = _own(self, work, slot), False, self.n * slot * (len(x) > 1)
            for v in range(self.n):
                a, b = at(x, first + v), at(y, first + v)
                put(own.cells, 2 * v, a)
                put(own.cells, 2 * v + 1, b)
                differs |= a != b
            self.rule.prepare(own, self.n, pair(0, 0, own.cells))
            put(times, slot, UNMET if differs else 0)

    @method
    def advance(self, work: Work, span: Span, cohort: Cohort, cursor: int) -> int:
        runs, times = cohort.runs, cohort.times
        position = span.begin * self.stride + cursor
        left = min(span.end - span.begin, self.most_steps) * self.stride - cursor
        first = position & (_UNIT - 1)
        base, end = position - first, min(first + left, _block(self))
        live = 0  # a bit for each run that goes on
        for slot in range(len(runs)):
            live |= ((at(times, slot) == UNMET) | (not span.until_met)) << slot
        rest = live
        while rest:
            slot, rest = lowest_bit(rest), rest & (rest - 1)
            for offset in range(0, end, _UNIT):
                _draw(self, _own(self, work, slot), span.key, at(runs, slot), base + offset, offset)
        j = first
        while live and j < end:
            begin, j = j, min(j + (CHUNK if len(self.crowd) else _BLOCK), end)
            _update(self, work, span.key, runs, live, base, begin, j)
            rest = live if span.until_met else 0
            while rest:
                slot, rest = lowest_bit(rest), rest & (rest - 1)
                own = _own(self, work, slot)
                if not _still_apart(own, self.n):
                    updates = cursor - first + _last_apart(own.trace, j)
                    put(times, slot, (updates // self.stride if self.stride > 1 else updates) + 1)
                    live ^= 1 << slot
        return cursor + end - first if live and end - first < left else DONE

    @method
    def unload(self, work: Work, cohort: Cohort) -> None:
        x, y = cohort.x, cohort.y
        for slot in range(len(x)):
            cells = _own(self, work, slot).cells
            for v in range(self.n):
                put(x, self.n * slot + v, at(cells, 2 * v))
                put(y, self.n * slot + v, at(cells, 2 * v + 1))


def site_scan(rule: Any, n: int, *, systematic: bool = False, choices: int = 0) -> SiteScan:
    """The scheme for `rule` on n sites."""
    choices, stride = choices or n, n if systematic else 1
    # On a small graph each update waits for the one before, unless another run's comes between.
    dice, crowd = (True,) * rule.needs(n).dice, (True,) * (n <= 32)
    surplus, cohort = (1 << 32) % choices, _CROWD if crowd else 1
    return SiteScan(rule, n, choices, surplus, stride, (1 << 62) // stride, dice, crowd, cohort)


@inline
def _block(scan: SiteScan) -> int:
    return _UNIT if len(scan.crowd) else _BLOCK


@inline
def _own(scan: SiteScan, work: Work, slot: int) -> Work:
    return share(work, slot, _CROWD) if len(scan.crowd) else work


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
def _update(
    scan: SiteScan, work: Work, key: int, runs: np.ndarray, live: int, base: int, j: int, end: int
) -> None:
    keep_apart()
    while j < end:
        rest = live if len(scan.crowd) else 1
        while rest:
            slot, rest = lowest_bit(rest), rest & (rest - 1)
            own = _own(scan, work, slot)
            bits = at(own.words, j * len(scan.dice))
            dice = new_dice(key + DICE, base + j, at(runs, slot), bits, len(scan.dice) > 0)
            value = splat(at(own.values, j), own.cells.dtype, 2)
            before = scan.rule.update(own, i64(at(own.sites, j)), value, dice)
            write(own.trace, CHUNK + j, before)
        j += 1


@inline
def _still_apart(work: Work, n: int) -> bool:
    v = at(work.notes, len(work.notes) - 1)
    for _ in range(0, n, CHUNK):
        found = apart_from(work.cells, v)
        if found and v + lowest_bit(found) < n:
            put(work.notes, len(work.notes) - 1, v)
            return True
        v = v + CHUNK if v + CHUNK < n else i64(0)
    return False


@inline
def _last_apart(trace: np.ndarray, end: int) -> int:
    while not apart_from(trace, end):  # update j is at CHUNK + j
        end -= CHUNK
    return end - CHUNK + highest_bit(apart_from(trace, end))
