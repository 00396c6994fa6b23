"""Random scan for a *group* of runs that share their sites, and draw their own values.

Each run alone is a true run of the chain, and groups are independent. With one site for all, the
runs can share the vectors of `lanes.py` or the words of `sliced.py`, which otherwise only a sweep
can. The scheme only times meetings. It takes one whole group at a time, or its first runs.
"""

from typing import Any, NamedTuple

import numpy as np

from ..driver import DONE, Runs, Span, Work
from ..intrinsics import simd
from ..intrinsics.scalar import load_item, no_inline, set_bits, store_item
from ..jit import inline, method
from ..rng.streams import below, philox, xoroshiro
from .many_runs import LIVE, POSITION, ROW, SHARED_SITES, change_runs
from .rule import GROUP_SITES

_GENERATORS = 16  # that draw the sites


class Group(NamedTuple):
    """A stretch of updates is about a sweep long, and the runs are compared after each.

    `work.sites` has the sites of one seeding. `work.reals`, as integers, has a word for each update
    of the stretch, with a bit for each run in which that update's site was apart. So a run that has
    met did so at the last update that has its bit.
    """

    sweeps: Any  # the scheme of a systematic scan, marked as `grouped`
    max_runs: int

    @property
    def group_size(self) -> int:
        return self.max_runs

    def workspace(self) -> Work:
        stretch = -(-self.sweeps.n // SHARED_SITES) * SHARED_SITES
        arrays = {"sites": np.zeros(SHARED_SITES, np.uint32), "reals": np.empty(stretch, np.int64)}
        return self.sweeps.workspace()._replace(**arrays)

    @method
    def load(self, work: Work, runs: Runs) -> None:
        self.sweeps.load(work, runs)

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        sweeps = self.sweeps
        if cursor == 0 and not change_runs(sweeps, work, span, runs):
            return DONE
        left = span.end - span.begin - cursor
        count = min(len(work.reals), left)
        for done in range(0, count, sweeps.seeding):
            position = span.begin + cursor + done
            if done % SHARED_SITES == 0:
                draw_sites(work.sites, span.key, position, runs.ids[0] // self.max_runs, sweeps.n)
            simd.store(work.words, POSITION, simd.splat(position, np.uint64, sweeps.width))
            sweeps.update_block(work, span.key, done, min(sweeps.seeding, count - done))
        met = sweeps.runs_that_agree(work, work.notes[LIVE])
        work.notes[LIVE] &= ~met
        for j in range(count - 1, -1, -1):
            if not met:
                break
            for slot in set_bits(met & load_item(work.reals, j)):
                store_item(runs.times, load_item(work.words, ROW + slot), cursor + j + 1)
            met &= ~load_item(work.reals, j)
        return cursor + count if work.notes[LIVE] and count < left else DONE

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        raise NotImplementedError("a group only times meetings")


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
