"""The scheme that runs two copies of a transition matrix, by a rule of `couplings.py`.

Each live run has a *slot*. In a *round*, every live run makes one attempt at its step, so their
cache misses overlap and no branch depends on a draw. When a run ends, the next one takes its slot.
A GPU's thread has a single slot, so no thread of a warp waits for another's step or run to end.
"""

from typing import Any, NamedTuple

import numpy as np

from ...driver import DONE, LaunchHints, Runs, Span, Work, workspace
from ...intrinsics import simd
from ...intrinsics.processor import fitted
from ...intrinsics.scalar import highest_bit, i64, load_item, no_inline, store_item
from ...intrinsics.simd import Vec
from ...jit import Constant, constant, inline, method
from ...rng.streams import philox

_CACHED = 1 << 17  # entries of a matrix that is likely to stay in the cache
_FEW = 4  # runs, which are faster one by one
_ROUNDS = 64  # in one call of `advance`

# Sections of `work.words`, with an entry for each slot: the run's number and its row in `runs`; its
# states, and the steps that led to them; the attempts that have failed in this step, and X's next
# state if there are any; and two random words for this round.
_ID, _ROW, _X, _Y, _STEPS, _FAILED, _NEXT_X, _A, _B, _SECTIONS = range(10)
_STARTED = 0  # in `work.notes`: the number of runs that have been given a slot


class Pairs(NamedTuple):
    """Runs that move as vectors, each at a step of its own. The cursor counts the live ones."""

    rule: Any
    width: Constant = constant(fitted(16))  # runs in a vector, and also vectors in a section
    batch: Constant = constant(32)  # runs that draw at once, since Philox is then fastest
    max_runs: int = 1 << 30
    min_batch: int = 256

    def workspace(self) -> Work:
        return workspace(words=_SECTIONS * _n_slots(self), notes=1)

    def for_one_run(self) -> "Pairs":
        return self._replace(width=constant(1), batch=constant(1))

    def launch_hints(self) -> LaunchHints:
        return LaunchHints(few_registers=True)

    @method
    def load(self, work: Work, runs: Runs) -> None:
        store_item(work.notes, _STARTED, 0)
        for slot in range(min(len(runs.ids), _n_slots(self))):
            _start(work, _n_slots(self), runs, slot)

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        no_inline()
        size = _n_slots(self)
        live = cursor if cursor else load_item(work.notes, _STARTED)
        if size == 1:
            live = 1  # as a constant, so that a GPU has no loops over slots
        for _ in range(_ROUNDS):
            if live > _FEW:
                _draw(work.words, size, span, live, simd.iota(self.batch))
                _prefetch(self.rule, work.words, size, live)
                _attempt(self.rule, work.words, size, span, live, simd.iota(self.width))
            else:
                _draw(work.words, size, span, live, simd.iota(1))
                _prefetch(self.rule, work.words, size, live)
                _attempt(self.rule, work.words, size, span, live, simd.iota(1))
            live = _change_runs(work, size, span, runs, live, simd.iota(self.width))
            if not live:
                return DONE
        return live

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        pass  # each run is written out as it ends


@inline
def _n_slots(scheme: Pairs) -> int:
    """The size of a section. It is known when compiling, so their places take no registers."""
    return len(scheme.width) * len(scheme.width)


@inline
def _start(work: Work, size: int, runs: Runs, slot: int) -> None:
    """Give a slot to the next run."""
    row = load_item(work.notes, _STARTED)
    store_item(work.notes, _STARTED, row + 1)
    start = row if len(runs.x) > 1 else 0
    store_item(work.words, _ID * size + slot, load_item(runs.ids, row))
    store_item(work.words, _ROW * size + slot, row)
    store_item(work.words, _X * size + slot, load_item(runs.x, start))
    store_item(work.words, _Y * size + slot, load_item(runs.y, start))
    store_item(work.words, _STEPS * size + slot, 0)
    store_item(work.words, _FAILED * size + slot, 0)


