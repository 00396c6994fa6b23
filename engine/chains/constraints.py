"""What the zeros of a pairwise model allow: which values, which states, and which moves."""

import heapq
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from engine.chains.pairwise import Terms
from engine.data.graphs import Graph

_SEARCH_WORK = 2_000_000  # the search gives up once backtracking has undone this much work
_ROUNDS = 64  # the most rounds in which `common_destination` moves sites to safe values


class Constraints(NamedTuple):
    """The values that each site may take, and the edges that forbid some pair of those."""

    allowed: np.ndarray  # a row for each site; a value that is False is in no feasible state
    tails: np.ndarray  # each such edge is here twice, once from each end
    heads: np.ndarray
    kinds: np.ndarray  # `fits[kinds[i], a, b]`: the tail's value a may be beside the head's b
    fits: np.ndarray

    @property
    def hard(self) -> bool:
        """Whether some choice of allowed values has the weight 0."""
        return len(self.tails) > 0

    def clashes(self, allowed: np.ndarray) -> np.ndarray:
        """For each arc and value of its tail, how many of these values of the head it rules out."""
        heads = allowed[self.heads].astype(np.float32)
        if len(self.fits) == 2:  # one table serves all edges, so none is copied
            both = heads @ (~self.fits).swapaxes(1, 2)
            return both[self.kinds, np.arange(len(heads))]
        return np.einsum("iab,ib->ia", ~self.fits[self.kinds], heads)


def constraints(graph: Graph, terms: Terms) -> Constraints:
    """Find the constraints. Values that fit no value of some neighbor are removed, repeatedly."""
    fits = np.isfinite(terms.pairs)
    edges = ~fits.all(axis=(1, 2))[terms.kinds]
    first, second = graph.edges[edges].T
    kinds = terms.kinds[edges]
    found = Constraints(
        np.isfinite(terms.sites),
        np.append(first, second),
        np.append(second, first),
        np.append(kinds, kinds + len(fits)),
        np.concatenate([fits, fits.swapaxes(1, 2)]),
    )
    clashes = found.clashes(found.allowed)
    unfit = (clashes == found.allowed.sum(axis=1)[found.heads, None]) & found.allowed[found.tails]
    if unfit.any() and found.allowed.any(axis=1).all():
        search = Backtracking(found)
        search.propagate(np.unique(found.heads[unfit.any(axis=1)]).tolist())
        values = range(terms.sites.shape[1])
        allowed = np.array([[each >> a & 1 for a in values] for each in search.sets], bool)
        found = found._replace(allowed=allowed)
        clashes = found.clashes(allowed)
    binding = (clashes * found.allowed[found.tails]).any(axis=1)
    tails, heads, kinds = (each[binding] for each in (found.tails, found.heads, found.kinds))
    return Constraints(found.allowed, tails, heads, kinds, found.fits)


def common_destination(found: Constraints) -> np.ndarray | None:
    """A state that updates can reach from every feasible state, if safe values lead to one.

    A value is *safe* if it fits all that the neighbors may hold. A site can always move to it, and
    once it has, more values of its neighbors may be safe.
    """
    if not found.allowed.any(axis=1).all():
        return None
    allowed = found.allowed.copy()
    waiting = np.ones(len(allowed), bool)
    for _ in range(_ROUNDS):
        safe = allowed.copy()
        arcs, values = np.nonzero(found.clashes(allowed))
        safe[found.tails[arcs], values] = False
        moved = waiting & safe.any(axis=1)
        allowed[moved] = np.arange(allowed.shape[1]) == safe[moved].argmax(axis=1)[:, None]
        waiting &= ~moved
        if not (waiting.any() and moved.any()):
            break
    return None if waiting.any() else allowed.argmax(axis=1)


def has_room(found: Constraints) -> bool:
    """Whether each site has a free value even if one of its neighbors counts twice.

    Then any site can take its value in another state once its neighbors have stepped aside, as in
    colorings with two more colors than the degree. So all feasible states communicate.
    """
    blocked = (found.clashes(found.allowed) * found.allowed[found.tails]).max(axis=1)
    most = np.zeros(len(found.allowed))
    np.maximum.at(most, found.heads, blocked)
    total = np.bincount(found.heads, blocked, len(most))
    return bool((found.allowed.sum(axis=1) > total + most).all())


class Backtracking:
    """A search that keeps arc consistency. A set of values is the bits of an integer."""

    def __init__(self, found: Constraints) -> None:
        self.fits = found.fits
        self.sets = _as_integers(found.allowed)
        self.arcs = defaultdict(list)
        columns = found.tails.tolist(), found.heads.tolist(), found.kinds.tolist()
        for tail, head, kind in zip(*columns, strict=True):
            self.arcs[tail].append((head, kind))
        self.supports: dict[tuple[int, int], int] = {}
        self.trail: list[tuple[int, int]] = []  # each change, as a site and its set before
        self.queue = [self._rank(v) for v in self.arcs]
        heapq.heapify(self.queue)

    def _rank(self, v: int) -> tuple[int, int, int]:
        """The site with the fewest values is tried first, and then that with most neighbors."""
        return self.sets[v].bit_count(), -len(self.arcs[v]), v

    def _change(self, v: int, values: int) -> None:
        self.trail.append((v, self.sets[v]))
        self.sets[v] = values
        heapq.heappush(self.queue, self._rank(v))

    def _support(self, kind: int, values: int) -> int:
        """The values of a head that fit any of these values of its tail."""
        if (kind, values) not in self.supports:
            rows = [a for a in range(values.bit_length()) if values >> a & 1]
            self.supports[kind, values] = _as_integers(self.fits[kind][None, rows].any(axis=1))[0]
        return self.supports[kind, values]

    def propagate(self, changed: list[int]) -> bool:
        """Remove the values that these sites no longer support. False if a site has none left."""
        while changed:
            tail = changed.pop()
            for head, kind in self.arcs[tail]:
                left = self.sets[head] & self._support(kind, self.sets[tail])
                if left != self.sets[head]:
                    self._change(head, left)
                    if not left:
                        return False
                    changed.append(head)
        return True

    def solve(self) -> np.ndarray | bool:
        """Return a feasible state; or False if there is none; or True if the search gave up."""
        if not all(self.sets):
            return False
        choices: list[tuple[int, int, int]] = []  # a site, its value's bit, the trail's length
        wasted = 0
        while self.queue:
            size, _, v = heapq.heappop(self.queue)
            if size < 2 or size != self.sets[v].bit_count():
                continue
            value = self.sets[v] & -self.sets[v]
            choices.append((v, value, len(self.trail)))
            self._change(v, value)
            while not self.propagate([v]):
                if not choices or wasted > _SEARCH_WORK:
                    return bool(choices)
                v, value, length = choices.pop()
                while len(self.trail) > length:
                    site, self.sets[site] = self.trail.pop()
                    heapq.heappush(self.queue, self._rank(site))
                    wasted += 8 + len(self.arcs[site])
                self._change(v, self.sets[v] & ~value)
        return np.array([(each & -each).bit_length() - 1 for each in self.sets])


def _as_integers(rows: Any) -> list[int]:
    packed = np.packbits(rows, axis=1, bitorder="little")
    return [int.from_bytes(row.tobytes(), "little") for row in packed]
