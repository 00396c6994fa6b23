"""Walks on the hypercube: both copies in full, or just their distance."""

from typing import NamedTuple

import numpy as np

from ..driver import DONE, UNMET, LaunchHints, Runs, Span, Work, workspace
from ..intrinsics.scalar import i64, load_item, lowest_bit, store_item
from ..intrinsics.simd import Vec, floor, load, splat, store, where
from ..jit import Constant, constant, inline, method
from ..rng.draws import Uniform
from ..rng.streams import ExtraDraws, exponential, philox
from ..sites.rule import Needs
from ..sites.site_pairs import CHUNK, apart, apart_from, pair, read, write

_LANES = 32
_JUMPS = 4096  # in one call of `advance`


class _CubeRule(NamedTuple):
    """What the two walks share."""

    draw: Uniform
    n: int

    def needs(self, n: int) -> Needs:
        is_lazy = isinstance(self, Lazy)
        return Needs(np.uint8, one_site=is_lazy, cell_by_cell=is_lazy)

    @method
    def prefetch_site(self, v: int) -> None:
        pass

    @method
    def prepare(self, work: Work, n: int, like: Vec) -> None:
        pass


class Lazy(_CubeRule):
    """Both copies set a site to the same fair bit."""

    @method
    def update(self, work: Work, v: int, bit: Vec, extra: ExtraDraws) -> Vec:
        old = read(work.cells, v, bit)
        write(work.cells, v, bit)
        return old


class Cyclic(_CubeRule):
    """X flips bit v, or holds if v is n. Where X flips a bit that differs, Y flips the next one.

    When just one bit differs, the move to flip it and the move to hold are exchanged.
    """

    @method
    def update(self, work: Work, v: int, unused: Vec, extra: ExtraDraws) -> Vec:
        cells = work.cells
        n = self.n
        w = v
        old = read(cells, v, unused)
        if apart(old):
            w = _next_apart(cells, n, v)
            w = n if w == v else w
        elif v == n:
            only = _next_apart(cells, n, v)
            if only < n and _next_apart(cells, n, only) == only:
                w = only
                old = read(cells, only, unused)
        store_item(cells, 2 * v, load_item(cells, 2 * v) ^ 1)
        store_item(cells, 2 * w + 1, load_item(cells, 2 * w + 1) ^ 1)
        write(cells, n, pair(0, 0, cells))
        return old


@inline
def _next_apart(cells: np.ndarray, n: int, v: int) -> int:
    """The first site after v, going round, that is apart; n if there is none."""
    for first in (v + 1, i64(0)):
        for w in range(first, n, CHUNK):
            if apart_from(cells, w):
                return w + lowest_bit(apart_from(cells, w))
    return n


class Jumps(NamedTuple):
    """The distance between the copies, skipping the steps that leave it as it is.

    A start is the distance, in x. It falls by `fall` after a geometric number of steps, which at
    distance k is `1 + floor(E * waits[k])` for E ~ Exp(1).
    """

    waits: np.ndarray
    fall: int
    width: Constant = constant(_LANES)  # runs that move as one vector
    max_runs: int = _LANES

    def workspace(self) -> Work:
        return workspace(words=2 * self.max_runs, reals=self.max_runs, ints=1)

    def for_one_run(self) -> "Jumps":
        return self._replace(width=constant(1), max_runs=1)

    def launch_hints(self) -> LaunchHints:
        return LaunchHints(few_registers=True)

    @method
    def load(self, work: Work, runs: Runs) -> None:
        farthest = 0
        for j in range(len(runs.times)):
            distance = load_item(runs.x, j if len(runs.x) > 1 else 0)
            store_item(work.words, j, distance)
            store_item(work.words, len(self.width) + j, load_item(runs.ids, j))
            farthest = max(farthest, distance)
        work.ints[0] = farthest
        store(work.reals, 0, splat(0, np.float64, self.width))

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        distance = load(work.words, 0, self.width)
        ids = load(work.words, len(self.width), self.width)
        total = load(work.reals, 0, self.width)
        farthest = work.ints[0]
        end = min(farthest, cursor + _JUMPS * self.fall)
        # The waits are independent, so they are summed from distance 0 up, two for each Philox
        # block. A fall of 2 keeps the distance's parity; with a fall of 1, `odd` is `even`.
        is_odd = (distance & 1) == 1
        for first in range(cursor, end, 2 * self.fall):
            below = first
            for bits in philox(span.key, first, ids):
                odd = splat(load_item(self.waits, below + 1), np.float64, bits)
                even = load_item(self.waits, below + self.fall)
                waits = floor(exponential(bits) * where(is_odd, odd, even)) + 1.0
                total += where(distance > below, waits, 0.0)
                below += self.fall
        store(work.reals, 0, total)
        if end < farthest:
            return end
        for j in range(len(runs.ids)):
            time = i64(load_item(work.reals, j))
            store_item(runs.times, j, time if time <= span.end else UNMET)
        return DONE

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        pass


def jumps(n: int, lazy: bool) -> Jumps:
    """The distance under the identity coupling of the lazy walk, or else the cyclic coupling."""
    probs = np.arange(n + 5) / n if lazy else np.maximum(np.arange(n + 5), 2) / (n + 1)
    with np.errstate(divide="ignore"):
        return Jumps(-1 / np.log1p(-np.minimum(probs, 1)), 1 if lazy else 2)
