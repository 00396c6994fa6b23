"""The states of `sites/sliced.py`: for each site, a word of x and a word of y, with a bit a run.

`slots` has a bit for each run to act on, and `work.ints[slot]` is that run's row in `runs`.
The inner loops here are plain enough for LLVM to vectorize.
"""

import numpy as np

from ..driver import Runs, Work
from ..intrinsics.scalar import i64, load_item, no_inline, set_bits, store_item
from ..intrinsics.simd import halves, lane, load, splat, transposed
from ..jit import inline

RUNS = 64
CHECKED = 64  # cells that are compared before asking whether any run may still have met

# States move in tiles of sites through `work.values`, where each item is a part of a word.
_TILE = 1024
_PART = 16  # bits
_PARTS = RUNS // _PART
_COPY = _PARTS * _TILE
SCRATCH = 2 * _COPY


@inline
def agreeing(cells: np.ndarray, n: int, slots: int) -> int:
    """Those of the slots whose copies agree at every site. `CHECKED` empty cells must follow."""
    for first in range(0, n, CHECKED):
        if not slots:
            break
        differences = splat(0, np.uint64, 4)
        for k in range(0, CHECKED, 4):
            x, y = halves(transposed(load(cells, 2 * (first + k), 8), 4))
            differences |= x ^ y
        low, high = halves(differences)
        slots &= ~i64(lane(low | high, 0) | lane(low | high, 1))
    return slots


@inline
def pack(work: Work, runs: Runs, slots: int) -> None:
    """Put the starts in the slots: each run's own row, or the only one."""
    no_inline()
    cells = work.cells
    parts = work.values
    n = runs.x.shape[1]
    if len(runs.x) == 1:
        for v in range(n):
            x = -i64(load_item(runs.x, v) > 0)
            y = -i64(load_item(runs.y, v) > 0)
            _merge(cells, v, slots, x, y)
        return
    for first in range(0, n, _TILE):
        count = min(_TILE, n - first)
        for slot in set_bits(slots):
            row = load_item(work.ints, slot) * n + first
            _put_bits(parts, slot // _PART * _TILE, slot % _PART, runs.x, row, count)
            _put_bits(parts, slot // _PART * _TILE + _COPY, slot % _PART, runs.y, row, count)
        for j in range(count):
            _merge(cells, first + j, slots, _joined(parts, j), _joined(parts, _COPY + j))


@inline
def _merge(cells: np.ndarray, v: int, slots: int, x: int, y: int) -> None:
    store_item(cells, 2 * v, (i64(load_item(cells, 2 * v)) & ~slots) | (x & slots))
    store_item(cells, 2 * v + 1, (i64(load_item(cells, 2 * v + 1)) & ~slots) | (y & slots))


@inline
def _put_bits(
    parts: np.ndarray, start: int, place: int, states: np.ndarray, row: int, count: int
) -> None:
    bit = np.uint16(1 << place)
    for j in range(count):
        part = load_item(parts, start + j)
        is_up = load_item(states, row + j) > 0
        store_item(parts, start + j, np.uint16(part | bit) if is_up else np.uint16(part & ~bit))


@inline
def _joined(parts: np.ndarray, j: int) -> int:
    whole = 0
    for part in range(_PARTS):
        whole |= i64(load_item(parts, part * _TILE + j)) << part * _PART
    return whole


@inline
def unpack(work: Work, runs: Runs, slots: int, low: int) -> None:
    """Write the states of the slots to their rows, with the values `low` and 1."""
    no_inline()
    parts = work.values
    n = runs.x.shape[1]
    for first in range(0, n, _TILE):
        count = min(_TILE, n - first)
        for j in range(count):
            _split(parts, j, load_item(work.cells, 2 * (first + j)))
            _split(parts, _COPY + j, load_item(work.cells, 2 * (first + j) + 1))
        for slot in set_bits(slots):
            row = load_item(work.ints, slot) * n + first
            _get_bits(parts, slot // _PART * _TILE, slot % _PART, runs.x, row, count, low)
            _get_bits(parts, slot // _PART * _TILE + _COPY, slot % _PART, runs.y, row, count, low)


@inline
def _split(parts: np.ndarray, j: int, whole: np.uint64) -> None:
    for part in range(_PARTS):
        store_item(parts, part * _TILE + j, i64(whole) >> part * _PART)


@inline
def _get_bits(
    parts: np.ndarray, start: int, place: int, states: np.ndarray, row: int, count: int, low: int
) -> None:
    bit = np.uint16(1 << place)
    for j in range(count):
        is_up = np.uint16(load_item(parts, start + j) & bit) != 0
        store_item(states, row + j, 1 if is_up else low)
