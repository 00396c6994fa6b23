"""The `rng` that a user's functions draw from: a run's Philox stream, read in order."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload_method

from ...intrinsics.scalar import as_array, i64, no_inline, scale
from ...intrinsics.simd import (
    Vec,
    bitmask,
    fma,
    iota,
    load,
    splat,
    sqrt,
    store,
    view,
    where,
)
from ...jit import inline
from ...rng.streams import exponential, philox, unit

OFFERED = (
    "random(), uniform(low, high), integers(n), integers(low, high), normal(loc, scale) and "
    "standard_normal()"
)
BUFFER = 128  # 32-bit words, made at once
NORMALS = BUFFER // 2
_LANES, _HALVES = 8, 16
_LOW = 0xFFFFFFFF

# Numerators and denominators of Wichura's (1988) algorithm AS 241, highest power first.
# fmt: off
_CENTER = (
    (2.5090809287301226727e3, 3.3430575583588128105e4, 6.7265770927008700853e4,
     4.5921953931549871457e4, 1.3731693765509461125e4, 1.9715909503065514427e3,
     1.3314166789178437745e2, 3.3871328727963666080e0),
    (5.2264952788528545610e3, 2.8729085735721942674e4, 3.9307895800092710610e4,
     2.1213794301586595867e4, 5.3941960214247511077e3, 6.8718700749205790830e2,
     4.2313330701600911252e1, 1.0),
)
_TAIL = (
    (7.74545014278341407640e-4, 2.27238449892691845833e-2, 2.41780725177450611770e-1,
     1.27045825245236838258e0, 3.64784832476320460504e0, 5.76949722146069140550e0,
     4.63033784615654529590e0, 1.42343711074968357734e0),
    (1.05075007164441684324e-9, 5.47593808499534494600e-4, 1.51986665636164571966e-2,
     1.48103976427480074590e-1, 6.89767334985100004550e-1, 1.67638483018380384940e0,
     2.05319162663775882187e0, 1.0),
)
_FAR_TAIL = (
    (2.01033439929228813265e-7, 2.71155556874348757815e-5, 1.24266094738807843860e-3,
     2.65321895265761230930e-2, 2.96560571828504891230e-1, 1.78482653991729133580e0,
     5.46378491116411436990e0, 6.65790464350110377720e0),
    (2.04426310338993978564e-15, 1.42151175831644588870e-7, 1.84631831751005468180e-5,
     7.86869131145613259100e-4, 1.48753612908506148525e-2, 1.36929880922735805310e-1,
     5.99832206555887937690e-1, 1.0),
)
# fmt: on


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
    place[0], place[1], place[2] = position, -BUFFER, -BUFFER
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
    if rng.place[2] != rng.place[1]:
        rng.place[2] = rng.place[1]
        _convert(rng.words, rng.normals)
    return rng.normals[first >> 1]


@inline
def _take(rng: Rng, count: int) -> int:
    """Where in the buffer the next one or two words are. The place may have been moved back."""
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
    source, target = as_array(words, BUFFER), as_array(normals, NORMALS)
    for j in range(0, NORMALS, _LANES):
        store(target, j, gaussian(view(load(source, 2 * j, _HALVES), np.uint64)))


@inline
def gaussian(words: Vec) -> Vec:
    """The z with P(|Z| > |z|) = u, for the u in a word's top 52 bits. Its last bit is the sign."""
    q = ((2.0 - view((words >> 12) | 0x3FF0000000000000, np.float64)) - 2.0**-53) * 0.5
    r, square = sqrt(exponential(words) + 0.6931471805599453), 0.180625 - q * q
    above = where(q <= 0.425, q * _horner(_CENTER[0], square), _horner(_TAIL[0], r - 1.6))
    below = where(q <= 0.425, _horner(_CENTER[1], square), _horner(_TAIL[1], r - 1.6))
    if bitmask(r > 5.0):
        above = where(r > 5.0, _horner(_FAR_TAIL[0], r - 5.0), above)
        below = where(r > 5.0, _horner(_FAR_TAIL[1], r - 5.0), below)
    return view(view(above / below, np.uint64) ^ (words << 63), np.float64)


@inline
def _horner(coefficients: Any, r: Vec) -> Vec:
    total = splat(coefficients[0], np.float64, r)
    for k in range(1, len(coefficients)):
        total = fma(total, r, coefficients[k])
    return total
