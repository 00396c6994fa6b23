"""Swendsen-Wang dynamics: keep each satisfied edge by a coin's toss, and recolor every cluster.

A step tosses a coin for each edge and draws a color for each vertex, whatever the state. A cluster
takes the color of one of its vertices, its *leader*. Any choice of leaders that looks only at the
kept edges gives the chain's law, so a coupling may choose them to make the copies meet sooner.
"""

from typing import NamedTuple

import numpy as np

from ..driver import DONE, Runs, Span, Work, workspace
from ..intrinsics import scalar
from ..intrinsics.scalar import i64, load_item, store_item
from ..intrinsics.simd import Vec, bitcast, bitmask, iota, load, splat, store, where
from ..jit import inline, method
from ..rng.draws import Uniform, as_words, uniform
from ..rng.streams import exponential, philox, word, xoroshiro
from .forests import ends_of, flatten, number, packed, separate, unite

_LANES = 8  # generators side by side
_SHORTS = 4 * _LANES  # 16-bit draws in a vector of their words
_SEEDING = 128 * _SHORTS  # such draws from one seeding
_PADDED = 64  # the coins are padded to a multiple of this, which fixes the colors' draws
_PIECES = 7
_DROPPED = 0xFFFF  # no two colors differ by this
_LOW = 0xFFFFFFFF


class Clusters(NamedTuple):
    """Two copies on the same draws. Once they are equal, each cluster's least vertex leads it.

    The edges that both copies keep form *parts*. Each cluster is led by the least vertex of its
    largest part, so where one copy splits a cluster, only the lesser piece can come to differ.
    """

    edges: np.ndarray
    crossing: np.ndarray  # 1 for an edge that is satisfied if its ends differ; padded to vectors
    heads: np.ndarray  # the top 16 bits of `cuts`
    cuts: np.ndarray  # a word below its edge's keeps that edge
    fields: np.ndarray
    has_fields: bool
    colors: Uniform
    n: int
    m: int
    least: int  # the value of color 0
    spacing: int  # of the values
    max_runs: int = 1

    def workspace(self) -> Work:
        n = self.n
        return workspace(
            np.uint16,
            cells=n,  # each vertex's color in x, and in the next byte its color in y
            trace=n,  # the XOR that recolors each part
            sites=4 * n,  # each vertex's part; each part's root, leader and cluster
            values=len(self.heads) + _padded(n),  # each edge's coin, then each vertex's color
            words=3 * (self.m + 1),  # lists of edges
            ints=2 * n,
            reals=2 * _padded(n),
            notes=1,  # whether the copies are apart
        )

    @method
    def load(self, work: Work, runs: Runs) -> None:
        apart = False
        for v in range(self.n):
            x = i64(load_item(runs.x, v)) - self.least
            y = i64(load_item(runs.y, v)) - self.least
            store_item(work.cells, v, (x | y << 8) >> (self.spacing - 1))
            apart |= x != y
        store_item(work.notes, 0, apart)
        if not apart:
            store_item(runs.times, 0, 0)

    @method
    def advance(self, work: Work, span: Span, runs: Runs, cursor: int) -> int:
        apart = load_item(work.notes, 0) != 0
        if cursor >= span.end - span.begin or (span.until_met and not apart):
            return DONE
        _draw(self, work, span.key, span.begin + cursor, load_item(runs.ids, 0))
        if not apart:
            _step_alone(self, work)
        elif not self.step_apart(work, cursor == 0):
            store_item(work.notes, 0, 0)
            store_item(runs.times, 0, cursor + 1)
        return cursor + 1

    @method
    def unload(self, work: Work, runs: Runs) -> None:
        for v in range(self.n):
            cell = load_item(work.cells, v)
            store_item(runs.x, v, self.least + self.spacing * (cell & 0xFF))
            store_item(runs.y, v, self.least + self.spacing * (cell >> 8))

    @method
    def step_apart(self, work: Work, is_first: bool) -> bool:
        """Take a step of copies that differ, and return whether they still do."""
        scalar.no_inline()
        n_both, n_x, n_y = _list_kept(self, work, True)
        parts = _find_parts(self, work, n_both)
        _rank(self, work, parts)
        for copy in range(2):
            _elect(work, parts, scalar.section(work.words, 1 + copy, 3), n_y if copy else n_x)
            _choose(self, work, scalar.section(work.sites, 2, 4), parts, copy)
        _recolor(self, work, 1)
        differences = 0
        for v in range(self.n):
            cell = load_item(work.cells, v)
            differences |= cell ^ cell >> 8
        return differences & 0xFF != 0


