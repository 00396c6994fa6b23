"""Random scan for a *group* of runs that share their sites, and draw their own values.

Each run alone is a true run of the chain, and groups are independent. With one site for all, the
runs can share the vectors of `lanes.py` or the words of `sliced.py`, which otherwise only a sweep
can. These schemes only time meetings. They take one whole group at a time, or its first runs.
"""

from typing import Any, NamedTuple

import numpy as np

from ..driver import DONE, MOST_LANES, Runs, Span, Work
from ..intrinsics import simd
from ..intrinsics.scalar import i64, load_item, no_inline, set_bits, store_item
from ..jit import inline, method
from ..rng import planes
from ..rng.planes import BLOCK, crossed
from ..rng.streams import below, philox, xoroshiro
from . import lanes, sliced
from .bit_cells import RUNS, agreeing, pack
from .rule import GROUP_SITES, VALUE_REDRAWS
from .site_pairs import apart

_SEEDING = sliced.SEEDING  # updates whose sites are drawn at once
_GENERATORS = 16  # that draw them
_LIVE = 0  # in `work.notes`: a bit for each run that has not met


class Group(NamedTuple):
    """A stretch of updates is about a sweep long, and the runs are compared after each.

    `work.sites` has the sites of one seeding. `work.reals`, as integers, has a word for each update
    of the stretch, with a bit for each run in which that update's site was apart. So a run that has
    met did so at the last update that has its bit.
    """

    sweeps: Any  # the scheme of a systematic scan
    max_runs: int

    @property
    def group_size(self) -> int:
        return self.max_runs

    def workspace(self) -> Work:
        stretch = -(-self.sweeps.n // _SEEDING) * _SEEDING
        arrays = {"sites": np.zeros(_SEEDING, np.uint32), "reals": np.empty(stretch, np.int64)}
        return self.sweeps.workspace()._replace(**arrays)

    @method
    def load(self, work: Work, runs: Runs) -> None:
        everyone = ~(-2 << (len(runs.ids) - 1))
        self.start_runs(work, runs, everyone)
        met = self.runs_that_agree(work, everyone)
        for slot in set_bits(met):
            store_item(runs.times, slot, 0)
        work.notes[_LIVE] = everyone & ~met

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        n = self.sweeps.n
        live = work.notes[_LIVE]
        left = span.end - span.begin - cursor
        count = min(len(work.reals), left)
        for done in range(0, count, _SEEDING):
            position = span.begin + cursor + done
            draw_sites(work.sites, span.key, position, runs.ids[0] // self.max_runs, n)
            self.update_group(work, span.key, position, done, min(_SEEDING, count - done))
        met = self.runs_that_agree(work, live)
        work.notes[_LIVE] = live & ~met
        for j in range(count - 1, -1, -1):
            if not met:
                break
            for slot in set_bits(met & load_item(work.reals, j)):
                store_item(runs.times, slot, cursor + j + 1)
            met &= ~load_item(work.reals, j)
        return cursor + count if work.notes[_LIVE] and count < left else DONE

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        raise NotImplementedError("a group only times meetings")

    @method
    def start_runs(self, work: Work, runs: Runs, slots: int) -> None:
        """Put each run's number and starts in its slot."""
        raise NotImplementedError

    @method
    def runs_that_agree(self, work: Work, slots: int) -> int:
        raise NotImplementedError

    @method
    def update_group(self, work: Work, key: int, position: int, done: int, count: int) -> None:
        """Update the first `count` of `work.sites`, after `done` updates of the stretch."""
        raise NotImplementedError


class GroupInLanes(Group):
    """32 runs, in the lanes of vectors."""

    __slots__ = ()

    def start_runs(self, work: Work, runs: Runs, slots: int) -> None:
        for slot in set_bits(slots):
            store_item(work.words, lanes.ID + slot, load_item(runs.ids, slot))
            store_item(work.words, lanes.PLACE + slot, slot)
        lanes.start(self.sweeps, work, runs, slots)

    def runs_that_agree(self, work: Work, slots: int) -> int:
        return lanes.met_among(self.sweeps, work, slots)

    def update_group(self, work: Work, key: int, position: int, done: int, count: int) -> None:
        no_inline()
        rule = self.sweeps.rule
        for first in range(0, count, lanes.UPDATES):
            simd.store(
                work.words, lanes.POSITION, simd.splat(position + first, np.uint64, MOST_LANES)
            )
            state = lanes.seed(work, key)
            for j in range(first, min(first + lanes.UPDATES, count), 4):
                state = lanes.draw_values(
                    rule.draw, work, state, key + VALUE_REDRAWS, j - first, i64(0)
                )
                for k in range(min(count - j, 4)):
                    v = i64(load_item(work.sites, j + k))
                    old = lanes.update(rule, work, v, k * MOST_LANES, key, j + k - first)
                    store_item(work.reals, done + j + k, apart(old))


class GroupInBits(Group):
    """64 runs, in the bits of words."""

    __slots__ = ()

    def start_runs(self, work: Work, runs: Runs, slots: int) -> None:
        planes.prepare(work.words)
        for slot in set_bits(slots):
            store_item(work.words, sliced.ID + crossed(slot), load_item(runs.ids, slot))
            store_item(work.ints, slot, slot)
        pack(work, runs, slots)

    def runs_that_agree(self, work: Work, slots: int) -> int:
        return agreeing(work.cells, self.sweeps.n, slots)

    def update_group(self, work: Work, key: int, position: int, done: int, count: int) -> None:
        no_inline()
        bits = self.sweeps.bits
        simd.store(work.words, sliced.POSITION, simd.splat(position, np.uint64, RUNS))
        for j in range(0, count, BLOCK):
            sliced.draw_block(bits.code, work.words, work.trace, key, work.notes[_LIVE], j)
            sites = Listed(work.sites, j, work.reals, done + j)
            bits.update_sites(work.cells, work.trace, sites, min(BLOCK, count - j))


class Listed(NamedTuple):
    """A block of a group's sites, in the place of `sliced.InOrder`."""

    sites: np.ndarray
    first: int
    history: np.ndarray
    done: int

    def site_to_update(self, cells: np.ndarray, j: int) -> int:
        v = i64(load_item(self.sites, self.first + j))
        store_item(
            self.history, self.done + j, load_item(cells, 2 * v) ^ load_item(cells, 2 * v + 1)
        )
        return v

    def site_before(self, j: int) -> int:
        return -1

    def at_sites(self, values: np.ndarray, j: int, like: simd.Vec) -> simd.Vec:
        return simd.gather(values, simd.load(self.sites, self.first + j, like))


@inline
def draw_sites(sites: np.ndarray, key: int, position: int, group: int, n: int) -> None:
    """Fill `sites` with those of a group's updates from `position` on."""
    no_inline()
    # Each generator takes the number of one of the updates, so no two seedings share one.
    numbers = simd.splat(group, np.uint64, _GENERATORS)
    state = philox(key + GROUP_SITES, simd.iota(_GENERATORS) + position, numbers)
    for first in range(0, len(sites), _GENERATORS):
        bits, state = xoroshiro(state)
        simd.store(sites, first, simd.convert(below(bits, n), np.uint32))
