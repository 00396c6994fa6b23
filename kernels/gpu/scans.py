"""Single-site chains with one run at a time, which is how a GPU's thread takes them.

The rules are those of `sites/rule.py`. Each scheme here gives an update the very bits that it gets
in one of the CPU's schemes. A *block* of updates draws from xoroshiro generators that Philox seeds
at the block's first position.
"""

from typing import Any, NamedTuple

import numpy as np

from ..driver import DONE, UNMET, LaunchHints, Runs, Span, Work, locate, workspace
from ..intrinsics.scalar import i64, load_item, lowest_bit, scale, store_item
from ..intrinsics.simd import Vec, bitmask, halves, join, lane, load, splat, store
from ..jit import inline, method
from ..rng.streams import ExtraDraws, extra_draws, philox, word, xoroshiro
from ..sites import lanes as sweeps
from ..sites.many_runs import UPDATES
from ..sites.neighbors import Neighbors
from ..sites.rule import EXTRA_DRAWS, SITE_REDRAWS, VALUE_REDRAWS, VALUES
from ..sites.serial import LANES, SiteScan, site_scan
from ..sites.site_pairs import CHUNK, apart, pair, read
from .registers import i32, opaque

State = tuple[Vec, Vec]  # of a generator
Outcome = tuple[int, int]  # of `run_block`

# `work.words` holds the run's number, the latest words of sites and of values, and the generators.
_RUN, _SITES, _VALUES, _GENERATORS = range(4)
_LOW = 0xFFFFFFFF
_ROUND = 4  # neighbors of a list that are visited at once


