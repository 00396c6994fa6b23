"""What one copy of each model does, as the rules that `scheme.py` asks for."""

from typing import Any, NamedTuple

import numpy as np

from ...driver import Work
from ...intrinsics.scalar import i64, load_item, lowest_bit, set_bits, store_item
from ...intrinsics.simd import Vec, lane, splat, zeros_like
from ...jit import inline, method
from ...rng.streams import below, xoroshiro
from ..colorings import spares
from ..colorings.reserve_update import votes
from ..gumbel import noise
from ..gumbel.costs import RealCosts
from ..vertex_sets import Incidence
from .nodes import several

_FREE = 1  # the value of a vertex that no edge covers


class LeastCost(NamedTuple):
    """Heat-bath updates of a pairwise model: the value of the least noisy cost wins.

    `work.reals` has each value's own cost with its noise, and then the least that each may cost.
    """

    costs: RealCosts

    def scratch(self) -> dict[str, int]:
        return {"reals": 2 * self.costs.q}

    @method
    def draw_move(self, work: Work, pick: int, state: Any) -> tuple[int, int]:
        costs = self.costs
        for c in range(costs.q):
            bits, state = xoroshiro(state)
            own = load_item(costs.own, pick * costs.own_stride + c)
            store_item(work.reals, c, own + lane(noise.exact(bits), 0))
        return 1, pick

    @method
    def list_inputs(self, move: int, k: int, inputs: np.ndarray) -> tuple[int, int]:
        return move, _list_neighbors(self.costs.starts, self.costs.heads, move, inputs)

    @method
    def new_value(self, work: Work, move: int, k: int, seen: np.ndarray) -> int:
        costs = self.costs
        first = i64(load_item(costs.starts, move))
        winner = 0
        least = np.inf
        for c in range(costs.q):
            cost = load_item(work.reals, c)
            for i in range(load_item(costs.starts, move + 1) - first):
                cost += _arc_cost(costs, first + i, lowest_bit(seen[i]), c)
            winner = 1 << c if cost < least else winner
            least = min(least, cost)
        return winner

    @method
    def possible_values(self, work: Work, move: int, k: int, seen: np.ndarray) -> int:
        # The sums are taken in the order of `new_value`, so rounding keeps them bounds on its sums.
        costs = self.costs
        first = i64(load_item(costs.starts, move))
        ceiling = np.inf  # no copy's winner costs more
        for c in range(costs.q):
            low = high = load_item(work.reals, c)
            for i in range(load_item(costs.starts, move + 1) - first):
                least = np.inf
                most = 0.0
                for b in set_bits(seen[i]):
                    least = min(least, _arc_cost(costs, first + i, b, c))
                    most = max(most, _arc_cost(costs, first + i, b, c))
                low += least
                high += most
            store_item(work.reals, costs.q + c, low)
            ceiling = min(ceiling, high)
        values = 0
        for c in range(costs.q):
            low = load_item(work.reals, costs.q + c)
            values |= i64(low <= ceiling and low < np.inf) << c
        return values


@inline
def _arc_cost(costs: RealCosts, arc: int, b: int, c: int) -> float:
    row = i64(load_item(costs.kinds, arc)) * costs.q + b
    return load_item(costs.strengths, arc) * load_item(costs.tables, row * costs.q + c)


@inline
def _list_neighbors(starts: np.ndarray, heads: np.ndarray, v: int, inputs: np.ndarray) -> int:
    first = i64(load_item(starts, v))
    degree = load_item(starts, v + 1) - first
    for i in range(degree):
        inputs[i] = load_item(heads, first + i)
    return degree


class _Recoloring(NamedTuple):
    """The plan of an update under reserve colors. Its sets are vectors of one lane."""

    v: int
    near: spares.Near  # of no neighbors, if the first proposal is free in every copy
    reserved: Vec  # the spares
    held: Vec
    n_proposals: int


