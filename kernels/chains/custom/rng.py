"""The `rng` that a user's functions draw from: a run's Philox stream, read in order."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from ...intrinsics.promises import nothing_raised
from ...intrinsics.scalar import as_array, i64, no_inline, scale
from ...intrinsics.simd import Vec, bitcast, halves, iota, join, load, splat, store
from ...jit import inline, method
from ...rng.streams import philox
from .normal import gaussian
from .variates import Variates, require_outcomes

BUFFER = 128  # 32-bit words, made at once
NORMALS = BUFFER // 2
LANES = 8
LOW = 0xFFFFFFFF
NARROW = 1 << 28  # outcomes, up to which 32 bits nearly always settle a draw
_HALVES = 16
_BLOCKS = BUFFER // 4  # of Philox


class Buffers(NamedTuple):
    """A generator's memory. It holds pointers, not arrays, so its place can stay in registers."""

    words: Any
    normals: Any  # one for each two words, made when the first is asked for
    place: Any
    key: int
    run: int


class Rng(Buffers, Variates):
    """Its places are those of the next word, the first in the buffer, and the first normal."""

    @method
    def next_word(self) -> np.uint64:
        first = _take(self, 2)
        return np.uint64(self.words[first]) | np.uint64(self.words[first + 1]) << np.uint64(32)

    @method
    def next_below(self, n: int) -> int:
        return below(self, n)

    @method
    def next_normal(self) -> float:
        first = _take(self, 2)
        if self.place[2] != self.place[1]:  # the normals are those of another buffer
            self.place[2] = self.place[1]
            _convert(self.words, self.normals)
        return self.normals[first >> 1]


def type_of(generator: type[Buffers]) -> Any:
    """Numba's type for a generator."""
    pointers = map(types.CPointer, (types.uint32, types.float64, types.int64))
    return types.NamedTuple([*pointers, types.int64, types.int64], generator)


RNG_TYPE = type_of(Rng)


@inline
def new_rng(room: tuple[Any, ...], key: int, run: int, position: int) -> Rng:
    """A run's stream from `position` on, given room for its words, normals and three places."""
    words, normals, place = room[:3]
    place[0] = position
    place[1] = -BUFFER
    place[2] = -BUFFER
    return Rng(words, normals, place, key, run)


@inline
def below(rng: Any, n: int) -> int:
    """An integer that is exactly uniform below n, by Lemire's (2019) rejection."""
    if np.uint64(n - 1) >= np.uint64(NARROW):
        require_outcomes(n)
        while True:
            value, rest = scale(rng.next_word(), n)
            if rest >= np.uint64(n) or rest >= np.uint64(-n) % np.uint64(n):
                return value
    while True:
        product = i64(rng.words[_take(rng, 1)]) * n
        if product & LOW >= n or product & LOW >= (1 << 32) % n:
            return product >> 32


@inline
def _take(rng: Rng, count: int) -> int:
    """Where in the buffer the next one or two words are. The place may have been moved back."""
    # Two words begin at an even position, so they never straddle the end of the buffer.
    position = (rng.place[0] + count - 1) & -count
    rng.place[0] = position + count
    if np.uint64(position - rng.place[1]) >= np.uint64(BUFFER):
        rng.place[1] = position & -BUFFER
        refill(rng.words, 0, rng.key, rng.place[1], rng.run)
    return position - rng.place[1]


@inline
def refill(words: Any, first: int, key: int, position: int, run: int) -> None:
    """Write a buffer of the stream from `position` on, at `words[first]`."""
    _refill(words, first, key, position, run)
    nothing_raised()


@inline
def _refill(words: Any, first: int, key: int, position: int, run: int) -> None:
    no_inline()
    buffer = as_array(words, first + BUFFER)
    # Philox is fastest with all of the buffer's blocks under way at once.
    a, b = philox(key, iota(_BLOCKS) + (position >> 2), splat(run, np.uint64, _BLOCKS))
    _interleave(buffer, first, halves(a)[0], halves(b)[0])
    _interleave(buffer, first + BUFFER // 2, halves(a)[1], halves(b)[1])


@inline
def _interleave(buffer: np.ndarray, first: int, a: Vec, b: Vec) -> None:
    """The stream has the first 64-bit words of `LANES` blocks, and then their second words."""
    store(buffer, first, bitcast(join(halves(a)[0], halves(b)[0]), np.uint32))
    store(buffer, first + 4 * LANES, bitcast(join(halves(a)[1], halves(b)[1]), np.uint32))


@inline
def _convert(words: Any, normals: Any) -> None:
    """Turn the whole buffer into normal numbers: in vectors, that costs what a few would alone."""
    no_inline()
    source = as_array(words, BUFFER)
    target = as_array(normals, NORMALS)
    for j in range(0, NORMALS, LANES):
        store(target, j, gaussian(bitcast(load(source, 2 * j, _HALVES), np.uint64)))