@inline
def _has_ended(words: np.ndarray, size: int, span: Span, j: int, like: Vec) -> Vec:
    """Which of the runs from slot j on have taken all their steps, or were to meet and have."""
    at_limit = simd.load(words, _STEPS * size + j, like) == span.end - span.begin
    met = simd.load(words, _X * size + j, like) == simd.load(words, _Y * size + j, like)
    return (at_limit | met) if span.until_met else at_limit


@inline
def _draw(words: np.ndarray, size: int, span: Span, live: int, like: Vec) -> None:
    """Two words for each live run. Each attempt at a step has a substream of its own."""
    for j in range(0, live, simd.lanes(like)):
        key = span.key + simd.load(words, _FAILED * size + j, like)
        position = span.begin + simd.load(words, _STEPS * size + j, like)
        a, b = philox(key, position, simd.load(words, _ID * size + j, like))
        simd.store(words, _A * size + j, a)
        simd.store(words, _B * size + j, b)


@inline
def _prefetch(rule: Any, words: np.ndarray, size: int, live: int) -> None:
    for j in range(live if len(rule.matrix.columns) > _CACHED else 0):
        x, y = i64(load_item(words, _X * size + j)), i64(load_item(words, _Y * size + j))
        if load_item(words, _FAILED * size + j):  # a further attempt draws from Y's row
            x, y = y, x
        rule.prefetch_move(x, y, load_item(words, _A * size + j), load_item(words, _B * size + j))


@inline
def _attempt(rule: Any, words: np.ndarray, size: int, span: Span, live: int, like: Vec) -> None:
    """Try to move each live run. Lanes past the last one hold states too, and do no harm."""
    for j in range(0, live, simd.lanes(like)):
        x, y = simd.load(words, _X * size + j, like), simd.load(words, _Y * size + j, like)
        a, b = simd.load(words, _A * size + j, like), simd.load(words, _B * size + j, like)
        failed = simd.load(words, _FAILED * size + j, like)
        new_x, new_y, fails = rule.move(x, y, a, b, failed)
        steps = simd.load(words, _STEPS * size + j, like)
        new_x = simd.where(failed == 0, new_x, simd.load(words, _NEXT_X * size + j, like))
        stays = fails | _has_ended(words, size, span, j, like)  # a run can end at its start
        simd.store(words, _NEXT_X * size + j, new_x)
        simd.store(words, _FAILED * size + j, simd.where(fails, failed + 1, 0))
        simd.store(words, _X * size + j, simd.where(stays, x, new_x))
        simd.store(words, _Y * size + j, simd.where(stays, y, new_y))
        simd.store(words, _STEPS * size + j, simd.where(stays, steps, steps + 1))


@inline
def _change_runs(work: Work, size: int, span: Span, runs: Runs, live: int, like: Vec) -> int:
    """Write out the runs that have ended, and fill their slots. Return how many are then live."""
    words = work.words
    width = simd.lanes(like)
    # From the end backwards, so that a live run which fills a slot is known not to have ended.
    for first in range((live - 1) & -width, -1, -width):
        ended = simd.bitmask(_has_ended(words, size, span, first, like) & (like + first < live))
        while ended:
            slot = first + highest_bit(ended)
            ended ^= 1 << (slot - first)
            row = load_item(words, _ROW * size + slot)
            x, y = load_item(words, _X * size + slot), load_item(words, _Y * size + slot)
            if not span.until_met:
                store_item(runs.x, row, x)
                store_item(runs.y, row, y)
            elif x == y:
                store_item(runs.times, row, load_item(words, _STEPS * size + slot))
            if load_item(work.notes, _STARTED) < len(runs.ids):
                _start(work, size, runs, slot)
            else:
                live = live - 1
                for section in range(0, _A * size, size):
                    store_item(words, section + slot, load_item(words, section + live))
    return live
