"""The bounding chain of a second chain on matchings, which serves perfect samples.

A sweep visits the vertices. A visit to u proposes either nothing or one of u's edges, each edge
being `fugacity` times as likely as nothing. Unless another edge covers the far end, u drops what it
has and takes the proposal. The sets are those of `vertex_sets.py`.
"""

from typing import NamedTuple

import numpy as np

from ..driver import Work
from ..intrinsics.scalar import load_item
from ..intrinsics.simd import Vec, halves, join, splat, where
from ..jit import inline, method
from ..rng.draws import Thresholds, thresholds
from ..rng.streams import ExtraDraws
from ..sites.lanes import Sweeps
from ..sites.rule import Needs
from ..sites.site_pairs import read, write
from .vertex_sets import Incidence, two_at

LARGEST_DEGREE = 30_000  # a draw has fewer than 65,535 values
_FEWEST_SLOTS = 3
_MOST_PASSES = 2


class Slide(NamedTuple):
    """Update number j of a sweep visits vertex `visits[j]`; any later updates do nothing.

    The edges' cells come first: x is 1 if every copy has the edge, and y is its flag. Vertex u has
    one more bound than edges, from `bounds[starts[u] + u]` on. A value up to the first proposes
    nothing, one up to the next proposes u's first edge, and so on. Beyond the last, u holds.
    """

    graph: Incidence
    visits: np.ndarray
    bounds: np.ndarray
    draw: Thresholds

    def needs(self, n: int) -> Needs:
        # The cuts outnumber any vertex's edges, so a cell holds both a value and a count.
        cell = np.min_scalar_type(len(self.draw.cuts))
        return Needs(cell, cells=self.graph.n_vertices, cell_by_cell=True)

    @method
    def prepare(self, work: Work, n: int, like: Vec) -> None:
        cells = work.cells
        for v in range(n, n + self.graph.n_vertices):
            write(cells, v, splat(0, cells.dtype, like))
        for edge in range(n):
            for v in two_at(self.graph.ends, edge):
                write(cells, n + v, read(cells, n + v, like) + read(cells, edge, like))

    @method
    def update(self, work: Work, j: int, value: Vec, extra: ExtraDraws) -> Vec:
        if j >= len(self.visits):
            return value
        u = load_item(self.visits, j)
        maybe, surely = _accepts(self, work.cells, u, value)
        return _move(self, work.cells, u, value, maybe, surely)


@inline
def _accepts(rule: Slide, cells: np.ndarray, u: int, like: Vec) -> tuple[Vec, Vec]:
    """The runs in which some copy may accept the proposal, and those in which all do."""
    graph = rule.graph
    value, _ = halves(like)
    end = load_item(graph.starts, u + 1)
    # Of the proposed edge's far end: whether it is surely covered, and its other flagged edges.
    covered = others = splat(0, cells.dtype, value)
    for entry in range(load_item(graph.starts, u), end):
        edge, w = two_at(graph.links, entry)
        _, flag = halves(read(cells, edge, like))
        covered_w, count_w = halves(read(cells, graph.n_edges + w, like))
        reached = value > load_item(rule.bounds, entry + u)  # the last edge reached is proposed
        covered = where(reached, covered_w, covered)
        others = where(reached, count_w - flag, others)
    proposes = value <= load_item(rule.bounds, end + u)
    surely = proposes & (others == 0)
    return surely | (proposes & (covered == 0)), surely


@inline
def _move(rule: Slide, cells: np.ndarray, u: int, like: Vec, maybe: Vec, surely: Vec) -> Vec:
    """Update u, its edges and its neighbors. Return a cell that is apart if an edge's was."""
    graph = rule.graph
    value, _ = halves(like)
    first = load_item(graph.starts, u)
    zeros = count = gaps = splat(0, cells.dtype, value)
    ones = zeros + 1
    wants_edge = reached = where(value > load_item(rule.bounds, first + u), ones, 0)
    for entry in range(first, load_item(graph.starts, u + 1)):
        edge, w = two_at(graph.links, entry)
        sure, flag = halves(read(cells, edge, like))
        covered_w, count_w = halves(read(cells, graph.n_edges + w, like))
        passed = where(value > load_item(rule.bounds, entry + u + 1), ones, 0)
        proposed = reached - passed
        reached = passed
        new_sure = where(surely, proposed, where(maybe, 0, sure))
        new_flag = where(surely, 0, flag) | where(maybe, proposed, 0)
        # The proposed neighbor ends up covered, by u or as before. Any other may have lost u.
        covered_w = proposed | where(maybe & (flag != 0), 0, covered_w)
        write(cells, edge, join(new_sure, new_flag))
        write(cells, graph.n_edges + w, join(covered_w, count_w + new_flag - flag))
        count += new_flag
        gaps |= sure ^ flag
    covered, _ = halves(read(cells, graph.n_edges + u, like))
    write(cells, graph.n_edges + u, join(where(surely, wants_edge, covered), count))
    return join(gaps, zeros)


class Slides(Sweeps):
    """`Sweeps` of the rule `Slide`, under a name of their own in `rng/versions.py`."""


def slot_counts(degrees: np.ndarray) -> tuple[int, ...]:
    """A few ascending numbers, such that each degree has one that is a little larger, or equal."""
    ladder = [max(int(degrees.max()), _FEWEST_SLOTS)]
    while (half := -(-ladder[0] // 2)) >= _FEWEST_SLOTS:
        ladder.insert(0, half)
    return tuple(ladder[rung] for rung in np.unique(np.searchsorted(ladder, degrees)))


def slides(graph: Incidence, fugacity: float, slots: tuple[int, ...]) -> Slides:
    """The scheme. A vertex draws among the fewest `slots` that hold its edges."""
    degrees = np.diff(graph.starts)
    # One draw serves every vertex, so it has the cuts of every number of slots.
    nothing = 1 / (1 + fugacity)
    edge = fugacity / (1 + fugacity)
    weights = [nothing + edge * np.arange(count + 1) for count in slots]
    probs = np.concatenate([row / row[-1] for row in weights])
    cuts = np.sort(probs[probs < 1])
    cuts = np.pad(cuts, (0, sum(slots) - len(cuts)), constant_values=1)
    values = np.searchsorted(cuts, probs, side="right") - (probs < 1)
    rows = np.cumsum([0, *map(len, weights)])[np.searchsorted(slots, degrees)]
    shifts = rows - graph.starts[:-1] - np.arange(graph.n_vertices)
    places = np.repeat(shifts, degrees + 1) + np.arange(2 * graph.n_edges + graph.n_vertices)
    rule = Slide(graph, _visits(graph), values[places].astype(np.uint16), thresholds(cuts))
    # A lane is never refilled while others run, since `prepare` would reset their vertices' cells.
    scheme = Slides(rule, graph.n_edges)
    return scheme._replace(max_runs=scheme.min_batch)


def _visits(graph: Incidence) -> np.ndarray:
    """The vertices that a sweep visits: an end of each edge, and no more than there are edges."""
    ends = graph.ends[: 2 * graph.n_edges].reshape(-1, 2)
    visited = np.diff(graph.starts) > 1
    visited[ends[~visited[ends].any(axis=1), 0]] = True  # an edge that touches no other
    once = np.flatnonzero(visited)
    return np.tile(once, min(graph.n_edges // len(once), _MOST_PASSES))
