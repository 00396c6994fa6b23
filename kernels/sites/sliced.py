"""Sweeps over two-valued sites for 64 runs at once, one in each bit of a word.

A cell is a word of x and a word of y. Each run's own generator draws a word with a bit for each of
64 sites (see `rng/planes.py`), and these words are transposed into one for each site. When a run
ends, the next one takes its *slot*: bit `slot` of the cells, and generator `crossed(slot)`.

A rule of `sites/rule.py` can be run so if its `in_bits(n)` gives a `NamedTuple` with:

`code`
    What an update needs to know of its draw.
`low`
    The value of a site whose bit is 0. The other value is 1.
`update_sites(cells, masks, sites, count)`
    Update the first `count` of `sites`, such as `InOrder`. `masks[b * BLOCK + j]` has the runs
    whose code has bit b in update j, and may be overwritten. The cell of the padding vertex n is 0.
"""

from typing import Any, NamedTuple

import numpy as np

from ..driver import DONE, Runs, Span, Work, workspace
from ..intrinsics.scalar import i64, load_item, lowest_bit, no_inline, rarely, set_bits, store_item
from ..intrinsics.simd import Vec, bitmask, load, store
from ..jit import inline, method
from ..rng import planes
from ..rng.planes import BLOCK, GENERATORS, TABLES, Code, crossed
from ..rng.streams import philox, word
from .bit_cells import CHECKED, RUNS, SCRATCH, agreeing, pack, unpack
from .rule import VALUE_REDRAWS, VALUES

SEEDING = 1024  # sites that draw from one seeding; each sweep also begins with a seeding
_STRETCH = 256  # blocks in one call of `advance`
_GROUP = 0x0303030303030303  # the slots of the first vector of generators

# Sections of `work.words` after the tables, with an entry for each generator: its run's number, the
# position at which that run's sweep began, its state, and its undecided draws.
# `work.trace` has the masks.
ID, POSITION, _STATE, _MORE_STATE, _UNDECIDED, _WORDS = range(TABLES, TABLES + 6 * RUNS, RUNS)
# `work.ints` has each slot's row in `runs`, and then the count of sweeps when its run began.
_BEGAN = RUNS
# Entries of `work.notes`: a bit for each slot in use, how many runs have been started, the count of
# sweeps, and a count before which no run reaches the end of the span.
_LIVE, _TAKEN, _SWEEPS, _DUE = range(4)


class InOrder(NamedTuple):
    """A block of consecutive sites."""

    first: int

    @method
    def site_to_update(self, cells: np.ndarray, j: int) -> int:
        return self.first + j

    @method
    def site_before(self, j: int) -> int:
        """The site that was updated just before, if that is cheap to know, or else -1."""
        return self.first + j - 1

    @method
    def at_sites(self, values: np.ndarray, j: int, like: Vec) -> Vec:
        """The `values` of as many sites as `like` has lanes, from that of update j on."""
        return load(values, self.first + j, like)


class Sliced(NamedTuple):
    """Sweeps over n sites in order. The cursor is the next site, plus one."""

    rule: Any  # the same update for one run
    bits: Any
    n: int
    max_runs: int = 1 << 16
    min_batch: int = RUNS // 2  # idle generators are skipped

    def workspace(self) -> Work:
        return workspace(
            np.uint64,
            cells=2 * (self.n + CHECKED),
            trace=BLOCK * len(self.bits.code.ends),
            values=SCRATCH,
            words=_WORDS,
            ints=2 * RUNS,
            notes=4,
        )

    @method
    def load(self, work: Work, runs: Runs) -> None:
        work.notes[:] = 0
        planes.prepare(work.words)

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        v = max(cursor - 1, 0)
        for _ in range(_STRETCH):
            if v == 0 and not _change_runs(self, work, span, runs):
                return DONE
            draw_block(self.bits.code, work.words, work.trace, span.key, work.notes[_LIVE], v)
            self.bits.update_sites(work.cells, work.trace, InOrder(v), min(BLOCK, self.n - v))
            v = v + BLOCK
            if v >= self.n:
                store(work.words, POSITION, load(work.words, POSITION, RUNS) + self.n)
                work.notes[_SWEEPS] += 1
                v = 0
        return v + 1

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        pass  # each run is written out as it ends


