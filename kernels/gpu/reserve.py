"""Reserve colors for a GPU's thread."""

import numpy as np

from ..chains.colorings.reserve import UPDATES, Reserve, visit
from ..driver import DONE, UNMET, Cohort, Span, Work
from ..intrinsics.scalar import i64, load_item, store_item
from ..intrinsics.simd import lane, splat
from ..jit import constant, method
from ..rng.streams import below, philox, xoroshiro
from .registers import i32

_VERTEX = 0  # in `work.sites`: the vertex to update
_END = 0  # in `work.words`: the cursor after this stretch


class SoloReserve(Reserve):
    """One lane. The plan needs most of the registers, so the loop keeps little in them."""

    @method
    def advance(self, work: Work, span: Span, cohort: Cohort, cursor: int) -> int:
        if span.until_met and load_item(cohort.times, 0) != UNMET:
            return DONE
        n = len(self.degrees)
        stride = n if self.systematic else 1
        left = min(span.end - span.begin, (1 << 62) // stride) * stride - cursor
        if not left:
            return DONE
        run = splat(load_item(cohort.runs, 0), np.uint64, 1)
        state = philox(span.key, span.begin * stride + cursor, run)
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
                store_item(cohort.times, 0, (made - 1) // stride + 1)
                return DONE
            v = load_item(work.sites, _VERTEX) + 1
            store_item(work.sites, _VERTEX, v if v < n else 0)
        return i64(load_item(work.words, _END))


def solo_reserve(scheme: Reserve) -> SoloReserve:
    """The scheme that gives the runs of `scheme`, one at a time."""
    return SoloReserve(*scheme._replace(width=constant(1), cohort=1))
