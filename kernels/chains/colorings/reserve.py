"""The scheme of the bounding chain with reserve colors: runs side by side, in vector lanes.

What a copy does depends on the sets, and so on where the span began. A span can be run again, or
cut short, but it cannot be run in pieces or begun further in the past.
"""

from typing import NamedTuple

import numpy as np

from ...driver import DONE, MOST_LANES, UNMET, Runs, Span, Work, live_runs, locate, workspace
from ...intrinsics import scalar
from ...intrinsics.processor import fitted
from ...intrinsics.scalar import i64, load_item, store_item
from ...intrinsics.simd import Vec, bitmask, convert, iota, lanes, load, store, where, zeros_like
from ...jit import Constant, constant, inline, method
from ...rng.streams import below, philox, xoroshiro
from ...sites.groups import draw_sites
from ...sites.neighbors import pad_lists
from .reserve_update import Rule, State, every_color, update
from .spares import COPY, NOTES, PARTS, SETS, entry, several

MOST_COLORS = 64
MOST_NEIGHBORS = 63
MOST_VOTERS = 7  # the largest degree that can be steered, since votes are counted in three bits
UPDATES = 256  # in one call of `advance`, which draws from one seeding
_VECTOR_BYTES = 128  # two registers, to hide the latency of the search for spares
_GROUP = 4  # neighbors that are read together
_AHEAD = 2  # updates by which a group prefetches


