"""Sweeps over two-valued sites for 64 runs at once, one in each bit of a word (see `many_runs.py`).

A cell is a word of x and a word of y. Each run's own generator draws a word with a bit for each of
64 sites (see `rng/planes.py`), and these words are transposed into one for each site. A run has bit
`slot` of the cells, and generator `crossed(slot)`.

A rule of `sites/rule.py` can be run so if it has a `graph`, and:

`in_bits(n)`
    In Python: its `InBits` on n sites, or None if that would be slow.
`new_cell(bits, work, v, j, last)`
    The cell of site v after update j of a block. `work.trace[b * BLOCK + j]` has the runs whose
    code has bit b. `last` is the cell of the last neighbor in v's row of the graph's table. The
    cell of the padding vertex n is 0.
"""

from typing import Any, NamedTuple

import numpy as np

from ..driver import Runs, Work, workspace
from ..intrinsics import simd
from ..intrinsics.scalar import i64, load_item, load_packed, no_inline, rarely, set_bits, store_item
from ..intrinsics.simd import Vec, load, store
from ..jit import Constant, constant, inline, method
from ..rng import planes
from ..rng.planes import BLOCK, GENERATORS, crossed
from ..rng.streams import philox, word
from . import many_runs
from .many_runs import ID, LIVE, POSITION, ROW, Slots
from .rule import VALUE_REDRAWS, VALUES
from .site_pairs import exchanged

