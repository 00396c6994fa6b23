"""The state of single-site chains: a *cell* holds one site of both copies.

A cell is a vector with the x values of several runs, then their y values; a site is *apart* in a
run where the two differ. A rule reads the width from its drawn value, so the same rule serves one
run or many. The site `v` is an integer or, on a small graph, a vector of bytes that names one for
each lane; then every cell is visited, and masks pick the right one.
"""

import numpy as np

from ..intrinsics import simd
from ..intrinsics.scalar import i64
from ..intrinsics.simd import Vec
from ..jit import by_site, inline

CHUNK = 16  # cells of one run that are examined at once
_CHUNK_ITEMS = 2 * CHUNK
GROUP = 4  # cells that a vector of sites visits at once
NOWHERE = 0xFF  # in such a vector, a lane that has no update


@inline
def _read_one(cells: np.ndarray, v: int, like: Vec) -> Vec:
    """The cell of site v."""
    return simd.load_row(cells, v * simd.lanes(like), like)


@inline
def _read_each(cells: np.ndarray, v: Vec, like: Vec) -> Vec:
    """In each lane, the cell of that lane's site."""
    cell = simd.zeros_like(like)
    for first in range(0, visited(cells, like), GROUP):
        for k in range(GROUP):
            cell = simd.where(v - first == k, _read_one(cells, first + k, like), cell)
    return cell


@inline
def _write_one(cells: np.ndarray, v: int, cell: Vec) -> None:
    """Set the cell of site v."""
    simd.store_row(cells, v * simd.lanes(cell), cell)


@inline
def _write_each(cells: np.ndarray, v: Vec, cell: Vec) -> None:
    """In each lane, set the cell of that lane's site."""
    for first in range(0, visited(cells, cell), GROUP):
        for k in range(GROUP):
            old = _read_one(cells, first + k, cell)
            _write_one(cells, first + k, simd.where(v - first == k, cell, old))


@inline
def visited(cells: np.ndarray, like: Vec) -> int:
    """How many cells a vector of sites ranges over: all but the last."""
    return len(cells) // simd.lanes(like) - 1


@inline
def _same_site(v: int, run: int) -> int:
    """The site of one run."""
    return v


@inline
def _own_site(v: Vec, run: int) -> int:
    return i64(simd.lane(v, run))


read = by_site(_read_one, _read_each)
write = by_site(_write_one, _write_each)
site_of = by_site(_same_site, _own_site)


@inline
def pair(x: int, y: int, cells: np.ndarray) -> Vec:
    """A cell of one run."""
    return simd.join(simd.splat(x, cells.dtype, 1), simd.splat(y, cells.dtype, 1))


@inline
def exchanged(cell: Vec) -> Vec:
    """The cell with x and y exchanged."""
    x, y = simd.halves(cell)
    return simd.join(y, x)


@inline
def apart(cell: Vec) -> int:
    """A bit for each run whose copies differ in this cell."""
    x, y = simd.halves(cell)
    return simd.bitmask(x != y)


@inline
def apart_from(cells: np.ndarray, v: int) -> int:
    """A bit for each of one run's `CHUNK` cells from v on that is apart."""
    x, y = simd.unzip(simd.load(cells, 2 * v, _CHUNK_ITEMS))
    return simd.bitmask(x != y)
