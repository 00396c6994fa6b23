"""The `rng` that a user's functions draw from: a run's Philox stream, read in order."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload_method

from ...intrinsics.scalar import as_array, i64, no_inline, scale
from ...intrinsics.simd import iota, load, splat, store, view
from ...jit import inline
from ...rng.streams import philox, unit
from .normal import gaussian

OFFERED = (
    "random(), uniform(low, high), integers(n), integers(low, high), normal(loc, scale) and "
    "standard_normal()"
)
BUFFER = 128  # 32-bit words, made at once
NORMALS = BUFFER // 2
_LANES = 8
_HALVES = 16
_LOW = 0xFFFFFFFF


def _offered(function: Callable[..., Any]) -> Any:
    """Like `jit.method`, for a method of `Rng` that may have defaults and take keywords."""
    options: Any = {"_nrt": False, "error_model": "numpy", "forceinline": True}
    declare: Any = overload_method

    @declare(types.BaseTuple, function.__name__, strict=False, jit_options=options)
    @functools.wraps(function)
    def resolve(self: Any, *args: Any, **keywords: Any) -> Any:
        return function if getattr(self, "instance_class", None) is Rng else None

    return function


class Rng(NamedTuple):
    """Random draws. It holds pointers, not arrays, so that its place can stay in registers."""

    words: Any  # BUFFER of them
    normals: Any  # one for each two words, made when the first is asked for
    place: Any  # in the stream: of the next word, the first in the buffer, and the first normal
    key: int
    run: int

    @_offered
    def random(self) -> float:
        """A uniform number in [0, 1)."""
        return unit(_wide(self))

    @_offered
    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        """A uniform number between `low` and `high`."""
        if not float(low) <= float(high):  # does not compile for arrays, which would share a draw
            raise ValueError("rng.uniform(low, high) was called with high < low, or with NaN")
        return low + (high - low) * unit(_wide(self))

    @_offered
    def integers(self, low: int, high: int | None = None) -> int:
        """A uniform integer in [low, high), or in [0, low)."""
        # `| 0` does not compile for a real number, which would be truncated.
        if high is None:
            return _below(self, i64(low | 0))
        return i64(low | 0) + _below(self, i64(high | 0) - i64(low))

    @_offered
    def normal(self, loc: float = -0.0, scale: float = 1.0) -> float:
        """A normal number with mean `loc` and standard deviation `scale`."""
        if float(scale) < 0:
            raise ValueError("rng.normal(loc, scale) was called with scale < 0")
        # Adding -0.0 changes no number, so by default the compiler leaves the sum out.
        return float(loc) + scale * _standard_normal(self)

    @_offered
    def standard_normal(self) -> float:
        """A normal number with mean 0 and standard deviation 1."""
        return _standard_normal(self)


RNG_TYPE = types.NamedTuple(
    [*map(types.CPointer, (types.uint32, types.float64, types.int64)), types.int64, types.int64],
    Rng,
)


@inline
def new_rng(room: tuple[Any, Any, Any], key: int, run: int, position: int) -> Rng:
    """A run's stream from `position` on, given room for its words, normals and three places."""
    words, normals, place = room
    place[0] = position
    place[1] = -BUFFER
    place[2] = -BUFFER
    return Rng(words, normals, place, key, run)


@inline
def _below(rng: Rng, n: int) -> int:
    """A uniform integer in [0, n), exactly, by Lemire's (2019) rejection."""
    if np.uint64(n - 1) >= np.uint64(1 << 28):  # above that, 32 bits are rejected too often
        if n < 1:
            raise ValueError("rng.integers was called with n < 1, or with high <= low")
        while True:
            value, rest = scale(_wide(rng), n)
            if rest >= np.uint64(n) or rest >= np.uint64(-n) % np.uint64(n):
                return value
    while True:
        product = i64(rng.words[_take(rng, 1)]) * n
        if product & _LOW >= n or product & _LOW >= (1 << 32) % n:
            return product >> 32


@inline
def _standard_normal(rng: Rng) -> float:
    first = _take(rng, 2)
    if rng.place[2] != rng.place[1]:  # the normals are those of another buffer
        rng.place[2] = rng.place[1]
        _convert(rng.words, rng.normals)
    return rng.normals[first >> 1]


@inline
def _take(rng: Rng, count: int) -> int:
    """Where in the buffer the next one or two words are. The place may have been moved back."""
    # Two words begin at an even position, so they never straddle the end of the buffer.
    position = (rng.place[0] + count - 1) & -count
    rng.place[0] = position + count
    if np.uint64(position - rng.place[1]) >= np.uint64(BUFFER):
        rng.place[1] = position & -BUFFER
        _refill(rng.words, rng.key, rng.place[1], rng.run)
    return position - rng.place[1]


@inline
def _wide(rng: Rng) -> np.uint64:
    first = _take(rng, 2)
    return np.uint64(rng.words[first]) | np.uint64(rng.words[first + 1]) << np.uint64(32)


@inline
def _refill(words: Any, key: int, position: int, run: int) -> None:
    no_inline()
    buffer = as_array(words, BUFFER)
    for j in range(0, BUFFER, 4 * _LANES):
        a, b = philox(key, iota(_LANES) + ((position + j) >> 2), splat(run, np.uint64, _LANES))
        store(buffer, j, view(a, np.uint32))
        store(buffer, j + 2 * _LANES, view(b, np.uint32))


@inline
def _convert(words: Any, normals: Any) -> None:
    """Turn the whole buffer into normal numbers: in vectors, that costs what a few would alone."""
    no_inline()
    source = as_array(words, BUFFER)
    target = as_array(normals, NORMALS)
    for j in range(0, NORMALS, _LANES):
        store(target, j, gaussian(view(load(source, 2 * j, _HALVES), np.uint64)))
