"""The rows of a transition matrix, as tables to draw from."""

from typing import NamedTuple

import numpy as np

from ...intrinsics import simd
from ...intrinsics.scalar import i64, load_item, lowest_bit, popcount, rarely, scale
from ...intrinsics.simd import Vec
from ...jit import call, inline
from ...rng.streams import scaled

PADDING = 16  # entries past the last row, so that a vector can be read from any row

LOW = 0xFFFFFFFF


class Rows(NamedTuple):
    """A CSR matrix with sorted columns."""

    starts: np.ndarray
    columns: np.ndarray
    probs: np.ndarray
    size: int  # of every row, or 0 if they differ
    extents: np.ndarray  # a row's end and its start, in one word


class Aliases(NamedTuple):
    """Walker's table. A draw that picks an entry keeps its column if it is below its threshold."""

    entries: np.ndarray  # the threshold's high bits, the alias and the column, in one word
    thresholds: np.ndarray  # whole, for when the high bits tie
    bits: int  # of a column


def rows(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray) -> Rows:
    """Copy a CSR matrix into the types that kernels use."""
    columns, probs = (np.pad(a, (0, PADDING)) for a in (indices.astype(np.uint32), data))
    size = 0 if np.ptp(np.diff(indptr)) else int(indptr[1])
    starts = indptr.astype(np.uint32)
    extents = starts[1:].astype(np.uint64) << 32 | starts[:-1]
    return Rows(starts, columns, probs, size, extents)


@inline
def extent(matrix: Rows, x: int) -> tuple[int, int]:
    """Where row x begins, and its number of entries."""
    both = i64(load_item(matrix.extents, x))
    return both & LOW, ((both >> 32) - both) & LOW


@inline
def slot(matrix: Rows, x: int, word: np.uint64) -> int:
    """The entry of row x that `successor` will read."""
    first, size = extent(matrix, x)
    return first + scale(word, size)[0]


@inline
def extents(matrix: Rows, x: Vec) -> tuple[Vec, Vec]:
    """`extent` for a vector of rows."""
    if matrix.size:
        first = simd.convert(simd.convert(x, np.uint32) * matrix.size, np.uint64)
        return first, simd.zeros_like(x) + matrix.size
    both = simd.gather(matrix.extents, x)
    return both & LOW, (both >> 32) - (both & LOW)


@inline
def _fetch(array: np.ndarray, places: Vec) -> Vec:
    return simd.convert(simd.gather(array, places), np.uint64)


@inline
def column(matrix: Rows, places: Vec) -> Vec:
    """The columns of some entries."""
    return _fetch(matrix.columns, places)


@inline
def _narrowed(
    matrix: Rows, ascending: np.ndarray, x: Vec, value: Vec, most: int
) -> tuple[Vec, Vec]:
    """Bisect until at `most` entries are left."""
    first, size = extents(matrix, x)
    while simd.bitmask(size > most):
        half = size >> 1
        first = simd.where(_fetch(ascending, first + half) <= value, first + half, first)
        size = size - half
    return first, size


@inline
def _within(mask: Vec, size: Vec) -> int:
    """The bits of `mask` that lie in a row of that size."""
    return simd.bitmask(mask) & ~(-1 << i64(simd.lane(size, 0)))


@inline
def last_at_most(matrix: Rows, ascending: np.ndarray, x: Vec, value: Vec) -> Vec:
    """The last entry of row x where `ascending` is at most `value`, or else its first."""
    first, size = _narrowed(matrix, ascending, x, value, PADDING if simd.lanes(x) == 1 else 1)
    if simd.lanes(x) == 1:
        rest = simd.load(ascending, simd.lane(first, 0), PADDING)
        reached = _within(rest <= simd.lane(value, 0), size)
        first += popcount(reached >> 1)
    return first


@inline
def prob(matrix: Rows, x: Vec, z: Vec, at_once: int) -> Vec:
    """P(x, z) for a single run. The search ends by comparing `at_once` entries, 1 or `PADDING`."""
    first, size = _narrowed(matrix, matrix.columns, x, z, at_once)
    found = simd.bitmask(column(matrix, first) == z)
    if at_once > 1:
        rest = simd.load(matrix.columns, simd.lane(first, 0), PADDING)
        found = _within(rest == simd.lane(z, 0), size)
    if not found:
        return simd.splat(0, np.float64, z)
    return simd.gather(matrix.probs, first + lowest_bit(found))


@inline
def successor(matrix: Rows, aliases: Aliases, x: Vec, words: Vec) -> Vec:
    """A draw from row x."""
    first, size = extents(matrix, x)
    offset, rest = scaled(words, size)
    entry = simd.gather(aliases.entries, first + offset)
    # An entry's high bits are its threshold's, so it can stand for the threshold unless they tie.
    keeps = rest < entry
    if rarely(simd.bitmask((rest ^ entry) >> (2 * aliases.bits) == 0) != 0):
        keeps = rest < simd.gather(aliases.thresholds, first + offset)
    return simd.where(keeps, entry, entry >> aliases.bits) & ((1 << aliases.bits) - 1)


def alias_table(matrix: Rows) -> Aliases:
    """The aliases of every row."""
    longest = int(np.diff(matrix.starts).max())
    bits = (len(matrix.starts) - 2).bit_length()
    entries, thresholds = np.empty((2, int(matrix.starts[-1])), np.uint64)
    table = Aliases(entries, thresholds, bits)
    call(_fill_aliases, matrix, table, np.empty(longest), np.empty(longest, np.int64))
    return table


def cumulative_table(matrix: Rows) -> np.ndarray:
    """For each entry, the mass before it in its row, in units of 2**-62."""
    units = np.rint(matrix.probs * 2.0**62).astype(np.int64)
    before = np.cumsum(units) - units  # wraps round, which the subtraction below undoes
    sizes = np.diff(matrix.starts)
    before[:-PADDING] -= np.repeat(before[matrix.starts[:-1]], sizes)
    return before


@inline
def _set_alias(matrix: Rows, table: Aliases, own: int, alias: int, kept: float) -> None:
    table.thresholds[own] = threshold = np.uint64(kept * 2.0**64)
    columns = i64(matrix.columns[own]) | (i64(matrix.columns[alias]) << table.bits)
    table.entries[own] = i64(threshold) & (-1 << (2 * table.bits)) | columns


def _fill_aliases(matrix: Rows, table: Aliases, mass: np.ndarray, order: np.ndarray) -> None:
    for x in range(len(matrix.starts) - 1):
        first, size = extent(matrix, x)
        # Two stacks grow from either end of `order`: entries with less than the mean mass, and the
        # others. Each light one is topped up from a heavy one, which becomes its alias.
        lights = 0
        heavy = size
        for i in range(size):
            # An entry that rounding leaves unpaired is its own alias, so no draw leaves the row.
            _set_alias(matrix, table, first + i, first + i, 0.0)
            mass[i] = matrix.probs[first + i] * size
            if mass[i] < 1:
                order[lights] = i
                lights = lights + 1
            else:
                order[heavy - 1] = i
                heavy = heavy - 1
        while lights and heavy < size:
            i = order[lights - 1]
            j = order[heavy]
            lights = lights - 1
            _set_alias(matrix, table, first + i, first + j, mass[i])
            mass[j] = (mass[j] - 1) + mass[i]
            if mass[j] < 1:
                order[lights] = j
                lights = lights + 1
                heavy = heavy + 1
