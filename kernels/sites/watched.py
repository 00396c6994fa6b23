"""A random scan that records the distance of its copies after every step, at no cost in n.

The distance is a sum over the sites of a *term*, which depends on the *gap* between the copies'
values there. An update that changes one site changes one term.
"""

from typing import Any, NamedTuple

import numpy as np

from ..driver import Runs, Span, Work, live_runs, locate
from ..intrinsics.scalar import i64, load_item, set_bits, store_item
from ..intrinsics.simd import Vec, lane
from ..jit import inline, method
from ..rng.streams import ExtraDraws
from .rule import Needs
from .serial import SiteScan, own_arrays
from .site_pairs import CHUNK, pair, read


class Gaps(NamedTuple):
    """A rule whose updates return the gap at their site before and after, in place of its cell.

    The last update that changes a gap is the one at which the copies meet, so a scan still finds
    that time.
    """

    rule: Any
    draw: Any

    def needs(self, n: int) -> Needs:
        return self.rule.needs(n)

    @method
    def prefetch_site(self, v: int) -> None:
        self.rule.prefetch_site(v)

    @method
    def prepare(self, work: Work, n: int, like: Vec) -> None:
        self.rule.prepare(work, n, like)

    @method
    def update(self, work: Work, v: int, value: Vec, extra: ExtraDraws) -> Vec:
        before = _gap(read(work.cells, v, value))
        self.rule.update(work, v, value, extra)
        return pair(before, _gap(read(work.cells, v, value)), work.cells)


@inline
def _gap(cell: Vec) -> int:
    return abs(i64(lane(cell, 0)) - i64(lane(cell, 1)))


class Watched(NamedTuple):
    """The scheme. It takes the steps of the scan that it wraps, for runs with consecutive numbers.

    It serves one launch, since it keeps its results in `totals` and `rows`.
    """

    scan: SiteScan  # of `Gaps`
    terms: np.ndarray  # by gap
    first_run: int
    totals: np.ndarray  # each run's distance now
    rows: np.ndarray  # each run's distance before each step, as far as there is room
    max_runs: int

    def workspace(self) -> Work:
        return self.scan.workspace()

    @method
    def load(self, work: Work, runs: Runs) -> None:
        self.scan.load(work, runs)

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        scan = self.scan
        position, left = locate(span, 1, cursor)
        first = position & (scan.block - 1)
        count = min(left, scan.block - first, self.rows.shape[1] - cursor)
        live = live_runs(work, span, runs)
        following = scan.advance(work, span, runs, cursor)
        for slot in set_bits(live):
            gaps = own_arrays(scan, work, slot).trace
            row = load_item(runs.ids, slot) - self.first_run
            total = load_item(self.totals, row)
            for j in range(count):
                store_item(self.rows, row * self.rows.shape[1] + cursor + j, total)
                place = 2 * (CHUNK + first + j)
                total -= load_item(self.terms, i64(load_item(gaps, place)))
                total += load_item(self.terms, i64(load_item(gaps, place + 1)))
            store_item(self.totals, row, total)
        return following

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        self.scan.unload(work, runs)


def can_watch(scheme: Any) -> bool:
    """Whether each step of a scheme changes at most the one site that it drew."""
    if not isinstance(scheme, SiteScan) or scheme.stride > 1:
        return False
    needs = scheme.rule.needs(scheme.n)
    return needs.own_cell_only or needs.one_site


def watched(
    scan: SiteScan, power: int, first_run: int, x: np.ndarray, y: np.ndarray, rows: np.ndarray
) -> Watched:
    """The scheme for runs from x and y. A term is the gap to this power, and 0 for a gap of 0."""
    terms = np.arange(1 << 8 * x.itemsize) ** power
    terms[0] = 0
    totals = terms[abs(np.subtract(x, y, dtype=np.int32))].sum(axis=1)
    scan = scan._replace(rule=Gaps(scan.rule, scan.rule.draw))
    return Watched(scan, terms, first_run, totals, rows, scan.max_runs)
