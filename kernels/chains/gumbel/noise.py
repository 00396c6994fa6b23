"""The noise of the Gumbel-max trick, drawn for a batch of updates at once.

A value's *noise* is ln(-ln u) for a uniform u, which is minus a Gumbel draw. `rough` uses only the
first 32 bits of u, and `exact` all 64.

A batch has a *row* for each value of each update, with an entry for each run. A run's 64-bit word
gives two rows, and words are stored as they come, so those two rows are interleaved.
"""

import math
from typing import NamedTuple

import numpy as np

from ...intrinsics import scalar
from ...intrinsics.scalar import load_item, store_item
from ...intrinsics.simd import Vec, bitcast, bitmask, cast, convert, fma, load, splat, store, where
from ...jit import inline
from ...rng.streams import exponential, horner, lesser

LOWEST = -9.1  # `rough` holds for noise between these two
HIGHEST = 2.8
ERROR = 4e-4  # the most by which it is then off, before it is rounded down

_LEAST_BITS = 1 << 10
ORDINARY = (1 << 32) - (1 << 19) - _LEAST_BITS

_ONE = 0x3F800000  # the bits of 1.0
_ROOT_HALF = 0x3F3504F3  # the bits of sqrt(1/2)
MANTISSA = (1 << 23) - 1
LN2 = math.log(2)
_OFFSET = math.log(LN2) - 127 * LN2 - LOWEST
# -log2(1 + f) / f, for 1 + f from sqrt(1/2) to sqrt(2), to within 6e-5 of itself
_RATIO = -0.2547551, 0.3908967, -0.485307, 0.7205548, -1.442646
# ln m - (m - 1) ln 2, for m from 1 to 2, to within 7e-5
_CORRECTION = -0.056572381, 0.44718332, -1.4699528, 2.1280394, -1.048637

VECTOR = 32  # entries that are computed at once


@inline
def rarity(bits: Vec) -> Vec:
    """At least `ORDINARY` for the one draw in 8,000 that is too near 0 or 1 for `rough`."""
    return bits - _LEAST_BITS


@inline
def _split_uniform(bits: Vec) -> tuple[Vec, Vec]:
    """Write bits / 2**31 as (1 + f) * 2**power, with 1 + f from sqrt(1/2) to sqrt(2)."""
    shifted = bitcast(cast(bits, np.float32), np.int32) - (_ROOT_HALF + (31 << 23))
    f = bitcast((shifted & MANTISSA) + _ROOT_HALF, np.float32) - 1.0
    return f, cast(shifted >> 23, np.float32)


@inline
def rough(bits: Vec, scale: float) -> Vec:
    """(noise - LOWEST) * scale, as 32-bit integers."""
    # u = (1 + f) * 2**power. This form keeps the relative error of -log2(u) small near u = 1.
    f, power = _split_uniform(bitcast(bits >> 1, np.int32))
    draw = bitcast(fma(f, horner(_RATIO, f), power * -1.0), np.int32)
    # A float's bits, read as an integer, are its logarithm up to a correction in the mantissa m.
    m = bitcast((draw & MANTISSA) | _ONE, np.float32)
    correction = splat(_CORRECTION[0] * scale, np.float32, bits)
    for k in range(1, len(_CORRECTION) - 1):
        correction = fma(correction, m, _CORRECTION[k] * scale)
    correction = fma(correction, m, (_CORRECTION[-1] + _OFFSET) * scale)
    return cast(fma(cast(draw, np.float32), LN2 * 2.0**-23 * scale, correction), np.int32)


@inline
def exact(words: Vec) -> Vec:
    """The noise of each 64-bit word."""
    # The draw is m * 2**power with m in [1/2, 1), and `exponential` of m's digits is -ln m.
    bits = bitcast(exponential(words), np.uint64)
    power = cast(bitcast(bits >> 52, np.int64) - 1022, np.float64)
    return fma(power, LN2, 0.0 - exponential((bits << 11) | (-1 << 63)))


class Counter(NamedTuple):
    """What the draws of an update depend on. Substream 0 seeds batches, and later ones refine."""

    key: int
    position: int
    run: int


class Scratch(NamedTuple):
    """What `work.ints` holds, after some words of the rule's own."""

    bits: np.ndarray
    noise: np.ndarray
    marks: np.ndarray  # this and the next serve `resolve`
    lows: np.ndarray
    codes: np.ndarray
    totals: np.ndarray  # rounded costs that the rule keeps


@inline
def offsets(first: int, draws: int, width: int) -> tuple[int, int, int, int, int]:
    """The word at which each array up to the codes begins, for a batch of so many draws."""
    row = max(width, 16)
    batch = (draws + VECTOR + row) // 2
    marks = first + 2 * batch
    return first, first + batch, marks, marks + row, marks + 2 * row


@inline
def carve(
    ints: np.ndarray, at: tuple[int, ...], code_words: int, costs: np.ndarray, codes: np.ndarray
) -> Scratch:
    """The arrays at those `offsets`. `costs` and `codes` are arrays of the types wanted."""
    cost = load_item(costs, 0)
    per_word = 8 >> scalar.lowest_bit(costs.itemsize)  # a division would not be moved out of loops
    n_codes = 8 * code_words >> scalar.lowest_bit(codes.itemsize)
    last = at[4] + code_words
    return Scratch(
        scalar.subarray(ints, at[0], 2 * (at[1] - at[0]), np.uint32(0)),
        scalar.subarray(ints, at[1], per_word * (at[2] - at[1]), cost),
        scalar.subarray(ints, at[2], per_word * (at[3] - at[2]), cost),
        scalar.subarray(ints, at[3], at[4] - at[3], np.float64(0)),
        scalar.subarray(ints, at[4], n_codes, load_item(codes, 0)),
        scalar.subarray(ints, last, per_word * (len(ints) - last), cost),
    )


@inline
def place_of(row: int, slot: int, runs: int) -> int:
    return (row & -2) * runs + 2 * slot + (row & 1)


@inline
def fill_noise(
    bits: np.ndarray, drawn: np.ndarray, q: int, rows: int, runs: int, scale: float
) -> None:
    """Turn a batch's bits into rough noise."""
    scalar.no_inline()
    count = rows * runs
    rarest = splat(0, np.uint32, VECTOR)
    for place in range(0, count, VECTOR):
        some = load(bits, place, VECTOR)
        store(drawn, place, convert(rough(some, scale), drawn.dtype))
        rarest = greater(rarest, rarity(some))
    if not bitmask(rarest >= ORDINARY):
        return
    # An update with a draw that is not ordinary gets saturated noise, so that it is undecided.
    for first in range(0, count, VECTOR):
        for j in scalar.set_bits(bitmask(rarity(load(bits, first, VECTOR)) >= ORDINARY)):
            place = first + j
            row = (place // (2 * runs) * 2 + (place & 1)) // q * q
            for each in range(row, min(row + q, rows)):
                scalar.keep_serial()
                store_item(drawn, place_of(each, place // 2 % runs, runs), -1)


@inline
def added(a: Vec, b: Vec) -> Vec:
    """A saturating sum, which is one instruction."""
    return a + lesser(b, a ^ -1)


@inline
def greater(a: Vec, b: Vec) -> Vec:
    return where(a > b, a, b)
