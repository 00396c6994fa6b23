"""The plan of one update under reserve colors: a spare color for each open neighbor.

Neighbors are numbered by their place in the vertex's list. Sets of neighbors and sets of colors are
both words of bits. The proof is in docs/proofs/reserve-colors.md.
"""

from typing import NamedTuple

import numpy as np

from ...intrinsics.scalar import i64, load_item, lowest_bit, pick, popcount, store_item
from ...intrinsics.simd import bitmask, load
from ...jit import inline

MOST_COLORS = 64
MOST_NEIGHBORS = 63
_GROUP = 4  # neighbors that are compared at once

# `tables` has these parts, of 64 entries each.
SETS = 0  # by neighbor: the colors that it may have
COPY = 64  # by neighbor: its color in the real copy, as a set
_SPARE = 128  # by neighbor
_USERS = 192  # by spare color: the neighbors that may have it
_SOURCE = 256  # by neighbor, in a search: the color that it would take in place of its spare
_OWNER = 320  # by color, in a search: the neighbor whose spare it is
TABLES = 384

Votes = tuple[int, int, int]  # the sets of colors whose counts have the bit 4, 2 and 1


class Plan(NamedTuple):
    """A maximum matching of neighbors to colors that they may have. Its pairs are in `tables`."""

    degree: int
    sure: int  # the colors of settled neighbors, which no plan uses
    matched: int  # neighbors
    spares: int  # colors


@inline
def _having(tables: np.ndarray, part: int, degree: int, colors: int) -> int:
    """The neighbors whose entry in that part has one of `colors`."""
    found = i64(0)
    first = i64(0)
    while True:
        found |= bitmask((load(tables, part + first, _GROUP) & colors) != 0) << first
        first += _GROUP
        if first >= degree:
            return found & ~(-1 << degree)


@inline
def _preferred(colors: int, votes: Votes) -> int:
    """The lowest of the colors with the most votes."""
    colors = pick((colors & votes[0]) != 0, colors & votes[0], colors)
    colors = pick((colors & votes[1]) != 0, colors & votes[1], colors)
    colors = pick((colors & votes[2]) != 0, colors & votes[2], colors)
    return lowest_bit(colors)


@inline
def make_plan(tables: np.ndarray, degree: int, sure: int, maybe: int, votes: Votes) -> Plan:
    """Offer the colors in order of preference, and keep each that has an augmenting path."""
    offers = maybe & ~sure
    wanting = _having(tables, SETS, degree, offers)
    waiting = wanting
    spares = i64(0)
    closed = i64(0)  # no path through these neighbors reaches a waiting one, now or later
    while waiting != 0 and offers != 0:
        offer = _preferred(offers, votes)
        offers ^= 1 << offer
        fresh = _having(tables, SETS, degree, 1 << offer)
        store_item(tables, _USERS + offer, fresh)
        # Search for a color that a waiting neighbor can take: the offer, or the spare of a neighbor
        # that can take a color found before.
        color = offer
        seen = closed
        queue = i64(0)
        while not fresh & waiting:
            fresh &= ~seen
            seen |= fresh
            queue |= fresh
            while fresh:
                store_item(tables, _SOURCE + lowest_bit(fresh), color)
                fresh &= fresh - 1
            if not queue:
                closed = seen
                break
            u = lowest_bit(queue)
            queue &= queue - 1
            color = load_item(tables, _SPARE + u)
            store_item(tables, _OWNER + color, u)
            fresh = load_item(tables, _USERS + color)
        if fresh:
            u = lowest_bit(fresh & waiting)
            waiting ^= 1 << u
            spares |= 1 << offer
            while color != offer:  # each neighbor on the path hands its spare on
                store_item(tables, _SPARE + u, color)
                u = load_item(tables, _OWNER + color)
                color = load_item(tables, _SOURCE + u)
            store_item(tables, _SPARE + u, offer)
    return Plan(degree, sure, wanting ^ waiting, spares)


@inline
def reach(tables: np.ndarray, plan: Plan, color: int) -> int:
    """The colors at which a walk from `color`, which is no spare, may end in some copy."""
    colors = 1 << color
    seen = _having(tables, SETS, plan.degree, colors)
    queue = seen
    while queue != 0 and seen != plan.matched:
        spare = load_item(tables, _SPARE + lowest_bit(queue))
        colors |= 1 << spare
        fresh = load_item(tables, _USERS + spare) & ~seen
        seen |= fresh
        queue = (queue & (queue - 1)) | fresh
    return pick(seen == plan.matched, colors | plan.spares, colors)


@inline
def find_holders(tables: np.ndarray, plan: Plan) -> tuple[int, int]:
    """Neighbors whose spares, when proposed, make every copy hold; and those spares.

    A holder's set has no sure color and no spare but its own, and meets no other holder's set.
    """
    rest = plan.matched
    fit = i64(0)
    while rest:
        u = lowest_bit(rest)
        rest &= rest - 1
        fit |= i64(popcount(load_item(tables, SETS + u) & (plan.sure | plan.spares)) == 1) << u
    holders = i64(0)
    held = i64(0)
    while fit:
        rest = fit
        least = i64(1 << 30)  # a set's size, then its neighbor: small sets leave room for others
        while rest:
            u = lowest_bit(rest)
            rest &= rest - 1
            least = min(least, popcount(load_item(tables, SETS + u)) << 6 | u)
        u = least & 63
        colors = load_item(tables, SETS + u)
        holders |= 1 << u
        held |= colors & plan.spares
        fit &= ~_having(tables, SETS, plan.degree, colors)
    return holders, held


@inline
def _walk(tables: np.ndarray, plan: Plan, holders: int, color: int) -> int:
    """While the real copy has `color` blocked, go on to the spare of a neighbor that blocks it."""
    while True:
        blockers = _having(tables, COPY, plan.degree, 1 << color)
        if not blockers:
            return color
        responsible = lowest_bit(blockers & holders if blockers & holders else blockers)
        color = load_item(tables, _SPARE + responsible)


@inline
def outcome(tables: np.ndarray, plan: Plan, holders: int, color: int) -> int:
    """The color that the real copy takes for a proposal that is not sure; -1 if it holds."""
    if not plan.spares >> color & 1:
        return _walk(tables, plan, holders, color)
    for u in range(plan.degree):
        blocked = load_item(tables, COPY + u)
        end = lowest_bit(blocked)
        if not blocked & (plan.sure | plan.spares):
            end = _walk(tables, plan, holders, end)
        if end == color:  # it is blocked, or another proposal already leads to it
            return i64(-1)
    return color
