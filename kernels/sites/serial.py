"""The scheme that runs a single-site chain one update at a time.

The draws of a block of updates are made first, by `LANES` generators side by side. A generator's
64-bit word gives two sites, four values, or one update's extra draws, and vectors of words are
stored as they come. A draw's *place* is its index in that order. A single run uses all the
generators, so update j has place j. If runs are interleaved, each has one generator, and they
alternate a word at a time. For sites, with two to a word:

    place    0  1  2  3  ...  30  31  32  33  34  35  ...
    run      0  0  1  1  ...  15  15   0   0   1   1  ...
    update   0  1  0  1  ...   0   1   2   3   2   3  ...
"""

from typing import Any, NamedTuple

import numpy as np

from ..driver import DONE, UNMET, Runs, Span, Work, live_runs, locate, share, workspace
from ..intrinsics import scalar
from ..intrinsics.scalar import i64, load_item, store_item
from ..intrinsics.simd import Vec, bitcast, bitmask, iota, join, lane, load, splat, store
from ..jit import Constant, constant, inline, method
from ..rng.streams import extra_draws, philox, word, xoroshiro
from .neighbors import SMALL, SPAN
from .rule import EXTRA_DRAWS, SITE_REDRAWS, VALUE_REDRAWS, VALUES
from .site_pairs import CHUNK, apart_from, pair, write

_L1_BYTES = 1 << 15  # bytes that stay in the nearest cache
_MOST_INTERLEAVED = 512  # sites of a dense graph, so that the cells of all runs fit in that cache
_AHEAD = 8  # how many updates ahead a rule's tables are fetched
_SITES_A_WORD = 2
_VALUES_A_WORD = 4
LANES = 16  # of the generator: interleaved runs, or parts of one run's block


