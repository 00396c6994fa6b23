"""The scheme of `chains/finite/pairs.py` for a GPU thread: one run, and one number, at a time."""

from typing import Any, NamedTuple

import numpy as np

from ..chains.finite.couplings import RESIDUAL_SUBSTREAM, RETRIES, residual
from ..chains.finite.tables import LOW
from ..driver import DONE, LaunchHints, Runs, Span, Work, workspace
from ..intrinsics.scalar import i64, load_item, store_item
from ..intrinsics.simd import Vec, bitmask, join, lane, load, splat, store
from ..jit import inline, method
from ..rng.streams import philox, unit, word
from .registers import i32, opaque

_STEPS = 256  # in one call of `advance`


class ThreadPairs(NamedTuple):
    """The runs of `Pairs`, one at a time. Each begins as soon as the one before has ended.

    The threads of a GPU's warp share that loop, so none waits for another's run to end.
    """

    rule: Any
    max_runs: int = 1 << 30

    def workspace(self) -> Work:
        return workspace(words=2, notes=1)  # the two states; the steps that they have taken

    def launch_hints(self) -> LaunchHints:
        return LaunchHints(few_registers=True)

    @method
    def load(self, work: Work, runs: Runs) -> None:
        store_item(work.notes, 0, 0)

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        x = load(work.words, 0, 1) & LOW
        y = load(work.words, 1, 1) & LOW
        t = load_item(work.notes, 0)
        cursor &= LOW
        for _ in range(i32(_STEPS)):
            if t == 0:
                row = cursor if len(runs.x) > 1 else 0
                x = splat(load_item(runs.x, row), np.uint64, 1) & LOW
                y = splat(load_item(runs.y, row), np.uint64, 1) & LOW
            if not _is_over(span, x, y, t):
                run = load_item(runs.ids, cursor)
                x, y = _step(self.rule, x, y, opaque(span.key), span.begin + t, run)
                x &= LOW  # so that each takes one register
                y &= LOW
                t += 1
            if _is_over(span, x, y, t):
                if not span.until_met:
                    store_item(runs.x, cursor, lane(x, 0))
                    store_item(runs.y, cursor, lane(y, 0))
                elif bitmask(x == y):
                    store_item(runs.times, cursor, t)
                cursor = (cursor + 1) & LOW
                t = 0
                if cursor == len(runs.ids):
                    return DONE
        store(work.words, 0, join(x, y))
        store_item(work.notes, 0, t)
        return cursor

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        pass  # each run is written out as it ends


@inline
def _is_over(span: Span, x: Vec, y: Vec, t: int) -> bool:
    return (t == span.end - span.begin) | (span.until_met & (bitmask(x == y) != 0))


@inline
def _step(rule: Any, x: Vec, y: Vec, key: int, position: int, run: int) -> tuple[Vec, Vec]:
    a, b = philox(key, position, splat(run, np.uint64, 1))
    new_x, new_y, pending = rule.move(x, y, a, b)
    substream = i32(0)
    while bitmask(pending) and substream < RETRIES:
        substream = i32(substream + 1)
        a, b = philox(opaque(key) + substream, opaque(position), splat(opaque(run), np.uint64, 1))
        new_y, pending = rule.retry(x, y, a, b)
    if bitmask(pending):
        u = unit(word(key + RESIDUAL_SUBSTREAM, opaque(position), opaque(run)))
        new_y = splat(residual(rule, i64(lane(x, 0)), i64(lane(y, 0)), u), np.uint64, 1)
    return new_x, new_y
