"""A bounding chain for colorings, with an induced forest summed out.

The vertices of the forest are *hidden*, and the others *visible*. The names S, W, M and R are those
of docs/proofs/forest-colorings.md. A *table* has a row for each color c, and a lane for each color
d. Lanes from q on hold junk.

In the workspace, `ints` has each vertex's set of colors as bits, which is empty while it is hidden.
`reals` has the tables, and `words` the draws of an update. `cells` lists the tree at hand, and
`trace` has the place of each parent in that list. `values` lists sets S, and `sites` marks those
that are listed.
"""

from typing import NamedTuple

import numpy as np

from ...driver import DONE, Runs, Span, Work, locate, workspace
from ...intrinsics.scalar import lowest_bit, no_inline, popcount, scale, set_bits
from ...intrinsics.simd import Vec, bitmask, gather, iota, lane, load, splat, store, where
from ...jit import Constant, inline, method
from ...rng.streams import exponential, lesser, unit, word

MOST_COLORS = 16
_MOST_SETS = 256  # with more sets S than this, a message is its cap, which is nearly as tight
_STALL_SWEEPS = 8  # from then on, a pilot run may be seen to have stalled
_STALL_ODDS = 4  # it has, with so many undecided vertices for each decided one
_ROUNDING = 1 + 1e-12
# The tables of R, of lower bounds, and of two messages. Then comes a W for each vertex of the tree.
_R, _LOWER, _M, _ROOT_M, _W = range(5)


class Forest(NamedTuple):
    """Heat-bath sweeps of the visible vertices, which always begin from full sets.

    If all sets end single, both copies are unloaded as one coloring of the whole graph. If not,
    they differ at every vertex.
    """

    indptr: np.ndarray
    indices: np.ndarray
    visible: np.ndarray
    largest_tree: int
    q: int
    width: Constant  # of a table: a power of two, at least q
    max_runs: int = 1

    def workspace(self) -> Work:
        return workspace(
            cells=self.largest_tree,
            trace=self.largest_tree,
            sites=1 << self.q,
            values=(_MOST_SETS + 1) * self.q**2,
            words=len(self.width),
            ints=len(self.visible),
            reals=(_W + self.largest_tree) * len(self.width) ** 2,
        )

    @method
    def load(self, work: Work, runs: Runs) -> None:
        for v in range(len(self.visible)):
            work.ints[v] = (1 << self.q) - 1 if self.visible[v] else 0

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        n = len(self.visible)
        position, left = locate(span, n, cursor)
        v = cursor % n
        if span.until_met and v == 0:  # only pilots run until they meet
            decided, undecided = _count_sets(work)
            if not undecided:
                runs.times[0] = cursor // n
                return DONE
            # The margin spares a small graph, whose counts are mostly chance.
            if cursor // n >= _STALL_SWEEPS and undecided > _STALL_ODDS * (decided + self.q):
                return DONE
        if left == 0:
            if not span.until_met and _count_sets(work)[1] == 0:
                _color_trees(self, work, span.key + MOST_COLORS, position, runs.ids[0])
            return DONE
        if self.visible[v]:
            for c in range(self.q):
                work.words[c] = word(span.key + c, position, runs.ids[0])
            work.ints[v] = _new_set(self, work, v)
        return cursor + 1

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        is_drawn = _count_sets(work)[1] == 0
        for v in range(len(self.visible)):
            runs.x[0, v] = lowest_bit(work.ints[v]) if is_drawn else 0
            runs.y[0, v] = runs.x[0, v] if is_drawn else 1


@inline
def _count_sets(work: Work) -> tuple[int, int]:
    """How many sets have one color, and how many have several."""
    decided = undecided = 0
    for colors in work.ints:
        decided += popcount(colors) == 1
        undecided += popcount(colors) > 1
    return decided, undecided


@inline
def _near(forest: Forest, v: int) -> slice:
    """Where v's neighbors are in `indices`."""
    return slice(forest.indptr[v], forest.indptr[v + 1])


@inline
def _at(forest: Forest, table: int, c: int) -> int:
    """Where row c of a table begins."""
    return (table * len(forest.width) + c) * len(forest.width)


