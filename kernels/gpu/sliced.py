"""The draws of `sites/sliced.py` for one run, given a site at a time to the ordinary rule."""

import numpy as np

from ..driver import Work
from ..intrinsics.scalar import i64, load_item, store_item
from ..intrinsics.simd import Vec, lane, splat
from ..jit import inline, method
from ..rng.planes import BLOCK, PLANES, Events, crossed, events
from ..rng.streams import philox, word, xoroshiro
from ..sites.lanes import Sweeps
from ..sites.rule import VALUE_REDRAWS, VALUES
from ..sites.sliced import SEEDING, Sliced
from .registers import i32, opaque
from .scans import Outcome, ThreadSites, thread_scan, unfilled, update_site

# `work.words` holds a block's planes, then the word and the bit of its first undecided draw.
_AGAIN, _FIRST_UNDECIDED, _WORDS = range(PLANES, PLANES + 3)
_EACH_BYTE = 0x0101010101010101


class ThreadSliced(ThreadSites):
    """A block is one seeding. `picks` has the `Events` that the value is at most 0, 1, etc."""

    def workspace(self) -> Work:
        return super().workspace()._replace(words=np.zeros(_WORDS, np.uint64))

    @method
    def run_block(self, work: Work, key: int, run: int, position: int, most: int) -> Outcome:
        scan = self.scan
        v = position % scan.n
        count = i32(min(SEEDING, scan.n - v))
        state = philox(key + VALUES, position, splat(run, np.uint64, 1))
        low = high = i64(0)
        last = i32(-1)
        for j in range(count):
            place = crossed(j & (BLOCK - 1))
            if place == 0:
                state = _draw_planes(self.picks, work.words, state)
            if place < 8:  # this site and the next seven have the same bit of each byte
                low = _bytes(work.words, 0, 8, place)
                high = _bytes(work.words, 8, PLANES - 8, place)
            number = ((low >> (place & -8)) & 0xFF) | ((high >> (place & -8)) & 0xFF) << 8
            value = _reached(self.picks.heads, number)
            if value == len(self.picks.heads):
                again = load_item(work.words, _AGAIN)
                if not (i64(load_item(work.words, _FIRST_UNDECIDED)) >> place) & 1:
                    again = word(opaque(key) + VALUE_REDRAWS, position + j, run)
                value = _reached(self.picks.tails, i64(again >> np.uint64(2)))
            if update_site(scan, work, opaque(v) + j, value, unfilled(key, position + j, run)):
                last = j
        return count, last


def thread_sliced(scheme: Sliced) -> ThreadSliced:
    """The scheme that gives the runs of `scheme`, one at a time."""
    cuts = scheme.rule.draw.cuts
    scan = thread_scan(Sweeps(scheme.rule, scheme.n)).scan
    return ThreadSliced(scan, picks=events(cuts, np.arange(len(cuts))))


@inline
def _draw_planes(wanted: Events, words: np.ndarray, state: tuple[Vec, Vec]) -> tuple[Vec, Vec]:
    """Fill `words` for a block, with planes in which a set bit stands for 1."""
    head = load_item(wanted.heads, len(wanted.heads) - 1)
    undecided = i64(-1)  # the sites whose bits so far are not below those of the last head
    for k in range(PLANES):
        bits, state = xoroshiro(state)
        plane = ~i64(lane(bits, 0))
        store_item(words, k, plane)
        undecided = undecided & plane if (head >> k) & 1 else undecided | plane
    bits, state = xoroshiro(state)
    store_item(words, _AGAIN, lane(bits, 0))
    store_item(words, _FIRST_UNDECIDED, undecided & -undecided)
    return state


@inline
def _bytes(words: np.ndarray, first: int, count: int, place: int) -> int:
    """In each byte, the bits that some planes have at that place of it."""
    gathered = 0
    for k in range(count):
        gathered |= ((i64(load_item(words, first + k)) >> place) & _EACH_BYTE) << k
    return gathered


@inline
def _reached(limits: np.ndarray, number: int) -> int:
    """How many of the limits are at most `number`."""
    count = 0
    for j in range(len(limits)):
        count += i64(load_item(limits, j) <= number)
    return count