class Recolor(NamedTuple):
    """Updates of a proper coloring by the moves of reserve colors (see `colorings/spares.py`).

    `work.words` has the proposals, and then the table of neighbors. A copy follows the first
    proposal that does not make it hold. Under Metropolis there is one, and the vertex is an input.
    """

    q: int
    metropolis: bool
    steered: bool
    starts: np.ndarray
    heads: np.ndarray
    max_degree: int

    def scratch(self) -> dict[str, int]:
        return {"words": self.q + spares.PARTS * (self.max_degree + 2)}

    @method
    def draw_move(self, work: Work, pick: int, state: Any) -> tuple[int, _Recoloring]:
        table = work.words[self.q :]
        first = i64(load_item(self.starts, pick))
        degree = load_item(self.starts, pick + 1) - first
        sure = maybe = 0
        for i in range(degree):
            colors = load_item(work.cells, load_item(self.heads, first + i))
            store_item(table, spares.PARTS * i + spares.SETS, colors)
            sure |= 0 if several(colors) else colors
            maybe |= colors
        none = splat(0, np.uint64, 1)
        allowed = ~(-2 << (self.q - 1)) & ~sure
        color = 0
        while allowed and not color:
            color, state = _propose(self, allowed, state)
            if self.metropolis:
                break
        store_item(work.words, 0, color)
        size = degree if color & maybe else 0
        for i in range(size * self.steered):
            ballot = _ballot(self, work.cells, pick, i64(load_item(self.heads, first + i)))
            store_item(table, spares.PARTS * i + spares.NOTES, ballot)
        near = spares.Near(table, size, none + sure, votes(table, size * self.steered, none))
        if not near.size:
            return i64(color != 0), _Recoloring(pick, near, none, none, 1)
        reserved = spares.find_spares(near, none + (maybe & allowed))
        count = 1
        allowed ^= color
        while not self.metropolis and allowed and i64(lane(reserved, 0)) & color:
            another, state = _propose(self, allowed, state)
            if another:
                color = another
                store_item(work.words, count, color)
                allowed ^= color
                count += 1
        held = spares.held_spares(near, reserved, reserved)
        return 1, _Recoloring(pick, near, reserved, held, count)

    @method
    def list_inputs(self, move: _Recoloring, k: int, inputs: np.ndarray) -> tuple[int, int]:
        if not move.near.size:
            return move.v, 0
        degree = _list_neighbors(self.starts, self.heads, move.v, inputs)
        inputs[degree] = move.v
        return move.v, degree + self.metropolis

    @method
    def new_value(self, work: Work, move: _Recoloring, k: int, seen: np.ndarray) -> int:
        _, near, reserved, held, n_proposals = move
        own = seen[near.size] if self.metropolis and near.size else 0
        for i in range(near.size):
            if seen[i] == own:
                return 0
            store_item(near.table, spares.PARTS * i + spares.COPY, seen[i])
        blocked, holding = spares.copy_holds(near, reserved, held)
        for j in range(n_proposals):
            color = zeros_like(reserved) + load_item(work.words, j)
            if not lane(color & holding, 0):
                return i64(lane(spares.copy_takes(near, reserved, blocked, color), 0))
        return own

    @method
    def possible_values(self, work: Work, move: _Recoloring, k: int, seen: np.ndarray) -> int:
        _, near, reserved, held, n_proposals = move
        tried = zeros_like(reserved)
        for j in range(n_proposals):
            tried |= load_item(work.words, j)
        last = spares.without(tried, reserved)
        colors = spares.reach(near, spares.SETS, reserved, last) | spares.without(tried, held)
        may_hold = self.metropolis and not lane(last, 0)
        return i64(lane(colors, 0)) | (seen[near.size] if may_hold else 0)


