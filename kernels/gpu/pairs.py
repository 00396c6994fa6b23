"""Two copies of a transition matrix with one run at a time, which is how a GPU's thread takes them.

The rules are those of `chains/finite/couplings.py`.
"""

from typing import Any, NamedTuple

import numpy as np

from ..chains.finite.couplings import RESIDUAL_PAGE, RETRIES, residual
from ..driver import DONE, Cohort, Span, Work, workspace
from ..intrinsics.scalar import i64, load_item, store_item
from ..intrinsics.simd import Vec, bitmask, join, lane, load, splat, store
from ..jit import inline, method
from ..rng.streams import philox, unit, word
from .registers import afresh, i32

_LOW = 0xFFFFFFFF
_STEPS = 256  # in one stretch of work


class SoloPairs(NamedTuple):
    """The runs of `Pairs`, one at a time. Each begins as soon as the one before has ended.

    The threads of a GPU's warp share that loop, so none waits for another's run to end.
    """

    rule: Any
    cohort: int = 1 << 30

    def workspace(self) -> Work:
        return workspace(words=2, notes=1)  # the two states; the steps that they have taken

    @method
    def load(self, work: Work, cohort: Cohort) -> None:
        store_item(work.notes, 0, 0)

    @method
    def advance(self, work: Work, span: Span, cohort: Cohort, cursor: int) -> int:
        x = load(work.words, 0, 1) & _LOW
        y = load(work.words, 1, 1) & _LOW
        t = load_item(work.notes, 0)
        cursor &= _LOW
        for _ in range(i32(_STEPS)):
            if t == 0:
                row = cursor if len(cohort.x) > 1 else 0
                x = splat(load_item(cohort.x, row), np.uint64, 1) & _LOW
                y = splat(load_item(cohort.y, row), np.uint64, 1) & _LOW
            if not _is_over(span, x, y, t):
                x, y = _step(
                    self.rule,
                    x,
                    y,
                    afresh(span.key),
                    span.begin + t,
                    load_item(cohort.runs, cursor),
                )
                x &= _LOW  # so that each takes one register
                y &= _LOW
                t += 1
            if _is_over(span, x, y, t):
                if not span.until_met:
                    store_item(cohort.x, cursor, lane(x, 0))
                    store_item(cohort.y, cursor, lane(y, 0))
                elif bitmask(x == y):
                    store_item(cohort.times, cursor, t)
                cursor = (cursor + 1) & _LOW
                t = 0
                if cursor == len(cohort.runs):
                    return DONE
        store(work.words, 0, join(x, y))
        store_item(work.notes, 0, t)
        return cursor

    @method
    def unload(self, work: Work, cohort: Cohort) -> None:
        pass  # each run is written out as it ends


@inline
def _is_over(span: Span, x: Vec, y: Vec, t: int) -> bool:
    return (t == span.end - span.begin) | (span.until_met & (bitmask(x == y) != 0))


@inline
def _step(rule: Any, x: Vec, y: Vec, key: int, position: int, run: int) -> tuple[Vec, Vec]:
    a, b = philox(key, position, splat(run, np.uint64, 1))
    new_x, new_y, pending = rule.move(x, y, a, b)
    page = i32(0)
    while bitmask(pending) and page < RETRIES:
        page = i32(page + 1)
        a, b = philox(afresh(key) + page, afresh(position), splat(afresh(run), np.uint64, 1))
        new_y, pending = rule.retry(x, y, a, b)
    if bitmask(pending):
        u = unit(word(key + RESIDUAL_PAGE, afresh(position), afresh(run)))
        new_y = splat(residual(rule, i64(lane(x, 0)), i64(lane(y, 0)), u), np.uint64, 1)
    return new_x, new_y