@inline
def _row(forest: Forest, work: Work, table: int, c: int) -> Vec:
    return load(work.reals, _at(forest, table, c), forest.width)


@inline
def _fill(forest: Forest, work: Work, table: int, value: float) -> None:
    for c in range(forest.q):
        store(work.reals, _at(forest, table, c), splat(value, np.float64, forest.width))


@inline
def _new_set(forest: Forest, work: Work, v: int) -> int:
    """The colors whose clocks may win at v in some copy."""
    is_exact = bound_ratios(forest, work, v)
    clocks = exponential(load(work.words, 0, forest.width))
    unblocked = (1 << forest.q) - 1  # by v's visible neighbors, in some copy
    maybe_blocked = 0
    n_undecided = 0
    for w in forest.indices[_near(forest, v)]:
        maybe_blocked |= work.ints[w]
        if popcount(work.ints[w]) > 1:
            n_undecided += 1
        else:
            unblocked &= ~work.ints[w]
    colors = 0
    for c in set_bits(unblocked):
        beats_c = clocks * _row(forest, work, _R, c) * _ROUNDING < lane(clocks, c)
        rivals = bitmask(beats_c) & unblocked  # c wins only where all of these are blocked
        if not rivals & ~maybe_blocked and popcount(rivals) <= n_undecided:
            colors |= 1 << c
    # With exact ratios only rounding leaves a tie, and no earlier start would ever break it.
    return colors & -colors if is_exact and not n_undecided else colors


@inline
def bound_ratios(forest: Forest, work: Work, v: int) -> bool:
    """Fill the first table with R, and say whether all the sets that it rests on are single."""
    _fill(forest, work, _R, 1.0)
    is_exact = True
    for u in forest.indices[_near(forest, v)]:
        if forest.visible[u]:
            continue
        size = _list_tree(forest, work, u)
        has_bans = False
        for w in work.cells[1:size]:
            for neighbor in forest.indices[_near(forest, w)]:
                has_bans |= neighbor == v
        is_stale = True
        for c in range(forest.q):
            for d in range(forest.q):
                if c != d:
                    if is_stale:
                        is_exact &= _pass_messages(forest, work, size, v, c, d)
                        is_stale = has_bans
                    work.reals[_at(forest, _R, c) + d] *= work.reals[_at(forest, _ROOT_M, c) + d]
    return is_exact


@inline
def _list_tree(forest: Forest, work: Work, root: int) -> int:
    """List the hidden tree of `root`, parents first, and return its size."""
    work.cells[0] = root
    work.trace[0] = 0
    size = 1
    i = 0
    while i < size:
        for w in forest.indices[_near(forest, work.cells[i])]:
            if not forest.visible[w] and w != work.cells[work.trace[i]]:
                work.cells[size] = w
                work.trace[size] = i
                size += 1
        i += 1
    return size


@inline
def _pass_messages(forest: Forest, work: Work, size: int, v: int, c: int, d: int) -> bool:
    """Find the message of the listed tree's root, and say whether all sets next to it are single.

    Color c is banned at v's neighbors before the root, and d at those after it.
    """
    no_inline()
    root = work.cells[0]
    for table in range(_ROOT_M, _W + size):
        _fill(forest, work, table, 1.0)
    is_exact = True
    for i in range(size - 1, -1, -1):
        u = work.cells[i]
        ban = 0 if u == root else 1 << (c if u < root else d)
        blocked = work.values[_blocked_sets(forest, work, u, v, ban)]
        is_exact &= len(blocked) == 1
        _maximize(forest, work, _W + i, blocked)
        spare = forest.q - (forest.indptr[u + 1] - forest.indptr[u])
        cap = splat((spare + 1) / spare, np.float64, forest.width)
        above = _W + work.trace[i] if i else _ROOT_M
        for e in range(forest.q):
            message = lesser(_row(forest, work, _M, e), cap) if len(blocked) else cap
            message = where(iota(forest.width) == e, 1.0, message)
            store(work.reals, _at(forest, above, e), _row(forest, work, above, e) * message)
    return is_exact