class SiteScan(NamedTuple):
    """Updates of random sites, or sweeps in order.

    The number of sites that are apart is not tracked. After each block of updates, the scheme
    checks one site that was apart, and searches for another only if that one now agrees. When there
    is none, the copies met at the block's last update of a site that was apart.
    """

    rule: Any
    n: int
    choices: int  # an update picks one of these; those from n on mean what the rule says
    surplus: int  # 2**32 mod choices: this many values of a site's 32 bits are rejected
    stride: int  # updates a step: 1 for random scan, n for sweeps
    block: int  # updates that draw from one seeding; a power of two
    extra: Constant  # empty unless the rule needs extra draws in bulk
    interleaved: Constant  # empty unless several runs take turns
    prefetches: Constant  # the rule's tables do not fit in the nearest cache
    max_runs: int

    def workspace(self) -> Work:
        needs = self.rule.needs(self.n)
        draws = max(self.block * self.max_runs, 4 * LANES)  # they are made in whole vectors
        cell = np.dtype(needs.cell)  # a pair of bytes is slow to move in and out of a vector
        return workspace(
            f"{cell.kind}{max(cell.itemsize, 2)}",
            cells=2 * ((self.n + needs.cells + CHUNK) // SPAN + 1) * SPAN * self.max_runs,
            trace=2 * (draws + CHUNK * self.max_runs),
            sites=draws + _AHEAD,
            values=draws,
            words=LANES + 2 * draws * len(self.extra),  # the runs' numbers, then the extra draws
            ints=needs.ints * self.max_runs,
            notes=(needs.notes + 1) * self.max_runs,
        )

    @method
    def load(self, work: Work, runs: Runs) -> None:
        for slot in range(len(runs.times)):
            own = own_arrays(self, work, slot)
            differs = False
            first = self.n * slot * (len(runs.x) > 1)
            for v in range(self.n):
                a, b = load_item(runs.x, first + v), load_item(runs.y, first + v)
                store_item(own.cells, 2 * v, a)
                store_item(own.cells, 2 * v + 1, b)
                differs |= a != b
            self.rule.prepare(own, self.n, pair(0, 0, own.cells))
            store_item(runs.times, slot, UNMET if differs else 0)

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        position, left = locate(span, self.stride, cursor)
        # Blocks begin at multiples of their length, wherever the span does. This call takes updates
        # `first` to `end` of the block at `base`.
        first = position & (self.block - 1)
        base = position - first
        end = min(first + left, self.block)
        live = live_runs(work, span, runs)
        if live:
            draw_block(self, work, span.key, base, end)
            _update(self, work, span.key, live, base, first, end)
        for slot in scalar.set_bits(live if span.until_met else 0):
            own = own_arrays(self, work, slot)
            if not still_apart(own, self.n):
                updates = cursor - first + _last_apart(own.trace, end)
                steps = updates // self.stride if self.stride > 1 else updates
                store_item(runs.times, slot, steps + 1)
                live ^= 1 << slot
        return cursor + end - first if live and end - first < left else DONE

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        for slot in range(len(runs.x)):
            cells = own_arrays(self, work, slot).cells
            for v in range(self.n):
                store_item(runs.x, self.n * slot + v, load_item(cells, 2 * v))
                store_item(runs.y, self.n * slot + v, load_item(cells, 2 * v + 1))


def site_scan(
    rule: Any, n: int, *, systematic: bool = False, choices: int = 0, dense: bool = False
) -> SiteScan:
    """The scheme for `rule` on n sites."""
    choices = choices or n
    stride = n if systematic else 1
    extra = constant(rule.needs(n).extra)
    # On a small or dense graph each update depends on the last. Interleaving runs hides the delay.
    interleaved = constant(n <= (_MOST_INTERLEAVED if dense else SMALL))
    block = CHUNK if n <= SMALL else min(1 << (2 * n).bit_length(), 1024)
    prefetches = constant(rule.needs(n).tables > _L1_BYTES and not interleaved)
    surplus = (1 << 32) % choices
    max_runs = LANES if interleaved else 1
    return SiteScan(
        rule, n, choices, surplus, stride, block, extra, interleaved, prefetches, max_runs
    )


@inline
def own_arrays(scan: SiteScan, work: Work, slot: int) -> Work:
    """The arrays of the run in `slot`. Draws are not in them, but in the whole of `work`."""
    return share(work, slot, LANES) if len(scan.interleaved) else work


@inline
def _place(scan: SiteScan, j: int, slot: int, per_word: int) -> int:
    """The place of a run's draw for update j, if a word holds `per_word` such draws.

    If runs are interleaved, `j & -per_word` updates of every run fill the vectors before this one.
    Then come the words of the earlier slots, and the earlier draws in the run's own word.
    """
    if not len(scan.interleaved):
        return j
    return (j & -per_word) * LANES + slot * per_word + (j & (per_word - 1))


@inline
def _more_bits(
    scan: SiteScan, work: Work, key: int, base: int, place: int, per_word: int
) -> np.uint64:
    """More bits for the draw at `place`. It inverts `_place`, to find the update and the run."""
    if not len(scan.interleaved):
        return word(key, base + place, i64(load_item(work.words, 0)))
    j = place // (LANES * per_word) * per_word + place % per_word
    return word(key, base + j, i64(load_item(work.words, place // per_word % LANES)))


@inline
def draw_block(scan: SiteScan, work: Work, key: int, base: int, end: int) -> None:
    """Fill in the draws of the block of updates at `base`, at least up to number `end` in it."""
    if len(scan.interleaved):
        count = end * LANES
        state = philox(key + VALUES, base, load(work.words, 0, LANES))
    else:
        run = splat(load_item(work.words, 0), np.uint64, LANES)
        count = end
        state = philox(key + VALUES, iota(LANES) + base, run)
    # Each turn fills 4 * LANES places: two vectors of sites, one of values, and four of extra draws
    # with their spares. The order fixes a seed's runs, and `gpu/scans.py` follows it.
    for place in range(0, count, 4 * LANES):
        if scan.stride == 1:
            for half in (place, place + 2 * LANES):
                bits, state = xoroshiro(state)
                pick_sites(scan, work, key, base, half, bits)
        bits, state = xoroshiro(state)
        short = bitcast(bits, np.uint16)
        values, undecided = scan.rule.draw.decode(short)
        store(work.values, place, values)
        for k in scalar.set_bits(bitmask(undecided)):
            more = _more_bits(scan, work, key + VALUE_REDRAWS, base, place + k, _VALUES_A_WORD)
            store_item(work.values, place + k, scan.rule.draw.refine(lane(short, k), more))
        for k in range(4 * len(scan.extra)):
            bits, state = xoroshiro(state)
            spare, state = xoroshiro(state)
            store(work.words, LANES + 2 * (place + k * LANES), join(bits, spare))
    if scan.stride > 1:
        v = base % scan.n
        for j in range(end):
            for slot in range(LANES if len(scan.interleaved) else 1):
                store_item(work.sites, _place(scan, j, slot, _SITES_A_WORD), v)
            v = v + 1 if v + 1 < scan.n else 0


@inline
def pick_sites(scan: SiteScan, work: Work, key: int, base: int, place: int, bits: Vec) -> None:
    """Two uniform sites from each word, by Lemire's multiply-and-reject."""
    choices = np.uint32(scan.choices)
    even, odd = (bits & 0xFFFFFFFF) * choices, (bits >> 32) * choices
    # The high half of each product is a site, and a low half below the surplus is rejected.
    store(work.sites, place, bitcast((even >> 32) | (odd & (-1 << 32)), np.uint32))
    undecided = bitmask(bitcast(bits, np.uint32) * choices < scan.surplus)
    for k in scalar.set_bits(undecided):
        more = _more_bits(scan, work, key + SITE_REDRAWS, base, place + k, _SITES_A_WORD)
        store_item(work.sites, place + k, scalar.scale(more, choices)[0])


@inline
def _update(scan: SiteScan, work: Work, key: int, live: int, base: int, j: int, end: int) -> None:
    """Do updates j to `end` of the block for each live run, and log the cells that they return."""
    scalar.no_inline()
    while j < end:
        if len(scan.prefetches):
            scan.rule.prefetch_site(i64(load_item(work.sites, j + _AHEAD)))
        for slot in scalar.set_bits(live if len(scan.interleaved) else 1):
            own = own_arrays(scan, work, slot)
            v = i64(load_item(work.sites, _place(scan, j, slot, _SITES_A_WORD)))
            drawn = load_item(work.values, _place(scan, j, slot, _VALUES_A_WORD))
            value = splat(drawn, own.cells.dtype, 2)
            # `work.words` holds the runs' numbers, then by turns a vector of extra draws and one of
            # spares. So a place moves up by LANES for the numbers, and by `place & -LANES` for the
            # spares before it. With no extra draws all is multiplied by 0, and word 0 is read but
            # not used.
            place = _place(scan, j, slot, 1) * len(scan.extra)
            place += (LANES + (place & -LANES)) * len(scan.extra)
            bits = load_item(work.words, place)
            spare = load_item(work.words, place + LANES * len(scan.extra))
            run = i64(load_item(work.words, slot))
            filled = len(scan.extra) > 0
            extra = extra_draws(key + EXTRA_DRAWS, base + j, run, bits, spare, filled)
            write(own.trace, CHUNK + j, scan.rule.update(own, v, value, extra))
        j += 1


@inline
def still_apart(work: Work, n: int) -> bool:
    """Whether any site is apart. The search begins where the last one ended."""
    v = load_item(work.notes, len(work.notes) - 1)
    for _ in range(0, n, CHUNK):
        found = apart_from(work.cells, v)
        if found and v + scalar.lowest_bit(found) < n:
            store_item(work.notes, len(work.notes) - 1, v)
            return True
        v = v + CHUNK if v + CHUNK < n else i64(0)
    return False


@inline
def _last_apart(trace: np.ndarray, end: int) -> int:
    """The last update before `end` that returned a cell that was apart. There must be one.

    Update j is logged at CHUNK + j, so the chunk at `end` holds the updates just before `end`.
    """
    while not apart_from(trace, end):
        end -= CHUNK
    return end - CHUNK + scalar.highest_bit(apart_from(trace, end))
