"""Couplings of two copies of a transition matrix: the rules that `pairs.py` runs.

A rule's `move(x, y, a, b, failed)` takes vectors of states and of random words to the next states,
and says in which lanes it failed to draw Y's. There it is called again, with fresh words and the
count of failures, until it succeeds. X's next state is always that of the first attempt.
"""

from typing import Any, NamedTuple

import numpy as np

from ...intrinsics.scalar import i64, load_item, no_inline, prefetch, set_bits
from ...intrinsics.simd import Vec, bitmask, lane, to_float, where, with_lane
from ...jit import inline, method
from ...rng.streams import unit
from .tables import NO_LOOKUP, Lookup, Rows, bisect, extent, fetch, probs, slot, successor

_RETRIES = 64  # of rejection sampling, after which the maximal coupling sums the rows


class MatrixRule(NamedTuple):
    """A matrix, with the table that its rule draws from."""

    matrix: Rows
    table: Any
    lookup: Lookup = NO_LOOKUP  # for the maximal coupling

    @method
    def prefetch_move(self, x: int, y: int, a: np.uint64, b: np.uint64) -> None:
        """Start fetching what a move with these words will read."""
        prefetch(self.table.entries, slot(self.matrix, x, a))
        prefetch(self.table.entries, slot(self.matrix, y, b))


class Independent(MatrixRule):
    """The copies move independently until they meet. The table holds aliases."""

    @method
    def move(self, x: Vec, y: Vec, a: Vec, b: Vec, failed: Vec) -> tuple[Vec, Vec, Vec]:
        new_x = successor(self.matrix, self.table, x, a)
        return new_x, where(x == y, new_x, successor(self.matrix, self.table, y, b)), y != y


class Monotone(MatrixRule):
    """Both copies invert their row's cumulative table at one uniform."""

    @method
    def prefetch_move(self, x: int, y: int, a: np.uint64, b: np.uint64) -> None:
        for state in (x, y):  # the search ends near the entry that a uniform row would give
            place = slot(self.matrix, state, a)
            prefetch(self.table, place)
            prefetch(self.matrix.columns, place)

    @method
    def move(self, x: Vec, y: Vec, a: Vec, b: Vec, failed: Vec) -> tuple[Vec, Vec, Vec]:
        return _invert(self, x, a), _invert(self, y, a), y != y


@inline
def _invert(rule: Monotone, x: Vec, words: Vec) -> Vec:
    return fetch(rule.matrix.columns, bisect(rule.matrix, rule.table, x, words >> 2, 1)[0])


class Maximal(MatrixRule):
    """The copies meet with the largest probability that their rows allow. It draws by aliases."""

    @method
    def prefetch_move(self, x: int, y: int, a: np.uint64, b: np.uint64) -> None:
        prefetch(self.table.entries, slot(self.matrix, x, a))
        if len(self.lookup.sieved):
            prefetch(self.lookup.sieve, y * self.lookup.row)
            prefetch(self.lookup.sieve, (y + 1) * self.lookup.row - 1)

    @method
    def move(self, x: Vec, y: Vec, a: Vec, b: Vec, failed: Vec) -> tuple[Vec, Vec, Vec]:
        # X moves to z, and Y follows with probability min(1, P(y, z) / P(x, z)). If it does not, Y
        # draws z from its own row, and keeps only what lies above X's.
        is_first = failed == 0
        z, own, theirs = _propose(self, where(is_first, x, y), where(is_first, y, x), a, b)
        for j in set_bits(bitmask(failed > _RETRIES)):
            drawn = _residual(self.matrix, i64(lane(x, j)), i64(lane(y, j)), unit(lane(a, j)))
            z = with_lane(z, j, drawn)
        return z, z, ((own >= theirs) == is_first) & (failed <= _RETRIES)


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
def _residual(matrix: Rows, x: int, y: int, u: float) -> int:
    """A draw from the excess of row y over row x. Rejection is slow when the rows nearly agree."""
    no_inline()
    first, size = extent(matrix, y)
    total = 0.0
    z = 0
    # The first pass sums the excess, and the second stops at the share u of that sum.
    for choosing in (False, True):
        goal = u * total
        total = 0.0
        other, count = extent(matrix, x)  # it moves along row x, to the same column if there is one
        last = other + count - 1
        for place in range(first, first + size):
            z = i64(load_item(matrix.columns, place))
            while other < last and load_item(matrix.columns, other) < z:
                other += 1
            is_shared = load_item(matrix.columns, other) == z
            theirs = load_item(matrix.probs, other) if is_shared else 0.0
            total += max(load_item(matrix.probs, place) - theirs, 0.0)
            if choosing and total > goal:
                break
    return z