@inline
def draw_block(
    wanted: Code, words: np.ndarray, masks: np.ndarray, key: int, live: int, v: int
) -> None:
    """Make the masks of the block of sites that begins at v."""
    no_inline()
    for group in range(RUNS // GENERATORS):
        if not live & (_GROUP << 2 * group):
            continue
        first = group * GENERATORS
        if v % SEEDING == 0:
            positions = load(words, POSITION + first, GENERATORS) + v
            state = philox(key + VALUES, positions, load(words, ID + first, GENERATORS))
        else:
            state = (
                load(words, _STATE + first, GENERATORS),
                load(words, _MORE_STATE + first, GENERATORS),
            )
        undecided, state = planes.draw_masks(wanted, words, masks, first, state)
        store(words, _STATE + first, state[0])
        store(words, _MORE_STATE + first, state[1])
        pending = bitmask(undecided != 0)
        if rarely(pending != 0):
            store(words, _UNDECIDED + first, undecided)
            _refine(wanted, words, masks, key + VALUE_REDRAWS, pending << first, v)
    for b in range(len(wanted.ends)):
        planes.transpose(masks, b * BLOCK)


@inline
def _refine(
    wanted: Code, words: np.ndarray, masks: np.ndarray, key: int, generators: int, v: int
) -> None:
    for i in set_bits(generators):
        for place in set_bits(i64(load_item(words, _UNDECIDED + i))):
            position = i64(load_item(words, POSITION + i)) + v + crossed(place)
            bits = word(key, position, i64(load_item(words, ID + i)))
            planes.refine(wanted, masks, i, place, bits)


@inline
def _change_runs(scheme: Sliced, work: Work, span: Span, runs: Runs) -> bool:
    """Write out the runs that have ended, start others, and say whether any is left."""
    notes = work.notes
    unchecked = notes[_LIVE]
    while True:
        met = agreeing(work.cells, scheme.n, unchecked) if span.until_met else 0
        notes[_LIVE] &= ~met
        for slot in set_bits(met):
            steps = notes[_SWEEPS] - load_item(work.ints, _BEGAN + slot)
            store_item(runs.times, load_item(work.ints, slot), steps)
        if notes[_SWEEPS] >= notes[_DUE]:
            ended = _ended(work, span.end - span.begin)
            notes[_LIVE] &= ~ended
            if ended and not span.until_met:
                unpack(work, runs, ended, scheme.bits.low)
        unchecked = _take_runs(work, runs.ids, span.begin * scheme.n)
        if not unchecked:
            return notes[_LIVE] != 0
        pack(work, runs, unchecked)


@inline
def _ended(work: Work, steps: int) -> int:
    """The slots whose runs have taken all their `steps`. It also updates `_DUE`."""
    now = work.notes[_SWEEPS]
    ended = 0
    longest = 0
    for slot in set_bits(work.notes[_LIVE]):
        taken = now - load_item(work.ints, _BEGAN + slot)
        if taken == steps:
            ended |= 1 << slot
        else:
            longest = max(longest, taken)
    work.notes[_DUE] = now + min(steps - longest, 1 << 32)
    return ended


@inline
def _take_runs(work: Work, runs: np.ndarray, position: int) -> int:
    """Give free slots to the next runs, a vector of generators at a time, and return them."""
    place = work.notes[_TAKEN]
    fresh = 0
    for group in range(RUNS // GENERATORS):
        free = ~work.notes[_LIVE] & (_GROUP << 2 * group)
        while free and place < len(runs):
            slot = lowest_bit(free)
            free = free & (free - 1)
            store_item(work.words, ID + crossed(slot), load_item(runs, place))
            store_item(work.words, POSITION + crossed(slot), position)
            store_item(work.ints, slot, place)
            store_item(work.ints, _BEGAN + slot, work.notes[_SWEEPS])
            fresh |= 1 << slot
            place += 1
    work.notes[_TAKEN] = place
    work.notes[_LIVE] |= fresh
    return fresh