@inline
def _ballot(rule: Recolor, sets: np.ndarray, v: int, voter: int) -> int:
    """A neighbor of v votes for the colors that its other neighbors may have."""
    colors = 0
    for arc in range(load_item(rule.starts, voter), load_item(rule.starts, voter + 1)):
        other = load_item(rule.heads, arc)
        colors |= load_item(sets, other) if other != v else 0
    return colors


@inline
def _propose(rule: Recolor, allowed: int, state: Any) -> tuple[int, Any]:
    """A uniform color, or 0 if it is not `allowed`."""
    bits, state = xoroshiro(state)
    return 1 << i64(lane(below(bits, rule.q), 0)) & allowed, state


class Cover(NamedTuple):
    """The moves of `vertex_sets.AddOrClear`. A vertex is free, or has the value of its edge.

    A move is the pick, and whether it adds. An add changes both ends of its edge. A clearing
    changes each neighbor, which reads only itself, and then the vertex.
    """

    graph: Incidence
    values: np.ndarray  # of each edge at each of its ends, in the order of `graph.ends`
    adds_below: np.uint64

    def scratch(self) -> dict[str, int]:
        return {}

    @method
    def draw_move(self, work: Work, pick: int, state: Any) -> tuple[int, tuple[int, bool]]:
        starts = self.graph.starts
        if lane(xoroshiro(state)[0], 0) < self.adds_below:
            return 2 * _may_add(self, work.cells, pick), (pick, True)
        if pick >= self.graph.n_vertices:
            return 0, (pick, False)
        return load_item(starts, pick + 1) - load_item(starts, pick) + 1, (pick, False)

    @method
    def list_inputs(self, move: tuple[int, bool], k: int, inputs: np.ndarray) -> tuple[int, int]:
        pick, adds = move
        if adds:
            inputs[0] = load_item(self.graph.ends, pick ^ k)
            inputs[1] = load_item(self.graph.ends, pick ^ k ^ 1)
            return inputs[0], 2
        link = load_item(self.graph.starts, pick) + k
        if link == load_item(self.graph.starts, pick + 1):
            return pick, 0
        inputs[0] = load_item(self.graph.links, 2 * link + 1)
        return inputs[0], 1

    @method
    def new_value(self, work: Work, move: tuple[int, bool], k: int, seen: np.ndarray) -> int:
        pick, adds = move
        if adds:
            edge = load_item(self.values, pick ^ k)
            if (seen[0] == edge) != (seen[1] == load_item(self.values, pick ^ k ^ 1)):
                return 0
            return edge if seen[0] | seen[1] == _FREE else seen[0]
        link = load_item(self.graph.starts, pick) + k
        if link == load_item(self.graph.starts, pick + 1):
            return _FREE
        end = 2 * i64(load_item(self.graph.links, 2 * link))
        end += load_item(self.graph.ends, end) == pick  # the neighbor's end of the edge
        return _FREE if seen[0] == load_item(self.values, end) else seen[0]

    @method
    def possible_values(self, work: Work, move: tuple[int, bool], k: int, seen: np.ndarray) -> int:
        # Only an add has enough inputs to get here.
        return seen[0] | load_item(self.values, move[0] ^ k)


@inline
def _may_add(rule: Cover, sets: np.ndarray, end: int) -> bool:
    """Whether both ends of an edge may be free. If not, no copy changes."""
    near = load_item(sets, load_item(rule.graph.ends, end))
    return near & load_item(sets, load_item(rule.graph.ends, end ^ 1)) & _FREE != 0


def cover(graph: Incidence, adds_below: np.uint64) -> tuple[Cover, np.ndarray]:
    """The rule for matchings, and each vertex's full set."""
    ends = graph.ends[: 2 * graph.n_edges]
    by_vertex = np.argsort(ends, kind="stable")
    values = np.empty(len(ends), np.int64)
    values[by_vertex] = 2 << (np.arange(len(ends)) - graph.starts[ends[by_vertex]])
    return Cover(graph, values, adds_below), ~(-2 << np.diff(graph.starts))
