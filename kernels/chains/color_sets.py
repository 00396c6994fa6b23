"""A bounding chain for Swendsen-Wang dynamics, after Huber's. It is for ferromagnets with no field.

It bounds every single copy that `Clusters` runs. For each vertex it keeps a set of colors, and a
*name*: two vertices of one name agree in every copy. The edges that every copy keeps form *sure*
clusters, and those that some copy may keep form *possible* ones. In any copy, a vertex's leader is
the root of a sure cluster within its possible one, and is no greater than its own sure root.
"""

from ..driver import Work
from ..intrinsics import scalar
from ..intrinsics.scalar import i64, load_item, store_item
from ..jit import method
from .clusters import Clusters
from .forests import ends_of, flatten, separate, unite

MOST_IN_SET = 64


class ColorSets(Clusters):
    """A span begins with every color in every set. Then x holds the least, and y the greatest."""

    @method
    def step_apart(self, work: Work, is_first: bool) -> bool:
        scalar.no_inline()
        sure_edges = scalar.section(work.words, 0, 2)
        possible_edges = scalar.section(work.words, 1, 2)
        sets = scalar.section(work.ints, 0, 2)
        seen = scalar.section(work.ints, 1, 2)
        names = scalar.section(work.sites, 2, 4)
        if is_first:
            for v in range(self.n):
                store_item(sets, v, -1)
                store_item(names, v, v)
        n_sure = n_possible = 0
        for e in range(self.m):
            edge = load_item(self.edges, e)
            u, v = ends_of(edge)
            tossed = load_item(work.values, e) == 0
            store_item(sure_edges, n_sure, edge)
            store_item(possible_edges, n_possible, edge)
            n_sure += tossed & (load_item(names, u) == load_item(names, v))
            n_possible += tossed & (load_item(sets, u) & load_item(sets, v) != 0)
        sure = scalar.section(work.sites, 0, 4)
        possible = scalar.section(work.sites, 1, 4)
        for roots, edges, count in (
            (sure, sure_edges, n_sure),
            (possible, possible_edges, n_possible),
        ):
            separate(roots, self.n)
            unite(roots, edges, count)
            flatten(roots, self.n)
        for v in range(self.n):
            store_item(seen, v, 0)
        unsettled = 0
        for v in range(self.n):
            root = i64(load_item(sure, v))
            whole = i64(load_item(possible, v))
            color = i64(load_item(work.values, len(self.heads) + root))
            so_far = load_item(seen, whole) | 1 << color
            store_item(seen, whole, so_far)
            store_item(sets, v, so_far)
            colors = load_item(sets, root)  # as they were when the root was reached
            store_item(sets, v, colors)
            others = colors ^ 1 << color
            store_item(names, v, scalar.pick(others != 0, MOST_IN_SET + root, color))
            store_item(work.cells, v, scalar.lowest_bit(colors) | scalar.highest_bit(colors) << 8)
            unsettled |= others
        return unsettled != 0
