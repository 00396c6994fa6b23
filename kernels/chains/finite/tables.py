"""The rows of a transition matrix, as tables to draw from and to look entries up in."""

from typing import NamedTuple

import numpy as np

from ...intrinsics import simd
from ...intrinsics.scalar import i64, load_item, lowest_bit, rarely, scale, set_bits
from ...intrinsics.simd import Vec
from ...jit import Constant, call, constant, inline
from ...rng.streams import scaled

_PADDING = 16  # entries past the last row, so that a vector can be read from any row
_LOW = 0xFFFFFFFF
_SMALL = 512  # states, up to which a table with every zero in it is faster than a search
_GOLDEN = 0x9E3779B1  # its multiples spread evenly over 32 bits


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


class Lookup(NamedTuple):
    """The whole matrix, or a Bloom filter that avoids most searches for an entry that is 0."""

    whole: np.ndarray
    sieve: np.ndarray  # a Bloom filter of each row's columns, which lets about 1% of others pass
    row: int  # the items that a row has in the one that is used
    sieved: Constant = constant(0)


NO_LOOKUP = Lookup(np.empty(0), np.empty(0, np.uint32), 0)


def rows(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray) -> Rows:
    """Copy a CSR matrix into the types that kernels use."""
    columns, probs = (np.pad(a, (0, _PADDING)) for a in (indices.astype(np.uint32), data))
    size = 0 if np.ptp(np.diff(indptr)) else int(indptr[1])
    starts = indptr.astype(np.uint32)
    extents = starts[1:].astype(np.uint64) << 32 | starts[:-1]
    return Rows(starts, columns, probs, size, extents)


@inline
def extent(matrix: Rows, x: int) -> tuple[int, int]:
    """Where row x begins, and its number of entries."""
    both = i64(load_item(matrix.extents, x))
    return both & _LOW, ((both >> 32) - both) & _LOW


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
    return both & _LOW, (both >> 32) - (both & _LOW)


@inline
def fetch(array: np.ndarray, places: Vec) -> Vec:
    """Some integers of an array, as words."""
    return simd.convert(simd.gather(array, places), np.uint64)


@inline
def bisect(matrix: Rows, ascending: np.ndarray, x: Vec, value: Vec, most: int) -> tuple[Vec, Vec]:
    """Narrow row x to at `most` entries, and return the first of them and their number.

    They include the last entry where `ascending` is at most `value`, or else the row's first.
    """
    first, size = extents(matrix, x)
    while simd.bitmask(size > most):
        half = size >> 1
        first = simd.where(fetch(ascending, first + half) <= value, first + half, first)
        size = size - half
    return first, size


@inline
def _prob(matrix: Rows, x: int, z: int, at_once: Vec) -> float:
    """P(x, z). The search ends by comparing as many entries as `at_once` has lanes."""
    row, column = simd.splat(x, np.uint64, 1), simd.splat(z, np.uint64, 1)
    places, sizes = bisect(matrix, matrix.columns, row, column, simd.lanes(at_once))
    first = i64(simd.lane(places, 0))
    found = simd.bitmask(simd.load(matrix.columns, first, at_once) == z)
    found &= ~(-1 << i64(simd.lane(sizes, 0)))
    return load_item(matrix.probs, first + lowest_bit(found)) if found else 0.0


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
    before[:-_PADDING] -= np.repeat(before[matrix.starts[:-1]], sizes)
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


def lookup_table(matrix: Rows) -> Lookup:
    """The table for a matrix. A sieve has about a word for each entry."""
    n = len(matrix.extents)
    entries = int(matrix.starts[n])
    if entries == n * n:
        return Lookup(matrix.probs, np.empty(0, np.uint32), n)
    if n <= _SMALL:
        whole = np.zeros((n, n))
        rows = np.repeat(np.arange(n), np.diff(matrix.starts))
        whole[rows, matrix.columns[:entries]] = matrix.probs[:entries]
        return Lookup(whole.ravel(), np.empty(0, np.uint32), n)
    row = -(-entries // n)
    lookup = Lookup(np.empty(0), np.zeros(n * row, np.uint32), row, constant(1))
    call(_fill_sieve, matrix, lookup)
    return lookup


def _fill_sieve(matrix: Rows, lookup: Lookup) -> None:
    for x in range(len(matrix.extents)):
        for entry in range(matrix.starts[x], matrix.starts[x + 1]):
            z = simd.splat(matrix.columns[entry], np.uint64, 1)
            place, bits = _in_sieve(lookup, simd.splat(x, np.uint64, 1), z)
            lookup.sieve[simd.lane(place, 0)] |= simd.lane(bits, 0)


@inline
def _first(lookup: Lookup, x: Vec) -> Vec:
    return (x & _LOW) * (lookup.row & _LOW)


@inline
def _in_sieve(lookup: Lookup, x: Vec, z: Vec) -> tuple[Vec, Vec]:
    """The word of the filter for P(x, z), and its two bits in that word."""
    mixed = (z & _LOW) * _GOLDEN
    place = (mixed & _LOW) * (lookup.row & _LOW)
    one = simd.zeros_like(z) + 1
    bits = one << (z & 31) | one << ((place >> 27) & 31)
    return _first(lookup, x) + (place >> 32), simd.convert(bits, np.uint32)


@inline
def probs(matrix: Rows, lookup: Lookup, x: Vec, z: Vec, searched: int) -> Vec:
    """P(x, z) in the lanes that have a bit in `searched`, or if that is 0, in all."""
    if not len(lookup.sieved):
        return simd.gather(lookup.whole, _first(lookup, x) + z)
    if simd.lanes(x) == 1:  # as on a GPU, which has no registers for a part of a row
        return simd.splat(_prob(matrix, simd.lane(x, 0), simd.lane(z, 0), x), np.float64, x)
    if not searched:
        places, bits = _in_sieve(lookup, x, z)
        searched = simd.bitmask((simd.gather(lookup.sieve, places) & bits) == bits)
    found = simd.splat(0, np.float64, z)
    for j in set_bits(searched):  # a search is fastest with the row, not the runs, in a vector
        entry = _prob(matrix, simd.lane(x, j), simd.lane(z, j), simd.iota(_PADDING))
        found = simd.with_lane(found, j, entry)
    return found
