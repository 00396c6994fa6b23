"""The rows of a transition matrix, as tables to draw from."""

from typing import NamedTuple

import numpy as np

from kernels.bits import at, i64, pick, popcount, scale
from kernels.jit import compiled, inline
from kernels.simd import bitmask, load

PADDING = 16  # entries past the last row, so that a vector can be read from any row


class Rows(NamedTuple):
    """A CSR matrix with sorted columns."""

    starts: np.ndarray
    columns: np.ndarray
    chances: np.ndarray


def rows(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray) -> Rows:
    """Copy a CSR matrix into the types that kernels use."""
    columns, chances = (np.pad(a, (0, PADDING)) for a in (indices.astype(np.int32), data))
    return Rows(indptr.astype(np.uint32), columns, chances)


@inline
def extent(matrix: Rows, x: int) -> tuple[int, int]:
    """Where row x begins, and its number of entries."""
    first = i64(at(matrix.starts, x))
    return first, at(matrix.starts, x + 1) - first


@inline
def last_at_most(ascending: np.ndarray, first: int, size: int, value: int) -> int:
    """The last of `size` places from `first` whose entry is at most `value`, or else `first`."""
    while size > PADDING:
        half = size >> 1
        first = pick(at(ascending, first + half) <= value, first + half, first)
        size -= half
    reached = bitmask(load(ascending, first, PADDING) <= value) & ~(-1 << size)
    return first + popcount(reached >> 1)


@inline
def chance(matrix: Rows, x: int, z: int) -> float:
    """P(x, z)."""
    first, size = extent(matrix, x)
    if size == len(matrix.starts) - 1:
        return at(matrix.chances, first + z)
    place = last_at_most(matrix.columns, first, size, z)
    return at(matrix.chances, place) if at(matrix.columns, place) == z else 0.0


@inline
def slot(matrix: Rows, x: int, word: np.uint64) -> tuple[int, np.uint64]:
    """A uniform entry of row x, and the randomness left over."""
    first, size = extent(matrix, x)
    offset, rest = scale(word, size)
    return first + offset, rest


@inline
def successor(matrix: Rows, aliases: np.ndarray, x: int, word: np.uint64) -> int:
    """A draw from row x."""
    place, rest = slot(matrix, x, word)
    both = i64(at(aliases, 2 * place + 1))
    return (both >> (32 * (rest >= at(aliases, 2 * place)))) & 0xFFFFFFFF


def alias_table(matrix: Rows) -> np.ndarray:
    """Walker's table: for each entry a threshold, then its column and its alias in one word."""
    longest = int(np.diff(matrix.starts).max())
    table = np.empty(2 * int(matrix.starts[-1]), np.uint64)
    args = matrix, table, np.empty(longest), np.empty(longest, np.int64)
    compiled(_fill_aliases, *args)(*args)
    return table


def cumulative_table(matrix: Rows) -> np.ndarray:
    """For each entry, the mass before it in its row, in units of 2**-62."""
    units = np.rint(matrix.chances * 2.0**62).astype(np.int64)
    before = np.cumsum(units) - units  # wraps round, which the subtraction below undoes
    sizes = np.diff(matrix.starts)
    before[:-PADDING] -= np.repeat(before[matrix.starts[:-1]], sizes)
    return before


def _fill_aliases(matrix: Rows, table: np.ndarray, mass: np.ndarray, order: np.ndarray) -> None:
    for x in range(len(matrix.starts) - 1):
        first, size = extent(matrix, x)
        lights, heavy = 0, size  # two stacks, from either end of `order`
        for i in range(size):
            column = i64(matrix.columns[first + i])
            # An entry that rounding leaves unpaired is its own alias, so no draw leaves the row.
            table[2 * (first + i)], table[2 * (first + i) + 1] = 0, column | (column << 32)
            mass[i] = matrix.chances[first + i] * size
            if mass[i] < 1:
                order[lights], lights = i, lights + 1
            else:
                order[heavy - 1], heavy = i, heavy - 1
        while lights and heavy < size:
            i, j, lights = order[lights - 1], order[heavy], lights - 1
            own, alias = i64(matrix.columns[first + i]), i64(matrix.columns[first + j])
            table[2 * (first + i)] = np.uint64(mass[i] * 2.0**64)
            table[2 * (first + i) + 1] = own | (alias << 32)
            mass[j] = (mass[j] - 1) + mass[i]
            if mass[j] < 1:
                order[lights], lights, heavy = j, lights + 1, heavy + 1
