"""What the schemes share that hold many runs at once, each in a *slot*.

A slot is a vector lane in `lanes.py`, and a bit of a word in `sliced.py`. When a run ends, the next
one takes its slot. An argument `slots` has a bit for each slot to act on. A subclass of `Slots`
lays out the states, and has these methods:

`start_runs(work, runs, slots)`, `write_runs(work, runs, slots)`
    Copy the states from their rows in `runs`, or from its only row; copy them to their rows.
`runs_that_agree(work, slots)`
    Those of the slots whose copies agree at every site.
`update_block(work, key, first, count)`
    Seed the generators at `POSITION`, and make `count` updates from number `first` on.
"""

from typing import Any, NamedTuple

from ..driver import DONE, MOST_LANES, Runs, Span, Work
from ..intrinsics import simd
from ..intrinsics.scalar import i64, load_item, lowest_bit, set_bits, store_item
from ..jit import Constant, constant, inline, method

MOST_SLOTS = 64
UPDATES = 128  # updates of a sweep in lanes that draw from one seeding
SHARED_SITES = 1024  # updates of a group whose sites are drawn at once
STRETCH = 4096  # updates in one call of `advance`

# Sections of `work.words`, with an entry for each slot: its run's number, row in `runs`,
# steps taken, meeting time if it has now met, and the position of the draws being made.
ID, ROW, STEPS, MET_AT, POSITION, WORDS = range(0, 6 * MOST_SLOTS, MOST_SLOTS)
# Entries of `work.notes`: a bit for each slot in use, and how many runs have been started.
LIVE, _TAKEN, NOTES = range(3)


class Slots(NamedTuple):
    """Sweeps over n sites in order. The cursor is the next site, plus one."""

    rule: Any
    n: int
    picks: Any = ()  # the draw of a site, if there is one
    bits: Any = ()  # the rule as logic on words, if the slots are bits
    width: Constant = constant(MOST_LANES)  # the number of slots
    vectors: tuple[int, ...] = ((1 << MOST_LANES) - 1,)  # the slots of each vector of generators
    seeding: int = UPDATES
    grouped: Constant = ()  # it is a part of a `Group`, which chooses the sites
    max_runs: int = 1 << 16
    min_batch: int = MOST_LANES

    @method
    def load(self, work: Work, runs: Runs) -> None:
        work.notes[LIVE] = work.notes[_TAKEN] = 0

    @method
    def advance(self: Any, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        v = max(cursor - 1, 0)
        done = 0
        while done < STRETCH:
            if v == 0 and not change_runs(self, work, span, runs):
                return DONE
            count = min(self.seeding, self.n - v)
            sweeps = simd.load(work.words, STEPS, self.width)
            simd.store(work.words, POSITION, (sweeps + span.begin) * self.n + v)
            self.update_block(work, span.key, v, count)
            v = v + count
            done = done + count
            if v == self.n:
                simd.store(work.words, STEPS, sweeps + 1)
                simd.store(work.words, MET_AT, sweeps + 1)
                v = 0
        return v + 1

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        pass  # each run is written out as it ends


@inline
def site_to_update(scheme: Slots, work: Work, update: int) -> int:
    """The site of an update, which is numbered within its sweep or its group's stretch."""
    if len(scheme.grouped):
        return i64(load_item(work.sites, update & (SHARED_SITES - 1)))
    return update


@inline
def record_apart(scheme: Slots, work: Work, update: int, slots: int) -> None:
    """Tell a `Group` the slots in which an update's site was apart."""
    if len(scheme.grouped):
        store_item(work.reals, update, slots)


@inline
def change_runs(scheme: Any, work: Work, span: Span, runs: Runs) -> bool:
    """Write out the runs that have ended, start others, and say whether any is left."""
    words = work.words
    unchecked = work.notes[LIVE]
    while True:
        at_end = simd.load(words, STEPS, scheme.width) == span.end - span.begin
        ended = unchecked & simd.bitmask(at_end)
        met = scheme.runs_that_agree(work, unchecked) if span.until_met else 0
        if ended and not span.until_met:
            scheme.write_runs(work, runs, ended)
        for slot in set_bits(met):
            store_item(runs.times, load_item(words, ROW + slot), load_item(words, MET_AT + slot))
        work.notes[LIVE] &= ~(ended | met)
        unchecked = _take_runs(scheme, work, runs)
        if not unchecked:
            return work.notes[LIVE] != 0
        scheme.start_runs(work, runs, unchecked)


@inline
def _take_runs(scheme: Slots, work: Work, runs: Runs) -> int:
    """Give free slots to the next runs, a vector of generators at a time, and return them."""
    row = work.notes[_TAKEN]
    fresh = 0
    for vector in scheme.vectors:
        free = vector & ~work.notes[LIVE]
        while free and row < len(runs.ids):
            slot = lowest_bit(free)
            free = free & (free - 1)
            store_item(work.words, ID + slot, load_item(runs.ids, row))
            store_item(work.words, ROW + slot, row)
            store_item(work.words, STEPS + slot, 0)
            store_item(work.words, MET_AT + slot, 0)
            fresh |= 1 << slot
            row += 1
    work.notes[_TAKEN] = row
    work.notes[LIVE] |= fresh
    return fresh