class Reserve(NamedTuple):
    """A vertex whose two starts differ begins with every color.

    If the rule `tracks_copy`, every set begins full, and x is a real copy that moves along.

    `work.cells` has n + 1 sets for each run, and then as many colors of its real copy. `work.trace`
    is the table of `spares.py`, whose last row has the vertex itself. `work.sites` has two vectors
    over the runs: the vertex that each is updating, and how many of its vertices are open.
    A group's sites follow.
    `work.words` has the runs' numbers.
    """

    rule: Rule
    degrees: np.ndarray
    neighbors: np.ndarray  # `row` for each vertex, padded with vertex n, which has no colors
    others: np.ndarray  # if steered: for each of those, its `row - 1` other neighbors
    row: int
    one_group: Constant  # `row` is `_GROUP`, so that loops over neighbors can be unrolled
    systematic: bool
    width: Constant  # the runs that move as one vector
    max_runs: int
    group_size: int = 1  # of the runs that share their random sites: see `sites/groups.py`

    def workspace(self) -> Work:
        return workspace(
            self.rule.word.dtype,
            cells=(1 + len(self.rule.tracks_copy)) * (len(self.degrees) + 1) * self.max_runs,
            trace=PARTS * (self.row + 2) * self.max_runs,
            sites=2 * self.max_runs + UPDATES * (self.group_size > 1),
            words=self.max_runs,
        )

    def in_groups(self) -> "Reserve":
        """The scheme whose runs share their sites in groups, however wide its vectors are."""
        return self._replace(group_size=MOST_LANES)

    def with_copy(self) -> "Reserve":
        """The scheme that also moves a real copy x, by the same random maps as these runs."""
        return self._replace(rule=self.rule._replace(tracks_copy=constant(1)))

    @method
    def load(self, work: Work, runs: Runs) -> None:
        n = len(self.degrees)
        for slot in range(len(runs.times)):
            first = n * slot * (len(runs.x) > 1)
            n_open = 0
            for v in range(n):
                color = i64(load_item(runs.x, first + v))
                unknown = len(self.rule.tracks_copy) > 0 or color != load_item(runs.y, first + v)
                colors = scalar.pick(unknown, every_color(self.rule), 1 << color)
                store_item(work.cells, _place(self, slot, v), colors)
                if len(self.rule.tracks_copy):
                    store_item(work.cells, _copies(self) + _place(self, slot, v), 1 << color)
                n_open += unknown
            store_item(work.sites, len(self.width) + slot, n_open)
            store_item(runs.times, slot, UNMET if n_open else 0)

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        scalar.no_inline()
        n = len(self.degrees)
        live = live_runs(work, span, runs)
        stride = n if self.systematic else 1
        position, left = locate(span, stride, cursor)
        total = cursor + left
        end = min(cursor + UPDATES, total)
        state = philox(span.key, position, load(work.words, 0, self.width))
        v = cursor % stride - 1
        shared = work.sites[2 * len(self.width) :]
        if self.group_size > 1:
            draw_sites(shared, span.key, position, runs.ids[0] // self.group_size, n)
        while live and cursor < end:
            if self.group_size > 1:
                store_item(work.sites, 0, load_item(shared, cursor % UPDATES))
                _prefetch(self, work, i64(load_item(shared, (cursor + _AHEAD) % UPDATES)))
            elif self.systematic:
                v = scalar.pick(v + 1 < n, v + 1, 0)
                store_item(work.sites, 0, v)
            else:
                bits, state = xoroshiro(state)
                store(work.sites, 0, convert(below(bits, n), np.uint32))
            n_open, state = visit(self, work, live, state)
            met = bitmask(n_open == 0) & live if span.until_met else 0
            while met:  # a branch, so that the next update need not wait for this one
                store_item(runs.times, scalar.lowest_bit(met), cursor // stride + 1)
                live ^= met & -met
                met &= met - 1
            cursor += 1
        return cursor if live and cursor < total else DONE

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        n = len(self.degrees)
        first = _copies(self) * len(self.rule.tracks_copy)
        for slot in range(len(runs.x)):
            for v in range(n):
                colors = i64(load_item(work.cells, first + _place(self, slot, v)))
                store_item(runs.x, n * slot + v, scalar.lowest_bit(colors))
                store_item(runs.y, n * slot + v, scalar.highest_bit(colors))


def reserve(rule: Rule, indptr: np.ndarray, indices: np.ndarray, systematic: bool) -> Reserve:
    """The scheme for a graph in CSR form."""
    degrees = np.diff(indptr).astype(np.uint8)
    n = len(degrees)
    row = _GROUP * max(-(-int(degrees.max()) // _GROUP), 1)
    dtype = np.uint16 if n < 1 << 16 else np.uint32
    neighbors = pad_lists(indices, np.append(degrees, 0), row, n, dtype).reshape(n + 1, row)
    others = _others(neighbors) if rule.steered else neighbors[:0]
    one_group = constant(row == _GROUP)
    width = fitted(_VECTOR_BYTES) // rule.word.itemsize
    lists = neighbors.ravel(), others.ravel()
    return Reserve(rule, degrees, *lists, row, one_group, systematic, constant(width), width)


def _others(neighbors: np.ndarray) -> np.ndarray:
    """For each neighbor of each vertex v, that neighbor's list without v."""
    n = len(neighbors) - 1
    lists = neighbors[neighbors[:n]]
    lists[lists == np.arange(n)[:, None, None]] = n
    return np.sort(lists)[:, :, :-1]


@inline
def _together(chain: Reserve) -> bool:
    """Whether all runs update the same vertex. Their cells of it are then adjacent."""
    return len(chain.width) > 1 and (chain.systematic or chain.group_size > 1)


@inline
def _place(chain: Reserve, slot: int, v: int) -> int:
    """Where a run's set of v lies."""
    if _together(chain):
        return v * len(chain.width) + slot
    return _first(chain, slot) + v


@inline
def _copies(chain: Reserve) -> int:
    """How far a vertex's color in the real copy lies beyond its set."""
    return len(chain.width) * (len(chain.degrees) + 1)


@inline
def _row(chain: Reserve) -> int:
    return _GROUP if len(chain.one_group) else chain.row


@inline
def visit(chain: Reserve, work: Work, live: int, state: State) -> tuple[Vec, State]:
    """Update the vertex that `work.sites` names for each live run. Return how many are now open.

    The cells that an update reads are copied to `work.trace`, and its result is copied back. In a
    sweep that is done for all runs at once, and otherwise run by run.
    """
    like = load(work.cells, 0, chain.width)
    if _together(chain):
        count = _collect(chain, work, i64(1), like)
    else:
        count = _collect(chain, work, live, iota(1))
    own = _row(chain) + 1
    is_live = ((live >> convert(iota(like), np.uint32)) & 1) != 0
    old = where(is_live, entry(work.trace, SETS, own, like), 0)
    _count_open(chain, work, old, -1)
    new, taken, state = update(chain.rule, work.trace, count, old, state)
    n_open = _count_open(chain, work, new, 1)
    store(work.trace, (PARTS * own + SETS) * lanes(like), new)
    if len(chain.rule.tracks_copy):
        taken = where(taken != 0, taken, entry(work.trace, COPY, own, like))
        store(work.trace, (PARTS * own + COPY) * lanes(like), taken)
    if _together(chain):
        _commit(chain, work, i64(1), like)
    else:
        _commit(chain, work, live, iota(1))
    return n_open, state


@inline
def _count_open(chain: Reserve, work: Work, colors: Vec, change: int) -> Vec:
    """Change each run's number of open vertices, if its set in `colors` is open."""
    n_open = load(work.sites, len(chain.width), colors)
    n_open = where(several(colors), n_open + change, n_open)
    store(work.sites, len(chain.width), n_open)
    return n_open


@inline
def _first(chain: Reserve, slot: int) -> int:
    return slot * (len(chain.degrees) + 1)


@inline
def _in_table(chain: Reserve, part: int, u: int, slot: int) -> int:
    return (PARTS * u + part) * len(chain.width) + slot


@inline
def _prefetch(chain: Reserve, work: Work, v: int) -> None:
    """Start fetching a group's sets of v and of its first neighbors."""
    for k in range(_GROUP + 1):
        w = i64(load_item(chain.neighbors, _row(chain) * v + k)) if k < _GROUP else v
        scalar.prefetch(work.cells, w * len(chain.width))
        scalar.prefetch(work.cells, (w + 1) * len(chain.width) - 1)


@inline
def _fetch(chain: Reserve, work: Work, slot: int, u: int, w: int, like: Vec) -> None:
    """Copy the cells of vertex w to row u."""
    place = _first(chain, slot) + w * lanes(like)
    store(work.trace, _in_table(chain, SETS, u, slot), load(work.cells, place, like))
    if len(chain.rule.tracks_copy):
        color = load(work.cells, _copies(chain) + place, like)
        store(work.trace, _in_table(chain, COPY, u, slot), color)


@inline
def _collect(chain: Reserve, work: Work, slots: int, like: Vec) -> int:
    """Fill the table, `lanes(like)` runs at a time from each slot. Return the rows in use."""
    count = i64(_GROUP)
    group = 0
    while group < count:
        for slot in scalar.set_bits(slots):
            scalar.keep_serial()
            v = i64(load_item(work.sites, slot))
            if group == 0:
                _fetch(chain, work, slot, _row(chain) + 1, v, like)
                if not len(chain.one_group):
                    count = max(count, i64(load_item(chain.degrees, v)))
            for k in range(_GROUP):
                arc = _row(chain) * v + group + k
                _fetch(chain, work, slot, group + k, i64(load_item(chain.neighbors, arc)), like)
                if len(chain.rule.steered):
                    ballot = _ballot(chain, work, slot, arc, like)
                    store(work.trace, _in_table(chain, NOTES, group + k, slot), ballot)
        group += _GROUP
    return count


@inline
def _ballot(chain: Reserve, work: Work, slot: int, arc: int, like: Vec) -> Vec:
    """A neighbor votes for the colors that its other neighbors may have.

    One more neighbor that may have such a color costs the voter little at its own next update.
    """
    colors = zeros_like(load(work.cells, 0, like))
    size = _row(chain) - 1
    for k in range(size):
        other = i64(load_item(chain.others, size * arc + k))
        colors |= load(work.cells, _first(chain, slot) + other * lanes(like), like)
    return colors


@inline
def _commit(chain: Reserve, work: Work, slots: int, like: Vec) -> None:
    own = _row(chain) + 1
    for slot in scalar.set_bits(slots):
        scalar.keep_serial()
        place = _first(chain, slot) + i64(load_item(work.sites, slot)) * lanes(like)
        store(work.cells, place, load(work.trace, _in_table(chain, SETS, own, slot), like))
        if len(chain.rule.tracks_copy):
            color = load(work.trace, _in_table(chain, COPY, own, slot), like)
            store(work.cells, _copies(chain) + place, color)
