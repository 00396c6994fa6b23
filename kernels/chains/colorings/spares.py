"""The plan of one update under reserve colors: a spare color for each open neighbor.

Each lane of a vector belongs to one run, and holds a set of colors as a word of bits. A single
color is a set with one bit, and no color is 0. The proof is in docs/proofs/reserve-colors.md.
"""

from typing import Any, NamedTuple

import numpy as np

from ...intrinsics.simd import Vec, bitmask, lanes, load, popcounts, store, where, zeros_like
from ...jit import inline

# The table has a row for each neighbor, and one more. A row has these vectors.
SETS = 0  # the colors that the neighbor may have
SPARE = 1
NOTES = 2  # its votes; then, in a search, the colors reached in as many moves as the row's number
COPY = 3  # its color in the real copy
PARTS = 4


class Near(NamedTuple):
    """The neighbors of the vertex that each run is updating. Missing ones have empty sets."""

    table: np.ndarray
    size: int
    sure: Vec  # the colors of settled neighbors, which no plan uses
    votes: Any  # the sets of colors whose counts of votes have the bit 4, 2 and 1


@inline
def entry(table: np.ndarray, part: int, u: int, like: Vec) -> Vec:
    """One of neighbor u's vectors."""
    return load(table, (PARTS * u + part) * lanes(like), like)


@inline
def _put(table: np.ndarray, part: int, u: int, colors: Vec) -> None:
    store(table, (PARTS * u + part) * lanes(colors), colors)


@inline
def several(colors: Vec) -> Vec:
    """The lanes with more than one color."""
    return (colors & (colors - 1)) != 0


@inline
def without(colors: Vec, others: Vec) -> Vec:
    """The difference of two sets."""
    return colors & (others ^ -1)


@inline
def preferred(near: Near, colors: Vec) -> Vec:
    """The lowest of the colors with the most votes."""
    for voted in near.votes:
        colors = where((colors & voted) != 0, colors & voted, colors)
    return colors & (0 - colors)


@inline
def _up_to(near: Near, color: Vec) -> Vec:
    """`color`, and those that are preferred to it."""
    colors = color | (color - 1)
    for k in range(len(near.votes) - 1, -1, -1):  # a higher bit of the counts overrules the rest
        voted = near.votes[k]
        colors = where((color & voted) != 0, colors & voted, colors | voted)
    return colors


@inline
def find_spares(near: Near, offers: Vec) -> Vec:
    """Match as many neighbors as can be to the most preferred `offers`. Return those spares.

    Each neighbor takes the best color that is left, which is nearly right. Then each color that was
    passed over, best first, displaces a worse spare if it can, or serves a neighbor that has none.
    """
    spares = zeros_like(offers)
    for u in range(near.size):
        spare = preferred(near, without(entry(near.table, SETS, u, offers) & offers, spares))
        _put(near.table, SPARE, u, spare)
        spares |= spare
    color = preferred(near, offers ^ spares)
    while bitmask(color != 0):
        kept = _up_to(near, color)
        reached, moves = _search(near, where(color != 0, offers, 0), kept, color)
        added = reached & color
        if bitmask(added != 0):
            spares = spares ^ added ^ _augment(near, kept, added, moves)
        # After a search that failed, only the colors that it reached could displace a spare.
        color = preferred(near, without(where(added != 0, offers, reached), spares | kept))
    return spares


@inline
def _search(near: Near, offers: Vec, kept: Vec, goal: Vec) -> tuple[Vec, int]:
    """The colors that can replace a spare outside `kept`, or a missing one, until `goal` is found.

    In the first move such a neighbor takes another of its colors. If that is a second neighbor's
    spare, the second moves in turn, and so on. Also return how many moves were tried.
    """
    reached = zeros_like(offers)
    moves = 0
    while True:
        _put(near.table, NOTES, moves, reached)
        moves += 1
        staying = without(kept, reached)
        further = zeros_like(offers)
        for u in range(near.size):
            may_move = (entry(near.table, SPARE, u, offers) & staying) == 0
            further |= where(may_move, entry(near.table, SETS, u, offers), 0)
        further &= offers
        if not bitmask((further != reached) & ((further & goal) == 0)):
            return further, moves
        reached = further


