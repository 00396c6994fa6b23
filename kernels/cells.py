"""The state of single-site chains: a *cell* holds one site of both copies.

A cell is a vector with the x values of a cohort's runs, then their y values; a site is *apart* in a
run where the two differ. A rule reads the width from its drawn value, so the same rule serves one
run or many.
"""

import numpy as np

from kernels.jit import inline
from kernels.simd import Vec, bitmask, halves, join, lanes, load, splat, store, unzip

CHUNK = 16  # cells of one run that are examined at once


@inline
def read(cells: np.ndarray, v: int, like: Vec) -> Vec:
    """The cell of site v."""
    return load(cells, v * lanes(like), like)


@inline
def write(cells: np.ndarray, v: int, cell: Vec) -> None:
    """Set the cell of site v."""
    store(cells, v * lanes(cell), cell)


@inline
def pair(x: int, y: int, cells: np.ndarray) -> Vec:
    """A cell of one run."""
    return join(splat(x, cells.dtype, 1), splat(y, cells.dtype, 1))


@inline
def exchanged(cell: Vec) -> Vec:
    """The cell with x and y exchanged."""
    x, y = halves(cell)
    return join(y, x)


@inline
def apart(cell: Vec) -> int:
    """A bit for each run whose copies differ in this cell."""
    x, y = halves(cell)
    return bitmask(x != y)


@inline
def apart_from(cells: np.ndarray, v: int) -> int:
    """A bit for each of one run's `CHUNK` cells from v on that is apart."""
    x, y = unzip(load(cells, 2 * v, 32))
    return bitmask(x != y)
