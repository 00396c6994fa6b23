"""What the plan of `spares.py` means for the sets, found with no search, for four neighbors.

The spares, and the colors that a walk may reach, do not depend on which neighbor has which spare.
So they can be found from the 15 groups of neighbors, with no branch. The proof is in
docs/proofs/reserve-colors.md.
"""

from typing import Any, TypeAlias

from ...intrinsics.simd import Vec, where, zeros_like
from ...jit import inline, method
from .reserve_update import Rule
from .spares import SETS, Near, entry, preferred, without

Group: TypeAlias = tuple[Vec, Vec]  # the colors of some neighbors, and their spares were they alone


class FourSpares(Rule):
    """No color may use the top four bits of a set. It cannot carry a real copy.

    Each neighbor gets one of those bits as a private color, which is its last choice. So every
    neighbor has a spare, and one that the real plan leaves unmatched has that one.
    """

    @method
    def make_plan(self, near: Near, offers: Vec) -> tuple[Vec, Any]:
        a = _alone(near, 0, offers)
        b = _alone(near, 1, offers)
        c = _alone(near, 2, offers)
        d = _alone(near, 3, offers)
        ab = _joined(near, (a, b))
        ac = _joined(near, (a, c))
        ad = _joined(near, (a, d))
        bc = _joined(near, (b, c))
        bd = _joined(near, (b, d))
        cd = _joined(near, (c, d))
        abc = _joined(near, (ab, ac, bc))
        abd = _joined(near, (ab, ad, bd))
        acd = _joined(near, (ac, ad, cd))
        bcd = _joined(near, (bc, bd, cd))
        whole = _joined(near, (abc, abd, acd, bcd))
        groups = (a, b, c, d), (ab, ac, ad, bc, bd, cd), (abc, abd, acd, bcd), (whole,)
        return whole[1] & offers, groups

    @method
    def walk_ends(self, near: Near, plan: tuple[Vec, Any], color: Vec) -> Vec:
        ones, twos, threes, fours = plan[1]
        wanted = fours[0][1] | color
        small = _unreached(ones, wanted) | _unreached(twos, wanted)
        return wanted ^ (small | _unreached(threes, wanted) | _unreached(fours, wanted))


@inline
def _alone(near: Near, u: int, offers: Vec) -> Group:
    private = ((zeros_like(offers) - 1 >> 1) + 1) >> u
    colors = entry(near.table, SETS, u, offers) & offers | private
    return colors, preferred(near, colors)


@inline
def _joined(near: Near, smaller: Any) -> Group:
    """A group, from each of those that have one neighbor fewer.

    It has all their spares. If they all have the same ones, it needs one more, and any will do.
    """
    colors = smaller[0][0] | smaller[1][0]
    spares = zeros_like(colors)
    for group in smaller:
        spares |= group[1]
    more = preferred(near, without(colors, spares))
    return colors, where(spares == smaller[0][1], spares | more, spares)


@inline
def _unreached(groups: Any, wanted: Vec) -> Vec:
    """The spares of the groups that have no `wanted` colors but those, so that no walk enters."""
    found = zeros_like(wanted)
    for colors, spares in groups:
        found = where((colors & wanted) == spares, found | spares, found)
    return found