class ThreadSites(NamedTuple):
    """What the schemes share. Meetings are found as in `SiteScan`."""

    scan: SiteScan  # for a single run
    generators: int = 0  # that a block keeps in `work.words`; a power of two
    picks: Any = ()  # the 16-bit draw of a site, if there is one
    max_runs: int = 1

    def workspace(self) -> Work:
        needs = self.scan.rule.needs(self.scan.n)
        cell = np.dtype(needs.cell)
        return workspace(
            f"{cell.kind}{max(cell.itemsize, 2)}" if needs.extra else cell,
            cells=2 * (self.scan.n + needs.cells + CHUNK),
            words=_GENERATORS + 2 * self.generators,
            ints=needs.ints,
            notes=needs.notes + 2,  # the rule's, the cursor, and a site that was apart
        )

    def launch_hints(self) -> LaunchHints:
        needs = self.scan.rule.needs(self.scan.n)
        stripes = {"cells": 2} if needs.cell_by_cell else None
        return LaunchHints(needs.few_registers, stripes, in_step=self.scan.stride > 1)

    def run_block(self, work: Work, key: int, run: int, position: int, most: int) -> Outcome:
        """Do the updates from `position` to the end of its block, but at most `most`.

        Return their number, and the index among them of the last one that changed a site that was
        apart, which is negative if there is none.
        """
        raise NotImplementedError

    @method
    def load(self, work: Work, runs: Runs) -> None:
        self.scan.load(work, runs)

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        if span.until_met and load_item(runs.times, 0) != UNMET:
            return DONE
        scan = self.scan
        run = load_item(runs.ids, 0)
        position, left = locate(span, scan.stride, cursor)
        if not left:
            return DONE
        store_item(work.notes, len(work.notes) - 2, cursor)  # so that it takes no registers
        count, last = self.run_block(work, span.key, run, position, left)
        cursor = load_item(work.notes, len(work.notes) - 2)
        if span.until_met and last >= 0 and not _still_apart(work, scan.n):
            store_item(runs.times, 0, (cursor + last) // scan.stride + 1)
            return DONE
        return cursor + count

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        self.scan.unload(work, runs)


class ThreadScan(ThreadSites):
    """The draws of `SiteScan`. With g generators, they are made for groups of 4g updates.

    Generator i gives a word for sites 2i and 2i + 1, one for the two that are 2g further on, one
    for values 4i to 4i + 3, and then two words of extra draws for updates i, i + g, and so on.

    Keeping those draws would take more shared memory than a small state does. So only the
    generators are kept, as they stood when the group began, and each word is reached from there.
    """

    @method
    def run_block(self, work: Work, key: int, run: int, position: int, most: int) -> Outcome:
        scan = self.scan
        generators = self.generators
        first = i32(position & (scan.block - 1))
        base = position - first
        end = i32(min(first + most, scan.block))
        site_words = 2 if scan.stride == 1 else 0
        group_words = site_words + 1 + 8 * len(scan.extra)
        for i in range(i32(generators)):
            _keep(work.words, i, _seed(opaque(key), base + i, run))
        store_item(work.words, _RUN, run)
        if not site_words:  # a sweep keeps its next site in place of their word
            store_item(work.words, _SITES, position % scan.n)
        last = i32(-1)
        for j in range(end):
            i = j & (4 * generators - 1)  # its place in the group
            if j and not i:
                for g in range(i32(generators)):
                    _keep(work.words, g, _ahead(work.words, g, group_words))
            if site_words and not i & 1:
                state = _ahead(work.words, (i >> 1) & (generators - 1), i64(i >= 2 * generators))
                store_item(work.words, _SITES, _next(state)[0])
            if not i & 3:
                store_item(work.words, _VALUES, _next(_ahead(work.words, i >> 2, site_words))[0])
            if j >= first and _scan_update(self, work, opaque(key), opaque(base) + j, i):
                last = j
        return end - first, last - first


class ThreadSweeps(ThreadSites):
    """The draws of `Sweeps`: blocks begin anew with each sweep, and a word gives four values."""

    @method
    def run_block(self, work: Work, key: int, run: int, position: int, most: int) -> Outcome:
        scan = self.scan
        v = position % scan.n
        count = i32(min(UPDATES, scan.n - v))
        state = _seed(key, position, run)
        values = np.uint64(0)
        last = i32(-1)
        for j in range(count):
            if not j & 3:
                values, state = _next(state)
            value = _value(scan.rule.draw, values, j & 3, key + VALUE_REDRAWS, position + j, run)
            if update_site(scan, work, opaque(v) + j, value, unfilled(key, position + j, run)):
                last = j
        return count, last


class ThreadScattered(ThreadSites):
    """The draws of `Scattered`: a word gives four values, and the next one their sites."""

    @method
    def run_block(self, work: Work, key: int, run: int, position: int, most: int) -> Outcome:
        scan = self.scan
        first = i32(position & (sweeps.BLOCK - 1))
        base = position - first
        end = i32(min(first + most, sweeps.BLOCK))
        state = _seed(key, base, run)
        sites = values = np.uint64(0)
        last = i32(-1)
        for j in range(end):
            if not j & 3:
                values, state = _next(state)
                sites, state = _next(state)
            if j < first:
                continue
            v = _value(self.picks, sites, j & 3, key + SITE_REDRAWS, base + j, run)
            value = _value(scan.rule.draw, values, j & 3, key + VALUE_REDRAWS, base + j, run)
            if update_site(scan, work, v, value, unfilled(key, base + j, run)):
                last = j
        return end - first, last - first


def thread_scan(scheme: SiteScan | sweeps.Lanes) -> ThreadSites:
    """The scheme that gives the runs of `scheme`, one at a time."""
    rule: Any = scheme.rule
    if isinstance(getattr(rule, "graph", None), Neighbors):
        # Masking all the cells of a dense graph takes wide vectors, so its lists are read instead.
        graph = rule.graph._replace(dense=(), spills=rule.graph.spills[:_ROUND])
        rule = rule._replace(graph=graph)
    alone: dict[str, Any] = {"rule": rule, "interleaved": (), "prefetches": (), "max_runs": 1}
    if isinstance(scheme, SiteScan):
        return ThreadScan(scheme._replace(**alone), 1 if scheme.interleaved else LANES)
    systematic = isinstance(scheme, sweeps.Sweeps)
    scan = site_scan(rule, scheme.n, systematic=systematic)._replace(**alone)
    return ThreadSweeps(scan) if systematic else ThreadScattered(scan, picks=scheme.picks)


@inline
def _scan_update(scheme: ThreadScan, work: Work, key: int, position: int, i: int) -> int:
    """Do update i of a group, whose words for the site and the value are in `work.words`."""
    scan = scheme.scan
    run = i64(load_item(work.words, _RUN))
    v = i64(load_item(work.words, _SITES))
    if scan.stride == 1:
        v = _site(scan, load_item(work.words, _SITES), i & 1, key + SITE_REDRAWS, position, run)
    else:
        store_item(work.words, _SITES, v + 1 if v + 1 < scan.n else 0)
    bits = load_item(work.words, _VALUES)
    value = _value(scan.rule.draw, bits, i & 3, key + VALUE_REDRAWS, position, run)
    extra = unfilled(key, position, run)
    if len(scan.extra):
        skipped = (3 if scan.stride == 1 else 1) + 2 * (i >> lowest_bit(scheme.generators))
        bits, state = _next(_ahead(work.words, i & (scheme.generators - 1), skipped))
        extra = extra_draws(key + EXTRA_DRAWS, position, run, bits, _next(state)[0], True)
    return update_site(scan, work, v, value, extra)


@inline
def _seed(key: int, position: int, run: int) -> State:
    return philox(key + VALUES, position, splat(run, np.uint64, 1))


@inline
def _next(state: State) -> tuple[np.uint64, State]:
    bits, state = xoroshiro(state)
    return lane(bits, 0), state


@inline
def _keep(words: np.ndarray, generator: int, state: State) -> None:
    store(words, _GENERATORS + 2 * generator, join(state[0], state[1]))


@inline
def _ahead(words: np.ndarray, generator: int, skipped: int) -> State:
    """What a kept generator will be after so many words."""
    state = halves(load(words, _GENERATORS + 2 * generator, 2))
    for _ in range(i32(skipped)):
        state = xoroshiro(state)[1]
    return state


@inline
def _site(scan: SiteScan, bits: np.uint64, half: int, key: int, position: int, run: int) -> int:
    """The site that one half of a word picks. A redraw uses `key`."""
    product = (i64(bits) >> (32 * half) & _LOW) * (scan.choices & _LOW)
    if product & _LOW < scan.surplus:
        return scale(word(opaque(key), position, run), scan.choices)[0]
    return product >> 32 & _LOW


@inline
def _value(draw: Any, bits: np.uint64, quarter: int, key: int, position: int, run: int) -> int:
    """The value that one quarter of a word draws. A redraw uses `key`."""
    short = splat(i64(bits) >> (16 * quarter), np.uint16, 1)
    value, undecided = draw.decode(short)
    if bitmask(undecided):
        return i64(draw.refine(lane(short, 0), word(opaque(key), position, run)))
    return i64(lane(value, 0))


@inline
def _still_apart(work: Work, n: int) -> bool:
    """Whether any site is apart. The search begins where the last one ended.

    It goes backward, so in a sweep it finds a site that will not be updated again for long.
    """
    v = load_item(work.notes, len(work.notes) - 1)
    for _ in range(n):
        if apart(read(work.cells, v, pair(0, 0, work.cells))):
            store_item(work.notes, len(work.notes) - 1, v)
            return True
        v = v - 1 if v else n - 1
    return False


@inline
def unfilled(key: int, position: int, run: int) -> ExtraDraws:
    """Extra draws whose first word has not been made in bulk."""
    return extra_draws(opaque(key) + EXTRA_DRAWS, position, run, np.uint64(0), np.uint64(0), False)


@inline
def update_site(scan: SiteScan, work: Work, v: int, value: int, extra: ExtraDraws) -> int:
    """Update site v, and say whether that changed a site that was apart."""
    return apart(scan.rule.update(work, v, splat(value, work.cells.dtype, 2), extra))