def clusters(
    edges: np.ndarray, probs: np.ndarray, crossing: np.ndarray, fields: np.ndarray, values: range
) -> Clusters:
    """The scheme that keeps each satisfied row of `edges` with its probability."""
    words = packed(edges)
    # In order of their greater end the trees stay low. Several pieces of that order are
    # interleaved, so that a union does not depend on the one before.
    turns = np.arange(len(words)) % (len(words) // _PIECES + 1)
    order = np.argsort(words)[np.argsort(turns, kind="stable")]
    padding = 0, _padded(len(words)) - len(words)
    cuts = np.pad(as_words(probs[order]), padding)
    return Clusters(
        edges=words[order],
        crossing=np.pad(crossing[order].astype(np.uint16), padding),
        heads=(cuts >> 48).astype(np.uint16),
        cuts=cuts,
        fields=np.array(fields, float),
        has_fields=bool(fields.any()),
        colors=uniform(len(values)),
        n=len(fields),
        m=len(words),
        least=values.start,
        spacing=values.step,
    )


def _padded(count: int) -> int:
    return (count // _PADDED + 1) * _PADDED


@inline
def _draw(scheme: Clusters, work: Work, key: int, step: int, run: int) -> None:
    """Fill in a step's draws. They use the substreams from `key` up, and redraws those below."""
    scalar.no_inline()
    runs = splat(run, np.uint64, _LANES)
    first_color = len(scheme.heads)
    end = first_color + scheme.n * (4 if scheme.has_fields else 1)
    for block in range(0, end, _SEEDING):
        state = philox(iota(_LANES) + (key + block), step, runs)
        for place in range(block, min(block + _SEEDING, end), _SHORTS):
            bits, state = xoroshiro(state)
            if place < first_color:
                _toss(scheme, work, place, bitcast(bits, np.uint16), key, step, run)
            elif scheme.has_fields:  # the logit of a uniform, to compare with a cluster's field
                levels = exponential(bits ^ -1) - exponential(bits)
                store(work.reals, (place - first_color) >> 2, levels)
            else:
                colors, undecided = scheme.colors.decode(bitcast(bits, np.uint16))
                store(work.values, place, colors)
                for j in scalar.set_bits(bitmask(undecided)):
                    more = word(key + ~(place + j), step, run)
                    store_item(work.values, place + j, scheme.colors.refine(0, more))


@inline
def _toss(
    scheme: Clusters, work: Work, first: int, bits: Vec, key: int, step: int, run: int
) -> None:
    """Toss the coins of some edges. Store the XOR that each one's ends must have to keep it."""
    heads = load(scheme.heads, first, _SHORTS)
    store(work.values, first, where(bits < heads, load(scheme.crossing, first, _SHORTS), _DROPPED))
    for j in scalar.set_bits(bitmask(bits == heads)):
        e = first + j
        if word(key + ~e, step, run) < load_item(scheme.cuts, e) << np.uint64(16):
            store_item(work.values, e, load_item(scheme.crossing, e))


@inline
def _list_kept(scheme: Clusters, work: Work, apart: bool) -> tuple[int, int, int]:
    """List the edges that both copies keep, only x, and only y, and return how many there are."""
    n_both = n_x = n_y = 0
    for e in range(scheme.m):
        edge = load_item(scheme.edges, e)
        u, v = ends_of(edge)
        differences = i64(load_item(work.cells, u) ^ load_item(work.cells, v))
        in_x = differences & 0xFF == load_item(work.values, e)
        in_y = differences >> 8 == load_item(work.values, e) if apart else in_x
        # Each list is written to, and the next edge writes over it unless this one belongs there.
        store_item(work.words, n_both, edge)
        n_both += in_x & in_y
        if apart:
            store_item(scalar.section(work.words, 1, 3), n_x, edge)
            store_item(scalar.section(work.words, 2, 3), n_y, edge)
            n_x += in_x > in_y
            n_y += in_y > in_x
    return n_both, n_x, n_y


@inline
def _step_alone(scheme: Clusters, work: Work) -> None:
    """Take a step of equal copies."""
    scalar.no_inline()
    parts = _find_parts(scheme, work, _list_kept(scheme, work, False)[0])
    _choose(scheme, work, scalar.section(work.sites, 1, 4), parts, 0)
    _recolor(scheme, work, 0x101)


@inline
def _find_parts(scheme: Clusters, work: Work, count: int) -> int:
    """Number the clusters of the edges that are listed in `words`, and return how many."""
    separate(work.sites, scheme.n)
    unite(work.sites, work.words, count)
    return number(work.sites, scheme.n, scalar.section(work.sites, 1, 4))


@inline
def _rank(scheme: Clusters, work: Work, parts: int) -> None:
    """Give each part a rank, which rises with its size and then falls with its root."""
    ranks = work.ints
    roots = scalar.section(work.sites, 1, 4)
    for j in range(2 * parts):
        store_item(ranks, j, 0)
    for v in range(scheme.n):  # two counts a part, so that successive additions are independent
        j = 2 * load_item(work.sites, v) + (v & 1)
        store_item(ranks, j, load_item(ranks, j) + 1)
    for part in range(parts):
        size = load_item(ranks, 2 * part) + load_item(ranks, 2 * part + 1)
        store_item(ranks, part, size << 32 | _LOW - load_item(roots, part))


@inline
def _elect(work: Work, parts: int, edges: np.ndarray, count: int) -> None:
    """Join the parts by a copy's own edges, and find their leaders."""
    leaders = scalar.section(work.sites, 2, 4)
    wholes = scalar.section(work.sites, 3, 4)
    best = scalar.section(work.ints, 1, 2)
    for j in range(count):
        scalar.keep_serial()
        u, v = ends_of(load_item(edges, j))
        store_item(edges, j, i64(load_item(work.sites, u)) | i64(load_item(work.sites, v)) << 32)
    separate(wholes, parts)
    unite(wholes, edges, count)
    flatten(wholes, parts)
    for part in range(parts):
        whole = i64(load_item(wholes, part))
        rank = load_item(work.ints, part)
        store_item(best, part, rank)
        store_item(best, whole, max(load_item(best, whole), rank))
    for part in range(parts):
        scalar.keep_serial()
        store_item(leaders, part, ~load_item(best, i64(load_item(wholes, part))) & _LOW)


@inline
def _choose(scheme: Clusters, work: Work, leaders: np.ndarray, parts: int, copy: int) -> None:
    """Store the XOR that gives each part's leader its new color in a copy, for `_recolor`."""
    cells = work.cells
    shift = 8 * copy
    totals = scalar.section(work.reals, 1, 2)  # each cluster's total field, signed as its leader
    if scheme.has_fields:
        for v in range(scheme.n):
            store_item(totals, v, 0.0)
        for v in range(scheme.n):
            leader = i64(load_item(leaders, load_item(work.sites, v)))
            sign = 1 - 2 * (i64(load_item(cells, v) ^ load_item(cells, leader)) >> shift & 1)
            field = sign * load_item(scheme.fields, v)
            store_item(totals, leader, load_item(totals, leader) + field)
    for part in range(parts):
        scalar.keep_serial()
        leader = i64(load_item(leaders, part))
        drawn = i64(load_item(work.values, len(scheme.heads) + leader))
        if scheme.has_fields:
            drawn = i64(load_item(work.reals, leader) < 2 * load_item(totals, leader))
        change = (load_item(cells, leader) ^ drawn << shift) & 0xFF << shift
        store_item(work.trace, part, change | copy * load_item(work.trace, part))


@inline
def _recolor(scheme: Clusters, work: Work, spread: int) -> None:
    """Make the changes. With a `spread` of 0x101, both copies take those of x."""
    for v in range(scheme.n):
        scalar.keep_serial()
        change = spread * load_item(work.trace, i64(load_item(work.sites, v)))
        store_item(work.cells, v, load_item(work.cells, v) ^ change)
