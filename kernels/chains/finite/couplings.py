"""Couplings of two copies of a transition matrix: the rules that `pairs.py` runs.

A rule's `move(x, y, a, b)` takes vectors of states and of random words to the next states, and says
in which lanes Y's is still pending. `retry` is then called with fresh words, from substreams 1 to
`RETRIES`, until it gives one. If it never does, `residual` draws Y's state.
"""

from typing import Any, NamedTuple

import numpy as np

from ...intrinsics.scalar import i64, load_item, no_inline, prefetch
from ...intrinsics.simd import Vec, bitmask, lane, splat, to_float, where
from ...jit import inline, method
from .lookup import NO_LOOKUP, Lookup, probs
from .tables import Rows, column, extent, last_at_most, slot, successor

RETRIES = 64
RESIDUAL_SUBSTREAM = RETRIES + 1
_CACHED = 1 << 14  # entries of a table that stays in the nearer caches


class MatrixRule(NamedTuple):
    """A matrix, with the table that its rule draws from."""

    matrix: Rows
    table: Any
    lookup: Lookup = NO_LOOKUP  # for the maximal coupling

    @method
    def retry(self, x: Vec, y: Vec, a: Vec, b: Vec) -> tuple[Vec, Vec]:
        return y, y != y

    @method
    def suits_vectors(self) -> bool:
        """Whether many runs move faster as a vector than one by one."""
        return True

    @method
    def prefetch_move(self, x: int, y: int, a: np.uint64, b: np.uint64) -> None:
        """Start fetching what a move with these words will read."""
        prefetch(self.table.entries, slot(self.matrix, x, a))
        prefetch(self.table.entries, slot(self.matrix, y, b))


class Independent(MatrixRule):
    """The copies move independently until they meet. The table holds aliases."""

    @method
    def move(self, x: Vec, y: Vec, a: Vec, b: Vec) -> tuple[Vec, Vec, Vec]:
        new_x = successor(self.matrix, self.table, x, a)
        return new_x, where(x == y, new_x, successor(self.matrix, self.table, y, b)), y != y


class Monotone(MatrixRule):
    """Both copies invert their row's cumulative table at one uniform."""

    @method
    def suits_vectors(self) -> bool:
        # A single run ends its search in one comparison with many entries. A vector of runs takes
        # more rounds, which pays only if their cache misses overlap.
        return len(self.table) > _CACHED

    @method
    def prefetch_move(self, x: int, y: int, a: np.uint64, b: np.uint64) -> None:
        for state in (x, y):  # the search ends near the entry that a uniform row would give
            place = slot(self.matrix, state, a)
            prefetch(self.table, place)
            prefetch(self.matrix.columns, place)

    @method
    def move(self, x: Vec, y: Vec, a: Vec, b: Vec) -> tuple[Vec, Vec, Vec]:
        return _invert(self, x, a), _invert(self, y, a), y != y


@inline
def _invert(rule: Monotone, x: Vec, words: Vec) -> Vec:
    return column(rule.matrix, last_at_most(rule.matrix, rule.table, x, words >> 2))


class Maximal(MatrixRule):
    """The copies meet with the largest probability that their rows allow. It draws by aliases."""

    @method
    def prefetch_move(self, x: int, y: int, a: np.uint64, b: np.uint64) -> None:
        prefetch(self.table.entries, slot(self.matrix, x, a))
        if len(self.lookup.sieved):
            prefetch(self.lookup.sieve, y * self.lookup.row)
            prefetch(self.lookup.sieve, (y + 1) * self.lookup.row - 1)

    @method
    def move(self, x: Vec, y: Vec, a: Vec, b: Vec) -> tuple[Vec, Vec, Vec]:
        # X moves to z, and Y follows with probability min(1, P(y, z) / P(x, z)).
        z, own, theirs = _propose(self, x, y, a, b)
        return z, z, own >= theirs

    @method
    def retry(self, x: Vec, y: Vec, a: Vec, b: Vec) -> tuple[Vec, Vec]:
        # Y draws from its own row, and keeps only what lies above X's.
        z, own, theirs = _propose(self, y, x, a, b)
        return z, own < theirs


@inline
def _propose(rule: Maximal, x: Vec, y: Vec, a: Vec, b: Vec) -> tuple[Vec, Vec, Vec]:
    """A draw z from row x, a uniform number below P(x, z), and P(y, z)."""
    z = successor(rule.matrix, rule.table, x, a)
    theirs = own = probs(rule.matrix, rule.lookup, y, z, i64(0))
    shared = bitmask(theirs > 0)
    if shared:  # in other lanes 0 >= 0 gives the same answer, without looking P(x, z) up
        own = to_float(b >> 11) * 2.0**-53 * probs(rule.matrix, rule.lookup, x, z, shared)
    return z, own, theirs


@inline
def residual(rule: MatrixRule, x: int, y: int, u: float) -> int:
    """A draw from the excess of row y over row x. Rejection is slow when the rows nearly agree."""
    no_inline()
    matrix = rule.matrix
    row = splat(x, np.uint64, 1)
    first, size = extent(matrix, y)
    total = 0.0
    z = 0
    # The first pass sums the excess, and the second stops at the share u of that sum.
    for choosing in (False, True):
        goal = u * total
        total = 0.0
        for place in range(first, first + size):
            z = i64(load_item(matrix.columns, place))
            theirs = probs(matrix, rule.lookup, row, splat(z, np.uint64, 1), i64(0))
            total += max(load_item(matrix.probs, place) - lane(theirs, 0), 0.0)
            if choosing and total > goal:
                break
    return z