@inline
def _blocked_sets(forest: Forest, work: Work, u: int, v: int, ban: int) -> slice:
    """List in `values` each set S that u's neighbors may block, or none if they are too many."""
    work.values[0] = 0
    begin = 0
    end = 1
    for w in forest.indices[_near(forest, u)]:
        colors = ban if w == v else work.ints[w]
        if colors:
            count = end
            for blocked in work.values[begin:end]:
                for color in set_bits(colors):
                    grown = blocked | 1 << color
                    work.values[count] = grown
                    count += 1 - work.sites[grown]
                    work.sites[grown] = 1
            begin = end
            end = count
            for blocked in work.values[begin:end]:
                work.sites[blocked] = 0
            if end - begin > _MOST_SETS:
                return slice(0, 0)
    return slice(begin, end)


@inline
def _maximize(forest: Forest, work: Work, upper: int, blocked_sets: np.ndarray) -> None:
    """Fill the table M, before its cap, for a vertex whose W is the table `upper`."""
    lanes = iota(forest.width)
    _fill(forest, work, _M, 0.0)
    for c in range(forest.q):
        column = gather(work.reals, lanes * len(forest.width) + (_at(forest, upper, 0) + c))
        store(work.reals, _at(forest, _LOWER, c), 1.0 / column)
    for blocked in blocked_sets:
        lo = hi = splat(0.0, np.float64, forest.width)
        for e in set_bits(~np.int64(blocked) & ((1 << forest.q) - 1)):
            lo += _row(forest, work, _LOWER, e)
            hi += _row(forest, work, upper, e)
        d_is_blocked = (splat(blocked, np.uint64, lanes) >> lanes) & 1 == 1
        if_c_is_blocked = where(d_is_blocked, 1.0, lo / (lo - 1.0))
        for c in range(forest.q):
            bound = if_c_is_blocked
            if not blocked >> c & 1:
                x = _row(forest, work, _LOWER, c)
                others = where(x < 1.0, lo - x, hi - _row(forest, work, upper, c)) - 1.0
                bound = where(d_is_blocked, 1 - 1 / lane(hi, c), (others + 1.0) / (others + x))
            so_far = _row(forest, work, _M, c)
            store(work.reals, _at(forest, _M, c), where(bound < so_far, so_far, bound))


@inline
def _color_trees(forest: Forest, work: Work, key: int, position: int, run: int) -> None:
    """Draw the hidden colors, given the visible ones.

    The first row of a vertex's table gets the law of its color, if its parent were not there.
    """
    for root in range(len(forest.visible)):
        if work.ints[root]:
            continue
        size = _list_tree(forest, work, root)
        for i in range(size):
            _fill(forest, work, _W + i, 1.0)
        for i in range(size - 1, -1, -1):
            law = work.reals[_at(forest, _W + i, 0) :][: forest.q]
            _restrict(forest, work, work.cells[i], law)
            for c in range(forest.q if i else 0):
                work.reals[_at(forest, _W + work.trace[i], 0) + c] *= 1 - law[c]
        for i in range(size):
            u = work.cells[i]
            law = work.reals[_at(forest, _W + i, 0) :][: forest.q]
            _restrict(forest, work, u, law)  # by now the parent has a color, and blocks it too
            rest = unit(word(key, position + u, run))
            for c in range(forest.q):
                if law[c] > 0 and rest >= 0:
                    work.ints[u] = 1 << c
                rest -= law[c]


@inline
def _restrict(forest: Forest, work: Work, u: int, law: np.ndarray) -> None:
    """Give no weight to the colors of u's neighbors, and scale the others to sum to 1."""
    for w in forest.indices[_near(forest, u)]:
        for c in set_bits(work.ints[w]):
            law[c] = 0
    total = law.sum()
    for c in range(forest.q):
        law[c] /= total


def exchange(indptr: np.ndarray, indices: np.ndarray, visible: np.ndarray, sweep: int) -> None:
    """Make random vertices visible, each in place of at most one neighbor. No seed affects this."""
    for i in range(len(visible)):
        u = scale(word(0, i, sweep), len(visible))[0]
        near = indices[indptr[u] : indptr[u + 1]]
        in_the_way = 0
        for w in near:
            in_the_way += visible[w]
        if in_the_way <= 1:
            visible[u] = True
            for w in near:
                visible[w] = False
