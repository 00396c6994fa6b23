"""Which scheme a GPU thread runs in place of each of the CPU's, and the one for reserve colors."""

from typing import Any

import numpy as np

from ..chains.colorings.reserve import UPDATES, Reserve, visit
from ..chains.finite.pairs import Pairs
from ..driver import DONE, UNMET, LaunchHints, Runs, Span, Work, locate
from ..intrinsics.scalar import i64, load_item, store_item
from ..intrinsics.simd import lane, splat
from ..jit import constant, method
from ..rng.streams import below, philox, xoroshiro
from ..sites.lanes import Lanes
from ..sites.serial import SiteScan
from ..sites.sliced import Sliced
from .matrices import ThreadPairs
from .registers import i32
from .scans import thread_scan
from .sliced import thread_sliced

_VERTEX = 0  # in `work.sites`: the vertex to update
_END = 0  # in `work.words`: the cursor after this call


class ThreadReserve(Reserve):
    """One lane. The plan needs most of the registers, so the loop keeps little in them."""

    def launch_hints(self) -> LaunchHints:
        return LaunchHints(self.rule.word.itemsize < 8, {"cells": 1}, in_step=self.systematic)

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        if span.until_met and load_item(runs.times, 0) != UNMET:
            return DONE
        n = len(self.degrees)
        stride = n if self.systematic else 1
        position, left = locate(span, stride, cursor)
        if not left:
            return DONE
        run = splat(load_item(runs.ids, 0), np.uint64, 1)
        state = philox(span.key, position, run)
        store_item(work.sites, _VERTEX, cursor % stride)
        count = i32(min(left, UPDATES))
        store_item(work.words, _END, cursor + count)
        while count:
            count = i32(count - 1)
            if not self.systematic:
                bits, state = xoroshiro(state)
                store_item(work.sites, _VERTEX, lane(below(bits, n), 0))
            n_open, state = visit(self, work, i64(1), state)
            if span.until_met and not lane(n_open, 0):
                made = i64(load_item(work.words, _END)) - count
                store_item(runs.times, 0, (made - 1) // stride + 1)
                return DONE
            v = load_item(work.sites, _VERTEX) + 1
            store_item(work.sites, _VERTEX, v if v < n else 0)
        return i64(load_item(work.words, _END))


def per_thread(scheme: Any) -> Any:
    """The scheme that gives the same runs one at a time, with no wide vectors.

    A scheme that has no such form is used as it is, which is right but perhaps slow.
    """
    if hasattr(scheme, "for_one_run"):
        scheme = scheme.for_one_run()
    if isinstance(scheme, SiteScan | Lanes):
        return thread_scan(scheme)
    if isinstance(scheme, Sliced):
        return thread_sliced(scheme)
    if isinstance(scheme, Pairs):
        return ThreadPairs(scheme.rule)
    if isinstance(scheme, Reserve):
        return ThreadReserve(*scheme._replace(width=constant(1), max_runs=1))
    return scheme
