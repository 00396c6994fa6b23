"""Finding P(x, z) for a vector of runs, which the maximal coupling does at every draw."""

from typing import NamedTuple

import numpy as np

from ...intrinsics import simd
from ...intrinsics.scalar import set_bits
from ...intrinsics.simd import Vec
from ...jit import Constant, call, constant, inline
from .tables import LOW, PADDING, Rows, prob

_SMALL = 512  # states, up to which a table with every zero in it is faster than a search
_GOLDEN = 0x9E3779B1  # its multiples spread evenly over 32 bits


class Lookup(NamedTuple):
    """The whole matrix, or a Bloom filter that avoids most searches for an entry that is 0."""

    whole: np.ndarray
    sieve: np.ndarray  # a Bloom filter of each row's columns, which lets about 1% of others pass
    row: int  # the items that a row has in the one that is used
    sieved: Constant = constant(0)


NO_LOOKUP = Lookup(np.empty(0), np.empty(0, np.uint32), 0)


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
    return (x & LOW) * (lookup.row & LOW)


@inline
def _in_sieve(lookup: Lookup, x: Vec, z: Vec) -> tuple[Vec, Vec]:
    """The word of the filter for P(x, z), and its two bits in that word."""
    mixed = (z & LOW) * _GOLDEN
    place = (mixed & LOW) * (lookup.row & LOW)
    one = simd.zeros_like(z) + 1
    bits = one << (z & 31) | one << ((place >> 27) & 31)
    return _first(lookup, x) + (place >> 32), simd.convert(bits, np.uint32)


@inline
def probs(matrix: Rows, lookup: Lookup, x: Vec, z: Vec, searched: int) -> Vec:
    """P(x, z) in the lanes that have a bit in `searched`, or if that is 0, in all."""
    if not len(lookup.sieved):
        return simd.gather(lookup.whole, _first(lookup, x) + z)
    if simd.lanes(x) == 1:  # as on a GPU, which has no registers for a part of a row
        return prob(matrix, x, z, 1)
    if not searched:
        places, bits = _in_sieve(lookup, x, z)
        searched = simd.bitmask((simd.gather(lookup.sieve, places) & bits) == bits)
    found = simd.splat(0, np.float64, z)
    for j in set_bits(searched):  # a search is fastest with the row, not the runs, in a vector
        row = simd.splat(simd.lane(x, j), np.uint64, 1)
        one = prob(matrix, row, simd.splat(simd.lane(z, j), np.uint64, 1), PADDING)
        found = simd.with_lane(found, j, simd.lane(one, 0))
    return found