SEEDING = 1024  # sites that draw from one seeding; each sweep also begins with a seeding
_RUNS = 64
_VECTORS = tuple(i64(np.uint64(0x0303030303030303 << 2 * k)) for k in range(_RUNS // GENERATORS))
_CHECKED = 64  # cells that are compared before asking whether any run may still have met
_TILE = 1024  # cells that stay in the cache while every slot is copied
_ADDED = 16  # sites whose offsets are added at once

# Further sections of `work.words`: the two words of each generator's state, and the tables.
# `work.trace` has the masks.
_STATE, _MORE_STATE, _TABLES = (many_runs.WORDS + k * _RUNS for k in range(3))


class InBits(NamedTuple):
    """What a rule needs to run in bits."""

    code: planes.Code  # what an update needs to know of its draw
    low: int  # the value of a site whose bit is 0. The other value is 1.
    exchanges: bool  # x and y of a new cell trade places, since each bound reads the other
    offsets: np.ndarray = np.zeros(0, np.int32)  # if any, each site's is added to its code
    total_bits: Constant = ()  # the highest bits of the code, if the rule adds to them


class Sliced(Slots):
    """The loops that copy states are plain enough for LLVM to vectorize."""

    def workspace(self) -> Work:
        return workspace(
            np.uint64,
            cells=2 * (self.n + _CHECKED),
            trace=BLOCK * len(self.bits.code.ends),
            words=_TABLES + planes.TABLES,
            notes=many_runs.NOTES,
        )

    @method
    def start_runs(self, work: Work, runs: Runs, slots: int) -> None:
        no_inline()
        planes.prepare(work.words[_TABLES:])
        if len(runs.x) == 1:
            _put_row(work.cells, slots, runs, i64(0), i64(0), self.n)
            return
        for first in range(0, self.n, _TILE):
            for slot in set_bits(slots):
                row = i64(load_item(work.words, ROW + slot)) * self.n
                _put_row(work.cells, 1 << slot, runs, row, first, min(first + _TILE, self.n))

    @method
    def write_runs(self, work: Work, runs: Runs, slots: int) -> None:
        no_inline()
        for first in range(0, self.n, _TILE):
            for slot in set_bits(slots):
                row = i64(load_item(work.words, ROW + slot)) * self.n
                for v in range(first, min(first + _TILE, self.n)):
                    x = i64(load_item(work.cells, 2 * v)) & 1 << slot
                    y = i64(load_item(work.cells, 2 * v + 1)) & 1 << slot
                    store_item(runs.x, row + v, 1 if x else self.bits.low)
                    store_item(runs.y, row + v, 1 if y else self.bits.low)

    @method
    def runs_that_agree(self, work: Work, slots: int) -> int:
        for first in range(0, self.n, _CHECKED):
            if not slots:
                break
            differences = simd.splat(0, np.uint64, 4)
            for v in range(first, first + _CHECKED, 4):
                x, y = simd.unzip(load(work.cells, 2 * v, 8))
                differences |= x ^ y
            low, high = simd.halves(differences)
            slots &= ~i64(simd.lane(low | high, 0) | simd.lane(low | high, 1))
        return slots

    @method
    def update_block(self, work: Work, key: int, first: int, count: int) -> None:
        for done in range(0, count, BLOCK):
            _draw_masks(self.bits.code, work.words, work.trace, key, work.notes[LIVE], done)
            if len(self.bits.offsets):
                _add_offsets(self, work, first + done)
            if self.bits.exchanges:  # each case gets a loop of its own, with one branch fewer
                _update_sites(self, work, first + done, min(BLOCK, count - done), True)
            else:
                _update_sites(self, work, first + done, min(BLOCK, count - done), False)


def sliced(rule: Any, bits: InBits, n: int) -> Sliced:
    """The scheme for a rule and its `in_bits(n)`."""
    return Sliced(rule, n, bits=bits, width=constant(_RUNS), vectors=_VECTORS, seeding=SEEDING)


@inline
def _put_row(cells: np.ndarray, slots: int, runs: Runs, row: int, first: int, end: int) -> None:
    """Give the slots the values of some sites, from the states that begin at item `row`."""
    for v in range(first, end):
        x = slots if load_item(runs.x, row + v) > 0 else 0
        y = slots if load_item(runs.y, row + v) > 0 else 0
        store_item(cells, 2 * v, (i64(load_item(cells, 2 * v)) & ~slots) | x)
        store_item(cells, 2 * v + 1, (i64(load_item(cells, 2 * v + 1)) & ~slots) | y)


@inline
def _draw_masks(
    wanted: planes.Code, words: np.ndarray, masks: np.ndarray, key: int, live: int, done: int
) -> None:
    """Make the masks of the block that follows `done` updates. Idle generators are skipped."""
    no_inline()
    for first in range(0, _RUNS, GENERATORS):
        if not live & (_VECTORS[0] << crossed(first)):
            continue
        state = (
            load(words, _STATE + first, GENERATORS),
            load(words, _MORE_STATE + first, GENERATORS),
        )
        if not done:
            positions = _by_generator(words, POSITION, first)
            state = philox(key + VALUES, positions, _by_generator(words, ID, first))
        undecided, state = planes.draw_masks(wanted, words[_TABLES:], masks, first, state)
        store(words, _STATE + first, state[0])
        store(words, _MORE_STATE + first, state[1])
        if rarely(simd.bitmask(undecided != 0) != 0):
            for i in set_bits(simd.bitmask(undecided != 0)):
                position = i64(load_item(words, POSITION + crossed(first + i))) + done
                run = i64(load_item(words, ID + crossed(first + i)))
                for place in set_bits(simd.lane(undecided, i)):
                    bits = word(key + VALUE_REDRAWS, position + crossed(place), run)
                    planes.refine(wanted, masks, first + i, place, bits)
    for b in range(len(wanted.ends)):
        planes.transpose(masks, b * BLOCK)


@inline
def _by_generator(words: np.ndarray, section: int, first: int) -> Vec:
    """The entries of a section for the slots of the generators from `first` on."""
    return simd.gather(words, crossed(simd.iota(GENERATORS)) + (section + crossed(first)))


@inline
def _add_offsets(scheme: Sliced, work: Work, first: int) -> None:
    """Add each site's offset to its code, in the block from update `first` on."""
    masks = work.trace
    for j in range(0, BLOCK, _ADDED):
        if len(scheme.grouped):
            sites = load(work.sites, (first + j) % many_runs.SHARED_SITES, _ADDED)
            offsets = simd.gather(scheme.bits.offsets, sites)
        else:
            offsets = load(scheme.bits.offsets, first + j, _ADDED)
        rest = simd.convert(offsets, np.uint64)
        carry = simd.zeros_like(rest)
        for place in range(j, len(masks), BLOCK):
            total, carry = added(load(masks, place, _ADDED), 0 - (rest & 1), carry)
            store(masks, place, total)
            rest = rest >> 1


@inline
def added(a: Vec, b: Vec, c: Vec) -> tuple[Vec, Vec]:
    """The sum of three bits, and its carry. Pass the operand that is ready last as c."""
    odd = a ^ b
    return odd ^ c, (a & b) | (odd & c)


@inline
def _update_sites(scheme: Sliced, work: Work, first: int, count: int, exchanges: bool) -> None:
    cells = work.cells
    graph = scheme.rule.graph
    width = len(graph.width)
    cell = load(cells, 0, 2)
    before = i64(0)  # the site whose cell that is. In a sweep it is often the last neighbor.
    for j in range(count):
        v = many_runs.site_to_update(scheme, work, first + j)
        apart = load_item(cells, 2 * v) ^ load_item(cells, 2 * v + 1)
        many_runs.record_apart(scheme, work, first + j, apart)
        w = load_packed(graph.table, v * width, width - 1)
        last = cell if w == before else load(cells, 2 * w, 2)
        cell = scheme.rule.new_cell(scheme.bits, work, v, j, last)
        cell = exchanged(cell) if exchanges else cell
        store(cells, 2 * v, cell)
        before = v