@inline
def _augment(near: Near, kept: Vec, color: Vec, moves: int) -> Vec:
    """Make the moves by which a search reached `color`, last first. Return the spare left over."""
    for move in range(moves - 1, -1, -1):
        earlier = entry(near.table, NOTES, move, color)
        wanted = without(color, earlier)  # nothing, in a lane that needed fewer moves
        if bitmask(wanted != 0):
            color = color ^ wanted ^ _hand_over(near, wanted, without(kept, earlier))
    return color


@inline
def _hand_over(near: Near, color: Vec, staying: Vec) -> Vec:
    """Give `color` to the last neighbor that may have it and may move. Return its old spare.

    Later neighbors tend to have worse spares.
    """
    freed = zeros_like(color)
    taker = freed - 1
    for u in range(near.size):
        spare = entry(near.table, SPARE, u, color)
        fits = ((entry(near.table, SETS, u, color) & color) != 0) & ((spare & staying) == 0)
        freed = where(fits, spare, freed)
        taker = where(fits, u, taker)
    for u in range(near.size):
        _put(near.table, SPARE, u, where(taker == u, color, entry(near.table, SPARE, u, color)))
    return freed


@inline
def reach(near: Near, part: int, spares: Vec, colors: Vec) -> Vec:
    """`colors`, and all that follow by going from a color in a neighbor's `part` to its spare."""
    while True:
        further = colors
        for u in range(near.size):
            has_one = (entry(near.table, part, u, colors) & colors) != 0
            further |= where(has_one, entry(near.table, SPARE, u, colors), 0)
        if not bitmask((further != colors) & (without(spares, further) != 0)):
            return further
        colors = further


@inline
def _if_fit(near: Near, u: int, spares: Vec, used: Vec) -> Vec:
    """Neighbor u's set, if it has no sure color, no spare but its own, and no `used` color."""
    colors = entry(near.table, SETS, u, spares)
    unfit = several(colors & spares) | ((colors & (near.sure | used)) != 0)
    return where(unfit, 0, colors)


@inline
def held_spares(near: Near, spares: Vec, asked: Vec) -> Vec:
    """Those of the spares in `asked` that, when proposed, make every copy hold.

    They are the holders' spares. Holders are fit neighbors with disjoint sets, taken smallest first
    so that they leave room for others. The order matters only where fit sets overlap.
    """
    used = zeros_like(spares)
    while True:
        once = twice = of_asked = zeros_like(spares)
        for u in range(near.size):
            colors = _if_fit(near, u, spares, used)
            twice |= once & colors
            once |= colors
            of_asked |= where((colors & asked) != 0, colors, 0)
        if not bitmask((of_asked & twice) != 0):
            return (used | once) & asked
        used |= _smallest_fit(near, spares, used)


@inline
def _smallest_fit(near: Near, spares: Vec, used: Vec) -> Vec:
    smallest = zeros_like(spares)
    least = smallest - 1
    for u in range(near.size):
        colors = _if_fit(near, u, spares, used)
        size = popcounts(colors) - 1  # for the empty set this wraps round, so it is never the least
        smallest = where(size < least, colors, smallest)
        least = where(size < least, size, least)
    return smallest


@inline
def charge(near: Near, held: Vec) -> Vec:
    """Return the colors that the real copy has blocked, and leave each in just one `COPY` entry.

    That is a holder's, if one has the color, and otherwise the first. Sure colors stay in none.
    """
    charged = near.sure
    for u in range(near.size):
        holds = (entry(near.table, SPARE, u, held) & held) != 0
        charged |= where(holds, entry(near.table, COPY, u, held), 0)
    for u in range(near.size):
        holds = (entry(near.table, SPARE, u, held) & held) != 0
        color = entry(near.table, COPY, u, held)
        _put(near.table, COPY, u, where(holds, color, without(color, charged)))
        charged |= color
    return charged


@inline
def copy_holds(near: Near, spares: Vec, held: Vec) -> tuple[Vec, Vec]:
    """The colors that the real copy has blocked, and the spares that make it hold if proposed.

    A spare moves the copy only if it is not blocked, and no other proposal leads to it.
    """
    blocked = charge(near, held)
    ends = reach(near, COPY, spares, without(blocked, near.sure | spares))
    return blocked, spares & (blocked | ends)


@inline
def copy_takes(near: Near, spares: Vec, blocked: Vec, color: Vec) -> Vec:
    """Where the real copy's walk from a proposed color ends. It follows `copy_holds`."""
    return without(reach(near, COPY, spares, color), blocked)
