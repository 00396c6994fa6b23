"""A random scan that records the distance of its copies after every step, at no cost in n.

The distance is a sum over the sites of a *term*, which depends on the *gap* between the copies'
values there. An update that changes one site changes one term.
"""

from typing import Any, NamedTuple

import numpy as np

from ..driver import Work
from ..intrinsics.scalar import i64, load_item, store_item
from ..intrinsics.simd import Vec, lane
from ..jit import inline, method
from ..rng.streams import ExtraDraws
from .rule import Needs
from .serial import SiteScan
from .site_pairs import read


class Watched(NamedTuple):
    """A rule that makes the updates of another, for runs with consecutive numbers.

    It serves one launch, since it keeps its results in `totals` and `rows`.
    """

    rule: Any
    draw: Any
    terms: np.ndarray  # by gap
    first_run: int
    first_step: int
    totals: np.ndarray  # each run's distance now
    rows: np.ndarray  # each run's distance before each step, as far as there is room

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
        row = extra.run - self.first_run
        step = extra.position - self.first_step
        total = load_item(self.totals, row)
        if step < self.rows.shape[1]:
            store_item(self.rows, row * self.rows.shape[1] + step, total)
        total -= _term(self, read(work.cells, v, value))
        old = self.rule.update(work, v, value, extra)
        store_item(self.totals, row, total + _term(self, read(work.cells, v, value)))
        return old


@inline
def _term(rule: Watched, cell: Vec) -> int:
    return load_item(rule.terms, abs(i64(lane(cell, 0)) - i64(lane(cell, 1))))


def can_watch(scheme: Any) -> bool:
    """Whether each step of a scheme changes at most the one site that it drew."""
    if not isinstance(scheme, SiteScan) or scheme.stride > 1:
        return False
    needs = scheme.rule.needs(scheme.n)
    return needs.own_cell_only or needs.one_site


def watched(
    scan: SiteScan, power: int, run: int, step: int, x: np.ndarray, y: np.ndarray, rows: np.ndarray
) -> SiteScan:
    """The scheme for runs from x and y, which begin with this `run` and this `step`.

    A term is the gap to this power, and 0 for a gap of 0.
    """
    terms = np.arange(1 << 8 * x.itemsize) ** power
    terms[0] = 0
    totals = terms[abs(np.subtract(x, y, dtype=np.int32))].sum(axis=1)
    return scan._replace(rule=Watched(scan.rule, scan.rule.draw, terms, run, step, totals, rows))
